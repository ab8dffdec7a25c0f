"""Tables of untyped text: delimited files, and the records of Excel and ARFF files.

DuckDB parses a large, regular delimited file. Everything else is split into records in Python: small files, samples,
mixed line ends, a row longer than the first ones, unusual quoting, Excel and ARFF.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fibad_solver.core.family import encode_rows
from fibad_solver.io import ambiguity_checks
from fibad_solver.io.label_parsing import (
    BASKET_NAME,
    ITEM_NAME,
    NOT_AVAILABLE,
    PLACEHOLDERS,
    TITLE_HINT,
    are_booleans,
    are_numbered,
    flag_repeating_rows,
    get_cell_pattern,
    get_name_stem,
    has_digit,
    is_left_aligned,
    matches_name,
    parse_boolean,
    parse_number,
)
from fibad_solver.io.read_options import AmbiguousFormatError, ReadOptions
from fibad_solver.io.tables import tuning
from fibad_solver.io.tables.engine import (
    connect,
    encode_relation,
    make_alias,
    quote_literal,
    quote_path,
    wrap_library_errors,
)
from fibad_solver.io.tables.table import (
    Column,
    Table,
    TableSource,
    count_cells,
    have_common_values,
    split_rows,
)
from fibad_solver.runtime.budget import Budget, iter_within_limits
from fibad_solver.runtime.errors import InputError

_CHUNK_BYTES = 1 << 20
_RECORDS_PER_BATCH = 256
_CSV_OPTIONS = (
    "auto_detect = false, header = false, hive_partitioning = false, compression = 'none', buffer_size = 4000000"
)
_WHITESPACE = quote_literal(" \t\r\n\xa0\u3000")


@dataclass(frozen=True, kw_only=True)
class TextSource(TableSource):
    """The rows are the records of `document` from `first_record` on, without those that have no cells."""

    document: Any
    """A `Delimited`, `Excel` or `Arff` object."""
    first_record: int = 0
    header: tuple[str, ...] = ()
    """The non-empty cells of the header or title. Rows that repeat them are skipped."""
    is_text: bool = True

    def locate_row(self, row_index: int) -> str:
        """Count the records again, because DuckDB skips blank lines without reporting them."""
        records = itertools.islice(enumerate(self.document.iter_records(), 1), self.first_record, None)
        number = next(
            itertools.islice((number for number, record in records if record), row_index, None), row_index + 1
        )
        return f"{self.name}, row {number}"

    def read_table(self, skipped_columns: Set[int] = frozenset(), limit: int | None = None) -> Table:
        table = None
        if not (self.is_small or limit):
            # If DuckDB rejects the file, the csv module either reads it or reports the line.
            with contextlib.suppress(InputError), wrap_library_errors(self.name, "CSV"):
                table = self._scan_delimited(skipped_columns)
        return self._name_columns(self._encode_records(limit) if table is None else table, skipped_columns)

    def _encode_records(self, limit: int | None) -> Table:
        sizes: list[int] = []
        _, codes, values = encode_rows(self._iter_cell_batches(limit, sizes))
        columns = split_rows(row_sizes := np.array(sizes, np.int64), codes, values)
        return self.make_table(columns, len(sizes)).filter_rows(row_sizes > 0)

    def _iter_cell_batches(self, limit: int | None, sizes: list[int]) -> Iterator[list[str]]:
        """Yield the cells of many rows at a time, and append each row's length to `sizes`: 0 if it has no data."""
        records = itertools.islice(self.document.iter_records(), self.first_record, None)
        records = itertools.islice(filter(None, records), limit)
        while batch := list(itertools.islice(records, _RECORDS_PER_BATCH)):
            rows = batch if self.is_verbatim else [row if _has_data(row, self.header) else [] for row in batch]
            sizes += map(len, rows)
            Budget().report_progress("reading rows", len(sizes))
            yield list(itertools.chain.from_iterable(rows))

    def _scan_delimited(self, skipped_columns: Set[int]) -> Table | None:
        """Read the file with DuckDB. Return None if DuckDB would misread it."""
        separator, is_ragged = self.document.separator, not self.is_rectangular and self.columns[0].name is None
        # DuckDB's own `skip` option miscounts blank lines, so the title and the header are skipped by OFFSET.
        offset = self.document.has_declaration + sum(
            map(bool, itertools.islice(self.document.iter_records(), self.first_record))
        )
        with self.document.file.as_local_path() as path:
            has_quotes = _contains_quote(path)
            # DuckDB does not merge repeated spaces, and keeps a quote after two spaces as text.
            if separator == " " or (has_quotes and (is_ragged or _contains_quote(path, prefix=b"  "))):
                return None
            call = f"read_csv({quote_path(path)}, {_CSV_OPTIONS}"
            if is_ragged:  # each line becomes a list, because padding all rows could take quadratic time
                columns, cells_sql = [Column(0)], make_alias(Column(0))
                rows_sql = (
                    f"SELECT string_split(line, {quote_literal(separator)}) AS {cells_sql} "
                    f"FROM {call}, delim = chr(31), quote = '', columns = {{line: 'VARCHAR'}}) WHERE line <> ''"
                )
                first_sql = f"{cells_sql}[1]"
            else:
                aliases = [make_alias(Column(index)) for index in range(max(2, len(self.columns)))]
                columns, cells_sql = self.select_columns(skipped_columns), f"[{', '.join(aliases)}]"
                types = ", ".join(f"{alias}: 'VARCHAR'" for alias in aliases)
                # With null_padding, DuckDB silently drops the rest of a file after a quote that is never closed.
                rows_sql = (
                    f"FROM {call}, delim = {quote_literal(separator)}, quote = '\"', escape = '\"', "
                    f"null_padding = {not has_quotes}, columns = {{{types}}})"
                )
                first_sql = aliases[0]
            is_data = Column(max(2, len(self.columns)))  # a computed column after those of the file
            relation = connect().sql(
                f"SELECT *, {self._build_data_condition(first_sql, cells_sql)} AS {make_alias(is_data)} "
                f"FROM ({rows_sql} OFFSET {offset})"
            )
            (*columns, is_data), row_count = encode_relation(relation, [*columns, is_data], is_small=False)
        table = self.make_table(
            split_rows(count_cells(columns, row_count), columns[0].codes, columns[0].values) if is_ragged else columns,
            row_count,
        )
        return table.filter_rows(is_data.match(bool))

    def _build_data_condition(self, first_sql: str, cells_sql: str) -> str:
        """Return `_has_data` as SQL, given the SQL of a row's first cell and of the list of its cells."""
        header = list(map(quote_literal, self.header))
        cells = (
            f"list_filter(list_transform({cells_sql}, lambda cell: trim(cell, {_WHITESPACE})), lambda cell: cell <> '')"
        )
        return (
            f"CASE WHEN {first_sql} >= '$' AND {first_sql} NOT IN ({header[0] if header else quote_literal('')}) "
            f"AND NOT contains({_WHITESPACE}, left({first_sql}, 1)) "
            f"AND NOT suffix({first_sql}, ' ') THEN true "  # the first cell decides for most rows
            f"ELSE list_transform([{cells}], lambda cells: len(cells) > prefix(coalesce(cells[1], ''), '# ')::INT "
            f"AND cells <> [{', '.join(header)}])[1] END"
        )

    def _name_columns(self, table: Table, skipped_columns: Set[int]) -> Table:
        """Apply the names of the header, reject invalid cells, and drop the columns without a name or a cell."""
        names = [column.name for column in self.columns if column.name is not None]
        for column in table.columns:
            if "\0" in "".join(column.values):
                table.reject_cells(column, column.match(lambda text: "\0" in text), "has a NUL byte, so it is not text")
            if names and column.index >= len(names) and column.values:
                raise InputError(
                    f"{table.locate_row(column.rows[0])} has more cells than the {len(names)} that the header names. "
                    "Put a label that contains the separator in double quotes, or name every column."
                )
        columns = [replace(column, name=name) for column, name in itertools.zip_longest(table.columns, names)]
        return replace(
            table,
            columns=[column for column in columns if column.name or column.values or column.index in skipped_columns],
        )


def _contains_quote(path: str, prefix: bytes = b"") -> bool:
    """Return whether the file has a double quote after `prefix`. A search for the quote alone is much faster."""
    with Path(path).open("rb") as file:
        chunks = iter(lambda: file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES), b"")
        return any(b'"' in chunk and prefix + b'"' in chunk for chunk in iter_within_limits(chunks, path))


_NUMBERED_COLUMN_STEM = re.compile(rf"{ITEM_NAME.pattern}|column|col|field")


def open_text_table(document: Any, options: ReadOptions, is_small: bool) -> TextSource:
    """Open a `Delimited` or `Excel` document. If the first row is ambiguous, it is provisionally the header."""
    sample = dict(
        itertools.islice(
            ((index, record) for index, record in enumerate(document.iter_records()) if _has_data(record)),
            tuning.DEFAULT.max_sample_rows,
        )
    )
    lengths = list(map(len, records := list(sample.values())))
    width = max(lengths, default=1)
    records = [
        [*map(str.strip, record), *[""] * (width - len(record))]
        for record in records[: tuning.DEFAULT.compute_sample_row_count(width)]
    ]
    # The heuristics ignore columns that are entirely empty, such as the margin of a spreadsheet.
    rows = list(map(list, zip(*filter(any, zip(*records, strict=True)), strict=True)))
    index = _find_header(rows, lengths, options) if rows and options.header is not False else None
    ambiguity = ""
    cells = rows if len(set(lengths)) == 1 else [list(filter(None, row)) for row in rows]
    if index is None and rows and options.header is None and _may_be_header(cells, options):
        location = f"{document.name}, row {min(sample) + 1}"
        index, ambiguity = 0, str(ambiguity_checks.make_header_error(location, rows[0]))
    record_indices, names = list(sample), [] if index is None else records[index]
    header = tuple(filter(None, names))
    first_record = min(sample, default=0) if index is None else record_indices[index] + 1
    if len(header) == 1 and (options.header or ambiguity) and sum(sum(map(bool, row)) > 1 for row in rows[1:]) > 1:
        names = []  # a title above rows without a header
        if options.header and _may_be_header(rows[1:], options):
            raise AmbiguousFormatError(
                f"{document.name}, row {record_indices[1] + 1} may be a second title or a header.{TITLE_HINT}"
            )
    name_count = max((position + 1 for position, name in enumerate(names) if name), default=0)
    return TextSource(
        name=document.name,
        columns=[Column(position, names[position] if position < name_count else None) for position in range(width)],
        notes=(document.kind, *[f"header in row {first_record}" if first_record > 1 else "header"] * bool(names)),
        is_small=is_small,
        is_rectangular=len(set(lengths[0 if index is None else index + 1 :])) < 2,
        header_ambiguity=ambiguity,
        document=document,
        first_record=first_record,
        header=header,
    )


def _has_data(record: Sequence[str], header: tuple[str, ...] = ()) -> bool:
    """Return whether a record is neither blank, nor a `# ` comment, nor a repeat of `header`."""
    # Fast path: a first cell >= "$" is neither empty nor a comment, because "#" precedes "$" in ASCII.
    if record and (first := record[0].strip()) >= "$" and first not in header:
        return True
    cells = tuple(filter(None, map(str.strip, record)))
    return (len(cells) > 1 or (bool(cells) and not cells[0].startswith("# "))) and cells != header


def _find_header(rows: ambiguity_checks.Rows, lengths: Sequence[int], options: ReadOptions) -> int | None:
    """Return the index of the row that is evidently the header, or that `options` imply.

    `rows` are padded to one length, and `lengths` has their numbers of cells in the file.
    """
    requested = {str(label) for label in options.named_columns if not str(label).isdigit()}
    for index, row in enumerate(rows[: ambiguity_checks.MAX_TITLE_ROWS]):
        is_rectangular = len(set(lengths[index + 1 :])) < 2
        if requested.intersection(row) or _is_header(rows[index:], is_rectangular, index > 0, options):
            return index
        if sum(map(bool, row)) > 2 or not ambiguity_checks.is_first_row_distinct(rows[index:]):
            break  # this row is not a title, so no header follows it
    return 0 if options.header or requested else None


def _is_header(rows: ambiguity_checks.Rows, is_rectangular: bool, has_title: bool, options: ReadOptions) -> bool:
    """Return whether the first row has conventional names, or is text above columns that cannot be baskets.

    `is_rectangular` describes the later rows, and `has_title` is whether a row precedes `rows`.
    """
    first, names, body = rows[0], list(filter(None, rows[0])), [row for row in rows if row != rows[0]]
    is_distinct, is_complete = ambiguity_checks.is_first_row_distinct(rows), all(first[1:])
    if ambiguity_checks.detect_result_columns(names) or (
        is_distinct and any(matches_name(name, ITEM_NAME) for name in names)
    ):
        return is_complete or any(matches_name(name, BASKET_NAME) for name in names)
    is_numbered = is_complete and is_distinct and len(names) > 1 and are_numbered(names[len(names) > 2 :])
    is_from_pandas = first[0] == "0" and body and not has_digit(body[:9])  # the header `0,1,2` above words
    if is_numbered and (is_from_pandas or matches_name(get_name_stem(names[-1]), _NUMBERED_COLUMN_STEM)):
        return True
    if not (is_complete and is_rectangular and body and len(names) > 1) or options.layout == "baskets":
        return False
    columns = [set(cells) - {"", *PLACEHOLDERS} for cells in zip(*body, strict=True)]
    # In a one-hot table, most columns have only boolean cells, which their names are not.
    booleans = {name: cells for name, cells in zip(first, columns, strict=True) if cells and are_booleans(cells)}
    values = set[str]().union(*booleans.values())
    if (
        2 * len(booleans) >= len(set(names))
        and are_booleans(values)
        and any(map(parse_boolean, values))
        and not are_booleans(booleans)
    ):
        return (is_distinct or len(body) > 2) and 2 * sum(name in cells for name, cells in booleans.items()) < len(
            booleans
        )
    # Any other header has distinct, non-numeric names that do not recur in their columns.
    if len(set(names)) < len(names) or set(map(parse_number, names)) != {None} or any(_flag_data_like_cells(rows)):
        return False
    textual = [cells for cells in columns if None in map(parse_number, cells - NOT_AVAILABLE)]
    numeric_count = sum(bool(cells - NOT_AVAILABLE) for cells in columns) - len(textual)
    if numeric_count and (not textual or (is_distinct and len(body) > 1)):
        return True
    # Otherwise every column must be a category or a number, and no row may look like a basket.
    are_attributes = (len(set(cells)) < len(cells) or all(map(has_digit, cells)) for cells in zip(*body, strict=True))
    is_table = (not have_common_values(textual) or all(flag_repeating_rows(body))) and all(are_attributes)
    return is_table and len(body) >= ambiguity_checks.MIN_EVIDENCE_ROWS - 1 and (has_title or first not in rows[1:])


def _may_be_header(rows: ambiguity_checks.Rows, options: ReadOptions) -> bool:
    """Return whether the first row differs enough from the others that it cannot be assumed to be data."""
    if 4 * (rows.count(rows[0]) - 1) >= len(rows):  # a header may recur per page, but not in a quarter of the rows
        return False
    if (
        all(rows[0])
        and not is_left_aligned(rows)
        and all(set(cells) <= {cells[0], ""} for cells in zip(*rows, strict=False))
    ):
        return True  # each item has its own column, which the first row may merely name
    if len(rows) == 1:
        return options.layout != "baskets" and not are_booleans(rows[0]) and not any(map(has_digit, rows[0]))
    if options.layout in ("table", "onehot", "long"):
        return not (is_data_like := _flag_data_like_cells(rows))[0] and 2 * sum(is_data_like) < len(is_data_like)
    return ambiguity_checks.is_first_row_unusual(rows) or (
        not options.layout and ambiguity_checks.is_first_row_distinct(rows) and parse_number(rows[0][0]) is None
    )


def _flag_data_like_cells(rows: ambiguity_checks.Rows) -> list[bool]:
    """Flag each cell of the first row that recurs in its column, possibly with another numeric suffix."""
    body = [row for row in rows[:100] if row != rows[0]]
    patterns = {(index, get_cell_pattern(cell)) for row in body for index, cell in enumerate(row) if cell}
    return [(index, get_cell_pattern(cell)) in patterns for index, cell in enumerate(rows[0])]
