"""What only a journal in a file has to get right: odd files, the key, the log and forks."""

import asyncio
import fcntl
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import ROOT

from thinkact import Agent, Hook, Journal, audit
from thinkact.cli import main
from thinkact.errors import JournalError, RunTaken
from thinkact.journal.store import Append, Row
from thinkact.journal.stores.sqlite import connections, log, store
from thinkact.journal.usage import day_of
from thinkact.testing import ScriptedModel, call

READING = (["runs"], ["runs", "sum"], ["show", "last"], ["audit", "verify"], ["audit", "export"])

# Root may write anything, so the child gives that up once it has imported what it needs.
AS_READER = """
import os, sys
from click.testing import CliRunner
from thinkact.cli import main

def commands(path):
    for words in (*%r, ["export", "last"], ["forget", "last"]):
        yield CliRunner().invoke(main, [*words, "--journal", path])

[*commands(sys.argv[1])]
os.chdir(sys.argv[2])
if os.getuid() == 0:
    os.setgid(65534), os.setuid(65534)
*read, changed = commands("journal.db")
assert all(result.exit_code == 0 and result.stdout for result in read), [r.output for r in read]
assert changed.exit_code == 1 and "read-only" in changed.stderr, changed.output
""" % (READING,)  # noqa: UP031


def adder(journal):
    model = ScriptedModel(call("calculate", expression="2 + 2"), "Four.")
    return Agent(model, tools=["calculate"], journal=journal)


@pytest.fixture
async def path(tmp_path):
    async with adder(tmp_path / "journal.db") as agent:
        for _ in range(6):
            await agent.run("A sum. " * 40, conversation="c")
    return tmp_path / "journal.db"


def command(path, *words):
    return CliRunner().invoke(main, [*words, "--journal", str(path)], catch_exceptions=False)


@pytest.mark.parametrize("files", ["closed", "-wal", "-wal -shm", "format 1"])
def test_a_read_only_copy_can_be_read(path, files):
    with tempfile.TemporaryDirectory() as name, closing(sqlite3.connect(path)) as holder:
        archive = Path(name)
        if files == "format 1":
            dump = (ROOT / "tests/data/format1/journal.sql").read_text()
            with closing(sqlite3.connect(archive / "journal.db")) as db:
                db.executescript(dump + "PRAGMA journal_mode = WAL;")
            shutil.copy(ROOT / "tests/data/format1/audit-key.txt", archive / "journal.db.key")
        else:
            holder.execute("SELECT * FROM runs").fetchall()  # keeps the log from being removed
            assert command(path, "forget", "--older-than", "0s").exit_code == 0
            agent = adder(path)
            agent.run_sync("The only sum is in the log.")
            if files == "closed":
                holder.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            ends = ["", ".key", *files.removeprefix("closed").split()]
            subprocess.run(["cp", *(f"{path}{end}" for end in ends), archive], check=True)
        before = {file: file.read_bytes() for file in archive.iterdir()}
        for file in before:
            file.chmod(0o444)
        archive.chmod(0o555)
        script = AS_READER.replace("'sum'", "'note'") if files == "format 1" else AS_READER
        done = subprocess.run([sys.executable, "-c", script, path, archive], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert {file: file.read_bytes() for file in archive.iterdir()} == before


@pytest.mark.parametrize("content", [b"Dear diary,\n" * 40, b"\x89PNG" + bytes(5_000)])
def test_another_kind_of_file_is_refused_and_left_alone(tmp_path, content):
    (file := tmp_path / "notes").write_bytes(content)
    for words in (*READING, ["ask", "1 + 1", "--model", "rules"]):
        result = command(file, *words)
        assert result.exit_code and "is not a journal" in result.stderr, words
    assert file.read_bytes() == content and [*tmp_path.glob("notes*")] == [file]


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(JournalError, match="not a journal"):
        Journal(tmp_path / "pipe")


def test_a_damaged_journal_never_gives_a_traceback(path, tmp_path):
    whole, chance, failures = path.read_bytes(), random.Random(1), 0
    used = [at for at, byte in enumerate(whole) if byte]
    for attempt in range(int(os.environ.get("DAMAGE", 40))):
        damaged = bytearray(whole)
        for at in chance.sample(used, chance.choice([1, 5, 30])):
            damaged[at] = chance.choice([chance.randrange(256), *b"019ae\0"])
        (file := tmp_path / f"{attempt}.db").write_bytes(damaged[: None if attempt % 9 else 9_000])
        shutil.copy(f"{path}.key", f"{file}.key")
        for words in (*READING, ["export", "last"], ["forget", "last"]):
            result = command(file, *words)
            failures += result.exit_code != 0
            assert result.exit_code == 0 or result.output, (attempt, words)
    assert failures


@pytest.mark.parametrize("key", [None, ""])
def test_a_journal_without_its_key_gets_no_new_one(path, key):
    kept = (file := Path(f"{path}.key")).read_text()
    file.unlink() if key is None else file.write_text(key)
    result = command(path, "ask", "1 + 1", "--model", "rules")
    assert result.exit_code == 1 and "journal.db.key is" in result.stderr
    assert command(path, "show", "last").exit_code == 0
    assert not (file.exists() and file.read_text())
    file.write_text(kept)
    assert command(path, "audit", "verify").stdout.endswith("in 6 runs.\n")


@pytest.mark.parametrize("fixed", [False, True])
def test_a_checkpoint_keeps_commits_out_unless_sqlite_is_fixed(path, monkeypatch, fixed):
    monkeypatch.setattr(connections, "CHECKPOINTS_CAN_OVERLAP_COMMITS", fixed)
    connect, could_commit = connections.connect, []

    def try_to_commit(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(path, timeout=0)) as other:
                could_commit.append(False)
                other.execute("BEGIN IMMEDIATE")
                could_commit[-1] = True

    def watched(*args):
        db = connect(*args)
        db.set_trace_callback(try_to_commit)
        return db

    monkeypatch.setattr(connections, "connect", watched)
    log.checkpoint(str(path))
    assert could_commit == [fixed]
    with closing(connect(str(path))) as db:
        assert bool(db.execute("PRAGMA wal_autocheckpoint").fetchone()[0]) == fixed
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)


async def test_the_log_is_moved_into_the_database_though_nothing_syncs(path, monkeypatch):
    monkeypatch.setattr(connections, "CHECKPOINT_BYTES", 1)
    monkeypatch.setattr(store, "APPENDS_PER_FLUSH", 2)
    size = path.stat().st_size

    async def wait_for_growth(request):
        while path.stat().st_size == size:
            await asyncio.sleep(0.01)
        return "Grown."

    model = ScriptedModel(call("calculate", expression="1"), wait_for_growth)
    async with Agent(model, tools=["calculate"], journal=path) as agent:
        assert (await agent.run("Long. " * 9_000)).answer == "Grown."


async def test_a_sync_empties_the_drives_cache_where_that_takes_a_call(path, monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, operation: calls.append(operation))
    async with adder(path) as agent:
        await agent.run("A sum.")
        assert 51 in calls


def batch(run, *seqs):
    return Append(run, [Row(seq, b"{}", b"mac") for seq in seqs])


@pytest.fixture
async def rows(tmp_path):
    opened = store.SqliteStore(str(tmp_path / "rows.db"))
    await opened.append(batch("first", 0))
    yield opened
    await opened.close()


async def test_runs_that_append_together_share_a_commit_that_all_can_read(rows):
    async def append(run):
        await rows.append(batch(run, 0, 1))
        with closing(sqlite3.connect(rows.path)) as other:
            return other.execute("SELECT count(*) FROM events").fetchone()[0]

    assert await asyncio.gather(*map(append, "abc")) == [7, 7, 7]


async def test_a_refused_batch_fails_alone(rows):
    batches = batch("a", 0), batch("first", 1, 0), batch("b", 0)
    results = await asyncio.gather(*map(rows.append, batches), return_exceptions=True)
    assert [type(result) for result in results] == [type(None), RunTaken, type(None)]
    assert [len(await rows.read(run)) for run in ("a", "first", "b")] == [1, 1, 1]


@pytest.mark.parametrize("cancelled", [0, 1], ids=["before the shared commit", "after it"])
@pytest.mark.parametrize("again", [(0,), (0, 1)])
async def test_a_cancelled_append_can_be_made_again(rows, cancelled, again):
    tasks = [asyncio.create_task(rows.append(batch(run, 0))) for run in "ab"]
    await asyncio.sleep(0)
    tasks[cancelled].cancel()
    await asyncio.wait(tasks)
    run = "ab"[cancelled]
    assert tasks[cancelled].cancelled() and len(await rows.read(run)) == 1
    await rows.append(batch(run, *again))
    assert await rows.read(run) == batch(run, *again).rows
    with pytest.raises(RunTaken):
        await rows.append(batch(run, 0))


@pytest.mark.parametrize("turns", range(1, 7))
async def test_runs_end_whole_however_often_they_are_cancelled(tmp_path, turns):
    async def wait() -> None:
        await asyncio.Event().wait()

    async with Agent(
        ScriptedModel(*[call("wait")] * 3), tools=[wait], journal=tmp_path / "j"
    ) as agent:
        tasks = [asyncio.create_task(agent.run("Wait.", id=id)) for id in "abc"]
        for _ in range(turns):
            await asyncio.sleep(0)
        while sum(task.cancel() for task in tasks):  # as an AnyIO scope does
            await asyncio.sleep(0)
        assert [info.status for info in await agent.journal.runs()] == ["cancelled"] * 3
        assert not (await audit.verify(agent.journal)).problems


@pytest.mark.parametrize("fails", [False, True])
async def test_a_cancel_as_runs_end_loses_neither_their_end_nor_their_spending(tmp_path, fails):
    class CancelAtTheEnd(Hook):
        async def around_model(self, request, context, proceed):
            reply = await proceed(request)
            if len(request.messages) > 1:
                await both.wait()
                asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
                if fails:
                    raise RuntimeError("No.")
            return reply

    both, journal = asyncio.Barrier(2), Journal(tmp_path / "j")
    models = [ScriptedModel(call("missing"), "Done.") for _ in "ab"]
    agents = [Agent(model, journal=journal, hooks=[CancelAtTheEnd()]) for model in models]
    await asyncio.gather(*(agent.run("Go.", user="u") for agent in agents), return_exceptions=True)
    runs = await journal.runs()
    assert len(runs) == 2 and "running" not in [info.status for info in runs]
    spent = await journal.store.spent("u", day_of(time.time()))
    assert spent.steps == sum(info.usage.steps for info in runs) > 0
    await journal.close()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_writes_on_after_its_parent_has_closed(path):
    agent = adder(path)
    agent.run_sync("Before.")
    (written, tell_written), (closed, tell_closed) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        try:
            agent.run_sync("In the child.")
            os.write(tell_written, b".")
            os.read(closed, 1)
            agent.run_sync("In the child, later.")
        finally:
            os._exit(0)
    os.close(tell_written)
    os.read(written, 1)
    agent.run_sync("In the parent.")
    asyncio.run(agent.close())
    os.write(tell_closed, b".")
    os.waitpid(child, 0)
    report = asyncio.run(audit.verify(Journal(path)))
    assert report.ok and report.runs == 10
