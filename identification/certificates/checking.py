"""A verdict, checked in numbers: on the analyst's own columns, its strategy must give what `do` gives."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.links import LINKS
from causalworld.core.engine.summaries import mean_of
from causalworld.core.plan.observations import reading_of
from causalworld.core.plan.questions import Question
from causalworld.core.truth.effects import Effect
from causalworld.core.world import simulator_of
from causalworld.identification.certificates.analysis import Analysis, Flexibility, jackknife_error
from causalworld.identification.certificates.censoring import weighted_times
from causalworld.identification.certificates.effects import controls, slope
from causalworld.identification.certificates.program import PEOPLE, TrueGraph
from causalworld.identification.verdict import Verdict

_ERRORS = 4.5
# Each look has people, a regression, and the standard errors by which it may miss. Most verdicts pass the first.
_LOOKS = (
    (PEOPLE, Flexibility.LINEAR, 2),
    (4 * PEOPLE, Flexibility.LINEAR, _ERRORS),
    (4 * PEOPLE, Flexibility.CURVED, _ERRORS),
    (6 * PEOPLE, Flexibility.LEARNED, _ERRORS),
)
# A bias that is let pass: a share of the effect, twice that with readings, whose noise shrinks a slope, and SDs.
_SHARE, _SDS = 0.05, 0.005
_LEAST_CORRELATION, _ROUNDING = 0.5, 1e-4


class Check(NamedTuple):
    """What the analysis gave. If that misses the truth, `failed` is the assumption at fault."""

    said: str
    failed: str | None = None
    misread: str | None = None
    """The node whose reading is to blame, if one is."""


def check(
    program: TrueGraph, question: Question, verdict: Verdict, histories: Mapping[str, Set[str]]
) -> Check:
    """`histories` holds, for each exposure in turn, the nodes that the strategy holds fixed."""
    if verdict.strategy != "mediation_formula":  # Every path goes the way that is asked about.
        question = replace(question, mediators=(), effect="total")
    question = replace(question, given=())  # Those covariates are held fixed, and their effects are averaged.
    held = {exposure: sorted(history) for exposure, history in histories.items()}
    nodes = list(dict.fromkeys([*sites_used(verdict), *question.sites]))
    readings = {node: program.readings[node] for node in nodes if node in program.readings}
    for node in filter(
        readings.__contains__, [question.outcome, *(() if verdict.instrument else question.exposures)]
    ):
        if said := _unfaithful(program, node, node == question.outcome):
            return Check(said, f"{readings[node]} can stand for {node}", node)
    # An instrument's error is too wide for a first look to tell much.
    for people, flexibility, errors in _LOOKS[bool(verdict.instrument) :]:
        values = program.sample([*nodes, *readings.values(), *program.enrolment], people)
        look = _Look(
            program, question, verdict, held, nodes, values, flexibility, 2 * _SHARE if readings else _SHARE
        )
        found = look.answers(readings)
        # The same people without the readings' error show what that does far more precisely than the truth can.
        exact = look.answers(()) if readings else found
        if look.hits(found, errors) and look.agree(found, exact, errors):
            return Check(look.in_words(found))
        misread = None
        if look.hits(exact, _ERRORS) and not look.agree(found, exact, _ERRORS):
            misread = next(iter(readings)) if len(readings) == 1 else look.most_moved(readings, exact)
            if misread in question.sites:  # No regression undoes that.
                break
    if misread:
        failed = f"{readings[misread]} can stand for {misread}"
    elif verdict.instrument:
        failed = "the effect is linear, and the same for everyone"
    elif verdict.strategy == "id_algorithm":
        failed = "the formula can be worked out from frequencies, or from linear regressions"
    else:
        failed = "people at the values compared are alike enough for a regression to bridge them"
    return Check(look.in_words(found), failed, misread)


def _unfaithful(program: TrueGraph, node: str, is_outcome: bool) -> str | None:
    """How a reading would lose any effect. The analysis cannot show that if this world's is absent or faint."""
    reading, others = program.readings[node], sorted(program.places.keys() & program.distorters.get(node, ()))
    values = program.sample([node, *others]) | {reading: program.read(node)}
    complete = np.isfinite(values[node] + values[reading])
    # A few cases cannot show how a yes or no is read, and the reading's probability in each state does.
    if is_outcome and not others and (rise_by := _rise_of_a_yes(program, node)) is not None:
        return f"it rises by {rise_by:.2f} for each unit" if abs(rise_by - 1) > 2 * _SHARE else None
    if not complete.any():
        return "it is always missing"
    values = {site: each[complete].astype(float) for site, each in values.items()}
    held = controls(values, others, curved=False, rows=program.rows)
    true, read = held.residuals(values[node]), held.residuals(values[reading])
    if true.std() <= _ROUNDING * values[node].std():
        return None
    rise = slope(true, read, held)
    if is_outcome and abs(rise.estimate - 1) > 2 * _SHARE + _ERRORS * rise.se:
        return f"it rises by {rise.estimate:.2f} for each unit"
    if not is_outcome and rise.estimate * true.std() <= _LEAST_CORRELATION * read.std():
        return f"their correlation is at most {_LEAST_CORRELATION}"
    return None


def _rise_of_a_yes(program: TrueGraph, node: str) -> float | None:
    simulator, reading = simulator_of(program.world), program.readings[node]
    if (
        reading != reading_of(node)
        or not simulator.has(mean_of(reading))
        or not simulator.site(node).can_be_set
    ):
        return None
    if simulator.categories(node) != range(2):
        return None
    arm = simulator.arms(0, PEOPLE, [mean_of(reading)])
    no, yes = (arm({node: value})[mean_of(reading)].mean(dtype=float) for value in (0.0, 1.0))
    return float(yes - no)


def sites_used(verdict: Verdict) -> list[str]:
    """The nodes that the strategy reads."""
    instrument = [verdict.instrument.node, *verdict.instrument.given] if verdict.instrument else []
    used = [*verdict.treatments, verdict.outcome, *(verdict.mediators or ()), *(verdict.adjustment_set or ())]
    steps = verdict.formula.steps if verdict.formula else ()
    read = [node for step in steps if step.kind == "probability" for node in step.of + step.given]
    return list(dict.fromkeys([*used, *instrument, *read]))


@dataclass(frozen=True)
class _Look:
    """One sample, and one kind of regression."""

    program: TrueGraph
    question: Question
    verdict: Verdict
    histories: Mapping[str, Sequence[str]]
    nodes: Sequence[str]
    values: Mapping[str, Array]
    flexibility: Flexibility
    share: float

    def answers(self, read: Collection[str]) -> Array:
        """With the readings of these nodes in their place."""
        columns = {node: self.values[node] for node in self.nodes}
        cohort, outcome = self.program.enrolled(self.values), self.question.outcome
        columns |= {node: self.program.read(node, len(cohort)) for node in read}
        if self.program.censoring and outcome in read:
            ended = np.isfinite(columns.pop(outcome))
            columns[outcome] = weighted_times(
                self.question, self.values[self.program.readings[outcome]], ended, columns, cohort
            )
        else:
            columns[outcome] = self.question.measured(columns[outcome])
        analysis = Analysis(
            self.question, self.verdict, self.histories, columns, cohort, self.flexibility, self.program.rows
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            return _from_first(analysis.answers())

    def hits(self, answers: Array, errors: float) -> bool:
        misses = answers - self._truths[:, None]
        return self._is_small(misses, errors, np.ravel(self._effect.mcse), self.share)

    def agree(self, answers: Array, others: Array, errors: float) -> bool:
        """An assay's noise is let pass. An error that a trap planted is the very thing that is asked about."""
        readings = {node: self.program.readings[node] for node in self.nodes if node in self.program.readings}
        is_planted = not self.program.censoring and all(
            reading == reading_of(node) and np.isfinite(self.values[reading]).all()
            for node, reading in readings.items()
        )
        return self._is_small(answers - others, errors, 0.0, 0.0 if is_planted else self.share)

    def most_moved(self, nodes: Iterable[str], exact: Array) -> str:
        """The node whose reading alone moves the answers most."""
        return max(nodes, key=lambda node: np.nan_to_num(abs(self.answers([node]) - exact), nan=np.inf).max())

    def in_words(self, answers: Array) -> str:
        shown = slice(1 if len(answers) > 1 else 0, None)
        errors = jackknife_error(answers[shown])
        places = max(3, -int(np.floor(np.log10(error)))) if 0 < (error := errors.max()) < 1 else 3
        found = (
            f"{each:.{places}f} (SE {se:.{places}f})"
            for each, se in zip(answers[shown, 0], errors, strict=True)
        )
        truths = (f"{each:.{places}f}" for each in self._truths[shown])
        return f"{self.verdict.how}: {', '.join(found)}, where do() gives {', '.join(truths)}"

    def _is_small(self, misses: Array, errors: float, truths_error: Array | float, share: float) -> bool:
        question, outcome = self.question, self.question.measured(self.values[self.question.outcome])
        unit = 1 if question.sets_values else self.values[question.exposure].std()
        unit /= LINKS[question.scale].slope(outcome.mean())
        size = np.abs(self._truths[1 if len(misses) > 1 else 0 :]).max()
        bias = share * size + _SDS * outcome.std() / unit
        # An event may be so rare that nobody shows it, and then the jackknife sees no error.
        error = np.hypot(jackknife_error(misses), truths_error) + (outcome.dtype.kind != "f") * 2 / len(
            outcome
        )
        return bool(np.all(np.abs(misses[:, 0]) <= np.maximum(errors * error, bias + (errors - 2.5) * error)))

    @cached_property
    def _effect(self) -> Effect:
        return self.program.effect(self.question)

    @cached_property
    def _truths(self) -> Array:
        return _from_first(np.ravel(self._effect.value))


def _from_first(means: Array) -> Array:
    """A curve's height at its first dose, and its rise from there to each other."""
    return np.concatenate([means[:1], means[1:] - means[:1]])
