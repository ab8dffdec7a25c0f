import csv
import math
from pathlib import Path

import pytest

import fibad_solver as fs
from tests.support import TABLE_1

VERSION_1 = Path(__file__).with_name("version_1.json")


@pytest.fixture
def saved():
    return fs.Comparison.load(VERSION_1)


def test_version_1_loads(saved):
    assert repr(saved) == "<Comparison of backends: 2 of 3 runs finished, answers differ>"
    assert [row["answers"] for row in saved.rows] == [1234, 1233, None]
    assert saved.disagreements[0].members == {7, "whole milk"}
    with pytest.raises(fs.InputError, match="no cpu_seconds"):
        saved.summary("cpu_seconds")


def test_version_2_loads_and_merges_with_itself():
    saved = fs.Comparison.load(VERSION_1.with_name("version_2.json"))
    assert [(row["backend"], row["seed"], row["answers"], row["vertices"]) for row in saved.rows] == [
        (backend, seed, 17, None) for seed in (0, 1) for backend in ("mmcs", "mine")
    ]
    assert saved.summary("clauses").timings["cycle10"]["mine"].median == 10
    assert list(saved.setup["code"]["mine"]) == ["mine.py"] and fs.merge_comparisons(saved, saved) == saved


def test_json_round_trip(saved, tmp_path):
    for result in saved, fs.sweep(TABLE_1):
        result.save(tmp_path / "again.json.gz")
        assert fs.Comparison.load(tmp_path / "again.json.gz") == result


def test_infinite_time_limit_is_valid_json(tmp_path):
    fs.sweep(TABLE_1, time_limit=math.inf).save(tmp_path / "out.json")
    assert '"time_limit": null' in (tmp_path / "out.json").read_text()


@pytest.mark.parametrize(
    ("name", "format", "message"), [("out.xlsx", None, "as .xlsx"), ("out.csv", "cvs", "format must be one of")]
)
def test_unsupported_format_is_rejected(saved, tmp_path, name, format, message):
    with pytest.raises(fs.InputError, match=message):
        saved.save(tmp_path / name, format)
    assert not (tmp_path / name).exists()


def test_unknown_values_are_dashes(saved):
    lines = str(saved).splitlines()
    assert " ".join(lines[2].split()) == "=1+1 50% 3 4 mmcs finished 1,234 0.2500 - 0.2500 0.1250 150 - - - -"
    assert len({len(line) for line in lines[1:5]}) == 1


def test_names_are_escaped(saved, tmp_path):
    saved.save(tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (rows[0]["instance"], rows[0]["answers"], rows[0]["clauses"]) == ("'=1+1", "1234", "")
    assert "\x1b" not in str(saved)
    assert "&lt;script&gt;" in saved._repr_html_() and "<script>" not in saved._repr_html_()


def test_frame_has_integer_counts(saved):
    frame = saved.to_frame()
    assert tuple(frame.columns) == saved.columns
    assert (frame["answers"].dtype, frame["answers"].sum(), frame["seconds"].isna().sum()) == ("Int64", 2467, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 4', "version 4"),
        ("fibad-comparison", "fibad-result", "its format"),
        ('"answers": 1234', '"answers": "many"', "row 1 has 'many' for answers"),
        ('"backend": "mmcs"', '"backend": null', "row 1 has None for backend"),
        ('"kind": "backends"', '"kind": "other"', "no valid 'other'"),
        ('"edges": 4,', "", "no valid 'edges'"),
        ("]\n}", "", "Expecting"),
    ],
)
def test_corrupt_file_is_rejected(tmp_path, old, new, message):
    (tmp_path / "bad.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(fs.InputError, match=message):
        fs.Comparison.load(tmp_path / "bad.json")
