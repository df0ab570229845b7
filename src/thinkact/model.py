"""The contract between the loop and any model: one request in, one reply out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, TypeVar

from msgspec import Struct

from thinkact.core.pricing import price
from thinkact.core.tool.definition import AnyTool
from thinkact.events import Delta, Json, Message, Usage

ProtocolName: TypeAlias = Literal["native", "json", "text"]
Emit: TypeAlias = Callable[[Delta], None]
T = TypeVar("T")

_BLOCK_SIZES = (96, 12)
UNPRICED = Usage(cost=None)


class Request(Struct, kw_only=True):
    """What a model is asked.

    Attributes:
        system: The system prompt.
        messages: The conversation to send, already in the protocol's form.
        history: The same conversation before the protocol rendered it.
        tools: The tools on offer. Send them as the provider's own only if `protocol` is "native".
            The tuple is the same object until the offer changes, so its encoding can be cached.
        protocol: How calls are made: "native", or in the reply's text as "json" or "text".
        must_answer: Whether an answer is due, so that calls would be ignored.
        output: The JSON Schema of a typed answer, which `system` already describes.
        step: The number of earlier replies in this run.
    """

    system: str
    messages: Sequence[Message]
    history: Sequence[Message] = ()
    tools: tuple[AnyTool, ...] = ()
    protocol: ProtocolName = "native"
    must_answer: bool = False
    output: Json | None = None
    step: int = 0


class RawCall(Struct):
    """A native tool call, unrepaired.

    Attributes:
        name: The tool's name as the model wrote it, which may be misspelt.
        arguments: An object, or JSON text that may be broken.
        id: The provider's id for the call, if it gave one.
    """

    name: str
    arguments: str | Json | None = None
    id: str = ""


class Reply(Struct):
    """What a model replied.

    Attributes:
        text: The reply's text, with any labels or markup still in it.
        calls: Its native tool calls.
        reasoning: The reasoning that the provider sent apart from the text.
        cut: Whether it ended early, as at the output limit. Nothing in a cut reply is used.
        fault: A mistake to tell the model of before asking again.
        usage: Tokens and cost. A cost of None is looked up by the model's name.
        opaque: Whatever the provider needs sent back. It is stored, and returns on this message.
        model: The name of the model that replied, if that is not the one asked.
    """

    text: str = ""
    calls: list[RawCall] = []
    reasoning: str = ""
    cut: bool = False
    fault: str = ""
    usage: Usage = UNPRICED
    opaque: Json | None = None
    model: str = ""


class MediaLimits(Struct, frozen=True, kw_only=True):
    """The images and PDFs that a model takes in one request. The defaults suit most providers.

    Attributes:
        images: How many images. Each comes as a PNG or a JPEG, in its message's `media`.
        side: The pixels on an image's longer side.
        image_bytes: The size of one image.
        pdfs: How many PDFs. Any others go as text.
        pdf_bytes: The size of all PDFs together.
        total_bytes: The size of everything together, before base64 adds a third.
    """

    images: int = 20
    side: int = 2_000
    image_bytes: int = 3_700_000
    pdfs: int = 5
    pdf_bytes: int = 4_500_000
    total_bytes: int = 14_000_000


class Model(ABC):
    """Subclass this and write `generate`. One instance serves many runs, on any event loop.

    Attributes:
        name: What the journal records, and what the price is looked up by.
        protocol: The protocol that an agent uses unless it is given one.
        window: The context size in tokens, if known.
        media: The images and PDFs that it takes. By default, none.
    """

    name: str = "custom"
    protocol: ProtocolName = "native"
    window: int | None = None
    media = MediaLimits(images=0, pdfs=0)

    @abstractmethod
    async def generate(self, request: Request, emit: Emit) -> Reply:
        """Return the whole reply, passing its raw pieces to `emit` on the way, if there are any.

        Emit `Discard()` before starting over. Raise `ContextOverflow` or `ModelError` on failure.
        """

    def has_price(self) -> bool:
        """Whether what a reply costs can be known, which a money budget needs."""
        return price(self.name, Usage(1, 1)) is not None

    def reply_settings(self) -> object:
        """The settings that shape replies. An evaluation resumes only under the same ones."""
        return None

    async def close(self) -> None:  # noqa: B027 (most models hold nothing)
        """Release connections and memory. The model may be used again afterwards."""


def rendered(messages: Sequence[Message], key: str, render: Callable[[Message], T]) -> list[T]:
    """Each message's form under `key`, made once however many requests it is part of."""
    forms: list[T] = []
    # Long histories are mostly unchanged, so the message after each block keeps the block's forms.
    done, block_key = 0, f"{key}, in a block"
    for size in _BLOCK_SIZES:
        for end in range(done + size, len(messages), size):
            block, memo = messages[done:end], vars(messages[end])
            cached = memo.get(block_key)
            if not cached or cached[0] != block:
                cached = memo[block_key] = block, rendered(block, key, render)
            forms += cached[1]
            done = end
    forms += [vars(m).get(key) or m.memo.setdefault(key, render(m)) for m in messages[done:]]
    return forms
