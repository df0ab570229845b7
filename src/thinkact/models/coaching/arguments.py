"""Has the model write the arguments of its calls to one tool."""

from __future__ import annotations

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Json

from .asking import CutShort, Draft
from .grounding import UNKNOWN
from .kinds import is_mode, kind_of, required_of, schema_of
from .leads import MOST_CALLS
from .schemas import nested

ANY_NUMBER = range(1, MOST_CALLS + 1)
_TOKENS_OF_AN_ID = 60


def schema_for(tool: AnyTool, writes: bool, is_decided: bool = False) -> Json:
    """The tool's schema, in which a change's identifier or amount may be left open.

    Once the change `is_decided`, only a text may. With no examples before it, the model can begin
    a number with a quotation mark, and could then only go on to leave it open.
    """
    properties, required = {}, required_of(tool)
    for name, part in tool.schema["properties"].items():
        if not writes and is_mode(tool, name):
            continue  # at its default, the tool only reads
        may_lack = writes and name in required and kind_of(tool, name) == "seen"
        closed = ("boolean", "integer", "number") if is_decided else ("boolean",)
        may_lack &= schema_of(tool, name).get("type") not in closed
        properties[name] = {"anyOf": [part, {"const": UNKNOWN}]} if may_lack else part
        if writes and type(schema_of(tool, name).get("default")) in (int, float):
            required.append(name)  # or the model leaves out the amount that the user gave
    listed = {"type": "object", "properties": properties, "required": required}
    return {"additionalProperties": False, **tool.schema, **listed}


async def write_arguments(
    draft: Draft, lead: str, tool: AnyTool, schema: Json, counts: range
) -> list[Json]:
    """Those of each call. `counts` are the numbers of calls that are allowed."""
    listed = {"type": "array", "minItems": counts[0], "maxItems": counts[-1]}
    schema, names = nested(schema, lambda one: listed | {"items": one}), required_of(tool)
    parts = tool.schema["properties"]
    if not all(kind_of(tool, name) == "seen" and _is_simple(parts[name]) for name in parts):
        return list(await draft.value(lead, schema))
    before = draft.text
    try:
        most = _TOKENS_OF_AN_ID * len(parts) * counts[-1]
        return list(await draft.value(lead, schema, max_tokens=most))
    except CutShort:  # an identifier that it makes up can go on for ever
        draft.text = before
        return [dict.fromkeys(names, UNKNOWN)]


def _is_simple(schema: object) -> bool:
    return isinstance(schema, dict) and schema.get("type") in ("string", "integer", "number")
