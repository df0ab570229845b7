"""The events that a journal stores, the values in them, and the deltas that are only streamed.

A run is an append-only list of these events. Their JSON is the stored format: a field may be
added with a default, but renaming or removing one needs a new FORMAT and a migration.
"""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from msgspec import Struct

FORMAT = 2

Json: TypeAlias = dict[str, Any]
Effect: TypeAlias = Literal["read", "write", "keyed"]
Outcome: TypeAlias = Literal["ok", "error", "denied", "unknown", "cancelled"]
Ending: TypeAlias = Literal["answered", "waiting", "stopped", "cancelled", "failed"]
Status: TypeAlias = Literal["running", "answered", "waiting", "stopped", "cancelled", "failed"]
Verdict: TypeAlias = Literal["approve", "deny", "happened"]
ReasonCode: TypeAlias = Literal[
    "",  # the tool ran, and this is what it returned or raised
    "no_such_tool",
    "bad_arguments",
    "secret",  # an argument holds the marker of a removed secret
    "policy",
    "person",  # denied by a person, or given its result by one
    "cost",  # the tool's cost would exceed a run's budget
    "daily_budget",
    "rate_limit",
    "breaker",
    "preview",  # the tool's preview raised ToolError
    "still_running",  # asks, because an earlier call timed out and has not ended
    "reconciled",
    "hook",  # a hook refused the call, or changed its outcome
    "read_untrusted",  # the tool ran, and this one result is untrusted
]
"""Why a call ended as it did, or asks again, as a code that programs can test."""
StopCode: TypeAlias = Literal["", "time", "daily_budget", "hook"]
"""Why a run stopped, if the reason cannot be worked out from its events."""
Unsure: TypeAlias = dict[str, str | None]
"""The digests of calls of unknown outcome, each with its idempotency key.

None in place of a key says that the outcome has become known.
"""


# The values that events hold


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """What was spent. `input_tokens` includes cached ones. `cost` is USD, or None if unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = 0.0
    steps: int = 0
    seconds: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.steps + other.steps,
            self.seconds + other.seconds,
        )


NO_USAGE = Usage()


class Call(Struct, frozen=True, omit_defaults=True, gc=False):
    """A request to run a tool. Once recorded, its id is unique in the conversation."""

    tool: str
    args: Json
    id: str = ""


class Preview(Struct, frozen=True, omit_defaults=True, gc=False):
    """What an approver is shown of a call, beside its arguments.

    Args:
        text: What the call would do.
        kind: How to display the text.
        basis: What the text was worked out from, such as a file's hash or a row count. The tool
            finds it in `context.preview`, and can refuse to act if it no longer holds.
    """

    text: str
    kind: Literal["text", "diff", "code"] = "text"
    basis: str = ""


class Briefing(Struct, frozen=True, omit_defaults=True, gc=False):
    """Text that a toolset adds to the system prompt.

    Args:
        text: What the model should know before it uses the tools.
        untrusted: Whether outsiders can write it. The run then counts as having read such text.
    """

    text: str
    untrusted: bool = False


class FileRef(Struct, frozen=True, omit_defaults=True, gc=False):
    """A file whose bytes the journal keeps apart from the events, once, under `sha256`.

    Args:
        name: Unique in its conversation. Another file of the same name gets a number.
        media_type: Such as `image/png`.
        size: In bytes.
        sha256: The hash of its bytes, in hexadecimal.
        viewable: Whether the bytes themselves go to a model that takes their type.
        shown: The text of an attached document, for a model that cannot take its bytes.
        partial: Whether `shown` is only a part of its text.
    """

    name: str
    media_type: str
    size: int
    sha256: str
    viewable: bool = False
    shown: str = ""
    partial: bool = False


class Media(Struct, frozen=True, gc=False):
    """A file's bytes, in a message from a caller or to a model. Events hold a `FileRef`."""

    name: str
    media_type: str
    data: bytes


class InScript(Struct, frozen=True, gc=False):
    """The script that makes a call which a person is asked about.

    Args:
        code: Its text.
        line: The line of the call, or 0 if that is in a function of an earlier script.
        takes_more: Whether the approval can also cover further calls to the same tool.
    """

    code: str
    line: int
    takes_more: bool


class Observation(Struct, frozen=True, omit_defaults=True, gc=False):
    """A call's result as the model sees it."""

    call: str
    tool: str
    text: str
    failed: bool = False


class Message(Struct, frozen=True, omit_defaults=True, dict=True):
    """One turn of the history, which starts with the user and strictly alternates.

    A user message holds the observations for all calls of the message before it, in their order,
    then text. An assistant message holds a thought and calls, or a thought and the answer (`text`).
    `opaque` is whatever the provider needs sent back, such as reasoning signatures.

    `files` came with a user message's question or results. In a request, their text is part of
    `text`, and `media` holds the images and PDFs among them that the model takes.

    If files or recalled memory were put at the start of `text`, `question` is what follows them.
    """

    role: Literal["user", "assistant"]
    text: str = ""
    thought: str = ""
    calls: tuple[Call, ...] = ()
    observations: tuple[Observation, ...] = ()
    opaque: Json | None = None
    files: tuple[FileRef, ...] = ()
    media: tuple[Media, ...] = ()
    question: str = ""

    @property
    def said(self) -> str:
        """The text without its files, and without what was recalled from memory."""
        return self.question or self.text

    @property
    def memo(self) -> dict[str, Any]:
        """Where each renderer keeps its form of this message, so that it is made only once."""
        return self.__dict__


class Overrides(Struct, frozen=True, omit_defaults=True, gc=False):
    """The settings that were given for one run alone. `output` is a JSON Schema, as text.

    `model_object` is the key of a model that was given as an object. Only that process knows it.
    """

    instructions: str = ""
    model_name: str = ""
    model_object: str = ""
    output: str = ""


# Events


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True, gc=False):
    """`run`, `seq` (from 0) and `at` (Unix time) are filled in when the event is recorded."""

    run: str = ""
    seq: int = -1
    at: float = 0.0


class RunStarted(Event, frozen=True, kw_only=True):
    """The first event of every run.

    Attributes:
        launch: The command-line options needed to resume the run in another process.
        governed: Whether it began under a policy or limits. It is not resumed without any.
        identity: The identity of the agent or graph that owns it.
        trigger: How it came to a server: `http`, `chat`, `mcp`, `ag-ui`, `webhook:NAME` or
            `schedule:NAME`.
        no_tools: Whether the model is offered no tools.
        has_deps: Whether it began with deps, and so cannot be resumed without them.
        relayed: Whether a trigger or a tool wrote the question, and not the user.
        input_digest: A keyed hash of the input as it was given. It is set if a hook changed the
            question, or if a history or files came with it.
    """

    format: int
    kind: Literal["agent", "graph", "call", "script", "carried"]
    user: str
    question: str = ""
    input: Json | None = None
    roles: tuple[str, ...] = ()
    conversation: str | None = None
    parent: str | None = None
    name: str = ""
    model: str = ""
    protocol: str = ""
    untrusted: bool = False
    unsure: Unsure = {}
    launch: Json | None = None
    governed: bool = False
    identity: str = ""
    trigger: str = ""
    no_tools: bool = False
    metadata: Json = {}
    has_deps: bool = False
    relayed: bool = False
    overrides: Overrides | None = None
    input_digest: str = ""
    files: tuple[FileRef, ...] = ()
    """The files that were attached to the question."""


class HandedOff(Event, frozen=True, kw_only=True):
    """The agent named `to` answers from here on, in later turns too, as `call` asked."""

    to: str
    call: str


class Forked(Event, frozen=True, kw_only=True):
    """The run goes on from `history`: what `source` had seen after `step` steps."""

    source: str
    step: int
    history: tuple[Message, ...]
    questions: tuple[str, ...] = ()
    unsure: tuple[str, ...] = ()
    handoff: HandedOff | None = None


class CarriedOver(Event, frozen=True, kw_only=True):
    """What later turns must still know of turns that were deleted from a conversation.

    It is stored in a run of the kind `carried`, which replaces the deleted turns.
    """

    untrusted: bool = False
    unsure: Unsure = {}
    handoff: HandedOff | None = None


class Claimed(Event, frozen=True, kw_only=True):
    """A process took the run over. The earlier owner's next append has the same seq, and fails."""

    owner: str


class Prompted(Event, frozen=True, kw_only=True):
    """What the model is shown from here on: instructions, tools' digests, the answer's schema."""

    instructions: str = ""
    tools: dict[str, str] = {}
    output: str = ""
    briefing: Briefing | None = None


class ModelReplied(Event, frozen=True, kw_only=True):
    """One step: calls, an answer, or a `fault` that the model is then told about.

    `task` is set when a graph node asked, and the reply then belongs to no history.
    """

    model: str
    usage: Usage
    seconds: float
    reasoning: str = ""
    thought: str = ""
    calls: tuple[Call, ...] = ()
    answer: str | None = None
    fault: str = ""
    opaque: Json | None = None
    task: str = ""


class CallRequested(Event, frozen=True, kw_only=True):
    """Code, and not a model, asked for a call. In a script, it is on `line`."""

    call: Call
    user: str
    task: str = ""
    line: int = 0


class CallStarted(Event, frozen=True, kw_only=True):
    """Stored before the tool runs, with the exact arguments that it gets.

    `preview` is set if the approver edited them, which outdates the preview in `Asked`.
    """

    call: str
    tool: str
    args: Json
    effect: Effect | None = None
    key: str = ""
    approved_by: str = ""
    covered_by: str = ""
    """The id of an earlier ask, if this is one of the `more` calls that its approval covers."""
    preview: Preview | None = None
    child: str = ""


class CallNoted(Event, frozen=True, kw_only=True):
    """A running tool stored a note through `context.notes`. The model never sees it."""

    call: str
    note: Json


class CallFinished(Event, frozen=True, kw_only=True):
    """`output` is the whole result, of which the model sees `shown` if that is set."""

    call: str
    tool: str
    output: str
    outcome: Outcome = "ok"
    shown: str | None = None
    is_json: bool = False
    partial: bool = False
    """The tool returned more than `output` holds: too much, or binary data."""
    seconds: float = 0.0
    untrusted: bool = False
    unsure: Unsure = {}
    cached: bool = False
    code: ReasonCode = ""
    usage: Usage = NO_USAGE
    files: tuple[FileRef, ...] = ()
    """The files that the tool returned, or that the tools of its child run did."""


class Asked(Event, frozen=True, kw_only=True):
    """A person is needed: to approve a call, say whether it happened, or give a node input.

    `schema` is a digest of the tool's parameters. An approval lapses if they change.
    With a request for input, `data` is for the person to see, and `expects` is the value's schema.
    """

    kind: Literal["approval", "unknown", "input"]
    call: str
    reason: str
    tool: str = ""
    args: Json = {}
    approver: str | None = None
    preview: Preview | None = None
    schema: str = ""
    code: ReasonCode = ""
    data: Any = None
    expects: Json | None = None
    script: InScript | None = None
    expires: float | None = None
    """The Unix time after which it can only be denied."""
    routine: bool = False
    """Whether it asks only for being a write: not for a rule, untrusted text or unknown outcome."""

    @property
    def id(self) -> str:
        return f"{self.run}-{self.seq}"


class Decided(Event, frozen=True, kw_only=True):
    """A person's reply to the `Asked` whose id is `ask`, stored in the outermost run.

    `approve` runs the call once, with `args`; `happened` takes `value` as its result or as input.
    """

    ask: str
    verdict: Verdict
    by: str
    args: Json = {}
    reason: str = ""
    value: Any = None
    more: int = 0
    """How many of the script's further calls to that tool the approval also covers."""
    expired: bool = False
    """Whether it is a denial because nobody decided in time."""


class Recalled(Event, frozen=True, kw_only=True):
    """What the model is shown from the user's memory, before the question, and from which runs."""

    text: str
    sources: tuple[str, ...] = ()
    untrusted: bool = False


class Noted(Event, frozen=True, kw_only=True):
    """The runtime told the model something. `stop` says why its next reply must be the last."""

    text: str
    stop: str = ""
    code: StopCode = ""


class Compacted(Event, frozen=True, kw_only=True):
    """All but the last `keep` messages were replaced by `summary`, or cut to `cut` characters.

    With `images`, they lost only their images, and those of the run's own question stayed.
    """

    keep: int
    cut: int = 0
    summary: str | None = None
    usage: Usage = NO_USAGE
    window: int | None = None
    images: bool = False


class Changes(Struct, frozen=True, omit_defaults=True):
    """A change to a graph's state. A list, text or mapping that grew stores only its growth.

    `offer` holds what a node gave for a reducer, or one item's result. It changes nothing itself.
    `offers` holds all that the nodes of a child graph gave for a reducer, in order.
    """

    set: Json = {}
    grow: Json = {}
    within: dict[str, Changes] = {}
    drop: tuple[str, ...] = ()
    offer: Json = {}
    offers: dict[str, list[Any]] = {}


class NodeFinished(Event, frozen=True, kw_only=True):
    """A node, or one item of a mapped node, is done.

    `child` and the fields after it are set only if the node is an agent or a graph.
    """

    task: str
    node: str
    seconds: float
    update: Changes | None = None
    child: str = ""
    usage: Usage = NO_USAGE
    untrusted: bool = False
    unsure: Unsure = {}
    files: tuple[FileRef, ...] = ()


class Routed(Event, frozen=True, kw_only=True):
    """A graph's `nodes` run next, and `held` wait for other branches to join.

    `changes` merges the updates since the last routing. Without it, the only update applies.
    `beside` maps each of those nodes to the nodes that have already run in other branches, and
    each of these to the node at which the branches parted.
    """

    nodes: tuple[str, ...]
    held: tuple[str, ...] = ()
    beside: dict[str, dict[str, str]] = {}
    changes: Changes | None = None


class RunEnded(Event, frozen=True, kw_only=True):
    """The run stopped advancing. A waiting or failed one can be resumed, and then ends again."""

    status: Ending
    usage: Usage
    answer: str = ""
    reason: str = ""
    pending: tuple[Asked, ...] = ()
    code: StopCode = ""


AnyEvent: TypeAlias = (
    RunStarted
    | Forked
    | CarriedOver
    | Claimed
    | Prompted
    | ModelReplied
    | CallRequested
    | CallStarted
    | CallNoted
    | CallFinished
    | Asked
    | Decided
    | HandedOff
    | Recalled
    | Noted
    | Compacted
    | NodeFinished
    | Routed
    | RunEnded
)


def files_in(event: AnyEvent) -> tuple[FileRef, ...]:
    if isinstance(event, Forked):
        return tuple(file for message in event.history for file in message.files)
    return getattr(event, "files", ())


def hashes_in(event: AnyEvent) -> set[str]:
    """The hashes of all the stored bytes that an event refers to."""
    return {file.sha256 for file in files_in(event)}


# Deltas: streamed to listeners, and never stored


class TextDelta(Struct, frozen=True, tag=True, gc=False):
    """The next piece of the answer."""

    text: str


class ThoughtDelta(Struct, frozen=True, tag=True, gc=False):
    """The next piece of the model's reasoning."""

    text: str


class OutputDelta(Struct, frozen=True, tag=True):
    """A typed answer so far, as JSON data that is not yet checked. It replaces the last one."""

    value: Any


class Discard(Struct, frozen=True, tag=True, gc=False):
    """Forget the text streamed so far: the reply broke off, or turned out not to be the answer."""


class Retrying(Struct, frozen=True, tag=True, gc=False):
    """A request to the model failed for this `reason`, and is made again after `seconds`."""

    reason: str
    seconds: float


Delta: TypeAlias = TextDelta | ThoughtDelta | OutputDelta | Discard | Retrying
