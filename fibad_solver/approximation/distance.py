"""The mean of the two directed Hausdorff distances between families, based on the cosine distance between sets."""

from typing import NamedTuple

import numpy as np

from fibad_solver.approximation.set_index import (
    EncodedSets,
    SetIndex,
    Workspace,
    add_overlaps,
    clear_overlaps,
    get_rare_items,
    get_size,
    push_children,
)
from fibad_solver.core.family import SetFamily
from fibad_solver.core.labels import sort_labels
from fibad_solver.core.set_algebra import generate_item_hashes
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.kernels.primitives import Counts, Floats, Mask, as_unsigned, kernel, popcount
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.workers import map_in_threads

_QUERIES_PER_TASK = 8192
"""Large enough to amortize the allocation of a thread's workspace."""
_WORK_PER_CALL = 5_000_000
"""In tree nodes and overlapping sets, which is a few hundredths of a second."""


class Distances(NamedTuple):
    hausdorff: float  # the mean of the two directed Hausdorff distances, not their maximum
    mean: float  # the same, with the mean over each family's sets instead of the maximum


@public_function
def distance(first: SetsLike, second: SetsLike, *, threads: int = 1, time_limit: float | None = None) -> float:
    """Compute the FIBAD paper's distance between two families of sets.

    The distance between two sets is ``1 - |X & Y| / sqrt(|X| |Y|)``. Each family has a maximum distance from one of its
    sets to the nearest set of the other family. The result is the mean of these two maxima.

    Parameters
    ----------
    first, second : SetFamily or iterable of iterables of hashable
        The families.
    threads : int, default 1
        Number of threads.
    time_limit : float, optional
        Maximum run time in seconds.

    Returns
    -------
    float
        A value from 0, for families with the same sets, to 1.

    Raises
    ------
    InputError
        If a family is incomplete.
    TimeLimitError
        If ``time_limit`` expires.

    Examples
    --------
    >>> round(distance([{1, 2}, {3}], [{1, 2}]), 3)
    0.5
    """
    return compute_distances(as_family(first), as_family(second), Budget(threads=threads), is_max_only=True).hausdorff


@public_function
def mean_distance(first: SetsLike, second: SetsLike, *, threads: int = 1, time_limit: float | None = None) -> float:
    """Compute ``distance`` with the mean over each family's sets instead of the maximum.

    Parameters
    ----------
    first, second : SetFamily or iterable of iterables of hashable
        The families.
    threads : int, default 1
        Number of threads.
    time_limit : float, optional
        Maximum run time in seconds.

    Returns
    -------
    float
        A value from 0, for families with the same sets, to 1.

    Raises
    ------
    InputError
        If a family is incomplete.
    TimeLimitError
        If ``time_limit`` expires.

    Examples
    --------
    >>> mean_distance([{1, 2}, {3}], [{1, 2}])
    0.25
    """
    return compute_distances(as_family(first), as_family(second), Budget(threads=threads)).mean


def compute_distances(first: SetFamily, second: SetFamily, budget: Budget, *, is_max_only: bool = False) -> Distances:
    """Return both distances from one search. `is_max_only` is faster, but makes `mean` only an upper bound."""
    first.require_complete("measure")
    second.require_complete("measure")
    if not len(first) or not len(second):
        return Distances(float(len(first) != len(second)), float(len(first) != len(second)))
    labels = first.labels if first.labels == second.labels else sort_labels(first.labels + second.labels)
    first, second = first.reindex_labels(labels), second.reindex_labels(labels)
    forward = to_cosine_distance(_compute_similarities(first, second, is_max_only, budget))
    backward = to_cosine_distance(_compute_similarities(second, first, is_max_only, budget))
    return Distances(float(forward.max() + backward.max()) / 2, float(forward.mean() + backward.mean()) / 2)


def to_cosine_distance(similarities: Floats) -> Floats:
    """Convert squared cosines to distances. The inputs are ratios of integers, so equal distances round equally."""
    return 1 - np.sqrt(similarities)


def _compute_similarities(queries: SetFamily, targets: SetFamily, is_max_only: bool, budget: Budget) -> Floats:
    """Return the maximum squared cosine between each query and a target."""
    similarities, unmatched = np.ones(len(queries)), np.flatnonzero(~_flag_exact_matches(queries, targets))
    index = SetIndex.build(targets)
    encoded = EncodedSets.from_family(queries, index.ranks)
    order = unmatched[np.argsort(encoded.signatures[unmatched])]
    cutoff = np.array([1.0 if is_max_only else np.inf])

    def search_queries(query_ids: Counts, worker_budget: Budget) -> None:
        workspace = Workspace.allocate(index)
        while len(query_ids):
            worker_budget.check()
            query_ids = query_ids[_search_queries(encoded, index, workspace, query_ids, cutoff, similarities) :]

    list(map_in_threads(search_queries, np.array_split(order, len(order) // _QUERIES_PER_TASK + 1), budget))
    return similarities


def _flag_exact_matches(queries: SetFamily, targets: SetFamily) -> Mask:
    """Flag queries that equal a target, by hashing. Two negative borders have most sets in common."""
    hashes = generate_item_hashes(len(queries.labels))
    query_hashes, target_hashes = queries.sum_per_set(hashes), targets.sum_per_set(hashes)
    order = np.argsort(target_hashes)
    candidates = order[np.searchsorted(target_hashes[order], query_hashes) % len(targets)]
    is_match = (target_hashes[candidates] == query_hashes) & (targets.sizes[candidates] == queries.sizes)
    matches = queries.take(is_match)
    is_match[is_match] = matches.filter_items(matches.items != targets.take(candidates[is_match]).items).sizes == 0
    return is_match


@kernel
def _search_queries(
    queries: EncodedSets,
    index: SetIndex,
    workspace: Workspace,
    query_ids: Counts,
    cutoff: Floats,
    results: Floats,
) -> int:
    """Write the maximum squared cosine of each query to `results`. Return the number of queries processed.

    If `cutoff[0]` <= 1, a search stops on reaching it, and a lower result replaces it. Only the minimum result is then
    exact. Threads share `cutoff` without a lock, since a lost update only makes later searches longer.
    """
    signatures, work, best_id = index.sets.signatures, 0, 0
    for processed_count, query_id in enumerate(query_ids):
        if work > _WORK_PER_CALL:
            return processed_count
        signature, rare_items = queries.signatures[query_id], get_rare_items(queries, query_id)
        query_size, overlap_count = (
            max(1, popcount(signature) + len(rare_items)),
            add_overlaps(index, workspace, rare_items, 0),
        )
        # Queries are sorted by signature, so the previous nearest set is a good initial candidate.
        best_overlap, best_size, workspace.overlapping[overlap_count] = 0, 1, best_id
        # Sets are compared by `overlap**2 / size`, which is cross-multiplied to avoid rounding.
        for set_id in workspace.overlapping[: overlap_count + 1]:
            overlap = popcount(signatures[as_unsigned(set_id)] & signature) + workspace.overlaps[as_unsigned(set_id)]
            if overlap * overlap * best_size > best_overlap * best_overlap * get_size(index, set_id):
                best_id, best_overlap, best_size = set_id, overlap, get_size(index, set_id)
        clear_overlaps(workspace, overlap_count)

        workspace.stack[0], stack_size, work = 0, 1, work + overlap_count
        while stack_size and best_overlap * best_overlap < cutoff[0] * query_size * best_size:
            stack_size, work = stack_size - 1, work + 1
            node = index.nodes[as_unsigned(workspace.stack[as_unsigned(stack_size)])]
            max_overlap = popcount(node.union & signature)
            min_size = max_overlap + popcount(node.intersection & ~signature) + node.min_rare_cost
            if max_overlap * max_overlap * best_size <= best_overlap * best_overlap * min_size:
                continue
            if node.left:
                stack_size = push_children(index, workspace, node, signature, stack_size)
                continue
            for set_id in range(node.start, node.end):
                overlap = popcount(signatures[as_unsigned(set_id)] & signature)
                if overlap * overlap * best_size > best_overlap * best_overlap * get_size(index, set_id):
                    best_id, best_overlap, best_size = set_id, overlap, get_size(index, set_id)
        results[query_id] = best_overlap * best_overlap / (query_size * best_size)
        if results[query_id] < cutoff[0] <= 1:
            cutoff[0] = results[query_id]
    return len(query_ids)
