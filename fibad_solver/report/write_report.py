"""The self-contained HTML report about a result."""

import base64
import hashlib
import io
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from fibad_solver.comparison.columns import format_cell
from fibad_solver.comparison.comparison import FORMAT, Comparison, parse_comparison
from fibad_solver.core.borders import Borders
from fibad_solver.core.caption import NO_CAPTION, format_percent, format_row_fraction, get_row_noun
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_label
from fibad_solver.core.transactions import Transactions
from fibad_solver.io.files import STANDARD_STREAM, PathLike, get_display_name, write_text
from fibad_solver.io.objects import DataLike, as_transactions
from fibad_solver.io.results.save import read_json
from fibad_solver.itemsets.contrast import Patterns
from fibad_solver.itemsets.frequent.frequent_itemsets import Itemsets
from fibad_solver.itemsets.frequent.search import MiningOptions, find_most_frequent
from fibad_solver.itemsets.result_files import load_parsed_result
from fibad_solver.itemsets.rules.generation import select_top_rules
from fibad_solver.itemsets.rules.rule_table import Rules, list_output_measures
from fibad_solver.report.comparison_figures import build_comparison_context
from fibad_solver.report.figures import plot_lattice, plot_rules, plot_sizes, truncate_text
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import InputError, escape_unprintable

_LIST_LENGTH = 15
"""Maximum number of sets in a secondary list."""
_TABLE_LENGTH = 200
"""Maximum number of rows in a page's main table."""
_MAX_LABEL_LENGTH = 80
_SIGNIFICANCE_LEVEL = 0.05
_MAX_LATTICE_ITEMS = 6
"""A larger lattice is not legible on a phone."""


@public_function
def write_report(
    result: Borders | SetFamily | Rules | Comparison | PathLike,
    path: PathLike,
    *,
    title: str | None = None,
    source: str | None = None,
    data: DataLike | None = None,
    metric: str = "seconds",
    ranges: bool = False,
) -> None:
    """Write a self-contained HTML page about a result. Its size does not grow with the number of sets or rules.

    Parameters
    ----------
    result : Borders, SetFamily, Rules, Comparison or path-like
        The result, or the JSON file in which it is saved.
    path : str or path-like
        The output file, or ``"-"`` for standard output.
    title : str, optional
        The page's heading. The default names the kind of result.
    source : str, optional
        The name of the data set, which the page displays. The default is the name that the result records, or
        else the name of its file.
    data : transactions, optional
        For borders, the transactions from which they were mined. The page then shows the most frequent items and
        pairs, and the supports of the negative border.
    metric, ranges
        For a comparison, the column and the form of its summary and plots, as for ``Comparison.summary``.

    Raises
    ------
    InputError
        If ``result`` has another type, or ``data`` is not the data of the borders.
    """
    file_name = None
    if isinstance(result, str | os.PathLike):
        file_name, saved = None if result == STANDARD_STREAM else Path(result).name, read_json(result)
        is_comparison = isinstance(saved, dict) and saved.get("format") == FORMAT
        result = (parse_comparison if is_comparison else load_parsed_result)(saved, get_display_name(result))
    if data is not None and not isinstance(result, Borders):
        raise InputError("data applies only to a report about borders. Other results have their own counts.")
    if (metric != "seconds" or ranges) and not isinstance(result, Comparison):
        raise InputError("metric and ranges apply only to a report about a comparison.")
    caption = result.caption if isinstance(result, Itemsets | Rules) else NO_CAPTION
    if isinstance(result, Comparison):
        template, context = "comparison.html", build_comparison_context(result, metric, ranges)
    elif isinstance(result, Borders):
        rows = None if data is None else as_transactions(data)
        template, context = "borders.html", _build_borders_context(result, rows)
        caption = caption._replace(layout=None if rows is None else rows.layout)
        if result.min_count and result.rows:
            threshold = format_row_fraction(result.min_count, result.rows, get_row_noun(caption.layout))
            caption = caption._replace(criteria=(f"Frequent means in at least {threshold}.",))
    elif isinstance(result, Rules):
        template, context = "rules.html", _build_rules_context(result)
    elif isinstance(result, Patterns):
        is_significant = result.flag_significant(level := caption.max_p_value or _SIGNIFICANCE_LEVEL)
        groups = {"significant": result.take(is_significant), "insignificant": result.take(~is_significant)}
        template, context = "patterns.html", {"level": level, **groups}
    elif isinstance(result, SetFamily):
        template, context = "family.html", {"sizes": plot_sizes(result)}
    else:
        raise InputError(f"result must be borders, sets, rules, patterns or a comparison, got {type(result).__name__}.")
    caption = caption._replace(title=title or caption.title, source=source or caption.source or file_name)
    context["noun"] = get_row_noun(caption.layout)
    write_text(path, _create_environment().get_template(template).render(result=result, caption=caption, **context))


def _create_environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fibad_solver.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "svg": _render_svg,
        "number": _format_number,
        "percent": format_percent,
        "printable": escape_unprintable,
        "label": _format_display_label,
        "top_sets": _select_top_sets,
        "top_items": _select_top_items,
    }
    # The page's Content-Security-Policy allows only the script with this hash.
    script = loader.get_source(environment, "tables.js")[0].replace("\r\n", "\n")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {
        "format_cell": format_cell,
        "script": Markup(script),
        "script_hash": digest,
        "TABLE_LENGTH": _TABLE_LENGTH,
        "range": range,
        "zip": zip,
    }
    return environment


def _build_borders_context(result: Borders, data: Transactions | None) -> dict[str, Any]:
    if data is not None and not data.matches_digest(result.digest):
        raise InputError("These borders were mined from other data, or from this data with other reading options.")
    # One figure per border, so that they can be stacked on a narrow screen.
    single_borders = {"positive": replace(result, negative=None), "negative": replace(result, positive=None)}
    has_lattice = result.complete and len(result.sides) == 2 and 0 < len(result.universe) <= _MAX_LATTICE_ITEMS
    return {
        "exact": result.reference.sides if result.reference else {},
        "sizes": [plot_sizes(single_borders[side]) for side in result.sides],
        "lattice": plot_lattice(result) if has_lattice else None,
        "listed": {
            side: data.counted(family) if data is not None and family.supports is None else family
            for side, family in result.sides.items()
        },
        "items": data and _select_top_items(data),
        "pairs": data
        and find_most_frequent(
            data, MiningOptions(result.min_count or 1, min_size=2, max_size=2), _LIST_LENGTH, Budget()
        ),
    }


def _build_rules_context(result: Rules) -> dict[str, Any]:
    measures = list_output_measures(result, ["support", "confidence", "lift"])
    order = result.caption.order if result.caption.order in measures else "lift"
    return {
        "listed": select_top_rules(order, _TABLE_LENGTH, result.iter_batches(Budget()), Budget()),
        "order": order,
        "measures": measures,
        "plot": plot_rules(result) if result.counts.any() else None,
    }


def _format_number(value: float | None, decimals: int = 0) -> str:
    return "-" if value is None or np.isnan(value) else "∞" if value == np.inf else f"{value:,.{decimals}f}"


def _render_svg(figure: Figure) -> Markup:
    """Render a figure as an inline SVG element with text elements, which matplotlib escapes and the page styles."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fibad"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        empty_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", transparent=True, metadata=empty_metadata)
    return Markup("<svg" + svg.getvalue().partition("<svg")[2])


def _format_display_label(label: Label) -> str:
    return truncate_text(str(label) if str(label).strip() else format_label(label), _MAX_LABEL_LENGTH)


def _select_top_sets(family: SetFamily, max_count: int = _LIST_LENGTH, sizes: range = range(2**31)) -> SetFamily:
    """Return the most frequent sets whose size is in `sizes`, or the smallest if the supports are unknown."""
    indices = np.flatnonzero((family.sizes >= sizes.start) & (family.sizes < sizes.stop))
    ranks = (family.sizes if family.supports is None else -family.supports)[indices]
    if len(indices) > max_count:
        is_candidate = ranks <= np.partition(ranks, max_count)[max_count]
        indices, ranks = indices[is_candidate], ranks[is_candidate]
    return family.take(indices[np.argsort(ranks, kind="stable")[:max_count]])


def _select_top_items(family: SetFamily) -> SetFamily:
    """Return the items that occur in the most sets, as singletons with that number as their support."""
    used_items = np.flatnonzero(family.item_counts)
    return _select_top_sets(
        SetFamily(
            np.arange(len(used_items) + 1),
            used_items.astype(np.int32),
            family.labels,
            family.item_counts[used_items],
            len(family),
        )
    )
