"""Contrast patterns: Dong and Li's minimal emerging patterns of one class of rows.

A row does not contain an itemset exactly if the itemset intersects the row's complement. The patterns are therefore
the minimal sets that intersect the complements of all but `max_other` rows of the other class, which any backend that
supports `delta` can enumerate.
"""

import bisect
import logging
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fibad_solver.core.caption import Caption, format_row_fraction, get_row_noun, select_criteria
from fibad_solver.core.collecting import collect_batches
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.problem import Problem
from fibad_solver.core.set_algebra import compute_complements, drop_duplicates
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization import driver
from fibad_solver.dualization.backends.mmcs.backend import FrequentMmcs, Mmcs
from fibad_solver.dualization.registry import BackendLike, choose_backend
from fibad_solver.io.label_parsing import match_known_labels
from fibad_solver.io.objects import DataLike, as_transactions
from fibad_solver.itemsets.borders import mine_positive_border
from fibad_solver.itemsets.frequent.frequent_itemsets import RECOUNT_CRITERIA, Itemsets
from fibad_solver.itemsets.frequent.search import (
    ItemsetMiner,
    MiningOptions,
    get_supports,
    make_empty_itemsets,
    project_rows,
)
from fibad_solver.itemsets.significance import (
    FisherTests,
    compute_log_factors,
    describe_significance,
    parse_max_p_value,
)
from fibad_solver.kernels.primitives import Counts, Floats, Mask
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    attach_partial_result,
    build_options,
    format_count,
    resolve_count_or_fraction,
    resolve_min_count,
    validate_optional_integer,
)

if TYPE_CHECKING:
    import pandas as pd

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ContrastTuning:
    """The thresholds that select a search method."""

    max_small_bytes: int = 1 << 24
    """A dense representation of a class of up to this size is always acceptable."""
    max_bytes_per_item: int = 64
    """A larger one is acceptable if it has at most this many bytes per item occurrence in that class."""
    max_subproblems: int = 2000
    """Each subproblem costs a pass over the data and a start of the backend. Above this count, do not split."""
    threshold_ratio: float = 0.75
    """With `top`, each search lowers the support threshold by this factor, until it finds enough patterns."""
    max_direct_items: int = 300
    """With `top`, at most this many items and `max_size` <= 2, search once at `min_count`, which is faster."""


TUNING = ContrastTuning()


@dataclass(frozen=True, eq=False, repr=False)
class Patterns(Itemsets):
    """Itemsets with their supports in two classes. ``supports`` and ``rows`` refer to the rows with the target.

    Attributes
    ----------
    other_supports : numpy.ndarray of int64
        The number of rows of the other class that contain each pattern.
    other_rows : int
        The number of rows of the other class.
    target : hashable
        The item that defines the class.
    """

    other_supports: Counts = field(default_factory=lambda: np.zeros(0, np.int64))
    other_rows: int = 0
    target: Label = None

    @property
    def growth(self) -> Floats:
        """Each pattern's relative support in the target class, divided by that in the other class.

        It is infinite for a pattern that occurs only in the target class, and 0 for one that does not occur in it.
        """
        supports, divisors = get_supports(self), self.other_supports * (self.rows or 0)
        return np.divide(supports * self.other_rows, divisors, out=np.where(supports, np.inf, 0), where=divisors > 0)

    @property
    def p_value(self) -> Floats:
        """The uncorrected p-value of Fisher's exact test of whether a pattern is more common with the target."""
        return self._build_fisher_tests().compute_p_values()

    def flag_significant(self, max_p_value: float = 0.05) -> Mask:
        """Return a mask of the patterns that ``contrast`` keeps with this ``max_p_value``."""
        log_factors = compute_log_factors(self.sizes, len(self.labels))
        return self._build_fisher_tests().flag_significant(log_factors, parse_max_p_value(max_p_value) or 1)

    def _build_fisher_tests(self) -> FisherTests:
        supports, target_count = get_supports(self), self.rows or 0
        counts = np.stack([supports, supports + self.other_supports, np.full(len(self), target_count)])
        return FisherTests(counts, target_count + self.other_rows)

    def take(self, selection: np.ndarray | slice) -> Self:
        """Return the patterns selected by an index array, a boolean mask or a slice."""
        return replace(super().take(selection), other_supports=self.other_supports[selection])

    def recount(self, data: Transactions, budget: Budget) -> Self:
        """Return the patterns with their supports in both classes of ``data``."""
        if (target := match_known_labels([self.target], data.labels)[0]) not in data.id_by_label:
            raise InputError(f"No row contains the target item {target!r}. For rows without it, call match_rows.")
        classes, aligned = _Classes(data, target), data.align_labels(self)
        return replace(
            self,
            supports=classes.rows.count_supports(aligned, budget),
            rows=len(classes.rows),
            other_supports=classes.count_other_supports(aligned, budget),
            other_rows=len(classes.others),
            caption=self.caption._replace(criteria=(*RECOUNT_CRITERIA, *classes.notes), layout=data.layout),
        )

    def to_frame(self) -> "pd.DataFrame":
        """Return the columns of ``SetFamily.to_frame``, then ``count``, ``other_count``, ``growth`` and ``p_value``."""
        return (
            super()
            .to_frame()
            .assign(count=self.supports, other_count=self.other_supports, growth=self.growth, p_value=self.p_value)
        )


@public_function
def contrast(
    data: DataLike,
    target: Label,
    min_count: int | None = None,
    max_other: int | FractionLike = 0,
    backend: BackendLike | None = None,
    *,
    min_support: FractionLike | None = None,
    max_size: int | None = None,
    max_p_value: FractionLike | None = None,
    top: int | None = None,
    threads: int = 1,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Patterns:
    """Find the minimal itemsets that are rare in the rows without ``target`` and frequent in the rows with it.

    In a table, a row whose cell in the target's column is blank belongs to neither class. Such rows are left out, and
    their number is logged as a warning and stated in the caption.

    Parameters
    ----------
    data : Transactions, iterable of iterables, frame or matrix
        The transactions.
    target : hashable
        The item that defines the class, such as ``"type=p"``. No pattern contains it.
    min_count : int, optional
        Minimum number of rows with the target that contain a pattern. The default is 1.
    max_other : int, float or str, default 0
        Maximum number of other rows that contain a pattern, or a fraction < 1 of those rows.
    backend : str or Backend, optional
        The transversal backend. The result does not depend on it.
    min_support : float, Fraction or str, optional
        ``min_count`` as a fraction of the rows with the target.
    max_size : int, optional
        Maximum number of items in a pattern.
    max_p_value : float, Fraction or str, optional
        Maximum probability that any returned pattern is independent of the target. The p-value of Fisher's exact test
        must reach this level after a Bonferroni correction, weighted by size, for all itemsets over the items of
        ``data``.
    top : int, optional
        Return only this many patterns with the highest supports in the rows with the target.
    threads, time_limit, memory_limit
        As for ``frequent_itemsets``.

    Returns
    -------
    Patterns
        The patterns in canonical order, with their supports in both classes. With ``top``, they are sorted by
        decreasing support first.

    Raises
    ------
    InputError
        If an argument is invalid, or no row contains ``target``.
    LimitError
        If a limit is exceeded. Its ``partial`` is a ``SetFamily`` of the patterns found so far, with their supports.
        It is None with ``top`` or ``max_p_value``.

    Examples
    --------
    >>> patterns = contrast([["ill", "a", "b"], ["ill", "c"], ["a"], ["b"]], "ill")
    >>> patterns.to_lists(), patterns.supports.tolist(), patterns.other_supports.tolist()
    ([['c'], ['a', 'b']], [1, 1], [0, 0])
    """
    budget, data = build_options(Budget, locals()), as_transactions(data)
    classes, noun = _Classes(data, target), get_row_noun(data.layout)
    rows, other_count = classes.rows, len(classes.others)
    min_count = resolve_min_count(len(rows), min_support, 1 if min_support is None and min_count is None else min_count)
    options = MiningOptions(min_count, validate_optional_integer(max_size, "max_size", 1))
    max_other = resolve_count_or_fraction(max_other, other_count, "max_other", "rows")
    level, top = parse_max_p_value(max_p_value), validate_optional_integer(top, "top", 1)
    _logger.info(
        f"A pattern is in at least {min_count:,} of the {len(rows):,} rows with {target}, "
        f"and in at most {max_other:,} of the {other_count:,} others."
    )
    other_bound = f"at most {format_row_fraction(max_other, other_count, noun)}" if max_other else None
    threshold, *constraints = options.describe("pattern", len(rows), data.layout)
    criteria = (
        f"{threshold.removesuffix('.')} with {target}.",
        f"It occurs in {other_bound or f'none of the {other_count:,} {noun}s'} without {target}.",
        "It is minimal: without any one of its items, it would occur in too many of those.",
        *constraints,
        *describe_significance("pattern", level),
        *select_criteria({f"Only the {top or 0:,} most frequent are kept.": top}),
        *classes.notes,
    )
    caption = Caption(
        f"What sets {target} apart",
        criteria,
        layout=data.layout,
        has_p_values=level is not None,
        max_p_value=None if level == 1 else level,
    )
    min_count = min_count if level is None else max(min_count, classes.compute_min_significant_count(level))
    is_direct = not top or (options.max_size in (1, 2) and len(rows.labels) <= TUNING.max_direct_items)
    count = min_count if is_direct else max(min_count, int(rows.item_counts.max(initial=0)))
    with attach_partial_result(lambda partial: None if top or level else partial):
        while True:
            patterns = _collect_patterns(classes, replace(options, min_count=count), max_other, backend, budget)
            patterns = patterns if level is None else patterns.take(patterns.flag_significant(level))
            if count == min_count or len(patterns) >= (top or 0):
                break
            count = max(min_count, int(TUNING.threshold_ratio * count))
    patterns = patterns.take(np.argsort(-get_supports(patterns), kind="stable")[:top]) if top else patterns
    return replace(patterns, caption=caption, target=target)


class _Classes:
    """The rows that contain `target`, without that item, and the rows of the other class."""

    def __init__(self, data: Transactions, target: Label) -> None:
        rows, has_target = project_rows(data, data.find_ids([target], "target"))
        if not len(rows):
            raise InputError(f"No row contains the target item {target!r}.")
        self.rows, self.others = Transactions.from_family(rows, bin_edges=data.bin_edges), data.take(~has_target)
        self.notes: list[str] = []
        if (column := data.column_names[data.id_by_label[target]]) is not None:
            # Another value of the target's column has the same column name, and never co-occurs with `target`.
            is_column_value = (np.array(data.column_names) == column) & (rows.item_counts == 0)
            is_blank = self.others.sum_per_set(is_column_value) == 0
            if len(is_blank) and is_blank.all():
                raise InputError(
                    f"Column {column!r} is blank in every row without the target, so there is no other class. "
                    "If a blank cell means 'no', fill it with a value."
                )
            if is_blank.any():
                self.others = self.others.take(~is_blank)
                self.notes.append(
                    f"Left out {format_count(is_blank.sum(), 'row')} in which column {column!r} is blank."
                )
                _logger.warning(self.notes[-1])

    def count_other_supports(self, family: SetFamily, budget: Budget) -> Counts:
        if not len(self.others):
            return np.zeros(len(family), np.int64)
        return Transactions.from_family(self.others).count_supports(family, budget)

    def compute_min_significant_count(self, max_p_value: float) -> int:
        """Return the lowest support at which the best case, one item that is in no other row, is significant."""

        def is_significant(count: int) -> bool:
            test = FisherTests(np.array([[count], [count], [len(self.rows)]]), len(self.rows) + len(self.others))
            return test.flag_significant(compute_log_factors(np.array([1]), len(self.rows.labels)), max_p_value)[0]

        return bisect.bisect_left(range(len(self.rows) + 1), True, key=is_significant)


def _collect_patterns(
    classes: _Classes, options: MiningOptions, max_other: int, backend: BackendLike | None, budget: Budget
) -> Patterns:
    rows, frequent = classes.rows, classes.rows.drop_infrequent_items(options.min_count)

    def finalize_sets(sets: SetFamily) -> SetFamily:
        return replace(drop_duplicates(sets).reindex_labels(rows.labels), kind="contrast patterns")

    with attach_partial_result(finalize_sets):
        batches = _iter_pattern_batches(classes, frequent, options, max_other, backend, budget)
        sets = finalize_sets(collect_batches(batches, frequent.labels, budget, "patterns", "Raise the threshold."))
    with attach_partial_result(lambda _: sets.mark_incomplete()):
        others = classes.count_other_supports(sets, budget) if max_other else np.zeros(len(sets), np.int64)
    fields = sets.offsets, sets.items, rows.labels, get_supports(sets), len(rows)
    return Patterns(*fields, other_supports=others, other_rows=len(classes.others), kind=sets.kind)


def _iter_pattern_batches(
    classes: _Classes,
    frequent: Transactions,
    options: MiningOptions,
    max_other: int,
    backend: BackendLike | None,
    budget: Budget,
) -> Generator[SetFamily, None, None]:
    """Yield one or more batches of patterns with their supports. A pattern may occur in several batches.

    `frequent` is `classes.rows` without the infrequent items. The batches have its labels.
    """
    rows, others, min_count, max_size = classes.rows, classes.others, options.min_count, options.max_size
    solver = choose_backend(Problem(others, max_other, max_size=max_size), backend or Mmcs())
    # The empty set is a pattern if it is rare and frequent. If it is rare, no other set is minimal.
    yield make_empty_itemsets(frequent, [len(rows)] if len(others) <= max_other and len(rows) >= min_count else [])
    if len(others) <= max_other:
        return
    # MMCS stores the complements of the other rows as int32, and three bit matrices of the rows with the target.
    complement_bytes, tidset_bytes = 4 * len(others) * len(frequent.labels), 3 * len(rows) * len(frequent.labels) // 8
    if backend is None and (
        _exceeds_dense_limit(others, complement_bytes, budget) or _exceeds_dense_limit(rows, tidset_bytes, budget)
    ):
        yield from ItemsetMiner(
            frequent, options, budget, others.reindex_labels(frequent.labels), max_other
        ).iter_batches()
        return
    universes = [frequent.labels]
    if type(solver) is Mmcs:
        budget.check_memory(tidset_bytes, "the tidsets of the rows with the target", "Use the default backend.")
        solver = FrequentMmcs(frequent, min_count)
    elif min_count > 1:
        # Other backends cannot prune by support. As in Dong and Li's method, each maximal itemset is a subproblem.
        maximal = mine_positive_border(frequent, min_count, budget)
        maximal = maximal.take(classes.count_other_supports(maximal, budget) <= max_other)
        is_split = len(maximal) <= TUNING.max_subproblems
        universes = list(map(tuple, maximal.to_lists())) if is_split else [maximal.drop_unused_labels().labels]
    for labels in universes:
        projected = others.reindex_labels(labels)
        edges = compute_complements(projected if max_other else drop_duplicates(projected), budget)
        problem = Problem(edges, max_other, max_size=max_size and min(max_size, len(labels)))
        for batch in driver.stream_transversals(problem, solver, budget):
            counted = frequent.counted(batch, budget)
            yield counted.take(get_supports(counted) >= min_count).reindex_labels(frequent.labels)


def _exceeds_dense_limit(rows: SetFamily, dense_bytes: int, budget: Budget) -> bool:
    """Return whether a dense representation of `dense_bytes` is too large for `rows`, or for the memory limit."""
    max_bytes = max(TUNING.max_small_bytes, TUNING.max_bytes_per_item * len(rows.items))
    return dense_bytes > max_bytes or not budget.memory.allows(dense_bytes)
