"""Table sources of every kind, row selection, and the agreement of DuckDB with plain Python."""

import csv
import datetime
import gzip
import itertools
import json
import random
import shlex
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from unittest import mock

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import fibad_solver as fs
from tests.io.test_reading import read_text
from tests.support import run_fibad

FILES = Path(__file__).parent / "table_files"
BASKETS = [["jam", "oat", "tea"]] * 2 + [["jam", "tea"]] + [["egg", "oat"]] * 2 + [["salt"]]
SALES = {
    "order": [1, 1, 2, 3, 3, 4],
    "item": ["tea", "jam", "tea", "jam", "oat", "egg"],
    "Ship to": ["UK", "UK", "O'Hare", "UK", "UK", None],
    "price": [9, 10, 2, 100, 3, 20],
}
SALES_BASKETS = [["jam", "tea"], ["tea"], ["jam", "oat"], ["egg"]]


def write_frame(frame, path):
    writers = {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".gz": lambda: frame.to_csv(path, index=False),
        ".parquet": lambda: frame.to_parquet(path),
        ".json": lambda: frame.to_json(path, orient="records"),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        ".xlsx": lambda: frame.to_excel(path, index=False),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    writers[path.suffix]()
    return path


def run_suggested_command(path):
    """Return the error of a command without reading flags, and the output of the command that the error suggests."""
    arguments = ["itemsets", str(path), "--min-count", "2"]
    with mock.patch.object(sys, "argv", ["fibad", *arguments]):
        error = run_fibad(*arguments)
    assert error.exit_code == 2
    result = run_fibad(*shlex.split(error.stderr.partition("run: fibad ")[2]))
    assert result.exit_code == 0, result.stderr
    return error.stderr, result.stdout.splitlines()


@pytest.mark.parametrize("name", ["ratings.data", "ratings_colons.dat"])
def test_ratings_need_column_options(name):
    _, lines = run_suggested_command(FILES / name)
    assert lines == ["101 #SUP: 3", "102 #SUP: 3", "103 #SUP: 2", "101 102 #SUP: 2"]


@pytest.mark.parametrize(
    "text",
    [
        "T1,tea,jam\nT2,tea\nT3,jam,tea\n",
        "1,tea\n1,jam\n2,tea\n3,jam\n3,tea\n",
        "order,item\n1,tea\n1,jam\n2,tea\n3,jam\n3,tea\nTotal,5\n",
        "order,item\n1,tea\n1,jam\n2,tea\n3,jam\n3,tea\n\n(5 rows affected)\n",
        '"","items"\n"1","{tea,jam}"\n"2","{tea}"\n"3","{jam,tea}"\n',
        'basket,count\n"tea,jam",2\n"tea,oat",0\ntea,1\n',
        "tea,jam,oat,Freq\n1,1,0,2\n1,0,0,1\n0,1,1,0\n",
        "Name,Email,Lineitem name\n#1,a,tea\n#1,a,jam\n#2,b,tea\n#3,a,jam\n#3,a,tea\n",
    ],
)
def test_suggested_command_reads_the_table(tmp_path, text):
    (path := tmp_path / "Bob's sales.csv").write_text(text)
    assert run_suggested_command(path)[1] == ["jam #SUP: 2", "tea #SUP: 3", "jam tea #SUP: 2"]


def test_ratings_without_timestamps_are_ambiguous(tmp_path):
    text = "".join(f"{user * 37 % 90} {100 + user * 7 % 13} {1 + user % 5}\n" for user in range(20))
    with pytest.raises(fs.AmbiguousFormatError, match="transaction_col=1, item_col=2"):
        read_text(tmp_path, text, "a.dat")


@pytest.mark.parametrize("name", ["slots.csv", "records.jsonl"])
def test_sample_files(name):
    assert fs.read_transactions(FILES / name).to_lists() == BASKETS


def test_numbered_columns_with_common_values_are_ambiguous(tmp_path):
    with pytest.raises(fs.AmbiguousFormatError, match="same item in every column"):
        read_text(tmp_path, (FILES / "slots.csv").read_text().replace("Prod", "Ware"), header=True)


@pytest.mark.parametrize("users", [[1, 1, 2, 2, 3, 3], [1, 2, 3, 4, 5, 6]])
def test_two_id_columns_suggest_a_long_table(tmp_path, users):
    frame = pd.DataFrame({"userId": users, "movieId": [7, 8] * 3, "rating": 3.5, "timestamp": range(6)})
    error, _ = run_suggested_command(write_frame(frame, tmp_path / "a.csv"))
    assert "--bins" not in error and error.strip().endswith("--transaction-col userId --item-col movieId")


def test_two_id_columns_before_categories_are_a_table():
    frame = pd.DataFrame({"userId": [1, 2, 3], "siteId": ["n", "s", "n"], "clinicId": ["p", "q", "q"]})
    assert fs.as_transactions(frame)[0] == {"siteId=n", "clinicId=p"}


def test_one_error_lists_every_ambiguity(tmp_path):
    rng = random.Random(0)
    rows = [
        (f"A{n}", f"Field {n}", rng.choice(["TX", "NY"]), rng.uniform(20, 60), -rng.uniform(60, 120))
        for n in range(3000)
    ]
    frame = pd.DataFrame(rows, columns=["iata", "full name", "state", "latitude", "longitude"])
    error, lines = run_suggested_command(write_frame(frame, tmp_path / "a.csv"))
    assert error.strip().endswith("--drop-col iata --drop-col 'full name' --bins latitude=4 --bins longitude=4")
    assert "header" not in error and any(line.startswith("state=TX") for line in lines)


def test_suggestion_covers_the_key_and_the_returns(tmp_path):
    frame = pd.DataFrame({"who": list("aabbc"), "date": "x", "product": list("tjtjt"), "qty": [1, 1, 1, 1, -1]})
    error, lines = run_suggested_command(write_frame(frame, tmp_path / "a.csv"))
    assert "--drop-returns" in error and "t #SUP: 2" in lines


@pytest.mark.parametrize(
    ("header", "row", "last_row", "message"),
    [
        ("order,date,item", "{n},x,tea", "1,y,jam", "several values of 'date'"),
        ("order,item,qty", "{n},tea,1", "9,jam,-1", "row 22: 'qty' is not above 0"),
        ("a,b,c", "1,0,1", "1,0,maybe", "but not 'c'"),
        ("id,a,b", "{n},1,0", "1,0,1", "but not 'id'"),
        ("n,Item 1,Item 2", "2,a,b", "7,a,b", "column 'n'"),
        ("order,item", "{n},tea", "1,tea,jam", "row 22 has more cells"),
        ("order,item", "{n},tea", '1,"tea\n2,jam', "line 22: a double quote"),
        ("order,item", "{n},tea", "\n\n,jam", "row 24: the column 'order' is empty"),
        ("order,item", "{n},tea", "1,t\0a", "NUL"),
    ],
)
def test_row_after_the_sample_is_checked(tmp_path, small_batches, header, row, last_row, message):
    with pytest.raises(fs.InputError, match=message):
        read_text(tmp_path, "\n".join([header, *(row.format(n=n) for n in range(20)), last_row, ""]))


@pytest.mark.parametrize("seed", range(26))
def test_delimited_files_match_the_csv_module(tmp_path, small_batches, seed):
    rng = random.Random(seed)
    labels = ["tea", "é", " jam ", "", "007", "it's", *rng.choice([[], ["a,b", 'x"y', "two\nlines"]])]
    is_long, separator = seed % 2, rng.choice(",;\t")
    rows = [
        [str(rng.randrange(6)), rng.choice(labels)] if is_long else ["oat", *rng.choices(labels, k=rng.randrange(4))]
        for _ in range(25)
    ]
    with (path := tmp_path / "a[1]'.csv").open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
        line_ends = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
        file.write(f"sep={separator}" + line_ends[0] * rng.randint(1, 3))
        for row in [["order", "item"]] * is_long + rows:
            quoting = csv.QUOTE_ALL if "\n" in "".join(row) else csv.QUOTE_MINIMAL
            writer = csv.writer(file, delimiter=separator, lineterminator=rng.choice(line_ends), quoting=quoting)
            writer.writerows(
                [row, *rng.choice([[], [], [], [[]], [["# note"]], [["", ""]], [["order", "item"]] * is_long])]
            )
    expected = {}
    for index, row in enumerate(rows):
        expected.setdefault(row[0] if is_long else index, set()).update(filter(None, map(str.strip, row[is_long:])))
    data = fs.read_transactions(path, layout="long" if is_long else "baskets", header=None if is_long else False)
    assert list(data) == list(expected.values())


@pytest.mark.parametrize("seed", range(6))
def test_list_columns_match_python(tmp_path, small_batches, seed):
    rng = random.Random(seed)
    labels = [[-1, 0, 1, 3], [1, 2**40, None], ["a", "2020-01-02", "7", None]][seed % 3]
    baskets = [rng.choices(labels, k=rng.randrange(6)) if rng.random() < 0.9 else None for _ in range(30)]
    pq.write_table(pa.table({"bought": baskets}), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"bought": basket}) + "\n" for basket in baskets))
    (tmp_path / "a.json").write_text(json.dumps([basket or [] for basket in baskets]))
    for name in ("a.parquet", "a.jsonl", "a.json"):
        assert list(fs.read_transactions(tmp_path / name)) == [set(basket or ()) - {None} for basket in baskets]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl", "a.arff"])
def test_damaged_files_raise_only_input_errors(tmp_path, small_batches, name):
    rng, path = random.Random(name), tmp_path / name
    arff = b"@relation r\n@attribute a {p,q}\n@attribute b numeric\n@data\np,1\n{0 q}\n"
    original = arff if name == "a.arff" else write_frame(pd.DataFrame(SALES), path).read_bytes()
    for _ in range(15):
        start = rng.randrange(len(original))
        path.write_bytes(
            original[:start] + rng.choice([b"", b'"', b"\xff", b"{", b",,"]) + original[start + rng.randrange(9) :]
        )
        try:
            assert len(fs.read_transactions(path))
        except fs.InputError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.json", "a.jsonl", "a.xlsx"])
def test_where_selects_rows_of_a_file(tmp_path, small_batches, name):
    path = write_frame(pd.DataFrame(SALES), tmp_path / name)
    assert fs.read_transactions(path).to_lists() == SALES_BASKETS
    data = fs.read_transactions(path, where="\"Ship to\" = 'UK' AND PRICE >= 10")
    assert data.to_lists() == [["jam"], ["jam"]]
    assert "excludes 4 rows" in data.layout


@pytest.mark.parametrize(
    "make_frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda columns: pa.table(columns).to_reader(2),
        lambda columns: duckdb.from_arrow(pa.table(columns)),
    ],
)
def test_frames_and_streams(small_batches, make_frame):
    assert fs.as_transactions(make_frame(SALES)).to_lists() == SALES_BASKETS
    assert fs.as_transactions(make_frame(SALES), where="\"Ship to\" = 'O''Hare'").to_lists() == [["tea"]]


@pytest.mark.parametrize(
    "where",
    [
        "year(day) = 2024",
        "time <= '2024-01-01'",
        "list_contains(tags, 'new') AND len(tags) = 2",
        "zip LIKE '1%'",
        "weight < 1",
        "is_paid",
        "note IS NULL",
    ],
)
def test_where_sees_the_types_of_columns(tmp_path, where):
    frame = pd.DataFrame(
        {
            "order": [1, 2],
            "item": ["tea", "jam"],
            "day": [datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)],
            "time": pd.to_datetime(["2024-01-01 00:00", "2024-01-01 00:01"]),
            "tags": [["new", "sale"], ["new"]],
            "zip": ["10", "20"],
            "weight": [0.75, float("inf")],
            "is_paid": [True, False],
            "note": [None, "late"],
        }
    )
    keywords = {"transaction_col": "order", "item_col": "item", "where": where}
    assert fs.as_transactions(frame, **keywords).to_lists() == [["tea"]]
    assert fs.read_transactions(write_frame(frame, tmp_path / "a.parquet"), **keywords).to_lists() == [["tea"]]


def test_where_on_files_whose_types_differ(tmp_path):
    for index, price in enumerate([3, 2.75]):
        write_frame(pd.DataFrame({"order": [index], "item": "tea", "price": price}), tmp_path / f"{index}.parquet")
    assert len(fs.read_transactions(tmp_path, where="price < 3")) == 1


def test_where_selects_python_rows():
    data = fs.as_transactions([(1, "tea", 5), (1, "jam", 20)], transaction_col=1, item_col=2, where='"3" < 10')
    assert data.to_lists() == [["tea"]]


@pytest.mark.parametrize("rows", ["order,item\n" + '1,"tea"\n' * 9, "tea,jam\n" + "tea\n# note\n" * 4])
def test_duckdb_reads_a_regular_csv_file(tmp_path, small_batches, rows):
    counts = []
    with fs.watching(lambda _, count: counts.append(count)):
        read_text(tmp_path, rows)
    assert counts[-3:] == [4, 8, 9]  # the csv module would report one batch


def test_where_excludes_rows_that_would_be_ambiguous(tmp_path):
    (path := tmp_path / "a.csv").write_text("order,item,qty\n1,tea,2\n1,jam,1\nC2,tea,-1\n,jam,1\n2,tea,1\n")
    result = run_fibad("itemsets", path, "--min-count", 2, "--where", "qty > 0 AND \"order\" NOT LIKE 'C%'")
    assert result.stdout == "tea #SUP: 2\n"


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("prize > 1", "The columns are 'order'"),
        ("true; SELECT 1", "an SQL condition"),
        ("item IN (SELECT 'tea')", "subquery"),
        ("item IN (FROM read_csv('{other}'))", "subquery"),
        ("json_serialize_plan('FROM ''{other}''') NOT ILIKE '%permission%'", "all rows are excluded"),
        ("row_number() OVER () > 1", "an SQL condition"),
        ("price < 0", "all rows are excluded"),
    ],
)
def test_invalid_where_is_refused(tmp_path, where, message):
    path, other = (write_frame(pd.DataFrame(SALES), tmp_path / name) for name in ("a.csv", "other.csv"))
    with pytest.raises(fs.InputError, match=message):
        fs.read_transactions(path, where=where.format(other=other))


@pytest.mark.parametrize("name", ["it's.csv", "it's.parquet", "it's.jsonl"])
def test_names_with_sql_syntax_are_data(tmp_path, small_batches, name):
    names = ['a"); --', "b' OR 1", "{c}", "select"]
    path = write_frame(pd.DataFrame([[True, False, True, True]] * 6, columns=names), tmp_path / name)
    assert fs.read_transactions(path, where='"a""); --"::BOOLEAN').labels == ('a"); --', "select", "{c}")


def test_names_that_differ_in_case_are_kept(tmp_path):
    pq.write_table(table := pa.table({"Tea": [1, 0], "tea": [1, 1]}), tmp_path / "a.parquet")
    assert fs.read_transactions(tmp_path / "a.parquet").labels == fs.as_transactions(table).labels == ("Tea", "tea")


@pytest.mark.parametrize("extension", [".csv", ".parquet", ".jsonl"])
def test_directory_and_glob(tmp_path, extension):
    frame = pd.DataFrame(SALES)
    write_frame(frame[:4], tmp_path / f"part-0{extension}")
    write_frame(frame[4:][frame.columns[::-1]].reset_index(drop=True), tmp_path / f"part-1{extension}")
    (tmp_path / "_SUCCESS").write_text("done")
    for path in (tmp_path, tmp_path / f"*{extension}"):
        assert fs.read_transactions(path).to_lists() == SALES_BASKETS
    write_frame(frame.rename(columns={"price": "cost"}), tmp_path / f"part-2{extension}")
    with pytest.raises(fs.InputError, match=r"part-2.* has the columns"):
        fs.read_transactions(tmp_path)


def test_sample_that_spans_files_loses_no_row(tmp_path, small_batches):
    for index in range(4):
        (tmp_path / f"{index}.csv").write_text(f"order,item\n{index},tea\n,\n{index},jam\n")
    assert fs.read_transactions(tmp_path).to_lists() == [["jam", "tea"]] * 4


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_output_does_not_replace_a_file_of_the_input(tmp_path, pattern):
    path = write_frame(pd.DataFrame(SALES), tmp_path / "a.csv")
    assert "also an input" in run_fibad("itemsets", tmp_path / pattern, "--min-count", 1, "-o", path).stderr


def test_partitioned_parquet_directory(tmp_path):
    pd.DataFrame(SALES).to_parquet(tmp_path / "run=1", partition_cols=["order"])
    assert fs.read_transactions(tmp_path / "run=1", where='"order" < 3').to_lists() == SALES_BASKETS[:2]
    (tmp_path / "run=1" / "order=4" / "z.parquet").write_text("damaged")
    with pytest.raises(fs.InputError, match=r"z\.parquet as Parquet"):
        fs.read_transactions(tmp_path / "run=1")


def test_directory_of_text_files(tmp_path):
    (tmp_path / "a.dat").write_text("1 2\n2 3")
    (tmp_path / "b.dat.gz").write_bytes(gzip.compress(b"3\n"))
    assert fs.read_transactions(tmp_path).to_lists() == [[1, 2], [2, 3], [3]]
    with pytest.raises(fs.InputError, match="has no files"):
        fs.read_transactions(tmp_path / "*.csv")


def test_progress_and_limits_cover_reading(tmp_path, small_batches):
    path, events = write_frame(pd.DataFrame(SALES), tmp_path / "a.parquet"), []
    with fs.watching(lambda *event: events.append(event)):
        fs.read_transactions(path)
    assert events == [("reading rows", 4), ("reading rows", 6)]
    with fs.Budget(memory_limit=50).activate(), pytest.raises(fs.MemoryLimitError):
        fs.read_transactions(path)
    batch = pa.record_batch({"bought": [["tea"]] * 1000})
    with pytest.raises(fs.TimeLimitError):
        fs.borders(
            pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch)), min_count=1, time_limit=0.01
        )


def test_connections_print_no_progress_bar():
    # DuckDB enables its progress bar if the main module has no file, as in a notebook.
    code = (
        "from fibad_solver.io.tables.engine import connect;"
        "print([connect(has_file_access).execute(\"SELECT current_setting('enable_progress_bar')\").fetchone()"
        " for has_file_access in (False, True)])"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[(False,), (False,)]\n"
    )


def test_count_col_repeats_transactions(tmp_path):
    data = read_text(tmp_path, "a,b,count\n1,0,2\n0,1,0\n1,0,1\n", count_col="count")
    assert (data.to_lists(), data.labels) == ([["a"]] * 3, ("a",))
    long = pd.DataFrame({"order": [1, 2, 1], "item": ["a", "a", "b"], "n": [2, 1, 2]})
    assert fs.as_transactions(long, count_col="n").to_lists() == [["a", "b"], ["a", "b"], ["a"]]
    for counts, message in [
        ([2, 1, 3], "differs"),
        ([2, 0.5, 2], "row 2.*not a count"),
        ([2, None, 2], "row 2.*empty"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            fs.as_transactions(long.assign(n=counts), count_col="n")
    with pytest.raises(fs.MemoryLimitError):
        fs.as_transactions(pd.DataFrame({"a": [True] * 1000, "n": 2**31 - 1}), count_col="n")


def test_sparse_matrix_with_labels():
    matrix = sparse.csr_array([[1, 0, 1], [0, 0, 1]])
    assert fs.as_transactions(matrix, labels=["tea", "jam", "egg"]).to_lists() == [["egg", "tea"], ["egg"]]
    for data, labels in [(matrix, ["a", "b"]), (matrix, ["a", "a", "b"]), ([["a"]], ["a"])]:
        with pytest.raises(fs.InputError, match="labels"):
            fs.as_transactions(data, labels=labels)


def test_wide_integers_are_ints(tmp_path):
    items = [10**30, 10**30 + 1]
    pq.write_table(
        pa.table({"order": [1, 1], "item": pa.array(map(Decimal, items), pa.decimal128(38, 0))}), tmp_path / "a.parquet"
    )
    frame = pl.DataFrame({"order": [1, 1], "item": pl.Series(items, dtype=pl.Int128)})
    for data in (fs.read_transactions(tmp_path / "a.parquet"), fs.as_transactions(frame)):
        assert repr(data.to_lists()) == repr([items])


@pytest.mark.parametrize("dtype", [pl.Datetime("ns"), pl.Datetime("ns", "UTC"), pl.Duration("ns")])
def test_keys_one_nanosecond_apart_are_distinct(tmp_path, dtype):
    frame = pl.DataFrame({"order": pl.Series([10**18, 10**18 + 1], dtype=dtype), "item": ["a", "b"]})
    frame.write_parquet(tmp_path / "a.parquet")
    assert len(fs.as_transactions(frame)) == len(fs.read_transactions(tmp_path / "a.parquet")) == 2


def test_date_outside_the_range_of_python(tmp_path, small_batches):
    path = tmp_path / "a.parquet"
    duckdb.sql("SELECT range AS order_id, 'tea' AS item, 'infinity'::DATE AS date FROM range(9)").to_parquet(str(path))
    assert len(fs.read_transactions(path)) == 9


def test_struct_is_an_error_only_as_an_item():
    table = pa.table({"order": [1, 1], "item": ["a", "b"], "extra": [{"x": 1}, {"x": 2}]})
    assert fs.as_transactions(table).to_lists() == [["a", "b"]]
    with pytest.raises(fs.InputError, match=r"row 1.*neither an item nor a list"):
        fs.as_transactions(table, item_col="extra")


def test_null_in_a_series_of_lists_is_an_empty_basket():
    for series in (pa.array([["a"], None]), pl.Series([["a"], None]), pd.Series([["a"], None])):
        assert fs.as_transactions(series).to_lists() == [["a"], []]


def test_excel_merged_cells_and_escapes(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Sales"], ["order", "item"], [1, "tea_x000D_"], [None, "jam"], [2, "tea"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A1:B1")
    workbook.active.merge_cells("A3:A4")
    workbook.save(tmp_path / "a.xlsx")
    assert fs.read_transactions(tmp_path / "a.xlsx").to_lists() == [["jam", "tea"], ["tea"]]


def test_equal_arff_numbers_are_one_item(tmp_path):
    text = "@relation r\n@attribute n numeric\n@attribute c {p}\n@data\n1,p\n1.0,p\n1.00,p\n1e0,p\n"
    assert read_text(tmp_path, text, "a.arff", layout="table").labels == ("c=p", "n=1")


def test_tsv_cell_that_starts_with_a_quote(tmp_path, small_batches):
    text = "order\titem\n" + '1\t"a ""b"""\n' * 6 + '2\t"Best" tea\n'
    assert read_text(tmp_path, text, "a.tsv").to_lists() == [['a "b"'], ['"Best" tea']]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"id": 1, "items": ["a", 2]}\n{"id": 2, "items": ["a"]}\n'),
        ("a.dat", "1::7::5\n1::8::4\n2::7::3\n"),
    ],
)
def test_new_formats_are_written_back(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    keywords = {"transaction_col": 1, "item_col": 2} if name == "a.dat" else {}
    source = fs.read_source(tmp_path / name, **keywords)
    source.write_without(fs.as_family([[], []]), tmp_path / f"new-{name}")
    assert fs.read_transactions(tmp_path / f"new-{name}", **keywords) == source.transactions


def test_small_inputs_import_only_what_they_need(tmp_path):
    (tmp_path / "a.dat").write_text("1 2\n2 3\n3\n")
    (tmp_path / "a.csv").write_text("order,item\n" + "1,tea\n2,jam\n" * 2000)
    report = "print(sorted({'duckdb', 'pandas', 'pyarrow', 'scipy.sparse'} & set(sys.modules)));"
    code = (
        "import sys, fibad_solver as fs; fs.read_transactions('a.dat'); fs.read_sets('a.dat');"
        f"fs.as_transactions([[1, None]]); {report} fs.read_transactions('a.csv'); {report}"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["[]", "[]"]
