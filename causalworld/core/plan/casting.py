"""Who gets which protein."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from causalworld.core.noise.streams import Streams

Candidate = TypeVar("Candidate")


class Casting:
    """Picks from a shuffled list: reserved places from its front, ordinary drivers from its back, the rest at random.

    `reserved` has the place of each trap that has one, by label.
    """

    def __init__(self, streams: Streams, reserved: Mapping[str, int]) -> None:
        self._streams, self._reserved = streams, reserved
        self._taken: set[object] = set()
        self._served: set[str] = set()

    def pick(
        self,
        candidates: Sequence[Candidate],
        label: str | None,
        spares: Sequence[Candidate] = (),
        suits: Callable[[Candidate], bool] | None = None,
    ) -> Candidate | None:
        """The next for a trap, or with no label for an ordinary driver. `spares` serve once the others are gone."""
        last: list[int] = []
        if label is None:
            places = list(reversed(range(len(candidates))))
        else:
            shuffled = self._streams.rng(f"casting/{label}").permutation(len(candidates))
            # By the time a trap with no reserved place is planted, those of this list are taken.
            kept = set(self._reserved.values()) if label in self._reserved else set()
            places = [place for place in shuffled if place not in kept]
            if label in self._reserved and label not in self._served:
                self._served.add(label)
                own = self._reserved[label]
                # In a list too short to have its place, any that is free will do.
                places, last = (
                    ([own, *(places if suits else ())], []) if own < len(candidates) else ([], places)
                )
        for candidate in (
            *(candidates[place] for place in places),
            *spares,
            *(candidates[place] for place in last),
        ):
            if candidate not in self._taken and (suits is None or suits(candidate)):
                self._taken.add(candidate)
                return candidate
        return None
