"""The final level of a hidden pattern does not single it out."""

import random

import numpy as np
import pytest

import fibad_solver as fs
from fibad_solver.hiding import random_targets
from tests.support import DATA, needs_data

pytestmark = pytest.mark.usefixtures("short_search")


@pytest.fixture(scope="module")
def groceries():
    return fs.read_transactions(DATA / "as-saved" / "groceries.csv")


def draw_itemsets(data, min_count, size, seed):
    itemsets = [items for items in fs.frequent_itemsets(data, min_count=min_count) if len(items) == size]
    return random.Random(seed).sample(itemsets, 5)


def count_near_threshold(data, sensitive, limit):
    """Count the sensitive itemsets that have one of the five highest distinct counts below `limit` for their size."""
    itemsets = fs.frequent_itemsets(data, min_count=limit // 2, max_size=len(sensitive[0]))
    counts = np.unique(itemsets.supports[(itemsets.supports < limit) & (itemsets.sizes == len(sensitive[0]))])
    supports = data.counted(fs.as_family(sensitive)).supports
    assert supports.max() < limit
    return int((supports >= counts[-5]).sum())


@needs_data
@pytest.mark.parametrize(
    ("min_count", "size", "margin", "draw_count"), [(148, 2, 0, 20), (148, 2, 20, 4), (300, 1, 0, 6)]
)
def test_highest_infrequent_counts_contain_few_sensitive_itemsets(groceries, min_count, size, margin, draw_count):
    exposed_count = 0
    for seed in range(draw_count):
        sensitive = draw_itemsets(groceries, min_count, size, seed)
        result = fs.hide(groceries, sensitive, min_count=min_count, margin=margin, effort=0)
        exposed_count += count_near_threshold(result.data, sensitive, min_count - margin)
    assert exposed_count <= draw_count


@needs_data
def test_without_randomize_itemsets_end_just_below_the_threshold(groceries):
    sensitive = draw_itemsets(groceries, 148, 2, seed=0)
    result = fs.hide(groceries, sensitive, min_count=148, effort=0, randomize=False)
    assert set(result.data.counted(fs.as_family(sensitive)).supports.tolist()) == {147}


@needs_data
def test_hidden_rules_end_among_the_confidences_of_other_rules(groceries):
    rules = list(fs.rules(groceries, min_count=100, min_confidence=0.4, max_size=2, top=8))
    confidences = []
    for rule in rules:
        output = fs.hide(groceries, [rule], min_count=20, min_confidence=0.4, effort=0).data
        count, base = output.counted(fs.as_family([rule.antecedent | rule.consequent, rule.antecedent])).supports
        confidences.append(count / base)
    assert 0.25 < min(confidences) < np.median(confidences) < 0.39
    assert max(confidences) < 0.4


def test_levels_repeat_for_one_input_and_differ_between_inputs():
    def hide_with(extra_item):
        result = fs.hide([["a", extra_item]] + [["a"], ["b"]] * 300, [["a"]], min_count=200, effort=0)
        return result.deletions, tuple(result.removed.sizes.tolist())

    assert hide_with("x") == hide_with("x")
    assert len({hide_with(item)[0] for item in "uvwxyz"}) > 2


@pytest.mark.parametrize("effort", [0, 2])
@pytest.mark.parametrize("threshold", [{"min_count": 20}, {"min_support": 0.5}])
@pytest.mark.parametrize("superset", [{"a", "b"}, "a b => c"])
@pytest.mark.parametrize("superset_level", [5, 18])
def test_superset_of_a_sensitive_itemset_reaches_its_level(monkeypatch, superset_level, superset, threshold, effort):
    # Rules are drawn first, each with a support and then a confidence. Itemsets follow in canonical order.
    is_rule = isinstance(superset, str)
    levels = iter([superset_level, 0.01, 15] if is_rule else [15, superset_level])
    monkeypatch.setattr(random_targets, "_draw_level", lambda *_: next(levels))
    rows = [["a", "b", "c"]] * 30 + [["d"]] * 10
    result = fs.hide(rows, [{"a"}, superset], min_confidence=0.8, effort=effort, **threshold)
    items = {"a", "b", "c"} if is_rule else superset
    subset_support, superset_support = result.data.counted(fs.as_family([{"a"}, items])).supports
    assert subset_support <= 15
    assert superset_support <= min(15, superset_level)
