"""Rules and closed itemsets against mlxtend and pyfim, and the time that rule constraints save."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import fibad_solver as fs
from benchmarks.harness import (
    DATA,
    Run,
    Table,
    check_agreement,
    compute_peer_timeout,
    compute_speedup,
    get_transactions_path,
    measure,
    summarize_speedups,
)
from fibad_solver.itemsets.rules.rule_table import BASIC_MEASURES, MEASURES

_RULE_CASES = [
    ("chess", 2557, 0.9),
    ("mushroom", 1625, 0.99),
    ("accidents_first10k", 4000, 0.9),
    ("retail", 9, 0.5),
    ("BMS-WebView-2", 39, 0.8),
]
_CLOSED_CASES = [
    ("mushroom", 812),
    ("mushroom", 8),
    ("chess", 1918),
    ("connect", 40000),
    ("accidents_first10k", 2500),
    ("retail", 88),
    ("retail", 9),
    ("kosarak_first100k", 150),
    ("BMS-WebView-2", 15),
]
_PEER_TIME_LIMIT = 4
_RUN_COUNT = 3
_MAX_ONE_HOT_CELLS = 3 * 10**8
_EPSILON = 1e-9
"""The peers compare floats, so their thresholds are lowered by this to keep the rules that meet one exactly."""


def run() -> list[Table]:
    return [compare_rules(), compare_closed_itemsets(), measure_constraints()]


def compare_closed_itemsets() -> Table:
    header = ["data", "count", "closed sets", "fibad", "pyfim, fpgrowth", "pyfim, eclat", "x the faster"]
    table, ratios = Table("Closed itemsets, seconds", header), []
    for name, count in _CLOSED_CASES:
        fibad_run, *peers = _measure_closed(get_transactions_path(name), count)
        check_agreement(f"{name} {count}", fibad_run.value, *(peer.value for peer in peers))
        ratios.append(compute_speedup(min(peers, key=lambda peer: peer.seconds), fibad_run))
        table.add(name, count, fibad_run.value and fibad_run.value[0], fibad_run, *peers, ratios[-1])
    table.notes.append(summarize_speedups("Against pyfim's faster algorithm", ratios))
    table.notes.append(
        "Each starts from the rows in memory. fibad also sorts its result. pyfim leaves out the set of the items "
        "that are in every row, so the check of equal counts, supports and sizes leaves it out too."
    )
    return table


def _measure_closed(path: Path, count: int) -> list[Run]:
    import fim

    def mine_closed() -> fs.SetFamily:
        rows = replace(_load_rows(path))  # a copy has no cached properties
        return fs.frequent_itemsets(rows, min_count=count, closed=True)

    def compute_checksum(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
        products = [size * support for size, support in pairs if support < len(_load_rows(path))]
        return len(products), sum(products)

    def measure_call(work: Any, pairs: Any) -> Run:
        def warm_up() -> None:
            fs.frequent_itemsets(_load_lists(path)[:20], min_count=2, closed=True)

        return measure(work, warm_up=warm_up, summarise=lambda result: compute_checksum(pairs(result)), runs=_RUN_COUNT)

    peers = [
        measure_call(
            lambda name=name: getattr(fim, name)(_load_lists(path), target="c", supp=-count),
            lambda result: ((len(items), support) for items, support in result),
        )
        for name in ("fpgrowth", "eclat")
    ]
    return [
        measure_call(mine_closed, lambda result: zip(result.sizes.tolist(), result.supports.tolist(), strict=True)),
        *peers,
    ]


def measure_constraints() -> Table:
    path, consequent = DATA / "as-saved" / "mushrooms.csv", ["type=p"]
    thresholds = {"min_support": "10%", "min_confidence": "90%"}

    def measure_call(work: Any, summarise: Any) -> Run:
        def run_on_rows() -> Any:
            return work(_load_rows(path))

        return measure(
            run_on_rows, warm_up=run_on_rows, summarise=lambda result: (len(result), summarise(result)), runs=_RUN_COUNT
        )

    def select_top_20(result: fs.Rules) -> list[fs.Rule]:
        sides = result.consequents
        is_selected = (sides.sizes == 1) & (sides.items[sides.offsets[:-1]] == sides.id_by_label[consequent[0]])
        return list(result.take(is_selected).sort_by("lift")[:20])

    constraints_by_name = {
        "the top 20 rules for `type=p`, by lift": {"consequent": consequent, "sort": "lift", "top": 20},
        "all rules for `type=p`": {"consequent": consequent},
        "all rules with one item as the consequent": {"max_consequent": 1},
    }
    runs = {
        name: measure_call(
            lambda rows, constraints=constraints: fs.rules(rows, **thresholds, **constraints), select_top_20
        )
        for name, constraints in constraints_by_name.items()
    }
    check_agreement("the top 20 rules", *(run.value[1] for run in runs.values()))
    table = Table("Constrained rules of mushrooms.csv", ["query", "results", "seconds", "x the top 20"])
    for name, run in runs.items():
        table.add(name, run.value[0], run, compute_speedup(run, next(iter(runs.values()))))
    for count in 1, 813:
        run = measure_call(lambda rows, count=count: fs.contrast(rows, consequent[0], count), len)
        table.add(f"the patterns of `type=p` at count {count}", run.value[0], run, None)
    table.notes.append(
        "Rules have a support of 10% and a confidence of 90%. The rows are in memory, and nothing is printed."
    )
    return table


def compare_rules() -> Table:
    header = ["data", "count", "confidence", "itemsets", "rules", "fibad", "as a frame", "mlxtend"]
    table = Table("Itemsets and rules, seconds", [*header, "one-item rules", "fibad, one-item", "pyfim"])
    fs.rules([[1, 2]], min_count=1, min_confidence=1)  # compiles every kernel
    ratios: dict[str, list[float | None]] = {}
    for name, count, confidence in _RULE_CASES:
        row, speedups = _compare_rule_miners(get_transactions_path(name), count, confidence)
        table.add(name, count, str(confidence), *row)
        for peer, ratio in speedups.items():
            ratios.setdefault(peer, []).append(ratio)
    table.notes += [summarize_speedups(peer, speedups) for peer, speedups in ratios.items()]
    table.notes.append(
        "fibad's times include reading the file. The peers start from their own input in memory: lists for pyfim, "
        "and for mlxtend a one-hot frame of the frequent items (left out above 300 million cells). "
        "`fibad` builds both sides of every rule and the five "
        "measures as arrays; `as a frame` gives frozensets and nine measures in a frame, "
        "as mlxtend does. pyfim finds only rules with "
        "a one-item consequent, so `fibad, one-item` sets `max_consequent=1`. It runs `fpgrowth` with `target='r'` "
        "and `mode='o'`, which makes a rule's support that of both sides together."
    )
    return table


def _compare_rule_miners(path: Path, count: int, confidence: float) -> tuple[list[object], dict[str, float | None]]:
    data = fs.read_transactions(path)
    warm_up_count = int(np.sort(data.item_counts)[-3])

    def measure_call(work: Any, summarise: Any = len, limit: float = 60) -> Any:
        return measure(lambda: work(count), warm_up=lambda: work(warm_up_count), summarise=summarise, limit=limit)

    def find_rules(min_count: int, max_consequent: int | None = None) -> fs.Rules:
        rows = fs.read_transactions(path)
        return fs.rules(rows, min_count=min_count, min_confidence=confidence, max_consequent=max_consequent)

    def compute_checksum(result: fs.Rules) -> tuple[int, int]:
        return len(result), int(result.counts.sum())

    fibad_run = measure_call(lambda min_count: _materialize_columns(find_rules(min_count)), compute_checksum)
    one_item_run = measure_call(lambda min_count: _materialize_columns(find_rules(min_count, 1)), compute_checksum)
    frame = measure_call(lambda min_count: find_rules(min_count).to_frame())
    mlxtend = None
    if len(data) * np.count_nonzero(data.item_counts >= count) <= _MAX_ONE_HOT_CELLS:
        mlxtend = measure_call(
            lambda min_count: _run_mlxtend(_build_one_hot_frame(path, count), min_count, confidence),
            lambda result: (len(result), round(result.support.sum() * len(data))),
            compute_peer_timeout(max(fibad_run, frame, key=lambda run: run.seconds), _PEER_TIME_LIMIT),
        )
    pyfim = measure_call(
        lambda min_count: _run_pyfim(_load_lists(path), min_count, confidence),
        lambda result: (len(result), sum(rule[2] for rule in result)),
    )
    check_agreement(f"{path.stem} {count}", fibad_run.value, mlxtend and mlxtend.value)
    check_agreement(f"{path.stem} {count}, one-item consequents", one_item_run.value, pyfim.value)
    itemsets = len(fs.frequent_itemsets(data, min_count=count))
    row = [itemsets, fibad_run.value and fibad_run.value[0], fibad_run, frame, mlxtend]
    return [*row, one_item_run.value and one_item_run.value[0], one_item_run, pyfim], {
        "Against mlxtend": compute_speedup(mlxtend, fibad_run),
        "Against mlxtend, both making a frame": compute_speedup(mlxtend, frame),
        "Against pyfim, the same rules": compute_speedup(pyfim, one_item_run),
        "Against pyfim, with fibad finding consequents of every size": compute_speedup(pyfim, fibad_run),
    }


def _materialize_columns(result: fs.Rules) -> fs.Rules:
    for column in ("antecedents", "consequents", *BASIC_MEASURES):
        getattr(result, column)
    return result


@functools.cache
def _load_lists(path: Path) -> list[list[Any]]:
    return _load_rows(path).to_lists()


@functools.cache
def _load_rows(path: Path) -> fs.Transactions:
    return fs.read_transactions(path)


@functools.cache
def _build_one_hot_frame(path: Path, count: int) -> Any:
    import pandas as pd

    rows = fs.read_transactions(path).drop_infrequent_items(count)
    cells = np.zeros((len(rows), len(rows.labels)), bool)
    cells[np.repeat(np.arange(len(rows)), rows.sizes), rows.items] = True
    return pd.DataFrame(cells, copy=False)


def _run_mlxtend(frame: Any, count: int, confidence: float) -> Any:
    from mlxtend.frequent_patterns import association_rules, fpgrowth

    itemsets = fpgrowth(frame, min_support=(count - 0.5) / len(frame))
    return association_rules(itemsets, len(frame), min_threshold=confidence - _EPSILON, return_metrics=list(MEASURES))


def _run_pyfim(rows: list[list[Any]], count: int, confidence: float) -> list[Any]:
    import fim

    return fim.fpgrowth(
        rows, target="r", supp=-count, conf=100 * (confidence - _EPSILON), zmin=2, report="ascl", mode="o"
    )
