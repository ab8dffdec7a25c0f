"""Hit rates of recommendations from a border, on held-out baskets. Nothing here is timed.

The rows are shuffled, and split 70:15:15 for training, validation and test. One item is hidden from each
held-out basket of two or more. A hit at k has that item among the first k recommended for the rest.
"""

import functools
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

import fibad_solver as fs
from benchmarks.harness import DATA, Table, check_agreement, get_transactions_path

MIN_COUNTS = {"groceries": (10, 30), "retail": (5, 20), "kosarak_first100k": (100, 300)}
"""The thresholds that validation chooses from."""
CUTOFFS = 5, 10
IMPLEMENTED_RULE = "squared fractions, by support"
"""The rule that `Recommender` implements."""

_MAX_BASKETS = 4000
_BASKETS_PER_CHUNK = 250

Scorer = Callable[[sparse.csr_array], sparse.csr_array]
"""From baskets to scores, each with a column per item."""


class HeldOutBaskets(NamedTuple):
    baskets: fs.SetFamily
    hidden: np.ndarray


class Split(NamedTuple):
    training: fs.Transactions
    validation: HeldOutBaskets
    test: HeldOutBaskets


def run() -> list[Table]:
    validation_table, counts = compare_scoring_rules()
    return [validation_table, evaluate_test_split(counts)]


def compare_scoring_rules() -> tuple[Table, dict[str, int]]:
    """Compare scoring rules, and return the best threshold of each data set for the chosen one."""
    cases = [(name, count) for name, counts in MIN_COUNTS.items() for count in counts]
    rates: dict[str, list[float]] = {}
    for name, count in cases:
        training, held_out, _ = _split_dataset(name)
        border = fs.positive_border(training, min_count=count)
        for rule, scorer in _build_scorers(border).items():
            ranks = _compute_ranks(scorer, _get_weights(border) @ _to_matrix(border), held_out)
            rates.setdefault(rule, []).append(statistics.mean(100 * (ranks <= cutoff).mean() for cutoff in CUTOFFS))
    header = ["rule", *(f"{name} {count}" for name, count in cases), "mean"]
    table = Table("Scoring rules on the validation split, mean of the hit rates at 5 and 10 (%)", header)
    for rule in sorted(rates, key=lambda rule: -sum(rates[rule])):
        table.add(rule, *rates[rule], statistics.mean(rates[rule]))
    check_agreement("the best scoring rule", table.rows[0][0], IMPLEMENTED_RULE)
    by_case = dict(zip(cases, rates[IMPLEMENTED_RULE], strict=True))
    return table, {name: max(counts, key=lambda count: by_case[name, count]) for name, counts in MIN_COUNTS.items()}


def evaluate_test_split(counts: dict[str, int]) -> Table:
    header = [
        "data",
        "baskets",
        "method",
        "sets",
        *(f"hits at {cutoff}" for cutoff in CUTOFFS),
        "at 10, over most popular",
    ]
    table = Table("Hit rates on the test split (%)", header)
    for name, count in counts.items():
        training, _, held_out = _split_dataset(name)
        rows = _to_matrix(training)
        baselines = {
            "most popular": lambda baskets: 0 * baskets,
            "co-occurrence, counts": _build_linear_scorer(rows.T @ rows),
            "co-occurrence, fractions": _build_linear_scorer(_compute_fractions(rows, np.ones(len(training)))),
            "co-occurrence, squared fractions": _build_linear_scorer(
                _compute_fractions(rows, np.ones(len(training))).power(2)
            ),
        }
        ranks = {method: _compute_ranks(scorer, training.item_counts, held_out) for method, scorer in baselines.items()}
        exact = fs.positive_border(training, min_count=count)
        approximate = fs.approximate(exact, method="hr", only="positive", data=training).positive
        assert approximate is not None
        borders = {f"exact border at count {count}": exact, "its approximation by hr": approximate}
        ranks |= {method: _compute_recommender_ranks(border, held_out) for method, border in borders.items()}
        for method, method_ranks in ranks.items():
            gains = 100 * ((method_ranks <= 10).astype(int) - (ranks["most popular"] <= 10))
            gain = f"{gains.mean():+.1f} ± {1.96 * gains.std() / len(gains) ** 0.5:.1f}" if gains.any() else None
            size = len(borders[method]) if method in borders else None
            table.add(
                name,
                len(method_ranks),
                method,
                size,
                *(100 * float((method_ranks <= cutoff).mean()) for cutoff in CUTOFFS),
                gain,
            )
    table.notes.append("The last column is the paired difference in points, with its 95% interval.")
    return table


def _build_scorers(border: fs.SetFamily) -> dict[str, Scorer]:
    sets, supports, ones = _to_matrix(border), _get_weights(border), np.ones(len(border))

    def score_completion(baskets: sparse.csr_array) -> sparse.csr_array:
        overlaps = (baskets @ sets.T).tocsr()
        overlaps.data /= np.maximum(border.sizes[overlaps.indices] - overlaps.data, 1) ** 2
        return overlaps @ sets

    return {
        "overlap with each set": _build_linear_scorer(sets.T @ sets),
        "overlap, by support": _build_linear_scorer(sets.T @ sparse.diags_array(supports) @ sets),
        "overlap over the squared number of missing items": score_completion,
        "fractions": _build_linear_scorer(_compute_fractions(sets, ones)),
        "fractions, by support": _build_linear_scorer(_compute_fractions(sets, supports)),
        "squared fractions": _build_linear_scorer(_compute_fractions(sets, ones).power(2)),
        IMPLEMENTED_RULE: _build_linear_scorer(_compute_fractions(sets, supports).power(2)),
    }


def _build_linear_scorer(item_scores: sparse.csr_array) -> Scorer:
    return lambda baskets: baskets @ item_scores


def _compute_fractions(sets: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Return, for items a and b, the weighted fraction of the sets with a that contain b."""
    return sparse.diags_array(1 / np.maximum(weights @ sets, 1)) @ (sets.T @ sparse.diags_array(weights) @ sets)


def _get_weights(border: fs.SetFamily) -> np.ndarray:
    return np.asarray(border.supports, float)


def _to_matrix(family: fs.SetFamily) -> sparse.csr_array:
    shape = len(family), len(family.labels)
    return sparse.csr_array((np.ones(len(family.items)), family.items, family.offsets), shape, copy=True)


def _compute_ranks(scorer: Scorer, popularity: np.ndarray, held_out: HeldOutBaskets) -> np.ndarray:
    """Return the rank of each hidden item. Ties go to the more popular, and then to the first."""
    order, ranks = np.argsort(-popularity, kind="stable"), []
    popularity_ranks = np.argsort(order)
    for start in range(0, len(held_out.hidden), _BASKETS_PER_CHUNK):
        chunk = slice(start, start + _BASKETS_PER_CHUNK)
        baskets, hidden = _to_matrix(held_out.baskets.take(chunk)), held_out.hidden[chunk]
        scores = scorer(baskets).toarray()
        scores[baskets.nonzero()] = -1
        hidden_scores = scores[np.arange(len(hidden)), hidden][:, None]
        wins_tie = (scores == hidden_scores) & (popularity_ranks < popularity_ranks[hidden][:, None])
        ranks.append(1 + ((scores > hidden_scores) | wins_tie).sum(axis=1))
    return np.concatenate(ranks)


def _compute_recommender_ranks(border: fs.SetFamily, held_out: HeldOutBaskets) -> np.ndarray:
    recommender, ranks = fs.Recommender(border), []
    for basket, hidden in zip(held_out.baskets, held_out.hidden.tolist(), strict=True):
        items = [recommendation.item for recommendation in recommender.recommend(basket, top=max(CUTOFFS))]
        label = held_out.baskets.labels[hidden]
        ranks.append(1 + items.index(label) if label in items else np.inf)
    return np.array(ranks)


@functools.cache
def _split_dataset(name: str) -> Split:
    data = fs.read_transactions(
        DATA / "as-saved" / "groceries.csv" if name == "groceries" else get_transactions_path(name)
    )
    rng = np.random.default_rng(0)
    training, *held_out_rows = np.split(rng.permutation(len(data)), [int(0.7 * len(data)), int(0.85 * len(data))])
    splits = [_hide_one_item(data.take(rows), rng) for rows in held_out_rows]
    return Split(fs.Transactions.from_family(data.take(training)), *splits)


def _hide_one_item(rows: fs.SetFamily, rng: np.random.Generator) -> HeldOutBaskets:
    rows = rows.take(rows.sizes > 1).take(slice(_MAX_BASKETS))
    positions = rows.offsets[:-1] + rng.integers(rows.sizes)
    rest = fs.SetFamily(rows.offsets - np.arange(len(rows) + 1), np.delete(rows.items, positions), rows.labels)
    return HeldOutBaskets(rest, rows.items[positions])
