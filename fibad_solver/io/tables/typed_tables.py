"""Tables whose cells have types: Parquet and JSON files, frames of pandas, polars, Arrow or DuckDB, and Python rows."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from fibad_solver.core.labels import to_builtin
from fibad_solver.io.ambiguity_checks import make_result_error
from fibad_solver.io.files import InputFile, import_pyarrow
from fibad_solver.io.label_parsing import INTEGER, ITEM_NAME, matches_name
from fibad_solver.io.read_options import ReadOptions
from fibad_solver.io.results.save import get_saved_kind
from fibad_solver.io.tables.engine import (
    connect,
    encode_relation,
    is_instance,
    make_alias,
    quote_identifier,
    quote_literal,
    quote_path,
    wrap_library_errors,
)
from fibad_solver.io.tables.table import Column, Table, TableSource, encode_cells, split_rows
from fibad_solver.runtime.budget import Budget, iter_within_limits
from fibad_solver.runtime.errors import InputError

_SQL_TYPE_BY_PANDAS_TYPE = {
    "string": "VARCHAR",
    "floating": "DOUBLE",
    "date": "DATE",
    "datetime": "TIMESTAMPTZ",
    "datetime64": "TIMESTAMPTZ",
    "timedelta64": "INTERVAL",
}


@dataclass(frozen=True, kw_only=True)
class ArrowSource(TableSource):
    """A polars frame, a DuckDB relation or an Arrow table. A lazy one computes only the requested part."""

    frame: Any

    def read_table(self, skipped_columns: Set[int] = frozenset(), limit: int | None = None) -> Table:
        columns = self.select_columns(skipped_columns)
        with wrap_library_errors("the frame", "a table"):
            frame = collect_arrow(self.frame, [column.index for column in columns], limit)
            relation = connect().from_arrow(frame.rename_columns(list(map(make_alias, columns))))
            return self.make_table(*encode_relation(relation, columns, is_small=bool(limit)))


@dataclass(frozen=True, kw_only=True)
class PandasSource(TableSource):
    """A pandas frame. pandas encodes it, because DuckDB would convert objects to text and rejects sparse columns."""

    frame: Any
    is_sparse_onehot: bool
    """Whether the false cells that a sparse column does not store may be treated as empty."""

    def read_table(self, skipped_columns: Set[int] = frozenset(), limit: int | None = None) -> Table:
        frame = self.frame.iloc[:limit]
        rows, budget, columns = np.arange(len(frame), dtype=np.int32), Budget(), []
        for column, (_, series) in zip(self.columns, frame.items(), strict=True):
            columns.append(column if column.index in skipped_columns else self._encode(column, series, rows))
            budget.report_progress("reading columns", len(columns))
        return self.make_table(columns, len(frame))

    def _encode(self, column: Column, series: Any, rows: np.ndarray) -> Column:
        import pandas as pd

        cells = series.to_numpy() if type(series.array) is pd.arrays.NumpyExtensionArray else series.array
        if hasattr(cells, "sp_index") and (
            pd.isna(cells.fill_value) or (self.is_sparse_onehot and not cells.fill_value)
        ):
            rows, cells = cells.sp_index.indices, cells.sp_values
        elif isinstance(cells, pd.Categorical):  # with a missing value, pandas would convert the categories to floats
            cells = np.append(cells.categories.to_numpy(object), np.nan)[cells.codes]
        elif series.dtype.kind == "O" and any(
            isinstance(cell, list | set | frozenset | np.ndarray) for cell in series.dropna().head(9)
        ):
            return encode_cells(replace(column, is_list=True), series.tolist())
        try:
            codes, values = pd.factorize(cells, use_na_sentinel=False)
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"A cell of column {column.title} is neither an item nor a list of items: {error}."
            ) from None
        return replace(
            column,
            rows=rows,
            codes=codes.astype(np.int32),
            values=values.tolist(),
            is_categorical=bool(getattr(series.dtype, "ordered", False)),
            sql_type=_SQL_TYPE_BY_PANDAS_TYPE.get(pd.api.types.infer_dtype(values)),
        )


def open_rows(rows: Iterable[Any]) -> TableSource:
    """Open an iterable of rows, each of which is a collection of cells."""
    rows = list(iter_within_limits(rows, "the input rows"))
    if any(isinstance(row, str | bytes | Mapping) for row in rows):
        raise InputError("Expected rows of cells, but a row is a string or a dict.")
    sizes = np.bincount((lists := encode_cells(Column(0, is_list=True), rows)).rows, minlength=len(rows))
    columns = list(split_rows(sizes, lists.codes, lists.values))
    return TableSource(
        name="The data",
        columns=columns,
        is_small=True,
        stored_row_count=len(rows),
        is_rectangular=len(np.unique(sizes)) < 2,
    )


def open_frame(data: Any, options: ReadOptions) -> PandasSource | ArrowSource:
    """Open a frame. An Arrow stream can be consumed only once, so it is stored."""
    if is_instance(data, "pandas", "DataFrame"):
        frame = _reset_grouping_index(data, options)
        sparse_count = sum(hasattr(dtype, "fill_value") for dtype in frame.dtypes)
        return PandasSource(
            name="The frame",
            columns=[Column(index, to_builtin(name)) for index, name in enumerate(frame.columns)],
            frame=frame,
            is_sparse_onehot=options.layout == "onehot" or (not options.layout and 2 * sparse_count > frame.shape[1]),
        )
    if is_instance(data, "dask.dataframe", "DataFrame"):
        raise InputError("A Dask DataFrame is not in memory. Open it with scan_transactions, or call its compute().")
    with wrap_library_errors(f"this {type(data).__name__}", "a table"):
        if is_instance(data, "polars", "DataFrame"):
            data = data.lazy()
        elif not (
            is_instance(data, "polars", "LazyFrame")
            or is_instance(data, "duckdb", "DuckDBPyRelation")
            or is_instance(data, "pyarrow", "Table")
        ):
            data = _read_arrow_stream(data)
        return ArrowSource(
            name="The frame", columns=convert_arrow_schema(collect_arrow(data, None, 0).schema), frame=data
        )


def collect_arrow(frame: Any, indices: Sequence[int] | None = None, limit: int | None = None) -> Any:
    """Return the columns at `indices` of the first `limit` rows as an Arrow table. None selects all."""
    import pyarrow as pa

    if is_instance(frame, "polars", "LazyFrame"):
        import polars as pl

        integers = {pl.Int128: pl.Decimal(38, 0), pl.List(pl.Int128): pl.List(pl.Decimal(38, 0))}  # Arrow has no int128
        frame = (
            (frame if indices is None else frame.select(pl.nth(indices)))
            .slice(0, limit)
            .cast(integers)
            .collect()
            .to_arrow()
        )
    elif is_instance(frame, "duckdb", "DuckDBPyRelation"):
        frame = frame if indices is None else frame.project(", ".join(f"#{index + 1}" for index in indices))
        frame = _read_arrow_stream((frame if limit is None else frame.limit(limit)).to_arrow_reader())
    else:
        frame = (frame if indices is None else frame.select(indices)).slice(0, limit)
    # DuckDB would round a duration to microseconds.
    return frame.cast(
        pa.schema(
            [field.with_type(pa.int64()) if pa.types.is_duration(field.type) else field for field in frame.schema]
        )
    )


def get_numeric_matrix(frame: Any) -> np.ndarray | None:
    """Return the cells of an opened frame if its columns are dense and have one numeric type, and otherwise None."""
    is_pandas = is_instance(frame, "pandas", "DataFrame")
    types = set(map(str, frame.dtypes if is_pandas else collect_arrow(frame, None, 0).schema.types))
    if len(types) != 1 or not re.fullmatch(r"bool|u?int\d+|float\d+", types.pop()):
        return None
    matrix = np.asarray(frame if is_pandas else collect_arrow(frame))  # a null makes booleans objects
    return matrix if len(matrix) and matrix.dtype != object else None


def convert_arrow_schema(schema: Any) -> list[Column]:
    """Return a column without cells for each field of `schema`."""
    index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    return [
        Column(
            index,
            field.name.replace("__index_level_0__", "index"),
            is_categorical=getattr(field.type, "ordered", False),
            is_pandas_index=field.name in index_names,
        )
        for index, field in enumerate(schema)
    ]


def _read_arrow_stream(stream: Any) -> Any:
    """Store a stream of record batches as an Arrow table, within the active limits."""
    import pyarrow as pa

    reader, budget, batches, byte_count = pa.RecordBatchReader.from_stream(stream), Budget(), [], 0
    for batch in reader:
        batches.append(batch)
        budget.check_memory(byte_count := byte_count + batch.nbytes, "the Arrow stream")
        budget.report_progress("reading batches", len(batches))
    return pa.Table.from_batches(batches, reader.schema)


def _reset_grouping_index(frame: Any, options: ReadOptions) -> Any:
    """Turn a pandas index into columns if it may identify the baskets, or if an option refers to it."""
    names = {name for name in frame.index.names if name is not None}
    has_items = options.layout == "long" or any(
        matches_name(name, ITEM_NAME) for name in [*frame.columns, *frame.index.names[1:]]
    )
    groups_rows = not frame.index.is_unique and (names or frame.shape[1] == 1 or has_items)
    requested = {*options.named_columns, *(name for name in names if str(name) in str(options.where))} - set(
        frame.columns
    )
    if groups_rows or (names and has_items) or (names or {"index"}) & requested:
        return frame.reset_index(drop=bool(names) and names <= set(frame.columns), allow_duplicates=True)
    return frame


_FORMAT_FIELD = re.compile(rb'"format":\s*"([\w-]+)"')


@dataclass(frozen=True, kw_only=True)
class TypedFileSource(TableSource):
    """A file that DuckDB reads with `SELECT {select_list} FROM {function}(path, {arguments})`."""

    file: InputFile
    function: str
    arguments: str
    select_list: str = "*"
    row_filter: str = "true"
    is_array: bool = False
    """Whether a JSON file is one array rather than a sequence of values."""

    def read_table(self, skipped_columns: Set[int] = frozenset(), limit: int | None = None) -> Table:
        with self.file.as_local_path() as path, wrap_library_errors(self.name, self.notes[0], path):
            rows_sql = f"SELECT {self.select_list} FROM {self.function}({quote_path(path)}, {self.arguments})"
            aliases = ", ".join(map(make_alias, self.columns))
            relation = connect().sql(
                f"FROM ({rows_sql} WHERE {self.row_filter}) AS file({aliases}) LIMIT {limit or 'ALL'}"
            )
            columns = self.select_columns(skipped_columns)
            return self.make_table(*encode_relation(relation, columns, self.is_small or bool(limit)))


def open_parquet(file: InputFile, partition_values: Mapping[str, str]) -> TypedFileSource:
    """Open a Parquet file. Each entry of `partition_values`, from a directory `name=value`, is a constant column."""
    # DuckDB would rename columns whose names differ only in case, and does not report ordered categories.
    with file.as_local_path() as path, wrap_library_errors(file.name, "Parquet", path):
        columns = convert_arrow_schema(schema := import_pyarrow()[1].read_schema(path))
    constants = {name: unquote(value) for name, value in partition_values.items() if name not in schema.names}
    literals = [
        "NULL" if value == "__HIVE_DEFAULT_PARTITION__" else value if INTEGER.fullmatch(value) else quote_literal(value)
        for value in constants.values()
    ]
    return TypedFileSource(
        name=file.name,
        columns=[*columns, *(Column(index, name) for index, name in enumerate(constants, len(columns)))],
        notes=("Parquet",),
        file=file,
        function="read_parquet",
        arguments="hive_partitioning = false",
        select_list=", ".join(["*", *literals]),
    )


def open_json(file: InputFile, head: bytes, is_json_lines: bool, is_small: bool) -> TypedFileSource:
    """Open a JSON array, or a sequence of JSON values, whose elements are all records or all lists of items.

    Cells are read as JSON text, so that 1 and "1" stay distinct, and no text is converted to a date.
    """
    if kind := get_saved_kind({"format": match[1].decode()} if (match := _FORMAT_FIELD.search(head)) else None):
        raise make_result_error(file.name, kind)
    is_array, has_records = not is_json_lines and head.lstrip()[:1] == b"[", bool(re.match(rb"\s*\[?\s*\{", head))
    if not (is_array or is_json_lines or re.search(rb"\}\s*\n\{", head)):
        raise InputError(f'{file.name} is not a JSON list of lists or of records, such as [["tea", "milk"], ["tea"]].')
    arguments = (
        "hive_partitioning = false, compression = 'uncompressed', "
        f"format = '{'array' if is_array else 'unstructured'}', records = {has_records}"
    )
    is_list_by_name = {"": True}
    if has_records:
        with file.as_local_path() as path, wrap_library_errors(file.name, "JSON", path), connect() as connection:
            detection = (
                "sample_size = -1, maximum_depth = 3, map_inference_threshold = -1, field_appearance_threshold = 0"
            )
            relation = connection.sql(f"FROM read_json({quote_path(path)}, {arguments}, {detection})")
            is_list_by_name = {
                name: sql_type.id == "list" for name, sql_type in zip(relation.columns, relation.types, strict=True)
            }
    types = [
        f"{quote_identifier(name or 'items')}: 'JSON{'[]' * is_list}'" for name, is_list in is_list_by_name.items()
    ]
    return TypedFileSource(
        name=file.name,
        columns=[Column(index, name or None) for index, name in enumerate(is_list_by_name)],
        notes=("JSON",),
        is_small=is_small,
        is_verbatim=not has_records,
        file=file,
        function="read_json",
        arguments=f"{arguments}, columns = {{{', '.join(types)}}}",
        is_array=is_array,
    )
