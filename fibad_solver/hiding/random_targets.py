"""Lowering each pattern's thresholds to the level of a randomly chosen comparable pattern.

A *level* is a support count or, for a confidence threshold, a confidence.

Without this, every hidden pattern would end exactly one row below the threshold, where a recipient could find it.
"""

import contextlib
import functools
import itertools
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.hiding.constraints import Constraints
from fibad_solver.itemsets.frequent.frequent_itemsets import iter_frequent_itemsets
from fibad_solver.itemsets.rules.generation import build_confidence_threshold
from fibad_solver.runtime.budget import Budget


@dataclass(frozen=True)
class TargetTuning:
    """How comparable patterns are found, and how a level is drawn from them."""

    min_window_size: int = 100
    window_size_per_pattern: int = 5
    """A level is that of a random member of the window, which has the comparable patterns nearest to the threshold."""
    min_comparable_count: int = 5
    fallback_fraction: float = 0.75
    """With fewer comparable patterns, a level is uniform between this fraction of the threshold and the threshold."""
    mining_fractions: tuple[float, ...] = (0.7, 0.3, 0.0)
    """Comparable itemsets are mined at these fractions of the threshold in order, until the window is full."""
    max_mined_sets: int = 1 << 20
    max_rule_itemsets: int = 5000
    max_splits_per_itemset: int = 10
    """Comparable rules come from a sample of the frequent itemsets, each of which is split in a few ways."""


TUNING = TargetTuning()


def randomize_thresholds(
    data: Transactions, constraints: Constraints, rng: np.random.Generator, budget: Budget
) -> Constraints:
    """Return `constraints` with lower, random thresholds for the patterns that are exposed in `data`.

    An itemset is comparable if it has the same size, and a rule if both its sides have the same sizes.
    """
    row_count, margin, min_count = len(data), constraints.margin, constraints.compute_min_count(len(data))
    sizes, antecedent_sizes = constraints.itemsets.sizes.tolist(), constraints.antecedents.sizes.tolist()
    support_thresholds, confidence_thresholds = (
        constraints.support_thresholds.copy(),
        constraints.confidence_thresholds.copy(),
    )
    exposed = np.flatnonzero(constraints.flag_exposed(data, budget)).tolist()
    window_size = max(TUNING.min_window_size, TUNING.window_size_per_pattern * len(exposed))
    mine_itemsets = functools.cache(lambda size: _mine_itemsets(data, size, min_count - margin, window_size))

    @functools.cache
    def sample_confidences(size: int, antecedent_size: int) -> np.ndarray:
        items, supports = mine_itemsets(size)
        sample = rng.permutation(np.flatnonzero(supports >= min_count))[: TUNING.max_rule_itemsets]
        splits = [
            *itertools.islice(itertools.combinations(range(size), antecedent_size), TUNING.max_splits_per_itemset)
        ]
        antecedents = SetFamily.of_ids(items[sample][:, splits].reshape(-1, antecedent_size).tolist(), data.labels)
        return np.repeat(supports[sample], len(splits)) / data.count_supports(antecedents, budget)

    for index in exposed:
        max_count = int(_draw_level(mine_itemsets(sizes[index])[1], min_count - margin, window_size, rng)) + margin
        is_fractional = constraints.mining_threshold[0] > 0
        support_thresholds[index] = (max_count, row_count, 1) if is_fractional else (0, 1, max_count + 1)
        if index < len(antecedent_sizes):
            numerator, denominator, _ = confidence_thresholds[index]
            confidences = sample_confidences(sizes[index], antecedent_sizes[index])
            level = _draw_level(confidences, numerator / denominator, window_size, rng)
            confidence_thresholds[index] = build_confidence_threshold(Fraction(level), row_count + margin)
    return replace(constraints, support_thresholds=support_thresholds, confidence_thresholds=confidence_thresholds)


def _draw_level(levels: np.ndarray, limit: float, window_size: int, rng: np.random.Generator) -> float:
    """Draw one of the `window_size` highest `levels` below `limit`."""
    window = np.sort(levels[levels < limit])[-window_size:]
    if len(window) < TUNING.min_comparable_count:
        return rng.uniform(TUNING.fallback_fraction * limit, limit)
    return float(rng.choice(window))


def _mine_itemsets(data: Transactions, size: int, limit: int, window_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the item matrix and the supports of the most frequent itemsets of `size` items.

    The minimum count steps through `mining_fractions` of `limit`, until `window_size` supports are below `limit`.
    The search uses one thread, so that truncating it at `max_mined_sets` is deterministic.
    """
    for min_count in dict.fromkeys(max(1, int(fraction * limit)) for fraction in TUNING.mining_fractions):
        with contextlib.closing(iter_frequent_itemsets(data, min_count=min_count, max_size=size)) as stream:
            batches = itertools.takewhile(lambda _: stream.count <= TUNING.max_mined_sets, stream.iter_batches())
            itemsets = SetFamily.concatenate([batch.take(batch.sizes == size) for batch in batches], data.labels)
        supports = np.empty(0, np.int64) if itemsets.supports is None else itemsets.supports
        if np.count_nonzero(supports < limit) >= window_size:
            break
    return itemsets.items.reshape(-1, size), supports
