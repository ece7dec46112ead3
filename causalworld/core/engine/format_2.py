"""How the first two formats drew a user's trap's site, where that differs from today's rule.

They took JAX's own sampler, with a key for each block of people. Where the sampler rejects, `do` kept a person's
quantile, by SciPy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from causalworld.base.arrays import Array
from causalworld.core.engine.capture import Capture
from causalworld.core.engine.program import Run, Step
from causalworld.core.engine.trace import Key, placeholder
from causalworld.core.noise.distributions import TABLE, Shape, draw, sample_from
from causalworld.core.noise.streams import BLOCK, Streams, component_streams
from causalworld.core.plan.plan import Plan

_BUILT = dist.ExpandedDistribution, dist.Independent, dist.TransformedDistribution
_UNCHANGED = (
    *(
        dist.Delta,
        dist.Normal,
        dist.BernoulliProbs,
        dist.BernoulliLogits,
        dist.CategoricalProbs,
        dist.CategoricalLogits,
    ),
    *(dist.Uniform, dist.Exponential, dist.Logistic, dist.Laplace, dist.TwoSidedTruncatedDistribution),
)


class _Family(NamedTuple):
    name: str
    parameters: Callable[..., tuple[Any, ...]]


_BINOMIAL = _Family("binom", lambda d: (d.total_count, d.probs))
_FAMILIES = {
    dist.Poisson: _Family("poisson", lambda d: (d.rate,)),
    dist.BinomialProbs: _BINOMIAL,
    dist.BinomialLogits: _BINOMIAL,
    dist.GammaPoisson: _Family("nbinom", lambda d: (d.concentration, d.rate / (1 + d.rate))),
    dist.Gamma: _Family("gamma", lambda d: (d.concentration, 0, 1 / d.rate)),
    dist.Beta: _Family("beta", lambda d: (d.concentration1, d.concentration0)),
    dist.StudentT: _Family("t", lambda d: (d.df, d.loc, d.scale)),
}


def is_drawn_as_then(distribution: dist.Distribution) -> bool:
    while isinstance(distribution, _BUILT):
        distribution = distribution.base_dist
    return type(distribution) in (*_UNCHANGED, dist.OrderedLogistic)


class CaptureOfFormat2(Capture):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, BLOCK)
        self._families: dict[int, tuple[str, _Family]] = {}

    def drawn(self, d: dist.Distribution, shape: Shape) -> Any:
        if kind := next((kind for kind in _BUILT if isinstance(d, kind)), None):
            return TABLE[kind].value(d, shape, self.drawn)
        if isinstance(d, dist.Normal) and type(d) is not dist.Normal:
            d = dist.Normal(d.loc, d.scale)
        if isinstance(d, _UNCHANGED):
            return draw(d, shape, self.noise)
        key = self.noise("uniform", (BLOCK,))[:2]
        plain, row = d.base_dist if isinstance(d, dist.MaskedDistribution) else d, len(self.sites)
        family = next((each for kind, each in _FAMILIES.items() if type(plain).sample is kind.sample), None)
        # With one shape for everyone, these two samplers reject in the same way whatever is set.
        shapes = (
            plain.df
            if isinstance(plain, dist.StudentT)
            else plain.concentration
            if isinstance(plain, dist.Gamma)
            else ()
        )
        if family is None or not plain.batch_shape or np.size(shapes) == 1:
            return sample_from(key, d, shape)
        # The parameters were rounded before the sampler read them.
        d = jax.tree.map(
            lambda x: jax.lax.optimization_barrier(x) if isinstance(x, jax.core.Tracer) else x, d
        )
        sampled = sample_from(key, d, shape)
        self._families[row] = self.site, family
        self.results[Key("sampled", row)] = sampled
        self.results[Key("family", row)] = [
            jnp.broadcast_to(each, shape) for each in family.parameters(plain)
        ]
        return placeholder(Key("kept", row), shape, sampled.dtype)

    def keep_quantiles(self, left_alone: Run, streams: Streams, people: Array) -> None:
        def step(row: int, site: str, family: _Family) -> Step:
            def kept(after: list[Any]) -> Array:
                from scipy import stats

                value, before = np.array(left_alone[Key("sampled", row)]), left_alone[Key("family", row)]
                distribution, moved = getattr(stats, family.name), np.not_equal(before, after).any(axis=0)
                old, new = (np.array(each, float)[:, moved] for each in (before, after))
                quantile = distribution.cdf(value[moved], *old)
                if isinstance(distribution, stats.rv_discrete):
                    within = streams.uniform(component_streams(f"{site}.tie", value[0].size), people)
                    quantile -= within.T.reshape(value.shape)[moved] * distribution.pmf(value[moved], *old)
                value[moved] = distribution.ppf(quantile.clip(1e-300, 1 - 1e-16), *new)
                return value

            return Step([Key("family", row)], kept)

        left_alone.steps |= {Key("kept", row): step(row, *each) for row, each in self._families.items()}
