"""Measuring one job in its own process, so that a hang, a crash or excessive memory use affects only that job.

A *server* process imports the libraries once. For each job it starts a *worker*, which is a fork of it on Linux, and
kills the worker when the job ends or exceeds a limit. No job runs in the server, so none affects a later one.
"""

import contextlib
import functools
import gc
import importlib
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import loky
import psutil

from fibad_solver.comparison.columns import CRASH, FINISHED, MEMORY_LIMIT, TIME_OUT, Row
from fibad_solver.core.family import SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.backends.solver.backend import compute_median_part_edges
from fibad_solver.kernels.numba_internals import track_kernel_loading
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import MemoryLimitError, SolverError, TimeLimitError, attach_partial_result
from fibad_solver.runtime.workers import MEMORY_POLL_SECONDS, check_process_memory, exit_with_parent, kill_process_tree

Job = Callable[[Budget], Any]
RunJob = Callable[[Job, Job], Row]
"""Runs a warm-up and then a job in a new process, and returns the row of `measure_job`."""

WARM_UP_FAMILY = SetFamily.of_ids([[0, 1, 2], [0, 1, 3], [0, 2, 4], [1, 4, 5], [2, 3, 5], [3, 4]], tuple(range(7)))
"""Serves as a hypergraph, as transactions and as a positive border. As in real data, one label is in no set."""
WARM_UP_DATA = Transactions.from_family(WARM_UP_FAMILY)

_COUNTERS = ("variables", "clauses", "conflicts", "parts", "candidates", "encoding_seconds", "first_answer_seconds")
"""The keys of `Budget.statistics` that become columns of a row."""


@dataclass(frozen=True)
class IsolationTuning:
    start_method: str = "fork" if sys.platform == "linux" else "loky"
    """Windows cannot fork, and the system libraries of macOS are not safe to use after a fork."""
    preparing_seconds: float = 300
    """Timeout for starting a worker, or for compiling one kernel."""
    warm_up_seconds: float = 30
    """Minimum timeout of the warm-up. Its input is tiny, so most of this time is for importing libraries."""
    grace_seconds: float = 2
    """A worker is killed this long after the time limit."""
    max_loading_fraction: float = 0.02
    """A job is repeated if it spent a larger fraction of its time loading kernels that the warm-up did not use."""
    max_attempts: int = 4


TUNING = IsolationTuning()


@contextlib.contextmanager
def open_server(limits: Budget, preloaded_module: str) -> Iterator[RunJob]:
    """Yield a function that runs jobs within `limits`. At the end, no process of theirs remains.

    The server imports `preloaded_module`, which defines the jobs.
    """
    # Unlike multiprocessing, loky does not re-import the user's script, and can pickle classes defined in it.
    server = loky.ProcessPoolExecutor(1, initializer=_initialize_server, initargs=(os.getpid(), preloaded_module))
    try:
        yield functools.partial(submit_job, server, limits.create_worker_budget())
    except BrokenExecutor as error:
        raise SolverError("The process that starts the runs died, possibly for lack of memory.") from error
    finally:
        server.shutdown(kill_workers=True)


def submit_job(server: Executor, limits: Budget, warm_up: Job, job: Job) -> Row:
    """Run `warm_up` and `job` in a new worker. The server gets them as bytes, so it never loads the user's code."""
    jobs = bytes(loky.backend.reduction.dumps((warm_up, job)))
    return server.submit(_run_in_worker, jobs, limits, TUNING).result()


def restart_budget(limits: Budget) -> Budget:
    """Return a budget with the same limits, whose deadline starts now."""
    return Budget(time_limit=limits.time_limit, memory_limit=limits.memory_limit)


def measure_job(job: Job, limits: Budget) -> Row:
    """Run `job` in this process, and return its `status`, its measurements, and its return value as `result`."""
    budget, cpu_start, start = restart_budget(limits), _get_cpu_seconds(), time.perf_counter()
    try:
        result = job(budget)
        row: Row = {"seconds": time.perf_counter() - start, "cpu_seconds": _get_cpu_seconds() - cpu_start}
        with attach_partial_result(lambda _: result):
            budget.check()
        solving_seconds = row["seconds"] - budget.statistics.get("encoding_seconds", 0)
        row |= {"status": FINISHED, "result": result, "solving_seconds": solving_seconds}
    except Exception as error:
        row = describe_failure(error)
    counters = {name: value for name, value in budget.statistics.items() if name in _COUNTERS}
    return row | counters | {"part_edges": compute_median_part_edges(budget.statistics), "peak_bytes": get_peak_rss()}


def describe_failure(error: BaseException) -> Row:
    """Return the `status` and the `note` of a run that raised `error`, and at a limit its `partial_answers`."""
    if not isinstance(error, TimeLimitError | MemoryLimitError | MemoryError):
        return {"status": CRASH, "note": f"{type(error).__name__}: {error}"}
    partial: Any = getattr(error, "partial", None)
    return {
        "status": TIME_OUT if isinstance(error, TimeLimitError) else MEMORY_LIMIT,
        "note": str(error) or "The machine ran out of memory.",
        "partial_answers": len(partial) if hasattr(partial, "__len__") else partial,
    }


def get_peak_rss() -> int | None:
    """Return the peak RSS of this process in bytes. Unlike `ru_maxrss`, it does not inherit the parent's peak."""
    status = Path("/proc/self/status")
    return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0]) if status.exists() else None


def _get_cpu_seconds() -> float:
    """Return the CPU time of this process and of the solver programs that it has run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _initialize_server(parent_pid: int, preloaded_module: str) -> None:
    exit_with_parent(parent_pid)
    importlib.import_module(preloaded_module)
    WARM_UP_FAMILY.canonical()  # Loading the first kernel initializes LLVM, which the forks inherit.
    gc.freeze()  # Otherwise a garbage collection in a timed run would copy the inherited pages.


def _run_in_worker(jobs: bytes, limits: Budget, tuning: IsolationTuning) -> Row:
    context: Any = multiprocessing.get_context(tuning.start_method)
    server_connection, worker_connection = context.Pipe()
    worker = context.Process(target=_run_jobs, args=(worker_connection, jobs, limits, tuning))
    with worker_connection:
        worker.start()
    try:
        return _wait_for_row(server_connection, worker.pid, limits, tuning)
    except (EOFError, ConnectionError):
        worker.join(tuning.grace_seconds)
        exit_code = worker.exitcode or 0
        cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        return {"status": CRASH, "note": f"The process died ({cause})."}
    except (TimeLimitError, MemoryLimitError) as error:
        return describe_failure(error)
    finally:
        if worker.is_alive():
            kill_process_tree(worker.pid)
            worker.join()


def _wait_for_row(connection: Connection, worker_pid: int, limits: Budget, tuning: IsolationTuning) -> Row:
    """Return the worker's row. Until then it sends its phase and its RSS, which determine the limits to enforce."""
    run_seconds = (limits.time_limit or math.inf) + tuning.grace_seconds
    timeouts = {
        "preparing": tuning.preparing_seconds,
        "warm-up": max(tuning.warm_up_seconds, run_seconds),
        "run": run_seconds,
    }
    message: Any = ("preparing", 0)
    while not isinstance(message, dict):
        phase, initial_rss_bytes = message
        deadline = time.monotonic() + timeouts[phase]
        while not connection.poll(MEMORY_POLL_SECONDS):
            if time.monotonic() > deadline:
                cause = "it did not stop at the time limit" if phase == "run" else "its warm-up did not finish"
                raise TimeLimitError(f"The process was killed: {cause}.")
            if phase == "run":
                check_process_memory(worker_pid, limits, initial_rss_bytes)
        message = connection.recv()
    return message


def _run_jobs(connection: Connection, jobs: bytes, limits: Budget, tuning: IsolationTuning) -> None:
    """Run the warm-up, repeat the job until kernel loading does not distort its time, and send its row."""
    exit_with_parent(os.getppid())
    os.dup2(2, 1)  # The job's output must not mix with the parent's standard output.
    sys.stdout = sys.stderr  # It must not be buffered either, because the process is killed.
    try:
        with _enter_phase(connection, "warm-up"):
            warm_up, job = pickle.loads(jobs)
            warm_up(Budget())
        for _ in range(tuning.max_attempts):
            with _enter_phase(connection, "run") as loading:
                start = time.perf_counter()
                row = measure_job(job, limits)
            if loading.seconds <= tuning.max_loading_fraction * (time.perf_counter() - start):
                break
        connection.send(row)
    except Exception as error:
        connection.send(describe_failure(error))
    threading.Event().wait()  # Exiting before the server kills the process tree would orphan the job's children.


def _enter_phase(connection: Connection, phase: str) -> contextlib.AbstractContextManager[Any]:
    """Send `phase`, and return a context that times the loading of kernels and sends each load as "preparing"."""

    def send_phase(is_loading: bool) -> None:
        # The worker measures its own RSS, because it may have allocated by the time that the server reads this.
        connection.send(("preparing" if is_loading else phase, psutil.Process().memory_info().rss))

    send_phase(is_loading=False)
    return track_kernel_loading(send_phase)
