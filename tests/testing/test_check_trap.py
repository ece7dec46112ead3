"""`check_trap` passes the paper's traps, and says what is wrong with broken ones."""

import itertools

import numpy as np
import numpyro.distributions as dist
import pytest
from marks import slow, slow_but
from testing import literature
from testing.toy import TOY

import causalworld as cw
from causalworld import traps
from causalworld.core.plan.stage import model_stage
from causalworld.testing import TrapError, check_trap


@pytest.mark.parametrize("kind", slow_but([traps.SharedCisVariant], traps.PAPER))
def test_the_papers_traps_pass(kind):
    measured = check_trap(kind())
    assert ("a twin agrees" if kind.id in ("T4", "A9") else "where do() gives") in measured["verdict"]
    assert all(other.id in measured["composition"] for other in traps.PAPER if other is not kind)


class Sound(cw.Trap):
    """Confounding, with a hook for each way to break it."""

    id = "Z1"
    said: str = "confounding"

    def weight(self, stage):
        return 0.5 * self.strength

    def spoil(self, stage, decoy):
        pass

    def plant(self, stage):
        decoy = stage.protein()
        stage.add(decoy.level(), stage["risk_factor"], self.weight(stage))
        stage.decoy(decoy, self.said)
        stage.ask(decoy.level(), stage["liability"])
        self.spoil(stage, decoy)


class CausalDecoy(Sound):
    def spoil(self, stage, decoy):
        stage.add(stage["liability"], decoy.level(), 0.001)


class DeadlyDecoy(Sound):
    def spoil(self, stage, decoy):
        stage.add(stage["hazard"], decoy.level(), 0.2)


class NoBait(Sound):
    def weight(self, stage):
        return 1e-3 * self.strength


class DependsOnOrder(Sound):
    def weight(self, stage):
        return self.strength * (0.6 if model_stage(stage).has_site("X1.confounder") else 0.5)


class SameTwin(Sound):
    def twin(self):
        return self


class UnbalancedTwin(traps.SharedCisVariant):
    id = "Z1"
    balanced: bool = False


class TwinWithAFalseKey(Sound):
    """In the twin the decoy is a cause, and is still called a decoy."""

    causal: bool = False

    def plant(self, stage):
        decoy = stage.protein()
        weight = self.strength if self.causal else 0
        stage.shift(stage["drive"], excess, weight=float(weight), level=decoy.level(), basal=decoy.basal())
        stage.add(decoy.assay(), stage["risk_factor"], self.strength)
        stage.decoy(decoy, "confounding")
        stage.ask(decoy.level(), stage["liability"])

    def twin(self):
        return self.replace(causal=not self.causal)


def excess(weight, level, basal):
    return weight * (level - basal)


class TwinThatIsNoTrap(Sound):
    def twin(self):
        return Sound


class OwnRandomness(Sound):
    def weight(self, stage):
        return np.random.default_rng().uniform(0.4, 0.6)


CALLS = itertools.count()


class KeepsState(Sound):
    def weight(self, stage):
        return 0.5 + next(CALLS) / 100


class IgnoresStrength(Sound):
    def weight(self, stage):
        return 0.5


def centred(values):
    return values - values.mean()


class SampleMean(Sound):
    def spoil(self, stage, decoy):
        stage.shift(decoy.level(), centred, values=stage["risk_factor"])


class Cycle(Sound):
    def spoil(self, stage, decoy):
        stage.add(stage["risk_factor"], stage["liability"], 0.1)


class MakesT3Deadly(Sound):
    def spoil(self, stage, decoy):
        stage.add(stage["hazard"], stage["selection"], 0.2)


class TakenId(Sound):
    id = "t1"


class Driving(cw.Trap):
    """A confounded driver."""

    id = "Z2"
    declared: float = 0.4
    standardised: bool = True
    read_as: float = 1.0
    asks: bool = True

    def plant(self, stage):
        driver = stage.protein()
        stage.add(driver.level(), stage["risk_factor"], self.strength)
        if self.standardised:
            stage.standardise(driver.level())
        stage.scale(driver.assay(), constant, value=self.read_as)
        stage.add(stage["drive"], driver.level(), 0.4)
        stage.driver(driver, self.declared, self.declared)
        if self.asks:
            stage.ask(driver.level(), stage["liability"])


def constant(value):
    return value


class Enrolling(cw.Trap):
    """Survivor bias."""

    id = "Z4"
    base: float = 0.0
    by_score: bool = False

    def plant(self, stage):
        decoy = stage.protein()
        joined = stage.site("joined", yes_or_no, base=self.base)
        for cause in decoy.level(), stage["liability"]:
            stage.add_log_odds(joined, cause, self.strength)
        stage.enrol(stage["selection"] if self.by_score else joined)
        stage.decoy(decoy, "selection")
        stage.ask(decoy.level(), stage["liability"])


def yes_or_no(base):
    return dist.Bernoulli(logits=base)


class Mediating(cw.Trap):
    """A habit acts on the disease partly through a sign, and a risk factor confounds the two."""

    id = "Z5"
    released: bool = True
    effect: str = "direct"

    def plant(self, stage):
        habit, sign = stage.site("habit", yes_or_no, base=0.0), stage.site("sign", literature.normal)
        stage.add(sign, habit, 0.8)
        stage.add(sign, stage["risk_factor"], self.strength)
        stage.add(stage["liability"], sign, 0.5)
        stage.add(stage["liability"], habit, 0.2)
        for site in (habit, sign) if self.released else (habit,):
            stage.release(site)
        stage.ask(habit, stage["liability"], mediators=sign, effect=self.effect)


class ReleasesTheDisease(Sound):
    def spoil(self, stage, decoy):
        stage.release(stage["liability"])


class IdleDriver(Sound):
    def spoil(self, stage, decoy):
        stage.driver(stage.protein())


class HiddenRegulator(Sound):
    def spoil(self, stage, decoy):
        first, second = stage.protein(), stage.protein()
        stage.add(second.level(), first.level(), 0.2)
        stage.add(stage["drive"], second.level(), 0.3)
        stage.driver(second)


class ThresholdDecoy(Sound):
    def spoil(self, stage, decoy):
        stage.shift(stage["drive"], far_out, level=decoy.level())


def far_out(level):
    return 0.5 * (level > 2.5)


class FlatCurve(traps.UShape):
    id = "Z6"
    on_liability: float = 1e-4


@pytest.mark.parametrize(
    ("trap", "verdict"),
    [
        (traps.SurvivorBias(), "unidentified"),
        slow(traps.IndexEvent(), "unidentified"),
        (traps.ImmortalTime(), "adjust for {X8.outlived_wait}"),
        (traps.TreatmentFeedback(), "g-formula over {X9.marker}"),
        (traps.UShape(), "where do() gives -0.450, -0.600, -0.450, 0.000"),
        slow(literature.Bowl(), "adjust"),
        (Mediating(), "where do() gives 0.200"),
        slow(Mediating(effect="indirect"), "where do() gives 0.400"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, cw.Trap) else "",
)
def test_every_kind_of_question_is_checked(trap, verdict):
    assert verdict in check_trap(trap, disease=TOY)["verdict"]


@pytest.mark.slow
def test_the_literatures_traps_on_a_biobank():
    assert "unidentified" in check_trap(literature.NoWayIn())["verdict"]
    for trap in literature.Bowl(), literature.OppositeBySex():
        assert "it misleads" in check_trap(trap)["bait"]
    with pytest.raises(TrapError, match=r"\[bait\] the trap adds no error"):
        check_trap(literature.Mediator())


@pytest.mark.parametrize("trap", [Sound(), Driving()])
def test_what_the_broken_traps_are_made_from_passes(trap):
    assert "holds with" in check_trap(trap, disease=TOY)["composition"]


@pytest.mark.parametrize(
    ("trap", "check", "found", "remedy"),
    [
        (CausalDecoy(), "truth", "is said not to cause severity", "remove the path"),
        (DeadlyDecoy(), "truth", "is said not to cause risk", "stage.surrogate"),
        (Sound(said="pleiotropy"), "truth", "paths are of confounding", "the mechanism 'confounding'"),
        (UnbalancedTwin(), "twin", "severity differs", "same data"),
        (SameTwin(), "twin", "same effect in both", "another effect"),
        (TwinWithAFalseKey(), "twin", "in the twin, PROT", "remove the path"),
        (TwinThatIsNoTrap(), "twin", "expected a trap", "return a trap"),
        (NoBait(), "bait", "54,000 people", "raise the trap's weights"),
        (DependsOnOrder(), "composition", "with X1, planting it first", "other traps"),
        slow(MakesT3Deadly(), "composition", "with T3, PROT", "remove the path"),
        (OwnRandomness(), "laws", "two worlds of one seed", "stage.rng"),
        (KeepsState(), "laws", "two worlds of one seed", "no state"),
        (IgnoresStrength(), "laws", "changes nothing", "self.strength"),
        (SampleMean(), "program", "depends on other people", "stage.z"),
        (Cycle(), "program", "comes after it", "change a later site"),
        (TakenId(), "settings", "that of Confounding", "own `id`"),
        (Driving(declared=-0.4), "truth", "weight -0.4, and do() gives 0.4", "stage.driver"),
        (Driving(standardised=False), "laws", "give its role away", "stage.standardise"),
        (Driving(read_as=2), "verdict", "misses the effect", "units"),
        (Driving(asks=False), "question", "no question", "stage.ask"),
        (literature.Mediator(), "bait", "adds no error", "a path that is not causal"),
        (Enrolling(by_score=True), "program", "must be 0 or 1", "draw it from a Bernoulli"),
        (Enrolling(base=-9), "program", "people are enrolled", "enrol at least 1%"),
        slow(Enrolling(strength=1e-3), "bait", "adds no error", "raise the trap's weights"),
        (
            Mediating(released=False),
            "question",
            "'Z5.sign'",
            "`stage.release` for it, or ask about one of these: ",
        ),
        (ReleasesTheDisease(), "program", "is not a trap's own", "stage.site"),
        (IdleDriver(), "truth", "moves no liability", "stage.decoy"),
        (HiddenRegulator(), "truth", "is said not to cause severity", "stage.driver"),
        (ThresholdDecoy(), "truth", "is said not to cause severity", "remove the path"),
        (FlatCurve(), "bait", "adds no error", "raise the trap's weights"),
        slow(traps.ImmortalTime(wait_years=1e-3), "bait", "adds no error", "raise the trap's weights"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, cw.Trap) else "",
)
def test_a_broken_trap_is_caught_and_told_what_to_change(trap, check, found, remedy):
    with pytest.raises(TrapError) as caught:
        check_trap(trap, disease=TOY)
    assert caught.value.check == check
    assert found in caught.value.found and remedy in caught.value.remedy


class Idle(cw.Trap):
    """In a biobank its decoy goes with the disease anyway, through the factors."""

    id = "Z3"

    def plant(self, stage):
        decoy = stage.protein()
        stage.add(decoy.assay(), "heart_build", 1e-3 * self.strength)
        stage.decoy(decoy, "confounding")
        stage.ask(decoy.level(), stage["liability"])


def test_an_association_that_was_there_already_is_no_bait():
    with pytest.raises(TrapError, match=r"\[bait\]"):
        check_trap(Idle())


class EditsTheModel(Idle):
    def plant(self, stage):
        super().plant(stage)
        stage.fact("centre_effects")[0] += 1


def test_a_change_that_bypasses_the_stage_is_caught():
    with pytest.raises(TrapError, match="liability changes, though it is downstream of nothing"):
        check_trap(EditsTheModel())


@pytest.mark.parametrize(
    ("trap", "options", "message"),
    [
        (Sound, {}, "expected a trap"),
        (Sound(strength=0), {}, "strength 0"),
        (Sound(), {"disease": "cardiac"}, "expected a disease model"),
        (Sound(), {"participants": 10}, "participants must be"),
        (traps.BatchEffect(), {"disease": TOY}, "the model has no"),
    ],
)
def test_refusals(trap, options, message):
    with pytest.raises(cw.InputError, match=message):
        check_trap(trap, **options)
