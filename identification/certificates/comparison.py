"""What a strategy gives on one sample, beside what `do` gives.

A sample's noise would hide any bias in a small effect. So where a verdict rests on more than the graph, the limit of
its analysis must be surely near the truth. `Comparison._misses` says how that limit is measured.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.links import LINKS
from causalworld.core.engine.summaries import mean_of
from causalworld.core.plan.observations import reading_of
from causalworld.core.plan.questions import Question, who_meets
from causalworld.core.world import simulator_of
from causalworld.identification.certificates.analysis import Analysis, Flexibility, jackknife_error
from causalworld.identification.certificates.effects import MOST_LEVELS, weighted_times
from causalworld.identification.certificates.program import PEOPLE, TrueGraph
from causalworld.identification.graphs.graph import dag_of
from causalworld.identification.graphs.walks import closure, connected
from causalworld.identification.verdict import BY_FORMULA, Verdict, listed, sites_used

ERRORS, _MOST_PEOPLE = 4.5, 16 * PEOPLE
# A bias that is let pass: a share of the effect, twice that with noisy readings, which shrink a slope, and SDs.
SHARE, _SDS = 0.05, 0.005
_SMALL_EFFECT_IN_SDS = 0.2
_JITTER = 0.3
SAME_SLOPE = "have the same mean slope as everyone like them"


class Check(NamedTuple):
    """What the analysis gave. If that misses the truth, `failed` is the assumption at fault."""

    said: str
    failed: str | None = None
    misread: str | None = None
    """The node whose reading is to blame, if one is."""
    is_in_doubt: bool = False
    """Whether it fails only because the numbers cannot tell."""


def assumption_of(program: TrueGraph, question: Question, verdict: Verdict) -> str | None:
    """What a strategy needs of the effect itself, which no graph can say."""
    if verdict.instrument:
        return "the effect is linear, and the same for everyone"
    if question.sets_values or not verdict.strategy:
        return None
    if verdict.strategy in BY_FORMULA:
        linear = ", by linear regressions on the readings," * bool(misread_by(program, question, verdict))
        return f"the effect is the same for everyone, so that the formula's slope{linear} is the mean slope"
    if flags := tuple(_flags_of_the_exposure(program, question)):
        dag, group, exposure = (
            dag_of(program.marked(program.graph)),
            set(dict(question.among)),
            question.exposure,
        )
        held = set(verdict.adjustment_set or ()) - closure(dag.succ, [exposure])
        if any(exposure in connected(dag, flags, each) for each in (held, held | group)):
            return f"those whose {exposure} is known {SAME_SLOPE}"
    return None


def misread_by(program: TrueGraph, question: Question, verdict: Verdict) -> frozenset[str]:
    """The sites whose readings a strategy takes for them, though they may differ."""
    return program.noisy & {*sites_used(verdict), *question.sites}


def values_compared(program: TrueGraph, question: Question, verdict: Verdict) -> dict[str, Array]:
    """Those of continuous exposures, if only the people near them can show what readings do to the formula there."""
    misread = misread_by(program, question, verdict)
    if misread == {question.outcome} and program.effect_as_read(question):
        return {}
    if not misread or verdict.instrument or not question.sets_values:
        return {}
    values = program.sample(question.sites)
    seen = values | {site: program.read(site) for site in misread.intersection(question.exposures)}
    return {
        site: np.unique(
            question.assigned(site, values)[question.members(values)]
            if question.rules
            else np.array(question.doses or contrast)
        ).astype(float)
        for site, contrast in zip(question.exposures, question.contrasts, strict=True)
        if max(len(np.unique(each[site])) for each in (values, seen)) > MOST_LEVELS
    }


def _flags_of_the_exposure(program: TrueGraph, question: Question) -> frozenset[str]:
    """The sites that are 1 for those whose exposure is known. A census has it only if it defines the subgroup."""
    flags = {*program.world.enrolment, program.flags.get(question.exposure)}
    return frozenset() if question.exposure in dict(question.among) else program.enrolment & flags


def stands_for(program: TrueGraph, node: str) -> str:
    if node in program.noisy:
        return f"{program.readings[node]} can stand for {node}"
    if program.censoring and program.world.recoverable[node].censored_by:
        return f"enough are followed for long, with proportional hazards, for weights to restore {node}"
    return f"those in whom {node} is complete have the same mean effect as everyone"


@dataclass(frozen=True)
class Comparison:
    """The `analysis` has one sample's true values. `read` has what the analyst sees of those that are hidden."""

    program: TrueGraph
    analysis: Analysis
    read: Mapping[str, Array]
    _means: dict[frozenset[str], Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        program: TrueGraph,
        question: Question,
        verdict: Verdict,
        histories: Mapping[str, Sequence[str]],
        people: int,
        flexibility: Flexibility,
    ) -> Self:
        nodes, outcome = dict.fromkeys([*sites_used(verdict), *question.sites]), question.outcome
        values = program.sample([*nodes, *program.enrolment], people)
        columns, cohort = {node: values[node] for node in nodes}, program.enrolled(values)
        read = {node: program.read(node, people) for node in nodes if node in program.readings}
        if verdict.strategy == "do_calculus":  # Each of its steps says who is seen.
            read, cohort = {}, np.ones(people, bool)
        for node in read.keys() & question.given:  # Any mean of the strata's effects will do to check them.
            cohort &= np.isfinite(read.pop(node))
        if program.censoring:
            (times,) = program.sample([program.readings[outcome]], people).values()
            others = {node: each for node, each in (columns | read).items() if node != outcome}
            read[outcome] = weighted_times(question, times, np.isfinite(read[outcome]), others, cohort)
        elif outcome in read:
            read[outcome] = question.measured(read[outcome])
        columns[outcome] = question.measured(columns[outcome])
        known = who_meets(((site, 1) for site in _flags_of_the_exposure(program, question)), values)
        compared = values_compared(program, question, verdict)
        analysis = Analysis(
            question, verdict, histories, columns, cohort, known, flexibility, program.rows, compared
        )
        return cls(program, analysis, read)

    @property
    def question(self) -> Question:
        return self.analysis.question

    @cached_property
    def assumption(self) -> str | None:
        return assumption_of(self.program, self.question, self.analysis.verdict)

    def check(self, errors: float) -> Check:
        # The same people without the readings' error show what that does far more precisely than the truth can.
        found, exact, truths = self.answers(self.read), self.answers(()), self._truths[:, None]
        fits = "people at the values compared are alike enough for a regression to bridge them"
        if self.analysis.verdict.strategy in BY_FORMULA:
            fits = "the formula can be worked out from frequencies, or from linear regressions"
        # A first attempt passes only within fewer errors, but it blames a reading no sooner than the others.
        if not self._agree(found - exact, ERRORS) and self._hits(exact, ERRORS):
            return self._missed(found - exact)
        if not self._hits(found, errors):
            if self.program.censoring and self._hits(exact, errors):
                return self._missed(found - truths)
            misread = self.program.noisy.intersection(dict(self.question.among))
            if misread and self._hits(exact, errors):
                return self._missed(found - truths, stands_for(self.program, min(misread)))
            return self._missed(found - truths, self.assumption or fits)
        if not self._agree(found - exact, errors):
            return self._missed(exact - truths, self.assumption or fits)
        said = f"{self.analysis.verdict.how}: {self._in_words(found, self._shown)}"
        if self.assumption or self._doubted:
            return self._check_limit(said)
        reach = np.abs(found - truths)[:, 0] + 2 * self._error(found, self._mcse)
        sizes = np.where(self._sizes > 0, self._sizes, _SMALL_EFFECT_IN_SDS * self._spread)
        untold = "; the numbers are too noisy to tell, so this rests on the graph alone"
        return Check(said + self._truth(self._shown) + untold * bool(np.any(reach > sizes / 2)))

    def check_by_do(self) -> Check | None:
        """A miss, if `do` moves the outcome's reading otherwise than the outcome. That is what the formula gives."""
        program, outcome = self.program, self.question.outcome
        if not (as_read := program.effect_as_read(self.question)):
            return None
        misses = (_from_first(np.ravel(as_read.value)) - self._truths)[:, None]
        error = np.hypot(np.ravel(as_read.mcse), self._mcse)
        allowed = np.where(self._sizes > 0, self._share * self._sizes, _SDS * self._spread)
        if np.all(np.abs(misses[:, 0]) <= allowed + ERRORS * error):
            return None
        figures = self._in_words(misses, slice(None), error) + self._truth(slice(None))
        return Check(
            f"{self.analysis.verdict.how}: it misses by {figures}", stands_for(program, outcome), outcome
        )

    def _check_limit(self, said: str) -> Check:
        by_readings, by_assumption, error = self._misses()
        misses = by_readings + by_assumption
        allowed = np.where(self._sizes > 0, self._share * self._sizes, _SDS * self._spread)
        miss, moved = np.abs(misses[:, 0]), np.abs(by_readings[:, 0])
        if self._is_strict and np.any(moved > allowed / 10 + ERRORS * self._error(by_readings)):
            return self._missed(by_readings)
        if np.all(miss + 2 * error <= allowed):
            limit = self._in_words(self._truths[:, None] + misses, self._shown)
            return Check(f"{said}, which tends to {limit}{self._truth(self._shown)}")
        is_misread = self.read and moved.max() >= np.abs(by_assumption[:, 0]).max()
        found = self._missed(misses, None if is_misread else self.assumption, error)
        if np.any(miss - ERRORS * error > allowed):
            return found
        analysis, people = self.analysis, len(self.analysis.cohort)
        has_hope = np.maximum(miss - 2 * error, 0) + 2 * error * np.sqrt(people / _MOST_PEOPLE) <= allowed
        if has_hope.all() and PEOPLE < people < _MOST_PEOPLE:
            asked = self.program, self.question, analysis.verdict, analysis.histories
            return self.of(*asked, _MOST_PEOPLE, analysis.flexibility).check(ERRORS)
        within = f"{self._share:.0%} of the effect" if self._sizes.all() else f"{_SDS} SD"
        return Check(
            found.said, f"the numbers show, to within {within}, that {found.failed}", is_in_doubt=True
        )

    def _misses(self) -> tuple[Array, Array, Array]:
        """How far the readings move the analysis's limit, how far the assumption does, and the error of the sum.

        An arm's mean is linear in the outcome. So it is the sum of two: that of each person's outcome at one fixed
        exposure, and that of the rest, whose error is in proportion to the effect. If the graph makes the first the
        same in every arm, the second gives the differences between arms. It does so only while what is held fixed is
        exact, and no weights are fitted to readings. What those do is measured on the outcome itself.
        """
        program, found = self.program, self.answers(self.read)
        # The other strategies also hold the exposure fixed, as a confounder.
        is_only_set = self.analysis.verdict.strategy in ("adjustment", "mediation_formula", "instrument")
        ends = {self.question.outcome, *(self.question.exposures if is_only_set else ())}
        harmless = self.read.keys() - (program.noisy - ends)
        if not (self._truths.any() or self._mcse.any()):  # There is no rest.
            rest = self.answers(() if program.censoring and harmless != self.read.keys() else harmless)
            return found - rest, 0 * found, self._error(found - rest)
        paired = None if program.censoring else self._paired()
        exact = self.answers((), paired)
        moved = found - self.answers(harmless) + self.answers(harmless, paired) - exact
        wrong, mcse = (exact - self._truths[:, None], self._mcse) if self.assumption else (0 * exact, 0.0)
        is_drawn = not paired or bool(self.read.keys() - set(self.question.exposures))
        return moved, wrong, self._error(moved + wrong, mcse, is_drawn)

    def _missed(self, misses: Array, assumption: str | None = None, error: Array | None = None) -> Check:
        """With the figures that failed. If no assumption is at fault, a reading is."""
        every, misread = slice(None), None if assumption else self._most_moved()
        figures = self._in_words(misses, every, error) + self._truth(every)
        said = f"{self.analysis.verdict.how}: it misses by {figures}"
        if not misread:
            return Check(said, assumption)
        program, noisy = self.program, self.program.noisy & self.read.keys()
        if program.censoring and noisy and misread not in noisy:
            readings = listed(program.readings[node] for node in noisy)
            return Check(said, f"weights fitted to {readings} restore {misread}", min(noisy))
        return Check(said, stands_for(program, misread), misread)

    def answers(self, read: Collection[str], paired: Self | None = None) -> Array:
        """With the readings of these nodes in their place, and the differences between arms that `paired` gives."""
        with np.errstate(divide="ignore", invalid="ignore"):
            means = self._means_with(read)
            if paired:
                rises = paired._means_with(read)
                means = means.mean(axis=0) + rises - rises.mean(axis=0)
            return _from_first(self._analysis(read).answers(means))

    def _means_with(self, read: Collection[str]) -> Array:
        if (key := frozenset(read)) not in self._means:
            self._means[key] = self._analysis(read).means()
        return self._means[key]

    def _analysis(self, read: Collection[str]) -> Analysis:
        return self.analysis.with_columns({node: self.read[node] for node in read})

    def _paired(self) -> Self | None:
        """With each person's outcome less what it is when the exposure, and what is used after it, are fixed."""
        program, question, outcome = self.program, self.question, self.question.outcome
        simulator, graph, columns = simulator_of(program.world), program.graph, self.analysis.columns
        between = closure(graph.succ, question.exposures) & closure(graph.pred, [outcome]) - {outcome}
        fixed = {*question.exposures, *between.intersection(columns)}
        is_last = closure(graph.succ, [outcome]) & {*columns, *program.enrolment} == {outcome}
        are_sites = all(map(simulator.has, [outcome, *fixed]))
        if not (is_last and are_sites and all(simulator.site(node).can_be_set for node in fixed)):
            return None
        usual = {node: float(np.quantile(columns[node] * 1.0, 0.5, method="lower")) for node in fixed}
        way = program.world.recoverable[outcome] if outcome in program.noisy else None
        seen = (way.uncut or program.readings[outcome]) if way else outcome
        # A conditional mean has less noise than a draw.
        level = mean_of(outcome) if question.horizon is None and simulator.has(mean_of(outcome)) else outcome
        arm = simulator.arms(0, len(self.analysis.cohort), [*{level, outcome, seen}])
        try:
            now, then = (
                {site: question.measured(v * 1.0) for site, v in arm(do).items()} for do in ({}, usual)
            )
        except InputError:  # Not everyone can have those values.
            return None
        moved = {site: now[site].astype(float) - then[site] for site in now}
        change = moved[level]
        if self.analysis.verdict.strategy in BY_FORMULA:  # A formula needs an outcome with its own noise.
            change += _JITTER * change.std() * np.random.default_rng(0).standard_normal(len(change))
        read = dict(self.read)
        if outcome in read:
            error = np.nan_to_num(moved[seen] - moved[outcome])
            read[outcome] = np.where(np.isnan(read[outcome]), np.nan, change + error)
        return replace(self, analysis=self.analysis.with_columns({outcome: change}), read=read)

    def _hits(self, answers: Array, errors: float) -> bool:
        return self._is_small(answers - self._truths[:, None], errors, self._mcse, self._share)

    def _agree(self, moved: Array, errors: float) -> bool:
        return self._is_small(moved, errors, 0.0, 0 if self._is_strict else self._share)

    @property
    def _share(self) -> float:
        is_planted = all(self.program.readings[node] == reading_of(node) for node in self.read)
        return SHARE if is_planted else 2 * SHARE

    @property
    def _is_strict(self) -> bool:
        """An assay's noise is let pass. An error that a trap planted is the very thing that is asked about."""
        return self._share == SHARE and not self.program.censoring

    @property
    def _doubted(self) -> bool:
        """Whether a reading has error, or has gaps that may change whom the effect is averaged over."""
        program = self.program
        flags = {program.flags.get(node) for node in self.read if node != self.question.outcome}
        return bool(program.noisy & self.read.keys() or flags & program.enrolment)

    def _most_moved(self) -> str:
        """The node whose reading alone moves the answers most."""
        if len(self.read) == 1:
            return min(self.read)
        exact = self.answers(())
        return max(
            self.read, key=lambda node: np.nan_to_num(abs(self.answers([node]) - exact), nan=np.inf).max()
        )

    def _in_words(self, answers: Array, rows: slice, errors: Array | None = None) -> str:
        errors = jackknife_error(answers) if errors is None else errors
        pairs, places = zip(answers[rows, 0], errors[rows], strict=True), self._places
        return ", ".join(f"{each:z.{places}f} (SE {se:.{places}f})" for each, se in pairs)

    def _truth(self, rows: slice) -> str:
        figures = ", ".join(f"{each:z.{self._places}f}" for each in self._truths[rows])
        curve = (
            " as rises from the first dose"
            if rows.start
            else " as the first dose's mean and the rises from it"
        )
        return f", where do() gives {figures}{curve * (len(self._truths) > 1)}"

    @property
    def _places(self) -> int:
        """Enough to show a bias that is not let pass."""
        small = SHARE * self._sizes[-1] or _SDS * self._spread
        return max(3, -int(np.floor(np.log10(small)))) if 0 < small < 1 else 3

    def _is_small(self, misses: Array, errors: float, truths_error: Array | float, share: float) -> bool:
        bias, error = share * self._sizes + _SDS * self._spread, self._error(misses, truths_error)
        return bool(np.all(np.abs(misses[:, 0]) <= np.maximum(errors * error, bias + (errors - 2.5) * error)))

    def _error(self, misses: Array, truths_error: Array | float = 0.0, is_drawn: bool = True) -> Array:
        outcome = self.analysis.columns[self.question.outcome]
        # An event may be so rare that nobody shows it, and then the jackknife sees no error.
        unseen = (is_drawn and outcome.dtype.kind != "f") * 2 / len(outcome)
        return np.asarray(np.hypot(jackknife_error(misses), truths_error) + unseen)

    @cached_property
    def _spread(self) -> float:
        """One SD of the outcome, in the units of the answer."""
        question, outcome = self.question, self.analysis.columns[self.question.outcome]
        unit = 1 if question.sets_values else self.analysis.columns[question.exposure].std()
        return float(outcome.std() * abs(LINKS[question.scale].slope(outcome.mean())) / unit)

    @cached_property
    def _truths(self) -> Array:
        return _from_first(np.ravel(self.program.effect(replace(self.question, given=())).value))

    @property
    def _mcse(self) -> Array:
        return np.ravel(self.program.effect(replace(self.question, given=())).mcse)

    @property
    def _shown(self) -> slice:
        """A curve's rises, or else the one answer."""
        return slice(len(self._truths) > 1, None)

    @cached_property
    def _sizes(self) -> Array:
        """For each answer, what a bias is a share of. It is 0 for an effect that cannot be told from none."""
        rises = slice(self.question.asks_for_means, None)
        effects = np.abs(self._truths[rises])
        sizes = np.full(len(self._truths), effects.max(where=effects > 2 * self._mcse[rises], initial=0.0))
        if self.question.asks_for_means:  # A mean's distance from 0 says nothing, unless 0 is its bound.
            outcome = self.analysis.columns[self.question.outcome] * 1.0
            room = np.abs(self._truths[0] - np.array([outcome.min(), outcome.max()])).min()
            sizes[0] = max(sizes[0], min(self._spread, room))
        return sizes


def _from_first(means: Array) -> Array:
    """A curve's height at its first dose, and its rise from there to each other."""
    return np.concatenate([means[:1], means[1:] - means[:1]])
