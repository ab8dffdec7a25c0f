import csv
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

import fibad_solver as fs
from fibad_solver.comparison.comparison import Disagreement
from tests.report.examples import METHODS
from tests.support import TABLE_1, run_fibad

TIMES = {
    "easy": {"a": (1, 3, 2), "b": (4, None, 5)},
    "hard": {"a": (None, 9, None), "b": (8, 7, 6)},
    "unsolved": {"a": (None, None, None), "b": (None, None, None)},
}
"""Synthetic seconds. None is a time-out."""


def build_comparison(times=TIMES):
    rows = [
        {"instance": instance, "backend": backend, "status": "finished" if seconds else "time-out", "seed": seed}
        | {"seconds": seconds, "cpu_seconds": seconds and seconds / 2, "peak_bytes": 1e6 * (seconds or 0)}
        | ({"conflicts": 1000 * (seconds or 0)} if backend == "b" else {})
        for instance, by_backend in times.items()
        for backend, repeats in by_backend.items()
        for seed, seconds in enumerate(repeats)
    ]
    return fs.Comparison.from_rows("backends", rows, time_limit=10)


def test_scores_use_medians():
    summary = build_comparison().summary()
    assert summary.timings["easy"]["a"][:3] == (2, 1, 3)
    assert summary.scores == {"a": (1, (2 + 20 + 20) / 3), "b": (2, (5 + 7 + 20) / 3)}
    assert summary.virtual_best == (2, (2 + 7 + 20) / 3)
    assert build_comparison().summary("cpu_seconds").timings["easy"]["a"].median == 1
    assert replace(build_comparison(), time_limit=None).summary().scores["a"] == (1, None)


def test_disputed_and_pending_instances_are_excluded():
    disputed = replace(build_comparison(), disagreements=(Disagreement("easy", frozenset(), {"a": 1, "b": 0}),))
    summary = replace(disputed, pending=({"instance": "unsolved", "backend": "a"},)).summary()
    assert summary.scores == {"a": (0, 20), "b": (1, 7)} and summary.to_table().bold_cells == {(1, 2)}
    assert "easy (answers differ)" in str(summary) and "unsolved (runs to do)" in str(summary)


def test_every_format_has_medians_ranges_and_scores(tmp_path):
    result = build_comparison()
    for name in ("t.md", "t.tex", "t.txt"):
        result.save(tmp_path / name, ranges=True)
    result.save(tmp_path / "t.csv", "summary-csv")
    text = re.sub(" +", " ", (tmp_path / "t.txt").read_text())
    assert "\neasy 2.00 (1.00 to 3.00) 5.00 (4.00 to time-out) 2.00 (1.00 to 3.00)\n" in text
    assert "\nsolved 1 of 3 2 of 3 2 of 3\nPAR-2 14.0 10.7 9.67\n" in text
    assert "| hard | time-out (9.00 to time-out) | **7.00 (6.00 to 8.00)** |" in (tmp_path / "t.md").read_text()
    assert r"}2.00\\(1.00 to\\3.00)\end{tabular}} & " in (tmp_path / "t.tex").read_text()
    assert r"easy & \textbf{2.00} & 5.00 & 2.00" in result.summary().to_latex()
    easy, _, _, solved, par2 = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert (easy["b"], easy["b least"], easy["b most"], solved["virtual best"], par2["a"]) == (
        "5",
        "4",
        "time-out",
        "2",
        "14.0",
    )


@pytest.mark.parametrize("name", ["=a|b_c_ *d* `e`", "<script>[x](http://y) &amp;", r"[1]\input{x}%$#^~--", "a\nb\x1b"])
def test_names_are_escaped(name, tmp_path):
    summary = build_comparison({name: {name: [1]}}).summary()
    escaped = name.replace("\n", r"\n").replace("\x1b", r"\x1b")
    tokens = MarkdownIt().enable("table").parse(summary.to_markdown())
    cells = [[(child.type, child.content) for child in token.children] for token in tokens if token.type == "inline"]
    assert cells[1] == cells[3] == [("text", escaped)]
    latex_cell = summary.to_latex().splitlines()[6].split(" & ")[0]
    latex_cell = re.sub(r"\\begin\{tabular\}\[b\]\{@\{\}l@\{\}\}|\\end\{tabular\}$|\\\\", " ", latex_cell)
    assert not re.search(r"[\\{}%$#^~&_<>|[]|--", re.sub(r"\\text\w+\{\}|\\[#$%&_{}]|\{[\[*]?\}", " ", latex_cell))
    assert "\x1b" not in str(summary) and "<script>" not in summary._repr_html_()
    summary.save(tmp_path / "t.csv")
    assert not re.search(r'(^|,)"?=', (tmp_path / "t.csv").read_text(), re.MULTILINE)
    fs.write_report(build_comparison({name: {name: [1], "other": [2]}}), tmp_path / "page.html")
    assert not re.search(r"<script>\[|\x1b", (tmp_path / "page.html").read_text())


def test_any_metric_is_summarized_and_plotted(tmp_path):
    result = build_comparison()
    assert result.summary("conflicts").to_table().cells[:2] == [
        ["easy", "-", "5,000", "5,000"],
        ["hard", "time-out", "7,000", "7,000"],
    ]
    assert "PAR-2" not in str(result.summary("conflicts")) and result.summary("memory").to_table().cells[0][1] == "2"
    (axes,) = fs.plot_cactus(result, "memory").axes
    assert list(axes.lines[1].get_ydata()) == [5, 7] and axes.get_ylabel() == "peak memory (MB)"
    result.save(tmp_path / "runs.json")
    for name in ("t.md", "t.html"):
        assert (
            run_fibad("report", tmp_path / "runs.json", "--metric", "conflicts", "-o", tmp_path / name).exit_code == 0
        )
        assert "Median conflicts." in (tmp_path / name).read_text()
    with pytest.raises(fs.InputError, match=r"metric must be one of .*conflicts.*, got 'spec'"):
        result.summary("spec")


def test_figure_files_have_no_type_3_fonts(tmp_path):
    build_comparison().save(tmp_path / "runs.json")
    for name in ("x.pdf", "x.svg"):
        assert run_fibad("report", tmp_path / "runs.json", "-o", tmp_path / name).exit_code == 0
    content = (tmp_path / "x.pdf").read_bytes()
    assert b"/Type3" not in content and b"/FontFile2" in content and b"/Count 2" in content
    assert sorted(path.name for path in tmp_path.glob("*.svg")) == ["x-2.svg", "x.svg"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_default_tables_fit_an_article_page(tmp_path):
    names = [
        "sat:encoding=critical,solver=cadical195",
        "border-diff",
        "exec:shd D_ {input} {output}",
        "W_very_long_name",
    ]
    rows = [
        {"instance": instance, "min_count": 12_345, "vertices": 41_270, "edges": 1_234_567, "answers": 123_456_789}
        | {"backend": name, "status": status, "seconds": seconds}
        for instance in ("instances/BMS-WebView-2_resampled_100%.dat", "chess")
        for name, status, seconds in zip(
            names, ["memory limit", *["finished"] * 3], [None, 0.000123, 1234.5, 2], strict=True
        )
    ]
    wide = fs.Comparison.from_rows("backends", rows, 3600, mixed={"the setting memory_limit was 1 and is now 2": None})
    tables = {"wide": wide, "methods": METHODS, "sweep": fs.sweep(TABLE_1)}
    for name, comparison in tables.items():
        comparison.save(tmp_path / f"{name}.tex")
    body = "\n\n".join(rf"\input{{{name}}}" for name in tables)
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    process = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert process.returncode == 0 and b"Overfull" not in process.stdout


@pytest.mark.parametrize("scale", [1e-7, 1e-6, 1e-5, 1e-4, 1, 1e6, 1e9])
def test_latex_does_not_split_numbers(scale):
    summary = build_comparison({"one": {"a": [7.52 * scale, 8.13 * scale, 9.99 * scale]}}).summary(ranges=True)
    numbers = re.findall(r"[\d,.]+", summary.to_table().cells[0][1])
    assert len(numbers) == 3 and re.findall(r"[\d,.]+", summary.to_latex().splitlines()[6]) == numbers * 2


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "summary-csv"])
def test_every_format_shows_mixed_limits_and_unequal_repeats(tmp_path, format):
    first = build_comparison({"one": {"a": [1]}, "two": {"a": [1]}})
    second = replace(build_comparison({"one": {"b": [1, 2, 3]}, "two": {"b": [1]}}), time_limit=20)
    fs.merge_comparisons(first, second, allow_mixed=True).save(tmp_path / "table", format)
    text = re.sub(r"(?m)^%.*", "", (tmp_path / "table").read_text())
    assert text.count("the time limit was 10.0 and is now 20") == text.count("different repeats or seeds on one.") == 1
    assert not build_comparison().summary().caveats


def test_plots_have_point_per_instance():
    assert [list(line.get_ydata()) for line in fs.plot_cactus(build_comparison()).axes[0].lines] == [[2], [5, 7]]
    (axes,) = fs.plot_scatter(build_comparison(), "a", "b").axes
    easy, hard, unsolved = axes.collections[0].get_offsets().tolist()
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert ticks["1"] < easy[0] < easy[1] < hard[1] < ticks["10"] < ticks["unsolved"] == hard[0] == unsolved[1]
    with pytest.raises(fs.InputError, match="Choose from: a, b"):
        fs.plot_scatter(build_comparison(), "a", "c")


@pytest.mark.parametrize("metric", ["conflicts", "partial_answers"])
def test_count_plots_do_not_label_instances_as_solved(metric):
    rows = [
        {"instance": "one", "backend": name, "status": "finished", "answers": count, "conflicts": count}
        for name, count in {"a": 0, "b": 50, "c": None}.items()
    ]
    result = fs.Comparison.from_rows("backends", rows)
    assert fs.plot_cactus(result, metric).axes[0].get_xlabel() == "instances with a value"
    (axes,) = fs.plot_scatter(result, "a", "c", metric).axes
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert axes.collections[0].get_offsets().tolist() == [[ticks["0"], ticks["no value"]]]
    assert ticks["10"] - ticks["0"] > 0.1


def test_unknown_partial_answers_sort_lowest():
    rows = [
        {"instance": "one", "backend": name, "status": "time-out", "seed": seed, "partial_answers": count}
        for name, counts in {"a": (10, 1000, None), "b": (10, 500, 1000)}.items()
        for seed, count in enumerate(counts)
    ]
    summary = fs.Comparison.from_rows("backends", rows).summary("partial_answers", ranges=True)
    assert summary.to_table()[1][0][1:] == ["10 (time-out to 1,000)", "500 (10 to 1,000)", "500 (10 to 1,000)"]


def test_page_can_plot_any_backend_pair(tmp_path):
    fs.write_report(build_comparison({"one": {"a": [1], "b": [10], "c": [None]}}), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "--time-0: 3.0%; --time-1: 81.0%; --time-2: 96.0%;" in page and page.count("<option") == 6
