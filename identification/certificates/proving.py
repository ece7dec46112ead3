"""What the general search makes of the data that a world leaves: a formula, or a counterexample.

A formula reads no more than an analyst has. A counterexample agrees on no less.
"""

from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import replace

from causalworld.core.plan.questions import Question
from causalworld.core.world import plan_of
from causalworld.identification.certificates.program import TrueGraph
from causalworld.identification.criteria.calculus import Calculus, TooManyNodesError
from causalworld.identification.criteria.decide import identify_among
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.formula import Formula
from causalworld.identification.formulas.steps import Probability
from causalworld.identification.graphs.graph import CausalGraph, dag_of
from causalworld.identification.graphs.walks import closure, first_beyond
from causalworld.identification.proofs.counterexamples import Counterexample, exact_pair
from causalworld.identification.proofs.numerical import numerical_pair
from causalworld.identification.verdict import sites_used


def formula_for(
    program: TrueGraph, question: Question, graphs: Sequence[CausalGraph], usable: Set[str]
) -> Formula | None:
    """One that holds in every graph, and if possible needs no census."""
    enrolled, dag = set(plan_of(program.world).enrolment), dag_of(graphs[0])
    unusable = set(dag) - usable
    complete = identify_among(graphs, question.exposures, question.outcome, barred=unusable, instruments=())
    if not complete.strategy:
        return None
    # The search takes few nodes, so first come those that complete data would need, and what their gaps follow.
    follows = {node: set[str]() for node in dag} | {
        node: first_beyond(dag.pred, program.flags.get(node, node), unusable)
        for node in enrolled | program.flags.keys() & usable
    }
    nearest = closure(follows, [*sites_used(complete), *enrolled])
    for census in (False, True)[: 1 + bool(enrolled)]:
        for columns in dict.fromkeys([frozenset(nearest), frozenset(usable)]):
            flags = {program.flags[node] for node in columns & program.flags.keys()}
            queries = [_query(program, question, graph, columns | flags, census) for graph in graphs]
            with suppress(TooManyNodesError):
                found, *others = {Calculus(query).formula(query.target) for query in queries}
                if found and not others:
                    return queries[0].formula(found[1])
    return None


def counterexample_for(
    program: TrueGraph, question: Question, graphs: Sequence[CausalGraph], misread: str | None
) -> tuple[CausalGraph, Counterexample] | None:
    """The first graph with two models that differ in the effect asked about, and those."""
    for graph in graphs:
        columns = set(graph.nodes) - graph.hidden - {misread}
        query = replace(_query(program, question, graph, columns, True, misread), mean_effect=True)
        if question.outcome not in query.moved or (question.then and query.starred):
            continue
        if exact := exact_pair(query):
            if exact.fits:
                return graph, exact.record()
        # A censored time tells more than a missing one, and only exact models agree on all of it.
        elif not program.censoring and (pair := numerical_pair(query)):
            return replace(query.graph, hidden=graph.hidden.union(filter(None, [misread]))), pair.record()
    return None


def _query(
    program: TrueGraph,
    question: Question,
    graph: CausalGraph,
    columns: Set[str],
    census: bool,
    misread: str | None = None,
) -> Query:
    """One table of the enrolled, with its gaps. A census has all that the exposures do not affect."""
    enrolled, subgroup = set(plan_of(program.world).enrolment), set(dict(question.among))
    columns = set(columns) - enrolled
    missing = {site: flag for site, flag in program.flags.items() if {site, flag} <= columns}
    tables = [(columns, enrolled)]
    if misread:
        # As a condition the reading is part of the models, which would otherwise make it mere noise.
        reading = program.readings[misread]
        graph = replace(graph, edges=(*graph.edges, (misread, reading)))
        tables = [(columns - {reading}, enrolled | {reading}), ({reading}, enrolled)]
    if enrolled and census:
        tables.append((columns - closure(dag_of(graph).succ, question.exposures), set()))
    sources = tuple(
        Probability(of=(), source=number).replace(of=of, given=given).holding((site, 1) for site in enrolled)
        for number, (of, given) in enumerate(tables)
    )
    target = Probability(of=(question.outcome,)).replace(do=question.exposures, given=subgroup)
    return Query(graph, target.holding((site, 1) for site in subgroup), sources, missing, (), stated=True)
