"""The non-sensitive itemsets: the non-empty frequent itemsets that contain no sensitive itemset.

They are counted in a ZDD that is built from their border, and sampled from it if they are too many to list.
"""

import math
import random
from dataclasses import dataclass

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import (
    build_tidsets,
    drop_duplicates,
    flag_subsets,
    flag_supersets,
    select_maximal_sets,
)
from fibad_solver.diagrams.operations import build_subset_zdd
from fibad_solver.diagrams.paths import compute_path_totals, count_by_node, iter_path_batches, sample_sets
from fibad_solver.diagrams.zdd import Zdd
from fibad_solver.kernels.primitives import unpack_bits
from fibad_solver.runtime.budget import Budget

_COPY_COUNT = 4
"""The number of copies of a family that are in memory at once."""


@dataclass(frozen=True)
class ListingTuning:
    """When itemsets are listed, and how they are sampled otherwise."""

    small_list_bytes: int = 1 << 26
    """A list of this size, about a million itemsets, is always built."""
    max_list_to_border_ratio: int = 64
    """A larger list is built if it is at most this many times as large as its border."""
    sample_item_count: int = 1 << 19
    """The target total number of items in a sample. It is more than the search for deletions has time to evaluate."""
    samples_per_maximal_set: int = 16
    """One maximal set is added per this many samples. They become infrequent first, and are rare in uniform samples."""


TUNING = ListingTuning()


@dataclass(frozen=True)
class SubsetFamily:
    """The non-empty subsets of the sets of `border`, except the subsets of `excluded` in `from_border`."""

    border: SetFamily
    zdd: Zdd
    count: int
    byte_count: int
    """The size that they would have as a `SetFamily`."""

    @staticmethod
    def from_border(border: SetFamily, budget: Budget, excluded: SetFamily | None = None) -> "SubsetFamily":
        zdd = build_subset_zdd(border, excluded or border[:0], budget)
        set_count, item_count = compute_path_totals(zdd, budget)
        return SubsetFamily(border, zdd, set_count, 8 * set_count + 4 * item_count)

    def is_listable(self, budget: Budget) -> bool:
        max_bytes = max(TUNING.small_list_bytes, TUNING.max_list_to_border_ratio * self.border.nbytes)
        return self.byte_count <= max_bytes and budget.memory.allows(_COPY_COUNT * self.byte_count)

    def list_sets(self, budget: Budget) -> SetFamily:
        """Return all the sets in canonical order."""
        budget.check_memory(_COPY_COUNT * self.byte_count, f"{self.count:,} itemsets")
        return SetFamily.concatenate([*iter_path_batches(self.zdd, self.border.labels)], self.border.labels).canonical()

    def draw_sample(self, budget: Budget) -> SetFamily:
        """Return a uniform sample of the sets, and some sets of `border`."""
        border, rng = self.border, random.Random(0)
        sample_size = min(self.count, math.ceil(TUNING.sample_item_count / max(1, border.mean_size)))
        arrays = sample_sets(self.zdd, count_by_node(self.zdd, self.count, budget), sample_size, rng, budget)
        indices = rng.sample(range(len(border)), min(len(border), sample_size // TUNING.samples_per_maximal_set))
        families = [SetFamily(*arrays, border.labels), border.take(np.array(indices, np.int64))]
        return drop_duplicates(SetFamily.concatenate(families, border.labels))


def revise_border(border: SetFamily, sensitive: SetFamily, budget: Budget) -> SetFamily:
    """Return the maximal subsets of the sets of `border` that contain no `sensitive` itemset.

    A set that contains a sensitive itemset is replaced by its subsets that lack one item of that itemset.
    """
    pending, finished = SetFamily(border.offsets, border.items, border.labels), SetFamily.of_ids([], border.labels)
    while pending:
        is_split = flag_supersets(pending, sensitive, budget)
        finished = SetFamily.concatenate([finished, pending.take(~is_split)], border.labels)
        pending, sensitive_indices = pending.take(is_split), np.zeros(is_split.sum(), np.int64)
        for index, tidset in enumerate(build_tidsets(sensitive, pending, budget)):
            sensitive_indices[unpack_bits(tidset, len(pending))] = index
        contained = sensitive.take(sensitive_indices)
        byte_count = 4 * _COPY_COUNT * int(pending.sizes @ contained.sizes)
        budget.check_memory(byte_count, "the ideal borders", "Raise the threshold.")
        copies = pending.take(np.repeat(np.arange(len(pending)), contained.sizes))
        subsets = copies.filter_items(copies.items != np.repeat(contained.items, copies.sizes))
        pending = select_maximal_sets(subsets.take(~flag_subsets(subsets, finished, budget)), budget)
    return select_maximal_sets(finished, budget)
