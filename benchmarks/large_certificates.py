"""The largest claims that are certified, with their time and peak memory."""

import fibad_solver as fs
from benchmarks.certification import warm_up
from benchmarks.harness import Table, check_agreement, get_transactions_path, measure
from benchmarks.suite import get_hypergraph_path

BORDERS = [("retail", 88), ("chess", 500)]
HYPERGRAPHS = ["win6400", "das9201", "baobab1", "isp9601"]
_TIMEOUT_SECONDS = 60


def run() -> list[Table]:
    return [measure_large_cases(BORDERS, HYPERGRAPHS)]


def measure_large_cases(borders: list[tuple[str, int]], hypergraphs: list[str]) -> Table:
    table = Table("Large certificates", ["case", "sets", "seconds", "peak MB"])
    jobs = {f"{name} {count}": lambda name=name, count=count: _certify_borders(name, count) for name, count in borders}
    jobs |= {name: lambda name=name: _certify_transversals(name) for name in hypergraphs}
    for case, job in jobs.items():
        result = measure(job, warm_up=warm_up, limit=_TIMEOUT_SECONDS, runs=1)
        status, set_count = result.value or (None, None)
        check_agreement(case, "certified", status)
        table.add(case, set_count, result, result.peak_mb)
    table.notes.append(
        "Each row is one process on one thread that reads the file, finds the sets and certifies them with the "
        "default settings. For a data set these are both borders, and for a hypergraph its transversals."
    )
    return table


def _certify_borders(name: str, count: int) -> tuple[str, int | None]:
    certificate = fs.certify(data=fs.read_transactions(get_transactions_path(name)), min_count=count)
    return certificate.status, certificate.borders and sum(map(len, certificate.borders.sides.values()))


def _certify_transversals(name: str) -> tuple[str, int]:
    edges = fs.read_sets(get_hypergraph_path(name))
    transversals = fs.transversals(edges)
    return fs.certify_transversals(edges, transversals).status, len(transversals)
