"""The kidney model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax

from causalworld.core.roles import Recovery, Visit
from causalworld.core.streams import Streams
from causalworld.models.biobank import Biobank, Organ
from causalworld.models.outcomes import Outcomes, Risk
from causalworld.models.population import VISIT2, Person, Share
from causalworld.models.release.records import Codes, Condition
from causalworld.models.renal.traits import ROUTINE_FIELDS, TRAIT_FIELDS, Kidneys, RoutineTests
from causalworld.models.trait_sites import reading_site, trait_site

if TYPE_CHECKING:
    import pandas as pd

    from causalworld.models.release.cohort import Cohort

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


class KidneyOutcomes(Outcomes):
    """The event is kidney failure. Rates are yearly."""

    event: Risk = Risk(base=0.003, per_liability=0.95, per_age=0.30, per_smoking=0.20, per_bmi=0.15)
    fatal_share: Share = 0.15


class Kidney(Biobank):
    """Chronic kidney disease. It has no images: the sub-cohort has its eGFR and albuminuria measured."""

    id = "kidney"

    outcomes: KidneyOutcomes = KidneyOutcomes()
    kidneys: Kidneys = Kidneys()
    routine_tests: RoutineTests = RoutineTests()

    def lay_out_organ(self, streams: Streams) -> Organ:
        assumption = "a kidney trait is known through its measurement"
        readings = {
            trait_site(trait, suffix): reading_site(trait, suffix)
            for trait in TRAIT_FIELDS
            for suffix in ("", VISIT2)
        }
        return Organ(
            parameters=None,
            visits=(self._visit(""), self._visit(VISIT2)),
            released=(*readings.values(), *ROUTINE_FIELDS),
            recoverable={trait: Recovery(assumption, reading) for trait, reading in readings.items()},
            facts={},
        )

    def draw_organ(
        self, parameters: Any, person: Person, liability: jax.Array, later_liability: jax.Array
    ) -> None:
        traits = self.kidneys.draw(liability, person, "")
        self.kidneys.draw(later_liability, person, VISIT2)
        self.routine_tests.draw(liability, traits, person)

    def codes(self, facts: Mapping[str, Any]) -> Codes:
        related = [
            Condition(code, rate, {"age": (0.05, 60), "liability": (per_liability, 0)})
            for code, (rate, per_liability) in _RELATED.items()
        ]
        return Codes(_ADVANCED_DISEASE, related, _DRUGS, events_table="kidney_failure_events")

    def organ_tables(self, cohort: "Cohort", imaging: str) -> dict[str, "pd.DataFrame"]:
        return {
            "routine_tests": cohort.table({site: cohort[site] for site in ROUTINE_FIELDS}),
            "kidney_measurements": self._measurements(cohort.having("imaged"), ""),
            "kidney_measurements_visit2": self._measurements(cohort.having("returned"), VISIT2),
        }

    def organ_fields(self) -> Mapping[str, str]:
        return TRAIT_FIELDS | ROUTINE_FIELDS

    def _measurements(self, cohort: "Cohort", suffix: str) -> "pd.DataFrame":
        traits = self.kidneys.traits.items()
        return cohort.table(
            {name: trait.in_units(cohort[reading_site(name, suffix)]) for name, trait in traits}
        )

    def _visit(self, suffix: str) -> Visit:
        return Visit(
            roles={},
            traits={
                trait_site(name, suffix): trait.per_liability for name, trait in self.kidneys.traits.items()
            },
            readouts={name: name + suffix for name in TRAIT_FIELDS},
            suffix=suffix,
        )
