"""The three protocols: how each writes the history down. They share one reader."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import msgspec

from ..events import Call, Message
from ..model import Emit, ProtocolName, Reply, rendered
from ..tooling import AnyTool
from . import prompts
from .contract import Turn


class NativeProtocol:
    name: ProtocolName = "native"

    def describe(self, tools: Sequence[AnyTool]) -> str:
        return ""

    def render(self, history: Sequence[Message], tools: Sequence[AnyTool]) -> Sequence[Message]:
        return history

    def parse(self, reply: Reply, tools: Mapping[str, AnyTool]) -> Turn:
        if reply.fault or reply.cut or not (reply.calls or reply.text.strip()):
            return Turn(fault=reply.fault or "Your reply was empty or cut short. Send it again.")
        try:
            calls = [
                Call(
                    c.name,
                    c.arguments
                    if isinstance(c.arguments, dict)
                    else msgspec.json.decode(c.arguments or "{}"),
                    c.id,
                )
                for c in reply.calls
            ]
            if calls:
                return Turn(reply.text, tuple(calls))
            if self.name == "json" and reply.text.startswith('{"tool_name"'):
                found = msgspec.json.decode(reply.text)
                return Turn(calls=(Call(found["tool_name"], found.get("tool_args") or {}),))
            if self.name != "text":
                return Turn(answer=reply.text)
            head, label, answer = reply.text.partition("Answer:")
            thought = head.partition("Action:")[0].removeprefix("Thought:").strip()
            for name, given in re.findall(
                r"(?m)^Action: ([\w-]+):?(.*)", head.partition("PAUSE")[0]
            ):
                required = tools[name].schema.get("required", []) if name in tools else []
                given = given.strip()
                calls.append(
                    Call(
                        name,
                        msgspec.json.decode(given)
                        if given[:1] == "{"
                        else dict.fromkeys(required[:1], given),
                    )
                )
        except msgspec.DecodeError:
            return Turn(fault="The arguments were not valid JSON. Send the call again.")
        if calls:
            return Turn(thought, tuple(calls))
        return Turn(thought, answer=answer.strip()) if label else Turn(answer=reply.text.strip())

    def filter(self, emit: Emit, tools: Mapping[str, AnyTool]) -> Emit:
        return emit if self.name == "native" else lambda delta: None


class JsonProtocol(NativeProtocol):
    name: ProtocolName = "json"

    def describe(self, tools: Sequence[AnyTool]) -> str:
        return prompts.describe(self.name, tools)

    def render(self, history: Sequence[Message], tools: Sequence[AnyTool]) -> Sequence[Message]:
        def write(message: Message) -> Message:
            if message.role == "user":
                return Message("user", prompts.user_turn(message))
            return Message("assistant", self._written(message))

        return rendered([*prompts.example(self.name, tools), *history], self.name, write)

    def _written(self, message: Message) -> str:
        calls = [{"tool_name": call.tool, "tool_args": call.args} for call in message.calls]
        return "\n".join(msgspec.json.encode(call).decode() for call in calls) or message.text


class TextProtocol(JsonProtocol):
    name: ProtocolName = "text"

    def _written(self, message: Message) -> str:
        lines = [f"Thought: {message.thought}"] if message.thought else []
        for call in message.calls:
            given = next(iter(call.args.values())) if len(call.args) == 1 else None
            lines.append(f"Action: {call.tool}: {given or msgspec.json.encode(call.args).decode()}")
        return "\n".join([*lines, "PAUSE" if message.calls else f"Answer: {message.text}"])
