"""The driver, which runs a backend's subproblems from a work list, serially or on workers.

It adds result limits, progress reports and output order to every backend.
"""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from fibad_solver.core.collecting import collect_canonically
from fibad_solver.core.family import SetFamily, Totals
from fibad_solver.core.problem import Part, Problem
from fibad_solver.dualization.protocol import Backend
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import SolverError, T, attach_partial_result, wrap_user_errors
from fibad_solver.runtime.workers import run_time_sliced

Batches = Generator[SetFamily, None, None]

_MAX_BYTES_PER_SLICE = 1 << 25
"""A worker ends its time slice early once it has produced this much output."""
_MEMORY_HINT = "Stream the transversals (--stream, iter_transversals) or count them (--count, count_transversals)."
_MAX_LIMIT_FOR_ENUMERATION = 1_000_000
"""If `limit` is at most this value, count by enumeration instead of calling `Backend.iter_totals`."""
_MAX_REPORTED_COUNT = 10**18
"""Caps the count in a progress report, because Python refuses to format an int of over 4,300 digits."""


def collect_transversals(problem: Problem, backend: Backend, budget: Budget, limit: int | None = None) -> SetFamily:
    """Return the output of `stream_transversals`, sorted by cost if there is one, and then in canonical order."""
    batches = stream_transversals(problem, backend, budget, limit)
    family = collect_canonically(batches, problem.edges.labels, budget, "transversals", _MEMORY_HINT)
    return family if problem.costs is None else family.take(np.argsort(problem.compute_costs(family), kind="stable"))


def stream_transversals(problem: Problem, backend: Backend, budget: Budget, limit: int | None = None) -> Batches:
    """Yield batches in search order. If over `limit` transversals exist, the last batch has `complete=False`.

    A search with a `limit` is serial, so that its result does not depend on the number of workers.
    """
    if limit is not None:
        budget = copy.copy(budget)
        budget.threads, budget.executor = 1, None
    count = 0
    with contextlib.closing(map_batches(problem, backend, budget)) as batches:
        for batch in batches:
            family = SetFamily(batch.offsets, batch.items, batch.labels, kind="transversals")
            if limit is not None and count + len(family) > limit:
                yield family.take(slice(limit - count)).mark_incomplete()
                return
            if len(family):
                yield family
            budget.report_progress("transversals", count := count + len(family))


def count_solutions(problem: Problem, backend: Backend, budget: Budget, limit: int | None = None) -> int:
    """Return the number of transversals, or `limit` if that is smaller."""
    count = compute_totals(problem, backend, budget, limit).sets
    return count if limit is None else min(count, limit)


def compute_totals(problem: Problem, backend: Backend, budget: Budget, limit: int | None = None) -> Totals:
    """Count the transversals and their items, until at least `limit` sets. `LimitError.partial` is the set count."""
    running_totals: Iterator[Totals] | None
    if limit is not None and limit <= _MAX_LIMIT_FOR_ENUMERATION:
        batches = stream_transversals(problem, backend, budget, limit)
        running_totals = itertools.accumulate(map(Totals.from_family, batches), Totals.add)
    elif (running_totals := backend.iter_totals(problem, budget)) is None:
        running_totals = itertools.accumulate(map_batches(problem, backend, budget, Totals.from_family), Totals.add)
    totals = Totals()
    with attach_partial_result(lambda _: totals.sets):
        for totals in running_totals:
            budget.report_progress("transversals", min(totals.sets, _MAX_REPORTED_COUNT))
            if limit is not None and totals.sets >= limit:
                break
    return totals


def map_batches(
    problem: Problem, backend: Backend, budget: Budget, convert: Callable[[Any], T] | None = None
) -> Generator[Any, None, None]:
    """Yield every batch of `backend`, even an empty one, or the result of `convert` on it.

    If `backend` and `budget` allow workers, `convert` runs on them, and only its result is transferred.
    """
    has_workers = budget.threads > 1 or budget.executor is not None
    if has_workers and backend.workers is not None and problem.costs is None:
        slices = distribute_search(problem, backend, budget, functools.partial(_convert_batches, convert))
        with contextlib.closing(slices):
            for results in slices:
                yield from results
    else:
        with contextlib.closing(_search_parts(problem, backend, [problem.part], budget)) as batches:
            yield from map(convert, batches) if convert else batches


def distribute_search(
    problem: Problem, backend: Backend, budget: Budget, consume: Callable[[Batches], T]
) -> Generator[T, None, None]:
    """Yield `consume(batches)` for each time slice. It runs on the worker that produces the batches."""
    run_slice = functools.partial(_run_slice, problem, backend, consume)
    return run_time_sliced(run_slice, [problem.part], budget, backend.workers or "processes")


def _search_parts(
    problem: Problem, backend: Backend, parts: list[Part], budget: Budget, is_time_sliced: bool = False
) -> Batches:
    """Pop subproblems from `parts` and search them, pushing those that `backend` returns."""
    is_builtin = type(backend).__module__.startswith("fibad_solver.")
    while parts:
        with contextlib.nullcontext() if is_builtin else wrap_user_errors("The backend failed", SolverError):
            parts.extend((yield from backend.search(problem, parts.pop(), budget)) or [])
        if is_time_sliced and budget.is_time_slice_over:
            return


def _run_slice(
    problem: Problem, backend: Backend, consume: Callable[[Batches], T], parts: list[Part], budget: Budget
) -> tuple[T, list[Part]]:
    def iter_batches() -> Batches:
        byte_count = 0
        for batch in _search_parts(problem, backend, parts, budget, is_time_sliced=True):
            yield batch
            if (byte_count := byte_count + batch.nbytes) > _MAX_BYTES_PER_SLICE:
                budget.start_time_slice(0)
            budget.check()

    return consume(iter_batches()), parts


def _convert_batches(convert: Callable[[SetFamily], Any] | None, batches: Batches) -> list[Any]:
    return list(map(convert, batches) if convert else batches)
