"""JSON Schemas as a grammar can enforce them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from thinkact.events import Json

# A grammar engine drops the whole schema over a keyword that it cannot enforce, so it gets only
# these. The gate checks the rest.
_PLAIN = {"type", "enum", "const", "required", "minItems", "maxItems"}
_NESTED = {"items", "prefixItems", "anyOf", "additionalProperties"}
_NAMED = {"properties", "$defs", "definitions"}


def nested(schema: Json, wrap: Callable[[Json], Json]) -> Json:
    """The schema inside another, which takes over the definitions that it refers to."""
    definitions: Json = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return wrap({k: v for k, v in schema.items() if k not in definitions}) | definitions


def enforceable(schema: Any) -> Any:
    """The part of a schema that says what may be written where."""
    if isinstance(schema, list):
        return [enforceable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _PLAIN or (key == "$ref" and value[:1] == "#"):
            kept[key] = value
        elif key in _NESTED or key == "oneOf":
            kept[key.replace("oneOf", "anyOf")] = enforceable(value)
        elif key in _NAMED:
            kept[key] = {name: enforceable(part) for name, part in value.items()}
    if (names := kept.get("properties")) and set(kept.get("required", ())) <= names.keys():
        kept.setdefault("additionalProperties", False)
    return kept
