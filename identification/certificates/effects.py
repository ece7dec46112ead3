"""Effects in numbers: what a regression on an analyst's columns gives."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares, slope_and_influence
from causalworld.core.plan.questions import Question
from causalworld.core.plan.roles import Protein
from causalworld.core.world import World, plan_of
from causalworld.identification.verdict import Instrument

MOST_LEVELS = 12
_KNOTS = np.linspace(0, 1, 9)[1:-1]
_MOST_CATEGORIES = 100
_ROUNDS = 3
_LEAST_Z_OF_AN_INSTRUMENT = 5


class Slope(NamedTuple):
    estimate: float
    se: float


def protein_of(world: World, site: str) -> Protein | None:
    """The protein whose level a site is."""
    if plan_of(world).layout.casts_on_demand and site in world.proteins:
        return Protein(site, f"{site}.variant")
    levels = {protein.level(visit): protein for protein in world.cast.values() for visit in world.visits}
    return levels.get(site)


def has_levels(values: Array) -> bool:
    """Whether a column is of whole numbers, or takes so few values that people can be compared at each."""
    return values.dtype.kind != "f" or all(
        len(np.unique(each)) <= MOST_LEVELS for each in (values[:1_024], values)
    )


def complete_rows(columns: Iterable[Array]) -> Array:
    return np.asarray(
        np.all([np.isfinite(each).reshape(len(each), -1).all(axis=1) for each in columns], axis=0)
    )


def is_relevant(values: Mapping[str, Array], instrument: Instrument, exposure: str) -> bool:
    """Whether it moves the exposure's mean. An edge may be too weak to, or may change only its spread."""
    complete = np.isfinite(values[exposure])
    values = {node: each[complete] for node, each in values.items()}
    held = controls(values, instrument.given)
    left = held.residuals(values[exposure])
    fitted = first_stage(left, values[instrument.node], held)
    # A Wald statistic, less the degrees of freedom of an instrument that has several numbers.
    explained = len(left) * fitted.var() / left.var() - values[instrument.node][0].size
    return bool(explained > _LEAST_Z_OF_AN_INSTRUMENT**2)


def controls(
    values: Mapping[str, Array], sites: Iterable[str], *, curved: bool = True, rows: int | None = None
) -> LeastSquares:
    """An additive adjustment for these sites."""
    people = len(next(iter(values.values())))
    return LeastSquares(terms_of({site: values[site] for site in sites}, people, curved=curved, rows=rows))


def terms_of(
    values: Mapping[str, Array], people: int, *, curved: bool = True, rows: int | None = None
) -> Array:
    """A constant, indicators of categories, and centred numbers, as splines if `curved`.

    If people are drawn from a table of so many `rows`, indicators take up half of them at most. Else a short
    column of measurements would pass for categories, and explain everything.
    """
    most = _MOST_CATEGORIES if rows is None else min(_MOST_CATEGORIES, rows // (2 * max(len(values), 1)))
    columns = [np.ones(people)]
    for value in values.values():
        if value.ndim > 1:
            columns += list((value - value.mean(axis=0)).reshape(people, -1).T)
        elif len(np.unique(value[:1_024])) <= most and len(categories := np.unique(value)) <= most:
            columns += [value == category for category in categories[1:]]
        else:
            knots = np.quantile(value, _KNOTS) if curved else ()
            columns += [value - value.mean(), *(np.maximum(value - knot, 0) for knot in knots)]
    return np.array(columns, float).T


def slope(exposure: Array, outcome: Array, held: LeastSquares) -> Slope:
    """By least squares, with a sandwich error."""
    cause, effect = held.residuals(exposure), held.residuals(outcome)
    estimate, influence = slope_and_influence(cause, effect, cause)
    return Slope(estimate, float(np.linalg.norm(influence)))


def first_stage(exposure: Array, instrument: Array, held: LeastSquares) -> Array:
    return LeastSquares(held.residuals(instrument.reshape(len(exposure), -1))).fitted(exposure)


def weighted_times(
    question: Question, times: Array, ended: Array, columns: Mapping[str, Array], cohort: Array
) -> Array:
    """What the question counts of each time, over the chance that this is known; and 0 where it is not.

    This keeps the mean (Koul, Susarla and Van Ryzin 1981). The hazards of censoring are taken to be proportional.
    """
    from sklearn.linear_model import PoissonRegressor
    from sklearn.preprocessing import scale

    counted, times = question.followed(times, ended), np.minimum(times, question.horizon or np.inf)
    ended = ~np.isnan(counted)
    rows = np.flatnonzero(cohort & (times > 0) & complete_rows(columns.values()))
    rows = rows[np.argsort(times[rows])]
    weighted, lost = np.where(ended, counted, 0.0), ~ended[rows]
    if lost.any():
        terms = terms_of({node: each[rows] for node, each in columns.items()}, len(rows), curved=False)
        design, risks = scale(terms), np.ones(len(rows))
        for _ in range(_ROUNDS):  # Cox's model, by turns for Breslow's baseline and for the risks.
            hazards = _baseline(lost, risks) + 1 / len(rows) ** 2
            fit = PoissonRegressor(alpha=1e-6).fit(design, lost / hazards, sample_weight=hazards)
            risks = fit.predict(design)
        weighted[rows] *= np.exp(~lost * risks * _baseline(lost, risks))
    return weighted


def _baseline(lost: Array, risks: Array) -> Array:
    """The cumulative hazard at each person's time. People are in order of those."""
    return np.cumsum(lost / np.cumsum(risks[::-1])[::-1])
