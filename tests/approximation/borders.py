"""Strategies and generators of positive borders."""

import random

from hypothesis import strategies as st

from tests import oracles
from tests.support import set_families

UNIVERSE = frozenset(range(8))
"""It has one item more than `antichains` uses, so that some item is always infrequent."""

antichains = set_families(items=7, max_sets=12).map(oracles.select_maximal)
universes = st.sampled_from([UNIVERSE, UNIVERSE - {7}])


def generate_border(seed, items, count, sizes):
    """Return maximal sets that form clusters, as those of real data do."""
    rng = random.Random(seed)
    clusters = [rng.sample(range(items), min(items, 2 * max(sizes))) for _ in range(1 + items // 10)]
    return oracles.select_maximal(rng.sample(rng.choice(clusters), rng.choice(sizes)) for _ in range(count))


def build_edges(positive, universe):
    """Return the complements of the positive sets, in their canonical order."""
    return [frozenset(universe).difference(members) for members in oracles.sort_canonically(positive)]
