"""The public functions for association rules and sensitive itemsets."""

import logging
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fibad_solver.core.borders import Borders
from fibad_solver.core.caption import Caption, format_percent, get_row_noun, select_criteria
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_set
from fibad_solver.core.streams import ResultStream
from fibad_solver.core.transactions import Transactions
from fibad_solver.io.objects import DataLike, SetsLike
from fibad_solver.itemsets.borders import mine_positive_border
from fibad_solver.itemsets.frequent.frequent_itemsets import parse_items, prepare_mining
from fibad_solver.itemsets.frequent.search import MiningOptions
from fibad_solver.itemsets.miners.registry import MinerLike
from fibad_solver.itemsets.rules.generation import (
    MAX_ITEMSET_SIZE,
    RuleGenerator,
    RuleOptions,
    find_top_rules,
    parse_confidence,
)
from fibad_solver.itemsets.rules.rule_table import BYTES_PER_RULE, ITEMSET, MeasureName, Rule, Rules
from fibad_solver.itemsets.significance import describe_significance, parse_max_p_value
from fibad_solver.runtime.budget import ExecutorLike, public_function
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    attach_partial_result,
    build_options,
    format_count,
    parse_fraction,
    validate_choice,
    validate_optional_integer,
)


@public_function
def rules(
    data: DataLike,
    *,
    min_confidence: FractionLike,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    positive: Borders | SetsLike | None = None,
    max_size: int | None = None,
    max_consequent: int | None = None,
    consequent: Iterable[Label] | None = None,
    antecedent_contains: Iterable[Label] = (),
    consequent_in: Iterable[Label] | None = None,
    min_lift: FractionLike | None = None,
    max_p_value: FractionLike | None = None,
    minimal: bool = False,
    sort: MeasureName | None = None,
    top: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Rules:
    """Find the association rules that split a frequent itemset into an antecedent and a consequent.

    Parameters
    ----------
    data : Transactions, PartitionedTransactions, iterable of iterables, frame or matrix
        The transactions.
    min_confidence : float, Fraction or str
        Minimum confidence, such as ``0.8`` or ``"80%"``. The comparison is exact.
    min_support, min_count, positive, max_size
        As for ``frequent_itemsets``. They apply to the union of both sides.
    max_consequent : int, optional
        Maximum number of items in the consequent.
    consequent : iterable of hashable, optional
        Return only the rules whose consequent is exactly this set.
    antecedent_contains : iterable of hashable, optional
        Items that every antecedent contains.
    consequent_in : iterable of hashable, optional
        The only items that a consequent may contain. It cannot be combined with ``consequent``.
    min_lift : float, Fraction or str, optional
        Minimum lift.
    max_p_value : float, Fraction or str, optional
        Maximum probability that any returned rule has independent sides. The p-value of Fisher's exact test must be at
        most this level after a Bonferroni correction, weighted by size, for all possible rules over the items of
        ``data``. Frames and files then include ``p_value``. The level 1 excludes no rule.
    minimal : bool, default False
        Omit a rule if a non-empty proper subset of its antecedent gives at least the same confidence.
    sort : str, optional
        Sort by this measure of ``Rules`` in decreasing order, or by ``"p_value"`` in increasing order. Ties keep the
        default order.
    top : int, optional
        Return only the first ``top`` rules by ``sort``, which then defaults to ``"confidence"``.
    threads, executor, time_limit, memory_limit
        As for ``frequent_itemsets``.

    Returns
    -------
    Rules
        By default in the canonical order of their itemsets, and then in the lexicographic order of their consequents.

    Raises
    ------
    InputError
        If an argument is invalid.
    LimitError
        If a limit is exceeded. Its ``partial`` has the rules found so far. It is None with ``top``, or if the search
        for itemsets did not finish.

    Examples
    --------
    >>> [rule] = rules([["a", "b"], ["a", "b"], ["a"], ["c"]], min_count=2, min_confidence=0.8)
    >>> rule.antecedent, rule.consequent, rule.support, rule.confidence
    (frozenset({'b'}), frozenset({'a'}), 0.5, 1.0)
    """
    return _RuleJob(locals()).collect()


@public_function
def iter_rules(
    data: DataLike,
    *,
    min_confidence: FractionLike,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    positive: Borders | SetsLike | None = None,
    max_size: int | None = None,
    max_consequent: int | None = None,
    consequent: Iterable[Label] | None = None,
    antecedent_contains: Iterable[Label] = (),
    consequent_in: Iterable[Label] | None = None,
    min_lift: FractionLike | None = None,
    max_p_value: FractionLike | None = None,
    minimal: bool = False,
    sort: MeasureName | None = None,
    top: int | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> ResultStream[Rule]:
    """Stream the result of ``rules``. Only the frequent itemsets are stored, unless the rules must be sorted.

    Parameters
    ----------
    data, min_confidence, min_support, min_count, positive, max_size, max_consequent, consequent
        As for ``rules``.
    antecedent_contains, consequent_in, min_lift, max_p_value, minimal, sort, top
        As for ``rules``.
    threads, executor, time_limit, memory_limit
        As for ``rules``.

    Returns
    -------
    ResultStream of Rule
        The rules in the order of ``rules``. The batches are ``Rules`` with the same ``itemsets``.

    Raises
    ------
    InputError
        At the call, if an argument is invalid.
    LimitError
        During the iteration, if a limit is exceeded.

    Examples
    --------
    >>> next(iter_rules([range(16)], min_count=1, min_confidence=1))[:2]  # the first of 43 million
    (frozenset({1}), frozenset({0}))
    """
    return ResultStream(_RuleJob(locals()).iter_batches())


@public_function
def sensitive_itemsets(
    data: DataLike,
    *,
    min_confidence: FractionLike,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    positive: Borders | SetsLike | None = None,
    max_size: int | None = None,
    miner: MinerLike | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> SetFamily:
    """Find the frequent itemsets that are the union of both sides of a confident rule.

    Parameters
    ----------
    data, min_confidence, min_support, min_count, positive, max_size
        As for ``rules``.
    miner : str or Miner, optional
        Derive the itemsets from this miner's positive border, and log its counters. The result does not depend on it.
    threads, executor, time_limit, memory_limit
        As for ``frequent_itemsets``.

    Returns
    -------
    SetFamily
        The itemsets in canonical order, with their supports.

    Raises
    ------
    InputError
        If an argument is invalid, or both ``positive`` and ``miner`` are given.
    LimitError
        If a limit is exceeded. Its ``partial`` is None.

    Examples
    --------
    >>> sensitive_itemsets([["a", "b"], ["a", "c"], ["c"]], min_count=1, min_confidence=0.8).to_lists()
    [['a', 'b']]
    """
    if miner is not None and positive is not None:
        raise InputError("Give either a positive border or a miner that computes one.")
    # The most confident rule of an itemset has a one-item consequent.
    options = RuleOptions(parse_confidence(min_confidence), max_consequent=1)
    rows, mining, budget = prepare_mining(locals())
    with attach_partial_result(lambda _: None):
        if miner is not None:
            mining = replace(mining, border=mine_positive_border(rows, mining.min_count, budget, miner))
        generator = RuleGenerator(rows, mining, options, budget)
        is_sensitive = np.zeros(len(itemsets := generator.miner.collect()), bool)
        for batch in generator.iter_batches(itemsets, options):
            is_sensitive[batch.indices[ITEMSET]] = True
    if counters := ", ".join(f"{name} {amount:,.0f}" for name, amount in budget.statistics.items()):
        logging.getLogger(__name__).info(f"Miner statistics: {counters}.")
    return replace(itemsets.take(is_sensitive), kind="sensitive itemsets")


class _RuleJob:
    """One call of `rules` or `iter_rules`. The constructor validates its `arguments`."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._data, self._mining, self._budget = prepare_mining(arguments)
        self._options = build_options(_parse_rule_options, arguments | {"data": self._data})
        self._caption = _build_caption(self._options, self._mining, self._data)

    def collect(self) -> Rules:
        if self._options.top is not None:
            with attach_partial_result(lambda _: None):
                generator = RuleGenerator(self._data, self._mining, self._options, self._budget)
                return replace(find_top_rules(generator, self._options, self._budget), caption=self._caption)
        batches: list[Rules] = []
        byte_count, hint = 0, "Raise a threshold, select the top rules, or stream them unsorted."
        with attach_partial_result(lambda _: replace(Rules.concatenate(batches), complete=False) if batches else None):
            for batch in self._iter_unsorted_batches():
                batches.append(batch)
                byte_count += BYTES_PER_RULE * len(batch)
                self._budget.check_memory(byte_count + batch.itemsets.nbytes, "the rules", hint)
            unsorted = Rules.concatenate(batches)
            return unsorted if self._options.sort is None else unsorted.sort_by(self._options.sort, self._budget)

    def iter_batches(self) -> Generator[Rules, None, None]:
        yield from self.collect().iter_batches(self._budget) if self._options.sort else self._iter_unsorted_batches()

    def _iter_unsorted_batches(self) -> Generator[Rules, None, None]:
        with attach_partial_result(lambda _: None):
            generator = RuleGenerator(self._data, self._mining, self._options, self._budget)
            for batch in generator.iter_batches(generator.miner.collect(), self._options):
                yield replace(batch, caption=self._caption)


def _parse_rule_options(
    data: Transactions,
    min_confidence: FractionLike,
    max_consequent: int | None,
    consequent: Iterable[Label] | None,
    antecedent_contains: Iterable[Label],
    consequent_in: Iterable[Label] | None,
    min_lift: FractionLike | None,
    max_p_value: FractionLike | None,
    minimal: bool,
    sort: MeasureName | None,
    top: int | None,
) -> RuleOptions:
    max_consequent = validate_optional_integer(max_consequent, "max_consequent", 1)
    if consequent is not None and consequent_in is not None:
        raise InputError("Give either consequent, which is one exact set, or consequent_in.")
    items = parse_items(consequent, "consequent", data)
    allowed_items = parse_items(consequent_in, "consequent_in", data)
    if (consequent is not None or consequent_in is not None) and not (items or allowed_items):
        raise InputError(f"{'consequent_in' if consequent is None else 'consequent'} must have at least one item.")
    if max_consequent is not None and len(items) > max_consequent:
        raise InputError(f"consequent has {len(items)} items, but max_consequent is {max_consequent}.")
    if (lift := parse_fraction(min_lift or 0, "min_lift")) < 0:
        raise InputError(f"min_lift must be a number >= 0, got {min_lift}.")
    validate_choice(sort, "sort", MeasureName)
    return RuleOptions(
        parse_confidence(min_confidence),
        min(max_consequent or MAX_ITEMSET_SIZE, MAX_ITEMSET_SIZE),
        items,
        parse_items(antecedent_contains, "antecedent_contains", data),
        allowed_items,
        float(lift) if lift < 2**32 else 2.0**32,  # avoids an overflow; no lift exceeds the number of rows
        parse_max_p_value(max_p_value),
        bool(minimal),
        sort or (None if top is None else "confidence"),
        validate_optional_integer(top, "top", 1),
    )


def _build_caption(options: RuleOptions, mining: MiningOptions, data: Transactions) -> Caption:
    """Describe each constraint in a sentence. The wording is for the reader of a report."""
    confidence, rows = format_percent(float(options.min_confidence)), f"{get_row_noun(data.layout)}s"
    has_max_consequent = options.max_consequent < MAX_ITEMSET_SIZE and not options.consequent
    constraints = {
        f"Each condition contains {format_set(options.antecedent_contains)}.": options.antecedent_contains,
        f"Each outcome is among {format_set(options.consequent_in)}.": options.consequent_in,
        f"Each rule comes true in at least {confidence} of the {rows} it applies to.": options.min_confidence,
        f"Each rule makes its outcome at least {options.min_lift:g} times as likely as usual.": options.min_lift,
        f"Each outcome has at most {format_count(options.max_consequent, 'item')}.": has_max_consequent,
        "A rule is left out if a part of its condition predicts the outcome at least as well.": options.minimal,
        f"Only the {options.top or 0:,} best by {options.sort} are kept.": options.top,
    }
    criteria = (
        *mining.describe("rule", len(data), data.layout),
        *describe_significance("rule", options.max_p_value),
        *select_criteria(constraints),
    )
    title = f"What leads to {' and '.join(map(str, options.consequent))}" if options.consequent else "Association rules"
    return Caption(title, criteria, None, options.sort, data.layout, has_p_values=options.max_p_value is not None)
