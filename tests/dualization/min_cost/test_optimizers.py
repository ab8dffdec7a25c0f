"""Each optimizer in isolation, since in the portfolio the first one solves every small problem."""

import itertools
import math
import random
import sys

import numpy as np
import ortools.sat.python
import pytest

import fibad_solver as fs
from fibad_solver.dualization.min_cost import optimize
from fibad_solver.dualization.min_cost.covering import CostBounds, Covering
from fibad_solver.dualization.min_cost.optimize import ComponentSearch
from fibad_solver.dualization.min_cost.reductions import split_components
from fibad_solver.runtime.errors import DependencyError
from tests.dualization.min_cost.problems import compute_min_cost, generate_problem, override_tuning


def build_covering(edges, options):
    """Return the covering problem, its initial bounds and its minimum cost."""
    covering = Covering.from_problem(fs.make_problem(edges, **options), fs.Budget())
    return covering, CostBounds.from_transversal(covering, ~covering.build_mask()), compute_min_cost(edges, **options)


def assert_valid_bounds(covering, bounds, min_cost):
    assert bounds.lower_bound <= min_cost <= bounds.upper_bound == covering.compute_cost(bounds.incumbent)
    assert covering.compute_missed_weight(bounds.incumbent) <= covering.delta


def assert_solves(optimizer, edges, options, slice_work, memory_limit=None):
    covering, bounds, min_cost = build_covering(edges, options)
    search = ComponentSearch(covering, bounds, fs.Budget(time_limit=60, memory_limit=memory_limit))
    search.slice_work = search.cp_sat_slice_work = slice_work
    slices = optimizer(search)
    while not bounds.is_gap_closed:
        assert next(slices) > 0
        assert_valid_bounds(covering, bounds, min_cost)
    assert bounds.upper_bound == min_cost


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("optimizer", "slice_work"),
    [
        (ComponentSearch.run_branch_and_bound, 50),
        (ComponentSearch.run_core_guided_search, 10**6),
        (ComponentSearch.run_cp_sat, 10**10),
    ],
)
def test_exact_optimizer_proves_minimum_cost(optimizer, slice_work, seed):
    assert_solves(optimizer, *generate_problem(seed), slice_work)


@pytest.mark.parametrize("seed", range(12))
def test_core_guided_search_with_overlapping_cliques(seed):
    rng = random.Random(seed)
    edges = [pair for _ in range(8) for pair in itertools.combinations(rng.sample(range(16), rng.randint(2, 5)), 2)]
    weights = {item: rng.randint(1, 1 + seed % 3 * 5) for edge in edges for item in edge}
    solver_name = "glucose3" if seed % 2 else "minisat-gh"
    assert_solves(lambda search: search.run_core_guided_search(solver_name), edges, {"weights": weights}, 10**6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("costs", [[100] * 8 + [137], [6, 10, 15], range(10**9 - 5, 10**9), [1, 10**9 - 1, 10**9]])
def test_branch_and_bound_with_ill_conditioned_costs(costs, seed):
    (edges, options), rng = generate_problem(seed), random.Random(seed)
    assert_solves(
        ComponentSearch.run_branch_and_bound,
        edges,
        options | {"weights": {item: rng.choice(costs) for item in edges.labels}},
        10**5,
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("memory_limit", [1, 120_000])
def test_branch_and_bound_when_tableaux_exceed_memory_limit(memory_limit, seed):
    assert_solves(ComponentSearch.run_branch_and_bound, *generate_problem(seed), 10**5, memory_limit)


@pytest.mark.parametrize(
    "optimizer",
    [ComponentSearch.run_branch_and_bound, ComponentSearch.run_core_guided_search, ComponentSearch.run_cp_sat],
)
def test_cutoff_below_minimum_cost_becomes_lower_bound(optimizer):
    covering, bounds, min_cost = build_covering(*generate_problem(1))
    bounds.cutoff = min_cost - 1
    search = ComponentSearch(covering, bounds, fs.Budget())
    search.slice_work = search.cp_sat_slice_work = 10**10
    next(optimizer(search))
    assert bounds.lower_bound == min_cost - 1


@pytest.mark.parametrize("seed", range(12))
def test_local_search_and_lagrangian_bounds_are_tight(seed):
    covering, bounds, min_cost = build_covering(*generate_problem(seed))
    search = ComponentSearch(covering, bounds, fs.Budget())
    next(search.run_local_search())
    search.ascent.run_slice(bounds.cutoff, 10**9)
    assert_valid_bounds(covering, bounds, min_cost)
    assert 0.7 * min_cost <= math.ceil(search.ascent.bound) <= min_cost and bounds.upper_bound <= 1.05 * min_cost


@pytest.mark.parametrize("seed", range(30))
def test_probing_keeps_bounds_valid(seed):
    covering, bounds, min_cost = build_covering(*generate_problem(seed))
    search = ComponentSearch(covering, bounds, fs.Budget())
    # Poor multipliers cause probes that are too low.
    search.ascent.run_slice(bounds.cutoff, 10**9 if seed % 2 else 3_000)
    for _ in itertools.chain(search.probe_low_costs(), ["after the last slice"]):
        assert_valid_bounds(covering, bounds, min_cost)


@pytest.mark.parametrize("seed", range(8))
def test_knapsack_distributes_delta_over_components(seed):
    rng = random.Random(seed)
    edges = [rng.sample(range(start, start + 4), 2) for start in range(0, 20, 4) for _ in range(4)]
    weights = {item: rng.randint(1, 9) for edge in edges for item in edge}
    options = {"delta": 1 + seed, "edge_weights": [rng.randint(1, 3) for _ in edges], "weights": weights}
    covering, bounds, min_cost = build_covering(edges, options)
    components = split_components(covering, np.arange(len(covering.costs)), fs.Budget())
    for _ in ComponentSearch(covering, bounds, fs.Budget()).run_knapsack(components):
        assert_valid_bounds(covering, bounds, min_cost)
    assert bounds.lower_bound == bounds.upper_bound == min_cost


@pytest.mark.parametrize("seed", range(20))
def test_restart_after_reduced_cost_fixing_preserves_minimum(monkeypatch, seed):
    # The initial local search is so short that its incumbent is poor.
    override_tuning(
        monkeypatch, optimize, max_initial_branching_cells=0, initial_search_work=1, initial_search_work_per_incidence=0
    )
    edges, options = generate_problem(seed)
    assert fs.minimum_transversal(edges, **options).cost == compute_min_cost(edges, **options)


def test_probing_solves_large_sparse_problem_without_sat_solvers(monkeypatch):
    monkeypatch.setattr(optimize, "build_formula", None)
    edges, rng = fs.generate("random:n=3000,m=1500,size=4,seed=1").drop_unused_labels(), random.Random(1)
    minimum = fs.minimum_transversal(edges, {item: rng.randint(1, 100) for item in edges.labels})
    assert (minimum.cost, minimum.optimal) == (16_696, True)


@pytest.mark.parametrize(
    "find_cheapest",
    [
        lambda edges, weights: fs.minimum_transversal(edges, weights).members,
        lambda edges, weights: fs.transversals(edges, weights=weights, limit=1)[0],
    ],
)
def test_portfolio_continues_if_cp_sat_cannot_be_imported(monkeypatch, find_cheapest):
    edges, rng = fs.generate("random:n=60,m=120,size=4,seed=1").drop_unused_labels(), random.Random(1)
    weights, errors = {item: rng.randint(5, 9) for item in edges.labels}, []
    expected_cost = fs.minimum_transversal(edges, weights).cost

    class RecordingSearch(ComponentSearch):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.cp_sat_slice_work = 1  # CP-SAT is scheduled first

        def run_cp_sat(self):
            with pytest.raises(DependencyError) as caught:
                yield from super().run_cp_sat()
            errors.append(caught.value)
            raise caught.value

    monkeypatch.setattr(optimize, "ComponentSearch", RecordingSearch)
    monkeypatch.delattr(ortools.sat.python, "cp_model", raising=False)
    monkeypatch.setitem(sys.modules, "ortools.sat.python.cp_model", None)
    assert sum(map(weights.get, find_cheapest(edges, weights))) == expected_cost and errors
