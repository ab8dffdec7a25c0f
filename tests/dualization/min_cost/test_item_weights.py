import math
from decimal import Decimal
from fractions import Fraction

import pytest

import fibad_solver as fs
from fibad_solver.dualization.make_problem import make_problem

EDGES = [["a", "b", "c", "d"]]


def test_decimal_weights_are_scaled_exactly():
    problem = make_problem(EDGES, weights={"a": 0.1, "b": Decimal("2.25"), "c": 1 / 3})
    assert [cost * problem.cost_unit for cost in problem.costs.tolist()] == [
        Fraction(1, 10),
        Fraction(9, 4),
        Fraction(1, 3),
        1,
    ]


def test_integer_weights_are_not_scaled():
    problem = make_problem(EDGES, weights={"a": 4, "b": 0, "c": 6.0})
    assert (problem.costs.tolist(), problem.cost_unit) == ([4, 0, 6, 1], 1)


def test_float_weights_are_rounded_to_precision_of_total():
    weights = {item: -math.log(probability) for item, probability in zip("abcd", (0.1, 0.03, 0.5, 1e-7), strict=True)}
    problem = make_problem(EDGES, weights=weights)
    scaled = [float(cost * problem.cost_unit) for cost in problem.costs.tolist()]
    assert scaled == pytest.approx(list(weights.values()), abs=1e-13)


@pytest.mark.parametrize("weight", [-1, -0.5, math.nan, math.inf, 10**400, Decimal("sNaN"), "3", True, None, 1e-30])
def test_invalid_weight_raises(weight):
    with pytest.raises(fs.InputError, match="weight"):
        make_problem(EDGES, weights={"a": weight})


def test_unknown_keys_are_allowed_if_every_item_has_weight():
    assert make_problem(EDGES, weights=dict(zip("abcde", range(5), strict=True))).costs.tolist() == [0, 1, 2, 3]
    with pytest.raises(fs.InputError, match="'e' does not occur"):
        make_problem(EDGES, weights={"a": 1, "e": 2})
