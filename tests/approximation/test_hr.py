import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.approximation.hr import match_complements
from tests.approximation.borders import antichains, build_edges, generate_border, universes
from tests.approximation.oracles import reduce_hypergraph
from tests.oracles import find_transversals, parse_sets, select_maximal
from tests.support import TABLE_1, load_dataset, needs_data, read_answer_key


def test_example_4_from_its_assumed_negative_border():
    negative = parse_sets("D E G AF AH BF BH")
    assert set(fs.transversals(negative)) == parse_sets("ABDEG DEFGH")
    assert set(fs.dualize(negative=negative, universe=list("ABCDEFGH"))) == parse_sets("CFH ABC")


def test_example_4_with_hr():
    result = fs.approximate(TABLE_1, min_count=3)
    assert set(result.negative) == parse_sets("D F G AB AE BH EH")
    assert set(result.positive) == parse_sets("ACH BCE")
    assert result.quality.uncovered == 1


def test_examples_5_and_6():
    edges = fs.as_family(TABLE_1)
    partners = match_complements(edges.complements(), fs.Budget()).tolist()
    intersections = {edges[index] & edges[partner] for index, partner in enumerate(partners) if partner >= 0}
    assert intersections == parse_sets("ACE BCFH")
    assert set(fs.transversals(intersections)) == parse_sets("C AB AF AH BE EF EH")


@given(antichains, universes, st.booleans())
def test_algorithm_1_with_both_dualizations(positive, universe, keep_unmatched):
    result = fs.approximate(positive, universe=universe, method=f"hr:keep_unmatched={keep_unmatched}")
    negative = find_transversals(reduce_hypergraph(build_edges(positive, universe), keep_unmatched))
    assert set(result.negative) == negative
    assert set(result.positive) == {universe - members for members in find_transversals(list(negative))}
    assert not (keep_unmatched and result.quality.uncovered)


def test_infrequent_item_makes_every_pair_intersect():
    assert set(fs.approximate(parse_sets("AB CD")).positive) == parse_sets("AB CD")
    assert set(fs.approximate(parse_sets("AB CD"), universe=list("ABCDE")).positive) == parse_sets("ABCD")


@pytest.mark.parametrize(
    ("items", "sizes"),
    [(12, (5, 6)), (64, (3, 4, 6)), (65, (6,)), (129, (1, 2, 3)), (200, (70, 80)), (300, (5, 9, 14))],
)
def test_larger_borders_match_sorting_all_pairs(items, sizes):
    positive, universe = generate_border(items, items, 150, sizes), frozenset(range(items))
    expected = select_maximal(universe - edge for edge in reduce_hypergraph(build_edges(positive, universe)))
    for threads in (1, 2):
        assert set(fs.approximate(positive, universe=universe, only="positive", threads=threads).positive) == expected


def test_items_in_every_set_do_not_affect_matching():
    positive, universal_items = generate_border(1, 20, 100, (3, 4)), frozenset(range(100, 200))
    original, extended = (
        fs.approximate([members | added for members in positive], universe=range(200), only="positive").positive
        for added in (frozenset(), universal_items)
    )
    assert {members | universal_items for members in original} == set(extended)


def test_matching_resumes_across_kernel_calls():
    singletons = [[item] for item in range(5000)]
    result = fs.approximate(singletons, only="positive", measure=False)
    assert result.positive.to_lists() == [[item, item + 1] for item in range(0, 5000, 2)]


@needs_data
@pytest.mark.parametrize(
    "row", [row for row in read_answer_key("borders.tsv") if row["paper_percent"]], ids=lambda row: row["min_count"]
)
def test_reduced_sizes_are_near_table_3(row):
    result = fs.approximate(load_dataset(row["data"]), min_count=int(row["min_count"]), measure=False)
    assert len(result.positive) == pytest.approx(int(row["paper_reduced_edges"]), rel=0.15)
    assert len(result.negative) == pytest.approx(int(row["paper_reduced_negative"]), rel=0.15)
