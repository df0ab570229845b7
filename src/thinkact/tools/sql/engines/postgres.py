"""A Postgres database. A read is one query, in a read-only transaction that is never committed."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from json import loads
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote, urlsplit

from thinkact.errors import OutcomeUnknown, ToolError
from thinkact.tools.sql import worker
from thinkact.tools.sql.tokens import bare, counting_query

from .contract import Column, Engine, Rows, Table, check_count, literal

if TYPE_CHECKING:
    import psycopg

Connection: TypeAlias = "psycopg.Connection[Any]"

SCHEMA_SECONDS = 60
"""How long the list of tables is kept. Nothing tells of changes that others make to it."""

# Python's types have no `infinity`, 24:00 or months.
_READ_AS_TEXT = ("date", "timestamp", "timestamptz", "time", "timetz", "interval")

_COLUMNS = """
SELECT CASE WHEN pg_table_is_visible(t.oid) THEN '' ELSE s.nspname END, t.relname,
    coalesce(obj_description(t.oid, 'pg_class'), ''), c.attname,
    format_type(c.atttypid, c.atttypmod), coalesce(col_description(t.oid, c.attnum), ''),
    EXISTS (SELECT FROM pg_constraint k
        WHERE k.conrelid = t.oid AND k.contype = 'p' AND c.attnum = ANY (k.conkey)),
    (SELECT ARRAY[replace(k.confrelid::regclass::text, '"', ''), target.attname::text]
        FROM pg_constraint k JOIN pg_attribute target ON target.attrelid = k.confrelid
            AND target.attnum = k.confkey[array_position(k.conkey, c.attnum)]
        WHERE k.conrelid = t.oid AND k.contype = 'f' ORDER BY k.oid LIMIT 1)
FROM pg_class t JOIN pg_namespace s ON s.oid = t.relnamespace
    JOIN pg_attribute c ON c.attrelid = t.oid AND c.attnum > 0 AND NOT c.attisdropped
WHERE t.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT t.relispartition
    AND s.nspname !~ '^pg_|^information_schema$' AND has_schema_privilege(s.oid, 'USAGE')
    AND has_column_privilege(t.oid, c.attnum, 'SELECT')
ORDER BY 1, 2, c.attnum
"""

# A read-only transaction does not stop these functions, which reach files or the network.
_REACHING_OUT = """
SELECT oid::regprocedure::text FROM pg_proc
WHERE proname IN ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'lo_import', 'lo_export',
        'pg_file_write', 'dblink', 'dblink_exec', 'dblink_connect', 'dblink_connect_u', 'http')
    AND has_function_privilege({role}, oid, 'EXECUTE')
    AND has_schema_privilege({role}, pronamespace, 'USAGE')
LIMIT 1
"""

# Postgres keeps a view as a parsed tree, in which each function stands as its number.
# A function that may have effects is VOLATILE. Those listed here are so for another reason.
_VOLATILE_CALLS = r"""
SELECT p.proname FROM pg_rewrite,
    regexp_matches(ev_action::text, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') AS id
    JOIN pg_proc p ON p.oid = id[1]::oid
WHERE ev_class = 'pg_temp.thinkact_parsed_query'::regclass AND p.provolatile = 'v'
    AND NOT (p.pronamespace = 'pg_catalog'::regnamespace AND p.proname ~ ('^(random|random_normal'
        '|gen_random_uuid|clock_timestamp|timeofday|pg_sleep|pg_\w+_size|pg_blocking_pids'
        '|pg_is_in_recovery|pg_(current|last)_(wal|xact)_\w+|pg_partition_\w+'
        '|pg_is_wal_replay_paused|pg_control_\w+|pg_sequence_last_value|pg_xact_commit_timestamp'
        '|uuidv[47]|array_sample|array_shuffle)$'))
LIMIT 1
"""

# A superuser's query runs inside this function, with the rights of a role that can only read.
# SET ROLE would not do: a query can undo it, but not within a SECURITY DEFINER function.
_READER = "pg_read_all_data"
_AS_READER = f"""
CREATE FUNCTION pg_temp.as_reader(query text, skip bigint, most bigint) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET row_security = off AS $$
DECLARE found record; seen bigint := 0;
BEGIN
    FOR found IN EXECUTE query LOOP
        seen := seen + 1;
        IF seen > skip THEN RETURN NEXT row_to_json(found); END IF;
        EXIT WHEN seen >= skip + most;
    END LOOP;
END $$;
ALTER FUNCTION pg_temp.as_reader OWNER TO {_READER}
"""


class Postgres(Engine):
    dialect = "PostgreSQL"
    folds_case = True
    keywords = frozenset(["user", "end", "desc", "only", "offset", "window", "analyze"])

    def __init__(self, url: str, seconds: float) -> None:
        self._url, self._seconds = url, seconds
        self.name = unquote(urlsplit(url).path.strip("/")) or "postgres"

    def version(self) -> object:
        return time.monotonic() // SCHEMA_SECONDS

    def tables(self) -> list[Table]:
        tables: dict[tuple[str, str], Table] = {}
        with self._connect() as db:
            _begin_reading(db)
            for schema, name, about, column, type, note, is_key, target in db.execute(_COLUMNS):
                table = tables.setdefault((schema, name), Table(name, [], schema, about))
                table.columns.append(Column(column, type, is_key, target and (*target,), note))
        return [*tables.values()]

    def read(self, sql: str, skip: int, count: int) -> Rows:
        from psycopg.types.string import TextLoader

        if re.match(r"(?i)(explain|show)\b", sql := bare(sql)):
            raise ToolError(
                "This tool runs queries, and neither EXPLAIN nor SHOW. "
                "For a setting, use SELECT current_setting('name')."
            )
        with self._connect() as db:
            if _begin_reading(db, sql):
                found = db.execute("SELECT pg_temp.as_reader(%s, %s, %s)", [sql, skip, count])
                return _rows_of_json([text for (text,) in found])
            for name in _READ_AS_TEXT:
                db.adapters.register_loader(name, TextLoader)
            db.execute("SET LOCAL DateStyle = ISO")
            with db.cursor("rows") as cursor:  # only a single query can be declared as a cursor
                cursor.execute(sql)
                cursor.scroll(skip) if skip else None
                return Rows([c.name for c in cursor.description or ()], cursor.fetchmany(count))

    def count_change(self, sql: str) -> int | None:
        # A trial run would fire triggers and use up sequences, which no rollback undoes.
        if not (query := counting_query(sql)):
            return None
        with self._connect() as db:
            _begin_reading(db)
            db.execute(f"EXPLAIN {bare(sql)}", prepare=True)  # a mistake fails before anyone asks
        with suppress(ToolError):
            return int(self.read(query, 0, 1).rows[0][0])
        return None

    def change(self, sql: str, expected: int | None) -> int | None:
        import psycopg

        with self._connect() as db:
            rows = db.execute(sql, prepare=True).rowcount  # only one statement can be prepared
            check_count(count := None if rows < 0 else rows, expected)
            try:
                db.commit()
            except psycopg.Error as error:
                if db.broken:
                    raise OutcomeUnknown("The connection broke during the commit.") from error
                raise
            return count

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        """In a transaction, which is rolled back unless it is committed."""
        import psycopg
        from psycopg.conninfo import conninfo_to_dict

        try:
            given = conninfo_to_dict(self._url)
        except psycopg.Error:  # its message would quote the password
            raise ToolError("Its URL is not valid. Percent-encode any % or space in it.") from None
        settings: Any = {"connect_timeout": 10, "application_name": "thinkact"} | given
        try:
            db = psycopg.connect(**settings | {"client_encoding": "UTF8"})
            with closing(db), worker.stoppable(db.cancel_safe):
                # The worker times out first. This limit holds even if the worker is killed.
                db.execute(f"SET LOCAL statement_timeout = {round(1000 * self._seconds) + 1000}")
                yield db
        except psycopg.Error as error:
            said = error.diag.message_primary or str(error).strip().partition("\n")[0]
            parts = said, error.diag.message_detail, error.diag.message_hint
            raise ToolError(". ".join(part.rstrip(".") for part in parts if part)) from None


def _begin_reading(db: Connection, query: str = "") -> bool:
    """Make the transaction read-only. Returns whether queries must go through `as_reader`."""
    is_primary = db.info.parameter_status("in_hot_standby") == "off"
    if is_primary:  # whatever the role's default, and only for the temporary objects below
        db.execute("SET TRANSACTION READ WRITE")
    is_superuser = db.execute(
        "SELECT FROM pg_roles WHERE rolsuper AND pg_has_role(session_user, oid, 'MEMBER')"
    ).rowcount
    role = literal(_READER) if is_superuser else "current_user"
    for (function,) in db.execute(_REACHING_OUT.format(role=role)):
        raise ToolError(
            f"A query could reach files or the network through {function}. Connect as a role "
            "that may not run it: revoke EXECUTE on it, from PUBLIC too."
        )
    if is_superuser:
        if not is_primary:
            raise ToolError("On a standby, or before Postgres 14, connect as an ordinary role.")
        db.execute(f"SET LOCAL ROLE NONE; {_AS_READER}")
    if query and is_primary:
        _refuse_effects(db, query)
    db.execute("SET TRANSACTION READ ONLY")
    return bool(is_superuser)


def _refuse_effects(db: Connection, query: str) -> None:
    """A read-only transaction lets a function end other sessions, for one, or write to the WAL."""
    if db.execute("SELECT WHERE has_database_privilege(current_database(), 'TEMP')").rowcount:
        # A temporary view hides any table of the same name, so no table should have this one.
        view = f"CREATE TEMP VIEW thinkact_parsed_query AS SELECT FROM ({query}\n) AS query"
        db.execute(view, prepare=True)
        for (function,) in db.execute(_VOLATILE_CALLS):
            raise ToolError(
                f"This tool only reads, and {function} is VOLATILE, so it may have effects. "
                "If it has none, its owner can declare it STABLE."
            )


def _rows_of_json(texts: list[str]) -> Rows:
    columns = [name for text in texts[:1] for name, _ in loads(text, object_pairs_hook=list)]
    return Rows(columns, [*map(_values_of_json, texts)])


def _values_of_json(text: str) -> list[Any]:
    """An object's values, even where two have the same name."""
    objects: list[list[tuple[str, Any]]] = []

    def note(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        objects.append(pairs)
        return dict(pairs)

    loads(text, object_pairs_hook=note, parse_float=Decimal)
    return [value for _, value in objects[-1]]  # the outermost is the last to be complete
