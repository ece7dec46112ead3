"""What a site's distribution says of each person, given their parents. A simulator draws the `SUMMARIES` like sites."""

from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from causalworld.core.engine.links import Linked
from causalworld.core.noise.distributions import fresh_noise, recover
from causalworld.core.noise.people_first import PeopleFirst, unwrapped

# By exact type, since a subclass may draw otherwise. Some others have a `mean` that is circular, or infinite.
_WITH_A_MEAN = {
    dist.Beta,
    dist.BetaBinomial,
    dist.BetaProportion,
    dist.BinomialLogits,
    dist.BinomialProbs,
    dist.Exponential,
    dist.Gamma,
    dist.GammaPoisson,
    dist.GeometricLogits,
    dist.GeometricProbs,
    dist.LogNormal,
    dist.NegativeBinomial2,
    dist.NegativeBinomialLogits,
    dist.NegativeBinomialProbs,
    dist.Normal,
    dist.Poisson,
    dist.Weibull,
    dist.ZeroInflatedPoisson,
}
_CATEGORICAL = (dist.CategoricalProbs, dist.CategoricalLogits, dist.OrderedLogistic)
_LOWEST_COUNTS = 4
_BOUNDED = (
    Linked,
    dist.LeftTruncatedDistribution,
    dist.LogUniform,
    dist.Pareto,
    dist.RightTruncatedDistribution,
    dist.TwoSidedTruncatedDistribution,
    dist.Uniform,
)


def mean_of(site: str) -> str:
    """The name of a site's conditional mean. Where `do` sets the site, it is the value that is set."""
    return f"mean of {site}"


def bounds_of(site: str) -> str:
    """The name of the two ends of a continuous site's support. It exists only if they differ among people."""
    return f"bounds of {site}"


def probabilities_of(site: str) -> str:
    """The name of a discrete site's probabilities of 0, 1 and so on. A count has only its first few."""
    return f"probabilities of {site}"


def shares_of(site: str) -> str:
    """The name of the probabilities of a site's categories, or of its mixture's components."""
    return f"shares of {site}"


def mean(distribution: dist.Distribution, value: Any, key: Any) -> Any:
    found = _mean(unwrapped(distribution)) if value.ndim == 1 else None
    return None if found is None else jnp.broadcast_to(found, value.shape).astype(float)


def bounds(distribution: dist.Distribution, value: Any, key: Any) -> Any:
    if value.ndim > 1 or not isinstance(distribution := unwrapped(distribution), _BOUNDED):
        return None
    return jnp.stack([jnp.broadcast_to(end, value.shape) for end in _ends(distribution)], -1, dtype=float)


def probabilities(distribution: dist.Distribution, value: Any, key: Any) -> Any:
    plain = unwrapped(distribution)
    if type(plain) in _CATEGORICAL and value.ndim == 1:
        return jnp.broadcast_to(plain.probs, (len(value), plain.probs.shape[-1])).astype(float)
    if (average := mean(plain, value, key)) is None or not plain.support.is_discrete:
        return None
    if type(plain) not in _WITH_A_MEAN:
        return jnp.stack([1 - average, average], -1)
    logs = [log_probability(plain, jnp.full(value.shape, count), key) for count in range(_LOWEST_COUNTS)]
    return jnp.exp(jnp.stack(logs, -1))


def shares(distribution: dist.Distribution, value: Any, key: Any) -> Any:
    plain = unwrapped(getattr(unwrapped(distribution), "mixing_distribution", distribution))
    return probabilities(plain, value, key) if type(plain) in _CATEGORICAL else None


SUMMARIES = {"mean": mean, "bounds": bounds, "probabilities": probabilities, "shares": shares}


def log_probability(distribution: dist.Distribution, value: Any, key: Any) -> Any:
    """Minus infinity outside the support, and NaN where there is no density. Masks are ignored, as in drawing."""
    return log_factors(distribution, value, key).sum(1)


def log_factors(distribution: dist.Distribution, value: Any, key: Any) -> Any:
    """A column for each independent part of a person's value."""
    plain, shape = unwrapped(distribution), value.shape
    if isinstance(plain, PeopleFirst):
        plain, value = unwrapped(plain.base_dist), plain.restored(value)
    possible = True
    if isinstance(plain, dist.BernoulliProbs | dist.BinomialProbs):  # NumPyro keeps these off 0 and 1.
        trials = getattr(plain, "total_count", 1)
        possible = ((value == 0) | (plain.probs > 0)) & ((value == trials) | (plain.probs < 1))
    try:
        each = jnp.where(plain.support(value) & possible, plain.log_prob(value), -jnp.inf)
    except NotImplementedError:
        return jnp.full((shape[0], 1), jnp.nan)
    return each.reshape(shape[0], -1)


def support(distribution: dist.Distribution, value: Any, key: Any) -> Any:
    """With bounds that have an axis of people, and without the axes that `to_event` added."""
    constraint = distribution.support
    while type(constraint) is type(dist.constraints.independent(dist.constraints.real, 0)):
        constraint = constraint.base_constraint
    shape = value.shape[: value.ndim - constraint.event_dim]
    return jax.tree.map(
        lambda bound: jnp.broadcast_to(bound, jnp.broadcast_shapes(jnp.shape(bound), shape)).reshape(shape),
        constraint,
    )


def recovered_noise(distribution: dist.Distribution, value: Any, key: Any) -> list[Any]:
    """Each part of the site's noise, drawn given its value. It has the people first."""
    keys = (jax.random.fold_in(key, place) for place in count())
    parts = recover(distribution, value, lambda kind, shape: fresh_noise(kind, next(keys), shape))
    return [
        part.reshape(len(value), -1).astype(np.uint32 if part.dtype.kind == "u" else np.float32)
        for part in parts
    ]


def _mean(distribution: dist.Distribution) -> Any:
    if type(distribution) in (dist.BernoulliProbs, dist.BernoulliLogits):
        return jnp.clip(distribution.probs, 0, 1)
    if type(distribution) in _CATEGORICAL:
        probs = distribution.probs
        if probs.shape[-1] > 16:
            return probs @ jnp.arange(probs.shape[-1], dtype=float)
        return sum(
            level * probs[..., level] for level in range(probs.shape[-1])
        )  # XLA is slow over a short axis.
    if type(distribution) not in _WITH_A_MEAN:
        return None
    return distribution.mean


def _ends(distribution: dist.Distribution) -> tuple[Any, Any]:
    support = distribution.support
    return getattr(support, "lower_bound", -jnp.inf), getattr(support, "upper_bound", jnp.inf)
