"""The cardiac model against its stated figures. Tolerances are 5 SE."""

import numpy as np
import pytest
import statsmodels.api as sm

import causalworld as cw
from causalworld import models
from causalworld.core.world import plan_of

PEOPLE = 40_000
CLEAN = models.cardiac(drivers=2, proteins=100, variants=512)


@pytest.fixture(scope="module")
def people():
    return cw.World(CLEAN.replace(archetype="hcm"), seed=3).sample(PEOPLE)


def assert_slopes(fit, expected):
    for name, slope in expected.items():
        assert abs(fit.params[name] - slope) < 5 * fit.bse[name] < abs(slope), name


def test_covariates(people):
    assert people.age.between(45, 84).all() and people.bmi.between(15, 55).all()
    assert people.exercise.between(0, 20).all()
    for flags, share in [(people.male, 0.4804), (people.smoking == 1, 0.35), (people.smoking == 2, 0.10)]:
        assert abs(flags.mean() - share) < 5 * flags.sem()
    # The threshold's own error, from 32,768 reference people, about doubles the variance.
    assert abs(people.imaged.mean() - 0.2) < 5 * 2**0.5 * people.imaged.sem()
    assert_slopes(
        sm.OLS(people.bmi, sm.add_constant(people[["age", "male"]])).fit(), {"age": 0.05, "male": 0.45}
    )
    assert_slopes(sm.OLS(people.exercise, sm.add_constant(people.bmi)).fit(), {"bmi": -0.06})


def test_events_come_at_the_stated_hazard(people):
    predictors = people[["smoking"]].assign(
        liability=(people.liability + people["liability.visit2"]) / 2,
        age=(people.age - people.age.mean()) / people.age.std(),
        bmi=(people.bmi - 28.3) / 5.05,
    )
    years = people.event_years.astype(float)
    fit = sm.GLM(people.event, sm.add_constant(predictors), sm.families.Poisson(), exposure=years).fit()
    assert_slopes(fit, {"const": np.log(0.006), "liability": 0.70, "age": 0.45, "smoking": 0.35, "bmi": 0.15})
    assert (people.event_years <= people.followed_years).all() and people.followed_years.max() == 10
    assert people.returned.equals((people.imaged * (people.followed_years > 5)).astype("int32"))


@pytest.mark.parametrize(
    ("archetype", "loadings"),
    [
        (
            "dcm",
            {"edv_z": 0.42, "esv_z": 0.70, "wall_z": -0.28, "motion_z": -0.18, "lag_z": 0.28, "t1_z": 0.15},
        ),
        (
            "hcm",
            {"edv_z": -0.40, "esv_z": -0.12, "wall_z": 0.55, "motion_z": 0.05, "lag_z": 0.42, "t1_z": 0.42},
        ),
        (
            "ischemic",
            {"edv_z": 0.22, "esv_z": 0.42, "wall_z": -0.06, "motion_z": -0.46, "lag_z": 0.18, "t1_z": 0.35},
        ),
        (
            "hfpef",
            {"edv_z": 0.05, "esv_z": 0.06, "wall_z": 0.30, "motion_z": -0.02, "lag_z": 0.30, "t1_z": 0.95},
        ),
    ],
)
def test_an_archetype_has_its_loadings_at_both_visits(archetype, loadings):
    world = cw.World(CLEAN.replace(archetype=archetype), seed=3)
    low, high = (world.do({"liability": level, "liability.visit2": level}).sample(200) for level in (0, 1))
    for trait, loading in loadings.items():
        for site in (trait, f"{trait}.visit2"):
            assert (high[site] - low[site]).to_numpy() == pytest.approx(loading, abs=1e-5)
    assert (high.stenosis_lad > low.stenosis_lad).all() == (archetype == "ischemic")


def test_the_hard_tier_multiplies_its_two_strongest_drivers():
    world = cw.World(CLEAN.replace(tier="hard", drivers=3), seed=3)
    first, second, _ = world.truth.drivers

    def liability(one, other):
        return world.do({first.molecule: one, second.molecule: other}).draw(100)["liability"]

    product = liability(1, 1) - liability(1, 0) - liability(0, 1) + liability(0, 0)
    coefficient = (liability(0, 1) - liability(0, 0)) / (1.6 * np.tanh(1 / 1.6))
    assert product == pytest.approx(0.5 * abs(coefficient), abs=1e-5)


def test_a_null_world_has_no_driver_and_refuses_a_pair():
    null = CLEAN.replace(null=True, drivers=None)
    assert not plan_of(cw.World(cw.compose(null, cw.traps.Confounding()), seed=3)).drivers
    with pytest.raises(cw.InputError, match="cannot plant T4: it plants a driver, and a null world has none"):
        cw.World(cw.compose(null, cw.traps.SharedCisVariant()), seed=3)


def test_the_full_size_proteome_has_its_stated_genetics():
    world = cw.World(cw.compose(models.cardiac(drivers=4), *(trap() for trap in cw.traps.PAPER)), seed=3)
    proteome = plan_of(world).layout.proteome
    variance, blocks = proteome.cis_variance, proteome.genome.block_of[proteome.cis_variant]
    assert (variance > 0).mean() == pytest.approx(0.70, abs=0.001)
    assert 0.01 <= variance[variance > 0].min() < variance.max() <= 0.30
    cast = [proteome.row[protein] for protein in world.cast]
    assert variance[cast].min() > 0.05
    assert len(set(blocks[cast])) == len(cast) - 2  # only the two pairs share a block
    assert proteome.genome.block_of[proteome.genome.groups["direct_variant"]][0] not in blocks
