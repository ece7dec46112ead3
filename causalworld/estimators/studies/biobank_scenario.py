"""A scenario in a biobank, where the liability is read from routine tests or from scans."""

from collections.abc import Mapping, Set
from functools import cached_property, partial
from typing import cast

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares
from causalworld.core.batches.stack import stacked
from causalworld.core.compiling import Memo
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON
from causalworld.core.world import World, plan_of, simulator_of
from causalworld.estimators.batch import Batch
from causalworld.estimators.interface import Scale
from causalworld.estimators.matrices import design
from causalworld.estimators.studies.cohorts import Cohorts
from causalworld.estimators.studies.molecules import PROTEOME, Molecules
from causalworld.estimators.studies.scenario import Scenario
from causalworld.estimators.studies.truths import WeightedSum
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.writing import ReleasedBiobank

_FOLLOW_UP = {"time": "event_years", "event": "event"}
_PEOPLE_FOR_WEIGHTS = 2**14

_routine_columns: Memo[list[str]] = Memo()


class BiobankScenario(Scenario):
    scales = ("mean", "log_hazard")
    _routine_categories = ("smoking", "centre", "ancestry")
    _routine_covariates = ("age", "male", "bmi", "smoking", "exercise", "centre")

    def cohorts_at_once(self, people: int) -> int:
        """Its molecules keep the cohorts apart anyway, and so one is fitted while the next is drawn."""
        return 1

    def _sites(self, oracle: bool, reads: Set[str]) -> list[str]:
        needed = ["ancestry"]
        if not reads.isdisjoint(PROTEOME):
            needed = self._molecules.proteome_sites
        elif "genotypes" in reads:
            needed = self._molecules.genotype_sites
        return [*self._given(oracle, reads), *needed, *self._plan.genotypes]

    def _given(self, oracle: bool, reads: Set[str]) -> list[str]:
        """The sites that are columns as they stand."""
        selected = [self._visit["selected"]] if self._only_selected(oracle) else []
        given = [
            *self._markers(oracle, reads),
            *selected,
            *self._follow_up(reads).values(),
            *self._plan.tabulated,
        ]
        return [*given, *self._known(oracle)] if oracle else given

    def _markers(self, oracle: bool, reads: Set[str]) -> list[str]:
        if "markers" not in reads:
            return []
        return [self._visit["liability"]] if oracle else self._signs

    def _follow_up(self, reads: Set[str]) -> dict[str, str]:
        return (
            {}
            if reads.isdisjoint(_FOLLOW_UP)
            else {key: self._seen(each) for key, each in _FOLLOW_UP.items()}
        )

    def _only_selected(self, oracle: bool) -> bool:
        return self._among_selected or not self._outcome(oracle).weights.keys().isdisjoint(self._readings)

    def _data(self, sites: Mapping[str, Array], cohorts: Cohorts, oracle: bool, reads: Set[str]) -> Batch:
        with_proteome = not reads.isdisjoint(PROTEOME)
        own, people = (
            {name: values[0] for name, values in sites.items()},
            cohorts.starts.item() + np.arange(cohorts.people),
        )
        genotypes = self._columns(sites, self._plan.genotypes)
        if "genotypes" in reads and not genotypes:
            genotypes = stacked([self._molecules.genotypes(own, people)])
        proteins, components = (
            stacked([each]) for each in (self._molecules.proteome(own, people) if with_proteome else ({}, {}))
        )
        proteins = {name: assay for name, assay in proteins.items() if name not in self.question.sites}
        ancestry = {}
        if oracle:
            components, ancestry = self._columns(sites, ["factors"]), self._columns(sites, ["ancestry"])
        elif not reads.isdisjoint({"ancestry", "components"}):
            ancestry = stacked([self._molecules.ancestry(own, people)])
        components |= ancestry
        columns = self._columns(sites, self._given(oracle, reads)) | genotypes | components
        # An oracle has the true levels of the cast under the same names, and keeps them.
        columns |= {name: proteins[name] for name in proteins if name not in columns}
        roles = {"components": components, "genotypes": genotypes, "ancestry": ancestry, "proteins": proteins}
        others = {"markers": self._markers(oracle, reads), **self._follow_up(reads)}
        return self._with_question(
            sites, cohorts, columns, oracle, self._only_selected(oracle), roles | others
        )

    def _target(self, scale: Scale, oracle: bool) -> WeightedSum:
        return (
            WeightedSum.of(self._visit["hazard"]) if scale == "log_hazard" else super()._target(scale, oracle)
        )

    @cached_property
    def _measured_outcome(self) -> WeightedSum:
        if self.question.outcome == self._visit["hazard"]:
            return WeightedSum.of(self._seen("event"))
        if self.question.outcome != self._visit["liability"]:
            return super()._measured_outcome
        if self._among_selected:
            return self._score("the examination score", self._readings)
        return self._score("the routine score", self._signs)

    @cached_property
    def _molecules(self) -> Molecules:
        return Molecules(self.world)

    def _score(self, name: str, signs: list[str]) -> WeightedSum:
        """The least noisy sum of the signs that rises by 1 with each unit of liability."""
        known = [*self._routine_covariates, self._visit["liability"]]
        reserved = Cohorts(
            _PEOPLE_FOR_WEIGHTS, [self.world.seed], np.array([FIRST_RESERVED_PERSON // _PEOPLE_FOR_WEIGHTS])
        )
        wanted = [*known, *signs]
        if self.worlds.is_common:
            drawn = self.worlds.draw(reserved, wanted, self.question)()
            sites = {site: values[0] for site, values in drawn.items()}
        else:
            sites = self.world.draw(reserved.people, start=FIRST_RESERVED_PERSON, sites=wanted)
        columns = {
            site: pd.Categorical(sites[site]) if site in self._routine_categories else sites[site]
            for site in known
        }
        causes = design(pd.DataFrame(columns, copy=False))
        values = np.column_stack([sites[sign] for sign in signs]).astype(float)
        slopes = LeastSquares(causes).coefficients(values)
        weights = np.linalg.solve(np.atleast_2d(np.cov((values - causes @ slopes).T)), slopes[-1])
        return WeightedSum(name, dict(zip(signs, weights / (weights @ slopes[-1]), strict=True)))

    @cached_property
    def _signs(self) -> list[str]:
        """The disease's own measurements that the release has for everyone, such as the ECG's."""
        world = self.world
        columns = _routine_columns.get(world.disease, partial(_columns_for_everyone, world))
        return [column for column in columns if column in world.released]

    @cached_property
    def _readings(self) -> list[str]:
        return [self._seen(trait) for trait in self._visit.traits]


def _columns_for_everyone(world: World) -> list[str]:
    """Those of the disease's tables that have a person whose sites are all 0, who was never examined or recalled."""
    shapes = {name: simulator_of(world).site(name) for name in world.sites}
    sites = {name: np.zeros((1, *site.shape), site.dtype) for name, site in shapes.items()}
    person = Cohort(pd.Index([""]), np.zeros(1, int), sites, plan_of(world).streams)
    with np.errstate(all="ignore"):
        tables = cast(ReleasedBiobank, world.disease).organ_tables(person, "none")
    return [column for table in tables.values() if len(table) for column in table]
