"""Formatting sanitized transactions in their input's format. No comment, title or metadata is copied."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fibad_solver.core.family import Label, SetFamily, encode_rows
from fibad_solver.hiding.visibility import KeptColumn, RowShape, infer_row_shape
from fibad_solver.io.delimited import Delimited
from fibad_solver.io.files import import_pyarrow
from fibad_solver.io.label_parsing import FALSE_BY_TRUE, is_missing, parse_boolean
from fibad_solver.io.read_options import ReadOptions
from fibad_solver.io.sets.hypergraphs import PROBLEM_LINE
from fibad_solver.io.sets.lines import Lines, parse_lines, split_tokens
from fibad_solver.io.tables.items import TableItems
from fibad_solver.io.tables.table import Table, TableSource, format_titles
from fibad_solver.kernels.primitives import Counts
from fibad_solver.runtime.errors import format_option

_LINE_END = re.compile(r"\r\n?|\n")
_NON_SPACE = re.compile(r"\S")
_ARFF_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t", "'": "\\'", "\\": "\\\\"})
_ITEM_NAME = re.compile(r"\s*@ITEM=(\d+)=.*")

CellsByColumn = dict[int, list[Any]]
"""The cells of each column, by the column's index in the input. An empty cell is None."""
Output = tuple[str | bytes, dict[str, Any], list[str]]
"""The content of a file, the keywords of `read_transactions` with which it is read back, and notes for the user."""


class TableEditor:
    """The published columns of an input table. A record is a row of the table, and a row is a transaction.

    Every cell is copied from the input, except the false cell of a deletion from a one-hot table.
    """

    def __init__(self, cells: TableItems, rows: SetFamily, kept_names: Sequence[Label]) -> None:
        self._cells, self._plan, self._rows = cells, cells.plan, rows
        self._mined = [column.index for column in cells.columns]
        self._kept = list(map(cells.table.find_column, kept_names))
        records = _load_records(cells.table)
        self._cell_rows, codes, labels = cells.concatenate_cells()
        self._values: CellsByColumn = {
            index: [_normalize_cell(record[index]) if index < len(record) else None for record in records]
            for index in sorted({*self._mined, *cells.plan.key_columns, *(column.index for column in self._kept)})
        }
        # The item, the column and the record of each cell that contains an item. An item of `drop_item` is -1.
        self._cell_items = np.array([rows.id_by_label.get(label, -1) for label in labels], np.int64)[codes]
        self._cell_columns = np.repeat(self._mined, [len(column.rows) for column in cells.columns])
        self._record_items = np.full(len(records), -1)
        if cells.plan.layout == "long":
            self._record_items[self._cell_rows] = self._cell_items
        self._false_cells = self._choose_false_cells() if cells.plan.layout == "onehot" else {}

    def infer_shape(self) -> RowShape:
        """Infer which deletions would be visible. A row without items is kept only if it has explicit false cells."""
        column_by_item = np.zeros(len(self._rows.labels) + 1, np.int64)
        column_by_item[self._cell_items] = self._cell_columns
        is_onehot = self._plan.layout == "onehot"
        keeps_empty_rows = is_onehot and None not in self._false_cells.values()
        return infer_row_shape(
            self._rows, self._plan.layout == "table", keeps_empty_rows, column_by_item[:-1] if is_onehot else None
        )

    def encode_kept_columns(self) -> tuple[KeptColumn, ...]:
        """Dictionary-encode the columns of `keep_col`, including any that is also mined."""
        codes = [encode_rows([list(map(str, self._values[column.index]))])[1] for column in self._kept]
        return tuple(
            KeptColumn(
                column.title, self._cells.baskets.astype(np.int64), self._record_items, column_codes.astype(np.int64)
            )
            for column, column_codes in zip(self._kept, codes, strict=True)
        )

    def format_rows(self, rows: SetFamily, row_indices: Counts) -> Output:
        """Format the edited `rows` at `row_indices`. `rows` has one set per input transaction."""
        table, plan, row_sets = self._cells.table, self._plan, list(map(set, rows.id_lists()))
        if plan.layout == "long":  # keys keep their values, so they may have gaps
            published = set(row_indices.tolist())
            records = enumerate(zip(self._cells.baskets.tolist(), self._record_items.tolist(), strict=True))
            record_indices = [record for record, (row, item) in records if row in published and item in row_sets[row]]
            values = self._values
        else:
            record_indices = row_indices.tolist()
            values = {index: cells for index, cells in self._values.items() if index not in self._mined}
            values |= self._pack_baskets(rows) if plan.is_packed else self._edit_cells(rows, row_sets, row_indices)
        output = {index: [values[index][record] for record in record_indices] for index in sorted(values)}
        if not table.has_header and plan.layout in ("table", "onehot"):  # labels depend on column positions
            output = {index: output.get(index, [None] * len(row_indices)) for index in range(max(output) + 1)}
        number_by_index = {index: number for number, index in enumerate(output, 1)}
        read_keywords = {
            "layout": plan.layout,
            "header": table.has_header,
            "transaction_col": [number_by_index[index] for index in plan.key_columns],
            "item_col": None if plan.item_column is None else number_by_index[plan.item_column],
            "drop_col": [number_by_index[index] for index in self._values.keys() - {*self._mined, *plan.key_columns}],
        }
        header = [column.name for column in table.columns if column.index in output] if table.has_header else None
        omitted = [column for column in table.columns if column.index not in self._values]
        note = f"Columns left out, as not mined: {format_titles(omitted)}. {format_option('keep_col')} writes a column."
        return _format_table(table.source, output, header, plan.layout), read_keywords, [note] if omitted else []

    def _edit_cells(self, rows: SetFamily, row_sets: list[set[int]], row_indices: Counts) -> CellsByColumn:
        """Return the mined columns of a table that has one record per transaction."""
        edited = {index: list(self._values[index]) for index in self._mined}
        baskets: list[dict[int, Any]] = [{} for _ in row_sets]
        item_cells = zip(self._cell_rows.tolist(), self._cell_columns.tolist(), self._cell_items.tolist(), strict=True)
        for row, index, item in item_cells:
            if item in row_sets[row]:
                baskets[row].setdefault(item, edited[index][row])
            else:
                edited[index][row] = self._false_cells.get(index)
        if self._plan.layout == "baskets":
            width = int(rows.sizes[row_indices].max())
            padded = [[*basket.values(), *[None] * (width - len(basket))] for basket in baskets]
            return {index: [row[position] for row in padded] for position, index in enumerate(list(edited)[:width])}
        # The name of a column that has lost all its items would reveal what was hidden.
        is_published = np.append(rows.take(row_indices).item_counts > 0, False)[self._cell_items]
        emptied = np.setdiff1d(self._cell_columns, self._cell_columns[is_published]).tolist()
        return {index: cells for index, cells in edited.items() if index not in emptied}

    def _choose_false_cells(self) -> dict[int, Any]:
        """Return each one-hot column's most common false cell.

        An all-true column uses that of a column with the same true cell, or else the negation of its true cell.
        """
        false_counts = {
            column.index: Counter(np.delete(np.fromiter(self._values[column.index], object), column.rows))
            for column in self._cells.columns
        }
        false_cells = {}
        for index, counts in false_counts.items():
            first_cell = self._values[index][0]
            similar = (false_counts[other] for other in false_counts if first_cell in self._values[other][:100])
            counts = counts or next(filter(None, similar), counts)
            false_cells[index] = counts.most_common(1)[0][0] if counts else _negate_cell(first_cell)
        return false_cells

    def _pack_baskets(self, rows: SetFamily) -> CellsByColumn:
        """Format each row as one cell in the style of the input: a list, a printed list, or separated text."""
        (index,) = self._mined
        texts = [cell for cell in self._values[index] if isinstance(cell, str)]
        if not texts:
            return {index: rows.to_lists()}
        separator = self._plan.packed_separator or ("," if texts[0][0] in "[{" else " ")
        separator += " " * any(f"{separator} " in text for text in texts if separator != " ")
        template = max(texts, key=len)
        return {index: [_format_packed_cell(labels, template, separator) for labels in rows.to_lists()]}


def is_json_lists(document: Any) -> bool:
    """Return whether `document` is JSON with one list per basket, which has no columns to edit."""
    return isinstance(document, TableSource) and document.notes[0] == "JSON" and document.is_verbatim


def format_baskets(document: Any, content: bytes, rows: SetFamily, row_indices: Counts) -> Output:
    """Format the `rows` at `row_indices` as lines of tokens or as JSON. `document` is the parsed input `content`."""
    if isinstance(document, SetFamily):  # the fast reader for integers keeps no tokens
        document = parse_lines(content.decode(), "", ReadOptions(layout="baskets"))
    if isinstance(document, Lines):
        text = _format_lines(document, rows, row_indices)
    else:
        baskets = _order_items(rows, (map(rows.id_by_label.get, basket) for basket in _load_json(document)))
        text = _format_json(document, ([rows.labels[item] for item in baskets[row]] for row in row_indices))
    return text, {"layout": "baskets", "header": False}, []


def _format_lines(document: Lines, rows: SetFamily, row_indices: Counts) -> str:
    item_by_token = {token: rows.id_by_label.get(label) for token, label in document.label_by_token.items()}
    token_by_item, input_lines = {item: token for token, item in item_by_token.items()}, _LINE_END.split(document.text)
    baskets = _order_items(rows, (map(item_by_token.get, split_tokens(line)) for line in document.set_lines))
    separator = "\t" if "\t" in document.set_lines[0].strip() else " "
    lines = [separator.join(map(token_by_item.__getitem__, baskets[row])) for row in row_indices]
    used_tokens = {token_by_item[item] for item in set(rows.take(row_indices).items.tolist())}
    names = [line for line in input_lines if (match := _ITEM_NAME.match(line)) and match[1] in used_tokens]
    header = ["@CONVERTED_FROM_TEXT", *names] if names else []
    header += [f"p hs {match[2]} {len(lines)}" for match in map(PROBLEM_LINE.match, input_lines) if match]
    return _detect_line_end(document.text).join([*header, *lines, ""])


def _load_records(table: Table) -> list[Sequence[Any]]:
    """Return the cells of each row of `table` as they are stored in the file."""
    source: Any = table.source
    if source.notes[0] == "Parquet":
        columns = import_pyarrow()[1].read_table(io.BytesIO(source.file.read())).columns
        records = list(zip(*(column.to_pylist() for column in columns), strict=True))
    elif source.notes[0] == "JSON":
        records = [tuple(record.get(column.name) for column in source.columns) for record in _load_json(source)]
    else:
        stored = source.document.rows if hasattr(source.document, "rows") else list(source.document.iter_records())
        records = list(filter(None, stored[source.first_record :]))
    return [records[index] for index in table.row_indices.tolist()]


def _format_table(source: Any, cells: CellsByColumn, header: list[Any] | None, layout: str) -> str | bytes:
    """Format a table in the file format of `source`, the opened input."""
    if source.notes[0] == "ARFF":
        return _format_arff(source, cells, is_onehot=layout == "onehot")
    if source.notes[0] == "Parquet":
        return _format_parquet(source, cells)
    records = [list(record) for record in zip(*cells.values(), strict=True)]
    if source.notes[0] == "JSON":
        return _format_json(source, (dict(zip(header or (), record, strict=True)) for record in records))
    for record in records if layout == "baskets" and not header else ():
        while record[-1] is None:
            record.pop()
    format_records = _format_delimited if isinstance(source.document, Delimited) else _format_excel
    return format_records(source.document, [header, *records] if header else records)


def _order_items(rows: SetFamily, input_rows: Iterable[Iterable[int | None]]) -> list[list[int]]:
    """List the items of each row in their input order, or in canonical order if some item is not in `input_rows`."""
    canonical = rows.id_lists()
    ordered = [
        [item for item in dict.fromkeys(input_row) if item in row]
        for input_row, row in zip(input_rows, map(set, canonical), strict=True)
    ]
    return ordered if sum(map(len, ordered)) == len(rows.items) else canonical


def _format_delimited(document: Delimited, records: list[list[Any]]) -> str:
    text, line_end = io.StringIO(), _detect_line_end(document.content.decode())
    if document.content[:4].lower() == b"sep=":
        text.write(f"sep={document.separator}{line_end}")
    delimiter = document.separator.replace("::", "\x1f")  # the csv module accepts only one character
    # In a single column, an unquoted `a|b` would be read as two cells.
    needs_quotes = max(map(len, records)) == 1 and any(re.search(r"[,;|\t]", str(cell)) for (cell,) in records)
    csv.writer(
        text, delimiter=delimiter, lineterminator=line_end, quoting=csv.QUOTE_ALL if needs_quotes else csv.QUOTE_MINIMAL
    ).writerows(
        # Replace `::` in cells by `delimiter`, so that the csv module quotes them. The return statement restores it.
        ([cell and cell.replace("::", delimiter) for cell in row] for row in records)
        if delimiter == "\x1f"
        else records
    )
    return text.getvalue().replace(delimiter, document.separator)


def _load_json(source: Any) -> list[Any]:
    text, decoder, values, end = source.file.read().decode(), json.JSONDecoder(), [], 0
    while start := _NON_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        values.append(value)
    return values[0] if source.is_array else values


def _format_json(source: Any, values: Iterable[Any]) -> str:
    lines = [json.dumps(value, ensure_ascii=False) for value in values]
    return "[" + ",\n".join(lines) + "]\n" if source.is_array else "\n".join([*lines, ""])


def _format_arff(source: Any, cells: CellsByColumn, is_onehot: bool) -> str:
    """Format a dense ARFF file.

    Unless `is_onehot`, a value that no longer occurs is not declared, because that would reveal it.
    """
    arff, columns = source.document, []
    lines = [f"@relation {arff.relation}"]
    for index, column in cells.items():
        levels, removed = arff.levels[index], {row[index] for row in arff.rows if row}.difference(column)
        false_level = next((level for level in levels if is_onehot and parse_boolean(level) is False), None)
        declared = {None, *levels}
        columns.append([_quote_arff(cell if not levels or cell in declared else false_level) for cell in column])
        nominal_type = "{" + ",".join(_quote_arff(level) for level in levels if is_onehot or level not in removed) + "}"
        lines.append(
            f"@attribute {_quote_arff(source.columns[index].name)} {nominal_type if levels else arff.types[index]}"
        )
    return "\n".join([*lines, "@data", *map(",".join, zip(*columns, strict=True)), ""])


def _quote_arff(cell: str | None) -> str:
    if not cell or not re.search(r"[\s,'\"%{}\\]|^\?$", cell):
        return cell or "?"
    return f"'{cell.translate(_ARFF_ESCAPES)}'"


def _format_parquet(source: Any, cells: CellsByColumn) -> bytes:
    pa, pq = import_pyarrow()
    schema, content = pq.read_schema(io.BytesIO(source.file.read())), io.BytesIO()
    columns = [pa.array(column, schema.types[index]) for index, column in cells.items()]
    pq.write_table(pa.table(columns, names=[schema.names[index] for index in cells]), content)
    return content.getvalue()


def _format_excel(document: Any, records: list[list[Any]]) -> bytes:
    import openpyxl

    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.active.title = document.sheet_title
    for record in records:
        workbook.active.append(record)
    for cell in (cell for row in workbook.active.iter_rows() for cell in row if isinstance(cell.value, str)):
        cell.data_type = "s"  # text that starts with = must not become a formula
    workbook.save(content)
    return content.getvalue()


def _detect_line_end(text: str) -> str:
    return match[0] if (match := _LINE_END.search(text)) else "\n"


def _normalize_cell(cell: Any) -> Any:
    return None if is_missing(cell) else cell.strip() if isinstance(cell, str) else cell


def _negate_cell(true_cell: Any) -> Any:
    """Return the false counterpart of a one-hot cell, with the same type and letter case."""
    if not isinstance(true_cell, str):
        return type(true_cell)(0)
    text = FALSE_BY_TRUE.get(true_cell.lower(), "0")
    return text.upper() if true_cell.isupper() else text.title() if true_cell.istitle() else text


def _format_packed_cell(labels: list[Label], template: str, separator: str) -> str:
    """Join `labels`, with the brackets and quotes of the input cell `template`."""
    if template[0] + template[-1] not in ("[]", "{}"):
        return separator.join(map(str, labels))
    quote = template[1] if template[1] in "'\"" else ""
    tokens = (f'"{label}"' if "'" in str(label) and quote else f"{quote}{label}{quote}" for label in labels)
    return template[0] + separator.join(tokens) + template[-1]
