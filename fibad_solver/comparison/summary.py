"""The summary of a comparison: one metric by instance and backend, solved instances, PAR-2 and the virtual best."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from fibad_solver.comparison.columns import (
    FINISHED,
    NOT_RUN,
    TITLES,
    Row,
    TextTable,
    format_cell,
    format_instance,
    get_algorithm,
    group_rows,
)
from fibad_solver.core.notebook import render_html_table
from fibad_solver.io.files import PathLike, resolve_format, write_text
from fibad_solver.io.results.records import format_csv
from fibad_solver.runtime.errors import escape_unprintable

SummaryFormat = Literal["table", "markdown", "latex", "csv"]

_VIRTUAL_BEST = "virtual best"
_EXTENSIONS = {"table": ".txt", "markdown": ".md", "latex": ".tex", "csv": ".csv"}
_SIZE_COLUMNS = ("vertices", "edges", "items", "rows", "answers")
_LABELS = TITLES | {"seconds": "seconds", "cpu_seconds": "CPU seconds", "peak_bytes": "peak memory (MB)"}
_SCORED_METRICS = ("seconds", "cpu_seconds")
"""The metrics that the time limit bounds, so that PAR-2 is defined."""


class Timing(NamedTuple):
    """The metric of one backend on one instance, over the repeats. A missing value is stored as infinity."""

    median: float = math.inf
    minimum: float = math.inf
    maximum: float = math.inf
    failure: str = "-"
    """The most common status of the unfinished runs."""

    @staticmethod
    def from_runs(runs: Sequence[float | str], is_higher_better: bool) -> "Timing":
        """Aggregate runs, each given by its non-negative value or else by its status, which ranks as the worst."""
        times = [(-math.inf if is_higher_better else math.inf) if isinstance(run, str) else run for run in runs]
        failure = statistics.mode([run for run in runs if isinstance(run, str)] or ["-"])
        # `abs` converts -inf to +inf, which represents a missing value for every metric.
        return Timing(abs(statistics.median(times)), abs(min(times)), abs(max(times)), failure)

    @property
    def solved(self) -> bool:
        """Whether more than half of the runs have a value."""
        return self.median < math.inf

    def list_values(self) -> list[float | str]:
        """Return the median, minimum and maximum, with `failure` instead of an infinite value."""
        return [
            self.failure if seconds == math.inf else seconds for seconds in (self.median, self.minimum, self.maximum)
        ]


class Score(NamedTuple):
    """The aggregate result of one backend over all instances."""

    solved: int
    par2: float | None
    """The mean time, with an unsolved instance counted as twice the time limit. None if an instance is unsolved
    and there is no limit, if no instance is scored, or if the metric is neither `seconds` nor `cpu_seconds`."""


class Summary:
    """A table of one metric by instance and backend. Create one with ``Comparison.summary``, and ``print`` it.

    Attributes
    ----------
    backends : tuple of str
        The names of the backends, miners or methods.
    metric, label : str
        The column that is summarized, and its name in captions and on axes.
    timings : mapping of str to mapping of str to Timing
        The ``median``, ``minimum`` and ``maximum`` of the metric, by instance and then by backend.
    excluded : mapping of str to str
        The instances that are excluded from the scores, each with the reason: ``"answers differ"``, or
        ``"runs to do"`` if a planned run has not been executed or a backend has no run on the instance.
    scored : mapping of str to mapping of str to Timing
        The ``timings`` of the other instances.
    scores : mapping of str to Score
        For each backend, the number of instances ``solved`` and its ``par2`` score.
    virtual_best : Score
        The score of selecting the best backend on each instance.
    time_limit : float or None
        The time limit of each run in seconds.
    is_repeated : bool
        Whether some run was repeated.
    caveats : list of str
        The reasons why the runs are not strictly comparable, which every format shows below the table.
    """

    def __init__(
        self,
        runs: Sequence[Row],
        time_limit: float | None,
        disagreeing_instances: Iterable[str],
        metric: str,
        ranges: bool,
        caveats: Iterable[str] = (),
    ) -> None:
        self.caveats = list(map(escape_unprintable, caveats))
        self.metric, self.label = metric, _LABELS[metric]
        self.time_limit = time_limit
        self.backends = tuple(group_rows(runs, get_algorithm))
        self._runs_by_instance = group_rows(runs, format_instance)
        self._size_columns = [column for column in _SIZE_COLUMNS if any(run.get(column) is not None for run in runs)]
        repeats = group_rows(
            (run for run in runs if run["status"] != NOT_RUN), lambda run: (format_instance(run), get_algorithm(run))
        )
        self.is_repeated = any(len(rows) > 1 for rows in repeats.values())
        self._has_ranges = ranges and self.is_repeated
        self.timings = {
            instance: {
                name: Timing.from_runs(
                    list(map(self._get_value, repeats.get((instance, name), []))) or [NOT_RUN],
                    metric == "partial_answers",
                )
                for name in self.backends
            }
            for instance in self._runs_by_instance
        }
        self.excluded = {
            instance: "runs to do"
            for instance, rows in self._runs_by_instance.items()
            if any(row["status"] == NOT_RUN for row in rows) or len(set(map(get_algorithm, rows))) < len(self.backends)
        } | dict.fromkeys(disagreeing_instances, "answers differ")
        self.scored = {name: timings for name, timings in self.timings.items() if name not in self.excluded}
        self.scores = {
            name: self._compute_score([timings[name] for timings in self.scored.values()]) for name in self.backends
        }
        self.virtual_best = self._compute_score(list(map(self._select_best, self.scored.values())))

    @property
    def caption(self) -> str:
        """A sentence that explains the table."""
        caption = f"Median {self.label}" if self.is_repeated else self.label[0].upper() + self.label[1:]
        caption += ", with the minimum and the maximum of the repeats." if self._has_ranges else "."
        if self.time_limit and self.metric in _SCORED_METRICS:
            caption += f" PAR-2 counts an unsolved instance as {2 * self.time_limit:g} s."
        return f"{caption} The scores exclude instances with a reason in parentheses." if self.excluded else caption

    def to_table(self) -> TextTable:
        """Return a row per instance and, for ``seconds`` or ``cpu_seconds``, the rows "solved" and "PAR-2"."""
        columns, instances = self._size_columns, self._list_instances()
        rows = [
            [escape_unprintable(name), *map(format_cell, columns, sizes), *map(self._format_timing, timings)]
            for name, sizes, timings in instances
        ]
        if self.metric in _SCORED_METRICS:
            blanks, scores = [""] * len(columns), [*self.scores.values(), self.virtual_best]
            rows += [
                ["solved", *blanks, *(f"{score.solved:,} of {len(self.scored):,}" for score in scores)],
                ["PAR-2", *blanks, *(self._format_value(score.par2) for score in scores)],
            ]
        titles = ["instance", *columns, *map(escape_unprintable, self.backends), _VIRTUAL_BEST]
        best_cells = {
            (row, column)
            for row, (_, _, (*timings, best)) in enumerate(instances)
            for column, timing in enumerate(timings, 1 + len(columns))
            if best.solved and timing.median == best.median
        }
        return TextTable(
            titles, rows, [False, *[True] * (len(titles) - 1)], best_cells, len(rows) - len(instances), self.caveats
        )

    def save(self, path: PathLike, format: SummaryFormat | None = None) -> None:
        """Write the table.

        Parameters
        ----------
        path : str or path-like
            The output file, or ``"-"`` for standard output.
        format : {"table", "markdown", "latex", "csv"}, optional
            By default, the extension of ``path`` selects the format.
        """
        renderers = {"table": self.__str__, "markdown": self.to_markdown, "latex": self.to_latex, "csv": self.to_csv}
        write_text(path, renderers[resolve_format(path, format, _EXTENSIONS, "a summary")]())

    def to_markdown(self) -> str:
        """Return the table as Markdown, with the best values in bold."""
        return f"{self.to_table().to_markdown()}\n\n{self.caption}"

    def to_latex(self) -> str:
        """Return the table as a LaTeX ``tabular``, with the best values in bold."""
        return f"% {self.caption}\n{self.to_table().to_latex()}"

    def to_csv(self) -> str:
        """Return the table as CSV, with one unrounded number per cell. The sizes are the last columns."""
        suffixes = ["", " least", " most"] if self.is_repeated else [""]
        header = ["instance", *(name + suffix for name in (*self.backends, _VIRTUAL_BEST) for suffix in suffixes)]
        rows: list[list[Any]] = []
        for name, sizes, timings in self._list_instances():
            values = [value for timing in timings for value in timing.list_values()[: len(suffixes)]]
            rows.append([name, *(None if value == "-" else value for value in values), *sizes])
        if self.metric in _SCORED_METRICS:
            for name, *scores in zip(("solved", "PAR-2"), *self.scores.values(), self.virtual_best, strict=True):
                cells = [None if suffix else score for score in scores for suffix in suffixes]
                rows.append([name, *cells, *[None] * len(self._size_columns)])
        rows += [[caveat, *[None] * len(header[1:] + self._size_columns)] for caveat in self.caveats]
        return format_csv([header + self._size_columns, *rows])

    def __str__(self) -> str:
        return "\n".join([self.caption, self.to_table().to_text(), *self.caveats])

    def __repr__(self) -> str:
        return f"<Summary of {len(self.backends):,} backends on {len(self.timings):,} instances>"

    def _repr_html_(self) -> str:
        return render_html_table(" ".join([self.caption, *self.caveats]), *self.to_table()[:2])

    def _get_value(self, row: Row) -> float | str:
        """Return the metric of a run. Without a value, return its status, or "-" if it finished."""
        is_finished = row["status"] == FINISHED
        if not is_finished and (self.metric != "partial_answers" or row[self.metric] is None):
            return row["status"]
        value = row["answers" if is_finished and self.metric == "partial_answers" else self.metric]
        return "-" if value is None else value

    def _compute_score(self, timings: list[Timing]) -> Score:
        times = [timing.median if timing.solved else 2 * (self.time_limit or math.inf) for timing in timings]
        par2 = statistics.fmean(times) if times and self.metric in _SCORED_METRICS else math.inf
        return Score(sum(timing.solved for timing in timings), None if par2 == math.inf else par2)

    def _select_best(self, by_backend: Mapping[str, Timing]) -> Timing:
        select = max if self.metric == "partial_answers" else min
        return select((timing for timing in by_backend.values() if timing.solved), default=Timing())

    def _list_instances(self) -> list[tuple[str, list[int | None], list[Timing]]]:
        """Return each instance's name with any reason for exclusion, its sizes, and its timings and virtual best."""
        return [
            (
                f"{name} ({self.excluded[name]})" if name in self.excluded else name,
                [_find_value(self._runs_by_instance[name], column) for column in self._size_columns],
                [*timings.values(), self._select_best(self.scored.get(name, {}))],
            )
            for name, timings in self.timings.items()
        ]

    def _format_timing(self, timing: Timing) -> str:
        median, minimum, maximum = map(self._format_value, timing.list_values())
        return f"{median} ({minimum} to {maximum})" if self._has_ranges and min(timing[:3]) < math.inf else median

    def _format_value(self, value: float | str | None) -> str:
        """Format a status or a value of the metric. Seconds get at least three significant digits."""
        if isinstance(value, int | float) and self.metric.endswith("seconds"):
            return f"{value:,.{max(0, 2 - math.floor(math.log10(value or 100)))}f}"
        return format_cell("status" if isinstance(value, str) else self.metric, value)


def _find_value(rows: list[Row], column: str) -> Any:
    """Return the value of `column`, or None if it is unknown or differs between `rows`."""
    values = {row.get(column) for row in rows} - {None}
    return values.pop() if len(values) == 1 else None
