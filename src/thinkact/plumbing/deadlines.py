"""Time-outs for work that nearly always ends in time, at a fraction of `asyncio.timeout`'s cost.

Setting and cancelling a timer is among the costliest things in a step. So all the deadlines on an
event loop share one timer, which is left running, and set again only for an earlier time.
"""

from __future__ import annotations

import asyncio
import math
import threading
from contextvars import Context
from typing import Self

_CHECKS_APART = 0.01
"""Seconds. Each check looks at every deadline, so many that are due together share one."""


class Deadline:
    """Cancels the task that is inside `with` when time is up, and raises TimeoutError there.

    Args:
        seconds: How long the work may take, or go on without a call of `restart`.
    """

    __slots__ = ("_cancels_before", "_seconds", "_task", "_timer", "due", "expired")

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.expired = False

    def __enter__(self) -> Self:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task(loop)
        assert task is not None
        self._task, self._cancels_before = task, task.cancelling()
        timer = _this_thread.timer
        if timer is None or timer.loop is not loop:
            timer = _this_thread.timer = _SharedTimer(loop)
        self._timer = timer
        timer.deadlines.add(self)
        self.due = loop.time() + self._seconds
        if self.due < timer.due:
            timer.set(self.due)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        self._timer.deadlines.discard(self)
        only_expired = self.expired and self._task.uncancel() <= self._cancels_before
        if only_expired and kind is asyncio.CancelledError:
            raise TimeoutError

    def restart(self) -> None:
        """Allow the whole time again, from now."""
        self.due = self._timer.loop.time() + self._seconds

    def shorten(self, seconds: float) -> None:
        """Restart with this many seconds, if that is fewer than before."""
        if seconds < self._seconds:
            self._seconds = seconds
            self.restart()
            if self.due < self._timer.due:
                self._timer.set(self.due)

    def expire(self) -> None:
        self._timer.deadlines.discard(self)
        self.expired = self._task.cancel()


class _SharedTimer:
    """Is due no later than the earliest of its deadlines, give or take _CHECKS_APART."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.deadlines: set[Deadline] = set()
        self.due = math.inf
        self._handle: asyncio.TimerHandle | None = None

    def set(self, due: float) -> None:
        if self._handle:
            self._handle.cancel()
        self.due = due
        # In an empty context, so that the timer keeps nothing of the task that happened to set it.
        self._handle = self.loop.call_at(due, self._check, context=Context())

    def _check(self) -> None:
        self.due, now = math.inf, self.loop.time()
        for deadline in [deadline for deadline in self.deadlines if deadline.due <= now]:
            deadline.expire()
        if self.deadlines:
            self.set(max(min(deadline.due for deadline in self.deadlines), now + _CHECKS_APART))


class _ThisThread(threading.local):
    timer: _SharedTimer | None = None
    """That of the loop which last set a deadline on this thread."""


_this_thread = _ThisThread()
