"""Readers of mined itemsets: the tables that this package writes, and the output of other miners."""

import ast
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fibad_solver.core.family import SetFamily, encode_rows
from fibad_solver.io.files import import_pyarrow
from fibad_solver.io.label_parsing import parse_labels
from fibad_solver.io.read_options import ReadOptions
from fibad_solver.io.results.records import unescape_formula
from fibad_solver.io.sets.hypergraphs import ParsedSets
from fibad_solver.io.sets.lines import parse_lines
from fibad_solver.runtime.errors import InputError

_SET_COLUMNS = ("itemsets", "itemset", "items", "patterns", "pattern")
_MEASURE_COLUMNS = {"size", "support", "count", "freq"}
_RULE_COLUMNS = ({"antecedents", "consequents"}, {"antecedent", "consequent"}, {"rules", "confidence"})
_MAX_TITLE_ROWS = 10
_BRACKETED = re.compile(r"(?:(?:frozen)?set)?\(.*\)|\{.*\}|\[.*\]", re.DOTALL)
_PYTHON_SYNTAX = re.compile(r"""^(?:frozen)?set\(|[({\[,]\s*(?:['"]|np\.\w+\()""")
_CONSTRUCTOR = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?:np\.\w+|(?:frozen)?set)(?=\()""")
"""Matches a Python string as group 1, or else the name in a call such as `frozenset(...)` or `np.str_(...)`."""
_CONTENT_LINE = re.compile(r"^(?!# )[^\S\n]*\S.*", re.MULTILINE)
_SUPPORT_LINES = {
    "FIMI or Borgelt": re.compile(r"(?:|(.*)\s)\([0-9][0-9.,/% eE+-]*\)\s*"),
    "LCM": re.compile(r"\s*\([0-9]+\)(?:\s(.*))?"),
    "PAMI": re.compile(r"(?!.*#SUP:)([^:]*)(?:\s:\s?[0-9.]+\s*|:[0-9.]+ \s*)|([^:\t]+\t[^:]*|[^:\s]*):[0-9.]+"),
}
"""A line of items and their support. The group that matches has the items."""


def parse_support_lines(text: str) -> ParsedSets | None:
    """Parse text in which every line has a support, as in `a b (2)`, `(2) a b` or `a b :2`. Return None for other text.

    The supports are dropped, because such a file does not show whether they are counts or percentages.
    """
    for miner, pattern in _SUPPORT_LINES.items():
        if all(pattern.fullmatch(line[0]) for line in _CONTENT_LINE.finditer(text)):
            lines = _CONTENT_LINE.findall(text)
            # Without any whitespace, `a:1` is more likely a label than an item with its support.
            if any(re.search(r"\s", line) for line in lines):
                cells = ["".join(match.groups("")) for match in map(pattern.fullmatch, lines) if match]
                family = _split_cells(cells, "\t" if any("\t" in cell.strip() for cell in cells) else None)
                return ParsedSets(family, f"itemsets of {miner}, whose supports are unused")
    return None


def parse_itemset_rows(rows: Iterable[Sequence[str]], name: str) -> dict[str, SetFamily] | None:
    """Convert the rows of a CSV table of itemsets as `convert_records` does. Return None for any other table."""
    nonblank_rows = (list(map(str.strip, row)) for row in rows if any(row))
    for row in itertools.islice(nonblank_rows, _MAX_TITLE_ROWS):
        if _find_set_column(header := list(map(str.lower, row)), name):
            # R writes a column of row names that has no header cell.
            aligned = (
                cells[1:] if "items" in header and len(cells) == len(header) + 1 else cells for cells in nonblank_rows
            )
            return convert_records([dict(zip(header, cells, strict=False)) for cells in aligned], name, header)
    return None


def parse_parquet(content: bytes, name: str) -> dict[str, SetFamily]:
    """Convert a Parquet table of itemsets as `convert_records` does."""
    pa, pq = import_pyarrow()
    try:
        table = pq.ParquetFile(io.BytesIO(content)).read(use_threads=False)
        records = table.to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{name} is not a valid Parquet file: {' '.join(str(error).split())}") from None
    return convert_records(records, name, table.column_names)


def convert_records(records: list[dict[str, Any]], name: str, columns: Iterable[str]) -> dict[str, SetFamily]:
    """Return the itemsets of a table for each value of its column `border`, or under the key "" if it has none."""
    if not (set_column := _find_set_column(header := list(map(str.lower, columns)), name)):
        raise InputError(f"{name} is not a table of itemsets: it needs a column such as `itemset` and one of supports.")
    groups: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        row = dict.fromkeys(header, "") | {key.lower(): value for key, value in record.items()}
        groups.setdefault(str(row.get("border", "")), []).append(row)
    try:
        return {
            side: _convert_rows(rows, set_column, header, side, name) for side, rows in (groups or {"": []}).items()
        }
    except (ValueError, SyntaxError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise InputError(f"{name} is a damaged table of itemsets: {str(error).rstrip('.')}.") from None


def _find_set_column(header: list[str], name: str) -> str | None:
    if any(columns.issubset(header) for columns in _RULE_COLUMNS):
        raise InputError(f"{name} is a table of rules, not of sets.")
    has_measure = "itemsets" in header or not _MEASURE_COLUMNS.isdisjoint(header)
    return next((column for column in _SET_COLUMNS if has_measure and column in header), None)


def _convert_rows(rows: list[dict[str, Any]], set_column: str, header: list[str], side: str, name: str) -> SetFamily:
    is_fibad_table = set_column == "itemset" and "size" in header
    # A border without sets has a row with only its name.
    rows = [row for row in rows if any(value != "" for column, value in row.items() if column != "border")]
    family = _parse_cells([row[set_column] for row in rows], is_fibad_table, name)
    if len(family) != len(rows) or (
        is_fibad_table and _parse_counts(rows, "size") not in (None, family.sizes.tolist())
    ):
        raise ValueError("an itemset is missing, or does not have the size that its row states")
    supports, row_count = _parse_counts(rows, "count") or _parse_counts(rows, "freq"), None
    if supports and is_fibad_table:  # other programs round the fraction, so it does not determine the number of rows
        fraction = float(str(rows[supports.index(max(supports))].get("support") or 0).replace(",", "."))
        row_count = round(max(supports) / fraction) if fraction else None
    is_complete = all(str(row.get("complete")).lower() != "false" for row in rows)
    kind: Any = f"{side} border" if side in ("positive", "negative") else None
    kind = "contrast patterns" if "other_count" in header else kind
    return replace(family, supports=supports, rows=row_count, complete=is_complete, kind=kind)  # type: ignore[arg-type]


def _parse_counts(rows: list[dict[str, Any]], column: str) -> list[int] | None:
    """Return a column of non-negative integers, or None if a row lacks it."""
    if not rows or any(row.get(column) in ("", None) for row in rows):
        return None
    if min(counts := [int(str(row[column]).removesuffix(".0")) for row in rows]) < 0:
        raise ValueError(f"the column {column!r} has a negative number")
    return counts


def _parse_cells(cells: list[Any], is_fibad_table: bool, name: str) -> SetFamily:
    """Parse a column of lists, of Python literals, of `{a,b}` as arules writes it, or of lines of text."""
    if not all(isinstance(cell, str) for cell in cells):
        return _convert_lists(cells)
    if is_fibad_table or not any(map(_BRACKETED.fullmatch, cells)):
        if not is_fibad_table and any("\t" in cell for cell in cells):
            return _split_cells(cells, "\t")
        text = "\n".join(map(unescape_formula, cells))
        return parse_lines(text, name, ReadOptions(layout="baskets", header=False)).family
    for cell in itertools.filterfalse(_BRACKETED.fullmatch, cells):
        raise ValueError(f"{cell!r:.60} is not in brackets like the other itemsets")
    if any(map(_PYTHON_SYNTAX.search, cells)):
        return _convert_lists([ast.literal_eval(_CONSTRUCTOR.sub(r"\1", cell)) for cell in cells])
    return _split_cells([cell[1:-1] for cell in cells], ",")


def _convert_lists(cells: list[Any]) -> SetFamily:
    if any(isinstance(cell, dict) and cell for cell in cells) or any(None in cell for cell in cells):
        raise ValueError("an itemset is a mapping, or has a null item")
    return SetFamily.from_sets(cells)


def _split_cells(cells: list[str], separator: str | None) -> SetFamily:
    offsets, codes, tokens = encode_rows([list(filter(None, map(str.strip, cell.split(separator)))) for cell in cells])
    return SetFamily.from_codes(offsets, codes, parse_labels(tokens))
