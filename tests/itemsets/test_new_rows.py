"""Applying results to new rows: matching, loading saved rules, and recommending from rules."""

import itertools
import random

import pandas as pd
import pytest

import fibad_solver as fs
from tests.itemsets import oracles as brute_force
from tests.support import TABLE_1, run_fibad, write_lines


@pytest.mark.parametrize("row_count", [1, 63, 64, 65, 129, 3000])
@pytest.mark.parametrize("pattern_count", [0, 1, 65])
def test_matches_equal_brute_force(row_count, pattern_count):
    rng = random.Random(row_count)
    rows = [set(rng.sample(range(9), rng.randrange(10))) for _ in range(row_count)]
    patterns = [set(rng.sample(range(2, 11), rng.randrange(4))) for _ in range(pattern_count)]
    matches = fs.match_rows(patterns, rows)
    assert (matches.format, matches.dtype, matches.has_canonical_format) == ("csr", bool, True)
    assert matches.toarray().tolist() == [[pattern <= row for pattern in patterns] for row in rows]


def test_rule_matches_by_antecedent():
    rules = fs.rules(TABLE_1, min_count=2, min_confidence=0.5)
    assert fs.match_rows(rules, TABLE_1).sum(axis=0).tolist() == rules.antecedent_counts.tolist()


def test_matching_requires_bin_edges_of_training_data():
    train = fs.as_transactions(pd.DataFrame({"age": range(10, 18), "left": ["yes"] * 4 + ["no"] * 4}), bins=2)
    patterns, new_rows = fs.contrast(train, "left=yes"), pd.DataFrame({"age": [3, 20, 30, 40]})
    assert fs.match_rows(patterns, fs.as_transactions(new_rows, bins=train.bin_edges)).sum(axis=1).tolist() == [
        1,
        0,
        0,
        0,
    ]
    with pytest.raises(fs.InputError, match=r"bins=train\.bin_edges"):
        fs.match_rows(patterns, fs.as_transactions(new_rows, bins=2))


def test_thresholds_express_pattern_that_spans_bins(tmp_path):
    frame = pd.DataFrame({"age": [10, 20, 40, 70, None], "left": ["no", "no", "yes", "yes", "no"]})
    rows = fs.as_transactions(frame, bins={"age": [18, 35, 65]}, bin_style="thresholds")
    assert list(rows[[2, 4]]) == [{"age>=18", "age>=35", "age<65", "left=yes"}, {"left=no"}]
    assert fs.contrast(rows, "left=yes", min_count=2).to_lists() == [["age>=35"]]
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    flags = "--bin-edges", "age=18,35,65", "--bin-style", "thresholds", "--target", "left=yes", "--top", 1
    assert run_fibad("contrast", path, *flags).stdout.startswith("age>=35 #SUP: 2")
    for options in {"bin_style": "thresholds"}, {"bins": 2, "bin_style": "steps"}:
        with pytest.raises(fs.InputError, match="bin_style"):
            fs.as_transactions(frame, **options)


@pytest.mark.parametrize("age", [10, 40, 70])
def test_patterns_of_other_bin_style_are_rejected(age):
    labels = {"ranges": "18<=age<65", "thresholds": "age<65"}
    for style, other_style in itertools.permutations(labels):
        rows = fs.as_transactions(pd.DataFrame({"age": [age]}), bins={"age": [18, 65]}, bin_style=style)
        patterns, expected = fs.as_family([[labels[style]]]), age == 40 or (age, style) == (10, "thresholds")
        assert fs.match_rows(patterns, rows).sum() == rows.counted(patterns).supports[0] == expected
        for call in rows.counted, lambda sets, rows=rows: fs.match_rows(sets, rows):
            with pytest.raises(fs.InputError, match="bin_style"):
                call(fs.as_family([[labels[other_style]]]))


@pytest.mark.parametrize("ages", [[3, 20], [3.5, 20.25]])
def test_unbinned_rows_are_rejected_for_binned_patterns(ages):
    patterns = fs.as_family([["age<14", "plan=a"]])
    rows = fs.as_transactions(pd.DataFrame({"age": ages * 4, "plan": "a"}), layout="table")
    for call in rows.counted, lambda sets: fs.match_rows(sets, rows):
        with pytest.raises(fs.InputError, match=r"'age<14'.*bins=train\.bin_edges"):
            call(patterns)
    assert fs.match_rows(patterns, [["plan=a"]]).sum() == 0


@pytest.mark.parametrize(("train_type", "test_type"), [(int, str), (str, int)])
def test_integer_items_match_their_text(train_type, test_type):
    train = [list(map(train_type, row)) for row in ([1, 2], [1, 2], [3])]
    test = fs.as_transactions([list(map(test_type, row)) for row in ([1, 9], [1, 2], [2], [2])])
    itemsets, rules = fs.frequent_itemsets(train, min_count=2), fs.rules(train, min_count=2, min_confidence=1)
    assert test.counted(itemsets).supports.tolist() == fs.match_rows(itemsets, test).sum(axis=0).tolist() == [2, 3, 1]
    assert test.counted(itemsets).to_lists() == itemsets.to_lists()
    assert test.counted(rules).confidence.tolist() == [1 / 3, 1 / 2]
    recounted = test.counted(fs.contrast(train, train_type(1)))
    assert (recounted.supports.tolist(), recounted.other_supports.tolist()) == ([1], [2])
    for result in rules, fs.positive_border(train, min_count=2):
        assert fs.recommend(result, [test_type(1)], top=1)[0][:2] == (train_type(2), 1)


def test_integer_and_text_stay_distinct_if_result_has_both():
    assert fs.match_rows([[1], ["1"]], [["1"]]).toarray().tolist() == [[False, True]]


def test_matching_respects_memory_limit():
    with pytest.raises(fs.MemoryLimitError, match="matches"):
        fs.match_rows([[1]] * 2000, [[1]] * 2000, memory_limit="2MB")


@pytest.mark.parametrize("min_count", [2, 7])
def test_saved_rules_load_equal(tmp_path, min_count):
    rules = fs.rules([[*row, 1] for row in TABLE_1], min_count=min_count, min_confidence=0.5, max_p_value=1)
    fs.write_rules(rules, tmp_path / "rules.json")
    loaded = fs.load(tmp_path / "rules.json")
    assert loaded.to_frame().equals(rules.to_frame()) and loaded.caption == rules.caption


def test_saved_patterns_load_equal(tmp_path):
    fs.save(patterns := fs.contrast(TABLE_1, "E", max_other=1), tmp_path / "patterns.json")
    assert (
        fs.as_transactions(TABLE_1).counted(fs.load(tmp_path / "patterns.json")).to_frame().equals(patterns.to_frame())
    )


def test_recommendations_from_rules_equal_brute_force():
    for seed in range(30):
        rows, count, _ = brute_force.generate_case(seed)
        rules, basket = (
            fs.rules(rows, min_count=count, min_confidence=0.4),
            set(random.Random(seed).sample(range(8), 3)),
        )
        applicable = sorted(
            (rule for rule in rules if rule.antecedent <= basket), key=lambda rule: (-rule.confidence, -rule.support)
        )
        expected = {}
        for rule in applicable:
            for item in sorted(rule.consequent - basket):
                expected.setdefault(item, (item, rule.confidence, rule.antecedent))
        assert fs.recommend(rules, basket, top=3) == list(expected.values())[:3]


def test_command_recommends_from_mined_and_saved_rules(tmp_path):
    data, flags = write_lines(tmp_path / "data.txt", TABLE_1), ("--min-count", 3, "--min-confidence", 1)
    run_fibad("rules", data, *flags, "-o", saved := tmp_path / "rules.json")
    for process in run_fibad("recommend", saved, "F", "A"), run_fibad("recommend", data, "F", "A", *flags):
        assert process.stdout.split()[4:] == ["H", "1.000", "{F}"]
    assert "No rule leads" in run_fibad("recommend", saved, "A").stderr
    assert run_fibad("recommend", saved, "F", "--min-confidence", 1).exit_code == 2


def test_errors_name_remedy_for_rules(tmp_path):
    rules = fs.rules(TABLE_1, min_count=3, min_confidence=1)
    with pytest.raises(fs.InputError, match="instead of iter_rules"):
        fs.recommend(fs.iter_rules(TABLE_1, min_count=3, min_confidence=1), ["B"])
    with pytest.raises(fs.InputError, match=r"rules\[:1\]"):
        fs.match_rows(rules[0], TABLE_1)
    with pytest.raises(fs.InputError, match="write_rules"):
        fs.save(rules, tmp_path / "rules.json")


def test_rules_compare_by_value(tmp_path):
    rules = fs.rules(TABLE_1, min_count=2, min_confidence=0.5)
    fs.write_rules(rules, tmp_path / "rules.json")
    assert rules == rules[:] == fs.load(tmp_path / "rules.json") and hash(rules) == hash(rules[:])
    recounted = fs.as_transactions([["Z"]] * len(TABLE_1)).counted(rules)  # has NaN measures
    assert recounted == recounted[:] and recounted[:1] != recounted[1:2]
    assert rules not in (rules[1:], rules[::-1], recounted, None)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [({"Plan": ["a"]}, ["age", "plan"]), ({"plan": ["unseen"]}, ["age"]), ({"plan": ["a"], "age": [9]}, [])],
)
@pytest.mark.parametrize("apply_sets", [fs.match_rows, lambda sets, rows: rows.counted(sets)])
def test_matching_and_counting_warn_of_missing_columns(caplog, columns, expected, apply_sets):
    rows = fs.as_transactions(pd.DataFrame(columns), layout="table", bins={"age": [14]} if "age" in columns else None)
    apply_sets(fs.as_family([["age<14"], ["plan=a"]]), rows)
    assert [message.split("'")[1] for message in caplog.messages] == expected


def test_recounted_patterns_warn_once_of_missing_column(caplog):
    frame = pd.DataFrame({"plan": ["a", "b"], "left": ["yes", "no"]})
    patterns = fs.contrast(fs.as_transactions(frame, layout="table"), "left=yes")
    caplog.clear()
    assert fs.as_transactions(frame[["left"]], layout="table").counted(patterns).supports.tolist() == [0]
    assert [message.split("'")[1] for message in caplog.messages] == ["plan"]


def test_recount_without_target_rows_does_not_suggest_other_class():
    patterns = fs.contrast([["left=yes", "a"], ["left=no", "b"]], "left=yes")
    with pytest.raises(fs.InputError, match=r"^No row contains the target item 'left=yes'\. For rows"):
        fs.as_transactions([["left=no", "a"]]).counted(patterns)


def test_command_explains_rules_as_csv_and_unknown_items(tmp_path):
    for name in "rules.csv", "rules.json":
        fs.write_rules(fs.rules(TABLE_1, min_count=3, min_confidence=1), tmp_path / name)
    assert "must be JSON" in run_fibad("recommend", tmp_path / "rules.csv", "F").stderr
    process = run_fibad("recommend", tmp_path / "rules.json", "F", "beer")
    assert process.exit_code == 0 and "no rule contains them: 'beer'." in process.stderr
