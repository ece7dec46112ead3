"""The true answer to a question: the same people under each of its interventions.

Studies, certificates and `check_trap` all take their truth from here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.simulator import Simulator
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.questions import Contrast, Question
from causalworld.core.truth.arms import Group, Sites, Weights
from causalworld.core.truth.means import HEAVIEST_TAIL, ROUNDING, Estimate, RunningMeans
from causalworld.core.truth.slopes import Differences, Slope, differences

FIRST_RESERVED_PERSON = 2**30
"""A study's replicates take the people before this one, so its truth is measured on others."""

_PEOPLE_AT_ONCE = 16 * BLOCK
_RELATIVE_ERROR = 0.002
# With fewer people than this, a small spread may be luck.
_FEWEST_TO_JUDGE_BY = 100
_ENOUGH_TO_JUDGE_A_TAIL = 128 * BLOCK


@dataclass(frozen=True)
class Effect:
    """The true answer to a question. For a dose-response curve, `value` and `mcse` have an entry for each dose.

    Attributes:
        value: The effect, or the mean outcome at each dose.
        mcse: Its standard error: that of sampling, with rounding and, for a slope, the bias of its step. It is 0 if
            no path leads from the exposure to the outcome.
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
    world: Simulator,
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
    sites = Sites(world, question, outcomes)
    answers = [_Answers(sites.has_path(weights)) for weights in outcomes]
    drawn = 0
    while drawn < fewest or (drawn < most and not all(each.is_precise(good_enough) for each in answers)):
        count = min(max(fewest - drawn, drawn), _PEOPLE_AT_ONCE, most - drawn)
        group = Group(sites, FIRST_RESERVED_PERSON + drawn, count)
        if not drawn:
            question = _with_contrast(world, question, group.left_alone)
        if group.members.any():
            # What is not finite is refused by name.
            with np.errstate(invalid="ignore", over="ignore"):
                (_compare if question.contrast or question.doses else _differentiate)(
                    question, group, answers
                )
        drawn += count
        for each, weights in zip(answers, outcomes, strict=True):
            if each.slope and each.people > 1 and (fault := each.slope.fault):
                raise InputError(
                    f"{' + '.join(weights)} has no slope on {' and '.join(question.exposures)}, since it {fault}; "
                    "say which two values to compare, such as contrast=(0, 1)"
                )
    if answers[0].people < 2:
        raise InputError(
            f"fewer than two of {drawn:,} people answer to the question {question}; "
            "widen the subgroup, or give a continuous site a range such as (60, None)"
        )
    estimates = [each.estimate() for each in answers]
    if any(np.max(each.tail) > HEAVIEST_TAIL for each in estimates):
        if drawn >= _ENOUGH_TO_JUDGE_A_TAIL:
            raise InputError(
                f"a few people dominate the effect of {question}, so its mean is not finite or cannot be measured; "
                "give a contrast, leave out the extremes with `among`, or ask about a bounded or logged outcome"
            )
        effects(world, question, outcomes, fewest=_ENOUGH_TO_JUDGE_A_TAIL, most=_ENOUGH_TO_JUDGE_A_TAIL)
    found = [
        Effect(each.value, each.error, _in_words(question, weights), answers[0].people, question.contrast)
        for each, weights in zip(estimates, outcomes, strict=True)
    ]
    return found if question.scale == "mean" else _in_log_odds(found, question, sites, drawn)


def _in_log_odds(found: Sequence[Effect], question: Question, sites: Sites, people: int) -> list[Effect]:
    """From effects on the risk, and the risk from which they start."""
    named = [site for weights in sites.outcomes for site in weights]
    values = sites.world.arms(FIRST_RESERVED_PERSON, BLOCK, named)({})
    if len(named) > len(found) or not all(np.isin(values[site], (0, 1)).all() for site in named):
        raise InputError(f"log odds are of an outcome that is 0 or 1, and {' + '.join(named)} is not")
    parts = []
    for start in range(0, people, _PEOPLE_AT_ONCE):
        group = Group(sites, FIRST_RESERVED_PERSON + start, min(_PEOPLE_AT_ONCE, people - start))
        parts.append(
            group.outcomes(group.set_to(_settings(question)[0]) if question.contrast else {})[
                :, group.members
            ]
        )
    converted = []
    for effect, risks in zip(found, np.hstack(parts), strict=True):
        before = risks.mean()
        after = before + (effect.value if question.contrast else 0)
        if not (0 < before < 1 and 0 < after < 1):
            raise InputError(
                f"in {question}, the outcome is the same for all {len(risks):,} people; ask for more"
            )
        slopes = 1 / (before * (1 - before)), 1 / (after * (1 - after))
        if question.contrast:
            value, by_risk = special.logit(after) - special.logit(before), slopes[1] - slopes[0]
        else:
            value, by_risk = effect.value * slopes[0], effect.value * slopes[0] ** 2 * (2 * before - 1)
        # Added, which is right however the two errors go together.
        error = slopes[1] * effect.mcse + abs(by_risk) * risks.std() / len(risks) ** 0.5
        converted.append(replace(effect, value=float(value), mcse=float(error)))
    return converted


class _Answers:
    """What the people so far say of one outcome: a slope, or else a difference or a mean at each dose."""

    def __init__(self, has_path: bool) -> None:
        self.has_path = has_path
        self.means = RunningMeans()
        self.slope: Slope | None = None
        self.is_curve = self.has_moved = self.may_be_rare = False
        self.size = 0.0
        """The mean size of the outcome."""
        self.reach = 0.0
        """The answer of a person who crossed the outcome's whole range."""

    @property
    def people(self) -> int:
        return (self.slope.quotients if self.slope else self.means).people

    def note(self, answers: Array, outcome: Array, is_drawn: bool, width: float = 1.0) -> None:
        self.has_moved |= self.is_curve or bool(answers.any())
        self.size = float(np.abs(outcome).mean())
        self.reach = max(self.reach, (float(np.ptp(outcome)) or self.size or 1.0) / width)
        self.may_be_rare = is_drawn and 2 * len(np.unique(outcome.flat[:BLOCK])) < min(outcome.size, BLOCK)

    def estimate(self) -> Estimate:
        if not self.has_moved:
            error = self.reach / self.people if self.has_path else 0.0
            return Estimate(0.0, error, error if self.may_be_rare else 0.0, 0.0)
        if self.slope:
            return self.slope.estimate()
        rows = [self.means.estimate(row, ROUNDING * self.size) for row in range(len(self.means.mean))]
        return Estimate(*np.transpose(rows)) if self.is_curve else rows[0]

    def is_precise(self, good_enough: float) -> bool:
        if self.people < _FEWEST_TO_JUDGE_BY:
            return False
        value, error, reducible, _ = self.estimate()
        allowed = np.maximum(_RELATIVE_ERROR * np.abs(value), good_enough)
        return bool(np.all(reducible <= np.maximum(allowed, error / 2)))


def _with_contrast(world: Simulator, question: Question, left_alone: Mapping[str, Array]) -> Question:
    """Binary exposures get the contrast (0, 1). Only continuous ones may go without."""
    seen = {site: left_alone[site] for site in question.exposures if site in left_alone}
    if not question.contrast and not question.doses:
        is_binary = [np.isin(values, (0, 1)).all() for values in seen.values()]
        if seen and all(is_binary):
            return replace(question, contrast=(0, 1), then=tuple((site, (0, 1)) for site, _ in question.then))
        if any(is_binary) or any(values.dtype.kind != "f" for values in seen.values()):
            raise InputError(
                f"{' or '.join(question.exposures)} takes whole numbers, which may be categories; "
                "say which two to compare, such as contrast=(0, 1)"
            )
        return question
    for site, value in (setting for arm in _settings(question) for setting in arm.items()):
        if site in seen and value not in seen[site]:
            world.do({site: value})  # It refuses a category that does not exist.
    return question


def _settings(question: Question) -> list[dict[str, float]]:
    """The exposures' values at each dose, or in each of the two arms."""
    levels = [question.doses] if question.doses else [each for each in question.contrasts if each]
    return [dict(zip(question.exposures, map(float, arm), strict=True)) for arm in zip(*levels, strict=True)]


def _compare(question: Question, group: Group, answers: Sequence[_Answers]) -> None:
    arms = [group.set_to(setting) for setting in _settings(question)]
    if question.mediators:
        crossed = arms[1] | group.mediators_under(arms[0])
        arms = [arms[0], crossed] if question.effect == "direct" else [crossed, arms[1]]
    outcomes = np.stack([group.outcomes(arm) for arm in arms], 1)[..., group.members]
    for each, outcome, weights in zip(answers, outcomes, group.sites.outcomes, strict=True):
        _require_finite(question, weights, outcome)
        each.is_curve = bool(question.doses)
        found = outcome if question.doses else np.diff(outcome, axis=0)
        each.means.add(found)
        each.note(found, outcome, group.sites.is_drawn(weights))


def _differentiate(question: Question, group: Group, answers: Sequence[_Answers]) -> None:
    held = group.mediators_under({}) if question.effect == "direct" else {}

    def outcomes_at(move: Array) -> Array:
        arm = group.moved_by(move)
        return group.outcomes(
            group.mediators_under(arm) if question.effect == "indirect" else arm | held, lenient=True
        )

    room, members = group.room(), group.members
    quotients, bends, widths, centres = (
        each[..., members] for each in differences(outcomes_at, group.outcomes({}), room)
    )
    for row, (each, weights) in enumerate(zip(answers, group.sites.outcomes, strict=True)):
        _require_finite(question, weights, np.vstack([quotients[row], centres[row]]))
        each.slope = each.slope or Slope()
        found = Differences(quotients[row], bends[row], widths, centres[row])
        each.slope.add(found, room.is_shared[members], room.is_coded)
        each.note(
            np.vstack([found.quotients, found.bends]),
            found.outcome,
            group.sites.is_drawn(weights),
            widths[0].mean(),
        )


def _require_finite(question: Question, weights: Weights, values: Array) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            f"{', '.join(weights)} is not finite for some people when {' and '.join(question.exposures)} "
            "is set; give a contrast or doses within the range that the model allows"
        )


def _in_words(question: Question, weights: Weights) -> str:
    outcome = " + ".join(weights)
    if question.doses:
        doses = ", ".join(f"{dose:g}" for dose in question.doses)
        return f"mean of {outcome} at {question.exposure} = {doses}{question.qualifiers}"
    change = f"one unit of {' and '.join(question.exposures)}"
    if question.contrast:
        first, second = (", ".join(f"{value:g}" for value in arm.values()) for arm in _settings(question))
        change = f"{', '.join(question.exposures)} = {second} against {first}"
    return f"effect of {change} on {outcome}{question.qualifiers}"
