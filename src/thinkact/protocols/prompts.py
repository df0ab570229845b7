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
OPENING = "The user asks for"
"""How a thought begins. Having said what is wanted, a small model stops answering beside it."""
SEARCHING = "I will search the documents first."
_REPEATED_LENGTH = 1000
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
    last = message.text or (0 < len(question) <= _REPEATED_LENGTH and f"Question: {question}")
    return "\n\n".join([*parts, last] if last else parts)


@cache
def _examples(search: str, calculate: bool, others: bool) -> tuple[Message, ...]:
    turns = [
        *(_searching(search) if search else ()),
        *(_calculating() if calculate else ()),
        *(_choosing() if others or not (search or calculate) else ()),
        Message("user", "Those examples were made up, so forget them. Now we begin. Hello!"),
        Message(
            "assistant", "Hello! How can I help?", f"{OPENING} nothing.\n1. No tool is needed."
        ),
    ]
    return tuple(turns)


def _step(thought: str, tool: str, *calls: tuple[Json, str], question: str) -> list[Message]:
    seen = Message("user", observations=tuple(Observation("", tool, text) for _, text in calls))
    return [
        Message("assistant", "", thought, tuple(Call(tool, args) for args, _ in calls)),
        Message("user", user_turn(seen, question)),
    ]


def _searching(tool: str) -> list[Message]:
    question = "In which town was the architect of the Orlin Tower born?"
    wish = f"{OPENING} a town: the birthplace of the Orlin Tower's architect."
    reflex = tool == "search_documents"
    return [
        Message("user", question),
        *_step(
            SEARCHING if reflex else f"{wish}\n1. I must look up who the architect was.",
            tool,
            (
                {"query": question if reflex else "Orlin Tower"},
                "Orlin Tower\nThe Orlin Tower is a lighthouse in Port Averly, built in 1902 to "
                "plans by Mara Venn.",
            ),
            question=question,
        ),
        *_step(
            f'{wish}\n1. The passage on the Orlin Tower says "built in 1902 to plans by Mara '
            'Venn". So the architect is Mara Venn.\n'
            "2. No passage says where Mara Venn was born. I must search for that.",
            tool,
            (
                {"query": "Mara Venn born"},
                "Mara Venn\nMara Venn (born 1861 in Keswold) was an architect based in Dunmere.",
            ),
            question=question,
        ),
        Message(
            "assistant",
            "The tower's architect, Mara Venn, was born in Keswold.",
            f'{wish}\n1. The passage on Mara Venn says "born 1861 in Keswold".\n'
            "2. Keswold is a town, so that is what was asked for.",
        ),
    ]


def _calculating() -> list[Message]:
    question = (
        "A club has 14 adults and 3 more than twice as many children. Adults pay $18.50 and "
        "children pay $7 less. How much do they all pay?"
    )
    wish = f"{OPENING} the total that adults and children pay, in dollars."
    return [
        Message("user", question),
        *_step(
            f"{wish}\n"
            "1. There are 14 adults. Twice as many is 2 * 14 = 28.\n"
            "2. There are 3 more children than that, so there are 28 + 3 = 31 children.\n"
            "3. An adult pays $18.50. A child pays $7 less, so a child pays 18.50 - 7 = $11.50.\n"
            "4. The adults pay 14 * 18.50 and the children pay 31 * 11.50. The total is their sum.",
            "calculate",
            ({"expression": "14 * 18.50 + 31 * 11.50"}, "615.5"),
            question=question,
        ),
        Message(
            "assistant",
            "They pay $615.50 in all.",
            f"{wish}\n1. The result, 615.5, is for both adults and children, so it is that total.",
        ),
    ]


def _choosing() -> list[Message]:
    listed = "Suppose your only tool is rent(city: string, rooms: integer): Get the usual rent."
    question = "What is the rent for 2 rooms in Lyon and in Graz?"
    wish = f"{OPENING} two rents: for 2 rooms in Lyon, and for 2 rooms in Graz."
    return [
        Message("user", f"{listed}\nWhat does it cost to buy a flat in Lyon?"),
        Message(
            "assistant",
            "I cannot look up purchase prices, only rents.",
            f"{OPENING} the purchase price of a flat.\n"
            "1. The tool rent gives the usual rent.\n"
            "2. A rent is not a purchase price, so the tool does not fit.",
        ),
        Message("user", question),
        *_step(
            f"{wish}\n1. The tool rent gives the usual rent.\n"
            "2. That is what was asked for, so the tool fits. I need 2 calls.",
            "rent",
            ({"city": "Lyon", "rooms": 2}, "900 EUR"),
            ({"city": "Graz", "rooms": 2}, "750 EUR"),
            question=question,
        ),
        Message(
            "assistant",
            "Two rooms cost 900 EUR in Lyon and 750 EUR in Graz.",
            f"{wish}\n1. The results are 900 EUR for Lyon and 750 EUR for Graz.",
        ),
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
