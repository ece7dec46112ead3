"""A driver's truth is measured, however it acts."""

import json

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy.stats import norm
from testing import literature
from testing.toy import TOY

import causalworld as cw
from causalworld.benchmark.rubric import score
from causalworld.core.world import plan_of, simulator_of
from causalworld.formats.sealed import Manifest


class Acting(cw.Trap):
    id = "acting"
    how: str
    stated: float | None = None

    def plant(self, stage):
        protein = stage.protein()
        stage.shift(stage["drive"], globals()[self.how], level=protein.level(), group=stage["risk_factor"])
        stage.driver(protein, self.stated, self.stated)


def in_a_subgroup(level, group):
    return -0.4 * level * (group > 0)


def above_a_threshold(level, group):
    return 0.5 * jnp.maximum(level - 1, 0)


def in_a_bowl(level, group):
    return 0.2 * level**2


def both_ways(level, group):
    return 0.3 * level * jnp.sign(group)


def not_at_all(level, group):
    return group


class Chain(cw.Trap):
    id = "chain"

    def plant(self, stage):
        first, second = stage.protein(), stage.protein()
        stage.add(second.level(), first.level(), 0.5)
        stage.add(stage["drive"], second.level(), -0.6)
        stage.add(stage["drive"], first.level(), 0.1)
        stage.driver(first)
        stage.driver(second)


def drivers(trap, disease=TOY):
    return cw.World(cw.compose(disease, trap), seed=0).truth.drivers[disease.drivers :]


@pytest.mark.parametrize(
    ("how", "direction", "weight"),
    [
        ("in_a_subgroup", "activate", -0.2),
        ("above_a_threshold", "inhibit", 0.5 * norm.sf(1)),
        ("in_a_bowl", "mixed", 0),
        ("both_ways", "mixed", 0),
    ],
)
def test_weight_and_direction_are_measured(how, direction, weight):
    (driver,) = drivers(Acting(how=how))
    # Five Monte Carlo errors of the noisiest.
    assert (driver.direction, driver.weight) == (direction, pytest.approx(weight, abs=0.006))
    assert (driver.direct_weight, driver.through) == (driver.weight, ())


def test_direct_and_total_effects_are_told_apart():
    first, second = drivers(Chain())
    assert (first.direction, first.through) == ("activate", (second.molecule,))
    assert (first.weight, first.direct_weight) == pytest.approx((0.1 - 0.3, 0.1), abs=1e-5)
    assert (second.weight, second.direct_weight, second.through) == (pytest.approx(-0.6), second.weight, ())
    manifest = Manifest(drivers=(first, second), participants=1, proteins=2)
    assert Manifest.model_validate_json(manifest.model_dump_json()) == manifest
    assert list(json.loads(second.model_dump_json())) == ["molecule", "direction", "weight", "late_weight"]


def test_a_stated_weight_gives_way_to_what_do_gives():
    weights = {drivers(Acting(how="in_a_subgroup", stated=stated))[0].weight for stated in (None, -0.2, 0.4)}
    assert len(weights) == 1


@pytest.mark.parametrize("disease", [cw.models.cardiac, cw.models.kidney])
@pytest.mark.parametrize("tier", ["standard", "hard", "expert", {"name": "frontier", "difficulty": 1}])
def test_every_tier_has_the_weights_that_do_gives(disease, tier):
    world = cw.World(disease(drivers=2, tier=tier, proteins=100, variants=512), seed=1)
    for driver in world.truth.drivers:
        low, high = (
            world.do({driver.molecule: move}).draw(32_768, sites="liability")["liability"]
            for move in (lambda level: level - 0.01, lambda level: level + 0.01)
        )
        slopes = (high - low) / 0.02
        own_error = min(0.001, world.disease.tier.weight_range[0] / 100)
        assert abs(slopes.mean() - driver.weight) < 5 * np.hypot(slopes.std() / len(slopes) ** 0.5, own_error)


def test_a_manifest_may_have_stated_weights_but_not_the_wrong_direction(tmp_path):
    disease = cw.models.cardiac(drivers=1, tier="hard", proteins=100, variants=512)
    world = cw.World(disease, seed=1)
    world.save(tmp_path / "w", participants=300)
    file = tmp_path / "w/sealed/manifest.json"
    stored = json.loads(file.read_text())

    def load(**changes):
        file.write_text(json.dumps(stored | {"drivers": [stored["drivers"][0] | changes]}))
        return cw.load(tmp_path / "w")

    (driver,) = world.truth.drivers
    stated = plan_of(world).drivers[0].weight / simulator_of(world).sd("liability")
    other = "activate" if driver.direction == "inhibit" else "inhibit"
    assert load(weight=stated, late_weight=stated).truth == world.truth
    with pytest.raises(cw.InputError, match="has a weight of"):
        load(weight=2 * stated)
    with pytest.raises(cw.InputError, match=r"direction .* the opposite of its weights"):
        load(direction=other)
    with pytest.raises(cw.InputError, match=r"direction .* the opposite of its weights"):
        score(tmp_path / "w", tmp_path / "submission.json")


def test_a_stored_direction_that_its_author_got_wrong_is_refused(tmp_path):
    disease = cw.models.cardiac(drivers=0, proteins=100, variants=512)
    world = cw.World(cw.compose(disease, Acting(how="in_a_subgroup", stated=0.4)), seed=1)
    world.save(tmp_path / "w", participants=300)
    file, weight = tmp_path / "w/sealed/manifest.json", 0.4 / simulator_of(world).sd("liability")
    stored = json.loads(file.read_text())
    stored["drivers"][0] |= {"direction": "inhibit", "weight": weight, "late_weight": weight}
    file.write_text(json.dumps(stored))
    with pytest.raises(cw.InputError, match=r"is 'inhibit', and do\(\) gives 'activate'"):
        cw.load(tmp_path / "w", [Acting])


def test_a_driver_that_does_nothing_is_refused():
    with pytest.raises(cw.InputError, match="moves no liability"):
        drivers(Acting(how="not_at_all"))


class Upstream(cw.Trap):
    """Its author has not seen that what moves a driver is one too."""

    id = "upstream"
    called_a_decoy: bool

    def plant(self, stage):
        first, second = stage.protein(), stage.protein()
        stage.add(second.level(), first.level(), 0.5)
        stage.add(stage["drive"], second.level(), 0.4)
        stage.driver(second)
        if self.called_a_decoy:
            stage.decoy(first, "confounding")


@pytest.mark.parametrize("called_a_decoy", [True, False])
def test_a_cause_that_is_not_called_a_driver_is_refused(called_a_decoy):
    with pytest.raises(cw.InputError, match=r"is no driver, yet with upstream .* `stage.driver`"):
        drivers(Upstream(called_a_decoy=called_a_decoy))


class Feedback(cw.Trap):
    id = "feedback"

    def plant(self, stage):
        stage.add(stage.visits[1]["drive"], stage["liability"], 1.0)


def test_the_models_own_driver_is_measured_if_a_trap_carries_its_effect_further():
    disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
    world = cw.World(cw.compose(disease, Feedback()), seed=0)
    (driver,) = world.truth.drivers
    low, high = (world.do({driver.molecule: at}).draw(1)["liability.visit2"][0] for at in (0, 1))
    assert 0.75 * driver.weight + 0.35 * driver.late_weight == pytest.approx(high - low, abs=1e-4)


class AtVisit2(cw.Trap):
    id = "at-visit-2"
    role: str

    def plant(self, stage):
        protein, visit = stage.protein(), stage.visits[1]
        stage.add(visit[self.role], protein.level(visit), -0.3)
        stage.driver(protein)


@pytest.mark.parametrize("role", ["drive", "liability"])
def test_a_late_weight_counts_every_way_into_the_later_liability(role):
    disease = cw.models.cardiac(drivers=0, proteins=100, variants=512)
    world = cw.World(cw.compose(disease, AtVisit2(role=role)), seed=0)
    (driver,) = world.truth.drivers
    low, high = (world.do({f"{driver.molecule}.visit2": at}).draw(1)["liability.visit2"][0] for at in (0, 1))
    assert (driver.weight, 0.35 * driver.late_weight) == pytest.approx((0, high - low), abs=1e-4)
    assert high < low


class Deadly(cw.Trap):
    id = "deadly"

    def plant(self, stage):
        protein = stage.protein()
        stage.add(stage["hazard"], protein.level(), 0.5)
        stage.decoy(protein, "confounding")


def test_a_decoy_that_causes_events_is_refused():
    with pytest.raises(cw.InputError, match="is no driver, yet with deadly"):
        drivers(Deadly(), cw.models.cardiac(drivers=0, proteins=100, variants=512))


class Fattening(cw.Trap):
    id = "fattening"

    def plant(self, stage):
        stage.add(stage["risk_factor"], stage.protein().level(), 1.0)


def test_a_cycle_through_the_models_own_terms_is_blamed_on_the_trap():
    with pytest.raises(cw.InputError, match=r"fattening makes 'bmi' depend on 'PROT_\d+', which"):
        drivers(Fattening(), cw.models.cardiac(drivers=0, proteins=100, variants=512))


def with_a_separate_drive(slope):
    def program():
        sample("severity", dist.Normal(slope * sample("load", dist.Normal())))

    roles = {"liability": "severity", "drive": "load"}
    return cw.World(cw.models.custom(function=program, roles=roles, observed=["severity"]), seed=1)


def test_a_driver_is_measured_on_the_liability_if_a_users_program_has_a_separate_drive():
    world = with_a_separate_drive(-2.0)
    (driver,) = world.truth.drivers
    low, high = (world.do({driver.molecule: at}).draw(1)["severity"][0] for at in (0, 1))
    assert (driver.weight, driver.direct_weight) == pytest.approx((high - low, high - low), abs=1e-4)
    assert driver.direction == ("inhibit" if high > low else "activate")


def test_a_drive_that_leads_nowhere_is_refused():
    with pytest.raises(cw.InputError, match="moves no liability"):
        _ = with_a_separate_drive(0.0).truth


def test_the_truth_is_of_the_world_left_alone():
    world = cw.World(cw.compose(TOY, Chain()), seed=0)
    assert world.do({"severity": 0}).truth.drivers[1].weight == pytest.approx(-0.2, abs=1e-5)


def test_the_literatures_drivers_on_a_biobank():
    disease = cw.models.cardiac(drivers=0, proteins=100, variants=512)
    traps = literature.Bowl(), literature.Mediator(), literature.OppositeBySex()
    world = cw.World(cw.compose(disease, *traps), seed=0)
    bowl, second, first, by_sex = world.truth.drivers
    assert (bowl.direction, by_sex.direction, first.direction) == ("mixed", "mixed", "inhibit")
    assert (first.through, first.direct_weight) == ((second.molecule,), 0)
    scale = second.weight / 0.35
    curve = world.effect(cw.Ask(bowl.molecule, "liability", doses=(-2, 0, 1)), people=1_000).value
    assert curve - curve[1] == pytest.approx([0.8 * scale, 0, 0.2 * scale], abs=1e-5)
    for male, sign in (0, -1), (1, 1):
        ask = cw.Ask(by_sex.molecule, "liability", among={"male": male})
        assert world.effect(ask, people=1_000).value == pytest.approx(sign * 0.3 * scale, abs=1e-5)
