"""The equations of chronic kidney disease."""

from typing import Any

import jax

from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Recovery, Visit
from causalworld.models.biobank import Biobank, Organ
from causalworld.models.outcomes import Outcomes, Risk
from causalworld.models.population import VISIT2, Person, Share
from causalworld.models.renal.traits import ROUTINE_FIELDS, TRAIT_FIELDS, Kidneys, RoutineTests
from causalworld.models.trait_sites import reading_site, trait_site


class KidneyOutcomes(Outcomes):
    """The event is kidney failure. Rates are yearly."""

    event: Risk = Risk(base=0.003, per_liability=0.95, per_age=0.30, per_smoking=0.20, per_bmi=0.15)
    fatal_share: Share = 0.15


class KidneyEquations(Biobank):
    """The kidneys' traits, and the routine tests."""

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

    def _visit(self, suffix: str) -> Visit:
        return Visit(
            roles={},
            traits={
                trait_site(name, suffix): trait.per_liability for name, trait in self.kidneys.traits.items()
            },
            readouts={name: name + suffix for name in TRAIT_FIELDS},
            suffix=suffix,
        )
