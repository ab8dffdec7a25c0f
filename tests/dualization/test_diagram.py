import math
from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.sat.generate import shuffle_hypergraph
from tests import oracles
from tests.support import TABLE_1, run_fibad, set_families, write_lines


@pytest.mark.parametrize("backend", [None, "zdd", "mmcs"])
@given(set_families(), st.data())
def test_every_query_matches_brute_force(backend, edges, data):
    universe = oracles.get_universe(edges)
    small_sets = st.frozensets(st.sampled_from(sorted(universe)), max_size=2) if universe else st.just(frozenset())
    required, max_size = data.draw(small_sets), data.draw(st.none() | st.integers(0, 4))
    forbidden = data.draw(small_sets) - required
    expected = {
        members
        for members in oracles.find_transversals(edges)
        if required <= members and not forbidden & members and (max_size is None or len(members) <= max_size)
    }
    diagram = fs.diagram(edges, backend=backend, required=required, forbidden=forbidden, max_size=max_size)
    assert (diagram.count, bool(diagram), Counter(diagram)) == (len(expected), bool(expected), Counter(expected))
    assert diagram.counts_by_size == Counter(map(len, expected))
    assert diagram.counts_by_item == {item: sum(item in members for members in expected) for item in universe}
    assert {members for members in oracles.list_subsets(universe | {"unknown"}) if members in diagram} == expected
    assert set(diagram.sample(5 * bool(expected), seed=0)) <= expected


def test_diagram_with_delta_and_clauses():
    options = {"delta": 1, "variant": "free", "clauses": [{"A": True, "B": True}]}
    assert fs.SetFamily.from_sets(fs.diagram(TABLE_1, **options)) == fs.transversals(TABLE_1, **options)


def test_counts_beyond_64_bits():
    """Each of the 70 paths a-b-c has the covers b and ac."""
    edges = [[3 * path + 1, 3 * path + end] for path in range(70) for end in (0, 2)]
    diagram = fs.diagram(edges)
    assert diagram.counts_by_size == {70 + pair_count: math.comb(70, pair_count) for pair_count in range(71)}
    assert set(diagram.counts_by_item.values()) == {2**69}
    assert all(members in diagram for members in diagram.sample(20, seed=1))
    assert fs.count_transversals(edges, max_size=100, required=[0]) == sum(
        math.comb(69, extra_size) for extra_size in range(30)
    )


def test_count_with_thousands_of_digits_is_printed(tmp_path):
    edges = fs.generate("matching:n=30000")
    assert "about 2.818e+4515 sets" in repr(fs.diagram(edges))
    result = run_fibad("transversals", write_lines(tmp_path / "pairs.txt", edges), "--count")
    assert int(Decimal(result.stdout)) == 2**15000


@pytest.mark.parametrize("backend", [None, "zdd"])
def test_samples_are_uniform(backend):
    """The input has modules, components and sets of different sizes, any of which could bias a sample."""
    edges = [*fs.generate("cycle:n=9").to_lists(), [1, 20, 21], [30, 31], [31, 32]]
    diagram = fs.diagram(edges, backend=backend)
    drawn = Counter(diagram.sample(500 * diagram.count, seed=0))
    assert set(drawn) == set(fs.transversals(edges))
    chi_square, degrees_of_freedom = (
        sum((frequency - 500) ** 2 / 500 for frequency in drawn.values()),
        diagram.count - 1,
    )
    assert abs(chi_square - degrees_of_freedom) < 4 * math.sqrt(2 * degrees_of_freedom)


def test_samples_beyond_64_bits_have_the_right_frequencies():
    diagram = fs.diagram(shuffle_hypergraph(fs.generate("path:n=300"), 0))
    drawn = diagram.sample(2000, seed=0)
    for frequency, exact_count in zip(drawn.item_counts.tolist(), diagram.counts_by_item.values(), strict=True):
        assert abs(frequency / 2000 - exact_count / diagram.count) < 0.05


def test_seed_determines_sample(tmp_path):
    edges = fs.generate("cycle:n=200")
    diagram, path = fs.diagram(edges), write_lines(tmp_path / "cycle.txt", edges)
    assert diagram.sample(5, seed=1) != diagram.sample(5, seed=2) and diagram.sample(5) != diagram.sample(5)
    result = run_fibad("transversals", path, "--sample", 5, "--seed", 1)
    assert [list(map(int, line.split())) for line in result.stdout.splitlines()] == diagram.sample(5, seed=1).to_lists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seed 1", "--seed requires --sample"),
        ("--sample 2 --count", "--count cannot be combined with --sample"),
        ("--sample 2 --limit 1", "--sample cannot be combined with --limit"),
        ("--sample 2 --order smallest", "no order"),
        ("--sample 2 --max-size 1", "no transversal to sample"),
    ],
)
def test_flags_incompatible_with_sample(tmp_path, flags, message):
    result = run_fibad("transversals", write_lines(tmp_path / "edges.txt", [[1], [2]]), *flags.split())
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


@pytest.mark.parametrize("flags", ["--count --backend zdd --memory-limit 2MB", "--sample 1 --memory-limit 2MB"])
def test_diagram_over_memory_limit_exits_with_code_3(tmp_path, flags):
    edges = write_lines(tmp_path / "graph.txt", fs.generate("random:n=300,m=900,size=2,seed=1"))
    result = run_fibad("transversals", edges, *flags.split())
    assert (result.exit_code, result.stdout) == (3, "") and "decision diagram" in result.stderr


def test_time_limit_applies_during_construction():
    with pytest.raises(fs.TimeLimitError):
        fs.diagram(fs.generate("random:n=300,m=900,size=2,seed=1"), backend="zdd", time_limit=0.1)


def test_sweep_counts_border_too_large_to_enumerate():
    rows = [set(range(100)) - {2 * pair, 2 * pair + 1} for pair in range(50)]
    row = fs.sweep(rows, min_count=[1]).rows[0]
    assert (row["positive_sets"], row["negative_sets"], row["negative_mean_size"]) == (50, 2**50, 50)
