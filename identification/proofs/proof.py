"""A verdict with its graph and its proof, so that it can be checked with nothing else at hand."""

from collections.abc import Iterable, Sequence
from typing import Literal

from causalworld.identification.criteria.decide import identify
from causalworld.identification.criteria.problem import Problem, marked
from causalworld.identification.graphs.dagitty import Dagitty
from causalworld.identification.graphs.graph import Edge
from causalworld.identification.proofs.counterexamples import Counterexample, model_pair
from causalworld.identification.statement import Statement, heading_of, rows_of
from causalworld.identification.verdict import Verdict, listed


class ProvedVerdict(Statement):
    """The `proof` is the verdict's formula, or a counterexample.

    `equations` spell out the counterexample's two models, even if its tables are too large to hold.
    `adjusted` are the nodes that the graph's author chose to adjust for.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    hidden: tuple[str, ...]
    verdict: Verdict
    proof: Literal["formula", "counterexample"] | None
    counterexample: Counterexample | None
    equations: tuple[tuple[str, ...], tuple[str, ...]] | None
    adjusted: tuple[str, ...]
    adjusted_is_valid: bool | None

    def _heading(self) -> str:
        return heading_of(self.verdict)

    def _rows(self) -> list[tuple[str, str]]:
        rows = [row for row in rows_of(self.verdict) if row[0] != "formula"]
        if self.adjusted:
            validity = "a valid" if self.adjusted_is_valid else "not a valid"
            rows.append(("adjusted", f"the marked set {listed(self.adjusted)} is {validity} adjustment set"))
        if formula := self.verdict.formula:
            return [*rows, ("formula", formula.text), ("LaTeX", formula.latex)]
        if not self.equations:
            return [
                *rows,
                ("proof", "none: with selection, finding no formula does not show that none exists"),
            ]
        first, second = self.equations
        both = set(first) & set(second)
        summary = self.counterexample or "two models on this graph give the same data, and different effects"
        return [
            *rows,
            ("proof", str(summary)),
            *(("in both", line) for line in first if line in both),
            *(("first model", line) for line in first if line not in both),
            *(("second model", line) for line in second if line not in both),
            ("where", "each coin(p) is tossed afresh, and is 1 with chance p. Other nodes are fair coins."),
        ]


def prove(source: Dagitty, treatments: Sequence[str], outcome: str, hidden: Iterable[str]) -> ProvedVerdict:
    graph = marked(source.to_networkx(), hidden)
    verdict = identify(graph, treatments, outcome)
    pair = None if verdict.formula else model_pair(graph, treatments, outcome)
    adjusted = source.marks["adjusted"] - graph.selected
    problem = Problem.pose([graph], treatments, outcome, (), None)
    return ProvedVerdict(
        nodes=graph.nodes,
        edges=graph.edges,
        hidden=tuple(sorted(graph.hidden)),
        verdict=verdict,
        proof="formula" if verdict.formula else "counterexample" if pair else None,
        counterexample=pair.record() if pair and pair.fits else None,
        equations=pair.equations() if pair else None,
        adjusted=tuple(sorted(adjusted)),
        adjusted_is_valid=problem.adjusts(adjusted) if adjusted else None,
    )
