"""The six laws of docs/concepts.md, over random stacks of traps with random settings.

`causalworld.testing.laws` holds what one trap's code can break, and is run here too. The rest is the engine's part.
"""

import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

import causalworld as cw
from causalworld import models, traps
from causalworld.core.dependence import dependence_of
from causalworld.core.streams import Streams
from causalworld.core.structures import structure_of
from causalworld.core.world import plan_of
from causalworld.identification.walks import closure
from causalworld.testing import laws, trap_stacks, worlds

PEOPLE = 1_500
DISEASES = st.builds(
    models.cardiac,
    drivers=st.integers(1, 3),
    tier=st.sampled_from(["standard", "hard"]),
    archetype=st.sampled_from(["dcm", "hcm", "ischemic", "hfpef"]),
    proteins=st.just(100),
    variants=st.just(512),
)
WORLDS = worlds(DISEASES, trap_stacks(traps.PAPER, min_size=3, max_size=10))


def law(test):
    # Every law gets the same worlds, so that each structure is compiled once.
    examples = settings(max_examples=int(os.environ.get("LAW_EXAMPLES", 5)), phases=[Phase.generate])
    return seed(2)(examples(given(world=WORLDS)(test)))


def with_traps(world, *stack):
    return cw.World(cw.compose(world.disease, *stack), world.seed)


def downstream_of(world, sites):
    return closure(dependence_of(world).graph.succ, sites)


def changed(one, other):
    return {site for site in one.keys() & other.keys() if not np.array_equal(one[site], other[site])}


@law
def test_law_1_a_sites_noise_depends_on_the_seed_and_its_name_alone(world):
    drawn, people = world.draw(PEOPLE), np.arange(PEOPLE)
    streams = Streams(world.seed)
    for site in ("heart_build", "factors[3]"):
        values = drawn["factors"][:, 3] if "[" in site else drawn[site]
        assert np.array_equal(values, streams.normal([site], people)[0])
    # Sites woven in among the program's own have their own streams too, wherever they come.
    for protein in world.cast.values():
        unexplained = drawn[protein.assay()] - drawn[protein.level()]
        usual = (drawn["treated"] == 0) & (
            drawn["centre"] != np.argmax(plan_of(world).layout.facts["centre_effects"])
        )
        noise = world.disease.omics.assay_noise_sd * streams.normal([protein.assay()], people)[0]
        assert unexplained[usual] == pytest.approx(noise[usual], abs=1e-5)


@given(st.integers(0, 2**128), st.text(max_size=20))
@settings(max_examples=25)
def test_law_1_streams_tell_nothing_of_each_other(number, name):
    people = np.arange(4096)
    draws = np.vstack(
        [Streams(number).normal([name, name + "x"], people), Streams(number + 1).normal([name], people)]
    )
    correlations = np.corrcoef(draws)[np.triu_indices(3, 1)]
    assert np.abs(correlations).max() < 5 / np.sqrt(len(people))  # 5 SE


@law
def test_law_2_a_person_is_the_same_whoever_else_is_drawn(world):
    background = [protein for protein in world.proteins if protein not in world.cast][:3]
    start = 1 + world.seed % 9_000
    many, few = (
        world.sample(start + 700, proteins=background),
        world.sample(37, start=start, proteins=background[1:2]),
    )
    pd.testing.assert_frame_equal(few, many.loc[few.index, few.columns], check_exact=True)
    assert np.array_equal(world.draw(37, start=start, sites=["ef"])["ef"], few["ef"])


@law
def test_laws_2_and_3_hold_of_each_traps_own_code(world):
    for trap in world.traps:
        laws.check_settings(trap)
        laws.check_person_by_person(world, trap)
        laws.check_any_order(
            world.disease, trap, [other for other in world.traps if other is not trap], world.seed
        )


@law
def test_law_3_order_has_no_effect(world):
    stepwise = cw.compose(cw.compose(world.disease, *world.traps[:1:-1]), *world.traps[1::-1])
    other = cw.World(stepwise, world.seed)
    assert other.truth == world.truth
    pd.testing.assert_frame_equal(other.sample(PEOPLE), world.sample(PEOPLE), check_exact=True)


@law
def test_law_3_a_trap_changes_only_what_is_downstream_and_at_strength_0_nothing(world):
    trap = world.traps[world.seed % len(world.traps)]
    others = [other for other in world.traps if other is not trap]
    without, at_zero = with_traps(world, *others), with_traps(world, *others, trap.replace(strength=0))
    assert at_zero.truth == without.truth
    assert structure_of(plan_of(at_zero)) is structure_of(plan_of(without))
    assert not changed(at_zero.draw(PEOPLE), without.draw(PEOPLE))

    touched = {term.site for term in plan_of(world).terms if term.owner == trap.label}
    downstream = downstream_of(world, touched)
    assert changed(world.draw(PEOPLE), without.draw(PEOPLE)) <= downstream

    # Its proteins were in the background before, with the same noise.
    for protein in world.cast.keys() - without.cast.keys():
        basal = world.cast[protein].basal()
        if basal not in downstream:
            before = without.sample(PEOPLE, proteins=[protein])[basal]
            assert world.sample(PEOPLE)[basal].to_numpy() == pytest.approx(before.to_numpy(), abs=1e-5)


@law
def test_law_3_a_built_in_trap_keeps_its_proteins(world):
    def exposures(of):
        return [(question.trap, question.exposure) for question in of.questions]

    for trap in world.traps:
        crowded = with_traps(world, *world.traps, trap.replace(name="A0"))
        assert set(exposures(with_traps(world, trap))) <= set(exposures(world)) < set(exposures(crowded))
        assert (
            len(crowded.cast) == len(world.cast) + len(with_traps(world, trap).cast) - world.disease.drivers
        )


@law
def test_law_4_what_a_protein_cannot_reach_is_unchanged_to_the_last_bit(world):
    natural = world.draw(PEOPLE)
    for protein in world.cast.values():
        levels = {protein.level(visit) for visit in world.visits}
        reached = downstream_of(world, levels)
        assert levels <= changed(world.do({protein.id: -1.645}).draw(PEOPLE), natural) <= reached
        assert not changed(world.do({protein.id: lambda level: level}).draw(PEOPLE), natural)


@law
def test_law_5_the_truth_is_what_intervening_shows(world):
    truth, natural = world.truth, world.draw(PEOPLE)
    drivers = {driver.molecule: driver for driver in truth.drivers}
    ordinary = drivers.keys() - {pair.causal for pair in truth.pairs}
    for protein in [*world.cast, *world.proteins[:3]]:
        delta = world.knockdown(protein)["delta"]
        if protein in drivers:
            driver = drivers[protein]
            # The other ordinary drivers are held at 0, where the hard tier's product vanishes.
            held = world.do(dict.fromkeys(ordinary, 0))
            low, high = held.do({protein: 0}).draw(PEOPLE), held.do({protein: 1}).draw(PEOPLE)
            step = 1.6 * np.tanh(1 / 1.6) if world.disease.tier.name == "hard" and protein in ordinary else 1
            later = 0.75 * driver.weight + 0.35 * driver.late_weight
            assert high["liability"] - low["liability"] == pytest.approx(step * driver.weight, abs=1e-5)
            assert high["liability.visit2"] - low["liability.visit2"] == pytest.approx(step * later, abs=1e-5)
            assert delta["surv5y"] > 0 if driver.direction == "inhibit" else delta["surv5y"] < 0
            continue
        assert not changed(
            world.do({protein: -1.645}).draw(PEOPLE, sites=["liability", "liability.visit2"]), natural
        )
        if protein in truth.surrogates:
            wall_loading = world.visits[0].traits["wall_z"]
            assert delta["surv5y"] > 0 and delta["wall_t"] * wall_loading > 0  # longer life, sicker heart
        else:
            assert set(delta.values()) == {0.0}


@law
def test_law_6_the_program_does_not_grow_with_the_background(world):
    assert {site.split(".")[0] for site in world.sites if site.startswith("PROT_")} == set(world.cast)
    wide = cw.World(cw.compose(world.disease.replace(proteins=3_000), *world.traps), world.seed)
    assert structure_of(plan_of(wide)).identity == structure_of(plan_of(world)).identity

    asked = []
    with pytest.MonkeyPatch.context() as patch:
        draw = Streams._draw
        patch.setattr(Streams, "_draw", lambda *given: asked.extend(given[2]) or draw(*given))
        fresh = with_traps(world, *world.traps)
        fresh.knockdown(next(iter(world.cast)))
        fresh.sample(1)
    assert {name.split(".")[0] for name in asked if name.startswith("PROT_")} == set(world.cast)
