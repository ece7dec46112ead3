"""Keeps each person's noise under `do` where a distribution's sampler does not.

Counts, Gamma, Beta and Student's t are drawn by rejection, so a small change in a parameter gives an unrelated
value. For these a person's noise is their quantile in the world left alone, and `do` keeps that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from causalworld.base.arrays import Array
from causalworld.core.noise.people_first import PeopleFirst, unwrapped


@dataclass(frozen=True)
class Family:
    """A NumPyro distribution as SciPy knows it, since tails need double precision."""

    parameters: tuple[str, ...]
    name: str
    arguments: Callable[..., tuple[Any, ...]] = lambda *parameters: parameters

    def carried(self, value: Array, before: Sequence[Array], after: Sequence[Array], tie: Array) -> Array:
        """What a value drawn with the parameters `before` would have been with those `after`.

        A count spans a range of quantiles, and the uniform draw `tie` picks one.
        """
        from scipy import stats

        law, value = getattr(stats, self.name), np.array(value, float)
        moved = np.not_equal(before, after).any(axis=0)
        with np.errstate(all="ignore"):
            old, new = (self.arguments(*np.array(each, float)[:, moved]) for each in (before, after))
            quantile = law.cdf(value[moved], *old)
            if isinstance(law, stats.rv_discrete):
                quantile -= tie[moved] * law.pmf(value[moved], *old)
            value[moved] = law.ppf(quantile.clip(1e-300, 1 - 1e-16), *new)
        return value.astype(np.float32)


_BINOMIAL = Family(("total_count", "probs"), "binom")
_FAMILIES = {
    dist.Poisson: Family(("rate",), "poisson"),
    dist.BinomialProbs: _BINOMIAL,
    dist.BinomialLogits: _BINOMIAL,
    dist.GammaPoisson: Family(
        ("concentration", "rate"), "nbinom", lambda count, rate: (count, 1 - 1 / (1 + rate))
    ),
    dist.Gamma: Family(("concentration", "rate"), "gamma", lambda shape, rate: (shape, 0, 1 / rate)),
    dist.Beta: Family(("concentration1", "concentration0"), "beta"),
    dist.StudentT: Family(("df", "loc", "scale"), "t"),
}


def keeps_noise(law: dist.Distribution) -> bool:
    """Whether its sampler rejects in the same way whatever `do` sets, and then only shifts and scales."""
    law = unwrapped(law)
    if isinstance(law, dist.StudentT):
        return jnp.size(law.df) == 1
    return isinstance(law, dist.Gamma) and jnp.size(law.concentration) == 1


def family_of(law: dist.Distribution, shape: tuple[int, ...]) -> tuple[Family, list[Any]] | None:
    """The family of a site of this shape and its parameters in that shape, if it has one and they can vary."""
    law = unwrapped(law)
    if isinstance(law, PeopleFirst):
        found = family_of(law.base_dist, law.base_dist.shape())
        return found and (found[0], [law.moved(each) for each in found[1]])
    for kind, family in _FAMILIES.items():
        if isinstance(law, kind) and type(law).sample is kind.sample and law.batch_shape:
            return family, [jnp.broadcast_to(getattr(law, name), shape) for name in family.parameters]
    return None
