"""Running one job's tasks on threads, processes or an executor, and running external programs.

A worker receives a list of tasks, runs for one time slice, and returns its result with the remaining tasks, which are
redistributed. Unbalanced tasks are thereby split as often as needed, and a worker's buffered output stays small.

A cluster may retry a slice, even after the first result was accepted, and a retry covers different work because a
slice ends on a clock. A slice must therefore have no side effects, and must not mutate its tasks.
"""

import contextlib
import itertools
import logging
import multiprocessing
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from typing import Any, Literal, TypeVar

import psutil

from fibad_solver.runtime.budget import Budget, format_size
from fibad_solver.runtime.errors import FibadError, MemoryLimitError, SolverError, T

Task = TypeVar("Task")
WorkerKind = Literal["threads", "processes"]
SliceFunction = Callable[[list[Task], Budget], tuple[T, list[Task]]]
"""Processes tasks until `budget.is_time_slice_over`. Returns a result and the remaining tasks."""

_SLICE_SECONDS = {"threads": 0.03, "processes": 0.5}
"""Long enough to amortize the transfer of tasks, and short enough to balance the load at the end of a job."""
_SERIAL_SLICES = {"threads": 1.5, "processes": 3}
"""Duration of a slice in the calling thread, as a multiple of `_SLICE_SECONDS`. Workers start after the first one."""
_POLL_SECONDS = 0.1
"""Maximum latency of a waiting thread in reacting to Ctrl-C or the deadline."""


def run_time_sliced(
    run_slice: SliceFunction[Task, T], tasks: list[Task], budget: Budget, kind: WorkerKind
) -> Generator[T, None, None]:
    """Yield the result of every time slice, in order of completion.

    Without an executor, the first slices run in the calling thread, so that a small job starts no workers.
    """
    seconds = _SLICE_SECONDS["processes" if budget.executor is not None else kind]

    def merge_statistics(outcome: tuple[T, list[Task], dict[str, float]]) -> tuple[T, list[Task]]:
        for name, amount in outcome[2].items():
            budget.statistics[name] += amount
        return outcome[:2]

    serial_seconds = seconds * _SERIAL_SLICES[kind]
    while tasks and budget.executor is None:
        result, tasks = merge_statistics(_run_slice(run_slice, tasks, budget.create_worker_budget(), serial_seconds))
        yield result
        if budget.threads > 1:
            break
    if not tasks:
        return

    pending = [tasks]
    results: list[T] = []
    running: dict[Future[Any], Budget] = {}
    with _open_executor(budget, kind) as (executor, max_running):
        try:
            while pending or running or results:
                while pending and len(running) < max_running:
                    tasks, worker_budget = pending.pop(), budget.create_worker_budget()
                    if len(tasks) > 1 and len(running) + len(pending) + 1 < max_running:
                        pending += [tasks[::2], tasks[1::2]]
                    else:
                        running[executor.submit(_run_slice, run_slice, tasks, worker_budget, seconds)] = worker_budget
                # Results are yielded after the submissions, so that the workers run while the caller consumes them.
                while results:
                    yield results.pop(0)
                if running:
                    budget.check()
                for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                    del running[future]
                    result, remaining_tasks = merge_statistics(_get_future_result(future, budget))
                    pending += [remaining_tasks] if remaining_tasks else []
                    results.append(result)
        except BrokenExecutor as error:
            raise SolverError("A worker process died, possibly for lack of memory. There is no result.") from error
        finally:
            for future, worker_budget in running.items():
                worker_budget.cancel()
                if budget.executor is not None:
                    future.cancel()


def map_in_threads(function: Callable[[Task, Budget], T], tasks: Sequence[Task], budget: Budget) -> Iterator[T]:
    """Yield `function(task, worker_budget)` for each task in order, computed on `budget.threads` threads."""
    worker_budget = budget.create_worker_budget()
    with ThreadPoolExecutor(budget.threads) as threads:
        map_tasks: Any = threads.map if min(budget.threads, len(tasks)) > 1 else map
        try:
            yield from map_tasks(function, tasks, itertools.repeat(worker_budget))
        finally:
            worker_budget.cancel()


def create_local_budget(budget: Budget) -> Budget:
    """Return a copy of `budget` without its executor, for work that needs shared memory."""
    local_budget = budget.create_worker_budget()
    local_budget.threads, local_budget.statistics = budget.threads, budget.statistics
    return local_budget


def kill_process_tree(pid: int) -> None:
    """Kill the descendants of process `pid`, and then that process."""
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def exit_with_parent(parent_pid: int) -> None:
    """Initialize a worker process: ignore Ctrl-C, and exit with all descendants once process `parent_pid` has ended.

    The parent is polled by its PID, because `os.getppid()` does not change on Windows when the parent is killed.
    """

    def watch_parent() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_SECONDS)
        kill_process_tree(os.getpid())

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch_parent, daemon=True).start()


def _run_slice(
    run_slice: SliceFunction[Task, T], tasks: Sequence[Task], budget: Budget, seconds: float
) -> tuple[T, list[Task], dict[str, float]]:
    budget.start_time_slice(seconds)
    result, remaining_tasks = run_slice(list(tasks), budget)
    return result, remaining_tasks, dict(budget.statistics)


def _get_future_result(future: Future[T], budget: Budget) -> T:
    try:
        return future.result()
    except Exception as error:
        if budget.executor is None or isinstance(error, FibadError | MemoryError | BrokenExecutor):
            raise
        # Cluster failures have arbitrary types: a lost scheduler, a missing package, a task that kills its workers.
        raise SolverError(f"A worker failed, so there is no result: {error!r}") from error


@contextlib.contextmanager
def _open_executor(budget: Budget, kind: WorkerKind) -> Iterator[tuple[Executor, int]]:
    """Yield an executor and the number of slices to keep submitted, which is two per worker so that none idles."""
    executor: Any = budget.executor
    if hasattr(executor, "get_executor"):  # a Dask client
        if not (thread_count := sum(executor.nthreads().values())):
            # An adaptive cluster starts workers only after tasks are submitted, so this is not an error.
            logging.getLogger(__name__).warning("The Dask scheduler has no workers. Waiting for one to connect.")
        yield executor.get_executor(pure=False), 2 * max(budget.threads, thread_count)
    elif executor is not None:
        yield executor, 2 * max(budget.threads, getattr(executor, "_max_workers", 1))
    elif kind == "threads" or multiprocessing.current_process().daemon:  # a daemon may not start processes
        with ThreadPoolExecutor(budget.threads) as threads:
            yield threads, 2 * budget.threads
    else:
        # Unlike multiprocessing, loky does not re-import the user's script in each worker.
        import loky

        processes = loky.ProcessPoolExecutor(budget.threads, initializer=exit_with_parent, initargs=(os.getpid(),))
        try:
            yield processes, 2 * budget.threads
        finally:
            processes.shutdown(kill_workers=True)


MEMORY_POLL_SECONDS = 0.25
"""The interval for `check_process_memory`, which reads the entire process table and must not distort a timed run."""
_WATCHDOG_COMMAND = ("/bin/sh", "-c", "read line; kill -KILL 0")
"""Kills its own process group as soon as it reads a line, or the end of file, from standard input."""


def run_program(
    command: Sequence[str], budget: Budget, on_poll: Callable[[int], None] = lambda _: None, poll_seconds: float = 0.05
) -> subprocess.CompletedProcess[str]:
    """Run `command` with empty standard input, and return its exit code and decoded output.

    The program's process tree is killed when the program exits, a limit of `budget` is reached, `budget` is cancelled,
    or the caller is interrupted. On POSIX it is also killed if this process dies without cleanup, as on SIGKILL.
    `on_poll` receives the program's PID every `poll_seconds`, and can raise to end it.
    Raise `SolverError` if the program cannot be started.
    """
    # Output goes to files, because a descendant that outlives the program would keep a pipe open.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr, _open_process_group() as group_id:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, process_group=group_id
            )
        except OSError as error:
            raise SolverError(f"Cannot start {command[0]}: {error.strerror}.") from error
        try:
            while process.returncode is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(poll_seconds)
                budget.check()
                budget.check_memory(stdout.tell() + stderr.tell(), f"the output of {command[0]}")
                on_poll(process.pid)
        finally:
            if process.poll() is None:
                kill_process_tree(process.pid)  # This also finds descendants that have left the process group.
                process.wait()
        stdout.seek(0)
        stderr.seek(0)
        outputs = (file.read().decode(errors="replace") for file in (stdout, stderr))
        return subprocess.CompletedProcess(command, process.returncode, *outputs)


def check_process_memory(pid: int, budget: Budget, initial_rss_bytes: int = 0) -> None:
    """Raise `MemoryLimitError` if the RSS of process `pid` or of any one descendant is too large.

    The bound is `initial_rss_bytes` + 3 * `budget.memory_limit` + 100 MB, because the limit is for one data structure.
    """
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        rss_bytes = max(process.memory_info().rss for process in [root, *root.children(recursive=True)])
        if rss_bytes > initial_rss_bytes + 3 * budget.memory_limit + 10**8:
            raise MemoryLimitError(f"The process was killed at {format_size(rss_bytes)}.")


@contextlib.contextmanager
def _open_process_group() -> Iterator[int | None]:
    """Yield the ID of a new process group, which is killed when the block or this process ends. None on Windows."""
    if os.name != "posix":
        yield None
        return
    with subprocess.Popen(_WATCHDOG_COMMAND, stdin=subprocess.PIPE, process_group=0) as watchdog:
        try:
            yield watchdog.pid
        finally:
            watchdog.communicate(b"\n")  # closing the pipe is not enough if a forked process has inherited it
