"""Staccato (Abreu and van Gemund) with vertex degrees as its ranking, as the FIBAD paper adapts it.

At each depth, the search ranks the vertices that no earlier branch has forbidden by their degree in the unhit edges,
and branches only on the top fraction `lambda`. Two pruning rules lose no minimal transversal: every selected vertex
must keep a critical edge, which no other selected vertex hits, and the remaining candidates must hit every unhit edge.
"""

import numbers
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.approximation.registry import Method
from fibad_solver.core.collecting import collect_batches
from fibad_solver.core.family import SetFamily
from fibad_solver.dualization.duality import add_singletons
from fibad_solver.dualization.registry import BackendLike
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Records,
    Words,
    allocate_records,
    as_unsigned,
    copy_row,
    count_common_bits,
    inline_kernel,
    kernel,
    pack_bits,
)
from fibad_solver.kernels.sets import renumber_items, sort_range, transpose_bits
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, parse_fraction

_ITEMS_PER_BATCH = 1 << 16
_WORK_PER_CALL = 20_000_000
"""In word operations, which is about a hundredth of a second."""
_WORK_PER_SORTED_VERTEX = 20


@dataclass(frozen=True)
class Staccato(Method):
    """The negative sets that a search finds if it branches only on the top fraction `lambda` of the items."""

    name = "staccato"
    side = "negative"
    lambda_: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.lambda_, numbers.Real) and 0 < self.lambda_ <= 1):
            raise InputError(
                "The method staccato needs a lambda above 0 and at most 1, as in staccato:lambda=0.8, "
                f"got {self.lambda_!r}."
            )

    def approximate(self, positive: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
        if not len(positive):
            return SetFamily.of_ids([[]], positive.labels)
        fraction = parse_fraction(self.lambda_ or 1, "setting lambda")
        # ceil(lambda * n) for each n, in Python integers, which cannot overflow.
        branch_limits = -(
            -np.arange(len(positive.labels) + 1, dtype=object) * fraction.numerator // fraction.denominator
        )
        # An infrequent item is in every edge. It ranks first, uses one branch of the root, and is a transversal.
        infrequent_items, sets = np.flatnonzero(positive.item_counts == 0), positive.drop_unused_labels()
        root_limit = branch_limits[np.count_nonzero(positive.item_counts < len(positive))]
        batches = _iter_transversals(sets, branch_limits.astype(np.int64), root_limit - len(infrequent_items), budget)
        transversals = collect_batches(batches, sets.labels, budget, "transversals").canonical()
        return add_singletons(transversals, infrequent_items[:root_limit], positive.labels)


class _SearchState(NamedTuple):
    """A set of edges is a bit row. The fields from `unhit` on are indexed by depth."""

    vertex_edges: Words  # the edges of each vertex
    missed: Words  # scratch row of `_rank_candidates`: the unhit edges that a suffix of the candidates misses
    unhit: Words
    hit_once: Words
    candidates: Counts  # the vertices that are in an unhit edge, by decreasing degree
    selected: Ids  # the vertex of the current branch
    levels: Records  # the search branches on the first `branch_count` candidates


def _iter_transversals(
    sets: SetFamily, branch_limits: Counts, root_limit: int, budget: Budget
) -> Generator[SetFamily, None, None]:
    """Yield the minimal transversals of the complements of `sets` that the search reaches.

    A node with n candidates has at most `branch_limits[n]` branches, and the root at most `root_limit`, which may be
    negative. A minimal transversal has at most one item more than the largest of `sets`, which bounds the depth.
    """
    vertex_count, depth_count, all_edges = (
        len(sets.labels),
        int(sets.sizes.max()) + 2,
        pack_bits(np.ones(len(sets), bool)),
    )
    budget.check_memory(
        (24 * len(all_edges) + 8 * depth_count) * vertex_count, f"the search over {vertex_count:,} items"
    )
    state = _SearchState(
        vertex_edges=all_edges & ~transpose_bits(sets.to_bit_rows(), vertex_count),
        missed=np.empty_like(all_edges),
        unhit=np.tile(all_edges, (depth_count, 1)),
        hit_once=np.zeros((depth_count, len(all_edges)), np.uint64),
        candidates=np.empty((depth_count, vertex_count), np.int64),
        selected=np.empty(depth_count, np.int32),
        levels=allocate_records(depth_count, "candidate_count branch_count next_branch"),
    )
    items = np.empty(_ITEMS_PER_BATCH + depth_count, np.int32)
    offsets, identity = np.zeros(len(items) + 1, np.int64), np.arange(vertex_count, dtype=np.int32)
    _rank_candidates(state, 0, np.arange(vertex_count), np.full(vertex_count + 1, root_limit))
    depth = total_count = 0
    while depth >= 0:
        budget.report_progress("transversals", total_count)
        depth, count = _search(state, depth, branch_limits, offsets, items)
        total_count += count
        # Renumbering by `identity` copies the reused buffer, and sorts the items of each transversal.
        yield SetFamily(*renumber_items(offsets[: count + 1], items[: offsets[count]], identity), sets.labels)


@kernel
def _rank_candidates(state: _SearchState, depth: int, vertices: Counts, branch_limits: Counts) -> None:
    """Initialize `depth` from the allowed `vertices`. `branch_limits[n]` is the number of branches for n candidates."""
    unhit, candidates, count = state.unhit[depth], state.candidates[depth], 0
    for vertex in vertices:
        degree = count_common_bits(unhit, state.vertex_edges[as_unsigned(vertex)])
        candidates[count] = vertex - degree * len(candidates)  # a sort key, from which the modulus recovers `vertex`
        count += degree > 0
    sort_range(candidates, 0, count)
    for index in range(count):
        candidates[index] %= len(candidates)
    # A branch is viable if the candidates from it on hit every unhit edge.
    copy_row(state.missed, unhit)
    viable_count = count
    while viable_count and _subtract_row(state.missed, state.vertex_edges[candidates[viable_count - 1]]):
        viable_count -= 1
    level = state.levels[depth]
    level.candidate_count, level.branch_count, level.next_branch = count, min(viable_count, branch_limits[count]), 0


@inline_kernel
def _subtract_row(target: Words, other: Words) -> bool:
    """Remove the elements of `other` from `target`, and return whether any remains."""
    remaining = ZERO
    for word in range(len(target)):
        target[word] &= ~other[word]
        remaining |= target[word]
    return remaining != ZERO


@inline_kernel
def _descend(state: _SearchState, depth: int) -> bool:
    """Write the edge sets of `depth + 1`, and return whether each selected vertex keeps a critical edge."""
    added, hit_once = state.vertex_edges[state.selected[depth]], state.hit_once[depth + 1]
    for word in range(len(added)):
        hit_once[word] = (state.hit_once[depth, word] & ~added[word]) | (state.unhit[depth, word] & added[word])
        state.unhit[depth + 1, word] = state.unhit[depth, word] & ~added[word]
    for vertex in state.selected[:depth]:  # noqa: SIM110 (numba does not compile generator expressions)
        if not count_common_bits(hit_once, state.vertex_edges[vertex]):
            return False
    return True


@kernel
def _search(state: _SearchState, depth: int, branch_limits: Counts, offsets: Counts, items: Ids) -> tuple[int, int]:
    """Resume the search, and write unsorted transversals. Return the depth, or -1 at the end, and their number."""
    count = work = 0
    while depth >= 0 and work < _WORK_PER_CALL and offsets[count] + depth < len(items):
        level = state.levels[depth]
        if level.next_branch >= level.branch_count:
            depth -= 1
            continue
        state.selected[depth] = state.candidates[depth, level.next_branch]
        level.next_branch += 1
        work += (depth + 1) * len(state.missed)
        if not _descend(state, depth):
            continue
        if count_common_bits(state.unhit[depth + 1], state.unhit[depth + 1]):
            later_candidates = state.candidates[depth, level.next_branch : level.candidate_count]
            work += len(later_candidates) * (len(state.missed) + _WORK_PER_SORTED_VERTEX)
            depth += 1
            _rank_candidates(state, depth, later_candidates, branch_limits)
        else:
            copy_row(items[offsets[count] :], state.selected[: depth + 1])
            offsets[count + 1] = offsets[count] + depth + 1
            count += 1
    return depth, count
