"""The published file has only true data, and an independent reader and miner find no sensitive pattern in it."""

import csv
import json
import math
import random
from collections import Counter

import fim
import pandas as pd
import pytest

from tests.support import DATA, needs_data, run_fibad

pytestmark = pytest.mark.usefixtures("short_search")

ITEMS = "abcdefgh"


def run_hide(data, sensitive_text, directory, *flags):
    """Run the command, and return its result and the path of its output."""
    (sensitive := directory / "sensitive.txt").write_text(sensitive_text)
    output = directory / f"out{data.suffix}"
    return run_fibad("hide", data, "--sensitive", sensitive, "-o", output, "--effort", 0, *flags), output


def mine_with_pyfim(rows, min_count, max_size):
    """Return the supports by itemset. An extra empty row stops pyfim from omitting items that are in all rows."""
    itemsets = fim.fpgrowth([*map(list, rows), []], supp=-min_count, zmax=max_size, report="a")
    return {frozenset(items): count for items, count in itemsets}


def assert_rows_are_distinct_subsets(published, original):
    """Match the published rows to input rows in order, which the greedy choice does if it is possible."""
    remaining = iter(original)
    assert all(any(row <= candidate for candidate in remaining) for row in published)


def read_lines(path):
    return [frozenset(line.split()) for line in path.read_text().splitlines()]


def read_table(path):
    frame = pd.read_csv(path, dtype=str)
    assert not frame.isna().any(axis=None)
    return [frozenset(f"{name}={value}" for name, value in row.items()) for row in frame.to_dict("records")]


def read_onehot(path):
    frame = pd.read_csv(path)
    return [frozenset(frame.columns[row]) for row in frame.to_numpy(bool)]


def read_long(path):
    return [frozenset(items) for _, items in pd.read_csv(path).groupby("order")["item"]]


def read_csv_baskets(path):
    return [frozenset(filter(None, row)) for row in csv.reader(path.read_text().splitlines())]


def read_packed(path):
    return [frozenset(cell.split(",")) for cell in pd.read_csv(path)["items"]]


def format_csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [*[header] * bool(header), *rows])


LAYOUTS = {
    "text": ("in.txt", lambda rows: "".join(" ".join(row) + "\n" for row in rows), read_lines, []),
    "json": ("in.json", json.dumps, lambda path: list(map(frozenset, json.loads(path.read_text()))), []),
    "baskets": ("in.csv", lambda rows: format_csv([], rows), read_csv_baskets, ["--layout", "baskets", "--no-header"]),
    "packed": (
        "in.csv",
        lambda rows: format_csv(["id", "items"], ((key, '"' + ",".join(row) + '"') for key, row in enumerate(rows))),
        read_packed,
        ["--layout", "baskets", "--item-col", "items", "--header"],
    ),
    "long": (
        "in.csv",
        lambda rows: format_csv(["order", "item"], ((key, item) for key, row in enumerate(rows) for item in row)),
        read_long,
        [],
    ),
    "onehot": (
        "in.csv",
        lambda rows: format_csv(ITEMS, ([int(item in row) for item in ITEMS] for row in rows)),
        read_onehot,
        [],
    ),
    "table": ("in.csv", lambda rows: format_csv("pqr", rows), read_table, ["--layout", "table", "--header"]),
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_rows_are_true_and_pyfim_finds_no_sensitive_pattern(tmp_path, layout, seed):
    rng, (name, format_rows, read_rows, flags) = random.Random(f"{layout} {seed}"), LAYOUTS[layout]
    if layout == "table" or seed % 3 == 0:
        rows = [[rng.choice(values) for values in ("ab", "cde", "fgh")] for _ in range(90)]
    else:
        rows = [rng.sample(ITEMS, rng.randint(1, 5)) for _ in range(90)]
    (data := tmp_path / name).write_text(format_rows(rows))
    original = read_rows(data)
    itemset, (antecedent, consequent) = (
        rng.sample(sorted(rng.choice([row for row in original if len(row) > 1])), size) for size in (1 + seed % 2, 2)
    )
    text = f"{' '.join(itemset)}\n{antecedent} => {consequent}\n"
    flags = [*flags, "--min-support", "1/12", "--min-confidence", "1/4", *["--no-randomize"] * (seed > 2)]
    result, output = run_hide(data, text, tmp_path, *flags)
    assert result.exit_code == 0, result.stderr

    published = read_rows(output)
    assert_rows_are_distinct_subsets(published, original)
    assert {len(row) for row in published} <= {len(row) for row in original}
    supports = mine_with_pyfim(published, math.ceil(len(published) / 12), 2)
    assert frozenset(itemset) not in supports
    rule_count = supports.get(frozenset([antecedent, consequent]))
    assert rule_count is None or 4 * rule_count < supports[frozenset([antecedent])]


@needs_data
@pytest.mark.parametrize(("sensitive", "percent"), [("gill_color=b type=p", 10), ("odor=n type=e", 30)])
def test_mushrooms_are_published_unchanged_or_not_at_all(tmp_path, sensitive, percent):
    data = DATA / "as-saved" / "mushrooms.csv"
    result, output = run_hide(data, sensitive, tmp_path, "--min-support", f"{percent}%")
    original, published = (Counter(path.read_text().splitlines()) for path in (data, output))
    assert published < original
    assert f"Rows removed:     {original.total() - published.total():,}" in result.stdout
    assert sensitive.split()[0] in result.stdout.partition("Support changes")[2]
    rows = read_table(output)
    assert sum(set(sensitive.split()) <= row for row in rows) < len(rows) * percent / 100


@needs_data
@pytest.mark.parametrize(("name", "sensitive", "percent"), [("mushroom", "2 28", 35), ("chess", "5 34", 85)])
def test_rows_of_one_size_get_no_false_item(tmp_path, name, sensitive, percent):
    data = DATA / "transactions" / f"{name}.dat"
    published = read_lines(run_hide(data, sensitive, tmp_path, "--min-support", f"{percent}%")[1])
    assert Counter(published) < Counter(read_lines(data))
    assert frozenset(sensitive.split()) not in mine_with_pyfim(published, math.ceil(percent * len(published) / 100), 2)


@needs_data
@pytest.mark.parametrize("flags", [[], ["--no-randomize"]])
def test_baskets_emptied_by_drop_item_leave_no_blank_cell(tmp_path, flags):
    data = DATA / "as-saved" / "BreadBasket_DMS.csv"
    output = run_hide(data, "Coffee Toast", tmp_path, "--drop-item", "NONE", "--min-support", "1%", *flags)[1]
    frame = pd.read_csv(output)
    assert frame["Item"].notna().all()
    original = pd.read_csv(data)
    assert set(frame.itertuples(index=False)) < set(
        zip(original["Transaction"], original["Item"].str.strip(), strict=True)
    )
    baskets = pd.crosstab(frame["Transaction"], frame["Item"]) > 0
    assert (baskets["Coffee"] & baskets["Toast"]).mean() < 0.01


@pytest.mark.parametrize("layout", ["text", "baskets", "packed", "long", "json"])
def test_threshold_excludes_the_baskets_that_are_not_written(tmp_path, layout):
    name, format_rows, read_rows, flags = LAYOUTS[layout]
    (data := tmp_path / name).write_text(format_rows([["a", "b"]] * 8 + [["c", "a", "d"]] * 12 + [["x"]] * 30))
    published = read_rows(run_hide(data, "a b", tmp_path, *flags, "--drop-item", "x", "--min-support", "20%")[1])
    assert len(published) == 20
    assert sum({"a", "b"} <= row for row in published) < 4


def generate_patients(error_rate=0.0):
    """Return a frame in which `icd` encodes `diagnosis`, but for a fraction of the other patients coded as diabetic."""
    rng = random.Random(0)
    frame = pd.DataFrame(
        {
            "diagnosis": rng.choices(["diabetes", "asthma", "flu"], k=400),
            "smoker": rng.choices(["daily", "never"], k=400),
            "ward": rng.choices(["north", "south"], k=400),
        }
    )
    codes = {"diabetes": "E11", "asthma": "J45", "flu": "J10"}
    return frame.assign(icd=["E11" if rng.random() < error_rate else codes[name] for name in frame["diagnosis"]])


@pytest.mark.parametrize("sensitive", ["diagnosis=diabetes smoker=daily", "diagnosis=diabetes => smoker=daily"])
def test_kept_column_that_encodes_a_sensitive_item_is_hidden_too(tmp_path, sensitive):
    generate_patients().to_csv(data := tmp_path / "in.csv", index=False)
    flags = "--drop-col", "icd", "--keep-col", "icd", "--min-support", "10%", "--min-confidence", 0.4
    frame = pd.read_csv(run_hide(data, sensitive, tmp_path, *flags)[1])
    is_coded, is_smoker = frame["icd"] == "E11", frame["smoker"] == "daily"
    assert (is_coded & is_smoker).mean() < 0.1 or ("=>" in sensitive and is_smoker[is_coded].mean() < 0.4)


@pytest.mark.parametrize("blank_period", [3, 4, 8])
def test_kept_column_that_is_also_mined_is_checked(tmp_path, blank_period):
    frame = generate_patients()
    frame.assign(diagnosis=frame["diagnosis"].mask(frame.index % blank_period == 0)).to_csv(
        data := tmp_path / "in.csv", index=False
    )
    flags = "--layout", "table", "--keep-col", "icd", "--min-support", "10%", "--no-randomize"
    result, output = run_hide(data, "diagnosis=diabetes smoker=daily", tmp_path, *flags)
    assert (result.exit_code, output.exists()) == (2, False) and "'icd' predicts" in result.stderr


def test_kept_column_that_would_expose_a_pattern_is_refused(tmp_path):
    generate_patients(error_rate=0.1).to_csv(data := tmp_path / "in.csv", index=False)
    flags = "--drop-col", "icd", "--keep-col", "icd", "--min-support", "10%", "--no-randomize"
    result, output = run_hide(data, "diagnosis=diabetes smoker=daily", tmp_path, *flags)
    assert (result.exit_code, output.exists()) == (2, False)
    assert "'icd' predicts the sensitive item 'diagnosis=diabetes'" in result.stderr
    assert run_hide(data, "diagnosis=diabetes smoker=daily", tmp_path, *flags[:2], *flags[4:])[0].exit_code == 0


@pytest.mark.parametrize("layout", ["onehot", "long"])
def test_item_is_not_deleted_where_a_kept_column_would_restore_it(tmp_path, layout):
    rng = random.Random(0)
    rows = [rng.sample(ITEMS, rng.randint(1, 5)) for _ in range(200)]
    frame = pd.DataFrame({item: [int(item in row) for row in rows] for item in ITEMS})
    frame = frame if layout == "onehot" else pd.DataFrame({"order": range(200), "item": rows})
    frame["coupon"] = [rng.choice(["A1", "A2"]) if "a" in row else "none" for row in rows]
    frame["aisle"] = ["B" if "b" in row else "other" for row in rows]
    (frame if layout == "onehot" else frame.explode("item")).to_csv(data := tmp_path / "in.csv", index=False)
    flags = [flag for name in ("coupon", "aisle") for flag in ("--drop-col", name, "--keep-col", name)]
    published = pd.read_csv(run_hide(data, "a b", tmp_path, "--min-count", 10, *flags)[1])
    published = published if layout == "onehot" else published.drop_duplicates("order")
    assert 0 < ((published["coupon"] != "none") & (published["aisle"] == "B")).sum() < 10


@pytest.mark.parametrize(
    ("layout", "column"), [("onehot", "size"), ("long", "size"), ("long", "line"), ("long", "day")]
)
def test_kept_column_that_counts_the_items_shows_no_deletion(tmp_path, layout, column):
    rng = random.Random(0)
    rows = [rng.sample(ITEMS, rng.randint(3, 6)) for _ in range(200)] + [["a"]]
    frame = pd.DataFrame({item: [int(item in row) for row in rows] for item in ITEMS})
    frame = frame if layout == "onehot" else pd.DataFrame({"order": range(len(rows)), "item": rows})
    frame = frame.assign(size=list(map(len, rows)), day=rng.choices(range(7), k=len(rows)))
    if layout == "long":
        frame = frame.explode("item").assign(line=lambda records: 10 * records.groupby("order").cumcount())
    frame.to_csv(data := tmp_path / "in.csv", index=False)
    flags = [flag for name in {"size", "day", "line"} & set(frame) for flag in ("--drop-col", name)]
    result, output = run_hide(data, "a b", tmp_path, "--min-count", 30, "--keep-col", column, *flags)
    published = [row - {column} for row in (read_onehot if layout == "onehot" else read_long)(output)]
    assert ("Rows removed:     0" in result.stdout) == (column == "day")
    assert (Counter(published) < Counter(map(frozenset, rows))) == (column != "day")
