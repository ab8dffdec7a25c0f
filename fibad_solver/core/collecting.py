"""Collecting batches into one family within the memory limit, and sorting it."""

import contextlib
from collections.abc import Callable, Generator
from dataclasses import replace

import numpy as np

from fibad_solver.core.family import Label, ResultKind, SetFamily
from fibad_solver.kernels.ordering import SHORT_ROW_BITS, argsort_canonical, sort_short_rows
from fibad_solver.kernels.primitives import Counts, Ids
from fibad_solver.kernels.sets import (
    build_bit_rows,
    compute_offsets,
    extract_elements,
    gather_sets,
    list_elements,
)
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import attach_partial_result
from fibad_solver.runtime.workers import map_in_threads

_SORTING_BYTES_PER_SET = 16
"""The size of a sort key and an index."""
_MIN_PARTITIONED_SORT_SIZE = 100_000
"""Fewer sets are sorted in one call, which needs no threads and no deadline check."""
_SHORT_ROW_ELEMENTS = np.arange(SHORT_ROW_BITS, dtype=np.int32)
"""The identity map from item id to bit index, for the bit rows of `SHORT_ROW_BITS` bits."""


def collect_batches(
    batches: Generator[SetFamily, None, None],
    labels: tuple[Label, ...],
    budget: Budget,
    description: str,
    hint: str = "",
) -> SetFamily:
    """Concatenate `batches`. The `partial` of a limit error has the sets collected so far."""
    collected: list[SetFamily] = []
    byte_count = 0
    with (
        attach_partial_result(lambda _: SetFamily.concatenate(collected, labels).mark_incomplete()),
        contextlib.closing(batches),
    ):
        for batch in batches:
            collected.append(batch)
            byte_count += batch.nbytes + _SORTING_BYTES_PER_SET * len(batch)
            budget.check_memory(byte_count, f"the {description}", hint)
    return SetFamily.concatenate(collected, labels)


def collect_canonically(
    batches: Generator[SetFamily, None, None],
    labels: tuple[Label, ...],
    budget: Budget,
    kind: ResultKind,
    hint: str = "",
) -> SetFamily:
    """Return the sets of `batches`, which have no supports, in canonical order.

    Sets over few labels are stored and sorted as bit rows, so that their items are written to memory only once.
    """
    if len(labels) > SHORT_ROW_BITS:
        return sort_canonically(replace(collect_batches(batches, labels, budget, kind, hint), kind=kind), budget)
    chunks, byte_count, is_complete = [np.empty((0, 2), np.uint64)], 0, True

    def sort_partition(indices: Counts, items: Ids) -> None:
        list_elements(sort_short_rows(rows.take(indices, axis=0), len(labels)), items)

    with (
        attach_partial_result(
            lambda _: SetFamily(*extract_elements(np.concatenate(chunks)), labels, complete=False, kind=kind)
        ),
        contextlib.closing(batches),
    ):
        for batch in batches:
            chunks.append(build_bit_rows(batch.offsets, batch.items, _SHORT_ROW_ELEMENTS, SHORT_ROW_BITS))
            is_complete &= batch.complete
            byte_count += batch.nbytes + _SORTING_BYTES_PER_SET * len(batch)
            budget.check_memory(byte_count, f"the {kind}", hint)
        chunks = [rows := np.concatenate(chunks)]
        # Two words have at most 128 bits, so the sizes fit in uint8. This is faster than `count_row_bits`.
        offsets, items, _ = _sort_partitions(np.add(*np.bitwise_count(rows).T), sort_partition, budget)
    return SetFamily(offsets, items, labels, complete=is_complete, kind=kind)


def sort_canonically(family: SetFamily, budget: Budget) -> SetFamily:
    """Return `family.canonical()`. A large family is sorted in parallel, and within the time limit."""
    if len(family) < _MIN_PARTITIONED_SORT_SIZE:
        return family.canonical()

    def sort_partition(indices: Counts, items: Ids) -> None:
        indices[:] = argsort_canonical(family.offsets, family.items, len(family.labels), indices)
        gather_sets(family.offsets, family.items, indices, items)

    with attach_partial_result(lambda _: family.mark_incomplete()):
        offsets, items, order = _sort_partitions(family.sizes, sort_partition, budget)
    supports = None if family.supports is None else family.supports[order]
    return SetFamily(offsets, items, family.labels, supports, family.rows, family.complete, kind=family.kind)


def _sort_partitions(
    sizes: Counts, sort_partition: Callable[[Counts, Ids], None], budget: Budget
) -> tuple[Counts, Ids, Counts]:
    """Partition the sets by size. Return the offsets and the items of the sorted family, and the permutation.

    `sort_partition(indices, items)` receives the indices of the sets of one size, and writes those sets to `items` in
    canonical order. The returned permutation is the canonical order only if it also sorts `indices` in place.
    """
    counts = np.bincount(sizes)
    order = np.argsort(sizes.astype(np.min_scalar_type(len(counts))), kind="stable")
    starts, offsets = compute_offsets(counts), compute_offsets(np.repeat(np.arange(len(counts)), counts))
    items = np.empty(offsets[-1], np.int32)

    def run_task(size: int, budget: Budget) -> None:
        budget.check()
        sort_partition(order[starts[size] : starts[size + 1]], items[offsets[starts[size]] : offsets[starts[size + 1]]])

    list(map_in_threads(run_task, np.flatnonzero(counts).tolist(), budget))
    return offsets, items, order
