"""Named randomness. A draw depends on the seed, a name and a person's number, and on nothing else."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.noise.compile_cache import heal_compile_cache

Relation = Callable[[Sequence[str], Array, Array], None]
"""Given names, people and their uniform draws, it overwrites those that depend on a relative's."""

BLOCK = 1024
# Draws are made in tiles of two shapes, so that no size recompiles. In a wide tile all streams have the same
# people. In a narrow one each row has a block of its own, so that a few streams waste little.
_TILE_STREAMS, _WIDE_TILE = 64, 8 * BLOCK
# Sharing a tile among threads costs more than it saves. The second pass would remove `_normal`'s barrier.
_FOR_TILES: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,cse_barrier_expander",
    "xla_cpu_prefer_vector_width": 512,
}


@dataclass(frozen=True)
class Streams:
    """All the randomness of one world."""

    seed: int = field(repr=False)
    _relations: list[Relation] = field(default_factory=list, init=False, repr=False, compare=False)
    _keys: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)

    def relate(self, relation: Relation) -> None:
        """Tie some people's uniform draws to those of others. For a model to call while it lays out a world.

        Each draw must stay uniform, and must not depend on who else is asked for.
        """
        self._relations.append(relation)

    def rng(self, name: str) -> np.random.RandomState:
        """A generator for the world's parameters."""
        # NumPy promises that RandomState never changes its draws, and stored worlds rely on that.
        return np.random.RandomState(np.frombuffer(self._digest(name), "<u4"))

    def uniform(self, names: Sequence[str], people: Array) -> Array:
        """A draw from (0, 1) for each stream and each person, shaped (streams, people). Only to be read."""
        draws = self._draw(_uniform_tile, names, people)
        for relation in self._relations:
            draws = draws.copy()
            relation(names, np.asarray(people), draws)
        return draws

    def normal(self, names: Sequence[str], people: Array) -> Array:
        """The standard normal quantiles of what `uniform` draws for unrelated people."""
        return self._draw(_normal_tile, names, people)

    def in_blocks(self, kind: str, names: Sequence[str], people: Array) -> Any:
        """`uniform` or `normal` for people shaped (blocks, BLOCK), as (blocks, streams, BLOCK). It does not wait.

        Each shape is compiled, so this is for a shape that is drawn many times.
        """
        if kind == "uniform" and self._relations:
            return self.uniform(names, people.ravel()).reshape(len(names), *people.shape).swapaxes(0, 1)
        return _in_blocks(kind, self.keys(names), people.astype(np.uint32))

    def keys(self, names: Sequence[str]) -> Array:
        """The two words of a JAX key for each stream."""
        return np.frombuffer(b"".join(map(self._key, names)), "<u4").reshape(-1, 2)

    def _digest(self, name: str) -> bytes:
        return hashlib.sha256(f"{self.seed}/{name}".encode()).digest()

    def _key(self, name: str) -> bytes:
        if name not in self._keys:
            self._keys[name] = self._digest(name)[:8]
        return self._keys[name]

    def _draw(self, tile: Callable[[Array, Array], jax.Array], names: Sequence[str], people: Array) -> Array:
        heal_compile_cache()
        keys, numbers = self.keys(names), np.asarray(people, np.uint32)
        if (len(keys), len(numbers)) == (_TILE_STREAMS, _WIDE_TILE):
            return np.asarray(tile(keys, numbers[None]))

        blocks = np.pad(numbers, (0, -len(people) % BLOCK)).reshape(-1, BLOCK)
        draws = np.empty((len(keys), blocks.size), np.float32)
        undrawn = np.ones((len(keys), len(blocks)), bool)
        for bottom in range(_TILE_STREAMS, len(keys) + 1, _TILE_STREAMS):
            for right in range(_WIDE_TILE, len(numbers) + 1, _WIDE_TILE):
                rows, columns = slice(bottom - _TILE_STREAMS, bottom), slice(right - _WIDE_TILE, right)
                draws[rows, columns] = tile(keys[rows], numbers[None, columns])
                undrawn[rows, : right // BLOCK] = False
        places = np.flatnonzero(undrawn)
        shape = -(-len(places) // _TILE_STREAMS), _TILE_STREAMS
        filled_up = np.resize(places, shape)
        # Dispatched together, so that JAX draws the next tile while this one is copied.
        tiles = [tile(keys[some // len(blocks)], blocks[some % len(blocks)]) for some in filled_up]
        for some, drawn in zip(filled_up, tiles, strict=True):
            draws.reshape(-1, BLOCK)[some] = drawn
        return draws[:, : len(people)]


def _uniform(key: jax.Array, person: jax.Array) -> jax.Array:
    # One Philox block, with the person as its counter: anyone can be drawn without those before them.
    stream = jax.random.wrap_key_data(key, impl="philox4x32")
    bits = jax.random.key_data(jax.random.fold_in(stream, person))[0]
    return ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23


def _normal(key: jax.Array, person: jax.Array) -> jax.Array:
    # A processor runs two short loops faster than one long one.
    return jax.lax.erf_inv(2 * jax.lax.optimization_barrier(_uniform(key, person)) - 1) * 2**0.5


def _tiled(draw: Callable[[jax.Array, jax.Array], jax.Array]) -> Callable[[Array, Array], jax.Array]:
    def tile(keys: jax.Array, people: jax.Array) -> jax.Array:
        return jax.vmap(jax.vmap(draw, (None, 0)))(
            keys, jnp.broadcast_to(people, (len(keys), people.shape[1]))
        )

    return jax.jit(tile, compiler_options=_FOR_TILES)


@partial(jax.jit, static_argnums=0, compiler_options=_FOR_TILES)
def _in_blocks(kind: str, keys: jax.Array, people: jax.Array) -> jax.Array:
    draw = jax.vmap(_uniform if kind == "uniform" else _normal, (None, 0))
    return jax.vmap(jax.vmap(draw, (0, None)), (None, 0))(keys, people)


_uniform_tile, _normal_tile = _tiled(_uniform), _tiled(_normal)


def compile_tiles() -> None:
    """What the first large draw would wait for. For a caller that has a thread to spare."""
    heal_compile_cache()
    for people in (_TILE_STREAMS, BLOCK), (1, _WIDE_TILE):
        for tile in _normal_tile, _uniform_tile:
            tile(np.zeros((_TILE_STREAMS, 2), np.uint32), np.zeros(people, np.uint32))


def component_streams(site: str, size: int) -> list[str]:
    """The stream of each number that a site draws for one person."""
    return [site] if size == 1 else [f"{site}[{index}]" for index in range(size)]
