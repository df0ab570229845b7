"""JSON exports often wrap their rows, as in {"count": 2, "data": {"orders": [...]}}."""

from __future__ import annotations

from collections.abc import Iterator

import duckdb

from thinkact.tools.sql.engines.contract import literal, quoted


def lists_in(db: duckdb.DuckDBPyConnection, table: str) -> tuple[dict[str, str], list[str]]:
    """If the table is one row with lists of records: a query for each, and a note of the rest."""
    if db.sql(f"SELECT count(*) FROM {table}").fetchall() != [(1,)]:
        return {}, []
    lists, others = {}, []
    for path, type in _fields_in(db, table):
        if type.startswith("STRUCT"):
            items = f"SELECT unnest({_value_at(path)}) AS item FROM {table}"
            lists[" ".join(path)] = f"SELECT item.* FROM ({items})"
        else:
            others.append(f"{literal(path[-1])}, {_value_at(path)}")
    if not (lists and others):
        return lists, []
    ((rest,),) = db.sql(f"SELECT json_object({', '.join(others)}) FROM {table}").fetchall()
    return lists, [f"The file also has {rest[:400]}"]


def _fields_in(
    db: duckdb.DuckDBPyConnection, table: str, *path: str
) -> Iterator[tuple[tuple[str, ...], str]]:
    """The path and type of each value that is no object, within the objects too."""
    fields = (
        f"SELECT item.* FROM (SELECT {_value_at(path)} AS item FROM {table})" if path else table
    )
    for name, type, *_ in db.sql(f"DESCRIBE {fields}").fetchall():
        if type.startswith("STRUCT") and not type.endswith("[]"):
            yield from _fields_in(db, table, *path, name)
        else:
            yield (*path, name), type


def _value_at(path: tuple[str, ...]) -> str:
    return quoted(path[0]) + "".join(f"[{literal(name)}]" for name in path[1:])
