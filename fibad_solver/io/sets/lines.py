"""The readers of one set per line: text with whitespace between the items, including SPMF files, and CSV."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fibad_solver.core.family import Label, SetFamily, encode_rows
from fibad_solver.core.labels import sort_labels
from fibad_solver.io.ambiguity_checks import (
    SAMPLE_ROWS,
    TITLE_WORDS,
    check_matrix_ambiguity,
    check_notation_ambiguity,
    is_first_row_distinct,
    is_first_row_unusual,
    is_unquoted_word,
    make_header_error,
)
from fibad_solver.io.delimited import SEPARATOR_HINT, Delimited
from fibad_solver.io.label_parsing import INTEGER, PADDING, TITLE_HINT, get_name_stem, parse_labels
from fibad_solver.io.read_options import AmbiguousFormatError, ReadOptions
from fibad_solver.io.sets.hypergraphs import (
    HYPERGRAPH_PARSERS,
    PROBLEM_LINE,
    ParsedSets,
    build_integer_family,
    check_plain_integers,
)
from fibad_solver.io.sets.integers_kernel import parse_integers, scan_lines
from fibad_solver.kernels.primitives import Counts
from fibad_solver.runtime.errors import InputError, format_count

_SAMPLE_BYTES = 2048
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"\S*|\S+')
_LINE_ITEMS = re.compile(rf"(?:\s*+(?!#(?:#*(?!\S)|[A-Z]+:))(?:{_TOKEN.pattern}))*+")
"""The tokens of a line that precede a comment or an SPMF tag."""
_SUPPORT_TAG = re.compile(r"#SUP: ?([0-9]{1,18})\b")
_COMMENT_TOKEN = re.compile(r"%+|@(CONVERTED_FROM_\w+|[A-Z_]+=.*)")
_LEADING_COMMENTS = re.compile(rb"(?:[#%] [ -~]*\r?\n)*")
_ITEM_NAME = re.compile(r"^[ \t]*@ITEM=([0-9]{1,100})=(.*)", re.MULTILINE)
_ITEM_COLUMN = re.compile(r"(?i)source|target|from|to|src|dst|(node|vertex|item|member|column)s?[ _]?(\d+|[a-z])?")
_OTHER_COLUMN = re.compile(r"(?i)((hyper)?edge|set|row|order|transaction|basket)?[ _]?(id|no)?|name|weight|cost|type")
_EMPTY_CELLS = {"", "{}"}


def parse_integer_lines(
    content: bytes, name: str, options: ReadOptions, reject_hypergraph_formats: bool = False
) -> tuple[SetFamily, list[list[str]]] | None:
    """Return the sets and the tokens of the first lines, or None unless the text has only integers and `{}`.

    With `reject_hypergraph_formats`, text that also parses as an OR-Library or hMETIS instance is an error.
    """
    body = content[_LEADING_COMMENTS.match(content).end() :]  # type: ignore[union-attr]
    if (
        options.header
        or body[:256].translate(None, b"0123456789 \t\r\n{}")
        or not (parsed := parse_integers(body, scan_lines))
    ):
        return None
    offsets, values = parsed
    may_have_counts = b"{" not in body  # no format with a header of counts has the token `{}`
    if reject_hypergraph_formats and may_have_counts:
        check_plain_integers(offsets, values, name)
    max_value, count = int(values.max(initial=0)), len(offsets) - 1
    head = body if len(body) <= _SAMPLE_BYTES else body[: body.rfind(b"\n", 0, _SAMPLE_BYTES) + 1]
    sample = list(map(str.split, head.decode().strip().splitlines()))
    # A header has the set count and the maximum item. With at most 10 lines, a set often has the same two values,
    # so they must then also be in non-increasing order and greater than 2.
    first, is_large = values[: offsets[min(count, 1)]][:3].tolist(), count > 10
    has_counts = sorted(first) == sorted([count - 1, max_value]) and (is_large or first[0] >= first[1] > 2)
    if (
        options.header is None
        and may_have_counts
        and sample
        and (has_counts or (is_large and first == [count - 1] and offsets[2] > 2))
    ):
        raise make_header_error(f"{name}, line 1, which counts the sets or the items,", sample[0])
    if options.layout is None:
        check_matrix_ambiguity(range(max_value + 1), len(values), count, name)
    return build_integer_family(offsets, values), sample


@dataclass(frozen=True)
class Lines:
    """The sets of a text, with their source lines and tokens."""

    text: str
    family: SetFamily
    set_lines: list[str]
    """The line of each set, without its comment or tags."""
    label_by_token: Mapping[str, Label]
    """The label of each token."""
    layout_suffix: str
    """A suffix for the description of the layout."""
    sample: list[list[str]]
    """The tokens of the first sets."""


def parse_lines(text: str, name: str, options: ReadOptions) -> Lines:
    """Parse `text`, the content of the file `name`."""
    normalized = normalize_newlines(text)
    lines = list(map(str.strip, normalized.split("\n")))
    nonblank_line_count, supports = sum(map(bool, lines)), np.full(len(lines), -1)
    if is_pace := bool(PROBLEM_LINE.search(normalized) and HYPERGRAPH_PARSERS["pace"](normalized, name)):
        lines = [line if line[:1].isdecimal() else "" for line in lines]
    else:
        _strip_suffixes(lines, supports)
        _clear_title_and_comments(lines, supports, name, options)
    line_indices = np.flatnonzero(np.fromiter(map(bool, lines), bool))
    set_lines = list(filter(None, lines))
    offsets, codes, tokens = encode_rows([] if line == "{}" else split_tokens(line) for line in set_lines)
    if options.layout is None:
        check_matrix_ambiguity(tokens, len(codes), len(line_indices), name)
    item_names = dict(_ITEM_NAME.findall(normalized) if "@ITEM=" in normalized else ())
    has_unquoted_words, labels = any(map(is_unquoted_word, tokens)), {}
    for code, token in enumerate(tokens):
        try:
            labels[token] = _parse_label(token, item_names.get(token), has_unquoted_words)
        except InputError as error:
            line_index = line_indices[np.searchsorted(offsets, np.argmax(codes == code), "right") - 1]
            raise type(error)(f"{name}, line {line_index + 1}: {error}") from None
    family = SetFamily.from_codes(offsets, codes, list(labels.values()))
    if len(line_indices) and supports[line_indices].min() >= 0:
        kind = "contrast patterns" if " #OTHER: " in normalized and " #GROWTH: " in normalized else None
        family = replace(family, supports=supports[line_indices], kind=kind)  # type: ignore[arg-type]
    skipped_count = nonblank_line_count - len(line_indices)
    layout_suffix = f" ({format_count(skipped_count, 'other line')} skipped)" * bool(skipped_count)
    layout_suffix = " (PACE)" if is_pace else " (SPMF, with item names)" if item_names else layout_suffix
    return Lines(text, family, set_lines, labels, layout_suffix, list(map(split_tokens, set_lines[:SAMPLE_ROWS])))


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _strip_suffixes(lines: list[str], supports: Counts) -> None:
    """Cut each line at a `#` comment or an SPMF tag, and store the value of its `#SUP:` tag in `supports`."""
    for index, line in enumerate(lines):
        if "#" in line:
            lines[index] = items = _LINE_ITEMS.match(line)[0]  # type: ignore[index]
            if tag := _SUPPORT_TAG.search(line, len(items)) if items else _SUPPORT_TAG.match(line):
                lines[index], supports[index] = items or "{}", int(tag[1])


def _clear_title_and_comments(lines: list[str], supports: Counts, name: str, options: ReadOptions) -> None:
    """Replace the title and the comment lines with empty strings.

    A line such as `#note` is a comment if the other lines have only integers, and a set if all lines are like it.
    """
    prefixed = [index for index, line in enumerate(lines) if line and line[0] in "#%@"]
    for index in prefixed:
        if supports[index] < 0 and _COMMENT_TOKEN.fullmatch(lines[index].split()[0]):
            lines[index] = ""
    first_indices = itertools.islice(itertools.compress(itertools.count(), lines), SAMPLE_ROWS)
    sample = {index: split_tokens(lines[index]) for index in first_indices}
    unprefixed = {index: tokens for index, tokens in sample.items() if tokens[0][0] not in "#%@"}
    are_comments = bool(unprefixed) and not any(map(is_unquoted_word, itertools.chain(*unprefixed.values())))
    indices, rows = list(sample := unprefixed if are_comments else sample), list(sample.values())
    if options.header is None and len(rows) > 1 and supports[indices[0]] < 0 and _may_be_title(indices, rows):
        raise make_header_error(f"{name}, line {indices[0] + 1}", rows[0])
    for index in [*indices[: bool(options.header)], *prefixed * are_comments]:
        lines[index] = ""
    if unprefixed and not options.layout and (ambiguous := [index for index in prefixed if lines[index]]):
        raise AmbiguousFormatError(
            f"{name}, line {ambiguous[0] + 1} may be a comment or a set. Start it with `# `, or quote its label."
        )


def split_tokens(line: str) -> list[str]:
    """Split `line` at the whitespace outside of double quotes."""
    return _TOKEN.findall(line) if '"' in line else line.split()


def unquote(token: str) -> str:
    """Return the value of a JSON string, and any other token unchanged."""
    try:
        return json.loads(token, strict=False) if token.startswith('"') else token
    except ValueError:
        return token


def _may_be_title(line_indices: list[int], rows: list[list[str]]) -> bool:
    """Return whether the first row shares no token with the others, and its format or wording suggests a title."""
    first, other_tokens = rows[0], Counter(itertools.chain(*rows[1:]))
    if any(token in other_tokens or '"' in token for token in first) or not any(map(is_unquoted_word, first)):
        return False
    has_blank_line = line_indices[1] > line_indices[0] + 1 and line_indices[-1] - line_indices[1] < len(rows)
    # `write_sets` sorts each line, and its files must be read back without an error.
    is_unsorted = any(tuple(row) != sort_labels(row) for row in rows if '"' not in "".join(row))
    later_rows_repeat_tokens = first[0].isalpha() and all(
        any(other_tokens[token] > 1 for token in row) for row in rows[1:]
    )
    is_capitalized = first[0].istitle() and not any(token[0].isupper() for token in other_tokens)
    if max(map(len, first)) > 2 and (has_blank_line or (is_unsorted and (later_rows_repeat_tokens or is_capitalized))):
        return True
    return (len(rows) > 2 and all(map(INTEGER.fullmatch, other_tokens))) or bool(TITLE_WORDS.search(" ".join(first)))


def _parse_label(token: str, item_name: str | None, has_unquoted_words: bool) -> Label:
    """Return the label of a token, which is `item_name` if an `@ITEM` line declares one.

    An unquoted token is a str if `has_unquoted_words`, and otherwise an int.
    """
    if item_name is not None:
        return int(item_name) if INTEGER.fullmatch(item_name.strip()) else unquote(item_name.strip())
    if (text := unquote(token)) != token:
        return text
    if token.startswith('"'):
        raise InputError(f"the quotes of {token[:60]!r} are not closed properly.")
    if "," in token or ";" in token:
        raise AmbiguousFormatError(f"{token[:60]!r} may be one item or several. {SEPARATOR_HINT}")
    if token in ("==>", "=>", "{}"):
        raise InputError(
            "{} must be alone on its line." if token == "{}" else "this is a rule, not a set. Pass the data instead."
        )
    return token if has_unquoted_words else int(token)


def parse_csv_rows(table: Delimited, header: bool | None) -> ParsedSets:
    """Parse each row as a set. Raise `AmbiguousFormatError` if the cells may be something other than items."""
    name = table.name
    nonblank_rows = (
        (number, row)
        for number, row in enumerate(table.iter_records(), 1)
        if "".join(row).strip() and row[0][:2] != "# "
    )
    sample = dict(itertools.islice(nonblank_rows, SAMPLE_ROWS))
    rows = [list(map(str.strip, row)) for row in sample.values()]
    if all(sum(map(bool, row)) < 2 for row in rows) and (
        lists := [row[0] for row in rows if re.search(r"[\s,;|]", row[0])]
    ):
        raise AmbiguousFormatError(
            f"{name}: {lists[0][:60]!r} may be a whole set. Put each item in a cell, or write text."
        )
    header_row, layout = None, table.kind
    if rows and header is not False and _has_header(table, sample, rows, bool(header)):
        layout += f"; without the header {' '.join(filter(None, rows[0]))[:40]!r}"
        header_row, rows = next(iter(sample.values())), [row for row in rows if row != rows[0]]
    offsets, codes, cells = encode_rows(itertools.chain(rows, (row for _, row in nonblank_rows if row != header_row)))
    cells, widths = list(map(str.strip, cells)), np.unique(np.diff(offsets))
    ends_in_padding = {cells[code] in PADDING for code in np.unique(codes[offsets[1:] - 1])}
    if len(ends_in_padding) > 1 and len(widths) == 1 < widths[0] and all(cells):
        raise AmbiguousFormatError(f"{name}: a word such as NA may pad the rows. Delete it, or write the sets as text.")
    rows, tokens = (
        [[cell for cell in row if cell not in _EMPTY_CELLS] for row in rows],
        sort_labels(set(cells) - _EMPTY_CELLS),
    )
    check_notation_ambiguity(rows, map(str, tokens), name, "If all are items, write them as text, in double quotes.")
    check_matrix_ambiguity(tokens, sum(map(len, rows)), len(rows), name)
    first_stems, last_stems = ({get_name_stem(row[end]) for row in rows if len(row) > 1} for end in (0, -1))
    if len(rows) > 1 and first_stems and first_stems <= {"e", "edge", "set"} - last_stems:
        raise AmbiguousFormatError(f"{name}: column 1 may name the sets. Delete it, or write the sets as text.")
    family = SetFamily.from_codes(offsets, codes, cells).reindex_labels(tokens)
    return ParsedSets(
        SetFamily.from_codes(family.offsets, family.items, parse_labels(tokens)), f"one set a row ({layout})"
    )


def _has_header(table: Delimited, sample: dict[int, list[str]], rows: list[list[str]], is_declared: bool) -> bool:
    """Return whether the first row is a header, or raise an error if that is ambiguous.

    `sample` has the first non-blank rows by row number, and `rows` has the same with stripped cells.
    """
    numbers, names, is_distinct = (
        list(sample),
        list(filter(None, rows[0])),
        is_first_row_distinct(rows),
    )
    location, has_blank_row = f"{table.name}, row {numbers[0]}", len(rows) > 1 and numbers[1] > numbers[0] + 1
    is_header = is_declared or (is_distinct and all(map(_ITEM_COLUMN.fullmatch, names)))
    may_be_header = is_header or is_first_row_unusual(rows, has_blank_row)
    for column, title in enumerate(rows[0] if len(names) > 1 else ()):
        is_other_column = _OTHER_COLUMN.fullmatch(title) and (may_be_header or (is_distinct and title))
        if is_other_column and any(any(row[column : column + 1]) for row in rows[1:]):
            raise InputError(
                f"{location} is the header of a table whose column {title or column + 1!r} holds no items. Save only "
                "the items, one set per row, or read the table in Python with `fs.read_transactions`."
            )
    body = [row for row in rows if row != rows[0]]
    if is_header and body and len(names) == 1 and is_first_row_unusual(body):
        raise AmbiguousFormatError(f"{table.name}, row {numbers[1]} may be a second title or a header.{TITLE_HINT}")
    if may_be_header and not is_header and not (is_distinct and _recurs_in_table(sample[numbers[0]], table)):
        raise make_header_error(location, names)
    return is_header


def _recurs_in_table(first_row: list[str], table: Delimited) -> bool:
    """Return whether `first_row` has no integer, and shares a cell with a different row anywhere in `table`."""
    cells = set(filter(str.strip, first_row))
    return not any(map(str.isdecimal, cells)) and any(
        row != first_row and cells & set(row) for row in table.iter_records()
    )
