"""Inverse probability weights, and how each person's part in their fit moves a weighted sum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.least_squares import orthonormal
from causalworld.estimators.batch import Batch, batch_of
from causalworld.estimators.data import Data, copy_of
from causalworld.estimators.estimate import Floats
from causalworld.estimators.jackknife import sums
from causalworld.estimators.matrices import design

# A prior SD of 10 for the log odds of one SD. It only keeps a fit finite where the levels are separated.
_PRIOR_VARIANCE = 100.0
_MOST_STEPS, _SETTLED = 100, 1e-8


@dataclass(frozen=True)
class Weights:
    """Each of `influences` takes weighted columns, and gives how a person moves their sums through one fitted model."""

    values: Floats
    influences: tuple[Callable[[Floats], Floats], ...] = ()

    def __mul__(self, other: "Weights") -> "Weights":
        return Weights(self.values * other.values, self.influences + other.influences)

    def inverse(self) -> "Weights":
        return Weights(1 / self.values, (lambda weighted: -self._moved(weighted),))

    def spread(self, rows: Array) -> "Weights":
        """These are the weights of some `rows` of a cohort, in which everyone else gets 0."""

        def in_cohort(own: Floats) -> Floats:
            values = np.zeros((len(rows), *own.shape[1:]))
            values[rows] = own
            return values

        return Weights(in_cohort(self.values), (lambda weighted: in_cohort(self._moved(weighted[rows])),))

    def sums(self, columns: Floats) -> Floats:
        """For the jackknife, in which the weights follow the people left by one linear step."""
        weighted = self.values[:, None] * columns
        return sums(weighted + self._moved(weighted))

    def means(self, columns: Floats) -> Floats:
        totals = self.sums(np.column_stack([np.ones(len(columns)), columns]))
        return totals[:, 1:] / totals[:, :1]

    def _moved(self, weighted: Floats) -> Floats:
        return sum((influence(weighted) for influence in self.influences), np.zeros(weighted.shape))


def inverse_probability(levels: Array, terms: Floats) -> Weights:
    """Of the level that each person has, by logistic regression. Having one at all is fitted apart, and NaN gets 0."""
    if not (known := ~np.isnan(levels)).all():
        return inverse_probability(known, terms) * inverse_probability(levels[known], terms[known]).spread(
            known
        )
    if len(found := np.unique(levels)) < 2:
        return Weights(np.ones(len(levels)))
    has = np.searchsorted(found, levels) == np.arange(len(found))[:, None]
    basis = np.vstack([np.ones(len(terms)), standardised(terms).T])
    slopes = np.zeros((len(found), len(basis)))
    slopes[:, 0] = np.log(has.sum(axis=1) / has[0].sum())
    prior = np.tile(np.arange(len(basis)) > 0, len(found) - 1) / _PRIOR_VARIANCE
    for _ in range(_MOST_STEPS):
        odds = np.exp(slopes @ basis)
        fitted = odds / odds.sum(axis=0)
        weighted = (fitted[1:, None] * basis).reshape(len(prior), -1)
        information = np.diag(prior) - weighted @ weighted.T
        for first in range(0, len(prior), len(basis)):
            own = slice(first, first + len(basis))
            information[own, own] += weighted[own] @ basis.T
        residuals = has[1:] - fitted[1:]
        score = (residuals @ basis.T).ravel() - prior * slopes[1:].ravel()
        step = np.linalg.solve(information, score)
        if score @ step < _SETTLED:
            break
        slopes[1:] += step.reshape(-1, len(basis)) / max(1, np.abs(step).max())
    else:
        raise ValueError("the logistic regression for the weights did not converge")
    scores = (residuals[:, None] * basis).reshape(len(prior), -1)
    steps = np.linalg.inv(information) @ scores
    on_own, leverage = (
        (scores * steps).sum(axis=0)[:, None],
        np.vecdot(basis.T, basis.T)[:, None] / len(terms),
    )

    def influence(weighted: Floats) -> Floats:
        """As if each were left out of the fit and of the sum, without which intervals are short for rare categories."""
        moved = (on_own * weighted - steps.T @ (scores @ weighted)) / (1 - np.minimum(leverage, 0.5))
        return np.asarray(moved - np.ones(len(moved)) @ moved / len(moved))

    return Weights(1 / (fitted * has).sum(axis=0), (influence,))


def cohort_weights(data: Data, everyone: Batch, needed: Sequence[str]) -> Weights:
    """How many of those invited each person with these columns stands for. That is taken as known."""
    rows, invited = everyone.has(needed), everyone
    if data.population is not None and data.population.size:
        invited = batch_of(copy_of(data, table=data.population))
        if ((places := data.population.index.get_indexer(data.table.index[rows])) < 0).any():
            raise ValueError("`population` must hold everyone in the table, under the same index")
        rows = np.bincount(places, minlength=invited.people) > 0
    elif rows.all():
        return Weights(np.ones(len(rows)))
    else:
        places = np.flatnonzero(rows)
    names = list(data.covariates if invited is everyone else invited.names)
    complete, gapless = invited.has(names), [name for name in names if not invited.with_gaps([name])]
    weights = inverse_probability(complete, design(invited, gapless)[0])
    weights *= inverse_probability(rows[complete], design(invited, names)[0, complete]).spread(complete)
    return Weights(weights.values[places])


def standardised(terms: Floats) -> Floats:
    """Uncorrelated columns of SD 1 that span the same."""
    varying = terms[:, np.ptp(terms, axis=0) > 0]
    return np.asarray(orthonormal(varying - varying.mean(axis=0)) * np.sqrt(len(terms)))
