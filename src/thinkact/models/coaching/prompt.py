"""What coaching asks of a model: one short piece of text at a time."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from msgspec import Struct

from thinkact.events import Json, Message
from thinkact.model import Reply


class Prompt(Struct, frozen=True, kw_only=True):
    """A chat whose last reply is to be written. What changes least comes first, for caches.

    Args:
        system: The system prompt.
        examples: Turns that hold nothing of any user's, so an engine may keep them on disk.
        setting: The start of the first message that all of an agent's runs share, such as its
            tools. An engine may keep this on disk too.
        messages: The turns themselves, from the user's to the user's.
        reasoning: What the model has thought before its reply, if it is to think at all. While
            `begun` is empty, the model goes on with this and stops before the reply.
        begun: The start of the reply, which the model goes on from.
        schema: A JSON Schema that the rest of the reply must fit.
        choices: Texts of which the rest of the reply must be one.
        line: A regular expression that the rest of the reply must fit. It ends at a line break.
        max_tokens: The longest that it may be, if that is less than the model's own limit.
        recurs: Whether later steps ask the same again, so that the reply is worth keeping.
    """

    system: str
    examples: Sequence[Message] = ()
    setting: str = ""
    messages: Sequence[Message]
    reasoning: str = ""
    begun: str = ""
    schema: Json | None = None
    choices: Sequence[str] = ()
    line: str = ""
    max_tokens: int = 1 << 20
    recurs: bool = False

    @property
    def written(self) -> str:
        """The reasoning and the reply so far as one text, for a model with no place to think."""
        return "\n\n".join(filter(None, (self.reasoning, self.begun)))


Write: TypeAlias = Callable[[str], None]
Complete: TypeAlias = Callable[[Prompt, Write], Awaitable[Reply]]
"""Returns the rest of the reply, and passes its pieces to the function on the way."""
