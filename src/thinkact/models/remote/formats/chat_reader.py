"""Reads a Chat Completions reply, streamed or whole, with the variations that servers have."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Struct

from thinkact.events import Json, Usage
from thinkact.model import Emit, RawCall, Reply, Request
from thinkact.models.remote.failures import Failure, from_error

from .wire import Reader, Wire, encode


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _CallPiece(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Delta(Struct, gc=False):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_CallPiece] | None = None
    function_call: _Function | None = None
    extra_content: Json | None = None


class _Choice(Struct, gc=False):
    index: int | None = None
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Cached(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Cached | None = None
    prompt_cache_hit_tokens: int | None = None
    cost: Any = None


class _Groq(Struct, gc=False):
    usage: _Usage | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None
    error: Any = None
    message: Any = None


class _OpenCall(Struct):
    id: str
    name: str
    arguments: list[str]
    extra_content: Json | None = None


_decode = msgspec.json.Decoder(_Chunk).decode
_NOT_CACHED = _Cached()


class ChatReader(Reader):
    def __init__(self, wire: Wire, request: Request, emit: Emit) -> None:
        super().__init__(wire, request, emit)
        self._open_calls: list[_OpenCall] = []
        self._at_index: dict[int | None, _OpenCall] = {}
        self._reasoning_field = ""
        self._details: list[tuple[Json, list[str]]] = []
        self._extra_content: Json | None = None

    def read(self, payload: bytes) -> None:
        if len(payload) < 10 and payload.strip() == b"[DONE]":
            self.finish_reason, self.closed = self.finish_reason or "stop", True
            return
        chunk = _decode(payload)
        if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.usage):
            self._update_usage(usage)
        # OpenRouter follows a reply that met the token limit with an error that says so.
        if (error := chunk.error or (chunk.x_groq and chunk.x_groq.error)) and not self._is_cut():
            raise from_error(error)
        if chunk.message and not chunk.choices:
            raise from_error(msgspec.json.decode(payload))
        for choice in chunk.choices or ():
            if choice.index:
                continue
            if choice.error:
                raise from_error(choice.error)
            if delta := choice.delta or choice.message:
                self._take(delta, whole=choice.delta is None)
            if choice.finish_reason:
                self.finish_reason = choice.finish_reason

    def read_whole(self, body: bytes) -> None:
        if body.startswith(b"[") or not _decode(body).choices:
            raise from_error(msgspec.json.decode(body))
        self.read(body)
        self.finish_reason = self.finish_reason or "stop"

    def reply(self) -> Reply:
        if self.finish_reason == "content_filter":
            raise self.filter_failure()
        if self.finish_reason in ("error", "abort", "insufficient_system_resource"):
            raise Failure(f"the server broke the reply off ({self.finish_reason})")
        opaque = self.opaque
        if self._details:
            opaque["reasoning_details"] = [
                detail | {_text_field(detail): "".join(text)} if text else detail
                for detail, text in self._details
            ]
        elif self._reasoning_field and (
            self._open_calls or "reasoning_content" in self.wire.features
        ):
            opaque[self._reasoning_field] = "".join(self.reasoning)
        if "reasoning_back" not in self.wire.features:
            opaque.clear()
        if self._extra_content:
            opaque["extra_content"] = self._extra_content
        self.calls = []
        for call in self._open_calls:
            self.calls.append(RawCall(call.name, "".join(call.arguments), call.id))
            if call.extra_content:
                opaque.setdefault("first_call", call.extra_content)
        reply = self.build_reply(cut=self._is_cut())
        if not self.calls and "malformed_function_call" in self.finish_reason.lower():
            reply.fault = "Your tool call was malformed. Make it again."
        return reply

    def _is_cut(self) -> bool:
        return self.finish_reason in ("length", "model_length", "max_tokens")

    def _take(self, delta: _Delta, whole: bool) -> None:
        if thought := delta.reasoning_content or delta.reasoning:
            self._reasoning_field = "reasoning_content" if delta.reasoning_content else "reasoning"
            self.add_reasoning(thought)
        if content := delta.content or delta.refusal:
            if isinstance(content, str):
                self.add_text(content)
            else:
                self._take_blocks(content)
        if delta.tool_calls:
            for position, piece in enumerate(delta.tool_calls):
                self._take_call(piece, position if whole else piece.index)
        elif delta.function_call:
            self._take_call(_CallPiece(function=delta.function_call), 0)
        if delta.reasoning_details:
            self._take_details(delta.reasoning_details)
        if delta.extra_content:
            self._extra_content = delta.extra_content

    def _take_blocks(self, blocks: list[Json]) -> None:
        for block in blocks:
            if isinstance(thinking := block.get("thinking"), list):
                self.add_reasoning("".join(part.get("text") or "" for part in thinking))
            else:
                self.add_reasoning(thinking or "")
                self.add_text(block.get("text") or "")

    def _take_details(self, pieces: list[Json]) -> None:
        """OpenRouter streams each block of reasoning in pieces, and wants it back whole."""
        for piece in pieces:
            last = self._details[-1][0] if self._details else {}
            continues = all(last.get(field) == piece.get(field) for field in ("type", "index"))
            if not (last and continues) or "data" in piece:
                self._details.append(({}, []))
            detail, text = self._details[-1]
            detail.update({k: v for k, v in piece.items() if v or k not in detail})
            if words := piece.get(_text_field(piece)):
                text.append(words)
            self.progress += bool((words or piece.get("data") or "").strip())

    def _take_call(self, piece: _CallPiece, index: int | None) -> None:
        function = piece.function or _Function()
        call_id, name, arguments = str(piece.id or ""), function.name or "", function.arguments
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else encode(arguments).decode()
        call = self._at_index.get(index)
        if call is None and not (name or call_id) and self._open_calls:
            call = self._open_calls[-1]
        if call is None or (
            name and call.name and self._starts_new_call(call, call_id, name, arguments)
        ):
            if not (name or call_id or arguments):
                return
            call = self._at_index[index] = _OpenCall(call_id, name, [])
            self._open_calls.append(call)
            self.progress += 1
        elif name and name != call.name:
            call.name += name
        call.id = call.id or call_id
        call.extra_content = call.extra_content or piece.extra_content
        if arguments:
            call.arguments.append(arguments)
        self.progress += bool(arguments.strip())

    def _starts_new_call(self, call: _OpenCall, call_id: str, name: str, arguments: str) -> bool:
        """Whether a named piece starts a new call, on a server that reuses or omits the index."""
        if call_id and call.id:
            return call_id != call.id or (name != call.name and bool(call.arguments))
        if name != call.name:
            return bool(call.arguments) or any(t.name == call.name for t in self.request.tools)
        ended = bool(call.arguments) and call.arguments[-1].rstrip().endswith("}")
        return ended and arguments.lstrip()[:1] in ("", "{") and _is_json("".join(call.arguments))

    def _update_usage(self, usage: _Usage) -> None:
        """Totals may be repeated as they grow, so the latest of each is kept."""
        known, cache = self.usage, usage.prompt_tokens_details or _NOT_CACHED
        read = usage.prompt_tokens or known.input_tokens
        # Gemini counts its thinking only in the total.
        written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read)
        self.usage = Usage(
            read,
            written or known.output_tokens,
            cache.cached_tokens or usage.prompt_cache_hit_tokens or known.cached_tokens,
            cache.cache_write_tokens or known.cache_write_tokens,
            usage.cost if isinstance(usage.cost, int | float) else known.cost,
        )


def _text_field(detail: Json) -> str:
    return "summary" if detail.get("type") == "reasoning.summary" else "text"


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except msgspec.DecodeError:
        return False
    return True
