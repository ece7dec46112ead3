"""A question as an analyst faces it: every protein is under suspicion, and some readings are distorted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, Self

import networkx as nx

from causalworld.base.errors import InputError
from causalworld.core.plan.questions import Question, conditions_in_words
from causalworld.core.world import plan_of
from causalworld.identification.certificates.certificate import NO_POSITIVITY
from causalworld.identification.certificates.checking import check
from causalworld.identification.certificates.comparison import SAME_SLOPE, assumption_of
from causalworld.identification.certificates.effects import is_relevant, protein_of
from causalworld.identification.certificates.estimands import Criteria
from causalworld.identification.certificates.positivity import find_gap
from causalworld.identification.certificates.program import TrueGraph
from causalworld.identification.certificates.proving import formula_for
from causalworld.identification.formulas.formula import Formula
from causalworld.identification.graphs.graph import CausalGraph, dag_of
from causalworld.identification.graphs.walks import Neighbours, closure, induced
from causalworld.identification.statement import changed
from causalworld.identification.verdict import (
    BY_FORMULA,
    Instrument,
    Verdict,
    listed,
    noted,
    sites_used,
    withdrawn,
)

_MOST_CODES = 64


class Decision(NamedTuple):
    """A verdict that holds in numbers, those numbers, and the assumptions that strategies before it failed on."""

    verdict: Verdict
    check: str | None = None
    failed: tuple[str, ...] = ()
    misread: str | None = None
    """A site of the question for which its reading cannot stand."""


@dataclass(frozen=True)
class AnalystView:
    """A strategy must hold in every one of the `graphs`, and use nothing `barred`."""

    program: TrueGraph
    question: Question
    graphs: tuple[CausalGraph, ...]
    barred: frozenset[str]
    instruments: frozenset[str]
    incomplete: frozenset[str]
    """Those that are barred only for their gaps. The general search may use them."""

    @classmethod
    def of(cls, program: TrueGraph, question: Question) -> Self:
        """A criterion uses a site that has gaps only if the question names it, or no other will do."""
        question = with_contrast(program, question)
        gapped = program.flags.keys() - set(question.sites)
        view = cls._of(program.complete_in((), question), question, gapped)
        if gapped and (status := view.verdict().status) != "identified":
            used = sites_used(cls._of(program, question, set()).verdict())
            wider = cls._of(program.complete_in(used, question), question, gapped.difference(used))
            if status == "unidentified" or wider.verdict().status == "identified":
                return wider
        return view

    @classmethod
    def _of(cls, program: TrueGraph, question: Question, unused: Set[str]) -> Self:
        world, selection = program.world, program.enrolment | program.censoring
        exposures, outcome = question.exposures, question.outcome
        disease = {world.visits[0].roles.get("liability")}.intersection(program.graph)
        consequences = closure(program.graph.succ, [*filter(None, disease), outcome])
        accounts = under_suspicion(program, question)
        after = closure(_merged(account.succ for account in accounts), [*exposures, outcome])
        for account in accounts:
            for site in *exposures, *question.mediators:
                _distort_exposure(account, site, program.distorters.get(site, set()), after | consequences)
            for exposure in exposures:
                _distort_outcome(account, exposure, outcome, program.distorters.get(outcome, set()), after)
        # The site that a reading reads stands for it, unless the reading has effects of its own.
        readings = {reading for reading in program.readings.values() if not program.graph.succ[reading]}
        # What follows the disease can still confound a later exposure, as a diagnosis does its treatment.
        earlier = closure(program.graph.pred, question.sites) - closure(program.graph.succ, [outcome])
        barred = consequences - disease - earlier | program.distorters.keys() | readings | selection
        # Among those censored at one time, no later time is ever seen.
        barred |= program.noise_of(program.censoring) - set(question.sites)
        # Most sites are barred consequences of the disease, which lie on no path that could be open.
        needed = program.observed - barred | {*question.sites, *program.suspect, *program.selection}
        kept = closure(
            _merged(account.pred for account in accounts), {*needed, *selection, *program.flags.values()}
        )
        # Whatever moves the exposure then moves the outcome's reading too.
        is_spoilt = after.intersection(program.distorters.get(outcome, ())) or program.censoring
        offered = frozenset() if is_spoilt else program.observed & kept
        return cls(
            program,
            question,
            tuple(dict.fromkeys(program.marked(induced(account, kept)) for account in accounts)),
            barred=program.observed & (barred | unused) & kept,
            instruments=offered.difference(plan_of(world).layout.covariates),
            incomplete=frozenset(unused - barred),
        )

    def among_selected(self) -> Self | None:
        """The same question, asked of those who were examined."""
        selected = self.program.selection - {*self.question.sites, *self.program.enrolment}
        if not selected:
            return None
        return replace(self, graphs=tuple(replace(graph, selected=selected) for graph in self.graphs))

    def decision(self) -> Decision:
        """The best verdict whose analysis gives the truth in this world."""
        first = self._by_criteria()
        # No formula's slope is the mean slope if that varies.
        is_settled = first.verdict.status == "identified" or any(SAME_SLOPE in each for each in first.failed)
        return first if is_settled else self._by_search(first, frozenset(), set())

    def _by_search(self, first: Decision, spared: frozenset[str], tried: set[str]) -> Decision:
        """If a formula lacks positivity, others are tried without each node that may empty its stratum."""
        if not (formula := self._search(spared)) or str(formula) in tried:
            return first
        tried.add(str(formula))
        bare = withdrawn(first.verdict, complete=True)
        found = changed(bare, strategy="do_calculus", formula=formula, open_paths=(), findings=())
        view = replace(self, program=self.program.complete_in(sites_used(found), self.question))
        histories = view._histories(found)
        if gap := find_gap(view.program, self.question, found, histories):
            first = first._replace(verdict=noted(first.verdict, f"{NO_POSITIVITY} ({gap.words}): {formula}"))
            for node in sorted(gap.nodes - spared - set(self.question.sites)):
                first = self._by_search(first, spared | {node}, tried)
                if first.verdict.status == "identified":
                    break
            return first
        checked = check(view.program, self.question, found, histories)
        if checked.failed:
            return first._replace(failed=(*first.failed, f"{checked.failed} ({checked.said})"))
        return Decision(found, checked.said, first.failed)

    def _by_criteria(self) -> Decision:
        return self._checked(self.verdict())

    @property
    def is_total(self) -> bool:
        """Whether the question is the total effect on a mean, which is what the general search is about."""
        question = self.question
        return question.is_plain and not question.mediators and not later_levels(self.program, question)

    @property
    def _can_search(self) -> bool:
        """Its formulas take every column to be exact where it is seen."""
        program, sites = self.program, set(self.question.sites)
        is_whole = not (self.question.among or self.graphs[0].selected or program.censoring)
        return self.is_total and is_whole and sites.isdisjoint(program.noisy | program.enrolment)

    def _search(self, spared: Set[str]) -> Formula | None:
        """For one complete table the criteria have found all that there is."""
        program, graph = self.program, self.graphs[0]
        if not self._can_search or not (program.enrolment or program.flags):
            return None
        unusable = graph.hidden | program.noisy | self.barred - self.incomplete | set(program.flags.values())
        usable = set(graph.nodes) - unusable - spared | set(self.question.sites)
        return formula_for(program, self.question, self.graphs, usable)

    def _checked(self, verdict: Verdict) -> Decision:
        question = self.question
        if not verdict.strategy:
            return Decision(verdict)
        if verdict.strategy == "id_algorithm" and not verdict.formula:
            # The effect in the treated follows from the average effect, whose bias it would magnify.
            average = replace(self, question=replace(question, among=()))._by_criteria()
            is_exact = self.program.noisy.isdisjoint(sites_used(average.verdict))
            if average.verdict.strategy == "id_algorithm" and is_exact:
                return average._replace(verdict=verdict)
            return Decision(withdrawn(verdict), failed=average.failed)
        selected = tuple((site, 1) for site in sorted(self.graphs[0].selected))
        asked = replace(question, among=question.among + selected)
        found = check(self.program, asked, verdict, self._histories(verdict))
        if not found.failed:
            return Decision(verdict, found.said)
        if found.misread and found.misread not in question.sites:
            second = replace(self, barred=self.barred | {found.misread})._by_criteria()
        elif verdict.instrument:
            second = Decision(withdrawn(verdict))
        else:
            second = self._checked(self._by_instrument(verdict, self._cis_variant or self.instruments))
        failed = f"{found.failed} ({found.said})"
        said = f"rejects a strategy, since it is false here that {failed}"
        is_lost = found.misread in self.program.noisy.intersection(question.sites)
        misread = found.misread if is_lost else second.misread
        return Decision(noted(second.verdict, said), second.check, (failed, *second.failed), misread)

    def verdict(self) -> Verdict:
        """The best verdict. Of equal ones, that which adjusts for no noisy reading and uses the cis variant."""
        if self.graphs[0].selected & closure(self.program.graph.succ, [self.question.outcome]):
            # Selection on the outcome leaves no choice to make.
            return self._decide(self.barred, self.instruments)
        optional = set(self.graphs[0].nodes).difference(self.barred, self.question.sites)
        noisy = self.program.readings.keys() & optional
        found = self._decide(self.barred | noisy, self._cis_variant or self.instruments)
        if found.status != "identified" and (noisy or self._cis_variant):
            wider = self._decide(self.barred, self._cis_variant if found.instrument else self.instruments)
            if wider.status == "identified" or not found.instrument:
                return wider
        return found

    def cis_instrument(self, verdict: Verdict) -> Instrument | None:
        """The exposure's cis variant and what to hold fixed, if that makes a valid instrument."""
        return self._by_instrument(verdict, self._cis_variant).instrument

    def _by_instrument(self, verdict: Verdict, instruments: Set[str]) -> Verdict:
        """With an instrument in place of its strategy, or with none."""
        none = withdrawn(verdict)
        found = replace(self._criteria, instruments=instruments).by_instrument(none) if instruments else none
        return found if found.instrument and self._is_relevant(found.instrument) else none

    def assumptions(self, verdict: Verdict) -> Iterator[str]:
        """What the analyst must grant, for the sites that the verdict uses."""
        world, program, question = self.program.world, self.program, self.question
        used = dict.fromkeys(map(program.site_of, [*sites_used(verdict), *question.sites]))
        yield from (world.recoverable[site].assumption for site in used if site in world.recoverable)
        if program.selection and set(world.visits[0].traits).intersection(used):
            yield (
                "traits are known in the whole cohort, though they are measured only among the "
                f"{', '.join(program.selection)}"
            )
        plan = plan_of(world)
        by_traps = {term.site for term in plan.terms if term.verb == "define" and term.owner}
        if unwritten := by_traps.intersection(used) - {*plan.tabulated, *program.readings}:
            yield f"the analyst is given {listed(unwritten)}, which no saved release holds"
        for site in filter(program.distorters.__contains__, question.sites):
            additive = ", in a way that can be treated as additive" * bool(verdict.strategy)
            yield f"{program.readings[site]} also depends on {listed(program.distorters[site])}{additive}"
        for exposure, history in self._histories(verdict).items():
            needs = "can take each value compared" if question.sets_values else "varies"
            needs = "can follow the rule" if question.rules else needs
            strata = f" at all values of {listed(history)}" * bool(history)
            groups = [conditions_in_words(question.among)] * bool(question.among)
            if question.sets_values and history.intersection(question.exposures):
                groups.append("those who kept to the earlier treatments")
            found = f" that are found among {' and '.join(groups)}" * bool(history and groups)
            yield f"positivity: {exposure} {needs}{strata}{found}"
        if verdict.mediators:
            yield f"positivity: {listed(verdict.mediators)} can take the same values at any exposure"
        if census := self._census(verdict, set(plan.enrolment)):
            yield f"the distribution of {listed(census)} is known in the population asked about"
        if verdict.strategy and program.censoring:
            end = "" if question.horizon is None else f", up to {question.horizon:g}"
            yield (
                f"positivity: anyone may be followed for as long as {question.outcome} lasts{end}; "
                "the analysis weights for censoring"
            )
        if verdict.strategy and program.unharmed and question.horizon is not None:
            yield f"whoever is still followed at {question.horizon:g} counts as outliving it"
        if verdict.strategy == "mediation_formula":
            yield "each site's own noise is independent of the others', which no experiment can check"
        if assumption := assumption_of(program, question, verdict):
            yield assumption

    def _census(self, verdict: Verdict, enrolment: Set[str]) -> set[str]:
        """The nodes that a strategy averages over, if `enrolment` or their own gaps may distort them."""
        if verdict.strategy == "do_calculus" and verdict.formula:
            read = (step for step in verdict.formula.steps if step.kind == "probability" and step.source)
            return {node for step in read for node in step.nodes}
        if not self.program.enrolment or not (histories := self._histories(verdict)):
            return set()
        question, (first, history) = self.question, next(iter(histories.items()))
        baseline = history | {*dict(question.among), *question.read_for(first)}
        flags = self.program.enrolment & set(map(self.program.flags.get, baseline))
        criteria = replace(self._criteria, enrolment=flags | enrolment)
        return criteria.census(baseline)

    @property
    def _cis_variant(self) -> frozenset[str]:
        protein = protein_of(self.program.world, self.question.exposure)
        return self.instruments & {protein.variant} if protein else frozenset()

    @property
    def _criteria(self) -> Criteria:
        program, question = self.program, self.question
        binary = set(filter(program.is_binary, [question.exposure, question.outcome]))
        # Censoring must be independent of the outcome in just the way that enrolment must.
        selection = program.enrolment | program.censoring
        return Criteria(self.graphs, question, selection, self.barred, self.instruments, binary)

    def _decide(self, barred: Set[str], instruments: Set[str]) -> Verdict:
        """The graph's verdict, less the strategies that d-separation allows and the numbers defeat."""
        criteria = replace(self._criteria, barred=barred, instruments=instruments)
        found = criteria.verdict()
        if self._can_search and (census := self._census(found, set())):
            said = f"finds that the complete rows may distort {listed(census)}, and so rejects: {found.how}"
            found = criteria.by_instrument(withdrawn(found, said))
        if self.program.is_coarse or self.program.flags.keys() & set(self.graphs[0].nodes):
            # Incomplete rows tell something too, which the graph's criteria leave out.
            found = changed(found, complete=False)
        if later := later_levels(self.program, self.question):
            return withdrawn(found, f"has no criterion for such a question where {listed(later)} is set too")
        # The check measures what error does to the arms' means, but not to each stratum's or to a time's ranks.
        question = self.question
        needs_more = question.given or question.horizon is not None
        read = self.program.noisy & {*question.covariates, *([question.outcome] if needs_more else [])}
        if read and found.strategy:
            said = f"has no criterion for such a question with only a reading of {listed(read)}"
            return withdrawn(found, said)
        if gap := find_gap(self.program, self.question, found, self._histories(found)):
            said = f"{NO_POSITIVITY} ({gap.words}): {found.how}"
            if spared := gap.nodes - barred - set(question.exposures):
                return noted(self._decide(barred | spared, instruments), said)
            return withdrawn(found, said)
        if found.instrument and not self._is_relevant(found.instrument):
            said = f"rejects the instrument {found.instrument}, which does not move the exposure"
            return noted(self._decide(barred, instruments - {found.instrument.node}), said)
        return found

    def _histories(self, verdict: Verdict) -> dict[str, set[str]]:
        """For each exposure, the nodes within whose strata the strategy needs it to vary."""
        if verdict.status != "identified":
            return {}
        criteria = self._criteria
        if verdict.strategy in BY_FORMULA:
            flags = {*self.program.enrolment, *self.program.flags.values()}
            return criteria.histories(set(sites_used(verdict)) - flags - {self.question.outcome})
        given = set(verdict.adjustment_set or ())
        return criteria.histories(given) if self.question.then else {self.question.exposure: given}

    def _is_relevant(self, instrument: Instrument) -> bool:
        """Whether it moves the exposure as the analyst sees that."""
        exposure = self.question.exposure
        seen = self.program.readings.get(exposure, exposure)
        return is_relevant(self.program.sample([seen, instrument.node, *instrument.given]), instrument, seen)


def with_contrast(program: TrueGraph, question: Question) -> Question:
    """The question, checked. An exposure that is not continuous compares 1 with 0, unless it is told otherwise."""
    if unknown := [site for site in question.sites if site not in program.observed]:
        raise InputError(
            f"{question.trap or 'the model'} asks about {unknown[0]!r}, which is no site that is released "
            "or recoverable; ask about one that is, such as a protein's level()"
        )
    if not question.asks_for_means and not question.mediators:
        later = later_levels(program, question)
        contrasts = dict(zip(question.exposures, question.contrasts, strict=True))
        question = replace(
            question, then=(*question.then, *((site, contrasts[later[site]]) for site in later))
        )
    values = program.sample(question.sites)
    if vectors := [site for site in question.sites if values[site].ndim > 1]:
        raise InputError(f"{vectors[0]!r} has several numbers a person; ask about a site that has one")
    discrete = all(values[site].dtype.kind != "f" or program.is_binary(site) for site in question.exposures)
    if not question.is_plain:
        program.effect(replace(question, given=()))  # It refuses what cannot be asked.
    if question.sets_values or not discrete:
        return question
    return replace(question, contrast=(0, 1), then=tuple((site, (0, 1)) for site, _ in question.then))


def later_levels(program: TrueGraph, question: Question) -> dict[str, str]:
    """The later levels that naming a protein sets too, if they reach the outcome. Each has its protein."""
    world, causes = program.world, closure(program.graph.pred, [question.outcome])
    return {
        level: name
        for name in (*question.exposures, *question.mediators)
        if name in world.cast
        for visit in world.visits[1:]
        if (level := world.cast[name].level(visit)) in causes and level not in question.sites
    }


def under_suspicion(program: TrueGraph, question: Question) -> list[nx.DiGraph]:
    """Two accounts in which each protein and covariate may cause the disease, and the effect asked about may exist.

    They differ where the supposed effect truly is the cause. The truth lies in the first.
    """
    world, graph = program.world, _with_stand_ins(program, question)
    as_it_is, forward = graph.copy(), graph.copy()

    def suspect(cause: str, effect: str) -> None:
        if not nx.has_path(as_it_is, effect, cause):
            as_it_is.add_edge(cause, effect)
        if nx.has_path(forward, effect, cause):
            forward.remove_edges_from([(each, cause) for each in closure(forward.succ, [effect])])
        forward.add_edge(cause, effect)

    def reaches(cause: str, effect: str, avoiding: Iterable[str] = ()) -> bool:
        return effect in closure(forward.succ, [cause], forward.nodes - set(avoiding))

    covariates = set(plan_of(world).layout.covariates)
    for visit in (visit for visit in world.visits if "liability" in visit.roles):
        disease = visit["liability"]
        if covariates and "risk_factor" in visit.roles:
            covariates.add(visit["risk_factor"])
        causes = sorted(covariates.intersection(graph) - closure(graph.succ, [disease]))
        for cause in *causes, *(protein.level(visit) for protein in world.cast.values()):
            suspect(cause, disease)
    exposure, outcome, mediators = question.exposure, question.outcome, question.mediators
    if question.effect != "indirect":
        for cause in question.exposures:
            if not reaches(cause, outcome, avoiding=mediators):
                suspect(cause, outcome)
    elif not any(reaches(exposure, each) and reaches(each, outcome) for each in mediators):
        for mediator in mediators:
            for link in (exposure, mediator), (mediator, outcome):
                if not reaches(*link):
                    suspect(*link)
    return [as_it_is, forward]


def _with_stand_ins(program: TrueGraph, question: Question) -> nx.DiGraph:
    """What reads a hidden node that columns give exactly might as well read those columns."""
    graph, skipped = program.graph.copy(), program.computed - program.observed
    named = {*question.exposures, *question.mediators, question.outcome}
    for node in sorted(program.exact_columns):
        columns = program.stand_ins(node, named)
        # The steps from the node to those columns stay as they are.
        on_the_way = closure(graph.pred, columns & program.exact_columns[node] - named, skipped)
        edges = [
            (cause, effect)
            for cause in closure(graph.succ, [node], on_the_way - columns)
            for effect in graph.succ[cause]
            if effect not in on_the_way
        ]
        effects = {effect for _, effect in edges}
        if columns and columns.isdisjoint(closure(graph.succ, effects)):
            inputs = {cause: program.inputs(cause) if cause != node else set() for cause, _ in edges}
            graph.remove_edges_from(edges)
            for cause, effect in edges:
                graph.add_edges_from((each, effect) for each in sorted(columns | inputs[cause] - {node}))
    return graph


def telling_columns(program: TrueGraph, question: Question, graph: CausalGraph) -> set[str]:
    """Columns that may tell an analyst a hidden confounder exactly. A graph cannot show that, so it proves nothing."""
    dag, named = dag_of(graph), [*question.exposures, *question.mediators, question.outcome]
    found = set[str]()
    for node in closure(dag.pred, set(named[:-1]) & set(dag), graph.hidden) & program.exact_columns.keys():
        columns = program.exact_columns[node].difference(named)
        if len(set(dag.succ[node]) - columns) > 1:
            found |= program.stand_ins(node, named)
            found |= {name for name, each in program.sample(columns).items() if len(set(each)) > _MOST_CODES}
    return found


def _merged(neighbours: Iterable[Neighbours]) -> Neighbours:
    merged = defaultdict[str, set[str]](set)
    for node, others in chain.from_iterable(each.items() for each in neighbours):
        merged[node].update(others)
    return merged


def _distort_exposure(account: nx.DiGraph, exposure: str, causes: Set[str], later: Set[str]) -> None:
    """The node now stands for its reading. The truth is the reading less the distortion, so effects read both."""
    affected = [exposure, *account.succ[exposure]]
    for cause in causes:
        source = f"{exposure}.distortion" if cause in later else cause
        account.add_edges_from((source, node) for node in affected)


def _distort_outcome(
    account: nx.DiGraph, exposure: str, outcome: str, causes: Set[str], later: Set[str]
) -> None:
    """A distortion that follows the exposure is no part of its effect, so it is drawn as confounding."""
    for cause in causes:
        if cause not in later:
            account.add_edge(cause, outcome)
        else:
            affected = [exposure, outcome, *(() if cause == exposure else account.succ[exposure])]
            account.add_edges_from((f"{outcome}.distortion", node) for node in affected)
