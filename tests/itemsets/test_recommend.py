import random
import tracemalloc

import pytest

import fibad_solver as fs
from tests.itemsets import oracles
from tests.support import TABLE_1, run_fibad, write_lines


def test_scores_and_explanations_equal_their_definition():
    for seed in range(40):
        rng = random.Random(seed)
        border = fs.positive_border([rng.sample(range(10), 4) for _ in range(30)], min_count=rng.randint(1, 8))
        weights = dict(zip(border, border.supports.tolist(), strict=True))
        if seed % 2:
            border, weights = list(border), dict.fromkeys(border, 1)
        recommender = fs.Recommender(border)
        for size in range(4):
            basket = set(rng.sample(range(11), size))
            recommendations = recommender.recommend(basket, top=20)
            assert {item: score for item, score, _ in recommendations} == pytest.approx(
                oracles.compute_scores(weights, basket)
            )
            order = [
                (-score, -sum(weights[members] for members in weights if item in members), item)
                for item, score, _ in recommendations
            ]
            assert order == sorted(order)
            assert recommender.recommend(basket, top=3) == recommendations[:3]
            for item, _, explanation in recommendations:
                best = max((len(members & basket), weights[members]) for members in weights if item in members)
                assert item in explanation and (len(explanation & basket), weights[explanation]) == best


def test_accepts_exact_and_approximate_borders():
    exact = fs.borders(TABLE_1, min_count=3)
    assert fs.recommend(exact, ["F"], top=1) == [("H", 1.0, {"F", "H"})]
    approximate = fs.approximate(exact)
    assert {explanation for _, _, explanation in fs.recommend(approximate, ["C"])} == set(approximate.positive) - {
        frozenset("C")
    }


@pytest.mark.parametrize("border", [[], [[]], [["a"]]])
def test_no_candidates_gives_empty_list(border):
    assert fs.recommend(border, ["a"]) == []


@pytest.mark.parametrize(("basket", "top"), [("milk", 1), (7, 1), ([["a"]], 1), (["a"], 0)])
def test_invalid_arguments_raise(basket, top):
    with pytest.raises(fs.InputError):
        fs.recommend([["a", "b"]], basket, top=top)


def test_command_accepts_data_or_saved_result(tmp_path):
    data, saved = write_lines(tmp_path / "data.txt", [[1, 2], [1, 2], [3, 4], [3, 4], [5]]), tmp_path / "saved.json"
    process = run_fibad("recommend", data, 1, 5, "--min-count", 2, "--top", 2)
    assert [line.split(None, 2)[:2] for line in process.stdout.splitlines()[1:]] == [["2", "1.000"], ["3", "0.000"]]
    assert "{1, 2}" in process.stdout and "popularity" in process.stderr
    run_fibad("borders", data, "--min-count", 2, "-o", saved)
    assert run_fibad("recommend", saved, 1, 5, "--top", 2).stdout == process.stdout
    assert run_fibad("recommend", saved, 1, "--min-count", 2).exit_code == 2


def test_command_suggests_nearest_label(tmp_path):
    process = run_fibad("recommend", write_lines(tmp_path / "data.txt", [["bread", "jam"]]), "braed", "--min-count", 1)
    assert process.exit_code == 2 and "Did you mean 'bread'?" in process.stderr


def test_memory_is_linear_in_basket_size():
    recommender = fs.Recommender([range(4000), [0, -1]])
    tracemalloc.start()
    best = recommender.recommend(range(1, 3000), top=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (best[0].item, best[0].score) == (0, 2999) and peak < 2_000_000
