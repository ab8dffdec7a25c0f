"""Checks that rows of tokens may be something other than sets of items. A check raises, and never changes a reading.

The checks inspect the first rows of a file, which are enough to recognize a notation.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from fibad_solver.io.label_parsing import FLOAT_INTEGER, INTEGER, get_cell_pattern, get_name_stem, has_digit
from fibad_solver.io.read_options import AmbiguousFormatError
from fibad_solver.runtime.errors import InputError, format_option, format_options

Rows = Sequence[Sequence[str]]

MIN_EVIDENCE_ROWS = 5
"""In fewer rows, a regularity may be a coincidence."""
MAX_TITLE_ROWS = 10
SAMPLE_ROWS = 200

TITLE_WORDS = re.compile(r"(?i)\b((hyper)?(edges|graph)|baskets|transactions|itemsets|source target|from to)\b")
REMARKS = re.compile(r"(?i:remarks?|comments?|notes?)")
_FOOTER = re.compile(r"(?i)(total|count|source|note)s?:")
_MULTIPLIER = re.compile(r"(?<!\S)[0-9]+ ?[x×] [^\W\d]{3}|[^\W\d]{3} [x×] ?[0-9]+$")
"""An item with a quantity, such as `2 x milk` or `milk x2`."""
_SHORT_NAME = re.compile(r"[A-Za-z]?[0-9]*")
_MEASURE = re.compile(r"-?[0-9]*[.,][0-9]+|\([0-9][0-9./%]*\)")
"""A possible weight or support, such as `0.5` or `(40%)`."""
_SET_NAME_OR_ARROW = re.compile(r'[^"].*:|[-=:|*]+>?|[0-9]+\.')
_MISLEADING = re.compile("|".join(regex.pattern for regex in (_SET_NAME_OR_ARROW, _MEASURE, FLOAT_INTEGER, REMARKS)))
"""Tokens that `check_notation_ambiguity` may reject unless they are quoted."""
_ITEM_WITH_QUANTITY = re.compile(r"(.+?) ?([=:*|(]) ?[0-9][0-9.: ]*\)?")
_MIN_TIMESTAMP = 10**8
_LONG_KEYWORDS = {"transaction_col": 1, "item_col": 2}
"""The keywords of `read_transactions` that an error suggests for the layout "long"."""


def check_notation_ambiguity(rows: Rows, tokens: Iterable[str], name: str, hint: str) -> None:
    """Raise if `rows` may contain more than items. `tokens` are the distinct tokens of the whole file."""
    rows = [row for row in rows if row]
    all_end_in_minus_one = len(rows) > 1 and {row[-1] for row in rows} == {"-1"}
    integer_row_count = sum(
        all(INTEGER.fullmatch(token) or FLOAT_INTEGER.fullmatch(token) for token in row) for row in rows
    )
    for token in filter(is_unquoted_word, tokens) if 3 * integer_row_count >= 2 * len(rows) > 0 else ():
        fix = (
            "Write it as a plain integer" if FLOAT_INTEGER.fullmatch(token) else "Delete it, or make it a `# ` comment"
        )
        raise AmbiguousFormatError(f"{name}: {token[:60]!r} stands among integers. {fix}. {hint}")
    for row in rows:
        if any(map(_count_open_brackets, row)) and not sum(map(_count_open_brackets, row)):
            reason = "has brackets around several items"
        elif row[0][0] != "-" and (all_end_in_minus_one or (row[-1] in ("-1", "-2") and "-1" in row[:-1])):
            reason = "may be a sequence, in which -1 and -2 are not items"
        elif "//" in row or (INTEGER.fullmatch(row[0]) and any(token.startswith(("#", "//")) for token in row)):
            reason = "may end in a comment, which must start with `# `"
        elif len(row) > 1 and REMARKS.fullmatch(row[-1]) and [other for other in rows if row[-1] in other] == rows[:1]:
            reason = "may be the header of a column of remarks"
        elif _FOOTER.match(row[0]):
            reason = "may be a note or a total"
        elif len(rows) > 1 and row is rows[0] and len(row) > 1 and all(map(_has_name_or_arrow, rows)):
            reason = "may contain a name or an arrow as well as items"
        elif len(row) > 1 and _MEASURE.fullmatch(row[-1]) and not any(_MEASURE.fullmatch(other[0]) for other in rows):
            reason = "ends in a number, which may be a weight or a support"
        else:
            continue
        raise AmbiguousFormatError(
            f"{name}: {' '.join(row)[:60]!r} {reason}. Write only the items, one set a line. {hint}"
        )


def needs_quotes(token: str) -> bool:
    """Return whether a writer must quote a label, so that no check reports it."""
    is_markup = _count_open_brackets(token) or token.startswith(("```", "~~~", "//")) or _FOOTER.match(token)
    return bool(is_markup or TITLE_WORDS.search(token) or _MISLEADING.fullmatch(token))


def is_unquoted_word(token: str) -> bool:
    """Return whether `token` is a label that is neither quoted nor an integer."""
    return token[0] != '"' and token != "{}" and not INTEGER.fullmatch(token)


def check_basket_ambiguity(rows: Rows, name: str, labels: Iterable[str] = ()) -> None:
    """Raise if `rows` may not be baskets, because they contain quantities, keys or another notation."""
    hint = f"If all are items, give {format_option('layout', 'baskets')}."
    tokens = dict.fromkeys(itertools.chain(*rows, labels))
    for match in filter(None, map(_ITEM_WITH_QUANTITY.fullmatch, tokens)):
        if match[1] in tokens or match[1].split()[-1].isdecimal() or re.search(r"\.basket[^/\\]*$", name):
            raise AmbiguousFormatError(
                f"{name}: {match[0][:60]!r} may be an item with a quantity or a utility. "
                f"Delete the part that starts at {match[2]!r}. {hint}"
            )
    for text in filter(_MULTIPLIER.search, [*tokens, *map(" ".join, rows)]):
        raise AmbiguousFormatError(f"{name}: {text[:60]!r} may be an item with a quantity. Delete the quantity. {hint}")
    check_notation_ambiguity(rows, tokens, name, hint)
    check_key_ambiguity(rows, name)


def check_key_ambiguity(rows: Rows, name: str) -> None:
    """Raise if the rows may be records such as `user item rating time`, or if their first token may be a key."""
    if _are_numeric_records(rows := [row for row in rows if row]):
        raise make_ambiguity_error(
            f"{name}: the columns have different ranges, so they may be a user, an item and a rating. If all are "
            f"items, give {format_option('layout', 'baskets')}.",
            _LONG_KEYWORDS,
        )
    if _start_with_keys(rows):
        is_long = set(map(len, rows)) in ({2}, {3}) and len({row[0] for row in rows}) < len(rows)
        raise make_ambiguity_error(
            f"{name}: column 1 may name the baskets or count something. Give {format_option('layout', 'long')} if the "
            f"rows with one name make a basket, {format_option('drop_col', 1)} if each row is one, "
            f"or {format_option('layout', 'baskets')} if all are items.",
            _LONG_KEYWORDS if is_long else {"layout": "baskets", "drop_col": 1},
        )


def check_matrix_ambiguity(labels: Collection[object], cell_count: int, row_count: int, name: str) -> None:
    """Raise if the rows repeat 0 and 1, which no set would."""
    if cell_count > 2 * row_count > 2 and len(labels) <= 2 and set(map(str, labels)) <= {"0", "1"}:
        raise AmbiguousFormatError(
            f"{name} contains only 0 and 1, like a matrix. As transactions, read it with "
            f"{format_option('layout', 'onehot')} or {format_option('layout', 'baskets')}. For sets, write their items."
        )


def is_first_row_distinct(rows: Rows) -> bool:
    """Return whether no cell of the first row occurs in a different row, even with another numeric suffix."""
    body_cells = {cell for row in rows if row != rows[0] for cell in row}
    patterns = set(map(get_cell_pattern, body_cells))
    return not any(
        cell in body_cells or (get_name_stem(cell) and get_cell_pattern(cell) in patterns) for cell in rows[0] if cell
    )


def is_first_row_unusual(rows: Rows, has_blank_line_below: bool = False) -> bool:
    """Return whether the first row may be a title or a header."""
    first, *body = (list(filter(None, row)) for row in [rows[0], *(row for row in rows if row != rows[0])])
    distinct = set(cells := [cell for row in body for cell in set(row)])
    if all(map(INTEGER.fullmatch, first)):  # pandas numbers the columns from 0, and pads the rows
        is_padded = len(set(map(len, rows))) == 1 and not all(map(all, rows))
        is_unusual = is_padded or not any(map(INTEGER.fullmatch, distinct))
        column_numbers = list(map(str, range(len(rows[0]) - (not rows[0][0]))))
        return is_unusual and len(rows) > 1 < len(first) and first == column_numbers
    if not distinct or not is_first_row_distinct(rows) or all(map(INTEGER.fullmatch, distinct)):
        return bool(distinct) and is_first_row_distinct(rows)
    if all(map(_SHORT_NAME.fullmatch, distinct)):
        is_edge_header = first in (["u", "v"], ["v1", "v2"], ["V1", "V2"]) and len(distinct) < len(cells)
        return is_edge_header or not all(map(_SHORT_NAME.fullmatch, first))
    if has_blank_line_below or (first[0][0].isupper() and not any(cell[0].isupper() for cell in distinct)):
        return True
    return " " in first[0] or min(map(len, body)) > 1 if len(first) == 1 else len(distinct) < len(cells)


def make_ambiguity_error(reason: str, keywords: Mapping[str, object]) -> AmbiguousFormatError:
    """Return an error that ends with `keywords`. A command replaces "add:" by its own command line."""
    return AmbiguousFormatError(f"{reason} For the most likely reading, add: {format_options(keywords)}")


def make_header_error(location: str, cells: Sequence[str]) -> AmbiguousFormatError:
    return AmbiguousFormatError(
        f"{location} may be a title, a heading or data: {' '.join(filter(None, cells))[:60]!r}. "
        f"Give {format_option('header', True)} to skip it, or {format_option('header', False)} to keep it."
    )


def detect_result_columns(column_names: Iterable[object]) -> str | None:
    """Return "itemsets" or "rules" if these are the columns of such a result, from this package or from mlxtend."""
    names = {str(name).lower() for name in column_names}
    if "itemsets" in names or ("itemset" in names and names & {"size", "support", "count"}):
        return "itemsets"
    return "rules" if {"antecedents", "consequents"} <= names else None


def make_result_error(name: str, kind: str = "a result (itemsets)") -> InputError:
    """Return the error for a result that was passed where transactions are expected."""
    return InputError(
        f"{name} is {kind}, not transactions. Give the data that it came from, as in "
        "`fs.rules(data, min_support=0.1, min_confidence=0.8)` or `fibad rules DATA --min-support 0.1 "
        f"--min-confidence 0.8`. To mine only subsets of given itemsets, add {format_option('positive', 'ITEMSETS')}."
    )


def _has_name_or_arrow(row: Sequence[str]) -> bool:
    tokens = [token for cell in row[:2] for token in ([cell] if cell.startswith('"') else cell.split())]
    return any(map(_SET_NAME_OR_ARROW.fullmatch, tokens[:2]))


def _count_open_brackets(token: str) -> int:
    return 0 if token.startswith('"') else sum(map(token.count, "([{")) - sum(map(token.count, ")]}"))


def _are_numeric_records(rows: Rows) -> bool:
    """Return whether integer rows of one length end in timestamps, or are unsorted with a column of small numbers."""
    if (
        len(rows) < 3
        or {len(row) for row in rows} != {max(3, len(rows[0]))}
        or not all(map(INTEGER.fullmatch, itertools.chain(*rows)))
    ):
        return False
    records = [list(map(int, row)) for row in rows]
    columns = [sorted(column) for column in zip(*records, strict=True)]
    is_sorted = all(record in (sorted(record), sorted(record, reverse=True)) for record in records)
    has_small_column = 3 * min(column[-1] for column in columns) < max(column[len(rows) // 2] for column in columns)
    has_timestamps = columns[-1][0] >= _MIN_TIMESTAMP > 10 * columns[0][-1]
    return has_timestamps or (has_small_column and not is_sorted and len(rows) >= MIN_EVIDENCE_ROWS)


def _start_with_keys(rows: Rows) -> bool:
    """Return whether the first token of each row may be a basket id, a row number or the number of items."""
    first_tokens, other_tokens = [row[0] for row in rows], {token for row in rows for token in row[1:]}
    keys, widths = set(first_tokens), set(map(len, rows))
    if len(keys) < 2 or not other_tokens:
        return False
    is_disjoint, has_repeats = keys.isdisjoint(other_tokens), len(keys) < len(rows)
    if is_disjoint and has_repeats and widths == {2} and len(rows) > 3:
        return True
    if not all(map(has_digit, keys)):
        return False
    second_tokens = {row[1] for row in rows if len(row) > 1}
    has_own_stems = set(map(get_name_stem, keys)).isdisjoint(map(get_name_stem, second_tokens))
    if has_own_stems or 2 * sum(map(has_digit, second_tokens)) < len(second_tokens):
        return len(rows) > 2 or (is_disjoint and 1 not in widths)
    # The keys look like the items. They must count up, count the items or form runs, and not just be the row minima.
    is_not_minimum = is_disjoint or any((len(row[0]), row[0]) > (len(row[1]), row[1]) for row in rows if len(row) > 1)
    is_grouped = has_repeats and widths in ({2}, {3}) and len(list(itertools.groupby(first_tokens))) == len(keys)
    counts_up = any(first_tokens == list(map(str, range(start, start + len(rows)))) for start in (0, 1))
    if is_not_minimum and len(keys) >= MIN_EVIDENCE_ROWS and (is_grouped or counts_up):
        return True
    counts_items = len(rows) >= MIN_EVIDENCE_ROWS and all(row[0] == str(len(row) - 1) for row in rows)
    return counts_items or (is_grouped and any(row[0] == row[1] for row in rows))
