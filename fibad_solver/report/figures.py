"""Figures of borders, sets and rules, and the style of all figures. It never uses pyplot or changes its settings."""

import io
import itertools
import math
import string
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fibad_solver.core.borders import Borders
from fibad_solver.core.caption import get_row_noun
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_label, sort_labels
from fibad_solver.core.set_algebra import flag_subsets, flag_supersets
from fibad_solver.itemsets.rules.rule_table import Rules
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, escape_unprintable

Styles = dict[str, dict[str, Any]]

PANEL_SIZE = 4.6, 3.0
"""The width and height of one plot, in inches."""
POSITIVE_COLOUR, NEGATIVE_COLOUR, GREY = "#2b86d9", "#e0702b", "#8a919c"
SIDE_COLOURS = {"positive": POSITIVE_COLOUR, "negative": NEGATIVE_COLOUR}
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties that disable mathtext, so that a label such as `$x$` is drawn literally."""

# Medium lightness is legible on light and dark backgrounds. The markers distinguish the series in greyscale.
_COLOURS = (POSITIVE_COLOUR, NEGATIVE_COLOUR, "#1fa37a", "#b266d9", "#c9a100", "#e0527e", GREY)
_MARKERS = "osD^vP"
_MAX_LINEAR_RATIO = 30
"""An axis is logarithmic if its largest value exceeds its smallest by more than this factor."""

Node = tuple[int, ...]
"""An itemset of a lattice, as ascending indices into its labels."""

_MAX_BAR_COUNT = 40
_MAX_LATTICE_ITEMS = 8
_RULE_GRID_SHAPE = 64, 40
"""A grid cell is about the size of a marker, so drawing one rule per cell does not change the appearance."""
_LIFT_COLOURS = LinearSegmentedColormap.from_list(
    "lift", ["#9cc4ea", POSITIVE_COLOUR, "#b266d9", NEGATIVE_COLOUR], N=32
)
"""With this few levels, matplotlib draws the colour bar as vector shapes instead of an embedded image."""
# The fill, outline and text colours. The fills are opaque, so that they hide the edges behind them.
_COLOURS_BY_ROLE = {
    "frequent": ("#b5d7f7", "#7db4e8", "#16324d"),
    "positive border": ("#1b6fbf", POSITIVE_COLOUR, "#ffffff"),
    "infrequent": ("#f1f2f4", "#c9cdd3", "#5b636e"),
    "negative border": ("#bd5213", NEGATIVE_COLOUR, "#ffffff"),
}


class NotebookFigure(Figure):
    """A figure that a notebook can display although it is not registered with pyplot."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def assign_styles(names: Iterable[str]) -> Styles:
    """Assign a colour and a marker to each distinct series."""
    styles = zip(dict.fromkeys(names), itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
    return {name: {"color": colour, "marker": marker, "markersize": 4.5} for name, colour, marker in styles}


def style_axes(axes: Axes, x_label: str, y_label: str) -> None:
    """Label the axes, and draw the grid, the spines and the ticks in grey."""
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(axis="y", color=GREY, alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(which="both", color=GREY)


def add_legend(figure: Figure, entries: dict[str, Artist]) -> None:
    """Add a legend below the plots, and increase the figure's height accordingly."""
    if not entries:
        return
    names = [truncate_text(name, 52) for name in entries]
    width, height = figure.get_size_inches()
    column_count = max(1, min(len(names), int(width / (0.65 + 0.075 * max(map(len, names))))))
    line_count = math.ceil(len(names) / column_count)
    column_count = math.ceil(len(names) / line_count)
    figure.set_size_inches(width, height + 0.22 * line_count)
    # The labels are set afterwards, because some matplotlib versions omit a label that starts with an underscore.
    legend = figure.legend(
        list(entries.values()),
        ["-"] * len(names),
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
        fontsize=9,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL_TEXT)


def truncate_text(text: str, max_length: int) -> str:
    """Escape `text`, and elide its middle if it is too long. Specs and labels often differ only at the end."""
    text = escape_unprintable(text)
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-(max_length // 2 - 1) :]}"


def has_wide_range(values: list[float]) -> bool:
    positive_values = [value for value in values if value > 0]
    return bool(positive_values) and max(positive_values) > _MAX_LINEAR_RATIO * min(positive_values)


def scale_y_axis(axes: Axes, values: list[float]) -> None:
    """Use a logarithmic y axis if `values` have a wide range. For counts it is symlog, which can show 0."""
    are_counts = all(isinstance(value, int) for value in values)
    if has_wide_range(values) and are_counts:
        axes.set_yscale("symlog", linthresh=1, linscale=0.4)
        axes.set_ylim(0, 1.6 * max(values))
    elif has_wide_range(values) and min(values) > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(numticks=9))
    else:
        axes.set_ylim(0, 1.08 * max(values, default=0) or 1)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=are_counts, steps=[1, 2, 5, 10]))
    if axes.get_yscale() != "linear":
        axes.set_ylabel(f"{axes.get_ylabel()} (log scale)")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def plot_sizes(result: Borders | SetFamily) -> Figure:
    """Plot a histogram of set sizes, with a panel per border and the exact border beside an approximate one.

    Parameters
    ----------
    result : Borders or SetFamily
        The sets.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    InputError
        If ``result`` has another type.

    Examples
    --------
    >>> from fibad_solver import borders
    >>> [axes.get_title("left") for axes in plot_sizes(borders(["ab ac".split()], min_count=1)).axes]
    ['Positive border', 'Negative border']
    """
    if not isinstance(result, Borders | SetFamily):
        raise InputError(f"result must be Borders or a SetFamily, got {type(result).__name__}.")
    sides = result.sides if isinstance(result, Borders) else {"": result}
    figure = NotebookFigure(PANEL_SIZE[0] * len(sides), PANEL_SIZE[1])
    entries: dict[str, Artist] = {}
    for axes, (side, family) in zip(figure.subplots(1, len(sides), squeeze=False)[0], sides.items(), strict=True):
        bars = [(family, SIDE_COLOURS.get(side, POSITIVE_COLOUR))]
        exact = result.reference.sides.get(side) if isinstance(result, Borders) and result.reference else None
        artists = _draw_sizes(axes, bars if exact is None else [(exact, GREY), *bars])
        if exact is not None:
            entries |= {"exact": artists[0], f"approximate {side}": artists[1]}
        title = f"{side} border".capitalize() if side else "Sets"
        axes.set_title(title + ", incomplete" * (not family.complete), loc="left", fontsize=11)
    add_legend(figure, entries)
    return figure


def plot_rules(rules: Rules) -> Figure:
    """Plot each rule by its support and confidence, coloured by its lift.

    Where points would overlap, only the rule with the highest lift is drawn. A recounted rule that occurs in no row is
    not drawn.

    Parameters
    ----------
    rules : Rules
        The rules.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    InputError
        If ``rules`` has another type.

    Examples
    --------
    >>> from fibad_solver import rules
    >>> figure = plot_rules(rules([["a", "b"], ["a"]], min_count=1, min_confidence=0))
    >>> figure.axes[0].collections[0].get_offsets().tolist()
    [[0.5, 1.0], [0.5, 0.5]]
    """
    if not isinstance(rules, Rules):
        raise InputError(f"rules must be the result of fs.rules, got {type(rules).__name__}.")
    visible_rules = _select_visible_rules(rules)
    figure = NotebookFigure(1.4 * PANEL_SIZE[0], 1.15 * PANEL_SIZE[1])
    axes = figure.subplots()
    points = axes.scatter(
        visible_rules.support, visible_rules.confidence, c=visible_rules.lift, s=26, cmap=_LIFT_COLOURS, linewidths=0
    )
    style_axes(
        axes, f"support: the fraction of all {get_row_noun(rules.caption.layout)}s that contain the rule", "confidence"
    )
    if has_wide_range(visible_rules.support.tolist()):
        axes.set(xscale="log", xlabel=f"{axes.get_xlabel()} (log scale)")
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_ylim(top=min(1.02, axes.get_ylim()[1]))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(FuncFormatter(lambda fraction, _: f"{100 * fraction:.4g}%"))
    colorbar = figure.colorbar(points, label="lift", drawedges=False)
    colorbar.ax.tick_params(color=GREY)
    colorbar.ax.spines[:].set_visible(False)
    return figure


def plot_lattice(result: Borders, items: Iterable[Label] | None = None) -> Figure:
    """Plot every itemset over at most 8 items, with both borders highlighted.

    Unless every label is one character, items are abbreviated to letters, which a key explains.

    Parameters
    ----------
    result : Borders
        Complete borders.
    items : iterable of hashable, optional
        The items to show. The highlighted borders are those of the data projected onto these items.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    InputError
        If there are more than 8 items, or ``result`` is incomplete.

    Examples
    --------
    >>> from fibad_solver import borders
    >>> figure = plot_lattice(borders([["a", "b"], ["a", "c"]], min_count=1), items=["b", "c"])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['∅', 'b', 'c', 'bc']
    """
    if not isinstance(result, Borders):
        raise InputError(f"result must be Borders, got {type(result).__name__}.")
    for family in result.sides.values():
        family.require_complete("draw the lattice of")
    labels = family.labels
    if items is not None:
        labels = sort_labels(labels[item] for item in family.find_ids(items, "selected"))
    if len(labels) > _MAX_LATTICE_ITEMS:
        raise InputError(
            f"A lattice can have at most {_MAX_LATTICE_ITEMS} items, got {len(labels):,}. Select some with items=."
        )
    letters, key_entries = [str(label) for label in labels], []
    if len(set(letters)) < len(letters) or not all(len(text) == 1 and text.isalnum() for text in letters):
        letters = list(string.ascii_uppercase[: len(labels)])
        key_entries = [
            f"{letter}={truncate_text(format_label(label), 40)}" for letter, label in zip(letters, labels, strict=True)
        ]
    levels = [list(itertools.combinations(range(len(labels)), size)) for size in range(len(labels) + 1)]
    points = {node: (len(node), -(index + 0.5) / len(level)) for level in levels for index, node in enumerate(level)}
    edges = [(node, node[:index] + node[index + 1 :]) for node in points for index in range(len(node))]

    width = max(4.6, len(levels) * (0.3 + 0.12 * len(labels)))
    key = textwrap.wrap(" \xa0 ".join(entry.replace(" ", "\xa0") for entry in key_entries), int(12 * width))
    figure = NotebookFigure(width, 0.6 + 0.27 * max(map(len, levels)) + 0.18 * len(key))
    axes = figure.subplots(subplot_kw={"xlim": (-0.4, len(labels) + 0.6), "ylim": (-1, 0)})
    lines = [(points[node], points[subset]) for node, subset in edges]
    axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5, alpha=0.4))
    for node, role in _assign_roles(result, labels, list(points), edges).items():
        fill, outline, text_colour = _COLOURS_BY_ROLE[role]
        axes.text(
            *points[node],
            "".join(letters[item] for item in node) or "∅",
            ha="center",
            va="center",
            fontsize=9,
            fontweight="bold" if "border" in role else "normal",
            color=text_colour,
            bbox={"boxstyle": "round,pad=0.25", "facecolor": fill, "edgecolor": outline},
            gid="-".join(["set", *role.split(), *map(str, node)]),  # the id in SVG, such as set-positive-border-0-2
            **LITERAL_TEXT,
        )
    axes.set_axis_off()
    axes.set_title("\n".join(key), fontsize=9, **LITERAL_TEXT)
    add_legend(
        figure, {role: Patch(facecolor=style[0], edgecolor=style[1]) for role, style in _COLOURS_BY_ROLE.items()}
    )
    return figure


def _assign_roles(
    result: Borders, labels: tuple[Label, ...], nodes: list[Node], edges: list[tuple[Node, Node]]
) -> dict[Node, str]:
    """Map each node to a key of `_COLOURS_BY_ROLE`. An edge is a node and one of its subsets that lacks one item."""
    family, border = SetFamily.of_ids(nodes, labels), next(iter(result.sides.values()))
    is_frequent = (
        ~flag_supersets(family, border, Budget()) if result.positive is None else flag_subsets(family, border, Budget())
    )
    frequent = set(itertools.compress(nodes, is_frequent))
    return (
        {node: "positive border" if node in frequent else "negative border" for node in nodes}
        | {subset: "frequent" for node, subset in edges if node in frequent}
        | {node: "infrequent" for node, subset in edges if subset not in frequent}
    )


def _select_visible_rules(rules: Rules) -> Rules:
    """Return the rule with the highest lift in each grid cell, by increasing lift."""
    if not len(rules := rules[rules.counts > 0]):
        return rules
    cells, lift = np.zeros(len(rules), np.int32), rules.lift
    for values, cell_count in zip((np.log(rules.support), rules.confidence), _RULE_GRID_SHAPE, strict=True):
        cells = cells * (cell_count + 1) + np.interp(values, (values.min(), values.max()), (0, cell_count)).astype(
            np.int32
        )
    max_lifts = np.zeros(cells.max() + 1)
    np.maximum.at(max_lifts, cells, lift)
    indices = np.flatnonzero(lift == max_lifts[cells])
    return rules[indices[np.unique(cells[indices], return_index=True)[1]]].sort_by("lift")[::-1]


def _draw_sizes(axes: Axes, bars: list[tuple[SetFamily, str]]) -> list[Artist]:
    """Draw a histogram for each (family, colour). Return one bar of each, for the legend."""
    sizes = np.concatenate([family.sizes for family, _ in bars])
    minimum, maximum = (int(sizes.min()), int(sizes.max())) if len(sizes) else (0, 0)
    bin_width = math.ceil((maximum - minimum + 1) / _MAX_BAR_COUNT)
    centres = np.arange(minimum, maximum + 1, bin_width) + (bin_width - 1) / 2
    width = 0.8 * bin_width / len(bars)
    heights = np.array(
        [np.bincount((family.sizes - minimum) // bin_width, minlength=len(centres)) for family, _ in bars]
    )
    artists: list[Artist] = [
        axes.bar(centres + (index - (len(bars) - 1) / 2) * width, heights[index], width, color=colour)[0]
        for index, (_, colour) in enumerate(bars)
    ]
    style_axes(axes, "items in the set" + f" ({bin_width} sizes per bar)" * (bin_width > 1), "sets")
    axes.set_xlim(minimum - 0.5 - bin_width / 2, centres[-1] + bin_width)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    scale_y_axis(axes, heights.ravel().tolist())
    axes.set_ylim(bottom=0)
    return artists
