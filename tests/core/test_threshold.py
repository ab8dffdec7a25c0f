from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibad_solver.runtime.errors import resolve_min_count


@given(st.data())
def test_float_of_count_round_trips(data):
    rows = data.draw(st.integers(1, 5_000_000))
    count = data.draw(st.integers(1, rows))
    assert resolve_min_count(rows, count / rows, None) == count
    assert resolve_min_count(rows, repr(count / rows), None) == count


@pytest.mark.parametrize(
    "support", [0.07, "0.07", "7%", " 7 % ", "7/100", Fraction(7, 100), Decimal("0.07"), np.float32(0.07)]
)
def test_every_notation_of_seven_percent(support):
    assert resolve_min_count(100, support, None) == 7


def test_fraction_above_count_rounds_up():
    assert resolve_min_count(100, 0.0700001, None) == 8
