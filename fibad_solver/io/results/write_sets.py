"""Writing families of sets and borders to files that `read_sets` reads back equal."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import IO, Literal

import numpy as np

from fibad_solver.core.borders import Borders
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_label
from fibad_solver.core.streams import ResultStream
from fibad_solver.io.ambiguity_checks import SAMPLE_ROWS, is_unquoted_word, needs_quotes
from fibad_solver.io.files import PathLike, open_atomic, resolve_format
from fibad_solver.io.label_parsing import INTEGER
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.io.results.records import (
    CELL_SEPARATORS,
    FIELD,
    Schema,
    make_csv_writer,
    peek_first_batch,
    write_records,
)
from fibad_solver.io.results.save import write_borders_json, write_json
from fibad_solver.runtime.budget import public_function
from fibad_solver.runtime.errors import InputError

SetFormat = Literal["text", "spmf", "csv", "tsv", "json", "parquet", "pace", "pace-solution"]

SET_COLUMNS = {
    "size": lambda family: family.sizes,
    "count": lambda family: family.supports,
    "support": lambda family: family.supports / max(1, family.rows),
}
_RESERVED_TOKEN = re.compile(r"%|'+$|\[\[|\[\]$|\[$|\{$|sep=|==?>$|:[0-9.]+$|\([0-9].*\)$", re.IGNORECASE)
"""Labels that would be read as a comment, an escaped cell, JSON, a `sep=` line, a rule or a support."""


@public_function
def write_sets(
    sets: SetsLike | Borders | ResultStream,
    path: PathLike,
    format: SetFormat | None = None,
    *,
    source: str | None = None,
) -> None:
    """Write sets so that ``read_sets`` reads them back. An existing file is replaced atomically.

    Parameters
    ----------
    sets : SetFamily, Borders, ResultStream or iterable of iterables of hashable
        The sets. A stream is written in constant memory, except in the PACE formats. Two borders need JSON or CSV.
        ``Itemsets`` keep their supports in text too, as ``#SUP:`` tags, and their caption in JSON.
    path : str or path-like
        The output file, or ``"-"`` for standard output.
    format : {"text", "spmf", "csv", "tsv", "json", "parquet", "pace", "pace-solution"}, optional
        By default the extension selects it: ``.spmf``, ``.csv``, ``.tsv``, ``.json``, ``.parquet``, ``.hgr``,
        ``.sol``, and text for any other.
    source : str, optional
        The name of the data set, which JSON stores in the caption of ``Itemsets``.

    Raises
    ------
    InputError
        If the format cannot represent the sets, or the file cannot be written.

    Examples
    --------
    >>> import tempfile, pathlib
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_sets([["whole milk", "tea"], []], path := pathlib.Path(directory, "sets.txt"))
    ...     path.read_text().splitlines()
    ['tea "whole milk"', '{}']
    """
    resolved = resolve_format(path, format)
    with open_atomic(path) as file:
        if not isinstance(sets, Borders):
            _write_batches(sets if isinstance(sets, ResultStream) else [as_family(sets)], file, resolved, source)
        elif resolved == "json":
            write_borders_json(sets, file)
        elif resolved in CELL_SEPARATORS:
            _write_delimited({side: [family] for side, family in sets.sides.items()}, file, CELL_SEPARATORS[resolved])
        elif len(sets.sides) == 1:
            _write_batches(sets.sides.values(), file, resolved)
        else:
            raise InputError(
                f"A {resolved} file stores one border. Write one of them, or both to a .json or .csv file."
            )


def save(result: Borders | SetFamily, path: PathLike) -> None:
    """Write borders or a family of sets as JSON, which ``load`` reads back equal.

    Parameters
    ----------
    result : Borders or SetFamily
        The result. Its labels must be strings, finite numbers, booleans or tuples of those.
    path : str or path-like
        The output file, or ``"-"`` for standard output. An existing file is replaced atomically.

    Raises
    ------
    InputError
        If JSON cannot represent a label, or the file cannot be written.

    Examples
    --------
    >>> import tempfile, pathlib, fibad_solver as fs
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(fs.transversals([[1, 2]]), path := pathlib.Path(directory, "result.json"))
    ...     fs.load(path).to_lists()
    [[1], [2]]
    """
    if not isinstance(result, Borders | SetFamily):
        raise InputError(
            f"result must be Borders or a SetFamily, got a {type(result).__name__}. For rules, call write_rules."
        )
    write_sets(result, path, "json")


def _write_batches(batches: Iterable, file: IO[bytes], format: str, source: str | None = None) -> None:
    """Write families that share their labels as one family."""
    first, batches = peek_first_batch(batches)
    if not isinstance(first, SetFamily):
        raise InputError(f"write_sets cannot write a stream of {type(first).__name__}. For rules, call write_rules.")
    if format == "json":
        write_json(batches, file, source)
    elif format in CELL_SEPARATORS:
        _write_delimited({"": batches}, file, CELL_SEPARATORS[format])
    elif format == "parquet":
        getters = SET_COLUMNS | {"complete": lambda family: np.full(len(family), family.complete)}
        write_records(batches, file, format, Schema({name: getters[name] for name in _list_columns([first])}, {}), ())
    else:
        tokens = _write_spmf_header(first, file) if format == "spmf" else format_tokens(first)
        if format.startswith("pace"):
            batches = [_write_pace_header(SetFamily.concatenate(list(batches), first.labels), file, format)]
        is_tagged = first.supports is not None and (
            format == "spmf" or (format == "text" and hasattr(first, "caption"))
        )
        schema = Schema(SET_COLUMNS, {"count": " #SUP: "} if is_tagged else {})
        write_records(filter(len, batches), file, "text", schema, tokens)


def _write_spmf_header(family: SetFamily, file: IO[bytes]) -> list[str]:
    """Return an item number for each label. Unless the labels are such numbers, declare them in `@ITEM` lines."""
    if str not in validate_label_types(family) and all(label in range(2**31) for label in family.labels):
        return list(map(str, family.labels))
    file.write(b"@CONVERTED_FROM_TEXT\n")
    for number, label in enumerate(family.labels, 1):
        text = str(label)
        is_safe = text.isprintable() and text == text.strip() and text[:1] not in '"' and not INTEGER.fullmatch(text)
        file.write(f"@ITEM={number}={text if is_safe else quote_label(label)}\n".encode())
    return [str(index + 1) for index in range(len(family.labels))]


def _write_pace_header(family: SetFamily, file: IO[bytes], format: str) -> SetFamily:
    """Write the first line of a PACE instance or solution, and return a family with a set for each further line."""
    if format == "pace-solution":
        if len(family) != 1:
            raise InputError(f"A PACE solution is one set, got {len(family):,}.")
        file.write(b"%d\n" % len(family.items))
        return SetFamily(np.arange(len(family.items) + 1), family.items, family.labels)
    if not family.sizes.all() or not all(isinstance(label, int) and 0 < label < 2**31 for label in family.labels):
        raise InputError("A PACE file needs non-empty edges whose vertices are integers >= 1. Write text instead.")
    file.write(f"p hs {family.labels[-1] if family.labels else 0} {len(family)}\n".encode())
    return family


def _list_columns(families: Collection[SetFamily]) -> list[str]:
    """Return the columns after `itemset` that apply to at least one of `families`."""
    counted = [family for family in families if family.supports is not None]
    columns = ["size", *["count"] * bool(counted), *["support"] * any(family.rows for family in counted)]
    return columns + ["complete"] * any(not family.complete for family in families)


def _write_delimited(batches_by_side: Mapping[str, Iterable[SetFamily]], file: IO[bytes], separator: str) -> None:
    """Write a row per set. The side of a family that is not a border is "", and has no column.

    A column that does not apply to a side has empty cells. A side without sets has one row with only its name.
    """
    peeked = {side: peek_first_batch(batches) for side, batches in batches_by_side.items()}
    columns = ["border"] * any(peeked) + ["itemset", *_list_columns([first for first, _ in peeked.values()])]
    file.write(f"{separator.join(columns)}\r\n".encode())
    for side, (first, batches) in peeked.items():
        tokens, names = format_tokens(first), [name for name in _list_columns([first]) if name in SET_COLUMNS]
        # A token that contains `separator` is quoted, so a test for quotes finds every cell that needs CSV quoting.
        itemset = f'"{FIELD}"' if any('"' in token for token in tokens) else FIELD
        cells = {"border": side, "itemset": itemset, "complete": str(first.complete).lower()}
        pattern = separator.join(FIELD if name in names else cells.get(name, "") for name in columns)
        writer = make_csv_writer(f"{pattern}\r\n", tokens)
        for batch in filter(len, batches):
            file.writelines(writer.format(batch, numbers=[SET_COLUMNS[name](batch) for name in names]))
        file.write(f"{side}{separator * (len(columns) - 1)}\r\n".encode() if side and not first else b"")


def format_tokens(family: SetFamily) -> list[str]:
    """Return for each label a token that is read back as that label, in any file that starts with `family`.

    A reader converts integer tokens to ints unless some other token is unquoted. So if any label is an int, all
    strings are quoted, and a string such as "7" is quoted unless over a third of the first sets have an unquoted word.
    """
    if int in validate_label_types(family):
        return [str(label) if isinstance(label, int) else quote_label(label) for label in family.labels]
    tokens = list(map(format_token, family.labels))
    if any(map(INTEGER.fullmatch, tokens)):
        sample, is_word = family.take(slice(SAMPLE_ROWS)), np.array(list(map(is_unquoted_word, tokens)))
        if 3 * np.count_nonzero(sample.sum_per_set(is_word)) <= len(sample):
            return [quote_label(token) if INTEGER.fullmatch(token) else token for token in tokens]
    return tokens


def format_token(label: Label) -> str:
    """Return a label as a token that every reader of sets or rules parses as one item."""
    text = str(label)
    return quote_label(text) if _RESERVED_TOKEN.match(text) or needs_quotes(text) else format_label(label)


def quote_label(label: Label) -> str:
    return json.dumps(label, ensure_ascii=not str(label).isprintable())


def validate_label_types(family: SetFamily) -> set[type]:
    """Return the types of the labels, or raise `InputError` unless each is an int or a string."""
    types = {str if issubclass(label_type, str) else label_type for label_type in set(map(type, family.labels))}
    if unsupported := types - {int, str}:
        label = next(label for label in family.labels if type(label) in unsupported)
        raise InputError(f"The label {label!r} cannot be read back from text. Write JSON, or use ints and strings.")
    return types
