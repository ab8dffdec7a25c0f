"""The minimum cost on every fifth public instance of the exact hitting set track of PACE 2025, against two peers.

FIBAD_PACE must name the directory hs/exact of https://github.com/MarioGrobler/PACE2025-instances. Most runs end at the
time limit, so two instances run at a time if there are two cores.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import loky

import fibad_solver as fs
from benchmarks.harness import Run, Table, check_agreement, measure
from benchmarks.minimum import CoverInstance, load_instance, solve_with_cp_sat, solve_with_fibad

_TIMEOUT_SECONDS = 10


def solve_with_adaptive_rc2(problem: CoverInstance) -> int:
    from pysat.examples.rc2 import RC2
    from pysat.formula import WCNF

    formula = WCNF()
    formula.extend(problem.edges)
    formula.extend([[-vertex] for vertex in problem.costs], weights=list(problem.costs.values()))
    with RC2(formula, adapt=True) as solver:
        solver.compute()
        return solver.cost


def measure_solvers(path: Path) -> tuple[Run, Run, Run | None]:
    """Time fibad and RC2, and CP-SAT if RC2 times out."""
    problem, small = CoverInstance(fs.read_sets(path).to_lists()), load_instance("bremen150")

    def measure_solver(solve: Callable[[CoverInstance], float]) -> Run:
        return measure(partial(solve, problem), warm_up=partial(solve, small), limit=_TIMEOUT_SECONDS, runs=1)

    fibad_run, rc2_run = measure_solver(solve_with_fibad), measure_solver(solve_with_adaptive_rc2)
    return fibad_run, rc2_run, None if rc2_run.finished else measure_solver(solve_with_cp_sat)


def run() -> list[Table]:
    if not (directory := os.environ.get("FIBAD_PACE")):
        print(
            "Skipped pace: set FIBAD_PACE to hs/exact of github.com/MarioGrobler/PACE2025-instances.", file=sys.stderr
        )
        return []
    solve_with_fibad(load_instance("bremen250"))  # compiles the kernels
    table = Table("PACE 2025 exact hitting set, seconds", ["instance", "cost", "fibad", "RC2", "CP-SAT"])
    paths = [Path(directory) / f"exact_{number:03}.hgr" for number in range(5, 101, 5)]
    proved_by_fibad, proved_by_peers = set(), set()
    with ThreadPoolExecutor(min(2, loky.cpu_count())) as executor:
        for path, runs in zip(paths, executor.map(measure_solvers, paths), strict=True):
            fibad_cost, *peer_costs = costs = [solver_run and solver_run.value for solver_run in runs]
            check_agreement(path.stem, *costs)
            table.add(path.stem, next(filter(None, costs), None), *runs)
            if fibad_cost:
                proved_by_fibad.add(path)
            if any(peer_costs):
                proved_by_peers.add(path)
    table.notes.append(
        f"Of {len(paths)} instances, fibad proves {len(proved_by_fibad)} within {_TIMEOUT_SECONDS} s. The peers prove "
        f"{len(proved_by_peers)}, including {len(proved_by_peers - proved_by_fibad)} that fibad does not. "
        "CP-SAT runs only where RC2 times out."
    )
    return [table]
