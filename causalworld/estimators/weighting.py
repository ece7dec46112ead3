"""Inverse probability weighting, alone or doubly robust, for treatments with a few levels. Errors are by the jackknife.

Each weight comes from a regression that is linear in the covariates: logistic for a treatment, for enrolment and for
a missing outcome, and Cox's for censoring.
"""

from collections.abc import Callable, Sequence

import numpy as np

from causalworld.base.links import LINKS
from causalworld.estimators.batch import Batch, batch_of
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.jackknife import jackknife, regress
from causalworld.estimators.matrices import design
from causalworld.estimators.survival import censoring_weights
from causalworld.estimators.weights import Weights, cohort_weights, inverse_probability

MOST_LEVELS, _FEWEST_IN_AN_ARM = 12, 20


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


def arms_of(data: Data, cohort: Batch) -> list[Floats]:
    """For each arm, what it gives each person: a column for each treatment."""
    question, shape = data.question, (cohort.people, len(treatments_of(data)))
    if data.assigned:
        return [cohort.numbers(data.assigned)[0]]
    if question and question.doses:
        return [np.full(shape, question.doses[0], float)]
    contrasts = question.contrasts if question and data.treatments else [None] * shape[1]
    return [np.full(shape, arm, float) for arm in zip(*(each or (0, 1) for each in contrasts), strict=True)]


def compared(data: Data, means: Sequence[Floats]) -> Floats:
    """The one arm's mean, or the two arms' contrast on the question's scale."""
    link = LINKS[data.question.scale if data.question else "mean"]
    return means[0] if len(means) == 1 else link.of(means[1]) - link.of(means[0])


def without_levels(taken: Floats, treatments: Sequence[str]) -> Estimate | None:
    for name, values in zip(treatments, taken.T, strict=True):
        if np.isfinite(np.unique(values)).sum() > MOST_LEVELS:
            return Estimate.not_applicable(f"weights need a treatment with a few levels, and {name} has many")
    return None


class _People:
    """A cohort as arrays, with its weights."""

    def __init__(self, data: Data, cohort: Batch, taken: Floats, stands_for: Weights) -> None:
        self.taken, self.stands_for = taken, stands_for
        self.histories = [design(cohort, history)[0] for history in treatments_of(data).values()]
        # The exposure leaves out the categories that are not compared, and its own site has them all.
        site = (
            data.question.exposure if data.question and not data.treatments and np.isnan(taken).any() else ""
        )
        whole = [name for name in (site, f"{site}.observed") if name in cohort.names][:1]
        levels = cohort.numbers(whole)[0] if whole and cohort.levels(*whole) is not None else taken
        self.treated = list(map(inverse_probability, levels.T, self.histories))
        terms = np.column_stack([self.histories[-1], taken[:, -1:] == np.unique(taken[:, -1])])
        follow_up = _follow_up(data)
        outcome = cohort.numbers([data.outcome])[0, :, 0]
        present = cohort.has(follow_up or [data.outcome])
        self.seen = inverse_probability(present, terms) * Weights(1.0 * present)
        """The weight for having the outcome, which is 0 for those who lack it."""
        if follow_up:
            time, event = cohort.numbers(follow_up)[0].T
            outcome = data.question.followed(time, event) if data.question else np.where(event, time, np.nan)
            time = np.minimum(time, (data.question and data.question.horizon) or np.inf)
            censored = np.isnan(outcome[present])
            self.seen *= censoring_weights(time[present], censored, terms[present]).spread(present)
        self.outcome = np.nan_to_num(outcome)[:, None]

    def weights(self, arm: Floats) -> list[Weights]:
        """For each turn. They are 0 for whoever has left the arm by then."""
        weights = [self.stands_for]
        for treated, kept in zip(self.treated, (self.taken == arm).T, strict=True):
            weights.append(weights[-1] * treated * Weights(kept))
        return [*weights[1:-1], weights[-1] * self.seen]


def _follow_up(data: Data) -> list[str]:
    is_timed = data.time == data.outcome or (data.question and data.question.horizon is not None)
    return [data.time, data.event] if is_timed and data.time and data.event else []


def _fit(data: Data, mean: Callable[[_People, Floats], Floats]) -> Estimate:
    treatments, horizon = treatments_of(data), data.question.horizon if data.question else None
    everyone, history, follow_up = batch_of(data), list(treatments.values())[-1], _follow_up(data)
    cohort = everyone.complete(history)
    taken, arms = cohort.numbers(list(treatments))[0], arms_of(data, cohort)
    if refusal := without_levels(taken, list(treatments)):
        return refusal
    if follow_up and data.treatments and cohort.people < everyone.people:
        return Estimate.not_applicable(
            "some histories are cut short, perhaps by the event; use additive_hazards"
        )
    if horizon is not None and follow_up and (followed := cohort.complete(follow_up)).people:
        time, event = followed.numbers(follow_up)[0].T
        if time.max() < horizon and not event[time.argmax()]:
            return Estimate.not_applicable(f"nobody is followed until {horizon:g}")
    for arm in arms:
        if (kept := np.sum((taken == arm).all(axis=1) & cohort.has([data.outcome]))) < _FEWEST_IN_AN_ARM:
            return Estimate.not_applicable(f"only {kept} people with the outcome kept to one of the arms")
    people = _People(data, cohort, taken, cohort_weights(data, everyone, history))
    return jackknife(compared(data, [mean(people, arm) for arm in arms]), cohort.people)


def _weighted_mean(people: _People, arm: Floats) -> Floats:
    return people.weights(arm)[-1].means(people.outcome)[:, 0]


def _augmented_mean(people: _People, arm: Floats) -> Floats:
    """Regress from the last treatment back to the first, and add each regression's weighted residuals.

    What is regressed at each turn is `target @ slopes`.
    """
    target, slopes, seen, correction = people.outcome, np.ones((1, 1)), people.seen.values, np.zeros(1)
    for turn, weights in reversed(list(enumerate(people.weights(arm)))):
        levels = np.unique(arm[:, turn])
        taken, given = (
            np.hstack([people.histories[turn] * (each[:, [turn]] == level) for level in levels])
            for each in (people.taken, arm)
        )
        fit = regress(taken, target, seen)
        targets, terms = np.split(weights.means(np.hstack([target, given]))[:, None], [target.shape[1]], -1)
        correction = correction + (targets - terms @ fit) @ slopes
        target, slopes, seen = given, fit @ slopes, np.ones(len(target))
    return np.ravel(people.stands_for.means(target)[:, None] @ slopes + correction)
