"""Converting the cells of a table to items and transactions according to a `Plan`, which may discretize numbers."""

import math
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fibad_solver.core.bin_labels import BinEdges, format_bin_labels
from fibad_solver.core.family import Label, SetFamily, encode_rows
from fibad_solver.io.label_parsing import (
    NOT_AVAILABLE,
    NULL_MARKERS,
    PLACEHOLDERS,
    is_identifier,
    parse_boolean,
    parse_labels,
    parse_number,
)
from fibad_solver.io.read_options import OTHER_COLUMNS, Bins, Layout
from fibad_solver.io.tables.table import Column, NestedValue, Omissions, Table, concatenate_columns, count_cells
from fibad_solver.kernels.primitives import Ids
from fibad_solver.kernels.sets import compute_offsets, count_items, gather_sets, invert_sets
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, validate_integer

_LIST_ELEMENT = re.compile(r"""\s*'[^']*'\s*|\s*"[^"]*"\s*|[^,]+""")
_QUOTED = re.compile(r"""^(['"])(.*)\1$""")
_ROUNDED_NUMBER = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+")
"""The scientific notation to which a spreadsheet rounds a long numeric id, such as 1.23E+11."""
_SPREADSHEET_ERRORS = frozenset({"#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NAME?"})
_MAX_COUNT = 2**31
_MISSING_NUMBERS = PLACEHOLDERS | NOT_AVAILABLE
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class Plan:
    """How to read a table. Columns are given by index, so that the plan of a sample applies to all rows."""

    layout: Layout
    item_column: int | None = None
    """The item column of a long table, or the column whose cells are whole baskets."""
    key_columns: tuple[int, ...] = ()
    """The columns whose values together identify a row's transaction. If empty, each row is one transaction."""
    attribute_columns: tuple[int, ...] = ()
    """The columns, such as a date, that must be constant within a transaction because its key is only inferred."""
    count_column: int | None = None
    excluded_columns: frozenset[int] = frozenset()
    """Without `item_column`, every column but these contains items."""
    unread_columns: frozenset[int] = frozenset()
    """The columns that neither the conversion nor the checks of this plan need."""
    missing_values: frozenset[str] = frozenset()
    """The cells that are not items."""
    packed_separator: str | None = None
    """The separator within a text cell that is a whole basket. None stands for whitespace."""
    bin_edges: Mapping[int, list[float]] = field(default_factory=dict)
    """The bin edges by column index. An empty list keeps the values of a numeric column as categories."""
    notes: tuple[str, ...] = ()
    """Phrases that `read_table.py` appends to the description of the layout."""

    @property
    def is_packed(self) -> bool:
        return self.layout == "baskets" and self.item_column is not None

    def get_item_columns(self, table: Table) -> list[Column]:
        columns = [column for column in table.columns if column.index not in self.excluded_columns]
        return [column for column in columns if self.item_column in (None, column.index)]

    def get_key_columns(self, table: Table) -> list[Column]:
        return [table.get_column(index) for index in self.key_columns]

    def get_bin_edges(self, table: Table) -> BinEdges:
        return {table.get_column(index).label: edges for index, edges in self.bin_edges.items()}


@dataclass(frozen=True)
class TableItems:
    """The cells of a table that are items."""

    table: Table
    plan: Plan
    columns: list[Column]
    """Their `values` are the item labels."""
    baskets: Ids
    """The transaction of each row. Transactions are numbered in the order of their first rows."""

    def count_omissions(self) -> Omissions:
        """Return the omissions of `table`, and the rows of a long table whose item is a null marker."""
        count = len(self.table.get_column(self.columns[0].index).rows) - len(self.columns[0].rows)
        return {
            **self.table.omissions,
            ("", " with a missing item such as NULL"): count if self.plan.key_columns else 0,
        }

    def concatenate_cells(self) -> tuple[Ids, Ids, Sequence[Label]]:
        """Return the row and the code of every cell, column by column, and the label of each code."""
        cells = concatenate_columns(self.columns)
        return cells.rows, cells.codes, parse_labels(cells.values) if self.table.source.is_text else cells.values

    def build_family(self) -> SetFamily:
        """Group the cells by transaction, and repeat each transaction as often as `count_column` states."""
        rows, codes, labels = self.concatenate_cells()
        if not self.plan.key_columns:
            baskets = rows
        else:  # with exactly one cell per row, `rows` is the identity, and indexing would only copy `self.baskets`
            baskets = (
                self.baskets if len(rows) == len(self.table) and not self.columns[0].is_list else self.baskets[rows]
            )
        sizes = count_items(baskets, int(self.baskets.max(initial=-1)) + 1)
        if (baskets[1:] < baskets[:-1]).any():
            codes = codes[invert_sets(np.arange(len(baskets) + 1), baskets, sizes)[1]]  # a counting sort
        family = SetFamily.from_codes(compute_offsets(sizes), codes, labels)
        if self.plan.count_column is None:
            return family
        counts = self._read_counts(self.table.get_column(self.plan.count_column), len(family))
        Budget().check_memory(int(counts @ (4.0 * family.sizes + 24)), "the rows that count_col repeats")
        return family.take(np.repeat(np.arange(len(family)), counts)).drop_unused_labels()

    def _read_counts(self, column: Column, basket_count: int) -> np.ndarray:
        """Return the number of copies of each basket."""
        _require_cells(self.table, column, "so the row has no count")
        # A value such as 1.000 or 1,000 is rejected, because it may mean 1 or 1000.
        values = np.array(
            [None if re.search(r"[.,]\d{3}$", str(value)) else parse_number(value) for value in column.values], float
        )
        is_valid = (values >= 0) & (values < _MAX_COUNT) & (values == np.floor(values))
        self.table.reject_cells(
            column,
            ~is_valid[column.codes],
            "is not a count: count_col needs integers >= 0 without thousands separators",
        )
        counts = np.zeros(basket_count, np.int64)
        counts[self.baskets] = values[column.codes]
        self.table.reject_cells(
            column, counts[self.baskets] != values[column.codes], "differs from another count of its basket"
        )
        return counts


def extract_items(table: Table, plan: Plan) -> TableItems:
    """Validate the cells that `plan` selects, and convert them to items."""
    columns = plan.get_item_columns(table) or [Column(0)]
    for name, count in Counter(column.name for column in columns if column.name).most_common(1):
        if count > 1 and plan.layout in ("onehot", "table"):
            raise InputError(f"{table.source.name} has {count} columns named {name!r}. Rename them, or drop one.")
    keys = plan.get_key_columns(table)
    for column in [*columns, *keys] if keys and table.source.is_text else ():
        rounded = filter(_ROUNDED_NUMBER.fullmatch, column.values) if "E+" in "".join(column.values) else ()
        is_corrupt = column.match_values({*rounded, *_SPREADSHEET_ERRORS, *(NULL_MARKERS if column in keys else ())})
        table.reject_cells(
            column,
            is_corrupt,
            "may have lost its value: it is a rounded number, a spreadsheet error or a null marker. "
            "Restore it, or delete the row",
        )
    return TableItems(
        table, plan, [_label_cells(table, plan, column) for column in columns], _number_baskets(table, keys)
    )


def _require_cells(table: Table, column: Column, consequence: str) -> None:
    """Raise `InputError` unless `column` has exactly one cell in each row. `consequence` ends the message."""
    if column.is_list or len(column.rows) < len(table):
        location = table.locate_row(int(np.argmin(count_cells([column], len(table)))))
        raise InputError(
            f"{location}: the column {column.title} is {'a list' if column.is_list else 'empty'}, {consequence}."
        )


def _number_baskets(table: Table, keys: Sequence[Column]) -> Ids:
    """Return the transaction of each row, numbered in the order of first rows. Without `keys`, each row is one."""
    baskets = keys[0].codes if keys else np.arange(len(table), dtype=np.int32)
    for key in keys:
        _require_cells(table, key, "so the row is in no basket")
        baskets = (
            key.codes
            if key is keys[0]
            else np.unique(baskets.astype(np.int64) * len(key.values) + key.codes, return_inverse=True)[1]
        )
    if (baskets[1:] < baskets[:-1]).any():
        first_rows = np.full(baskets.max() + 1, len(table))
        np.minimum.at(first_rows, baskets, np.arange(len(table)))
        baskets = np.argsort(np.argsort(first_rows, kind="stable"), kind="stable")[baskets]
    return baskets.astype(np.int32, copy=False)


def _label_cells(table: Table, plan: Plan, column: Column) -> Column:
    """Return the cells of `column` that are items, with their labels as values."""
    if NestedValue in map(type, column.values):
        table.reject_cells(
            column, column.match(lambda value: type(value) is NestedValue), "is neither an item nor a list of items"
        )
    if plan.layout == "onehot":
        quantities = np.array(
            [parse_number(value) if parse_boolean(value) is None else parse_boolean(value) for value in column.values],
            float,
        )
        table.reject_cells(column, ~(quantities >= 0)[column.codes], "is not true, false or a quantity")
        return column.recode([column.label if quantity > 0 else "" for quantity in quantities])
    if edges := plan.bin_edges.get(column.index):
        return _apply_bins(table, column, edges)
    column = _unpack_text(column, plan.packed_separator) if plan.is_packed and not column.is_list else column
    column = column.drop_values(plan.missing_values if edges is None else _MISSING_NUMBERS)
    return (
        replace(column, values=[f"{column.label}={value}" for value in column.values])
        if plan.layout == "table"
        else column
    )


def _unpack_text(column: Column, separator: str | None) -> Column:
    """Split each distinct cell into its items, and return one cell per item."""
    offsets, codes, values = encode_rows(_split_cell(value, separator) for value in column.values)
    offsets, codes = gather_sets(offsets, codes, column.codes.astype(np.int64))
    return replace(column, rows=np.repeat(column.rows, np.diff(offsets)), codes=codes, values=values).normalize()


def _split_cell(cell: Any, separator: str | None) -> Iterable[Any]:
    """Return the items of a cell such as `tea, jam`, `{tea,jam}` or a printed Python list."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, tuple) else [cell]
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        return [_QUOTED.sub(r"\2", element.strip()) for element in _LIST_ELEMENT.findall(cell[1:-1])]
    return cell.split(separator)


def fit_bins(table: Table, columns: Sequence[Column], bins: Bins) -> dict[int, list[float]]:
    """Return the edges of each binned column, by index. They are empty if its values are kept as categories."""
    specs = dict(bins) if isinstance(bins, Mapping) else {OTHER_COLUMNS: bins}
    spec_by_column = {table.find_column(label): spec for label, spec in specs.items() if label != OTHER_COLUMNS}
    for column in columns if OTHER_COLUMNS in specs else ():
        values, bin_count = (
            column.drop_values(_MISSING_NUMBERS).values,
            validate_integer(specs[OTHER_COLUMNS], "bins", 2),
        )
        if values and None not in map(parse_number, values) and not is_identifier(column.name, values):
            spec_by_column.setdefault(column, bin_count if len(values) > bin_count else [])
    return {column.index: _resolve_edges(table, column, spec) for column, spec in spec_by_column.items()}


def _apply_bins(table: Table, column: Column, edges: Sequence[float]) -> Column:
    """Replace each number by the label of its bin."""
    column, labels = column.drop_values(_MISSING_NUMBERS), format_bin_labels(column.label, edges)
    codes = np.searchsorted(edges, _parse_numbers(table, column), "right").astype(np.int32)
    return replace(column, codes=codes).recode(labels)


def _parse_numbers(table: Table, column: Column) -> np.ndarray:
    """Return the number in each cell. `1,250` is rejected, because its comma may be a decimal separator."""
    values = np.array(
        [None if _THOUSANDS.fullmatch(str(value)) else parse_number(value) for value in column.values], float
    )
    table.reject_cells(column, np.isnan(values)[column.codes], "is not an unambiguous number, so it has no bin")
    return values[column.codes]


def _resolve_edges(table: Table, column: Column, spec: Any) -> list[float]:
    if not isinstance(spec, Iterable):
        return compute_quantile_edges(
            _parse_numbers(table, column.drop_values(_MISSING_NUMBERS)), validate_integer(spec, "bins", 2)
        )
    edges = list(spec)
    if not all(isinstance(edge, numbers.Real) for edge in edges) or not (np.diff(edges) > 0).all():
        raise InputError(f"The bin edges of column {column.title} must be ascending numbers, got {spec!r}.")
    return [float(edge) for edge in edges if math.isfinite(edge)]


def compute_quantile_edges(cells: np.ndarray, bin_count: int) -> list[float]:
    """Return edges that split `cells` as evenly as ties allow, each with as few digits as possible.

    >>> compute_quantile_edges(np.array([0, 0, 0, 0, 0, 1.27, 3.14159, 4]), 4)
    [1.0, 3.0]
    """
    values, counts = np.unique(cells, return_counts=True)
    ranks, bin_count, edges = np.cumsum(counts)[:-1], min(bin_count, len(cells)), []
    if not len(ranks):
        return []
    gaps = np.unique(np.searchsorted((ranks[1:] + ranks[:-1]) / 2, np.arange(1, bin_count) * len(cells) / bin_count))
    for low, high in zip(values[gaps].tolist(), values[gaps + 1].tolist(), strict=True):
        rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18) for value in (high, (low + high) / 2))
        edges.append(next(edge for edge in rounded if low < edge <= high))
    return edges
