import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pysat.solvers import Solver

import fibad_solver as fs
from tests import oracles
from tests.support import set_families

PREFERENCES = [None, "positive", "negative"]


@given(set_families(items=8, max_sets=6), st.sampled_from(PREFERENCES), st.sampled_from([0, 0.5, 1]))
def test_borders_equal_brute_force_without_repeated_calls(maximal_sets, prefer, witness_probability):
    tested_sets, rng = [], random.Random(0)

    def is_satisfied(items):
        return any(items <= maximal for maximal in maximal_sets)

    def predicate(items):
        tested_sets.append(items)
        if rng.random() >= witness_probability:
            return is_satisfied(items)
        witness = items
        for item in rng.sample(range(8), 4):
            changed = witness | {item} if is_satisfied(items) else witness - {item}
            witness = changed if is_satisfied(changed) == is_satisfied(items) else witness
        return fs.PredicateResult(is_satisfied(items), iter(witness))

    result = fs.borders_of(predicate, range(8), prefer=prefer)
    assert result.complete and result.calls == len(tested_sets) == len(set(tested_sets))
    assert result.positive.to_lists() == oracles.sort_canonically(oracles.select_maximal(maximal_sets))
    failing = [members for members in oracles.list_subsets(range(8)) if not is_satisfied(members)]
    assert result.negative.to_lists() == oracles.sort_canonically(oracles.select_minimal(failing))


@pytest.mark.parametrize("prefer", PREFERENCES)
@pytest.mark.parametrize(("item_count", "set_count"), [(13, 40), (30, 8), (70, 3)])
@pytest.mark.parametrize("has_witness", [False, True])
def test_long_search_equals_dualization_without_repeated_calls(prefer, item_count, set_count, has_witness):
    rng, items, tested_sets = random.Random(item_count), [f"item {index}" for index in range(item_count)], []
    conflicts = oracles.select_minimal([frozenset(rng.sample(items, rng.randint(2, 4))) for _ in range(set_count)])

    def predicate(members):
        tested_sets.append(members)
        core = next((conflict for conflict in conflicts if conflict <= members), None)
        return fs.PredicateResult(core is None, core if has_witness else None)

    result = fs.borders_of(predicate, items, prefer=prefer)
    assert set(result.negative) == set(conflicts) and result.calls == len(tested_sets) == len(set(tested_sets))
    assert result.positive == fs.transversals(conflicts).extend_universe(items).complements()


def test_non_monotone_predicate_raises_before_the_search_is_complete():
    with pytest.raises(fs.InputError, match="not monotone"):
        fs.borders_of(lambda items: len(items) <= 5 or (len(items) == 7 and 0 in items), range(40), max_calls=5000)


def test_group_testing_needs_fewer_calls_than_items():
    result = fs.borders_of(lambda items: not ({3, 500} <= items or {77, 900} <= items), range(1000))
    assert result.negative.to_lists() == [[3, 500], [77, 900]] and len(result.positive) == 4
    assert result.calls < 120


def test_short_sets_need_about_one_call_per_border_set():
    result = fs.borders_of(lambda items: len(items) <= 2, range(14))
    assert (len(result.positive), len(result.negative)) == (91, 364)
    assert result.calls < 1.2 * (91 + 364)


@pytest.mark.parametrize(
    "predicate", [lambda items: len(items) >= 2, lambda items: len(items) % 2 == 0, lambda items: len(items) in (0, 6)]
)
def test_non_monotone_predicate_raises(predicate):
    with pytest.raises(fs.InputError, match=r"not monotone: it is true for \{.*\}, but not for the subset \{"):
        fs.borders_of(predicate, range(6))


@pytest.mark.parametrize("prefer", PREFERENCES)
def test_partial_result_is_subset_of_both_borders(prefer):
    expected = fs.borders_of(lambda items: sum(items) < 14, range(1, 10))
    with pytest.raises(fs.LimitError, match="50 calls") as caught:
        fs.borders_of(lambda items: sum(items) < 14, range(1, 10), max_calls=50, prefer=prefer)
    partial = caught.value.partial
    assert partial.calls == 50 and not partial.positive.complete and not partial.negative.complete
    assert set(partial.positive) < set(expected.positive) and set(partial.negative) < set(expected.negative)
    assert all(len(getattr(partial, side)) for side in ([prefer] if prefer else ["positive", "negative"]))


@pytest.mark.parametrize("limit", [{"time_limit": 0.1}, {"memory_limit": "100KB"}])
def test_time_and_memory_limits(limit):
    with pytest.raises(fs.LimitError) as caught:
        fs.borders_of(lambda items: len(items) <= 20, range(40), **limit)
    assert set(caught.value.partial.positive.sizes) <= {20}


def test_mixed_labels_empty_universe_and_saving(tmp_path):
    assert fs.borders_of(lambda items: True, []).positive.to_lists() == [[]]
    result = fs.borders_of(lambda items: len(items) < 2, ["b", 1, "b"])
    fs.save(result, tmp_path / "result.json")
    assert fs.load(tmp_path / "result.json").negative.to_lists() == [[1, "b"]]


@pytest.mark.parametrize(
    ("predicate", "universe", "message"), [([1], len, "first argument"), (len, "abc", "universe"), (print, [1], "None")]
)
def test_invalid_arguments_raise(predicate, universe, message):
    with pytest.raises(fs.InputError, match=message):
        fs.borders_of(predicate, universe)


@pytest.mark.parametrize(("is_satisfied", "witness"), [(True, [1]), (True, [1, 2, 3]), (False, [3])])
def test_invalid_witness_raises(is_satisfied, witness):
    with pytest.raises(fs.InputError, match=r"The witness \{1?.*\} for \{1, 2\} is invalid"):
        fs.borders_of(lambda _: fs.PredicateResult(is_satisfied, witness), [1, 2])


def test_invalid_preference_raises():
    with pytest.raises(fs.InputError, match="prefer must be one of positive, negative"):
        fs.borders_of(bool, [1], prefer="both")


def test_cores_and_models_give_many_unsatisfiable_subsets_per_call():
    rng = random.Random(0)
    clauses = [[variable * rng.choice((-1, 1)) for variable in rng.sample(range(1, 21), 3)] for _ in range(140)]
    solver = Solver("minisat-gh", [[*clause, -(21 + index)] for index, clause in enumerate(clauses)])

    def is_satisfiable(indices):
        if not solver.solve([21 + index for index in sorted(indices)]):
            return fs.PredicateResult(False, [selector - 21 for selector in solver.get_core()])
        model = set(solver.get_model())
        return fs.PredicateResult(True, [index for index, clause in enumerate(clauses) if model.intersection(clause)])

    partials = {}
    for prefer in PREFERENCES:
        with pytest.raises(fs.LimitError) as caught:
            fs.borders_of(is_satisfiable, range(140), prefer=prefer, max_calls=1000)
        partials[prefer] = caught.value.partial
    assert len(partials[None].negative) > 100 and len(partials[None].positive) > 1
    assert len(partials["negative"].negative) > 100 > len(partials["positive"].negative)
    assert len(partials["positive"].positive) > len(partials[None].positive)
    for core in partials[None].negative[::10]:
        assert not is_satisfiable(core) and all(is_satisfiable(core - {index}) for index in core)
    for satisfiable in partials[None].positive:
        assert not any(is_satisfiable(satisfiable | {index}) for index in set(range(140)) - satisfiable)


@pytest.mark.parametrize(
    "result",
    [
        *[(False, {1}), [False], {"is_satisfied": False}, "False", iter([False]), len],
        *[fs.PredicateResult(None, set()), fs.PredicateResult({1}, True)],
    ],
)
def test_result_without_truth_value_raises(result):
    with pytest.raises(fs.InputError, match="must return a bool or a PredicateResult"):
        fs.borders_of(lambda _: result, range(4))


@pytest.mark.parametrize("convert", [int, np.bool_])
def test_numeric_result_is_accepted(convert):
    assert fs.borders_of(lambda items: convert(len(items) < 2), range(2)).negative.to_lists() == [[0, 1]]


def test_predicate_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        fs.borders_of(lambda items: 1 / len(items), [1])
