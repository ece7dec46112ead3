"""A table's columns as arrays, made once and shared by the regressions that read them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import pandas as pd
from numpy.typing import DTypeLike, NDArray

from causalworld.base.least_squares import LeastSquares
from causalworld.estimators.matrices import design, side_by_side

Result = TypeVar("Result")


class Columns:
    """Arrays by name, which must not change while this is in use. A DataFrame costs as much to make as to fit."""

    def __init__(self, source: Mapping[str, Any] | pd.DataFrame, index: pd.Index) -> None:
        self._source, self.index = source, index
        self._kept: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self._source

    def __getitem__(self, name: str) -> Any:
        column = self._source[name]
        return column.array if isinstance(column, pd.Series) else column

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._source, self.index)

    def numbers(self, names: Sequence[str], precision: DTypeLike = float) -> NDArray[Any]:
        return side_by_side([self[name] for name in names], len(self), precision)

    def controls(self, names: Sequence[str]) -> LeastSquares:
        """An intercept and these columns."""
        return self.once(("controls", *names), lambda: LeastSquares(design(self, names)))

    def take(self, names: Sequence[str], rows: NDArray[Any] | slice) -> "Columns":
        return Columns({name: self[name][rows] for name in names}, self.index[rows])

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """What `work` gives, which later estimators that ask with this key are spared."""
        if key not in self._kept:
            self._kept[key] = work()
        return cast(Result, self._kept[key])
