"""Positivity: whether each person's like could have each value that a strategy compares.

The nodes that the strategy holds fixed keep a person's values, and the exposure's other causes are tried at new ones.
The program's own probabilities then tell the rare from the impossible. A table has no such probabilities, so where
the exposure comes from one, its rows are searched for a group that lacks the value.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from causalworld.base.arrays import Array
from causalworld.core.plan.questions import Question, members_at_any_exposure
from causalworld.core.world import plan_of, simulator_of
from causalworld.identification.certificates.effects import MOST_LEVELS, controls, has_levels, protein_of
from causalworld.identification.certificates.program import PEOPLE, TrueGraph
from causalworld.identification.graphs.walks import closure, first_beyond
from causalworld.identification.verdict import BY_FORMULA, Verdict, conditioned_on, listed, sites_used

_TRIES = (1, 4, 16, 64, 256, 1_024)
_NEAR_IN_SDS, _NUDGE_IN_SDS = 0.25, 0.01
_LEAST_LOG_MASS = -87  # In single precision, anything less is 0.
_MOST_ROWS, _LEAST_SHARE = 4_096, 0.05
# Chance is judged by assigning the rows again, with this share of the confounding that they show.
_REDRAWS, _CONFOUNDING, _LARGER = 9, 0.8, 1.5
_ROUNDING = 1e-8


class Gap(NamedTuple):
    """A failure of positivity. A strategy that does without `nodes` may escape it."""

    nodes: frozenset[str]
    words: str


def find_gap(
    program: TrueGraph, question: Question, verdict: Verdict, histories: Mapping[str, Set[str]]
) -> Gap | None:
    """`histories` holds, for each exposure in turn, the nodes within whose strata it must vary."""
    values = program.sample(question.sites)
    arms = {
        site: question.doses or contrast or ()
        for site, contrast in zip(question.exposures, question.contrasts, strict=True)
    }
    members = question.members(values)
    for exposure, history in histories.items():
        # A formula is of the reading, so that must be able to take the values too.
        is_misread = exposure in program.noisy and question.sets_values
        read = [program.world.recoverable[exposure].uncut or program.readings[exposure]] if is_misread else []
        strata = [_Strata(program, question, node, frozenset(history)) for node in (exposure, *read)]
        if question.rules:
            assigned, followers = question.assigned(exposure, values), np.zeros_like(members)
            if len(levels := np.unique(assigned[members])) > MOST_LEVELS:
                return Gap(frozenset(), f"the rule gives {exposure} too many values to check")
            for level in levels.tolist():
                if gap := _first_gap(strata, level, needed := members & (assigned == level)):
                    return gap
                followers |= needed & _near(values[exposure], level)
            members = followers
            continue
        for place, arm in enumerate(arms[exposure] or [None]):
            # Only those who have kept to this arm's earlier treatments need be able to go on with it.
            kept = [_near(values[site], arms[site][place]) for site in history & arms.keys() if arms[site]]
            if gap := _first_gap(strata, arm, np.all([members, *kept], axis=0)):
                return gap
    if histories and (gap := _never_complete(program, question, verdict)):
        return gap
    exposure, mediators = question.exposure, frozenset(verdict.mediators or ())
    if verdict.strategy in BY_FORMULA:
        graph, inner = program.graph, conditioned_on(verdict) - {*question.sites, *program.enrolment}
        causes = closure(graph.pred, [question.outcome], graph.nodes - set(question.exposures))
        mediators = frozenset(inner & causes & closure(graph.succ, [exposure]))
        # It also sets what acts only through the exposure. An empty stratum of a discrete node shows in numbers.
        for node, column in program.sample(sorted(inner & closure(graph.pred, [exposure]) - causes)).items():
            within = _Strata(program, question, node, frozenset(inner & closure(graph.pred, [node]) - {node}))
            if (
                column.ndim == 1
                and not has_levels(column)
                and (gap := within.gap(np.median(column), members))
            ):
                return gap
    if not mediators:
        return None
    given, compared = frozenset(histories[exposure]), arms[exposure]
    if not compared:
        gaps = (_Strata(program, question, each, given | {exposure}).gap(None, members) for each in mediators)
    else:
        # Whatever the mediators are in one arm, they must be able to be in the other.
        if verdict.strategy == "mediation_formula":
            members &= _near(values[exposure], compared[0])
        within = _Strata(program, question, exposure, given | mediators)
        gaps = (within.gap(arm, members) for arm in compared)
    gap = next(filter(None, gaps), None)
    return gap and gap._replace(nodes=mediators - set(question.mediators))


def _first_gap(strata: list["_Strata"], value: float | None, needed: Array) -> Gap | None:
    return next(filter(None, (each.gap(value, needed) for each in strata)), None)


def _never_complete(program: TrueGraph, question: Question, verdict: Verdict) -> Gap | None:
    """Anyone's values must have a chance to be seen, unless they are past the question's horizon."""
    used = frozenset([*sites_used(verdict), *question.sites]) - program.enrolment - {*program.flags.values()}
    values = program.sample(question.sites)
    needed = question.members(values) & (values[question.outcome] <= (question.horizon or np.inf))
    flags = set(program.enrolment) | ({program.flags[question.outcome]} if program.censoring else set())
    if question.sets_values and verdict.strategy != "do_calculus":
        # The values compared have been tried among the enrolled. A slope needs every value that people have.
        flags &= {program.flags.get(site) for site in used.difference(question.exposures)}
    elif question.sets_values and verdict.formula:
        summed = {node for step in verdict.formula.steps if step.kind == "sum" for node in step.over}
        for site, contrast in zip(question.exposures, question.contrasts, strict=True):
            if site not in summed:
                needed &= np.any([_near(values[site], arm) for arm in question.doses or contrast or ()], 0)
    gaps = (_Strata(program, question, flag, used).gap(1, needed) for flag in sorted(flags))
    return next(filter(None, gaps), None)


@dataclass(frozen=True)
class _Strata:
    """One node, among people alike in the nodes `given`."""

    program: TrueGraph
    question: Question
    node: str
    given: frozenset[str]

    def gap(self, value: float | None, needed: Array) -> Gap | None:
        """Whether some who are `needed` could not have the value. None asks only that the node can vary."""
        program = self.program
        if value is None and (fixing := self._fixing()):
            return Gap(fixing, f"{listed(fixing)} leaves {self.node} nothing to vary by")
        if self._is_a_free_protein:
            return None
        reached, stuck = self._search(value, needed)
        if stuck.any() and self._fixed_causes:
            values = program.sample([self.node, *program.enrolment])
            levels, counts = np.unique(own := values[self.node], return_counts=True)
            shown = own != levels[counts.argmax()] if value is None else _near(own, value)
            reached |= shown & program.enrolled(values)
            stuck = self._empty_group(reached, needed)
        if not stuck.any():
            return None
        nobody = "nobody enrolled" if program.enrolment - {self.node} else "nobody"
        what = f"varies in {self.node}" if value is None else f"has {self.node} = {value:g}"
        if not reached.any():
            return Gap(frozenset(), f"{nobody} {what}")
        for node, column in program.sample(sorted(self.given)).items():
            low, high = column[stuck].min(), column[stuck].max()
            if column.ndim == 1 and not np.any(reached & (low <= column) & (column <= high)):
                group = f"{node} = {low:.3g}" if low == high else f"{node} from {low:.3g} to {high:.3g}"
                return Gap(frozenset({node}), f"{nobody} with {group} {what}")
        return Gap(self.given, f"{nobody} with certain values of {listed(self.given)} {what}")

    def _search(self, value: float | None, needed: Array) -> tuple[Array, Array]:
        """Who was shown able to have the value, and who was not after the most tries. Fewer get more each round."""
        own, rng = self.program.sample([self.node])[self.node], np.random.default_rng(0)
        lowest, highest, is_near = np.full(PEOPLE, np.inf), np.full(PEOPLE, -np.inf), False
        reached = np.zeros(PEOPLE, bool)
        for tries in _TRIES if self._free.keys() - self._set(value) else _TRIES[:1]:
            if not (tried := np.flatnonzero(needed & ~reached)[: PEOPLE // tries]).size:
                break
            people = np.resize(tried, PEOPLE)
            found, possible = self._try(people, value, rng, far=tries > 1)
            people, found = people[possible], found[possible]
            if value is None:
                reached[people[found != own[people]]] = True
            elif has_levels(own):
                reached[people[np.isclose(found, value)]] = True
            else:  # No try lands on a continuous value, so some must fall on each side of it.
                np.minimum.at(lowest, people, found)
                np.maximum.at(highest, people, found)
                is_near = is_near or bool(np.any(np.abs(found - value) < _NEAR_IN_SDS * own.std()))
                reached = is_near & (lowest <= np.float32(value)) & (np.float32(value) <= highest)
        return reached, np.isin(np.arange(PEOPLE), tried) & ~reached

    def _try(
        self, people: Array, value: float | None, rng: np.random.Generator, far: bool
    ) -> tuple[Array, Array]:
        """The node's value in these people with new values of its free causes, and whether that could happen."""
        program, fixed = self.program, self._set(value)
        before = {site: column[people] for site, column in program.drawn.items()}
        drawn = before | {site: before[site].copy() for site in map(program.site_of, self._free)}
        for node, view in program.values(drawn, self._free).items():
            view[...] = fixed[node] if node in fixed else _proposed(view, self._free[node], rng, far)
        computed = self.given & program.undrawn
        shown = {self.node, *computed, *self._subgroup, *program.enrolment}
        scored = simulator_of(program.world).log_probabilities(
            drawn, self._affected.union(map(program.site_of, shown))
        )
        values = program.values({site: each for site, (each, _) in scored.items()}, shown)
        possible = program.enrolled(values) & members_at_any_exposure(self.question, values)
        for node, column in program.sample(computed).items():
            if has_levels(column):
                possible &= (values[node] == column[people]).reshape(PEOPLE, -1).all(axis=1)
        for site in self._affected:
            least = -np.inf if drawn[site].dtype.kind == "f" else _LEAST_LOG_MASS
            is_unchanged = (drawn[site] == before[site]).reshape(PEOPLE, -1).all(axis=1)
            possible &= np.where(np.isnan(scored[site][1]), is_unchanged, scored[site][1] > least)
        return values[self.node], possible

    def _set(self, value: float | None) -> dict[str, float]:
        return dict.fromkeys(self.program.enrolment, 1.0) | ({} if value is None else {self.node: value})

    @cached_property
    def _is_a_free_protein(self) -> bool:
        """A protein's own noise is normal. If traps only add to that, the protein can be anything in anyone."""
        program, protein = self.program, protein_of(self.program.world, self.node)
        if not protein or self.node != protein.level() or program.enrolment:
            return False
        basal, terms = protein.basal(), plan_of(program.world).terms
        changes = [term for term in terms if term.site in (basal, self.node) and term.verb != "define"]
        later = closure(program.graph.succ, [basal])
        return later.isdisjoint(self.given | self._subgroup) and all(
            term.verb in ("shift", "link") and later.isdisjoint(each.site for each in term.inputs.values())
            for term in changes
        )

    @cached_property
    def _subgroup(self) -> set[str]:
        return set(dict(self.question.among)) - set(self.question.exposures)

    @cached_property
    def _causes(self) -> set[str]:
        """The nodes with noise of their own that reach the node or enrolment past those given."""
        program = self.program
        ends = {self.node, *program.enrolment}
        return closure(program.graph.pred, ends, program.graph.nodes - self.given) - program.undrawn

    @cached_property
    def _fixed_causes(self) -> set[str]:
        """A table's row, and those from which a continuous given node is computed. No try could keep that node."""
        program, fixed = self.program, set[str]()
        for node, column in program.sample(self.given & program.undrawn).items():
            causes = first_beyond(program.graph.pred, node, program.undrawn)
            fixed |= causes & {program.row} if has_levels(column) else causes
        return fixed & self._causes

    @cached_property
    def _free(self) -> dict[str, Array]:
        return self.program.sample(sorted(self._causes - self._fixed_causes))

    @cached_property
    def _affected(self) -> set[str]:
        """The sites whose probability a try can change."""
        program = self.program
        earlier = closure(program.graph.pred, {self.node, *self.given, *self._subgroup, *program.enrolment})
        readers = (first_beyond(program.graph.succ, node, program.undrawn) for node in self._free)
        return set(map(program.site_of, earlier & set(self._free).union(*readers)))

    def _fixing(self) -> frozenset[str]:
        """Those of `given` that take up all the node's noise between them, if they do."""
        program, own = self.program, self.program.noise_of([self.node])
        if not own <= program.noise_of(self.given):
            return frozenset()
        if own == {program.row}:  # A table's columns all come from its row, and yet they vary apart.
            values = program.sample([self.node, *self.given])
            held = controls(values, self.given, curved=False, rows=program.rows)
            if held.residuals(values[self.node].astype(float)).var() > _ROUNDING * values[self.node].var():
                return frozenset()
        return frozenset(node for node in self.given if own & program.noise_of([node]))

    def _empty_group(self, found: Array, needed: Array) -> Array:
        """A group with nobody `found`, if it is much larger than chance would leave."""
        program, people = self.program, np.flatnonzero(needed | found)
        if not found.any():
            return needed
        if program.row in self._fixed_causes:  # Drawing a row again tells nothing new.
            row = program.sample([program.row])[program.row]
            found = np.isin(row, row[found])
            people = people[np.sort(np.unique(row[people], return_index=True)[1])]
        people, rng = people[:_MOST_ROWS], np.random.default_rng(0)
        given = program.sample(sorted(self.given)).values()
        table, labels = np.column_stack([column[people] for column in given]), found[people]
        is_category = np.array([len(np.unique(column)) <= MOST_LEVELS for column in table.T])
        # Far out on a continuous column few rows are ever found, so more is asked of a group there.
        searches = (table[:, is_category], 0, 1), (table, _CONFOUNDING, _LEAST_SHARE * len(people))
        for columns, confounding, least in searches:
            if not columns.size or labels.all():
                continue
            group, propensity = _largest_without(columns, labels)
            probabilities = labels.mean() + confounding * (propensity - labels.mean())
            redrawn = (rng.random(len(people)) < probabilities for _ in range(_REDRAWS))
            if group.sum() >= least and all(
                group.sum() > _LARGER * _largest_without(columns, each)[0].sum() for each in redrawn
            ):
                return np.isin(np.arange(PEOPLE), people[group])
        return np.zeros(PEOPLE, bool)


def _largest_without(table: Array, found: Array) -> tuple[Array, Array]:
    """The largest leaf with nobody found, in a tree on the columns and a logistic propensity; and that propensity."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale
    from sklearn.tree import DecisionTreeClassifier

    if found.all() or not found.any():
        return ~found, found.astype(float)
    table = scale(table.astype(float))
    score = LogisticRegression(C=100, solver="liblinear").fit(table, found).decision_function(table)
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=6, random_state=0)
    leaves = tree.fit(np.c_[table, score], found).apply(np.c_[table, score])
    empty = np.bincount(leaves) * (np.bincount(leaves, found) == 0)
    return (leaves == empty.argmax()) & empty.any(), special.expit(score)


def _proposed(own: Array, everyone: Array, rng: np.random.Generator, far: bool) -> Array:
    """A nudge from each person's value. If `far`, it may be someone else's, moved up to 16 times further out."""
    is_continuous = not has_levels(everyone)
    nudged = own + _NUDGE_IN_SDS * everyone.std(0) * rng.standard_normal(own.shape) if is_continuous else own
    if not far:
        return nudged
    other, middle = everyone[rng.integers(PEOPLE, size=PEOPLE)], np.median(everyone, axis=0)
    if is_continuous:
        further = middle + (other - middle) * 2.0 ** rng.integers(1, 5, own.shape)
    else:
        further = other + rng.integers(-1, 2, own.shape)
    kinds = rng.choice(4, PEOPLE, p=(0.15, 0.15, 0.5, 0.2))
    return np.asarray(np.stack([own, nudged, other, further])[kinds, np.arange(PEOPLE)])


def _near(values: Array, value: float) -> Array:
    if has_levels(values):
        return np.isclose(values, value)
    window = _NEAR_IN_SDS * values.std()
    is_within = values.min() - window / 10 <= value <= values.max() + window / 10
    return np.asarray((np.abs(values - value) < window) & is_within)
