import json
import shutil
import signal
import subprocess
import sys
import time
import types

import psutil
import pytest

import fibad_solver as fs
from fibad_solver.comparison import isolation
from fibad_solver.dualization.registry import BACKENDS
from fibad_solver.sat.encodings import cover
from tests import oracles
from tests.comparison.fakes import EDGES, Fake
from tests.support import ROOT, TABLE_1, run_fibad, write_lines


def wait_for_exit(pid_file):
    """Return whether all processes in `pid_file` exit within ten seconds."""

    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(200):
        if not any(is_running(int(pid)) for pid in pid_file.read_text().split()):
            return True
        time.sleep(0.05)
    return False


def test_finished_run_has_measurements_and_leaves_no_process(capfd, tmp_path):
    result = fs.compare(EDGES, [Fake("counts", str(tmp_path / "pids"))])
    assert result.complete and wait_for_exit(tmp_path / "pids")
    (row,) = result.rows
    assert (row["status"], row["edges"], row["answers"], row["note"]) == ("finished", 3, 3, None)
    assert (row["clauses"], row["conflicts"], row["variables"]) == (7, 0, None)
    assert row["encoding_seconds"] + row["solving_seconds"] == pytest.approx(row["seconds"])
    assert row["cpu_seconds"] > 0
    assert 0 < row["first_answer_seconds"] <= row["seconds"]
    assert sys.platform != "linux" or row["peak_bytes"] > 10**7
    assert "no answers were checked" in result.verdict
    captured = capfd.readouterr()
    assert captured.out == "" and "debug output" in captured.err


def test_runs_without_fork_finish_or_crash(monkeypatch):
    monkeypatch.setattr(isolation, "TUNING", isolation.IsolationTuning(start_method="loky"))
    assert [row["status"] for row in fs.compare(EDGES, [Fake("dies"), Fake()]).rows] == ["crash", "finished"]


def test_run_that_compiled_a_kernel_is_repeated_and_leaves_no_state():
    rows = fs.compare(EDGES, [Fake("compiles"), Fake("counts-kernels")]).rows
    assert [row["answers"] for row in rows] == [3, 3]
    assert [row["clauses"] for row in rows] == [1, 0]  # The fake reports here how many kernels it found compiled.


def test_failed_runs_have_failure_status_and_do_not_affect_later_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(isolation, "TUNING", isolation.IsolationTuning(grace_seconds=600))
    backend_path = tmp_path / "mine.py"
    backend_path.write_text("from tests.comparison.fakes import *\nclass Mine(Fake):\n    def search(*_): 1 / 0")
    expected = {
        Fake("allocates"): ("memory limit", "killed"),
        Fake("raises"): ("crash", "RuntimeError: injected fault"),
        f"{backend_path}:Mine": ("crash", f"{backend_path}, line 3: ZeroDivisionError"),
        Fake("dies"): ("crash", "Killed"),
    }
    result = fs.compare(EDGES, [*expected, Fake()], memory_limit="1MB")
    for row, (status, note) in zip(result.rows, expected.values(), strict=False):
        assert (row["status"], row["answers"], row["seconds"]) == (status, None, None)
        assert note in row["note"] and note in str(result)
    assert result.rows[-1]["answers"] == 3 and not result.complete and not result.disagreements


@pytest.mark.parametrize(
    ("fault", "limits", "status", "note"),
    [
        ("yields-forever", {"time_limit": 0.3}, "time-out", "time limit of 0.3 s"),
        ("none", {"memory_limit": 10}, "memory limit", "memory limit of 10 bytes"),
    ],
)
def test_run_at_limit_records_partial_answers(fault, limits, status, note, monkeypatch):
    monkeypatch.setattr(isolation, "TUNING", isolation.IsolationTuning(grace_seconds=600))
    result = fs.compare(EDGES, [Fake(fault)], **limits)
    (row,) = result.rows
    assert (row["status"], row["answers"], row["partial_answers"], row["seconds"]) == (status, None, 3, None)
    assert note in row["note"] and result.summary("partial_answers").timings["hypergraph"][row["backend"]].median == 3


def test_run_past_time_limit_is_killed_with_children(tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "TUNING", isolation.IsolationTuning(grace_seconds=0))
    result = fs.compare(EDGES, [Fake("hangs", str(tmp_path / "pids"))], time_limit=0.2)
    assert result.rows[0]["status"] == "time-out" and "killed" in result.rows[0]["note"]
    assert wait_for_exit(tmp_path / "pids")


def test_hanging_warm_up_is_killed(monkeypatch):
    monkeypatch.setattr(isolation, "TUNING", isolation.IsolationTuning(grace_seconds=0, warm_up_seconds=0))
    (row,) = fs.compare(EDGES, [Fake("always-hangs")], time_limit=0.2).rows
    assert row["status"] == "time-out" and "warm-up did not finish" in row["note"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_no_process_outlives_interrupted_script(tmp_path, signal_number):
    pids = tmp_path / "pids"
    script = tmp_path / "no_main_guard.py"
    script.write_text(
        f"import signal, sys; sys.path.insert(0, {str(ROOT)!r})\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from tests.comparison.fakes import *\n"
        "class Local(Fake): pass\n"
        f"fs.compare(EDGES, [Local('hangs', {str(pids)!r})])"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.DEVNULL) as process:
        while not pids.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal_number)
        assert process.wait() == -signal_number
    assert wait_for_exit(pids)


def test_unimportable_backend_is_a_crash(monkeypatch):
    unimportable_class = type("Ghost", (Fake,), {"__module__": "only_in_memory"})
    monkeypatch.setitem(sys.modules, "only_in_memory", types.ModuleType("only_in_memory"))
    sys.modules["only_in_memory"].Ghost = unimportable_class
    (row,) = fs.compare([range(50_000)], [unimportable_class()]).rows
    assert row["status"] == "crash" and "only_in_memory" in row["note"]


def test_disagreement_names_set_and_backends(in_process):
    result = fs.compare({"path": EDGES, "other": [[1, 2]]}, ["mmcs", Fake("drops"), Fake()])
    (difference,) = result.disagreements
    assert (difference.instance, difference.members) == ("path", {"b", "d"})
    assert difference.copies == {"mmcs": 1, "fake:fault=drops": 0, "fake": 1}
    assert "{b, d} is given by mmcs and fake, but missing from fake:fault=drops" in str(result)


@pytest.mark.parametrize("fault", ["id-too-large", "negative-id", "unsorted-ids"])
def test_malformed_transversals_fail_the_run(in_process, fault):
    (row,) = fs.compare(EDGES, [Fake(fault)]).rows
    assert (row["status"], row["answers"]) == ("crash", None) and "ascending vertex indices from 0 to 3" in row["note"]


def test_duplicate_transversal_is_a_disagreement(in_process):
    assert "{a, c} is given 2 times by fake:fault=repeats" in fs.compare(EDGES, ["mmcs", Fake("repeats")]).verdict


def test_default_backends_all_run_and_agree(in_process):
    result = fs.compare(TABLE_1)
    assert [row["backend"] for row in result.rows] == [name for name in BACKENDS if name != "least-cost"]
    assert {row["answers"] for row in result.rows} == {len(oracles.find_transversals(TABLE_1))}
    assert not result.disagreements


def test_options_apply_to_every_instance_and_duplicate_backends(in_process):
    result = fs.compare({"x": TABLE_1, "y": TABLE_1}, ["mmcs", "mmcs"], delta=1, required=iter("A"))
    expected = sum("A" in transversal for transversal in oracles.find_transversals(TABLE_1, delta=1))
    assert [row["answers"] for row in result.rows] == [expected] * 4
    assert result.verdict == "The answers of the runs that finished are equal."


def test_default_resolves_to_supporting_backend(in_process):
    (row,) = fs.compare(EDGES, ["default"], clauses=[{"a": True}]).rows
    assert (row["backend"], row["spec"], row["answers"]) == ("default", "sat", 1)


def test_transactions_give_negative_border(in_process):
    result = fs.compare(TABLE_1, "mmcs", min_count=[2, 7, 3])
    expected = [(count, *map(len, oracles.compute_borders(TABLE_1, count))) for count in (7, 3, 2)]
    assert [(row["min_count"], row["edges"], row["answers"]) for row in result.rows] == expected


def test_miners_are_compared_like_backends(in_process, tmp_path):
    data, output = write_lines(tmp_path / "t.txt", TABLE_1), tmp_path / "runs.json"
    for miner in ("depth-first", "levels=apriori"):
        arguments = "--min-count", 2, "--min-count", 3, "--repeats", 2, "-o", output, "--resume"
        assert run_fibad("compare", data, "--miner", miner, *arguments).exit_code == 0
    result = fs.Comparison.load(output)
    assert result.summary().backends == ("depth-first", "levels") and "are equal" in result.verdict
    assert len(result.rows) == 8 and result.rows[-1]["candidates"] > 0
    assert all(row["answers"] == len(oracles.compute_borders(TABLE_1, row["min_count"])[0]) for row in result.rows)
    assert result.summary().to_table().titles[1:4] == ["items", "rows", "answers"]


def test_time_limit_applies_per_threshold(in_process, counting_clock):
    assert fs.compare(TABLE_1, "mmcs", min_count=range(1, 40), time_limit=0.06).complete


@pytest.mark.parametrize(
    ("edges", "settings", "message"),
    [
        (EDGES, {"backends": ["mmcs", "nope"]}, "no backend 'nope'"),
        (EDGES, {"backends": ["mmcs", Fake()], "delta": 1}, "fake cannot do delta"),
        (EDGES, {"backends": []}, "at least one backend"),
        ({"x": EDGES, "y": [[1]]}, {"required": ["a"]}, "'a' does not occur"),
        ({}, {}, "at least one hypergraph"),
        (EDGES, {"min_support": [0.5, 2]}, "<= 1"),
        (EDGES, {"min_support": 0.5, "min_count": 1}, "either"),
        (EDGES, {"backends": ["a=mmcs", "a=sat"]}, "unique, non-empty name"),
        (EDGES, {"miners": ["ibe"]}, "miners needs min_support"),
        (EDGES, {"miners": ["ibe"], "min_count": 1, "max_size": 1}, "excludes backends and constraints"),
        (EDGES, {"backends": ["mmcs"], "rerun": "mine"}, "rerun names 'mine'"),
        (EDGES, {"repeats": 0}, "repeats must be"),
        (EDGES, {"repeats": 10**12}, "at most 10,000 repeats"),
        (EDGES, {"seed": -1}, "seed"),
        (EDGES, {"resume": True}, "Only a JSON output file.*output=None"),
        (EDGES, {"resume": True, "output": "runs.csv"}, "Only a JSON output"),
        (EDGES, {"output": "no/such/runs.json"}, "directory does not exist"),
        (EDGES, {"time_limit": 0}, "time_limit"),
    ],
)
def test_invalid_arguments_fail_before_any_run(monkeypatch, edges, settings, message):
    monkeypatch.setattr(isolation, "submit_job", lambda *_: pytest.fail("a run started"))
    with pytest.raises(fs.InputError, match=message):
        fs.compare(edges, **settings)


def test_command_prints_and_saves_table(tmp_path, in_process):
    edges = write_lines(tmp_path / "path.txt", EDGES)
    outcome = run_fibad("compare", edges, "--backend", "mmcs", "--max-size", 2, "-o", tmp_path / "out.json")
    assert outcome.exit_code == 0
    assert outcome.stdout.splitlines()[2].split()[:6] == ["path", "4", "3", "mmcs", "finished", "3"]
    assert outcome.stdout == f"{fs.Comparison.load(tmp_path / 'out.json')}\n"


def test_command_distinguishes_files_with_equal_stems(tmp_path, in_process):
    files = [write_lines(tmp_path / f"data.{extension}", TABLE_1) for extension in ("txt", "dat")]
    outcome = run_fibad("compare", *files, "--backend", "mmcs", "--min-support", "50%,30%", "--format", "json")
    instances = [(row["instance"], row["min_count"]) for row in json.loads(outcome.stdout)["rows"]]
    assert instances == [(str(file), count) for file in files for count in (3, 2)]


def test_command_exits_with_1_on_disagreement(tmp_path, in_process):
    edges = write_lines(tmp_path / "path.txt", EDGES)
    outcome = run_fibad(
        "compare", edges, "--backend", "mmcs", "--backend", f"{Fake.__module__}:Fake:fault=drops", "--format", "csv"
    )
    assert outcome.exit_code == 1
    assert "{b, d}" in outcome.stderr and len(outcome.stdout.splitlines()) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backend", "nope"], "no backend"),
        (["--metric", "speed"], "metric must be one of"),
        (["--method", "hr"], "--min-support"),
        (["--method", "hr", "--min-count", 1, "--delta", 1], "no --delta"),
        (["--method", "hr", "--min-count", 1, "--repeats", 2], "--repeats"),
        (["--layout", "long"], "need a threshold"),
        (["--min-support", "80"], "<= 1"),
    ],
)
def test_command_rejects_invalid_options(tmp_path, arguments, message):
    outcome = run_fibad("compare", write_lines(tmp_path / "path.txt", EDGES), *arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr


def test_named_encoding_is_unsplit_by_default(in_process):
    specs = ["unsplit=sat:encoding=critical", "parts=sat:encoding=critical,split=5", "sat:split=5"]
    unsplit, split, default = fs.compare(fs.generate("cycle:n=20"), specs).rows
    assert (unsplit["backend"], unsplit["parts"], unsplit["part_edges"]) == ("unsplit", 1, 20) and unsplit[
        "conflicts"
    ] > 0
    assert unsplit["spec"] == "sat:encoding=critical,split=false"
    assert split["parts"] > 1 and split["part_edges"] < 20 and default["parts"] > 1


def test_encoding_bug_on_long_edges_is_detected(in_process):
    result = fs.compare(
        fs.generate("dual-matching:n=20"), ["mmcs", "sat:encoding=tests.sat.faulty_encodings:DropsVertexOfLongEdge"]
    )
    assert result.disagreements[0].members == {19, 20}


def test_user_copy_of_encoding_has_equal_counters(in_process, tmp_path):
    copy = shutil.copy(cover.__file__, tmp_path / "copy.py")
    specs = [f"sat:encoding={name},split={split}" for split in ("on", "off") for name in ("cover", f"{copy}:Cover")]
    rows = fs.compare(fs.transversals(fs.generate("random:n=30,m=40,p=0.5")), specs).rows
    counters = [[row[name] for name in ("digest", "parts", "part_edges", "clauses", "conflicts")] for row in rows]
    assert counters[0] == counters[1] and counters[2] == counters[3] and None not in counters[0]


def test_command_lists_instances_of_directory(tmp_path, in_process):
    (tmp_path / "deep").mkdir()
    for name in ("p10.txt", "p9.txt", "deep/q.dat", "README", "notes.md", ".hidden"):
        write_lines(tmp_path / name, EDGES)
    (tmp_path / "r.cnf").write_text("p cnf 2 1\n1 2 0\n")
    for _ in range(2):
        outcome = run_fibad("compare", tmp_path, "--backend", "quick=mmcs", "--resume", "-o", tmp_path / "runs.json")
        rows = fs.Comparison.load(tmp_path / "runs.json").rows
        assert [(row["instance"], row["backend"]) for row in rows] == [
            ("q", "quick"),
            ("p9", "quick"),
            ("p10", "quick"),
            ("r", "quick"),
        ]
    assert outcome.stderr.count("Skipped") == 3
    assert "also an input" in run_fibad("compare", tmp_path, "-o", tmp_path / "p9.txt").stderr
    (tmp_path / "empty").mkdir()
    assert "contains no instance" in run_fibad("compare", tmp_path / "empty").stderr
