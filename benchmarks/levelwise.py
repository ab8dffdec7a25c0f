"""The experiment of the paper on sensitive itemsets: its modified Apriori against the classical one."""

from collections.abc import Iterator

import fibad_solver as fs
from benchmarks.harness import (
    Run,
    Table,
    check_agreement,
    compute_speedup,
    get_transactions_path,
    measure,
    summarize_speedups,
)
from fibad_solver.itemsets.borders import mine_positive_border
from fibad_solver.itemsets.miners.depth_first import DepthFirst
from fibad_solver.itemsets.miners.levelwise import Apriori, Filtration
from fibad_solver.itemsets.synthetic_baskets import synthetic_baskets

PAPER_SUPPORTS = (50, 40, 30, 20, 10)
REAL_CASES = [("chess", 1918), ("mushroom", 812), ("connect", 60801), ("retail", 177), ("kosarak_first100k", 200)]


def run() -> list[Table]:
    return [count_work(), measure_times()]


def count_work() -> Table:
    """Count scans and candidates, which do not depend on the machine."""
    header = ["data", "count", "top level", "joined", "apriori candidates", "filtration candidates"]
    table = Table("What filtration saves", [*header, "above the top", "apriori scans", "filtration scans"])
    for name, data, count in _iter_cases():
        apriori_budget, filtration_budget = fs.Budget(), fs.Budget()
        exact = fs.borders(data, min_count=count)
        borders = (
            mine_positive_border(data, count, apriori_budget, Apriori()),
            mine_positive_border(data, count, filtration_budget, Filtration()),
        )
        check_agreement(f"{name} {count}", exact.positive, *borders)
        max_size = int(borders[0].sizes.max())
        assert exact.negative is not None
        above_max_size_count = int((exact.negative.sizes == max_size + 1).sum()) if max_size else 0
        apriori, filtration = apriori_budget.statistics, filtration_budget.statistics
        counters = (
            apriori["joined"],
            apriori["candidates"],
            filtration["candidates"],
            above_max_size_count,
            apriori["scans"],
            filtration["scans"],
        )
        table.add(name, count, max_size, *counters)
    table.notes.append(
        "Candidates are the sets of two or more items whose support is counted. Those above the top level are all "
        "that any way of knowing the top level in advance could save."
    )
    return table


def measure_times() -> Table:
    table = Table("Levelwise miners, seconds", ["data", "count", "apriori", "filtration", "depth-first"])
    filtration_speedups, depth_first_speedups = [], []
    for name, data, count in _iter_cases():
        runs = [_measure_miner(miner, data, count) for miner in (Apriori(), Filtration(), DepthFirst())]
        check_agreement(f"{name} {count}", *(run.value for run in runs))
        table.add(name, count, *runs)
        filtration_speedups.append(compute_speedup(runs[0], runs[1]))
        depth_first_speedups.append(compute_speedup(runs[1], runs[2]))
    table.notes += [
        summarize_speedups("filtration against apriori", filtration_speedups),
        summarize_speedups("depth-first against filtration", depth_first_speedups),
    ]
    return table


def _measure_miner(miner: fs.Miner, data: fs.Transactions, count: int) -> Run:
    return measure(
        lambda: fs.positive_border(data, min_count=count, miner=miner),
        warm_up=lambda: fs.positive_border([[1, 2, 3], [1, 2, 3], [1, 4], [2, 4], [4]], min_count=2, miner=miner),
        summarise=lambda border: border.digest,
        limit=20,
    )


def _iter_cases() -> Iterator[tuple[str, fs.Transactions, int]]:
    baskets = synthetic_baskets(rows=10_000, items=100, mean_size=10, seed=0)
    for percent in (*PAPER_SUPPORTS, 1):
        yield f"synthetic {percent}%", baskets, len(baskets) * percent // 100
    for name, count in REAL_CASES:
        yield name, fs.read_transactions(get_transactions_path(name)), count
