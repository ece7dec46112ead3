"""One question in one cell of a study, and the columns that estimators get for it."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from math import prod
from typing import Any, ClassVar, Literal

import networkx as nx
import numpy as np
import pandas as pd

from causalworld import identification
from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.batches.stack import numbers_at_once
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.questions import Question, who_meets
from causalworld.core.truth.effects import Effect, with_contrast
from causalworld.core.world import World, dependence_of, plan_of, simulator_of
from causalworld.estimators.batch import Batch
from causalworld.estimators.data import copy_of, roles_of
from causalworld.estimators.interface import Scale
from causalworld.estimators.studies.categories import categories_of
from causalworld.estimators.studies.cohorts import CellWorlds, Cohorts
from causalworld.estimators.studies.truths import Estimand, Truths, WeightedSum

Among = Literal["everyone", "selected"]

_MOST_COHORTS_AT_ONCE, _MOST_NUMBERS_AT_ONCE = 64, 2**21


class Scenario:
    """For any model: the table has every released site. With no `trap`, it asks about the strongest driver."""

    scales: tuple[Scale, ...] = ("mean",)
    # What an analyst takes as covariates of a protein without asking what changes them.
    _routine_covariates: ClassVar[tuple[str, ...]] = ()
    _routine_categories: ClassVar[tuple[str, ...]] = ()

    def __init__(self, worlds: CellWorlds, trap: str | None, among: Among | None) -> None:
        self.worlds, world = worlds, worlds.first
        questions = [question for question in world.questions if question.trap == trap]
        if not questions:
            raise InputError(
                f"{trap} asks no question"
                if trap
                else 'the trap "none" needs a model with a driver; or ask, as in traps=[cw.Ask("x", "y")]'
            )
        self.world, self.question, self._visit = world, questions[0], world.visits[0]
        self._plan = plan_of(world)
        if self.question.doses or not self.question.is_plain:
            self.scales = ("mean",)
        self._among_selected = (
            among == "selected" if among else self.question.naive == "association_among_selected"
        )
        self._truths = Truths(worlds, self.question)
        self._verdict = lru_cache(1)(partial(_verdict, worlds.of_seed, trap))

    def cohorts_at_once(self, people: int) -> int:
        """How many a batch may have, so that memory does not grow with the study."""
        times = max(numbers_at_once() // _MOST_NUMBERS_AT_ONCE, 1)  # Above 1 only on a GPU.
        return int(
            np.clip(times * _MOST_NUMBERS_AT_ONCE // (people * self._width), 1, times * _MOST_COHORTS_AT_ONCE)
        )

    def begin(self, cohorts: Cohorts, oracle: bool, reads: Set[str]) -> Callable[[], Batch]:
        """The cohorts, as an analyst or an oracle has them. Roles not in `reads` may be empty.

        In a long study they are drawn in the background. Call the result to wait for them.
        """
        question, outcome = self.question, self._outcome(oracle)
        named = [*question.exposures, *question.mediators, *dict(question.among), *question.covariates]
        needed = {*(self._seen(site, oracle) for site in named), *outcome.weights, *self._plan.enrolment}
        needed.update(self._sites(oracle, reads), self._covariates, *self._histories.values())
        drawn = self.worlds.draw(cohorts, needed, self.question)
        return lambda: self._data(drawn(), cohorts, oracle, reads)

    def require_outcome(self) -> None:
        """For estimators that can use nothing in its place."""
        if self._measured_outcome.is_hidden:
            raise InputError(
                f"{self.question.trap} asks about {self.question.outcome}, which the release does not measure, so no "
                "built-in estimator applies; give it an `outcome` from `world.released`, or make the estimators oracles"
            )

    @property
    def doses(self) -> tuple[float | None, ...]:
        """A curve is asked about one dose at a time. Any other question has the one dose None."""
        return self.question.doses or (None,)

    def at(self, dose: float | None, batch: Batch) -> Batch:
        if dose is None:
            return batch
        return replace(batch, roles=copy_of(batch.roles, question=replace(self.question, doses=(dose,))))

    def estimands(self, cohorts: Cohorts, scale: Scale, oracle: bool) -> dict[float | None, Estimand]:
        """For each of `doses`."""
        return dict(
            zip(self.doses, self._truths.estimands(cohorts, self._target(scale, oracle)), strict=True)
        )

    def effects_given(self, cohorts: Cohorts, oracle: bool) -> list[Effect]:
        """For each cohort, the true effects at some people's covariates. `estimands` has their mean."""
        return self._truths.given(cohorts, self._target("mean", oracle))

    @cached_property
    def subgroup_follows_exposure(self) -> bool:
        exposures = self.question.exposures
        sites = [site for site, _ in self.question.among if site not in exposures]
        return bool(sites) and simulator_of(self.world).may_move(exposures, sites)

    @cached_property
    def _width(self) -> int:
        """About how many numbers a person has."""
        sites = map(simulator_of(self.world).site, self._known(oracle=True))
        return sum(prod(site.shape) for site in sites) or 1

    def _settled(self, target: WeightedSum) -> Question:
        """The question, with the contrast (0, 1) if the truth has found that the exposure is binary."""
        question = self.question
        if question.sets_values or question.exposure in self.world.cast:
            return question
        return with_contrast(question, self._truths.in_first(target).contrast)

    def _target(self, scale: Scale, oracle: bool) -> WeightedSum:
        # A measurement is in the units of what it measures, and an artefact in it is no effect.
        recovery = self.world.recoverable.get(self.question.outcome)
        return self._outcome(oracle or bool(recovery and recovery.through))

    # What stands for each site

    @cached_property
    def _categories(self) -> dict[str, Array]:
        """The sites whose numbers are only labels, with the levels that are known before a cohort is drawn."""
        if self._routine_categories:
            named, sites = self._routine_categories, list(self._plan.tabulated)
        else:
            named = tuple(site for role, site in self._visit.roles.items() if role in ("centre", "ancestry"))
            sites = self._known(oracle=True)
        sites = [site for site in sites if site not in self._genotypes]
        return dict.fromkeys(named, np.zeros(0, int)) | categories_of(self.world, sites)

    def _levels(self, name: str, values: Array) -> Array:
        seen = pd.unique(values.ravel())
        return np.union1d(self._categories[name], seen[~np.isnan(seen)].astype(int))

    @cached_property
    def _genotypes(self) -> list[str]:
        variants = {f"{protein}.variant" for protein in self.world.proteins}
        cis = [site for site in self.world.released if site.startswith("VAR_") or site in variants]
        return [site for site in (*self._plan.genotypes, *cis) if site not in self.question.sites]

    @cached_property
    def _measured_outcome(self) -> WeightedSum:
        site = self.question.outcome
        recovery = self.world.recoverable.get(site)
        if site in self.world.released or (recovery and recovery.through):
            return WeightedSum.of(self._seen(site))
        return replace(WeightedSum.of(site), is_hidden=True)

    def _outcome(self, oracle: bool) -> WeightedSum:
        return WeightedSum.of(self.question.outcome) if oracle else self._measured_outcome

    def _seen(self, site: str, oracle: bool = False) -> str:
        if oracle:
            return site
        recovery = self.world.recoverable.get(site)
        if recovery and recovery.through:
            return recovery.through
        if site not in self.world.released:
            raise InputError(
                f"{self.question.trap} asks about {site}, which the release does not measure; "
                "ask about one of `world.released`, or make the estimators oracles"
            )
        return site

    def _before(self, exposure: str) -> list[str]:
        """The covariates that follow neither this exposure nor the outcome, and have no other part in the question."""
        question = self.question
        named = {question.outcome, *question.exposures, *question.mediators}
        measured = (*(self._routine_covariates or self._plan.layout.released), *self._plan.tabulated)
        unfit = {*named, *self._genotypes, *(each.complete for each in self._plan.gapped.values())}
        candidates = [site for site in measured if site in self._plan.released and site not in unfit]
        routine = set(self._routine_covariates if question.exposure in self.world.cast else ())
        if routine.issuperset(candidates):  # Reading the graph would cost more than a small world does.
            return candidates
        graph = dependence_of(self.world).graph
        # A protein is asked about as a cause of the disease, whatever stands for that.
        ends = {
            exposure,
            question.outcome,
            *([self._visit["liability"]] if exposure in self.world.cast else []),
        }
        later = ends.union(*(nx.descendants(graph, end) for end in ends if end in graph))
        readings = {each.through for site, each in self.world.recoverable.items() if site in named}
        return [site for site in candidates if site in routine or site not in later | readings]

    @cached_property
    def _covariates(self) -> list[str]:
        return self._before(self.question.exposure)

    @cached_property
    def _histories(self) -> dict[str, list[str]]:
        return {site: self._before(site) for site in self.question.exposures} if self.question.then else {}

    # From sites to data

    def _sites(self, oracle: bool, reads: Set[str]) -> list[str]:
        """Those that `_data` needs, besides the question's."""
        return [*self._known(oracle), *([self._visit["selected"]] if self._among_selected else [])]

    def _known(self, oracle: bool) -> list[str]:
        return [*self.world.released, *(self.world.recoverable if oracle else ())]

    def _data(self, sites: Mapping[str, Array], cohorts: Cohorts, oracle: bool, reads: Set[str]) -> Batch:
        known, cast = self._known(oracle), self.world.cast
        assays = {name: sites[cast[name].assay()] for name in cast if name != self.question.exposure}
        genotypes = self._columns(sites, self._genotypes)
        others = self._columns(sites, [site for site in known if site not in self._genotypes])
        ancestry = self._columns(sites, {self._visit.roles.get("ancestry", "")}.intersection(known))
        roles = {"genotypes": genotypes, "ancestry": ancestry, "proteins": assays}
        return self._with_question(
            sites, cohorts, assays | others | genotypes, oracle, self._among_selected, roles
        )

    def _with_question(
        self,
        sites: Mapping[str, Array],
        cohorts: Cohorts,
        columns: Mapping[str, Any],
        oracle: bool,
        only_selected: bool,
        roles: Mapping[str, Any],
    ) -> Batch:
        """The question's own columns before the others."""
        question = self._settled(self._target("mean", oracle))
        seen = {site: self._seen(site, oracle) for site in (*question.exposures, *question.mediators)}
        exposure = seen[question.exposure]
        asked = {
            "exposure": _between(sites[exposure], question.contrast, exposure in self._categories),
            "outcome": self._outcome(oracle)(sites),
        }
        if only_selected:
            asked["outcome"] = np.where(sites[self._visit["selected"]] == 1, asked["outcome"], np.nan)
        recovery = None if oracle else self._plan.gapped.get(question.outcome)
        if question.horizon is not None or (recovery and recovery.censored_by):
            time = asked["outcome"]
            event = np.isfinite(time) & (sites[str(recovery.complete)] == 1 if recovery else True)
            has_gaps = recovery and (recovery.present_if or not recovery.censored_by)
            asked["event"] = np.where(np.isnan(time), np.nan, event) if has_gaps else event.astype(np.int8)
            if question.horizon is not None:
                asked |= {"outcome": question.followed(time, event), "time": time}
        for role in ("subgroup", "treated"):
            among = tuple(
                each for each in question.among if (each[0] in question.exposures) == (role == "treated")
            )
            if among:
                values = {site: sites[self._seen(site, oracle)].ravel() for site, _ in among}
                asked[role] = who_meets(among, values).astype(np.int8).reshape(-1, cohorts.people)
        if self._plan.streams.has_relatives:
            asked["family"] = np.array(
                [
                    Streams(seed).families(start + np.arange(cohorts.people), self._plan.layout.siblings)
                    for seed, start in zip(cohorts.seeds, cohorts.starts, strict=True)
                ]
            )
        histories = {seen[site]: self._columns(sites, before) for site, before in self._histories.items()}
        covariates = self._columns(sites, self._covariates)
        columns = covariates | dict(columns)
        for before in histories.values():
            columns |= before
        columns |= {seen[site]: sites[seen[site]] for site in (*self._histories, *question.mediators)}
        columns |= {site: sites[self._seen(site, oracle)] for site in question.covariates}
        assigned = self._assigned(sites, oracle)
        columns |= assigned
        # A user's own sites may have these names.
        names = {role: f"{role}.asked" if role in columns else role for role in asked}
        columns = {names[role]: values for role, values in asked.items()} | columns
        if "event" in names:
            names.setdefault("time", names["outcome"])
        named = roles_of(
            columns,
            covariates=list(covariates),
            selected=self._visit["selected"] if only_selected else None,
            question=question,
            mediators=[seen[site] for site in question.mediators],
            treatments={treatment: list(before) for treatment, before in histories.items()} or None,
            assigned=list(assigned),
            **(dict(roles) | names),
        )
        enrolment = [sites[site] == 1 for site in self._plan.enrolment]
        return Batch(
            named,
            columns,
            columns.__getitem__,
            cohorts.starts,
            cohorts.people,
            categories={
                name: self._levels(name, columns[name]) for name in self._categories if name in columns
            },
            enrolled=np.all(enrolment, axis=0) if enrolment else None,
            verdicts=np.array([partial(self._verdict, seed) for seed in cohorts.seeds]) if oracle else None,
            census=[*filter(None, [named.subgroup]), *covariates] if enrolment else (),
        )

    def _assigned(self, sites: Mapping[str, Array], oracle: bool) -> dict[str, Array]:
        """What each rule gives people, from what the analyst sees of them."""
        question = self.question
        if not question.rules:
            return {}
        seen = {site: sites[self._seen(site, oracle)] for site in (*question.exposures, *question.covariates)}
        values = {site: each.ravel() for site, each in seen.items()}
        return {
            f"{site}.assigned": question.assigned(site, values).reshape(seen[site].shape)
            for site in question.exposures
        }

    def _columns(self, sites: Mapping[str, Array], names: Iterable[str]) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for name in names:
            if (values := sites[name]).ndim > 2:
                parts = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
                columns |= {f"{name}[{place}]": part for place, part in enumerate(parts)}
            else:
                columns[name] = values
        return columns


def _verdict(world_of: Callable[[int], World], trap: str | None, seed: int) -> "identification.Verdict":
    return next(each.verdict for each in identification.certify(world_of(seed), trap) if each.trap == trap)


def _between(exposure: Array, contrast: tuple[float, float] | None, is_category: bool) -> Array:
    """0 and 1 at the two values compared. Elsewhere a category is missing, and a quantity is in proportion."""
    if contrast is None or contrast[0] == contrast[1]:
        return exposure
    if exposure.dtype.kind == "f" and not is_category:
        return np.asarray((exposure - contrast[0]) / (contrast[1] - contrast[0]))
    if contrast == (0, 1) and exposure.min() >= 0 and exposure.max() <= 1:
        return exposure.astype(float)
    return np.select([exposure == value for value in contrast], [0.0, 1.0], np.nan)
