"""From a file to the positive border against FPmax*, LCM and pyfim, the other miners, and growth with the rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import fibad_solver as fs
from benchmarks.harness import (
    Run,
    Table,
    check_agreement,
    compute_peer_timeout,
    compute_speedup,
    get_scratch_path,
    get_transactions_path,
    measure,
    measure_program,
    summarize_speedups,
)
from fibad_solver.itemsets.miners.registry import MINERS

_CASES = {
    "chess": (2557, 900),
    "mushroom": (812, 12),
    "connect": (54045, 13512),
    "accidents_first10k": (4000, 1100),
    "retail": (441, 7),
    "kosarak_first100k": (1000, 140),
    "BMS-WebView-2": (200, 15),
}
_PEER_TIME_LIMIT = 2
_PROGRAMS = {"FPmax*": ["fpmax"], "LCM": ["lcm", "M_"]}
"""Each command is followed by the input path, the minimum count and the output path."""


def measure_fibad(path: Path, count: int, limit: float = 60, **options: object) -> Run:
    """Measure `positive_border`, reading included. `Run.value` is the size and the digest of the border."""

    def mine_border(source: Path, min_count: int) -> fs.SetFamily:
        return fs.positive_border(fs.read_transactions(source), min_count=min_count, **options)

    return measure(
        lambda: mine_border(path, count),
        warm_up=lambda: mine_border(get_transactions_path("chess"), 3000),
        summarise=lambda sets: (len(sets), sets.drop_unused_labels().digest),
        limit=limit,
        runs=3,
    )


def measure_pyfim(path: Path, count: int) -> Run:
    import fim

    def summarize(sets: list[tuple[tuple[str, ...], int]]) -> tuple[int, str]:
        rows = fs.read_transactions(path)
        universal_items = [
            label for label, support in zip(rows.labels, rows.item_counts, strict=True) if support == len(rows)
        ]
        family = fs.SetFamily.from_sets([*map(int, items), *universal_items] for items, _ in sets)
        return len(sets), family.canonical().digest

    def mine_border() -> list[tuple[tuple[str, ...], int]]:
        return fim.fpgrowth([line.split() for line in path.read_text().splitlines()], target="m", supp=-count)

    return measure(mine_border, summarise=summarize, runs=2)


def measure_peer_program(command: list[str], path: Path, count: int, limit: float) -> Run | None:
    output = get_scratch_path("peer.txt")
    output.unlink(missing_ok=True)
    run = measure_program(*command, path, count, output, limit=limit)
    if run is None or not run.finished:
        return run
    lines = (line.rpartition(";")[2].split() for line in output.read_text().splitlines())  # after any size and count
    sets = fs.SetFamily.from_sets(map(int, line) for line in lines).canonical()
    return replace(run, value=(len(sets), sets.digest))


def compare_with_peers() -> Table:
    peers = [*_PROGRAMS, "pyfim"]
    table = Table(
        "From a file to the positive border, seconds", ["data", "count", "sets", "fibad", *peers, "x the best"]
    )
    ratios: dict[str, list[float | None]] = {name: [] for name in ["the best of them", *peers]}
    for name, counts in _CASES.items():
        path = get_transactions_path(name)
        for count in counts:
            fibad_run = measure_fibad(path, count)
            limit = compute_peer_timeout(fibad_run, _PEER_TIME_LIMIT)
            peer_runs = [
                *(measure_peer_program(command, path, count, limit) for command in _PROGRAMS.values()),
                measure_pyfim(path, count),
            ]
            check_agreement(f"{name} {count}", fibad_run.value, *(run and run.value for run in peer_runs))
            best = min(filter(None, peer_runs), key=lambda run: run.seconds)
            for peer_ratios, run in zip(ratios.values(), [best, *peer_runs], strict=True):
                peer_ratios.append(compute_speedup(run, fibad_run))
            table.add(name, count, fibad_run.value[0], fibad_run, *peer_runs, compute_speedup(best, fibad_run))
    table.notes += [summarize_speedups(f"Against {name}", peer_ratios) for name, peer_ratios in ratios.items()]
    table.notes.append(
        "fibad and pyfim run in a Python process that has started, and end with the sets in memory. FPmax* and LCM are "
        "separate processes that write the sets to a file. A program that is not on PATH is shown as a dash."
    )
    return table


def compare_miners() -> Table:
    cases = [("chess", 2237), ("retail", 441)]
    table = Table("The miners, seconds", ["miner", *(f"{name} {count}" for name, count in cases)])
    expected = [measure_fibad(get_transactions_path(name), count).value for name, count in cases]
    for miner in [*MINERS, "dualize-advance:incremental=true"]:
        runs = [measure_fibad(get_transactions_path(name), count, limit=2, miner=miner) for name, count in cases]
        for run, expected_value in zip(runs, expected, strict=True):
            check_agreement(miner, run.value, expected_value)
        table.add(f"`{miner}`", *runs)
    return table


def measure_row_scaling() -> Table:
    header = ["data", "rows", "seconds", "peak MB", "10x: seconds", "10x: peak MB", "time grows", "memory grows"]
    table = Table("Both borders at ten times the rows", header)
    for name, support in (("kosarak_first100k", "0.3%"), ("connect", "80%")):
        rows, large_path = fs.read_transactions(get_transactions_path(name)), get_scratch_path(f"{name}_tenfold.dat")
        # Identical rows would merge in the FP-tree, so each copy drops 0.1% of its items. With much more noise,
        # the border of connect would be too large to mine.
        rng = np.random.default_rng(0)
        copies = rows.take(rng.permutation(10 * len(rows)) % len(rows))
        is_kept = rng.random(len(copies.items)) > 0.001
        is_kept[copies.offsets[:-1]] = True
        copies = copies.filter_items(is_kept)
        small_path = get_scratch_path(f"{name}_tenth.dat")
        fs.write_sets(copies, large_path)
        fs.write_sets(copies.take(slice(len(rows))), small_path)
        before, after = (
            measure(
                lambda path=path, support=support: fs.borders(fs.read_transactions(path), min_support=support),
                warm_up=lambda: fs.borders(fs.read_transactions(get_transactions_path("chess")), min_support=0.9),
                summarise=repr,
            )
            for path in (small_path, large_path)
        )
        growth = after.seconds / before.seconds, after.peak_mb / before.peak_mb
        table.add(name, len(rows), before, before.peak_mb, after, after.peak_mb, *growth)
    return table


def run() -> list[Table]:
    return [compare_with_peers(), compare_miners(), measure_row_scaling()]
