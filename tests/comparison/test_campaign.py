import csv
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.comparison import isolation
from fibad_solver.comparison.compare import shuffle_problem
from fibad_solver.dualization import driver
from fibad_solver.dualization.registry import make_backend
from tests.comparison.fakes import EDGES, Fake
from tests.support import TABLE_1, run_fibad, set_families, write_lines

CAMPAIGN = {"edges": {"path": EDGES, "table": TABLE_1}, "backends": ["mmcs", "mine=sat"], "repeats": 2, "seed": 5}

BRUTE_FORCE_SOLVER = """
import itertools, sys
(_, _, count, _), *clauses = map(str.split, open(sys.argv[-1]))
for model in itertools.product(*((f"-{one}", str(one)) for one in range(1, int(count) + 1))):
    if not any(map(set(model).isdisjoint, clauses)):
        print("s SATISFIABLE\\nv", *model, 0)
        break
else:
    print("s UNSATISFIABLE")
"""


def drop_timings(result):
    return [
        {name: value for name, value in row.items() if not name.endswith(("seconds", "bytes"))} for row in result.rows
    ]


@pytest.fixture
def runs(in_process, monkeypatch):
    """Count the runs that start, and interrupt run number `stop_at`."""

    def run(*arguments):
        run.count += 1
        if run.count == run.stop_at:
            raise KeyboardInterrupt
        return run_job(*arguments)

    run_job, run.count, run.stop_at = isolation.submit_job, 0, None
    monkeypatch.setattr(isolation, "submit_job", run)
    return run


def run_until_interrupted(runs, run_number, **settings):
    runs.stop_at = runs.count + run_number
    with pytest.raises(KeyboardInterrupt) as caught:
        fs.compare(**CAMPAIGN | settings)
    return caught.value.partial


@pytest.mark.parametrize("stop_at", [1, 2, 5, 8])
def test_resumed_campaign_executes_each_run_once(runs, tmp_path, stop_at):
    output = tmp_path / "runs.json"
    before = run_until_interrupted(runs, stop_at, output=output, resume=True)
    assert (len(before.rows), len(before.pending), before.complete) == (stop_at - 1, 9 - stop_at, False)
    after = fs.compare(**CAMPAIGN, output=output, resume=True)
    assert after == fs.compare(**CAMPAIGN, output=output, resume=True) == fs.Comparison.load(output)
    assert runs.count == 8 + 1 and after.rows[: stop_at - 1] == before.rows and after.complete
    assert drop_timings(after) == drop_timings(fs.compare(**CAMPAIGN))
    assert [row["seed"] for row in after.rows] == [5, 5, 6, 6] * 2


def test_resume_adds_backends_instances_and_repeats(runs, tmp_path):
    settings = {"output": tmp_path / "runs.json", "resume": True}
    first = fs.compare({"path": EDGES}, ["mmcs"], repeats=2, **settings)
    fs.compare({"table": TABLE_1, "path": EDGES}, ["mmcs"], repeats=2, **settings)
    assert runs.count == 4
    uneven = fs.compare({"path": EDGES}, ["zdd"], repeats=2, **settings)
    assert runs.count == 6 and uneven.summary().excluded == {"table": "runs to do"}
    last = fs.compare({"path": EDGES, "table": TABLE_1}, ["zdd", "mmcs"], repeats=3, **settings)
    assert runs.count == len(last.rows) == 12 and last.rows[:2] == first.rows and not last.summary().excluded
    with pytest.raises(fs.InputError, match="Add to it with resume=True"):
        fs.compare({"path": EDGES}, ["mmcs"], output=settings["output"])
    assert fs.Comparison.load(settings["output"]) == last


def test_rerun_replaces_only_the_named_backend(runs, tmp_path):
    path, edges = tmp_path / "mine.py", fs.generate("dual-matching:n=20")
    path.write_text("from tests.sat.faulty_encodings import DropsVertexOfLongEdge as Mine")
    backends = {"mmcs": "mmcs", "a": f"sat:encoding={path}:Mine", "b": f"sat:encoding={path}:Mine"}
    before = fs.compare(edges, backends, output=tmp_path / "runs.json")
    path.write_text("from tests.sat.faulty_encodings import ClausePerEdge as Mine  # corrected")
    with pytest.raises(fs.InputError, match=r"mine\.py of b has changed"):
        fs.compare(edges, backends, output=tmp_path / "runs.json", rerun="a")
    assert fs.compare(edges, {"a": backends["a"]}, output=tmp_path / "runs.json", rerun="a").disagreements
    after = fs.compare(edges, backends, output=tmp_path / "runs.json", rerun=["b"])
    assert runs.count == 5 and after.rows[0] == before.rows[0] and len(after.rows) == 3
    assert before.disagreements and not after.disagreements and after.complete


def test_merge_checks_answers_and_rejects_conflicts(in_process):
    first, second = (fs.compare(EDGES, [backend]) for backend in ("mmcs", Fake("drops")))
    merged = fs.merge_comparisons(first, second, first)
    assert merged.rows == first.rows + second.rows and "3 by mmcs, 2 by fake" in merged.verdict
    for other, message in [
        (fs.compare(EDGES, ["mmcs"]), "two different measurements"),
        (fs.compare(EDGES[:2], ["zdd"]), "input hypergraph has changed"),
        (fs.compare(EDGES, ["mmcs=zdd"], seed=1), "backend mmcs was mmcs and is now zdd"),
        (fs.sweep(TABLE_1), "Only comparisons of backends"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            fs.merge_comparisons(first, other, allow_mixed=True)


@pytest.mark.parametrize("name", ["time limit", "processor", "setting memory_limit"])
def test_report_merges_different_setups_only_on_request(in_process, tmp_path, name):
    files = [tmp_path / "a.json", tmp_path / "b.json"]
    fs.compare(EDGES, ["mmcs"], output=files[0])
    other = fs.compare(EDGES, ["zdd"], memory_limit="1GB" if "memory" in name else None)
    changes = {
        "time limit": {"time_limit": 1e-9},
        "processor": {"setup": other.setup | {"machine": {"processor": "Z80"}}},
    }
    replace(other, **changes.get(name, {})).save(files[1])
    outcome = run_fibad("report", *files, "-o", tmp_path / "all.json")
    assert outcome.exit_code == 2 and f"--allow-mixed: the {name} was" in outcome.stderr
    assert run_fibad("report", *files, "--allow-mixed", "-o", tmp_path / "all.json").exit_code == 0
    merged = fs.Comparison.load(tmp_path / "all.json")
    assert f"different setups: the {name} was" in merged.remarks[-1]
    assert [row["status"] for row in merged.rows] == ["finished"] * 2 and merged.time_limit == 60


def test_killed_command_resumes(tmp_path, runs):
    output = tmp_path / "runs.json"
    arguments = ["compare", write_lines(tmp_path / "path.txt", EDGES), "--backend", "mmcs", "--repeats", "30"]
    with subprocess.Popen([sys.executable, "-m", "fibad_solver", *arguments, "-o", output]) as process:
        while not output.exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    before = fs.Comparison.load(output)
    assert run_fibad(*arguments, "-o", output, "--resume").exit_code == 0
    after = fs.Comparison.load(output)
    assert runs.count == len(before.pending) > 0 and after.rows[: len(before.rows)] == before.rows
    assert [row["seed"] for row in after.rows] == list(range(30))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_size": 2}, "max_size was None and is now 2"),
        ({"time_limit": 5}, "time limit was 60.0 and is now 5.0"),
        ({"memory_limit": "1GB"}, "memory_limit"),
        ({"delta": 1}, "delta was 0 and is now 1"),
        ({"backends": ["mmcs", "mine=sat:split=off"]}, "backend mine was sat and is now"),
        ({"edges": {"path": EDGES[:2], "table": TABLE_1}}, "input path has changed"),
        ({"resume": False}, "contains a comparison: 2 of 8 runs finished, 6 not run"),
    ],
)
def test_resume_rejects_changed_setup_and_keeps_file(runs, tmp_path, change, message):
    output = tmp_path / "runs.json"
    run_until_interrupted(runs, 3, output=output)
    saved = output.read_bytes()
    with pytest.raises(fs.InputError, match=message):
        fs.compare(**CAMPAIGN | {"output": output, "resume": True} | change)
    assert output.read_bytes() == saved and runs.count == 3


def test_resume_rejects_edited_encoding_or_library_version(runs, tmp_path):
    encoding_path, output = tmp_path / "mine.py", tmp_path / "runs.json"
    encoding_path.write_text("from tests.sat.faulty_encodings import ClausePerEdge as Plain")
    settings = {"backends": [f"sat:encoding={encoding_path}:Plain"], "output": output, "resume": True}
    run_until_interrupted(runs, 2, **settings)
    saved = json.loads(output.read_text())
    assert saved["setup"]["machine"]["processor"]
    encoding_path.write_text("from tests.sat.faulty_encodings import DropsVertexOfLongEdge as Plain")
    with pytest.raises(fs.InputError, match=r"mine\.py of sat:.* has changed"):
        fs.compare(**CAMPAIGN | settings)
    encoding_path.write_text("from tests.sat.faulty_encodings import ClausePerEdge as Plain")
    saved["setup"]["versions"]["python-sat"] = "0.1"
    output.write_text(json.dumps(saved))
    with pytest.raises(fs.InputError, match=r"version of python-sat was 0\.1"):
        fs.compare(**CAMPAIGN | settings)


@pytest.mark.parametrize(
    ("spec", "file"),
    [
        ("sat:encoding=mine.py:Mine", "mine.py"),
        ("sat:encoding=mine.py:Mine", "my_base.py"),
        ("sat:encoding=my_base:Base", "my_base.py"),
        ("sat:solver=./program", "program"),
    ],
)
def test_edited_user_code_stops_campaign_until_reverted(runs, tmp_path, monkeypatch, spec, file):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "my_base", None)  # removes the module after the test
    del sys.modules["my_base"]
    Path("my_base.py").write_text(
        "from tests.sat.faulty_encodings import ClausePerEdge as Plain\nclass Base(Plain): pass"
    )
    Path("mine.py").write_text("from my_base import Base\nclass Mine(Base): pass")
    Path("program").write_text(f"#!{sys.executable} -S\n{BRUTE_FORCE_SOLVER}")
    Path("program").chmod(0o755)
    text = Path(file).read_text()

    def edit_in_the_second_run(*arguments):
        if runs.count == 1:
            Path(file).write_text(f"{text}\n# edited")
        return runs(*arguments)

    monkeypatch.setattr(isolation, "submit_job", edit_in_the_second_run)
    arguments = ["compare", write_lines(tmp_path / "e.txt", [["a"]]), "--backend", spec, "--repeats", 2]
    arguments += ["-o", "runs.json", "--resume"]
    outcome = run_fibad(*arguments)
    assert (
        outcome.exit_code == 2
        and f"{file} changed during" in outcome.stderr
        and "1 of 2 runs finished" in outcome.stdout
    )
    assert f"{file} of {spec} has changed" in run_fibad(*arguments).stderr
    Path(file).write_text(text)
    assert run_fibad(*arguments).exit_code == 0 and runs.count == 3


def test_resumed_runs_are_checked_against_saved_digests(runs, tmp_path):
    settings = {"edges": EDGES, "backends": ["mmcs", Fake("drops")], "repeats": 1, "output": tmp_path / "runs.json"}
    run_until_interrupted(runs, 2, **settings)
    result = fs.compare(**CAMPAIGN | settings, resume=True)
    assert "differ on hypergraph: 3 by mmcs, 2 by fake:fault=drops" in result.verdict
    assert fs.Comparison.load(tmp_path / "runs.json") == result


def test_nondeterministic_backend_is_reported_with_seeds(in_process):
    assert "drops with seed" in fs.compare(EDGES, [Fake("drops")], repeats=6).verdict


@pytest.mark.parametrize(
    ("flags", "job_number"),
    [(["--backend", "mmcs", "--repeats", 3], 3), (["--method", "hr", "--method", "again=hr"], 4)],
)
def test_interrupted_command_prints_and_saves_finished_rows(runs, tmp_path, flags, job_number):
    runs.stop_at = job_number  # The run of a method has two jobs.
    outcome = run_fibad(
        "compare", write_lines(tmp_path / "t.txt", TABLE_1), "--min-count", 3, *flags, "-o", tmp_path / "o.csv"
    )
    assert outcome.exit_code == 130 and "stopped early: 2 of 3 runs finished" in outcome.stdout
    rows = csv.DictReader((tmp_path / "o.csv").read_text().splitlines())
    assert [row["status"] for row in rows] == ["finished", "finished", "not run"]


@given(set_families(min_sets=1).map(lambda edges: [*edges, {0, 1, 2, 3}]), st.integers(0, 99), st.booleans())
def test_shuffled_problem_has_same_transversals_and_costs(edges, seed, is_constrained):
    constraints = {"required": [0], "forbidden": [1], "clauses": [{2: True, 3: False}]} if is_constrained else {}
    weights = [1 + index % 3 for index in range(len(edges))]
    problem = fs.make_problem(edges, delta=2, edge_weights=weights, weights={0: 3, 2: 7}, **constraints)
    shuffled, labels = shuffle_problem(problem, seed)
    expected, actual = (
        driver.collect_transversals(instance, make_backend("sat"), fs.Budget()) for instance in (problem, shuffled)
    )
    assert fs.SetFamily.from_codes(actual.offsets, actual.items, labels) == expected
    assert shuffled.compute_costs(actual).tolist() == problem.compute_costs(expected).tolist()


@pytest.mark.parametrize("command", ["transversals {edges}", "encode {edges}", "borders {edges} --min-count 1"])
def test_no_command_overwrites_campaign_or_script(tmp_path, command):
    edges, campaign, script = write_lines(tmp_path / "edges.txt", EDGES), tmp_path / "runs.json", tmp_path / "mine.py"
    fs.Comparison.from_rows("backends", [{"instance": "one", "backend": "a", "status": "finished"}]).save(campaign)
    script.write_text("import fibad_solver\n")
    for output, cause in ((campaign, "contains a comparison"), (script, "is a script")):
        content = output.read_bytes()
        outcome = run_fibad(*command.format(edges=edges).split(), "-o", output)
        assert (outcome.exit_code, output.read_bytes()) == (2, content) and cause in outcome.stderr


def test_runs_saved_by_another_process_are_kept(tmp_path):
    output = tmp_path / "runs.json"
    other = fs.Comparison.from_rows("backends", [{"instance": "one", "backend": "other", "status": "finished"}])
    with fs.watching(lambda *_: other.save(output)), pytest.raises(fs.InputError, match="Another process"):
        fs.compare(EDGES, ["mmcs"], output=output, resume=True)
    assert fs.Comparison.load(output).rows == other.rows


def test_renamed_instance_is_not_counted_twice(tmp_path):
    fs.compare({"graph": EDGES}, ["mmcs"], output=(output := tmp_path / "runs.json"))
    with pytest.raises(fs.InputError, match=r"was graph and is now a/graph\.dat"):
        fs.compare({"a/graph.dat": EDGES, "b/graph.dat": TABLE_1}, ["mmcs"], output=output, resume=True)


def test_weights_apply_to_the_items_of_every_instance(tmp_path):
    paths = [write_lines(tmp_path / f"{count}.txt", ["ab", "bc", "cd"][:count]) for count in (2, 3)]
    weights, output = write_lines(tmp_path / "costs.weights", ["a1", "b2", "c3", "d9"]), tmp_path / "runs.json"
    for instances in (paths, paths[1:]):  # resuming checks that the second instance has the same costs
        flags = ["--backend", "least-cost", "--weights", weights, "-o", output, "--resume"]
        assert run_fibad("compare", *instances, *flags).exit_code == 0
