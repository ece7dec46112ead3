"""The realism of the proteome."""

from collections.abc import Iterator

import pandas as pd

from causalworld.estimators.scans import scan, varying
from causalworld.report.associations import evenly_spaced
from causalworld.report.observed import FEWEST_PEOPLE, Observed
from causalworld.report.realism import Comparison, Limit, Source, one_figure

_ELDJARN = Source("Eldjarn 2023", "https://doi.org/10.1038/s41586-023-06563-x")
_IONA = Source("Iona 2025", "https://ora.ox.ac.uk/objects/uuid:2bce9c94-c4b0-4d93-9b35-848b4ed4e9bf")
_HASLAM = Source(
    "Haslam et al.",
    "https://profiles.wustl.edu/en/publications/stability-and-reproducibility-of-proteomic-profiles-in-epidemiolo",
)
# Iona's 2,006 people, Bonferroni's threshold for their 2,923 proteins, and the shares that were associated.
_IONA_PEOPLE, _IONA_Z = 2_006, 4.30
_IONA_SHARES = {"age": ("age", 39), "male": ("sex", 28), "bmi": ("BMI", 30)}
_STABLE_R = 0.4
_MOST_PROTEINS = 1_000


def compare_proteome(observed: Observed, has_cis_pqtl: pd.Series) -> Iterator[Comparison]:
    yield one_figure("Assays with a cis pQTL, %", 100 * has_cis_pqtl.mean(), len(has_cis_pqtl), 72, _ELDJARN)
    proteins = some_proteins(observed)
    if len(observed.people) >= _IONA_PEOPLE:
        people = observed.people[list(_IONA_SHARES)].head(_IONA_PEOPLE)
        for column, (name, published) in _IONA_SHARES.items():
            share = share_associated(proteins, people, column, _IONA_Z)
            yield one_figure(f"Assays associated with {name}, %", share, proteins.shape[1], published, _IONA)
    if "proteomics_visit2" not in observed.release.tables:
        return
    later = observed.release.table("proteomics_visit2", list(proteins))
    if len(later) >= FEWEST_PEOPLE:
        share = 100 * (proteins.loc[later.index].corrwith(later) >= _STABLE_R).mean()
        limits = (Limit("", share, 95, 5),)
        yield Comparison("Assays stable between visits, %", "over 90", _HASLAM, proteins.shape[1], limits)


def some_proteins(observed: Observed) -> pd.DataFrame:
    return observed.release.table(
        "proteomics", evenly_spaced(observed.release.columns("proteomics"), _MOST_PROTEINS)
    )


def share_associated(proteins: pd.DataFrame, people: pd.DataFrame, column: str, least_z: float) -> float:
    """In percent, the proteins that go with one column of `people`, given its others."""
    people = people.dropna()
    z = scan(varying(proteins.loc[people.index]), people[column], people.drop(columns=column)).z
    return float(100 * (z.abs() > least_z).to_numpy().mean())
