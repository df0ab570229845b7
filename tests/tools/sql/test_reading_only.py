"""A read changes nothing, reaches nothing else, and keeps to its limits."""

import asyncio
import socket
import sys

import pytest
from postgres_support import query as ask_postgres
from postgres_support import shared_postgres
from sql_support import make_shop, query, run_script

from thinkact import UsageError

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


async def test_nothing_is_written_and_no_other_file_is_read(opened, sources, kind, tmp_path):
    folder = shared_postgres().folder if "postgres" in kind else tmp_path
    private, new = folder / "private.csv", folder / "new.db"
    private.write_text("word\nconfidential\n")
    other = run_script(tmp_path / "other.db", "CREATE TABLE t AS SELECT 'confidential'")
    data = opened(*sources)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for statement in [
            "DELETE FROM orders",
            "DELETE FROM orders RETURNING id",
            "SELECT 1; DELETE FROM orders",
            "COMMIT; DELETE FROM orders",
            "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
            "EXPLAIN ANALYZE DELETE FROM orders",
            "DROP TABLE orders",
            "CREATE TEMP TABLE t (a int)",
            "SELECT * INTO copied FROM orders",
            "PRAGMA query_only = OFF",
            "SET enable_external_access = true",
            f"ATTACH '{other}' AS other",
            f"VACUUM INTO '{new}'",
            f"COPY orders TO '{new}'",
            f"WITH c AS (COPY orders TO '{new}') SELECT 1",
            f"SELECT load_extension('{private}')",
            f"INSTALL httpfs FROM '{address}'",
            f"SELECT * FROM '{private}'",
            f"SELECT * FROM read_text('{private}')",
            f"SELECT * FROM read_csv('{address}/a.csv')",
            f"SELECT pg_read_file('{private}')",
            f"SELECT lo_export(lo_import('{private}'), '{new}')",
            "SELECT set_config('role', 'none', true), "
            f"query_to_xml('SELECT pg_read_file(''{private}'')', true, true, '')",
        ]:
            assert (await query(data, statement)).startswith("error: "), statement
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not new.exists()
    assert await query(data, "SELECT count(*) AS n FROM orders") == "n = 3"


async def test_a_role_that_could_read_the_servers_files_is_refused(opened, tmp_path):
    (url,) = make_shop("postgres", tmp_path)
    name = url.rpartition("/")[2]
    grant = f"GRANT EXECUTE ON FUNCTION pg_read_file(text) TO {name}"
    run_script(shared_postgres().url(name), grant)
    with pytest.raises(UsageError, match=r"through pg_read_file\(text\)"):
        await opened(url).tools()


@pytest.mark.parametrize("kind", ["postgres", "postgres as a superuser"])
async def test_postgres_calls_no_function_that_may_have_effects(opened, sources, kind):
    import psycopg

    (url,) = sources
    run_script(
        url,
        "CREATE FUNCTION ends(id int) RETURNS bool AS 'SELECT pg_terminate_backend(id)' "
        "LANGUAGE sql SECURITY DEFINER; CREATE OPERATOR !!! (FUNCTION = ends, RIGHTARG = int);"
        "CREATE FUNCTION twice(n int) RETURNS int AS 'SELECT 2 * n' LANGUAGE sql STABLE",
    )
    data = opened(f"{url}?options=-c%20default_transaction_read_only%3Don")
    with psycopg.connect(url) as other:
        id = other.info.backend_pid
        for statement in [
            f"SELECT pg_terminate_backend({id})",
            f"SELECT * FROM orders LIMIT (SELECT ends({id})::int)",
            f"VALUES (!!! {id})",
            f"SELECT query_to_xml('SELECT ends({id})', true, true, '')",
            "SELECT pg_logical_emit_message(false, 'a', 'b')",
        ]:
            assert "may have effects" in await query(data, statement), statement
        assert other.execute("SELECT 1").fetchall() == [(1,)]
    harmless = "SELECT twice(2) AS n, 1 AS n WHERE random() < pg_relation_size('orders'); -- done"
    assert await query(data, harmless) == "n = 4\nn = 1"


@pytest.mark.parametrize("kind", ["postgres", "postgres as a superuser"])
async def test_the_check_for_effects_neither_hides_a_table_nor_garbles_a_refusal(opened, sources):
    data = opened(run_script(*sources, "CREATE TABLE parsed AS SELECT generate_series(1, 5)"))
    assert await query(data, "SELECT count(*) AS n FROM parsed") == "n = 5"
    for statement in ("EXPLAIN SELECT 1", "show timezone"):
        assert "neither EXPLAIN nor SHOW" in await query(data, statement)


async def test_a_role_without_temporary_objects_can_still_read(opened, tmp_path):
    (url,) = make_shop("postgres", tmp_path)
    name = url.rpartition("/")[2]
    run_script(shared_postgres().url(name), f"REVOKE TEMP ON DATABASE {name} FROM PUBLIC")
    assert await query(opened(url), "SELECT count(*) AS n FROM orders") == "n = 3"


async def test_neither_a_data_file_nor_its_copy_can_be_written(opened, tmp_path, monkeypatch):
    import duckdb

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    duckdb.sql("SELECT 1 AS a").write_parquet(str(file := tmp_path / "mine.parquet"))
    data = opened(file)
    assert await query(data, "SELECT a FROM mine") == "a = 1"
    (copy,) = (tmp_path / "thinkact/tables").glob("*.duckdb")
    before = file.read_bytes(), copy.read_bytes()
    for target in (file, copy, f"{copy}.wal", f"{copy}.wal.recovery"):
        writing = f"WITH c AS (COPY (SELECT 2 AS a) TO '{target}' (USE_TMP_FILE false))"
        for rest in ("SELECT 1", "FROM c", "PIVOT mine ON a USING sum(a)"):
            await query(data, f"{writing} {rest}")
    assert (file.read_bytes(), copy.read_bytes()) == before
    assert not [*copy.parent.glob("*.wal*")]


async def test_a_slow_query_is_stopped(opened, sources, kind):
    data = opened(*sources, timeout=1)
    slow = "SELECT pg_sleep(100)" if "postgres" in kind else ENDLESS
    assert await query(data, slow) == "error: It was stopped at the time limit of 1 s."


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory")
@pytest.mark.parametrize(
    ("kind", "greedy"),
    [
        ("sqlite", "SELECT length(randomblob(900000000))"),
        ("files", "SELECT len(list(i)) FROM range(1000000000) AS n(i)"),
        ("files", "SELECT length(repeat(name, 500000000)) FROM customers"),
    ],
)
async def test_a_greedy_query_is_stopped(opened, sources, kind, greedy):
    data = opened(*sources, megabytes=100)
    assert "more than the 100 MB" in await query(data, greedy)
    assert await query(data, "SELECT count(*) AS n FROM orders") == "n = 3"


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_a_cancel_stops_the_query_itself(opened, sources, kind):
    def is_running():
        if kind == "postgres":
            active = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            return bool(ask_postgres(sources[0], active))
        try:  # a reader keeps a writer out
            run_script(sources[0], "PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE; COMMIT")
        except Exception:
            return True

    slow = "SELECT pg_sleep(100)" if kind == "postgres" else f"{ENDLESS}, orders"
    data = opened(*sources, timeout=100)
    await query(data, "SELECT 1")
    task = asyncio.create_task(query(data, slow))
    await until(is_running)
    task.cancel()
    await until(lambda: not is_running())
