"""Weka's ARFF format, dense or sparse. Commas, spaces and tabs all separate values, and `%` starts a comment."""

import functools
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fibad_solver.io.label_parsing import are_booleans, parse_number
from fibad_solver.io.read_options import Layout, ReadOptions
from fibad_solver.io.tables.table import Column
from fibad_solver.io.tables.text_tables import TextSource
from fibad_solver.runtime.budget import Budget, iter_within_limits
from fibad_solver.runtime.errors import InputError

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\0- ,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_BYTES_PER_CELL = 16


@dataclass(frozen=True)
class Arff:
    relation: str
    types: list[str]
    """The declared type of each attribute, such as `numeric`."""
    levels: list[list[str]]
    """The values that each nominal attribute declares. The list is empty for other attributes."""
    rows: list[list[str]]
    """One record per line. A missing value is "", and a line without data has no cells."""

    def iter_records(self) -> Iterator[list[str]]:
        return iter(self.rows)


def open_arff(name: str, text: str, options: ReadOptions) -> TextSource:
    lines = re.split(r"\r\n?|\n", text.rstrip())
    data_start = next((number for number, line in enumerate(lines, 1) if re.match(r"(?i)\s*@data\b", line)), 0)
    declarations = [tokens for line in lines[:data_start] if len(tokens := _tokenize(line)) > 1]
    attributes = [tokens[1:] for tokens in declarations if tokens[0].lower() == "@attribute"]
    if not attributes:
        raise InputError(f"{name} is not ARFF: it needs @attribute lines, then a line @data.")
    Budget().check_memory(_BYTES_PER_CELL * len(attributes) * len(lines), name, "Save it as one basket a line.")
    relation = next((tokens[1] for tokens in declarations if tokens[0].lower() == "@relation"), "data")
    levels = [list(map(_unquote, tokens[2:-1])) if tokens[1:2] == ["{"] else [] for tokens in attributes]
    document = Arff(relation, [" ".join(tokens[1:]) for tokens in attributes], levels, [[]] * data_start)
    columns = [Column(index, _unquote(tokens[0])) for index, tokens in enumerate(attributes)]
    parsers = [functools.cache(functools.partial(_parse_value, document, column)) for column in columns]
    defaults = [tokens[2] if values else "0" for tokens, values in zip(attributes, levels, strict=True)]
    notes: tuple[str, ...] = ("ARFF",)
    for tokens in map(_tokenize, iter_within_limits(lines[data_start:], name)):
        if tokens[-3::2] == ["{", "}"] and len(tokens) > 3 and parse_number(tokens[-2]) is not None:
            tokens, notes = tokens[:-3], ("ARFF", "each row counts once, whatever its weight")
        try:
            document.rows.append(list(map(operator.call, parsers, _expand_row(tokens, defaults))))
        except InputError as error:
            raise InputError(f"{name}, line {len(document.rows) + 1}: {error}") from None
    layout = _get_declared_layout(document, columns, options)
    return TextSource(
        name=name,
        columns=columns,
        notes=notes,
        is_small=True,
        is_verbatim=True,
        declared_layout=layout,
        document=document,
    )


def _get_declared_layout(document: Arff, columns: list[Column], options: ReadOptions) -> Layout | None:
    """Return None with `bins` or a non-nominal attribute in use, "onehot" if all levels are boolean, else "table"."""
    unused = set(map(str, [*options.drop_col, options.count_col]))
    used = [
        document.levels[column.index] for column in columns if unused.isdisjoint((column.name, str(column.index + 1)))
    ]
    is_onehot = all(are_booleans(levels) and "?" not in levels for levels in used)
    return None if options.bins is not None or not all(used) else "onehot" if is_onehot else "table"


def _tokenize(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


def _expand_row(tokens: list[str], defaults: list[str]) -> list[str]:
    """Return one token per attribute. A sparse row is `{index value, ...}`, and omits the values in `defaults`."""
    if len(tokens) in (0, len(defaults)) and "{" not in tokens:
        return tokens
    indices = [int(token[:19]) if token.isdecimal() else len(defaults) for token in tokens[1:-1:2]]
    if (tokens[0], tokens[-1]) != ("{", "}") or len(tokens) % 2 or max(indices, default=0) >= len(defaults):
        raise InputError(f"this is not a row of the {len(defaults)} attributes.")
    token_by_index = dict(zip(indices, tokens[2::2], strict=True))
    return list(map(token_by_index.get, range(len(defaults)), defaults))


def _parse_value(document: Arff, column: Column, token: str) -> str:
    """Validate a nominal value, and give equal numbers the same text."""
    value, levels = _unquote(token), document.levels[column.index]
    if levels and value and value.strip() not in map(str.strip, levels):
        raise InputError(f"{column.title} does not declare {value!r}.")
    is_numeric = document.types[column.index].lower().startswith(("numeric", "real", "integer"))
    number = parse_number(value) if is_numeric else None
    return (
        value
        if number is None or (abs(number) >= 2**53 and value.isdecimal())
        else repr(number + 0.0).removesuffix(".0")
    )


def _unquote(token: str) -> str:
    if token[0] in "'\"" and token[-1] == token[0]:
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return "" if token == "?" else token
