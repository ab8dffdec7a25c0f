"""Strict parsers of the standard hypergraph formats. Header counts are validated before they size any array."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.io.read_options import AmbiguousFormatError
from fibad_solver.io.results.save import parse_json
from fibad_solver.io.sets.integers_kernel import MAX_INTEGER, are_ascending, parse_integers, scan_lines
from fibad_solver.kernels.primitives import Counts, Ids
from fibad_solver.kernels.sets import compute_offsets, count_items, renumber_items
from fibad_solver.runtime.errors import InputError, format_option

PROBLEM_LINE = re.compile(r"p(?<![^\r\n]p)[ \t]+([a-z]+)[ \t]+([0-9]+)[ \t]+([0-9]+)[ \t]*(?![^\r\n])")
"""The header of PACE and DIMACS files: the problem, the number of vertices and the number of edges."""

_PROBLEMS_BY_FORMAT = {"pace": ("hs",), "cnf": ("cnf",), "dimacs": ("edge", "edges", "col", "td", "tw")}
_DIMACS_VERTEX_WEIGHT = re.compile(r"^[nv][ \t]+([0-9]{1,10})[ \t]+([0-9]{1,10})[ \t]*$", re.MULTILINE)
_SATLIB_TRAILER = re.compile(r"\n%\s*0?\s*\Z")
_HMETIS_HEADER = re.compile(r"(?:\s|%.*\n)*+([0-9]{1,10})[ \t]+([0-9]{1,10})(?:[ \t]+(0|1|10|11))?[ \t]*(?:\n|$)")


class ParsedSets(NamedTuple):
    """The result of a parser. `read_sets.SetFile` documents the fields after `family`."""

    family: SetFamily
    layout: str
    weights: Mapping[Any, float] | None = None
    edge_weights: tuple[int, ...] | None = None
    problem: Mapping[str, object] | None = None


@dataclass(frozen=True)
class _IntegerLines:
    """The non-blank lines of a text of integers: line `i` is `values[offsets[i]:offsets[i + 1]]`."""

    text: str
    name: str
    offsets: Counts
    values: Ids

    def make_error(self, index: int, message: str) -> InputError:
        """Return an error that names the line of `values[index]`, or the last line if `index` is beyond the end."""
        line_numbers = [number for number, line in enumerate(self.text.split("\n"), 1) if line.strip()] or [1]
        line_index = min(int(np.searchsorted(self.offsets, index, "right")), len(line_numbers)) - 1
        return InputError(f"{self.name}, line {line_numbers[line_index]}: {message}.")

    def check_lengths(self, first: int, stop: int | None, lengths: list[int], expected: str) -> None:
        """Check that the lines from index `first` to `stop` exist, and that each has one of `lengths`."""
        is_valid = np.isin(np.diff(self.offsets)[first:stop], lengths)
        if not is_valid.all() or len(self.offsets) <= (stop or 0):
            raise self.make_error(self.offsets[first + np.argmin([*is_valid, False])], f"expected {expected}")

    def select_vertices(self, is_selected: np.ndarray, vertex_count: int) -> Ids:
        """Return `values[is_selected]`, each of which must be from 1 to `vertex_count`."""
        for index in np.flatnonzero(is_selected & ((self.values < 1) | (self.values > vertex_count)))[:1]:
            raise self.make_error(index, f"expected a number from 1 to {vertex_count}, got {self.values[index]}")
        return self.values[is_selected]

    def split_records(self, start: int, count: int, header_length: int) -> tuple[Counts, np.ndarray]:
        """Split the values from index `start` on into `count` records: a header, whose last value is n, then n values.

        Return the start of each record followed by the end of the last, and a mask of the values in the bodies.
        """
        starts = [start]
        while len(starts) <= count and starts[-1] + header_length <= len(self.values):
            starts.append(starts[-1] + header_length + self.values.item(starts[-1] + header_length - 1))
        if len(starts) <= count or starts[-1] != len(self.values):
            raise self.make_error(
                starts[-1], f"the file does not end after the {count:,} lists that its header declares"
            )
        is_body = np.arange(len(self.values)) >= start
        is_body[np.array(starts[:-1], np.int64)[:, None] + np.arange(header_length)] = False
        return np.array(starts), is_body


def build_integer_family(offsets: Counts, values: Ids) -> SetFamily:
    """Return the family whose labels are the distinct non-negative `values`, which it overwrites."""
    if (stop := int(values.max(initial=0)) + 1) > 4 * len(values) + 4096:
        labels, codes = np.unique(values, return_inverse=True)
        return SetFamily.from_codes(offsets, codes, labels.tolist())
    occurs = count_items(values, stop) > 0
    new_ids = np.cumsum(occurs, dtype=np.int32) - np.int32(1)
    return SetFamily(*renumber_items(offsets, values, new_ids, out=values), tuple(np.flatnonzero(occurs).tolist()))


def detect_hypergraph_format(text: str, extension: str) -> str | None:
    """Return the format that the header line or the extension identifies, if any."""
    if header := PROBLEM_LINE.search(text):
        return next((name for name, problems in _PROBLEMS_BY_FORMAT.items() if header[1] in problems), "pace")
    if extension != ".hgr":
        return {".col": "dimacs", ".clq": "dimacs", ".cnf": "cnf", ".sol": "pace-solution"}.get(extension)
    # A plain list of edges may have this extension too. Its first line must then be impossible as an hMETIS header.
    if not (header := _HMETIS_HEADER.match(text)):
        return "pace" if re.search(r"^p\s", text, re.MULTILINE) else None
    body = parse_integers(text[header.end() :].encode(), scan_lines)
    is_plain = body and not header[3] and len(body[0]) - 1 != int(header[1]) and body[1].max(initial=0) > int(header[2])
    return None if is_plain else "hmetis"


def check_plain_integers(offsets: Counts, values: Ids, name: str) -> None:
    """Raise `AmbiguousFormatError` if lines of integers are also an OR-Library or weighted hMETIS file."""
    lines = _IntegerLines("", name, offsets, values)
    candidates = [
        format_option("input_format", input_format)
        for input_format, (parse, header_length) in _INTEGER_ONLY_FORMATS.items()
        if len(offsets) > 2 and offsets[1] == header_length and _matches_format(parse, lines)
    ]
    if not candidates and len(offsets) > 2 and offsets[1] == 2 and (input_format := _detect_truncated_orlib(lines)):
        candidates = [format_option("input_format", input_format)]
    if candidates:
        raise AmbiguousFormatError(
            f"{name} may be a list of sets, or an instance with counts and costs in the OR-Library or hMETIS format. "
            f"Pass {' or '.join(candidates)} for that format, or {format_option('input_format', 'text')} for sets."
        )


def _detect_truncated_orlib(lines: _IntegerLines) -> str | None:
    """Return the OR-Library format that `lines` start like, given that the first line has two integers."""
    offsets, values = lines.offsets, lines.values
    # A rail file has a line per column: its cost, a count and that many rows. Only the last line may be cut short.
    is_column = values.take(offsets[1:-1] + 1, mode="clip") == np.diff(offsets[1:]) - 2
    if is_column[:-1].all() and 2 <= is_column.sum() < values[1] and not are_ascending(offsets, values):
        return "orlib-rail"
    # No set repeats an item, whereas the costs on the second line do.
    return "orlib" if max(Counter(values[2 : offsets[2]].tolist()).values()) > 2 else None


def _matches_format(parse: Callable[[_IntegerLines], ParsedSets], lines: _IntegerLines) -> bool:
    """Return whether `parse` accepts `lines`, excluding lists of sets that are valid OR-Library by coincidence."""
    try:
        sizes = parse(lines).family.sizes
    except InputError:
        return False
    # A short list of sorted sets, as `write_sets` writes it, is often valid OR-Library by chance. It then declares
    # a single row, or a row starts in the middle of a line.
    if parse is _parse_orlib and are_ascending(lines.offsets, lines.values):
        starts = lines.split_records(2 + lines.values.item(1), len(sizes), 1)[0]
        return len(sizes) > 1 and bool(np.isin(starts, lines.offsets).all())
    return len(sizes) > 0


def _tokenize(text: str, name: str, comment_characters: str = "#") -> _IntegerLines:
    text = re.sub(rf"(?m)^[ \t]*[{comment_characters}].*", "", text)
    if "{" not in text and (parsed := parse_integers(text.encode(), scan_lines)):
        return _IntegerLines(text, name, *parsed)
    tokens = re.finditer(r"[^ \t\n]+", text)
    token = next(
        match for match in tokens if not re.fullmatch("0|[1-9][0-9]{0,9}", match[0]) or int(match[0]) > MAX_INTEGER
    )
    line_number = text.count("\n", 0, token.start()) + 1
    hint = " A negative literal or weight is not supported." * token[0].startswith("-")
    raise InputError(f"{name}, line {line_number}: expected an integer from 0 to 2^31 - 1, got {token[0]!r:.40}.{hint}")


def _parse_dimacs_style(text: str, name: str, input_format: str) -> tuple[SetFamily, int]:
    """Parse a file with a `p` line and `c` comments. Return its edges and its declared number of vertices."""
    header = PROBLEM_LINE.search(text)
    if not header or header[1] not in _PROBLEMS_BY_FORMAT[input_format]:
        raise InputError(
            f"{name} has no line `p {_PROBLEMS_BY_FORMAT[input_format][0]} VERTICES EDGES`. "
            "The supported problems are `p hs` (pace), `p edge` (dimacs) and `p cnf` (cnf)."
        )
    if text_before_header := re.search(r"(?m)^[ \t]*[^c#\s]", text[: header.start()]):
        line_number = text.count("\n", 0, text_before_header.start()) + 1
        raise InputError(f"{name}, line {line_number} precedes `p {header[1]}`. Start a comment with `c`.")
    lines = _tokenize(text[: header.start()] + text[header.end(1) :], name, "c#")
    offsets, is_vertex = lines.offsets[1:] - 2, np.arange(len(lines.values)) >= 2
    if input_format == "dimacs":
        lines.check_lengths(1, None, [2], "`e` and the two vertices of an edge")
    elif input_format == "cnf":  # a clause ends at a 0, and may span lines
        terminators = np.flatnonzero(lines.values[2:] == 0)
        if is_vertex[-1] and lines.values[-1]:
            raise lines.make_error(len(lines.values), "the last clause does not end in 0")
        offsets, is_vertex = np.append(0, terminators - np.arange(len(terminators))), is_vertex & (lines.values > 0)
    if len(offsets) - 1 != lines.values[1]:
        raise InputError(f"{name} has {len(offsets) - 1:,} edges, but its line {header[0].strip()!r} disagrees.")
    return build_integer_family(offsets, lines.select_vertices(is_vertex, lines.values[0])), int(lines.values[0])


def _parse_dimacs_graph(text: str, name: str) -> ParsedSets:
    """Parse `p edge VERTICES EDGES`, a line `e U V` per edge, and optional lines `n VERTEX WEIGHT`."""
    entries = [(int(vertex), int(weight)) for vertex, weight in _DIMACS_VERTEX_WEIGHT.findall(text)]
    text = re.sub(r"(?m)^e(?=[ \t])", "", _DIMACS_VERTEX_WEIGHT.sub("", text))
    (family, vertex_count), weights = _parse_dimacs_style(text, name, "dimacs"), dict(entries)
    if len(weights) < len(entries) or not all(0 < vertex <= vertex_count for vertex in weights):
        raise InputError(f"{name}: an `n` line repeats a vertex, or its vertex is not from 1 to {vertex_count}.")
    return ParsedSets(family, "a graph (DIMACS)", weights or None)


def _parse_hmetis(lines: _IntegerLines) -> ParsedSets:
    """Parse `EDGES VERTICES [FMT]`, the edges, and the vertex weights if FMT is 10 or 11.

    If FMT is 1 or 11, each edge starts with its weight.
    """
    lines.check_lengths(0, 1, [2, 3], "the hMETIS header EDGES VERTICES, and optionally 0, 1, 10 or 11")
    edge_count, vertex_count, code = [*lines.values[: lines.offsets[1]].tolist(), 0][:3]
    has_edge_weights, has_weights = code in (1, 11), code in (10, 11)
    if code not in (0, 1, 10, 11) or len(lines.offsets) - 2 != edge_count + vertex_count * has_weights:
        raise lines.make_error(
            0,
            f"as the hMETIS header EDGES VERTICES [0|1|10|11], this does not match the {len(lines.offsets) - 2:,} "
            f"lines below it. For one edge per line, pass {format_option('input_format', 'text')}",
        )
    lines.check_lengths(1 + edge_count, None, [1], "one vertex weight")
    starts, is_vertex = lines.offsets[1 : edge_count + 2], np.zeros(len(lines.values), bool)
    is_vertex[starts[0] : starts[-1]] = True
    is_vertex[starts[:-1]] = not has_edge_weights
    offsets = compute_offsets(np.diff(starts) - has_edge_weights)
    return ParsedSets(
        build_integer_family(offsets, lines.select_vertices(is_vertex, vertex_count)),
        "a hypergraph (hMETIS)",
        dict(enumerate(lines.values[starts[-1] :].tolist(), 1)) if has_weights else None,
        tuple(lines.values[starts[:-1]].tolist()) if has_edge_weights else None,
    )


def _parse_orlib(lines: _IntegerLines) -> ParsedSets:
    """Parse `ROWS COLUMNS`, the cost of each column, and for each row a count and the columns that cover it."""
    row_count, column_count = [*lines.values[:2].tolist(), 0, 0][:2]
    starts, is_column = lines.split_records(2 + column_count, row_count, 1)
    family = build_integer_family(compute_offsets(np.diff(starts) - 1), lines.select_vertices(is_column, column_count))
    return ParsedSets(family, "set cover (OR-Library)", dict(enumerate(lines.values[2 : starts[0]].tolist(), 1)))


def _parse_orlib_rail(lines: _IntegerLines) -> ParsedSets:
    """Parse `ROWS COLUMNS`, and for each column its cost, a count and the rows that it covers."""
    row_count, column_count = [*lines.values[:2].tolist(), 0, 0][:2]
    starts, is_row = lines.split_records(2, column_count, 2)
    rows = lines.select_vertices(is_row, row_count)
    if row_count > len(rows) or not (sizes := count_items(rows, row_count + 1)[1:]).all():
        raise lines.make_error(0, f"some of the {row_count:,} rows are covered by no column")
    columns = np.repeat(np.arange(1, column_count + 1, dtype=np.int32), np.diff(starts) - 2)
    family = build_integer_family(compute_offsets(sizes), columns[np.argsort(rows, kind="stable")])
    return ParsedSets(family, "set cover (OR-Library, rail)", dict(enumerate(lines.values[starts[:-1]].tolist(), 1)))


def _parse_pace_solution(text: str, name: str) -> ParsedSets:
    """Parse the size of one set, and its vertices on one line each."""
    lines = _tokenize(text, name, "c#")
    lines.check_lengths(0, None, [1], "one integer per line")
    if lines.values[:1].tolist() != [len(lines.values) - 1]:
        raise lines.make_error(0, "expected the number of vertices that follow")
    return ParsedSets(build_integer_family(np.array([0, lines.values[0]]), lines.values[1:]), "a solution (PACE)")


def convert_hif(document: Any, name: str) -> ParsedSets:
    """Convert a parsed document in the Hypergraph Interchange Format. An edge without incidences is empty."""
    try:
        nodes, edges, incidences = document.get("nodes", []), document.get("edges", []), document["incidences"]
        members: dict[Any, list[Any]] = {_get_id(edge, "edge"): [] for edge in edges}
        for incidence in incidences:
            members.setdefault(_get_id(incidence, "edge"), []).append(_get_id(incidence, "node"))
        weights, edge_weights = _get_hif_weights(nodes, "node"), _get_hif_weights(edges, "edge")
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{name} is not valid HIF: a field is missing or has the wrong type ({error}).") from None
    has_unused_fields = any(incidence.keys() & {"weight", "direction"} for incidence in incidences)
    return ParsedSets(
        SetFamily.from_sets(list(members.values())),
        "a hypergraph (HIF)" + ", whose incidence weights and directions are unused" * has_unused_fields,
        weights or None,
        tuple(edge_weights.get(edge, 1) for edge in members) if edge_weights else None,
    )


def _get_id(record: dict[str, Any], key: str) -> int | str:
    if type(record[key]) not in (int, str):
        raise TypeError(f"the {key} {record[key]!r:.40} is not a string or an integer")
    return record[key]


def _get_hif_weights(records: list[dict[str, Any]], key: str) -> dict[Any, Any]:
    """Return the weights by id. Some libraries store them in `attrs`. A weight such as 2.0 becomes an int."""
    weights = {_get_id(record, key): record.get("weight", record.get("attrs", {}).get("weight")) for record in records}
    if invalid := [weight for weight in weights.values() if type(weight) not in (int, float, type(None))]:
        raise TypeError(f"the weight {invalid[0]!r:.40} is not a number")
    return {id_: int(weight) if weight % 1 == 0 else weight for id_, weight in weights.items() if weight is not None}


_INTEGER_ONLY_FORMATS = {"orlib": (_parse_orlib, 2), "orlib-rail": (_parse_orlib_rail, 2), "hmetis": (_parse_hmetis, 3)}
"""The formats that look like plain text, each with its parser and the number of integers on its first line."""

HYPERGRAPH_PARSERS: dict[str, Callable[[str, str], ParsedSets]] = {
    "pace": lambda text, name: ParsedSets(_parse_dimacs_style(text, name, "pace")[0], "a hypergraph (PACE)"),
    "pace-solution": _parse_pace_solution,
    "cnf": lambda text, name: ParsedSets(
        _parse_dimacs_style(_SATLIB_TRAILER.sub("", text), name, "cnf")[0], "monotone CNF (DIMACS)"
    ),
    "dimacs": _parse_dimacs_graph,
    "hmetis": lambda text, name: _parse_hmetis(_tokenize(text, name, "%#")),
    "orlib": lambda text, name: _parse_orlib(_tokenize(text, name)),
    "orlib-rail": lambda text, name: _parse_orlib_rail(_tokenize(text, name)),
    "hif": lambda text, name: convert_hif(parse_json(text, name), name),
}
"""The parser of each `input_format`. It takes text whose lines end in a newline character, and the file's name."""
