"""Zero-suppressed decision diagrams (ZDDs; Minato, 1993), and their construction in a hash-consed node table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.ordering import argsort_bit_rows
from fibad_solver.kernels.primitives import (
    Counts,
    Ids,
    Records,
    as_signed,
    as_unsigned,
    count_words,
    inline_kernel,
    kernel,
)
from fibad_solver.kernels.sets import build_bit_rows, compute_offsets, extract_elements, invert_indices, renumber_items
from fibad_solver.runtime.budget import Budget

BOTTOM, TOP = 0, 1
"""The terminal nodes. BOTTOM is the empty family, and TOP is the family that contains only the empty set."""
INITIAL_CAPACITY = 1 << 12
_MAX_CAPACITY = 1 << 30
"""Node indices are 32-bit integers."""
_TERMINAL_LEVEL = (1 << 31) - 1
_NODE_DTYPE = np.dtype([("level", "i4"), ("low", "i4"), ("high", "i4"), ("next", "i4")])
_STEPS_PER_CALL = 10_000_000
"""Bounds the time between two deadline checks to some tens of milliseconds."""


class Zdd(NamedTuple):
    """A family of sets. Node i represents the sets of `low[i]`, and the sets of `high[i]` with `items[i]` added.

    Children have smaller indices than their parents. Each set is one path from `root` to TOP.
    """

    items: Ids
    low: Ids
    high: Ids
    root: int

    @staticmethod
    def from_reachable_nodes(items: np.ndarray, low: np.ndarray, high: np.ndarray, root: int) -> "Zdd":
        """Copy the nodes that are reachable from `root`, which becomes the last node, and apply zero suppression."""
        arrays = [np.array(array[: max(root, TOP) + 1], np.int32) for array in (items, low, high)]
        root = _compact_nodes(*arrays, int(root), np.zeros(len(arrays[0]), np.int32))
        items, low, high = (array[2 : root + 1] for array in arrays)
        return Zdd.from_inner_nodes(items, low, high, root)

    @staticmethod
    def from_inner_nodes(items: np.ndarray, low: np.ndarray, high: np.ndarray, root: int) -> "Zdd":
        """Prepend the two terminals to the nodes with indices from 2 on."""
        columns = ((-1, -1), items), ((BOTTOM, TOP), low), ((BOTTOM, TOP), high)
        items, low, high = (np.concatenate(column, dtype=np.int32, casting="unsafe") for column in columns)
        return Zdd(items, low, high, int(root))

    @staticmethod
    def from_disjoint_paths(family: SetFamily) -> "Zdd":
        """Build a diagram with one chain of nodes per set. The sets must be distinct and non-empty.

        This needs no sorting, but the result is not reduced and has no global variable order.
        """
        nodes, path_roots = np.arange(2, len(family.items) + 2, dtype=np.int32), family.offsets[1:] + 1
        low, high = np.full_like(nodes, BOTTOM), nodes - 1
        low[path_roots[1:] - 2], high[family.offsets[:-1]] = path_roots[:-1], TOP
        return Zdd.from_inner_nodes(family.items, low, high, path_roots[-1] if len(family) else BOTTOM)

    @property
    def node_count(self) -> int:
        return len(self.items)


EMPTY_ZDD = Zdd.from_disjoint_paths(SetFamily.of_ids([], ()))


class NodeTable(NamedTuple):
    """A hash table that stores each (level, low, high) once. A node's children have greater levels than it has."""

    nodes: Records  # (capacity,) `next` links the nodes of one bucket, and BOTTOM ends the list
    buckets: Ids  # (capacity,) the capacity is a power of two
    node_count: Counts  # (1,)

    @staticmethod
    def allocate(min_capacity: int) -> "NodeTable":
        """Return a table with the two terminals, whose capacity is the next power of two above `min_capacity`."""
        capacity = 1 << min_capacity.bit_length()
        table = NodeTable(np.empty(capacity, _NODE_DTYPE), np.zeros(capacity, np.int32), np.array([2]))
        table.nodes[:2] = [(_TERMINAL_LEVEL, BOTTOM, BOTTOM, 0), (_TERMINAL_LEVEL, TOP, TOP, 0)]
        return table

    def grow(self, budget: Budget, other_bytes: int = 0) -> "NodeTable":
        """Return a copy with twice the capacity. Both tables and `other_bytes` must fit into the memory limit."""
        # At `_MAX_CAPACITY`, request more than the memory limit, so that `check_memory` raises.
        byte_count = 3 * self.nbytes + other_bytes if len(self.nodes) < _MAX_CAPACITY else budget.memory_limit + 1
        budget.check_memory(byte_count, "the decision diagram")
        grown, count = NodeTable.allocate(len(self.nodes)), self.node_count[0]
        grown.nodes[:count].view(np.int32)[:], grown.node_count[0] = self.nodes[:count].view(np.int32), count
        _rehash_nodes(grown)
        return grown

    def extract_zdd(self, root: int, order: Ids) -> Zdd:
        """Copy the diagram below `root` out of the table. Level i becomes the item `order[i]`."""
        zdd = Zdd.from_reachable_nodes(self.nodes["level"], self.nodes["low"], self.nodes["high"], root)
        zdd.items[2:] = order[zdd.items[2:]]
        return zdd

    @property
    def nbytes(self) -> int:
        return self.nodes.nbytes + self.buckets.nbytes


def build_zdd(family: SetFamily, order: Ids, budget: Budget) -> Zdd:
    """Return the reduced ZDD of the distinct sets of `family`, restricted to the items in `order`.

    `order` is the variable order: `order[i]` is the item at level i, and level 0 is nearest to the root.

    >>> zdd = build_zdd(SetFamily.from_sets([["a", "c"], ["b", "c"]]), np.arange(3), Budget())
    >>> zdd.items.tolist(), zdd.low.tolist(), zdd.high.tolist(), zdd.root
    ([-1, -1, 2, 1, 0], [0, 1, 0, 0, 3], [0, 1, 1, 2, 2], 4)
    """
    if not len(family):
        return EMPTY_ZDD
    offsets, levels, set_order = _sort_sets(family, order, budget)
    table, open_nodes, added_count = NodeTable.allocate(INITIAL_CAPACITY), np.zeros(len(order) + 1, np.int32), 0
    while (added_count := _add_sets(offsets, levels, set_order, added_count, open_nodes, table)) < len(family):
        budget.check()
        if table.node_count[0] + len(order) > len(table.nodes):
            table = table.grow(budget)
    return table.extract_zdd(open_nodes[0], order)


def concatenate_zdds(zdds: Sequence[Zdd], is_chained: bool = False) -> tuple[Zdd, list[int]]:
    """Put the nodes of several ZDDs into one, whose root is that of the last. Return it and the index of each root.

    If `is_chained`, the TOP of each ZDD is replaced by the root of the previous one.
    """
    roots, blocks, offset = [TOP], [np.empty((3, 0), np.int32)], 0
    for zdd in zdds:
        indices = np.arange(offset, offset + zdd.node_count, dtype=np.int32)
        indices[:2] = BOTTOM, roots[-1] if is_chained else TOP
        blocks.append(np.array([zdd.items[2:], indices[zdd.low[2:]], indices[zdd.high[2:]]], np.int32))
        roots.append(int(indices[zdd.root]))
        offset += zdd.node_count - 2
    items, low, high = np.concatenate(blocks, axis=1)
    return Zdd.from_inner_nodes(items, low, high, roots[-1]), roots[1:]


def build_product(zdds: Sequence[Zdd]) -> Zdd:
    """Return all unions of one set from each ZDD. No two ZDDs may have an item in common."""
    if any(zdd.root == BOTTOM for zdd in zdds):
        return EMPTY_ZDD
    return zdds[0] if len(zdds) == 1 else concatenate_zdds(zdds, is_chained=True)[0]


def _sort_sets(family: SetFamily, order: Ids, budget: Budget) -> tuple[Counts, Ids, Counts]:
    """Return the offsets and the ascending levels of the sets, and the set indices in the order of `_add_sets`.

    That order is lexicographic with greater levels first, and a set precedes its extensions. Sparse sets get a
    least-significant-digit radix sort, since NumPy's stable sort takes linear time on integers of up to 16 bits.
    """
    level_by_item = invert_indices(order, len(family.labels))
    if count_words(len(order)) <= family.mean_size:
        rows = build_bit_rows(family.offsets, family.items, level_by_item, len(order))
        return *extract_elements(rows), argsort_bit_rows(rows)
    offsets, levels = renumber_items(family.offsets, family.items, level_by_item)
    sizes, digits = np.diff(offsets), (len(order) - levels).astype(np.min_scalar_type(len(order)))
    by_size, size_offsets, set_order = np.argsort(sizes), compute_offsets(np.bincount(sizes)), np.arange(0)
    # Each iteration adds the sets with exactly `size` items, and sorts by the level at index `size - 1` of each set.
    for size in range(sizes.max(), 0, -1):
        budget.check()
        set_order = np.concatenate([by_size[size_offsets[size] : size_offsets[size + 1]], set_order])
        set_order = set_order[np.argsort(digits[offsets[set_order] + size - 1], kind="stable")]
    return offsets, levels, np.concatenate([by_size[: size_offsets[1]], set_order])


@inline_kernel
def hash_triple(first: int, second: int, third: int) -> int:
    """Return a 31-bit multiplicative hash of three integers."""
    word = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second) * np.uint64(0xC2B2AE3D27D4EB4F)
    return as_signed((word + np.uint64(third) * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(33))


@inline_kernel
def find_or_add_node(table: NodeTable, level: int, low: int, high: int) -> int:
    """Return the index of the node with these fields. The table must have capacity for one more node."""
    bucket = as_unsigned(hash_triple(level, low, high) & (len(table.buckets) - 1))
    index = as_signed(table.buckets[bucket])
    while index:
        node = table.nodes[as_unsigned(index)]
        if node.low == low and node.high == high and node.level == level:
            return index
        index = as_signed(node.next)
    index = table.node_count[0]
    node = table.nodes[as_unsigned(index)]
    node.level, node.low, node.high, node.next = level, low, high, table.buckets[bucket]
    table.buckets[bucket], table.node_count[0] = index, index + 1
    return index


@kernel
def _rehash_nodes(table: NodeTable) -> None:
    for index in range(2, table.node_count[0]):
        node = table.nodes[as_unsigned(index)]
        bucket = as_unsigned(hash_triple(node.level, node.low, node.high) & (len(table.buckets) - 1))
        node.next, table.buckets[bucket] = table.buckets[bucket], index


@kernel
def _add_sets(offsets: Counts, levels: Ids, order: Counts, first: int, open_nodes: Ids, table: NodeTable) -> int:
    """Add the sorted sets from `first` on, for a bounded time or until the table is full. Return the next index.

    `order` contains the set indices from `_sort_sets`, not the variable order. `first` is an index into it.

    `open_nodes[d]` represents the suffixes, among the sets added so far, that follow the first d levels of the current
    set. It becomes a high child once the next set has a different prefix. At the end, `open_nodes[0]` is the root.
    """
    step_count = 0
    for index in range(first, len(order)):
        start = offsets[order[index]]
        size, prefix = offsets[order[index] + 1] - start, 0
        if step_count > _STEPS_PER_CALL or table.node_count[0] + size > len(table.nodes):
            return index
        step_count += size + 1
        if index + 1 < len(order):
            next_start = offsets[order[index + 1]]
            length = min(size, offsets[order[index + 1] + 1] - next_start)
            while prefix < length and levels[as_unsigned(start + prefix)] == levels[as_unsigned(next_start + prefix)]:
                prefix += 1
        open_nodes[size] = TOP
        for depth in range(size - 1, prefix - 1, -1):
            low, high = open_nodes[as_unsigned(depth)], open_nodes[as_unsigned(depth + 1)]
            open_nodes[as_unsigned(depth)] = find_or_add_node(table, levels[as_unsigned(start + depth)], low, high)
            open_nodes[as_unsigned(depth + 1)] = BOTTOM
    return len(order)


@kernel
def _compact_nodes(items: Ids, low: Ids, high: Ids, root: int, new_indices: Ids) -> int:
    """Move the nodes that are reachable from `root` to the front, and return the new index of `root`.

    `new_indices` must be zero on entry. A node whose high child is BOTTOM is replaced by its low child.
    """
    new_indices[root] = 1
    for node in range(root, TOP, -1):
        if new_indices[node]:
            new_indices[as_unsigned(low[node])] = new_indices[as_unsigned(high[node])] = 1
    new_indices[BOTTOM], new_indices[TOP], count = BOTTOM, TOP, 2
    for node in range(2, root + 1):
        if new_indices[node]:
            new_low, new_high = new_indices[as_unsigned(low[node])], new_indices[as_unsigned(high[node])]
            items[count], low[count], high[count] = items[node], new_low, new_high
            new_indices[node] = count if new_high != BOTTOM else new_low
            count += new_high != BOTTOM
    return new_indices[root]
