"""The NumPyro handler that turns each site's own noise into its value.

Drawing noise and transforming it couples two arms person by person, which a shared key does not.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from causalworld.core.weaving import Message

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
    """Stands where NumPyro's `seed` would, and passes what it draws through the `forces` of `do`."""

    def __init__(self, source: Source, forces: Mapping[str, Force]) -> None:
        super().__init__()
        self._source, self._forces = source, forces

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "sample" and msg["value"] is None:
            value = self._value(msg["name"], msg["fn"], msg["fn"].shape())
            if msg["name"] in self._forces:
                msg["natural"] = value
                value = self._forces[msg["name"]](value)
            # Each site is computed once, so that all its readers see the same last bit.
            msg["value"] = jax.lax.optimization_barrier(jnp.broadcast_to(value, msg["fn"].shape()))

    def _value(self, site: str, law: dist.Distribution, shape: tuple[int, ...]) -> Any:
        def noise(kind: Kind, shape: tuple[int, ...] = shape) -> jax.Array:
            return self._source(site, kind, math.prod(shape[1:])).T.reshape(shape)

        if isinstance(law, dist.ExpandedDistribution | dist.Independent):
            return self._value(site, law.base_dist, shape)
        if isinstance(law, dist.TransformedDistribution):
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
        # Anything else samples as usual, from a key that is fixed for this site and block of people.
        key = jax.lax.bitcast_convert_type(noise("uniform", shape[:1])[:2], jnp.uint32)
        return law.expand(shape[: len(shape) - law.event_dim]).sample(jax.random.wrap_key_data(key))
