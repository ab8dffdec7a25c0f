"""The default backend against the other backends and the C program SHD, and `border-diff` against DL."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import fibad_solver as fs
from benchmarks.harness import (
    Run,
    Table,
    check_agreement,
    compute_peer_timeout,
    compute_speedup,
    get_scratch_path,
    measure_program,
    summarize_speedups,
)
from benchmarks.suite import HELD_OUT, SUITE, compute_file_digest, get_hypergraph_path
from fibad_solver.kernels.numba_internals import track_kernel_loading

PEER_TIMEOUT = 3
_SHD_TIMEOUT = 30
_OTHER_BACKENDS = ("mmcs", "zdd", "border-diff", "sat")
_MAX_RUNS, _REPEAT_SECONDS = 5, 1
_DL_INSTANCES = (
    "chess 2237 f",
    "chess 1917 f",
    "mushroom 812 f",
    "mushroom 812 g",
    "win400",
    "lose100",
    "ac_150k",
    "SDFP23",
    "dualmatching32",
    "SDTH402",
)
"""Mostly small instances, on which DL finishes within its timeout."""


def dualize_file(source: Path, **options: object) -> Path:
    """Write the transversals of the hypergraph in `source` to a scratch file, and return its path."""
    fs.write_sets(fs.transversals(fs.read_sets(source), **options), output := get_scratch_path("transversals.txt"))
    return output


def measure_in_process(work: Callable[[], Any], limit: float = 60) -> Run:
    """Return the fastest of up to five runs of `work` in this process, excluding the time to load kernels.

    Each run starts without the output of `dualize_file`, as a peer does, because replacing a file is slower.
    """
    runs: list[Run] = []
    while len(runs) < _MAX_RUNS and sum(run.seconds for run in runs) < _REPEAT_SECONDS:
        get_scratch_path("transversals.txt").unlink(missing_ok=True)
        start = time.perf_counter()
        with track_kernel_loading(lambda _: None) as loads:
            try:
                with fs.Budget(time_limit=limit).activate():
                    value = work()
            except fs.TimeLimitError:
                if loads.seconds:
                    continue
                return Run(limit, finished=False)
        runs.append(Run(time.perf_counter() - start - loads.seconds, value=value))
    return min(runs, key=lambda run: run.seconds)


def measure_backend(backend: str, name: str, limit: float = 60) -> Run:
    """Time `backend` from file to file. `Run.value` is the digest of the result."""
    source = get_hypergraph_path(name)
    run = measure_in_process(lambda: dualize_file(source, backend=backend), limit)
    return replace(run, value=run.value and compute_file_digest(run.value))


def measure_other_backends(default: Run, name: str, backends: Sequence[str]) -> list[Run]:
    """Time each of `backends`, with a timeout of about 1.5 times the time of `default`."""
    return [measure_backend(backend, name, round(1.5 * default.seconds + 0.1, 1)) for backend in backends]


def measure_peer(name: str, *command: str, limit: float) -> Run | None:
    """Time an external program from file to file. Return None if it is not installed or cannot read the input."""
    output = get_scratch_path("peer.txt")
    output.unlink(missing_ok=True)  # SHD may append
    source = get_hypergraph_path(name)
    if command == ("htcbdd",):  # it requires positive vertices in ascending order
        edges = fs.read_sets(source)
        if 0 in edges.labels:
            return None
        fs.write_sets(edges, source := get_scratch_path("ascending.dat"))
    run = measure_program(*command, source, output, limit=limit)
    return run and Run(run.seconds, run.finished, compute_file_digest(output) if run.finished else None)


def measure_shd(name: str, limit: float) -> Run | None:
    """Return the faster of SHD's two algorithms."""
    first = measure_peer(name, "shd", "D_", limit=limit)
    second = first and measure_peer(name, "shd", "0_", limit=first.seconds + 0.1)
    return second if second and second.finished and second.seconds < first.seconds else first


def compare_with_shd(title: str, names: Sequence[str]) -> Table:
    table, speedups = Table(title, ["instance", "transversals", "default", *_OTHER_BACKENDS, "SHD", "x SHD"]), []
    for name in names:
        default = measure_backend("default", name)
        count = get_scratch_path("transversals.txt").read_bytes().count(b"\n")
        other_runs = measure_other_backends(default, name, _OTHER_BACKENDS)
        shd = measure_shd(name, compute_peer_timeout(default, _SHD_TIMEOUT))
        check_agreement(name, *(run and run.value for run in [default, *other_runs, shd]))
        # The machine's speed drifts, so both sides get a second round, and each keeps its faster one.
        default = min(default, measure_backend("default", name), key=lambda run: run.seconds)
        shd = shd and min(shd, measure_shd(name, shd.seconds) or shd, key=lambda run: run.seconds)
        speedups.append(compute_speedup(shd, default))
        table.add(name, count, default, *other_runs, shd, speedups[-1])
    table.notes.append(summarize_speedups("Against SHD", speedups))
    return table


def compare_with_dl() -> Table:
    table, speedups = Table("Border-Diff, seconds", ["instance", "border-diff", "DL", "x DL"]), []
    for name in _DL_INSTANCES:
        border_diff = measure_backend("border-diff", name)
        peer = measure_peer(name, "DL", limit=compute_peer_timeout(border_diff, PEER_TIMEOUT))
        check_agreement(name, border_diff.value, peer and peer.value)
        speedups.append(compute_speedup(peer, border_diff))
        table.add(name, border_diff, peer, speedups[-1])
    table.notes.append(summarize_speedups("Against DL", speedups))
    return table


def run() -> list[Table]:
    return [
        compare_with_shd("The suite, seconds", SUITE),
        compare_with_shd("Other inputs of the same kinds, seconds", HELD_OUT[:8]),
        compare_with_dl(),
    ]
