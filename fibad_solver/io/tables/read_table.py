"""Reading a table source as transactions: infer a plan on a sample, read the columns that it needs, and filter rows."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fibad_solver.core.bin_labels import BinEdges
from fibad_solver.core.family import SetFamily
from fibad_solver.io.label_parsing import NOT_AVAILABLE, NULL_MARKERS, QUANTITY_NAME
from fibad_solver.io.read_options import AmbiguousFormatError, ReadOptions
from fibad_solver.io.tables import tuning
from fibad_solver.io.tables.column_checks import filter_by_name, find_returns
from fibad_solver.io.tables.engine import connect, quote_identifier, summarize_error, wrap_library_errors
from fibad_solver.io.tables.items import Plan, TableItems, extract_items
from fibad_solver.io.tables.layouts import infer_plan
from fibad_solver.io.tables.table import (
    Column,
    Omissions,
    Table,
    TableSource,
    concatenate_columns,
    count_cells,
    format_titles,
)
from fibad_solver.kernels.sets import compute_offsets, count_items
from fibad_solver.runtime.errors import InputError, format_count

LAYOUT_NAMES = {"baskets": "one basket a row", "onehot": "a one-hot table", "table": "a table of column=value items"}
_FILE_SHIFT = 40
"""A row index of a `MultiFileSource` is the file's index shifted by this many bits, plus the row index in the file."""
_PATTERN_BY_TYPE = {
    "TEXT": re.compile(r"(?!)"),  # an alias of VARCHAR, so that a column without values is not numeric
    "HUGEINT": re.compile(r"-?(0|[1-9]\d{0,37})"),
    "DOUBLE": re.compile(r"[-+]?(0|[1-9]\d*)?(\.\d*)?([eE][-+]?\d+)?"),
    "BOOLEAN": re.compile(r"(?i)true|false"),
    "VARCHAR": re.compile(r"(?s).*"),
}
"""In `where`, an untyped column has the first type whose pattern matches all its values."""


@dataclass(frozen=True, kw_only=True)
class MultiFileSource(TableSource):
    """Files with the same column names, in any order, read as one table."""

    files: Sequence[TableSource]

    def read_table(self, skipped_columns: Set[int] = frozenset(), limit: int | None = None) -> Table:
        chunks: dict[int, list[Column]] = {}
        row_indices, row_count, excluded_count = [], 0, 0
        for file_index, file in enumerate(self.files):
            new_index = self._match_columns(file)
            skipped = frozenset(index for index in new_index if new_index[index] in skipped_columns)
            table = file.read_table(skipped, limit and limit - row_count - excluded_count)
            for column in table.columns:
                index = new_index.get(column.index, column.index)
                rows = column.rows + row_count if row_count else column.rows
                chunks.setdefault(index, []).append(replace(column, index=index, rows=rows))
            row_indices.append(table.row_indices + np.int64(file_index << _FILE_SHIFT))
            row_count, excluded_count = row_count + len(table), excluded_count + table.excluded_count
            if row_count + excluded_count == limit:
                break
        columns = (concatenate_columns(chunks.pop(index)) for index in sorted(chunks))
        return Table(
            self,
            [column.recode(column.values) if file_index else column for column in columns],
            np.concatenate(row_indices),
            excluded_count,
        )

    def _match_columns(self, file: TableSource) -> dict[int, int]:
        """Map the index of each named column of `file` to its index in the first file."""
        actual, expected = (
            sorted((str(column.name), column.index) for column in source.columns if column.name is not None)
            for source in (file, self)
        )
        if [name for name, _ in actual] != [name for name, _ in expected]:
            raise InputError(
                f"{file.name} has the columns {format_titles(file.columns)}, "
                f"but the first file has {format_titles(self.columns)}."
            )
        return {index: new_index for (_, index), (_, new_index) in zip(actual, expected, strict=True)}

    def locate_row(self, row_index: int) -> str:
        return self.files[row_index >> _FILE_SHIFT].locate_row(row_index % (1 << _FILE_SHIFT))


def combine_sources(files: Sequence[TableSource], name: str) -> MultiFileSource:
    """Return one source with the columns and the properties of the first of `files`."""
    attributes = {key: getattr(files[0], key) for key in TableSource.__dataclass_fields__}
    attributes.update(name=name, is_small=False, notes=(*files[0].notes, f"{len(files):,} files"))
    return MultiFileSource(**attributes, files=files)


def read_items(source: TableSource, options: ReadOptions) -> TableItems:
    """Read all rows of `source`. Most ambiguities are reported from the sample, before the rest is read."""
    limit = None if source.is_small else tuning.DEFAULT.compute_sample_row_count(len(source.columns))
    if not source.columns:
        raise InputError(f"{source.name} has no transactions.")
    try:
        table = source.read_table(limit=limit)
        if len(table) + table.excluded_count == limit:
            table = source.read_table(_find_unread_columns(table, options))
        table = filter_table(table, options, {})
        return extract_items(table, infer_plan(table, options, is_sample=False))
    except InputError as error:
        # An error under a provisional header may only show that there is no header.
        if source.header_ambiguity and source.header_ambiguity not in str(error):
            raise AmbiguousFormatError(f"{source.header_ambiguity} With a header: {error}") from None
        raise


def summarize_items(items: TableItems, options: ReadOptions) -> tuple[SetFamily, str, BinEdges]:
    """Return the transactions, a description of how they were read and what was omitted, and the bin edges."""
    description = describe_reading(items.table, items.plan, options, items.count_omissions())
    return items.build_family(), description, items.plan.get_bin_edges(items.table)


def describe_reading(table: Table, plan: Plan, options: ReadOptions, omissions: Omissions) -> str:
    """Describe how `plan` reads `table` and what is omitted. Only the schema of `table` is used."""
    item_columns = plan.get_item_columns(table) or [Column(0)]
    used = {plan.count_column, *plan.key_columns, *(column.index for column in item_columns)}
    unused = [column for column in table.columns if column.index not in used]
    binned = [table.get_column(index) for index, edges in plan.bin_edges.items() if edges]
    notes = [
        *table.source.notes,
        *(
            f"{prefix}{format_count(count, 'row')}{suffix}"
            for (prefix, suffix), count in omissions.items()
            if count or prefix
        ),
        f"bins for {format_titles(binned) or 'no column'}" * (options.bins is not None),
        *plan.notes,
        "" if plan.count_column is None else f"counts in column {table.get_column(plan.count_column).title}",
        f"without column{'s' * (len(unused) > 1)} {format_titles(unused)}" * bool(unused),
    ]
    keys, title = " and ".join(key.title for key in plan.get_key_columns(table)), item_columns[0].title
    layout = LAYOUT_NAMES.get(plan.layout, f"a long table with baskets by column {keys} and items")
    layout += f" in column {title}" * (plan.item_column is not None and (table.has_header or len(table.columns) > 1))
    return layout + f" ({'; '.join(filter(None, notes))})" * any(notes)


def _find_unread_columns(sample: Table, options: ReadOptions) -> frozenset[int]:
    """Return the columns that neither the plan of `sample` nor `where` needs."""
    mentioned = {column.index for column in find_mentioned_columns(sample.columns, options.where)}
    try:
        return infer_plan(sample, options, is_sample=True).unread_columns - mentioned
    except InputError:
        # The sample is not filtered, so the rows that make it invalid may be rows that the options exclude.
        if options.where is not None or options.drop_returns or not len(sample):
            return frozenset()
        raise


def filter_table(table: Table, options: ReadOptions, sql_types: Mapping[int, str]) -> Table:
    """Return the rows that `options` select. The `omissions` of the result state how many were excluded, and why.

    `sql_types` overrides the inferred types by column index, for a table that is only a part of the input.
    """
    # The key is present even with the count 0, so that a sum over partitions has its keys in a fixed order.
    omissions = {("", " without data skipped"): table.excluded_count}
    if options.where is not None:
        is_excluded = count_items(_evaluate_where(table, options.where, sql_types), len(table)) == 0
        omissions[f"where {options.where}, which excludes ", ""] = int(is_excluded.sum())
        table = table.filter_rows(~is_excluded)
    if options.drop_returns:
        if not (quantities := filter_by_name(table.columns, QUANTITY_NAME)):
            raise InputError(
                f"{table.source.name}: drop_returns needs a `quantity` column, got {format_titles(table.columns)}."
            )
        is_excluded = count_items(np.concatenate(list(map(find_returns, quantities))), len(table)) > 0
        omissions["without ", " whose quantity is not above 0"] = int(is_excluded.sum())
        table = table.filter_rows(~is_excluded)
    return replace(table, omissions=omissions)


def find_mentioned_columns(columns: Sequence[Column], where: str | None) -> list[Column]:
    """Return a superset of the columns that `where` refers to. SQL identifiers are case-insensitive."""
    text = str(where or "").lower().replace('""', '"')
    mentioned = [column for column in columns if str(column.label).lower() in text]
    if len({str(column.label).lower() for column in mentioned}) < len(mentioned):
        raise InputError(f"where cannot distinguish names that differ only in case: {format_titles(mentioned)}.")
    return mentioned


def _evaluate_where(table: Table, where: str, sql_types: Mapping[int, str]) -> np.ndarray:
    """Return the rows for which `where` holds. The connection has no file access, and sees only these columns."""
    import duckdb
    import pyarrow as pa

    columns, connection = find_mentioned_columns(table.columns, where), connect(has_file_access=False)
    fields = (
        f"try_cast(#{number} AS {sql_types.get(column.index) or next(filter(None, iter_sql_types(table, column)))}"
        f"{'[]' * column.is_list}) {quote_identifier(column.label)}"
        for number, column in enumerate(columns, 2)
    )
    with wrap_library_errors(table.source.name, "a table"):
        arrays = [np.arange(len(table), dtype=np.int32), *(_convert_to_text(column, len(table)) for column in columns)]
        frame = pa.table(arrays, names=list(map(str, range(len(arrays)))))
        relation = connection.from_arrow(frame).project(", ".join(["#1 AS fibad_row", *fields]))
    try:
        condition = duckdb.SQLExpression(where)
        syntax_tree = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {condition}"]).fetchall()
        if '"class":"SUBQUERY"' in str(syntax_tree):
            raise duckdb.BinderException("a subquery is not allowed")
        return relation.filter(condition).project("fibad_row").fetchnumpy()["fibad_row"]
    except duckdb.Error as error:
        raise InputError(
            f"{table.source.name}: where must be an SQL condition on one row, got {where!r} "
            f"({summarize_error(error)}). Put text in single quotes, and a name with spaces or a keyword in double "
            "quotes. Convert a column with decimal commas as in replace(price, ',', '.')::DOUBLE. "
            f"The columns are {format_titles(table.columns)}."
        ) from None


def iter_sql_types(table: Table, column: Column) -> Iterator[str | None]:
    """Yield the declared type of `column` and then each type of `_PATTERN_BY_TYPE`, or None if it does not apply."""
    yield None if column.sql_type == "JSON" or table.source.is_text else column.sql_type
    values = set(map(str, column.values)).difference(NOT_AVAILABLE, NULL_MARKERS, ["?"])
    yield from (name if all(map(pattern.fullmatch, values)) else None for name, pattern in _PATTERN_BY_TYPE.items())


def _convert_to_text(column: Column, row_count: int) -> Any:
    """Return an Arrow array with the text of each row's cell, or with its list of texts."""
    import pyarrow as pa

    texts = pa.array(list(map(str, column.values)), pa.string())
    if column.is_list:
        return pa.LargeListArray.from_arrays(
            compute_offsets(count_cells([column], row_count)), texts.take(column.codes)
        )
    codes = np.full(row_count, -1, column.codes.dtype)
    codes[column.rows] = column.codes
    return pa.DictionaryArray.from_arrays(codes, texts, mask=codes < 0)
