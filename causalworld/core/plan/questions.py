"""Causal questions: what is set, to what, what is read, and in whom."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown

Naive = str
"""The name of an estimator, or "association_among_selected" or "cis_instrument"."""
Pathway = Literal["total", "direct", "indirect"]
QuestionKind = Literal["average", "subgroup", "treated", "direct", "indirect", "dose_response", "sequence"]
OutcomeScale = Literal["mean", "log_odds"]
Contrast = tuple[float, float]
Condition = float | tuple[float | None, float | None]
"""A value, or a range that holds its lower end and not its upper one. None leaves an end open."""
Conditions = Iterable[tuple[str, Condition]]

_MOST_DOSES = 200


@dataclass(frozen=True)
class Question:
    """What an analyst asks about a trap or a driver, and the analysis that is meant to go wrong.

    Attributes:
        trap: The label of the trap or `Ask` that poses it, or None for an ordinary driver.
        exposure: The site that is set, or the first of several.
        outcome: The site whose mean is compared.
        naive: The analysis that is meant to go wrong.
        contrast: The two values to compare: from the first to the second.
        among: The subgroup: sites, each with its value or range in the world left alone.
        mediators: The sites that `effect` goes through or around.
        effect: "total"; or, with mediators, the natural "direct" or "indirect" effect.
        doses: Values of the exposure, if a curve is asked for.
        then: The later treatments of a sequence, each with its contrast.
        scale: "mean"; or "log_odds", those of the mean of an outcome that is 0 or 1.
    """

    trap: str | None
    exposure: str
    outcome: str
    naive: Naive = "association"
    contrast: Contrast | None = None
    among: tuple[tuple[str, Condition], ...] = ()
    mediators: tuple[str, ...] = ()
    effect: Pathway = "total"
    doses: tuple[float, ...] = ()
    then: tuple[tuple[str, Contrast | None], ...] = ()
    scale: OutcomeScale = "mean"

    def __str__(self) -> str:
        text = f"{' then '.join(self.exposures)} on {self.outcome}"
        if self.doses:
            text += f" at {', '.join(f'{dose:g}' for dose in self.doses)}"
        elif self.contrast:
            first, second = (
                ", ".join(f"{each[arm]:g}" for each in self.contrasts if each) for arm in range(2)
            )
            text += f" from {first} to {second}"
        return text + self.qualifiers

    @property
    def kind(self) -> QuestionKind:
        """Which sort of question it is. Those after `treated` may be asked in a subgroup too."""
        if self.effect != "total":
            return self.effect
        if self.doses or self.then:
            return "dose_response" if self.doses else "sequence"
        if self.among:
            return "treated" if self.exposure in dict(self.among) else "subgroup"
        return "average"

    @property
    def exposures(self) -> tuple[str, ...]:
        """Every site that is set, in turn."""
        return self.exposure, *(site for site, _ in self.then)

    @property
    def contrasts(self) -> tuple[Contrast | None, ...]:
        """One for each of `exposures`."""
        return self.contrast, *(contrast for _, contrast in self.then)

    @property
    def sites(self) -> tuple[str, ...]:
        """Every site that it names."""
        return tuple(dict.fromkeys([*self.exposures, self.outcome, *self.mediators, *dict(self.among)]))

    @property
    def qualifiers(self) -> str:
        """The mediators, the subgroup and the scale in words, to end a sentence with."""
        way = {"total": "", "direct": " not through ", "indirect": " through "}[self.effect]
        group = conditions_in_words(self.among)
        scale = ", in log odds" * (self.scale == "log_odds")
        return way + " or ".join(self.mediators) + (group and f" among {group}") + scale

    def members(self, values: Mapping[str, Array]) -> Array:
        """Whether each person is in the subgroup, given the sites of `among` and at least one site in all."""
        return who_meets(self.among, values)


def who_meets(conditions: Conditions, values: Mapping[str, Array]) -> Array:
    """Whether each person meets all the conditions. `values` has their sites, and at least one site in all."""
    inside = np.ones(len(next(iter(values.values()))), bool)
    for site, condition in conditions:
        if isinstance(condition, tuple):
            low, high = condition
            inside &= values[site] >= (-math.inf if low is None else low)
            inside &= values[site] < (math.inf if high is None else high)
        else:
            inside &= values[site] == condition
    return inside


def members_at_any_exposure(question: Question, values: Mapping[str, Array]) -> Array:
    """Whether each person is in the subgroup, leaving aside what it asks of the exposures."""
    return who_meets((each for each in question.among if each[0] not in question.exposures), values)


def conditions_in_words(conditions: Conditions) -> str:
    return " and ".join(_in_words(site, condition) for site, condition in conditions)


def pose(
    trap: str | None,
    exposure: str | Sequence[str],
    outcome: str,
    naive: Naive = "association",
    contrast: Sequence[Any] | None = None,
    among: Mapping[str, Any] | None = None,
    mediators: str | Sequence[str] = (),
    effect: Pathway = "total",
    doses: Sequence[float] = (),
    scale: OutcomeScale = "mean",
) -> Question:
    """A checked question, from the arguments of `Ask`. Whether its sites exist is for a world to say."""
    exposures, mediators = _names("exposure", exposure), _names("mediators", mediators)
    if not exposures or not isinstance(outcome, str):
        raise InputError(f"a question needs an exposure and one outcome, not {exposure!r} and {outcome!r}")
    named = [*exposures, *mediators, outcome]
    if len(set(named)) < len(named):
        raise InputError(f"the exposure, mediators and outcome must be different sites: {', '.join(named)}")
    if not isinstance(naive, str) or not naive:
        raise InputError(f"the naive analysis is the name of an estimator, not {naive!r:.60}")
    if effect not in get_args(Pathway):
        raise unknown("effect", effect, get_args(Pathway))
    if bool(mediators) != (effect != "total"):
        raise InputError(
            '`mediators` and effect="direct" or effect="indirect" go together; give both or neither'
        )
    doses = _numbers("doses", doses)
    if scale not in get_args(OutcomeScale):
        raise unknown("scale", scale, get_args(OutcomeScale))
    if scale != "mean" and (mediators or doses):
        raise InputError("log odds are for a total effect, with neither mediators nor doses")
    if len(doses) > _MOST_DOSES:
        raise InputError(f"a curve has at most {_MOST_DOSES} doses, not {len(doses):,}")
    if doses and contrast is not None:
        raise InputError("give a `contrast` for one effect or `doses` for a curve, not both")
    if bool(mediators) + bool(doses) + (len(exposures) > 1) > 1:
        raise InputError("mediators, doses and several exposures are separate questions; ask one at a time")
    if among is not None and not isinstance(among, Mapping):
        raise InputError(
            f'`among` maps sites to a value or a range, not {among!r:.40}; the treated are {{"{exposures[0]}": 1}}'
        )
    first, *later = _contrasts(contrast, len(exposures))
    group = tuple((site, _condition(site, given)) for site, given in sorted((among or {}).items()))
    then = tuple(zip(exposures[1:], later, strict=True))
    return Question(trap, exposures[0], outcome, naive, first, group, mediators, effect, doses, then, scale)


def _names(what: str, given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{what} is the name of a site, such as a protein's level(), not {given!r:.60}")
    return names


def _numbers(what: str, given: Any) -> tuple[float, ...]:
    """Whole numbers stay whole, since they may be categories."""
    values = np.asarray(given, object)
    if values.ndim != 1 or not all(np.asarray(each).dtype.kind in "biuf" for each in values):
        raise InputError(f"{what} must be a list of numbers, not {given!r:.60}")
    if not all(np.ndim(each) == 0 and math.isfinite(each) for each in values):
        raise InputError(f"{what} must be finite numbers, not {given!r:.60}")
    return tuple(int(each) if each == int(each) else float(each) for each in values)


def _contrasts(given: Any, exposures: int) -> list[Contrast | None]:
    if given is None:
        return [None] * exposures
    shape = np.asarray(given, object).shape
    if shape not in ((2,), (2, exposures)):
        each = f", each a number or {exposures} of them" if exposures > 1 else ""
        raise InputError(f"a contrast is the two values to compare{each}, not {given!r:.60}")
    first, second = (_numbers("a contrast", arm if len(shape) == 2 else [arm] * exposures) for arm in given)
    if first == second:
        raise InputError(f"a contrast compares two different values, not {given!r:.60}")
    return list(zip(first, second, strict=True))


def _condition(site: str, given: Any) -> Condition:
    if not isinstance(given, list | tuple):
        return _numbers(f"the value of {site!r}", [given])[0]
    ends = [None if end is None else _numbers(f"the range of {site!r}", [end])[0] for end in given]
    if len(ends) != 2 or ends == [None, None] or (None not in ends and given[0] >= given[1]):
        raise InputError(
            f"the range of {site!r} is (low, high), with None for one open end, not {given!r:.60}"
        )
    return ends[0], ends[1]


def _in_words(site: str, condition: Condition) -> str:
    if not isinstance(condition, tuple):
        return f"{site} = {condition:g}"
    low, high = condition
    return " and ".join(
        f"{site} {sign} {end:g}" for sign, end in ((">=", low), ("<", high)) if end is not None
    )
