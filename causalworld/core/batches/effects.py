"""The true answer to one question in many worlds, each measured only as finely as a cohort could tell.

A few people show how many are needed, and then others are measured, so that when to stop does not bias the answer.
A world in which that is in any doubt is left to `truth.effects`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.links import LINKS
from causalworld.core.batches.lattice import Lattice
from causalworld.core.batches.measures import Measure, Sums
from causalworld.core.batches.probes import Probe, gaps_in_tails, needed_for_tails
from causalworld.core.batches.stack import Stack
from causalworld.core.engine.interventions import checked, forced_value, reads_of
from causalworld.core.engine.program import natural, value
from causalworld.core.engine.simulator import Simulator
from causalworld.core.engine.trace import Key
from causalworld.core.noise.generators import GROUP
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.questions import Question
from causalworld.core.truth.arms import Sites, Weights
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON, Effect, effects, settings_of, with_contrast
from causalworld.core.truth.means import ROUNDING
from causalworld.core.truth.scales import restated
from causalworld.core.truth.tails import probe

SHARE_OF_ERROR = 0.2
"""A truth's error is at most about this share of the least that an estimator could have."""

_MOST_GROUPS, _GROUPS_AT_ONCE, _ERRORS_ALLOWED = 512, 8192, 5
# A cause of the outcome must be expected in so many people before they are trusted to show what it does.
_FEWEST_CASES = 10
# The fewest groups where a threshold may set some people apart, and where none of the first few was.
_NEAR_A_THRESHOLD, _IN_A_TAIL = 16, 64
# The share of the variance that one person has, if the tail may be heavy.
_DOMINANT = 0.005
# If the first world needs so many groups, those after each world's first get a program of their own.
_WORTH_COMPILING = 10
# A world that needs more groups than these two together tries a lattice: so many to plan by, and at least so many.
_TRIED_ON_A_LATTICE, _FEWEST_ON_A_LATTICE = 8, 20


class _Measured(NamedTuple):
    value: Array
    mcse: Array
    is_settled: Array
    few: Sums


class ManyEffects:
    """`first` is the careful answer in the simulator's world. `people` is how many are drawn of each world."""

    def __init__(
        self, simulator: Simulator, question: Question, outcome: Weights, first: Effect, people: int
    ) -> None:
        self._question = question = with_contrast(question, first.contrast)
        self._outcome, self._first, self._people = outcome, first, people
        sites = Sites(simulator, question, [outcome])
        self._is_null = not question.asks_for_means and not sites.has_path(outcome)
        self._measure = self._later = measure = Measure.of(sites)
        self._has_thresholds = bool(
            measure.sliced or question.rules or (question.horizon is not None and not measure.has_survival)
        )
        self._has_events, self._is_trusted, self._fewest = bool(sites.between), measure.has_answers, 4 * GROUP
        self._is_checked = not measure.has_answers
        is_probed = measure.has_answers and not self._is_null and sites.noise
        self._tails = probe(sites.noise).draw(BLOCK, np.random.default_rng(0)) if is_probed else None
        fits_lattice = is_probed and question.scale == "mean" and not question.rules
        self._lattice = Lattice.of(sites.noise) if fits_lattice else None
        self._rules = {
            site: checked(site, rule, simulator.categories(site))
            for site, rule in (settings_of(question)[0] if question.rules else {}).items()
        }

    def __call__(self, stack: Stack) -> tuple[Array, Array]:
        """Each world's answer and its standard error, with a column for each dose or a single one."""
        found, errors = np.zeros((2, len(stack), np.size(self._first.value)))
        is_settled, scales = np.full(len(stack), stack.is_mapped and self._is_null), np.zeros(len(stack))
        if stack.is_mapped and not self._is_null:
            with np.errstate(all="ignore"):
                self._compare_with_first(stack)
                found, errors, is_settled, few = self._measured(stack)
            scales = np.nan_to_num(few.scale, posinf=0)
        for world in np.flatnonzero(~is_settled):
            (effect,) = effects(
                stack.simulator(int(world)),
                self._question,
                [self._outcome],
                fewest=self._fewest,
                good_enough=SHARE_OF_ERROR * scales[world] / self._people**0.5,
            )
            found[world], errors[world] = effect.value, effect.mcse
        return found, errors

    def _compare_with_first(self, stack: Stack) -> None:
        """In its value, and in its spread, which a few people would miss if rare people made it."""
        if self._is_checked:
            return
        (found, errors, is_settled, few), first = self._measured(stack.of_first()), self._first
        is_off = np.abs(found - first.value) > 1e-4 * np.abs(found) + _ERRORS_ALLOWED * np.hypot(
            errors, first.mcse
        )
        if not (self._measure.sliced or self._measure.has_survival):  # These have less noise anyway.
            is_off |= first.mcse * first.people**0.5 > 3 * np.sqrt(few.squares / few.members) + few.scale / 10
        if is_settled.all() and is_off.any():
            self._is_trusted, self._fewest = False, first.people
        self._is_checked = True

    def _measured(self, stack: Stack) -> _Measured:
        everyone = np.arange(len(stack))
        few, _ = self._sums(self._measure, stack, everyone, np.ones_like(everyone), 0)
        found, errors = _pooled(few, everyone)
        rounding = 4 * ROUNDING * (few.size[:, None] + np.abs(found))
        # A column of data gives no probability, and none of these people may have its rare value.
        for_cases = _FEWEST_CASES / few.members / np.where(few.rarest > 0, few.rarest, 1 / 4 / GROUP)
        is_alike = np.all(few.largest <= 4 * rounding, axis=1)
        may_hide = self._has_thresholds | (self._has_events & np.any(found == 0, axis=1))
        for_cases = np.maximum(
            for_cases, np.where(is_alike, may_hide * _IN_A_TAIL, self._has_thresholds * _NEAR_A_THRESHOLD)
        )
        allowed = (SHARE_OF_ERROR * few.scale * np.sqrt(GROUP / few.members / self._people))[:, None]
        closest = np.maximum(allowed, errors * SHARE_OF_ERROR * (GROUP / self._people) ** 0.5)
        for_spread = (errors / closest).max(1) ** 2
        gaps, for_tails, missed = self._probed(stack, rounding, allowed, np.maximum(for_spread, for_cases))
        # Where everyone has the same answer, and it is no mere absence of change, those few suffice.
        is_exact = is_alike & np.all(found != 0, axis=1) & (np.maximum(for_cases, for_tails) <= 1)
        errors[is_exact] = 0
        needed = np.ceil(np.max([for_spread, for_cases, for_tails], axis=0))
        is_open = (few.is_sound > 0) & self._is_trusted
        is_settled = is_open & is_exact
        may_gain = is_open & ~is_alike & (needed > for_cases + _TRIED_ON_A_LATTICE + _FEWEST_ON_A_LATTICE)
        if self._lattice and (some := np.flatnonzero(may_gain)).size:
            values, mcse = self._on_lattice(stack, some, gaps[some], closest[some], for_cases[some])
            some = some[is_done := np.isfinite(mcse).all(1)]
            found[some], errors[some], missed[some], is_settled[some] = (
                values[is_done],
                mcse[is_done],
                0,
                True,
            )
        is_open &= ~is_settled & np.isfinite(needed) & (np.maximum(for_cases, for_tails) <= _MOST_GROUPS)
        if (more := np.flatnonzero(is_open)).size:
            counts = needed[more].clip(max=_MOST_GROUPS).astype(int)
            if not self._is_checked and counts[0] >= _WORTH_COMPILING:
                self._later = replace(self._measure, is_lean=True)
            many, firsts = self._sums(self._later, stack, more, counts, 1)
            many = many._replace(scale=np.repeat(few.scale[more], counts))
            unseen = np.maximum(few.largest, may_hide[:, None] * few.scale[:, None])[more]
            found[more], errors[more] = _pooled(many, firsts, unseen)
            # If not even the most people suffice, a heavy tail may be why.
            largest, squares = (
                np.maximum.reduceat(many.largest, firsts),
                np.add.reduceat(many.squares, firsts),
            )
            is_tame = (needed[more] <= _MOST_GROUPS) | np.all(largest**2 <= _DOMINANT * squares, axis=1)
            is_settled[more] = is_tame & (np.minimum.reduceat(many.is_sound, firsts) > 0)
        # An effect that only rare people have must not pass for none, nor for exact.
        is_settled &= ~np.any((missed > 0) & ((found == 0) | is_alike[:, None]), axis=1)
        return _Measured(found, np.hypot(errors + missed, rounding), is_settled, few)

    def _on_lattice(
        self, stack: Stack, worlds: Array, gaps: Array, allowed: Array, fewest: Array
    ) -> tuple[Array, Array]:
        """Their answers and errors. A world for which it does not serve has no finite error."""
        assert self._lattice and self._tails
        measure = replace(self._measure, is_lean=True, lattice=self._lattice)
        largest = (gaps * np.asarray(self._lattice.weights(self._tails.noise))).max(2)
        counts = np.full(len(worlds), _TRIED_ON_A_LATTICE)
        found, errors, people = _between_groups(*self._sums(measure, stack, worlds, counts, 1 + _MOST_GROUPS))
        # The two largest answers that go unseen may add half of what is allowed.
        times = np.maximum((errors / allowed) ** 2, 4 * largest / people / allowed).max(1)
        needed, errors[:] = np.maximum(times * _TRIED_ON_A_LATTICE, fewest), np.inf
        if (more := np.flatnonzero(needed <= _MOST_GROUPS)).size:
            counts = np.ceil(needed[more]).clip(_FEWEST_ON_A_LATTICE).astype(int)
            many = self._sums(measure, stack, worlds[more], counts, 1 + 2 * _MOST_GROUPS)
            found[more], mcse, people = _between_groups(*many)
            errors[more] = np.hypot(mcse, largest[more] / people)
        return found, errors

    def _probed(
        self, stack: Stack, rounding: Array, allowed: Array, planned: Array
    ) -> tuple[Any, Array, Array]:
        """The answers in the tails, the groups that each world needs for those, and what these would still miss."""
        if not self._tails:
            return None, np.zeros(len(stack)), np.zeros_like(rounding)
        some, (noise, weights, *_) = (np.arange(len(stack)), np.zeros(len(stack), int)), self._tails
        given, measure = self._assigned(stack, *some, noise), self._measure
        answers, members = stack.begin(Probe(measure), measure.wanted, BLOCK, *some, given, noise)()
        if is_restated := self._question.scale != "mean":
            rounding, allowed = 4 * ROUNDING * np.abs(np.nanmedian(answers[:, :1], axis=2)), 0 * allowed
        gaps = gaps_in_tails(answers, members, weights, rounding)
        needed, missed = needed_for_tails(gaps, weights, rounding, allowed, planned)
        return gaps, needed, np.zeros_like(allowed) if is_restated else missed

    def _sums(
        self, measure: Measure, stack: Stack, worlds: Array, counts: Array, first: int
    ) -> tuple[Sums, Array]:
        """So many groups of each world, from this one on; and the row at which each world's start."""
        firsts, parts = np.cumsum(counts) - counts, []
        starts = FIRST_RESERVED_PERSON + GROUP * (first + np.arange(counts.sum()) - np.repeat(firsts, counts))
        worlds = np.repeat(worlds, counts)
        for top in range(0, len(worlds), _GROUPS_AT_ONCE):
            some = worlds[top : top + _GROUPS_AT_ONCE], starts[top : top + _GROUPS_AT_ONCE]
            parts.append(stack.begin(measure, measure.wanted, GROUP, *some, self._assigned(stack, *some))())
        sums = Sums(*(np.concatenate(each, dtype=float) for each in zip(*parts, strict=True)))
        if self._question.scale != "mean":
            sums = _on_scale(self._question, sums, firsts, is_final=bool(first))
        return sums, firsts

    def _assigned(
        self, stack: Stack, worlds: Array, starts: Array, noise: Mapping[Key, Array] = {}
    ) -> dict[Key, Array]:
        """What each rule gives these groups. Users' functions may use NumPy, so they are run here."""
        rows, given, people = stack.first.runner.rows, dict[Key, Array](), BLOCK if noise else GROUP
        for site, rule in sorted(self._rules.items(), key=lambda each: rows[each[0]]):
            wanted = [*(value(rows[each]) for each in reads_of(rule)), natural(rows[site])]
            drawn, _ = stack.begin_values(wanted, people, worlds, starts, given, noise)()
            *read, own = (each.reshape(-1, *each.shape[2:]).copy() for each in drawn)
            # In the tails a count may pass the range that occurs.
            forced = forced_value(
                checked(site, rule) if noise else rule, own, dict(zip(reads_of(rule), read, strict=True))
            )
            given[value(rows[site])] = forced.reshape(-1, people)
        return given


def _on_scale(question: Question, sums: Sums, firsts: Array, is_final: bool) -> Sums:
    """By the delta method, about each world's means."""
    counts, members = np.diff([*firsts, len(sums.members)]), sums.members[:, None]
    people = np.add.reduceat(members, firsts)
    means = np.repeat(np.add.reduceat(members * sums.mean, firsts) / people, counts, axis=0)
    spreads = np.column_stack([sums.products, sums.squares[:, 1]])
    covariances = np.repeat(np.add.reduceat(spreads, firsts) / people**2, counts, axis=0)
    found, by_start, by_effect = restated(
        LINKS[question.scale], means[:, 0], means[:, 1], covariances.T * is_final, not question.sets_values
    )
    by = np.column_stack([by_start, by_effect])
    squares = (
        (spreads * np.column_stack([by_start**2, 2 * by_start * by_effect, by_effect**2])).sum(1).clip(0)
    )
    return sums._replace(
        mean=(found + (by * (sums.mean - means)).sum(1))[:, None],
        squares=squares[:, None],
        largest=np.minimum((np.abs(by) * sums.largest).sum(1), np.sqrt(squares))[:, None],
        scale=sums.scale * np.abs(by_effect),
        size=sums.size * np.abs(by).sum(1),
        is_sound=sums.is_sound * np.isfinite(found),
    )


def _between_groups(sums: Sums, firsts: Array) -> tuple[Array, Array, Array]:
    """Each world's answer, its error and its people, where only whole groups are independent. A fault gives NaN."""
    members, counts = sums.members[:, None], np.diff([*firsts, len(sums.members)])
    people, (found, _) = np.add.reduceat(members, firsts), _pooled(sums, firsts)
    gaps = np.where(sums.is_sound[:, None], members * (sums.mean - found.repeat(counts, axis=0)), np.nan)
    return found, np.sqrt(np.add.reduceat(gaps**2, firsts) / (1 - 1 / counts[:, None])) / people, people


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
