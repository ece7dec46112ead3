"""The part of a traced program that some of its outputs need, and how that part is fed."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
from jax.interpreters.partial_eval import dce_jaxpr

from causalworld.core.engine.tracing import Feed, Structure, blank_number, blanks_filled
from causalworld.core.noise.streams import component_streams


class Pruned:
    """Computes some outputs of `Structure.traced`, in their order, and nothing that they do not depend on."""

    def __init__(self, structure: Structure, outputs: Collection[int]) -> None:
        traced = structure.traced
        wanted = [place in outputs for place in range(len(traced.out_avals))]
        self._computation, self._used = dce_jaxpr(traced.jaxpr, wanted)
        self._constants = traced.consts
        places = map(blank_number, self._computation.eqns)
        self.feeds = {place: structure.feeds[place] for place in places if place is not None}
        self.noise_rows = Counter[str]()
        """How many rows of each kind of noise it takes."""
        self._first_row: dict[int, int] = {}
        for place, (_, kind, shape) in self.feeds.items():
            if kind in ("normal", "uniform"):
                self._first_row[place] = self.noise_rows[kind]
                self.noise_rows[kind] += shape[0]

    def streams(self, sites: Sequence[str]) -> dict[str, list[str]]:
        """The stream of each row of noise, by kind, in a world whose sites have these names."""
        streams: dict[str, list[str]] = {kind: [] for kind in self.noise_rows}
        for row, kind, (size, _) in map(self.feeds.__getitem__, self._first_row):
            streams[kind] += component_streams(sites[row], size)
        return streams

    def __call__(
        self, arguments: Any, noise: Mapping[str, jax.Array], given: Callable[[Feed], jax.Array]
    ) -> list[jax.Array]:
        """Call it while tracing. `given` fills each blank that is not for noise."""

        def filling(place: int, feed: Feed) -> jax.Array:
            if (first := self._first_row.get(place)) is None:
                return given(feed)
            return jax.lax.slice_in_dim(noise[feed.kind], first, first + feed.shape[0])

        leaves = [leaf for leaf, used in zip(jax.tree.leaves(arguments), self._used, strict=True) if used]
        with blanks_filled({place: filling(place, feed) for place, feed in self.feeds.items()}):
            return list(jax.core.eval_jaxpr(self._computation, self._constants, *leaves))
