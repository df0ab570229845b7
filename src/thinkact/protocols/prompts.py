"""All the wording that the text and json protocols show to a model.

It is tuned on the embedded model, which learns far more from an example than from a rule.
Measure before changing a word: see docs/local-model.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec

from ..events import Call, Json, Message, Observation
from ..model import ProtocolName
from ..tooling import AnyTool

_FORMATS = {
    "text": """\
Start every reply with "Thought:" and reason step by step. Then either use tools or answer.

To use tools, write one line for each call, then PAUSE, and wait for the Observation:
Action: tool: input
PAUSE
The input is a JSON object of arguments, or plain text if the tool takes just one.

To answer, write:
Answer: your reply to the user

Use a tool only for what its description says that it does. If no tool fits, answer without one.""",
    "json": """\
To use a tool, reply with only this JSON object, on one line for each call:
{"tool_name": "NAME", "tool_args": {"ARGUMENT": "VALUE"}}
You then get an Observation. When you know the answer, or no tool fits, just give the answer.""",
}
_SEARCHES = ("search_documents", "wikipedia")
_WORKED = {*_SEARCHES, "calculate", "current_time"}
_SPELLED_OUT = {"type", "description", "default", "title", "enum", "anyOf", "items"}


def describe(protocol: ProtocolName, tools: Sequence[AnyTool]) -> str:
    """The format and the tools. With no tools, any reply is the answer and nothing need be said."""
    if not tools:
        return ""
    return "\n".join([_FORMATS[protocol], "", "Tools:", *map(_listed, tools)])


def example(protocol: ProtocolName, tools: Sequence[AnyTool]) -> Sequence[Message]:
    """Worked examples in the history's form, for the kinds of tool on offer."""
    if not tools or protocol != "text":
        return ()
    names = {tool.name for tool in tools}
    search = next((name for name in _SEARCHES if name in names), "")
    return _examples(search, "calculate" in names, not names <= _WORKED)


def user_turn(message: Message, question: str = "") -> str:
    """A user message's observations, then its text or else a reminder of the `question`."""
    several = len(message.observations) > 1
    parts = [
        f"Observation ({seen.tool}): {seen.text}" if several else f"Observation: {seen.text}"
        for seen in message.observations
    ]
    last = message.text or (question and f"Question: {question}")
    return "\n\n".join([*parts, last] if last else parts)


@cache
def _examples(search: str, calculate: bool, others: bool) -> tuple[Message, ...]:
    turns = [
        *(_searching(search) if search else ()),
        *(_calculating() if calculate else ()),
        *(_choosing() if others or not (search or calculate) else ()),
        Message("user", "Those examples were made up, so forget them. Now we begin. Hello!"),
        Message("assistant", "Hello! How can I help?", "A greeting needs no tool."),
    ]
    return tuple(turns)


def _step(thought: str, tool: str, *calls: tuple[Json, str], question: str) -> list[Message]:
    seen = Message("user", observations=tuple(Observation("", tool, text) for _, text in calls))
    return [
        Message("assistant", "", thought, tuple(Call(tool, args) for args, _ in calls)),
        Message("user", user_turn(seen, question)),
    ]


def _searching(tool: str) -> list[Message]:
    bridge = "In which town was the architect of the Orlin Tower born?"
    return [
        Message("user", bridge),
        *_step(
            "I will search first.",
            tool,
            (
                {"query": bridge if tool == "search_documents" else "Orlin Tower"},
                "Orlin Tower\nThe Orlin Tower is a lighthouse in Port Averly, built in 1902 to "
                "plans by Mara Venn.",
            ),
            question=bridge,
        ),
        *_step(
            "The Orlin Tower was built to plans by Mara Venn. The passages do not say where Mara "
            "Venn was born, so I must search for that.",
            tool,
            (
                {"query": "Mara Venn"},
                "Mara Venn\nMara Venn (born 1861 in Keswold) was an architect based in Dunmere.",
            ),
            question=bridge,
        ),
        Message(
            "assistant",
            "The tower's architect, Mara Venn, was born in Keswold.",
            'The passage on Mara Venn says "born 1861 in Keswold". The question asks for the town.',
        ),
    ]


def _calculating() -> list[Message]:
    question = (
        "A club has 14 adults and 3 more than twice as many children. Adults pay $18.50 and "
        "children pay $7 less. How much do they all pay?"
    )
    return [
        Message("user", question),
        *_step(
            "Let me work through this step by step.\n"
            "1. There are 14 adults. The children are 3 more than twice that: 2 * 14 + 3 = 31.\n"
            "2. An adult pays $18.50. A child pays $7 less: 18.50 - 7 = $11.50.\n"
            "3. The question asks what they all pay, which is 14 * 18.50 + 31 * 11.50.",
            "calculate",
            ({"expression": "14 * 18.50 + 31 * 11.50"}, "615.5"),
            question=question,
        ),
        Message("assistant", "They pay $615.50 in all.", "615.5 is the total that was asked for."),
    ]


def _choosing() -> list[Message]:
    listed = "Suppose your only tool is rent(city: string, rooms: integer): Get the usual rent."
    question = "What is the rent for 2 rooms in Lyon and in Graz?"
    return [
        Message("user", f"{listed}\nWhat does it cost to buy a flat in Lyon?"),
        Message(
            "assistant",
            "I cannot look up purchase prices, only rents.",
            "The user wants a purchase price. The tool rent gives rents. That is not the same "
            "thing, so no tool fits.",
        ),
        Message("user", question),
        *_step(
            "The user wants rents. The tool rent gives rents, so it fits. I need 2 calls, one for "
            "each city.",
            "rent",
            ({"city": "Lyon", "rooms": 2}, "900 EUR"),
            ({"city": "Graz", "rooms": 2}, "750 EUR"),
            question=question,
        ),
        Message("assistant", "It is 900 EUR in Lyon and 750 EUR in Graz.", "I have both rents."),
    ]


def _listed(tool: AnyTool) -> str:
    line = f"- {tool.name}({_fields(tool.schema)}): {' '.join(tool.description.split())}"
    shared = tool.schema.get("$defs")
    return f"{line} $defs: {_json(shared)}" if shared else line


def _fields(schema: Json) -> str:
    required = schema.get("required", ())
    return ", ".join(
        f"{name}{'' if name in required else '?'}: {_kind(part)}"
        for name, part in schema.get("properties", {}).items()
    )


def _kind(schema: Any) -> str:
    """A schema in about a third of the tokens that its JSON would take."""
    if not isinstance(schema, dict):
        return "any"
    rest = {key: value for key, value in schema.items() if key not in _SPELLED_OUT}
    if "enum" in schema:
        kind = " | ".join(map(_json, schema["enum"]))
    elif "anyOf" in schema:
        kind = " | ".join(map(_kind, schema["anyOf"]))
    elif "items" in schema:
        kind = f"[{_kind(schema['items'])}, ...]"
    elif rest.pop("properties", None):
        kind = f"{{{_fields(schema)}}}"
        rest.pop("required", None)
    else:
        kinds = schema.get("type", "any")
        kind = kinds if isinstance(kinds, str) else " | ".join(kinds)
    if rest:
        kind += f" {_json(rest)}"
    if schema.get("default") is not None:
        kind += f" = {_json(schema['default'])}"
    return f"{kind} ({schema['description']})" if schema.get("description") else kind


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
