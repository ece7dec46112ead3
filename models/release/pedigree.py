"""The table of who is whose sibling."""

import pandas as pd

from causalworld.models.genetics.families import has_sibling
from causalworld.models.release.cohort import Cohort

PEDIGREE_FIELDS = {
    "family_id": ("The family, which full siblings share; for anyone else, their subject_id", ""),
    "father_id": ("The father, who is not a participant", "null for those with no sibling"),
    "mother_id": ("The mother, who is not a participant", "null for those with no sibling"),
}


def pedigree(cohort: Cohort, share: float) -> pd.DataFrame:
    families = cohort.table({"family_id": [f"FAM_{person // 2 + 1:05d}" for person in cohort.people]})
    family = families["family_id"].where(has_sibling(cohort.people, share, cohort.streams))
    return families.assign(
        family_id=family.fillna(cohort.ids.to_series()),
        father_id=family + "_FATHER",
        mother_id=family + "_MOTHER",
    )
