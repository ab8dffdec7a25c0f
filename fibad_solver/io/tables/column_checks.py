"""Predicates on the names and cells of columns, from which `layouts` infers a plan."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from fibad_solver.io import ambiguity_checks
from fibad_solver.io.label_parsing import (
    IDENTIFIER_NAME,
    ITEM_NAME,
    NOT_AVAILABLE,
    PADDING,
    ROW_NAME,
    are_booleans,
    get_name_stem,
    has_digit,
    matches_name,
    parse_number,
)
from fibad_solver.io.tables import tuning
from fibad_solver.io.tables.table import Column, Table, count_cells

MAX_INSPECTED_VALUES = 1000
_NEGATIVE = re.compile(r"[-−–(]\s*[0-9][0-9.,' ]*\)?|[0-9][0-9.,' ]*-")
_TOTALS = {
    case(word) + end
    for word in ("total", "totals", "grand total", "subtotal", "sub-total", "sum", "summe", "gesamt")
    for case in (str, str.capitalize, str.title, str.upper)
    for end in ("", ":")
}


def is_row_id(table: Table, column: Column, columns: Sequence[Column]) -> bool:
    """Return whether `column` is a pandas index, or the first of `columns` with a unique id in each row."""
    is_named = column.is_pandas_index or (column is columns[0] and matches_name(column.name, ROW_NAME))
    is_unique = len(column.values) == len(table) or (column.is_pandas_index and column.name == "index")
    return (
        is_named
        and is_unique
        and len(columns) > 1
        and not any("," in str(value) for value in column.values[:MAX_INSPECTED_VALUES])  # `a,b` may be a basket
        and (not are_booleans(column.values) or all(map(has_digit, column.values)))
    )


def starts_with_key(table: Table, columns: list[Column]) -> bool:
    """Return whether `table` is like `userId,movieId,rating`, or the first of `columns` may be a transaction id.

    Its values must then repeat. The evidence is its name, equal values in consecutive rows (`is_grouped`), or values
    that all end in a digit, such as `T12` (`is_code`).
    """
    first = columns[0]
    is_grouped = np.count_nonzero(np.diff(first.codes)) < len(first.values)
    is_code = all(isinstance(value, str | int) and get_name_stem(value) is not None for value in first.values)
    is_key = (is_code or (is_grouped and len(first.values) > 2)) if len(columns) == 2 else is_grouped and is_code
    ids = filter_by_name(table.columns[:2], IDENTIFIER_NAME)
    return (len(ids) == 2 and ids[1] in columns and any(map(has_only_numbers, table.columns[2:3]))) or (
        not first.is_categorical
        and 1 < len(first.values) < len(first.rows)
        and (is_key or bool(first.name and matches_name(first.name, ROW_NAME)))
    )


def find_summary_cell(table: Table, column: Column, is_sample: bool) -> int | None:
    """Return the index of a cell like `Total`, or of a first or last cell that is unlike the rest of `column`."""
    is_total = column.match_values(_TOTALS)
    for cell in (0, int(is_total.argmax()), 0 if is_sample else len(column.rows) - 1):
        row, text = column.rows[cell], column.values[column.codes[cell]]
        others = [value for value in column.values[:100] if value != text]
        is_outlier = len(others) > 1 and all(map(has_digit, others)) and not (has_digit(text) or are_booleans([text]))
        is_unique = np.count_nonzero(column.codes == column.codes[cell]) == 1
        if (is_unique and is_outlier) or (is_total[cell] and (is_unique or is_outlier)):
            return cell
        if is_unique and row >= ambiguity_checks.MIN_EVIDENCE_ROWS:
            sizes = count_cells(table.columns, len(table))
            # A footnote, or `(77 rows)` from a database client, is alone in its row.
            if sizes[row] == 1 and sizes[:row].min() > (1 if " " in text else 2):
                return cell
    return None


def find_returns(quantity: Column, includes_zero: bool = True) -> np.ndarray:
    """Return the rows whose quantity is negative, or zero if `includes_zero`."""
    return quantity.rows[
        quantity.match(lambda value: (includes_zero and parse_number(value) == 0) or _NEGATIVE.fullmatch(str(value)))
    ]


def filter_by_name(columns: Sequence[Column], pattern: re.Pattern[str]) -> list[Column]:
    return [column for column in columns if matches_name(column.name, pattern)]


def find_numbered_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the columns whose names are only positions, as in `Item 1, Item 2` or `0, 1`."""
    return [
        column
        for column in columns
        if (stem := get_name_stem(column.name)) in ("", "column") or matches_name(stem, ITEM_NAME)
    ]


def find_padding(columns: Sequence[Column], row_count: int) -> frozenset[str]:
    """Return the values such as `NA` that fill all rows to one length and never precede an item."""
    is_full = len(columns) > 1 and all(len(column.rows) == row_count and not column.is_list for column in columns)
    padding = PADDING.intersection(columns[-1].values) if is_full else frozenset()
    masks = (column.match_values(padding) for column in columns)
    return (
        frozenset() if padding and any((left > right).any() for left, right in itertools.pairwise(masks)) else padding
    )


def find_varying_rows(column: Column, key: Column, row_count: int) -> np.ndarray:
    """Return the rows in which `column` differs from the last row with the same `key`."""
    groups, last_codes = key.codes, np.zeros(len(key.values) + 1, np.int32)
    if not len(key.rows) == len(column.rows) == row_count:
        groups = np.full(row_count, len(key.values), np.int32)
        groups[key.rows] = key.codes
        groups = groups[column.rows]
    last_codes[groups] = column.codes
    return column.rows[last_codes[groups] != column.codes]


def format_first_rows(columns: Sequence[Column], row_count: int) -> list[list[str]]:
    """Return the cells of the sample rows as text, with "" for an empty cell."""
    row_count = min(row_count, tuning.DEFAULT.compute_sample_row_count(len(columns)))
    cells = np.full((row_count, len(columns)), "", object)
    for position, column in enumerate(columns):
        rows = column.rows[: np.searchsorted(column.rows, np.int32(row_count))]
        cells[rows, position] = [str(column.values[code]) for code in column.codes[: len(rows)].tolist()]
    return cells.tolist()


def has_only_numbers(column: Column) -> bool:
    """Return whether the first `MAX_INSPECTED_VALUES` values are numbers or missing, and at least one is a number."""
    values = [value for value in column.values[:MAX_INSPECTED_VALUES] if value not in NOT_AVAILABLE]
    return bool(values) and None not in map(parse_number, values)
