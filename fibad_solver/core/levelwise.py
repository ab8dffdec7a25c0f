"""Apriori's candidate generation, for any levelwise search over a property that subsets inherit.

A *level* is a family of sets of one size in lexicographic order. A *candidate* for the next level is a set whose
subsets of that size are all in the level. It is the union of two *siblings*, which differ only in their last item.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.kernels.primitives import Counts, Ids, Mask, copy_row, inline_kernel, kernel
from fibad_solver.kernels.sets import compute_offsets

_LOOKUPS_PER_CALL = 1 << 20
"""Bounds the time between two deadline checks to a few hundredths of a second."""
_SETS_PER_BATCH = 1 << 14


class Level(NamedTuple):
    """A level, or a batch of consecutive sets of one."""

    members: Ids  # (sets, size)
    subsets: Ids  # (sets, size) the index, in the previous level, of the set without each item
    supports: Counts  # (sets,) for candidates, an upper bound: the minimum support of those subsets

    @staticmethod
    def from_items(items: np.ndarray, supports: Counts) -> "Level":
        """Return the first level, with a set for each of the ascending `items`."""
        members = items.astype(np.int32).reshape(-1, 1)
        return Level(members, np.zeros_like(members), supports.copy())

    @staticmethod
    def concatenate(batches: Iterable["Level"]) -> "Level":
        return Level._make(map(np.concatenate, zip(*batches, strict=True)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def take(self, is_selected: Mask) -> "Level":
        return Level._make(array.compress(is_selected, axis=0) for array in self)

    def to_family(self, labels: tuple[Label, ...], row_count: int | None = None) -> SetFamily:
        offsets = np.arange(len(self.members) + 1) * self.members.shape[1]
        return SetFamily(offsets, self.members.ravel(), labels, self.supports, row_count)

    def iter_candidates(self) -> Iterator["Level"]:
        """Yield the candidates in lexicographic order, in at least one batch if this level has a set."""
        # The prefix of a set is its subset without the last item. The sets with one prefix are consecutive.
        prefix_offsets = compute_offsets(np.bincount(self.subsets[:, -1], minlength=self.subsets.max(initial=0) + 1))
        shape, index = (_SETS_PER_BATCH + np.diff(prefix_offsets).max(), self.members.shape[1] + 1), 0
        output = Level(np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape[0], np.int64))
        while index < len(self.members):
            index, count = _join_siblings(self, prefix_offsets, index, output)
            yield Level._make(array[:count].copy() for array in output)


@kernel
def _join_siblings(level: Level, prefix_offsets: Counts, index: int, output: Level) -> tuple[int, int]:
    """Extend the sets of `level` from `index` on, for a bounded time. Return the next index and the output's length."""
    size = level.members.shape[1]
    count = lookup_count = 0
    while index < len(level.members) and count < _SETS_PER_BATCH and lookup_count < _LOOKUPS_PER_CALL:
        for sibling in range(index + 1, prefix_offsets[level.subsets[index, size - 1] + 1]):
            lookup_count += size
            output.supports[count] = _find_subsets(level, prefix_offsets, index, sibling, output.subsets[count])
            if output.supports[count] >= 0:
                copy_row(output.members[count], level.members[index])
                output.members[count, size] = level.members[sibling, size - 1]
                count += 1
        index += 1
    return index, count


@inline_kernel
def _find_subsets(level: Level, prefix_offsets: Counts, index: int, sibling: int, subsets: Ids) -> int:
    """Store the indices of a union's `subsets`. Return their minimum support, or -1 if one is not in `level`."""
    size = level.members.shape[1]
    item, min_support = level.members[sibling, size - 1], min(level.supports[index], level.supports[sibling])
    subsets[size - 1], subsets[size] = sibling, index
    for position in range(size - 1):
        start, end = prefix_offsets[level.subsets[index, position]], prefix_offsets[level.subsets[index, position] + 1]
        subset = start + np.searchsorted(level.members[start:end, size - 1], item)
        if subset == end or level.members[subset, size - 1] != item:
            return -1
        subsets[position], min_support = subset, min(min_support, level.supports[subset])
    return min_support
