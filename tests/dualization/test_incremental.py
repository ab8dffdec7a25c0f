import itertools
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization import incremental
from fibad_solver.sat.solvers import sat
from tests import oracles

EDGES = st.frozensets(st.integers(0, 5), min_size=1)


@pytest.mark.parametrize("solver", ["minisat-gh", "cadical195", "glucose4"])
@given(st.lists(st.none() | EDGES, max_size=20), st.none() | st.dictionaries(st.integers(0, 5), st.integers(0, 4)))
def test_interleaved_add_edge_and_next_match_brute_force(solver, steps, weights):
    def compute_cost(members):
        return 0 if weights is None else sum(weights.get(item, 1) for item in members)

    search, edges, returned = fs.IncrementalTransversals(weights=weights, solver=solver), [], set()
    for edge in steps:
        if edge is not None:
            search.add_edge(edge)
            edges.append(edge)
            continue
        remaining = oracles.find_transversals(edges) - returned
        transversal = next(search, None)
        assert transversal in remaining if remaining else transversal is None
        if remaining:
            assert compute_cost(transversal) == min(map(compute_cost, remaining))
            returned.add(transversal)
    assert set(search) == oracles.find_transversals(edges) - returned


def test_empty_edge_ends_iteration():
    search = fs.IncrementalTransversals([[vertex] for vertex in range(130)])
    assert list(search) == [frozenset(range(130))]
    search.add_edge([])
    assert list(search) == []


@pytest.mark.parametrize("seed", range(12))
def test_long_loop_with_unhit_edges_hit_edges_and_blocked_results(monkeypatch, seed):
    # These limits force the solver thread and the backends.
    monkeypatch.setattr(sat, "TUNING", sat.SatTuning(inline_conflicts=1 + seed % 3 * 100))
    tuning = replace(incremental.TUNING, base_conflict_limit=1, min_results_for_backend=3 + seed // 8 * 1000)
    monkeypatch.setattr(incremental, "TUNING", replace(tuning, max_skipped_per_result=3 + seed % 4 * 5))
    rng, all_edges = random.Random(seed), fs.generate(f"random:n=18,m=50,size=2,max_size=5,seed={seed}").to_lists()
    weights = {item: rng.choice([0, 0.5, 1.25, 3, 7]) for item in range(1, 17)} if seed % 2 else None
    search, edges, returned = fs.IncrementalTransversals(weights=weights), [], set()

    def compute_cost(members):
        return 0 if weights is None else sum(weights.get(item, 1) for item in members)

    for transversal in search:
        if len(edges) < 60 and rng.random() < 0.3:
            assert compute_cost(transversal) == min(
                map(compute_cost, set(fs.transversals(edges, backend="mmcs")) - returned)
            )
        assert transversal not in returned and all(transversal.intersection(edge) for edge in edges)
        assert all(any(transversal.intersection(edge) == {item} for edge in edges) for item in transversal)
        returned.add(transversal)
        unhit = [edge for edge in all_edges if transversal.isdisjoint(edge)]
        for edge in unhit[: rng.choice([0, 1, 1, 1, 2])] + rng.sample(all_edges, rng.random() < 0.05):
            search.add_edge(edge + edge[:1])
            edges.append(edge)
    assert set(fs.transversals(edges, backend="mmcs")) <= returned


@pytest.mark.parametrize("seed", range(5))
def test_invalidated_results_are_repaired_without_solver(seed):
    rng, all_edges = random.Random(seed), fs.generate(f"random:n=40,m=300,size=2,max_size=9,seed={seed}").to_lists()
    search, edges = fs.IncrementalTransversals(all_edges[:20]), all_edges[:20]
    for transversal in search:
        assert all(transversal.intersection(edge) for edge in edges)
        assert all(any(transversal.intersection(edge) == {item} for edge in edges) for item in transversal)
        if not (unhit := [edge for edge in all_edges if transversal.isdisjoint(edge)]):
            break
        for edge in [*unhit[: rng.randint(1, 3)], rng.choice(all_edges)]:
            search.add_edge(edge)
            edges.append(edge)
    assert not unhit and search._solver is None


@pytest.mark.parametrize("max_skipped_per_result", [2, 100])
@given(st.lists(st.integers(1, 6) | EDGES, max_size=20))
def test_edges_added_while_backend_is_running(max_skipped_per_result, steps):
    search, edges, returned = fs.IncrementalTransversals(), [], set()
    with pytest.MonkeyPatch.context() as patch:
        tuning = replace(incremental.TUNING, min_results_for_backend=1, max_skipped_per_result=max_skipped_per_result)
        patch.setattr(incremental, "TUNING", tuning)
        for step in [{0, 1, 2}, {3, 4, 5}, *steps, 100]:
            if not isinstance(step, int):
                search.add_edge(step)
                edges.append(step)
                continue
            remaining, actual = oracles.find_transversals(edges) - returned, list(itertools.islice(search, step))
            assert set(actual) <= remaining and len(set(actual)) == len(actual) == min(step, len(remaining))
            returned.update(actual)


def test_hard_weighted_problem_falls_back_to_least_cost_backend():
    edges, rng = fs.generate("random:n=80,m=150,size=5,seed=1"), random.Random(0)
    weights = {item: rng.randint(50, 100) for item in edges.labels}
    search = fs.IncrementalTransversals(edges, weights=weights, budget=(budget := fs.Budget(time_limit=60)))
    costs = [sum(map(weights.get, next(search))) for _ in range(3)]
    assert budget.statistics["nodes"] and costs == sorted(costs)
    assert costs[0] == fs.minimum_transversal(edges, weights).cost


@pytest.mark.parametrize("edge", ["ab", 3, [[1]]])
def test_invalid_edge_raises_and_leaves_state_unchanged(edge):
    search = fs.IncrementalTransversals([{1}])
    with pytest.raises(fs.InputError, match=r"collection|hashable"):
        search.add_edge(edge)
    assert list(search) == [{1}]


@pytest.mark.parametrize(
    "weights",
    [
        {"a": 1.0000000000001, "b": 1.0000000000004},
        {"b": 1.0000000000001, "a": 1.0000000000004},
        {"a": 0.1000000000000011, "b": 0.1000000000000022, "unused": 10**9},
        {"b": 0.1000000000000011, "a": 0.1000000000000022, "unused": 10**9},
    ],
)
def test_weights_are_rounded_like_minimum_transversal(weights):
    expected = {min(weights, key=weights.get)}
    assert fs.minimum_transversal([{"a", "b"}], weights).members == expected
    assert next(fs.IncrementalTransversals([{"a", "b"}], weights=weights)) == expected


def test_costs_are_rescaled_when_new_items_appear():
    weights = {"a": 0.1000000000000011, "b": 0.1000000000000022, "c": 10**6, "d": 10**6 + 1}
    search = fs.IncrementalTransversals([{"a", "b"}], weights=weights)
    assert next(search) == {"a"}
    search.add_edge({"c", "d", "unweighted"})
    assert [transversal - {"a", "b"} for transversal in search] == [{"unweighted"}] * 2 + [{"c"}] * 2 + [{"d"}] * 2


@pytest.mark.parametrize("limit", [{"time_limit": 0.05}, {"memory_limit": "1MB"}])
def test_limits_apply_to_infinite_arguments(limit):
    with pytest.raises(fs.LimitError):
        fs.IncrementalTransversals(itertools.repeat([1]), budget=fs.Budget(**limit))
    with pytest.raises(fs.LimitError):
        fs.IncrementalTransversals(budget=fs.Budget(**limit)).add_edge(itertools.count())


def test_non_iterable_edges_are_rejected():
    with pytest.raises(fs.InputError, match="edges must be a collection"):
        fs.IncrementalTransversals(5)
