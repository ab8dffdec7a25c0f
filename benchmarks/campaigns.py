"""`borders_of` against MARCO's loop on one SAT oracle, and the measurement overhead of `compare`.

MARCO_TESTS names the `tests` directory of a checkout of github.com/liffiton/MARCO, whose formulas are then included.
"""

import contextlib
import math
import os
import random
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import numpy as np
from pysat.formula import CNF
from pysat.solvers import Solver

import fibad_solver as fs
from benchmarks.harness import Table, check_agreement, summarize_speedups

Clauses = list[list[int]]
Search = Callable[["SatOracle", int], tuple[Collection[frozenset[int]], bool]]

_SECONDS = 1.5
_SECONDS_PER_CLAUSE = 0.002
"""A large formula gets more time, since one MUS may take a call per clause."""
_TIME_FRACTIONS = (0.25, 0.5, 0.75)
"""If a search finishes a formula, the counts are taken at these fractions of the fastest complete enumeration."""
_MIN_SAMPLE_SECONDS = 0.02
"""A shorter measurement is repeated."""
_SHD_INSTANCES = ("cycle:n=42", "matching:n=38", "dual-matching:n=26", "random:n=50,m=1000,p=0.8,seed=1")
_RANDOM_SHAPES = [(100, 20), (150, 25), (200, 25), (260, 50), (300, 40), (400, 80), (500, 50), (500, 100)]
"""The numbers of clauses and of variables."""


class SatOracle:
    """Decides a subset of the clauses, and returns a core or all clauses that the model satisfies."""

    def __init__(self, clauses: Clauses, seconds: float) -> None:
        self._first_selector = 1 + max(abs(literal) for clause in clauses for literal in clause)
        self._selectors = range(self._first_selector, self._first_selector + len(clauses))
        guarded_clauses = ([*clause, -selector] for clause, selector in zip(clauses, self._selectors, strict=True))
        self._solver = Solver(name="minisat-gh", bootstrap_with=guarded_clauses)
        self._literals = np.array([literal for clause in clauses for literal in clause])
        self._variables = np.abs(self._literals) - 1
        self._starts = np.cumsum([0, *map(len, clauses[:-1])])
        self._end_time = time.process_time() + seconds

    def __call__(self, indices: Collection[int]) -> fs.PredicateResult:
        if time.process_time() > self._end_time:
            raise fs.TimeLimitError("The CPU time is over.")
        if not self._solver.solve([self._first_selector + index for index in sorted(indices)]):
            return fs.PredicateResult(False, [selector - self._first_selector for selector in self._solver.get_core()])
        model = np.array(self._solver.get_model()[: self._first_selector - 1])
        is_satisfied = np.logical_or.reduceat(model[self._variables] == self._literals, self._starts)
        return fs.PredicateResult(True, np.flatnonzero(is_satisfied).tolist())


def run_marco(oracle: SatOracle, clause_count: int) -> tuple[list[frozenset[int]], bool]:
    """Return the MUSes that MARCO's loop finds, and whether it finished.

    Seeds are maximal, so a satisfiable seed needs no growing. Shrinking continues from each core, and skips the clauses
    that a known correction set shows to be necessary in the seed.
    """
    muses, universe, corrections = [], frozenset(range(clause_count)), []
    with Solver(name="minisat-gh") as seeds, contextlib.suppress(fs.TimeLimitError):
        seeds.set_phases(range(1, clause_count + 1))
        while seeds.solve():
            excluded = {-literal - 1 for literal in seeds.get_model() if literal < 0}
            if result := oracle(universe - excluded):
                corrections.append(excluded)
                seeds.add_clause([index + 1 for index in excluded])
                continue
            necessary = {
                min(remaining) for remaining in (other - excluded for other in corrections) if len(remaining) == 1
            }
            core = set(result.witness)
            for index in sorted(core - necessary):
                if index in core and not (result := oracle(core - {index})):
                    core = set(result.witness)
            muses.append(frozenset(core))
            seeds.add_clause([-index - 1 for index in core])
        return muses, True
    return muses, False


def run_borders_of(oracle: SatOracle, clause_count: int, prefer: str | None) -> tuple[fs.SetFamily, bool]:
    try:
        return fs.borders_of(oracle, range(clause_count), prefer=prefer).negative, True
    except fs.TimeLimitError as error:
        return error.partial.negative, False


def generate_unsatisfiable(clause_count: int, variable_count: int, seed: int) -> Clauses:
    rng = random.Random(seed)
    while True:
        clauses = [
            [variable * rng.choice((-1, 1)) for variable in rng.sample(range(1, variable_count + 1), 3)]
            for _ in range(clause_count)
        ]
        with Solver(name="minisat-gh", bootstrap_with=clauses) as solver:
            if not solver.solve():
                return clauses


_SEARCHES: dict[str, Search] = {
    "MARCO": run_marco,
    "default": partial(run_borders_of, prefer=None),
    'prefer="negative"': partial(run_borders_of, prefer="negative"),
}


def time_search(search: Search, clauses: Clauses, seconds: float) -> tuple[Collection[frozenset[int]], float]:
    """Return the MUSes found within `seconds` of CPU time, and the time taken, which is infinite unless it finished."""
    oracle, start = SatOracle(clauses, seconds), time.process_time()
    muses, is_complete = search(oracle, len(clauses))
    return muses, time.process_time() - start if is_complete else math.inf


def count_muses(name: str, clauses: Clauses, sample_seconds: float) -> tuple[list[float], list[float]]:
    """Return each search's number of MUSes in a time in which none finishes, and its seconds to find them all."""
    limit = max(_SECONDS, _SECONDS_PER_CLAUSE * len(clauses))
    results = [time_search(search, clauses, limit) for search in _SEARCHES.values()]
    checker = SatOracle(clauses, math.inf)
    for mus in (mus for muses, _ in results for mus in list(muses)[-1:]):
        check_agreement(name, True, not checker(mus) and all(checker(mus - {index}) for index in mus))
    check_agreement(name, *(set(muses) for muses, seconds in results if seconds < math.inf))
    times = [seconds for _, seconds in results]
    if min(times) == math.inf:
        return [len(muses) for muses, _ in results], times
    repeat_count = int(sample_seconds / min(times))
    for _ in range(repeat_count):
        times = list(map(min, times, (time_search(search, clauses, limit)[1] for search in _SEARCHES.values())))
    limits = [fraction * min(times) for fraction in _TIME_FRACTIONS] * max(1, repeat_count)
    return [
        statistics.fmean(len(time_search(search, clauses, seconds)[0]) for seconds in limits)
        for search in _SEARCHES.values()
    ], times


def compare_with_marco() -> Table:
    modes = list(_SEARCHES)[1:]
    header = ["formula", *_SEARCHES, *(f"x MARCO, {mode}" for mode in modes), "all, MARCO (ms)", "all, default (ms)"]
    table, directory = Table("Minimal unsatisfiable subsets in equal CPU time", header), os.environ.get("MARCO_TESTS")
    groups = {
        "Random 3-SAT": {
            f"{shape[0]} clauses, {shape[1]} variables": [generate_unsatisfiable(*shape, seed=0)]
            for shape in _RANDOM_SHAPES
        },
        "MARCO's formulas": read_marco_formulas(Path(directory)) if directory else {},
    }
    fs.borders_of(lambda items: len(items) < 2, range(3))
    ratios_by_group: dict[str, list[list[float]]] = {group: [] for group in [*groups, "All rows"]}
    for group, formulas_by_name in groups.items():
        for name, formulas in formulas_by_name.items():
            results = [count_muses(name, clauses, _MIN_SAMPLE_SECONDS / len(formulas)) for clauses in formulas]
            counts, times = np.sum(results, axis=0).tolist()
            ratios = [(count + 1) / (counts[0] + 1) for count in counts[1:]]
            table.add(
                name, *counts, *ratios, *(1000 * seconds if seconds < math.inf else None for seconds in times[:2])
            )
            ratios_by_group[group].append(ratios)
            ratios_by_group["All rows"].append(ratios)
    for group, rows in ratios_by_group.items():
        table.notes += [
            summarize_speedups(f"{group}, {mode}", (row[index] for row in rows)) for index, mode in enumerate(modes)
        ]
    table.notes.append(
        f"A search has {_SECONDS} s, or {_SECONDS_PER_CLAUSE} s per clause if more. If one finishes, each count is the "
        "mean at a quarter, a half and three quarters of the fastest complete enumeration, and the last columns have "
        "the times to find all. A ratio adds 1 to both counts, since some are 0."
        + ("" if directory else " MARCO_TESTS is not set, so MARCO's formulas are missing.")
    )
    return table


def read_marco_formulas(directory: Path) -> dict[str, list[Clauses]]:
    """Return each formula by name. The hundred formulas of 3sat_n10 are one row."""
    paths = {path.name: [path] for path in sorted(directory.glob("*.cnf"))}
    paths["3sat_n10"] = sorted(directory.glob("3sat_n10/*.cnf"))
    return {name: [CNF(from_file=str(path)).clauses for path in group] for name, group in paths.items()}


def time_shd(input_path: Path, output_path: Path) -> tuple[float, float]:
    """Return the elapsed and the CPU seconds of SHD alone."""
    output_path.unlink(missing_ok=True)
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(["shd", "D_", input_path, output_path], check=True, capture_output=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare_shd_timings() -> Table:
    header = ["instance", "alone", "exec:", "ratio", "ratio of CPU times"]
    table = Table("SHD alone and through exec:, the minimum seconds of five alternating runs", header)
    for spec in _SHD_INSTANCES if shutil.which("shd") else ():
        alone_times, exec_times = [], []
        with tempfile.TemporaryDirectory() as directory:
            input_path, output_path = Path(directory, "input.dat"), Path(directory, "output.dat")
            fs.write_sets(edges := fs.generate(spec), input_path)
            for _ in range(5):
                alone_times.append(time_shd(input_path, output_path))
                (row,) = fs.compare(edges, ["exec:shd D_ {input} {output}"]).rows
                exec_times.append((row["seconds"], row["cpu_seconds"]))
            check_agreement(spec, output_path.read_bytes().count(b"\n"), fs.count_transversals(edges), row["answers"])
        alone, through_exec = np.min(alone_times, axis=0), np.min(exec_times, axis=0)
        table.add(spec, alone[0], through_exec[0], *(through_exec / alone))
    return table


def measure_campaign_overhead() -> Table:
    table = Table("The overhead of a campaign", ["runs", "elapsed seconds", "measured seconds", "overhead per run"])
    start = time.perf_counter()
    rows = fs.compare(fs.generate("cycle:n=26"), ["mmcs", "zdd", "sat", "border-diff"], repeats=10).rows
    elapsed, measured = time.perf_counter() - start, sum(row["seconds"] for row in rows)
    table.add(len(rows), elapsed, measured, (elapsed - measured) / len(rows))
    return table


def run() -> list[Table]:
    return [compare_with_marco(), compare_shd_timings(), measure_campaign_overhead()]
