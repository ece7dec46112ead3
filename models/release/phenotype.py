"""The built-in phenotype: a routine reading of the release, which an analyst's own has to beat."""

import pandas as pd

from causalworld.formats.release import Release
from causalworld.models.heart import imaging

# Without scans, the first of these that the release has is read.
_MEASUREMENTS = ("mri_measurements", "kidney_measurements", "ecg_features")
_EVENTS = ("mace_events", "kidney_failure_events")
_NOT_ROUTINE = ["t1_heterogeneity"]


def built_in_phenotype(release: Release, measurements: pd.DataFrame | None = None) -> pd.Series:
    """The sum of the standardised routine measurements, each weighted by its correlation with later events."""
    if measurements is None:
        measurements = routine_measurements(release)
    measurements = measurements.drop(columns=_NOT_ROUTINE, errors="ignore").astype(float)
    events = _first_table(release, _EVENTS)["event"].reindex(measurements.index)
    standardised = (measurements - measurements.mean()) / measurements.std()
    weights = standardised.mul(events - events.mean(), axis="index").mean()
    return (standardised * weights).sum(axis="columns").rename("phenotype")


def routine_measurements(release: Release) -> pd.DataFrame:
    """What is measured on the scans if there are any, or else the release's table of measurements."""
    if (release.path / "imaging").is_dir():
        return imaging.read_scans(release.path)
    return _first_table(release, _MEASUREMENTS)


def _first_table(release: Release, names: tuple[str, ...]) -> pd.DataFrame:
    return release.table(next((name for name in names if name in release.tables), names[0]))
