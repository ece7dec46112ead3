"""Regressions of the outcome on the exposure. Linear ones have sandwich errors."""

from collections.abc import Sequence

import numpy as np

from causalworld.base.least_squares import LeastSquares, orthonormal, slope_and_influence
from causalworld.estimators.data import Data, columns_of
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.matrices import design, rows_where, sums_of_squares

_ROUNDING = 1e-10


def association(data: Data) -> Estimate:
    """The slope, adjusted for nothing."""
    return linear(data)


def covariate_adjustment(data: Data) -> Estimate:
    return linear(data, data.covariates)


def component_adjustment(data: Data) -> Estimate:
    """Adjusted for the covariates and the components."""
    return linear(data, [*data.covariates, *data.components])


def linear(data: Data, controls: Sequence[str] = (), instruments: Sequence[str] = ()) -> Estimate:
    """Least squares, in two stages if there are instruments."""
    columns = columns_of(data)
    values, terms = columns.numbers([data.exposure, data.outcome, *instruments]), columns.controls(controls)
    complete = terms.complete & ~np.isnan(values).any(axis=1)
    values, terms = values[rows_where(complete)], terms.among(complete)
    people = len(values)
    if people <= values.shape[1] + terms.columns.shape[1]:
        return Estimate.not_applicable(f"only {people} people have every column")
    adjusted = terms.residuals(values)
    varies = sums_of_squares(adjusted) > _ROUNDING * sums_of_squares(values)
    if not varies[0]:
        return Estimate.not_applicable(f"{data.exposure} does not vary once adjusted")
    for place in np.flatnonzero(~varies[2:]).tolist():
        return Estimate.not_applicable(f"{instruments[place]} is constant once adjusted")
    exposure, outcome = adjusted[:, 0], adjusted[:, 1]
    predicted = LeastSquares(adjusted[:, 2:]).fitted(exposure) if instruments else exposure
    slope, influence = slope_and_influence(exposure, outcome, predicted)
    small_sample = people / (people - terms.rank - 1)
    return Estimate.normal(slope, float(np.sqrt(small_sample * influence @ influence)), n=people)


def selection_weighting(data: Data) -> Estimate:
    """Adjustment, with each selected person weighted by the inverse of their chance of selection.

    That chance is a probit in the exposure, covariates, components and markers. The error allows for its fit.
    """
    from statsmodels.discrete.discrete_model import Probit

    controls = [*data.covariates, *data.components]
    if data.selected is None or data.table[data.selected].all():
        return linear(data, controls)
    causes = [data.exposure, *controls, *data.markers]
    table = data.table.dropna(subset=[*causes, data.selected])
    values = table[[data.exposure, data.outcome]].to_numpy(float)
    seen = table[data.selected].to_numpy(bool) & ~np.isnan(values[:, 1])
    model = Probit(seen.astype(float), orthonormal(design(table, causes)) * np.sqrt(len(table)))
    selection = model.fit(disp=False)
    if not selection.mle_retvals["converged"]:
        return Estimate(status="failed", message="the model of selection did not converge")
    root_weights = selection.predict()[seen, None] ** -0.5
    terms = LeastSquares(root_weights * design(table, controls)[seen])
    exposure, outcome = terms.residuals(root_weights * values[seen]).T
    influence = np.zeros(len(table))
    slope, influence[seen] = slope_and_influence(exposure, outcome, exposure)
    influence = LeastSquares(model.score_obs(selection.params)).residuals(influence)
    return Estimate.normal(
        slope, float(np.linalg.norm(influence)), n=seen.sum(), largest_weight=root_weights.max() ** 2
    )
