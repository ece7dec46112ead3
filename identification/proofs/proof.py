"""The one path from a question to its verdict, and to a formula or a counterexample that proves it."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from math import comb
from typing import Any

import networkx as nx

from causalworld.base.errors import InputError
from causalworld.identification.criteria.calculus import Calculus, TooManyNodesError
from causalworld.identification.criteria.decide import identify_among
from causalworld.identification.criteria.query import Nodes, Query
from causalworld.identification.formulas.derivation import Steps
from causalworld.identification.formulas.steps import Probability
from causalworld.identification.graphs import libraries
from causalworld.identification.graphs.graph import CausalGraph, known
from causalworld.identification.proofs.counterexamples import ModelPair, exact_pair
from causalworld.identification.proofs.numerical import TOLERANCE, NumericalPair, numerical_pair
from causalworld.identification.statement import changed
from causalworld.identification.verdict import LibraryFinding, Strategy, Verdict, listed

Pair = ModelPair | NumericalPair

_MOST_EXPERIMENTS = 1_000


def identify(
    graph: nx.DiGraph | CausalGraph,
    treatment: Nodes,
    outcome: Nodes,
    hidden: Iterable[Hashable] = (),
    selected: Iterable[Hashable] = (),
    *,
    data: Iterable[str] | None = None,
    missing: Mapping[Any, Hashable] | None = None,
    given: Nodes = (),
    mediators: Nodes = (),
) -> Verdict:
    """Say whether the effect of `treatment` on `outcome` can be learned from the data, and how.

    Args:
        graph: A `CausalGraph`, a networkx DiGraph or a pgmpy DAG.
        treatment: The node that is set, or a list of nodes that are set together. With None, the question is
            whether the outcome's distribution can be recovered.
        outcome: The node that it may change, or a list of nodes.
        hidden: Nodes that the data lack, besides those that the graph marks.
        selected: Nodes that the data are conditional on, besides those that the graph marks. Without `data` or
            `missing`, the verdict is then about the effect among the selected, which may not be everyone's.
        data: What is known, such as `["P(X, Y, Z | S=1)", "P(Z)", "P(Y | do(Z))"]`. By default it is one table of
            all nodes that are not hidden. With `data` or `missing`, the question is about the whole population.
        missing: For each node with missing values, the node that is 1 if it is seen, such as `{"Y": "R"}`. Values
            are missing in each source that names both.
        given: Nodes that the effect is conditional on, at any value (`"Z"`) or at one (`"T=0"`). To give the
            treatment itself asks for the effect in the treated.
        mediators: Ask for the natural direct and indirect effects, through these nodes.

    >>> from causalworld.identification import CausalGraph, identify
    >>> graph = CausalGraph([("X", "M"), ("M", "Y"), ("U", "X"), ("U", "Y")])
    >>> print(identify(graph, "X", "Y", hidden=["U"]).formula)
    P(y | do(x)) = Σ_m P(m | x) Σ_{x'} P(y | x', m) P(x')
    """
    return decide(Query.pose(graph, treatment, outcome, hidden, selected, data, missing, given, mediators))


class Networks(tuple[Any, Any]):
    """Two pgmpy `DiscreteBayesianNetwork`s that give the same data.

    Args:
        iterable: The networks, as for a tuple.

    Attributes:
        tolerance: The share of each probability in the data by which they may differ.
    """

    tolerance = 0.0

    @property
    def exact(self) -> bool:
        """Whether they agree by construction. If not, they were found numerically."""
        return not self.tolerance


def counterexample(
    graph: nx.DiGraph | CausalGraph,
    treatment: Nodes,
    outcome: Nodes,
    hidden: Iterable[Hashable] = (),
    *,
    data: Iterable[str] | None = None,
    missing: Mapping[Any, Hashable] | None = None,
    given: Nodes = (),
    mediators: Nodes = (),
) -> Networks:
    """Prove that an effect is not identifiable, by two pgmpy `DiscreteBayesianNetwork`s on the graph.

    They agree on every source, and differ on what is asked. Both have all the graph's nodes and some of its edges,
    and give the observed nodes a strictly positive distribution. If they are `exact`, a treatment changes the
    outcome's mean in the first, and none does in the second. If the effect is identifiable, or if no pair is found,
    an `InputError` says which.

    Args:
        graph, treatment, outcome, hidden, data, missing, given, mediators: As for `identify`.

    >>> from causalworld.identification import CausalGraph, counterexample
    >>> bow = CausalGraph([("X", "Y"), ("U", "X"), ("U", "Y")], hidden=["U"])
    >>> first, second = counterexample(bow, "X", "Y")
    >>> sorted(first.get_parents("Y")), second.get_parents("Y")
    (['U', 'X'], [])
    """
    query = Query.pose(graph, treatment, outcome, hidden, (), data, missing, given, mediators)
    proof = proof_of(query)
    if proof is None:
        raise InputError("no counterexample is known; that does not show that the effect is identifiable")
    if isinstance(proof, tuple):
        raise InputError(
            "the effect is identifiable, so it has no counterexample; `identify` gives its formula"
        )
    networks = Networks(libraries.pgmpy_network(tables, query.hidden) for tables in proof.tables())
    networks.tolerance = TOLERANCE * isinstance(proof, NumericalPair)
    return networks


def smallest_experiments(
    graph: nx.DiGraph | CausalGraph,
    exposure: Nodes,
    outcome: Nodes,
    hidden: Iterable[Hashable] = (),
    *,
    data: Iterable[str] | None = None,
    missing: Mapping[Any, Hashable] | None = None,
    given: Nodes = (),
    mediators: Nodes = (),
    barred: Iterable[Hashable] = (),
) -> list[tuple[str, ...]]:
    """The sets of fewest nodes on which one more experiment would identify an effect, with the data at hand.

    The experiment sets those nodes in a sample of everyone, and measures all others that are not hidden, with none
    missing. The empty set means that such a sample is enough. The list is empty if no experiment is found. An effect
    that is identifiable already raises `InputError`.

    Args:
        graph, exposure, outcome, hidden, data, missing, given, mediators: As for `identify`.
        barred: Nodes that cannot be set, such as the exposure itself.

    >>> from causalworld.identification import CausalGraph, smallest_experiments
    >>> graph = CausalGraph.from_dagitty("dag { Z -> X -> Y; Z <-> X; Z <-> Y }")
    >>> smallest_experiments(graph, "X", "Y")
    [('X',), ('Z',)]
    """
    query = Query.pose(graph, exposure, outcome, hidden, (), data, missing, given, mediators)
    return experiments_for(query, known(query.graph, barred, "barred node"))


def experiments_for(query: Query, barred: frozenset[str] = frozenset()) -> list[tuple[str, ...]]:
    observed = set(query.graph.nodes).difference(query.graph.hidden, query.missing.values())

    def suffices(nodes: tuple[str, ...]) -> bool:
        measured = tuple(sorted(observed.difference(nodes)))
        source = Probability(of=measured, do=nodes, source=len(query.sources))
        return bool(Calculus(replace(query, sources=(*query.sources, source))).formula(query.target))

    if decide(query).formula:
        raise InputError(
            "the effect is identifiable, so it needs no experiment; `identify` gives its formula"
        )
    candidates = sorted(observed.intersection(query.relevant).difference(barred, query.target.of))
    tried = 0
    for size in range(len(candidates) + 1):
        if (tried := tried + comb(len(candidates), size)) > _MOST_EXPERIMENTS:
            raise InputError(
                f"no experiment on fewer than {size} nodes is enough, and to go on would mean trying over "
                f"{_MOST_EXPERIMENTS:,} sets; name the nodes that cannot be set in `barred`"
            )
        if found := list(filter(suffices, combinations(candidates, size))):
            return found
    return []


def proof_of(query: Query) -> tuple[Strategy, Steps] | Pair | None:
    """What works at any size is tried first."""
    if pair := exact_pair(query):
        return pair
    # One table of the selected is no reason to refuse: the criteria for it work at any size.
    with suppress(*([] if query.stated else [TooManyNodesError])):
        if found := Calculus(query).formula(query.target):
            return found
    return numerical_pair(query)


def decide(query: Query) -> Verdict:
    """A named strategy within one table is the simplest answer, and other libraries can confirm it."""
    target, held = query.asked, query.asked.held
    fields: dict[str, Any] = {
        "outcome": ", ".join(target.of),
        "selected": tuple(sorted(query.selected)),
        "treatment": target.do[0] if len(target.do) == 1 else target.do,
        "given": tuple(f"{node}={dict(held)[node]}" if node in dict(held) else node for node in target.given),
    }
    if query.mediators:
        fields["mediators"] = query.mediators
    verdict = Verdict(strategy=None, complete=False, **fields)

    def identified(strategy: Strategy | None, steps: Steps) -> Verdict:
        return changed(
            verdict, strategy=strategy, formula=query.formula(steps), instrument=None, complete=True
        )

    def noted(said: str, complete: bool) -> Verdict:
        findings = *verdict.findings, LibraryFinding(library="causalworld", said=said)
        return changed(verdict, findings=findings, complete=complete)

    if query.table:
        graph, source = query.table
        with libraries.without_slow_imports():
            verdict = changed(identify_among([graph], target.do, target.of), **fields)
        if verdict.formula:
            steps = (
                changed(source.replace(of=step.of, given=step.given + target.given), held=held)
                if isinstance(step, Probability) and (query.stated or target.given)
                else step
                for step in verdict.formula.steps
            )
            return identified(verdict.strategy, tuple(steps))
        if verdict.complete and not query.stated:
            return verdict
        if len(query.sources) > 1:
            findings = (
                changed(each, said=f"in source {source.source + 1} alone, {each.said}")
                for each in verdict.findings
            )
            verdict = changed(verdict, findings=tuple(findings))

    proof = proof_of(query)
    if isinstance(proof, tuple):
        return identified("mediation_formula" if query.mediators else proof[0], proof[1])
    if query.has_no_effect:
        verdict = noted(
            "finds no directed path: the effect is zero, though the outcome's distribution is unknown", False
        )
    if isinstance(proof, NumericalPair):
        # With fewer values there may be a formula, as for the effect in the treated of a binary treatment.
        wide = {node for node, (_, table) in proof.models[0].items() if table.shape[-1] > 2} - query.hidden
        caveat = f"; they give more than two values to {listed(wide)}" * bool(wide)
        return noted(f"shows that {proof.record()}{caveat}", True)
    if proof:
        return noted(f"shows by the hedge {listed(proof.hedge)} that no formula exists", True)
    if twice := query.twice_needed:
        return noted(f"finds that the answer depends on {listed(twice)} under two treatments at once", False)
    return noted("finds neither a formula nor a counterexample", False)
