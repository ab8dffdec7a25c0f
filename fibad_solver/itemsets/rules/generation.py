"""Generating rules from frequent itemsets: all of them or the top k, with any consequent or with a fixed one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.set_algebra import drop_duplicates
from fibad_solver.core.transactions import Transactions
from fibad_solver.io.scanning import PartitionedTransactions
from fibad_solver.itemsets.frequent.search import ItemsetMiner, MiningOptions, add_items, get_supports, project_rows
from fibad_solver.itemsets.rules import consequents_kernel
from fibad_solver.itemsets.rules.rule_table import (
    BYTES_PER_RULE,
    ITEMSET,
    RULES_PER_BATCH,
    MeasureName,
    Rules,
    build_fisher_tests,
    compute_sort_keys,
)
from fibad_solver.itemsets.scanning import ScannedItemsets
from fibad_solver.itemsets.significance import compute_log_factors
from fibad_solver.kernels.primitives import Counts, Floats, Mask, allocate_records
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import FractionLike, InputError, MemoryLimitError, parse_fraction

MAX_ITEMSET_SIZE = 31
"""No itemset in a lattice is larger, because all its subsets are stored and have an int32 index."""
_SETS_PER_LOOKUP = 1 << 17
"""Bounds the time between two deadline checks to a few hundredths of a second."""


@dataclass(frozen=True)
class RuleOptions:
    """The validated constraints on a rule, other than those on its itemset. `rules` documents them."""

    min_confidence: Fraction
    max_consequent: int = MAX_ITEMSET_SIZE
    consequent: tuple[Label, ...] = ()
    antecedent_contains: tuple[Label, ...] = ()
    consequent_in: tuple[Label, ...] = ()
    min_lift: float = 0.0
    max_p_value: float | None = None
    minimal: bool = False
    sort: MeasureName | None = None
    top: int | None = None


def parse_confidence(min_confidence: FractionLike) -> Fraction:
    """Convert `min_confidence` to a Fraction from 0 to 1."""
    if not 0 <= (confidence := parse_fraction(min_confidence, "min_confidence")) <= 1:
        raise InputError(f"min_confidence must be a fraction from 0 to 1, such as 0.8 or 80%, got {min_confidence}.")
    return confidence


def build_confidence_threshold(confidence: Fraction, row_count: int) -> tuple[int, int, int]:
    """Return `(numerator, denominator, margin)` for an exact test of counts up to `row_count`, in 64 bits.

    A rule passes if `count * denominator - antecedent_count * numerator >= margin`.

    No ratio of two counts lies between `confidence` and the nearest such ratio. That ratio therefore replaces it, and
    the comparison is strict if the ratio is the lower of the two.
    """
    nearest = confidence.limit_denominator(row_count)
    return nearest.numerator, nearest.denominator, int(nearest < confidence)


class RuleGenerator:
    """Mines the itemsets that rules are generated from, and generates the rules.

    With a fixed consequent, `miner` finds the antecedents, which are the frequent itemsets of the rows that contain the
    consequent. Otherwise it finds the unions of both sides.
    """

    def __init__(
        self, data: Transactions | PartitionedTransactions, mining: MiningOptions, options: RuleOptions, budget: Budget
    ) -> None:
        self._data, self._budget = data, budget
        self._is_required = np.isin(np.arange(len(data.labels)), data.find_ids(options.antecedent_contains, "required"))
        self._consequent_ids = ids = np.sort(data.find_ids(options.consequent, "consequent"))
        self.consequent_count = 0
        """The support of the fixed consequent, or 0 without one."""
        # The test of a minimal rule with a fixed consequent needs the antecedents without the required items too.
        mining = replace(
            mining,
            required=() if len(ids) and options.minimal else options.antecedent_contains,
            required_any=options.consequent_in,
        )
        if isinstance(data, PartitionedTransactions):
            self.miner: ItemsetMiner | ScannedItemsets = ScannedItemsets(data, mining, ids, budget)
            if len(ids):
                [self.consequent_count] = data.count_supports(
                    SetFamily.of_ids([ids.tolist()], data.labels), budget
                ).tolist()
        elif len(ids):
            rows, has_consequent = project_rows(data, ids)
            border = None if mining.border is None else project_rows(mining.border, ids)[0]
            mining = replace(mining, border=border, max_size=mining.max_size and mining.max_size - len(ids))
            # An item that excludes none of the other rows cannot raise the confidence.
            other_rows = data.take(~has_consequent) if options.minimal and border is None else None
            self.miner = ItemsetMiner(rows, mining, budget, other_rows)
            self.consequent_count = len(rows)
        else:
            self.miner = ItemsetMiner(data, mining, budget)

    def iter_batches(self, frequent: SetFamily, options: RuleOptions) -> Iterator[Rules]:
        """Yield the rules of the miner's itemsets `frequent` in the default order.

        There is at least one batch, and all batches have the same `itemsets`.
        """
        for batch in (self._append_consequent if options.consequent else self._split_itemsets)(frequent, options):
            if options.max_p_value is not None:
                unions, offsets = batch.indices[ITEMSET], batch.itemsets.offsets
                log_factors = compute_log_factors(
                    offsets[unions + 1] - offsets[unions], len(self._data.labels), is_rule=True
                )
                batch = batch[build_fisher_tests(batch).flag_significant(log_factors, options.max_p_value)]
            yield batch

    def _complete_lattice(self, frequent: SetFamily, options: RuleOptions) -> tuple[SetFamily, Counts]:
        """Add the subsets that the item constraints kept out of `frequent`, and compute the `consequent_masks`.

        Each such subset lacks all the allowed consequent items, or some required items, or both.
        """
        data, required_ids, item_ids = self._data, np.flatnonzero(self._is_required), np.arange(len(self._data.labels))
        allowed_ids = data.find_ids(options.consequent_in, "consequent_in") if options.consequent_in else item_ids
        is_allowed = np.isin(item_ids, allowed_ids) & ~self._is_required
        for is_dropped in [is_allowed, *(item_ids == item for item in required_ids)]:
            self._budget.check_memory(4 * frequent.nbytes, "the itemset lattice", "Raise the threshold.")
            subsets = drop_duplicates(frequent.filter_items(~is_dropped[frequent.items]))
            subsets = data.counted(subsets.take(subsets.sizes > 0), self._budget)
            frequent = drop_duplicates(SetFamily.concatenate([frequent, subsets], data.labels))
        positions = np.arange(len(frequent.items)) - np.repeat(frequent.offsets[:-1], frequent.sizes)
        masks = np.add.reduceat(is_allowed[frequent.items] << positions, frequent.offsets[:-1])
        return frequent, np.where(frequent.sum_per_set(self._is_required) == len(required_ids), masks, 0)

    def _split_itemsets(self, frequent: SetFamily, options: RuleOptions) -> Iterator[Rules]:
        masks = np.zeros(0, np.int64)
        if options.antecedent_contains or options.consequent_in:
            frequent, masks = self._complete_lattice(frequent, options)
        lattice, row_count = _build_lattice(frequent, self._budget), len(self._data)
        rule_filter = consequents_kernel.RuleFilter(
            build_confidence_threshold(options.min_confidence, row_count),
            row_count,
            options.min_lift,
            max_antecedent_count=int(row_count / max(1, options.min_lift)) + 1,
            free_prefix_lengths=np.empty(len(frequent) if options.minimal else 0, np.int32),
            consequent_masks=masks,
        )
        if options.minimal:
            consequents_kernel.compute_free_prefixes(lattice, rule_filter.free_prefix_lengths)
        path = allocate_records(options.max_consequent, "antecedent consequent antecedent_mask movable_mask")
        indices, itemset, depth, total_count = np.empty((3, RULES_PER_BATCH), np.int32), -1, -1, 0
        while True:
            itemset, depth, rule_count = consequents_kernel.find_rules(
                lattice, rule_filter, path, itemset, depth, indices
            )
            yield Rules(frequent, indices[:, :rule_count].copy())
            if depth < 0 and itemset == len(frequent) - 1:
                return
            self._budget.report_progress("rules", total_count := total_count + rule_count)

    def _append_consequent(self, frequent: SetFamily, options: RuleOptions) -> Iterator[Rules]:
        data, budget, ids = self._data, self._budget, self._consequent_ids
        budget.check_memory(4 * frequent.nbytes, "the rules", "Raise a threshold, or select the top rules.")
        antecedents = data.counted(frequent, budget)
        counts, antecedent_counts = get_supports(frequent), get_supports(antecedents)
        numerator, denominator, margin = build_confidence_threshold(options.min_confidence, len(data))
        is_selected = counts * denominator - antecedent_counts * numerator >= margin
        is_selected &= counts * len(data) / (antecedent_counts * self.consequent_count) >= options.min_lift
        if options.minimal:
            is_selected &= _flag_better_than_subsets(antecedents, counts / antecedent_counts, budget)
        is_selected &= antecedents.sum_per_set(self._is_required) == len(options.antecedent_contains)
        antecedents, unions = antecedents.take(is_selected), add_items(frequent.take(is_selected), ids)
        consequent = SetFamily(np.array([0, len(ids)]), ids, data.labels, np.array([self.consequent_count]))
        itemsets = SetFamily.concatenate([antecedents, unions, consequent], data.labels)
        count = len(antecedents)
        indices = np.stack([np.arange(count, 2 * count), np.arange(count), np.full(count, 2 * count)], dtype=np.int32)
        return Rules(itemsets, indices).iter_batches(budget)


def find_top_rules(generator: RuleGenerator, options: RuleOptions, budget: Budget) -> Rules:
    """Return the first `options.top` rules by `options.sort`, with ties in the default order.

    The search runs in rounds with an increasing bound on the size of the miner's itemsets. The k-th rule of one round
    raises the thresholds of the next. Ties go to the shorter rule, so the search ends once no rule with more items can
    be strictly better.
    """
    assert options.sort and options.top
    measure, top, miner, consequent_count = options.sort, options.top, generator.miner, generator.consequent_count
    size, step, previous_count = max(2, len(options.antecedent_contains) + 1), 1, 0
    while True:
        frequent = miner.collect(size)
        best = select_top_rules(measure, top, generator.iter_batches(frequent, options), budget)
        # A longer rule extends one of the largest itemsets, so its support is at most theirs.
        supports = get_supports(frequent)[frequent.sizes == size]
        if size >= miner.max_size or not len(supports):
            break
        if len(best) == top:
            counts = range(miner.min_count, int(supports.max()) + 1)
            upper_bound = _compute_upper_bound(measure, counts, consequent_count, best.rows)
            if compute_sort_keys(best[-1:], measure)[0] >= upper_bound:
                break
            miner.min_count, options = _raise_thresholds(miner.min_count, consequent_count, options, best[-1:])
        # While each round triples the itemsets, the earlier rounds cost little. Otherwise the step doubles.
        step = 1 if len(frequent) >= 3 * previous_count else 2 * step
        size, previous_count = size + step, len(frequent)
    return best.drop_unused_itemsets()


def select_top_rules(measure: str, top: int, batches: Iterator[Rules], budget: Budget) -> Rules:
    """Return the first `top` rules of `batches` by `measure`, in memory proportional to `top`."""
    buffered, rule_count, cutoff = [], 0, np.nan
    for batch in batches:
        if measure == "p_value" and len(batch) > top:  # exact p-values are slow, so their bounds preselect the rules
            lower, upper = build_fisher_tests(batch).compute_log_bounds()
            batch = batch[(lower <= np.partition(upper, top - 1)[top - 1]) & ~(-lower <= cutoff)]
        buffered.append(batch[~(compute_sort_keys(batch, measure) <= cutoff)])  # a NaN on either side keeps the rule
        rule_count += len(buffered[-1])
        budget.check_memory(BYTES_PER_RULE * rule_count, "the top rules", "Use a lower value of top.")
        if rule_count >= 2 * top:
            buffered, rule_count = [Rules.concatenate(buffered).sort_by(measure, budget)[:top]], top
            cutoff = compute_sort_keys(buffered[0][-1:], measure)[0]
    return Rules.concatenate(buffered).sort_by(measure, budget)[:top]


def _compute_upper_bound(measure: str, counts: range, min_consequent_count: int, row_count: int) -> float:
    """Bound the sort key of a rule whose support is in `counts`, given a lower bound on its consequent's support."""
    if measure == "leverage":
        count = min(max(row_count // 2, min_consequent_count, counts[0]), counts[-1])
        return count * (row_count - max(count, min_consequent_count)) / row_count**2
    lift = row_count / max(counts[0], min_consequent_count)
    return {"support": counts[-1] / row_count, "lift": lift, "conviction": np.inf, "p_value": np.inf}.get(measure, 1)


def _raise_thresholds(
    min_count: int, min_consequent_count: int, options: RuleOptions, last: Rules
) -> tuple[int, RuleOptions]:
    """Return a `min_count` and options that every rule satisfies if it is at least as good as the one rule `last`."""
    count, antecedent_count = int(last.counts[0]), int(last.antecedent_counts[0])
    scaled_leverage = count * last.rows - antecedent_count * int(last.consequent_counts[0])
    if options.sort == "leverage" and scaled_leverage > 0:  # leverage <= support * (1 - P(consequent))
        return max(min_count, scaled_leverage // (last.rows - max(min_count, min_consequent_count))), options
    if options.sort == "lift":
        return min_count, replace(options, min_lift=float(last.lift[0]))
    if options.sort == "confidence":
        return min_count, replace(options, min_confidence=Fraction(count, antecedent_count))
    return count if options.sort == "support" else min_count, options


def _build_lattice(itemsets: SetFamily, budget: Budget) -> consequents_kernel.Lattice:
    """Link each set to its subsets. `itemsets` has supports, is closed under subsets, and is in canonical order."""
    if (set_count := len(itemsets)) >= 2**MAX_ITEMSET_SIZE:
        raise MemoryLimitError(f"Rules need fewer than {2**MAX_ITEMSET_SIZE:,} itemsets. Raise the threshold.")
    byte_count = itemsets.nbytes + itemsets.items.nbytes + 16 * set_count
    budget.check_memory(byte_count, "the itemset lattice", "Raise the threshold.")
    singleton_count = np.count_nonzero(itemsets.sizes == 1)
    lattice = consequents_kernel.Lattice(
        itemsets.offsets,
        itemsets.items,
        get_supports(itemsets),
        last_items=itemsets.items[itemsets.offsets[1:] - 1],
        singletons=np.empty(len(itemsets.labels), np.int32),
        first_child=np.full(set_count + 1, singleton_count, np.int32),
        subset_links=np.empty(len(itemsets.items), np.int32),
    )
    lattice.singletons[itemsets.items[:singleton_count]] = np.arange(singleton_count)
    lattice.subset_links[:singleton_count], next_index = consequents_kernel.EMPTY, 0
    while next_index < set_count:
        budget.check()
        next_index = consequents_kernel.link_subsets(lattice, next_index)
    return lattice


def _flag_better_than_subsets(family: SetFamily, scores: Floats, budget: Budget) -> Mask:
    """Flag each set whose non-empty proper subsets are all in `family` and have a lower score.

    `family` is in canonical order, so the sets of one size are sorted when viewed as big-endian byte strings.
    """
    starts = np.searchsorted(family.sizes, np.arange(1, family.sizes.max(initial=0) + 2))
    max_subset_scores, smaller_keys = np.full(len(family), -np.inf), np.empty(0)
    for size in range(1, len(starts)):
        first, end = starts[size - 1], starts[size]
        members = family.items[family.offsets[first] : family.offsets[end]].astype(">u4").reshape(-1, size)
        for start in range(0, len(members) if size > 1 else 0, _SETS_PER_LOOKUP):
            pending = np.arange(start, min(len(members), start + _SETS_PER_LOOKUP))
            for position in range(size):
                budget.check()
                keys = _view_as_strings(np.delete(members[pending], position, axis=1))
                indices = np.searchsorted(smaller_keys, keys).clip(max=len(smaller_keys) - 1)
                is_present, indices = smaller_keys[indices] == keys, indices + starts[size - 2]
                subset_scores = np.where(is_present, np.maximum(scores[indices], max_subset_scores[indices]), np.inf)
                max_subset_scores[first + pending] = np.maximum(max_subset_scores[first + pending], subset_scores)
                pending = pending[subset_scores < np.inf]
        smaller_keys = _view_as_strings(members)
    return scores > max_subset_scores


def _view_as_strings(members: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(members).view(f"S{members.itemsize * members.shape[1]}").ravel()
