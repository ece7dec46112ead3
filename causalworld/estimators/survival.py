"""Cox regression, by cumulative sums. statsmodels loops over the events, which is too slow for a study."""

import numpy as np

from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.matrices import design
from causalworld.estimators.weights import Weights, standardised

_MOST_STEPS = 50
_SETTLED = 1e-10  # the gain in log likelihood that is left
_LARGEST_VARIANCE = 1e4  # of the log hazard ratio for one SD


def cox(data: Data) -> Estimate:
    """The log hazard ratio, adjusted for the covariates and the components, with Breslow's ties."""
    if data.time is None or data.event is None:
        return Estimate.not_applicable("needs a time and an event")
    controls = [*data.covariates, *data.components]
    table = data.complete(data.exposure, data.time, data.event, *controls).astype({data.time: float})
    table = table.sort_values(data.time)
    if not (codes := set(table[data.event].unique().tolist())) <= {0, 1}:
        found = ", ".join(sorted(map(repr, codes))[:5])
        message = f"{data.event} must be 1 for an event and 0 for censoring, and it holds {found}"
        return Estimate(status="failed", message=message)
    time, event = table[data.time].to_numpy(), table[data.event].to_numpy(bool)
    exposure, others = table[data.exposure].to_numpy(float), design(table, controls)
    if not (event.any() and exposure.std()):
        return Estimate.not_applicable("nobody has the event, or the exposure does not vary")
    terms = np.column_stack([(exposure - exposure.mean()) / exposure.std(), standardised(others)])
    with np.errstate(all="ignore"):
        (coefficient, *_), ((variance, *_), *_) = _maximise(
            terms, np.searchsorted(time, time[event]), terms[event].sum(axis=0)
        )
    # On its way to infinity the likelihood flattens out, and Newton's method takes that for a summit.
    if not 0 < variance < _LARGEST_VARIANCE:
        cause = "the exposure may separate the events from the rest, or follow from the covariates"
        return Estimate(status="failed", message=f"the partial likelihood has no maximum: {cause}")
    return Estimate.normal(
        coefficient / exposure.std(), np.sqrt(variance) / exposure.std(), events=event.sum()
    )


def censoring_weights(time: Floats, censored: np.ndarray, terms: Floats) -> Weights:
    """The inverse of each person's chance of lasting until their own time, by a Cox model. The censored get 0."""
    if not censored.any():
        return Weights(np.ones(len(time)))
    time = np.where(censored, np.nextafter(time, np.inf), time)  # At a tie, the event comes first.
    order = np.argsort(time)
    time, lost, basis, back = time[order], censored[order], standardised(terms)[order], np.argsort(order)
    slopes, covariance = _maximise(basis, np.searchsorted(time, time[lost]), basis[lost].sum(axis=0))
    # Those who are lost at one time leave one by one, so that with no covariates this is Kaplan and Meier's.
    risk = np.exp(basis @ slopes)[:, None]
    hazard = lost[:, None] / (at_risk := from_here_on(risk))
    with np.errstate(divide="ignore"):
        lasting = risk * np.cumsum(np.log1p(-np.minimum(risk * hazard, 1)) / risk, axis=0)

    def martingale(values: Floats) -> Floats:
        return np.asarray(lost[:, None] * values - risk * np.cumsum(hazard * values, axis=0))

    expected = from_here_on(risk * basis) / at_risk
    scores = basis * martingale(np.ones((1, 1))) - martingale(expected)

    def influence(weighted: Floats) -> Floats:
        weighted = weighted[order]
        by_baseline = martingale(from_here_on(risk * weighted) / at_risk)
        return np.asarray((by_baseline - scores @ (covariance @ (scores.T @ weighted)))[back])

    return Weights(np.exp(np.where(lost, -np.inf, -lasting[:, 0]))[back], (influence,))


def from_here_on(values: Floats) -> Floats:
    """The sum of each row and those after it, which for people in order of time is over a risk set."""
    return np.cumsum(values[::-1], axis=0)[::-1]


def _maximise(terms: Floats, first_at_risk: np.ndarray, observed: Floats) -> tuple[Floats, Floats]:
    """The coefficients and their covariance, or NaN if the likelihood goes on rising."""
    coefficients = np.zeros(terms.shape[1])
    for _ in range(_MOST_STEPS):
        score, information = _derivatives(terms, coefficients, first_at_risk, observed)
        # A covariate may tell nothing, as a centre with no events does in the end, and leave the exposure estimable.
        covariance = np.linalg.inv(information + _SETTLED * np.eye(len(score)))
        step = covariance @ score
        coefficients += step / max(1, np.abs(step).max(initial=0))
        if abs(score @ step) < _SETTLED:
            return coefficients, covariance.astype(float)
    return coefficients * np.nan, covariance * np.nan


def _derivatives(
    terms: Floats, coefficients: Floats, first_at_risk: np.ndarray, observed: Floats
) -> tuple[Floats, Floats]:
    """The score and the information. People are in order of time, so each risk set runs to the last."""
    risk = np.exp(terms @ coefficients)
    at_risk = from_here_on(risk)[first_at_risk]
    expected = from_here_on(risk[:, None] * terms)[first_at_risk] / at_risk[:, None]
    cumulative_hazard = risk * np.bincount(first_at_risk, 1 / at_risk, len(risk)).cumsum()
    return observed - expected.sum(axis=0), (terms.T * cumulative_hazard) @ terms - expected.T @ expected
