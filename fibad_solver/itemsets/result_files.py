"""Writing rules and contrast patterns to files, and loading every saved result."""

import json
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from fibad_solver.core.borders import Borders
from fibad_solver.core.caption import NO_CAPTION, parse_caption
from fibad_solver.core.family import SetFamily
from fibad_solver.core.labels import format_label, parse_json_label
from fibad_solver.core.streams import ResultStream
from fibad_solver.dualization.duality import compute_negative_border
from fibad_solver.io.files import TABLE_EXTENSIONS, PathLike, get_display_name, open_atomic, resolve_format
from fibad_solver.io.results.records import Schema, peek_first_batch, write_records
from fibad_solver.io.results.save import describe_caption, read_json, result_from_json, write_json
from fibad_solver.io.results.write_sets import SET_COLUMNS, format_token, format_tokens
from fibad_solver.itemsets.contrast import Patterns
from fibad_solver.itemsets.frequent.frequent_itemsets import Itemsets
from fibad_solver.itemsets.rules.rule_table import (
    ANTECEDENT,
    BASIC_MEASURES,
    CONSEQUENT,
    MEASURES,
    Rules,
    list_output_measures,
)
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import InputError

_RULES_FORMAT = "fibad-rules"
_RULE_COUNTS = "count", "antecedent_count", "consequent_count"

_LABEL_FORMATTERS = {"text": format_token, "json": lambda label: json.dumps(label, default=str)}
_PATTERN_SCHEMA = Schema(
    number_columns={
        **SET_COLUMNS,
        "other_count": lambda patterns: patterns.other_supports,
        "other_support": lambda patterns: patterns.other_supports / max(1, patterns.other_rows),
        "growth": lambda patterns: patterns.growth,
        "p_value": lambda patterns: patterns.p_value,
    },
    text_prefixes={"count": " #SUP: ", "other_count": " #OTHER: ", "growth": " #GROWTH: "},
)


@public_function
def write_rules(rules: Rules | ResultStream, path: PathLike, *, source: str | None = None) -> None:
    """Write rules with their counts and measures. An existing file is replaced atomically.

    Parameters
    ----------
    rules : Rules or ResultStream
        The result of ``rules`` or of ``iter_rules``. A stream is written in constant memory.
    path : str or path-like
        The output file, or ``"-"`` for standard output. The extension selects the format: ``.csv``, ``.json``,
        ``.tsv``, ``.parquet``, and text for any other.
    source : str, optional
        The name of the data set, which JSON stores in the caption.

    Raises
    ------
    InputError
        If ``rules`` is incomplete, or the file cannot be written.

    Examples
    --------
    >>> from fibad_solver import rules
    >>> write_rules(rules([["a", "b"], ["a"], ["c"]], min_count=1, min_confidence=1), "-")  # doctest: +SKIP
    b => a # count=1 support=0.3333 confidence=1 lift=1.5 leverage=0.1111 conviction=inf
    """
    format = resolve_format(path, None, TABLE_EXTENSIONS, "rules")
    stream = rules.iter_batches(Budget()) if isinstance(rules, Rules) else rules
    first, batches = peek_first_batch(stream if isinstance(rules, Rules | ResultStream) else [rules])
    if not isinstance(first, Rules):
        raise InputError(f"rules must be the result of rules or iter_rules, got a {type(rules).__name__}.")
    if not first.complete:
        raise InputError("Cannot write rules that a limit truncated: the file would not show that it is incomplete.")
    header = {"format": _RULES_FORMAT, "version": 1, "rows": first.rows, **describe_caption(first, source)}
    tokens = list(map(_LABEL_FORMATTERS.get(format, format_label), first.itemsets.labels))
    measures = list_output_measures(first, BASIC_MEASURES if format == "text" else MEASURES)
    schema = Schema(
        number_columns={name: attrgetter(f"{name}s") for name in _RULE_COUNTS}
        | {name: attrgetter(name) for name in measures},
        text_prefixes={"count": " # count="} | {name: f" {name}=" for name in measures},
        set_columns=("antecedents", "consequents"),
        get_sets=lambda batch: (batch.itemsets, batch.indices[[ANTECEDENT, CONSEQUENT]]),
    )
    with open_atomic(path) as file:
        file.write(f'{json.dumps(header)[:-1]}, "rules": ['.encode() if format == "json" else b"")
        write_records(batches, file, format, schema, tokens)
        file.write(b"\n]}\n" if format == "json" else b"")


@public_function
def write_patterns(patterns: Patterns | ResultStream, path: PathLike, *, source: str | None = None) -> None:
    """Write contrast patterns with their counts in both classes. ``read_sets`` reads the sets back.

    Parameters
    ----------
    patterns : Patterns or ResultStream
        The result of ``contrast``, or a stream whose batches are ``Patterns``.
    path : str or path-like
        The output file, or ``"-"`` for standard output. The extension selects the format: ``.csv``, ``.json``,
        ``.tsv``, ``.parquet``, and text for any other. An existing file is replaced atomically.
    source : str, optional
        The name of the data set, which JSON stores in the caption.

    Raises
    ------
    InputError
        If ``patterns`` is incomplete, or the file cannot be written.

    Examples
    --------
    >>> from fibad_solver import contrast
    >>> write_patterns(contrast([["ill", "a"], ["b"]], "ill"), "-")  # doctest: +SKIP
    a #SUP: 1 #OTHER: 0 #GROWTH: inf
    """
    format = resolve_format(path, None, TABLE_EXTENSIONS, "patterns")
    first, batches = peek_first_batch(patterns if isinstance(patterns, ResultStream) else [patterns])
    if not isinstance(first, Patterns):
        raise InputError(f"patterns must be the result of contrast, got a {type(patterns).__name__}.")
    first.require_complete("write")
    with open_atomic(path) as file:
        if format == "json":
            write_json(batches, file, source)
        else:
            prefixes = {**_PATTERN_SCHEMA.text_prefixes, **({"p_value": " #P: "} if first.caption.has_p_values else {})}
            write_records(
                batches,
                file,
                format,
                _PATTERN_SCHEMA._replace(text_prefixes=prefixes),
                () if format == "parquet" else format_tokens(first),
            )


def load(path: PathLike) -> Borders | SetFamily | Rules:
    """Read the JSON file that ``save``, ``write_sets``, ``write_rules`` or ``write_patterns`` wrote.

    Parameters
    ----------
    path : str or path-like
        The JSON file, or ``"-"`` for standard input.

    Returns
    -------
    Borders, SetFamily, Itemsets, Patterns or Rules
        The result, with its counts and its caption. Borders that were edited after their certification are not
        certified.

    Raises
    ------
    InputError
        If the file is damaged, is not a saved result, or has a newer format version.

    Examples
    --------
    >>> import tempfile, pathlib, fibad_solver as fs
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     fs.save(fs.borders([["a", "b"], ["a"]], min_count=2), path := pathlib.Path(directory, "result.json"))
    ...     load(path).negative.to_lists()
    [['b']]
    """
    return load_parsed_result(read_json(path), get_display_name(path))


def load_parsed_result(saved: Any, name: str) -> Borders | SetFamily | Rules:
    """Do the work of `load` for the parsed content of the file `name`."""
    try:
        if isinstance(saved, dict) and saved.get("format") == _RULES_FORMAT:
            return _parse_rules(saved)
        if isinstance(result := result_from_json(saved, name), Borders):
            return _migrate_borders(result, saved["borders"])
        return _parse_itemsets(saved, result) if "caption" in saved else result
    except InputError:  # a ValueError that already names the file
        raise
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error).removesuffix(".")
        raise InputError(f"{name} is damaged: {cause}.") from None


def _migrate_borders(result: Borders, saved: dict[str, Any]) -> Borders:
    """Restore `certified` for a file of release 0.1, which has no checksum, if its borders are still dual."""
    if result.reference:
        result = replace(result, reference=_migrate_borders(result.reference, saved["reference"]))
    # The JSON field "seal" is the checksum.
    if "seal" in saved or not saved["certified"] or result.positive is None or result.negative is None:
        return result
    is_dual = result.complete and compute_negative_border(result.positive, None, Budget()) == result.negative
    return replace(result, certified=is_dual)


def _parse_rules(saved: dict[str, Any]) -> Rules:
    if saved["version"] != 1:
        raise ValueError(f"this release cannot read version {saved['version']!r:.20} of the format")
    records, (rows,) = saved["rules"], _validate_counts([saved["rows"]], 1, 2**31).tolist()
    sides = [[*map(parse_json_label, rule[side])] for side in ("antecedents", "consequents") for rule in records]
    unions = [left + right for left, right in zip(sides[: len(records)], sides[len(records) :], strict=True)]
    counts = _validate_counts([rule[name] for name in _RULE_COUNTS for rule in records], 0, rows)
    if (counts.reshape(3, -1) < counts[: len(records)]).any():
        raise ValueError("the count of a rule exceeds its antecedent_count or consequent_count")
    itemsets = replace(SetFamily.from_sets(unions + sides), supports=counts, rows=rows)
    caption = parse_caption(saved["caption"]) if "caption" in saved else NO_CAPTION
    return Rules(itemsets, np.arange(len(counts), dtype=np.int32).reshape(3, -1), caption=caption)


def _parse_itemsets(saved: dict[str, Any], sets: SetFamily) -> Itemsets:
    arrays = sets.offsets, sets.items, sets.labels, sets.supports, sets.rows, sets.complete
    caption = parse_caption(saved["caption"])
    if "contrast" not in saved:
        return Itemsets(*arrays, caption, kind=sets.kind)
    (other_rows,) = _validate_counts([saved["contrast"]["other_rows"]], 0, 2**31).tolist()
    other_supports = _validate_counts(saved["contrast"]["other_supports"], 0, other_rows)
    if len(other_supports) != len(sets) or sets.supports is None or not sets.rows:
        raise ValueError("the patterns do not have a count in each class")
    return Patterns(*arrays, caption, other_supports, other_rows, str(saved["contrast"]["target"]), kind=sets.kind)


def _validate_counts(values: list[Any], minimum: int, maximum: int) -> np.ndarray:
    if not all(type(value) is int and minimum <= value <= maximum for value in values):
        raise ValueError(f"a count is not an integer from {minimum} to {maximum:,}")
    return np.array(values, np.int64)
