"""Argument validation of the example data."""

import pytest

import fibad_solver as fs


@pytest.mark.parametrize("value", [0, -1, 1.5])
@pytest.mark.parametrize("name", ["rows", "items"])
def test_invalid_size_raises_input_error(name, value):
    with pytest.raises(fs.InputError, match=f"{name} must be an integer >= 1, got {value}"):
        fs.synthetic_baskets(**{name: value})
