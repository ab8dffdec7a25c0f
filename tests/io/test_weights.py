import pytest

import fibad_solver as fs
from fibad_solver import read_edge_weights, read_item_weights

EDGES = fs.as_family([["whole milk", "thé"], [7, "list price"]])


def write_and_read(tmp_path, reader, text):
    (tmp_path / "weights.csv").write_bytes(text.encode())
    return reader(tmp_path / "weights.csv", EDGES)


@pytest.mark.parametrize(
    "title", ["", "item,cost\n", '"Item";"Unit price (EUR)"\n', "\ufeffsep=;\r\nMay 2024;\r\n;\r\nITEM;WEIGHT\r\n"]
)
def test_item_weights_under_a_header(tmp_path, title):
    weights = write_and_read(tmp_path, read_item_weights, f"{title}whole milk;3\n7\t0.00\nthe\u0301 2\n")
    assert weights == {"whole milk": 3, 7: 0, "thé": 2}


def test_any_title_is_skipped_if_all_items_have_weights(tmp_path):
    text = "Ware,Preis\nlist price,1\nthé,2\n7,3\nwhole milk,4\n"
    assert write_and_read(tmp_path, read_item_weights, text) == {"list price": 1, "thé": 2, 7: 3, "whole milk": 4}


@pytest.mark.parametrize("line", ["7,2.5", "7;2,5", "7 2,50", '7,"2,5"', "7\t25e-1", "7, 2.500"])
def test_decimal_weights(tmp_path, line):
    assert write_and_read(tmp_path, read_item_weights, f"{line}\nthé .5\n") == {7: 2.5, "thé": 0.5}


def test_unknown_items_are_skipped_if_all_items_have_weights(tmp_path):
    text = "6 9\n7 3\n8 9\nlist price 1\nthé 2\nwhole milk 4\n"
    assert write_and_read(tmp_path, read_item_weights, text) == {"list price": 1, "thé": 2, 7: 3, "whole milk": 4}


@pytest.mark.parametrize("title", ["", "weight\n", "Run 2\n\nHäufigkeit\n"])
def test_edge_weights_under_a_title(tmp_path, title):
    assert write_and_read(tmp_path, read_edge_weights, f"{title}3\r\n,\r\n1.0,\r\n") == [3, 1]


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_item_weights, "Ware,Preis\n7,3", "line 1.*title"),
        (read_item_weights, "May 2024\n7,3", "line 1.*title"),
        (read_item_weights, "whole mlik,2\n7,3", "line 1.*Did you mean 'whole milk'"),
        (read_item_weights, "item,cost\nwhole mlik,2\n7,3", "line 2.*Did you mean 'whole milk'"),
        (read_item_weights, "item,cost\nthé,-2\n7,3", "line 2: expected"),
        (read_item_weights, "list price\n7,3", "line 1: expected"),
        (read_item_weights, "7;1.000", "line 1: 1.000 may be thousands"),
        (read_item_weights, '7,"1,250"', "line 1: 1,250 may be thousands"),
        (read_item_weights, "7,2,5", "line 1: no edge has the item '7,2'"),
        (read_item_weights, "7,1\n7,2", "line 2: 7 already has"),
        (read_item_weights, "item,cost\n", "no weights"),
        (read_edge_weights, "3x\n1", "1 edge weights for 2 edges.*'3x'.*title"),
        (read_edge_weights, "2024\n3\n1", "3 edge weights for 2 edges.*2024.*title"),
        (read_edge_weights, "2024-05-01\n3\n1", "line 1.*title"),
        (read_edge_weights, "3\nx\n1", "line 2: expected"),
    ],
)
def test_no_weight_is_skipped_as_a_title(tmp_path, reader, text, message):
    with pytest.raises(fs.InputError, match=message):
        write_and_read(tmp_path, reader, text)


def test_item_that_ends_with_number_is_not_read_as_decimal_comma(tmp_path):
    (path := tmp_path / "weights.csv").write_text("Route 66,3\nRoute,2\nsize 7,1.5\ntea 2,5\n", encoding="utf-8")
    weights = read_item_weights(path, [["Route", "Route 66", "size 7", "tea"]])
    assert weights == {"Route 66": 3, "Route": 2, "size 7": 1.5, "tea": 2.5}
