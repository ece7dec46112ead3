"""The true answer to a question: the same people under each of its interventions.

Studies, certificates and `check_trap` all take their truth from here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.links import LINKS
from causalworld.core.engine.simulator import Simulator
from causalworld.core.noise.streams import BLOCK
from causalworld.core.noise.streams import FIRST_RESERVED_PERSON as FIRST_RESERVED_PERSON
from causalworld.core.plan.questions import Contrast, Question, is_rule
from causalworld.core.truth.arms import Arm, Group, Interventions, Sites, Weights
from causalworld.core.truth.conditional import effects_given
from causalworld.core.truth.means import HEAVIEST_TAIL, ROUNDING, Estimate, RunningMeans
from causalworld.core.truth.scales import on_scale
from causalworld.core.truth.slopes import Differences, Room, Slope, differences
from causalworld.core.truth.tails import Needs

_PEOPLE_AT_ONCE = 16 * BLOCK
_RELATIVE_ERROR = 0.002
# With fewer people than this, a small spread may be luck.
_FEWEST_TO_JUDGE_BY = 100
_ENOUGH_TO_JUDGE_A_TAIL = 128 * BLOCK


@dataclass(frozen=True)
class Effect:
    """The true answer to a question. `value` and `mcse` have an entry for each dose, or each person of `given`.

    Attributes:
        value: The effect, or the mean outcome under a rule or at each dose.
        mcse: Its standard error: that of sampling, with rounding and, for a slope, the bias of its step. It is 0 if
            no path leads from the exposure to the outcome.
        estimand: What the value is, in words.
        people: How many it was measured on, within the subgroup if there is one.
        contrast: The values compared, which are (0, 1) for a binary exposure. None for a slope or a curve.
        given: For an effect given covariates, the values at which it was measured: an array for each covariate.
    """

    value: Any
    mcse: Any
    estimand: str
    people: int
    contrast: Contrast | None
    given: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        if self.given:
            spread = max(self.value.var() - np.mean(self.mcse**2), 0) ** 0.5
            return f"{self.estimand}: {self.value.mean():.4g} on average, with an SD of {spread:.2g}"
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

    People are added until each error is small beside its answer, or is under `good_enough`. If rare people
    matter, more than `most` may be drawn.
    """
    outcomes = [{question.outcome: 1.0}] if outcomes is None else outcomes
    sites = Sites(world, question, outcomes)
    sites.require_precision()
    group = Group(sites, FIRST_RESERVED_PERSON, drawn := min(fewest, _PEOPLE_AT_ONCE))
    question = _with_contrast(world, question, group.left_alone)
    if question.scale == "log_odds" or question.horizon is not None:
        _check_outcome(question, group)
    if question.given:
        return _given_covariates(question, group, fewest)
    answers = [_Answers(question, sites, weights) for weights in outcomes]
    _add(question, group, answers)
    needed = Needs(fewest)
    if question.asks_for_means or any(each.has_path for each in answers):
        needed = sites.needs(partial(_probed, question), fewest)
    if needed.tail > HEAVIEST_TAIL:
        raise _dominated(question)
    fewest = needed.people
    if needed.proposal:
        fewest, most, drawn = max(fewest, _PEOPLE_AT_ONCE), max(most, _ENOUGH_TO_JUDGE_A_TAIL), 0
        cut_off = np.reshape(needed.cut_off, (len(outcomes), -1))[:, 1:]
        answers = [_Answers(question, sites, *each) for each in zip(outcomes, cut_off, strict=True)]
    while drawn < fewest or (drawn < most and not all(each.is_precise(good_enough) for each in answers)):
        count = min(max(fewest - drawn, drawn), _PEOPLE_AT_ONCE, max(most, fewest) - drawn)
        _add(question, Group(sites, FIRST_RESERVED_PERSON + drawn, count, needed.proposal), answers)
        drawn += count
    if answers[0].people < 2:
        raise InputError(
            f"fewer than two of {drawn:,} people answer to the question {question}; "
            "widen the subgroup, or give a continuous site a range such as (60, None)"
        )
    estimates = [each.estimate() for each in answers]
    if any(np.isnan(each.value).any() for each in estimates):
        within = "between 0 and 1" if question.scale == "log_odds" else "above 0"
        raise InputError(
            f"the effect of {question} needs means {within}, and in {drawn:,} people they are not clearly so; "
            "ask for more people, or leave out the scale"
        )
    if any(np.max(each.tail) > HEAVIEST_TAIL for each in estimates):
        if drawn >= _ENOUGH_TO_JUDGE_A_TAIL:
            raise _dominated(question)
        effects(world, question, outcomes, fewest=_ENOUGH_TO_JUDGE_A_TAIL, most=_ENOUGH_TO_JUDGE_A_TAIL)
    return [
        Effect(
            value,
            error * each.design_effect**0.5,
            estimand_of(question, each.outcome),
            each.people,
            question.contrast,
        )
        for (value, error, *_), each in zip(estimates, answers, strict=True)
    ]


def _dominated(question: Question) -> InputError:
    return InputError(
        f"a few people dominate the effect of {question}, so its mean is not finite or cannot be measured; "
        "give a contrast, leave out the extremes with `among`, or ask about a bounded or logged outcome"
    )


def _given_covariates(question: Question, group: Group, people: int) -> list[Effect]:
    sites = group.sites
    if not question.contrast:
        raise InputError(f"say which two values of {question.exposure} to compare, such as contrast=(0, 1)")
    arms = [group.set_to(setting) for setting in settings_of(question)]
    given, values, errors, people = effects_given(sites, arms, FIRST_RESERVED_PERSON, people)
    found = []
    for value, error, weights in zip(values, errors, sites.outcomes, strict=True):
        _require_finite(question, weights, value)
        found.append(Effect(value, error, estimand_of(question, weights), people, question.contrast, given))
    return found


class _Answers:
    """What the people so far say of one outcome: a slope, a difference, or a mean under a rule or at each dose."""

    def __init__(self, question: Question, sites: Sites, outcome: Weights, cut_off: Any = 0.0) -> None:
        self.question, self.outcome, self._cut_off = question, outcome, cut_off
        self.has_path, self._is_drawn = sites.has_path(outcome), sites.is_drawn(outcome)
        self._squares: Any = np.zeros((2, 1))
        self.means = RunningMeans()
        self.with_start = RunningMeans()
        """For another scale than the mean's: the outcome that the effect starts from, and then the answers."""
        self.slope: Slope | None = None
        self.has_moved = self.may_be_rare = False
        self.size = 0.0
        """The mean size of the outcome."""
        self.reach = 0.0
        """The answer of a person who crossed the outcome's whole range."""
        self.rounding = 0.0
        """The largest answer that rounding could hide."""

    @property
    def people(self) -> int:
        return (self.slope.quotients if self.slope else self.means).people

    def add(self, found: Differences, weights: Array, room: Room | None) -> None:
        answers, outcome, width = (
            found.quotients,
            found.outcome,
            float(np.average(found.widths[0], 0, weights)),
        )
        _require_finite(self.question, self.outcome, np.vstack([answers, outcome]))
        if room:
            self.slope = self.slope or Slope()
            self.slope.add(found._replace(outcome=outcome[0]), weights, room)
        else:
            self.means.add(answers, weights)
        if self.question.scale != "mean":
            self.with_start.add(np.vstack([outcome[0], answers]), weights)
        self.has_moved |= self.question.asks_for_means or bool(answers.any() or found.bends.any())
        self.size = float(np.average(np.abs(outcome), 1, weights).mean())
        self.rounding = ROUNDING * self.size / width
        self.reach = max(self.reach, (float(np.ptp(outcome)) or self.size or 1.0) / width)
        self.may_be_rare = self._is_drawn and 2 * len(np.unique(outcome.flat[:BLOCK])) < min(
            outcome.size, BLOCK
        )
        if self.slope and self.people > 1 and (fault := self.slope.fault):
            raise InputError(
                f"{' + '.join(self.outcome)} has no slope on {' and '.join(self.question.exposures)}, since it "
                f"{fault}; say which two values to compare, such as contrast=(0, 1)"
            )

    def add_families(self, answers: Array, weights: Array, firsts: Array) -> None:
        gaps = (answers - np.average(answers, 1, weights)[:, None]) * weights
        self._squares = self._squares + np.array(
            [(each**2).sum(1) for each in (np.add.reduceat(gaps, firsts, 1), gaps)]
        )

    @property
    def design_effect(self) -> float:
        """How many times the variance is that of unrelated people."""
        by_family, by_person = self._squares + 1e-300
        return float(np.max(by_family / by_person, initial=1))

    def estimate(self) -> Estimate:
        found, scale = self._on_the_mean(), self.question.scale
        error = np.hypot(found.error, self._cut_off)
        found = found._replace(error=error if self.question.doses else error.item())
        return found if scale == "mean" else on_scale(LINKS[scale], found, self.with_start, bool(self.slope))

    def _on_the_mean(self) -> Estimate:
        if not self.has_moved:
            error = self.reach / self.people if self.has_path else 0.0
            return Estimate(0.0, error + self.has_path * self.rounding, error * self.may_be_rare, 0.0)
        if self.slope:
            return self.slope.estimate()
        rows = [self.means.estimate(row, ROUNDING * self.size) for row in range(len(self.means.mean))]
        return Estimate(*np.transpose(rows)) if self.question.doses else rows[0]

    def is_precise(self, good_enough: float) -> bool:
        if self.people < _FEWEST_TO_JUDGE_BY:
            return False
        value, error, reducible, _ = self.estimate()
        allowed = np.maximum(_RELATIVE_ERROR * np.abs(value), good_enough)
        return bool(np.all(reducible <= np.maximum(allowed, error / 2)))


def _with_contrast(world: Simulator, question: Question, left_alone: Mapping[str, Array]) -> Question:
    """Binary exposures get the contrast (0, 1). Only continuous ones may go without."""
    seen = {site: left_alone[site] for site in question.exposures if site in left_alone}
    if not question.sets_values:
        is_binary = [np.isin(values, (0, 1)).all() for values in seen.values()]
        if seen and all(is_binary):
            return with_contrast(question, (0, 1))
        if any(is_binary) or any(values.dtype.kind != "f" for values in seen.values()):
            raise InputError(
                f"{' or '.join(question.exposures)} takes whole numbers, which may be categories; "
                "say which two to compare, such as contrast=(0, 1)"
            )
        return question
    for site, value in (setting for arm in settings_of(question) for setting in arm.items()):
        if is_rule(value):  # `do` refuses a category that does not exist, and a rule that reads a later site.
            world.do({site: value}).draw(BLOCK, sites=seen)
        elif site in seen and value not in seen[site]:
            world.do({site: value})
    return question


def with_contrast(question: Question, contrast: Contrast | None) -> Question:
    """For each exposure, if the question has none of its own."""
    if question.sets_values or not contrast:
        return question
    return replace(question, contrast=contrast, then=tuple((site, contrast) for site, _ in question.then))


def settings_of(question: Question) -> list[dict[str, Any]]:
    """The exposures' values at each dose, or in each of the two arms; or their rules."""
    if question.rules:
        return [dict(zip(question.exposures, question.rules, strict=True))]
    levels = [question.doses] if question.doses else [each for each in question.contrasts if each]
    return [dict(zip(question.exposures, map(float, arm), strict=True)) for arm in zip(*levels, strict=True)]


def _add(question: Question, group: Group, answers: Sequence[_Answers]) -> None:
    if not group.members.any():
        return
    found, weights, room = _measured(question, group)
    if (kept := weights > 0).any():
        # People 2k and 2k + 1 may be siblings.
        firsts = np.flatnonzero(np.diff((group.start + np.flatnonzero(kept)) // 2, prepend=-1))
        quotients, bends, kinks, widths, outcomes = (each[..., kept] for each in found)
        room = room and room._replace(is_shared=room.is_shared[kept])
        with np.errstate(invalid="ignore", over="ignore"):
            for row, each in enumerate(answers):
                own = Differences(quotients[row], bends[row], kinks[row], widths, outcomes[row])
                each.add(own, weights[kept], room)
                if group.sites.world.plan.streams.has_relatives:
                    each.add_families(quotients[row], weights[kept], firsts)


def _probed(question: Question, group: Group) -> tuple[Array, Array, Array]:
    """For each outcome, where it starts if that counts, and then its answers. A slope is judged by a middling step."""
    (answers, _, _, widths, outcomes), weights, room = _measured(question, group)
    if room:
        answers, widths = answers[:, 1:2], widths[1:2]
    rows = np.hstack([outcomes[:, :1] * (question.scale != "mean"), answers])
    rounding = np.broadcast_to(ROUNDING * np.abs(outcomes).max(1, keepdims=True) / widths, rows.shape)
    return np.concatenate(rows), np.concatenate(rounding), weights


@np.errstate(all="ignore")  # What is not finite is refused by name.
def _measured(question: Question, group: Group) -> tuple[Differences, Array, Room | None]:
    """Everyone's answers and their outcomes in each arm, by outcome; and their weights, which are 0 if left out."""

    def outcomes_at(move: Array) -> Array:
        def arm(people: Group) -> Interventions:
            moved = people.moved_by(move)
            if question.effect == "indirect":
                return people.mediators_under(moved)
            return moved | people.mediators_under({}) if question.effect == "direct" else moved

        return group.outcomes(arm, lenient=True)

    if room := None if question.sets_values else group.room():
        found = differences(outcomes_at, group.outcomes({}), room)
        found = found._replace(outcome=found.outcome[:, None])
    else:
        settings = [group.set_to(setting) for setting in settings_of(question)]
        arms: list[Arm] = [*settings]
        if question.mediators:
            arms[question.effect == "direct"] = lambda people: (
                settings[1] | people.mediators_under(settings[0])
            )
        outcomes = np.stack([group.outcomes(arm) for arm in arms], 1)
        answers = outcomes if question.asks_for_means else np.diff(outcomes, axis=1)
        found = Differences(
            answers, none := np.zeros_like(answers), none, np.ones_like(answers[0, :1]), outcomes
        )
    return found, group.counted(np.hstack([found.quotients, found.outcome])), room


def _check_outcome(question: Question, group: Group) -> None:
    for weights in group.sites.outcomes:
        name, outcome = " + ".join(weights), sum(by * group.left_alone[site] for site, by in weights.items())
        is_binary = np.isin(outcome, (0, 1)).all()
        if is_binary and (question.horizon or 0) >= 1:
            raise InputError(
                f"{name} is 0 or 1, and so no time; name the event's time, or leave out the horizon"
            )
        is_binary &= question.horizon is None
        if question.scale == "log_odds" and question.survival_at is None and not is_binary:
            raise InputError(
                f"log odds are of an outcome that is 0 or 1, and {question.measure(name)} is not"
            )


def _require_finite(question: Question, weights: Weights, values: Array) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            f"{', '.join(weights)} is not finite for some people when {' and '.join(question.exposures)} "
            "is set; give a contrast or doses within the range that the model allows"
        )


def estimand_of(question: Question, weights: Weights) -> str:
    if question.rules:
        return f"value of {replace(question, outcome=' + '.join(weights))}"
    outcome = question.measure(" + ".join(weights))
    if question.doses:
        doses = ", ".join(f"{dose:g}" for dose in question.doses)
        return f"mean of {outcome} at {question.exposure} = {doses}{question.qualifiers}"
    change = f"one unit of {' and '.join(question.exposures)}"
    if question.contrast:
        first, second = (", ".join(f"{value:g}" for value in arm.values()) for arm in settings_of(question))
        change = f"{', '.join(question.exposures)} = {second} against {first}"
    return f"effect of {change} on {outcome}{question.qualifiers}"
