"""Puts small questions to the model, and keeps count of what they cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from thinkact.errors import ModelError
from thinkact.events import Json, Message, Usage
from thinkact.model import Reply

from .examples import Lesson
from .prompt import Complete, Prompt, Write

_LINE_TOKENS = 120
_REASONING_TOKENS = 350
_REASONING_BEGUN = "Okay, let's see."
_ANY_LINE = r"[^ \n][^\n]*"


class Asker:
    """Serves one step. `window` is the model's, in tokens."""

    def __init__(self, complete: Complete, window: int | None) -> None:
        self._complete, self._window = complete, window
        self._longest = self._read = self._written = 0

    @property
    def usage(self) -> Usage:
        """The prompts overlap almost wholly, so the step counts as its longest one."""
        cached = max(0, self._longest - self._read)
        return Usage(self._longest, self._written, cached)

    def draft(self, lesson: Lesson, text: str, setting: str = "", recurs: bool = False) -> Draft:
        """A reply to `text` like the lesson's examples, to be written piece by piece."""
        examples = lesson.examples
        # In a small window the examples get about a third of the room.
        while self._window and sum(len(turn.text) for turn in examples) > self._window:
            examples = examples[:-2]
        messages = [Message("user", text)]
        prompt = Prompt(system=lesson.system, examples=examples, setting=setting, messages=messages)
        return Draft(self, replace(prompt, recurs=recurs))

    async def reason(self, instructions: str, text: str, write: Write) -> Draft:
        """A reply to `text`, before which the model has thought freely and at length.

        That is slow, but reads facts far better than a reply that follows worked examples.
        """
        asked = [Message("user", text)]
        prompt = Prompt(system=instructions, messages=asked, reasoning=_REASONING_BEGUN)
        reply = await self.ask(replace(prompt, max_tokens=_REASONING_TOKENS), write)
        write("\n")
        return Draft(self, replace(prompt, reasoning=f"{_REASONING_BEGUN} {reply.text.strip()}"))

    async def ask(self, prompt: Prompt, write: Write | None = None) -> Reply:
        reply = await self._complete(prompt, write or (lambda piece: None))
        self._longest = max(self._longest, reply.usage.input_tokens)
        self._read += reply.usage.input_tokens - reply.usage.cached_tokens
        self._written += reply.usage.output_tokens
        return reply


class Draft:
    """A reply in which fixed words alternate with the model's. Each method adds to it."""

    def __init__(self, asker: Asker, prompt: Prompt) -> None:
        self._asker, self._prompt = asker, prompt
        self.text = prompt.begun

    def add(self, text: str) -> None:
        self.text += text

    async def choose(self, lead: str, choices: Sequence[str]) -> str:
        if len(choices) == 1:
            self.add(lead + choices[0])
            return choices[0]
        text = (await self._ask(lead, choices=choices)).text.strip()
        # A reply that `max_tokens` cut short still shows which choice it was.
        fitting = (choice for choice in choices if choice.startswith(text))
        return text if text in choices else next(fitting, choices[-1])

    async def agrees(self, lead: str) -> bool:
        return await self.choose(lead, ("yes", "no")) == "yes"

    async def line(
        self, lead: str, write: Write | None = None, most: int = _LINE_TOKENS, form: str = _ANY_LINE
    ) -> str:
        """A line of at most `most` tokens, which fits the regular expression `form`."""
        return (await self._ask(lead, write, line=form, max_tokens=most)).text.strip()

    async def value(self, lead: str, schema: Json, **limits: Any) -> Any:
        """Raises `CutShort` if the model did not get to the end of it."""
        try:
            return msgspec.json.decode((await self._ask(lead, schema=schema, **limits)).text)
        except msgspec.DecodeError:
            raise CutShort from None

    async def rest(self, lead: str, write: Write, **limits: Any) -> Reply:
        return await self._ask(lead, write, **limits)

    async def _ask(self, lead: str, write: Write | None = None, **limits: Any) -> Reply:
        self.add(lead)
        reply = await self._asker.ask(replace(self._prompt, begun=self.text, **limits), write)
        self.add(reply.text)
        return reply


class CutShort(ModelError):
    """The model ran out of tokens in the middle of a value."""
