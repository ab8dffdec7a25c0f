"""The `least-cost` backend and its enumerators."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization.min_cost import backend, reductions
from tests import oracles
from tests.dualization.min_cost.problems import (
    compute_costs,
    generate_problem,
    list_transversals,
    override_tuning,
    small_problems,
)
from tests.support import DATA


@pytest.mark.parametrize(
    "enumerator", [backend.enumerate_by_windows, backend.enumerate_by_cores, backend.enumerate_by_sorting]
)
@given(small_problems(), st.none() | st.integers(0, 4))
def test_enumerator_matches_brute_force_in_cost_order(enumerator, problem, max_size):
    edges, options = problem
    slices = enumerator(fs.make_problem(edges, max_size=max_size, **options), fs.Budget())
    actual = [members for _, batch in slices for members in batch]
    expected = [
        members
        for members in oracles.find_transversals(edges, options["delta"], edge_weights=options["edge_weights"])
        if options["required"] <= members
        and not options["forbidden"] & members
        and (max_size is None or len(members) <= max_size)
    ]
    assert oracles.sort_canonically(actual) == oracles.sort_canonically(expected)
    assert compute_costs(actual, options["weights"]) == sorted(compute_costs(expected, options["weights"]))


@pytest.mark.parametrize("seed", range(8))
def test_interleaved_enumerators_with_overflowing_windows_yield_no_duplicate(monkeypatch, seed):
    override_tuning(
        monkeypatch,
        backend,
        core_delay=0,
        sorting_delay=0,
        max_weight=1 / 30,  # the enumerator that is ahead is slowed down, so the others overtake it
        min_buffer_size=2,
        max_sorted_bytes=0 if seed % 4 else 1 << 20,
        min_slice_work=50_000,
        slice_work_per_result=0,
    )
    edges, options = generate_problem(seed, vertex_count=17)
    actual = list(fs.iter_transversals(edges, backend="least-cost", **options))
    assert fs.SetFamily.from_sets(actual) == list_transversals(edges, **options)
    assert (costs := compute_costs(actual, options["weights"])) == sorted(costs)


@pytest.mark.parametrize("weight", [0, 1])
def test_transversals_of_equal_cost_are_streamed(weight):
    edges = fs.generate("matching:n=90")
    stream = fs.iter_transversals(edges, weights=dict.fromkeys(edges.labels, weight), backend="least-cost")
    assert len(set(itertools.islice(stream, 5_000))) == 5_000


@pytest.mark.parametrize("seed", range(8))
def test_window_enumerator_with_max_size(seed):
    edges, options = generate_problem(seed, vertex_count=20)
    max_size = int(np.median(list_transversals(edges, **options).sizes)) - seed % 2
    slices = backend.enumerate_by_windows(fs.make_problem(edges, max_size=max_size, **options), fs.Budget())
    actual = [members for _, batch in slices for members in batch]
    assert fs.SetFamily.from_sets(actual) == list_transversals(edges, max_size=max_size, **options)
    assert (costs := compute_costs(actual, options["weights"])) == sorted(costs)


def test_order_with_full_precision_float_weights():
    edges, rng = generate_problem(3)[0], random.Random(0)
    weights = {item: rng.random() for item in edges.labels}
    actual = fs.transversals(edges, weights=weights, limit=300, backend="least-cost")
    expected_costs = sorted(compute_costs(list_transversals(edges), weights))[:300]
    assert compute_costs(actual, weights) == pytest.approx(expected_costs)


@pytest.mark.parametrize("seed", range(24))
def test_component_enumerator_matches_mmcs(monkeypatch, seed):
    override_tuning(monkeypatch, backend, min_split_vertices=0)
    for module in (backend, reductions):
        monkeypatch.setattr(module, "MAX_POOLED_SIZE", 1 + seed % 3 * 2)
    rng = random.Random(seed)
    edges = [rng.sample(range(start, 20, 4), rng.randint(2, 3)) for start in range(4) for _ in range(rng.randint(2, 5))]
    items = sorted(oracles.get_universe(edges))
    weights, (forbidden, *required) = {item: rng.randint(0, 5) for item in items}, rng.sample(items, 1 + seed % 4)
    options = {"weights": weights, "required": required, "forbidden": [forbidden]}
    problem, expected = fs.make_problem(edges, **options), list_transversals(edges, **options)
    batches = [batch for _, batch in backend.enumerate_by_components(problem, fs.Budget()) if len(batch)]
    for batch in batches:
        assert compute_costs(batch, weights) == sorted(compute_costs(expected, weights))[: len(batch)]
    assert batches[-1] == expected if len(expected) else not batches
    assert fs.transversals(edges, **options) == expected


def test_required_item_in_no_transversal_ends_ordered_search():
    edges = fs.read_sets(DATA / "small-inputs" / "ten_components.txt")
    assert not fs.transversals(edges, required=[40], order="smallest", limit=1, time_limit=60)


def test_cheapest_of_many_components_with_integrality_gaps():
    component, options = generate_problem(1, vertex_count=14)
    first, second = sorted(compute_costs(list_transversals(component), options["weights"]))[:2]
    edges = [{100 * copy + item for item in edge} for copy in range(40) for edge in component]
    weights = {item: options["weights"][item % 100] for item in oracles.get_universe(edges)}
    actual = fs.transversals(edges, weights=weights, limit=3, time_limit=60)
    assert len(set(actual)) == 3 and compute_costs(actual, weights) == [40 * first, *[39 * first + second] * 2]
