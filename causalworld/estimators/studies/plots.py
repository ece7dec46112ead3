"""Figures of a study's summary."""

from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from causalworld.core.errors import unknown
from causalworld.estimators.estimate import Z_95
from causalworld.estimators.studies.summary import CELL, METRICS

_IDEAL = {"bias": 0.0, "coverage": 0.95, "false_discoveries": 0.05}
_PANELS_ACROSS = 4


class _Figure(Figure):
    """Shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def heat_map(summary: pd.DataFrame, metric: str = "coverage") -> Figure:
    """Every estimator against every cell of the study. Grey is where an estimator never applied."""
    rows = _labelled(summary, metric)
    varied = [key for key in CELL if key == "trap" or _varies(rows, key)]
    formats = {"trap": "{}", "strength": "at {:g}", "participants": "n={:,}"}
    rows["cell"] = ["\n".join(formats[key].format(row[key]) for key in varied) for _, row in rows.iterrows()]
    rows.loc[rows["not_applicable"] == 1, metric] = np.nan
    order = {"index": rows["label"].unique(), "columns": rows["cell"].unique()}
    values, errors = (
        rows.pivot(index="label", columns="cell", values=column).reindex(**order).to_numpy()
        for column in (metric, f"{metric}_mcse")
    )
    largest = np.nanmax(np.abs(values), initial=1e-9)
    scales = dict.fromkeys(["rmse", "empirical_se", "model_se"], ("Reds", 0.0, largest))
    scales["bias"] = "RdBu_r", -largest, largest
    colours, low, high = scales.get(
        metric, ("RdYlBu" if metric in ("coverage", "power") else "RdYlBu_r", 0, 1)
    )
    figure = _Figure((3.8 + 0.7 * values.shape[1], 1.6 + 0.42 * len(values)), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(
        values, colormaps[colours].with_extremes(bad="0.85"), vmin=low, vmax=high, aspect="auto"
    )
    for (row, column), value in np.ndenumerate(values):
        dark = np.dot(image.cmap(image.norm(value))[:3], [0.3, 0.6, 0.1]) < 0.5
        text = "n/a" if np.isnan(value) else f"{value:.2f}\n±{errors[row, column]:.2f}"
        axes.text(column, row, text, ha="center", va="center", size=7, color="white" if dark else "black")
    axes.set_xticks(range(values.shape[1]), order["columns"], size=8, parse_math=False)
    axes.set_yticks(range(len(values)), order["index"], size=9, parse_math=False)
    axes.set_title(f"{_title(metric)} ± Monte Carlo error")
    figure.colorbar(image)
    return figure


def curves(summary: pd.DataFrame, metric: str = "bias") -> Figure:
    """A panel for each trap: the measure against strength, or else sample size, with 95% Monte Carlo bars."""
    rows = _labelled(summary, metric)
    across = "strength" if _varies(rows, "strength") else "participants"
    if across == "strength" and _varies(rows, "participants"):
        rows["trap"] += rows["participants"].map(", n={:,}".format)
    panels = rows.groupby("trap", sort=False)
    width, height = min(_PANELS_ACROSS, len(panels)), -(-len(panels) // _PANELS_ACROSS)
    figure = _Figure((2.6 + 3 * width, 0.6 + 2.6 * height), layout="constrained")
    labels = list(rows["label"].unique())
    lines: dict[str, Any] = {}
    for place, (name, panel) in enumerate(panels, 1):
        axes = figure.add_subplot(height, width, place, title=name, xlabel=across, ylabel=_title(metric))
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
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _labelled(summary: pd.DataFrame, metric: str) -> pd.DataFrame:
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    return summary.assign(label=summary["estimator"] + np.where(summary["oracle"], " (oracle)", ""))


def _varies(rows: pd.DataFrame, key: str) -> bool:
    return bool(rows.groupby("trap")[key].nunique().max() > 1)


def _title(metric: str) -> str:
    return "RMSE" if metric == "rmse" else metric.replace("_", " ").capitalize().replace(" se", " SE")
