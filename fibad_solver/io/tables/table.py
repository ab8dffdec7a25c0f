"""Dictionary-encoded tables, and the interface of the files and frames that produce them."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np

from fibad_solver.core.family import Label, encode_rows
from fibad_solver.core.labels import to_builtin
from fibad_solver.io.label_parsing import is_missing
from fibad_solver.io.read_options import Layout
from fibad_solver.kernels.primitives import Counts, Ids, Mask
from fibad_solver.kernels.sets import compute_offsets, count_items
from fibad_solver.runtime.errors import InputError, suggest_nearest

Omissions = Mapping[tuple[str, str], int]
"""Counts of omitted rows for `Transactions.layout`, keyed by the prefix and the suffix of the count's description.

A count of 0 is described only if it has a prefix, as those of `where` and `drop_returns` do.
"""

_MAX_LISTED_COLUMNS = 8


class NestedValue(str):
    """The text of a struct, a map or an inner list. It is an error only in a column that is read as items."""


@dataclass(frozen=True, eq=False)
class Column:
    """The non-empty cells of one column. Cell `i` is in row `rows[i]` and has the value `values[codes[i]]`.

    Python code runs once per distinct value, and NumPy code once per cell.
    """

    index: int
    """The 0-based position in the source."""
    name: Label | None = None
    rows: Ids = field(default_factory=lambda: np.empty(0, np.int32))
    """Ascending. A row of a list column occurs once per element."""
    codes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """int32, or a narrower signed type to save memory."""
    values: list[Any] = field(default_factory=list)
    """Distinct, and each used by some cell."""
    is_list: bool = False
    is_categorical: bool = False
    """Whether the type is an ordered category."""
    is_pandas_index: bool = False
    sql_type: str | None = None
    """The type that a cell or a list element has in `where`, if the source declares one."""

    @property
    def label(self) -> Label:
        """The name, or the 1-based number of an unnamed column."""
        return self.index + 1 if self.name in (None, "") else self.name

    @property
    def title(self) -> str:
        """The label as messages print it."""
        return repr(self.label)

    def normalize(self, is_verbatim: bool = False) -> "Column":
        """Drop missing cells and convert integral numbers to int. Strip text unless `is_verbatim`."""
        if (types := set(map(type, self.values))) <= {int}:
            return self
        is_plain_text = types == {str} and not is_verbatim
        values = list(
            map(str.strip, self.values) if is_plain_text else (_normalize(value, is_verbatim) for value in self.values)
        )
        return replace(self, values=values) if "" not in values and values == self.values else self.recode(values)

    def recode(self, new_values: Sequence[Any]) -> "Column":
        """Replace `values` by `new_values`, merging equal ones and dropping the cells that become ""."""
        _, new_codes, distinct = encode_rows([["", *new_values]])
        codes = new_codes[1:].astype(self.codes.dtype)[self.codes]
        return replace(self, codes=codes, values=distinct).filter_cells(codes > 0)

    def filter_cells(self, is_kept: Mask) -> "Column":
        """Keep the cells that `is_kept` flags, and the values that they use."""
        codes = self.codes[is_kept]
        is_used = count_items(codes.astype(np.int32, copy=False), len(self.values)) > 0
        values = list(itertools.compress(self.values, is_used.tolist()))
        new_codes = np.cumsum(is_used, dtype=codes.dtype) - 1
        rows = self.rows if is_kept.all() else self.rows[is_kept]  # columns without empty cells share one array
        return replace(self, rows=rows, codes=new_codes[codes], values=values)

    def match(self, predicate: Callable[[Any], object]) -> Mask:
        """Evaluate `predicate` for each cell."""
        return np.fromiter(map(bool, map(predicate, self.values)), bool, len(self.values))[self.codes]

    def match_values(self, values: Set[Any]) -> Mask:
        """Flag the cells that are in `values`. This is faster than `match` if there are none."""
        return np.zeros(len(self.codes), bool) if values.isdisjoint(self.values) else self.match(values.__contains__)

    def drop_values(self, values: frozenset[str]) -> "Column":
        return self if values.isdisjoint(self.values) else self.filter_cells(~self.match(values.__contains__))


@dataclass(frozen=True, kw_only=True)
class TableSource:
    """A file, a set of files, a frame or Python rows. Opening a file reads only its schema or its first rows."""

    name: str
    columns: list[Column]
    """The schema, as columns without cells. For Python rows, which are encoded when opened, they have the cells."""
    stored_row_count: int = 0
    """The number of rows whose cells are in `columns`."""
    notes: tuple[str, ...] = ()
    """Remarks for `Transactions.layout`, starting with the file format."""
    is_small: bool = False
    """Whether all rows are read at once, without a sample."""
    is_text: bool = False
    """Whether the cells are untyped text, so that `7` stands for an integer."""
    is_verbatim: bool = False
    """Whether no value, not even `?`, counts as missing. Surrounding spaces are also kept, unless `is_text`."""
    is_rectangular: bool = True
    """Whether the first rows have equal numbers of cells, including empty ones."""
    declared_layout: Layout | None = None
    header_ambiguity: str = ""
    """The reason why the first row may not be the header that it was assumed to be."""

    def read_table(self, skipped_columns: Set[int] = frozenset(), limit: int | None = None) -> "Table":
        """Read the first `limit` rows. The columns whose indices are in `skipped_columns` may have no cells.

        A subclass overrides this, unless `columns` already has all the cells.
        """
        return self.make_table([], self.stored_row_count)

    def select_columns(self, skipped_columns: Set[int]) -> list[Column]:
        return [column for column in self.columns if column.index not in skipped_columns]

    def make_table(self, columns: Iterable[Column], row_count: int) -> "Table":
        """Normalize the `columns` that were read, and add the skipped ones without cells."""
        keeps_spaces = self.is_verbatim and not self.is_text
        by_index = {column.index: column.normalize(keeps_spaces) for column in [*self.columns, *columns]}
        return Table(self, list(by_index.values()), np.arange(row_count, dtype=np.min_scalar_type(-row_count - 1)))

    def locate_row(self, row_index: int) -> str:
        """Format the location of an entry of `Table.row_indices` for a message."""
        return f"{self.name}, row {row_index + 1}"


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of `source`, as one `Column` for each of its columns."""

    source: TableSource
    columns: list[Column]
    row_indices: np.ndarray
    """The index of each row in the source."""
    excluded_count: int = 0
    """The number of rows that were read and then removed."""
    omissions: Omissions = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def has_header(self) -> bool:
        return any(column.name is not None for column in self.columns)

    def get_column(self, index: int) -> Column:
        """Return the column with this `index`. An unnamed column without cells may have been dropped."""
        return next((column for column in self.columns if column.index == index), Column(index))

    def locate_row(self, row: int) -> str:
        return self.source.locate_row(int(self.row_indices[row]))

    def reject_cells(self, column: Column, is_invalid: Mask, reason: str) -> None:
        """Raise `InputError` for the first cell of `column` that `is_invalid` flags, if any."""
        for row, code in zip(column.rows[is_invalid][:1], column.codes[is_invalid], strict=False):
            raise InputError(f"{self.locate_row(row)}: {column.values[code]!r:.80} in column {column.title} {reason}.")

    def filter_rows(self, is_kept: Mask) -> "Table":
        """Keep and renumber the rows that `is_kept` flags."""
        if is_kept.all():
            return self
        new_rows = compute_offsets(is_kept).astype(np.int32)
        columns = [column.filter_cells(is_kept[column.rows]) for column in self.columns]
        columns = [replace(column, rows=new_rows[column.rows]) for column in columns]
        return Table(self.source, columns, self.row_indices[is_kept], self.excluded_count + int((~is_kept).sum()))

    def find_column(self, label: Label) -> Column:
        """Return the column with this name, or else with this 1-based number."""
        matches = [column for column in self.columns if column.name is not None and str(column.name) == str(label)]
        matches = matches or [column for column in self.columns if str(column.index + 1) == str(label)]
        if len(matches) > 1:
            raise InputError(f"{self.source.name} has {len(matches)} columns named {label!r}. Give the number of one.")
        if not matches:
            hint = suggest_nearest(label, [column.name for column in self.columns if column.name is not None])
            raise InputError(f"{self.source.name} has no column {label!r}, only {format_titles(self.columns)}.{hint}")
        return matches[0]


def encode_cells(column: Column, cells: Iterable[Any]) -> Column:
    """Fill `column` with one Python object per row. A cell of a list column is a collection or None."""
    offsets, codes, values = encode_rows(
        [cell if type(cell) is list or not is_missing(cell) else () for cell in cells]
        if column.is_list
        else [list(cells)]
    )
    rows = expand_rows(np.diff(offsets)) if column.is_list else np.arange(len(codes), dtype=np.int32)
    return replace(column, rows=rows, codes=codes, values=values)


def expand_rows(sizes: np.ndarray) -> Ids:
    """Return the row of each element of lists with these `sizes`."""
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def split_rows(sizes: np.ndarray, codes: Ids, values: list[Any]) -> Iterator[Column]:
    """Yield a column for each position in rows with these `sizes` and `codes`. The cost is linear in the cells."""
    offsets, rows = compute_offsets(sizes), np.arange(len(sizes), dtype=np.int32)
    new_codes = np.empty(len(values), np.int32)
    for index in range(sizes.max(initial=0)):
        rows = rows[sizes[rows] > index]
        used_codes = np.unique(cells := codes[offsets[rows] + index])
        new_codes[used_codes] = np.arange(len(used_codes))
        yield Column(index, None, rows, new_codes[cells], list(map(values.__getitem__, used_codes.tolist())))


def concatenate_columns(columns: Sequence[Column]) -> Column:
    """Return the cells of all `columns`, column by column. Equal values are not merged, and rows are not sorted."""
    if len(columns) == 1:
        return columns[0]
    starts = itertools.accumulate((len(column.values) for column in columns), initial=0)
    return replace(
        columns[0],
        rows=np.concatenate([column.rows for column in columns]),
        codes=np.concatenate([column.codes + np.int32(start) for column, start in zip(columns, starts, strict=False)]),
        values=[value for column in columns for value in column.values],
        sql_type=columns[0].sql_type if len({column.sql_type for column in columns}) == 1 else None,
    )


def count_cells(columns: Sequence[Column], row_count: int) -> Counts:
    """Count the cells of `columns` in each row."""
    return count_items(np.concatenate([np.empty(0, np.int32), *(column.rows for column in columns)]), row_count)


def have_common_values(columns: Sequence[Collection[Any]]) -> bool:
    """Return whether a value occurs in two of `columns`, each of which has distinct values."""
    return len(set().union(*columns)) < sum(map(len, columns))


def format_titles(columns: Sequence[Column]) -> str:
    titles = ", ".join(column.title for column in columns[:_MAX_LISTED_COLUMNS])
    return titles + f" and {len(columns) - _MAX_LISTED_COLUMNS:,} more" * (len(columns) > _MAX_LISTED_COLUMNS)


def _normalize(value: Any, is_verbatim: bool) -> Any:
    """Return "" for a missing value. Integral floats become ints, because a null turns integers into floats."""
    if is_missing(value := to_builtin(value)):
        return ""
    if isinstance(value, float | Decimal):
        return int(value) if math.isfinite(value) and value == int(value) else float(value)
    return value.strip() if type(value) is str and not is_verbatim else value
