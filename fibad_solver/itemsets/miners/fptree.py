"""What the searches for maximal and for frequent itemsets share: an FP-tree, its projections, and the threads.

Items are numbered by decreasing support, and these *ranks* ascend along a path from the root. The nodes of an item
therefore represent the rows that contain it, with all rarer items removed and equal rows merged. These weighted rows
are the item's *projection*, and the items that are frequent in them are its *columns*.

A column's *tidset* is a bit vector over the merged rows. A merged row has one bit for each set bit of its weight, and
the bits are grouped so that all bits of a word have the same weight, `1 << shift`. The *head* is the itemset that a
search is currently extending.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Records,
    Words,
    as_unsigned,
    count_words,
    get_bit_mask,
    inline_kernel,
    iter_word_bits,
    kernel,
    popcount,
    prefetch,
)
from fibad_solver.kernels.sets import invert_sets, sort_range
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.workers import create_local_budget, run_time_sliced

Buffers = TypeVar("Buffers", bound=NamedTuple)
Searcher = Iterator[SetFamily | None]
"""One thread's search of a tree. It yields after each kernel call, with any sets that are ready for the caller."""

_WEIGHT_BITS = 32
"""Number of bits in the weight of a node."""
_NODE = np.dtype([("start", np.int64), *((name, np.int32) for name in ("length", "weight", "parent", "latest_child"))])
_PREFETCH_DISTANCE = 8
"""The path of a node is prefetched this many nodes before it is read, since paths are scattered in memory."""


class Tree(NamedTuple):
    """An FP-tree. Each node points to a copy of its path, which is faster to read than a chain of parents."""

    first_node: Counts  # (items + 1,) the nodes of an item are consecutive; node 0 is the root
    nodes: Records  # a node represents `weight` rows, merged into ranks[start : start + length]
    ranks: Ids  # the merged rows, each with its items ascending


class Projection(NamedTuple):
    """One thread's workspace for the projection of one item at a time."""

    item_by_column: Ids  # (items + 1,) the item of each column, ascending
    column_by_item: Ids  # (items,) the column of each item of the projection, or -1 if it is infrequent
    counts: Counts  # (items,) a counter per item, which is 0 between two projections
    rows_per_weight_bit: Counts  # (weight bits,) the number of merged rows whose weight has that bit set
    word_indices: Ids  # (words,) the nonzero words of the current head's tidset

    @staticmethod
    def allocate(item_count: int, row_count: int, extra_words: int = 0) -> "Projection":
        """Allocate the arrays. `extra_words` is the number of words that the caller appends to each tidset."""
        return Projection(
            item_by_column=np.empty(item_count + 1, np.int32),
            column_by_item=np.full(item_count, -1, np.int32),
            counts=np.zeros(item_count, np.int64),
            rows_per_weight_bit=np.zeros(_WEIGHT_BITS, np.int64),
            # The rows of each weight bit may end in a partial word, and `list_nonzero_words` writes one entry ahead.
            word_indices=np.empty(count_words(row_count) + _WEIGHT_BITS + extra_words + 1, np.int32),
        )


def build_tree(data: SetFamily, ids: Ids, adds_common_items: bool = False) -> Tree:
    """Build the tree of `data`, in which rank i is the item `ids[i]`. Other items are left out.

    With `adds_common_items`, a merged row also keeps the rarer items that all its original rows contain.
    """
    # A path is stored at the offset of a row that starts with it. Each intersection of `_add_common_items` is no
    # longer than a distinct row, so together they need at most `len(data.items)` more entries.
    ranks = np.empty(len(data.items) * (1 + adds_common_items) + 1, np.int32)
    tree = Tree(np.ones(len(ids) + 1, np.int64), np.empty(len(data.items) + 1 + _PREFETCH_DISTANCE, _NODE), ranks)
    tree.nodes[0], node_by_row = 0, np.zeros(len(data), np.int32)
    _insert_items(tree, ids, *invert_sets(data.offsets, data.items, data.item_counts), data.offsets, node_by_row)
    if adds_common_items:
        tree.nodes["latest_child"][node_by_row] = -1
        _add_common_items(tree, len(data.items))
    return tree


@kernel
def _insert_items(
    tree: Tree, ids: Ids, item_offsets: Counts, row_indices: Ids, row_offsets: Counts, node_by_row: Ids
) -> None:
    """Append the items to their rows' paths, rank by rank. A node's child for that rank can only be its latest."""
    nodes, ranks, node_count = tree.nodes, tree.ranks, 1
    for item in range(len(ids)):
        first_new_node = node_count
        for position in range(item_offsets[ids[item]], item_offsets[ids[item] + 1]):
            row = as_unsigned(row_indices[as_unsigned(position)])
            parent = nodes[as_unsigned(node_by_row[row])]
            if parent.latest_child < first_new_node:
                node, parent.latest_child = nodes[as_unsigned(node_count)], node_count
                node.start, node.length = row_offsets[row], parent.length + 1
                node.weight, node.parent, node.latest_child = 0, node_by_row[row], 0
                for offset in range(parent.length if parent.start != node.start else 0):
                    ranks[as_unsigned(node.start + offset)] = ranks[as_unsigned(parent.start + offset)]
                ranks[as_unsigned(node.start + parent.length)] = item
                node_count += 1
            nodes[as_unsigned(parent.latest_child)].weight += 1
            node_by_row[row] = parent.latest_child
        tree.first_node[item + 1] = node_count


@kernel
def _add_common_items(tree: Tree, next_free: int) -> None:
    """Replace each node's path by the intersection of its rows, written to `ranks` from index `next_free` on.

    A node at which a row ends keeps its path. Its `latest_child` must be -1.
    """
    for index in range(tree.first_node[-1] - 1, 0, -1):
        node, parent = tree.nodes[index], tree.nodes[tree.nodes[index].parent]
        if parent.latest_child == index:
            parent.start, parent.length = node.start, node.length
        elif parent.latest_child > 0:
            left, right, start = parent.start, node.start, next_free
            while left < parent.start + parent.length and right < node.start + node.length:
                left_item, right_item = tree.ranks[as_unsigned(left)], tree.ranks[as_unsigned(right)]
                tree.ranks[as_unsigned(next_free)] = left_item
                next_free += left_item == right_item
                left, right = left + (left_item <= right_item), right + (right_item <= left_item)
            parent.start, parent.length = start, next_free - start


@inline_kernel
def project_item(tree: Tree, item: int, min_count: int, projection: Projection) -> tuple[int, int, int]:
    """Find the columns of `item`, including itself if it is frequent.

    Return their number, the words per tidset, and the support of `item`.
    """
    item_by_column, column_by_item, counts, rows_per_weight_bit, _ = projection
    fill_range(rows_per_weight_bit, 0, _WEIGHT_BITS, 0)
    seen_count = column_count = word_count = 0
    for index in range(tree.first_node[item], tree.first_node[item + 1]):
        node, weight = tree.nodes[index], tree.nodes[index].weight
        prefetch(tree.ranks, tree.nodes[index + _PREFETCH_DISTANCE].start)
        for weight_bit in iter_word_bits(np.uint64(weight), 0):
            word_count += rows_per_weight_bit[weight_bit] & 63 == 0
            rows_per_weight_bit[weight_bit] += 1
        for position in range(node.start, node.start + node.length):
            other_item = as_unsigned(tree.ranks[as_unsigned(position)])
            item_by_column[as_unsigned(seen_count)] = other_item
            seen_count += counts[other_item] == 0
            counts[other_item] += weight
    support = counts[item]
    for slot in range(seen_count):
        other_item = item_by_column[column_count] = item_by_column[slot]
        column_count += counts[other_item] >= min_count
        counts[other_item], column_by_item[other_item] = 0, -1
    sort_range(item_by_column, 0, column_count)
    for column in range(column_count):
        column_by_item[item_by_column[column]] = column
    return column_count, word_count, support


@inline_kernel
def fill_columns(
    tree: Tree, item: int, projection: Projection, column_count: int, stride: int, shifts: Words, tidsets: Words
) -> None:
    """Write the tidset of each column, `stride` words apart, and one extra tidset that absorbs all other items.

    `shifts` receives the binary logarithm of the weight of each word's bits. `projection.rows_per_weight_bit` is
    overwritten, so each call needs a preceding `project_item`.
    """
    nodes, next_bit, word_count = tree.nodes, projection.rows_per_weight_bit, 0
    for weight_bit in range(len(next_bit)):
        group_words, next_bit[weight_bit] = (next_bit[weight_bit] + 63) >> 6, word_count * 64
        fill_range(shifts, word_count, word_count + group_words, np.uint64(weight_bit))
        word_count += group_words
    fill_range(tidsets, 0, (column_count + 1) * stride, ZERO)
    for index in range(tree.first_node[item], tree.first_node[item + 1]):
        node = nodes[index]
        for weight_bit in iter_word_bits(np.uint64(node.weight), 0):
            row = next_bit[weight_bit]
            next_bit[weight_bit] += 1
            for position in range(node.start, node.start + node.length):
                column = min(
                    as_unsigned(projection.column_by_item[as_unsigned(tree.ranks[as_unsigned(position)])]),
                    as_unsigned(column_count),
                )
                tidsets[column * as_unsigned(stride) + as_unsigned(row >> 6)] |= get_bit_mask(row)


@inline_kernel
def fill_range(values: np.ndarray, start: int, end: int, value: int | np.uint64) -> None:
    """Set `values[start:end]` to `value`. A slice assignment takes several times longer to compile."""
    for index in range(start, end):
        values[as_unsigned(index)] = value


@inline_kernel
def list_nonzero_words(head_tidset: Words, length: int, shifts: Words, word_indices: Ids, new_shifts: Words) -> int:
    """Write the indices and the shifts of the nonzero words of `head_tidset`, and return their number."""
    word_count = 0
    for word in range(length):
        word_indices[as_unsigned(word_count)], new_shifts[as_unsigned(word_count)] = word, shifts[word]
        word_count += head_tidset[word] != ZERO
    return word_count


@inline_kernel
def intersect_tidsets(
    left: Words, right: Words, length: int, word_indices: Ids, word_count: int, shifts: Words, output: Words
) -> int:
    """Intersect two tidsets of `length` words at `word_indices[:word_count]`. Return the weight of `output`."""
    weight = 0
    if word_count == length:
        for word in range(word_count):
            output[word] = left[word] & right[word]
            weight += popcount(output[word]) << shifts[word]
    else:
        for word in range(word_count):
            output[word] = left[as_unsigned(word_indices[word])] & right[as_unsigned(word_indices[word])]
            weight += popcount(output[word]) << shifts[word]
    return weight


def grow_buffers(buffers: Buffers, budget: Budget, **min_lengths: int) -> Buffers:
    """Return `buffers` with each array named in `min_lengths` grown to at least that length. Contents are kept."""
    for name, length in min_lengths.items():
        if length > len(buffer := getattr(buffers, name)):
            budget.check_memory(length * buffer.itemsize, "the search for itemsets", "Raise the threshold.")
            grown = np.empty(2 * length, buffer.dtype)
            grown[: len(buffer)] = buffer
            buffers = buffers._replace(**{name: grown})
    return buffers


def run_searchers(searchers: list[Searcher], budget: Budget) -> Generator[SetFamily | None, None, None]:
    """Distribute `searchers` over the threads, starting with the last, and yield the output of each time slice."""
    return run_time_sliced(_run_slice, searchers, create_local_budget(budget), "threads")


def _run_slice(searchers: list[Searcher], budget: Budget) -> tuple[SetFamily | None, list[Searcher]]:
    for batch in searchers[-1]:
        if batch or budget.is_time_slice_over:
            return batch, searchers
        budget.check()
    return None, searchers[:-1]
