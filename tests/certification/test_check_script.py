"""`check.py`, and both checkers on mutated certificates."""

import ast
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fibad_solver as fs
from fibad_solver.certification import check
from fibad_solver.certification.directory import build_script
from tests import oracles
from tests.certification.support import PAIRS, edit_claim, is_accepted_by_script, select_in_scope, try_verify
from tests.support import DATA, TABLE_1, needs_data, write_lines

VERSION_2 = Path(__file__).parent / "version_2"
FIXTURES = {"borders": TABLE_1, "dual": None, "transversals": PAIRS, "narrowed": PAIRS, "diagram": PAIRS}


@pytest.mark.parametrize("name", ["check.py", "check_itemsets.py", "check_minimum.py"])
def test_script_is_short_and_imports_only_standard_library(name):
    source = build_script(name)
    nodes = list(ast.walk(ast.parse(source)))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name.split(".")[0] for name in imported} <= sys.stdlib_module_names and len(source.splitlines()) < 250


@pytest.mark.parametrize(
    "certify",
    [
        lambda rows: fs.certify(data=rows, min_count=2),
        lambda rows: fs.certify(fs.frequent_itemsets(rows, min_count=2, closed=True), rows),
        lambda rows: fs.certify_minimum(rows, ["tea"]),
    ],
)
def test_saved_script_runs_in_isolated_interpreter(tmp_path, certify):
    rows = [["whole milk", "tea", 7], ["tea", 'é"'], ["tea", "whole milk", "#1"]]
    certify(rows).save(tmp_path / "proof")
    fs.write_sets(rows, tmp_path / "rows")
    fs.write_sets(rows[1:], tmp_path / "other")

    def run(*data):
        command = [sys.executable, "-I", "-S", "proof/check.py", "proof", *data]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (run("rows").returncode, run("rows").stdout[:10]) == (0, "Certified:")
    for result in (run("other"), run("missing"), run()):
        assert (result.returncode, result.stdout, result.stderr[:14]) == (1, "", "Not certified:")


def test_comment_parsing_is_independent_of_claim(tmp_path):
    for rows, text, expected in (
        ([["a"], ["b"]], "# two edges\na # the first\nb\n", True),
        ([["a"], ["b"]], "#tea\na\nb\n", False),
        ([[1], [2]], "@title\n1\r\n\n2", True),
    ):
        fs.certify_transversals(rows, fs.transversals(rows), save_to=tmp_path)
        (tmp_path / "data").write_text(text)
        assert is_accepted_by_script(tmp_path, tmp_path / "data") == expected


def test_script_prints_only_checked_parameters(tmp_path, capsys):
    shutil.copytree(VERSION_2 / "dual", tmp_path, dirs_exist_ok=True)
    edit_claim(tmp_path, min_count=500, delta=3, max_size=1)
    check.check_certificate(tmp_path)
    assert capsys.readouterr().out.endswith(" {}\n")


def test_duplicate_labels_are_rejected(tmp_path):
    fs.certify(positive=[["a"]], negative=[["b"]], save_to=tmp_path)
    assert is_accepted_by_script(tmp_path)
    edit_claim(tmp_path, items=["a", "a"])
    assert not is_accepted_by_script(tmp_path) and not try_verify(tmp_path, None)


def test_script_accepts_converted_csv(tmp_path):
    (tmp_path / "rows.csv").write_text("whole milk,tea\ntea,jam\ntea,whole milk,jam\n")
    rows = fs.read_transactions(tmp_path / "rows.csv", header=False)
    fs.certify(data=rows, min_count=2, save_to=tmp_path)
    with pytest.raises(SystemExit, match=r"lacks the item 'whole'.* spaces between items"):
        check.check_certificate(tmp_path, tmp_path / "rows.csv")
    fs.write_sets(rows, tmp_path / "rows.txt")
    assert is_accepted_by_script(tmp_path, tmp_path / "rows.txt")


@pytest.mark.parametrize(
    "rows", [[["whole milk", "tea"], ["tea", "jam"], ["tea"]], [[7, "a=b", ' "x"'], [7, "#1"], [-3, "{}", "a=b"]]]
)
def test_script_reads_spmf_item_names(tmp_path, rows):
    fs.write_sets(rows, path := tmp_path / "rows.spmf", format="spmf")
    assert "@ITEM=1=" in path.read_text()
    assert fs.certify(data=fs.read_transactions(path), min_count=2, save_to=tmp_path)
    assert is_accepted_by_script(tmp_path, path)
    path.write_text(path.read_text().replace("@ITEM=1=", "@ITEM=1=other"))
    assert not is_accepted_by_script(tmp_path, path)


@needs_data
def test_script_reads_file_saved_by_spmf(tmp_path):
    path = DATA / "as-saved" / "contextPasquierWithNames.txt"
    assert fs.certify(data=fs.read_transactions(path), min_count=2, save_to=tmp_path)
    assert is_accepted_by_script(tmp_path, path)


def test_verify_never_runs_saved_script(tmp_path, monkeypatch):
    fs.certify(data=TABLE_1, min_count=3).save(tmp_path)
    (tmp_path / "check.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.chdir(tmp_path)
    assert fs.verify(".", TABLE_1) and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "data"), FIXTURES.items())
def test_version_2_verifies(tmp_path, name, data):
    assert fs.verify(VERSION_2 / name, data)
    assert is_accepted_by_script(VERSION_2 / name, data and write_lines(tmp_path / "data", data))


def is_claim_true(saved, data):
    """Evaluate a saved claim by brute force."""
    items = saved["items"]
    families = {
        key: sorted(sorted(items[item] for item in members) for members in saved.get(key, []))
        for key in ("positive", "negative")
    }
    if saved["kind"] == "transversals":
        all_transversals = oracles.find_transversals(data, saved["delta"], edge_weights=saved["edge_weights"])
        constraints = ([items[item] for item in saved[key]] for key in ("required", "forbidden"))
        return families["negative"] == sorted(
            map(sorted, select_in_scope(all_transversals, saved["max_size"], *constraints))
        )
    expected = oracles.compute_borders(data or families["positive"], saved.get("min_count", 1), items)
    return list(families.values()) == [sorted(map(sorted, family)) for family in expected]


def generate_mutations(saved, rng):
    for key in {"positive", "negative", "left_out"}.intersection(saved):
        for index, members in enumerate(family := saved[key]):
            changed = sorted(set(members) ^ {rng.randrange(len(saved["items"]))})
            for replacement in ([], [members, members], [changed], [members, changed]):
                yield {
                    key: sorted(
                        family[:index] + replacement + family[index + 1 :], key=lambda items: (len(items), items)
                    )
                }
    for key in {"min_count", "delta", "max_size"}.intersection(saved):
        yield from ({key: value} for value in (None, -1, 0, 1, 2, 3, 4, 2.5))
    if saved["kind"] == "transversals":
        yield from ({key: [item]} for key in ("required", "forbidden") for item in range(9))
        yield from ({"required": []}, {"forbidden": []})
        yield from (
            {"edge_weights": weights} for weights in (None, [0] * 4, [1, 1], [3, 3, 3, 3], [1, 2, 3, 2], [-1, 2, 3, 1])
        )


@pytest.mark.parametrize(("name", "data"), FIXTURES.items())
def test_both_checkers_reject_every_false_claim(tmp_path, name, data):
    directory, file = tmp_path / "proof", data and write_lines(tmp_path / "data", data)
    shutil.copytree(VERSION_2 / name, directory)
    saved, rejected = json.loads((directory / "certificate.json").read_text()), 0
    # A forged certificate would have a matching formula.cnf, so the comparison with that file is disabled.
    (directory / "formula.cnf").unlink()
    original_require = check.require
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            check,
            "require",
            lambda condition, message: message.startswith("formula.cnf") or original_require(condition, message),
        )
        for change in [{}, *generate_mutations(saved, random.Random(0))]:
            edit_claim(directory, **saved | change)
            verdicts = [bool(try_verify(directory, data))]
            (directory / "formula.cnf").touch()
            verdicts.append(is_accepted_by_script(directory, file))
            (directory / "formula.cnf").unlink()
            assert change or all(verdicts)
            assert not any(verdicts) or is_claim_true(saved | change, data), change
            rejected += not any(verdicts)
    assert rejected > 20


@pytest.mark.parametrize(("name", "data"), FIXTURES.items())
def test_both_checkers_agree_on_mutated_proofs(tmp_path, name, data):
    directory, file = tmp_path / "proof", data and write_lines(tmp_path / "data", data)
    shutil.copytree(VERSION_2 / name, directory)
    proof, rng, verdicts = (directory / "proof.lrat").read_text(), random.Random(1), []
    for _ in range(40):
        lines = [line.split() for line in proof.splitlines()]
        line = rng.choice([line for line in lines if "d" not in line])
        index = rng.randrange(len(line))
        line[index : index + 1] = rng.choice([[], [str(int(line[index]) + 1)], [str(-int(line[index]) or 1)]])
        (directory / "proof.lrat").write_text("".join(" ".join(line) + "\n" for line in lines))
        verdicts.append(bool(try_verify(directory, data)))
        assert is_accepted_by_script(directory, file) == verdicts[-1], line
    assert sum(verdicts) < 20
