"""Covers of the positive border: of minimum size within a distance, or of minimum distance within a size.

The distance is the mean of a forward and a backward distance. A search needs a bound on each, so several ratios between
them are tried. Work is measured in operations, not seconds, which makes results reproducible.
"""

import itertools
import math
import numbers
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.approximation.cover_kernel import TOTALS, CoverSets, GrowthState, process_seeds
from fibad_solver.approximation.distance import compute_distances, to_cosine_distance
from fibad_solver.approximation.registry import Method
from fibad_solver.approximation.set_index import SetIndex, Workspace
from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import select_maximal_sets
from fibad_solver.dualization.registry import BackendLike
from fibad_solver.kernels.primitives import Counts
from fibad_solver.kernels.sets import compute_offsets, renumber_items
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, validate_integer
from fibad_solver.runtime.workers import map_in_threads

_BYTES_PER_SET = 140
"""For the index and one search."""
_INITIAL_CAPACITY = 128


@dataclass(frozen=True)
class CoverTuning:
    backward_ratios: tuple[float, ...] = (0.55, 0.7, 1.0, 0.85, 0.4)
    """The backward bounds to try, as multiples of the distance. The first is most often the best."""
    trial_passes: int = 2
    """The passes before ratios are compared. After one pass, their ranking often differs from the final one."""
    sample_ranges: int = 4
    sample_range_size: int = 800
    """The sample is `sample_ranges` evenly spaced ranges of this many consecutive `SetIndex` ids.

    If the border is over three times as large as the sample, the ratios are compared on the sample.
    """
    max_trial_cover_size_ratio: float = 0.9
    """On a sample, another ratio replaces the first only if its cover has at most this fraction as many sets.

    The margin offsets the bias of a sample against the first ratio.
    """
    bisection_tolerance: float = 0.02
    """As a fraction of `min(distance, 1 - distance)`."""
    max_passes: int = 10
    min_gain: float = 0.005
    """A search stops once a pass removes less than this fraction of the cover sets."""
    long_search_work: int = 500_000_000
    min_gain_in_long_search: float = 0.05
    """Replaces `min_gain` after `long_search_work`, which is about half a second."""
    expected_second_pass_gain: float = 0.15
    """The fraction of the cover sets that the second pass usually removes."""


TUNING = CoverTuning()


@dataclass(frozen=True)
class CoverMethod(Method):
    """Covers every frequent set, with few sets within `distance`, or with at most `size` sets at a low distance."""

    name = "cover"
    side = "positive"
    distance: float | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if (self.distance is None) == (self.size is None):
            raise InputError("The method cover takes one of two settings: cover:distance=0.2 or cover:size=100.")
        if self.size is not None:
            validate_integer(self.size, "The setting size of cover", 1)
        elif not (isinstance(self.distance, numbers.Real) and 0 <= self.distance <= 1):
            raise InputError(f"The setting distance of cover must be from 0 to 1, got {self.distance!r}.")

    def approximate(self, positive: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
        if len(positive) <= (self.size or 1) or self.distance == 0:
            return positive
        sets = positive.drop_unused_labels()
        budget.check_memory(_BYTES_PER_SET * len(sets) + sets.nbytes, f"an index of {len(sets):,} sets")
        cover = (
            _minimize_distance(sets, self.size, budget)
            if self.size
            else _minimize_size(sets, self.distance or 0, budget)
        )
        return cover.reindex_labels(positive.labels)


class DistanceBounds(NamedTuple):
    forward: float  # from an exact set to a cover set that contains it
    backward: float  # from a cover set to the largest exact set that it contains; at most `forward`


class CoverSearch:
    """A cover of the antichain `exact` of non-empty sets. It is valid after the first pass, and then only shrinks."""

    def __init__(self, exact: SetFamily, index: SetIndex, bounds: DistanceBounds) -> None:
        self.exact, self.index, self.bounds, self._pass_indices = exact, index, bounds, itertools.count()
        sizes = np.arange(exact.sizes.max() + 1).clip(1)
        forward_limits, backward_limits = (
            compute_max_superset_sizes(sizes, bound, len(exact.labels)) for bound in bounds
        )
        self._workspace, item_count = Workspace.allocate(index), len(exact.labels)
        self._state = GrowthState(
            forward_limits,
            backward_limits,
            totals=np.zeros(1, (np.record, TOTALS)),
            items=np.empty(item_count, np.int32),
            has_item=np.zeros(item_count, bool),
            prefix_lengths=np.empty(item_count + 1, np.int64),
            neighbors=np.empty(len(exact) + 1, np.int32),
            scores=np.zeros(item_count),
            scored_items=np.empty(item_count + 1, np.int32),
            cover_counts=np.zeros(len(exact), np.int32),
            cover_xor=np.zeros(len(exact), np.int32),
        )
        self._cover = CoverSets(
            np.zeros(_INITIAL_CAPACITY, np.uint64),
            np.empty((_INITIAL_CAPACITY, backward_limits[-1]), np.int32),
            *np.zeros((3, _INITIAL_CAPACITY), np.int64),
        )

    def __len__(self) -> int:
        return int(np.count_nonzero(self._cover.sizes > 0))

    def run_pass(self, budget: Budget, max_size: float = math.inf) -> bool:
        """Run one pass, and remove redundant cover sets. Return False if the first pass aborts at `max_size` sets."""
        if salt := next(self._pass_indices):  # the pass index seeds the kernel's random perturbation of item scores
            seeds = ~np.flatnonzero(self._cover.sizes > 0)  # ~index denotes a cover set
        else:
            seeds = np.argsort(self.exact.sizes[self.index.family_indices], kind="stable")
        is_finished = self._process_seeds(seeds, salt, budget, max_size)
        return is_finished and self._process_seeds(~np.flatnonzero(self._cover.sizes > 0), -1, budget)  # no regrowth

    def try_reach_size(self, size: int, budget: Budget) -> bool:
        """Run passes until the cover has at most `size` sets, or until that is unlikely. Return whether it has."""
        # Two heuristics: the later passes remove less than half of the first pass's cover, and all remaining passes
        # together remove at most twice as many sets as the most recent one.
        if not self.run_pass(budget, 2 * size + 2):
            return False
        gain = TUNING.expected_second_pass_gain * len(self)
        while 0 < len(self) - size <= 2 * gain:
            previous_size = len(self)
            self.run_pass(budget)
            gain = previous_size - len(self)
        return len(self) <= size

    def run_to_convergence(self, budget: Budget) -> None:
        """Run up to `max_passes` passes, until one removes fewer sets than `min_gain` of the cover, rounded down."""
        for _ in range(TUNING.max_passes):
            previous_size = len(self)
            self.run_pass(budget)
            budget.report_progress("cover sets", len(self))
            is_long = self._state.totals[0].work >= TUNING.long_search_work
            min_gain = int(previous_size * (TUNING.min_gain_in_long_search if is_long else TUNING.min_gain))
            if previous_size and previous_size - len(self) < min_gain:
                break

    def to_family(self) -> SetFamily:
        """Return the cover sets in arbitrary order. One may be a subset of another."""
        sizes, items = self._cover.sizes, self._cover.items
        ranks = items[np.arange(items.shape[1]) < sizes[:, None]]
        items_by_rank = np.argsort(self.index.ranks).astype(np.int32)
        return SetFamily(*renumber_items(compute_offsets(sizes[sizes > 0]), ranks, items_by_rank), self.exact.labels)

    def _process_seeds(self, seeds: Counts, salt: int, budget: Budget, max_size: float = math.inf) -> bool:
        """Call the kernel until no seed remains or the cover has `max_size` sets. Return whether none remains."""
        while len(seeds) and len(self) < max_size:
            budget.check()
            if self._state.totals[0].cover_id_count == len(self._cover.sizes):
                budget.check_memory(2 * sum(array.nbytes for array in self._cover), "the cover")
                self._cover = CoverSets._make(np.concatenate([array, np.zeros_like(array)]) for array in self._cover)
            seeds = seeds[process_seeds(self.index, self._workspace, self._cover, self._state, seeds, salt) :]
        return not len(seeds)


def compute_max_superset_sizes(sizes: Counts, max_distance: float, item_count: int) -> Counts:
    """Return, for a set of each size, the size of its largest superset within `max_distance`."""
    max_sizes = np.minimum(item_count, sizes / max(1e-9, 1 - max_distance) ** 2 + 1).astype(np.int64)
    for _ in range(2):  # the estimate is too high by at most 2
        max_sizes -= to_cosine_distance(sizes / max_sizes) > max_distance
    return max_sizes


def _split_distance(sets: SetFamily, distance: float, backward_ratio: float) -> DistanceBounds:
    """Return bounds whose mean is at most `distance`. The backward one is lowered to an attainable distance."""
    sizes = np.unique(sets.sizes)
    max_sizes = compute_max_superset_sizes(sizes, max(distance * backward_ratio, 2 * distance - 1), len(sets.labels))
    backward = float(to_cosine_distance(sizes / max_sizes).max())
    forward = 2 * distance - backward
    return DistanceBounds(forward if (forward + backward) / 2 <= distance else math.nextafter(forward, 0), backward)


def _minimize_size(sets: SetFamily, distance: float, budget: Budget) -> SetFamily:
    """Run a short trial for each backward ratio, and continue with the best."""
    sample, sample_index = sets, (index := SetIndex.build(sets))
    if len(sets) > 3 * TUNING.sample_ranges * TUNING.sample_range_size:
        centers = (np.arange(TUNING.sample_ranges) + 0.5) * len(sets) // TUNING.sample_ranges
        set_ids = (
            centers.astype(np.int64)[:, None] + np.arange(TUNING.sample_range_size) - TUNING.sample_range_size // 2
        )
        sample_index = SetIndex.build(sample := sets.take(index.family_indices[set_ids.ravel()]))

    def run_trial(bounds: DistanceBounds, worker_budget: Budget) -> CoverSearch:
        search = CoverSearch(sample, sample_index, bounds)
        for _ in range(TUNING.trial_passes):
            search.run_pass(worker_budget)
        return search

    distinct_bounds = dict.fromkeys(_split_distance(sets, distance, ratio) for ratio in TUNING.backward_ratios)
    best = min(trials := list(map_in_threads(run_trial, list(distinct_bounds), budget)), key=len)
    if sample is not sets:
        is_significant = len(best) <= TUNING.max_trial_cover_size_ratio * len(trials[0])
        best = CoverSearch(sets, index, (best if is_significant else trials[0]).bounds)
    best.run_to_convergence(budget)
    return select_maximal_sets(best.to_family(), budget)


class _MeasuredCover(NamedTuple):
    sets: SetFamily
    distance: float


def _minimize_distance(sets: SetFamily, size: int, budget: Budget) -> SetFamily:
    """Bisect on the distance with the first backward ratio. The other ratios then try to improve on the result."""
    index, failed_bounds = SetIndex.build(sets), set[DistanceBounds]()  # near distance 1, ratios give equal bounds

    def measure_cover(cover: SetFamily, worker_budget: Budget) -> _MeasuredCover:
        cover = select_maximal_sets(cover, worker_budget)
        return _MeasuredCover(cover, compute_distances(sets, cover, worker_budget, is_max_only=True).hausdorff)

    def lower_distance(best: _MeasuredCover, ratio: float, step: float, worker_budget: Budget) -> _MeasuredCover:
        """Lower the distance by `step` tolerances, doubling `step` on success, but never beyond the midpoint."""
        failed_distance = 0.0
        while (
            best.distance - (tolerance := TUNING.bisection_tolerance * min(best.distance, 1 - best.distance))
            > failed_distance
        ):
            target = max(best.distance - step * tolerance, (failed_distance + best.distance) / 2)
            search = CoverSearch(sets, index, _split_distance(sets, target, ratio))
            if search.bounds not in failed_bounds and search.try_reach_size(size, worker_budget):
                best, step = measure_cover(search.to_family(), worker_budget), 2 * step
            else:
                failed_distance = target
                failed_bounds.add(search.bounds)
        return best

    union = measure_cover(SetFamily.of_ids([range(len(sets.labels))], sets.labels), budget)
    initial = lower_distance(union, TUNING.backward_ratios[0], math.inf, budget)
    covers = map_in_threads(
        lambda ratio, worker_budget: lower_distance(initial, ratio, 1, worker_budget),
        TUNING.backward_ratios[1:],
        budget,
    )
    return min(covers, key=lambda cover: cover.distance).sets
