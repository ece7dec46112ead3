"""The six laws of docs/concepts.md, over both diseases, users' models, frontier worlds and all the built-in traps.

LAW_EXAMPLES is the number of worlds of each model. Compiling costs far more than the laws do, so worlds come in
families that share a program, and differ in their seeds and their traps' strengths.
`causalworld.testing.laws` holds what one trap's code can break, and is run here too. The rest is the engine's part.
"""

import os
import zlib

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from marks import slow
from numpyro import plate, sample
from support.checks import check_as_users_code

import causalworld as cw
from causalworld import models
from causalworld.core.engine.capture import tracing_once
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.planting import applicable
from causalworld.core.world import dependence_of, plan_of, simulator_of
from causalworld.identification.graphs.walks import closure
from causalworld.recipes import build, frontier
from causalworld.testing import laws, trap_stacks, worlds
from causalworld.testing.claims import check_truth
from causalworld.traps.registry import BUILT_IN

EXAMPLES = int(os.environ.get("LAW_EXAMPLES", 1))
FAMILY = min(EXAMPLES, 5)
PEOPLE = 1_500
SIZE = {
    "drivers": st.integers(1, 3),
    "tier": st.sampled_from(["standard", "hard"]),
    "proteins": st.just(100),
    "variants": st.just(512),
}


def program(slope=0.6):
    sample("factors", dist.Normal().expand([4]).to_event(1))
    weight = sample("weight", dist.Normal())
    visits = sample("visits", dist.Poisson(np.e ** (0.3 * weight)))
    severity = sample("severity", dist.StudentT(8, 0.3 * weight + 0.1 * visits, 0.8))
    sample("sign", dist.Normal(slope * severity))
    sample("treated", dist.Bernoulli(logits=weight - 1))
    sample("examined", dist.Bernoulli(logits=sample("score", dist.Normal())))
    sample("risk", dist.Delta(0.7 * severity))


def in_a_plate(people):
    slope = sample("slope", dist.Normal(0.6, 0.1))
    with plate("rows", people):
        program(slope)


ROLES = {"liability": "severity", "risk_factor": "weight", "hazard": "risk", "treatment": "treated"}
OWN = {
    "function": program,
    "roles": ROLES | {"selection": "score", "selected": "examined"},
    "observed": ("weight", "visits", "severity", "sign", "treated", "examined", "risk"),
    "traits": {"sign": 0.6},
}
OWN_IN_A_PLATE = OWN | {"function": in_a_plate, "size": "people"}
MODELS = {
    "cardiac": st.builds(
        models.cardiac, archetype=st.sampled_from(["dcm", "hcm", "ischemic", "hfpef"]), **SIZE
    ),
    "kidney": st.builds(models.kidney, **SIZE),
    "own": st.integers(1, 3).map(lambda drivers: models.custom(**OWN, drivers=drivers)),
    "from_numpyro": st.integers(1, 3).map(
        lambda drivers: models.from_numpyro(**OWN_IN_A_PLATE, drivers=drivers)
    ),
}


@pytest.mark.parametrize("model", [slow("cardiac"), "kidney", "own", slow("from_numpyro")])
def test_the_laws_hold_of_random_worlds(model):
    @seed(2)
    @settings(max_examples=EXAMPLES // FAMILY, phases=[Phase.generate])
    @given(worlds(MODELS[model], trap_stacks(min_size=4, max_size=10)).filter(lambda world: world.traps))
    def check(world):
        put_to_every_law(family_of(world))

    check()


@pytest.mark.parametrize("model", ["cardiac", slow("kidney"), slow("own"), slow("from_numpyro")])
def test_the_laws_hold_of_all_the_traps_together(model):
    """A model takes those that apply to it, and the cardiac one takes all twenty."""
    disease = {
        "cardiac": lambda: models.cardiac(drivers=1, proteins=100, variants=512),
        "kidney": lambda: models.kidney(drivers=1, proteins=100, variants=512),
        "own": lambda: models.custom(**OWN, drivers=1),
        "from_numpyro": lambda: models.from_numpyro(**OWN_IN_A_PLATE, drivers=1),
    }[model]()
    stack = applicable(disease, (kind() for kind in BUILT_IN))
    assert len(stack) == 20 or model != "cardiac"
    put_to_every_law(family_of(cw.World(cw.compose(disease, *stack), seed=1)))


def test_the_laws_hold_of_the_easiest_frontier_worlds():
    """Their seeds choose among eight programs, so they need no families."""
    put_to_every_law(build(frontier(1).replace(seed=12 + each)) for each in range(-(-EXAMPLES // 2)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("disease", "difficulty"), [("kidney", 2), ("cardiac", 3), ("kidney", 4), ("cardiac", 5)]
)
def test_the_laws_hold_of_a_harder_frontier_world(disease, difficulty):
    put_to_every_law([build(frontier(difficulty).replace(disease=disease, seed=difficulty))])


@given(st.integers(0, 2**128), st.text(max_size=20))
@settings(max_examples=25)
def test_law_1_streams_tell_nothing_of_each_other(number, name):
    people = np.arange(4096)
    draws = np.vstack(
        [Streams(number).normal([name, name + "x"], people), Streams(number + 1).normal([name], people)]
    )
    correlations = np.corrcoef(draws)[np.triu_indices(3, 1)]
    assert np.abs(correlations).max() < 5 / np.sqrt(len(people))  # 5 SE


def put_to_every_law(examples):
    with tracing_once():
        for world in examples:
            print(f"Trying seed {world.seed} of {plan_of(world).model!r}")
            for name, law in globals().items():
                if name.startswith("law_"):
                    law(world)


def family_of(world):
    yield world
    rng = Streams(world.seed).rng("family")
    for _ in range(FAMILY - 1):
        stack = [trap.replace(strength=rng.uniform(0.25, 2)) for trap in world.traps]
        yield cw.World(cw.compose(world.disease, *stack), int.from_bytes(rng.bytes(16)))


def tier_of(world):
    return world.disease.tier.name if hasattr(world.disease, "tier") else None


def with_traps(world, *stack):
    return cw.World(cw.compose(world.disease, *stack), world.seed)


def downstream_of(world, sites):
    return closure(dependence_of(world).graph.succ, sites)


def changed(one, other):
    return {site for site in one.keys() & other.keys() if not np.array_equal(one[site], other[site])}


def assay_noise_sd(world, protein):
    proteome = plan_of(world).layout.proteome
    return proteome.assay_noise_sd[proteome.row[protein]] if tier_of(world) == "frontier" else 0.15


def law_1_a_sites_noise_depends_on_the_seed_and_its_name_alone(world):
    drawn, people = world.draw(PEOPLE), np.arange(PEOPLE)
    streams = Streams(world.seed)
    assert np.array_equal(drawn["factors"][:, 3], streams.normal(["factors[3]"], people)[0])
    # Sites woven in among the program's own have their own streams too, wherever they come.
    misread = {term.site for term in plan_of(world).terms if term.owner}
    for protein in (protein for protein in world.cast.values() if protein.assay() not in misread):
        unexplained, untreated = drawn[protein.assay()] - drawn[protein.level()], drawn["treated"] == 0
        noise = assay_noise_sd(world, protein.id) * streams.normal([protein.assay()], people)[0]
        assert np.allclose(unexplained[untreated], noise[untreated], atol=1e-5)


def law_2_a_person_is_the_same_whoever_else_is_drawn(world):
    background = [protein for protein in world.proteins if protein not in world.cast][:3]
    start, site = 1 + world.seed % 9_000, world.visits[-1]["liability"]
    many, few = (
        world.sample(start + 700, proteins=background),
        world.sample(37, start=start, proteins=background[1:2]),
    )
    pd.testing.assert_frame_equal(few, many.loc[few.index, few.columns], check_exact=True)
    assert np.array_equal(world.draw(37, start=start, sites=[site])[site], few[site])


def law_2_holds_of_each_traps_own_code(world):
    for trap in world.traps:
        laws.check_settings(trap)
    check_as_users_code(world)


def law_3_the_order_of_planting_has_no_effect(world):
    """`compose` sorts, so the traps are planted backward here, each with the proteins that it had."""
    hands = {}
    forward, backward = (
        laws.planted_in_order(world.disease, order, world.seed, hands)
        for order in (world.traps, world.traps[::-1])
    )
    with pytest.MonkeyPatch.context() as patch:
        plans = iter([backward])
        patch.setattr("causalworld.core.world.make_plan", lambda *_: next(plans))
        other = with_traps(world)
    assert laws.difference(forward, backward) is laws.difference(forward, plan_of(world)) is None
    assert [term.owner for term in backward.terms] != [term.owner for term in forward.terms] or len(
        world.traps
    ) < 2
    ours, theirs = world.draw(PEOPLE), other.draw(PEOPLE)
    assert ours.keys() == theirs.keys()
    for site in ours:  # Sums in another order round otherwise, and that may flip a person's yes or no.
        assert (~np.isclose(ours[site], theirs[site], 1e-3, 1e-3)).mean() < 0.003, site


def law_3_a_trap_changes_only_what_is_downstream_and_at_strength_0_nothing(world):
    # A whole family leaves out the same trap, so that what is left shares a program too.
    trap = world.traps[zlib.crc32(repr(world).encode()) % len(world.traps)]
    others = [other for other in world.traps if other is not trap]
    without, at_zero = with_traps(world, *others), with_traps(world, *others, trap.replace(strength=0))
    assert at_zero.truth == without.truth
    assert simulator_of(at_zero).runner.program.identity == simulator_of(without).runner.program.identity
    assert not changed(at_zero.draw(PEOPLE), without.draw(PEOPLE))

    touched = {term.site for term in plan_of(world).terms if term.owner == trap.label}
    downstream = downstream_of(world, touched)
    # A named trap that wanted one of its proteins gets that one once it is free.
    ours, theirs = ({(term.owner, term.site) for term in plan_of(each).terms} for each in (world, without))
    if recast := {owner for owner, _ in theirs - ours if owner}:
        assert all(other.label != other.id for other in others if other.label in recast)
        for each, terms in (world, ours), (without, theirs):
            downstream |= downstream_of(each, {site for owner, site in terms if owner in recast})
    assert changed(world.draw(PEOPLE), without.draw(PEOPLE)) <= downstream

    # Its proteins were in the background before, with the same noise.
    for protein in world.cast.keys() - without.cast.keys():
        basal = world.cast[protein].basal()
        if basal not in downstream:
            before = without.sample(PEOPLE, proteins=[protein])[basal]
            assert np.allclose(world.sample(PEOPLE)[basal], before, atol=1e-5)


def law_3_a_built_in_trap_keeps_its_proteins(world):
    def exposures(of):
        return {(question.trap, question.exposure) for question in of.questions}

    clean = with_traps(world)
    for trap in [trap for trap in world.traps if trap.label == trap.id][:10]:
        alone, crowded = with_traps(world, trap), with_traps(world, *world.traps, trap.replace(name="A0"))
        assert exposures(alone) <= exposures(world) < exposures(crowded)
        assert len(crowded.cast) == len(world.cast) + len(alone.cast) - len(clean.cast)


def law_4_what_a_protein_cannot_reach_is_unchanged_to_the_last_bit(world):
    natural = world.draw(PEOPLE)
    for protein in world.cast.values():
        levels = {protein.level(visit) for visit in world.visits}
        reached = downstream_of(world, levels)
        assert levels <= changed(world.do({protein.id: -1.645}).draw(PEOPLE), natural) <= reached
        assert not changed(world.do({protein.id: lambda level: level}).draw(PEOPLE), natural)


def law_5_only_drivers_move_the_disease(world):
    check_truth(world)
    natural, liabilities = world.draw(PEOPLE), [visit["liability"] for visit in world.visits]
    drivers = {driver.molecule for driver in world.truth.drivers}
    for protein in {*world.cast, *world.proteins[:3]} - drivers:
        assert not changed(world.do({protein: -1.645}).draw(PEOPLE, sites=liabilities), natural)
        delta = knocked_down(world, protein)
        assert (
            delta.get("surv5y", 1) > 0 if protein in world.truth.surrogates else set(delta.values()) == {0.0}
        )


def law_5_a_driver_has_the_weight_and_the_direction_that_the_truth_states(world):
    liabilities = [visit["liability"] for visit in world.visits]
    planted = plan_of(world).drivers
    ordinary = {driver.protein for driver in planted if driver.trap is None and driver.weight is not None}
    for driver in world.truth.drivers:
        protein = driver.molecule
        # The other ordinary drivers are held at 0, where the hard tier's product vanishes.
        held = world.do(dict.fromkeys(ordinary - set(driver.through), 0))
        low, middle, high = (
            held.do({protein: level}).draw(PEOPLE, sites=liabilities) for level in (-1, 0, 1)
        )
        if driver.direction == "mixed":
            assert all((low[site] > middle[site]).all() and (high[site] > middle[site]).all() for site in low)
            continue
        harm = 1 if driver.direction == "inhibit" else -1
        assert harm * knocked_down(world, protein).get("surv5y", harm) > 0
        assert all((harm * (high[site] - low[site]) > -1e-5).all() for site in low)
        if driver.through:
            blocked = world.do(dict.fromkeys(driver.through, 0))
            assert driver.direct_weight == 0
            assert not changed(
                *(each.draw(PEOPLE, sites=liabilities) for each in (blocked, blocked.do({protein: 1})))
            )
            continue
        weights = driver.weight, 0.75 * driver.weight + 0.35 * driver.late_weight
        if protein in ordinary and tier_of(world) in ("hard", "frontier"):
            slopes = own_slopes(world, protein, liabilities)
            for site, weight in zip(liabilities, weights, strict=False):
                error = np.hypot(slopes[site].std() / len(slopes[site]) ** 0.5, 0.001)
                assert abs(slopes[site].mean() - weight) < 5 * error
            continue
        for site, weight in zip(liabilities, weights, strict=False):
            assert np.allclose(high[site] - middle[site], weight, atol=1e-5)


def knocked_down(world, protein):
    """The frontier's experiments have error and stray off target, so there `do` stands in for them."""
    if tier_of(world) != "frontier":
        return world.knockdown(protein)["delta"]
    sites = {**world.visits[-1].readouts, "surv5y": world.visits[0]["survival"]}
    natural, lowered = (
        each.draw(PEOPLE, sites=sites.values()) for each in (world, world.do({protein: -1.645}))
    )
    return {name: (lowered[site] - natural[site]).mean() for name, site in sites.items()}


def own_slopes(world, protein, sites):
    low, high = (
        world.do({protein: move}).draw(8_192, sites=sites)
        for move in (lambda level: level - 0.01, lambda level: level + 0.01)
    )
    return {site: (high[site] - low[site]) / 0.02 for site in sites}


def law_6_the_program_does_not_grow_with_the_background(world):
    assert {site.split(".")[0] for site in world.sites if site.startswith("PROT_")} == set(world.cast)
    more = {"markers": {"count": 3_000}} if hasattr(world.disease, "markers") else {"proteins": 3_000}
    wide = cw.World(cw.compose(world.disease.replace(**more), *world.traps), world.seed)
    assert simulator_of(wide).runner.program.identity == simulator_of(world).runner.program.identity

    asked = []
    with pytest.MonkeyPatch.context() as patch:
        draw = Streams._draw
        patch.setattr(Streams, "_draw", lambda *given: asked.extend(given[2]) or draw(*given))
        fresh = with_traps(world, *world.traps)
        fresh.knockdown(next(iter(world.cast)))
        fresh.sample(1)
    assert {name.split(".")[0] for name in asked if name.startswith("PROT_")} == set(world.cast)
