"""Options that several commands have in common.

A parameter annotated with one of these dataclasses is expanded to an option per field by `expand_option_groups`.
"""

import contextlib
import dataclasses
import functools
import glob
import inspect
import unicodedata
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import fibad_solver as fs
from fibad_solver.cli import terminal
from fibad_solver.cli.signal_handling import enforce_time_limit
from fibad_solver.io.files import get_display_name, get_extension
from fibad_solver.runtime.budget import count_available_cores
from fibad_solver.runtime.errors import InputError, build_options, resolve_min_count

Data = Annotated[str, typer.Argument(metavar="DATA", help="A file of transactions, or - for standard input.")]
Edges = Annotated[
    str, typer.Argument(metavar="EDGES", help="A hypergraph, one edge per line, or - for standard input.")
]
Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="The output file. Its extension selects the format."),
]
Title = Annotated[str | None, typer.Option(metavar="TEXT", help="The heading of the page that -o FILE.html writes.")]
BackendSpec = Annotated[
    str | None, typer.Option("--backend", metavar="SPEC", help="See `fibad backends`. Default: the fastest.")
]
MinerSpec = Annotated[str | None, typer.Option("--miner", metavar="SPEC", help="See `fibad backends`.")]
Only = Annotated[Literal["positive", "negative"] | None, typer.Option(help="Print only this border, one set per line.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Search or scan on the Dask cluster with this scheduler.")
]

Certify = Annotated[bool, typer.Option("--certify", help="Prove the result, and check the proof.")]


def declare_option(panel: str, help_text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel=panel)


TimeLimit = Annotated[
    float | None, declare_option("Limits", "Stop after this time, with exit code 3.", metavar="SECONDS")
]


@dataclasses.dataclass
class Threshold:
    min_support: Annotated[
        str | None, declare_option("Threshold", "A fraction of the rows: 0.8 or 80%.", metavar="FRACTION")
    ] = None
    min_count: Annotated[int | None, declare_option("Threshold", "A number of rows.", metavar="N")] = None

    def resolve_min_count(self, data: "fs.Transactions") -> int:
        return resolve_min_count(len(data), self.min_support, self.min_count)

    def validate(self) -> None:
        """Reject a missing or invalid threshold before the data is read."""
        resolve_min_count(1, self.min_support, self.min_count)


@dataclasses.dataclass
class Limits:
    threads: Annotated[
        int | None, declare_option("Limits", "Threads or processes. Default: the cores available.", metavar="N")
    ] = None
    time_limit: TimeLimit = None
    memory_limit: Annotated[
        str | None,
        declare_option(
            "Limits",
            "The maximum size of a result, as in 4GB. Default: a quarter of memory.",
            metavar="SIZE",
        ),
    ] = None

    resources = contextlib.ExitStack()
    """Contexts, such as a Dask client, that are closed when the command ends. All instances share this stack."""

    def to_keywords(self) -> dict[str, Any]:
        threads = count_available_cores() if self.threads is None else self.threads
        return {"threads": threads, "time_limit": self.time_limit, "memory_limit": self.memory_limit}


@dataclasses.dataclass
class ScanLimits(Limits):
    """The limits of a command that scans its transactions if they do not fit in memory."""

    partition_size: Annotated[
        str | None, declare_option("Limits", "Scan, in partitions of this size. Default: 32MB.", metavar="SIZE")
    ] = None
    sample_size: Annotated[
        str | None, declare_option("Limits", "The sample of a scan. Default: a quarter of a partition.", metavar="SIZE")
    ] = None
    spill_directory: Annotated[
        str | None, declare_option("Limits", "Where a scan regroups a long table by basket.", metavar="DIR")
    ] = None
    scheduler: Scheduler = None

    def read(self, reading: Any, path: str) -> Any:
        """Read transactions with the options `reading`, or open them for scanning and print the scan count at exit."""
        # Quantiles need all rows at once.
        if not self.partition_size and (reading.bins or fs.fits_in_memory(path, memory_limit=self.memory_limit)):
            return reading.read(path)
        keywords = {**vars(self), **self.to_keywords(), **reading.to_keywords()}
        executor = self.resources.enter_context(connect_cluster(self.scheduler))
        data = build_options(fs.scan_transactions, keywords | {"source": path, "executor": executor})
        self.resources.callback(lambda: terminal.print_note(f"Scans after the sampling pass: {data.scan_count}."))
        return data


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each dataclass parameter of `command` with a Typer option per field.

    The time limit of a `Limits` parameter applies to the entire command.
    """
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        parameter.name: parameter.annotation for parameter in declared if dataclasses.is_dataclass(parameter.annotation)
    }
    parameters = [parameter for parameter in declared if parameter.name not in groups]
    parameters += [parameter for group in groups.values() for parameter in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        limits = next((value for value in values.values() if isinstance(value, Limits)), Limits())
        with enforce_time_limit(limits.time_limit), limits.resources:
            command(**values)

    signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters])
    vars(run)["__signature__"] = signature
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


_PROBLEM_PANEL = "Which transversals"


@dataclasses.dataclass
class ProblemFlags:
    """The command-line form of `ProblemOptions`."""

    delta: Annotated[
        str,
        declare_option(_PROBLEM_PANEL, "Edges that a transversal may miss: 2, or a fraction such as 5%.", metavar="N"),
    ] = "0"
    variant: Annotated[
        Literal["minimal", "delta-free", "free"],
        declare_option(
            _PROBLEM_PANEL,
            "With --delta N: inclusion-minimal sets (minimal), or sets in which each item has more than N critical "
            "edges (delta-free) or at least one (free).",
        ),
    ] = "minimal"
    edge_weights: Annotated[
        str | None,
        declare_option(_PROBLEM_PANEL, "One weight per edge and line. --delta then bounds the weight.", metavar="FILE"),
    ] = None
    max_size: Annotated[int | None, declare_option(_PROBLEM_PANEL, "Only sets of at most K items.", metavar="K")] = None
    require: Annotated[
        list[str] | None, declare_option(_PROBLEM_PANEL, "Only sets with this item. Repeatable.", metavar="ITEM")
    ] = None
    forbid: Annotated[
        list[str] | None, declare_option(_PROBLEM_PANEL, "Only sets without this item. Repeatable.", metavar="ITEM")
    ] = None
    order: Annotated[
        Literal["canonical", "smallest", "cheapest"] | None,
        declare_option(_PROBLEM_PANEL, "Search smallest or cheapest first, so that --limit gives the top k."),
    ] = None
    weights: Annotated[
        str | None,
        declare_option(_PROBLEM_PANEL, "An item and its cost per line, 1 by default. Orders by cost.", metavar="FILE"),
    ] = None

    def to_keywords(self, edges: "fs.SetFamily", encoding: str | None = None) -> dict[str, Any]:
        """Read the weight files, and return the keyword arguments of `fs.transversals` for `edges`."""
        weights = fs.read_item_weights(self.weights, edges, encoding) if self.weights else None
        if weights is not None:
            terminal.print_note(
                f"{self.weights}: read as the weights of {len(weights):,} of {len(edges.labels):,} items."
            )
        edge_weights = fs.read_edge_weights(self.edge_weights, edges, encoding) if self.edge_weights else None
        if edge_weights is not None:
            terminal.print_note(f"{self.edge_weights}: read as the weights of the edges, {sum(edge_weights):,} in all.")
        return {
            "delta": self.delta,
            "variant": self.variant,
            "edge_weights": edge_weights,
            "max_size": self.max_size,
            "required": [find_label(text, edges) for text in self.require or ()],
            "forbidden": [find_label(text, edges) for text in self.forbid or ()],
            "order": self.order,
            "weights": weights,
        }


def find_labels(family: "fs.SetFamily", **texts_by_keyword: list[str] | None) -> dict[str, list[Hashable]]:
    """Apply `find_label` to the values of each repeatable flag that was given."""
    return {name: [find_label(text, family) for text in texts] for name, texts in texts_by_keyword.items() if texts}


def find_label(text: str, family: "fs.SetFamily") -> Hashable:
    """Return the label of `family` that an argument names: `text` itself, or else one that is displayed like it."""
    by_text = {unicodedata.normalize("NFKC", str(label)): label for label in family.labels}
    return text if text in family.id_by_label else by_text.get(unicodedata.normalize("NFKC", text), text)


def load_saved_result(source: str, threshold: Threshold, accepts_rules: bool = False) -> Any:
    """Load a source that is JSON or standard input and has no threshold. Return None for transactions."""
    if threshold != Threshold():
        threshold.validate()
        return None
    if source != "-" and get_extension(source) != ".json":
        raise InputError(
            "For transactions, give exactly one threshold: --min-support or --min-count. "
            f"A saved result must be JSON (-o RESULT.json), which {get_display_name(source)} is not."
        )
    try:
        saved = fs.load(source)
    except InputError as error:
        raise InputError(f"{error} (For transactions, give a threshold: --min-support or --min-count.)") from None
    if isinstance(saved, fs.Rules) and not accepts_rules:
        raise InputError(f"{get_display_name(source)} has no border: it is a table of rules.")
    terminal.print_note(f"{get_display_name(source)}: read as a saved result.")
    return saved


def validate_output_path(output: str | None, *inputs: str | None, is_campaign: bool = False) -> None:
    """Reject "-" as two inputs, and an `output` that is a directory, has no parent directory or is an input.

    It must not contain a program or a campaign either. If `is_campaign`, that check is left to the library.
    """
    if inputs.count("-") > 1:
        raise InputError("Only one file can be standard input.")
    if output is None or output == "-":
        return
    target = Path(output)
    if target.is_dir() or not target.resolve().parent.is_dir():
        raise InputError(f"Cannot write {output}: {'it is a directory' if target.is_dir() else 'no such directory'}.")
    matches = (match for path in filter(None, inputs) for match in (path, *glob.iglob(path, recursive=True)))  # noqa: PTH207
    ancestors = (target, *target.resolve().parents)  # an input directory contains its files
    if target.is_file() and any(
        Path(match).exists() and any(map(Path(match).samefile, ancestors)) for match in matches
    ):
        raise InputError(f"The output {output} is also an input. Choose another name.")
    if target.is_file() and not is_campaign:
        fs.Comparison.validate_output(output)


def is_html_output(output: str | None, title: str | None = None) -> bool:
    """Return whether `output` is an HTML file. Raise `InputError` if `title` is set for any other output."""
    is_html = output is not None and get_extension(output) in (".html", ".htm")
    if title is not None and not is_html:
        raise fs.InputError("--title is the heading of a page: add -o FILE.html.")
    return is_html


def get_source_name(path: str) -> str | None:
    """Return the file name of the data for a report. The directory is omitted, since reports get shared."""
    return None if path == "-" else Path(path).name


def connect_cluster(scheduler: str | None) -> contextlib.AbstractContextManager[Any]:
    """Return a context manager for a Dask client, or for None without an address."""
    if scheduler is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client

        return Client(scheduler, timeout=10)
    except ImportError:
        raise InputError('--scheduler needs Dask: install the extra, as in pip install ".[cluster]".') from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler {scheduler}: {error}.") from None
