"""Scanning data larger than memory, against mining it in memory and against Spark's FPGrowth.

The generated inputs take 8 GB, and are kept in `FIBAD_GENERATED`. Spark is used if `pyspark` is importable, or is
installed in the directory `FIBAD_SPARK`.
"""

import functools
import importlib.machinery
import math
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np

import fibad_solver as fs
from benchmarks.harness import Run, Table, check_agreement, compute_speedup, get_transactions_path, measure
from benchmarks.transversals import measure_in_process
from fibad_solver.comparison.isolation import get_peak_rss
from fibad_solver.runtime.workers import kill_process_tree

CACHE = Path(os.environ.get("FIBAD_GENERATED", Path.home() / ".cache" / "fibad-benchmarks"))
SPARK_PATH = [*filter(None, [os.environ.get("FIBAD_SPARK")]), *sys.path]
FILE_COUNT = 10
SPARK_TIMEOUT_FACTOR = 15.5
"""Spark may take this many times as long as the slower of our scans, of text and of Parquet."""
_ROWS_PER_WRITE = 250_000


class Case(NamedTuple):
    name: str
    rows_per_file: int
    min_support: float

    @property
    def directory(self) -> Path:
        return CACHE / f"{self.name}-{self.rows_per_file}"

    @property
    def first_file(self) -> Path:
        return self.directory / "0.dat"

    @property
    def paths_by_format(self) -> dict[str, Path]:
        """The rows of the first file, in each format."""
        return {"text": self.first_file, "Parquet": self.directory.with_suffix(".parquet")}


RETAIL, CONNECT = Case("retail", 10_000_000, 0.002), Case("connect", 2_000_000, 0.7)


def run() -> list[Table]:
    fs.compile_kernels(threads=2)  # compiling in a measured process would raise its peak memory
    return [measure_scaling([RETAIL, CONNECT]), measure_peers(RETAIL), measure_workers(RETAIL)]


def measure_scaling(cases: list[Case]) -> Table:
    table = Table(
        "Both borders of resampled rows, by scanning text files on one core",
        ["data", "support", "rows", "sampling pass, s", "borders in all, s", "scans", "peak memory, MB", "certify, s"],
        notes=["The scans are those after the sampling pass. Peak memory is that of the process, before certifying."],
    )
    for case in cases:
        generate_files(case)
        (small, _), (large, large_borders) = (
            measure(
                functools.partial(_scan_and_certify, path, case.min_support, certifies=path == case.directory),
                warm_up=functools.partial(_warm_up, case),
                limit=900,
                runs=1,
            ).value
            for path in (case.first_file, case.directory)
        )
        for figures in (small, large):
            table.add(case.name, f"{case.min_support:.1%}", *figures.values())
        table.notes.append(
            f"{case.name}: {FILE_COUNT} times the rows take {large['seconds'] / small['seconds']:.1f} times the time "
            f"and {large['peak_mb'] / small['peak_mb']:.2f} times the memory. That is "
            f"{large['rows'] / large['seconds']:,.0f} rows per second, and "
            f"{large['rows'] / large['certify_seconds']:,.0f} for the certificate."
        )
        if case == cases[0]:
            find_borders = functools.partial(_find_borders, fs.scan_transactions, case.directory, case.min_support)
            threads = measure(
                functools.partial(find_borders, threads=2),
                warm_up=functools.partial(_warm_up, case, 2),
                limit=900,
                runs=1,
            )
            check_agreement(case.name, threads.value[0], large_borders)
            table.notes.append(
                f"Two threads are {large['seconds'] / threads.seconds:.2f} times as fast on all its rows."
            )
    return table


def measure_peers(case: Case) -> Table:
    table = Table(
        f"Both borders of {case.rows_per_file:,} {case.name} rows at {case.min_support:.1%}",
        ["input", "in memory, s", "scanning, s", "ratio", "Spark, s", "speed-up"],
        notes=[
            "The time in memory includes reading. Spark's FPGrowth reads Parquet, lists only the frequent itemsets, "
            "and has one core, without its start-up. After a timeout, the speed-up is a lower bound."
        ],
    )
    generate_files(case)
    runs = {
        input_format: [
            measure(
                functools.partial(_find_borders, open_data, path, case.min_support),
                warm_up=functools.partial(_warm_up, case),
                limit=300,
                runs=3,
            )
            for open_data in (fs.read_transactions, fs.scan_transactions)
        ]
        for input_format, path in case.paths_by_format.items()
    }
    spark = measure_spark(case, math.ceil(SPARK_TIMEOUT_FACTOR * max(scan.seconds for _, scan in runs.values())))
    for input_format, (in_memory, scan) in runs.items():
        check_agreement(input_format, in_memory.value, scan.value)
        speedup = spark and f"{'' if spark.finished else '>'}{spark.seconds / scan.seconds:.1f}"
        table.add(input_format, in_memory, scan, scan.seconds / in_memory.seconds, spark, speedup)
    return table


def measure_workers(case: Case) -> Table:
    import distributed

    table = Table(
        "The same job on two workers, the minimum seconds of five alternating runs",
        ["input", "one thread", "two threads", "speed-up", "two Dask workers", "speed-up"],
        notes=["The Dask client and scheduler share the two cores with the workers."],
    )
    generate_files(case)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        client.run(_warm_up, case, 2)
        _warm_up(case, 2)
        for input_format, path in case.paths_by_format.items():
            jobs = [
                functools.partial(_find_borders, fs.scan_transactions, path, case.min_support, **workers)
                for workers in ({}, {"threads": 2}, {"executor": client})
            ]
            rounds = [list(map(measure_in_process, jobs)) for _ in range(5)]
            serial, threads, dask = (min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True))
            check_agreement(input_format, serial.value, threads.value, dask.value)
            table.add(
                input_format, serial, threads, compute_speedup(serial, threads), dask, compute_speedup(serial, dask)
            )
    return table


def measure_spark(case: Case, max_seconds: float) -> Run | None:
    """Check Spark's answer on the original rows, which also warms it up, and then time it on the resampled ones."""
    if importlib.machinery.PathFinder.find_spec("pyspark", SPARK_PATH) is None:
        return None
    process = loky.ProcessPoolExecutor(1)
    pid = process.submit(os.getpid).result()
    try:
        for path, timeout in (
            (_get_original_parquet(case), 300),
            (case.directory.with_suffix(".parquet"), max_seconds),
        ):
            start = time.perf_counter()
            supports = process.submit(_mine_with_spark, path, case.min_support).result(timeout)
            seconds = time.perf_counter() - start
            expected = fs.frequent_itemsets(fs.scan_transactions(path), min_support=case.min_support)
            check_agreement(path.name, supports, dict(zip(expected, expected.supports.tolist(), strict=True)))
        return Run(seconds)
    except TimeoutError:
        return Run(timeout, finished=False)
    finally:
        kill_process_tree(pid)  # includes the JVM
        process.shutdown(kill_workers=True)
        shutil.rmtree(CACHE / "spark", ignore_errors=True)


def generate_files(case: Case) -> None:
    """Write the missing inputs: rows drawn with replacement as text, and the first file and the original as Parquet."""
    case.directory.mkdir(parents=True, exist_ok=True)
    original = get_transactions_path(case.name)
    lines = np.array([line + b"\n" for line in original.read_bytes().splitlines() if line.strip()], object)
    for index in range(FILE_COUNT):
        if not (path := case.directory / f"{index}.dat").exists():
            rows = np.random.default_rng(index).integers(len(lines), size=case.rows_per_file)
            with (temporary := CACHE / "incomplete").open("wb") as file:
                for start in range(0, len(rows), _ROWS_PER_WRITE):
                    file.write(b"".join(lines[rows[start : start + _ROWS_PER_WRITE]]))
            temporary.replace(path)
    _convert_to_parquet(original, _get_original_parquet(case))
    _convert_to_parquet(case.first_file, case.directory.with_suffix(".parquet"))


def _get_original_parquet(case: Case) -> Path:
    return CACHE / f"{case.name}.parquet"


def _convert_to_parquet(source: Path, target: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    if not target.exists():
        rows = fs.read_transactions(source)
        lists = pa.ListArray.from_arrays(rows.offsets.astype(np.int32), np.array(rows.labels, np.int32)[rows.items])
        parquet.write_table(pa.table({"items": lists}), CACHE / "incomplete", row_group_size=100_000)
        (CACHE / "incomplete").replace(target)


def _restrict_cores(count: int) -> None:
    if hasattr(os, "sched_setaffinity") and count == 1:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def _warm_up(case: Case, core_count: int = 1) -> None:
    _restrict_cores(core_count)
    for path in (get_transactions_path(case.name), _get_original_parquet(case)):
        fs.borders(fs.scan_transactions(path, partition_size="2MB"), min_support=case.min_support)


def _find_borders(open_data: Any, path: Path, min_support: float, **workers: Any) -> tuple[Any, ...]:
    result = fs.borders(open_data(path), min_support=min_support, **workers)
    return result, result.positive.supports.tolist()


def _scan_and_certify(path: Path, min_support: float, certifies: bool) -> tuple[dict[str, Any], fs.Borders]:
    start = time.perf_counter()
    data = fs.scan_transactions(path)
    figures: dict[str, Any] = {"rows": len(data), "sample_seconds": time.perf_counter() - start}
    result = fs.borders(data, min_support=min_support)
    figures |= {"seconds": time.perf_counter() - start, "scans": data.scan_count, "peak_mb": get_peak_rss() / 1e6}
    fs.certify(fs.borders([[1, 2], [2, 3]], min_count=1), [[1, 2], [2, 3]])  # warms up after the peak was taken
    start = time.perf_counter()
    if certifies:
        check_agreement(str(path), fs.certify(result, data).status, "certified")
    elif path != RETAIL.first_file:  # `measure_peers` compares that file
        check_agreement(str(path), result, fs.borders(fs.read_transactions(path), min_support=min_support))
    return {**figures, "certify_seconds": time.perf_counter() - start if certifies else None}, result


def _mine_with_spark(path: Path, min_support: float) -> dict[frozenset[int], int]:
    _restrict_cores(1)
    sys.path[:] = SPARK_PATH
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.fpm import FPGrowth
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.local.dir": str(CACHE / "spark"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    model = FPGrowth(minSupport=min_support).fit(session.read.parquet(str(path)))
    return {frozenset(row.items): row.freq for row in model.freqItemsets.collect()}
