"""Figures of comparisons."""

import math
import statistics
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fibad_solver.comparison.columns import FINISHED, Row, get_algorithm, group_rows
from fibad_solver.comparison.comparison import CAMPAIGN_KINDS, Comparison, select_summary
from fibad_solver.comparison.summary import Summary
from fibad_solver.core.borders import Side
from fibad_solver.io.files import PathLike, open_atomic
from fibad_solver.report.figures import (
    GREY,
    LITERAL_TEXT,
    PANEL_SIZE,
    POSITIVE_COLOUR,
    SIDE_COLOURS,
    NotebookFigure,
    Styles,
    add_legend,
    assign_styles,
    has_wide_range,
    scale_y_axis,
    style_axes,
    truncate_text,
)
from fibad_solver.runtime.errors import InputError, check_keywords, validate_choice

Curves = dict[str, list[tuple[float, float]]]
"""The points of each series, by its name."""

_PANEL_ORDER = ("sets", "distance", "size", "seconds")
"""The order of a report's panels, by the last word of their titles."""
_UNITS = {"peak_bytes": 1e6}
"""The divisor of each metric that figures show in another unit: bytes become MB."""


class ScatterScale:
    """The axes of a scatter plot: logarithmic between two powers of ten, with an extra position for unsolved."""

    def __init__(self, summary: Summary) -> None:
        medians = [timing.median for timings in summary.scored.values() for timing in timings.values()]
        exponents = [math.log10(median) for median in medians if 0 < median < math.inf] or [0]
        self._min_exponent = math.floor(min(exponents))
        self._max_exponent = max(self._min_exponent + 1, math.ceil(max(exponents)))
        self._has_zero = 0 in medians
        powers = [10.0**exponent for exponent in range(self._min_exponent, self._max_exponent + 1)]
        self.ticks = [
            *([(self.get_position(0), "0")] if self._has_zero else []),
            *((self.get_position(power), f"{power / _UNITS.get(summary.metric, 1):g}") for power in powers),
            (self.get_position(math.inf), "unsolved" if summary.metric.endswith("seconds") else "no value"),
        ]

    def get_position(self, value: float) -> float:
        """Map `value` to an axis coordinate between 0 and 1. A zero lies below the smallest power of ten."""
        if not 0 < value < math.inf:
            return 0.96 if value else 0.01
        fraction = (math.log10(value) - self._min_exponent) / (self._max_exponent - self._min_exponent)
        return 0.15 + 0.66 * fraction if self._has_zero else 0.03 + 0.78 * fraction


def build_comparison_context(result: Comparison, metric: str, ranges: bool) -> dict[str, Any]:
    """Return the template variables of the page about a comparison."""
    has_several_thresholds = len({row["min_count"] for row in result.rows}) > 1
    panels = (
        compute_sweep_panels(result, "positive") | compute_sweep_panels(result, "negative")
        if has_several_thresholds
        else {}
    )
    titles = sorted(panels, key=lambda title: _PANEL_ORDER.index(title.split()[-1]))
    summary = select_summary(result, metric, ranges) if result.rows else None
    return {
        "summary": summary,
        "scale": summary and ScatterScale(summary),
        "is_finished": [row["status"] == FINISHED for row in result.rows],
        "cactus": None if result.kind == "thresholds" else plot_cactus(result, metric),
        "curves": [draw_panels(panels, [title]) for title in titles],
    }


def plot_cactus(comparison: Comparison, metric: str = "seconds") -> Figure:
    """Plot the number of instances that each backend or method solved within each time, or another metric.

    A point is the median of the repeats. An unsolved instance has no point.

    Parameters
    ----------
    comparison : Comparison
        A comparison of backends or methods.
    metric : str, default "seconds"
        The column to plot, as for ``Comparison.summary``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    InputError
        If ``comparison`` is a sweep.
    """
    summary = _validate_comparison(comparison).summary(metric)
    total = len(summary.scored)
    curves: Curves = {}
    for name in summary.backends:
        times = sorted(timings[name].median for timings in summary.scored.values() if timings[name].solved)
        curves[f"{name} ({len(times)} of {total})"] = [
            (rank, value / _UNITS[summary.metric] if summary.metric in _UNITS else value)
            for rank, value in enumerate(times, 1)
        ]
    figure = NotebookFigure(*PANEL_SIZE)
    axes = figure.subplots()
    x_label = "instances solved" if summary.metric.endswith("seconds") else "instances with a value"
    add_legend(figure, _draw_curves(axes, curves, assign_styles(curves), x_label, summary.label))
    axes.set_xlim(0.5, max(1, total) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def plot_scatter(comparison: Comparison, across: str, up: str, metric: str = "seconds") -> Figure:
    """Plot the times, or another metric, of two backends against each other, with a point per instance.

    An unsolved instance lies on the dashed line at the end of that backend's axis.

    Parameters
    ----------
    comparison : Comparison
        A comparison of backends or methods.
    across, up : str
        The backends on the x axis and on the y axis.
    metric : str, default "seconds"
        The column to plot, as for ``Comparison.summary``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    InputError
        If ``across`` or ``up`` is not in the comparison.
    """
    summary = _validate_comparison(comparison).summary(metric)
    for name in (across, up):
        if name not in summary.backends:
            raise InputError(f"This comparison has no {name!r}. Choose from: {', '.join(summary.backends)}.")
    scale = ScatterScale(summary)
    figure = NotebookFigure(PANEL_SIZE[0], PANEL_SIZE[0])
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for draw_line in (axes.axhline, axes.axvline):
        draw_line(scale.get_position(math.inf), color=GREY, linewidth=0.8, linestyle="--")
    positions = (
        [scale.get_position(timings[name].median) for timings in summary.scored.values()] for name in (across, up)
    )
    axes.scatter(*positions, color=POSITIVE_COLOUR, alpha=0.7, zorder=3)
    style_axes(axes, "", "")
    for axis, name in ((axes.xaxis, across), (axes.yaxis, up)):
        axis.set_label_text(f"{truncate_text(name, 36)}, {summary.label}", **LITERAL_TEXT)
        axis.set_ticks(*zip(*scale.ticks, strict=True), fontsize=8)
    axes.grid(color=GREY, alpha=0.25)
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    return figure


def plot_sweep(comparison: Comparison, border: Side = "positive") -> Figure:
    """Plot the number of sets, the distance, the mean size and the time against the support threshold.

    A comparison of methods has these four panels for one border. A sweep has both borders and no distance, and a
    comparison of backends has only the time.

    Parameters
    ----------
    comparison : Comparison
        A comparison with thresholds.
    border : {"positive", "negative"}, default "positive"
        The border to plot for a comparison of methods.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    InputError
        If the runs have no thresholds.
    """
    panels = compute_sweep_panels(comparison, border)
    if not panels:
        raise InputError("This comparison has no thresholds to plot against. Use plot_cactus.")
    return draw_panels(panels, list(panels))


@check_keywords
def write_figures(comparison: Comparison, path: PathLike, *, metric: str = "seconds") -> list[Path]:
    """Write the figures of a comparison for a paper, without Type 3 fonts.

    Backends and miners get a cactus plot, a scatter plot of each against the first that has a value, and with several
    thresholds the time against the support. Methods get the four panels of each border, and a sweep gets its three
    panels.

    Parameters
    ----------
    comparison : Comparison
        The comparison.
    path : str or path-like
        A ``.pdf`` file, which gets a page per figure, or an ``.svg`` file. In that case ``x.svg`` has the first figure,
        and ``x-2.svg``, ``x-3.svg`` and so on have the others.
    metric : str, default "seconds"
        The column of the cactus and scatter plots, as for ``Comparison.summary``.

    Returns
    -------
    list of pathlib.Path
        The files that were written.

    Raises
    ------
    InputError
        If ``path`` has another extension, or ``metric`` is not a numeric column.
    """
    if (path := Path(path)).suffix.lower() not in (".pdf", ".svg"):
        raise InputError(f"path must end in .pdf or .svg, got {path.name!r}.")
    figures = []
    if summary := select_summary(_validate_comparison(comparison), metric):
        figures.append(plot_cactus(comparison, metric))
        baseline, *others = sorted(summary.backends, key=lambda name: not summary.scores[name].solved)
        figures += [plot_scatter(comparison, baseline, name, metric) for name in others]
    if comparison.kind not in CAMPAIGN_KINDS or len({row["min_count"] for row in comparison.rows}) > 1:
        sides: list[Side] = ["positive", "negative"] if comparison.kind == "methods" else ["positive"]
        figures += [plot_sweep(comparison, side) for side in sides]
    if path.suffix.lower() == ".pdf":
        # Type 42 is TrueType. The fonts are embedded when the file is closed, after the last call of `savefig`.
        with matplotlib.rc_context({"pdf.fonttype": 42}), open_atomic(path) as file, PdfPages(file) as pages:
            for figure in figures:
                pages.savefig(figure)
        return [path]
    paths = [path, *(path.with_stem(f"{path.stem}-{number}") for number in range(2, len(figures) + 1))]
    for figure, figure_path in zip(figures, paths, strict=True):
        with open_atomic(figure_path) as file:
            figure.savefig(file, format="svg")
    return paths


def compute_sweep_panels(comparison: Comparison, border: Side) -> dict[str, Curves]:
    """Return the curves of each panel, by title. The result is empty if the runs have no thresholds."""
    validate_choice(border, "border", Side, is_optional=False)
    rows = [row for row in _validate_comparison(comparison).rows if row["min_support"]]
    if not rows:
        return {}
    if comparison.kind == "thresholds":
        return {
            "sets": {side: _compute_medians(rows, f"{side}_sets") for side in SIDE_COLOURS},
            "mean size": {side: _compute_medians(rows, f"{side}_mean_size") for side in SIDE_COLOURS},
            "seconds": {"both borders": _compute_medians(rows, "seconds")},
        }
    series = group_rows(rows, lambda row: row.get("method") or f"{get_algorithm(row)} on {row['instance']}")
    metrics = ["sets", "distance", "mean_size"] if comparison.kind == "methods" else []
    columns = [*(f"{border}_{metric}" for metric in metrics), "seconds"]
    return {
        column.replace("_", " "): {name: _compute_medians(series_rows, column) for name, series_rows in series.items()}
        for column in columns
    }


def draw_panels(panels: dict[str, Curves], titles: list[str]) -> Figure:
    """Draw the panels named by `titles`. A series has the same style in all of `panels`."""
    styles = assign_styles(name for curves in panels.values() for name in curves)
    row_count, column_count = (2, 2) if len(titles) == 4 else (1, len(titles))
    figure = NotebookFigure(PANEL_SIZE[0] * column_count, PANEL_SIZE[1] * row_count)
    entries: dict[str, Artist] = {}
    for axes, title in zip(figure.subplots(row_count, column_count, squeeze=False).flat, titles, strict=True):
        entries |= _draw_curves(axes, panels[title], styles, "minimum support", title)
        if has_wide_range([support for points in panels[title].values() for support, _ in points]):
            axes.set_xscale("log")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%"))
        axes.invert_xaxis()
    add_legend(figure, entries)
    return figure


def _validate_comparison(comparison: Any) -> Comparison:
    if not isinstance(comparison, Comparison):
        raise InputError(f"comparison must be a Comparison, got {type(comparison).__name__}.")
    return comparison


def _compute_medians(rows: list[Row], column: str) -> list[tuple[float, float]]:
    """Return (support, median of `column`) for each support at which more than half of the repeats have a value."""
    medians = {
        support: statistics.median(math.inf if row[column] is None else row[column] for row in repeats)
        for support, repeats in group_rows(rows, lambda row: row["min_support"]).items()
    }
    return sorted((support, median) for support, median in medians.items() if median < math.inf)


def _draw_curves(axes: Axes, curves: Curves, styles: Styles, x_label: str, y_label: str) -> dict[str, Artist]:
    entries: dict[str, Artist] = {
        name: axes.plot([x for x, _ in points], [y for _, y in points], **styles[name])[0]
        for name, points in curves.items()
    }
    style_axes(axes, x_label, y_label)
    scale_y_axis(axes, [y for points in curves.values() for _, y in points])
    return entries
