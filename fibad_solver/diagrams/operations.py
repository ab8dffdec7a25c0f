"""Resumable operations on ZDDs: minimal transversals (Toda, 2013), set difference, subsets, and filters.

Toda's algorithm has two passes, each of which maps a diagram node by node, children first:

1. The ZDD of the edges becomes the binary decision diagram (BDD) of all transversals. A set with a node's vertex must
   hit only the edges of the low child. A set without it must hit the edges of both children.
2. That BDD becomes the ZDD of its minimal sets: those of the low child, and, with the vertex added, those of the high
   child that are not sets of the low child.

In a BDD, BOTTOM is false, TOP is true, and a level that a path skips is unconstrained.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.diagrams.paths import compute_size_bounds
from fibad_solver.diagrams.zdd import (
    BOTTOM,
    INITIAL_CAPACITY,
    TOP,
    NodeTable,
    Zdd,
    build_zdd,
    concatenate_zdds,
    find_or_add_node,
    hash_triple,
)
from fibad_solver.kernels.primitives import (
    Ids,
    Record,
    Records,
    allocate_records,
    as_signed,
    as_unsigned,
    inline_kernel,
    kernel,
)
from fibad_solver.kernels.sets import compute_offsets, invert_indices
from fibad_solver.runtime.budget import Budget

T = TypeVar("T")
Resumable = Generator[int, None, T]
"""A computation that yields the step count of each time slice, and returns its result.

The count of a long slice is yielded before the slice runs, so that a scheduler can postpone it. A step is about one
word operation, as in MMCS, so step counts do not depend on the machine or its load.
"""

_STEPS_PER_APPLY_CALL = 30
"""A *call* is one recursive call of the binary operation of `_map_nodes`, not one call of that kernel."""
_MIN_CALLS_PER_SLICE, _MAX_CALLS_PER_SLICE = 1 << 14, 1 << 19
"""A slice makes an eighth of the calls so far, within these bounds: under a millisecond to tens of milliseconds."""
_CALLS_PER_CACHE_ENTRY, _MAX_CACHE_SIZE_FOR_CALLS = 4, 1 << 20
"""The operation cache grows with the node table. Since a conjunction can make many calls but few nodes, it also grows
with the number of calls, while it fits into the CPU cache."""
_BYTES_PER_NODE_COPY = 64
_CACHE_DTYPE = np.dtype([("first", "i4"), ("second", "i4"), ("result", "i4")])
_FRAME_DTYPE = np.dtype([(name, "i4") for name in ("first", "second", "level", "low", "first_high", "second_high")])
_UNKNOWN = -1


@dataclass
class TableMemory:
    """The memory of the node tables of interleaved computations, to whose sum one memory limit applies."""

    budget: Budget
    used_bytes: int = 0


class _PassState(NamedTuple):
    """A suspended bottom-up pass over a source diagram."""

    is_bdd: bool  # whether this is the first pass, whose output is a BDD
    copied_count: int  # the source nodes with smaller indices are copied unchanged
    levels: Ids  # (source nodes,)
    low: Ids
    high: Ids
    images: Ids  # (source nodes,) the output node of each source node that is already mapped
    frames: Records  # (levels + 1,) the call stack of the binary operation in progress
    cursor: Records  # (1,) the current source node, the stack depth, and the next operands if the depth is positive


def run_to_completion(computation: Resumable[T], budget: Budget) -> T:
    step_count = 0
    while True:
        try:
            step_count += next(computation)
            budget.report_progress("steps on the diagram", step_count)
        except StopIteration as stop:
            return stop.value


def compute_minimal_transversals(edges: Zdd, order: Ids, memory: TableMemory) -> Resumable[Zdd]:
    """Return the ZDD of the minimal transversals of `edges`. Both have the variable `order`."""
    transversals = yield from _run_pass(edges, order, memory, is_bdd=True)
    return (yield from _run_pass(transversals, order, memory, is_bdd=False))


def subtract_sets(zdd: Zdd, order: Ids, sets: SetFamily, budget: Budget) -> Zdd:
    """Return `zdd` without `sets`, all of whose items must be in the variable `order` of `zdd`."""
    if not len(sets):
        return zdd
    return _subtract_zdds(zdd, build_zdd(sets, order, budget), order, budget)


def build_subset_zdd(family: SetFamily, excluded: SetFamily, budget: Budget) -> Zdd:
    """Return the non-empty sets that are a subset of some set of `family`, but of no set of `excluded`.

    Both families have the same labels. One pass maps each node to its downward closure. The closure's high child is
    that of the node's high child, and its low child is the union of the closures of both children.

    >>> from fibad_solver.diagrams.paths import iter_path_batches
    >>> family = SetFamily.from_sets([["a", "b"], ["a"]])
    >>> next(iter_path_batches(build_subset_zdd(family[:1], family[1:], Budget()), family.labels)).to_lists()
    [['a', 'b'], ['b']]
    """
    order, memory = np.flatnonzero(family.item_counts + excluded.item_counts).astype(np.int32), TableMemory(budget)
    minuend, subtrahend = (
        run_to_completion(_run_pass(build_zdd(sets, order, budget), order, memory, False, closure=True), budget)
        for sets in (family, excluded)
    )
    return _subtract_zdds(minuend, subtrahend._replace(root=max(TOP, subtrahend.root)), order, budget)


def _subtract_zdds(first: Zdd, second: Zdd, order: Ids, budget: Budget) -> Zdd:
    # The second pass computes high minus low at each node, so it runs on one new root above both operands.
    operands, (minuend, subtrahend) = concatenate_zdds([first, second])
    new_item, new_root = int(order.max(initial=0)) + 1, operands.node_count
    items, low, high = map(np.append, operands[:3], np.array([new_item, subtrahend, minuend], np.int32))
    source, order = Zdd(items, low, high, new_root), np.insert(order, 0, new_item)
    result = run_to_completion(_run_pass(source, order, TableMemory(budget), False, copied_count=new_root), budget)
    root = result.high[result.root] if result.items[result.root] == new_item else BOTTOM
    return Zdd.from_reachable_nodes(result.items, result.low, result.high, root)


def select_supersets(zdd: Zdd, required: Sequence[int]) -> Zdd:
    """Return the sets that contain every `required` item.

    They are the paths with the maximum number of required items, so every arc that lowers this number is removed.
    """
    if not required:
        return zdd
    is_required = np.isin(zdd.items, required)
    _, max_counts = compute_size_bounds(zdd, is_required)
    low = np.where(max_counts[zdd.low] == max_counts, zdd.low, BOTTOM)
    high = np.where(max_counts[zdd.high] + is_required == max_counts, zdd.high, BOTTOM)
    return Zdd.from_reachable_nodes(zdd.items, low, high, zdd.root if max_counts[zdd.root] == len(required) else BOTTOM)


def select_by_max_size(zdd: Zdd, max_size: int | None, budget: Budget) -> Zdd:
    """Return the sets of at most `max_size` items.

    Each node is copied once per size bound, from the size of its smallest set to that of its largest.
    """
    min_sizes, max_sizes = compute_size_bounds(zdd).astype(np.int64)
    if max_size is None or max_size >= max_sizes[zdd.root]:
        return zdd
    # The slack of a node, its bound minus its minimum size, never exceeds the slack of the root.
    max_slacks = np.minimum(max_sizes - min_sizes, max_size - min_sizes[zdd.root])
    copy_counts = np.concatenate([[1, 1], np.maximum(max_slacks + 1, 0)[2:]])
    first_copies = compute_offsets(copy_counts)
    budget.check_memory(_BYTES_PER_NODE_COPY * int(first_copies[-1]), "the decision diagram")

    def find_copies(nodes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        slacks = np.minimum(bounds - min_sizes[nodes], copy_counts[nodes] - 1)
        return np.where(slacks >= 0, first_copies[nodes] + slacks, BOTTOM)

    originals = np.repeat(np.arange(zdd.node_count), copy_counts)
    bounds = min_sizes[originals] + np.arange(len(originals)) - first_copies[originals]
    low, high = find_copies(zdd.low[originals], bounds), find_copies(zdd.high[originals], bounds - 1)
    root = find_copies(np.array([zdd.root]), np.array([max_size]))[0]
    return Zdd.from_reachable_nodes(zdd.items[originals], low, high, root)


def _run_pass(
    source: Zdd, order: Ids, memory: TableMemory, is_bdd: bool, copied_count: int = 0, closure: bool | None = None
) -> Resumable[Zdd]:
    """Map `source` bottom-up: by pass 1 if `is_bdd`, to its downward closure if `closure` is True, or else by pass 2.

    `closure` must be True or None, because `_map_nodes` tests only its type.
    """
    levels = invert_indices(order, int(order.max(initial=0)) + 1)[source.items]
    images, cursor = np.empty(len(levels), np.int32), allocate_records(1, "node depth first second")
    images[:2], cursor["node"] = ((TOP, BOTTOM) if is_bdd else (BOTTOM, TOP)), 2
    frames = np.empty(len(order) + 1, _FRAME_DTYPE)
    state = _PassState(is_bdd, copied_count, levels, source.low, source.high, images, frames, cursor)
    table = NodeTable.allocate(INITIAL_CAPACITY + 2 * len(order))
    cache, total_calls, local_bytes = np.zeros(len(table.nodes), _CACHE_DTYPE), 0, 0
    try:
        while cursor[0].node < len(levels):
            memory.budget.check()
            if table.node_count[0] + len(frames) >= len(table.nodes):
                table = table.grow(memory.budget, other_bytes=memory.used_bytes - local_bytes + 2 * cache.nbytes)
            if len(cache) < len(table.nodes) or (
                len(cache) < min(total_calls / _CALLS_PER_CACHE_ENTRY, _MAX_CACHE_SIZE_FOR_CALLS)
                and memory.budget.memory.allows(memory.used_bytes + 2 * cache.nbytes)
            ):
                cache = np.tile(cache, 2)  # an entry's index gains one hash bit, so one of its two copies is valid
            memory.used_bytes += table.nbytes + cache.nbytes - local_bytes
            local_bytes = table.nbytes + cache.nbytes
            max_calls = min(max(_MIN_CALLS_PER_SLICE, total_calls // 8), _MAX_CALLS_PER_SLICE)
            total_calls += (call_count := _map_nodes(state, table, cache, max_calls, closure))
            yield _STEPS_PER_APPLY_CALL * call_count
    finally:
        memory.used_bytes -= local_bytes
    return table.extract_zdd(images[source.root], order)


@kernel
def _map_nodes(state: _PassState, table: NodeTable, cache: Records, max_calls: int, closure: bool | None) -> int:
    """Map source nodes until all are mapped, the table is nearly full, or `max_calls` is reached. Return the calls.

    The binary operation at each node is the conjunction of two BDDs in the first pass, and the difference of two ZDDs
    in the second. `cache` is a direct-mapped cache of its results, whose length is a power of two.

    Unless `closure` is None, the operation is the union of two ZDDs, and each node is mapped to its downward closure.
    numba compiles the kernel once per type of `closure`, so the other two operations never test it at run time.
    """
    cursor, is_bdd, is_union = state.cursor[0], state.is_bdd, closure is not None
    source, depth, first, second, call_count = cursor.node, cursor.depth, cursor.first, cursor.second, 0
    max_node_count = len(table.nodes) - len(state.frames)
    while source < len(state.levels) and call_count < max_calls and table.node_count[0] < max_node_count:
        call_count += 1
        if not depth:
            first = as_signed(state.images[as_unsigned(state.high[source])])
            second = as_signed(state.images[as_unsigned(state.low[source])]) if source >= state.copied_count else BOTTOM
        if is_union:
            first, second = max(first, second), min(first, second)
            result = first if second in (BOTTOM, first) else _UNKNOWN
        elif is_bdd:
            first, second = max(first, second), min(first, second)
            result = second if second == BOTTOM else first if second in (TOP, first) else _UNKNOWN
        else:
            while table.nodes[as_unsigned(second)].level < table.nodes[as_unsigned(first)].level and first != BOTTOM:
                second = as_signed(table.nodes[as_unsigned(second)].low)
            result = BOTTOM if first in (BOTTOM, second) else first if second == BOTTOM else _UNKNOWN
        if result == _UNKNOWN:
            entry = _get_cache_entry(cache, first, second)
            if entry.first != first or entry.second != second:
                first, second = _split_operands(
                    table, state.frames[as_unsigned(depth)], first, second, is_bdd, is_union
                )
                depth += 1
                continue
            result = as_signed(entry.result)
        while depth and state.frames[as_unsigned(depth - 1)].low != _UNKNOWN:
            depth -= 1
            frame = state.frames[as_unsigned(depth)]
            result = _make_reduced_node(table, frame.level, frame.low, result, is_bdd)
            entry = _get_cache_entry(cache, frame.first, frame.second)
            entry.first, entry.second, entry.result = frame.first, frame.second, result
        if depth:
            frame = state.frames[as_unsigned(depth - 1)]
            frame.low, first, second = result, as_signed(frame.first_high), as_signed(frame.second_high)
        else:
            image = as_signed(state.images[as_unsigned(state.high[source] if is_union else state.low[source])])
            low, high = (result, image) if is_bdd or is_union else (image, result)
            state.images[source] = _make_reduced_node(table, state.levels[source], low, high, is_bdd)
            source += 1
    cursor.node, cursor.depth, cursor.first, cursor.second = source, depth, first, second
    return call_count


@inline_kernel
def _split_operands(
    table: NodeTable, frame: Record, first: int, second: int, is_bdd: bool, is_union: bool
) -> tuple[int, int]:
    """Split two operands at their top level. Store the high cofactors in `frame`, and return the low cofactors."""
    left, right = table.nodes[as_unsigned(first)], table.nodes[as_unsigned(second)]
    level = min(left.level, right.level)
    frame.first, frame.second, frame.level, frame.low = first, second, level, _UNKNOWN
    frame.first_high = left.high if left.level == level else BOTTOM if is_union else first
    frame.second_high = right.high if right.level == level else second if is_bdd else BOTTOM
    return (
        as_signed(left.low) if left.level == level else first,
        as_signed(right.low) if right.level == level else second,
    )


@inline_kernel
def _get_cache_entry(cache: Records, first: int, second: int) -> Record:
    return cache[as_unsigned(hash_triple(first, second, 0) & (len(cache) - 1))]


@inline_kernel
def _make_reduced_node(table: NodeTable, level: int, low: int, high: int, is_bdd: bool) -> int:
    """Return the node with these fields, or `low` if the reduction rule of a BDD or a ZDD eliminates it."""
    return as_signed(low) if high == (low if is_bdd else BOTTOM) else find_or_add_node(table, level, low, high)
