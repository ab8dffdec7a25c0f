"""Sensitive itemsets and rules, given as Python objects or as the lines of a file."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_set, get_sort_key, sort_labels
from fibad_solver.io.files import PathLike, decode_text, get_display_name, read_bytes
from fibad_solver.io.label_parsing import TITLE_HINT, is_blank, normalize_label
from fibad_solver.io.objects import DataLike, as_transactions
from fibad_solver.io.sets.lines import split_tokens, unquote
from fibad_solver.io.sets.read_sets import parse_sets
from fibad_solver.itemsets.rules.rule_table import Rule
from fibad_solver.runtime.budget import iter_within_limits, public_function
from fibad_solver.runtime.errors import InputError, suggest_nearest

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_CELL_BY_DELIMITER = {
    delimiter: re.compile(rf"{_QUOTED}(?=\s*(?:{delimiter}|$))|[^{delimiter}\s](?:[^{delimiter}]*[^{delimiter}\s])?")
    for delimiter in ",;\t"
}
_COMMENT_OR_ARROW = re.compile(rf"(?<![^\s,;{{]){_QUOTED}|(?<!\S)(#.*|==?>(?!\S))")
"""Group 1 is a comment or a rule's arrow. A quoted label matches without the group, so its content is skipped."""
_SAVED_SETS = re.compile(
    r'(?i)(sep=.)?[\s,;"]*(border\W+)?itemset\W+size\b|\s*\{\s*"\w+"\s*:|\s*\[\s*\[|@CONVERTED_FROM_TEXT'
)
_SAVED_RULES = re.compile(r'(?i)(sep=.)?[\s,;"]*antecedents?\W+consequents?|\{"format": "fibad-rules"')
_HEADER_CELL = re.compile(r"(?i)(sensitive[ _])?(item ?set|item|product|rule|pattern)s?:?")
_NUMBERED_HEADER_CELL = re.compile(r"(?i)(item|product|article|sku)s?[ _.#-]*\d+")


@dataclass(frozen=True, init=False, repr=False)
class SensitiveRule:
    """An association rule to hide.

    Parameters
    ----------
    antecedent, consequent : iterable of hashable
        The two sides, which must be non-empty and disjoint. They are stored as frozensets.

    Examples
    --------
    >>> SensitiveRule(["b", "a"], ["c"])
    <SensitiveRule {a, b} => {c}>
    """

    antecedent: frozenset[Label]
    consequent: frozenset[Label]

    def __init__(self, antecedent: Iterable[Label], consequent: Iterable[Label]) -> None:
        left, right = SetFamily.from_sets([antecedent, consequent])
        vars(self).update(antecedent=left, consequent=right)
        if not left or not right or left & right:
            raise InputError(f"The rule {self} needs items on both sides, and none on both.")

    def __str__(self) -> str:
        return f"{format_set(self.antecedent)} => {format_set(self.consequent)}"

    def __repr__(self) -> str:
        return f"<SensitiveRule {self}>"


SensitivePattern = frozenset[Label] | SensitiveRule


@public_function
def read_sensitive(path: PathLike, data: DataLike, *, encoding: str | None = None) -> list[SensitivePattern]:
    """Read one sensitive itemset, or one rule such as ``a b => c``, from each line of a file.

    Items are separated by white space, commas, semicolons or tabs, and may be in double quotes. The other formats of
    ``write_sets`` and a JSON list of lists are read too. The first line is skipped only if it is a header such as
    ``itemset`` or ``Item 1, Item 2`` that resembles no item, because any other title could be a mistyped itemset.

    Parameters
    ----------
    path : str or path-like
        The file, or ``"-"`` for standard input.
    data : Transactions or iterable of iterables of hashable
        The data whose labels the file names.
    encoding : str, optional
        The text encoding. The default is UTF-8.

    Returns
    -------
    list of frozenset or SensitiveRule
        The patterns in file order, for ``hide``.

    Raises
    ------
    InputError
        If an item does not occur in ``data``, or a line can be parsed in two ways.

    Examples
    --------
    >>> read_sensitive("sensitive.txt", [["tea", "jam"]])  # doctest: +SKIP
    [<SensitiveRule {tea} => {jam}>]
    """
    name = get_display_name(path)
    parser, text = _PatternParser(as_transactions(data)), decode_text(read_bytes(path), name, encoding)
    if _SAVED_RULES.match(text):
        raise InputError(f"{name} is a table of rules. Write them as text, as with -o rules.txt.")
    if _SAVED_SETS.match(text):
        return list(map(parser.validate_items, parse_sets(text.encode(), path, labels=parser.data.labels)))
    patterns: list[SensitivePattern] = []
    has_header = False
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            patterns += parser.parse_line(line)
        except InputError as error:
            if patterns or has_header or not parser.is_header(line):
                raise InputError(f"{name}, line {line_number}: {error}{'' if patterns else TITLE_HINT}") from None
            has_header = True
    return patterns


def convert_patterns(sensitive: Any, data: SetFamily) -> list[SensitivePattern]:
    """Validate the argument `sensitive`, and return its distinct patterns in canonical order, rules first."""
    if getattr(sensitive, "complete", True) is False:
        raise InputError("Cannot hide an incomplete result, which a limit truncated. Compute all of it first.")
    if {"antecedents", "consequents"} <= set(getattr(sensitive, "columns", ())):
        sensitive = map(SensitiveRule, sensitive["antecedents"], sensitive["consequents"])
    elif "itemsets" in getattr(sensitive, "columns", ()):
        sensitive = sensitive["itemsets"]
    elif isinstance(sensitive, str | bytes) or not isinstance(sensitive, Iterable):
        raise InputError(
            f"sensitive must be a list of itemsets and rules, got {sensitive!r:.60}. For a file, call read_sensitive."
        )
    parser, values = _PatternParser(data), iter_within_limits(sensitive, "the sensitive patterns")
    patterns = sorted(
        {pattern for value in values for pattern in parser.convert_value(value)},
        key=lambda pattern: (isinstance(pattern, frozenset), get_sort_key(_get_sides(pattern))),
    )
    if not patterns:
        raise InputError("There is nothing to hide: no sensitive itemset or rule was given.")
    for pattern in patterns:
        parser.validate_items(get_items(pattern))
    _check_label_variants(patterns, data)
    return patterns


def get_items(pattern: SensitivePattern) -> frozenset[Label]:
    return frozenset().union(*_get_sides(pattern))


def _get_sides(pattern: SensitivePattern) -> tuple[frozenset[Label], ...]:
    return (pattern.antecedent, pattern.consequent) if isinstance(pattern, SensitiveRule) else (pattern,)


def _check_label_variants(patterns: list[SensitivePattern], data: SetFamily) -> None:
    """Raise `InputError` if `data` has a variant of a sensitive item: a label that differs only in case or spacing.

    A variant is allowed if the pattern with the variant in place of the item is also in `patterns`.
    """
    variants: dict[str, list[Label]] = {}
    for label in data.labels:
        variants.setdefault(_fold_label(label), []).append(label)
    all_sides = set(map(_get_sides, patterns))
    for pattern in patterns:
        items = sort_labels(data.labels[data.id_by_label[item]] for item in get_items(pattern))  # 1 for 1.0
        pairs = [(item, label) for item in items for label in variants[_fold_label(item)] if label not in items]
        for item, variant in pairs:
            sides = tuple(side - {item} | {variant} if item in side else side for side in _get_sides(pattern))
            if sides not in all_sides:
                named, other = (" => ".join(map(format_set, sets)) for sets in (_get_sides(pattern), sides))
                raise InputError(
                    f"The sensitive item {item!r} and the item {variant!r} differ only in case or spacing, so hiding "
                    f"{named} would leave {other} to be mined. If they are one item, give it one "
                    f"label in the data. If they are two, rename one, or make {other} sensitive too."
                )


def _fold_label(label: Label) -> str:
    """Return a label without letter case, spaces and invisible characters."""
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", str(label)).casefold())).replace(" ", "")


class _PatternParser:
    """Parses text into patterns over the labels of `data`."""

    def __init__(self, data: SetFamily) -> None:
        self.data = data
        # Later entries take precedence: an exact match over a normalized one, and 7 over "7".
        self._label_by_text = {
            to_text(label): label for to_text in (normalize_label, str) for label in reversed(data.labels)
        }

    def convert_value(self, value: Any) -> Iterable[SensitivePattern]:
        if isinstance(value, SensitiveRule | Rule):
            return [SensitiveRule(value.antecedent, value.consequent)]
        return self.parse_line(value) if isinstance(value, str) and " => " in value else SetFamily.from_sets([value])

    def is_header(self, line: str) -> bool:
        """Return whether `line` has only conventional column names, none of which resembles an item."""
        cells = [cell for text in re.split(r"[,;\t]", line) if (cell := text.strip(' "'))]
        is_numbered = len(cells) > 1 and all(map(_NUMBERED_HEADER_CELL.fullmatch, cells))
        return (
            (is_numbered or all(map(_HEADER_CELL.fullmatch, cells)))
            and self._label_by_text.keys().isdisjoint(re.findall(r"[^\W_]+", line))
            and not any(suggest_nearest(cell, self.data.labels) for cell in cells)
        )

    def parse_line(self, line: str) -> list[SensitivePattern]:
        """Return the pattern of `line`, or no pattern if it is blank or a comment."""
        arrows = [match for match in _COMMENT_OR_ARROW.finditer(line) if match[1]]
        end = arrows.pop().start() if arrows and arrows[-1][1].startswith("#") else len(line)
        code, comment = line[:end], line[end:]
        # The token and the cells that contain the # must not be labels.
        candidates = {
            (code.split(delimiter)[-1] + comment.split(delimiter)[0]).strip() for delimiter in _CELL_BY_DELIMITER
        } | {re.split(r"[\s,;]", comment)[0]}
        if comment and (labels := candidates.intersection(self._label_by_text) - {"#"}):
            raise InputError(
                f"The # in the item {min(labels)!r} would start a comment. Put the label in double quotes."
            )
        if len(arrows) > 1:
            raise InputError("A rule has one =>. Put a label that is => in double quotes.")
        if arrows:
            return [SensitiveRule(*map(self._parse_items, (code[: arrows[0].start()], code[arrows[0].end() :])))]
        return [] if is_blank(code) else [self.validate_items(self._parse_items(code))]

    def validate_items(self, items: frozenset[Label]) -> frozenset[Label]:
        if not len(self.data.find_ids(sort_labels(items), "sensitive")):
            raise InputError("The empty set cannot be hidden: every row contains it.")
        return items

    def _parse_items(self, text: str) -> frozenset[Label]:
        """Split `text` at white space and at each delimiter, and return the only split that gives known labels."""
        text = text.strip()
        inner = text[1:-1] if text.startswith("{") and text.endswith("}") else text
        delimited = [cell.findall(inner) for delimiter, cell in _CELL_BY_DELIMITER.items() if delimiter in inner]
        splits = split_tokens(text), *(delimited or [_CELL_BY_DELIMITER[","].findall(inner)]), split_tokens(inner)
        parses = [list(map(self._parse_label, tokens)) for tokens in splits]
        valid = list(dict.fromkeys(frozenset(labels) for labels in parses if self.data.id_by_label.keys() >= {*labels}))
        if len(valid) > 1:
            raise InputError(
                f"This could be {format_set(valid[0])} or {format_set(valid[1])}. Put each label in double quotes."
            )
        if not valid:  # raises, naming the unknown label of the most plausible split
            self.data.find_ids(parses[1 if delimited else -1], "sensitive")
        return valid[0]

    def _parse_label(self, token: str) -> Label:
        """Return the string or number label that `token` denotes, or its text if there is none."""
        if (text := unquote(token)) != token and text in self.data.id_by_label:
            return text
        return self._label_by_text.get(text, self._label_by_text.get(normalize_label(text), text))
