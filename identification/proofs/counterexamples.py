"""Two models that agree on all that is observed, and differ on the effect.

They are the hedge of Shpitser and Pearl (2006), made positive. Every node is a few bits, and each bit is the
parity of some bits of the node's parents, flipped now and then. Hidden coins link the nodes of the hedge in a
tree, so each coin counts twice, and the parity of the inner nodes is even. In the first model that is because
all bits flow into them, which setting a treatment upsets. In the second they ignore the rest.
"""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from causalworld.base.errors import InputError
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.notation import as_text
from causalworld.identification.graphs.districts import Hedge, Projection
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


# For each node: its parents, and its probabilities, with an axis for each parent and last its own.
Tables = dict[str, tuple[list[str], NDArray[np.float64]]]
# The bits of each node. Its state is the number that they spell, with the first bit lowest.
BitModel = dict[str, dict[str, Parity]]


class NodeTable(Record):
    """The distribution of one node, given its parents.

    Attributes:
        parents: Their names.
        chances: A row for each setting of the parents, the last varying fastest, and a column for each state.
    """

    parents: tuple[str, ...]
    chances: tuple[tuple[float, ...], ...]


class Counterexample(Record):
    """Two Bayesian networks that give the same data, as plain tables.

    Attributes:
        treatment: In an exact pair, the node that is set from 0 to 1. Any other treatments are set to 0.
        effects: What that adds to the outcome's mean in each network, or else each one's value of `quantity`.
        hedge: In an exact pair, the confounded nodes that are to blame.
        models: The two networks, each with a table for every node.
        quantity: In a numerical pair, the probability or the effect on which they differ.
        tolerance: The share of each probability in the data by which they may differ. It is 0 if they are exact.
    """

    treatment: str | None = None
    effects: tuple[float, float]
    hedge: tuple[str, ...] = ()
    models: tuple[dict[str, NodeTable], dict[str, NodeTable]]
    quantity: str | None = None
    tolerance: float = 0.0

    def __str__(self) -> str:
        return (
            f"two models on this graph give the same data{f' to {self.tolerance:g}' * bool(self.tolerance)}, yet "
            f"{self.quantity or f'the effect of {self.treatment}'} is "
            f"{self.effects[0]:.3g} in one and {self.effects[1]:.3g} in the other"
        )


def node_tables(models: Sequence[Tables]) -> tuple[dict[str, NodeTable], dict[str, NodeTable]]:
    first, second = (
        {
            node: NodeTable(
                parents=tuple(parents), chances=tuple(map(tuple, table.reshape(-1, table.shape[-1]).tolist()))
            )
            for node, (parents, table) in tables.items()
        }
        for tables in models
    )
    return first, second


@dataclass(frozen=True)
class ModelPair:
    """A `Counterexample` before its tables are made, which is cheap at any size."""

    models: tuple[BitModel, BitModel]
    hedge: frozenset[str]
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

    def tables(self) -> list[Tables]:
        if not self.fits:
            raise InputError(
                f"the counterexample's tables would hold at least 2^{self.cells.bit_length() - 1} cells, and "
                f"the limit is {MOST_CELLS:,}; the effect is not identifiable, by the hedge "
                f"{listed(self.hedge)}"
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
        hedge, models = tuple(sorted(self.hedge)), node_tables(self.tables())
        return Counterexample(treatment=self.treatment, effects=self.effects, hedge=hedge, models=models)


def exact_pair(query: Query) -> ModelPair | None:
    """From a hedge on which no source experiments. Nodes that are given, held or indicators are left to chance."""
    target, sources = query.target, query.sources
    if query.mean_effect and query.twice_needed:
        return _across_worlds(query)
    if not target.do or query.hidden.isdisjoint(query.relevant):
        return None
    held = (node for source in sources for node, _ in source.held)
    unused = {*target.given, *held, *query.missing.values()}.difference(target.do, target.of)
    dag = induced(query.dag, set(query.dag) - unused) if unused else query.dag
    for outcome in target.of:
        projection = Projection.of(dag, query.hidden, target.do, outcome)
        if hedge := projection.hedge(set(projection.order).difference(*(source.do for source in sources))):
            return _from_hedge(query, dag, projection, _smallest(projection, hedge))
    return None


def _across_worlds(query: Query) -> ModelPair | None:
    """A node decides the subgroup as it is, and the outcome as it would be. It is a fair coin in both models.

    In the first it flips with the treatment, which no data can show. Its noise, and that of the nodes on the way to
    it, are nodes of their own, so that the tables say what each person would do.
    """
    dag, (treatment,), (outcome,), given = query.dag, query.target.do, query.target.of, query.target.given
    *_, fork = (node for node in nx.topological_sort(dag) if node in query.twice_needed)
    way, onward = nx.shortest_path(dag, treatment, fork), nx.single_source_shortest_path(dag, fork)
    if not set(given).isdisjoint(way[:-1]):
        return None
    to_subgroup = min((onward[node] for node in given if node in onward), key=len)
    relays = [*nx.utils.pairwise(onward[outcome]), *nx.utils.pairwise(to_subgroup)]
    flip = 0.5 ** (2 + len(relays).bit_length())

    def parity(flip: float, *reads: str) -> dict[str, Parity]:
        return {"own": Parity(tuple(Bit(node, "own") for node in reads), flip)}

    first = {node: parity(1 - flip if node == treatment else 0.5) for node in dag}
    first |= {node: parity(flip, parent) for parent, node in relays}
    for parent, node in nx.utils.pairwise(way):
        noise = f"noise of {node}"
        first |= {noise: parity(0.5 if node == fork else flip), node: parity(0, parent, noise)}
    models = first, first | {fork: parity(0, f"noise of {fork}")}
    return ModelPair(models, frozenset(), treatment, ((1 - 2 * flip) ** (len(relays) + 1), 0.0))


def _from_hedge(query: Query, dag: nx.DiGraph, projection: Projection, hedge: Hedge) -> ModelPair:
    inner, outside = hedge.inner, hedge.outer - hedge.inner
    coins = _spanning_tree(projection, hedge)
    inward = _one_child_each(projection, outside, hedge.outer, inner)
    onward = _one_child_each(projection, inner, projection.needed, {projection.outcome})
    # A power of two keeps the tables exact, and so small a chance leaves most of the effect.
    flip = 0.5 ** (2 + (len(outside) + len(onward)).bit_length())
    wiring = _Wiring(dag, query.hidden)

    def relayed(node: str) -> Bit:
        return Bit(node, "relayed" if node in outside else "own")

    first: dict[Bit, list[Bit]] = {Bit(node, "own"): [] for node in sorted(hedge.outer)}
    first |= {relayed(node): [] for node in [*onward, projection.outcome]}
    for node, child in onward.items():
        first[relayed(child)].append(wiring.deliver(relayed(node), child))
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
        model: BitModel = {node: {} for node in query.graph.nodes}
        for bit, reads in observed.items():
            exact = bit.node in outside and bit.name == "own"
            model[bit.node][bit.name] = Parity(tuple(reads), 0.0 if exact else flip)
        for bit, parity in wiring.bits.items():
            model[bit.node][bit.name] = parity
        return {node: bits or {"own": Parity((), 0.5)} for node, bits in model.items()}

    # These still flow inward once the treatments are set, and a coin with one end among them counts once.
    upstream = {node: [each for each in inward if inward[each] == node] for node in hedge.outer}
    flowing = closure(upstream, inner, hedge.outer.difference(projection.treatments))
    felt = min(node for node in projection.treatments if inward.get(node) in flowing)
    flips = len(onward) + 1 + sum(len(ends & flowing) == 1 for _, ends in coins)
    models = assembled(first), assembled(second)
    return ModelPair(models, hedge.outer, felt, ((1 - 2 * flip) ** flips, 0.0))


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
