"""Gives each row of a pivot table the labels of its groups, which the sheet shows only once."""

from __future__ import annotations

from math import isclose


def repeat_group_labels(rows: list[list[str]], totals: set[int]) -> None:
    """Fill the empty cells between "North" and "North Total". `totals` are places among `rows`."""
    last_filled: dict[int, int] = {}
    for place, cells in enumerate(rows if totals else ()):
        filled = [column for column, cell in enumerate(cells) if cell]
        if place not in totals:
            last_filled |= dict.fromkeys(filled, place)
            continue
        start = last_filled.pop(column := filled[0], None)
        is_label = any(map(str.isalpha, cells[column]))  # and not the first sum of a bare total
        if start is not None and is_label and f" {rows[start][column]} " in f" {cells[column]} ":
            for below in rows[start + 1 : place]:
                below[column] = rows[start][column]


def outline_of(labels: list[str], amounts: list[float], total: float) -> dict[int, list[str]]:
    """Reads Excel's compact form, where a group's name and sum stand above its rows, unmarked.

    Returns the labels of each innermost row by its place, or nothing if this is no such table.
    """
    # Numbers that are all the same, such as a year, would fit any outline.
    depth = round(sum(amounts) / total) if total and len(set(amounts)) > 1 else 0
    if not (1 < depth < 10 and isclose(sum(amounts), depth * total, rel_tol=1e-4)):
        return {}
    groups: list[tuple[list[str], range]] = [([], range(len(labels)))]
    for levels_below in range(depth - 1, 0, -1):
        inner = []
        for names, places in groups:
            head, added = places.start, 0.0
            for place in places[1:]:
                if place == head:
                    continue
                added += amounts[place]
                is_full = isclose(added, levels_below * amounts[head], rel_tol=1e-4)
                if is_full and (place == places[-1] or amounts[place + 1]):
                    inner.append(([*names, labels[head]], range(head + 1, place + 1)))
                    head, added = place + 1, 0.0
            if head != places.stop:
                return {}
        groups = inner
    return {place: [*names, labels[place]] for names, places in groups for place in places}
