"""The estimators on small models written out here, apart from any world."""

import subprocess
import sys
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.sandbox.regression.gmm import IV2SLS

from causalworld import InputError
from causalworld.estimators import (
    BUILT_IN,
    Data,
    Estimate,
    Estimator,
    find_instruments,
    learn_phenotype,
    mr,
    summary_statistics,
)

EFFECT = 0.3
VARIANTS = [f"v{number}" for number in range(8)]
PROXIES = [f"p{number}" for number in range(8)]


def cohort(seed=0, people=20_000, hidden=0.0):
    """Five of the variants are instruments. Age confounds, and so do two factors, by `hidden`."""
    random = np.random.default_rng(seed)
    genotypes = random.binomial(2, 0.3, (people, 8))
    age, noise, factors = (
        random.normal(size=people),
        random.normal(size=(2, people)),
        random.normal(size=(people, 2)),
    )
    x = genotypes[:, :5] @ [0.6, 0.5, 0.4, 0.3, 0.2] + 0.7 * age + hidden * factors.sum(axis=1) + noise[0]
    y = EFFECT * x + 0.7 * age + hidden * factors.sum(axis=1) + noise[1]
    proxies = np.repeat(factors, 4, axis=1) + random.normal(size=(people, 8))
    table = pd.DataFrame(
        np.column_stack([x, y, age, genotypes, proxies]), columns=["x", "y", "age", *VARIANTS, *PROXIES]
    )
    return Data(table, "x", "y", covariates=["age"], genotypes=VARIANTS, proteins=PROXIES)


def errors_off(name, data, truth=EFFECT):
    found = BUILT_IN[name](data)
    assert found.status == "ok", found.message
    return abs(found.estimate - truth) / found.se


def test_adjustment_agrees_with_statsmodels():
    data = cohort(people=500)
    fit = sm.OLS(data.table["y"], sm.add_constant(data.table[["x", "age"]])).fit(cov_type="HC1")
    found = BUILT_IN["covariate_adjustment"](data)
    assert (found.estimate, found.se) == pytest.approx((fit.params["x"], fit.bse["x"]))
    assert errors_off("association", data) > 5


def test_two_stage_least_squares_finds_its_instruments_and_agrees_with_statsmodels():
    data = cohort(hidden=1)
    table = sm.add_constant(data.table)
    fit = IV2SLS(table["y"], table[["const", "age", "x"]], table[["const", "age", *VARIANTS[:5]]]).fit()
    found = BUILT_IN["two_stage_least_squares"](data)
    assert found.estimate == pytest.approx(fit.params["x"])
    assert found.se == pytest.approx(fit.bse["x"], rel=0.03)


@pytest.mark.parametrize(
    "name",
    ["wald_ratio", "ivw", "ivw_with_ld", "egger", "weighted_median", "multivariable_mr", "bayesian_mr"],
)
def test_instruments_see_through_a_hidden_confounder_and_decline_without_one(name):
    data = cohort(hidden=1)
    assert errors_off(name, data) < 4 < errors_off("covariate_adjustment", data)
    assert BUILT_IN[name](replace(data, genotypes=VARIANTS[5:])).status == "not_applicable"


def test_anyones_estimator_can_find_the_instruments():
    data = cohort()
    assert find_instruments(data) == VARIANTS[:5]
    assert list(summary_statistics(data).variants) == VARIANTS[:5]
    assert find_instruments(replace(data, table=data.table.assign(v0=1))) == VARIANTS[1:5]
    assert find_instruments(replace(data, genotypes=[])) == []


def test_no_instruments_are_never_taken_to_mean_every_variant():
    data = replace(cohort(), genotypes=VARIANTS[5:])
    with pytest.raises(InputError, match="no variant reaches"):
        summary_statistics(data)
    with pytest.raises(InputError, match="there are no variants"):
        summary_statistics(data, find_instruments(data))


@pytest.mark.parametrize("name", ["selection_weighting", "two_stage_least_squares", "ivw", "g_computation"])
def test_a_bootstrap_sample_may_repeat_people(name):
    data = cohort()
    table = data.table.assign(seen=data.table["age"] + data.table["p0"] > 0)
    table = table.sample(frac=1, replace=True, random_state=0)
    repeated, renumbered = (
        BUILT_IN[name](replace(data, table=each, selected="seen"))
        for each in (table, table.reset_index(drop=True))
    )
    assert repeated.estimate == renumbered.estimate


def test_pandas_own_missing_values_count_as_missing():
    data = cohort(people=3000)
    table = data.table.mask(np.random.default_rng(0).random(data.table.shape) < 0.02)
    plain, nullable = (
        BUILT_IN["wald_ratio"](replace(data, table=each)) for each in (table, table.convert_dtypes())
    )
    assert plain.estimate == nullable.estimate


def test_multivariable_mr_allows_for_a_protein_that_shares_instruments():
    data = cohort()
    other = data.table["p0"] + data.table[["v0", "v1", "v6"]].sum(axis=1)
    data = replace(data, table=data.table.assign(p0=other, y=data.table["y"] + 0.3 * other))
    assert errors_off("multivariable_mr", data) < 4 < errors_off("two_stage_least_squares", data)


def test_weighting_undoes_selection_on_a_marker_of_the_outcome():
    data, noise = cohort(), np.random.default_rng(1).normal(size=(2, 20_000))
    marker = data.table["y"] + noise[0]
    imaged = 0.4 * marker + 0.4 * data.table["x"] + noise[1] > 1
    table = data.table.assign(marker=marker, imaged=imaged, y=data.table["y"].where(imaged))
    data = replace(data, table=table, markers=["marker"], selected="imaged")
    assert errors_off("selection_weighting", data) < 4 < errors_off("covariate_adjustment", data)


def test_cox_recovers_a_log_hazard_ratio_and_agrees_with_statsmodels():
    data = cohort(people=3000)
    time = np.random.default_rng(1).exponential(np.exp(-0.5 * data.table["x"] - data.table["age"]))
    table = data.table.assign(time=time.clip(max=0.2).round(2), event=time < 0.2)
    data = replace(data, table=table, time="time", event="event")
    assert errors_off("cox", data, 0.5) < 4 < errors_off("cox", replace(data, covariates=[]), 0.5)
    fit, found = sm.PHReg(table["time"], table[["x", "age"]], table["event"]).fit(), BUILT_IN["cox"](data)
    assert (found.estimate, found.se) == pytest.approx((fit.params[0], fit.bse[0]), rel=1e-5)


@pytest.mark.parametrize("overlap", [0, 0.5, 1])
def test_overlap_correlates_the_two_samples_errors(overlap):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.binomial(2, 0.3, (1000, 900))).add_prefix("v")
    trait = pd.Series(random.normal(size=1000))
    data = Data(
        pd.concat([table, trait.rename("x"), trait.rename("y")], axis=1), "x", "y", genotypes=list(table)
    )
    found = summary_statistics(data, data.genotypes, overlap=overlap)
    assert set(found.n_exposure) == set(found.n_outcome) == {500}
    # The correlation's standard error is about 0.045, counting both people and variants.
    assert np.corrcoef(found.beta_exposure, found.beta_outcome)[0, 1] == pytest.approx(overlap, abs=4 * 0.045)


def test_bayesian_mr_finds_the_pleiotropic_variant(statistics):
    spoilt = replace(statistics, beta_outcome=statistics.beta_outcome + 0.3 * (np.arange(12) == 4))
    found, draws = mr.bayesian(spoilt), mr.posterior(spoilt)
    assert abs(found.estimate - 0.4) < 4 * found.se < mr.ivw(spoilt).se
    assert found.details["r_hat"] == pytest.approx(az.rhat(draws, var_names="effect")["effect"].item())
    chances = draws.posterior["pleiotropic"].mean(["chain", "draw"]).to_series()
    assert list(chances.index[chances > 0.5]) == ["v4"]


def test_the_latent_model_corrects_for_noise_in_its_proxies():
    pytest.importorskip("pyro")
    data = cohort(hidden=1)
    assert errors_off("latent_confounder", data) < 4
    assert errors_off("component_adjustment", replace(data, components=PROXIES)) > 10


def test_the_network_learns_from_t1_and_predicts_new_people():
    pytest.importorskip("torch")
    random = np.random.default_rng(0)
    disease = random.normal(size=240)
    radius = np.hypot(*np.mgrid[-64:64, -64:64])
    t1 = 960 + 25 * disease[:, None, None, None] + 40 * random.standard_normal((240, 3, 128, 128), np.float32)
    maps = np.where((radius > 18) & (radius < 24), t1, np.nan)
    label = np.where(np.arange(160) % 10, disease[:160] + random.normal(size=160), np.nan)
    phenotype = learn_phenotype(maps[:160], label)
    assert np.corrcoef(phenotype(maps[160:]), disease[160:])[0, 1] > 0.9
    with pytest.raises(InputError, match="shape"):
        phenotype(maps[0])


def test_without_torch_two_estimators_say_what_to_install_and_the_rest_work():
    script = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "pyro"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import pandas as pd
from causalworld import InputError, estimators
for name in estimators.__all__:
    getattr(estimators, name)
data = estimators.Data(pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}), "x", "y")
print(estimators.BUILT_IN["association"](data).status)
print(estimators.BUILT_IN["latent_confounder"](data).message)
try:
    estimators.learn_phenotype([], [])
except InputError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    status, *messages = run.stdout.splitlines()
    assert status == "ok"
    assert ["pip install '.[torch]'" in message for message in messages] == [True, True]


@pytest.mark.parametrize(
    "answer", [(1.0, 0.5), np.array([1, 0.5]), (1.0, 0.020018, 1.979982), Estimate.normal(1, 0.5)]
)
def test_a_plain_function_may_answer_in_several_ways(answer):
    found = Estimator(lambda data: answer)(cohort(people=10))
    assert (found.estimate, found.lower, found.upper) == pytest.approx((1, 0.020018, 1.979982), abs=1e-6)


@pytest.mark.parametrize(
    "function", [lambda data: 1 / 0, lambda data: (np.nan, 1), lambda data: (1, 2, 0), len, str]
)
def test_a_function_that_goes_wrong_has_failed(function):
    found = Estimator(function)(cohort(people=10))
    assert found.status == "failed"
    assert found.message


def test_an_estimator_cannot_spoil_the_data_of_the_next():
    data = cohort(people=10)
    Estimator(lambda data: (data.table.pop("x"), data.covariates.append("v0")))(data)
    assert "x" in data.table
    assert data.covariates == ["age"]
