"""The quantiles of counts, on the device. In each family the variance is mean + dispersion * mean**2."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaincc, gammaln, ndtri, xlog1py, xlogy

from causalworld.core.noise.double import doubles
from causalworld.core.noise.quantiles import betainc

_SMALL, _MOST_FROM_ZERO, _WIDEST_SUMMED = 32, 300, 50


class Poisson:
    def __init__(self, rate: Any) -> None:
        self.mean, self.dispersion = jnp.maximum(rate, 0), 0.0
        self.log_at_zero = -self.mean

    def cdf(self, count: Any) -> Any:
        return gammaincc(count + 1, self.mean)

    def log_mass(self, count: Any) -> Any:
        return xlogy(count, self.mean) - self.mean - gammaln(count + 1)


class Binomial:
    """Its probability is at most a half."""

    def __init__(self, trials: Any, probability: Any) -> None:
        self.trials, self.probability = trials, jnp.maximum(probability, 0)
        self.mean, self.dispersion = trials * self.probability, -1 / jnp.maximum(trials, 1)
        self.log_at_zero = trials * jnp.log1p(-self.probability)

    def cdf(self, count: Any) -> Any:
        return jnp.where(
            count < self.trials, betainc(self.trials - count, count + 1, 1 - self.probability), 1
        )

    def log_mass(self, count: Any) -> Any:
        ways = gammaln(self.trials + 1) - gammaln(count + 1) - gammaln(self.trials - count + 1)
        return ways + xlogy(count, self.probability) + xlog1py(self.trials - count, -self.probability)


class NegativeBinomial:
    def __init__(self, concentration: Any, rate: Any) -> None:
        self.mean, self.dispersion = concentration / rate, 1 / concentration
        self.concentration, self.failure = concentration, 1 / (1 + rate)
        self.log_at_zero = concentration * jnp.log1p(-self.failure)

    def cdf(self, count: Any) -> Any:
        return betainc(self.concentration, count + 1, 1 - self.failure)

    def log_mass(self, count: Any) -> Any:
        ways = gammaln(self.concentration + count) - gammaln(self.concentration) - gammaln(count + 1)
        return ways + xlogy(count, self.failure) + self.log_at_zero


def count_noise(family: type, count: Any, within: Any, *parameters: Any) -> Any:
    """A count spans a range of uniform noise, and `within` picks from it."""
    counts, (count, within) = family(*doubles(*parameters)), doubles(count, within)
    return counts.cdf(count) - within * jnp.exp(counts.log_mass(count))


def count_quantile(family: type, uniform: Any, *parameters: Any) -> Any:
    """A running sum of the probabilities, from where they stop being negligible."""

    def widened() -> tuple[Any, Any]:
        """In each branch, so that no array of doubles is written only to be handed to it."""
        return family(*jnp.broadcast_arrays(*doubles(*parameters))), *doubles(uniform)

    def small() -> Any:
        counts, uniform = widened()
        return _added(counts, uniform, _SMALL, (0, 0, *[jnp.exp(counts.log_at_zero)] * 2))[0].astype(np.int32)

    def from_zero() -> Any:
        """One division serves everyone."""
        counts, uniform = widened()
        return _summed(counts, uniform, _SMALL // 2, jnp.zeros(()), jnp.exp(counts.log_at_zero))

    def large() -> Any:
        counts, uniform = widened()
        is_wide, first = (sd := _sd(counts)) > _WIDEST_SUMMED, jnp.floor(counts.mean - 7.5 * sd).clip(0)
        mass = jnp.where(
            is_wide, 0, jnp.exp(jnp.where(first > 0, counts.log_mass(first), counts.log_at_zero))
        )
        return jnp.where(
            is_wide, _wide(counts, sd, uniform).astype(np.int32), _summed(counts, uniform, 4, first, mass)
        )

    def others() -> Any:
        counts, _ = widened()
        return jax.lax.cond(
            ((_sd(counts) > _WIDEST_SUMMED) | (counts.mean > _MOST_FROM_ZERO)).any(), large, from_zero
        )

    # Most counts are small, and one pass that keeps nothing in memory finds them all.
    found = jax.lax.optimization_barrier(small())
    return jax.lax.cond(found.max(initial=0) < _SMALL, lambda: found, others)


def _sd(counts: Any) -> Any:
    return jnp.sqrt(counts.mean + counts.dispersion * counts.mean**2)


def _added(counts: Any, uniform: Any, terms: int, state: Any) -> Any:
    found, count, mass, total = state
    factor = (
        counts.mean / (1 + counts.dispersion * counts.mean) if np.ndim(counts.dispersion) else counts.mean
    )
    for _ in range(terms):
        found = jnp.where(uniform <= total, found, count + 1.0)
        mass, count = mass * (factor * ((1 + counts.dispersion * count) / (count + 1))), count + 1
        total += mass
    return found, count, mass, total


def _summed(counts: Any, uniform: Any, terms: int, first: Any, mass: Any) -> Any:
    start = jnp.broadcast_to(first, np.broadcast_shapes(mass.shape, uniform.shape)), first, mass, mass
    return jax.lax.while_loop(
        lambda state: ((uniform > state[3]) & (state[2] > 0)).any(),
        partial(_added, counts, uniform, terms),
        start,
    )[0].astype(np.int32)


def _wide(counts: Any, sd: Any, uniform: Any) -> Any:
    """Cornish and Fisher's expansion is exact but for a few people in a million, unless the skew is large."""
    z, skew = ndtri(uniform), (1 + 2 * counts.dispersion * counts.mean) / sd
    kurtosis = 1 / sd**2 + 6 * counts.dispersion
    z += (
        skew / 6 * (z**2 - 1)
        + kurtosis / 24 * (z**3 - 3 * z)
        - skew**2 / 36 * (2 * z**3 - 5 * z)
        - z / 24 / sd**2
    )
    expanded = jnp.where(jnp.isinf(sd), np.inf, jnp.floor(counts.mean + sd * z + 0.5))
    if not isinstance(counts, NegativeBinomial):
        return expanded

    def halved(ends: Any) -> Any:
        middle = jnp.floor((ends[0] + ends[1]) / 2)
        is_below = counts.cdf(middle) < uniform
        return jnp.where(is_below, middle, ends[0]), jnp.where(is_below, ends[1], middle)

    is_skewed = (sd > _WIDEST_SUMMED) & (skew > 1 / _WIDEST_SUMMED)
    most = jnp.fmin(jnp.ceil(counts.mean + (8 + 10 * skew) * sd), 2.0**31)
    ends = -jnp.ones_like(z), jnp.where(is_skewed, most, jnp.zeros_like(z))
    bisected = jax.lax.while_loop(lambda ends: (ends[1] - ends[0] > 1).any(), halved, ends)[1]
    return jnp.where(is_skewed, bisected, expanded)
