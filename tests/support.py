"""Shared test helpers: Hypothesis strategies, the answer keys and a command runner."""

import csv
import functools
import hashlib
import os
from pathlib import Path

import pytest
from hypothesis import strategies as st
from typer.testing import CliRunner

import fibad_solver as fs
from fibad_solver.cli.app import app

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("FIBAD_DATA", ROOT.parent / "shared" / "data")).resolve()
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"no public data at {DATA}: set FIBAD_DATA")

TABLE_1 = [list(row) for row in ("ACEG", "BCEG", "ACEH", "ADFH", "BCFH", "BCEFH")]
"""The FIBAD paper's running example."""


def set_families(items=7, max_sets=9, min_sets=0):
    """Return a strategy for lists of sets of small integers, including duplicates and empty sets."""
    return st.lists(st.frozensets(st.integers(0, items - 1)), min_size=min_sets, max_size=max_sets)


def read_answer_key(name):
    """Return the rows of a .tsv answer key, or no rows if the data is absent."""
    if not DATA.is_dir():
        return []
    with (DATA / name).open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@functools.cache
def load_dataset(name):
    return fs.read_transactions(DATA / "transactions" / f"{name}.dat")


def compute_digest(family):
    """Return the digest that the answer keys use, of the sets in their current order."""
    text = "".join(" ".join(map(str, members)) + "\n" for members in family.to_lists())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def run_fibad(*arguments, stdin=None):
    """Run the command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False)


def write_lines(path, rows):
    path.write_text("".join((" ".join(map(str, row)) or "{}") + "\n" for row in rows), encoding="utf-8")
    return path
