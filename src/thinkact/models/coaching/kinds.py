"""What kind of value each argument of a tool takes: as the tool declares, or else as guessed."""

from __future__ import annotations

import re

from thinkact.core.tool.definition import AnyTool, ArgumentKind
from thinkact.events import Call, Json

_CODE = {"sql", "code", "command", "cmd", "script", "pattern", "regex", "glob", "expression"}
_QUERY = {"query", "q", "keywords", "keyword", "search", "terms", "question", "topic"}
_TEXT = {"text", "body", "message", "content", "note", "comment", "reason", "description"}
_TEXT |= {"subject", "title", "summary", "prompt", "task", "instructions", "details"}
_IDENTIFIER = {"id", "ids", "uuid", "sku", "ref", "reference", "email", "iban", "isbn", "sha"}
_PATH = {"path", "file", "filename", "dir", "directory", "folder", "url"}
_KEY = {"code", "number", "num", "no", "key", "login", "username", "handle", "slug", "tag", "phone"}
_KEY |= {"serial", "plate", "account", "ticket"}
_PROGRAM = re.compile(r"(?i)python|script|\brun|execut|evaluat|program|snippet|source")
_ARITHMETIC = re.compile(r"(?i)arithmetic|math|calculat")
_QUERY_LANGUAGE = re.compile(r"(?i)\b(\w*ql|sqlite|postgres\w*)\b")
_PROSE = re.compile(r"(?i)\b(doc|article|passage|web|wiki|knowledge|handbook|manual|faq|paper)")


def kind_of(tool: AnyTool, argument: str) -> ArgumentKind:
    if declared := tool.settings.arguments.get(argument):
        return declared
    schema = schema_of(tool, argument)
    if schema.get("type", "string") != "string":
        return "seen"
    word, about = _last_word(argument), f"{tool.description} {schema.get('description', '')}"
    if (
        word == "expression"
        and len(tool.schema.get("properties", ())) == 1
        and _ARITHMETIC.search(about)
    ):
        return "arithmetic"
    if word in _CODE and (word != "code" or _PROGRAM.search(about)):
        return "code"
    if word in _QUERY:
        if _QUERY_LANGUAGE.search(about):
            return "code"
        return "query" if _PROSE.search(about) else "text"
    return "text" if word in _TEXT else "seen"


def argument_of(tool: AnyTool, kind: ArgumentKind) -> str | None:
    """The tool's first argument of this kind."""
    arguments = tool.schema.get("properties", ())
    return next((name for name in arguments if kind_of(tool, name) == kind), None)


def is_calculator(tool: AnyTool) -> bool:
    return argument_of(tool, "arithmetic") is not None


def is_identifier(argument: str) -> bool:
    """Whether the argument's name says that it takes an identifier, which cannot be inferred."""
    return _last_word(argument) in _IDENTIFIER and "_or_" not in argument


def is_key(argument: str) -> bool:
    """Whether the argument's name suggests an identifier or a code, rather than a plain name."""
    return is_identifier(argument) or _last_word(argument) in _KEY


def is_path(argument: str) -> bool:
    return _last_word(argument) in _PATH


def is_open(tool: AnyTool, argument: str) -> bool:
    """Whether the argument must have been seen, and its schema does not list its values."""
    schema = schema_of(tool, argument)
    parts = [schema, schema.get("items"), *schema.get("anyOf", ())]
    listed = any(type(p) is dict and ("enum" in p or p.get("type") == "boolean") for p in parts)
    return not listed and kind_of(tool, argument) == "seen"


def is_mode(tool: AnyTool, argument: str) -> bool:
    """Whether the argument is an optional choice, on which the call's effect may depend."""
    is_choice = "enum" in schema_of(tool, argument) and argument not in required_of(tool)
    return is_choice and bool(tool.settings.classify)


def can_only_read(tool: AnyTool) -> bool:
    """Whether the tool's effect depends on an optional mode, whose default is taken to read."""
    has_mode = any(is_mode(tool, name) for name in tool.schema.get("properties", ()))
    return bool(tool.settings.classify) and (has_mode or tool.settings.effect == "read")


def only_reads(tool: AnyTool, calls: list[Call]) -> bool:
    """Whether the calls leave each mode of such a tool at its default."""
    modes = ((k, v) for call in calls for k, v in call.args.items() if is_mode(tool, k))
    return can_only_read(tool) and all(v == schema_of(tool, k).get("default") for k, v in modes)


def schema_of(tool: AnyTool, argument: str) -> Json:
    schema = tool.schema.get("properties", {}).get(argument)
    return schema if isinstance(schema, dict) else {}


def required_of(tool: AnyTool) -> list[str]:
    return [*tool.schema.get("required", ())]


def purpose_of(tool: AnyTool) -> str:
    """The first sentence of the tool's description."""
    return " ".join(tool.description.split()).partition(". ")[0][:200].rstrip(".") or tool.name


def _last_word(name: str) -> str:
    return re.split(r"[_\W]|(?<=[a-z])(?=[A-Z])", name)[-1].lower()
