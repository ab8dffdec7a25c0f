"""Certificates of partitioned data have the verdicts of those in memory, and each kind verifies against the other."""

import itertools
import json
import random
import subprocess
import sys
from dataclasses import replace

import pytest

import fibad_solver as fs
from fibad_solver.certification.directory import _compute_digest
from fibad_solver.io import scanning
from tests.scanning import inputs
from tests.support import run_fibad, write_lines

ROWS = inputs.generate_rows(3, range(7), 60)


@pytest.fixture
def path(tmp_path):
    return write_lines(tmp_path / "rows.dat", ROWS)


def mutate(family, rng):
    """Return the sets as lists, of which one may be missing, repeated, or have one item more or less."""
    sets = family.to_lists()
    chosen = sets.pop(rng.randrange(len(sets)))
    return sets + rng.choice([[chosen], [], [chosen, chosen], [list({rng.choice(family.labels)} ^ set(chosen))]])


@pytest.mark.parametrize("seed", range(3))
def test_verdicts_equal_memory(seed, path):
    rng, data, min_count = random.Random(seed), fs.scan_transactions(path, partition_size=300), 4 + 2 * seed
    result, selection = fs.borders(ROWS, min_count=min_count), {"closed": seed % 2 == 0, "max_size": seed % 3 or None}
    claims = [
        {},
        {"min_count": min_count + 3, "positive": result.positive.to_lists()},
        *({side: mutate(family, rng)} for side, family in result.sides.items()),
        {"positive": mutate(result.positive, rng), "negative": mutate(result.negative, rng)},
        {"itemsets": fs.frequent_itemsets(ROWS, min_count=min_count, **selection)},
        {"itemsets": mutate(fs.frequent_itemsets(ROWS, min_count=min_count, **selection), rng), **selection},
        {"itemsets": fs.frequent_itemsets(ROWS, min_count=min_count).to_lists(), "closed": True},
    ]
    for claim in claims:
        actual, expected = (fs.certify(data=rows, **{"min_count": min_count} | claim) for rows in (data, ROWS))
        assert (actual.status, actual.borders) == (expected.status, expected.borders)
        assert actual.reason == expected.reason if actual else actual.witness is not None


def test_faulty_scan_counts_are_not_certified(path, monkeypatch):
    data, count_supports = fs.scan_transactions(path), scanning._count_supports
    monkeypatch.setattr(scanning, "_count_supports", lambda *arguments: count_supports(*arguments) + 1)
    assert fs.certify(fs.borders(data, min_count=8), data).status == "refuted"
    assert fs.certify(fs.frequent_itemsets(data, min_count=8), data).status == "refuted"


def test_wrong_support_is_refuted(path):
    border = fs.positive_border(ROWS, min_count=8)
    claimed = replace(border, supports=border.supports + 1)
    assert (
        fs.certify(claimed, fs.scan_transactions(path), min_count=8).reason
        == fs.certify(claimed, ROWS, min_count=8).reason
    )


@pytest.mark.parametrize("mine", [fs.borders, fs.frequent_itemsets])
def test_saved_certificate_does_not_depend_on_partitioning(mine, path, tmp_path):
    reordered = write_lines(tmp_path / "reordered.dat", sorted(ROWS))
    sources = [fs.scan_transactions(path, partition_size=100), fs.scan_transactions(reordered), ROWS]
    other = fs.scan_transactions(write_lines(tmp_path / "other.dat", [*ROWS[1:], [0]]))
    for index, source in enumerate(sources):
        fs.certify(mine(source, min_count=8), source).save(directory := tmp_path / str(index))
        assert all(fs.verify(directory, data) for data in sources)
        with pytest.raises(fs.InputError, match="is for other data"):
            fs.verify(directory, other)
    first, second, in_memory = (json.loads((tmp_path / name / "certificate.json").read_text()) for name in "012")
    assert first == second == in_memory
    for data_path, exit_code in ((reordered, 0), (tmp_path / "other.dat", 1)):
        command = [sys.executable, "-I", tmp_path / "0" / "check.py", tmp_path / "0", data_path]
        assert subprocess.run(command, capture_output=True).returncode == exit_code


def test_digest_distinguishes_all_small_multisets():
    subsets = [members for size in range(4) for members in itertools.combinations("abc", size)]
    multisets = [rows for size in (1, 2, 3) for rows in itertools.combinations_with_replacement(subsets, size)]
    digests = {fs.Transactions.from_family(fs.SetFamily.from_sets(rows)).multiset_digest for rows in multisets}
    assert len(digests) == len(multisets)


def test_ordered_digests_of_older_releases_are_accepted(path, tmp_path):
    rows = fs.read_transactions(path)
    result = replace(fs.borders(rows, min_count=8), digest=rows.digest)
    fs.certify(result, rows).save(tmp_path / "old")
    claim_path = tmp_path / "old" / "certificate.json"
    claim_path.write_text(claim_path.read_text().replace(rows.multiset_digest, _compute_digest(rows)))
    for data in (rows, fs.scan_transactions(path)):
        assert fs.certify(result, data)
        assert fs.verify(tmp_path / "old", data)
    assert not fs.verify(tmp_path / "old", fs.scan_transactions(write_lines(tmp_path / "other.dat", ROWS[::2])))


@pytest.mark.parametrize(
    ("command", "scan_count"),
    [("borders --only positive --certify", 2), ("itemsets", 2), ("rules --min-confidence 0.5", 2), ("certify", 2)],
)
def test_command_scans_if_data_exceeds_memory_limit(command, scan_count, tmp_path):
    path = write_lines(tmp_path / "rows.dat", [[item + 10**6 for item in row] for row in ROWS] * 200)
    name, *flags = command.split()
    arguments = [name, path, *flags, "--min-support", "21%"]
    actual, expected = run_fibad(*arguments, "--memory-limit", "2MB"), run_fibad(*arguments)
    assert (actual.exit_code, actual.stdout) == (0, expected.stdout)
    assert f"Scans after the sampling pass: {scan_count}." in actual.stderr
    assert "Scans" not in expected.stderr


def test_commands_save_and_verify_by_scanning(path, tmp_path):
    flags = ["--partition-size", "200"]
    assert run_fibad("borders", path, "--min-count", 8, "-o", tmp_path / "page.html", *flags).exit_code == 0
    assert run_fibad("certify", path, "--min-count", 8, "-o", tmp_path / "proof", *flags).exit_code == 0
    outcome = run_fibad("verify", tmp_path / "proof", path, *flags)
    assert (outcome.exit_code, "Scans after the sampling pass: 1." in outcome.stderr) == (0, True)
