"""The two kernels of `mmcs`, their size bounds, and the growth of their work."""

import contextlib
import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization import driver
from fibad_solver.dualization.backends.mmcs import backend
from tests import oracles
from tests.support import set_families

SHORT_EDGES = st.lists(st.frozensets(st.integers(0, 8), min_size=1, max_size=3), max_size=12)


@contextlib.contextmanager
def force_sparse_search(is_sparse=True):
    with mock.patch.object(backend, "prefers_sparse_search", return_value=is_sparse):
        yield


def count_steps_and_transversals(edges, **options):
    budget = fs.Budget()
    count = driver.count_solutions(fs.make_problem(edges, **options), backend.Mmcs(), budget)
    return budget.statistics["steps"], count


@pytest.mark.parametrize("is_sparse", [True, False])
@settings(max_examples=300)
@given(
    SHORT_EDGES | set_families(), st.none() | st.integers(0, 5), st.lists(st.integers(0, 8), max_size=3, unique=True)
)
def test_both_searches_match_brute_force(is_sparse, edges, max_size, constrained):
    constrained = [vertex for vertex in constrained if vertex in oracles.get_universe(edges)]
    required, forbidden = constrained[1:2], constrained[::2]
    with force_sparse_search(is_sparse):
        actual = fs.transversals(edges, backend="mmcs", max_size=max_size, required=required, forbidden=forbidden)
    assert actual.to_lists() == oracles.sort_canonically(
        members
        for members in oracles.find_transversals(edges)
        if members.issuperset(required)
        and members.isdisjoint(forbidden)
        and (max_size is None or len(members) <= max_size)
    )


@given(set_families(), st.integers(1, 2), st.none() | st.integers(0, 3))
def test_delta_free_sets_match_brute_force(edges, delta, max_size):
    actual = fs.transversals(edges, backend="mmcs", delta=delta, variant="delta-free", max_size=max_size)
    expected = oracles.find_transversals(edges, delta, "delta-free")
    assert set(actual) == {members for members in expected if max_size is None or len(members) <= max_size}


@given(set_families(), set_families(min_sets=1), st.integers(0, 2), st.integers(1, 3))
def test_frequent_mmcs_matches_brute_force(edges, rows, delta, min_count):
    family = fs.SetFamily.from_sets(edges)
    pruning = backend.FrequentMmcs(fs.SetFamily.from_sets(rows).reindex_labels(family.labels), min_count)
    expected = {
        members
        for members in oracles.find_transversals(edges, delta)
        if oracles.count_support(rows, members) >= min_count
    }
    assert set(fs.transversals(family, backend=pruning, delta=delta)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_split_sparse_search_is_complete(seed):
    edges = fs.generate(f"random:n=36,m=50,size=2,max_size=3,seed={seed}")
    expected = fs.transversals(edges, backend="mmcs")
    with (
        force_sparse_search(),
        mock.patch.object(fs.Budget, "is_time_slice_over", True),
        ThreadPoolExecutor(2) as executor,
    ):
        assert fs.transversals(edges, backend="mmcs", executor=executor) == expected and len(expected) > 1000


def make_path_border(n):
    """Return the negative border of the transactions {i, i + 1}."""
    return [pair for pair in itertools.combinations(range(n), 2) if pair[1] - pair[0] > 1]


@pytest.mark.parametrize(
    ("make_edges", "n", "count_expected", "growth"),
    [
        (make_path_border, 300, lambda n: n - 1, 4),
        (lambda n: [[vertex] for vertex in range(n)], 25_000, lambda _: 1, 2),
        (lambda n: [[0, vertex] for vertex in range(1, n)], 10_000, lambda _: 2, 2),
    ],
)
def test_work_and_memory_are_proportional_to_output_size(make_edges, n, count_expected, growth):
    count_steps_and_transversals(make_edges(n))
    costs = []
    for size in (n, 2 * n):
        edges = fs.SetFamily.from_sets(make_edges(size))
        tracemalloc.start()
        steps, actual_count = count_steps_and_transversals(edges)
        costs.append((steps, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
        assert actual_count == count_expected(size)
    assert all(large < 1.15 * growth * small for small, large in zip(*costs, strict=True))


def test_threads_add_little_work_to_a_deep_search():
    star, steps = fs.make_problem([[0, vertex] for vertex in range(1, 20_001)]), []
    for threads in (1, 2):
        budget = fs.Budget(threads=threads)
        with mock.patch.object(fs.Budget, "is_time_slice_over", True):
            assert driver.count_solutions(star, backend.Mmcs(), budget) == 2
        steps.append(budget.statistics["steps"])
    assert 0 < steps[1] <= 3 * steps[0]


@pytest.mark.parametrize(("pairs", "delta"), [(60, 0), (60, 2), (25_000, 0)])
def test_packing_bound_prunes_at_root(pairs, delta):
    steps, count = count_steps_and_transversals(
        fs.generate(f"matching:n={2 * pairs}"), max_size=pairs - delta - 1, delta=delta
    )
    assert count == 0 and steps <= 10 * pairs


@pytest.mark.parametrize("vertices", [1000, 50_000])
def test_first_transversals_of_large_random_graph(vertices):
    edges = fs.generate(f"random:n={vertices},m={2 * vertices},size=2,max_size=3")
    assert backend.prefers_sparse_search(fs.make_problem(edges))
    actual = fs.transversals(edges, backend="mmcs", limit=10, memory_limit="20MB")
    assert len(set(actual)) == 10
    for transversal in actual[:2]:
        intersections = [edge & transversal for edge in edges]
        assert all(intersections) and frozenset().union(*(hit for hit in intersections if len(hit) == 1)) == transversal


def test_size_bound_does_not_select_large_bit_matrices():
    star = fs.as_family([[0, leaf] for leaf in range(1, 100_000)])
    assert fs.transversals(star, backend="mmcs", max_size=2, memory_limit="50MB").to_lists() == [[0]]
