"""The built-in phenotype: a routine reading of the release, which an analyst's own has to beat."""

import pandas as pd

from causalworld.formats.release import Release
from causalworld.models.release.declaration import DiseaseTables


def built_in_phenotype(
    release: Release, tables: DiseaseTables, measurements: pd.DataFrame | None = None
) -> pd.Series:
    """The sum of the standardised routine measurements, each weighted by its correlation with later events."""
    if measurements is None:
        measurements = tables.measurements(release)
    measurements = measurements.drop(columns=list(tables.not_routine), errors="ignore").astype(float)
    events = release.table(tables.events)["event"].reindex(measurements.index)
    standardised = (measurements - measurements.mean()) / measurements.std()
    weights = standardised.mul(events - events.mean(), axis="index").mean()
    return (standardised * weights).sum(axis="columns").rename("phenotype")
