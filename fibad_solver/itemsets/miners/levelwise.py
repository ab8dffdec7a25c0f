"""The levelwise miners: Apriori (Agrawal and Srikant, 1994), and the variant `filtration` of docs/rules.md."""

import itertools
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from fibad_solver.core.collecting import collect_batches
from fibad_solver.core.family import SetFamily
from fibad_solver.core.levelwise import Level
from fibad_solver.core.set_algebra import ItemTidsets, iter_item_tidsets
from fibad_solver.core.transactions import Transactions
from fibad_solver.itemsets.miners.registry import STAGE, Miner
from fibad_solver.runtime.budget import Budget

_MEMORY_HINT = "Raise the threshold, or use the default miner."


@dataclass(frozen=True)
class Apriori(Miner):
    """Levelwise search: all subsets of a candidate must be frequent, and each level scans the data."""

    name = "apriori"

    def mine(self, data: Transactions, min_count: int, budget: Budget) -> SetFamily:
        return collect_batches(iter_levels(data, min_count, budget), data.labels, budget, STAGE)


@dataclass(frozen=True)
class Filtration(Miner):
    """Levelwise search in one scan: binary search on the size, and supports from stored tidsets."""

    name = "filtration"

    def mine(self, data: Transactions, min_count: int, budget: Budget) -> SetFamily:
        return collect_batches(_probe_levels(data, min_count, budget), data.labels, budget, STAGE)


def iter_levels(
    data: Transactions, min_count: int, budget: Budget, max_size: int | None = None, tidsets: ItemTidsets | None = None
) -> Generator[SetFamily, None, None]:
    """Yield the maximal sets of each size from 1. At `max_size`, yield all frequent sets of that size, and stop.

    Every item of `data` must be frequent. The statistics count the `joined` pairs of siblings (sets that differ only in
    their last item), the `candidates` among their unions whose support is computed, and the `scans` of the data. With
    the `tidsets` of the items, no level needs a scan.
    """
    level, maximal_count = Level.from_items(np.arange(len(data.labels)), data.item_counts), 0
    for name, amount in ("scans", 1), ("joined", 0), ("candidates", 0):
        budget.statistics[name] += amount
    while len(level.members):
        is_maximal, frequent = np.ones(len(level.members), bool), level.to_family(data.labels, len(data))
        if level.members.shape[1] == max_size:
            yield frequent
            return
        level = _collect_candidates(level, maximal_count, budget)
        if len(level.members):
            budget.statistics["scans"] += tidsets is None
            level = level._replace(supports=(tidsets or data).count_supports(level.to_family(data.labels), budget))
        level = level.take(level.supports >= min_count)
        is_maximal[level.subsets] = False
        maximal_count += int(is_maximal.sum())
        yield frequent.take(is_maximal)


def _collect_candidates(level: Level, maximal_count: int, budget: Budget) -> Level:
    sibling_counts, batches, byte_count = np.bincount(level.subsets[:, -1]), [], 0
    budget.statistics["joined"] += int(sibling_counts @ (sibling_counts - 1)) // 2
    for batch in level.iter_candidates():
        batches.append(batch)
        byte_count += 2 * batch.nbytes  # `Level.concatenate` copies each batch
        budget.statistics["candidates"] += len(batch.members)
        budget.check_memory(byte_count, "a level's candidates", _MEMORY_HINT)
        budget.report_progress(STAGE, maximal_count)
    return Level.concatenate(batches)


def _probe_levels(data: Transactions, min_count: int, budget: Budget) -> Generator[SetFamily, None, None]:
    """Yield the maximal sets of each size, while a binary search finds the size of the largest frequent set.

    A probe of size `middle` advances `iter_levels` to that size. Each level is computed once and in order, so the
    binary search saves no work. It reproduces the published algorithm, and affects only the statistic `probes`.

    Filtration drops a union that contains a known infrequent set. That is the case exactly if one of its subsets is
    missing from the level, so it has the same candidates as Apriori, and uses the same lookup.
    """
    budget.check_memory(len(data.labels) * len(data) // 8, "the tidsets", _MEMORY_HINT)
    tidsets, _ = next(iter_item_tidsets(data, data, block_size=len(data)))
    # A frequent set is a subset of `min_count` rows, so the size of the `min_count`-th longest row bounds its size.
    low, high, size = 1, int(np.sort(data.sizes)[-min_count]), 0
    levels = iter_levels(data, min_count, budget, high, tidsets)
    while low < high:
        middle = (low + high + 1) // 2
        budget.statistics["probes"] += 1
        for maximal in itertools.islice(levels, max(0, middle - size)):
            size += 1
            yield maximal
        low, high = (middle, high) if size >= middle else (low, middle - 1)
    yield from levels
