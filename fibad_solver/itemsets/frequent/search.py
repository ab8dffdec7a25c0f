"""Frequent, closed and top-k itemsets, by a depth-first search over tidsets for each item, as in Eclat.

A node has a frequent itemset, its *head*, and a *tail* of items that each extend the head to a frequent itemset. Its
frame in `bits` has the shift of each word, and then one *entry* per item: the tidset of the head with that item,
followed by a *header* word with the item in its high half and the support in its low half. The tail is tried from its
last entry, the rarest, to its first. Each node drops the zero words of its head's tidset. `fptree` defines
tidsets and shifts.

Closed sets are found as in LCM (Uno, Kiyomi and Arimura, 2004). A tail item in every row of the head is added to the
head immediately. The entries after the tail are *excluded* items, which other branches add. If one of them is in every
row of the head, no set in the subtree is closed.

*Reference sets*, such as a border or the rows of another class, are appended to the tidsets as rows of weight 2 ** 32.
One sum then has the support in its low half, and the number of reference sets that contain the itemset in its high
half. An itemset is *rare* if that number is at most `max_rare_references`. A search for rare itemsets reports only
the minimal ones, and does not extend any.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fibad_solver.core.caption import format_row_fraction, get_row_noun, select_criteria
from fibad_solver.core.collecting import collect_batches, sort_canonically
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_set
from fibad_solver.core.set_algebra import flag_subsets
from fibad_solver.core.sparse_rows import SparseRows, build_rows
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
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Mask,
    Record,
    Records,
    Words,
    allocate_records,
    as_unsigned,
    copy_row,
    inline_kernel,
    kernel,
    popcount,
)
from fibad_solver.kernels.sets import insert_member, renumber_items, sort_range
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import format_count

_HIGH_SHIFT = 32
_SUPPORT_MASK = (1 << _HIGH_SHIFT) - 1
_RARE_FLAG = -(1 << 63)
"""The sign bit of an entry's header."""
_WORK_PER_CALL = 20_000_000
"""Word operations per call, which bounds the time between two deadline checks to a few hundredths of a second."""
_WORK_PER_TREE_NODE = 32


class SearchParameters(NamedTuple):
    tree: Tree
    ids: Ids  # (ranks,) the item id to report for each rank
    references: SparseRows
    min_count: int
    min_size: int
    max_size: int
    root_count: int  # no itemset contains an item of this or a higher rank
    closed: bool
    requires_reference: bool  # skip the itemsets that no reference set contains
    requires_fewer_references: bool  # do not add an item that is in every reference set that contains the head
    max_rare_references: int  # -1 unless the search is for rare itemsets


class ItemsetSearch(NamedTuple):
    cursor: Records  # one record: the next root item, the stride between roots, the depth, the length `bits` needs
    path: Records  # the nodes: the frame is bits[frame:end], and `next` is the entry to try; `size` is the head's
    heads: Ids  # (depths, longest set) each node's head, as ascending ids
    projection: Projection
    bits: Words  # the frames; the caller grows this array on demand
    offsets: Counts  # this and the next two arrays receive the output of one call
    items: Ids
    supports: Counts


@kernel
def find_itemsets(parameters: SearchParameters, search: ItemsetSearch) -> int:
    """Write the next itemsets until a buffer is full or the work limit is reached, and return their number.

    The search is finished when the cursor's root has reached `root_count` and its depth is negative.
    """
    cursor, bits, offsets, set_count, work = search.cursor[0], search.bits, search.offsets, 0, 0
    last_start = len(search.items) - search.heads.shape[1]
    while work < _WORK_PER_CALL and set_count < len(search.supports) and offsets[set_count] <= last_start:
        if cursor.depth < 0:
            item = cursor.root
            if item >= parameters.root_count or not _open_root(parameters, search, bits, item):
                break
            work += _WORK_PER_TREE_NODE * (parameters.tree.first_node[item + 1] - parameters.tree.first_node[item])
            work += parameters.references.width + search.path[0].end
            cursor.root, cursor.depth = item + cursor.stride, 0
            continue
        depth = cursor.depth
        node = search.path[depth]
        entry = node.next
        if entry < node.frame + node.words:
            cursor.depth -= 1
            continue
        cursor.required_length = 2 * node.end - node.frame
        if cursor.required_length > len(bits):
            break
        work += node.end - node.frame
        node.next = entry - node.words - 1 if depth else -1  # the root node tries only its own item
        header = np.int64(bits[entry + node.words])
        support, members, size = header & _SUPPORT_MASK, search.items[offsets[set_count] :], node.size + 1
        is_tail_short = entry - node.frame - node.words < (parameters.min_size - size) * (node.words + 1)
        if (
            support < parameters.min_count
            or is_tail_short
            or (parameters.closed and entry + node.words + 1 < node.end and _implies_excluded_item(bits, node, entry))
        ):
            continue
        insert_member(search.heads[depth], node.size, (header & ~_RARE_FLAG) >> _HIGH_SHIFT, members)
        if header >= 0 and entry > node.frame + node.words and (size < parameters.max_size or parameters.closed):
            size = _extend_itemset(parameters, search, bits, entry, members)
        is_selected = parameters.max_rare_references < 0
        if header < 0:
            is_selected, test_work = _is_minimal(parameters.references, members[:size], parameters.max_rare_references)
            work += test_work
        if is_selected and parameters.min_size <= size <= parameters.max_size:
            search.supports[set_count], offsets[set_count + 1] = support, offsets[set_count] + size
            set_count += 1
    return set_count


@inline_kernel
def _open_root(parameters: SearchParameters, search: ItemsetSearch, bits: Words, item: int) -> bool:
    """Create the root node, with an entry for each column of `item`. Return False if `bits` is too small."""
    cursor, projection, root = search.cursor[0], search.projection, search.path[0]
    column_count, row_words, support = project_item(parameters.tree, item, parameters.min_count, projection)
    word_indices, words, reference_count = projection.word_indices, row_words, 0
    references = parameters.references
    for position in range(references.starts[parameters.ids[item]], references.starts[parameters.ids[item] + 1]):
        word_indices[words] = references.word_indices[position]
        words, reference_count = words + 1, reference_count + popcount(references.words[position])
    cursor.required_length = words + (column_count + 1) * (words + 1)
    if cursor.required_length > len(bits):
        return False
    if column_count > 1:
        fill_columns(parameters.tree, item, projection, column_count, words + 1, bits, bits[words:])
    fill_range(bits, row_words, words, np.uint64(_HIGH_SHIFT))
    # The root tries only the entry of `item`, so the other headers need no support and no flag of their own.
    header = support | _RARE_FLAG * (reference_count <= parameters.max_rare_references)
    for column in range(column_count):
        other, entry = projection.item_by_column[column], bits[words + column * (words + 1) :]
        for word in range(row_words, words):
            entry[word] = _get_reference_word(references, parameters.ids[other], word_indices[word])
        entry[words] = np.int64(parameters.ids[other]) << _HIGH_SHIFT | (header if other == item else 0)
    root.words, root.end = words, words + column_count * (words + 1)
    root.next = words + projection.column_by_item[item] * (words + 1)
    return True


@inline_kernel
def _implies_excluded_item(bits: Words, node: Record, entry: int) -> bool:
    """Return whether every row of `entry` contains the item of some later entry."""
    words = node.words
    for excluded in range(entry + words + 1, node.end, words + 1):
        word = 0
        while word < words and (
            bits[as_unsigned(entry + word)] & ~bits[as_unsigned(excluded + word)] == ZERO
            or np.int64(bits[as_unsigned(node.frame + word)]) == _HIGH_SHIFT  # a word of reference sets
        ):
            word += 1
        if word == words:
            return True
    return False


@inline_kernel
def _extend_itemset(parameters: SearchParameters, search: ItemsetSearch, bits: Words, entry: int, members: Ids) -> int:
    """Create the child whose head is `members`, and descend if it has a tail. Return the head's final size."""
    cursor, word_indices = search.cursor[0], search.projection.word_indices
    node, child = search.path[cursor.depth], search.path[cursor.depth + 1]
    length, frame, size = node.words, node.end, node.size + 1
    head_tidset, shifts = bits[entry:], bits[frame:]
    support = np.int64(head_tidset[length]) & _SUPPORT_MASK
    words = list_nonzero_words(head_tidset, length, bits[node.frame :], word_indices, shifts)
    end, reference_count = frame + words, 0
    if parameters.references.width:
        weight = _project_entry(head_tidset, head_tidset, length, word_indices, words, shifts, bits[end:])
        reference_count = weight >> _HIGH_SHIFT
    # An item outside the reference sets can still make a set non-closed, so a closed search keeps it in the tail.
    min_references = parameters.requires_reference and not parameters.closed
    max_references = reference_count - parameters.requires_fewer_references
    for other in range(node.frame + length, entry, length + 1):
        if np.int64(bits[other + length]) < 0:
            continue
        weight = _project_entry(head_tidset, bits[other:], length, word_indices, words, shifts, bits[end:])
        if weight >> _HIGH_SHIFT <= parameters.max_rare_references:
            bits[end + words] = np.int64(bits[end + words]) | _RARE_FLAG
        if parameters.closed and weight & _SUPPORT_MASK == support:
            members[size] = np.int64(bits[end + words]) >> _HIGH_SHIFT
            size += 1
        else:
            is_kept = (
                (weight & _SUPPORT_MASK >= parameters.min_count)
                & (min_references <= weight >> _HIGH_SHIFT)
                & (weight >> _HIGH_SHIFT <= max_references)
            )
            end += (words + 1) * is_kept
    if size > node.size + 1:
        sort_range(members, 0, size)
    if end == frame + words or size >= parameters.max_size or reference_count < parameters.requires_reference:
        return size
    child.frame, child.words, child.next, child.size = frame, words, end - words - 1, size
    if parameters.closed:
        for other in range(entry + length + 1, node.end, length + 1):
            weight = _project_entry(head_tidset, bits[other:], length, word_indices, words, shifts, bits[end:])
            end += (words + 1) * (weight & _SUPPORT_MASK >= parameters.min_count)
    child.end = end
    cursor.depth += 1
    copy_row(search.heads[cursor.depth], members[:size])
    return size


@inline_kernel
def _project_entry(
    head_tidset: Words, source: Words, length: int, word_indices: Ids, words: int, shifts: Words, target: Words
) -> int:
    """Write the entry `source`, restricted to the rows of `head_tidset`, to `target`.

    The tidset has `length` words in `source`, and `words` words in `target`. Return its weight, which has the support
    in its low half and the number of reference sets in its high half.
    """
    weight = intersect_tidsets(head_tidset, source, length, word_indices, words, shifts, target)
    target[words] = np.int64(source[length]) & ~_SUPPORT_MASK | weight & _SUPPORT_MASK
    return weight


@inline_kernel
def _get_reference_word(references: SparseRows, item: int, word_index: int) -> np.uint64:
    """Return one word of the uncompressed vector of `item`.

    The range of the binary search is at most the number of zero words, so a dense vector takes constant time.
    """
    start, end = references.starts[as_unsigned(item)], references.starts[as_unsigned(item + 1)]
    low, high = max(start, end - references.width + word_index), min(end - 1, start + word_index)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if references.word_indices[middle] < word_index else (low, middle)
    return references.words[low] if low == high and references.word_indices[low] == word_index else ZERO


@inline_kernel
def _is_minimal(references: SparseRows, members: Ids, max_count: int) -> tuple[bool, int]:
    """Return whether each non-empty proper subset of `members` is in over `max_count` references, and the work."""
    work = 0
    for dropped in range(len(members) if len(members) > 1 else 0):
        start, end = 0, len(references.words)  # the words of the remaining member with the fewest nonzero words
        for position, item in enumerate(members):
            if position != dropped and references.starts[item + 1] - references.starts[item] <= end - start:
                start, end = references.starts[item], references.starts[item + 1]
        count, index = 0, start
        while index < end and count <= max_count:
            word = references.words[index]
            for position, item in enumerate(members):
                if position != dropped and word != ZERO:
                    word &= _get_reference_word(references, item, references.word_indices[index])
            count, index = count + popcount(word), index + 1
        work += (index - start + 1) * len(members)
        if count <= max_count:
            return False, work
    return True, work


STAGE = "frequent itemsets"

_EXTENSION, _ROOT, _FORBIDDEN = range(3)
"""The groups of items, by increasing rank. Each itemset has a root item, and may have extension items."""
_SETS_PER_BATCH = 1 << 15
_ITEMS_PER_BATCH = 1 << 19
"""A batch is large enough to amortize its handling in Python, and small enough to stay in the CPU cache."""


@dataclass(frozen=True)
class MiningOptions:
    """The validated constraints that the itemset search enforces. Itemsets, rules and patterns all use them."""

    min_count: int
    max_size: int | None = None
    border: SetFamily | None = None
    """If set, only subsets of its sets are returned. It has the labels of the data."""
    closed: bool = False
    min_size: int = 1
    required: tuple[Label, ...] = ()
    forbidden: tuple[Label, ...] = ()
    required_any: tuple[Label, ...] = ()
    """If there are any, each itemset contains one of these items that is not also `required`."""

    def describe(self, noun: str, row_count: int, layout: str) -> tuple[str, ...]:
        """Return a sentence of a caption for each constraint on a `noun`. The first is about `min_count`."""
        row_noun = get_row_noun(layout)
        return select_criteria(
            {
                f"Each {noun} occurs in at least {format_row_fraction(self.min_count, row_count, row_noun)}.": True,
                f"Each {noun} contains {format_set(self.required)}.": self.required,
                f"No {noun} contains an item of {format_set(self.forbidden)}.": self.forbidden,
                f"Each {noun} has at least {self.min_size:,} items.": self.min_size > 1,
                f"Each {noun} has at most {format_count(self.max_size or 0, 'item')}.": self.max_size is not None,
                f"Each {noun} is a subset of a set of the given border.": self.border is not None,
                f"Each {noun} is closed: every superset occurs in fewer {row_noun}s.": self.closed,
            }
        )


class ItemsetMiner:
    """Finds the non-empty itemsets of `rows` that satisfy `options`. All families have the labels of `rows`.

    With `other_rows`, the search may skip an itemset if removing one of its items does not increase its support in
    `other_rows`. With `max_other` >= 0, it finds exactly the minimal itemsets whose support in `other_rows` is at most
    `max_other`. With `max_item_count`, it uses only that many of the most frequent items. `other_rows` cannot be
    combined with `options.border`.

    Only the rows with the required items are searched, without those items. The kernel finds a set under its item of
    the highest rank. The items of `required_any` therefore rank after the others, and the search starts at them. The
    forbidden items rank last, and it ends before them, so they only serve to test whether a set is closed.
    """

    def __init__(
        self,
        rows: SetFamily,
        options: MiningOptions,
        budget: Budget,
        other_rows: SetFamily | None = None,
        max_other: int = -1,
        max_item_count: int | None = None,
    ) -> None:
        self._rows, self._budget, self._border = rows, budget, options.border
        self.min_count = options.min_count
        """The caller may raise it at any time. Batches in progress can then still contain less frequent sets."""
        self._required_ids = required_ids = np.sort(rows.find_ids(options.required, "required"))
        if options.required:
            rows = project_rows(rows, required_ids)[0]
            self._border = None if self._border is None else project_rows(self._border, required_ids)[0]
        groups = np.full(len(rows.labels), _EXTENSION if options.required_any else _ROOT)
        groups[rows.find_ids(options.required_any, "required")] = _ROOT
        groups[rows.find_ids(options.forbidden, "forbidden")] = _FORBIDDEN
        if self._border is not None:
            groups[self._border.item_counts == 0] = _FORBIDDEN
        counts = np.where((groups != _FORBIDDEN) | options.closed, rows.item_counts, 0)
        kept_ids = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= options.min_count)][:max_item_count]
        ids = kept_ids[np.argsort(groups[kept_ids], kind="stable")].astype(np.int32)
        tree = build_tree(rows, ids, adds_common_items=options.closed)
        self._max_row_size = int(tree.nodes["length"][: tree.first_node[-1]].max())
        self._roots = range(*np.searchsorted(groups[ids], [_ROOT, _FORBIDDEN]))
        size_bound = self._max_row_size + len(required_ids)
        self.max_size = size_bound if options.max_size is None else min(options.max_size, size_bound)
        """An upper bound on the size of the itemsets."""
        is_required_set_selected = (
            options.min_size <= len(required_ids) <= self.max_size
            and len(rows) >= options.min_count
            and (self._border is None or len(self._border) > 0)
            and not (options.required_any or (options.closed and (rows.item_counts == len(rows)).any()))
        )
        self._first_batch = make_empty_itemsets(self._rows, [len(rows)] if is_required_set_selected else [])
        self._parameters = SearchParameters(
            tree,
            ids,
            build_rows(self._border or other_rows or make_empty_itemsets(rows)),
            options.min_count,
            min_size=min(options.min_size, self.max_size + 1) - len(required_ids),
            max_size=0,  # set for each search
            root_count=self._roots.stop,
            closed=options.closed,
            requires_reference=self._border is not None,
            requires_fewer_references=other_rows is not None,
            max_rare_references=max_other,
        )

    def iter_batches(self, max_size: int | None = None) -> Generator[SetFamily, None, None]:
        """Yield each itemset of at most `max_size` items once, with its support, in at least one batch."""
        max_size = min(max_size or self.max_size, self.max_size) - len(self._required_ids)
        parameters = self._parameters._replace(max_size=max_size)
        stride = min(self._budget.threads, len(self._roots)) if max_size > 0 else 0
        searchers = [self._search_roots(parameters, first, stride) for first in reversed(self._roots[:stride])]
        yield add_items(self._first_batch, self._required_ids)
        set_count = 0
        for batch in run_searchers(searchers, self._budget):
            if batch and parameters.closed and self._border is not None:
                batch = batch.take(flag_subsets(batch, self._border, self._budget))
            if batch:
                set_count += len(batch)
                yield add_items(batch, self._required_ids)
            self._budget.report_progress(STAGE, set_count)

    def collect(self, max_size: int | None = None) -> SetFamily:
        """Return the itemsets of `iter_batches` in canonical order."""
        batches, hint = self.iter_batches(max_size), "Raise the threshold, or set --max-size."
        return sort_canonically(collect_batches(batches, self._rows.labels, self._budget, STAGE, hint), self._budget)

    def _search_roots(self, parameters: SearchParameters, first: int, stride: int) -> Searcher:
        """Search the root items `first`, `first + stride` and so on."""
        max_set_size = self._max_row_size if parameters.closed else parameters.max_size
        search = ItemsetSearch(
            cursor=allocate_records(1, "root stride depth required_length"),
            path=allocate_records(parameters.max_size + 1, "frame end words next size"),
            heads=np.empty((parameters.max_size + 1, max_set_size), np.int32),
            projection=Projection.allocate(len(parameters.ids), len(self._rows), parameters.references.width),
            bits=np.empty(1 << 14, np.uint64),
            offsets=np.zeros(_SETS_PER_BATCH + 1, np.int64),
            items=np.empty(_ITEMS_PER_BATCH + max_set_size, np.int32),
            supports=np.empty(_SETS_PER_BATCH, np.int64),
        )
        cursor, offsets = search.cursor[0], search.offsets
        cursor.root, cursor.stride, cursor.depth = first, stride, -1
        while cursor.depth >= 0 or cursor.root < parameters.root_count:
            search = grow_buffers(search, self._budget, bits=int(cursor.required_length))
            set_count = find_itemsets(parameters._replace(min_count=self.min_count), search)
            arrays = offsets[: set_count + 1].copy(), search.items[: offsets[set_count]].copy()
            yield SetFamily(*arrays, self._rows.labels, search.supports[:set_count].copy(), len(self._rows))


def find_most_frequent(rows: SetFamily, options: MiningOptions, top: int, budget: Budget) -> SetFamily:
    """Return the first `top` itemsets by decreasing support, with ties in canonical order.

    The search raises its threshold to the lowest support among the best `top` itemsets so far.
    """
    min_size = max(options.min_size, len(options.required))
    if options == MiningOptions(options.min_count, closed=True):
        # Items with different supports have different closures.
        counts = np.unique(rows.item_counts)
        options = replace(options, min_count=max(options.min_count, int(counts[-top]) if top <= len(counts) else 0))
    # In the result, an itemset follows each subset that has the required items and one other. If `options` allows those
    # subsets, the `top` most frequent items suffice.
    max_item_count = None if options.closed or options.min_size > len(options.required) + 1 else top
    miner, best = ItemsetMiner(rows, options, budget, max_item_count=max_item_count), make_empty_itemsets(rows)

    def select_top(families: list[SetFamily]) -> SetFamily:
        ordered = sort_canonically(SetFamily.concatenate(families, rows.labels), budget)
        return ordered.take(np.argsort(-get_supports(ordered), kind="stable")[:top])

    # One long row gives exponentially many non-closed sets the same support. Ties go to the smaller set, so with one
    # pass per size, each pass can require a support above that of the last of the `top` best.
    for size in [min_size] if options.closed else range(min_size, miner.max_size + 1):
        buffered, set_count, byte_count = [best], len(best), best.nbytes
        for batch in miner.iter_batches(None if options.closed else size):
            buffered.append(batch.take((batch.sizes >= size) & (get_supports(batch) >= miner.min_count)))
            set_count, byte_count = set_count + len(buffered[-1]), byte_count + buffered[-1].nbytes
            budget.check_memory(3 * byte_count, "the most frequent itemsets", "Use a lower value of top.")
            if set_count >= 2 * top:
                buffered = [best := select_top(buffered)]
                set_count, byte_count = top, best.nbytes
                miner.min_count = max(miner.min_count, int(get_supports(best)[-1]))
        best = select_top(buffered)
        if best.sizes.max(initial=0) < size:
            break
        miner.min_count = int(get_supports(best)[-1]) + 1 if len(best) == top else miner.min_count
    return best


def project_rows(rows: SetFamily, ids: Ids) -> tuple[SetFamily, Mask]:
    """Return the rows that contain all the distinct items `ids`, without those items, and a mask of those rows."""
    positions = np.flatnonzero(np.isin(rows.items, ids, kind="sort"))
    is_selected = np.diff(np.searchsorted(positions, rows.offsets)) == len(ids)
    selected = rows.take(is_selected)
    offsets = selected.offsets - len(ids) * np.arange(len(selected) + 1)
    return SetFamily(offsets, selected.items[~np.isin(selected.items, ids, kind="sort")], rows.labels), is_selected


def add_items(family: SetFamily, ids: Ids) -> SetFamily:
    """Return `family` with the items `ids`, which none of its sets contains, added to every set."""
    if not len(ids):
        return family
    items = np.insert(family.items, np.repeat(family.offsets[1:], len(ids)), np.tile(ids, len(family)))
    offsets = family.offsets + len(ids) * np.arange(len(family) + 1)
    sorted_sets = renumber_items(offsets, items, np.arange(len(family.labels), dtype=np.int32))
    return SetFamily(*sorted_sets, family.labels, family.supports, family.rows)


def get_supports(itemsets: SetFamily) -> Counts:
    """Return the supports of a family that is known to have them."""
    assert itemsets.supports is not None
    return itemsets.supports


def make_empty_itemsets(rows: SetFamily, supports: Sequence[int] = ()) -> SetFamily:
    """Return one empty set for each of `supports`, which refer to `rows`, over the labels of `rows`."""
    return replace(SetFamily.of_ids([[]] * len(supports), rows.labels), supports=np.array(supports), rows=len(rows))
