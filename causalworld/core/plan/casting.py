"""Who gets which protein."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from causalworld.base.errors import InputError
from causalworld.core.noise.streams import Streams

Candidate = TypeVar("Candidate")


class Casting:
    """Deals from a shuffled deck: reserved places from its front, ordinary drivers from its back, the rest at random.

    `reserved` has the place of each trap that has one, by label.
    """

    def __init__(self, streams: Streams, reserved: Mapping[str, int]) -> None:
        self._streams, self._reserved = streams, reserved
        self._taken: set[object] = set()
        self._served: set[str] = set()

    def deal(self, deck: Sequence[Candidate], label: str | None) -> Candidate:
        """The next candidate for a trap, or with no label for an ordinary driver."""
        if label is None:
            places = list(reversed(range(len(deck))))
        elif label in self._reserved and label not in self._served:
            self._served.add(label)
            places = [self._reserved[label]] if self._reserved[label] < len(deck) else []
        else:
            shuffled = self._streams.rng(f"casting/{label}").permutation(len(deck))
            # By the time a trap with no reserved place is planted, those of this deck are taken.
            kept = set(self._reserved.values()) if label in self._reserved else set()
            places = [place for place in shuffled if place not in kept]
        for place in places:
            if deck[place] not in self._taken:
                self._taken.add(deck[place])
                return deck[place]
        raise InputError(
            "too few proteins for the cast: each role needs a strong cis variant in an LD block of its own; "
            "ask for more proteins and variants, or fewer drivers and traps; "
            "with your own haplotypes, raise genetics.fewest_blocks"
        )
