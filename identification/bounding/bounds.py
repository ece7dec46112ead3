"""What discrete data say of an average effect, whether or not it is identifiable."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import computed_field

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.identification.bounding.linear_programs import (
    SOLVER_ERROR,
    LinearProgram,
    by_district,
    by_instruments,
)
from causalworld.identification.bounding.partial import ranges
from causalworld.identification.bounding.refutation import broken_independence
from causalworld.identification.criteria.problem import Problem
from causalworld.identification.criteria.query import Nodes, Query
from causalworld.identification.formulas.frequencies import Frequencies, NotCoveredError, TooManyCellsError
from causalworld.identification.graphs.districts import Projection
from causalworld.identification.graphs.graph import CausalGraph
from causalworld.identification.graphs.walks import closure, connected
from causalworld.identification.proofs.proof import decide
from causalworld.identification.statement import Statement
from causalworld.identification.verdict import Instrument, listed, whose


class Bounds(Statement):
    """The range in which an average effect lies.

    Attributes:
        treatment, outcome: The two nodes. The treatment is a tuple if there are several, or none.
        contrast: The treatment's two values, the control first. For several treatments, each is a dict.
        selected: If there are any, the effect is that among the people selected on these nodes.
        lower, upper: The ends of the range. They are None if the data refute the graph.
        sharp: Whether the graph and the data allow no narrower range. If not, the range is still valid.
        method: How it was found, in words.
        refutation: How the data refute the graph, if they do.
        notes: Caveats, in words.
        given: What the effect is conditional on, such as `("Z=1",)`.
    """

    treatment: str | tuple[str, ...]
    outcome: str
    contrast: tuple[Any, Any] | None
    selected: tuple[str, ...] = ()
    lower: float | None = None
    upper: float | None = None
    sharp: bool = False
    method: str | None = None
    refutation: str | None = None
    notes: tuple[str, ...] = ()
    given: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def refuted(self) -> bool:
        """Whether the data show that the graph is wrong."""
        return self.refutation is not None

    def _heading(self) -> str:
        question = "Mean of"
        if self.contrast:
            treatments = self.treatment if isinstance(self.treatment, str) else ", ".join(self.treatment)
            question = f"Average effect of {treatments} ({self.contrast[1]} against {self.contrast[0]}) on"
        question += f" {self.outcome} in {whose(self.selected, self.given)}"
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
    treatment: Nodes,
    outcome: Hashable,
    table: pd.DataFrame | Sequence[pd.DataFrame],
    hidden: Iterable[Hashable] = (),
    weights: ArrayLike | str | None = None,
    *,
    contrast: tuple[Any, Any] | None = None,
    data: Iterable[str] | None = None,
    missing: Mapping[Any, Hashable] | None = None,
    given: Mapping[Any, Hashable] | None = None,
) -> Bounds:
    """Bound the average effect of `treatment` on `outcome`, from discrete data.

    The bounds are those of the table's own distribution. They are no confidence interval.

    Args:
        graph: A `CausalGraph`, a networkx DiGraph or a pgmpy DAG.
        treatment: The node that is set, or a list of nodes. With None, the outcome's own mean is bounded.
        outcome: The node whose mean is compared. Its values must be numbers.
        table: A DataFrame with a column for each observed node. With `data` it is a list, as for `Formula.mean`.
            A node is taken to have no values but those in the tables.
        hidden: Nodes that the data lack, besides those that the graph marks.
        weights: A count, a probability or a survey weight for each row, or the name of such a column. By default
            each row counts once.
        contrast: The treatment's two values to compare, the control first. It is needed only if there are more than
            two. For several treatments, each may be a dict with a value for each.
        data, missing: What is known, as for `identify`.
        given: The value of each node that the effect is conditional on, such as `{"Z": 1}`.

    >>> import pandas as pd
    >>> from causalworld.identification import CausalGraph, bounds
    >>> bow = CausalGraph([("X", "Y"), ("U", "X"), ("U", "Y")], hidden=["U"])
    >>> table = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1]})
    >>> found = bounds(bow, "X", "Y", table, weights=[3, 1, 1, 3])
    >>> found.lower, found.upper, found.sharp
    (-0.25, 0.75, True)
    """
    if not isinstance(given, Mapping | None):
        raise InputError(
            f'expected `given` to hold a value for each node, as {{"Z": 1}} does, not {given!r:.60}'
        )
    values = {str(node): value for node, value in (given or {}).items()}
    query = Query.pose(graph, treatment, outcome, hidden, (), data, missing, list(values))
    held = [each for source in query.sources for each in source.held if each in values.items()]
    query = replace(query, target=query.target.holding(held))
    causes, (effect, *others) = query.target.do, query.target.of
    if others or query.of_the_treated:
        raise InputError("bounds need one outcome, and given nodes other than the treatments")
    columns = (
        map(str, table.columns) if isinstance(table, pd.DataFrame) and data is None else query.sources[0].of
    )
    if absent := set(query.sources[0].of).difference(columns):
        raise InputError(f"the table has no column for {listed(absent)}; add it, or name the node as hidden")
    tables = Frequencies(
        table, query.sources, weights, query.selected, query.sources if query.stated else (), query.missing
    )
    if absent := {effect, *causes, *values} - tables.levels.keys() - dict(held).keys():
        raise InputError(f"no source has {listed(absent)}, so its values are unknown")
    arms = _arms(tables, causes, contrast)
    verdict, compared = decide(query), [arm[causes[0]] if len(causes) == 1 else arm for arm in arms]
    answer: Callable[..., Bounds] = partial(
        Bounds,
        treatment=verdict.treatment,
        outcome=effect,
        contrast=(compared[0], compared[1]) if causes else None,
        selected=verdict.selected,
        given=tuple(f"{node}={value}" for node, value in sorted(values.items())),
    )
    arms, notes = [arm | values for arm in arms], []

    # A table of everyone, with no value missing, can refute the graph and serves the linear programs.
    complete = query.table if query.table and not query.table[0].selected else None
    distribution = tables.evaluate(verdict.formula.steps) if verdict.formula else None
    if complete:
        problem, one = Problem.pose([complete[0]], causes, effect, (), None), tables.only(complete[1].source)
        projection = Projection.of(problem.rivals[0].graph, problem.hidden, causes, effect, whole=True)
        if refutation := broken_independence(projection, one):
            return answer(refutation=refutation)
    numbers = tables.numbers(effect)
    # A difference has no zero, and a far one would cost digits.
    heights = numbers - numbers.min() * bool(causes)
    if distribution is not None:
        try:
            *control, treated = (tables.distribution(distribution, [effect], arm) @ heights for arm in arms)
        except NotCoveredError as error:
            notes.append(f"the effect is identified, but {error}")
        else:
            point = treated - sum(control)
            return answer(lower=point, upper=point, sharp=True, method=verdict.how, notes=notes)
    if query.has_no_effect:
        return answer(lower=0, upper=0, sharp=True, method="no directed path, so the effect is zero")
    if len(numbers) == 1:
        raise InputError(
            f"{effect!r} has one value, so its range is unknown; add a row of weight 0 with another"
        )
    if len(numbers) > 2:
        notes.append(
            f"{effect} is taken to lie from {numbers.min():.4g} to {numbers.max():.4g}, as in the table"
        )

    (least, most), (lower, upper) = [(0.0, 0.0), *ranges(query, tables, heights, arms)][-2:]
    lower, upper, method = lower - most, upper - least, "the outcome's range alone"
    if not complete:
        return answer(lower=lower, upper=upper, method=method, notes=notes)
    alone = len(query.sources) == 1 and not query.missing
    sharp = alone and len(causes) == 1 and _instruments_say_all(projection, set())
    signs = np.zeros(tables.shape(causes))
    for sign, arm in zip((-1, 1), arms, strict=True):
        signs[tuple(tables.level(node, arm[node]) for node in causes)] = sign
    for program in () if sharp else _programs(problem, projection, one, signs, verdict.instrument):
        if (extremes := program.extremes()) is None:
            if program.is_refuted():
                return answer(refutation=f"the table breaks an inequality that follows from {program.method}")
            notes.append(
                f"{program.method} could not be used: the table breaks an inequality, perhaps by chance"
            )
            continue
        sharp = alone and program.sharp
        if sharp or extremes[1] - extremes[0] < (upper - lower) / np.ptp(numbers) - SOLVER_ERROR:
            lower, upper = sorted(np.ptp(numbers) * end for end in extremes)
            method = f"linear programming on {program.method}"
        if program.sharp:
            break
    return answer(lower=lower, upper=upper, sharp=sharp, method=method, notes=notes)


def _arms(
    data: Frequencies, treatments: Sequence[str], contrast: tuple[Any, Any] | None
) -> list[dict[str, Any]]:
    """The treatments' values in the control arm and in the other. With no treatment there is one arm."""
    if contrast is None:
        for node in treatments:
            if (count := len(data.levels[node])) != 2:
                raise InputError(
                    f"{node!r} has {count:,} value{'s' * (count > 1)} in the table; an effect "
                    "compares two, which `contrast` names if there are more"
                )
        return [{node: data.levels[node][at] for node in treatments} for at in range(1 + bool(treatments))]
    arms = [
        {str(node): each[node] for node in each}
        if isinstance(each, Mapping)
        else dict.fromkeys(treatments, each)
        for each in (contrast if isinstance(contrast, tuple | list) else ())
    ]
    if len(arms) != 2 or arms[0] == arms[1] or any(arm.keys() != set(treatments) for arm in arms):
        raise InputError(
            f"expected `contrast` to be two different values of {listed(treatments)}, not {contrast!r:.60}"
        )
    return [{node: data.levels[node][data.level(node, arm[node])] for node in treatments} for arm in arms]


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
    treatment, outcome, rival = problem.treatments[0], problem.outcome, problem.rivals[0]
    shared = projection.parents[outcome] & problem.usable
    near = (projection.parents[treatment] | projection.siblings[treatment]) & problem.usable
    choices = [(near, shared)] if len(problem.treatments) == 1 else []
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

    district = closure(projection.siblings, problem.treatments)
    one_cause = district in projection.effects.values()
    with suppress(TooManyCellsError):
        if program := by_district(projection, data, signs, sharp=one_cause):
            yield program
        else:
            ancestral = Projection.of(rival.graph, problem.hidden, problem.treatments, outcome)
            if ancestral.parents.keys() >= set(problem.treatments) and (
                program := by_district(ancestral, data, signs, sharp=False)
            ):
                yield program
