"""The minimum cost of a transversal against Hitman, CP-SAT and HiGHS, and the time to list the cheapest k."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import fibad_solver as fs
from benchmarks.harness import (
    DATA,
    Table,
    check_agreement,
    compute_peer_timeout,
    compute_speedup,
    measure,
    summarize_speedups,
)

_PEER_TIMEOUT_SECONDS = 1.5


class CoverInstance(NamedTuple):
    edges: list[list[int]]
    weights: dict[int, int] | None = None
    delta: int = 0

    @property
    def costs(self) -> dict[int, int]:
        return self.weights or dict.fromkeys(sorted(set().union(*self.edges)), 1)


def solve_with_fibad(problem: CoverInstance) -> float:
    minimum = fs.minimum_transversal(problem.edges, weights=problem.weights, delta=problem.delta)
    assert minimum.optimal
    return minimum.cost


def solve_with_hitman(problem: CoverInstance) -> int:
    from pysat.examples.hitman import Hitman

    if problem.delta:
        return solve_with_rc2(problem)
    with Hitman(bootstrap_with=problem.edges, weights=problem.weights, htype="sorted") as solver:
        return sum(map(problem.costs.__getitem__, solver.get()))


def solve_with_rc2(problem: CoverInstance) -> int:
    """Use Hitman's MaxSAT solver directly: Hitman has no zero-cost variables, which `delta` needs."""
    from pysat.card import CardEnc
    from pysat.examples.rc2 import RC2, RC2Stratified
    from pysat.formula import WCNF

    formula, first_miss_variable = WCNF(), max(problem.costs) + 1
    formula.extend([[*edge, missed] for missed, edge in enumerate(problem.edges, first_miss_variable)])
    formula.extend(
        CardEnc.atmost(
            list(range(first_miss_variable, first_miss_variable + len(problem.edges))), problem.delta
        ).clauses
    )
    formula.extend([[-vertex] for vertex in problem.costs], weights=list(problem.costs.values()))
    with (RC2Stratified if problem.weights else RC2)(formula) as solver:
        solver.compute()
        return solver.cost


def solve_with_cp_sat(problem: CoverInstance) -> int:
    from ortools.sat.python import cp_model

    model, costs = cp_model.CpModel(), problem.costs
    vertex_variables = {vertex: model.new_bool_var("") for vertex in costs}
    missed = [[model.new_bool_var("")] if problem.delta else [] for _ in problem.edges]
    for edge, miss_literals in zip(problem.edges, missed, strict=True):
        model.add_bool_or([vertex_variables[vertex] for vertex in edge] + miss_literals)
    if problem.delta:
        model.add(sum(itertools.chain(*missed)) <= problem.delta)
    model.minimize(cp_model.LinearExpr.weighted_sum(list(vertex_variables.values()), list(costs.values())))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.linearization_level = 1, 2
    assert solver.solve(model) == cp_model.OPTIMAL
    return round(solver.objective_value)


def solve_with_highs(problem: CoverInstance) -> int:
    from scipy import optimize, sparse

    column_by_vertex = {vertex: index for index, vertex in enumerate(problem.costs)}
    cells = [(row, column_by_vertex[vertex]) for row, edge in enumerate(problem.edges) for vertex in edge]
    matrix, costs, constraints = (
        sparse.csr_array((np.ones(len(cells)), np.transpose(cells))),
        [*problem.costs.values()],
        [],
    )
    if problem.delta:
        matrix, costs = sparse.hstack([matrix, sparse.eye(len(problem.edges))]), costs + [0] * len(problem.edges)
        constraints = [optimize.LinearConstraint(np.arange(len(costs)) >= len(column_by_vertex), ub=problem.delta)]
    constraints.append(optimize.LinearConstraint(matrix, lb=1))
    result = optimize.milp(costs, integrality=1, bounds=(0, 1), constraints=constraints, options={"mip_rel_gap": 0})
    assert result.success
    return round(result.fun)


PEERS: dict[str, Callable[[CoverInstance], int]] = {
    "Hitman": solve_with_hitman,
    "CP-SAT": solve_with_cp_sat,
    "HiGHS": solve_with_highs,
}


def load_instance(name: str) -> CoverInstance:
    source = next(path for path in (DATA / "optimum").glob(f"{name}.*") if path.suffix != ".weights")
    edges, weights_path = fs.read_sets(source).to_lists(), source.with_suffix(".weights")
    if not weights_path.exists():
        return CoverInstance(edges)
    weights = {int(vertex): int(cost) for vertex, cost in map(str.split, weights_path.read_text().splitlines())}
    return CoverInstance(edges, {vertex: weights[vertex] for vertex in sorted(set().union(*edges))})


def generate_instance(
    parameters: str, max_weight: int | None = None, delta: int = 0, min_weight: int = 1
) -> CoverInstance:
    edges, rng = fs.generate(f"random:{parameters},seed=1").drop_unused_labels(), random.Random(1)
    weights = max_weight and {vertex: rng.randint(min_weight, max_weight) for vertex in edges.labels}
    return CoverInstance(edges.to_lists(), weights, delta)


def generate_road_network(side: int) -> CoverInstance:
    """Return the dominating set problem of a square grid without 15% of its streets: the density of bremen150."""
    rng, neighborhoods = random.Random(1), {vertex: [vertex] for vertex in range(1, side * side + 1)}
    for vertex in neighborhoods:
        for neighbor in [vertex + side, vertex + 1] if vertex % side else [vertex + side]:
            if neighbor in neighborhoods and rng.random() < 0.85:
                neighborhoods[vertex].append(neighbor)
                neighborhoods[neighbor].append(vertex)
    return CoverInstance(list(neighborhoods.values()))


def iter_instances() -> Iterator[tuple[str, CoverInstance]]:
    for name in ("scp41", "scp51", "scpa1", "scpb1", "bremen150", "bremen250"):
        yield name, load_instance(name)
    yield "road network, 196 vertices", generate_road_network(14)
    for parameters, max_weight, delta in [
        ("n=200,m=150,size=5", 100, 0),
        ("n=200,m=400,size=5", 100, 0),
        ("n=200,m=600,size=2", 100, 0),
        ("n=3000,m=1500,size=4", 100, 0),
        ("n=100,m=100,size=5", None, 0),
        ("n=40,m=300,size=8", None, 0),
        ("n=200,m=350,size=2,max_size=3", None, 0),
        ("n=1000,m=1600,size=2", None, 0),
        ("n=200,m=150,size=5", 100, 5),
        ("n=200,m=300,size=5", 100, 20),
        ("n=60,m=120,size=4", None, 3),
    ]:
        name_parts = [parameters, *[f"weights 1 to {max_weight}"] * bool(max_weight), *[f"delta {delta}"] * bool(delta)]
        yield ", ".join(name_parts), generate_instance(parameters, max_weight, delta)


def benchmark_minimum_cost(rows: Iterable[tuple[str, CoverInstance]]) -> Table:
    table = Table("The least cost, seconds", ["instance", "cost", "fibad", *PEERS, "speedup over the best"])
    # The warm-up reaches every optimizer, so that no kernel or solver is loaded during the measurement.
    large, small = generate_instance("n=2000,m=900,size=5", 100), generate_instance("n=20,m=30,size=3", 9, 1)
    ratios = {name: [] for name in PEERS}
    for name, problem in rows:
        fibad_run = measure(
            partial(solve_with_fibad, problem),
            warm_up=lambda: [solve_with_fibad(instance) for instance in (large, load_instance("bremen250"))],
            limit=20,
        )
        timeout = compute_peer_timeout(fibad_run, _PEER_TIMEOUT_SECONDS)
        peer_runs = {
            peer: measure(partial(solve, problem), warm_up=partial(solve, small), limit=timeout, runs=1)
            for peer, solve in PEERS.items()
        }
        check_agreement(name, fibad_run.value, *(run.value for run in peer_runs.values()))
        for peer, run in peer_runs.items():
            ratios[peer].append(compute_speedup(run, fibad_run))
        best_run = min(peer_runs.values(), key=lambda run: run.seconds)
        table.add(name, fibad_run.value, fibad_run, *peer_runs.values(), compute_speedup(best_run, fibad_run))
    table.notes.append(" ".join(summarize_speedups(f"Against {peer}", ratios[peer]) for peer in PEERS))
    return table


def benchmark_cheapest_k(rows: Iterable[tuple[str, CoverInstance, int]]) -> Table:
    table = Table("The cheapest k, seconds", ["instance", "k", "fibad"])

    def create_enumeration(problem: CoverInstance, count: int) -> Callable[[], list[int]]:
        edges, weights, delta = problem.edges, problem.costs, problem.delta

        def list_costs() -> list[int]:
            transversals = fs.transversals(edges, weights=weights, delta=delta, limit=count)
            return transversals.sum_per_set(np.array([weights[label] for label in transversals.labels])).tolist()

        return list_costs

    warm_up = create_enumeration(generate_instance("n=80,m=150,size=2,max_size=3"), 300)
    for name, problem, count in rows:
        table.add(name, count, measure(create_enumeration(problem, count), warm_up=warm_up, limit=20, runs=2))
    return table


def iter_enumeration_instances() -> Iterator[tuple[str, CoverInstance, int]]:
    yield "scp41", load_instance("scp41"), 1_000
    yield "bremen250", load_instance("bremen250"), 1_000
    yield "matching:n=40", CoverInstance(fs.generate("matching:n=40").to_lists()), 20_000
    yield "n=30,m=60,size=4", generate_instance("n=30,m=60,size=4"), 20_000
    yield "n=40,m=60,size=4, weights 0 to 3", generate_instance("n=40,m=60,size=4", 3, min_weight=0), 10_000
    yield "n=60,m=60,size=4, weights 1 to 100, delta 2", generate_instance("n=60,m=60,size=4", 100, 2), 1_000


def benchmark_components() -> Table:
    """Time ordered enumeration on disconnected hypergraphs, and check the sizes against the known ones."""
    table = Table("The smallest k of a disconnected hypergraph, seconds", ["instance", "k", "results", "fibad"])

    def list_sizes(edges: fs.SetFamily, **options: object) -> list[int]:
        return fs.transversals(edges, order="smallest", **options).sizes.tolist()

    def build_triangles(edge_count: int) -> fs.SetFamily:
        return fs.SetFamily.from_sets([vertex, vertex - vertex % 3 + (vertex + 1) % 3] for vertex in range(edge_count))

    ten_components = fs.read_sets(DATA / "small-inputs" / "ten_components.txt")
    rows = [("ten_components, requiring 40", ten_components, {"limit": 1, "required": [40]}, [])]
    rows += [
        (f"triangles, {count:,} edges", build_triangles(count), {"limit": 3}, [count // 3 * 2] * 3)
        for count in (3_000, 30_000)
    ]
    for name, edges, options, expected_sizes in rows:
        warm_up = partial(list_sizes, ten_components, limit=3)
        fibad_run = measure(partial(list_sizes, edges, **options), warm_up=warm_up, limit=20, runs=2)
        check_agreement(name, fibad_run.value, expected_sizes)
        table.add(name, options["limit"], len(expected_sizes), fibad_run)
    return table


def run() -> list[Table]:
    return [
        benchmark_minimum_cost(iter_instances()),
        benchmark_cheapest_k(iter_enumeration_instances()),
        benchmark_components(),
    ]
