"""Tests that need the command to run as a separate process."""

import os
import resource
import signal
import subprocess
import sys
import time
from unittest import mock

import psutil
import pytest

from tests.support import run_fibad, write_lines

FIBAD = [sys.executable, "-m", "fibad_solver"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def huge_instance(tmp_path):
    return write_lines(tmp_path / "pairs.txt", [(2 * pair, 2 * pair + 1) for pair in range(45)])


def filter_error_lines(stderr):
    return [line for line in stderr.splitlines() if not line.startswith("Compiling") and "read as" not in line]


def test_import_and_help_load_no_heavy_library():
    script = "import sys, fibad_solver.cli.app as m; m.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", script], check=True, **PIPES).stdout.split())
    assert "typer" in loaded and loaded.isdisjoint({"numba", "pysat", "ortools", "pandas", "matplotlib"})


@pytest.mark.parametrize("backend", ["mmcs", "sat", "sat:solver=cadical195,split=off", "cp-sat:split=off"])
def test_ctrl_c(huge_instance, backend):
    command = [*FIBAD, "transversals", huge_instance, "--stream", "--backend", backend]
    # A test run that a shell started in the background passes on an ignored SIGINT.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **PIPES) as process:
        try:
            assert len(process.stdout.readline().split()) == 45
            process.send_signal(signal.SIGINT)
            process.stdout.read(200_000_000)  # reads to EOF, unless the process ignores the signal
            assert process.wait(30) == 130
        finally:
            process.kill()
        stderr = process.stderr.read()
    assert filter_error_lines(stderr) == ["Interrupted."]


@pytest.mark.parametrize("settings", ["backend='cp-sat:split=off'", "backend='sat', threads=2", "threads=2"])
def test_program_can_exit_during_stream(settings):
    script = f"""
import itertools, fibad_solver as fs
stream = fs.iter_transversals([(2 * pair, 2 * pair + 1) for pair in range(45)], {settings})
print(len(list(itertools.islice(stream, 100 if "cp-sat" in "{settings}" else 50_000))))
"""
    outcome = subprocess.run([sys.executable, "-c", script], timeout=120, **PIPES)
    assert (outcome.returncode, outcome.stderr) == (0, "") and int(outcome.stdout) >= 100


def test_closed_pipe_exits_silently(huge_instance):
    with subprocess.Popen([*FIBAD, "transversals", huge_instance, "--stream"], **PIPES) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (filter_error_lines(process.stderr.read()), process.wait(60)) == ([], 0)


def test_failed_write_keeps_old_file(huge_instance, tmp_path):
    output = write_lines(tmp_path / "out.txt", [["old"]])
    outcome = subprocess.run(
        [*FIBAD, "transversals", huge_instance, "--stream", "-o", output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000)),
        **PIPES,
    )
    assert (outcome.returncode, filter_error_lines(outcome.stderr)) == (
        2,
        [f"Error: Cannot write {output}: File too large."],
    )
    assert output.read_text() == "old\n" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
@pytest.mark.parametrize("backend", ["mmcs", "border-diff", "mtminer"])
def test_default_memory_limit_respects_rlimit(huge_instance, backend):
    outcome = subprocess.run(
        [*FIBAD, "transversals", huge_instance, "--backend", backend],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9)),
        **PIPES,
    )
    assert (outcome.returncode, outcome.stdout) == (3, "")
    assert "memory limit" in outcome.stderr and "--stream" in outcome.stderr


def run_and_signal(signal_number, command, has_started):
    """Signal a command once `has_started`. Return its exit code and error lines after its pipes are closed."""
    with subprocess.Popen([*FIBAD, *command], **PIPES) as process:
        try:
            while not has_started(psutil.Process(process.pid)):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            process.send_signal(signal_number)
            stderr = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    return process.returncode, filter_error_lines(stderr)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_exit_with_command(huge_instance, signal_number):
    def has_busy_workers(process):
        return sum(child.cpu_times().user > 0.5 for child in process.children()) == 2

    command = ["transversals", huge_instance, "--count", "--backend", "sat", "--threads", "2"]
    outcome = run_and_signal(signal_number, command, has_busy_workers)
    assert outcome == (143, ["Interrupted."]) if signal_number == signal.SIGTERM else outcome[0] == -signal_number


def test_sigterm_leaves_no_temporary_file(huge_instance, tmp_path):
    command = ["transversals", huge_instance, "--stream", "--backend", "sat:split=off", "-o", tmp_path / "out.txt"]
    assert run_and_signal(signal.SIGTERM, command, lambda _: list(tmp_path.glob(".*.part"))) == (143, ["Interrupted."])
    assert list(tmp_path.iterdir()) == [huge_instance]


@pytest.mark.parametrize("function", ["LLVMPY_DisposeString", "LLVMPY_DisposeFunctionsIter", "LLVMPY_CreateByteString"])
def test_signal_inside_llvm_call_is_deferred(huge_instance, function):
    script = f"""
import itertools, signal, fibad_solver.kernels.primitives
from fibad_solver.cli.app import main
from llvmlite.binding import ffi
original, call_indices = ffi.lib.{function}._cfn, itertools.count()
def call_and_signal(*arguments):
    result = original(*arguments)
    if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL and next(call_indices) == 0:
        signal.raise_signal(signal.SIGTERM)
    return result
ffi.lib.{function}._cfn = call_and_signal
main()
"""
    command = [sys.executable, "-c", script, "transversals", huge_instance, "--count", "--backend", "mmcs"]
    outcome = subprocess.run([*command, "--time-limit", "60"], **PIPES)
    assert (outcome.returncode, filter_error_lines(outcome.stderr)) == (143, ["Interrupted."])


def test_output_is_utf8_under_windows_code_page():
    outcome = subprocess.run(
        [*FIBAD, "backends"], env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert outcome.returncode == 0 and "δ" in outcome.stdout.decode()


@pytest.mark.parametrize("error", [EOFError, KeyError, SystemExit(1)])
def test_internal_error_exits_with_4(huge_instance, monkeypatch, error):
    monkeypatch.setattr("fibad_solver.count_transversals", mock.Mock(side_effect=error))
    outcome = run_fibad("transversals", huge_instance, "--count")
    assert outcome.exit_code == 4 and filter_error_lines(outcome.stderr)[-1].startswith("Internal error at")


@pytest.mark.parametrize("phase", ["files.read_bytes", "results.records.peek_first_batch"])
def test_time_limit_interrupts_phase_without_deadline_checks(tmp_path, phase):
    script = f"""
import pkgutil
from fibad_solver.cli.app import main
pkgutil.resolve_name("fibad_solver.io.{phase}").__code__ = (lambda *_: [0 for _ in iter(int, 1) if _]).__code__
main()
"""
    rows, output = write_lines(tmp_path / "rows.txt", [[1, 2]]), write_lines(tmp_path / "out.csv", [["old"]])
    command = ["itemsets", rows, "--min-count", "1", "-o", output, "--time-limit", "2"]
    outcome = subprocess.run([sys.executable, "-c", script, *command], timeout=120, **PIPES)
    assert outcome.returncode == 3 and "time limit of 2.0 s" in outcome.stderr
    assert output.read_text() == "old\n" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("variable", ["PYTHONFAULTHANDLER", "PYTHONDEVMODE"])
def test_time_limit_works_with_faulthandler(tmp_path, variable):
    command = [*FIBAD, "transversals", write_lines(tmp_path / "edges.txt", [[1, 2]]), "--time-limit", "100"]
    outcome = subprocess.run(command, env=os.environ | {variable: "1"}, **PIPES)
    assert (outcome.returncode, outcome.stdout) == (0, "1\n2\n"), outcome.stderr
