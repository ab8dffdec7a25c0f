"""Counting sets by intersecting tidsets, and testing that each listed set is on the border.

The tidset of an item is the set of rows that count for it: the transactions that contain it, or the edges that do not.
The count of a set is the total weight of the intersection of its items' tidsets. A set is frequent if its count is at
least `min_count`.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from fibad_solver.certification.checker.claim import Claim, FlatSets, InvalidSetError, Role, as_read_only
from fibad_solver.kernels.primitives import inline_kernel, kernel
from fibad_solver.runtime.budget import Budget

_ONE, _ALL_ONES = np.uint64(1), ~np.uint64(0)
_BITS, _PAIRS, _NIBBLES, _BYTES = (_ALL_ONES // np.uint64(divisor) for divisor in (3, 5, 17, 255))
"""The masks 0x55..., 0x33..., 0x0F... and 0x01... of `count_bits`."""
_MAX_WORDS_PER_CALL = 30_000_000
"""Bounds the time between two deadline checks to a few hundredths of a second."""
_unsigned: Any = np.uint64
"""An unsigned index lets numba omit the test for negative indices."""


class Tidsets(NamedTuple):
    """The tidsets of some frequent items, and last that of a dummy item that counts for every row."""

    bits: np.ndarray  # (tidsets, words)
    index_by_item: np.ndarray  # (items + 1,) -1 for an item without a tidset
    item_counts: np.ndarray  # (items,)
    weights: np.ndarray  # (rows,) empty if every weight is 1
    total: int  # the count of the empty set
    min_count: int


class TidsetStack(NamedTuple):
    """The tidsets of a chain of growing sets. That at depth 0 has all rows."""

    words: np.ndarray  # (depths, words) the nonzero words of each tidset
    word_indices: np.ndarray  # (depths, words) the index of each of these words in the full bit row
    lengths: np.ndarray  # (depths,) the number of nonzero words
    counts: np.ndarray  # (depths,) valid after `update_count`


def build_tidsets(claim: Claim, items: np.ndarray, depth_count: int, budget: Budget) -> Tidsets:
    """Return the tidsets of `items`. The memory check includes stacks with `depth_count` levels in all."""
    row_count, total = len(claim.rows.sizes), int(claim.row_weights.sum())
    budget.check_memory(8 * (row_count // 64 + 1) * (len(items) + 3 * depth_count), "the recount's tidsets")
    index_by_item, bits = np.full(len(claim.labels) + 1, -1), np.zeros((len(items) + 1, row_count // 64 + 1), np.uint64)
    index_by_item[np.append(items, -1)] = np.arange(len(bits))
    _fill_tidsets(claim.rows.offsets, claim.rows.items, index_by_item, bits)
    if claim.kind == "transversals":
        np.invert(bits, out=bits)
    bits[-1], bits[-1, -1] = _ALL_ONES, (1 << row_count % 64) - 1
    weights = as_read_only(np.zeros(0) if claim.weights is None else claim.weights)
    # A greater threshold is equivalent to `total + 1`, and might overflow int64.
    return Tidsets(bits, index_by_item, claim.item_counts, weights, total, min(claim.min_count, total + 1))


def allocate_stack(tidsets: Tidsets, depth_count: int) -> TidsetStack:
    shape = depth_count, tidsets.bits.shape[1]
    words, word_indices = np.empty(shape, np.uint64), np.empty(shape, np.uint32)
    words[0], word_indices[0] = tidsets.bits[-1], np.arange(shape[1])
    return TidsetStack(words, word_indices, np.full(depth_count, shape[1]), np.zeros(depth_count, np.int64))


def recount_family(claim: Claim, sets: FlatSets, role: Role, budget: Budget) -> np.ndarray:
    """Return the count of each set, or raise `InvalidSetError` for the first set that is not on the border.

    A positive set must be maximal frequent, and a negative set minimal infrequent. Distinct sets that pass either
    test form an antichain.
    """
    # Infrequent items need no tidset, and wide data has many of them.
    has_tidset, is_positive = claim.item_counts >= claim.min_count, role == "positive"
    depth_count, counts = int(sets.sizes.max(initial=0)) + 1, np.zeros(len(sets.sizes), np.int64)
    tidsets = build_tidsets(claim, np.flatnonzero(has_tidset), depth_count * budget.threads, budget)
    # A positive set reads every tidset. A negative one reads those of its items, mostly in fast vectorized loops.
    words_per_set = (
        tidsets.bits.size + len(has_tidset) if is_positive else depth_count * (tidsets.bits.shape[1] // 4 + 1)
    )
    chunk_size = _MAX_WORDS_PER_CALL // words_per_set + 1
    starts = range(0, len(counts), chunk_size)

    def recount_chunk(start: int) -> int:
        stack, offsets = allocate_stack(tidsets, depth_count), sets.offsets[start : start + chunk_size + 1]
        scratch = np.zeros_like(stack.words), np.zeros(len(tidsets.bits), np.int64)
        return _recount_sets(offsets, sets.items, is_positive, tidsets, stack, *scratch, counts[start:])

    with ThreadPoolExecutor(budget.threads) as pool:
        map_chunks: Any = pool.map if min(budget.threads, len(starts)) > 1 else map
        for start, failed_index in zip(starts, map_chunks(recount_chunk, starts), strict=True):
            if failed_index >= 0:
                raise InvalidSetError(role, sets.get_items(start + failed_index))
            budget.report_progress("sets recounted", start)
    return counts


@kernel
def _fill_tidsets(offsets: np.ndarray, items: np.ndarray, index_by_item: np.ndarray, bits: np.ndarray) -> None:
    """Set the bits of the rows that contain each item that has a tidset."""
    for row in range(len(offsets) - 1):
        for item in items[offsets[row] : offsets[row + 1]]:
            if index_by_item[_unsigned(item)] >= 0:
                bits[index_by_item[_unsigned(item)], row >> 6] |= _ONE << np.uint64(row & 63)


@kernel
def _recount_sets(
    offsets: np.ndarray,
    items: np.ndarray,
    is_positive: bool,
    tidsets: Tidsets,
    stack: TidsetStack,
    near_rows: np.ndarray,
    first_words: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Fill `counts`. Return the index of the first set that is not on the border, or -1.

    The stack has the prefixes of the current set, and the next set reuses the common ones. For negative sets,
    `near_rows[depth]` is the bit row of the rows that count for all but at most one of the first `depth` items.
    """
    previous_prefix = items[:0]
    for index in range(len(offsets) - 1):
        members = items[offsets[index] : offsets[index + 1]]
        if not is_positive and len(members) < 2:
            counts[index] = tidsets.item_counts[members[0]] if len(members) else tidsets.total
            if counts[index] >= tidsets.min_count or (len(members) and tidsets.total < tidsets.min_count):
                return index
            continue
        for item in members:
            if tidsets.index_by_item[_unsigned(item)] < 0:
                return index
        prefix, is_common = members[: len(members) - (not is_positive)], True
        for depth, item in enumerate(prefix):
            is_common = is_common and depth < len(previous_prefix) and item == previous_prefix[depth]
            if not is_common:
                push_item(tidsets, stack, depth, item)
                if not is_positive:
                    _extend_near_rows(stack, near_rows, depth, tidsets.bits[tidsets.index_by_item[_unsigned(item)]])
        previous_prefix, depth = prefix, len(prefix)
        update_count(tidsets, stack, depth)
        counts[index] = stack.counts[depth] if is_positive else count_extension(tidsets, stack, depth, members[-1], 1)
        if stack.counts[depth] < tidsets.min_count or not (
            _is_maximal(tidsets, stack, members)
            if is_positive
            else _is_minimal(tidsets, near_rows[depth], first_words, members, counts[index])
        ):
            return index
    return -1


@inline_kernel
def _is_maximal(tidsets: Tidsets, stack: TidsetStack, members: np.ndarray) -> bool:
    """Return whether each superset with one more item is infrequent."""
    position = 0
    for item in range(len(tidsets.item_counts)):
        if position < len(members) and members[position] == item:
            position += 1
        elif (
            tidsets.index_by_item[item] >= 0
            and count_extension(tidsets, stack, len(members), item, tidsets.min_count) >= tidsets.min_count
        ):
            return False
    return True


@inline_kernel
def _is_minimal(
    tidsets: Tidsets, near_rows: np.ndarray, first_words: np.ndarray, members: np.ndarray, count: int
) -> bool:
    """Return whether a set with `count` is infrequent, and is frequent without any one item other than its last.

    `first_words` has for each tidset the word at which its previous test ended, which is where the next one starts.
    """
    if count >= tidsets.min_count:
        return False
    last_tidset = tidsets.bits[tidsets.index_by_item[members[-1]]]
    # The subset of a pair is its last item, which is frequent because it has a tidset.
    for item in members[: len(members) - 1 if len(members) > 2 else 0]:
        index, subset_count = _unsigned(tidsets.index_by_item[_unsigned(item)]), count
        word_index = first_words[index]
        for _ in range(len(near_rows)):
            word = (
                near_rows[_unsigned(word_index)]
                & last_tidset[_unsigned(word_index)]
                & ~tidsets.bits[index, _unsigned(word_index)]
            )
            if word:
                subset_count += _sum_row_weights(tidsets, word, word_index)
                if subset_count >= tidsets.min_count:
                    break
            word_index = word_index + 1 if word_index + 1 < len(near_rows) else 0
        if subset_count < tidsets.min_count:
            return False
        first_words[index] = word_index
    return True


@inline_kernel
def _extend_near_rows(stack: TidsetStack, near_rows: np.ndarray, depth: int, tidset: np.ndarray) -> None:
    parent, child = near_rows[depth], near_rows[depth + 1]
    for word_index in range(len(tidset)):
        child[word_index] = parent[word_index] & tidset[word_index]
    for entry in range(stack.lengths[depth]):
        child[stack.word_indices[depth, _unsigned(entry)]] |= stack.words[depth, _unsigned(entry)]


@inline_kernel
def push_item(tidsets: Tidsets, stack: TidsetStack, depth: int, item: int) -> None:
    """Store at `depth + 1` the intersection of the tidset at `depth` with the tidset of `item`."""
    tidset, length = tidsets.bits[tidsets.index_by_item[_unsigned(item)]], 0
    for entry in range(stack.lengths[depth]):
        word_index = stack.word_indices[depth, _unsigned(entry)]
        word = stack.words[depth, _unsigned(entry)] & tidset[word_index]
        stack.words[depth + 1, _unsigned(length)], stack.word_indices[depth + 1, _unsigned(length)] = word, word_index
        length += word != 0
    stack.lengths[depth + 1] = length


@inline_kernel
def update_count(tidsets: Tidsets, stack: TidsetStack, depth: int) -> None:
    """Compute `stack.counts[depth]`. Most prefixes of a listed set need no count, so `push_item` omits it."""
    count = 0
    for entry in range(stack.lengths[depth]):
        count += _sum_row_weights(
            tidsets, stack.words[depth, _unsigned(entry)], stack.word_indices[depth, _unsigned(entry)]
        )
    stack.counts[depth] = count


@inline_kernel
def count_extension(tidsets: Tidsets, stack: TidsetStack, depth: int, item: int, cutoff: int) -> int:
    """Return the count of the set at `depth` with `item`. A result below `cutoff` is only an upper bound."""
    tidset, count = tidsets.bits[tidsets.index_by_item[_unsigned(item)]], stack.counts[depth]
    for entry in range(stack.lengths[depth]):
        word_index = stack.word_indices[depth, _unsigned(entry)]
        count -= _sum_row_weights(tidsets, stack.words[depth, _unsigned(entry)] & ~tidset[word_index], word_index)
        if count < cutoff:
            break
    return count


@inline_kernel
def _sum_row_weights(tidsets: Tidsets, word: np.uint64, word_index: int) -> int:
    """Return the total weight of the rows in one word."""
    if not len(tidsets.weights):
        return count_bits(word)
    total = 0
    while word:
        total += tidsets.weights[64 * word_index + count_bits(~word & (word - _ONE))]
        word &= word - _ONE
    return total


@inline_kernel
def count_bits(word: np.uint64) -> Any:
    """Count the set bits. LLVM compiles this idiom to one popcount instruction."""
    word -= (word >> _ONE) & _BITS
    word = (word & _PAIRS) + ((word >> np.uint64(2)) & _PAIRS)
    return np.int64((((word + (word >> np.uint64(4))) & _NIBBLES) * _BYTES) >> np.uint64(56))
