"""Summary statistics in a file, with TwoSampleMR's column names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.estimators.mr.ld import ld_of, read_ld
from causalworld.estimators.mr.rows import COLUMNS, read_rows, split_studies
from causalworld.estimators.mr.statistics import SummaryStatistics, fields_of
from causalworld.formats.headed import Table, read_table

MOST_ROWS = 20_000


@dataclass(frozen=True)
class StatisticsFile:
    """What `read` found in a file.

    Attributes:
        exposures: Each exposure's statistics, for the same variants.
        left_out: Why each other variant was left out.
        notes: Remarks on variants that were used, but whose frequencies turned them round or cast doubt on them.
    """

    exposures: dict[str, SummaryStatistics]
    left_out: dict[str, str]
    notes: dict[str, str] = field(default_factory=dict)


def read(
    path: str | Path,
    *,
    ld: str | Path | None = None,
    exposures: Sequence[str] = (),
    outcome: str | None = None,
) -> StatisticsFile:
    """Read a file of summary statistics with TwoSampleMR's column names.

    With one exposure, `(statistics,) = read(path).exposures.values()` is what `ivw` and the others take.

    Args:
        path: A table with at least `SNP`, `beta.exposure`, `se.exposure`, `beta.outcome` and `se.outcome`.
        ld: A file of the variants' signed correlations. Without one they are taken to be independent.
        exposures: The names or ids of those to analyse, if the file holds several.
        outcome: Likewise, of one outcome.

    >>> from pathlib import Path
    >>> from causalworld.estimators import mr
    >>> header = "SNP,beta.exposure,se.exposure,beta.outcome,se.outcome"
    >>> _ = Path("ldl.csv").write_text(f"{header}\\nrs1,0.2,0.01,0.1,0.02\\n")
    >>> (statistics,) = mr.read("ldl.csv").exposures.values()
    >>> round(mr.wald_ratio(statistics).estimate, 3)
    0.5
    """
    table = read_table(path, ["SNP", *COLUMNS.values()], MOST_ROWS)
    left_out = {f"line {line}": f"it is a comment: {text:.40}" for line, text in table.commented.items()}
    notes: dict[str, str] = {}
    (table,) = _choose(table, "outcome", [] if outcome is None else [outcome]).values()
    frames: dict[str, pd.DataFrame] = {}
    for name, study in _choose(table, "exposure", exposures).items():
        rows = read_rows(study)
        frames[name] = rows.frame.set_index("SNP", drop=False)
        left_out, notes = left_out | rows.left_out, notes | rows.notes
    listed = pd.concat([frame["SNP"] for frame in frames.values()]).value_counts(sort=False)
    left_out = dict.fromkeys(listed.index[listed < len(frames)], "not given for every exposure") | left_out
    variants = listed.index[listed == len(frames)].tolist()
    if not variants:
        variant, reason = next(iter(left_out.items()))
        raise InputError(f"{path} has no usable variant ({variant}: {reason})")
    matrix = None if ld is None else read_ld(ld, variants)
    statistics = {
        name: SummaryStatistics(**fields_of(used), ld=None if matrix is None else ld_of(matrix, used))
        for name, used in ((name, frame.loc[variants]) for name, frame in frames.items())
    }
    return StatisticsFile(statistics, left_out, notes)


def _choose(table: Table, role: str, names: Sequence[str]) -> dict[str, Table]:
    studies = split_studies(table, role)
    if not names and len(studies) > 1:
        raise InputError(
            f"{table.source} has {len(studies)} {role}s; choose with --{role}, from {list(studies)[:10]}"
        )
    chosen = {}
    for name in names:
        by_id = [study for study in studies.values() if (study.text(f"id.{role}") == name).any()]
        if name not in studies and len(by_id) != 1:
            raise unknown(role, name, studies)
        chosen[name] = studies[name] if name in studies else by_id[0]
    return chosen or studies
