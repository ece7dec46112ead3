"""The small tables that every disease releases, and the dictionary of their fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError
from causalworld.core.noise.streams import Streams, component_streams
from causalworld.core.plan.observations import reading_of
from causalworld.core.plan.roles import Visit
from causalworld.core.world import World, plan_of
from causalworld.formats.recipe import Presentation
from causalworld.formats.tables import OMICS_NOTE, write_documents
from causalworld.models.genetics.families import has_sibling
from causalworld.models.outcomes import YEARS_TO_VISIT2
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.messy import CODINGS, messy_tables
from causalworld.models.release.records import record_tables

if TYPE_CHECKING:
    from causalworld.models.release.writing import ReleasedBiobank

_LOCALISATIONS = {"secreted": 0.35, "membrane": 0.30, "cytoplasm": 0.25, "nucleus": 0.10}
_SURROGATE_SHIFT = 0.3

# UK Biobank's field numbers, each with a description and its coding. `_i0` is the baseline, `_i1` visit 2.
_COVARIATES = {
    "p21003": ("Age at the visit, years", ""),
    "p31": ("Sex", "0=female; 1=male"),
    "p21001": ("Body mass index, kg/m2", ""),
    "p20116": ("Smoking status", "0=never; 1=previous; 2=current"),
    "p22040": ("Exercise, hours a week (UK Biobank has MET minutes)", ""),
    "p54": ("Assessment centre", "a number for each centre"),
}
_YES_OR_NO = "0=no; 1=yes"
_FIELDS = {
    "subject_id": ("The participant; the index of every table of people", ""),
    **{f"{field}_i0": entry for field, entry in _COVARIATES.items()},
    **{f"{field}_i1": (f"{text} (visit 2)", coding) for field, (text, coding) in _COVARIATES.items()},
    "imaged": ("In the sub-cohort that was examined in depth", _YES_OR_NO),
    "icd10": ("Diagnosis", "ICD-10, without the dot"),
    "date": ("Date of the diagnosis, or of the first prescription", ""),
    "disease_phase": ("When the diagnosis came", "prevalent=before 2020-01-01; incident=from then on"),
    "atc": ("Medication", "ATC"),
    "drug": ("Name of the medication", ""),
    "died": ("Died during follow-up", _YES_OR_NO),
    "date_of_death": ("Date of death", "null for the living"),
    "cause_icd10": ("Cause of death", "ICD-10, without the dot; null for the living"),
    "event": ("Had a major event of the disease, fatal or not, during follow-up", _YES_OR_NO),
    "years": ("Years from baseline to the table's event or death, or to censoring", ""),
    "constraint": ("Intolerance of loss of function, 0 to 1", ""),
    "localisation": ("Where the protein is found", "; ".join(_LOCALISATIONS)),
    "binding_pocket": ("Has a pocket that a small molecule can bind", _YES_OR_NO),
    "paralog_redundancy": ("How far paralogs can stand in for it, 0 to 1", ""),
    "tissue_specificity": ("0 if expressed everywhere, 1 if in one tissue", ""),
    "chromosome": ("The chromosome of the protein's gene", ""),
    "position": ("Where the gene starts, in base pairs", ""),
    "family_id": ("The family, which full siblings share; for anyone else, their subject_id", ""),
    "father_id": ("The father, who is not a participant", "null for those with no sibling"),
    "mother_id": ("The mother, who is not a participant", "null for those with no sibling"),
}


def write_small_tables(
    release: Path,
    world: World,
    cohort: Cohort,
    presentation: Presentation,
    diseases: Mapping[str, "ReleasedBiobank"],
    others: Mapping[str, pd.DataFrame],
    assays: str = OMICS_NOTE,
) -> None:
    """`diseases` has each by what its sites' names begin with. `others` are further tables, by name."""
    (baseline, follow_up), facts = world.visits, plan_of(world).layout.facts
    readings = {site: cohort[each] for site, each in _replaced(world).items()}
    seen, fields = replace(cohort, sites={**cohort.sites, **readings}), dict[str, str]()
    records = {prefix: (each.codes(facts), each.tables.events) for prefix, each in diseases.items()}
    tables = {
        "covariates": covariates(seen, baseline),
        "covariates_visit2": covariates(seen.having("returned"), follow_up),
        **record_tables(cohort, records),
    }
    for disease in diseases.values():
        tables |= disease.organ_tables(cohort, presentation.imaging)
        fields |= disease.tables.fields
    tables |= others
    if presentation.messy:
        tables |= messy_tables(tables, cohort)
    of_traps = {}
    for site, description in plan_of(world).tabulated.items():
        rows = cohort[site].reshape(len(cohort), -1).T  # A site of several numbers has a column for each.
        for name, values in zip(component_streams(site, len(rows)), rows, strict=True):
            of_traps[name], fields[name] = values, description
    if of_traps:
        tables["other_fields"] = cohort.table(of_traps)
    for name, table in tables.items():
        table.to_parquet(release / f"{name}.parquet")
    write_documents(release, dictionary(tables, fields, presentation.messy), assays)


def require_readings_fit(world: World) -> None:
    """Other columns show in several tables, or decide who has a row, so a reading could not hide them."""
    replaceable = ("age", "smoking", "exercise", *(visit["risk_factor"] for visit in world.visits))
    if others := [site for site in _replaced(world) if site not in replaceable]:
        raise InputError(
            f"a trap changes how {others[0]!r} is observed, and a saved release would still show it; of the "
            f"disease's own columns only {', '.join(replaceable)} can be replaced. Use a study, or `world.draw`"
        )


def _replaced(world: World) -> dict[str, str]:
    """The disease's columns that a trap observes otherwise, each with its reading."""
    own = plan_of(world).layout.released
    return {site: reading_of(site) for site in own if site not in world.released}


def covariates(cohort: Cohort, visit: Visit) -> pd.DataFrame:
    instance = 1 if visit.suffix else 0
    values = [
        cohort["age"] + instance * YEARS_TO_VISIT2,
        cohort["male"],
        cohort[visit["risk_factor"]],
        cohort["smoking"],
        cohort["exercise"],
        cohort["centre"],
    ]
    columns = {f"{field}_i{instance}": value for field, value in zip(_COVARIATES, values, strict=True)}
    return cohort.table(columns if instance else {**columns, "imaged": cohort["imaged"] == 1})


def pedigree(cohort: Cohort, share: float) -> pd.DataFrame:
    families = cohort.table({"family_id": [f"FAM_{person // 2 + 1:05d}" for person in cohort.people]})
    family = families["family_id"].where(has_sibling(cohort.people, share, cohort.streams))
    return families.assign(
        family_id=family.fillna(cohort.ids.to_series()),
        father_id=family + "_FATHER",
        mother_id=family + "_MOTHER",
    )


def targetability(proteins: Sequence[str], surrogates: Sequence[str], streams: Streams) -> pd.DataFrame:
    """Independent of role, except that a surrogate is more constrained and more widely expressed."""
    rng, count = streams.rng("targetability"), len(proteins)
    pull = _SURROGATE_SHIFT * np.isin(proteins, surrogates)
    constraint = rng.beta(1.2, 2.0, count)
    return pd.DataFrame(
        {
            "constraint": constraint + pull * (1 - constraint),
            "localisation": rng.choice(list(_LOCALISATIONS), count, p=list(_LOCALISATIONS.values())),
            "binding_pocket": (rng.random_sample(count) < 0.4).astype(np.int8),
            "paralog_redundancy": rng.beta(1.5, 3.0, count),
            "tissue_specificity": rng.beta(2.0, 2.0, count) * (1 - pull),
        },
        index=pd.Index(proteins, name="protein"),
    )


def dictionary(
    tables: Mapping[str, pd.DataFrame], organ_fields: Mapping[str, str], messy: bool
) -> pd.DataFrame:
    """A row for each column of the tables."""
    known = _FIELDS | {field: (description, "") for field, description in organ_fields.items()}
    for field, extra in CODINGS.items() if messy else ():
        description, coding = known[field]
        known[field] = description, f"{coding}; {extra}" if coding else extra
    fields = dict.fromkeys(["subject_id", *(column for table in tables.values() for column in table)])
    return pd.DataFrame(
        [(field, *known[field]) for field in fields], columns=["field_id", "description", "coding"]
    )
