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
    is_batch = not isinstance(table, pd.DataFrame)
    shape = table.shape if is_batch else (len(table),)
    columns: list[Any] = [np.ones(shape[-1])]
    for name in table if names is None else names:
        column, levels = (table.column(name), table.categories.get(name)) if is_batch else (table[name], None)
        if not pd.api.types.is_numeric_dtype(column.dtype):
            labels = column if isinstance(column, pd.Categorical) else pd.Categorical(column)
            column, levels = np.where(labels.codes < 0, np.nan, labels.codes), range(len(labels.categories))
        if levels is None:
            columns.append(column)
        else:
            columns.extend(column == level for level in levels[1:])
            if column.dtype.kind == "f" and np.isnan(gaps := 0 * column).any():
                for place in (0, *range(len(columns) - len(levels) + 1, len(columns))):
                    columns[place] = columns[place] + gaps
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
