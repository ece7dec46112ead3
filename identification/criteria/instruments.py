"""Instruments, with the nodes that must be held fixed for them to be valid."""

import networkx as nx

from causalworld.identification.criteria.problem import Problem, minimal_subset
from causalworld.identification.graphs import libraries
from causalworld.identification.graphs.walks import closure, connected, nearest_separator
from causalworld.identification.verdict import Instrument, listed

# pgmpy builds a moral graph for every node.
_MOST_NODES_FOR_PGMPY = 40


def search(problem: Problem) -> Instrument | None:
    """Of the valid instruments closest to the treatment, the one that needs the fewest nodes held fixed."""
    treatment = problem.treatment
    if any(problem.selected & rival.forbidden for rival in problem.rivals):
        problem.note("causalworld", "finds no instrument, because selection follows the effect")
        return None
    effects = (closure(rival.graph.succ, [treatment]) for rival in problem.rivals)
    offered = (problem.offered & problem.usable).difference(*effects)
    screened = _screen(problem, offered)
    parents = offered.intersection(problem.union.pred[treatment])
    local = problem.pruned(parents | {instrument.node for instrument in screened})

    proposals = _ask_dowhy(local, offered) or _ask_pgmpy(local, offered)
    distance = nx.shortest_path_length(problem.union.to_undirected(as_view=True), treatment)
    ranked = sorted({*proposals, *screened}, key=lambda z: (distance[z.node], len(z.given), z.node, z.given))
    for instrument in ranked:
        if local.check(f"the instrument {instrument}", local.instruments(instrument)):
            return _with_less_given(local, instrument) if len(problem.rivals) > 1 else instrument
    problem.note("causalworld", "finds no valid instrument")
    return None


def _with_less_given(problem: Problem, instrument: Instrument) -> Instrument:
    def holding(given: frozenset[str]) -> Instrument:
        return Instrument(node=instrument.node, given=tuple(sorted(given)))

    return holding(minimal_subset(set(instrument.given), lambda given: problem.instruments(holding(given))))


def _ask_dowhy(problem: Problem, offered: frozenset[str]) -> list[Instrument]:
    treatment, outcome = problem.treatment, problem.outcome
    nodes = set.intersection(
        *(libraries.dowhy_instruments(r.graph, treatment, outcome) for r in problem.rivals)
    )
    said = f"proposes the instruments {listed(nodes)}" if nodes else "finds no instrument"
    barred = f", of which {listed(nodes - offered)} may not be used" if nodes - offered else ""
    problem.note("DoWhy", said + barred)
    return [Instrument(node=node) for node in nodes & offered]


def _ask_pgmpy(problem: Problem, offered: frozenset[str]) -> list[Instrument]:
    rival = next((rival for rival in problem.rivals if rival.causal), None)
    if rival is None or len(rival.graph) > _MOST_NODES_FOR_PGMPY or libraries.speaker("pgmpy") != "pgmpy":
        return []
    found = libraries.pgmpy_instruments(rival.back_door, problem.treatment, problem.outcome, problem.usable)
    found = [instrument for instrument in found if instrument.node in offered]
    nodes = {instrument.node for instrument in found}
    said = f"the conditional instruments {listed(nodes)}" if nodes else "no conditional instrument"
    problem.note("pgmpy", f"finds {said}")
    return found


def _screen(problem: Problem, offered: frozenset[str]) -> list[Instrument]:
    """Cover what the libraries miss: tags of a cause, selection, rivals and large graphs."""
    for layer in nx.bfs_layers(problem.union.to_undirected(as_view=True), problem.treatment):
        found = [_conditioned(problem, node) for node in offered.intersection(layer)]
        if any(found):
            return list(filter(None, found))
    return []


def _conditioned(problem: Problem, node: str) -> Instrument | None:
    """`node` as an instrument. The separator nearest the outcome is least apt to cut it off, but often large."""
    proposals = []
    for ends in (problem.outcome, node), (node, problem.outcome):
        separators = []
        for rival in problem.rivals:
            separator = nearest_separator(rival.back_door, *ends, problem.usable, problem.selected)
            if separator is None:
                return None
            separators.append(separator)
        proposals += [*separators, frozenset[str]().union(*separators)]
    for nodes in sorted(dict.fromkeys(proposals), key=len):
        given = nodes | problem.selected
        if all(
            problem.treatment in connected(rival.upstream, node, given)
            and problem.outcome not in connected(rival.back_door, node, given)
            for rival in problem.rivals
        ):
            return Instrument(node=node, given=tuple(sorted(nodes)))
    return None
