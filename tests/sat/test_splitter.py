import itertools
import random
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization import driver
from fibad_solver.dualization.backends.solver.backend import Sat, compute_median_part_edges
from fibad_solver.dualization.backends.solver.split_policy import SplitTuning
from fibad_solver.dualization.registry import make_backend
from fibad_solver.sat.encodings.cover import Cover
from tests import oracles
from tests.support import set_families


def run_search(edges, backend, limit=None, **options):
    budget = fs.Budget()
    return driver.collect_transversals(
        fs.make_problem(edges, **options), make_backend(backend), budget, limit
    ), budget.statistics


def draw_sparse_graph(vertex_count, edge_count):
    rng = random.Random(0)
    return [rng.sample(range(vertex_count), rng.choice((2, 3))) for _ in range(edge_count)]


@pytest.mark.parametrize("backend", ["sat", "sat:split=1", "sat:part_size=3", "cp-sat"])
@settings(max_examples=30)
@given(set_families(), st.integers(0, 5), st.integers(1, 2))
def test_grouping_yields_each_solution_once(backend, edges, common_count, size):
    edges = [{*edge, *range(100, 100 + common_count)} for edge in edges]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(make_backend(backend)), "tuning", replace(make_backend(backend).tuning, max_group_size=size))
        assert fs.transversals(edges, backend=backend).to_lists() == oracles.sort_canonically(
            oracles.find_transversals(edges)
        )


def test_common_vertices_are_solved_in_groups():
    edges = [set(range(3000)) - {omitted} for omitted in range(4)]
    transversals, statistics = run_search(edges, "sat")
    assert transversals == fs.transversals(edges) and statistics["models"] == len(transversals) == 3002
    assert statistics["parts"] < 30 and statistics["variables"] < 3100


def test_subproblem_within_delta_is_not_split():
    edges = list(itertools.combinations(range(10), 5))
    transversals, statistics = run_search(edges, "sat:part_size=10", delta=126)
    assert transversals.to_lists() == [[vertex] for vertex in range(10)] and statistics["parts"] == 10


def test_splitting_ignores_encoding_class():
    copy = type("Copy", (fs.Encoding,), {name: vars(Cover)[name] for name in ("handles_delta", "claims", "encode")})
    edges = fs.generate("random:n=20,m=1500,p=0.7,seed=1")
    (transversals, statistics), (expected, expected_statistics) = (
        run_search(edges, Sat(encoding=copy())),
        run_search(edges, "sat"),
    )
    del statistics["encoding_seconds"], expected_statistics["encoding_seconds"]
    assert transversals == expected and statistics == expected_statistics and expected_statistics["parts"] > 1


def test_threshold_graph_subproblems_are_nontrivial():
    edges = fs.generate("self-dual-threshold:n=202")
    transversals, statistics = run_search(edges, "sat")
    assert transversals == edges and compute_median_part_edges(statistics) >= 30


def test_large_sparse_graph_is_not_split():
    edges = draw_sparse_graph(20_000, 40_000)
    transversals, statistics = run_search(edges, "sat", limit=3)
    assert len(transversals) == 3 and statistics["parts"] == 1
    for transversal in transversals:
        hits = [transversal.intersection(edge) for edge in edges]
        assert all(hits) and transversal == {vertex for hit in hits if len(hit) == 1 for vertex in hit}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_delta_on_a_sparse_graph_stays_within_the_memory_limit(tmp_path):
    fs.write_sets(draw_sparse_graph(5_000, 10_000), tmp_path / "edges.txt")
    script = """
import re, fibad_solver as fs
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
fs.transversals([[1, 2], [2, 3], [3, 4]], backend="sat", delta=1)
before = peak()
transversals = fs.transversals(fs.read_sets("edges.txt"), backend="sat", delta=5, limit=1, memory_limit="200MB")
print(len(transversals), peak() - before)
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    count, kilobytes = map(int, process.stdout.split())
    assert count == 1 and kilobytes < 200_000


@pytest.mark.parametrize("solver", ["minisat-gh", "glucose42"])
@pytest.mark.parametrize(
    ("spec", "delta"), [("cycle:n=18", 0), ("random:n=70,m=7,size=2,max_size=3,seed=2", 0), ("cycle:n=12", 1)]
)
def test_overflow_yields_each_solution_once(solver, spec, delta, monkeypatch):
    monkeypatch.setattr(Sat, "tuning", SplitTuning(blocking_literals_per_vertex=1, min_density=1))
    edges = fs.generate(spec)
    transversals, statistics = run_search(edges, f"sat:solver={solver}", delta=delta)
    assert transversals == fs.transversals(edges, backend="mmcs", delta=delta) and statistics["parts"] > 3


def test_few_models_of_a_sparse_hypergraph_are_discarded():
    transversals, statistics = run_search(fs.generate("random:n=400,m=300,size=12,seed=7"), "sat", limit=8_000)
    assert statistics["parts"] > 1 and statistics["models"] < 1.2 * len(transversals)


def test_split_setting_respects_memory_limit():
    with pytest.raises(fs.MemoryLimitError, match="blocking clauses"):
        fs.count_transversals(fs.generate("matching:n=200"), backend="sat:split=1000000000", memory_limit="1MB")
