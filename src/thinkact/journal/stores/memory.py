"""A journal in bounded memory. The runs and conversations that were idle longest are dropped."""

from __future__ import annotations

import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from itertools import count, islice

from msgspec import Struct, field

from thinkact.errors import JournalError
from thinkact.events import NO_USAGE, Usage
from thinkact.journal.store import Append, Row, RunInfo, RunQuery, has_words, taken
from thinkact.journal.usage import KEY_FIELDS, UsageQuery, UsageRow, added

from .locks import ProcessLocks
from .memory_rows import DictMemoryRows

ROW_OVERHEAD = 300


class _Pool(Struct, eq=False):
    """Groups of runs, longest idle first. A group is kept or dropped whole."""

    groups: OrderedDict[object, list[_Run]] = field(default_factory=OrderedDict)
    size: int = 0


class _Run(Struct, eq=False):
    info: RunInfo
    pool: _Pool
    group: object
    bodies: list[bytes] = []
    macs: list[bytes] = []
    size: int = 0
    files: tuple[str, ...] = ()


class MemoryStore:
    """Holds about `capacity` bytes. A run that is running or waiting is never dropped.

    Conversations are dropped only while they take more room than other runs, and one that was
    dropped cannot be continued.
    """

    def __init__(self, capacity: int = 64 << 20) -> None:
        self._capacity = capacity
        self._runs: dict[str, _Run] = {}
        # A group is a conversation, or a run outside one, with all child runs.
        self._conversations, self._single_runs = _Pool(), _Pool()
        self._dropped_conversations: set[int] = set()
        self._spent: dict[int, dict[str, Usage]] = {}
        self._usage: dict[object, UsageRow] = {}
        self._marks: dict[str, float] = {}
        self._files: dict[str, bytes] = {}
        self._runs_with_file: Counter[str] = Counter()
        self.memories = DictMemoryRows(self._runs)
        self._numbers = count(1)
        self._key = os.urandom(32)
        self._mutex = threading.Lock()
        self._locks = ProcessLocks()

    def key(self, *, create: bool = True) -> bytes:
        return self._key

    async def append(self, batch: Append) -> None:
        with self._mutex:
            run = self._runs.get(batch.run)
            if batch.rows[0].seq != (len(run.bodies) if run else 0):
                raise taken(batch.run)
            run = run or self._add(batch)
            size = 0
            for _, body, mac in batch.rows:
                # A copy, because the encoder's bytes keep up to half as much again in spare room.
                run.bodies.append(memoryview(body).tobytes())
                run.macs.append(mac)
                size += len(body) + ROW_OVERHEAD
            run.size += size
            run.pool.size += size
            if batch.files:
                self._add_files(run, batch.files)
            if batch.charge:
                user, day, usage = batch.charge
                if day not in self._spent:
                    self._spent = {day: {}}
                self._spent[day][user] = self._spent[day].get(user, NO_USAGE) + usage
            for row in batch.usage:
                self._usage[row[:KEY_FIELDS]] = added(self._usage.get(row[:KEY_FIELDS]), row)
            if batch.info:
                batch.info.number = run.info.number
                run.info = batch.info
                run.pool.groups.move_to_end(run.group)
                self._make_room()

    async def sync(self, run: str | None = None) -> None:
        pass

    async def read(self, run: str, after: int = -1, limit: int | None = None) -> list[Row]:
        if not (found := self._runs.get(run)):
            return []
        wanted = slice(after + 1, limit and after + 1 + limit)
        return [*map(Row, count(after + 1), found.bodies[wanted], found.macs[wanted])]

    async def file(self, hash: str) -> bytes | None:
        return self._files.get(hash)

    async def ids(self, after: str, limit: int) -> list[str]:
        with self._mutex:
            return sorted(id for id in self._runs if id > after)[:limit]

    async def info(self, run: str) -> RunInfo | None:
        found = self._runs.get(run)
        return found.info if found else None

    async def runs(self, query: RunQuery) -> list[RunInfo]:
        with self._mutex:
            if query.parent in self._runs:
                parent = self._runs[query.parent]
                near = parent.pool.groups[parent.group]
            elif query.user is not None and query.conversation is not None:
                near = self._conversations.groups.get((query.user, query.conversation), [])
            else:
                near = [*self._runs.values()]
            words = query.words
            fitting = (run.info for run in reversed(near) if _fits(run.info, query))
            return [*islice((info for info in fitting if has_words(info, words)), query.limit)]

    async def turns(self, user: str, conversation: str) -> list[tuple[str, int]]:
        if hash((user, conversation)) in self._dropped_conversations:
            raise JournalError(
                f"The conversation {conversation!r} was dropped when the journal in memory "
                'became full. Start another, or keep them all in a file: journal="runs.db".'
            )
        with self._mutex:
            runs = self._conversations.groups.get((user, conversation), ())
            return [(run.info.id, run.info.seq) for run in runs if run.info.parent is None]

    async def spent(self, user: str, day: int) -> Usage:
        return self._spent.get(day, {}).get(user, NO_USAGE)

    async def usage(self, query: UsageQuery) -> list[UsageRow]:
        return [
            row._replace(user=row.user * query.by_user, day=row.day * query.by_day)
            for row in [*self._usage.values()]
            if query.user in (None, row.user) and query.first_day <= row.day <= query.last_day
        ]

    async def marks(self, prefix: str) -> dict[str, float]:
        return {name: at for name, at in [*self._marks.items()] if name.startswith(prefix)}

    async def set_mark(self, name: str, at: float) -> None:
        self._marks[name] = at

    async def drop_marks(self, prefix: str, before: float) -> None:
        for name, at in (await self.marks(prefix)).items():
            if at < before:
                self._marks.pop(name, None)

    async def delete(
        self, runs: list[str], *, successors: Mapping[str, str] = {}, erase: bool = True
    ) -> None:
        with self._mutex:
            for id, successor in successors.items():
                if (old := self._runs.get(id)) and (new := self._runs.get(successor)):
                    new.info.number = old.info.number
                    new.pool.groups[new.group].sort(key=lambda run: run.info.number)
            if successors:
                for run in sorted(self._runs.values(), key=lambda run: run.info.number):
                    self._runs[run.info.id] = self._runs.pop(run.info.id)
            for id in runs:
                self.memories.delete_of_run(id)
                if id in self._runs:
                    self._drop(self._runs[id])

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        return self._locks.hold(name)

    async def close(self) -> None:
        pass

    def _add(self, batch: Append) -> _Run:
        info = batch.info
        assert info is not None
        info.number = next(self._numbers)
        if parent := self._runs.get(info.parent or ""):
            run = _Run(info, parent.pool, parent.group)
        elif info.conversation is None:
            run = _Run(info, self._single_runs, info.id)
        else:
            run = _Run(info, self._conversations, (info.user, info.conversation))
        self._runs[info.id] = run
        run.pool.groups.setdefault(run.group, []).append(run)
        return run

    def _add_files(self, run: _Run, files: Mapping[str, bytes]) -> None:
        for hash in files.keys() - run.files:
            self._files.setdefault(hash, files[hash])
            self._runs_with_file[hash] += 1
            run.files += (hash,)
            # Shared bytes count for each run, since any of them may be the last to be dropped.
            run.size += len(files[hash])
            run.pool.size += len(files[hash])

    def _make_room(self) -> None:
        conversations, others = self._conversations, self._single_runs
        passed_over = 0
        # A few tries at a time, so that the cost stays flat when most runs are unfinished.
        for _ in range(16):
            if conversations.size + others.size <= self._capacity:
                return
            pool = conversations if conversations.size > others.size else others
            if len(pool.groups) - passed_over < 2:  # the latest stays, however large
                return
            group, runs = next(iter(pool.groups.items()))
            if any(run.info.status in ("running", "waiting") for run in runs):
                pool.groups.move_to_end(group)
                passed_over += 1
                continue
            if pool is conversations:
                self._dropped_conversations.add(hash(group))
            for run in runs[:]:
                self._drop(run)

    def _drop(self, run: _Run) -> None:
        del self._runs[run.info.id]
        run.pool.size -= run.size
        for hash in run.files:
            self._runs_with_file[hash] -= 1
            if not self._runs_with_file[hash]:
                del self._runs_with_file[hash], self._files[hash]
        run.pool.groups[run.group].remove(run)
        if not run.pool.groups[run.group]:
            del run.pool.groups[run.group]


def _fits(info: RunInfo, query: RunQuery) -> bool:
    return (
        info.parent == query.parent
        and query.user in (None, info.user)
        and query.conversation in (None, info.conversation)
        and query.status in (None, info.status)
        and (query.prefix is None or info.id.startswith(query.prefix))
        and (query.before is None or info.number < query.before)
        and (query.started_before is None or info.started < query.started_before)
    )
