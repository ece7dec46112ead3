"""Many cohorts' data as arrays. The built-in regressions fit them together, and one `Data` is a batch of one."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares
from causalworld.estimators.data import Data, copy_of
from causalworld.estimators.estimate import Floats
from causalworld.estimators.matrices import design, side_by_side

Result = TypeVar("Result")

# About what a core's own cache holds. Smaller parts cost more in Python than they save.
_NUMBERS_IN_A_PART = 2**18


@dataclass(frozen=True, eq=False)
class Batch:
    """Cohorts of one size that have the same columns. No column may change while this is in use.

    Attributes:
        roles: What each column is to the question. Its table is not read.
        names: The columns, in the table's order.
        column: Gives each, shaped (cohorts, people). That of a lone cohort may be a `pd.Categorical`.
        starts: The number of each cohort's first person.
        categories: The columns whose numbers are only labels, each with the levels that all the cohorts share.
        enrolled: Who is in each cohort's data, if not everyone.
        verdicts: For an oracle, a function for each cohort that gives its verdict.
        census: The columns that are known for those who are not enrolled too.
    """

    roles: Data
    names: Collection[str]
    column: Callable[[str], Any]
    starts: Array
    people: int
    categories: Mapping[str, Array] = field(default_factory=dict)
    enrolled: Array | None = None
    verdicts: Array | None = None
    census: Sequence[str] = ()
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, name: str) -> Any:
        """Categories come flat, with one cohort after another."""
        if name not in self.categories:
            return self.column(name)
        return self.once(("categorical", name), lambda: categorical(self.column(name), self.categories[name]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.people

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """What `work` gives, which later estimators that ask with this key are spared."""
        if key not in self._kept:
            self._kept[key] = work()
        return cast(Result, self._kept[key])

    # As matrices

    def numbers(self, names: Sequence[str], precision: DTypeLike = float) -> Array:
        """Shaped (cohorts, people, columns)."""
        return side_by_side(list(map(self.column, names)), self.shape, precision)

    def levels(self, name: str) -> Any:
        """None unless it is a category."""
        column = self.column(name)
        return column.categories if isinstance(column, pd.Categorical) else self.categories.get(name)

    def as_terms(self, name: str, values: Floats) -> Floats:
        """Some values of a column, shaped (rows, 1), as they are or as indicators."""
        levels = self.levels(name)
        return values if levels is None else (values == np.asarray(levels[1:])) + 0 * values

    def controls(self, names: Sequence[str]) -> LeastSquares:
        """An intercept and these columns."""
        return self.once(("controls", *names), lambda: LeastSquares(design(self, names)))

    def with_gaps(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.once(("gaps", name), partial(self._has_gaps, name))]

    def has(self, names: Iterable[str]) -> Array:
        """Whether each person of a lone cohort has all of these columns."""
        known = [pd.notna(self.column(name)).reshape(self.people) for name in self.with_gaps(names)]
        return np.asarray(np.all([np.ones(self.people, bool), *known], axis=0))

    def _has_gaps(self, name: str) -> bool:
        if isinstance(column := self.column(name), pd.Categorical):
            return bool(column.isna().any())
        return column.dtype.kind == "f" and bool(np.isnan(column.min(initial=0)))

    # Some of it

    def cohorts(self, rows: slice | Array) -> "Batch":
        if len(starts := self.starts[rows]) == len(self):
            return self
        enrolled, verdicts = (None if each is None else each[rows] for each in (self.enrolled, self.verdicts))
        column = _cut(self.column, rows)
        return replace(self, column=column, starts=starts, enrolled=enrolled, verdicts=verdicts, _kept={})

    def take(self, people: slice | Array) -> "Batch":
        """The people at these places in every cohort. They are numbered anew."""
        count = len(np.empty(self.people, bool)[people])
        return replace(
            self, column=_cut(self.column, (..., people)), people=count, enrolled=None, census=(), _kept={}
        )

    def complete(self, names: Iterable[str]) -> "Batch":
        """Without the people who lack any of these columns. Only a lone cohort may have such people."""
        if not (gaps := self.with_gaps(names)):
            return self
        return self.once(("complete", *gaps), lambda: self.take(np.flatnonzero(self.has(gaps))))

    def among(self, name: str) -> "Batch":
        """With only those enrolled for whom this column is 1."""
        members = self.column(name) == 1
        return replace(self, enrolled=members if self.enrolled is None else members & self.enrolled, _kept={})

    def parts(self) -> Iterator["Batch"]:
        size = max(
            1,
            _NUMBERS_IN_A_PART // (self.people * (len(self.names) + sum(map(len, self.categories.values())))),
        )
        return (self.cohorts(slice(first, first + size)) for first in range(0, len(self), size))

    def rectangles(self, names: Iterable[str]) -> Iterator["Batch"]:
        """Its enrolled people, in parts. A cohort with gaps in these columns, or in its enrolment, stands alone."""
        for part in self.parts():
            if part.enrolled is None and (len(part) == 1 or not part.with_gaps(names)):
                yield part
            else:
                yield from (
                    replace(part.once(("alone", row), partial(part._alone, row)), roles=self.roles)
                    for row in range(len(part))
                )

    def _alone(self, row: int) -> "Batch":
        alone = self.cohorts(slice(row, row + 1))
        return alone if alone.enrolled is None else alone.take(np.flatnonzero(alone.enrolled))

    # One cohort

    def data(self, row: int) -> Data:
        """Its table waits until it is asked for, since that costs as much as a regression."""
        verdict = None if self.verdicts is None else self.verdicts[row]()
        return copy_of(self.roles, _cohort=(self, row), verdict=verdict, population=self.population(row))

    def population(self, row: int) -> pd.DataFrame | None:
        if not self.census:
            return None
        return self.cohorts(slice(row, row + 1))._table(self.census).set_axis(self._index(row))

    def table(self, row: int, names: Sequence[str] | None = None) -> pd.DataFrame:
        """One cohort's own copy. With `names`, of those columns, and for the people who have all of them."""
        # Cutting one cohort from a table of them all takes a fraction of the time of making its own.
        whole = self.once(("table", names and tuple(names)), lambda: self._table(names or self.names))
        table = whole[row * self.people : (row + 1) * self.people].copy()
        table.index = self._index(row)
        wanted = [] if self.enrolled is None else [self.enrolled[row]]
        wanted += [pd.notna(self.column(name)[row]) for name in self.with_gaps(names or ())]
        table = table if not wanted or (rows := np.all(wanted, axis=0)).all() else table[rows]
        table.__class__ = _Table
        return table

    def _index(self, row: int) -> pd.Index:
        return pd.RangeIndex(start := int(self.starts[row]), start + self.people, name="person")

    def _table(self, names: Collection[str]) -> pd.DataFrame:
        table = pd.DataFrame(dict(enumerate(self[name].ravel() for name in names)))
        table.columns = pd.Index(list(names), object)  # Far quicker to look up than pandas' own strings.
        return table


class _Table(pd.DataFrame):  # type: ignore[misc]
    """pandas takes longer to look up a list of columns than NumPy takes to fit them."""

    def __getitem__(self, key: Any) -> Any:
        is_plain = type(key) is list and type(columns := self.columns) is pd.Index and columns.is_unique
        if is_plain and all(type(name) is str and name in columns for name in key):
            return self.take(list(map(columns.get_loc, key)), axis=1)
        return super().__getitem__(key)


def batch_of(data: Data) -> Batch:
    """A study's own arrays, unless the estimator has had the table, and so may have changed it."""
    if data._cohort is None or "table" in vars(data):
        table = data.table
        return Batch(
            data, table.columns, cache(lambda name: _array(table[name])), np.zeros(1, int), len(table)
        )
    batch, row = data._cohort
    return replace(batch._alone(row), roles=data)


def _cut(column: Callable[[str], Any], where: Any) -> Callable[[str], Any]:
    """Only the columns that are read are cut."""
    return cache(lambda name: column(name)[where])


def _array(column: pd.Series) -> Any:
    if not pd.api.types.is_numeric_dtype(column.dtype):
        return pd.Categorical(column)
    is_plain = isinstance(column.dtype, np.dtype)
    return (column.to_numpy() if is_plain else column.to_numpy(float, na_value=np.nan))[None]


def categorical(values: Array, levels: Array) -> pd.Categorical:
    codes = np.where(np.isnan(values), -1, np.searchsorted(levels, values))
    return pd.Categorical.from_codes(codes.ravel(), dtype=_dtype(*levels.tolist()), validate=False)


@cache
def _dtype(*levels: int) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(levels)
