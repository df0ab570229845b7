"""Appends events. Runs that append in the same turn of an event loop share one commit.

A commit writes out whole pages, most of which such runs have in common. So on a busy server,
sharing it saves most of the writing. Nobody is told that a batch is stored before its commit.
"""

from __future__ import annotations

import asyncio
import sqlite3
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from thinkact.journal.store import Append, Row
from thinkact.journal.stores import sql
from thinkact.plumbing.forks import after_fork

# Bodies are stored as text, so that SQLite's JSON functions work on them, and never decoded here.
_INSERT_ROW = sql.INSERT_ROW.replace("?, ?, ?, ?", "?, ?, CAST(? AS TEXT), ?")


class _Waiting(Struct, eq=False):
    batch: Append
    is_stored: bool = False


class _Group(threading.local):
    """The batches that wait for the next commit on this thread."""

    def __init__(self) -> None:
        self.members: list[_Waiting] = []


class Appender:
    def __init__(self) -> None:
        self._last_run = ""
        self._unreported: dict[str, Row] = {}
        """By run, the last row of a batch that was stored although its caller was cancelled."""
        self._forget_waiting()
        after_fork(self, Appender._forget_waiting)

    def _forget_waiting(self) -> None:
        self._group = _Group()

    async def append(
        self,
        batch: Append,
        write: Callable[[Callable[[sqlite3.Connection], None]], Awaitable[None]],
    ) -> None:
        """Raises IntegrityError if one of its rows is there already.

        `write` runs a function on the store's connection, again if another process has it locked.
        """
        if (stored := self._unreported.get(batch.run)) and stored in batch.rows:
            batch = replace(batch, rows=batch.rows[batch.rows.index(stored) + 1 :])
        # A run that follows itself is unlikely to have company, so it does not wait for any.
        is_alone, self._last_run = batch.run == self._last_run, batch.run
        if batch.rows and (is_alone or _is_cancelled()):
            await write(lambda db: _commit(db, [batch]))
        elif batch.rows:
            own, members = _Waiting(batch), self._group.members
            members.append(own)
            commit = partial(_commit_with_others, own=own, members=members)
            try:
                try:
                    await asyncio.sleep(0)
                except asyncio.CancelledError:
                    # The batch may hold a charge or the run's end, which nobody would send again.
                    with suppress(Exception):
                        await write(commit)
                    raise
                if not own.is_stored:
                    await write(commit)
            except BaseException:
                if own.is_stored:
                    self._unreported[batch.run] = batch.rows[-1]
                elif own in members:
                    members.remove(own)
                raise
        if stored:
            self._unreported.pop(batch.run, None)


def _is_cancelled() -> bool:
    """Such a task is storing its run's end, and may be cancelled again at any wait."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _commit_with_others(db: sqlite3.Connection, own: _Waiting, members: list[_Waiting]) -> None:
    together = members[:]
    members.clear()
    if len(together) > 1:
        # After a failure each commits alone, and so only the one that caused it is told.
        with suppress(Exception):
            _commit(db, [member.batch for member in together])
            for member in together:
                member.is_stored = True
    if not own.is_stored:
        _commit(db, [own.batch])
        own.is_stored = True


def _commit(db: sqlite3.Connection, batches: list[Append]) -> None:
    first = batches[0]
    if len(batches) == len(first.rows) == 1 and not (first.info or first.charge or first.files):
        db.execute(_INSERT_ROW, (first.run, *first.rows[0]))
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        db.executemany(_INSERT_ROW, [(batch.run, *row) for batch in batches for row in batch.rows])
        for batch in batches:
            for hash, data in batch.files.items() if batch.files else ():
                db.execute("INSERT OR IGNORE INTO files VALUES (?, ?)", (hash, data))
                db.execute("INSERT OR IGNORE INTO run_files VALUES (?, ?)", (batch.run, hash))
            if batch.info:
                db.execute(*sql.save_info(batch.info, new=batch.rows[0].seq == 0))
            if batch.charge:
                db.execute(sql.CHARGE, sql.charge_values(*batch.charge))
            if batch.usage:
                db.executemany(sql.ADD_USAGE, batch.usage)
