"""Reading transactions from a file, a directory or a glob, in any format."""

import glob
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.io import delimited
from fibad_solver.io.ambiguity_checks import check_basket_ambiguity, check_key_ambiguity
from fibad_solver.io.files import (
    STANDARD_STREAM,
    InputFile,
    PathLike,
    as_utf8,
    get_display_name,
    get_extension,
    read_bytes,
)
from fibad_solver.io.objects import finalize_transactions
from fibad_solver.io.read_options import Bins, BinStyle, Layout, Names, ReadOptions
from fibad_solver.io.sets.hypergraphs import PROBLEM_LINE
from fibad_solver.io.sets.lines import Lines, parse_integer_lines, parse_lines
from fibad_solver.io.tables import tuning
from fibad_solver.io.tables.items import TableItems
from fibad_solver.io.tables.read_table import combine_sources, read_items, summarize_items
from fibad_solver.io.tables.table import TableSource
from fibad_solver.io.tables.typed_tables import open_json, open_parquet
from fibad_solver.runtime.budget import iter_within_limits, public_function
from fibad_solver.runtime.errors import InputError, build_options, format_option

Document = TableSource | Lines | SetFamily
"""An opened file. Text with one basket a line is already parsed: a `SetFamily` if it contains only integers."""

_HEAD_BYTES = 1 << 16
_JSON_LINES_EXTENSIONS = (".jsonl", ".ndjson")
_JSON_OPENING = re.compile(rb'\s*(\[\s*\[|\[\s*\]\s*$|\[?\s*\{\s*")')
_ARFF_OPENING = re.compile(rb"(?:\s*%[^\r\n]*+)*+\s*@relation\s", re.IGNORECASE)


@public_function
def read_transactions(
    path: PathLike,
    *,
    layout: Layout | None = None,
    transaction_col: Names = (),
    item_col: Label | None = None,
    count_col: Label | None = None,
    drop_col: Names = (),
    drop_item: Names = (),
    drop_returns: bool = False,
    where: str | None = None,
    bins: Bins | None = None,
    bin_style: BinStyle = "ranges",
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Transactions:
    """Read transactions from text, SPMF, CSV, ARFF, JSON, JSON Lines, Parquet or Excel.

    A column is specified by its name or by its 1-based number.

    Parameters
    ----------
    path : str or path-like
        A file, which may be compressed, a directory, a glob, or ``"-"`` for standard input.
    layout : {"baskets", "long", "onehot", "table"}, optional
        What in a table is a transaction and what is an item. By default it is inferred.
    transaction_col : label or sequence of labels, optional
        The key columns of a long table.
    item_col : label, optional
        The item column of a long table. With ``layout="baskets"``, a column whose cells are whole baskets.
    count_col : label, optional
        A column with the number of transactions that each row, or each basket of a long table, stands for.
    drop_col : label or sequence of labels, optional
        Columns to ignore.
    drop_item : label or sequence of labels, optional
        Items to remove. Their transactions are kept.
    drop_returns : bool, default False
        Whether to drop the rows whose quantity is 0 or less.
    where : str, optional
        An SQL condition that selects rows, such as ``"Country = 'UK'"``.
    bins : int or mapping, optional
        How to discretize numeric columns: ``4`` for quartiles of all of them, ``{"age": 4}`` for one, or
        ``{"age": [18, 65]}`` for explicit edges. The key ``"*"`` stands for all other numeric columns.
    bin_style : {"ranges", "thresholds"}, default "ranges"
        Whether a number gives one item for its bin, such as ``18<=age<65``, or the item ``x<c`` or ``x>=c`` for each
        edge ``c``.
    header : bool, optional
        Whether the first row is a header or a title. By default it is inferred.
    sheet : str, optional
        The sheet of an Excel workbook.
    encoding : str, default "utf-8"
        The text encoding.

    Returns
    -------
    Transactions
        The rows. ``layout`` describes how they were read and what was omitted.

    Raises
    ------
    AmbiguousFormatError
        If the input can be read in several ways. The message lists the keywords that select one.
    InputError
        If the input or an option is invalid.

    Examples
    --------
    >>> read_transactions("sales/*.parquet", where="country = 'UK'")  # doctest: +SKIP
    """
    options = build_options(ReadOptions, locals())
    partitions, name = list_files(path), get_display_name(path)
    document = open_document(InputFile(first := next(iter(partitions))), options, partitions[first])
    if len(partitions) > 1 and isinstance(document, TableSource):
        part_options = replace(options, header=True) if getattr(document, "header", ()) else options
        files: list[Any] = [
            document,
            *(open_document(InputFile(part), part_options, partitions[part]) for part in list(partitions)[1:]),
        ]
        if not all(isinstance(file, TableSource) for file in files):
            raise InputError(
                f"{name} contains both tables and plain text. Give {format_option('layout')} or a narrower glob."
            )
        document = combine_sources(files, name)
    elif len(partitions) > 1:
        contents = (as_utf8(read_bytes(part), str(part), encoding) for part in iter_within_limits(partitions, name))
        document = open_document(InputFile(name, b"\n".join(contents)), replace(options, encoding=None))
    return read_document(document, name, options)[0]


def list_files(path: PathLike) -> dict[PathLike, dict[str, str]]:
    """Return the files of a directory or a glob in sorted order, each with its `name=value` directories.

    Empty files, and names that start with `.` or `_` as those of Spark's metadata do, are skipped.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file, a directory or a glob, got a {type(path).__name__}. "
            "For data in memory, call as_transactions."
        )
    is_directory = path != STANDARD_STREAM and os.path.isdir(path)  # noqa: PTH112 (it never raises)
    if not is_directory and (os.path.exists(path) or not glob.has_magic(os.fspath(path))):  # noqa: PTH110
        return {path: {}}
    pattern = f"{glob.escape(os.fspath(path))}/**" if is_directory else os.fspath(path)
    root_length = len(Path(path).parts) if is_directory else list(map(glob.has_magic, Path(path).parts)).index(True)
    candidates = (Path(match) for match in glob.iglob(pattern, recursive=True))  # noqa: PTH207
    files = sorted(
        file
        for file in candidates
        if file.is_file() and file.stat().st_size and not any(part[0] == "_" for part in file.parts[root_length:])
    )
    if len(extensions := {get_extension(file) for file in files}) != 1:
        cause = (
            f"files of several formats: {', '.join(map(repr, sorted(extensions)))}. Select one with a glob"
            if files
            else "no files"
        )
        raise InputError(f"{path} has {cause}.")
    return {file: dict(part.split("=", 1) for part in file.parts[root_length:-1] if "=" in part) for file in files}


def open_document(file: InputFile, options: ReadOptions, partition_values: dict[str, str] | None = None) -> Document:
    """Detect the format of a file from its extension and its first bytes, and open it.

    Plain text, ARFF and Excel are parsed in full. Other tables are read by `TableSource.read_table`.
    """
    name, extension = file.name, get_extension(file.path)
    if extension in (".xls", ".ods", ".zip"):
        raise InputError(f"Cannot read {name}: save or unpack it as .xlsx or .csv.")
    head = (file := file.make_rereadable()).read_head(_HEAD_BYTES)
    if extension in (".xlsx", ".xlsm") or head.startswith(b"PK\3\4"):
        from fibad_solver.io.tables.excel import open_excel

        return open_excel(file, options)
    if options.sheet is not None:
        raise InputError(f"{name} is not an Excel workbook, so it has no sheet {options.sheet!r}.")
    if extension in (".parquet", ".pq") or head.startswith(b"PAR1\x15"):
        return open_parquet(file, partition_values or {})
    # DuckDB reads only UTF-8, and JSON only without a byte order mark.
    if options.encoding is not None or re.match(rb"\xef\xbb\xbf\s*[\[{]", head):
        file = InputFile(file.path, as_utf8(file.read(), name, options.encoding))
        head = file.read_head(_HEAD_BYTES)
    return _open_text(file, as_utf8(head, name), options)


def _open_text(file: InputFile, head: bytes, options: ReadOptions) -> Document:
    name, extension = file.name, get_extension(file.path)
    if extension == ".arff" or _ARFF_OPENING.match(head):
        from fibad_solver.io.tables.arff import open_arff

        return open_arff(name, as_utf8(file.read(), name).decode(), options)
    if extension in (".json", *_JSON_LINES_EXTENSIONS) or (
        extension not in delimited.EXTENSIONS and _JSON_OPENING.match(head)
    ):
        return open_json(file, head, extension in _JSON_LINES_EXTENSIONS, _is_small(file))
    if (
        not options.requires_table
        and not re.search(rb"(?m)^[^#%\r\n]*[^\d\s#%{}]", head[:256])
        and (parsed := parse_integer_lines(file.read(), name, options))
    ):
        if options.layout is None:
            check_key_ambiguity(parsed[1], name)
        return parsed[0]
    separator = (
        "::"
        if re.match(rb"\d+::\d+(::|\s)", head)
        else None
        if PROBLEM_LINE.search(head.decode())
        else delimited.find_separator(head, name, extension)
    )
    if separator or options.requires_table:
        from fibad_solver.io.tables.text_tables import open_text_table

        return open_text_table(
            delimited.Delimited(name, separator or ("\t" if b"\t" in head else " "), head, file),
            options,
            _is_small(file),
        )
    lines = parse_lines(as_utf8(file.read(), name).decode(), name, options)
    if not options.layout and lines.family.supports is None:
        check_basket_ambiguity(lines.sample, name, lines.label_by_token)
    return lines


def _is_small(file: InputFile) -> bool:
    with file.open() as stream:
        return len(stream.read(tuning.DEFAULT.max_small_bytes + 1)) <= tuning.DEFAULT.max_small_bytes


def read_document(document: Document, name: str, options: ReadOptions) -> tuple[Transactions, TableItems | None]:
    """Return the transactions of an opened file and, if it is a table, the cells that they come from."""
    if isinstance(document, TableSource):
        return finalize_transactions(
            *summarize_items(items := read_items(document, options), options), name, options
        ), items
    rows, layout_suffix = (document.family, document.layout_suffix) if isinstance(document, Lines) else (document, "")
    return finalize_transactions(rows, f"text, one basket a line{layout_suffix}", {}, name, options), None
