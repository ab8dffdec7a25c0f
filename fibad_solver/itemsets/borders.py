"""The exact borders of a database."""

from collections.abc import Iterable
from dataclasses import replace

from fibad_solver.core.borders import Borders, Side
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.duality import compute_negative_border
from fibad_solver.dualization.registry import BackendLike, make_backend
from fibad_solver.io.objects import DataLike, SetsLike, as_family
from fibad_solver.io.scanning import PartitionedTransactions, as_scannable
from fibad_solver.itemsets.miners.registry import MinerLike, make_miner
from fibad_solver.itemsets.scanning import scan_positive_border
from fibad_solver.runtime.budget import Budget, ExecutorLike, public_function
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    attach_partial_result,
    build_options,
    format_option,
    resolve_min_count,
    validate_choice,
)


@public_function
def borders(
    data: DataLike,
    *,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    only: Side | None = None,
    universe: Iterable[Label] | None = None,
    backend: BackendLike | None = None,
    miner: MinerLike | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Borders:
    """Find the maximal frequent itemsets and the minimal infrequent itemsets.

    Parameters
    ----------
    data : Transactions, PartitionedTransactions, iterable of iterables, frame or matrix
        The transactions.
    min_support : float, Fraction or str, optional
        Minimum fraction of the rows that contain a frequent itemset, such as ``0.05`` or ``"5%"``.
    min_count : int, optional
        Minimum number of rows that contain a frequent itemset. Give either this or ``min_support``.
    only : {"positive", "negative"}, optional
        Return only this border.
    universe : iterable of hashable, optional
        All items, by default those that occur. Each infrequent item is a set of the negative border.
    backend : str or Backend, optional
        The transversal backend that computes the negative border.
    miner : str or Miner, optional
        The algorithm that computes the positive border.
    threads : int, default 1
        Number of threads or processes.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the dualization, and the scans of partitioned data, instead of local workers.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of a result, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Borders
        The borders in canonical order, the positive one with supports. They do not depend on ``miner`` or ``backend``.

    Raises
    ------
    InputError
        If an argument is invalid.
    LimitError
        If a limit is exceeded. Its ``partial`` is a ``Borders`` with the sets found so far.

    Examples
    --------
    >>> result = borders([["a", "b"], ["a", "c"], ["a", "d"]], min_count=2)
    >>> result.positive.to_lists(), result.negative.to_lists()
    ([['a']], [['b'], ['c'], ['d']])
    """
    validate_choice(only, "only", Side)
    rows = as_scannable(data, budget := build_options(Budget, locals()))
    min_count = resolve_min_count(len(rows), min_support, min_count)
    return compute_exact_borders(rows, min_count, budget, only=only, universe=universe, backend=backend, miner=miner)


@public_function
def positive_border(
    data: DataLike,
    *,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    miner: MinerLike | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> SetFamily:
    """Find the maximal frequent itemsets.

    Parameters
    ----------
    data, min_support, min_count, miner, threads, executor, time_limit, memory_limit
        As for ``borders``.

    Returns
    -------
    SetFamily
        The itemsets in canonical order, with their supports.

    Raises
    ------
    InputError
        If an argument is invalid.
    LimitError
        If a limit is exceeded. Its ``partial`` has the maximal itemsets found so far, or is None for partitioned data.

    Examples
    --------
    >>> border = positive_border([["a", "b"]] * 7 + [["c"]] * 93, min_support=0.07)
    >>> border.to_lists(), border.supports.tolist()
    ([['c'], ['a', 'b']], [93, 7])
    """
    rows = as_scannable(data, budget := build_options(Budget, locals()))
    return mine_positive_border(rows, resolve_min_count(len(rows), min_support, min_count), budget, miner)


def compute_exact_borders(
    data: Transactions,
    min_count: int,
    budget: Budget,
    *,
    only: Side | None = None,
    universe: Iterable[Label] | None = None,
    backend: BackendLike | None = None,
    miner: MinerLike | None = None,
) -> Borders:
    """Compute the result of `borders` from validated arguments, within the `budget` of a larger job."""
    backend = None if backend is None else make_backend(backend)
    labels = data.extend_universe(universe).labels
    empty = SetFamily.of_ids([], labels).mark_incomplete()
    result = Borders(empty, empty, min_count=min_count, rows=len(data), digest=data.multiset_digest)
    with attach_partial_result(lambda partial: replace(result, positive=(partial or empty).reindex_labels(labels))):
        positive = mine_positive_border(data, min_count, budget, miner).reindex_labels(labels)
    with attach_partial_result(
        lambda partial: replace(result, positive=positive, negative=(partial or empty).reindex_labels(labels))
    ):
        negative = None if only == "positive" else compute_negative_border(positive, backend, budget)
    return replace(result, positive=None if only == "negative" else positive, negative=negative)


def mine_positive_border(
    data: Transactions, min_count: int, budget: Budget, miner: MinerLike | None = None
) -> SetFamily:
    """Return the positive border over `data.labels`, in canonical order, with supports."""
    if isinstance(data, PartitionedTransactions):
        return scan_positive_border(data, min_count, budget, miner)
    miner, frequent = make_miner(miner), data.drop_infrequent_items(min_count)
    with attach_partial_result(lambda partial: None if partial is None else replace(partial, kind="positive border")):
        if frequent.labels:
            border = miner.mine(frequent, min_count, budget).canonical()
        else:
            border = SetFamily.of_ids([[]] if min_count <= len(data) else [], ())
    border = frequent.counted(border, budget) if border.supports is None else border
    return replace(border.reindex_labels(data.labels), kind="positive border")


def get_positive_border(border: Borders | SetsLike, action: str) -> SetFamily:
    """Return `border` as a family, unless it is incomplete or of another kind. The verb `action` is for errors."""
    if (sets := border.positive if isinstance(border, Borders) else border) is None:
        raise InputError(f"This result has no positive border: compute it without {format_option('only', 'negative')}.")
    # The frequent itemsets and the closed itemsets have the same downward closure as the positive border.
    if (family := as_family(sets)).kind not in (None, "positive border", "frequent itemsets", "closed itemsets"):
        hint = ", such as fs.dualize(negative=result)" if family.kind == "negative border" else ""
        raise InputError(f"Cannot {action} a result of kind {family.kind!r}. Pass a positive border instead{hint}.")
    family.require_complete(action)
    return family
