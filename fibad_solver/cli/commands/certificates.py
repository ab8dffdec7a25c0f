"""`fibad certify` and `verify`."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import typer

import fibad_solver as fs
from fibad_solver.cli import options, reading_options, terminal

DataOrEdges = Annotated[
    str | None, typer.Argument(metavar="DATA", help="A file of transactions, or of edges. A dual pair needs none.")
]

_PANEL = "Details of the claim"
_FLAGS_BY_CLAIM = {
    "--transversals": {"delta", "edge_weights", "max_size", "require", "forbid", "backend", "prover"},
    "--minimum": {"weights", "require", "forbid"},
    "--itemsets": {"closed", "max_size", "min_support", "min_count"},
    "a border": {"min_support", "min_count", "backend", "prover"},
}
"""The options that apply to each kind of claim."""
_RULES_HINT = "Rules cannot be certified. For their itemsets, run fibad certify DATA --itemsets FILE."
_EXIT_CODES = {"refuted": terminal.REFUTED, "unknown": terminal.INCOMPLETE}


@dataclasses.dataclass
class WeightOptions:
    """The options that define the cost of each item, and which edges a transversal may miss."""

    weights: Annotated[
        str | None,
        options.declare_option(_PANEL, "For a minimum: an item and its cost per line, 1 by default.", metavar="FILE"),
    ] = None
    delta: Annotated[
        str | None,
        options.declare_option(
            _PANEL, "How many edges a transversal may miss: 2, or a fraction such as 5%.", metavar="N"
        ),
    ] = None
    edge_weights: Annotated[
        str | None,
        options.declare_option(
            _PANEL, "The weight of each edge, one per line. --delta then bounds the weight.", metavar="FILE"
        ),
    ] = None


@dataclasses.dataclass
class ClaimOptions(WeightOptions):
    """The options that restrict a claim."""

    max_size: Annotated[
        int | None, options.declare_option(_PANEL, "Claim only the sets of at most K items.", metavar="K")
    ] = None
    require: Annotated[
        list[str] | None,
        options.declare_option(_PANEL, "Claim only the transversals with this item. Repeatable.", metavar="ITEM"),
    ] = None
    forbid: Annotated[
        list[str] | None,
        options.declare_option(_PANEL, "Claim only the transversals without this item. Repeatable.", metavar="ITEM"),
    ] = None

    def build_keywords(self, edges: "fs.SetFamily", encoding: str | None, *names: str) -> dict[str, Any]:
        """Read the weight files. Return the keywords "required" and "forbidden", and those listed in `names`."""
        flags: dict[str, Any] = dataclasses.asdict(self) | {"delta": self.delta or "0"}
        keywords = options.ProblemFlags(**flags).to_keywords(edges, encoding)
        return {key: keywords[key] for key in ("required", "forbidden", *names)}


def certify(
    threshold: options.Threshold,
    reading: reading_options.Reading,
    claim: ClaimOptions,
    limits: options.ScanLimits,
    data: DataOrEdges = None,
    positive: Annotated[str | None, typer.Option(metavar="FILE", help="A claimed positive border.")] = None,
    negative: Annotated[str | None, typer.Option(metavar="FILE", help="A claimed negative border.")] = None,
    result: Annotated[str | None, typer.Option(metavar="RESULT.json", help="Saved borders or itemsets.")] = None,
    itemsets: Annotated[
        str | None, typer.Option(metavar="FILE", help="A claimed list of all frequent itemsets.")
    ] = None,
    closed: Annotated[bool, typer.Option("--closed", help="Claim that the itemsets are all closed ones.")] = False,
    transversals: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The claimed minimal transversals of the edges in DATA. Repeat their --delta and constraints.",
        ),
    ] = None,
    minimum: Annotated[
        str | None, typer.Option(metavar="FILE", help="A claimed cheapest transversal of the edges in DATA.")
    ] = None,
    backend: options.BackendSpec = None,
    prover: Annotated[
        Literal["search", "diagram", "sat"] | None,
        typer.Option(help="Run only this prover. Default: all, as a portfolio."),
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="Save the certificate in this directory.")
    ] = None,
) -> None:
    """Prove that borders, itemsets, transversals or a minimum from any tool are exact, or refute them with a set."""
    paths = {"--transversals": transversals, "--minimum": minimum, "--itemsets": itemsets}
    kinds = [flag for flag in paths if paths[flag]] + ["a border"] * bool(positive or negative or result)
    if len(kinds) > 1:
        raise fs.InputError(f"{kinds[0]} cannot be combined with {kinds[1]}.")
    if data is None and any(paths.values()):
        raise fs.InputError(f"{kinds[0]} requires a file of {'transactions' if itemsets else 'edges'}.")
    kind = kinds[0] if kinds else "a border"
    applicable = _FLAGS_BY_CLAIM[kind] | (_FLAGS_BY_CLAIM["--itemsets"] if result else set())
    flags = vars(threshold) | vars(claim) | {"closed": closed or None, "backend": backend, "prover": prover}
    for name in (name for name, value in flags.items() if value not in (None, []) and name not in applicable):
        required_kinds = " or ".join(other for other, names in _FLAGS_BY_CLAIM.items() if name in names)
        raise fs.InputError(f"--{name.replace('_', '-')} requires {required_kinds}.")
    options.validate_output_path(
        None, data, positive, negative, result, *paths.values(), claim.edge_weights, claim.weights
    )
    has_threshold = threshold != options.Threshold()
    if has_threshold or (data is not None and result is None and kind == "a border"):
        threshold.validate()
    settings = {"backend": backend, "prover": prover, "save_to": output, **limits.to_keywords()}
    with terminal.show_progress(), _explain_reading_errors():
        if transversals and data:
            edges, claimed = reading.read_edges(data), reading_options.read_result(transversals)
            keywords = claim.build_keywords(edges, reading.encoding, "delta", "edge_weights", "max_size")
            certificate = fs.certify_transversals(edges, claimed, **keywords, **settings)
        elif minimum and data:
            edges, claimed = reading.read_edges(data), reading_options.read_result(minimum)
            keywords = claim.build_keywords(edges, reading.encoding, "weights")
            keywords |= {name: settings[name] for name in ("save_to", "time_limit", "memory_limit")}
            certificate = fs.certify_minimum(edges, claimed, **keywords)
        else:
            saved = None if result is None else fs.load(result)
            rows = None if data is None else limits.read(reading, data)
            if rows is not None:
                count = threshold.resolve_min_count(rows) if has_threshold else getattr(saved, "min_count", None)
                terminal.print_note(terminal.describe_data(rows, count))
            certificate = fs.certify(
                saved,
                rows,
                positive=None if positive is None else reading_options.read_result(positive, "positive"),
                negative=None if negative is None else reading_options.read_result(negative, "negative"),
                itemsets=None if itemsets is None else _read_itemsets(itemsets),
                closed=closed or None,
                max_size=claim.max_size,
                min_support=threshold.min_support,
                min_count=threshold.min_count,
                **settings,
            )
    if output is not None and not certificate:
        terminal.print_note(f"There is no proof, so nothing was written to {output}.")
    report_verdict(certificate)


def _read_itemsets(path: str) -> Any:
    """Read claimed itemsets. A saved result is loaded, since only that restores its threshold and its size bound."""
    sets = reading_options.read_result(path)
    return fs.load(path) if sets.kind and sets.layout.startswith("JSON") and path != "-" else sets


@contextlib.contextmanager
def _explain_reading_errors() -> Iterator[None]:
    """Report a limit as the verdict unknown, and add the right command to a reader's error about a file of rules."""
    try:
        yield
    except fs.LimitError as error:
        report_verdict(fs.Certificate("unknown", str(error)))
    except fs.InputError as error:
        if cause := re.match(r".* is a (table of rules|rule)\b", str(error)):
            raise fs.InputError(f"{cause[0]}. {_RULES_HINT}") from None
        raise


def report_verdict(certificate: "fs.Certificate") -> None:
    """Print the verdict on standard error. Exit with 1 if the claim is refuted, and with 3 if a limit was reached."""
    terminal.print_note(f"{certificate.status.capitalize()}: {certificate.reason}")
    if not certificate:
        raise typer.Exit(_EXIT_CODES[certificate.status])


def verify(
    directory: Annotated[str, typer.Argument(metavar="DIR", help="A directory that `fibad certify -o` wrote.")],
    reading: reading_options.Reading,
    expected: WeightOptions,
    limits: options.ScanLimits,
    data: DataOrEdges = None,
) -> None:
    """Check a saved certificate against its data, without a solver."""
    options.validate_output_path(None, data, expected.edge_weights, expected.weights)
    if data is None and expected != WeightOptions():
        raise fs.InputError("--delta, --edge-weights and --weights require a file of edges.")
    with terminal.show_progress():
        read_data = (
            reading.read_edges
            if fs.read_certificate_kind(directory) in ("transversals", "minimum")
            else lambda path: reading.read_and_describe(path, limits)
        )
        rows, keywords = None if data is None else read_data(data), {"delta": expected.delta, **limits.to_keywords()}
        if rows is not None and expected.edge_weights is not None:
            keywords["edge_weights"] = fs.read_edge_weights(expected.edge_weights, rows, reading.encoding)
        if rows is not None and expected.weights is not None:
            keywords["weights"] = fs.read_item_weights(expected.weights, rows, reading.encoding)
        certificate = fs.verify(directory, rows, **keywords)
    report_verdict(certificate)
