"""Inferring the `Plan` of a table from the options, the column names and the cells, or reporting its ambiguities."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fibad_solver.io import ambiguity_checks
from fibad_solver.io.label_parsing import (
    BASKET_ATTRIBUTE_NAME,
    BASKET_NAME,
    DATE_NAME,
    IDENTIFIER_NAME,
    ITEM_NAME,
    NULL_MARKERS,
    PLACEHOLDERS,
    QUANTITY_NAME,
    ROW_NAME,
    are_booleans,
    are_numbered,
    flag_repeating_rows,
    get_name_stem,
    is_identifier,
    is_left_aligned,
    matches_name,
)
from fibad_solver.io.read_options import Layout, ReadOptions
from fibad_solver.io.tables import tuning
from fibad_solver.io.tables.column_checks import (
    MAX_INSPECTED_VALUES,
    filter_by_name,
    find_numbered_columns,
    find_padding,
    find_returns,
    find_summary_cell,
    find_varying_rows,
    format_first_rows,
    has_only_numbers,
    is_row_id,
    starts_with_key,
)
from fibad_solver.io.tables.engine import quote_identifier, quote_literal
from fibad_solver.io.tables.items import Plan, fit_bins
from fibad_solver.io.tables.table import Column, Table, count_cells, format_titles, have_common_values
from fibad_solver.runtime.errors import InputError, format_option

_LIKELY_ITEM_NAME = re.compile(r".*(item|product|article|artikel|sku)(name|title|id)?")
_COUNT_NAME = re.compile(r"count|freq(uency)?")
_LAYOUT_HINTS = {
    "baskets": "each cell is an item",
    "table": "each item is column=value",
    "onehot": "each column is an item",
    "long": "rows with one key are a basket",
}
_NOT_CATEGORY_NAMES = (
    ROW_NAME,
    BASKET_ATTRIBUTE_NAME,
    QUANTITY_NAME,
    ambiguity_checks.REMARKS,
)


def infer_plan(table: Table, options: ReadOptions, is_sample: bool) -> Plan:
    """Return the only plausible plan for `table`, or raise one error that lists all its ambiguities.

    If `is_sample`, `table` has only the first rows, and checks that need the last row or all keys are skipped.
    """
    name = table.source.name
    if not len(table):
        is_filtered = options.where or options.drop_returns
        cause = ": all rows are excluded" if is_filtered else ": nothing follows the header" * table.has_header
        raise InputError(f"{name} has no transactions{cause}.")
    if kind := ambiguity_checks.detect_result_columns(column.name for column in table.columns):
        raise ambiguity_checks.make_result_error(name, f"a result ({kind})")
    inference = _Inference(table, replace(options, layout=options.layout or table.source.declared_layout), is_sample)
    plan = inference.make_plan()
    if inference.reasons:
        keywords = {key: value for key, value in inference.suggestion.items() if value != getattr(options, key)}
        layouts = ", ".join(f"{format_option('layout', layout)} ({text})" for layout, text in _LAYOUT_HINTS.items())
        hint = f" The layouts are {layouts}." * (
            options.layout is None and bool({"layout", "item_col"} & keywords.keys())
        )
        raise ambiguity_checks.make_ambiguity_error(" ".join(inference.reasons) + hint, keywords)
    return plan


@dataclass(frozen=True)
class _Inference:
    """The inference of one plan. It records every ambiguity, and continues with the most likely reading."""

    table: Table
    options: ReadOptions
    is_sample: bool
    reasons: list[str] = field(default_factory=list)
    suggestion: dict[str, Any] = field(default_factory=dict)
    """Keywords of `read_transactions` that together resolve all `reasons`."""

    def make_plan(self) -> Plan:
        """Return the most likely plan. It is valid only if `reasons` stays empty."""
        table, options, name = self.table, self.options, self.table.source.name
        if table.source.header_ambiguity:
            self.reasons.append(table.source.header_ambiguity)
            self.suggestion["header"] = True
        dropped = list(map(table.find_column, options.drop_col))
        count = None if options.count_col is None else table.find_column(options.count_col)
        columns = [column for column in table.columns if column not in (*dropped, count)]
        if not columns:
            raise InputError(f"{name} has no column left to read items from.")
        if table.source.is_text and table.has_header and options.header is None and not table.source.is_verbatim:
            self._check_summary_rows()
        plan = self._choose_plan(columns)
        quantities = filter_by_name(table.columns, QUANTITY_NAME) * options.drop_returns
        needed = {plan.item_column, *plan.key_columns, *_get_indices(filter(None, [count, *quantities]))}
        return replace(
            plan,
            count_column=None if count is None else count.index,
            excluded_columns=(plan.excluded_columns | _get_indices(filter(None, [*dropped, count])))
            - {plan.item_column},
            unread_columns=(plan.unread_columns | _get_indices(dropped)) - needed,
            missing_values=frozenset() if table.source.is_verbatim else plan.missing_values | PLACEHOLDERS,
        )

    def _report(self, reason: str, row: int | None = None, **keywords: Any) -> None:
        """Record an ambiguity and the keywords that resolve it. `drop_col` and `bins` accumulate."""
        location = self.table.source.name if row is None else self.table.locate_row(row)
        self.reasons.append(f"Also, {reason}." if self.reasons and row is None else f"{location}: {reason}.")
        for key, value in keywords.items():
            previous = self.suggestion.setdefault(key, value)
            if previous != value and key in ("bins", "drop_col"):
                self.suggestion[key] = previous | value if key == "bins" else previous + value

    def _choose_plan(self, columns: list[Column]) -> Plan:
        """Plan to read `columns`, which lack those of `drop_col` and `count_col`."""
        table, options = self.table, self.options
        lists = [column for column in columns if column.is_list]
        if options.layout == "baskets" and options.item_col is not None:
            return self._plan_packed(table.find_column(options.item_col))
        if lists and options.bins is None and options.layout in (None, "baskets"):
            if len(lists) > 1:
                self._report(
                    f"each of the columns {format_titles(lists)} may be the baskets",
                    layout="baskets",
                    item_col=lists[0].label,
                )
            return self._plan_packed(lists[0])
        has_items = any(matches_name(column.name, ITEM_NAME) and not are_booleans(column.values) for column in columns)
        if options.layout == "long" or (
            options.layout is None
            and options.bins is None
            and has_items
            and len(columns) > 1
            and len(find_numbered_columns(columns)) < 2
        ):
            return self._plan_long(columns)
        bin_edges = {} if options.bins is None else fit_bins(table, columns, options.bins)
        items = [column for column in columns if column.index in bin_edges or not is_row_id(table, column, columns)]
        if options.layout in (None, "baskets") and not bin_edges and len(items) > 1:
            items = self._drop_count_column(items)
        layout = options.layout or self._infer_layout(items, bin_edges)
        if layout == "long":
            return self._plan_long(columns)
        padding = find_padding(items, len(table)) if layout == "baskets" else frozenset()
        notes = tuple(f"{value!r} at the ends of rows is padding" for value in sorted(padding))
        excluded = _get_indices(columns) - _get_indices(items)
        return Plan(layout, excluded_columns=excluded, missing_values=padding, bin_edges=bin_edges, notes=notes)

    def _plan_packed(self, column: Column) -> Plan:
        """Plan to read a column whose cells are whole baskets: lists, or text such as `tea, jam`."""
        text = "" if column.is_list else "".join(value for value in column.values if isinstance(value, str))
        separator = max(",;|", key=text.count) if re.search("[,;|]", text) else None
        return Plan(
            "baskets", column.index, unread_columns=_get_indices(self.table.columns), packed_separator=separator
        )

    def _drop_count_column(self, columns: list[Column]) -> list[Column]:
        """Drop and report a first or last column that counts the items or the copies of its row.

        If the others are numbered, as in `Item 1, Item 2`, a column that counts the items is dropped without a report.
        """
        for count, others in ((columns[0], columns[1:]), (columns[-1], columns[:-1])):
            if len(count.rows) < len(self.table) or not all(str(value).isdecimal() for value in count.values):
                continue
            missing = PLACEHOLDERS | find_padding(others, len(self.table))
            sizes = count_cells([column.drop_values(missing) for column in others], len(self.table))
            is_size = np.array_equal(np.array(count.values, float)[count.codes], sizes)
            if is_size and find_numbered_columns(columns) == others:
                return others
            is_inferred = not (self.options.layout or self.options.count_col or are_booleans(count.values))
            if is_inferred and is_size and len(count.values) > 1:
                self._report(f"column {count.title} may count the items of its row", drop_col=[count.label])
                return others
            if is_inferred and matches_name(count.name, _COUNT_NAME):
                self._report(f"column {count.title} may count the copies of its row", count_col=count.label)
                return others
        return columns

    def _infer_layout(self, columns: list[Column], bin_edges: dict[int, list[float]]) -> Layout:
        """Return the most likely layout of the item `columns`."""
        table, numbered = self.table, find_numbered_columns(columns)
        if bin_edges or any(column.is_categorical for column in columns):
            self._check_categories([column for column in columns if column.index not in bin_edges], is_table=True)
            return "table"
        if table.has_header or (table.source.is_rectangular and len(columns) > 2):
            others = [column for column in columns if not are_booleans(column.values)]
            if not others and are_booleans({value for column in columns for value in column.values}):
                return "onehot"
            if 2 * len(others) <= sum(bool(column.values) for column in columns) > 2:
                reason = f"most columns look one-hot, but not {format_titles(others) or 'with one true/false pair'}"
                self._report(reason, layout="onehot", drop_col=[column.label for column in others])
                return "onehot"
        has_names = table.has_header and len(numbered) < len(columns)
        if len(columns) == 1:
            if not self._check_packed(columns[0]) and has_names and not filter_by_name(columns, ITEM_NAME):
                self._report(f"there is just one column, {columns[0].title}", layout="baskets")
            return "baskets"
        if has_names and 2 * len(numbered) > len(columns):
            others = [column for column in columns if column not in numbered]
            reason = f"beside the numbered items is column {format_titles(others)}"
            self._report(reason, layout="baskets", drop_col=[column.label for column in others])
            return "baskets"
        if has_names and not numbered and starts_with_key(table, columns):
            return "long"
        return "table" if self._is_table(columns, has_names) else "baskets"

    def _is_table(self, columns: list[Column], has_names: bool) -> bool:
        """Return whether the columns are categories rather than positions in a basket."""
        missing = PLACEHOLDERS if has_names else PLACEHOLDERS | find_padding(columns, len(self.table))
        columns = [column.drop_values(missing) for column in columns]
        rows = format_first_rows(columns, len(self.table))
        is_repeating = flag_repeating_rows(rows)
        is_ragged = is_left_aligned(rows) and 2 * sum(map(all, rows)) <= len(rows)
        # Without column names, only a value that occurs twice in a row distinguishes a table from baskets.
        is_table = has_names or (
            len(rows) >= ambiguity_checks.MIN_EVIDENCE_ROWS
            and sum(is_repeating) > is_ragged * len(rows) / 2
            and not matches_name(get_name_stem(columns[0].name), ITEM_NAME)
        )
        if self._check_categories(columns, is_table):
            return True
        numeric = [
            column for column in columns if has_only_numbers(column) and (has_names or "0" in map(str, column.values))
        ]
        if 2 * len(numeric) > len(columns) > 2 - has_names:
            are_quantities = all(
                not column.values or (column in numeric and not len(find_returns(column, includes_zero=False)))
                for column in columns
            )
            self._report(
                "the numbers may be quantities, categories or items", layout="onehot" if are_quantities else "table"
            )
        elif not is_table and not get_name_stem(columns[0].name):  # `Item 1` declares the cells as items
            baskets = [list(filter(None, row)) for row in rows[: ambiguity_checks.SAMPLE_ROWS]]
            ambiguity_checks.check_basket_ambiguity(baskets, self.table.source.name)
        elif (
            is_table
            and have_common_values([column.values for column in columns])
            and (
                is_ragged
                or are_numbered([str(column.name) for column in columns] if has_names else [])
                or not (any(is_repeating) if has_names else all(is_repeating) and len(columns) > 2)
            )
        ):
            reason = "a value may be the same item in every column, or a different one in each"
            self._report(reason, layout="baskets" if is_ragged else "table")
        return is_table

    def _check_categories(self, columns: list[Column], is_table: bool) -> bool:
        """Report each column that may not be a category, and return whether there was one.

        Unless `is_table`, which means that the layout "table" is likely, only columns with decimals are reported.
        """
        reason_count = len(self.reasons)
        for column in (column.drop_values(PLACEHOLDERS) for column in columns if not column.is_categorical):
            is_numeric, value_count = has_only_numbers(column), len(column.values)
            if is_numeric and any(re.search("[.,]", str(value)) for value in column.values):
                reason = "contains decimals"
            elif is_table and value_count > (
                tuning.DEFAULT.max_numeric_levels if is_numeric else tuning.DEFAULT.max_text_levels
            ):
                reason = f"has {'at least ' * self.is_sample}{value_count:,} values, too many for a category"
            elif is_table and any(matches_name(column.name, pattern) for pattern in _NOT_CATEGORY_NAMES):
                reason = "is not named like a category"
            else:
                continue
            is_id = is_identifier(column.name, column.values) or re.search(r"(\b|_)id$|I[dD]$", str(column.name))
            remedy = {"bins": {column.label: 4}} if is_numeric and not is_id else {"drop_col": [column.label]}
            self._report(f"column {column.title} {reason}", None, layout="table", **remedy)
        return len(self.reasons) > reason_count

    def _check_packed(self, column: Column) -> bool:
        """Report a column whose cells contain a separator or share words, and return whether it was reported."""
        texts = [str(value) for value in column.values[:MAX_INSPECTED_VALUES] if isinstance(value, str | tuple)]
        words = [word for text in texts for word in text.split()]
        if may_be_packed := any(re.search("[,;|]", text) for text in texts) or len(set(words)) < 0.8 * len(words):
            hint = f"if it is one item, give only {format_option('layout', 'baskets')}, or the key column"
            self._report(
                f"each cell of column {column.title} may be a whole basket ({hint})",
                layout="baskets",
                item_col=column.label,
            )
        return may_be_packed

    def _plan_long(self, columns: list[Column]) -> Plan:
        """Plan a long table. If neither the options nor the names identify the key and the item, suggest them."""
        table, options = self.table, self.options
        keys = list(map(table.find_column, options.transaction_col))
        candidates = [column for column in columns if column not in keys]
        if len(candidates) < 1 + (not keys):
            raise InputError(f"{table.source.name} needs a key column and an item column for the layout long.")
        items = (
            filter_by_name(candidates, ITEM_NAME) if options.item_col is None else [table.find_column(options.item_col)]
        )
        others = [column for column in candidates if column not in items[:1]]
        named_keys = filter_by_name(others, BASKET_NAME)
        has_item = len(items) == 1 and (options.layout or items[0].values)
        is_identified = (has_item and (keys or len(named_keys) == 1)) or (options.layout and len(columns) == 2)
        keys = keys or named_keys[:1] or [others[0], *filter_by_name(others[1:], DATE_NAME)[:1]]
        others = [column for column in candidates if column not in keys] or [keys.pop()]
        item = [
            *items,
            *filter_by_name(others, _LIKELY_ITEM_NAME),
            *filter_by_name(others, IDENTIFIER_NAME),
            *others,
        ][0]
        if item in keys:
            raise InputError(f"The column {item.title} cannot be both transaction_col and item_col.")
        others = [column for column in others if column is not item]
        quantities = filter_by_name(others, QUANTITY_NAME)
        attributes = [] if options.transaction_col else filter_by_name(others, BASKET_ATTRIBUTE_NAME)
        for column in quantities:
            for row in find_returns(column)[:1]:
                hint = f"To count such rows as purchases, give {format_option('drop_col', column.label)}"
                self._report(f"{column.title} is not above 0, as for a return. {hint}", row, drop_returns=True)
        if is_identified:
            self._check_inferred_columns(keys[0], item, others, attributes)
        elif len(keys[0].values) < len(table) or options.transaction_col or not self._check_packed(item):
            self._report(
                f"column {keys[0].title} may name the baskets, and {item.title} the items "
                f"(the columns are {format_titles(columns)})",
                transaction_col=[] if options.transaction_col else [key.label for key in keys],
                item_col=item.label,
            )
        return Plan(
            "long",
            item.index,
            tuple(key.index for key in keys),
            tuple(column.index for column in attributes),
            unread_columns=_get_indices(others) - _get_indices([*quantities, *attributes]),
            missing_values=NULL_MARKERS,
        )

    def _check_inferred_columns(
        self, key: Column, item: Column, others: list[Column], attributes: list[Column]
    ) -> None:
        """Report evidence against a key or an item that no option names. `attributes` must be constant per basket."""
        table, options = self.table, self.options
        if not (options.transaction_col or self.is_sample) and len(key.values) == len(table):
            self._check_packed(item)
        if options.item_col is None and item.values and all(str(value).isdecimal() for value in item.values):
            # Line numbers restart in nearly every basket, so the smallest is about as frequent as the baskets.
            first_line_count = np.count_nonzero(item.codes == np.argmin(np.array(item.values, float)))
            texts = [column for column in others if column.values and not has_only_numbers(column)]
            if texts and first_line_count > max(1, 0.8 * len(key.values)):
                name = max(texts, key=lambda column: len(column.values))
                self._report(f"column {item.title} may number the lines of a basket", item_col=name.label)
        for column in attributes:
            for row in find_varying_rows(column, key, len(table))[:1]:
                self._report(describe_varying_attribute(key, column), row, transaction_col=[key.label, column.label])

    def _check_summary_rows(self) -> None:
        """Report the first row that may contain units, totals or a footnote, and suggest a filter for it."""
        table, first = self.table, self.table.columns[0]
        has_blank_start = first.values and first.rows[0]  # a row of units has no cell in the first column
        for column in table.columns if has_blank_start else [first, *filter_by_name(table.columns, BASKET_NAME)]:
            if len(column.rows) > 1 and (cell := find_summary_cell(table, column, self.is_sample)) is not None:
                text = column.values[column.codes[cell]]
                condition = f"{quote_identifier(column.label)}::VARCHAR IS DISTINCT FROM {quote_literal(text)}"
                hint = f"To keep it as data, give {format_option('header', True)}"
                where = f"({self.options.where}) AND {condition}" if self.options.where else condition
                self._report(
                    f"{text[:60]!r} may start a row of totals, units or notes. {hint}", column.rows[cell], where=where
                )
                break


def describe_varying_attribute(key: Column, attribute: Column) -> str:
    return f"one {key.title} has several values of {attribute.title}, which may distinguish baskets"


def _get_indices(columns: Iterable[Column]) -> frozenset[int]:
    return frozenset(column.index for column in columns)
