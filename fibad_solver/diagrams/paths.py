"""Enumerating, counting and sampling the sets of a ZDD, each of which is one path from its root to TOP."""

import random
from collections.abc import Iterator, Set
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import Label, SetFamily, Totals
from fibad_solver.diagrams.zdd import BOTTOM, TOP, Zdd
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Words,
    as_signed,
    as_unsigned,
    count_words,
    get_bit_mask,
    inline_kernel,
    iter_bits,
    iter_word_bits,
    kernel,
)
from fibad_solver.kernels.sets import FlatArrays, compute_offsets, renumber_items
from fibad_solver.runtime.budget import Budget

_MIN_BATCH_ITEMS, _MAX_BATCH_ITEMS = 1 << 12, 1 << 18
"""Batches start small, so that the first sets arrive early, and grow to the size of the CPU cache."""
_NODES_PER_CHECK = 1 << 12
_BYTES_PER_INT = 40
"""The size of a small Python int and a pointer to it."""
_DIGIT_BITS = 60
"""The sum of three digits and a carry fits into an int64."""
_INFINITE_SIZE = 1 << 30


class _Path(NamedTuple):
    """A path from the root. Its items are stored as a bit row, which sorts them for any variable order."""

    stack: Ids  # (items,) the nodes whose high arc the path follows; their low arcs are not yet visited
    members: Words  # (item words,) the items of those nodes
    nonzero_words: Words  # a bit row over the words of `members`


def iter_path_batches(zdd: Zdd, labels: tuple[Label, ...]) -> Iterator[SetFamily]:
    """Yield the sets in batches, in time proportional to their total size."""
    members = np.zeros(count_words(len(labels)), np.uint64)
    path = _Path(np.empty(len(labels), np.int32), members, np.zeros(count_words(len(members)), np.uint64))
    node, depth, capacity = zdd.root, 0, _MIN_BATCH_ITEMS
    while node != BOTTOM or depth:
        offsets, items = np.zeros(capacity // 4, np.int64), np.empty(capacity, np.int32)
        count, node, depth = _enumerate_paths(zdd.items, zdd.low, zdd.high, path, node, depth, offsets, items)
        yield SetFamily(offsets[: count + 1].copy(), items[: offsets[count]].copy(), labels)
        if capacity < _MAX_BATCH_ITEMS or not count:
            capacity *= 4


def compute_path_totals(zdd: Zdd, budget: Budget) -> Totals:
    """Return the exact number of sets and the sum of their sizes."""
    digits, carries = np.zeros((2, zdd.node_count, 2), np.int64)
    digits[TOP, 0], totals, shift, has_carry = 1, Totals(), 0, True
    while has_carry:
        budget.check()
        has_carry = _compute_next_digit(zdd.low, zdd.high, digits, carries)
        totals = totals.add(Totals(*(digit << shift for digit in digits[zdd.root].tolist())))
        digits[TOP, 0], shift = 0, shift + _DIGIT_BITS
    return totals


def compute_size_bounds(zdd: Zdd, is_counted: np.ndarray | None = None) -> Ids:
    """Return two rows: the minimum and the maximum set size of each node. `is_counted` selects the nodes that count."""
    weights = np.ones(zdd.node_count, np.int32) if is_counted is None else is_counted.astype(np.int32)
    bounds = np.empty((2, zdd.node_count), np.int32)
    _compute_path_lengths(zdd.low, zdd.high, weights, *bounds)
    return bounds


def contains_set(zdd: Zdd, members: Set[int]) -> bool:
    """Return whether `members` is a set of `zdd`, all of whose paths must have the same variable order."""
    node, matched_count = zdd.root, 0
    while node > TOP:
        is_member = int(zdd.items[node]) in members
        node, matched_count = (zdd.high if is_member else zdd.low)[node], matched_count + is_member
    return bool(node == TOP and matched_count == len(members))


def count_by_size(zdd: Zdd, set_count: int, budget: Budget) -> dict[int, int]:
    """Return the number of sets of each size that occurs. `set_count` is their total number.

    The histogram of a node is packed into one integer, with `width` bytes per size from the node's minimum size up, so
    that one addition adds two histograms. It is freed after the node's last parent.
    """
    width, (min_sizes, max_sizes) = -(-set_count.bit_length() // 8), compute_size_bounds(zdd)
    last_parents = np.zeros(zdd.node_count, np.int64)
    for children in (zdd.low, zdd.high):
        np.maximum.at(last_parents, children, np.arange(zdd.node_count))
    node_bytes = width * (max_sizes - min_sizes + 1.0)[2:]
    live_bytes = np.cumsum(node_bytes - np.bincount(last_parents[2:], node_bytes, zdd.node_count)[2:])
    budget.check_memory(int(live_bytes.max(initial=0)) + 3 * _BYTES_PER_INT * zdd.node_count, "the counts by size")
    histograms, min_size, last_parent = [0, 1], min_sizes.tolist(), last_parents.tolist()
    for node, low, high in _iter_inner_nodes(zdd, budget):
        from_high = histograms[high] << 8 * width * (min_size[high] + 1 - min_size[node])
        histograms.append(from_high + (histograms[low] << 8 * width * (min_size[low] - min_size[node]) if low else 0))
        for child in (low, high):
            if last_parent[child] == node and child > TOP:
                histograms[child] = 0
    sizes = range(min_sizes[zdd.root], max_sizes[zdd.root] + 1)
    packed = histograms[zdd.root].to_bytes(width * len(sizes), "little")
    counts = (int.from_bytes(packed[width * index : width * (index + 1)], "little") for index in range(len(sizes)))
    return {size: count for size, count in zip(sizes, counts, strict=True) if count}


def count_by_node(zdd: Zdd, set_count: int, budget: Budget) -> list[int]:
    """Return the number of sets that each node represents. `set_count` is that of the root."""
    budget.check_memory(zdd.node_count * (_BYTES_PER_INT + set_count.bit_length() // 8), "a count for each node")
    counts = [0, 1]
    for _, low, high in _iter_inner_nodes(zdd, budget):
        counts.append(counts[low] + counts[high])
    return counts


def count_by_item(zdd: Zdd, counts_by_node: list[int], item_count: int, budget: Budget) -> list[int]:
    """Return the number of sets that contain each item.

    Each node contributes to its item the number of paths from the root to it, times the set count of its high child.
    """
    counts, path_counts, items = [0] * item_count, [0] * zdd.node_count, zdd.items.tolist()
    path_counts[zdd.root] = 1
    for node, low, high in _iter_inner_nodes(zdd, budget, is_root_first=True):
        path_count, path_counts[node] = path_counts[node], 0
        counts[items[node]] += path_count * counts_by_node[high]
        path_counts[low] += path_count
        path_counts[high] += path_count
    return counts


def sample_sets(zdd: Zdd, counts_by_node: list[int], count: int, rng: random.Random, budget: Budget) -> FlatArrays:
    """Draw `count` sets uniformly with replacement, by descending from the root to the set with a random rank."""
    max_size = int(compute_size_bounds(zdd)[1, zdd.root])
    budget.check_memory(count * (_BYTES_PER_INT + 32 * max_size), f"{count:,} samples")
    dtype = np.int64 if counts_by_node[zdd.root] < 1 << 63 else object
    ranks = np.array([rng.randrange(counts_by_node[zdd.root]) for _ in range(count)], dtype)
    high_counts = np.array(counts_by_node, dtype)[zdd.high]
    samples, nodes = np.arange(count), np.full(count, zdd.root)
    sample_chunks, item_chunks = [samples[:0]], [zdd.items[:0]]
    while (is_inner := nodes > TOP).any():
        budget.check()
        samples, nodes, ranks = samples[is_inner], nodes[is_inner], ranks[is_inner]
        is_high = ranks < high_counts[nodes]
        sample_chunks.append(samples[is_high])
        item_chunks.append(zdd.items[nodes[is_high]])
        ranks = np.where(is_high, ranks, ranks - high_counts[nodes])
        nodes = np.where(is_high, zdd.high[nodes], zdd.low[nodes])
    sample_indices, identity = np.concatenate(sample_chunks), np.arange(zdd.items.max() + 1, dtype=np.int32)
    offsets = compute_offsets(np.bincount(sample_indices, minlength=count))
    return renumber_items(offsets, np.concatenate(item_chunks)[np.argsort(sample_indices, kind="stable")], identity)


def _iter_inner_nodes(zdd: Zdd, budget: Budget, is_root_first: bool = False) -> Iterator[tuple[int, int, int]]:
    """Yield the index, the low child and the high child of each non-terminal node."""
    nodes = np.arange(2, zdd.node_count)[:: -1 if is_root_first else 1]
    for start in range(0, len(nodes), _NODES_PER_CHECK):
        budget.check()
        chunk = nodes[start : start + _NODES_PER_CHECK]
        yield from zip(chunk.tolist(), zdd.low[chunk].tolist(), zdd.high[chunk].tolist(), strict=True)


@kernel
def _enumerate_paths(
    items: Ids, low: Ids, high: Ids, path: _Path, node: int, depth: int, offsets: Counts, output: Ids
) -> tuple[int, int, int]:
    """Resume a depth-first traversal until it ends or `output` is full. Return the set count, `node` and `depth`."""
    count, length = 0, 0
    while node != BOTTOM or depth:
        while node > TOP:
            path.stack[as_unsigned(depth)], depth = node, depth + 1
            _toggle_item(path, items[as_unsigned(node)])
            node = as_signed(high[as_unsigned(node)])
        if node == TOP:
            if count + 1 == len(offsets) or length + depth > len(output):
                break
            _write_members(path, output, length)
            count, length, node = count + 1, length + depth, BOTTOM
            offsets[as_unsigned(count)] = length
        if depth:
            depth -= 1
            _toggle_item(path, items[as_unsigned(path.stack[as_unsigned(depth)])])
            node = as_signed(low[as_unsigned(path.stack[as_unsigned(depth)])])
    return count, node, depth


@inline_kernel
def _toggle_item(path: _Path, item: int) -> None:
    word = item >> 6
    path.members[as_unsigned(word)] ^= get_bit_mask(item)
    other_bits = path.nonzero_words[as_unsigned(word >> 6)] & ~get_bit_mask(word)
    path.nonzero_words[as_unsigned(word >> 6)] = other_bits | (
        get_bit_mask(word) if path.members[as_unsigned(word)] else ZERO
    )


@inline_kernel
def _write_members(path: _Path, output: Ids, position: int) -> None:
    for word in iter_bits(path.nonzero_words):
        for item in iter_word_bits(path.members[as_unsigned(word)], word):
            output[as_unsigned(position)] = item
            position += 1


@kernel
def _compute_next_digit(low: Ids, high: Ids, digits: Counts, carries: Counts) -> bool:
    """Compute the next digit of each node's set count (column 0) and item count (column 1). Return whether any carries.

    One pass per digit keeps the memory independent of the magnitude of the counts.
    """
    any_carry = 0
    for node in range(2, len(low)):
        low_child, high_child = as_unsigned(low[node]), as_unsigned(high[node])
        sets = digits[low_child, 0] + digits[high_child, 0] + carries[node, 0]
        items = digits[low_child, 1] + digits[high_child, 1] + digits[high_child, 0] + carries[node, 1]
        digits[node, 0], carries[node, 0] = sets & ((1 << _DIGIT_BITS) - 1), sets >> _DIGIT_BITS
        digits[node, 1], carries[node, 1] = items & ((1 << _DIGIT_BITS) - 1), items >> _DIGIT_BITS
        any_carry |= (sets | items) >> _DIGIT_BITS
    return any_carry != 0


@kernel
def _compute_path_lengths(low: Ids, high: Ids, weights: Ids, shortest: Ids, longest: Ids) -> None:
    """For each node, compute the minimum and the maximum sum of `weights` over the high arcs of a path to TOP."""
    shortest[BOTTOM], longest[BOTTOM], shortest[TOP], longest[TOP] = _INFINITE_SIZE, -_INFINITE_SIZE, 0, 0
    for node in range(2, len(low)):
        low_child, high_child = as_unsigned(low[node]), as_unsigned(high[node])
        shortest[node] = min(shortest[low_child], shortest[high_child] + weights[node])
        longest[node] = max(longest[low_child], longest[high_child] + weights[node])
