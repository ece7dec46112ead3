"""A program runs piece by piece. That must change no value, and repeat neither compiling nor running."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import causalworld as cw
from causalworld.core.engine.batches import batches_of
from causalworld.core.engine.pieces import cut
from causalworld.core.world import plan_of

DISEASE = cw.models.cardiac(drivers=2, proteins=100, variants=512)


def world_of(program):
    return cw.World(
        cw.models.custom(function=program, roles={"liability": "y"}, observed=["y"], drivers=0), 1
    )


def test_a_site_has_the_same_last_bit_whatever_else_is_drawn_and_for_however_many():
    world = cw.World(DISEASE, seed=1)
    together = world.draw(1_000)
    for site in "age", "bmi":
        assert np.array_equal(world.draw(300_000, sites=site)[site][:1_000], together[site])


def test_a_new_stack_of_traps_compiles_few_of_its_sites(compilations):
    cw.World(cw.compose(DISEASE, cw.traps.Confounding()), seed=1).sample(1)
    compilations.clear()
    world = cw.World(cw.compose(DISEASE, cw.traps.ReverseCausation(), cw.traps.Pleiotropy()), seed=1)
    world.sample(1)
    assert len(compilations) < len(world.sites) / 10


def test_an_arm_runs_only_what_it_reaches():
    world = cw.World(DISEASE, seed=1)
    simulator, sites = world._simulator(), world.sites
    program, route = simulator._program, simulator._route(sites)
    (batch,) = batches_of(route, plan_of(world).streams, sites, 0, 1)
    before = batch.run(route, simulator._inputs)
    forced = {program.forced[sites.index("bmi")]: batch.by_block(np.full(1_024, 30))}
    after = batch.run(route, simulator._inputs | forced)
    run_again = {
        site for site, name in zip(sites, program.outputs, strict=False) if before[name] is not after[name]
    }
    assert {"bmi", "liability"} <= run_again and not {"age", "sex"} & run_again


def test_a_state_that_many_sites_read_is_not_computed_from_the_start_for_each():
    steps = 200

    def program():
        state = numpyro.sample("y", dist.Normal())
        for step in range(steps):
            state = 0.9 * state + 1
            numpyro.deterministic(f"state{step}", state)

    world = world_of(program)
    drawn = world.draw(10)
    np.testing.assert_allclose(drawn["state30"], 10 + 0.9**31 * (drawn["y"] - 10), rtol=1e-5)
    np.testing.assert_allclose(drawn[f"state{steps - 1}"], 10, rtol=1e-5)
    pieces = cut(world._simulator().structure.traced).pieces
    assert max(len(piece.computation.eqns) for piece in pieces) < steps / 2


def test_a_loop_with_several_results_runs_once_and_constants_may_be_sites():
    def program():
        y = numpyro.sample("y", dist.Normal())
        last, path = jax.lax.scan(lambda state, step: (state + step, state), y, jnp.arange(4.0))
        numpyro.sample("last", dist.Delta(last))
        numpyro.deterministic("twice", 2 * last)
        numpyro.deterministic("total", path.sum(0))
        numpyro.deterministic("same", y)
        numpyro.deterministic("ones", np.ones(y.shape, np.float32))

    world = world_of(program)
    drawn = world.do({"y": 1.0}).draw(3)
    expected = {"last": 7, "twice": 14, "total": 8, "same": 1, "ones": 1}
    assert {site: drawn[site].tolist() for site in expected} == {
        site: [value] * 3 for site, value in expected.items()
    }
    makers = [
        piece for piece in cut(world._simulator().structure.traced).pieces if "scan" in str(piece.computation)
    ]
    assert len(makers) == 1
