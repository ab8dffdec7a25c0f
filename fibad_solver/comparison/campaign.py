"""A campaign: a set of runs, keyed by instance, algorithm and seed.

Resuming and merging are one operation: the union of two sets of runs whose setups are comparable. The runs of a
plan are pending, so that those which remain pending in the union are the ones to execute.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fibad_solver.comparison.columns import Row, format_instance, format_run, get_algorithm, group_rows
from fibad_solver.comparison.comparison import CAMPAIGN_KINDS, EXTENSIONS, Comparison, ComparisonFormat, Disagreement
from fibad_solver.comparison.isolation import RunJob, open_server
from fibad_solver.core.family import SetFamily
from fibad_solver.io.files import STANDARD_STREAM, PathLike, get_file_version, resolve_format
from fibad_solver.runtime.budget import Budget, iter_within_limits
from fibad_solver.runtime.errors import InputError, check_keywords, format_option
from fibad_solver.runtime.specs import format_spec

_DIGEST_DIGITS = 16
_MIXABLE_PREFIXES = ("the time limit", "the setting memory_limit", "the processor", "the version")
"""The prefixes of the messages of `_list_differences` that `allow_mixed` accepts: they affect only measurements."""
_UNRECORDED = "not recorded"
"""The processor if the setup has none, as in file format version 1. `_list_differences` always reports it."""


def run_campaign(
    plan: Comparison,
    iter_rows: Callable[[list[Row], RunJob], Iterator[Row]],
    limits: Budget,
    output: PathLike | None,
    format: ComparisonFormat | None,
    resume: bool = False,
    rerun: Collection[str] = (),
) -> Comparison:
    """Execute the pending runs of `plan`, or with `resume` those that `output` lacks.

    `iter_rows` receives the pending runs of one instance, and yields a row for each. The `answers` of a row are a
    family, which is cross-checked and then replaced by its size. A `KeyboardInterrupt` or an `InputError` gets the
    comparison so far as its `partial`.
    """
    # Standard output, a pipe or a device is written once, at the end.
    is_file = output and output != STANDARD_STREAM and not (Path(output).is_fifo() or Path(output).is_char_device())
    output_format = resolve_format(output or STANDARD_STREAM, format, EXTENSIONS, "a table")
    if resume and not (is_file and output_format == "json"):
        raise InputError(f"Only a JSON output file can be resumed, such as runs.json, got {output=} and {format=}.")
    file_version = output and get_file_version(output)
    comparison = _add_saved_runs(plan, Path(output), resume, rerun) if output and is_file else plan
    try:
        with open_server(limits, iter_rows.__module__) as run_job:
            for runs in group_rows(comparison.pending, format_instance).values():
                rows, answers_by_digest = iter_rows(runs, run_job), dict[str, SetFamily]()
                for run in runs:
                    Budget().report_progress(f"{format_run(run)}, run", len(comparison.rows) + 1)
                    comparison = _record_row(comparison, run | next(rows), answers_by_digest)
                    if output and get_file_version(output) != file_version:
                        raise InputError(
                            f"Another process has changed {output}, so the last run was not saved. Resume when that "
                            "process has ended, or give each process its own output and merge them."
                        )
                    if output and (is_file or not comparison.pending):
                        comparison.save(output, format)
                        file_version = get_file_version(output)
    except (KeyboardInterrupt, InputError) as error:
        vars(error)["partial"] = comparison
        raise
    return comparison


def _record_row(comparison: Comparison, row: Row, answers_by_digest: dict[str, SetFamily]) -> Comparison:
    """Replace the first pending run with `row`, and store its answers unless equal ones are stored."""
    if "answers" in row:
        answers = row["answers"].canonical()
        row |= {"answers": len(answers), "digest": answers.digest[:_DIGEST_DIGITS]}
        answers_by_digest.setdefault(row["digest"], answers)
    rows = (*comparison.rows, {column: row.get(column) for column in comparison.columns})
    return cross_check(replace(comparison, rows=rows, pending=comparison.pending[1:]), answers_by_digest)


def _add_saved_runs(plan: Comparison, path: Path, resume: bool, rerun: Collection[str]) -> Comparison:
    """Return `plan` with the runs saved at `path`, except those of the algorithms named in `rerun`.

    Without `resume`, return `plan` unchanged, or raise `InputError` if writing `path` would overwrite saved runs.
    """
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise InputError(f"Cannot write {path}: it is a directory, or its directory does not exist.")
    if not (resume and path.exists()):
        Comparison.validate_output(path, f"Add to it with {format_option('resume', True)}")
        return plan
    saved = Comparison.load(path)
    if saved.kind != plan.kind or "backends" not in saved.setup:
        raise InputError(f"Cannot resume {path}: it does not record a comparison of {plan.kind} with its settings.")
    rows = tuple(row for row in saved.rows if get_algorithm(row) not in rerun)
    names = set(map(get_algorithm, rows))
    setup = dict(saved.setup) | {
        section: {name: value for name, value in saved.setup[section].items() if name in names}
        for section in ("backends", "code")
    }
    # After a rerun, `_combine_runs` derives the disagreements of the remaining runs from their digests.
    saved = replace(saved, rows=rows, pending=(), disagreements=() if rerun else saved.disagreements, setup=setup)
    if differences := _list_differences(saved, plan):
        raise InputError(
            f"Cannot resume {path}: {differences[0]}. Revert that change, or choose another output. If only a "
            f"{plan.kind.removesuffix('s')} has changed, {format_option('rerun', 'NAME')} replaces its runs."
        )
    return _combine_runs(saved, plan)


@check_keywords
def merge_comparisons(*comparisons: Comparison | PathLike, allow_mixed: bool = False) -> Comparison:
    """Combine the runs of several comparisons of backends, or of miners, and cross-check their answers.

    Parameters
    ----------
    *comparisons : Comparison or path-like
        The comparisons, or the JSON files in which they are saved. A run that several of them share counts once.
    allow_mixed : bool, default False
        Accept different processors, library versions and limits, and list those in ``remarks``. PAR-2 then
        uses the largest time limit.

    Returns
    -------
    Comparison
        All runs.

    Raises
    ------
    InputError
        If one name stands for different inputs or backends, a run has two different measurements, or the machines or
        limits differ without ``allow_mixed``.

    Examples
    --------
    >>> rows = [{"instance": "path", "backend": name, "status": "finished", "seconds": 1.0} for name in ("a", "b")]
    >>> merge_comparisons(*(Comparison.from_rows("backends", [row]) for row in rows)).summary().backends
    ('a', 'b')
    """
    campaigns = [source if isinstance(source, Comparison) else Comparison.load(source) for source in comparisons]
    if len(kinds := {campaign.kind for campaign in campaigns}) != 1 or not kinds.issubset(CAMPAIGN_KINDS):
        raise InputError(f"Only comparisons of backends, or of miners, can be merged, got {sorted(kinds)}.")
    merged = campaigns[0]
    for campaign in campaigns[1:]:
        differences = _list_differences(merged, campaign)
        if conflicts := [text for text in differences if not text.startswith(_MIXABLE_PREFIXES)]:
            raise InputError(f"Cannot merge the comparisons: {conflicts[0]}.")
        if differences and not allow_mixed:
            raise InputError(
                f"Cannot merge the comparisons without {format_option('allow_mixed', True)}: {'; '.join(differences)}."
            )
        merged = _combine_runs(merged, campaign, differences)
    return merged


def _list_differences(old: Comparison, new: Comparison) -> list[str]:
    """Describe each value that both setups record, and that differs."""
    old_values, new_values = _flatten_setup(old), _flatten_setup(new)
    return [
        f"{name} has changed"
        if name.startswith(("the input", "the file"))
        else f"{name} was {value} and is now {new_values[name]}"
        for name, value in old_values.items()
        if new_values.get(name, value) != value or value == _UNRECORDED
    ]


def _flatten_setup(comparison: Comparison) -> dict[str, Any]:
    """Return the values that affect a run. Of the machine only the CPU model is used, since cluster nodes vary."""
    setup = comparison.setup
    nouns = {"settings": "setting", "backends": comparison.kind[:-1], "inputs": "input", "versions": "version of"}
    return {
        "the time limit": comparison.time_limit,
        "the processor": setup.get("machine", {}).get("processor", _UNRECORDED),
        **{
            f"the {noun} {key}": value
            for section, noun in nouns.items()
            for key, value in setup.get(section, {}).items()
            # File format version 2 stores these two settings. They select the runs, and do not affect any one run.
            if (section, key) not in (("settings", "repeats"), ("settings", "seeds"))
        },
        # `fibad compare` names the instance `a/g.dat` either `g` or, if two stems are equal, `a/g.dat`. One input
        # under both names is reported as a difference, because the union would count it as two instances.
        **{
            f"the name of {Path(run['instance']).name.partition('.')[0]} (digest {digest:.8})": run["instance"]
            for run in comparison.runs
            if (digest := setup.get("inputs", {}).get(format_instance(run)))
        },
        **{
            f"the file {path} of {name}": digest
            for name, digests in setup.get("code", {}).items()
            for path, digest in digests.items()
        },
    }


def _combine_runs(first: Comparison, second: Comparison, differences: Iterable[str] = ()) -> Comparison:
    """Return the union of the runs and of the setups, whose `differences` are recorded in the section `mixed`."""
    rows = {format_run(row): row for row in first.rows}
    for row in second.rows:
        if rows.setdefault(format_run(row), row) != row:
            raise InputError(f"Cannot merge two different measurements of the run {format_run(row)}.")
    pending = {key: run for run in (*first.pending, *second.pending) if (key := format_run(run)) not in rows}
    sections = {
        name: {**first.setup.get(name, {}), **second.setup.get(name, {})} for name in {**first.setup, **second.setup}
    }
    mixed = sections.get("mixed", {}) | dict.fromkeys(differences)
    setup = sections | {"mixed": mixed} if mixed else sections
    union = replace(
        first,
        rows=tuple(rows.values()),
        pending=tuple(pending.values()),
        time_limit=max(first.time_limit, second.time_limit, key=lambda seconds: seconds or math.inf),
        disagreements=(*second.disagreements, *first.disagreements),
        setup=setup,
    )
    return cross_check(union, {})


def cross_check(comparison: Comparison, answers_by_digest: Mapping[str, SetFamily]) -> Comparison:
    """Record a disagreement for each instance whose runs have different digests.

    It names a differing set if `answers_by_digest` has two of these results, in canonical order.
    """
    disagreements = {entry.instance: entry for entry in comparison.disagreements}
    for instance, rows in group_rows((row for row in comparison.rows if row.get("digest")), format_instance).items():
        if len({row["digest"] for row in rows}) > 1:
            entry = _describe_disagreement(instance, rows, answers_by_digest)
            if entry.members is not None or disagreements.get(instance, entry).members is None:
                disagreements[instance] = entry
    return replace(comparison, disagreements=(*disagreements.values(),))


def _describe_disagreement(instance: str, rows: list[Row], answers_by_digest: Mapping[str, SetFamily]) -> Disagreement:
    is_deterministic = len({(get_algorithm(row), row["digest"]) for row in rows}) == len(set(map(get_algorithm, rows)))
    runs = {get_algorithm(row) + ("" if is_deterministic else f" with seed {row['seed']}"): row for row in rows}
    answers = {digest: answers_by_digest[digest] for row in rows if (digest := row["digest"]) in answers_by_digest}
    if len(answers) < 2:
        return Disagreement(instance, None, {name: row["answers"] for name, row in runs.items()})
    first, second, *_ = answers.values()
    ids = _find_first_difference(first, second)
    copies = {digest: _count_copies(family, ids) for digest, family in answers.items()}
    return Disagreement(
        instance,
        frozenset(first.labels[item] for item in ids),
        {name: copies[row["digest"]] for name, row in runs.items() if row["digest"] in copies},
    )


def _find_first_difference(left: SetFamily, right: SetFamily) -> list[int]:
    """Return the first set whose multiplicity differs in two unequal families in canonical order."""
    common_offset_count, common_item_count = (
        np.append(first[: len(second)] != second[: len(first)], True).argmax()  # the length of the common prefix
        for first, second in ((left.offsets, right.offsets), (left.items, right.items))
    )
    index = int(np.searchsorted(left.offsets[:common_offset_count], common_item_count, "right")) - 1
    candidates = [family.get_ids(index).tolist() for family in (left, right) if index < len(family)]
    return min(candidates, key=lambda ids: (len(ids), ids))


def _count_copies(family: SetFamily, ids: list[int]) -> int:
    same_size = family.take(family.sizes == len(ids))
    return int((same_size.items.reshape(len(same_size), len(ids)) == ids).all(axis=1).sum())


def to_list(values: Any) -> list[Any]:
    """Convert one value, an iterable of values or None to a list."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(iter_within_limits(values, "an iterable argument"))
    return [] if values is None else [values]


def build_named(values: Any, build: Callable[[Any], Any], kind: str) -> dict[str, Any]:
    """Build each backend or method, keyed by its name in a mapping or in `NAME=SPEC`, and otherwise by its spec.

    A duplicate spec gets its position as a suffix.
    """
    by_name: dict[str, Any] = {}
    pairs = values.items() if isinstance(values, Mapping) else map(_split_name, to_list(values))
    for position, (name, spec) in enumerate(pairs, 1):
        instance = build(spec)
        if name is None:
            name = spec if isinstance(spec, str) else format_spec(instance)
            name = f"{name} ({position})" if name in by_name else name
        if str(name) in by_name or not str(name):
            raise InputError(f"Each {kind} needs a unique, non-empty name, got {name!r}.")
        by_name[str(name)] = instance
    if not by_name:
        raise InputError(f"Name at least one {kind} to compare.")
    return by_name


def _split_name(spec: Any) -> tuple[str | None, Any]:
    """Split `NAME=SPEC`. In a spec without a name, a colon precedes the first equals sign."""
    match = isinstance(spec, str) and re.fullmatch(r"([^:=]*)=(.*)", spec)
    return (match[1].strip(), match[2].strip()) if match else (None, spec)
