"""A workbook's sheet, as python-calamine reads it: the texts of its cells, and which are merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

Span: TypeAlias = tuple[range, range]
"""The rows and the columns that a merged cell covers."""
Corners: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a merged cell's first corner, and of its last, counted from 0."""


def grid_of(
    book: CalamineWorkbook, name: str, merged: Sequence[Corners] = ()
) -> tuple[list[list[str]], list[Span]]:
    """A sheet's rows, from the first cell that is not empty, and the merged cells among them.

    `merged` is for OpenDocument, whose merged cells python-calamine does not read.
    """
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or ()
    except MergedCellsNotSupported:  # OpenDocument
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    grid = [[*map(_text_of_cell, cells)] for cells in sheet.to_python()]
    top, left = sheet.start or (0, 0)
    spans = [
        (
            range(first[0] - top, min(last[0] - top + 1, len(grid))),
            range(first[1] - left, min(last[1] - left + 1, len(grid[0]))),
        )
        for first, last in merged
        if top <= first[0] < top + len(grid) and left <= first[1] < left + len(grid[0])
    ]
    return grid, spans


def _text_of_cell(cell: object) -> str:
    if isinstance(cell, float):  # spreadsheets keep 15 digits
        text = f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}"
        return text + "0" * (text[-4:-3] == ".")  # so that 1.234 cannot be taken for 1234
    return str(cell).strip().replace("\r\n", "\n").replace("\r", "\n")
