"""Operations on families: inclusion, maximal and minimal sets, deduplication and complements.

Inclusion is computed by intersecting tidsets. A *tidset* is a bit row over the rows of a family.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Mask,
    Words,
    as_unsigned,
    count_common_bits,
    count_words,
    get_bit_mask,
    inline_kernel,
    kernel,
    pack_bits,
    unpack_bits,
)
from fibad_solver.kernels.sets import invert_indices, renumber_items
from fibad_solver.runtime.budget import Budget

_BITS_PER_BLOCK = 1 << 28
"""Bounds the tidsets of one block of rows to 32 MB. Larger blocks are barely faster."""
_MAX_BLOCK_ROWS = 1 << 17
"""Bounds one tidset to 16 kB, so that those of a set's prefixes stay in the CPU cache."""
_WORK_PER_CALL = 20_000_000
"""Word operations per call, which bounds the time between two deadline checks to about 0.02 s."""
_COMPRESSION_RATIO = 8
"""A tidset is compressed if at most one in this many words is nonzero. Otherwise the vectorised loop is faster."""


class ItemTidsets(NamedTuple):
    """The vertical representation of a block of rows."""

    by_item: Words  # (items, words)
    all_rows: Words  # (words,) the tidset of the empty set

    def count_supports(self, family: SetFamily, budget: Budget, set_tidsets: Words | None = None) -> Counts:
        """Return the support of each set, and write its tidset to the zeroed `set_tidsets` if that is given.

        Consecutive sets reuse the intersections of their common prefix, so sorted input is fastest.
        """
        shape = family.sizes.max(initial=0) + 1, len(self.all_rows)
        prefixes = _PrefixTidsets(np.empty(shape, np.uint64), np.empty(shape, np.int32), np.full(shape[0], shape[1]))
        prefixes.words[0], prefixes.word_indices[0] = self.all_rows, np.arange(shape[1])
        output = prefixes.words[:0] if set_tidsets is None else set_tidsets
        supports, next_index = np.empty(len(family), np.int64), 0
        while next_index < len(family):
            budget.check()
            next_index = _intersect(family.offsets, family.items, next_index, self.by_item, prefixes, supports, output)
        return supports


def iter_item_tidsets(family: SetFamily, rows: SetFamily, block_size: int) -> Iterator[tuple[ItemTidsets, int]]:
    """For each block of `rows`, yield the tidsets of `family.labels` and the row count.

    If `len(rows)` is 0, one block with a row count of 0 is yielded.
    """
    index_by_item = np.array([family.id_by_label.get(label, -1) for label in rows.labels], np.int32)
    for start in range(0, max(1, len(rows)), block_size):
        row_count = min(block_size, len(rows) - start)
        by_item = np.zeros((len(family.labels) + 1, count_words(row_count)), np.uint64)
        _fill_tidsets(rows.offsets[start : start + row_count + 1], rows.items, index_by_item, by_item)
        yield ItemTidsets(by_item, pack_bits(np.ones(row_count, bool))), row_count


def count_supersets(family: SetFamily, rows: SetFamily, budget: Budget) -> Counts:
    """Return the number of `rows` that contain each set. The working memory does not grow with the rows."""
    family = family.drop_unused_labels()
    blocks = iter_item_tidsets(family, rows, choose_block_size(len(family.labels))) if family else ()
    return sum((tidsets.count_supports(family, budget) for tidsets, _ in blocks), np.zeros(len(family), np.int64))


def iter_tidset_blocks(family: SetFamily, rows: SetFamily, budget: Budget) -> Iterator[tuple[Words, int]]:
    """For each block of `rows`, yield the tidset of each set and the row count.

    If `len(rows)` is 0, one block with a row count of 0 is yielded.
    """
    family = family.drop_unused_labels()
    block_size = choose_block_size(len(family) + len(family.labels))
    for item_tidsets, row_count in iter_item_tidsets(family, rows, block_size):
        set_tidsets = np.zeros((len(family), count_words(row_count)), np.uint64)
        item_tidsets.count_supports(family, budget, set_tidsets)
        yield set_tidsets, row_count


def build_tidsets(family: SetFamily, rows: SetFamily, budget: Budget) -> Words:
    """Return the tidset of each set over all `rows`."""
    return np.hstack([tidsets for tidsets, _ in iter_tidset_blocks(family, rows, budget)])


def flag_supersets(rows: SetFamily, family: SetFamily, budget: Budget) -> Mask:
    """Flag the `rows` that contain some set of `family`."""
    blocks = iter_tidset_blocks(family, rows, budget)
    return np.concatenate([unpack_bits(np.bitwise_or.reduce(tidsets), row_count) for tidsets, row_count in blocks])


def choose_block_size(tidset_count: int) -> int:
    """Return the number of rows, a multiple of 64, of a block for which `tidset_count` tidsets are stored."""
    return 64 * count_words(min(_MAX_BLOCK_ROWS, _BITS_PER_BLOCK // max(1, tidset_count)))


class _PrefixTidsets(NamedTuple):
    """Row d is the tidset of the current set's first d items: either all its words, or only the nonzero ones."""

    words: Words  # (longest set + 1, words)
    word_indices: Ids  # the index of each word of a compressed row; row 0 serves every uncompressed row
    lengths: Counts  # (longest set + 1,) the number of words in use


@kernel
def _fill_tidsets(offsets: Counts, items: Ids, index_by_item: Ids, tidsets: Words) -> None:
    """Set each row's bit in `tidsets[index_by_item[item]]`. Items with index -1 go to the last, unused tidset."""
    unused_index = as_unsigned(len(tidsets) - 1)
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            index = min(as_unsigned(index_by_item[as_unsigned(items[as_unsigned(position)])]), unused_index)
            tidsets[index, as_unsigned(row >> 6)] |= get_bit_mask(row)


@kernel
def _intersect(
    offsets: Counts, items: Ids, first: int, by_item: Words, prefixes: _PrefixTidsets, supports: Counts, output: Words
) -> int:
    """Compute `supports` from set `first` on, for about `_WORK_PER_CALL` operations. Return the next set's index.

    Unless `output` is empty, it receives the tidset of each set, and must be zeroed.
    """
    previous_start = previous_depth = work = 0
    for index in range(first, len(supports)):
        if work > _WORK_PER_CALL:
            return index
        start, size, depth = offsets[index], offsets[index + 1] - offsets[index], 0
        while (
            depth < min(previous_depth, size)
            and items[as_unsigned(start + depth)] == items[as_unsigned(previous_start + depth)]
        ):
            depth += 1
        while depth < size and prefixes.lengths[as_unsigned(depth)]:
            work += prefixes.lengths[as_unsigned(depth)]
            _extend_prefix(prefixes, depth, by_item[as_unsigned(items[as_unsigned(start + depth)])], depth + 1 == size)
            depth += 1
        tidset = prefixes.words[as_unsigned(depth)][: prefixes.lengths[as_unsigned(depth)]]
        supports[index] = count_common_bits(tidset, tidset)
        for position in range(len(tidset) if len(output) and supports[index] else 0):
            output[index, prefixes.word_indices[depth if len(tidset) < by_item.shape[1] else 0, position]] = tidset[
                position
            ]
        previous_start, previous_depth = start, depth
        work += 8 + depth + len(tidset)
    return len(supports)


@inline_kernel
def _extend_prefix(prefixes: _PrefixTidsets, depth: int, item_tidset: Words, is_last: bool) -> None:
    """Compute row `depth + 1` from row `depth` and `item_tidset`. If `is_last`, an uncompressed row stays so."""
    row, next_row = as_unsigned(depth), as_unsigned(depth + 1)
    source, target, length = prefixes.words[row], prefixes.words[next_row], prefixes.lengths[row]
    if length == len(item_tidset):
        nonzero_count = 0
        for word in range(length):
            target[word] = source[word] & item_tidset[word]
            nonzero_count += target[word] != ZERO
        if is_last or _COMPRESSION_RATIO * nonzero_count > length:
            prefixes.lengths[next_row] = length
            return
        row = as_unsigned(0)
    source_indices, target_indices, end = prefixes.word_indices[row], prefixes.word_indices[next_row], 0
    for position in range(length):
        word_index = target_indices[as_unsigned(end)] = source_indices[position]
        intersection = target[as_unsigned(end)] = source[position] & item_tidset[as_unsigned(word_index)]
        end += intersection != ZERO
    prefixes.lengths[next_row] = end


_ITEMS_PER_BLOCK = 1 << 25
"""Bounds the time between two deadline checks to about 0.1 s."""


def flag_subsets(inner: SetFamily, outer: SetFamily, budget: Budget) -> Mask:
    """Return for each set of `inner` whether it is a subset of some set of `outer`."""
    outer = outer.reindex_labels(inner.labels)
    # Items are renumbered by increasing frequency in `outer`, because rare items eliminate the most candidates.
    used_items = np.flatnonzero(inner.item_counts)
    new_ids = invert_indices(used_items[np.argsort(outer.item_counts[used_items], kind="stable")], len(inner.labels))
    labels = tuple(range(len(used_items)))
    inner, outer = (
        SetFamily(*renumber_items(family.offsets, family.items, new_ids), labels) for family in (inner, outer)
    )
    order, is_contained = inner.argsort_canonical(), np.empty(len(inner), bool)
    is_contained[order] = count_supersets(inner.take(order), outer.canonical(), budget) > 0
    return is_contained


def select_maximal_sets(family: SetFamily, budget: Budget) -> SetFamily:
    """Return the distinct inclusion-maximal sets, in canonical order."""
    family = drop_duplicates(family)
    return family.take(count_supersets(family, family, budget) == 1)


def drop_duplicates(family: SetFamily) -> SetFamily:
    """Return the distinct sets, in canonical order."""
    family = family.canonical()
    sizes = family.sizes
    # If two consecutive sets have size k, their corresponding items are k positions apart.
    counterparts = family.items[np.arange(len(family.items)) - np.repeat(sizes, sizes)]
    return family.take((np.diff(sizes, prepend=-1) > 0) | (family.filter_items(counterparts != family.items).sizes > 0))


def compute_complements(family: SetFamily, budget: Budget) -> SetFamily:
    """Return the complement of each set in `family.labels`, within the memory limit."""
    byte_count = 4 * (len(family) * len(family.labels) - len(family.items))
    description = f"the complements of {len(family):,} sets over {len(family.labels):,} items"
    budget.check_memory(byte_count, description, "Raise the threshold, or ask for the positive border only.")
    block_size, blocks = max(1, _ITEMS_PER_BLOCK // max(1, len(family.labels))), []
    for start in range(0, max(1, len(family)), block_size):
        budget.check()
        blocks.append(family.take(slice(start, start + block_size)).complements())
    return SetFamily.concatenate(blocks, family.labels)


def select_minimal_sets(family: SetFamily, budget: Budget) -> SetFamily:
    """Return the distinct inclusion-minimal sets."""
    return (
        select_maximal_sets(compute_complements(family.drop_unused_labels(), budget), budget)
        .complements()
        .reindex_labels(family.labels)
    )


def generate_item_hashes(item_count: int) -> Counts:
    """Return a fixed random integer per item. The wrapping sum over a set's items is a hash of the set."""
    return np.random.PCG64(0).random_raw(item_count).view(np.int64)
