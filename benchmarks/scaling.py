"""Start-up, workers and memory."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fibad_solver as fs
from benchmarks.harness import (
    Table,
    check_agreement,
    compute_speedup,
    get_scratch_path,
    get_transactions_path,
    measure,
    measure_program,
)
from benchmarks.suite import compute_file_digest, get_hypergraph_path
from benchmarks.transversals import dualize_file

_FIBAD = [sys.executable, "-m", "fibad_solver"]
_ONE_KERNEL = "import numba\n\n@numba.njit(cache=True)\ndef add(x):\n    return x + 1\n\nadd(1)\n"


def measure_first_use(*arguments: object) -> float:
    """Return the seconds that a command takes with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment, start = {**os.environ, "FIBAD_CACHE_DIR": cache_directory}, time.perf_counter()
        subprocess.run([*_FIBAD, *map(str, arguments)], env=environment, capture_output=True, check=True)
        return time.perf_counter() - start


def measure_startup() -> Table:
    table = Table("Start-up, seconds", ["process", "seconds", "against one kernel"])
    get_scratch_path("one_kernel.py").write_text(_ONE_KERNEL)
    command = ["borders", get_transactions_path("chess"), "--min-support", "80%"]
    baseline, warm = measure_program("python", get_scratch_path("one_kernel.py")), measure_program("fibad", *command)
    table.add("import numba and call one cached kernel", baseline, None)
    table.add("`fibad borders`, chess at 80%", warm, compute_speedup(warm, baseline))
    table.add("the same on first use, compiling", measure_first_use(*command), None)
    rules_command = ["rules", get_transactions_path("chess"), "--min-support", "90%", "--min-confidence", "0.9"]
    table.add("`fibad rules`, chess at 90%, on first use", measure_first_use(*rules_command), None)
    table.add("`fibad compile`", measure_first_use("compile"), None)
    table.add("`fibad --help`", measure_program("fibad", "--help"), None)
    return table


def measure_workers() -> Table:
    header = ["backend", "instance", "job", "one", "two", "speed-up"]
    table, small = Table("One worker and two, seconds", header), fs.read_sets(get_hypergraph_path("win100"))
    for backend, name in [
        ("default", "win12800"),
        ("default", "chess 700 f"),
        ("sat", "win1600"),
        ("default", "win400"),
        ("default", "SDTH402"),
    ]:
        edges = fs.read_sets(get_hypergraph_path(name))
        serial, parallel = (
            measure(
                functools.partial(fs.transversals, edges, backend=backend, threads=threads),
                warm_up=functools.partial(fs.transversals, small, backend=backend),
                summarise=lambda result: result.digest,
                limit=200,
                runs=3,
            )
            for threads in (1, 2)
        )
        check_agreement(name, serial.value, parallel.value)
        table.add(f"`{backend}`", name, "`transversals`", serial, parallel, compute_speedup(serial, parallel))
    serial, parallel = (
        measure(
            functools.partial(dualize_file, get_hypergraph_path("win12800"), threads=threads),
            warm_up=functools.partial(dualize_file, get_hypergraph_path("win100"), threads=threads),
            summarise=compute_file_digest,
            runs=3,
        )
        for threads in (1, 2)
    )
    check_agreement("win12800", serial.value, parallel.value)
    table.add("`default`", "win12800", "file to file", serial, parallel, compute_speedup(serial, parallel))
    return table


def measure_memory() -> Table:
    table = Table("Peak memory of the process", ["job", "sets", "seconds", "peak MB"])

    def stream_to_file(source: Path) -> Path:
        from fibad_solver.cli.app import app

        app(
            ["transversals", str(source), "--stream", "-o", str(get_scratch_path("transversals.txt"))],
            standalone_mode=False,
        )
        return get_scratch_path("transversals.txt")

    def count_lines(path: Path) -> int:
        with path.open("rb") as file:
            return sum(1 for _ in file)

    triples = get_scratch_path("15_disjoint_triples.dat")
    fs.write_sets([range(3 * triple, 3 * triple + 3) for triple in range(15)], triples)
    for source, count in [(get_hypergraph_path("win12800"), 4_587_967), (triples, 3**15)]:
        streamed = measure(functools.partial(stream_to_file, source), summarise=count_lines)
        check_agreement(source.stem, streamed.value, count)
        table.add(f"`fibad transversals --stream`, {source.stem.replace('_', ' ')}", count, streamed, streamed.peak_mb)
    borders_run = measure(
        lambda: sum(
            map(len, fs.borders(fs.read_transactions(get_transactions_path("retail")), min_count=177).sides.values())
        )
    )
    table.add("both borders of retail at 177", borders_run.value, borders_run, borders_run.peak_mb)
    return table


def run() -> list[Table]:
    return [measure_startup(), measure_workers(), measure_memory()]
