"""Hiding by brute force. Imports nothing from the package. A rule is a tuple of two frozensets."""

from fractions import Fraction
from itertools import product

from tests.oracles import count_support, find_frequent, list_subsets


def get_items(pattern):
    return pattern[0] | pattern[1] if isinstance(pattern, tuple) else pattern


def is_exposed(rows, pattern, min_count, confidence=None, margin=0):
    """Return whether an itemset or a rule could be mined with `margin` more rows that contain it."""
    items = get_items(pattern)
    rows = [*rows, *[items] * margin]
    if count_support(rows, items) < min_count:
        return False
    return (
        not isinstance(pattern, tuple)
        or Fraction(count_support(rows, items), count_support(rows, pattern[0])) >= confidence
    )


def list_non_sensitive(rows, patterns, min_count):
    sensitive = [pattern for pattern in patterns if not isinstance(pattern, tuple)]
    return {
        items for items in find_frequent(rows, min_count) if items and not any(other <= items for other in sensitive)
    }


def find_optimum(rows, patterns, get_min_count, confidence=None, margin=0, list_versions=list_subsets):
    """Return the minimum (lost itemsets, deleted items), or None, over all `list_versions` of every row.

    The version None removes the row. `get_min_count` maps a number of rows to the threshold.
    """
    non_sensitive, costs = list_non_sensitive(rows, patterns, get_min_count(len(rows))), []
    for versions in product(*map(list_versions, rows)):
        edited = [row for row in versions if row is not None]
        min_count = get_min_count(len(edited))
        if edited and not any(is_exposed(edited, pattern, min_count, confidence, margin) for pattern in patterns):
            loss = sum(count_support(edited, items) < min_count for items in non_sensitive)
            costs.append((loss, sum(map(len, rows)) - sum(map(len, edited))))
    return min(costs, default=None)


def list_rules(rows, min_count, confidence):
    supports = find_frequent(rows, min_count)
    return {
        (antecedent, items - antecedent)
        for items, count in supports.items()
        for antecedent in list_subsets(items)
        if antecedent and antecedent != items and Fraction(count, supports[antecedent]) >= confidence
    }
