"""Coaching for a small model behind a server, such as Ollama or llama.cpp's."""

from __future__ import annotations

import asyncio
import json
from typing import Any

from msgspec.structs import replace

from thinkact.events import Delta, Discard, Json, Message, TextDelta, Usage
from thinkact.model import Emit, Model, ProtocolName, Reply, Request

from .asking import CutShort
from .prompt import Prompt, Write
from .schemas import enforceable, nested
from .sheet import as_json
from .step import coach

_CHARACTERS_PER_TOKEN = 4


class Coached(Model):
    """A model that is guided through each step as the embedded one is.

    Its server must go on from a last message that is the assistant's. Servers cannot do that
    under a grammar, so a choice or value that does not fit is asked for again, by JSON Schema.

    Args:
        model: The model to guide.
    """

    protocol: ProtocolName = "text"

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name, self.window = model.name, model.window

    async def generate(self, request: Request, emit: Emit) -> Reply:
        if not request.tools:
            return await self._model.generate(request, emit)
        reply = await coach(request, emit, self._complete, self.window)
        return replace(reply, usage=replace(reply.usage, cost=None))

    async def _complete(self, prompt: Prompt, write: Write) -> Reply:
        if not (prompt.choices or prompt.schema is not None):
            return await self._go_on(prompt, write, bool(prompt.line))
        reply = await self._go_on(prompt, lambda piece: None, one_line=True)
        if prompt.choices:
            fitting = [choice for choice in prompt.choices if reply.text.startswith(choice)]
            text = max(fitting, key=len) if fitting else None
            reply.text = text or await self._pick(prompt, {"enum": [*prompt.choices]})
        elif prompt.schema is not None and not _fits(reply.text, prompt.schema):
            reply.text = as_json(await self._pick(prompt, enforceable(prompt.schema)))
        write(reply.text)
        return replace(reply, cut=False)

    async def _go_on(self, prompt: Prompt, write: Write, one_line: bool) -> Reply:
        """The rest of the reply. Hanging up at the end of what is wanted stops the server."""
        begun = prompt.written.removesuffix(" ")
        request = _request(prompt, *[Message("assistant", begun)] * bool(begun))
        received, sent, enough = "", "", asyncio.Event()

        def take(delta: Delta) -> None:
            nonlocal received, sent
            received = "" if type(delta) is Discard else received
            received += delta.text if type(delta) is TextDelta else ""
            if begun.startswith(received) or enough.is_set():
                return  # some servers first repeat what was begun
            text = received.removeprefix(begun).lstrip()
            line, ended, _ = text.partition("\n")
            text = line if one_line else text
            write(text[len(sent) :])
            sent = text
            if (one_line and ended) or len(text) > prompt.max_tokens * _CHARACTERS_PER_TOKEN:
                enough.set()

        asking = asyncio.create_task(self._model.generate(request, take))
        asking.add_done_callback(lambda _: enough.set())
        try:
            await enough.wait()
            if asking.done():
                return replace(asking.result(), text=sent)
        finally:
            asking.cancel()
        read = len(request.system) + sum(len(message.text) for message in request.messages)
        estimates = (count // _CHARACTERS_PER_TOKEN for count in (read, len(sent)))
        return Reply(sent, usage=Usage(*estimates))

    async def _pick(self, prompt: Prompt, schema: Json) -> Any:
        """What comes next, as a value that the server holds to `schema`."""
        asked = 'Give only what comes next in your reply, as JSON: {"next": ...}'
        request = _request(prompt, Message("assistant", prompt.written), Message("user", asked))
        closed = {"type": "object", "required": ["next"], "additionalProperties": False}
        request.output = nested(schema, lambda inner: closed | {"properties": {"next": inner}})
        reply = await self._model.generate(request, lambda delta: None)
        try:
            return json.loads(reply.text)["next"]
        except (ValueError, TypeError, KeyError):
            raise CutShort from None

    def has_price(self) -> bool:
        return self._model.has_price()

    def reply_settings(self) -> object:
        return ["coached", self._model.reply_settings()]

    async def close(self) -> None:
        await self._model.close()


def _request(prompt: Prompt, *more: Message) -> Request:
    first, *rest = prompt.messages
    messages = [*prompt.examples, Message("user", prompt.setting + first.text), *rest, *more]
    return Request(system=prompt.system, messages=messages)


def _fits(text: str, schema: Json) -> bool:
    from jsonschema import Draft202012Validator

    try:
        return Draft202012Validator(enforceable(schema)).is_valid(json.loads(text))
    except ValueError:
        return False
