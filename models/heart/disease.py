"""The cardiac model: its equations, and the codes, tables and images that show it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from causalworld.base.arrays import Array
from causalworld.core.plan.model import compose
from causalworld.core.plan.roles import Visit
from causalworld.core.world import World
from causalworld.models.heart import imaging
from causalworld.models.heart.equations import CT_SITES, HeartEquations
from causalworld.models.heart.imaging.files import SCAN_BYTES
from causalworld.models.heart.routine_tests import CT_FIELDS, ECG_FIELDS
from causalworld.models.heart.traits import ACDC_VARIABLE, TRAITS
from causalworld.models.population import VISIT2
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.declaration import DiseaseTables
from causalworld.models.release.records import Codes, Condition
from causalworld.models.release.writing import ReleasedBiobank
from causalworld.models.trait_sites import reading_site, saturated

_MRI_FIELDS = {
    "edv": "Left-ventricular end-diastolic volume, mL",
    "esv": "Left-ventricular end-systolic volume, mL",
    "ef": "Ejection fraction, 0 to 1",
    "cavity_r": "End-diastolic radius of the cavity, mm",
    "wall_t": "End-diastolic thickness of the wall, mm",
    "regional_motion": "Motion of one sector of the wall, relative to the rest",
    "diastolic_lag": "Delay of filling, as a fraction of the cycle",
    "native_t1": "Mean native T1 of the myocardium, ms",
    "t1_heterogeneity": "Patchiness of the T1 map, in SDs of the population",
}
_HEART_FAILURE = ("I500", "I501", "I509", "I110")
_OWN_CODES = {"dcm": ("I420",), "hcm": ("I421", "I422"), "ischemic": ("I209", "I219", "I251", "I252", "I255")}
_DRUGS = {
    "C03CA01": "furosemide",
    "C03DA01": "spironolactone",
    "C09CA06": "candesartan",
    "C09AA05": "ramipril",
    "C07AB07": "bisoprolol",
    "C08DA01": "verapamil",
    "B01AC06": "aspirin",
    "C10AA05": "atorvastatin",
}


class Cardiac(HeartEquations, ReleasedBiobank):
    """A biobank for heart disease, with genotypes, omics, records and scans.

    The arguments from `population` on are groups of figures. Give each as a dict of those to change.
    `cardiac().omics` shows a group's names and defaults.

    Args:
        proteins: How many are assayed.
        variants: How many are genotyped, from 32 to 100,000.
        drivers: How many ordinary drivers there are. Each pair adds one more. By default the seed picks.
        null: Whether no protein drives the disease.
        tier: "standard", "hard", "expert" or "frontier"; or a dict with that `name` and the figures to change.
        archetype: "dcm", "hcm", "ischemic" or "hfpef". By default the seed picks.
        haplotypes: The path of a phased VCF to draw genomes from, or "simulated" for dense regions from msprime.
            Either is done at once.
        populations: The path of a table of that VCF's samples and their populations, which become the ancestries.
        siblings: The share of people who have a full sibling.
        real_anatomy: Whether scans show hearts from the ACDC data set. By default they do if `DTB_ACDC_ROOT` is set.
        population: Age, sex, BMI, habits, ancestries and centres.
        genetics: Allele frequencies and LD.
        regions: The `count` and `length_bp` of dense regions. With it, a VCF too is read as dense regions. They
            settle `variants`, and by default have five proteins each.
        signals: In dense regions, the `counts` of a protein's causal variants, their `further_variance` and `r2`.
        omics: How proteins, transcripts and metabolites vary.
        liability: The weights of the risk factors.
        participation: Who is examined in depth, and who returns.
        outcomes: The rates of disease, events and death.
        heart: The structure traits.
        ecg: The ECG's features.
        coronaries: The calcium score and the stenoses.

    >>> import causalworld as cw
    >>> cw.models.cardiac(proteins=100, participation={"share": 0.5}).participation.share
    0.5
    """

    id = "cardiac"
    imaging_modes = ("none", "measurements", "pixels")
    tables = DiseaseTables(
        title="cardiac",
        event="major cardiac event",
        events="mace_events",
        routine="ecg_features",
        examination="mri_measurements",
        fields=ECG_FIELDS | CT_FIELDS | _MRI_FIELDS,
        charted={"ef": "Ejection fraction", "wall_t": "Wall thickness, mm"},
        not_routine=("t1_heterogeneity",),
        read_scans=lambda release, visit: imaging.read_scans(release, visit),
    )

    real_anatomy: bool = Field(default_factory=lambda: bool(os.environ.get(ACDC_VARIABLE)))

    def codes(self, facts: Mapping[str, Any]) -> Codes:
        # Every code occurs in every world, and those of the world's archetypes follow its liability.
        related = [
            Condition(
                code, 0.0004, {"age": (0.05, 60), "liability": (0.9 * (owner in facts["archetypes"]), 0)}
            )
            for owner, codes in _OWN_CODES.items()
            for code in codes
        ]
        return Codes(_HEART_FAILURE, related, _DRUGS)

    def organ_tables(self, cohort: Cohort, imaging: str) -> dict[str, pd.DataFrame]:
        imaged = cohort.having("imaged")
        coronary_ct = imaged.table({site: imaged[site] for site in CT_SITES})
        tables = {
            "ecg_features": cohort.table({site: cohort[site] for site in ECG_FIELDS}),
            "coronary_ct": coronary_ct.assign(
                stenosis_max=coronary_ct.filter(like="stenosis").max(axis="columns")
            ),
        }
        if imaging == "measurements":
            tables["mri_measurements"] = self._measurements(imaged, "")
            tables["mri_measurements_visit2"] = self._measurements(cohort.having("returned"), VISIT2)
        return tables

    def at_a_bound(self, sites: Mapping[str, Array], visit: Visit) -> Array:
        return np.asarray(super().at_a_bound(sites, visit) | (sites[visit.readouts["ef"]] == 0))

    def save(self, world: World, path: Path, **options: Any) -> None:
        if self.real_anatomy and options["imaging"] != "pixels":
            # No file shows the anatomy, so the world should not depend on who has ACDC.
            plain = compose(self.model_copy(update={"real_anatomy": False}), *world.traps)
            World(plain, world.seed).save(path, **options)
        else:
            super().save(world, path, **options)

    # The renderers are imported on use, since most worlds have no pixels.

    def images(self, world: World, subject_id: str, visit: int) -> dict[str, Array]:
        """`cine` and `t1map`; at visit 1 also `ecg` and `angiogram`. For anyone, imaged or not."""
        from causalworld.models.heart.pixels import images_of

        return images_of(world, subject_id, self._donors(), visit)

    def bytes_per_person(self, imaging: str) -> float:
        scans = 2 * self.participation.share if imaging == "pixels" else 0
        return super().bytes_per_person(imaging) + scans * SCAN_BYTES

    def write_images(self, release: Path, cohort: Cohort, after_each: Callable[[], None]) -> pd.DataFrame:
        from causalworld.models.heart.pixels import write_images

        return write_images(release, cohort, self._donors(), after_each)

    def _donors(self) -> tuple[Path, ...]:
        from causalworld.models.heart.imaging.acdc import find_donors

        return find_donors() if self.real_anatomy else ()

    def _measurements(self, cohort: Cohort, suffix: str) -> pd.DataFrame:
        readings = {trait: saturated(cohort[reading_site(trait, suffix)]) for trait in TRAITS}
        t1 = {"native_t1": cohort[f"native_t1{suffix}"], "t1_heterogeneity": readings["t1"]}
        return cohort.table(self.heart.physical(readings) | t1)
