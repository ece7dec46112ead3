"""The mean of people's answers, with an error that allows for rounding, rare changes and heavy tails."""

import math
from typing import Any, NamedTuple

import numpy as np

from causalworld.base.arrays import Array

ROUNDING = float(np.finfo(np.float32).eps)

# A tail is judged by at most this many answers, and by at most a fifth of those that differ from the median.
_LONGEST_TAIL = 512
_SHORTEST_TAIL = 20
# It matters only if one person has this share of the variance.
_DOMINANT = 0.05
# At a Pareto shape of 0.5 the variance is infinite, and at 1 the mean. From 0.7 no sample is large enough.
HEAVIEST_TAIL = 0.7


class Estimate(NamedTuple):
    """Each field is a number, or has one for each dose."""

    value: Any
    error: Any
    reducible: Any
    """The part of the error that more people would reduce."""
    tail: Any
    """The Pareto shape of the largest answers, or 0 if nobody dominates."""


def median_of(answers: Array, weights: Array) -> Array:
    """Of each row, among some of the people who weigh most."""
    some = answers[:, np.flatnonzero(weights >= weights.max() / 2)[:255]]
    return np.asarray(np.median(np.nan_to_num(some), axis=1))


class RunningMeans:
    """The weighted means of some rows of answers, which have a column for each person."""

    def __init__(self) -> None:
        self.people, self.weight = 0, 0.0
        self._medians: Any = None
        self._total: Any = 0.0
        self._products: Any = 0.0
        """Of the weighted answers, and in a last row of the weights."""
        self._largest: list[Array] = []

    def add(self, answers: Array, weights: Array) -> None:
        if self._medians is None:
            self._medians = median_of(answers, weights)
        rows = np.vstack([gaps := (answers - self._medians[:, None]) * weights, weights])
        self.people += len(weights)
        self.weight += weights.sum()
        self._total += gaps.sum(1)
        self._products += rows @ rows.T
        sizes = np.hstack([*self._largest, np.abs(gaps)])
        first = max(sizes.shape[1] - 5 * _LONGEST_TAIL, 0)
        self._largest = [np.partition(sizes, first)[:, first:]]

    @property
    def mean(self) -> Any:
        return self._medians + self._total / self.weight

    @property
    def covariance(self) -> Any:
        """Of the means."""
        centring = np.c_[np.eye(len(self._total)), -self._total / self.weight] / self.weight
        return centring @ self._products @ centring.T * self.people / (self.people - 1)

    @property
    def error(self) -> Any:
        return np.sqrt(self.covariance.diagonal().clip(0))

    def estimate(self, row: int, rounding: float, unseen: float = 0.0, bias: float = 0.0) -> Estimate:
        """`unseen` is what a change that nobody has shown yet could add."""
        tail = self._tail(row, rounding)
        # Those beyond the largest answer add up to shape / (1 - shape) times it.
        shape = min(max(tail, 0.5), 0.8)
        reducible = math.hypot(self.error[row] * shape / (1 - shape), unseen)
        return Estimate(float(self.mean[row]), math.hypot(reducible, rounding, bias), reducible, tail)

    def _tail(self, row: int, rounding: float) -> float:
        """Hill's estimator, with a median for its mean, since a few jumps leave one wide gap and no heavy tail."""
        sizes = self._largest[0][row]
        if sizes.max() ** 2 <= _DOMINANT * self._products[row, row]:
            return 0.0
        count = min(int(np.count_nonzero(sizes > 64 * rounding)) // 5, int(3 * self.people**0.5))
        if count < _SHORTEST_TAIL:
            return 0.0
        spacings = -np.diff(np.log(np.sort(sizes)[::-1][: count + 1])) * np.arange(1, count + 1)
        return float(np.median(spacings) / math.log(2))
