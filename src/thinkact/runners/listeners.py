"""Gives a run's events and deltas to the user's code: a listener, or an `async for` loop."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from thinkact.errors import ThinkactError, UsageError
from thinkact.events import AnyEvent, Delta
from thinkact.journal import Listener
from thinkact.plumbing.threads import Jobs, block_on
from thinkact.runtime.run.options import ResumeOptions
from thinkact.secrets import redact

T = TypeVar("T")


class _GuardedListener:
    """Awaits what an async listener returns, in order. Its first error fails the run."""

    def __init__(self, listener: Callable[[AnyEvent | Delta], object]) -> None:
        if not callable(listener):
            raise UsageError(f"The listener must be a function, not {listener!r}.")
        self._listener = listener
        self._last: asyncio.Task[None] | None = None
        self._error: ThinkactError | None = None
        self._raised = False

    def __call__(self, item: AnyEvent | Delta) -> None:
        if not self._error:
            try:
                returned = self._listener(item)
            except (Exception, SystemExit) as error:
                self._fail(error)
            else:
                if returned is not None and inspect.isawaitable(returned):
                    self._last = asyncio.create_task(self._await_after(self._last, returned))
                return
        self._raise_once()

    async def finish(self) -> None:
        if self._last:
            await self._last
        self._raise_once()

    async def _await_after(self, earlier: asyncio.Task[None] | None, work: Awaitable[Any]) -> None:
        if earlier:
            await earlier
        try:
            await work
        except (Exception, SystemExit) as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or _failure(error)

    def _raise_once(self) -> None:
        if self._error and not self._raised:
            self._raised = True
            raise self._error


async def with_listener(options: ResumeOptions, work: Callable[[], Awaitable[T]]) -> T:
    """Await `work`, which reads `options`, and then whatever their listener still has to do."""
    if (listener := options.get("listener")) is None:
        return await work()
    options["listener"] = guarded = _GuardedListener(listener)
    try:
        return await work()
    finally:
        await guarded.finish()


def block_with_listener(options: ResumeOptions, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Block on `work`. Its listener runs on this thread, where a UI library keeps its session."""
    listener: Any = options.get("listener")
    if not callable(listener) or inspect.iscoroutinefunction(listener):
        return block_on(work())
    jobs: Jobs = SimpleQueue()
    errors: list[Exception] = []

    def deliver(item: AnyEvent | Delta) -> None:
        try:
            if not errors and inspect.iscoroutine(returned := listener(item)):
                block_on(returned)
        except Exception as error:
            errors.append(error)

    def relay(item: AnyEvent | Delta) -> None:
        if errors:
            raise errors[0]
        jobs.put(partial(deliver, item))

    options["listener"] = relay
    result = block_on(work(), jobs)
    if errors:
        raise _failure(errors[0])
    return result


async def stream_of(
    start: Callable[[Listener], Coroutine[Any, Any, object]],
) -> AsyncGenerator[AnyEvent | Delta, None]:
    """Run `start(listener)` as a task, and yield what it reports. Leaving early cancels it."""
    items: list[AnyEvent | Delta] = []
    loop = asyncio.get_running_loop()
    arrival: asyncio.Future[None] = loop.create_future()

    def wake(_: object = None) -> None:
        if not arrival.done():
            arrival.set_result(None)

    def on_item(item: AnyEvent | Delta) -> None:
        if not items:
            wake()
        items.append(item)

    task = loop.create_task(start(on_item))
    task.add_done_callback(wake)
    try:
        while items or not task.done():
            if not items:
                arrival = loop.create_future()
                await arrival
            ready, items = items, []
            for item in ready:
                yield item
        task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # so that asyncio does not log an error that nobody waits for


def _failure(cause: BaseException) -> ThinkactError:
    error = ThinkactError(redact(f"The listener raised {type(cause).__name__}: {cause}"))
    error.__cause__ = cause
    return error
