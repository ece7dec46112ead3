"""Named randomness. A draw depends on the seed, a name and a person's number, and on nothing else."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.compiling import jit
from causalworld.core.noise.generators import BLOCK as BLOCK
from causalworld.core.noise.generators import Kind, of_people

Relation = Callable[[Sequence[str], Array, Array], None]
"""Given names, people and their uniform draws, it overwrites those that depend on a relative's."""

FEWEST_AT_ONCE = 16
# A study's replicates take the people before this one. True effects are measured on the rest, as if independent.
FIRST_RESERVED_PERSON = 2**30
# Draws are made in tiles of a few shapes, so that no size recompiles. In a wide tile all streams have the same
# people. In the others each row has people of its own, so that a few streams or a few people waste little.
_TILE_STREAMS, _WIDE_TILE = 64, 8 * BLOCK


class _Unseeded(np.random.bit_generator.ISeedSequence):
    """By default a generator first gathers entropy, which takes ten times as long as seeding it."""

    def generate_state(self, n_words: int, dtype: Any = None) -> Any:
        return [0] * n_words


@dataclass(frozen=True)
class Streams:
    """All the randomness of one world."""

    seed: int = field(repr=False)
    _shared: dict[str, float] = field(default_factory=dict, init=False, repr=False, compare=False)
    _relations: list[Relation] = field(default_factory=list, init=False, repr=False, compare=False)
    _keys: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)
    _generators: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def relate(self, relation: Relation) -> None:
        """Tie some people's uniform draws to those of others. For a model to call while it lays out a world.

        Each draw must stay uniform, and must not depend on who else is asked for.
        """
        self._relations.append(relation)

    def rng(self, name: str) -> np.random.RandomState:
        """A generator for the world's parameters."""
        self._generators.add(name)
        # NumPy promises that RandomState never changes its draws, and stored worlds rely on that.
        rng = np.random.RandomState(np.random.MT19937(_Unseeded()))  # type: ignore[arg-type]
        rng.seed(np.frombuffer(_digest(self.seed, name), "<u4"))
        return rng

    def uniform(self, names: Sequence[str], people: Array) -> Array:
        """A draw from (0, 1) for each stream and each person, shaped (streams, people). Only to be read."""
        draws = self._draw("uniform", names, people)
        for relation in self._relations:
            draws = draws.copy()
            relation(names, np.asarray(people), draws)
        return draws

    def normal(self, names: Sequence[str], people: Array) -> Array:
        """The standard normal quantiles of what `uniform` draws for unrelated people."""
        return self._draw("normal", names, people)

    def noise(self, kind: Kind, names: Sequence[str], people: Array) -> Array:
        draws = self.uniform(names, people) if kind == "uniform" else self._draw(kind, names, people)
        for site, siblings in self._shared.items():
            own = re.compile(re.escape(site) + r"(/\d+)?(\[\d+\])?")
            if rows := [row for row, name in enumerate(names) if own.fullmatch(name)]:
                families, members = np.unique(self.families(people, siblings), return_inverse=True)
                draws = draws.copy()
                draws[rows] = self._draw(kind, [names[row] for row in rows], families)[:, members]
        return draws

    def share(self, site: str, siblings: float) -> None:
        """Give siblings the same noise at a site. `siblings` is the share of people who have one."""
        self._shared[site] = siblings

    def is_paired(self, people: Array, siblings: float) -> Array:
        """People 2k and 2k + 1 may be siblings."""
        return np.asarray(self._draw("uniform", ["families"], people // 2)[0] < siblings)

    def families(self, people: Array, siblings: float) -> Array:
        """The number of the first person of each one's family."""
        shares = self.is_paired(people, siblings) & (people < FIRST_RESERVED_PERSON)
        return np.where(shares, people - people % 2, people)

    @property
    def has_relatives(self) -> bool:
        return bool(self._relations or self._shared)

    @property
    def has_given_generators(self) -> bool:
        return bool(self._generators)

    def keys(self, names: Sequence[str]) -> Array:
        """The two words of a JAX key for each stream."""
        return np.frombuffer(b"".join(map(self._key, names)), "<u4").reshape(-1, 2)

    def _key(self, name: str) -> bytes:
        if name not in self._keys:
            self._keys[name] = _digest(self.seed, name)[:8]
        return self._keys[name]

    def _draw(self, kind: Kind, names: Sequence[str], people: Array) -> Array:
        tile, keys, numbers = _tile(kind), self.keys(names)[:, None], np.asarray(people, np.uint32)
        if (len(keys), len(numbers)) == (_TILE_STREAMS, _WIDE_TILE):
            return np.asarray(tile(keys, numbers[None]))

        width = FEWEST_AT_ONCE if len(keys) > 8 * BLOCK and len(numbers) < BLOCK else BLOCK
        blocks = np.pad(numbers, (0, -len(people) % width)).reshape(-1, width)
        draws = np.empty((len(keys), blocks.size), np.uint32 if kind in ("high", "low") else np.float32)
        undrawn = np.ones((len(keys), len(blocks)), bool)
        for bottom in range(_TILE_STREAMS, len(keys) + 1, _TILE_STREAMS):
            for right in range(_WIDE_TILE, len(numbers) + 1, _WIDE_TILE):
                rows, columns = slice(bottom - _TILE_STREAMS, bottom), slice(right - _WIDE_TILE, right)
                draws[rows, columns] = tile(keys[rows], numbers[None, columns])
                undrawn[rows, : right // BLOCK] = False
        places, height = np.flatnonzero(undrawn), _TILE_STREAMS * BLOCK // width
        filled_up = np.resize(places, (-(-len(places) // height), height))
        # Dispatched together, so that JAX draws the next tile while this one is copied.
        tiles = [tile(keys[some // len(blocks)], blocks[some % len(blocks)]) for some in filled_up]
        for some, drawn in zip(filled_up, tiles, strict=True):
            draws.reshape(-1, width)[some] = drawn
        return draws[:, : len(people)]


def keys_of(seeds: Sequence[int], names: Sequence[str]) -> Array:
    """What `Streams.keys` gives, in each of many worlds."""
    digests = b"".join([_digest(seed, name) for seed in map(str, seeds) for name in names])
    return np.frombuffer(digests, "<u4").reshape(len(seeds), len(names), 8)[..., :2]


def _digest(seed: int | str, name: str) -> bytes:
    return hashlib.sha256(f"{seed}/{name}".encode()).digest()


@cache
def _tile(kind: Kind) -> Any:
    def tile(keys: Any, people: Any) -> Any:
        return of_people(kind, keys, people)

    return jit(tile, "noise")


def compile_tiles() -> None:
    """What the first large draw would wait for. For a caller that has a thread to spare."""
    for people in (_TILE_STREAMS, BLOCK), (1, _WIDE_TILE):
        for tile in _tile("normal"), _tile("uniform"):
            tile(np.zeros((_TILE_STREAMS, 1, 2), np.uint32), np.zeros(people, np.uint32))


def component_streams(site: str, size: int) -> list[str]:
    """The stream of each number that a site draws for one person."""
    return [site] if size == 1 else [f"{site}[{index}]" for index in range(size)]
