"""Figures measured from the release, beside published ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from causalworld.models.release.records import BASELINE_DATE
from causalworld.report.cohort import ABSENT
from causalworld.report.observed import FEWEST_PEOPLE, Observed
from causalworld.report.survival import kaplan_meier


class Source(NamedTuple):
    name: str
    url: str


def _pmc(number: int) -> Source:
    return Source(f"PMC{number}", f"https://pmc.ncbi.nlm.nih.gov/articles/PMC{number}/")


_PETERSEN = Source("Petersen 2017", "https://doi.org/10.1186/s12968-017-0327-9")
_MESA = Source("PMID 22705587", "https://pubmed.ncbi.nlm.nih.gov/22705587/")
_ELDJARN = Source("Eldjarn 2023", "https://doi.org/10.1038/s41586-023-06563-x")
_T1, _ECG, _HEART_FAILURE = _pmc(5963299), _pmc(3825808), _pmc(6919428)

# The tolerances. A mean is held to a share of the published SD where there is one, and else of itself.
_MEAN_IN_SDS, _SD_SHARE, _MEAN_SHARE, _POINTS = 0.5, 0.25, 0.05, 5.0

_HEART_FAILURE_CATEGORIES = ("I50", "I11")
_MUSCLE_G_PER_ML = 1.05
_HEIGHT_M = {0: 1.63, 1: 1.76}  # assumed, by sex: the release has none


class Limit(NamedTuple):
    statistic: str
    ours: float
    published: float
    margin: float

    @property
    def miss(self) -> str | None:
        if abs(self.ours - self.published) <= self.margin:
            return None
        return f"{self.statistic} {'low' if self.ours < self.published else 'high'}".strip()


@dataclass(frozen=True)
class Comparison:
    quantity: str
    published: str
    source: Source
    count: int
    limits: tuple[Limit, ...]

    @property
    def ours(self) -> str:
        if self.count < FEWEST_PEOPLE:
            return ABSENT
        decimals = 2 if self.limits[0].published < 10 else 1
        return " ± ".join(f"{limit.ours:.{decimals}f}" for limit in self.limits)

    @property
    def tolerance(self) -> str:
        return ", ".join(f"{limit.statistic} ±{limit.margin:.4g}".strip() for limit in self.limits)

    @property
    def verdict(self) -> Literal["within", "outside", "too few", "no data"]:
        if self.count < FEWEST_PEOPLE:
            return "too few" if self.count else "no data"
        return "outside" if self.misses else "within"

    @property
    def misses(self) -> list[str]:
        return [limit.miss for limit in self.limits if limit.miss]


def compare(observed: Observed, has_cis_pqtl: pd.Series) -> list[Comparison]:
    cardiac = [*_scans(observed), *_ecg(observed), *_heart_failure(observed)] if observed.cardiac else []
    share = 100 * has_cis_pqtl.mean()
    return [*cardiac, _percentage("Assays with a cis pQTL, %", share, len(has_cis_pqtl), 72, _ELDJARN)]


def _scans(observed: Observed) -> Iterator[Comparison]:
    columns = ["ef", "edv", "cavity_r", "wall_t", "native_t1"]
    hearts = observed.organ.reindex(columns=columns).astype(float).join(observed.people)
    for quantity, values, men, women, source in (
        ("Ejection fraction, {}, %", 100 * hearts["ef"], (58, 5), (61, 5), _PETERSEN),
        ("LV mass index, {}, g/m²", _mass_index(hearts), (53, 9), (42, 7), _PETERSEN),
        ("Wall thickness, {}, mm", hearts["wall_t"], (6.3, 1.1), (5.3, 0.9), _MESA),
    ):
        yield _spread(quantity.format("men"), values[hearts["male"] == 1], men, source)
        yield _spread(quantity.format("women"), values[hearts["male"] == 0], women, source)
    yield _spread("Native T1, ms", hearts["native_t1"], (957, 30), _T1)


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
        limit = Limit("", values.mean(), mean, _MEAN_SHARE * mean)
        yield Comparison(quantity, f"{mean}", _ECG, values.count(), (limit,))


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
    yield _percentage("Heart failure, dead in 5 years, %", 100 * (1 - alive), len(new), 43, _HEART_FAILURE)


def _spread(quantity: str, values: pd.Series, published: tuple[float, float], source: Source) -> Comparison:
    mean, sd = published
    limits = (
        Limit("mean", values.mean(), mean, _MEAN_IN_SDS * sd),
        Limit("SD", values.std(), sd, _SD_SHARE * sd),
    )
    return Comparison(quantity, f"{mean} ± {sd}", source, values.count(), limits)


def _percentage(quantity: str, ours: float, count: int, published: float, source: Source) -> Comparison:
    return Comparison(quantity, f"{published}", source, count, (Limit("", ours, published, _POINTS),))
