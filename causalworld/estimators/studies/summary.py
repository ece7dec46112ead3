"""From single fits to performance measures, with the Monte Carlo errors of Morris, White and Crowther (2019).

Fits of one world share its parameters. With several worlds, the world is therefore the unit of every error.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

CELL = ["trap", "strength", "participants"]
METRICS = (
    *("bias", "rmse", "coverage", "power", "false_discoveries", "failures", "not_applicable"),
    *("empirical_se", "model_se"),
)
ALPHA = 0.05

Measure = tuple[float, float]
"""A value and its Monte Carlo error."""


def summarise(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each estimator in each cell, and for each measure a column of its error, such as `bias_mcse`.

    `fits` is what `Study.fits` or `read_fits` gives, or several of those joined by `pd.concat`. Each fit is
    scored against its own world's truth. Every rate is out of all replicates: one with no estimate covers
    nothing and discovers nothing.
    """
    keys = ["estimator", *CELL, "oracle"]
    rows = [
        dict(zip(keys, key, strict=True)) | _measures(cell.reset_index(drop=True))
        for key, cell in fits.groupby(keys, sort=False)
    ]
    return pd.DataFrame(rows)


def _measures(fits: pd.DataFrame) -> dict[str, Any]:
    truth, ok, world = fits["truth"], fits["status"] == "ok", _worlds(fits)
    worlds = world.nunique()
    units = world if worlds > 1 else fits.index.to_series()
    errors = (fits["estimate"] - truth)[ok]
    bias, bias_mcse = mean(errors, units)
    truth_mcse = float(np.sqrt((fits["truth_mcse"] ** 2).mean() / worlds))
    if worlds == 1:  # Otherwise the errors of the truths are among those that vary between worlds.
        bias_mcse = float(np.hypot(bias_mcse, truth_mcse))
    excludes_zero = (fits["lower"] > 0) | (fits["upper"] < 0)
    discovered = ok & (fits["p_value"] < ALPHA).where(fits["p_value"].notna(), excludes_zero)
    spread = (errors - bias) ** 2 * len(errors) / (len(errors) - 1)
    measures = {
        "bias": (bias, bias_mcse),
        "rmse": _root(*mean(errors**2, units)),
        "coverage": rate(ok & (fits["lower"] <= truth) & (truth <= fits["upper"]), units),
        "power": rate(discovered[truth.abs() > 0], units),
        "false_discoveries": rate(discovered[truth == 0], units),
        "failures": rate(fits["status"] == "failed", units),
        "not_applicable": rate(fits["status"] == "not_applicable", units),
        "empirical_se": _root(*mean(spread, units)),
        "model_se": mean(fits.reindex(columns=["se"])["se"][ok], units),
    }
    margin = special.stdtrit(units[errors.dropna().index].nunique() - 1, 1 - ALPHA / 2) * bias_mcse
    return {
        "estimand": _in_words(fits["estimand"]),
        "truth": truth.iloc[0] if worlds == 1 else truth.groupby(world).first().mean(),
        "truth_mcse": truth_mcse,
        "replicates": len(fits),
        **with_errors(measures),
        "bias_lower": bias - margin,
        "bias_upper": bias + margin,
        "worlds": worlds,
    }


def _worlds(fits: pd.DataFrame) -> pd.Series:
    """A number for each fit's world. Where studies were joined, a replicate that comes again is another world's."""
    labels = fits.reindex(columns=["world", "truth", "replicate"])
    if "replicate" in fits:
        labels["replicate"] = labels.groupby(list(labels), dropna=False).cumcount()
    return labels.groupby(list(labels), dropna=False).ngroup()


def _in_words(estimands: pd.Series) -> str:
    """Each world asks about a protein of its own."""
    if len(words := estimands.unique().tolist()) > 1:
        words = list(dict.fromkeys(re.sub(r"PROT_\d+", "the protein", each) for each in words))
    return words[0] if len(words) == 1 else f"by world, such as: {words[0]}"


def with_errors(measures: dict[str, Measure]) -> dict[str, float]:
    return {
        column: number
        for name, measure in measures.items()
        for column, number in zip((name, f"{name}_mcse"), measure, strict=True)
    }


def mean(values: pd.Series, units: pd.Series) -> Measure:
    """Values of one unit may depend on each other."""
    values = values.dropna().astype(float)
    if not len(values) or not np.isfinite(values).all():
        return float(values.mean()), np.nan
    totals = (values - values.mean()).groupby(units[values.index]).sum()
    return float(values.mean()), float(totals.std() * np.sqrt(len(totals)) / len(values))


def rate(events: pd.Series, units: pd.Series) -> Measure:
    """The error is Agresti and Coull's, since the plain one would claim certainty at a share of 0 or 1.

    It counts as many events as would, if independent, vary as these do between units.
    """
    if not len(events):
        return np.nan, np.nan
    share, error = mean(events, units)
    fewest = units[events.index].nunique()
    count = np.clip(share * (1 - share) / error**2, fewest, len(events)) if error > 0 else fewest
    padded = (share * count + 2) / (count + 4)
    return share, float(np.sqrt(padded * (1 - padded) / (count + 4)))


def _root(square: float, error: float) -> Measure:
    root = float(np.sqrt(square))
    return root, error / (2 * root) if root else 0.0
