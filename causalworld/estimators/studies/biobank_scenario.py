"""A scenario in a biobank, where the liability is read from routine tests or from scans."""

from collections.abc import Set
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from causalworld.estimators.columns import Columns
from causalworld.estimators.interface import Data, Scale, sharing
from causalworld.estimators.matrices import design
from causalworld.estimators.studies.molecules import PROTEOME, Molecules
from causalworld.estimators.studies.scenario import Scenario
from causalworld.estimators.studies.truth import FIRST_RESERVED_PERSON, Reading
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.writing import ReleasedBiobank

_COVARIATES = ("age", "male", "bmi", "smoking", "exercise", "centre")
_FOLLOW_UP = {"time": "event_years", "event": "event"}
_PEOPLE_FOR_WEIGHTS = 2**14
_PEOPLE_FOR_TABLES = 256


class BiobankScenario(Scenario):
    scales = ("mean", "log_hazard")
    _categories = ("smoking", "centre", "ancestry")

    def data(self, participants: int, start: int, *, oracle: bool, reads: Set[str]) -> Data:
        selected, exposure, outcome = self._visit["selected"], self._exposure(oracle), self._outcome(oracle)
        covariates = [site for site in _COVARIATES if site != exposure]
        markers = [self._visit["liability"]] if oracle else self._signs
        markers = markers if "markers" in reads else []
        follow_up = {} if reads.isdisjoint(_FOLLOW_UP) else _FOLLOW_UP
        only_selected = self._among_selected or not outcome.weights.keys().isdisjoint(self._readings)
        given = [*covariates, *markers, *[selected] * only_selected, *follow_up.values()]
        if oracle:
            given += [*self.world.released, *self.world.recoverable]
        molecules, with_proteome = self._molecules, not reads.isdisjoint(PROTEOME)
        needed = {exposure, *outcome.weights, *given}
        needed.update(molecules.proteome_sites if with_proteome else molecules.genotype_sites)
        sites = self._draw(participants, start=start, sites=needed)
        people = np.arange(start, start + participants)
        genotypes = molecules.genotypes(sites, people) if "genotypes" in reads else {}
        proteins, components = molecules.proteome(sites, people) if with_proteome else ({}, {})
        proteins.pop(self.question.exposure, None)
        if oracle:
            components = self._columns(sites, ["factors", "ancestry"])
        columns = self._asked(sites, oracle, only_selected) | self._columns(sites, given)
        # An oracle has the true levels of the cast under the same names, and keeps them.
        columns |= genotypes | components | {name: proteins[name] for name in proteins if name not in columns}
        data = Data(
            pd.DataFrame(columns, pd.RangeIndex(start, start + participants, name="person")),
            "exposure",
            "outcome",
            covariates=covariates,
            components=list(components),
            genotypes=list(genotypes),
            proteins=list(proteins),
            markers=markers,
            selected=selected if only_selected else None,
            time=follow_up.get("time"),
            event=follow_up.get("event"),
            verdict=self.verdict if oracle else None,
        )
        return sharing(data, Columns(data.table, columns))

    def _target(self, scale: Scale, oracle: bool) -> Reading:
        return Reading.of(self._visit["hazard"]) if scale == "log_hazard" else super()._target(scale, oracle)

    @cached_property
    def _measured_outcome(self) -> Reading:
        if self.question.outcome == self._visit["hazard"]:
            return Reading.of("event")
        if self.question.outcome != self._visit["liability"]:
            return Reading.of(self._released(self.question.outcome))
        if self._among_selected:
            return self._score("the examination score", self._readings)
        return self._score("the routine score", self._signs)

    @cached_property
    def _molecules(self) -> Molecules:
        return Molecules(self.world)

    def _score(self, name: str, signs: list[str]) -> Reading:
        """The least noisy sum of the signs that rises by 1 with each unit of liability."""
        sites = self.world.draw(_PEOPLE_FOR_WEIGHTS, start=FIRST_RESERVED_PERSON)
        causes = design(pd.DataFrame(self._columns(sites, [*_COVARIATES, self._visit["liability"]])))
        values = np.column_stack([sites[sign] for sign in signs]).astype(float)
        slopes = np.linalg.lstsq(causes, values)[0]
        weights = np.linalg.solve(np.atleast_2d(np.cov((values - causes @ slopes).T)), slopes[-1])
        return Reading(name, dict(zip(signs, weights / (weights @ slopes[-1]), strict=True)))

    @cached_property
    def _signs(self) -> list[str]:
        """The disease's own measurements that the release has for everyone, such as the ECG's."""
        tables = cast(ReleasedBiobank, self.world.disease).organ_tables(
            Cohort.of(self.world, _PEOPLE_FOR_TABLES), "none"
        )
        for_everyone = [table for table in tables.values() if len(table) == _PEOPLE_FOR_TABLES]
        return [column for table in for_everyone for column in table if column in self.world.released]

    @cached_property
    def _readings(self) -> list[str]:
        return [self._released(trait) for trait in self._visit.traits]
