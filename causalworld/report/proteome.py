"""The realism of the proteome."""

import pandas as pd

from causalworld.report.realism import Comparison, Source, percentage

_ELDJARN = Source("Eldjarn 2023", "https://doi.org/10.1038/s41586-023-06563-x")


def compare_proteome(has_cis_pqtl: pd.Series) -> list[Comparison]:
    return [
        percentage("Assays with a cis pQTL, %", 100 * has_cis_pqtl.mean(), len(has_cis_pqtl), 72, _ELDJARN)
    ]
