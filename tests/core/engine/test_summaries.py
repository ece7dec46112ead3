"""A site's conditional mean and bounds are those of what is drawn."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import causalworld as cw
from causalworld.core.engine.summaries import bounds_of, mean_of
from causalworld.core.world import simulator_of

WITH_A_MEAN = {
    "flag": lambda x: dist.Bernoulli(x),
    "logit": lambda x: dist.Bernoulli(logits=x),
    "category": lambda x: dist.Categorical(logits=x[..., None] * jnp.arange(3)),
    "grade": lambda x: dist.OrderedLogistic(x, jnp.array([0.0, 1.0])),
    "normal": lambda x: dist.Normal(x),
    "skewed": lambda x: dist.LogNormal(x, 0.5),
    "wait": lambda x: dist.Exponential(1 + x),
    "weibull": lambda x: dist.Weibull(1 + x, 2.0),
    "count": lambda x: dist.Poisson(x),
}
SLOW_TO_COMPILE = {
    "beta": lambda x: dist.Beta(1 + x, 2.0),
    "proportion": lambda x: dist.BetaProportion(0.1 + x / 2, 5.0),
    "beta_binomial": lambda x: dist.BetaBinomial(1 + x, 2.0, 5),
    "binomial": lambda x: dist.Binomial(5, x),
    "binomial_logit": lambda x: dist.Binomial(5, logits=x),
    "gamma": lambda x: dist.Gamma(1 + x, 2.0),
    "gamma_poisson": lambda x: dist.GammaPoisson(1 + x, 2.0),
    "geometric": lambda x: dist.Geometric(0.2 + x / 2),
    "geometric_logit": lambda x: dist.Geometric(logits=x),
    "negative": lambda x: dist.NegativeBinomial2(1 + x, 2.0),
    "negative_logit": lambda x: dist.NegativeBinomialLogits(3.0, x),
    "negative_probs": lambda x: dist.NegativeBinomialProbs(3.0, 0.1 + x / 2),
    "inflated": lambda x: dist.ZeroInflatedPoisson(0.3, 1 + x),
}


def world_of(distributions):
    def program():
        x = sample("x", dist.Uniform())
        sample("above", dist.Uniform(x, 2))
        sample("wild", dist.Cauchy(x))
        for site, distribution in distributions.items():
            sample(site, distribution(x))

    return cw.World(cw.models.custom(function=program, roles={"liability": "x"}, observed=[], drivers=0), 1)


@pytest.mark.parametrize("sites", [WITH_A_MEAN, pytest.param(SLOW_TO_COMPILE, marks=pytest.mark.slow)])
def test_draws_centre_on_their_mean_within_five_errors(sites):
    drawn = simulator_of(world_of(sites)).arms(0, 8_192, [*sites, *map(mean_of, sites)])({})
    for site in sites:
        gap = drawn[site] - drawn[mean_of(site)]
        assert abs(gap.mean()) < 5 * gap.std() / len(gap) ** 0.5, site


def test_summaries_follow_do_and_are_no_sites():
    world = world_of(WITH_A_MEAN)
    assert not any(map(simulator_of(world).has, [mean_of("wild"), bounds_of("x")]))
    assert mean_of("flag") not in world.sites
    arm = simulator_of(world).arms(0, 10, ["x", "flag", mean_of("flag"), bounds_of("above")])
    assert np.all(arm({"x": 0.25})[mean_of("flag")] == 0.25)
    assert np.all(arm({"flag": 1.0})[mean_of("flag")] == 1)
    assert np.all(arm({"x": 0.25})[bounds_of("above")] == [0.25, 2])
    assert np.isnan(
        simulator_of(world).arms(0, 10, ["x", mean_of("count")])({"x": -1.0}, lenient=True)[mean_of("count")]
    ).all()
    assert simulator_of(world).causes([mean_of("flag")]) == {"x", "flag"}
