"""Positivity, in numbers: a search for a group in which a value that the strategy needs never occurs.

The noise of the site in question is widened first, so that a value which is only rare is not taken for impossible.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.engine.enrolment import enrolled
from causalworld.core.plan.questions import Question, members_at_any_exposure
from causalworld.core.widening import draw_widened
from causalworld.identification.certificates.effects import controls
from causalworld.identification.certificates.program import PEOPLE, TrueGraph
from causalworld.identification.verdict import Verdict, listed

_GLANCE = 1_024
_MOST_LEVELS = 12
_NEAR_IN_SDS = 0.25
_SMALLEST_GROUP, _DEEPEST, _FRINGE = 20, 8, 0.05
# A group is empty if, among people who had no part in finding it, this many were due and none came.
_DUE = 12
_ROUNDING = 1e-8


class Gap(NamedTuple):
    """A failure of positivity. A strategy that does without `nodes` may escape it."""

    nodes: frozenset[str]
    words: str


def find_gap(
    program: TrueGraph, question: Question, verdict: Verdict, histories: Mapping[str, Set[str]]
) -> Gap | None:
    """`histories` holds, for each exposure in turn, the nodes within whose strata it must vary."""
    for exposure, history in histories.items():
        if gap := _Strata(program, question, exposure, frozenset(history)).exposure_gap():
            return gap
    for mediator in verdict.mediators or ():
        strata = _Strata(
            program, question, mediator, frozenset({*histories[question.exposure], question.exposure})
        )
        if gap := strata.mediator_gap(both_ways=verdict.strategy == "front_door"):
            return gap._replace(nodes=frozenset({mediator}) - set(question.mediators))
    return None


@dataclass(frozen=True)
class _Strata:
    """One node, among people alike in the nodes `given`."""

    program: TrueGraph
    question: Question
    node: str
    given: frozenset[str]

    def exposure_gap(self) -> Gap | None:
        arms = self._arms(self.node)
        if not arms:
            return self._variation_gap()
        values = self._draw(2 * PEOPLE)
        for place, arm in enumerate(arms):
            # Only those who have kept to this arm's earlier treatments need be able to go on with it.
            kept = members_at_any_exposure(self.question, values)
            for earlier in self.given.intersection(self.question.exposures):
                kept &= self._near(values, earlier, self._arms(earlier)[place])
            found = kept & self._near(values, self.node, arm) & enrolled(self.program.world, values)
            needed = kept & self.question.members(values)
            if gap := self._empty_group(values, found, needed, f"has {self.node} = {arm:g}"):
                return gap
        return None

    def mediator_gap(self, both_ways: bool) -> Gap | None:
        """Whatever the mediator is in the first arm, it must be able to be in the second."""
        exposure, arms = self.question.exposure, self._arms(self.question.exposure)
        if not arms:
            return self._variation_gap()
        values = self._draw(2 * PEOPLE)
        levels = np.unique(mediator := values[self.node])
        if len(levels) > _MOST_LEVELS:
            mediator = np.digitize(mediator, np.quantile(mediator, [0.25, 0.5, 0.75]))
        kept = members_at_any_exposure(self.question, values)
        for level in np.unique(mediator):
            alike = kept & (mediator == level)
            needed = alike if both_ways else alike & self._near(values, exposure, arms[0])
            for arm in arms if both_ways else arms[1:]:
                found = alike & self._near(values, exposure, arm) & enrolled(self.program.world, values)
                what = f"has {exposure} = {arm:g} and {self.node} about {values[self.node][needed][:1].sum():.3g}"
                if gap := self._empty_group(values, found, needed, what, but=exposure):
                    return gap
        return None

    def _variation_gap(self) -> Gap | None:
        """A slope needs only that the node varies within every group."""
        program = self.program
        if fixing := self._fixing():
            return Gap(fixing, f"{listed(fixing)} leaves {self.node} nothing to vary by")
        for people in _GLANCE, PEOPLE:
            widened = self._draw(people)
            values = program.sample(widened, people)
            if self._is_a_column:
                levels, counts = np.unique(values[self.node], return_counts=True)
                varies = values[self.node] != levels[counts.argmax()]
            else:
                varies = values[self.node] != widened[self.node]
            found = varies & (enrolled(program.world, values) | enrolled(program.world, widened))
            if found.all():
                return None
        return self._empty_group(values, found, self.question.members(values), f"varies in {self.node}")

    def _fixing(self) -> frozenset[str]:
        """Those of `given` that take up all the node's noise between them, if they do."""
        program, own = self.program, self.program.noise_of([self.node])
        if not own <= program.noise_of(self.given):
            return frozenset()
        if self._is_a_column:  # A table's columns all come from its row, and yet they vary apart.
            values = program.sample([self.node, *self.given])
            held = controls(values, self.given, curved=False, rows=program.rows)
            left = held.residuals(values[self.node].astype(float))
            if left.var() > _ROUNDING * values[self.node].var():
                return frozenset()
        return frozenset(node for node in self.given if own & program.noise_of([node]))

    def _empty_group(
        self, values: Mapping[str, Array], found: Array, needed: Array, what: str, but: str | None = None
    ) -> Gap | None:
        """A group that holds some who are `needed`, and none who are `found`. Half the people pick it, by a tree."""
        nobody = "nobody enrolled" if self.program.enrolment else "nobody"
        if not needed.any():
            return None
        if not found.any():
            return Gap(frozenset(), f"{nobody} {what}")
        columns = [
            (node, column)
            for node in sorted(self.given - {but})
            for column in values[node].reshape(len(found), -1).T
        ]
        if not columns:
            return None
        from sklearn.tree import DecisionTreeClassifier

        rows = np.flatnonzero(needed | found)
        # If a row of a table settles who is found, drawing that row again tells nothing new.
        if (row := self.program.row) and self._is_reached_from(row, but):
            rows = rows[np.sort(np.unique(values[row][rows], return_index=True)[1])]
        table, found = np.array([column[rows] for _, column in columns]).T, found[rows]
        tree = DecisionTreeClassifier(min_samples_leaf=_SMALLEST_GROUP, max_depth=_DEEPEST, random_state=0)
        leaves = tree.fit(table[::2], found[::2]).apply(table)
        for leaf in np.setdiff1d(leaves[::2], leaves[::2][found[::2]]):
            first = np.flatnonzero(leaves[::2] == leaf)
            places = np.unique(tree.tree_.feature[tree.decision_path(table[::2][first[:1]]).indices[:-1]])
            # The tree puts a border only roughly, so the group is the leaf less its fringes.
            low, high = np.quantile(
                table[::2][first][:, places], [_FRINGE, 1 - _FRINGE], axis=0, method="nearest"
            )
            inside = ((low <= table[:, places]) & (table[:, places] <= high)).all(axis=1)
            if not found[inside].any() and inside[1::2].sum() * found.mean() >= _DUE:
                nodes = [columns[place][0] for place in places]
                group = " and ".join(map(_in_words, nodes, low, high))
                return Gap(frozenset(nodes), f"{nobody} with {group} {what}")
        return None

    def _is_reached_from(self, row: str, but: str | None) -> bool:
        """Whether the row has a say in who is found, other than through the nodes that make the groups."""
        graph = nx.restricted_view(self.program.graph, self.given - {but}, ())
        return not nx.descendants(graph, row).isdisjoint({self.node, but, *self.program.enrolment})

    def _draw(self, people: int) -> dict[str, Array]:
        program = self.program
        nodes = {self.node, *self.given, *self.question.sites, *program.enrolment}
        nodes |= {program.row} if program.row else set()
        noise = (
            program.noise_of([self.node, *program.enrolment]) - program.noise_of(self.given) - {program.row}
        )
        sites = sorted({program.site_of(node) for node in nodes})
        return program.values(draw_widened(program.world, people, sites, map(program.site_of, noise)), nodes)

    def _arms(self, exposure: str) -> tuple[float, ...]:
        contrasts = dict(zip(self.question.exposures, self.question.contrasts, strict=True))
        return self.question.doses or contrasts.get(exposure) or ()

    def _near(self, values: Mapping[str, Array], node: str, value: float) -> Array:
        natural, drawn = self.program.sample([node])[node], values[node]
        if natural.dtype.kind != "f" or len(np.unique(natural)) <= _MOST_LEVELS:
            return np.isclose(drawn, value)
        window = _NEAR_IN_SDS * natural.std()
        is_reached = drawn.min() - window / 10 <= value <= drawn.max() + window / 10
        return np.asarray((np.abs(drawn - value) < window) & is_reached)

    @property
    def _is_a_column(self) -> bool:
        return self.program.noise_of([self.node]) == {self.program.row}


def _in_words(node: str, low: float, high: float) -> str:
    return f"{node} = {low:.3g}" if low == high else f"{node} from {low:.3g} to {high:.3g}"
