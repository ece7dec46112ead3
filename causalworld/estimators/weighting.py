"""Inverse probability weighting, alone or doubly robust, for treatments with a few levels. Errors are by the jackknife.

Each weight comes from a regression that is linear in the covariates: logistic for a treatment, for enrolment and for
a missing outcome, and Cox's for censoring.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares, orthonormal
from causalworld.base.links import LINKS
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.jackknife import jackknife
from causalworld.estimators.matrices import design
from causalworld.estimators.survival import uncensored_until

JACKKNIFE_GROUPS = 20
_MOST_LEVELS, _FEWEST_IN_AN_ARM = 12, 20
# A prior SD of 10 for the log odds of one SD. It only keeps a fit finite where the levels are separated.
_PRIOR_VARIANCE = 100.0


def weighting(data: Data) -> Estimate:
    """The weighted mean outcome of those who kept to each arm, after Hájek."""
    return _fit(data, _weighted_mean)


def doubly_robust(data: Data) -> Estimate:
    """Augmented weighting (Bang and Robins 2005). It needs either the weights or its linear regressions to be right."""
    return _fit(data, _augmented_mean)


def treatments_of(data: Data) -> dict[str, list[str]]:
    """Each treatment with its history, which holds the earlier ones."""
    turns = data.treatments or {data.exposure: data.covariates}
    return {site: [*before, *list(turns)[:turn]] for turn, (site, before) in enumerate(turns.items())}


def arms_of(data: Data, table: pd.DataFrame) -> list[Floats]:
    """For each arm, what it gives each person: a column for each treatment."""
    question, shape = data.question, (len(table), len(treatments_of(data)))
    if data.assigned:
        return [table[list(data.assigned)].to_numpy(float)]
    if question and question.doses:
        return [np.full(shape, question.doses[0], float)]
    contrasts = question.contrasts if question and data.treatments else [None] * shape[1]
    return [np.full(shape, arm, float) for arm in zip(*(each or (0, 1) for each in contrasts), strict=True)]


def compared(data: Data, means: Sequence[float]) -> float:
    """The one arm's mean, or the two arms' contrast on the question's scale."""
    link = LINKS[data.question.scale if data.question else "mean"]
    return float(means[0] if len(means) == 1 else np.diff(link.of(np.array(means))).item())


def without_levels(table: pd.DataFrame, treatments: Sequence[str]) -> Estimate | None:
    for name in treatments:
        if table[name].nunique() > _MOST_LEVELS:
            return Estimate.not_applicable(f"weights need a treatment with a few levels, and {name} has many")
    return None


def own_probability(levels: Array, terms: Floats) -> Floats:
    """Each person's chance of the level that they have. A missing value is a level too."""
    from sklearn.linear_model import LogisticRegression

    _, codes, counts = np.unique(levels, return_inverse=True, return_counts=True)
    if len(counts) == 1 or not np.ptp(terms, axis=0).any():
        return np.asarray(counts[codes] / len(codes))
    basis = orthonormal(terms - terms.mean(axis=0)) * np.sqrt(len(terms))
    model = LogisticRegression(C=_PRIOR_VARIANCE, solver="newton-cholesky").fit(basis, codes)
    return np.asarray(model.predict_proba(basis)[np.arange(len(codes)), codes])


class _People:
    """Some people as arrays, with their weights."""

    def __init__(self, data: Data, table: pd.DataFrame, stands_for: Floats) -> None:
        treatments = treatments_of(data)
        self.stands_for = stands_for
        self.taken = table[list(treatments)].to_numpy(float)
        self.histories = [design(table, history) for history in treatments.values()]
        chances = list(map(own_probability, self.taken.T, self.histories))
        self._inverses = 1 / np.cumprod(chances, axis=0).T
        terms = np.column_stack([self.histories[-1], *(self.taken[:, -1] == each for each in self._levels)])
        horizon = data.question.horizon if data.question else None
        if data.time and data.event and (horizon is not None or data.time == data.outcome):
            time, event = table[[data.time, data.event]].to_numpy(float).T
            outcome = data.question.followed(time, event) if data.question else np.where(event, time, np.nan)
            known = ~np.isnan(outcome)
            chance = uncensored_until(np.minimum(time, np.inf if horizon is None else horizon), ~known, terms)
        else:
            outcome = table[data.outcome].to_numpy(float)
            chance = own_probability(known := ~np.isnan(outcome), terms)
        self.outcome = np.nan_to_num(outcome)
        self.seen = np.divide(1, chance, out=np.zeros(len(table)), where=known)
        """The weight for having the outcome, which is 0 for those who lack it."""

    @property
    def _levels(self) -> Floats:
        return np.unique(self.taken[:, -1])

    def weights(self, arm: Floats) -> Floats:
        """A column for each turn, which is 0 for whoever has left the arm by then."""
        return np.asarray(np.cumprod(self.taken == arm, axis=1) * self._inverses * self.stands_for[:, None])


def _fit(data: Data, mean: Callable[[_People, Floats], float]) -> Estimate:
    treatments, horizon = treatments_of(data), data.question.horizon if data.question else None
    follow_up: list[Any] = [data.time, data.event] if horizon is not None or data.time == data.outcome else []
    table = data.table.dropna(subset=[*list(treatments.values())[-1], *filter(None, follow_up)])
    if refusal := without_levels(table, list(treatments)):
        return refusal
    if follow_up and data.treatments and len(table) < len(data.table):
        return Estimate.not_applicable(
            "some histories are cut short, perhaps by the event; use additive_hazards"
        )
    if horizon is not None and data.time and data.event and len(table):
        last = table.loc[table[data.time].idxmax()]
        if last[data.time] < horizon and not last[data.event]:
            return Estimate.not_applicable(f"nobody is followed until {horizon:g}")
    for arm in arms_of(data, table):
        kept = (table[list(treatments)].to_numpy(float) == arm).all(axis=1) & table[data.outcome].notna()
        if kept.sum() < _FEWEST_IN_AN_ARM:
            return Estimate.not_applicable(
                f"only {kept.sum()} people with the outcome kept to one of the arms"
            )
    stands_for = _enrolment_weights(data, table)

    def answer(rows: Array) -> float:
        people = _People(data, table[rows], stands_for[rows])
        return compared(data, [mean(people, arm) for arm in arms_of(data, table[rows])])

    return jackknife(answer, len(table), JACKKNIFE_GROUPS)


def _enrolment_weights(data: Data, table: pd.DataFrame) -> Floats:
    """They are taken as known."""
    if (invited := data.population) is None:
        return np.ones(len(table))
    invited = (invited[invited[data.subgroup] == 1] if data.subgroup else invited).dropna()
    if not table.index.isin(invited.index).all():
        raise ValueError("`population` must hold everyone in the table, under the same index")
    chances = own_probability(invited.index.isin(table.index), design(invited))
    return np.asarray(1 / pd.Series(chances, invited.index)[table.index])


def _weighted_mean(people: _People, arm: Floats) -> float:
    return float(np.average(people.outcome, weights=people.weights(arm)[:, -1] * people.seen))


def _augmented_mean(people: _People, arm: Floats) -> float:
    """Regress from the last treatment back to the first, and add each regression's weighted residuals."""
    target, seen, weights, correction = people.outcome, people.seen, people.weights(arm), 0.0
    for turn, history in reversed(list(enumerate(people.histories))):
        predicted = np.empty(len(target))
        for level in np.unique(arm[:, turn]):
            root, given = np.sqrt(seen * (people.taken[:, turn] == level)), arm[:, turn] == level
            predicted[given] = history[given] @ LeastSquares(root[:, None] * history).coefficients(
                root * target
            )
        correction += np.average(target - predicted, weights=weights[:, turn] * seen)
        target, seen = predicted, np.ones(len(target))
    return float(np.average(target, weights=people.stands_for) + correction)
