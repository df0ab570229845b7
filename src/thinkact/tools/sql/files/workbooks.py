"""A workbook's sheet as rows of text, with its merged cells read as a person reads them."""

from __future__ import annotations

import re
from html import unescape
from typing import TYPE_CHECKING

from thinkact.errors import ToolError
from thinkact.plumbing.sheets import Span, grid_of

from .layout import Row, shape_of
from .markup import Markup
from .totals import is_named_average, is_named_total

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook


def rows_of_sheet(book: CalamineWorkbook, name: str, markup: Markup) -> list[Row]:
    """The rows that are not empty."""
    grid, spans = grid_of(book, name, markup.merged)
    if markup.unsaved:
        top, _ = book.get_sheet_by_name(name).start or (0, 0)
        _drop_unsaved_totals(dict(enumerate(grid, top)), name, markup.unsaved)
    _join_header_rows(grid, spans)
    _repeat_labels(grid, spans)
    return [Row(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]


def _drop_unsaved_totals(
    rows: dict[int, list[str]], sheet: str, unsaved: list[tuple[int, str]]
) -> None:
    """A total would be left out anyway. Any other formula without a value would be lost."""
    for place, formula in unsaved:
        cells = rows.get(place, [])
        is_total = is_named_total(cells) or is_named_average(cells) or set(cells) <= {"", "0"}
        if not (is_total and re.match(r"(?i)(SUM|SUBTOTAL|AVERAGE)\(", formula)):
            raise ToolError(
                f"The formula ={unescape(formula)[:60]} in row {place + 1} of the sheet {sheet} "
                "has no saved value. Open the file in a spreadsheet program, have it "
                "recalculate, and save it."
            )
        cells[:] = [""] * len(cells)


def _join_header_rows(grid: list[list[str]], spans: list[Span]) -> None:
    """With 2024 merged above Units and Euros, the columns are "2024 Units" and "2024 Euros"."""
    first = next((n for n, cells in enumerate(grid) if sum(map(bool, cells)) > 1), len(grid))
    for place in range(first, len(grid) - 1):
        upper, lower = grid[place : place + 2]
        # A cell that is merged from the first column on is a title.
        groups = [c for rows, c in spans if rows[-1] == place and len(c) > 1 and c.start]
        if not groups or "number" in map(shape_of, lower):
            return
        if not all(all(lower[columns.start : columns.stop]) for columns in groups):
            return
        names = {column: upper[columns.start] for columns in groups for column in columns}
        for column, cell in enumerate(upper):
            lower[column] = f"{names.get(column, cell)} {lower[column]}".strip()
            upper[column] = ""


def _repeat_labels(grid: list[list[str]], spans: list[Span]) -> None:
    """A label holds for each row that it covers. An amount stays in one, or sums would grow."""
    for rows, columns in spans:
        cell = grid[rows.start][columns.start]
        is_title = sum(map(bool, grid[rows.start])) == 1 and len(columns) > 1
        if cell and not is_title and (shape_of(cell) != "number" or columns.start == 0):
            for row in rows:
                grid[row][columns.start] = cell
