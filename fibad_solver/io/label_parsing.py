"""Parsing labels, numbers and booleans from text, and recognizing conventional column names."""

import numbers
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Sequence

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,100}")
FLOAT_INTEGER = re.compile(r"-?[0-9]+\.0+|-?[0-9]([.,][0-9]+)?[eE]\+[0-9]+")
"""An integer that was formatted as a float. With an exponent, digits may be lost."""
NOT_AVAILABLE = frozenset({"NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"})
"""The text that common programs write for a missing value."""
NULL_MARKERS = (NOT_AVAILABLE - {"NA"}) | {"\\N", "Null", "(null)", "#NULL!", "#NA", "n/a", "NaT"}
"""The missing values of a long table's item column. ``NA`` is a common abbreviation, so it stays an item."""
PADDING = NOT_AVAILABLE | {"-"}
"""In baskets these are items, unless they pad rows to one length."""
TITLE_HINT = " If the line is a title or a header, delete it or start it with `# `."

_BLANK = re.compile(r"(sep=[,;\t])?[\s,;]*", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")


def parse_number(value: Hashable) -> float | None:
    """Parse a number with a decimal point or a decimal comma. Return None for any other value."""
    return float(str(value).replace(",", ".")) if _NUMBER.fullmatch(str(value)) else None


def get_name_stem(name: Hashable) -> str | None:
    """Return `item` for `Item 12`, and None for a name that does not end in a number."""
    text = str(name).lower()
    return text.rstrip("0123456789").strip(" _.#-") if text.endswith(tuple("0123456789")) else None


def get_cell_pattern(cell: str) -> str:
    """Replace a numeric suffix by 0, so that `T1` and `T23` are equal, as are all integers."""
    return cell if (stem := get_name_stem(cell)) is None else f"{stem}0"


def has_digit(value: object) -> bool:
    return any(map(str.isdigit, str(value)))


def is_blank(line: str) -> bool:
    """Return whether `line` is an empty spreadsheet row or a `sep=` declaration."""
    return bool(_BLANK.fullmatch(line))


def parse_labels(cells: Sequence[Hashable]) -> Sequence[Hashable]:
    """Convert text cells to labels: ints if all are like 7 or 7.0, else one string per normalized form."""
    texts = list(map(str, cells))
    if all(map(INTEGER.fullmatch, integers := [text.removesuffix(".0") for text in texts])):
        return list(map(int, integers))
    forms = list(map(normalize_label, texts))
    label_by_form = dict(zip(forms, texts, strict=True)) | {form: form for form in set(forms).intersection(texts)}
    return [label_by_form[form] for form in forms]


def normalize_label(label: Hashable) -> str:
    """Return a label as NFC text, with non-breaking spaces replaced by spaces."""
    return unicodedata.normalize("NFC", str(label)).replace("\xa0", " ")


def match_known_labels(labels: Iterable[Hashable], known: Iterable[Hashable]) -> list[Hashable]:
    """Replace each label that is not `known` by a known label with the same normalized text, if there is one.

    >>> match_known_labels(["7", "tea", "jam"], [7, "tea"])
    [7, 'tea', 'jam']
    """
    known_labels = dict.fromkeys(known)
    label_by_form = {normalize_label(label): label for label in known_labels}
    return [label if label in known_labels else label_by_form.get(normalize_label(label), label) for label in labels]


def describe_case_variants(labels: Sequence[Hashable]) -> str:
    """Describe the first two sorted labels that differ only in case, surrounding spaces and periods, or Unicode form.

    >>> describe_case_variants(["Tea", "jam", "tea"])
    "; 'Tea' and 'tea' are different items"
    """
    first_by_form: dict[str, str] = {}
    for label in labels if labels and not isinstance(labels[-1], int) else ():  # text is sorted after numbers
        if isinstance(label, str):
            form = unicodedata.normalize("NFKC", label).strip(" .").casefold()
            if (first := first_by_form.setdefault(form, label)) != label:
                return f"; {first!r} and {label!r} are different items"
    return ""


PLACEHOLDERS = frozenset({"?", "{}"})
"""Cells that contain no item, but keep a row from being skipped as blank."""
FALSE_BY_TRUE = {
    "true": "false",
    "t": "f",
    "yes": "no",
    "y": "n",
    "1": "0",
    "1.0": "0.0",
    "x": "",
    "wahr": "falsch",
    "vrai": "faux",
    "verdadero": "falso",
    "vero": "falso",
    "waar": "onwaar",
}
"""The cells of a one-hot table, in lower case. Spreadsheets translate TRUE and FALSE."""

_SUFFIX = r"(id|no|nr|num|number|code|key|name|description)?"
BASKET_NAME = re.compile(rf"(transaction|trans|txn|tx|basket|order|invoice|receipt|bill|cart|session){_SUFFIX}|tid")
ITEM_NAME = re.compile(rf"(item|prod|product|article|sku|stock)s?{_SUFFIX}")
ROW_NAME = re.compile(rf"{BASKET_NAME.pattern}|(row|customer|user|member)?(id|no|nr|number)|index|row|unnamed0|")
IDENTIFIER_NAME = re.compile(r".+id")
DATE_NAME = re.compile(r".*date|day")
BASKET_ATTRIBUTE_NAME = re.compile(
    rf"{DATE_NAME.pattern}|(store|shop|branch|till|customer|user|member)(id|no|nr|number)?"
)
"""Columns of a long table that have one value per basket."""
QUANTITY_NAME = re.compile(r".*(quantit[yeéà]|qty|menge|anzahl|cantidad|aantal).*|count|amount|units(sold)?|pieces|pcs")


def matches_name(name: Hashable, pattern: re.Pattern[str]) -> bool:
    """Match a column name, ignoring case, spaces and punctuation."""
    return name is not None and bool(pattern.fullmatch(re.sub(r"[\W_]", "", str(name)).lower()))


def is_identifier(name: Hashable, values: Iterable[Hashable]) -> bool:
    """Return whether a column is named like a row identifier, and none of its `values` has a fractional part."""
    return matches_name(name, ROW_NAME) and not any((parse_number(value) or 0) % 1 for value in values)


def are_numbered(names: Sequence[str]) -> bool:
    """Return whether `names` share a stem and count up from at most 2, as `Item 1, Item 2` do."""
    if len({get_name_stem(name) for name in names}) != 1 or get_name_stem(names[0]) is None:
        return False
    suffixes = [int(name[len(name.rstrip("0123456789")) :][-9:]) for name in names]
    return suffixes[0] <= 2 and suffixes == list(range(suffixes[0], suffixes[0] + len(names)))


def is_missing(value: object) -> bool:
    """Return whether `value` is blank text, None, NaN, or a missing value of pandas."""
    if isinstance(value, str):
        return not value.strip()
    return type(value).__name__ in ("NoneType", "NAType", "NaTType") or (
        isinstance(value, numbers.Number) and value != value
    )


def parse_boolean(value: Hashable) -> bool | None:
    """Return the value of a one-hot cell, or None if `value` is not one."""
    if (text := str(value).lower()) in FALSE_BY_TRUE:
        return True
    return False if text in FALSE_BY_TRUE.values() or value in PLACEHOLDERS or value in NOT_AVAILABLE else None


def are_booleans(values: Collection[Hashable]) -> bool:
    """Return whether all `values` are one-hot cells. Single letters must form one pair: `x` and `y` do not."""
    if None in map(parse_boolean, values):
        return False
    letters = {str(value).lower() for value in values} & set("tfynx")
    return any(letters <= set(pair) for pair in ("tf", "yn", "x"))


def flag_repeating_rows(rows: Sequence[Sequence[str]]) -> list[bool]:
    """Flag the rows that contain some value twice, which is typical of categories and not of baskets."""
    item_lists = ([cell for cell in row if cell and cell not in PLACEHOLDERS] for row in rows)
    return [len(set(items)) < len(items) for items in item_lists]


def is_left_aligned(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether empty cells occur only at the ends of rows."""
    return all(all(row[: len(row) - row.count("")]) for row in rows)
