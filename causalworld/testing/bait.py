"""The naive analysis of a trap's question. The trap must add to its error."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares, slope_and_influence
from causalworld.base.links import LINKS
from causalworld.core.enrolment import enrolled
from causalworld.core.plan.model import compose
from causalworld.core.plan.questions import Question, members_at_any_exposure
from causalworld.core.plan.roles import Protein
from causalworld.core.truth.drivers import disease_sites, responses
from causalworld.core.truth.effects import Effect, effects
from causalworld.core.world import World, dependence_of, plan_of, simulator_of
from causalworld.identification.certificates.effects import (
    Slope,
    complete_rows,
    controls,
    first_stage,
    has_levels,
    protein_of,
    terms_of,
)
from causalworld.identification.graphs.walks import closure
from causalworld.testing.failure import TrapError

_MISLED_AT_SE = 3
REGRESSIONS = ("association", "association_among_selected", "cis_instrument")
# An estimator that gives no standard error gets one from so many cohorts.
_COHORTS_FOR_A_SPREAD = 8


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
    if question.naive not in REGRESSIONS:
        return _estimators_bait(world, question, participants)
    protein = protein_of(world, question.exposure)
    if question.naive == "cis_instrument" and protein is None:
        raise TrapError(
            "bait",
            f"{question.exposure} has no cis variant",
            'ask about a protein\'s level(), or leave `naive` at "association"',
        )
    if question.naive == "cis_instrument" and (question.rules or question.given or question.then):
        raise _unanswered(question, "one instrument")
    held = _chance_causes(world, question, protein)
    planted, unplanted = world.draw(participants), without.draw(participants)
    proteins = [each.id for site in question.sites if (each := protein_of(world, site))]
    if outside := [each for each in proteins if each not in without.cast]:
        background = plan_of(without).layout.proteome.background
        unplanted |= background(outside, unplanted, np.arange(participants), {})
    unplanted = planted | unplanted  # A variant is the same in both, but only the cast's has a site.

    def error(of: World, values: Mapping[str, Array], analysis: _Analysis) -> tuple[Slope, float, float]:
        truth = _truth(of, analysis)
        sites = [*analysis.question.sites, analysis.seen, *held, *analysis.given]
        seen = {site: _seen(of if site in of.sites else world, site, values) for site in sites}
        seen[analysis.seen] = _counted(of, analysis, seen[analysis.seen], values)
        people = enrolled(of, values)
        if analysis.among_selected and "selected" in world.visits[0].roles:
            people = people & (values[world.visits[0]["selected"]] == 1)
        instrument = values[protein.variant] if protein and question.naive == "cis_instrument" else None
        estimates, se = _naive(analysis, seen, people, [*held, *analysis.given], instrument, truth.given)
        truths = analysis.scale * np.ravel(truth.value)
        found = Slope(float(np.mean(estimates)), se)
        return found, float(truths.mean()), float(np.sqrt(np.mean((estimates - truths) ** 2)))

    question = _with_contrast(question, planted)
    tried = []
    for analysis in _analyses(world, question, protein):
        found, target, error_with = error(world, planted, analysis)
        *_, error_without = error(without, unplanted, analysis)
        tried.append(Bait(_in_words(analysis), found, target, error_with, error_without))
        if tried[-1].works:
            return tried[-1]
    return tried[0]


def _estimators_bait(world: World, question: Question, participants: int, cohorts: int = 2) -> Bait:
    """A study with the trap, and with it turned off."""
    from causalworld.estimators import Study

    (trap,), name = world.traps, question.naive
    if question != next(each for each in world.questions if each.trap == trap.label):
        raise TrapError("bait", f"{name} is named for a later question", "ask that question first")
    estimator: Any = plan_of(world).estimators.get((trap.label, name)) or name
    study = Study(
        model=compose(world.disease),
        estimators={name: estimator},
        traps=(trap,),
        strengths=(trap.strength, 0),
        participants=(participants,),
        replicates=cohorts,
        seed=world.seed,
    )
    # A study draws a line through the means for a slope that is asked about doses.
    if not _answers(study.estimators[name], question) and (question.among or not question.doses):
        raise _unanswered(question, name)
    fits = study.fits(workers=1)
    if len(failed := fits[fits.status != "ok"]):
        raise TrapError("bait", f"{name} gives no fit: {failed.message.iloc[0]}", "name another estimator")
    squares = fits.mse.clip(lower=0) if question.given else (fits.estimate - fits.truth) ** 2
    errors, first = squares.groupby(fits.strength > 0).mean() ** 0.5, fits[fits.strength > 0].iloc[0]
    se = first.se
    if question.given or not se > 0:
        if cohorts < _COHORTS_FOR_A_SPREAD:
            return _estimators_bait(world, question, participants, _COHORTS_FOR_A_SPREAD)
        se = (squares**0.5 if question.given else fits.estimate - fits.truth)[fits.strength > 0].std()
    what = f"{name} of {first.estimand if study.estimators[name].scale != 'mean' else question}"
    return Bait(what, Slope(first.estimate, se), first.truth, errors[True], errors[False])


def _answers(estimator: Any, question: Question) -> bool:
    from causalworld.estimators.data import Data
    from causalworld.estimators.interface import is_aimed

    treated = "x" if dict(question.among).keys() & question.exposures else None
    return is_aimed(estimator, Data(pd.DataFrame({"x": []}), "x", "x", question=question, treated=treated))


def _unanswered(question: Question, analysis: str) -> TrapError:
    from causalworld.estimators.catalogue import BUILT_IN

    able = [f'"{name}"' for name, each in BUILT_IN.items() if _answers(each, question)]
    own = "an `Estimator` whose `answers` has " + " and ".join(
        sorted({question.kind, question.scale} - {"mean"})
    )
    return TrapError(
        "bait",
        f"{analysis} does not estimate the effect of {question}",
        f"give `naive` {' or '.join([*able, own])}",
    )


def _with_contrast(question: Question, values: Mapping[str, Array]) -> Question:
    """An exposure that is not continuous compares 1 with 0, unless it is told otherwise."""
    exposures = (values[site] for site in question.exposures)
    if question.sets_values or not all(x.dtype.kind != "f" or np.isin(x, (0, 1)).all() for x in exposures):
        return question
    return replace(question, contrast=(0, 1), then=tuple((site, (0, 1)) for site, _ in question.then))


def _analyses(world: World, question: Question, protein: Protein | None) -> Iterator[_Analysis]:
    """The question itself; then at later visits, with a trait standing in for the disease, or person by person."""
    baseline, outcome = world.visits[0], question.outcome
    # Only those who were examined have traits measured, or come back.
    among_selected = question.naive == "association_among_selected" or outcome in baseline.traits
    for asked in [replace(question, doses=(dose,)) for dose in question.doses] or [question]:
        yield _Analysis(asked, outcome, among_selected=among_selected)
    liability = baseline.roles.get("liability")
    if question.kind != "average" or not question.is_plain or liability is None:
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


def _seen(world: World, site: str, values: Mapping[str, Array]) -> Array:
    recovery = world.recoverable.get(site)
    return values[recovery.through if recovery and recovery.through else site]


def _counted(world: World, analysis: _Analysis, outcome: Array, values: Mapping[str, Array]) -> Array:
    """What is averaged. As in a study, those who are lost before the time asked about are left out."""
    question, gaps = analysis.question, plan_of(world).gapped.get(analysis.seen)
    if question.horizon is None:
        return outcome.astype(float)
    return np.asarray(question.followed(outcome, values[str(gaps.complete)] if gaps else np.array(1)), float)


def _naive(
    analysis: _Analysis,
    seen: Mapping[str, Array],
    people: Array,
    held: list[str],
    instrument: Array | None,
    strata: Mapping[str, Array],
) -> tuple[Array, float]:
    """The answer, or one for each of the `strata`, and its error. It compares the treated with the others too."""
    question = analysis.question
    people = people & members_at_any_exposure(question, seen) & complete_rows(seen.values())
    cause = _regime(question, seen, people)
    people &= np.isfinite(cause)
    if people.sum() < 2 or not (question.asks_for_means or cause[people].std()):
        raise TrapError(
            "bait",
            f"too few people are there to compare for the effect of {question}",
            "ask about values and a subgroup that some of the enrolled have",
        )
    kept, cause = {site: each[people] for site, each in seen.items()}, cause[people]
    outcome, adjustment = kept[analysis.seen], controls(kept, held, curved=False)
    if strata:
        return _in_strata(cause, outcome, adjustment, kept, strata)

    def line(adjustment: LeastSquares) -> tuple[Any, Array]:
        if not cause.any():
            return 0.0, 0 * cause
        moved = left = adjustment.residuals(cause)
        if instrument is not None:
            moved = first_stage(left, instrument[people], adjustment)
        return slope_and_influence(left, adjustment.residuals(outcome), moved)

    slope, influence = line(adjustment)
    if question.mediators:
        direct, its = line(controls(kept, [*held, *question.mediators]))
        slope, influence = (direct, its) if question.effect == "direct" else (slope - direct, influence - its)
    # The line's height in each arm, and each person's influence on that.
    steps, link = np.array([[0.0], [1.0]]) - cause.mean(), LINKS[question.scale]
    means = outcome.mean() + slope * steps
    influences = (outcome - outcome.mean() - slope * (cause - cause.mean())) / len(cause) + influence * steps
    with np.errstate(divide="ignore", invalid="ignore"):
        if question.asks_for_means:
            answer, influence = means[0], influences[0]
        elif question.contrast:
            answer, influence = (
                np.diff(each, axis=0) for each in (link.of(means), link.slope(means) * influences)
            )
        else:
            answer, influence = (each * link.slope(outcome.mean()) for each in (slope, influence))
    if not np.isfinite(answer).all():
        raise _unanswered(question, "a line through the means")
    return np.ravel(answer), float(np.linalg.norm(influence))


def _in_strata(
    cause: Array, outcome: Array, held: LeastSquares, kept: Mapping[str, Array], strata: Mapping[str, Array]
) -> tuple[Array, float]:
    """By a regression whose slope varies with each covariate. The error is a root mean square."""
    both = {site: np.r_[kept[site], each] for site, each in strata.items()}
    terms, at = np.split(terms_of(both, len(next(iter(both.values()))), curved=False), [len(cause)])
    others = LeastSquares(np.c_[held.columns, terms])
    fit, left = LeastSquares(others.residuals(terms * cause[:, None])), others.residuals(outcome)
    influences = fit.columns * fit.residuals(left)[:, None] @ np.linalg.pinv(fit.columns.T @ fit.columns)
    return at @ fit.coefficients(left), float(np.sqrt((at @ (influences.T @ influences) * at).sum(1).mean()))


def _regime(question: Question, seen: Mapping[str, Array], people: Array) -> Array:
    """0 for those who kept to the first course of treatments and 1 for the second. Between, if they are continuous."""
    exposures = np.array([seen[site] for site in question.exposures], float)
    if question.rules:
        given = [question.assigned(site, seen) for site in question.exposures]
        if not all(has_levels(seen[site]) for site in question.exposures):
            if question.then:
                raise _unanswered(question, "a line through the means")
            return np.asarray(exposures[0] - given[0][people].mean())
        return np.where((exposures == given).all(axis=0), 0.0, np.nan)
    if question.doses:
        arms = np.array([question.doses], float).T
    else:
        arms = np.array([contrast or (0, 1) for contrast in question.contrasts], float).T
    kept_to = [np.isclose(exposures.T, arm).all(axis=1) for arm in arms]
    has_arms = all(has_levels(seen[site]) for site in question.exposures) and question.sets_values
    # A rounded reading of a continuous exposure has levels too, and they need not be those compared.
    if has_arms and (seen[question.exposure].dtype.kind != "f" or all(each.any() for each in kept_to)):
        return np.asarray(np.select(kept_to, [0.0, 1.0][: len(arms)], np.nan))
    steps = np.ones(1) if question.doses else arms[1] - arms[0]
    return np.asarray((exposures.T - arms[0]) @ steps / (steps @ steps))


def _truth(world: World, analysis: _Analysis) -> Effect:
    """The true answer, or each person's own."""
    question, none = analysis.question, Effect(0.0, 0.0, "", 0, None)
    if not {*question.exposures, question.outcome} <= set(world.sites):
        return none
    if analysis.for_each_person:
        rises = responses(simulator_of(world), question.exposure, [question.outcome])
        return replace(none, value=rises[question.outcome].mean(0))
    return effects(simulator_of(world), question, fewest=4_096, most=16_384)[0]


def _in_words(analysis: _Analysis) -> str:
    question = analysis.question
    what = f"the {question.naive.replace('_', ' ')} of {' and '.join(question.exposures)}"
    what += f" with {question.measure(analysis.seen)}"
    what += " under the rule" if question.rules else ""
    what += " at {:g}".format(*question.doses) if question.doses else ""
    what += (replace(question, among=()) if question.kind == "treated" else question).qualifiers
    what += " from {:g} to {:g}".format(*question.contrast) if question.contrast and not question.then else ""
    what += f" given {', '.join(analysis.given)}" if analysis.given else ""
    if analysis.for_each_person:
        return f"{what}, taken for each person's effect,"
    return what if analysis.seen == question.outcome else f"{what}, taken as a sign of the disease,"
