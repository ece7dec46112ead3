"""The six laws of docs/concepts.md, over both diseases, users' models, and random stacks of all the built-in traps.

Each world is compiled once and put to every law. LAW_EXAMPLES is the number of worlds of each model.
`causalworld.testing.laws` holds what one trap's code can break, and is run here too. The rest is the engine's part.
"""

import os

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from numpyro import plate, sample

import causalworld as cw
from causalworld import models
from causalworld.core.dependence import dependence_of
from causalworld.core.streams import Streams
from causalworld.core.structures import structure_of
from causalworld.core.world import plan_of
from causalworld.identification.walks import closure
from causalworld.testing import laws, trap_stacks, worlds
from causalworld.testing.claims import check_truth
from causalworld.traps.registry import BUILT_IN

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
MODELS = {
    "cardiac": st.builds(
        models.cardiac, archetype=st.sampled_from(["dcm", "hcm", "ischemic", "hfpef"]), **SIZE
    ),
    "kidney": st.builds(models.kidney, **SIZE),
    "own": st.integers(1, 3).map(lambda drivers: models.custom(**OWN, drivers=drivers)),
    "from_numpyro": st.integers(1, 3).map(
        lambda drivers: models.from_numpyro(**OWN | {"function": in_a_plate}, size="people", drivers=drivers)
    ),
}


@pytest.mark.parametrize(
    "model", ["cardiac", "kidney", "own", pytest.param("from_numpyro", marks=pytest.mark.slow)]
)
def test_the_laws_hold_of_random_worlds(model):
    @seed(2)
    @settings(max_examples=int(os.environ.get("LAW_EXAMPLES", 1)), phases=[Phase.generate])
    @given(worlds(MODELS[model], trap_stacks(min_size=4, max_size=10)).filter(lambda world: world.traps))
    def check(world):
        put_to_every_law(world)

    check()


def test_the_laws_hold_of_all_the_traps_together():
    assert len(BUILT_IN) == 20
    disease = models.cardiac(drivers=1, proteins=100, variants=512)
    put_to_every_law(cw.World(cw.compose(disease, *(kind() for kind in BUILT_IN)), seed=1))


@given(st.integers(0, 2**128), st.text(max_size=20))
@settings(max_examples=25)
def test_law_1_streams_tell_nothing_of_each_other(number, name):
    people = np.arange(4096)
    draws = np.vstack(
        [Streams(number).normal([name, name + "x"], people), Streams(number + 1).normal([name], people)]
    )
    correlations = np.corrcoef(draws)[np.triu_indices(3, 1)]
    assert np.abs(correlations).max() < 5 / np.sqrt(len(people))  # 5 SE


def put_to_every_law(world):
    for name, law in globals().items():
        if name.startswith("law_"):
            law(world)


def with_traps(world, *stack):
    return cw.World(cw.compose(world.disease, *stack), world.seed)


def downstream_of(world, sites):
    return closure(dependence_of(world).graph.succ, sites)


def changed(one, other):
    return {site for site in one.keys() & other.keys() if not np.array_equal(one[site], other[site])}


def law_1_a_sites_noise_depends_on_the_seed_and_its_name_alone(world):
    drawn, people = world.draw(PEOPLE), np.arange(PEOPLE)
    streams = Streams(world.seed)
    assert np.array_equal(drawn["factors"][:, 3], streams.normal(["factors[3]"], people)[0])
    # Sites woven in among the program's own have their own streams too, wherever they come.
    misread = {term.site for term in plan_of(world).terms if term.owner}
    for protein in (protein for protein in world.cast.values() if protein.assay() not in misread):
        unexplained, untreated = drawn[protein.assay()] - drawn[protein.level()], drawn["treated"] == 0
        noise = 0.15 * streams.normal([protein.assay()], people)[0]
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
        laws.check_person_by_person(world, trap)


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
    trap = world.traps[world.seed % len(world.traps)]
    others = [other for other in world.traps if other is not trap]
    without, at_zero = with_traps(world, *others), with_traps(world, *others, trap.replace(strength=0))
    assert at_zero.truth == without.truth
    assert structure_of(plan_of(at_zero)).identity == structure_of(plan_of(without)).identity
    assert not changed(at_zero.draw(PEOPLE), without.draw(PEOPLE))

    touched = {term.site for term in plan_of(world).terms if term.owner == trap.label}
    downstream = downstream_of(world, touched)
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

    for trap in world.traps[:10]:
        alone, crowded = with_traps(world, trap), with_traps(world, *world.traps, trap.replace(name="A0"))
        assert exposures(alone) <= exposures(world) < exposures(crowded)
        assert len(crowded.cast) == len(world.cast) + len(alone.cast) - world.disease.drivers


def law_4_what_a_protein_cannot_reach_is_unchanged_to_the_last_bit(world):
    natural = world.draw(PEOPLE)
    for protein in world.cast.values():
        levels = {protein.level(visit) for visit in world.visits}
        reached = downstream_of(world, levels)
        assert levels <= changed(world.do({protein.id: -1.645}).draw(PEOPLE), natural) <= reached
        assert not changed(world.do({protein.id: lambda level: level}).draw(PEOPLE), natural)


def law_5_the_truth_is_what_intervening_shows(world):
    check_truth(world)
    truth, natural = world.truth, world.draw(PEOPLE)
    liabilities = [visit["liability"] for visit in world.visits]
    drivers = {driver.molecule: driver for driver in truth.drivers}
    ordinary = {driver.protein for driver in plan_of(world).drivers if driver.trap is None}
    # The ordinary drivers are held at 0, where the hard tier's product vanishes.
    held = world.do(dict.fromkeys(ordinary, 0))
    saturates = getattr(world.disease, "tier", None) and world.disease.tier.name == "hard"
    for protein in [*world.cast, *world.proteins[:3]]:
        delta = world.knockdown(protein)["delta"]
        if protein not in drivers:
            assert not changed(world.do({protein: -1.645}).draw(PEOPLE, sites=liabilities), natural)
            assert delta.get("surv5y", 1) > 0 if protein in truth.surrogates else set(delta.values()) == {0.0}
            continue
        driver = drivers[protein]
        low, middle, high = (
            held.do({protein: level}).draw(PEOPLE, sites=liabilities) for level in (-1, 0, 1)
        )
        if driver.direction == "mixed":
            assert all((low[site] > middle[site]).all() and (high[site] > middle[site]).all() for site in low)
            continue
        step = 1.6 * np.tanh(1 / 1.6) if saturates and protein in ordinary else 1
        weights = driver.weight, 0.75 * driver.weight + 0.35 * driver.late_weight
        for site, weight in zip(liabilities, weights, strict=False):
            assert np.allclose(high[site] - middle[site], step * weight, atol=1e-5)
        if "surv5y" in delta:
            assert delta["surv5y"] > 0 if driver.direction == "inhibit" else delta["surv5y"] < 0


def law_6_the_program_does_not_grow_with_the_background(world):
    assert {site.split(".")[0] for site in world.sites if site.startswith("PROT_")} == set(world.cast)
    more = {"markers": {"count": 3_000}} if hasattr(world.disease, "markers") else {"proteins": 3_000}
    wide = cw.World(cw.compose(world.disease.replace(**more), *world.traps), world.seed)
    assert structure_of(plan_of(wide)).identity == structure_of(plan_of(world)).identity

    asked = []
    with pytest.MonkeyPatch.context() as patch:
        draw = Streams._draw
        patch.setattr(Streams, "_draw", lambda *given: asked.extend(given[2]) or draw(*given))
        fresh = with_traps(world, *world.traps)
        fresh.knockdown(next(iter(world.cast)))
        fresh.sample(1)
    assert {name.split(".")[0] for name in asked if name.startswith("PROT_")} == set(world.cast)
