"""From Python types to JSON Schema, and from a model's JSON back to checked Python values."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias, get_args, get_type_hints, is_typeddict

import msgspec
import msgspec.inspect
from msgspec import Struct

from thinkact.errors import UsageError
from thinkact.events import Json

from .coercion import coerce, resolve

KEY_PARAMETER = "idempotency_key"

Fields: TypeAlias = dict[str, tuple[Any, Any]]
"""Each parameter's type and default, which is `...` if it has none."""

_PYDANTIC = ("pydantic", "annotated_types")
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length", "tz")


class Shape(Struct):
    """A type's schema, and two functions that make an instance from JSON or raise ValueError.

    `convert` is for stored data. `read` is for what a model wrote, and puts near misses right.
    """

    schema: Json
    convert: Callable[[Any], Any]
    read: Callable[[Any], Any]


def shape_of(kind: Any) -> Shape:
    try:
        return _shape_of(kind)
    except (TypeError, NameError, RuntimeError) as error:
        raise UsageError(f"{kind!r} cannot be described as JSON: {_reason(error)}") from None


def shape_of_fields(label: str, fields: Fields) -> Shape:
    """The shape of a tool's parameters, which converts to a dict of keyword arguments."""
    try:
        # msgspec is much faster, so pydantic gets only the parameters that need it.
        for_pydantic = {name: field for name, field in fields.items() if _needs_pydantic(*field)}
        by_msgspec = _msgspec_fields(
            label, {k: v for k, v in fields.items() if k not in for_pydantic}
        )
        rest = _pydantic_fields(label, for_pydantic) if for_pydantic else None
    except (TypeError, NameError, RuntimeError) as error:
        reason = _reason(error)
        raise UsageError(f"The tool {label} cannot be described as JSON: {reason}") from None
    optional = {name for name, (_, default) in fields.items() if default is None}
    # The signature of a class shows a placeholder for a default that the class makes itself.
    made = {name: default for name, (_, default) in fields.items() if repr(default) == "<factory>"}

    def read(args: Json) -> Json:
        if optional:  # `limit: int = None` takes the null that its schema shows as the default
            args = {k: v for k, v in args.items() if v is not None or k not in optional}
        pydantic_args = (
            {k: v for k, v in args.items() if k in rest.schema["properties"]} if rest else {}
        )
        msgspec_args = {k: v for k, v in args.items() if k not in pydantic_args} if rest else args
        kwargs = msgspec.structs.asdict(by_msgspec.read(msgspec_args))
        if rest:
            kwargs |= rest.read(pydantic_args)
        return {k: v for k, v in kwargs.items() if k in args or k not in made} if made else kwargs

    schema = by_msgspec.schema
    if rest:
        described = schema["properties"] | rest.schema["properties"]
        schema = rest.schema | schema
        schema["properties"] = {name: described[name] for name in fields if name in described}
        schema["properties"] |= described
        schema["required"] = [*by_msgspec.schema["required"], *rest.schema.get("required", ())]
        if "$defs" in schema:
            schema["$defs"] = schema["$defs"] | rest.schema.get("$defs", {})
    return Shape(schema, read, read)


def _shape_of(kind: Any) -> Shape:
    return _pydantic_shape(kind) if _needs_pydantic(kind) else _msgspec_shape(kind)


def _msgspec_shape(kind: Any) -> Shape:
    """A class inside `kind` that msgspec does not know, such as Path, is left to pydantic."""
    inner_shape = cache(_pydantic_shape)
    inner_definitions: Json = {}

    def describe(inner: type) -> Json:
        schema = {} if inner is object else dict(inner_shape(inner).schema)
        inner_definitions.update(schema.pop("$defs", {}))
        return schema or {"description": "Any value."}

    def build(inner: type, data: Any) -> Any:
        return data if isinstance(data, inner) else inner_shape(inner).convert(data)

    schema = msgspec.json.schema(kind, schema_hook=describe)
    _add_time_formats(msgspec.inspect.type_info(kind), schema, schema, set())
    schema = tidy_schema(schema | {"$defs": inner_definitions | schema.get("$defs", {})})
    convert = partial(msgspec.convert, type=kind, strict=False, dec_hook=build)
    has_inner = inner_shape.cache_info().currsize > 0

    def read(data: Any) -> Any:
        if not has_inner:
            try:
                return msgspec.convert(data, kind, str_keys=True)
            except ValueError:
                pass
        return convert(coerce(data, schema))

    return Shape(schema, convert, read)


def _add_time_formats(info: Any, schema: Any, root: Json, seen: set[tuple[int, str]]) -> None:
    """msgspec describes a datetime or a time as only a string, which tells a model too little."""
    types = msgspec.inspect
    if not isinstance(schema, dict):
        return
    parts: list[tuple[Any, Any]] = []
    if reference := schema.get("$ref"):
        if (id(info), reference) not in seen:
            seen.add((id(info), reference))
            parts = [(info, resolve(reference, root))]
    elif isinstance(info, types.Metadata):
        parts = [(info.type, schema)]
    elif isinstance(info, types.UnionType):
        parts = [(member, schema) for member in info.types]
    elif "anyOf" in schema:
        parts = [(info, option) for option in schema["anyOf"]]
    elif isinstance(info, types.DateTimeType | types.TimeType):
        if schema.get("type") == "string":
            schema.setdefault("format", "time" if type(info) is types.TimeType else "date-time")
    elif isinstance(info, types.CollectionType):
        parts = [(info.item_type, schema.get("items"))]
    elif isinstance(info, types.DictType):
        parts = [(info.value_type, schema.get("additionalProperties"))]
    elif isinstance(info, types.TupleType):
        parts = [*zip(info.item_types, schema.get("prefixItems", ()), strict=False)]
    elif hasattr(info, "fields") and schema.get("title", "").startswith(info.cls.__name__):
        names = [field.encode_name for field in info.fields]
        last = schema.get("prefixItems", ())[::-1]  # a tag may come before the fields
        described = schema.get("properties") or dict(zip(names[::-1], last, strict=False))
        parts = [(field.type, described.get(field.encode_name)) for field in info.fields]
    for inner, part in parts:
        _add_time_formats(inner, part, root, seen)


def _msgspec_fields(label: str, fields: Fields) -> Shape:
    definitions: list[Any] = [
        (name, hint) if default is ... else (name, hint, _default(default))
        for name, (hint, default) in fields.items()
    ]
    struct = msgspec.defstruct(label, definitions, kw_only=True, forbid_unknown_fields=True)
    return _msgspec_shape(struct)


def _default(value: Any) -> Any:
    """A default that is mutable, or is not JSON, stays out of the schema."""
    with suppress(TypeError):
        hash(value)
        msgspec.to_builtins(value)
        return value
    return msgspec.field(default_factory=lambda: value)


def _pydantic_fields(label: str, fields: Fields) -> Shape:
    import pydantic

    # A model's fields cannot be called `json` or `_x`, as parameters can, but their aliases may.
    names = {f"thinkact_{position}": name for position, name in enumerate(fields)}
    config = pydantic.ConfigDict(extra="forbid", alias_generator=lambda key: names.get(key, key))
    definitions: Json = {key: fields[name] for key, name in names.items()}
    model = _pydantic_shape(pydantic.create_model(label, __config__=config, **definitions))

    def read(args: Json) -> Json:
        return {names[key]: value for key, value in model.read(args)}

    return Shape(model.schema, read, read)


def _pydantic_shape(kind: Any) -> Shape:
    import pydantic

    adapter = pydantic.TypeAdapter(kind)
    schema = tidy_schema(adapter.json_schema())

    def convert(data: Any) -> Any:
        try:
            return adapter.validate_json(msgspec.json.encode(data))
        except pydantic.ValidationError as error:
            raise as_value_error(error) from None

    def read(data: Any) -> Any:
        coerced = coerce(data, schema)
        if coerced != data:
            with suppress(ValueError):  # the type's own validators see the original first
                return convert(data)
        return convert(coerced)

    return Shape(schema, convert, read)


def as_value_error(error: Any) -> ValueError:
    """pydantic's ValidationError, worded as msgspec words its own."""
    faults = (f"{e['msg']} - at `{'.'.join(map(str, e['loc']))}`" for e in error.errors())
    return ValueError("; ".join(faults))


def _needs_pydantic(kind: Any, default: Any = None) -> bool:
    """Each library silently ignores the other's constraints, so neither is given those."""
    loaded = any(package in sys.modules for package in _PYDANTIC)
    parts = [default, *_parts(kind, set())]
    if not (loaded and any(map(_is_pydantic, parts))):
        with suppress(TypeError):  # a Path, say, or a union of dataclasses
            msgspec.json.schema(kind)
            return False
    # pydantic refuses a Struct, and before Python 3.12 the standard TypedDict too.
    has_pydantic_notes = any(_is_pydantic(p) and not isinstance(p, type) for p in parts)
    if any(map(_is_only_for_msgspec, parts)) and not has_pydantic_notes:
        return False
    metas = [part for part in parts if isinstance(part, msgspec.Meta)]
    if any(getattr(meta, name) is not None for meta in metas for name in _CONSTRAINTS):
        raise TypeError(f"{kind!r} needs pydantic, so use pydantic.Field, not msgspec.Meta.")
    return True


def _is_only_for_msgspec(part: Any) -> bool:
    is_struct = isinstance(part, type) and issubclass(part, Struct)
    return is_struct or (is_typeddict(part) and sys.version_info < (3, 12))


def _parts(part: Any, seen: set[type]) -> Iterator[Any]:
    """A type, and all the types and annotations inside it."""
    yield part
    inner = get_args(part)
    if isinstance(part, type) and part not in seen and not _is_pydantic(part):
        seen.add(part)
        inner = tuple(get_type_hints(part, include_extras=True).values())
    for each in inner:
        yield from _parts(each, seen)


def _is_pydantic(part: Any) -> bool:
    kind = part if isinstance(part, type) else type(part)
    from_there = any(base.__module__.startswith(_PYDANTIC) for base in kind.__mro__)
    return from_there or hasattr(part, "__pydantic_fields__")


def _reason(error: Exception) -> str:
    """The first sentence. pydantic goes on with advice about its own settings."""
    return re.split(r"\n| Set `", str(error))[0]


def tidy_schema(schema: Json) -> Json:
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
            and not (key == "discriminator" and isinstance(value, dict) and "propertyName" in value)
        }  # fmt: skip

    tidied: Json = tidy(schema, ())
    return tidied | {"$defs": recursive} if recursive else tidied


def _is_schema(value: Any) -> bool:
    """Tells a property that happens to be named `default` from a default value."""
    return isinstance(value, dict) and not {"$ref", "type", "anyOf"}.isdisjoint(value)
