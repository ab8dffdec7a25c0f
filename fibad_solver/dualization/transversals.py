"""The public functions that collect, stream, count and write minimal transversals."""

import functools
import json
import shutil
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.problem import Problem, Variant
from fibad_solver.core.streams import ResultStream
from fibad_solver.dualization.backends.default.backend import DefaultBackend
from fibad_solver.dualization.driver import (
    Batches,
    collect_transversals,
    count_solutions,
    distribute_search,
    stream_transversals,
)
from fibad_solver.dualization.make_problem import Clause, ItemWeight, Order, ProblemOptions
from fibad_solver.dualization.protocol import Backend
from fibad_solver.dualization.registry import BackendLike, choose_backend
from fibad_solver.io.files import PathLike, open_atomic
from fibad_solver.io.objects import SetsLike
from fibad_solver.io.results.write_sets import write_sets
from fibad_solver.runtime.budget import Budget, ExecutorLike, public_function
from fibad_solver.runtime.errors import FractionLike, InputError, build_options, validate_optional_integer


@public_function
def transversals(
    edges: SetsLike,
    *,
    delta: int | FractionLike = 0,
    variant: Variant = "minimal",
    edge_weights: Iterable[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    order: Order | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    clauses: Iterable[Clause] = (),
    backend: BackendLike | None = None,
    limit: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> SetFamily:
    """Enumerate the minimal transversals of a hypergraph.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges. A data frame or an incidence matrix is also accepted.
    delta : int, float or str, default 0
        Maximum number of edges that a transversal may miss, or a fraction below 1 such as ``0.05`` or ``"5%"``.
    variant : {"minimal", "delta-free", "free"}, default "minimal"
        The sets to return if ``delta`` is positive. ``minimal``: the inclusion-minimal sets. ``delta-free``: those in
        which each vertex reduces the number of missed edges by more than ``delta``. ``free``: those in which each
        vertex reduces it.
    edge_weights : iterable of int, optional
        A positive integer per edge. ``delta`` then bounds the total weight of the missed edges.
    max_size : int, optional
        Maximum number of vertices in a transversal.
    required, forbidden : iterable of hashable, optional
        Keep the transversals that contain every required vertex and no forbidden vertex.
    order : {"canonical", "smallest", "cheapest"}, optional
        ``smallest`` and ``cheapest`` search in that order, so that ``limit`` selects the top k.
    weights : mapping of hashable to number, optional
        The non-negative cost of each vertex, 1 by default. It implies ``order="cheapest"``. Weights may be rounded
        if their sum has more than 15 digits, including decimal places. A key that is in no edge is an error, unless
        every vertex has a weight.
    clauses : iterable of mapping of hashable to bool, optional
        Keep the transversals that satisfy every clause. ``{"a": False, "b": True}`` means "not a, or b".
    backend : str or Backend, optional
        The algorithm, such as ``"mmcs"`` or ``"sat:solver=cadical195"``. The default is chosen for the problem.
    limit : int, optional
        Maximum number of transversals. The selection does not depend on ``threads``.
    threads : int, default 1
        Number of threads or processes.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the search instead of local workers.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    SetFamily
        The transversals, sorted by cost if there is one, then by size and by label. A complete result does not depend
        on ``backend``. Its ``complete`` is false if there are more than ``limit``.

    Raises
    ------
    InputError
        If an option is invalid or names an unknown vertex.
    UnsupportedError
        If ``backend`` does not support an option.
    TimeLimitError, MemoryLimitError
        If a limit is exceeded. The error's ``partial`` has the transversals found so far. ``iter_transversals``
        streams a result that does not fit into memory.

    Examples
    --------
    >>> transversals([{1, 2}, {2, 3}]).to_lists()
    [[2], [1, 3]]
    """
    return collect_transversals(*prepare_search(locals()))


@public_function
def iter_transversals(
    edges: SetsLike,
    *,
    delta: int | FractionLike = 0,
    variant: Variant = "minimal",
    edge_weights: Iterable[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    order: Order | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    clauses: Iterable[Clause] = (),
    backend: BackendLike | None = None,
    limit: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> ResultStream[frozenset[Label]]:
    """Enumerate the minimal transversals of a hypergraph lazily, in search order.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges. A data frame or an incidence matrix is also accepted.
    delta, variant, edge_weights, max_size, required, forbidden, order, weights, clauses
        Define the transversals, as in ``transversals``.
    backend, limit, threads, executor, time_limit, memory_limit
        Control the search, as in ``transversals``.

    Returns
    -------
    ResultStream of frozenset
        The transversals. ``write_sets`` writes the stream in constant memory.

    Raises
    ------
    InputError, UnsupportedError
        At the call, as in ``transversals``.
    TimeLimitError, MemoryLimitError
        At the call or during iteration, if a limit is exceeded.

    Examples
    --------
    >>> len(next(iter_transversals([{2 * i, 2 * i + 1} for i in range(45)])))
    45
    """
    return ResultStream(stream_transversals(*prepare_search(locals())))


@public_function
def count_transversals(
    edges: SetsLike,
    *,
    delta: int | FractionLike = 0,
    variant: Variant = "minimal",
    edge_weights: Iterable[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    order: Order | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    clauses: Iterable[Clause] = (),
    backend: BackendLike | None = None,
    limit: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> int:
    """Count the minimal transversals of a hypergraph without storing them.

    If their decision diagram is small, they are not enumerated either.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges. A data frame or an incidence matrix is also accepted.
    delta, variant, edge_weights, max_size, required, forbidden, order, weights, clauses
        Define the transversals, as in ``transversals``.
    backend, limit, threads, executor, time_limit, memory_limit
        Control the search, as in ``transversals``.

    Returns
    -------
    int
        The exact number of transversals, or ``limit`` if that is smaller.

    Raises
    ------
    InputError, UnsupportedError
        As in ``transversals``.
    TimeLimitError, MemoryLimitError
        If a limit is exceeded. The error's ``partial`` is the count so far.

    Examples
    --------
    >>> count_transversals([{2 * i, 2 * i + 1} for i in range(70)])
    1180591620717411303424
    """
    return count_solutions(*prepare_search(locals()))


@public_function
def write_shards(
    edges: SetsLike,
    folder: PathLike,
    *,
    delta: int | FractionLike = 0,
    variant: Variant = "minimal",
    edge_weights: Iterable[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    order: Order | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    clauses: Iterable[Clause] = (),
    backend: BackendLike | None = None,
    limit: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> int:
    """Write the minimal transversals of a hypergraph to text files, one per time slice of a worker.

    Each transversal is in exactly one shard, even if a worker is lost. ``manifest.json`` lists the shards with their
    counts. It is written last, so a directory without it is incomplete.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges.
    folder : str or path
        A new or empty output directory, on a file system that all workers can access.
    delta, variant, edge_weights, max_size, required, forbidden, order, weights, clauses
        Define the transversals, as in ``transversals``. The output is unordered, so ``weights`` and an ``order`` other
        than ``"canonical"`` are errors.
    backend, limit, threads, executor, time_limit, memory_limit
        Control the search, as in ``transversals``. ``limit`` must be None.

    Returns
    -------
    int
        The number of transversals.

    Raises
    ------
    InputError
        If an option is invalid, or the directory is not empty or not writable.
    TimeLimitError, MemoryLimitError
        If a limit is exceeded.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_shards([{1, 2}, {2, 3}], directory)
    2
    """
    problem, algorithm, budget, limit = prepare_search(locals())
    if limit is not None or problem.costs is not None:
        raise InputError("Shards have no order, so they cannot be combined with a limit, an order or item weights.")
    directory = Path(folder).resolve()
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{folder} must be a new or empty directory, so that old shards cannot mix with new ones.")
    if isinstance(algorithm, DefaultBackend):
        algorithm = algorithm.select_backend(problem, budget)
    # A time slice may be lost or retried, so its file becomes a shard only when its result is accepted.
    staging_directory = directory / ".staging"
    try:
        staging_directory.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write {directory}: {error.strerror}.") from None
    counts: dict[str, int] = {}
    total = 0
    try:
        write_slice = functools.partial(_write_temporary_file, staging_directory)
        for temporary_path, count in distribute_search(problem, algorithm, budget, write_slice):
            if count:
                shard = temporary_path.rename(directory / f"part-{len(counts):06}.txt")
                counts[shard.name], total = count, total + count
            budget.report_progress("transversals", total)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    with open_atomic(directory / "manifest.json") as file:
        file.write(json.dumps({"sets": total, "shards": counts}, indent=1).encode())
    return total


def prepare_search(arguments: Mapping[str, Any]) -> tuple[Problem, Backend, Budget, int | None]:
    """Validate the `locals()` of a public function, and return the arguments of the driver's functions."""
    budget = build_options(Budget, arguments)
    limit = validate_optional_integer(arguments.get("limit"), "limit", 1)
    problem = build_options(ProblemOptions, arguments).build_problem(arguments["edges"])
    return problem, choose_backend(problem, arguments["backend"]), budget, limit


def _write_temporary_file(directory: Path, batches: Batches) -> tuple[Path, int]:
    """Write `batches` to a new file in `directory`. Return its path and its number of sets."""
    if not directory.is_dir():
        raise InputError(f"A worker cannot access {directory.parent}. Shards need a directory on a shared file system.")
    path = directory / f"{uuid.uuid4().hex}.txt"
    stream: ResultStream[frozenset[Label]] = ResultStream(batches)
    write_sets(stream, path)
    return path, stream.count
