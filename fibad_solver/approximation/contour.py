"""An interpretation of CartesianContour (Jin, Xiang and Liu, KDD 2009), based on its abstract and on the FIBAD paper.

The maximal sets are covered by Cartesian products of two families, in which every union is frequent. The result is the
distinct factor sets, and the objective is to minimize their number.

A bipartition of the items splits each maximal set into a left and a right factor, which makes it an edge of a bipartite
graph on the factors. A left factor and its neighbors form a product. A new factor is useful only if two sets use it, so
edges are removed until that is true. Each round takes the bipartition that saves the most sets. A set that no round
covers is a factor itself, in a product with the empty set.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fibad_solver.approximation.registry import Method
from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import drop_duplicates, generate_item_hashes
from fibad_solver.dualization.registry import BackendLike
from fibad_solver.kernels.primitives import Counts, Mask
from fibad_solver.runtime.budget import Budget

_BIPARTITIONS_PER_ROUND = 12
"""The run time is proportional to this, and higher values rarely save a factor."""


@dataclass(frozen=True)
class Contour(Method):
    """Based on CartesianContour: factors whose pairwise unions include every maximal set. It has no negative border."""

    name = "contour"
    side = "positive"
    has_dual = False

    def approximate(self, positive: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
        item_hashes = generate_item_hashes(len(positive.labels))
        factors, known_hashes, uncovered = [], np.zeros(1, np.int64), positive  # 0 is the hash of the empty set
        while len(uncovered) > 1:
            budget.report_progress("sets covered", len(positive) - len(uncovered))
            candidates = (
                _factorize(uncovered, is_left, item_hashes, known_hashes, budget)
                for is_left in _list_bipartitions(uncovered)
            )
            best = max(candidates, key=lambda factorization: factorization.saved_count)
            if best.saved_count <= 0:
                break
            covered = uncovered.take(best.is_covered)
            projections = [covered.filter_items(is_kept[covered.items]) for is_kept in (best.is_left, ~best.is_left)]
            factors += [family.take(family.sizes > 0) for family in projections]
            known_hashes, uncovered = np.union1d(known_hashes, best.new_hashes), uncovered.take(~best.is_covered)
        return drop_duplicates(SetFamily.concatenate([*factors, replace(uncovered, supports=None)], positive.labels))


class _Factorization(NamedTuple):
    saved_count: int  # the covered sets minus the new factors
    is_left: Mask  # by item
    is_covered: Mask  # by set
    new_hashes: Counts


def _list_bipartitions(sets: SetFamily) -> list[Mask]:
    """Return masks of the left items: the most frequent ones, up to evenly spaced fractions of all occurrences."""
    ranks = np.argsort(np.argsort(-sets.item_counts, kind="stable"))
    cumulative_counts = np.cumsum(np.sort(sets.item_counts)[::-1])
    thresholds = np.arange(1, _BIPARTITIONS_PER_ROUND + 1) * cumulative_counts[-1] / (_BIPARTITIONS_PER_ROUND + 1)
    return [ranks <= max_rank for max_rank in np.unique(np.searchsorted(cumulative_counts, thresholds))]


def _factorize(
    sets: SetFamily, is_left: Mask, item_hashes: Counts, known_hashes: Counts, budget: Budget
) -> _Factorization:
    """Evaluate one bipartition. Factors are identified by hash: a collision can only enlarge the result."""
    factor_hashes = np.stack([sets.sum_per_set(item_hashes * is_kept) for is_kept in (is_left, ~is_left)])
    distinct_hashes, factor_ids = np.unique(factor_hashes, return_inverse=True)
    factor_ids, is_new = factor_ids.reshape(factor_hashes.shape), ~np.isin(distinct_hashes, known_hashes)
    is_covered = np.ones(len(sets), bool)
    while True:
        budget.check()
        use_counts = np.bincount(factor_ids[:, is_covered].ravel(), minlength=len(distinct_hashes))
        has_single_use_factor = is_covered & (is_new & (use_counts == 1))[factor_ids].any(axis=0)
        if not has_single_use_factor.any():
            new_hashes = distinct_hashes[is_new & (use_counts > 0)]
            return _Factorization(int(is_covered.sum()) - len(new_hashes), is_left, is_covered, new_hashes)
        is_covered &= ~has_single_use_factor
