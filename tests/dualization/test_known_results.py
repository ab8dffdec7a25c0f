import hashlib

import pytest

import fibad_solver as fs
from fibad_solver.sat.generate import shuffle_hypergraph
from tests.support import DATA, compute_digest, load_dataset, needs_data, read_answer_key


def compute_recurrence(initial_terms, n):
    """Return the nth term, from 0, of a sequence in which each is the sum of the second and third before it."""
    terms = list(initial_terms)
    while len(terms) <= n:
        terms.append(terms[-2] + terms[-3])
    return terms[n]


def count_cycle_covers(n):
    """Return the nth Perrin number, which counts the minimal vertex covers of a cycle."""
    return compute_recurrence((3, 0, 2), n)


def count_path_covers(n):
    """Return the Padovan number that counts the minimal vertex covers of a path with n vertices."""
    return compute_recurrence((1, 1, 2), n)


@pytest.mark.parametrize("backend", ["default", "mmcs", "zdd", "sat", "border-diff", "cp-sat"])
@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ("matching:n=20", 2**10),
        ("dual-matching:n=18", 9),
        ("threshold:n=40", 21),
        ("cycle:n=25", count_cycle_covers(25)),
        ("path:n=25", count_path_covers(25)),
    ],
)
def test_known_counts(spec, count, backend):
    edges = shuffle_hypergraph(fs.generate(spec), 1)
    assert len(set(fs.transversals(edges, backend=backend))) == fs.count_transversals(edges, backend=backend) == count


@pytest.mark.parametrize("backend", ["default", "mmcs", "zdd", "sat", "border-diff"])
@pytest.mark.parametrize("spec", ["self-dual-fano:n=23", "self-dual-threshold:n=42"])
def test_self_dual_families(spec, backend):
    edges = shuffle_hypergraph(fs.generate(spec), 1)
    assert fs.transversals(edges, backend=backend) == edges


@pytest.mark.parametrize("backend", ["default", "zdd"])
@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ("matching:n=2000", 2**1000),
        ("cycle:n=1000", count_cycle_covers(1000)),
        ("path:n=1000", count_path_covers(1000)),
    ],
    ids=["matching", "cycle", "path"],
)
def test_counts_too_large_to_enumerate(spec, count, backend):
    assert (
        fs.count_transversals(shuffle_hypergraph(fs.generate(spec), 1), backend=backend, memory_limit="100MB") == count
    )


@pytest.mark.parametrize("backend", ["default", "zdd"])
@pytest.mark.parametrize("row", read_answer_key("cut-sets.tsv"), ids=lambda row: row["hypergraph"])
def test_cut_sets(row, backend):
    edges = fs.read_sets(DATA / "cut-sets" / f"{row['hypergraph']}.dat")
    assert fs.count_transversals(shuffle_hypergraph(edges, 1), backend=backend) == int(row["transversals"])
    if row["digest"] and int(row["transversals"]) < 200_000:
        assert compute_digest(fs.transversals(edges, backend=backend)) == row["digest"]


@pytest.mark.parametrize("row", read_answer_key("transversals.tsv"), ids=lambda row: row["hypergraph"])
def test_transversals(row, tmp_path):
    edges = fs.read_sets(DATA / "hypergraphs" / f"{row['hypergraph']}.dat")
    if row["digest"]:
        fs.write_sets(fs.transversals(edges, threads=2), path := tmp_path / "transversals.txt")
        assert hashlib.sha256(path.read_bytes()).hexdigest()[:16] == row["digest"]
    else:
        assert fs.count_transversals(edges, threads=2) == int(row["transversals"])


@pytest.mark.parametrize("row", read_answer_key("delta.tsv"), ids=lambda row: "-".join(list(row.values())[:3]))
def test_delta(row):
    edges = fs.positive_border(load_dataset(row["data"]), min_count=int(row["min_count"])).complements()
    for backend in ["mmcs", "mtminer", "sat"] + ["cp-sat"] * (row["delta"] == "2"):  # CP-SAT takes seconds per row
        actual = fs.transversals(edges, delta=int(row["delta"]), backend=backend)
        assert compute_digest(actual) == row["digest"], backend


@needs_data
@pytest.mark.parametrize("backend", ["mmcs", "mtminer", "sat", "cp-sat"])
def test_negative_border_equals_delta_transversals_of_complemented_rows(backend):
    chess = load_dataset("chess")
    found = fs.transversals(chess.complements(), delta=2556, backend=backend)
    assert found == fs.borders(chess, min_count=2557).negative
