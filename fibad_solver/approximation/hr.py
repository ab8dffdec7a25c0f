"""HR, the hypergraph reduction of Durand and Quafafou: a greedy matching of edges by the weight of their intersection.

The edges are the complements of the positive sets, and are never built: the intersection of two edges is the complement
of the union of their sets, so the maximum-weight intersection belongs to the minimum-weight union. The weight of a set
is the total degree of its items, and the degree of an item is the number of edges that contain it.

Pairs are totally ordered by the weight of their union and then by their indices. Two unmatched sets that are each
other's best partner are therefore matched by the greedy algorithm. The nearest-neighbor chain algorithm finds all such
pairs with O(sets) searches. The cost of a partner is the weight that it adds to the union, times the number of sets,
plus its index, so costs are distinct.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.approximation.registry import Method
from fibad_solver.approximation.set_index import (
    COMMON_ITEM_COUNT,
    INFINITY,
    SetIndex,
    Workspace,
    get_rare_items,
    push_children,
    update_nodes,
)
from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import select_maximal_sets
from fibad_solver.dualization.registry import BackendLike
from fibad_solver.kernels.primitives import (
    Counts,
    Ids,
    Word,
    Words,
    as_unsigned,
    clear_lowest_bit,
    find_lowest_bit,
    inline_kernel,
    kernel,
    popcount,
)
from fibad_solver.kernels.sets import build_bit_rows, count_items, invert_sets
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError

_UNMATCHED = -1
_BYTES_PER_SET = 100
"""Estimated memory per set of the `SetIndex` and the matching arrays."""
_WORK_PER_SET = 8
"""A call of `_follow_chains` visits this many tree nodes and list entries per set. The tree is then updated."""
_MAX_SPARSE_DENSITY = 1 / 8
"""If the common items are in at most this fraction of the sets on average, the tree prunes too little on them."""
_SPARSE_COMMON_ITEM_COUNT = 6
"""Replaces `COMMON_ITEM_COUNT` in that case. It is not 0, since the most frequent items would have too long lists."""
_LISTS_PER_ITEM = 4


@dataclass(frozen=True)
class HypergraphReduction(Method):
    """The FIBAD paper's HR: matches the maximal sets in pairs, and keeps the union of each pair."""

    name = "hr"
    side = "positive"
    keep_unmatched: bool = False
    """Whether to keep the sets without a partner, so that every frequent set stays covered.

    If no two sets are matched, all sets are kept regardless.
    """

    def approximate(self, positive: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
        partners, indices = match_complements(positive, budget), np.arange(len(positive))
        if self.keep_unmatched or (partners == _UNMATCHED).all():
            partners = np.where(partners == _UNMATCHED, indices, partners)
        pairs = positive.take(np.column_stack([indices, partners])[partners >= indices].ravel())
        # The paper dualizes the reduced hypergraph twice and takes complements. Dualizing twice returns the minimal
        # edges, whose complements are the maximal unions, so no dualization is needed.
        return select_maximal_sets(SetFamily.from_codes(pairs.offsets[::2], pairs.items, positive.labels), budget)


class _PrefixIndex(NamedTuple):
    """The sets that contain each rare item, in `_LISTS_PER_ITEM` lists by their number of rarer items.

    A partner is found under the rarest item that it has in common with the query. It adds all of its rarer items, each
    of which costs at least as much as that one, so most searches scan only the first list of each item.
    """

    starts: Counts  # by key, which is `rank * _LISTS_PER_ITEM + min(rarer items, _LISTS_PER_ITEM - 1)`
    live_starts: Counts  # by key, `starts` plus the number of removed sets that scans have deleted from the list
    set_ids: Ids  # by entry
    entry_hashes: Words  # by entry, a copy of `set_hashes` that is scanned sequentially
    set_hashes: Words  # by set id, bit `rank % 64` of each item, for a lower bound on the items that it adds
    item_costs: Counts  # by rank, ascending
    cumulative_costs: Counts  # the minimum cost of 1, 2, ... items
    query_costs: Counts  # by rank, `item_costs` for the rare items of the query, and otherwise 0

    @staticmethod
    def build(family: SetFamily, index: SetIndex, degrees: Counts, weight_bound: int) -> "_PrefixIndex":
        _, starts, items = index.sets
        rarer_counts = np.repeat(starts[1:] - 1, np.diff(starts)) - np.arange(len(items))
        keys = items * _LISTS_PER_ITEM + np.minimum(rarer_counts, _LISTS_PER_ITEM - 1).astype(np.int32)
        list_starts, set_ids = invert_sets(starts, keys, count_items(keys, _LISTS_PER_ITEM * len(degrees)))
        hashes = build_bit_rows(family.offsets, family.items, index.ranks % 64, 64)[index.family_indices, 0]
        costs = np.sort(degrees) * len(family)
        cumulative_costs = np.minimum(np.sort(degrees).cumsum(), weight_bound) * len(family)
        return _PrefixIndex(
            list_starts,
            list_starts.copy(),
            set_ids,
            hashes[set_ids],
            hashes,
            costs,
            cumulative_costs,
            np.zeros_like(costs),
        )


def match_complements(sets: SetFamily, budget: Budget) -> Counts:
    """Return the index of each set's partner, or -1, in the greedy matching of the complements.

    Intersecting complements are matched by decreasing total degree of their intersection, with ties broken by index.
    """
    if not (count := len(sets)):
        return np.empty(0, np.int64)
    budget.check_memory(_BYTES_PER_SET * count + 3 * sets.nbytes, f"an index of {count:,} sets")
    weights = sets.sum_per_set(degrees := count - sets.item_counts)
    if (weight_bound := int(weights.max()) + 1) * count >= INFINITY // 2:
        raise InputError(f"HR's int64 costs overflow for {count:,} sets of this size. Raise the threshold.")
    is_sparse = np.sort(sets.item_counts)[-COMMON_ITEM_COUNT:].sum() <= _MAX_SPARSE_DENSITY * COMMON_ITEM_COUNT * count
    common_count = _SPARSE_COMMON_ITEM_COUNT if is_sparse else COMMON_ITEM_COUNT
    index = SetIndex.build(sets, degrees * count, np.arange(count), common_count)
    lists = _PrefixIndex.build(sets, index, degrees, weight_bound)
    # Two complements intersect unless the union of their sets has the weight of the entire universe.
    max_costs = np.minimum(degrees.sum() - weights[index.family_indices], weight_bound) * count - 1
    workspace, partners, root, last = Workspace.allocate(index), np.full(count, _UNMATCHED), 0, _UNMATCHED
    while root < count:
        budget.report_progress("sets paired", int(np.count_nonzero(index.rare_costs == INFINITY)))
        root, last = _follow_chains(index, lists, workspace, max_costs, partners, root, last)
        update_nodes(index.nodes, index.sets.signatures, index.rare_costs)
    return np.append(index.family_indices, _UNMATCHED)[partners[np.argsort(index.family_indices)]]


@kernel
def _follow_chains(
    index: SetIndex,
    lists: _PrefixIndex,
    workspace: Workspace,
    max_costs: Counts,
    partners: Counts,
    first_root: int,
    last: int,
) -> tuple[int, int]:
    """Resume the chain from `first_root` to `last` for a bounded time. Return the two ends of the current chain.

    Each set of a chain is the best partner of its predecessor, which is its entry in `partners`. A set is removed from
    `index`, by setting its `rare_costs` entry to `INFINITY`, once its entry in `partners` is final.
    """
    work = 0
    for root in range(first_root, len(partners)):
        while index.rare_costs[root] < INFINITY:
            last = root if last == _UNMATCHED else last
            if work > _WORK_PER_SET * len(partners):
                return root, last
            previous = partners[last]
            best_partner, cost, scan_work = _scan_lists(index, lists, last, previous, max_costs[last] + 1)
            best_partner, tree_work = _search_tree(index, lists.item_costs, workspace, last, best_partner, cost)
            work += scan_work + tree_work
            if best_partner != previous:
                partners[best_partner], last = last, best_partner
                continue
            index.rare_costs[last] = INFINITY
            if previous != _UNMATCHED:
                index.rare_costs[previous] = INFINITY
                partners[previous], previous = last, partners[previous]
            last = previous
    return len(partners), last


@inline_kernel
def _scan_lists(
    index: SetIndex, lists: _PrefixIndex, query_id: int, initial_id: int, cutoff: int
) -> tuple[int, int, int]:
    """Search `initial_id` and the sets that have a rare item of the query for a partner that costs less than `cutoff`.

    Return the best one or `_UNMATCHED`, its cost or `cutoff`, and the work done.
    """
    rare_items, absent, work = get_rare_items(index.sets, query_id), ~lists.set_hashes[query_id], 0
    for item in rare_items:
        lists.query_costs[item] = lists.item_costs[item]
    best_id = initial_id
    best_cost = cutoff if initial_id == _UNMATCHED else _compute_cost(index, lists, query_id, initial_id, cutoff)
    max_count = np.searchsorted(lists.cumulative_costs, best_cost)
    for rarer_count in range(_LISTS_PER_ITEM):
        for item in rare_items[::-1]:
            key = item * _LISTS_PER_ITEM + rarer_count
            if rarer_count * lists.item_costs[item] >= best_cost:
                continue
            work += lists.starts[key + 1] - lists.live_starts[key]
            for entry in range(lists.live_starts[key], lists.starts[key + 1]):
                if popcount(lists.entry_hashes[as_unsigned(entry)] & absent) <= max_count:
                    set_id = lists.set_ids[as_unsigned(entry)]
                    if index.rare_costs[as_unsigned(set_id)] == INFINITY:
                        lists.set_ids[entry] = lists.set_ids[lists.live_starts[key]]
                        lists.entry_hashes[entry] = lists.entry_hashes[lists.live_starts[key]]
                        lists.live_starts[key] += 1
                        continue
                    cost = _compute_cost(index, lists, query_id, set_id, best_cost)
                    if cost < best_cost and set_id != query_id:
                        best_id, best_cost = set_id, cost
                        max_count = np.searchsorted(lists.cumulative_costs[:max_count], best_cost)
    for item in rare_items:
        lists.query_costs[item] = 0
    return best_id, best_cost, work


@inline_kernel
def _compute_cost(index: SetIndex, lists: _PrefixIndex, query_id: int, set_id: int, cutoff: int) -> int:
    """Return the cost of a partner, or a partial sum that has reached `cutoff`."""
    cost, signatures = index.rare_costs[as_unsigned(set_id)], index.sets.signatures
    for item in get_rare_items(index.sets, set_id):
        cost -= lists.query_costs[as_unsigned(item)]
    return _add_item_costs(lists.item_costs, signatures[as_unsigned(set_id)] & ~signatures[query_id], cost, cutoff)


@inline_kernel
def _search_tree(
    index: SetIndex, item_costs: Counts, workspace: Workspace, query_id: int, best_id: int, best_cost: int
) -> tuple[int, int]:
    """Improve on a partner among the sets that have no rare item of the query. Return the best, and the work done."""
    signatures, non_query_mask = index.sets.signatures, index.nodes[0].union & ~index.sets.signatures[query_id]
    max_word, max_count = _bound_added_items(item_costs, non_query_mask, best_cost)
    workspace.stack[0], stack_size, work = 0, 1, 0
    while stack_size:
        stack_size, work = stack_size - 1, work + 1
        node = index.nodes[as_unsigned(workspace.stack[as_unsigned(stack_size)])]
        added = node.intersection & non_query_mask
        if (
            added > max_word
            or popcount(added) > max_count
            or _add_item_costs(item_costs, added, node.min_rare_cost, best_cost) >= best_cost
        ):
            continue
        if node.left:
            stack_size = push_children(index, workspace, node, signatures[query_id], stack_size)
            continue
        for set_id in range(node.start, node.end):
            added = signatures[as_unsigned(set_id)] & non_query_mask
            if (added <= max_word) & (popcount(added) <= max_count):
                cost = _add_item_costs(item_costs, added, index.rare_costs[as_unsigned(set_id)], best_cost)
                if cost < best_cost and set_id != query_id:
                    best_id, best_cost = set_id, cost
                    max_word, max_count = _bound_added_items(item_costs, non_query_mask, best_cost)
    return best_id, work


@inline_kernel
def _bound_added_items(item_costs: Counts, items: Word, cutoff: int) -> tuple[Word, int]:
    """Return upper bounds on the integer value and the popcount of any subset of `items` with a cost < `cutoff`.

    The cost of an item increases with its bit position.
    """
    total, max_count = 0, 0
    while items and item_costs[find_lowest_bit(items)] < cutoff:
        total += item_costs[find_lowest_bit(items)] * (total < cutoff)
        max_count, items = max_count + (total < cutoff), clear_lowest_bit(items)
    return (items ^ clear_lowest_bit(items)) - np.uint64(1), max_count


@inline_kernel
def _add_item_costs(item_costs: Counts, common_items: Word, cost: int, cutoff: int) -> int:
    """Return `cost` plus the costs of `common_items`, or a partial sum that has reached `cutoff`."""
    while common_items and cost < cutoff:
        cost += item_costs[as_unsigned(find_lowest_bit(common_items))]
        common_items = clear_lowest_bit(common_items)
    return cost
