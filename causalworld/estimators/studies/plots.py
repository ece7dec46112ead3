"""Figures of a study's summary."""

import textwrap
from collections.abc import Iterable
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from causalworld.base.errors import unknown
from causalworld.estimators.estimate import Z_95
from causalworld.estimators.studies.summary import (
    CELL,
    DISCOVERY_METRICS,
    METRICS,
    OFF_TARGET,
    changes_sign,
    setting_columns,
    with_defaults,
)

_IDEAL = {"bias": 0.0, "bias_to_null": 0.0, "coverage": 0.95, "false_discoveries": 0.05}
_PANELS_ACROSS = 4
_LETTERS_ACROSS = 12


class _Figure(Figure):
    """Shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def heat_map(summary: pd.DataFrame, metric: str | None = None) -> Figure:
    """Every estimator against every cell of the study. Grey is where an estimator never applied.

    Args:
        summary: What `Study.run` or `DiscoveryStudy.run` gives.
        metric: A measure of the summary: by default "coverage", or a discovery study's "false_discovery_rate". Where
            the truth changes sign between worlds, "bias" shows `bias_to_null` too.
    """
    rows, metric = _labelled(summary, metric, "coverage")
    varied = [key for key in CELL if key == "trap" or _varies(rows, key)]
    formats = {"trap": "{}", "strength": "at {:g}", "participants": "n={:,}", "settings": "{}"}
    rows["cell"] = [_wrapped(formats[key].format(row[key]) for key in varied) for _, row in rows.iterrows()]
    rows[metric] = rows[metric].mask(rows["not_applicable"] == 1)
    order = {"index": rows["label"].unique(), "columns": rows["cell"].unique()}
    values, errors, on_target = (
        rows.pivot(index="label", columns="cell", values=column).reindex(**order).to_numpy()
        for column in (metric, f"{metric}_mcse", "on_target")
    )
    largest = np.nanmax(np.abs(values), initial=1e-9)
    if metric.startswith("bias"):
        colours, low, high = "RdBu_r", -largest, largest
    elif metric in ("rmse", "empirical_se", "model_se", "median_rank", "discoveries"):
        colours, low, high = "Reds", 0, largest
    else:
        colours, low, high = "RdYlBu" if metric in ("coverage", "power", "auc") else "RdYlBu_r", 0, 1
    lines = rows["cell"].str.count("\n").max()
    figure = _Figure(
        (3.8 + 0.7 * values.shape[1], 1.6 + 0.42 * len(values) + 0.13 * lines), layout="constrained"
    )
    axes = figure.subplots()
    image = axes.imshow(
        values, colormaps[colours].with_extremes(bad="0.85"), vmin=low, vmax=high, aspect="auto"
    )
    for (row, column), value in np.ndenumerate(values):
        dark = np.dot(image.cmap(image.norm(value))[:3], [0.3, 0.6, 0.1]) < 0.5
        mark = "" if on_target[row, column] else "†"
        text = "n/a" if np.isnan(value) else f"{value:.2f}{mark}\n±{errors[row, column]:.2f}"
        axes.text(column, row, text, ha="center", va="center", size=7, color="white" if dark else "black")
    axes.set_xticks(range(values.shape[1]), order["columns"], size=8, parse_math=False)
    axes.set_yticks(range(len(values)), order["index"], size=9, parse_math=False)
    axes.set_title(f"{_title(metric)} ± Monte Carlo error")
    if not rows["on_target"].all():
        axes.set_xlabel(OFF_TARGET, size=8)
    figure.colorbar(image)
    return figure


def curves(summary: pd.DataFrame, metric: str | None = None, *, across: str | None = None) -> Figure:
    """A measure with its 95% Monte Carlo bars, and a line for each estimator.

    Args:
        summary: What `Study.run` or `DiscoveryStudy.run` gives.
        metric: As for `heat_map`, but "bias" stands in for "coverage" as the default.
        across: The column along the axis: "strength", "participants", "dose" or a key of the grid. By default it is
            the first that varies. There is a panel for each trap, and for whatever else varies.
    """
    rows, metric = _labelled(summary, metric, "bias")
    columns = ["strength", *setting_columns(rows), "participants"]
    varied = [key for key in columns if _varies(rows, key)]
    if across is None:
        across = next((key for key in varied if rows[key].notna().all()), "participants")
    elif across not in columns:
        raise unknown("column to draw across", across, columns)
    rows = rows.dropna(subset=across)
    for key in varied:
        # A grid's "T1.strength" is the column "strength" again, and would give each point a panel.
        is_the_axis = key == across or (
            key.endswith("strength") and (rows[key].isna() | (rows[key] == rows[across])).all()
        )
        if not is_the_axis:
            words = ", n={:,}".format if key == "participants" else f"\n{key}={{}}".format
            rows["trap"] += rows[key].map(words, na_action="ignore").fillna("").astype(str)
    rows["label"] += np.where(rows["on_target"], "", " †")
    panels = rows.groupby("trap", sort=False)
    width, height = min(_PANELS_ACROSS, len(panels)), -(-len(panels) // _PANELS_ACROSS)
    figure = _Figure((2.6 + 3 * width, 0.6 + 2.6 * height), layout="constrained")
    labels = list(rows["label"].unique())
    lines: dict[str, Any] = {}
    for place, (name, panel) in enumerate(panels, 1):
        axes = figure.add_subplot(height, width, place, xlabel=across, ylabel=_title(metric))
        axes.set_title(name, size=10, parse_math=False)
        if metric in _IDEAL:
            axes.axhline(_IDEAL[metric], color="0.6", linewidth=0.8)
        for label, line in panel.sort_values(across).groupby("label"):
            number = labels.index(label)
            style: dict[str, Any] = {
                "color": f"C{number % 10}",
                "marker": "os^"[number // 10 % 3],
                "markersize": 4,
                "capsize": 2,
            }
            lines[label] = axes.errorbar(line[across], line[metric], Z_95 * line[f"{metric}_mcse"], **style)
    legend = figure.legend([lines[label] for label in labels], labels, loc="outside right upper", fontsize=8)
    if not rows["on_target"].all():
        figure.supxlabel(OFF_TARGET, size=8)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _labelled(summary: pd.DataFrame, metric: str | None, default: str) -> tuple[pd.DataFrame, str]:
    rows, metrics = with_defaults(summary).reset_index(drop=True), list(METRICS)
    if "false_discovery_rate" in summary:
        rows = rows.assign(trap="all traps", strength=1.0, oracle=False, not_applicable=0)
        metrics, default = list(DISCOVERY_METRICS), "false_discovery_rate"
    if (metric := metric or default) not in metrics or metric not in summary:
        raise unknown("metric", metric, [each for each in metrics if each in summary])
    rows["label"] = rows["estimator"] + np.where(rows["oracle"], " (oracle)", "")
    if metric == "bias" and len(mixed := rows[changes_sign(rows)]):
        to_null = {"bias": mixed["bias_to_null"], "bias_mcse": mixed["bias_to_null_mcse"]}
        rows = pd.concat(
            [rows, mixed.assign(label=mixed["label"] + ", toward 0", **to_null)], ignore_index=True
        )
    return rows, metric


def _wrapped(parts: Iterable[str]) -> str:
    return "\n".join(line for part in parts for line in textwrap.wrap(part, _LETTERS_ACROSS))


def _varies(rows: pd.DataFrame, key: str) -> bool:
    return bool(rows.groupby("trap")[key].nunique().max() > 1)


def _title(metric: str) -> str:
    return (
        metric.upper()
        if metric in ("rmse", "mse", "auc")
        else metric.replace("_", " ").capitalize().replace(" se", " SE")
    )
