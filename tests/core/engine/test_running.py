"""Running site by site changes no value, and repeats neither compiling nor computing."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import causalworld as cw
from causalworld.core.engine.program import Run, value
from causalworld.core.engine.trace import Piece
from causalworld.core.world import simulator_of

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


def test_an_arm_computes_only_what_it_reaches(monkeypatch):
    world, computed, compiled = cw.World(DISEASE, seed=1), set(), Piece.compiled
    arm = simulator_of(world).arms(0, 10, world.sites)
    arm({})
    monkeypatch.setattr(
        Piece,
        "compiled",
        lambda piece, *given: computed.add(world.sites[piece.makes[0].of]) or compiled(piece, *given),
    )
    arm({"bmi": 30.0})
    assert {"liability", "exercise"} <= computed and computed.isdisjoint(["age", "male", "bmi", "bmi.noise"])


def test_jax_can_map_a_run_over_people_arms_and_worlds():
    def model(n):
        slope = numpyro.sample("slope", dist.Normal())
        with numpyro.plate("people", n):
            numpyro.sample("y", dist.Poisson(jnp.exp(slope * numpyro.sample("x", dist.Normal()))))

    worlds = [cw.World(cw.models.from_numpyro(model, size="n"), seed) for seed in range(3)]
    runners = [simulator_of(world).runner for world in worlds]
    program, doses = runners[0].program, np.array([-1, 0.5], "f4")
    (noise,) = program.sites[1].noise

    def outcome(inputs, dose):
        return Run(
            program, inputs | {value(0): jnp.full(50, dose)}, lambda piece, read: piece.mapped(50, *read)
        )[value(1)]

    inputs = [each.arguments | {noise: each.plan.streams.uniform(["y"], np.arange(50))} for each in runners]
    stacked = jax.tree.map(lambda *each: np.stack(each), *inputs)
    mapped = jax.jit(jax.vmap(jax.vmap(outcome, (None, 0)), (0, None)))(stacked, doses)
    assert np.array_equal(mapped, [[world.do({"x": x}).draw(50)["y"] for x in doses] for world in worlds])


def test_a_long_series_is_neither_too_deep_nor_computed_from_the_start_for_each_step():
    steps = 400

    def program():
        state = numpyro.sample("y", dist.Normal())
        for step in range(steps):
            state = 0.9 * state + 1
            numpyro.deterministic(f"state{step}", state)

    world = world_of(program)
    drawn = world.draw(10)
    np.testing.assert_allclose(drawn["state30"], 10 + 0.9**31 * (drawn["y"] - 10), rtol=1e-5)
    np.testing.assert_allclose(
        world.do({"y": 0}).draw(1, sites=f"state{steps - 1}")[f"state{steps - 1}"], 10, rtol=1e-5
    )
    program = simulator_of(world).runner.program
    assert len(program.piece(program.reads(value(steps))[0]).computation.eqns) < steps / 4


def test_a_loop_with_several_results_and_constants_may_be_sites():
    def program():
        y = numpyro.sample("y", dist.Normal())
        last, path = jax.lax.scan(lambda state, step: (state + step, state), y, jnp.arange(4.0))
        numpyro.sample("last", dist.Delta(last))
        numpyro.deterministic("twice", 2 * last)
        numpyro.deterministic("total", path.sum(0))
        numpyro.deterministic("same", y)
        numpyro.deterministic("ones", np.ones(y.shape, np.float32))

    drawn = world_of(program).do({"y": 1.0}).draw(3)
    expected = {"last": 7, "twice": 14, "total": 8, "same": 1, "ones": 1}
    assert {site: drawn[site].tolist() for site in expected} == {
        site: [value] * 3 for site, value in expected.items()
    }


def test_a_draw_leaves_no_arrays_for_the_garbage_collector():
    world = cw.World(DISEASE, seed=1)
    world.draw(1)
    gc.collect()
    gc.disable()
    try:
        before = len(jax.live_arrays())
        world.do({"bmi": lambda bmi: bmi + 1}).draw(20_000)
        assert len(jax.live_arrays()) == before
    finally:
        gc.enable()
