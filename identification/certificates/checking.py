"""A verdict, checked in numbers: on the analyst's own columns, its strategy must give what `do` gives."""

from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np

from causalworld.base.links import LINKS
from causalworld.core.engine.summaries import mean_of
from causalworld.core.plan.observations import reading_of
from causalworld.core.plan.questions import Question, members_at_any_exposure
from causalworld.core.world import simulator_of
from causalworld.identification.certificates.analysis import WINDOW_IN_SDS, Flexibility
from causalworld.identification.certificates.comparison import (
    ERRORS,
    SAME_SLOPE,
    SHARE,
    Check,
    Comparison,
    assumption_of,
    misread_by,
    stands_for,
    values_compared,
)
from causalworld.identification.certificates.effects import controls, has_levels, slope
from causalworld.identification.certificates.program import PEOPLE, TrueGraph
from causalworld.identification.verdict import BY_FORMULA, Verdict, conditioned_on, listed, sites_used

# Each attempt has people, a regression, and the standard errors by which it may miss. Most verdicts pass the first.
_ATTEMPTS = (
    (PEOPLE, Flexibility.LINEAR, 2),
    (4 * PEOPLE, Flexibility.LINEAR, ERRORS),
    (4 * PEOPLE, Flexibility.CURVED, ERRORS),
    (6 * PEOPLE, Flexibility.LEARNED, ERRORS),
)
_LEAST_CORRELATION, _ROUNDING = 0.5, 1e-4
_FEWEST_NEAR = 20


def check(
    program: TrueGraph, question: Question, verdict: Verdict, histories: Mapping[str, Set[str]]
) -> Check:
    """`histories` holds, for each exposure in turn, the nodes that the strategy holds fixed."""
    if verdict.strategy != "mediation_formula":  # Every path goes the way that is asked about.
        question = replace(question, mediators=(), effect="total")
    for node in [question.outcome, *(() if verdict.instrument else question.exposures)]:
        if node in program.noisy and (said := _unfaithful(program, node, question)):
            return Check(said, stands_for(program, node), node)
    held = {exposure: sorted(history) for exposure, history in histories.items()}
    if unshown := _cannot_be_shown(program, question, verdict):
        return unshown
    groups = [question]
    if program.noisy.intersection(sites_used(verdict)) or assumption_of(program, question, verdict):
        # Biases of opposite signs would cancel in the mean of the strata's effects.
        for node, column in program.sample(question.given).items():
            if (above := column[column > column.min()]).size:
                middle = float(np.quantile(above * 1.0, 0.5, method="lower"))
                halves = ((*question.among, (node, half)) for half in ((None, middle), (middle, None)))
                groups += [replace(question, among=half) for half in halves]
    checks = [_first_to_pass(program, each, verdict, held) for each in groups]
    found = next((each for each in checks if each.failed), checks[0])
    if found.failed or verdict.instrument or question.outcome not in program.noisy:
        return found
    return Comparison.of(program, question, verdict, held, PEOPLE, Flexibility.LINEAR).check_by_do() or found


def _cannot_be_shown(program: TrueGraph, question: Question, verdict: Verdict) -> Check | None:
    """A fit that bridges to the values compared says nothing of what readings do to the formula at them."""
    misread, people = misread_by(program, question, verdict), 4 * PEOPLE
    for exposure, compared in values_compared(program, question, verdict).items():
        node = min(misread, key=lambda each: (each in question.sites, each))
        failed = f"the numbers show that {stands_for(program, node)}"
        if verdict.strategy in BY_FORMULA:
            return Check(f"{verdict.how}: only a line can be fitted to it", failed, node, is_in_doubt=True)
        values = program.sample([*question.sites, *program.enrolment], people)
        seen = program.read(exposure, people) if exposure in program.readings else values[exposure]
        seen = seen[program.enrolled(values) & members_at_any_exposure(question, values)]
        for value in compared:
            if (near := np.sum(np.abs(seen - value) < WINDOW_IN_SDS * values[exposure].std())) < _FEWEST_NEAR:
                said = f"{verdict.how}: {near} of {people:,} people are seen with {exposure} near {value:g}"
                return Check(said, failed, node, is_in_doubt=True)
    return None


def _first_to_pass(
    program: TrueGraph, question: Question, verdict: Verdict, held: Mapping[str, list[str]]
) -> Check:
    # A line would miss what a reading does to a curved formula, and a slope that varies. An instrument states its line.
    assumption = assumption_of(program, question, verdict) or ""
    misread = misread_by(program, question, verdict)
    if verdict.instrument:
        misread -= {*question.exposures, question.outcome}
    elif misread == {question.outcome} and program.effect_as_read(question):
        misread = frozenset()
    least = Flexibility.CURVED if misread or SAME_SLOPE in assumption else Flexibility.LINEAR
    # The error of an instrument, or at one value, is too wide for a first attempt to tell much.
    attempts = (
        _ATTEMPTS[1:] if verdict.instrument or values_compared(program, question, verdict) else _ATTEMPTS
    )
    for people, flexibility, errors in dict.fromkeys((n, max(kind, least), z) for n, kind, z in attempts):
        found = Comparison.of(program, question, verdict, held, people, flexibility).check(errors)
        if found.is_in_doubt and people > PEOPLE:
            return found
        # No regression undoes the error in reading a site of the question.
        if not found.failed or found.misread in program.noisy.intersection(question.sites):
            return found
    # A formula needs no line or bins to fit, so where they stand in for continuous nodes a miss proves nothing.
    strata = program.sample(sorted(set(sites_used(verdict)) - {question.outcome} | conditioned_on(verdict)))
    continuous = [node for node, column in strata.items() if not has_levels(column)]
    if verdict.strategy == "do_calculus" and continuous and not assumption:
        return Check(f"by the graph and positivity alone: neither lines nor bins fit {listed(continuous)}")
    return found


def _unfaithful(program: TrueGraph, node: str, question: Question) -> str | None:
    """How a reading would lose any effect. The analysis cannot show that if this world's is absent or faint."""
    reading, others = program.readings[node], sorted(program.places.keys() & program.distorters.get(node, ()))
    values = program.sample([node, *others]) | {reading: program.read(node)}
    complete = np.isfinite(values[node] + values[reading])
    if not complete.any():
        return "it is always missing"
    values = {site: each[complete].astype(float) for site, each in values.items()}
    is_outcome, link = node == question.outcome, LINKS[question.scale]
    mean, shift = values[node].mean(), values[reading] - values[node]
    # A ratio depends on the mean that it starts from.
    if is_outcome and abs(shift.mean()) > ERRORS * shift.std() / np.sqrt(len(shift)):
        with np.errstate(divide="ignore", invalid="ignore"):
            if abs(link.slope(mean + shift.mean()) / link.slope(mean) - 1) > 2 * SHARE:
                return f"its mean is {mean + shift.mean():.3g}, and not {mean:.3g}"
    # A few cases cannot show how a yes or no is read, and the reading's probability in each state does.
    if is_outcome and not others and (rise_by := _rise_of_a_yes(program, node)) is not None:
        return f"it rises by {rise_by:.2f} for each unit" if abs(rise_by - 1) > 2 * SHARE else None
    held = controls(values, others, curved=False, rows=program.rows)
    true, read = held.residuals(values[node]), held.residuals(values[reading])
    if true.std() <= _ROUNDING * values[node].std():
        return None
    rise = slope(true, read, held)
    if is_outcome and abs(rise.estimate - 1) > 2 * SHARE + ERRORS * rise.se:
        return f"it rises by {rise.estimate:.2f} for each unit"
    if not is_outcome and rise.estimate * true.std() <= _LEAST_CORRELATION * read.std():
        return f"their correlation is at most {_LEAST_CORRELATION}"
    return None


def _rise_of_a_yes(program: TrueGraph, node: str) -> float | None:
    simulator, reading = simulator_of(program.world), program.readings[node]
    has_a_probability = reading == reading_of(node) and simulator.has(mean_of(reading))
    if not (has_a_probability and simulator.site(node).can_be_set and simulator.categories(node) == range(2)):
        return None
    arm = simulator.arms(0, PEOPLE, [mean_of(reading)])
    no, yes = (arm({node: value})[mean_of(reading)].mean(dtype=float) for value in (0.0, 1.0))
    return float(yes - no)
