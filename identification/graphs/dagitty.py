"""The language in which dagitty, on the web and in R, writes a graph."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import networkx as nx

from causalworld.base.errors import InputError
from causalworld.identification.graphs.attributes import HARMLESS
from causalworld.identification.limits import MOST_EDGES

_TOKEN = re.compile(
    r"""(?P<space>[\s;\ufeff]+)
    | (?P<arrow><->|@->|<-@|->|<-|--@|@--|@-@|--)
    | (?P<word>[\w.]+)
    | (?P<negative>-[\w.]+)
    | "(?P<quoted>(?:\\"|\\\n|[^"\n])*+)"
    | (?P<sign>[][{}=,])
    | (?P<other>.)""",
    re.VERBOSE,
)
_MARKS = {
    **dict.fromkeys(["latent", "l", "unobserved", "u"], "latent"),
    **dict.fromkeys(["exposure", "e", "source"], "exposure"),
    **dict.fromkeys(["outcome", "o", "target"], "outcome"),
    **dict.fromkeys(["adjusted", "a"], "adjusted"),
    **dict.fromkeys(["selected", "s"], "selected"),
}
_KINDS = ("dag", "pdag", "mag", "pag", "graph", "digraph")
_DEEPEST = 50


def quoted(node: str) -> str:
    """In dagitty a backslash is plain, unless a quote or the line's end follows it."""
    return '"' + node.replace('"', '\\"') + ("\\\n" if node.endswith("\\") else "") + '"'


class Token(NamedTuple):
    kind: str
    text: str
    line: int

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.line}: {problem}")

    def unexpected(self, expected: str) -> InputError:
        found = "the end of the text" if self.kind == "end" else f"{self.text[:40]!r}"
        hint = "; put a name with a dash in quotes" if self.kind == "negative" else ""
        return self.error(f"expected {expected}, and found {found}{hint}")


class Dagitty:
    """What a text says: its `nodes`, its `edges` with their lines, and the nodes under each of dagitty's `marks`."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(f"expected dagitty's text, not a {type(text).__name__}; read a file first")
        self.nodes: set[str] = set()
        self.edges: dict[tuple[str, str], int] = {}
        self.marks: dict[str, set[str]] = defaultdict(set)
        self._confounded: set[tuple[str, ...]] = set()
        self._tokens = _tokens(text)
        self._last = self._next = next(self._tokens)
        self._graph()
        self._refuse_cycles()

    def to_networkx(self) -> nx.DiGraph:
        """A DiGraph with the marks that `CausalGraph` reads."""
        graph = nx.MultiDiGraph(list(self.edges))
        graph.add_edges_from(self._confounded, type="bidirected")
        hidden, selected = self.marks["latent"], self.marks["selected"]
        graph.add_nodes_from(
            (node, {"hidden": node in hidden, "selected": node in selected}) for node in self.nodes
        )
        return graph

    def _graph(self) -> None:
        if self._next.kind == "word" and self._next.text.lower() == "strict":
            self._take()
        first = self._next
        if first.kind == "word" and first.text.lower() in _KINDS:
            if first.text.lower() != "dag":
                raise first.error(
                    f"a {first.text} is not a dag; give each edge one direction, or <-> for a hidden cause, "
                    "and begin with `dag {`"
                )
            self._take()
            if self._next.kind in ("word", "quoted"):  # The graph's name.
                self._take()
            self._group(1)
            self._expect("end", "nothing after the graph's closing }")
            return
        # dagitty lets `dag { }` be left out, if there is an arrow.
        self._statements(0)
        self._expect("end", "a node")
        if not self.edges and not self._confounded:
            raise first.unexpected("a graph such as `dag { X -> Y }`")

    def _statements(self, depth: int) -> set[str]:
        nodes: set[str] = set()
        comma, only_names = None, True
        while self._next.kind not in ("}", "end"):
            if self._next.kind == ",":
                comma = self._take()
            else:
                first = self._next
                nodes |= self._statement(depth)
                only_names &= self._last is first
            # Beside an arrow or a mark, a comma could join names or end a statement.
            if comma and not only_names:
                raise comma.error(
                    "a comma is ambiguous here; group names as in `A -> {B C}`, and end with `;`"
                )
        self.nodes |= nodes
        return nodes

    def _statement(self, depth: int) -> set[str]:
        first = self._next
        nodes = left = self._nodes(depth)
        if first.kind != "{" and self._next.kind == "=":  # An option of the whole graph, such as bb.
            self._value()
            _check_harmless(first)
            return set()
        if first.kind == "word" and first.text in ("graph", "node") and self._next.kind == "[":
            for name, _ in self._attributes():
                _check_harmless(name)
            return set()
        is_edge = self._next.kind == "arrow"
        while self._next.kind == "arrow":
            arrow, right = self._take(), self._nodes(depth)
            self._connect(left, arrow, right)
            nodes, left = nodes | right, right
        for name, value in self._attributes():
            mark = _MARKS.get(name.text)
            # dagitty would pass over these in silence, and a mark that is lost changes the verdict.
            if mark and is_edge:
                raise name.error(
                    f"`{name.text}` follows an edge; give the node a line of its own, as in `A [{mark}]`"
                )
            if mark and value and value.lower() not in ("1", "true"):
                raise name.error(f"`{name.text}` takes no value; write it alone, or leave it out")
            if mark:
                self.marks[mark] |= nodes
            else:
                _check_harmless(name, has_value=value is not None)
        return nodes

    def _nodes(self, depth: int) -> set[str]:
        if self._next.kind == "{":
            return self._group(depth + 1)
        if self._next.kind not in ("word", "quoted") or not self._next.text:
            raise self._next.unexpected("a node")
        return {self._take().text}

    def _group(self, depth: int) -> set[str]:
        opening = self._expect("{", "{")
        if depth > _DEEPEST:
            raise opening.error(f"groups are nested more than {_DEEPEST} deep")
        nodes = self._statements(depth)
        self._expect("}", f"a }} to close the {{ of line {opening.line}")
        return nodes

    def _connect(self, left: set[str], arrow: Token, right: set[str]) -> None:
        if arrow.text not in ("->", "<-", "<->"):
            raise arrow.error(
                f"the edge {arrow.text} has no one direction; use ->, <-, or <-> for a hidden cause"
            )
        if len(self.edges) + len(self._confounded) + len(left) * len(right) > MOST_EDGES:
            raise arrow.error(f"the graph has more than {MOST_EDGES:,} edges, which is the limit")
        if both := left & right:
            raise arrow.error(f"{min(both)!r} has an edge to itself")
        for one, other in product(sorted(left), sorted(right)):
            if arrow.text == "<->":
                self._confounded.add(tuple(sorted([one, other])))
            else:
                self.edges.setdefault((one, other) if arrow.text == "->" else (other, one), arrow.line)

    def _attributes(self) -> Iterator[tuple[Token, str | None]]:
        while self._next.kind == "[":
            opening = self._take()
            # Taken whole, so that a ] left out is reported as that.
            found = []
            while self._next.kind in ("word", "quoted"):
                found.append((self._take(), self._value() if self._next.kind == "=" else None))
                if self._next.kind == ",":
                    self._take()
            self._expect("]", f"a ] to close the [ of line {opening.line}")
            yield from found

    def _value(self) -> str:
        self._take()
        if self._next.kind not in ("word", "quoted", "negative"):
            raise self._next.unexpected("a value after =")
        return self._take().text

    def _expect(self, kind: str, expected: str) -> Token:
        if self._next.kind != kind:
            raise self._next.unexpected(expected)
        return self._take()

    def _take(self) -> Token:
        self._last, self._next = self._next, next(self._tokens, self._next)
        return self._last

    def _refuse_cycles(self) -> None:
        graph = nx.DiGraph(list(self.edges))
        if loop := next((part for part in nx.strongly_connected_components(graph) if len(part) > 1), None):
            cycle = nx.find_cycle(graph.subgraph(loop), min(loop))
            route = " -> ".join(edge[0] for edge in [*cycle, cycle[0]])
            raise InputError(f"line {max(self.edges[edge] for edge in cycle)}: this closes the cycle {route}")


def _check_harmless(name: Token, *, has_value: bool = True) -> None:
    if not (has_value and HARMLESS.fullmatch(name.text)) or name.text in _MARKS:
        known = ", ".join(dict.fromkeys(_MARKS.values()))
        raise name.error(f"unknown mark {name.text!r:.40}; known: {known}, each after a node of its own")


def _tokens(text: str) -> Iterator[Token]:
    line = 1
    for match in _TOKEN.finditer(re.sub(r"\r\n?", "\n", text).rstrip()):
        kind = str(match.lastgroup)
        token = Token(match[kind] if kind == "sign" else kind, match[kind], line)
        if kind == "other" and token.text == '"':
            raise token.error("a quote is opened, and not closed on this line")
        if kind == "other":
            raise token.error(
                f'{token.text!r} is not part of dagitty\'s language; in a name, use "straight quotes"'
            )
        if kind == "quoted":
            yield token._replace(text=token.text.replace("\\\n", "").replace('\\"', '"'))
        elif kind != "space":
            yield token
        line += match[0].count("\n")
    yield Token("end", "", line)
