"""What a run's events add up to. Every transition is here, and nothing here does I/O.

A live run and one read back from the journal reach the same state, because both get there only
through `apply`. Totals are kept as events arrive, so a step costs the same however long the run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from thinkact import events as ev
from thinkact.events import Call, FileRef, Json, Message, Observation

from .fingerprints import by_digest, call_digest, fingerprint
from .messages import cut_down, size_of, without_images

_Inherited = ev.RunStarted | ev.CallFinished | ev.NodeFinished | ev.CarriedOver


class CallState(Struct):
    """How far one call has come. `asked` is cleared when it starts, so an approval is used once."""

    call: Call
    number: int
    user: str
    started: ev.CallStarted | None = None
    asked: ev.Asked | None = None
    finished: ev.CallFinished | None = None
    edited: bool = False
    preview: ev.Preview | None = None
    """The preview under which it was last started."""
    notes: tuple[Json, ...] = ()
    line: int = 0
    """Where in a script it is made."""

    @property
    def may_have_acted(self) -> bool:
        started = self.started
        return started is not None and started.effect != "read" and not started.child


class State(Struct):
    # What a conversation carries from one run to the next.
    history: list[Message] = []
    calls: dict[str, CallState] = {}
    questions: list[str] = []
    untrusted: bool = False
    unknown_outcomes: dict[str, str] = {}
    """The digests of calls whose outcome is unknown, each with its idempotency key."""
    clipped: bool = False
    """Whether the history shows only part of some result."""
    size: int = 0
    """Characters in the history."""
    measured: tuple[int, int] | None = None
    """The last request's tokens, and the history's size at that time."""
    window: int | None = None
    handoff: ev.HandedOff | None = None
    """The last one, which names the agent in charge."""
    files: dict[str, FileRef] = {}
    """Those that were attached or returned, by name."""
    recalled: tuple[str, ...] = ()
    """What the history holds from the user's memory."""

    # What belongs to this run alone.
    events: list[ev.AnyEvent] = []
    started: ev.RunStarted = cast(ev.RunStarted, None)
    """Set by the first event."""
    ended: ev.RunEnded | None = None
    usage: ev.Usage = ev.NO_USAGE
    seconds: float = 0.0
    steps: int = 0
    calls_made: int = 0
    """Numbers this run's calls. Keys and child ids use it, so other turns must not count."""
    batch: list[CallState] = []
    """The last reply's calls, until all have a result."""
    answer: str | None = None
    stop: str = ""
    faults: int = 0
    repeats: int = 0
    """How often a call in the last batch has given the same result before."""
    results_seen: dict[int, tuple[int, int]] = {}
    """By the hash of a call, that of its last result, and how often that has come again."""
    decisions: dict[str, ev.Decided] = {}
    script_asks: dict[str, ev.Asked] = {}
    """By id, a script's asks whose approval can cover more calls."""
    covered: dict[str, int] = {}
    """How many more calls each of those has covered."""
    prompted: ev.Prompted | None = None
    resumes_without_progress: int = 0
    turn_start: int = 0
    """Where in the history this run's question is."""
    contents: dict[str, bytes] = {}
    """The bytes of the files that its tools returned in this process, by hash."""
    read_file: Callable[[str], bytes] | None = None
    """Reads any other file from the journal, for a `Result`."""

    @property
    def status(self) -> ev.Status:
        return self.ended.status if self.ended else "running"

    @property
    def own_calls(self) -> list[CallState]:
        """The calls of this run, without those of the conversation's earlier ones."""
        own: list[Call] = []
        for event in self.events:
            if isinstance(event, ev.ModelReplied):
                own += event.calls
            elif isinstance(event, ev.CallRequested):
                own.append(event.call)
        return [self.calls[call.id] for call in own]

    @property
    def returned_files(self) -> list[FileRef]:
        """What the tools of this run and of its child runs returned, each once."""
        events = self.events if self.files else ()
        ends = (e for e in events if isinstance(e, ev.CallFinished | ev.NodeFinished))
        return [*{file.name: file for end in ends for file in end.files}.values()]

    @property
    def pending(self) -> tuple[ev.Asked, ...]:
        """What a person has yet to decide, in this run and its child runs."""
        for event in reversed(self.events):
            if isinstance(event, ev.RunEnded):
                return tuple(ask for ask in event.pending if ask.id not in self.decisions)
        return ()


def apply(state: State, event: ev.AnyEvent) -> None:
    if state.events and not state.ended and type(event) not in (ev.Claimed, ev.Decided):
        state.seconds += max(0.0, event.at - state.events[-1].at)
    state.events.append(event)
    match event:  # the most frequent first
        case ev.ModelReplied():
            _reply(state, event)
        case ev.CallStarted():
            call = state.calls[event.call]
            call.edited |= call.asked is not None and call.asked.args != event.args
            call.preview = event.preview or (call.asked.preview if call.asked else call.preview)
            call.started, call.asked = event, None
            if event.covered_by:
                state.covered[event.covered_by] = state.covered.get(event.covered_by, 0) + 1
        case ev.CallFinished():
            _finish_call(state, event)
        case ev.Routed():
            pass
        case ev.NodeFinished():
            state.resumes_without_progress = 0
            _inherit(state, event)
            _know_files(state, event.files)
            if event.usage is not ev.NO_USAGE:
                state.usage += event.usage
        case ev.RunStarted():
            state.started = event
            _inherit(state, event)
            state.turn_start = len(state.history)
            state.questions.append(event.question)
            if event.kind == "agent":
                _say(state, event.question)
            if event.files:
                _attach(state, event.files)
        case ev.RunEnded():
            state.ended, state.resumes_without_progress = event, 0
        case ev.Prompted():
            state.prompted = event
            state.untrusted |= event.briefing is not None and event.briefing.untrusted
        case ev.CallNoted():
            state.calls[event.call].notes += (event.note,)
        case ev.HandedOff():
            state.handoff = event
        case ev.Recalled():
            _recall(state, event)
        case ev.Noted():
            state.answer, state.repeats, state.stop = None, 0, event.stop or state.stop
            state.faults = 0 if event.stop else state.faults
            _say(state, event.text)
        case ev.CallRequested():
            _add_call(state, event.call, event.user).line = event.line
        case ev.Asked() if event.call in state.calls:
            call = state.calls[event.call]
            call.edited |= call.asked is not None and call.asked.args != event.args
            call.asked = event
            if event.script and event.script.takes_more:
                state.script_asks[event.id] = event
        case ev.Decided():
            state.decisions[event.ask], state.ended = event, None
        case ev.Claimed():
            state.ended = None
            state.resumes_without_progress += 1
        case ev.Compacted():
            _compact(state, event)
        case ev.CarriedOver():
            _inherit(state, event)
            state.handoff = event.handoff or state.handoff
        case ev.Forked():
            _fork(state, event)


def next_turn(state: State, children: Iterable[State] = ()) -> State:
    """The state in which the conversation's next run begins, however this one was left.

    Those of its child runs that gave no answer may never have told it of their calls in doubt.
    """
    after = State(
        [*state.history],
        {**state.calls},
        [*state.questions],
        state.untrusted,
        {**state.unknown_outcomes},
        state.clipped,
        state.size,
        state.measured,
        state.window,
        state.handoff,
        {**state.files},
        state.recalled,
    )
    for call in () if state.status == "answered" else state.own_calls:
        if call.started and call.may_have_acted and not call.finished:
            digest = call_digest(call.started.tool, call.started.args)
            after.unknown_outcomes[digest] = call.started.key
    for child in children:
        if child.status != "answered":
            after.unknown_outcomes |= next_turn(child).unknown_outcomes
    if state.batch:
        _add(after, Message("user", observations=tuple(map(_observation, state.batch))))
    if after.history and after.history[-1].role == "user":
        answer = state.ended.answer if state.ended else ""
        _add(after, Message("assistant", answer or "(That question was left unanswered.)"))
    return after


def unfinished(call: CallState) -> str:
    """What the model is told of a call that never got a result."""
    if call.may_have_acted:
        return "The call was interrupted. It is unknown whether it took effect."
    return "The call was interrupted." if call.started else "The call was not run."


def _reply(state: State, event: ev.ModelReplied) -> None:
    state.usage += event.usage
    state.resumes_without_progress = 0
    if event.task:
        return
    state.steps += 1
    state.repeats = 0
    if event.usage.input_tokens:
        state.measured = event.usage.input_tokens, state.size
    if event.fault:
        state.faults += 1
        _say(state, f"Your last reply could not be used. {event.fault}")
        return
    state.faults, state.answer = 0, event.answer
    text = event.answer or ""
    _add(state, Message("assistant", text, event.thought, event.calls, (), event.opaque))
    user = state.started.user
    for call in event.calls:
        state.batch.append(_add_call(state, call, user))


def _inherit(state: State, event: _Inherited) -> None:
    state.untrusted |= event.untrusted
    for call, key in by_digest(event.unsure).items() if event.unsure else ():
        if key is None:
            state.unknown_outcomes.pop(call, None)
        else:
            state.unknown_outcomes[call] = key


def _add_call(state: State, call: Call, user: str) -> CallState:
    added = state.calls[call.id] = CallState(call, state.calls_made, user)
    state.calls_made += 1
    return added


def _finish_call(state: State, event: ev.CallFinished) -> None:
    call = state.calls[event.call]
    call.finished, state.resumes_without_progress = event, 0
    _inherit(state, event)
    if event.files:
        _know_files(state, event.files)
    state.clipped |= event.shown is not None and len(event.shown) < len(event.output)
    if event.usage is not ev.NO_USAGE:
        state.usage += event.usage
    if call.started and event.outcome == "unknown":
        state.unknown_outcomes[call_digest(event.tool, call.started.args)] = call.started.key
    elif call.started and state.unknown_outcomes and event.outcome == "ok":
        state.unknown_outcomes.pop(call_digest(event.tool, call.started.args), None)
    for member in reversed(state.batch):
        if not member.finished:
            return
    if state.batch:
        _finish_batch(state)


def _finish_batch(state: State) -> None:
    results = {}
    for member in state.batch:
        assert member.finished
        call = member.call
        results[hash(fingerprint(call.tool, call.args))] = hash(member.finished.output)
    for key, result in results.items():
        last, count = state.results_seen.get(key, (None, 0))
        count = count + 1 if result == last else 0
        state.results_seen[key] = result, count
        state.repeats = max(state.repeats, count)
    _add(state, Message("user", observations=tuple(map(_observation, state.batch))))
    if state.files:
        ends = (member.finished for member in state.batch if member.finished)
        if to_view := tuple(file for end in ends for file in end.files if file.viewable):
            _attach(state, to_view)
    state.batch = []


def _observation(call: CallState) -> Observation:
    if not (end := call.finished):
        return Observation(call.call.id, call.call.tool, unfinished(call), True)
    text = end.output if end.shown is None else end.shown
    return Observation(end.call, end.tool, text, end.outcome != "ok")


def _add(state: State, message: Message) -> None:
    state.history.append(message)
    state.size += size_of(message)


def _say(state: State, text: str) -> None:
    """Add the user's or the runtime's words, keeping the turns alternating."""
    if state.history and (last := state.history[-1]).role == "user":
        state.history[-1] = replace(last, text=f"{last.text}\n\n{text}" if last.text else text)
        state.size += len(text)
    else:
        _add(state, Message("user", text))


def _recall(state: State, event: ev.Recalled) -> None:
    last = state.history[-1]
    state.history[-1] = replace(last, text=f"{event.text}\n\n{last.text}", question=last.said)
    state.size += len(event.text)
    state.recalled += (event.text,)
    state.untrusted |= event.untrusted


def _attach(state: State, files: tuple[FileRef, ...]) -> None:
    """Add files to the last message, which is the user's."""
    last = state.history.pop()
    state.size -= size_of(last)
    _add(state, replace(last, files=last.files + files))
    _know_files(state, files)


def _know_files(state: State, files: tuple[FileRef, ...]) -> None:
    for file in files:
        if file.shown or file.name not in state.files:  # a tool may return an attachment again
            state.files[file.name] = file
        state.clipped |= file.partial


def _compact(state: State, event: ev.Compacted) -> None:
    split = max(0, len(state.history) - event.keep)
    old, kept = state.history[:split], state.history[split:]
    if event.images:
        shorter = [without_images(message, state.started.files) for message in old]
    elif event.summary is None:
        shorter = [cut_down(message, event.cut) for message in old]
        state.clipped |= shorter != old
    else:
        state.recalled = tuple(t for t in state.recalled if any(t in m.text for m in kept))
        files = {file.name: file for message in old for file in message.files}
        own = tuple(files[file.name] for file in state.started.files if file.name in files)
        shorter = [Message("user", event.summary, files=own)]
        state.clipped |= any(file.shown for file in files.values())
        state.turn_start = max(0, state.turn_start - split + 1)
    _rewrite(state, shorter + kept)
    state.usage += event.usage
    state.window = event.window or state.window


def _fork(state: State, event: ev.Forked) -> None:
    _rewrite(state, [*event.history])
    state.questions[:0] = event.questions
    _know_files(state, ev.files_in(event))
    state.handoff = event.handoff
    state.unknown_outcomes = by_digest(dict.fromkeys(event.unsure, ""))
    for asked, answered in zip(event.history, event.history[1:], strict=False):
        for call, seen in zip(asked.calls, answered.observations, strict=True):
            outcome: ev.Outcome = "error" if seen.failed else "ok"
            end = ev.CallFinished(call=call.id, tool=call.tool, output=seen.text, outcome=outcome)
            _add_call(state, call, "").finished = end


def _rewrite(state: State, history: list[Message]) -> None:
    state.history, state.size, state.measured = history, sum(map(size_of, history)), None
