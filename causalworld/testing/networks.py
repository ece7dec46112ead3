"""A Hypothesis strategy for discrete models on a graph."""

from typing import Any

import networkx as nx
import numpy as np
from hypothesis import strategies as st

from causalworld.base.errors import InputError
from causalworld.identification import CausalGraph
from causalworld.identification.graphs.libraries import pgmpy_network
from causalworld.identification.limits import MOST_CELLS

_SMALLEST_WEIGHT = 1e-3


def discrete_models(graph: nx.DiGraph | CausalGraph, *, max_states: int = 3) -> st.SearchStrategy[Any]:
    """A Hypothesis strategy for pgmpy `DiscreteBayesianNetwork`s on a graph.

    No probability is 0. In some models most are close to 0 or 1, since that is where confounding is strongest.

    Args:
        graph: A `CausalGraph` or a networkx DiGraph. A model has all its edges, and its hidden nodes as latents.
        max_states: Each node has from 2 to this many states, numbered from 0.
    """
    graph = graph if isinstance(graph, CausalGraph) else CausalGraph.from_networkx(graph)
    if max_states < 2:
        raise InputError("max_states must be at least 2")
    if sum(max_states ** (1 + parents) for _, parents in graph.to_networkx().in_degree) > MOST_CELLS:
        raise InputError(
            f"the tables could hold over {MOST_CELLS:,} cells; use fewer states or fewer parents"
        )
    return st.integers(0, 2**32).map(lambda seed: random_model(graph, seed, max_states))


def random_model(graph: CausalGraph, seed: int, max_states: int) -> Any:
    random = np.random.default_rng(seed)
    states = {node: int(random.integers(2, max_states + 1)) for node in graph.nodes}
    evenness = random.choice([0.1, 0.3, 1.0])
    tables = {}
    for node in graph.nodes:
        parents = [cause for cause, effect in graph.edges if effect == node]
        weights = random.gamma(evenness, size=[states[each] for each in [*parents, node]])
        weights = weights / weights.max(-1, keepdims=True) + _SMALLEST_WEIGHT
        tables[node] = parents, weights / weights.sum(-1, keepdims=True)
    return pgmpy_network(tables, graph.hidden)
