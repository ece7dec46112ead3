"""The two scans and the survival curves as charts. With the key, the proteins that have a role are marked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from causalworld.estimators.estimate import neg_log10_p
from causalworld.estimators.scans import GENOME_WIDE_Z
from causalworld.report.figures import BLUE, GREEN, GREY, INK, ORANGE, PALE, PURPLE, RED, new_figure, svg
from causalworld.report.observed import Observed
from causalworld.report.roles import Role

_CHROMOSOME_COLOURS = np.array(["#9db8d6", "#4c6f99"])
_MARKS = {
    "driver": (RED, "o"),
    "partner": (PURPLE, "s"),
    "decoy": (ORANGE, "D"),
    "surrogate": (GREEN, "^"),
    "cause": (RED, "o"),
}
_MOST_LABELS = 24

_GROUPS = {"Lowest fifth": BLUE, "Middle three": GREY, "Highest fifth": RED}


def manhattan(z: pd.Series, variants: pd.DataFrame, roles: Sequence[Role]) -> str:
    variants = variants.loc[z.index]
    lengths = variants.groupby("chromosome")["position"].max()
    starts = lengths.cumsum() - lengths
    x = variants["position"] + variants["chromosome"].map(starts)
    y = pd.Series(neg_log10_p(z.to_numpy(float)), z.index)

    figure = new_figure(3.3)
    axes = figure.subplots()
    axes.scatter(x, y, s=9, c=_CHROMOSOME_COLOURS[variants["chromosome"] % 2], linewidths=0, rasterized=True)
    axes.axhline(float(neg_log10_p(np.array(GENOME_WIDE_Z))), color=GREY, linewidth=0.8, linestyle="--")
    axes.set_xticks(starts + lengths / 2, lengths.index, fontsize=8)
    axes.set(xlabel="Chromosome", ylabel="\N{MINUS SIGN}log10 p")
    # A pair has one variant, which is marked for its driver.
    _mark(axes, x, y, {role.variant: role for role in roles if role.kind != "partner"})
    axes.set_ylim(bottom=0)
    return svg(figure)


def proteome_scan(z: pd.Series, roles: Sequence[Role]) -> str:
    x = pd.Series(np.arange(len(z)), z.index)
    figure = new_figure(3.3)
    axes = figure.subplots()
    axes.scatter(x, z, s=9, color=PALE if roles else _CHROMOSOME_COLOURS[1], linewidths=0, rasterized=True)
    for sign in (-1, 1):
        axes.axhline(sign * stats.norm.isf(0.025 / len(z)), color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Protein number", ylabel="z score")
    _mark(axes, x, z, {role.protein: role for role in roles})
    return svg(figure)


def _mark(axes: Axes, x: pd.Series, y: pd.Series, roles: dict[str, Role]) -> None:
    axes.margins(x=0.02, y=0.1)
    shown = {point: role for point, role in roles.items() if point in x.index}
    for kind, (colour, marker) in _MARKS.items():
        if points := [point for point, role in shown.items() if role.kind == kind]:
            axes.scatter(
                x[points], y[points], s=44, c=colour, marker=marker, ec="white", label=kind, zorder=4
            )
    for point, role in shown.items() if len(shown) <= _MOST_LABELS else ():
        axes.annotate(
            role.trap or role.protein,
            (x[point], y[point]),
            xytext=(0, 6),
            textcoords="offset points",
            ha="center",
            fontsize=8,
            color=INK,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        )
    if shown:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(_MARKS), handletextpad=0.1)


def kaplan_meier(years: pd.Series, happened: pd.Series) -> Any:
    """SciPy's estimate of the survival function."""
    return stats.ecdf(stats.CensoredData.right_censored(years, happened == 0)).sf


def survival_curves(observed: Observed) -> str:
    """By fifth of the built-in phenotype."""
    groups = pd.qcut(observed.phenotype.rank(method="first"), [0, 0.2, 0.8, 1], list(_GROUPS))
    outcomes = {
        f"Free of {observed.tables.event}": observed.events,
        "Alive": observed.release.table("mortality").rename(columns={"died": "event"}),
    }
    figure = new_figure(3.2)
    for axes, (title, table) in zip(figure.subplots(1, 2, sharey=True), outcomes.items(), strict=True):
        years = np.linspace(0, table["years"].max(), 201)
        for group, colour in _GROUPS.items():
            people = table.loc[groups.index[groups == group]]
            curve = kaplan_meier(people["years"], people["event"]).evaluate(years)
            label = f"{group} ({people['event'].sum():,} of {len(people):,})"
            axes.step(years, curve, where="post", color=colour, linewidth=1.8, label=label)
        axes.set(title=title, xlabel="Years from baseline", xlim=(0, years[-1]))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
        axes.legend(loc="lower left")
    return svg(figure)
