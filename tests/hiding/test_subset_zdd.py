import random

import pytest

import fibad_solver as fs
from fibad_solver.core.family import SetFamily
from fibad_solver.diagrams.operations import build_subset_zdd
from fibad_solver.diagrams.paths import iter_path_batches
from fibad_solver.runtime.budget import Budget
from tests.oracles import list_subsets


@pytest.mark.parametrize(("set_count", "excluded_count"), [(0, 0), (0, 2), (1, 0), (3, 3), (20, 5), (900, 300)])
def test_subset_zdd_matches_brute_force(set_count, excluded_count):
    rng, labels = random.Random(set_count), tuple(range(10 + set_count // 30))
    included, excluded = (
        [frozenset(rng.sample(labels, rng.randint(0, 7))) for _ in range(count)]
        for count in (set_count, excluded_count)
    )
    zdd = build_subset_zdd(*(fs.as_family(sets).reindex_labels(labels) for sets in (included, excluded)), Budget())
    expected = set().union(*map(list_subsets, included)).difference(*map(list_subsets, excluded), [frozenset()])
    actual = list(SetFamily.concatenate(list(iter_path_batches(zdd, labels)), labels))
    assert (len(actual), set(actual)) == (len(expected), expected)
