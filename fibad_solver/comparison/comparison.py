"""The result of a comparison: a table of runs, and its file formats."""

import json
import math
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import psutil

from fibad_solver.comparison.columns import (
    COLUMNS,
    FINISHED,
    HIDDEN_COLUMNS,
    NOT_RUN,
    OPTIONAL_COLUMNS,
    TEXT_COLUMNS,
    TITLES,
    Row,
    TextTable,
    format_cell,
    format_instance,
    format_run,
    get_algorithm,
    group_rows,
)
from fibad_solver.comparison.summary import Summary
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_set
from fibad_solver.core.notebook import render_html_table
from fibad_solver.io.files import STANDARD_STREAM, InputFile, PathLike, get_display_name, resolve_format, write_text
from fibad_solver.io.results.records import format_csv
from fibad_solver.io.results.save import family_from_json, family_to_json, read_json
from fibad_solver.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

ComparisonKind = Literal["backends", "miners", "methods", "thresholds"]
ComparisonFormat = Literal["table", "json", "csv", "markdown", "latex", "summary-csv"]

SCRIPT_EXTENSIONS = (".py", ".sh", ".pl", ".rb", ".js", ".R", ".jl", ".jar")
CAMPAIGN_KINDS = ("backends", "miners")
"""The kinds whose runs are keyed by instance, algorithm and seed, and have answers that are cross-checked."""

EXTENSIONS = {
    "table": ".txt",
    "json": ".json",
    "csv": ".csv",
    "markdown": ".md",
    "latex": ".tex",
    "summary-csv": ".csv",
}

FORMAT = "fibad-comparison"
VERSION = 3


@dataclass(frozen=True)
class Disagreement:
    """A set whose multiplicity differs between the backends that finished an instance."""

    instance: str
    members: frozenset[Label] | None
    """None if two differing results are not both in memory. Of a run loaded from a file, only the digest is known."""
    copies: Mapping[str, int]
    """The multiplicity of the set for each backend or, without `members`, each backend's number of sets."""

    def __str__(self) -> str:
        if self.members is None:
            counts = ", ".join(f"{count:,} by {backend}" for backend, count in self.copies.items())
            return f"The answers differ on {self.instance}: {counts}. Compare on it alone to see a differing set."
        verbs = {0: "missing from", 1: "given by"}
        clauses = [
            f"{verbs.get(multiplicity, f'given {multiplicity} times by')} "
            + " and ".join(backend for backend, copy_count in self.copies.items() if copy_count == multiplicity)
            for multiplicity in sorted(set(self.copies.values()), reverse=True)
        ]
        return f"The answers differ on {self.instance}: {format_set(self.members)} is {', but '.join(clauses)}."


@dataclass(frozen=True, repr=False)
class Comparison:
    """A table with one row per run. ``print`` displays it.

    Attributes
    ----------
    kind : {"backends", "miners", "methods", "thresholds"}
        What was compared.
    rows : tuple of dict
        One dict per run, with every key of ``columns`` and None for an unknown value. ``status`` is ``finished``,
        ``time-out``, ``memory limit``, ``crash`` or ``skipped``, and ``note`` has the cause of a failure.
    time_limit : float or None
        The time limit in seconds.
    disagreements : tuple of Disagreement
        For each ``instance`` with unequal results, one differing set as ``members``, and its ``copies`` by backend.
    pending : tuple of dict
        The key columns of the runs that were planned but not started.
    setup : mapping
        The library ``versions`` and the ``machine``. For backends and miners, also the ``settings``, the specs of the
        ``backends``, and digests of the ``inputs`` and of each backend's user ``code``. The keys of ``mixed``, if
        present, describe the differences between the setups of comparisons that were merged with ``allow_mixed``.
    """

    kind: ComparisonKind
    rows: tuple[Row, ...]
    time_limit: float | None = None
    disagreements: tuple[Disagreement, ...] = ()
    pending: tuple[Row, ...] = ()
    setup: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @staticmethod
    def from_rows(
        kind: ComparisonKind,
        rows: Iterable[Row],
        time_limit: float | None = None,
        disagreements: Iterable[Disagreement] = (),
        *,
        pending: Iterable[Row] = (),
        **setup: Mapping[str, Any],
    ) -> "Comparison":
        """Build a comparison for this machine. Missing columns are filled with None."""
        full_rows = tuple({column: row.get(column) for column in COLUMNS[kind]} for row in rows)
        seconds = None if time_limit is None or time_limit == math.inf else float(time_limit)  # JSON has no infinity.
        return Comparison(
            kind, full_rows, seconds, tuple(disagreements), tuple(pending), describe_environment() | setup
        )

    @property
    def runs(self) -> list[Row]:
        """The ``rows``, followed by the ``pending`` runs with the status ``not run``."""
        return [*self.rows, *(run | {"status": NOT_RUN} for run in self.pending)]

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys of each row."""
        return COLUMNS[self.kind]

    @property
    def complete(self) -> bool:
        """Whether every planned run finished."""
        return not self.pending and all(row["status"] == FINISHED for row in self.rows)

    @property
    def heading(self) -> str:
        """A one-line description."""
        finished = sum(row["status"] == FINISHED for row in self.rows)
        pending = f", {len(self.pending):,} {NOT_RUN}" if self.pending else ""
        verdict = ", answers differ" if self.disagreements else ""
        return f"{finished:,} of {len(self.runs):,} runs finished{pending}{verdict}"

    @property
    def verdict(self) -> str | None:
        """The outcome of cross-checking the results, or None unless backends or miners were compared."""
        if self.kind not in CAMPAIGN_KINDS or self.disagreements:
            return " ".join(map(str, self.disagreements)) or None
        instances = [format_instance(row) for row in self.rows if row["status"] == FINISHED]
        if len(set(instances)) == len(instances):
            return "No two runs finished the same problem, so no answers were checked."
        return "The answers of the runs that finished are equal."

    @property
    def remarks(self) -> list[str]:
        """A line for each run with a ``note``, for differences in setups or seeds, and for ``pending`` runs if any."""
        failures = [f"{format_run(row)}: {row['status']}. {row['note']}" for row in self.rows if row["note"]]
        return failures + self._caveats + ([f"The comparison stopped early: {self.heading}."] if self.pending else [])

    @property
    def _caveats(self) -> list[str]:
        """A sentence for each key of `setup["mixed"]`, and one for instances whose algorithms have unequal seeds."""
        caveats = [f"The runs have different setups: {difference}." for difference in self.setup.get("mixed", {})]
        instances = ", ".join(
            name for name, runs in group_rows(self.runs, format_instance).items() if _has_unequal_seeds(runs)
        )
        return caveats + ([f"The {self.kind} have different repeats or seeds on {instances}."] if instances else [])

    def to_table(self, omitted: Iterable[str] = ()) -> TextTable:
        """Return the rows as formatted text, without the columns in ``omitted``."""
        hidden = HIDDEN_COLUMNS.union(omitted) | {
            name for name in OPTIONAL_COLUMNS if all(row.get(name) is None for row in self.rows)
        }
        columns = [column for column in self.columns if column not in hidden]
        cells = [[format_cell(column, row[column]) for column in columns] for row in self.rows]
        return TextTable(
            [TITLES[column] for column in columns], cells, [column not in TEXT_COLUMNS for column in columns]
        )

    def summary(self, metric: str = "seconds", *, ranges: bool = False) -> Summary:
        """Aggregate one column by instance and backend.

        Parameters
        ----------
        metric : str, default "seconds"
            Any numeric column, such as ``"cpu_seconds"``, ``"clauses"`` or ``"conflicts"``. ``"memory"`` is
            ``"peak_bytes"``. Only finished runs have a value, except with ``"partial_answers"``, which is the number of
            answers that a run reached whether or not it finished.
        ranges : bool, default False
            Show the minimum and the maximum of the repeats beside each median.

        Returns
        -------
        Summary
            The medians and the virtual best. For a time, also the number of solved instances and PAR-2.

        Raises
        ------
        InputError
            If this is a sweep, or ``metric`` is not a numeric column.
        """
        if self.kind == "thresholds":
            raise InputError("A summary compares backends or methods, but this is a sweep. Use plot_sweep.")
        metrics = [
            column for column in self.columns if column not in {*TEXT_COLUMNS, "seed", "min_support", "min_count"}
        ]
        if (metric := "peak_bytes" if metric == "memory" else metric) not in metrics:
            raise InputError(f"metric must be one of {', '.join(metrics)}, got {metric!r}.")
        if metric == "cpu_seconds" and any(row["status"] == FINISHED and row[metric] is None for row in self.rows):
            raise InputError(
                "Some finished runs have no cpu_seconds, which file format version 1 did not record. Use seconds."
            )
        return Summary(
            self.runs, self.time_limit, [entry.instance for entry in self.disagreements], metric, ranges, self._caveats
        )

    @staticmethod
    def validate_output(output: PathLike, hint: str = "Choose another output") -> None:
        """Raise ``InputError`` if the file ``output`` contains a program, a campaign or an interrupted comparison."""
        is_file = output != STANDARD_STREAM and Path(output).is_file()
        try:
            head = InputFile(output).read_head(256) if is_file else b""
            saved = Comparison.load(output) if FORMAT.encode() in head else None
        except InputError:
            return
        if is_file and (str(output).endswith(SCRIPT_EXTENSIONS) or head.startswith((b"#!", b"\x7fELF"))):
            raise InputError(
                f"The output {output} is a script or a program, which may be an input. Choose another name."
            )
        if saved and (saved.pending or saved.kind in CAMPAIGN_KINDS):
            raise InputError(f"{output} contains a comparison: {saved.heading}. {hint}, or delete the file.")

    def to_frame(self) -> "pd.DataFrame":
        """Return the rows as a pandas frame, with ``pd.NA`` for an unknown value."""
        import pandas as pd

        return pd.DataFrame({column: pd.array([row[column] for row in self.rows]) for column in self.columns})

    def save(
        self, path: PathLike, format: ComparisonFormat | None = None, *, metric: str = "seconds", ranges: bool = False
    ) -> None:
        """Write the comparison atomically.

        Parameters
        ----------
        path : str or path-like
            The output file, or ``"-"`` for standard output.
        format : {"table", "json", "csv", "markdown", "latex", "summary-csv"}, optional
            By default, the extension of ``path`` selects the format. JSON stores everything, and CSV has a line per
            run. The last three formats contain the summary of a comparison of backends or miners, and otherwise the
            rows.
        metric, ranges
            As for ``summary``. With another metric than the default, a comparison of methods is summarized too.
        """
        summary = select_summary(self, metric, ranges)
        renderers = {
            "table": lambda: self._to_text(summary),
            "json": self._to_json,
            "csv": self._to_csv,
            "markdown": summary.to_markdown if summary else lambda: self.to_table().to_markdown(),
            "latex": summary.to_latex if summary else self._to_latex,
            "summary-csv": summary.to_csv if summary else self._to_csv,
        }
        write_text(path, renderers[resolve_format(path, format, EXTENSIONS, "a table")]())

    @staticmethod
    def load(path: PathLike) -> "Comparison":
        """Read a comparison that was saved as JSON.

        Parameters
        ----------
        path : str or path-like
            The file.

        Returns
        -------
        Comparison
            The saved comparison.

        Raises
        ------
        InputError
            If the file is corrupt or is not a comparison.
        """
        return parse_comparison(read_json(path), get_display_name(path))

    def __repr__(self) -> str:
        return f"<Comparison of {self.kind}: {self.heading}>"

    def __str__(self) -> str:
        return self._to_text(select_summary(self))

    def _to_text(self, summary: Summary | None) -> str:
        # The summary prints the caveats.
        notes = "\n".join(
            format_cell("note", line) for line in [*self.remarks, self.verdict] if line and line not in self._caveats
        )
        return "\n\n".join(str(block) for block in (self.to_table().to_text(), self.rows and summary, notes) if block)

    def _to_csv(self) -> str:
        return format_csv([self.columns, *(list(map(run.get, self.columns)) for run in self.runs)])

    def _to_latex(self) -> str:
        """Return the rows as LaTeX. Methods get a table per border, because one table would be wider than a page."""
        omitted_prefixes = [("negative",), ("positive", "uncovered")] if self.kind == "methods" else [()]
        return "\n\n\\medskip\n".join(
            self.to_table(column for column in self.columns if column.startswith(prefixes)).to_latex()
            for prefixes in omitted_prefixes
        )

    def _repr_html_(self) -> str:
        return render_html_table(
            f"Comparison of {self.kind}: {self.heading}. {self.verdict or ''}".strip(), *self.to_table()[:2]
        )

    def _to_json(self) -> str:
        disagreements_json = [
            {
                **vars(entry),
                "members": None if entry.members is None else family_to_json(SetFamily.from_sets([entry.members])),
            }
            for entry in self.disagreements
        ]
        fields = {"format": FORMAT, "version": VERSION, **vars(self), "disagreements": disagreements_json}
        # One line per run is readable and much faster than `indent`. The file is rewritten after every run. Inside a
        # JSON string a quote is escaped, so the replaced text occurs only between two objects.
        return json.dumps(fields).replace('}, {"instance":', '},\n {"instance":')


def _has_unequal_seeds(runs: list[Row]) -> bool:
    return len({frozenset(run.get("seed") for run in group) for group in group_rows(runs, get_algorithm).values()}) > 1


def select_summary(comparison: Comparison, metric: str = "seconds", ranges: bool = False) -> Summary | None:
    """Return the summary that tables and figures show. Methods have one only for another metric than the default."""
    has_summary = comparison.kind in CAMPAIGN_KINDS or metric != "seconds"
    return comparison.summary(metric, ranges=ranges) if has_summary else None


def parse_comparison(saved: Any, name: str) -> Comparison:
    try:
        return _parse_fields(saved)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it has no valid {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{name} is not a saved comparison: {cause}.") from None


def _parse_fields(saved: dict[str, Any]) -> Comparison:
    if saved["format"] != FORMAT:
        raise ValueError(f"its format is {saved['format']!r}")
    if saved["version"] not in range(1, VERSION + 1):
        raise ValueError(f"it is of version {saved['version']!r}, and this program reads versions 1 to {VERSION}")
    saved = {"pending": [], "setup": {}} | saved  # Version 1 lacks these fields, and the optional columns.
    rows = [
        {column: row.get(column) if column in OPTIONAL_COLUMNS else row[column] for column in COLUMNS[saved["kind"]]}
        for row in saved["rows"]
    ]
    for row_number, row in enumerate([*rows, *saved["pending"]], 1):
        for column, value in row.items():
            expected = str | None if column in HIDDEN_COLUMNS else str if column in TEXT_COLUMNS else int | float | None
            if not isinstance(value, expected) or (isinstance(value, int | float) and not 0 <= value < 2**63):
                raise ValueError(f"row {row_number} has {value!r:.60} for {column}")
    disagreements = [
        Disagreement(
            entry["instance"], entry["members"] and family_from_json(entry["members"])[0], dict(entry["copies"])
        )
        for entry in saved["disagreements"]
    ]
    limit = None if saved["time_limit"] is None else float(saved["time_limit"])
    setup = {name: dict(section) for name, section in saved["setup"].items()}
    if "backends" in setup:  # Version 2 has one section of files for all backends.
        code = setup.get("code") or dict.fromkeys(setup["backends"], setup.pop("files", {}))
        setup["code"] = {name: dict(digests) for name, digests in code.items()}
    return Comparison(saved["kind"], tuple(rows), limit, tuple(disagreements), tuple(saved["pending"]), setup)


_RECORDED_PACKAGES = ("fibad-solver", "numpy", "numba", "python-sat", "ortools")


def describe_environment() -> dict[str, dict[str, Any]]:
    """Return the library versions and the hardware. They do not identify the user or the host."""
    cpuinfo = Path("/proc/cpuinfo")  # On Linux, `platform.processor` returns only the architecture.
    model = cpuinfo.exists() and re.search(r"^model name\s*: (.*)", cpuinfo.read_text(), re.MULTILINE)
    return {
        "versions": {
            "python": platform.python_version(),
            **{package: version(package) for package in _RECORDED_PACKAGES},
        },
        "machine": {
            "system": platform.platform(),
            "processor": model[1] if model else platform.processor() or platform.machine(),
            "cores": psutil.cpu_count(),
            "memory_bytes": psutil.virtual_memory().total,
        },
    }
