"""Item labels: their canonical order and their text form."""

import json
import numbers
import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

_NEEDS_QUOTES = re.compile(r'^$|^\{\}$|^[#@]|[\s",;]')


def to_builtin(label: Hashable) -> Hashable:
    """Convert a NumPy scalar to the equal built-in value."""
    return label.item() if isinstance(label, np.number | np.str_ | np.bool_) else label


def get_sort_key(label: Hashable) -> tuple[Any, ...]:
    """Return a key that orders numbers before strings, and does not depend on the hash seed."""
    if isinstance(label, numbers.Real):
        return 0, label
    if isinstance(label, str):
        return 1, label
    if isinstance(label, tuple):
        return 2, [get_sort_key(element) for element in label]
    if isinstance(label, frozenset):
        return 3, sorted(get_sort_key(element) for element in label)
    return 4, type(label).__name__, repr(label)


def sort_labels(labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Return the distinct labels in canonical order."""
    distinct: list[Any] = list(dict.fromkeys(labels))
    if set(map(type, distinct)) in ({int}, {str}):
        return tuple(sorted(distinct))
    return tuple(sorted(map(to_builtin, distinct), key=get_sort_key))


def format_label(label: Hashable) -> str:
    """Format a label as one token of a text file. An ambiguous or unprintable label becomes a JSON string."""
    text = str(label)
    if text.isprintable() and not _NEEDS_QUOTES.search(text):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def format_set(members: Iterable[Hashable], max_items: int = 30) -> str:
    """Format a set for a message, with at most `max_items` items.

    >>> format_set(["b", "whole milk", 7])
    '{7, b, "whole milk"}'
    """
    tokens = [format_label(label) for label in sort_labels(members)]
    displayed = tokens if len(tokens) <= max_items else [*tokens[:max_items], f"and {len(tokens) - max_items:,} more"]
    return "{" + ", ".join(displayed) + "}"


def parse_json_label(value: Any) -> Any:
    """Return the label that JSON stores as `value`, in which a list stands for a tuple."""
    return tuple(map(parse_json_label, value)) if isinstance(value, list) else value
