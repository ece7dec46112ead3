"""Finds columns that were computed from others. A world cannot do so again, so `do` may not set a source alone."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from causalworld.base.arrays import Array

_MOST_ROWS, _MOST_COLUMNS = 1024, 64
# With fewer distinct values, or fewer rows that could have broken it, a pattern may be chance.
_FEWEST = 12
_ROUNDING = 1e-4


def derived_columns(sites: Mapping[str, Array]) -> dict[str, dict[str, str]]:
    """For `Layout.derived`. Of the resampled columns, those of one number a person are searched, up to a limit."""
    names = [name for name, values in sites.items() if values.ndim == 1][:_MOST_COLUMNS]
    spaced = {name: sites[name][:: 1 + len(sites[name]) // _MOST_ROWS].astype(float) for name in names}
    found: dict[str, dict[str, str]] = {}
    for source, derived, how in _relations(
        {name: values for name, values in spaced.items() if np.ptp(values)}
    ):
        found.setdefault(source, {})[derived] = f"the column {derived!r} is {how}"
    return found


def _relations(columns: Mapping[str, Array]) -> Iterator[tuple[str, str, str]]:
    table = np.array(list(columns.values()))
    tolerance = _ROUNDING * np.abs(table).max(axis=-1, initial=0, keepdims=True)
    for (name, one), (other, two) in combinations(columns.items(), 2):
        if _is_function_of(one, two):
            yield name, other, f"a function of {name!r}"
        if _is_function_of(two, one):
            yield other, name, f"a function of {other!r}"
        if min(np.count_nonzero(one), np.count_nonzero(two)) >= _FEWEST and np.any(one * two):
            products = np.array(list(columns))[(np.abs(table - one * two) <= tolerance).all(axis=1)]
            for product in sorted(set(products.tolist()) - {name, other}):
                yield from (
                    (each, product, f"the product of {name!r} and {other!r}") for each in (name, other)
                )


def _is_function_of(source: Array, derived: Array) -> bool:
    """A power, a logarithm, a rescaling or a cut-off: in the order of the source, it turns round at most once."""
    if all(
        abs(np.diff(each).sum()) >= (1 - _ROUNDING) * np.abs(np.diff(each)).sum()
        for each in (source, derived)
    ):
        # Any two columns that were each sorted go together, as those typed for an example do.
        return not _is_polynomial(source, derived, 1) and _is_formula(source, derived)
    order = np.argsort(source)
    moves, steps = np.diff(source[order]) > 0, np.diff(derived[order])
    if (
        steps[~moves].any()
        or min(len(source) - np.unique(each, return_counts=True)[1].max() for each in (source, derived))
        < _FEWEST
    ):
        return False
    return bool(np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) <= 1)


def _is_formula(source: Array, derived: Array) -> bool:
    with np.errstate(all="ignore"):
        logs = np.log(source), np.log(derived)
    pairs = (logs[0], derived), (source, logs[1]), logs
    return _is_polynomial(source, derived, 3) or any(_is_polynomial(*pair, 1) for pair in pairs)


def _is_polynomial(x: Array, y: Array, degree: int) -> bool:
    if not np.isfinite([x, y]).all() or min(len(np.unique(x)), len(np.unique(y))) < _FEWEST:
        return False
    return bool(np.abs(np.polynomial.Polynomial.fit(x, y, degree)(x) - y).max() <= _ROUNDING * np.ptp(y))
