"""The FIBAD paper's experiments, with its published values, and `cover` against HR on the same rows.

Every run starts from the exact positive border, on one thread and in this process. The plots are written to
benchmarks/results/.
"""

import functools
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

import fibad_solver as fs
from benchmarks.harness import RESULTS, Run, Table, check_agreement, get_transactions_path
from fibad_solver.report.comparison_figures import draw_panels
from fibad_solver.report.figures import NotebookFigure, add_legend, assign_styles, style_axes

TIMEOUT_SECONDS = 10
SIDES = ("negative", "positive")
FILE_NAMES = {"kosarak": "kosarak_first100k"}
LAMBDAS = {"mushroom": 0.8, "chess": 0.65, "connect": 0.7, "kosarak": 0.95}
VARIANTS = {"1-MTminer": "delta-free", "1-MTminer, minimal sets": "minimal", "1-MTminer, free sets": "free"}
EXACT = "Border-Diff"


class Row(NamedTuple):
    """A row of the paper's Table 3. The paper rounds inconsistently, so `min_count` is chosen to match its edges."""

    data: str
    percent: float
    min_count: int
    published: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"{self.data} {self.percent:g}%"


TABLE_3_COLUMNS = ["edges", "vertices", "mean degree", "transversals", "HR edges", "HR vertices", "HR transversals"]
TABLE_3 = [
    Row("mushroom", 25, 2031, (105, 115, 100.1, 652, 47, 115, 581)),
    Row("mushroom", 20, 1625, (158, 115, 150.4, 1012, 63, 115, 879)),
    Row("mushroom", 15, 1219, (321, 115, 303.8, 1816, 118, 115, 1478)),
    Row("mushroom", 10, 812, (558, 118, 525.1, 3103, 235, 118, 3125)),
    Row("mushroom", 5, 406, (1452, 118, 1347.3, 9034, 580, 118, 8801)),
    Row("mushroom", 3, 244, (2627, 118, 2414.1, 16361, 1075, 118, 15674)),
    Row("mushroom", 2, 162, (3761, 118, 3422.6, 23208, 1600, 118, 21571)),
    Row("chess", 80, 2557, (226, 66, 200.1, 398, 73, 66, 284)),
    Row("chess", 75, 2397, (489, 74, 437.3, 742, 155, 73, 446)),
    Row("chess", 70, 2237, (898, 74, 796.1, 1318, 273, 73, 794)),
    Row("chess", 65, 2077, (1779, 74, 1568.7, 2644, 594, 73, 1713)),
    Row("chess", 60, 1917, (3374, 74, 2949.3, 4793, 1017, 74, 2809)),
    Row("chess", 55, 1758, (6261, 74, 5429.4, 8435, 1955, 73, 4943)),
    Row("chess", 50, 1598, (11463, 74, 9875.5, 15224, 3351, 74, 8864)),
    Row("connect", 80, 54045, (676, 127, 611.8, 975, 203, 127, 594)),
    Row("connect", 75, 50668, (961, 127, 861.6, 1317, 292, 127, 797)),
    Row("connect", 70, 47290, (1220, 127, 1083.2, 1672, 374, 127, 989)),
    Row("connect", 65, 43912, (1588, 127, 1400.1, 2196, 467, 127, 1289)),
    Row("connect", 60, 40534, (2104, 127, 1849.3, 2937, 657, 127, 1758)),
    Row("connect", 55, 37156, (2836, 127, 2481.1, 3859, 827, 127, 2145)),
    Row("connect", 50, 33778, (3748, 127, 3259.2, 5041, 1072, 127, 2871)),
    Row("connect", 45, 30401, (4720, 127, 4079.1, 6364, 1448, 127, 3747)),
    Row("connect", 40, 27023, (6213, 127, 5342.9, 8358, 1887, 127, 4735)),
    Row("kosarak", 5, 5000, (8, 218, 7.9, 240, 4, 218, 234)),
    Row("kosarak", 4, 4000, (13, 218, 12.8, 268, 5, 218, 244)),
    Row("kosarak", 3, 3000, (17, 294, 16.8, 380, 7, 294, 365)),
    Row("kosarak", 2, 2000, (30, 490, 29.8, 780, 15, 490, 759)),
    Row("kosarak", 1, 1000, (88, 987, 87.7, 2298, 41, 987, 2241)),
    Row("kosarak", 0.5, 500, (305, 2952, 304.6, 14791, 146, 2952, 14524)),
    Row("kosarak", 0.4, 400, (468, 2952, 467.4, 25082, 228, 2952, 24938)),
    Row("kosarak", 0.3, 300, (814, 3804, 813.2, 51770, 394, 3804, 51567)),
]
# The mean distance, number of sets and seconds.
TABLE_4 = {
    "HR": (0.323, 3342.6, 15.05),
    "1-MTminer": (0.384, 2191.1, 1.53),
    "1-MTminer, minimal sets": (None, None, None),
    "1-MTminer, free sets": (None, None, None),
    "Staccato": (0.452, 1989.4, 41.63),
    EXACT: (None, 4492.1, 28.88),
}
TABLE_5 = {"HR": (0.289, 286.6, 9.67), "contour": (0.283, 606.2, 49.31)}
TABLE_5_MIN_PERCENT = {"mushroom": 0, "chess": 70, "connect": 75, "kosarak": 1}


class BorderRun(NamedTuple):
    """One method's border on one row. The measures are None after a timeout."""

    run: Run
    sets: int | None = None
    mean_size: float | None = None
    distance: float | None = None


Results = dict[tuple[Row, str, str], BorderRun]
"""By row, method and side."""


def run() -> list[Table]:
    _run_methods(TABLE_3[0])  # loads every kernel
    results = {key: border for row in TABLE_3 for key, border in _run_methods(row).items()}
    for data in LAMBDAS:
        for side in SIDES:
            _draw_four_panels(results, data, side).savefig(RESULTS / f"paper_{data}_{side}.png", dpi=120)
    draw_size_against_distance().savefig(RESULTS / "size_against_distance.png", dpi=120)
    in_table_5 = [row for row in TABLE_3 if row.percent >= TABLE_5_MIN_PERCENT[row.data]]
    return [
        _build_table_3(results),
        _build_mean_table("Table 4: all 62 borders", TABLE_4, results, TABLE_3, SIDES),
        _build_mean_table("Table 5: 17 positive borders", TABLE_5, results, in_table_5, ["positive"]),
        _build_ranking_table(results),
        _compare_cover_with_hr(results),
    ]


@functools.cache
def _load_transactions(data: str) -> fs.Transactions:
    return fs.read_transactions(get_transactions_path(FILE_NAMES.get(data, data)))


@functools.cache
def _compute_exact_borders(row: Row) -> fs.Borders:
    """Return the exact borders. As in the paper, the universe ends at the largest item of the positive border."""
    positive = fs.positive_border(_load_transactions(row.data), min_count=row.min_count)
    positive = positive.reindex_labels(positive.labels[: positive.items.max() + 1])
    return fs.Borders(positive, fs.dualize(positive=positive), digest=_load_transactions(row.data).digest)


def _measure_border(compute_border: Callable[..., fs.SetFamily], exact: fs.SetFamily) -> BorderRun:
    start = time.perf_counter()
    try:
        border = compute_border(time_limit=TIMEOUT_SECONDS)
    except fs.TimeLimitError:
        return BorderRun(Run(TIMEOUT_SECONDS, finished=False))
    return BorderRun(
        Run(time.perf_counter() - start, value=border), len(border), border.mean_size, fs.distance(exact, border)
    )


def _run_methods(row: Row) -> Results:
    exact, results = _compute_exact_borders(row), {}

    def measure_method(name: str, method: str, sides: Iterable[str] = SIDES, backend: str | None = None) -> None:
        def approximate_border(side: Any, **limits: Any) -> fs.SetFamily:
            return fs.approximate(exact, method=method, only=side, measure=False, backend=backend, **limits).sides[side]

        for side in sides:
            results[row, name, side] = _measure_border(functools.partial(approximate_border, side), exact.sides[side])

    for side, other_side in zip(SIDES, reversed(SIDES), strict=True):
        arguments: dict[str, Any] = {other_side: exact.sides[other_side]}
        dualize = functools.partial(fs.dualize, **arguments, backend="border-diff")
        results[row, EXACT, side] = _measure_border(dualize, exact.sides[side])
        check_agreement(row.name, results[row, EXACT, side].run.value, exact.sides[side])
    measure_method("HR", "hr")
    for name, variant in VARIANTS.items():
        measure_method(name, f"delta:delta=1,variant={variant}", ["negative"], "mtminer")
        # The free sets have the same positive border as the minimal sets.
        measure_method(name, f"delta:delta=1,variant={'minimal' if variant == 'free' else variant}", ["positive"])
    measure_method("Staccato", f"staccato:lambda={LAMBDAS[row.data]}")
    measure_method("contour", "contour", ["positive"])
    hr = results[row, "HR", "positive"]
    measure_method("cover at HR's distance", f"cover:distance={hr.distance}")
    measure_method("cover at HR's size", f"cover:size={hr.sets}")
    return results


def _build_table_3(results: Results) -> Table:
    table = Table("Table 3: fibad / the paper's", ["row", *TABLE_3_COLUMNS])
    relative_errors = []
    for row in TABLE_3:
        measured: list[float] = []
        for method in ("exact", "HR"):
            sides = (
                _compute_exact_borders(row).sides
                if method == "exact"
                else {s: results[row, method, s].run.value for s in SIDES}
            )
            degrees = len(sides["positive"]) - sides["positive"].item_counts
            mean_degree = [round(float(degrees[degrees > 0].mean()), 1)] if method == "exact" else []
            measured += [len(sides["positive"]), int(np.count_nonzero(degrees)), *mean_degree, len(sides["negative"])]
        table.add(
            row.name, *(f"{actual:,} / {expected:,}" for actual, expected in zip(measured, row.published, strict=True))
        )
        if row.data not in FILE_NAMES:
            relative_errors.append([abs(measured[column] / row.published[column] - 1) for column in (4, 6)])
    edges, transversals = np.max(relative_errors, axis=0)
    table.notes.append(
        f"On the {len(relative_errors)} rows of complete data sets, HR's edges are within {edges:.1%} of the "
        f"paper's and its transversals within {transversals:.1%}. "
        "Our kosarak is the first 100,000 of 990,002 rows."
    )
    return table


def _compute_mean(borders: Iterable[BorderRun], field: str) -> float | None:
    values = [getattr(border, field) for border in borders if border.run.finished]
    return statistics.fmean(values) if values else None


def _format_distance(distance: float | None) -> str | None:
    return None if distance is None else f"{distance:.3f}"


def _build_mean_table(
    title: str, published: dict[str, Any], results: Results, rows: list[Row], sides: Iterable[str]
) -> Table:
    table = Table(title, ["method", "distance", "paper", "sets", "paper", "seconds", "paper", "timeouts"])
    for method in [*published, "cover at HR's distance", "cover at HR's size"]:
        borders = [results[row, method, side] for row in rows for side in sides]
        distance, sets, seconds = published.get(method, (None, None, None))
        timeout_count = sum(not border.run.finished for border in borders)
        mean_run = Run(statistics.fmean(border.run.seconds for border in borders), finished=not timeout_count)
        table.add(
            method,
            _format_distance(_compute_mean(borders, "distance")),
            distance,
            _compute_mean(borders, "sets"),
            sets,
            mean_run,
            seconds,
            timeout_count,
        )
    table.notes.append(
        f"A run stops at {TIMEOUT_SECONDS} s, and then counts in the seconds only. The paper's are on its hardware."
    )
    return table


def _build_ranking_table(results: Results) -> Table:
    methods = ["HR", "1-MTminer", "Staccato"]
    table = Table(
        "Mean distance (and mean number of sets) by data set", ["border", *methods, "nearest", "in the paper"]
    )
    for side in SIDES:
        for data in LAMBDAS:
            runs_by_method = {
                name: [results[row, name, side] for row in TABLE_3 if row.data == data] for name in methods
            }
            means = {
                name: mean for name in methods if (mean := _compute_mean(runs_by_method[name], "distance")) is not None
            }
            cells = [
                f"{means[name]:.3f} ({_compute_mean(runs_by_method[name], 'sets'):,.0f})" if name in means else None
                for name in methods
            ]
            published = "HR" if side == "positive" else "1-MTminer" if data in ("chess", "connect") else "Staccato"
            table.add(f"{data}, {side}", *cells, min(means, key=means.__getitem__), published)
    return table


def _compare_cover_with_hr(results: Results) -> Table:
    methods = ["HR", "cover at HR's distance", "cover at HR's size"]
    table = Table("Cover against HR: positive sets, positive distance, negative distance", ["row", *methods])
    ratios = defaultdict(list)

    def get_measures(row: Row, method: str) -> Any:
        positive, negative = results[row, method, "positive"], results[row, method, "negative"]
        return positive.run.finished and negative.run.finished and (positive.sets, positive.distance, negative.distance)

    for row in TABLE_3:
        measures_by_method = {method: get_measures(row, method) for method in methods}
        table.add(
            row.name,
            *(
                "{:,}, {:.3f}, {:.3f}".format(*measures) if measures else f">{TIMEOUT_SECONDS} s"
                for measures in measures_by_method.values()
            ),
        )
        for method in filter(measures_by_method.get, methods):
            ratios[method].append(np.divide(measures_by_method[method], measures_by_method["HR"]))
    means = (map(statistics.geometric_mean, np.transpose(ratios[method])) for method in methods)
    table.add("relative to HR, geometric mean", *(", ".join(f"{ratio:.2f}" for ratio in mean) for mean in means))
    return table


def _draw_four_panels(results: Results, data: str, side: str) -> Any:
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for (row, method, result_side), border in results.items():
        if (row.data, result_side) == (data, side) and border.run.finished:
            measures = {"sets": border.sets, "distance": border.distance, "mean size": border.mean_size}
            for title, height in {**measures, "seconds": border.run.seconds}.items():
                panels[title][method].append((row.percent / 100, height))
    figure = draw_panels(panels, list(panels))
    figure.suptitle(f"{side.capitalize()} borders of {data}. A missing point took over {TIMEOUT_SECONDS} s.")
    return figure


def draw_size_against_distance() -> Any:
    """Draw every method over a range of its setting, on one row of each data set."""
    figure, legend_entries = NotebookFigure(10, 7), {}
    styles = assign_styles(["cover", "hr", "delta", "staccato", "contour"])
    rows = [row for row in TABLE_3 if row.name in ("mushroom 10%", "chess 65%", "connect 60%", "kosarak 0.5%")]
    for axes, row in zip(figure.subplots(2, 2).flat, rows, strict=True):
        exact = _compute_exact_borders(row).sides["positive"]
        settings = {
            "cover": [f"size={size}" for size in np.geomspace(2, 0.9 * len(exact), 12).astype(int)],
            "hr": [""],
            "delta": [f"delta={delta}" for delta in (1, 2, 4, 8, 16, 32)],
            "staccato": [f"lambda={fraction}" for fraction in (0.6, 0.7, 0.8, 0.9, 0.95, 0.99)],
            "contour": [""],
        }
        for name, specs in settings.items():
            borders = [
                fs.approximate(exact, method=f"{name}:{spec}", only="positive").sides["positive"] for spec in specs
            ]
            points = [len(border) for border in borders], [fs.distance(exact, border) for border in borders]
            (legend_entries[name],) = axes.plot(*points, **styles[name] | {"markersize": 8 if len(specs) == 1 else 4.5})
        legend_entries["size of the exact border"] = axes.axvline(len(exact), color="grey", linestyle=":")
        style_axes(axes, "sets in the positive border", "distance to the exact border")
        axes.set(title=row.name, xscale="log", ylim=(0, 1))
    add_legend(figure, legend_entries)
    return figure
