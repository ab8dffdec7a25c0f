import random
from itertools import combinations

import pytest

import fibad_solver as fs
from fibad_solver.itemsets.borders import mine_positive_border
from fibad_solver.itemsets.miners.levelwise import Apriori, Filtration
from tests import oracles
from tests.support import TABLE_1, load_dataset, needs_data

each_miner = pytest.mark.parametrize("miner", [Apriori(), Filtration()], ids=lambda miner: miner.name)


def generate_case(seed):
    rng = random.Random(seed)
    density, count = rng.uniform(0.2, 0.9), rng.choice([1, 7, 63, 64, 65, 129])
    rows = [[item for item in range(7) if rng.random() < density] for _ in range(count)]
    return rows, rng.randint(1, max(1, count // 3))


def get_statistics(miner, rows, min_count):
    budget = fs.Budget()
    mine_positive_border(fs.as_transactions(rows), min_count, budget, miner)
    return budget.statistics


@each_miner
def test_border_and_supports_equal_brute_force(miner):
    for seed in range(60):
        rows, count = generate_case(seed)
        border = fs.positive_border(rows, min_count=count, miner=miner)
        assert border.to_lists() == oracles.sort_canonically(oracles.compute_borders(rows, count)[0])
        assert border.supports.tolist() == [oracles.count_support(rows, itemset) for itemset in border]


def test_candidates_are_frequent_sets_and_negative_border():
    for seed in range(40):
        rows, count = generate_case(seed)
        positive, negative = oracles.compute_borders(rows, count)
        candidate_sizes = [
            len(itemset) for itemset in [*oracles.find_frequent(rows, count), *negative] if len(itemset) > 1
        ]
        max_size = max(map(len, positive))
        if not max_size:
            continue
        apriori, filtration = get_statistics(Apriori(), rows, count), get_statistics(Filtration(), rows, count)
        assert (apriori["candidates"], apriori["scans"]) == (len(candidate_sizes), max(candidate_sizes, default=1))
        lengths = sorted(sum(oracles.count_support(rows, [item]) >= count for item in row) for row in rows)
        skipped_count = candidate_sizes.count(max_size + 1) if lengths[-count] == max_size else 0
        assert (filtration["candidates"], filtration["scans"]) == (len(candidate_sizes) - skipped_count, 1)


def test_binary_search_skips_level_longer_than_rows():
    rows = list(combinations(range(6), 2))
    assert get_statistics(Apriori(), rows, 1)["candidates"] == 15 + 20
    assert get_statistics(Filtration(), rows, 1)["candidates"] == 15


def test_last_level_may_be_shorter_than_shortest_row():
    assert set(fs.positive_border(TABLE_1, min_count=3, miner=Filtration())) == oracles.parse_sets("A CE CH FH BC")


@each_miner
def test_limits_raise_with_partial_result(miner):
    with pytest.raises(fs.TimeLimitError) as error:
        fs.positive_border([range(40)], min_count=1, miner=miner, time_limit=0.05)
    assert not error.value.partial.complete
    with pytest.raises(fs.MemoryLimitError):
        fs.positive_border([range(40)], min_count=1, miner=miner, memory_limit="1MB")


@needs_data
@each_miner
@pytest.mark.parametrize(("name", "count"), [("chess", 2237), ("mushroom", 1625), ("retail", 441)])
def test_real_data_matches_default_miner(miner, name, count):
    border = fs.positive_border(load_dataset(name), min_count=count, miner=miner)
    expected = fs.positive_border(load_dataset(name), min_count=count)
    assert (border.to_lists(), border.supports.tolist()) == (expected.to_lists(), expected.supports.tolist())
