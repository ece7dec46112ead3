"""What a site's distribution says of each person, given their parents. `World._arms` draws these like sites."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from causalworld.core.noise.people_first import unwrapped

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
_BOUNDED = (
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


def summaries(distribution: dist.Distribution) -> dict[Callable[[str], str], Any]:
    """Those that a site with one number a person has, each under the function that names it."""
    shape, distribution = distribution.shape(), unwrapped(distribution)
    found: dict[Callable[[str], str], Any] = {}
    if (mean := _mean(distribution)) is not None:
        found[mean_of] = jnp.broadcast_to(mean, shape).astype(jnp.float32)
    if isinstance(distribution, _BOUNDED):
        ends = _ends(distribution)
        if any(jnp.size(end) > 1 for end in ends):
            found[bounds_of] = jnp.stack([jnp.broadcast_to(end, shape) for end in ends], -1)
    return found


def _mean(distribution: dist.Distribution) -> Any:
    if type(distribution) in (dist.BernoulliProbs, dist.BernoulliLogits):
        return jnp.clip(distribution.probs, 0, 1)
    if type(distribution) in (dist.CategoricalProbs, dist.CategoricalLogits, dist.OrderedLogistic):
        return (distribution.probs * jnp.arange(distribution.probs.shape[-1])).sum(-1)
    if type(distribution) not in _WITH_A_MEAN:
        return None
    # Impossible parameters, such as a negative rate, have no mean.
    mean, (low, high) = distribution.mean, _ends(distribution)
    return jnp.where((mean < low) | (mean > high), jnp.nan, mean)


def _ends(distribution: dist.Distribution) -> tuple[Any, Any]:
    support = distribution.support
    return getattr(support, "lower_bound", -jnp.inf), getattr(support, "upper_bound", jnp.inf)
