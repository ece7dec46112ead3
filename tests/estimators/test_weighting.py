"""Weighting and doubly robust estimators, on cohorts whose truth has a closed form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

from causalworld import Ask, Rule
from causalworld.core.plan.ask import question_of
from causalworld.estimators import BUILT_IN, Data, additive_hazards
from causalworld.estimators.jackknife import GROUPS

BOTH = pytest.mark.parametrize("name", ["weighting", "doubly_robust"])
PEOPLE = 8_000


def cohort(seed=0, people=PEOPLE):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=people)
    a = 1.0 * (rng.random(people) < expit(x))
    return rng, x, a


def data_of(ask=None, covariates=("x",), roles=(), **columns):
    question = ask and question_of(ask)
    return Data(pd.DataFrame(columns), "a", "y", covariates=covariates, question=question, **dict(roles))


def holds(found, truth, largest_se):
    assert found.status == "ok", found.message
    return abs(found.estimate - truth) < 4 * found.se < 4 * largest_se


@BOTH
def test_the_errors_are_the_spread_of_the_estimates(name):
    scores = []
    for seed in range(40):
        rng, x, a = cohort(seed, 500)
        found = BUILT_IN[name](data_of(x=x, a=a, y=a * (1 + x) + x + rng.normal(size=500)))
        scores.append((found.estimate - 1) / found.se)
    assert abs(np.mean(scores)) < 4 * 0.17 and abs(np.std(scores) - 1.05) < 3 * 0.12


def test_the_doubly_robust_estimate_needs_only_one_model_to_be_right():
    rng, x, a = cohort()
    curved, truth = data_of(x=x, a=a, y=a * x**2 + rng.normal(0, 0.1, PEOPLE)), np.mean(x**2)
    assert holds(BUILT_IN["doubly_robust"](curved), truth, 0.1)
    assert not holds(BUILT_IN["g_computation"](curved), truth, np.inf)
    a = 1.0 * (rng.random(PEOPLE) < np.where(x > 1, 0.95, 0.1))
    stepped = data_of(x=x, a=a, y=a + 3 * x + rng.normal(0, 0.5, PEOPLE))
    assert holds(BUILT_IN["doubly_robust"](stepped), 1, 0.15)
    assert not holds(BUILT_IN["weighting"](stepped), 1, np.inf)


@BOTH
def test_a_marginal_odds_ratio_with_missing_outcomes(name):
    rng, x, a = cohort()
    y = np.where(rng.random(PEOPLE) < expit(1 - x * 0.7), rng.random(PEOPLE) < expit(a + 2 * x), np.nan)
    found = BUILT_IN[name](data_of(Ask("a", "y", scale="log_odds"), x=x, a=a, y=y))
    assert holds(found, logit(expit(1 + 2 * x).mean()) - logit(expit(2 * x).mean()), 0.08)


@BOTH
def test_two_of_three_categories(name):
    rng, x, _ = cohort()
    level = np.argmax(np.outer(x, [0, 0.7, -0.7]) + rng.gumbel(size=(PEOPLE, 3)), axis=1)
    y = level * (1 + x) + x + rng.normal(size=PEOPLE)
    assert holds(BUILT_IN[name](data_of(x=x, a=np.where(level < 2, level, np.nan), y=y)), 1, 0.07)


@BOTH
def test_those_who_were_invited_are_stood_for(name):
    rng, x, a = cohort()
    invited = data_of(x=x, a=a, y=a * (1 + x) + rng.normal(size=PEOPLE))
    enrolled = replace(invited, table=invited.table[rng.random(PEOPLE) < expit(1 - x)])
    assert holds(BUILT_IN[name](replace(enrolled, population=invited.table[["x"]])), 1, 0.06)
    assert not holds(BUILT_IN[name](enrolled), 1, np.inf)


@BOTH
@pytest.mark.parametrize("measure", ["survival_at", "restricted_mean"])
def test_survival_under_censoring_that_depends_on_risk(name, measure):
    rng, x, a = cohort()
    time, lost = rng.exponential(np.exp(a - x)), rng.exponential(2 * np.exp(-0.7 * x))
    follow_up = {"time": "y", "event": "ended"}
    ask = Ask("a", "y", rule=0, **{measure: 1})
    data = data_of(
        ask,
        roles=follow_up | {"assigned": ["no"]},
        x=x,
        a=a,
        no=0,
        y=np.minimum(time, lost),
        ended=time < lost,
    )
    truth = np.mean(np.exp(-np.exp(x)) if measure == "survival_at" else -np.expm1(-np.exp(x)) / np.exp(x))
    assert holds(BUILT_IN[name](data), truth, 0.015)
    late = replace(
        data, table=data.table.assign(y=data.table.y.clip(upper=0.5), ended=(time < lost) & (time < 0.5))
    )
    assert BUILT_IN[name](late).message == "nobody is followed until 1"


@BOTH
def test_treatments_in_turn_and_a_rule_for_the_second(name):
    rng, x, a = cohort()
    level = rng.normal(-a)
    b = 1.0 * (rng.random(PEOPLE) < expit(0.5 * level + a))
    columns = {"x": x, "a": a, "level": level, "b": b, "y": rng.normal(x + 2 * a + level + b * level)}
    roles = {"treatments": {"a": ["x"], "b": ["x", "level"]}}
    assert holds(BUILT_IN[name](data_of(Ask(("a", "b"), "y"), roles=roles, **columns)), 0, 0.12)
    ask = Ask(("a", "b"), "y", rule=(1, Rule(lambda level: level > 0)))
    data = data_of(ask, roles=roles | {"assigned": ["yes", "high"]}, yes=1, high=level > 0, **columns)
    assert holds(BUILT_IN[name](data), 1 + norm.pdf(1) - norm.sf(1), 0.08)


@BOTH
def test_a_continuous_exposure_has_no_weights(name):
    _, x, a = cohort()
    assert "a few levels" in BUILT_IN[name](data_of(x=a, a=x, y=x)).message


@pytest.mark.parametrize("measure", ["survival_at", "restricted_mean"])
def test_additive_hazards_read_nothing_from_after_the_event(measure):
    rng, x, a = cohort()
    ill = rng.random(PEOPLE) < 0.6 - 0.3 * a
    b = 1.0 * (rng.random(PEOPLE) < expit(3 * ill - 1.5))
    first, second = rng.exponential(1 / (0.5 - 0.2 * a)), rng.exponential(1 / (0.5 + ill - 0.3 * b))
    time = np.where(first < 1, first, 1 + second)
    later = {name: np.where(time > 1, each, np.nan) for name, each in {"ill": ill, "b": b}.items()}
    roles = {"treatments": {"a": ["x"], "b": ["x", "ill"]}, "time": "y", "event": "ended"}
    data = data_of(Ask(("a", "b"), "y", **{measure: 2}), roles=roles, x=x, a=a, y=time, ended=1, **later)

    def truth(given):
        rate, rates, shares = (
            0.5 - 0.2 * given,
            np.array([0.5, 1.5]) - 0.3 * given,
            [0.4 + 0.3 * given, 0.6 - 0.3 * given],
        )
        if measure == "survival_at":
            return np.exp(-rate - rates) @ shares
        return -np.expm1(-rate) / rate - np.exp(-rate) * np.expm1(-rates) / rates @ shares

    assert holds(additive_hazards([0, 1])(data), truth(1) - truth(0), 0.03)
    assert "use additive_hazards" in BUILT_IN["weighting"](data).message


def course(kind, seed, people):
    """Two treatments, with an outcome that has gaps, or with a time that is censored too."""
    rng, x, a = cohort(seed, people)
    level = rng.normal(-a)
    b = 1.0 * (rng.random(people) < expit(0.5 * level + a))
    columns = {"x": x, "a": a, "level": level, "b": b}
    roles = {"treatments": {"a": ["x"], "b": ["x", "level"]}}
    gap = np.where(rng.random(people) < expit(1.5 + 0.5 * x), 0, np.nan)
    if kind == "mean":
        return data_of(
            Ask(("a", "b"), "y"), roles=roles, y=rng.normal(3 * x + a + level + b) + gap, **columns
        )
    time, lost = rng.weibull(2, people) * np.exp(0.7 * x), rng.exponential(3 * np.exp(-0.5 * x))
    ask, roles = Ask(("a", "b"), "y", **{kind: 1}), roles | {"time": "y", "event": "ended"}
    return data_of(ask, roles=roles, y=np.minimum(time, lost) + gap, ended=time < lost, **columns)


ESTIMATORS = {**BUILT_IN, "additive_hazards": additive_hazards([0, 0.5])}
COURSES = [
    *((name, "mean") for name in ("weighting", "doubly_robust", "g_computation")),
    *((name, "survival_at") for name in ("weighting", "doubly_robust", "additive_hazards")),
    *((name, "restricted_mean") for name in ("weighting", "additive_hazards")),
]


@pytest.mark.parametrize("name, kind", COURSES)
def test_the_error_is_that_of_fitting_again_without_each_group(name, kind):
    data = course(kind, 0, PEOPLE)
    if name == "additive_hazards":  # It deals out its groups in order of time.
        data = replace(data, table=data.table.dropna().sort_values("y"))
    groups = np.arange(len(data.table)) % GROUPS
    again = [ESTIMATORS[name](replace(data, table=data.table[groups != each])) for each in range(GROUPS)]
    se = np.sqrt(GROUPS - 1) * np.std([each.estimate for each in again])
    # Either error is itself known only to 1 / sqrt(2 df), or 11%. They agree to within half of that.
    assert ESTIMATORS[name](data).se == pytest.approx(se, rel=0.5 / np.sqrt(2 * (GROUPS - 1)))


@pytest.mark.parametrize("name, kind", [each for each in COURSES if each[0] != "additive_hazards"])
def test_intervals_cover(name, kind):
    fits, truth = [ESTIMATORS[name](course(kind, seed, 1000)) for seed in range(300)], float(kind == "mean")
    covered = np.mean([each.lower < truth < each.upper for each in fits])
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / len(fits))


@pytest.mark.parametrize("name", ["weighting", "doubly_robust", "g_computation"])
@pytest.mark.parametrize("column", ["a", "y", "other"])
def test_those_with_gaps_still_count_where_the_effect_varies(name, column):
    rng, x, a = cohort(people=40_000)
    columns = {"a": a, "y": rng.normal(a * (1 + x)), "other": rng.normal(size=len(x))}
    columns[column] = np.where(rng.random(len(x)) < expit(1 - x), columns[column], np.nan)
    assert holds(BUILT_IN[name](data_of(covariates=["x", "other"], x=x, **columns)), 1, 0.04)


@BOTH
def test_intervals_cover_with_many_small_categories(name):
    covered, on_both = [], np.linspace(-1.5, 1.5, 30)
    for rng in map(np.random.default_rng, range(600)):
        centre = rng.integers(30, size=400)
        a = 1.0 * (rng.random(400) < expit(0.5 * on_both[centre]))
        found = BUILT_IN[name](data_of(x=pd.Categorical(centre), a=a, y=rng.normal(a + on_both[centre])))
        covered.append(found.lower < 1 < found.upper)
    assert abs(np.mean(covered) - 0.95) < 3 * np.sqrt(0.95 * 0.05 / len(covered))
