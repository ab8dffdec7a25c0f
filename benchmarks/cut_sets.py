"""The default backend on cut sets and sparse graphs: enumeration against HTC-BDD, and counting against Graphillion."""

import csv
import importlib.util
import itertools
import random

import fibad_solver as fs
from benchmarks.harness import (
    DATA,
    Run,
    Table,
    check_agreement,
    compute_peer_timeout,
    compute_speedup,
    get_scratch_path,
    measure,
    summarize_speedups,
)
from benchmarks.suite import get_hypergraph_path
from benchmarks.transversals import (
    PEER_TIMEOUT,
    measure_backend,
    measure_in_process,
    measure_other_backends,
    measure_peer,
)
from fibad_solver.core.set_algebra import select_minimal_sets
from fibad_solver.sat.generate import shuffle_hypergraph

_ENUMERATED_INSTANCES = ("isp9606", "das9206", "das9201", "isp9601", "edfpa15p", "baobab1", "ecoli_growth")
_TREE_SEEDS = (0, 1, 2)


def write_fault_tree(seed: int, event_count: int = 120) -> str:
    """Write the minimal cut sets of a random fault tree with shared events and gates, and return their name.

    It is the first tree drawn that has 3,000 to 30,000 cut sets, and 10,000 to 500,000 path sets.
    """
    rng, name = random.Random(seed), f"tree{seed}"

    def generate_gate(size: int, is_or: bool) -> list[frozenset[int]]:
        if size == 1:
            if generated_gates and rng.random() < 0.3:
                return rng.choice(generated_gates[-rng.choice([10, 40, 1000]) :])
            cut_sets = [frozenset([len(generated_gates) + 1])]
        else:
            boundaries = sorted(rng.sample(range(1, size), min(size, rng.randint(2, 5 if is_or else 3)) - 1))
            child_ranges = itertools.pairwise([0, *boundaries, size])
            cut_sets, *others = [
                generate_gate(end - start, not is_or or rng.random() < 0.3) for start, end in child_ranges
            ]
            for other in others:
                if not is_or and len(cut_sets) * len(other) > 100_000:
                    raise OverflowError
                joined = cut_sets + other if is_or else [left | right for left in cut_sets for right in other]
                cut_sets = list(select_minimal_sets(fs.SetFamily.from_sets(joined), fs.Budget()))
        generated_gates.append(cut_sets)
        return cut_sets

    while not get_scratch_path(f"{name}.dat").exists():
        generated_gates: list[list[frozenset[int]]] = []
        try:
            top = generate_gate(event_count, is_or=True)
        except OverflowError:
            continue
        if 3_000 <= len(top) <= 30_000 and 10_000 <= fs.count_transversals(top) <= 500_000:
            fs.write_sets(top, get_scratch_path(f"{name}.dat"))
    return name


def measure_enumeration(names: list[str]) -> Table:
    header = ["instance", "transversals", "default", "zdd", "mmcs", "HTC-BDD", "x HTC-BDD"]
    table, speedups, finished_speedups = Table("Listing cut sets, file to file, seconds", header), [], []
    for name in names:
        default, count = (
            measure_backend("default", name),
            fs.count_transversals(fs.read_sets(get_hypergraph_path(name))),
        )
        other_runs = measure_other_backends(default, name, ["zdd", "mmcs"])
        peer = measure_peer(name, "htcbdd", limit=compute_peer_timeout(default, PEER_TIMEOUT))
        check_agreement(name, *(run and run.value for run in [default, *other_runs, peer]))
        speedups.append(compute_speedup(peer, default))
        table.add(name, count, default, *other_runs, peer, speedups[-1])
        finished_speedups += [speedups[-1]] if peer and peer.finished else []
    table.notes += [
        summarize_speedups("Against HTC-BDD", speedups),
        summarize_speedups("Where it finished", finished_speedups),
    ]
    return table


def measure_graphillion(name: str, limit: float) -> Run | None:
    if not importlib.util.find_spec("graphillion"):
        return None

    def count_transversals(edges: list[list[int]]) -> int:
        from graphillion import setset

        setset.set_universe(sorted({vertex for edge in edges for vertex in edge}))
        return setset(list(map(set, edges))).hitting().minimal().len()

    edges = fs.read_sets(get_hypergraph_path(name)).to_lists()
    return measure(lambda: count_transversals(edges), warm_up=lambda: count_transversals([[1, 2]]), limit=limit, runs=1)


def measure_count(edges: fs.SetFamily) -> Run:
    """Time a count. Each run gets a new family, so that no cached property is reused."""
    return measure_in_process(lambda: fs.count_transversals(fs.SetFamily(edges.offsets, edges.items, edges.labels)))


def measure_counting(expected_counts: dict[str, int]) -> Table:
    table = Table("Counting, from sets in memory, seconds", ["instance", "transversals", "default", "Graphillion", "x"])
    speedups = []
    for name, count in expected_counts.items():
        default = measure_count(fs.read_sets(get_hypergraph_path(name)))
        peer = measure_graphillion(name, compute_peer_timeout(default, PEER_TIMEOUT))
        check_agreement(name, count, default.value, peer and peer.value)
        speedups.append(compute_speedup(peer, default))
        table.add(name, count, default, peer, speedups[-1])
    table.notes.append(summarize_speedups("Against Graphillion", speedups))
    return table


def measure_sparse_graphs(sizes: tuple[int, ...] = (1_000, 10_000, 50_000)) -> Table:
    table = Table("Sparse graphs", ["job", "vertices", "edges", "seconds", "peak MB"])
    for size in sizes[:2]:
        perrin = [3, 0, 2]  # the number of minimal vertex covers of a cycle
        while len(perrin) <= size:
            perrin.append(perrin[-2] + perrin[-3])
        run = measure_count(shuffle_hypergraph(fs.generate(f"cycle:n={size}"), 0))
        check_agreement("the cycle", run.value, perrin[size])
        table.add("count a shuffled cycle", size, size, run, None)
    for size in sizes:
        edges, small = (fs.generate(f"random:n={n},m={2 * n},size=2,max_size=3,seed=1") for n in (size, 500))
        run = measure(
            lambda edges=edges: fs.transversals(edges, limit=10),
            warm_up=lambda small=small: fs.transversals(small, limit=10),
            summarise=set,
            runs=1,
        )
        edge_sets = list(edges)
        check_agreement(
            "the random graph", 10, sum(_is_minimal_transversal(members, edge_sets) for members in run.value or ())
        )
        table.add("10 transversals of a random graph", size, len(edges), run, run.peak_mb)
    return table


def _is_minimal_transversal(members: frozenset[int], edges: list[frozenset[int]]) -> bool:
    hits = [edge & members for edge in edges]
    return all(hits) and members == {vertex for hit in hits if len(hit) == 1 for vertex in hit}


def run() -> list[Table]:
    with (DATA / "cut-sets.tsv").open(newline="") as file:
        expected_counts = {row["hypergraph"]: int(row["transversals"]) for row in csv.DictReader(file, delimiter="\t")}
    trees = [write_fault_tree(seed) for seed in _TREE_SEEDS]
    names = [*_ENUMERATED_INSTANCES, "baobab3", *(f"{name} shuffled" for name in _ENUMERATED_INSTANCES), *trees]
    return [measure_enumeration(names), measure_counting(expected_counts), measure_sparse_graphs()]
