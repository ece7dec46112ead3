"""Averages over a study's fits, each with its Monte Carlo error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Measure = tuple[float, float]
"""A value and its Monte Carlo error."""


def with_errors(measures: dict[str, Measure]) -> dict[str, float]:
    return {
        column: number
        for name, measure in measures.items()
        for column, number in zip((name, f"{name}_mcse"), measure, strict=True)
    }


def mean(values: NDArray[Any], units: NDArray[np.intp]) -> Measure:
    """The mean of the values that are not NaN. Those of one unit may depend on each other."""
    known = ~np.isnan(values)
    values, (names, units) = values[known], np.unique(units[known], return_inverse=True)
    if len(names) < 2 or not np.isfinite(values).all():
        return float(values.mean()) if len(values) else np.nan, np.nan
    totals = np.bincount(units, values - values.mean())
    return float(values.mean()), float(totals.std(ddof=1) * np.sqrt(len(totals)) / len(values))


def rate(events: NDArray[np.bool_], units: NDArray[np.intp]) -> Measure:
    """The error is Agresti and Coull's, since the plain one would claim certainty at a share of 0 or 1.

    Events of one unit may be correlated, so it uses the effective sample size: the number of independent events
    whose share would have the same error.
    """
    if not len(events):
        return np.nan, np.nan
    share, error = mean(events, units)
    fewest = len(np.unique(units))
    count = np.clip(share * (1 - share) / error**2, fewest, len(events)) if error > 0 else fewest
    padded = (share * count + 2) / (count + 4)
    return share, float(np.sqrt(padded * (1 - padded) / (count + 4)))


def root(square: float, error: float) -> Measure:
    """A square that was corrected to 0 or less is known only to lie under about its error."""
    value = float(np.sqrt(np.maximum(square, 0)))
    return value, error / (2 * value) if value else float(np.sqrt(error)) if square else 0.0
