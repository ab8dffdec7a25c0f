"""The rows and columns of each kind of comparison, and their rendering as plain text, Markdown or LaTeX."""

import decimal
import html
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from fibad_solver.runtime.errors import escape_unprintable

Row = dict[str, Any]

FINISHED, TIME_OUT, MEMORY_LIMIT, CRASH, SKIPPED = "finished", "time-out", "memory limit", "crash", "skipped"
NOT_RUN = "not run"

_THRESHOLD = {"min_support": "support", "min_count": "count"}
_SIZES = {
    "positive_sets": "positive sets",
    "negative_sets": "negative sets",
    "positive_mean_size": "positive mean size",
    "negative_mean_size": "negative mean size",
}
_RUN = {
    "seed": "seed",
    "status": "status",
    "answers": "answers",
    "partial_answers": "partial answers",
    "seconds": "total (s)",
    "cpu_seconds": "CPU (s)",
}
_TITLES_BY_KIND = {
    "backends": {
        "instance": "instance",
        **_THRESHOLD,
        "vertices": "vertices",
        "edges": "edges",
        "backend": "backend",
        **_RUN,
        "encoding_seconds": "encoding (s)",
        "solving_seconds": "solving (s)",
        "first_answer_seconds": "first answer (s)",
        "peak_bytes": "peak (MB)",
        "variables": "variables",
        "clauses": "clauses",
        "conflicts": "conflicts",
        "parts": "parts",  # the number of subproblems that were given to a solver
        "part_edges": "edges per part",  # the median over the subproblems
        "spec": "spec",
        "digest": "digest",
    },
    "miners": {
        "instance": "instance",
        **_THRESHOLD,
        "items": "items",
        "rows": "rows",
        "miner": "miner",
        **_RUN,
        "peak_bytes": "peak (MB)",
        "candidates": "candidates",
        "spec": "spec",
        "digest": "digest",
    },
    "methods": {
        **_THRESHOLD,
        "method": "method",
        "status": "status",
        **_SIZES,
        "positive_distance": "positive distance",
        "negative_distance": "negative distance",
        "positive_mean_distance": "positive mean dist.",
        "negative_mean_distance": "negative mean dist.",
        "uncovered": "uncovered sets",
        "seconds": "total (s)",
    },
    "thresholds": {
        **_THRESHOLD,
        "status": "status",
        "frequent_items": "frequent items",
        **_SIZES,
        "seconds": "total (s)",
    },
}

COLUMNS = {kind: (*titles, "note") for kind, titles in _TITLES_BY_KIND.items()}
TITLES = {column: title for titles in _TITLES_BY_KIND.values() for column, title in titles.items()}
TEXT_COLUMNS = frozenset({"instance", "backend", "miner", "method", "status", "spec", "digest", "note"})
"""All other columns are numeric."""
HIDDEN_COLUMNS = frozenset({"spec", "digest", "note"})
"""Saved in JSON and CSV, but omitted from formatted tables. `digest` is the hash of a run's result."""
OPTIONAL_COLUMNS = frozenset(
    {*_THRESHOLD, "vertices", "seed", "partial_answers", "cpu_seconds", "part_edges", "spec", "digest"}
)
"""A table omits these columns if they have no value, and a file of an earlier version may lack them."""

_DECIMALS = {"seconds": 4, "size": 2, "distance": 3}
"""The number of decimal places, by the last word of the column name. The default is 0."""
_ROUND_DOWN_CONTEXT = decimal.Context(prec=3, rounding=decimal.ROUND_DOWN)
"""Supports are rounded down to 3 significant digits, so a displayed value as `min_support` never raises the count."""


def group_rows(rows: Iterable[Row], get_key: Callable[[Row], Any]) -> dict[Any, list[Row]]:
    """Return the rows of each key, in the order of the keys' first occurrences."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(get_key(row), []).append(row)
    return groups


def format_instance(row: Row) -> str:
    """Return the name of a row's instance, such as "chess at count 2,557"."""
    count = row.get("min_count") and f"count {row['min_count']:,}"
    return " at ".join(filter(None, [row.get("instance"), count]))


def get_algorithm(row: Row) -> str:
    return row.get("backend") or row.get("miner") or row.get("method") or ""


def format_run(row: Row) -> str:
    """Return the name of a run: its instance, algorithm and seed."""
    seed = None if row.get("seed") is None else f"seed {row['seed']}"
    return ", ".join(filter(None, [format_instance(row), get_algorithm(row), seed]))


def format_cell(column: str, value: Any) -> str:
    """Format a value of `column` as printable text.

    >>> format_cell("min_support", 2 / 3), format_cell("peak_bytes", 123_400_000), format_cell("clauses", None)
    ('66.6%', '123', '-')
    """
    if value is None:
        return "-"
    if column in TEXT_COLUMNS or column == "seed":
        return escape_unprintable(value)
    if column == "min_support":
        return f"{_ROUND_DOWN_CONTEXT.normalize(decimal.Decimal(str(value))):%}"
    return f"{value / 1e6 if column == 'peak_bytes' else value:,.{_DECIMALS.get(column.split('_')[-1], 0)}f}"


_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$@]|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE)
"""Characters that can start emphasis, code, mathematics, a link, an emoji or a new cell."""
_LATEX_FIRST_COLUMN_WIDTH, _LATEX_COLUMN_WIDTH = 16, 9
"""The numbers of characters after which the text of a cell wraps."""
_LATEX_FONT_SIZES = ("small", "footnotesize", "scriptsize", "tiny")
_LATEX_ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "#$%&_{}"},
        # After a row separator, [ and * are parsed as its options. Two quotes would form a ligature.
        **{char: f"{{{char}}}" for char in "[*'"},
        "`": r"\textasciigrave{}",
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


class TextTable(NamedTuple):
    """A header and rows of printable text."""

    titles: list[str]
    cells: list[list[str]]
    is_number: list[bool]
    """For each column, whether it is right-aligned."""

    bold_cells: Collection[tuple[int, int]] = ()
    """Pairs of a row and a column."""
    footer_row_count: int = 0
    notes: Collection[str] = ()
    """Sentences that Markdown and LaTeX show below the table."""

    def to_text(self) -> str:
        """Return aligned columns. A title wraps after its first word, which keeps the table narrow."""
        title_lines = [title.partition(" ")[::2] if " " in title else ("", title) for title in self.titles]
        lines = [*filter(any, zip(*title_lines, strict=True)), *self.cells]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        format_specs = [
            f"{'>' if is_number else '<'}{width}" for is_number, width in zip(self.is_number, widths, strict=True)
        ]
        return "\n".join("  ".join(map(format, line, format_specs)).rstrip() for line in lines)

    def to_markdown(self) -> str:
        """Return a Markdown table."""
        head, *rows = self._escape_cells(lambda cell, _: _escape_markdown(cell), "**%s**")
        alignment = ["--:" if is_number else "---" for is_number in self.is_number]
        return "\n".join(f"| {' | '.join(row)} |" for row in [head, alignment, *rows]) + "".join(
            f"\n\n{_escape_markdown(note)}" for note in self.notes
        )

    def to_latex(self) -> str:
        """Return a `tabular` in the largest font size at which it fits the line. It needs no package."""
        alignment = "".join("r" if is_number else "l" for is_number in self.is_number)
        cells = self._escape_cells(lambda cell, column: _wrap_latex(cell, column, alignment[column]), r"\textbf{%s}")
        head, *rows = (" & ".join(row) + r" \\" for row in cells)
        if self.footer_row_count:
            rows.insert(-self.footer_row_count, r"\hline")
        return "\n".join(
            [
                r"\begingroup\def\results{\setlength{\tabcolsep}{0.35em}%",
                rf"\begin{{tabular}}{{{alignment}}}",
                *[r"\hline", head, r"\hline", *rows, r"\hline"],
                r"\end{tabular}}%",
                r"\sbox0{\results}% Reduce the font size until the table fits the line.",
                *(rf"\ifdim\wd0>\linewidth\sbox0{{\{size}\results}}\fi" for size in _LATEX_FONT_SIZES),
                r"\noindent\usebox0\endgroup",
                *(rf"\par{{\footnotesize\raggedright\noindent {_escape_latex(note)}\par}}" for note in self.notes),
            ]
        )

    def _escape_cells(self, escape: Callable[[str, int], str], bold_pattern: str) -> list[list[str]]:
        """Return the header and the rows as markup. `escape` receives the text and the column of a cell."""
        return [
            [
                (bold_pattern if (row, column) in self.bold_cells else "%s") % escape(cell, column)
                for column, cell in enumerate(cells)
            ]
            for row, cells in enumerate([self.titles, *self.cells], -1)
        ]


def _wrap_latex(text: str, column: int, alignment: str) -> str:
    """Escape `text`, and break it into short lines, preferably after punctuation and never within a number."""
    width = _LATEX_COLUMN_WIDTH if column else _LATEX_FIRST_COLUMN_WIDTH
    number, long_word = r" ?\(?[\d,.%]+\)?", rf"\w{{1,{width + 3}}}\b[:=,]?"
    line = rf".{{1,{width}}}(?:$|(?= )|(?<=[:=_/-])|(?<=\D,))"
    lines = re.findall(rf"{number}$|{line}|{number}|{long_word}|.{{{width}}}", text)
    stacked = r"\\".join(_escape_latex(line.strip()) for line in lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{stacked}\end{{tabular}}" if len(lines) > 1 else stacked


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_ESCAPES))


def _escape_markdown(text: str) -> str:
    return html.escape(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", text), quote=False)
