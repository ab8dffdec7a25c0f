"""Which deletions a recipient of the output could detect.

A deletion is visible if it violates a row invariant (size, one-hot categories, sort order), or if the row keeps a
*proxy* of the item: another item or a cell of a kept column from which it can be inferred.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import drop_duplicates
from fibad_solver.core.transactions import Transactions
from fibad_solver.hiding.constraints import Constraints
from fibad_solver.kernels.primitives import Counts, Mask
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, format_option


@dataclass(frozen=True)
class VisibilityTuning:
    """The thresholds for inferring a row invariant or a proxy."""

    min_uniform_rows: int = 10
    """Fewer rows may all have the same size by chance."""
    min_distinct_rows: int = 30
    """Fewer distinct rows may have a category, a minimum size or a sort order by chance."""
    common_fraction: float = 0.05
    """A row size is common if at least this fraction of the rows has it."""
    min_log_odds: float = math.log(1e6)
    """The logarithm of the minimum odds against a proxy and its item occurring together so often by chance."""
    min_explained_fraction: float = 0.5
    """The items that imply an item are proxies only if they occur in this fraction of its distinct rows. A few rare
    items imply any common item by chance."""
    max_error_ratio: float = 1 / 3
    """A value predicts an item if the fraction of its rows without the item is below this times that of all rows."""
    min_repeated_values: int = 10
    """With fewer repetitions of its values, a column may determine the size of a row by chance."""


TUNING = VisibilityTuning()


class RowShape(NamedTuple):
    """The deletions that preserve the row invariants. Any other deletion requires removing the row."""

    is_deletable: Mask
    """One flag per entry of `rows.items`."""
    min_size: int
    """The minimum size of a row that has lost an item."""
    keeps_empty_rows: bool
    """Whether the format can represent a row that was empty in the input."""

    def flag_dropped_rows(self, rows: SetFamily, is_deleted: Mask) -> Mask:
        """Flag the rows that cannot be published without the entries of `rows.items` flagged in `is_deleted`."""
        sizes = rows.filter_items(~is_deleted).sizes
        loses_fixed_item = rows.filter_items(is_deleted & ~self.is_deletable).sizes > 0
        is_too_short = sizes < np.minimum(rows.sizes, self.min_size)
        return loses_fixed_item | is_too_short | ((rows.sizes == 0) & (not self.keeps_empty_rows))


class KeptColumn(NamedTuple):
    """A column that is published but not mined. The arrays have one entry per record of the table."""

    title: str
    row_indices: Counts
    """The transaction to which the record belongs."""
    items: Counts
    """In a long table, the item of the record, whose deletion deletes the record. Otherwise -1."""
    codes: Counts
    """The dictionary-encoded value of the cell."""


class ColumnProxy(NamedTuple):
    """The records of a kept column whose value predicts a sensitive item."""

    column: KeptColumn
    item: int
    record_indices: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class SourceTransactions(Transactions):
    """The transactions of a file that is to be written again, with the constraints that the file imposes."""

    shape: RowShape = field(kw_only=True)
    kept_columns: tuple[KeptColumn, ...] = field(kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Edits(SetFamily):
    """The items that each input row lost. A removed row has lost all its items."""

    dropped: Mask = field(kw_only=True)
    """Whether each row was removed."""
    checked_columns: frozenset[str] = field(kw_only=True)
    """The titles of the kept columns that `hide` checked for values that reveal a sensitive itemset."""


def has_uniform_size(rows: SetFamily) -> bool:
    """Return whether nearly all non-empty rows have the maximum size, so that a shorter row would be visible."""
    sizes = rows.sizes[rows.sizes > 0]
    return len(sizes) >= TUNING.min_uniform_rows and bool((sizes < sizes.max()).mean() < TUNING.common_fraction)


def is_diverse(rows: SetFamily) -> bool:
    """Return whether there are enough distinct rows to infer a row invariant."""
    return len(drop_duplicates(rows)) >= TUNING.min_distinct_rows


def infer_row_shape(rows: SetFamily, is_table: bool, keeps_empty_rows: bool, column_by_item: Counts | None) -> RowShape:
    """Infer the shape of a file's rows. `column_by_item` is the column index of each item of a one-hot table.

    `is_table` means the layout "table", with a categorical value per cell, in which no item is deletable.
    """
    is_fixed, min_size = np.full(len(rows.labels), is_table or has_uniform_size(rows)), 1
    if not is_fixed.all() and is_diverse(rows):
        is_fixed = _flag_category_items(rows)
        if column_by_item is not None:  # the columns of one category are adjacent, whatever their names
            ranks = np.argsort(np.argsort(column_by_item))
            reordered = SetFamily.from_codes(rows.offsets, ranks[rows.items], range(len(ranks)))
            is_fixed |= _flag_category_items(reordered)[ranks]
        if (rows.sizes == rows.sizes.min()).mean() >= TUNING.common_fraction:  # shorter rows were filtered out
            min_size = max(1, int(rows.sizes.min()))
    return RowShape(~is_fixed[rows.items], min_size, keeps_empty_rows)


def restore_sort_order(original: SetFamily, edited: SetFamily, row_indices: Counts) -> Counts:
    """Return `row_indices`, sorted again if `original` is sorted by size or by items and a row has lost an item.

    Ties are broken by the items. A stable sort would collect the edited rows at one end of their new size group.
    """
    if np.array_equal(original.sizes[row_indices], edited.sizes[row_indices]) or not is_diverse(original):
        return row_indices
    before, after = original.id_lists(), edited.id_lists()
    for sign in (0, 1, -1):  # by items, by ascending size, by descending size
        if (np.diff(sign * original.sizes) >= 0).all() and (sign or before == sorted(before)):
            return np.array(sorted(row_indices.tolist(), key=lambda row: (sign * len(after[row]), after[row])))
    return row_indices


def _flag_category_items(rows: SetFamily) -> Mask:
    """Flag the ranges of item ids of which every row contains exactly one. An encoded category is such a range."""
    label_count = len(rows.labels)
    cumulative_counts = np.concatenate([[0], np.cumsum(rows.item_counts)])
    ends = np.searchsorted(cumulative_counts, cumulative_counts[:-1] + len(rows)).clip(max=label_count)
    # If a row contains two items of a range, then two of them are adjacent in that row.
    min_successor, has_successor = np.full(label_count, label_count), np.ones(len(rows.items), bool)
    has_successor[rows.offsets[1:][rows.sizes > 0] - 1] = False
    np.minimum.at(min_successor, rows.items[has_successor], rows.items[1:][has_successor[:-1]])
    is_in_category = np.zeros(label_count, bool)
    for start in np.flatnonzero(cumulative_counts[ends] - cumulative_counts[:-1] == len(rows)).tolist():
        is_in_category[start : ends[start]] |= min_successor[start : ends[start]].min() >= ends[start]
    return is_in_category


def flag_shared_items(rows: SetFamily, others: SetFamily) -> Mask:
    """Flag each entry of `rows.items` that the set of `others` with the same index contains too."""
    left, right = (
        np.repeat(np.arange(len(family)), family.sizes) * len(rows.labels) + family.items
        for family in (rows, others.reindex_labels(rows.labels))
    )
    return np.append(right, -1)[np.searchsorted(right, left)] == left


def iter_column_proxies(data: SourceTransactions, constraints: Constraints, budget: Budget) -> Iterator[ColumnProxy]:
    """Yield a proxy for each kept column and sensitive item that it predicts."""
    min_count = max(2, constraints.compute_min_count(len(data)))
    for column in data.kept_columns:
        rows, codes = np.unique([column.row_indices, column.codes], axis=1)
        totals = np.bincount(codes)
        for item in np.flatnonzero(constraints.itemsets.item_counts * data.item_counts).tolist():
            budget.check()
            hits, prior = np.bincount(codes, _flag_rows(data, item)[rows]), data.item_counts[item] / len(data)
            is_predictive = totals - hits < TUNING.max_error_ratio * (1 - prior) * totals
            # With blank cells, many of a value's rows may lack the item, so also test that the item implies the value.
            is_implied = 1 - hits / data.item_counts[item] < TUNING.max_error_ratio * (1 - totals / len(data))
            is_predictive |= (
                is_implied & (2 * hits > totals) & (hits * np.log(len(data) / totals) > TUNING.min_log_odds)
            )
            is_predictive &= (totals >= min_count) | (-math.log(prior) * hits > TUNING.min_log_odds)
            if is_predictive.any():
                yield ColumnProxy(column, item, np.flatnonzero(is_predictive[column.codes]))


def restrict_deletions(
    data: SourceTransactions, constraints: Constraints, proxies: list[ColumnProxy], budget: Budget
) -> RowShape:
    """Return the shape of `data` in which a sensitive item is not deletable from a row that has a proxy for it.

    Such a proxy is a value of a kept column, or an item that implies it, as a product implies its department. No item
    is deletable if a kept column counts the items of a row.
    """
    is_deletable = data.shape.is_deletable & (not any(_counts_items(column, data) for column in data.kept_columns))
    row_by_entry, distinct = np.repeat(np.arange(len(data)), data.sizes), drop_duplicates(data)
    for column, item, records in proxies:
        proxy_rows = column.row_indices[records[column.items[records] != item]]
        is_deletable &= (data.items != item) | ~np.isin(row_by_entry, proxy_rows)
    items = np.flatnonzero(constraints.itemsets.item_counts * data.item_counts)
    for item in items.tolist() if is_deletable.any() and is_diverse(distinct) else ():
        budget.check()
        supersets = distinct.take(_flag_rows(distinct, item))
        implies_item = (supersets.item_counts == distinct.item_counts) & (np.arange(len(data.labels)) != item)
        is_significant = supersets.item_counts * math.log(len(distinct) / len(supersets)) > TUNING.min_log_odds
        if (supersets.sum_per_set(implies_item & is_significant) > 0).mean() >= TUNING.min_explained_fraction:
            is_deletable &= (data.items != item) | (data.sum_per_set(implies_item) == 0)[row_by_entry]
    return data.shape._replace(is_deletable=is_deletable)


def check_column_proxies(
    rows: SetFamily, is_published: Mask, constraints: Constraints, proxies: list[ColumnProxy], budget: Budget
) -> None:
    """Raise `InputError` if a pattern is exposed in the edited `rows` once proxies substitute for its items.

    For each proxy, supports are recounted with the item's tidset replaced by that of each frequent predictive value,
    and then with the tidsets of all items extended by the rows of their proxies so far.
    """
    tidsets = {item: _flag_rows(rows, item) for item in np.flatnonzero(constraints.itemsets.item_counts).tolist()}
    entries = np.repeat(np.arange(len(rows)), rows.sizes) * len(rows.labels) + rows.items
    inferred, min_count = dict(tidsets), constraints.compute_min_count(int(is_published.sum())) - constraints.margin
    for column, item, records in proxies:
        row_indices, items, codes = column.row_indices[records], column.items[records], column.codes[records]
        is_written = (items < 0) | np.isin(row_indices * len(rows.labels) + items, entries)
        selections = [codes == code for code in np.flatnonzero(np.bincount(codes) >= min_count)]
        *by_value, by_column = (
            np.bincount(row_indices[is_written & selection], minlength=len(rows)) > 0
            for selection in (*selections, True)
        )
        inferred[item] = inferred[item] | by_column
        for variant in (*(tidsets | {item: tidset} for tidset in by_value), inferred):
            budget.check()
            supports = [
                np.logical_and.reduce([is_published, *(variant[member] for member in itemset)]).sum()
                for itemset in constraints.tracked.id_lists()
            ]
            if (constraints.compute_excess(np.array(supports)) > 0).any():
                raise InputError(
                    f"The kept column {column.title} predicts the sensitive item {rows.labels[item]!r}, so a hidden "
                    f"pattern could still be mined from it. Remove it from {format_option('keep_col')}, or mine it "
                    "and make its patterns sensitive too."
                )


def _counts_items(column: KeptColumn, data: SetFamily) -> bool:
    """Return whether a value of `column` determines the size of its row, or the record's line number in that row."""
    order = np.argsort(column.row_indices, kind="stable")
    rows, codes, value_count = column.row_indices[order], column.codes[order], len(np.unique(column.codes))
    sizes, line_numbers = np.bincount(rows)[rows], np.arange(len(rows)) - np.searchsorted(rows, rows)
    return np.unique([rows, codes], axis=1).shape[1] >= value_count + TUNING.min_repeated_values and any(
        np.ptp(counts) and np.unique([counts, codes], axis=1).shape[1] == value_count
        for counts in (data.sizes[rows], sizes, line_numbers)
    )


def _flag_rows(rows: SetFamily, item: int) -> Mask:
    """Flag the `rows` that contain `item`."""
    return rows.filter_items(rows.items == item).sizes > 0
