"""A causal graph as a matplotlib figure. Lengths are in inches."""

from itertools import accumulate
from typing import Any

import networkx as nx
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from causalworld.base.errors import InputError
from causalworld.identification.graphs.layout import Placement, Slot, lay_out

MOST_NODES = 400
MOST_EDGES = 2_000
MOST_COLUMNS = 40

_FONT = FontProperties(family="DejaVu Sans", size=9)
_LONGEST_LABEL = 40
_ROW, _BOX, _GAP, _PADDING, _MARGIN, _HEAD = 0.42, 0.28, 0.65, 0.1, 0.25, 0.08
_LEGEND_WIDTH, _LEGEND_HEIGHT = 4.4, 0.35
_INK, _GREY = "#22303f", "#8792a0"
_OBSERVED = {"facecolor": "#e4eef9", "edgecolor": "#3b6ea5", "linewidth": 1.0, "linestyle": "-"}
# Marks add up, and each differs in more than colour.
_MARKED: dict[str, dict[str, Any]] = {
    "hidden": {"facecolor": "white", "edgecolor": _GREY, "linestyle": (0, (3, 2))},
    "selected": {"facecolor": "#c9ead9", "edgecolor": "#14684a", "linewidth": 2.4},
    "suspect": {"facecolor": "#ffc773", "edgecolor": "#a85a00"},
}


def draw(graph: nx.DiGraph) -> Figure:
    """Draw a graph whose nodes carry their marks as attributes."""
    columns = nx.dag_longest_path_length(graph) + 1
    if not 0 < len(graph) <= MOST_NODES or len(graph.edges) > MOST_EDGES or columns > MOST_COLUMNS:
        raise InputError(
            f"cannot draw {len(graph):,} nodes and {len(graph.edges):,} edges in {columns} columns; "
            f"a drawing holds 1 to {MOST_NODES} nodes, {MOST_EDGES:,} edges and {MOST_COLUMNS} columns, "
            "so cut the graph down with `around`"
        )
    layout = lay_out(graph)
    widths = [0.0] * (max(layout.column.values()) + 1)
    for node, column in layout.column.items():
        widths[column] = max(widths[column], _width(_label(node)))
    lefts = [0.0, *accumulate(width + _GAP for width in widths)]

    def span(slot: Slot) -> tuple[float, float, float]:
        return lefts[slot[1]], lefts[slot[1]] + widths[slot[1]], -layout.height[slot] * _ROW

    length = lefts[-1] - _GAP
    width = max(length + 2 * _MARGIN, _LEGEND_WIDTH)
    levels = [span(slot)[2] for slot in layout.height]
    bottom, top = min(levels) - _BOX / 2 - _MARGIN - _LEGEND_HEIGHT, max(levels) + _BOX / 2 + _MARGIN
    figure = Figure(figsize=(width, top - bottom), facecolor="white")
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=((length - width) / 2, (length + width) / 2), ylim=(bottom, top)
    )
    axes.set_axis_off()

    for source, target in layout.links:
        for patch in _link(graph, layout, source, target, span(source), span(target)):
            axes.add_artist(patch)
    for node, marks in graph.nodes(data=True):
        left, right, level = span((node, layout.column[node]))
        shape = f"round,pad=0,rounding_size={0.01 if 'selected' in marks else 0.1}"
        corner = left, level - _BOX / 2
        axes.add_artist(
            FancyBboxPatch(corner, right - left, _BOX, boxstyle=shape, zorder=3, **_style(*marks))
        )
        text = axes.text((left + right) / 2, level, _label(node), font=_FONT, color=_INK, zorder=4)
        text.set(ha="center", va="center_baseline", parse_math=False, usetex=False)

    used = [mark for mark in _MARKED if nx.get_node_attributes(graph, mark)]
    keys = [Patch(label="observed", **_style()), *(Patch(label=mark, **_style(mark)) for mark in used)]
    axes.legend(handles=keys, loc="lower center", ncols=len(keys), frameon=False, fontsize=8, labelcolor=_INK)
    return figure


def _label(node: str) -> str:
    text = " ".join(node.split())
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _width(label: str) -> float:
    points, _, _ = text_to_path.get_text_width_height_descent(label, _FONT, ismath=False)
    return max(points / 72 + 2 * _PADDING, 1.4 * _BOX)


def _style(*marks: str) -> dict[str, Any]:
    style: dict[str, Any] = dict(_OBSERVED)
    for mark in marks:
        style |= _MARKED[mark]
    return style


def _link(
    graph: nx.DiGraph,
    layout: Placement,
    source: Slot,
    target: Slot,
    start: tuple[float, float, float],
    end: tuple[float, float, float],
) -> list[Patch]:
    """A curve across one gap, which ends in an arrowhead or runs on through the next column."""
    (_, x0, y0), (x1, beyond, y1) = start, end
    marks = graph.nodes[source[0]]
    colour = _MARKED["suspect"]["edgecolor"] if "suspect" in marks else _GREY
    arrives = layout.is_node(target)
    bend = x1 - _HEAD if arrives else x1
    middle = (x0 + bend) / 2
    points = [(x0, y0), (middle, y0), (middle, y1), (bend, y1), (bend if arrives else beyond, y1)]
    curve = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO])
    dashes = _MARKED["hidden"]["linestyle"] if "hidden" in marks else "-"
    patches: list[Patch] = [PathPatch(curve, fill=False, edgecolor=colour, linewidth=0.9, linestyle=dashes)]
    if arrives:
        head = [(x1, y1), (bend, y1 + 0.45 * _HEAD), (bend, y1 - 0.45 * _HEAD)]
        patches.append(Polygon(head, facecolor=_INK, linewidth=0, zorder=2))
    return patches
