"""A file of transactions that can be written again without some items and rows."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.hiding.file_writers import Output, TableEditor, format_baskets, is_json_lists
from fibad_solver.hiding.visibility import (
    Edits,
    SourceTransactions,
    flag_shared_items,
    infer_row_shape,
    restore_sort_order,
)
from fibad_solver.io.files import (
    STANDARD_STREAM,
    InputFile,
    PathLike,
    get_display_name,
    get_extension,
    open_atomic,
    read_bytes,
)
from fibad_solver.io.read_options import Bins, BinStyle, Layout, Names, ReadOptions, normalize_names
from fibad_solver.io.read_transactions import open_document, read_document
from fibad_solver.kernels.primitives import Counts
from fibad_solver.runtime.budget import public_function
from fibad_solver.runtime.errors import InputError, build_options


@dataclass(frozen=True)
class Source:
    """Transactions together with the file that they were read from. ``read_source`` returns one.

    Attributes
    ----------
    transactions : Transactions
        The rows. They tell ``hide`` which deletions would be visible in the file, and which columns are kept.
    """

    transactions: SourceTransactions
    _path: PathLike
    _encoding: str | None = field(repr=False)
    _has_bom: bool = field(repr=False)
    _format_rows: Callable[[SetFamily, Counts], Output] = field(repr=False)

    def write_without(self, removed: SetFamily, path: PathLike) -> list[str]:
        """Write the transactions in the input's format, without the items of ``removed``.

        A row in which a deletion would be visible is omitted. The new content is parsed again first, and nothing is
        written unless it gives exactly the remaining rows.

        Parameters
        ----------
        removed : SetFamily
            One set of items per transaction, usually ``Hiding.removed``.
        path : str or path-like
            The output file, or ``"-"`` for standard output.

        Returns
        -------
        list of str
            Notes on the output, such as the columns that were omitted.

        Raises
        ------
        InputError
            If ``removed`` does not match these transactions, no row remains, or the format cannot represent the rows.
        """
        rows, row_indices = self._apply_edits(removed)
        content, read_keywords, notes = self._format_rows(rows, row_indices)
        if isinstance(content, str):
            encoding = self._encoding or "utf-8"
            content = ("\ufeff" * (self._has_bom and not "".encode(encoding)) + content).encode(encoding)
        input_extension = get_extension(self._path)
        extension = input_extension if path == STANDARD_STREAM else get_extension(path)
        options = ReadOptions(encoding=self._encoding, **read_keywords)
        if not _parses_as(content, extension, options, rows.take(row_indices)):
            hint = "Use one basket per row" if extension == input_extension else "Give it the same extension"
            raise InputError(
                f"Cannot write {path}: in the format of {get_display_name(self._path)} it would not read back as the "
                f"sanitized data. {hint}."
            )
        with open_atomic(path) as file:
            file.write(content)
        return notes

    def _apply_edits(self, removed: SetFamily) -> tuple[SetFamily, Counts]:
        """Return all rows after the deletions, and the indices of the rows to write, in output order."""
        original = self.transactions
        if len(removed) != len(original):
            raise InputError(f"removed must have one set for each of the {len(original):,} rows, got {len(removed):,}.")
        is_deleted = flag_shared_items(original, removed)
        is_dropped = original.shape.flag_dropped_rows(original, is_deleted)
        if isinstance(removed, Edits) and (
            (is_dropped != removed.dropped).any()
            or any(column.title not in removed.checked_columns for column in original.kept_columns)
        ):
            raise InputError("These edits were not computed for this file. Pass source.transactions to hide.")
        if is_dropped.all():
            raise InputError("A deletion would be visible in every row, so no row can be written.")
        rows = original.filter_items(~is_deleted)
        return rows, restore_sort_order(original, rows, np.flatnonzero(~is_dropped))


@public_function
def read_source(
    path: PathLike,
    *,
    keep_col: Names = (),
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
) -> Source:
    """Read a file of transactions that is to be written again after hiding.

    Parameters
    ----------
    path : str or path-like
        The file, or ``"-"`` for standard input.
    keep_col : label or sequence of labels, optional
        Columns to write although they are not mined. All other such columns are omitted.
    layout, transaction_col, item_col
        As in ``read_transactions``.
    count_col : None
        Not supported: a row with a count represents several transactions, and an edit may apply to only some.
    drop_col, drop_item, drop_returns, where
        As in ``read_transactions``.
    bins, bin_style
        Not supported: the original numeric values would reveal the hidden patterns.
    header, sheet, encoding
        As in ``read_transactions``.

    Returns
    -------
    Source
        The transactions. ``Source.write_without`` writes them in the input's format.

    Raises
    ------
    InputError
        If the file cannot be read, ``bins`` or ``count_col`` is given, or a column of ``keep_col`` does not exist.

    Examples
    --------
    >>> source = read_source("baskets.csv")  # doctest: +SKIP
    >>> hiding = hide(source.transactions, [{"tea", "jam"}], min_count=3)  # doctest: +SKIP
    >>> source.write_without(hiding.removed, "shared.csv")  # doctest: +SKIP
    """
    options = build_options(ReadOptions, locals())
    content, name = read_bytes(path), get_display_name(path)
    if bins is not None:
        raise InputError(f"{name} cannot be written again with bins: its numbers would reveal the hidden patterns.")
    if count_col is not None:
        raise InputError(f"{name} cannot be written again with count_col. Save it with one row per transaction.")
    document = open_document(InputFile(path, content), options)
    rows, items = read_document(document, name, options)
    kept_names = normalize_names(keep_col)
    editor = None if items is None or is_json_lists(document) else TableEditor(items, rows, kept_names)
    if kept_names and not editor:
        raise InputError(f"{name} has no columns, so there is no column {kept_names[0]!r} to keep.")
    transactions = SourceTransactions(
        rows.offsets,
        rows.items,
        rows.labels,
        layout=rows.layout,
        shape=editor.infer_shape() if editor else infer_row_shape(rows, False, False, None),
        kept_columns=editor.encode_kept_columns() if editor else (),
    )
    has_bom = content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    format_rows = editor.format_rows if editor else partial(format_baskets, document, content)
    return Source(transactions, path, encoding, has_bom, format_rows)


def _parses_as(content: bytes, extension: str, options: ReadOptions, expected: SetFamily) -> bool:
    """Return whether reading `content` gives the rows `expected`.

    Labels are compared as text, because a file that loses its last non-numeric label is read with integer labels.
    """
    try:
        parsed = read_document(open_document(InputFile(f"output{extension}", content), options), "", options)[0]
    except InputError:
        return False
    left, right = (
        SetFamily.from_codes(rows.offsets, rows.items, list(map(str, rows.labels))) for rows in (parsed, expected)
    )
    return left == right
