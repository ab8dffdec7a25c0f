import itertools
import random
from dataclasses import replace

import pytest

import fibad_solver as fs
from tests import oracles
from tests.itemsets import oracles as brute_force
from tests.support import DATA, TABLE_1, load_dataset, needs_data


def get_support_map(family):
    return dict(zip(family, family.supports.tolist(), strict=True))


@pytest.mark.parametrize("threads", [1, 3, 10**20])
def test_itemsets_equal_brute_force(threads):
    for seed in range(80):
        rows, count, selection = brute_force.generate_case(seed)
        expected = brute_force.count_itemsets(rows, count, **selection)
        itemsets = fs.frequent_itemsets(rows, min_count=count, threads=threads, **selection)
        assert (itemsets.to_lists(), get_support_map(itemsets), itemsets.rows) == (
            oracles.sort_canonically(expected),
            expected,
            len(rows),
        )
        streamed = list(fs.iter_frequent_itemsets(rows, min_count=count, threads=threads, **selection))
        assert (len(streamed), dict(streamed)) == (len(expected), expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_closed_and_top_itemsets_equal_brute_force(threads):
    for seed in range(120):
        rows, count, selection = brute_force.generate_case(seed)
        closed, top, count = seed % 3 > 0, [None, 1, 4, 9, 30][seed % 5], count if seed % 2 else 1
        expected = brute_force.count_itemsets(rows, count, **selection)
        expected = brute_force.select_closed(rows, expected) if closed else expected
        threshold = {} if top and count == 1 else {"min_count": count}
        options = {"closed": closed, "top": top, "threads": threads, **threshold, **selection}
        itemsets, streamed = fs.frequent_itemsets(rows, **options), list(fs.iter_frequent_itemsets(rows, **options))
        if top:
            assert (
                list(get_support_map(itemsets).items()) == streamed == brute_force.select_most_frequent(expected, top)
            )
        else:
            assert (itemsets.to_lists(), get_support_map(itemsets)) == (oracles.sort_canonically(expected), expected)
            assert (len(streamed), dict(streamed)) == (len(expected), expected)


def test_closed_sets_of_long_rows_are_their_intersections():
    rng = random.Random(0)
    rows = [frozenset(item for item in range(300) if rng.random() < 0.7) for _ in range(9)]
    intersections = {
        frozenset.intersection(*(rows[row] for row in indices)) for indices in oracles.list_subsets(range(9))[1:]
    }
    assert get_support_map(fs.frequent_itemsets(rows, min_count=1, closed=True)) == {
        members: oracles.count_support(rows, members) for members in intersections
    }


def test_top_itemsets_of_long_row_skip_ties():
    itemsets = fs.frequent_itemsets([range(200), [7, 9]], top=205).to_lists()
    assert itemsets[:4] == [[7], [9], [7, 9], [0]] and itemsets[-4:] == [[0, 1], [0, 2], [0, 3], [0, 4]]


def test_top_itemsets_of_long_row_search_only_top_items():
    """Projecting the row for each of its items takes over a minute."""
    fs.frequent_itemsets([range(5)], top=2)
    assert fs.frequent_itemsets([range(100_000)], top=20, time_limit=10).to_lists() == [[item] for item in range(20)]


def test_result_of_many_batches_is_complete():
    itemsets = fs.frequent_itemsets([range(17)] * 3 + [range(9)], min_count=2)
    assert len(itemsets) == 2**17 - 1
    assert itemsets.supports.tolist() == (3 + (itemsets.items[itemsets.offsets[1:] - 1] < 9)).tolist()


def test_buffer_grows_for_wide_rows():
    rows = [[item for item in range(300) if (row + 1) % (item + 2)] for row in range(5000)]
    itemsets = fs.frequent_itemsets(rows, min_count=1, max_size=2)
    assert len(itemsets) == 300 + 300 * 299 // 2
    assert itemsets.supports.tolist() == fs.as_transactions(rows).counted(itemsets).supports.tolist()


def test_iteration_is_lazy():
    first = list(itertools.islice(fs.iter_frequent_itemsets([range(200)], min_count=1), 1000))
    assert len(dict(first)) == 1000


def test_border_and_threshold_both_prune_search():
    assert len(fs.frequent_itemsets([range(200)], positive=[[item, item + 1] for item in range(199)])) == 399
    assert len(fs.frequent_itemsets([[item] for item in range(200)], positive=[range(200)])) == 200


def test_threshold_defaults_to_min_count_of_borders():
    exact = fs.borders(TABLE_1, min_count=3)
    assert get_support_map(fs.frequent_itemsets(TABLE_1, positive=exact)) == brute_force.count_itemsets(TABLE_1, 3)
    approximate = replace(exact, positive=fs.as_family([list("ABCEFH")]))
    assert get_support_map(fs.frequent_itemsets(TABLE_1, positive=approximate)) == brute_force.count_itemsets(
        TABLE_1, 3
    )
    assert get_support_map(fs.frequent_itemsets(TABLE_1, positive=exact, min_count=4)) == brute_force.count_itemsets(
        TABLE_1, 4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one threshold"),
        ({"closed": True}, "exactly one threshold"),
        ({"min_count": 1, "min_size": 0}, "min_size must be"),
        ({"min_count": 1, "min_size": 3, "max_size": 2}, "min_size must be at most max_size"),
        ({"min_count": 1, "required": "A"}, "required items must be a collection"),
        ({"min_count": 1, "forbidden": ["a"]}, "forbidden item 'a' does not occur"),
        ({"min_count": 1, "required": ["A"], "forbidden": ["A"]}, "both required and forbidden"),
        ({"top": 0}, "top must be"),
        ({"min_count": 1, "max_size": 0}, "max_size must be"),
        ({"positive": [[1, 2]]}, "No item of the border occurs"),
        ({"positive": fs.as_family([["A"]]).mark_incomplete()}, "incomplete"),
        ({"positive": fs.Borders(None, fs.as_family([["A"]]))}, "no positive border"),
        ({"positive": fs.Borders(fs.as_family([["A"]]), None, min_count=2, rows=9)}, "out of 9 rows"),
    ],
)
def test_invalid_options_raise_at_call(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.iter_frequent_itemsets(TABLE_1, **options)


def test_limits_raise_with_partial_result():
    with pytest.raises(fs.MemoryLimitError) as error:
        fs.frequent_itemsets([range(60)], min_count=1, memory_limit="5MB")
    assert len(error.value.partial) and not error.value.partial.complete
    with pytest.raises(fs.TimeLimitError):
        fs.frequent_itemsets([range(60)], min_count=1, time_limit=0.02)


def test_empty_result_keeps_frame_columns():
    assert list(fs.frequent_itemsets(TABLE_1, min_count=7).to_frame()) == ["support", "itemsets"]


@needs_data
def test_closed_itemsets_of_mushroom():
    itemsets = fs.frequent_itemsets(load_dataset("mushroom"), min_count=812, closed=True)
    assert len(itemsets) == 4897
    top = fs.frequent_itemsets(load_dataset("mushroom"), closed=True, top=500)
    assert list(get_support_map(top).items()) == brute_force.select_most_frequent(get_support_map(itemsets), 500)


@needs_data
def test_groceries():
    data = fs.read_transactions(DATA / "as-saved" / "groceries.csv")
    assert len(fs.frequent_itemsets(data, min_count=20)) == 4223
    assert len(fs.rules(data, min_count=20, min_confidence=0.5)) == 1101


@needs_data
@pytest.mark.parametrize(("name", "count"), [("chess", 2237), ("retail", 88)])
def test_real_itemsets_are_the_recounted_subsets_of_the_border(name, count):
    data = load_dataset(name)
    itemsets = fs.frequent_itemsets(data, min_count=count)
    assert itemsets == fs.frequent_itemsets(data, positive=fs.positive_border(data, min_count=count))
    assert itemsets.supports.tolist() == data.counted(itemsets).supports.tolist()
