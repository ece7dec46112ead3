"""The naive analysis of a trap's question. The trap must add to its error."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.enrolment import enrolled
from causalworld.core.plan.model import compose
from causalworld.core.plan.questions import Question, members_at_any_exposure
from causalworld.core.plan.roles import Protein
from causalworld.core.truth.drivers import disease_sites, responses
from causalworld.core.truth.effects import effects
from causalworld.core.world import World, dependence_of, plan_of, simulator_of
from causalworld.identification.certificates.effects import (
    Slope,
    complete_rows,
    controls,
    has_levels,
    protein_of,
    slope,
)
from causalworld.identification.graphs.walks import closure
from causalworld.testing.failure import TrapError

_MISLED_AT_SE = 3
_REGRESSIONS = ("association", "association_among_selected", "cis_instrument")


class Bait(NamedTuple):
    """A naive estimate, what it is taken for, and how far off it is with the trap and without."""

    what: str
    found: Slope
    target: float
    error: float
    error_without: float

    @property
    def strength(self) -> float:
        """The error that the trap adds, in standard errors."""
        return (self.error - self.error_without) / self.found.se

    @property
    def works(self) -> bool:
        return self.strength > _MISLED_AT_SE

    def __str__(self) -> str:
        return (
            f"{self.what} gives {self.found.estimate:.3f} (SE {self.found.se:.3f}) for a true {self.target:.3f}; "
            f"its root mean square error is {self.error:.3f}, and without the trap {self.error_without:.3f}"
        )


class _Analysis(NamedTuple):
    """A regression of the site `seen` on the exposure, whose slope is taken for `scale` times the true answer."""

    question: Question
    seen: str
    scale: float = 1.0
    among_selected: bool = False
    for_each_person: bool = False
    given: tuple[str, ...] = ()


def best_bait(world: World, without: World, question: Question, participants: int) -> Bait:
    """The same people are analysed in the world and in one `without` the trap."""
    if question.naive not in _REGRESSIONS:
        return _estimators_bait(world, question, participants)
    protein, question = protein_of(world, question.exposure), question.plain
    if question.naive == "cis_instrument" and protein is None:
        raise TrapError(
            "bait",
            f"{question.exposure} has no cis variant",
            'ask about a protein\'s level(), or leave `naive` at "association"',
        )
    held = _chance_causes(world, question, protein)
    planted, unplanted = world.draw(participants), without.draw(participants)
    proteins = [each.id for site in question.sites if (each := protein_of(world, site))]
    if outside := [each for each in proteins if each not in without.cast]:
        background = plan_of(without).layout.proteome.background
        unplanted |= background(outside, unplanted, np.arange(participants), {})
    unplanted = planted | unplanted  # A variant is the same in both, but only the cast's has a site.

    def error(of: World, values: Mapping[str, Array], analysis: _Analysis) -> tuple[Slope, float, float]:
        found = _naive(world, analysis, values, enrolled(of, values), [*held, *analysis.given])
        truths = analysis.scale * _truths(of, analysis, values[analysis.question.exposure])
        return found, float(truths.mean()), float(np.sqrt(np.mean((found.estimate - truths) ** 2)))

    tried = []
    for analysis in _analyses(world, question, protein):
        found, target, error_with = error(world, planted, analysis)
        *_, error_without = error(without, unplanted, analysis)
        tried.append(Bait(_in_words(analysis), found, target, error_with, error_without))
        if tried[-1].works:
            return tried[-1]
    return tried[0]


def _estimators_bait(world: World, question: Question, participants: int) -> Bait:
    """A study of two cohorts, with the trap and with it too faint to matter."""
    from causalworld.estimators import Study

    (trap,), name = world.traps, question.naive
    if question != next(each for each in world.questions if each.trap == trap.label):
        raise TrapError("bait", f"{name} is named for a later question", "ask that question first")
    estimator: Any = plan_of(world).estimators.get((trap.label, name)) or name
    fits = Study(
        model=compose(world.disease),
        estimators={name: estimator},
        traps=(trap,),
        strengths=(trap.strength, 0),
        participants=(participants,),
        replicates=2,
        seed=world.seed,
    ).fits(workers=1)
    if len(failed := fits[fits.status != "ok"]):
        raise TrapError("bait", f"{name} gives no fit: {failed.message.iloc[0]}", "name another estimator")
    squares = ((fits.estimate - fits.truth) ** 2).groupby(fits.strength > 0).mean()
    first = fits[fits.strength > 0].iloc[0]
    found = Slope(first.estimate, first.se)
    return Bait(f"{name} of {question}", found, first.truth, squares[True] ** 0.5, squares[False] ** 0.5)


def _analyses(world: World, question: Question, protein: Protein | None) -> Iterator[_Analysis]:
    """The question itself; then at later visits, with a trait standing in for the disease, or person by person."""
    baseline, outcome = world.visits[0], question.outcome
    # Only those who were examined have traits measured, or come back.
    among_selected = question.naive == "association_among_selected" or outcome in baseline.traits
    for contrast in pairwise(question.doses) if question.doses else [question.contrast]:
        yield _Analysis(
            replace(question, contrast=contrast, doses=()), outcome, among_selected=among_selected
        )
    if question.kind != "average" or (liability := baseline.roles.get("liability")) is None:
        return
    if outcome != liability:
        for trait in [outcome] if outcome in baseline.traits else baseline.traits:
            yield _Analysis(replace(question, outcome=liability), trait, baseline.traits[trait], True)
    elif protein:
        for visit in world.visits[1:]:
            later = replace(question, exposure=protein.level(visit), outcome=visit["liability"])
            # Given the baseline, or any cause's earlier effect would pass for an error.
            yield _Analysis(later, visit["liability"], among_selected=True, given=(liability,))
        if not question.contrast:
            yield _Analysis(question, outcome, among_selected=among_selected, for_each_person=True)


def _chance_causes(world: World, question: Question, protein: Protein | None) -> list[str]:
    """The causes that all proteins share, such as age and the factors, unless the trap works through them.

    They tie any protein to the disease, and so would hide a trap's own error or pass for one.
    """
    if protein is None:
        return []
    terms = plan_of(world).terms
    causes = {
        at.site
        for term in terms
        if term.site == protein.basal() and not term.owner
        for at in term.inputs.values()
    }
    read = {at.site for term in terms if term.owner == question.trap for at in term.inputs.values()}
    # Nearly everything leads to the disease and to proteins, so the search stops at those.
    graph, ends = dependence_of(world).graph, {*disease_sites(plan_of(world)), *world.cast}
    onward = {site for site in graph if site not in ends and site.partition(".")[0] not in ends}
    return sorted(causes - closure(graph.pred, read & onward, onward) - {protein.variant})


def _naive(
    world: World, analysis: _Analysis, values: Mapping[str, Array], cohort: Array, held: list[str]
) -> Slope:
    """One regression, in the people whom the question is about, whether or not they were treated."""
    question, protein = analysis.question, protein_of(world, analysis.question.exposure)
    people = cohort & members_at_any_exposure(question, values)
    if analysis.among_selected and "selected" in world.visits[0].roles:
        people &= values[world.visits[0]["selected"]] == 1
    exposures = [values[_reading_of(world, site)] for site in question.exposures]
    width, cause = 1.0, exposures[0].astype(float)
    if question.then or (has_levels(exposures[0]) and (question.contrast or not (cause % 1 > 0).any())):
        cause = _regime(question, exposures)
    elif question.contrast:
        width = question.contrast[1] - question.contrast[0]
    read = {site: values[_reading_of(world, site)] for site in (analysis.seen, *held, *question.mediators)}
    people &= complete_rows([cause, *read.values()])
    if people.sum() < 2 or not cause[people].std():
        raise TrapError(
            "bait",
            f"too few people are there to compare for the effect of {question}",
            "ask about values and a subgroup that some of the enrolled have",
        )
    kept = {site: each[people] for site, each in read.items()}
    instrument = values[protein.variant][people] if protein and question.naive == "cis_instrument" else None
    seen = kept[analysis.seen]
    total = slope(cause[people], seen, controls(kept, held, curved=False), instrument)
    if question.mediators:
        direct = slope(cause[people], seen, controls(kept, [*held, *question.mediators]), instrument)
        indirect = direct._replace(estimate=total.estimate - direct.estimate)
        total = direct if question.effect == "direct" else indirect
    return Slope(width * total.estimate, abs(width) * total.se)


def _reading_of(world: World, site: str) -> str:
    recovery = world.recoverable.get(site)
    return recovery.through if recovery and recovery.through else site


def _regime(question: Question, exposures: list[Array]) -> Array:
    """0 for those who kept to the first course of treatments and 1 for the second. Between, if they are continuous."""
    contrasts = [contrast or (0, 1) for contrast in question.contrasts]
    if all(map(has_levels, exposures)):
        kept_to = [
            np.all([seen == each[arm] for seen, each in zip(exposures, contrasts, strict=True)], 0)
            for arm in (0, 1)
        ]
        return np.asarray(np.select(kept_to, [0.0, 1.0], np.nan))
    steps = np.array([second - first for first, second in contrasts], float)
    along: Array = steps @ np.array(exposures) / (steps @ steps)
    return along


def _truths(world: World, analysis: _Analysis, exposure: Array) -> Array:
    """The true answer, or each person's own."""
    question = analysis.question
    if not {question.exposure, question.outcome} <= set(world.sites):
        return np.zeros(1)
    if analysis.for_each_person:
        return np.asarray(
            responses(simulator_of(world), question.exposure, [question.outcome])[question.outcome].mean(0)
        )
    if exposure.dtype.kind != "f" and not question.contrast and not question.then:
        question = replace(question, contrast=(0, 1))
    return np.ravel(effects(simulator_of(world), question, fewest=4_096, most=16_384)[0].value)


def _in_words(analysis: _Analysis) -> str:
    question = analysis.question
    what = (
        f"the {question.naive.replace('_', ' ')} of {' and '.join(question.exposures)} with {analysis.seen}"
    )
    what += question.qualifiers if question.kind != "treated" else ""
    what += " from {:g} to {:g}".format(*question.contrast) if question.contrast and not question.then else ""
    what += f" given {', '.join(analysis.given)}" if analysis.given else ""
    if analysis.for_each_person:
        return f"{what}, taken for each person's effect,"
    return what if analysis.seen == question.outcome else f"{what}, taken as a sign of the disease,"
