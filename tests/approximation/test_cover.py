import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.approximation.cover import TUNING, CoverSearch, DistanceBounds, compute_max_superset_sizes
from fibad_solver.approximation.set_index import SetIndex
from tests.approximation import oracles
from tests.approximation.borders import antichains, generate_border
from tests.oracles import select_maximal
from tests.support import load_dataset, needs_data


def compute_cover(positive, setting, **keywords):
    """Return a cover, and assert that it is an antichain that covers `positive`."""
    cover = list(fs.approximate(positive, method=f"cover:{setting}", only="positive", **keywords).positive)
    assert len(select_maximal(cover)) == len(cover)
    assert all(any(members <= cover_set for cover_set in cover) for members in positive)
    return cover


@settings(max_examples=40)
@given(antichains, st.sampled_from([0, 0.1, 0.2, 1 - 0.5**0.5, 0.4, 1]))
def test_distance_bound_is_exact(positive, bound):
    cover = compute_cover(positive, f"distance={bound}")
    assert fs.distance(positive, cover) <= bound
    assert len(cover) <= len(positive)


@settings(max_examples=40)
@given(antichains, st.integers(1, 5))
def test_size_bound(positive, size):
    cover = compute_cover(positive, f"size={size}")
    assert len(cover) <= size
    assert len(positive) > size or set(cover) == positive


@pytest.mark.parametrize("items", [20, 64, 65, 129])
@pytest.mark.parametrize("bounds", [DistanceBounds(0.2, 0.2), DistanceBounds(0.35, 0.1), DistanceBounds(0.5, 0.3)])
def test_each_pass_keeps_bounds_and_never_grows_cover(items, bounds):
    positive = generate_border(items, items, 120, (2, 4, 5, 6, 8))
    exact = fs.as_family(positive).canonical()
    search = CoverSearch(exact, SetIndex.build(exact), bounds)
    for _ in range(3):
        previous_size = len(search) or len(positive)
        search.run_pass(fs.Budget())
        cover = select_maximal(search.to_family())
        assert len(cover) <= len(search) <= previous_size
        assert max(oracles.compute_nearest_distances(positive, cover)) <= bounds.forward + 1e-12
        assert max(oracles.compute_nearest_distances(cover, positive)) <= bounds.backward + 1e-12
    assert len(search) < len(positive)


def test_planted_sets_are_found():
    planted = [frozenset(range(start, start + 6)) for start in range(0, 80, 4)]
    positive = {frozenset(subset) for members in planted for subset in itertools.combinations(members, 4)}
    assert set(compute_cover(positive, "distance=0.19")) == set(compute_cover(positive, "size=20")) == set(planted)


@pytest.mark.parametrize(("setting", "distance", "size"), [("distance=0.25", 0.25, 400), ("size=30", 1, 30)])
def test_bounds_when_ratios_are_compared_on_sample(monkeypatch, setting, distance, size):
    monkeypatch.setattr("fibad_solver.approximation.cover.TUNING", replace(TUNING, sample_range_size=20))
    positive = generate_border(5, 90, 400, (1, 2, 3, 5, 9))
    cover = compute_cover(positive, setting)
    assert fs.distance(positive, cover) <= distance and len(cover) <= size


def test_result_is_independent_of_threads():
    positive = generate_border(3, 30, 200, (5, 6, 7))
    for setting in ("distance=0.2", "size=40"):
        assert compute_cover(positive, setting, threads=3) == compute_cover(positive, setting)


@pytest.mark.parametrize("bound", [0, 1e-12, 0.25, 0.5, 1 - 0.5**0.5, 0.999, 1, 1.6])
def test_max_superset_sizes_match_definition(bound):
    expected = [max(n for n in range(size, 201) if 1 - np.sqrt(size / n) <= bound) for size in range(1, 201)]
    assert compute_max_superset_sizes(np.arange(1, 201), bound, 200).tolist() == expected


@needs_data
@pytest.mark.parametrize(("name", "count"), [("chess", 2237), ("mushroom", 406), ("connect", 47290)])
def test_cover_beats_hr_on_real_data(name, count):
    exact = fs.borders(load_dataset(name), min_count=count)
    hr = fs.approximate(exact)
    at_hr_distance = fs.approximate(exact, method=f"cover:distance={hr.quality.positive_distance}")
    at_hr_size = fs.approximate(exact, method=f"cover:size={len(hr.positive)}")
    assert at_hr_distance.quality.positive_distance <= hr.quality.positive_distance
    assert len(at_hr_distance.positive) <= len(hr.positive) / 2
    assert at_hr_size.quality.positive_distance <= 0.75 * hr.quality.positive_distance
    assert at_hr_distance.quality.uncovered == at_hr_size.quality.uncovered == 0


@needs_data
def test_bounds_when_scoring_is_truncated():
    exact = fs.borders(load_dataset("retail"), min_count=25, only="positive")
    result = fs.approximate(exact, method="cover:distance=0.15", only="positive")
    assert len(result.positive) > 10_000 and result.quality.uncovered == 0 and result.quality.positive_distance <= 0.15
