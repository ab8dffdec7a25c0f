"""The measures and p-values against mlxtend and SciPy, and the family-wise error on noise."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import fibad_solver as fs
from fibad_solver.itemsets.rules.rule_table import MEASURES
from fibad_solver.itemsets.significance import compute_log_factors
from tests.itemsets.test_constraints import generate_correlated_rows
from tests.support import DATA, needs_data


def compute_fisher_p_value(both, left, right, total):
    table = [[both, left - both], [right - both, total - left - right + both]]
    return fisher_exact(table, alternative="greater").pvalue


def generate_noise(seed):
    return [
        [f"{column}={value}" for column, value in enumerate(row)]
        for row in np.random.default_rng(seed).integers(0, 2, (200, 8))
    ]


@pytest.mark.filterwarnings("ignore::RuntimeWarning:mlxtend")
@pytest.mark.parametrize("seed", range(3))
def test_measures_equal_mlxtend(seed):
    mlxtend = pytest.importorskip("mlxtend.frequent_patterns")
    rows = [{*row, 7} for row in generate_correlated_rows(seed)]  # an item in every row makes denominators 0
    frame = pd.DataFrame([[item in row for item in range(8)] for row in rows])
    expected = mlxtend.association_rules(mlxtend.apriori(frame, 9.5 / len(rows)), len(rows), min_threshold=0)
    actual = fs.rules(rows, min_count=10, min_confidence=0).to_frame()
    merged = actual.merge(expected, on=["antecedents", "consequents"], suffixes=("", " expected"))
    assert len(merged) == len(actual) == len(expected) > 100
    for name in MEASURES:
        np.testing.assert_allclose(merged[name], merged[f"{name} expected"], atol=1e-12, err_msg=name)


@pytest.mark.parametrize("seed", range(3))
def test_rule_p_values_equal_scipy_and_determine_filter_and_order(seed):
    rows, options = generate_correlated_rows(seed), {"min_count": 6, "min_confidence": 0}
    rules = fs.rules(rows, max_p_value=1, **options)
    counts = zip(rules.counts, rules.antecedent_counts, rules.consequent_counts, strict=True)
    expected = np.array([compute_fisher_p_value(*triple, len(rows)) for triple in counts])
    np.testing.assert_allclose(rules.to_frame()["p_value"], expected, rtol=1e-9)
    assert list(rules) == list(fs.rules(rows, **options))
    sizes = (rules.antecedents.sizes + rules.consequents.sizes).tolist()
    factors = [math.comb(7, size) * (2 ** (size - 1) - 1) * 2 ** (size - 1) for size in sizes]
    for level in 1e-6, 0.01, 0.5:
        assert list(fs.rules(rows, max_p_value=level, **options)) == list(rules[expected * factors <= level])
    np.testing.assert_allclose(fs.rules(rows, sort="p_value", **options).p_value, np.sort(expected), rtol=1e-9)


def test_pattern_p_values_equal_scipy_and_determine_filter():
    for seed in range(10):
        patterns = fs.contrast(rows := generate_correlated_rows(seed), 0, max_other=seed)
        counts = zip(patterns.supports, patterns.supports + patterns.other_supports, strict=True)
        expected = np.array([compute_fisher_p_value(*pair, patterns.rows, len(rows)) for pair in counts])
        np.testing.assert_allclose(patterns.p_value, expected, rtol=1e-9)
        factors = [math.comb(7, size) * 2**size for size in patterns.sizes.tolist()]
        assert fs.contrast(rows, 0, max_other=seed, max_p_value=0.05) == patterns[expected * factors <= 0.05]


def test_p_values_that_underflow_are_still_sorted(tmp_path):
    rows = [["a", "b"]] * 600 + [["c", "d"]] * 900 + [["e"]] * 3000 + [["f", "g"]] * 120
    rules = fs.rules(rows, min_count=1, min_confidence=0, sort="p_value", top=5)
    assert rules.counts.tolist() == [900, 900, 600, 600, 120] and rules.p_value[:4].tolist() == [0] * 4
    fs.write_rules(rules, tmp_path / "rules.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "rules.csv")["p_value"], rules.p_value, rtol=1e-10)


@pytest.mark.parametrize("item_count", [2, 3, 7])
def test_levels_of_all_possible_tests_sum_to_less_than_one(item_count):
    items = range(item_count)
    itemsets = [set(members) for size in items for members in itertools.combinations(items, size + 1)]
    rule_sizes = [len(left | right) for left, right in itertools.combinations(itemsets, 2) if left.isdisjoint(right)]
    for sizes, is_rule in (list(map(len, itemsets)), False), (rule_sizes, True):
        assert 0.49 < np.exp(-compute_log_factors(np.array(sizes), item_count, is_rule)).sum() < 1


def test_noise_rarely_has_significant_pattern_or_rule():
    corrected_counts, uncorrected_count = np.zeros(2), 0
    for rows in map(fs.as_transactions, map(generate_noise, range(100))):
        patterns = fs.contrast(rows, "0=1", max_other="10%", max_p_value=0.05)
        rules = fs.rules(rows, min_count=20, min_confidence=0.6, max_p_value=0.05)
        corrected_counts += len(patterns) > 0, len(rules) > 0
        uncorrected_count += (fs.contrast(rows, "0=1", max_other="10%").p_value <= 0.05).any()
    assert corrected_counts.max() <= 10 and uncorrected_count > 80


@needs_data
def test_all_frequent_patterns_of_poisonous_mushrooms_are_significant():
    assert (
        len(fs.contrast(fs.read_transactions(DATA / "as-saved" / "mushrooms.csv"), "type=p", 813, max_p_value=0.05))
        == 97
    )


def test_rule_and_converse_tie_by_p_value():
    rows, options = [["x", "y"]] + [["x"]] * 4 + [["z"]], {"min_count": 1, "min_confidence": 0}
    rules = fs.rules(rows, sort="p_value", **options)
    assert rules.p_value[0] == rules.p_value[1] and list(rules) == list(fs.rules(rows, **options))


@pytest.mark.parametrize(("max_p_value", "expected"), [(0.01, "1%"), (0.2, "20%"), (1, "5%"), (None, "5%")])
def test_page_of_saved_patterns_states_their_level(tmp_path, max_p_value, expected):
    fs.save(fs.contrast([["ill", "a"]] * 30 + [["b"]] * 30, "ill", max_p_value=max_p_value), tmp_path / "saved.json")
    fs.write_report(tmp_path / "saved.json", page := tmp_path / "page.html")
    assert f"significant pattern is at most {expected}." in page.read_text()


def test_page_without_patterns_does_not_advise_lower_threshold(tmp_path):
    fs.write_report(fs.contrast([["ill", "a"], ["a"]], "ill"), page := tmp_path / "page.html")
    assert "No pattern meets" in page.read_text() and "lower threshold" not in page.read_text()


@pytest.mark.parametrize("measure", ["leverage", "conviction", "zhangs_metric", "jaccard", "certainty", "kulczynski"])
def test_page_explains_sort_measure(tmp_path, measure):
    rules = fs.rules([["a", "b"], ["a"], ["c"]], min_count=1, min_confidence=0, sort=measure)
    fs.write_report(rules, page := tmp_path / "page.html")
    assert f"<b>{measure}</b> is" in page.read_text()
