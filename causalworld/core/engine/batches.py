"""A few blocks of people: their noise, and what the program has made of it so far."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import is_
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.engine.compiling import BATCH, PieceRoute, filled_up
from causalworld.core.noise.streams import BLOCK, Streams, component_streams

Values = Mapping[Hashable, Any]
"""Those that differ among people have an axis of `BATCH` blocks first."""


@dataclass(frozen=True)
class BlockBatch:
    """A piece is run again only if its inputs are new, so an arm pays only for what its interventions reach."""

    people: Array
    """Their numbers. Those who only fill up a block have that of the nearest who was asked for."""
    noise: dict[Hashable, Array]
    _last: dict[Hashable, tuple[list[Any], Any]] = field(default_factory=dict)

    @property
    def blocks(self) -> int:
        return len(self.people) // BLOCK

    def run(self, route: PieceRoute, inputs: Values) -> Values:
        """Every value on the route. `inputs` may replace some noise."""
        values, blocks = {**self.noise, **inputs}, self.blocks
        for compute, reads, makes in route.steps:
            read, last = [values[name] for name in reads], self._last.get(makes)
            if last is None or not all(map(is_, read, last[0])):
                last = self._last[makes] = read, compute(read, blocks)
            values.update(zip(makes, last[1], strict=True))
        return values

    def by_person(self, value: Any) -> Array:
        blocks = np.asarray(value)[: self.blocks]
        return blocks.reshape(len(self.people), *blocks.shape[2:])

    def by_block(self, values: Array) -> Array:
        """An input that has these values, one for each person."""
        return filled_up(np.asarray(values, np.float32).reshape(self.blocks, BLOCK, *values.shape[1:]))


def batches_of(
    route: PieceRoute, streams: Streams, sites: Sequence[str], start: int, count: int
) -> list[BlockBatch]:
    """The whole blocks that hold some people, with the noise that a route takes where sites have these names."""
    people = np.arange(start - start % BLOCK, start + count + -(start + count) % BLOCK)
    parts = [slice(first, first + BATCH * BLOCK) for first in range(0, len(people), BATCH * BLOCK)]
    batches = [BlockBatch(people[part].clip(start, start + count - 1), {}) for part in parts]
    for kind, draw in ("normal", streams.normal), ("uniform", streams.uniform):
        feeds = {name: feed for name, feed in route.feeds.items() if feed.kind == kind}
        names = [each for row, _, (size, _) in feeds.values() for each in component_streams(sites[row], size)]
        drawn = draw(names, people)
        for part, batch in zip(parts, batches, strict=True):
            noise, top = filled_up(drawn[:, part].reshape(len(names), batch.blocks, BLOCK), axis=1), 0
            for name, (_, _, (size, _)) in feeds.items():
                batch.noise[name], top = noise[top : top + size].swapaxes(0, 1), top + size
    return batches
