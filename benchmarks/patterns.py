"""Item constraints, matching rows against SciPy, significance on noise, and the accuracy of pattern features."""

import functools
from dataclasses import replace

import numpy as np
from scipy import sparse

import fibad_solver as fs
from benchmarks.harness import DATA, Table, check_agreement, compute_speedup, get_transactions_path, measure

_MIN_COUNT = 9
_PATTERN_COUNT, _ROW_COUNT = 10_000, 100_000
_ROWS_PER_PRODUCT = 2_000
"""SciPy multiplies blocks of rows, because the entire product would need several gigabytes."""
_NOISE_TABLE_COUNT = 100


def run() -> list[Table]:
    return [measure_required_item(), compare_matching(), count_significant_patterns(), measure_accuracy()]


def measure_required_item() -> Table:
    table = Table(
        f"Itemsets of retail at count {_MIN_COUNT}, seconds", ["query", "itemsets", "seconds", "x faster than all"]
    )
    data = _load_rows("retail")
    by_frequency = np.argsort(data.item_counts, kind="stable")
    frequent = by_frequency[data.item_counts[by_frequency] >= _MIN_COUNT]

    def measure_query(required: list[int]):
        def mine() -> fs.SetFamily:  # a copy of the rows has no cached properties
            return fs.frequent_itemsets(replace(_load_rows("retail")), min_count=_MIN_COUNT, required=required)

        return measure(mine, warm_up=mine, runs=7)

    table.add("all", len((unconstrained := measure_query([])).value), unconstrained, None)
    for name, ids in ("all", by_frequency), ("the frequent", frequent):
        item = ids[len(ids) // 2]
        constrained = measure_query([data.labels[item]])
        expected = unconstrained.value[unconstrained.value.sum_per_set(np.arange(len(data.labels)) == item) > 0]
        check_agreement(name, *((sets.digest, tuple(sets.supports)) for sets in (constrained.value, expected)))
        query = f"with the median of {name} items, which is in {data.item_counts[item]} rows"
        table.add(query, len(expected), constrained, compute_speedup(unconstrained, constrained))
    table.notes.append("The rows are in memory.")
    return table


def compare_matching() -> Table:
    title = f"Matching {_PATTERN_COUNT:,} patterns against {_ROW_COUNT:,} rows, seconds"
    table = Table(title, ["data", "matches", "fibad", "SciPy", "x SciPy"])
    for name in "retail", "BMS-WebView-2", "random":
        fibad_run, scipy_run = (
            measure(
                lambda inputs, match=match: match(*inputs),
                prepare=functools.partial(_build_matching_inputs, name),
                warm_up=lambda: fs.match_rows([[1]], [[1]]),
                summarise=lambda matrix: (
                    matrix.nnz,
                    int(np.arange(_ROW_COUNT) @ (matrix @ np.arange(_PATTERN_COUNT))),
                ),
                runs=run_count,
            )
            for match, run_count in ((fs.match_rows, 3), (_match_by_product, 2))
        )
        check_agreement(name, fibad_run.value, scipy_run.value)
        table.add(name, fibad_run.value[0], fibad_run, scipy_run, compute_speedup(scipy_run, fibad_run))
    table.notes.append(
        "The real rows are sampled with replacement, and their patterns are the most frequent itemsets. The random "
        "rows have 10 of 1,000 items, and their patterns 3. SciPy multiplies the two incidence matrices, and keeps the "
        "entries that equal the pattern's size."
    )
    return table


def count_significant_patterns() -> Table:
    table = Table("Contrast patterns at `max_p_value=0.05`", ["data", "patterns", "significant", "tables with any"])
    counts = []
    for seed in range(_NOISE_TABLE_COUNT):
        cells = np.random.default_rng(seed).integers(0, [2] + [3] * 10, (500, 11))
        rows = fs.as_transactions([[f"{column}={value}" for column, value in enumerate(row)] for row in cells])
        counts.append([len(fs.contrast(rows, "0=1", max_p_value=level)) for level in (None, 0.05)])
    name = f"{_NOISE_TABLE_COUNT} tables of noise, 500 rows by 10 columns"
    table.add(name, *np.sum(counts, axis=0).tolist(), int(np.count_nonzero(counts, axis=0)[1]))
    mushrooms = fs.read_transactions(DATA / "as-saved" / "mushrooms.csv")
    sizes = [len(fs.contrast(mushrooms, "type=p", 813, max_p_value=level)) for level in (None, 0.05)]
    table.add("mushrooms.csv, `type=p` at count 813", *sizes, None)
    return table


def measure_accuracy() -> Table:
    from sklearn import datasets, linear_model, model_selection, pipeline, preprocessing

    table = Table(
        "Accuracy of logistic regression, 5-fold cross-validation", ["data", "`PatternTransformer`", "`StandardScaler`"]
    )
    for name in "breast_cancer", "wine", "iris", "digits":
        features, classes = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        models = (
            pipeline.make_pipeline(transformer, linear_model.LogisticRegression())
            for transformer in (fs.PatternTransformer(), preprocessing.StandardScaler())
        )
        table.add(name, *(model_selection.cross_val_score(model, features, classes, cv=5).mean() for model in models))
    return table


def _build_matching_inputs(name: str) -> tuple[fs.SetFamily, fs.Transactions]:
    rng = np.random.default_rng(0)
    if name == "random":
        rows = fs.as_transactions(rng.integers(0, 1000, (_ROW_COUNT, 10)).tolist())
        return fs.as_family(rng.integers(0, 1000, (_PATTERN_COUNT, 3)).tolist()).reindex_labels(rows.labels), rows
    data = _load_rows(name)
    rows = fs.Transactions.from_family(data.take(rng.integers(0, len(data), _ROW_COUNT)))
    return fs.frequent_itemsets(data, top=_PATTERN_COUNT), rows


def _match_by_product(patterns: fs.SetFamily, rows: fs.SetFamily) -> sparse.csr_array:
    row_matrix, pattern_matrix = _to_matrix(rows), _to_matrix(patterns).T.tocsr()
    sizes, blocks = patterns.sizes.astype(np.int8), []
    for start in range(0, len(rows), _ROWS_PER_PRODUCT):
        block = row_matrix[start : start + _ROWS_PER_PRODUCT] @ pattern_matrix
        block.data = block.data == sizes[block.indices]
        block.eliminate_zeros()
        blocks.append(block.copy())
    return sparse.vstack(blocks, format="csr")


def _to_matrix(family: fs.SetFamily) -> sparse.csr_array:
    arrays = np.ones(len(family.items), np.int8), family.items, family.offsets.astype(np.int32)
    return sparse.csr_array(arrays, shape=(len(family), len(family.labels)))


@functools.cache
def _load_rows(name: str) -> fs.Transactions:
    return fs.read_transactions(get_transactions_path(name))
