import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization.registry import BACKENDS, make_backend
from tests.approximation.borders import antichains, build_edges, generate_border, universes
from tests.approximation.oracles import run_staccato
from tests.oracles import find_transversals
from tests.support import load_dataset, needs_data, set_families


@given(antichains, universes, st.integers(0, 3), st.sampled_from(["minimal", "delta-free", "free"]))
def test_delta_matches_brute_force(positive, universe, delta, variant):
    result = fs.approximate(positive, universe=universe, method=f"delta:delta={delta},variant={variant}")
    assert set(result.negative) == find_transversals(build_edges(positive, universe), delta, variant)
    assert len(result.negative) == len(set(result.negative))


@pytest.mark.parametrize("backend", BACKENDS)
def test_delta_runs_on_every_supporting_backend(backend):
    positive = generate_border(0, 12, 30, (4, 5))
    if make_backend(backend).unsupported(fs.make_problem(positive, delta=1)):
        with pytest.raises(fs.UnsupportedError, match="cannot do"):
            fs.approximate(positive, method="delta", backend=backend)
    else:
        assert fs.approximate(positive, method="delta", backend=backend) == fs.approximate(positive, method="delta")


@given(antichains, universes, st.sampled_from([0.1, 0.3, 0.5, 0.7, 1]))
def test_staccato_matches_search_without_pruning(positive, universe, fraction):
    result = fs.approximate(positive, universe=universe, method=f"staccato:lambda={fraction}")
    assert set(result.negative) == run_staccato(build_edges(positive, universe), fraction)


def test_staccato_over_several_words_and_batches():
    positive = generate_border(0, 14, 150, (4,))
    result = fs.approximate(positive, universe=range(15), method="staccato:lambda=0.6")
    assert set(result.negative) == run_staccato(build_edges(positive, range(15)), 0.6)
    pairs = fs.approximate([[item] for item in range(300)], method="staccato:lambda=1", only="negative")
    assert pairs.negative.to_lists() == list(map(list, itertools.combinations(range(300), 2)))


@pytest.mark.parametrize("method", ["staccato:lambda=1", "delta:delta=0", "cover:distance=0"])
class TestExactSettings:
    @given(rows=set_families(min_sets=1), count=st.integers(1, 10))
    def test_small_data(self, method, rows, count):
        exact = fs.borders(rows, min_count=count)
        assert fs.approximate(exact, method=method).sides == exact.sides

    @needs_data
    @pytest.mark.parametrize(("name", "count"), [("chess", 2237), ("kosarak_first100k", 1000)])
    def test_real_data(self, method, name, count):
        exact = fs.borders(load_dataset(name), min_count=count)
        assert fs.approximate(exact, method=method, measure=False).sides == exact.sides


@pytest.mark.parametrize("seed", range(5))
def test_contour_unions_include_every_maximal_set(seed):
    positive = generate_border(seed, 10, 200, (5, 6))
    result = fs.approximate(positive, method="contour")
    factors = [*result.positive, frozenset()]
    assert result.negative is None
    assert len(set(factors)) == len(factors) < len(positive)
    assert positive <= {left | right for left in factors for right in factors}
    assert all(any(factor <= members for members in positive) for factor in factors)


def test_contour_finds_a_product():
    left, right = [{1, 2}, {2, 3}, {1, 3}], [{4}, {5}, {6}, {7}]
    result = fs.approximate(
        [left_factor | right_factor for left_factor in left for right_factor in right], method="contour"
    )
    assert set(result.positive) == set(map(frozenset, left + right))
