import logging
from pathlib import Path

import pytest

import fibad_solver as fs
from fibad_solver.dualization.check_encoding import check_encoding
from fibad_solver.dualization.encoding_cases import Counterexample
from fibad_solver.sat.encodings.protocol import ENCODINGS
from tests.sat import faulty_encodings


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_builtin_encoding_passes(encoding):
    assert check_encoding(encoding, trials=24) is None


@pytest.mark.parametrize(
    ("encoding", "sizes", "message"),
    [
        (faulty_encodings.FalseMinimalityClaim(), [1], "not minimal"),
        (faulty_encodings.FalseUniquenessClaim(), [], "one_model_per_set"),
        (faulty_encodings.ReturnsNoClaims(), [], "`claims` must return a fibad_solver.Claims, got None."),
        (faulty_encodings.DropsEdges(), [0, 1, 1, 1, 1], "not a transversal"),
        (faulty_encodings.DropsEdges(100), [0, *[1] * 100], "{1} is a model, but not a transversal"),
        (faulty_encodings.DropsVertexOfLongEdge(), [9], "{9} is a solution, but not a model"),
        (faulty_encodings.OffByOneBound(), [1], "[{1}] with max_size 1: {1} is a solution, but not a model"),
        (faulty_encodings.MisreadsRequired(), [1], "[{2}] with required {2}: {2} is a solution, but not a model"),
        (faulty_encodings.FreeForDeltaFree(), [1], "{1} is a model and is not delta-free"),
        (faulty_encodings.TruncatesAtMostOne(), [21], "is a model and is not minimal"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_faulty_encoding_gets_minimal_counterexample(encoding, sizes, message):
    counterexample = check_encoding(encoding, trials=24)
    assert sorted(map(len, counterexample.edges)) == sizes
    assert message in str(counterexample)


@pytest.mark.parametrize(
    ("encoding", "marker", "message"),
    [
        (faulty_encodings.UsesUndeclaredVariable(), "# undeclared", "never declared"),
        (faulty_encodings.RaisesInClaims(), "# crashes", "ZeroDivisionError"),
    ],
)
def test_exception_reports_line_of_user_code(encoding, marker, message):
    line = Path(faulty_encodings.__file__).read_text().partition(marker)[0].count("\n") + 1
    counterexample = check_encoding(encoding)
    assert (
        counterexample.fault.startswith(f"{faulty_encodings.__file__}, line {line}: ")
        and message in counterexample.fault
    )
    with pytest.raises(fs.SolverError, match=f"faulty_encodings.py, line {line}: .*{message}"):
        fs.transversals([[1, 2], [2, 3]], backend=f"sat:encoding={faulty_encodings.__name__}:{type(encoding).__name__}")


def test_case_with_too_many_solutions_is_checked_on_a_subset(monkeypatch):
    monkeypatch.setattr("fibad_solver.dualization.check_encoding._MAX_SOLUTIONS", 9)
    case = Counterexample((frozenset(range(1, 41)),))
    monkeypatch.setattr("fibad_solver.dualization.check_encoding.iter_cases", lambda *_: [case])
    assert check_encoding(faulty_encodings.ClausePerEdge()) is None
    assert "is not minimal" in check_encoding(faulty_encodings.FalseMinimalityClaim()).fault


def test_skipped_cases_are_reported(caplog):
    with pytest.raises(fs.InputError, match="Nothing was checked"):
        check_encoding(faulty_encodings.SupportsNothing(), trials=0)
    with caplog.at_level(logging.WARNING):
        assert check_encoding(faulty_encodings.ExponentialSize(), trials=0) is None
    assert "too large" in caplog.text


def test_non_integer_seed_is_rejected():
    with pytest.raises(fs.InputError, match="seed must be an integer"):
        check_encoding("cover", seed=[1])
