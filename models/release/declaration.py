"""What a disease declares of its release, so that writers and readers need not know the disease."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from causalworld.formats.release import Release


@dataclass(frozen=True)
class DiseaseTables:
    """Tables are named by the stem of their file. A release is known by its table of events."""

    title: str
    """Completes "A synthetic ... biobank"."""
    event: str
    """What a major event is called, such as "kidney failure"."""
    events: str
    """The table of those events. It is written for the disease."""
    routine: str
    """The tests that everyone has, at baseline."""
    examination: str
    """What is measured in the sub-cohort. That of visit 2 adds `_visit2` to the name."""
    fields: Mapping[str, str]
    """A description of each column of the disease's own tables."""
    charted: Mapping[str, str] = field(default_factory=dict)
    """The columns of the examination whose histograms the report shows, each with a short title."""
    not_routine: tuple[str, ...] = ()
    """The columns of the examination that the built-in phenotype leaves out."""
    read_scans: Callable[[Path, int], pd.DataFrame] | None = None
    """For a disease with pixels: measures a visit's scans, into the columns of the examination."""

    def examined(self, release: Release, visit: int = 1) -> pd.DataFrame | None:
        """The examination at a visit, or None if the release has neither its scans nor its table."""
        suffix = "_visit2" if visit == 2 else ""
        if self.read_scans and (release.path / f"imaging{suffix}").is_dir():
            return self.read_scans(release.path, visit)
        name = self.examination + suffix
        return release.table(name) if name in release.tables else None

    def measurements(self, release: Release) -> pd.DataFrame:
        """The examination at baseline or, in a release with none, the routine tests."""
        examined = self.examined(release)
        return release.table(self.routine) if examined is None else examined
