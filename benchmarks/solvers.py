"""`sat` against Hitman and clasp, and `cp-sat` against a direct CP-SAT model."""

import functools
from collections.abc import Callable
from pathlib import Path

import fibad_solver as fs
from benchmarks.harness import (
    Run,
    Table,
    check_agreement,
    compute_peer_timeout,
    compute_speedup,
    get_scratch_path,
    measure,
    summarize_speedups,
)
from benchmarks.suite import compute_file_digest, get_hypergraph_path
from fibad_solver.dualization import driver
from fibad_solver.dualization.backends.solver.backend import compute_median_part_edges
from fibad_solver.dualization.registry import make_backend

Sets = list[list[int]]

INSTANCES = (
    "chess 1598 f",
    "chess 1279 g",
    "mushroom 162 f",
    "mushroom 162 g",
    "mushroom 41 f",
    "connect 20000 g",
    "win1600",
    "lose800",
    "SDTH402",
    "SDFP37",
    "dualmatching32",
)
UNSPLIT_INSTANCES = ("chess 1598 f", "mushroom 162 f", "mushroom 162 g", "connect 20000 g", "win1600")
CP_SAT_INSTANCES = ("chess 2237 f", "mushroom 812 g", "win400")

_OUTLIERS = ("SDFP37", "dualmatching32")
"""These split into nearly trivial subproblems, so they are left out of the mean against Hitman."""
_MAX_MEAN_EDGE_SIZE_FOR_BT = 30
"""On longer edges clasp's mode `bt` spends minutes on preprocessing, so only `domRec` runs."""


def solve_with_hitman(edges: Sets) -> Sets:
    from pysat.examples.hitman import Hitman

    with Hitman(bootstrap_with=edges, htype="sat", solver="mgh") as solver:
        return list(solver.enumerate())


def solve_with_clasp(mode: str, edges: Sets) -> Sets:
    """Encode each edge as a disjunctive fact for the mode `bt`, or as a constraint for `domRec`.

    The rules go directly to clingo's backend, so that no time is spent on parsing or grounding.
    """
    import clingo

    heuristic = ["--heuristic=Domain", "--dom-mod=5,16"] if mode == "domRec" else []
    control = clingo.Control(["0", f"--enum-mode={mode}", *heuristic])
    vertex_by_symbol = {clingo.Function("x", [clingo.Number(vertex)]): vertex for vertex in set().union(*edges)}
    with control.backend() as backend:
        atoms = {vertex: backend.add_atom(symbol) for symbol, vertex in vertex_by_symbol.items()}
        if mode == "domRec":
            backend.add_rule(list(atoms.values()), choice=True)
        for edge in edges:
            if mode == "domRec":
                backend.add_rule([], [-atoms[vertex] for vertex in edge])
            else:
                backend.add_rule([atoms[vertex] for vertex in edge])
    transversals: Sets = []
    control.solve(
        on_model=lambda model: transversals.append([vertex_by_symbol[symbol] for symbol in model.symbols(atoms=True)])
    )
    return transversals


def solve_with_direct_cp_sat(edges: Sets) -> Sets:
    """One model of the whole hypergraph, with a fully defined "hit exactly once" variable per edge."""
    from ortools.sat.python import cp_model

    model, transversals = cp_model.CpModel(), []
    selected = {vertex: model.new_bool_var("") for vertex in sorted(set().union(*edges))}
    minimality_clauses = {vertex: [~variable] for vertex, variable in selected.items()}
    for edge in edges:
        is_hit_once, hits = model.new_bool_var(""), cp_model.LinearExpr.sum([selected[vertex] for vertex in edge])
        model.add_bool_or([selected[vertex] for vertex in edge])
        model.add(hits <= 1).only_enforce_if(is_hit_once)
        model.add(hits >= 2).only_enforce_if(~is_hit_once)
        for vertex in edge:
            minimality_clauses[vertex].append(is_hit_once)
    for clause in minimality_clauses.values():
        model.add_bool_or(clause)

    class Collector(cp_model.CpSolverSolutionCallback):
        def on_solution_callback(self) -> None:
            transversals.append(
                [vertex for vertex, value in zip(selected, self.response_proto.solution, strict=False) if value]
            )

    solver = cp_model.CpSolver()
    solver.parameters.enumerate_all_solutions, solver.parameters.num_workers = True, 1
    solver.solve(model, Collector())
    return transversals


def measure_peer(name: str, solve: Callable[[Sets], Sets], limit: float) -> Run:
    """Time a peer once, from file to file. `Run.value` is the digest of its result."""
    input_path, warm_up_input, output_path = (
        get_hypergraph_path(name),
        get_hypergraph_path("lose100"),
        get_scratch_path("peer.txt"),
    )

    def run_job(path: Path, max_edges: int | None = None) -> None:
        transversals = solve([list(map(int, line.split())) for line in path.read_text().splitlines()[:max_edges]])
        output_path.write_text("".join(" ".join(map(str, members)) + "\n" for members in transversals))

    run = measure(lambda: run_job(input_path), warm_up=lambda: run_job(warm_up_input, 3), limit=limit, runs=1)
    return Run(run.seconds, True, compute_file_digest(output_path)) if run.finished else run


def measure_backend(name: str, spec: str) -> tuple[Run, tuple[object, ...]]:
    """Time a backend like a peer. Also return its subproblem count, their median edge count, and its conflicts."""
    input_path, output_path = get_hypergraph_path(name), get_scratch_path("backend.txt")

    def run_job(edges: fs.SetFamily, backend: str) -> tuple[object, ...]:
        budget = fs.Budget()
        fs.write_sets(driver.collect_transversals(fs.make_problem(edges), make_backend(backend), budget), output_path)
        return budget.statistics["parts"], compute_median_part_edges(budget.statistics), budget.statistics["conflicts"]

    def warm_up() -> None:
        for warm_up_input in ("dualmatching20", "win100"):  # splitting these loads every kernel
            run_job(fs.read_sets(get_hypergraph_path(warm_up_input)), f"{spec.partition(':')[0]}:split=100")

    run = measure(lambda: run_job(fs.read_sets(input_path), spec), warm_up=warm_up, limit=20, runs=1)
    return (Run(run.seconds, True, compute_file_digest(output_path)), run.value) if run.finished else (run, (None,) * 3)


def compute_expected_digest(name: str) -> str:
    return fs.transversals(fs.read_sets(get_hypergraph_path(name)), backend="mmcs").digest


def benchmark_sat(names: tuple[str, ...] = INSTANCES) -> Table:
    header = ["instance", "sat", "parts", "median edges", "conflicts", "Hitman", "x Hitman", "clasp", "x clasp"]
    table, hitman_speedups, clasp_speedups = Table("SAT, seconds", header), {}, {}
    for name in names:
        backend_run, statistics = measure_backend(name, "sat")
        hitman_run = measure_peer(name, solve_with_hitman, compute_peer_timeout(backend_run, 1))
        clasp_run = Run(compute_peer_timeout(backend_run, 1), finished=False)
        for mode in ("bt", "domRec")[fs.read_sets(get_hypergraph_path(name)).mean_size > _MAX_MEAN_EDGE_SIZE_FOR_BT :]:
            run = measure_peer(name, functools.partial(solve_with_clasp, mode), clasp_run.seconds)
            clasp_run = run if run.finished else clasp_run
        check_agreement(name, compute_expected_digest(name), backend_run.value, hitman_run.value, clasp_run.value)
        hitman_speedups[name] = compute_speedup(hitman_run, backend_run)
        clasp_speedups[name] = compute_speedup(clasp_run, backend_run)
        table.add(name, backend_run, *statistics, hitman_run, hitman_speedups[name], clasp_run, clasp_speedups[name])
    typical_speedups = [speedup for name, speedup in hitman_speedups.items() if name not in _OUTLIERS]
    table.notes.append(
        f"{summarize_speedups('Against Hitman, without SDFP37 and dualmatching32', typical_speedups)} "
        f"{summarize_speedups('Against the faster mode of clasp', clasp_speedups.values())}"
    )
    return table


def benchmark_unsplit_sat(names: tuple[str, ...] = UNSPLIT_INSTANCES) -> Table:
    table = Table("SAT with split=off, seconds", ["instance", "sat"])
    for name in names:
        backend_run, _ = measure_backend(name, "sat:split=off")
        check_agreement(name, compute_expected_digest(name), backend_run.value)
        table.add(name, backend_run)
    return table


def benchmark_cp_sat(names: tuple[str, ...] = CP_SAT_INSTANCES) -> Table:
    header = ["instance", "cp-sat", "parts", "median edges", "conflicts", "direct", "x direct"]
    table = Table("CP-SAT, seconds", header)
    for name in names:
        backend_run, statistics = measure_backend(name, "cp-sat")
        direct_run = measure_peer(name, solve_with_direct_cp_sat, compute_peer_timeout(backend_run, 1))
        check_agreement(name, compute_expected_digest(name), backend_run.value, direct_run.value)
        table.add(name, backend_run, *statistics, direct_run, compute_speedup(direct_run, backend_run))
    return table


def run() -> list[Table]:
    return [benchmark_sat(), benchmark_unsplit_sat(), benchmark_cp_sat()]
