"""Causal questions: what is set, to what, what is read, and in whom."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import PlainSerializer

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.base.links import LINKS, OutcomeScale

Naive = str
"""The name of an estimator, or "association_among_selected" or "cis_instrument"."""
Pathway = Literal["total", "direct", "indirect"]
QuestionKind = Literal[
    "average", "subgroup", "treated", "direct", "indirect", "dose_response", "sequence", "rule", "conditional"
]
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
        scale: "mean"; or "log_odds" or "log_ratio", to compare the log odds or the logs of the means.
        survival_at: If given, the outcome is a time, and what counts is whether it is later than this.
        restricted_mean: If given, the outcome is a time, which counts up to this.
        rules: If the mean outcome under a policy is asked for, a `Rule` or a number for each exposure.
        given: The covariates, if the effect at each of their values is asked for.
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
    survival_at: float | None = None
    restricted_mean: float | None = None
    rules: tuple[Annotated[Any, PlainSerializer(str, when_used="json")], ...] = ()
    given: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"{' then '.join(self.exposures)} on {self.measure(self.outcome)}"
        if self.rules:
            text += f" under {', '.join(map(_rule_in_words, self.rules))}"
        elif self.doses:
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
        if self.rules or self.given:
            return "rule" if self.rules else "conditional"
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
        named = [*self.exposures, self.outcome, *self.mediators, *dict(self.among), *self.covariates]
        return tuple(dict.fromkeys(named))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The sites that the effect is given, or that a rule reads, but for the exposures."""
        read = (site for exposure in self.exposures for site in self.read_for(exposure))
        return tuple(site for site in dict.fromkeys([*self.given, *read]) if site not in self.exposures)

    @property
    def asks_for_means(self) -> bool:
        """Whether the answer is a mean outcome, or several, and not an effect."""
        return bool(self.doses or self.rules)

    @property
    def sets_values(self) -> bool:
        """Whether it says what the exposures are set to, which a slope does not."""
        return bool(self.contrast) or self.asks_for_means

    @property
    def horizon(self) -> float | None:
        """The time up to which people are followed, if the outcome is a time."""
        return self.survival_at if self.restricted_mean is None else self.restricted_mean

    @property
    def plain(self) -> "Question":
        """The same question with no scale, horizon, rule or `given`."""
        return replace(self, scale="mean", survival_at=None, restricted_mean=None, rules=(), given=())

    @property
    def is_plain(self) -> bool:
        """Whether it has none of those."""
        return self == self.plain

    @property
    def qualifiers(self) -> str:
        """The mediators, the subgroup, what is given and the scale in words, to end a sentence with."""
        way = {"total": "", "direct": " not through ", "indirect": " through "}[self.effect]
        group = conditions_in_words(self.among)
        given = f" given {', '.join(self.given)}" * bool(self.given)
        scale = {"mean": "", "log_odds": ", in log odds", "log_ratio": ", as a log ratio"}[self.scale]
        return way + " or ".join(self.mediators) + (group and f" among {group}") + given + scale

    def measure(self, outcome: str) -> str:
        """What is averaged, in words, given the outcome's name."""
        if self.survival_at is not None:
            return f"{outcome} > {self.survival_at:g}"
        return outcome if self.horizon is None else f"min({outcome}, {self.horizon:g})"

    def measured(self, outcome: Any) -> Any:
        """What is averaged, given the outcome's values. A gap stays one. It takes JAX's arrays too."""
        if self.survival_at is not None:
            library = outcome.__array_namespace__()
            return library.where(library.isnan(outcome), np.nan, outcome > self.survival_at)
        return outcome if self.horizon is None else outcome.clip(max=self.horizon)

    def followed(self, time: Array, event: Array) -> Any:
        """What is averaged, given each follow-up's length and whether it ended in the event. NaN if that is unknown."""
        outlived = time >= (math.inf if self.horizon is None else self.horizon)
        return self.measured(np.where(event == 1, time, np.where(outlived, math.inf, math.nan)))

    def read_for(self, exposure: str) -> tuple[str, ...]:
        """The sites that an exposure's rule reads."""
        rule = self.rules[self.exposures.index(exposure)] if self.rules else None
        return tuple(getattr(rule, "sites", {}).values())

    def assigned(self, exposure: str, values: Mapping[str, Array]) -> Array:
        """What its rule gives each person, who has these values of it and of the sites that the rule reads."""
        rule = self.rules[self.exposures.index(exposure)]
        if is_rule(rule):
            rule = rule._of(values)
        return np.full(len(values[exposure]), rule, values[exposure].dtype)

    def members(self, values: Mapping[str, Array]) -> Array:
        """Whether each person is in the subgroup, given the sites of `among` and at least one site in all."""
        return who_meets(self.among, values)


def is_rule(given: Any) -> bool:
    """The engine, which has `Rule`, imports this module."""
    return hasattr(given, "function") and hasattr(given, "sites")


def who_meets(conditions: Conditions, values: Mapping[str, Array]) -> Array:
    """Whether each person meets all the conditions. `values` has their sites, and at least one site in all."""
    inside = np.ones(len(next(iter(values.values()))), bool)
    for site, condition in conditions:
        inside &= meets(values[site], condition)
    return inside


def meets(values: Any, condition: Condition) -> Any:
    """It takes JAX's arrays too."""
    if not isinstance(condition, tuple):
        return values == condition
    low, high = condition
    return (values >= (-math.inf if low is None else low)) & (values < (math.inf if high is None else high))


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
    survival_at: float | None = None,
    restricted_mean: float | None = None,
    rule: Any = None,
    given: str | Sequence[str] = (),
) -> Question:
    """A checked question, from the arguments of `Ask`. Whether its sites exist is for a world to say."""
    exposures, mediators = _names("exposure", exposure), _names("mediators", mediators)
    if not exposures or not isinstance(outcome, str):
        raise InputError(f"a question needs an exposure and one outcome, not {exposure!r} and {outcome!r}")
    given, rules = _names("`given`", given), _rules(rule, len(exposures))
    named = [*exposures, *mediators, *given, outcome]
    if len(set(named)) < len(named):
        raise InputError(
            f"the exposure, mediators, outcome and `given` must be different sites: {', '.join(named)}"
        )
    if not isinstance(naive, str) or not naive:
        raise InputError(f"the naive analysis is the name of an estimator, not {naive!r:.60}")
    if effect not in get_args(Pathway):
        raise unknown("effect", effect, get_args(Pathway))
    if bool(mediators) != (effect != "total"):
        raise InputError(
            '`mediators` and effect="direct" or effect="indirect" go together; give both or neither'
        )
    doses = _numbers("doses", doses)
    if len(doses) > _MOST_DOSES:
        raise InputError(f"a curve has at most {_MOST_DOSES} doses, not {len(doses):,}")
    if doses and contrast is not None:
        raise InputError("give a `contrast` for one effect or `doses` for a curve, not both")
    if bool(mediators) + bool(doses) + (len(exposures) > 1) > 1:
        raise InputError("mediators, doses and several exposures are separate questions; ask one at a time")
    if scale not in LINKS:
        raise unknown("scale", scale, LINKS)
    if scale != "mean" and (mediators or doses or rules or given):
        raise InputError("a scale is for a total effect, with no mediators, doses, rule or `given`")
    if rules and (contrast is not None or mediators or doses or given):
        raise InputError("the value of a rule is a mean, and takes no contrast, mediators, doses or `given`")
    if given and (among or mediators or doses or exposures[1:]):
        raise InputError("`given` is for one exposure's total effect, with no subgroup, mediators or doses")
    if survival_at is not None and restricted_mean is not None:
        raise InputError("`survival_at` and `restricted_mean` are separate questions; ask one at a time")
    survival_at, restricted_mean = (
        None if time is None else _numbers("a time", [time])[0] for time in (survival_at, restricted_mean)
    )
    if among is not None and not isinstance(among, Mapping):
        raise InputError(
            f'`among` maps sites to a value or a range, not {among!r:.40}; the treated are {{"{exposures[0]}": 1}}'
        )
    first, *later = _contrasts(contrast, len(exposures))
    group = tuple((site, _condition(site, each)) for site, each in sorted((among or {}).items()))
    then = tuple(zip(exposures[1:], later, strict=True))
    question = Question(trap, exposures[0], outcome, naive, first, group, mediators, effect, doses, then)
    return replace(
        question,
        scale=scale,
        survival_at=survival_at,
        restricted_mean=restricted_mean,
        rules=rules,
        given=given,
    )


def _rules(given: Any, exposures: int) -> tuple[Any, ...]:
    if given is None:
        return ()
    rules = tuple(given) if isinstance(given, list | tuple) else (given,) * exposures
    if len(rules) != exposures or any(map(callable, rules)):
        raise InputError(f"`rule` is a cw.Rule or a number, or one for each exposure, not {given!r:.60}")
    return tuple(each if is_rule(each) else _numbers("a rule", [each])[0] for each in rules)


def _rule_in_words(rule: Any) -> str:
    return f"a rule of {' and '.join(rule.sites.values()) or 'nothing'}" if is_rule(rule) else f"{rule:g}"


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
