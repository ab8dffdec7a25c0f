"""The output has only what was mined, is valid in its format, and does not reveal which rows were edited."""

import csv
import random

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import arff

import fibad_solver as fs
from tests import oracles as brute_force
from tests.hiding import oracles

PAIRS = [("kit", "vit")] * 4 + [("kit",), ("vit",), ("kit", "tea"), ("vit", "tea")]
FLAGS = [[int(item in row) for item in ("kit", "vit", "tea")] for row in PAIRS]


class Publisher:
    """Hides the patterns of a file through the library. `notes` has the notes of the last call."""

    def __init__(self, directory):
        self.directory, self.notes = directory, ""

    def __call__(self, name, text=None, sensitive="kit vit", **keywords):
        """Write `text` to the file `name`, unless it is None, and return the path of the sanitized file."""
        data, sensitive_path = self.directory / name, self.directory / "sensitive.txt"
        output = self.directory / f"out{data.suffix}"
        if text is not None:
            data.write_text(text)
        sensitive_path.write_text(sensitive)
        keywords = keywords if "min_support" in keywords else {"min_count": 3} | keywords
        thresholds = {key: keywords.pop(key) for key in list(keywords) if key.startswith("min_")}
        source = fs.read_source(data, **keywords)
        patterns = fs.read_sensitive(sensitive_path, source.transactions)
        hiding = fs.hide(source.transactions, patterns, effort=0, randomize=False, **thresholds)
        self.notes = "\n".join(source.write_without(hiding.removed, output))
        return output


@pytest.fixture
def hide(tmp_path):
    return Publisher(tmp_path)


def format_csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [*[header.split(",")] * bool(header), *rows])


def read_records(path):
    return list(csv.reader(path.read_text().splitlines()))


def generate_survey(count=120):
    rng = random.Random(0)
    return [[rng.choice(values) for values in ("ab", "cde", "fgh", "ijkl")] for _ in range(count)]


WITH_TOTALS = format_csv("name,kit,vit,tea,total", ([f"p{n}", *row, sum(row)] for n, row in enumerate(FLAGS)))


def test_unmined_columns_are_omitted_and_reported(hide):
    assert read_records(hide("a.csv", WITH_TOTALS, drop_col=["name", "total"]))[0] == ["kit", "vit", "tea"]
    assert "Columns left out, as not mined: 'name', 'total'" in hide.notes


def test_keep_col_writes_the_column(hide):
    written = read_records(hide("a.csv", WITH_TOTALS, drop_col=["name", "total"], keep_col=["name"]))
    assert [row[0] for row in written] == ["name", *(f"p{n}" for n in range(8))]
    assert len(written[0]) == 4


@pytest.mark.parametrize(("name", "text"), [("a.csv", format_csv("kit,vit,tea", FLAGS)), ("a.txt", "kit vit\n" * 3)])
def test_unknown_keep_col_is_refused(hide, name, text):
    with pytest.raises(fs.InputError, match="no column 'who'"):
        hide(name, text, keep_col=["who"])


@pytest.mark.parametrize(
    ("header", "rows", "keywords", "written"),
    [
        (
            "order,line,item,total",
            [(7 * n, line, item, len(row)) for n, row in enumerate(PAIRS) for line, item in enumerate(row)],
            {"transaction_col": "order", "item_col": "item"},
            ["order", "item"],
        ),
        (
            "n,bought",
            [(len(row), f'"{list(row)}"') for row in PAIRS],
            {"layout": "baskets", "item_col": "bought"},
            ["bought"],
        ),
        ("n,Item 1,Item 2", [(len(row), *row, "")[:3] for row in PAIRS], {}, ["Item 1", "Item 2"]),
        (",kit,vit,tea", [(n, *row) for n, row in enumerate(FLAGS)], {}, ["kit", "vit", "tea"]),
    ],
)
def test_line_numbers_totals_and_counts_are_omitted(hide, header, rows, keywords, written):
    assert read_records(hide("a.csv", format_csv(header, rows), **keywords))[0] == written


def test_title_and_comments_are_omitted(hide):
    assert "14" not in hide("a.csv", "# 14 items in all\n" + format_csv("kit,vit,tea", FLAGS)).read_text()
    assert "#" not in hide("a.txt", "".join(f"{' '.join(row)} # {len(row)}\n" for row in PAIRS)).read_text()


def test_white_space_is_normalized(hide):
    lines = hide("a.txt", "".join("  ".join(row) + " \n" for row in PAIRS)).read_text().splitlines()
    assert all(line == " ".join(line.split()) for line in lines)


def test_workbook_has_no_hidden_column_sheet_or_comment(hide, tmp_path):
    workbook = openpyxl.Workbook()
    for line in [("order", "item", "lines"), *((n, item, len(row)) for n, row in enumerate(PAIRS) for item in row)]:
        workbook.active.append(line)
    workbook.active.column_dimensions["C"].hidden = True
    workbook.active["B2"].comment = openpyxl.comments.Comment("with vit", "")
    workbook.create_sheet("notes").append(["4 with both"])
    workbook["notes"].sheet_state = "hidden"
    workbook.save(tmp_path / "a.xlsx")
    (sheet,) = openpyxl.load_workbook(hide("a.xlsx")).worksheets
    assert [cell.value for cell in sheet[1]] == ["order", "item"]
    assert (sheet["A2"].value, sheet["B2"].comment) == (0, None)


def test_columns_without_names_keep_their_numbers(hide):
    rows = [[f"p{n}", *row] for n, row in enumerate(generate_survey())]
    output = hide("a.csv", "sep=,\n" + format_csv("", rows), "2=a 3=c", layout="table", drop_col=["1"], min_count=10)
    published = fs.read_transactions(output, layout="table", header=False)
    assert 0 < brute_force.count_support(list(published), frozenset({"2=a", "3=c"})) < 10


@pytest.mark.parametrize("layout", ["table", "numbered", "onehot", "renamed", "long", "lottery"])
def test_every_row_keeps_one_value_of_each_category(hide, layout):
    rows, values, rng = generate_survey(), "abcdefghijkl", random.Random(0)
    flags = [[int(value in row) for value in values] for row in rows]
    name, text, sensitive = {
        "table": ("a.csv", format_csv("p,q,r,s", rows), "p=a q=c"),
        "numbered": ("a.dat", "".join(" ".join(str(ord(value)) for value in row) + "\n" for row in rows), "97 99"),
        "onehot": ("a.csv", format_csv(",".join(values), flags), "a c"),
        "renamed": ("a.csv", format_csv(",".join("azcybxdwevfu"), flags), "a c"),
        "long": ("a.csv", format_csv("order,item", ((n, value) for n, row in enumerate(rows) for value in row)), "a c"),
        "lottery": ("a.txt", "".join(" ".join(rng.sample(values, 4)) + "\n" for _ in rows), "a c"),
    }[layout]
    published = fs.read_transactions(hide(name, text, sensitive, min_count=5))
    assert set(published.sizes) == {4}
    assert sum(set(sensitive.split()) <= set(map(str, row)) for row in published) == 4


@pytest.mark.parametrize("sensitive", ["drink", "drink a", "beer => drink", "a => drink"])
def test_implied_item_is_not_deleted_alone(hide, sensitive):
    rng = random.Random(0)
    extras = [["beer", "drink"]] * 20 + [["beer", "a", "drink"]] * 20 + [["gin", "drink"]] * 3 + [[]] * 80
    text = "".join(" ".join(rng.sample("bcdefghijk", rng.randint(1, 4)) + extra) + "\n" for extra in extras)
    published = list(fs.read_transactions(hide("a.txt", text, sensitive, min_count=5, min_confidence=0.7)))
    assert all("drink" in row for row in published if row & {"beer", "gin"})
    sides = tuple(frozenset(side.split()) for side in sensitive.split("=>"))
    assert not oracles.is_exposed(published, sides if len(sides) == 2 else sides[0], 5, 0.7)
    if sensitive == "drink a":  # deleting `a` avoids removing rows
        assert sum("beer" in row for row in published) == 40


def test_no_row_falls_below_a_common_minimum_size(hide):
    rng = random.Random(0)
    rows = [["kit", "vit"]] * 9 + [rng.sample("abcdefgh", rng.randint(2, 4)) for _ in range(60)]
    published = fs.read_transactions(hide("a.txt", "".join(" ".join(row) + "\n" for row in rows)))
    assert (published.sizes.min(), len(published)) == (2, 62)


def test_table_gets_no_new_missing_value(hide):
    rows = [["?", "c", "f", "i"], *generate_survey()]
    assert hide("a.csv", format_csv("p,q,r,s", rows), "p=a").read_text().count("?") == 1


def test_constant_column_is_unchanged(hide):
    written = read_records(
        hide("a.csv", format_csv("p,q,r,s,t", ([*row, "z"] for row in generate_survey())), "p=a t=z")
    )
    assert {row[4] for row in written[1:]} == {"z"}


@pytest.mark.parametrize("key", [lambda row: row, lambda row: row[::-1], lambda row: "dce".index(row[1])])
def test_sorted_rows_stay_sorted(hide, key):
    written = read_records(
        hide("a.csv", format_csv("p,q,r,s", sorted(generate_survey(), key=key)), "q=c", min_count=20)
    )[1:]
    assert written == sorted(written, key=key)


@pytest.mark.parametrize("key", [len, lambda row: -len(row), lambda row: (len(row), row)])
def test_baskets_sorted_by_size_stay_sorted(hide, key):
    rng = random.Random(0)
    rows = sorted((sorted(rng.sample("abcdefgh", rng.randint(1, 5))) for _ in range(60)), key=key)
    written = fs.read_transactions(hide("a.txt", "".join(" ".join(row) + "\n" for row in rows), "a b")).to_lists()
    assert written == sorted(written, key=key)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.spmf", "1\n" * 5 + "2 3\n"),
        ("a.txt", "@CONVERTED_FROM_TEXT\n@ITEM=7=1\n@ITEM=8=2\n@ITEM=9=3\n" + "7\n" * 5 + "8 9\n"),
        ("a.hgr", "p hs 3 6\n" + "1\n" * 5 + "2 3\n"),
        ("a.json", str([[1]] * 5 + [[2, 3]])),
    ],
)
def test_emptied_row_is_removed(hide, name, text):
    output = hide(name, text, "1")
    assert fs.read_transactions(output).to_lists() == [[1], [1], [2, 3]]
    assert "{" not in output.read_text()


def test_fractional_threshold_applies_to_the_remaining_rows(hide):
    published = fs.read_transactions(hide("a.txt", "kit\n" * 30 + "tea jam\n" * 20, "kit", min_support="20%"))
    assert published.to_lists().count(["kit"]) == 4


def test_removing_every_row_is_refused(hide):
    with pytest.raises(fs.InputError, match="too many rows"):
        hide("a.txt", "kit\n" * 5, "kit", min_support="50%")


def test_binned_data_is_refused(hide):
    with pytest.raises(fs.InputError, match="with bins"):
        hide("a.csv", "age,sex\n20,f\n30,m\n", "sex=f", bins=2)


def test_edits_that_ignore_the_row_shape_are_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text(format_csv("p,q,r,s", generate_survey()))
    hiding = fs.hide(fs.read_transactions(path).to_lists(), [["p=a"]], min_count=9, effort=0, randomize=False)
    with pytest.raises(fs.InputError, match=r"source\.transactions"):
        fs.read_source(path).write_without(hiding.removed, tmp_path / "b.csv")


@pytest.mark.parametrize("variant", ["Kit", "k it", "kit\u200b", "\uff4bit"])
def test_label_variant_of_a_sensitive_item_is_refused(hide, variant):
    text = "kit,vit\n" * 3 + f"{variant},vit\n" * 3 + "tea\n"
    with pytest.raises(fs.InputError, match="differ only in case or spacing"):
        hide("a.csv", text)
    assert hide("a.csv", text, f'kit vit\n"{variant}" vit').read_text().count(",") == 4


def test_label_variant_in_a_rule_is_refused():
    with pytest.raises(fs.InputError, match=r"would leave \{kit\} => \{VIT\}"):
        fs.hide([["kit", "vit"], ["kit", "VIT"]], ["kit => vit"], min_count=1, min_confidence=0.5)


@pytest.mark.parametrize(
    ("first", "second"),
    [("0,1", "no,yes"), ("t", "t"), ("t", "f,t"), ("FALSE,TRUE", "n,y")],
)
def test_arff_gets_declared_values_only(hide, first, second):
    (no, yes), (false, true) = (f"?,{levels}".split(",")[-2:] for levels in (first, second))
    header_text = (
        f"% 5 have a\n@relation r\n@attribute n numeric\n@attribute a {{{first}}}\n@attribute b {{{second}}}\n@data\n"
    )
    output = hide("a.arff", header_text + f"2,{yes},{true}\n" * 4 + f"1,{yes},{false}, {{2}}\n", "a", drop_col=["n"])
    rows, declared = arff.loadarff(output)
    assert declared.names() == ["a", "b"]
    assert sorted(rows["a"]) == sorted([no.encode()] * (len(rows) - 2) + [yes.encode()] * 2)
    assert "%" not in output.read_text()


def test_removed_value_is_not_declared_in_the_schema(hide, tmp_path):
    header_text = "@relation r\n@attribute a {kit,'x, y',z}\n@attribute b {u,v}\n@data\n"
    text = hide("a.arff", header_text + "kit,u\n'x, y',v\n", "a=kit", min_count=1).read_text()
    assert text == header_text.replace("kit,", "").replace("u,", "") + "'x, y',v\n"
    pd.DataFrame({"order": [1, 1], "item": pd.Categorical(["kit", "tea"])}).to_parquet(tmp_path / "a.parquet")
    assert b"kit" not in hide("a.parquet", sensitive="kit", min_count=1).read_bytes()


@pytest.mark.parametrize(
    "kept", [pa.array([2**53 + 1, None]), pa.array([True, None]), pa.array([10**18 + 1, None], pa.timestamp("ns"))]
)
def test_parquet_keeps_its_types_and_no_metadata(hide, tmp_path, kept):
    lines = [(n, item) for n, row in enumerate(PAIRS) for item in row]
    orders, items = zip(*lines, strict=True)
    extra = kept.take([n % 2 for n in orders])
    input_table = pa.table({"order": pa.array(orders, pa.int16()), "item": items, "x": extra}, metadata={"lines": "14"})
    pq.write_table(input_table, tmp_path / "a.parquet")
    written = pq.read_table(hide("a.parquet", keep_col=["x"]))
    assert (written.schema.types, written.schema.metadata) == (input_table.schema.types, None)
    assert written["x"].combine_chunks() == kept.take([n % 2 for n in written["order"].to_pylist()])


@pytest.mark.parametrize("key", ["{}", "T{:03}"])
def test_emptied_basket_is_removed_and_other_keys_keep_their_items(hide, key):
    lines = [[key.format(n), item] for n, row in enumerate([["kit"], ["tea", "jam"]] * 5, 1) for item in row]
    written = read_records(hide("a.csv", format_csv("order,item", lines), "kit"))[1:]
    assert sorted(item for _, item in written) == ["jam"] * 5 + ["kit"] * 2 + ["tea"] * 5
    assert all(line in lines for line in written)


def test_category_among_other_items_keeps_one_value_per_row(hide):
    rng = random.Random(0)
    rows = [[rng.choice(["sex_f", "sex_m"]), *rng.sample("abcdefgh", rng.randint(0, 4))] for _ in range(80)]
    published = fs.read_transactions(hide("a.txt", "".join(" ".join(row) + "\n" for row in rows), "sex_f a"))
    assert len(published) == 80
    assert all(row & {"sex_f", "sex_m"} for row in published)


def test_edits_that_ignore_a_kept_column_are_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text(WITH_TOTALS)
    hiding = fs.hide(fs.read_transactions(path, drop_col=["name", "total"]), [["kit", "vit"]], min_count=3)
    with pytest.raises(fs.InputError, match=r"source\.transactions"):
        fs.read_source(path, drop_col=["name", "total"], keep_col="total").write_without(
            hiding.removed, tmp_path / "b.csv"
        )


def test_quoted_cell_keeps_the_double_colon_separator(hide):
    text = "".join(f"{row}::{item}\n" for row in range(1, 5) for item in (10, 11, '"a::b"'))
    options = {"transaction_col": 1, "item_col": 2, "header": False}
    rows = fs.read_transactions(hide("ratings.dat", text, "10 11", **options), **options)
    assert rows.labels == ("10", "11", "a::b")
    assert rows.item_counts[-1] == 4
