"""People whose noise at some sites is wider. What was rare is then common, and what was impossible still is."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import special

from causalworld.base.arrays import Array
from causalworld.core.noise.streams import Streams, component_streams
from causalworld.core.world import World

_WIDER = 4
_LEAST_UNIFORM = 2.0**-24


def draw_widened(world: World, people: int, sites: Sequence[str], widened: Iterable[str]) -> dict[str, Array]:
    """`world.draw`, by the same compiled program, with the noise of the `widened` sites further from its median."""
    simulator: Any = copy.copy(world._simulator())
    simulator.moments = world._simulator().moments  # as calibrated on ordinary people
    simulator._streams = _Widened(simulator._streams, set(widened))
    drawn: dict[str, Array] = simulator.run(0, people, {}, sites)
    return drawn


class _Widened:
    def __init__(self, streams: Streams, sites: set[str]) -> None:
        self._streams, self._sites = streams, sites

    def normal(self, names: Sequence[str], people: Array) -> Array:
        draws = np.array(self._streams.normal(names, people))
        draws[self._rows(names)] *= _WIDER
        return draws

    def uniform(self, names: Sequence[str], people: Array) -> Array:
        draws, rows = np.array(self._streams.uniform(names, people)), self._rows(names)
        draws[rows] = special.ndtr(_WIDER * special.ndtri(draws[rows])).clip(
            _LEAST_UNIFORM, 1 - _LEAST_UNIFORM
        )
        return draws

    def _rows(self, names: Sequence[str]) -> list[bool]:
        streams = self._sites.union(*(component_streams(site, len(names)) for site in self._sites))
        return [name in streams for name in names]
