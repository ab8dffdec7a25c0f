"""Conversion between the positive and the negative border.

The negative border is the set of minimal transversals of the complements of the positive border. For short sets over
many items, those complements are far larger than either border, so the problem is then split by item. The *link* of an
item consists of the positive sets that contain it, restricted to the more frequent items. A set is in the negative
border exactly if, without its rarest item, it is in the negative border of that item's link and is a subset of a
positive set. A link has few sets over few items, so its complements are small.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fibad_solver.core.collecting import collect_canonically
from fibad_solver.core.family import Label, ResultKind, SetFamily, Totals
from fibad_solver.core.problem import Problem
from fibad_solver.core.set_algebra import compute_complements, flag_subsets
from fibad_solver.dualization.driver import Batches, compute_totals, stream_transversals
from fibad_solver.dualization.registry import BackendLike, choose_backend
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.kernels.sets import invert_indices, invert_sets, renumber_items
from fibad_solver.runtime.budget import Budget, ExecutorLike, public_function
from fibad_solver.runtime.errors import InputError, attach_partial_result, build_options
from fibad_solver.runtime.workers import create_local_budget


@dataclass(frozen=True)
class LinkTuning:
    """The tuning values of the decomposition into links."""

    min_complement_bytes: int = 1 << 29
    """For smaller complements, one search on all of them is faster than one search per item."""
    max_density: float = 1 / 32
    """If the sets contain a larger fraction of the items, a link is not much smaller than the positive border."""
    candidate_buffer_bytes: int = 1 << 26
    """Each subset test first indexes the positive border, so candidates are buffered up to this size."""


TUNING = LinkTuning()


@public_function
def dualize(
    *,
    positive: SetsLike | None = None,
    negative: SetsLike | None = None,
    universe: Iterable[Label] | None = None,
    backend: BackendLike | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> SetFamily:
    """Compute the negative border from the positive border, or the reverse.

    Parameters
    ----------
    positive, negative : SetFamily or iterable of iterables of hashable
        The known border. Pass exactly one of them.
    universe : iterable of hashable, optional
        All items. The default is the labels of the known border.
    backend, threads, executor, time_limit, memory_limit
        Control the search, as in ``transversals``.

    Returns
    -------
    SetFamily
        The other border, in canonical order.

    Raises
    ------
    InputError
        If both borders or neither is passed, the border is incomplete, or ``universe`` lacks one of its items.
    TimeLimitError, MemoryLimitError
        If a limit is exceeded.

    Examples
    --------
    >>> dualize(positive=[{1, 2}, {2, 3}], universe=[1, 2, 3, 4]).to_lists()
    [[4], [1, 3]]
    >>> dualize(negative=[{4}, {1, 3}], universe=[1, 2, 3, 4]).to_lists()
    [[1, 2], [2, 3]]
    """
    budget = build_options(Budget, locals())
    if positive is not None and negative is None:
        return compute_negative_border(as_family(positive).extend_universe(universe), backend, budget)
    if negative is not None and positive is None:
        return compute_positive_border(as_family(negative).extend_universe(universe), backend, budget)
    raise InputError("Give exactly one border to dualize: positive= or negative=.")


def compute_negative_border(positive: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
    """Return the minimal sets over `positive.labels` that are a subset of no positive set.

    An item that is in no positive set is such a set by itself, and is left out of the hypergraph.
    """
    positive.require_complete("dualize")
    used = positive.drop_unused_labels()
    if backend is None and _prefers_links(used, budget):
        batches = _iter_negative_border_by_links(used, budget)
    else:
        batches = _stream_negative_border(used, backend, budget)
    hint = "Raise the threshold, or compute the positive border only."
    border = _collect_border(batches, used.labels, positive.labels, "negative border", budget, hint)
    return add_singletons(border, np.flatnonzero(positive.item_counts == 0), border.labels) if len(positive) else border


def count_negative_border(positive: SetFamily, backend: BackendLike | None, budget: Budget) -> Totals:
    """Return the totals of `compute_negative_border` without storing its sets."""
    used = positive.drop_unused_labels()
    if backend is None and _prefers_links(used, budget):
        totals = Totals.sum(map(Totals.from_family, _iter_negative_border_by_links(used, budget)))
    else:
        problem = Problem(compute_complements(used, budget))
        totals = compute_totals(problem, choose_backend(problem, backend), budget)
    unused_count = len(positive.labels) - len(used.labels) if len(positive) else 0
    return totals.add(Totals(unused_count, unused_count))


def compute_positive_border(negative: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
    """Return the maximal sets over `negative.labels` that are a superset of no negative set."""
    negative.require_complete("dualize")
    is_allowed = negative.take(negative.sizes == 1).item_counts == 0
    labels = tuple(itertools.compress(negative.labels, is_allowed.tolist()))
    problem = Problem(negative.take(negative.sum_per_set(~is_allowed) == 0).reindex_labels(labels))
    # A transversal of a sparse border contains almost every item, so each batch is complemented before it is stored.
    with contextlib.closing(stream_transversals(problem, choose_backend(problem, backend), budget)) as batches:
        complements = (compute_complements(batch, budget) for batch in batches)
        return _collect_border(complements, labels, negative.labels, "positive border", budget)


def add_singletons(family: SetFamily, ids: np.ndarray, labels: tuple[Label, ...]) -> SetFamily:
    """Reindex a canonical `family` without the empty set to `labels`, and insert a singleton for each of `ids`."""
    family = family.reindex_labels(labels)
    singleton_count = np.searchsorted(family.sizes, 2)
    singletons = np.sort(np.concatenate([ids.astype(np.int32), family.items[:singleton_count]]))
    offsets = np.concatenate([np.arange(len(singletons)), family.offsets[singleton_count:] + len(ids)])
    items = np.concatenate([singletons, family.items[singleton_count:]])
    return SetFamily(offsets, items, labels, complete=family.complete, kind=family.kind)


def _collect_border(
    batches: Batches,
    labels: tuple[Label, ...],
    universe: tuple[Label, ...],
    kind: ResultKind,
    budget: Budget,
    hint: str = "",
) -> SetFamily:
    """Collect and sort `batches` over `labels`. The result, or a partial result, is reindexed to `universe`."""

    def finalize(family: SetFamily) -> SetFamily:
        return replace(family.reindex_labels(universe), kind=kind)

    with attach_partial_result(lambda partial: None if partial is None else finalize(partial)):
        return finalize(collect_canonically(batches, labels, budget, kind, hint))


def _stream_negative_border(positive: SetFamily, backend: BackendLike | None, budget: Budget) -> Batches:
    problem = Problem(compute_complements(positive, budget))
    return stream_transversals(problem, choose_backend(problem, backend), budget)


def _prefers_links(positive: SetFamily, budget: Budget) -> bool:
    complement_bytes = 4 * len(positive) * len(positive.labels)
    is_sparse = positive.mean_size < TUNING.max_density * len(positive.labels)
    return is_sparse and complement_bytes > min(TUNING.min_complement_bytes, budget.memory_limit // 2)


def _iter_negative_border_by_links(positive: SetFamily, budget: Budget) -> Batches:
    """Yield the negative border in batches. Every label must be in some positive set."""
    item_by_rank = np.argsort(positive.item_counts, kind="stable").astype(np.int32)
    ranks = tuple(range(len(item_by_rank)))
    rank_by_item = invert_indices(item_by_rank, len(ranks))
    ranked = SetFamily(*renumber_items(positive.offsets, positive.items, rank_by_item), ranks)

    def prepend_rarest(tails: SetFamily, rarest: np.ndarray | int) -> SetFamily:
        """Add the rank `rarest` to each set of ranks in `tails`, and convert the ranks to item ids."""
        offsets, items = tails.offsets + np.arange(len(tails) + 1), np.insert(tails.items, tails.offsets[:-1], rarest)
        return SetFamily(*renumber_items(offsets, items, item_by_rank), positive.labels)

    def filter_candidates(candidates: list[tuple[int, SetFamily]]) -> SetFamily:
        tails = SetFamily.concatenate([batch for _, batch in candidates], ranks)
        rarest = np.repeat([rank for rank, _ in candidates], [len(batch) for _, batch in candidates])
        is_frequent = flag_subsets(tails, ranked, budget)
        return prepend_rarest(tails.take(is_frequent), rarest[is_frequent])

    starts, set_indices = invert_sets(ranked.offsets, ranked.items, ranked.item_counts)
    candidates: list[tuple[int, SetFamily]] = []
    byte_count = 0
    for rank in ranks:
        budget.report_progress("items", rank)
        link = ranked.take(set_indices[starts[rank] : starts[rank + 1]].astype(np.int64))
        link = link.filter_items(link.items > rank)
        absent_items = rank + 1 + np.flatnonzero(link.item_counts[rank + 1 :] == 0).astype(np.int32)
        yield prepend_rarest(SetFamily(np.arange(len(absent_items) + 1), absent_items, ranks), rank)
        for tails in _iter_link_border(link, budget):
            candidates.append((rank, tails))
            byte_count += tails.nbytes
            if byte_count > min(TUNING.candidate_buffer_bytes, budget.memory_limit // 4):
                yield filter_candidates(candidates)
                candidates, byte_count = [], 0
    if candidates:
        yield filter_candidates(candidates)


def _iter_link_border(link: SetFamily, budget: Budget) -> Iterator[SetFamily]:
    """Yield the negative border of `link` over the items that occur in it."""
    used = np.flatnonzero(link.item_counts).astype(np.int32)
    compact = SetFamily(link.offsets, invert_indices(used, len(link.labels))[link.items], link.labels[: len(used)])
    for batch in _stream_negative_border(compact, None, create_local_budget(budget)):
        yield SetFamily(batch.offsets, used[batch.items], link.labels)
