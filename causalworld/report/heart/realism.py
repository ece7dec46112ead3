"""The realism of the heart's measurements, the ECG and heart failure."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from causalworld.models.release.records import BASELINE_DATE
from causalworld.report.charts import kaplan_meier
from causalworld.report.observed import Observed
from causalworld.report.proteome import share_associated, some_proteins
from causalworld.report.realism import Comparison, Limit, Source, one_figure, pmc, spread

NOTES = (
    "A mean may be off by half the published SD, and an SD by a quarter of itself. An ECG figure may be off by 5%.",
    "Mass is that of a shell around half an ellipsoid. The release has no heights, so its index takes 1.76 m for "
    "men and 1.63 m for women. QT is adjusted by Bazett's formula.",
    "Heart failure is any code in I50 or I11. Survival is Kaplan-Meier's, from a first diagnosis after baseline, "
    "and counts those who died on that day.",
)

_PETERSEN = Source("Petersen 2017", "https://doi.org/10.1186/s12968-017-0327-9")
_MESA = Source("PMID 22705587", "https://pubmed.ncbi.nlm.nih.gov/22705587/")
_T1, _ECG, _HEART_FAILURE = pmc(5963299), pmc(3825808), pmc(6919428)
_SCHUERMANS = pmc(11634769)
# Its people, and the |z| of its threshold, p < 8.6e-6. 441 of its 1,459 proteins passed.
_SCHUERMANS_PEOPLE, _SCHUERMANS_Z = 44_313, 4.45

_MEAN_SHARE = 0.05
_HEART_FAILURE_CATEGORIES = ("I50", "I11")
_MUSCLE_G_PER_ML = 1.05
_HEIGHT_M = {0: 1.63, 1: 1.76}  # assumed, by sex: the release has none


def compare(observed: Observed) -> list[Comparison]:
    return [*_scans(observed), *_ecg(observed), *_heart_failure(observed), *_proteins(observed)]


def _scans(observed: Observed) -> Iterator[Comparison]:
    columns = ["ef", "edv", "cavity_r", "wall_t", "native_t1"]
    hearts = observed.organ.reindex(columns=columns).astype(float).join(observed.people)
    for quantity, values, men, women, source in (
        ("Ejection fraction, {}, %", 100 * hearts["ef"], (58, 5), (61, 5), _PETERSEN),
        ("LV mass index, {}, g/m²", _mass_index(hearts), (53, 9), (42, 7), _PETERSEN),
        ("Wall thickness, {}, mm", hearts["wall_t"], (6.3, 1.1), (5.3, 0.9), _MESA),
    ):
        yield spread(quantity.format("men"), values[hearts["male"] == 1], men, source)
        yield spread(quantity.format("women"), values[hearts["male"] == 0], women, source)
    yield spread("Native T1, ms", hearts["native_t1"], (957, 30), _T1)


def _mass_index(hearts: pd.DataFrame) -> pd.Series:
    """A shell around half an ellipsoid, over Mosteller's body surface area."""
    radius, wall = hearts["cavity_r"], hearts["wall_t"]
    length = 1000 * hearts["edv"] / (2 / 3 * np.pi * radius**2)
    muscle_ml = 2 / 3 * np.pi * (radius + wall) ** 2 * (length + wall) / 1000 - hearts["edv"]
    height = hearts["male"].map(_HEIGHT_M)
    return _MUSCLE_G_PER_ML * muscle_ml / np.sqrt(hearts["bmi"] * height**3 / 36)


def _ecg(observed: Observed) -> Iterator[Comparison]:
    women = observed.release.table("ecg_features")[observed.people["male"] == 0]
    for quantity, values, mean in (
        ("Heart rate, women, a minute", women["hr"], 66),
        ("PR interval, women, ms", women["pr"], 158),
        ("QRS duration, women, ms", women["qrs"], 85),
        ("QT adjusted for rate, women, ms", women["qt"] * np.sqrt(women["hr"] / 60), 413),
    ):
        yield one_figure(quantity, values.mean(), values.count(), mean, _ECG, _MEAN_SHARE * mean)


def _heart_failure(observed: Observed) -> Iterator[Comparison]:
    diagnoses, everyone = observed.release.table("ehr_diagnoses"), len(observed.people)
    first = (
        diagnoses[diagnoses["icd10"].str[:3].isin(_HEART_FAILURE_CATEGORIES)].groupby(level=0)["date"].min()
    )
    onset = (first - BASELINE_DATE).dt.days / 365.25
    prevalence = Limit("", 100 * (onset < 0).sum() / everyone, 1.5, 0.5)
    yield Comparison(
        "Heart failure at baseline, %", "1\N{EN DASH}2 (mid 1.5)", _HEART_FAILURE, everyone, (prevalence,)
    )

    # Only new cases: those from before the baseline had to survive to be recruited.
    new = onset[onset >= 0]
    cases = observed.release.table("mortality").loc[new.index]
    alive = kaplan_meier(cases["years"] - new, cases["died"]).evaluate(5) if len(new) else np.nan
    yield one_figure("Heart failure, dead in 5 years, %", 100 * (1 - alive), len(new), 43, _HEART_FAILURE)


def _proteins(observed: Observed) -> Iterator[Comparison]:
    if len(observed.people) >= _SCHUERMANS_PEOPLE:
        people = observed.people[["age", "male", "bmi", "smoking"]].join(observed.events["event"])
        proteins = some_proteins(observed)
        share = share_associated(proteins, people.head(_SCHUERMANS_PEOPLE), "event", _SCHUERMANS_Z)
        yield one_figure("Assays associated with later events, %", share, proteins.shape[1], 30, _SCHUERMANS)
