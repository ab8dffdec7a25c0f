import pytest

import fibad_solver as fs
from fibad_solver.comparison import isolation
from tests import oracles
from tests.support import TABLE_1, run_fibad, write_lines


def test_rows_match_approximate(in_process):
    specs = ["hr", "delta:delta=1", "contour"]
    result = fs.compare_methods(TABLE_1, specs, min_support=["30%", "50%"])
    order = [(count, method) for count in (3, 2) for method in ["exact", *specs]]
    assert [(row["min_count"], row["method"]) for row in result.rows] == order
    for row in result.rows:
        assert row["seconds"] > 0
        if row["method"] == "exact":
            sizes = tuple(map(len, oracles.compute_borders(TABLE_1, row["min_count"])))
            assert (row["positive_sets"], row["negative_sets"]) == sizes
            continue
        approximation = fs.approximate(TABLE_1, min_count=row["min_count"], method=row["method"])
        assert {name: row[name] for name in vars(approximation.quality)} == vars(approximation.quality)
        assert (row["positive_sets"], row["positive_mean_size"]) == (
            len(approximation.positive),
            approximation.positive.mean_size,
        )
        assert row["negative_sets"] == (None if approximation.negative is None else len(approximation.negative))


def test_paper_methods_give_four_panel_figures_in_one_command(in_process, tmp_path):
    data = write_lines(tmp_path / "data.txt", TABLE_1)
    outcome = run_fibad("compare", data, "--method", "paper", "--min-support", "30%,50%", "-o", tmp_path / "x.svg")
    assert outcome.exit_code == 0
    for name, side in (("x.svg", "positive"), ("x-2.svg", "negative")):
        image = (tmp_path / name).read_text()
        assert all(text in image for text in ("HR", "1-MTminer", "Staccato", "CartesianContour", f"{side} distance"))


def test_methods_run_without_exact_negative_border(tmp_path):
    # The complements of these rows are 14 pairs of edges that share one item each.
    edges = [{3 * pair, 3 * pair + step} for pair in range(14) for step in (1, 2)]
    rows = [sorted(set(range(42)) - edge) for edge in edges]
    data = write_lines(tmp_path / "data.txt", rows)
    outcome = run_fibad(
        "compare", data, "--min-count", 1, "--method", "hr", "--memory-limit", "1MB", "-o", tmp_path / "out.json"
    )
    exact, approximation = fs.Comparison.load(tmp_path / "out.json").rows
    assert outcome.exit_code == 3
    assert (exact["status"], exact["positive_sets"], exact["negative_sets"]) == ("memory limit", 28, None)
    assert (approximation["status"], approximation["negative_distance"]) == ("finished", None)
    assert approximation["positive_distance"] is not None


def test_mining_timeout_keeps_other_rows(in_process, counting_clock):
    rows = [[item for item in range(60) if item != row] for row in range(60)]
    result = fs.compare_methods(rows, min_count=[60, 30], time_limit=0.06)
    assert [row["status"] for row in result.rows] == ["finished", "finished", "time-out", "skipped"]
    assert "Mining at count 30" in result.remarks[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": ["hr", "nope"], "min_count": 2}, "no method 'nope'"),
        ({"methods": [], "min_count": 2}, "at least one method"),
        ({"backend": "nope", "min_count": 2}, "no backend 'nope'"),
        ({"min_count": [2, 0]}, ">= 1"),
        ({}, "either min_support"),
    ],
)
def test_invalid_arguments_fail_before_any_run(monkeypatch, settings, message):
    monkeypatch.setattr(isolation, "submit_job", lambda *_: pytest.fail("a run started"))
    with pytest.raises(fs.InputError, match=message):
        fs.compare_methods(TABLE_1, **settings)
