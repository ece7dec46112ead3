"""One block of people: their noise, and what the program has made of it so far."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import is_
from typing import Any

import numpy as np

from causalworld.core.compiling import Route
from causalworld.core.streams import BLOCK, Streams, component_streams

Values = Mapping[Hashable, Any]


@dataclass(frozen=True)
class Block:
    """A piece is run again only if its inputs are new, so an arm pays only for what its interventions reach."""

    noise: dict[Hashable, Any] = field(default_factory=dict)
    _last: dict[Hashable, tuple[list[Any], Any]] = field(default_factory=dict)

    def run(self, route: Route, inputs: Values) -> Values:
        """Every value on the route. `inputs` may replace some noise."""
        values = {**self.noise, **inputs}
        for compiled, reads, makes in route.steps:
            read, last = [values[name] for name in reads], self._last.get(makes)
            if last is None or not all(map(is_, read, last[0])):
                last = self._last[makes] = read, compiled.result()(*read)
            values.update(zip(makes, last[1], strict=False))
        return values


def blocks_of(route: Route, streams: Streams, sites: Sequence[str], first: int, count: int) -> list[Block]:
    """Enough blocks for `count` people, with the noise that a route takes in a world whose sites have these names."""
    blocks = [Block() for _ in range(0, count, BLOCK)]
    people = np.arange(first, first + len(blocks) * BLOCK)
    for kind, draw in ("normal", streams.normal), ("uniform", streams.uniform):
        feeds = {name: feed for name, feed in route.feeds.items() if feed.kind == kind}
        names = [each for row, _, (size, _) in feeds.values() for each in component_streams(sites[row], size)]
        noise, top = draw(names, people), 0
        for name, (_, _, (size, _)) in feeds.items():
            for left, block in zip(range(0, count, BLOCK), blocks, strict=True):
                block.noise[name] = noise[top : top + size, left : left + BLOCK]
            top += size
    return blocks
