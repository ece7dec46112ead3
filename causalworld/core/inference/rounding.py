"""Gives computed sites a density that forgives rounding, so that what a world draws is possible in `world.model`."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from causalworld.core.engine.weaving import Message

# The compiled program rounds otherwise than one that runs a step at a time, and by far less than this.
_TOLERANCE = 1e-4


class _NearDelta(dist.Delta):  # type: ignore[misc]
    def log_prob(self, value: Any) -> Any:
        is_near = jnp.isclose(value, self.v, _TOLERANCE, _TOLERANCE).all(tuple(range(-self.event_dim, 0)))
        return jnp.where(is_near, self.log_density, -jnp.inf)


class ForgiveRounding(Messenger):  # type: ignore[misc]
    def process_message(self, msg: Message) -> None:
        if msg["type"] == "sample":
            law = msg["fn"]
            plain = law.base_dist if isinstance(law, dist.ExpandedDistribution) else law
            if type(plain) is dist.Delta and jnp.issubdtype(jnp.result_type(plain.v), jnp.floating):
                msg["fn"] = _NearDelta(plain.v, plain.log_density, plain.event_dim).expand(law.batch_shape)
