"""Finds the table among a sheet's rows, apart from its title, units, totals and footnotes."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

from thinkact.errors import ToolError
from thinkact.plumbing.tables import rows_of

from .pivots import outline_of, repeat_group_labels
from .totals import Part, Sums, is_named_average, is_named_total, mentions_total, totals_among

HEAD_ROWS = 60
SUMMARY_ROWS = 20
_SHAPES = {
    "year": re.compile(r"(19|20)\d\d"),
    "date": re.compile(r"\d{1,4}[-/. ]+(\d\d?|[^\W\d]{3,9})[-/. ]+\d{2,4}\b.*|\d{4}-\d\d"),
    "number": re.compile(r"[^\w]{0,3}\d[\d\s.,'’]*([eE][-+]?\d+)?[^\w]{0,3}(\s[^\W\d]{1,3})?"),
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass
class Layout:
    """The data begins after the line `last_line`. `notes` tell what was left out or assumed."""

    header: list[str]
    last_line: int
    notes: list[str]


def separator_of(text: str, separators: str) -> str:
    """The one that splits the most of the first rows alike, and of those the first."""

    def score(separator: str) -> float:
        with suppress(csv.Error):
            rows = [cells for _, cells in islice(rows_of(text, separator), HEAD_ROWS)]
            widths = Counter(len(cells) for cells in rows if len(cells) > 1)
            # Decimal commas also split rows alike, but they leave the header whole.
            if any(len(cells) > 1 and not shape_of(cells[-1]) for cells in rows):
                return max(widths.values()) if 2 * widths.total() >= len(rows) else 0
            return 0 if rows and len(rows[0]) == 1 else max(widths.values(), default=0)
        return 0

    best = max(separators, key=score)
    return best if score(best) or len(separators) == 1 else "\x1f"  # which is in no text


def layout_of(head: list[Row]) -> Layout:
    """From the first rows that are not empty."""
    whole, head = head, head[_end_of_summary(head) :]
    counts = Counter(row.filled for row in head)
    usual = max(counts, key=lambda filled: (counts[filled] * (filled > 1), filled))
    first = next((a for a, b in pairwise(head) if a.filled >= min(3, usual) and _alike(a, b)), None)
    if first is None:  # only text, or a single row of data
        header = next(row for row in head if row.filled >= usual - (not row.cells[0]))
    elif above := [row for row in head[: head.index(first)] if 2 * row.filled > usual]:
        lines = {row.line for row in head}
        header = max(
            above, key=lambda row: (row.filled, row.line > 1 and row.line - 1 not in lines)
        )
        # A row with more cells than the header is a fault in the data, and not the header.
        header = next((row for row in above if _alike_but_for_gaps(header, first, row)), header)
    else:
        width = max(len(row.cells) for row in head)
        return Layout([""] * width, first.line - 1, ["It has no header row."])
    place = head.index(header)
    layout = Layout(header.cells, header.line, [])
    if titles := [row.cells for row in whole if row.line < header.line]:
        layout.notes.append(f"Above its header: {_text_of(titles)}")
    if first and head[place + 1] != first and _holds_units(below := head[place + 1], first):
        layout.last_line = below.line
        pairs = zip(header.cells, below.cells, strict=False)
        layout.notes.append(f"Units: {', '.join(f'{c} in {unit}' for c, unit in pairs if unit)}.")
    return layout


def data_rows(rows: list[Row], layout: Layout) -> list[list[str]]:
    """The rows of the table itself. Adds to the layout's notes, and may add to its header."""
    rows = [row for row in rows if row.line > layout.last_line and row.cells != layout.header]
    del rows[len(rows) - len(footnotes_among(rows, layout)) :]
    rows = _unfolded(rows, layout)
    totals = _totals_among(rows)
    note_totals(layout, [*totals.values()], *(r.cells for r in rows[-1:] if r.line not in totals))
    width = len(layout.header)
    for row in rows:
        if any(row.cells[width:]):
            raise ToolError(
                f"Line {row.line} has more cells than the {width} of the header. "
                "A value with the separator in it must stand in double quotes."
            )
    grid = [row.cells[:width] + [""] * (width - len(row.cells)) for row in rows]
    places = {place for place, row in enumerate(rows) if row.line in totals}
    repeat_group_labels(grid, places)
    return [cells for place, cells in enumerate(grid) if place not in places]


def footnotes_among(rows: list[Row], layout: Layout) -> list[Row]:
    """The last rows, if they follow an empty one and have one cell each. Adds to the notes."""
    found: list[Row] = []
    for place in range(len(rows) - 1, max(len(rows) - 6, 0), -1):
        if len(layout.header) < 3 or rows[place].filled > 1 or shape_of(rows[place].cells[0]):
            break
        if rows[place].line > rows[place - 1].line + 1:
            found = rows[place:]
    if found:
        layout.notes.append(f"Left out, below the table: {_text_of(row.cells for row in found)}")
    return found


def note_totals(layout: Layout, totals: list[list[str]], last: list[str] | None = None) -> None:
    """`last` is the table's last row, unless that is among the totals."""
    if totals:
        layout.notes.append(f"Left out, as sums or averages of other rows: {_text_of(totals)}")
    if last and is_named_total(last):
        layout.notes.append(f"Kept, as it is not the sum of the others: {_text_of([last])}")


def column_names(header: list[str]) -> list[str]:
    """Each is unique in any letter case, as SQL needs."""
    names: dict[str, str] = {}
    for place, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"column{place}"
        while name.lower() in names:
            name += f"_{place}"
        names[name.lower()] = name
    return [*names.values()]


def _end_of_summary(head: list[Row]) -> int:
    """The place of a header below a narrower table, such as a bank statement's balances, or 0."""
    for place, (above, row) in enumerate(pairwise(head[:SUMMARY_ROWS]), 1):
        more = row.filled - max(earlier.filled for earlier in head[:place])
        is_apart = more > 1 or (more > 0 and row.line > above.line + 1)
        is_text = {*map(shape_of, row.cells)} <= {"", "year"}
        if is_apart and is_text and any(_alike(*pair) for pair in pairwise(head[:place])):
            return place
    return 0


def _unfolded(rows: list[Row], layout: Layout) -> list[Row]:
    """A pivot table in compact form gets a column for each level of its groups."""
    if not rows or not is_named_total(rows[-1].cells):
        return rows
    *body, last = rows
    numbers = [_sums_of(row).numbers for row in body]
    for key, total in reversed(_sums_of(last).numbers.items()):
        amounts = [own.get(key, 0) for own in numbers]
        if outline := outline_of([row.cells[0] for row in body], amounts, total):
            depth = len(next(iter(outline.values())))
            layout.header[1:1] = [f"{layout.header[0]} {n}" for n in range(2, depth + 1)]
            outline[len(body)] = [last.cells[0], *[""] * (depth - 1)]
            return [Row(rows[n].line, [*names, *rows[n].cells[1:]]) for n, names in outline.items()]
    return rows


def _totals_among(rows: list[Row]) -> dict[int, list[str]]:
    """The cells of the totals, by their lines."""
    suspects = {row.line for row in rows if any(map(mentions_total, row.cells))}
    suspects.update(row.line for row in (*_ends_without_label(rows), *_closing_averages(rows)))
    parts = [
        Part(row.line, _sums_of(row), row.cells if row.line in suspects else [])
        for row in (rows if suspects else ())
    ]
    return totals_among(lambda backwards: reversed(parts) if backwards else parts)


def _ends_without_label(rows: list[Row]) -> Iterator[Row]:
    """Rows of numbers alone that end a block of fuller rows, as a spreadsheet's AutoSum makes."""
    for above, row, below in zip(rows, rows[1:], [*rows[2:], None], strict=False):
        ends_block = below is None or below.line > row.line + 1
        lacks_label = ends_block and row.filled < above.filled
        if lacks_label and all(shape_of(cell) in ("number", "year") for cell in row.cells if cell):
            yield row


def _closing_averages(rows: list[Row]) -> Iterator[Row]:
    """Only at the end, since "Average" is also a grade."""
    for row in reversed(rows):
        if is_named_average(row.cells):
            yield row
        elif not is_named_total(row.cells):
            return


def _sums_of(row: Row) -> Sums:
    numbers = {}
    for place, cell in enumerate(row.cells):
        if shape_of(cell) in ("number", "year"):
            sign = -1 if re.search("[-−(]", cell) else 1
            for mark in ".,":
                with suppress(ValueError):
                    digits = re.sub(rf"[^\d{mark}]", "", cell).replace(",", ".")
                    numbers[place, mark] = sign * float(digits)
    negative = {place for (place, _), number in numbers.items() if number < 0}
    gaps = {place for place, cell in enumerate(row.cells) if not cell}
    return Sums(1, numbers, Counter(numbers.keys()), negative, gaps)


def shape_of(cell: str) -> str:
    """One of "year", "date", "number", or "" for any other text."""
    return next((name for name, form in _SHAPES.items() if form.fullmatch(cell[:60])), "")


def _alike(row: Row, other: Row) -> bool:
    """Whether both have a number, or both a date, in some column, and so neither is a header."""
    pairs = zip(map(shape_of, row.cells), map(shape_of, other.cells), strict=False)
    return any(one == two and one in ("number", "date") for one, two in pairs)


def _alike_but_for_gaps(widest: Row, data: Row, row: Row) -> bool:
    """Whether `row` is the header, and the widest row only data that lacks its numbers."""
    return len(row.cells) == len(data.cells) < len(widest.cells) and row.filled == len(row.cells)


def _holds_units(row: Row, data: Row) -> bool:
    return all(
        not cell or (len(cell) <= 12 and shape_of(value) and not re.search(r"\d\d|^\d", cell))
        for cell, value in zip_longest(row.cells, data.cells, fillvalue="")
    )


def _text_of(rows: Iterable[list[str]]) -> str:
    text = "; ".join(" ".join(filter(None, cells)) for cells in islice(rows, 20))
    return repr(text if len(text) <= 200 else f"{text[:200]}…") + "."
