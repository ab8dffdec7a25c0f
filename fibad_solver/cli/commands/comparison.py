"""`fibad compare`, `sweep`, `report` and `backends`."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import fibad_solver as fs
from fibad_solver.cli import options, reading_options, terminal
from fibad_solver.io.files import UNSUPPORTED_EXTENSIONS, get_extension

_NON_INSTANCE_PATTERN = re.compile(
    r"(readme|licen[cs]e)(\..*)?|.*\.(md|tex|html|pdf|png|svg|py|pyc|sh|log|weights)", re.I
)
"""Names of the files in a directory that are not instances."""


TableFormat = Annotated[
    Literal["table", "json", "csv", "markdown", "latex", "summary-csv"] | None,
    typer.Option("--format", help="Default: the format that the extension of --output names, or else a table."),
]


@dataclasses.dataclass
class Thresholds:
    min_support: Annotated[
        list[str] | None,
        options.declare_option("Thresholds", "Fractions of the rows, as in 80%,70%. Repeatable.", metavar="FRACTIONS"),
    ] = None
    min_count: Annotated[
        list[int] | None, options.declare_option("Thresholds", "A number of rows. Repeatable.", metavar="N")
    ] = None

    def to_keywords(self) -> dict[str, Any]:
        """Return the thresholds that were given."""
        supports = [support for supports in self.min_support or [] for support in supports.split(",")]
        return {
            name: values for name, values in {"min_support": supports, "min_count": self.min_count}.items() if values
        }


@dataclasses.dataclass
class SummaryOptions:
    metric: Annotated[
        str,
        options.declare_option(
            "Summary", "The column to summarize and plot, as in conflicts or memory.", metavar="COLUMN"
        ),
    ] = "seconds"
    ranges: Annotated[
        bool, options.declare_option("Summary", "Show the minimum and the maximum beside each median.", "--ranges")
    ] = False


def compare(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE|DIRECTORY...", help="Hypergraphs or, with a threshold, files of transactions."),
    ],
    thresholds: Thresholds,
    problem: options.ProblemFlags,
    summary: SummaryOptions,
    reading: reading_options.Reading,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]SPEC", help="A backend, or exec:COMMAND. Repeatable. Default: all that support the problem."
        ),
    ] = None,
    miner: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]SPEC", help="Compare miners instead. Repeatable.")
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]SPEC",
            help="Compare approximation methods instead. Repeatable. --method paper selects those of the FIBAD paper.",
        ),
    ] = None,
    repeats: Annotated[
        int,
        options.declare_option(
            "Campaigns",
            "The number of runs of each backend on each instance, with vertices and edges shuffled.",
            metavar="N",
        ),
    ] = 1,
    seed: Annotated[
        int | None,
        options.declare_option("Campaigns", "The first shuffle's seed. Default with repeats: 0.", metavar="S"),
    ] = None,
    resume: Annotated[
        bool,
        options.declare_option(
            "Campaigns", "Keep the runs in the JSON file of --output, and execute only the missing ones.", "--resume"
        ),
    ] = False,
    rerun: Annotated[
        list[str] | None,
        options.declare_option("Campaigns", "Resume, but replace this backend's runs. Repeatable.", metavar="NAME"),
    ] = None,
    time_limit: Annotated[
        float, options.declare_option("Limits", "The time limit of each run.", metavar="SECONDS")
    ] = 60,
    memory_limit: Annotated[
        str | None,
        options.declare_option("Limits", "The maximum size of a run's result, as in 4GB.", metavar="SIZE"),
    ] = None,
    output: options.Output = None,
    format: TableFormat = None,
) -> None:
    """Run backends, miners or approximation methods side by side, each run in its own process.

    For a spec with encoding=, the input is not split into subproblems unless the spec has split=on.
    The output is saved after every run. For FILE.pdf or FILE.svg, the figures are written at the end.
    The exit code is 1 if the backends' answers differ, and otherwise 3 if a run did not finish.
    """
    threshold_keywords = thresholds.to_keywords()
    paths = [path for argument in files for path in _list_instance_files(argument)]
    has_default_options = (
        problem == options.ProblemFlags() and repeats == 1 and seed is None and not (resume or rerun or miner)
    )
    if method and not (threshold_keywords and has_default_options and len(paths) == 1 and len(backend or []) <= 1):
        raise fs.InputError(
            "--method takes one file of transactions, with --min-support or --min-count, at most one --backend, "
            "and no --delta, --repeats or other option for comparing backends."
        )
    if not threshold_keywords and reading.to_keywords().keys() - {
        field.name for field in dataclasses.fields(reading_options.SetReading)
    }:
        raise fs.InputError("Options for reading transactions need a threshold: --min-support or --min-count.")
    options.validate_output_path(output, *paths, problem.weights, problem.edge_weights, is_campaign=True)
    # An empty comparison validates the metric before any run.
    fs.Comparison("methods" if method else "miners" if miner else "backends", ()).summary(summary.metric)

    read = reading.read if threshold_keywords else reading.read_edges
    inputs: dict[str, Any] = {name: read(path) for name, path in _name_instances(paths).items()}
    for name, rows in inputs.items() if threshold_keywords else ():
        terminal.print_note(f"{name}: {terminal.describe_data(rows)}")
    first_input = next(iter(inputs.values()))
    settings: dict[str, Any] = {**threshold_keywords, "time_limit": time_limit, "memory_limit": memory_limit}
    # Only a regular file is saved after every run. Standard output, pipes and figures are written once, at the end.
    if (
        output
        and output != "-"
        and not _is_figure(output, format)
        and (Path(output).is_file() or not Path(output).exists())
    ):
        settings |= {"output": output, "format": format}
    try:
        with terminal.show_progress():
            if method:
                result = fs.compare_methods(first_input, method, backend=backend[0] if backend else None, **settings)
            else:
                # The weights and the required items may refer to the labels of any instance.
                settings |= problem.to_keywords(
                    first_input.extend_universe(label for sets in inputs.values() for label in sets.labels),
                    reading.encoding,
                )
                result = fs.compare(
                    inputs,
                    backend or None,
                    miners=miner or None,
                    repeats=repeats,
                    seed=seed,
                    resume=resume,
                    rerun=rerun or (),
                    **settings,
                )
    except (KeyboardInterrupt, fs.InputError) as error:
        if partial_result := getattr(error, "partial", None):
            _print_comparison(partial_result, output, format, summary)
        raise
    _finish_comparison(result, output, format, summary)


def _list_instance_files(argument: str) -> list[str]:
    """Return a file, or the instances below a directory in natural order, so that win400 precedes win1600."""
    if not (directory := Path(argument)).is_dir():
        return [argument]
    instances = []
    for path in sorted(
        directory.rglob("*"), key=lambda path: re.sub(r"\d+", lambda match: match[0].zfill(20), str(path))
    ):
        if not path.is_file() or any(name.startswith(".") for name in path.relative_to(directory).parts):
            continue
        if _NON_INSTANCE_PATTERN.fullmatch(path.name) or _is_saved_comparison(path):
            terminal.print_note(f"Skipped {path}, which is not an instance.")
        else:
            instances.append(str(path))
    if not instances:
        raise fs.InputError(f"The directory {argument} contains no instance.")
    return instances


def _is_saved_comparison(path: Path) -> bool:
    return path.suffix == ".json" and bool(re.match(rb'\s*\{\s*"format":\s*"fibad-comparison"', path.read_bytes()))


def _name_instances(paths: list[str]) -> dict[str, str]:
    """Name files by their stems, or by their paths if two stems are equal."""
    by_stem = {Path(path).stem: path for path in paths}
    return by_stem if len(by_stem) == len(set(paths)) else {path: path for path in paths}


def sweep(
    data: options.Data,
    thresholds: Thresholds,
    reading: reading_options.Reading,
    backend: options.BackendSpec = None,
    miner: options.MinerSpec = None,
    threads: Annotated[
        int | None, options.declare_option("Limits", "Threads or processes. Default: the cores available.", metavar="N")
    ] = None,
    time_limit: Annotated[
        float, options.declare_option("Limits", "The total time limit for all thresholds.", metavar="SECONDS")
    ] = 60,
    memory_limit: Annotated[
        str | None, options.declare_option("Limits", "The maximum size of one result, as in 4GB.", metavar="SIZE")
    ] = None,
    output: options.Output = None,
    format: TableFormat = None,
) -> None:
    """Show both borders' sizes over a range of supports, to help choose a threshold.

    Without thresholds, it descends from the highest item support until the borders exceed 100,000 sets.
    If a time or memory limit is reached, it shows the thresholds computed so far.
    """
    settings = options.Limits(threads, time_limit, memory_limit).to_keywords() | thresholds.to_keywords()
    options.validate_output_path(output, data)
    with terminal.show_progress():
        result = fs.sweep(reading.read_and_describe(data), backend=backend, miner=miner, **settings)
    _finish_comparison(result, output, format, SummaryOptions())


def _finish_comparison(
    result: "fs.Comparison", output: str | None, format: TableFormat, summary: SummaryOptions
) -> None:
    """Save and print `result`. Exit with a non-zero code if the backends disagree or a run did not finish."""
    if output and output != "-":
        _save_comparison(result, output, format, summary)
    _print_comparison(result, output, format, summary)
    if result.disagreements or not result.complete:
        raise typer.Exit(terminal.REFUTED if result.disagreements else terminal.INCOMPLETE)


def _print_comparison(
    result: "fs.Comparison", output: str | None, format: TableFormat, summary: SummaryOptions
) -> None:
    """Print `result` in `format`, or as a table if `format` applies to an output file."""
    printed_format = format if output in (None, "-") else None
    result.save("-", printed_format, **vars(summary))
    if printed_format not in (None, "table"):
        for line in [*result.remarks, *map(str, result.disagreements)]:
            terminal.print_note(line)


def _save_comparison(result: "fs.Comparison", output: str, format: TableFormat, summary: SummaryOptions) -> None:
    if _is_figure(output, format):
        terminal.print_note(
            f"Wrote {', '.join(map(str, fs.write_figures(result, output, metric=summary.metric)))}."
            + (" The cactus and scatter plots omit the instances whose answers differ." if result.disagreements else "")
            + "".join(f" The runs have different setups: {text}." for text in result.setup.get("mixed", ()))
        )
    else:
        result.save(output, format, **vars(summary))


def _is_figure(output: str, format: TableFormat) -> bool:
    return format is None and output.lower().endswith((".pdf", ".svg"))


def report(
    results: Annotated[
        list[str],
        typer.Argument(metavar="RESULT.json...", help="Saved borders, sets, rules or patterns, or saved comparisons."),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The output file, or - for standard output.")
    ],
    reading: reading_options.Reading,
    summary: SummaryOptions,
    title: options.Title = None,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="For borders: their transactions. Adds the most frequent items and pairs, and the supports of the "
            "negative border.",
        ),
    ] = None,
    format: TableFormat = None,
    allow_mixed: Annotated[
        bool, typer.Option("--allow-mixed", help="Merge comparisons from different machines or with different limits.")
    ] = False,
) -> None:
    """Write one self-contained HTML page about a saved result.

    For a comparison, --format or an output ending in .md, .tex, .csv or .txt writes the table that `compare -o` writes.
    An output ending in .pdf or .svg gets its figures. Several comparisons are merged, and can be saved as .json.
    The exit code is 1 if the answers of the merged comparisons differ.
    """
    options.validate_output_path(output, *results, data)
    is_merged, extension = len(results) > 1, get_extension(output)
    result = fs.merge_comparisons(*results, allow_mixed=allow_mixed) if is_merged else results[0]
    if format or extension in (".md", ".tex", ".txt", ".csv", ".pdf", ".svg") or (is_merged and extension == ".json"):
        _save_comparison(fs.Comparison.load(result) if isinstance(result, str) else result, output, format, summary)
    elif extension in (".json", ".png", ".parquet", *UNSUPPORTED_EXTENSIONS):
        raise fs.InputError(
            f"Cannot write a report as {extension}. Choose .html or, for a comparison, .md, .tex, .csv, .txt, .pdf or "
            ".svg. Only a merge of several comparisons is saved as .json."
        )
    else:
        rows = None if data is None else reading.read_and_describe(data)
        source = data and options.get_source_name(data)
        fs.write_report(result, output, title=title, source=source, data=rows, **vars(summary))
    if not isinstance(result, str) and result.disagreements:
        terminal.print_note(str(result.verdict))
        raise typer.Exit(terminal.REFUTED)


_HEADINGS = {"backend": "--backend", "encoding": "encoding=", "miner": "--miner", "method": "--method"}


def backends() -> None:
    """List the backends, encodings, solvers, miners and approximation methods, with their settings."""
    for keyword, algorithms in fs.backends().items():
        if keyword == "solver":
            terminal.print_output(f"solver=  {', '.join(solver.name for solver in algorithms)}, or a program on PATH")
        else:
            rows = [(name, summary, " ".join(settings)) for name, summary, settings in algorithms]
            terminal.print_table([_HEADINGS[keyword], "", "settings"], rows)
        terminal.print_output("")
    typer.echo(
        "A SPEC is a name with optional settings, as in sat:encoding=critical,solver=cadical195.\n"
        "FILE.py:Class instead of the name runs your own class.\n"
        "exec:COMMAND runs a program as a backend, as in 'exec:shd D_ {input} {output}'.\n"
        "The backend named default interleaves mmcs and zdd. It runs unless you name another."
    )
