import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from tests import oracles
from tests.certification.support import PAIRS, PROVERS, edit_claim, is_accepted_by_script, try_verify
from tests.support import TABLE_1, load_dataset, needs_data, set_families, write_lines

VERSION_1 = Path(__file__).parent / "version_1"
FILES = ["certificate.json", "formula.cnf", "proof.lrat", "check.py"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | st.integers() | st.floats() | st.text("AB1", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("A", max_size=1), inner, max_size=1),
    max_leaves=5,
)


@pytest.fixture
def saved(tmp_path):
    fs.certify(data=TABLE_1, min_count=3).save(tmp_path)
    return tmp_path


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@settings(max_examples=25)
@given(rows=set_families(items=5, min_sets=1), count=st.integers(1, 4), prover=st.sampled_from(PROVERS))
def test_every_kind_of_certificate_verifies(tmp_path, rows, count, prover):
    exact = fs.borders(rows, min_count=count)
    options = {"delta": count - 1, "edge_weights": range(1, len(rows) + 1)}
    scope = {
        "delta": count // 3,
        "max_size": count,
        "required": sorted(rows[0])[:1],
        "forbidden": sorted(rows[0])[1:2],
    }
    for certificate, data in (
        (fs.certify(exact, rows, prover=prover), rows),
        (fs.certify_transversals(rows, fs.transversals(rows, **scope), **scope), rows),
        (fs.certify(positive=exact.positive, negative=exact.negative), None),
        (fs.certify_transversals(rows, fs.transversals(rows, **options), **options), rows),
    ):
        certificate.save(tmp_path)
        reloaded = fs.verify(tmp_path, data)
        assert (reloaded.status, reloaded.reason, reloaded.borders) == (
            "certified",
            certificate.reason,
            certificate.borders,
        )
        assert is_accepted_by_script(tmp_path, data and write_lines(tmp_path / "data", data))


def test_kind_is_read_from_compact_and_reformatted_files(saved):
    assert fs.read_certificate_kind(saved) == "borders"
    edit_claim(saved, kind="dual")
    assert fs.read_certificate_kind(saved) == "dual"


def test_unusual_labels_round_trip_or_raise(tmp_path):
    rows = [[1, "a b", 'é"', (2, "x"), 2.5], [1, "\n"]]
    fs.certify(data=rows, min_count=1).save(tmp_path)
    assert fs.verify(tmp_path, rows)
    with pytest.raises(fs.InputError, match="numbers, text or tuples"):
        fs.certify(data=[[frozenset()]], min_count=1).save(tmp_path)
    assert fs.verify(tmp_path, rows)


@pytest.mark.parametrize(("name", "data"), [("borders", TABLE_1), ("transversals", PAIRS), ("dual", None)])
def test_version_1_still_verifies_and_is_saved_as_version_2(tmp_path, name, data):
    shutil.copytree(VERSION_1 / name, tmp_path, dirs_exist_ok=True)
    old = fs.verify(tmp_path, data)
    old.save(tmp_path)
    assert (old.status, sorted(read_files(tmp_path))) == ("certified", sorted(FILES))
    assert fs.verify(tmp_path, data).reason == old.reason


@pytest.mark.parametrize("proof", [b"", b"0\n", b"7 0\n0\n", b"1 0\n-1 0\n0\n", b"4 5 6\n"])
def test_damaged_version_1_proof_raises(tmp_path, proof):
    shutil.copytree(VERSION_1 / "transversals", tmp_path, dirs_exist_ok=True)
    (tmp_path / "proof.drat").write_bytes(proof)
    with pytest.raises(fs.InputError, match="does not prove the claim"):
        fs.verify(tmp_path, PAIRS)


def test_verify_reports_and_compares_delta_and_weights():
    directory = VERSION_1 / "transversals"
    certificate = fs.verify(directory, PAIRS)
    assert (certificate.delta, certificate.edge_weights) == (2, (1, 2, 3, 1))
    assert certificate.reason.endswith("at most a weight of 2 of the 4 edges. The edges weigh 1, 2, 3, 1: 7 in all.")
    for keywords in ({"delta": 2}, {"delta": "30%"}, {}):
        assert fs.verify(directory, PAIRS, edge_weights=[1, 2, 3, 1], **keywords)
    for message, keywords in {
        "edge 4 weighs 1 there, not 2": {"delta": 2, "edge_weights": [1, 2, 3, 2]},
        "edge 2 weighs 2 there, not 1": {"delta": 2},
        "delta 2, not 1": {"delta": 1, "edge_weights": [1, 2, 3, 1]},
        "delta 2, not 0": {"delta": 0},
    }.items():
        with pytest.raises(fs.InputError, match=message):
            fs.verify(directory, PAIRS, **keywords)
    with pytest.raises(fs.InputError, match="not about transversals"):
        fs.verify(VERSION_1 / "borders", TABLE_1, delta=0)


def test_verifying_loads_no_solver_miner_or_backend():
    directory = str(VERSION_1 / "borders")
    script = f"import sys, fibad_solver as fs; assert fs.verify({directory!r}, {TABLE_1}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not [name for name in ("pysat", "ortools", ".backends", ".miners", ".portfolio") if name in loaded]


@settings(max_examples=200)
@given(data=st.data(), value=JSON)
def test_corrupted_claim_is_certified_only_if_true(tmp_path, data, value):
    shutil.copytree(VERSION_1 / "borders", tmp_path, dirs_exist_ok=True)
    (tmp_path / "formula.cnf").unlink()
    saved = json.loads((tmp_path / "certificate.json").read_text())
    key = data.draw(st.sampled_from(sorted(saved)))
    if isinstance(saved[key], list) and data.draw(st.booleans()):
        index = data.draw(st.integers(0, len(saved[key]) - 1))
        value = saved[key][:index] + data.draw(st.sampled_from([[], [value]])) + saved[key][index + 1 :]
    edit_claim(tmp_path, **{key: value})
    if certificate := try_verify(tmp_path, TABLE_1):
        borders = certificate.borders
        assert (set(borders.positive), set(borders.negative)) == oracles.compute_borders(TABLE_1, borders.min_count)


def test_forged_formula_is_rejected(saved):
    edit_claim(saved, negative=json.loads((saved / "certificate.json").read_text())["negative"][:-1])
    (saved / "formula.cnf").write_text("p cnf 1 2\n1 0\n-1 0\n")
    with pytest.raises(fs.InputError, match="is not the formula"):
        fs.verify(saved, TABLE_1)
    (saved / "formula.cnf").unlink()
    with pytest.raises(fs.InputError, match="does not prove the claim"):
        fs.verify(saved, TABLE_1)


def test_zero_edge_weights_are_rejected(tmp_path):
    fs.certify_transversals(PAIRS, fs.transversals(PAIRS)).save(tmp_path)
    edit_claim(tmp_path, edge_weights=[0] * 4, negative=[[]])
    (tmp_path / "formula.cnf").unlink()
    with pytest.raises(fs.InputError, match="positive weight"):
        fs.verify(tmp_path, PAIRS)


def test_dual_pair_certificate_rejects_data(saved):
    edit_claim(saved, kind="dual")
    assert "nothing was checked against data" in fs.verify(saved).reason
    with pytest.raises(fs.InputError, match="not about data"):
        fs.verify(saved, [["x"]])


def test_edited_threshold_is_refuted(saved):
    edit_claim(saved, min_count=2)
    assert fs.verify(saved, TABLE_1).status == "refuted"


def test_truncated_or_altered_proof_raises(tmp_path):
    fs.certify_transversals(PAIRS, fs.transversals(PAIRS)).save(tmp_path)
    proof = (tmp_path / "proof.lrat").read_bytes()
    for damaged in [
        *(proof[:end] for end in range(0, proof.index(b"\n", re.search(rb"\n\d+ 0 ", proof).end()), 7)),
        b"0\n",
        proof[len(proof) // 2 :],
        b"\0" + proof,
    ]:
        (tmp_path / "proof.lrat").write_bytes(damaged)
        with pytest.raises(fs.InputError, match="does not prove the claim"):
            fs.verify(tmp_path, PAIRS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b"\xff\xfe\xfd", "damaged"),
        (b"[" * 100_000, "damaged"),
        (b"[]", "not a fibad certificate"),
        (b'{"format": "fibad-certificate", "version": 3, "kind": "borders"}', "newer"),
        (b'{"format": "fibad-certificate", "version": 2, "kind": "rules", "items": []}', "newer"),
        (b'{"format": "fibad-certificate", "version": 1, "kind": "borders"}', "lacks 'items'"),
    ],
    ids=range(7),
)
def test_invalid_claim_file_raises(saved, content, message):
    (saved / "certificate.json").write_bytes(content)
    with pytest.raises(fs.InputError, match=message):
        fs.verify(saved, TABLE_1)


def test_verify_checks_data_and_limits(saved):
    for data, message in ((TABLE_1[1:], "other data"), (None, "give the transactions")):
        with pytest.raises(fs.InputError, match=message):
            fs.verify(saved, data)
    assert fs.verify(saved, TABLE_1, time_limit=1e-9).status == "unknown"


@pytest.mark.parametrize("failing", range(8))
def test_interrupted_save_keeps_old_certificate(saved, failing, monkeypatch):
    (saved / "notes.txt").write_text("unrelated")
    before, calls, rename = read_files(saved), iter(range(100)), Path.rename

    def interrupted(source, target):
        rename(source, target)
        assert not (saved / FILES[0]).exists() or all((saved / name).exists() for name in FILES)
        if next(calls) == failing:
            raise KeyboardInterrupt

    other = fs.certify(data=TABLE_1, min_count=2)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Path, "rename", interrupted)
        other.save(saved)
    assert read_files(saved) == before
    other.save(saved)
    assert (sorted(read_files(saved)), fs.verify(saved, TABLE_1).reason) == (sorted(before), other.reason)


@pytest.mark.parametrize("name", FILES)
def test_unrelated_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("unrelated")
    with pytest.raises(fs.InputError, match="not part of a certificate"):
        fs.certify(data=TABLE_1, min_count=3).save(tmp_path)
    assert read_files(tmp_path) == {name: b"unrelated"}


def test_script_in_version_1_directory_is_not_overwritten(tmp_path):
    shutil.copytree(VERSION_1 / "borders", tmp_path, dirs_exist_ok=True)
    (tmp_path / "check.py").write_text("unrelated")
    with pytest.raises(fs.InputError, match="not part of a certificate"):
        fs.certify(data=TABLE_1, min_count=3, save_to=tmp_path)


def test_save_and_save_to_write_identical_files(saved, tmp_path_factory):
    fs.certify(data=TABLE_1, min_count=3, save_to=(direct := tmp_path_factory.mktemp("direct")))
    assert read_files(direct) == read_files(saved)


def test_refutation_cannot_be_saved(tmp_path):
    assert not fs.certify([["A"]], TABLE_1, min_count=3, save_to=tmp_path / "proof") and not read_files(tmp_path)
    with pytest.raises(fs.InputError, match="refuted"):
        fs.certify([["A"]], TABLE_1, min_count=3).save(tmp_path)


@needs_data
@pytest.mark.parametrize(("name", "count"), [("mushroom", 812), ("chess", 2237), ("BMS-WebView-2", 800)])
def test_public_data_certifies_and_verifies(tmp_path, name, count):
    fs.certify(data=load_dataset(name), min_count=count).save(tmp_path)
    assert fs.verify(tmp_path, load_dataset(name)).status == "certified"
