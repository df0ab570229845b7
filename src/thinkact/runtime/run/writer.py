"""Turns one run's events into rows, and stores them in batches."""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from thinkact import events as ev
from thinkact.core.state import State
from thinkact.events import NO_USAGE, Usage
from thinkact.journal import Journal
from thinkact.journal.store import Append, Row, RunInfo
from thinkact.journal.usage import day_of, usage_since_last_end

SUMMARY_CHARACTERS = 2_000
CHANGES_STATUS = (ev.RunStarted, ev.Claimed, ev.Decided, ev.RunEnded)
_CHANGES_STATUS = frozenset(CHANGES_STATUS)
_SPENDS = (ev.ModelReplied, ev.CallFinished, ev.Compacted)


class EventWriter:
    """Each batch also updates the run's summary and its user's spending, in one transaction."""

    def __init__(self, journal: Journal, state: State, mac: bytes) -> None:
        self.unstored: list[Row] = []
        """The rows of the state's last events."""
        self.unstored_files: dict[str, bytes] = {}
        """Bytes by hash, which are stored together with the next events."""
        self.last_mac = mac
        """The keyed hash of the last event that was recorded. The next is chained to it."""
        self.stored = len(state.events)
        """How many of the state's events are stored."""
        self._journal = journal
        self._state = state
        self._stored_mac = mac
        # These two do a lock's work. Parallel calls seldom meet here, and a lock costs every step.
        self._is_storing = False
        self._done_storing: asyncio.Event | None = None
        self._charged = self.stored
        self._seconds_charged = state.seconds

    async def store(self, wake: bool, charge_now: bool) -> None:
        """Spending is charged at the run's end, or with each batch if `charge_now` is set."""
        while self._is_storing:
            self._done_storing = self._done_storing or asyncio.Event()
            await self._done_storing.wait()
        if not (rows := self.unstored[:]):
            return
        state = self._state
        events = state.events[self.stored :]
        append = Append(events[0].run, rows, None, None, wake, self._stored_mac)
        if not _CHANGES_STATUS.isdisjoint(map(type, events)):
            usage = state.ended.usage if state.ended else state.usage
            seal = self._journal.seal(rows[-1])
            append.info = summary_of(state.started, state.ended, events[-1], usage, seal)
            if type(events[-1]) is ev.RunEnded:
                append.usage = usage_since_last_end(state.events)
        if state.ended or charge_now:
            append.charge = self._take_charge()
        if self.unstored_files:
            append.files = {**self.unstored_files}
        self._is_storing = True
        try:
            await self._journal.store.append(append)
        finally:
            self._is_storing = False
            if self._done_storing:
                self._done_storing.set()
                self._done_storing = None
        for hash in append.files or ():
            del self.unstored_files[hash]
        self._stored_mac = rows[-1].mac
        del self.unstored[: len(rows)]
        self.stored += len(rows)

    def _take_charge(self) -> tuple[str, int, Usage] | None:
        """What was spent since the last charge. None if that is only time, and the run goes on."""
        state, spent = self._state, NO_USAGE
        for event in state.events[self._charged :]:
            if not isinstance(event, _SPENDS) or (usage := event.usage) is NO_USAGE:
                continue
            started = state.calls[event.call].started if type(event) is ev.CallFinished else None
            if not (started and started.child):  # a child run has charged its own usage
                spent += usage if usage.cost is not None else replace(usage, cost=0.0)
        self._charged = len(state.events)
        if spent is NO_USAGE and not state.ended:
            return None
        # A child run's time is part of its parent's.
        elapsed = 0.0 if state.started.parent else state.seconds - self._seconds_charged
        self._seconds_charged = state.seconds
        return state.started.user, day_of(state.events[-1].at), replace(spent, seconds=elapsed)


def summary_of(
    started: ev.RunStarted, ended: ev.RunEnded | None, last: ev.AnyEvent, usage: Usage, seal: bytes
) -> RunInfo:
    return RunInfo(
        id=started.run,
        status=ended.status if ended else "running",
        kind=started.kind,
        user=started.user,
        conversation=started.conversation,
        parent=started.parent,
        model=started.model,
        question=_shortened(started.question),
        answer=_shortened(ended.answer) if ended else "",
        started=started.at,
        updated=last.at,
        usage=usage,
        seq=last.seq,
        seal=seal,
    )


def _shortened(text: str) -> str:
    return text[:SUMMARY_CHARACTERS].replace("\0", " ")  # no database's text can hold a NUL
