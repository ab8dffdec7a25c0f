"""The default miner: a parallel depth-first search over tidsets for each item, or row intersection for a few long rows.

A node has a frequent itemset, its *head*, and a *tail* of items that each extend the head to a frequent itemset. As in
MAFIA and GenMax, an item in every row of the head is added to the head immediately, and each node tracks its
*supersets*: the known maximal sets that contain its head. A node is pruned if one of them also contains its tail. A
head without tail and without supersets is maximal. Each node drops the zero words of its head's tidset.

A node's *frame* in `bits` has a mask of the columns in its head and its untried tail, then the shift of each word, then
a tidset for each tail item. Each search finds the maximal sets whose rarest item is one *root item*: its root node has
an empty head, and tries only that item. `fptree` defines ranks, columns and shifts.
"""

import itertools
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.core.collecting import collect_batches
from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import flag_subsets, select_maximal_sets
from fibad_solver.core.transactions import Transactions
from fibad_solver.itemsets.miners.fptree import (
    Projection,
    Searcher,
    Tree,
    build_tree,
    fill_columns,
    fill_range,
    grow_buffers,
    intersect_tidsets,
    list_nonzero_words,
    project_item,
    run_searchers,
)
from fibad_solver.itemsets.miners.registry import STAGE, Miner
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Record,
    Records,
    Words,
    allocate_records,
    as_unsigned,
    clear_bit,
    copy_row,
    count_words,
    get_bit_mask,
    inline_kernel,
    iter_bits,
    kernel,
    set_bit,
)
from fibad_solver.kernels.sets import extract_elements, renumber_items
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import LimitError

_WORK_PER_CALL = 4_000_000
"""Word operations per call, which take a few milliseconds, so that time slices end promptly."""
_WORK_PER_TREE_NODE = 256
"""Estimated word operations for reading a node's path twice."""


class MaximalBuffers(NamedTuple):
    """The arrays that the caller grows on demand."""

    bits: Words  # the frames
    tails: Records  # each node's tail, by increasing support; `tidset` is an index into `bits`
    masks: Words  # the supersets of the root item, as masks over its columns
    supersets: Counts  # indices into `masks`; each node uses a suffix, so a new entry belongs to all nodes
    sets: Records  # the maximal sets and a sentinel; a set's first `length` items have not yet been the root item
    items: Ids  # the items of the sets, ascending


class MaximalSearch(NamedTuple):
    cursor: Records  # one record; `width` is the words per mask, and `depth` is negative between two root items
    required: Records  # one record: the length of each buffer that the next step needs
    path: Records  # the nodes: the frame is bits[frame:top], and the untried tail is tails[next:end]
    first_set_by_item: Counts  # (items + 1,) linked list of the sets whose next root item is this one, or -1
    projection: Projection


@kernel
def find_maximal_sets(
    tree: Tree, min_count: int, first: int, last: int, search: MaximalSearch, buffers: MaximalBuffers
) -> bool:
    """Find the maximal sets whose rarest item is in `first:last`, in descending order from the cursor's root.

    They are maximal relative to the sets in `buffers`. Return False if the work limit is reached or a buffer is full.
    """
    cursor, projection, work = search.cursor[0], search.projection, 0
    while work < _WORK_PER_CALL:
        node = search.path[max(cursor.depth, 0)]
        if node.next == node.end and cursor.depth >= 0:
            cursor.depth -= 1
        elif not _has_capacity(cursor, node, len(search.path), search.required[0], buffers):
            return False
        elif search.first_set_by_item[cursor.root] >= 0:
            _load_superset(cursor, search.first_set_by_item, projection.column_by_item, buffers)
        elif cursor.depth >= 0:
            if not cursor.depth:
                _fill_root(tree, cursor, node, projection, buffers.bits, buffers.tails)
            work += cursor.width + (node.end - node.next) * node.words + cursor.superset_count - node.first_superset
            _add_item(min_count, search, buffers)
        elif cursor.root == first:
            return True
        else:
            cursor.root = item = cursor.root - 1
            if item < last:
                # The first entry of the root's tail is `item`.
                node.end, node.words, buffers.tails[0].support = project_item(tree, item, min_count, projection)
                cursor.depth, cursor.superset_count, cursor.width = 0, 0, (node.end + 63) >> 6
                node.next, node.top = 0, cursor.width + (node.end + 2) * node.words
                work += _WORK_PER_TREE_NODE * (tree.first_node[item + 1] - tree.first_node[item])
    return False


@inline_kernel
def _has_capacity(cursor: Record, node: Record, max_set_size: int, required: Record, buffers: MaximalBuffers) -> bool:
    """Return whether `buffers` can take a child of `node`, one more superset and one more set."""
    required.bits = node.top + cursor.width + (node.end - node.next + 1) * node.words
    required.tails, required.supersets = 2 * node.end - node.next, cursor.superset_count + 1
    required.masks, required.sets = required.supersets * cursor.width, cursor.set_count + 2
    required.items = buffers.sets[cursor.set_count].start + max_set_size
    return (
        (required.bits <= len(buffers.bits))
        & (required.tails <= len(buffers.tails))
        & (required.masks <= len(buffers.masks))
        & (required.supersets <= len(buffers.supersets))
        & (required.sets <= len(buffers.sets))
        & (required.items <= len(buffers.items))
    )


@inline_kernel
def _load_superset(cursor: Record, first_set_by_item: Counts, column_by_item: Ids, buffers: MaximalBuffers) -> None:
    """Move the first set in the root item's list to its next item's list. During a search, add it as a superset."""
    index = first_set_by_item[cursor.root]
    record, items = buffers.sets[index], buffers.items[buffers.sets[index].start :]
    first_set_by_item[cursor.root] = record.next_set
    if cursor.depth >= 0:
        mask_start = buffers.supersets[cursor.superset_count] = cursor.superset_count * cursor.width
        cursor.superset_count += 1
        fill_range(buffers.masks, mask_start, mask_start + cursor.width, ZERO)
        for position in range(record.length):  # the set is frequent and has the root item, so each item has a column
            set_bit(buffers.masks, 64 * mask_start + column_by_item[as_unsigned(items[position])])
    while record.length and items[record.length - 1] >= cursor.root:
        record.length -= 1
    if record.length:
        item = items[record.length - 1]
        record.next_set, first_set_by_item[item] = first_set_by_item[item], index


@inline_kernel
def _fill_root(tree: Tree, cursor: Record, root: Record, projection: Projection, bits: Words, tails: Records) -> None:
    """Write the frame and the tail of the root node. The tail starts with the last column, which is the root item."""
    first_tidset = cursor.width + root.words
    fill_range(bits, 0, cursor.width, ZERO)
    fill_columns(tree, cursor.root, projection, root.end, root.words, bits[cursor.width :], bits[first_tidset:])
    for column in range(root.end):
        entry = tails[root.end - 1 - column]
        entry.column, entry.tidset = column, first_tidset + column * root.words
        set_bit(bits, column)


@inline_kernel
def _add_item(min_count: int, search: MaximalSearch, buffers: MaximalBuffers) -> None:
    """Create the child for the next tail item, unless a known superset prunes the current node.

    Descend into the child if it has a tail. Otherwise report its head if that is maximal.
    """
    cursor, bits, tails, word_indices = search.cursor[0], buffers.bits, buffers.tails, search.projection.word_indices
    node, child, width = search.path[cursor.depth], search.path[cursor.depth + 1], cursor.width
    entry, mask, child_mask = tails[node.next], bits[node.frame : node.frame + width], bits[node.top : node.top + width]
    child.first_superset = _partition_supersets(
        buffers.supersets, node.first_superset, cursor.superset_count, buffers.masks, entry.column, mask
    )
    if child.first_superset < 0:
        node.next = node.end
        return
    copy_row(child_mask, mask)
    clear_bit(mask, entry.column)
    head_tidset, shifts, length, support = bits[entry.tidset :], bits[node.top + width :], node.words, entry.support
    words = list_nonzero_words(head_tidset, length, bits[node.frame + width :], word_indices, shifts)
    top, start, end = node.top + width + words, node.end, node.end
    for index in range(node.next + 1, start):
        other = tails[as_unsigned(index)]
        count = intersect_tidsets(head_tidset, bits[other.tidset :], length, word_indices, words, shifts, bits[top:])
        if count < min_count:
            clear_bit(child_mask, other.column)
        elif count < support:
            _insert_entry(tails, start, end, other.column, count, top)
            top, end = top + words, end + 1
    node.next = node.next + 1 if cursor.depth else node.end
    child.frame, child.top, child.words, child.next, child.end = node.top, top, words, start, end
    if start < end:
        cursor.depth += 1
    elif child.first_superset == cursor.superset_count:
        record, size = buffers.sets[cursor.set_count], 0
        for column in iter_bits(child_mask):
            buffers.items[as_unsigned(record.start + size)] = search.projection.item_by_column[as_unsigned(column)]
            size += 1
        record.length, record.support, record.next_set = size, support, -1
        search.first_set_by_item[cursor.root] = cursor.set_count  # `_load_superset` runs before the next item is added
        cursor.set_count += 1
        buffers.sets[cursor.set_count].start = record.start + size


@inline_kernel
def _insert_entry(tails: Records, start: int, end: int, column: int, support: int, tidset: int) -> None:
    """Insert an entry into `tails[start:end]`, which is sorted by support."""
    while end > start and tails[as_unsigned(end - 1)].support > support:
        tails[as_unsigned(end)] = tails[as_unsigned(end - 1)]
        end -= 1
    entry = tails[as_unsigned(end)]
    entry.column, entry.support, entry.tidset = column, support, tidset


@inline_kernel
def _partition_supersets(supersets: Counts, start: int, end: int, masks: Words, column: int, mask: Words) -> int:
    """Move the `supersets[start:end]` that contain `column` to the end, and return the index of the first.

    Return -1 if one of them contains all of `mask`.
    """
    first = start
    for index in range(start, end):
        mask_start = supersets[as_unsigned(index)]
        supersets[as_unsigned(index)], supersets[as_unsigned(first)] = supersets[as_unsigned(first)], mask_start
        first += masks[as_unsigned(mask_start + (column >> 6))] & get_bit_mask(column) == ZERO
    for index in range(first, end):
        word, mask_start = 0, supersets[as_unsigned(index)]
        while word < len(mask) and not mask[as_unsigned(word)] & ~masks[as_unsigned(mask_start + word)]:
            word += 1
        if word == len(mask):
            return -1
    return first


@dataclass(frozen=True)
class DepthFirstTuning:
    """The tuning values of the default miner. All but the first decide whether it intersects rows."""

    ranges_per_thread: int = 8
    """More ranges balance the threads better, but a range cannot prune with the ranges that are still running."""
    min_long_row_size: int = 24
    """With shorter rows, the search over items is never deep enough to be slow."""
    max_intersection_work: int = 20_000_000
    """Maximum number of row combinations times the work for each, in items. It corresponds to about 0.1 s."""
    max_combination_size: int = 64
    """Bounds the cost of computing the number of row combinations."""
    max_deduplicated_words: int = 1 << 21
    """Deduplicating a larger bit matrix would cost as much as mining it."""
    sample_size: int = 64
    max_distinct_sampled_rows: int = 20
    """A sample with more distinct rows indicates too many row combinations."""


TUNING = DepthFirstTuning()


@dataclass(frozen=True)
class DepthFirst(Miner):
    """A compiled depth-first search over bit-vector tidsets, for dense and for sparse data."""

    name = "depth-first"

    def mine(self, data: Transactions, min_count: int, budget: Budget) -> SetFamily:
        if data.sizes.max() >= TUNING.min_long_row_size and (candidates := _intersect_rows(data, min_count, budget)):
            return select_maximal_sets(candidates, budget)
        return collect_batches(_iter_batches(data, min_count, budget), data.labels, budget, STAGE)


def _intersect_rows(data: Transactions, min_count: int, budget: Budget) -> SetFamily | None:
    """Return frequent sets that include the positive border, or None if there are too many row combinations.

    Every maximal frequent set is the intersection of distinct rows whose multiplicities sum to at least `min_count`.
    With a few long rows, trying all combinations is cheap, while a search over items can take exponential time.
    """
    if min_count == 1:
        return data
    if not _has_few_combinations(len(data), min_count, min_count, len(data.labels)) and (
        len(data) * count_words(len(data.labels)) > TUNING.max_deduplicated_words
        or len(set(data[:: max(1, len(data) // TUNING.sample_size)])) > TUNING.max_distinct_sampled_rows
    ):
        return None
    rows = data.to_bit_rows()
    _, indices, counts = np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True, return_counts=True)
    rows, multiplicities = rows[indices[np.argsort(-counts)]], np.sort(counts)[::-1]
    sizes = [int(np.searchsorted(np.cumsum(multiplicities[::step]), min_count)) + 1 for step in (1, -1)]
    if not _has_few_combinations(len(rows), min(sizes), max(sizes), len(data.labels)):
        return None
    # `partial` has the intersections of the combinations that are below `min_count`, and can still reach it.
    complete, partial, counts = [], ~np.zeros_like(rows[:1]), np.zeros(1, np.int64)
    for row, weight, remaining_weight in zip(rows, multiplicities, len(data) - np.cumsum(multiplicities), strict=True):
        budget.check()
        is_frequent, can_skip = counts + weight >= min_count, counts + remaining_weight >= min_count
        complete.append(partial[is_frequent] & row)
        partial = np.concatenate([partial[can_skip], partial[~is_frequent] & row])
        counts = np.concatenate([counts[can_skip], counts[~is_frequent] + weight])
    return SetFamily(*extract_elements(np.concatenate(complete)), data.labels)


def _has_few_combinations(row_count: int, min_size: int, max_size: int, item_count: int) -> bool:
    """Return whether intersecting the combinations of `min_size` to `max_size` rows is within the limits of `TUNING`.

    The combinations are an antichain, so the largest binomial coefficient of those sizes bounds their number.
    """
    size = min(max(row_count // 2, min_size), max_size)
    return (
        size <= TUNING.max_combination_size
        and math.comb(row_count, size) * (item_count + size) <= TUNING.max_intersection_work
    )


class _RangeResult(NamedTuple):
    """The sets found so far whose rarest item is in one range of ranks."""

    sets: Records
    """A view of `MaximalBuffers.sets`, which ends with a sentinel."""
    ranks: Ids
    unseen_ranges: set[int]
    """The earlier ranges that were unfinished at the start of this one. Only they can have supersets of its sets."""
    is_finished: bool


def _iter_batches(data: Transactions, min_count: int, budget: Budget) -> Generator[SetFamily, None, None]:
    """Search ranges of root items, from rare to frequent, on all threads. Yield the maximal sets of each range."""
    ids = np.argsort(-data.item_counts, kind="stable").astype(np.int32)
    tree, thread_count = build_tree(data, ids), min(budget.threads, len(ids))
    fractions = np.linspace(0, 1, 2 if thread_count == 1 else TUNING.ranges_per_thread * thread_count + 1)
    # Merge the bounds of two splits: one into equal numbers of items, and one into equal numbers of tree nodes.
    bounds = np.union1d(
        (fractions * len(ids)).astype(int), tree.first_node.searchsorted(fractions * tree.first_node[-1])
    )
    ranges = enumerate(itertools.pairwise(bounds[::-1].tolist()))
    results: dict[int, _RangeResult] = {}

    def decode_sets(result: _RangeResult) -> SetFamily:
        arrays = renumber_items(result.sets["start"] - result.sets[0].start, result.ranks, ids)
        return SetFamily(*arrays, data.labels, result.sets["support"][:-1], len(data))

    searchers = [_search_ranges(data, tree, min_count, ranges, results, budget) for _ in range(thread_count)]
    try:
        for _ in run_searchers(searchers, budget):
            budget.report_progress(STAGE, sum(len(result.sets) - 1 for result in results.copy().values()))
    except LimitError:
        yield from (decode_sets(result) for result in results.copy().values() if not result.unseen_ranges)
        raise
    families = [decode_sets(results[index]) for index in range(len(results))]
    for index, family in enumerate(families):
        unseen = SetFamily.concatenate([families[other] for other in results[index].unseen_ranges], family.labels)
        yield family.take(~flag_subsets(family, unseen, budget)) if family and unseen else family


def _search_ranges(
    data: Transactions,
    tree: Tree,
    min_count: int,
    ranges: Iterator[tuple[int, tuple[int, int]]],
    results: dict[int, _RangeResult],
    budget: Budget,
) -> Searcher:
    """Search the next of `ranges` until none is left. All threads share `ranges` and `results`.

    The sets of every finished range are loaded first, since they prune the search.
    """
    search = MaximalSearch(
        cursor=allocate_records(1, "root depth set_count superset_count width"),
        required=allocate_records(1, " ".join(MaximalBuffers._fields)),
        path=allocate_records(data.sizes.max() + 2, "frame top words next end first_superset"),
        first_set_by_item=np.full(len(data.labels) + 1, -1),
        projection=Projection.allocate(len(data.labels), len(data)),
    )
    buffers = MaximalBuffers(
        bits=np.empty(16384, np.uint64),
        tails=allocate_records(1024, "column support tidset"),
        masks=np.empty(1024, np.uint64),
        supersets=np.empty(1024, np.int64),
        sets=allocate_records(1024, "start length support next_set"),
        items=np.empty(16384, np.int32),
    )
    cursor = search.cursor[0]
    cursor.root, cursor.depth = len(data.labels), -1
    loaded_ranges: set[int] = set()
    for index, (last, first) in ranges:
        for other, result in results.copy().items():
            if result.is_finished and other not in loaded_ranges:
                buffers = _append_sets(search, buffers, result, budget)
                loaded_ranges.add(other)
        first_set, unseen_ranges, is_finished = cursor.set_count, set(range(index)) - loaded_ranges, False
        loaded_ranges.add(index)
        while not is_finished:
            buffers = grow_buffers(buffers, budget, **dict(zip(buffers._fields, search.required.item(), strict=True)))
            is_finished = find_maximal_sets(tree, min_count, first, last, search, buffers)
            sets = buffers.sets[first_set : cursor.set_count + 1]
            results[index] = _RangeResult(
                sets, buffers.items[sets[0].start : sets[-1].start], unseen_ranges, is_finished
            )
            yield None


def _append_sets(
    search: MaximalSearch, buffers: MaximalBuffers, result: _RangeResult, budget: Budget
) -> MaximalBuffers:
    """Return `buffers` with the sets of `result`, which are inserted into the list of the cursor's root item."""
    cursor, offsets = search.cursor[0], result.sets["start"] - result.sets[0].start
    start, indices = buffers.sets[cursor.set_count].start, cursor.set_count + np.arange(len(offsets))
    buffers = grow_buffers(buffers, budget, sets=indices[-1] + 1, items=start + len(result.ranks))
    records, links = (
        buffers.sets[indices[0] : indices[-1] + 1],
        np.append(search.first_set_by_item[cursor.root], indices[:-1]),
    )
    records["start"], records["length"][:-1], records["next_set"] = offsets + start, np.diff(offsets), links
    buffers.items[start : start + len(result.ranks)] = result.ranks
    cursor.set_count, search.first_set_by_item[cursor.root] = indices[-1], links[-1]
    return buffers
