"""Sugiyama's layered layout: causes to the left, few crossings, and no edge through a node."""

from dataclasses import dataclass
from statistics import fmean

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

# A node in its own column, or the wire that carries its long edges through a later one.
Slot = tuple[str, int]

_SWEEPS = 12
_WIRE_HEIGHT = 0.3


@dataclass(frozen=True)
class Placement:
    """Heights are in rows, and a node takes one row."""

    column: dict[str, int]
    height: dict[Slot, float]
    links: list[tuple[Slot, Slot]]

    def is_node(self, slot: Slot) -> bool:
        return self.column[slot[0]] == slot[1]


def lay_out(graph: nx.DiGraph) -> Placement:
    column = _columns(graph)
    slots = nx.DiGraph()
    slots.add_nodes_from((node, column[node]) for node in graph)
    for cause, effect in graph.edges:
        wire = [(cause, index) for index in range(column[cause], column[effect])]
        nx.add_path(slots, [*wire, (effect, column[effect])])
    layers = [[slot for slot in slots if slot[1] == index] for index in range(max(column.values()) + 1)]
    size = {slot: 1.0 if column[slot[0]] == slot[1] else _WIRE_HEIGHT for slot in slots}
    height = dict.fromkeys(slots, 0.0)

    def settle(layer: list[Slot], *sides: dict[Slot, list[Slot]]) -> None:
        """Move each slot as near the mean of its neighbours as it can go without overlapping another."""
        wanted = {}
        for slot in layer:
            wanted[slot] = fmean([height[other] for side in sides for other in side[slot]] or [height[slot]])
        layer.sort(key=wanted.__getitem__)
        sizes = np.array([size[slot] for slot in layer])
        packed = sizes.cumsum() - sizes / 2
        slack = isotonic_regression([wanted[slot] for slot in layer] - packed).x
        height.update(zip(layer, (packed + slack).tolist(), strict=True))

    for _ in range(_SWEEPS):
        for layer in layers:
            settle(layer, slots.pred)
        for layer in reversed(layers):
            settle(layer, slots.succ)
    for layer in layers * _SWEEPS:
        settle(layer, slots.pred, slots.succ)
    return Placement(column, height, list(slots.edges))


def _columns(graph: nx.DiGraph) -> dict[str, int]:
    column = {node: index for index, nodes in enumerate(nx.topological_generations(graph)) for node in nodes}
    # A node with no more causes than effects moves up to its first effect, which shortens the edges.
    for node in reversed(list(column)):
        if graph.succ[node] and graph.in_degree(node) <= graph.out_degree(node):
            column[node] = min(column[effect] for effect in graph.succ[node]) - 1
    return column
