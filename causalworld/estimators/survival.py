"""Cox regression, by cumulative sums. statsmodels loops over the events, which is too slow for a study."""

import numpy as np

from causalworld.core.least_squares import orthonormal
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.interface import Data
from causalworld.estimators.matrices import design

_MOST_STEPS = 50
_SETTLED = 1e-7


def cox(data: Data) -> Estimate:
    """The log hazard ratio, adjusted for the covariates and the components, with Breslow's ties."""
    if data.time is None or data.event is None:
        return Estimate.not_applicable("needs a time and an event")
    controls = [*data.covariates, *data.components]
    table = data.complete(data.exposure, data.time, data.event, *controls).sort_values(data.time)
    time, event = table[data.time].to_numpy(float), table[data.event].to_numpy(bool)
    exposure, others = table[data.exposure].to_numpy(float), design(table, controls)
    if not (event.any() and exposure.std()):
        return Estimate.not_applicable("nobody has the event, or the exposure does not vary")
    basis = orthonormal(others - others.mean(axis=0)) * np.sqrt(len(table))
    terms = np.column_stack([(exposure - exposure.mean()) / exposure.std(), basis])
    first_at_risk = np.searchsorted(time, time[event])
    coefficients = np.zeros(terms.shape[1])
    for _ in range(_MOST_STEPS):
        score, information = _derivatives(terms, coefficients, first_at_risk, terms[event].sum(axis=0))
        covariance = np.linalg.inv(information)
        step = covariance @ score
        if np.abs(step).max() < _SETTLED:
            effect, se = np.array([coefficients[0], np.sqrt(covariance[0, 0])]) / exposure.std()
            return Estimate.normal(effect, se, events=event.sum())
        coefficients += step / max(1, np.abs(step).max())
    return Estimate(
        status="failed", message="the partial likelihood has no maximum; are there too few events?"
    )


def _derivatives(
    terms: Floats, coefficients: Floats, first_at_risk: np.ndarray, observed: Floats
) -> tuple[Floats, Floats]:
    """The score and the information. People are in order of time, so each risk set runs to the last."""
    risk = np.exp(terms @ coefficients)
    at_risk = np.cumsum(risk[::-1])[::-1][first_at_risk]
    expected = np.cumsum((risk[:, None] * terms)[::-1], axis=0)[::-1][first_at_risk] / at_risk[:, None]
    cumulative_hazard = risk * np.bincount(first_at_risk, 1 / at_risk, len(risk)).cumsum()
    return observed - expected.sum(axis=0), (terms.T * cumulative_hazard) @ terms - expected.T @ expected
