"""An implicit hitting set loop against Hitman, and the number of predicate calls of `borders_of`."""

import random
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import fibad_solver as fs
from benchmarks.harness import (
    DATA,
    Run,
    Table,
    check_agreement,
    compute_peer_timeout,
    compute_speedup,
    measure,
    summarize_speedups,
)

_TIMEOUT_SECONDS = 3

GetTransversal = Callable[[], Iterable[int] | None]
AddEdge = Callable[[list[int]], None]


class HiddenHypergraph(NamedTuple):
    """Edges that the loop adds one at a time, each when a transversal misses it."""

    edges: list[list[int]]
    masks: dict[int, int]
    """The edges of each vertex as a bit mask, so that finding a missed edge takes little time."""
    weights: dict[int, int] | None

    @staticmethod
    def generate(spec: str, max_weight: int | None) -> "HiddenHypergraph":
        return HiddenHypergraph.from_edges(fs.generate(spec).to_lists(), max_weight)

    @staticmethod
    def from_edges(edges: list[list[int]], max_weight: int | None = None) -> "HiddenHypergraph":
        rng = random.Random(0)
        masks = dict.fromkeys(sorted(set().union(*edges)), 0)
        for edge_index, edge in enumerate(edges):
            for vertex in edge:
                masks[vertex] |= 1 << edge_index
        return HiddenHypergraph(edges, masks, max_weight and {vertex: rng.randint(1, max_weight) for vertex in masks})


def run_loop(hidden: HiddenHypergraph, get_transversal: GetTransversal, add_edge: AddEdge) -> tuple[int, int | None]:
    """Return the number of rounds, and the final cost if there are weights."""
    edges, masks, weights = hidden
    rounds, all_edges = 0, (1 << len(edges)) - 1
    while True:
        transversal, hit_edges, rounds = get_transversal(), 0, rounds + 1
        for vertex in transversal:
            hit_edges |= masks[vertex]
        if hit_edges == all_edges:
            return rounds, weights and sum(map(weights.get, transversal))
        add_edge(edges[(all_edges ^ hit_edges).bit_length() - 1])


def run_hitman(hidden: HiddenHypergraph) -> tuple[int, int | None]:
    from pysat.examples.hitman import Hitman

    settings = {"htype": "sorted"} if hidden.weights else {"htype": "sat", "solver": "mgh"}
    with Hitman(**settings) as solver:
        return run_loop(hidden, solver.get, lambda edge: solver.hit(edge, hidden.weights))


def run_fibad(hidden: HiddenHypergraph) -> tuple[int, int | None]:
    search = fs.IncrementalTransversals(weights=hidden.weights)
    return run_loop(hidden, search.__next__, search.add_edge)


def benchmark_loops(title: str, rows: list[tuple[str, int | None]]) -> Table:
    header = [
        "hidden edges",
        "weights",
        "rounds",
        "fibad",
        "Hitman's rounds",
        "Hitman",
        "speedup",
        "speedup per round",
    ]
    table, ratios, round_ratios = Table(f"{title}, seconds", header), [], []
    for spec, max_weight in rows:
        hidden, small = (
            HiddenHypergraph.generate(spec, max_weight),
            HiddenHypergraph.generate("random:n=60,m=120,size=4,seed=1", max_weight),
        )
        fibad_run = measure(partial(run_fibad, hidden), warm_up=partial(run_fibad, small), limit=5 * _TIMEOUT_SECONDS)
        hitman_run = measure(
            partial(run_hitman, hidden),
            warm_up=lambda: __import__("pysat.examples.hitman"),
            limit=compute_peer_timeout(fibad_run, _TIMEOUT_SECONDS),
        )
        check_agreement(spec, *(run.value[1] for run in (fibad_run, hitman_run) if run.finished))
        ratios.append(compute_speedup(hitman_run, fibad_run))
        round_ratios.append(
            ratios[-1] * _get_round_count(fibad_run) / _get_round_count(hitman_run)
            if fibad_run.finished and hitman_run.finished
            else None
        )
        weights = max_weight and f"1 to {max_weight}"
        table.add(
            spec,
            weights,
            _get_round_count(fibad_run),
            fibad_run,
            _get_round_count(hitman_run),
            hitman_run,
            ratios[-1],
            round_ratios[-1],
        )
    table.notes.append(
        f"{summarize_speedups('Entire loop against Hitman', ratios)} {summarize_speedups('One round', round_ratios)}"
    )
    return table


def count_transversals(
    hidden: HiddenHypergraph, get_transversal: GetTransversal, add_edge: AddEdge, block: Callable[..., object]
) -> int:
    """Continue the loop after each transversal of all hidden edges, and return the number of those."""
    edges, masks, _ = hidden
    count, all_edges = 0, (1 << len(edges)) - 1
    while (transversal := get_transversal()) is not None:
        hit_edges = 0
        for vertex in transversal:
            hit_edges |= masks[vertex]
        if hit_edges == all_edges:
            block(transversal)
            count += 1
        else:
            add_edge(edges[(all_edges ^ hit_edges).bit_length() - 1])
    return count


def count_with_hitman(hidden: HiddenHypergraph) -> int:
    from pysat.examples.hitman import Hitman

    with Hitman(htype="sat", solver="mgh") as solver:
        return count_transversals(hidden, solver.get, solver.hit, solver.block)


def count_with_fibad(hidden: HiddenHypergraph) -> int:
    search = fs.IncrementalTransversals()
    return count_transversals(hidden, partial(next, search, None), search.add_edge, block=lambda _: None)


def benchmark_complete_loops() -> Table:
    """Time loops that list every transversal, and therefore seldom add an edge."""
    table = Table("All minimal transversals, seconds", ["hidden edges", "transversals", "fibad", "Hitman", "speedup"])
    ratios = []

    def load_prefix(name: str, edge_count: int) -> HiddenHypergraph:
        return HiddenHypergraph.from_edges(fs.read_sets(DATA / "hypergraphs" / f"{name}.dat")[:edge_count].to_lists())

    small = load_prefix("lose800", 100)
    for name, edge_count in [("lose800", 220), ("p8_1000", 200), ("win1600", 300), ("win1600", 150)]:
        hidden = load_prefix(name, edge_count)
        fibad_run, hitman_run = (
            measure(partial(count, hidden), warm_up=partial(count, small), limit=5 * _TIMEOUT_SECONDS)
            for count in (count_with_fibad, count_with_hitman)
        )
        check_agreement(name, fibad_run.value, hitman_run.value)
        ratios.append(compute_speedup(hitman_run, fibad_run))
        table.add(f"{edge_count} edges of {name}", fibad_run.value, fibad_run, hitman_run, ratios[-1])
    table.notes.append(summarize_speedups("Against Hitman", ratios))
    return table


def count_predicate_calls() -> Table:
    header = ["predicate", "items", "positive", "negative", "calls", "item by item"]
    table = Table("Predicate calls in borders_of", header)
    baskets = list(fs.synthetic_baskets(500, 30, seed=0))
    for name, predicate, items in [
        ("at most 3 items", lambda members: len(members) <= 3, range(16)),
        ("adds up to less than 40", lambda members: sum(members) < 40, range(1, 21)),
        ("contains none of 6 pairs", lambda members: not any({i, 499 - i} <= members for i in range(6)), range(500)),
        ("is in 10 of 500 baskets", lambda members: sum(map(members.issubset, baskets)) >= 10, set().union(*baskets)),
    ]:
        borders = fs.borders_of(predicate, items)
        check_agreement(name, borders.negative, fs.dualize(positive=borders.positive, universe=items))
        sizes = len(borders.positive), len(borders.negative)
        table.add(name, len(items), *sizes, borders.calls, len(items) * sizes[0] + sizes[1])
    table.notes.append(
        "The last column is the textbook bound: one call per negative set, and one per item for each positive set."
    )
    return table


def _get_round_count(run: Run) -> int | None:
    return run.value[0] if run.finished else None


UNWEIGHTED_INSTANCES = [
    "n=50,m=2000,size=8",
    "n=200,m=3000,size=5",
    "n=1000,m=3000,size=3",
    "n=100,m=5000,size=30",
    "n=400,m=800,size=2",
]
WEIGHTED_INSTANCES = [
    ("n=40,m=100,size=4", 1),
    ("n=60,m=120,size=3", 10),
    ("n=100,m=100,size=5", 100),
    ("n=300,m=150,size=3", 100),
    ("n=200,m=150,size=5", 100),
]


def run() -> list[Table]:
    return [
        benchmark_loops(
            "Any minimal transversal", [(f"random:{parameters},seed=1", None) for parameters in UNWEIGHTED_INSTANCES]
        ),
        benchmark_loops(
            "The cheapest transversal",
            [(f"random:{parameters},seed=1", max_weight) for parameters, max_weight in WEIGHTED_INSTANCES],
        ),
        benchmark_complete_loops(),
        count_predicate_calls(),
    ]
