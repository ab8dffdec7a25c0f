"""Seeded transactions, and writers that spread them over files in every layout and format."""

import gzip
import json
import random

import pandas as pd

from tests.support import write_lines

ITEMS = ["tea", "jam", "milk", "rye bread", "7", "salt", "oats"]


def generate_rows(seed, items=ITEMS, row_count=90):
    """Return non-empty rows whose frequent items drift, so that no partition resembles the whole."""
    rng = random.Random(seed)
    phases = [[rng.choice([0.05, 0.4, 0.9]) for _ in items] for _ in range(3)]
    return [
        [item for item, rate in zip(items, phases[3 * index // row_count], strict=True) if rng.random() < rate]
        or [rng.choice(items)]
        for index in range(row_count)
    ]


def write_frame(frame, directory, extension, file_count=2):
    """Write consecutive rows to each file. Every other file has its columns in reverse order."""
    for index in range(file_count):
        part = frame.iloc[len(frame) * index // file_count : len(frame) * (index + 1) // file_count, :: (-1) ** index]
        path = directory / f"part{index}.{extension}"
        if extension == "parquet":
            part.to_parquet(path, index=False, row_group_size=25)
        elif extension == "jsonl":
            part.to_json(path, orient="records", lines=True)
        elif extension == "xlsx":
            part.to_excel(path, index=False)
        else:
            part.to_csv(path, index=False, encoding="cp1252")


def build_long_frame(rows):
    """Return the cells in random order, so that most baskets span partitions and files."""
    cells = [(f"o{index // 2}", index % 2, item, 1) for index, row in enumerate(rows) for item in row]
    cells += [("o999", 0, None, 1), ("o0", 0, "refund", -1)]
    return pd.DataFrame(cells, columns=["order", "store", "item", "quantity"]).sample(frac=1, random_state=0)


def build_onehot_frame(rows):
    return pd.DataFrame([{item: item in row for item in ITEMS} for row in rows])


def build_table_frame(rows):
    """Return categories, and a column `note` with line ends in quotes."""
    cells = [(len(row), "tea" in row, f"é{row[0]}", f'a\n"b"\n{index}', index % 3) for index, row in enumerate(rows)]
    return pd.DataFrame(cells, columns=["size", "has_tea", "first", "note", "copies"])


def write_numbers_then_words(rows, directory):
    """Write integers that are text only because a later file has words."""
    write_lines(directory / "a.txt", [[ITEMS.index(item) + 7 for item in row] for row in rows[:60]])
    write_lines(directory / "b.txt", [[item.replace(" ", "_") for item in row] for row in rows[60:]])


def write_spmf(rows, directory):
    header = [[f"@ITEM={index}={item}"] for index, item in enumerate(ITEMS[1:], 1)]
    write_lines(directory / "a.spmf", header + [list(map(ITEMS.index, row)) for row in [*rows, []]])


def write_basket_csv(rows, directory, format_item=str):
    (directory / "a.csv").write_text("".join(",".join(map(format_item, row)) + "\r\n" for row in rows))


def write_compressed(rows, directory):
    for index in range(3):
        (directory / f"{index}.json.gz").write_bytes(gzip.compress(json.dumps(rows[index::3]).encode()))


def write_hive(rows, directory):
    frame = pd.DataFrame({"items": rows, "year": [2020 + index // 30 for index in range(len(rows))]})
    frame.to_parquet(directory, partition_cols=["year"])


def make_writer(build_frame, extension):
    return lambda rows, directory: write_frame(build_frame(rows), directory, extension)


LONG = {"transaction_col": ["order", "store"], "item_col": "item", "drop_returns": True}
TABLE = {"layout": "table", "drop_col": "note", "bins": {"size": [2, 4]}, "count_col": "copies"}
CASES = {
    "integers": (lambda rows, directory: write_lines(directory / "a.dat", [map(ITEMS.index, row) for row in rows]), {}),
    "numbers, then words": (write_numbers_then_words, {"drop_item": "tea", "layout": "baskets"}),
    "spmf": (write_spmf, {}),
    "basket csv": (write_basket_csv, {"layout": "baskets", "header": False}),
    "integer csv": (
        lambda rows, directory: write_basket_csv(rows, directory, lambda item: f"{ITEMS.index(item)}.0"),
        {"layout": "baskets", "header": False},
    ),
    "compressed json": (write_compressed, {}),
    "hive": (write_hive, {"where": "year > 2020"}),
    "packed csv": (
        make_writer(lambda rows: pd.DataFrame({"id": range(len(rows)), "cart": map(";".join, rows)}), "csv"),
        {"layout": "baskets", "item_col": "cart"},
    ),
    **{
        f"lists {name}": (make_writer(lambda rows: pd.DataFrame({"items": rows}), name), {})
        for name in ("parquet", "jsonl")
    },
    **{f"long {name}": (make_writer(build_long_frame, name), LONG) for name in ("csv", "parquet", "xlsx")},
    **{f"onehot {name}": (make_writer(build_onehot_frame, name), {}) for name in ("csv", "parquet")},
    "table csv": (make_writer(build_table_frame, "csv"), TABLE | {"encoding": "cp1252"}),
    "table parquet": (make_writer(build_table_frame, "parquet"), TABLE | {"bin_style": "thresholds"}),
}
"""Each case has a function that writes rows to a directory, and the keywords with which to read it."""
