"""Mining partitioned data exactly, with candidates from a sample (Toivonen, VLDB 1996).

A scan counts the candidates and their negative border. The positive border is complete once every set in its negative
border has been counted as infrequent. A poor sample therefore costs more scans, and changes no result.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import drop_duplicates, select_maximal_sets
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.duality import compute_negative_border
from fibad_solver.dualization.transversals import transversals
from fibad_solver.io.scanning import PartitionedTransactions
from fibad_solver.itemsets.frequent.search import (
    ItemsetMiner,
    MiningOptions,
    find_most_frequent,
    get_supports,
    project_rows,
)
from fibad_solver.itemsets.miners.registry import MinerLike, make_miner
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import attach_partial_result

_STANDARD_ERRORS = 4
"""A set is a candidate if its support in the sample is within this many standard errors of the threshold."""
_MAX_BATCHES, _MAX_SHORT_SIZE, _MAX_UPPER_CANDIDATES = 64, 4, 10_000
"""Limits on optional candidates, which only reduce the number of scans. Dense data may have exponentially many.

`_MAX_BATCHES` limits each itemset search of the sample, and `_MAX_SHORT_SIZE` the itemset size in the search without
`closed`. `_MAX_UPPER_CANDIDATES` limits, per scan, the maximal sets that have no known infrequent subset.
"""


@attach_partial_result(lambda _: None)
def scan_positive_border(
    data: PartitionedTransactions, min_count: int, budget: Budget, miner: MinerLike | None = None
) -> SetFamily:
    """Return what `mine_positive_border` returns for the data in memory."""
    candidates = _select_candidates(data, min_count, budget, miner)
    counted = replace(SetFamily.of_ids([[]], candidates.labels), supports=np.array([len(data)]), rows=len(data))
    frequent = candidates
    for scan_index in itertools.count():
        positive = select_maximal_sets(frequent, budget)
        counted = _add_uncounted(counted, candidates, compute_negative_border(positive, None, budget))
        if scan_index and get_supports(counted).min() >= 0:
            break
        if scan_index > 1:
            # Counting only the negative border grows the frequent sets by one item per scan. To need fewer scans, also
            # count the maximal sets that have no known infrequent subset.
            infrequent = counted.take((get_supports(counted) >= 0) & (get_supports(counted) < min_count))
            counted = _add_uncounted(counted, transversals(infrequent, limit=_MAX_UPPER_CANDIDATES).complements())
        supports = get_supports(counted).copy()
        supports[supports < 0] = data.count_supports(counted.take(supports < 0), budget)
        counted = replace(counted, supports=supports, complete=True)
        frequent = counted.take(supports >= min_count)
    return replace(positive.reindex_labels(data.labels), kind="positive border")


@attach_partial_result(lambda _: None)
def scan_itemsets(
    data: PartitionedTransactions, options: MiningOptions, budget: Budget, top: int | None = None
) -> SetFamily:
    """Return what `ItemsetMiner.collect`, or with `top` what `find_most_frequent`, returns for the data in memory."""
    if top and len(best := find_most_frequent(data.sample, replace(options, min_count=1), top, budget)) == top:
        # A set that is closed in the sample is closed in the data, so any `top` results bound the lowest support.
        options = replace(options, min_count=max(options.min_count, int(data.count_supports(best, budget).min())))
    # The sets of `cover` are mined as rows with `min_count=1`. That yields all subsets of a border, or with `closed`,
    # all intersections of closed sets, which are closed too.
    cover = (None if options.closed else options.border) or scan_positive_border(data, options.min_count, budget)
    if options.closed and cover:
        for sets in data.scan(partial(_intersect_with_border, cover.drop_unused_labels()), budget):
            cover = drop_duplicates(SetFamily.concatenate([cover, sets.reindex_labels(data.labels)], data.labels))
    itemsets = data.counted(ItemsetMiner(cover, replace(options, min_count=1), budget).collect(), budget)
    itemsets = itemsets.take(get_supports(itemsets) >= options.min_count)
    return itemsets.take(np.argsort(-get_supports(itemsets), kind="stable")[:top]) if top else itemsets


class ScannedItemsets:
    """The part of the interface of `ItemsetMiner` that rules use, over itemsets that scans have counted.

    It has the itemsets that contain the items `ids`, without those items.
    """

    def __init__(self, data: PartitionedTransactions, options: MiningOptions, ids: np.ndarray, budget: Budget) -> None:
        projected, is_selected = project_rows(itemsets := scan_itemsets(data, options, budget), ids)
        self._itemsets = replace(projected, supports=get_supports(itemsets)[is_selected], rows=len(data)).canonical()
        self.min_count, self.max_size = options.min_count, int(projected.sizes.max(initial=0))

    def collect(self, max_size: int | None = None) -> SetFamily:
        sizes, supports = self._itemsets.sizes, get_supports(self._itemsets)
        return self._itemsets.take((sizes > 0) & (sizes <= (max_size or self.max_size)) & (supports >= self.min_count))


def _select_candidates(
    data: PartitionedTransactions, min_count: int, budget: Budget, miner: MinerLike | None
) -> SetFamily:
    """Return the sets that may be maximal frequent according to the sample, over the frequent items."""
    labels = tuple(itertools.compress(data.labels, (data.item_counts >= min_count).tolist()))
    sample, support = (
        Transactions.from_family(data.sample.reindex_labels(labels)),
        min(min_count, len(data)) / len(data),
    )
    margin = _STANDARD_ERRORS * (len(sample) * support * (1 - support) * (1 - len(sample) / len(data))) ** 0.5
    # At a count of 1, every sampled row would be a candidate.
    low, high = (max(min(2, min_count), round(len(sample) * support + sign * margin)) for sign in (-1, 1))
    # The positive border is among the closed sets, and in sparse data the negative border is among the short ones.
    # The sets with a support of at least `high` are represented by their maximal sets.
    families = [
        batch.take(get_supports(batch) < high)
        for options in (MiningOptions(low, closed=True), MiningOptions(low, _MAX_SHORT_SIZE))
        for batch in itertools.islice(ItemsetMiner(sample, options, budget).iter_batches(), _MAX_BATCHES)
    ]
    families += [
        make_miner(miner).mine(rows, count, budget).reindex_labels(labels)
        for count in (low, high)
        if (rows := sample.drop_infrequent_items(count)).labels
    ]
    return SetFamily.concatenate(families, labels)


def _add_uncounted(counted: SetFamily, *families: SetFamily) -> SetFamily:
    """Return the union in canonical order, in which the sets that `counted` lacks have the support -1."""
    uncounted = [replace(family, supports=np.full(len(family), -1)) for family in families]
    # `drop_duplicates` keeps the first of equal sets, so a counted set keeps its support.
    return drop_duplicates(SetFamily.concatenate([counted, *uncounted], counted.labels))


def _intersect_with_border(border: SetFamily, rows: SetFamily) -> SetFamily:
    """Return the intersections of a set of the positive `border` with any other sets of it and any `rows`.

    `rows` is one partition. The results are closed and frequent in the whole data, and every closed frequent itemset is
    an intersection of results from one or more partitions.
    """
    # Repeating the border allows a higher threshold, which prunes the sets outside it.
    copy_count = len(rows) // len(border) + 1
    copies = border.take(np.arange(len(border)).repeat(copy_count))
    rows = SetFamily.concatenate([rows.reindex_labels(border.labels), copies], border.labels)
    return ItemsetMiner(rows, MiningOptions(copy_count, border=border, closed=True), Budget()).collect()
