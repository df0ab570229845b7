"""The grammar that holds a model's reply to its protocol and to the tools' schemas.

It is written in LLGuidance's dialect of Lark, which llama.cpp reads and which embeds JSON Schema.
Every reply ends where the model would end its turn: made to write more, a small model rambles.
"""

from __future__ import annotations

import re
from typing import Any, Literal, TypeAlias

import msgspec

from ..events import Json
from ..model import Request
from ..tooling import AnyTool
from .prompts import ASKED, FIT, NEED, RESULT, UNFIT, WANTED, WORKING, closest_tool

Manner: TypeAlias = Literal[
    "free", "acting", "working", "weighing", "deciding", "reading", "reckoning"
]
"""How a reply in the text protocol must go.

`acting` ends in a call. `working` starts on a problem's first step. `weighing` says what is wanted
and whether the closest tool gives it, and is then bound by that verdict. `deciding` follows
a thought that is already written. `reading` starts from the last result, and so cannot just copy
the thought before. `reckoning` does too, and then says what figure the question asks for.
"""

MOST_CALLS = 8
"""Calls in one step. With no bound, a small model can list the same call for ever."""
LONGEST_THOUGHT = 60
"""In lines: room to work through a problem, but not to go round in circles."""

_WANTS_SHORT = re.compile(r"(?i)\b(only|just) the (short answer|name|number)\b|\bin one word\b")
_YES_OR_NO = re.compile(r"(?i)(is|are|was|were|do|does|did|has|have|can)\b(?![^?]* or )[^?]*\?")
# Spaced as models write JSON. With free whitespace they can pad a value without end.
_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# LLGuidance drops the whole grammar over a keyword that it cannot enforce, so it gets only these.
# The gate checks the rest.
_PLAIN = {"type", "enum", "const", "required", "minItems", "maxItems"}
_NESTED = {"items", "prefixItems", "anyOf", "additionalProperties"}
_NAMED = {"properties", "$defs", "definitions"}


def grammar_for(request: Request, manner: Manner = "free") -> str:
    """The grammar for the next reply, or "" if any text will do."""
    tools = () if request.must_answer else request.tools
    if not request.tools:
        rules = ["start: output"] if request.output else []
    elif request.protocol == "text":
        rules = _text_rules(tools, _answer_rule(request), manner)
    else:
        rules = _json_rules(tools, bool(request.output))
    if request.output:
        rules.append(f"output: {_json(request.output)}")
    return "\n".join(["%llguidance {}", *rules]) if rules else ""


def _answer_rule(request: Request) -> str:
    """A wish for a short answer goes in its label too: by then a small model has forgotten it."""
    if request.output:
        return '"Answer: " output'
    # The question ends the last message, as it is repeated after each observation.
    asked = request.messages[-1].text.rpartition("\nQuestion: ")[2] if request.messages else ""
    if not _WANTS_SHORT.search(asked):
        return '"Answer: " TEXT'
    form = "yes-or-no" if _YES_OR_NO.match(asked) else "in-one-to-three-words"
    return f'"Answer ({form}): " TEXT'


def _text_rules(tools: tuple[AnyTool, ...], answer: str, manner: Manner) -> list[str]:
    # Lines are counted and characters are not: a count inside a negation exhausts the lexer.
    # A label that the model does not expect must be the only way on from its first word.
    word = "Answer:" if answer.startswith('"Answer:') else "Answer"
    rules = [
        rf"PROSE: /[^\n]*/ & ~/[^\n]*((Thought|Action|Observation):|{word}|PAUSE)[^\n]*/",
        r'LINE: PROSE "\n"',
        r'FIRST: "Thought: " (/\S[^\n]*/ & PROSE) "\n"',
        f"more: LINE{{0,{LONGEST_THOUGHT}}}",
        f"answer: {answer}",
        r'TEXT: /\S[^\n]*/ ("\n" PROSE)*',
    ]
    if not tools:
        first = f'"Thought: {RESULT}" LINE' if manner == "reading" else "FIRST"
        return [f"start: {first} answer", *rules]
    closest = " | ".join(_quoted(f"{closest_tool(t.name, t.description)}\n") for t in tools)
    # Where a choice is withheld, the thought is one line: given more, the model fills them all.
    starts = {
        "free": "FIRST more (answer | actions)",
        "deciding": "answer | actions",
        "reading": f'"Thought: {RESULT}" LINE more (answer | actions)',
        "reckoning": f'"Thought: {RESULT}" LINE "{ASKED}" LINE more (answer | actions)',
        "acting": rf'"Thought: {NEED}" /[^\n:]{{1,200}}/ "\n" actions',
        "working": f"{_quoted(f'Thought: {WORKING}')} LINE more (answer | actions)",
        "weighing": f'"Thought: {WANTED}" LINE ({closest}) '
        rf'("{FIT}" LINE actions | "{UNFIT}" LINE answer)',
    }
    return [
        f"start: {starts[manner]}",
        f'actions: action{{1,{MOST_CALLS}}} "PAUSE"',
        rf'action: "Action: " ({" | ".join(map(_action, range(len(tools)), tools))}) "\n"',
        r"PLAIN: /[^\s{][^\n]{0,500}/",
        *rules,
        *_arguments(tools),
    ]


def _action(index: int, tool: AnyTool) -> str:
    properties, required = tool.schema.get("properties", {}), tool.schema.get("required", ())
    given = f"args_{index}"
    if len(required) == 1 and _shape(properties.get(required[0])) == {"type": "string"}:
        given = f"({given} | PLAIN)"
    return f'"{tool.name}" (": " {given}){"" if required else "?"}'


def _json_rules(tools: tuple[AnyTool, ...], typed: bool) -> list[str]:
    answer = "output" if typed else r"/[^\s{](?s:.*)/"
    if not tools:
        return [f"start: {answer}"]
    calls = (rf'"{tool.name}\", \"tool_args\": " args_{index}' for index, tool in enumerate(tools))
    return [
        rf'start: {answer} | call ("\n" call){{0,{MOST_CALLS - 1}}}',
        r'call: "{" "\"tool_name\": \"" (' + " | ".join(calls) + ') "}"',
        *_arguments(tools),
    ]


def _arguments(tools: tuple[AnyTool, ...]) -> list[str]:
    return [f"args_{index}: {_json(tool.schema)}" for index, tool in enumerate(tools)]


def _json(schema: Json) -> str:
    return f"%json {_quoted(_shape(schema) | {'x-guidance': _STYLE})}"


def _quoted(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _shape(schema: Any) -> Any:
    """The part of a schema that says what may be written where."""
    if isinstance(schema, list):
        return [_shape(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _PLAIN or (key == "$ref" and value.startswith("#")):
            kept[key] = value
        elif key in _NESTED or key == "oneOf":
            kept[key.replace("oneOf", "anyOf")] = _shape(value)
        elif key in _NAMED:
            kept[key] = {name: _shape(part) for name, part in value.items()}
    if (names := kept.get("properties")) and set(kept.get("required", ())) <= names.keys():
        kept.setdefault("additionalProperties", False)
    return kept
