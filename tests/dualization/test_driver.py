import contextlib
import functools
import itertools
import json
import random
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import fibad_solver as fs
from fibad_solver.core import collecting
from fibad_solver.dualization import driver
from fibad_solver.dualization.registry import BACKENDS, make_backend
from fibad_solver.runtime import workers
from tests.support import TABLE_1

ENUMERATING_BACKENDS = ["default", *(name for name in BACKENDS if name != "least-cost")]
PAIRS = [{2 * pair, 2 * pair + 1} for pair in range(45)]


def make_random_edges(count=60, vertices=26, size=6):
    rng = random.Random(count)
    return [rng.sample(range(vertices), size) for _ in range(count)]


@pytest.fixture
def short_time_slices(monkeypatch):
    """End every time slice early, so that small inputs are split many times."""
    monkeypatch.setitem(workers._SLICE_SECONDS, "threads", 0)
    monkeypatch.setattr(collecting, "_MIN_PARTITIONED_SORT_SIZE", 0)
    monkeypatch.setitem(workers._SLICE_SECONDS, "processes", 0.01)


@pytest.mark.parametrize("backend", ENUMERATING_BACKENDS)
@pytest.mark.parametrize(("limit", "count", "complete"), [(3, 3, False), (10, 10, True), (11, 10, True)])
def test_limit_sets_complete_flag(backend, limit, count, complete):
    actual = fs.transversals(TABLE_1, limit=limit, backend=backend)
    assert (len(actual), actual.complete) == (count, complete)
    assert set(actual) <= set(fs.transversals(TABLE_1))
    assert fs.count_transversals(TABLE_1, limit=limit, backend=backend) == count


@pytest.mark.parametrize("backend", ["default", "mmcs", "zdd", "sat", "cp-sat", "cp-sat:split=off"])
def test_streaming_is_lazy(backend):
    first = list(itertools.islice(fs.iter_transversals(PAIRS, backend=backend), 3))
    assert len(set(first)) == 3 and all(len(members) == 45 for members in first)


@pytest.mark.parametrize(
    "backend", [*ENUMERATING_BACKENDS, "sat:split=off", "sat:solver=cadical195", "cp-sat:encoding=cover"]
)
def test_time_limit_error_has_partial_result(backend):
    with pytest.raises(fs.TimeLimitError) as caught:
        fs.transversals(PAIRS, backend=backend, time_limit=0.2, memory_limit="100GB")
    assert not caught.value.partial.complete
    assert set(caught.value.partial.sizes.tolist()) <= {45}


@pytest.mark.parametrize("backend", ENUMERATING_BACKENDS)
def test_memory_limit_error_suggests_streaming(backend):
    with pytest.raises(fs.MemoryLimitError, match="--stream") as caught:
        fs.transversals(PAIRS, backend=backend, memory_limit="200kB")
    assert not caught.value.partial.complete


def test_sat_counts_within_a_small_memory_limit():
    assert fs.count_transversals(PAIRS[:14], backend="sat", memory_limit="200kB") == 2**14


def test_progress_is_reported():
    reports = []
    with fs.watching(lambda stage, count: reports.append((stage, count))):
        fs.transversals(PAIRS[:12])
    assert reports[-1] == ("transversals", 4096) and reports == sorted(reports)


@pytest.mark.usefixtures("short_time_slices")
@pytest.mark.parametrize("options", [{}, {"delta": 1}, {"required": [3], "forbidden": [4]}, {"max_size": 7}])
@pytest.mark.parametrize("threads", [2, 5])
def test_result_is_independent_of_threads(options, threads):
    edges = make_random_edges()
    serial = fs.transversals(edges, **options)
    assert len(serial) > 300
    assert fs.transversals(edges, threads=threads, **options).digest == serial.digest
    assert fs.count_transversals(edges, threads=threads, **options) == len(serial)


@pytest.mark.usefixtures("short_time_slices")
def test_shortest_time_slice_finishes_node_with_large_output():
    assert fs.count_transversals([range(5000)], backend="mmcs", threads=2, time_limit=100) == 5000


@pytest.mark.usefixtures("short_time_slices")
@pytest.mark.parametrize("backend", ["sat:split=20", "cp-sat"])
def test_result_is_independent_of_processes(backend):
    edges = make_random_edges(20, 16, 5)
    assert fs.transversals(edges, backend=backend, threads=2).digest == fs.transversals(edges).digest


@pytest.mark.parametrize("backend", ENUMERATING_BACKENDS)
def test_serial_search_is_complete_after_time_slice_ends(backend):
    edges, budget = make_random_edges(30, 20), fs.Budget()
    budget.start_time_slice(-1)
    assert driver.collect_transversals(fs.make_problem(edges), make_backend(backend), budget) == fs.transversals(edges)


def test_limited_result_is_independent_of_thread_count():
    assert fs.transversals(PAIRS, limit=50, threads=3).digest == fs.transversals(PAIRS, limit=50).digest


@pytest.mark.usefixtures("short_time_slices")
@pytest.mark.parametrize("backend", ["default", "mmcs", "zdd", "sat", "border-diff"])
def test_executor_and_shards_give_complete_result(backend, tmp_path):
    edges = make_random_edges(30, 20)
    expected = fs.transversals(edges)
    with ThreadPoolExecutor(2) as executor:
        assert fs.transversals(edges, backend=backend, executor=executor) == expected
        assert fs.write_shards(edges, tmp_path, backend=backend, executor=executor) == len(expected)
    manifest = json.loads((tmp_path / "manifest.json").read_text())["shards"]
    assert sorted(path.name for path in tmp_path.glob("part-*")) == list(manifest)
    assert fs.SetFamily.from_sets(members for name in manifest for members in fs.read_sets(tmp_path / name)) == expected
    with pytest.raises(fs.InputError, match="empty directory"):
        fs.write_shards(edges, tmp_path)


class RetryingExecutor(ThreadPoolExecutor):
    """Repeats each time slice after its result was accepted, as a cluster does that lost the worker with that result.

    A repeat has a 60 s slice, so that it covers different transversals than the original.
    """

    def __init__(self):
        super().__init__(1)
        self.repeats = []

    def submit(self, run, *arguments):
        self.repeats.append(functools.partial(run, *arguments[:-1], 60))
        if len(self.repeats) % 3 == 0:
            self.repeats[-1]()  # lost before its result was accepted
        if len(self.repeats) > 6:
            self.repeats[-7]()
        return super().submit(run, *arguments)


@pytest.mark.parametrize("backend", ["default", "mmcs", "sat:split=20"])
def test_retried_time_slices_yield_each_transversal_once(backend, monkeypatch, tmp_path):
    monkeypatch.setitem(workers._SLICE_SECONDS, "processes", 0)
    edges = make_random_edges(16, 15, 5) if "sat" in backend else make_random_edges(40, 22, 6)
    expected = fs.transversals(edges)
    with RetryingExecutor() as executor:
        assert fs.transversals(edges, backend=backend, executor=executor) == expected
    with RetryingExecutor() as executor:
        assert fs.count_transversals(edges, backend=backend, executor=executor) == len(expected)
    with RetryingExecutor() as executor:
        assert fs.write_shards(edges, tmp_path, backend=backend, executor=executor) == len(expected)
    assert len(executor.repeats) > 7
    with contextlib.suppress(fs.InputError):
        executor.repeats[0]()  # after the job has ended
    manifest = json.loads((tmp_path / "manifest.json").read_text())["shards"]
    shards = {path.name: fs.read_sets(path) for path in tmp_path.iterdir() if path.name != "manifest.json"}
    assert {name: len(shard) for name, shard in shards.items()} == manifest
    assert Counter(itertools.chain(*shards.values())) == Counter(expected)


def test_shard_directory_must_be_writable_and_shared(tmp_path):
    class ExecutorWithoutDirectory(ThreadPoolExecutor):
        def submit(self, *call):
            shutil.rmtree(tmp_path / "shards")
            return super().submit(*call)

    with ExecutorWithoutDirectory(1) as executor, pytest.raises(fs.InputError, match="shared file system"):
        fs.write_shards(TABLE_1, tmp_path / "shards", executor=executor)
    (tmp_path / "file").touch()
    with pytest.raises(fs.InputError, match="Cannot write"):
        fs.write_shards(TABLE_1, tmp_path / "file" / "shards")


def test_executor_failure_raises_solver_error():
    class ExecutorWithoutPackage(ThreadPoolExecutor):
        def submit(self, *_call):
            return super().submit(__import__, "no_such_package")

    with ExecutorWithoutPackage(1) as executor, pytest.raises(fs.SolverError, match="no_such_package"):
        fs.transversals(TABLE_1, executor=executor)


def test_worker_crash_raises_solver_error(short_time_slices):
    @dataclass(frozen=True)
    class Crashing(fs.Backend):
        name = "crashing"
        workers = "processes"

        def unsupported(self, problem):
            return None

        def search(self, problem, part, budget):
            if part.required:
                import os

                os._exit(1)
            yield fs.SetFamily.of_ids([], problem.edges.labels)
            budget.start_time_slice(-1)
            return [fs.Part((0,)), fs.Part((1,))]

    with pytest.raises(fs.SolverError, match="died"):
        fs.transversals(TABLE_1, backend=Crashing(), threads=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "sat:slover=x"}, "slover"),
        ({"backend": "sat:solver=kissat404"}, "Choose from: minisat-gh"),
        ({"backend": "sat:encoding=pairwise"}, "Choose from: cover, critical"),
        ({"backend": "sat:split=sometimes"}, "true or false or an integer"),
        ({"backend": "sat:split=0"}, "split must be an integer >= 1"),
        ({"backend": "sat:cardinality=native"}, "minicard"),
        ({"backend": "mmcs:fast=true"}, "takes none"),
        ({"backend": "border-diff", "delta": 1}, "cannot do delta above 0. The backend mmcs can"),
        ({"backend": "mmcs", "order": "smallest"}, "The backend least-cost can"),
        ({"backend": "sat:encoding=cover", "delta": 1, "variant": "free"}, "free variant"),
        ({"delta": -1}, ">= 0"),
        ({"delta": 1.5}, "fraction < 1"),
        ({"delta": 1, "edge_weights": [1]}, "1 edge weights for 6 edges"),
        ({"required": ["a"]}, "Did you mean 'A'"),
        ({"required": ["A"], "forbidden": ["A"]}, "both required and forbidden"),
        ({"weights": {"A": -1}}, "from 0 to"),
        ({"limit": 0}, "limit must be an integer >= 1"),
        ({"threads": 0}, "threads must be an integer >= 1"),
        ({"time_limit": 0}, "time_limit must be a number of seconds > 0"),
        ({"memory_limit": "lots"}, "500MB"),
    ],
)
def test_invalid_option_raises_at_call(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.iter_transversals(TABLE_1, **options)


@pytest.mark.parametrize(("fraction", "count"), [(0.2, 1), ("50%", 3), (0.1, 0), ("2", 2)])
def test_delta_as_fraction_of_edges(fraction, count):
    assert fs.transversals(TABLE_1, delta=fraction) == fs.transversals(TABLE_1, delta=count)


def test_backend_from_file_defaults_to_class_name(tmp_path):
    (tmp_path / "my.py").write_text(
        "import fibad_solver as fs\n"
        "class Singles(fs.Backend):\n"
        "    def unsupported(self, problem):\n"
        "        return 'two edges' if len(problem.edges) > 1 else None\n"
        "    def search(self, problem, part, budget):\n"
        "        yield fs.SetFamily.of_ids([[item] for item in problem.edges.get_ids(0)], problem.edges.labels)\n"
    )
    spec = f"{tmp_path / 'my.py'}:Singles"
    assert (make_backend(spec).name, fs.count_transversals([[1, 2]], backend=spec)) == ("Singles", 2)
    with pytest.raises(fs.UnsupportedError, match="Singles cannot do two edges"):
        fs.transversals([[1], [2]], backend=spec)
    with pytest.raises(fs.SolverError, match=r"my.py, line 6: IndexError"):
        fs.transversals([], backend=spec)
