"""One reply from a model: streamed, parsed, priced, and made ready to record."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from thinkact.core.pricing import with_cost
from thinkact.core.tool.definition import AnyTool
from thinkact.errors import ModelError, ThinkactError
from thinkact.events import Call, Delta, Discard, ModelReplied, Retrying, TextDelta
from thinkact.journal import Listener
from thinkact.model import Emit, Model, Reply, Request
from thinkact.protocols.contract import ParsedReply, ReplyProtocol
from thinkact.protocols.parse.prose import split_thinking
from thinkact.runtime.hooks.answers import checks_answers
from thinkact.runtime.hooks.model_calls import around_model
from thinkact.runtime.run import Run
from thinkact.secrets import redact

from .partials import PartialValues


class StreamedAnswer:
    """Passes deltas on, and makes sure that their text adds up to the answer."""

    def __init__(self, listener: Callable[[Delta], object]) -> None:
        self._listener = listener
        self._pieces: list[str] = []

    def emit(self, delta: Delta) -> None:
        if type(delta) is TextDelta:
            self._pieces.append(delta.text)
        elif type(delta) is Discard:
            self._pieces.clear()
        self._listener(delta)

    def restarted(self) -> Emit:
        """`emit` for a new reply, which a hook may ask for after an earlier one."""
        if self._pieces:
            self.emit(Discard())
        return self.emit

    def finish(self, answer: str) -> None:
        sent = "".join(self._pieces)
        if not answer.startswith(sent):
            self.emit(Discard())
            sent = ""
        if rest := answer[len(sent) :]:
            self.emit(TextDelta(rest))


async def think(
    run: Run,
    model: Model,
    protocol: ReplyProtocol,
    request: Request,
    tools: Mapping[str, AnyTool],
    listener: Listener | None = None,
) -> ModelReplied:
    await run.flush()
    typed = request.output is not None and request.output.get("type") != "string"
    partials = PartialValues(listener) if listener and typed else None
    streamed = (
        StreamedAnswer(partials or listener) if listener and not checks_answers(run) else None
    )
    began = time.monotonic()
    generate = partial(_generate, run, model, protocol, tools, streamed, typed)
    reply = await (around_model(run, model, request, generate) if run.hooks else generate(request))
    parsed = protocol.parse(reply, tools)
    if parsed.calls and request.must_answer:
        parsed = ParsedReply(parsed.thought, fault="It called a tool when it had to answer.")
    elif len(parsed.calls) > run.limits.calls:
        parsed = ParsedReply(
            parsed.thought, fault=f"Make at most {run.limits.calls} calls in one reply."
        )
    if streamed:
        streamed.finish(parsed.answer or "")
        if partials:
            partials.flush()
    name = reply.model or model.name
    usage = replace(reply.usage, steps=1)
    if run.priced:
        usage = with_cost(usage, name)
    if (
        reply.usage.cost is None
        and not usage.tokens
        and any(budget.tokens for budget in run.budgets)
    ):
        # A server that reports no usage must not slip past a token budget.
        read, written = len(request.system) + run.state.size, len(reply.text) + len(reply.reasoning)
        usage = replace(usage, input_tokens=read // 4, output_tokens=written // 4)
    return ModelReplied(
        model=name,
        usage=usage,
        seconds=time.monotonic() - began,
        reasoning=reply.reasoning or (reply.text and split_thinking(reply.text)[0].strip()),
        thought=parsed.thought,
        calls=_with_ids(parsed.calls, run) if parsed.calls else (),
        answer=parsed.answer,
        fault=parsed.fault,
        opaque=None if parsed.fault else reply.opaque,
    )


async def _generate(
    run: Run,
    model: Model,
    protocol: ReplyProtocol,
    tools: Mapping[str, AnyTool],
    streamed: StreamedAnswer | None,
    typed: bool,
    request: Request,
) -> Reply:
    emit: Emit = _ignore
    if streamed:
        emit = protocol.filter(streamed.restarted(), tools, typed=typed)
    elif run.listener:
        emit = partial(_tell_of_retry, run.listener)
    try:
        return await model.generate(request, emit)
    except ThinkactError:
        raise
    except Exception as error:
        about = f"{model.name} raised {type(error).__name__}: {error}"
        raise ModelError(redact(about)) from error


def _with_ids(calls: tuple[Call, ...], run: Run) -> tuple[Call, ...]:
    named: dict[str, Call] = {}
    for call in calls:
        if not 0 < len(call.id) <= 128 or call.id in named or call.id in run.state.calls:
            call = replace(call, id="c" + os.urandom(4).hex())  # every provider accepts this form
        named[call.id] = call
    return tuple(named.values())


def _tell_of_retry(listener: Listener, delta: Delta) -> None:
    """For a reply whose text is not streamed, such as a child run's."""
    if type(delta) is Retrying:
        listener(delta)


def _ignore(delta: Delta) -> None:
    pass
