import csv

import pytest
from hypothesis import given

import fibad_solver as fs
from tests import oracles
from tests.support import TABLE_1, load_dataset, needs_data, read_answer_key, run_fibad, set_families, write_lines


def build_pair_complements(pairs):
    """Return rows whose negative border at count 1 has 2 ** pairs sets."""
    return [[item for item in range(2 * pairs) if item // 2 != pair] for pair in range(pairs)]


@given(set_families(6, 8, min_sets=1))
def test_sizes_match_brute_force(rows):
    result = fs.sweep(rows, min_count=range(1, len(rows) + 2))
    assert [row["min_count"] for row in result.rows] == list(range(len(rows) + 1, 0, -1))
    for row in result.rows:
        for side, sets in zip(("positive", "negative"), oracles.compute_borders(rows, row["min_count"]), strict=True):
            assert row[f"{side}_sets"] == len(sets)
            assert row[f"{side}_mean_size"] == pytest.approx(sum(map(len, sets)) / max(1, len(sets)))


@pytest.mark.parametrize(
    ("rows", "counts"),
    [
        ([["top"]] * 35 + [[row] for row in range(965)], [20, 10, 5, 2, 1]),
        (TABLE_1, [5, 4, 3, 2, 1]),
        ([[]], [1]),
        ([[], []], [1]),
    ],
)
def test_default_range_starts_at_highest_item_support(rows, counts):
    result = fs.sweep(rows)
    assert [row["min_count"] for row in result.rows] == counts
    assert result.complete


def test_default_range_stops_at_large_borders():
    rows = [[item] for item in range(500)] * 10
    assert [(row["min_count"], row["negative_sets"]) for row in fs.sweep(rows).rows] == [(10, 124_750)]


def test_infrequent_items_do_not_stop_default_range(monkeypatch):
    rows = [["top", *range(50)], ["top"], ["top"]]
    monkeypatch.setattr("fibad_solver.comparison.thresholds._MAX_BORDER_SIZE", 10)
    assert [row["min_count"] for row in fs.sweep(rows).rows] == [3, 2, 1]


def test_negative_border_is_not_stored():
    (row,) = fs.sweep(build_pair_complements(18), min_count=1, memory_limit="5MB", threads=2).rows
    assert (row["negative_sets"], row["negative_mean_size"]) == (2**18, 18)


def test_timeout_keeps_earlier_rows(tmp_path, counting_clock):
    data = write_lines(tmp_path / "data.txt", build_pair_complements(50) * 2)
    counts = [argument for count in (1, 2, 100) for argument in ("--min-count", count)]
    outcome = run_fibad("sweep", data, *counts, "--time-limit", 0.06, "--threads", 1, "--format", "csv")
    rows = list(csv.DictReader(outcome.stdout.splitlines()))
    assert outcome.exit_code == 3 and "count 2: time-out" in outcome.stderr
    assert [(row["status"], row["negative_sets"]) for row in rows] == [
        ("finished", "100"),
        ("time-out", ""),
        ("skipped", ""),
    ]


def test_command_needs_no_threshold(tmp_path):
    outcome = run_fibad("sweep", write_lines(tmp_path / "data.txt", TABLE_1))
    assert outcome.exit_code == 0
    sizes = [str(len(border)) for border in oracles.compute_borders(TABLE_1, 3)]
    assert outcome.stdout.splitlines()[4].split()[:6] == ["50%", "3", "finished", "6", *sizes]


@needs_data
def test_sizes_match_answer_key():
    keys = [key for key in read_answer_key("borders.tsv") if key["data"] == "mushroom"][:4]
    result = fs.sweep(load_dataset("mushroom"), min_count=[int(key["min_count"]) for key in keys])
    actual = {(row["min_count"], row["positive_sets"], row["negative_sets"]) for row in result.rows}
    assert actual == {(int(key["min_count"]), int(key["positive"]), int(key["negative"])) for key in keys}
