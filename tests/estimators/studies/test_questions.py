"""Studies of ratios, survival, rules, effects given covariates, and hidden outcomes."""

import json

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import plate, sample

import causalworld as cw
from causalworld import Ask, Rule
from causalworld.estimators import Data, Estimator, Study


def program(n):
    with plate("people", n):
        age, u = sample("age", dist.Normal()), sample("u", dist.Normal())
        a = sample("a", dist.Bernoulli(0.5))
        sample("y", dist.Normal(a * (1 + 2 * age + u)))
        sample("time", dist.Exponential(jnp.exp(-a)))
        sample("life", dist.Weibull(jnp.exp(0.3 * (a + age)), 2))
        sick = sample("sick", dist.Bernoulli(0.2 + 0.3 * a))
        sample("test", dist.Bernoulli(0.1 + 0.8 * sick))
        sample("joins", dist.Bernoulli(logits=age))


MODEL = cw.models.from_numpyro(program, size="n", observed=["age", "a", "y", "time", "life", "test"])


def study(ask, estimators="association", **settings):
    return Study(
        **{"model": MODEL, "participants": 2_000, "replicates": 4} | settings,
        traps=ask,
        estimators=estimators,
    )


@pytest.mark.parametrize("design", [{}, {"worlds": 3, "replicates": 2}])
def test_effects_given_covariates_are_scored_by_their_mean_squared_error(design):
    learners = {
        "right": lambda data: lambda people: 1 + 2 * people["age"],
        "flat": lambda data: lambda people: 1 + people["age"],
        "constant": lambda data: (1.0, 0.1),
        "short": lambda data: lambda people: np.ones(len(data.table)),
    }
    found = study(Ask("a", "y", given="age"), learners, **design).run(workers=1).set_index("estimator")
    for name, mse in {"right": 0, "flat": 1, "constant": 4}.items():
        assert abs(found.mse[name] - mse) <= 4 * max(found.mse_mcse[name], 0.02 * mse + 0.001)
    assert found.mse_mcse["right"] < 0.002 and np.isnan(found.coverage["right"])
    assert found.failures["short"] == 1 and found.estimand["right"].endswith("given age")


def test_data_on_survival_have_the_times_and_what_counts_of_them():
    asked = study(Ask("a", "time", survival_at=1))
    data, row = asked.data(), asked.run(workers=1).iloc[0]
    assert data.table[data.time].equals(data.table["time"].astype(float)) and data.table[data.event].all()
    assert (data.table[data.outcome] == (data.table["time"] > 1)).all()
    assert abs(row.truth - np.exp(-np.exp(-1)) + np.exp(-1)) < 4 * row.truth_mcse
    assert row.on_target and abs(row.bias) < 4 * 0.021 / 2


@pytest.mark.parametrize("horizon", [{"survival_at": 1}, {"restricted_mean": 1.5}, {}])
def test_weights_undo_censoring(horizon):
    model = cw.compose(MODEL, cw.traps.Censoring(site="life", rate=0.6, on="age", weight=0.3))
    asked = study(Ask("a", "life", rule=1, **horizon), "doubly_robust", model=model, replicates=3)
    data, row = asked.data(), asked.run(workers=1).iloc[0]
    assert data.table[data.event].equals(data.table["life.complete"].astype("int8"))
    assert (
        abs(row.bias)
        < 4 * row.model_se / 3**0.5
        < row.truth - data.table.query("a == 1")[data.outcome].mean()
    )


def test_a_difference_in_means_is_off_target_for_a_ratio():
    aimed = Estimator(lambda data: (0.0, 1.0), answers=["average", "log_ratio"])
    estimators = {"association": "association", "g_computation": "g_computation", "aimed": aimed}
    found = study(Ask("a", "time", scale="log_ratio"), estimators).run(workers=1)
    assert found.on_target.tolist() == [False, False, True] and found.truth[0] == pytest.approx(1, abs=1e-3)


def test_a_hidden_outcome_is_missing_and_its_truth_is_known():
    def corrected(data):
        assert data.table[data.outcome].isna().all() and "sick" not in data.table
        found = cw.estimators.BUILT_IN["association"](Data(data.table, data.exposure, "test"))
        return found.estimate / 0.8, found.se / 0.8

    naive, row = (
        each for _, each in study(Ask("a", "sick"), ["association", corrected]).run(workers=1).iterrows()
    )
    assert naive.not_applicable == 1
    assert row.truth == pytest.approx(0.3) and abs(row.bias) < 4 * row.model_se / 2


class Volunteers(cw.Trap):
    id = "volunteers"

    def plant(self, stage):
        stage.enrol("joins")


def test_data_have_what_a_rule_assigns_and_the_covariates_of_all_who_were_invited(tmp_path):
    asked = study(Ask("a", "y", rule=Rule(lambda age: age > 0)), model=cw.compose(MODEL, Volunteers()))
    data = asked.data()
    assert (data.table[data.assigned[0]] == (data.table["age"] > 0)).all()
    assert data.population.shape == (2_000, 1) and len(data.table) < 1_100
    assert data.population["age"][data.table.index].equals(data.table["age"])
    asked.export(tmp_path / "out")
    folder = tmp_path / "out/data"
    again = Data(pd.read_csv(folder / "1.csv"), **json.loads((folder / "1.json").read_text()))
    assert (again.assigned, again.question.kind) == (data.assigned, "rule")
    np.testing.assert_allclose(pd.read_csv(folder / "1-population.csv"), data.population, rtol=1e-6)


def test_an_outcome_may_be_both_censored_and_missing():
    traps = cw.traps.Censoring(site="life"), cw.traps.MissingValues(site="life", on="age", weight=0.8)
    asked = study(
        Ask("a", "life", survival_at=1),
        ["weighting", "doubly_robust"],
        model=cw.compose(MODEL, *traps),
        replicates=100,
    )
    data = asked.data()
    time, event = data.table[data.time], data.table[data.event]
    assert time.isna().any() and event.isna().equals(time.isna()) and set(event.dropna()) == {0, 1}
    found = asked.run(workers=1)
    assert (found.bias.abs() < 4 * found.bias_mcse).all() and (found.coverage > 0.95 - 4 * 0.022).all()
