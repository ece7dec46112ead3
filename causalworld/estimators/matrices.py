"""Columns of a table as matrices."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from causalworld.estimators.estimate import Floats

Matrix: TypeAlias = NDArray[np.floating[Any]]


def design(table: Any, names: Iterable[str] | None = None) -> Floats:
    """An intercept and these columns, with indicators for the levels of any that are not numbers.

    `table` is a DataFrame, or a `Batch`, which gives a matrix for each cohort.
    """
    shape = (len(table),) if isinstance(table, pd.DataFrame) else table.shape
    columns: list[Any] = [np.ones(shape[-1])]
    for name in table if names is None else names:
        column = table[name]
        if pd.api.types.is_numeric_dtype(column.dtype):
            columns.append(column)
        else:
            levels = column if isinstance(column, pd.Categorical) else pd.Categorical(column)
            codes = levels.codes
            columns.extend(codes == level for level in range(1, len(levels.categories)))
            columns[0][codes < 0] = np.nan
    return side_by_side(columns, shape)


def side_by_side(
    columns: Sequence[Any], shape: tuple[int, ...], precision: DTypeLike = float
) -> NDArray[Any]:
    """Each column stays contiguous in memory, and any kind of missing value becomes NaN."""
    values = np.empty((*shape[:-1], len(columns), shape[-1]), precision)
    for place, column in enumerate(columns):
        values[..., place, :] = column
    return values.mT


def sums_of_squares(values: Matrix) -> Floats:
    return np.asarray(np.vecdot(values.mT, values.mT), float)


def rows_where(wanted: NDArray[np.bool_]) -> NDArray[np.bool_] | slice:
    """An index that spares a copy when every row is wanted."""
    return slice(None) if wanted.all() else wanted
