"""Finds the totals in a table that is too large for Python to look through."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import duckdb

from thinkact.tools.sql.engines.contract import literal, quoted

from .totals import AVERAGE, LONGEST_LABEL, TOTAL_WORDS, Part, Sums, totals_among

_TOTAL = literal(rf"(?i)(^|\PL)({TOTAL_WORDS})(\PL|$)")
_TOTAL_OR_AVERAGE = literal(rf"(?i)(^|\PL)({TOTAL_WORDS})(\PL|$)|^{AVERAGE}$")
_CLOSING_ROWS = 3


def totals_in(db: duckdb.DuckDBPyConnection, table: str) -> dict[int, list[str]]:
    """The cells of the table's totals, by their rows' places, which begin at 1."""
    described = db.sql(f"DESCRIBE {quoted(table)}").fetchall()
    types = {f"c{place}": type for place, (_, type, *_) in enumerate(described)}
    rows = f"{quoted(table)} AS renamed({', '.join(types)})"
    numbers = [c for c, type in types.items() if type in ("BIGINT", "DOUBLE")]
    texts = [c for c, type in types.items() if type == "VARCHAR"]
    has_gap = " OR ".join(f"{c} IS NULL" for c in types)
    is_bare = " AND ".join([f"({has_gap})", *(f"{c} IS NULL" for c in types if c not in numbers)])
    if not numbers or not (
        _value(db, f"count(*) FROM {rows} WHERE {is_bare}")
        or any(_has_label(db, rows, column) for column in texts)
    ):
        return {}
    is_closing = f"place > {_value(db, f'count(*) FROM {rows}') - _CLOSING_ROWS}"
    signs = [
        *(f"length({c}) < {LONGEST_LABEL} AND regexp_matches({c}, {_TOTAL})" for c in texts),
        *(f"{is_closing} AND regexp_full_match(lower({c}), {literal(AVERAGE)})" for c in texts[:1]),
        f"{is_bare} AND (c0 IS NULL OR {is_closing})",
    ]
    is_suspect = " OR ".join(signs)
    cells = ", ".join(f"coalesce({c}::VARCHAR, '')" for c in types)
    figures = ", ".join(f"(sum({c})::DOUBLE, count({c}), min({c}) < 0)" for c in numbers)
    gaps = ", ".join(f"count({c}) < count(*)" for c in types)
    # Each row that looks like a total is a part, and so are the rows between two of them.
    db.execute(f"""
        CREATE TEMP TABLE parts AS
        WITH placed AS (SELECT *, row_number() OVER () AS place FROM {rows}),
        marked AS (SELECT *, CASE WHEN {is_suspect} THEN [{cells}] END AS cells FROM placed),
        counted AS (SELECT *, count(cells) OVER (ROWS UNBOUNDED PRECEDING) AS above FROM marked)
        SELECT min(place) AS place, count(*), any_value(cells), [{figures}], [{gaps}]
        FROM counted GROUP BY above, cells IS NULL
    """)

    def parts(backwards: bool) -> Iterator[Part]:
        found = db.execute(f"FROM temp.parts ORDER BY place {'DESC' * backwards}")
        for place, size, cells, figures, gaps in iter(found.fetchone, None):
            filled = {(n, "."): figure for n, figure in enumerate(figures) if figure[1]}
            sums = {key: total for key, (total, _, _) in filled.items()}
            counts = Counter({key: count for key, (_, count, _) in filled.items()})
            negative = {n for (n, _), (_, _, has_negative) in filled.items() if has_negative}
            empty = {column for column, has_gap in enumerate(gaps) if has_gap}
            yield Part(place, Sums(size, sums, counts, negative, empty), cells or [])

    return totals_among(parts)


def _has_label(db: duckdb.DuckDBPyConnection, rows: str, column: str) -> bool:
    """Whether any of its texts may name a total. If they are few, each is tested only once."""
    if _value(db, f"approx_count_distinct({column}) FROM {rows}") < 100_000:
        rows = f"(SELECT DISTINCT {column} FROM {rows})"
    return bool(_value(db, f"bool_or(regexp_matches({column}, {_TOTAL_OR_AVERAGE})) FROM {rows}"))


def _value(db: duckdb.DuckDBPyConnection, selected: str) -> Any:
    return db.sql(f"SELECT {selected}").fetchall()[0][0]
