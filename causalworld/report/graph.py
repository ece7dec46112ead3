"""The world's true graph at baseline, cut down to what its questions are about."""

from collections.abc import Sequence

import networkx as nx

from causalworld.core.world import World, plan_of
from causalworld.identification import CausalGraph, world_graph
from causalworld.identification.graphs.walks import first_beyond
from causalworld.report.roles import Role

_ROLES_SHOWN = ("liability", "risk_factor", "centre", "selected", "hazard")


def outline(world: World, roles: Sequence[Role]) -> CausalGraph:
    """An arrow is a path of the true graph through nothing else that is shown. Proteins bear their trap's name."""
    whole, (baseline, follow_up), cast = world_graph(world), world.visits, world.cast.values()
    graph = whole.to_networkx()
    graph.remove_nodes_from([site for site in graph if follow_up.suffix in site])
    # Age, sex, BMI and the factors reach every basal level alike, and their arrows would hide the traps'.
    graph.remove_edges_from(
        [
            (cause, each.basal())
            for each in cast
            for cause in graph.pred[each.basal()]
            if cause != each.variant
        ]
    )

    shown = {baseline[role] for role in _ROLES_SHOWN}
    shown |= {site for question in world.questions for site in (question.exposure, question.outcome)}
    shown |= {site for each in cast for site in (each.level(), each.variant)}
    by_traps = [term for term in plan_of(world).terms if term.owner]
    shown |= {term.site for term in by_traps if term.verb != "define"} & {each.assay() for each in cast}
    shown |= {read.site for term in by_traps if term.site in shown for read in term.inputs.values()}
    shown &= set(graph)

    rest = set(graph) - shown
    cut = nx.DiGraph()
    cut.add_nodes_from((site, graph.nodes[site]) for site in shown)
    cut.add_edges_from((cause, site) for site in shown for cause in first_beyond(graph.pred, site, rest))
    labels = {role.protein: f"{role.protein} {role.trap or role.kind}" for role in roles}
    return CausalGraph.from_networkx(nx.relabel_nodes(cut, labels))
