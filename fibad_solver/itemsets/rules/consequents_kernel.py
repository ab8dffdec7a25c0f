"""Rule generation from a family of itemsets that is closed under subsets and in canonical order.

In that order, the sets that extend one prefix by an item are consecutive, so the family is an implicit prefix tree.
With a link from each set to each subset that lacks one item, moving an item from a rule's antecedent to its consequent
costs one lookup and one short binary search. A *mask* has a bit for each position in the rule's itemset.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.kernels.primitives import (
    Counts,
    Ids,
    Records,
    as_unsigned,
    find_highest_bit,
    find_lowest_bit,
    inline_kernel,
    iter_word_bits,
    kernel,
    popcount,
)

EMPTY = -1
"""The index of the empty set."""

_SETS_PER_CALL = 1 << 18
_STEPS_PER_CALL = 1 << 20
"""Both values bound the time between two deadline checks to a few hundredths of a second."""


class Lattice(NamedTuple):
    offsets: Counts
    items: Ids
    supports: Counts
    last_items: Ids  # (sets,)
    singletons: Ids  # (labels,) the index of each item's one-item set
    first_child: Ids  # (sets + 1,) the children of set i are first_child[i]:first_child[i + 1]
    subset_links: Ids  # parallel to `items`: the index of the set without that item


class RuleFilter(NamedTuple):
    min_confidence: tuple[int, int, int]  # (numerator, denominator, margin); margin is 1 for a test by >, 0 for >=
    row_count: int
    min_lift: float
    max_antecedent_count: int  # no rule with a more frequent antecedent reaches `min_lift`
    free_prefix_lengths: Ids  # (sets,) from `compute_free_prefixes` to select minimal rules; otherwise empty
    consequent_masks: Counts  # (sets,) the positions whose items may be in a consequent, or empty to allow all


@inline_kernel
def _find_child(lattice: Lattice, parent: int, item: int) -> int:
    """Return the index of the set `parent` extended by the larger `item`. That set must exist."""
    if parent == EMPTY:
        return lattice.singletons[as_unsigned(item)]
    low = lattice.first_child[as_unsigned(parent)]
    length = lattice.first_child[as_unsigned(parent + 1)] - low
    while length > 1:
        half = length >> 1
        low += half * (lattice.last_items[as_unsigned(low + half)] <= item)
        length -= half
    return low


@kernel
def link_subsets(lattice: Lattice, parent: int) -> int:
    """Fill `first_child` and `subset_links` for a bounded number of sets from `parent` on. Return the next parent."""
    offsets, items, subset_links, count = lattice.offsets, lattice.items, lattice.subset_links, len(lattice.supports)
    index = np.int64(lattice.first_child[parent])
    stop = index + _SETS_PER_CALL
    while parent < count and index < stop:
        parent_start, size = offsets[parent], offsets[parent + 1] - offsets[parent]
        while index < count and offsets[index + 1] - offsets[index] == size + 1:
            start, position = offsets[index], size - 1
            while position >= 0 and items[as_unsigned(start + position)] == items[as_unsigned(parent_start + position)]:
                position -= 1
            if position >= 0:
                break
            for position in range(size):
                subset_links[as_unsigned(start + position)] = _find_child(
                    lattice, subset_links[as_unsigned(parent_start + position)], lattice.last_items[index]
                )
            subset_links[start + size] = parent
            index += 1
        parent += 1
        lattice.first_child[parent] = index
    return parent


@inline_kernel
def _filter_movable(
    lattice: Lattice, rule_filter: RuleFilter, itemset: int, antecedent: int, moved_count: int, position_mask: int
) -> int:
    """Return the positions of `position_mask` whose item can move to the consequent with the rule staying confident.

    All these positions are after those of the `moved_count` items that have already moved.
    """
    start = lattice.offsets[as_unsigned(antecedent)]
    if lattice.offsets[as_unsigned(antecedent + 1)] - start == 1:
        return 0
    numerator, denominator, margin = rule_filter.min_confidence
    max_scaled_count, movable_mask = lattice.supports[as_unsigned(itemset)] * denominator - margin, 0
    for position in iter_word_bits(np.uint64(position_mask), 0):
        count = lattice.supports[as_unsigned(lattice.subset_links[as_unsigned(start + position - moved_count)])]
        is_movable = (count * numerator <= max_scaled_count) & (count <= rule_filter.max_antecedent_count)
        movable_mask |= np.int64(is_movable) << position
    return movable_mask


@kernel
def compute_free_prefixes(lattice: Lattice, lengths: Ids) -> None:
    """Compute the length of each set's longest free prefix.

    A set is *free* if it has one item, or if all its proper subsets have a higher support. The antecedent of a minimal
    rule is free, and so is each of its prefixes.
    """
    offsets, subset_links, supports = lattice.offsets, lattice.subset_links, lattice.supports
    for itemset in range(len(lengths)):
        start, end = offsets[itemset], offsets[itemset + 1]
        position = start + (end - start == 1)
        while position < end and supports[subset_links[position]] > supports[itemset]:
            position += 1
        lengths[itemset] = end - start if position == end else lengths[subset_links[end - 1]]


@inline_kernel
def _is_minimal_rule(lattice: Lattice, itemset: int, antecedent: int, antecedent_mask: int) -> tuple[bool, int]:
    """Return whether the rule is minimal, and the number of antecedents tested.

    It is *minimal* if every non-empty proper subset of its antecedent gives its consequent a lower confidence.
    """
    offsets, subset_links, supports = lattice.offsets, lattice.subset_links, lattice.supports
    dropped_mask, test_count = antecedent_mask & -antecedent_mask, 1
    while dropped_mask != antecedent_mask:
        shorter_itemset, shorter_antecedent, pending_mask = itemset, antecedent, dropped_mask
        while pending_mask:  # dropping the last item first keeps the positions of the others
            position = find_highest_bit(np.uint64(pending_mask))
            antecedent_position = popcount(np.uint64(antecedent_mask & ((1 << position) - 1)))
            shorter_itemset = subset_links[as_unsigned(offsets[as_unsigned(shorter_itemset)] + position)]
            shorter_antecedent = subset_links[
                as_unsigned(offsets[as_unsigned(shorter_antecedent)] + antecedent_position)
            ]
            pending_mask ^= 1 << position
        if supports[shorter_itemset] * supports[antecedent] >= supports[itemset] * supports[shorter_antecedent]:
            return False, test_count
        dropped_mask, test_count = (dropped_mask - antecedent_mask) & antecedent_mask, test_count + 1  # the next subset
    return True, test_count


@kernel
def find_rules(
    lattice: Lattice, rule_filter: RuleFilter, path: Records, itemset: int, depth: int, rules: Ids
) -> tuple[int, int, int]:
    """Write the itemset, the antecedent and the consequent of the next rules that pass `rule_filter` to `rules`.

    The search moves the items of `itemset` into the consequent, depth-first. `path` has the rule at each depth, with
    the positions that remain to be tried in `movable_mask`. `depth` is negative once the itemset is done. A rule that
    is not confident is not extended, since a smaller antecedent can only lower the confidence.

    The call ends when `rules` is full or after `_STEPS_PER_CALL` steps. Return `itemset`, `depth` and the rule count.
    """
    supports = lattice.supports
    rule_count, steps, minimal = 0, 0, len(rule_filter.free_prefix_lengths) > 0
    while rule_count < rules.shape[1] and steps < _STEPS_PER_CALL and (depth >= 0 or itemset < len(supports) - 1):
        steps += 1
        if depth < 0:
            itemset += 1
            antecedent, consequent = itemset, EMPTY
            position_mask = antecedent_mask = (1 << (lattice.offsets[itemset + 1] - lattice.offsets[itemset])) - 1
            if len(rule_filter.consequent_masks):
                position_mask = rule_filter.consequent_masks[itemset]
        elif not path[as_unsigned(depth)].movable_mask:
            depth -= 1
            continue
        else:
            rule = path[as_unsigned(depth)]
            position = find_lowest_bit(np.uint64(rule.movable_mask))
            if minimal and position - depth > rule_filter.free_prefix_lengths[rule.antecedent]:
                depth -= 1  # every remaining antecedent keeps the non-free prefix before this position
                continue
            position_mask = rule.movable_mask = rule.movable_mask & (rule.movable_mask - 1)
            item_index = as_unsigned(lattice.offsets[as_unsigned(rule.antecedent)] + position - depth)
            antecedent_mask = rule.antecedent_mask & ~(1 << position)
            antecedent = lattice.subset_links[item_index]
            consequent = _find_child(lattice, rule.consequent, lattice.items[item_index])
            is_selected = (
                not rule_filter.min_lift
                or supports[itemset] * rule_filter.row_count / (supports[antecedent] * supports[consequent])
                >= rule_filter.min_lift
            )
            if is_selected and minimal:
                is_selected, test_count = _is_minimal_rule(lattice, itemset, antecedent, antecedent_mask)
                steps += test_count
            column = as_unsigned(rule_count)
            rules[0, column], rules[1, column], rules[2, column] = itemset, antecedent, consequent
            rule_count += is_selected
        if depth + 1 < len(path):
            position_mask = _filter_movable(lattice, rule_filter, itemset, antecedent, depth + 1, position_mask)
            if position_mask:
                depth += 1
                rule = path[as_unsigned(depth)]
                rule.antecedent, rule.consequent = antecedent, consequent
                rule.antecedent_mask, rule.movable_mask = antecedent_mask, position_mask
    return itemset, depth, rule_count
