import gzip

import pytest

import fibad_solver as fs
from fibad_solver.io import files
from tests.support import TABLE_1, run_fibad, write_lines


@pytest.fixture
def table(tmp_path):
    return write_lines(tmp_path / "table.txt", TABLE_1)


@pytest.mark.parametrize("threshold", [["--min-count", 3], ["--min-support", "0.5"], ["--min-support", "34%"]])
def test_summary_shows_count_and_both_borders(table, threshold):
    lines = run_fibad("borders", table, *threshold).stdout.splitlines()
    assert "at least 3 rows" in lines[0]
    assert [line.split()[:2] for line in lines[-2:]] == [["positive", "5"], ["negative", "13"]]


def test_only_prints_sets_from_any_source(table, tmp_path):
    zipped = tmp_path / "table.txt.gz"
    zipped.write_bytes(gzip.compress(table.read_bytes()))
    for source in (table, zipped, "-"):
        outcome = run_fibad("borders", source, "--min-count", 3, "--only", "positive", stdin=table.read_text())
        assert outcome.stdout == "A\nB C\nC E\nC H\nF H\n"
        assert "at least 3 rows" in outcome.stderr


def test_saved_result_equals_library_result(table, tmp_path):
    assert run_fibad("borders", table, "--min-count", 3, "-o", tmp_path / "out.json").exit_code == 0
    assert fs.load(tmp_path / "out.json") == fs.borders(TABLE_1, min_count=3)


@pytest.mark.parametrize("only", [[], ["--only", "negative"]])
def test_certify_marks_result(table, tmp_path, only):
    assert run_fibad("borders", table, "--min-count", 3, "--certify", *only, "-o", tmp_path / "out.json").exit_code == 0
    assert fs.load(tmp_path / "out.json").certified


def test_no_frequent_item_names_top_item(table):
    assert "The top item, C, is in 5 rows" in run_fibad("borders", table, "--min-count", 6).stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "A B,A C,C D,C F,C H,E F,E H,G H,A F G,B D E"),
        ("--certify --backend border-diff", "A B,A C,C D,C F,C H,E F,E H,G H,A F G,B D E"),
        ("--count", "10"),
        ("--count --delta 1", "13"),
        ("--count --delta 20% --variant free", "19"),
        ("--max-size 2 --require A", "A B,A C"),
        ("--forbid C --forbid H --forbid F", "A B,B D E"),
        ("--order smallest --limit 1 --delta 1", "C"),
    ],
)
def test_transversals(table, flags, expected):
    outcome = run_fibad("transversals", table, *flags.split())
    assert (outcome.exit_code, outcome.stdout.splitlines()) == (0, expected.split(","))


def test_stream_gives_same_sets_and_reports_limit(table):
    all_lines = run_fibad("transversals", table).stdout.splitlines()
    assert sorted(run_fibad("transversals", table, "--stream").stdout.splitlines()) == sorted(all_lines)
    for mode in ([], ["--stream"], ["--count"]):
        assert "limit of 3" in run_fibad("transversals", table, "--limit", 3, *mode).stderr


@pytest.mark.parametrize(("limit", "complete"), [(9, False), (10, True)])
def test_streamed_result_records_completeness(table, tmp_path, limit, complete):
    run_fibad("transversals", table, "--stream", "--limit", limit, "-o", tmp_path / "out.json")
    assert (len(saved := fs.load(tmp_path / "out.json")), saved.complete) == (limit, complete)


@pytest.mark.parametrize("weights", ["1 0\n2 1\n3 0\n", "1,0\r\n\r\n3;0\r\n", '"1"=0\n3\t0'])
def test_weights_from_files(tmp_path, weights):
    edges = write_lines(tmp_path / "edges.txt", [[1, 2], [2, 3]])
    (tmp_path / "weights.txt").write_text(weights)
    assert run_fibad("transversals", edges, "--weights", tmp_path / "weights.txt").stdout == "1 3\n2\n"
    edge_weights = write_lines(tmp_path / "heavy.txt", [[1], [5]])
    assert run_fibad("transversals", edges, "--edge-weights", edge_weights, "--delta", 1).stdout == "2\n3\n"


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("borders {} --min-count 1", None, "No such file"),
        ("borders {} --min-count 1", b"\n \n", "no transactions"),
        ("borders {} --min-count 1", bytes(range(256)), "data.txt"),
        ("borders {} --min-support 80", b"a b", "--min-count"),
        ("borders {} --min-support 0", b"a b", "--min-count"),
        ("borders {}", b"a b", "one threshold"),
        ("borders {} --min-count 1 --backend shd", b"a b", "Choose from: mmcs"),
        ("transversals {}", b"", "no edges"),
        ("transversals {} --count --stream", b"a b", "cannot be combined with"),
        ("transversals {} --require c", b"a b", "does not occur"),
        ("transversals {0} --weights {0}", b"a b", "line 1: expected an item and a number"),
        ("transversals {} --backend border-diff --delta 1", b"a b", "mmcs can"),
        ("encode {} --backend mmcs", b"a b", "no formula"),
    ],
)
def test_invalid_input_prints_one_line_and_keeps_output(tmp_path, command, content, message):
    data, output = tmp_path / "data.txt", tmp_path / "out.json"
    if content is not None:
        data.write_bytes(content)
    output.write_text("old")
    outcome = run_fibad(*command.format(data).split(), "-o", output)
    assert (outcome.exit_code, outcome.stdout, output.read_text()) == (2, "", "old")
    *notes, error = outcome.stderr.splitlines()
    assert message in error and all("read as" in line for line in notes)


@pytest.mark.parametrize("name", ["big.txt", "big.txt.gz", "-"])
def test_oversized_input_is_rejected(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    monkeypatch.chdir(tmp_path)
    fs.write_sets([[1, 2]] * 251, name)
    outcome = run_fibad("approximate", name, "--min-count", 1, stdin="1 2\n" * 251)
    assert outcome.exit_code == 2 and "size of 1.0 kB" in outcome.stderr
    # `borders` scans instead, if the input can be split.
    outcome = run_fibad("borders", name, "--min-count", 1, stdin="1 2\n" * 251)
    assert outcome.exit_code == (0 if name == "big.txt" else 2)


def test_output_cannot_overwrite_input(table):
    before = table.read_text()
    assert run_fibad("transversals", table, "-o", table).exit_code == 2
    assert table.read_text() == before


@pytest.mark.parametrize(
    "flags", ["--memory-limit 1MB", "--time-limit 0.1 --count --backend mmcs", "--time-limit 0.05 --stream"]
)
def test_limit_exits_with_3_and_keeps_output(tmp_path, flags):
    edges = write_lines(tmp_path / "pairs.txt", [(2 * pair, 2 * pair + 1) for pair in range(45)])
    output = write_lines(tmp_path / "out.txt", [["old"]])
    outcome = run_fibad("transversals", edges, *flags.split(), "-o", output)
    assert (outcome.exit_code, output.read_text()) == (3, "old\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.txt", "pairs.txt"]


def test_labels_are_escaped_in_terminal(tmp_path):
    data = write_lines(tmp_path / "data.txt", [["[bold]\x1b[2J"], ["x"]])
    assert run_fibad("transversals", data).stdout == '"[bold]\\u001b[2J" x\n'
    assert "\x1b" not in run_fibad("borders", data, "--min-count", 2).stderr


def test_backends_lists_every_spec_name():
    output = run_fibad("backends").stdout
    assert all(name in output for name in ("mmcs", "cp-sat", "critical", "cadical195", "ibe", "keep_unmatched"))


def test_demo():
    assert "positive: A BC CE CH FH" in run_fibad("demo").stdout


@pytest.mark.parametrize("flags", ["--weights costs.txt", "--forbid 2", "--require 1"])
def test_saved_minimum_is_not_refuted_for_another_problem(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "edges.txt", [[1, 2], [2, 3]])
    write_lines(tmp_path / "costs.txt", [[2, 5]])
    assert run_fibad("minimum", "edges.txt", *flags.split(), "-o", "best.json").exit_code == 0
    assert run_fibad("certify", "edges.txt", "--minimum", "best.json", *flags.split()).exit_code == 0
    outcome = run_fibad("certify", "edges.txt", "--minimum", "best.json")
    assert outcome.exit_code == 2 and "with other weights" in outcome.stderr
    fs.write_sets(fs.load("best.json"), "best.txt")
    assert run_fibad("certify", "edges.txt", "--minimum", "best.txt").exit_code == 1
