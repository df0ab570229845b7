"""Decides which rows are sums or averages of other rows, in a file of any size."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import isclose
from typing import NamedTuple, TypeAlias

TOTAL_WORDS = (
    "(sub|sous|grand)?[- ]?total(s|e|es|t)?|totaal|sum|summa|suma|(zwischen|gesamt)?summe"
    "|(ins)?gesamt(ergebnis)?|razem|итого|всего|合计|总计|小计|合計|小計"
)
AVERAGE = "(average|avg|mean|durchschnitt|mittelwert|moyenne|promedio|平均)[.:]?"
LONGEST_LABEL = 40
LEVELS = 5
"""How deep subtotals may be nested, with the total of all rows."""
_SMALL = 100
"""Numbers below this often add up by chance."""
_HAS_TOTAL = re.compile(rf"(?i)\b({TOTAL_WORDS})\b")
_IS_TOTAL = re.compile(rf"(?i)({TOTAL_WORDS}) ?:?")

Numbers: TypeAlias = dict[tuple[int, str], float]
"""By column and decimal mark, since it may not yet be known which mark the file uses."""


@dataclass
class Sums:
    """Of some rows.

    Attributes:
        rows: How many they are.
        numbers: Their numbers, added up.
        counts: How many numbers went into each sum.
        negative: The columns with a negative number.
        gaps: The columns with an empty cell.
    """

    rows: int = 0
    numbers: Numbers = field(default_factory=dict)
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    negative: set[int] = field(default_factory=set)
    gaps: set[int] = field(default_factory=set)

    def add(self, other: Sums) -> None:
        self.rows += other.rows
        for key, number in other.numbers.items():
            self.numbers[key] = self.numbers.get(key, 0) + number
            self.counts[key] += other.counts[key]
        self.negative |= other.negative
        self.gaps |= other.gaps

    def columns_like(self, numbers: Numbers) -> set[int]:
        like = (key for key, n in numbers.items() if isclose(n, self._of(key), rel_tol=1e-4))
        return {column for column, _ in like}

    def is_below(self, numbers: Numbers) -> bool:
        """Whether one of these is larger than any sum or average of its column could be."""
        within = {key[0] for key, n in numbers.items() if n <= 1.05 * self._of(key)}
        return any(self._of(key) and key[0] not in within | self.negative for key in numbers)

    def has_average(self, numbers: Numbers) -> bool:
        return any(
            self.counts[key] > 1 and isclose(n, self._of(key) / self.counts[key], rel_tol=5e-3)
            for key, n in numbers.items()
        )

    def _of(self, key: tuple[int, str]) -> float:
        return self.numbers.get(key, 0)


class Part(NamedTuple):
    """A row that looks like a total, with its cells, or else ordinary rows, with no cells."""

    place: int
    sums: Sums
    cells: list[str]


def totals_among(parts: Callable[[bool], Iterable[Part]]) -> dict[int, list[str]]:
    """The cells of the parts that are totals, by their places.

    Args:
        parts: Gives a table's parts from first to last or, with True, from last to first.
    """
    first, last = next(iter(parts(False)), None), next(iter(parts(True)), None)
    # Some reports put each total above its rows, and so begin with one.
    if first and is_named_total(first.cells) and first.place in (found := _totals(parts(True))):
        return dict(reversed(found.items()))
    totals = _totals(parts(False))
    if totals and last and last.place not in totals:
        # No closing total confirms them, so the first may be a product such as "Total Care".
        # It is taken for one unless that spoils further totals.
        wary = _totals(parts(False), is_wary=True)
        return wary if len(wary) >= len(totals) - 1 else totals
    return totals


def mentions_total(cell: str) -> bool:
    return len(cell) < LONGEST_LABEL and bool(_HAS_TOTAL.search(cell))


def is_named_total(cells: list[str]) -> bool:
    """Whether its first text has a word such as "total", or any cell is only that word."""
    return mentions_total(next(filter(None, cells), "")) or any(map(_IS_TOTAL.fullmatch, cells))


def is_named_average(cells: list[str]) -> bool:
    return bool(re.fullmatch(AVERAGE, next(filter(None, cells), "").lower()))


def _totals(parts: Iterable[Part], is_wary: bool = False) -> dict[int, list[str]]:
    """If `is_wary`, small numbers and a name with "total" in it do not make the first total."""
    totals: dict[int, list[str]] = {}
    # For each level, the rows since its last total. The last level has all the rows.
    sections = [Sums() for _ in range(LEVELS)]
    # In statistics, "Total" may stand beside "Male" and "Female". Unless all such rows add up,
    # they all stay, so that a query can select them.
    categories: set[tuple[int, str]] = set()
    for part in parts:
        own = _categories_in(part.cells)
        is_suspect = part.cells and not own & categories
        level = _level_of(part, sections, bool(totals), is_wary) if is_suspect else None
        if level is None and any(part.sums.numbers.values()):
            categories |= own
        if level is None:
            for section in sections:
                section.add(part.sums)
        else:
            totals[part.place] = part.cells
            for ended in range(min(level + 1, LEVELS - 1)):
                sections[ended] = Sums()
    return {place: c for place, c in totals.items() if not _categories_in(c) & categories}


def _categories_in(cells: list[str]) -> set[tuple[int, str]]:
    """In a row with no empty cell, those after the first that only say "total"."""
    later = enumerate(cells[1:] if all(cells) else ())
    return {(column, cell) for column, cell in later if _IS_TOTAL.fullmatch(cell)}


def _level_of(part: Part, sections: list[Sums], follows_totals: bool, is_wary: bool) -> int | None:
    """The place of the first section that the row is the total of."""
    cells, numbers, overall = part.cells, part.sums.numbers, sections[-1]
    if is_named_average(cells):
        return 0 if overall.has_average(numbers) else None
    columns = {column for column, _ in numbers}
    not_zero = {column for (column, _), number in numbers.items() if number}
    has_word = any(map(mentions_total, cells))
    has_word_alone = any(map(_IS_TOTAL.fullmatch, cells))
    for level, section in enumerate(sections):
        if not (agreeing := section.columns_like(numbers)) & not_zero:
            continue
        # An empty cell is a sign only in a column that the other rows fill.
        has_gap = has_word and bool(part.sums.gaps - section.gaps)
        is_likely = follows_totals or has_gap or has_word_alone
        is_small = all(abs(n) < _SMALL for key, n in numbers.items() if key[0] in agreeing)
        if is_wary and has_word and is_small and not is_likely:
            continue
        # One row proves little, as two rows may just have the same numbers.
        if agreeing == columns and (section.rows > 1 or is_likely):
            return level
        # Beside its sums, a total may have a year or an average price.
        if is_named_total(cells) and (
            has_gap or (section.rows > 1 and not overall.is_below(numbers))
        ):
            return level
    return None
