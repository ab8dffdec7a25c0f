"""Columns of numbers, cut into ranges."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from tests.support import run_fibad

PEOPLE = pd.DataFrame({"age": [5, 17, 18, 40, 64, 65, 80, None], "sex": list("mwmwmwmw")})


def get_age_items(data):
    return [next((item for item in row if "age" in item), None) for row in data]


def test_explicit_edges():
    actual = get_age_items(fs.as_transactions(PEOPLE, bins={"age": [18, 65]}))
    assert actual == ["age<18"] * 2 + ["18<=age<65"] * 3 + ["age>=65"] * 2 + [None]


def test_quantiles_have_short_edges():
    frame = pd.DataFrame({"age": [1.2345, 2.3456, 7.891, 8.912], "level": [1, 2, 1, 2]})
    data = fs.as_transactions(frame, bins=2)
    assert data.labels == ("age<5", "age>=5", "level=1", "level=2")


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=24, unique=True), st.integers(2, 6))
def test_each_number_lies_in_its_bin_and_bins_are_even(values, count):
    data = fs.as_transactions(pd.DataFrame({"x": values}), bins={"x": count})
    for value, (label,) in zip(values, data, strict=True):
        low, high = re.search(r"(.+)<=x|x>=(.+)", label), re.search(r"x<(.+)", label)
        assert (not low or float(low[1] or low[2]) <= value) and (not high or value < float(high[1]))
    assert len(data.labels) == min(count, len(values))
    assert data.item_counts.max() - data.item_counts.min() <= 1


def test_equal_values_are_in_one_bin():
    data = fs.as_transactions(pd.DataFrame({"x": [0] * 8 + [3, 4]}), bins={"x": 2})
    assert dict(zip(data.labels, data.item_counts.tolist(), strict=True)) == {"x<3": 8, "x>=3": 2}


def test_pandas_interval_columns():
    frame = pd.DataFrame({"age": pd.cut(PEOPLE["age"], [0, 18, 99]), "count": pd.qcut(PEOPLE["age"], 2)})
    assert get_age_items(fs.as_transactions(frame)) == ["age=(0, 18]"] * 3 + ["age=(18, 99]"] * 4 + [None]
    levels = {name: pd.cut(cells, 2, labels=["low", "high"]) for name, cells in {"a": [1, 9], "b": [9, 1]}.items()}
    assert fs.as_transactions(pd.DataFrame(levels)).to_lists() == [["a=low", "b=high"], ["a=high", "b=low"]]


@pytest.mark.parametrize("index", [False, True])
def test_all_other_columns_of_a_saved_frame(tmp_path, index):
    columns = {"class": [1, 1, 1, 2, 2, 2], "age": range(6), "pay": range(2, 8), "dose": [0.5, 1.5] * 3}
    pd.DataFrame(columns | {"sex": list("mmwmww")}).to_csv(path := tmp_path / "a.csv", index=index)
    assert fs.read_transactions(path, bins=2).to_lists()[0] == ["age<3", "class=1", "dose=0.5", "pay<5", "sex=m"]
    result = run_fibad("itemsets", path, "--min-count", 1, "--max-size", 1, "--bins", 2, "--bin-edges", "age=1")
    assert {"age<1 #SUP: 1", "pay<5 #SUP: 3"} <= set(result.stdout.splitlines())


def test_flags(tmp_path):
    PEOPLE.assign(pay=[1.5, 2.5] * 4).to_csv(tmp_path / "a.csv", index=False)
    result = run_fibad("itemsets", tmp_path / "a.csv", "--min-count", 3, "--bin-edges", "age=18,65", "--bins", "pay=2")
    assert {line.split(" #")[0] for line in result.stdout.splitlines()} >= {"18<=age<65", "pay<2 sex=m"}
    assert "--bins pay=4" in run_fibad("itemsets", tmp_path / "a.csv", "--min-count", 3, "--bins", "age=2").stderr
    assert (
        "--bin-edges age=18,65"
        in run_fibad("itemsets", tmp_path / "a.csv", "--min-count", 3, "--bins", "age=1,2").stderr
    )


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        ({"sex": 2}, "row 1: 'm'"),
        ({"age": 1}, "bins must be an integer >= 2"),
        ({"age": [9, 3]}, "ascending"),
        ({"Age": 2}, "'age'"),
    ],
)
def test_refusals(bins, message):
    with pytest.raises(fs.InputError, match=message):
        fs.as_transactions(PEOPLE, bins=bins)


@pytest.mark.parametrize("bins", [4, {"age": 3, "*": 2}])
def test_bin_edges_reproduce_the_training_items(bins):
    frame = pd.DataFrame({"age": range(40), "dose": [0.5, 1.5] * 20, "sex": list("mw") * 20})
    train = fs.as_transactions(frame, bins=bins)
    test = fs.as_transactions(frame[25:], bins=train.bin_edges)
    assert (test.to_lists(), test.bin_edges) == (train.to_lists()[25:], train.bin_edges)
    itemsets = fs.frequent_itemsets(train, min_count=5)
    assert test.counted(itemsets).supports.tolist() == [sum(itemset <= row for row in test) for itemset in itemsets]
    for refitted in (frame[25:], frame[:2]):
        with pytest.raises(fs.InputError, match=r"bins=train\.bin_edges"):
            fs.as_transactions(refitted, bins=bins).counted(itemsets)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "string", "int64[pyarrow]", "string[pyarrow]"])
def test_missing_value_of_nullable_column_gives_no_item(dtype):
    frame = pd.DataFrame({"k": pd.array([1, None, 0], "Int64")}).astype(dtype)
    assert fs.as_transactions(frame, layout="table").sizes.tolist() == [1, 0, 1]
    assert fs.as_transactions(frame, bins=2, layout="table").sizes.tolist() == [1, 0, 1]


@pytest.mark.parametrize("name", ["bill", "order", "session", "invoice"])
def test_column_with_decimals_is_not_identifier(name):
    frame = pd.DataFrame({"plan": list("aabb"), name: [1.5, 2.0, 7.25, 8.0], "id": [1, 2, 3, 4]})
    assert fs.as_transactions(frame, bins=2, layout="table").bin_edges == {name: [7]}
    with pytest.raises(fs.InputError, match=rf"bins=\{{.{name}.: 4"):
        fs.as_transactions(frame.drop(columns="id"))


def test_options_accept_numpy_integers():
    frame = pd.DataFrame({"age": range(30), "group": ["a", "b"] * 15})
    assert fs.as_transactions(frame, bins=np.int64(3)) == fs.as_transactions(frame, bins=3)
    long_table = {"transaction_col": np.int64(2), "item_col": np.int64(1)}
    assert fs.as_transactions(frame, **long_table).sizes.tolist() == [15, 15]
