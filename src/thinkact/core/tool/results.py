"""Runs a tool's function, and turns what it returns into the text that is stored and shown."""

from __future__ import annotations

import inspect
import re
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from io import BytesIO
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from thinkact.core.file import MAX_FILE_BYTES, File
from thinkact.events import Json, Outcome
from thinkact.plumbing.threads import call_function, in_thread, is_async

from .values import CONTROL_BYTES, MAX_CHARACTERS, MAX_ITEMS, Converter, SlowValue, is_cursor


class Output(Struct, frozen=True):
    """What came of a call. `partial` means that `text` holds less than the tool returned.

    `text` has a label for each of the `files`. Once they are read, `file_texts` has the part of
    `text` that belongs to each: its label, and any text of its own.
    """

    text: str
    outcome: Outcome = "ok"
    is_json: bool = False
    partial: bool = False
    files: tuple[File, ...] = ()
    file_texts: tuple[str, ...] = ()


async def run_function(function: Callable[..., Any], kwargs: Json) -> Output:
    """Call a tool's function and read its result, without blocking the event loop.

    A sync function's result is read on the function's own thread, as a database cursor requires.
    """
    if is_async(function):
        value = await function(**kwargs)
    else:
        value = await call_function(_call_and_read, function, kwargs)
    if type(value) is str and len(value) <= MAX_CHARACTERS:
        return Output(value)
    if _is_async_stream(value):
        value = await _collect(value)
    try:
        return output_of(value, quick=True)
    except SlowValue as slow:
        return output_of(value) if is_cursor(slow.value) else await in_thread(output_of, value)


def _call_and_read(function: Callable[..., Any], kwargs: Json) -> Any:
    value = function(**kwargs)
    needs_loop = inspect.isawaitable(value) or _is_async_stream(value)
    return value if needs_loop else output_of(value)


def output_of(value: Any, *, quick: bool = False) -> Output:
    """Text stays text, and all else becomes JSON. `quick` is as for `Converter`."""
    if isinstance(value, str):
        return _within_limit(Output(str.__str__(value)))
    if isinstance(value, Output):
        return value
    if isinstance(value, File):
        return Output(str(value), files=(value,))
    if isinstance(value, bytes | bytearray | memoryview | BytesIO):
        raw = value.getvalue() if isinstance(value, BytesIO) else bytes(value)
        if not re.search(CONTROL_BYTES, raw):
            return output_of(raw.decode("utf-8-sig", errors="backslashreplace"))
        if len(raw) > MAX_FILE_BYTES:
            return Output(f"[Binary data of {len(raw):,} bytes, too many to keep.]", partial=True)
        return replace(output_of(File(raw)), partial=True)
    converter = Converter(quick)
    try:
        data = converter.convert(value)
    except RecursionError:  # it contains itself
        return output_of(str(value))
    try:
        text = msgspec.json.encode(data).decode()
    except UnicodeEncodeError:  # half of a surrogate pair, which only an escape can express
        import json

        text = json.dumps(data)
    files = tuple(converter.files)
    if converter.cut:
        text = f"[Only the first items were read.]\n{text}"
        return _within_limit(Output(text, partial=True, files=files))
    if files and isinstance(data, list) and all(isinstance(item, str) for item in data):
        return _within_limit(Output("\n".join(data), files=files))  # files beside text
    return _within_limit(Output(text, is_json=True, files=files))


def plain(value: Any) -> Any:
    """The value as it will be read back from the journal, in a form that its own type can parse."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=as_data))


def as_data(value: Any) -> Any:
    """The `enc_hook` for what msgspec cannot encode by itself."""
    if isinstance(value, Mapping):
        return dict(value)
    converter = Converter()
    data = converter.convert(value)
    if converter.files:
        raise ValueError("a File can only be attached to a question, or returned by a tool")
    if converter.cut:
        raise ValueError(f"a {type(value).__name__} is too long to store")
    return data


def _within_limit(output: Output) -> Output:
    if (lost := len(output.text) - MAX_CHARACTERS) <= 0:
        return output
    kept = output.text[:MAX_CHARACTERS]
    text = f"{kept}\n[{lost:,} more characters were dropped.]"
    return Output(text, partial=True, files=output.files)


def _is_async_stream(value: Any) -> bool:
    return hasattr(type(value), "__aiter__") and not isinstance(value, Iterable)


async def _collect(stream: AsyncIterable[Any]) -> Output:
    items, size = [], 0
    async for item in stream:
        items.append(item)
        size += len(repr(item))
        if len(items) > MAX_ITEMS or size > 2 * MAX_CHARACTERS:
            break
    return await in_thread(output_of, iter(items))
