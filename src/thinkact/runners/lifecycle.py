"""Advances a run to its end, whichever loop it has, and stops it when asked.

This is internal. Users call `Runner`, and only the dispatchers, replay and child runs come here.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import nullcontext, suppress
from typing import Generic, TypeVar

from thinkact.core.state import State
from thinkact.errors import JournalError, Refused, RunTaken, ThinkactError, ToolError
from thinkact.plumbing import garbage
from thinkact.runtime.gate.provenance import CallingRun, mark_caller
from thinkact.runtime.run import Run
from thinkact.runtime.run.decisions import turn_lock
from thinkact.runtime.run.options import (
    ResumeOptions,
    RunOptions,
    checked_names,
)
from thinkact.secrets import redact

from .starting import Loop, RunnerSettings, Starter, end_refused

Input = TypeVar("Input")

RESUMES_WITHOUT_PROGRESS = 5
CANCEL_SECONDS = 5


class Lifecycle(Generic[Input]):
    def __init__(self, runner: RunnerSettings, loop: Loop) -> None:
        self.loop = loop
        self.starter: Starter[Input] = Starter(runner, loop)
        self._runner = runner
        self._active: dict[str, Run] = {}

    # Starting and resuming

    async def run(self, input: Input, options: RunOptions, scheduled: bool = False) -> State:
        """Start a run and advance it. A `scheduled` run stays resumable if its task is lost."""
        names = checked_names(options)
        async with turn_lock(self._runner.journal, *names):
            run = await self.starter.begin(input, options, names=names)
            run.tree.scheduled = scheduled
            return await self._drive_root(run)

    async def load_and_resume(
        self, run_id: str, options: ResumeOptions, scheduled: bool = False
    ) -> State:
        """Advance a stored run, if it has work to do. The caller holds the turn lock, if any."""
        run = await Run.load(self._runner.journal, run_id)
        run.tree.scheduled = scheduled
        if run.state.status not in ("running", "failed"):
            return run.state
        await self.starter.attach_to_resume(run, options)
        await run.claim()
        return await self._drive_root(run)

    async def advance_child(self, parent: Run, id: str, input: Input) -> Run:
        """Start or resume a run that shares its parent's journal, user, budget and trust."""
        depth = min(run.limits.depth for run in (parent, *parent.ancestors))
        if len(parent.ancestors) >= depth:
            raise ToolError(f"Child runs may nest only {depth} deep.")
        if await parent.journal.store.info(id):
            run = await Run.load(parent.journal, id)
        else:
            run = Run(id, parent.journal, State())
        options: RunOptions = {"deps": parent.deps, "listener": parent.listener}
        if is_new := not run.state.events:
            await self.starter.begin_child(run, input, options, parent)
        else:
            await self.starter.attach(run, options, parent)
        parent.children[id] = run
        if not is_new:
            is_decided = any(ask.id in parent.root.state.decisions for ask in run.state.pending)
            if not (is_decided or run.state.status in ("running", "failed")):
                return run
            await run.claim()
        try:
            await self._drive(run)
        except (JournalError, RunTaken):
            raise
        except ThinkactError:
            pass  # it is recorded as failed, and the parent reads that
        return run

    # Advancing

    async def _drive_root(self, run: Run) -> State:
        """Advance an outermost run. A cancel by a person is a result here, not an exception."""
        tree, journal = run.tree, run.journal
        tree.task = task = asyncio.current_task()
        self._active[run.id] = run
        garbage.run_began(id(run))
        try:
            await self._drive(run)
        except asyncio.CancelledError:
            if not (tree.cancel_reason or tree.released) or (task and task.uncancel()):
                raise
            if not run.state.ended:
                raise RunTaken(f"Run {run.id} was handed over.") from None
        except RunTaken:
            if (await journal.info(run.id)).status != "cancelled":
                raise
            return (await journal.load(run.id))[0]
        finally:
            tree.task = None
            self._active.pop(run.id, None)
            garbage.run_ended(id(run))
            mark_caller(run)
        journal.remember(run.state, run.earlier)
        return run.state

    async def _drive(self, run: Run) -> None:
        """Run the loop, and record a cancel or a failure as the run's end."""
        try:
            if run.state.ended:  # a hook refused its question
                return
            if _is_stuck(run):
                raise ThinkactError(
                    f"It was resumed {RESUMES_WITHOUT_PROGRESS} times and made no progress."
                )
            # A graph's nodes are the user's code, and can start runs just as a tool can.
            with CallingRun(run) if self._runner.kind == "graph" else nullcontext():
                await self.loop.advance(run)
        except asyncio.CancelledError:
            with suppress(RunTaken):
                if run.state.ended or run.tree.stays_resumable:
                    await run.flush(sync=True)
                else:
                    await run.cancel(run.tree.cancel_reason)
            raise
        except Refused as refusal:
            await end_refused(run, refusal)
        except (Exception, SystemExit) as cause:
            error = cause
            if not isinstance(error, ThinkactError):
                error = ThinkactError(redact(f"{type(cause).__name__}: {cause}"))
                error.__cause__ = cause
            error.run = run.id
            if not isinstance(error, JournalError | RunTaken) and not run.state.ended:
                await run.end("failed", reason=str(error))
            raise error  # noqa: B904 (its cause is set above)
        finally:
            run.scratch.clear()

    # Stopping

    async def cancel_if_active(self, run_id: str, reason: str) -> None:
        """Cancel the run's task, if this process is advancing it."""
        if run := self._active.get(run_id):
            await _cancel_task(run, reason)

    async def release_runs(self, grace: float = 20.0) -> None:
        """Stop advancing all runs, leaving them to be resumed. Effects get `grace` s to finish."""

        async def release(run: Run) -> None:
            run.tree.released = True
            deadline = time.monotonic() + grace
            while run.tree.effects_in_flight and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            await _cancel_task(run, "")

        await asyncio.gather(*map(release, [*self._active.values()]))


def _is_stuck(run: Run) -> bool:
    """Whether too many resumes made no progress. An unfinished child run counts its own."""
    return run.state.resumes_without_progress > RESUMES_WITHOUT_PROGRESS and not any(
        call.started and call.started.child and not call.finished for call in run.state.own_calls
    )


async def _cancel_task(run: Run, reason: str) -> None:
    tree = run.tree

    def cancel() -> None:
        if tree.task and not tree.task.cancelling():
            tree.cancel_reason = reason
            tree.task.cancel()

    if task := tree.task:
        task.get_loop().call_soon_threadsafe(cancel)
    # If a tool swallows the cancel, the run still stops, because its next append is refused.
    deadline = time.monotonic() + CANCEL_SECONDS
    while tree.task and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
