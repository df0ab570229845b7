"""Gets a run ready to advance: applies its runner's settings, and records a new run's start."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from hashlib import sha256
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from thinkact.core.file import File
from thinkact.core.limits import Limits
from thinkact.core.policy import Policy, Rule
from thinkact.core.tool.definition import Context
from thinkact.errors import Refused, UsageError
from thinkact.events import (
    FORMAT,
    Discard,
    Forked,
    Json,
    Media,
    Message,
    Overrides,
    RunStarted,
    TextDelta,
    hashes_in,
)
from thinkact.hooks.hook import Hook
from thinkact.journal import Journal
from thinkact.plumbing.threads import in_thread
from thinkact.runtime.gate.provenance import caller_is_untrusted, has_caller
from thinkact.runtime.hooks.calling import call_user_code
from thinkact.runtime.hooks.questions import REFUSED_QUESTION, checked_start
from thinkact.runtime.run import Run
from thinkact.runtime.run.history import forked_from, media_of, turns_of, with_question
from thinkact.runtime.run.options import (
    AGENT_OPTIONS,
    Origin,
    ResumeOptions,
    RunOptions,
    checked_names,
    metadata_of,
)
from thinkact.runtime.run.run import DEFAULT_LIMITS
from thinkact.secrets import redact_all, scan_environment

Input = TypeVar("Input")

_NO_ORIGIN = Origin()
_NO_TOOLS = Policy(rules=[Rule("deny", reason="this request is answered without tools")])


class RunnerSettings(Protocol):
    """The attributes of a `Runner` that are read for each run."""

    kind: ClassVar[str]
    limits: Limits
    policy: Policy | None
    launch: Json | None
    priced: bool
    hooks: tuple[Hook, ...]
    make_deps: Callable[[Context[Any]], Any] | None

    @property
    def identity(self) -> str: ...

    @property
    def journal(self) -> Journal: ...


class Loop(NamedTuple):
    """What differs between an agent, a graph and a gate. `Runner` documents each."""

    describe: Callable[[Any], Json]
    override: Callable[[Run, RunStarted, RunOptions], Awaitable[RunStarted]]
    prepare: Callable[[Run], Awaitable[None]]
    advance: Callable[[Run], Awaitable[None]]
    before_question: Callable[[Run, RunStarted, Forked | None], Awaitable[None]] | None = None


class Starter(Generic[Input]):
    def __init__(self, runner: RunnerSettings, loop: Loop) -> None:
        self._runner, self._loop = runner, loop

    async def begin(
        self,
        input: Input,
        options: RunOptions,
        untrusted: bool = False,
        queued: bool = False,
        forked: Forked | None = None,
        overrides: Overrides | None = None,
        names: tuple[str, str, str | None] | None = None,
    ) -> Run:
        """A new outermost run, whose start is recorded but not yet stored.

        A `queued` run is loaded again when its turn comes, so its conversation is not read now.
        `names` is what `checked_names` gave, if the caller needed those first.
        """
        runner, journal = self._runner, self._runner.journal
        id, user, conversation = names or checked_names(options)
        history = turns_of(given) if (given := options.get("history")) else []
        media = await in_thread(media_of, files) if (files := options.get("files")) else ()
        if media and forked:
            raise UsageError("A fork has the files of the run that it comes from, and no others.")
        brings_history = bool(history or forked)
        read = conversation if brings_history or not queued else None
        state, earlier = await journal.state_before(user, read, id)
        if brings_history and earlier:
            raise UsageError("A run that brings its own history needs a new conversation.")
        origin = options.get("origin") or _NO_ORIGIN
        # Nothing says what the answers in a history from elsewhere were based on.
        state.untrusted |= untrusted or bool(history) or origin.untrusted or caller_is_untrusted()
        run = Run(id, journal, state, earlier=earlier)
        roles = options.get("roles", ())
        started = self._describe(
            input,
            user=user,
            roles=(roles,) if isinstance(roles, str) else tuple(roles),
            conversation=conversation,
            metadata=metadata_of(options),
            launch=runner.launch,
            identity=runner.identity,
            trigger=origin.trigger,
            no_tools=origin.no_tools,
            relayed=origin.untrusted or origin.trigger.startswith("schedule") or has_caller(),
            overrides=overrides,
        )
        await self._start(run, started, options, history=history, forked=forked, media=media)
        return run

    async def begin_child(self, run: Run, input: Input, options: RunOptions, parent: Run) -> None:
        outer, unknown = parent.state.started, {**parent.state.unknown_outcomes}
        started = self._describe(
            input, parent=parent.id, user=outer.user, roles=outer.roles, unsure=unknown
        )
        await self._start(run, started, options, parent)

    async def attach(self, run: Run, options: ResumeOptions, parent: Run | None = None) -> None:
        """Give a stored run this runner's settings, or refuse it. Records nothing."""
        if (kind := run.state.started.kind) != self._runner.kind:
            raise UsageError(
                f"Run {run.id} is of the kind {kind}, and this runs only {self._runner.kind}s."
            )
        await self._configure(run, run.state.started, options, parent)
        await self._loop.prepare(run)

    async def attach_to_resume(self, run: Run, options: ResumeOptions) -> None:
        await self.attach(run, options)
        if run.deps is None and run.state.started.has_deps:
            raise UsageError(
                f"Run {run.id} began with deps, which are never stored. Pass deps= again, or give "
                f"the {self._runner.kind} make_deps."
            )

    def began_with(
        self,
        input: Input,
        history: Sequence[Message],
        started: RunStarted,
        files: Sequence[File] = (),
    ) -> bool:
        """Whether a recorded run began with this input."""
        given = self._describe(input, user=started.user)
        if started.input_digest or history or files:
            return started.input_digest == self._digest(given, history, media_of(files))
        return bool(redact_all([given.question, given.input]) == [started.question, started.input])

    def _describe(self, input: Input, **fields: Any) -> RunStarted:
        runner = self._runner
        fields["kind"] = runner.kind
        fields["governed"] = runner.policy is not None or runner.limits != DEFAULT_LIMITS
        return RunStarted(format=FORMAT, **fields | self._loop.describe(input))

    def _digest(
        self, started: RunStarted, history: Sequence[Message], media: Sequence[Media]
    ) -> str:
        given = ascii([started.question, started.input, [turn.text for turn in history]])
        for file in (*(file for turn in history for file in turn.media), *media):
            given += ascii(file.name) + sha256(file.data).hexdigest()
        return self._runner.journal.link(b"input", given.encode()).hex()

    async def _configure(
        self, run: Run, started: RunStarted, options: ResumeOptions, parent: Run | None
    ) -> None:
        runner = self._runner
        scan_environment()
        run.limits, run.priced = runner.limits, runner.priced or parent is not None
        run.options, run.deps, run.listener = options, options.get("deps"), options.get("listener")
        run.policies, run.hooks = (runner.policy,) if runner.policy else (), runner.hooks
        if started.no_tools:
            run.policies += (_NO_TOOLS,)
        if parent:
            run.ancestors, run.tree = (parent, *parent.ancestors), parent.tree
            run.policies += tuple(p for p in parent.policies if p is not runner.policy)
            run.hooks = (*parent.hooks, *(h for h in runner.hooks if h not in parent.hooks))
        if run.deps is None and runner.make_deps:
            run.deps = await call_user_code("make_deps", runner.make_deps, run.context(started))

    async def _start(
        self,
        run: Run,
        given: RunStarted,
        options: RunOptions,
        parent: Run | None = None,
        history: Sequence[Message] = (),
        forked: Forked | None = None,
        media: tuple[Media, ...] = (),
    ) -> None:
        """Record the run's start, as its hooks leave it. If one refuses it, its end too."""
        await self._configure(run, given, options, parent)
        if self._loop.before_question:
            await self._loop.before_question(run, given, forked)
        started, turns, refusal = given, history, None
        if run.hooks:
            started, turns, refusal = await checked_start(run, given, history)
        if history or media or started.question != given.question:
            started = replace(started, input_digest=self._digest(given, history, media))
        if any(map(options.get, AGENT_OPTIONS)):
            started = await self._loop.override(run, started, options)
        if not refusal and (media or any(turn.media for turn in turns)):
            from thinkact.runtime.files.attached import attach

            try:
                started, turns = await attach(run, started, turns, media)
            except Refused as refused:
                started, turns, refusal = replace(started, question=REFUSED_QUESTION), (), refused
        if forked and not refusal:
            started = await _with_files_of(forked, run, started)
        run.record(replace(started, untrusted=run.untrusted, has_deps=run.deps is not None))
        if turns:
            run.record(forked_from(turns, started.question, started.files))
        elif forked and not refusal:
            run.record(with_question(forked, given.question, started.question))
        await self._loop.prepare(run)
        if refusal:
            await end_refused(run, refusal)


async def end_refused(run: Run, refusal: Refused) -> None:
    reason = str(refusal) or "That was refused."
    run.emit(Discard())
    run.emit(TextDelta(reason))
    await run.end("stopped", reason, reason, code="hook")


async def _with_files_of(forked: Forked, run: Run, started: RunStarted) -> RunStarted:
    """A fork keeps the files too, so that they outlast the run that it comes from."""
    for hash in hashes_in(forked):
        run.keep_file(hash, await run.journal.file(hash))
    questions = (turn for turn in forked.history[::-2] if not turn.observations)
    return replace(started, files=next(questions).files)
