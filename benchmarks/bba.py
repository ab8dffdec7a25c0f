"""Sun and Yu's border-based approach to hiding (BBA, 2005), as a peer.

It follows the description in chapter 10 of Gkoulalas-Divanis and Verykios, Association Rule Hiding for Data Mining.
The minimal sensitive itemsets are hidden one at a time, the longest first and then the rarest. Each step deletes one
item from one row: the pair that breaks the least weight of the revised positive border, which is the maximal
non-sensitive itemsets. The weights are exact at every step, whereas the authors estimate them.
"""

import functools

import numpy as np

import fibad_solver as fs


def run_bba(data: fs.Transactions, sensitive: fs.SetFamily, border: fs.SetFamily, min_count: int) -> fs.Transactions:
    """Return the rows after hiding. `border` is the revised positive border."""
    rows = [set(row) for row in data]
    row_indices, labels = (
        np.repeat(np.arange(len(data)), data.sizes),
        {*border.drop_unused_labels().labels, *sensitive.drop_unused_labels().labels},
    )
    tidsets = {
        label: np.bincount(row_indices[data.items == data.id_by_label[label]], minlength=len(data)) > 0
        for label in labels
    }

    def flag_rows(itemset: frozenset[object]) -> np.ndarray:
        return functools.reduce(np.logical_and, (tidsets[label] for label in itemset))

    border_sets = [itemset for itemset in border if itemset]
    original = np.array([np.count_nonzero(flag_rows(itemset)) for itemset in border_sets])
    minimal = [pattern for pattern in sensitive.canonical() if not any(other < pattern for other in sensitive)]
    for pattern in sorted(minimal, key=lambda pattern: (-len(pattern), np.count_nonzero(flag_rows(pattern)))):
        candidates, items = np.flatnonzero(flag_rows(pattern)), sorted(pattern)
        affected = [index for index, itemset in enumerate(border_sets) if itemset & pattern]
        supports, contains = np.zeros(len(affected), int), np.zeros((len(candidates), len(affected)), bool)
        for column, index in enumerate(affected):
            tidset = flag_rows(border_sets[index])
            supports[column], contains[:, column] = np.count_nonzero(tidset), tidset[candidates]
        has_item = np.array([[item in border_sets[index] for item in items] for index in affected], bool).reshape(
            -1, len(items)
        )
        # Rows that contain the same border sets form a group, and have the same impacts.
        _, first_rows, group_by_row = np.unique(
            np.packbits(contains, axis=1), axis=0, return_index=True, return_inverse=True
        )
        groups = np.argsort(first_rows)
        pending_rows = [list(candidates[group_by_row == group][::-1]) for group in groups]
        contains, initial_supports = contains[first_rows[groups]].astype(float), original[affected]
        # Weights only grow, so an old impact is a lower bound. Only the smallest ones are recomputed.
        bounds = np.zeros(len(groups))
        for _ in range(len(candidates) - min_count + 1):
            costs = _compute_weights(initial_supports, supports, min_count, len(border_sets) + 1)[:, None] * has_item
            is_current, batch_size = np.zeros(len(groups), bool), 8
            while not is_current[group := bounds.argmin()]:
                rank = min(batch_size, len(groups) - 1)
                stale = np.flatnonzero((bounds <= np.partition(bounds, rank)[rank]) & ~is_current & (bounds < np.inf))
                bounds[stale], is_current[stale], batch_size = (
                    (contains[stale] @ costs).min(axis=1),
                    True,
                    2 * batch_size,
                )
            row, victim = pending_rows[group].pop(), (contains[group] @ costs).argmin()
            rows[row].remove(items[victim])
            tidsets[items[victim]][row] = False
            supports -= (contains[group] > 0) & has_item[:, victim]
            bounds[group] = bounds[group] if pending_rows[group] else np.inf
    return fs.as_transactions(rows)


def _compute_weights(original: np.ndarray, supports: np.ndarray, min_count: int, large_weight: int) -> np.ndarray:
    """Return weights that grow to 1 as a support falls to `min_count`, and then exceed the sum of all such weights."""
    used_fraction = (original - supports + 1) / np.maximum(1, original - min_count)
    return np.where(supports > min_count, used_fraction, large_weight + min_count - supports)
