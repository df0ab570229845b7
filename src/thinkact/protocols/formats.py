"""The three protocols, which differ in how they write the history down.

A turn is written from its parsed form, never from the model's raw text, so the model sees only
well-formed turns and none of the observations that it made up.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import msgspec

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call, Message
from thinkact.model import Emit, ProtocolName, Reply, rendered

from . import prompts
from .contract import ParsedReply
from .parse.reading import read_reply
from .parse.streaming import StreamSplitter

# One line that cannot be taken for JSON, a quotation, a keyword argument or the end of the action.
_PLAIN = re.compile(
    r"(?!\w++\s*+[=:]|.*(?:PAUSE|Observation|```|</think>))(?:[\w+$-]|\((?!\w++=)).*(?<!\s)"
)
_NO_REPLY = "..."
_QUESTION = "last question"  # a key of `Message.memo`, which saves searching a long history


class NativeProtocol:
    name: ProtocolName = "native"

    def describe(self, tools: Sequence[AnyTool]) -> str:
        return ""

    def render(self, history: Sequence[Message], tools: Sequence[AnyTool]) -> Sequence[Message]:
        return history

    def parse(self, reply: Reply, tools: Mapping[str, AnyTool]) -> ParsedReply:
        return read_reply(reply, tools, self.name)

    def filter(self, emit: Emit, tools: Mapping[str, AnyTool], *, typed: bool = False) -> Emit:
        return StreamSplitter(emit, tools, labelled=self.name == "text", typed=typed).take


class JsonProtocol(NativeProtocol):
    name: ProtocolName = "json"

    def describe(self, tools: Sequence[AnyTool]) -> str:
        return prompts.describe(self.name, tools)

    def render(self, history: Sequence[Message], tools: Sequence[AnyTool]) -> Sequence[Message]:
        key = f"{self.name} with tools" if tools else self.name
        questions: dict[int, str] = {}

        def as_text(message: Message) -> Message:
            if message.role != "user":
                return Message(message.role, self._assistant_text(message, tools) or _NO_REPLY)
            if id(message) not in questions:
                questions.update(_questions(history, message))
            return Message("user", prompts.user_turn(message, questions.get(id(message), "")))

        example = prompts.example(self.name, tools)
        return rendered(example, key, as_text) + rendered(history, key, as_text)

    def _assistant_text(self, message: Message, tools: Sequence[AnyTool]) -> str:
        calls = [{"tool_name": call.tool, "tool_args": call.args} for call in message.calls]
        return "\n".join(map(_json, calls)) or message.text


class TextProtocol(JsonProtocol):
    name: ProtocolName = "text"

    def _assistant_text(self, message: Message, tools: Sequence[AnyTool]) -> str:
        if not (tools or message.calls):  # no format was described, so none is shown
            return message.text
        lines = [f"Thought: {message.thought}"] if message.thought else []
        if message.calls:
            lines += [*(_action(call, tools) for call in message.calls), "PAUSE"]
        elif message.text:
            lines.append(f"Answer: {message.text}")
        return "\n".join(lines)


def _questions(history: Sequence[Message], oldest: Message) -> dict[int, str]:
    """The question that each message follows, by its `id`, from `oldest` to the newest."""
    recent: list[Message] = []
    question, passed_oldest = "", False
    for message in reversed(history):
        if passed_oldest and _QUESTION in message.memo:
            question = message.memo[_QUESTION]
            break
        recent.append(message)
        passed_oldest = passed_oldest or message is oldest
    for message in reversed(recent):
        if message.role == "user" and not message.observations:
            question = message.text
        message.memo[_QUESTION] = question
    return {id(message): message.memo[_QUESTION] for message in recent}


def _action(call: Call, tools: Sequence[AnyTool]) -> str:
    if not call.args:
        return f"Action: {call.tool}"
    (name, value), *others = call.args.items()
    required = next((t.schema.get("required") for t in tools if t.name == call.tool), [name])
    plain = not others and required == [name] and isinstance(value, str) and _PLAIN.fullmatch(value)
    plain = plain and not value.startswith(f"{call.tool}(")
    return f"Action: {call.tool}: {value if plain else _json(call.args)}"


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
