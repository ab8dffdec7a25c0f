"""Writing and reading the directory of a saved certificate. Every later release must read versions 1 and 2."""

import hashlib
import itertools
import json
import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from fibad_solver.certification.arguments import to_flat_sets
from fibad_solver.certification.checker.checks import FamilyDeriver, ProofChunks, ProofSource, check_claim
from fibad_solver.certification.checker.claim import Claim, FlatSets, renumber_sets
from fibad_solver.certification.checker.proof import GapFormula
from fibad_solver.certification.proof_text import (
    LRAT_LISTS_PER_LINE,
    convert_drat_to_lrat,
    format_chunk,
    iter_dimacs_chunks,
    iter_proof_chunks,
)
from fibad_solver.core.family import SetFamily
from fibad_solver.core.labels import parse_json_label, sort_labels
from fibad_solver.core.transactions import Transactions
from fibad_solver.io.files import STANDARD_STREAM, PathLike, read_bytes
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError

FORMAT, VERSION = "fibad-certificate", 2
CLAIM_FILE, _FORMULA_FILE, _LRAT_FILE, _SCRIPT_FILE = _FILES = (
    "certificate.json",
    "formula.cnf",
    "proof.lrat",
    "check.py",
)
_DRAT_FILE = "proof.drat"
"""The proof of version 1, which has no script."""
TREE_FILE = "proof.jsonl"
"""The proof of a minimum: a branch-and-bound tree, with one step per line in depth-first order."""
_FILES_BY_PATTERN = {
    rb'"version":\s*1\b': (CLAIM_FILE, _FORMULA_FILE, _DRAT_FILE),
    rb'"kind":\s*"itemsets"': (CLAIM_FILE, _SCRIPT_FILE),
    rb'"kind":\s*"minimum"': (CLAIM_FILE, TREE_FILE, _SCRIPT_FILE),
}
"""The files of a certificate whose `certificate.json` matches each pattern. Any other has `_FILES`."""
_SETS_PER_CHUNK = 20_000
_BYTES_PER_LIST, _BYTES_PER_ITEM = 100, 24
"""Estimated size of a saved set as a Python list."""

Check = Callable[[Any, Budget, Path | None], Claim]
"""Returns a claim only if it is true, with all its families and counts. It writes the proof if it gets a directory."""


class SavedCertificate:
    """The parsed `certificate.json` of a directory. Each getter validates its field."""

    def __init__(self, directory: PathLike, budget: Budget) -> None:
        self.directory, self.path, self._budget = directory, Path(directory, CLAIM_FILE), budget
        content = read_bytes(self.path)
        byte_count = _BYTES_PER_LIST * content.count(b"[") + _BYTES_PER_ITEM * content.count(b",")
        budget.check_memory(byte_count, f"the sets of {self.path}")
        try:
            self.fields = json.loads(content)
            if not isinstance(self.fields, dict) or self.fields.get("format") != FORMAT:
                raise InputError(f"{self.path} is not a fibad certificate.")
            if (version := self.get_field("version")) not in (1, VERSION):
                raise InputError(f"{self.path} has version {version!r:.20}, which may need a newer fibad-solver.")
            self.labels = tuple(map(parse_json_label, self.get_field("items")))
            self.require(self.labels == sort_labels(self.labels), "the items are repeated or out of order")
        except InputError:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{self.path} is damaged: {error}.") from None
        proof_name = TREE_FILE if self.get_field("kind") == "minimum" else _DRAT_FILE if version == 1 else _LRAT_FILE
        self.version, self.proof_path = version, Path(directory, proof_name).absolute()

    def require(self, condition: object, error_message: str) -> None:
        if not condition:
            raise InputError(f"{self.path} is damaged: {error_message}.")

    def get_field(self, key: str) -> Any:
        self.require(key in self.fields, f"it lacks {key!r}")
        return self.fields[key]

    def get_integer(self, key: str, minimum: int) -> int:
        self.require(
            type(value := self.get_field(key)) is int and value >= minimum, f"{key} is not an integer >= {minimum}"
        )
        return value

    def convert_integers(self, values: Any, bound: int, key: str) -> np.ndarray:
        """Return `values`, which are from the field `key`, as an array of integers in `range(bound)`."""
        self.require(type(values) is list and set(map(type, values)) <= {int}, f"{key} is not a list of integers")
        numbers = np.array(values)
        self.require(((numbers >= 0) & (numbers < bound)).all(), f"{key} has a number that is out of range")
        return numbers.astype(np.int64, copy=False)

    def get_items(self, key: str) -> tuple[int, ...]:
        return tuple(self.convert_integers(self.get_field(key), len(self.labels), key).tolist())

    def pop_family(self, role: str) -> FlatSets:
        """Return a family, and free its Python lists."""
        sets, chunks = self.get_field(role), []
        self.require(type(sets) is list and set(map(type, sets)) <= {list}, f"{role} is not a list of lists")
        for start in range(0, len(sets) + 1, _SETS_PER_CHUNK):
            self._budget.report_progress("sets read", start)
            items = list(itertools.chain.from_iterable(sets[start : start + _SETS_PER_CHUNK]))
            chunks.append(self.convert_integers(items, len(self.labels), role).astype(np.int32))
        offsets = np.cumsum([0, *map(len, self.fields.pop(role))])
        return renumber_sets(offsets, np.concatenate(chunks), self.labels, self.labels)

    def match_data(self, data: SetFamily | None) -> FlatSets:
        """Return `data` over the saved universe, if it is the data of this certificate."""
        if data is None:
            raise InputError(f"The certificate in {self.directory} is about data: give the transactions or edges.")
        digest = str(self.get_field("digest"))
        # Partitioned rows have no order, so only their recount shows whether an older, ordered digest applies.
        if digest != getattr(data, "multiset_digest", None) and not (
            digest == _compute_digest(data) if isinstance(data, SetFamily) else data.matches_digest(digest)
        ):
            raise InputError(f"The certificate in {self.directory} is for other data, or for other reading options.")
        if not set(itertools.compress(data.labels, data.item_counts)).issubset(self.labels):
            raise InputError(f"{self.path} lacks items of the data, or has numbers where the data has text.")
        return to_flat_sets(data, self.labels)

    def read_proof(self, formula: GapFormula, budget: Budget) -> ProofChunks:
        """Yield the saved proof in LRAT. First compare `formula` with `formula.cnf`, if that file exists."""
        path = self.proof_path.with_name(_FORMULA_FILE)
        try:
            if path.exists():
                chunks = iter_dimacs_chunks(formula, self.labels if self.version > 1 else None, budget)
                with path.open(encoding="latin-1") as text:  # text mode accepts Windows line ends
                    if any(text.read(len(chunk)) != chunk.decode() for chunk in chunks) or text.read(1):
                        raise InputError(f"{path} is not the formula of the sets in {CLAIM_FILE}: one is damaged.")
            with self.proof_path.open("rb") as file:
                proof = (
                    convert_drat_to_lrat(file, formula, budget)
                    if self.version == 1
                    else iter_proof_chunks(file, budget)
                )
                yield from ((0, steps) for steps in proof)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename or self.directory}: {error.strerror or error}.") from None


def validate_destination(directory: PathLike) -> list[Path]:
    """Return the files of the certificate that a new one would replace. Raise if it would replace any other file."""
    path = Path(directory)
    if directory == STANDARD_STREAM:
        raise InputError("A certificate is a directory, so it cannot be written to standard output.")
    if not (path.is_dir() if path.exists() else path.resolve().parent.is_dir()):
        raise InputError(f"Cannot write {path}: {'it is not a directory' if path.exists() else 'no such directory'}.")
    old_claim = read_bytes(path / CLAIM_FILE) if (path / CLAIM_FILE).is_file() else b""
    old_names = next((names for pattern, names in _FILES_BY_PATTERN.items() if re.search(pattern, old_claim)), _FILES)
    replaced = [path / name for name in old_names if FORMAT.encode() in old_claim and (path / name).is_file()]
    targets = (path / name for name in (*_FILES, TREE_FILE))
    if conflicts := [target for target in targets if target.exists() and target not in replaced]:
        raise InputError(f"{conflicts[0]} is not part of a certificate. Remove it, or choose another directory.")
    return replaced


def check_and_record(
    derive: FamilyDeriver | None, source: ProofSource, claim: Claim, budget: Budget, directory: Path | None
) -> Claim:
    """Run `check_claim`, and write the formula and the successful proof to `directory`, if it is given."""
    if directory is None:
        return check_claim(claim, derive, source, budget)
    chunk_paths: list[Path] = []

    def record_proofs(formula: GapFormula, budget: Budget) -> ProofChunks:
        with (directory / _FORMULA_FILE).open("wb") as file:
            file.writelines(iter_dimacs_chunks(formula, claim.labels, budget))
        with closing(source(formula, budget)) as chunks:
            for proof_index, steps in chunks:
                chunk_paths.append(directory / f"proof-{proof_index}")
                with chunk_paths[-1].open("ab") as file:
                    file.write(format_chunk(steps, LRAT_LISTS_PER_LINE))
                yield proof_index, steps

    checked = check_claim(claim, derive, record_proofs, budget)
    chunk_paths[-1].rename(directory / _LRAT_FILE)
    return checked


def check_and_write(claim: Claim, check: Check, budget: Budget, directory: PathLike) -> Claim:
    """Return the result of `check`. Only if it succeeds are the certificate's files replaced, all or none."""
    validate_destination(directory)
    try:
        _format_json(claim.labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"A saved certificate's items must be numbers, text or tuples of them: {error}.") from None
    path, script_name = (
        Path(directory),
        f"check_{claim.kind}.py" if claim.kind in ("itemsets", "minimum") else _SCRIPT_FILE,
    )
    try:
        with tempfile.TemporaryDirectory(".part", ".", path if path.exists() else path.resolve().parent) as temporary:
            staging = Path(temporary)
            checked = check(claim, budget, staging)
            _write_claim(staging / CLAIM_FILE, checked, budget)
            (staging / _SCRIPT_FILE).write_text(build_script(script_name), encoding="utf-8")
            # `certificate.json` is removed first and added last, so it never coexists with files of another proof.
            renames = [(old, staging / f"old-{old.name}") for old in validate_destination(directory)]
            names = [name for name in (TREE_FILE, *reversed(_FILES)) if (staging / name).exists()]
            path.mkdir(exist_ok=True)
            _rename_all(renames + [(staging / name, path / name) for name in names])
    except OSError as error:
        raise InputError(f"Cannot write {directory}: {error.strerror or error}.") from None
    return checked


def build_script(name: str) -> str:
    """Return a check script that needs only the standard library: its import from `check.py` is replaced by source."""
    script, base = (resources.files(__package__).joinpath(file).read_text("utf-8") for file in (name, _SCRIPT_FILE))
    imports = set(re.findall(r"^(?:import|from) (?!fibad_solver).*\n", script + base, re.MULTILINE))
    header = "".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    shared_source = base[base.index("\n\ndef require") : base.index("\n\nclass Claim:")]
    return re.sub(r"(?ms)^import .*^from fibad_solver[^\n]*\n", lambda _: header + shared_source, script)


def _write_claim(path: Path, claim: Claim, budget: Budget) -> None:
    header = {"format": FORMAT, "version": VERSION, "kind": claim.kind} | {
        key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in _get_fields(claim).items()
    }
    if claim.kind in ("borders", "itemsets"):
        rows = claim.rows.partitions or Transactions(claim.rows.offsets, claim.rows.items, claim.labels)
        header["digest"] = rows.multiset_digest
    elif claim.kind != "dual":
        header["digest"] = _compute_digest(SetFamily(claim.rows.offsets, claim.rows.items, claim.labels))
    with path.open("wb") as file:
        file.write(_format_json(header | {"items": claim.labels})[:-1])
        for role, sets in sorted(claim.families.items()):
            family = SetFamily(sets.offsets, sets.items, claim.labels)
            file.write(f',"{role}":['.encode())
            for start in range(0, len(family), _SETS_PER_CHUNK):
                budget.check()
                file.write(b"," * bool(start) + _format_json(family[start : start + _SETS_PER_CHUNK].id_lists())[1:-1])
            file.write(b"]")
        file.write(b"}\n")


def _get_fields(claim: Any) -> dict[str, Any]:
    """Return the entries of `certificate.json` that depend on the kind of `claim`, other than its families."""
    if claim.kind == "transversals":
        return {"delta": claim.min_count - 1, "edge_weights": claim.weights, **claim.scope._asdict()}
    if claim.kind == "itemsets":
        parameters = {"closed": claim.closed, "min_count": claim.min_count, "max_size": claim.scope.max_size}
        return parameters | {"supports": claim.families["itemsets"].supports}
    if claim.kind == "minimum":
        constraints = {"required": claim.scope.required, "forbidden": claim.scope.forbidden}
        return {key: getattr(claim, key) for key in ("members", "costs", "cost_denominator", "scale")} | constraints
    return {"min_count": claim.min_count} if claim.kind == "borders" else {}


def _compute_digest(rows: SetFamily) -> str:
    """Return the SHA-256 that identifies edges, or transactions in an older certificate. Its definition is fixed.

    Unlike `SetFamily.digest`, it ignores unused labels and does not distinguish 7 from "7". Any program can therefore
    compute it from a text file.
    """
    rows = rows.drop_unused_labels()
    sha256 = hashlib.sha256(json.dumps([str(label) for label in rows.labels]).encode())
    sha256.update(rows.offsets.astype("<i8", copy=False).data)
    sha256.update(rows.items.astype("<i4", copy=False).data)
    return sha256.hexdigest()


def _format_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _rename_all(renames: list[tuple[Path, Path]]) -> None:
    """Rename files in order, and roll back on any exception, including `KeyboardInterrupt`."""
    try:
        for source, target in renames:
            source.rename(target)
    except BaseException:
        for source, target in reversed(renames):
            if target.exists() and not source.exists():
                target.rename(source)
        raise
