"""Each constraint equals filtering the unconstrained result, and prunes the search."""

import itertools
import random
from typing import get_args

import numpy as np
import pytest

import fibad_solver as fs
from fibad_solver.itemsets.rules.rule_table import MeasureName
from tests.itemsets import oracles as brute_force
from tests.support import TABLE_1, run_fibad, write_lines


def generate_correlated_rows(seed):
    """Return noisy copies of three itemsets over seven items, so that some rules and patterns are significant."""
    rng = random.Random(seed)
    prototypes = [set(rng.sample(range(7), rng.randint(2, 4))) for _ in range(3)]
    return [{0}] + [rng.choice(prototypes) ^ {item for item in range(7) if rng.random() < 0.12} for _ in range(90)]


def test_constrained_itemsets_equal_filtered_itemsets():
    for seed in range(250):
        rows, count, selection = brute_force.generate_case(seed)
        rng, options = random.Random(-seed), {"min_count": count, "closed": seed % 2 == 0, **selection}
        items = rng.sample(sorted(universe := set().union(*rows)), len(universe))
        required, forbidden = set(items[: rng.choice([0, 1, 1, 2])]), set(items[2 : rng.choice([2, 3, 5])])
        min_size, top = rng.choice([1, 1, 2, 3, 5]), rng.choice([None, None, 1, 6])
        min_size = min(min_size, options.get("max_size") or min_size)
        unconstrained = fs.frequent_itemsets(rows, **options)
        expected = [
            (members, support)
            for members, support in zip(unconstrained, unconstrained.supports.tolist(), strict=True)
            if members >= required and members.isdisjoint(forbidden) and len(members) >= min_size
        ]
        expected = brute_force.select_most_frequent(dict(expected), top) if top else expected
        options |= {"required": required, "forbidden": forbidden, "min_size": min_size, "top": top}
        itemsets = fs.frequent_itemsets(rows, threads=1 + seed % 3, **options)
        assert list(zip(itemsets, itemsets.supports.tolist(), strict=True)) == expected, (seed, options)
        assert itemsets.rows == len(rows) and dict(fs.iter_frequent_itemsets(rows, **options)) == dict(expected)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    ("constraints", "itemset_count"),
    [({"required": range(57)}, 7), ({"forbidden": range(57)}, 7), ({"min_size": 58}, 60 + 60 * 59 // 2)],
)
def test_itemset_constraints_prune_search(constraints, itemset_count, closed):
    rows = [set(range(60)) - {item} for item in range(60)]  # 2 ** 60 - 2 itemsets, all closed
    assert len(fs.frequent_itemsets(rows, min_count=1, closed=closed, time_limit=60, **constraints)) == itemset_count


def test_constrained_rules_equal_filtered_rules():
    nonempty_count = 0
    for seed in range(120):
        rows, count, selection = brute_force.generate_case(seed)
        rows, count = (generate_correlated_rows(seed), 3) if seed % 2 else (rows, count)
        rng, items = random.Random(-seed), sorted(set().union(*rows))
        options = {
            "min_count": count,
            "min_confidence": rng.choice([0, 0.5]),
            "minimal": rng.random() < 0.3,
            "max_p_value": rng.choice([None, 0.2]) if seed % 2 else None,
            "sort": rng.choice([None, *get_args(MeasureName)]),
            **selection,
        }
        required, allowed = set(rng.choices(items, k=rng.choice([0, 1, 1, 2]))), set(rng.choices(items, k=1 + seed % 3))
        name, top = rng.choice(["consequent_in", "consequent_in", "consequent", None]), rng.choice([None, 1, 5])
        expected = [
            rule
            for rule in fs.rules(rows, **options)
            if rule.antecedent >= required
            and {"consequent_in": rule.consequent <= allowed, "consequent": rule.consequent == allowed, None: True}[
                name
            ]
        ][: options["sort"] and top]
        options |= {
            "antecedent_contains": required,
            "top": options["sort"] and top,
            **({name: allowed} if name else {}),
        }
        assert list(fs.rules(rows, **options)) == expected == list(fs.iter_rules(rows, **options)), (seed, options)
        nonempty_count += bool(expected)
    assert nonempty_count > 35


@pytest.mark.parametrize("name", ["antecedent_contains", "consequent_in"])
def test_rule_constraints_prune_search(name):
    rows = [range(60), [0, 1, "x"]]
    rules = fs.rules(rows, min_count=1, min_confidence=0, memory_limit="20MB", **{name: ["x"]})
    assert len(rules) == {"antecedent_contains": 5, "consequent_in": 3}[name]


@pytest.mark.parametrize("backend", [None, "mtminer"])
def test_top_and_significant_patterns_equal_filtered_patterns(backend):
    selected_count = 0
    for seed in range(0, 40, 3 if backend is None else 5):
        rows, options = generate_correlated_rows(seed), {"max_other": seed % 4 * 3, "backend": backend}
        patterns = fs.contrast(rows, 0, **options)
        for max_p_value, top in itertools.product([None, 0.05, 1], [None, 2]):
            expected = patterns[patterns.flag_significant(max_p_value or 1)]
            expected = expected[np.argsort(-expected.supports, kind="stable")[:top]] if top else expected
            assert (
                fs.contrast(rows, 0, max_p_value=max_p_value, top=top, **options).to_frame().equals(expected.to_frame())
            )
        selected_count += 0 < patterns.flag_significant().sum() < len(patterns)
    assert selected_count


def test_top_patterns_prune_search():
    others = [[item for item in range(80) if item // 2 != pair] for pair in range(40)]  # 2 ** 40 patterns
    rows = [*others, ["t", *range(80)], *[["t", "a"]] * 9, *[["t", "b"]] * 4]
    assert fs.contrast(rows, "t", top=2, memory_limit="20MB").to_lists() == [["a"], ["b"]]


@pytest.mark.parametrize("constraints", [{"required": ["C"]}, {"forbidden": ["C"]}, {"min_size": 2}])
def test_constrained_itemsets_are_not_taken_for_all_itemsets(constraints):
    itemsets = fs.frequent_itemsets(TABLE_1, min_count=3, **constraints)
    with pytest.raises(fs.InputError, match="may lack the maximal ones"):
        fs.approximate(itemsets)
    with pytest.raises(fs.InputError):
        fs.certify(itemsets, TABLE_1)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("itemsets --min-count 2 --require 3 --forbid 1 --min-size 2", "2 3 #SUP: 20\n"),
        (
            "rules --min-count 2 --min-confidence 0 --antecedent-contains 1 --consequent-in 2 --consequent-in 4 "
            "--sort jaccard --top 1 --max-p-value 5%",
            "1 => 2 # count=20 support=0.5 confidence=1 lift=2 leverage=0.25 conviction=inf "
            "jaccard=1 p_value=7.254e-12\n",
        ),
        ("contrast --target 1 --max-p-value 0.01 --top 1", "2 #SUP: 20 #OTHER: 0 #GROWTH: inf #P: 7.254e-12\n"),
    ],
)
def test_constraint_flags(tmp_path, command, expected):
    name, *flags = command.split()
    assert run_fibad(name, write_lines(tmp_path / "data.txt", [[1, 2, 3], [4]] * 20), *flags).stdout == expected


def test_nested_required_items_are_rejected():
    with pytest.raises(fs.InputError, match=r"required item must be one item.*list"):
        fs.frequent_itemsets([["tea", "jam"]], min_count=1, required=[["tea", "jam"]])
