"""`fibad transversals`, `minimum`, `encode` and `generate`."""

from decimal import Decimal
from typing import Annotated, Any

import typer

import fibad_solver as fs
from fibad_solver.cli import options, reading_options, terminal
from fibad_solver.cli.commands.certificates import report_verdict
from fibad_solver.cli.signal_handling import enforce_time_limit
from fibad_solver.io.files import write_text
from fibad_solver.runtime.errors import format_count


def transversals(
    edges: options.Edges,
    problem_flags: options.ProblemFlags,
    reading: reading_options.SetReading,
    limits: options.Limits,
    backend: options.BackendSpec = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after N transversals.")] = None,
    count: Annotated[bool, typer.Option("--count", help="Print only their number.")] = False,
    sample: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Draw N transversals uniformly, with replacement.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="S", min=0, help="Draw the same sample on every run.")] = None,
    stream: Annotated[bool, typer.Option("--stream", help="Print in search order, without collecting them.")] = False,
    shards: Annotated[
        str | None, typer.Option(metavar="DIR", help="Let the workers write files into this directory.")
    ] = None,
    certify: options.Certify = False,
    scheduler: options.Scheduler = None,
    output: options.Output = None,
) -> None:
    """List, count or sample the minimal transversals of a hypergraph."""
    modes = {"--count": count, "--sample": sample, "--stream": stream, "--shards": shards, "--certify": certify}
    flags = modes | {"--output": output, "--limit": limit, "--scheduler": scheduler}
    for group in (modes, ("--shards", "--output"), ("--sample", "--limit"), ("--sample", "--scheduler")):
        if len(conflicting := [flag for flag in group if flags[flag]]) > 1:
            raise fs.InputError(f"{conflicting[0]} cannot be combined with {conflicting[1]}.")
    if certify and (limit is not None or problem_flags.variant != "minimal"):
        raise fs.InputError("--certify proves a complete list of minimal transversals, without --limit or --variant.")
    if seed is not None and not sample:
        raise fs.InputError("--seed requires --sample.")
    options.validate_output_path(output, edges, problem_flags.weights, problem_flags.edge_weights)
    hypergraph = reading.read_edges(edges)
    problem = problem_flags.to_keywords(hypergraph, reading.encoding)

    with terminal.show_progress(quiet=stream and not output), options.connect_cluster(scheduler) as executor:
        keywords = {**problem, **limits.to_keywords(), "backend": backend, "limit": limit, "executor": executor}
        if shards:
            terminal.print_note(f"Wrote {fs.write_shards(hypergraph, shards, **keywords):,} transversals to {shards}.")
            return
        if count:  # one more than the limit shows whether there are more
            total = fs.count_transversals(hypergraph, **{**keywords, "limit": limit and limit + 1})
        elif stream:
            result: Any = fs.iter_transversals(hypergraph, **keywords)
            fs.write_sets(result, output or "-")
        elif sample:
            result = fs.diagram(hypergraph, **problem, backend=backend, memory_limit=limits.memory_limit).sample(
                sample, seed
            )
        else:
            result = fs.transversals(hypergraph, **keywords)
        if certify:
            statement = {key: problem[key] for key in ("delta", "edge_weights", "max_size", "required", "forbidden")}
            report_verdict(fs.certify_transversals(hypergraph, result, **statement, **limits.to_keywords()))
    if count:  # Python refuses to format an int of over 4,300 digits
        write_text(output or "-", f"{Decimal(min(total, limit or total)):f}")
    elif not stream:
        fs.write_sets(result, output or "-")
    if limit and (total > limit if count else not result.complete):
        terminal.print_note(f"Stopped at the limit of {limit:,}. There are more.")


def minimum(
    edges: options.Edges,
    reading: reading_options.SetReading,
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="An item and its cost per line. Other items cost 1.")
    ] = None,
    delta: Annotated[
        str, typer.Option(metavar="N", help="Maximum number of edges to miss, or a fraction such as 5%.")
    ] = "0",
    edge_weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="One weight per edge and line. --delta then bounds the weight.")
    ] = None,
    require: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Include this item, even if redundant. Repeatable.")
    ] = None,
    forbid: Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Exclude this item. Repeatable.")] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="At this limit, print the best set so far and exit with code 3."),
    ] = None,
    memory_limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="For example 4GB. Default: a quarter of the memory.")
    ] = None,
    certify: options.Certify = False,
    output: options.Output = None,
) -> None:
    """Find a minimum-cost transversal of a hypergraph. Its cost and lower bound are printed on standard error."""
    if certify and (delta != "0" or edge_weights):
        raise fs.InputError(
            "--certify proves the cost of a set that misses no edge, without --delta or --edge-weights."
        )
    options.validate_output_path(output, edges, weights, edge_weights)
    problem_flags = options.ProblemFlags(
        delta=delta, edge_weights=edge_weights, require=require, forbid=forbid, weights=weights
    )
    # Only reading is interrupted at the time limit. The search checks the deadline itself, and returns its incumbent.
    budget = fs.Budget(time_limit=time_limit)
    with enforce_time_limit(time_limit):
        hypergraph = reading.read_edges(edges)
        all_keywords = problem_flags.to_keywords(hypergraph, reading.encoding)
    keywords = {name: all_keywords[name] for name in ("weights", "required", "forbidden")}
    tolerance = {name: all_keywords[name] for name in ("delta", "edge_weights")}
    with budget.activate(), terminal.show_progress():
        result = fs.minimum_transversal(hypergraph, **keywords, **tolerance, memory_limit=memory_limit)
    members = fs.SetFamily.from_sets([result.members])
    family = fs.SetFile(
        members.offsets,
        members.items,
        members.labels,
        complete=result.optimal,
        kind="minimum transversal",
        problem=result.problem,
    )
    fs.write_sets(family, output or "-")
    summary = f"{format_count(len(result.members), 'item')} at {result.verdict}."
    if not result.optimal:
        raise fs.TimeLimitError(f"The time limit of {time_limit} s passed. The best set so far has {summary}")
    terminal.print_note(summary)
    if certify:
        with budget.activate(), terminal.show_progress():
            certificate = fs.certify_minimum(hypergraph, result, **keywords, memory_limit=memory_limit)
        report_verdict(certificate)


def encode(
    edges: options.Edges,
    problem_options: options.ProblemFlags,
    reading: reading_options.SetReading,
    backend: Annotated[
        str, typer.Option(metavar="SPEC", help="sat for DIMACS or WCNF, cp-sat for its model: sat:encoding=trie.")
    ] = "sat",
    time_limit: options.TimeLimit = None,
    memory_limit: Annotated[
        str | None, options.declare_option("Limits", "The maximum size of the formula, as in 4GB.", metavar="SIZE")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="The output file.")] = None,
) -> None:
    """Write a hypergraph's formula with its variable map, and report its size. With costs, the format is WCNF."""
    options.validate_output_path(output, edges, problem_options.weights, problem_options.edge_weights)
    with enforce_time_limit(time_limit):
        hypergraph = reading.read_edges(edges)
        encoded = fs.encode(
            hypergraph,
            backend=backend,
            memory_limit=memory_limit,
            **problem_options.to_keywords(hypergraph, reading.encoding),
        )
    write_text(output or "-", encoded.text)
    terminal.print_note(f"{encoded.formula}.")
    if encoded.cost_unit != 1:
        terminal.print_note(f"Its costs are the weights times {1 / encoded.cost_unit}.")
    if not encoded.claims.minimal_models:
        terminal.print_note("Its models include transversals that are not minimal.")


def generate(
    spec: Annotated[
        str,
        typer.Argument(
            metavar="SPEC",
            help="A family and its number of vertices, as in matching:n=20. The families are matching, dual-matching, "
            "threshold, self-dual-threshold, self-dual-fano, path, cycle and random, as in "
            "random:n=50,m=100,p=0.8,seed=1 or random:n=50,m=100,size=3.",
        ),
    ],
    time_limit: options.TimeLimit = None,
    memory_limit: Annotated[
        str | None, options.declare_option("Limits", "The maximum size of the hypergraph, as in 4GB.", metavar="SIZE")
    ] = None,
    output: options.Output = None,
) -> None:
    """Write a benchmark hypergraph from the literature, one edge per line."""
    options.validate_output_path(output)
    edges = fs.generate(spec, time_limit=time_limit, memory_limit=memory_limit)
    fs.write_sets(edges, output or "-")
    terminal.print_note(f"{len(edges):,} edges over {len(edges.labels):,} vertices.")
