"""With a fault in any routine that the search uses, no false claim is certified and no true claim is refuted."""

import ast
import contextlib
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fibad_solver as fs
from fibad_solver.certification import checker
from fibad_solver.certification.checker.claim import CounterexampleError
from fibad_solver.certification.provers import portfolio
from fibad_solver.itemsets import borders
from fibad_solver.kernels import sets
from tests import oracles

ALLOWED_IMPORTS = {
    "numpy",
    "fibad_solver.kernels.primitives",
    "fibad_solver.runtime.budget",
    "fibad_solver.runtime.errors",
}
STANDARD_IMPORTS = {
    "collections.abc",
    "concurrent.futures",
    "contextlib",
    "dataclasses",
    "functools",
    "typing",
}


def test_checker_imports_only_allowed_modules():
    files = list(Path(checker.__file__).parent.glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    imported = {"." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {
        name for name in imported if not name.startswith(f"{checker.__name__}.")
    } == ALLOWED_IMPORTS | STANDARD_IMPORTS
    primitives = [node for node in nodes if getattr(node, "module", None) == "fibad_solver.kernels.primitives"]
    assert {alias.name for node in primitives for alias in node.names} == {
        "allocate_records",
        "inline_kernel",
        "kernel",
    }


class DelegatingBackend(fs.Backend):
    name = "delegating"

    def unsupported(self, problem):
        return None

    def search(self, problem, part, budget):
        yield self.compute_batch(problem.edges)

    def compute_batch(self, edges):
        return fs.transversals(edges)


def drop_last_item(offsets, items):
    return np.minimum(offsets, max(0, len(items) - 1)), items[:-1]


def drop_last_set(family):
    return family.take(slice(-1))


def duplicate_first_set(order):
    return np.append(order[:1], order[:-1])


def flip_literal(prover, formula, budget):
    for steps in prover(formula, budget):
        yield np.where(np.arange(len(steps)) == 1, -steps, steps)


def append_false_refutation(prover, formula, budget):
    with contextlib.suppress(CounterexampleError):
        yield from prover(formula, budget)
    yield np.array([2**30, 0, 1, 0])


def report_false_model(prover, formula, budget):
    yield from ()
    raise CounterexampleError(np.sort(formula.items))


def mutate_formula(prover, formula, budget):
    with contextlib.suppress(ValueError):
        formula.literals[:] = np.abs(formula.literals[:1]) * np.sign(formula.literals)
    yield from prover(formula, budget)


def inject_into_provers(fault):
    return lambda provers: [lambda *arguments, prover=prover: fault(prover, *arguments) for prover in provers]


FAULTS = {
    "complementing": (sets, "complement_sets", lambda flat: drop_last_item(*flat)),
    "renumbering": (sets, "renumber_items", lambda flat: drop_last_item(*flat)),
    "sorting": (fs.SetFamily, "argsort_canonical", duplicate_first_set),
    "the miner": (borders, "mine_positive_border", drop_last_set),
    "the miner's supports": (
        borders,
        "mine_positive_border",
        lambda family: replace(family, supports=family.supports + 1),
    ),
    "a backend": (DelegatingBackend, "compute_batch", drop_last_set),
    **{
        f"a prover {fault.__name__}": (portfolio, "select_provers", inject_into_provers(fault))
        for fault in (flip_literal, append_false_refutation, report_false_model, mutate_formula)
    },
}


@pytest.mark.parametrize("fault", FAULTS)
def test_injected_fault_gives_no_wrong_verdict(fault, monkeypatch):
    owner, name, corrupt = FAULTS[fault]
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **keywords: corrupt(original(*arguments, **keywords)))
    rng, error_count = random.Random(0), 0
    for _ in range(15):
        rows = [rng.sample(range(7), rng.randint(2, 5)) for _ in range(9)]
        expected = oracles.compute_borders(rows, 3)
        positive, negative = (sorted(map(sorted, family)) for family in expected)
        for claimed, is_true in (
            ({}, True),
            ({"positive": positive}, True),
            ({"positive": positive[:-1]}, False),
            ({"negative": negative[1:]}, False),
            ({"positive": positive, "negative": negative[:-1]}, False),
            ({"positive": [*positive, positive[-1]], "negative": negative}, False),
        ):
            try:
                certificate = fs.certify(
                    data=rows,
                    min_count=3,
                    backend=DelegatingBackend() if owner is DelegatingBackend else None,
                    prover="search",
                    **claimed,
                )
            except fs.SolverError:
                error_count += 1
                continue
            assert bool(certificate) == is_true
            assert not is_true or (set(certificate.borders.positive), set(certificate.borders.negative)) == expected
    assert error_count or fault.endswith("mutate_formula"), "the fault had no effect"


def test_borders_from_faulty_complement_are_refuted(monkeypatch):
    rows, original = fs.as_transactions([[0, 1, 2], [0, 1, 3], [2, 3, 4], [0, 4]] * 2), sets.complement_sets
    monkeypatch.setattr(sets, "complement_sets", lambda *arguments: drop_last_item(*original(*arguments)))
    wrong = fs.borders(rows, min_count=2)
    assert set(wrong.negative) != oracles.compute_borders(list(rows), 2)[1]
    assert fs.certify(wrong, rows).status == "refuted"
