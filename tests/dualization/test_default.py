"""The default backend's decomposition and portfolio, and the negative border by links."""

import itertools
import random
import tracemalloc
from unittest import mock

import pytest

import fibad_solver as fs
from fibad_solver.diagrams.operations import TableMemory
from fibad_solver.dualization import driver, duality
from fibad_solver.dualization.backends.default import backend as default
from fibad_solver.dualization.backends.default import reduction
from fibad_solver.dualization.backends.mmcs import backend as mmcs
from fibad_solver.dualization.registry import choose_backend
from fibad_solver.sat.generate import shuffle_hypergraph
from tests import oracles
from tests.support import DATA, needs_data


def make_disjoint_copies(edges, count, width=100):
    return [[width * copy + vertex for vertex in edge] for copy in range(count) for edge in edges]


def make_edges_with_modules(rng):
    """Return up to three random components, with some vertices replaced by OR modules or AND modules."""
    edges = []
    for first in range(0, 100 * rng.randint(1, 3), 100):
        edges += [[first + vertex for vertex in rng.sample(range(6), rng.randint(1, 3))] for _ in range(5)]
    for new in range(1000, 1000 + rng.randint(0, 4)):
        old = rng.choice(rng.choice(edges))
        if rng.random() < 0.5:
            edges = [edge + [new] * (old in edge) for edge in edges]
        else:
            edges += [[new if vertex == old else vertex for vertex in edge] for edge in edges if old in edge]
    return edges


@pytest.fixture(params=[0, 1, 3, 10**9], ids="zdd after {} batches".format)
def forced_switch(request, monkeypatch):
    """Separate every component, use tiny MMCS batches, and run the ZDD algorithm after a fixed number of them."""
    tuning = reduction.ReductionTuning(max_pooled_size=0, min_contracted_fraction=0, nodes_per_chunk=16)
    monkeypatch.setattr(reduction, "TUNING", tuning)
    monkeypatch.setattr(mmcs, "TUNING", mmcs.MmcsTuning(batch_item_range=(8, 8)))

    def compute_step_limit(self, *_):
        self.call_count = getattr(self, "call_count", 0) + 1
        return 1e15 if self.call_count > request.param else -1

    monkeypatch.setattr(default.ComponentSolver, "_compute_zdd_step_limit", compute_step_limit)


@pytest.mark.usefixtures("forced_switch")
def test_each_transversal_is_yielded_once():
    for seed in range(15):
        rng = random.Random(seed)
        edges = make_edges_with_modules(rng)
        first, second = rng.sample(sorted(oracles.get_universe(edges)), 2)
        for options in ({}, {"required": [first], "forbidden": [second]}, {"max_size": rng.randint(2, 9)}):
            expected = fs.transversals(edges, backend="border-diff", **options)
            assert oracles.sort_canonically(fs.iter_transversals(edges, **options)) == expected.to_lists()
            assert fs.SetFamily.from_sets(fs.diagram(edges, **options)) == expected
            problem = fs.make_problem(edges, **options)
            totals = driver.compute_totals(problem, choose_backend(problem, None), fs.Budget())
            assert totals == (len(expected), len(expected.items))


@pytest.mark.parametrize("forced", [0, 7, 100, 107, 201, 300])
def test_singleton_edge_inside_component(forced):
    """Too few edges are redundant for contraction to apply, so they connect the forced vertex to its component."""
    ring = [[vertex, (vertex + 1) % 18] for vertex in range(18)]
    edges = [
        *make_disjoint_copies(ring, 2),
        [0, 5],
        [0, 9],
        [200, 201],
        [201, 202, 203],
        [200, 203],
        [202, 204],
        [forced],
    ]
    expected = fs.transversals(edges, backend="border-diff")
    assert fs.transversals(edges) == expected and fs.count_transversals(edges) == len(expected)


def count_steps(edges, backend=None, limit=None):
    problem, budget = fs.make_problem(edges), fs.Budget()
    driver.collect_transversals(problem, choose_backend(problem, backend), budget, limit)
    return budget.statistics["steps"]


def test_zdd_finishes_first_if_mmcs_is_slow():
    edges = fs.generate("self-dual-fano:n=37")
    assert count_steps(edges) < count_steps(edges, "mmcs") / 4


@pytest.mark.parametrize(("other_bytes", "is_zdd_expected"), [(0, True), (2**31, False)])
def test_table_limit_of_stream_applies_to_all_components(other_bytes, is_zdd_expected):
    problem = fs.make_problem(fs.generate("self-dual-fano:n=30"))
    memory = TableMemory(fs.Budget(memory_limit="8GB"), used_bytes=other_bytes)
    *_, last_output = default.ComponentSolver(reduction.Component.from_problem(problem), memory).iter_transversals()
    assert isinstance(last_output, default.Zdd) == is_zdd_expected


def test_schedule_does_not_depend_on_statistics():
    class DiscardedCounters(dict):
        def __getitem__(self, _name):
            return 0

    problem, budget = fs.make_problem(fs.generate("self-dual-fano:n=37")), fs.Budget()
    budget.statistics = DiscardedCounters()
    backend = choose_backend(problem, None)
    expected = driver.collect_transversals(problem, backend, fs.Budget(), 9000)
    assert driver.collect_transversals(problem, backend, budget, 9000).digest == expected.digest


def test_zdd_algorithm_finishes_diagram_if_batches_cannot_be_stored(monkeypatch):
    monkeypatch.setattr(default, "TUNING", default.PortfolioTuning(max_stored_bytes=0))
    edges = fs.generate("random:n=14,m=30,p=0.7,seed=1")
    assert oracles.sort_canonically(fs.diagram(edges)) == fs.transversals(edges, backend="mmcs").to_lists()


def test_zdd_does_not_start_if_mmcs_is_output_bound(monkeypatch):
    monkeypatch.setattr("fibad_solver.dualization.backends.zdd.build_zdd", None)
    assert len(fs.transversals(fs.generate("random:n=40,m=300,p=0.8,seed=1"))) > 10_000


def test_explicit_backend_receives_unreduced_input():
    received_edges = []

    class RecordingMmcs(mmcs.Mmcs):
        def search(self, problem, part, budget):
            received_edges.append(problem.edges)
            return super().search(problem, part, budget)

    edges = fs.generate("matching:n=8")
    assert fs.count_transversals(edges, backend=RecordingMmcs()) == 16 and received_edges == [edges]


def test_first_result_precedes_end_of_components():
    graph = fs.generate("random:n=600,m=1200,size=2,max_size=3,seed=1").to_lists()
    edges = make_disjoint_copies(graph, 3, width=1000)
    transversals = fs.transversals(edges, limit=10, memory_limit="20MB")
    assert len(set(transversals)) == 10 and all(
        not members.isdisjoint(edge) for members in transversals for edge in edges
    )


def test_stream_over_many_components_respects_memory_limit():
    edges = fs.SetFamily.from_sets(make_disjoint_copies([[vertex, (vertex + 1) % 20] for vertex in range(20)], 300))
    assert not fs.transversals(edges, required=[1, 2, 3], limit=1)
    assert len(set(fs.transversals(edges, required=[1, 2], limit=50))) == 50
    tracemalloc.start()
    try:
        fs.transversals(edges, limit=1, memory_limit="10MB")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_component_counts_are_multiplied():
    component = fs.generate("random:n=30,m=200,p=0.5,seed=1").to_lists()
    assert (
        fs.count_transversals(make_disjoint_copies(component, 5))
        == fs.count_transversals(component, backend="mmcs") ** 5
    )


def test_limited_result_is_independent_of_thread_count():
    edges = fs.generate("self-dual-fano:n=37")
    assert len({fs.transversals(edges, limit=9000, threads=threads).digest for threads in (1, 1, 2, 3)}) == 1


def test_count_with_large_limit_does_not_enumerate():
    assert fs.count_transversals(fs.generate("matching:n=200"), limit=10**20) == 10**20


def test_mmcs_continues_when_zdd_exceeds_memory_limit(monkeypatch):
    monkeypatch.setattr(default.ComponentSolver, "_compute_zdd_step_limit", lambda *_: 1e15)
    edges = fs.generate("random:n=40,m=300,p=0.7,seed=1")
    with pytest.raises(fs.MemoryLimitError, match="decision diagram"):
        fs.count_transversals(edges, backend="zdd", memory_limit="1MB")
    count = fs.count_transversals(edges, backend="mmcs")
    assert fs.count_transversals(edges, memory_limit="1MB") == count
    assert sum(1 for _ in fs.iter_transversals(edges, memory_limit="1MB")) == count


@pytest.mark.parametrize("delta", [0, 2])
def test_large_sparse_graph_needs_no_bit_matrices(delta):
    edges = fs.generate("random:n=10000,m=20000,size=2,max_size=3,seed=1")
    assert len(fs.transversals(edges, delta=delta, limit=2, memory_limit="60MB")) == 2


def test_order_selects_least_cost_backend():
    assert choose_backend(fs.make_problem([[1, 2]], order="smallest"), None).name == "least-cost"


def test_shards_are_complete_when_zdd_is_selected(tmp_path):
    edges = shuffle_hypergraph(fs.generate("self-dual-fano:n=37"), 0)
    assert fs.write_shards(edges, tmp_path) == len(edges)
    assert fs.SetFamily.from_sets(itertools.chain(*map(fs.read_sets, tmp_path.glob("part-*")))) == edges


@pytest.mark.parametrize("seed", range(20))
def test_negative_border_by_links_matches_brute_force(seed, monkeypatch):
    tuning = duality.LinkTuning(min_complement_bytes=0, max_density=2, candidate_buffer_bytes=100 * (seed % 3))
    monkeypatch.setattr(duality, "TUNING", tuning)
    rng = random.Random(seed)
    rows = [rng.sample(range(9), rng.randint(1, 5)) for _ in range(12)]
    positive, negative = oracles.compute_borders(rows, 1, range(10))
    assert fs.dualize(positive=positive, universe=range(10)).to_lists() == oracles.sort_canonically(negative)
    totals = duality.count_negative_border(
        fs.SetFamily.from_sets(positive).extend_universe(range(10)), None, fs.Budget()
    )
    assert totals == (len(negative), sum(map(len, negative)))


def test_sparse_border_is_not_complemented():
    pairs = [(left, right) for left in range(100) for right in range(100, 200)]
    negative = fs.dualize(positive=pairs, memory_limit="3MB")  # the complements take 8 MB
    assert (len(negative), negative.mean_size) == (2 * 4950, 2)
    path = [[item, item + 1] for item in range(399)]
    assert fs.dualize(negative=fs.dualize(positive=path)).to_lists() == path


@needs_data
def test_bounded_count_expands_few_modules():
    edges, options = fs.read_sets(DATA / "small-inputs" / "bounded_count.txt"), {"max_size": 199, "required": [517]}
    compute_totals = reduction.Component.compute_totals
    with mock.patch.object(reduction.Component, "compute_totals", autospec=True, side_effect=compute_totals) as spy:
        assert fs.count_transversals(edges, **options) == fs.count_transversals(edges, backend="zdd", **options)
    expanded_count = sum(len(call.args[1]) for call in spy.call_args_list)
    assert expanded_count < 1000
