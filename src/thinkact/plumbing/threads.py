"""Crossing between threads and event loops, without ever keeping the process from exiting."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import inspect
import math
import os
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

from thinkact.errors import UsageError

from .forks import after_fork, never_finalize

T = TypeVar("T")
Jobs: TypeAlias = "SimpleQueue[Callable[[], None] | None]"

IDLE_SECONDS = 2.0
QUICK_SECONDS = 0.0005
# A future cannot carry StopIteration, and the other two would stop the event loop.
_NOT_RAISED = (StopIteration, SystemExit, KeyboardInterrupt)

_idle: list[SimpleQueue[Callable[[], None]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def settle(
    future: asyncio.Future[Any], value: Any = None, error: BaseException | None = None
) -> None:
    """Give a future its result from any thread, unless nobody waits for it any more."""

    def deliver() -> None:
        if not future.done():
            future.set_result(value) if error is None else future.set_exception(error)

    with suppress(RuntimeError):  # its loop has closed
        future.get_loop().call_soon_threadsafe(deliver)


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Like `asyncio.to_thread`, but a call that never returns blocks neither others nor exit."""
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    def work() -> None:
        try:
            settle(future, function(*args, **kwargs))
        except _NOT_RAISED as error:
            settle(future, error=RuntimeError(repr(error)))
        except BaseException as error:
            settle(future, error=error)

    _start(work)
    return await future


class ThreadedFunction:
    """Like `call_function` for one sync function, which must not need the event loop.

    Waking the loop from another thread costs more than a quick function does. So after a quick
    call, the loop waits for the next one directly, for at most QUICK_SECONDS.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_quick = False

    async def __call__(self, *args: Any) -> Any:
        if self._is_quick:
            outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
            _start(lambda: outcomes.put(self._outcome(args)))
            try:
                value, error = outcomes.get(timeout=QUICK_SECONDS)
            except Empty:
                self._is_quick = False
                value, error = await in_thread(outcomes.get)
        else:
            value, error = await in_thread(self._outcome, args)
        if error is not None:
            raise RuntimeError(repr(error)) if isinstance(error, _NOT_RAISED) else error
        return await value if type(value) is not dict and inspect.isawaitable(value) else value

    def _outcome(self, args: tuple[Any, ...]) -> tuple[Any, BaseException | None]:
        began = time.monotonic()
        try:
            return self._function(*args), None
        except BaseException as error:
            return None, error
        finally:
            self._is_quick = time.monotonic() - began < QUICK_SECONDS / 4


def _start(work: Callable[[], None]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(partial(contextvars.copy_context().run, work))


def is_async(function: Callable[..., Any]) -> bool:
    """`inspect.iscoroutinefunction`, but several times as quick for a plain `async def`."""
    is_plain = type(function) is FunctionType and function.__code__.co_flags & inspect.CO_COROUTINE
    return bool(is_plain) or inspect.iscoroutinefunction(function)


async def call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call user code, sync or async, so that it can neither block the event loop nor end it."""
    try:
        if is_async(function):
            return await function(*args, **kwargs)
        value = await in_thread(function, *args, **kwargs)
        return await value if inspect.isawaitable(value) else value
    except SystemExit as error:
        raise RuntimeError(repr(error)) from error


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    """Run jobs until none comes for a while. Starting a thread costs more than a whole step."""
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS)()
        except Empty:
            with suppress(ValueError):  # a caller has just taken this thread, so keep waiting
                return _idle.remove(inbox)
        else:
            _idle.append(inbox)


class BackgroundLoop:
    """An event loop on a thread of its own, started on first use, and again in a forked child.

    Args:
        name: The name of the thread.
        at_exit: Is awaited on the loop when the program exits.
        exit_seconds: The longest that the exit waits for that.
    """

    def __init__(
        self, name: str, at_exit: Callable[[], Coroutine[Any, Any, None]], exit_seconds: float
    ) -> None:
        self._name, self._at_exit, self._exit_seconds = name, at_exit, exit_seconds
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        after_fork(self, BackgroundLoop._forget_parents_loop)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(
                    target=_run_forever, args=[self._loop], name=self._name, daemon=True
                )
                self._thread.start()
                atexit.register(self._shut_down)
            return self._loop

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on this loop, and await it from another."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def block_on(self, work: Coroutine[Any, Any, T], jobs: Jobs | None = None) -> T:
        """Run a coroutine to its end from plain code, even under a notebook's running loop.

        Meanwhile the calling thread runs whatever the work puts into `jobs`. Ctrl-C cancels the
        work, and waits up to 10 s for it to clean up.
        """
        loop = self.loop
        if self._thread is threading.current_thread():
            work.close()
            raise UsageError("Inside an async tool or node, use `await` and not a `_sync` method.")
        inbox: Jobs = SimpleQueue() if jobs is None else jobs
        tasks: list[asyncio.Task[T]] = []

        def start() -> None:
            tasks.append(loop.create_task(work))
            tasks[0].add_done_callback(lambda _: inbox.put(None))

        def cancel() -> None:
            if not (tasks and tasks[0].cancel()):
                inbox.put(None)

        try:
            loop.call_soon_threadsafe(start)
            _run_jobs(inbox, math.inf)
        except BaseException:
            loop.call_soon_threadsafe(cancel)
            _run_jobs(inbox, 10)
            raise
        return tasks[0].result()

    def _forget_parents_loop(self) -> None:
        if self._loop:
            never_finalize(self._loop)
            atexit.unregister(self._shut_down)
        self._starting, self._loop, self._thread = threading.Lock(), None, None

    def _shut_down(self) -> None:
        with suppress(TimeoutError):
            ending = asyncio.run_coroutine_threadsafe(self._at_exit(), self.loop)
            ending.result(self._exit_seconds)


def _run_jobs(jobs: Jobs, seconds: float) -> None:
    """Run jobs until None arrives, or the time is up."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            job = jobs.get(timeout=0.25)  # on Windows, Ctrl-C cannot interrupt an endless wait
        except Empty:
            continue
        if job is None:
            return
        job()


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio stops the loop when any task raises these. The task's awaiter also gets them.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def run_service(runner: asyncio.Runner, work: Coroutine[Any, Any, T]) -> T:
    """Like `runner.run(work)`, but `sys.exit` in any other task fails only that task."""
    task = runner.get_loop().create_task(work)

    async def result() -> T:
        return await task

    while not task.done():
        with suppress(SystemExit):
            runner.run(result())
    return task.result()


async def _close_generators() -> None:
    await asyncio.get_running_loop().shutdown_asyncgens()


# One loop serves every `_sync` method, so that connections are reused between calls.
block_on = BackgroundLoop("thinkact", _close_generators, exit_seconds=2).block_on
