"""Splitting an input into partitions, and reading all of them with one plan and one set of labels.

Whether the text `7` is a number depends on all other labels. Text is therefore first read as *raw* labels, which lose
nothing, and converted once all of them are known.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fibad_solver.core.bin_labels import BinEdges, convert_to_thresholds
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.transactions import hash_texts
from fibad_solver.io import ambiguity_checks, files, label_parsing
from fibad_solver.io.read_options import ReadOptions
from fibad_solver.io.read_transactions import open_document
from fibad_solver.io.sets.lines import Lines, parse_integer_lines, parse_lines
from fibad_solver.io.tables import engine, items, layouts, read_table, table, tuning, typed_tables
from fibad_solver.runtime.errors import InputError, format_option

Opener = Callable[[], Any]
"""Opens one partition, as `open_document` does a file. It is picklable, and contains no rows."""

_HEAD_SIZE, _HEAD_COUNT = 1 << 18, 3
"""The format and the layout are inferred from this many bytes of up to this many files."""
_BYTES_PER_CELL, _COMPRESSION_RATIO = 4, 5
"""The assumed sizes as plain text of a Parquet cell and of a compressed byte."""
_UNSPLITTABLE = re.compile(
    rb"$|PAR1\x15|PK\x03\x04|[^\0]{0,3}\0|\W*\[\s*[\[{]|(\s*%.*+)*+\s*@relation\s", re.IGNORECASE
)
"""Matches an empty file, Parquet, a workbook, UTF-16, a JSON array and ARFF. They are not split by line."""


def measure_file(path: files.PathLike) -> tuple[int, Any]:
    """Return about the size of a file's contents as plain text, and its metadata if it is Parquet, or else None."""
    if files.is_compressed(path) or not files.InputFile(path).read_head(8).startswith(b"PAR1\x15"):
        return Path(path).stat().st_size * (_COMPRESSION_RATIO if files.is_compressed(path) else 1), None
    with engine.wrap_library_errors(str(path), "Parquet"):
        metadata = files.import_pyarrow()[1].read_metadata(path)
    chunks = itertools.product(map(metadata.row_group, range(metadata.num_row_groups)), range(metadata.num_columns))
    return _BYTES_PER_CELL * sum(group.column(index).num_values for group, index in chunks), metadata


def split_source(
    source: Any, paths: Mapping[files.PathLike, dict[str, str]], options: ReadOptions, size: int
) -> tuple["PartitionReader", dict[str, Opener]]:
    """Return a reader and the partitions by name, each of about `size` bytes if its format allows.

    `paths` is the result of `list_files`, or is empty if `source` is a Dask DataFrame.
    """
    if not paths:
        openers: dict[str, Opener] = {
            f"{index} of the frame": partial(_open_frame, part, options) for index, part in enumerate(source.partitions)
        }
        return _build_reader((opener() for opener in openers.values()), options), openers
    head = next(_split_file(first := next(iter(paths)), paths[first], options, _HEAD_SIZE))[1]()
    # As in `read_transactions`, only the first file shows whether there is a header.
    later_options = (
        replace(options, header=bool(getattr(head, "header", ())) or options.header)
        if isinstance(head, table.TableSource)
        else replace(options, layout="baskets", header=False)
    )
    splitters = [partial(_split_file, path, paths[path], options if path == first else later_options) for path in paths]
    heads = itertools.chain([head], (next(split(_HEAD_SIZE))[1]() for split in splitters[1:]))
    return _build_reader(heads, options), dict(entry for split in splitters for entry in split(size))


def _split_file(
    path: files.PathLike, partition_values: dict[str, str], options: ReadOptions, size: int
) -> Iterator[tuple[str, Opener]]:
    """Yield the name and the opener of at least one partition."""
    file, (file_size, metadata) = files.InputFile(path), measure_file(path)
    if metadata and file_size:
        source: Any = open_document(file, options, partition_values)
        row_count, group_size = max(1, metadata.num_rows * size // file_size), max(1, metadata.row_group(0).num_rows)
        # A row group that two partitions share is decoded twice.
        for start in (starts := range(0, metadata.num_rows, row_count // group_size * group_size or row_count)):
            row_filter = f"file_row_number BETWEEN {start} AND {start + starts.step - 1}"
            yield f"{path} from row {start + 1:,}", partial(replace, source, row_filter=row_filter)
    elif (
        files.is_compressed(path)
        or files.get_extension(path) == ".json"
        or _UNSPLITTABLE.match(file.read_head(_HEAD_SIZE))
    ):
        yield str(path), partial(open_document, file, options, partition_values)
    else:
        for span in _iter_line_ranges(file, size):
            yield f"{path} from byte {span.start + 1:,}", partial(_open_lines, file, options, span)


def _iter_line_ranges(file: files.InputFile, size: int) -> Iterator[range]:
    """Yield byte ranges that end at line ends outside quoted cells. Such a cell has at most `_HEAD_SIZE` bytes.

    A range is read in full only if its last `_HEAD_SIZE` bytes contain a double quote.
    """
    with file.open() as stream:
        while (start := stream.tell()) < Path(file.path).stat().st_size:
            stream.seek(start + max(0, size - _HEAD_SIZE))
            if quote_count := (stream.read(min(size, _HEAD_SIZE)) + stream.readline()).count(b'"'):
                stream.seek(start)
                quote_count = (stream.read(size) + stream.readline()).count(b'"')
            # A quote that is still open after another `_HEAD_SIZE` bytes is taken to be part of a label.
            while quote_count % 2 and stream.tell() < start + size + _HEAD_SIZE and (line := stream.readline()):
                quote_count += line.count(b'"')
            yield range(start, stream.tell())


def _open_frame(frame: Any, options: ReadOptions) -> table.TableSource:
    return typed_tables.open_frame(frame.compute(scheduler="synchronous"), options)


def _open_lines(file: files.InputFile, options: ReadOptions, span: range) -> Any:
    """Open the bytes `span` of a file with the format, the separator and the header of its first lines."""
    with file.open() as stream:
        head: Any = open_document(
            replace(file, content=stream.read(next(_iter_line_ranges(file, _HEAD_SIZE)).stop)), options
        )
        stream.seek(span.start)
        content = stream.read(len(span))
    content = files.as_utf8(content, file.name, options.encoding) if options.encoding else content
    if isinstance(head, Lines | SetFamily):
        options = replace(options, layout="baskets", header=bool(options.header) and not span.start)
        parsed = parse_integer_lines(content, file.name, options)
        return parsed[0] if parsed else parse_lines(files.decode_text(content, file.name), file.name, options)
    if not head.is_text:  # JSON Lines
        return open_document(replace(file, content=content), replace(options, encoding=None))
    document = replace(head.document, content=content, file=replace(file, content=content))
    is_small = len(content) <= tuning.DEFAULT.max_small_bytes
    return replace(head, document=document, first_record=0 if span.start else head.first_record, is_small=is_small)


def _build_reader(heads: Iterator[Any], options: ReadOptions) -> "PartitionReader":
    """`heads` has the opened start of each file. A table's plan is inferred from the first few that have rows."""
    if not isinstance(first := next(heads), table.TableSource):
        return PartitionReader(options, first_rows=getattr(first, "sample", [["0"]]))
    tables = (head for head in itertools.chain([first], heads) if isinstance(head, table.TableSource))
    nonempty_heads = list(itertools.islice((head for head in tables if head.read_table(limit=9)), _HEAD_COUNT))
    schema = read_table.combine_sources(nonempty_heads or [first], first.name)
    rows = schema.read_table(limit=tuning.DEFAULT.compute_sample_row_count(len(schema.columns)))
    with contextlib.suppress(InputError):  # `where` may need the types that only all rows show
        rows = read_table.filter_table(rows, options, {}) or rows
    plan = layouts.infer_plan(rows, options, is_sample=True)
    if plan.key_columns and plan.count_column is not None:
        raise InputError("A long table cannot be scanned with count_col. Call read_transactions instead.")
    # `drop_item` removes a value in every partition, whether or not it is padding there.
    plan = replace(plan, missing_values=plan.missing_values.difference(options.drop_item))
    schema = replace(schema, files=(), notes=first.notes)
    return PartitionReader(
        options,
        schema,
        plan,
        bin_edges=plan.get_bin_edges(rows),
        # `rows.omissions` is empty if the filter was not applied, and then `rows` may all be excluded later.
        may_have_padding=not rows.omissions
        or all(len(column.rows) == len(rows) for column in plan.get_item_columns(rows)),
    )


@dataclass(frozen=True)
class PartitionReader:
    """Converts an opened partition to rows. The caller prefixes its error messages with the partition's name."""

    options: ReadOptions
    schema: Any = None
    """For tables, a `MultiFileSource` with the columns of the first file."""
    plan: items.Plan = field(default_factory=lambda: items.Plan("baskets"))
    first_rows: ambiguity_checks.Rows = ()
    """For plain text, the tokens of the first rows. One row with an integer stands for rows of integers."""
    sql_types: Mapping[int, str] = field(default_factory=dict)
    """The type in `where` of each column that it mentions, by index."""
    bin_edges: BinEdges = field(default_factory=dict)
    """The edges of `plan`, by the label of the column."""
    may_have_padding: bool = False
    """False if one of the first selected rows has an empty item cell, which rules out padding in all the data."""
    label_by_raw: Mapping[Label, Label] | None = None
    """The final label of each raw label, except those of `drop_item`. If None, `read` returns the raw labels."""

    def read(self, document: Any) -> tuple[SetFamily, Any]:
        """Return the rows, whose labels may be unsorted, and for a table the `TableItems` that they come from."""
        cells = self._extract_items(document) if self.schema or isinstance(document, table.TableSource) else None
        rows = document if cells is None else cells.build_family()
        if self.options.bin_style == "thresholds":
            rows = convert_to_thresholds(rows, self.bin_edges)
        if isinstance(document, Lines):
            if not self.options.layout and document.family.supports is None:
                ambiguity_checks.check_basket_ambiguity(self.first_rows, "its text", document.label_by_token)
            token_by_label = {label: token for token, label in document.label_by_token.items()}
            rows = replace(document.family, labels=tuple(map(token_by_label.get, document.family.labels)))
        if getattr(document, "is_text", isinstance(document, Lines)) and all(
            label_parsing.INTEGER.fullmatch(str(label)) for label in rows.labels
        ):
            rows = replace(rows, labels=tuple(int(str(label)) for label in rows.labels))
        if self.label_by_raw is not None:
            rows = rows.reindex_labels(tuple(filter(self.label_by_raw.__contains__, rows.labels)))
            rows = SetFamily.from_codes(rows.offsets, rows.items, [self.label_by_raw[raw] for raw in rows.labels])
        return rows, cells

    def parse_raw_labels(self, raw_labels: Sequence[Label], spmf_header: str) -> Sequence[Label]:
        """Return the label that `read_transactions` gives to each of all the raw labels of the input."""
        if self.schema is not None:
            return label_parsing.parse_labels(raw_labels) if self.schema.is_text else raw_labels
        if not spmf_header and set(map(type, raw_labels)) <= {int}:
            return raw_labels
        text = f"{spmf_header}\n0 {' '.join(map(str, raw_labels))}"  # the 0 keeps the line from being a comment
        label_by_token = parse_lines(text, "The data", ReadOptions(layout="baskets", header=False)).label_by_token
        return [label_by_token[str(raw)] for raw in raw_labels]

    def describe_reading(self, omissions: table.Omissions) -> str:
        """Return the description for `Transactions.layout`. It has no file count, and for plain text no notes."""
        if self.schema is None:
            return "text, one basket a line"
        return read_table.describe_reading(self.schema.make_table([], 0), self.plan, self.options, omissions)

    def spill_cells(self, labels: tuple[Label, ...], directory: str, document: Any) -> Path:
        """Save the cells of a long table, sorted by the hash of their key.

        The int64 array has a column per cell: the 128-bit key hash in two words, a 63-bit hash of the basket's value
        in each of `plan.attribute_columns` (0 if it has none), and the item id. Each basket also gets a cell with the
        item -1, so that a basket without items is not lost. Every call writes a new file, because a cluster may run a
        task twice.
        """
        rows, cells = self.read(document)
        hashes = np.zeros((len(rows), 2 + len(self.plan.attribute_columns)), np.int64)
        for key in self.plan.get_key_columns(cells.table):
            key_hashes = hash_texts(f"{key.index} {value!r}" for value in key.values).view(np.int64)
            hashes[cells.baskets, :2] += key_hashes[key.codes, :2]
        for position, column in enumerate(map(cells.table.get_column, self.plan.attribute_columns), 2):
            hashes[cells.baskets[column.rows], position] = hash_texts(map(repr, column.values))[column.codes, 0] >> 1
        rows = rows.reindex_labels(labels).take(order := np.argsort(hashes[:, 0]))
        path = Path(directory, f"{np.random.default_rng().bytes(16).hex()}.npy")
        np.save(
            path, [*np.repeat(hashes[order], rows.sizes + 1, axis=0).T, np.insert(rows.items, rows.offsets[:-1], -1)]
        )
        return path

    def list_sql_types(self, source: table.TableSource) -> dict[int, list[str | None]]:
        """Return the result of `iter_sql_types` for each column that `where` mentions, by index."""
        rows = self._read_table(source, frozenset(range(1, len(self.schema.columns))))
        columns = read_table.find_mentioned_columns(rows.columns, self.options.where)
        return {column.index: list(read_table.iter_sql_types(rows, column)) for column in columns}

    def _read_table(self, source: Any, unread_columns: frozenset[int]) -> table.Table:
        """Read a partition with the column order of the first file. The columns of `where` are always read."""
        if self.schema is None or not isinstance(source, table.TableSource):
            raise InputError(f"the data has both tables and plain text. Give {format_option('layout')}.")
        mentioned = read_table.find_mentioned_columns(self.schema.columns, self.options.where)
        return replace(self.schema, files=[source]).read_table(unread_columns - {column.index for column in mentioned})

    def _extract_items(self, source: Any) -> items.TableItems:
        """Run the checks of the plan's layout on these rows, and apply the plan. The labels of text stay raw."""
        plan = self.plan
        rows = read_table.filter_table(self._read_table(source, plan.unread_columns), self.options, self.sql_types)
        # An explicit layout="onehot" accepts any quantity, so an inferred one-hot layout is not passed as an option.
        options = self.options if plan.layout == "onehot" else replace(self.options, layout=plan.layout)
        local = layouts.infer_plan(rows, options, is_sample=False) if rows else plan
        padding = (local.missing_values ^ plan.missing_values).difference(options.drop_item)
        for column in plan.get_item_columns(rows) if padding and self.may_have_padding else ():
            for value in padding.intersection(column.values):
                raise InputError(
                    f"{value!r} is padding in only a part of the data. To remove it everywhere, give "
                    f"{format_option('drop_item', value)}."
                )
        if (
            local.packed_separator not in (None, plan.packed_separator)
            or plan.excluded_columns - local.excluded_columns
        ):
            raise InputError("it differs from the first rows of the data in its separator or its row ids.")
        return items.extract_items(replace(rows, source=replace(rows.source, is_text=False)), plan)

    def read_bucket(self, paths: Sequence[Path], index: int, labels: tuple[Label, ...]) -> SetFamily:
        """Return the baskets of bucket `index` from `paths`, the files that `spill_cells` wrote.

        The buckets are `len(paths)` equal ranges of the first word of the key hash.
        Raise `AmbiguousFormatError` if a basket has several values in one of `plan.attribute_columns`.
        """
        bounds = [(2**64 - 1) * position // len(paths) - 2**63 for position in (index, index + 1)]
        spills = (np.load(path, mmap_mode="r") for path in paths)
        cells = np.hstack([np.array(spill[:, slice(*np.searchsorted(spill[0], bounds))]) for spill in spills])
        cells = cells[:, np.lexsort(cells[:2])]
        starts = np.flatnonzero(np.diff(cells[:2], prepend=cells[:2, :1] + 1).any(axis=0))
        rows = SetFamily(np.append(starts, cells.shape[1]), cells[-1], labels)
        for column_index, hashes in zip(self.plan.attribute_columns, cells[2:-1], strict=True):
            if ((hashes > 0) & (hashes < np.maximum.reduceat(hashes, starts).repeat(rows.sizes))).any():
                key, attribute = self.schema.columns[self.plan.key_columns[0]], self.schema.columns[column_index]
                raise ambiguity_checks.make_ambiguity_error(
                    f"{layouts.describe_varying_attribute(key, attribute)}.",
                    {"transaction_col": [key.label, attribute.label]},
                )
        rows = rows.filter_items(cells[-1] >= 0)
        return SetFamily.from_codes(rows.offsets, rows.items, labels)
