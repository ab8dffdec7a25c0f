"""The public function `hide` and its result."""

import contextlib
import hashlib
import itertools
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from fibad_solver.core.borders import Borders
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.duality import compute_negative_border
from fibad_solver.dualization.registry import BackendLike, make_backend
from fibad_solver.hiding.constraints import Constraints, Workspace
from fibad_solver.hiding.integer_program import find_optimal_edits
from fibad_solver.hiding.non_sensitive import SubsetFamily, revise_border
from fibad_solver.hiding.penalty_search import PenaltySearch
from fibad_solver.hiding.random_targets import randomize_thresholds
from fibad_solver.hiding.sensitive import SensitivePattern, SensitiveRule, convert_patterns, get_items
from fibad_solver.hiding.visibility import (
    Edits,
    RowShape,
    SourceTransactions,
    check_column_proxies,
    has_uniform_size,
    is_diverse,
    iter_column_proxies,
    restrict_deletions,
)
from fibad_solver.io.objects import DataLike, SetsLike, as_transactions
from fibad_solver.itemsets.borders import mine_positive_border
from fibad_solver.itemsets.rules.generation import build_confidence_threshold, parse_confidence
from fibad_solver.itemsets.rules.rule_table import ANTECEDENT, ITEMSET, Rule
from fibad_solver.itemsets.rules.rules import iter_rules
from fibad_solver.kernels.primitives import Mask
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import (
    DependencyError,
    FractionLike,
    InputError,
    SolverError,
    attach_partial_result,
    build_options,
    format_option,
    parse_fraction,
    resolve_min_count,
    validate_integer,
)

_MAX_COUNTED_RULES = 10**8
"""Counting more rules would take longer than the hiding."""
_MAX_DUALIZED_ITEMS = 2000
"""The negative border contains most pairs of frequent items. With more items, it would take longer than the hiding."""
_MAX_MIN_COUNT = 10**9
"""Also bounds `margin`, which keeps products of counts within 64 bits."""


@dataclass(frozen=True, repr=False)
class Hiding:
    """The result of ``hide``. Every statistic comes from a recount of ``data``.

    Attributes
    ----------
    data : Transactions
        The sanitized rows in input order, without the removed rows.
    removed : SetFamily
        The items that each input row lost. Its attribute ``dropped`` is a boolean array that flags the removed rows.
    min_count : int
        The threshold for ``data``. With ``min_support`` it falls as rows are removed.
    ideal : Borders
        The borders if only the sensitive itemsets and their supersets had become infrequent. With more than 2,000
        frequent items, ``ideal.negative`` is None.
    hidden, already_hidden : tuple of frozenset or SensitiveRule
        The patterns that were exposed in the input, and those that were not.
    hiding_failure : float
        The fraction of the patterns that can still be mined. ``hide`` raises an error unless it is 0.
    harmless : int
        The number of non-sensitive itemsets: non-empty frequent itemsets of the input with no sensitive subset.
    artificial_itemsets : int
        The number of itemsets that became frequent because the threshold fell.
    artificial_rules : int or None
        The number of new rules. It is None without ``min_confidence``, or if the rules are too many to enumerate.
    optimal : bool
        Whether it is proved that no permitted edits lose fewer itemsets, and that none that lose as few delete fewer
        items. With ``randomize``, the proof covers only edits that meet the same randomly lowered thresholds.
    """

    data: Transactions
    removed: Edits
    min_count: int
    ideal: Borders
    hidden: tuple[SensitivePattern, ...]
    already_hidden: tuple[SensitivePattern, ...]
    hiding_failure: float
    harmless: int
    artificial_itemsets: int
    artificial_rules: int | None
    optimal: bool
    _lost: SubsetFamily = field(compare=False)
    _memory_limit: int = field(compare=False)

    @cached_property
    def lost(self) -> SetFamily:
        """The non-sensitive itemsets that became infrequent, with their new supports. They are listed on first use."""
        budget = Budget(memory_limit=self._memory_limit)
        return self.data.counted(self._lost.list_sets(budget), budget)

    @property
    def misses(self) -> int:
        """The number of lost itemsets."""
        return self._lost.count

    @property
    def misses_cost(self) -> float:
        """The fraction of the non-sensitive itemsets that were lost."""
        return self.misses / max(1, self.harmless)

    @property
    def optimal_for(self) -> Literal["loss", "loss and deletions"] | None:
        """``"loss and deletions"`` if ``optimal``, otherwise ``"loss"`` if no itemset is lost, otherwise None."""
        return "loss and deletions" if self.optimal else None if self.misses else "loss"

    @property
    def deletions(self) -> int:
        """The number of deleted items, including those of removed rows."""
        return len(self.removed.items)

    @property
    def dissimilarity(self) -> float:
        """The fraction of the input's item occurrences that were deleted."""
        return self.deletions / max(1, self.deletions + len(self.data.items))

    @property
    def rows_touched(self) -> int:
        """The number of rows that lost an item or were removed."""
        return int(np.count_nonzero(self.removed.sizes + self.removed.dropped))

    @property
    def rows_dropped(self) -> int:
        """The number of removed rows."""
        return int(self.removed.dropped.sum())

    @property
    def support_changes(self) -> dict[Label, tuple[float, float]]:
        """The support fractions before and after hiding of each item whose support changed, largest change first."""
        before = (self.data.item_counts + self.removed.item_counts) / len(self.removed)
        after = self.data.item_counts / len(self.data)
        order = np.argsort(-np.abs(after - before), kind="stable")[: np.count_nonzero(after != before)]
        return {self.data.labels[item]: (float(before[item]), float(after[item])) for item in order}

    def __repr__(self) -> str:
        proof = f"optimal for {self.optimal_for}" if self.optimal_for else "not proved optimal"
        return (
            f"<Hiding: {len(self.hidden):,} hidden, {self.misses:,} of {self.harmless:,} non-sensitive itemsets lost, "
            f"{self.deletions:,} items deleted, {self.rows_dropped:,} rows removed, {proof}>"
        )


@dataclass(frozen=True)
class HidingOptions:
    """The keywords of `hide` that define the task."""

    min_support: FractionLike | None
    min_count: int | None
    min_confidence: FractionLike | None
    margin: int
    randomize: bool
    effort: float

    def __post_init__(self) -> None:
        if not (isinstance(self.effort, numbers.Real) and 0 <= self.effort < math.inf):
            raise InputError(f"effort must be a finite number >= 0, got {self.effort!r}.")
        if not isinstance(self.randomize, bool | np.bool_):
            raise InputError(f"randomize must be True or False, got {self.randomize!r}.")

    def build_constraints(self, data: Transactions, patterns: list[SensitivePattern]) -> Constraints:
        """Validate the thresholds, and return the constraints that they impose on `patterns`."""
        rules = [pattern for pattern in patterns if isinstance(pattern, SensitiveRule)]
        if rules and self.min_confidence is None:
            raise InputError(
                f"The rule {rules[0]} needs a minimum confidence ({format_option('min_confidence', 0.8)})."
            )
        if (min_count := resolve_min_count(len(data), self.min_support, self.min_count)) > _MAX_MIN_COUNT:
            raise InputError(f"min_count must be at most {_MAX_MIN_COUNT:,} for hiding, got {min_count:,}.")
        if (margin := validate_integer(self.margin, "margin", 0)) >= min_count:
            raise InputError(f"margin must be below the minimum count of {min_count:,}, got {margin:,}.")
        support_threshold: tuple[int, int, int] = (0, 1, min_count)
        if self.min_support is not None:
            support_threshold = build_confidence_threshold(parse_fraction(self.min_support, "min_support"), len(data))
        confidence = Fraction(0) if self.min_confidence is None else parse_confidence(self.min_confidence)
        return Constraints(
            SetFamily.from_sets(map(get_items, patterns)).reindex_labels(data.labels),
            SetFamily.from_sets(rule.antecedent for rule in rules).reindex_labels(data.labels),
            margin,
            np.array(support_threshold, np.int64),
            np.full((len(patterns), 3), support_threshold, np.int64),
            np.full((len(rules), 3), build_confidence_threshold(confidence, len(data) + margin), np.int64),
        )


@public_function
def hide(
    data: DataLike,
    sensitive: SetsLike | Iterable[SensitivePattern | Rule | str],
    *,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    min_confidence: FractionLike | None = None,
    margin: int = 0,
    randomize: bool = True,
    effort: float = 2,
    backend: BackendLike | None = None,
    threads: int = 1,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Hiding:
    """Delete items or remove rows until no sensitive itemset or rule can be mined.

    Every output row is a subset of a distinct input row. A row is removed where a deletion would be visible, as in a
    table of categories. The edits aim to lose the fewest non-sensitive itemsets, and then to delete the fewest items.
    The same arguments always give the same result.

    Parameters
    ----------
    data : Transactions, frame or iterable of iterables of hashable
        The rows. Pass ``read_source(path).transactions`` to write them to a file again.
    sensitive : iterable of itemsets and rules
        A rule is a ``SensitiveRule``, an element of ``rules``, or text such as ``"a b => c"``.
    min_support : float or str, optional
        The threshold as a fraction of the output's rows. Give this or ``min_count``.
    min_count : int, optional
        The threshold as a number of rows.
    min_confidence : float or str, optional
        The confidence threshold. It is required to hide a rule.
    margin : int, default 0
        A pattern must remain hidden even with this many more rows that contain it.
    randomize : bool, default True
        Give each pattern the support or confidence of a random pattern below the threshold. The seed is a hash of
        ``data``. If False, each pattern ends just below the threshold, which loses little but is easy to detect.
        False also permits item deletions from baskets of uniform size, where a shorter row is visible, unless they
        come from ``read_source``.
    effort : float, default 2
        Scales the size and work limits of the exact integer program, and the number of retries of the heuristic that
        is its fallback.
    backend : str or Backend, optional
        Computes ``Hiding.ideal.negative``.
    threads : int, default 1
        Number of threads.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Hiding
        The sanitized rows, and the side effects.

    Raises
    ------
    InputError
        If an argument is invalid, too few rows would remain, or a kept column would reveal a pattern.
    LimitError
        If a limit is exceeded. There is no partial result.

    Examples
    --------
    >>> hiding = hide([["a", "b"], ["a", "b"], ["a"]], [{"a", "b"}], min_count=2)
    >>> sorted(hiding.data.to_lists()), hiding.misses, hiding.optimal
    ([['a'], ['a', 'b'], ['b']], 0, True)
    """
    options, budget = build_options(HidingOptions, locals()), build_options(Budget, locals())
    backend, rows = None if backend is None else make_backend(backend), as_transactions(data)
    patterns = convert_patterns(sensitive, rows)
    constraints = options.build_constraints(rows, patterns)
    input_min_count = constraints.compute_min_count(len(rows))
    with attach_partial_result(lambda _: None):  # a `LimitError` must not carry the partial result of an inner call
        border = mine_positive_border(rows, input_min_count, budget)
        border = revise_border(border, constraints.itemsets[len(constraints.antecedents) :], budget)
        non_sensitive = SubsetFamily.from_border(border, budget)
        is_deleted, is_published, is_optimal = _choose_edits(rows, constraints, non_sensitive, options, budget)

        sanitized = Transactions.from_family(
            rows.filter_items(~is_deleted).take(is_published), rows.layout, rows.bin_edges
        )
        if (is_exposed := constraints.flag_exposed(sanitized, budget)).any():
            raise SolverError(f"Hiding failed: the recount finds {is_exposed.sum():,} sensitive itemsets or rules.")
        output_min_count = constraints.compute_min_count(len(sanitized))
        new_border = mine_positive_border(sanitized, output_min_count, budget)
        lost = SubsetFamily.from_border(border, budget, excluded=new_border)
        frequent = SubsetFamily.from_border(new_border, budget)
        artificial_rules = None
        if min_confidence is not None and frequent.is_listable(budget):
            artificial_rules = _count_artificial_rules(rows, sanitized, constraints, min_confidence, budget)
        should_dualize = np.count_nonzero(rows.item_counts >= input_min_count) <= _MAX_DUALIZED_ITEMS
        negative = compute_negative_border(border, backend, budget) if should_dualize else None
    removed = rows.filter_items(is_deleted | np.repeat(~is_published, rows.sizes))
    checked_columns = frozenset(column.title for column in getattr(rows, "kept_columns", ()))
    was_exposed = constraints.flag_exposed(rows, budget)
    return Hiding(
        data=sanitized,
        removed=Edits(
            removed.offsets, removed.items, rows.labels, dropped=~is_published, checked_columns=checked_columns
        ),
        min_count=output_min_count,
        ideal=Borders(border, negative, min_count=input_min_count, rows=len(rows)),
        hidden=tuple(itertools.compress(patterns, was_exposed)),
        already_hidden=tuple(itertools.compress(patterns, ~was_exposed)),
        hiding_failure=float(is_exposed.mean()),
        harmless=non_sensitive.count,
        artificial_itemsets=frequent.count - (non_sensitive.count - lost.count),
        artificial_rules=artificial_rules,
        # If the itemsets were sampled, the proof covers only the sample.
        optimal=is_optimal and (not lost.count or non_sensitive.is_listable(budget)),
        _lost=lost,
        _memory_limit=budget.memory_limit,
    )


def _choose_edits(
    data: Transactions, constraints: Constraints, non_sensitive: SubsetFamily, options: HidingOptions, budget: Budget
) -> tuple[Mask, Mask, bool]:
    """Return masks of the deleted entries of `data.items` and of the rows to publish, and whether they are optimal."""
    column_proxies = []
    if isinstance(data, SourceTransactions):
        column_proxies = list(iter_column_proxies(data, constraints, budget))
        shape = restrict_deletions(data, constraints, column_proxies, budget)
    else:
        is_fixed = "column=value" in data.layout or (
            options.randomize and has_uniform_size(data) and ("one-hot" in data.layout or is_diverse(data))
        )
        shape = RowShape(np.full(len(data.items), not is_fixed), min_size=0, keeps_empty_rows=True)
    # Rows that the format cannot represent are empty, so dropping them leaves `data.items` as it is.
    is_published = (data.sizes > 0) | shape.keeps_empty_rows
    rows, is_deleted = Transactions.from_family(data.take(is_published)), np.zeros(len(data.items), bool)
    is_optimal = True
    if constraints.flag_exposed(rows, budget).any() and constraints.compute_min_count(len(rows)) > constraints.margin:
        seed = hashlib.sha256(f"{data.digest} {constraints.tracked.digest}".encode()).digest()
        rng = np.random.default_rng(list(seed) if options.randomize else 0)
        targets = randomize_thresholds(rows, constraints, rng, budget) if options.randomize else constraints
        itemsets = (non_sensitive.list_sets if non_sensitive.is_listable(budget) else non_sensitive.draw_sample)(budget)
        workspace = Workspace(rows, shape.is_deletable, shape.min_size, targets, itemsets, budget)
        edits, is_optimal = _optimize_edits(workspace, options.effort, rng, budget)
        is_deleted, is_retained = workspace.expand_edits(edits)
        is_published[is_published.copy()] = is_retained
    if not is_published.any() or constraints.compute_min_count(int(is_published.sum())) <= constraints.margin:
        raise InputError(
            "Hiding these patterns would remove too many rows, because a deletion from them would be visible. Leave "
            f"out a sensitive item with {format_option('drop_col')} or {format_option('drop_item', 'ITEM')}."
        )
    if column_proxies:
        check_column_proxies(data.filter_items(~is_deleted), is_published, constraints, column_proxies, budget)
    return is_deleted, is_published, is_optimal


def _optimize_edits(workspace: Workspace, effort: float, rng: np.random.Generator, budget: Budget) -> tuple[Mask, bool]:
    """Return edits and whether they are optimal. The heuristic runs if CP-SAT is unavailable or gives no proof."""
    with contextlib.suppress(DependencyError):
        if (edits := find_optimal_edits(workspace, effort, rng.spawn(1)[0], budget)) is not None:
            return edits, True
    return PenaltySearch(workspace, rng, budget).find_edits(effort), False


def _count_artificial_rules(
    original: Transactions, sanitized: Transactions, constraints: Constraints, confidence: FractionLike, budget: Budget
) -> int | None:
    """Count the rules of `sanitized` that `original` lacks. Return None if there are too many rules to enumerate."""
    numerator, denominator, bias = build_confidence_threshold(parse_confidence(confidence), len(original))
    min_count, supports, count = constraints.compute_min_count(len(sanitized)), None, 0
    stream = iter_rules(sanitized, min_count=min_count, min_confidence=confidence, threads=budget.threads)
    for batch in stream.iter_batches():
        if stream.count > _MAX_COUNTED_RULES:
            return None
        supports = original.count_supports(batch.itemsets, budget) if supports is None else supports
        union_supports, antecedent_supports = supports[batch.indices[ITEMSET]], supports[batch.indices[ANTECEDENT]]
        is_infrequent = union_supports < constraints.compute_min_count(len(original))
        count += int((is_infrequent | (denominator * union_supports - numerator * antecedent_supports < bias)).sum())
    return count
