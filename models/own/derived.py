"""Finds columns that were computed from others. A world cannot know that, so its `do` sets each alone."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from causalworld.base.arrays import Array

_MOST_ROWS, _MOST_COLUMNS = 1024, 64
# With fewer distinct values, or fewer rows that could have broken it, a pattern may be chance.
_FEWEST = 12
_ROUNDING = 1e-4


def warn_of_derived(sites: Mapping[str, Array]) -> None:
    """`sites` has the resampled columns. Those of one number a person are searched, up to a limit."""
    names = [name for name, values in sites.items() if values.ndim == 1][:_MOST_COLUMNS]
    spaced = {name: sites[name][:: 1 + len(sites[name]) // _MOST_ROWS].astype(float) for name in names}
    if found := next(_relations({name: values for name, values in spaced.items() if np.ptp(values)}), None):
        warnings.warn(
            f"{found}, but `do` sets one column and leaves the others as they are. For an effect through both, "
            "compute the one from the other inside the model",
            stacklevel=3,
        )


def _relations(columns: Mapping[str, Array]) -> Iterator[str]:
    table = np.array(list(columns.values()))
    tolerance = _ROUNDING * np.abs(table).max(axis=-1, initial=0, keepdims=True)
    for (name, one), (other, two) in combinations(columns.items(), 2):
        if _is_function_of(one, two):
            yield f"the column {other!r} is a function of {name!r}"
        if _is_function_of(two, one):
            yield f"the column {name!r} is a function of {other!r}"
        if min(np.count_nonzero(one), np.count_nonzero(two)) >= _FEWEST and np.any(one * two):
            products = np.array(list(columns))[(np.abs(table - one * two) <= tolerance).all(axis=1)]
            for product in sorted(set(products.tolist()) - {name, other}):
                yield f"the column {product!r} is the product of {name!r} and {other!r}"


def _is_function_of(source: Array, derived: Array) -> bool:
    """A power, a logarithm, a rescaling or a cut-off: in the order of the source, it turns round at most once."""
    order = np.argsort(source)
    moves, steps = np.diff(source[order]) > 0, np.diff(derived[order])
    if (
        steps[~moves].any()
        or min(len(source) - np.unique(each, return_counts=True)[1].max() for each in (source, derived))
        < _FEWEST
    ):
        return False
    return bool(np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) <= 1)
