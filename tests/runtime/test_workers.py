import multiprocessing
import os
import pickle
import subprocess
import sys
import time

import loky
import pytest

import fibad_solver as fs
from fibad_solver.runtime import budget as budget_module
from fibad_solver.runtime.workers import run_time_sliced


def process_one_task(tasks, _budget):
    return (tasks[0], os.getpid()), tasks[1:]


def run_on_two_processes(count=12):
    return run_time_sliced(process_one_task, list(range(count)), fs.Budget(threads=2), "processes")


def list_finished_tasks():
    return sorted(task for task, _ in run_on_two_processes())


def test_closing_one_job_keeps_other_workers():
    user_executor = loky.get_reusable_executor(2)
    first, second = run_on_two_processes(), run_on_two_processes()
    results = [next(second), next(second)]
    next(first), next(first)
    first.close()
    assert sorted(task for task, _ in [*results, *second]) == list(range(12))
    assert results[1][1] != os.getpid() and user_executor.submit(abs, -1).result() == 1
    user_executor.shutdown()


def test_job_runs_inside_multiprocessing_pool():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(list_finished_tasks) == list(range(12))


@pytest.mark.parametrize("skew", [-1e6, 1e6])
def test_deadline_survives_clock_skew(monkeypatch, skew):
    sent = pickle.dumps(fs.Budget(time_limit=1000).create_worker_budget())
    for clock in ("time", "monotonic"):
        monkeypatch.setattr(time, clock, lambda real_clock=getattr(time, clock): real_clock() + skew)  # noqa: B008
    assert 900 < pickle.loads(sent).deadline.seconds_left <= 1000


def test_active_budget_only_shortens_time_limit():
    with fs.Budget(time_limit=100).activate():
        assert [fs.Budget(time_limit=time_limit).time_limit for time_limit in (None, 50, 200)] == [100, 50, 100]
    assert fs.Budget().time_limit is None


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step",
            {"slurm/job/cpu.max": "50000 100000", "slurm/job/memory.max": "4000", "slurm/job/step/memory.max": "max"},
        ),
        (
            "4:memory:/\n3:cpuacct,cpu:/",
            {
                "memory/memory.limit_in_bytes": "4000",
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
        ),
        (
            "2:memory,cpu:/job",
            {
                "cpu,memory/job/memory.limit_in_bytes": "4000",
                "cpu,memory/job/cpu.cfs_quota_us": "50000",
                "cpu,memory/job/cpu.cfs_period_us": "100000",
            },
        ),
        ("0::/", {"cpu.max": "100000 100000", "memory.max": "4000"}),
        (
            "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
            {
                "memory/docker/memory.limit_in_bytes": "4000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/docker/a/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/docker/a/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_quotas_of_nested_cgroups(tmp_path, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(budget_module, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(budget_module, "CGROUP_MOUNT_PATH", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (budget_module.count_available_cores(), min(budget_module.read_memory_quotas())) == (1, 4000)
    monkeypatch.setattr(budget_module, "_query_machine", budget_module._query_machine.__wrapped__)
    assert budget_module.get_default_memory_limit() == 1000


@pytest.mark.parametrize("is_killed_before_start", [False, True])
def test_worker_exits_although_its_parent_pid_never_changes(is_killed_before_start):
    """On Windows, `os.getppid()` keeps its value after the parent is killed. Here it stays the PID of the test."""
    script = "import sys, time; from fibad_solver.runtime.workers import exit_with_parent\n"
    script += "exit_with_parent(int(sys.argv[1])); print(flush=True); time.sleep(100)"
    with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"]) as parent:
        if is_killed_before_start:
            parent.kill()
        with subprocess.Popen([sys.executable, "-c", script, str(parent.pid)], stdout=subprocess.PIPE) as worker:
            worker.stdout.readline()
            assert is_killed_before_start or worker.poll() is None
            parent.kill()
            assert worker.wait(60) != 0


@pytest.mark.parametrize("function", [fs.transversals, fs.count_transversals])
def test_scheduler_without_workers_is_reported(caplog, function):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(
            n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as client,
        pytest.raises(fs.TimeLimitError),
    ):
        function([[1, 2]], backend="mmcs", executor=client, time_limit=0.5)
    assert "The Dask scheduler has no workers" in caplog.text
