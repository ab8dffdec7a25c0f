"""Recounting in transactions that are read one partition at a time. Counts add up over the partitions.

Two families are the borders if they are dual, which `check_claim` proves without data, and if every positive set is
frequent and every negative set infrequent. A list of itemsets is complete if it has the closure of each frequent
set that extends a listed set, or the empty set, by one item. Unless the claim is about closed itemsets, the closure
of a set is the set itself.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fibad_solver.certification.checker.claim import Claim, FlatSets, InvalidSetError, renumber_sets, sort_sets
from fibad_solver.certification.checker.recount import build_tidsets
from fibad_solver.kernels.primitives import kernel
from fibad_solver.runtime.budget import Budget, iter_within_limits

_MIN_TABULATED_PAIRS = 1000
"""Fewer pairs are counted faster by their tidsets."""


def check_border_supports(claim: Claim, dual: Claim, budget: Budget) -> Claim:
    """Return `claim` with the recounted supports of its borders, or raise `InvalidSetError` if it is false.

    `dual` is what `check_claim` returned for the claim that the two families are dual.
    """
    families = {
        role: sort_sets(claim.families.get(role, sets._replace(supports=None)))[0]
        for role, sets in dual.families.items()
    }
    for role, counts in zip(families, recount_families(claim, list(families.values()), budget), strict=True):
        families[role].require_all((counts >= claim.min_count) == (role == "positive"), role)
        families[role] = families[role].confirm_supports(counts, role)
    return replace(claim, families=families)


def check_listed_itemsets(claim: Claim, budget: Budget) -> Claim:
    """Return `claim` with the recounted supports of its itemsets, or raise `InvalidSetError` if it is false."""
    sets, max_size = claim.families["itemsets"], claim.scope.max_size or len(claim.labels)
    listed = [frozenset(sets.get_items(index).tolist()) for index in range(len(sets.sizes))]
    counts = _count_frequent(claim, [(), *((item,) for item in range(len(claim.labels)))], budget)
    items = frozenset[int]().union(*counts)
    counts |= _count_frequent(claim, ((first, second) for first in items for second in items if first < second), budget)
    partners = {item: {other for other in items if frozenset((item, other)) in counts} for item in items}

    def extend_sets(bases: Iterable[frozenset[int]]) -> Iterator[frozenset[int]]:
        """Yield the `bases` and their supersets with one more item, except those that have an infrequent pair."""
        for base in bases:
            extensions = (base | {item} for item in items.intersection(*(partners.get(item, ()) for item in base)))
            yield from (members for members in extensions if claim.closed or len(members) <= max_size)

    counts |= _count_frequent(
        claim, set(iter_within_limits(extend_sets(listed), "the recount's candidates")) - counts.keys(), budget
    )
    # The closure of each frequent set is expected. Skip a set if a listed superset has its count, and so its closure.
    listed_by_count: dict[int | None, list[frozenset[int]]] = {}
    for members in listed if claim.closed else ():
        listed_by_count.setdefault(counts.get(members), []).append(members)
    expected = {
        members: count
        for members, count in counts.items()
        if len(members) <= max_size and not any(members < other for other in listed_by_count.get(count, ()))
    }
    if claim.closed:
        counts |= _count_frequent(claim, set(extend_sets(expected.keys() - listed)) - counts.keys(), budget)
        expected = {
            members.union(*(other for other in extend_sets([members]) if counts.get(other) == count)): count
            for members, count in expected.items()
        }
    supports = np.array([expected.pop(members, 0) for members in listed], np.int64)  # 0 for a duplicate too
    for missing in (members for members in expected if 0 < len(members) <= max_size):
        raise InvalidSetError("itemsets", np.array(sorted(missing)))
    sets.require_all((supports > 0) & (sets.sizes <= max_size), "itemsets")
    return replace(claim, families={"itemsets": sets.confirm_supports(supports, "itemsets")})


def recount_families(claim: Claim, families: list[FlatSets], budget: Budget) -> list[np.ndarray]:
    """Return the supports of the sets of each family, in one scan."""
    offsets = np.cumsum(np.concatenate([[0], *(sets.sizes for sets in families)]))
    merged = FlatSets(offsets, np.concatenate([sets.items for sets in families]))
    counts = claim.rows.partitions.scan(partial(_recount_partition, claim.labels, merged), budget)
    totals = sum(counts, np.zeros(len(merged.sizes), np.int64))
    return np.split(totals, np.cumsum([len(sets.sizes) for sets in families])[:-1])


def _count_frequent(claim: Claim, candidates: Iterable[Iterable[int]], budget: Budget) -> dict[frozenset[int], int]:
    """Return the frequent `candidates` with their supports, in one scan if there are any candidates."""
    if not (sets := list(map(sorted, iter_within_limits(candidates, "the recount's candidates")))):
        return {}
    flat = FlatSets(np.cumsum([0, *map(len, sets)]), np.array([item for items in sets for item in items], np.int32))
    [counts] = recount_families(claim, [flat], budget)
    return {frozenset(sets[index]): int(counts[index]) for index in np.flatnonzero(counts >= claim.min_count)}


def _recount_partition(labels: tuple[Any, ...], sets: FlatSets, partition: Any) -> np.ndarray:
    """Count pairs in a table, because a negative border has nearly all of them, and larger sets by their tidsets."""
    claim = Claim("borders", labels, renumber_sets(partition.offsets, partition.items, partition.labels, labels), 1, {})
    sizes, starts, counts = sets.sizes, sets.offsets[:-1], np.zeros(len(sets.sizes), np.int32)
    tidsets = build_tidsets(claim, np.flatnonzero(np.bincount(sets.items[np.repeat(sizes > 1, sizes)])), 0, Budget())
    columns = tidsets.index_by_item[sets.items]
    table = np.zeros((len(tidsets.bits), len(tidsets.bits)), np.int32)
    counts[sizes == 0], counts[sizes == 1] = tidsets.total, claim.item_counts[sets.singleton_items]
    is_tabulated = (sizes == 2) & (np.count_nonzero(sizes == 2) > _MIN_TABULATED_PAIRS)
    if is_tabulated.any():
        _recount_pairs(claim.rows.offsets, tidsets.index_by_item.astype(np.int32)[claim.rows.items], table)
        counts[is_tabulated] = table[columns[starts[is_tabulated]], columns[starts[is_tabulated] + 1]]
    for index in np.flatnonzero((sizes > 1) & ~is_tabulated):
        rows = np.bitwise_and.reduce(tidsets.bits[columns[starts[index] : starts[index] + sizes[index]]])
        counts[index] = np.bitwise_count(rows).sum()
    return counts


@kernel
def _recount_pairs(offsets: np.ndarray, columns: np.ndarray, table: np.ndarray) -> None:
    """Count each pair of `columns` in each row. The column -1, of the items without a tidset, is never read."""
    for row in range(len(offsets) - 1):
        for first in range(offsets[row], offsets[row + 1]):
            for second in range(first + 1, offsets[row + 1] if columns[first] >= 0 else 0):
                table[columns[first], columns[second]] += 1
