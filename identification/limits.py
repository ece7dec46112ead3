"""The largest graphs and tables that are taken."""

from causalworld.base.errors import InputError

MOST_NODES = 1_000
MOST_EDGES = 50_000
MOST_NODES_TO_SEARCH = 10
MOST_CELLS = 4_000_000


def check_size(nodes: int, edges: int) -> None:
    if nodes > MOST_NODES or edges > MOST_EDGES:
        raise InputError(
            f"the graph has {nodes:,} nodes and {edges:,} edges, and the limit is {MOST_NODES:,} nodes and "
            f"{MOST_EDGES:,} edges; cut it down first, for example with CausalGraph.around"
        )
