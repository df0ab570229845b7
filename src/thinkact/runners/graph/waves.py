"""The loop of a graph's run: run the due nodes together, merge their updates, route, repeat."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from msgspec.json import encode

from thinkact.events import Changes, Ending, Json, Routed
from thinkact.journal.stores.memory import MemoryStore
from thinkact.runtime.gate.perform import together
from thinkact.runtime.gate.recording import Pending
from thinkact.runtime.hooks.answers import checked_answer
from thinkact.runtime.run import Run
from thinkact.runtime.step.bounds import BudgetExhausted

from .joins import next_wave
from .nodes import Node
from .progress import Progress
from .routes import Routes
from .state.changes import patch
from .state.merging import merge
from .state.values import Values
from .streaming import AnswerStream
from .turns import KeptState

SECONDS_BETWEEN_YIELDS = 0.002


class Waves:
    def __init__(self, run: Run, nodes: Mapping[str, Node], routes: Routes, values: Values) -> None:
        self._run, self._nodes, self._routes, self._values = run, nodes, routes, values
        self._progress = Progress(run.state.events)
        self._outlasts_crash = not isinstance(run.journal.store, MemoryStore)
        if listener := run.answer_listener:
            self._progress.stream = AnswerStream(listener)

    async def advance(self, kept: KeptState | None) -> None:
        run, progress, most = self._run, self._progress, self._run.limits.steps
        if not progress.wave:
            changes = await kept.first_changes(run, progress.data) if kept else None
            progress.apply(run.record(Routed(nodes=(self._routes.entry,), changes=changes)))
        own = run.limits.tokens, run.limits.money, run.limits.seconds
        has_budget = own != (None, None, None) or run.ancestors or run.daily_budgets
        next_yield = time.monotonic() + SECONDS_BETWEEN_YIELDS
        try:
            while progress.nodes:
                await run.flush()
                if time.monotonic() > next_yield:
                    await asyncio.sleep(0)  # Nodes that never wait must not hold up other runs.
                    next_yield = time.monotonic() + SECONDS_BETWEEN_YIELDS
                run.tree.stop_if_released(run.root.id)
                if most is not None and progress.wave > most:
                    raise BudgetExhausted(f"the limit of {most} steps was reached")
                if has_budget and (reached := await run.exhausted_budget()):
                    raise BudgetExhausted(reached)
                if pending := await self._run_nodes():
                    if progress.stream:
                        progress.stream.finish("")
                    return await run.end("waiting", pending=pending)
                await self._route()
        except BudgetExhausted as why:
            return await self._end("stopped", str(why))
        await self._end("answered")

    async def _run_nodes(self) -> Pending:
        run, progress = self._run, self._progress
        todo = []
        for name in progress.nodes:
            node = self._nodes[name]
            for task, item in node.tasks(progress).items():
                if task not in progress.finished:
                    todo.append((node, task, item))
        if len(todo) == 1:
            node, task, item = todo[0]
            return await node.perform(run, progress, task, item)
        return await self._run_together(todo)

    async def _run_together(self, todo: list[tuple[Node, str, Any]]) -> Pending:
        run, progress = self._run, self._progress
        slots = asyncio.Semaphore(run.limits.calls)

        async def perform(node: Node, task: str, item: Any) -> Pending:
            async with slots:
                pending = await node.perform(run, progress, task, item)
                await run.flush()
                return pending

        return tuple(ask for asks in await together([perform(*t) for t in todo]) for ask in asks)

    async def _route(self) -> None:
        run, progress, values = self._run, self._progress, self._values
        updates: list[tuple[str, Changes]] = []
        for name in progress.nodes:
            updates += self._nodes[name].updates(progress)
        first = self._nodes[progress.nodes[0]]
        is_alone = len(progress.nodes) == 1 and not first.over
        must_merge = not is_alone or updates[0][1].offer or updates[0][1].offers
        if self._outlasts_crash and (must_merge or first.name in self._routes.choices):
            await run.flush()  # A crash in a reducer or chooser must not lose a finished node.
        merged = merge(values, progress.data, updates) if must_merge else None

        def view() -> Any:
            return values.view(patch(progress.data, merged or updates[0][1]))

        targets = {}
        for name in progress.nodes:
            targets[name] = await self._routes.follow(name, view)
        nodes, held, beside = next_wave(self._routes, progress, targets)
        progress.apply(run.record(Routed(nodes=nodes, held=held, beside=beside, changes=merged)))

    async def _end(self, status: Ending, reason: str = "") -> None:
        run, answer = self._run, text_or_json(self._progress.data, "answer")
        answer = await checked_answer(run, answer)
        if self._progress.stream and not run.ancestors:
            await run.flush()
            self._progress.stream.finish(answer)
        await run.end(status, answer, reason)


def text_or_json(data: Json, key: str) -> str:
    """That key if it holds text, or else the whole state."""
    value = data.get(key)
    return value if value and isinstance(value, str) else encode(data).decode()
