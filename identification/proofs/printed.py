"""A verdict with its graph and its proof, so that it can be checked with nothing else at hand."""

from typing import Literal

from causalworld.identification.criteria.problem import Problem
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.steps import Probability
from causalworld.identification.graphs.graph import Edge
from causalworld.identification.proofs.counterexamples import Counterexample, ModelPair
from causalworld.identification.proofs.proof import decide, experiments_for, proof_of
from causalworld.identification.statement import Statement, heading_of, rows_of
from causalworld.identification.verdict import Verdict, listed


class ProvedVerdict(Statement):
    """The `proof` is the verdict's formula, or a counterexample.

    `equations` spell out an exact counterexample's two models, even if its tables are too large to hold.
    `data` and `missing` are what is known, and `experiments` the smallest that would do, if they were sought.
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
    data: tuple[Probability, ...]
    missing: dict[str, str]
    experiments: tuple[tuple[str, ...], ...] | None

    def _heading(self) -> str:
        return heading_of(self.verdict)

    def _rows(self) -> list[tuple[str, str]]:
        rows = [row for row in rows_of(self.verdict) if row[0] != "formula"]
        if self.adjusted_is_valid is not None:
            validity = "a valid" if self.adjusted_is_valid else "not a valid"
            rows.append(("adjusted", f"the marked set {listed(self.adjusted)} is {validity} adjustment set"))
        if formula := self.verdict.formula:
            return [*rows, ("formula", formula.text), ("LaTeX", formula.latex)]
        if self.experiments is not None:
            sets = (f"set {listed(nodes)}" if nodes else "observe everyone" for nodes in self.experiments)
            rows.append(("experiment", ", or ".join(sets) or "none found"))
        if not self.equations:
            none = "none: finding no formula does not show that none exists"
            proof = "two models, whose tables are in the JSON" if self.counterexample else none
            return [*rows, ("proof", proof)]
        first, second = self.equations
        both = set(first) & set(second)
        summary = self.counterexample or "two models on this graph give the same data, and different effects"
        return [
            *rows,
            ("proof", str(summary)),
            *(("in both", line) for line in first if line in both),
            *(("first model", line) for line in first if line not in both),
            *(("second model", line) for line in second if line not in both),
            ("where", "each coin(p) is tossed anew, and is 1 with chance p. Other nodes are fair coins."),
        ]


def prove(query: Query, adjusted: frozenset[str], experiments: bool) -> ProvedVerdict:
    graph, verdict = query.graph, decide(query)
    pair = proof_of(query) if verdict.complete and not verdict.formula else None
    assert not isinstance(pair, tuple)
    # The marked set is a claim about a total effect in one table.
    valid = None
    if (adjusted := adjusted - graph.selected) and query.table:
        problem = Problem.pose([query.table[0]], query.target.do, verdict.outcome, (), None)
        valid = problem.adjusts(adjusted - problem.selected)
    return ProvedVerdict(
        nodes=graph.nodes,
        edges=graph.edges,
        hidden=tuple(sorted(graph.hidden)),
        verdict=verdict,
        proof="formula" if verdict.formula else "counterexample" if pair else None,
        counterexample=pair.record() if pair and (not isinstance(pair, ModelPair) or pair.fits) else None,
        equations=pair.equations() if isinstance(pair, ModelPair) else None,
        adjusted=tuple(sorted(adjusted)),
        adjusted_is_valid=valid,
        data=query.sources,
        missing=dict(query.missing),
        experiments=tuple(experiments_for(query)) if experiments and not verdict.formula else None,
    )
