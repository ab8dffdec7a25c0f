"""Checking that a list is exactly the frequent itemsets, or exactly the closed ones.

The checker starts at the closure of the empty set. It extends each set by one item, and requires the closure of each
frequent extension to be listed. For frequent itemsets, the closure of a set is the set itself. A listed set that is
never reached is wrong. The first missing set ends the check, so the list bounds the work.

The items are ordered, and a set is extended only by items after the one that was added last. An extension whose closure
adds an earlier item is skipped. This reaches each closed set exactly once (Uno's prefix-preserving closure extension).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fibad_solver.certification.checker.claim import Claim, InvalidSetError
from fibad_solver.certification.checker.recount import (
    Tidsets,
    TidsetStack,
    allocate_stack,
    build_tidsets,
    count_bits,
    count_extension,
    push_item,
    update_count,
)
from fibad_solver.kernels.primitives import allocate_records, inline_kernel, kernel
from fibad_solver.runtime.budget import Budget

_MAX_STEPS_PER_CALL = 10_000_000
"""Bounds the time between two deadline checks to a few hundredths of a second."""


class _Problem(NamedTuple):
    tidsets: Tidsets
    row_offsets: np.ndarray
    row_items: np.ndarray
    row_cost: int  # estimated cost of reading one row: the mean row size, with each row weighted by its size
    max_size: int
    closed: bool


class _ListIndex(NamedTuple):
    """A chained hash table of the listed sets, in which -1 ends a chain."""

    offsets: np.ndarray
    items: np.ndarray
    keys: np.ndarray  # (items,) random. The hash of a set is the XOR of its keys
    buckets: np.ndarray  # the length is a power of two
    successors: np.ndarray  # (sets,)
    counts: np.ndarray  # (sets,) -1 until the set is reached


class _Path(NamedTuple):
    """The stack of the search. The node at depth 0 adds only the dummy item, which gives the empty set's closure."""

    stack: TidsetStack
    nodes: (
        np.ndarray
    )  # (depths,) candidates `next` to `end - 1` are untried. Earlier ones are kept for the closure test
    candidates: np.ndarray  # (depths, tidsets) a superset of the items whose addition leaves the set frequent
    members: np.ndarray  # the set of a node is a prefix of this array
    positions: np.ndarray  # (items + 1,) the index of each member in `members`, and arbitrary for other items
    item_counts: np.ndarray  # (items + 1,) scratch space


def check_itemsets(claim: Claim, budget: Budget) -> Claim:
    """Return a true claim with the counts of its sets, or raise `InvalidSetError`. The empty set need not be listed."""
    rows, sets, item_count = claim.rows, claim.families["itemsets"], len(claim.labels)
    order = np.argsort(claim.item_counts, kind="stable")  # rare items first keeps the tidsets small
    order = order[claim.item_counts[order] >= claim.min_count]
    set_count = len(sets.sizes)
    depth_count = min(set_count, int(sets.sizes.max(initial=0))) + 3
    budget.check_memory(4 * depth_count * len(order) + 32 * set_count, "the index of the itemsets")
    problem = _Problem(
        build_tidsets(claim, order, depth_count, budget),
        rows.offsets,
        rows.items,
        row_cost=int(np.square(rows.sizes).sum()) // (len(rows.items) + 1) + 1,
        max_size=min(claim.scope.max_size or item_count, item_count),
        closed=claim.closed,
    )
    keys = np.random.default_rng(0).integers(0, 2**62, item_count)
    listed = _ListIndex(
        sets.offsets, sets.items, keys, np.full(2 << set_count.bit_length(), -1), *np.full((2, set_count), -1)
    )
    _index_sets(listed)
    path = _Path(
        allocate_stack(problem.tidsets, depth_count),
        allocate_records(depth_count, "set_size candidate_count next end"),
        np.empty((depth_count, len(order) + 1), np.uint32),
        *np.zeros((3, item_count + 1), np.int64),
    )
    path.candidates[0] = np.append(item_count, order)
    path.nodes[0], depth = (0, len(order) + 1, 0, len(rows.sizes) >= claim.min_count), 0
    while depth >= 0:
        budget.check()
        depth, is_missing = _visit_extensions(problem, listed, path, depth)
        if is_missing:
            raise InvalidSetError("itemsets", np.sort(path.members[: path.nodes[depth].set_size]))
    sets.require_all(listed.counts >= 0, "itemsets")
    return replace(claim, families={"itemsets": sets.confirm_supports(listed.counts, "itemsets")})


@kernel
def _index_sets(listed: _ListIndex) -> None:
    for index in range(len(listed.successors)):
        bucket = _hash_set(listed, listed.items[listed.offsets[index] : listed.offsets[index + 1]])
        listed.successors[index], listed.buckets[bucket] = listed.buckets[bucket], index


@inline_kernel
def _hash_set(listed: _ListIndex, items: np.ndarray) -> int:
    key = 0
    for item in items:
        key ^= listed.keys[np.uint64(item)]
    return key & (len(listed.buckets) - 1)


@inline_kernel
def _find_set(listed: _ListIndex, path: _Path, size: int) -> int:
    """Return the index of a listed set that equals `path.members[:size]`, or -1."""
    index = listed.buckets[_hash_set(listed, path.members[:size])]
    while index >= 0:
        items, shared_count = listed.items[listed.offsets[index] : listed.offsets[index + 1]], 0
        for item in items:
            shared_count += path.positions[item] < size and path.members[path.positions[item]] == item
        if shared_count == len(items) == size:
            break
        index = listed.successors[index]
    return index


@kernel
def _visit_extensions(problem: _Problem, listed: _ListIndex, path: _Path, depth: int) -> tuple[int, bool]:
    """Continue the search. Return the depth reached, which is -1 at the end, and whether its set is missing."""
    step_count = 0
    while depth >= 0 and step_count < _MAX_STEPS_PER_CALL:
        node, child = path.nodes[depth], path.nodes[depth + 1]
        if node.next >= node.end:
            depth -= 1
            continue
        item, child.set_size = path.candidates[depth, node.next], node.set_size + (depth > 0)
        path.members[node.set_size], path.positions[item] = item, node.set_size
        push_item(problem.tidsets, path.stack, depth, item)
        update_count(problem.tidsets, path.stack, depth + 1)
        is_new = _close_child(problem, path, depth)
        node.next += 1
        step_count += node.candidate_count * (path.stack.lengths[depth + 1] + 1) + path.stack.lengths[depth] + 50
        if is_new and child.set_size <= problem.max_size:
            depth, index = depth + 1, _find_set(listed, path, child.set_size)
            if index >= 0:
                listed.counts[index] = path.stack.counts[depth]
            elif child.set_size:
                return depth, True
    return depth, False


@inline_kernel
def _close_child(problem: _Problem, path: _Path, depth: int) -> bool:
    """Add the closure's items to the child, and select its candidates. Return False if it adds an earlier item."""
    node, child, child_count = path.nodes[depth], path.nodes[depth + 1], path.stack.counts[depth + 1]
    first = 0 if problem.closed else node.next + 1 if child.set_size < problem.max_size else node.candidate_count
    is_sparse = child_count * problem.row_cost < (node.candidate_count - first) * path.stack.lengths[depth + 1]
    if is_sparse:
        _count_items_by_row(problem, path, depth + 1, path.candidates[depth, first : node.candidate_count])
    child.candidate_count = child.next = 0
    for position in range(first, node.candidate_count):
        if position == node.next:
            child.next = child.candidate_count
            continue
        item, is_earlier = path.candidates[depth, np.uint64(position)], position < node.next
        # The count of an earlier item matters only if it equals the child's, so an upper bound suffices.
        cutoff = child_count if is_earlier else problem.tidsets.min_count
        count = (
            path.item_counts[item]
            if is_sparse
            else count_extension(problem.tidsets, path.stack, depth + 1, item, cutoff)
        )
        if problem.closed and count == child_count:
            if is_earlier:
                return False
            path.members[child.set_size], path.positions[item] = item, child.set_size
            child.set_size += 1
        elif count >= problem.tidsets.min_count:
            path.candidates[depth + 1, child.candidate_count] = item
            child.candidate_count += 1
    child.end = child.candidate_count
    return True


@inline_kernel
def _count_items_by_row(problem: _Problem, path: _Path, depth: int, candidates: np.ndarray) -> None:
    """Set `path.item_counts` of the `candidates` to their counts in the tidset at `depth`, by reading its rows."""
    for candidate in candidates:
        path.item_counts[candidate] = 0
    for entry in range(path.stack.lengths[depth]):
        word = path.stack.words[depth, entry]
        while word:
            row = 64 * np.int64(path.stack.word_indices[depth, entry]) + count_bits(~word & (word - np.uint64(1)))
            for item in problem.row_items[problem.row_offsets[row] : problem.row_offsets[row + 1]]:
                path.item_counts[np.uint64(item)] += 1
            word &= word - np.uint64(1)
