"""The public functions for frequent, closed and top-k itemsets."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fibad_solver.core.borders import Borders
from fibad_solver.core.caption import NO_CAPTION, Caption
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_set
from fibad_solver.core.streams import ResultStream
from fibad_solver.core.transactions import Transactions
from fibad_solver.io.objects import DataLike, SetsLike
from fibad_solver.io.scanning import PartitionedTransactions, as_scannable
from fibad_solver.itemsets.borders import get_positive_border
from fibad_solver.itemsets.frequent.search import ItemsetMiner, MiningOptions, find_most_frequent, get_supports
from fibad_solver.itemsets.scanning import scan_itemsets
from fibad_solver.runtime.budget import Budget, ExecutorLike, public_function
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    attach_partial_result,
    build_options,
    resolve_min_count,
    validate_integer,
    validate_optional_integer,
)

RECOUNT_CRITERIA = ("The counts were recomputed after mining, so they may not meet the thresholds of the search.",)
"""The first criterion in the caption of a recounted result."""


@dataclass(frozen=True, eq=False, repr=False)
class Itemsets(SetFamily):
    """A ``SetFamily`` with supports and a description of how it was selected.

    Attributes
    ----------
    caption : Caption
        The title and the selection criteria, which a report displays.
    """

    caption: Caption = NO_CAPTION

    def take(self, selection: np.ndarray | slice) -> Self:
        """Return the itemsets selected by an index array, a boolean mask or a slice."""
        selected = super().take(selection)
        return replace(self, offsets=selected.offsets, items=selected.items, supports=selected.supports)

    def recount(self, data: Transactions, budget: Budget) -> Self:
        """Return the itemsets with their supports in ``data``. The caption keeps the constraints of the search."""
        return replace(
            super().recount(data, budget),
            caption=self.caption._replace(
                criteria=tuple(dict.fromkeys(RECOUNT_CRITERIA + self.caption.criteria)), layout=data.layout
            ),
        )


@public_function
def frequent_itemsets(
    data: DataLike,
    *,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    positive: Borders | SetsLike | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    min_size: int = 1,
    max_size: int | None = None,
    closed: bool = False,
    top: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Itemsets:
    """Find the non-empty frequent itemsets and their supports.

    Parameters
    ----------
    data : Transactions, PartitionedTransactions, iterable of iterables, frame or matrix
        The transactions.
    min_support : float, Fraction or str, optional
        Minimum fraction of the rows that contain an itemset, such as ``0.05`` or ``"5%"``.
    min_count : int, optional
        Minimum number of rows that contain an itemset. Give either this or ``min_support``.
    positive : Borders, SetFamily or iterable of iterables, optional
        An exact or approximate positive border. Only subsets of its sets are returned, with their supports in
        ``data``. The threshold then defaults to the ``min_count`` of a ``Borders``, and otherwise to one row.
    required : iterable of hashable, optional
        Items that every itemset contains. Only the rows with all of them are searched.
    forbidden : iterable of hashable, optional
        Items that no itemset contains.
    min_size : int, default 1
        Minimum number of items in an itemset.
    max_size : int, optional
        Maximum number of items in an itemset.
    closed : bool, default False
        Return only the closed itemsets, which have no superset with the same support. That depends on the data
        alone, and not on the other constraints.
    top : int, optional
        Return only this many itemsets with the highest supports. The threshold then defaults to one row.
    threads : int, default 1
        Number of threads.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the scans of partitioned data.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of the result, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Itemsets
        The itemsets in canonical order. With ``top``, they are sorted by decreasing support first.

    Raises
    ------
    InputError
        If an argument is invalid, or ``positive`` is incomplete or of an unsuitable kind, such as a negative border.
    LimitError
        If a limit is exceeded. Its ``partial`` has the itemsets found so far. It is None with ``top``, or for
        partitioned data.

    Examples
    --------
    >>> itemsets = frequent_itemsets([["a", "b"], ["a", "b"], ["a", "c"]], min_count=2)
    >>> itemsets.to_lists(), itemsets.supports.tolist()
    ([['a'], ['b'], ['a', 'b']], [3, 2, 2])
    >>> frequent_itemsets([["a", "b"], ["a", "b"], ["a", "c"]], closed=True, top=2).to_lists()
    [['a'], ['a', 'b']]
    """
    return _ItemsetJob(locals()).collect()


@public_function
def iter_frequent_itemsets(
    data: DataLike,
    *,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    positive: Borders | SetsLike | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    min_size: int = 1,
    max_size: int | None = None,
    closed: bool = False,
    top: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> ResultStream[tuple[frozenset[Label], int]]:
    """Stream the result of ``frequent_itemsets``, in constant memory except with ``top`` or partitioned data.

    Parameters
    ----------
    data, min_support, min_count, positive, required, forbidden, min_size, max_size, closed, top
        As for ``frequent_itemsets``.
    threads, executor, time_limit, memory_limit
        As for ``frequent_itemsets``.

    Returns
    -------
    ResultStream of (frozenset, int)
        Each itemset with its support count, in search order. With ``top``, they are in their final order, and the
        first is available when the search has ended. The batches are ``Itemsets``.

    Raises
    ------
    InputError
        At the call, if an argument is invalid.
    LimitError
        During the iteration, if a limit is exceeded.

    Examples
    --------
    >>> next(iter_frequent_itemsets([range(200)], min_count=1))
    (frozenset({0}), 1)
    """
    batches = _ItemsetJob(locals()).iter_batches()
    return ResultStream(batches, lambda batch: zip(batch, get_supports(batch).tolist(), strict=True))


def prepare_mining(
    arguments: dict[str, Any], is_threshold_optional: bool = False
) -> tuple[Transactions, MiningOptions, Budget]:
    """Validate and convert the arguments that the functions for itemsets and rules have in common. Pass `locals()`."""
    budget, max_size = build_options(Budget, arguments), validate_optional_integer(arguments["max_size"], "max_size", 1)
    data, positive, min_count = as_scannable(arguments["data"], budget), arguments["positive"], arguments["min_count"]
    border = None if positive is None else _convert_border(positive, data)
    if arguments["min_support"] is None and min_count is None and (positive is not None or is_threshold_optional):
        min_count = _get_default_min_count(positive, data)
    min_count = resolve_min_count(len(data), arguments["min_support"], min_count)
    return data, MiningOptions(min_count, max_size, border, bool(arguments.get("closed"))), budget


def parse_items(items: Iterable[Label] | None, name: str, data: SetFamily) -> tuple[Label, ...]:
    """Return the distinct items of the parameter `name`, which must all occur in `data`."""
    return tuple(data.labels[item] for item in np.unique(data.find_ids(() if items is None else items, name)))


class _ItemsetJob:
    """One call of `frequent_itemsets` or `iter_frequent_itemsets`. The constructor validates its `arguments`."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._top = validate_optional_integer(arguments["top"], "top", 1)
        self._data, options, self._budget = prepare_mining(arguments, is_threshold_optional=bool(self._top))
        required, forbidden = (parse_items(arguments[name], name, self._data) for name in ("required", "forbidden"))
        if both := set(required).intersection(forbidden):
            raise InputError(f"An item cannot be both required and forbidden, got {format_set(both)}.")
        min_size = validate_integer(arguments["min_size"], "min_size", 1)
        if options.max_size is not None and min_size > options.max_size:
            raise InputError(f"min_size must be at most max_size, got {min_size} and {options.max_size}.")
        self._options = replace(options, min_size=min_size, required=required, forbidden=forbidden)
        criteria = self._options.describe("itemset", len(self._data), self._data.layout)
        if self._top:  # the first criterion states `min_count`, and is omitted if that is 1
            criteria = (*criteria[self._options.min_count == 1 :], f"Only the {self._top:,} most frequent are kept.")
        title = "Closed itemsets" if self._options.closed else "Frequent itemsets"
        self._caption = Caption(title, criteria, layout=self._data.layout)

    def collect(self) -> Itemsets:
        with attach_partial_result(lambda partial: None if partial is None or self._top else self._wrap(partial)):
            if isinstance(self._data, PartitionedTransactions):
                return self._wrap(scan_itemsets(self._data, self._options, self._budget, self._top))
            if self._top:
                return self._wrap(find_most_frequent(self._data, self._options, self._top, self._budget))
            return self._wrap(ItemsetMiner(self._data, self._options, self._budget).collect())

    def iter_batches(self) -> Generator[Itemsets, None, None]:
        if self._top or isinstance(self._data, PartitionedTransactions):
            yield self.collect()
        else:
            yield from map(self._wrap, ItemsetMiner(self._data, self._options, self._budget).iter_batches())

    def _wrap(self, family: SetFamily) -> Itemsets:
        fields = family.offsets, family.items, family.labels, family.supports, family.rows, family.complete
        return Itemsets(*fields, self._caption, kind="closed itemsets" if self._options.closed else "frequent itemsets")


def _convert_border(positive: Borders | SetsLike, data: Transactions) -> SetFamily:
    border = get_positive_border(positive, "take the subsets of")
    if (labels := border.drop_unused_labels().labels) and data.id_by_label.keys().isdisjoint(labels):
        examples = format_set(map(repr, labels), max_items=3)
        raise InputError(f"No item of the border occurs in the data: it has {examples}.")
    return border.reindex_labels(data.labels)


def _get_default_min_count(positive: Borders | SetsLike | None, data: Transactions) -> int:
    if not isinstance(positive, Borders) or positive.min_count is None:
        return 1
    if positive.rows not in (None, len(data)):
        raise InputError(
            f"The border's count of {positive.min_count:,} is out of {positive.rows:,} rows, "
            f"but the data has {len(data):,}. Give a threshold for this data."
        )
    return positive.min_count
