"""A real Dask cluster on loopback."""

import os
import signal

import pytest

import fibad_solver as fs
from fibad_solver.runtime import workers
from tests.support import run_fibad, write_lines

distributed = pytest.importorskip("distributed")

EDGES = [{2 * pair, 2 * pair + 1} for pair in range(15)]


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as cluster_client:
        yield cluster_client


@pytest.mark.parametrize("shards", [False, True])
def test_killed_worker_causes_no_loss_or_duplicate(client, shards, monkeypatch, tmp_path):
    monkeypatch.setitem(workers._SLICE_SECONDS, "processes", 0.001)
    client.wait_for_workers(2)
    worker_pids = list(client.run(os.getpid).values())[:1]
    counts_at_kill = []

    def kill_midway(_stage, count):
        if count > 2**12 and worker_pids:
            os.kill(worker_pids.pop(), signal.SIGKILL)
            counts_at_kill.append(count)

    with fs.watching(kill_midway):
        if shards:
            assert fs.write_shards(EDGES, tmp_path, backend="mmcs", executor=client) == 2**15
            actual = fs.SetFamily.from_sets(
                members for path in tmp_path.glob("part-*") for members in fs.read_sets(path).to_lists()
            )
        else:
            actual = fs.transversals(EDGES, backend="mmcs", executor=client)
    assert counts_at_kill[0] < 2**15
    assert len(actual) == 2**15
    assert actual == fs.transversals(EDGES)


def test_command_counts_on_cluster(client, tmp_path):
    edges = write_lines(tmp_path / "edges.txt", EDGES[:10])
    result = run_fibad("transversals", edges, "--count", "--backend", "sat", "--scheduler", client.scheduler.address)
    assert (result.exit_code, result.stdout) == (0, "1024\n")


def test_default_backend_counts_modules_on_cluster(client):
    edges = [[vertex, vertex + 1, 100 + vertex, 200 + vertex] for vertex in range(10)]
    assert fs.count_transversals(edges, executor=client) == fs.count_transversals(edges, backend="zdd")
