"""Every value that a table gives is used as it was meant, or is named."""

import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from core.inference import programs
from core.inference.test_infer import assert_matches
from numpyro import deterministic, plate, sample
from scipy.special import expit
from scipy.stats import norm

import causalworld as cw

GAP, GRID = np.nan, np.linspace(-7, 7, 1401)


def vectors(n):
    with plate("people", n, dim=-2):
        u = sample("u", dist.Normal())
        with plate("visits", 3, dim=-1):
            sample("items", dist.Bernoulli(logits=1.5 * u))
            sample("levels", dist.LogNormal(u, 0.5))
        sample("pair", dist.MultivariateNormal(jnp.stack([u, u], -1), jnp.array([[1, 0.8], [0.8, 1]])))
        sample("shares", dist.Dirichlet(jnp.exp(u)[..., None] + jnp.ones(3)))
        sample("yes", dist.Delta(u > 0))


@pytest.fixture(scope="module")
def world():
    observed = ["items", "levels", "pair", "shares", "yes"]
    return cw.World(cw.models.from_numpyro(vectors, size="n", observed=observed), 1)


def moments(likelihood):
    weights = norm.pdf(GRID) * likelihood
    return np.average(GRID, weights=weights), np.cov(GRID, aweights=weights, ddof=0) ** 0.5


def test_a_vector_counts_by_the_elements_that_it_has(world):
    table = {
        "items": np.ma.masked_equal([[1, 1, 9], [9, 9, 9], [9, 9, 9], [1, 1, 1]], 9),
        "levels": np.exp([[GAP] * 3, [2, GAP, 2], [GAP] * 3, [GAP] * 3]),
        "pair": [[GAP] * 2, [GAP] * 2, [GAP, 2], [GAP] * 2],
    }
    found, chance = world.infer(table, draws=500).posterior, expit(1.5 * GRID)
    for row, right in enumerate([moments(chance**2), (16 / 9, 1 / 3), (1, 0.5**0.5), moments(chance**3)]):
        assert_matches(found.sel(row=row), "u", *right)
    item = found["items"].values[:, :, 0, 2]
    assert abs(item.mean() - np.average(chance, weights=norm.pdf(GRID) * chance**2)) < 5 * az.mcse(item)
    gaps = {"level": np.log(found["levels"][:, :, 1, 1]), "first": found["pair"][:, :, 2, 0]}
    assert_matches(gaps, "level", 16 / 9, (1 / 9 + 1 / 4) ** 0.5)
    assert_matches(gaps, "first", 1.8, (2 - 1.8**2 / 2) ** 0.5)


def test_a_counterfactual_keeps_the_noise_of_the_elements_that_a_row_has(world):
    found = world.counterfactual({"levels": [[2, GAP, 3]]}, {"u": lambda u: u + 1}, sites="levels", draws=10)
    assert np.allclose(found.posterior["levels"][..., [0, 2]], np.e * np.array([2, 3]), rtol=1e-4)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"shares": [[0.2, GAP, GAP]]}, "only a part of 'shares'"),
        ({"yes": np.zeros(1, "timedelta64[D]")}, "give times as numbers"),
        ({"yes": [-9]}, "'yes' takes whole numbers.*-9"),
        ({"yes": pd.Series([0, 1]), "items[0]": pd.Series([0, 1], [1, 0])}, "different indexes"),
    ],
)
def test_what_would_be_misread_is_refused(world, table, said):
    with pytest.raises(cw.InputError, match=said):
        world.infer(table)


def test_a_gap_in_a_column_without_a_density_does_not_pass_the_prior_off_as_a_posterior(world_of):
    def program():
        deterministic("time", jnp.minimum(sample("y", dist.Exponential()), 2.0))

    with pytest.raises(cw.InputError, match="no posterior of y"):
        world_of(program, ["time"]).infer({"time": [0.5, GAP]}, sites=["y"])


def test_values_to_set_follow_the_labels_of_the_rows(world_of):
    table = pd.DataFrame({"x": [0.0, 1.0], "y": [0.5, 3.0]}, index=["a", "b"])
    found = world_of(programs.linear, ["x", "y"]).counterfactual(table, {"x": table["x"][::-1]}, draws=4)
    assert (found.posterior["y"].values == [0.5, 3.0]).all()


def test_readings_count_as_the_sites_that_they_read_and_their_gaps_count_too():
    def program(n):
        with plate("people", n):
            u = sample("u", dist.Normal())
            sample("y", dist.Normal(sample("x", dist.Normal(u, 1)) + u, 1))

    class Gaps(cw.Trap):
        id = "gaps"

        def plant(self, stage):
            stage.observe("x", where=stage.site("answered", lambda u: dist.Bernoulli(logits=2 * u), u="u"))
            stage.observe("y", least=0.0)

    world = cw.World(cw.compose(cw.models.from_numpyro(program, size="n", observed=["x", "y"]), Gaps()), 1)
    found = world.infer({"x.observed": [1.0, GAP], "y.observed": [2.0, 2.0]}).posterior
    assert_matches(found.sel(row=0), "u", *moments(norm.pdf(1 - GRID) ** 2 * expit(2 * GRID)))
    assert_matches(found.sel(row=1), "u", *moments(norm.pdf(2, 2 * GRID, 2**0.5) * expit(-2 * GRID)))
    with pytest.warns(UserWarning, match="y.observed: it is computed"):
        world.infer({"x.observed": [1.0], "y.observed": [0.0]}, draws=4)


def test_a_missing_count_is_inferred_and_a_computed_column_must_agree_with_its_causes(world_of):
    def program():
        u = sample("u", dist.Normal())
        deterministic("high", sample("y", dist.Normal(u, 1)) > 0)
        sample("count", dist.Poisson(jnp.exp(1 + 0.5 * u)))

    world = world_of(program, ["y", "high", "count"])
    found = world.infer({"y": [2.0, 0.0], "high": [1, 1], "count": [GAP, 3]}).posterior  # The 0 was rounded.
    assert_matches(found.sel(row=0), "u", 1, 0.5**0.5)
    with pytest.raises(cw.InputError, match="row 1 cannot come from this world: high = False"):
        world.infer({"y": [2.0, 2.0], "high": [1, 0]})


def test_a_table_of_which_nothing_counts_is_refused(world_of):
    def program():
        y = sample("y", dist.Normal())
        deterministic("low", jnp.minimum(y, 0))
        deterministic("high", jnp.maximum(y, 0))

    with pytest.raises(cw.InputError, match=r"no posterior|no column can count"):
        world_of(program, ["low", "high"]).infer({"low": [0.0, GAP], "high": [1.0, GAP]}, sites="y")
