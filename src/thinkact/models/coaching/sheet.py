"""The conversation as a small model reads it best: the request, and a list of facts."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from thinkact.events import Call, Json, Observation
from thinkact.model import Request
from thinkact.protocols.prompts import describe

from .days import days_for, today_in

_TODAY = re.compile(r"Today is \w+, \d{4}-\d\d-\d\d\.")
# Text that shows the form of a value gives no real one.
_SAMPLE = re.compile(r"(?i)\b(like|such as|e\.g\.|example|form|format)[:,]? \S*[\d@]\S*")
_REPEATED_LENGTH = 600
_ERROR_LENGTH = 300
_ERROR = re.compile(r'(?i)error:|\{("\w+": ?(false|"error"), ?)?"error": ?("[^"]|\{"|true)')
_NO_SUCH = re.compile(r"(?i)(no such|unknown|invalid)\b|(\S+ ){0,3}(not.found|does not exist)")
_NOTHING, _EMPTY_LIST = "nothing", "an empty list"


@dataclass(frozen=True)
class Fact:
    """A call and what it gave."""

    call: Call
    result: str
    failed: bool = False

    @classmethod
    def of(cls, call: Call, seen: Observation) -> Fact:
        """Many tools return their errors and do not raise them. Those count as failures too."""
        text = seen.text.strip()
        is_short = len(text) <= _ERROR_LENGTH and "\n" not in text
        quotes = is_short and any(str(value) in text for value in call.args.values())
        is_error = (is_short and _ERROR.match(text)) or (quotes and _NO_SUCH.match(text))
        return cls(call, seen.text, seen.failed or bool(is_error))

    @cached_property
    def readable(self) -> str:
        return _readable(self.result)

    @property
    def is_empty(self) -> bool:
        return self.readable in (_NOTHING, _EMPTY_LIST)

    @property
    def is_useful(self) -> bool:
        return not (self.failed or self.is_empty)

    def lines(self) -> list[str]:
        return self.readable.strip().split("\n")

    def __str__(self) -> str:
        outcome = "failed" if self.failed else "gave"
        space = "" if self.readable.startswith("\n") else " "
        return f"* {written(self.call)} {outcome}:{space}{self.readable}"


@dataclass
class Turn:
    """A message from the user, with the calls made for it and its answer.

    `background` is what was put before the user's own words: recalled text and attachments.
    `latest` are the facts of its last step.
    `in_full` is the request in English and without references to earlier turns, if it was neither.
    """

    request: str
    background: str = ""
    facts: list[Fact] = field(default_factory=list)
    answer: str = ""
    steps: int = 0
    latest: list[Fact] = field(default_factory=list)
    first_thought: str = ""
    in_full: str = ""

    @property
    def text(self) -> str:
        return f"{self.background}\n\n{self.request}".strip()

    @property
    def clearest(self) -> str:
        """The request in full if it was restated, and otherwise as it was made."""
        return self.in_full or self.request

    @property
    def wording(self) -> str:
        """The request as it was made and in full, for finding words in."""
        return f"{self.request} {self.in_full}"


class Sheet:
    """`turn` is the one to answer now. `note` is what the runtime said after its last results."""

    def __init__(self, request: Request) -> None:
        system = request.system
        if request.protocol != "native":
            system = system.replace(describe(request.protocol, request.tools), "", 1)
        self._today = today_in(system)
        self.instructions = system.replace("".join(_TODAY.findall(system)[-1:]), "").strip()
        self._writing_tools = {tool.name for tool in request.tools if tool.settings.writes}
        turns: list[Turn] = []
        calls: tuple[Call, ...] = ()
        self.note = ""
        for message in request.history or request.messages:
            if message.role == "assistant":
                calls, turns[-1].answer = message.calls, message.text
                turns[-1].first_thought = turns[-1].first_thought or message.thought
            elif message.observations:
                pairs = zip(calls, message.observations, strict=False)
                turns[-1].latest = [Fact.of(call, seen) for call, seen in pairs]
                turns[-1].facts += turns[-1].latest
                turns[-1].steps += 1
                self.note = message.text
            else:
                background = message.text.removesuffix(message.said).strip()
                turns.append(Turn(message.said, background))
                self.note = ""
        *self.earlier, self.turn = turns

    def __str__(self) -> str:
        """New facts come last, so an engine need not read the rest again.

        After them the request is repeated, as a small model heeds what it read last.
        """
        request = self.turn.request
        repeats = self.turn.facts and len(request) <= _REPEATED_LENGTH
        return self._text(f"Request: {request}", f"\nRequest: {request}" if repeats else "")

    @property
    def today(self) -> str:
        return days_for(self.turn.wording, self._today) if self._today else ""

    def with_request_last(self) -> str:
        """For reasoning, in which the model would take a repeated request for a second one."""
        return self._text("", f"\nRequest: {self.turn.request}")

    def _text(self, before_facts: str, after_facts: str) -> str:
        lines = [self.today] if self.today else []
        for turn in self.earlier:
            lines += [turn.background, f"Earlier request: {turn.request}", *self._shown(turn)]
            if not (turn.facts and self.turn.in_full):  # or the model gives that answer again
                lines.append(f"Earlier answer: {turn.answer}")
        lines += [self.turn.background, before_facts]
        if self.turn.facts:
            lines += ["Facts:", *self._shown(self.turn)]
        lines += [after_facts, self.turn.in_full and f"That is: {self.turn.in_full}", self.note]
        return "\n".join(filter(None, lines))

    def _shown(self, turn: Turn) -> list[str]:
        """A read with a wrong tool or spelling is left out, once another call has put it right.

        Otherwise the model goes on believing that there is no such thing.
        """
        useful = [fact.call for fact in self.all_facts() if fact.is_useful]

        def was_put_right(fact: Fact) -> bool:
            if len(fact.call.args) != 1 or fact.call.tool in self._writing_tools:
                return False
            ((name, value),) = fact.call.args.items()
            is_unknown = fact.is_empty or (fact.failed and str(value) in fact.result)
            if not (is_unknown and isinstance(value, str) and value):
                return False
            alike = [(k, v) for c in useful for k, v in c.args.items() if _is_alike(str(v), value)]
            return bool(alike) and (name, value) not in alike

        return [str(fact) for fact in turn.facts if not was_put_right(fact)]

    def join_last_turns(self) -> None:
        """Take the last message as more of the request before it, whose facts still hold."""
        before, reply = self.earlier.pop(), self.turn
        request = f"{before.request}\n(You asked: {before.answer})\n{reply.request}"
        self.turn = replace(before, request=request, facts=before.facts + reply.facts)

    def all_facts(self) -> list[Fact]:
        """Those of earlier turns too."""
        return [fact for turn in (*self.earlier, self.turn) for fact in turn.facts]

    def has_material(self) -> bool:
        """Whether there is anything to read beside the request."""
        return bool(self.turn.facts or self.earlier or self.turn.background)

    def setting(self) -> str:
        """The instructions, as the start of a message."""
        return f"{self.instructions}\n\n" if self.instructions else ""

    def said(self) -> str:
        """What the user and the instructions have said."""
        requests = (turn.text for turn in (*self.earlier, self.turn))
        return "\n".join([_SAMPLE.sub("", self.instructions), *requests])

    def found(self) -> str:
        """What calls have given, and the earlier answers whose calls are not in the history."""
        results = (_news_in_error(f) if f.failed else f.readable for f in self.all_facts())
        return "\n".join([*results, *(turn.answer for turn in self.earlier if not turn.facts)])


def _news_in_error(fact: Fact) -> str:
    """An error that quotes a made-up argument does not make it real."""
    error = _SAMPLE.sub("", fact.result)
    for value in filter(None, map(str, fact.call.args.values())):
        error = re.sub(rf"(?<![\w-]){re.escape(value)}(?![\w-])", "", error)
    return error


def _is_alike(one: str, other: str) -> bool:
    """Whether one holds the other. Identifiers such as A-1 and A-17 are not alike."""
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return bool(shorter and re.search(rf"(?<!\d){re.escape(shorter)}(?!\d)", longer))


def written(call: Call) -> str:
    return f"{call.tool}({', '.join(f'{k}={as_json(v)}' for k, v in call.args.items())})"


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _readable(result: str) -> str:
    """JSON as labelled lines, which take fewer tokens and are misread less often."""
    if result.startswith(("[", "{")):
        try:
            return _plain(msgspec.json.decode(result), 0)
        except (msgspec.DecodeError, RecursionError):
            pass
    return f"\n{result.strip()}" if "\n" in result.strip() else result.strip() or _NOTHING


def _plain(value: Any, depth: int) -> str:
    if isinstance(value, dict):
        fields: Json = value
        text = ", ".join(f"{name}: {_plain(part, depth + 1)}" for name, part in fields.items())
        return f"({text})" if depth else text or _NOTHING
    if isinstance(value, list):
        if not value:
            return _EMPTY_LIST
        if depth and not isinstance(value[0], dict):
            return f"[{', '.join(_plain(item, depth + 1) for item in value)}]"
        items = "".join(f"\n  - {_plain(item, 0)}" for item in value)
        return f"{len(value)} item{'s' * (len(value) > 1)}{items}" + "\n" * bool(depth)
    return value if isinstance(value, str) else as_json(value)
