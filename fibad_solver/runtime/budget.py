"""The limits of one job: its time, memory and cores, including the cgroup quotas set by Docker or Slurm."""

import contextlib
import copy
import functools
import math
import numbers
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import psutil
import rich.filesize

from fibad_solver.runtime.errors import (
    InputError,
    MemoryLimitError,
    P,
    T,
    TimeLimitError,
    bind_variable,
    check_keywords,
    validate_integer,
)

CGROUP_MEMBERSHIP_PATH, CGROUP_MOUNT_PATH = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_SIZE_PATTERN = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT]?)B?", re.IGNORECASE)


def get_default_memory_limit() -> int:
    """Return a quarter of the minimum of the total RAM, the cgroup quotas and the unused part of each rlimit.

    It is a quarter because sorting a result stores it three times.
    """
    process, total_bytes = _query_machine(os.getpid())
    upper_bounds = [total_bytes]
    if hasattr(process, "rlimit"):
        usage = process.memory_info()
        for resource, used_bytes in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (soft_limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                upper_bounds.append(max(0, soft_limit - used_bytes))
    return min(upper_bounds) // 4


def parse_size(size: int | str, name: str = "memory_limit") -> int:
    """Convert the value of the parameter `name` to bytes.

    >>> parse_size("1.5 GB"), parse_size(4096)
    (1500000000, 4096)
    """
    match = _SIZE_PATTERN.fullmatch(str(size).strip())
    if not match or not float(match[1]):
        raise InputError(f"{name} must be a size such as 500MB or 4GB, got {size!r}.")
    return int(float(match[1]) * 1000 ** " KMGT".index(match[2].upper() or " "))


format_size = rich.filesize.decimal
"""Format a number of bytes with a decimal unit, as in "1.5 GB"."""


def count_available_cores() -> int:
    """Return the number of cores that the CPU affinity and the cgroup quotas allow."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_read_cgroups("cpu", "cpu.max"), *_read_cgroups("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([core_count, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def read_memory_quotas() -> list[int]:
    """Return the memory limit in bytes of each cgroup that contains this process."""
    return [size for name in ("memory.max", "memory.limit_in_bytes") for (size,) in _read_cgroups("memory", name)]


@functools.cache
def _query_machine(pid: int) -> tuple[psutil.Process, int]:
    """Return the process and the memory of its machine or container. The query takes as long as a small job."""
    return psutil.Process(pid), min([psutil.virtual_memory().total, *read_memory_quotas()])


def _read_cgroups(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the integers in `file_names` for this process's cgroup and for each ancestor that defines them."""
    lines = CGROUP_MEMBERSHIP_PATH.read_text().splitlines() if CGROUP_MEMBERSHIP_PATH.exists() else []
    # cgroup v1 mounts a hierarchy under the names of its controllers, in any order. v2 has one unnamed hierarchy.
    v1_mounts = [path for path in CGROUP_MOUNT_PATH.glob("*") if controller in path.name.split(",")]
    for _, controllers, path in (line.split(":", 2) for line in lines):
        mounts = v1_mounts if controller in controllers.split(",") else [] if controllers else [CGROUP_MOUNT_PATH]
        cgroup = PurePosixPath(path.lstrip("/"))
        for directory in (mount / level for mount in mounts for level in (cgroup, *cgroup.parents)):
            with contextlib.suppress(OSError, ValueError):  # the file is absent, or contains "max"
                yield [int(token) for name in file_names for token in (directory / name).read_text().split()]


_MIN_CHECKED_BYTES = 1 << 24
"""Smaller sizes are not compared with the default limit, because querying it takes longer than a small job."""


class Deadline:
    """A point in time, `time_limit` seconds after construction. It never expires if `time_limit` is None."""

    def __init__(self, time_limit: float | None = None) -> None:
        if time_limit is not None and not (isinstance(time_limit, numbers.Real) and time_limit > 0):
            raise InputError(f"time_limit must be a number of seconds > 0, got {time_limit!r}.")
        self.time_limit: float | None = time_limit
        self.end_time = time.monotonic() + (math.inf if time_limit is None else time_limit)

    def __getstate__(self) -> tuple[float | None, float]:
        """Pickle the remaining time, because the monotonic clock of another machine has another origin."""
        return self.time_limit, self.seconds_left

    def __setstate__(self, state: tuple[float | None, float]) -> None:
        self.time_limit, self.end_time = state[0], time.monotonic() + state[1]

    @property
    def seconds_left(self) -> float:
        return self.end_time - time.monotonic()

    def check(self) -> None:
        """Raise `TimeLimitError` if the deadline has expired."""
        if time.monotonic() >= self.end_time:
            raise TimeLimitError(f"The time limit of {self.time_limit} s expired before the job finished.")


class MemoryLimit:
    """An upper bound on the size of one data structure. If `size` is None, it is derived from the machine."""

    def __init__(self, size: int | str | None = None) -> None:
        self._explicit_bytes = None if size is None else parse_size(size)

    @functools.cached_property
    def max_bytes(self) -> int:
        return get_default_memory_limit() if self._explicit_bytes is None else self._explicit_bytes

    def allows(self, byte_count: int) -> bool:
        return (self._explicit_bytes is None and byte_count <= _MIN_CHECKED_BYTES) or byte_count <= self.max_bytes


ProgressCallback = Callable[[str, int], None]

_progress_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)
_active_budget: ContextVar["Budget | None"] = ContextVar("active_budget", default=None)
_BYTES_PER_ELEMENT = 64
"""Estimated size of one small Python object and its slot in a container."""
_ELEMENTS_PER_MEMORY_CHECK = 1024


class DaskClient(Protocol):
    """The methods of ``distributed.Client`` that the package calls."""

    def get_executor(self, *, pure: bool) -> Executor: ...
    def nthreads(self) -> dict[str, int]: ...


ExecutorLike = Executor | DaskClient


def watching(progress: ProgressCallback) -> contextlib.AbstractContextManager[None]:
    """Report the progress of every job that starts inside a ``with`` block.

    Parameters
    ----------
    progress : callable
        Called periodically as ``progress(stage, count)``, with the name of a stage and its number of results.

    Returns
    -------
    context manager
        The scope of the callback.
    """
    return bind_variable(_progress_callback, progress)


class Budget:
    """The limits and workers of one job, shared by all its stages.

    The deadline starts at construction. A budget created inside a public function never outlasts that function's
    ``time_limit``, and inherits its ``memory_limit`` by default. A long computation calls ``check`` several times per
    second, and ``check_memory`` before a large allocation.

    Parameters
    ----------
    threads : int, default 1
        Number of threads or processes.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``. The default is a quarter of the
        total RAM, or of the cgroup quota or the unused part of an rlimit if that is smaller.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the search instead of local workers.

    Attributes
    ----------
    statistics : dict of str to float
        Counters that backends and miners increment, such as clauses, conflicts or scans.
    may_be_retried : bool
        Whether this is the budget of an executor's task, which may run more than once.
    """

    def __init__(
        self,
        *,
        threads: int = 1,
        time_limit: float | None = None,
        memory_limit: int | str | None = None,
        executor: ExecutorLike | None = None,
    ) -> None:
        self.deadline: Deadline = Deadline(time_limit)
        self.memory: MemoryLimit = MemoryLimit(memory_limit)
        if outer := _active_budget.get():
            self.deadline = copy.copy(min(outer.deadline, self.deadline, key=lambda deadline: deadline.end_time))
            self.memory = outer.memory if memory_limit is None else self.memory
        self.threads, self.executor = validate_integer(threads, "threads", 1), executor
        self.statistics: defaultdict[str, float] = defaultdict(int)
        self.may_be_retried = False
        self._time_slice_end = math.inf
        self._progress_callback = _progress_callback.get()

    def activate(self) -> contextlib.AbstractContextManager[None]:
        """Return a context manager inside which every new budget inherits the limits of this one."""
        return bind_variable(_active_budget, self)

    @property
    def time_limit(self) -> float | None:
        """The time limit in seconds, or None."""
        return self.deadline.time_limit

    @property
    def memory_limit(self) -> int:
        """The memory limit in bytes."""
        return self.memory.max_bytes

    @property
    def is_time_slice_over(self) -> bool:
        """Whether a worker should return its remaining subproblems, so that they can be redistributed."""
        return time.monotonic() > self._time_slice_end

    def check(self) -> None:
        """Raise ``TimeLimitError`` if the deadline has expired or the job was cancelled."""
        self.deadline.check()

    def check_memory(self, byte_count: int, description: str, hint: str = "") -> None:
        """Raise ``MemoryLimitError``, with ``description`` and ``hint``, if ``byte_count`` exceeds the limit."""
        if not self.memory.allows(byte_count):
            raise MemoryLimitError(
                f"Storing {description} exceeds the memory limit of {format_size(self.memory_limit)} "
                f"(--memory-limit). {hint}".strip()
            )

    def report_progress(self, stage: str, count: int) -> None:
        """Call the progress callback, and check the deadline."""
        if self._progress_callback:
            self._progress_callback(stage, count)
        self.check()

    def create_worker_budget(self) -> "Budget":
        """Return a picklable, single-threaded budget with the same limits and new counters."""
        worker = copy.copy(self)
        worker.threads, worker.executor, worker._progress_callback = 1, None, None
        worker.deadline, worker.statistics = copy.copy(self.deadline), defaultdict(int)
        worker.may_be_retried = self.executor is not None
        return worker

    def start_time_slice(self, seconds: float) -> None:
        """Make ``is_time_slice_over`` true after ``seconds``."""
        self._time_slice_end = time.monotonic() + seconds

    def cancel(self) -> None:
        """Make the next ``check`` raise. This method is safe to call from another thread."""
        self.deadline.end_time = -math.inf


def iter_within_limits(values: Iterable[T], description: str) -> Iterator[T]:
    """Iterate over a caller's argument, which may be slow or infinite, under the limits of the active budget.

    The memory check assumes that the consumer stores every element. `description` names the argument in the error.
    """
    budget = Budget()
    check_deadline = budget.deadline.check
    for index, value in enumerate(values):
        check_deadline()
        if not index % _ELEMENTS_PER_MEMORY_CHECK:
            budget.check_memory(index * _BYTES_PER_ELEMENT, description)
        yield value


def public_function(function: Callable[P, T]) -> Callable[P, T]:
    """Apply `check_keywords`, and enforce `time_limit` and `memory_limit` from the start of each call.

    Every `Budget` created during the call inherits both limits, so they also apply while arguments are converted.
    """

    @functools.wraps(function)
    def call_within_limits(*arguments: Any, **keywords: Any) -> T:
        with Budget(time_limit=keywords.get("time_limit"), memory_limit=keywords.get("memory_limit")).activate():
            return function(*arguments, **keywords)

    return check_keywords(call_within_limits)
