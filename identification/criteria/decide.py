"""The criteria for a total effect in one complete table, in the order in which they are tried."""

from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any

from causalworld.identification.criteria.adjustment import find_adjustment, find_front_door, paths_left_open
from causalworld.identification.criteria.instruments import search
from causalworld.identification.criteria.problem import Problem
from causalworld.identification.formulas import derivation
from causalworld.identification.formulas.formula import Formula
from causalworld.identification.graphs.districts import Projection
from causalworld.identification.graphs.graph import CausalGraph
from causalworld.identification.graphs.walks import induced
from causalworld.identification.verdict import Instrument, Library, Strategy, Verdict


def identify_among(
    graphs: Sequence[CausalGraph],
    treatment: Hashable | Iterable[Hashable],
    outcome: Hashable,
    *,
    barred: Iterable[Hashable] = (),
    instruments: Iterable[Hashable] | None = None,
) -> Verdict:
    """Like `identify` for one complete table, but a strategy counts only if it is valid in every one of several graphs.

    Args:
        graphs: `CausalGraph`s with the same nodes, of which the same ones are hidden and selected.
        treatment: The node that is set, or a list of nodes that are set together.
        outcome: The node that it may change.
        barred: Observed nodes that no strategy may use, except as the treatment or the outcome.
        instruments: The only nodes that may serve as one. By default any may.
    """
    whole = Problem.pose(graphs, treatment, outcome, barred, instruments)
    problem = whole.pruned()
    treatments, outcome, selected = problem.treatments, problem.outcome, tuple(sorted(problem.selected))
    single = len(treatments) == 1

    def verdict(strategy: Strategy | None, complete: bool, **evidence: Any) -> Verdict:
        return Verdict(
            treatment=treatments[0] if single else treatments,
            outcome=outcome,
            strategy=strategy,
            complete=complete,
            selected=selected,
            findings=tuple(problem.findings),
            **evidence,
        )

    def identified(strategy: Strategy, steps: derivation.Steps, **evidence: Any) -> Verdict:
        formula = Formula(treatments=treatments, outcome=outcome, selected=selected, steps=steps)
        return verdict(strategy, not selected, formula=formula, **evidence)

    if not any(rival.causal for rival in problem.rivals):
        return identified("no_causal_path", derivation.no_effect(outcome))
    if (nodes := find_adjustment(problem)) is not None:
        steps = derivation.back_door(treatments, outcome, sorted(nodes))
        return identified("adjustment", steps, adjustment_set=sorted(nodes))
    paths = paths_left_open(problem)
    if single and (door := find_front_door(problem)):
        mediators, given = map(sorted, door)
        steps = derivation.front_door(problem.treatment, outcome, mediators, given)
        return identified(
            "front_door", steps, mediators=mediators, adjustment_set=given or None, open_paths=paths
        )

    # The ID algorithm knows nothing of selection, and its formula for one rival need not hold in another.
    # But a hedge that avoids the selected nodes stands in any case, since selection might be by chance.
    projection = _without_hedge(problem, problem.hidden)
    if projection and not selected and (shared := _shared(problem, projection)):
        return identified("id_algorithm", derivation.id_algorithm(shared), open_paths=paths)
    instrument = search(whole) if single else None
    return verdict(
        "instrument" if instrument else None, not projection, instrument=instrument, open_paths=paths
    )


def find_instrument(
    graphs: Sequence[CausalGraph],
    treatment: Hashable,
    outcome: Hashable,
    *,
    barred: Iterable[Hashable] = (),
    instruments: Iterable[Hashable] | None = None,
) -> Instrument | None:
    """An instrument that is valid in every graph, whether or not the effect needs one. None if none is found.

    Args:
        graphs, outcome, barred, instruments: As for `identify_among`.
        treatment: The one node that is set.
    """
    return search(Problem.pose(graphs, treatment, outcome, barred, instruments))


def _without_hedge(problem: Problem, hidden: Set[str], condition: str = "") -> Projection | None:
    """The last rival's projection, unless some rival has a hedge among the nodes that are not selected on."""
    projection = None
    for number, rival in enumerate(problem.rivals, 1):
        graph = induced(rival.graph, set(rival.graph) - problem.selected) if problem.selected else rival.graph
        projection = Projection.of(graph, hidden, problem.treatments, problem.outcome)
        found = projection.hedge() is None
        if found and problem.selected:
            continue
        opinion = projection.second_opinion()
        if opinion not in (None, found):
            raise RuntimeError("y0 and causalworld disagree on whether this effect is identifiable")
        where = f" in rival {number}" if len(problem.rivals) > 1 else ""
        answer = "a formula exists" if found else "no formula exists"
        library: Library = "causalworld" if opinion is None else "y0"
        problem.note(library, f"shows by the ID algorithm that {answer}{where}{condition}")
        if not found:
            return None
    return projection


def _shared(problem: Problem, projection: Projection) -> Projection | None:
    """Given that no rival has a hedge: a projection whose formula serves for all, and reads no barred node."""
    if len({frozenset(rival.graph.edges) for rival in problem.rivals}) > 1:
        return None
    if barred := problem.barred.intersection(problem.union) - problem.hidden:
        return _without_hedge(problem, problem.hidden | barred, " without the barred nodes")
    return projection
