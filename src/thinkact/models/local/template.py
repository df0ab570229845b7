"""Puts a prompt into the model's own chat template, in such a way that text stays text.

The template is filled once, with markers, and never sees what anyone wrote. So neither a special
token nor a switch such as `/think` can be smuggled in by a user or a tool.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from msgspec import Struct

from thinkact.errors import ModelError
from thinkact.events import Json
from thinkact.models.coaching.prompt import Prompt

Tokens: TypeAlias = list[int]
Tokenize: TypeAlias = Callable[[str, bool], Tokens]
"""Takes text, and whether the names of special tokens in it stand for those tokens."""

_ROLES = ("system", "user", "assistant", "user")
_DEFAULT_SYSTEM = "You are a helpful assistant."
END_OF_REASONING = "</think>"
_NO_REASONING = f"\n{END_OF_REASONING}"
"""With thinking switched off, a model that can think gets this straight after `<think>`."""


class Frame(Struct, frozen=True):
    """What a chat template writes around the messages."""

    start: str
    after_system: str
    after_user: str
    after_assistant: str
    before_reply: str


def frame_of(render: Callable[[list[Json]], str]) -> Frame:
    """Find the frame, with a function that applies the template to messages."""
    marked = [{"role": role, "content": f"@@{index}@@"} for index, role in enumerate(_ROLES)]
    parts = re.split(r"@@(\d)@@", render(marked))
    if parts[1::2] != [str(index) for index in range(len(_ROLES))]:
        raise ModelError("This model's chat template leaves messages out, so it cannot be used.")
    # Some templates begin with today's date, which would outdate every saved prefix overnight.
    today = time.localtime()
    dated = rf"(?m)^(?=.*\b{today.tm_year}\b)(?=.*\b0?{today.tm_mday}\b)[^<\n]*\n"
    return Frame(re.sub(dated, "", parts[0]), *parts[2::2])


class Template:
    def __init__(self, frame: Frame, tokenize: Tokenize) -> None:
        self._frame = frame
        self._tokenize = lru_cache(1024)(tokenize)

    def fill(self, prompt: Prompt) -> tuple[Tokens, list[int]]:
        """The tokens, and the lengths of their prefixes that hold nothing of a conversation."""
        frame = self._frame
        after = {"user": frame.after_user, "assistant": frame.after_assistant}
        opening, closing, rest = frame.before_reply.partition(_NO_REASONING)
        thinks = bool(prompt.reasoning and closing)
        start = frame.start.replace("/no_think", "/think") if thinks else frame.start
        tokens = self._framed(start, prompt.system or _DEFAULT_SYSTEM, frame.after_system)
        for message in prompt.examples:
            tokens += self._framed("", message.text, after[message.role])
        shared = [len(tokens)]
        if prompt.setting:
            tokens += self._tokenize(prompt.setting, False)
            shared.append(len(tokens))
        *earlier, last = prompt.messages
        for message in earlier:
            tokens += self._framed("", message.text, after[message.role])
        tokens += self._framed("", last.text, opening if thinks else frame.before_reply)
        if thinks:
            tokens += self._framed("", prompt.reasoning, closing + rest if prompt.begun else "")
        begun = prompt.begun if thinks else prompt.written
        return tokens + self._tokenize(begun.removesuffix(" "), False), shared

    def _framed(self, before: str, text: str, after: str) -> Tokens:
        # Line breaks that follow the text are tokenized with it, as a token may span the two.
        rest = after.lstrip("\n")
        text += after[: len(after) - len(rest)]
        tokenize = self._tokenize
        return [*tokenize(before, True), *tokenize(text, False), *tokenize(rest, True)]
