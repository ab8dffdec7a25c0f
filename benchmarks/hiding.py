"""The non-sensitive itemsets that `hide` loses: against Sun and Yu's BBA, and with its default random targets.

`python -m benchmarks.hiding 1 2 3` prints the tables for those seeds.
"""

import itertools
import random
import statistics
import sys
from collections.abc import Sequence

import numpy as np

import fibad_solver as fs
from benchmarks.bba import run_bba
from benchmarks.harness import DATA, Table, check_agreement, get_transactions_path

CASES = {
    "retail": (get_transactions_path("retail"), 177),
    "mushroom": (get_transactions_path("mushroom"), 812),
    "groceries": (DATA / "as-saved" / "groceries.csv", 20),
}
SEEDS = (1, 2)
"""The search was tuned on the seeds 0 and 3."""


def draw_sensitive(frequent: fs.SetFamily, count: int, seed: int) -> fs.SetFamily:
    """Draw `count` of the frequent itemsets of two to four items, uniformly."""
    frequent = frequent.canonical()
    eligible = np.flatnonzero((frequent.sizes >= 2) & (frequent.sizes <= 4))
    return frequent.take(np.random.default_rng([seed, count]).choice(eligible, count, replace=False))


def count_frequent(rows: fs.Transactions, sensitive: fs.SetFamily, min_count: int) -> int:
    """Check that `sensitive` is hidden in `rows`, and count their frequent itemsets independently of `hide`."""
    check_agreement("exposed itemsets", 0, int((rows.counted(sensitive).supports >= min_count).sum()))
    return len(fs.frequent_itemsets(rows, min_count=min_count))


def measure_detectability(min_count: int = 148, draw_count: int = 20) -> Table:
    """Count the hidden pairs that end at one of the five highest counts of infrequent pairs."""
    data = fs.read_transactions(CASES["groceries"][0])
    pairs = [itemset for itemset in fs.frequent_itemsets(data, min_count=min_count) if len(itemset) == 2]
    title = f"Hiding {draw_count} draws of five pairs on groceries {min_count}"
    table = Table(title, ["randomize", "deletions", "lost", "pairs at the five highest counts"])
    for randomize in (False, True):
        totals = np.zeros(3, int)
        for seed in range(draw_count):
            sensitive = fs.as_family(random.Random(seed).sample(pairs, 5))
            result = fs.hide(data, sensitive, min_count=min_count, randomize=randomize)
            mined = fs.frequent_itemsets(result.data, min_count=min_count // 2, max_size=2)
            counts = np.unique(mined.supports[(mined.supports < min_count) & (mined.sizes == 2)])
            totals += result.deletions, result.misses, (result.data.counted(sensitive).supports >= counts[-5]).sum()
        table.add(str(randomize), *totals.tolist())
    return table


def run(seeds: Sequence[int] = SEEDS) -> list[Table]:
    case_header, ratios = ["data", "sensitive", "seed"], []
    bba_table = Table(
        "Hiding with randomize=False: non-sensitive itemsets lost",
        [*case_header, "non-sensitive", "lost: BBA", "hide", "ratio", "deletions: BBA", "hide"],
    )
    default_table = Table(
        "Hiding: the cost of the default",
        [*case_header, "lost: randomize=False", "default", "deletions: randomize=False", "default", "rows removed"],
    )
    for name, count, seed in itertools.product(CASES, (10, 50), seeds):
        path, min_count = CASES[name]
        data, case = fs.read_transactions(path), (f"{name} {min_count}", count, seed)
        sensitive = draw_sensitive(fs.frequent_itemsets(data, min_count=min_count), count, seed)
        tight, default = (fs.hide(data, sensitive, min_count=min_count, randomize=flag) for flag in (False, True))
        for result in (tight, default):
            loss = result.harmless - count_frequent(result.data, sensitive, min_count)
            check_agreement(f"lost itemsets in {name}", loss, result.misses)
        bba_rows = run_bba(data, sensitive, tight.ideal.positive, min_count)
        bba_loss = tight.harmless - count_frequent(bba_rows, sensitive, min_count)
        ratio = max(tight.misses, 1) / max(bba_loss, 1) if bba_loss or tight.misses else None
        ratios += [ratio] if ratio else []
        bba_deletions = len(data.items) - len(bba_rows.items)
        bba_table.add(*case, tight.harmless, bba_loss, tight.misses, ratio, bba_deletions, tight.deletions)
        default_table.add(*case, tight.misses, default.misses, tight.deletions, default.deletions, default.rows_dropped)
    bba_table.notes.append(
        "The ratio is hide / BBA where either loses any, with a loss of 0 taken as 1: "
        f"geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}."
    )
    return [bba_table, default_table, measure_detectability()]


if __name__ == "__main__":
    for table in run([int(seed) for seed in sys.argv[1:]] or SEEDS):
        print(table.to_markdown())
