"""In a world, a site's first axis is people. In a user's model it may be any."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import constraints


def unwrapped(distribution: dist.Distribution) -> dist.Distribution:
    """The distribution without its masks, expansions and `to_event`s, none of which changes what is drawn."""
    while isinstance(distribution, dist.MaskedDistribution | dist.ExpandedDistribution | dist.Independent):
        distribution = distribution.base_dist
    return distribution


class PeopleFirst(dist.Distribution):  # type: ignore[misc]
    """Moves the batch's axis of people to the front. Its other axes join the event, or go if of length 1."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    pytree_data_fields = ("base_dist",)
    pytree_aux_fields = ("axis",)

    def __init__(self, base_dist: dist.Distribution, axis: int) -> None:
        self.base_dist, self.axis = base_dist, axis
        others = [
            length for place, length in enumerate(base_dist.batch_shape) if place != axis and length > 1
        ]
        super().__init__((base_dist.batch_shape[axis],), (*others, *base_dist.event_shape))

    @property
    def support(self) -> Any:
        return constraints.independent(self.base_dist.support, self.event_dim - self.base_dist.event_dim)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.moved(self.base_dist.sample(key, sample_shape))

    def log_prob(self, value: Any) -> Any:
        each = self.base_dist.log_prob(self.restored(value))
        batch = len(self.base_dist.batch_shape)
        return each.sum([place - batch for place in range(batch) if place != self.axis])

    def moved(self, value: Any) -> Any:
        """A value of the base distribution, with people first."""
        leading = value.shape[: value.ndim - len(self.base_dist.shape())]
        return jnp.moveaxis(value, len(leading) + self.axis, len(leading)).reshape(*leading, *self.shape())

    def restored(self, value: Any) -> Any:
        leading, shape = value.shape[: value.ndim - len(self.shape())], list(self.base_dist.shape())
        people = shape.pop(self.axis)
        return jnp.moveaxis(value.reshape(*leading, people, *shape), len(leading), len(leading) + self.axis)
