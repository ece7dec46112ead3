import json

import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from core.inference import programs
from numpyro import deterministic, plate, sample
from scipy import stats

import causalworld as cw
from causalworld.core.inference import sampler
from causalworld.core.inference.mixing import Mixing

ROWS = pd.DataFrame(
    {"x": [0.0, 1.5, -1.0, np.nan, 2.0], "y": [0.0, -1.0, -2.5, 1.0, np.nan]}, index=list("abcde")
)


def assert_matches(posterior, site, mean, sd):
    """Within 5 Monte Carlo errors."""
    draws = posterior[site].values
    assert abs(draws.mean() - mean) < 5 * az.mcse(draws)
    assert abs(draws.var() - sd**2) < 5 * az.mcse((draws - mean) ** 2)
    assert az.mcse(draws) < 0.1 * sd


@pytest.mark.parametrize("program", [programs.linear, programs.linear_with_noise_as_sites])
def test_the_posterior_of_a_linear_gaussian_model_is_its_closed_form(world_of, program):
    found = world_of(program, ["x", "y"]).infer(ROWS)
    assert isinstance(found, az.InferenceData)
    for label, row in ROWS.iterrows():
        assert_matches(found.posterior.sel(row=label), "u", *programs.linear_posterior(row))
    assert_matches(found.posterior.sel(row="d"), "x", *programs.linear_posterior(ROWS.loc["d"], "x"))
    assert_matches(found.posterior.sel(row="e"), "y", *programs.linear_posterior(ROWS.loc["e"], "y"))
    assert (found.posterior["x"].sel(row="b") == 1.5).all()


def test_discrete_and_positive_sites_have_their_closed_forms(world_of):
    rows = {"y": np.array([0.0, 1.0, 2.5]), "count": np.array([0, 2, 9])}
    found = world_of(programs.mixture, ["y", "count"]).infer(rows, draws=500).posterior
    for row, (chance, count) in enumerate(
        zip(programs.chance_of_group(rows["y"]), rows["count"], strict=True)
    ):
        group = found["group"].sel(row=row).values
        assert abs(group.mean() - chance) < 5 * az.mcse(group)
        assert_matches(found.sel(row=row), "scale", (3 + count) / 3, (3 + count) ** 0.5 / 3)


def test_it_says_which_columns_it_could_not_use_and_takes_nothing_from_them(world_of):
    world = world_of(programs.linear_with_noise_as_sites, ["x", "high"])
    table = pd.DataFrame({"x": [1.0], "high": [0], "u": [9.0], "name": ["Ada"]})
    with pytest.warns(UserWarning, match=r"(?s)u: it is a hidden site.*high: it is computed from the hidden"):
        found = world.infer(table)
    assert json.loads(found.attrs["unused"]).keys() == {"high", "u", "name"}
    assert_matches(found.posterior.sel(row=0), "u", 0.8, 0.6)


def test_sites_that_only_a_column_without_a_density_speaks_of_are_named(world_of):
    def program():
        t = sample("t", dist.Exponential(jnp.exp(sample("u", dist.Normal()))))
        deterministic("time", jnp.minimum(t, 2.0))
        deterministic("event", t < 2)
        sample("y", dist.Normal(sample("other", dist.Normal()), 1))

    world = world_of(program, ["time", "event", "y"])
    row, cause = (
        {"time": [2.0], "event": [False], "y": [0.0]},
        "event, time: computed with no noise.*posterior of",
    )
    with pytest.raises(cw.InputError, match=f"{cause} u. Leave these columns out"):
        world.infer(row, sites=["u"])
    with pytest.warns(UserWarning, match=f"{cause} t, u"):
        assert list(world.infer(row).posterior) == ["other"]


def test_a_result_without_a_posterior_is_refused(world_of):
    def program():
        sample("y", dist.Delta(jnp.minimum(sample("t", dist.Exponential()), 2.0)))

    with pytest.raises(cw.InputError, match=r"y: computed with no noise.*no posterior of t"):
        world_of(program, ["y"]).infer({"y": [2.0]})
    with pytest.raises(cw.InputError, match="no site to infer"):
        world_of(lambda: sample("y", dist.Normal()), ["y"]).infer({"y": [2.0]})


@pytest.mark.parametrize("one_site_at_a_time", [False, True])
def test_a_sticky_row_is_run_for_longer(world_of, monkeypatch, one_site_at_a_time):
    if one_site_at_a_time:
        monkeypatch.setattr(sampler._Chains, "_jumped", lambda self, point, modes: point)
        monkeypatch.setattr(sampler._Chains, "_blocks", lambda self, firsts: np.zeros((len(firsts), 1), bool))

    def program():
        sample("y", dist.Normal(sample("count", dist.Poisson(3.0)), 0.5))

    # The prior proposes a count near 8.5 about once in 90 steps.
    found = world_of(program, ["y"]).infer({"y": [3.0, 8.5]})
    counts = np.arange(20)
    weights = stats.poisson(3).pmf(counts) * stats.norm(counts, 0.5).pdf(8.5)
    mean = np.average(counts, weights=weights)
    assert_matches(found.posterior.sel(row=1), "count", mean, np.cov(counts, aweights=weights, ddof=0) ** 0.5)
    assert (found.constant_data["ess"] >= 100).all()


def test_each_sign_of_trouble_is_enough_to_doubt_a_row():
    draws = np.random.default_rng(0).standard_cauchy((4, 4, 250))
    draws[1, 0] += 3
    draws[2] = np.sin(np.arange(250) * 4 * np.pi / 125)  # Each half of each chain is the same slow wave.
    mixing = Mixing.of([draws], np.array([0, 0, 0, 0.02]), 1000)
    assert mixing.is_enough.tolist() == [True, False, False, False]
    assert (mixing.r_hat > 1.05).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([1, 2], "DataFrame or a dict"),
        ({"y": [1, 2], "count": [1]}, "a value for every row"),
        ({"Y": [1.0]}, "world.released"),
        ({"y": ["high"]}, "'y' must hold numbers"),
        ({"y": [np.inf]}, "not finite"),
        ({"count": [1.5]}, "whole numbers"),
        (pd.DataFrame({"count": [1, -9]}, index=["p", "q"]), "row q cannot come from this world: count = -9"),
    ],
)
def test_a_bad_table_is_refused(world_of, table, message):
    with pytest.raises(cw.InputError, match=message):
        world_of(programs.mixture, ["y", "count"]).infer(table)


def test_a_group_that_the_models_data_lack_is_refused():
    def intercepts(group, y=None):
        by_group = sample("by_group", dist.Normal().expand([3]).to_event(1))
        with plate("rows", len(group)):
            sample("y", dist.Normal(by_group[group] + sample("u", dist.Normal()), 1), obs=y)

    world = cw.World(
        cw.models.from_numpyro(intercepts, {"group": np.arange(30) % 3, "y": np.zeros(30)}), seed=1
    )
    with pytest.raises(cw.InputError, match="'group' has a value that this world's data lack"):
        world.infer({"group": [1, 3], "y": [0.0, 0.0]})


def test_a_result_past_the_limit_is_refused(world_of):
    with pytest.raises(cw.InputError, match="fewer `sites`"):
        world_of(programs.linear, ["y"]).infer({"y": np.zeros(1_000_000)})


@pytest.mark.filterwarnings("ignore:some columns could not be used")
@pytest.mark.parametrize(
    ("people", "traps"), [(64, ()), pytest.param(256, cw.traps.PAPER, marks=pytest.mark.slow)]
)
def test_the_posterior_of_a_cardiac_liability_is_calibrated(people, traps):
    disease = cw.models.cardiac(drivers=3, proteins=100, variants=512)
    world = cw.World(cw.compose(disease, *(trap() for trap in traps)), seed=7)
    table = world.sample(people)
    draws = world.infer(table, sites=["liability"], draws=100).posterior["liability"]
    mean, sd = draws.mean(["chain", "draw"]).values, draws.std(["chain", "draw"]).values
    z = (table["liability"].to_numpy() - mean) / sd
    assert abs(z.mean()) < 4 / people**0.5
    assert abs(z.std() - 1) < 4 / (2 * people) ** 0.5
    assert sd.mean() < 0.6, "the prior, with an SD of 1, is calibrated too"
