import networkx as nx

from causalworld.identification import CausalGraph, bounds
from causalworld.testing import check_bounds

NAPKIN = "W>Z>X>Y U1>W U1>X U2>W U2>Y"


def dag(text):
    """Chains such as `Z>X>Y`. A node that starts with U is hidden, and one that starts with S is selected."""
    edges = [edge for chain in text.split() for edge in nx.utils.pairwise(chain.split(">"))]
    nodes = {node for edge in edges for node in edge}
    return CausalGraph(
        edges, hidden=[n for n in nodes if n[0] == "U"], selected=[n for n in nodes if n[0] == "S"]
    )


def checked_bounds(graph, model):
    """The bounds from a model's exact distribution, once they are seen to hold its effect."""
    found = []

    def ours(table, weights):
        found.append(bounds(graph, "X", "Y", table, weights=weights, contrast=(0, 1)))
        return found[0]

    check_bounds(ours, model, "X", "Y")
    return found[0]
