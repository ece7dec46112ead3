"""Finds columns that were computed from others. A world cannot do so again, so `do` may not set a source alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, permutations

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.relations import (
    FEWEST,
    combinations_in,
    follow,
    is_unusual,
    polynomials,
    predicts,
    span,
)

_MOST_ROWS, _MOST_COLUMNS = 1024, 64
_MOST_COLUMNS_FOR_THREES, _MOST_TO_PRUNE, _MOST_GROUPS = 16, 12, 8
# Most sets of sources are ruled out on so few rows, by the share of variance that they leave.
_ROWS_TO_SCREEN, _LEFT = 128, 0.01
_ROUNDING = 1e-4

Relation = tuple[tuple[int, ...], int]
"""The places of some sources, and of the column that they give."""


def derived_columns(
    resampled: Mapping[str, Array], simulated: Mapping[str, Array] = {}
) -> dict[str, dict[tuple[str, ...], str]]:
    """For `Layout.derived`. Both are by site. Those of one number a person are searched, up to a limit."""
    found = _derived_among(resampled)
    columns = {site: values for site, values in {**simulated, **resampled}.items() if values.ndim == 1}
    present = {site: np.isfinite(values) for site, values in columns.items()}
    # A column with gaps is searched on the rows that have it.
    patterns = {has.tobytes(): has for site, has in present.items() if site in simulated and has.any()}
    for rows in patterns.values() if resampled else ():
        whole = {site: values[rows] for site, values in columns.items() if present[site][rows].all()}
        for site, relations in _derived_among(whole).items():
            # Simulating one column anew leaves behind those that were computed from it.
            if site in simulated and np.array_equal(present[site], rows):
                found[site] = {
                    others: said for others, said in relations.items() if simulated.keys().isdisjoint(others)
                }
    return found


def _derived_among(sites: Mapping[str, Array]) -> dict[str, dict[tuple[str, ...], str]]:
    columns = dict([each for each in sites.items() if each[1].ndim == 1][:_MOST_COLUMNS])
    if not columns:
        return {}
    count = len(next(iter(columns.values())))
    # Evenly spaced rows would miss a rare flag.
    rare = [np.flatnonzero(each != np.median(each.astype(float)))[: 2 * FEWEST] for each in columns.values()]
    rows = np.unique(np.concatenate([np.arange(0, count, 1 + count // _MOST_ROWS), *rare]))
    names = [name for name, each in columns.items() if is_unusual(each[rows]).sum() >= FEWEST]
    if len(names) < 2:
        return {}
    related = defaultdict[frozenset[int], list[int]](list)
    for sources, target in _Search(np.array([columns[name][rows] for name in names], float)).relations():
        related[frozenset([*sources, target])].append(target)
    found: dict[str, dict[tuple[str, ...], str]] = {}
    # Numbers do not tell whether a BMI came from a weight, or the weight from the BMI.
    for members, targets in related.items():
        for source in members:
            if others := sorted(set(targets) - {source}):
                given = " and ".join(repr(names[each]) for each in sorted(members - {others[-1]}))
                said = f"the column {names[others[-1]]!r} is a function of {given}"
                found.setdefault(names[source], {})[tuple(names[each] for each in others)] = said
    return found


class _Search:
    """Fewer sources are tried first, and a set that holds one which has served is not tried."""

    def __init__(self, table: Array) -> None:
        self.table, self.places = table, range(len(table))
        self.few = table[:, :: 1 + table.shape[1] // _ROWS_TO_SCREEN]
        self.is_sorted = [_is_sorted(column) for column in table]
        self.levels = [len(np.unique(column)) for column in table]
        self.served = defaultdict[int, list[set[int]]](list)

    def relations(self) -> Iterator[Relation]:
        yield from self._of_one()
        yield from self._within_groups()
        yield from self._smooth(2)
        yield from self._sums(self.table)
        yield from self._sums(np.log(np.where(self.table.min(1, keepdims=True) > 0, self.table, 1)))
        if len(self.table) <= _MOST_COLUMNS_FOR_THREES:
            yield from self._smooth(3)

    def _is_open(self, sources: tuple[int, ...], target: int) -> bool:
        return target not in sources and not any(each <= set(sources) for each in self.served[target])

    def _found(self, sources: tuple[int, ...], target: int, terms: int) -> Iterator[Relation]:
        """Anything at all can be fitted to a few groups, so the target must merge some, unless two flags make them."""
        self.served[target].append(set(sources))
        count = combinations_in(self.table[list(sources)])
        is_row_number = self.is_sorted[target] and self.levels[target] == self.table.shape[1]
        if (count > terms or self.levels[target] < count or count == 4) and not is_row_number:
            yield sources, target

    def _of_one(self) -> Iterator[Relation]:
        for source, column in enumerate(self.table):
            follows, basis = follow(column, self.table), span(polynomials(column[None], len(column)))
            for target, values in enumerate(self.table):
                if target == source:
                    continue
                if self.is_sorted[source] and self.is_sorted[target]:
                    # Any two columns that were each sorted go together, as those typed for an example do.
                    holds = not _is_polynomial(column, values, 1) and _is_formula(column, values)
                else:
                    holds = follows[target] or (
                        self.levels[source] >= len(basis) + FEWEST and self._fits(basis, target)
                    )
                if holds:
                    yield (source,), target
                # A group's own numbers follow from the group, and need not have been computed from it.
                is_of_groups = 2 * self.levels[source] <= len(column)
                if holds or follows[target] or (is_of_groups and self._is_looked_up(source, target)):
                    self.served[target].append({source})

    def _fits(self, basis: Array, target: int) -> bool:
        return bool(_is_near(basis, self.table[[target]])[0]) and predicts(basis, self.table[target])

    def _is_looked_up(self, source: int, target: int) -> bool:
        count = self.levels[source]
        return self.levels[target] <= count == combinations_in(self.table[[source, target]])

    def _within_groups(self) -> Iterator[Relation]:
        """A flag or a category times any function of another column, though it jump or bend."""
        most = min(_MOST_GROUPS, self.table.shape[1] // (2 * FEWEST))
        for group, source in permutations(self.places, 2):
            if self.levels[group] > most:
                continue
            groups, column = self.table[[group, source]]
            for target in map(int, np.flatnonzero(follow(self.few[source], self.few, self.few[group]))):
                if (
                    self._is_open((group, source), target)
                    and follow(column, self.table[[target]], groups)[0]
                    and not all(_is_sorted(column[groups == each]) for each in np.unique(groups))
                ):
                    yield from self._found((group, source), target, FEWEST)

    def _smooth(self, size: int) -> Iterator[Relation]:
        people = self.table.shape[1]
        for sources in combinations(self.places, size):
            near = _is_near(span(polynomials(self.few[list(sources)], people)), self.few)
            if targets := [int(each) for each in np.flatnonzero(near) if self._is_open(sources, int(each))]:
                basis = span(polynomials(self.table[list(sources)], people))
                for target in targets:
                    if self._fits(basis, target):
                        yield from self._found(sources, target, len(basis) + FEWEST)

    def _sums(self, table: Array) -> Iterator[Relation]:
        """Of any number of columns. Sums of logs are products and ratios."""
        spread = table.std(1, keepdims=True)
        table = (table - table.mean(1, keepdims=True)) / np.where(spread, spread, np.inf)
        inverse = np.linalg.inv(table @ table.T / table.shape[1] + 1e-9 * np.eye(len(table)))

        def gives(sources: set[int], target: int) -> bool:
            return predicts(span(np.vstack([np.ones(table.shape[1]), table[sorted(sources)]])), table[target])

        for target in map(int, np.flatnonzero(inverse.diagonal() > 1 / _LEFT)):
            weights = np.abs(inverse[target]) / inverse[target, target]
            same = {source for each in self.served[target] if len(each) == 1 for source in each}
            sources = set(map(int, np.flatnonzero(weights > _LEFT))) - {target} - same
            if not gives(sources, target):
                continue
            for source in sorted(sources, key=weights.__getitem__) if len(sources) <= _MOST_TO_PRUNE else ():
                if gives(sources - {source}, target):
                    sources.remove(source)
            if len(sources) > 1 and self._is_open(tuple(sources), target):
                yield from self._found(tuple(sources), target, len(sources) + 1)


def _is_near(basis: Array, targets: Array) -> Array:
    centred = targets - targets.mean(1, keepdims=True)
    return np.asarray(((centred @ basis.T) ** 2).sum(1) >= (1 - _LEFT) * (centred**2).sum(1))


def _is_sorted(column: Array) -> bool:
    return bool(abs(np.diff(column).sum()) >= (1 - _ROUNDING) * np.abs(np.diff(column)).sum())


def _is_formula(source: Array, derived: Array) -> bool:
    with np.errstate(all="ignore"):
        logs = np.log(source), np.log(derived)
    pairs = (logs[0], derived), (source, logs[1]), logs
    return _is_polynomial(source, derived, 3) or any(_is_polynomial(*pair, 1) for pair in pairs)


def _is_polynomial(x: Array, y: Array, degree: int) -> bool:
    if not np.isfinite([x, y]).all() or min(len(np.unique(x)), len(np.unique(y))) < FEWEST:
        return False
    return bool(np.abs(np.polynomial.Polynomial.fit(x, y, degree)(x) - y).max() <= _ROUNDING * np.ptp(y))
