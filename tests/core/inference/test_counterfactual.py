import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from core.inference import programs
from numpyro import sample

import causalworld as cw

ROWS = pd.DataFrame({"x": [0.0, 1.5, np.nan], "y": [0.3, -1.0, 1.0]})


@pytest.mark.parametrize("program", [programs.linear, programs.linear_with_noise_as_sites])
def test_counterfactuals_of_a_linear_gaussian_model_are_its_closed_form(world_of, program):
    y = world_of(program, ["x", "y"]).counterfactual(ROWS, {"x": 2.0}).posterior["y"].values
    assert np.abs(y[..., :2] - (ROWS.y + 0.5 * (2 - ROWS.x)).to_numpy()[:2]).max() < 1e-4
    mean, sd = programs.linear_posterior(ROWS.loc[2], "x")
    assert abs(y[..., 2].mean() - (1 + 0.5 * (2 - mean))) < 5 * az.mcse(y[..., 2])
    assert abs(y[..., 2].var() - (0.5 * sd) ** 2) < 5 * az.mcse((y[..., 2] - y[..., 2].mean()) ** 2)


def many_kinds():
    x = sample("x", dist.Normal())
    sample("y", dist.Normal(x, jnp.exp(0.2 * x)))
    sample("lognormal", dist.LogNormal(0.3 * x, 0.5))
    sample("waiting", dist.Exponential(jnp.exp(x)))
    sample("uniform", dist.Uniform(x, x + 2))
    sample("gamma", dist.Gamma(jnp.exp(0.3 * x) + 1, 2))
    sample("student", dist.StudentT(4, x, 1))
    sample("pair", dist.MultivariateNormal(jnp.stack([x, -x], -1), jnp.array([[1, 0.5], [0.5, 1]])))
    sample("flag", dist.Bernoulli(logits=x))
    sample("grade", dist.OrderedLogistic(x, jnp.array([-1.0, 1.0])))
    sample("count", dist.Poisson(jnp.exp(1 + 0.5 * x)))


def test_with_everything_observed_a_counterfactual_is_what_do_gives(world_of):
    continuous, discrete = (
        ["y", "lognormal", "waiting", "uniform", "gamma", "student", "pair"],
        ["flag", "grade", "count"],
    )
    world, people = world_of(many_kinds, ["x", *continuous, *discrete]), 128
    change = {"x": lambda x: x + 0.5}
    found, truth = (
        world.counterfactual(world.draw(people), change, draws=50).posterior,
        world.do(change).draw(people),
    )
    for site in continuous:
        assert np.abs(found[site].values - truth[site]).max() < 2e-3, site
    for site in discrete:
        draws = found[site].values
        mean, variance = draws.mean((0, 1)), draws.var((0, 1))
        assert (draws >= world.draw(people)[site]).all(), site
        assert abs((truth[site] - mean).sum()) < 5 * variance.sum() ** 0.5, site
        assert (truth[site] - world.draw(people)[site]).sum() > 0


def test_setting_a_site_to_what_it_was_changes_nothing(world_of):
    world = world_of(programs.linear, ["x", "y"])
    table = world.sample(3, start=50)[["x", "y"]]
    found = world.counterfactual(table, {"x": table["x"]}, draws=50).posterior
    assert (found["y"].values == table["y"].to_numpy()).all()
    with pytest.raises(cw.InputError, match="2 values, for 3 rows"):
        world.counterfactual(table, {"x": [1.0, 2.0]})


def test_noise_that_cannot_be_recovered_is_refused(world_of):
    def program():
        x = sample("x", dist.Normal())
        capped = sample("capped", dist.Delta(jnp.clip(x + sample("e", dist.Normal()), -1, 1)))
        sample("y", dist.Normal(capped, 1))

    world = world_of(program, ["x", "capped", "y"])
    table = world.sample(4)[["x", "capped", "y"]]
    with pytest.raises(cw.InputError, match="'capped', and its value does not give back its noise"):
        world.counterfactual(table, {"x": 0.0})
    y = world.counterfactual(table, {"capped": 0.0}, sites=["y"], draws=10).posterior["y"].values
    assert np.abs(y - (table.y - table.capped).to_numpy()).max() < 1e-5


def test_a_model_of_a_table_has_the_counterfactuals_of_its_parameters():
    def regression(age, dose, pain=None):
        slope = sample("slope", dist.Normal(1, 0.1))
        with numpyro.plate("rows", len(age)):
            sample(
                "pain", dist.Normal(slope * dose + 0.1 * age + sample("frailty", dist.Normal()), 1), obs=pain
            )

    rng = np.random.default_rng(0)
    data = {"age": rng.normal(size=50), "dose": rng.normal(size=50), "pain": rng.normal(size=50)}
    world = cw.World(cw.models.from_numpyro(regression, data), seed=1)
    table, slope = pd.DataFrame(data).head(3), float(world.parameters["slope"])
    found = world.counterfactual(table, {"dose": 0.0}).posterior
    assert np.abs(found["pain"].values - (table.pain - slope * table.dose).to_numpy()).max() < 1e-4
    frailty = found["frailty"].values[..., 0]
    assert abs(frailty.mean() - (table.pain - slope * table.dose - 0.1 * table.age)[0] / 2) < 5 * az.mcse(
        frailty
    )


@pytest.mark.parametrize(
    ("outcome", "usual", "doubled", "outlying"),
    [
        (lambda scale: dist.Exponential(1 / scale), 14.0, 28, 25.0),
        (lambda scale: dist.TruncatedNormal(0, scale, low=0), 4.0, 8, 6.0),
        (lambda scale: dist.StudentT(30, 0, scale), -6.0, -12, -12.0),
        (lambda scale: dist.Poisson(2 * scale), 8, 11.83, 20),
        (lambda scale: dist.Bernoulli(logits=-17 - scale), 0, 0, 1),
    ],
)
def test_a_row_beyond_the_end_of_its_noise_is_refused(world_of, outcome, usual, doubled, outlying):
    world = world_of(lambda: sample("y", outcome(1.0 + sample("x", dist.Bernoulli(0.5)))), ["x", "y"])
    found = world.counterfactual({"x": [0], "y": [usual]}, {"x": 1}).posterior["y"]
    assert float(found.mean()) == pytest.approx(doubled, rel=0.02)
    with pytest.raises(cw.InputError, match="'y' in row 1 is further out"):
        world.counterfactual({"x": [0, 0], "y": [usual, outlying]}, {"x": 1})
