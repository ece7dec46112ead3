"""What the report reads of a release, with sentinel codes taken as missing."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from causalworld.formats.release import Release
from causalworld.models.release.phenotype import built_in_phenotype, routine_measurements

FEWEST_PEOPLE = 30
"""With fewer, a comparison or a scan is left out."""

_COVARIATES = {
    "p21003_i0": "age",
    "p31_i0": "male",
    "p21001_i0": "bmi",
    "p20116_i0": "smoking",
    "p22040_i0": "exercise",
    "p54_i0": "centre",
    "imaged": "imaged",
}
_EVENTS = {"mace_events": "major cardiac event", "kidney_failure_events": "kidney failure"}


@dataclass(frozen=True)
class Observed:
    release: Release
    people: pd.DataFrame
    """The covariates under plain names, as floats."""
    phenotype: pd.Series
    """The built-in one, for those who have it."""
    organ: pd.DataFrame
    """What was measured of the heart or the kidneys: without scans, the ECG."""
    events: pd.DataFrame
    event_name: str

    @classmethod
    def of(cls, release: Release) -> Self:
        people = release.table("covariates", list(_COVARIATES)).rename(columns=_COVARIATES).astype(float)
        events = next((table for table in _EVENTS if table in release.tables), "mace_events")
        measurements = routine_measurements(release)
        return cls(
            release,
            people.mask(people < 0),
            built_in_phenotype(release, measurements).dropna(),
            measurements.astype(float),
            release.table(events),
            _EVENTS[events],
        )

    @property
    def cardiac(self) -> bool:
        return "ecg_features" in self.release.tables

    @property
    def has_pixels(self) -> bool:
        return (self.release.path / "imaging").is_dir()

    @property
    def has_phenotype(self) -> bool:
        """Whether it varies among enough people to be analysed. It is flat until someone has an event."""
        return bool(self.phenotype.nunique() >= FEWEST_PEOPLE)
