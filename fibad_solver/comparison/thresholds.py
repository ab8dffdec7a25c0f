"""The exact and the approximate borders of one data set, over a range of support thresholds."""

import time
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

from fibad_solver.approximation.approximate import approximate
from fibad_solver.approximation.registry import MethodLike, make_method
from fibad_solver.comparison.campaign import build_named, run_campaign, to_list
from fibad_solver.comparison.columns import FINISHED, SKIPPED, Row
from fibad_solver.comparison.comparison import Comparison, ComparisonFormat
from fibad_solver.comparison.isolation import WARM_UP_DATA, WARM_UP_FAMILY, RunJob, describe_failure, restart_budget
from fibad_solver.core.borders import EXACT, Borders
from fibad_solver.core.family import SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.duality import compute_negative_border, count_negative_border
from fibad_solver.dualization.registry import BackendLike, make_backend
from fibad_solver.io.files import PathLike
from fibad_solver.io.objects import DataLike, as_transactions
from fibad_solver.itemsets.borders import mine_positive_border
from fibad_solver.itemsets.miners.registry import MinerLike
from fibad_solver.kernels.numba_internals import track_kernel_loading
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import FractionLike, InputError, LimitError, check_keywords, resolve_min_count

Supports = FractionLike | Iterable[FractionLike] | None
MinCounts = int | Iterable[int] | None

_PAPER_METHODS = (
    "HR=hr",
    "1-MTminer=delta:delta=1,variant=delta-free",
    "Staccato=staccato:lambda=0.8",
    "CartesianContour=contour",
)


def resolve_thresholds(data: Transactions, min_support: Supports, min_count: MinCounts) -> list[Row]:
    """Return the columns `min_support` and `min_count` of each distinct threshold, in decreasing order.

    >>> [row["min_count"] for row in resolve_thresholds(as_transactions([[1]] * 10), ["20%", 0.5, 0.45], None)]
    [5, 2]
    """
    supports, counts = to_list(min_support), to_list(min_count)
    if bool(supports) == bool(counts):
        raise InputError("Give either min_support (fractions such as 0.8 or 80%) or min_count (numbers of rows).")
    min_counts = {resolve_min_count(len(data), support, None) for support in supports}
    min_counts |= {resolve_min_count(len(data), None, count) for count in counts}
    return [{"min_support": count / len(data), "min_count": count} for count in sorted(min_counts, reverse=True)]


def mine_within_limits(data: Transactions, min_count: int, limits: Budget) -> SetFamily:
    """Return the positive border, within the limits of one run."""
    mine_positive_border(WARM_UP_DATA, 1, Budget())  # loads the kernels before the deadline starts
    try:
        return mine_positive_border(data, min_count, restart_budget(limits))
    except LimitError as error:
        raise type(error)(f"Mining at count {min_count:,} did not finish. {error}") from None


@check_keywords
def compare_methods(
    data: DataLike,
    methods: Iterable[MethodLike] = ("hr",),
    *,
    min_support: Supports = None,
    min_count: MinCounts = None,
    backend: BackendLike | None = None,
    time_limit: float | None = 60,
    memory_limit: int | str | None = None,
    output: PathLike | None = None,
    format: ComparisonFormat | None = None,
) -> Comparison:
    """Measure the sizes, distances and time of each approximation method at each threshold.

    Each threshold starts with a row for the exact borders. Every run starts from the exact positive border, so the
    time of ``exact`` is that of one dualization. Mining and computing the distances are not timed.

    Parameters
    ----------
    data : transactions
        The database, as in ``as_transactions``.
    methods : iterable of str, default ("hr",)
        The specs of the methods. ``NAME=SPEC`` assigns a short name. ``"paper"`` stands for the methods of the FIBAD
        paper: HR, 1-MTminer, Staccato with a lambda of 0.8, and CartesianContour.
    min_support : float, str or iterable of these, optional
        Support thresholds as fractions of the rows.
    min_count : int or iterable of int, optional
        Support thresholds as numbers of rows.
    backend : str or Backend, optional
        The backend of every dualization.
    time_limit : float or None, default 60
        Maximum seconds per run.
    memory_limit : int or str, optional
        Maximum size of a result, in bytes or as text such as ``"4GB"``.
    output : str or path-like, optional
        A file that is rewritten after every run, as by ``Comparison.save``.
    format : str, optional
        The format of ``output``. By default, its extension selects the format.

    Returns
    -------
    Comparison
        One row per threshold and method.

    Raises
    ------
    InputError
        If an argument is invalid.

    Examples
    --------
    >>> result = compare_methods([{1, 2}, {1, 3}, {4, 5}, {4, 6}], ["hr"], min_count=1)
    >>> [(row["method"], row["positive_sets"]) for row in result.rows]
    [('exact', 4), ('hr', 2)]
    """
    limits = Budget(time_limit=time_limit, memory_limit=memory_limit)
    if not isinstance(methods, Mapping):
        methods = [spec for method in to_list(methods) for spec in (_PAPER_METHODS if method == "paper" else [method])]
    method_by_name = build_named(methods, make_method, "method")
    backend = None if backend is None else make_backend(backend)
    with restart_budget(limits).activate():
        transactions = as_transactions(data)
        thresholds = resolve_thresholds(transactions, min_support, min_count)
    plan = [threshold | {"method": name} for threshold in thresholds for name in (EXACT, *method_by_name)]

    def iter_rows(runs: list[Row], run_job: RunJob) -> Iterator[Row]:
        try:
            positive = mine_within_limits(transactions, runs[0]["min_count"], limits)
        except LimitError as error:
            yield from [describe_failure(error), *[{"status": SKIPPED}] * len(method_by_name)]
            return
        row = run_job(*(partial(compute_negative_border, border, backend) for border in (WARM_UP_FAMILY, positive)))
        exact = Borders(positive, row.get("result"))
        yield row | _describe_sizes(exact)
        for method in method_by_name.values():
            yield _execute_method(partial(_approximate, method=method, backend=backend), exact, run_job)

    return run_campaign(
        Comparison.from_rows("methods", [], time_limit, pending=plan), iter_rows, limits, output, format
    )


def _execute_method(run_method: Any, exact: Borders, run_job: RunJob) -> Row:
    """Time an approximation, and measure its distances in a second job, which has its own limits."""
    warm_up = partial(run_method, WARM_UP_FAMILY)
    timed = run_job(warm_up, partial(run_method, exact, measure=False))
    if timed["status"] != FINISHED:
        return timed
    measured = run_job(warm_up, partial(run_method, exact, only="positive" if exact.negative is None else None))
    return measured | measured.get("result", {}) | timed["result"] | {"seconds": timed["seconds"]}


def _approximate(source: Borders | SetFamily, budget: Budget, **keywords: Any) -> Row:
    result = approximate(source, time_limit=budget.time_limit, memory_limit=budget.memory_limit, **keywords)
    return _describe_sizes(result) | (vars(result.quality) if result.quality else {})


def _describe_sizes(result: Borders) -> Row:
    return {
        f"{side}_{measure}": value
        for side, family in result.sides.items()
        for measure, value in (("sets", len(family)), ("mean_size", family.mean_size))
    }


_DEFAULT_SUPPORTS = (
    *(Fraction(step, 10) for step in range(10, 0, -1)),
    *(Fraction(step, 10**power) for power in range(2, 11) for step in (5, 2, 1)),
)
"""100%, 90%, ..., 10%, 5%, 2%, 1%, 0.5% and so on, down to count 1 for any number of rows."""
_MAX_BORDER_SIZE = 100_000
"""A sweep without thresholds stops once the borders have more sets, excluding infrequent items."""


@check_keywords
def sweep(
    data: DataLike,
    *,
    min_support: Supports = None,
    min_count: MinCounts = None,
    backend: BackendLike | None = None,
    miner: MinerLike | None = None,
    threads: int = 1,
    time_limit: float | None = 60,
    memory_limit: int | str | None = None,
) -> Comparison:
    """Compute the sizes of both exact borders at each threshold, in decreasing order.

    Without thresholds, the sweep descends through 100%, 90%, ..., 10%, 5%, 2%, 1% and so on, from the first at which
    an item is frequent. It stops when the count is 1, or the borders exceed 100,000 sets other than infrequent items.
    The negative border is counted, not stored.

    Parameters
    ----------
    data : transactions
        The database, as in ``as_transactions``.
    min_support : float, str or iterable of these, optional
        Support thresholds as fractions of the rows.
    min_count : int or iterable of int, optional
        Support thresholds as numbers of rows.
    backend : str or Backend, optional
        The backend that counts the negative border.
    miner : str or Miner, optional
        The miner of the positive border.
    threads : int, default 1
        Number of threads.
    time_limit : float or None, default 60
        Maximum seconds for the entire sweep.
    memory_limit : int or str, optional
        Maximum size of a result, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Comparison
        One row per threshold. A row that reaches a limit has that status, and the result is then not ``complete``.

    Raises
    ------
    InputError
        If an argument is invalid.

    Examples
    --------
    >>> result = sweep([["a", "b"], ["a", "c"], ["a", "b"]])
    >>> [(row["min_count"], row["positive_sets"], row["negative_sets"]) for row in result.rows]
    [(3, 1, 2), (2, 1, 1), (1, 2, 1)]
    """
    is_open_ended = min_support is None and min_count is None
    with Budget(time_limit=time_limit, memory_limit=memory_limit).activate():
        transactions = as_transactions(data)
        thresholds = resolve_thresholds(transactions, _DEFAULT_SUPPORTS if is_open_ended else min_support, min_count)
    # The warm-up validates the specs, and loads the kernels before the deadline starts.
    _fill_row({"min_count": 1}, WARM_UP_DATA, backend, miner, Budget())
    budget = Budget(threads=threads, time_limit=time_limit, memory_limit=memory_limit)

    max_count = transactions.item_counts.max(initial=1)
    rows: list[Row] = [
        row | {"status": SKIPPED} for row in thresholds if not is_open_ended or row["min_count"] <= max_count
    ]
    for row in rows:
        try:
            _fill_row(row, transactions, backend, miner, budget)
        except (LimitError, MemoryError) as error:
            row.update(describe_failure(error))
            break
        infrequent_items = len(transactions.labels) - row["frequent_items"]
        if is_open_ended and row["positive_sets"] + row["negative_sets"] - infrequent_items > _MAX_BORDER_SIZE:
            break
    reported_rows = [row for row in rows if not is_open_ended or row["status"] != SKIPPED]
    return Comparison.from_rows("thresholds", reported_rows, time_limit)


def _fill_row(
    row: Row, data: Transactions, backend: BackendLike | None, miner: MinerLike | None, budget: Budget
) -> None:
    """Add each value to `row` as soon as it is known, so that a limit error keeps the earlier values."""
    start = time.perf_counter()
    row["frequent_items"] = int((data.item_counts >= row["min_count"]).sum())
    budget.check()
    with track_kernel_loading() as timer:  # a row may be the first to need a kernel
        positive = mine_positive_border(data, row["min_count"], budget, miner)
        row |= {"positive_sets": len(positive), "positive_mean_size": positive.mean_size}
        sets, items = count_negative_border(positive, backend, budget)
    seconds = time.perf_counter() - start - timer.seconds
    row |= {"negative_sets": sets, "negative_mean_size": items / max(1, sets), "status": FINISHED, "seconds": seconds}
