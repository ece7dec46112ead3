"""Regressions of the outcome on the exposure. Linear ones have sandwich errors."""

from collections.abc import Sequence

import numpy as np

from causalworld.base.least_squares import LeastSquares, orthonormal, slope_and_influence
from causalworld.estimators.batch import Batch
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Estimates
from causalworld.estimators.interface import Batched
from causalworld.estimators.matrices import design, sums_of_squares

_ROUNDING = 1e-10


@Batched
def association(batch: Batch) -> Estimates:
    """The slope, adjusted for nothing."""
    return linear(batch)


@Batched
def covariate_adjustment(batch: Batch) -> Estimates:
    return linear(batch, batch.roles.covariates)


@Batched
def component_adjustment(batch: Batch) -> Estimates:
    """Adjusted for the covariates and the components."""
    return linear(batch, [*batch.roles.covariates, *batch.roles.components])


def linear(batch: Batch, controls: Sequence[str] = (), instruments: Sequence[str] = ()) -> Estimates:
    """Least squares, in two stages if there are instruments."""
    names = [batch.roles.exposure, batch.roles.outcome, *instruments]
    batch = batch.complete([*names, *controls])
    people, terms = batch.people, batch.controls(controls) if controls else None
    if people <= len(names) + (terms.columns.shape[-1] if terms else 1):
        return Estimates.of([Estimate.not_applicable(f"only {people} people have every column")] * len(batch))
    values = batch.numbers(names)
    sizes = sums_of_squares(values)
    if terms:
        values = terms.residuals(values)
    else:
        values -= values.mean(axis=1, keepdims=True)
    constant = sums_of_squares(values) <= _ROUNDING * sizes
    exposure, outcome = values[..., 0], values[..., 1]
    predicted = LeastSquares(values[..., 2:]).fitted(values[..., :1])[..., 0] if instruments else exposure
    with np.errstate(divide="ignore", invalid="ignore"):
        slope, influence = slope_and_influence(exposure, outcome, predicted)
    small_sample = people / (people - (terms.rank if terms else 1) - 1)
    found = Estimates(slope, np.sqrt(small_sample * np.vecdot(influence, influence)), {"n": people})
    constant[:, 1] = False
    for place in np.flatnonzero(constant.any(axis=0)).tolist():
        fault = "is constant" if place else "does not vary"
        found.but(constant[:, place], Estimate.not_applicable(f"{names[place]} {fault} once adjusted"))
    return found


def selection_weighting(data: Data) -> Estimate:
    """Adjustment, with each selected person weighted by the inverse of their chance of selection.

    That chance is a probit in the exposure, covariates, components and markers. The error allows for its fit.
    """
    from statsmodels.discrete.discrete_model import Probit

    controls = [*data.covariates, *data.components]
    if data.selected is None or data.table[data.selected].all():
        return component_adjustment(data)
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
