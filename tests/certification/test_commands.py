from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import fibad_solver as fs
from fibad_solver.certification.provers import portfolio
from tests.support import DATA, TABLE_1, needs_data, run_fibad, write_lines


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exact = fs.borders(TABLE_1, min_count=3)
    fs.save(exact, "exact.json")
    fs.save(replace(exact, method="hr"), "approximate.json")
    listed = {"rows": TABLE_1, "positive": exact.positive, "negative": exact.negative, "edges": ["12", "23"]}
    for name, sets in {
        **listed,
        "minimal": ["2", "13"],
        "singletons": "123",
        "smallest": "2",
        "weights": "12",
        "weighted": "23",
    }.items():
        write_lines(tmp_path / name, sets)


@pytest.mark.parametrize(
    ("claim", "data"),
    [
        ("rows --min-count 3", "rows"),
        ("rows --min-support 50% --positive positive", "rows"),
        ("rows --min-count 3 --negative negative", "rows"),
        ("rows --min-count 3 --positive exact.json --negative exact.json", "rows"),
        ("rows --result exact.json", "rows"),
        ("--result approximate.json", ""),
        ("--positive positive --negative negative", ""),
        ("edges --transversals minimal", "edges"),
        ("edges --transversals singletons --delta 1", "edges --delta 1"),
        ("edges --transversals weighted --delta 1 --edge-weights weights", "edges --delta 1 --edge-weights weights"),
        ("edges --transversals smallest --max-size 1 --prover sat", "edges"),
        ("edges --transversals smallest --require 2 --forbid 1", "edges"),
    ],
)
def test_certify_then_verify(claim, data):
    certified, verified = (
        run_fibad("certify", *claim.split(), "-o", "proof"),
        run_fibad("verify", "proof", *data.split()),
    )
    assert (certified.exit_code, verified.exit_code) == (0, 0)
    *reading, verdict = verified.stderr.splitlines()
    assert verdict.startswith("Certified: ") and certified.stderr.splitlines()[-1] == verdict
    assert ["read as" in line for line in reading] == [True] * bool(data)
    assert certified.stderr.count("read as") == sum(Path(word).is_file() for word in claim.split()) - (
        "--result" in claim
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("rows --min-count 2 --positive positive", 1, "Refuted: "),
        ("edges --transversals singletons", 1, "Refuted: {1} is listed but misses 1 of the edges."),
        ("rows --min-count 3 --time-limit 1e-9", 3, "Unknown: The time limit"),
        ("rows --positive positive --negative negative", 2, "threshold"),
        ("rows --min-count 3 --delta 1", 2, "--delta requires"),
        ("rows --min-count 3 --max-size 0", 2, "--max-size requires"),
        ("edges --transversals minimal --min-count 1", 2, "--min-count requires --itemsets or a border"),
        ("- --min-count 3 --positive -", 2, "standard input"),
        ("--result exact.json", 2, "needs the transactions"),
        ("rows --min-count 3 --result approximate.json", 2, "approximated by hr"),
        ("", 2, "Give the transactions"),
    ],
)
def test_failed_certification_writes_nothing(tmp_path, arguments, code, message):
    result = run_fibad("certify", *arguments.split(), "-o", "proof")
    assert (result.exit_code, message in result.stderr, (tmp_path / "proof").exists()) == (code, True, False)


def test_invalid_directory_or_data_is_reported():
    assert "not a directory" in run_fibad("certify", "rows", "--min-count", 3, "-o", "rows").stderr
    assert "standard output" in run_fibad("certify", "rows", "--min-count", 3, "-o", "-").stderr
    assert "Cannot read" in run_fibad("verify", "nowhere", "rows").stderr
    run_fibad("certify", "rows", "--min-count", 3, "-o", "proof")
    result = run_fibad("verify", "proof", "positive")
    assert (result.exit_code, "other data" in result.stderr) == (2, True)
    run_fibad("certify", "edges", "--transversals", "singletons", "--delta", 1, "-o", "proof")
    result = run_fibad("verify", "proof", "edges", "--delta", 0)
    assert (result.exit_code, "is about delta 1, not 0" in result.stderr) == (2, True)


@pytest.mark.parametrize("command", ["borders rows --min-count 3", "transversals edges"])
@pytest.mark.parametrize(("limit", "code", "message"), [(15, 3, "time limit of 15.0 s"), (25, 0, "Certified")])
def test_time_limit_covers_search_and_proof(command, limit, code, message, monkeypatch):
    """The mock clock advances by 10 seconds after the search, and by 10 in the prover."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)

    def add_delay(function):
        def run(*arguments, **keywords):
            value = function(*arguments, **keywords)
            clock.now += 10
            return value

        return run

    monkeypatch.setattr("fibad_solver.runtime.budget.time", clock)
    for owner, name in ((fs, command.split()[0]), (portfolio, "select_provers")):
        monkeypatch.setattr(owner, name, add_delay(getattr(owner, name)))
    result = run_fibad(*command.split(), "--certify", "--time-limit", limit)
    assert (result.exit_code, message in result.stderr, bool(result.stdout)) == (code, True, code == 0)


@pytest.mark.parametrize(
    ("command", "claim"),
    [("transversals", "--transversals"), ("borders --min-count 1 --only positive", "--min-count 1 --positive")],
)
def test_output_is_certified_for_latin_1_data(tmp_path, command, claim):
    (tmp_path / "latin").write_text("thé café\ncafé crème\n", encoding="latin-1")
    run_fibad(*command.split(), "latin", "--encoding", "latin-1", "-o", "output")
    assert run_fibad("certify", "latin", "--encoding", "latin-1", *claim.split(), "output").exit_code == 0


@needs_data
@pytest.mark.parametrize(("count", "code"), [(2557, 0), (2556, 1)])
def test_spmf_output_is_certified(count, code):
    claim = ["--min-count", count, "--positive", DATA / "as-saved" / "chess_maximal_spmf.txt"]
    assert run_fibad("certify", DATA / "transactions" / "chess.dat", *claim).exit_code == code
