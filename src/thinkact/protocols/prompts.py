"""All the wording that the text and json protocols show to a model."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from ..events import Call, Json, Message, Observation
from ..model import ProtocolName
from ..tooling import AnyTool

_FORMATS = {
    "text": """\
Work in steps. To use a tool, write:
Thought: what you need next
Action: tool: input
PAUSE
You then get an Observation. Give a tool's one required argument as plain text, and several \
arguments as a JSON object. When you know the answer, write:
Thought: why you know it
Answer: the answer""",
    "json": """\
To use a tool, reply with only this JSON object:
{"tool_name": "NAME", "tool_args": {"ARGUMENT": "VALUE"}}
You then get an Observation. When you know the answer, reply with the answer alone.""",
}
_SIMPLE = {"type", "description", "default", "title"}

_EXAMPLE = (
    Message("user", "An example, with a tool that you do not have: who has locker 12?"),
    Message(
        "assistant",
        thought="The register says who has it.",
        calls=(Call("register", {"query": "locker 12"}),),
    ),
    Message("user", observations=(Observation("", "register", "Locker 12: the chess club"),)),
    Message("assistant", "The chess club", thought="The register names the holder."),
)


def describe(protocol: ProtocolName, tools: Sequence[AnyTool]) -> str:
    """The format and the tools. With no tools, any reply is the answer and nothing need be said."""
    if not tools:
        return ""
    return "\n".join([_FORMATS[protocol], "", "Tools:", *map(_listed, tools)])


def example(protocol: ProtocolName, tools: Sequence[AnyTool]) -> Sequence[Message]:
    """A worked example in the history's form, from a question to its answer."""
    return _EXAMPLE if tools and protocol == "text" else ()


def user_turn(message: Message) -> str:
    """A user message's observations, then its text."""
    several = len(message.observations) > 1
    parts = [
        f"Observation ({seen.tool}): {seen.text}" if several else f"Observation: {seen.text}"
        for seen in message.observations
    ]
    return "\n\n".join([*parts, message.text] if message.text else parts)


def _listed(tool: AnyTool) -> str:
    required = tool.schema.get("required", ())
    parameters = ", ".join(
        f"{name}{'' if name in required else '?'}: {_kind(schema)}"
        for name, schema in tool.schema.get("properties", {}).items()
    )
    line = f"- {tool.name}({parameters}): {' '.join(tool.description.split())}"
    shared = tool.schema.get("$defs")
    return f"{line} $defs: {msgspec.json.encode(shared).decode()}" if shared else line


def _kind(schema: Json | bool) -> str:
    if isinstance(schema, bool) or not schema.keys() <= _SIMPLE:
        return msgspec.json.encode(schema).decode()
    kind = str(schema.get("type", "any"))
    return f"{kind} ({schema['description']})" if "description" in schema else kind
