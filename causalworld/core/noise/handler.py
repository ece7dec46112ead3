"""The NumPyro handler that turns each site's own noise into its value.

Drawing noise and transforming it couples two arms person by person, which a key split in order of execution does not.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from causalworld.core.engine.weaving import Message
from causalworld.core.noise.stray_noise import SITE_SCOPE, refuse_keys

Force = Callable[[Any], Any]
Kind = Literal["normal", "uniform"]
Source = Callable[[str, Kind, int], jax.Array]
"""Gives a site a number of rows of noise, each with a column for every person."""

_BY_QUANTILE = (
    dist.Uniform,
    dist.Exponential,
    dist.Logistic,
    dist.Laplace,
    dist.TwoSidedTruncatedDistribution,
)


class FromNoise(Messenger):  # type: ignore[misc]
    """Stands where NumPyro's `seed` would. `source` gives each site's noise."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source

    def process_message(self, msg: Message) -> None:
        refuse_keys(msg)
        if msg["type"] == "sample" and msg["value"] is None:
            shape = msg["fn"].shape()
            value = jnp.broadcast_to(self._value(msg["name"], msg["fn"], shape), shape)
            # Each site is computed once, so that all its readers see the same last bit.
            if (force := self._force(msg["name"], shape)) is not None:
                msg["natural"], value = value, jnp.broadcast_to(force(value), shape)
            msg["value"] = jax.lax.optimization_barrier(value)

    def _force(self, site: str, shape: tuple[int, ...]) -> Force | None:
        """What `do` makes of a site's natural value. By default nothing is set."""
        return None

    def _value(self, site: str, law: dist.Distribution, shape: tuple[int, ...]) -> Any:
        """Each distribution's rule. Stored worlds rely on these, so none may change, and none may be added."""

        def noise(kind: Kind) -> jax.Array:
            rows = self._source(site, kind, math.prod(shape[1:]))
            return (rows.T if len(rows) > 1 else rows).reshape(shape)

        if isinstance(law, dist.ExpandedDistribution | dist.Independent):
            return self._value(site, law.base_dist, shape)
        if isinstance(law, dist.TransformedDistribution):
            for transform in reversed(law.transforms):
                shape = transform.inverse_shape(shape)
            value = self._value(site, law.base_dist, shape)
            for transform in law.transforms:
                value = transform(value)
            return value
        if isinstance(law, dist.Delta):
            return law.v
        if isinstance(law, dist.Normal):
            return law.loc + law.scale * noise("normal")
        if isinstance(law, dist.BernoulliProbs | dist.BernoulliLogits):
            return (noise("uniform") < law.probs).astype(jnp.int32)
        if isinstance(law, dist.CategoricalProbs | dist.CategoricalLogits):
            return (noise("uniform")[..., None] > jnp.cumsum(law.probs, -1)[..., :-1]).sum(-1)
        if isinstance(law, _BY_QUANTILE):
            return law.icdf(noise("uniform"))
        return self._sampled(site, law, shape)

    def _sampled(self, site: str, law: dist.Distribution, shape: tuple[int, ...]) -> Any:
        """Anything else samples as usual, from a key that is fixed for this site and block of people.

        That keeps each person's noise if the sampler only transforms it, as a multivariate normal's does.
        For those that reject, see `quantiles`.
        """
        key = jax.lax.bitcast_convert_type(self._source(site, "uniform", 1)[0, :2], jnp.uint32)
        with jax.named_scope(SITE_SCOPE):
            return self._from_key(site, law, shape, jax.random.wrap_key_data(key))

    def _from_key(self, site: str, law: dist.Distribution, shape: tuple[int, ...], key: jax.Array) -> Any:
        return law.expand(shape[: len(shape) - law.event_dim]).sample(key)
