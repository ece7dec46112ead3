"""Discrete data as arrays with an axis for each node, and a formula's arithmetic on them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.identification.formulas.steps import STAR, Probability, Quotient, Step, arguments
from causalworld.identification.limits import MOST_CELLS

_MOST_AXES = 32


class NotCoveredError(InputError):
    """A formula needs a stratum in which the data have no one."""


class TooManyCellsError(InputError):
    """A table would be past the limit."""


@dataclass(frozen=True)
class Cells:
    """A number for each combination of the values of `nodes`, which are in alphabetical order.

    Where a number would be 0/0, `gaps` holds the code of the empty stratum, and `values` is positive. So a
    gap vanishes from a product only if another factor is truly 0, and the stratum is then not needed.
    """

    nodes: tuple[str, ...]
    values: Array
    gaps: Array

    def along(self, nodes: Sequence[str]) -> tuple[Array, Array]:
        """The values and the gaps, with an axis for each of `nodes`, which include its own."""
        sizes = dict(zip(self.nodes, self.values.shape, strict=True))
        shape = [sizes.get(node, 1) for node in nodes]
        return self.values.reshape(shape), self.gaps.reshape(shape)

    def summed(self, over: Set[str]) -> "Cells":
        axes = tuple(axis for axis, node in enumerate(self.nodes) if node in over)
        rest = tuple(node for node in self.nodes if node not in over)
        return Cells(rest, np.asarray(self.values.sum(axes)), np.asarray(self.gaps.max(axes)))


class Frequencies:
    """The columns of some tables that the probabilities `read` need, with one table's rows after another's.

    A node's `levels` are its values in any table, with or without weight. Its code is -1 where it has none.
    """

    def __init__(
        self,
        tables: pd.DataFrame | Sequence[pd.DataFrame],
        read: Sequence[Probability],
        weights: ArrayLike | str | None,
        selected: Iterable[str] = (),
        sources: Sequence[Probability] = (),
        missing: Mapping[str, str] | None = None,
    ) -> None:
        tables = list(tables) if isinstance(tables, list | tuple) else [tables]
        sources = sources or [Probability(of=())]
        if stranger := next((type(each) for each in tables if not isinstance(each, pd.DataFrame)), None):
            raise InputError(f"expected the data as a pandas DataFrame, not a {stranger.__name__}")
        if len(tables) != len(sources):
            raise InputError(
                f"expected a table for each source, which makes {len(sources)}, not {len(tables)}"
            )
        if len(tables) > 1 and not isinstance(weights, str | None):
            raise InputError("with several tables, `weights` must be the name of a column in each")
        self._constant = [{*selected, *dict(source.held)} for source in sources]
        self._strata: list[tuple[tuple[str, ...], list[str]]] = []
        self._are_counts, parts, columns = [], [], []
        for number, (table, source) in enumerate(zip(tables, sources, strict=True)):
            nodes = set[str]().union(*(each.nodes for each in read if each.source == number))
            try:
                part, are_counts = _weights(table, weights)
                _check_constant(table, part > 0, dict.fromkeys(selected) | dict(source.held))
                indicators = {
                    a: b for a, b in (missing or {}).items() if b in source.nodes - self._constant[number]
                }
                varying = sorted(nodes - self._constant[number])
                columns.append({node: _checked(table, node, indicators.get(node)) for node in varying})
            except InputError as error:
                raise InputError(f"table {number + 1}: {error}") if len(tables) > 1 else error from None
            parts.append(part)
            self._are_counts.append(are_counts)
        self.weights = np.concatenate(parts)
        self.source = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        self.levels: dict[str, list[Any]] = {}
        self.codes: dict[str, Array] = {}
        for node in sorted(set[str]().union(*columns)):
            found = {number: each[node] for number, each in enumerate(columns) if node in each}
            levels = list(dict.fromkeys(v for each in found.values() for v in each.categories.tolist()))
            ordered = len(levels) == len(found[min(found)].categories)  # The first table has them all.
            self.levels[node] = levels if ordered else pd.Categorical(levels).categories.tolist()
            places = {value: place for place, value in enumerate(self.levels[node])}
            self.codes[node] = np.full(len(self.weights), -1)
            for number, column in found.items():
                codes = np.array([*map(places.get, column.categories.tolist()), -1])
                self.codes[node][self.source == number] = codes[column.codes]

    @property
    def are_counts(self) -> bool:
        return all(self._are_counts)

    def only(self, source: int) -> Self:
        """One table, as the first, with the levels of all."""
        one, rows = copy(self), self.source == source
        one.weights, one.source = self.weights[rows], np.zeros(rows.sum(), int)
        one.codes = {node: codes[rows] for node, codes in self.codes.items()}
        one._are_counts, one._constant = [self._are_counts[source]], [self._constant[source]]
        return one

    def fits(self, nodes: Sequence[str]) -> bool:
        return len(nodes) <= _MOST_AXES and prod(len(self.levels[node]) for node in nodes) <= MOST_CELLS

    def shape(self, nodes: Sequence[str]) -> tuple[int, ...]:
        if not self.fits(nodes):
            widest = max(nodes, key=lambda node: len(self.levels[node]))
            raise TooManyCellsError(
                f"a table over {len(nodes)} nodes is past the limit of {MOST_CELLS:,} cells "
                f"and {_MOST_AXES} nodes; {widest!r} has {len(self.levels[widest]):,} values. Group the values "
                "of continuous columns, or use a smaller graph"
            )
        return tuple(len(self.levels[node]) for node in nodes)

    def counts(
        self, nodes: Iterable[str], source: int = 0, values: Mapping[str, Hashable] | None = None
    ) -> Cells:
        """Of those in one table who have these `values`."""
        nodes = tuple(sorted(nodes))
        shape = self.shape(nodes)
        cell, rows = np.zeros(len(self.weights), np.int64), self.source == source
        for node, size in zip(nodes, shape, strict=True):
            cell = cell * size + self.codes[node]
        for node, value in (values or {}).items():
            rows &= self.codes[node] == self.level(node, value)
        counts = np.bincount(cell[rows], self.weights[rows], prod(shape)).astype(np.float64).reshape(shape)
        return Cells(nodes, counts, np.zeros(shape, np.int64))

    def evaluate(self, steps: Sequence[Step], star: Hashable = None) -> Cells:
        for step in steps:  # Most refusals come here, before any work is done.
            if isinstance(step, Probability):
                self.shape(sorted(arguments(step, ())))
        results: list[Cells] = []
        for step in steps:
            if isinstance(step, Probability):
                free, constant = arguments(step, ()), self._constant[step.source]
                held = {node: star if at == STAR else at for node, at in step.held if node not in constant}
                stratum = {node: at for node, at in held.items() if node not in step.of}
                counts = self.counts(free, step.source, held)
                totals = self.counts(free.difference(step.of), step.source, stratum)
                results.append(
                    self.quotient(counts, totals, [f"{node} = {at!r}" for node, at in stratum.items()])
                )
            elif isinstance(step, Quotient):
                results.append(self.quotient(results[step.numerator], results[step.denominator]))
            else:
                results.append(self._total([results[each] for each in step.factors], set(step.over)))
        return results[-1]

    def settings(self, cells: Cells, outcomes: Iterable[str], values: Mapping[str, Hashable]) -> Array:
        """The cells at these `values`. The first axis has each setting of the other nodes that the data cover."""
        cell = tuple(
            self.level(node, values[node]) if node in values else slice(None) for node in cells.nodes
        )
        left = [node for node in cells.nodes if node not in values]
        axes = [left.index(node) for node in sorted(outcomes)]
        found, gaps = (
            np.moveaxis(each[cell], axes, range(-len(axes), 0)).reshape(-1, *self.shape(sorted(outcomes)))
            for each in (cells.values, cells.gaps)
        )
        gaps = gaps.reshape(len(gaps), -1).max(1)
        if gaps.all():
            number, place = divmod(int(gaps[0]) - 1, MOST_CELLS)
            nodes, held = self._strata[number]
            places = zip(nodes, np.unravel_index(place, self.shape(nodes)), strict=True)
            stratum = ", ".join([*(f"{node} = {self.levels[node][at]!r}" for node, at in places), *held])
            raise NotCoveredError(
                f"the formula needs people with {stratum}, and the table has none; add data, or group "
                "values so that each stratum holds someone"
            )
        return np.asarray(found[gaps == 0])

    def distribution(self, cells: Cells, outcomes: Iterable[str], values: Mapping[str, Hashable]) -> Array:
        """Any setting of the other nodes would do, so all are pooled. In samples a formula may not add up to 1."""
        total = self.settings(cells, outcomes, values).sum(0)
        return np.asarray(total / total.sum())

    def level(self, node: str, value: Hashable) -> int:
        if value not in self.levels[node]:
            raise unknown(f"value of {node}", value, map(repr, self.levels[node]))
        return self.levels[node].index(value)

    def numbers(self, node: str) -> Array:
        numbers = np.array(self.levels[node])
        if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
            raise InputError(
                f"{node!r} must hold finite numbers to have a mean; code it as 0 and 1, for example"
            )
        return numbers.astype(np.float64)

    def _total(self, factors: list[Cells], over: set[str]) -> Cells:
        """Nodes are summed out one at a time, the one with the smallest table first."""

        def size(node: str) -> int:
            together = {each for factor in factors if node in factor.nodes for each in factor.nodes}
            return prod(len(self.levels[each]) for each in together)

        while over:
            node = min(sorted(over), key=size)
            over.remove(node)
            total = self.product([factor for factor in factors if node in factor.nodes]).summed({node})
            factors = [*(factor for factor in factors if node not in factor.nodes), total]
        return self.product(factors)

    def product(self, factors: Sequence[Cells]) -> Cells:
        nodes = tuple(sorted({node for factor in factors for node in factor.nodes}))
        self.shape(nodes)
        aligned = [factor.along(nodes) for factor in factors]
        values = np.asarray(reduce(np.multiply, (each for each, _ in aligned), np.ones(())))
        gaps = reduce(np.maximum, (each for _, each in aligned), np.zeros((), np.int64))
        return Cells(nodes, values, np.where(values > 0, gaps, 0))

    def quotient(self, above: Cells, below: Cells, held: Iterable[str] = ()) -> Cells:
        codes = 1 + len(self._strata) * MOST_CELLS + np.arange(below.values.size).reshape(below.values.shape)
        self._strata.append((below.nodes, list(held)))
        below = Cells(below.nodes, below.values, np.where(below.values > 0, below.gaps, codes))
        nodes = tuple(sorted({*above.nodes, *below.nodes}))
        (top, top_gaps), (bottom, bottom_gaps) = above.along(nodes), below.along(nodes)
        gaps = np.maximum(top_gaps, bottom_gaps)
        return Cells(nodes, np.divide(top, bottom, out=np.ones(self.shape(nodes)), where=gaps == 0), gaps)


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    """Columns, like nodes, are known by their text."""
    labels = [label for label in table.columns if str(label) == name]
    if not labels:
        raise unknown("column", name, map(str, table.columns))
    if len(labels) > 1:
        raise InputError(f"the table has {len(labels)} columns called {name!r}; keep one")
    return table[labels[0]]


def _checked(table: pd.DataFrame, node: str, indicator: str | None) -> pd.Categorical:
    column = pd.Categorical(_column(table, node))
    seen = np.ones(len(table), bool) if indicator is None else _column(table, indicator).isin([1]).to_numpy()
    if wrong := int((seen == (column.codes < 0)).sum()):
        raise InputError(
            f"{indicator!r} must be 1 where {node!r} has a value and only there, and in {wrong:,} of the rows it is not"
            if indicator
            else f"{node!r} is missing in {wrong:,} of the rows; name its indicator in `missing`, and in its source"
        )
    return column


def _check_constant(table: pd.DataFrame, rows: Array, values: Mapping[str, Hashable]) -> None:
    """A value of None stands for any one value."""
    for node in sorted(values.keys() & set(map(str, table.columns))):
        found = _column(table, node)[rows].unique().tolist()
        if len(found) > 1:
            raise InputError(f"{node!r} is selected on, but varies; keep only the rows of those selected")
        if values[node] is not None and values[node] not in found:
            raise InputError(f"the source holds {node!r} at {values[node]}, but the table has {found[0]!r}")


def _weights(table: pd.DataFrame, weights: ArrayLike | str | None) -> tuple[Array, bool]:
    """With them, whether they count people, and so have sampling error."""
    if isinstance(weights, str):
        weights = _column(table, weights)
    if isinstance(weights, pd.Series) and not weights.index.equals(table.index):
        raise InputError("the weights and the table have different indexes; pass an array in the rows' order")
    try:
        numbers = np.ones(len(table)) if weights is None else np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise InputError("the weights must be numbers, or the name of a column of numbers") from None
    if numbers.shape != (len(table),) or not np.isfinite(numbers).all() or (numbers < 0).any():
        raise InputError(f"expected a weight of 0 or more for each of the table's {len(table):,} rows")
    if not numbers.any():
        raise InputError("the table holds no one: it has no rows, or all its weights are 0")
    if (numbers % 1 == 0).all():
        return numbers, True
    # Survey weights have no unit. A row is at most one person's evidence.
    return (numbers, False) if np.isclose(numbers.sum(), 1) else (numbers / numbers.max(), True)
