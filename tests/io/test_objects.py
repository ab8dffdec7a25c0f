"""Lists, frames and matrices as transactions and as families."""

import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import count, repeat

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fibad_solver as fs

BASKETS = [["a", "b"], ["b"], ["a", "b", "c"], ["c"]]
PADDED = [[*basket, *[None] * (3 - len(basket))] for basket in BASKETS]
ONEHOT = pd.DataFrame({item: [item in basket for basket in BASKETS] for item in "cbaz"})
LONG = pd.DataFrame([(9 - n, item) for n, basket in enumerate(BASKETS) for item in basket], columns=["order", "item"])


@pytest.mark.parametrize(
    ("data", "keywords"),
    [
        (BASKETS, {}),
        ((iter(basket) for basket in BASKETS), {}),
        ([[*basket, None, float("nan"), np.float32("nan"), pd.NA] for basket in BASKETS], {}),
        (pd.Series(BASKETS), {}),
        (pd.DataFrame({"bought": BASKETS, "price": 1.5}), {}),
        (pd.DataFrame(PADDED), {}),
        (pd.DataFrame(PADDED).to_numpy(), {}),
        (pd.DataFrame(PADDED, columns=["x", "y", "z"]), {"layout": "baskets"}),
        (ONEHOT, {}),
        (ONEHOT.astype(int), {}),
        (ONEHOT.astype(float).replace(0, np.nan), {}),
        (ONEHOT.astype("boolean"), {}),
        (ONEHOT.astype(pd.SparseDtype(bool, False)), {}),
        (ONEHOT.astype(pd.SparseDtype(bool, True)), {}),
        (ONEHOT.astype(int).astype(pd.SparseDtype(int, 0)), {}),
        (ONEHOT * 3, {"layout": "onehot"}),
        (ONEHOT.assign(note="x y"), {"drop_col": "note"}),
        (LONG, {}),
        (LONG.astype("category"), {}),
        (LONG.set_index("order"), {"transaction_col": "order"}),
        (LONG.set_axis(["k", "v"], axis=1).assign(day=1), {"transaction_col": ["k", "day"], "item_col": "v"}),
        (LONG.to_numpy().tolist(), {"layout": "long"}),
    ],
)
def test_equivalent_inputs_give_equal_baskets(data, keywords):
    actual = fs.as_transactions(data, **keywords)
    assert (actual.to_lists(), actual.labels) == (BASKETS, ("a", "b", "c"))


def test_padding_keeps_integer_labels_and_empty_rows():
    actual = fs.as_transactions(pd.DataFrame([[1, 2], [2, None], [None, None]]))
    assert repr(actual.to_lists()) == "[[1, 2], [2], []]"


def test_items_named_like_keys():
    assert fs.as_transactions(pd.DataFrame({"order": [True], "item": [True]})).to_lists() == [["item", "order"]]


def test_categorical_frame():
    frame = pd.DataFrame({"colour": ["red", None, "blue"], "size": ["S", "M", "?"], "new": [True, False, True]})
    assert fs.as_transactions(frame).to_lists() == [
        ["colour=red", "new=True", "size=S"],
        ["new=False", "size=M"],
        ["colour=blue", "new=True"],
    ]


@pytest.mark.parametrize("convert", [np.asarray, lambda cells: cells * 1.0, sparse.csc_matrix, sparse.coo_array])
def test_matrices(convert):
    matrix = convert(ONEHOT.to_numpy())
    assert fs.as_transactions(matrix).to_lists() == fs.as_family(matrix).to_lists() == [[1, 2], [1], [0, 1, 2], [0]]


def test_explicit_zeros_and_unsorted_indices():
    matrix = sparse.csr_array(([1, 0, 2, 0], [3, 1, 0, 2], [0, 3, 4]), shape=(2, 4))
    assert fs.as_transactions(matrix).to_lists() == [[0, 3], []]
    assert matrix.nnz == 4


def test_edge_array_is_not_an_incidence_matrix():
    assert fs.as_family(np.array([[1, 2], [2, 3]])).to_lists() == [[1, 2], [2, 3]]


def test_wide_data_is_never_made_dense():
    rows, items = 2_000_000, 300_000
    columns = np.stack([np.zeros(rows, int), 1 + np.arange(rows) % (items - 1)], axis=1).ravel()
    matrix = sparse.csr_array((np.ones(2 * rows, bool), columns, np.arange(rows + 1) * 2), shape=(rows, items))
    data = fs.as_transactions(matrix)
    assert (len(data), len(data.labels)) == (rows, items)
    assert fs.positive_border(data, min_count=100).to_lists() == [[0]]


def test_a_sparse_frame_is_never_made_dense():
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.eye_array(100_000, 300, dtype=bool, format="csc"))
    fs.as_transactions(frame.head())
    tracemalloc.start()
    data = fs.as_transactions(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(data), len(data.items)) == (100_000, 300)
    assert peak < frame.size / 3


def test_mixed_labels_and_repeats():
    assert fs.borders([[1, "a"], ["a", 1]], min_count=2).positive.to_lists() == [[1, "a"]]
    actual = fs.borders(map(list, ["PEPPER", "PAPER", "APE"]), min_count=3)
    assert (actual.positive.to_lists(), actual.negative.to_lists()) == ([["E", "P"]], [["A"], ["R"]])


def test_frames_of_itemsets():
    fpmax = pd.DataFrame({"support": [0.5, 0.25], "itemsets": [frozenset("ab"), frozenset("c")]})
    family = fs.as_family(fpmax)
    assert family.to_lists() == [["a", "b"], ["c"]]
    assert fs.as_family(family.mark_incomplete().to_frame()) == family.mark_incomplete()
    assert len(fs.as_family(fpmax.head(0))) == 0


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (["milk", "tea"], {}, "must be a collection"),
        (pd.Series(["milk", "tea"]), {}, "must be a collection"),
        (["milk", "tea"], {"layout": "long"}, "a row is a string"),
        ("chess.dat", {}, "read_ function"),
        ([], {}, "no transactions"),
        (pd.DataFrame(), {}, "no transactions"),
        ({1: ["tea"]}, {}, "dict"),
        ([{"order": 1, "item": "tea"}], {}, "dict"),
        ([[True, False]], {}, "one-hot"),
        ((ONEHOT * 3).astype(pd.SparseDtype(int, 0)), {}, 'layout="onehot"'),
        (ONEHOT * 3, {}, 'layout="onehot"'),
        (np.array([[0, 2, 0], [3, 0, 0], [0, 0, 1]]), {}, 'layout="onehot"'),
        (ONEHOT * -1, {"layout": "onehot"}, "row 3: -1 in column 'c'"),
        (sparse.csr_array([[-1, 1]]), {}, "negative"),
        (LONG.rename(columns={"order": "who"}), {}, "transaction_col="),
        (pd.DataFrame({"order": [1, 2], "items": [("a", "b"), ("a",)]}), {}, "a whole basket"),
        (LONG, {"layout": "wide"}, "layout must be one of"),
        (pd.DataFrame({"itemsets": [frozenset("a")]}), {}, "a result"),
    ],
)
def test_refusals(data, keywords, message):
    with pytest.raises(fs.InputError, match=message):
        fs.as_transactions(data, **keywords)


def test_frame_keeps_the_kind_of_a_result():
    border = replace(fs.as_family(BASKETS), kind="positive border")
    assert fs.as_family(border.to_frame()).kind == "positive border"


@pytest.mark.parametrize("convert", [fs.as_family, fs.as_transactions, partial(fs.as_transactions, layout="long")])
@pytest.mark.parametrize("make_iterable", [lambda: repeat((1, 2)), lambda: repeat(((1, 2), 3)), lambda: [count()]])
def test_infinite_iterable_reaches_the_memory_limit(convert, make_iterable):
    with fs.Budget(memory_limit="100kB").activate(), pytest.raises(fs.MemoryLimitError):
        convert(make_iterable())


def test_float_supports_above_100_are_counts():
    assert fs.as_family([((1,), 300.0), ((2,), 20.0)], rows=200).supports.tolist() == [300, 20]
    with pytest.raises(fs.InputError, match="rows"):
        fs.as_family([((1,), 0.5)], rows=-4)
