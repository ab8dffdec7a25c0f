import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.core import set_algebra
from fibad_solver.core.set_algebra import flag_subsets, select_maximal_sets
from tests import oracles
from tests.support import set_families


@given(set_families(max_sets=30))
def test_canonical_order(sets):
    assert fs.SetFamily.from_sets(sets).canonical().to_lists() == oracles.sort_canonically(sets)


@pytest.mark.parametrize("universe", [1, 63, 64, 65, 129, 300, 5000])
@pytest.mark.parametrize("common_fraction", [0, 0.5, 0.99])
def test_canonical_order_of_wide_and_nearly_equal_sets(universe, common_fraction):
    rng = random.Random(universe)
    common = set(rng.sample(range(universe), int(common_fraction * universe)))
    sets = [common ^ set(rng.sample(range(universe), min(universe, rng.randint(0, 3)))) for _ in range(200)]
    assert fs.SetFamily.from_sets(sets).canonical().to_lists() == oracles.sort_canonically(sets)


@given(set_families(), set_families())
def test_containment(inner, outer):
    budget = fs.Budget()
    is_subset = flag_subsets(fs.SetFamily.from_sets(inner), fs.SetFamily.from_sets(outer), budget)
    assert is_subset.tolist() == [any(members <= other for other in outer) for members in inner]
    assert select_maximal_sets(fs.SetFamily.from_sets(inner), budget).to_lists() == oracles.sort_canonically(
        oracles.select_maximal(inner)
    )


@pytest.mark.parametrize("bits", [1, 40 * 200, 1 << 28])
def test_containment_across_words_and_blocks(bits, monkeypatch):
    monkeypatch.setattr(set_algebra, "_BITS_PER_BLOCK", bits)
    rng = random.Random(0)
    sets = [frozenset(rng.sample(range(40), rng.randint(3, 7))) for _ in range(1500)]
    is_subset = flag_subsets(fs.SetFamily.from_sets(sets[:600]), fs.SetFamily.from_sets(sets[600:]), fs.Budget())
    assert is_subset.tolist() == [any(members <= other for other in sets[600:]) for members in sets[:600]]
    assert set(select_maximal_sets(fs.SetFamily.from_sets(sets), fs.Budget())) == oracles.select_maximal(sets)


@given(set_families(min_sets=1, max_sets=70), set_families(items=8))
def test_supports(rows, sets):
    counted = fs.as_transactions(rows).counted(fs.SetFamily.from_sets(sets))
    assert counted.supports.tolist() == [oracles.count_support(rows, members) for members in sets]


@given(set_families(), st.frozensets(st.integers(0, 7)))
def test_family_behaves_as_sequence_of_sets(sets, probe):
    family = fs.SetFamily.from_sets(sets)
    assert list(family) == sets == [family[index] for index in range(len(family))]
    assert (probe in family) == (probe in sets)
    assert list(family.complements()) == [oracles.get_universe(sets) - members for members in sets]
    assert family == fs.SetFamily.from_sets(reversed(sets)) == pickle.loads(pickle.dumps(family))
    assert family != fs.SetFamily.from_sets([*sets, probe]) and family != family.mark_incomplete()


def test_labels_sort_numbers_first_and_become_builtin():
    family = fs.SetFamily.from_sets([["b", np.int64(10), "10", 9, 2.5, ("x", 1)]])
    assert family.labels == (2.5, 9, 10, "10", "b", ("x", 1))
    assert type(family.labels[2]) is int


def test_family_is_immutable():
    with pytest.raises(ValueError, match="read-only"):
        fs.SetFamily.from_sets([[1]]).items[0] = 5


def test_repr_and_html_are_short_and_escaped():
    family = fs.SetFamily.from_sets([["<script>", number] for number in range(1000)])
    assert repr(family).startswith("<SetFamily of 1,000 sets: {0, <script>}") and len(repr(family)) < 200
    assert "<script>" not in family._repr_html_() and family._repr_html_().count("<tr>") == 21


def test_families_and_rules_can_be_sliced():
    family = fs.SetFamily.from_sets([[1], [2, 3], [4]])
    assert (family[1], family[1:].to_lists(), family[::-2].to_lists()) == ({2, 3}, [[2, 3], [4]], [[4], [1]])
    rules = fs.rules([[1, 2, 3]], min_count=1, min_confidence=1)
    assert len(rules) == 12 and list(rules[2:5]) == list(rules)[2:5]
