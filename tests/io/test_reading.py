"""Each layout, saved in many ways, gives the clean rows or an error that names the ambiguity."""

import gzip
import itertools
import random
import sys

import pandas as pd
import pytest

import fibad_solver as fs
from fibad_solver.runtime.errors import bind_variable, uses_flag_names
from tests.support import DATA, needs_data, run_fibad

BASKETS = [
    ["bread", "whole milk"],
    ["bread", "crème", "tea"],
    ["tea"],
    ["crème", "whole milk"],
    ["bread", "tea", "whole milk"],
    ["bread"],
    ["crème", "tea"],
]
ITEMS = sorted({item for basket in BASKETS for item in basket})
TABLE = [
    ["red", "S", "y"],
    ["blue", "M", "?"],
    ["red", "M", "z"],
    ["blue", "", "y"],
    ["red", "S", "z"],
    ["red", "M", "y"],
]
CATEGORIES = ["colour", "size", "kind"]
SAMPLES = {
    "ragged": (BASKETS, BASKETS),
    "padded": (
        [
            ["n", "Item 1", "Item 2", "Item 3"],
            *([str(len(basket)), *basket, *[""] * (3 - len(basket))] for basket in BASKETS),
        ],
        BASKETS,
    ),
    "long": (
        [
            ["Order ID", "Item", "Price"],
            *([f"T{n}", item, "2.5"] for n, basket in enumerate(BASKETS) for item in basket),
        ],
        BASKETS,
    ),
    "onehot": (
        [["", *ITEMS], *([str(n), *(str(item in basket) for item in ITEMS)] for n, basket in enumerate(BASKETS))],
        BASKETS,
    ),
    "table": (
        [CATEGORIES, *TABLE],
        [
            sorted(f"{name}={cell}" for name, cell in zip(CATEGORIES, row, strict=True) if cell not in "?")
            for row in TABLE
        ],
    ),
}


def join_rows(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def make_sheet(rows):
    return pd.DataFrame(itertools.zip_longest(*rows)).T


DIALECTS = {
    "comma": join_rows,
    "semicolon": lambda rows: join_rows(rows, ";"),
    "tab": lambda rows: join_rows(rows, "\t"),
    "declared": lambda rows: "sep=|\n" + join_rows(rows, "|"),
    "windows": lambda rows: "\ufeff" + join_rows(rows, end="\r\n"),
    "old mac": lambda rows: join_rows(rows, end="\r"),
    "spaced": lambda rows: join_rows(rows, " , "),
    "quoted": lambda rows: join_rows([[f'"{cell}"' for cell in row] for row in rows]),
    "empty rows": lambda rows: join_rows([[], *rows[:3], ["", "", ""], *rows[3:], []]),
    "trailing separator": lambda rows: join_rows(rows, end=",\n"),
    "comment": lambda rows: "# exported today\n" + join_rows(rows),
}


def read_text(tmp_path, text, name="data.csv", **keywords):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return fs.read_transactions(tmp_path / name, **keywords)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("layout", SAMPLES)
def test_each_layout_in_each_dialect(tmp_path, layout, dialect):
    rows, expected = SAMPLES[layout]
    name = "data.txt" if (len(layout) + len(dialect)) % 2 else "data.csv"
    assert read_text(tmp_path, DIALECTS[dialect](rows), name).to_lists() == expected


@pytest.mark.parametrize("layout", ["padded", "long", "onehot", "table"])
def test_title_and_repeated_header(tmp_path, layout):
    rows, expected = SAMPLES[layout]
    data = read_text(tmp_path, join_rows([["Sales of May"], [], *rows[:4], rows[0], *rows[4:]]))
    assert data.to_lists() == expected
    assert "header in row 3" in data.layout


@pytest.mark.parametrize("layout", SAMPLES)
def test_large_files_read_like_small_ones(tmp_path, each_csv_parser, layout):
    rows, expected = SAMPLES[layout]
    if layout == "ragged":
        rows = [[*row, *[""] * (3 - len(row))] for row in rows] * 200
    elif layout == "long":
        rows = [rows[0], *([f"{key}.{n}", *rest] for n in range(200) for key, *rest in rows[1:])]
    elif layout == "onehot":
        rows = [rows[0], *([str(n), *row[1:]] for n, row in enumerate(rows[1:] * 200))]
    else:
        rows = [rows[0], *rows[1:] * 200]
    for dialect in ("declared", "spaced", "quoted", "comment"):
        assert read_text(tmp_path, DIALECTS[dialect](rows)).to_lists() == expected * 200


@pytest.mark.parametrize(("tail", "message"), [("9,a,b\n", "row 2502 has more cells"), ('9,"a\n9,b\n', "line 2502")])
def test_error_after_the_sample_names_its_row(tmp_path, each_csv_parser, tail, message):
    with pytest.raises(fs.InputError, match=message):
        read_text(tmp_path, "order,item\n" + "1,tea\n2,milk\n" * 1250 + tail)


@pytest.mark.parametrize("label", ["é" * 20, "x" * 500, "two\nlines", "tea\xa0"])
def test_unusual_label_after_the_sample(tmp_path, each_csv_parser, label):
    data = read_text(tmp_path, "order,item\n" + "7,tea\n" * 2500 + f'007,"{label}"\n')
    assert data.to_lists() == [["tea"], [label.strip()]]


@pytest.mark.parametrize("layout", SAMPLES)
def test_excel(tmp_path, layout):
    rows, expected = SAMPLES[layout]
    make_sheet(rows).to_excel(tmp_path / "data.xlsx", header=False, index=False, startrow=1, startcol=1)
    assert fs.read_transactions(tmp_path / "data.xlsx").to_lists() == expected


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([(n, item) for n, basket in enumerate(BASKETS) for item in basket], columns=["basket", "item"]),
        pd.DataFrame({item: [item in basket for basket in BASKETS] for item in ITEMS}),
        pd.DataFrame({"id": range(len(BASKETS)), "bought": BASKETS}),
    ],
)
def test_parquet(tmp_path, frame):
    frame.to_parquet(tmp_path / "data.parquet")
    assert fs.read_transactions(tmp_path / "data.parquet").to_lists() == BASKETS


def test_workbook_with_several_sheets(tmp_path):
    def save(notes):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
            for title, rows in {"Notes": notes, "Sales": BASKETS}.items():
                make_sheet(rows).to_excel(workbook, sheet_name=title, header=False, index=False)
        return tmp_path / "a.xlsx"

    assert fs.read_transactions(save([["Exported today"]])).to_lists() == BASKETS
    assert fs.read_transactions(save([["tea"], ["tea"]]), sheet="Notes").to_lists() == [["tea"], ["tea"]]


def test_missing_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(fs.InputError, match=r"fibad-solver\[excel\]"):
        read_text(tmp_path, b"PK\3\4", "data.xlsx")


ARFF = "% shop\n@relation r\n@attribute 'whole milk' {f,t}\n@attribute tea {f, t}\n@data\n"
NUMBERS = "1 2\n2 3\n1 3\n3\n1 2 3\n"
ROWS = [[1, 2], [2, 3], [1, 3], [3], [1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "text", "keywords", "expected"),
    [
        ("a.dat", "2 1 1\r\n\r\n3\t4 \r\n{}\n", {}, [[1, 2], [3, 4], []]),
        ("a.dat", "\ufeff-1 99999999999\n", {}, [[-1, 99999999999]]),
        ("a.txt", "007 7\n", {}, [["007", "7"]]),
        ("a.txt", '"whole milk" "a, b"\xa0tea\n', {}, [["a, b", "tea", "whole milk"]]),
        ("a.txt", "#made by hand\n% a, b; c\n@META x\n1 2 # a, b\n", {}, [[1, 2]]),
        ("a.txt", "#tea #milk\n@ann #tea\n", {}, [["#milk", "#tea"], ["#tea", "@ann"]]),
        ("a.txt", "@CONVERTED_FROM_TEXT\n@ITEM=1=a, b\n@ITEM=2=c=d\n1 2\n2\n", {}, [["a, b", "c=d"], ["c=d"]]),
        ("a.txt", "My data\n" + NUMBERS, {"header": True}, ROWS),
        ("a.dat", NUMBERS.replace(" ", ","), {}, ROWS),
        ("a.csv", NUMBERS, {}, ROWS),
        ("a.dat", "7 1\n8 1\n7 2\n", {"layout": "long"}, [[1, 2], [1]]),
        ("a.dat", "1 0 1\n0 0 0\n", {"layout": "onehot"}, [[1, 3], []]),
        ("a.csv", "1,0,1\n0,1,1\n", {}, [[1, 3], [2, 3]]),
        ("a.csv", "whole milk\ntea\nwhole milk\n", {}, [["whole milk"], ["tea"], ["whole milk"]]),
        ("a.csv", "é,a b\ne\u0301\na\xa0b,é\n", {}, [["a b", "é"], ["é"], ["a b", "é"]]),
        ("a.csv", "a,b,c\n" + "u,?,u\n,v,v\n" * 3, {}, [["a=u", "c=u"], ["b=v", "c=v"]] * 3),
        ("a.csv", "order,item\n1,item1\n2,item2\n", {}, [["item1"], ["item2"]]),
        ("a.csv", ",i0,i1\n0,True,False\n1,False,True\n", {}, [["i0"], ["i1"]]),
        ("a.csv", "0,1\na,c\nb,\n", {}, None),
        ("a.csv", "q1,q2\n" + "u,v\nw,v\n" * 2, {}, [["q1=u", "q2=v"], ["q1=w", "q2=v"]] * 2),
        ("a.csv", "1,2,3\n1,0,1\n0,1,0\n0,0,1\n", {}, [[1, 3], [2], [3]]),
        ("a.csv", "Item 1,Item 2\na,c\na,d\nb,c\nb,d\n", {}, [["a", "c"], ["a", "d"], ["b", "c"], ["b", "d"]]),
        ("a.csv", "Item\ntea\nmilk\n", {}, [["tea"], ["milk"]]),
        ("a.csv", "a,b\na,c\na,d\n", {}, [["a", "b"], ["a", "c"], ["a", "d"]]),
        ("a.csv", "a,b,c\na,NA,NA\nb,c,NA\n", {}, [["a", "b", "c"], ["a"], ["b", "c"]]),
        ("a.csv", "order,item\n007,NA\n7,NONE\n8,\n", {}, [["NA"], ["NONE"], []]),
        ("a.csv", "order;item;price\n1;a, b;1,5\n1;c;2,5\n", {}, [["a, b", "c"]]),
        ("a.csv", "tid,a,b\n5,yes,NO\n9,x,\n", {}, [["a"], ["a"]]),
        ("a.csv", "a,b\n2,0\n0,1.5\n", {"layout": "onehot"}, [["a"], ["b"]]),
        ("a.csv", "who,day,what\nx,1,a\nx,2,b\nx,1,c\n", {"transaction_col": ["who", 2], "item_col": "what"}, None),
        ("a.csv", 'id,list\n1,"a, c"\n2,"[\'b\']"\n', {"layout": "baskets", "item_col": "list"}, None),
        ("a.csv", "T1,a,c\nT2,b\n", {"drop_col": "1", "header": False}, None),
        ("a.json", '[["a", "c"], ["b", null]]', {}, None),
        ("a.jsonl", '["a", "c"]\n["b"]\n', {}, None),
        ("a.csv.gz", gzip.compress(b"a,c\nb\n", mtime=0), {"header": False}, None),
        ("a.csv", "é,c\né\n".encode("utf-16"), {"encoding": "utf-16"}, [["c", "é"], ["é"]]),
        ("a.arff", ARFF + "t, 'f' % note\n\n?,t\n{1 t}\n{}\n", {}, [["whole milk"], ["tea"], ["tea"], []]),
        ("a.txt", ARFF.replace("f, t", "low,'a, b'") + "{1 'a, b'}\n", {}, [["tea=a, b", "whole milk=f"]]),
    ],
)  # fmt: skip
def test_small_files(tmp_path, name, text, keywords, expected):
    assert read_text(tmp_path, text, name, **keywords).to_lists() == (expected or [["a", "c"], ["b"]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "no transactions"),
        ("a.csv", "order,item\n", "no transactions"),
        ("a.txt", "My data\n" + NUMBERS, "line 1 may be a title.*--header"),
        ("a.txt", "Edges\n1 2\n2 3\n", "line 1 may be a title"),
        ("a.txt", "a b\n#c d\n", "line 2 may be a comment"),
        ("a.txt", "a b\nc d\ne,f g\n", "line 3.*one item or several"),
        ("a.txt", 'a "b\n', "line 1.*quotes"),
        ("a.txt", "1 ==> 2 #SUP: 3\n", "a rule"),
        ("a.dat", "0 1 1\n1 0 1\n", "--layout onehot"),
        ("a.csv", "Shop\n" + join_rows(BASKETS), "row 1.*--no-header"),
        ("a.csv", "colour,size\nred,S\nblue,M\n", "--header"),
        ("a.csv", "1,tea\n1,milk\n2,tea\n", "column 1 may name the baskets"),
        ("a.csv", "1,7\n1,8\n2,7\n3,9\n4,7\n4,8\n5,9\n", "column 1 may name the baskets"),
        ("a.csv", "T0,jam\n" + "T1,tea\nT1,milk\nT2,tea\n" * 3, "column 1 may name the baskets"),
        ("a.csv", "T1,tea,milk\nT2,tea\nT3,milk\n", "column 1 may name the baskets"),
        (
            "a.csv",
            "Bon,Ware\n" + join_rows([str(n), item] for n, basket in enumerate(BASKETS) for item in basket),
            "'Bon'",
        ),
        ("a.csv", "1.5,2.5\n1.5,3.5\n", "decimals"),
        ("a.csv", "tea,milk\n2,0\n0,3\n1,1\n", "quantities"),
        ("a.csv", "a,b,c,label\n1,0,1,u\n0,1,1,v\n1,1,0,u\n", "one-hot, but not 'label'"),
        (
            "a.csv",
            "first,second,third\n" + join_rows([*basket, *[""] * (3 - len(basket))] for basket in BASKETS),
            "--header",
        ),
        ("a.csv", "customer,date,item\n1,x,tea\n1,y,tea\n", "--transaction-col"),
        ("a.csv", "order,date,item\n1,x,tea\n1,y,milk\n", "several values of 'date'"),
        ("a.csv", "order,item,qty\n1,tea,1\n1,milk,-1\n", "row 3: 'qty' is not above 0"),
        ("a.csv", "order,item,shop\n1,,x\n1,,x\n2,,y\n", "--item-col"),
        ("a.csv", "order,item\n1,tea\n,milk\n", "row 3.*in no basket"),
        ("a.csv", "order,item\n1,tea\nTotal,1\n", "row 3.*totals"),
        ("a.csv", "order,item\n" + "".join(f"{n},tea\n" for n in range(5)) + "End\n", "row 7.*notes"),
        ("a.csv", "date,order,item\n,-,\n" + "".join(f"x,{n},tea\n" for n in range(5)), "row 2.*units"),
        (
            "a.csv",
            join_rows([CATEGORIES, *[["red", "S", "z"], ["blue", "M", "u"]] * 5, ["By Al", "", ""]]),
            "row 12.*notes",
        ),
        ("a.csv", "a b\nb c\na b\n", "whole basket"),
        ("a.csv", "x,x,y,z\n" + "x,x,y,\ny,y,x,\n" * 3, "--layout table"),
        ("a.csv", "Kunde,Ware\n" + "".join(f"{who},tea\n{who},milk\n" for who in "ABCDE"), "'Kunde' may name"),
        ("a.csv", "n,Item 1,Item 2\n2,a,b\n5,a,\n", "beside the numbered items is column 'n'"),
        ("a.json", "", "not a JSON list"),
        ("a.csv", "order,item\n1,tea\n2,milk, whole\n", "row 3 has more cells"),
        ("a.csv", 'order,items\n1,"tea,milk"\n2,tea\n', "whole basket"),
        ("a.csv", '"tea,milk"\n"tea,milk"\ntea\n', "whole basket"),
        ("a.txt", "['a', 'b']\n['a', 'c']\n['b', 'a']\n", "bracket"),
        ("a.csv", "a,b;c\nd;e;f,g,h\n", "semicolon or a comma"),
        ("a.csv", "tea,tea\n1,0\n0,1\n1,1\n", "2 columns named 'tea'"),
        ("a.csv", "é\n".encode("cp1252"), "--encoding"),
        ("a.json", '{"a": 1}', "list of lists"),
        ("a.json", "[[1], [2", "Malformed JSON"),
        ("a.arff", ARFF + "t\n", "line 6"),
        ("a.arff", ARFF + "{5 t}\n", "line 6"),
        ("a.parquet", "text", "as Parquet"),
        ("a.xlsx", "text", "as an Excel"),
    ],
)
def test_ambiguous_or_invalid_file_is_refused(tmp_path, name, text, message):
    with bind_variable(uses_flag_names, True), pytest.raises(fs.InputError, match=message) as caught:
        read_text(tmp_path, text, name)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize("keywords", [{}, {"header": True}, {"layout": "long"}, {"layout": "baskets"}])
@pytest.mark.parametrize(
    "header", ["Transaction,Item", "Sales\nItem 1;Item 2", "n,Item 1,Item 2\r\n,,", "Member,Date,itemDescription"]
)
def test_header_without_rows_is_refused(tmp_path, header, keywords, name):
    with pytest.raises(fs.InputError, match="no transactions: nothing follows the header"):
        read_text(tmp_path, header, name, **keywords)


@pytest.mark.parametrize("layout", [None, "long", "onehot", "table"])
def test_single_text_row_is_ambiguous(tmp_path, layout):
    with pytest.raises(fs.InputError, match="heading or data"):
        read_text(tmp_path, "bread,milk\n", layout=layout)
    assert read_text(tmp_path, "bread,milk\n", header=False).to_lists() == [["bread", "milk"]]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "Tea,jam\ntea,jam\n"), ("a.txt", "Tea\ntea\n"), ("a.json", '[["tea ", "tea"]]')]
)
def test_case_variants_are_reported(tmp_path, name, text):
    assert read_text(tmp_path, text, name).layout.endswith("are different items")
    assert "different" not in read_text(tmp_path, text.replace("tea", "rice", 1), name).layout


def test_table_of_sets_saved_again_by_a_spreadsheet(tmp_path):
    (tmp_path / "a.csv").write_text("Border\nMade;today\n\nItemset;Size;Count\ntea jam;2.0;7.0\n")
    actual = fs.read_sets(tmp_path / "a.csv")
    assert (actual.to_lists(), actual.supports.tolist()) == ([["jam", "tea"]], [7])


def test_unknown_column(tmp_path):
    with pytest.raises(fs.InputError, match="Did you mean 'item'"):
        read_text(tmp_path, "order,item\n1,tea\n", transaction_col="order", item_col="Item")


def test_many_distinct_words(tmp_path):
    rng = random.Random(1)
    rows = [sorted({f"w{rng.randrange(10**5)}" for _ in range(4)}) for _ in range(10_000)]
    assert read_text(tmp_path, join_rows(rows, " "), "a.txt").to_lists() == rows


def test_standard_input():
    result = run_fibad(
        "borders", "-", "--min-count", 2, "--only", "positive", stdin="whole milk,tea\ntea,whole milk\ntea\n"
    )
    assert result.stdout == 'tea "whole milk"\n'


GROCERIES = {"transaction_col": ["customer_unique_id", "Date"], "item_col": "product_id"}


@needs_data
@pytest.mark.parametrize(
    ("name", "keywords", "expected"),
    [
        ("groceries.csv", {}, (9835, 169, 99, 243, 4246)),
        ("groceries_padded_with_count.csv", {}, (9835, 169, 99, 243, 4246)),
        ("BreadBasket_DMS.csv", {}, (9531, 95, 48, 73, 770)),
        ("Groceries_dataset.csv", GROCERIES, (14963, 167, 30, 284, 8262)),
        ("basket_analysis_onehot.csv", {}, (999, 16, 100, 104, 527)),
        ("mushrooms.csv", {}, (8124, 118, 812, 555, 3005)),
        ("agaricus-lepiota.data", {}, (8124, 118, 812, 555, 3005)),
        ("supermarket.arff", {}, (4627, 124, 1000, 272, 1327)),
    ],
)
def test_real_files(name, keywords, expected):
    data = fs.read_transactions(DATA / "as-saved" / name, **keywords)
    actual = fs.borders(data, min_count=expected[2])
    assert (len(data), len(data.labels), actual.min_count, len(actual.positive), len(actual.negative)) == expected


@needs_data
def test_real_file_with_ambiguous_keys():
    with pytest.raises(fs.InputError, match="transaction_col="):
        fs.read_transactions(DATA / "as-saved" / "Groceries_dataset.csv")


@needs_data
def test_real_spmf_files():
    data = fs.read_transactions(DATA / "as-saved" / "contextPasquierWithNames.txt")
    assert (len(data), data.labels) == (5, ("apple", "bread", "milk", "orange", "tomato"))
    write_file = fs.read_sets(DATA / "as-saved" / "chess_maximal_spmf.txt")
    chess = fs.read_transactions(DATA / "transactions" / "chess.dat")
    assert len(write_file) == 226
    assert write_file == fs.positive_border(chess, min_count=2557)
    assert write_file.supports.tolist() == chess.counted(write_file).supports.tolist()


@pytest.mark.parametrize("marker", ["NULL", "\\N", "#N/A", "nan", "(null)"])
def test_null_marker_in_long_table_is_no_item(tmp_path, marker):
    data = read_text(tmp_path, f"order,item\n1,7\n1,{marker}\n2,{marker}\n")
    assert data.to_lists() == [[7], []]
    assert "2 rows with a missing item" in data.layout


@pytest.mark.parametrize("row_count", [20, 300_000])
def test_row_of_unicode_spaces_is_blank_at_any_size(tmp_path, row_count):
    (path := tmp_path / "a.csv").write_text("tea,milk\n" * row_count + "\u3000,\n\xa0\xa0,\njam,tea\n", "utf-8")
    assert len(fs.read_transactions(path, layout="baskets", header=False)) == row_count + 1


def test_directory_name_does_not_select_a_format(tmp_path):
    (directory := tmp_path / "my.baskets").mkdir()
    (directory / "a.txt").write_text("milk=2 tea=1\ntea=1 jam=3\nmilk=2 jam=3\n")
    assert fs.read_transactions(directory / "a.txt").labels == ("jam=3", "milk=2", "tea=1")
