"""The journal: events in, events out, over any store.

On the way in each event has its secrets removed and is chained to the one before it in its run.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any, TypeAlias

import msgspec

from thinkact.core.state import State, apply, next_turn
from thinkact.errors import JournalError, NotFound
from thinkact.events import FORMAT, AnyEvent, Delta, RunStarted
from thinkact.plumbing import adapters
from thinkact.secrets import may_hold_secret, redact_all

from .store import Row, RunInfo, RunQuery, Store

Listener: TypeAlias = Callable[[AnyEvent | Delta], None]
Turns: TypeAlias = list[tuple[str, int]]

CONVERSATIONS_KEPT = 32

encode = msgspec.json.Encoder().encode


@cache
def _decoder() -> msgspec.json.Decoder[AnyEvent]:
    """Made on first use, since a run that only writes does not need it."""
    return msgspec.json.Decoder(AnyEvent)


class Journal:
    """The record of runs, which any number of agents and graphs may share.

    Args:
        location: A SQLite file's path, a `postgresql://` URL, `":memory:"` or a `Store`. By
            default, the variable THINKACT_JOURNAL, and without that, memory.
    """

    def __init__(self, location: str | os.PathLike[str] | Store | None = None) -> None:
        if location is None:
            location = os.environ.get("THINKACT_JOURNAL") or ":memory:"
        self.store: Store = (
            adapters.load("journal.stores", os.fspath(location))
            if isinstance(location, str | os.PathLike)
            else location
        )
        self.listeners: list[Callable[[AnyEvent], None]] = []
        """Each is given every event that this process stores."""
        self.tracer: Callable[[Any, AnyEvent], None] | None = None
        """Set by `thinkact.tracing`. It is given each such event with the run that stored it."""
        self._conversations: dict[tuple[str, str], tuple[Turns, State]] = {}

    def link(self, previous: bytes, body: bytes) -> bytes:
        """The keyed hash that ties an event to the one before it."""
        mac = self._keyed_hash.copy()
        mac.update(previous)
        mac.update(body)
        return mac.digest()

    def seal(self, last: Row) -> bytes:
        """The keyed hash with which a run's summary says that this row is its last."""
        return self.link(last.mac, b"last")

    def prepare(self, event: AnyEvent, previous: bytes) -> tuple[AnyEvent, Row]:
        """The event as it will be read back, and its row."""
        try:
            body = encode(event)
            clean = not may_hold_secret(body)
        except UnicodeEncodeError:
            clean = False
        if not clean:
            fields: dict[str, Any] = msgspec.to_builtins(event)
            # The provider refuses its own blocks if they have changed, and they are all ciphertext
            # or words of a model that was never shown a secret.
            opaque = {"opaque": fields.pop("opaque")} if "opaque" in fields else {}
            body = encode(redact_all(fields) | opaque)
            event = _decoder().decode(body)
        return event, Row(event.seq, body, self.link(previous, body))

    async def info(self, run: str) -> RunInfo:
        """The summary of the run with this id. Raises NotFound if there is none."""
        if info := await self.store.info(run):
            return info
        raise _no_such_run(run)

    async def root(self, run: str) -> RunInfo:
        """The outermost run that this one is part of."""
        info = await self.info(run)
        return await self.root(info.parent) if info.parent else info

    async def runs(self, **query: Any) -> list[RunInfo]:
        """The summaries of outermost runs, newest first.

        Args:
            query: Any of `user`, `conversation`, `status`, `search` (words of the question or
                answer), `prefix` (of the id), `started_before` (a Unix time), `before` (a run's
                `number`) and `limit`. With `parent`, that run's child runs are listed instead.
        """
        return await self.store.runs(RunQuery(**query))

    async def family(self, run: str) -> list[RunInfo]:
        """A run and its child runs at any depth, each parent before its children."""
        found = [await self.info(run)]
        for member in found:
            found += reversed(await self.runs(parent=member.id))
        return found

    async def events(self, run: str, after: int = -1) -> list[AnyEvent]:
        """The events of the run with this id, from the one whose `seq` follows `after`."""
        return [decode(run, row) for row in await self.store.read(run, after)]

    async def file(self, hash: str) -> bytes:
        """The bytes of a file that an event refers to, by its `sha256`. Raises NotFound."""
        if (data := await self.store.file(hash)) is None:
            raise NotFound(f"The journal no longer holds the file with the hash {hash}.")
        return data

    def file_sync(self, hash: str) -> bytes:
        """`file` for code that is not async, on any thread."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self.file(hash)).result()

    async def load(self, run: str) -> tuple[State, bytes, Turns]:
        """A run's state, the last link of its chain, and its conversation's earlier turns."""
        rows = await self.store.read(run)
        started = first_event(run, rows)
        state, turns = await self.state_before(started.user, started.conversation, run)
        apply_rows(state, run, rows)
        state.read_file = self.file_sync
        return state, rows[-1].mac, turns

    async def state_before(
        self, user: str, conversation: str | None, run: str
    ) -> tuple[State, Turns]:
        """The state in which `run` begins: all that its conversation has seen before it."""
        if conversation is None:
            return State(), []
        if not (turns := await self.store.turns(user, conversation)):
            return State(), turns
        if run in (ids := [id for id, _ in turns]):
            del turns[ids.index(run) :]
        known, state = self._conversations.get((user, conversation)) or ([], State())
        if known != turns[: len(known)]:
            known, state = [], State()
        for earlier, _ in turns[len(known) :]:
            state = await self.state_after(state)
            apply_rows(state, earlier, await self.store.read(earlier))
        return await self.state_after(state), turns

    async def state_after(self, state: State) -> State:
        """The state in which the turn after this run begins."""
        if not state.events or state.status == "answered":
            return next_turn(state)
        children = (await self.family(state.started.run))[1:]
        unanswered = [child.id for child in children if child.status != "answered"]
        return next_turn(state, [(await self.load(id))[0] for id in unanswered])

    def remember(self, state: State, earlier: Turns) -> None:
        """Keep a run's final state, so that the next turn need not read the conversation again."""
        started = state.started
        if started.conversation is not None and state.ended:
            key = started.user, started.conversation
            self._conversations.pop(key, None)
            self._conversations[key] = [*earlier, (started.run, state.ended.seq)], state
            for oldest in [*self._conversations][:-CONVERSATIONS_KEPT]:
                self._conversations.pop(oldest, None)

    async def close(self) -> None:
        """Release files and connections. They are opened again if the journal is used again."""
        await self.store.close()

    @cached_property
    def _keyed_hash(self) -> hashlib.blake2b:
        return hashlib.blake2b(key=hashlib.sha256(self.store.key()).digest(), digest_size=20)


def decode(run: str, row: Row) -> AnyEvent:
    try:
        event = _decoder().decode(row.body)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise JournalError(f"Event {row.seq} of run {run} cannot be read: {error}") from None
    if isinstance(event, RunStarted) and event.format > FORMAT:
        raise JournalError(f"Run {run} was recorded by a newer thinkact. Upgrade to read it.")
    return event


def first_event(run: str, rows: list[Row]) -> RunStarted:
    if not rows:
        raise _no_such_run(run)
    if not isinstance(started := decode(run, rows[0]), RunStarted):
        raise JournalError(f"Run {run} has lost its first event.")
    return started


def _no_such_run(run: str) -> NotFound:
    return NotFound(f"There is no run {run!r} in this journal.")


def apply_rows(state: State, run: str, rows: list[Row]) -> None:
    """Apply a run's stored events to `state`."""
    for expected, row in enumerate(rows):
        if row.seq != expected:
            raise JournalError(f"Run {run} has lost event {expected}. Try `thinkact audit verify`.")
        try:
            apply(state, decode(run, row))
        except (LookupError, AttributeError, ValueError):
            raise JournalError(
                f"Event {row.seq} of run {run} does not follow from those before it. "
                "Try `thinkact audit verify`."
            ) from None
