"""The item labels of the columns of a table, such as ``plan=a`` or the bin ``18<=age<65``."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.runtime.errors import InputError

BinEdges = Mapping[Label, Sequence[float]]

_NUMBER = r"-?[0-9.]+(?:e[-+][0-9]+)?"
_BIN_LABEL = re.compile(rf"(?:{_NUMBER}<=)?(?P<column>.+?)(?P<operator><|>=|=){_NUMBER}")
_TABLE_ITEM = re.compile(rf"(?:{_NUMBER}<=)?([^=]+?)(?:<|>=){_NUMBER}|([^=]*)=.*", re.DOTALL)
"""Matches a bin such as `18<=age<65`, or `column=value`. The group that matches is the name of the column."""


def parse_column_name(label: Label) -> str | None:
    """Return the column of a table item such as `plan=a` or `18<=age<65`, and None for any other label."""
    match = _TABLE_ITEM.fullmatch(str(label))
    return (match[1] or match[2]) if match else None


def format_bin_labels(column_name: Label, edges: Sequence[float]) -> list[str]:
    """Return the label of each of the ``len(edges) + 1`` bins. `edges` must not be empty.

    >>> format_bin_labels("age", [18, 65.5])
    ['age<18', '18<=age<65.5', 'age>=65.5']
    """
    name = _format_column_name(column_name)
    bounds = [repr(float(edge)).removesuffix(".0") for edge in edges]
    inner = [f"{low}<={name}<{high}" for low, high in itertools.pairwise(bounds)]
    return [f"{name}<{bounds[0]}", *inner, f"{name}>={bounds[-1]}"]


def convert_to_thresholds(rows: SetFamily, bin_edges: BinEdges) -> SetFamily:
    """Replace the item of each bin by one item per edge of its column: ``x<c`` or ``x>=c``.

    >>> convert_to_thresholds(SetFamily.from_sets([["18<=age<65", "tea"]]), {"age": [18, 65]}).to_lists()
    [['age<65', 'age>=18', 'tea']]
    """
    thresholds_by_bin: dict[Label, list[Label]] = {
        label: [format_bin_labels(name, [edge])[position < index] for position, edge in enumerate(edges)]
        for name, edges in bin_edges.items()
        for index, label in enumerate(format_bin_labels(name, edges) if len(edges) else ())
    }
    replacements = SetFamily.from_sets(thresholds_by_bin.get(label, [label]) for label in rows.labels).take(rows.items)
    return SetFamily.from_codes(
        replacements.offsets[rows.offsets], replacements.items, replacements.labels
    ).drop_unused_labels()


def validate_bin_labels(labels: Iterable[Label], bin_edges: BinEdges, data_labels: Sequence[Label]) -> None:
    """Raise `InputError` if one of `labels` shows that its column was binned differently than in the data.

    `bin_edges` and `data_labels` describe the data. A column's `bin_style` is inferred: it is "thresholds" if
    `data_labels` has an item `x<c` or `x>=c` that the style "ranges" does not produce.
    """
    edges_by_name = {_format_column_name(name): edges for name, edges in bin_edges.items()}
    for match in filter(None, map(_BIN_LABEL.fullmatch, map(str, labels))):
        name, edges = match["column"], edges_by_name.get(match["column"], ())
        if len(edges):
            ranges = set(format_bin_labels(name, edges))
            thresholds = {label for edge in edges for label in format_bin_labels(name, [edge])}
            is_valid = match[0] in (ranges if (thresholds - ranges).isdisjoint(data_labels) else thresholds)
        else:
            is_valid = match["operator"] == "=" or not (
                name in edges_by_name or any(str(label).startswith(f"{name}=") for label in data_labels)
            )
        if not is_valid:
            raise InputError(
                f"The item {match[0]!r} is not a bin of this data, whose column {name!r} has the edges {list(edges)}. "
                "Read it with the edges of the training data: bins=train.bin_edges, and with its bin_style."
            )


def _format_column_name(name: Label) -> str:
    """Prefix the number of an unnamed column, so that the label does not read as a comparison of numbers."""
    return f"column{name}" if isinstance(name, int) else str(name)
