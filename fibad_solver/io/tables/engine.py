"""Running queries in DuckDB, and dictionary-encoding their results. DuckDB and pyarrow are imported on first use.

SQL text contains only generated column aliases, and values from `quote_literal` and `quote_identifier`.
The user's `where` condition is an exception. It is evaluated on a connection without file access.
"""

import contextlib
import functools
import glob
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from fibad_solver.io.tables import tuning
from fibad_solver.io.tables.table import Column, NestedValue, encode_cells, expand_rows
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import FibadError, InputError, MemoryLimitError

_SETTINGS: dict[str, Any] = {
    "threads": 1,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
    "allocator_flush_threshold": "1MB",  # with these two, a scan returns its buffers to the operating system
    "allocator_bulk_deallocation_flush_threshold": "1MB",
}
_MAX_BATCH_CELLS = 1 << 21
_BYTES_PER_CELL = 8
_NATIVE_TYPES = {
    "boolean",
    "float",
    "double",
    "date",
    *(sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")),
}
"""The types that are fetched as they are. All others are cast to text.

The cast preserves the precision of nanosecond timestamps and of 128-bit integers.
"""
_DECODERS: dict[str, Any] = {
    "decimal": Decimal,
    "date": str,
    "hugeint": int,
    "uhugeint": int,
    "json": lambda text: NestedValue(text) if text[0] in "[{" else json.loads(text),
    **dict.fromkeys(("struct", "map", "list", "array"), NestedValue),
}
"""The functions that convert a fetched cell to its value, by the id of its type."""


def connect(has_file_access: bool = True) -> Any:
    """Return a DuckDB connection that neither installs nor loads extensions automatically."""
    return _open_database(os.getpid(), has_file_access).cursor()


@functools.cache
def _open_database(_process_id: int, has_file_access: bool) -> Any:
    """Open an in-memory database once per process, because that takes longer than reading a small file."""
    import duckdb

    return duckdb.connect(config=_SETTINGS | {"enable_external_access": has_file_access})


def encode_relation(relation: Any, columns: Sequence[Column], is_small: bool) -> tuple[list[Column], int]:
    """Return `columns` with their cells, not yet normalized, and the number of rows.

    `relation` names its columns with `make_alias`. If `is_small`, Python objects are fetched, without pyarrow.
    """
    types = dict(zip(relation.columns, relation.types, strict=True))
    typed_columns, fields, decoders = zip(
        *(_make_field(column, types[make_alias(column)]) for column in columns), strict=True
    )
    fetch = _fetch_objects if is_small else _fetch_arrow
    encoded, row_count = fetch(relation.project(", ".join(fields)), typed_columns)
    return [
        column.recode([decode(text) if text else "" for text in column.values]) if decode else column
        for column, decode in zip(encoded, decoders, strict=True)
    ], row_count


@contextlib.contextmanager
def wrap_library_errors(name: str, format_name: str, local_path: str = "") -> Iterator[None]:
    """Convert the many exception types that libraries raise for corrupt input to `InputError`.

    DuckDB's out-of-memory error becomes `MemoryLimitError`. `FibadError` and `MemoryError` propagate unchanged.
    The message has `name` instead of `local_path`, which may be a temporary copy of the input.
    """
    try:
        yield
    except (FibadError, MemoryError):
        raise
    except Exception as error:
        error_type = MemoryLimitError if is_instance(error, "duckdb", "OutOfMemoryException") else InputError
        raise error_type(
            f"Cannot read {name} as {format_name}: {summarize_error(error).replace(local_path or name, name)}."
        ) from None


def summarize_error(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Like `isinstance`, but without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def make_alias(column: Column) -> str:
    """Return the name of `column` in SQL text, where its own name could be empty or ambiguous."""
    return f"fibad_column_{column.index}"


def quote_identifier(name: object) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_path(path: str) -> str:
    """Quote `path` and escape its glob characters. It must be absolute, so that DuckDB cannot read it as a URL."""
    return quote_literal(glob.escape(path))


def _make_field(column: Column, sql_type: Any) -> tuple[Column, str, Any]:
    """Return `column` with its type, the SQL that fetches it, and its entry of `_DECODERS`, if any."""
    is_list = sql_type.id in ("list", "array")
    cell_type = sql_type.children[0][1] if is_list else sql_type
    cast = "" if cell_type.id in _NATIVE_TYPES else "::VARCHAR" + "[]" * is_list
    decode = _DECODERS.get("json" if str(cell_type) == "JSON" else cell_type.id)
    return replace(column, is_list=is_list, sql_type=str(cell_type)), make_alias(column) + cast, decode


def _fetch_objects(relation: Any, columns: Sequence[Column]) -> tuple[list[Column], int]:
    """Encode the rows as Python objects."""
    rows = relation.fetchall()
    return [encode_cells(column, [row[index] for row in rows]) for index, column in enumerate(columns)], len(rows)


def _fetch_arrow(relation: Any, columns: Sequence[Column]) -> tuple[list[Column], int]:
    """Encode each Arrow batch as it arrives, so that only codes are kept in memory."""
    budget, row_count, cell_count = Budget(), 0, 0
    chunks: list[list[Any]] = [[] for _ in columns]
    for batch in relation.to_arrow_reader(min(tuning.DEFAULT.max_batch_rows, 1 + _MAX_BATCH_CELLS // len(columns))):
        for column, array, column_chunks in zip(columns, batch.columns, chunks, strict=True):
            encoded = (array.flatten() if column.is_list else array).dictionary_encode(null_encoding="encode")
            codes = np.from_dlpack(encoded.indices).astype(np.min_scalar_type(len(encoded.dictionary)))
            sizes = np.diff(np.from_dlpack(array.offsets)) if column.is_list else None
            column_chunks.append((encoded.dictionary, codes, sizes))
            cell_count += len(codes)
        budget.check_memory(_BYTES_PER_CELL * cell_count, "the table")
        budget.report_progress("reading rows", row_count := row_count + len(batch))
    rows = np.arange(row_count, dtype=np.int32)
    return [_merge_chunks(column, chunks.pop(0), rows) if row_count else column for column in columns], row_count


def _merge_chunks(column: Column, chunks: list[Any], all_rows: np.ndarray) -> Column:
    """Unify the dictionaries of the batches of one column. A chunk is a dictionary, codes and the sizes of lists."""
    import pyarrow as pa

    dictionaries, batch_codes, sizes = zip(*chunks, strict=True)
    unified = pa.concat_arrays(dictionaries).dictionary_encode(null_encoding="encode")
    dtype = np.int32 if column.is_list else np.min_scalar_type(-len(unified.dictionary) - 1)
    new_codes = np.from_dlpack(unified.indices).astype(dtype)
    codes = remaining = np.empty(sum(map(len, batch_codes)), dtype)
    for dictionary, old_codes in zip(dictionaries, batch_codes, strict=True):
        new_codes.take(old_codes, out=remaining[: len(old_codes)], mode="clip")  # "clip" avoids a buffered copy
        new_codes, remaining = new_codes[len(dictionary) :], remaining[len(old_codes) :]
    pa.default_memory_pool().release_unused()
    rows = expand_rows(np.concatenate(sizes)) if column.is_list else all_rows
    # A Python date has no year above 9999.
    values = unified.dictionary.cast(pa.string()) if column.sql_type == "DATE" else unified.dictionary
    return replace(column, rows=rows, codes=codes, values=values.to_pylist())
