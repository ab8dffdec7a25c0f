"""Check a certificate of itemsets: `python check.py DIRECTORY DATA`. The exit code is 0 only if the claim is true.

DATA is a text or SPMF file with one transaction per line. Only the standard library is needed.

The claim is that the listed sets are exactly the frequent itemsets, or exactly the closed frequent itemsets, and have
the listed supports. The empty set may be omitted. With `max_size`, the claim is only about sets of at most that size.

Each listed set is recounted, so none is wrong. None is missing, by induction on the size: a frequent set is a smaller
one plus an item, and a closed set is the closure either of the empty set or of a smaller closed set plus an item.
"""

import json
from functools import reduce
from operator import and_

from fibad_solver.certification.check import read_claim, read_rows, require, run_check


class Data:
    """The tidsets of the data. A tidset is an integer with a bit for each row that contains a set."""

    def __init__(self, rows: list[frozenset], item_count: int, min_count: int) -> None:
        self.all_rows, self.tidsets, self.min_count = 2 ** len(rows) - 1, [0] * item_count, min_count
        for index, row in enumerate(rows):
            for item in row:
                self.tidsets[item] |= 1 << index
        self.frequent_items = {item for item in range(item_count) if self.is_frequent(self.tidsets[item])}

    def is_frequent(self, tidset: int) -> bool:
        return tidset.bit_count() >= self.min_count

    def compute_tidset(self, items: frozenset) -> int:
        return reduce(and_, (self.tidsets[item] for item in items), self.all_rows)

    def compute_closure(self, tidset: int) -> frozenset:
        """Return the items that are in every row of a frequent `tidset`."""
        return frozenset(item for item in self.frequent_items if tidset & self.tidsets[item] == tidset)


def check_frequent_sets(data: Data, sets: set[frozenset], max_size: int) -> None:
    """Check that each frequent extension of a set by a greater item is listed."""
    for items in (items for items in sets | {frozenset[int]()} if len(items) < max_size):
        tidset, last_item = data.compute_tidset(items), max(items, default=-1)
        for item in data.frequent_items:
            if item > last_item and data.is_frequent(tidset & data.tidsets[item]):
                require(items | {item} in sets, "a frequent itemset is missing")


def check_closed_sets(data: Data, sets: set[frozenset], max_size: int) -> None:
    """Check that each set is closed, and that the closure of each frequent extension is listed."""
    listed_tidsets = set(map(data.compute_tidset, sets))
    require(all(data.compute_closure(data.compute_tidset(items)) == items for items in sets), "a set is not closed")
    for tidset in listed_tidsets | {data.all_rows}:
        for extension in (tidset & data.tidsets[item] for item in data.frequent_items):
            if data.is_frequent(extension) and extension not in listed_tidsets:
                require(len(data.compute_closure(extension)) > max_size, "a closed itemset is missing")


def check_certificate(directory: str, data_path: str) -> None:
    """Run all checks, and print what they proved."""
    saved = read_claim(directory, "itemsets")
    rows, item_count = read_rows(data_path, saved), len(saved["items"])
    parameters = {key: saved[key] for key in ("closed", "min_count", "max_size")}
    max_size = item_count + 1 if saved["max_size"] is None else saved["max_size"]
    is_valid = all(type(number) is int and number >= 1 for number in (saved["min_count"], max_size))
    require(is_valid and type(saved["closed"]) is bool, "a parameter is invalid")
    data, sets = Data(rows, item_count, saved["min_count"]), list(map(frozenset, saved["itemsets"]))
    require(len(set(sets)) == len(sets), "a set is listed twice")
    for items, support in zip(sets, saved["supports"], strict=True):
        require(items <= data.frequent_items and len(items) <= max_size, "a set has an infrequent item or is too large")
        require(data.compute_tidset(items).bit_count() == support >= data.min_count, "a support is wrong or too low")
    (check_closed_sets if saved["closed"] else check_frequent_sets)(data, set(sets), max_size)
    print(
        f"Certified: itemsets, {len(sets)} sets over {item_count} items and {len(rows)} rows, {json.dumps(parameters)}"
    )


if __name__ == "__main__":
    run_check(check_certificate)
