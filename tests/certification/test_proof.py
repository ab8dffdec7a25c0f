"""The proof's parser and checker, against the definitions and against `check.py`."""

import io
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.certification import check, proof_text
from fibad_solver.certification.checker.claim import ProofError
from fibad_solver.certification.checker.proof import DELETE, ProofChecker
from tests.certification import oracles
from tests.certification.support import build_formula, is_refuted_by

SQUARE = [[1, 2], [1, -2], [-1, 2], [-1, -2]]
WORDS = [
    b"0",
    b"0\n",
    b" 0\n",
    b" 0 ",
    b"1",
    b"-2 ",
    b"3 ",
    b" ",
    b"\n",
    b"\r",
    b"\t",
    b"d",
    b"d ",
    b"c",
    b"-",
    b"\xff",
]


def parse_text(text):
    try:
        chunks = list(proof_text.iter_proof_chunks(io.BytesIO(text), fs.Budget()))
    except ProofError:
        return None
    return ["d" if number == DELETE else number for chunk in chunks for number in chunk.tolist()]


def run_both_checkers(clauses, variables, text):
    """Return whether the checker accepts the proof, and whether `check.py` does."""
    chunks = (
        chunk
        for line in text.encode().splitlines()
        for chunk in proof_text.iter_proof_chunks(io.BytesIO(line), fs.Budget())
    )
    try:
        is_accepted = check.check_proof(clauses, variables, text.splitlines()) is None
    except (SystemExit, LookupError, ValueError):
        is_accepted = False
    return is_refuted_by(build_formula(clauses, variables), chunks), is_accepted


@settings(max_examples=600)
@given(st.lists(st.sampled_from([*WORDS, b"9" * 17]), max_size=10).map(b"".join) | st.binary(max_size=12))
def test_parser_matches_reference_grammar(text):
    assert parse_text(text) == oracles.parse_proof(text)


@pytest.mark.parametrize(
    "line", [b"7 1 0", b"7 0 1 0 2 0", b"7 -0 0", b"7 1-2 0 0", b"d 1 0", b"9" * 19 + b" 0 0", b"\0"]
)
def test_error_has_line_number_across_chunks(line, monkeypatch):
    monkeypatch.setattr(proof_text, "_BYTES_PER_CHUNK", 5)
    valid_lines = b"5 1 0 1 2 0\r\nc why\n\n5 d 1 0\n"
    assert parse_text(valid_lines) == [5, 1, 0, 1, 2, 0, 5, "d", 1, 0]
    with pytest.raises(ProofError, match="line 5 "):
        list(proof_text.iter_proof_chunks(io.BytesIO(valid_lines + line), fs.Budget()))


@given(st.lists(st.integers(1 - 10**18, 10**18 - 1).filter(bool), max_size=4))
def test_number_formatting_matches_str(literals):
    words = " ".join(map(str, [*literals, 0]))
    numbers = np.array([7, *literals, 0, *literals, 0, 7, DELETE, *literals, 0])
    assert proof_text.format_chunk(numbers, 2).decode() == f"7 {words} {words}\n7 d {words}\n"


@pytest.mark.parametrize(
    ("proof", "expected"),
    [
        ("5 1 0 1 2 0/6 0 5 3 4 0", True),
        ("9 1 0 1 2 0/20 2 0 9 3 0/21 d 3 0/30 0 9 20 4 0", True),
        ("5 1 0 1 2 0", False),
        ("5 0 0", False),
        ("5 0 1 2 0", False),
        ("5 1 0 1 0/6 0 5 3 4 0", False),
        ("5 1 0 5 0/6 0 5 3 4 0", False),
        ("5 1 0 1 2 0/5 d 5 0/6 0 5 3 4 0", False),
        ("5 1 0 1 2 0/5 0 5 3 4 0", False),
        ("4 1 0 1 2 0/6 0 4 3 4 0", False),
        ("5 1 9 0 1 2 0/6 0 5 3 4 0", False),
        # The new variable 3 is defined to equal 1.
        ("5 -3 1 0 0/6 3 -1 0 -5 0/7 3 0 6 1 2 0/8 0 7 5 3 4 0", True),
        ("5 3 0 0/6 -3 0 -5 0/7 0 5 6 0", False),
        ("5 3 1 0 0/6 -3 1 0 -5 0/7 1 0 5 6 0/8 0 7 3 4 0", False),
        ("5 3 0 0/6 -3 3 0 0/7 -3 0 0/8 0 5 7 0", False),
        ("5 3 0 0/6 4 0 0/7 -3 0 0/8 0 5 7 0", False),
        ("5 2 0 0/6 0 5 2 4 0", False),
    ],
)
def test_inference_rules_in_both_checkers(proof, expected):
    assert run_both_checkers(SQUARE, 2, proof.replace("/", "\n")) == (expected, expected)


def test_no_random_proof_refutes_satisfiable_formula():
    rng, accepted = random.Random(1), 0
    for _ in range(700):

        def generate_clause(variables, sizes):
            return [
                rng.choice([-variable, variable]) for variable in rng.sample(range(1, variables + 1), rng.choice(sizes))
            ]

        formula = [generate_clause(4, [2, 3, 3]) for _ in range(rng.choice([6, 12, 18]))]
        clauses, lines, variables = dict(enumerate(formula, 1)), [], 4
        for lemma_id in range(len(formula) + 1, len(formula) + 30, 3):
            lemma = generate_clause(variables, [0, 1, 1, 2])
            hints = oracles.find_unit_hints(clauses, lemma)
            if rng.random() < 0.15:
                variables += variables == 4 or rng.random() < 0.3
                lemma, hints = [rng.choice([-variables, variables]), *generate_clause(4, [0, 1, 2])], []
            elif rng.random() < 0.05:
                hints = rng.sample(sorted(clauses), 3)
            if hints is not None:
                clauses[lemma_id] = lemma
                lines.append(" ".join(map(str, [lemma_id, *lemma, 0, *hints, 0])))
        checker_verdict, script_verdict = run_both_checkers(formula, 4, "\n".join(lines))
        assert checker_verdict == script_verdict and not (checker_verdict and oracles.is_satisfiable(formula))
        accepted += checker_verdict
    assert 50 < accepted < 650


def test_checker_rejects_random_numbers():
    rng = np.random.default_rng(2)
    alphabet = np.array([0, 0, 0, 0, 1, -1, 2, -2, 3, -3, 4, 5, 6, 7, DELETE, 2**31, -(2**63), 2**63 - 1])
    formula = build_formula(SQUARE[:3], 2)
    for _ in range(3000):
        assert not is_refuted_by(formula, [np.append(rng.choice(alphabet, size), 0) for size in (rng.integers(9), 7)])
    assert not is_refuted_by(build_formula(SQUARE, 2), [np.array([5, 1, 0, 1, 2])])


def test_deleted_lemmas_are_freed():
    def generate_chunks(is_deleted):
        for lemma_id in range(5, 4000):
            yield np.array([lemma_id, *[1] * 50, 0, 1, 2, 0, lemma_id, DELETE, lemma_id if is_deleted else 1, 0])
        yield np.array([4000, 1, 0, 1, 2, 0, 4001, 0, 4000, 3, 4, 0])

    assert is_refuted_by(build_formula(SQUARE, 2), generate_chunks(True), memory_limit="20kB")
    with pytest.raises(fs.MemoryLimitError):
        is_refuted_by(build_formula(SQUARE, 2), generate_chunks(False), memory_limit="20kB")


def test_checking_stops_at_the_time_limit():
    with pytest.raises(fs.TimeLimitError):
        ProofChecker(build_formula(SQUARE, 2), fs.Budget(time_limit=1e-9)).check_chunk(np.array([5, 1, 0, 1, 2, 0]))
