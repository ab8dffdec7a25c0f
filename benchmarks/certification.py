"""Certifying transversals, against CaDiCaL with lrat-trim and against the time that listing them takes."""

import statistics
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
    measure_program,
    summarize_speedups,
)
from benchmarks.suite import SUITE, get_hypergraph_path

CASES = [name for name in SUITE if name.startswith(("chess", "mushroom", "retail", "win", "lose", "p8"))]
_PEER_TIMEOUT_SECONDS = 15
_LRAT_TRIM_VERIFIED = _UNSATISFIABLE = 20


def run() -> list[Table]:
    return [compare_with_peers(CASES)]


def compare_with_peers(cases: list[str]) -> Table:
    header = ["instance", "transversals", "certify", "cadical --lrat", "lrat-trim", "x both", "mmcs", "certify / mmcs"]
    table = Table("Certifying transversals, seconds", header)
    ratios, costs = zip(*(_compare_instance(name, table) for name in cases), strict=True)
    finished_costs = [cost for cost in costs if cost is not None]
    table.notes += [
        "Certifying is the recount, the antichain test, the formula, the proof and its check, on one thread. The peers "
        "receive the gap formula as input, and do no recount.",
        summarize_speedups("Against cadical --lrat with lrat-trim", ratios),
        f"Certifying takes {statistics.geometric_mean(finished_costs):.1f} times as long as mmcs takes to list "
        f"(geometric mean of {len(finished_costs)}), at most {max(finished_costs):.1f} times.",
    ]
    return table


def warm_up() -> None:
    """Load the kernels of every prover."""
    edges = fs.generate("random:n=30,m=40,size=5,seed=1")
    for prover in ("search", "diagram", "sat"):
        subset = edges[:8] if prover != "search" else edges
        fs.certify_transversals(subset, fs.transversals(subset, backend="mmcs"), prover=prover)
    fs.certify(data=edges, min_count=2)


def _compare_instance(name: str, table: Table) -> tuple[float | None, float | None]:
    edges = fs.read_sets(get_hypergraph_path(name))
    transversals = fs.transversals(edges, backend="mmcs")
    listing = measure(lambda: len(fs.transversals(edges, backend="mmcs")), warm_up=warm_up)
    certifying = measure(lambda: fs.certify_transversals(edges, transversals).status, warm_up=warm_up)
    solving, checking = _run_peers(
        _write_formula(edges, transversals), compute_peer_timeout(certifying, _PEER_TIMEOUT_SECONDS)
    )
    check_agreement(name, "certified", certifying.value, checking and checking.value)
    check_agreement(name, len(transversals), listing.value)
    peers_total = solving and Run(
        solving.seconds + (checking.seconds if checking else 0), (checking or solving).finished
    )
    ratio = None if solving and solving.finished and checking is None else compute_speedup(peers_total, certifying)
    cost = compute_speedup(certifying, listing)
    table.add(name, len(transversals), certifying, solving, checking, ratio, listing, cost)
    return ratio, cost


def _write_formula(edges: fs.SetFamily, transversals: fs.SetFamily) -> Path:
    """Write the gap formula that the provers receive."""
    from fibad_solver.certification.checker.checks import build_gap_formula
    from fibad_solver.certification.checker.claim import Claim, renumber_sets
    from fibad_solver.certification.proof_text import iter_dimacs_chunks

    rows, negative = (
        renumber_sets(family.offsets, family.items, family.labels, edges.labels) for family in (edges, transversals)
    )
    formula = build_gap_formula(Claim("transversals", edges.labels, rows, 1, {"negative": negative}), fs.Budget())
    with (path := get_scratch_path("gap.cnf")).open("wb") as file:
        file.writelines(iter_dimacs_chunks(formula, None, fs.Budget()))
    return path


def _run_peers(formula: Path, limit: float) -> tuple[Run | None, Run | None]:
    """Return the runs of CaDiCaL and, if that finished, of lrat-trim. A program that is not on PATH gives None."""
    proof, checking = get_scratch_path("gap.lrat"), None
    solving = measure_program("cadical", "-q", "--lrat", formula, proof, limit=limit, codes=[_UNSATISFIABLE])
    if solving and solving.finished:
        checking = measure_program("lrat-trim", formula, proof, limit=limit, codes=[_LRAT_TRIM_VERIFIED])
    proof.unlink(missing_ok=True)
    if checking and checking.finished:
        checking = Run(checking.seconds, value="certified" if "s VERIFIED" in checking.value else "rejected")
    return solving, checking
