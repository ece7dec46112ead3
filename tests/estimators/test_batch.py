"""A cohort is fitted in a batch as it would be alone."""

import pickle
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import plate, sample

import causalworld as cw
from causalworld.estimators import BUILT_IN, Data, Estimator, Study, TwoSample, TwoStage, mr
from causalworld.estimators.batch import Batch
from causalworld.estimators.data import roles_of
from causalworld.estimators.estimate import FIGURES
from causalworld.estimators.interface import BatchFitter
from causalworld.estimators.studies import scenario

COHORTS, PEOPLE = 10, 1500
VARIANTS = [f"v{number}" for number in range(5)]
NAMES = ["association", "covariate_adjustment", "wald_ratio", "two_stage_least_squares"]
ESTIMATORS = {name: BUILT_IN[name] for name in (*NAMES, "ivw", "ivw_with_ld", "egger", "weighted_median")} | {
    "every instrument": Estimator(TwoStage(instruments="all")),
    "ivw of all": Estimator(TwoSample(mr.ivw, instruments="all")),
    "egger of all": Estimator(TwoSample(mr.egger, instruments="all", overlap=0.5)),
    "plain": Estimator(lambda data: data.complete("y", "age").sum().abs().to_numpy()),
}


def awkward(kind):
    """Cohort 1 has no instrument, 2 a constant exposure, 3 a constant variant, 4 LD, and 5 a redundant covariate."""
    rng = np.random.default_rng(0)
    g, (age, bmi, u) = rng.binomial(2, 0.3, (5, COHORTS, PEOPLE)), rng.normal(size=(3, COHORTS, PEOPLE))
    g[4, 3], g[1, 4, :1000], bmi[5] = 1, g[0, 4, :1000], 2 * age[5]
    weights = rng.uniform(0.2, 1, (5, COHORTS, 1)) * (np.arange(COHORTS) != 1)[:, None]
    x = (weights * g).sum(axis=0) + age + u
    x[2] = 3
    columns = {"x": x, "y": 0.3 * x + age + u + rng.normal(size=x.shape), "age": age, "bmi": bmi}
    columns |= dict(zip(VARIANTS, g.astype(np.float32), strict=True))
    columns["centre"] = rng.integers(2 + np.arange(COHORTS)[:, None], size=x.shape)
    if kind == "gaps":
        for row, name in enumerate(["x", "y", "age", "v0"], 6):
            columns[name][row, ::7] = np.nan
    roles = roles_of(
        columns, exposure="x", outcome="y", covariates=["age", "bmi", "centre"], genotypes=VARIANTS
    )
    batch = Batch(roles, columns, columns.__getitem__, PEOPLE * np.arange(COHORTS), PEOPLE)
    changes = {
        "categories": {"categories": {"centre": np.arange(11)}},
        "enrolment": {"enrolled": age + u > -1},
    }
    return replace(batch, **changes.get(kind, {}))


@pytest.mark.parametrize("kind", ["whole", "gaps", "categories", "enrolment"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_no_digit_depends_on_the_batch_and_a_table_gives_the_same(name, kind):
    fitter, batch = BatchFitter(ESTIMATORS[name]), awkward(kind)
    figures, words = fitter(batch).columns()
    assert (words[:, 0] == "ok").sum() >= 4
    for rows in (slice(0, 1), slice(1, 6), slice(5, 7), slice(7, 10)):
        own_figures, own_words = fitter(awkward(kind).cohorts(rows)).columns()
        np.testing.assert_array_equal(own_figures, figures[rows])
        np.testing.assert_array_equal(own_words, words[rows])
    for row in range(COHORTS):
        found = ESTIMATORS[name](replace(batch.data(row)))
        assert [found.status, found.message] == list(words[row])
        np.testing.assert_allclose([vars(found)[figure] for figure in FIGURES], figures[row], 1e-6, 1e-12)


@pytest.mark.parametrize("kind", ["gaps", "categories", "enrolment"])
def test_a_cohorts_data_is_its_own_and_complete_agrees_with_the_table(kind):
    batch, names = awkward(kind), ["y", "centre", "v1"]
    data = batch.data(7)
    complete, table = data.complete(*names), data.table.copy()
    pd.testing.assert_frame_equal(complete, table[names].dropna())
    assert (len(complete) < PEOPLE) == (kind != "categories")
    data.table.iloc[:, 0] = complete.iloc[:, 0] = 0.0
    data.covariates.clear()
    again = pickle.loads(pickle.dumps(batch.data(7)))
    assert isinstance(again, Data)
    pd.testing.assert_frame_equal(again.table, table)
    assert len(again.covariates) == 3
    assert batch.data(7).complete(*names)["y"].all()


def test_a_subclass_that_answers_otherwise_is_heard():
    class Halved(TwoStage):
        def __call__(self, data):
            return super().__call__(data).estimate / 2, 1

    whole, halved = (BatchFitter(Estimator(kind()))(awkward("whole"))[0] for kind in (TwoStage, Halved))
    assert halved.estimate == pytest.approx(whole.estimate / 2)


def confounded(n):
    effect = sample("effect", dist.Uniform(0, 1))
    with plate("people", n):
        z = sample("z", dist.Normal().expand([2]).to_event(1))
        x = sample("x", dist.Bernoulli(logits=z.sum(axis=-1)))
        sample("old", dist.Bernoulli(0.5))
        sample("y", dist.Normal(effect * x + z[..., 0]))


MODEL = cw.models.from_numpyro(confounded, size="n", observed=["z", "old", "x", "y"])


def in_jax(arrays):
    terms = jnp.c_[arrays["exposure"], arrays["covariates"], jnp.ones_like(arrays["exposure"])]
    slope = jnp.linalg.lstsq(terms * arrays["enrolled"][:, None], arrays["outcome"])[0][0]
    return slope, 1.0


def study(**settings):
    estimators = {"numpy": "covariate_adjustment", "jax": Estimator(in_jax, jax=True)}
    usual = {"model": MODEL, "traps": cw.Ask("x", "y"), "estimators": estimators, "participants": 300}
    return Study(**usual | {"worlds": 5, "replicates": 2} | settings)


def test_each_row_is_of_its_own_world_whatever_the_size_of_a_batch(monkeypatch):
    fits = study().fits(workers=1)
    row = fits.query("world == 3 and replicate == 1 and estimator == 'numpy'").iloc[0]
    assert row["truth"] == pytest.approx(study().world(world=3).parameters["effect"], abs=1e-4)
    alone = BUILT_IN["covariate_adjustment"](study().data(world=3, replicate=1))
    assert (row["estimate"], row["se"]) == pytest.approx((alone.estimate, alone.se))
    assert fits["truth"].nunique() == 5
    monkeypatch.setattr(scenario, "_MOST_COHORTS_AT_ONCE", 3)
    pd.testing.assert_frame_equal(study().fits(workers=1), fits, check_exact=True)


@pytest.mark.parametrize("among", [None, {"old": 1}])
def test_a_jax_function_is_mapped_over_the_cohorts(among):
    both = study(traps=cw.Ask("x", "y", among=among))
    estimates = both.fits(workers=1).groupby("estimator")["estimate"].agg(list)
    assert estimates["jax"] == pytest.approx(estimates["numpy"], abs=1e-4)
    assert both.estimators["jax"](both.data()).estimate == pytest.approx(estimates["numpy"][0], abs=1e-4)


def test_a_jax_functions_failures_are_counted():
    estimators = {
        "raises": Estimator(lambda arrays: arrays["hidden"], jax=True),
        "backwards": Estimator(lambda arrays: (0, 1, -1), jax=True),
        "interval": Estimator(lambda arrays: (0, -1, 2), jax=True),
    }
    fits = study(estimators=estimators, worlds=2, replicates=1).fits(workers=1)
    assert fits["status"].tolist() == ["failed", "failed", "ok"] * 2
    assert (fits["message"][0], fits["upper"][2]) == ("KeyError: 'hidden'", 2)
    assert [each(study().data()).status for each in estimators.values()] == ["failed", "failed", "ok"]


def test_on_a_gpu_a_study_stays_in_this_process(monkeypatch):
    calls = []
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    study(estimators={"counted": lambda data: calls.append(1) or (0, 1)}).fits()
    assert len(calls) == 10
