"""Draws the sites of `world.model` under NumPyro's `seed` from a few large draws of noise.

XLA takes a third of a second to compile each site's own sampler, and longer the more there are.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.primitives import _PYRO_STACK

from causalworld.core.engine.weaving import Message
from causalworld.core.noise.handler import FromNoise, Kind

_ROWS_AT_ONCE = 64


class PooledNoise(FromNoise):
    """Stands outside the caller's own handlers, and draws only what they have left without a value."""

    def __init__(self, people: int) -> None:
        super().__init__(self._rows)
        self._people = people
        self._pools: dict[Kind, tuple[Any, int]] = {}
        self._key: Any = None

    def __enter__(self) -> None:
        _PYRO_STACK.insert(0, self)

    def __exit__(self, *error: object) -> None:
        _PYRO_STACK.remove(self)

    def process_message(self, msg: Message) -> None:
        if "woven" not in msg or msg["value"] is not None or msg["kwargs"]["rng_key"] is None:
            return
        law = msg["fn"]
        while isinstance(law, dist.MaskedDistribution):  # as `Predictive` makes every site
            law = law.base_dist
        if law.shape()[:1] == (self._people,):
            self._key = msg["kwargs"]["rng_key"] if self._key is None else self._key
            msg["value"] = jnp.broadcast_to(self._value(msg["name"], law, law.shape()), law.shape())

    def _next_key(self) -> Any:
        self._key, key = jax.random.split(self._key)
        return key

    def _rows(self, site: str, kind: Kind, size: int) -> Any:
        pool, taken = self._pools.get(kind, ((), 0))
        if taken + size > len(pool):
            taken = 0
            keys = jax.random.split(self._next_key(), max(size, _ROWS_AT_ONCE))
            pool = _pool(keys, kind, self._people)
        self._pools[kind] = pool, taken + size
        return jax.lax.dynamic_slice_in_dim(pool, taken, size)

    def _sampled(self, site: str, law: dist.Distribution, shape: tuple[int, ...]) -> Any:
        return law.expand(shape[: len(shape) - law.event_dim]).sample(self._next_key())


@partial(jax.jit, static_argnums=(1, 2))
def _pool(keys: jax.Array, kind: Kind, people: int) -> Any:
    # Never quite 0, whose quantile may be infinite.
    draw = jax.random.normal if kind == "normal" else partial(jax.random.uniform, minval=2**-24)
    # In a loop, or XLA would copy the sampler into each site that reads a row.
    return jax.lax.map(lambda key: draw(key, (people,)), keys)
