import csv
import itertools
import math
import random
import tracemalloc

import pandas as pd
import pytest

import fibad_solver as fs
from fibad_solver.itemsets import contrast
from tests import oracles
from tests.itemsets import oracles as brute_force
from tests.support import DATA, needs_data, run_fibad, write_lines

ROWS = [["ill", "a", "b"], ["ill", "a", "b"], ["ill", "c"], ["a"], ["b"], ["a", "c"], ["d"]]
ALWAYS_SPARSE = contrast.ContrastTuning(max_small_bytes=0, max_bytes_per_item=0)


@pytest.mark.parametrize("backend", [None, "sparse", "sat", "border-diff", "mtminer"])
def test_patterns_equal_brute_force(backend, monkeypatch):
    if backend == "sparse":
        backend = None
        monkeypatch.setattr(contrast, "TUNING", ALWAYS_SPARSE)
    for seed in range(80 if backend is None else 15):
        rows, count, selection = brute_force.generate_case(seed)
        count, max_other = 1 if seed % 3 == 0 else count // 2 + 1, 0 if backend == "border-diff" else seed % 4
        expected = brute_force.find_patterns(rows, 0, count, max_other, selection["max_size"])
        patterns = fs.contrast(rows, 0, count, max_other, backend, max_size=selection["max_size"], threads=1 + seed % 2)
        assert patterns.to_lists() == oracles.sort_canonically(expected)
        assert (
            dict(zip(patterns, zip(patterns.supports, patterns.other_supports, strict=True), strict=True)) == expected
        )


def test_growth_is_ratio_of_relative_supports():
    patterns = fs.contrast(ROWS, "ill", max_other="25%")
    assert patterns.to_lists() == [["b"], ["c"]] and (patterns.rows, patterns.other_rows) == (3, 4)
    assert patterns.growth.tolist() == [8 / 3, 4 / 3]
    assert patterns[1:].to_frame().iloc[0].tolist() == [1 / 3, {"c"}, 1, 1, 4 / 3, pytest.approx(5 / 7)]
    assert fs.contrast(ROWS, "ill", min_support=0.5).growth.tolist() == [math.inf]


@pytest.mark.parametrize("backend", [None, "sat", "mtminer"])
def test_min_count_prunes_search(backend):
    """The other rows each lack one pair, so there are 2 ** 40 patterns in all."""
    others = [[item for item in range(80) if item // 2 != pair] for pair in range(40)]
    rng = random.Random(0)
    target_rows = [["t", *(2 * pair + rng.randrange(2) for pair in range(40))] for _ in range(6)] + [["t", 80, 81]] * 6
    patterns = fs.contrast([*others, [80], [81], *target_rows], "t", 6, backend=backend, time_limit=60)
    assert patterns.to_lists() == [[80, 81]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Ill"}, "Did you mean 'ill'"),
        ({"target": ["ill"]}, "one item"),
        ({"min_count": 0}, "min_count must be"),
        ({"max_other": -1}, "max.other"),
        ({"max_other": 1.5}, "max.other"),
        ({"max_other": 1, "min_count": 9, "backend": "nothing"}, "no backend"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.contrast(ROWS, **{"target": "ill", **options})


def test_sparse_rows_are_not_complemented():
    rows = [*(["t", item, item + 1] for item in range(20_000)), *([item] for item in range(20_001))]
    assert fs.contrast(rows, "t", memory_limit="200MB").to_lists() == [[item, item + 1] for item in range(20_000)]


def test_sparse_search_does_not_extend_patterns(monkeypatch):
    """Each pair is a pattern, and the target's row contains 2 ** 60 longer sets."""
    monkeypatch.setattr(contrast, "TUNING", ALWAYS_SPARSE)
    pairs = list(map(list, itertools.combinations(range(60), 2)))
    patterns = fs.contrast(
        [["t", *range(60)], *pairs, *([item] for item in range(60))], "t", max_other=1, time_limit=60
    )
    assert patterns.to_lists() == pairs and set(patterns.other_supports) == {1}


def test_command_rejects_second_target(tmp_path):
    process = run_fibad("contrast", write_lines(tmp_path / "data.txt", ROWS), "--target", "ill", "--target", "a")
    assert process.exit_code == 2 and "--target once" in process.stderr


@pytest.mark.parametrize(
    "command",
    ["contrast --target ill", "itemsets --min-count 1", "sensitive --min-count 1 --min-confidence 1"],
)
def test_unsupported_extension_is_rejected_before_reading(command, tmp_path):
    process = run_fibad(*command.split(), write_lines(tmp_path / "data.txt", ROWS), "-o", tmp_path / "out.xlsx")
    assert process.exit_code == 2 and ".xlsx" in process.stderr and "rows" not in process.stderr


def test_partial_result_has_true_patterns():
    others = [[item for item in range(80) if item // 2 != pair] for pair in range(40)]
    with pytest.raises(fs.MemoryLimitError) as error:
        fs.contrast([*others, ["t", *range(80)]], "t", memory_limit="1MB")
    assert error.value.partial.kind == "contrast patterns"
    assert not error.value.partial.complete and set(error.value.partial.sizes) == {40}


def test_command_writes_both_counts_in_every_format(tmp_path):
    data = write_lines(tmp_path / "data.txt", ROWS)
    process = run_fibad("contrast", data, "--target", "ill")
    assert process.stdout == "a b #SUP: 2 #OTHER: 0 #GROWTH: inf\n"
    assert "at least 1 of the 3 rows with ill, and in at most 0 of the 4 others" in process.stderr
    for name in ("out.txt", "out.csv", "out.json"):
        assert run_fibad("contrast", data, "--target", "ill", "--max-other", 1, "-o", tmp_path / name).exit_code == 0
        assert fs.read_sets(tmp_path / name).to_lists() == [["b"], ["c"]]
    with (tmp_path / "out.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["count"], first["other_count"], float(first["growth"])) == ("2", "1", pytest.approx(8 / 3))


@needs_data
def test_poisonous_mushrooms():
    data = fs.read_transactions(DATA / "as-saved" / "mushrooms.csv")
    assert len(fs.contrast(data, "type=p")) == 1855
    patterns = fs.contrast(data, "type=p", 813)
    rules = fs.rules(data, min_count=813, min_confidence=1, consequent=["type=p"], minimal=True)
    assert len(patterns) == 97 and patterns.to_lists() == rules.antecedents.to_lists()


@pytest.mark.parametrize("seed", range(6))
def test_sparse_search_equals_dense_search_over_many_words(seed, monkeypatch):
    """Most items occur in only some of the 64-row blocks of the other class, so their bit vectors are compressed."""
    rng = random.Random(seed)
    rows = [[rng.randrange(4), *(4 + (row // 70 + rng.randrange(4)) % 12 for _ in range(3))] for row in range(900)]
    rows += [["t", *rng.sample(range(16), 6)] for _ in range(30)]
    expected = fs.contrast(rows, "t", 2, 3 * seed)
    monkeypatch.setattr(contrast, "TUNING", ALWAYS_SPARSE)
    assert fs.contrast(rows, "t", 2, 3 * seed).to_frame().equals(expected.to_frame()) and len(expected) > 20


@pytest.mark.parametrize(
    ("other_rows", "max_other", "pattern_count"),
    [
        ([[0, 5]] * 5, 0, 74_999),
        ([[0, 5]] * 5, 5, 1),
        ([[0, 2 + index // 2] for index in range(100_000)], 0, 25_000),
    ],
    ids=["few other rows", "empty pattern", "many other rows"],
)
def test_memory_is_linear_in_sparse_data(other_rows, max_other, pattern_count):
    fs.contrast(ROWS, "ill", memory_limit=10_000)
    data = fs.as_transactions([[0, 1, 2 + index // 2, 10**6 + index // 4] for index in range(100_000)] + other_rows)
    tracemalloc.start()
    patterns = fs.contrast(data, 1, min_count=2, max_other=max_other, memory_limit="100MB")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(patterns) == pattern_count and peak_bytes < 100e6


def test_explicit_mmcs_backend_checks_memory_of_tidsets():
    rows = [[1, 2 + index] for index in range(10_000)] + [[2]]
    with pytest.raises(fs.MemoryLimitError, match="default backend"):
        fs.contrast(rows, 1, backend="mmcs", memory_limit="10MB")


def test_command_omits_and_reports_rows_with_blank_target(tmp_path):
    (data := tmp_path / "data.csv").write_text("plan,left\n" + "a,yes\nb,no\na,\nb,?\n" * 3)
    process = run_fibad("contrast", data, "--layout", "table", "--header", "--target", "left=yes")
    assert process.stdout == "plan=a #SUP: 3 #OTHER: 0 #GROWTH: inf\n"
    assert "Left out 6 rows in which column 'left' is blank" in process.stderr and "of the 3 others" in process.stderr


@pytest.mark.parametrize(
    ("values", "options", "target"),
    [
        (["yes", "no", None], {"layout": "table"}, "left=yes"),
        ([">50K", "<=50K", None], {"layout": "table"}, "left=>50K"),
        ([5, 20, None], {"bins": {"left": [-1.5, 10]}}, "-1.5<=left<10"),
        ([20, 5, None], {"bins": {"left": [10]}}, "left>=10"),
    ],
)
def test_rows_with_blank_target_belong_to_neither_class(values, options, target, caplog):
    frame = pd.DataFrame({"plan": ["a", "b", "a"] * 4, "leftover": "x", "left": values * 4})
    data = fs.as_transactions(frame, **options)
    patterns = fs.contrast(data, target)
    for result in patterns, data.counted(patterns):
        assert (result.to_lists(), result.other_supports.tolist(), result.other_rows) == ([["plan=a"]], [0], 4)
        assert "Left out 4 rows" in result.caption.criteria[-1] and "Left out 4 rows" in caplog.text


def test_other_class_of_only_blank_cells_raises():
    data = fs.as_transactions(pd.DataFrame({"plan": ["a", "b"], "left": ["yes", None]}), layout="table")
    with pytest.raises(fs.InputError, match="'left' is blank in every row without the target"):
        fs.contrast(data, "left=yes")


def test_baskets_without_target_are_the_other_class():
    assert fs.contrast([["size=L", "a"], ["size=S", "b"], ["c"]], "size=L").other_rows == 2
