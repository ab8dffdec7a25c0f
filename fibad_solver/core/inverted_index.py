"""An incremental inverted index in pure Python, for loops in which a kernel call would cost more than the work."""

import functools
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence


class InvertedIndex:
    """Maps each item to the indices of the sets that contain it, stored as the bits of an integer."""

    def __init__(self) -> None:
        self.bits_by_item: defaultdict[Hashable, int] = defaultdict(int)
        self.count = 0

    def add(self, members: Iterable[Hashable]) -> None:
        bits_by_item, bit = self.bits_by_item, 1 << self.count
        for item in members:
            bits_by_item[item] |= bit
        self.count += 1

    def add_missing(self, sets: Sequence[Iterable[Hashable]]) -> "InvertedIndex":
        """Index the sets that were appended to `sets` since the last call."""
        for members in sets[self.count :]:
            self.add(members)
        return self

    def all_intersect(self, items: Iterable[Hashable]) -> bool:
        """Return whether every indexed set intersects `items`."""
        return functools.reduce(operator.or_, map(self.bits_by_item.__getitem__, items), 0).bit_count() == self.count

    def any_contains(self, items: Iterable[Hashable]) -> bool:
        """Return whether some indexed set is a superset of `items`."""
        return functools.reduce(operator.and_, map(self.bits_by_item.__getitem__, items), (1 << self.count) - 1) != 0
