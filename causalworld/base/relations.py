"""Whether one column of numbers is a function of others. Arrays have a row for each column, and people last."""

from itertools import product

import numpy as np

from causalworld.base.arrays import Array

# With fewer distinct values, or fewer rows that could have broken it, a pattern may be chance.
FEWEST = 12
# Of a column's spread. It allows for rounding, such as that of a BMI to one decimal.
_CLOSE = 0.03
_HIGHEST_DEGREE, _MOST_TERMS = 5, 56


def combinations_in(columns: Array) -> int:
    return len(np.unique(columns, axis=1).T)


def is_unusual(column: Array) -> Array:
    """Whether each value differs from the commonest."""
    values, counts = np.unique(column, return_counts=True)
    return np.asarray(column != values[counts.argmax()])


def follow(source: Array, targets: Array, groups: Array | None = None) -> Array:
    """Whether each target turns round at most once in the order of the source, within each group.

    That holds of a power, a logarithm, a rescaling or a cut-off.
    """
    groups = np.zeros(len(source)) if groups is None else groups
    holds = np.ones(len(targets), bool)
    for group in np.unique(groups):
        order = np.flatnonzero(groups == group)
        order = order[np.argsort(source[order])]
        steps, is_tied = np.diff(targets[:, order]), np.diff(source[order]) == 0
        has_risen, has_fallen = (np.logical_or.accumulate(each, 1) for each in (steps > 0, steps < 0))
        peaks, dips = ((steps < 0) & has_risen).any(1), ((steps > 0) & has_fallen).any(1)
        holds &= ~steps[:, is_tied].any(1) & ~(peaks & dips)
    return holds


def polynomials(sources: Array, people: int) -> Array:
    """As many products of powers as so many people can judge. They stand for any smooth function."""
    low, width = sources.min(1, keepdims=True), np.ptp(sources, axis=1, keepdims=True)
    each = np.polynomial.legendre.legvander(
        2 * (sources - low) / np.where(width, width, 1) - 1, _HIGHEST_DEGREE
    )
    powers = np.array(sorted(product(range(_HIGHEST_DEGREE + 1), repeat=len(sources)), key=sum))
    degree = powers.sum(1)[min(people // 3, _MOST_TERMS, len(powers) - 1)]
    powers = powers[powers.sum(1) < np.clip(degree, 2, _HIGHEST_DEGREE + 1)]
    return np.asarray(each[np.arange(len(sources)), :, powers].prod(1))


def span(terms: Array) -> Array:
    """An orthonormal basis of them."""
    _, sizes, rows = np.linalg.svd(terms, full_matrices=False)
    return np.asarray(rows[sizes > 1e-7 * sizes[0]])


def predicts(basis: Array, target: Array) -> bool:
    """Whether a fit to the other people gives nearly everyone's value. No outlier or common value can carry it."""
    unusual = is_unusual(target)
    if min(int(unusual.sum()), len(target) - len(basis)) < FEWEST:
        return False
    centred = target - np.median(target)
    misses = np.abs(centred - basis @ centred @ basis) / (1 - (basis**2).sum(0)).clip(1e-9)
    allowed = _CLOSE * np.median(np.abs(centred[centred != 0]))
    return all(np.quantile(each, 0.9) <= allowed for each in (misses[unusual], misses))


def is_function_of(sources: Array, target: Array) -> bool:
    """For many people and a few sources."""
    if len(sources) == 1 and is_unusual(target).sum() >= FEWEST and follow(sources[0], target[None])[0]:
        return True
    if (count := combinations_in(sources)) * FEWEST <= len(target):
        return int(is_unusual(target).sum()) >= FEWEST and count == combinations_in(
            np.vstack([sources, target])
        )
    return predicts(span(polynomials(sources, len(target))), target)
