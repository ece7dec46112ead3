"""Summary statistics in a file, with TwoSampleMR's column names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError
from causalworld.estimators.mr.alleles import check_unclear_alleles, orientation
from causalworld.estimators.mr.columns import REQUIRED, read_statistics, statistics_key, with_known_columns
from causalworld.estimators.mr.ld import ld_of, read_ld
from causalworld.estimators.mr.pairs import read_pair
from causalworld.estimators.mr.rows import STRONGEST, choose_studies, read_rows, turned_round
from causalworld.estimators.mr.statistics import SummaryStatistics, fields_of

MOST_ROWS = 20_000


@dataclass(frozen=True)
class StatisticsFile:
    """What `read` found in a file.

    Attributes:
        exposures: Each exposure's statistics, for the same variants.
        left_out: Why each other variant was left out.
        notes: What is assumed or in doubt, of a column, of the LD or of a variant that was used. Read them.
    """

    exposures: dict[str, SummaryStatistics]
    left_out: dict[str, str]
    notes: dict[str, str] = field(default_factory=dict)


def read(
    path: str | Path,
    outcome_path: str | Path | None = None,
    *,
    ld: str | Path | None = None,
    clumped: bool = False,
    exposures: Sequence[str] = (),
    outcome: str | None = None,
) -> StatisticsFile:
    """Read a file of summary statistics with TwoSampleMR's column names, or a file for each trait.

    With one exposure, `(statistics,) = read(path).exposures.values()` is what `ivw` and the others take.

    Args:
        path: A table with at least `SNP`, `beta.exposure`, `se.exposure`, `beta.outcome` and `se.outcome`.
        outcome_path: If it is given, `path` is the exposure's file and this the outcome's, as a GWAS gives them.
            Each variant is matched by name, or else by position. The outcome's may be of any length.
        ld: A file of the variants' signed correlations.
        clumped: Whether the variants are known to be independent, even those that lie close together.
        exposures: The names, ids or genes of those to analyse, if the file holds several.
        outcome: Likewise, of one outcome.

    >>> from pathlib import Path
    >>> from causalworld.estimators import mr
    >>> header = "SNP,beta.exposure,se.exposure,beta.outcome,se.outcome"
    >>> _ = Path("ldl.csv").write_text(f"{header}\\nrs1,0.2,0.01,0.1,0.02\\n")
    >>> (statistics,) = mr.read("ldl.csv").exposures.values()
    >>> round(mr.wald_ratio(statistics).estimate, 3)
    0.5
    """
    exposures, outcomes = (
        [exposures] if isinstance(exposures, str) else list(exposures),
        [outcome] if outcome else [],
    )
    if outcome_path is None:
        table = with_known_columns(read_statistics(path, [REQUIRED, REQUIRED[:1]], MOST_ROWS, statistics_key))
        (table,), left_out = choose_studies(table, "outcome", outcomes).values(), table.left_out
        studies = choose_studies(table, "exposure", exposures)
        if len(studies) > 1:
            check_unclear_alleles(
                table.rows([line for study in studies.values() for line in study.cells.index])
            )
    else:
        studies, left_out = read_pair((path, outcome_path), MOST_ROWS, exposures, outcomes)
    notes: dict[str, str] = {}
    found = {name: read_rows(study) for name, study in studies.items()}
    frames = {name: rows.frame.set_index("SNP", drop=False) for name, rows in found.items()}
    for rows in found.values():
        left_out, notes = left_out | rows.left_out, notes | rows.notes
    listed = pd.concat([frame["SNP"] for frame in frames.values()]).value_counts(sort=False)
    left_out = dict.fromkeys(listed.index[listed < len(frames)], "not given for every exposure") | left_out
    variants = listed.index[listed == len(frames)].tolist()
    if not variants:
        variant, reason = next(iter(left_out.items()))
        raise InputError(f"{path} has no usable variant ({variant}: {reason})")
    if peaks := [variant for variant, reason in left_out.items() if STRONGEST in reason]:
        notes["strongest variant"] = f"{peaks[0]} is left out, and colocalisation needs it or a close proxy"
    matrix = None if ld is None else read_ld(ld, variants)
    first, *_ = frames
    used = {name: frame.loc[variants] for name, frame in frames.items()}
    for name in list(used)[1:]:
        used[name] = _aligned(used[name], used[first], f"{path}: {name} and {first}")
    statistics = {}
    for name, frame in used.items():
        correlations, of_ld = (None, {}) if matrix is None else ld_of(matrix, frame)
        fields, notes = fields_of(frame, found[name].unsigned), of_ld | notes
        statistics[name] = SummaryStatistics(**fields, ld=correlations, clumped=clumped)
    return StatisticsFile(statistics, left_out, statistics[first]._assumptions() | notes)


def _aligned(frame: pd.DataFrame, first: pd.DataFrame, both: str) -> pd.DataFrame:
    """One exposure's rows, for the alleles that the first counts. The two must then give the same outcome."""
    signs = pd.Series(map(orientation, first["alleles"], frame["alleles"]), frame.index, float)
    frame = turned_round(turned_round(frame, signs < 0, "exposure"), signs < 0, "outcome")
    differs = signs.isna() | ~np.isclose(frame["beta.outcome"], first["beta.outcome"], atol=0)
    if differs.any():
        raise InputError(
            f"{both} disagree on the alleles of {differs.idxmax()}, or on its beta.outcome; give every row the "
            "effect_allele and other_allele of both its exposure and the outcome, on one strand"
        )
    return frame.assign(alleles=first["alleles"], codings_differ=frame["codings_differ"] | (signs < 0))
