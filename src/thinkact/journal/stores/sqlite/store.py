"""A journal in a SQLite file, which any number of processes on one machine may share.

Commits go to the write-ahead log straight from the event loop, unsynced: that takes microseconds
and survives a kill. `sync` then flushes the log on a thread.
"""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, suppress
from typing import Any, TypeVar

from thinkact.errors import JournalError
from thinkact.journal.store import Append, Row, taken
from thinkact.journal.stores import sql
from thinkact.journal.stores.keys import audit_key
from thinkact.journal.stores.locks import file_locks
from thinkact.plumbing.private import keep_private
from thinkact.plumbing.threads import in_thread

from . import connections, log
from .appending import Appender
from .schema import is_empty

T = TypeVar("T")

LOCKED_SECONDS = 10.0
APPENDS_PER_FLUSH = 2_000
"""A flush also keeps the log short, so there is one this often even if nobody calls `sync`."""

_SELECT_ROWS = sql.SELECT_ROWS.replace(
    "seq, body, mac",
    "CAST(seq AS INTEGER), CAST(ifnull(body, '') AS BLOB), CAST(ifnull(mac, '') AS BLOB)",
)
# Python fails to decode SQLite's own message when that quotes a damaged schema.
_ERRORS = (sqlite3.Error, UnicodeDecodeError)


class SqliteStore(sql.SqlStore):
    """Keeps its audit key in `PATH.key` and its locks in `PATH.lock`. All files have mode 0600."""

    search_dialect = sql.SQLITE_SEARCH

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))
        keep_private(*(self.path + end for end in ("", "-wal", "-shm", ".key", ".lock")))
        if os.path.isdir(self.path):
            inside = os.path.join(self.path, "journal.db")
            raise JournalError(f"The journal {self.path} is a folder. Name a file, as in {inside}")
        try:
            os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
            # Exclusive, as closing a descriptor of a database in use would drop SQLite's locks.
            with suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            raise JournalError(f"Cannot create the journal {self.path}: {error.strerror}") from None
        if not os.path.isfile(self.path):
            raise JournalError(f"{self.path} is not a journal: it is a device or a pipe.")
        self._read_only = connections.is_read_only(self.path)
        self._mutex = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._flusher: log.Flusher | None = None
        self._finalizers: list[weakref.finalize[Any, Any]] = []
        self._unflushed = 0
        self._appender = Appender()
        _stores.add(self)

    def key(self, *, create: bool = True) -> bytes:
        file = self.path + ".key"
        # A new key would not fit the events that are there. Other processes make the key before
        # their first event, so the events are looked at first.
        is_new = not (os.path.exists(file) or self._read_only) and self._is_empty()
        return audit_key(file, create=create and is_new)

    async def append(self, batch: Append) -> None:
        try:
            await self._appender.append(batch, self._write)
        except sqlite3.IntegrityError:
            raise taken(batch.run) from None
        self._unflushed += 1
        if self._unflushed >= APPENDS_PER_FLUSH or batch.files:
            self._request_flush(None)

    async def sync(self, run: str | None = None) -> None:
        self._request_flush(done := asyncio.get_running_loop().create_future())
        await done

    async def read(self, run: str, after: int = -1, limit: int | None = None) -> list[Row]:
        rows = await self._select(f"{_SELECT_ROWS} LIMIT ?", (run, after, limit or -1))
        return [*map(Row._make, rows)]

    async def delete(
        self, runs: list[str], *, successors: Mapping[str, str] = {}, erase: bool = True
    ) -> None:
        def remove(db: sqlite3.Connection) -> None:
            db.execute("BEGIN IMMEDIATE")
            places = [
                (number, successor)
                for run, successor in successors.items()
                for (number,) in db.execute("SELECT number FROM runs WHERE id = ?", (run,))
            ]
            db.executemany("DELETE FROM events WHERE run = ?", zip(runs))
            db.executemany("DELETE FROM run_files WHERE run = ?", zip(runs))
            db.executemany("DELETE FROM memories WHERE run = ?", zip(runs))
            db.executemany("DELETE FROM runs WHERE id = ?", zip(runs))
            db.executemany(sql.RENUMBER, places)
            db.execute("COMMIT")

        await self._write(remove)
        if not erase:
            return await self.sync()
        try:
            await in_thread(self._erase_deleted)
        except (sqlite3.Error, OSError) as error:
            raise JournalError(
                f"The runs are deleted, but {self.path} may hold their bytes until the next "
                f"deletion: {error}"
            ) from None

    async def outside_version(self) -> object:
        """Changes whenever another connection, such as another process's, has written."""
        return await self._use(lambda db: (db, db.execute("PRAGMA data_version").fetchone()))

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        self._require_writable()
        if not self._db:
            self._is_empty()  # raises if it is no journal, before a lock file is made beside it
        return file_locks(self.path + ".lock").hold(name)

    async def close(self) -> None:
        with self._mutex:
            self._disconnect()

    def _erase_deleted(self) -> None:
        # Even under `secure_delete`, pages keep stale copies of rows that were once moved.
        with closing(connections.connect(self.path, LOCKED_SECONDS)) as db:
            db.execute("VACUUM")
            deadline = time.monotonic() + LOCKED_SECONDS
            # This mode takes the write lock. It waits for readers, but not for another checkpoint.
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise sqlite3.OperationalError("another program is reading it")
                time.sleep(0.01)

    async def _select(self, statement: str, values: Sequence[Any]) -> list[Any]:
        return await self._use(lambda db: db.execute(statement, values).fetchall())

    async def _change(self, statement: str, values: Sequence[Any]) -> None:
        await self._write(lambda db: db.execute(statement, values))

    async def _scan(self, statement: str, values: Sequence[Any]) -> list[Any]:
        if self._read_only:
            return await self._select(statement, values)
        await self._use(lambda db: None)  # the tables must exist
        return await in_thread(
            self._on_new_connection, lambda db: db.execute(statement, values).fetchall()
        )

    async def _write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._require_writable()
        return await self._use(work)

    async def _use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do `work`, waiting for other processes' locks without holding up the event loop."""
        deadline, pause = 0.0, 0.0005
        while True:
            with self._mutex:
                try:
                    return work(self._db or self._connect())
                except _ERRORS as error:
                    if self._db and self._db.in_transaction:
                        self._db.rollback()
                    if isinstance(error, sqlite3.IntegrityError):
                        raise
                    deadline = deadline or time.monotonic() + LOCKED_SECONDS
                    busy = connections.code_of(error) == sqlite3.SQLITE_BUSY
                    if not busy or time.monotonic() > deadline:
                        raise connections.failure(self.path, error) from None
            await asyncio.sleep(pause := min(pause * 2, 0.02))

    def _require_writable(self) -> None:
        if self._read_only:
            raise JournalError(f"Cannot change the journal {self.path}: it is read-only.")

    def _is_empty(self) -> bool:
        return self._on_new_connection(lambda db: is_empty(db, self.path))

    def _on_new_connection(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with closing(connections.connect(self.path, LOCKED_SECONDS)) as db:
                return work(db)
        except _ERRORS as error:
            raise connections.failure(self.path, error) from None

    def _request_flush(self, done: asyncio.Future[None] | None) -> None:
        with self._mutex:
            if self._flusher is None:
                self._flusher = log.Flusher(self.path)
                self._finalizers.append(weakref.finalize(self, self._flusher.stop))
            self._unflushed = 0
            self._flusher.request(done)

    def _connect(self) -> sqlite3.Connection:
        if self._read_only:
            self._db = connections.open_for_reading(self.path)
        else:
            self._db = connections.open_for_writing(self.path)
        self._finalizers.append(weakref.finalize(self, self._db.close))
        return self._db

    def _disconnect(self) -> None:
        while self._finalizers:
            self._finalizers.pop()()
        self._db = self._flusher = None


# A child process must not inherit an open connection: it would believe that it had the parent's
# locks. So every store disconnects for a fork, and connects again when it is next used.
_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_paused: list[SqliteStore] = []


def _pause_for_fork() -> None:
    log.checkpointing.acquire()
    for store in [*_stores]:
        store._mutex.acquire()
        _paused.append(store)
        store._disconnect()


def _resume_after_fork() -> None:
    while _paused:
        _paused.pop()._mutex.release()
    log.checkpointing.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause_for_fork,
        after_in_parent=_resume_after_fork,
        after_in_child=_resume_after_fork,
    )
