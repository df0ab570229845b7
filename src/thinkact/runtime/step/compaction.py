"""Keeps the history inside the model's window: old images go, old observations shrink, and
then a summary is made.

Each change is a `Compacted` event, so the journal keeps everything. The history is split only
before an assistant message, which keeps every call with its result.
"""

from __future__ import annotations

import msgspec

from thinkact.core.messages import cut_down, size_of, without_images
from thinkact.core.state import State
from thinkact.errors import ContextOverflow
from thinkact.events import Compacted
from thinkact.model import Model, Request
from thinkact.runtime.run import Run

# Fewer than most text has, so that estimates err on the large side.
CHARACTERS_PER_TOKEN = 3
COMPACT_AT = 0.8
COMPACT_TO = 0.5
OLD_OBSERVATION_CHARACTERS = 200


def tokens_in(state: State, request: Request) -> int:
    """An estimate of the request's length, from the last one's if that is known."""
    if state.measured:
        tokens, size = state.measured
        return max(tokens + (state.size - size) // CHARACTERS_PER_TOKEN, state.size // 6)
    return (_fixed_size(request) + state.size) // CHARACTERS_PER_TOKEN


def window_of(run: Run, model: Model) -> int | None:
    if not (run.limits.context or run.state.window):
        return model.window or None
    return min(filter(None, (run.limits.context, run.state.window, model.window)), default=None)


def is_full(run: Run, model: Model, request: Request) -> bool:
    window = window_of(run, model)
    return window is not None and tokens_in(run.state, request) > COMPACT_AT * window


async def compact(
    run: Run, model: Model, request: Request, overflow: ContextOverflow | None = None
) -> bool:
    """Shrink the history well below the window. Returns False if nothing could be taken out."""
    state = run.state
    tokens, before = tokens_in(state, request), state.size
    window, learnt = window_of(run, model) or tokens, None
    if overflow:  # whatever the window is said to be, this request did not fit it
        window = learnt = min(window, tokens, overflow.window or tokens)
    fixed = _fixed_size(request)
    characters = window * min((fixed + before) / max(tokens, 1), 6)
    room = int(max(COMPACT_TO * (characters - fixed), characters / 10))

    def cut(keep: int, limit: int) -> None:
        old = state.history[: len(state.history) - keep]
        if state.size > room and any(cut_down(message, limit) is not message for message in old):
            run.record(Compacted(keep=keep, cut=limit, window=learnt))

    if state.files and (state.size > room or overflow):
        old, own = state.history[:-1], state.started.files
        if any(without_images(message, own) is not message for message in old):
            run.record(Compacted(keep=1, images=True, window=learnt))
    cut(2, OLD_OBSERVATION_CHARACTERS)
    last = state.history[-1]
    older = state.size - size_of(last)
    if state.size > room and older > room // 2 and len(state.history) > 1:
        await _summarise(run, model, room, learnt)
    parts = len(last.observations) + sum(bool(file.shown) for file in last.files)
    if parts and (state.size > 1.5 * room or state.size == before):
        spare = min(room - (state.size - size_of(last)), size_of(last) // 2 if overflow else room)
        cut(0, max(OLD_OBSERVATION_CHARACTERS, spare // parts))
    # Tools use `scratch` to skip what they have already shown, which may now be out of the history.
    run.scratch = {}
    return state.size < before


async def _summarise(run: Run, model: Model, room: int, window: int | None) -> None:
    from .summary import Summariser

    state, history = run.state, run.state.history
    # The last result stays, as the model has not seen it, and so do the latest steps that fit.
    keep = 2 if history[-1].observations else 0
    while keep + 3 < len(history) and sum(map(size_of, history[-keep - 2 :])) < room // 3:
        keep += 2
    split = len(history) - keep
    if split < 2:
        return
    summariser = Summariser(run, model, room)
    summary = await summariser.summarise(history[:split], room // 3)
    text = f"A summary of what came before:\n{summary}"
    if state.turn_start < split:
        text += f"\n\nThe question to answer now:\n{state.started.question}"
    if keep == 0 and state.turn_start < split - 1:
        text += f"\n\n{history[-1].text}"
    if len(text) < sum(map(size_of, history[:split])):
        run.record(Compacted(keep=keep, summary=text, usage=summariser.usage, window=window))
    elif summariser.usage.tokens:  # nothing was gained, but the attempt was paid for
        run.record(Compacted(keep=len(history), usage=summariser.usage, window=window))


def _fixed_size(request: Request) -> int:
    """The characters sent besides the history: system prompt, tools and any worked example."""
    example = request.messages[: len(request.messages) - len(request.history)]
    size = len(request.system) + sum(map(size_of, example))
    if request.protocol == "native":
        size += sum(len(t.description) + len(msgspec.json.encode(t.schema)) for t in request.tools)
    return size
