"""The constraints that hiding must satisfy, and the part of the data that its edits can change.

Every threshold is a triple (numerator, denominator, bias). A count reaches it if
``denominator * count - numerator * base >= bias``. The base of a support threshold is the number of rows, so that a
fractional threshold falls as rows are removed. The base of a confidence threshold is the antecedent's support.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.set_algebra import (
    build_tidsets,
    count_supersets,
    flag_supersets,
    iter_tidset_blocks,
    select_minimal_sets,
)
from fibad_solver.kernels.primitives import Counts, Mask, Words, count_words
from fibad_solver.kernels.sets import transpose_bits
from fibad_solver.runtime.budget import Budget


def compute_max_counts(thresholds: Counts, bases: Counts | int) -> Counts:
    """Return the largest count below each threshold. The last axis of `thresholds` is the triple."""
    return (thresholds[..., 0] * bases + thresholds[..., 2] - 1) // thresholds[..., 1]


@dataclass(frozen=True)
class Constraints:
    """The sensitive patterns, which are itemsets and rules, and their thresholds.

    A pattern is hidden if its support is 0, or if it would be below its support threshold or, for a rule, its
    confidence threshold even with `margin` added to its support and to its antecedent's. Otherwise it is *exposed*.
    """

    itemsets: SetFamily
    """The items of each pattern, rules first."""
    antecedents: SetFamily
    """One per rule."""
    margin: int
    mining_threshold: Counts
    """The support threshold from which an itemset is frequent."""
    support_thresholds: Counts
    """One per pattern, at most `mining_threshold`."""
    confidence_thresholds: Counts
    """One per rule."""

    @cached_property
    def tracked(self) -> SetFamily:
        """The sets whose supports decide what is hidden: `itemsets`, `antecedents`, and the empty set."""
        labels = self.itemsets.labels
        return SetFamily.concatenate([self.itemsets, self.antecedents, SetFamily.of_ids([[]], labels)], labels)

    @cached_property
    def empty_set_index(self) -> int:
        """The index in `tracked` of the empty set, whose support is the number of rows."""
        return len(self.itemsets) + len(self.antecedents)

    def compute_min_count(self, row_count: int) -> int:
        return int(compute_max_counts(self.mining_threshold, row_count)) + 1

    def compute_excess(self, supports: Counts) -> Counts:
        """Return each pattern's support minus the largest support at which it is hidden.

        The first entries of `supports` are those of `tracked`.
        """
        pattern_count, rule_count = len(self.itemsets), len(self.antecedents)
        max_counts = compute_max_counts(self.support_thresholds, supports[self.empty_set_index])
        bases = supports[pattern_count : self.empty_set_index] + self.margin
        max_counts[:rule_count] = np.maximum(
            max_counts[:rule_count], compute_max_counts(self.confidence_thresholds, bases)
        )
        return supports[:pattern_count] - np.maximum(0, max_counts - self.margin)

    def flag_exposed(self, rows: SetFamily, budget: Budget) -> Mask:
        """Flag the patterns that are not hidden in `rows`."""
        return self.compute_excess(count_supersets(self.tracked, rows, budget)) > 0

    def drop_redundant(self, rows: SetFamily, min_row_count: int, budget: Budget) -> "Constraints":
        """Drop the patterns that need no constraint of their own if at least `min_row_count` of `rows` remain.

        These are the patterns that their support threshold already hides at that row count, and those that contain
        another sensitive itemset whose support threshold is no higher than theirs. A rule that is hidden only by its
        low confidence is kept, because edits can raise it.
        """
        max_counts = compute_max_counts(self.support_thresholds, min_row_count) - self.margin
        is_relevant = count_supersets(self.itemsets, rows, budget) > np.maximum(0, max_counts)
        is_rule = np.arange(len(self.itemsets)) < len(self.antecedents)
        # Thresholds differ only after `randomize_thresholds`. They are then all constant or all fractions of the
        # row count, so their order at `len(rows)` still holds after rows are removed.
        levels = compute_max_counts(self.support_thresholds, len(rows))
        kept_itemsets: list[frozenset[Label]] = []
        for level in np.unique(levels[is_relevant & ~is_rule]):
            minimal = select_minimal_sets(self.itemsets.take(is_relevant & ~is_rule & (levels == level)), budget)
            is_relevant &= (levels < level) | ~flag_supersets(self.itemsets, minimal, budget)
            kept_itemsets += minimal
        rules = np.flatnonzero(is_relevant & is_rule)
        index_by_itemset = {itemset: index for index, itemset in enumerate(self.itemsets)}
        indices = np.array([*rules, *map(index_by_itemset.get, kept_itemsets)], np.int64)
        return replace(
            self,
            itemsets=self.itemsets.take(indices),
            antecedents=self.antecedents.take(rules),
            support_thresholds=self.support_thresholds[indices],
            confidence_thresholds=self.confidence_thresholds[rules],
        )


class Workspace:
    """The rows that contain a sensitive pattern, their permitted edits, and the sets that those edits can affect.

    A solution, called `edits`, is one mask: a flag per entry of `deletable.items`, then a removal flag per row.
    `is_deletable` has a flag per entry of `data.items`. `min_size` is the minimum size of a row after a deletion.

    Attributes
    ----------
    deletable : SetFamily
        Per row of `rows`, the items of sensitive patterns that may be deleted from it. Unused labels are dropped, so
        its item ids differ from those of `data`.
    max_deletions, removal_costs : numpy.ndarray
        A row is *restricted* if `is_deletable` or `min_size` prevents deleting all its sensitive items. Only such a row
        may be removed. Its entries are the maximum number of deleted items, and its size. The entries of any other row
        are `len(data.labels)`, which means no limit, and 0.
    edit_costs : numpy.ndarray
        Per flag of `edits`, the number of items that it deletes.
    tracked : SetFamily
        The sets of `constraints.tracked`, then the non-sensitive itemsets that edits could make infrequent.
    supports, local_supports : numpy.ndarray
        The supports of `tracked` before any edit, in all the data and in `rows`.
    """

    def __init__(
        self,
        data: SetFamily,
        is_deletable: Mask,
        min_size: int,
        constraints: Constraints,
        non_sensitive: SetFamily,
        budget: Budget,
    ) -> None:
        may_remove = min_size > 0 or not is_deletable.all()
        self.constraints = constraints = constraints.drop_redundant(data, 0 if may_remove else len(data), budget)
        self._is_local = flag_supersets(data, constraints.itemsets, budget)
        self.rows, is_sensitive = data.take(self._is_local), constraints.itemsets.item_counts > 0
        self._is_candidate = np.repeat(self._is_local, data.sizes) & is_sensitive[data.items] & is_deletable
        self.deletable = data.filter_items(self._is_candidate).take(self._is_local).drop_unused_labels()
        max_deletions = np.clip(self.rows.sizes - min_size, 0, self.deletable.sizes)
        is_restricted = max_deletions < self.rows.sum_per_set(is_sensitive)
        self.max_deletions = np.where(is_restricted, max_deletions, len(data.labels))
        self.removal_costs = self.rows.sizes * is_restricted
        self.edit_costs = np.append(np.ones(len(self.deletable.items), np.int64), self.removal_costs)

        non_sensitive = non_sensitive.take((non_sensitive.sum_per_set(is_sensitive) > 0) | is_restricted.any())
        tracked = SetFamily.concatenate([constraints.tracked, non_sensitive], data.labels)
        supports, local_supports = (count_supersets(tracked, rows, budget) for rows in (data, self.rows))
        is_tracked = supports - local_supports < constraints.compute_min_count(len(data))
        is_tracked[: len(constraints.tracked)] = True
        self.tracked, self.supports = tracked.take(is_tracked), supports[is_tracked]
        self.local_supports = local_supports[is_tracked]

    def build_bit_matrices(self, sets: SetFamily, budget: Budget) -> tuple[Words, Words]:
        """Return bit rows over `sets`: per row, the sets that it contains, and per deletable item, those with it."""
        description = f"which of {len(sets):,} itemsets each of {len(self.rows):,} rows contains"
        byte_count = 8 * len(self.rows) * count_words(len(sets))
        budget.check_memory(byte_count, description, "Raise the threshold, or hide fewer patterns.")
        singletons = SetFamily.from_sets([label] for label in self.deletable.labels)
        blocks = [transpose_bits(*block) for block in iter_tidset_blocks(sets, self.rows, budget)]
        return np.concatenate(blocks), build_tidsets(singletons, sets, budget)

    def expand_edits(self, edits: Mask) -> tuple[Mask, Mask]:
        """Return a mask of the deleted entries of the data's `items`, and a mask of its rows that are not removed."""
        is_deleted, is_removed = np.zeros_like(self._is_candidate), np.zeros_like(self._is_local)
        is_deleted[self._is_candidate], is_removed[self._is_local] = np.split(edits, [len(self.deletable.items)])
        return is_deleted, ~is_removed
