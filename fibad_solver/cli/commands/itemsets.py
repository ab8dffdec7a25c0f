"""`fibad itemsets`, `rules`, `sensitive`, `contrast` and `recommend`."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any

import typer

import fibad_solver as fs
from fibad_solver.cli import options, reading_options, terminal
from fibad_solver.io.files import TABLE_EXTENSIONS, get_display_name, resolve_format
from fibad_solver.runtime.errors import validate_integer

MinConfidence = Annotated[
    str, options.declare_option("Threshold", "The minimum confidence: 0.8 or 80%.", metavar="FRACTION")
]
MaxPValue = Annotated[
    str | None,
    options.declare_option(
        "Threshold", "The family-wise significance level, such as 0.05. 1 only adds the p-values.", metavar="P"
    ),
]
MaxSize = Annotated[
    int | None, options.declare_option("Selection", "The maximum number of items in an itemset.", metavar="K")
]


@dataclasses.dataclass
class Selection:
    """The constraints on an itemset, other than its support."""

    positive: Annotated[
        str | None,
        options.declare_option(
            "Selection",
            "Keep only the subsets of this positive border: sets, or RESULT.json. The threshold is then optional.",
            metavar="FILE",
        ),
    ] = None
    max_size: MaxSize = None

    def read_arguments(
        self,
        path: str,
        threshold: options.Threshold,
        reading: reading_options.Reading,
        limits: options.ScanLimits,
        has_top: bool = False,
    ) -> dict[str, Any]:
        """Read and describe the data and the border. Return keywords for `fs.frequent_itemsets` or `fs.rules`."""
        has_threshold = threshold != options.Threshold() or (self.positive is None and not has_top)
        if has_threshold:
            threshold.validate()
        data, border = limits.read(reading, path), None
        if self.positive is not None:
            sets = reading_options.read_result(self.positive, "positive", data.labels)
            if not (border := sets.borders or sets):  # an empty file is more likely a mistake than an empty border
                raise fs.InputError(f"{get_display_name(self.positive)} has no sets.")
        min_count = threshold.resolve_min_count(data) if has_threshold else getattr(border, "min_count", None)
        terminal.print_note(terminal.describe_data(data, min_count))
        terminal.hint_if_nothing_is_frequent(data, min_count or 1)
        return {"data": data, **vars(threshold), **vars(self), **limits.to_keywords(), "positive": border}


@dataclasses.dataclass
class Destination:
    """Where a command sends its result: to a file, to standard output, or only its size to standard output."""

    count: Annotated[bool, options.declare_option("Selection", "Print only the number of results.", "--count")] = False
    output: options.Output = None
    title: options.Title = None

    @property
    def is_html(self) -> bool:
        return options.is_html_output(self.output, self.title)

    def validate(self, input_paths: list[str | None], *format_arguments: Any) -> None:
        """Check the flags before the data is read. `format_arguments` go to `resolve_format`."""
        if self.count and self.output:
            raise fs.InputError("--count cannot be combined with --output.")
        if not self.is_html:
            resolve_format(self.output or "-", None, *format_arguments)
        options.validate_output_path(self.output, *input_paths)

    def run(self, job: Callable[..., Any], write_file: Callable[..., None], data_path: str, /, **keywords: Any) -> int:
        """Call `job(**keywords)`, write its result or stream, and return its size. `write_file` writes all but HTML."""
        with terminal.show_progress():
            result = job(**keywords)
            if self.count:
                size = sum(map(len, result.iter_batches() if isinstance(result, fs.ResultStream) else [result]))
        if self.count:
            terminal.print_output(str(size))
            return size
        source = options.get_source_name(data_path)
        with terminal.show_progress(quiet=not self.output):
            if self.is_html:
                fs.write_report(result, str(self.output), title=self.title, source=source)
            else:
                write_file(result, self.output or "-", source=source)
        return result.count if isinstance(result, fs.ResultStream) else len(result)


def validate_rule_options(**keywords: Any) -> None:
    """Check keywords of `fs.rules` before the data is read. `iter_rules` validates them, and computes nothing."""
    fs.iter_rules([[0]], min_count=1, **keywords)


def itemsets(
    data: options.Data,
    threshold: options.Threshold,
    selection: Selection,
    reading: reading_options.Reading,
    limits: options.ScanLimits,
    destination: Destination,
    required: Annotated[
        list[str] | None,
        options.declare_option(
            "Selection", "An item that every itemset contains. Repeatable.", "--require", metavar="ITEM"
        ),
    ] = None,
    forbidden: Annotated[
        list[str] | None,
        options.declare_option(
            "Selection", "An item that no itemset contains. Repeatable.", "--forbid", metavar="ITEM"
        ),
    ] = None,
    min_size: Annotated[
        int, options.declare_option("Selection", "The minimum number of items in an itemset.", metavar="K")
    ] = 1,
    closed: Annotated[
        bool, options.declare_option("Selection", "Keep the sets with no superset of equal support.", "--closed")
    ] = False,
    top: Annotated[
        int | None,
        options.declare_option("Selection", "Keep the N most frequent. The threshold is then optional.", metavar="N"),
    ] = None,
    stream: Annotated[bool, typer.Option("--stream", help="Print in search order, in constant memory.")] = False,
) -> None:
    """List the frequent, the closed or the most frequent itemsets, with their counts."""
    destination.validate([data, selection.positive])
    if stream and (destination.count or destination.is_html):
        raise fs.InputError(f"--stream cannot be combined with {'--count' if destination.count else 'an HTML output'}.")
    arguments = selection.read_arguments(data, threshold, reading, limits, has_top=top is not None)
    arguments |= options.find_labels(arguments["data"], required=required, forbidden=forbidden)
    mine = fs.iter_frequent_itemsets if stream or destination.count else fs.frequent_itemsets
    destination.run(mine, fs.write_sets, data, min_size=min_size, closed=closed, top=top, **arguments)


def rules(
    data: options.Data,
    threshold: options.Threshold,
    min_confidence: MinConfidence,
    selection: Selection,
    reading: reading_options.Reading,
    limits: options.ScanLimits,
    destination: Destination,
    min_lift: Annotated[
        str | None, options.declare_option("Threshold", "The minimum lift, such as 1.5.", metavar="X")
    ] = None,
    max_p_value: MaxPValue = None,
    antecedent_contains: Annotated[
        list[str] | None,
        options.declare_option("Selection", "An item that must be before =>. Repeatable.", metavar="ITEM"),
    ] = None,
    consequent_in: Annotated[
        list[str] | None,
        options.declare_option("Selection", "An item that may be after =>. Repeatable.", metavar="ITEM"),
    ] = None,
    consequent: Annotated[
        list[str] | None,
        options.declare_option("Selection", "The item after =>. Repeat it for a set of items.", metavar="ITEM"),
    ] = None,
    max_consequent: Annotated[
        int | None, options.declare_option("Selection", "The maximum number of items after =>.", metavar="K")
    ] = None,
    minimal: Annotated[
        bool,
        options.declare_option(
            "Selection", "Omit a rule if a shorter antecedent is at least as confident.", "--minimal"
        ),
    ] = False,
    sort: Annotated[
        str | None,
        options.declare_option(
            "Selection",
            "Sort by support, confidence, lift, leverage, conviction, zhangs_metric, jaccard, certainty, kulczynski "
            "or p_value, the best first.",
            metavar="MEASURE",
        ),
    ] = None,
    top: Annotated[
        int | None,
        options.declare_option("Selection", "Keep the first N by --sort, or else by confidence.", metavar="N"),
    ] = None,
) -> None:
    """List the association rules, with support, confidence, lift, leverage and conviction."""
    arguments: dict[str, Any] = {
        "min_confidence": min_confidence,
        "min_lift": min_lift,
        "max_p_value": max_p_value,
        "max_consequent": max_consequent,
        "minimal": minimal,
        "sort": sort,
        "top": top,
    }
    validate_rule_options(**arguments)
    destination.validate([data, selection.positive], TABLE_EXTENSIONS, "rules")
    arguments |= selection.read_arguments(data, threshold, reading, limits)
    arguments |= options.find_labels(
        arguments["data"], consequent=consequent, antecedent_contains=antecedent_contains, consequent_in=consequent_in
    )
    arguments["sort"] = None if destination.count and top is None else sort  # counting in any order needs no memory
    rule_count = destination.run(fs.rules if destination.is_html else fs.iter_rules, fs.write_rules, data, **arguments)
    terminal.print_note(f"Rules: {rule_count:,}.")


def sensitive(
    data: options.Data,
    threshold: options.Threshold,
    min_confidence: MinConfidence,
    selection: Selection,
    reading: reading_options.Reading,
    limits: options.ScanLimits,
    miner: options.MinerSpec = None,
    output: options.Output = None,
) -> None:
    """List the frequent itemsets that have a confident rule, as input for `fibad hide`."""
    validate_rule_options(min_confidence=min_confidence)
    destination = Destination(output=output, title="Sensitive itemsets" if options.is_html_output(output) else None)
    destination.validate([data, selection.positive])
    arguments = selection.read_arguments(data, threshold, reading, limits)
    set_count = destination.run(
        fs.sensitive_itemsets, fs.write_sets, data, min_confidence=min_confidence, miner=miner, **arguments
    )
    terminal.print_note(f"Sensitive itemsets: {set_count:,}.")


def contrast(
    data: options.Data,
    targets: Annotated[
        list[str], typer.Option("--target", metavar="ITEM", help="The item that defines the class, such as type=p.")
    ],
    threshold: options.Threshold,
    reading: reading_options.Reading,
    limits: options.Limits,
    destination: Destination,
    max_other: Annotated[
        str,
        options.declare_option(
            "Threshold", "The maximum number or fraction of the rows without the target.", metavar="N"
        ),
    ] = "0",
    max_size: MaxSize = None,
    max_p_value: MaxPValue = None,
    top: Annotated[
        int | None, options.declare_option("Selection", "Keep the N most frequent with the target.", metavar="N")
    ] = None,
    backend: options.BackendSpec = None,
) -> None:
    """List the minimal itemsets that distinguish the rows with an item from the others.

    The threshold applies to the rows with the target, and defaults to one row.
    """
    if len(targets) > 1:
        raise fs.InputError("One item defines the class: give --target once.")
    destination.validate([data], TABLE_EXTENSIONS, "patterns")
    rows = reading.read_and_describe(data)
    pattern_count = destination.run(
        fs.contrast,
        fs.write_patterns,
        data,
        data=rows,
        target=options.find_label(targets[0], rows),
        max_other=max_other,
        max_size=max_size,
        max_p_value=max_p_value,
        top=top,
        backend=backend,
        **vars(threshold),
        **limits.to_keywords(),
    )
    terminal.print_note(f"Patterns: {pattern_count:,}.")


def recommend(
    source: Annotated[
        str,
        typer.Argument(metavar="DATA|RESULT.json", help="Transactions, with a threshold; or a saved border or rules."),
    ],
    basket: Annotated[list[str], typer.Argument(metavar="ITEM...", help="The items of the basket.")],
    threshold: options.Threshold,
    reading: reading_options.Reading,
    limits: options.Limits,
    min_confidence: Annotated[
        str | None,
        options.declare_option(
            "Threshold", "Rank from the rules with this confidence, not from the border.", metavar="FRACTION"
        ),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="The number of items to list.")] = 10,
) -> None:
    """Rank items for a basket, each with the border set or the antecedent that explains it."""
    validate_integer(top, "top", 1)
    result = options.load_saved_result(source, threshold, accepts_rules=True)
    if result is not None and min_confidence is not None:
        raise fs.InputError("--min-confidence requires transactions and a threshold as the source, not a saved result.")
    if isinstance(result, fs.Rules):  # a file of rules lists only their items, so an unknown one need not be a typo
        labels = [options.find_label(text, result.itemsets) for text in basket]
        if unknown := [repr(label) for label in labels if label not in result.itemsets.id_by_label]:
            terminal.print_note(f"Ignored, because no rule contains them: {', '.join(unknown)}.")
    elif result is not None:
        labels = _parse_basket(basket, next(iter(result.sides.values())) if isinstance(result, fs.Borders) else result)
    else:
        with terminal.show_progress():
            rows = reading.read(source)
            min_count, labels = threshold.resolve_min_count(rows), _parse_basket(basket, rows)
            keywords = {"min_count": min_count, **limits.to_keywords()}
            result = (
                fs.positive_border(rows, **keywords)
                if min_confidence is None
                else fs.rules(rows, min_confidence=min_confidence, max_consequent=1, **keywords)
            )
        terminal.print_note(terminal.describe_data(rows, min_count))
        terminal.hint_if_nothing_is_frequent(rows, min_count)
    recommendations = fs.recommend(result, labels, top=top)
    terminal.print_table(["item", "score", "explained by"], [entry.format_row() for entry in recommendations])
    if not recommendations and isinstance(result, fs.Rules):
        terminal.print_note("No rule leads from items of the basket to another item.")
    if not all(recommendation.score for recommendation in recommendations):
        terminal.print_note(
            "An item with score 0 is in no set with an item of the basket, and is ranked by popularity."
        )


def _parse_basket(basket: list[str], family: "fs.SetFamily") -> list[Any]:
    """Convert arguments to labels of `family`. An unknown one is an error, since it is most likely a typo."""
    ids = family.find_ids([options.find_label(text, family) for text in basket], "basket")
    return [family.labels[item] for item in ids]
