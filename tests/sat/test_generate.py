import collections

import pytest

import fibad_solver as fs
from fibad_solver.sat.generate import shuffle_hypergraph
from tests import oracles
from tests.support import DATA, needs_data, run_fibad


@pytest.mark.parametrize(
    ("spec", "edge_count", "transversal_count"),
    [
        *((f"matching:n={n}", n // 2, 2 ** (n // 2)) for n in (2, 20)),
        *((f"dual-matching:n={n}", 2 ** (n // 2), n // 2) for n in (2, 20)),
        *((f"threshold:n={n}", n * n // 4, n // 2 + 1) for n in (2, 4, 66)),
        *((f"path:n={n}", n - 1, count) for n, count in [(2, 2), (3, 2), (4, 3), (10, 16), (20, 265)]),
        *((f"cycle:n={n}", n, count) for n, count in [(3, 3), (4, 2), (10, 17), (20, 277)]),
    ],
)
def test_sizes_and_counts_match_the_closed_forms(spec, edge_count, transversal_count):
    edges = fs.generate(spec)
    assert (len(set(edges)), len(edges), len(fs.transversals(edges))) == (edge_count, edge_count, transversal_count)
    assert edges.drop_unused_labels().labels == tuple(range(1, int(spec.partition("=")[2]) + 1))
    assert edges == fs.SetFamily.from_sets(edges)


@pytest.mark.parametrize(
    ("spec", "edge_count"),
    [
        *((f"self-dual-threshold:n={n}", (n - 2) ** 2 // 4 + n // 2 + 1) for n in (4, 6, 42)),
        *((f"self-dual-fano:n={7 * k + 2}", 7**k + 7 * k + 1) for k in (1, 2, 3)),
    ],
)
def test_self_dual_family_equals_its_dual(spec, edge_count):
    edges = fs.generate(spec)
    assert len(edges) == edge_count
    assert fs.transversals(edges) == edges == fs.SetFamily.from_sets(edges)


@needs_data
@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("matching:n=32", "matching32"),
        ("dual-matching:n=20", "dualmatching20"),
        ("dual-matching:n=32", "dualmatching32"),
        ("self-dual-threshold:n=402", "SDTH402"),
        ("self-dual-fano:n=23", "SDFP23"),
    ],
)
def test_generated_instance_equals_published_instance(spec, name):
    assert fs.generate(spec) == fs.read_sets(DATA / "hypergraphs" / f"{name}.dat")


def test_random_edges_respect_seed_and_sizes():
    spec = "random:n=30,m=200,size=2,max_size=4"
    assert fs.generate(spec) == fs.generate(f"{spec},seed=0") != fs.generate(f"{spec},seed=1")
    assert set(map(len, fs.generate(spec))) == {2, 3, 4}
    assert list(fs.generate("random:n=3,m=2,p=1")) == [{1, 2, 3}] * 2
    assert set(map(len, fs.generate("random:n=3,m=50,p=1e-30"))) == {1}


def test_random_edge_distribution():
    frequencies = collections.Counter(fs.generate("random:n=3,m=20000,p=0.3"))
    assert frequencies.keys() == set(oracles.list_subsets([1, 2, 3])[1:])
    for edge, frequency in frequencies.items():
        assert frequency / 20000 == pytest.approx(0.3 ** len(edge) * 0.7 ** (3 - len(edge)) / (1 - 0.7**3), abs=0.01)


def test_shuffle_is_isomorphic_and_deterministic():
    edges = fs.generate("path:n=12")
    assert shuffle_hypergraph(edges, 1).to_lists() == shuffle_hypergraph(edges, 1).to_lists()
    assert edges != shuffle_hypergraph(edges, 1) != shuffle_hypergraph(edges, 2)
    assert sorted(fs.transversals(shuffle_hypergraph(edges, 1)).sizes) == sorted(fs.transversals(edges).sizes)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("matchings:n=4", "Choose from: matching, dual-matching"),
        ("matching", "n=2, 4, 6"),
        ("matching:n=7", "n=2, 4, 6"),
        ("self-dual-fano:n=20", "n=9, 16, 23"),
        ("cycle:n=2", "n=3, 4, 5"),
        ("path:m=2", "no setting 'm'"),
        ("random:n=5,m=3", "either a probability or a size"),
        ("random:n=5,m=3,p=nan", "above 0"),
        ("random:n=5,m=3,size=6", "size <= max_size <= n"),
        ("dual-matching:n=9000000", "too large"),
        ("self-dual-fano:n=72", "too large"),
        ("threshold:n=100000", "too large"),
        (f"path:n={10**400}", "too large"),
        (f"random:n=5,m={10**400},p=0.5", "too large"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_or_oversized_spec_is_rejected(spec, message):
    result = run_fibad("generate", spec)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_command_writes_one_edge_per_line(tmp_path):
    assert run_fibad("generate", "matching:n=4").stdout == "1 2\n3 4\n"
    assert run_fibad("generate", "cycle:n=5", "-o", tmp_path / "c.dat").stderr == "5 edges over 5 vertices.\n"
    assert fs.read_sets(tmp_path / "c.dat") == fs.generate("cycle:n=5")
