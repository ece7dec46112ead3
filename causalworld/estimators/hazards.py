"""A marginal structural model of additive hazards, for treatments in turn, as in Keogh and others (2021)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.estimators.batch import Batch, batch_of
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.interface import RATIOS, Estimator
from causalworld.estimators.jackknife import jackknife
from causalworld.estimators.matrices import design
from causalworld.estimators.survival import from_here_on
from causalworld.estimators.weighting import arms_of, compared, treatments_of, without_levels
from causalworld.estimators.weights import Weights, inverse_probability


def additive_hazards(times: Iterable[float]) -> Estimator:
    """Survival under treatments in turn, by Aalen's regression on those given so far, with stabilised weights.

    It serves where few people keep to a whole course, and reads nothing from after a person's event. It assumes that
    the treatments' effects on the hazard add up, and that censoring depends on nothing but the treatments.

    Args:
        times: When each treatment is given, in the units of the outcome.
    """
    times = tuple(map(float, times))
    if not times or not all(earlier < later for earlier, later in pairwise(times)):
        raise InputError(f"give the time of each treatment, from the first to the last, not {times}")
    answers = ("average", "sequence", "dose_response", "rule", *RATIOS)
    return Estimator(AdditiveHazards(times), reads=("covariates", "time", "event"), answers=answers)


@dataclass(frozen=True)
class AdditiveHazards:
    times: tuple[float, ...]

    def __call__(self, data: Data) -> Estimate:
        question, treatments = data.question, list(treatments_of(data))
        if not (question and question.horizon is not None and data.time and data.event):
            return Estimate.not_applicable("needs a time, an event, and a question about survival")
        if len(treatments) != len(self.times):
            raise ValueError(f"there are {len(treatments)} treatments, and {len(self.times)} times")
        cohort, horizon = batch_of(data).complete([data.time, data.event]), question.horizon
        cohort = cohort.take(np.argsort(cohort.numbers([data.time])[0, :, 0], kind="stable"))
        time, event = cohort.numbers([data.time, data.event])[0].T
        if refusal := without_levels(cohort.numbers(treatments)[0], treatments):
            return refusal
        arms = [arm[~np.isnan(arm).any(axis=1)] for arm in arms_of(data, cohort)]
        if any(not len(arm) or np.ptp(arm, axis=0).any() for arm in arms):
            return Estimate.not_applicable("needs a rule that gives everyone the same treatments")
        if not (time >= horizon).any():
            return Estimate.not_applicable(f"nobody is followed until {horizon:g}")
        turns = list(self._turns(data, cohort, np.array([arm[0] for arm in arms]), time, event, horizon))
        hazards = np.vstack([np.zeros(len(arms)), *(turn.steps @ turn.arms.T for turn in turns)])
        times = np.concatenate([[0], *(time[turn.cases] for turn in turns), [horizon]])
        counts = np.diff(times) if question.survival_at is None else np.arange(len(hazards))[::-1] == 0
        # The first row is each arm's answer, and the others are what it loses by a unit of hazard at each event.
        remaining = from_here_on(counts[:, None] * np.exp(-hazards.cumsum(axis=0)))
        losses = np.split(remaining[1:], np.cumsum([len(turn.cases) for turn in turns[:-1]], dtype=int))
        means = remaining[0] - sum(map(_Turn.moved, turns, losses))
        return jackknife(compared(data, list(means.T)), cohort.people)

    def _turns(
        self, data: Data, cohort: Batch, arms: Floats, time: Floats, event: Floats, horizon: float
    ) -> Iterator["_Turn"]:
        weights, terms, in_arms = (
            Weights(np.ones(len(time))),
            np.ones((len(time), 1)),
            np.ones((len(arms), 1)),
        )
        ends = np.minimum([*self.times[1:], horizon], horizon)
        for turn, (treatment, history) in enumerate(treatments_of(data).items()):
            if self.times[turn] >= horizon:
                break
            at_risk = (weights.values > 0) & cohort.has([treatment, *history]) & (time > self.times[turn])
            taken = cohort.numbers([treatment])[0]
            stable, given_history = (
                inverse_probability(taken[at_risk, 0], each[at_risk])
                for each in (terms, design(cohort, history)[0])
            )
            weights *= (stable.inverse() * given_history).spread(at_risk)
            terms = np.hstack([terms, np.nan_to_num(cohort.as_terms(treatment, taken))])
            in_arms = np.hstack([in_arms, cohort.as_terms(treatment, arms[:, [turn]])])
            cases = np.flatnonzero(at_risk & (event == 1) & (time <= ends[turn]))
            yield _Turn(treatment, terms, in_arms, weights, cases, np.searchsorted(time, time[cases]))


class _Turn:
    """Aalen's regression at each event between one treatment and the next. People are in order of time."""

    def __init__(
        self,
        treatment: str,
        terms: Floats,
        arms: Floats,
        weights: Weights,
        cases: Array,
        first_at_risk: Array,
    ) -> None:
        self.terms, self.arms, self.weights, self.cases = terms, arms, weights, cases
        weighted = weights.values[:, None] * terms
        risk_sets = from_here_on(weighted[:, :, None] * terms[:, None])[first_at_risk]
        if len(cases) and np.linalg.matrix_rank(risk_sets[-1]) < terms.shape[1]:
            raise ValueError(f"too few people are left after {treatment} to tell the treatments apart")
        self._inverses = np.linalg.inv(risk_sets)
        self.steps = (self._inverses @ weighted[cases, :, None])[..., 0]
        self._events_seen = np.searchsorted(first_at_risk, np.arange(len(terms)), "right")

    def moved(self, shares: Floats) -> Floats:
        """How the jackknife moves a sum of each arm's hazards, in which each event has its share."""
        reach = self._inverses @ self.arms.T * shares[:, None]
        expected = np.cumsum(reach[:, :, None] * self.steps[:, None, :, None], axis=0)
        expected = np.concatenate([np.zeros((1, *expected.shape[1:])), expected])[self._events_seen]
        residuals = -np.einsum("pi,pj,pija->pa", self.terms, self.terms, expected)
        residuals[self.cases] += np.einsum("pi,pia->pa", self.terms[self.cases], reach)
        return self.weights.sums(residuals)
