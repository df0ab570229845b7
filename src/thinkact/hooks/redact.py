"""The `Redact` hook: keeps personal data away from the model, the journal and the trace."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from thinkact.core.tool.definition import Context
from thinkact.errors import ToolError, UsageError
from thinkact.events import Call, Message
from thinkact.model import Reply, Request, rendered

from .hook import Hook
from .personal_data import KINDS

LABELS = (*(f"[{kind}]" for kind in KINDS), "[redacted]")


class Redact(Hook):
    """Replaces personal data in questions, tools' results, prompts and answers with a label.

    Args:
        kinds_or_patterns: Any of `"card"`, `"email"`, `"phone"` and `"iban"`, which become
            `[card]` and so on, and regular expressions, whose matches become `[redacted]`. With
            none, all four kinds.
    """

    def __init__(self, *kinds_or_patterns: str | re.Pattern[str]) -> None:
        wanted = kinds_or_patterns or tuple(KINDS)
        self._replacers = [replacer for kind, replacer in KINDS.items() if kind in wanted]
        self._replacers += [_replacer_of(pattern) for pattern in wanted if pattern not in KINDS]
        self._memo_key = f"redacted by {os.urandom(8).hex()}"

    def text(self, text: str) -> str:
        """The text without the data."""
        for replacer in self._replacers:
            text = replacer(text)
        return text

    async def on_question(self, question: str, context: Context[Any]) -> str:
        return self.text(question)

    async def around_model(
        self, request: Request, context: Context[Any], proceed: Callable[[Request], Any]
    ) -> Reply:
        # A graph node's prompt, and turns from before this hook was added, were never checked.
        messages = rendered(request.messages, self._memo_key, self._message)
        history = rendered(request.history, self._memo_key, self._message)
        reply: Reply = await proceed(replace(request, messages=messages, history=history))
        return replace(reply, text=self.text(reply.text), reasoning=self.text(reply.reasoning))

    async def around_tool(
        self, call: Call, context: Context[Any], proceed: Callable[[], Any]
    ) -> Any:
        try:
            return self.data(await proceed())
        except ToolError as error:
            raise type(error)(self.text(str(error))) from None

    async def on_answer(self, answer: str, context: Context[Any]) -> str:
        return self.text(answer)

    def _message(self, message: Message) -> Message:
        seen = tuple(replace(one, text=self.text(one.text)) for one in message.observations)
        return replace(message, text=self.text(message.text), observations=seen)

    def data(self, value: Any) -> Any:
        """`text` for all that JSON data holds."""
        if isinstance(value, list):
            return [self.data(item) for item in value]
        if isinstance(value, dict):
            redacted: dict[str, Any] = {}
            for number, (key, item) in enumerate(value.items(), 1):
                label = self.text(key)
                redacted[label if label == key else f"{label} {number}"] = self.data(item)
            return redacted
        if isinstance(value, str | int) and (text := self.text(str(value))) != str(value):
            return text
        return value


def _replacer_of(pattern: str | re.Pattern[str]) -> Callable[[str], str]:
    if isinstance(pattern, str) and re.fullmatch(r"[A-Za-z _-]*", pattern):
        raise UsageError(
            f"Redact knows the kinds {', '.join(KINDS)}, and not {pattern!r}. "
            "To remove that very word, pass it through re.compile."
        )
    try:
        compiled = re.compile(pattern)
    except (re.error, TypeError) as error:
        raise UsageError(f"Redact cannot use the pattern {pattern!r}: {error}") from None
    return lambda text: compiled.sub(lambda match: "[redacted]" if match[0] else "", text)
