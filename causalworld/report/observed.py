"""What the report reads of a release, with sentinel codes taken as missing."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from causalworld.formats.release import COVARIATES, Release
from causalworld.models.catalogue import DISEASES, tables_of
from causalworld.models.release.declaration import DiseaseTables
from causalworld.models.release.phenotype import built_in_phenotype

FEWEST_PEOPLE = 30
"""With fewer, a comparison or a scan is left out."""

_COVARIATES = {column: site for site, column in COVARIATES.items()} | {"imaged": "imaged"}


@dataclass(frozen=True)
class Observed:
    release: Release
    people: pd.DataFrame
    """The covariates under plain names, as floats."""
    phenotype: pd.Series
    """The built-in one, for those who have it."""
    organ: pd.DataFrame
    """The examination or, in a release with none, the routine tests."""
    events: pd.DataFrame
    tables: DiseaseTables

    @classmethod
    def each(cls, release: Release) -> list[Self]:
        """One for each of its diseases."""
        found = [each.tables for each in DISEASES.values() if each.tables.events in release.tables]
        people = release.table("covariates", list(_COVARIATES)).rename(columns=_COVARIATES).astype(float)
        people, diseases = people.mask(people < 0), []
        for tables in found or [tables_of(release)]:
            measured, events = tables.measurements(release), release.table(tables.events)
            phenotype = built_in_phenotype(release, tables, measured).dropna()
            diseases.append(cls(release, people, phenotype, measured.astype(float), events, tables))
        return diseases

    @property
    def has_pixels(self) -> bool:
        return (self.release.path / "imaging").is_dir()

    @property
    def has_phenotype(self) -> bool:
        """Whether it varies among enough people to be analysed. It is flat until someone has an event."""
        return bool(self.phenotype.nunique() >= FEWEST_PEOPLE)
