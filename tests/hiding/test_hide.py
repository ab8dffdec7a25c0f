"""`fs.hide` on rows in memory, against brute force."""

import itertools
import math
import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import fibad_solver as fs
from benchmarks.bba import run_bba
from benchmarks.hiding import draw_sensitive
from fibad_solver.hiding import hide, integer_program, non_sensitive, penalty_search
from fibad_solver.runtime.errors import DependencyError
from tests import oracles as brute_force
from tests.hiding import oracles
from tests.support import DATA, load_dataset, needs_data, write_lines

CONFIDENCES = [Fraction(0), Fraction(1, 2), Fraction(2, 3), Fraction(6666666667, 10**10), Fraction(3, 4), Fraction(1)]


def draw_patterns(rng, rows, count):
    patterns = []
    for _ in range(count):
        row = sorted(rng.choice([row for row in rows if len(row) >= 2]))
        items = rng.sample(row, min(len(row), rng.choice([1, 2, 2, 2, 2, 3, 3, 3])))
        split = rng.randrange(len(items))
        patterns.append((frozenset(items[:split]), frozenset(items[split:])) if split else frozenset(items))
    return patterns


def generate_case(seed, row_count, item_count, pattern_count, max_total_size=math.inf):
    rng = random.Random(seed)
    while True:
        rows = [frozenset(item for item in range(item_count) if rng.random() < 0.65) for _ in range(row_count)]
        if max(map(len, rows)) >= 2 and sum(map(len, rows)) <= max_total_size:
            break
    patterns, min_count = draw_patterns(rng, rows, pattern_count), rng.randint(1, max(2, row_count // 3))
    return rows, patterns, min_count, rng.choice(CONFIDENCES), rng.choice([0, rng.randrange(min_count)])


def hide_and_verify(data, patterns, threshold, confidence, margin, **keywords):
    """Hide, and compare every attribute of the result with brute force. A Fraction `threshold` is `min_support`."""
    is_fractional = isinstance(threshold, Fraction)
    keywords["min_support" if is_fractional else "min_count"] = threshold
    arguments = [fs.SensitiveRule(*pattern) if isinstance(pattern, tuple) else pattern for pattern in patterns]
    result = fs.hide(data, arguments, min_confidence=confidence, margin=margin, **keywords)
    rows, output = list(data), list(result.data)
    old_count, new_count = (math.ceil(threshold * len(side)) if is_fractional else threshold for side in (rows, output))
    assert result.min_count == new_count
    remainders = [row - removed for row, removed in zip(rows, result.removed, strict=True)]
    assert output == list(itertools.compress(remainders, ~result.removed.dropped))
    assert not any(oracles.is_exposed(output, pattern, new_count, confidence, margin) for pattern in patterns)
    was_exposed = [oracles.is_exposed(rows, pattern, old_count, confidence, margin) for pattern in patterns]
    assert set(result.hidden) == set(itertools.compress(arguments, was_exposed))
    assert set(result.already_hidden) == set(arguments) - set(result.hidden)

    expected = oracles.list_non_sensitive(rows, patterns, old_count)
    frequent = set(brute_force.find_frequent(output, new_count)) - {frozenset()}
    assert (result.harmless, result.misses) == (len(expected), len(expected - frequent))
    assert (set(result.lost), result.artificial_itemsets) == (expected - frequent, len(frequent - expected))
    new_rules = oracles.list_rules(output, new_count, confidence) - oracles.list_rules(rows, old_count, confidence)
    assert result.artificial_rules == len(new_rules)
    assert result.rows_touched == sum(row != remainder for row, remainder in zip(rows, remainders, strict=True))
    assert result.dissimilarity == pytest.approx(1 - sum(map(len, output)) / sum(map(len, rows)))
    ideal = expected | {frozenset()}
    outside = set(brute_force.list_subsets(brute_force.get_universe(rows))) - ideal
    assert result.ideal.positive.to_lists() == brute_force.sort_canonically(brute_force.select_maximal(ideal))
    assert result.ideal.negative.to_lists() == brute_force.sort_canonically(brute_force.select_minimal(outside))
    return result


def get_cost(result):
    return result.misses, result.deletions


def build_table(rng, row_count, domains=("ab", "aab", "abc")):
    cells = [[rng.choice(domain) for domain in domains] for _ in range(row_count)]
    return fs.as_transactions(pd.DataFrame(cells, columns=list("pqrs"[: len(domains)])), layout="table")


@pytest.mark.parametrize("seed", range(40))
def test_optimal_deletions_match_brute_force(seed):
    rows, patterns, min_count, confidence, margin = generate_case(seed, 4 + seed % 3 // 2, 4, 1 + seed % 3, 12)
    result = hide_and_verify(rows, patterns, min_count, confidence, margin, randomize=False)
    assert (result.optimal, result.rows_dropped) == (True, 0)
    assert get_cost(result) == oracles.find_optimum(rows, patterns, lambda _: min_count, confidence, margin)


@pytest.mark.parametrize("seed", range(30))
def test_optimal_row_removals_match_brute_force(seed):
    rng = random.Random(seed)
    table = build_table(rng, 9)
    patterns, confidence = draw_patterns(rng, list(table), 1 + seed % 2), rng.choice(CONFIDENCES)
    threshold = Fraction(rng.randint(2, 4), 10) if seed % 3 else rng.randint(2, 3)
    expected = oracles.find_optimum(
        list(table),
        patterns,
        lambda row_count: math.ceil(threshold * row_count) if seed % 3 else threshold,
        confidence,
        list_versions=lambda row: [row, None] if any(oracles.get_items(items) <= row for items in patterns) else [row],
    )
    result = hide_and_verify(table, patterns, threshold, confidence, 0, randomize=False)
    assert (result.optimal, get_cost(result)) == (True, expected)
    assert set(result.data.sizes) == {3}


@pytest.mark.parametrize("seed", range(15))
def test_optimal_mix_of_deletions_and_removals_matches_brute_force(seed, tmp_path):
    rng = random.Random(seed)
    rows = [frozenset(rng.sample(range(3), rng.randint(1, 2))) for _ in range(5)] + [frozenset(range(4))]
    patterns = [frozenset([min(rows[0])]), *draw_patterns(rng, rows, 2)]
    source = fs.read_source(write_lines(tmp_path / "in.txt", rows), layout="baskets", header=False)
    result = hide_and_verify(source.transactions, patterns, 2, Fraction(1, 2), 0, randomize=False)
    expected = oracles.find_optimum(
        rows,
        patterns,
        lambda _: 2,
        Fraction(1, 2),
        list_versions=lambda row: [items or None for items in brute_force.list_subsets(row)],
    )
    assert (result.optimal, get_cost(result)) == (True, expected)


@pytest.mark.parametrize("seed", range(20))
def test_heuristic_alone_hides_every_pattern(seed):
    case = generate_case(seed, [20, 63, 64, 65, 129][seed % 5], 6, 1 + 4 * seed)
    result = hide_and_verify(*case, effort=0, randomize=bool(seed % 2))
    assert result.optimal == (not result.hidden)


@pytest.mark.parametrize("seed", range(12))
def test_guarantee_holds_at_the_threshold_of_the_remaining_rows(seed):
    rng = random.Random(seed)
    table = build_table(rng, 70, ("ab", "aab", "abc", "abcd"))
    patterns = draw_patterns(rng, list(table), 1 + seed % 3)
    hide_and_verify(table, patterns, Fraction(1, 8), Fraction(1, 2), seed % 2, effort=0.02 * (seed % 3))


def test_heuristic_removes_the_rows_that_lose_nothing():
    cells = [["a", "a", "x"], ["a", "a", "y"], ["a", "b", "y"], ["b", "a", "y"]] * 10 + [["a", "b", "x"]] * 2
    table = fs.as_transactions(
        pd.DataFrame(cells + [["a", "b", "y"], ["b", "a", "y"]] * 2, columns=list("pqr")), layout="table"
    )
    result = fs.hide(table, [["p=a", "q=a"]], min_count=12, effort=0, randomize=False)
    assert (result.rows_dropped, result.misses) == (9, 0)
    assert "r=x" not in result.removed.drop_unused_labels().labels


def test_rows_of_one_size_in_memory_are_removed_unless_randomize_is_off():
    rows = list(itertools.combinations(range(8), 4))
    assert set(fs.hide(rows, [[0, 1]], min_count=10, effort=0).data.sizes) == {4}
    assert len(fs.hide(rows, [[0, 1]], min_count=10, effort=0, randomize=False).data) == len(rows)


def test_dummy_encoded_frame_gets_no_short_row():
    frame = pd.get_dummies(pd.DataFrame(list(itertools.product("ab", "cd", "ef")) * 5))
    result = fs.hide(frame, [["0_a", "1_c"]], min_count=8, effort=0)
    assert (set(result.data.sizes), result.rows_dropped > 0) == ({3}, True)


def test_support_changes_are_sorted_by_magnitude():
    table = fs.as_transactions(pd.DataFrame({"p": list("aaaabb"), "q": list("xxxyyy")}), layout="table")
    changes = fs.hide(table, [["p=a", "q=x"]], min_count=2, randomize=False).support_changes
    assert list(changes)[:2] in (["q=x", "q=y"], ["q=y", "q=x"])
    assert (changes["q=x"], changes["p=a"]) == ((0.5, 0.25), (4 / 6, 0.5))


def test_search_improves_without_cp_sat_and_claims_no_proof(monkeypatch):
    def fail_import():
        raise DependencyError("OR-Tools cannot be imported.")

    monkeypatch.setattr(integer_program, "import_cp_model", fail_import)
    monkeypatch.setattr(penalty_search, "TUNING", replace(penalty_search.TUNING, initial_steps=10**6, max_sweeps=1))
    improved_count = 0
    for seed in range(5):
        case = generate_case(seed, 100, 6, 4)
        initial, result = (hide_and_verify(*case, effort=effort, randomize=False) for effort in (0, 0.1))
        assert get_cost(result) <= get_cost(initial)
        assert result.optimal_for == (None if result.misses else "loss")
        improved_count += get_cost(result) < get_cost(initial)
    assert improved_count


def test_program_that_exceeds_the_size_limit_proves_nothing():
    rows = [["a", "b"]] * 100
    assert [fs.hide(rows, [["a", "b"]], min_count=90, effort=effort).optimal for effort in (0.01, 1)] == [False, True]


def test_sample_of_the_itemsets_suffices_to_hide(monkeypatch):
    monkeypatch.setattr(penalty_search, "TUNING", replace(penalty_search.TUNING, initial_steps=1, min_sample_size=3))
    assert hide_and_verify(*generate_case(1, 60, 6, 3), effort=0).hidden


@pytest.mark.parametrize("seed", range(8))
def test_loss_is_exact_when_the_itemsets_are_sampled(seed, monkeypatch):
    tuning = non_sensitive.ListingTuning(small_list_bytes=0, max_list_to_border_ratio=0, sample_item_count=99)
    monkeypatch.setattr(non_sensitive, "TUNING", tuning)
    rows, patterns, min_count, _, _ = generate_case(seed, 30, 7, 1 + seed % 4)
    patterns = list(map(oracles.get_items, patterns))
    result = fs.hide(rows, patterns, min_count=min_count, effort=0.05)
    expected = oracles.list_non_sensitive(rows, patterns, min_count)
    assert set(result.lost) == expected - set(brute_force.find_frequent(list(result.data), min_count))
    assert result.optimal_for is None or not result.misses


@pytest.mark.parametrize(
    ("item_count", "min_count", "misses"), [(40, 2, 0), (40, 5, 2**38), pytest.param(1100, 5, 2**1098, id="long")]
)
def test_itemsets_too_many_to_list_are_counted(item_count, min_count, misses):
    rows = [range(item_count)] * 5
    result = fs.hide(rows, [[0, 1]], min_count=min_count, min_confidence=1, effort=0.1, randomize=False)
    assert (result.harmless, result.misses) == (3 * 2 ** (item_count - 2) - 1, misses)
    assert result.artificial_rules is None
    if misses:
        with pytest.raises(fs.MemoryLimitError):
            len(result.lost)


def test_rows_that_each_lack_another_item_are_counted():
    rows = [set(range(40)) - {missing} for missing in range(40)]
    result = fs.hide(rows, [[0]], min_count=2, effort=0, randomize=False)
    assert (result.harmless, result.deletions) == (2**39 - 2, 38)


def test_heuristic_finds_the_optimum_among_many_equal_rows():
    rows = [["a", "b", "c", f"rare {number}"] for number in range(6000)] + [["a", "b"]] * 3000
    result = fs.hide(rows, [["a", "b"]], min_count=4000, randomize=False)
    assert (get_cost(result), result.optimal_for) == ((0, 5001), "loss")


def test_edited_rows_are_spread_over_their_group():
    deletion_counts = fs.hide([["a", "b"]] * 40, [["a", "b"]], min_count=21).removed.sizes
    assert len(list(itertools.groupby(deletion_counts))) > 8


@pytest.mark.parametrize("effort", [0, 1])
def test_hiding_an_itemset_does_not_expose_a_hidden_rule(effort):
    rows, rule = [frozenset(row) for row in ["ab"] * 3 + ["ac"] * 4], (frozenset("a"), frozenset("b"))
    result = hide_and_verify(rows, [frozenset("ac"), rule], 3, Fraction(1, 2), 0, effort=effort)
    assert result.already_hidden == (fs.SensitiveRule(["a"], ["b"]),)


def test_infrequent_itemset_is_edited_only_inside_the_margin():
    rows = [["a", "b"]] * 3 + [["a"], ["b"]] * 5
    result = fs.hide(rows, [["a", "b"]], min_count=5, margin=1)
    assert (result.deletions, result.already_hidden, result.optimal) == (0, (frozenset("ab"),), True)
    assert fs.hide(rows, [["a", "b"]], min_count=5, margin=3, randomize=False).deletions == 2


def test_min_count_above_the_row_count_leaves_nothing_to_hide():
    result = fs.hide([["a", "b"]], [["a"]], min_count=2, min_confidence=1)
    assert (result.deletions, result.misses_cost, result.ideal.negative.to_lists()) == (0, 0, [[]])


def test_exposed_pattern_fails_the_recount(monkeypatch):
    def skip_edits(workspace, *_):
        return np.zeros(len(workspace.deletable.items) + len(workspace.rows), bool), False

    monkeypatch.setattr(hide, "_optimize_edits", skip_edits)
    with pytest.raises(fs.SolverError, match="recount"):
        fs.hide([["a", "b"]] * 2, [["a", "b"]], min_count=2)


def test_result_is_independent_of_pattern_order_and_threads():
    rows, patterns, *thresholds = generate_case(3, 60, 6, 8)
    first = hide_and_verify(rows, patterns, *thresholds, effort=0)
    assert list(first.data) == list(hide_and_verify(rows, patterns[::-1], *thresholds, effort=0, threads=2).data)


def test_rules_are_accepted_in_every_form():
    rows = [["a", "b"]] * 4 + [["a"]] * 4
    mined = fs.rules(rows, min_count=2, min_confidence=0.9)
    for form in (mined, list(mined), mined.to_frame(), ["b => a"], [fs.SensitiveRule(["b"], ["a"])] * 2):
        result = fs.hide(rows, form, min_count=2, min_confidence=0.9, randomize=False)
        assert (result.hidden, get_cost(result)) == ((fs.SensitiveRule(["b"], ["a"]),), (0, 1))


@pytest.mark.parametrize(
    ("sensitive", "keywords", "message"),
    [
        ([["mlik", "tea"]], {}, "'mlik' does not occur. Did you mean 'milk'"),
        (["milk", "tea"], {}, "must be a collection"),
        ("sensitive.txt", {}, "read_sensitive"),
        ([], {}, "nothing to hide"),
        ([[]], {}, "empty set"),
        (fs.as_family([["milk"]]).mark_incomplete(), {}, "incomplete"),
        (["milk => tea"], {}, "needs a minimum confidence"),
        (["milk => milk"], {"min_confidence": 1}, "none on both"),
        ([["milk"]], {"min_confidence": 80}, "confidence.* 80"),
        ([["milk"]], {"margin": 2}, "below the minimum count"),
        ([["milk"]], {"margin": 0.1}, "margin must be an integer"),
        ([["milk"]], {"effort": -1}, "effort"),
        ([["milk"]], {"randomize": "no"}, "randomize"),
        ([["milk"]], {"backend": "none"}, "none"),
        ([["milk"]], {"min_count": 10**20}, "at most 1,000,000,000"),
    ],
)
def test_invalid_argument_is_refused(sensitive, keywords, message):
    with pytest.raises(fs.InputError, match=message):
        fs.hide([["milk", "tea"]] * 3, sensitive, **{"min_count": 2} | keywords)


@pytest.mark.parametrize("limit", [{"memory_limit": "100kB"}, {"time_limit": 1e-9}])
def test_exceeded_limit_gives_no_partial_result(limit):
    with pytest.raises(fs.LimitError) as caught:
        fs.hide([range(14)] * 3, [[0, 1]], min_count=2, **limit)
    assert caught.value.partial is None


def test_time_limit_applies_to_an_infinite_sensitive_argument():
    with pytest.raises(fs.TimeLimitError):
        fs.hide([["a"]], itertools.repeat(["a"]), min_count=1, time_limit=0.05)


@needs_data
def test_mining_real_output_finds_exactly_the_retained_itemsets(short_search):
    data = load_dataset("mushroom")
    frequent = fs.frequent_itemsets(data, min_count=2500)
    sensitive = list(frequent.take(np.flatnonzero(frequent.sizes == 3)[::60]))
    result = fs.hide(data, sensitive, min_count=2500, effort=0.02, randomize=False)
    expected = {items for items in frequent if not any(pattern <= items for pattern in sensitive)}
    assert set(fs.frequent_itemsets(result.data, min_count=2500)) == expected - set(result.lost)
    assert set(result.ideal.positive) == expected - {items - {item} for items in expected for item in items}


@needs_data
def test_heuristic_loses_less_than_half_of_bba():
    data = fs.read_transactions(DATA / "as-saved" / "groceries.csv")
    sensitive = draw_sensitive(fs.frequent_itemsets(data, min_count=20), 10, seed=1)
    result = fs.hide(data, sensitive, min_count=20, effort=0, randomize=False)
    retained_by_bba = fs.frequent_itemsets(run_bba(data, sensitive, result.ideal.positive, 20), min_count=20)
    assert 2 * result.misses < result.harmless - len(retained_by_bba) == 73
