"""`fibad borders`, `approximate` and `demo`."""

import dataclasses
from typing import Annotated

import typer

import fibad_solver as fs
from fibad_solver.cli import options, reading_options, terminal
from fibad_solver.cli.commands.certificates import report_verdict
from fibad_solver.io.files import get_extension

_BOTH_BORDERS_EXTENSIONS = (".json", ".csv", ".tsv", ".html", ".htm")


def borders(
    data: options.Data,
    threshold: options.Threshold,
    reading: reading_options.Reading,
    limits: options.ScanLimits,
    only: options.Only = None,
    backend: options.BackendSpec = None,
    miner: options.MinerSpec = None,
    certify: options.Certify = False,
    output: options.Output = None,
    title: options.Title = None,
) -> None:
    """Find the maximal frequent and the minimal infrequent itemsets."""
    threshold.validate()
    _validate_output(only, output, title, data)
    with terminal.show_progress(), options.connect_cluster(limits.scheduler) as executor:
        rows = limits.read(reading, data)
        min_count = threshold.resolve_min_count(rows)
        result = fs.borders(
            rows,
            min_count=min_count,
            only=only,
            backend=backend,
            miner=miner,
            executor=executor,
            **limits.to_keywords(),
        )
        if certify:
            report_verdict(fs.certify(result, rows, backend=backend, **limits.to_keywords()))
            result = dataclasses.replace(result, certified=True)
    _write_borders(result, only, output, title, data, rows, min_count)


def approximate(
    source: Annotated[
        str,
        typer.Argument(
            metavar="DATA|RESULT.json",
            help="Transactions, with a threshold; or exact borders saved by `fibad borders`.",
        ),
    ],
    threshold: options.Threshold,
    reading: reading_options.Reading,
    limits: options.Limits,
    method: Annotated[
        str,
        typer.Option(
            metavar="SPEC", help="hr, cover:distance=D, cover:size=K, delta:delta=N, staccato:lambda=L, contour."
        ),
    ] = "hr",
    only: options.Only = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The transactions from which RESULT.json was mined, to count supports."),
    ] = None,
    backend: options.BackendSpec = None,
    miner: options.MinerSpec = None,
    output: options.Output = None,
    title: options.Title = None,
) -> None:
    """Compute smaller borders that approximate the exact ones, and report their distance."""
    _validate_output(only, output, title, source, data)
    saved = options.load_saved_result(source, threshold)
    if saved is None and data is not None:
        raise fs.InputError("--data requires a saved result as the source, not transactions and a threshold.")
    if saved is not None and miner is not None:
        raise fs.InputError("--miner requires transactions and a threshold as the source, not a saved result.")
    # Text output of one border includes neither the quality nor the supports.
    measure = only is None or get_extension(output or "-") in (*_BOTH_BORDERS_EXTENSIONS, ".parquet")
    keywords = {"method": method, "only": only, "measure": measure, "backend": backend, **limits.to_keywords()}
    with terminal.show_progress():
        if saved is not None:
            transactions, min_count = None if data is None else reading.read(data), None
            result = fs.approximate(saved, data=transactions, **keywords)
        else:
            transactions = reading.read(source)
            min_count = threshold.resolve_min_count(transactions)
            result = fs.approximate(transactions, min_count=min_count, miner=miner, **keywords)
    _write_borders(result, only, output, title, source, transactions, min_count)


def _validate_output(only: str | None, output: str | None, title: str | None, *inputs: str | None) -> None:
    """Check the flags for the output before the data is read."""
    options.is_html_output(output, title)
    options.validate_output_path(output, *inputs)
    if output is not None and only is None and get_extension(output) not in _BOTH_BORDERS_EXTENSIONS:
        raise fs.InputError(
            f"The format of {output} stores one border: add --only positive or --only negative, "
            "or write both to a .json, .csv or .html file."
        )


def _write_borders(
    result: "fs.Borders",
    only: str | None,
    output: str | None,
    title: str | None,
    source: str,
    data: "fs.Transactions | None",
    min_count: int | None,
) -> None:
    """Write `result` to `output` or standard output, and describe it. `source` is the path of the input."""
    if options.is_html_output(output):
        rows = data if isinstance(data, fs.Transactions) else None  # a page needs the rows in memory
        fs.write_report(result, str(output), title=title, source=options.get_source_name(source), data=rows)
    elif output is not None or only is not None:
        fs.write_sets(result, output or "-")
    print_line = terminal.print_output if only is None else terminal.print_note
    if data is not None:
        print_line(terminal.describe_data(data, min_count))
    if only is None:
        _print_summary(result)
    if data is not None and min_count is not None:
        terminal.hint_if_nothing_is_frequent(data, min_count)


def _print_summary(result: "fs.Borders") -> None:
    terminal.print_output(f"Borders: {result.heading}.")
    header = ["border", "sets", "mean size", "largest"]
    rows: list[list[object]] = [
        [name, len(family), family.mean_size, int(family.sizes.max(initial=0))] for name, family in result.sides.items()
    ]
    if result.quality and result.reference:
        header += ["exact sets", "exact mean size", "distance", "mean distance"]
        for row, name in zip(rows, result.sides, strict=True):
            exact = result.reference.sides.get(name)
            row += [None, None] if exact is None else [len(exact), exact.mean_size]
            row += [getattr(result.quality, f"{name}_{measure}") for measure in ("distance", "mean_distance")]
    terminal.print_table(header, rows)
    if result.quality and result.quality.uncovered is not None:
        terminal.print_output(f"Maximal frequent sets left uncovered: {result.quality.uncovered:,}.")


_TABLE_1 = "ACEG BCEG ACEH ADFH BCFH BCEFH"
"""The running example of the FIBAD paper. Each word is a transaction, and each letter is an item."""


def demo() -> None:
    """Compute exact and approximate borders of built-in data: the FIBAD paper's Table 1, then synthetic baskets."""
    terminal.print_output(f"The paper's Table 1: {_TABLE_1}")
    exact = fs.borders([list(row) for row in _TABLE_1.split()], min_count=3)
    for result in (exact, fs.approximate(exact)):
        terminal.print_output(f"Borders: {result.heading}.")
        for name, family in result.sides.items():
            terminal.print_output(f"  {name}: {' '.join(''.join(map(str, members)) for members in family.to_lists())}")

    exact = fs.borders(baskets := fs.synthetic_baskets(), min_support="1%")
    terminal.print_output("")
    terminal.print_output(terminal.describe_data(baskets, exact.min_count))
    _print_summary(exact)
    terminal.print_output("")
    _print_summary(fs.approximate(exact))
