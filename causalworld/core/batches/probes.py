"""Bounds, in many worlds at once, what people too rare to be drawn add to an answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.batches.measures import Measure
from causalworld.core.engine.program import Run
from causalworld.core.noise.generators import GROUP
from causalworld.core.truth.means import median_of
from causalworld.core.truth.tails import missed_by

_GROUPS, _WORLDS_IN_A_CACHE = np.array([1, 4, 16, 64, 256]), 32


@dataclass(frozen=True)
class Probe:
    """The answers of people from the tails of the noise, and whether each is in the subgroup."""

    measure: Measure

    def __call__(self, run: Run, people: int) -> Any:
        return self.measure.answers(run, people)[:2]


def gaps_in_tails(answers: Array, members: Array, weights: Array, rounding: Array) -> Array:
    """How far each answer is from its median, if that is more than rounding."""
    rows = answers.reshape(-1, len(weights))
    gaps = np.abs(rows - median_of(rows, weights)[:, None]).reshape(answers.shape)
    gaps[~(members[:, None] & np.isfinite(gaps) & (gaps > 4 * rounding[..., None]))] = 0
    return np.asarray(gaps)


def needed_for_tails(
    gaps: Array, weights: Array, rounding: Array, allowed: Array, planned: Array
) -> tuple[Array, Array]:
    """How many groups each world needs, and what they would miss beyond what their own error covers."""
    shares = weights / len(weights)
    # Sorting takes most of the time, and is spared where even the largest answer is small beside the error.
    people = GROUP * planned.clip(1, _GROUPS[-1])[:, None]
    is_plain = (4 * gaps.max(2)) ** 2 <= people * (np.square(gaps) @ shares.astype(gaps.dtype))
    needed, beyond = np.zeros(len(gaps)), np.zeros(gaps.shape[:2])
    others = np.flatnonzero(~is_plain.all(1))
    for some in np.split(others, range(_WORLDS_IN_A_CACHE, len(others), _WORLDS_IN_A_CACHE)):
        found = missed_by(GROUP * _GROUPS, gaps[some].reshape(-1, len(weights)), shares)
        missed, errors = np.reshape(found, (2, len(_GROUPS), *beyond[some].shape))
        are_enough = np.all(2 * missed <= np.maximum(errors, allowed[some]) + rounding[some], axis=2)
        beyond[some] = (2 * missed - errors).clip(0)[(fewest := are_enough.argmax(0)), np.arange(len(some))]
        needed[some] = np.where(are_enough.any(0), _GROUPS[fewest], np.inf)
    return needed, beyond
