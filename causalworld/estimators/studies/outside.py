"""Scores what estimators in other languages found in exported datasets."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.interface import read_answer
from causalworld.estimators.studies.batches import fit_row
from causalworld.estimators.studies.stored import TRUTH, read_design
from causalworld.formats.headed import Table, read_table

_MOST_ROWS = 1_000_000
_NO_ROW = Estimate(status="failed", message="the file has no row for it")


def score_estimates(datasets: str | Path, estimates: str | Path) -> pd.DataFrame:
    """Set estimates made outside Python beside their truths. The result is like that of `Study.fits`.

    A dataset with no row, with NA, or with the status `failed`, is a failed fit.

    Args:
        datasets: A folder that `Study.export` wrote.
        estimates: A CSV file with `dataset`, `estimate`, and `se` or `lower` and `upper`. It may have `estimator`,
            `p_value`, `scale` and `status`.
    """
    truths = _read_truths(Path(datasets))
    table = read_table(estimates, ["dataset", "estimate"], _MOST_ROWS)
    rows = _read_estimates(table, Path(estimates).name.partition(".")[0])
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


def _read_estimates(table: Table, default_name: str) -> pd.DataFrame:
    if not ("se" in table or ("lower" in table and "upper" in table)):
        raise InputError(f"{table.source} needs a column se, or the columns lower and upper")
    rows = pd.DataFrame({"dataset": table.numbers("dataset", counts=True)})
    for column in ("estimate", "se", "lower", "upper", "p_value"):
        rows[column] = table.numbers(column, infinite=True) if column in table else np.nan
    if len(strays := rows["p_value"][(rows["p_value"] < 0) | (rows["p_value"] > 1)]):
        raise table.error(strays.index[0], f"p_value is {strays.iloc[0]:g}, which is not between 0 and 1")
    rows["status"] = table.text("status").str.lower().str.replace(" ", "_")
    rows["estimator"] = _names(table) if "estimator" in table else default_name
    rows["scale"] = table.labels("scale").str.lower().replace("", "mean")
    return rows


def _names(table: Table) -> pd.Series:
    """One name spelt in two ways would pass for two estimators that often fail."""
    names = table.text("estimator").str.normalize("NFC")
    if (names == "").any():
        raise table.error((names == "").idxmax(), "estimator is empty")
    first = names.groupby(names.str.normalize("NFKC").str.casefold().str.rstrip(".")).transform("first")
    if (names != first).any():
        line = (names != first).idxmax()
        raise table.error(line, f"the estimator {names[line]!r} is {first[line]!r} above; spell it one way")
    return names


def _estimate(row: dict[str, Any]) -> Estimate:
    """By the row's own interval if it has one, and else by its standard error."""
    if row["status"] in ("failed", "not_applicable"):
        return Estimate(status=row["status"], message="the file says so")
    has_interval = not np.isnan([row["lower"], row["upper"]]).all()
    spread = [row["lower"], row["upper"]] if has_interval else [row["se"]]
    try:
        found = read_answer([row["estimate"], *spread])
    except ValueError as error:
        return Estimate(status="failed", message=str(error))
    given = {name: row[name] for name in ("se", "p_value") if not np.isnan(row[name])}
    return replace(found, **given)
