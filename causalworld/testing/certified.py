"""A certificate's strategy, carried out in numbers on an analyst's columns. It must give what `do` gives."""

from collections.abc import Mapping
from dataclasses import replace

import networkx as nx
import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.engine.enrolment import enrolled
from causalworld.core.plan.questions import Question
from causalworld.core.truth.effects import effects
from causalworld.core.world import World, plan_of
from causalworld.identification.certificates.analyst import sites_used
from causalworld.identification.certificates.certificate import Certificate
from causalworld.identification.certificates.effects import Slope, compared, controls, slope
from causalworld.identification.certificates.program import TrueGraph
from causalworld.identification.verdict import Verdict
from causalworld.testing.columns import is_by_one_slope, reading_of, readings
from causalworld.testing.failure import TrapError
from causalworld.testing.g_formula import standardised

_PEOPLE = 65_536
_SE_ALLOWED = 4.5
# What a certificate assumes away: the reading's error, which shrinks a slope, and treatment. The last is in SDs.
_SHARE_ALLOWED, _SLACK = 0.10, 0.01
_STANDARDISING = ("adjustment", "g_formula", "mediation_formula")


def check_verdict(world: World, certificate: Certificate) -> str:
    verdict, question = certificate.verdict, certificate.asked
    assert question is not None
    if certificate.twin_rejected:
        raise TrapError(
            "twin",
            f"the twin is false: {certificate.twin_rejected}",
            "make `twin` return a trap with the same data and another effect, or return None",
        )
    if verdict.strategy is None:
        return f"unidentified: {certificate.witness or certificate.how}"
    program = TrueGraph.of(world)
    nodes = [*dict.fromkeys([*sites_used(verdict), *question.sites, *world.enrolment])]
    sites = list(dict.fromkeys(map(program.site_of, nodes)))
    values = program.values(readings(world, sites, _PEOPLE), nodes)
    found = _estimates(program, question, verdict, values)
    if found is None:
        return f"{verdict.how}, which is not checked in numbers"
    (effect,) = effects(world, question, fewest=4_096, most=16_384)
    truths, errors = np.ravel(effect.value), np.ravel(effect.mcse)
    if question.doses:  # Each dose against the first, since the curve's height is no effect.
        truths, errors = truths[1:] - truths[0], np.zeros(len(errors) - 1)
    exposure = values[question.exposure]
    unit = compared(exposure, question.contrast)[0].std() if is_by_one_slope(question, exposure) else 1.0
    said = (
        f"{verdict.how}: {', '.join(f'{each.estimate:.3f} (SE {each.se:.3f})' for each in found)}, "
        f"where do() gives {', '.join(f'{each:.3f}' for each in truths)}"
    )
    slack = _SHARE_ALLOWED * np.abs(truths).max(initial=0) + _SLACK * values[question.outcome].std() / unit
    for each, truth, error in zip(found, truths, errors, strict=True):
        if not abs(each.estimate - truth) <= _SE_ALLOWED * np.hypot(each.se, error) + slack:
            raise TrapError(
                "verdict",
                f"the certified strategy misses the effect of {question}; {said}",
                _remedy(world, certificate, sites),
            )
    return said


def _estimates(
    program: TrueGraph, question: Question, verdict: Verdict, values: Mapping[str, Array]
) -> list[Slope] | None:
    """One, or one for each dose after the first. None where the strategy has no form that is fitted here."""
    cohort = enrolled(program.world, values)
    if verdict.strategy == "no_causal_path":
        return [Slope(0, 0)]
    is_plain = is_by_one_slope(question, values[question.exposure]) and question.kind == "average"
    if verdict.strategy in _STANDARDISING and not (is_plain and cohort.all()):
        order = sorted(question.exposures, key=program.world.sites.index)
        histories = {}
        for place, exposure in enumerate(order):
            later = set().union(*(nx.descendants(program.graph, each) for each in order[place:]))
            histories[exposure] = [*order[:place], *sorted(set(verdict.adjustment_set or ()) - later)]
        if verdict.strategy != "mediation_formula":  # Every path goes the way that is asked about.
            question = replace(question, mediators=(), effect="total")
        return standardised(question, values, histories, cohort)
    if verdict.strategy == "id_algorithm" or not is_plain:
        return None
    return [_by_regression(question, verdict, {node: value[cohort] for node, value in values.items()})]


def _by_regression(question: Question, verdict: Verdict, values: Mapping[str, Array]) -> Slope:
    exposure, outcome = question.exposure, question.outcome
    given = verdict.instrument.given if verdict.instrument else verdict.adjustment_set or ()
    cause, rows = compared(values[exposure], question.contrast)
    kept = {site: value[rows] for site, value in values.items()}
    basis = controls(kept, given)
    if not verdict.mediators:
        return slope(
            cause, kept[outcome], basis, kept[verdict.instrument.node] if verdict.instrument else None
        )
    estimate = variance = 0.0
    for mediator in verdict.mediators:
        held = [exposure, *given, *(other for other in verdict.mediators if other != mediator)]
        first = slope(cause, kept[mediator], basis)
        second = slope(values[mediator], values[outcome], controls(values, held))
        estimate += first.estimate * second.estimate
        variance += (first.se * second.estimate) ** 2 + (second.se * first.estimate) ** 2
    return Slope(estimate, variance**0.5)


def _remedy(world: World, certificate: Certificate, sites: list[str]) -> str:
    read = {reading_of(world, site) for site in sites} - set(sites)
    edits = [term for term in plan_of(world).terms if term.owner == certificate.trap]
    if misread := sorted({term.site for term in edits if term.site in read}):
        remedy = f"keep {', '.join(misread)} in the units of what it reads"
    elif certificate.verdict.instrument:
        remedy = (
            "an instrument finds one slope for everyone, so make the effect that, or release the confounder"
        )
    else:
        remedy = "the check adjusts additively, so let the confounders add up and not multiply"
    return (
        f"{remedy}; the certificate assumes that {'; '.join(certificate.assumptions) or 'its graph is right'}"
    )
