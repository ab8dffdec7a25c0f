"""Writing a file again without some items."""

import random

import pandas as pd
import pytest

import fibad_solver as fs
from tests.io.test_reading import BASKETS, DIALECTS, ITEMS, SAMPLES, make_sheet


def check_random_removals(path, is_table=False, **keywords):
    source, rng = fs.read_source(path, **keywords), random.Random(1)
    for fraction in (0, 0.2, 0.2 if is_table else 0.6):
        removed = [{item for item in row if rng.random() < fraction} for row in source.transactions.to_lists()]
        source.write_without(fs.as_family(removed), output := path.with_stem("out"))
        edits = zip(source.transactions, removed, strict=True)
        expected = [row - deleted for row, deleted in edits if not (is_table and deleted)]
        assert fs.read_transactions(output, **keywords) == fs.as_family(filter(None, expected))


def get_keywords(layout):
    read_layout = "baskets" if layout in ("ragged", "padded") else layout
    return {"is_table": layout == "table", "layout": read_layout, "header": layout != "ragged"}


@pytest.mark.parametrize("saving", DIALECTS)
@pytest.mark.parametrize("layout", SAMPLES)
def test_every_layout_round_trips_without_removed_items(tmp_path, layout, saving):
    (tmp_path / "in.csv").write_bytes(DIALECTS[saving](SAMPLES[layout][0]).encode())
    check_random_removals(tmp_path / "in.csv", **get_keywords(layout))


@pytest.mark.parametrize("layout", SAMPLES)
def test_excel_round_trips(tmp_path, layout):
    make_sheet(SAMPLES[layout][0]).to_excel(tmp_path / "in.xlsx", header=False, index=False)
    check_random_removals(tmp_path / "in.xlsx", **get_keywords(layout))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([(n, item, 2) for n, row in enumerate(BASKETS) for item in row], columns=["order", "item", "qty"]),
        pd.DataFrame({item: [item in row for row in BASKETS] for item in ITEMS}),
        pd.DataFrame({"id": range(len(BASKETS)), "bought": BASKETS}),
    ],
)
def test_parquet_round_trips(tmp_path, frame):
    frame.to_parquet(tmp_path / "in.parquet")
    check_random_removals(tmp_path / "in.parquet")


@pytest.mark.parametrize(
    ("name", "text", "removed", "expected"),
    [
        ("a.dat", "3 1 2 1 \r\n\r\n4 \r\n5  6\n", [[1], [4], []], "3 2\r\n5 6\r\n"),
        ("a.txt", '\ufeff# 2 of a b\n"a b" c # has a b\nc # plain\n', [["a b"], []], "\ufeffc\nc\n"),
        ("a.txt", "@ITEM=1=tea\n@ITEM=2=milk\n1 2\n1\n", [["tea"], ["tea"]], "@CONVERTED_FROM_TEXT\n@ITEM=2=milk\n2\n"),
        ("a.txt", "1 a\n2\n", [["a"], []], "1\n2\n"),
        ("a.txt", "a\n{}\na b\n", [["a"], [], []], "a b\n"),
        ("a.csv", "a,b,c\na\nb,c\n", [["a"], ["a"], []], "b,c\nb,c\n"),
        ("a.csv", "n,Item 1,Item 2\n2,a,b\n1,a,\n", [["a"], []], "Item 1\nb\na\n"),
        ("a.csv", "a;b\nTRUE;FALSE\nTRUE;TRUE\n", [[], ["a"]], "a;b\nTRUE;FALSE\nFALSE;TRUE\n"),
        ("a.csv", "a,b\nYes,Yes\nYes,Yes\n", [["a"], []], "a,b\nNo,Yes\nYes,Yes\n"),
        ("a.csv", "a,b,c\n1,1,\n1,,1\n1,1,1\n", [["a"], [], []], "a,b,c\n,1,\n1,,1\n1,1,1\n"),
        ("a.csv", "a,b,c\n1,1,0\n0,0,1\n", [["a"], []], "b,c\n1,0\n0,1\n"),
        ("a.csv", "tid,item,eur\n1,a,5\n4,a,5\n1,b,7\n1,a,5\n", [["a"], ["a"]], "tid,item\n1,b\n"),
        ("a.json", '[["b", "a", "c"], ["a"]]', [["c"], ["a"]], '[["b", "a"]]\n'),
    ],
)
def test_output_differs_only_by_removed_items_and_empty_rows(tmp_path, name, text, removed, expected):
    (tmp_path / name).write_bytes(text.encode())
    fs.read_source(tmp_path / name).write_without(fs.as_family(removed), tmp_path / f"new{name}")
    assert (tmp_path / f"new{name}").read_bytes().decode() == expected


@pytest.mark.parametrize("separator", ["|", ";", " "])
def test_packed_column_is_the_only_published_column(tmp_path, separator):
    (tmp_path / "a.csv").write_text("id,items\n1,a|b|c\n2,a|b\n3,b|c\n".replace("|", separator))
    keywords = {"layout": "baskets", "item_col": "items"}
    source = fs.read_source(tmp_path / "a.csv", **keywords)
    source.write_without(fs.as_family([["a"], [], ["b"]]), tmp_path / "b.csv")
    assert fs.read_transactions(tmp_path / "b.csv", **keywords).to_lists() == [["b", "c"], ["a", "b"], ["c"]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encoding_is_preserved(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("é,b\né,c\n".encode(encoding))
    fs.read_source(tmp_path / "a.csv", encoding=encoding).write_without(fs.as_family([[], ["é"]]), tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_bytes() == "é,b\nc\n".encode(encoding)


def test_output_that_does_not_read_back_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("a b\nb c\n")
    (tmp_path / "b.csv").write_text("old")
    with pytest.raises(fs.InputError, match="same extension"):
        fs.read_source(tmp_path / "a.txt").write_without(fs.as_family([[], ["b"]]), tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == "old"
