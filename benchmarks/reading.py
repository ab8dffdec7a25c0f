"""Reading FIMI files, large tables against pyarrow, and one-hot frames against mlxtend."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

import fibad_solver as fs
from benchmarks.harness import (
    DATA,
    Table,
    check_agreement,
    compute_speedup,
    get_scratch_path,
    get_transactions_path,
    measure,
    measure_program,
    summarize_speedups,
)
from fibad_solver.runtime.errors import resolve_min_count

FIMI_FILES = ["chess", "connect", "retail", "kosarak_first100k"]
TABLE_ROWS = 5_000_000
WARM_UP_ROWS = 100_000
ONEHOT_CASES = [("mushroom", 812), ("mushroom", 162), ("chess", 2237), ("accidents_first10k", 4000), ("connect", 60801)]
LONG_COLUMNS = {"transaction_col": "order", "item_col": "item"}


def run() -> list[Table]:
    return [
        measure_fimi_files(FIMI_FILES),
        measure_tables(TABLE_ROWS),
        measure_startup(),
        measure_onehot_frames(ONEHOT_CASES),
    ]


def measure_fimi_files(names: list[str]) -> Table:
    table = Table("Reading a FIMI file", ["data", "rows", "read_transactions, s"])
    if not DATA.is_dir():
        table.notes.append("Not measured: this needs the public data.")
        return table
    for name in names:
        read = functools.partial(fs.read_transactions, get_transactions_path(name))
        result = measure(read, warm_up=read, summarise=len)
        table.add(name, result.value, result)
    return table


def measure_tables(row_count: int) -> Table:
    table = Table(
        f"Reading a table of {row_count:,} rows",
        ["input", "baskets", "pyarrow, s", "read_transactions, s", "ratio", "result, MB", "peak memory, MB"],
        notes=[
            "pyarrow loads and dictionary-encodes the key and item columns on one thread. `read_transactions` also "
            "groups and sorts the baskets and checks the quantities. With inferred columns, it checks that each order "
            "has one date, store and customer too. Peak memory is that of the whole process."
        ],
    )
    cases = [
        *(
            (f"long {name}, {description}", generate_sales, extension, keywords)
            for name, extension in (("CSV", "csv"), ("Parquet", "parquet"))
            for description, keywords in (("named columns", LONG_COLUMNS), ("inferred columns", {}))
        ),
        ("Parquet lists of integers", generate_lists, "parquet", {}),
        ("Parquet lists of names", functools.partial(generate_lists, has_names=True), "parquet", {}),
    ]
    for name, generate, extension, keywords in cases:
        path, warm_up_path = get_scratch_path(f"table.{extension}"), get_scratch_path(f"warm_up.{extension}")
        write_table(generate(row_count), path)
        write_table(generate(WARM_UP_ROWS), warm_up_path)
        peer, subject = (
            measure(
                functools.partial(read, path),
                warm_up=functools.partial(read, warm_up_path),
                summarise=summarize,
                runs=3,
            )
            for read, summarize in (
                (read_with_pyarrow, lambda counts: counts),
                (
                    functools.partial(fs.read_transactions, **keywords),
                    lambda data: (len(data), len(data.labels), data.nbytes),
                ),
            )
        )
        basket_count, item_count, byte_count = subject.value
        check_agreement(name, peer.value, (basket_count, item_count))
        table.add(name, basket_count, peer, subject, subject.seconds / peer.seconds, byte_count / 1e6, subject.peak_mb)
    return table


def generate_sales(row_count: int) -> Any:
    """Return a point-of-sale export: baskets of five rows on average, over 5,000 items of which a few are frequent."""
    import pyarrow as pa

    rng = np.random.default_rng(1)
    orders, items = np.sort(rng.integers(0, row_count // 5, row_count)), (5000 * rng.random(row_count) ** 3).astype(int)
    return pa.table(
        {
            "order": pa.array([f"INV{order:07}" for order in range(row_count // 5)]).take(orders),
            "date": pa.array(np.datetime64("2024-01-01") + orders // 600),
            "store": orders % 37,
            "customer": orders * 7919 % 50_000,
            "item": pa.array([f"product {item}" for item in range(5000)]).take(items),
            "quantity": rng.integers(1, 5, row_count),
            "price": items / 100,
            "country": pa.array(["UK", "FR", "DE"]).take(orders % 3),
        }
    )


def generate_lists(row_count: int, has_names: bool = False) -> Any:
    """Return one list column of nine items on average, over 16,000 items of which a few are frequent."""
    import pyarrow as pa

    rng = np.random.default_rng(1)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(1, 18, row_count))])
    items = (16_000 * rng.random(offsets[-1]) ** 3).astype(int)
    values = pa.array([f"product {item}" for item in range(16_000)]).take(items) if has_names else items
    return pa.table({"items": pa.ListArray.from_arrays(offsets, values)})


def write_table(table: Any, path: Path) -> None:
    from pyarrow import csv, parquet

    if path.suffix == ".csv":
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    else:
        parquet.write_table(table, path)


def read_with_pyarrow(path: Path) -> tuple[int, int]:
    """Load and encode the columns in use. Return the numbers of baskets and of distinct items."""
    from pyarrow import compute, csv, parquet

    names = list(LONG_COLUMNS.values())
    if path.suffix == ".csv":
        table = csv.read_csv(
            path, csv.ReadOptions(use_threads=False), convert_options=csv.ConvertOptions(include_columns=names)
        )
    else:
        table = parquet.ParquetFile(path).read(
            names if "order" in parquet.read_schema(path).names else None, use_threads=False
        )
    columns = table.columns if "order" in table.schema.names else [compute.list_flatten(table["items"])]
    counts = [len(column.dictionary_encode().chunks[-1].dictionary) for column in columns]
    return counts[0] if len(counts) > 1 else len(table), counts[-1]


def measure_startup() -> Table:
    table = Table("A command on a small file", ["file", "fibad itemsets, s"])
    for name, text in (("small.dat", "1 2\n1 3\n2\n"), ("small.csv", "order,item\n1,tea\n1,jam\n2,tea\n")):
        (path := get_scratch_path(name)).write_text(text)
        measure_program("fibad", "itemsets", path, "--min-count", 2)  # compiles the kernels
        table.add(name, measure_program("fibad", "itemsets", path, "--min-count", 2))
    return table


def measure_onehot_frames(cases: list[tuple[str, int]]) -> Table:
    table = Table(
        "A one-hot frame to maximal itemsets",
        ["data", "count", "sets", "mlxtend fpmax, s", "positive_border, s", "speed-up"],
    )
    if not DATA.is_dir() or not importlib.util.find_spec("mlxtend"):
        table.notes.append("Not measured: this needs mlxtend and the public data.")
        return table
    ratios = [_compare_with_fpmax(table, name, min_count) for name, min_count in cases]
    table.notes.append(summarize_speedups("Against fpmax", ratios))
    return table


def _compare_with_fpmax(table: Table, name: str, min_count: int) -> float | None:
    import pandas as pd
    from mlxtend.frequent_patterns import fpmax

    data = fs.read_transactions(get_transactions_path(name))
    cells = np.zeros((len(data), len(data.labels)), bool)
    cells[np.repeat(np.arange(len(data)), data.sizes), data.items] = True
    path = get_scratch_path("onehot.pickle")
    pd.DataFrame(cells, columns=list(map(str, data.labels))).to_pickle(path)
    # Halfway between two counts, so that the rounding in mlxtend cannot matter.
    support = (min_count - 0.5) / len(data)
    check_agreement(f"the count of {name}", resolve_min_count(len(data), support, None), min_count)
    peer, subject = (
        measure(
            lambda mine=mine: mine(_load_frame(path), min_support=support),
            warm_up=lambda mine=mine: mine(_load_frame(path).head(50), min_support=0.9),
            summarise=lambda itemsets: fs.as_family(itemsets).drop_unused_labels().canonical(),
            limit=30,
        )
        for mine in (functools.partial(fpmax, use_colnames=True), fs.positive_border)
    )
    check_agreement(name, peer.value, subject.value)
    table.add(
        name, min_count, subject.value and len(subject.value), peer, subject, ratio := compute_speedup(peer, subject)
    )
    return ratio


@functools.cache
def _load_frame(path: Path) -> Any:
    """Load a frame once per process, so that only the warm-up pays for it."""
    import pandas as pd

    return pd.read_pickle(path)
