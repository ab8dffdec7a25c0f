"""The output files and the exit codes of `fibad compare`, `sweep` and `report`."""

import pytest

import fibad_solver as fs
from tests.comparison.fakes import EDGES
from tests.support import run_fibad, write_lines


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """Write a hypergraph, and three campaigns of which `wrong.json` disagrees with the others."""
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "edges.dat", EDGES)
    for name, answer_count in {"a": 31, "b": 31, "wrong": 32}.items():
        row = {"instance": "one", "backend": name, "status": "finished", "seconds": 1, "answers": answer_count}
        fs.Comparison.from_rows("backends", [row | {"digest": str(answer_count)}]).save(f"{name}.json")


@pytest.mark.parametrize("command", ["report a.json b.json", "sweep edges.dat", "compare edges.dat"])
def test_campaign_is_not_overwritten(tmp_path, command):
    expected = (tmp_path / "wrong.json").read_text()
    outcome = run_fibad(*command.split(), "-o", "wrong.json")
    assert outcome.exit_code == 2 and "contains a comparison" in outcome.stderr
    assert (tmp_path / "wrong.json").read_text() == expected


@pytest.mark.parametrize("name", ["sweep.json", "sweep.out"])
def test_other_output_is_overwritten(name):
    assert [run_fibad("sweep", "edges.dat", "-o", name).exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("command", ["compare", "sweep"])
@pytest.mark.parametrize(
    ("name", "source", "spec"),
    [
        ("mine.py", "from tests.comparison.fakes import Fake\n", "mine.py:Fake"),
        ("mine", "#!/bin/sh\n", "exec:sh mine {input}"),
    ],
)
def test_backend_code_is_not_overwritten(tmp_path, command, name, source, spec):
    (tmp_path / name).write_text(source)
    outcome = run_fibad(command, "edges.dat", "--backend", spec, "-o", name)
    assert outcome.exit_code == 2 and "is a script or a program" in outcome.stderr
    assert (tmp_path / name).read_text() == source


@pytest.mark.parametrize("name", ["all.json", "all.md", "all.pdf", "all.html"])
def test_merge_reports_disagreement(tmp_path, name):
    outcome = run_fibad("report", "a.json", "wrong.json", "-o", name)
    assert outcome.exit_code == 1 and "31 by a, 32 by wrong" in outcome.stderr and (tmp_path / name).exists()
    assert ("plots omit" in outcome.stderr) == name.endswith(".pdf")


def test_summary_has_no_disputed_answer_count():
    assert fs.merge_comparisons("a.json", "wrong.json").summary().to_table().cells[0][1] == "-"
    assert fs.merge_comparisons("a.json", "b.json").summary().to_table().cells[0][1] == "31"


@pytest.mark.parametrize("name", ["x.json", "x.png"])
def test_unsupported_extension_error_lists_formats(name):
    outcome = run_fibad("report", "a.json", "-o", name)
    assert outcome.exit_code == 2 and all(word in outcome.stderr for word in (".tex", ".pdf", ".svg", "merge"))
