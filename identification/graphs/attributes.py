"""What other libraries' graphs say in their attributes. One that is not understood is refused."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx

from causalworld.base.errors import InputError

MARKS = ("hidden", "selected", "suspect")
# They draw a graph, give it numbers, or pose a question of it. None changes what it says.
HARMLESS = re.compile(
    r"id|key|name|x?label|title|description|notes?|comment|tooltip|pos|x|y|bb|layer|subset|rank(dir)?|size|width"
    r"|height|penwidth|font\w+|\w*colou?r|style|shape|weight|beta|eps|coef\w*|causal_mechanism|parents_during_fit"
    r"|(exposure|treatment|outcome|confounder|mediator|instrument)s?|adjust(ed|ment)|frontdoor"
)
_HIDDEN = ("hidden", "latent", "latents", "unobserved")
_FLAGS = dict.fromkeys(["true", "yes", "1", "1.0"], True) | dict.fromkeys(["false", "no", "0", "0.0"], False)
# As `to_dot` draws a mark, and as DoWhy labels one.
_DRAWN = {
    "style": ("hidden", re.compile("dashed|dotted")),
    "label": ("hidden", re.compile("unobserved")),
    "shape": ("selected", re.compile("box")),
}
_REMEDY = "delete it if it changes nothing; a node is marked by hidden=True or selected=True"


def read_graph(source: Any) -> dict[str, Any]:
    """The arguments of `CausalGraph`. `A <-> B` becomes a hidden cause of both, called `U(A,B)`."""
    graph = _unwrap(source)
    nodes = set(map(str, graph))
    if len(nodes) < len(graph):
        raise InputError("two nodes read the same as text, as 1 and '1' do; rename one")
    if "no_set_latent" in graph.graph:
        raise InputError("this is only the directed part of a graph of y0; pass the whole NxMixedGraph")
    if undirected := getattr(graph, "undirected_edges", None):
        raise InputError(
            "the edge {} -- {} has no one direction; give it one".format(*min(undirected, key=str))
        )
    for name, value in graph.graph.items():  # DOT and GraphML keep their defaults in dictionaries.
        if marks_of("the graph", value if isinstance(value, Mapping) else {name: value}):
            raise InputError(f"the graph has the attribute {name!r}; mark each node itself")

    marked = {node: marks_of(f"node {node!r}", attributes) for node, attributes in graph.nodes(data=True)}
    marks = {mark: [node for node in marked if mark in marked[node]] for mark in MARKS}
    edges: list[tuple[Hashable, Hashable]] = []
    confounded = set()
    for cause, effect, attributes in graph.edges(data=True):
        others, edge = dict(attributes), f"the edge {cause} -> {effect}"
        kind = others.pop("type", "directed")
        if kind not in ("directed", "bidirected"):
            raise InputError(f"{edge} has type={kind!r:.40}; known: directed, bidirected")
        if marks_of(edge, others):
            raise InputError(f"{edge} has a node's mark; mark the node, or give the edge type='bidirected'")
        if kind == "directed":
            edges.append((cause, effect))
        else:
            confounded.add(tuple(sorted([str(cause), str(effect)])))
    for pair in sorted(confounded):
        common = f"U({','.join(pair)})"
        while common in nodes:
            common += "'"
        nodes.add(common)
        marks["hidden"].append(common)
        edges += [(common, node) for node in pair]
    marks["hidden"] += getattr(graph, "latents", ())
    return {"edges": edges, "nodes": nodes, **marks}


def marks_of(owner: str, attributes: Mapping[Any, Any]) -> set[str]:
    """The marks that these attributes set. pgmpy's roles count as attributes that are true."""
    given = {name: value for name, value in attributes.items() if value is not None}
    roles = given.pop("roles", ())
    given |= dict.fromkeys([roles] if isinstance(roles, str) else roles, True)
    said: dict[str, bool] = {}
    drawn = {}
    for name, value in given.items():
        key, text = str(name).lower(), str(value).strip('"').lower()
        if key in (*MARKS, *_HIDDEN, "observed"):
            if text not in _FLAGS:
                raise InputError(f"{owner} has {name}={value!r:.40}, which is neither true nor false")
            mark = key if key in MARKS else "hidden"
            said[mark] = said.get(mark, False) or _FLAGS[text] != (key == "observed")
        elif not HARMLESS.fullmatch(key):
            raise InputError(f"{owner} has the unknown attribute {name!r:.40}; {_REMEDY}")
        elif key in _DRAWN and _DRAWN[key][1].search(text):
            drawn[_DRAWN[key][0]] = f"{name}={value!r:.40}"
    for mark in sorted(drawn.keys() - said.keys()):
        raise InputError(f"{owner} has {drawn[mark]}, which may mean {mark}; add {mark}=True or {mark}=False")
    return {mark for mark, on in said.items() if on}


def _unwrap(graph: Any) -> nx.DiGraph:
    library = type(graph).__module__.partition(".")[0]
    if library == "dowhy" and (inner := getattr(graph, "_graph", getattr(graph, "graph", None))) is not None:
        return _unwrap(inner)
    if library == "y0" and hasattr(graph, "undirected"):
        mixed = nx.MultiDiGraph(graph.directed)
        mixed.graph.clear()
        mixed.add_nodes_from(graph.undirected.nodes(data=True))
        mixed.add_edges_from(list(graph.undirected.edges), type="bidirected")
        return mixed
    if not isinstance(graph, nx.DiGraph):
        raise InputError(
            f"expected a networkx.DiGraph, not a {type(graph).__name__}; give each edge one direction, "
            "as in CausalGraph.from_dagitty('dag { X -> Y; X <-> Y }'), where <-> is a hidden cause"
        )
    return graph
