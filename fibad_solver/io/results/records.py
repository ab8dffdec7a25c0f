"""The writers of records: rows of a CSV file, and results whose records are one or more sets followed by numbers."""

import csv
import io
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.streams import ResultStream
from fibad_solver.io.files import import_pyarrow
from fibad_solver.kernels.primitives import (
    Bytes,
    Counts,
    Floats,
    Ids,
    Words,
    as_unsigned,
    inline_kernel,
    kernel,
    store_word,
)
from fibad_solver.kernels.sets import compute_offsets
from fibad_solver.runtime.errors import InputError

_MINUS, _POINT, _DIGIT_ZERO, _EXPONENT_MARK = b"-.0e"
_MIN_POSITIONAL_NUMBER = 1e-7
"""A smaller positive number, such as a p-value, is written with an exponent."""
_MAX_NUMBER_BYTES = 48
"""Bound on the length of a number: a sign and 18 integer digits, or 20 leading zeros and the significant digits."""
_CHUNK_BYTES = 1 << 20
"""Large enough to amortise a write call, and small enough for the CPU cache."""
_POWERS_OF_TEN = 10.0 ** np.arange(40)


class StringTable(NamedTuple):
    """UTF-8 strings, each padded to one or more 64-bit words so that it can be copied word by word."""

    words: Words
    starts: Counts  # in words
    lengths: Counts  # in bytes


def build_string_table(strings: Sequence[str]) -> StringTable:
    encoded = list(map(str.encode, strings))
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    word_counts = np.maximum(1, (lengths + 7) // 8)
    padded = bytearray().join(map(bytes.ljust, encoded, (8 * word_counts).tolist()))
    return StringTable(np.frombuffer(padded, np.uint64), compute_offsets(word_counts), lengths)


@kernel
def format_records(
    first_items: StringTable,
    later_items: StringTable,
    literals: StringTable,
    digits: int,
    offsets: Counts,
    items: Ids,
    sets: Ids,
    numbers: Floats,
    first_record: int,
    buffer: Bytes,
) -> tuple[int, int]:
    """Format records from `first_record` until `_CHUNK_BYTES` are written. Return the next record and the byte count.

    `first_items` has the token of each label, and `later_items` the same after a separator. `literals` has the text
    before each field and after the last, and then that of infinity, NaN and the empty set. `sets`, which indexes
    `offsets`, and `numbers` have a row per field and a column per record. A number has `digits` significant digits.
    `buffer` must have capacity for one record beyond `_CHUNK_BYTES`.
    """
    field_count, position = len(sets) + len(numbers), 0
    for record in range(first_record, sets.shape[1]):
        if position >= _CHUNK_BYTES:
            return record, position
        for field in range(len(sets)):
            start, end = offsets[as_unsigned(sets[field, record])], offsets[as_unsigned(sets[field, record] + 1)]
            position = _write_string(literals, field, buffer, position)
            if start == end:
                position = _write_string(literals, field_count + 3, buffer, position)
            else:
                position = _write_items(first_items, later_items, items, start, end, buffer, position)
        for field in range(len(numbers)):
            position = _write_string(literals, len(sets) + field, buffer, position)
            value = numbers[field, record]
            if 0 < value < _MIN_POSITIONAL_NUMBER:
                exponent = np.floor(math.log10(value))  # the factor 1e30 keeps the power of ten from underflowing
                position = _write_number(value * 1e30 / 10 ** (exponent + 30), digits, buffer, position)
                buffer[position], position, value = _EXPONENT_MARK, position + 1, exponent
            if value < math.inf:
                position = _write_number(value, digits, buffer, position)
            else:
                position = _write_string(literals, field_count + 1 + math.isnan(value), buffer, position)
        position = _write_string(literals, field_count, buffer, position)
    return sets.shape[1], position


@inline_kernel
def _write_string(table: StringTable, index: int, buffer: Bytes, position: int) -> int:
    """Copy a string to `buffer[position:]`, and up to 8 bytes of padding. Return the position after the string."""
    if len(table.words) == len(table.lengths):  # every string is one word
        store_word(buffer, position, table.words[as_unsigned(index)])
    else:
        start = table.starts[as_unsigned(index)]
        for word in range(start, table.starts[as_unsigned(index + 1)]):
            store_word(buffer, position + 8 * (word - start), table.words[as_unsigned(word)])
    return position + table.lengths[as_unsigned(index)]


@inline_kernel
def _write_items(
    first_items: StringTable, later_items: StringTable, items: Ids, start: int, end: int, buffer: Bytes, position: int
) -> int:
    """Write the non-empty set `items[start:end]`. The loop compiles to slower code inside `format_records`."""
    position = _write_string(first_items, items[as_unsigned(start)], buffer, position)
    for index in range(start + 1, end):
        position = _write_string(later_items, items[as_unsigned(index)], buffer, position)
    return position


@inline_kernel
def _write_number(value: float, digits: int, buffer: Bytes, position: int) -> int:
    """Write 0 or a number of magnitude 1e-20 to 1e18 without exponent or trailing zeros. No integer digit is lost."""
    buffer[as_unsigned(position)] = _MINUS
    position += value < 0
    value, decimals = abs(value), 0
    if value != math.floor(value):
        while value * _POWERS_OF_TEN[as_unsigned(decimals)] < _POWERS_OF_TEN[as_unsigned(digits - 1)]:
            decimals += 1
    significand = np.int64(value * _POWERS_OF_TEN[as_unsigned(decimals)] + 0.5)
    while decimals and significand % 10 == 0:
        significand, decimals = significand // 10, decimals - 1
    digit_count = decimals + 1
    while significand >= _POWERS_OF_TEN[as_unsigned(digit_count)]:
        digit_count += 1
    end = position + digit_count + (decimals > 0)
    buffer[as_unsigned(end - decimals - 1)] = _POINT
    remaining = np.uint64(significand)
    for digit in range(digit_count):
        buffer[as_unsigned(end - 1 - digit - (0 < decimals <= digit))] = _DIGIT_ZERO + remaining % np.uint64(10)
        remaining //= np.uint64(10)
    return end


FIELD = "%"
"""The placeholder for a field in a pattern. The sets come first, then the numbers."""

CELL_SEPARATORS = {"csv": ",", "tsv": "\t"}
"""The formats that are delimited text, each with its separator."""

_TEXT_DIGITS, _DATA_DIGITS = 4, 12
"""The number of significant digits in text, and in CSV and JSON."""
_RECORDS_PER_ROW_GROUP = 1 << 17
_FORMULA = re.compile(r"'*\s*[=+\-@]")


class RecordWriter:
    """Formats records by a pattern.

    `tokens` has the text of each label, and `first_tokens` replaces it for the first item of a set. `non_finite` is
    the text of infinity and of NaN, and `empty` that of the empty set.

    >>> writer = RecordWriter("(%) at %;", ["a", "b"], separator="+", digits=3)
    >>> sets, numbers = np.array([[0, 1]], np.int32), [np.array([-2 / 3000, 12345])]
    >>> b"".join(writer.format(SetFamily.from_sets(["a b".split(), ["b"]]), sets, numbers))
    b'(a+b) at -0.000667;(b) at 12345;'
    """

    def __init__(
        self,
        pattern: str,
        tokens: Sequence[str],
        *,
        digits: int = _DATA_DIGITS,
        separator: str = " ",
        first_tokens: Sequence[str] | None = None,
        non_finite: tuple[str, str] = ("inf", "nan"),
        empty: str = "{}",
    ) -> None:
        self._template = (
            build_string_table(first_tokens or tokens),
            build_string_table([separator + token for token in tokens]),
            build_string_table([*pattern.split(FIELD), *non_finite, empty]),
            digits,
        )

    def format(self, family: SetFamily, sets: Ids | None = None, numbers: Sequence[np.ndarray] = ()) -> Iterator[bytes]:
        """Yield the text of the records in chunks.

        `sets` has a row of indices into `family` for each set field. By default each set is one record.
        """
        sets = np.arange(len(family), dtype=np.int32)[None] if sets is None else np.ascontiguousarray(sets)
        values, next_record = np.array(numbers, np.float64).reshape(len(numbers), sets.shape[1]), 0
        # A set has each token at most once, so neither it nor the literals are longer than all strings together.
        string_bytes = sum(table.words.nbytes for table in self._template[:3])
        buffer = np.empty(_CHUNK_BYTES + (len(sets) + 1) * string_bytes + len(numbers) * _MAX_NUMBER_BYTES, np.uint8)
        while next_record < sets.shape[1]:
            next_record, size = format_records(
                *self._template, family.offsets, family.items, sets, values, next_record, buffer
            )
            yield buffer[:size].tobytes()


class Schema(NamedTuple):
    """The columns of one type of result. Each function takes a batch of that result."""

    number_columns: Mapping[str, Callable[[Any], Any]]
    text_prefixes: Mapping[str, str]
    """The number columns that the text format includes, each with the text that precedes its value."""
    set_columns: Sequence[str] = ("itemset",)
    get_sets: Callable[[Any], tuple[SetFamily, Ids]] = lambda family: (
        family,
        np.arange(len(family), dtype=np.int32)[None],
    )
    """Returns a family, and a row of indices into it for each set column."""


def peek_first_batch(batches: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    """Return the first batch and an iterator over all batches. An empty iterable yields one empty family."""
    remaining = batches.iter_batches() if isinstance(batches, ResultStream) else iter(batches)
    first = next(remaining, SetFamily.of_ids([], ()))
    return first, itertools.chain([first], remaining)


def write_records(batches: Iterable[Any], file: IO[bytes], format: str, schema: Schema, tokens: Sequence[str]) -> None:
    """Write batches that share their labels in constant memory. `tokens` has the text of each label in `format`.

    The formats are text, csv, tsv, parquet and json, which is the comma-separated elements of a list.
    """
    names = list(schema.text_prefixes if format == "text" else schema.number_columns)
    set_column_count = len(schema.set_columns)
    columns = ((*schema.get_sets(batch), [schema.number_columns[name](batch) for name in names]) for batch in batches)
    if format == "parquet":
        return _write_parquet(columns, file, [*schema.set_columns, *names])
    if format == "text":
        pattern = " => ".join([FIELD] * set_column_count) + "".join(
            prefix + FIELD for prefix in schema.text_prefixes.values()
        )
        writer = RecordWriter(f"{pattern}\n", tokens, digits=_TEXT_DIGITS)
    elif separator := CELL_SEPARATORS.get(format):
        file.write(format_csv([[*schema.set_columns, *names]], separator).encode())
        writer = make_csv_writer(
            separator.join([f'"{FIELD}"'] * set_column_count + [FIELD] * len(names)) + "\r\n", tokens
        )
    else:
        members = [*(f'"{name}": [{FIELD}]' for name in schema.set_columns), *(f'"{name}": {FIELD}' for name in names)]
        writer = RecordWriter(",\n{" + ", ".join(members) + "}", tokens, separator=", ", non_finite=("null", "null"))
    for index, chunk in enumerate(chunk for batch in columns for chunk in writer.format(*batch)):
        file.write(chunk.removeprefix(b",") if format == "json" and index == 0 else chunk)
        if file is getattr(sys.stdout, "buffer", None):  # a pipe receives each batch as soon as it is computed
            file.flush()
    return None


def make_csv_writer(pattern: str, tokens: Sequence[str]) -> RecordWriter:
    """Return a writer that escapes the quotes in `tokens`, and any cell that a spreadsheet would evaluate."""
    escaped = [token.replace('"', '""') for token in tokens]
    return RecordWriter(pattern, escaped, first_tokens=list(map(escape_formula, escaped)))


def _write_parquet(columns: Iterator[tuple[SetFamily, Ids, list[Any]]], file: IO[bytes], names: list[str]) -> None:
    """Write each set column as a list column. `columns` has at least one batch."""
    pa, pq = import_pyarrow()
    first = next(columns)
    try:
        labels = pa.array(first[0].labels)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(f"Parquet needs labels of one type, such as strings or integers: {error}.") from None

    def build_table(family: SetFamily, sets: Ids, numbers: list[Any], rows: slice) -> Any:
        families = map(family.take, sets[:, rows])
        lists = [pa.ListArray.from_arrays(column.offsets, labels.take(column.items)) for column in families]
        return pa.table([*lists, *(column[rows] for column in numbers)], names=names)

    with pq.ParquetWriter(file, build_table(*first, slice(0)).schema) as writer:
        for family, sets, numbers in itertools.chain([first], columns):
            for start in range(0, sets.shape[1], _RECORDS_PER_ROW_GROUP):
                writer.write_table(build_table(family, sets, numbers, slice(start, start + _RECORDS_PER_ROW_GROUP)))


def format_csv(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    """Return `rows` as CSV. None is an empty cell, and strings pass through `escape_formula`.

    >>> format_csv([["label", "change"], ["=1+1", -2], ["a, b", None]]).splitlines()
    ['label,change', "'=1+1,-2", '"a, b",']
    """
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, and to text that already looks escaped."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
