"""X6 to X10 against algebra that uses none of the simulator's code.

The liability is standard normal and has no driver. Every comparison allows 5 SE, and can tell the bias from none.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import causalworld as cw
from causalworld import traps

PEOPLE = 100_000
STRENGTH = 1.25
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


def program():
    numpyro.sample("liability", dist.Normal())


# With so weak a variant a protein is all but normal.
BARE = cw.models.custom(
    function=program,
    roles={"liability": "liability"},
    observed=("liability",),
    drivers=0,
    markers={"cis_variance": 0.05, "allele_frequency": 0.5},
)


def planted(kind):
    world = cw.World(cw.compose(BARE, kind(strength=STRENGTH)), seed=5)
    names = dict.fromkeys(world.cast, "level") | {each.variant: "cis" for each in world.cast.values()}
    people = world.sample(PEOPLE).rename(
        columns=lambda site: names.get(site, site.removeprefix(f"{kind.id}."))
    )
    return world, people


def mean(values):
    """Over a standard normal."""
    return WEIGHTS @ values / WEIGHTS.sum()


def assert_slope(people, outcome, columns, expected, unbiased):
    fit = sm.OLS(people[outcome].astype(float), sm.add_constant(people[columns].astype(float))).fit(
        cov_type="HC0"
    )
    found, se = fit.params[columns[0]], fit.bse[columns[0]]
    assert abs(found - expected) < 5 * se < abs(expected - unbiased) / 2


def slope_after_truncation(weight, share):
    """Of one standard normal on another, in those with the top `share` of `weight` times each plus a third."""
    cut = stats.norm.isf(share)
    hazard = stats.norm.pdf(cut) / share
    lost = weight**2 / (1 + 2 * weight**2) * hazard * (hazard - cut)
    return -lost / (1 - lost)


def test_survivor_bias():
    world, people = planted(traps.SurvivorBias)
    assert people.survived.mean() == pytest.approx(0.7, abs=0.01)
    assert world.enrolment == ("X6.survived",) and world.effect(world.questions[0], people=1_000).value == 0
    expected = slope_after_truncation(0.6 * STRENGTH, 0.7)
    assert_slope(people[people.survived == 1], "liability", ["level"], expected, unbiased=0)


def test_index_event_bias():
    world, people = planted(traps.IndexEvent)
    assert people.case.mean() == pytest.approx(0.25, abs=0.01)
    assert world.effect(world.questions[0], people=1_000).value == 0
    expected = 0.7 * slope_after_truncation(0.8 * STRENGTH, 0.25)
    assert_slope(people[people.case == 1], "progression", ["level"], expected, unbiased=0)


def test_immortal_time():
    world, people = planted(traps.ImmortalTime)
    rate = 0.06 * np.exp(0.5 * NODES)
    waited = np.exp(-2 * STRENGTH * rate)
    untreated, treated = (1 - mean(waited * np.exp(-3 * ratio * rate)) / mean(waited) for ratio in (1, 0.9))
    effect = world.effect(world.questions[0], people=PEOPLE)
    assert abs(effect.value - (treated - untreated)) < 5 * effect.mcse < 0.005
    never = (1 - mean(waited) + 0.6 * mean(waited) * untreated) / (1 - 0.4 * mean(waited))
    assert_slope(people, "died", ["therapy"], treated - never, unbiased=treated - untreated)
    # A landmark analysis starts the clock when the wait is over.
    assert_slope(people[people.outlived_wait == 1], "died", ["therapy"], treated - untreated, treated - never)


def test_treatment_that_follows_and_changes_a_confounder():
    world, people = planted(traps.TreatmentFeedback)
    truth = 2 * -0.2 + 0.25 * -0.8
    assert world.effect(world.questions[0], people=1_000).value == pytest.approx(truth, abs=1e-5)

    def mean_damage(courses):
        # The marker is `rest` plus the first course's part, and the liability is on average half of `rest`.
        rest = 2**0.5 * NODES
        marker = rest - 0.8 * courses
        chance = 1 / (1 + np.exp((1 - 2 * courses) * STRENGTH * marker))
        return mean(chance * (rest / 2 + 0.25 * marker - 0.4 * courses)) / mean(chance)

    kept_to_it = people[people.first_course == people.second_course]
    assert_slope(kept_to_it, "damage", ["first_course"], mean_damage(1) - mean_damage(0), unbiased=truth)
    # With the marker held, a first course means more liability, and its path through the marker is shut.
    columns = ["first_course", "second_course", "marker"]
    assert_slope(people, "damage", columns, -0.2 + 0.8 / 2, unbiased=-0.2 + 0.25 * -0.8)


def test_a_u_shape_that_linear_mr_misses():
    world, people = planted(traps.UShape)
    weight, (question,) = 0.15 * STRENGTH, world.questions
    curve = world.effect(question, people=1_000).value
    assert curve - curve[2] == pytest.approx(weight * np.array(question.doses) ** 2, abs=1e-5)
    assert world.truth.drivers[0].direction == "mixed"
    # A symmetric variant leaves the square's mean even in its count. A driver of that weight would show.
    assert_slope(people, "liability", ["cis"], 0, unbiased=4 * weight * (0.05 / 0.5) ** 0.5)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    disease = cw.models.kidney(drivers=1, proteins=100, variants=512, siblings=0.2)
    world = cw.World(cw.compose(disease, traps.SurvivorBias(), traps.ImmortalTime(), traps.UShape()), seed=2)
    world.save(folder := tmp_path_factory.mktemp("enrolled") / "world", 600)
    return world, folder


def test_a_release_holds_the_first_who_are_enrolled_and_the_traps_fields(saved):
    world, folder = saved
    release, people = cw.Release(folder), world.sample(2_000)
    people = people[people["X6.survived"] == 1][:600]
    assert people.index[-1] > 700
    assert np.array_equal(release.table("covariates")["p21003_i0"], people.age)
    fields = release.table("other_fields")
    assert list(fields) == ["X8.outlived_wait", "X8.therapy", "X8.died"]
    pd.testing.assert_frame_equal(fields.reset_index(drop=True), people[list(fields)].reset_index(drop=True))
    assert "Ever had the therapy" in (folder / "release" / "data_dictionary.tsv").read_text()
    protein = next(iter(world.cast.values()))
    assert np.array_equal(release.genotypes([protein.variant])[protein.variant], people[protein.variant])


def test_such_a_world_loads(saved):
    world, folder = saved
    assert cw.load(folder).truth == world.truth
