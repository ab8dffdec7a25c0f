"""Model enumeration on a background thread, which leaves the calling thread free for Ctrl-C and the deadline."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from fibad_solver.runtime.budget import Budget

R = TypeVar("R")
Model = list[int]
"""The true vertex variables in increasing order, each negated. This is also the clause that blocks their supersets."""

POLL_SECONDS = 0.05


class SolverThread:
    """Runs solver calls, one at a time, on daemon threads. Unlike an executor's, these never delay process exit."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._future: Future[Any] | None = None

    @property
    def is_busy(self) -> bool:
        return self._future is not None and not self._future.done()

    def submit(self, job: Callable[[], R]) -> Future[R]:
        self._future = future = Future[R]()
        threading.Thread(target=_run_job, args=(job, future), daemon=True).start()
        return future

    def run(self, job: Callable[[], R], interrupt: Callable[[], object], stop_timeout: float = math.inf) -> R:
        """Return the result of `job`. On Ctrl-C or at the deadline, stop it as `stop_job` does."""
        try:
            future = self.submit(job)
            while wait([future], POLL_SECONDS).not_done:
                self.budget.check()
        finally:
            self.stop_job(interrupt, stop_timeout)
        return future.result()

    def stop_job(self, interrupt: Callable[[], object], timeout: float = math.inf) -> None:
        """Call `interrupt` repeatedly until the job ends, because a solver that has not yet started ignores it.

        After `timeout` seconds the job is abandoned while it is still running. Its solver must not be used again.
        """
        end_time = time.monotonic() + timeout
        while self._future and self.is_busy and time.monotonic() < end_time:
            interrupt()
            wait([self._future], POLL_SECONDS)


class ModelEnumerator(ABC):
    """One solver's enumeration of the models of one formula, projected onto the vertex variables."""

    is_exhausted = False
    """Whether the solver has proved that no model remains."""
    has_minimal_models = False
    """Whether the formula or the solver's decision order makes shrinking unnecessary."""
    shrink: Callable[[Model], Model] | None = None
    """Applied to each model before it is blocked. Native enumeration needs neither this nor blocking clauses."""
    blocks_supersets = True

    def __init__(self, vertex_count: int, budget: Budget) -> None:
        self.vertex_count, self._budget, self._thread = vertex_count, budget, SolverThread(budget)

    @abstractmethod
    def find_models(self, max_count: int) -> list[Model]:
        """Return at most `max_count` further models, and fewer if that takes longer than `POLL_SECONDS`."""

    def close(self) -> None:  # noqa: B027
        """Free the solver, and add its conflicts to the budget's statistics."""


class BlockingLoop(ModelEnumerator):
    """Enumeration with blocking clauses: solve, block the model, and solve again."""

    stop_timeout = math.inf
    """Seconds to wait for the solver after an interrupt."""
    _add_clause: Callable[..., object]
    """Adds an iterable of literals to the solver. A subclass defines it as a method or as an attribute."""

    def find_models(self, max_count: int) -> list[Model]:
        return self._thread.run(lambda: self._run_loop(max_count), self._interrupt, self.stop_timeout)

    def _run_loop(self, max_count: int) -> list[Model]:
        solve, shrink, add_clause = self._solve, self.shrink, self._add_clause
        models: list[Model] = []
        end_time = time.monotonic() + POLL_SECONDS
        while (model := solve()) is not None:
            model = shrink(model) if shrink else model
            models.append(model)
            add_clause(model if self.blocks_supersets else build_exact_blocking_clause(model, self.vertex_count))
            if len(models) >= max_count or time.monotonic() > end_time:
                break
        return models

    @abstractmethod
    def _solve(self) -> Model | None:
        """Return a model, or None. After None, the method is called again unless it has set `is_exhausted`."""

    @abstractmethod
    def _interrupt(self) -> None:
        """Make a running `_solve` return soon. This is called from another thread."""


def _run_job(job: Callable[[], R], future: Future[R]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)


def build_exact_blocking_clause(model: Sequence[int], vertex_count: int) -> list[int]:
    """Return the clause that blocks `model` but none of its supersets."""
    return [*model, *set(range(1, vertex_count + 1)).difference(map(abs, model))]
