"""What is asked of a graph, and what is known. Both are probabilities, such as `P(Y | do(X), Z, S=1)`."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import networkx as nx

from causalworld.base.errors import InputError
from causalworld.identification.criteria.problem import marked, observed_nodes
from causalworld.identification.formulas.formula import Formula
from causalworld.identification.formulas.steps import Probability, Step
from causalworld.identification.graphs.districts import Projection
from causalworld.identification.graphs.graph import CausalGraph, dag_of, known
from causalworld.identification.graphs.walks import closure, induced
from causalworld.identification.limits import check_size
from causalworld.identification.statement import changed

Nodes = Hashable | Iterable[Hashable]

_NAME = r'\s*+(?:"(?:[^"\\\x00-\x1f]|\\["\\])*+"\s*+|[^,|()="]++)'
_ITEM = rf"({_NAME})(?:=\s*+([01])\s*+)?"
_DO = rf"\s*+do\s*+\(({_ITEM}(?:,{_ITEM})*+)\)\s*+"
_ITEMS = re.compile(_ITEM)
_CONDITION = re.compile(f"{_DO}|{_ITEM}")
_SOURCE = re.compile(
    rf"\s*+[Pp]\s*+\((?P<of>{_NAME}(?:,{_NAME})*+)"
    rf"(?:\|(?P<conditions>(?:{_CONDITION.pattern})(?:,(?:{_CONDITION.pattern}))*+))?\)\s*+"
)


@dataclass(frozen=True)
class Query:
    """The `target` is to be learned from the `sources`.

    A node that is both set and given in the target is given at the value that it had in fact. `mediators` are as
    they would be under the treatment's other value. If the data were not `stated`, there is one table of the
    observed nodes, and the question is about the people in it, who are those `selected`.

    With `mean_effect`, only a counterexample is sought, and it must differ in what setting the treatments from 0 to 1
    adds to the outcome's mean. The given nodes then mark a subgroup of the world left alone.
    """

    graph: CausalGraph
    target: Probability
    sources: tuple[Probability, ...]
    missing: Mapping[str, str]
    mediators: tuple[str, ...]
    stated: bool
    mean_effect: bool = False

    @classmethod
    def pose(
        cls,
        graph: nx.DiGraph | CausalGraph,
        treatment: Nodes,
        outcome: Nodes,
        hidden: Iterable[Hashable] = (),
        selected: Iterable[Hashable] = (),
        data: str | Iterable[str] | None = None,
        missing: Mapping[Any, Hashable] | None = None,
        given: Nodes = (),
        mediators: Nodes = (),
    ) -> Self:
        graph = marked(graph, hidden, selected)
        check_size(len(graph.nodes), len(graph.edges))
        constant = graph.selected if data is None else frozenset[str]()
        causes = observed_nodes(graph, treatment, "treatment", constant)
        effects = observed_nodes(graph, outcome, "outcome", constant)
        if not effects:
            raise InputError("the list of outcomes is empty; name one or more")
        conditions, held = _conditions(graph, given)
        through = observed_nodes(graph, mediators, "mediator", constant)
        roles = {"treatment": causes, "given node": conditions, "mediator": through}
        for role, nodes in roles.items():
            if both := frozenset(nodes).intersection(effects):
                raise InputError(f"{min(both)!r} is both the {role} and the outcome")
        if both := constant.intersection(conditions):
            raise InputError(f"{min(both)!r} is selected on, so it never varies; say what is known in `data`")

        stated, chosen = data is not None or bool(missing), tuple(sorted(constant))
        columns, ones = tuple(sorted(set(graph.nodes) - graph.hidden - constant)), dict.fromkeys(chosen, 1)
        if not stated:
            conditions, held = conditions + chosen, held | ones
        target = Probability(of=effects, do=causes, given=conditions, held=tuple(sorted(held.items())))
        if data is not None and (not isinstance(data, str | list | tuple) or not data):
            raise InputError(f'expected `data` to be a list such as ["P(X, Y | S=1)"], not {data!r:.60}')
        texts = [data] if isinstance(data, str) else data or ()
        sources = tuple(_source(graph, text, number) for number, text in enumerate(texts))
        sources = sources or (Probability(of=columns, given=chosen, held=tuple(ones.items())),)
        if unused := graph.selected.difference(*(source.given for source in sources)):
            raise InputError(
                f"the graph marks {min(unused)!r} as selected, but no source is conditional on it; write "
                f"{min(unused)}=1 after the bar of each source that holds only the selected"
            )
        indicators = _indicators(graph, sources, {} if missing is None else missing)
        query = cls(graph, target, sources, indicators, through, stated)

        if (through or query.of_the_treated) and len(causes) != 1:
            raise InputError(
                f"natural effects and the effect in the treated need one treatment, not {len(causes)}"
            )
        if through and (
            late := query.moved.intersection(query.asked.given) or set(causes).intersection(through)
        ):
            raise InputError(
                f"natural effects need mediators other than the treatment, and given nodes that it does not "
                f"affect, which rules out {min(late)!r}"
            )
        return query

    @property
    def selected(self) -> frozenset[str]:
        return frozenset() if self.stated else self.graph.selected

    @property
    def of_the_treated(self) -> bool:
        return not set(self.target.do).isdisjoint(self.target.given)

    @property
    def has_no_effect(self) -> bool:
        """Whether the answer is the same however the treatments are set."""
        asked = {*self.target.of, *self.target.given}.difference(self.target.do, self.selected)
        return bool(self.target.do) and self.moved.isdisjoint(asked)

    @property
    def dag(self) -> nx.DiGraph:
        return dag_of(self.graph)

    @cached_property
    def moved(self) -> set[str]:
        """The treatments, and all that they affect."""
        return closure(self.dag.succ, self.target.do)

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The nodes that neither the question nor any source names."""
        named = (each.nodes for each in (self.target, *self.sources))
        return frozenset(self.graph.nodes).difference(self.mediators, *named)

    @cached_property
    def relevant(self) -> set[str]:
        """Any other node might be mere noise, and would then say nothing."""
        nodes = closure(self.dag.pred, self.target.nodes.union(*(each.given for each in self.sources)))
        while more := {self.missing[node] for node in nodes & self.missing.keys()} - nodes:
            nodes |= closure(self.dag.pred, more)
        return nodes

    @cached_property
    def projection(self) -> Projection:
        dag = induced(self.dag, self.relevant)
        return Projection.of(dag, self.hidden, self.target.do, self.target.of[0], whole=True)

    @cached_property
    def starred(self) -> set[str]:
        """The nodes that see the treatment's other value."""
        if self.mean_effect:
            return closure(self.dag.pred, self.target.given, self.moved) & self.moved
        if self.of_the_treated or not self.mediators:
            return set(self.target.do if self.of_the_treated else ())
        nearest = {node for each in self._direct for node in self.dag.pred[each] if node in self.mediators}
        return closure(self.dag.pred, nearest, self.moved.difference(self.target.do)) & self.moved

    @cached_property
    def _direct(self) -> set[str]:
        return closure(
            self.dag.pred, self.target.of, set(self.dag).difference(self.mediators, self.target.do)
        )

    @cached_property
    def twice_needed(self) -> set[str]:
        """Nodes on whose values under two treatments at once the answer depends. No network's tables fix that."""
        return (self.starred and self.starred & self._direct) | (self.selected & self.moved)

    @cached_property
    def asked(self) -> Probability:
        """The target, less the nodes on which the one table is selected."""
        given = tuple(node for node in self.target.given if node not in self.selected)
        held = tuple(each for each in self.target.held if each[0] in given)
        return Probability(of=self.target.of, do=self.target.do, given=tuple(sorted(given)), held=held)

    def formula(self, steps: tuple[Step, ...]) -> Formula:
        asked = self.asked
        return Formula(
            treatments=asked.do,
            outcome=asked.of[0] if len(asked.of) == 1 else asked.of,
            selected=tuple(sorted(self.selected)),
            given=asked.given,
            held=asked.held,
            mediators=self.mediators,
            data=self.sources if self.stated else (),
            missing=tuple(self.missing.items()),
            steps=steps,
        )

    def incomplete(self, source: Probability) -> dict[str, str]:
        """The nodes that have missing values in `source`, with their indicators."""
        return {
            node: each
            for node, each in self.missing.items()
            if node in source.of and each in source.of + source.given
        }

    def read(self, wanted: Probability) -> Probability | None:
        """`wanted` as it stands in the first source that holds it."""
        held = set(wanted.held)
        for source in self.sources:
            seen = all(
                (indicator, 1) in held and (node in wanted.of or indicator in wanted.given)
                for node, indicator in self.incomplete(source).items()
                if node in wanted.nodes
            )
            alike = source.do == wanted.do and {*source.given} <= {*wanted.given} and {*source.held} <= held
            if seen and alike and wanted.nodes <= source.nodes:
                return changed(wanted, source=source.source)
        return None

    @cached_property
    def table(self) -> tuple[CausalGraph, Probability] | None:
        """If the question is of one total effect within one source: the graph as that source sees it, and it."""
        target = self.target
        given = frozenset(target.given)
        if not target.do or len(target.of) > 1 or self.mediators or (given - self.selected) & self.moved:
            return None
        if not (found := self.read(target.replace(of=target.of + target.do, do=()))):
            return None
        source = self.sources[found.source]
        hidden = frozenset(self.graph.nodes) - (source.nodes - self.incomplete(source).keys()) - target.nodes
        if (hidden, given) == (self.graph.hidden, self.graph.selected):
            return self.graph, source
        return CausalGraph(self.graph.edges, nodes=self.graph.nodes, hidden=hidden, selected=given), source


def _items(text: str) -> list[tuple[str, str]]:
    items = [(name.strip(), value) for name, value in _ITEMS.findall(text)]
    return [(json.loads(name) if name.startswith('"') else name, value) for name, value in items]


def _source(graph: CausalGraph, text: object, number: int) -> Probability:
    if not isinstance(text, str) or not (match := _SOURCE.fullmatch(text)):
        raise InputError(
            f"cannot read the source {text!r:.80}; write it as P(X, Y | do(Z), W, S=1). A node after the bar may be "
            "held at 0 or 1, and a name with signs in it goes in double quotes"
        )
    of, do, given = _items(match["of"]), list[tuple[str, str]](), list[tuple[str, str]]()
    for each in _CONDITION.finditer(match["conditions"] or ""):
        (do if each[1] else given).extend(_items(each[1] or each[0]))
    items = of + do + given
    if len(observed_nodes(graph, [name for name, _ in items], "node")) < len(items):
        raise InputError(f"the source {text!r:.80} names a node twice")
    return Probability(
        of=tuple(sorted(dict(of))),
        do=tuple(sorted(dict(do))),
        given=tuple(sorted(dict(given))),
        held=tuple(sorted((name, int(value)) for name, value in items if value)),
        source=number,
    )


def _conditions(graph: CausalGraph, given: Any) -> tuple[tuple[str, ...], dict[str, int]]:
    """The given nodes, and the values of those that are written as `T=0`."""
    if isinstance(given, Mapping):
        given = [f"{node}={value}" for node, value in given.items()]
    one = isinstance(given, str) or not isinstance(given, Iterable) or str(given) in graph.nodes
    nodes, held = [], dict[str, int]()
    for each in [] if given is None else map(str, [given] if one else given):
        node, equals, value = map(str.strip, each.rpartition("="))
        if each in graph.nodes or not equals:
            node = each
        elif value not in ("0", "1") or held.setdefault(node, int(value)) != int(value):
            raise InputError(
                f"cannot hold {each!r}: a given node is held at one of 0 and 1, or is named alone"
            )
        nodes.append(node)
    return observed_nodes(graph, nodes, "given node"), held


def _indicators(graph: CausalGraph, sources: Iterable[Probability], missing: object) -> dict[str, str]:
    if not isinstance(missing, Mapping):
        raise InputError(
            f'expected `missing` to give each node its indicator, as {{"Y": "R"}} does, not {missing!r:.60}'
        )
    indicators = {str(node): str(indicator) for node, indicator in missing.items()}
    known(graph, indicators.values(), "indicator")
    for node in observed_nodes(graph, list(indicators), "node with missing values"):
        indicator = indicators[node]
        if indicator in indicators:
            raise InputError(f"the indicator {indicator!r} must not have missing values itself")
        both = [each for each in sources if {node, indicator} <= each.nodes]
        if not both:
            raise InputError(
                f"no source has both {node!r} and its indicator {indicator!r}; name the indicator in each source "
                "in which values are missing"
            )
        if any(
            (indicator, 1) not in s.held and (node not in s.of or indicator in {*s.do, *dict(s.held)})
            for s in both
        ):
            raise InputError(
                f"a source can condition on {node!r}, or hold or set {indicator!r}, only with {indicator}=1"
            )
    return indicators
