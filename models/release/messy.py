"""The messy presentation: UK Biobank's habits, laid over the clean tables.

Every blemish falls completely at random, so none opens a path in the causal graph. Each is drawn from a
stream by the person's number, so it does not depend on who else is in the cohort.
"""

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.records import BASELINE_DATE, dates, in_order

_DO_NOT_KNOW, _DECLINED = -1, -3
_MEANINGS = {_DO_NOT_KNOW: "do not know", _DECLINED: "declined", None: "not recorded"}

# The share of people who have each code in place of their value. None is null.
# Age, sex and centre are always known, as they are in a real biobank.
_GAPS: dict[str, dict[int | None, float]] = {
    "p21001": {None: 0.02},
    "p20116": {_DECLINED: 0.015, None: 0.01},
    "p22040": {_DO_NOT_KNOW: 0.04, _DECLINED: 0.01, None: 0.03},
}
_REPEAT_PROBABILITIES = (0.35, 0.12, 0.04)
_COARSE_CODE_PROBABILITY = 0.15
_CATEGORY_LENGTH = 3
_DAY = np.timedelta64(1, "D")

CODINGS = {
    f"{field}_i{instance}": "; ".join(f"{code or 'null'}={_MEANINGS[code]}" for code in gaps)
    for field, gaps in _GAPS.items()
    for instance in (0, 1)
} | {"icd10": "some rows give only the three-character category; a diagnosis may be recorded again later"}
"""What the dictionary adds to each field's coding."""


def messy_tables(tables: dict[str, pd.DataFrame], cohort: Cohort) -> dict[str, pd.DataFrame]:
    """The tables that differ from the clean ones."""
    return {
        "covariates": _with_gaps(tables["covariates"], cohort, instance=0),
        "covariates_visit2": _with_gaps(tables["covariates_visit2"], cohort.having("returned"), instance=1),
        "ehr_diagnoses": _recorded_by_many_hands(tables["ehr_diagnoses"], cohort),
    }


def _with_gaps(covariates: pd.DataFrame, cohort: Cohort, instance: int) -> pd.DataFrame:
    columns = {}
    for field, gaps in _GAPS.items():
        column = f"{field}_i{instance}"
        draw = cohort.uniform(f"messy/{column}")
        columns[column] = np.select(
            [draw < limit for limit in np.cumsum(list(gaps.values()))],
            [np.float32(np.nan if code is None else code) for code in gaps],
            covariates[column].to_numpy(np.float32),
        )
    return covariates.assign(**columns)


def _recorded_by_many_hands(diagnoses: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """A repeat falls in the phase of the first entry, so that old disease never looks new."""
    rows = cohort.ids.get_indexer(diagnoses.index)
    first = diagnoses["date"].to_numpy()
    followed_until = dates(cohort["followed_years"][rows])
    days_left = (np.where(first < BASELINE_DATE, BASELINE_DATE - _DAY, followed_until) - first) // _DAY
    place = diagnoses.groupby(level=0).cumcount().to_numpy()

    entries = []
    for number, probability in enumerate((1.0, *_REPEAT_PROBABILITIES)):
        recorded, delay, coarse = _draws(cohort, f"messy/diagnosis/{number}", cohort.people[rows], place)
        codes = diagnoses["icd10"]
        entry = diagnoses.assign(
            icd10=codes.mask(coarse < _COARSE_CODE_PROBABILITY, codes.str[:_CATEGORY_LENGTH]),
            date=first + np.ceil(bool(number) * delay * days_left).astype(int) * _DAY,
        )
        entries.append(entry[recorded < probability])
    return in_order(pd.concat(entries))


def _draws(cohort: Cohort, stream: str, people: Array, place: Array) -> Array:
    """Three uniform draws for each row, known by its person and its place among that person's rows."""
    draws = np.empty((3, len(people)))
    for each in np.unique(place):
        names = [f"{stream}/{each}/{part}" for part in range(len(draws))]
        draws[:, place == each] = cohort.streams.uniform(names, people[place == each])
    return draws
