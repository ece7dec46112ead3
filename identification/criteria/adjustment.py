"""Adjustment sets and front doors, and the paths that stay open when no set will do."""

from collections.abc import Set
from dataclasses import replace

import networkx as nx

from causalworld.identification.criteria.problem import CandidateGraph, Problem, minimal_subset
from causalworld.identification.graphs import libraries
from causalworld.identification.graphs.walks import (
    closure,
    connected,
    first_beyond,
    nearest_separator,
    open_paths,
    spell,
    without_edges,
)
from causalworld.identification.verdict import OpenPath, listed

_MOST_PATHS = 5
_MOST_MEDIATORS_FOR_DOWHY = 4


def find_adjustment(problem: Problem) -> frozenset[str] | None:
    """A small valid set. With one graph, None means that there is none."""
    treatments, outcome, usable = problem.treatments, problem.outcome, problem.usable
    by_dowhy, nearest = [], []
    for rival in problem.rivals:
        proposal = libraries.dowhy_adjustment(rival.graph, treatments, outcome, usable)
        if problem.selected and not libraries.speaker("DoWhy"):  # What it would propose may break a tie.
            proposal = nearest_separator(rival.back_door, treatments, outcome, usable, frozenset())
        if proposal is None:
            problem.note("DoWhy", "finds no adjustment set")
        else:
            problem.note("DoWhy", f"proposes adjusting for {listed(proposal)}")
            by_dowhy.append(proposal)
        # DoWhy knows nothing of selection, and blocks paths near the treatment even if that takes more nodes.
        for near, far in (treatments, (outcome,)), ((outcome,), treatments):
            nearest.append(nearest_separator(rival.back_door, near, far, usable, problem.selected))

    separators = [nodes for nodes in nearest if nodes is not None]
    proposals = by_dowhy + separators
    several = len(problem.rivals) > 1
    if several and len(separators) == len(nearest):
        proposals += [frozenset[str]().union(*separators), usable]
    for nodes in sorted(dict.fromkeys(proposals), key=len):
        if problem.check(f"adjusting for {listed(nodes)}", problem.adjusts(nodes)):
            return minimal_subset(nodes, problem.adjusts) if several else nodes
    return None


def paths_left_open(problem: Problem) -> tuple[OpenPath, ...]:
    """Why adjustment fails: selection that follows the effect, or paths open given every usable ancestor."""
    paths = []
    for rival in problem.rivals:
        graph, after = rival.graph, rival.graph.subgraph(rival.forbidden)
        ancestors = closure(graph.pred, {*problem.treatments, problem.outcome, *problem.selected})
        given = (ancestors & problem.usable) | problem.selected
        for treatment in problem.treatments:
            for node in sorted(problem.selected & closure(after.succ, [treatment])):
                paths.append(spell(graph, nx.shortest_path(after, treatment, node)))
            found = open_paths(rival.back_door, treatment, problem.outcome, given)
            paths += [path for path in found if set(problem.treatments).isdisjoint(path.nodes[1:])]
    return tuple(sorted(dict.fromkeys(paths), key=lambda path: len(path.nodes))[:_MOST_PATHS])


def find_front_door(problem: Problem) -> tuple[frozenset[str], frozenset[str]] | None:
    """The mediators, and the nodes in whose strata they are a front door."""
    mediators = _unconfounded_mediators(problem)
    if not mediators or not all(rival.intercepted_by(mediators) for rival in problem.rivals):
        problem.note("causalworld", "finds no unconfounded mediators that carry the whole effect")
        return _stratified_front_door(problem)
    proposals = [mediators]
    if len(mediators) <= _MOST_MEDIATORS_FOR_DOWHY:
        graph = problem.rivals[0].graph
        if proposal := libraries.dowhy_front_door(graph, problem.treatment, problem.outcome, mediators):
            problem.note("DoWhy", f"proposes the front door {listed(proposal)}")
            proposals.insert(0, proposal)
    for nodes in proposals:
        if problem.check(f"the front door {listed(nodes)}", problem.mediates(nodes)):
            return minimal_subset(nodes, problem.mediates), frozenset()
    return _stratified_front_door(problem)


def _stratified_front_door(problem: Problem) -> tuple[frozenset[str], frozenset[str]] | None:
    """Among people alike in some nodes that precede the treatment."""

    def within(strata: Set[str]) -> Problem:
        return replace(problem, selected=problem.selected | strata, findings=[])

    union, ends = problem.union, (problem.treatment, problem.outcome)
    earlier = problem.usable - closure(union.succ, [problem.treatment])
    nearest = earlier & set[str]().union(*(first_beyond(union.pred, end, problem.hidden) for end in ends))
    for strata in filter(None, dict.fromkeys([nearest, earlier])):
        mediators = _unconfounded_mediators(within(strata))
        if mediators and within(strata).mediates(mediators):
            break
    else:
        return None
    mediators = minimal_subset(mediators, within(strata).mediates)
    strata = minimal_subset(strata, lambda nodes: within(nodes).mediates(mediators))
    problem.note("pgmpy", f"confirms the front door {listed(mediators)} given {listed(strata)}")
    return mediators, strata


def _unconfounded_mediators(problem: Problem) -> frozenset[str]:
    """The largest set of mediators with no open back door, after Jeong, Tian and Bareinboim (2022)."""
    treatment, selected = problem.treatment, problem.selected
    mediators = problem.readable & set[str]().union(*(rival.causal for rival in problem.rivals))

    def confounded(rival: CandidateGraph) -> set[str]:
        before = without_edges(rival.graph, lambda cause, _: cause == treatment)
        after = without_edges(rival.graph, lambda cause, _: cause in mediators)
        with_outcome = connected(after, problem.outcome, selected | {treatment})
        return connected(before, treatment, selected) | with_outcome

    # Dropping a mediator restores its edges, which may open a back door to another.
    while mediators and (dropped := mediators & set[str]().union(*map(confounded, problem.rivals))):
        mediators -= dropped
    return mediators
