"""What discrete data say of an average effect, whether or not it is identifiable."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import computed_field

from causalworld.base.errors import InputError
from causalworld.identification.bounding.linear_programs import (
    SOLVER_ERROR,
    Array,
    LinearProgram,
    by_district,
    by_instruments,
)
from causalworld.identification.bounding.refutation import broken_independence
from causalworld.identification.criteria.decide import identify
from causalworld.identification.criteria.problem import Problem, marked
from causalworld.identification.formulas.frequencies import Frequencies, NotCoveredError, TooManyCellsError
from causalworld.identification.graphs.districts import Projection
from causalworld.identification.graphs.graph import CausalGraph
from causalworld.identification.graphs.walks import closure, connected
from causalworld.identification.statement import Statement
from causalworld.identification.verdict import Instrument, listed, whose


class Bounds(Statement):
    """The range in which an average effect lies.

    Attributes:
        treatment, outcome: The two nodes.
        contrast: The treatment's two values, the control first.
        selected: If there are any, the effect is that among the people selected on these nodes.
        lower, upper: The ends of the range. They are None if the data refute the graph.
        sharp: Whether the graph and the data allow no narrower range. If not, the range is still valid.
        method: How it was found, in words.
        refutation: How the data refute the graph, if they do.
        notes: Caveats, in words.
    """

    treatment: str
    outcome: str
    contrast: tuple[Any, Any]
    selected: tuple[str, ...] = ()
    lower: float | None = None
    upper: float | None = None
    sharp: bool = False
    method: str | None = None
    refutation: str | None = None
    notes: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def refuted(self) -> bool:
        """Whether the data show that the graph is wrong."""
        return self.refutation is not None

    def _heading(self) -> str:
        question = f"Average effect of {self.treatment} ({self.contrast[1]} against {self.contrast[0]})"
        question += f" on {self.outcome} in {whose(self.selected)}"
        if self.refuted:
            return f"{question}: the data refute the graph"
        ends = dict.fromkeys(f"{end:.4g}" for end in (self.lower, self.upper))
        return f"{question}: {' to '.join(ends)}"

    def _rows(self) -> list[tuple[str, str]]:
        if self.refutation:
            return [("refutation", self.refutation)]
        sharp = "yes" if self.sharp else "not known: narrower bounds may exist"
        return [("method", str(self.method)), ("sharp", sharp), *(("note", note) for note in self.notes)]


def bounds(
    graph: nx.DiGraph | CausalGraph,
    treatment: Hashable,
    outcome: Hashable,
    table: pd.DataFrame,
    hidden: Iterable[Hashable] = (),
    weights: ArrayLike | str | None = None,
    *,
    contrast: tuple[Hashable, Hashable] | None = None,
) -> Bounds:
    """Bound the average effect of `treatment` on `outcome`, from discrete data.

    The bounds are those of the table's own distribution. They are no confidence interval.

    Args:
        graph: A `CausalGraph`, a networkx DiGraph or a pgmpy DAG.
        treatment: The node that is set.
        outcome: The node whose mean is compared. Its values must be numbers.
        table: A DataFrame with a column for each observed node. A node is taken to have no values but those in it.
        hidden: Nodes that the data lack, besides those that the graph marks.
        weights: A count, a probability or a survey weight for each row, or the name of such a column. By default
            each row counts once.
        contrast: The treatment's two values to compare, the control first. It is needed only if there are more than
            two.

    >>> import pandas as pd
    >>> from causalworld.identification import CausalGraph, bounds
    >>> bow = CausalGraph([("X", "Y"), ("U", "X"), ("U", "Y")], hidden=["U"])
    >>> table = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1]})
    >>> found = bounds(bow, "X", "Y", table, weights=[3, 1, 1, 3])
    >>> found.lower, found.upper, found.sharp
    (-0.25, 0.75, True)
    """
    graph = marked(graph, hidden)
    problem = Problem.pose([graph], treatment, outcome, (), None)
    cause, effect = problem.treatment, problem.outcome
    observed = problem.readable | {cause, effect}
    if isinstance(table, pd.DataFrame) and (absent := observed.difference(map(str, table.columns))):
        raise InputError(f"the table has no column for {listed(absent)}; add it, or name the node as hidden")
    data = Frequencies(table, observed, weights, graph.selected)
    contrast = _contrast(data, cause, contrast)
    answer = partial(
        Bounds, treatment=cause, outcome=effect, contrast=contrast, selected=tuple(sorted(graph.selected))
    )
    notes = []

    verdict = identify(graph, cause, effect)
    distribution = data.evaluate(verdict.formula.steps) if verdict.formula else None
    projection = Projection.of(problem.rivals[0].graph, graph.hidden, (cause,), effect, whole=True)
    if not graph.selected and (refutation := broken_independence(projection, data)):
        return answer(refutation=refutation)
    if distribution is not None:
        try:
            control, treated = (data.mean(distribution, effect, {cause: value}) for value in contrast)
        except NotCoveredError as error:
            notes.append(f"the effect is identified, but {error}")
        else:
            point = treated - control
            return answer(lower=point, upper=point, sharp=True, method=verdict.how, notes=tuple(notes))
    numbers = data.numbers(effect)
    if len(numbers) == 1:
        raise InputError(
            f"{effect!r} has one value, so its range is unknown; add a row of weight 0 with another"
        )
    if len(numbers) > 2:
        notes.append(
            f"{effect} is taken to lie from {numbers.min():.4g} to {numbers.max():.4g}, as in the table"
        )

    signs = np.zeros(len(data.levels[cause]))
    signs[[data.level(cause, value) for value in contrast]] = -1, 1
    lower, upper = _natural_bounds(data, cause, effect, signs)
    method = "the outcome's range alone"
    sharp = not graph.selected and _instruments_say_all(projection, set())
    if graph.selected or sharp:
        return answer(lower=lower, upper=upper, sharp=sharp, method=method, notes=tuple(notes))
    for program in _programs(problem, projection, data, signs, verdict.instrument):
        if (extremes := program.extremes()) is None:
            if program.is_refuted():
                return answer(refutation=f"the table breaks an inequality that follows from {program.method}")
            notes.append(
                f"{program.method} could not be used: the table breaks an inequality, perhaps by chance"
            )
        elif program.sharp or extremes[1] - extremes[0] < (upper - lower) / np.ptp(numbers) - SOLVER_ERROR:
            lower, upper = sorted(np.ptp(numbers) * end for end in extremes)
            method, sharp = f"linear programming on {program.method}", program.sharp
            if sharp:
                break
    return answer(lower=lower, upper=upper, sharp=sharp, method=method, notes=tuple(notes))


def _contrast(
    data: Frequencies, treatment: str, contrast: tuple[Hashable, Hashable] | None
) -> tuple[Any, Any]:
    levels = data.levels[treatment]
    if contrast is None:
        if len(levels) != 2:
            raise InputError(
                f"{treatment!r} has {len(levels):,} value{'s' * (len(levels) > 1)} in the table; an effect "
                "compares two, which `contrast` names if there are more"
            )
        return levels[0], levels[1]
    if not isinstance(contrast, tuple | list) or len(contrast) != 2 or contrast[0] == contrast[1]:
        raise InputError(
            f"expected `contrast` to be two different values of {treatment!r}, not {contrast!r:.60}"
        )
    return levels[data.level(treatment, contrast[0])], levels[data.level(treatment, contrast[1])]


def _natural_bounds(data: Frequencies, treatment: str, outcome: str, signs: Array) -> tuple[float, float]:
    """Manski's: under the treatment that they did not get, people might have had any outcome."""
    numbers, shares = data.numbers(outcome), data.weights / data.weights.sum()
    sign = signs[data.codes[treatment]]
    seen = shares @ (sign * numbers[data.codes[outcome]])
    not_treated, not_control = shares[sign != 1].sum(), shares[sign != -1].sum()
    least, most = numbers.min(), numbers.max()
    return seen + not_treated * least - not_control * most, seen + not_treated * most - not_control * least


def _instruments_say_all(projection: Projection, instruments: set[str]) -> bool:
    """Whether the graph allows the treatment and the outcome any responses that `instruments` allow."""
    (treatment,), outcome, parents = projection.treatments, projection.outcome, projection.parents
    district = closure(projection.siblings, [treatment])
    covariates = parents[treatment] - instruments
    return district == {treatment, outcome} and parents[outcome] == {treatment, *covariates}


def _programs(
    problem: Problem, projection: Projection, data: Frequencies, signs: Array, instrument: Instrument | None
) -> Iterator[LinearProgram]:
    """Each rests on a part of what the graph assumes, so each gives valid bounds."""
    treatment, outcome, rival = problem.treatment, problem.outcome, problem.rivals[0]
    shared = projection.parents[outcome] & problem.usable
    near = (projection.parents[treatment] | projection.siblings[treatment]) & problem.usable
    choices = [(near, shared)]
    if instrument:
        choices += [({instrument.node, *more}, set(instrument.given)) for more in (near, ())]
    tried = []
    for candidates, given in choices:
        valid = candidates - given - connected(rival.back_door, outcome, given)
        if valid and (valid, given) not in tried:
            tried.append((valid, given))
            sharp = given == shared and _instruments_say_all(projection, valid)
            if program := by_instruments(projection, data, signs, valid, given, sharp):
                yield program

    district = closure(projection.siblings, [treatment])
    one_cause = district in projection.effects.values()
    with suppress(TooManyCellsError):
        if program := by_district(projection, data, signs, sharp=one_cause):
            yield program
        else:
            ancestral = Projection.of(rival.graph, problem.hidden, problem.treatments, outcome)
            if treatment in ancestral.order and (program := by_district(ancestral, data, signs, sharp=False)):
                yield program
