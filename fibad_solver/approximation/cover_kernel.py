"""The kernels of a local search for a small cover of a positive border.

The exact sets are the sets of the border. The forward bound limits the cosine distance from an exact set to a cover set
that contains it. The backward bound limits that from a cover set to the largest exact set that it contains.

An exact set is a member of a cover set if it is a subset and is within the forward distance bound of it. A member is
private if it has no other cover set. Two invariants are maintained:

- every cover set is within the backward distance bound of its largest member;
- a cover set is a subset of another only if all its members are members of that one too.

The only move grows a candidate cover set from exact sets that are uncovered. It greedily adds the items that nearby
exact sets lack. An exact set has weight 1 if uncovered, 1 / n**2 if one of n private members, and 0 otherwise.
The first pass grows a set from each uncovered exact set, smallest first. Later passes regrow each cover set from its
private members, and remove it if it has none.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.approximation.set_index import (
    COMMON_ITEM_COUNT,
    INFINITY,
    SetIndex,
    Workspace,
    add_overlaps,
    clear_overlaps,
    get_rare_items,
    get_size,
    push_children,
)
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Floats,
    Ids,
    Mask,
    Records,
    Words,
    as_unsigned,
    copy_row,
    find_lowest_bit,
    get_bit_mask,
    inline_kernel,
    iter_word_bits,
    kernel,
    popcount,
)

_REMOVED = -1
_WORK_PER_CALL = 20_000_000
"""In signature tests, which is a few hundredths of a second."""
_WORK_PER_NEIGHBOR = 6
"""Visiting a tree node or scoring a neighbor costs about this many signature tests."""
_MAX_BLOCK_SCAN_SIZE = 1024
"""Up to this many sets are tested faster by a vectorized scan than by descending the tree."""
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
"""An arbitrary large odd number, which spreads small differences over the high bits."""


class GrowthTuning(NamedTuple):
    """A named tuple, which kernels can read as a compile-time constant."""

    capacity_per_extra_item: int = 12
    """A step adds one item, plus one for this many items by which the candidate may still grow."""
    large_capacity: int = 48
    """If the initial candidate may grow by more items than this, the step size stays constant, to bound the steps."""
    score_decay: float = 0.3
    """The factor on a neighbor's weight for each further item that the candidate lacks of it."""
    large_cover_size: int = 10_000
    max_scoring_work: int = 8_000
    """From `large_cover_size` sets on, scoring visits the most similar sets first and stops after this much work."""


TUNING = GrowthTuning()
TOTALS = np.dtype(
    [(name, np.uint64) for name in ("signature", "hash")]
    + [(name, np.int64) for name in ("length", "max_seed_size", "overlap_count", "cover_id_count", "work")]
)
"""The scalar state of the search. `max_seed_size` is the size of the largest exact set in the union that
`_initialize_candidate` forms. `cover_id_count` includes the ids of removed cover sets."""


class CoverSets(NamedTuple):
    """The arrays are indexed by cover set id. Their length is a power of two, so any XOR of ids is a valid index."""

    hashes: Words  # bit `item % 64` of each item, a filter for subset tests
    items: Ids  # (sets, maximum size)
    sizes: Counts  # or `_REMOVED`
    max_sizes: Counts  # the minimum of `GrowthState.forward_limits` over the members
    private_counts: Counts


class GrowthState(NamedTuple):
    """The candidate cover set, and the coverage of the exact sets."""

    forward_limits: Counts  # by size of an exact set, the size of its largest superset within the forward bound
    backward_limits: Counts  # the same for the backward bound, and at most `forward_limits`
    totals: Records  # one record of `TOTALS`; `signature`, `hash` and `length` are those of the candidate
    items: Ids  # the candidate's items in order of insertion
    has_item: Mask
    prefix_lengths: Counts  # the prefixes that are within the backward bound, with more member weight than shorter ones
    neighbors: Ids  # the result of the last `_find_neighbors`
    scores: Floats  # by item
    scored_items: Ids
    cover_counts: Ids  # by exact set, the number of cover sets of which it is a member
    cover_xor: Ids  # by exact set, the XOR of their ids, which is the id itself if there is only one


@kernel
def process_seeds(
    index: SetIndex, workspace: Workspace, cover: CoverSets, state: GrowthState, seeds: Counts, salt: int
) -> int:
    """Process `seeds` for `_WORK_PER_CALL`, or until `cover` is full. Return the number of seeds processed.

    A seed is the id of an exact set, which gets a cover set if it is uncovered, or `~id` of a cover set, which is
    removed if it has no private member and is otherwise regrown. `salt` seeds the pseudo-random factors of
    `_add_best_items`, and -1 disables regrowth.
    """
    totals = state.totals[0]
    work_limit = totals.work + _WORK_PER_CALL
    for processed_count, seed in enumerate(seeds):
        if totals.work > work_limit or (seed >= 0 and totals.cover_id_count == len(cover.sizes)):
            return processed_count
        cover_id, old_size = totals.cover_id_count if seed >= 0 else ~seed, _REMOVED
        if seed >= 0:
            if state.cover_counts[seed]:
                continue
            state.neighbors[0], member_count = seed, 1
            totals.cover_id_count += 1
        else:
            old_size = cover.sizes[cover_id]
            if old_size == _REMOVED or (cover.private_counts[cover_id] and salt < 0):
                continue
            _set_candidate(index, workspace, state, cover.items[cover_id][:old_size])
            member_count = _update_members(index, workspace, cover, state, cover_id, -1)
        cover.sizes[cover_id] = _REMOVED
        max_size = _initialize_candidate(index, workspace, state, member_count)
        if not totals.length:
            continue
        if _grow_candidate(index, workspace, cover, state, max_size, seed >= 0, (salt << 32) + cover_id):
            cover.hashes[cover_id], cover.sizes[cover_id] = totals.hash, totals.length
            copy_row(cover.items[cover_id], state.items[: totals.length])
        else:
            cover.sizes[cover_id] = old_size
            _set_candidate(index, workspace, state, cover.items[cover_id][:old_size])
        _update_members(index, workspace, cover, state, cover_id, 1)
    return len(seeds)


@kernel
def _set_candidate(index: SetIndex, workspace: Workspace, state: GrowthState, items: Ids) -> None:
    """Replace the candidate's items by `items`, which may be a prefix of them."""
    totals = state.totals[0]
    for item in state.items[: totals.length]:
        state.has_item[item] = False
    clear_overlaps(workspace, totals.overlap_count)
    totals.work += totals.overlap_count
    totals.length = totals.overlap_count = totals.signature = totals.hash = 0
    for item in items:
        _add_item(index, workspace, state, item)


@inline_kernel
def _add_item(index: SetIndex, workspace: Workspace, state: GrowthState, item: int) -> None:
    totals = state.totals[0]
    if not state.has_item[item]:
        state.has_item[item], state.items[totals.length] = True, item
        totals.signature |= get_bit_mask(item) if item < COMMON_ITEM_COUNT else ZERO
        totals.hash |= get_bit_mask(item)
        totals.overlap_count = add_overlaps(
            index, workspace, state.items[totals.length : totals.length + 1], totals.overlap_count
        )
        totals.length += 1
        totals.work += 1 + index.occurrence_starts[item + 1] - index.occurrence_starts[item]


@inline_kernel
def _initialize_candidate(index: SetIndex, workspace: Workspace, state: GrowthState, neighbor_count: int) -> int:
    """Set the candidate to the union of the uncovered neighbors. Return the maximum size that they allow."""
    sets, max_size, state.totals[0].max_seed_size = index.sets, state.backward_limits[-1], 0
    _set_candidate(index, workspace, state, state.items[:0])
    for set_id in state.neighbors[:neighbor_count]:
        if not state.cover_counts[set_id]:
            state.totals[0].max_seed_size = max(state.totals[0].max_seed_size, get_size(index, set_id))
            max_size = min(max_size, state.forward_limits[get_size(index, set_id)])
            while sets.signatures[set_id] & ~state.totals[0].signature:
                _add_item(
                    index, workspace, state, find_lowest_bit(sets.signatures[set_id] & ~state.totals[0].signature)
                )
            for item in get_rare_items(sets, set_id):
                _add_item(index, workspace, state, item)
    return max_size


@kernel
def _find_neighbors(index: SetIndex, workspace: Workspace, state: GrowthState, radius: int) -> int:
    """List the exact sets that have at most `radius` items outside the candidate, and return their number.

    In a large cover the list may be incomplete, unless `radius` is 0.
    """
    totals, signatures, absent = state.totals[0], index.sets.signatures, ~state.totals[0].signature
    count, work = 0, 2 * totals.overlap_count
    for set_id in workspace.overlapping[: totals.overlap_count]:  # those that the tree search below will not find
        tree_distance = popcount(signatures[as_unsigned(set_id)] & absent) + index.rare_costs[as_unsigned(set_id)]
        state.neighbors[as_unsigned(count)] = set_id
        count += (tree_distance > radius) & (tree_distance - workspace.overlaps[as_unsigned(set_id)] <= radius)
    workspace.stack[0], stack_size = 0, 1
    work_limit = (
        work + TUNING.max_scoring_work if radius and totals.cover_id_count > TUNING.large_cover_size else INFINITY
    )
    while stack_size and work < work_limit:
        stack_size, work = stack_size - 1, work + _WORK_PER_NEIGHBOR
        node = index.nodes[as_unsigned(workspace.stack[as_unsigned(stack_size)])]
        slack = radius - popcount(node.intersection & absent) - node.min_rare_cost
        if slack < 0:
            continue
        if node.left and (slack > 1 or node.end - node.start > _MAX_BLOCK_SCAN_SIZE):
            stack_size = push_children(index, workspace, node, ~absent, stack_size)
            continue
        varying = node.union & ~node.intersection & absent if slack <= 1 else ZERO
        for block in range(node.start >> 6, (node.end + 63) >> 6):
            passed = ZERO
            for set_id in range(max(node.start, 64 * block), min(node.end, 64 * block + 64)):  # vectorized
                missing = signatures[as_unsigned(set_id)] & varying  # a set passes with at most `slack` of these
                passed |= np.uint64(missing & (missing - np.uint64(slack)) == ZERO) << np.uint64(set_id & 63)
            work += 2 * _WORK_PER_NEIGHBOR + popcount(passed)
            for set_id in iter_word_bits(passed, block):
                state.neighbors[as_unsigned(count)] = set_id
                count += (
                    popcount(signatures[as_unsigned(set_id)] & absent) + index.rare_costs[as_unsigned(set_id)] <= radius
                )
    totals.work += work + _WORK_PER_NEIGHBOR * count
    return count


@kernel
def _update_members(
    index: SetIndex, workspace: Workspace, cover: CoverSets, state: GrowthState, cover_id: int, change: int
) -> int:
    """Add `change`, 1 or -1, to the coverage of the candidate's members. List them as neighbors, and count them."""
    member_count, cover.max_sizes[cover_id] = 0, len(state.items)
    for set_id in state.neighbors[: _find_neighbors(index, workspace, state, np.int64(0))]:
        max_size = state.forward_limits[as_unsigned(get_size(index, set_id))]
        if max_size >= state.totals[0].length:
            state.neighbors[member_count], cover.max_sizes[cover_id] = set_id, min(cover.max_sizes[cover_id], max_size)
            member_count += 1
            cover.private_counts[state.cover_xor[set_id]] -= state.cover_counts[set_id] == 1
            state.cover_counts[set_id] += change
            state.cover_xor[set_id] ^= cover_id
            cover.private_counts[state.cover_xor[set_id]] += state.cover_counts[set_id] == 1
    return member_count


@kernel
def _grow_candidate(
    index: SetIndex, workspace: Workspace, cover: CoverSets, state: GrowthState, max_size: int, is_new: bool, salt: int
) -> bool:
    """Add items up to `max_size`, and then truncate to the best prefix that satisfies both invariants.

    Return False if there is none. If `is_new`, the initial candidate always qualifies.
    """
    totals = state.totals[0]
    seed_length, best_weight, prefix_count, radius = totals.length, -1.0, 0, 1
    while True:
        capacity = max_size - totals.length
        radius = min(radius, capacity)
        weight, backward_limit, scored_count = _score_items(index, workspace, cover, state, radius)
        if radius < capacity and not scored_count:
            radius *= 2
            continue
        if weight > best_weight and backward_limit >= totals.length:
            best_weight, state.prefix_lengths[prefix_count] = weight, totals.length
            prefix_count += 1
        if not scored_count:
            break
        step_capacity = max_size - seed_length if max_size - seed_length > TUNING.large_capacity else capacity
        added_count, radius = min(scored_count, capacity, 1 + step_capacity // TUNING.capacity_per_extra_item), 1
        _add_best_items(index, workspace, state, scored_count, added_count, salt + totals.length)
    for length in state.prefix_lengths[:prefix_count][::-1]:
        if length < totals.length:
            _set_candidate(index, workspace, state, state.items[:length])
        if (is_new and length == seed_length) or _satisfies_subset_invariant(cover, state):
            return True
    return False


@inline_kernel
def _score_items(
    index: SetIndex, workspace: Workspace, cover: CoverSets, state: GrowthState, radius: int
) -> tuple[float, int, int]:
    """Add the weight of each neighbor within `radius` to the scores of its items outside the candidate.

    Return the total weight of the candidate's members, its size limit from the backward bound, and the number of items
    that have a score.
    """
    sets, absent, length = index.sets, ~state.totals[0].signature, state.totals[0].length
    total_weight, max_member_size, scored_count = 0.0, state.totals[0].max_seed_size, 0
    for set_id in state.neighbors[: _find_neighbors(index, workspace, state, radius)]:
        missing_common, size = sets.signatures[as_unsigned(set_id)] & absent, get_size(index, set_id)
        cover_count, rare_count = state.cover_counts[as_unsigned(set_id)], index.rare_costs[as_unsigned(set_id)]
        missing_rare_count = rare_count and rare_count - workspace.overlaps[as_unsigned(set_id)]
        missing_count = popcount(missing_common) + missing_rare_count
        max_member_size = max(max_member_size, size * (missing_count == 0))
        if (cover_count > 1) | (length + missing_count > state.forward_limits[as_unsigned(size)]):
            continue
        weight = (
            1.0 / cover.private_counts[as_unsigned(state.cover_xor[as_unsigned(set_id)])] ** 2 if cover_count else 1.0
        )
        if not missing_count:
            total_weight += weight
            continue
        weight = weight if missing_count == 1 else weight * TUNING.score_decay ** min(missing_count - 1, 64)
        for item in iter_word_bits(missing_common, 0):
            scored_count = _add_score(state, item, weight, scored_count)
        if missing_rare_count:
            for item in get_rare_items(sets, set_id):
                scored_count = scored_count if state.has_item[item] else _add_score(state, item, weight, scored_count)
    return total_weight, state.backward_limits[max_member_size], scored_count


@inline_kernel
def _add_score(state: GrowthState, item: int, weight: float, scored_count: int) -> int:
    state.scored_items[as_unsigned(scored_count)] = item
    scored_count += state.scores[as_unsigned(item)] == 0.0
    state.scores[as_unsigned(item)] += weight
    return scored_count


@kernel
def _add_best_items(
    index: SetIndex, workspace: Workspace, state: GrowthState, scored_count: int, added_count: int, salt: int
) -> None:
    """Raise each score by a pseudo-random 0% to 50%, add the `added_count` best items, and reset the scores."""
    scores, items = state.scores, state.scored_items[:scored_count]
    for item in items:
        noise = ((item + 1) * _HASH_MULTIPLIER + salt) * (salt | 1) * _HASH_MULTIPLIER
        scores[item] *= 512 + (noise >> 40 & 255)
    for _ in range(added_count):
        best_item, best_score = items[0], 0.0
        for item in items:
            if scores[as_unsigned(item)] > best_score:
                best_item, best_score = item, scores[as_unsigned(item)]
        scores[best_item] = 0.0
        _add_item(index, workspace, state, best_item)
    for item in items:
        scores[item] = 0.0
    state.totals[0].work += scored_count * added_count


@inline_kernel
def _satisfies_subset_invariant(cover: CoverSets, state: GrowthState) -> bool:
    """Return whether the candidate is no subset of a cover set, and is small enough for each cover set inside it."""
    totals, candidate_hash = state.totals[0], state.totals[0].hash
    totals.work += totals.cover_id_count // 4
    for start in range(0, totals.cover_id_count, 64):
        comparable = ZERO
        for offset in range(min(64, totals.cover_id_count - start)):  # branch-free, so that it is vectorized
            cover_hash = cover.hashes[as_unsigned(start + offset)]
            may_be_comparable = (cover_hash & ~candidate_hash == ZERO) | (candidate_hash & ~cover_hash == ZERO)
            comparable |= np.uint64(may_be_comparable) << np.uint64(offset)
        for cover_id in iter_word_bits(comparable, start >> 6):
            size, overlap = cover.sizes[cover_id], 0
            for item in cover.items[cover_id][: max(0, size)]:
                overlap += state.has_item[item]
            is_too_large = overlap == size and cover.max_sizes[cover_id] < totals.length
            if is_too_large or (overlap == totals.length and size != _REMOVED):
                return False
    return True
