import collections
import itertools
import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.itemsets.miners.registry import MINERS
from fibad_solver.runtime import workers
from tests import oracles
from tests.oracles import parse_sets
from tests.support import TABLE_1, compute_digest, load_dataset, needs_data, read_answer_key, set_families

POSITIVE = parse_sets("A BC CE CH FH")
NEGATIVE = parse_sets("D G AB AC AE AF AH BE BF BH CF EF EH")


def test_example_1_the_borders_of_table_1():
    result = fs.borders(TABLE_1, min_count=3)
    assert (set(result.positive), set(result.negative)) == (POSITIVE, NEGATIVE)
    assert result.exact and result.complete and not result.certified


def test_example_2_table_1_as_a_hypergraph():
    assert set(fs.transversals(TABLE_1)) == parse_sets("AB AC CD CF CH EF EH GH AFG BDE")


def test_example_3_dualization_both_ways():
    assert set(fs.dualize(positive=POSITIVE, universe="ABCDEFGH")) == NEGATIVE
    assert set(fs.dualize(negative=NEGATIVE, universe="ABCDEFGH")) == POSITIVE


@pytest.mark.parametrize(
    "miner", [*MINERS, "dualize-advance:incremental=true", "dualize-advance:backend=border-diff", "abs:levels=1"]
)
@given(set_families(min_sets=1, max_sets=14), st.integers(1, 6))
def test_borders_equal_brute_force(miner, rows, min_count):
    result = fs.borders(rows, min_count=min_count, universe=range(8), miner=miner)
    positive, negative = oracles.compute_borders(rows, min_count, range(8))
    assert result.positive.to_lists() == oracles.sort_canonically(positive)
    assert result.negative.to_lists() == oracles.sort_canonically(negative)
    assert result.positive.supports.tolist() == [oracles.count_support(rows, itemset) for itemset in result.positive]
    assert fs.dualize(negative=result.negative).to_lists() == result.positive.to_lists()


@pytest.mark.parametrize("items", [1, 63, 64, 65, 129])
@pytest.mark.parametrize("rows", [1, 63, 64, 65, 129])
def test_word_boundaries(items, rows):
    """Each row occurs 70 times, so at count 70 the positive border is the maximal rows."""
    rng = random.Random(items * rows)
    data = [{item for item in range(items) if rng.random() < 0.97 ** (1 + row % 3)} for row in range(min(rows, 12))]
    data = [data[row % len(data)] for row in range(rows)]
    assert set(fs.positive_border(data * 70, min_count=70)) == oracles.select_maximal(data)


@pytest.mark.parametrize("min_count", [1, 2, 3])
def test_few_long_rows_at_low_min_count(min_count):
    """A search over items would visit 2 ** 30 sets here."""
    rows = [frozenset(range(90)) - {3 * group, 3 * group + step} for group in range(30) for step in (1, 2)]
    result = fs.positive_border(rows, min_count=min_count)
    expected = {1: {88: 60}, 2: {87: 30, 86: 1740}, 3: {85: 1740, 84: 32480}}[min_count]
    assert collections.Counter(result.sizes.tolist()) == expected
    assert set(result.supports.tolist()) == {min_count}


@pytest.mark.parametrize("seed", range(12))
def test_few_long_rows_with_unequal_multiplicities(seed):
    rng = random.Random(seed)
    distinct = [frozenset(rng.sample(range(130), rng.choice([5, 100, 120]))) for _ in range(9)]
    rows = [row for row in distinct for _ in range(rng.choice([1, 40, 300]))]
    min_count = rng.randint(2, len(rows))
    combinations = (combination for size in range(1, 10) for combination in itertools.combinations(distinct, size))
    intersections = {frozenset.intersection(*combination) for combination in combinations}
    weights = collections.Counter(rows)
    expected = oracles.select_maximal(
        [itemset for itemset in intersections if sum(weights[row] for row in weights if itemset <= row) >= min_count]
    )
    assert set(fs.positive_border(rows, min_count=min_count)) == expected


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_do_not_change_the_borders(threads, monkeypatch):
    monkeypatch.setitem(workers._SLICE_SECONDS, "threads", 0)
    rng = random.Random(1)
    rows = [{item for item in range(26) if rng.random() < 0.6} for _ in range(400)]
    serial, parallel = fs.borders(rows, min_count=25), fs.borders(rows, min_count=25, threads=threads)
    assert len(serial.positive) > 10_000
    for name, family in serial.sides.items():
        assert parallel.sides[name].digest == family.digest


@pytest.mark.parametrize("seed", range(10))
def test_search_can_be_split_at_any_point(seed, monkeypatch):
    rng = random.Random(seed)
    items, size, count = rng.choice([(22, 13, 20), (400, 8, 2), (60, 12, 5)])
    rows = [rng.sample(range(items), size) for _ in range(rng.randint(300, 900))]
    serial = fs.positive_border(rows, min_count=count)
    check_counter = itertools.count()  # the first time slice ends after `seed % 5` checks
    monkeypatch.setattr(fs.Budget, "is_time_slice_over", property(lambda _: next(check_counter) >= seed % 5))
    parallel = fs.positive_border(rows, min_count=count, threads=3)
    assert (parallel.digest, parallel.supports.tolist()) == (serial.digest, serial.supports.tolist())


@pytest.mark.parametrize(
    ("rows", "threshold", "positive", "negative"),
    [
        (["AB"] * 7 + ["C"] * 93, {"min_support": 0.07}, "C AB", "AC BC"),
        (["AB"] * 7 + ["C"] * 18, {"min_support": 0.28}, "C AB", "AC BC"),
        (["AB"] * 21 + ["B"] * 282, {"min_support": 21 / 303}, "AB", ""),
        (["ab", "ac", "ad"], {"min_count": 2}, "a", "b c d"),
        (["PEPPER", "PAPER", "APE"], {"min_count": 3}, "EP", "A R"),
    ],
)
def test_rounding_and_duplicate_item_edge_cases(rows, threshold, positive, negative):
    result = fs.borders([list(row) for row in rows], **threshold)
    assert (set(result.positive), set(result.negative)) == (parse_sets(positive), parse_sets(negative))


def test_one_long_basket():
    result = fs.borders([range(200)], min_count=1)
    assert (result.positive.to_lists(), len(result.negative)) == ([list(range(200))], 0)


def test_no_frequent_item_and_min_count_above_row_count():
    rows = [["a"], ["b"]]
    for min_count, positive, negative in [(2, [[]], [["a"], ["b"]]), (3, [], [[]])]:
        result = fs.borders(rows, min_count=min_count)
        assert (result.positive.to_lists(), result.negative.to_lists()) == (positive, negative)


def test_labels_of_mixed_types():
    result = fs.borders([[10, "a", 9], ["a", 10, 9], ["b"]], min_count=2)
    assert (result.positive.to_lists(), result.negative.to_lists()) == ([[9, 10, "a"]], [["b"]])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE_1, {"min_support": 0}, "minimum count"),
        (TABLE_1, {"min_support": 100}, "minimum count"),
        (TABLE_1, {"min_support": float("nan")}, "min_support must be a number"),
        (TABLE_1, {"min_count": 0}, "min_count must be an integer >= 1, got 0"),
        (TABLE_1, {"min_count": 0.5}, "min_count must be an integer >= 1, got 0.5"),
        (TABLE_1, {}, "exactly one threshold"),
        (TABLE_1, {"min_count": 1, "min_support": 0.5}, "exactly one threshold"),
        (TABLE_1, {"min_count": 1, "backend": "shd"}, "Choose from: mmcs"),
        (TABLE_1, {"min_count": 1, "miner": "eclat"}, "Choose from: depth-first"),
        (TABLE_1, {"min_count": 1, "miner": "dualize-advance:incremental=on,backend=sat:solver=glucose4"}, "its own"),
        (TABLE_1, {"min_count": 1, "universe": "AB"}, "universe lacks"),
        (["milk", "tea"], {"min_count": 1}, "milk"),
        ([], {"min_count": 1}, "no transactions"),
    ],
)
def test_invalid_arguments_raise(data, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.borders(data, **options)


def test_incomplete_family_is_not_dualized():
    with pytest.raises(fs.InputError, match="incomplete"):
        fs.dualize(negative=fs.transversals(TABLE_1, limit=2))


def test_memory_limit_gives_partial_borders():
    rows = [set(range(40)) - {2 * pair, 2 * pair + 1} for pair in range(20)]
    with pytest.raises(fs.MemoryLimitError) as caught:
        fs.borders(rows, min_count=1, memory_limit="5MB")
    partial = caught.value.partial
    assert partial.positive.complete and not partial.complete
    assert 0 < len(partial.negative) < 2**20


@pytest.mark.parametrize("miner", ["dualize-advance", "ibe", "abs"])
def test_partial_result_of_dualizing_miner_is_maximal(miner):
    rows = [frozenset(range(28)) - {2 * pair, 2 * pair + 1} for pair in range(14)]
    with pytest.raises(fs.MemoryLimitError) as caught:
        fs.borders(rows, min_count=1, miner=miner, memory_limit="300kB")
    partial = caught.value.partial.positive
    assert not partial.complete and set(partial) <= set(rows)
    assert len(partial) or miner == "abs"


def test_partial_result_of_default_miner_is_maximal():
    rng = random.Random(1)
    rows = [{item for item in range(26) if rng.random() < 0.6} for _ in range(400)]
    with pytest.raises(fs.MemoryLimitError) as caught:
        fs.positive_border(rows, min_count=25, memory_limit="100kB")
    partial = caught.value.partial
    assert len(partial) and not partial.complete and partial.kind == "positive border"
    assert set(partial) < set(fs.positive_border(rows, min_count=25))


def test_time_limit_gives_partial_dualization(monkeypatch):
    """The mock clock advances only when sets are found."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("fibad_solver.runtime.budget.time", clock)
    pairs = [{2 * pair, 2 * pair + 1} for pair in range(45)]
    with fs.watching(lambda _, count: setattr(clock, "now", count)), pytest.raises(fs.TimeLimitError) as caught:
        fs.dualize(negative=pairs, time_limit=1)
    assert not caught.value.partial.complete
    assert set(caught.value.partial.sizes.tolist()) == {45}


def test_abs_stops_at_last_level():
    assert set(fs.positive_border(TABLE_1, min_count=3, miner=f"abs:levels={10**15}")) == POSITIVE


@needs_data
def test_mushroom_at_100_percent():
    assert fs.positive_border(load_dataset("mushroom"), min_support="100%").to_lists() == [[85]]


@needs_data
@pytest.mark.parametrize("row", read_answer_key("borders.tsv"), ids=lambda row: f"{row['data']}-{row['min_count']}")
def test_answer_key(row):
    result = fs.borders(load_dataset(row["data"]), min_count=int(row["min_count"]))
    assert (compute_digest(result.positive), compute_digest(result.negative)) == (
        row["positive_digest"],
        row["negative_digest"],
    )


@needs_data
@pytest.mark.parametrize("backend", ["border-diff", "sat"])
@pytest.mark.parametrize(
    "row",
    [row for row in read_answer_key("borders.tsv") if row["paper_percent"]],
    ids=lambda row: f"{row['data']}-{row['min_count']}",
)
def test_table_3_on_other_backends(backend, row):
    result = fs.borders(load_dataset(row["data"]), min_count=int(row["min_count"]), backend=backend)
    assert compute_digest(result.negative) == row["negative_digest"]


@needs_data
@pytest.mark.parametrize("miner", [*MINERS, "dualize-advance:incremental=true"])
@pytest.mark.parametrize(("name", "min_count"), [("chess", 2557), ("mushroom", 1625), ("retail", 882)])
def test_all_miners_agree_on_real_data(miner, name, min_count):
    (row,) = (
        row for row in read_answer_key("borders.tsv") if (row["data"], row["min_count"]) == (name, str(min_count))
    )
    assert (
        compute_digest(fs.positive_border(load_dataset(name), min_count=min_count, miner=miner))
        == row["positive_digest"]
    )
