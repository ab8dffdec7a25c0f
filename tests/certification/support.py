"""Helpers for the certification tests."""

import contextlib
import io
import json

import numpy as np

import fibad_solver as fs
from fibad_solver.certification import check
from fibad_solver.certification.checker.claim import ProofError, as_read_only
from fibad_solver.certification.checker.proof import GapFormula, ProofChecker

PROVERS = ["search", "diagram", "sat"]
PAIRS = [{2 * index, 2 * index + 1} for index in range(4)]


def build_formula(clauses, variables):
    offsets, literals = np.cumsum([0, *map(len, clauses)]), [literal for clause in clauses for literal in clause]
    arrays = as_read_only(offsets), as_read_only(np.array(literals), np.int32), as_read_only(np.arange(variables))
    return GapFormula(*arrays, 0, variables, None, len(clauses))


def is_refuted_by(formula, chunks, **limits):
    checker = ProofChecker(formula, fs.Budget(**limits))
    with contextlib.suppress(ProofError):
        return any(checker.check_chunk(steps) for steps in chunks if steps is not None)
    return False


def is_accepted_by_script(directory, data=None, script=check):
    """Run `check.py` in this process, as its `__main__` block does."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            script.check_certificate(directory, data)
    except (SystemExit, OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
    return True


def try_verify(directory, data):
    """Return the verdict of `verify`, or None if it rejects the certificate as damaged."""
    try:
        return fs.verify(directory, data)
    except fs.InputError:
        return None


def edit_claim(directory, **changes):
    path = directory / "certificate.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def select_in_scope(family, max_size=None, required=(), forbidden=()):
    kept = [members for members in family if set(required) <= members and not members & set(forbidden)]
    return [members for members in kept if max_size is None or len(members) <= max_size]
