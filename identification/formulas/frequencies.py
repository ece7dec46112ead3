"""Discrete data as arrays with an axis for each node, and a formula's arithmetic on them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from causalworld.base.errors import InputError, unknown
from causalworld.identification.formulas.steps import Probability, Quotient, Step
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
    values: NDArray[np.float64]
    gaps: NDArray[np.int64]

    def along(self, nodes: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The values and the gaps, with an axis for each of `nodes`, which include its own."""
        sizes = dict(zip(self.nodes, self.values.shape, strict=True))
        shape = [sizes.get(node, 1) for node in nodes]
        return self.values.reshape(shape), self.gaps.reshape(shape)

    def summed(self, over: Set[str]) -> "Cells":
        axes = tuple(axis for axis, node in enumerate(self.nodes) if node in over)
        rest = tuple(node for node in self.nodes if node not in over)
        return Cells(rest, np.asarray(self.values.sum(axes)), np.asarray(self.gaps.max(axes)))


class Frequencies:
    """A table's columns for `nodes`. A node's `levels` are its values in the table, with or without weight."""

    def __init__(
        self,
        table: pd.DataFrame,
        nodes: Set[str],
        weights: ArrayLike | str | None,
        selected: Iterable[str] = (),
    ) -> None:
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"expected the data as a pandas DataFrame, not a {type(table).__name__}")
        self.weights = _weights(table, weights)
        whole = bool((self.weights % 1 == 0).all())
        self.are_counts = whole or not np.isclose(self.weights.sum(), 1)
        if (
            self.are_counts and not whole
        ):  # Survey weights have no unit. A row is at most one person's evidence.
            self.weights = self.weights / self.weights.max()
        self.levels: dict[str, list[Any]] = {}
        self.codes = {}
        self._strata: list[tuple[str, ...]] = []
        for node in sorted(nodes):
            column = pd.Categorical(_column(table, node))
            if missing := int((column.codes < 0).sum()):
                raise InputError(f"{node!r} is missing in {missing:,} of the rows; drop or fill them first")
            self.levels[node], self.codes[node] = column.categories.tolist(), column.codes
        for node in set(selected).intersection(map(str, table.columns)):
            if _column(table, node)[self.weights > 0].nunique(dropna=False) > 1:
                raise InputError(f"{node!r} is selected on, but varies; keep only the rows of those selected")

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

    def counts(self, nodes: Iterable[str]) -> Cells:
        nodes = tuple(sorted(nodes))
        shape = self.shape(nodes)
        cell = np.zeros(len(self.weights), np.int64)
        for node, size in zip(nodes, shape, strict=True):
            cell = cell * size + self.codes[node]
        counts = np.bincount(cell, self.weights, prod(shape)).astype(np.float64).reshape(shape)
        return Cells(nodes, counts, np.zeros(shape, np.int64))

    def evaluate(self, steps: Sequence[Step]) -> Cells:
        for step in steps:  # Most refusals come here, before any work is done.
            if isinstance(step, Probability):
                self.shape(step.of + step.given)
        results: list[Cells] = []
        for step in steps:
            if isinstance(step, Probability):
                counts = self.counts(step.of + step.given)
                results.append(self.quotient(counts, counts.summed(set(step.of))))
            elif isinstance(step, Quotient):
                results.append(self.quotient(results[step.numerator], results[step.denominator]))
            else:
                results.append(self._total([results[each] for each in step.factors], set(step.over)))
        return results[-1]

    def mean(self, distribution: Cells, outcome: str, do: Mapping[str, Hashable]) -> float:
        """The mean of `outcome`, whose `distribution` may depend on the nodes that `do` sets."""
        numbers = self.numbers(outcome)
        cell = tuple(slice(None) if n == outcome else self.level(n, do[n]) for n in distribution.nodes)
        if gap := int(distribution.gaps[cell].max()):
            number, place = divmod(gap - 1, MOST_CELLS)
            nodes = self._strata[number]
            places = zip(nodes, np.unravel_index(place, self.shape(nodes)), strict=True)
            stratum = ", ".join(f"{node} = {self.levels[node][at]!r}" for node, at in places)
            raise NotCoveredError(
                f"the formula needs people with {stratum}, and the table has none; add data, or group "
                "values so that each stratum holds someone"
            )
        return float(distribution.values[cell] @ numbers)

    def level(self, node: str, value: Hashable) -> int:
        if value not in self.levels[node]:
            raise unknown(f"value of {node}", value, map(repr, self.levels[node]))
        return self.levels[node].index(value)

    def numbers(self, node: str) -> NDArray[np.float64]:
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

    def quotient(self, above: Cells, below: Cells) -> Cells:
        codes = 1 + len(self._strata) * MOST_CELLS + np.arange(below.values.size).reshape(below.values.shape)
        self._strata.append(below.nodes)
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


def _weights(table: pd.DataFrame, weights: ArrayLike | str | None) -> NDArray[np.float64]:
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
    return numbers
