"""Exact answers from a pgmpy network, by multiplying its tables out. Nothing here reasons about identification."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import opt_einsum
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.identification.limits import MOST_CELLS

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


class Source(NamedTuple):
    of: list[Hashable]
    do: list[Hashable]
    given: list[Hashable]
    held: dict[Hashable, int]


class Enumeration:
    """A network's tables. Among `selected` nodes, only the people in the second state are seen."""

    def __init__(self, network: Any, selected: Iterable[Hashable] = ()) -> None:
        self.network = network
        self.tables: dict[Hashable, Factor] = {
            cpd.variable: (cpd.values, cpd.variables) for cpd in network.cpds
        }
        self.states = {cpd.variable: list(cpd.state_names[cpd.variable]) for cpd in network.cpds}
        self.selected = list(selected)

    def table(self, source: Source, missing: Mapping[Hashable, Hashable]) -> tuple[pd.DataFrame, Array]:
        """What a source shows. Its strata get uneven shares, since it says nothing of those."""
        conditions = [*source.do, *source.given]
        values = self.under_do(source.do, *source.of, given=source.given)
        values = values[
            tuple(
                self.states[n].index(source.held[n]) if n in source.held else slice(None) for n in conditions
            )
        ]
        nodes = [node for node in [*conditions, *source.of] if node not in source.held]
        places = np.indices(values.shape).reshape(len(nodes), -1)
        columns = {node: np.array(self.states[node])[at] for node, at in zip(nodes, places, strict=True)}
        seen = {n: columns[missing[n]] == 1 for n in source.of if n in missing and missing[n] in columns}
        table = pd.DataFrame(columns | {node: np.where(seen[node], columns[node], np.nan) for node in seen})
        strata = np.nan_to_num(values).reshape(-1, np.prod([len(self.states[node]) for node in source.of]))
        weights = (strata * np.arange(1, len(strata) + 1)[:, None]).ravel()
        if not weights.any():
            raise InputError(f"in this model no one has {source.held}")
        if seen:
            groups = table.groupby(nodes, dropna=False, sort=False).ngroup()
            table = table.drop_duplicates(ignore_index=True)
            weights = np.bincount(groups, weights).astype(float)
        return table, weights / weights.sum()

    def under_do(
        self,
        treatments: Sequence[Hashable],
        *outcomes: Hashable,
        given: Sequence[Hashable] = (),
        mediators: Sequence[Hashable] = (),
    ) -> Array:
        """The outcomes' distribution among those who are in fact selected.

        Its axes are the treatments, then their control values if there are mediators, then `given`, then the
        outcomes. A treatment that is given has the value that it had in fact.
        """
        moved = set(treatments).union(*(nx.descendants(self.network, node) for node in treatments))
        used: dict[Hashable, Hashable] = {}
        factors: list[Factor] = [
            (np.eye(len(self.states[node]))[1], [("fact", node)]) for node in self.selected
        ]
        waiting: list[tuple[str, Hashable]] = []

        def copy(world: str, node: Hashable) -> tuple[str, Hashable]:
            world = (
                "fact" if node not in moved else "control" if world == "do" and node in mediators else world
            )
            if world == "fact" or node not in treatments:
                if node not in used:
                    waiting.append((world, node))
                if used.setdefault(node, world) != world:
                    twice = f"{node} is needed under two treatments"
                    cause = "selection follows the effect" if self.selected else twice
                    raise InputError(f"{cause}, so the tables do not fix the answer")
            return world, node

        kept = [(world, node) for world in ("do", "control")[: 1 + bool(mediators)] for node in treatments]
        factors += [(np.ones(len(self.states[node])), [(world, node)]) for world, node in kept]
        kept += [copy("fact" if node in treatments else "do", node) for node in [*given, *outcomes]]
        for node in self.selected:
            copy("fact", node)
        for world, node in waiting:  # The list grows as causes are found.
            values, axes = self.tables[node]
            factors.append((values, [copy(world, each) for each in axes]))
        joint = multiplied_out(factors, kept)
        with np.errstate(invalid="ignore"):  # A stratum that holds no one has no answer.
            return np.asarray(joint / joint.sum(tuple(range(-len(outcomes), 0)), keepdims=True))
