"""The true answer to a question: the same people under each of its interventions.

Studies, certificates and `check_trap` all take their truth from here.
"""

import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.interventions import Intervention, checked, per_person
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.questions import Contrast, Question

FIRST_RESERVED_PERSON = 2**30
"""A study's replicates take the people before this one, so its truth is measured on others."""

Arm = Callable[[Mapping[str, Intervention]], dict[str, Array]]
"""Draws one group of people under some interventions."""
Weights = Mapping[str, float]
"""An outcome that is a weighted sum of sites."""

_PEOPLE_AT_ONCE = 16 * BLOCK
_RELATIVE_ERROR = 0.002
_ROUNDING = 1e-6
# With fewer people than this, or fewer whose yes or no changes, a small spread may be luck.
_FEWEST_TO_JUDGE_BY = 100


class Intervenable(Protocol):
    """What is needed here of a `World`."""

    @property
    def sites(self) -> tuple[str, ...]: ...

    @property
    def proteins(self) -> tuple[str, ...]: ...

    def do(self, interventions: Mapping[str, Any]) -> object: ...

    def _arms(self, start: int, people: int, sites: Sequence[str]) -> Arm: ...


@dataclass(frozen=True)
class Effect:
    """The true answer to a question. For a dose-response curve, `value` and `mcse` have an entry for each dose.

    Attributes:
        value: The effect, or the mean outcome at each dose.
        mcse: The Monte Carlo standard error. It is only rounding where the effect is the same for everyone.
        estimand: What the value is, in words.
        people: How many it was measured on, within the subgroup if there is one.
        contrast: The values compared, which are (0, 1) for a binary exposure. None for a slope or a curve.
    """

    value: Any
    mcse: Any
    estimand: str
    people: int
    contrast: Contrast | None

    def __str__(self) -> str:
        value, mcse = (", ".join(f"{each:.4g}" for each in np.ravel(of)) for of in (self.value, self.mcse))
        return f"{self.estimand}: {value} (Monte Carlo error {mcse})"


def effects(
    world: Intervenable,
    question: Question,
    outcomes: Sequence[Weights] | None = None,
    *,
    fewest: int = BLOCK,
    most: int = 128 * BLOCK,
    good_enough: float = 0.0,
) -> list[Effect]:
    """The question's answer for each outcome, by default its own.

    People are added until each error is small beside its answer, or is under `good_enough`.
    """
    outcomes = [{question.outcome: 1.0}] if outcomes is None else outcomes
    sites = _checked_sites(world, question, outcomes)
    tallies, design, drawn = [_Tally() for _ in outcomes], None, 0
    while drawn < fewest or (drawn < most and not all(tally.is_precise(good_enough) for tally in tallies)):
        count = min(max(fewest - drawn, drawn), _PEOPLE_AT_ONCE, most - drawn)
        start = FIRST_RESERVED_PERSON + drawn
        arm = world._arms(start, count, sites)
        left_alone = arm({}) if design is None or question.among else {}
        design = design or _Design.of(world, question, left_alone)
        members = question.members(left_alone) if question.among else slice(None)
        arms = design.run(arm, start)
        for tally, weights in zip(tallies, outcomes, strict=True):
            tally.add(*design.answers(arms, weights, members))
        drawn += count
    if design is None or tallies[0].people < 2:
        raise InputError(
            f"fewer than two of {drawn:,} people answer to the question {question}; "
            "widen the subgroup, or give a continuous site a range such as (60, None)"
        )
    return [design.effect(tally, weights) for tally, weights in zip(tallies, outcomes, strict=True)]


def _checked_sites(world: Intervenable, question: Question, outcomes: Sequence[Weights]) -> list[str]:
    """The sites to draw. A protein outside the cast may be set, though it has no site and so moves none."""
    known = world.sites
    read = [*(site for weights in outcomes for site in weights), *dict(question.among)]
    forced = [
        site
        for site in (*question.exposures, *question.mediators)
        if site in known or site not in world.proteins
    ]
    if missing := [site for site in (*forced, *read) if site not in known]:
        likely = difflib.get_close_matches(missing[0], known, n=12, cutoff=0)
        raise InputError(
            f"{missing[0]!r} is no site of this world. A question may name any of `world.sites`: "
            f"{', '.join(likely)}{', ...' * (len(likely) < len(known))}"
        )
    return list(dict.fromkeys([*forced, *read]))


@dataclass
class _Tally:
    """Running sums of each person's answer, with a row for each dose or a single row."""

    people: int = 0
    total: Any = 0.0
    squares: Any = 0.0
    moved: Any = 0
    rounding: float = 0.0

    def add(self, answers: Array, rounding: float) -> None:
        self.people += answers.shape[1]
        self.total += answers.sum(1)
        self.squares += (answers**2).sum(1)
        self.moved += np.count_nonzero(answers, axis=1)
        self.rounding = rounding

    @property
    def mean(self) -> Any:
        return self.total / self.people

    @property
    def error(self) -> Any:
        return np.sqrt(np.maximum(self.squares / self.people - self.mean**2, 0) / (self.people - 1))

    def is_precise(self, good_enough: float) -> bool:
        if self.people < _FEWEST_TO_JUDGE_BY or (
            not self.rounding and self.moved.min() < _FEWEST_TO_JUDGE_BY
        ):
            return False
        allowed = np.maximum(_RELATIVE_ERROR * np.abs(self.mean), good_enough)
        return bool(np.all(self.error <= allowed + self.rounding))


@dataclass(frozen=True)
class _Design:
    """A question's interventions, once its exposures have been seen."""

    question: Question
    arms: tuple[dict[str, Intervention], ...]
    width: float
    """What a difference is divided by."""

    @classmethod
    def of(cls, world: Intervenable, question: Question, left_alone: Mapping[str, Array]) -> "_Design":
        if vectors := [site for site, values in left_alone.items() if values.ndim > 1]:
            raise InputError(f"{vectors[0]!r} has several numbers a person; ask about a site that has one")
        seen = [left_alone[site] for site in question.exposures if site in left_alone]
        if not question.contrast and not question.doses:
            if seen and all(np.isin(values, (0, 1)).all() for values in seen):
                then = tuple((site, (0, 1)) for site, _ in question.then)
                question = replace(question, contrast=(0, 1), then=then)
            else:
                return cls._slope(question, seen)
        levels = [question.doses] if question.doses else [each for each in question.contrasts if each]
        arms = [dict(zip(question.exposures, arm, strict=True)) for arm in zip(*levels, strict=True)]
        for site, value in (setting for arm in arms for setting in arm.items()):
            if site in left_alone and value not in left_alone[site]:
                world.do({site: value})  # It refuses a category that does not exist.
        return cls(question, tuple({site: float(value) for site, value in arm.items()} for arm in arms), 1)

    @classmethod
    def _slope(cls, question: Question, seen: Sequence[Array]) -> "_Design":
        if any(values.dtype.kind != "f" or np.isin(values, (0, 1)).all() for values in seen):
            raise InputError(
                f"{' or '.join(question.exposures)} takes whole numbers, which may be categories; "
                "say which two to compare, such as contrast=(0, 1)"
            )
        # About a quarter of an SD, whatever the units. As a power of two it is the same for like worlds.
        spread = min((float(values.std(dtype=float)) for values in seen), default=1.0) or 1.0
        step = 2.0 ** round(math.log2(spread)) / 4
        moves = (lambda natural: natural - step, lambda natural: natural + step)
        arms = tuple({site: checked(site, move) for site in question.exposures} for move in moves)
        return cls(question, arms, 2 * step)

    def run(self, draw: Arm, start: int) -> list[dict[str, Array]]:
        """The sites at each dose, or else in the two arms whose difference is asked for."""
        if not self.question.mediators:
            return [draw(arm) for arm in self.arms]
        first, second = self.arms
        before = draw(first)
        held = {
            site: per_person(site, before[site], start) for site in self.question.mediators if site in before
        }
        crossed = draw(second | held)
        return [before, crossed] if self.question.effect == "direct" else [crossed, draw(second)]

    def answers(
        self, arms: Sequence[Mapping[str, Array]], weights: Weights, members: Array | slice
    ) -> tuple[Array, float]:
        """Each member's answer, and how much of it may be rounding: nothing, if the outcome has few values."""
        outcomes = np.array(
            [
                sum(weight * arm[site][members].astype(float) for site, weight in weights.items())
                for arm in arms
            ]
        )
        if not np.isfinite(outcomes).all():
            raise InputError(
                f"{', '.join(weights)} is not finite for some people when {' and '.join(self.question.exposures)} "
                "is set; give a contrast or doses within the range that the model allows"
            )
        some = outcomes[0, :BLOCK]
        rounding = _ROUNDING * np.abs(some).mean() / self.width if 2 * len(np.unique(some)) > len(some) else 0
        return outcomes if self.question.doses else np.diff(outcomes, axis=0) / self.width, float(rounding)

    def effect(self, tally: _Tally, weights: Weights) -> Effect:
        question, outcome = self.question, " + ".join(weights)
        if question.doses:
            doses = ", ".join(f"{dose:g}" for dose in question.doses)
            estimand = f"mean of {outcome} at {question.exposure} = {doses}{question.qualifiers}"
            return Effect(tally.mean, tally.error, estimand, tally.people, None)
        change = f"one unit of {' and '.join(question.exposures)}"
        if question.contrast:
            first, second = (", ".join(f"{value:g}" for value in arm.values()) for arm in self.arms)
            change = f"{', '.join(question.exposures)} = {second} against {first}"
        estimand = f"effect of {change} on {outcome}{question.qualifiers}"
        return Effect(tally.mean.item(), tally.error.item(), estimand, tally.people, question.contrast)
