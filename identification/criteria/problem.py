"""One question, asked of one graph or of several rivals, and the criteria that an answer must meet."""

from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import networkx as nx

from causalworld.base.errors import InputError
from causalworld.identification.graphs import libraries
from causalworld.identification.graphs.graph import CausalGraph, dag_of, known, names
from causalworld.identification.graphs.walks import closure, induced, without_edges
from causalworld.identification.limits import check_size
from causalworld.identification.verdict import Instrument, Library, LibraryFinding

_MOST_NODES_TO_MINIMISE = 30


def marked(
    graph: nx.DiGraph | CausalGraph, hidden: Iterable[Hashable] = (), selected: Iterable[Hashable] = ()
) -> CausalGraph:
    """A user's graph, with these marks added to its own."""
    if isinstance(graph, nx.DiGraph):
        check_size(len(graph), graph.number_of_edges())
    graph = graph if isinstance(graph, CausalGraph) else CausalGraph.from_networkx(graph)
    hidden, selected = graph.hidden | names(hidden), graph.selected | names(selected)
    unchanged = (hidden, selected) == (graph.hidden, graph.selected)
    return graph if unchanged else replace(graph, hidden=hidden, selected=selected)


def minimal_subset(nodes: Set[str], valid: Callable[[frozenset[str]], bool]) -> frozenset[str]:
    """A valid set less the members that it can do without. A large one would take too many checks."""
    kept = frozenset(nodes)
    for node in sorted(kept) if len(kept) <= _MOST_NODES_TO_MINIMISE else ():
        if valid(kept - {node}):
            kept -= {node}
    return kept


@dataclass(frozen=True)
class CandidateGraph:
    """One graph, as the question sees it."""

    graph: nx.DiGraph
    treatments: tuple[str, ...]
    outcome: str

    @cached_property
    def causal(self) -> set[str]:
        """The nodes after the last treatment on the directed paths from a treatment to the outcome."""
        others = set(self.graph).difference(self.treatments)
        later = closure(self.graph.succ, self.treatments)
        return others & later & closure(self.graph.pred, [self.outcome], others)

    @cached_property
    def forbidden(self) -> set[str]:
        """Conditioning on any of these distorts the effect."""
        return closure(self.graph.succ, self.causal) | {*self.treatments, self.outcome}

    @cached_property
    def back_door(self) -> nx.DiGraph:
        """The proper back-door graph, which lacks the first edge of each causal path."""
        return without_edges(
            self.graph, lambda cause, effect: cause in self.treatments and effect in self.causal
        )

    @cached_property
    def upstream(self) -> nx.DiGraph:
        """The graph without the edges that leave a treatment."""
        return without_edges(self.graph, lambda cause, _: cause in self.treatments)

    @cached_property
    def _pgmpy_back_door(self) -> Any:
        return libraries.pgmpy_dag(self.back_door)

    def adjusts(self, given: Set[str]) -> bool:
        """The adjustment criterion of Shpitser, VanderWeele and Robins (2010)."""
        return not given & self.forbidden and self._apart_from_outcome(set(self.treatments), given)

    def instruments(self, node: str, given: Set[str]) -> bool:
        """The criterion of Henckel, Buttenschoen and Maathuis (2024) for a total effect, less the treatment's effects.

        A node that is tied to the treatment through those passes it only where adjustment does, and adds nothing.
        """
        return (
            not {node, *given} & self.forbidden
            and self._apart_from_outcome({node}, given)
            and not libraries.separated(libraries.pgmpy_dag(self.upstream), node, set(self.treatments), given)
        )

    def mediates(self, mediators: Set[str], selected: Set[str]) -> bool:
        """Pearl's front-door criterion, in a stratum that the treatment does not affect."""
        graph, (treatment,), outcome = self.graph, self.treatments, self.outcome

        def back_doors_shut(causes: Set[str], source: str, targets: Set[str], given: Set[str]) -> bool:
            rest = libraries.pgmpy_dag(without_edges(graph, lambda cause, _: cause in causes))
            return libraries.separated(rest, source, targets, given)

        return (
            not selected & closure(graph.succ, [treatment])
            and self.intercepted_by(mediators)
            and back_doors_shut({treatment}, treatment, mediators, selected)
            and back_doors_shut(mediators, outcome, mediators, {treatment, *selected})
        )

    def intercepted_by(self, mediators: Set[str]) -> bool:
        return self.outcome not in closure(self.graph.succ, self.treatments, self.causal - mediators)

    def _apart_from_outcome(self, nodes: Set[str], given: Set[str]) -> bool:
        return libraries.separated(self._pgmpy_back_door, self.outcome, nodes, given)


@dataclass(frozen=True)
class Problem:
    """A strategy counts only if it is valid in every rival. `findings` collects what the libraries say."""

    rivals: tuple[CandidateGraph, ...]
    treatments: tuple[str, ...]
    outcome: str
    hidden: frozenset[str]
    selected: frozenset[str]
    barred: frozenset[str]
    offered: frozenset[str]
    findings: list[LibraryFinding] = field(default_factory=list)

    @classmethod
    def pose(
        cls,
        graphs: Sequence[CausalGraph],
        treatment: Hashable | Iterable[Hashable],
        outcome: Hashable,
        barred: Iterable[Hashable],
        instruments: Iterable[Hashable] | None,
    ) -> Self:
        if not isinstance(graphs, Sequence) or {type(graph) for graph in graphs} != {CausalGraph}:
            raise InputError("expected a list of one CausalGraph or more")
        if len({(graph.nodes, graph.hidden, graph.selected) for graph in graphs}) > 1:
            raise InputError("rival graphs must have the same nodes, with the same ones hidden and selected")
        first = graphs[0]
        check_size(len(first.nodes), max(len(graph.edges) for graph in graphs))
        causes = observed_nodes(first, treatment, "treatment", first.selected)
        effects = observed_nodes(first, outcome, "outcome", first.selected)
        if not causes:
            raise InputError("the list of treatments is empty; name one or more")
        if len(effects) != 1:
            raise InputError(f"the outcome must be one node, not {len(effects)}")
        if (effect := effects[0]) in causes:
            raise InputError(f"{effect!r} is both the treatment and the outcome")
        return cls(
            rivals=tuple(CandidateGraph(dag_of(graph), causes, effect) for graph in graphs),
            treatments=causes,
            outcome=effect,
            hidden=first.hidden,
            selected=first.selected,
            barred=known(first, barred, "barred node") - {*causes, effect},
            offered=known(first, first.nodes if instruments is None else instruments, "instrument"),
        )

    @property
    def treatment(self) -> str:
        """The only treatment. Front doors and instruments are sought for no more."""
        if len(self.treatments) > 1:
            raise InputError(f"expected one treatment, not {len(self.treatments)}; ask about each in turn")
        return self.treatments[0]

    @cached_property
    def readable(self) -> frozenset[str]:
        """The nodes that a strategy may use, beside the treatment and the outcome."""
        unread = self.hidden | self.barred | self.selected | {*self.treatments, self.outcome}
        return frozenset(self.rivals[0].graph) - unread

    @cached_property
    def usable(self) -> frozenset[str]:
        """The nodes that may be conditioned on."""
        return self.readable.difference(*(rival.forbidden for rival in self.rivals))

    @cached_property
    def union(self) -> nx.DiGraph:
        """Every rival's edges together. It may have cycles."""
        graphs = [rival.graph for rival in self.rivals]
        return nx.compose_all(graphs) if len(graphs) > 1 else graphs[0]

    def pruned(self, also: Iterable[str] = ()) -> Self:
        """The same problem without the nodes that lie on no path that could be open."""
        ends = {*self.treatments, self.outcome, *self.selected, *also}
        union = self.union
        kept = closure(union.pred, ends)
        # A node with no cause and one effect is that effect's noise.
        while noise := {
            node
            for node in kept - ends
            if kept.isdisjoint(union.pred[node]) and len(kept.intersection(union.succ[node])) == 1
        }:
            kept -= noise
        return replace(self, rivals=tuple(replace(r, graph=induced(r.graph, kept)) for r in self.rivals))

    def note(self, library: Library, said: str) -> None:
        speaker = libraries.speaker(library)
        if speaker and (finding := LibraryFinding(library=speaker, said=said)) not in self.findings:
            self.findings.append(finding)

    def check(self, proposal: str, valid: bool) -> bool:
        self.note("pgmpy", f"{'confirms' if valid else 'rejects'} {proposal}")
        return valid

    def adjusts(self, nodes: Set[str]) -> bool:
        return nodes <= self.usable and all(rival.adjusts(nodes | self.selected) for rival in self.rivals)

    def mediates(self, nodes: Set[str]) -> bool:
        return nodes <= self.readable and all(rival.mediates(nodes, self.selected) for rival in self.rivals)

    def instruments(self, instrument: Instrument) -> bool:
        given = self.selected.union(instrument.given)
        return {instrument.node, *instrument.given} <= self.usable and all(
            rival.instruments(instrument.node, given) for rival in self.rivals
        )


def observed_nodes(
    graph: CausalGraph, nodes: Any, role: str, constant: Set[str] = frozenset()
) -> tuple[str, ...]:
    """The names of one node, of several, or of none."""
    # A tuple may be the name of one node.
    if not isinstance(nodes, list) and (not isinstance(nodes, Iterable) or str(nodes) in graph.nodes):
        nodes = [] if nodes is None else [nodes]
    found = known(graph, nodes, role)
    if hidden := found & graph.hidden:
        raise InputError(f"the {role} {min(hidden)!r} is hidden; it must be observed")
    if selected := found & constant:
        raise InputError(
            f"the {role} {min(selected)!r} is selected on, so it never varies; select on a child of it"
        )
    return tuple(sorted(found))
