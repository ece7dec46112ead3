"""A counterexample on the analyst's graph, for the data that a world leaves.

The data are taken to be at least what an analyst has, since models that agree on more also agree on less.
"""

from collections.abc import Sequence
from dataclasses import replace

from causalworld.core.world import plan_of
from causalworld.identification.certificates.analyst import AnalystView, later_levels
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.steps import Probability
from causalworld.identification.graphs.graph import CausalGraph
from causalworld.identification.graphs.walks import closure
from causalworld.identification.proofs.counterexamples import Counterexample, exact_pair
from causalworld.identification.proofs.numerical import numerical_pair
from causalworld.identification.verdict import Verdict


def refutation(
    view: AnalystView, verdict: Verdict, graphs: Sequence[CausalGraph], misread: str | None
) -> tuple[CausalGraph, Counterexample] | None:
    """The first graph with two models that differ in the effect asked about, and those."""
    program, question = view.program, view.question
    ends = {*question.exposures, question.outcome}
    is_total = question.is_plain and not question.mediators and not later_levels(program, question)
    if not verdict.complete and (not is_total or ends & {*dict(question.among), *program.enrolment}):
        return None
    for graph in graphs:
        query = _query(view, graph, misread)
        if question.outcome not in query.moved or (question.then and query.starred):
            continue
        if exact := exact_pair(query):
            if exact.fits:
                return graph, exact.record()
        # A censored time tells more than a missing one, and only exact models agree on all of it.
        elif not program.censoring and (pair := numerical_pair(query)):
            return replace(query.graph, hidden=graph.hidden.union(filter(None, [misread]))), pair.record()
    return None


def _query(view: AnalystView, graph: CausalGraph, misread: str | None) -> Query:
    """One table of the enrolled, with its gaps, and a census of all that the exposures do not affect."""
    program, question, plan = view.program, view.question, plan_of(view.program.world)
    enrolled, subgroup = set(plan.enrolment), set(dict(question.among))
    columns = set(graph.nodes) - graph.hidden - enrolled - {misread}
    missing = {
        site: each.complete
        for site, each in plan.gapped.items()
        if site in columns and each.complete and each.complete in program.enrolment
    }
    tables = [(columns, enrolled)]
    if misread:
        # As a condition the reading is part of the models, which would otherwise make it mere noise.
        reading = program.readings[misread]
        graph = replace(graph, edges=(*graph.edges, (misread, reading)))
        tables = [(columns - {reading}, enrolled | {reading}), ({reading}, enrolled)]
    if enrolled:
        tables.append((columns - closure(graph.to_networkx().succ, question.exposures), set()))
    sources = tuple(
        Probability(of=(), source=number).replace(of=of, given=given).holding((site, 1) for site in enrolled)
        for number, (of, given) in enumerate(tables)
    )
    target = Probability(of=(question.outcome,)).replace(do=question.exposures, given=subgroup)
    target = target.holding((site, 1) for site in subgroup)
    return Query(graph, target, sources, missing, (), stated=True, mean_effect=True)
