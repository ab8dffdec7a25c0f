import math
import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import fibad_solver as fs
from fibad_solver.itemsets.rules.generation import build_confidence_threshold
from tests import oracles
from tests.itemsets import oracles as brute_force
from tests.support import TABLE_1

MEASURES = brute_force.MEASURES


def test_rules_and_sensitive_itemsets_equal_brute_force():
    for seed in range(60):
        rows, count, selection = brute_force.generate_case(seed)
        confidence = Fraction(seed % 11, 10)
        expected = brute_force.find_rules(rows, count, confidence, **selection)
        options = {"min_count": count, "min_confidence": confidence, **selection}
        rules = list(fs.rules(rows, **options))
        order = sorted(
            expected, key=lambda sides: (sum(map(len, sides)), sorted(sides[0] | sides[1]), sorted(sides[1]))
        )
        assert rules == [(*sides, *expected[sides]) for sides in order] == list(fs.iter_rules(rows, **options))
        max_consequent = 1 + seed % 2
        short = [rule for rule in rules if len(rule.consequent) <= max_consequent]
        assert list(fs.rules(rows, max_consequent=max_consequent, **options)) == short
        sensitive = oracles.sort_canonically({left | right for left, right in expected})
        assert fs.sensitive_itemsets(rows, **options).to_lists() == sensitive


def test_constrained_rules_equal_brute_force():
    for seed in range(50):
        rows, count, selection = brute_force.generate_case(seed)
        rng, confidence = random.Random(seed), Fraction(seed % 7, 8)
        all_rules, items = brute_force.find_rules(rows, count, confidence, **selection), sorted(set().union(*rows))
        for _ in range(6):
            constraints = {
                "consequent": rng.choice([None, None, [rng.choice(items)], rng.choices(items, k=2)]),
                "min_lift": rng.choice([None, None, 1, 1.125]),
                "minimal": rng.random() < 0.5,
                "sort": rng.choice([None, None, *MEASURES]),
                "top": rng.choice([None, None, 1, 3, 20]),
            }
            options = {"min_count": count, "min_confidence": confidence, **selection, **constraints}
            expected = brute_force.select_rules(all_rules, **constraints)
            assert list(fs.rules(rows, **options)) == expected == list(fs.iter_rules(rows, **options)), options


@pytest.mark.parametrize("sort", MEASURES)
@pytest.mark.parametrize("consequent", [None, [0]])
def test_top_rules_do_not_enumerate_all_rules(sort, consequent):
    options = {"min_count": 1, "min_confidence": 0, "memory_limit": "50MB", "consequent": consequent}
    rules = fs.rules([range(200), [200]], sort=sort, top=5, **options)
    assert [len(rule.antecedent | rule.consequent) for rule in rules] == [2] * 5


def test_minimal_rules_of_consequent_do_not_enumerate_all_rules():
    rows = [range(200), [1, 2], [1, 3], [2, 3], range(4, 200)]
    rules = fs.rules(rows, min_count=1, min_confidence=1, consequent=[0], minimal=True, memory_limit="50MB")
    assert rules.antecedents.to_lists() == [*([low, high] for low in (1, 2, 3) for high in range(4, 200)), [1, 2, 3]]


def test_partitioned_sort_is_stable_and_puts_nan_last():
    rows = [random.Random(row).sample(range(13), 11) for row in range(20)]
    rules = fs.as_transactions(rows[:12]).counted(fs.rules([range(13)], min_count=1, min_confidence=0))
    expected = rules[np.argsort(-rules.lift, kind="stable")]
    assert len(rules) > 2**20 and np.isnan(rules.lift).any()
    assert np.array_equal(rules.sort_by("lift").indices, expected.indices)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"consequent": "A"}, r"such as \['A'\]"),
        ({"consequent": []}, "at least one item"),
        ({"consequent": ["a"]}, "Did you mean 'A'"),
        ({"consequent": ["A", "C"], "max_consequent": 1}, "has 2 items"),
        ({"consequent_in": []}, "consequent_in must have at least one item"),
        ({"consequent_in": ["A"], "consequent": ["A"]}, "either consequent"),
        ({"antecedent_contains": "A"}, "antecedent_contains items must be a collection"),
        ({"antecedent_contains": ["a"]}, "Did you mean 'A'"),
        ({"max_p_value": 0}, "max_p_value must be"),
        ({"max_p_value": 5}, "max_p_value must be"),
        ({"min_lift": -1}, "min_lift must be"),
        ({"sort": "height"}, "sort must be one of support"),
        ({"top": 0}, "top must be"),
    ],
)
def test_invalid_constraints_raise_at_call(constraints, message):
    with pytest.raises(fs.InputError, match=message):
        fs.iter_rules(TABLE_1, min_count=1, min_confidence=1, **constraints)


def test_filtration_miner_gives_same_sensitive_itemsets():
    options = {"min_count": 2, "min_confidence": 0.9}
    rules = fs.sensitive_itemsets(TABLE_1, miner="filtration", **options)
    assert set(rules) == {left | right for left, right in brute_force.find_rules(TABLE_1, 2, Fraction(9, 10))}
    with pytest.raises(fs.InputError, match="either a positive border or a miner"):
        fs.sensitive_itemsets(TABLE_1, miner="filtration", positive=[["A"]], **options)


def test_rules_resume_in_the_middle_of_an_itemset():
    rules = fs.rules([range(11)], min_count=1, min_confidence=1)
    assert len(rules) == len(set(map(tuple, rules.indices.T.tolist()))) == 3**11 - 2**12 + 1


@pytest.mark.parametrize(
    ("confidence", "is_confident"),
    [
        (0.07, True),
        ("7%", True),
        (Fraction(7, 100) + Fraction(1, 10**30), False),
        (Fraction(7, 100) - Fraction(1, 10**30), True),
    ],
)
def test_confidence_threshold_is_exact(confidence, is_confident):
    rules = fs.rules([["a", "b"]] * 7 + [["a"]] * 93, min_count=1, min_confidence=confidence)
    assert ({"a"} in rules.antecedents) == is_confident


def test_confidence_threshold_fits_64_bits():
    rows = 2**31 - 1
    threshold = build_confidence_threshold(Fraction(10**40 - 12345678987654321 * 10**20, 10**40 + 1), rows)
    assert max(threshold) * rows < 2**63


@pytest.mark.parametrize("confidence", [-0.1, 80, "high", math.nan])
def test_invalid_confidence_raises_at_call(confidence):
    with pytest.raises(fs.InputError, match="min_confidence must be"):
        fs.iter_rules(TABLE_1, min_count=1, min_confidence=confidence)


@pytest.mark.parametrize("count", [3, 7])
def test_frame_has_mlxtend_columns_even_if_empty(count):
    rules = fs.rules(TABLE_1, min_count=count, min_confidence=0.6)
    frame = rules.to_frame()
    assert list(frame)[:9] == ["antecedents", "consequents", "antecedent support", "consequent support", *MEASURES]
    assert list(frame)[9:] == ["zhangs_metric", "jaccard", "certainty", "kulczynski"]
    records = frame[["antecedents", "consequents", *MEASURES]].to_numpy().tolist()
    assert records == [[*rule[:2], *rule[3:]] for rule in rules]
    assert frame["consequent support"].tolist() == [
        oracles.count_support(TABLE_1, members) / 6 for members in rules.consequents
    ]


def test_writer_rejects_frames_and_incomplete_rules(tmp_path):
    rules = fs.rules(TABLE_1, min_count=3, min_confidence=1)
    for invalid, message in (rules.to_frame(), "got a DataFrame"), (replace(rules, complete=False), "incomplete"):
        with pytest.raises(fs.InputError, match=message):
            fs.write_rules(invalid, tmp_path / "rules.csv")


def test_repr_is_short_and_html_is_escaped():
    rules = fs.rules([["<b>", 1]], min_count=1, min_confidence=1)
    assert repr(rules) == "<Rules: 2 rules: {<b>} => {1}, {1} => {<b>}>"
    assert "&lt;b&gt;" in rules._repr_html_() and "<b>" not in rules._repr_html_()
    assert rules[-1].antecedent == {1}


def test_memory_limit_applies_to_collecting_only():
    options = {"min_count": 1, "min_confidence": 1, "memory_limit": "2MB"}
    with pytest.raises(fs.MemoryLimitError) as error:
        fs.rules([range(13)], **options)
    partial = error.value.partial
    assert len(partial) and not partial.complete and not partial.antecedents.complete
    assert next(fs.iter_rules([range(13)], **options)) == partial[0]


@pytest.mark.parametrize("function", [fs.rules, fs.sensitive_itemsets])
def test_partial_result_is_never_intermediate_itemsets(function):
    with pytest.raises(fs.MemoryLimitError) as error:
        function([range(60)], min_count=1, min_confidence=1, memory_limit="2MB")
    assert error.value.partial is None
