"""A causal graph: a DAG whose nodes may be hidden, selected on, or under suspicion."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from io import StringIO
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import networkx as nx

from causalworld.base.errors import InputError, unknown
from causalworld.identification.graphs import dagitty
from causalworld.identification.graphs.attributes import MARKS, read_graph
from causalworld.identification.graphs.libraries import pgmpy_dag
from causalworld.identification.graphs.walks import Dag, closure

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Edge = tuple[str, str]


def names(nodes: Iterable[Hashable]) -> frozenset[str]:
    """Nodes as text. A bare string is one node, not its letters."""
    several = isinstance(nodes, Iterable) and not isinstance(nodes, str)
    return frozenset(map(str, nodes if several else [nodes]))


@dataclass(frozen=True, repr=False, init=False)
class CausalGraph:
    """A directed acyclic graph whose nodes may be hidden or selected on. Nodes are known by their text.

    Args:
        edges: Pairs of a cause and its effect.
        nodes: Further nodes, which have no edge.
        hidden: The nodes that the data lack.
        selected: The nodes that the data are conditional on.
        suspect: Nodes to highlight in a drawing. They change no verdict.
    """

    edges: tuple[Edge, ...]
    nodes: tuple[str, ...]
    hidden: frozenset[str]
    selected: frozenset[str]
    suspect: frozenset[str]

    def __init__(
        self,
        edges: Iterable[tuple[Hashable, Hashable]],
        *,
        nodes: Iterable[Hashable] = (),
        hidden: Iterable[Hashable] = (),
        selected: Iterable[Hashable] = (),
        suspect: Iterable[Hashable] = (),
    ) -> None:
        pairs = {(str(cause), str(effect)) for cause, effect in edges}
        # Sorted, so that no answer depends on the order in which the graph was written.
        object.__setattr__(self, "edges", tuple(sorted(pairs)))
        object.__setattr__(self, "nodes", tuple(sorted(names(nodes).union(*pairs))))
        for mark, members in zip(MARKS, (hidden, selected, suspect), strict=True):
            object.__setattr__(self, mark, known(self, members, f"{mark} node"))
        graph = self._dag
        if not nx.is_directed_acyclic_graph(graph):
            loops = (part for part in nx.strongly_connected_components(graph) if len(part) > 1)
            cycle = nx.find_cycle(graph.subgraph(next(loops, nx.nodes_with_selfloops(graph))))
            raise InputError(f"the graph has a cycle: {' -> '.join(edge[0] for edge in [*cycle, cycle[0]])}")

    @classmethod
    def from_networkx(cls, graph: Any) -> Self:
        """Read a graph of networkx, pgmpy, DoWhy or y0. An attribute that is not understood is refused.

        Args:
            graph: A DiGraph, whose nodes may be `hidden`, `latent`, not `observed`, or `selected`. Or pgmpy's DAG or
                ADMG, DoWhy's model, or y0's mixed graph. A bidirected edge becomes a hidden cause.
        """
        return cls(**read_graph(graph))

    @classmethod
    def from_dagitty(cls, text: str) -> Self:
        """Read a `dag` as dagitty writes it. A mistake in the text is reported with its line.

        `latent` nodes are hidden, and `selected` ones selected. `A <-> B` becomes a hidden cause of both, called
        `U(A,B)`. Positions, and the marks `exposure`, `outcome` and `adjusted`, are no part of a graph.

        Args:
            text: The graph's source, and not the name of a file.

        >>> from causalworld.identification import CausalGraph
        >>> CausalGraph.from_dagitty("dag { Z -> X -> Y; X <-> Y }").hidden
        frozenset({'U(X,Y)'})
        """
        return cls.from_networkx(dagitty.Dagitty(text).to_networkx())

    @cached_property
    def _dag(self) -> Dag:
        return Dag.of(self.nodes, self.edges)

    def _marks(self, node: str) -> list[str]:
        return [mark for mark in MARKS if node in getattr(self, mark)]

    def rewired(self, *, add: Iterable[Edge] = (), remove: Iterable[Edge] = ()) -> Self:
        """A graph with the same nodes and other edges, such as another account of the same data.

        Args:
            add: The edges to add, as pairs of a cause and its effect.
            remove: The edges to take out.
        """
        added, removed = set(add), set(remove)
        known(self, [node for edge in added | removed for node in edge])
        return replace(self, edges=tuple(set(self.edges) - removed | added))

    def around(self, nodes: Iterable[Hashable]) -> Self:
        """The part of the graph that bears on some nodes.

        It keeps those, the selected nodes and their ancestors, less the hidden nodes that only pass an effect on.
        Every d-separation among the nodes that remain is as it was.

        Args:
            nodes: The nodes of interest.
        """
        kept = known(self, nodes) | self.selected
        whole = self.to_networkx()
        graph = whole.subgraph(closure(whole.pred, kept)).copy()
        for node in reversed(list(nx.topological_sort(graph))):
            if node in self.hidden - kept - self.suspect and graph.out_degree(node) == 1:
                graph.add_edges_from(product(graph.pred[node], graph.succ[node]))
                graph.remove_node(node)
        return self.from_networkx(graph)

    def to_networkx(self) -> nx.DiGraph:
        """A new DiGraph, in which a marked node has an attribute such as `hidden=True`."""
        graph = nx.DiGraph()
        graph.add_nodes_from((node, dict.fromkeys(self._marks(node), True)) for node in self.nodes)
        graph.add_edges_from(self.edges)
        return graph

    def to_pgmpy(self) -> Any:
        """A `pgmpy.base.DAG` whose latents are the hidden nodes. A graph with selection is refused."""
        self._refuse_selection("pgmpy")
        return pgmpy_dag(self.to_networkx(), self.hidden)

    def to_dowhy(self, data: "pd.DataFrame", treatment: str, outcome: str) -> Any:
        """A `dowhy.CausalModel` of this graph. A graph with selection is refused.

        Args:
            data: A DataFrame with a column for each observed node. Columns of hidden nodes are left out, since
                DoWhy would use them.
            treatment, outcome: Two observed nodes.
        """
        self._refuse_selection("DoWhy")
        from dowhy import CausalModel

        asked = known(self, [treatment, outcome])
        observed = data.drop(columns=list(self.hidden), errors="ignore")
        if absent := asked.difference(observed.columns):
            raise InputError(f"{min(absent)!r} must be observed, and a column of the data")
        return CausalModel(observed, treatment, outcome, graph=self.to_networkx())

    def _refuse_selection(self, library: str) -> None:
        if self.selected:
            raise InputError(
                f"{library} has no notion of selection, and would ignore that on {min(self.selected)!r}; use "
                "`identify`, or export `dataclasses.replace(graph, selected=())` for data on everyone"
            )

    def to_dot(self) -> str:
        """Text for Graphviz: hidden nodes are dashed, selected ones boxed and suspect ones orange."""

        def quoted(node: str) -> str:
            return '"' + node.replace("\\", "\\\\").replace('"', '\\"') + '"'

        styles = {"hidden": "style=dashed", "selected": "shape=box", "suspect": "color=darkorange"}
        return self._text("digraph", styles, quoted)

    def to_dagitty(self) -> str:
        """Text for dagitty, which has marks for hidden and selected nodes only."""
        return self._text("dag", {"hidden": "latent", "selected": "selected"}, dagitty.quoted)

    def _text(self, keyword: str, styles: dict[str, str], quoted: Callable[[str], str]) -> str:
        lines = []
        for node in self.nodes:
            style = ",".join(styles[mark] for mark in self._marks(node) if mark in styles)
            lines.append(quoted(node) + (f" [{style}]" if style else ""))
        lines += [f"{quoted(cause)} -> {quoted(effect)}" for cause, effect in self.edges]
        return "\n".join([keyword + " {", *lines, "}\n"])

    def draw(self) -> "Figure":
        """A matplotlib figure, with causes to the left of their effects."""
        from causalworld.identification.graphs.drawing import draw

        return draw(self.to_networkx())

    def _repr_svg_(self) -> str | None:
        try:
            figure = self.draw()
        except InputError:  # Too large to draw: a notebook shows the plain repr.
            return None
        text = StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()

    def __repr__(self) -> str:
        marked = "".join(f", {len(getattr(self, mark))} {mark}" for mark in MARKS if getattr(self, mark))
        return f"<CausalGraph: {len(self.nodes)} nodes, {len(self.edges)} edges{marked}>"


def dag_of(graph: CausalGraph) -> Dag:
    """Its edges, for walking. This is shared, and must not be changed."""
    return graph._dag


def known(graph: CausalGraph, nodes: Iterable[Hashable], kind: str = "node") -> frozenset[str]:
    """The names of `nodes`, all of which must be in the graph."""
    found = names(nodes)
    if strangers := found.difference(graph.nodes):
        raise unknown(kind, min(strangers), graph.nodes)
    return found
