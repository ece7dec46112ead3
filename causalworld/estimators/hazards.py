"""A marginal structural model of additive hazards, for treatments in turn, as in Keogh and others (2021)."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.interface import RATIOS, Estimator
from causalworld.estimators.jackknife import jackknife
from causalworld.estimators.matrices import design
from causalworld.estimators.weighting import (
    JACKKNIFE_GROUPS,
    arms_of,
    compared,
    own_probability,
    treatments_of,
    without_levels,
)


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
        table, horizon = data.table.dropna(subset=[data.time, data.event]), question.horizon
        if refusal := without_levels(table, treatments):
            return refusal
        arms = [np.unique(arm[~np.isnan(arm).any(axis=1)], axis=0) for arm in arms_of(data, table)]
        if any(len(arm) != 1 for arm in arms):
            return Estimate.not_applicable("needs a rule that gives everyone the same treatments")
        if not (table[data.time] >= horizon).any():
            return Estimate.not_applicable(f"nobody is followed until {horizon:g}")

        def answer(rows: Array) -> float:
            times, hazards = self._hazards(data, table[rows], np.concatenate(arms), horizon)
            survival = np.exp(-np.cumsum(np.r_[np.zeros((1, len(arms))), hazards], axis=0))
            lived = np.diff(np.r_[0, times, horizon]) @ survival
            return compared(data, lived if question.survival_at is None else survival[-1])

        return jackknife(answer, len(table), JACKKNIFE_GROUPS)

    def _hazards(
        self, data: Data, table: pd.DataFrame, arms: Floats, horizon: float
    ) -> tuple[Floats, Floats]:
        """The time of each event until the horizon, and the hazard that it adds in each arm."""
        table, weights, times, hazards = table.sort_values(data.time), np.ones(len(table)), [], []
        treatments, ends = treatments_of(data), np.minimum([*self.times[1:], horizon], horizon)
        for turn, (treatment, history) in enumerate(treatments.items()):
            if self.times[turn] >= horizon:
                break
            at_risk = table[[treatment, *history]].notna().all(axis=1) & (table[data.time] > self.times[turn])
            table, weights = table[at_risk], weights[at_risk]
            terms = design(table, list(treatments)[: turn + 1])
            weights *= own_probability(terms[:, -1], terms[:, :-1])
            weights /= own_probability(terms[:, -1], design(table, history))
            time, event = table[[data.time, data.event]].to_numpy(float).T
            cases = np.flatnonzero((event == 1) & (time <= ends[turn]))
            products = np.einsum("p,pi,pj->pij", weights, terms, terms)
            risk_sets = np.cumsum(products[::-1], axis=0)[::-1][np.searchsorted(time, time[cases])]
            if len(cases) and np.linalg.matrix_rank(risk_sets[-1]) <= turn + 1:
                raise ValueError(f"too few people are left after {treatment} to tell the treatments apart")
            steps = np.linalg.solve(risk_sets, (weights[:, None] * terms)[cases, :, None])[..., 0]
            times.append(time[cases])
            hazards.append(steps @ np.c_[np.ones(len(arms)), arms[:, : turn + 1]].T)
        return np.concatenate(times), np.concatenate(hazards)
