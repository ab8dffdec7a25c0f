"""An index for similarity search in a family of sets, used by the modules `hr`, `cover` and `distance`.

Items are ranked by decreasing frequency. The first 64 are common, and the others are rare. The common items of a set
form one word, its signature. A binary tree over the sorted signatures is efficient for long sets over few items, and an
inverted index of the rare items is efficient for short sets over many items. A search finds the sets that overlap its
query in a rare item through the inverted index, and all other sets through the tree.

A set's *rare cost* is the total of the `item_costs` of its rare items, plus its entry in `set_costs`. With the defaults
of `SetIndex.build`, that is its number of rare items.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.primitives import (
    ALL_ONES,
    ZERO,
    Counts,
    Ids,
    Record,
    Records,
    Word,
    Words,
    as_unsigned,
    find_highest_bit,
    inline_kernel,
    kernel,
    make_set_reader,
    popcount,
)
from fibad_solver.kernels.sets import build_bit_rows, count_items, invert_sets, renumber_items

COMMON_ITEM_COUNT = 64
INFINITY = 1 << 62
"""Exceeds every cost. It is also the rare cost of a set that was removed from the index."""

_LEAF_SIZE = 32
"""Scanning this many signatures costs about as much as one more level of the tree."""
_MAX_TREE_DEPTH = 256
"""A path splits at most once on each common item, and then halves a range of equal signatures."""
_NODE = np.dtype(
    [
        ("intersection", np.uint64),  # of the signatures in the subtree
        ("union", np.uint64),
        ("min_rare_cost", np.int64),
        ("start", np.int32),  # the subtree's range of sets
        ("end", np.int32),
        ("left", np.int32),  # the child whose sets lack the split item, or 0 in a leaf; the right child follows it
    ]
)


class EncodedSets(NamedTuple):
    """Sets as a signature and a list of rare items each. Items are identified by rank."""

    signatures: Words
    rare_starts: Counts
    rare_items: Ids

    @staticmethod
    def from_family(family: SetFamily, ranks: Ids, common_count: int = COMMON_ITEM_COUNT) -> "EncodedSets":
        is_common = ranks < common_count
        signatures = build_bit_rows(family.offsets, family.items, np.where(is_common, ranks, -1), COMMON_ITEM_COUNT)
        return EncodedSets(
            signatures.ravel(), *renumber_items(family.offsets, family.items, np.where(is_common, -1, ranks))
        )


class SetIndex(NamedTuple):
    """The id of a set is its position in the order of the signatures."""

    sets: EncodedSets
    family_indices: Counts  # by set id, its index in the family
    ranks: Ids  # by item id of the family
    rare_costs: Counts  # by set id
    occurrence_starts: Counts  # by rank
    occurrences: Ids  # the sets that contain each rare item
    nodes: Records

    @staticmethod
    def build(
        family: SetFamily,
        item_costs: Counts | int = 1,
        set_costs: Counts | int = 0,
        common_count: int = COMMON_ITEM_COUNT,
    ) -> "SetIndex":
        """Index `family`. `item_costs` are by item id, and `set_costs` are added to `rare_costs`."""
        ranks = np.argsort(np.argsort(-family.item_counts, kind="stable")).astype(np.int32)
        rare_costs = family.sum_per_set(item_costs * (ranks >= common_count)) + set_costs
        order = np.lexsort((rare_costs, EncodedSets.from_family(family, ranks, common_count).signatures))
        sets = EncodedSets.from_family(family.take(order), ranks, common_count)
        occurrences = invert_sets(sets.rare_starts, sets.rare_items, count_items(sets.rare_items, len(ranks)))
        nodes = np.zeros(2 * len(family), _NODE)
        nodes = nodes[: _split_nodes(sets.signatures, nodes)]
        update_nodes(nodes, sets.signatures, rare_costs[order])
        return SetIndex(sets, order, ranks, rare_costs[order], *occurrences, nodes)


class Workspace(NamedTuple):
    """The buffers of one thread's searches. `overlaps` is zero while the query is empty."""

    overlaps: Ids  # by set id, the number of rare items that are in both the set and the query
    overlapping: Ids  # the sets for which that is not zero
    stack: Counts  # of tree nodes

    @staticmethod
    def allocate(index: SetIndex) -> "Workspace":
        count = len(index.family_indices)
        return Workspace(np.zeros(count, np.int32), np.empty(count + 1, np.int32), np.empty(_MAX_TREE_DEPTH, np.int64))


get_rare_items = make_set_reader("rare_starts", "rare_items")


@inline_kernel
def get_size(index: SetIndex, set_id: int) -> int:
    """Return the size of a set, if `index` was built without costs."""
    return popcount(index.sets.signatures[as_unsigned(set_id)]) + index.rare_costs[as_unsigned(set_id)]


@inline_kernel
def add_overlaps(index: SetIndex, workspace: Workspace, items: Ids, overlap_count: int) -> int:
    """Add the rare ones of `items` to the query. Return the new length of `workspace.overlapping`."""
    for item in items:
        for set_id in index.occurrences[index.occurrence_starts[item] : index.occurrence_starts[item + 1]]:
            workspace.overlapping[as_unsigned(overlap_count)] = set_id
            overlap_count += workspace.overlaps[as_unsigned(set_id)] == 0
            workspace.overlaps[as_unsigned(set_id)] += 1
    return overlap_count


@inline_kernel
def clear_overlaps(workspace: Workspace, overlap_count: int) -> None:
    for set_id in workspace.overlapping[:overlap_count]:
        workspace.overlaps[as_unsigned(set_id)] = 0


@inline_kernel
def push_children(index: SetIndex, workspace: Workspace, node: Record, signature: Word, stack_size: int) -> int:
    """Push both children, with the one more similar to `signature` on top. Return the new size of the stack."""
    is_right_nearer = index.nodes[as_unsigned(node.left + 1)].intersection & ~node.intersection & ~signature == ZERO
    workspace.stack[as_unsigned(stack_size)] = node.left + 1 - is_right_nearer
    workspace.stack[as_unsigned(stack_size + 1)] = node.left + is_right_nearer
    return stack_size + 2


@kernel
def update_nodes(nodes: Records, signatures: Words, rare_costs: Counts) -> None:
    """Compute the aggregates of each node, over the sets that have not been removed."""
    for node in nodes[::-1]:
        intersection, union, min_rare_cost = ALL_ONES, ZERO, INFINITY
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            intersection, union = left.intersection & right.intersection, left.union | right.union
            min_rare_cost = min(left.min_rare_cost, right.min_rare_cost)
        else:
            for set_id in range(node.start, node.end):
                if rare_costs[set_id] < INFINITY:
                    intersection, union = intersection & signatures[set_id], union | signatures[set_id]
                    min_rare_cost = min(min_rare_cost, rare_costs[set_id])
        node.intersection, node.union, node.min_rare_cost = intersection, union, min_rare_cost


@kernel
def _split_nodes(signatures: Words, nodes: Records) -> int:
    """Create the nodes breadth-first, splitting on the highest differing bit of the signatures. Return their number."""
    nodes[0].end, node_count = len(signatures), 1
    for node_id, node in enumerate(nodes):
        if node_id == node_count:
            break
        if node.end - node.start > _LEAF_SIZE:
            split, last = (node.start + node.end) // 2, signatures[node.end - 1]
            if signatures[node.start] != last:
                threshold = last & ALL_ONES << np.uint64(find_highest_bit(signatures[node.start] ^ last))
                split = node.start + np.searchsorted(signatures[node.start : node.end], threshold)
            left, right, node.left = nodes[node_count], nodes[node_count + 1], node_count
            left.start, left.end, right.start, right.end = node.start, split, split, node.end
            node_count += 2
    return node_count
