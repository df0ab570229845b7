"""A run in progress: its state, its budgets, and its place among parent and child runs.

`record` changes the state at once, and `flush` stores what was recorded. Nothing outside the
process may be touched, and no listener is given an event, until that event is stored.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar

from msgspec.structs import force_setattr, replace

from thinkact import events as ev
from thinkact.core.limits import Budget, Limits
from thinkact.core.policy import Policy
from thinkact.core.state import State, apply, unfinished
from thinkact.core.tool.definition import Context
from thinkact.events import Usage
from thinkact.hooks.hook import Hook
from thinkact.journal.journal import Journal, Turns
from thinkact.journal.usage import day_of

from .children import ChildOutcome, outcome_of
from .options import ResumeOptions
from .tree import RunTree
from .writer import EventWriter

E = TypeVar("E", bound=ev.AnyEvent)

DEFAULT_POLICY = Policy()
DEFAULT_LIMITS = Limits()


class Run:
    def __init__(
        self,
        id: str,
        journal: Journal,
        state: State,
        mac: bytes = b"",
        earlier: Turns | None = None,
    ) -> None:
        self.id = id
        self.journal = journal
        self.state = state
        state.read_file = journal.file_sync
        self.earlier = earlier or []
        """The turns of its conversation that came before it."""
        self.limits = DEFAULT_LIMITS
        self.policies: tuple[Policy, ...] = ()
        """Its own policy and its ancestors'. The strictest ruling holds."""
        self.ancestors: tuple[Run, ...] = ()
        """Its parent first, and the outermost run last."""
        self.children: dict[str, Run] = {}
        """The child runs whose spending is not in the state yet."""
        self.tree = RunTree()
        self.hooks: tuple[Hook, ...] = ()
        """Its ancestors' hooks and then its own."""
        self.options: ResumeOptions = {}
        """The options that it was started or resumed with."""
        self.deps: Any = None
        self.listener: Callable[[ev.AnyEvent | ev.Delta], Any] | None = None
        self.priced = False
        """Whether to look up each step's cost as it is recorded."""
        self.scratch: dict[object, Any] = {}
        self._writer = EventWriter(journal, state, mac)
        self._first_day: tuple[int, ...] = ()
        self._published = len(state.events)
        """How many of the state's events the listeners are past."""
        self._first_agents_rules: tuple[tuple[Policy, ...], tuple[Hook, ...]] | None = None

    @classmethod
    async def load(cls, journal: Journal, id: str) -> Run:
        return cls(id, journal, *await journal.load(id))

    @property
    def root(self) -> Run:
        return self.ancestors[-1] if self.ancestors else self

    @property
    def first_day(self) -> tuple[int, ...]:
        """The year, month and day on which it began, in local time."""
        self._first_day = self._first_day or time.localtime(self.state.events[0].at)[:3]
        return self._first_day

    @property
    def untrusted(self) -> bool:
        return self.state.untrusted or any(run.state.untrusted for run in self.ancestors)

    def roles_of(self, user: str, started: ev.RunStarted | None = None) -> frozenset[str]:
        started = started or self.state.started
        given = started.roles if user == started.user else ()
        return frozenset(given).union(*(policy.roles_of(user) for policy in self.policies))

    def context(self, started: ev.RunStarted | None = None, user: str = "") -> Context[Any]:
        """What the user's code is told of this run. `started` is for one not yet recorded."""
        started = started or self.state.started
        if started.kind == "script":  # a tool or a rule sees the same as for the agent's own call
            return self.ancestors[0].context(user=user)
        outermost = self.root.state.started if self.ancestors else started
        handoff, user = self.state.handoff, user or started.user
        return Context(
            user=user,
            run=self.id,
            deps=self.deps,
            roles=self.roles_of(user, started),
            conversation=outermost.conversation,
            question=started.question,
            metadata=deepcopy(outermost.metadata) if outermost.metadata else {},
            agent=handoff.to if handoff else started.name,
            parent=started.parent,
            scratch=self.scratch,
        )

    def add_rules_of_handoff(self, policy: Policy | None, hooks: tuple[Hook, ...]) -> None:
        """Add the policy and hooks of the agent now in charge to those of the first agent."""
        first = self._first_agents_rules = self._first_agents_rules or (self.policies, self.hooks)
        self.policies = (*first[0], policy) if policy and policy not in first[0] else first[0]
        self.hooks = (*first[1], *(hook for hook in hooks if hook not in first[1]))

    @property
    def answer_listener(self) -> Callable[[ev.AnyEvent | ev.Delta], Any] | None:
        """Where its answer is streamed. A child run's goes nowhere, unless a graph asked for it."""
        return self.tree.streams.get(self.id) if self.ancestors else self.listener

    def emit(self, delta: ev.Delta) -> None:
        if listener := self.answer_listener:
            listener(delta)

    # Budgets

    @property
    def daily_budgets(self) -> list[Budget]:
        return [policy.daily for policy in self.policies if policy.daily]

    @property
    def budgets(self) -> list[Budget]:
        return [*(run.limits for run in (self, *self.ancestors)), *self.daily_budgets]

    def spent(self) -> Usage:
        """The usage of this run and its child runs."""
        state = self.state
        usage = state.usage
        for child in self.children.values():
            usage += child.spent()
        idle = state.ended or not state.events
        running = 0.0 if idle else max(0.0, self.tree.now() - state.events[-1].at)
        return replace(usage, seconds=state.seconds + running)

    async def spent_today(self) -> Usage:
        """What this run's user has spent today, in all runs."""
        return await self.journal.store.spent(self.state.started.user, day_of(self.tree.now()))

    async def exhausted_budget(self) -> str:
        """Which budget has run out, in words, or "": its own, an ancestor's or its user's."""
        for run in (self, *self.ancestors):
            # Adding up the time is the costly part, and only a limit on it needs that.
            spent = run.spent() if run.children or run.limits.seconds else run.state.usage
            if run.state.started.kind != "agent":  # a graph's steps are waves, checked in its loop
                spent = replace(spent, steps=0)
            if reached := run.limits.reached(spent):
                return f"the {reached} was reached"
        return await self.exhausted_daily_budget() if self.policies else ""

    async def exhausted_daily_budget(self) -> str:
        for budget in self.daily_budgets:
            if reached := budget.reached(await self.spent_today()):
                return f"the daily {reached} for {self.state.started.user} was reached"
        return ""

    def seconds_left(self) -> float | None:
        if not (self.limits.seconds or self.ancestors):
            return None
        runs = self, *self.ancestors
        left = [most - run.spent().seconds for run in runs if (most := run.limits.seconds)]
        return min(left) if left else None

    def collect_child(self, id: str) -> ChildOutcome:
        """Stop counting a child run's spending here. The caller records the outcome instead."""
        child = self.children.pop(id, None)
        return outcome_of(child.state, child.spent(), self.state) if child else {}

    # Recording

    def record(self, event: E) -> E:
        """Returns the event as it is stored, which is without its secrets."""
        state, writer = self.state, self._writer
        force_setattr(event, "run", self.id)
        force_setattr(event, "seq", len(state.events))
        force_setattr(event, "at", self.tree.now())
        stored, row = self.journal.prepare(event, writer.last_mac)
        writer.last_mac = row.mac
        apply(state, stored)
        writer.unstored.append(row)
        return stored  # type: ignore[return-value]

    def keep_file(self, hash: str, data: bytes) -> None:
        """Store these bytes with the next event that is recorded, which refers to them."""
        self._writer.unstored_files[hash] = data

    async def flush(self, *, sync: bool = False, wake: bool = False) -> None:
        """Store what was recorded. `sync` waits for the disk, and `wake` tells the workers."""
        writer, journal = self._writer, self.journal
        if writer.unstored:
            await writer.store(wake, bool(self.policies and self.daily_budgets))
        if sync:
            await journal.store.sync(self.id)
        if not (self.listener or journal.listeners or journal.tracer):
            self._published = writer.stored
        # One count keeps the order when a parallel call's flush overtakes one that is syncing.
        while self._published < writer.stored:
            event = self.state.events[self._published]
            self._published += 1
            if journal.tracer:
                journal.tracer(self, event)
            for listener in journal.listeners:
                listener(event)
            if self.listener:
                self.listener(event)

    async def claim(self) -> None:
        """Become the run's only writer. An earlier writer's next append then fails."""
        self.record(ev.Claimed(owner=f"{os.getpid()}-{os.urandom(4).hex()}"))
        await self.flush()

    async def end(
        self,
        status: ev.Ending,
        answer: str = "",
        reason: str = "",
        pending: tuple[ev.Asked, ...] = (),
        code: ev.StopCode = "",
    ) -> None:
        usage = self.spent()
        self.record(
            ev.RunEnded(
                status=status, usage=usage, answer=answer, reason=reason, pending=pending, code=code
            )
        )
        await self.flush(sync=not self.ancestors)

    async def cancel(self, reason: str = "") -> None:
        """End the run, leaving no call without a result."""
        self.close_open_calls()
        await self.end("cancelled", reason=reason)

    def close_open_calls(self) -> None:
        for call in self.state.own_calls:
            if not call.finished:
                event = ev.CallFinished(
                    call=call.call.id,
                    tool=call.call.tool,
                    output=unfinished(call),
                    outcome="unknown" if call.may_have_acted else "cancelled",
                    **self.collect_child(call.started.child if call.started else ""),
                )
                self.record(event)
