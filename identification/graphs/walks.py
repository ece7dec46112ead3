"""Searches of a DAG that take time linear in its edges. None of them lists paths or subsets."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set

import networkx as nx

from causalworld.identification.verdict import OpenPath

Neighbours = Mapping[str, Iterable[str]]
OneOrMore = str | tuple[str, ...]


def _one_step(neighbours: Neighbours, nodes: Iterable[str]) -> set[str]:
    return set[str]().union(*(neighbours[node] for node in nodes))


def closure(neighbours: Neighbours, start: Iterable[str], within: Set[str] | None = None) -> set[str]:
    """`start` and all that it leads to, without leaving `within`."""
    found, frontier = set[str](), set(start)
    while frontier:
        found |= frontier
        frontier = _one_step(neighbours, frontier) - found
        if within is not None:
            frontier &= within
    return found


def first_beyond(neighbours: Neighbours, node: str, skipped: Set[str]) -> set[str]:
    """The first nodes outside `skipped` on the ways out of `node`."""
    return _one_step(neighbours, closure(neighbours, [node], skipped)) - skipped


def without_edges(graph: nx.DiGraph, cut: Callable[[str, str], bool]) -> nx.DiGraph:
    rest = nx.DiGraph()
    rest.add_nodes_from(graph)
    rest.add_edges_from(edge for edge in graph.edges if not cut(*edge))
    return rest


def induced(graph: nx.DiGraph, nodes: Set[str]) -> nx.DiGraph:
    # `subgraph` would order the nodes by their hashes, which differ from run to run.
    part = nx.DiGraph()
    part.add_nodes_from(sorted(nodes))
    part.add_edges_from((cause, effect) for cause in list(part) for effect in graph[cause] if effect in nodes)
    return part


def _several(nodes: OneOrMore) -> set[str]:
    return {nodes} if isinstance(nodes, str) else set(nodes)


def connected(
    graph: nx.DiGraph, source: OneOrMore, given: Set[str], ancestral: Set[str] | None = None
) -> set[str]:
    """The nodes that are d-connected to `source`, and the members of `given` at which paths stop.

    With `ancestral`, paths stay in that set and pass every collider, as they do in its moral graph.
    """
    passable_colliders = given if ancestral is None else ancestral
    from_child, from_parent = _several(source), set[str]()
    rising, falling = _several(source), set[str]()
    while rising or falling:
        upward = (rising - given) | (falling & passable_colliders)
        downward = (rising | falling) - given
        rising = _one_step(graph.pred, upward) - from_child
        falling = _one_step(graph.succ, downward) - from_parent
        if ancestral is not None:
            falling &= ancestral
        from_child |= rising
        from_parent |= falling
    return from_child | from_parent


def nearest_separator(
    graph: nx.DiGraph, near: OneOrMore, far: OneOrMore, usable: Set[str], selected: Set[str]
) -> frozenset[str] | None:
    """The minimal set closest to `near` that, with `selected`, d-separates it from `far`, if any does.

    After van der Zander, Textor and Liskiewicz (2015), "Efficiently finding conditional instruments".
    """
    ends = _several(near) | _several(far)
    ancestral = closure(graph.pred, ends | selected)
    separator = (ancestral & usable) - ends
    for end, other in (near, far), (far, near):
        reached = connected(graph, end, separator | selected, ancestral)
        if reached & _several(other):
            return None
        separator &= reached
    return frozenset(separator)


def spell(graph: nx.DiGraph, nodes: list[str]) -> OpenPath:
    steps = nx.utils.pairwise(nodes)
    return OpenPath(nodes=tuple(nodes), arrows=tuple("->" if graph.has_edge(*s) else "<-" for s in steps))


def open_paths(graph: nx.DiGraph, source: str, target: str, given: Set[str]) -> list[OpenPath]:
    """For each edge at `source` that ends an open path to `target`, the shortest such path."""
    opens = closure(graph.pred, given)
    # A state is a node and whether the walk came into it along an arrow. Walks start from the target.
    routes = {(target, False): [target]}
    queue = deque(routes)
    paths: dict[str, OpenPath] = {}
    while queue:
        node, along_arrow = state = queue.popleft()
        steps = [(child, True) for child in graph.succ[node]] if node not in given else []
        if node in opens if along_arrow else node not in given:
            steps += [(parent, False) for parent in graph.pred[node]]
        for step in steps:
            if step[0] == source:
                paths.setdefault(node, spell(graph, [source, *routes[state]]))
            elif step not in routes and step[0] != target:
                routes[step] = [step[0], *routes[state]]
                queue.append(step)
    return list(paths.values())
