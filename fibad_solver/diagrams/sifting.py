"""Variable reordering by sifting (Rudell, 1993): each item is moved through all levels, and stays at the best one.

An item moves by swapping adjacent levels, which rewrites only the nodes of those levels. Every node keeps its index and
the family that it represents, so its parents are unchanged.

The *cut* at a level is the number of nodes at or below it that have a parent above it. The objective is the sum of the
cuts, not the node count: interleaving independent branches adds no nodes to the ZDD of the edges, but it multiplies
the nodes of the ZDD of their transversals.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from fibad_solver.diagrams.zdd import BOTTOM, TOP, Zdd, hash_triple
from fibad_solver.kernels.primitives import Counts, Ids, Records, as_signed, as_unsigned, inline_kernel, kernel
from fibad_solver.kernels.sets import invert_indices
from fibad_solver.runtime.budget import Budget

_NODE_DTYPE = np.dtype([(name, "i4") for name in ("item", "low", "high", "parents", "next")])
_CAPACITY_FACTOR = 4
"""Capacity per initial node. A swap can triple a level, so exploration stops once a third of the capacity is used."""
_BYTES_PER_NODE = 176
_STEPS_PER_VISIT = 6


class _SiftingState(NamedTuple):
    """A mutable ZDD with a linked list of nodes per item."""

    nodes: Records  # (capacity,) `parents` is a reference count; `next` links a list, which BOTTOM ends
    first_node: Ids  # (items + 1,) the head of each list; the last is the free list
    widths: Counts  # (items + 1,) the length of each list
    order: Ids  # (levels,) the item at each level
    slots: Ids  # (4 * capacity,) a hash table of the upper item's nodes during one swap
    parents_above: Ids  # (capacity,) the number of each node's parents above the cursor
    cuts: Counts  # (levels + 1,)
    cursor: Counts  # (1,) a level


def sift_zdd(zdd: Zdd, order: Ids, budget: Budget, max_growth: float) -> Generator[int, None, tuple[Zdd, Ids]]:
    """Sift each item once, yielding step counts. Return the reordered ZDD and its variable order.

    The root of `zdd` must be its last node. An item stops moving in a direction once the sum of the cuts exceeds its
    minimum by the factor `max_growth`.
    """
    if len(order) < 2:
        return zdd, order
    budget.check_memory(_BYTES_PER_NODE * zdd.node_count, "the decision diagram")
    state = _create_state(zdd, order)
    for item in order[np.argsort(-state.widths[order], kind="stable")].tolist():
        budget.check()
        yield _STEPS_PER_VISIT * _sift_item(state, int((state.order == item).argmax()), max_growth)
    levels = invert_indices(state.order, len(state.widths))[state.nodes["item"][2:]]
    live_indices = 2 + np.argsort(-levels, kind="stable")[: np.count_nonzero(levels >= 0)]
    new_indices, nodes = np.arange(len(state.nodes)), state.nodes[live_indices]
    new_indices[live_indices] = 2 + np.arange(len(live_indices))
    low, high, root = new_indices[nodes["low"]], new_indices[nodes["high"]], new_indices[zdd.root]
    return Zdd.from_inner_nodes(nodes["item"], low, high, root), state.order


def _create_state(zdd: Zdd, order: Ids) -> _SiftingState:
    count, free_list = zdd.node_count, int(order.max()) + 1
    nodes = np.zeros(_CAPACITY_FACTOR * count, _NODE_DTYPE)
    nodes["item"] = free_list
    nodes["item"][:count], nodes["low"][:count], nodes["high"][:count] = zdd.items, zdd.low, zdd.high
    nodes["parents"] = np.bincount(np.concatenate([zdd.low, zdd.high, [count - 1]]), minlength=len(nodes))
    state = _SiftingState(
        nodes=nodes,
        first_node=np.zeros(free_list + 1, np.int32),
        widths=np.zeros(free_list + 1, np.int64),
        order=order.copy(),
        slots=np.empty(4 * len(nodes), np.int32),
        parents_above=np.zeros(len(nodes), np.int32),
        cuts=np.ones(len(order) + 1, np.int64),
        cursor=np.zeros(1, np.int64),
    )
    state.parents_above[[BOTTOM, TOP, count - 1]] = 1  # the root is in the first cut, and the terminals are in none
    _initialize_lists(state)
    return state


@kernel
def _initialize_lists(state: _SiftingState) -> None:
    for index in range(len(state.nodes) - 1, 1, -1):
        _link_node(state, index, state.nodes[index].item)
    _move_cursor(state, len(state.order))


@kernel
def _sift_item(state: _SiftingState, level: int, max_growth: float) -> int:
    """Move the item at `level` to the nearest end of the order, to the other end, and then to its best level.

    Return the number of visited nodes.
    """
    free_list, last = len(state.widths) - 1, len(state.order) - 1
    total_cut = min_total_cut = state.cuts.sum()
    start, best_level, visit_count = level, level, 0
    nearest_end = 0 if 2 * level < last else last
    for phase in range(3):
        target = nearest_end if phase == 0 else last - nearest_end if phase == 1 else best_level
        while level != target:
            upper = level if target > level else level - 1
            is_unexplored = phase == 0 or (phase == 1 and (level - start) * (target - start) >= 0)
            if is_unexplored and (
                total_cut > max_growth * min_total_cut or 3 * state.widths[free_list] < 2 * len(state.nodes)
            ):
                break
            visit_count += 1 + state.widths[state.order[upper]] + state.widths[state.order[upper + 1]]
            visit_count += _move_cursor(state, upper)
            total_cut -= state.cuts[upper + 1]  # no other cut changes
            _swap_levels(state, upper)
            visit_count += _move_cursor(state, upper + 1)
            total_cut += state.cuts[upper + 1]
            level += 1 if target > level else -1
            if total_cut < min_total_cut:
                best_level, min_total_cut = level, total_cut
    return visit_count


@inline_kernel
def _move_cursor(state: _SiftingState, target: int) -> int:
    """Move the cursor to the level `target`, updating `cuts` when it moves down. Return the node visit count."""
    visit_count = 0
    while state.cursor[0] != target:
        direction = 1 if target > state.cursor[0] else -1
        level = min(state.cursor[0], state.cursor[0] + direction)
        new_child_count = 0
        for index in _iter_list(state.nodes, state.first_node[state.order[level]]):
            for child in (state.nodes[as_unsigned(index)].low, state.nodes[as_unsigned(index)].high):
                new_child_count += state.parents_above[as_unsigned(child)] == 0
                state.parents_above[as_unsigned(child)] += direction
        if direction > 0:
            state.cuts[level + 1] = state.cuts[level] - state.widths[state.order[level]] + new_child_count
        visit_count += state.widths[state.order[level]]
        state.cursor[0] += direction
    return visit_count


@inline_kernel
def _swap_levels(state: _SiftingState, level: int) -> None:
    """Exchange the items at `level` and `level + 1`."""
    upper, lower, nodes = state.order[level], state.order[level + 1], state.nodes
    state.order[level], state.order[level + 1] = lower, upper
    mask = 3
    while mask < 3 * state.widths[upper]:
        mask = 2 * mask + 1
    state.slots[: mask + 1] = BOTTOM

    # An upper node with no child at the lower level is unchanged. The others form the list `dependent`.
    dependent = as_signed(BOTTOM)
    for index in _iter_list(nodes, _detach_list(state, upper)):
        node = nodes[as_unsigned(index)]
        if lower in (nodes[as_unsigned(node.low)].item, nodes[as_unsigned(node.high)].item):
            node.next, dependent = dependent, index
        else:
            state.slots[_find_slot(state, mask, node.low, node.high)] = index
            _link_node(state, index, upper)
    if not dependent:
        return

    old_lower = _detach_list(state, lower)
    for index in _iter_list(nodes, dependent):
        node = nodes[as_unsigned(index)]
        low, high = nodes[as_unsigned(node.low)], nodes[as_unsigned(node.high)]
        neither, only_lower = (low.low, low.high) if low.item == lower else (node.low, np.int32(BOTTOM))
        only_upper, both = (high.low, high.high) if high.item == lower else (node.high, np.int32(BOTTOM))
        low.parents, high.parents = low.parents - 1, high.parents - 1 - (node.low == node.high)
        node.low = _acquire_node(state, mask, upper, neither, only_upper)
        node.high = _acquire_node(state, mask, upper, only_lower, both)
        _link_node(state, index, lower)

    for index in _iter_list(nodes, old_lower):
        node = nodes[as_unsigned(index)]
        if not node.parents:  # its children are still referenced by the new upper nodes
            nodes[as_unsigned(node.low)].parents -= 1
            nodes[as_unsigned(node.high)].parents -= 1
        _link_node(state, index, lower if node.parents else len(state.widths) - 1)


@inline_kernel
def _acquire_node(state: _SiftingState, mask: int, item: int, low: int, high: int) -> int:
    """Find or create the reduced node with these fields, increment its reference count, and return it."""
    index = as_signed(low)
    if high != BOTTOM:
        slot, free_list = _find_slot(state, mask, low, high), len(state.widths) - 1
        index = as_signed(state.slots[slot])
        if not index:
            index = as_signed(state.first_node[free_list])
            state.slots[slot] = index
            node = state.nodes[as_unsigned(index)]
            state.first_node[free_list], node.low, node.high = node.next, low, high
            state.widths[free_list] -= 1
            state.nodes[as_unsigned(low)].parents += 1
            state.nodes[as_unsigned(high)].parents += 1
            _link_node(state, index, item)
    state.nodes[as_unsigned(index)].parents += 1
    return index


@inline_kernel
def _find_slot(state: _SiftingState, mask: int, low: int, high: int) -> int:
    """Return the hash slot of the node with these children, or the empty slot where it belongs."""
    slot = hash_triple(low, high, 0) & mask
    while state.slots[as_unsigned(slot)]:
        node = state.nodes[as_unsigned(state.slots[as_unsigned(slot)])]
        if node.low == low and node.high == high:
            break
        slot = (slot + 1) & mask
    return as_unsigned(slot)


@inline_kernel
def _iter_list(nodes: Records, head: int) -> Iterator[int]:
    """Yield the node indices of a linked list. The caller may move each to another list."""
    next_index = as_signed(head)
    while next_index:
        index, next_index = next_index, as_signed(nodes[as_unsigned(next_index)].next)
        yield index


@inline_kernel
def _link_node(state: _SiftingState, index: int, item: int) -> None:
    node = state.nodes[as_unsigned(index)]
    node.item, node.next, state.first_node[as_unsigned(item)] = item, state.first_node[as_unsigned(item)], index
    state.widths[as_unsigned(item)] += 1


@inline_kernel
def _detach_list(state: _SiftingState, item: int) -> int:
    """Empty the node list of `item`, and return its former head."""
    first = as_signed(state.first_node[item])
    state.first_node[item], state.widths[item] = BOTTOM, 0
    return first
