import networkx as nx

from causalworld.identification import CausalGraph

NAPKIN = "W>Z>X>Y U1>W U1>X U2>W U2>Y"


def dag(text):
    """Chains such as `Z>X>Y`. A node that starts with U is hidden, and one that starts with S is selected."""
    edges = [edge for chain in text.split() for edge in nx.utils.pairwise(chain.split(">"))]
    nodes = {node for edge in edges for node in edge}
    return CausalGraph(
        edges, hidden=[n for n in nodes if n[0] == "U"], selected=[n for n in nodes if n[0] == "S"]
    )
