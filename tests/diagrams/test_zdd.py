"""ZDD construction, variable orders, set difference and module contraction."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.core.components import find_component_roots
from fibad_solver.diagrams import vertex_order
from fibad_solver.diagrams.operations import run_to_completion, subtract_sets
from fibad_solver.diagrams.paths import iter_path_batches
from fibad_solver.diagrams.sifting import sift_zdd
from fibad_solver.diagrams.zdd import BOTTOM, build_zdd
from fibad_solver.dualization.backends.default.reduction import Expansion, contract_modules
from fibad_solver.sat.generate import shuffle_hypergraph
from tests import oracles
from tests.support import set_families

BUDGET = fs.Budget()


def list_sets(diagram, labels):
    return oracles.sort_canonically(members for batch in iter_path_batches(diagram, labels) for members in batch)


def sift(zdd, order):
    return run_to_completion(sift_zdd(zdd, order, BUDGET, max_growth=1.2), BUDGET)


def make_random_order(family, seed):
    return np.random.default_rng(seed).permutation(len(family.labels)).astype(np.int32)


@given(set_families(items=9, max_sets=30), st.integers(0, 9), st.sampled_from([0, 70, 700]))
def test_zdd_is_reduced_and_contains_each_set_once(sets, seed, unused_count):
    family = fs.SetFamily.from_sets(sets)
    family = family.extend_universe([*family.labels, *range(100, 100 + unused_count)])  # 700 makes the sets sparse
    diagram = build_zdd(family, make_random_order(family, seed), BUDGET)
    assert list_sets(diagram, family.labels) == oracles.sort_canonically(set(sets))
    assert len(set(zip(*diagram[:3], strict=True))) == diagram.node_count
    assert BOTTOM not in diagram.high[2:]


def test_zdd_larger_than_initial_table_capacity():
    rng = random.Random(0)
    family = fs.SetFamily.from_sets({frozenset(rng.sample(range(9000), 4)) for _ in range(5000)})
    assert list_sets(
        build_zdd(family, make_random_order(family, 0), BUDGET), family.labels
    ) == oracles.sort_canonically(family)


def sum_cuts(family, order):
    """Sum, over all levels, the number of distinct cofactors with respect to the items above the level."""
    total = 0
    for level in range(len(order)):
        above, cofactors = set(order[:level].tolist()), {}
        for members in map(frozenset, family.id_lists()):
            cofactors.setdefault(members & above, set()).add(members - above)
        total += len({frozenset(cofactor) for cofactor in cofactors.values() if any(cofactor)})
    return total


@given(set_families(items=9, max_sets=40), st.integers(0, 9))
def test_sifting_preserves_sets_and_never_increases_cuts(sets, seed):
    family = fs.SetFamily.from_sets(sets)
    before = build_zdd(family, order := make_random_order(family, seed), BUDGET)
    after, order = sift(before, order)
    assert list_sets(after, family.labels) == oracles.sort_canonically(set(sets))
    assert after.node_count == build_zdd(family, order, BUDGET).node_count
    assert sum_cuts(family, order) <= sum_cuts(family, make_random_order(family, seed))


def test_sifting_separates_independent_branches_at_equal_node_count():
    edges = fs.SetFamily.from_sets([[0, first, first + 8] for first in range(1, 9)])
    order = np.arange(17, dtype=np.int32)
    before = build_zdd(edges, order, BUDGET)
    after, order = sift(before, order)
    assert after.node_count == before.node_count
    assert all(left % 8 == right % 8 for left, right in order[order > 0].reshape(-1, 2))


def test_sifting_and_correlation_make_pairs_adjacent():
    edges = shuffle_hypergraph(fs.generate("dual-matching:n=16"), 0)
    order = vertex_order.order_by_frequency(edges)
    interleaved = build_zdd(edges, order, BUDGET)
    assert sift(interleaved, order)[0].node_count < interleaved.node_count / 2
    assert build_zdd(edges, vertex_order.order_by_correlation(edges, BUDGET, 0.9), BUDGET).node_count == 2 + 16


def compute_cut_width(edges, order):
    positions = np.argsort(order)[edges.items].reshape(-1, 2)
    return max(((positions.min(axis=1) <= cut) & (positions.max(axis=1) > cut)).sum() for cut in range(len(order)))


@pytest.mark.parametrize(
    ("edges", "is_depth_first", "width"),
    [
        ([(vertex, (vertex + 1) % 200) for vertex in range(200)], False, 2),
        ([(vertex, (vertex - 1) // 2) for vertex in range(1, 255)], True, 14),
        ([*((v, v + 4) for v in range(196)), *((v, v + 1) for v in range(200) if v % 4 < 3)], False, 8),
    ],
    ids=["cycle", "tree", "strip"],
)
def test_cut_width_order_has_small_width(edges, is_depth_first, width):
    graph = shuffle_hypergraph(fs.SetFamily.from_sets(edges), 0)
    assert compute_cut_width(graph, vertex_order.order_by_cut_width(graph, BUDGET, is_depth_first)) <= width


@given(set_families(), st.data())
def test_subtract_sets_matches_set_difference(sets, data):
    family = fs.SetFamily.from_sets(set(sets))
    subtrahend = family.take(np.array([data.draw(st.booleans()) for _ in family], bool))
    order = make_random_order(family, 0)
    remainder = subtract_sets(build_zdd(family, order, BUDGET), order, subtrahend, BUDGET)
    assert list_sets(remainder, family.labels) == oracles.sort_canonically(set(family) - set(subtrahend))


@given(st.lists(st.frozensets(st.integers(0, 7), min_size=1, max_size=3), max_size=7))
def test_module_contraction_preserves_transversals(sets):
    edges = fs.SetFamily.from_sets(sets)
    contracted, merges = contract_modules(edges, BUDGET)
    transversals = fs.SetFamily.from_sets(oracles.find_transversals(list(contracted))).reindex_labels(edges.labels)
    diagram = Expansion.from_merges(merges, len(edges.labels)).expand(
        build_zdd(transversals, make_random_order(edges, 0), BUDGET), BUDGET
    )
    assert list_sets(diagram, edges.labels) == oracles.sort_canonically(oracles.find_transversals(sets))


def test_read_once_formula_contracts_to_one_vertex():
    contracted, merges = contract_modules(shuffle_hypergraph(fs.generate("dual-matching:n=20"), 0), BUDGET)
    assert (contracted.id_lists(), len(merges)) == ([[0]], 19)


def test_component_roots():
    edges = fs.SetFamily.from_sets([[4, 6], [1, 5], [2, 6], [3], [0, 4]])
    assert find_component_roots(edges).tolist() == [0, 1, 0, 3, 0, 1, 0]
