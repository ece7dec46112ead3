"""A verdict for each kind of question, on the graphs that an analyst holds possible.

`identify_among` decides the total effect. The other criteria here are only sufficient.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import networkx as nx

from causalworld.core.plan.questions import Question, conditions_in_words
from causalworld.identification.criteria.decide import find_instrument, identify_among
from causalworld.identification.formulas import derivation
from causalworld.identification.formulas.formula import Formula
from causalworld.identification.formulas.steps import Probability, Step, SumOfProducts
from causalworld.identification.graphs.graph import CausalGraph, dag_of
from causalworld.identification.graphs.walks import closure, connected, without_edges
from causalworld.identification.statement import changed
from causalworld.identification.verdict import Strategy, Verdict, listed, noted, withdrawn


@dataclass(frozen=True)
class Criteria:
    """A question about the source population, of which the data hold those whose `enrolment` nodes are all 1."""

    graphs: Sequence[CausalGraph]
    question: Question
    enrolment: frozenset[str]
    barred: Set[str]
    instruments: Set[str]
    binary: Set[str]
    """Which of the exposure and the outcome are yes or no."""

    def verdict(self) -> Verdict:
        question = self.question
        if constant := self.enrolment & {*question.exposures, *question.mediators, question.outcome}:
            return self._none(f"finds that {listed(constant)} is 1 for all who are enrolled")
        found = self._natural_effect() if question.mediators else self._total_effect()
        if found.instrument and not question.is_plain:
            found = withdrawn(found, "has an instrument, which gives only one difference in means for all")
        # A counterexample is to the whole distribution, and not to a part of it.
        complete = found.complete and question.is_plain
        return changed(found, selected=self._population, complete=complete)

    def by_instrument(self, found: Verdict) -> Verdict:
        """A verdict that has no strategy, with an instrument if there is one.

        That takes the effect to be the same for everyone, so it serves for any group.
        """
        question = self.question
        is_total = question.is_plain and not question.then and not question.mediators
        if not is_total or self.enrolment & {question.exposure, question.outcome}:
            return found
        instrument = find_instrument(self._in_cohort, question.exposure, question.outcome, **self._allowed)
        return changed(found, strategy="instrument", instrument=instrument) if instrument else found

    def histories(self, given: Set[str]) -> dict[str, set[str]]:
        """For each exposure in causal order: the earlier ones, and those of `given` that precede it and the rest."""
        order = self._order
        return {
            exposure: set(given) - self._after(order[place:]) | set(order[:place])
            for place, exposure in enumerate(order)
        }

    def census(self, nodes: Set[str]) -> set[str]:
        """Those that are averaged over, if the enrolled may differ in them from the people asked about."""
        held = self._at_one_value | set(self.question.given)
        return set(nodes - held) if self._enrolment_depends_on(nodes - held, self._selected | held) else set()

    def _enrolment_depends_on(self, nodes: Set[str], held: Set[str]) -> bool:
        return any(connected(dag, tuple(self.enrolment), held) & nodes for dag in self._dags)

    # The kinds of question

    def _total_effect(self) -> Verdict:
        question = self.question
        if later := self._subgroup & self._after(question.exposures):
            return self._none(
                f"has no criterion for a subgroup defined by {listed(later)}, which may follow the exposure"
            )
        if any(site in question.read_for(site) for site in self._order[1:]):
            return self._none("has no criterion for a rule that reads a later treatment's natural value")
        only_adjustment = question.rules or question.given
        needs_own_set = question.then or self.enrolment or only_adjustment
        if needs_own_set and (given := self._smallest_set()) is not None:
            return self._by_adjustment(given)
        if only_adjustment:
            return self._none(
                "finds no adjustment that holds what the question reads, and has no other criterion for it"
            )
        if self._keeps_the_odds_ratio:
            return noted(
                self._verdict("adjustment", adjustment_set=sorted(self._at_one_value)),
                "finds that enrolment follows only the outcome, which keeps the odds ratio but not the risks",
            )
        found = identify_among(self._in_cohort, question.exposures, question.outcome, **self._allowed)
        if question.among:
            found = changed(found, complete=False)
        if self.enrolment and question.doses and found.strategy:
            return withdrawn(found, f"finds the curve's height only among the enrolled: {found.how}")
        if self.enrolment and found.status == "identified":
            said = f"identifies only the effect among the enrolled: {found.how}"
            return self.by_instrument(withdrawn(found, said))
        if not self._is_of_the_treated:
            return found
        if found.strategy == "id_algorithm" and (question.then or question.exposure not in self.binary):
            said = "has a formula for the average effect, but none for that in the treated"
            return self.by_instrument(withdrawn(found, said))
        return changed(found, formula=None)

    @property
    def _keeps_the_odds_ratio(self) -> bool:
        """As a case-control study does (Cornfield 1951). An adjusted odds ratio is not the one that is asked for."""
        question = self.question
        is_asked = (
            question.scale == "log_odds" and question.contrast and question.kind in ("average", "subgroup")
        )
        if not (is_asked and self.enrolment and question.outcome in self.binary):
            return False
        held = self._at_one_value
        follows = self._enrolment_depends_on({question.exposure}, self._selected | held | {question.outcome})
        return not follows and replace(self, enrolment=frozenset())._suffices(held)

    def _natural_effect(self) -> Verdict:
        question, mediators = self.question, set(self.question.mediators)

        def by_the_other_way(dag: nx.DiGraph) -> set[str]:
            if question.effect == "direct":
                return closure(dag.succ, mediators & closure(dag.succ, [question.exposure]))
            return closure(dag.succ, question.exposures, set(dag) - mediators)

        if not any(question.outcome in by_the_other_way(dag) for dag in self._dags):
            total = replace(self, question=replace(question, mediators=(), effect="total")).verdict()
            return noted(total, f"finds every path {question.effect}, so this is the total effect")
        is_late = self._subgroup & self._after([question.exposure, *mediators])
        if is_late or (given := self._smallest_set()) is None:
            return self._none(
                "finds nothing that precedes the exposure and shuts every back door among it, "
                f"{listed(mediators)} and the outcome"
            )
        return self._verdict("mediation_formula", adjustment_set=sorted(given), mediators=sorted(mediators))

    def _by_adjustment(self, given: Set[str]) -> Verdict:
        histories = self.histories(given)
        if given <= histories[self._order[0]]:
            steps = derivation.back_door(self._order, self.question.outcome, sorted(given))
            return self._verdict("adjustment", adjustment_set=sorted(given), formula=self._formula(steps))
        factors: list[Step] = [Probability(of=(self.question.outcome,), given=(*self._order, *sorted(given)))]
        earlier = set[str]()
        for history in histories.values():
            if new := history & given - earlier:
                factors.append(Probability(of=tuple(sorted(new)), given=tuple(sorted(history - new))))
            earlier = history
        total = SumOfProducts(over=tuple(sorted(given)), factors=tuple(range(len(factors))))
        formula = self._formula((*factors, total))
        found = self._verdict("g_formula", adjustment_set=sorted(given), formula=formula)
        sets = (f"{exposure} given {listed(history)}" for exposure, history in histories.items())
        return noted(found, f"finds no back door at {', nor at '.join(sets)}")

    # Back doors

    def _smallest_set(self) -> set[str] | None:
        """All that could help, less what can be spared."""
        question = self.question
        ends = {*question.sites, *self.enrolment, *self._selected}
        causes = set[str]().union(*(closure(dag.pred, ends) for dag in self._dags))
        unusable = self.graphs[0].hidden | self.barred | self.enrolment | self._selected | {question.outcome}
        given = causes - unusable - self._after([self._order[-1], *question.mediators]) - set(self._order)
        if not self._suffices(given):
            return None

        def skews_the_exposure(nodes: Set[str]) -> bool:
            """A slope is averaged over the exposure, whose distribution the enrolled should show in each stratum."""
            held = self.histories(nodes)[self._order[0]] | self._selected
            return not question.sets_values and self._enrolment_depends_on({self._order[0]}, held)

        is_skewed = skews_the_exposure(given)
        for node in sorted(given):
            if self._suffices(given - {node}) and (is_skewed or not skews_the_exposure(given - {node})):
                given.remove(node)
        return given

    def _suffices(self, given: Set[str]) -> bool:
        histories, first = self.histories(given), self._order[0]
        baseline = histories[first] | self._selected | {first}
        if not histories[first].issuperset(self.question.given) or not all(
            history.issuperset(set(self.question.read_for(site)) - {site})
            for site, history in histories.items()
        ):
            return False
        # Each distribution but the baseline's must be the same among the enrolled (Bareinboim, Tian and Pearl 2014).
        rest = {*given, *self._order, *self.question.mediators, self.question.outcome} - baseline
        if self._enrolment_depends_on(rest, baseline):
            return False
        return all(
            not connected(cut, sources, held | self._selected) & (targets - held)
            for sources, targets, cuts in self._back_doors
            for held in [histories.get(sources[0], baseline)]
            for cut in cuts
        )

    @cached_property
    def _back_doors(self) -> list[tuple[tuple[str, ...], set[str], list[nx.DiGraph]]]:
        """Nodes that must be d-separated from others, and the graphs in which.

        Treatments in turn follow Pearl and Robins (1995), and mediators Shpitser and VanderWeele (2011).
        """
        question = self.question
        doors: list[tuple[tuple[str, ...], set[str], list[nx.DiGraph]]] = []

        def cut(causes: Set[str], effects: Set[str]) -> list[nx.DiGraph]:
            return [without_edges(dag, lambda a, b: a in causes or b in effects) for dag in self._dags]

        for place, exposure in enumerate(self._order):
            # What a later rule reads is on the way to the outcome, and so is an outcome too.
            targets = {question.outcome, *question.mediators, *question.covariates}
            later = set(self._order[place + 1 :])
            # A slope moves each treatment from its natural value, so the later ones keep their causes.
            if question.sets_values:
                doors.append(((exposure,), targets, cut({exposure}, later)))
            else:
                doors.append(((exposure,), targets | later, cut({exposure}, set())))
        if question.mediators:
            doors.append(
                (question.mediators, {question.outcome}, cut({*question.mediators, *self._order}, set()))
            )
        return doors

    # The graphs

    @cached_property
    def _subgroup(self) -> set[str]:
        """The sites that define it, but for the first exposure's natural value."""
        return set(dict(self.question.among)) - {self._order[0]}

    @property
    def _at_one_value(self) -> set[str]:
        return {site for site, condition in self.question.among if not isinstance(condition, tuple)}

    @cached_property
    def _in_subgroup(self) -> Sequence[CausalGraph]:
        """Membership is a node of its own, since a range of a site does not hold the site fixed."""
        if not self._subgroup:
            return self.graphs
        member = conditions_in_words(each for each in self.question.among if each[0] in self._subgroup)
        edges = [(site, member) for site in self._subgroup]
        return [replace(g, edges=(*g.edges, *edges), selected=g.selected | {member}) for g in self.graphs]

    @property
    def _in_cohort(self) -> list[CausalGraph]:
        return [replace(graph, selected=graph.selected | self.enrolment) for graph in self._in_subgroup]

    @property
    def _population(self) -> tuple[str, ...]:
        """Whose effect it is. Enrolment limits the data, and not the question."""
        among = self.question.among
        return tuple(sorted(self.graphs[0].selected | ({conditions_in_words(among)} if among else set())))

    @cached_property
    def _dags(self) -> list[nx.DiGraph]:
        return [dag_of(graph) for graph in self._in_subgroup]

    @property
    def _selected(self) -> frozenset[str]:
        return self._in_subgroup[0].selected

    @cached_property
    def _order(self) -> list[str]:
        causes, exposures = dag_of(self.graphs[0]).pred, self.question.exposures
        return sorted(exposures, key=lambda exposure: len(closure(causes, [exposure]) & set(exposures)))

    def _after(self, nodes: Sequence[str]) -> set[str]:
        return set[str]().union(*(closure(dag.succ, nodes) for dag in self._dags))

    @property
    def _allowed(self) -> dict[str, Set[str]]:
        return {"barred": self.barred, "instruments": self.instruments}

    @property
    def _is_of_the_treated(self) -> bool:
        return len(self.question.among) > len(self._subgroup)

    def _formula(self, steps: derivation.Steps) -> Formula | None:
        """A formula is of the distribution under `do`, which says nothing of the treated, a rule or a stratum."""
        if self._is_of_the_treated or self.question.rules or self.question.given:
            return None
        selected = tuple(sorted(self._selected))
        return Formula(
            treatments=tuple(self._order), outcome=self.question.outcome, selected=selected, steps=steps
        )

    def _none(self, reason: str) -> Verdict:
        return noted(self._verdict(None), reason)

    def _verdict(self, strategy: Strategy | None, **evidence: Any) -> Verdict:
        question = self.question
        return Verdict(
            treatment=question.exposures if question.then else question.exposure,
            outcome=question.outcome,
            strategy=strategy,
            complete=False,
            selected=self._population,
            **evidence,
        )
