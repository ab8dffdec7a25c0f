"""Readers of files of item weights and edge weights.

A *title* is the lines before the first entry. To detect a mistyped entry, a title is accepted only if it ends with a
recognized header of item weights, or if every vertex or edge has a weight without it.
"""

import re

from fibad_solver.core.family import Label
from fibad_solver.io.files import PathLike, decode_text, get_display_name, read_bytes
from fibad_solver.io.label_parsing import TITLE_HINT, is_blank, match_known_labels
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.io.sets.lines import unquote
from fibad_solver.runtime.budget import public_function
from fibad_solver.runtime.errors import InputError, suggest_nearest

# A decimal comma is invalid if the group `comma` has matched: the separator is a comma, and the number is unquoted.
_NUMBER = r"\+?(?P<weight>(?:[0-9]{1,18}|(?=\.[0-9]))(?:(?:\.|(?(comma)(?!)|,))[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?)"
_ITEM_LINE = re.compile(rf'(?P<item>.+?)\s*(?P<separator>,(?=\s*")|(?P<comma>,)|[\s;=:|])\s*"?{_NUMBER}"?')
_CSV_LINE = re.compile(rf"(?P<item>.+?)\s*(?P<separator>(?P<comma>,)){_NUMBER}")
"""Takes precedence if its item is a vertex, since `_ITEM_LINE` reads `Route 66,3` as `Route` with a decimal comma."""
_EDGE_LINE = re.compile(r'"?\+?([0-9]{1,18})(?:[.,]00?)?"?')
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_REVERSED_HEADER = re.compile(r'(?i)"?(weight|cost|price)"?[\s,;]+"?(item|vertex|node|id)"?')
_HEADER = re.compile(r"\D*(weight|cost|price)s?\W*(\(\D*\)\W*)?", re.IGNORECASE)


@public_function
def read_item_weights(path: PathLike, edges: SetsLike, encoding: str | None = None) -> dict[Label, float]:
    """Read the costs of vertices from lines such as ``whole milk 3`` or ``whole milk,2.5``.

    Lines up to a header such as ``item,cost`` are skipped. If every vertex has a weight, no line can be a misspelled
    vertex, so any title and the weights of other items are skipped too.

    Parameters
    ----------
    path : str or path-like
        The file, or ``"-"`` for standard input.
    edges : SetFamily or iterable of iterables of hashable
        The hypergraph whose labels the items are matched to.
    encoding : str, optional
        The text encoding, if it is not UTF-8.

    Returns
    -------
    dict of hashable to int or float
        A value for the parameter ``weights``.

    Raises
    ------
    InputError
        If a line is malformed, names an unknown item or contradicts an earlier line.

    Examples
    --------
    >>> read_item_weights("costs.csv", [["tea", "jam"]])  # doctest: +SKIP
    {'tea': 3, 'jam': 2.5}
    """
    lines, family = _read_lines(path, encoding), as_family(edges)
    csv_matches, vertices = [_CSV_LINE.fullmatch(text) for _, text in lines], family.id_by_label.keys()
    csv_items = match_known_labels([match["item"] if match else "" for match in csv_matches], family.labels)
    matches = [
        match if match and item in vertices else _ITEM_LINE.fullmatch(text)
        for (_, text), match, item in zip(lines, csv_matches, csv_items, strict=True)
    ]
    tokens = [_unquote(match["item"] if match else text) for (_, text), match in zip(lines, matches, strict=True)]
    items = match_known_labels(tokens, family.labels)
    start = next((index for index, item in enumerate(items) if item in vertices), len(lines))
    for location, text in lines[:start]:
        if _REVERSED_HEADER.fullmatch(text):
            raise InputError(f"{location}: {text!r} puts the weight first. Write each item before its weight.")
    if not (has_all_vertices := vertices <= set(items)):
        start = max((index + 1 for index in range(start) if _HEADER.fullmatch(lines[index][1])), default=0)
    weights: dict[Label, float] = {}
    for (location, text), match, item in zip(lines[start:], matches[start:], items[start:], strict=True):
        hint = "" if weights or item in vertices else TITLE_HINT
        if not match:
            raise InputError(f"{location}: expected an item and a number >= 0, got {text!r:.60}.{hint}")
        if item not in vertices and not has_all_vertices:
            raise InputError(f"{location}: no edge has the item {item!r}.{suggest_nearest(item, vertices)}{hint}")
        if item in vertices and weights.setdefault(item, weight := _parse_weight(match, location)) != weight:
            raise InputError(f"{location}: {item} already has the weight {weights[item]}.")
    if not weights:
        raise InputError(f"{get_display_name(path)} has no weights.")
    return weights


@public_function
def read_edge_weights(path: PathLike, edges: SetsLike, encoding: str | None = None) -> list[int]:
    """Read one integer per line, in the order of the edges. Lines with words at the top are skipped as a title.

    Parameters
    ----------
    path : str or path-like
        The file, or ``"-"`` for standard input.
    edges : SetFamily or iterable of iterables of hashable
        The hypergraph.
    encoding : str, optional
        The text encoding, if it is not UTF-8.

    Returns
    -------
    list of int
        A value for the parameter ``edge_weights``.

    Raises
    ------
    InputError
        If a line is malformed, or the number of weights differs from the number of edges.

    Examples
    --------
    >>> read_edge_weights("frequencies.txt", [["tea", "jam"], ["tea"]])  # doctest: +SKIP
    [3, 1]
    """
    lines, edge_count = _read_lines(path, encoding), len(as_family(edges))
    start = next((index for index, (_, text) in enumerate(lines) if not any(map(str.isalpha, text))), len(lines))
    weights: list[int] = []
    for location, text in lines[start:]:
        if not (match := _EDGE_LINE.fullmatch(text)):
            raise InputError(f"{location}: expected one integer, got {text!r:.60}.{'' if weights else TITLE_HINT}")
        weights.append(int(match[1]))
    if len(weights) != edge_count:
        hint = f" The first is {weights[0]}.{TITLE_HINT}" if len(weights) == edge_count + 1 else ""
        hint = f" The line {lines[start - 1][1]!r:.60} is not a weight, and was skipped as a title." if start else hint
        raise InputError(f"{get_display_name(path)} has {len(weights):,} edge weights for {edge_count:,} edges.{hint}")
    return weights


def _read_lines(path: PathLike, encoding: str | None) -> list[tuple[str, str]]:
    """Return the location and the text of each line that is neither blank nor a comment."""
    lines = decode_text(read_bytes(path), name := get_display_name(path), encoding).splitlines()
    return [
        (f"{name}, line {number}", line.strip().strip(" \t,;"))
        for number, line in enumerate(lines, 1)
        if not is_blank(line) and not line.startswith("# ")
    ]


def _parse_weight(match: re.Match[str], location: str) -> float:
    """Parse a matched weight. Reject one whose comma, or whose point after a semicolon, may separate thousands."""
    text = match["weight"]
    if (grouped := _THOUSANDS.fullmatch(text)) and (grouped[1] == "," or match["separator"] == ";"):
        raise InputError(f"{location}: {text} may be thousands or a decimal. Remove the {grouped[1]!r}, or append a 0.")
    weight = int(text) if text.isdecimal() else float(text.replace(",", "."))
    return int(weight) if weight == int(weight) else weight


def _unquote(item: str) -> str:
    """Unquote `item` as a JSON string or, if that leaves it unchanged, as a CSV field."""
    is_csv_quoted = unquote(item) == item and re.fullmatch('".*"', item)
    return item[1:-1].replace('""', '"') if is_csv_quoted else unquote(item)
