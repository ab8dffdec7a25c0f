"""Every encoding, unsplit and split, and every solver, compared with `border-diff`, without and with delta."""

import time
from collections.abc import Sequence
from typing import Any, get_args

import fibad_solver as fs
from benchmarks.harness import Run, Table, check_agreement
from benchmarks.suite import get_hypergraph_path
from fibad_solver.sat.encodings.protocol import ENCODINGS
from fibad_solver.sat.solvers.sat import SolverName

Grid = dict[str, dict[str, Run]]
"""The runs by backend, and then by instance."""

_TIMEOUT = 1
_REPEAT_BELOW = 0.15
"""A run shorter than this many seconds is made three times, and the fastest is reported."""
_INSTANCES = ("chess 2237 f", "win400", "SDFP23", "mushroom 162 g", "TH300", "das9206")
"""The first three have many transversals for their size, and the last three have few."""
_REFERENCE = "border-diff"


def measure_spec(edges: fs.SetFamily, spec: str, **options: Any) -> Run:
    """Time `fs.transversals` on edges in memory. It runs in this process, because there are hundreds of runs."""
    runs: list[Run] = []
    while not runs or (len(runs) < 3 and runs[0].seconds < _REPEAT_BELOW):
        start = time.perf_counter()
        try:
            result = fs.transversals(edges, backend=spec, time_limit=_TIMEOUT, **options)
        except fs.TimeLimitError:
            return Run(_TIMEOUT, finished=False)
        runs.append(Run(time.perf_counter() - start, value=result.digest))
    return min(runs, key=lambda run: run.seconds)


def measure_grid(title: str, specs: Sequence[str], names: Sequence[str], **options: Any) -> tuple[Table, Grid]:
    instances = {name: fs.read_sets(get_hypergraph_path(name)) for name in names}
    expected = {name: fs.transversals(edges, **options) for name, edges in instances.items()}
    table, runs = Table(title, ["backend", *names]), Grid()
    table.add("edges", *map(len, instances.values()))
    table.add("transversals", *map(len, expected.values()))
    for spec in specs:
        fs.transversals(fs.generate("self-dual-fano:n=16"), backend=spec, **options)  # loads kernels and libraries
        runs[spec] = {name: measure_spec(edges, spec, **options) for name, edges in instances.items()}
        for name, run in runs[spec].items():
            check_agreement(f"{name} by {spec}", run.value, expected[name].digest)
        table.add(f"`{spec}`", *runs[spec].values())
    return table, runs


def compare_with_border_diff(runs: Grid, names: Sequence[str]) -> Table:
    header = ["instance", _REFERENCE, "best unsplit solver", "seconds", "x", "best split solver", "seconds", "x"]
    table = Table("The best solver against Border-Diff", header)
    for name in names:
        cells: list[object] = []
        for split in ("split=off", "split=on"):
            best = min((spec for spec in runs if spec.endswith(split)), key=lambda spec: runs[spec][name].seconds)
            run = runs[best][name]
            cells += [
                f"`{best.rpartition(',')[0]}`" if run.finished else None,
                run,
                _format_ratio(runs[_REFERENCE][name], run),
            ]
        table.add(name, runs[_REFERENCE][name], *cells)
    table.notes.append("A ratio above 1 means that the solver is faster.")
    return table


def compare_split_modes(runs: Grid, names: Sequence[str]) -> Table:
    table = Table("How many times faster splitting makes `sat`", ["encoding", *names])
    for encoding in ENCODINGS:
        unsplit_runs, split_runs = (runs[f"sat:encoding={encoding},split={split}"] for split in ("off", "on"))
        table.add(f"`{encoding}`", *(_format_ratio(unsplit_runs[name], split_runs[name]) for name in names))
    return table


def _format_ratio(slow: Run, fast: Run) -> str | None:
    """Format `slow / fast`. One timeout makes it a bound, and two make it None."""
    bound = "" if slow.finished == fast.finished else ">" if fast.finished else "<"
    return f"{bound}{Run(slow.seconds / fast.seconds)}" if slow.finished or fast.finished else None


def run(names: Sequence[str] = _INSTANCES) -> list[Table]:
    encodings = [
        f"{backend}:encoding={encoding},split={split}"
        for backend in ("sat", "cp-sat")
        for encoding in ENCODINGS
        for split in ("off", "on")
    ]
    delta_specs = [
        "mmcs",
        "mtminer",
        *(f"sat:cardinality={cardinality}" for cardinality in ("seqcounter", "totalizer", "network")),
        "sat:cardinality=native,solver=minicard",
        "cp-sat",
    ]
    table, runs = measure_grid("Encodings and solvers, seconds", [_REFERENCE, "mmcs", "mtminer", *encodings], names)
    solvers = [f"sat:solver={solver}" for solver in get_args(SolverName)]
    return [
        table,
        compare_with_border_diff(runs, names),
        compare_split_modes(runs, names),
        measure_grid("SAT solvers, seconds", solvers, names[:2])[0],
        measure_grid("Delta 2, seconds", delta_specs, ["chess 2237 f", "mushroom 1625 f"], delta=2)[0],
    ]
