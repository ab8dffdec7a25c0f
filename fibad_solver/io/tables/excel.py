"""Reading one sheet of an Excel workbook as records."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from fibad_solver.io.files import InputFile
from fibad_solver.io.label_parsing import matches_name
from fibad_solver.io.read_options import AmbiguousFormatError, ReadOptions
from fibad_solver.io.tables.engine import wrap_library_errors
from fibad_solver.io.tables.table import TableSource
from fibad_solver.io.tables.text_tables import open_text_table
from fibad_solver.runtime.budget import iter_within_limits
from fibad_solver.runtime.errors import DependencyError, InputError, format_count, format_option

_NOTES_TITLE = re.compile(r"notes?|readme|info|about|legend")


@dataclass(frozen=True)
class Excel:
    name: str
    sheet_title: str
    rows: list[list[Any]]
    """The values of the cells, in rows of equal length. An empty cell or an error such as #N/A is None."""
    kind: str
    """The description of the sheet for `Transactions.layout`."""

    def iter_records(self) -> Iterator[list[str]]:
        return (["" if cell is None else str(cell) for cell in row] for row in self.rows)


def open_excel(file: InputFile, options: ReadOptions) -> TableSource:
    """Open one sheet as a table of text. A formula without a cached value is an error, not an empty cell."""
    try:
        import openpyxl
    except ImportError:
        raise DependencyError(f'Reading {file.name} needs an extra: pip install "fibad-solver[excel]".') from None
    with wrap_library_errors(file.name, "an Excel workbook"), warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True)
        title, cells = _read_sheet(file.name, workbook, options.sheet)
        width = max(map(len, cells))
        rows = [[*map(_get_value, row), *[None] * (width - len(row))] for row in cells]
        with workbook[title]._get_source() as sheet_file:  # read-only mode hides formulas and merged ranges
            xml = ElementTree.parse(sheet_file)
        for cell in xml.iterfind(".//{*}c[{*}f]"):
            if cell.get("t", "n") == "n" and not cell.findtext("{*}v"):
                raise InputError(f"{file.name}: the formula in {cell.get('r')} has no value. Save it again in Excel.")
        for merged in xml.iterfind(".//{*}mergeCell"):
            _fill_merged_range(rows, *openpyxl.utils.range_boundaries(merged.get("ref")))
    error_count, sheet_count = len(xml.findall(".//{*}c[@t='e']")), len(workbook.sheetnames)
    kind = (
        f"Excel sheet {title!r}"
        + f", one of {sheet_count}" * (sheet_count > 1)
        + f"; {format_count(error_count, 'cell')} with an error such as #N/A left out" * bool(error_count)
    )
    return open_text_table(Excel(file.name, title, rows, kind), options, is_small=True)


def _read_sheet(name: str, workbook: Any, requested_title: str | None) -> tuple[str, list[Any]]:
    """Return the title and the cells of the requested sheet, or else of the only visible sheet with data."""
    cells_by_title = {}
    for sheet in workbook.worksheets:
        if sheet.title == requested_title or (requested_title is None and sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs store wrong dimensions
            cells_by_title[sheet.title] = list(iter_within_limits(sheet.rows, "the sheet"))
    titles = [
        title for title, rows in cells_by_title.items() if any(cell.value is not None for row in rows for cell in row)
    ]
    titles = [title for title in titles if not matches_name(title, _NOTES_TITLE)] or titles
    if len(titles) == 1:
        return titles[0], cells_by_title[titles[0]]
    absence = f"no data on {requested_title!r}" if requested_title else "no visible data"
    raise AmbiguousFormatError(
        f"{name} has {'several sheets of data' if titles else absence}. "
        f"Choose from {str(workbook.sheetnames)[1:-1]} with {format_option('sheet')}."
    )


def _get_value(cell: Any) -> Any:
    """Decode the escapes in text, such as `_x000D_` for a carriage return."""
    from openpyxl.utils.escape import unescape

    return None if cell.data_type == "e" else unescape(cell.value) if isinstance(cell.value, str) else cell.value


def _fill_merged_range(rows: list[list[Any]], left: int, top: int, right: int, bottom: int) -> None:
    """Copy a merged range's value to all its cells, unless it is a title: several columns wide, alone in its row."""
    first = rows[top - 1] if top <= len(rows) else []
    if left <= len(first) and (left == right or first.count(None) < len(first) - 1):
        for row in rows[top - 1 : bottom]:
            row[left - 1 : right] = [first[left - 1]] * len(row[left - 1 : right])
