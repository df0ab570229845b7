"""From Python types to JSON Schema, and from a model's JSON back to checked Python values."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct

from .errors import ToolError, UsageError
from .events import Json

KEY_PARAMETER = "idempotency_key"


class Shape(Struct):
    """A type's schema, and `convert`, which makes an instance from JSON or raises ValueError."""

    schema: Json
    convert: Callable[[Any], Any]


class Signature(Struct):
    """`context` names the parameter that takes the context, if one does."""

    schema: Json
    convert: Callable[[Json], Json]
    description: str = ""
    context: str | None = None
    takes_key: bool = False

    def bind(self, args: Json) -> Json:
        """The keyword arguments for a call, defaults included, or a ToolError that says why not."""
        try:
            return self.convert(args)
        except ValueError as error:
            expected = msgspec.json.encode(self.schema).decode()
            raise ToolError(f"Wrong arguments: {error}. They must match: {expected}") from None


def shape_of(kind: Any) -> Shape:
    try:
        if _mentions_pydantic(kind, set()):
            return _pydantic_shape(kind)
        schema = msgspec.json.schema(kind)
    except (TypeError, NameError) as error:
        raise UsageError(f"{kind!r} cannot be described as JSON: {error}") from None
    return Shape(_tidy(schema), partial(msgspec.convert, type=kind, strict=False))


def signature_of(function: Callable[..., Any], context_type: type) -> Signature:
    named = getattr(function, "func", function)
    label = getattr(named, "__name__", repr(named))
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except (NameError, ValueError) as error:
        raise UsageError(f"The type hints of the tool {label} cannot be read: {error}") from None
    description, notes = _read_docstring(inspect.getdoc(named) or "")
    fields: dict[str, tuple[Any, Any]] = {}
    context = None
    for name, parameter in parameters.items():
        hint: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise UsageError(f"The tool {label} must take `{name}` by keyword: remove the `/`.")
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if any((get_origin(part) or part) is context_type for part in (hint, *get_args(hint))):
            context = name
        # What a partial has bound is the caller's choice, and often a secret: never the model's.
        elif name != KEY_PARAMETER and name not in getattr(function, "keywords", ()):
            fields[name] = (
                hint,
                ... if parameter.default is parameter.empty else parameter.default,
            )
            if get_origin(hint) is Annotated and isinstance(hint.__metadata__[0], str):
                notes.setdefault(name, hint.__metadata__[0])
    schema, convert = _arguments(label, fields)
    for name, described in schema.setdefault("properties", {}).items():
        if name in notes:
            described.setdefault("description", notes[name])
    return Signature(schema, convert, description, context, KEY_PARAMETER in parameters)


def signature_of_schema(schema: Json) -> Signature:
    schema = {"type": "object", "properties": {}} | schema
    defaults = {
        name: described["default"]
        for name, described in schema["properties"].items()
        if isinstance(described, dict) and described.get("default") is not None
    }

    @cache
    def validator() -> Any:
        from jsonschema.validators import validator_for
        from referencing import Registry

        # An empty registry, so that a schema from outside cannot make us fetch its references.
        return validator_for(schema)(schema, registry=Registry())

    def convert(args: Json) -> Json:
        for error in validator().iter_errors(args):
            raise ValueError(f"{error.message[:300]} - at `{error.json_path}`")
        return defaults | args

    return Signature(schema, convert)


def _arguments(label: str, fields: dict[str, tuple[Any, Any]]) -> tuple[Json, Callable[..., Json]]:
    # msgspec silently ignores pydantic's constraints, so one mention hands pydantic everything.
    if any(_mentions_pydantic(part, set()) for field in fields.values() for part in field):
        import pydantic

        config = pydantic.ConfigDict(extra="forbid", protected_namespaces=())
        definitions: Json = dict(fields)
        model = shape_of(pydantic.create_model(label, __config__=config, **definitions))
        return model.schema, lambda args: dict(model.convert(args))
    struct_fields: list[Any] = [
        (name, hint) if default is ... else (name, hint, _default(default))
        for name, (hint, default) in fields.items()
    ]
    struct = shape_of(
        msgspec.defstruct(label, struct_fields, kw_only=True, forbid_unknown_fields=True)
    )
    return struct.schema, lambda args: msgspec.structs.asdict(struct.convert(args))


def _default(value: Any) -> Any:
    return value if value.__hash__ else msgspec.field(default_factory=lambda: value)


def _pydantic_shape(kind: Any) -> Shape:
    import pydantic

    adapter = pydantic.TypeAdapter(kind)

    def convert(data: Any) -> Any:
        try:
            return adapter.validate_json(msgspec.json.encode(data))
        except pydantic.ValidationError as error:
            faults = (f"{e['msg']} - at `{'.'.join(map(str, e['loc']))}`" for e in error.errors())
            raise ValueError("; ".join(faults)) from None

    return Shape(_tidy(adapter.json_schema()), convert)


def _mentions_pydantic(part: Any, seen: set[type]) -> bool:
    if "pydantic" not in sys.modules and "annotated_types" not in sys.modules:
        return False
    kind = part if isinstance(part, type) else type(part)
    if any(base.__module__.startswith(("pydantic", "annotated_types")) for base in kind.__mro__):
        return True
    inner = get_args(part)
    if isinstance(part, type) and part not in seen:
        seen.add(part)
        inner = tuple(get_type_hints(part, include_extras=True).values())
    return hasattr(part, "__pydantic_fields__") or any(_mentions_pydantic(p, seen) for p in inner)


def _tidy(schema: Json) -> Json:
    """Inline references and drop titles: they cost tokens, and some providers refuse them."""
    definitions = schema.pop("$defs", {})
    recursive: Json = {}

    def tidy(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [tidy(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            name = reference.rpartition("/")[2]
            if name in inside:
                recursive.update(definitions)
                return node
            rest = {key: value for key, value in node.items() if key != "$ref"}
            return tidy(definitions[name] | rest, (*inside, name))
        return {
            key: value if key in ("default", "enum", "const") and not _is_schema(value)
            else tidy(value, inside)
            for key, value in node.items()
            if not (key == "title" and isinstance(value, str))
        }  # fmt: skip

    tidied: Json = tidy(schema, ())
    return tidied | {"$defs": recursive} if recursive else tidied


def _is_schema(value: Any) -> bool:
    """Tells a property that happens to be named `default` from a default value."""
    return isinstance(value, dict) and not {"$ref", "type", "anyOf"}.isdisjoint(value)


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    if "\n" not in text:
        return text, {}
    from docstring_parser import parse

    parsed = parse(text)
    notes = {p.arg_name: " ".join(p.description.split()) for p in parsed.params if p.description}
    return (parsed.description or "").strip(), notes
