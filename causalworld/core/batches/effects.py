"""The true answer to one question in many worlds, each measured only as finely as a cohort could tell.

A few people show how many are needed, and then others are measured, so that when to stop does not bias the answer.
A world in which that is in any doubt is left to `truth.effects`.
"""

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.batches.measures import Measure, Sums, least_scale, width_of
from causalworld.core.batches.stack import Stack
from causalworld.core.engine.simulator import Simulator
from causalworld.core.noise.generators import GROUP
from causalworld.core.plan.questions import Question
from causalworld.core.truth.arms import Sites, Weights
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON, Effect, effects, with_contrast
from causalworld.core.truth.means import ROUNDING

SHARE_OF_ERROR = 0.2
"""A truth's error is at most about this share of the least that an estimator could have."""

_MOST_GROUPS, _ERRORS_ALLOWED = 512, 5
# A cause of the outcome must be expected in so many people before they are trusted to show what it does.
_FEWEST_CASES = 10
# The fewest groups where a threshold may set some people apart, and where none of the first few was.
_NEAR_A_THRESHOLD, _IN_A_TAIL = 16, 64


class ManyEffects:
    """`first` is the careful answer in the simulator's world. `people` is how many are drawn of each world."""

    def __init__(
        self, simulator: Simulator, question: Question, outcome: Weights, first: Effect, people: int
    ) -> None:
        self._question = question = with_contrast(question, first.contrast)
        self._outcome, self._first, self._people = outcome, first, people
        sites = Sites(simulator, question, [outcome])
        self._is_null = question.is_plain and not question.doses and not sites.has_path(outcome)
        self._measure = None if self._is_null else Measure.of(sites)
        self._has_thresholds, self._has_events = sites.has_thresholds, bool(sites.between)
        self._is_checked, self._fewest = False, 4 * GROUP

    def __call__(self, stack: Stack) -> tuple[Array, Array]:
        """Each world's answer and its standard error, with a column for each dose or a single one."""
        found, errors = np.zeros((2, len(stack), np.size(self._first.value)))
        is_settled = np.full(len(stack), stack.is_mapped and self._is_null)
        with np.errstate(all="ignore"):
            if stack.is_mapped and self._agrees_with_first(stack):
                found, errors, is_settled = self._measured(stack)
        for world in np.flatnonzero(~is_settled):
            simulator = stack.simulator(int(world))
            (effect,) = effects(
                simulator,
                self._question,
                [self._outcome],
                fewest=self._fewest,
                good_enough=self._fine_enough(simulator),
            )
            found[world], errors[world] = effect.value, effect.mcse
        return found, errors

    def _agrees_with_first(self, stack: Stack) -> bool:
        """In its value, and in its spread, which a few people would miss if rare people made it."""
        if self._measure and not self._is_checked:
            alone, first, start = stack.of_first(), self._first, np.zeros(1, int)
            (found, errors, is_settled), few = self._measured(alone), self._sums(alone, start, start)
            is_off = np.abs(found - first.value) > 1e-4 * np.abs(found) + _ERRORS_ALLOWED * np.hypot(
                errors, first.mcse
            )
            spread = 3 * np.sqrt(few.squares / few.members) + few.scale / 10
            if is_settled.all() and np.any(is_off | (first.mcse * first.people**0.5 > spread)):
                self._measure, self._fewest = None, first.people
            self._is_checked = True
        return self._measure is not None

    def _fine_enough(self, simulator: Simulator) -> float:
        question, outcome = self._question, self._outcome
        sites = Sites(simulator, question, [outcome])
        if not question.is_plain or not sites.exposures:
            return 0.0
        names = [*outcome, *sites.read.values(), sites.exposures[0]]
        drawn = simulator.arms(FIRST_RESERVED_PERSON, 4 * GROUP, names)({})
        seen = sum(weight * drawn[site].astype(float) for site, weight in outcome.items())
        expected = sum(weight * drawn[sites.read[site]].astype(float) for site, weight in outcome.items())
        with np.errstate(all="ignore"):
            scale = least_scale(np, seen, seen - expected, drawn[names[-1]], width_of(question))
        return float(np.nan_to_num(SHARE_OF_ERROR * scale / self._people**0.5, posinf=0))

    def _sums(self, stack: Stack, worlds: Array, groups: Array) -> Sums:
        assert self._measure
        found = stack.begin(
            self._measure, self._measure.wanted, GROUP, worlds, FIRST_RESERVED_PERSON + GROUP * groups
        )
        return Sums(*(np.asarray(each, float) for each in found()))

    def _measured(self, stack: Stack) -> tuple[Array, Array, Array]:
        everyone = np.arange(len(stack))
        few = self._sums(stack, everyone, np.zeros_like(everyone))
        found, errors = _pooled(few, everyone)
        rounding = 4 * ROUNDING * (few.size[:, None] + np.abs(found))
        # A column of data gives no probability, and none of these people may have its rare value.
        for_cases = _FEWEST_CASES / few.members / np.where(few.rarest > 0, few.rarest, 1 / 4 / GROUP)
        is_alike = np.all(few.largest <= 4 * rounding, axis=1)
        may_hide = self._has_thresholds | (self._has_events & np.any(found == 0, axis=1))
        for_cases = np.maximum(
            for_cases, np.where(is_alike, may_hide * _IN_A_TAIL, self._has_thresholds * _NEAR_A_THRESHOLD)
        )
        # Where everyone has the same answer, and it is no mere absence of change, those few suffice.
        is_exact = is_alike & np.all(found != 0, axis=1) & (for_cases <= 1)
        allowed = (SHARE_OF_ERROR * few.scale * np.sqrt(GROUP / few.members / self._people))[:, None]
        allowed = np.maximum(allowed, errors * SHARE_OF_ERROR * (GROUP / self._people) ** 0.5)
        needed = np.nan_to_num(np.ceil(np.maximum((errors / allowed).max(1) ** 2, for_cases)), nan=np.inf)
        is_settled = (few.is_sound > 0) & (is_exact | (needed <= _MOST_GROUPS))
        counts = np.where(is_settled & ~is_exact, needed, 0).astype(int)
        if (more := np.flatnonzero(counts)).size:
            counts = counts[more]
            firsts = np.cumsum(counts) - counts
            many = self._sums(
                stack, np.repeat(more, counts), 1 + np.arange(counts.sum()) - np.repeat(firsts, counts)
            )
            unseen = np.maximum(few.largest, may_hide[:, None] * few.scale[:, None])[more]
            found[more], errors[more] = _pooled(many, firsts, unseen)
            is_settled[more] = np.minimum.reduceat(many.is_sound, firsts)
        errors[is_exact] = 0
        return found, np.hypot(errors, rounding), is_settled


def _pooled(sums: Sums, firsts: Array, before: Array | float = 0.0) -> tuple[Array, Array]:
    """Of the groups that start at each of `firsts`. The error allows for one more answer as large as any so far."""
    members = sums.members[:, None]
    people = np.add.reduceat(members, firsts)
    found = np.add.reduceat(members * sums.mean, firsts) / people
    gaps = sums.mean - np.repeat(found, np.diff([*firsts, len(members)]), axis=0)
    squares = np.add.reduceat(sums.squares + members * gaps**2, firsts)
    largest = np.maximum(np.maximum.reduceat(sums.largest, firsts), before)
    unseen = np.where((largest > 0) | (found != 0), largest, np.maximum.reduceat(sums.scale, firsts)[:, None])
    return found, np.hypot(np.sqrt(squares / people / (people - 1)), unseen / people)
