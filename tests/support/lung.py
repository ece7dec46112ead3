"""A third disease, whole, in one module. docs/adding-a-disease.md walks through it."""

import numpyro.distributions as dist
from numpyro import sample

from causalworld.core.plan.roles import Recovery, Visit
from causalworld.models.biobank import Organ
from causalworld.models.population import VISIT2, computed
from causalworld.models.release.declaration import DiseaseTables
from causalworld.models.release.records import Codes
from causalworld.models.release.writing import ReleasedBiobank
from causalworld.models.trait_sites import reading_site, saturated, trait_site

LOADING = -0.8
SUFFIXES = ("", VISIT2)


def litres(standardised):
    return 3.0 + 0.3 * saturated(standardised)


class Lung(ReleasedBiobank):
    id = "lung"
    tables = DiseaseTables(
        title="pulmonary",
        event="respiratory failure",
        events="respiratory_events",
        routine="breath_tests",
        examination="spirometry",
        fields={"fev1": "Forced expiratory volume, L", "wheeze": "Wheeze, in SDs", "cough": "Cough, in SDs"},
        charted={"fev1": "FEV1, L"},
    )

    def lay_out_organ(self, streams):
        readings = {trait_site("fev1", suffix): reading_site("fev1", suffix) for suffix in SUFFIXES}
        return Organ(
            parameters=None,
            visits=tuple(
                Visit({}, {trait_site("fev1", suffix): LOADING}, {"fev1": f"fev1{suffix}"}, suffix)
                for suffix in SUFFIXES
            ),
            released=(*readings.values(), "wheeze", "cough"),
            recoverable={site: Recovery("FEV1 is measured", reading) for site, reading in readings.items()},
            facts={},
        )

    def draw_organ(self, parameters, person, liability, later_liability):
        for suffix, now in zip(SUFFIXES, (liability, later_liability), strict=True):
            trait = sample(trait_site("fev1", suffix), dist.Normal(LOADING * now, 0.6))
            sample(reading_site("fev1", suffix), dist.Normal(trait, 0.2))
            computed(f"fev1{suffix}", litres(trait))
        for symptom in ("wheeze", "cough"):
            sample(symptom, dist.Normal(0.6 * liability, 0.8))

    def codes(self, facts):
        return Codes(diagnoses=("J961",), related=(), drugs={"R03BB04": "tiotropium"})

    def organ_tables(self, cohort, imaging):
        imaged, returned = cohort.having("imaged"), cohort.having("returned")
        return {
            "breath_tests": cohort.table({"wheeze": cohort["wheeze"], "cough": cohort["cough"]}),
            "spirometry": imaged.table({"fev1": litres(imaged[reading_site("fev1")])}),
            "spirometry_visit2": returned.table({"fev1": litres(returned[reading_site("fev1", VISIT2)])}),
        }
