"""Siblings. People 2k and 2k + 1 may be a pair, and the second then inherits some of the first's draws.

Taken alone, a sibling is drawn like anyone else, so no equation and no truth changes.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from causalworld.base.arrays import Array
from causalworld.core.engine.runner import MOST_PEOPLE
from causalworld.core.noise.streams import Streams, component_streams

_MORGANS_PER_BP = 1.2e-8
# Of two meioses together. The longest chromosome has 6 on average, and more than 20 once in a million.
_MOST_CROSSOVERS = 20
_AGE_CORRELATION = 0.85
_LEAST_DRAW = 2.0**-24


class Inheritance(NamedTuple):
    """Where a stream picks a haplotype, and from which parent: 0 is the father and 1 the mother."""

    chromosome: int
    position: int
    parent: int


class Siblings:
    """The relation between siblings' draws, for `Streams.relate`."""

    def __init__(self, share: float, loci: Mapping[str, Inheritance], seed: int) -> None:
        self._share, self._loci, self._unrelated = share, loci, Streams(seed)

    def __call__(self, names: Sequence[str], people: Array, draws: Array) -> None:
        rows = [row for row, name in enumerate(names) if name in self._loci or name in ("ancestry", "age")]
        if not rows:
            return
        second = np.flatnonzero((people % 2 == 1) & has_sibling(people, self._share, self._unrelated))
        first_draws = self._unrelated.uniform([names[row] for row in rows], people[second] - 1)
        meioses: dict[tuple[int, int], tuple[Array, Array]] = {}
        for row, theirs in zip(rows, first_draws, strict=True):
            if names[row] == "ancestry":
                draws[row, second] = theirs
            elif names[row] == "age":
                draws[row, second] = _near(theirs, draws[row, second])
            else:
                chromosome, position, parent = self._loci[names[row]]
                if (chromosome, parent) not in meioses:
                    meioses[chromosome, parent] = self._meioses(chromosome, parent, people[second] // 2)
                starts_shared, crossovers = meioses[chromosome, parent]
                shared = starts_shared ^ ((crossovers < position).sum(0) % 2 == 1)
                # Elsewhere the second's own pick stands for the parent's other haplotype.
                draws[row, second[shared]] = theirs[shared]

    def _meioses(self, chromosome: int, parent: int, families: Array) -> tuple[Array, Array]:
        """Whether two siblings start a chromosome on one haplotype of a parent, and where that switches."""
        names = component_streams(f"families/meioses/{chromosome}/{parent}", 1 + _MOST_CROSSOVERS)
        draws = self._unrelated.uniform(names, families)
        return draws[0] < 0.5, np.cumsum(-np.log(draws[1:], dtype=float), 0) / (2 * _MORGANS_PER_BP)


def has_sibling(people: Array, share: float, streams: Streams) -> Array:
    """The people kept for experiments and calibration have none, so the oracle's answers stay as they are."""
    related: Array = streams.is_paired(people, share) & (people < MOST_PEOPLE)
    return related


def _near(theirs: Array, own: Array) -> Array:
    """A uniform draw that goes with a sibling's, by a Gaussian copula."""
    score = _AGE_CORRELATION * ndtri(theirs) + (1 - _AGE_CORRELATION**2) ** 0.5 * ndtri(own)
    near: Array = np.clip(ndtr(score), _LEAST_DRAW, 1 - _LEAST_DRAW)
    return near
