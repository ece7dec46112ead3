"""From a world to a certificate for each of its questions."""

from dataclasses import replace
from itertools import groupby

import numpy as np
from threadpoolctl import threadpool_limits

from causalworld.base.errors import InputError, unknown
from causalworld.core.plan.questions import Question
from causalworld.core.plan.trap import Trap
from causalworld.core.world import World, plan_of
from causalworld.identification.certificates.analyst import AnalystView, Decision, telling_columns
from causalworld.identification.certificates.certificate import Certificate, Certificates, Witness
from causalworld.identification.certificates.omitted import sensitivity_of
from causalworld.identification.certificates.program import TrueGraph
from causalworld.identification.certificates.proving import counterexample_for
from causalworld.identification.certificates.settling import cheapest_experiment
from causalworld.identification.certificates.twins import (
    found_twin,
    offered_twin,
    program_for,
    questions_of,
    witnesses,
)
from causalworld.identification.statement import changed
from causalworld.identification.verdict import Verdict, listed, sites_used, withdrawn


def certify(world: World, trap: str | Trap | None = None, *, imaging: str = "measurements") -> Certificates:
    """Say what observation can learn about each question of a world: those of its traps, drivers and `Ask`s.

    Args:
        world: A world that is not under `do`.
        trap: One of its traps or that trap's label, or any `Ask`, to certify that alone.
        imaging: As the world was saved. It changes no verdict, but a certificate names what the release lacks.

    >>> import causalworld as cw
    >>> disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
    >>> world = cw.World(cw.compose(disease, cw.traps.Confounding()), seed=1)
    >>> cw.identification.certify(world, "T1")[0].status
    'identified'
    """
    program, unread = program_for(world, trap), _unread(world, imaging)
    asked = world.questions if trap is None else questions_of(world, trap)
    by_trap = groupby(sorted(asked, key=lambda each: (not each.trap, each.trap)), lambda each: each.trap)
    with threadpool_limits(1):  # The regressions are narrow, and more threads would only spin.
        return Certificates(
            each for _, group in by_trap for each in _certify_all(program, list(group), unread)
        )


def _unread(world: World, imaging: str) -> frozenset[str]:
    """The traits that are read on scans, if the release has none. A disease without pixels reads none so."""
    modes = getattr(world.disease, "imaging_modes", ("measurements",))
    if imaging not in modes:
        raise unknown("imaging", imaging, modes)
    lacks_scans = imaging == "none" and "pixels" in modes
    return frozenset(trait for visit in world.visits for trait in visit.traits if lacks_scans)


def _certify_all(program: TrueGraph, questions: list[Question], unread: frozenset[str]) -> list[Certificate]:
    world, offered, rejection = program.world, {}, None
    views = [AnalystView.of(program, question) for question in questions]
    try:
        if twin := offered_twin(world, questions[0]):
            offered = witnesses(world, twin, [view.question for view in views])
    except InputError as error:  # A twin that cannot be built is as false as one that does not hold.
        rejection = str(error)
    return [_certificate(view, offered.get(view.question), rejection, unread) for view in views]


def _certificate(
    view: AnalystView, witness: Witness | None, rejection: str | None, unread: frozenset[str]
) -> Certificate:
    program, question = view.program, view.question

    def decided(of: AnalystView) -> Decision:
        return Decision(_overruled(of.verdict())) if witness else of.decision()

    verdict, checked, failed, misread = decided(view)
    if not witness and not verdict.strategy and (found := found_twin(program, question)):
        witness, verdict = found[1], _overruled(verdict)
    selected = view.among_selected()
    nodes = {*sites_used(verdict), *question.sites}
    shown = nodes if verdict.strategy else {*nodes, *program.flags.values()}
    graphs = [replace(graph, selected=program.enrolment).around(shown) for graph in view.graphs]
    graph, models = graphs[0], None
    if not witness and not verdict.strategy:
        constant = {*dict(question.among), *program.enrolment} & {*question.exposures, question.outcome}
        is_refutable = verdict.complete or (view.is_total and not constant)
        if reason := _beyond_the_graph(view, misread):
            verdict = withdrawn(verdict, f"proves nothing, since {reason}")
        elif is_refutable and (refuted := counterexample_for(program, question, graphs, misread)):
            (graph, models), verdict = refuted, _overruled(verdict)
    # An experiment sets a protein at every visit.
    sets_one = set(question.exposures) <= set(plan_of(program.world).sites_set_by(question.exposure))
    is_average = sets_one and question.is_plain and replace(question, then=()).kind == "average"
    return Certificate(
        trap=question.trap,
        exposure=question.exposure,
        outcome=question.outcome,
        contrast=question.contrast,
        naive=question.naive,
        verdict=verdict,
        assumptions=tuple(dict.fromkeys(view.assumptions(verdict))),
        not_released=tuple(sorted(unread & nodes)) if verdict.strategy else (),
        cis_instrument=None if witness else view.cis_instrument(verdict),
        among_selected=decided(selected).verdict if selected else None,
        witness=witness,
        twin_rejected=rejection,
        experiment=cheapest_experiment(program.world, question) if is_average else None,
        graph=graph,
        asked=question,
        sensitivity=sensitivity_of(view, verdict),
        counterexample=models,
        check=checked,
        failed_assumptions=failed,
    )


def _beyond_the_graph(view: AnalystView, misread: str | None) -> str | None:
    """What an analyst may know that the graph does not show, if anything."""
    program = view.program
    if program.is_coarse:
        return "the graph lacks the release's genotypes and detail"
    if told := telling_columns(program, view.question, view.graphs[0]):
        return f"{listed(told)} may give a hidden cause exactly"
    if misread and (misread in program.distorters or program.readings[misread] in program.computed):
        return f"{program.readings[misread]} may give {misread} exactly in some people"
    for site in (node for node in view.graphs[0].nodes if node in program.flags or node == misread):
        if copies := program.copies(site):
            return f"{listed(copies)} may give {site} exactly"
        if site in program.flags and np.isfinite(program.read(site)).all():
            return f"next to nobody's {site} is missing or cut short"
    return None


def _overruled(verdict: Verdict) -> Verdict:
    """A twin may have a graph that the analyst did not think of. No strategy then holds in both."""
    if verdict.strategy is None:
        return changed(verdict, complete=True)
    return withdrawn(verdict, f"rejects what the graph allows, by the twin: {verdict.how}", complete=True)
