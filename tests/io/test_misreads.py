"""Input that could pass for something else gives the right sets, or an error that names the ambiguity."""

import re

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fibad_solver as fs
from tests.support import DATA, needs_data, run_fibad

ROWS = [["milk", "tea"], ["milk", "tea"], ["jam", "tea"]]


def write_file(tmp_path, name, text):
    """Write `text`, in which a slash between spaces separates lines."""
    (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
    return tmp_path / name


def parse_expected_sets(text):
    return [sorted(basket.split()) for basket in text.split(" / ")]


def format_labels(family):
    return [sorted(map(str, basket)) for basket in family]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "x1,x2 / y1,y2 / z1,z2", "x1 x2 / y1 y2 / z1 z2"),
        ("a.csv", "pump,valve / fan,belt", "pump valve / fan belt"),
        ("a.csv", "a,b / c,d / c,e / f,d / f,e / g,d", "a b / c d / c e / f d / f e / g d"),
        ("a.csv", "x,y / y,x / t,f", "x y / x y / f t"),
        ("a.csv", "1,10 / 1,11 / 2,10 / 2,11 / 3,12", "1 10 / 1 11 / 2 10 / 2 11 / 3 12"),
        ("a.txt", "1 tea / 1 milk / 2 tea / 2 milk / 3 jam", "1 tea / 1 milk / 2 tea / 2 milk / 3 jam"),
        ("a.csv", "source,target / a,b / b,c", "a b / b c"),
        ("a.csv", "EU,NA / NA / AS,EU", "EU NA / NA / AS EU"),
        ("a.csv", "EU,NA / AS,NA", "EU NA / AS NA"),
        ("a.hgr", "p hs 4 3 / 1 2 / c half way / 2 3 / 3 4", "1 2 / 2 3 / 3 4"),
        ("a.txt", "c one, two; three / c four, five / p hs 9 1 / 1 2", "1 2"),
        ("a.hgr", "1 2 / 2 3 / 3 4 / 4 5", "1 2 / 2 3 / 3 4 / 4 5"),
        ("a.txt", "p q / c d", "p q / c d"),
        ("a.txt", "belt fan / pump valve / oil pump", "belt fan / pump valve / oil pump"),
        ("a.txt", "3 4 / 1 2 / 2 3 / 1 4", "3 4 / 1 2 / 2 3 / 1 4"),
        ("a.csv", "fan,belt / " + "oil,pump / " * 300 + "fan,oil", "fan belt / " + "oil pump / " * 300 + "fan oil"),
    ],
)
def test_edges(tmp_path, name, text, expected):
    assert format_labels(fs.read_sets(write_file(tmp_path, name, text))) == parse_expected_sets(expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "My edges /  / a,b,c / b,d / c", "row 1 may be a title.*header=True"),
        ("a.csv", "Pumps,, / ,, / 1,2,3 / 3,4,", "row 1 may be a title"),
        ("a.csv", "Gene A,Gene B / tp53,mdm2 / tp53,atm", "row 1 may be a title"),
        ("a.txt", "Faults of May /  / pump valve / pump fan", "line 1 may be a title"),
        ("a.txt", "source target / a b / b c", "line 1 may be a title"),
        ("a.dat", "11 12 / " + " / ".join(f"{n} {n + 1}" for n in range(1, 12)), "counts the sets"),
        ("a.csv", "``` / a,b,c / b,d / ```", "line 1 is a Markdown fence"),
        ("a.txt", "Here: / ```text / a b / ```", "line 2 is a Markdown fence"),
        ("a.hgr", "p hs 4 4 / 1 2 / 2 3 / 3 4", "has 3 edges, but its line 'p hs 4 4'"),
        ("a.hgr", "p hs 3 1 / 1 4", "line 2.*from 1 to 3"),
        ("a.gr", "p ds 3 2 / 1 2 / 2 3", "supported problems are `p hs`"),
        ("a.txt", "e1(a,b), / e2(b,c), / e3(c,d).", "brackets"),
        ("a.txt", "{1, 2} / {2, 3}", "brackets"),
        ("a.txt", "(a b) / (b c)", "brackets"),
        ("a.txt", "e1: a b / e2: b c", "a name or an arrow"),
        ("a.txt", "e1: a, b / e2: b, c", "a name or an arrow"),
        ("a.txt", "1 -> 2 / 2 -> 3", "a name or an arrow"),
        ("a.txt", "1 2 0.5 / 2 3 1.5", "a weight"),
        ("a.csv", "1,2,3.0 / 3,, / 1,4,", "'3.0' stands among integers"),
        ("a.txt", "1 2 / c half way / 2 3", "'c' stands among integers"),
        ("a.dat", "1 2 / " * 300 + "Total 300", "'Total' stands among integers"),
        ("a.txt", "1 2 #first / 2 3 #second", "a comment"),
        ("a.txt", "1 2 (3) / 1 4", "stands among integers|a support"),
        ("a.txt", "| a | b | / | b | c |", "a name or an arrow"),
        ("a.csv", "report /  / pump,fan / belt / fuse,oil", "row 1 may be a title"),
        ("a.csv", ",0,1 / 0,5,6 / 1,6,7", "column 1 holds no items"),
        ("a.csv", "0,1,2 / 5,6, / 6,7,8", "row 1 may be a title"),
        ("a.csv", "e1,a,b / e2,b,c", "column 1 may name the sets"),
        ("a.csv", "edge,vertex / 1,a / 1,b / 2,b", "column 'edge' holds no items"),
        ("a.csv", "source,target,weight / a,b,2 / b,c,3", "column 'weight' holds no items"),
        ("a.csv", "a,b,c / a,d,NA", "may pad the rows"),
        ("a.csv", "1,0,1 / 0,1,1", "like a matrix"),
        ("a.csv", "a b / b c", "a whole set"),
        ("a.txt", "monthly report / valve pump / fan pump", "line 1 may be a title"),
        ("a.txt", "4 3 / 1 2 / 2 3 / 3 4", "counts the sets"),
        ("a.dat", "11 / " + " / ".join(f"{n} {n + 1}" for n in range(1, 12)), "counts the sets"),
        ("a.txt", "1.0 2.0 / 2.0 3.0", "plain integer"),
        ("a.csv", "1E+00,2 / 2,3E+00 / 1,3", "plain integer"),
        ("a.csv", "pump,valve,Remarks / valve,fan,checked", "a column of remarks"),
        ("a.csv", "id,members / 1,a b / 2,b c", "column 'id' holds no items"),
        ("a.csv", "a,b,c / a,d,-", "may pad the rows"),
        ("a.txt", "~~~ / a b / ~~~", "Markdown fence"),
        ("a.txt", "a b / b c / Total: 2", "a note or a total"),
        ("a.txt", "a b // first / b c", "a comment"),
        ("a.hgr", "1 2 / p hs 2 1", "line 1 precedes"),
    ],
)
def test_ambiguous_edges_are_refused(tmp_path, name, text, message):
    with pytest.raises(fs.InputError, match=message):
        fs.read_sets(write_file(tmp_path, name, text))


@pytest.mark.parametrize(("header", "first"), [(True, []), (False, [["My edges"]])])
def test_header_option_resolves_a_title(tmp_path, header, first):
    actual = fs.read_sets(write_file(tmp_path, "a.csv", "My edges /  / a,b,c / b,d"), header=header)
    assert actual.to_lists() == [*first, ["a", "b", "c"], ["b", "d"]]


def test_command_reports_the_format_of_edges(tmp_path):
    result = run_fibad("transversals", write_file(tmp_path, "a.csv", "x1,x2 / y1,y2 / z1,z2"))
    assert len(result.stdout.splitlines()) == 8
    assert "3 edges over 6 items, read as one set a row (comma-separated)." in result.stderr
    result = run_fibad("transversals", write_file(tmp_path, "a.hgr", "p hs 4 3 / 1 2 / c half way / 2 3 / 3 4"))
    assert (result.stdout, "(PACE)" in result.stderr) == ("1 3\n2 3\n2 4\n", True)


@needs_data
def test_real_pace_file():
    assert len(fs.read_sets(DATA / "optimum" / "bremen150.hgr")) == 164


@pytest.mark.parametrize(
    ("text", "expected", "is_padded"),
    [
        ("EU,NA / AS,NA / EU,AS,NA / NA", "EU NA / AS NA / EU AS NA / NA", False),
        ("EU,NA, / AS,NA, / EU,AS,NA / NA,,", "EU NA / AS NA / EU AS NA / NA", False),
        ("a,None / None,b / a,b", "a None / None b / a b", False),
        ("a,b,c / a,null,null / b,c,null", "a b c / a / b c", True),
        ("a,b,c / a,-,- / b,c,-", "a b c / a / b c", True),
    ],
)
def test_missing_value_padding(tmp_path, text, expected, is_padded):
    data = fs.read_transactions(write_file(tmp_path, "a.csv", text))
    assert (format_labels(data), "is padding" in data.layout) == (parse_expected_sets(expected), is_padded)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1 2 3:12:5 4 3 / 1 3:7:5 2", "a quantity or a utility"),
        ("a.txt", "1:0.5 7:1 / 2:0.25", "a quantity or a utility"),
        ("a.txt", "tea:2 milk / tea jam", "a quantity or a utility"),
        ("a.basket", "tea, milk / tea=2, milk", "a quantity or a utility"),
        ("a.basket", "tea=3, milk / tea=2, milk", "a quantity or a utility"),
        ("a.txt", "1 -1 2 -1 -2 / 1 -1 3 -1 -2", "a sequence"),
        ("a.txt", "1 2 -1 / 1 3 -1", "a sequence"),
        ("a.txt", "<0> 1 -1 <1> 2 -1 -2", "a sequence"),
        ("a.txt", "1 tea / 1 milk / 2 tea / 2 milk / 3 jam", "column 1 may name.*--layout long"),
        ("a.csv", "1,10 / 1,11 / 2,10 / 2,11 / 3,12", "column 1 may name"),
        ("a.dat", "1 10 / 1 11 / 2 10 / 2 11 / 3 12", "column 1 may name"),
        ("a.dat", "1 1 7 / 1 1 9 / 2 2 7", "column 1 may name"),
        ("a.txt", "ann tea / bob tea / ann milk / cy jam", "column 1 may name"),
        ("a.txt", "1 tea 2 / 1 milk 1 / 2 tea 1", "column 1 may name"),
        ("a.txt", "T1 tea milk / T2 tea", "column 1 may name"),
        ("a.dat", "2 7 8 / 1 7 / 3 7 8 9 / 2 8 9 / 1 9", "column 1 may name"),
        ("a.csv", "L,R / x,y / y,x / x,y / y,x", "--header|--layout"),
        ("a.csv", "a,b,c / t,y,n / y,t,f / n,f,t", "--header|--layout"),
        ("a.csv", "sex,answer / f,y / f,n / f,y", "--header|--layout"),
        ("a.csv", "tea,milk,jam / 2,1, / 1,3,1 / ,1,", "quantities"),
        ("a.csv", "tea,milk / 2,1 / 1,3", "quantities"),
        ("a.csv", "who,tea,milk / ann,2, / bob,1,3 / cy,,2 / ann,2,2", "--header|quantities"),
        ("a.csv", "Order,Item No,Description / 1,1,tea / 1,2,milk / 2,1,milk", "number the lines.*--item-col"),
        ("a.csv", "Order,Item,Ware / 1,10,tea / 1,20,milk / 2,10,milk", "number the lines"),
        ("a.csv", "Class,Sex,Freq / 1st,Male,5 / 2nd,Male,3 / 1st,Female,0 / 2nd,Female,3", "--count-col Freq"),
        ("a.csv", "tea,milk / 2 x tea,jam / milk", "with a quantity"),
        ("a.txt", "tea milk / 2 x tea / milk", "with a quantity"),
        ("a.csv", "tea,milk,jam / tea,,jam / ,milk,jam", "row 1 may be a title"),
        ("a.csv", "tea,milk,2 / tea,,1 / jam,milk,2", "column 3 may count"),
        ("a.csv", "al,pink / ann,red / bob,blue / cy,red / di,blue / ed,red", "row 1 may be a title"),
        ("a.csv", "order,item / 1.23E+11,tea / 1.23E+11,jam", "row 2.*lost its value"),
        ("a.csv", "order,item / 1,tea / #REF!,jam / #REF!,tea / 2,jam", "row 3.*lost its value"),
        ("a.csv", "order,item / 1,4.01E+12 / 1,7", "row 2.*lost its value"),
        ("a.csv", "colour,size,Notes / " + "red,big,ok / blue,small, / " * 2 + "red,small,ok", "'Notes' is not named"),
        ("a.csv", "colour,doors / ,(count) / red,2 / red,4 / blue,2", "units"),
        ("a.csv", "age,sex / " + " / ".join(f"{20 + n},{'mw'[n % 2]}" for n in range(30)), "--bins age=4"),
    ],
)
def test_ambiguous_transactions_are_refused(tmp_path, name, text, message):
    result = run_fibad("itemsets", write_file(tmp_path, name, text), "--min-count", 2)
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.search(message, result.stderr), result.stderr


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("1 tea / 1 milk / 2 tea / 2 milk / 3 jam", "--layout long", "milk tea"),
        ("T1 tea milk / T2 tea milk", "--drop-col 1", "milk tea"),
        ("L,R / x,y / y,x / x,y / y,x", "--header --layout table", "L=x R=y / L=y R=x"),
        ("tea,milk,jam / 2,1, / 1,3,1 / ,1,", "--layout onehot", "milk tea"),
        ("Order,Item No,Description / 1,1,tea / 1,2,milk / 2,1,milk", "--item-col Description", "milk"),
        ("order,item / 1,NONE / 1,tea / 2,NONE / 2,tea", "--drop-item NONE", "tea"),
    ],
)
def test_suggested_flag_resolves_the_ambiguity(tmp_path, text, flags, expected):
    result = run_fibad(
        "borders", write_file(tmp_path, "a.txt", text), "--min-count", 2, "--only", "positive", *flags.split()
    )
    assert result.stdout.splitlines() == expected.split(" / ")


@pytest.mark.parametrize(("name", "amount"), [("quantity", "-1"), ("Qty Sold", "(2)"), ("Menge", "−1"), ("qty", "0")])
def test_returns(tmp_path, name, amount):
    path = write_file(tmp_path, "a.csv", f"no,what,{name} / 1,tea,1 / 1,milk,{amount} / 2,tea,3 / 3,jam,{amount}")
    columns = {"transaction_col": "no", "item_col": "what"}
    with pytest.raises(fs.InputError, match=r"row 3.*not above 0.*drop_returns=True"):
        fs.read_transactions(path, **columns)
    data = fs.read_transactions(path, drop_returns=True, **columns)
    assert (data.to_lists(), "without 2 rows" in data.layout) == ([["tea"], ["tea"]], True)
    assert len(fs.read_transactions(path, drop_col=name, **columns).labels) == 3


def test_integers_that_were_saved_as_floats(tmp_path):
    path = write_file(tmp_path, "a.csv", "1,2,3.0 / 3,1, / 2,4,1.0")
    assert fs.read_transactions(path, layout="baskets").to_lists() == [[1, 2, 3], [1, 3], [1, 2, 4]]


def test_support_tags_beside_quoted_labels(tmp_path):
    actual = fs.read_sets(write_file(tmp_path, "a.txt", 'a "b # c" #SUP: 2 / a#1 #UTIL: 9 #SUP: 3 / # was #SUP: 4'))
    assert (actual.to_lists(), actual.supports.tolist()) == ([["a", "b # c"], ["a#1"]], [2, 3])


def test_lists_of_zeros_and_ones_may_be_a_matrix():
    rows = [[1, 0, 1], [0, 1, 1]]
    with pytest.raises(fs.InputError, match="like a matrix"):
        fs.as_transactions(rows)
    assert fs.as_transactions(rows, layout="onehot").to_lists() == [[1, 3], [2, 3]]


def test_unevaluated_formula_is_refused(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["tea", "jam"], [1, 0], [1, None]]:
        workbook.active.append(row)
    workbook.active["B3"].number_format = "0.00"
    workbook.save(path := tmp_path / "a.xlsx")
    assert fs.read_transactions(path).to_lists() == [["tea"], ["tea"]]
    workbook.active["B3"] = "=A3"
    workbook.save(path)
    with pytest.raises(fs.InputError, match="formula in B3 has no value"):
        fs.read_transactions(path)


def test_weights_before_their_items(tmp_path):
    edges, weights = (
        write_file(tmp_path, "a.txt", "1 2 / 2 3"),
        write_file(tmp_path, "w.csv", "cost,item / 2,1 / 3,2 / 1,3"),
    )
    result = run_fibad("transversals", edges, "--weights", weights)
    assert (result.exit_code, "puts the weight first" in result.stderr) == (2, True)


def test_drop_item_keeps_its_row():
    data = fs.as_transactions([["NONE"], ["tea", "NONE"]], drop_item="NONE")
    assert (data.to_lists(), data.layout) == ([[], ["tea"]], "baskets, without the item NONE")
    with pytest.raises(fs.InputError, match="Did you mean 'NONE'"):
        fs.as_transactions([["NONE"]], drop_item="none")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "columns",
    [
        {"order": [1, 1, 2, 2, 3, 3], "item": [item for row in ROWS for item in row]},
        {item: [item in row for row in ROWS] for item in ("jam", "milk", "tea")},
        {"id": [7, 8, 9], "jam": [None, None, 1], "milk": [1, 1, 0], "tea": [True] * 3},
        {"bought": ROWS, "price": [1.5] * 3},
        {"Item 1": ["milk", "milk", "jam"], "Item 2": ["tea"] * 3, "Item 3": [None, "", None]},
    ],
)
def test_frames_of_each_library(convert, columns):
    assert fs.as_transactions(convert(columns)).to_lists() == fs.as_family(convert(columns)).to_lists() == ROWS


def test_columns_of_baskets_and_frames_that_are_refused():
    assert (
        fs.as_transactions(pa.chunked_array([ROWS])).to_lists()
        == fs.as_transactions(pl.Series(ROWS)).to_lists()
        == ROWS
    )
    with pytest.raises(fs.InputError, match="a set in each row"):
        fs.transversals(pd.DataFrame({"u": ["x1", "y1"], "v": ["x2", "y2"]}))


def test_pandas_index_as_key():
    long = pd.DataFrame({"order": [1, 1, 2, 2, 3, 3], "item": [item for row in ROWS for item in row]})
    assert fs.as_transactions(long.set_index("order")).to_lists() == ROWS
    assert fs.as_transactions(long.assign(line=range(6)).set_index(["order", "line"])).to_lists() == ROWS
    assert fs.as_transactions(long.assign(paid=1).set_index(["order", "item"])).to_lists() == ROWS
    exploded = pd.DataFrame({"item": ROWS}).explode("item")
    with pytest.raises(fs.InputError, match="transaction_col="):
        fs.as_transactions(exploded)
    assert fs.as_transactions(exploded, transaction_col="index").to_lists() == ROWS
    assert fs.as_transactions(pd.crosstab(long["order"], long["item"])).to_lists() == ROWS


@pytest.mark.parametrize("blank", ["", " ", np.str_("")])
def test_blank_text_is_no_item(blank):
    rows = [["tea", blank], ["jam", blank]]
    assert fs.as_transactions(rows).labels == fs.as_family(rows).labels == ("jam", "tea")


def make_results():
    itemsets, rules = fs.frequent_itemsets(ROWS, min_count=1), fs.rules(ROWS, min_count=1, min_confidence=0.5)
    fractions = [(("tea",), 1.0), (("jam",), 0.33)]
    frames = [itemsets.to_frame(), rules.to_frame(), pl.DataFrame({"support": [0.5], "itemsets": [["tea"]]})]
    return [itemsets, rules, list(rules), fs.borders(ROWS, min_count=2), [(("tea",), 3)], fractions, *frames]


def test_result_object_is_refused_as_data():
    for result in make_results():
        with pytest.raises(fs.InputError, match=r"a result.*not transactions.*fs\.rules\(data"):
            fs.rules(result, min_count=1, min_confidence=0.5)


@pytest.mark.parametrize("extension", ["txt", "csv", "json", "spmf"])
@pytest.mark.parametrize("command", [["itemsets"], ["rules", "--min-confidence", 0.5]], ids=["itemsets", "rules"])
def test_result_file_is_refused_as_data(tmp_path, command, extension):
    data, result = write_file(tmp_path, "data.txt", "milk tea / milk tea / jam tea"), tmp_path / f"result.{extension}"
    if run_fibad(*command, data, "--min-count", 1, "-o", result).exit_code:
        assert (command[0], extension) == ("rules", "spmf")
        return
    result = run_fibad("rules", result, "--min-count", 1, "--min-confidence", 0.5)
    assert (result.exit_code, result.stdout, "the data" in result.stderr) == (2, "", True)


def test_pairs_of_an_itemset_and_its_support():
    rows = [[1, 2], [1, 2], [3]]
    assert fs.certify([((2, 1), 2)], rows, min_count=2)
    for pairs in ([((2, 1), 2)], [[[2, 1], 2 / 3]], [((2, 1), 66.7)], iter([(2 / 3, frozenset({1, 2}))])):
        family = fs.as_family(pairs, rows=3)
        assert (family.to_lists(), family.supports.tolist()) == ([[1, 2]], [2])
    frame = pd.DataFrame({"support": [2 / 3], "itemsets": [frozenset({1, 2})]})
    assert (fs.as_family(frame).supports, fs.as_family(frame, rows=3).supports.tolist()) == (None, [2])


def test_large_integers_beside_a_null(tmp_path):
    table = pa.table({"order": [1, 1, 2], "item": [2**53, 2**53 + 1, None]})
    pq.write_table(table, tmp_path / "a.parquet")
    for data in (fs.read_transactions(tmp_path / "a.parquet"), table, pl.from_arrow(table)):
        assert fs.as_transactions(data).to_lists() == [[2**53, 2**53 + 1], []]


def write_workbook(path, sheets, hidden=()):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!"])
def test_excel_errors_are_no_items(tmp_path, error):
    data = fs.read_transactions(write_workbook(tmp_path / "a.xlsx", {"Sales": [["tea", error], ["tea", "jam"]]}))
    assert (data.to_lists(), "1 cell with an error" in data.layout) == ([["tea"], ["jam", "tea"]], True)


def test_sheets(tmp_path):
    sheets = {"2023": [["old", "tea"]] * 50, "2024": ROWS}
    assert fs.read_transactions(write_workbook(tmp_path / "a.xlsx", sheets, ["2023"])).to_lists() == ROWS
    path = write_workbook(tmp_path / "b.xlsx", sheets)
    assert "'2023', '2024' with --sheet NAME" in run_fibad("itemsets", path, "--min-count", 2).stderr
    assert fs.read_transactions(path, sheet="2024").to_lists() == ROWS
    with pytest.raises(fs.InputError, match="no data on '2025'"):
        fs.read_transactions(path, sheet="2025")


@pytest.mark.parametrize("rows", [2, 3000])
def test_quoting_is_independent_of_file_size(tmp_path, each_csv_parser, rows):
    start = "order,item / " + "1,tea / " * rows
    with pytest.raises(fs.InputError, match=f"line {rows + 2}: a double quote"):
        fs.read_transactions(write_file(tmp_path, "a.csv", start + '9999,"12" nail'))
    for cell in ('12" nail', '"12"" nail"'):
        assert fs.read_transactions(write_file(tmp_path, "a.csv", f"{start}9999,{cell}"))[-1] == {'12" nail'}


def test_categorical_parquet_column(tmp_path):
    pd.DataFrame({"order": [1, 1], "item": pd.Categorical(["kit", "tea"])}).to_parquet(tmp_path / "a.parquet")
    assert fs.read_transactions(tmp_path / "a.parquet").to_lists() == [["kit", "tea"]]


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} --min-count 2" for name in ("borders", "approximate", "itemsets", "contrast --target jam")),
        *("transversals", "minimum", "encode", "rules --min-count 2 --min-confidence 0.5"),
    ],
)
def test_commands_report_the_input_format(tmp_path, command):
    result = run_fibad(*command.split(), write_file(tmp_path, "a.txt", "milk tea / # note / milk tea / jam tea"))
    assert (result.exit_code, "(1 other line skipped)" in result.stdout + result.stderr) == (0, True)
