"""`run_program` returns within its budget and leaves no process behind."""

import contextlib
import signal
import subprocess
import sys
import time

import psutil
import pytest

import fibad_solver as fs
from fibad_solver.runtime.workers import run_program
from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the test programs are shell scripts")

START_CHILD = "sleep 20 & echo $! > child.pid"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_child_exited(directory):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int((directory / "child.pid").read_text())).status() == psutil.STATUS_ZOMBIE
    return True


def test_exit_code_and_output_are_returned():
    process = run_program(["sh", "-c", r"cat; printf 'out\377'; echo error >&2; exit 10"], fs.Budget())
    assert (process.returncode, process.stdout, process.stderr) == (10, "out\ufffd", "error\n")


def test_missing_program_raises():
    with pytest.raises(fs.SolverError, match=r"Cannot start \./missing"):
        run_program(["./missing"], fs.Budget())


def test_output_is_bounded_by_memory_limit():
    with pytest.raises(fs.MemoryLimitError, match="output of sh"):
        run_program(["sh", "-c", "printf %2000s x; sleep 20"], fs.Budget(memory_limit=1000))


def test_child_is_killed_when_program_exits(tmp_path):
    assert run_program(["sh", "-c", START_CHILD], fs.Budget(time_limit=10)).returncode == 0
    wait_until(lambda: has_child_exited(tmp_path))


def test_child_in_another_session_is_killed(tmp_path):
    source = (
        "import pathlib, subprocess; child = subprocess.Popen(['sleep', '20'], start_new_session=True); "
        "pathlib.Path('child.pid').write_text(str(child.pid)); print('x' * 2000, flush=True); child.wait()"
    )
    with pytest.raises(fs.MemoryLimitError):  # unlike a time limit, this is reached only after the child has started
        run_program([sys.executable, "-S", "-c", source], fs.Budget(memory_limit=1000))
    wait_until(lambda: has_child_exited(tmp_path))


@pytest.mark.parametrize(
    "preamble", ["", "grep -q 'p cnf 1 1' $1 && echo 's SATISFIABLE' && echo 'v 1 0' && exit"], ids=["always", "search"]
)
def test_time_limit_kills_process_tree_of_solver(tmp_path, preamble):
    wrapper = tmp_path / "wrapper.sh"
    wrapper.write_text(f"#!/bin/sh\n{preamble}\n{START_CHILD}\nwait\n")
    wrapper.chmod(0o755)
    fs.transversals([{1, 2}], backend="sat")  # compiles the kernels
    start_time = time.monotonic()
    with pytest.raises(fs.TimeLimitError):
        fs.transversals([{1, 2}], backend=f"sat:solver={wrapper}", time_limit=0.7)
    assert time.monotonic() - start_time < 10
    wait_until(lambda: has_child_exited(tmp_path))


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signal_to_caller_kills_process_tree(tmp_path, signal_name):
    source = f"""
import signal, sys
sys.path.insert(0, {str(ROOT)!r})
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.workers import run_program
signal.signal(signal.SIGINT, signal.default_int_handler)
run_program(["sh", "-c", "{START_CHILD}; touch ready; wait"], Budget())
"""
    with subprocess.Popen([sys.executable, "-c", source], stderr=subprocess.DEVNULL) as caller:
        wait_until((tmp_path / "ready").exists)
        assert not has_child_exited(tmp_path)
        caller.send_signal(getattr(signal, signal_name))
        wait_until(lambda: has_child_exited(tmp_path))
