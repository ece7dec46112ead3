"""A table's columns as arrays, made once and shared by the regressions that read them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import DTypeLike, NDArray

from causalworld.core.least_squares import Span
from causalworld.estimators.matrices import design, side_by_side


class Columns:
    """The table must not change while this is in use. Fetching a column of one costs as much as fitting it."""

    def __init__(self, table: pd.DataFrame, arrays: Mapping[str, Any] | None = None) -> None:
        self._table, self._arrays = table, dict(arrays or {})
        self._spans: dict[tuple[str, ...], Span] = {}

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = self._table[name].array
        return self._arrays[name]

    def numbers(self, names: Sequence[str], precision: DTypeLike = float) -> NDArray[Any]:
        return side_by_side([self[name] for name in names], len(self), precision)

    def controls(self, names: Sequence[str]) -> Span:
        """An intercept and these columns."""
        if (key := tuple(names)) not in self._spans:
            self._spans[key] = Span(design(self, key))
        return self._spans[key]
