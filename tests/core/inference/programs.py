"""Small programs whose posteriors have closed forms."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, sample

# u, x and y of the two linear programs, as a matrix on independent standard normals.
_FACTORS = np.array([[1, 0, 0], [0.8, 0.6, 0], [0.5 * 0.8 + 1, 0.5 * 0.6, 0.3]])


def linear():
    u = sample("u", dist.Normal())
    x = sample("x", dist.Normal(0.8 * u, 0.6))
    y = sample("y", dist.Normal(0.5 * x + u, 0.3))
    sample("later", dist.Normal(2 * y, 1))


def linear_with_noise_as_sites():
    u, e, f = (sample(name, dist.Normal()) for name in ("u", "e", "f"))
    x = sample("x", dist.Delta(0.8 * u + 0.6 * e))
    y = sample("y", dist.Delta(0.5 * x + u + 0.3 * f))
    deterministic("high", (y > 0).astype(jnp.int32))


def linear_posterior(row, site="u"):
    """The mean and SD of a site of the linear programs, given the values in a row."""
    covariance, names = _FACTORS @ _FACTORS.T, ["u", "x", "y"]
    seen, wanted = [names.index(name) for name in ("x", "y") if not np.isnan(row[name])], names.index(site)
    weights = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, wanted])
    variance = covariance[wanted, wanted] - weights @ covariance[seen, wanted]
    return weights @ [row[names[place]] for place in seen], variance**0.5


def mixture():
    group = sample("group", dist.Bernoulli(0.3))
    scale = sample("scale", dist.Gamma(3.0, 2.0))
    sample("count", dist.Poisson(scale))
    sample("y", dist.Normal(2.0 * group, 1))


def chance_of_group(y):
    odds = 0.3 / 0.7 * np.exp(2 * np.asarray(y) - 2)
    return odds / (1 + odds)
