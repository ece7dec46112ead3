"""Effects in numbers: what a regression on an analyst's columns gives."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares, slope_and_influence
from causalworld.core.plan.questions import Contrast
from causalworld.core.plan.roles import Protein
from causalworld.core.world import World
from causalworld.identification.verdict import Instrument

_KNOTS = np.linspace(0, 1, 9)[1:-1]
_MOST_CATEGORIES = 100
_NO_AND_YES = (0, 1)
_LEAST_Z_OF_AN_INSTRUMENT = 5


class Slope(NamedTuple):
    estimate: float
    se: float


def protein_of(world: World, site: str) -> Protein | None:
    """The protein of the cast whose level a site is."""
    levels = {protein.level(visit): protein for protein in world.cast.values() for visit in world.visits}
    return levels.get(site)


def compared(exposure: Array, contrast: Contrast | None) -> tuple[Array, Array]:
    """An exposure as a regressor whose slope matches `world.effect`, and which people that leaves."""
    if contrast is None and exposure.dtype.kind == "f":
        return exposure, np.arange(len(exposure))
    first, second = contrast or _NO_AND_YES
    rows = np.flatnonzero(np.isin(exposure, (first, second)))
    return (exposure[rows] == second).astype(float), rows


def is_relevant(values: Mapping[str, Array], instrument: Instrument, exposure: str) -> bool:
    """Whether it moves the exposure's mean. An edge may be too weak to, or may change only its spread."""
    held = controls(values, instrument.given)
    left = held.residuals(values[exposure])
    fitted = _first_stage(left, values[instrument.node], held)
    # A Wald statistic, less the degrees of freedom of an instrument that has several numbers.
    explained = len(left) * fitted.var() / left.var() - values[instrument.node][0].size
    return bool(explained > _LEAST_Z_OF_AN_INSTRUMENT**2)


def controls(
    values: Mapping[str, Array], sites: Iterable[str], *, curved: bool = True, rows: int | None = None
) -> LeastSquares:
    """The terms of an additive adjustment: indicators of categories, and numbers, as splines if `curved`.

    If people are drawn from a table of so many `rows`, indicators take up half of them at most. Else a short
    column of measurements would pass for categories, and explain everything.
    """
    sites = list(sites)
    most = _MOST_CATEGORIES if rows is None else min(_MOST_CATEGORIES, rows // (2 * max(len(sites), 1)))
    columns = [np.ones(len(next(iter(values.values()))))]
    for site in sites:
        value = values[site]
        if value.ndim > 1:
            columns += list(value.reshape(len(value), -1).T)
        elif len(categories := np.unique(value)) <= most:
            columns += [value == category for category in categories[1:]]
        else:
            knots = np.quantile(value, _KNOTS) if curved else ()
            columns += [value, *(np.maximum(value - knot, 0) for knot in knots)]
    return LeastSquares(np.array(columns, float).T)


def slope(exposure: Array, outcome: Array, held: LeastSquares, instrument: Array | None = None) -> Slope:
    """By least squares, in two stages if there is an instrument, with a sandwich error."""
    cause, effect = held.residuals(exposure), held.residuals(outcome)
    moved = cause if instrument is None else _first_stage(cause, instrument, held)
    estimate, influence = slope_and_influence(cause, effect, moved)
    return Slope(estimate, float(np.linalg.norm(influence)))


def _first_stage(exposure: Array, instrument: Array, held: LeastSquares) -> Array:
    return LeastSquares(held.residuals(instrument.reshape(len(exposure), -1))).fitted(exposure)
