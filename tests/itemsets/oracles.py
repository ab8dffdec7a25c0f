"""Itemsets, rules, patterns and recommendation scores by brute force. Imports nothing from the package."""

import math
import random
from fractions import Fraction

from tests import oracles

MEASURES = ["support", "confidence", "lift", "leverage", "conviction"]


def generate_case(seed):
    """Return random rows, a `min_count`, and random values of `max_size` and `positive`."""
    rng = random.Random(seed)
    density, count = rng.uniform(0.2, 0.95), rng.choice([1, 6, 63, 64, 65, 129])
    rows = [[0], *([item for item in range(7) if rng.random() < density] for _ in range(count - 1))]
    border = [[0], *(rng.sample(range(8), rng.randint(0, 5)) for _ in range(rng.choice([3, 70])))]
    selection = {"max_size": rng.choice([None, None, None, 1, 3]), "positive": rng.choice([None, None, border])}
    return rows, rng.randint(1, max(1, count // 3)), selection


def count_itemsets(rows, min_count, max_size=None, positive=None):
    return {
        members: count
        for members, count in oracles.find_frequent(rows, min_count).items()
        if 0 < len(members) <= (max_size or math.inf)
        and (positive is None or any(members <= set(maximal) for maximal in positive))
    }


def select_closed(rows, counts):
    """Keep the itemsets that equal the intersection of the rows that contain them."""
    distinct_rows = set(map(frozenset, rows))
    return {
        members: count
        for members, count in counts.items()
        if members == frozenset.intersection(*(row for row in distinct_rows if members <= row))
    }


def select_most_frequent(counts, top):
    return sorted(counts.items(), key=lambda pair: (-pair[1], len(pair[0]), sorted(pair[0])))[:top]


def select_rules(rules, consequent=None, min_lift=None, minimal=False, sort=None, top=None):
    """Filter and sort the result of `find_rules`, and return a tuple per rule."""
    kept = sorted(rules, key=lambda sides: (sum(map(len, sides)), sorted(sides[0] | sides[1]), sorted(sides[1])))
    kept = [(left, right) for left, right in kept if consequent is None or right == set(consequent)]
    kept = [sides for sides in kept if rules[sides][3] >= (min_lift or 0)]
    if minimal:
        kept = [
            (left, right)
            for left, right in kept
            if all(
                rules.get((subset, right), [0] * 3)[2] < rules[left, right][2]
                for subset in oracles.list_subsets(left)[1:-1]
            )
        ]
    if sort or top:
        kept.sort(key=lambda sides: -rules[sides][1 + MEASURES.index(sort or "confidence")])
    return [(*sides, *rules[sides]) for sides in kept[:top]]


def find_patterns(rows, target, min_count, max_other, max_size=None):
    """Map each pattern to its counts in the rows with the target and in the others."""
    target_rows, other_rows = [row for row in rows if target in row], [row for row in rows if target not in row]
    counts = {
        members: (oracles.count_support(target_rows, members), oracles.count_support(other_rows, members))
        for members in oracles.list_subsets({item for row in rows for item in row} - {target})
    }
    return {
        members: (target_count, other_count)
        for members, (target_count, other_count) in counts.items()
        if target_count >= min_count and other_count <= max_other and len(members) <= (max_size or math.inf)
        if all(counts[members - {item}][1] > max_other for item in members)
    }


def find_rules(rows, min_count, confidence, **selection):
    """Map each (antecedent, consequent) to its count, support, confidence, lift, leverage and conviction."""
    counts, rules = count_itemsets(rows, min_count, **selection), {}
    for itemset, count in counts.items():
        for left in oracles.list_subsets(itemset)[1:-1]:
            total, left_count, right_count = len(rows), counts[left], counts[itemset - left]
            if Fraction(count, left_count) >= confidence:
                # Dividing two integers rounds correctly, so equal ratios give equal floats.
                rules[left, itemset - left] = (
                    count,
                    count / total,
                    count / left_count,
                    count * total / (left_count * right_count),
                    (count * total - left_count * right_count) / total**2,
                    math.inf
                    if count == left_count
                    else (total - right_count) * left_count / (total * (left_count - count)),
                )
    return rules


def compute_scores(weights, basket):
    """Map each candidate item to its recommendation score. `weights` maps each border set to its weight."""

    def sum_weights(*items):
        return sum(weight for members, weight in weights.items() if members >= set(items))

    universe = frozenset().union(*weights)
    return {
        candidate: sum((sum_weights(candidate, item) / sum_weights(item)) ** 2 for item in universe & basket)
        for candidate in universe - basket
    }
