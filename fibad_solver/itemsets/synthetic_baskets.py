"""Built-in example data."""

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.kernels.sets import compute_offsets, gather_sets
from fibad_solver.runtime.errors import validate_integer

_PATTERN_COUNT = 40
_KEEP_PROBABILITY = 0.9


def synthetic_baskets(rows: int = 10_000, items: int = 100, mean_size: int = 10, seed: int = 0) -> Transactions:
    """Generate random baskets with planted patterns.

    Each basket is the union of a few patterns, whose popularity follows Zipf's law, minus 10% of its items at random.

    Parameters
    ----------
    rows : int, default 10000
        Number of baskets.
    items : int, default 100
        Number of items, which are the integers from 1.
    mean_size : int, default 10
        Approximate mean number of items in a basket.
    seed : int, default 0
        Seed of the random number generator.

    Returns
    -------
    Transactions
        The baskets.

    Raises
    ------
    InputError
        If ``rows`` or ``items`` is not an integer >= 1.

    Examples
    --------
    >>> len(synthetic_baskets(rows=50))
    50
    """
    rng = np.random.default_rng(seed)
    sizes = np.minimum(2 + rng.poisson(2.5, _PATTERN_COUNT), validate_integer(items, "items", 1))
    patterns = np.concatenate([rng.choice(items, size, replace=False) for size in sizes]).astype(np.int32)
    popularity = 1 / np.arange(1, _PATTERN_COUNT + 1)
    popularity /= popularity.sum()
    # The factor 1.1 compensates for patterns that are sampled twice for one basket.
    mean_patterns = 1.1 * mean_size / (_KEEP_PROBABILITY * float(popularity @ sizes))
    patterns_per_basket = 1 + rng.poisson(max(0, mean_patterns - 1), validate_integer(rows, "rows", 1))
    offsets, sampled_items = gather_sets(
        compute_offsets(sizes), patterns, rng.choice(_PATTERN_COUNT, patterns_per_basket.sum(), p=popularity)
    )
    is_kept = rng.random(len(sampled_items)) < _KEEP_PROBABILITY
    baskets = SetFamily.from_codes(
        compute_offsets(is_kept)[offsets[compute_offsets(patterns_per_basket)]],
        sampled_items[is_kept],
        range(1, items + 1),
    )
    return Transactions.from_family(baskets.drop_unused_labels(), f"synthetic baskets, seed {seed}")
