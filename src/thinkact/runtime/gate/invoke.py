"""Runs a tool's function, within its time-out and retries, and turns any failure into text."""

from __future__ import annotations

import asyncio

from thinkact.core.tool.results import Output, run_function
from thinkact.errors import OutcomeUnknown, ToolError
from thinkact.events import Json
from thinkact.plumbing.deadlines import Deadline
from thinkact.plumbing.threads import in_thread, is_async
from thinkact.runtime.files.returned import with_text

from .binding import BoundCall
from .guards import GuardRefusal, guard_of
from .stragglers import ThreadAttempt

FIRST_PAUSE = 0.25
UNKNOWN = "It is unknown whether it took effect, so check before you call it again."


async def invoke(call: BoundCall, kwargs: Json) -> Output:
    settings, run = call.tool.settings, call.run
    timeout = settings.timeout
    # A run's time budget cuts a read short, but never an effect.
    may_be_cut = call.effect == "read" and (run.limits.seconds or run.ancestors)
    if may_be_cut and (seconds_left := run.seconds_left()) is not None:
        timeout = max(0.0, min(timeout, seconds_left))
    output, transient = await _attempt(call, kwargs, timeout)
    if transient and call.effect in ("read", "keyed") and timeout >= settings.timeout:
        output = await _retried(call, kwargs, output)
    return await in_thread(with_text, output) if output.files else output


async def _retried(call: BoundCall, kwargs: Json, output: Output) -> Output:
    """The output after the retries that follow this failure."""
    settings, transient = call.tool.settings, True
    unknown = output.outcome == "unknown"
    guard = guard_of(call.tool)
    # A keyed call of unknown outcome is always tried once more, since its key makes that safe.
    for retry in range(settings.retries or int(unknown)):
        if not transient:
            break
        try:
            pause = guard.admit() if guard else 0.0
        except GuardRefusal:
            break
        await asyncio.sleep(max(pause, min(FIRST_PAUSE * 2**retry, 10.0)))
        output, transient = await _attempt(call, kwargs, settings.timeout)
        unknown |= output.outcome == "unknown"
    if unknown and output.outcome == "error":
        return Output(f"{output.text} An earlier attempt was interrupted. {UNKNOWN}", "unknown")
    return output


async def _attempt(call: BoundCall, kwargs: Json, timeout: float) -> tuple[Output, bool]:
    """The result of one attempt, and whether another could end differently."""
    tool, function, deadline = call.tool, call.function, Deadline(timeout)
    can_straggle = call.effect != "read" and not is_async(function)
    attempt = ThreadAttempt(call) if can_straggle else None
    try:
        with deadline:
            return await run_function(attempt or function, kwargs), False
    except OutcomeUnknown as error:
        text, broke_off = str(error), True
    except ToolError as error:
        return Output(str(error), "error"), False
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        timed_out, is_cancel = deadline.expired, isinstance(error, asyncio.CancelledError)
        if attempt and (timed_out or is_cancel):
            attempt.abandon(call.run.journal)
        if is_cancel and (task := asyncio.current_task()) and task.cancelling():
            raise
        text = f"{tool.name} raised {type(error).__name__}: {error}"
        if timed_out:
            text = f"{tool.name} timed out after {timeout:.3g} s."
        broke_off = timed_out or _broke_off(error)
    if broke_off and call.effect != "read":
        return Output(f"{text} {UNKNOWN}", "unknown"), True
    return Output(text, "error"), True


def _broke_off(error: BaseException) -> bool:
    """Whether a request may have arrived. HTTP clients share no error types, so go by name."""
    words = ("Timeout", "Disconnected", "ConnectionError", "ReadError", "RemoteProtocol", "Cancel")
    names = (kind.__name__ for kind in type(error).__mro__)
    return not isinstance(error, ConnectionRefusedError) and any(
        word in name for name in names for word in words
    )
