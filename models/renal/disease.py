"""The kidney model: its equations, and the codes and tables that show it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from causalworld.models.population import VISIT2
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.declaration import DiseaseTables
from causalworld.models.release.records import Codes, Condition
from causalworld.models.release.writing import ReleasedBiobank
from causalworld.models.renal.equations import KidneyEquations
from causalworld.models.renal.traits import ROUTINE_FIELDS, TRAIT_FIELDS
from causalworld.models.trait_sites import reading_site

_ADVANCED_DISEASE = ("N185", "N189", "N19", "I120")
# Stage 3, proteinuria, acute injury, the anaemia of chronic disease, and gout: a yearly rate, and its log per SD.
_RELATED = {
    "N183": (0.0020, 1.1),
    "R80": (0.0006, 0.9),
    "N179": (0.0012, 0.6),
    "D638": (0.0003, 0.7),
    "M109": (0.0015, 0.4),
}
_DRUGS = {
    "C09AA05": "ramipril",
    "C09CA01": "losartan",
    "A10BK01": "dapagliflozin",
    "C03DA05": "finerenone",
    "C08CA01": "amlodipine",
    "A11CC03": "alfacalcidol",
    "V03AE02": "sevelamer",
}


class Kidney(KidneyEquations, ReleasedBiobank):
    """A biobank for chronic kidney disease. It has no images: those examined have their eGFR and albuminuria measured.

    The arguments from `population` on are groups of figures. Give each as a dict of those to change.
    `kidney().omics` shows a group's names and defaults.

    Args:
        proteins, variants, drivers, null, tier, haplotypes, populations, siblings: As for `cardiac`.
        population, genetics, regions, signals, omics, liability, participation, outcomes: As for `cardiac`.
        kidneys: The two structure traits.
        routine_tests: What everyone has measured at baseline.
    """

    id = "kidney"
    tables = DiseaseTables(
        title="kidney",
        event="kidney failure",
        events="kidney_failure_events",
        routine="routine_tests",
        examination="kidney_measurements",
        fields=TRAIT_FIELDS | ROUTINE_FIELDS,
        charted={"egfr": "eGFR, mL/min/1.73 m²", "albuminuria": "Albuminuria, mg/mmol"},
    )

    def codes(self, facts: Mapping[str, Any]) -> Codes:
        related = [
            Condition(code, rate, {"age": (0.05, 60), "liability": (per_liability, 0)})
            for code, (rate, per_liability) in _RELATED.items()
        ]
        return Codes(_ADVANCED_DISEASE, related, _DRUGS)

    def organ_tables(self, cohort: Cohort, imaging: str) -> dict[str, pd.DataFrame]:
        return {
            "routine_tests": cohort.table({site: cohort[site] for site in ROUTINE_FIELDS}),
            "kidney_measurements": self._measurements(cohort.having("imaged"), ""),
            "kidney_measurements_visit2": self._measurements(cohort.having("returned"), VISIT2),
        }

    def _measurements(self, cohort: Cohort, suffix: str) -> pd.DataFrame:
        traits = self.kidneys.traits.items()
        return cohort.table(
            {name: trait.in_units(cohort[reading_site(name, suffix)]) for name, trait in traits}
        )
