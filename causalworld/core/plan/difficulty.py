"""The frontier tier's difficulties. Its models and its traps both scale with these figures."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from causalworld.base.errors import unknown
from causalworld.core.noise.streams import Streams

Counts = tuple[int, int]


@dataclass(frozen=True)
class Difficulty:
    """Counts are the least and the most that the seed may draw."""

    participants: int
    proteins: int
    variants: int
    weight_range: tuple[float, float]
    """Set so that a driver can be found among that many people."""
    least_cis_variance: float
    """Likewise for its instrument."""
    drivers: Counts
    pairs: Counts
    false_pairs: Counts
    """Two decoys that share a variant, which itself acts on the disease."""
    decoys: Counts
    hidden_causes: int
    structures: int | None
    """How many programs its worlds share, so that a stream of them seldom compiles. None is no limit."""
    pair_strength: tuple[float, float] = (1.3, 2.2)
    """Each member shows half of its driver's weight, and a pair that nobody sees is worth no experiment."""

    def structure_rng(self, streams: Streams, name: str) -> np.random.RandomState:
        """For the draws that change a world's program, and not only its numbers."""
        if self.structures is None:
            return streams.rng(f"structure/{name}")
        which = int(streams.rng("structure").randint(self.structures))
        return Streams(which).rng(f"structure/{self.participants}/{name}")


DIFFICULTIES = {
    1: Difficulty(3_000, 120, 512, (0.35, 0.50), 0.05, (1, 2), (0, 1), (0, 0), (2, 4), 6, 8),
    2: Difficulty(5_000, 200, 768, (0.25, 0.40), 0.05, (2, 3), (0, 1), (0, 0), (3, 5), 10, 8),
    3: Difficulty(12_000, 500, 1_536, (0.14, 0.28), 0.05, (2, 4), (1, 2), (0, 2), (4, 7), 16, 8),
    4: Difficulty(25_000, 1_200, 4_096, (0.10, 0.22), 0.04, (3, 5), (1, 3), (1, 3), (5, 9), 32, None),
    5: Difficulty(
        54_000, 2_941, 8_192, (0.035, 0.08), 0.02, (3, 5), (4, 5), (3, 3), (8, 12), 48, None, (2.0, 3.0)
    ),
}
HARDEST = max(DIFFICULTIES)


def difficulty_of(level: int) -> Difficulty:
    if not isinstance(level, Integral) or level not in DIFFICULTIES:
        raise unknown("difficulty", level, map(str, DIFFICULTIES))
    return DIFFICULTIES[level]


def within(counts: Counts, rng: np.random.RandomState) -> int:
    return int(rng.randint(counts[0], counts[1] + 1))
