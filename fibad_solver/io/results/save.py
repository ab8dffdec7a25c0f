"""The JSON format of saved results. Every release reads the files of all earlier releases."""

import dataclasses
import hashlib
import itertools
import json
import math
import tempfile
import uuid
from collections.abc import Callable, Iterable
from typing import IO, Any, get_args

import numpy as np

from fibad_solver.core.borders import Borders, Quality
from fibad_solver.core.family import Label, ResultKind, SetFamily
from fibad_solver.core.labels import parse_json_label, sort_labels
from fibad_solver.io.files import PathLike, decode_text, get_display_name, read_bytes
from fibad_solver.io.results.records import FIELD, RecordWriter, peek_first_batch
from fibad_solver.io.sets.integers_kernel import are_ascending, parse_integers, scan_json_lists
from fibad_solver.runtime.errors import InputError

FORMAT, VERSION = "fibad-result", 1

_FILE_PREFIX = f'{{"format": "{FORMAT}", "version": {VERSION},\n'.encode()
_DESCRIPTIONS = {FORMAT: "a saved result", "fibad-rules": "a table of rules", "fibad-comparison": "a comparison"}
_BEFORE_SETS, _AFTER_SETS = b',\n"sets": [', b'],\n"supports": '
_MAX_SPOOL_BYTES = 1 << 24
"""Counts follow the sets in the file, so they are buffered: in memory up to this size, and then on disk."""
_BORDER_FIELD_TYPES = {
    "method": (str,),
    "min_count": (int, None),
    "rows": (int, None),
    "digest": (str, None),
    "certified": (bool,),
}
_KINDS_BY_TITLE = {"Frequent itemsets": "frequent itemsets", "Closed itemsets": "closed itemsets"}
"""Files of release 0.2 have no field `kind`, but the title of their caption implies it."""


def write_json(batches: Iterable[SetFamily], file: IO[bytes], source: str | None = None) -> None:
    """Write families that share their labels as one saved family, in constant memory.

    The first batch supplies the optional members: `caption` for itemsets, `contrast` for contrast patterns, and
    `problem` for the result of `minimum_transversal`.
    """
    first, batches = peek_first_batch(batches)
    problem = {"problem": first.problem} if getattr(first, "problem", None) else {}
    members = _dump(describe_caption(first, source) | problem)[1:-1]
    file.write(_FILE_PREFIX + members + b",\n" * bool(members) + b'"sets": ')
    _write_family(first, batches, file)
    file.write(b"}\n")


def describe_caption(result: object, source: str | None) -> dict[str, Any]:
    """Return the JSON member that stores the caption of `result`, if it has one."""
    caption = getattr(result, "caption", None)
    return {} if caption is None else {"caption": caption._asdict() | {"source": source or caption.source}}


def read_json(path: PathLike) -> Any:
    """Parse a JSON file. A list of sets in the exact layout of `save` is parsed by a kernel, into a `SetFamily`."""
    content, name, placeholder = read_bytes(path), get_display_name(path), uuid.uuid4().hex
    chunks, families, position = [], list[SetFamily](), 0
    while content.startswith(_FILE_PREFIX) and (start := content.find(_BEFORE_SETS + b"[", position)) >= 0:
        start, end = start + len(_BEFORE_SETS), content.find(_AFTER_SETS, start)
        if (parsed := parse_integers(memoryview(content)[start : end + 1], scan_json_lists)) is None:
            break
        chunks += [content[position : start - 1], b'{"%s": %d}' % (placeholder.encode(), len(families))]
        families.append(SetFamily(*parsed, ()))
        position = end + 1
    remainder = decode_text(b"".join([*chunks, content[position:]]), name)
    return parse_json(remainder, name, lambda value: families[value[placeholder]] if placeholder in value else value)


def parse_json(text: str, name: str, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None


def get_saved_kind(saved: Any) -> str | None:
    """Return a description of parsed JSON that this package wrote, or None for any other value."""
    return _DESCRIPTIONS.get(str(saved.get("format"))) if isinstance(saved, dict) else None


def result_from_json(saved: Any, name: str) -> Borders | SetFamily:
    """Convert the parsed content of the file `name` to a result, validating every field."""
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        cause = f"it is {description}" if (description := get_saved_kind(saved)) else f'it lacks "format": "{FORMAT}"'
        raise InputError(f"{name} is not a saved result: {cause}.")
    if isinstance(version := saved.get("version"), int) and version > VERSION:
        raise InputError(f"{name} has format version {version}, which needs a newer fibad-solver.")
    try:
        _get_field(saved, "version", int)
        if "sets" not in saved:
            return _parse_borders(_get_field(saved, "borders", dict))
        title = str(saved["caption"].get("title")) if isinstance(saved.get("caption"), dict) else ""
        return family_from_json(
            saved["sets"], "contrast patterns" if "contrast" in saved else _KINDS_BY_TITLE.get(title)
        )
    except (InputError, RecursionError) as error:
        raise InputError(f"{name} is damaged. {error}") from None


def family_to_json(family: SetFamily) -> dict[str, Any]:
    """Return a family as `save` stores it, for embedding in another JSON document."""
    return {
        "labels": list(map(_encode_label, family.labels)),
        "sets": family.id_lists(),
        "supports": None if family.supports is None else family.supports.tolist(),
        "rows": family.rows,
        "complete": family.complete,
        "kind": family.kind,
    }


def family_from_json(saved: Any, default_kind: str | None = None) -> SetFamily:
    """Invert `family_to_json`. Raise `InputError` for any value that it could not have returned."""
    labels = parse_json_label(_get_field(saved, "labels", list))
    _encode_label(labels)  # raises InputError for null, an object or a non-finite number
    sets, supports = _get_field(saved, "sets", list, SetFamily), _get_field(saved, "supports", list, None)
    rows, kind = _get_field(saved, "rows", int, None), saved.get("kind", default_kind)
    if kind not in (None, *get_args(ResultKind)):
        raise InputError(f"The field 'kind' cannot be {kind!r:.40}.")
    if labels != sort_labels(labels):
        raise InputError("The labels are repeated or out of order.")
    is_nested_list = isinstance(sets, list) and set(map(type, sets)) <= {list}
    if is_nested_list and _are_in_range([*itertools.chain(*sets)], len(labels)):
        sets = SetFamily.of_ids(sets, ())
    if isinstance(sets, list) or sets.items.max(initial=-1) >= len(labels):
        raise InputError(f"A set is not a list of indices into the {len(labels)} labels.")
    if supports is not None and not (len(supports) == len(sets) and _are_in_range(supports, (rows or 2**62) + 1)):
        raise InputError("The supports are not one row count for each set.")
    if not are_ascending(sets.offsets, sets.items):
        raise InputError("The items of a set are repeated or out of order.")
    return SetFamily(sets.offsets, sets.items, labels, supports, rows, _get_field(saved, "complete", bool), kind=kind)


def _write_family(first: Any, batches: Iterable[SetFamily], file: IO[bytes]) -> None:
    """Write `batches`, which start with `first`, as a JSON object.

    For contrast patterns, also write the member `contrast` of the enclosing object.
    """
    file.write(b'{"labels": ' + _dump(list(map(_encode_label, first.labels))) + _BEFORE_SETS)
    set_writer = RecordWriter(f",[{FIELD}]", list(map(str, range(len(first.labels)))), separator=",", empty="")
    count_writer = RecordWriter(f",{FIELD}", ())
    is_complete, separator = True, b""
    with (
        tempfile.SpooledTemporaryFile(_MAX_SPOOL_BYTES) as supports,
        tempfile.SpooledTemporaryFile(_MAX_SPOOL_BYTES) as other_supports,
    ):
        for batch in batches:
            is_complete &= batch.complete
            for chunk in set_writer.format(batch):
                file.writelines([separator, memoryview(chunk)[1:]])
                separator = b",\n"
            for spool, counts in (supports, batch.supports), (other_supports, getattr(batch, "other_supports", None)):
                if counts is not None:
                    spool.writelines(count_writer.format(batch, np.empty((0, len(batch)), np.int32), [counts]))
        prefix, suffix = (b"null", b"") if first.supports is None else (b"[", b"]")
        _copy_counts(supports, file, _AFTER_SETS + prefix, suffix)
        file.write(b",\n" + _dump({"rows": first.rows, "complete": is_complete, "kind": first.kind})[1:])
        if hasattr(first, "other_supports"):
            contrast = _dump({"target": str(first.target), "other_rows": first.other_rows})
            _copy_counts(other_supports, file, b',\n"contrast": %s, "other_supports": [' % contrast[:-1], b"]}")


def _copy_counts(spool: IO[bytes], file: IO[bytes], prefix: bytes, suffix: bytes) -> None:
    """Write the numbers in `spool`, which has a comma before each, between `prefix` and `suffix`."""
    spool.seek(len(b","))
    file.writelines(itertools.chain([prefix], iter(lambda: spool.read(_MAX_SPOOL_BYTES), b""), [suffix]))


def write_borders_json(
    result: Borders, file: IO[bytes], prefix: bytes = _FILE_PREFIX + b'"borders": ', suffix: bytes = b"}\n"
) -> None:
    """Write `result` as a JSON object between `prefix` and `suffix`, which by default complete a saved file."""
    fields = {name: getattr(result, name) for name in _BORDER_FIELD_TYPES} | {"seal": _compute_checksum(result)}
    fields |= {name: None for name in ("positive", "negative", "reference") if getattr(result, name) is None}
    file.write(prefix + _dump({**fields, "quality": result.quality and dataclasses.asdict(result.quality)})[:-1])
    for side, family in result.sides.items():
        file.write(b',\n"%s": ' % side.encode())
        _write_family(family, [family], file)
    if result.reference is not None:
        write_borders_json(result.reference, file, b',\n"reference": ', b"")
    file.write(b"}" + suffix)


def _parse_borders(saved: Any) -> Borders:
    fields = {name: _get_field(saved, name, *types) for name, types in _BORDER_FIELD_TYPES.items()}
    for name in ("positive", "negative", "reference"):
        parse = _parse_borders if name == "reference" else family_from_json
        fields[name] = None if _get_field(saved, name, dict, None) is None else parse(saved[name])
    if (quality := _get_field(saved, "quality", dict, None)) is not None:
        fields["quality"] = Quality(*(_get_field(quality, name, int, float, None) for name in Quality.__match_args__))
    if not (result := Borders(**fields)).sides:
        raise InputError("It has neither border.")
    return result if saved.get("seal") == _compute_checksum(result) else dataclasses.replace(result, certified=False)


def _compute_checksum(result: Borders) -> str | None:
    """Return the SHA-256 of everything that was certified, so that an edited file loads as not certified."""
    if not result.certified:
        return None
    sha256 = hashlib.sha256(_dump([getattr(result, name) for name in _BORDER_FIELD_TYPES]))
    for side, family in result.sides.items():
        sha256.update(_dump([side, list(map(_encode_label, family.labels)), len(family), family.rows, family.complete]))
        for array in (family.offsets, family.items, family.supports):
            sha256.update(b"" if array is None else array.astype(array.dtype.newbyteorder("<"), copy=False).data)
    return sha256.hexdigest()


def _get_field(saved: Any, name: str, *types: type | None) -> Any:
    """Return a required field that has one of `types`. No integer in the format is negative."""
    if not isinstance(saved, dict) or name not in saved:
        raise InputError(f"The field {name!r} is missing.")
    value = saved[name]
    if (None if value is None else type(value)) not in types or (type(value) is int and not 0 <= value < 2**62):
        raise InputError(f"The field {name!r} cannot be {value!r:.40}.")
    return value


def _are_in_range(values: list[Any], stop: int) -> bool:
    return not values or (set(map(type, values)) == {int} and min(values) >= 0 and max(values) < stop)


def _encode_label(label: Label) -> Any:
    if type(label) is tuple:
        return list(map(_encode_label, label))
    if isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    raise InputError(f"JSON cannot represent the label {label!r:.60}. Use strings, numbers or tuples of them.")


def _dump(value: Any) -> bytes:
    """Return `value` as UTF-8 JSON. A lone surrogate, which UTF-8 cannot encode, becomes its JSON escape."""
    return json.dumps(value, ensure_ascii=False, default=np.generic.item).encode(errors="backslashreplace")
