"""Hypothesis strategies for causal graphs, stacks of traps and worlds."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations, pairwise, zip_longest
from typing import Any, get_args

from hypothesis import strategies as st

from causalworld.base.errors import InputError
from causalworld.core.plan.model import Disease, compose
from causalworld.core.plan.planting import applicable
from causalworld.core.plan.trap import Trap
from causalworld.core.world import World
from causalworld.identification import CausalGraph
from causalworld.models.own.from_graph import Equations, from_graph
from causalworld.testing.trial_worlds import small_disease
from causalworld.traps.registry import BUILT_IN

# Each is a directed chain, and the pairs that share a hidden cause. Random edges alone seldom give
# a front door, an instrument or Pearl's napkin, so a graph grows around one of these.
_SEEDS = [
    ("XY", []),
    ("XMY", []),
    ("XMY", ["XY"]),
    ("XMNY", ["XY"]),
    ("ZXY", ["XY"]),
    ("WZXY", ["WX", "WY"]),
]


def trap_stacks(
    kinds: Sequence[type[Trap]] = BUILT_IN, *, min_size: int = 0, max_size: int = 6
) -> st.SearchStrategy[tuple[Trap, ...]]:
    """A Hypothesis strategy for tuples of traps of different kinds, in any order, at strengths from 0.25 to 2.

    Each switch is on or off, and each other number from half its default to all of it.

    Args:
        kinds: The classes to draw from. By default all that are built in.
        min_size, max_size: The fewest and the most traps in a tuple.
    """
    if not 0 <= min_size <= min(max_size, len(kinds)):
        raise InputError(f"min_size must be from 0 to max_size, and at most the {len(kinds)} kinds given")
    traps = st.sampled_from(kinds).flatmap(_traps_of)
    return st.lists(traps, min_size=min_size, max_size=max_size, unique_by=type).map(tuple)


@st.composite
def _traps_of(draw: st.DrawFn, kind: type[Trap]) -> Trap:
    trap = kind(strength=draw(st.floats(0.25, 2)))
    for name, default in trap:
        if name == "strength" or not isinstance(default, bool | float):
            continue
        value = draw(st.booleans()) if isinstance(default, bool) else default * draw(st.floats(0.5, 1))
        with suppress(InputError):  # A value that the trap refuses stays at its default.
            trap = trap.replace(**{name: value})
    return trap


def worlds(
    diseases: st.SearchStrategy[Disease] | None = None,
    stacks: st.SearchStrategy[Sequence[Trap]] | None = None,
) -> st.SearchStrategy[World]:
    """A Hypothesis strategy for worlds of any seed. Traps that do not apply to the disease are left out.

    Each new set of traps compiles for seconds, so ask for few examples.

    Args:
        diseases: A strategy for disease models. By default a small cardiac one, in the standard or the hard tier.
        stacks: A strategy for sequences of traps. By default `trap_stacks()`.
    """
    if diseases is None:
        diseases = st.sampled_from(["standard", "hard"]).map(lambda tier: small_disease().replace(tier=tier))
    return st.builds(
        lambda disease, stack, seed: World(compose(disease, *applicable(disease, stack, seed)), seed),
        diseases,
        trap_stacks() if stacks is None else stacks,
        st.integers(0, 2**128),
    )


def graphs(
    *, max_nodes: int = 7, max_hidden: int = 4, max_selected: int = 0
) -> st.SearchStrategy[CausalGraph]:
    """A Hypothesis strategy for `CausalGraph`s in which to ask for the effect of X on Y.

    Both are observed and not selected on, and Y is never a cause of X.

    Args:
        max_nodes: The most observed nodes, not counting the selected.
        max_hidden: The most hidden nodes. Each has two effects, and may have a cause.
        max_selected: The most selected nodes. Each has one cause or two.
    """
    if max_nodes < 2 or min(max_hidden, max_selected) < 0:
        raise InputError("max_nodes must be at least 2, and max_hidden and max_selected at least 0")
    return _graphs(max_nodes, max_hidden, max_selected)


def graph_models(
    shapes: st.SearchStrategy[CausalGraph] | None = None,
    *,
    equations: Sequence[Equations] = get_args(Equations),
) -> st.SearchStrategy[Disease]:
    """A Hypothesis strategy for `models.from_graph` models, with any nodes binary. Pass it to `worlds`.

    Args:
        shapes: A strategy for graphs. By default `graphs()`, which has the nodes X and Y.
        equations: The kinds to draw from.
    """

    def models(graph: CausalGraph) -> st.SearchStrategy[Disease]:
        binary = st.sets(st.sampled_from(graph.nodes))
        return st.builds(from_graph, st.just(graph), st.sampled_from(equations), binary=binary)

    return (graphs() if shapes is None else shapes).flatmap(models)


@st.composite
def _graphs(draw: st.DrawFn, max_nodes: int, max_hidden: int, max_selected: int) -> CausalGraph:
    # Hypothesis's own choices favour empty and complete graphs, in which every question is easy.
    random = draw(st.randoms(use_true_random=True))
    chain, pairs = random.choice([s for s in _SEEDS if len(s[0]) <= max_nodes and len(s[1]) <= max_hidden])
    order = list(chain)
    for index in range(draw(st.integers(0, max_nodes - len(chain)))):
        order.insert(random.randint(0, len(order)), f"V{index}")
    density = random.uniform(0.05, 0.5)
    edges = [edge for edge in combinations(order, 2) if random.random() < density]
    edges += [edge for edge in pairwise(chain) if random.random() < 0.95]

    hidden = [f"U{index}" for index in range(draw(st.integers(len(pairs), max_hidden)))]
    for node, pair in zip_longest(hidden, pairs):
        effects = pair or random.sample(order, 2)
        edges += [(node, effect) for effect in effects]
        earlier = order[: min(map(order.index, effects))]
        if earlier and random.random() < 0.25:
            edges.append((random.choice(earlier), node))
    selected = [f"S{index}" for index in range(draw(st.integers(0, max_selected)))]
    for node in selected:
        # Selection that follows the treatment defeats nearly every strategy, so it is not the rule.
        upstream = order[: order.index("X")] + hidden
        causes = upstream if len(upstream) > 1 and random.random() < 0.5 else order + hidden
        edges += [(cause, node) for cause in random.sample(causes, random.randint(1, 2))]
    return CausalGraph(edges, nodes=order, hidden=hidden, selected=selected)


def questions(
    *, max_nodes: int = 6, max_hidden: int = 4
) -> st.SearchStrategy[tuple[CausalGraph, dict[str, Any]]]:
    """A Hypothesis strategy for a graph and a question about it, with data of one kind or two.

    The question holds the arguments `treatment`, `outcome`, `data`, `missing` and `given`, which `identify` and
    the checkers take. The kinds are experiments, selection, missing values, another population, and tables that
    each lack some nodes.

    Args:
        max_nodes, max_hidden: As for `graphs`. Nodes for selection, missing values and populations come on top.
    """
    return _questions(graphs(max_nodes=max_nodes, max_hidden=max_hidden))


@st.composite
def _questions(draw: st.DrawFn, graphs: st.SearchStrategy[CausalGraph]) -> tuple[CausalGraph, dict[str, Any]]:
    graph, random = draw(graphs), draw(st.randoms(use_true_random=True))
    nodes, edges = sorted(set(graph.nodes) - graph.hidden), list(graph.edges)
    kinds = random.sample(
        ["experiment", "selection", "missing", "population", "parts"], random.choice([1, 1, 2])
    )

    def some(items: Sequence[str], most: int) -> list[str]:
        return random.sample(items, random.randint(1, min(most, len(items))))

    def source(of: Sequence[str], *conditions: str) -> str:
        return f"P({', '.join(of)}{' | ' * bool(conditions)}{', '.join(conditions)})"

    def trial(*conditions: str) -> str:
        do = some([node for node in nodes if node != "Y"], 2)
        rest = [node for node in nodes if node not in do and (node == "Y" or random.random() < 0.8)]
        return source(rest, f"do({', '.join(do)})", *conditions)

    missing = {node: f"R{node}" for node in some(nodes, 2)} if "missing" in kinds else {}
    chosen, home = ["S=1"] * ("selection" in kinds), ["T=0"] * ("population" in kinds)
    for node in [*missing.values(), *["S"] * bool(chosen)]:
        edges += [(cause, node) for cause in some(graph.nodes, 2)]
    edges += [("T", node) for node in some(nodes, 2) if home]
    measured = nodes if "parts" not in kinds else sorted({*some(nodes, len(nodes)), *missing})
    data = [source([*measured, *missing.values()], *chosen, *home)]
    if "parts" in kinds or (chosen and random.random() < 0.7):
        data.append(source(some(nodes, len(nodes) - (not home)), *home))
    data += [trial(*home)] * ("experiment" in kinds) + [trial("T=1")] * bool(home)

    others = random.sample([node for node in nodes if node not in ("X", "Y")], len(nodes) - 2)
    treatment = random.choice([["X"], ["X"], ["X"], ["X", *others[:1]], []])
    given = home + (others[1:2] if random.random() < 0.3 else [])
    question = {"treatment": treatment, "outcome": "Y", "data": data, "missing": missing, "given": given}
    return CausalGraph(edges, nodes=graph.nodes, hidden=graph.hidden), question
