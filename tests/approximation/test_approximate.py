"""`approximate` and `fibad approximate`, for every method."""

import itertools
import random
from statistics import mean

import pytest
from hypothesis import given, settings

import fibad_solver as fs
from tests import oracles
from tests.approximation.borders import UNIVERSE, antichains, generate_border
from tests.approximation.oracles import compute_distance
from tests.support import TABLE_1, load_dataset, needs_data, run_fibad, write_lines

DUAL_METHODS = ["hr", "cover:distance=0.3", "cover:size=2", "delta", "staccato:lambda=0.7"]
METHODS = [*DUAL_METHODS, "contour"]


@pytest.mark.parametrize("method", DUAL_METHODS)
@settings(max_examples=25)
@given(positive=antichains)
def test_borders_are_dual_and_quality_matches_oracle(method, positive):
    result = fs.approximate(positive, universe=UNIVERSE, method=method)
    expected = oracles.compute_borders(list(result.positive), 1, UNIVERSE)
    assert (result.positive.to_lists(), result.negative.to_lists()) == tuple(map(oracles.sort_canonically, expected))
    pairs = list(zip(oracles.compute_borders(list(positive), 1, UNIVERSE), expected, strict=True))
    uncovered = sum(not any(members <= other for other in expected[0]) for members in positive)
    distances = [compute_distance(*pair, aggregate) for aggregate in (max, mean) for pair in pairs]
    assert list(vars(result.quality).values()) == pytest.approx([uncovered, *distances])


@pytest.mark.parametrize("method", METHODS)
def test_result_is_independent_of_source_type(method, tmp_path):
    exact = fs.borders(TABLE_1, min_count=2)
    result = fs.approximate(TABLE_1, min_support="1/3", method=method)
    assert (result.method, result.min_count, result.exact, result.complete) == (method, 2, False, True)
    for family in result.sides.values():
        assert family.supports.tolist() == [oracles.count_support(TABLE_1, members) for members in family]
    frequent = list(oracles.find_frequent(TABLE_1, 2))
    random.Random(0).shuffle(frequent)
    for source in (exact, fs.borders(TABLE_1, min_count=2, only="negative"), frequent, exact.positive.to_frame()):
        actual = fs.approximate(source, method=method, data=TABLE_1)
        assert (actual.sides, actual.quality) == (result.sides, result.quality)
    assert fs.approximate(exact, method=method).positive.supports is None
    fs.save(result, tmp_path / "result.json")
    assert fs.load(tmp_path / "result.json") == result


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [6, 7])
def test_threshold_above_all_supports(method, count):
    assert len(fs.approximate(TABLE_1, min_count=count, method=method).positive) <= 1


@pytest.mark.parametrize("method", DUAL_METHODS)
@pytest.mark.parametrize("side", ["positive", "negative"])
def test_only_returns_one_side(method, side):
    both, single = (fs.approximate(TABLE_1, min_count=2, method=method, only=only) for only in (None, side))
    assert single.sides == {side: both.sides[side]}
    assert (single.reference.negative is None) == (single.quality.negative_distance is None) == (side == "positive")


def test_measure_false_skips_exact_negative_border():
    result = fs.approximate(TABLE_1, min_count=2, measure=False)
    assert (result.quality, result.reference.negative, result.positive.supports) == (None, None, None)


def test_larger_universe_recomputes_exact_negative_border():
    result = fs.approximate(fs.borders(TABLE_1, min_count=3), universe=list("ABCDEFGHZ"))
    assert {"Z"} in result.negative
    assert {"Z"} in result.reference.negative


@pytest.mark.parametrize("method", METHODS)
def test_partial_result_at_time_limit_is_incomplete(method):
    with pytest.raises(fs.TimeLimitError) as caught:
        fs.approximate(fs.Borders(fs.as_family(generate_border(0, 30, 99, (5,))), None), method=method, time_limit=1e-9)
    assert not caught.value.partial.complete


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("best", "Choose from: hr, cover"),
        (3, "method is a name"),
        ("hr:size=3", "no setting 'size'"),
        ("cover", "one of two settings"),
        ("cover:size=3,distance=0.1", "one of two settings"),
        ("cover:size=0", ">= 1"),
        ("cover:distance=1.5", "from 0 to 1"),
        ("cover:distance=nan", "from 0 to 1"),
        ("delta:delta=-1", ">= 0"),
        ("delta:variant=best", "minimal, delta-free, free"),
        ("staccato", "needs a lambda"),
        ("staccato:lambda=0", "got 0.0"),
        ("staccato:lambda=80", "at most 1"),
    ],
)
def test_invalid_method_raises(method, message):
    with pytest.raises(fs.InputError, match=message):
        fs.approximate([[1]], method=method)


def test_invalid_source_raises():
    exact = fs.borders(TABLE_1, min_count=3)
    for source, keywords, message in [
        (fs.approximate(exact), {}, "already approximated by hr"),
        (exact.positive.mark_incomplete(), {}, "incomplete"),
        (exact, {"data": TABLE_1[1:]}, "not the data"),
        (exact, {"min_count": 2}, "Omit the threshold"),
        (exact, {"universe": ["A"]}, "universe lacks"),
        (exact, {"method": "contour", "only": "negative"}, "no negative border"),
        ([["Z"]], {"data": TABLE_1}, "'Z' does not occur"),
        (fs.as_transactions(TABLE_1), {}, "give a threshold"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            fs.approximate(source, **keywords)


@pytest.mark.parametrize(
    ("create_source", "message"),
    [
        (lambda: fs.borders(TABLE_1, min_count=2).negative, "kind 'negative border'"),
        (lambda: fs.transversals(TABLE_1), "kind 'transversals'"),
        (lambda: fs.contrast(TABLE_1, "A", min_count=1), "kind 'contrast patterns'"),
        (lambda: fs.frequent_itemsets(TABLE_1, min_count=2, max_size=1), "at most 1 item"),
        (lambda: fs.frequent_itemsets(TABLE_1, top=3), "3 most frequent"),
    ],
)
def test_result_that_is_not_a_positive_border_raises(create_source, message):
    source = create_source()
    with pytest.raises(fs.InputError, match=message):
        fs.approximate(source)
    with pytest.raises(fs.InputError, match="Omit the threshold"):
        fs.approximate(source, min_count=1)


def test_command_rejects_saved_negative_border(tmp_path):
    fs.save(fs.borders(TABLE_1, min_count=2).negative, tmp_path / "negative.json")
    invocation = run_fibad("approximate", tmp_path / "negative.json")
    assert invocation.exit_code == 2 and "kind 'negative border'" in invocation.stderr


@pytest.mark.parametrize("closed", [False, True])
def test_frequent_itemsets_are_reduced_to_maximal_sets(closed):
    itemsets, expected = fs.frequent_itemsets(TABLE_1, min_count=2, closed=closed), fs.approximate(TABLE_1, min_count=2)
    for source in (itemsets, fs.Borders(itemsets, None)):
        actual = fs.approximate(source, only="positive")
        assert (actual.positive, actual.reference.positive) == (expected.positive, expected.reference.positive)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fs.approximate(itertools.repeat([1]), time_limit=0.05),
        lambda: fs.approximate(itertools.repeat([1]), min_count=1, memory_limit="1MB"),
        lambda: fs.approximate([[1]], data=itertools.repeat([1]), memory_limit="1MB"),
        lambda: fs.approximate([[1]], universe=itertools.count(), memory_limit="1MB"),
        lambda: fs.distance([[1]], itertools.repeat([1]), time_limit=0.05),
        lambda: fs.mean_distance([itertools.count()], [[1]], time_limit=0.05),
    ],
)
def test_limits_apply_to_infinite_arguments(call):
    with pytest.raises(fs.LimitError):
        call()


@needs_data
@pytest.mark.parametrize("method", ["hr", "delta", "cover:size=100"])
def test_wide_data_is_not_complemented_over_infrequent_items(method):
    exact = fs.borders(load_dataset("retail"), min_count=441)
    assert fs.approximate(exact, method=method, memory_limit="3MB").quality.negative_distance < 1


class TestCommand:
    @pytest.fixture
    def data(self, tmp_path):
        return write_lines(tmp_path / "table1.dat", TABLE_1)

    def test_summary(self, data):
        stdout = run_fibad("approximate", data, "--min-support", "50%").stdout
        assert "approximated by hr, at count 3 of 6 rows" in stdout
        assert "left uncovered: 1" in stdout

    def test_transactions_and_saved_result_give_same_output(self, data, tmp_path):
        exact_path, result_path = tmp_path / "exact.json", tmp_path / "result.json"
        run_fibad("borders", data, "--min-count", 3, "-o", exact_path)
        for source in ([data, "--min-count", 3], [exact_path]):
            assert run_fibad("approximate", *source, "--only", "positive").stdout == "A C H\nB C E\n"
        run_fibad("approximate", exact_path, "--data", data, "-o", result_path)
        assert fs.load(result_path).positive.supports.tolist() == [1, 2]
        assert "already approximated" in run_fibad("approximate", result_path).stderr
        assert run_fibad("approximate", exact_path, "--min-count", 2).exit_code == 2

    @pytest.mark.parametrize(
        "arguments", [[], ["--min-count", 3, "--method", "cover"], ["--min-count", 3, "--backend", "none"]]
    )
    def test_invalid_input_does_not_overwrite_output(self, data, tmp_path, arguments):
        output = write_lines(tmp_path / "out.json", [["kept"]])
        invocation = run_fibad("approximate", data, *arguments, "-o", output)
        assert (invocation.exit_code, invocation.stderr.count("\n"), output.read_text()) == (2, 1, "kept\n")


def test_recounted_constrained_itemsets_are_rejected():
    rows = fs.as_transactions([[1, 2, 3]] * 3 + [[4]] * 3)
    with pytest.raises(fs.InputError, match="may lack the maximal ones"):
        fs.approximate(rows.counted(fs.frequent_itemsets(rows, min_count=2, max_size=2)))
