"""`fibad hide`."""

import itertools
from typing import Annotated

import typer

import fibad_solver as fs
from fibad_solver.cli import options, reading_options, terminal

_MAX_LISTED_PATTERNS, _MAX_LISTED_ITEMS = 10, 3
_OPTIMALITY_MESSAGES = {
    "loss and deletions": "Optimal: at these levels, no hiding loses fewer itemsets, or as few with fewer deletions.",
    "loss": "Optimal for loss: no non-sensitive itemset is lost. Fewer deletions may suffice.",
    None: "Not proved optimal. A higher --effort may lose less.",
}


def hide(
    data: options.Data,
    threshold: options.Threshold,
    reading: reading_options.Reading,
    limits: options.Limits,
    sensitive: Annotated[str, typer.Option(metavar="FILE", help="An itemset or a rule `a b => c` on each line.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Write here, in the input's format.")],
    sensitive_encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sensitive file's encoding, if it is not that of the data.")
    ] = None,
    keep_col: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also write this column, which is not mined. Repeatable.")
    ] = None,
    min_confidence: Annotated[
        str | None,
        options.declare_option("Threshold", "The minimum confidence of a rule: 0.8 or 80%.", metavar="FRACTION"),
    ] = None,
    margin: Annotated[
        int, typer.Option(metavar="N", help="Patterns stay hidden even if N more rows contain them.")
    ] = 0,
    randomize: Annotated[
        bool,
        typer.Option(help="Set each target level (support or confidence) from a random pattern below the threshold."),
    ] = True,
    effort: Annotated[float, typer.Option(help="Bounds the search that improves the first result. 0 skips it.")] = 2,
    backend: options.BackendSpec = None,
) -> None:
    """Delete items or remove rows until the sensitive itemsets and rules can no longer be mined."""
    threshold.validate()
    options.validate_output_path(output, data, sensitive)
    with terminal.show_progress():
        source = fs.read_source(data, keep_col=keep_col or (), **reading.to_keywords())
        try:
            patterns = fs.read_sensitive(
                sensitive, source.transactions, encoding=sensitive_encoding or reading.encoding
            )
        except fs.InputError as error:
            if sensitive_encoding or not reading.encoding:
                raise
            hint = f"It was read as {reading.encoding}, like the data. --sensitive-encoding names another."
            raise fs.InputError(f"{error} ({hint})") from None
        result = fs.hide(
            source.transactions,
            patterns,
            min_support=threshold.min_support,
            min_count=threshold.min_count,
            min_confidence=min_confidence,
            margin=margin,
            randomize=randomize,
            effort=effort,
            backend=backend,
            **limits.to_keywords(),
        )
    notes = source.write_without(result.removed, output)
    print_line = terminal.print_note if output == "-" else terminal.print_output
    print_line(terminal.describe_data(source.transactions, result.ideal.min_count))
    for pattern in result.already_hidden[:_MAX_LISTED_PATTERNS]:
        text = "{" + ", ".join(sorted(map(str, pattern))) + "}" if isinstance(pattern, frozenset) else pattern
        print_line(f"Already hidden: {text}")
    if randomize and result.hidden:
        notes.insert(
            0, "The target levels were drawn at random. --no-randomize may lose less, but is easier to detect."
        )
    for line in [
        *_format_measures(result, min_confidence is not None),
        _OPTIMALITY_MESSAGES[result.optimal_for],
        *notes,
    ]:
        print_line(line)


def _format_measures(result: "fs.Hiding", has_confidence: bool) -> list[str]:
    uncounted = "not counted, as the rules are too many" if has_confidence else "not counted without --min-confidence"
    changes = itertools.islice(result.support_changes.items(), _MAX_LISTED_ITEMS)
    new_threshold = f". Frequent now means in at least {result.min_count:,} rows"
    measures = {
        "Hidden": f"{len(result.hidden):,}, and {len(result.already_hidden):,} already hidden",
        "Ideal borders": ", ".join(f"{len(family):,} {name}" for name, family in result.ideal.sides.items()),
        "Hiding failure": f"{result.hiding_failure:.0%} on a recount",
        "Misses cost": f"{result.misses_cost:.2%}, {result.misses:,} of {result.harmless:,} non-sensitive itemsets",
        "Artificial rules": uncounted if result.artificial_rules is None else f"{result.artificial_rules:,}",
        "Deletions": f"{result.deletions:,}",
        "Dissimilarity": f"{100 * result.dissimilarity:.3g}%",
        "Rows touched": f"{result.rows_touched:,} of {len(result.removed):,}",
        "Rows removed": f"{result.rows_dropped:,}{new_threshold if result.min_count != result.ideal.min_count else ''}",
        "Support changes": ", ".join(f"{item} {old:.2%} to {new:.2%}" for item, (old, new) in changes) or "none",
    }
    if result.artificial_itemsets:
        measures["Artificial sets"] = f"{result.artificial_itemsets:,} itemsets are frequent only in the output"
    return [f"{name + ':':18}{value}" for name, value in measures.items()]
