"""Behaviour that all results of the package `itemsets` have in common: kinds, indexing, recounting and streams."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import fibad_solver as fs
from tests import oracles
from tests.itemsets import oracles as brute_force
from tests.support import TABLE_1

FAMILIES = [
    ("positive border", lambda: fs.positive_border(TABLE_1, min_count=3)),
    ("frequent itemsets", lambda: fs.frequent_itemsets(TABLE_1, min_count=3)),
    ("frequent itemsets", lambda: fs.frequent_itemsets(TABLE_1, top=5)),
    ("closed itemsets", lambda: fs.frequent_itemsets(TABLE_1, min_count=2, closed=True)),
    ("sensitive itemsets", lambda: fs.sensitive_itemsets(TABLE_1, min_count=3, min_confidence=1)),
    ("contrast patterns", lambda: fs.contrast(TABLE_1, "C")),
]


@pytest.mark.parametrize(("kind", "compute"), FAMILIES)
def test_selection_and_sorting_keep_kind_type_and_caption(kind, compute):
    family = compute()
    for selected in family, family[1:], family[family.sizes > 1], family[[2, 0]], family.canonical():
        assert (selected.kind, type(selected)) == (kind, type(family))
        assert getattr(selected, "caption", None) == getattr(family, "caption", None)


@pytest.mark.parametrize(("closed", "kind"), [(False, "frequent itemsets"), (True, "closed itemsets")])
def test_partial_itemsets_have_kind(closed, kind):
    rows = [set(range(30)) - {item} for item in range(30)]
    with pytest.raises(fs.MemoryLimitError) as error:
        fs.frequent_itemsets(rows, min_count=1, closed=closed, memory_limit="2MB")
    assert error.value.partial.kind == kind and not error.value.partial.complete


@pytest.mark.parametrize(
    "compute",
    [
        lambda: fs.borders(TABLE_1, min_count=3).negative,
        lambda: fs.contrast(TABLE_1, "C")[:2],
        lambda: fs.sensitive_itemsets(TABLE_1, min_count=3, min_confidence=1).to_frame(),
    ],
)
def test_other_kinds_are_rejected_as_positive_border(compute):
    for call in (
        lambda sets: fs.recommend(sets, ["A"]),
        lambda sets: fs.frequent_itemsets(TABLE_1, positive=sets),
        lambda sets: fs.iter_rules(TABLE_1, positive=sets, min_confidence=1),
    ):
        with pytest.raises(fs.InputError, match=r"of kind '.*'\. Pass a positive border"):
            call(compute())


def test_closed_itemsets_are_accepted_as_positive_border():
    closed = fs.frequent_itemsets(TABLE_1, min_count=3, closed=True)
    assert fs.frequent_itemsets(TABLE_1, positive=closed) == fs.frequent_itemsets(TABLE_1, min_count=3)


def test_rules_filtered_by_lift():
    rules = fs.rules(TABLE_1, min_count=1, min_confidence=0.5)
    assert list(rules[rules.lift > 2]) == [rule for rule in rules if rule.lift > 2] != []


@pytest.mark.parametrize("compute", [lambda: fs.rules(TABLE_1, min_count=3, min_confidence=0), FAMILIES[-1][1]])
def test_masks_and_index_arrays_select_rows_of_frame(compute):
    result = compute()
    mask = np.arange(len(result)) % 2 == 0
    for selection in mask, mask.tolist(), pd.Series(mask), np.array([2, -1, 0]), [1, 1], []:
        expected = result.to_frame().to_numpy()[selection]
        assert result[selection].to_frame().to_numpy().tolist() == expected.tolist()
    assert result[np.int64(1)] == list(result)[1]
    for selection in mask[1:], [len(result)], len(result):
        with pytest.raises(IndexError):
            result[selection]


def test_recounted_patterns_equal_brute_force():
    for seed in range(20):
        patterns, rows = fs.contrast(brute_force.generate_case(seed)[0], 0), brute_force.generate_case(seed + 1)[0]
        classes = [[row for row in rows if (0 in row) == has_target] for has_target in (True, False)]
        recounted = fs.as_transactions(rows).counted(patterns)
        assert [recounted.rows, recounted.other_rows] == list(map(len, classes))
        assert [recounted.supports.tolist(), recounted.other_supports.tolist()] == [
            [oracles.count_support(class_rows, pattern) for pattern in patterns] for class_rows in classes
        ]


def test_recounted_growth_and_caption():
    patterns = fs.contrast([["t", "a"], ["t", "b"], ["t", "c"], ["d"]], "t")
    recounted = fs.as_transactions([["t", "a", "b"], ["t", "a"], ["b"], ["d"], ["d"]]).counted(patterns)
    assert recounted.growth.tolist() == [math.inf, 1.5, 0] and "recomputed" in recounted.caption.criteria[0]
    with pytest.raises(fs.InputError, match="No row contains the target item 't'"):
        fs.as_transactions([["a"]]).counted(patterns)


def test_recounting_patterns_rejects_other_bin_edges():
    train, test = (
        fs.as_transactions(pd.DataFrame({"age": np.arange(8) + shift, "left": ["yes"] * 4 + ["no"] * 4}), bins=2)
        for shift in (10, 12)
    )
    with pytest.raises(fs.InputError, match=r"bins=train\.bin_edges"):
        test.counted(fs.contrast(train, "left=yes"))


@pytest.mark.parametrize("constraints", [{}, {"consequent": [0]}, {"top": 7}])
def test_recounted_rules_equal_brute_force(constraints):
    for seed in range(10):
        rules = fs.rules(brute_force.generate_case(seed)[0], min_count=1, min_confidence=0.5, max_size=3, **constraints)
        rows = [range(7), *brute_force.generate_case(seed + 1)[0]]
        expected = brute_force.find_rules(rows, 1, 0, max_size=3)
        assert list(fs.as_transactions(rows).counted(rules)) == [(*rule[:2], *expected[rule[:2]]) for rule in rules]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_recounted_rule_with_absent_antecedent_has_nan_measures():
    rules = fs.as_transactions([["a"], ["c"]]).counted(fs.rules([["a", "b"]], min_count=1, min_confidence=1))
    np.testing.assert_equal([rule[2:] for rule in rules], [(0, 0, np.nan, np.nan, 0, np.nan), (0, 0, 0, np.nan, 0, 1)])


@pytest.mark.parametrize(
    ("stream", "collect", "options"),
    [
        (fs.iter_frequent_itemsets, fs.frequent_itemsets, {"closed": True}),
        (fs.iter_frequent_itemsets, fs.frequent_itemsets, {"top": 4}),
        (fs.iter_rules, fs.rules, {"min_confidence": 0.5}),
        (fs.iter_rules, fs.rules, {"min_confidence": 0.5, "sort": "lift"}),
    ],
)
def test_stream_batches_have_type_and_caption_of_result(stream, collect, options):
    expected, elements = collect(TABLE_1, min_count=2, **options), stream(TABLE_1, min_count=2, **options)
    next(elements)
    batches = list(elements.iter_batches())
    assert {(type(batch), batch.caption) for batch in batches} == {(type(expected), expected.caption)}
    assert 1 + sum(map(len, batches)) == elements.count == len(expected)


@pytest.mark.parametrize("limit", [{"time_limit": 0.02}, {"memory_limit": "1MB"}])
@pytest.mark.parametrize(
    "call",
    [
        lambda **limit: fs.contrast([itertools.count()], 1, **limit),
        lambda **limit: fs.iter_frequent_itemsets(TABLE_1, positive=itertools.repeat(["A"]), **limit),
        lambda **limit: fs.sensitive_itemsets(TABLE_1, positive=[itertools.count()], min_confidence=1, **limit),
        lambda **limit: fs.rules(TABLE_1, min_count=1, min_confidence=1, consequent=itertools.count(), **limit),
    ],
)
def test_limits_apply_to_infinite_arguments(call, limit):
    with pytest.raises(fs.LimitError):
        call(**limit)
