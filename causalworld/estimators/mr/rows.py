"""The rows of a table of summary statistics: which study each is of, and which can be used."""

import re
from dataclasses import dataclass

import pandas as pd

from causalworld.estimators.mr.alleles import alleles_of, harmonise
from causalworld.formats.headed import Table

ROLES = ("exposure", "outcome")
# TwoSampleMR's name for each field.
COLUMNS = {
    "beta_exposure": "beta.exposure",
    "se_exposure": "se.exposure",
    "beta_outcome": "beta.outcome",
    "se_outcome": "se.outcome",
}
SAMPLE_SIZES = {"n_exposure": "samplesize.exposure", "n_outcome": "samplesize.outcome"}
_SHARES, _COUNTS = ("eaf", "prevalence"), ("ncase", "ncontrol")
TRAIT_COLUMNS = tuple(f"{kind}.{role}" for role in ROLES for kind in ("units", *_SHARES, *_COUNTS))

_KEEP = ("mr_keep", "mr_keep.exposure", "mr_keep.outcome")
_RATIO = re.compile(r"(odds|hazard|risk).?ratios?|or|hr|rr", re.IGNORECASE)


@dataclass(frozen=True)
class UsableRows:
    """The usable rows, harmonised, with their `alleles`. `left_out` and `notes` are keyed by variant."""

    frame: pd.DataFrame
    left_out: dict[str, str]
    notes: dict[str, str]


def split_studies(table: Table, role: str) -> dict[str, Table]:
    """The rows of each exposure, or of each outcome: by its name, or by its id where studies share a name."""
    names = table.text(role) if role in table else pd.Series(role, table.cells.index)
    ids = table.labels(f"id.{role}")
    shared = ids.mask(ids == "").groupby(names).transform("nunique") > 1
    table.refuse(shared & (ids == ""), f"id.{role}", f"and there are several {role}s of its name")
    if (names.groupby(ids).transform("nunique") > 1)[shared].any():
        ids = names + " " + ids
    labels = ids.where(shared, names)
    return {label: table.rows(labels == label) for label in labels.unique()}


def read_rows(table: Table, *, keep_incomplete: bool = False) -> UsableRows:
    """Of one exposure and one outcome."""
    variants = table.text("SNP")
    if (variants == "").any():
        raise table.error((variants == "").idxmax(), "SNP is empty")
    effects = pd.DataFrame({column: table.numbers(column) for column in COLUMNS.values()})
    reasons = pd.Series("", variants.index, object)
    if not keep_incomplete:
        for column in effects:
            reasons[effects[column].isna()] = f"{column} is missing"
    for column in filter(table.__contains__, _KEEP):
        keep = table.flags(column)
        reasons[keep.isna() & (reasons == "")] = f"{column} is missing"
        reasons[keep.eq(False)] = f"{column} is false"
    table = table.rows(reasons == "")
    if (repeated := table.text("SNP").duplicated()).any():
        line = repeated.idxmax()
        raise table.error(line, f"variant {variants[line]} appears more than once")
    frame = effects[reasons == ""].assign(SNP=table.text("SNP"), **_optional_columns(table))
    frequencies = frame.reindex(columns=[f"eaf.{role}" for role in ROLES])
    signs, remarks = harmonise(table, frequencies)
    frame["beta.outcome"] *= signs
    if "eaf.outcome" in frame:
        frame["eaf.outcome"] = frame["eaf.outcome"].where(signs > 0, 1 - frame["eaf.outcome"])
    frame["alleles"] = alleles_of(table, "exposure")
    reasons.update(remarks[signs == 0])
    return UsableRows(
        frame[signs != 0],
        {variants[line]: reason for line, reason in reasons.items() if reason},
        {variants[line]: remark for line, remark in remarks[signs != 0].items() if remark},
    )


def _optional_columns(table: Table) -> dict[str, pd.Series]:
    """Those that hold any value."""
    columns = {}
    for column in (*SAMPLE_SIZES.values(), *TRAIT_COLUMNS):
        kind = column.partition(".")[0]
        if (table.labels(column) == "").all():
            continue
        if kind == "units":
            columns[column] = _units(table, column)
        elif kind in _SHARES:
            columns[column] = shares = table.numbers(column)
            table.refuse((shares < 0) | (shares > 1), column, "which is not between 0 and 1")
        else:
            columns[column] = counts = table.numbers(column, counts=True)
            table.refuse(counts < 0, column, "which is below 0")
    return columns


def _units(table: Table, column: str) -> pd.Series:
    units = table.labels(column)
    first = units[units != ""].iloc[0]
    spelling = units.str.lower().str.replace(r"[\s_.-]+", "", regex=True)
    differs = (units != "") & (spelling != spelling[units != ""].iloc[0])
    table.refuse(differs, column, f"but {first!r:.40} above; put all its effects in one unit")
    table.refuse(
        [bool(_RATIO.fullmatch(unit)) for unit in units], column, "but effects must be logs of ratios"
    )
    return pd.Series(first, units.index, object)
