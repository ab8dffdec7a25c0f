"""Certifying itemsets against the time that pyfim takes to mine them, and minimum costs against CP-SAT."""

import statistics

import fibad_solver as fs
from benchmarks.harness import (
    DATA,
    Table,
    check_agreement,
    compute_speedup,
    get_transactions_path,
    measure,
    summarize_speedups,
)
from benchmarks.minimum import CoverInstance, solve_with_cp_sat

THRESHOLDS = [("chess", 2237), ("chess", 1598), ("retail", 88), ("retail", 18)]
HYPERGRAPHS = ["scp41.dat", "scp51.dat", "scpa1.dat", "scpb1.dat", "bremen150.hgr"]
_HARD_HYPERGRAPH, _HARD_TIME_LIMIT_SECONDS = "bremen250.dat", 60
_SMALL_GRAPH = "random:n=40,m=120,size=2,seed=1"


def run() -> list[Table]:
    return [compare_with_pyfim(THRESHOLDS), compare_with_cp_sat(HYPERGRAPHS)]


def compare_with_pyfim(thresholds: list[tuple[str, int]]) -> Table:
    header = ["data", "count", "kind", "itemsets", "pyfim", "certify", "certify / pyfim", "certify, converted"]
    table = Table("Certifying pyfim's itemsets, seconds", header)
    ratios = [_compare_itemsets(name, count, closed, table) for name, count in thresholds for closed in (False, True)]
    table.notes += [
        "Both start from Python lists, on one thread. The claim is pyfim's output with its supports. The last column "
        "starts from `Transactions` and a `SetFamily`, as the readers return them.",
        f"Certifying takes {statistics.geometric_mean(ratios):.1f} times as long as mining "
        f"(geometric mean of {len(ratios)}), at most {max(ratios):.1f} times.",
    ]
    return table


def _compare_itemsets(name: str, count: int, closed: bool, table: Table) -> float:
    import fim

    def read_rows() -> list[list[int]]:
        return fs.read_transactions(get_transactions_path(name)).to_lists()

    def mine(rows: list[list[int]]) -> list:
        return fim.fpgrowth(rows, target="c" if closed else "s", supp=-count, report="a")

    def certify(claim: tuple) -> str:
        return fs.certify(data=claim[0], itemsets=claim[1], closed=closed, min_count=count).status

    def warm_up() -> None:
        certify(([[2, 1]] * count, [((2, 1), count)]))

    mining = measure(mine, prepare=read_rows, summarise=len)
    certifying = measure(certify, prepare=lambda: (rows := read_rows(), mine(rows)), warm_up=warm_up)
    converted = measure(
        certify, prepare=lambda: (fs.as_transactions(rows := read_rows()), fs.as_family(mine(rows))), warm_up=warm_up
    )
    check_agreement(name, "certified", certifying.value, converted.value)
    ratio = certifying.seconds / mining.seconds
    table.add(name, count, "closed" if closed else "frequent", mining.value, mining, certifying, ratio, converted)
    return ratio


def compare_with_cp_sat(names: list[str]) -> Table:
    table = Table("Certifying a minimum cost, seconds", ["instance", "cost", "solve and certify", "CP-SAT", "x CP-SAT"])
    ratios = [_compare_minimum(name, table) for name in names]
    problem = _read_instance(_HARD_HYPERGRAPH)
    hard = fs.certify_minimum(problem.edges, fs.minimum_transversal(problem.edges), time_limit=_HARD_TIME_LIMIT_SECONDS)
    table.notes += [
        "Both start from Python lists, on one thread. Our time includes finding the set, the proof and its check. "
        "CP-SAT, with `linearization_level=2`, only solves.",
        summarize_speedups("Against CP-SAT", ratios),
        f"The status of {_HARD_HYPERGRAPH} within {_HARD_TIME_LIMIT_SECONDS} s is `{hard.status}`.",
    ]
    return table


def _read_instance(name: str) -> CoverInstance:
    edges, weights_path = fs.read_sets(path := DATA / "optimum" / name), path.with_suffix(".weights")
    return CoverInstance(edges.to_lists(), fs.read_item_weights(weights_path, edges) if weights_path.exists() else None)


def _solve_and_certify(problem: CoverInstance) -> float | None:
    minimum = fs.minimum_transversal(problem.edges, problem.weights)
    certificate = fs.certify_minimum(problem.edges, minimum, weights=problem.weights)
    assert certificate
    return certificate.lower_bound


def _compare_minimum(name: str, table: Table) -> float | None:
    problem, small = _read_instance(name), CoverInstance(fs.generate(_SMALL_GRAPH).to_lists())
    certifying = measure(lambda: _solve_and_certify(problem), warm_up=lambda: _solve_and_certify(small))
    solving = measure(lambda: solve_with_cp_sat(problem), warm_up=lambda: solve_with_cp_sat(small))
    check_agreement(name, certifying.value, solving.value)
    table.add(
        name.partition(".")[0], certifying.value, certifying, solving, ratio := compute_speedup(solving, certifying)
    )
    return ratio
