"""Reading a family of sets from a file of any supported format. Such a file is never read as a table of data."""

import codecs
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fibad_solver.core.borders import Borders, Side
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.io import delimited
from fibad_solver.io.ambiguity_checks import check_notation_ambiguity
from fibad_solver.io.files import PathLike, as_utf8, get_display_name, get_extension, read_bytes
from fibad_solver.io.label_parsing import describe_case_variants, match_known_labels
from fibad_solver.io.objects import as_family
from fibad_solver.io.read_options import AmbiguousFormatError, ReadOptions
from fibad_solver.io.results.save import parse_json, result_from_json
from fibad_solver.io.sets import hypergraphs, itemset_tables
from fibad_solver.io.sets.lines import Lines, normalize_newlines, parse_csv_rows, parse_integer_lines, parse_lines
from fibad_solver.runtime.budget import public_function
from fibad_solver.runtime.errors import InputError, format_option, validate_choice

InputFormat = Literal[
    "text", "csv", "json", "pace", "pace-solution", "hmetis", "dimacs", "cnf", "orlib", "orlib-rail", "hif"
]

_FileContent = hypergraphs.ParsedSets | Borders | dict[str, SetFamily]
"""Sets, saved borders, or the result of `itemset_tables.convert_records`."""

_ARULES_HEADER = re.compile(rb'(?:"?"?[ \t,;])?"?items"?([ \t,;])"?support\b')
_JSON_LINES_START = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
_JSON_START = re.compile(r'\s*(\[\s*\[|\[\s*\]\s*$|(\[\s*)?\{\s*")')
_JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson", ".hif")
_HYPERGRAPH_EXTENSIONS = (".hgr", ".col", ".clq", ".cnf", ".sol")
_UNSUPPORTED_EXTENSIONS = (".mtx", ".graph", ".metis", ".wcnf")
"""Formats whose counts or weights would be read as items."""
_TEXT_LAYOUT, _TABLE_LAYOUT = "text, one set a line", "a table of itemsets"


@dataclass(frozen=True, eq=False, repr=False)
class SetFile(SetFamily):
    """The sets that ``read_sets`` read from a file, with the file's other content.

    Attributes
    ----------
    layout : str
        A description of how the file was read.
    weights : mapping of hashable to number, or None
        The vertex costs in the file. They are the default for ``minimum_transversal`` and ``order="cheapest"``.
    edge_weights : tuple of int, or None
        The edge weights in the file. They are the default wherever ``delta`` is set.
    borders : Borders or None
        The saved result that the sets are a border of, which records the threshold.
    problem : mapping of str to object, or None
        For a saved minimum, its ``Minimum.problem``.
    """

    layout: str = ""
    weights: Mapping[Label, float] | None = None
    edge_weights: tuple[int, ...] | None = None
    borders: Borders | None = None
    problem: Mapping[str, object] | None = None


@public_function
def read_sets(
    path: PathLike,
    *,
    input_format: InputFormat | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    side: Side | None = None,
    labels: Iterable[Label] = (),
) -> SetFile:
    """Read the edges of a hypergraph, a border or mined itemsets, in the file's order and with duplicates.

    Parameters
    ----------
    path : str or path-like
        The file, which may be compressed, or ``"-"`` for standard input.
    input_format : str, optional
        One of ``text``, ``csv``, ``json``, ``pace``, ``pace-solution``, ``hmetis``, ``dimacs``, ``cnf``, ``orlib``,
        ``orlib-rail`` and ``hif``. By default the header line, the extension and the content select it.
    encoding : str, optional
        The text encoding, if it is not UTF-8.
    header : bool, optional
        Whether text or CSV starts with a title or a header.
    side : {"positive", "negative"}, optional
        The border to read from a file of borders.
    labels : iterable of hashable, optional
        Known labels. An item with the same text as one of them becomes that label, so that ``7`` matches ``"7"``.

    Returns
    -------
    SetFile
        The sets, with any weights that the file has.

    Raises
    ------
    AmbiguousFormatError
        If the file can be read in several ways. The message names the option that selects one.
    InputError
        If the file is malformed or cannot be read.

    Examples
    --------
    >>> import tempfile, pathlib
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = (path := pathlib.Path(directory, "scp.txt")).write_text("2 3  5 1 4  2 1 2  2 2 3")
    ...     edges = read_sets(path, input_format="orlib")
    >>> edges.to_lists(), edges.weights
    ([[1, 2], [2, 3]], {1: 5, 2: 1, 3: 4})
    """
    validate_choice(input_format, "input_format", InputFormat)
    validate_choice(side, "side", Side)
    return parse_sets(read_bytes(path), path, input_format, ReadOptions(encoding=encoding, header=header), side, labels)


def parse_sets(
    content: bytes,
    path: PathLike,
    input_format: str | None = None,
    options: ReadOptions | None = None,
    side: str | None = None,
    labels: Iterable[Label] = (),
) -> SetFile:
    """Do the work of `read_sets` for the bytes of a file."""
    name, known = get_display_name(path), set(labels)
    # With `side` or `labels`, the caller expects itemsets, so skip the check for an OR-Library or hMETIS instance.
    is_result = side is not None or bool(known)
    parsed = _parse_file(content, name, get_extension(path), input_format, options or ReadOptions(), is_result)
    borders = parsed if isinstance(parsed, Borders) else None
    if not isinstance(parsed, hypergraphs.ParsedSets):
        sides = parsed.sides if isinstance(parsed, Borders) else parsed
        if side is None and len(sides) > 1:
            raise InputError(f"{name} contains both borders. Choose a side, or write only one of them to a file.")
        if side is not None and sides.keys().isdisjoint((side, "")):
            raise InputError(f"{name} contains no {side} border.")
        parsed = hypergraphs.ParsedSets(
            sides[side] if side in sides else next(iter(sides.values())), "JSON" if borders else _TABLE_LAYOUT
        )
    family, layout, weights, edge_weights, problem = parsed
    sets, new_labels = family, list(family.labels)
    if known and not known.issuperset(family.labels):
        new_labels = match_known_labels(family.labels, [label for label in known if isinstance(label, int | str)])
        sets = SetFamily.from_codes(family.offsets, family.items, new_labels)
    if weights is not None:
        weights = {new: weights[old] for old, new in zip(family.labels, new_labels, strict=True) if old in weights}
    layout += ", with vertex costs" * bool(weights) + ", with edge weights" * bool(edge_weights)
    fields = sets.offsets, sets.items, sets.labels, family.supports, family.rows, family.complete
    return SetFile(
        *fields,
        layout + describe_case_variants(sets.labels),
        weights or None,
        edge_weights,
        borders,
        problem,
        kind=family.kind,
    )


def _parse_file(
    content: bytes, name: str, extension: str, input_format: str | None, options: ReadOptions, is_result: bool
) -> _FileContent:
    if content.startswith(b"PAR1\x15"):
        return itemset_tables.parse_parquet(content, name)
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{name} is a workbook or an archive. Save the sets as CSV or as text, one per line.")
    if not input_format and (extension in _UNSUPPORTED_EXTENSIONS or content.startswith(b"%%MatrixMarket")):
        raise AmbiguousFormatError(
            f"{name} may be a Matrix Market, METIS or weighted CNF file, which is not supported. "
            f"If each line is a set, pass {format_option('input_format', 'text')}."
        )
    content = as_utf8(content, name, options.encoding) if options.encoding else content.removeprefix(codecs.BOM_UTF8)
    may_be_text = input_format == "text" or not (input_format or extension in _JSON_EXTENSIONS + _HYPERGRAPH_EXTENSIONS)
    if may_be_text and (integers := parse_integer_lines(content, name, options, not (input_format or is_result))):
        return hypergraphs.ParsedSets(integers[0], _TEXT_LAYOUT)
    text, is_csv = normalize_newlines((content := as_utf8(content, name)).decode()), extension in delimited.EXTENSIONS
    is_json = extension in _JSON_EXTENSIONS or (not is_csv and _JSON_START.match(text))
    input_format = input_format or ("json" if is_json else hypergraphs.detect_hypergraph_format(text, extension))
    if input_format in hypergraphs.HYPERGRAPH_PARSERS:
        return hypergraphs.HYPERGRAPH_PARSERS[input_format](text, name)
    if input_format == "json":
        return _parse_json_sets(text, name, extension)
    if not (input_format or is_csv) and (itemsets := itemset_tables.parse_support_lines(text)):
        return itemsets
    if input_format != "text" and (separator := _find_separator(content, name, ".csv" if input_format else extension)):
        table = delimited.Delimited(name, separator, content)
        return itemset_tables.parse_itemset_rows(table.iter_records(), name) or parse_csv_rows(table, options.header)
    lines = parse_lines(text, name, options)
    if input_format is None:
        _check_notation(lines, name)
    return hypergraphs.ParsedSets(lines.family, _TEXT_LAYOUT + lines.layout_suffix)


def _find_separator(content: bytes, name: str, extension: str) -> str | None:
    """Return the cell separator, or None for text. In a table of arules it is the one after the header `items`."""
    header = _ARULES_HEADER.match(content)
    return header[1].decode() if header else delimited.find_separator(content, name, extension)


def _check_notation(lines: Lines, name: str) -> None:
    """Raise `AmbiguousFormatError` if the tokens of a text may be something other than items."""
    check_notation_ambiguity(lines.sample, lines.label_by_token, name, "Put a label of this form in double quotes.")
    if len(lines.sample) > 2 and all(re.fullmatch(r"e \d+ \d+", " ".join(row)) for row in lines.sample[1:]):
        raise AmbiguousFormatError(f"{name} may be a DIMACS graph. Add the line `p edge VERTICES EDGES` at its top.")
    if any(re.fullmatch(r":[0-9.]+", token) for row in lines.sample for token in row):
        raise AmbiguousFormatError(f"{name} has supports such as `:2` on some lines only. Delete the other lines.")


def _parse_json_sets(text: str, name: str, extension: str) -> _FileContent:
    """Parse a saved result, HIF, a list of lists or a list of records. JSON Lines are a list of their values."""
    if extension in (".jsonl", ".ndjson") or _JSON_LINES_START.match(text):
        lines = enumerate(text.split("\n"), 1)
        value: Any = [parse_json(line, f"{name}, line {number}") for number, line in lines if line.strip()]
    else:
        value = parse_json(text, name)
    if isinstance(value, dict) and "incidences" in value:
        return hypergraphs.convert_hif(value, name)
    if isinstance(value, dict) and "itemsets" in value and set(map(type, value.values())) == {dict}:
        # The default layout of `DataFrame.to_json` maps each column to its cells by row label.
        value = [{column: cells.get(row) for column, cells in value.items()} for row in value["itemsets"]]
    if isinstance(value, dict) and "freq" not in value:  # an object with `freq` is a single record from Spark
        return (
            result
            if isinstance(result := result_from_json(value, name), Borders)
            else hypergraphs.ParsedSets(result, "JSON", problem=value.get("problem"))
        )
    if set(map(type, elements := value if isinstance(value, list) else [value])) == {dict}:
        return itemset_tables.convert_records(elements, name, elements[0])
    if set(map(type, elements)) - {list}:
        raise InputError(f'{name} is not a JSON list of lists, such as [["tea", "milk"], ["tea"]].')
    return hypergraphs.ParsedSets(as_family(elements), "JSON")
