import csv
import json
import math

import numpy as np
import pytest

import fibad_solver as fs
from fibad_solver.hiding.sensitive import read_sensitive
from fibad_solver.io.results.records import RecordWriter
from tests import oracles
from tests.itemsets import oracles as brute_force
from tests.support import TABLE_1, run_fibad, write_lines

RULE_FLAGS = "--min-count", 3, "--min-confidence", "100%"
SPECIAL_LABELS = ["=1+1", "=>", "#x", "whole milk", 'a "b", c', "é%", "\x1b[0m"]


@pytest.fixture
def data(tmp_path):
    return write_lines(tmp_path / "data.txt", TABLE_1)


def test_itemsets_are_printed_with_counts(data, tmp_path):
    process = run_fibad("itemsets", data, "--min-count", 4)
    assert process.stdout == "C #SUP: 5\nE #SUP: 4\nH #SUP: 4\nC E #SUP: 4\n"
    assert "at least 4 rows" in process.stderr
    streamed = run_fibad("itemsets", data, "--min-count", 4, "--stream").stdout
    assert sorted(streamed.splitlines()) == sorted(process.stdout.splitlines())
    assert run_fibad("itemsets", data, "--min-count", 4, "--max-size", 1, "--count").stdout == "3\n"


@pytest.mark.parametrize("name", ["sets.txt", "sets.csv", "sets.json", "sets.spmf"])
def test_itemsets_read_back(data, tmp_path, name):
    assert run_fibad("itemsets", data, "--min-count", 2, "-o", tmp_path / name).exit_code == 0
    assert set(fs.read_sets(tmp_path / name)) == set(brute_force.count_itemsets(TABLE_1, 2))


def test_rules_are_printed_with_their_measures(data):
    process = run_fibad("rules", data, *RULE_FLAGS)
    assert process.stdout.splitlines() == [
        "B => C # count=3 support=0.5 confidence=1 lift=1.2 leverage=0.08333 conviction=inf",
        "E => C # count=4 support=0.6667 confidence=1 lift=1.2 leverage=0.1111 conviction=inf",
        "F => H # count=3 support=0.5 confidence=1 lift=1.5 leverage=0.1667 conviction=inf",
    ]
    assert "Rules: 3." in process.stderr
    assert run_fibad("rules", data, *RULE_FLAGS, "--count").stdout == "3\n"


def test_closed_and_top_flags(data):
    assert run_fibad("itemsets", data, "--top", 2).stdout == "C #SUP: 5\nE #SUP: 4\n"
    assert run_fibad("itemsets", data, "--top", 2, "--closed", "--stream").stdout == "C #SUP: 5\nH #SUP: 4\n"
    closed = brute_force.select_closed(TABLE_1, brute_force.count_itemsets(TABLE_1, 2))
    assert int(run_fibad("itemsets", data, "--min-count", 2, "--closed", "--count").stdout) == len(closed)


def test_constraint_flags_match_integer_labels(tmp_path):
    rows = brute_force.generate_case(5)[0]
    constraints = {"consequent": [2, 3], "min_lift": 1, "minimal": True, "sort": "leverage", "top": 3}
    flags = (
        "--min-count 1 --min-confidence 0 --consequent 2 --consequent 3 --min-lift 1 --minimal --sort leverage --top 3"
    )
    run_fibad("rules", write_lines(tmp_path / "data.txt", rows), *flags.split(), "-o", tmp_path / "out.json")
    rules = [set(rule["antecedents"]) for rule in json.loads((tmp_path / "out.json").read_text())["rules"]]
    assert (
        rules == [rule[0] for rule in brute_force.select_rules(brute_force.find_rules(rows, 1, 0), **constraints)] != []
    )


def test_positive_flag_reads_saved_border(data, tmp_path):
    run_fibad("borders", data, "--min-count", 3, "-o", tmp_path / "saved.json")
    process = run_fibad("rules", data, "--positive", tmp_path / "saved.json", "--min-confidence", 1)
    assert process.stdout == run_fibad("rules", data, *RULE_FLAGS).stdout != ""


@pytest.mark.parametrize("count", [1, 7])
def test_csv_and_json_contain_all_rules(data, tmp_path, count):
    for name in ("out.csv", "out.json"):
        run_fibad("rules", data, "--min-count", count, "--min-confidence", 0.3, "-o", tmp_path / name)
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *lines = csv.reader(file)
    records = json.loads((tmp_path / "out.json").read_text())["rules"]
    assert header[:3] == ["antecedents", "consequents", "count"]
    for rule, line, record in zip(fs.rules(TABLE_1, min_count=count, min_confidence=0.3), lines, records, strict=True):
        sides = [sorted(rule.antecedent), sorted(rule.consequent)]
        assert [cell.split() for cell in line[:2]] == [record["antecedents"], record["consequents"]] == sides
        numbers = [math.inf if record[name] is None else record[name] for name in header[2:]]
        assert list(map(float, line[2:])) == numbers
        counts = [oracles.count_support(TABLE_1, side) for side in sides]
        assert numbers[:8] == pytest.approx([rule.row_count, *counts, *rule[3:]], rel=1e-11)
    assert header[10:] == ["zhangs_metric", "jaccard", "certainty", "kulczynski"]


def test_special_labels_round_trip(tmp_path):
    rules = fs.rules([SPECIAL_LABELS], min_count=1, min_confidence=1, max_size=3)
    for name in ("out.txt", "out.csv", "out.json"):
        fs.write_rules(rules, tmp_path / name)
    sides = [rule[:2] for rule in rules]
    assert [
        (entry.antecedent, entry.consequent) for entry in read_sensitive(tmp_path / "out.txt", [SPECIAL_LABELS])
    ] == sides
    records = json.loads((tmp_path / "out.json").read_text())["rules"]
    assert [(set(entry["antecedents"]), set(entry["consequents"])) for entry in records] == sides
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        cells = {cell for line in csv.reader(file) for cell in line[:2]}
    assert {"'=1+1", "'=1+1 =>", '"whole milk"', '"#x" =1+1'} <= cells
    assert not any(cell.startswith("=") or not cell.isprintable() for cell in cells)


def test_numbers_are_written_to_their_significant_digits():
    rng = np.random.default_rng(0)
    values = [0, 1, 10, 0.1, 0.99999, 9.9996, 2**31, *rng.normal(size=2000) * 10.0 ** rng.integers(-17, 4, 2000)]
    values += [1e-100, 9.99999e-20, 5e-324, *10 ** rng.uniform(-308, 0, 500)]
    sets = np.zeros((1, len(values)), np.int32)
    text = b"".join(RecordWriter("% %\n", ["a"], digits=4).format(fs.as_family([["a"]]), sets, [values]))
    tokens = text.decode().split()[1::2]
    assert tokens[:7] == ["0", "1", "10", "0.1", "1", "10", "2147483648"]
    assert list(map(float, tokens)) == pytest.approx(values, rel=5.1e-4, abs=0)


def test_record_longer_than_buffer(tmp_path):
    long_label = "x" * 2_000_000
    fs.write_rules(fs.rules([[long_label, "y"]], min_count=1, min_confidence=1), tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().count(long_label) == 2


def test_rule_count_is_not_bounded_by_memory_limit(tmp_path):
    wide = write_lines(tmp_path / "wide.txt", [range(13)])
    process = run_fibad("rules", wide, "--min-count", 1, "--min-confidence", 1, "--memory-limit", "2MB", "--count")
    assert int(process.stdout) == 3**13 - 2**14 + 1


def test_time_limit_preserves_existing_output(tmp_path):
    wide, old = write_lines(tmp_path / "wide.txt", [range(19)]), write_lines(tmp_path / "old.txt", [["old"]])
    process = run_fibad("rules", wide, "--min-count", 1, "--min-confidence", 1, "--time-limit", 0.3, "-o", old)
    assert (process.exit_code, old.read_text()) == (3, "old\n")


def test_hide_reads_output_of_sensitive(data, tmp_path):
    assert run_fibad("sensitive", data, *RULE_FLAGS).stdout == "B C\nC E\nF H\n"
    assert "scans 1," in run_fibad("sensitive", data, *RULE_FLAGS, "--miner", "filtration").stderr
    run_fibad("sensitive", data, *RULE_FLAGS, "-o", tmp_path / "sensitive.txt")
    run_fibad("hide", data, "--min-count", 3, "--sensitive", tmp_path / "sensitive.txt", "-o", tmp_path / "safe.txt")
    remaining = set(fs.frequent_itemsets(fs.read_transactions(tmp_path / "safe.txt"), min_count=3))
    assert remaining and remaining.isdisjoint(oracles.parse_sets("BC CE FH"))


@pytest.mark.parametrize("command", [("itemsets", "--min-count", 4), ("rules", *RULE_FLAGS)])
def test_hide_reads_itemsets_and_rules_as_printed(data, tmp_path, command):
    name, *flags = command
    run_fibad(name, data, *flags, "-o", tmp_path / "sensitive.txt")
    assert len(read_sensitive(tmp_path / "sensitive.txt", TABLE_1)) == int(
        run_fibad(name, data, *flags, "--count").stdout
    )


@pytest.mark.parametrize("command", ["rules", "sensitive"])
def test_invalid_input_exits_with_one_line(data, command):
    process = run_fibad(command, data, "--min-count", 3, "--min-confidence", 80)
    assert (process.exit_code, process.stderr.count("\n")) == (2, 1)
    assert run_fibad(command, data, *RULE_FLAGS, "-o", data).exit_code == 2
    assert run_fibad(command, data, *RULE_FLAGS, "-o", data.with_suffix(".xlsx")).exit_code == 2
    assert data.read_text().startswith("A C E G\n")


@pytest.mark.parametrize("command", [("itemsets", "--stream"), ("rules", "--min-confidence", 1)])
def test_streamed_json_has_caption_with_source(data, tmp_path, command):
    run_fibad(command[0], data, *command[1:], "--min-count", 3, "-o", tmp_path / "out.json")
    caption = json.loads((tmp_path / "out.json").read_text())["caption"]
    assert caption["source"] == "data.txt" and "at least 3 of the 6 baskets" in caption["criteria"][0]


def test_saved_negative_border_is_rejected_as_positive(data, tmp_path):
    fs.write_sets(fs.borders(TABLE_1, min_count=3).negative, saved := tmp_path / "negative.json")
    for process in run_fibad("itemsets", data, "--positive", saved), run_fibad("recommend", saved, "A"):
        assert process.exit_code == 2 and "negative" in process.stderr
