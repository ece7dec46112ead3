"""Two models that agree on all that is observed, and differ on the effect.

They are the hedge of Shpitser and Pearl (2006), made positive. Every node is a few bits, and each bit is the
parity of some bits of the node's parents, flipped now and then. Hidden coins link the nodes of the hedge in a
tree, so each coin counts twice, and the parity of the inner nodes is even. In the first model that is because
all bits flow into them, which setting a treatment upsets. In the second they ignore the rest.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from causalworld.base.errors import InputError
from causalworld.identification.criteria.problem import Problem, marked
from causalworld.identification.formulas.notation import as_text
from causalworld.identification.graphs import libraries
from causalworld.identification.graphs.districts import Hedge, Projection
from causalworld.identification.graphs.graph import CausalGraph
from causalworld.identification.graphs.walks import closure, induced
from causalworld.identification.limits import MOST_CELLS
from causalworld.identification.statement import Record
from causalworld.identification.verdict import listed


class Bit(NamedTuple):
    node: str
    name: str


class Parity(NamedTuple):
    """A bit is the parity of those that it `reads`, flipped with the chance `flip`."""

    reads: tuple[Bit, ...]
    flip: float


# The bits of each node. Its state is the number that they spell, with the first bit lowest.
BitModel = dict[str, dict[str, Parity]]


def counterexample(
    graph: nx.DiGraph | CausalGraph,
    treatment: Hashable | Iterable[Hashable],
    outcome: Hashable,
    hidden: Iterable[Hashable] = (),
) -> tuple[Any, Any]:
    """Prove that an effect is not identifiable, by two pgmpy `DiscreteBayesianNetwork`s on the graph.

    They give the observed nodes the same, strictly positive, distribution. In the first, a treatment changes the
    outcome's mean, and in the second none does. Both have all the graph's nodes, and some of its edges. The
    treatments and the outcome take the values 0 and 1. An effect that is identifiable raises `InputError`.

    Args:
        graph: A `CausalGraph`, a networkx DiGraph or a pgmpy DAG.
        treatment: The node that is set, or a list of nodes that are set together.
        outcome: The node that it may change.
        hidden: Nodes that the data lack, besides those that the graph marks.

    >>> from causalworld.identification import CausalGraph, counterexample
    >>> bow = CausalGraph([("X", "Y"), ("U", "X"), ("U", "Y")], hidden=["U"])
    >>> first, second = counterexample(bow, "X", "Y")
    >>> sorted(first.get_parents("Y")), second.get_parents("Y")
    (['U', 'X'], [])
    """
    graph = marked(graph, hidden)
    if pair := model_pair(graph, treatment, outcome):
        return pair.networks()
    if graph.selected:
        raise InputError(
            f"no counterexample is known: the effect is identifiable without {listed(graph.selected)}, and "
            "none is built from selection alone"
        )
    raise InputError("the effect is identifiable, so it has no counterexample; `identify` gives its formula")


class NodeTable(Record):
    """The distribution of one node, given its parents.

    Attributes:
        parents: Their names.
        chances: A row for each setting of the parents, the last varying fastest, and a column for each state.
    """

    parents: tuple[str, ...]
    chances: tuple[tuple[float, ...], ...]


class Counterexample(Record):
    """Two Bayesian networks with the same distribution of the observed nodes, as plain tables.

    Attributes:
        treatment: The node that is set from 0 to 1. Any other treatments are set to 0.
        effects: What that adds to the outcome's mean in each network.
        hedge: The confounded nodes that are to blame.
        models: The two networks, each with a table for every node.
    """

    treatment: str
    effects: tuple[float, float]
    hedge: tuple[str, ...]
    models: tuple[dict[str, NodeTable], dict[str, NodeTable]]

    def __str__(self) -> str:
        return (
            f"two models on this graph give the same data, yet the effect of {self.treatment} is "
            f"{self.effects[0]:.3g} in one and {self.effects[1]:.3g} in the other"
        )


@dataclass(frozen=True)
class ModelPair:
    """A `Counterexample` before its tables are made, which is cheap at any size."""

    models: tuple[BitModel, BitModel]
    hidden: frozenset[str]
    hedge: Hedge
    treatment: str
    effects: tuple[float, float]

    @property
    def cells(self) -> int:
        """How many numbers the tables of the larger model hold."""
        return max(
            sum(1 << sum(len(model[each]) for each in [node, *_parents(model, node)]) for node in model)
            for model in self.models
        )

    @property
    def fits(self) -> bool:
        return self.cells <= MOST_CELLS

    def tables(self) -> list[dict[str, tuple[list[str], NDArray[np.float64]]]]:
        """For each model and node: its parents, and its chances, with an axis for each parent and last its own."""
        if not self.fits:
            raise InputError(
                f"the counterexample's tables would hold at least 2^{self.cells.bit_length() - 1} cells, and "
                f"the limit is {MOST_CELLS:,}; the effect is not identifiable, by the hedge "
                f"{listed(self.hedge.outer)}"
            )
        return [
            {node: (_parents(model, node), _table(model, node)) for node in model} for model in self.models
        ]

    def equations(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """For each model, a line for each bit that matters, such as `Y = X xor U xor coin(1/16)`."""
        first, second = self.models
        read = {bit for bits in first.values() for parity in bits.values() for bit in parity.reads}

        def spelt(bit: Bit) -> str:
            names = list(first[bit.node])
            return as_text(bit.node) + (f"[{names.index(bit.name)}]" if len(names) > 1 else "")

        def lines(model: BitModel) -> Iterator[str]:
            for node, bits in model.items():
                for name, (reads, flip) in bits.items():
                    if reads or flip != 0.5 or Bit(node, name) in read:
                        terms = [*map(spelt, reads), *([f"coin({Fraction(flip)})"] if flip else [])]
                        yield f"{spelt(Bit(node, name))} = {' xor '.join(terms)}"

        return tuple(lines(first)), tuple(lines(second))

    def record(self) -> Counterexample:
        first, second = (
            {
                node: NodeTable(
                    parents=tuple(parents),
                    chances=tuple(map(tuple, table.reshape(-1, table.shape[-1]).tolist())),
                )
                for node, (parents, table) in tables.items()
            }
            for tables in self.tables()
        )
        hedge = tuple(sorted(self.hedge.outer))
        return Counterexample(
            treatment=self.treatment, effects=self.effects, hedge=hedge, models=(first, second)
        )

    def networks(self) -> tuple[Any, Any]:
        first, second = (libraries.pgmpy_network(tables, self.hidden) for tables in self.tables())
        return first, second


def model_pair(
    graph: CausalGraph, treatment: Hashable | Iterable[Hashable], outcome: Hashable
) -> ModelPair | None:
    """The counterexample, or None if the graph has no hedge. Selected nodes are left to chance in both models."""
    problem = Problem.pose([graph], treatment, outcome, (), None)
    dag = induced(problem.rivals[0].graph, set(graph.nodes) - graph.selected)
    projection = Projection.of(dag, graph.hidden, problem.treatments, problem.outcome)
    if not (hedge := projection.hedge()):
        return None
    hedge = _smallest(projection, hedge)
    inner, outside = hedge.inner, hedge.outer - hedge.inner
    coins = _spanning_tree(projection, hedge)
    inward = _one_child_each(projection, outside, hedge.outer, inner)
    onward = _one_child_each(projection, inner, projection.needed, {projection.outcome})
    # A power of two keeps the tables exact, and so small a chance leaves most of the effect.
    flip = 0.5 ** (2 + (len(outside) + len(onward)).bit_length())
    wiring = _Wiring(dag, graph.hidden)

    def carried(node: str) -> Bit:
        return Bit(node, "carried" if node in outside else "own")

    first: dict[Bit, list[Bit]] = {Bit(node, "own"): [] for node in sorted(hedge.outer)}
    first |= {carried(node): [] for node in [*onward, projection.outcome]}
    for node, child in onward.items():
        first[carried(child)].append(wiring.deliver(carried(node), child))
    second = {bit: list(reads) for bit, reads in first.items()}
    for node, child in inward.items():
        for model in (first,) if child in inner else (first, second):
            model[Bit(child, "own")].append(wiring.deliver(Bit(node, "own"), child))
    for number, (cause, ends) in enumerate(coins):
        # The inner coins are fair, to mask what flows in. The others are not, or no mean would move.
        coin = Bit(cause, f"coin {number}")
        wiring.bits[coin] = Parity((), 0.5 if ends <= inner else flip)
        for end in sorted(ends):
            for model in (first,) if end in inner and not ends <= inner else (first, second):
                model[Bit(end, "own")].append(wiring.deliver(coin, end))

    def assembled(observed: dict[Bit, list[Bit]]) -> BitModel:
        model: BitModel = {node: {} for node in graph.nodes}
        for bit, reads in observed.items():
            exact = bit.node in outside and bit.name == "own"
            model[bit.node][bit.name] = Parity(tuple(reads), 0.0 if exact else flip)
        for bit, parity in wiring.bits.items():
            model[bit.node][bit.name] = parity
        return {node: bits or {"own": Parity((), 0.5)} for node, bits in model.items()}

    # These still flow inward once the treatments are set, and a coin with one end among them counts once.
    upstream = {node: [each for each in inward if inward[each] == node] for node in hedge.outer}
    flowing = closure(upstream, inner, hedge.outer.difference(problem.treatments))
    felt = min(node for node in problem.treatments if inward.get(node) in flowing)
    flips = len(onward) + 1 + sum(len(ends & flowing) == 1 for _, ends in coins)
    models = assembled(first), assembled(second)
    return ModelPair(models, graph.hidden, hedge, felt, ((1 - 2 * flip) ** flips, 0.0))


class _Wiring:
    """The bits of hidden nodes. A bit reaches an observed node as copies, along a shortest hidden path."""

    def __init__(self, dag: nx.DiGraph, hidden: Set[str]) -> None:
        self.dag, self.hidden = dag, hidden
        self.bits: dict[Bit, Parity] = {}

    def deliver(self, bit: Bit, target: str) -> Bit:
        """The copy of `bit` that a parent of `target` holds."""
        if self.dag.has_edge(bit.node, target):
            return bit
        ways = induced(self.dag, {bit.node, target, *closure(self.dag.succ, [bit.node], self.hidden)})
        name = repr(bit)
        for node in nx.shortest_path(ways, bit.node, target)[1:-1]:
            self.bits.setdefault(Bit(node, name), Parity((bit,), 0.0))
            bit = Bit(node, name)
        return bit


def _smallest(projection: Projection, hedge: Hedge) -> Hedge:
    """A hedge within `hedge` from which no node can be spared. Those far from the treatments go first."""
    layers = nx.bfs_layers(
        nx.Graph({node: projection.siblings[node] & hedge.outer for node in hedge.outer}),
        list(hedge.outer.intersection(projection.treatments)),
    )
    for node in reversed([node for layer in layers for node in sorted(layer)]):
        if node in hedge.outer:
            hedge = projection.hedge(hedge.outer - {node}) or hedge
    return hedge


def _spanning_tree(projection: Projection, hedge: Hedge) -> list[tuple[str, frozenset[str]]]:
    """Pairs of nodes, each with a hidden cause, that link the inner nodes and then all the rest."""
    linked, tree = nx.utils.UnionFind(), []
    causes = sorted(projection.effects.items(), key=lambda item: len(item[1]))
    for nodes in hedge.inner, hedge.outer:
        for cause, effects in causes:
            for ends in nx.utils.pairwise(sorted(effects & nodes)):
                if linked[ends[0]] != linked[ends[1]]:
                    linked.union(*ends)
                    tree.append((cause, frozenset(ends)))
    return tree


def _one_child_each(
    projection: Projection, start: Set[str], within: Set[str], ends: Set[str]
) -> dict[str, str]:
    """Ways from `start` to `ends` that never fork. Each is short, but avoids a child that many already feed."""
    distance = dict.fromkeys(ends, 0)
    children = {node: [each for each in within if node in projection.parents[each]] for node in within - ends}
    for node in reversed(projection.order):
        if node in children:
            distance[node] = 1 + min(distance[child] for child in children[node])
    chosen, fed = {}, Counter[str]()
    for node in projection.order:
        if node in children and (node in start or fed[node]):
            chosen[node] = min(children[node], key=lambda child: (fed[child] // 3, distance[child], child))
            fed[chosen[node]] += 1
    return chosen


def _parents(model: BitModel, node: str) -> list[str]:
    return sorted({bit.node for parity in model[node].values() for bit in parity.reads})


def _table(model: BitModel, node: str) -> NDArray[np.float64]:
    nodes = [*_parents(model, node), node]
    shape = [1 << len(model[each]) for each in nodes]
    states = dict(zip(nodes, np.indices(shape, sparse=True), strict=True))
    table = np.ones(shape)
    for name, parity in model[node].items():
        bits = [Bit(node, name), *parity.reads]
        flipped = sum(states[bit.node] >> list(model[bit.node]).index(bit.name) for bit in bits) % 2
        table *= np.where(flipped, parity.flip, 1 - parity.flip)
    return table
