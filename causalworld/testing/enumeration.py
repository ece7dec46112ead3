"""Exact answers from a pgmpy network, by multiplying its tables out. Nothing here reasons about identification."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np
import opt_einsum
import pandas as pd
from numpy.typing import NDArray

from causalworld.base.errors import InputError
from causalworld.identification.limits import MOST_CELLS

Array = NDArray[np.float64]
# An array, and the node of each of its axes.
Factor = tuple[Array, Sequence[Hashable]]


def multiplied_out(factors: Iterable[Factor], kept: Sequence[Hashable]) -> Array:
    """The product of `factors`, summed over all nodes but `kept`."""
    numbers: dict[Hashable, int] = {}
    operands: list[Any] = [np.ones(()), []]
    for values, nodes in factors:
        operands += [values, [numbers.setdefault(node, len(numbers)) for node in nodes]]
    operands.append([numbers[node] for node in kept])
    path, plan = opt_einsum.contract_path(*operands, optimize="greedy")
    if plan.largest_intermediate > MOST_CELLS:
        raise InputError(
            f"the model is too large to enumerate: that needs a table of over {MOST_CELLS:,} cells"
        )
    return np.asarray(opt_einsum.contract(*operands, optimize=path))


class Enumeration:
    """A network's tables. Among `selected` nodes, only the people in the second state are seen."""

    def __init__(self, network: Any, selected: Iterable[Hashable] = ()) -> None:
        self.network = network
        self.tables: dict[Hashable, Factor] = {
            cpd.variable: (cpd.values, cpd.variables) for cpd in network.cpds
        }
        self.states = {cpd.variable: list(cpd.state_names[cpd.variable]) for cpd in network.cpds}
        self.selected = list(selected)

    def observed(self) -> tuple[pd.DataFrame, Array]:
        """A row for each combination of the observed nodes' states, and its chance."""
        nodes = [node for node in self.tables if node not in {*self.network.latents, *self.selected}]
        chances = multiplied_out([*self.tables.values(), *self._selection()], nodes)
        places = np.indices(chances.shape).reshape(len(nodes), -1)
        table = pd.DataFrame(
            {node: np.array(self.states[node])[at] for node, at in zip(nodes, places, strict=True)}
        )
        return table, chances.ravel() / chances.sum()

    def under_do(self, treatments: Sequence[Hashable], outcome: Hashable) -> Array:
        """The outcome's distribution for each setting of the treatments, among those who are in fact selected."""
        cut = nx.DiGraph(edge for edge in self.network.edges if edge[1] not in treatments)
        cut.add_nodes_from(self.tables)
        moved = set[Hashable]().union(*(nx.descendants(cut, node) for node in treatments))
        moved &= {outcome, *nx.ancestors(cut, outcome)}
        natural = {outcome, *moved}.union(*(cut.pred[node] for node in moved)) - moved - set(treatments)
        natural.update(self.selected)
        natural = natural.union(*(nx.ancestors(self.network, node) for node in natural))
        if natural & moved:
            raise InputError(
                "selection follows the effect, so the tables do not fix the effect among the selected"
            )
        factors = self._selection()
        factors += [(np.ones(len(self.states[node])), [("do", node)]) for node in treatments]
        for node, (values, axes) in self.tables.items():
            if node in moved:
                factors.append((values, [("do", each) if each in treatments else each for each in axes]))
            elif node in natural:
                factors.append((values, axes))
        joint = multiplied_out(factors, [*(("do", node) for node in treatments), outcome])
        return np.asarray(joint / joint.sum(-1, keepdims=True))

    def _selection(self) -> list[Factor]:
        return [(np.eye(len(self.states[node]))[1], [node]) for node in self.selected]
