import os
import subprocess
import sys

import numpy as np
import pytest

import fibad_solver as fs
from fibad_solver.hiding import hide as hide_module
from tests.support import TABLE_1, run_fibad, write_lines


@pytest.fixture
def files(tmp_path):
    return (
        write_lines(tmp_path / "data.txt", TABLE_1),
        write_lines(tmp_path / "patterns.txt", ["CE", "AB"]),
        tmp_path / "out.txt",
    )


def run_hide(data, sensitive, output, *flags):
    return run_fibad("hide", data, "--min-count", 3, "--sensitive", sensitive, "-o", output, *flags)


def test_command_writes_the_rows_and_reports_every_measure(files):
    result = run_hide(*files, "--min-confidence", "80%")
    expected = fs.hide(TABLE_1, [["C", "E"], ["A", "B"]], min_count=3)
    assert list(fs.read_transactions(files[2])) == list(expected.data)
    for text in (
        "Already hidden: {A, B}",
        "failure:   0%",
        "Misses cost",
        "Artificial",
        "Dissimilarity",
        f"{expected.rows_touched} of 6",
    ):
        assert text in result.stdout
    assert "Rows removed:     0\nSupport changes:  " in result.stdout
    assert "Optimal: " in result.stdout
    assert "drawn at random" in result.stdout


def test_standard_output_contains_only_the_rows(files):
    result = run_hide(*files[:2], "-")
    assert len(result.stdout.splitlines()) == len(TABLE_1)
    assert "Misses cost" in result.stderr


def test_emptied_row_is_removed(files):
    data, sensitive, output = files
    run_hide(write_lines(data, ["A"] * 4 + ["B"]), write_lines(sensitive, ["A"]), output)
    assert sorted(fs.read_transactions(output).to_lists()) == [["A"], ["A"], ["B"]]


def test_csv_input_gives_csv_output(tmp_path):
    data, sensitive, output = (tmp_path / name for name in ("data.csv", "patterns.txt", "out.csv"))
    data.write_text("whole milk,tea,jam\n" * 3 + "whole milk,jam\n" * 3 + "jam\n")
    sensitive.write_text("whole milk, tea\n")
    assert run_hide(data, sensitive, output).exit_code == 0
    assert sorted(output.read_text().splitlines()) == sorted(
        ["tea,jam", "jam", *["whole milk,tea,jam"] * 2, *["whole milk,jam"] * 3]
    )


@pytest.mark.parametrize("name", ["rules.txt", "sensitive.txt", "sensitive.csv", "sensitive.json", "sensitive.spmf"])
def test_sensitive_file_may_come_from_another_command(files, name):
    data, _, output = files
    sensitive = data.with_name(name)
    write_lines(data, [[f'"item {item}"' for item in row] for row in TABLE_1])
    thresholds = "--min-count", 3, "--min-confidence", 0.9
    run_fibad(sensitive.stem, data, *thresholds, "-o", sensitive)
    assert run_hide(data, sensitive, output, "--min-confidence", 0.9).exit_code == 0
    before = {rule[:2] for rule in fs.rules(fs.read_transactions(data), min_count=3, min_confidence=0.9)}
    after = {rule[:2] for rule in fs.rules(fs.read_transactions(output), min_count=3, min_confidence=0.9)}
    assert before
    assert before.isdisjoint(after)


@pytest.mark.parametrize("name", ["rules.csv", "rules.json"])
def test_table_of_rules_is_refused_with_a_hint(files, name):
    data, _, output = files
    run_fibad("rules", data, "--min-count", 3, "--min-confidence", 0.9, "-o", data.with_name(name))
    assert "as text" in run_hide(data, data.with_name(name), output).stderr


@pytest.mark.parametrize("target", [0, 1])
def test_no_input_is_overwritten(files, target):
    before = files[target].read_bytes()
    assert run_hide(*files[:2], files[target]).exit_code == 2
    assert files[target].read_bytes() == before


def test_nothing_is_written_if_the_recount_fails(files, monkeypatch):
    def skip_edits(workspace, *_):
        return np.zeros(len(workspace.deletable.items) + len(workspace.rows), bool), False

    monkeypatch.setattr(hide_module, "_optimize_edits", skip_edits)
    result = run_hide(*files)
    assert (result.exit_code, "recount" in result.stderr, files[2].exists()) == (2, True, False)


def test_output_is_independent_of_the_hash_seed(files):
    data, sensitive, _ = files
    write_lines(data, TABLE_1 * 5)
    sensitive.write_text("C E\nB C => F\nF H\n")
    command = [sys.executable, "-m", "fibad_solver", "hide", data, "--sensitive", sensitive, "-o", "-"]
    command += ["--min-count", "7", "--min-confidence", "0.5", "--effort", "0.1"]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second != data.read_bytes()
