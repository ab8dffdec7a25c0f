import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from tests import oracles
from tests.report.examples import BACKENDS, METHODS, build_approximation
from tests.support import TABLE_1, set_families


def get_bar_heights(bars):
    return {round(bar.get_center()[0]): bar.get_height() for bar in bars if bar.get_height()}


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_bars_count_sets_by_size():
    result = build_approximation()
    for axes, side in zip(fs.plot_sizes(result).axes, result.sides, strict=True):
        exact, approximate_bars = map(get_bar_heights, axes.containers)
        assert exact == Counter(map(len, result.reference.sides[side]))
        assert approximate_bars == Counter(map(len, result.sides[side]))


def test_wide_size_range_is_binned():
    (bars,) = fs.plot_sizes(fs.SetFamily.from_sets(range(size) for size in range(0, 1000, 7))).axes[0].containers
    assert len(bars) <= 40 and sum(bar.get_height() for bar in bars) == 143


def test_cactus_sorts_finished_runs_by_time():
    figure = fs.plot_cactus(BACKENDS)
    assert [line.get_xydata().tolist() for line in figure.axes[0].lines] == [[[1, 0.5], [2, 2]], [[1, 9]], []]
    assert get_legend_labels(figure) == [r"$\nope$ (2 of 2)", "<script>x</script> (1 of 2)", "_never (0 of 2)"]
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("border", ["positive", "negative"])
def test_method_sweep_has_four_panels(border):
    figure = fs.plot_sweep(METHODS, border)
    columns = [f"{border}_sets", f"{border}_distance", f"{border}_mean_size", "seconds"]
    assert get_legend_labels(figure) == ["exact", "hr"]
    for axes, column in zip(figure.axes, columns, strict=True):
        expected = sorted([row["min_support"], row[column]] for row in METHODS.rows if row["method"] == "hr")
        assert axes.lines[1].get_xydata().tolist() == expected


def test_threshold_sweep_shows_both_borders():
    result = fs.sweep(TABLE_1)
    positive, negative = fs.plot_sweep(result).axes[0].lines
    assert positive.get_ydata().tolist() == [row["positive_sets"] for row in result.rows[::-1]]
    assert negative.get_ydata().tolist() == [row["negative_sets"] for row in result.rows[::-1]]


@settings(max_examples=25)
@given(
    set_families(5, 6, min_sets=1),
    st.integers(1, 4),
    st.sets(st.integers(0, 4)),
    st.sampled_from([None, "positive", "negative"]),
)
def test_lattice_marks_borders_of_selected_items(rows, count, items, only):
    result = fs.borders(rows, min_count=count, universe=range(5), only=only)
    texts = fs.plot_lattice(result, items).axes[0].texts
    roles = {frozenset(map(int, text.get_text().strip("∅"))): text.get_gid().split("-")[1] for text in texts}
    positive, negative = oracles.compute_borders([row & items for row in rows], count, items)
    assert roles == {
        itemset: "positive" if itemset in positive else "negative" if itemset in negative else
        "frequent" if oracles.count_support(rows, itemset) >= count else "infrequent"
        for itemset in oracles.list_subsets(items)
    }  # fmt: skip


def test_long_labels_appear_literally_in_key():
    figure = fs.plot_lattice(fs.borders([[r"$\nope$", "tea"]], min_count=1))
    assert figure.axes[0].get_title().split() == [r"A=$\nope$", "B=tea"]
    assert figure._repr_png_()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: fs.plot_lattice(fs.borders([range(9)], min_count=1)), "at most 8 items, got 9"),
        (lambda: fs.plot_lattice(build_approximation(), ["Z"]), "'Z' does not occur"),
        (lambda: fs.plot_lattice(fs.Borders(fs.SetFamily.from_sets([[1]]).mark_incomplete(), None)), "incomplete"),
        (lambda: fs.plot_lattice(BACKENDS), "got Comparison"),
        (lambda: fs.plot_sizes(BACKENDS), "got Comparison"),
        (lambda: fs.plot_cactus(build_approximation()), "got Borders"),
        (lambda: fs.plot_cactus(fs.sweep(TABLE_1)), "plot_sweep"),
        (lambda: fs.plot_sweep(BACKENDS), "no thresholds"),
        (lambda: fs.plot_sweep(METHODS, "both"), "'both'"),
    ],
)
def test_invalid_arguments_are_rejected(draw, message):
    with pytest.raises(fs.InputError, match=message):
        draw()


def test_pyplot_and_rc_params_are_untouched(tmp_path):
    script = (
        "import sys, matplotlib, fibad_solver as fs\n"
        "settings = lambda: repr(sorted(dict.items(matplotlib.rcParams)))\n"
        "before = settings()\n"
        "fs.write_report(fs.borders([[1, 2]], min_count=1), 'page.html')\n"
        "assert settings() == before and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
