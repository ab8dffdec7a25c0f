"""Operations on flat families, in which set i is the ascending array `items[offsets[i]:offsets[i + 1]]`."""

import numpy as np

from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Words,
    as_read_only,
    as_unsigned,
    count_words,
    inline_kernel,
    iter_bits,
    kernel,
    pack_bits,
    prefetch,
    set_bit,
)

FlatArrays = tuple[Counts, Ids]

_PREFETCH_DISTANCE = 12
"""Approximate number of sets that are copied during the latency of one memory read."""
_MAX_INSERTION_SORT_LENGTH = 24
"""Up to this length, branch-free insertion sort is faster than Shell sort."""
_WORDS_PER_SORTED_ITEM = 32
"""Sorting one item costs about as much as scanning this many zero words of a bitmap."""


def compute_offsets(sizes: np.ndarray) -> Counts:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def gather_sets(offsets: Counts, items: Ids, indices: Counts, out: Ids | None = None) -> FlatArrays:
    """Return the sets at `indices`, in that order. Their items are written to `out` if it is given."""
    starts = offsets[:-1].take(indices)
    new_offsets = compute_offsets(offsets[1:].take(indices) - starts)
    new_items = np.empty(new_offsets[-1], np.int32) if out is None else out
    _gather(starts, as_read_only(items), new_offsets, new_items)
    return new_offsets, new_items


def invert_indices(indices: np.ndarray, length: int) -> Ids:
    """Return the position in `indices` of each integer below `length`, or -1 for one that does not occur."""
    positions = np.full(length, -1, np.int32)
    positions[indices] = np.arange(len(indices))
    return positions


def count_items(items: Ids, item_count: int) -> Counts:
    """Count the occurrences of each item. `np.bincount` would first copy `items` to int64."""
    counts = np.zeros(item_count, np.int64)
    _add_counts(as_read_only(items), counts)
    return counts


def sum_item_weights(offsets: Counts, items: Ids, weights: np.ndarray, item_count: int) -> np.ndarray:
    """Return, for each item, the total weight of the sets that contain it."""
    totals = np.zeros(item_count)
    _add_weights(offsets, items, weights, totals)
    return totals


def sum_item_values(offsets: Counts, items: Ids, values: np.ndarray) -> Counts:
    """Return, for each set, the sum of the integer or boolean `values` of its items."""
    totals = np.zeros(len(offsets) - 1, np.int64)
    _add_values(offsets, items, as_read_only(values, np.int64), totals)
    return totals


def complement_sets(offsets: Counts, items: Ids, item_count: int) -> FlatArrays:
    """Return the complement of each set in `range(item_count)`."""
    rows = build_bit_rows(offsets, items, np.arange(item_count, dtype=np.int32), item_count)
    return extract_elements(rows ^ pack_bits(np.ones(item_count, bool)))


def renumber_items(offsets: Counts, items: Ids, new_ids: Ids, out: Ids | None = None) -> FlatArrays:
    """Replace item i by `new_ids[i]`, or drop it if that is negative. The output sets are sorted and deduplicated.

    The new items are written to `out` if it is given, which may be `items` itself.
    """
    new_offsets, new_items = np.zeros(len(offsets), np.int64), np.empty(len(items), np.int32) if out is None else out
    bitmap = np.zeros(count_words(int(new_ids.max(initial=0)) + 1), np.uint64)
    _renumber(as_read_only(offsets), as_read_only(items), new_ids, new_offsets, new_items, bitmap)
    return new_offsets, new_items[: new_offsets[-1]]


def invert_sets(offsets: Counts, items: Ids, counts: Counts) -> FlatArrays:
    """Return the inverted index: for each item, the indices of the sets that contain it. `counts` has their number."""
    new_offsets, set_indices = compute_offsets(counts), np.empty(len(items), np.int32)
    _invert(as_read_only(offsets), as_read_only(items), new_offsets[:-1].copy(), set_indices)
    return new_offsets, set_indices


@inline_kernel
def insert_member(members: Ids, count: int, item: int, target: Ids) -> None:
    """Merge `item` and the sorted `members[:count]` into `target`, without a branch."""
    pending = item
    for position in range(count):
        member = members[position]
        target[position], pending = min(member, pending), max(member, pending)
    target[count] = pending


@inline_kernel
def sort_range(values: Ids, start: int, end: int) -> None:
    """Sort `values[start:end]` in place, by insertion sort if it is short and by Shell sort otherwise."""
    if end - start <= _MAX_INSERTION_SORT_LENGTH:
        members = values[start:]
        for count in range(1, end - start):
            insert_member(members, count, members[count], members)
        return
    gap = 1
    while gap * 9 < end - start:
        gap = gap * 3 + 1
    while gap:
        for i in range(start + gap, end):
            value, j = values[as_unsigned(i)], i
            while j - gap >= start and values[as_unsigned(j - gap)] > value:
                values[as_unsigned(j)] = values[as_unsigned(j - gap)]
                j -= gap
            values[as_unsigned(j)] = value
        gap //= 3


@inline_kernel
def _sort_with_bitmap(items: Ids, start: int, end: int, bitmap: Words) -> int:
    """Sort and deduplicate `items[start:end]`, and return the new end. `bitmap` is zero before and after the call."""
    for position in range(start, end):
        set_bit(bitmap, items[as_unsigned(position)])
    for item in iter_bits(bitmap):
        items[as_unsigned(start)] = item
        bitmap[as_unsigned(item >> 6)] = 0
        start += 1
    return start


@kernel
def _gather(starts: Counts, items: Ids, new_offsets: Counts, new_items: Ids) -> None:
    for index in range(len(starts)):
        prefetch_start = starts[as_unsigned(min(index + _PREFETCH_DISTANCE, len(starts) - 1))]
        prefetch(items, prefetch_start)
        prefetch(items, prefetch_start + 15)
        shift = starts[index] - new_offsets[index]
        for position in range(new_offsets[index], new_offsets[index + 1]):
            new_items[as_unsigned(position)] = items[as_unsigned(position + shift)]


@kernel
def _add_counts(items: Ids, counts: Counts) -> None:
    for position in range(len(items)):
        counts[as_unsigned(items[position])] += 1


@kernel
def _add_weights(offsets: Counts, items: Ids, weights: np.ndarray, totals: np.ndarray) -> None:
    for index, weight in enumerate(weights):
        for position in range(offsets[index], offsets[index + 1]):
            totals[as_unsigned(items[as_unsigned(position)])] += weight


@kernel
def _add_values(offsets: Counts, items: Ids, values: Counts, totals: Counts) -> None:
    for index in range(len(totals)):
        total = 0
        for position in range(offsets[index], offsets[index + 1]):
            total += values[as_unsigned(items[as_unsigned(position)])]
        totals[index] = total


@kernel
def _renumber(offsets: Counts, items: Ids, new_ids: Ids, new_offsets: Counts, new_items: Ids, bitmap: Words) -> None:
    length = 0
    for index in range(len(offsets) - 1):
        start, previous, is_ascending = length, -1, True
        for position in range(offsets[index], offsets[index + 1]):
            item = new_ids[as_unsigned(items[as_unsigned(position)])]
            new_items[as_unsigned(length)] = item
            length += item >= 0
            is_ascending &= (item > previous) | (item < 0)
            previous = max(previous, item)
        if not is_ascending and length - start > max(_MAX_INSERTION_SORT_LENGTH, len(bitmap) // _WORDS_PER_SORTED_ITEM):
            length = _sort_with_bitmap(new_items, start, length, bitmap)
        elif not is_ascending:
            sort_range(new_items, start, length)
            end, length = length, start + 1
            for position in range(start + 1, end):
                new_items[length] = new_items[position]
                length += new_items[position] != new_items[length - 1]
        new_offsets[index + 1] = length


@kernel
def _invert(offsets: Counts, items: Ids, next_position: Counts, set_indices: Ids) -> None:
    for index in range(len(offsets) - 1):
        for position in range(offsets[index], offsets[index + 1]):
            item = as_unsigned(items[as_unsigned(position)])
            set_indices[as_unsigned(next_position[item])] = index
            next_position[item] += 1


def count_row_bits(rows: Words) -> Counts:
    return np.einsum("ij->i", np.bitwise_count(rows), dtype=np.int64)  # `sum` is slow on short rows


def extract_elements(rows: Words) -> tuple[Counts, Ids]:
    """Convert the bitsets `rows` to a flat family: its offsets, and the ascending indices of the set bits."""
    offsets = compute_offsets(count_row_bits(rows))
    elements = np.empty(offsets[-1], np.int32)
    list_elements(rows, elements)
    return offsets, elements


@kernel
def list_elements(rows: Words, elements: Ids) -> None:
    """Write the elements of each row to `elements`, one row after the other."""
    length = 0
    for index in range(len(rows)):
        for element in iter_bits(rows[index]):
            elements[as_unsigned(length)] = element
            length += 1


def build_bit_rows(offsets: Counts, items: Ids, element_by_item: Ids, element_count: int) -> Words:
    """Return a bit row per set. Item i becomes `element_by_item[i]`, and is omitted if that is negative."""
    rows = np.zeros((len(offsets) - 1, count_words(element_count)), np.uint64)
    _fill_rows(as_read_only(offsets), as_read_only(items), element_by_item, rows)
    return rows


def transpose_bits(rows: Words, element_count: int) -> Words:
    """Return a bit row over the rows for each of the first `element_count` columns of a bit matrix."""
    columns = np.empty((element_count, count_words(len(rows))), np.uint64)
    _transpose(rows, columns, np.empty(64, np.uint64))
    return columns


@kernel
def _fill_rows(offsets: Counts, items: Ids, element_by_item: Ids, rows: Words) -> None:
    for index in range(len(rows)):
        row = rows[index]
        for position in range(offsets[index], offsets[index + 1]):
            element = element_by_item[as_unsigned(items[as_unsigned(position)])]
            if element >= 0:
                set_bit(row, element)


@kernel
def _transpose(rows: Words, columns: Words, block: Words) -> None:
    """Transpose blocks of 64 by 64 bits by swapping off-diagonal sub-blocks of width 32, 16, ..., 1."""
    for row_word in range(columns.shape[1]):
        for column_word in range(rows.shape[1]):
            for i in range(64):
                row = row_word * 64 + i
                block[i] = rows[row, column_word] if row < len(rows) else ZERO
            width, mask = 32, np.uint64(0xFFFFFFFF)
            while width:
                shift = np.uint64(width)
                for pair in range(32):
                    upper = as_unsigned((pair & -width) + pair)
                    difference = ((block[upper] >> shift) ^ block[upper + shift]) & mask
                    block[upper] ^= difference << shift
                    block[upper + shift] ^= difference
                width >>= 1
                mask ^= mask << np.uint64(width)
            for i in range(min(64, len(columns) - column_word * 64)):
                columns[column_word * 64 + i, row_word] = block[i]
