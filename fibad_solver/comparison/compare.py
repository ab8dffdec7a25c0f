"""Comparison of backends, or of miners, on the same instances."""

import dataclasses
import hashlib
import itertools
import re
import shutil
import sys
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fibad_solver.comparison.campaign import build_named, run_campaign, to_list
from fibad_solver.comparison.columns import FINISHED, Row, format_instance, get_algorithm
from fibad_solver.comparison.comparison import SCRIPT_EXTENSIONS, Comparison, ComparisonFormat
from fibad_solver.comparison.isolation import WARM_UP_DATA, WARM_UP_FAMILY, RunJob, describe_failure, restart_budget
from fibad_solver.comparison.thresholds import MinCounts, Supports, mine_within_limits, resolve_thresholds
from fibad_solver.core.collecting import collect_batches
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.problem import Part, Problem, Variant
from fibad_solver.core.set_algebra import compute_complements
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization import driver
from fibad_solver.dualization.backends.external import ExternalProgram
from fibad_solver.dualization.backends.solver.backend import SolverBackend
from fibad_solver.dualization.make_problem import Clause, ItemWeight, Order, ProblemOptions
from fibad_solver.dualization.protocol import Backend, find_unsupported_feature
from fibad_solver.dualization.registry import BACKENDS, BackendLike, choose_backend, make_backend
from fibad_solver.io.files import PathLike
from fibad_solver.io.objects import DataLike, SetsLike, as_family, as_transactions
from fibad_solver.io.sets.integers_kernel import are_ascending
from fibad_solver.itemsets.borders import mine_positive_border
from fibad_solver.itemsets.miners.registry import MinerLike, make_miner
from fibad_solver.runtime.budget import Budget, parse_size
from fibad_solver.runtime.errors import (
    FibadError,
    FractionLike,
    InputError,
    SolverError,
    build_options,
    check_keywords,
    format_option,
    validate_integer,
)
from fibad_solver.runtime.specs import format_spec
from fibad_solver.sat.encodings.protocol import make_encoding
from fibad_solver.sat.generate import draw_permutations, shuffle_hypergraph

_MAX_REPEATS = 10_000
_SEED_RANGE = 2**32
"""NumPy's `RandomState` accepts seeds below this value."""


@check_keywords
def compare(
    edges: SetsLike | DataLike | Mapping[str, SetsLike | DataLike],
    backends: Iterable[BackendLike] | Mapping[str, BackendLike] | None = None,
    *,
    miners: Iterable[MinerLike] | Mapping[str, MinerLike] | None = None,
    min_support: Supports = None,
    min_count: MinCounts = None,
    time_limit: float | None = 60,
    memory_limit: int | str | None = None,
    repeats: int = 1,
    seed: int | None = None,
    output: PathLike | None = None,
    format: ComparisonFormat | None = None,
    resume: bool = False,
    rerun: str | Iterable[str] = (),
    delta: int | FractionLike = 0,
    variant: Variant = "minimal",
    edge_weights: Iterable[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    order: Order | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    clauses: Iterable[Clause] = (),
) -> Comparison:
    """Run every backend on every hypergraph, and check that the finished runs agree.

    Each run has its own process and limits. Except for an external program, it also has one thread and an untimed
    warm-up. A run that reaches a limit or crashes becomes a row with that status.

    Parameters
    ----------
    edges : sets, or mapping of str to sets
        One hypergraph, or hypergraphs by name. With a threshold these are transactions: miners receive them, and
        backends receive the complements of the sets of their positive border.
    backends : iterable or mapping of str or Backend, optional
        The backends, by default all that support the problem. A mapping or ``NAME=SPEC`` assigns short names. A spec
        that names an encoding receives the unsplit input, unless it also sets ``split`` or ``part_size``.
        ``exec:COMMAND`` runs an external program on the files ``{input}`` and ``{output}``.
    miners : iterable or mapping of str or Miner, optional
        Compare these miners instead of backends. Each run mines the positive border, so a threshold is required.
    min_support : float, str or iterable of these, optional
        Support thresholds as fractions of the rows.
    min_count : int or iterable of int, optional
        Support thresholds as numbers of rows.
    time_limit : float or None, default 60
        Maximum seconds per run.
    memory_limit : int or str, optional
        Maximum size of a result, in bytes or as text such as ``"4GB"``.
    repeats : int, default 1
        Number of runs per instance and backend. With repeats or a seed, each run has its vertices and edges shuffled.
    seed : int, optional
        The seed of the first repeat, 0 by default. It increases by 1 per repeat.
    output : str or path-like, optional
        A file that is rewritten after every run, as by ``Comparison.save``.
    format : str, optional
        The format of ``output``. By default, its extension selects the format.
    resume : bool, default False
        Keep the runs in the JSON file ``output``, and execute only the missing ones. This adds instances, backends and
        repeats to a comparison, or completes an interrupted one.
    rerun : str or iterable of str, optional
        Resume, but first discard all saved runs of the backends with these names.
    delta, variant, edge_weights, max_size, required, forbidden, order, weights, clauses
        The constraints of every instance, as in ``make_problem``.

    Returns
    -------
    Comparison
        One row per run.

    Raises
    ------
    InputError
        If an argument is invalid, ``output`` has a comparison that is not resumed, or the saved runs had other
        inputs, settings or code.

    Examples
    --------
    >>> result = compare([{1, 2}, {2, 3}], backends=["mmcs"])
    >>> result.rows[0]["answers"], result.complete, result.disagreements
    (2, True, ())
    """
    limits = Budget(time_limit=time_limit, memory_limit=memory_limit)
    options, seeds = build_options(ProblemOptions, locals()), _list_seeds(repeats, seed)
    with restart_budget(limits).activate():  # Every instance reads these arguments, so iterators become lists.
        lists: Any = {name: to_list(value) for name, value in vars(options).items() if isinstance(value, Iterator)}
        thresholds = None if min_support is None and min_count is None else (to_list(min_support), to_list(min_count))
    options = dataclasses.replace(options, **lists)
    instances = [
        (key, options.build_problem(sets))
        for key, sets in _iter_instances(edges, thresholds, limits, should_mine=miners is None)
    ]
    problems = {format_instance(key): problem for key, problem in instances}
    if miners is None:
        noun, algorithms = "backend", _build_backends(backends, list(problems.values()))
    elif backends is not None or any(
        "min_count" not in key or find_unsupported_feature(problem) or any(problem.part) or problem.max_size is not None
        for key, problem in instances
    ):
        raise InputError("miners needs min_support or min_count, and excludes backends and constraints such as delta.")
    else:
        noun, algorithms = "miner", build_named(miners, make_miner, "miner")
    rerun = to_list(rerun)
    if unknown := [name for name in rerun if name not in algorithms]:
        raise InputError(f"rerun names {unknown[0]!r}, which is not among the {noun}s: {', '.join(algorithms)}.")

    recorded_options = {"delta": delta, "variant": variant, "max_size": max_size, "order": order}
    plan = Comparison.from_rows(
        "backends" if miners is None else "miners",
        [],
        time_limit,
        pending=[
            key | {noun: name, "seed": run_seed} for key, _ in instances for run_seed in seeds for name in algorithms
        ],
        settings={"memory_limit": memory_limit and parse_size(memory_limit)}
        | {name: None if value is None else str(value) for name, value in recorded_options.items()},
        backends={name: format_spec(algorithm) for name, algorithm in algorithms.items()},
        code={name: _compute_code_digests(algorithm) for name, algorithm in algorithms.items()},
        inputs={instance: _compute_problem_digest(problem) for instance, problem in problems.items()},
    )

    def iter_rows(runs: list[Row], run_job: RunJob) -> Iterator[Row]:
        for run in runs:
            name = get_algorithm(run)
            row = _execute_run(run, algorithms[name], problems[format_instance(run)], run_job, limits)
            # Each run loads the user's code again, so after an edit the runs would not be comparable.
            if changed := plan.setup["code"][name].items() - _compute_code_digests(algorithms[name]).items():
                raise InputError(
                    f"The file {min(changed)[0]} changed during the comparison. Revert it, or use "
                    f"{format_option('rerun', name)}."
                )
            yield row

    return run_campaign(plan, iter_rows, limits, output, format, resume or bool(rerun), rerun)


def _list_seeds(repeats: int, seed: int | None) -> list[int | None]:
    """Return the seed of each repeat. None means that the input is not shuffled.

    >>> _list_seeds(1, None), _list_seeds(3, None), _list_seeds(1, 7)
    ([None], [0, 1, 2], [7])
    """
    count, first_seed = validate_integer(repeats, "repeats", 1), validate_integer(seed or 0, "seed", 0)
    if count > _MAX_REPEATS or first_seed + count > _SEED_RANGE:
        raise InputError(f"There can be at most {_MAX_REPEATS:,} repeats, with seeds below {_SEED_RANGE:,}.")
    return [None] if seed is None and count == 1 else list(range(first_seed, first_seed + count))


def _build_backends(specs: Any, problems: list[Problem]) -> dict[str, Any]:
    """Return the backends by name, or without `specs` all that support `problems`. Raise if one is unsupported."""
    backends = build_named(list(BACKENDS) if specs is None else specs, _build_measured_backend, "backend")
    if specs is None:
        backends = {
            name: backend for name, backend in backends.items() if not any(map(backend.unsupported, problems))
        } or backends
    for problem, backend in itertools.product(problems, backends.values()):
        choose_backend(problem, backend)
    return backends


def _build_measured_backend(spec: BackendLike) -> Backend:
    """Build a backend, with `split=False` if it sets `encoding` but neither `split` nor `part_size`.

    Splitting can make the subproblems so small that the run time no longer depends on the encoding being compared.
    """
    backend = make_backend(spec)
    if (
        isinstance(backend, SolverBackend)
        and backend.encoding is not None
        and backend.split is backend.part_size is None
    ):
        return dataclasses.replace(backend, split=False)
    return backend


def _compute_problem_digest(problem: Problem) -> str:
    """Return a digest of the edges and of all constraints."""
    values = [getattr(problem, field.name) for field in dataclasses.fields(problem) if field.init]
    serializable = [
        value.digest if isinstance(value, SetFamily) else value.tolist() if isinstance(value, np.ndarray) else value
        for value in values
    ]
    return hashlib.sha256(repr(serializable).encode()).hexdigest()


def _compute_code_digests(algorithm: object) -> dict[str, str]:
    """Return a digest of each file of the user's code: files in the spec, modules of classes, and programs."""
    paths: dict[str, Any] = {str(Path(path)): path for path in re.findall(r"[^=,]+?\.py(?=:)", format_spec(algorithm))}
    classes: list[type] = [*type(algorithm).__mro__]
    if isinstance(algorithm, SolverBackend) and algorithm.encoding is not None:
        classes += type(make_encoding(algorithm.encoding)).__mro__
    for module in (cls.__module__ for cls in classes):
        if module.partition(".")[0] not in ("fibad_solver", *sys.stdlib_module_names):
            paths[f"{module.replace('.', '/')}.py"] = getattr(sys.modules.get(module), "__file__", None)
    program, *arguments = (
        algorithm.arguments if isinstance(algorithm, ExternalProgram) else [str(getattr(algorithm, "solver", ""))]
    )
    paths |= {path: path for path in arguments if path.endswith(SCRIPT_EXTENSIONS)} | {program: shutil.which(program)}
    files = {name: Path(path) for name, path in paths.items() if path and Path(path).is_file()}
    return {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in files.items()}


def _iter_instances(
    inputs: Any, thresholds: tuple[Supports, MinCounts] | None, limits: Budget, should_mine: bool
) -> Iterator[tuple[Row, Any]]:
    """Yield the key columns and the sets of each instance. Converting an input has the limits of one run.

    If `should_mine`, transactions are replaced by their complemented positive border.
    """
    by_name = inputs if isinstance(inputs, Mapping) else {"data" if thresholds else "hypergraph": inputs}
    if not by_name:
        raise InputError("Give at least one hypergraph or data set to compare on.")
    for name, source in by_name.items():
        with restart_budget(limits).activate():
            data = as_transactions(source) if thresholds else as_family(source)
        if not isinstance(data, Transactions) or not thresholds:
            yield {"instance": str(name)}, data
            continue
        for threshold in resolve_thresholds(data, *thresholds):
            sets = (
                compute_complements(mine_within_limits(data, threshold["min_count"], limits), restart_budget(limits))
                if should_mine
                else data
            )
            yield {"instance": str(name), **threshold}, sets


def shuffle_problem(problem: Problem, seed: int | None) -> tuple[Problem, Sequence[Label]]:
    """Permute the vertices and the edges of `problem`, together with its weights, costs and constraints.

    Return the new problem, and the label that each of its vertices has in `problem`.
    """
    if seed is None:
        return problem, problem.edges.labels
    new_vertices, edge_order = draw_permutations(problem.edges, seed)
    new_ids = new_vertices.tolist()
    required, forbidden = (tuple(sorted(new_ids[vertex] for vertex in vertices)) for vertices in problem.part[:2])
    shuffled = dataclasses.replace(
        problem,
        edges=shuffle_hypergraph(problem.edges, seed),
        edge_weights=None if problem.edge_weights is None else problem.edge_weights[edge_order],
        costs=None if problem.costs is None else problem.costs[np.argsort(new_vertices)],
        part=Part(required, forbidden),
        clauses=tuple(
            tuple(new_ids[literal - 1] + 1 if literal > 0 else -new_ids[-literal - 1] - 1 for literal in clause)
            for clause in problem.clauses
        ),
    )
    return shuffled, [problem.edges.labels[vertex] for vertex in np.argsort(new_vertices)]


def _execute_run(run: Row, algorithm: Any, problem: Problem, run_job: RunJob, limits: Budget) -> Row:
    """Return the row of one run. For a miner, the edges of `problem` are the transactions."""
    shuffled, labels = shuffle_problem(problem, run["seed"])
    if "miner" in run:
        mine, data = partial(mine_positive_border, miner=algorithm), Transactions.from_family(shuffled.edges)
        row = run_job(partial(mine, WARM_UP_DATA, 1), partial(mine, data, run["min_count"]))
    elif isinstance(algorithm, ExternalProgram):
        row = _run_program(algorithm, shuffled.edges, limits)
    else:
        algorithm = choose_backend(problem, algorithm)
        costs = None if problem.costs is None else np.ones(len(WARM_UP_FAMILY.labels), np.int64)
        warm_up_problem = Problem(WARM_UP_FAMILY, min(problem.delta, 1), problem.variant, costs=costs)
        row = run_job(partial(_warm_up, warm_up_problem, algorithm), partial(_enumerate, shuffled, algorithm))
    if (result := row.pop("result", None)) is not None and _has_valid_ids(result):
        row["answers"] = SetFamily.from_codes(result.offsets, result.items, labels)
    elif result is not None:
        row = describe_failure(
            SolverError(f"A set must have ascending vertex indices from 0 to {problem.vertex_count - 1:,}.")
        )
    size_columns = ("items", "rows") if "miner" in run else ("vertices", "edges")
    sizes = dict(zip(size_columns, (problem.vertex_count, len(problem.edges)), strict=True))
    return row | sizes | {"spec": format_spec(algorithm)}


def _run_program(program: ExternalProgram, edges: SetFamily, limits: Budget) -> Row:
    """Run `program` in a subprocess. Its time and `limits` exclude writing its input and parsing its output."""
    try:
        transversals, usage = program.run(edges, partial(restart_budget, limits))
    except (FibadError, OSError) as error:
        return describe_failure(error)
    return {"status": FINISHED, "result": transversals, "solving_seconds": usage["seconds"], **usage}


def _warm_up(problem: Problem, backend: Backend, budget: Budget) -> None:
    if not backend.unsupported(problem):
        _enumerate(problem, backend, budget)


def _enumerate(problem: Problem, backend: Backend, budget: Budget) -> SetFamily:
    """Return the transversals in search order, and record the time to the first batch."""
    start = time.perf_counter()

    def iter_batches() -> Generator[SetFamily, None, None]:
        for batch in driver.stream_transversals(problem, backend, budget):
            budget.statistics.setdefault("first_answer_seconds", time.perf_counter() - start)
            yield batch

    return collect_batches(iter_batches(), problem.edges.labels, budget, "transversals")


def _has_valid_ids(family: SetFamily) -> bool:
    """Check the output of a user's backend, because the kernels that compare results do not check bounds."""
    is_in_range = (family.items >= 0) & (family.items < len(family.labels))
    return bool(is_in_range.all()) and are_ascending(family.offsets, family.items)
