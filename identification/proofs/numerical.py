"""Two models that agree on any sources, found in numbers.

In a random discrete model, some change of the tables may move the target and, to first order, nothing that the
data show. A step that way, and Gauss-Newton steps back to the same data, give the second model.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import cycle, islice, pairwise
from math import prod

import networkx as nx
import numpy as np

from causalworld.base.arrays import Array
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.notation import as_text
from causalworld.identification.graphs.walks import closure
from causalworld.identification.proofs.counterexamples import Counterexample, Tables, node_tables

# The models agree to this share of each probability. An absolute error could hide in a rare stratum.
TOLERANCE = 1e-12
_SMALLEST_GAP = 1e-3
_MOST_WORK = 300_000
_MOST_EDGES_DRAWN = 20_000
_MOST_ITERATIONS = 20
# A name that no node has, for the treatment's other value.
_OTHER = "\0"


@dataclass(frozen=True)
class NumericalPair:
    """The models differ in `quantity`, to which they give the two `values`."""

    models: tuple[Tables, Tables]
    quantity: str
    values: tuple[float, float]

    def tables(self) -> Sequence[Tables]:
        return self.models

    def record(self) -> Counterexample:
        models = node_tables(self.models)
        return Counterexample(effects=self.values, models=models, quantity=self.quantity, tolerance=TOLERANCE)


def numerical_pair(query: Query, draws: int = 300) -> NumericalPair | None:
    """None proves nothing. The draws are seeded, so a question always gets the same pair."""
    if query.twice_needed:
        return None
    random, budget = np.random.default_rng(0), 20 * _MOST_WORK
    for parents, states in islice(_shapes(query, random), draws):
        entries = sum(prod(states[each] for each in [*parents[node], node]) for node in parents)
        cells, seen = prod(states.values()), prod(states[node] for node in states.keys() - query.hidden)
        # One evaluation costs about this much, and the largest models must not take all the time.
        work = cells * len(states) + seen * entries
        if work <= min(_MOST_WORK, budget / 4):
            budget -= work
            if pair := _Family(query, parents, states).pair(random):
                return pair
    return None


def _shapes(
    query: Query, random: np.random.Generator
) -> Iterator[tuple[dict[str, list[str]], dict[str, int]]]:
    """The graph with binary nodes, then with some edges left out and some nodes given more states.

    Few states can identify what the graph does not, as when a binary cause of Y stands in for a missing binary Y.
    """
    nodes = sorted(query.relevant)
    held = {node for each in (query.target, *query.sources) for node, _ in each.held}
    binary = held.union(query.missing.values()).difference(query.target.do)
    named = query.target.nodes.union(*(each.given for each in query.sources), binary & query.relevant)
    edges = sum(len(query.dag.pred[node]) for node in nodes)
    backbones = _backbones(query, named) if query.mean_effect else [set()]
    for draw, always in zip(range(_MOST_EDGES_DRAWN // (edges + 1)), cycle(backbones)):
        # Every other draw keeps a few edges, however many the graph has.
        kept = (
            1 if not draw else random.uniform(0.5, 1) if draw % 2 else random.uniform(3, 12) / max(edges, 13)
        )
        rich = random.uniform(0, 0.5) * (draw > 3)
        parents = {
            node: [each for each in query.dag.pred[node] if random.random() < kept or (each, node) in always]
            for node in nodes
        }
        causes = Counter(each for node in closure(parents, named) for each in parents[node])
        noise = {node for node in query.hidden & causes.keys() if causes[node] == 1 and not parents[node]}
        used = sorted(closure(parents, named) - noise)
        parents = {node: [each for each in parents[node] if each not in noise] for node in used}
        states = {node: 2 + (node not in binary and random.random() < rich) for node in parents}
        if draw > 10 and draw % 3 == 0 and (free := sorted(states.keys() - binary)):
            states[free[random.integers(len(free))]] = int(random.integers(3, 10))
        yield parents, states


def _backbones(query: Query, named: Set[str]) -> list[set[tuple[str, str]]]:
    """Shortest paths among the named nodes, and then with one cause of a condition too.

    In a large graph, few draws would otherwise keep the paths by which an effect could differ.
    """
    dag, target = query.dag, query.target

    def paths(start: str) -> set[tuple[str, str]]:
        ways = nx.single_source_shortest_path(dag, start)
        return {edge for end in named & ways.keys() for edge in pairwise(ways[end])}

    among = set[tuple[str, str]]().union(*map(paths, named))
    causes = {cause for node in named - {*target.do, *target.of} for cause in dag.pred[node]} - named
    return [among, *(among | paths(cause) for cause in sorted(causes))]


class _Family:
    """The models with these parents and states. All their tables' logits lie in one vector."""

    def __init__(self, query: Query, parents: Mapping[str, list[str]], states: Mapping[str, int]) -> None:
        self.query, self.parents, target = query, parents, query.target
        self.shapes = {node: [states[each] for each in [*parents[node], node]] for node in parents}
        sizes = list(map(prod, self.shapes.values()))
        self.starts = dict(zip(parents, np.cumsum([0, *sizes]).tolist(), strict=False))
        self.widths = np.array([shape[-1] for shape in self.shapes.values() for _ in range(prod(shape[:-1]))])

        # A treatment's other value is one more axis of the joint table.
        other = {node: _OTHER for node in target.do if query.starred}
        self.states = {**states, **{star: states[node] for node, star in other.items()}}
        cells = np.indices(list(self.states.values())).reshape(len(self.states), -1)
        at = dict(zip(self.states, cells, strict=True))
        entries = {node: self._entries(node, at) for node in parents}
        self.data = []
        for source in query.sources:
            # A missing value reads as the first state, which its indicator tells apart.
            seen = {
                node: at[node] * at[each] for node, each in query.incomplete(source).items() if node in at
            }
            # If it sets every node here, the source shows nothing, whichever tables are read.
            used = [entries[node] for node in parents if node not in source.do] or list(entries.values())
            self.data.append(
                self._term(used, {**at, **seen}, source.of, source.given + source.do, dict(source.held))
            )

        starred = at | {node: at[star] for node, star in other.items()}
        used = [
            self._entries(node, starred) if node in query.starred else entries[node]
            for node in parents
            if node not in target.do or node in query.starred
        ]
        held = {other.get(node, node): value for node, value in target.held}
        self.conditions = [*target.do, *(node for node in target.given if node not in other)]
        self.conditions += [] if query.mean_effect else other.values()
        self.target = self._term(used, at, target.of, self.conditions, held)
        axes = [*self.conditions, *target.of]
        self.rows = dict(
            zip(axes, np.unravel_index(self.target.cells, [self.states[n] for n in axes]), strict=True)
        )

    def _entries(self, node: str, at: Mapping[str, Array]) -> Array:
        axes = [at[each] for each in [*self.parents[node], node]]
        return np.asarray(self.starts[node] + np.ravel_multi_index(axes, self.shapes[node]))

    def _term(
        self,
        entries: list[Array],
        at: Mapping[str, Array],
        of: Sequence[str],
        given: Sequence[str],
        held: Mapping[str, object],
    ) -> "_Term":
        cells, kept = np.zeros_like(entries[0]), np.ones(len(entries[0]), bool)
        for node in [*given, *of]:
            if node in at:
                cells = cells * self.states[node] + at[node]
                kept &= at[node] == held.get(node, at[node])
        found, groups = np.unique(cells[kept], return_inverse=True)
        size = prod(self.states.get(node, 1) for node in of)
        return _Term(
            np.array(entries)[:, kept], groups, np.unique(found // size, return_counts=True)[1], found
        )

    def _probabilities(self, logits: Array) -> Array:
        weights = np.exp(logits)
        return np.asarray(weights / _totals(weights, self.widths))

    def _measure(self, terms: Sequence["_Term"], logits: Array) -> tuple[Array, Array]:
        """The logarithms of the terms' probabilities, and their derivatives by the logits."""
        tables = self._probabilities(logits)
        logs, slopes = map(np.concatenate, zip(*(term.measure(tables) for term in terms), strict=True))
        return logs, slopes - _totals(slopes.T, self.widths).T * tables

    def _asked(self, logits: Array) -> tuple[Array, Array]:
        """The target's probabilities, or else the one mean effect, and their derivatives by the logits."""
        logs, slopes = self._measure([self.target], logits)
        values, target = np.exp(logs), self.query.target
        if not self.query.mean_effect:
            return values, slopes * values[:, None]
        arms = np.array([self.rows[node] for node in target.do])
        terms = values * self.rows[target.of[0]] * (1.0 * (arms == 1).all(0) - (arms == 0).all(0))
        return terms.sum(keepdims=True), terms[None] @ slopes

    def pair(self, random: np.random.Generator) -> NumericalPair | None:
        first = random.normal(0, 1, self.widths.sum())
        (shown, slopes), (asked, gradients) = (self._measure(self.data, first), self._asked(first))
        free = gradients.T - _least_norm(slopes, slopes @ gradients.T, 1e-10)
        gains = np.linalg.norm(free, axis=0)
        best = int(gains.argmax())
        for length in 1, 0.25:
            if length * gains[best] < _SMALLEST_GAP:
                break
            second = first + length * free[:, best] / gains[best]
            for _ in range(_MOST_ITERATIONS):
                logs, slopes = self._measure(self.data, second)
                error = np.abs(logs - shown).max()
                if error < TOLERANCE / 10:
                    values = float(asked[best]), float(self._asked(second)[0][best])
                    if abs(values[1] - values[0]) < _SMALLEST_GAP:
                        break
                    models = self._tables(first), self._tables(second)
                    return NumericalPair(models, self._quantity(best), values)
                second = second - _least_norm(slopes, logs - shown, error**2 + 1e-12)
        return None

    def _tables(self, logits: Array) -> Tables:
        parts = np.split(self._probabilities(logits), list(self.starts.values())[1:])
        tables: Tables = {node: ([], np.full(2, 0.5)) for node in self.query.graph.nodes}
        return tables | {
            node: (self.parents[node], part.reshape(shape))
            for (node, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def _quantity(self, row: int) -> str:
        target, cell = self.query.target, {node: values[row] for node, values in self.rows.items()}
        if self.query.mean_effect:
            return f"the effect of {' and '.join(target.do)}"

        def spelt(nodes: Sequence[str], star: bool = False) -> str:
            values = cell | ({target.do[0]: cell[_OTHER]} if star and _OTHER in cell else {})
            return ", ".join(f"{as_text(node)}={values[node]}" for node in nodes)

        conditions = [f"do({spelt(target.do)})" * bool(target.do), spelt(target.given, star=True)]
        if self.query.mediators:
            conditions.append(f"the mediators as under {spelt(target.do, star=True)}")
        return f"P({' | '.join(filter(None, [spelt(target.of), ', '.join(filter(None, conditions))]))})"


@dataclass(frozen=True)
class _Term:
    """Conditional probabilities. A cell of the joint table is the product of its `entries`, and lies in a group.

    Groups with the same conditions come in runs of these `widths`. `cells` says where each lies in the table.
    """

    entries: Array
    groups: Array
    widths: Array
    cells: Array

    def measure(self, tables: Array) -> tuple[Array, Array]:
        """Their logarithms, and the derivatives of those by the logarithms of the `tables`."""
        joint, size = tables[self.entries].prod(0), len(tables)
        places = (self.groups * size + self.entries).ravel()
        weights = np.tile(joint, len(self.entries))
        parts = np.bincount(places, weights, len(self.cells) * size).reshape(-1, size)
        masses = np.bincount(self.groups, joint)
        totals = _totals(masses, self.widths)
        slopes = parts / masses[:, None] - _totals(parts, self.widths) / totals[:, None]
        return np.log(masses / totals), slopes


def _totals(values: Array, widths: Array) -> Array:
    """For each row, the sum of the run of rows that it lies in."""
    return np.add.reduceat(values, widths.cumsum() - widths).repeat(widths, axis=0)


def _least_norm(matrix: Array, values: Array, damping: float) -> Array:
    """The shortest solution, found by way of the smaller side."""
    rows, columns = matrix.shape
    if rows < columns:
        return np.asarray(matrix.T @ np.linalg.solve(matrix @ matrix.T + damping * np.eye(rows), values))
    return np.asarray(np.linalg.solve(matrix.T @ matrix + damping * np.eye(columns), matrix.T @ values))
