"""Scores what estimators in other languages found in exported datasets."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Z_95, Estimate
from causalworld.estimators.interface import read_answer
from causalworld.estimators.studies.batches import fit_row
from causalworld.estimators.studies.stored import TRUTH, read_design
from causalworld.formats.headed import Table, column_key, read_table

_MOST_ROWS = 1_000_000
_NO_ROW = Estimate(status="failed", message="the file has no row for it")
_READ = (
    "dataset",
    "estimate",
    "se",
    "lower",
    "upper",
    "p_value",
    "estimator",
    "scale",
    "status",
    "converged",
)
# As broom, Stata and TwoSampleMR call them.
_SYNONYMS = {
    "se": r"std\.?err(or)?|standard\.error",
    "lower": r"conf\.low|ci\.?low(er)?|lo(wer)?\.ci|lcl|lci|min95|2\.5\.?%",
    "upper": r"conf\.high|ci\.?(high|upper)|up(per)?\.ci|ucl|uci|max95|97\.5\.?%",
    "p.value": r"p|pval(ue)?",
}
_HARMLESS = r"term|exposure|outcome|statistic|[tz](\.value)?|df|n|nobs|nsnp|seed|file|time|seconds|message"
_KNOWN = re.compile("|".join([*map(column_key, _READ), "method", _HARMLESS]))
_STATUSES = {
    **dict.fromkeys(["", "ok", "success", "converged"], "ok"),
    **dict.fromkeys(["failed", "fail", "failure", "error", "not.converged", "timeout"], "failed"),
    "not.applicable": "not_applicable",
}


def score_estimates(datasets: str | Path, estimates: str | Path) -> pd.DataFrame:
    """Set estimates made outside Python beside their truths. The result is like that of `Study.fits`.

    A dataset with no row, with NA, or with the status `failed`, is a failed fit.

    Args:
        datasets: A folder that `Study.export` wrote.
        estimates: A CSV file with `dataset`, `estimate`, and `se` or `lower` and `upper`. It may have `estimator`,
            `p_value`, `scale`, `status` and `converged`. A column or a status that is not understood is refused.
    """
    truths = _read_truths(Path(datasets))
    table = read_table(estimates, ["dataset", "estimate"], _MOST_ROWS, _key)
    rows = _read_estimates(table, Path(estimates).name.partition(".")[0])
    rows["scale"] = rows["scale"].replace("", truths["scale"].iloc[0])
    if len(strays := rows.index[~rows["dataset"].isin(truths["dataset"])]):
        dataset, last = table.text("dataset")[strays[0]], truths["dataset"].max()
        raise table.error(strays[0], f"there is no dataset {dataset!r}; they run from 1 to {last}")
    if len(repeats := rows.index[rows.duplicated(["estimator", "dataset"])]):
        raise table.error(repeats[0], "a second row for this estimator and dataset")
    fits = []
    for name, own in rows.groupby("estimator", sort=False):
        scale = own["scale"].iloc[0]
        if len(strays := own.index[(own["scale"] != scale) | ~own["scale"].isin(truths["scale"])]):
            scales = " or ".join(truths["scale"].unique())
            raise table.error(strays[0], f"each estimator must keep to one scale: {scales}")
        found = {row["dataset"]: _estimate(row) for row in own.to_dict("records")}
        for truth in truths[truths["scale"] == scale].drop(columns="scale").to_dict("records"):
            fit = found.get(truth.pop("dataset"), _NO_ROW)
            fits.append(fit_row(name, truth, fit))
    return pd.DataFrame(fits)


def _read_truths(folder: Path) -> pd.DataFrame:
    read_design(folder)
    try:
        return pd.DataFrame(json.loads((folder / TRUTH).read_bytes()))
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is not a folder of exported datasets: {error}") from None


def _key(heading: str) -> str:
    key = column_key(heading)
    return next((name for name, synonyms in _SYNONYMS.items() if re.fullmatch(synonyms, key)), key)


def _read_estimates(table: Table, default_name: str) -> pd.DataFrame:
    table.refuse_unknown(_KNOWN, ", ".join(_READ))
    if ("lower" in table) != ("upper" in table) or not ("se" in table or "lower" in table):
        raise InputError(f"{table.source} needs a column se, or both the columns lower and upper")
    rows = pd.DataFrame({"dataset": table.numbers("dataset", counts=True)})
    for column in ("estimate", "se", "lower", "upper", "p_value"):
        rows[column] = table.numbers(column, infinite=True)
    rows["status"] = table.labels("status").map(column_key).map(_STATUSES)
    table.refuse(rows["status"].isna(), "status", "not ok, failed or not_applicable")
    rows.loc[table.flags("converged").eq(False) & (rows["status"] == "ok"), "status"] = "failed"
    named = [column for column in ("estimator", "method") if column in table]
    rows["estimator"] = _names(table, named[0]) if named else default_name
    rows["scale"] = table.labels("scale").str.lower()
    _check_agreement(table.rows(rows["status"] == "ok"), rows[rows["status"] == "ok"])
    return rows


def _check_agreement(table: Table, rows: pd.DataFrame) -> None:
    """A method may have its own test and interval, so only what most of its rows show counts against it."""
    estimate, se, lower, upper, p = (rows[name] for name in ("estimate", "se", "lower", "upper", "p_value"))
    table.refuse((p < 0) | (p > 1), "p_value", "which is not between 0 and 1")
    table.refuse(se < 0, "se", "which is below 0")
    from_interval = (abs(upper - lower) / (2 * Z_95)).replace(np.inf, np.nan)
    z = abs(estimate / se.fillna(from_interval))
    faults = {
        ("estimate", "outside its interval"): (estimate < lower) | (estimate > upper),
        ("se", "far from what its interval implies"): (se > 4 * from_interval) | (from_interval > 8 * se),
        ("p_value", "far from what its estimate and error imply"): ((z > 4) & (p > 0.2))
        | ((z < 1) & (p < 0.001)),
    }
    for (column, cause), faulty in faults.items():
        usual = faulty.groupby(rows["estimator"]).transform("mean") > 0.5
        table.refuse(
            faulty & usual, column, f"{cause}, as in most rows; put all on one scale, with logs of ratios"
        )


def _names(table: Table, column: str) -> pd.Series:
    """One name spelt in two ways would pass for two estimators that often fail."""
    names = table.text(column).str.normalize("NFC")
    if (names == "").any():
        raise table.error((names == "").idxmax(), f"{column} is empty")
    table.refuse(names.str.contains(r"[\x00-\x1f\x7f-\x9f]"), column, "which has a control character")
    first = names.groupby(names.str.normalize("NFKC").str.casefold().str.rstrip(".")).transform("first")
    if (names != first).any():
        line = (names != first).idxmax()
        raise table.error(line, f"the estimator {names[line]!r} is {first[line]!r} above; spell it one way")
    return names


def _estimate(row: dict[str, Any]) -> Estimate:
    """By the row's own interval if it has one, and else by its standard error."""
    if row["status"] != "ok":
        return Estimate(status=row["status"], message="the file says so")
    has_interval = not np.isnan([row["lower"], row["upper"]]).all()
    spread = [row["lower"], row["upper"]] if has_interval else [row["se"]]
    try:
        found = read_answer([row["estimate"], *spread])
    except ValueError as error:
        return Estimate(status="failed", message=str(error))
    given = {name: row[name] for name in ("se", "p_value") if not np.isnan(row[name])}
    return replace(found, **given)
