"""Programs whose bare graph would mislead. A small model keeps them quick to compile."""

import numpyro.distributions as dist
import pytest
from testing.effects import check_effects
from testing.toy import TOY, normal

import causalworld as cw
from causalworld.core.plan.stage import model_stage
from causalworld.identification import certify, world_graph


def copy_of(source):
    return dist.Delta(source)


def flat():
    return dist.Uniform()


def planted(mechanism):
    """A world whose one trap runs `mechanism` on a protein, and asks about that or the site returned."""

    class Tried(cw.Trap):
        id = "Z1"

        def plant(self, stage):
            decoy = stage.protein()
            stage.ask(mechanism(stage, decoy) or decoy.level(), stage["liability"])

    return cw.World(cw.compose(TOY, Tried()), 0)


def confound(stage, decoy, cause):
    stage.add(decoy.level(), cause, 0.5)
    stage.add(stage["liability"], cause, 0.5)


def test_a_hidden_copy_of_an_observed_site_is_no_hidden_confounder():
    world = planted(lambda stage, decoy: confound(stage, decoy, stage.site("copy", copy_of, source="weight")))
    (certificate,) = certify(world, "Z1")
    assert "weight" in certificate.verdict.adjustment_set
    assert "where do() gives" in certificate.check


def test_a_hidden_cause_with_noise_of_its_own_is_one():
    world = planted(lambda stage, decoy: confound(stage, decoy, stage.site("cause", normal)))
    (certificate,) = certify(world, "Z1")
    assert certificate.verdict.instrument.node == world.cast[certificate.exposure].variant
    assert "where do() gives" in certificate.check


def test_a_released_copy_of_the_exposure_is_not_adjusted_for():
    def mechanism(stage, decoy):
        copy = stage.site("copy", copy_of, source=decoy.basal())
        model_stage(stage).release(copy)
        stage.add(stage["liability"], copy, 0.3)

    (certificate,) = certify(planted(mechanism), "Z1")
    assert "Z1.copy" in certificate.verdict.findings[0].said
    assert (certificate.status, certificate.proof) == ("unidentified", "twin")


def test_an_edge_too_weak_to_move_the_exposure_makes_no_instrument():
    def mechanism(stage, decoy):
        dose, lever = stage.site("dose", normal), stage.site("lever", normal)
        cause = stage.site("cause", normal)
        model_stage(stage).release(dose)
        model_stage(stage).release(lever)
        stage.add(dose, lever, 1e-3)
        stage.add(dose, cause, 1)
        stage.add(stage["liability"], dose, 0.3)
        stage.add(stage["liability"], cause, 0.3)
        return dose

    (certificate,) = certify(planted(mechanism), "Z1")
    assert certificate.status == "unidentified"
    assert "Z1.lever, which does not move the exposure" in certificate.verdict.findings[0].said


def test_a_site_that_a_trap_releases_is_named_as_an_assumption():
    def mechanism(stage, decoy):
        cause = stage.site("cause", normal)
        model_stage(stage).release(cause)
        confound(stage, decoy, cause)

    (certificate,) = certify(planted(mechanism), "Z1")
    assert "the analyst is given {Z1.cause}, which no saved release holds" in certificate.assumptions


def test_a_shift_of_a_flat_density_is_an_edge():
    world = planted(lambda stage, decoy: stage.add(stage.site("flat", flat), "weight", 1))
    assert ("weight", "Z1.flat") in world_graph(world).edges


def test_a_reading_that_follows_the_disease_needs_an_instrument():
    world = planted(lambda stage, decoy: stage.add(decoy.assay(), stage["liability"], 0.5))
    (certificate,) = certify(world, "Z1")
    assert certificate.status == "instrument"
    assert "where do() gives" in certificate.check


def test_a_question_about_a_hidden_site_is_refused():
    with pytest.raises(cw.InputError, match=r"Z1 asks about 'Z1\.secret', which is no site that is released"):
        certify(planted(lambda stage, decoy: stage.site("secret", normal)))


class EitherWay(cw.Trap):
    """A dose causes the disease, or a hidden copy of it does."""

    id = "Z2"
    causal: bool = True

    def plant(self, stage):
        habit = stage.site("habit", normal)
        dose = stage.site("dose", copy_of, source=habit)
        model_stage(stage).release(dose)
        stage.add(stage["liability"], dose if self.causal else habit, 0.5)
        stage.ask(dose, stage["liability"])

    def twin(self):
        return self.replace(causal=not self.causal)


def test_a_twin_with_another_graph_overrules_this_ones():
    (certificate,) = certify(cw.World(cw.compose(TOY, EitherWay()), 0), "Z2")
    assert certificate.status == certificate.verdict.status == "unidentified"
    assert (certificate.witness.effect, certificate.witness.twin_effect) == (pytest.approx(0.5), 0)
    assert "rejects what the graph allows" in certificate.verdict.findings[0].said


def test_the_traps_of_epidemiology_get_the_verdicts_of_their_own_estimands():
    traps = cw.traps.IndexEvent(), cw.traps.ImmortalTime(), cw.traps.TreatmentFeedback(), cw.traps.UShape()
    everyone = cw.Ask("X8.therapy", "X8.died", name="everyone")
    of = {each.trap: each for each in certify(cw.World(cw.compose(TOY, *traps, everyone), 0))}

    assert (of["X7"].status, of["X7"].proof, of["X7"].verdict.complete) == (
        "unidentified",
        "counterexample",
        True,
    )
    check_effects(of["X7"].counterexample, of["X7"].exposure, of["X7"].outcome, among=["X7.case"])
    assert of["X8"].verdict.adjustment_set == ("X8.outlived_wait",)
    assert "nobody with X8.outlived_wait = 0 has X8.therapy = 1" in of["everyone"].verdict.findings[0].said
    assert of["everyone"].status != "identified"
    assert (of["X9"].verdict.strategy, of["X10"].verdict.strategy) == ("g_formula", "adjustment")


def test_enrolment_on_the_disease_leaves_no_protein_identified():
    world = cw.World(cw.compose(TOY, cw.traps.SurvivorBias()), 0)
    assert world_graph(world).selected == {"X6.survived"}
    first, second = certify(world)
    for each in first, second:
        assert (each.status, each.verdict.population, each.proof) == (
            "unidentified",
            "everyone",
            "counterexample",
        )
        assert "from the graph alone" in each.how
        check_effects(each.counterexample, each.exposure, each.outcome, enrolled=["X6.survived"])


def test_enrolment_on_a_covariate_needs_a_census_and_someone_of_each_kind():
    def enrolling(chance):
        def mechanism(stage, decoy):
            stage.enrol(stage.site("enrolled", chance, weight="weight"))

        return certify(planted(mechanism), "Z1")[0]

    some = enrolling(lambda weight: dist.Bernoulli(logits=weight))
    assert some.verdict.adjustment_set == ("weight",)
    assert "the distribution of {weight} is known in the population asked about" in some.assumptions
    none = enrolling(lambda weight: dist.Bernoulli(0.5 * (weight < 1)))
    assert some.verdict.population == none.verdict.population == "everyone"
    assert none.counterexample is None
    assert none.status != "identified" and "nobody enrolled with weight from" in none.verdict.findings[0].said
