"""What a wire format is: a writer of request bodies and a reader of one reply, with no I/O."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import ClassVar

import msgspec

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Json, Media, Message, TextDelta, ThoughtDelta, Usage
from thinkact.model import Emit, MediaLimits, RawCall, Reply, Request, rendered
from thinkact.models.remote.failures import Failure
from thinkact.models.remote.providers import Feature
from thinkact.models.settings import Settings

from .reasoning import ReasoningOptions
from .schemas import closed, minimal, portable

encode = msgspec.json.Encoder().encode

_BODY_STARTS_KEPT = 64
_ABOUT_SCHEMAS = r"schema|function.?declarations|function.parameters|tools\W\d+\W.*parameters"
# Gemini has all its functions in the first tool.
_TOOL_POSITION = r"(?:function.?declarations|tools(?!\[0\]\.function.?decl))[.\[](\d+)"
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


class Reader(ABC):
    """Collects one reply from its events. Raises `Failure` for an error inside it."""

    def __init__(self, wire: Wire, request: Request, emit: Emit) -> None:
        self.wire = wire
        self.request = request
        self._emit = emit
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[RawCall] = []
        self.opaque: Json = {}
        self.usage = Usage(cost=None)
        self.progress = 0
        """Grows whenever the model has produced something other than white space."""
        self.finish_reason = ""
        """Why the reply ended. While this is empty, the reply is not whole."""
        self.closed = False
        """Nothing more will come, not even usage."""

    @abstractmethod
    def read(self, payload: bytes) -> None:
        """Take one event of a stream."""

    def read_whole(self, body: bytes) -> None:
        """Take a reply that was not streamed."""
        self.read(body)

    @abstractmethod
    def reply(self) -> Reply: ...

    def add_text(self, text: str) -> None:
        if text:
            self.progress += not text.isspace()
            self.text.append(text)
            self._emit(TextDelta(text))

    def add_reasoning(self, text: str) -> None:
        if text:
            self.progress += not text.isspace()
            self.reasoning.append(text)
            self._emit(ThoughtDelta(text))

    def build_reply(self, *, cut: bool) -> Reply:
        opaque = self.opaque | {"by": self.wire.name} if self.opaque else None
        text, reasoning = "".join(self.text), "".join(self.reasoning)
        return Reply(text, self.calls, reasoning, cut, "", self.usage, opaque)

    def filter_failure(self, *details: str | None) -> Failure:
        reason = ": ".join(filter(None, (self.finish_reason, *details)))
        return Failure(f"the provider's filter stopped the reply ({reason})", "refused")


class Wire(ABC):
    """Writes request bodies. Each message, and the rest of the body, is encoded once and cached."""

    path: str
    reader: ClassVar[type[Reader]]
    headers: ClassVar[dict[str, str]] = {}
    list_field: ClassVar[str] = "messages"
    is_sse: ClassVar[bool] = True
    feature_errors: ClassVar[tuple[tuple[str, Feature, bool], ...]] = ()
    """A pattern in an error, a feature, and whether that error means that the server has it."""
    output_with_tools: ClassVar[bool] = False
    """Whether every server of this format has that feature, or else says so in an error."""
    has_summaries: ClassVar[bool] = False
    """Whether the text of the reasoning comes only when asked for."""
    has_older_effort_form: ClassVar[bool] = False
    """Whether some models take a token budget or a switch in place of a level of effort."""
    window: int | None = None
    media = MediaLimits()

    def __init__(self, name: str, settings: Settings, features: Iterable[Feature]) -> None:
        self.name = name
        self.model = name.partition(":")[2]
        self.settings = settings
        self.features = set(features)
        self.reasoning = ReasoningOptions(
            settings.reasoning_effort,
            summaries=self.has_summaries,
            has_older_form=self.has_older_effort_form,
        )
        self.revision = 0
        self._refused_schemas: set[object] = set()
        self._memo_key = f"{type(self).__name__} {name} {sorted(self.features)}"
        self._body_starts: dict[object, bytes] = {}

    @abstractmethod
    def fields(self, request: Request, tools: tuple[AnyTool, ...]) -> Json:
        """The body, with any leading entries of the list of messages. None means not sent."""

    @abstractmethod
    def entries(self, message: Message, opaque: Json) -> list[Json]:
        """One message as entries of that list. `opaque` is empty unless this model wrote it."""

    def adapt(self, failure: Failure) -> bool:
        """Change what is sent if the error asks for that, and say whether anything changed."""
        for pattern, feature, has_it in self.feature_errors:
            if (feature in self.features) != has_it and failure.matches(pattern):
                self.features ^= {feature}
                return True
        return False

    def declare(self, tool: AnyTool, schema_field: str) -> Json:
        convert = minimal if tool.digest in self._refused_schemas else portable
        schema, rules = convert(tool.schema)
        return {"name": tool.name, "description": tool.description + rules, schema_field: schema}

    def function_tools(self, tools: tuple[AnyTool, ...]) -> list[Json] | None:
        declared = [self.declare(tool, "parameters") for tool in tools]
        return [{"type": "function", "function": function} for function in declared] or None

    def output_schema(self, request: Request) -> Json | None:
        """The schema that the provider is to hold the reply to, if that is safe."""
        if request.output is None or _output_key(request) in self._refused_schemas:
            return None
        # Where calls are written as text, or on many servers, a schema would rule them out.
        allows_calls = self.output_with_tools or "output_with_tools" in self.features
        if request.tools and not (
            request.protocol == "native" and (allows_calls or request.must_answer)
        ):
            return None
        schema, rules = portable(request.output)
        is_object = request.output.get("type") == "object" or schema["properties"]
        return schema if is_object and not rules else None

    def drop_output_schema(self, request: Request) -> bool:
        """Stop sending this request's output schema. False if it was not being sent."""
        if was_sent := self.output_schema(request) is not None:
            # What is refused without tools would be refused with them too.
            self._refused_schemas |= {_output_key(request), (encode(request.output), True)}
        return was_sent

    def simplify_schemas(self, failure: Failure, request: Request) -> list[str]:
        """Send less of the schemas that an error refuses. Returns the names of their tools."""
        if request.protocol != "native" or not failure.matches(_ABOUT_SCHEMAS):
            return []
        positions = {int(number) for number in re.findall(_TOOL_POSITION, failure.search_text)}
        names = re.findall(r"(?:function|tool) \W?([\w-]+)", failure.search_text)
        blamed = [tool for n, tool in enumerate(request.tools) if n in positions]
        blamed = blamed or [tool for tool in request.tools if tool.name.lower() in names]
        changed = [t for t in blamed or request.tools if t.digest not in self._refused_schemas]
        self._refused_schemas.update(tool.digest for tool in changed)
        return [tool.name for tool in changed]

    def body(self, request: Request, without_reasoning: bool) -> tuple[bytes, Json]:
        """The bytes to send, and what to add to the reply's `opaque`."""
        return self.join_body(
            request, self.encode_messages(request.messages, without_reasoning)
        ), {}

    def join_body(self, request: Request, parts: list[bytes]) -> bytes:
        """Uses up `parts`. The ends are attached first, so a long history is copied only once."""
        parts = parts or [b""]
        parts[0] = self.body_start(request) + parts[0]
        parts[-1] += b"]}"
        return b",".join(parts)

    def encode_messages(self, messages: Sequence[Message], without_reasoning: bool) -> list[bytes]:
        if without_reasoning:
            return rendered(messages, f"{self._memo_key} bare", self._encode_without_reasoning)
        return rendered(messages, self._memo_key, self._encode)

    def body_start(self, request: Request) -> bytes:
        """The body up to its first message."""
        tools = request.tools if request.protocol == "native" else ()
        key = request.system, tools, request.must_answer, request.output and _output_key(request)
        if body_start := self._body_starts.get(key):
            return body_start
        fields = _merge_fields(self.fields(request, tools), self.settings.extra_body)
        leading = b"".join(encode(entry) + b"," for entry in fields.pop(self.list_field, ()))
        body_start = encode(fields | {self.list_field: []})[:-2] + leading
        if len(self._body_starts) >= _BODY_STARTS_KEPT:
            self._body_starts.clear()
        self._body_starts[key] = body_start
        return body_start

    def clear_caches(self) -> None:
        """Forget what was encoded, after a change of features or settings."""
        self.revision += 1
        self._memo_key += str(sorted(self.features))
        self._body_starts.clear()

    def _encode(self, message: Message) -> bytes:
        opaque = message.opaque or {}
        return encode(self.entries(message, opaque if opaque.get("by") == self.name else {}))[1:-1]

    def _encode_without_reasoning(self, message: Message) -> bytes:
        return encode(self.entries(message, {}))[1:-1]


def message_text(message: Message) -> str:
    """A message's text or thought. Providers refuse blank text, and an empty message."""
    text = message.text or message.thought
    if text and not text.isspace():
        return text
    return "" if message.calls or message.observations else "(nothing)"


def media_parts(message: Message, text_part: Json, part: Callable[[Media], Json]) -> list[Json]:
    """A part for each image or PDF, after its name, so that the model can tell them apart."""
    named = ((text_part | {"text": f"{media.name}:"}, part(media)) for media in message.media)
    return [one for pair in named for one in pair]


def data_url(media: Media) -> str:
    """Only for a format that wants one. Plain bytes in a body are written in base64 anyway."""
    return f"data:{media.media_type};base64,{b64encode(media.data).decode()}"


def safe_name(tool: str) -> str:
    """The history may hold a name that a model made up, which the provider would refuse."""
    return _NOT_IN_NAMES.sub("_", tool[:64]) or "_"


def safe_id(call: str, accepted: re.Pattern[str]) -> str:
    """The call's id, or one derived from it in the only shape that every provider accepts."""
    return call if accepted.fullmatch(call) else sha256(call.encode()).hexdigest()[:9]


def verbatim(schema: Json | None) -> msgspec.Raw | None:
    """A schema as a field of the body, safe from the removal of None and of empty objects."""
    return msgspec.Raw(encode(schema)) if schema else None


def json_schema_format(schema: Json) -> Json:
    """OpenAI's form of an output schema. Its strict mode allows no optional field."""
    strict = closed(schema, all_required=True)
    return {"name": "answer", "strict": bool(strict), "schema": verbatim(strict or schema)}


def _output_key(request: Request) -> tuple[bytes, bool]:
    return encode(request.output), bool(request.tools)


def _merge_fields(fields: Json, extra: Json) -> Json:
    """Objects merge at every depth, further tools join ours, and None removes a field."""
    merged = {}
    for name, value in (fields | extra).items():
        ours = fields.get(name)
        if isinstance(value, dict) and isinstance(ours, dict):
            value = _merge_fields(ours, extra.get(name, {})) or None
        elif name == "tools" and ours and extra.get(name):
            value = [*ours, *value]
        if value is not None:
            merged[name] = value
    return merged
