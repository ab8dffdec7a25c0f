"""Canonical order: by size, then lexicographically by items.

Each set is encoded as a bit string that sorts like the set: its size, then the Rice-coded gaps between its items. Each
chunk of that key is packed into one word with the set's index, so that NumPy's vectorised integer sort does most of
the work. Sets with equal truncated keys are then sorted as byte strings.

Sets that are already stored as short bit rows are their own keys, and get a radix sort.
"""

import numpy as np

from fibad_solver.kernels.primitives import ALL_ONES, ONE, ZERO, Counts, Ids, Words, as_unsigned, inline_kernel, kernel
from fibad_solver.kernels.sets import gather_sets

_MAX_KEY_BITS = 128
"""Keys are truncated to two words, which distinguish almost all sets."""
_REVERSED_BITS = np.packbits(np.unpackbits(np.arange(1 << 16, dtype=">u2").view(np.uint8)), bitorder="little").view(
    "<u2"
)
"""Lookup table that reverses the bits of a 16-bit integer."""
_BYTE_ORDER = _REVERSED_BITS[255::-1] >> 8
"""The values of a byte of a bit row in lexicographic order, in which a present element precedes an absent one."""

SHORT_ROW_BITS = 128
"""The length of the bit rows that `sort_short_rows` accepts."""


def argsort_canonical(offsets: Counts, items: Ids, item_count: int, indices: Counts) -> Counts:
    """Sort the ascending set `indices` into canonical order. The sort is stable."""
    count = len(indices)
    if count < 2 or not len(items):
        return indices
    max_size = int((np.diff(offsets) if count == len(offsets) - 1 else offsets[indices + 1] - offsets[indices]).max())
    index_bits = (count - 1).bit_length()
    # With no low bits the code is the set's bit mask, which is the shortest for dense sets.
    low_bits = min(range(32), key=lambda bits: (item_count >> bits) + max_size * bits)
    key_bits = max_size.bit_length() + (item_count >> low_bits) + (max_size * (low_bits + 1) if low_bits else 0)
    width = 64 - index_bits
    key_chunks = np.empty((min(_MAX_KEY_BITS // width, -(-key_bits // width)), count), np.uint64)
    _encode_keys(offsets, items, indices, max_size.bit_length(), low_bits, width, key_chunks)

    order = positions = np.arange(count)
    for chunk in key_chunks[::-1]:
        keys = (chunk if order is positions else chunk.take(order)) | positions.view(np.uint64)
        keys.sort()
        keys &= np.uint64((1 << index_bits) - 1)
        order = keys.view(np.int64) if order is positions else order.take(keys.view(np.int64))
    if key_bits > len(key_chunks) * width:
        _break_ties(offsets, items, indices, key_chunks, order)
    return order if count == len(offsets) - 1 else indices[order]


def argsort_bit_rows(rows: Words) -> Counts:
    """Sort bit rows lexicographically from element 0 on, with an absent element first. The sort is stable."""
    return np.lexsort(_REVERSED_BITS.take(rows.view(np.uint16)[:, ::-1].T))  # a radix sort, since keys have 16 bits


def sort_short_rows(rows: Words, element_count: int) -> Words:
    """Return the two-word `rows`, which all have the same popcount, in canonical order. `rows` is overwritten."""
    other_rows, histograms = np.empty_like(rows), np.zeros((-(-element_count // 8), 256), np.int64)
    _radix_sort(rows, other_rows, histograms)
    return other_rows if len(histograms) % 2 else rows


def _break_ties(offsets: Counts, items: Ids, indices: Counts, key_chunks: Words, order: Counts) -> None:
    """Sort the non-empty sets whose key equals that of a neighbor in `order`, in place and one size at a time."""
    is_tie = np.logical_and.reduce([np.diff(chunk.take(order)) == 0 for chunk in key_chunks])
    tied = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie))
    sizes = offsets[indices[order[tied]] + 1] - offsets[indices[order[tied]]]
    for size in np.unique(sizes[sizes > 0]):
        positions = tied[slice(*np.searchsorted(sizes, [size, size + 1]))]
        strings = gather_sets(offsets, items, indices[order[positions]])[1].byteswap(inplace=True).view(f"S{4 * size}")
        order[positions] = order[positions[np.argsort(strings, kind="stable")]]


@kernel
def _encode_keys(
    offsets: Counts, items: Ids, indices: Counts, size_bits: int, low_bits: int, width: int, key_chunks: Words
) -> None:
    """Write each set's key to the top `width` bits of its chunks.

    The key is built inverted in two words, so that the unary part of a gap is a run of zeros that needs no write.
    """
    low_mask, last_bit = (1 << low_bits) - 1, np.uint64(63)
    for column, index in enumerate(indices):
        high, low = ~np.uint64(offsets[index + 1] - offsets[index]) << np.uint64(64 - size_bits), ZERO
        bit_count, previous = size_bits, -1
        for position in range(offsets[index], offsets[index + 1]):
            gap, previous = items[as_unsigned(position)] - previous - 1, items[as_unsigned(position)]
            bit_count += gap >> low_bits
            if bit_count >= _MAX_KEY_BITS:
                break
            remainder = np.uint64(2 * low_mask + 1 - (gap & low_mask)) << np.uint64(63 - low_bits)
            shift, is_high = np.uint64(bit_count & 63), -np.uint64(bit_count < 64)
            high |= (remainder >> shift) & is_high
            low |= (((remainder << ONE) << (last_bit - shift)) & is_high) | ((remainder >> shift) & ~is_high)
            bit_count += low_bits + 1
        for chunk in range(len(key_chunks)):
            key_chunks[chunk, column] = ~high & (ALL_ONES << np.uint64(64 - width))
            high, low = (high << np.uint64(width)) | (low >> np.uint64(64 - width)), low << np.uint64(width)


@kernel
def _radix_sort(source: Words, target: Words, histograms: Counts) -> None:
    """Sort by one byte per row of the zeroed `histograms`, from the last to the first. Each pass swaps the buffers."""
    for index in range(len(source)):
        for byte in range(len(histograms)):
            histograms[byte, _get_byte(source, index, byte)] += 1
    for byte in range(len(histograms) - 1, -1, -1):
        positions, total = histograms[byte], 0
        for value in _BYTE_ORDER:
            positions[value], total = total, total + positions[value]
        for index in range(len(source)):
            digit = _get_byte(source, index, byte)
            position = positions[digit]
            positions[digit] = position + 1
            target[as_unsigned(position), 0], target[as_unsigned(position), 1] = source[index, 0], source[index, 1]
        source, target = target, source


@inline_kernel
def _get_byte(rows: Words, index: int, byte: int) -> int:
    return rows[as_unsigned(index), as_unsigned(byte >> 3)] >> np.uint64(8 * (byte & 7)) & np.uint64(255)
