"""The true graph among the columns of a table, for scoring a method that learns graphs."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

import networkx as nx
import numpy as np

from causalworld.base.errors import InputError, unknown
from causalworld.core.world import World, dependence_of
from causalworld.identification.certificates.program import TrueGraph
from causalworld.identification.graphs.graph import Edge
from causalworld.identification.graphs.libraries import pgmpy_dag
from causalworld.identification.graphs.walks import first_beyond

_MOST_NODES_FOR_A_PAG = 25


def observed_graph(world: World, *, sites: Iterable[str] | None = None) -> "ObservedGraph":
    """The true graph among some columns of `world.sample`, with all other sites hidden.

    Args:
        world: A world that is not under `do`. The graph is that of everyone, whether enrolled or not.
        sites: The columns that a learner is given. By default, the released sites with one number a person.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
    >>> graph = cw.identification.observed_graph(world, sites=["age", "male", "bmi", "centre"])
    >>> graph.edges, graph.confounded
    ((('age', 'bmi'), ('male', 'bmi')), ())
    """
    program = TrueGraph.of(world)
    scalars = [site for site, components in dependence_of(world).sources.items() if len(components) == 1]
    if sites is None:
        sites = [site for site in world.released if site in scalars]
    nodes = tuple(dict.fromkeys([sites] if isinstance(sites, str) else sites))
    if absent := [node for node in nodes if node not in scalars]:
        raise unknown("site with one number a person", absent[0], scalars)
    marked = replace(program, observed=frozenset(nodes)).marked(program.graph)
    dag, hidden = marked.to_networkx(), marked.hidden
    edges = {(cause, node) for node in nodes for cause in first_beyond(dag.pred, node, hidden)}
    pairs = {
        pair for cause in hidden for pair in combinations(sorted(first_beyond(dag.succ, cause, hidden)), 2)
    }
    return ObservedGraph(nodes, tuple(sorted(edges)), tuple(sorted(pairs)))


@dataclass(frozen=True)
class ObservedGraph:
    """The true graph among some sites, with all others hidden.

    Attributes:
        nodes: The sites.
        edges: Pairs of a cause and an effect that passes through no other node.
        confounded: The pairs that share a hidden cause.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    confounded: tuple[Edge, ...]

    def to_pgmpy(self, form: Literal["dag", "cpdag", "edges"] = "dag") -> Any:
        """The graph for the scores of `pgmpy.metrics`.

        Args:
            form: "dag" for a `DAG`, or "cpdag" for its equivalence class as a `PDAG`. Both are refused if a pair is
                confounded, since no DAG is then true. "edges" gives a `DAG` of the effects alone.
        """
        dag = pgmpy_dag(self._dag(form, ("dag", "cpdag", "edges")))
        return dag.to_pdag() if form == "cpdag" else dag

    def to_causallearn(self, form: Literal["dag", "cpdag", "pag", "edges"] = "dag") -> Any:
        """The graph for causal-learn's `SHD`, `AdjacencyConfusion` and `ArrowConfusion`. Give the learner `node_names`.

        Args:
            form: "cpdag" for PC and GES. "pag" for FCI, which allows for hidden causes. "dag" and "edges" are as
                for `to_pgmpy`.
        """
        from causallearn.graph.Dag import Dag
        from causallearn.graph.GraphNode import GraphNode
        from causallearn.utils.DAG2CPDAG import dag2cpdag

        if form == "pag":
            return self._pag()
        edges = self._dag(form, ("dag", "cpdag", "pag", "edges")).edges
        node = {name: GraphNode(name) for name in self.nodes}
        dag = Dag(list(node.values()))
        for cause, effect in edges:
            dag.add_directed_edge(node[cause], node[effect])
        return dag2cpdag(dag) if form == "cpdag" else dag

    def _dag(self, form: str, forms: tuple[str, ...]) -> nx.DiGraph:
        if form not in forms:
            raise unknown("form", form, forms)
        if self.confounded and form != "edges":
            raise InputError(
                f"{' and '.join(self.confounded[0])} share a hidden cause, so no DAG on these sites is true; score "
                'against to_causallearn("pag"), or ask for form="edges" to leave the hidden causes out'
            )
        dag = nx.DiGraph()
        dag.add_nodes_from(self.nodes)
        dag.add_edges_from(self.edges)
        return dag

    def _pag(self) -> Any:
        """What FCI returns when d-separation answers its tests. `dag2pag` would try every subset of the nodes."""
        from causallearn.search.ConstraintBased.FCI import fci

        if len(self.nodes) > _MOST_NODES_FOR_A_PAG:
            raise InputError(
                f"a PAG has at most {_MOST_NODES_FOR_A_PAG} nodes, not {len(self.nodes)}; name fewer sites"
            )
        dag = self._dag("edges", ("edges",))
        dag.add_edges_from((pair, node) for pair in self.confounded for node in pair)
        numbered = nx.convert_node_labels_to_integers(dag)
        no_data = np.zeros((len(self.nodes), len(self.nodes)))
        with redirect_stdout(io.StringIO()):  # It prints each edge that it orients.
            return fci(
                no_data, "d_separation", true_dag=numbered, node_names=list(self.nodes), show_progress=False
            )[0]
