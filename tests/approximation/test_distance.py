from statistics import mean

import pytest
from hypothesis import given

import fibad_solver as fs
from fibad_solver.approximation import distance
from tests.approximation import oracles
from tests.approximation.borders import generate_border
from tests.oracles import parse_sets
from tests.support import set_families


def test_example_7():
    negative = parse_sets("D G AB AC AE AF AH BE BF BH CF EF EH")
    assert fs.distance(negative, parse_sets("D E G AF AH BF BH")) == pytest.approx(0.396, abs=5e-4)
    assert fs.distance(parse_sets("A BC CE CH FH"), parse_sets("CFH ABC")) == pytest.approx(0.388, abs=5e-4)


@given(set_families(), set_families(items=9))
def test_small_families_match_the_definition(first, second):
    assert fs.distance(first, second) == pytest.approx(oracles.compute_distance(first, second))
    assert fs.mean_distance(first, second) == pytest.approx(oracles.compute_distance(first, second, mean))


@pytest.mark.parametrize("items", [20, 64, 65, 129, 400])
@pytest.mark.parametrize("threads", [1, 3])
def test_wide_families_match_the_definition(items, threads, monkeypatch):
    monkeypatch.setattr(distance, "_QUERIES_PER_TASK", 20)
    first, second = generate_border(1, items, 150, (5, 6, 9)), generate_border(1, items, 120, (4, 7, 9))
    assert fs.distance(first, second, threads=threads) == pytest.approx(oracles.compute_distance(first, second))
    assert fs.mean_distance(first, second, threads=threads) == pytest.approx(
        oracles.compute_distance(first, second, mean)
    )


def test_sets_with_dense_signatures_match_the_definition():
    first, second = generate_border(1, 400, 40, (150, 200)), generate_border(2, 400, 40, (100, 200))
    assert fs.distance(first, second) == pytest.approx(oracles.compute_distance(first, second))
    assert fs.mean_distance(first, second) == pytest.approx(oracles.compute_distance(first, second, mean))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [([], [], 0), ([], [[1]], 1), ([[]], [[]], 0), ([[]], [[1]], 1), ([[1, "a"]], [["a", 1]], 0), ([[1]], [["1"]], 1)],
)
def test_edge_cases(first, second, expected):
    assert fs.distance(first, second) == fs.distance(second, first) == expected


def test_incomplete_family_raises():
    with pytest.raises(fs.InputError, match="incomplete"):
        fs.distance(fs.as_family([[1]]).mark_incomplete(), [[1]])
