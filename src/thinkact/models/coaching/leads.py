"""What can be worked out without the model: which calls are possible, and which are promising."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import pairwise

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call

from .grounding import Seen, holds, identifiers_in, thing_of
from .kinds import (
    argument_of,
    is_calculator,
    is_identifier,
    is_key,
    is_open,
    is_path,
    kind_of,
    purpose_of,
    required_of,
    schema_of,
)
from .sheet import Fact, Sheet

MOST_CALLS = 8
"""Calls in one step. With no bound, a small model can list the same call for ever."""
MOST_SEARCHES = 3
MOST_FAILURES = 3
"""Of one tool. One that runs the model's code gets one more."""
_MOST_REFERENCES = 2
"""A finding with more identifiers than this is a list of them, and not a pointer to a record."""
_MOST_FOLLOWED = 4
_NAME = re.compile(r"\b[A-ZÀ-Þ][\w-]+( [A-ZÀ-Þ][\w-]+)*")
_PREFIX = re.compile(r"\b[A-Z]{1,6}-(?![a-z])")
_PASSING = re.compile(r"(?i)try again|retry|time[d -]*out|temporar|unavailable|busy|\b(429|503)\b")


class Leads:
    """Looks at the facts as they are when it is made. `finders` are the `tools` that look up."""

    def __init__(self, sheet: Sheet, tools: Sequence[AnyTool], finders: Sequence[AnyTool]) -> None:
        self._finders = finders
        self._turn, self._facts, self._tools = sheet.turn, sheet.turn.facts, tools
        self._all_facts = sheet.all_facts()
        arguments = {name for tool in tools for name in tool.schema.get("properties", ())}
        self.seen = Seen(sheet, arguments)

    def unknown_identifiers(self, tool: AnyTool) -> list[str]:
        """The identifiers that the tool needs, and that another tool must find first."""
        if all(other is tool or is_calculator(other) for other in self._tools):
            return []
        needed = filter(is_identifier, required_of(tool))
        return [name for name in needed if is_open(tool, name) and not self.seen.may_give(name)]

    def is_untried(self, tool: AnyTool) -> bool:
        """Whether the tool could find something now, and has not been called for this request.

        A search counts as untried until it has been given other words too.
        """
        calls = sum(fact.call.tool == tool.name for fact in self._facts)
        is_tried = calls >= (2 if argument_of(tool, "query") else 1)
        return not (is_tried or is_calculator(tool) or self.unknown_identifiers(tool))

    def references(self, finding: str) -> list[str]:
        """The identifiers that stand for what is asked about, and that nothing has looked up.

        The model would pass one off as the answer, or take a record's fields for those of a thing
        that it refers to.
        """
        asked = self._turn.wording.lower()
        if re.search(r"\bids?\b", asked):
            return []
        used = {str(v) for f in self._all_facts if not f.failed for v in f.call.args.values()}
        unused = [(thing, id) for thing, id in self.seen.references() if id not in used]
        found = {
            id
            for thing, id in unused
            if re.search(rf"\b{re.escape(id)}\b", finding) or (thing and thing[:6] in asked)
        }
        if not self._facts and len(ids := {id for _, id in unused}) == 1:
            return [*ids]  # a follow-up is about the one thing that the turn before it found
        return sorted(found) if len(found) <= _MOST_REFERENCES else []

    def look_ups(self, id: str) -> list[Call]:
        """The calls, not yet made, that could take just this identifier."""
        return [call for tool in self._finders if (call := self._look_up(tool, id))]

    def elsewhere(self) -> list[Call]:
        """Other tools' calls for an identifier that the last tool did not know."""
        last = self._facts[-1] if self._facts else None
        if not last or last.is_useful or len(last.call.args) != 1 or _PASSING.search(last.result):
            return []
        ((name, id),) = ((name, str(value)) for name, value in last.call.args.items())
        if last.is_empty and is_key(name):
            return []  # the thing exists, and has none of what was asked for
        refused = {n for f in self._facts for n, value in f.call.args.items() if value == id}
        calls = [call for call in self.look_ups(id) if refused.isdisjoint(call.args)]
        if any(holds(str(fact), id) for fact in self._facts if fact.is_useful):
            sure = (c for c in calls for argument in c.args if self.seen.is_confirmed(argument, id))
            return [*sure] * last.failed
        # In "order A-17", the user has said what it is.
        wording = self._turn.wording
        if id not in identifiers_in(wording) or holds(wording, f"{thing_of(name)} {id}"):
            return []
        if not any(is_identifier(argument) for call in calls for argument in call.args):
            calls += self.overviews()  # a list may show what the identifier belongs to
        named = [call for call in calls if holds(last.result, f"use {call.tool}")]
        return named or (calls if len(self._facts) <= MOST_FAILURES else [])

    def respelled(self, call: Call) -> Call | None:
        """The call with its identifiers as the last results spell them: GL-220 for gl220."""
        shown = identifiers_in(" ".join(f.readable for f in self._turn.latest if f.is_useful))
        spellings = {_bare(id): id for id in sorted(shown)}
        words = {k: v for k, v in call.args.items() if isinstance(v, str) and v not in shown}
        found = {k: spellings[_bare(v)] for k, v in words.items() if _bare(v) in spellings}
        return Call(call.tool, call.args | found) if found else None

    def explained(self) -> list[Call]:
        """The reads that failed for a word which the last results have in a record."""
        working = {fact.call.tool for fact in self._facts if fact.is_useful}
        records = [fact for fact in self._turn.latest if fact.is_useful]
        used = [value for fact in records for value in fact.call.args.values()]
        return [
            fact.call
            for fact in self._facts
            if fact.failed and fact.call.tool not in working and len(fact.call.args) == 1
            for word in fact.call.args.values()
            if word not in used and any(holds(record.readable, str(word)) for record in records)
        ]

    def confirmations(self, change: Call) -> list[Call]:
        """The reads that show a change's record, if its identifier or amounts are unsure."""
        seen = self.seen
        has_amount = any(type(value) in (int, float) for value in change.args.values())
        for name, value in ((k, v) for k, v in change.args.items() if isinstance(v, str)):
            if any(fact.call.args.get(name) == value for fact in self._all_facts):
                continue
            if not seen.is_found(value):
                is_due = bool(identifiers_in(value))
            else:
                is_unsure = has_amount or not seen.stands_alone(value)
                is_due = is_unsure and not seen.is_confirmed(name, value)
            reads = self.look_ups(value) if is_due else []
            if calls := [call for call in reads if name in call.args]:
                return calls
        return []

    def unfollowed(self) -> list[Call]:
        """The calls for the things that results name in a tool's own terms, such as `site: S2`."""
        calls: list[Call] = []
        for tool in self._finders:
            for name in required_of(tool)[:1]:
                ids = self.seen.labelled_for(name) | self.seen.labelled_for(tool.name)
                ids = {id for id in ids if is_key(name) or re.search(r"\d", id)}
                if len(ids) <= _MOST_FOLLOWED:
                    calls += filter(None, (self._look_up(tool, id) for id in sorted(ids)))
        return calls[:MOST_CALLS]

    def enabling(self, writes: Sequence[AnyTool]) -> list[Call]:
        """The reads that are about a thing whose identifier one of `writes` still lacks.

        The model would make do with a write that it can call, such as a new booking in place of
        a change to the existing one.
        """
        needed = (name for tool in writes for name in required_of(tool) if is_identifier(name))
        things = {thing_of(name) for name in needed if not self.seen.labelled_for(name)}
        things.discard("id")  # which says nothing of the thing, and is part of many words
        purposes = {tool.name: purpose_of(tool).lower() for tool in self._finders}
        about = {name for name, purpose in purposes.items() for thing in things if thing in purpose}
        return [call for call in self.unfollowed() if call.tool in about]

    def overviews(self) -> list[Call]:
        """The calls, not yet made, that need no argument."""
        calls = (Call(tool.name, {}) for tool in self._finders if not required_of(tool))
        return [call for call in calls if not was_made(call, self._all_facts)][:_MOST_FOLLOWED]

    def _look_up(self, tool: AnyTool, id: str) -> Call | None:
        name, *more = required_of(tool) or [""]
        if more or not (name and is_open(tool, name)) or self.seen.standing(name, id) != "seen":
            return None
        is_number = schema_of(tool, name).get("type") == "integer"
        if is_number and not id.isdecimal():
            return None
        call = Call(tool.name, {name: int(id) if is_number else id})
        return None if was_made(call, self._all_facts) else call


def _bare(id: str) -> str:
    """Without case, or any mark between its letters and its digits."""
    return re.sub(r"(?<=[a-z])[-_ ](?=\d)", "", id.lower())


def is_spent(tool: AnyTool, facts: Sequence[Fact]) -> bool:
    """Whether calling the tool again would only go in circles."""
    own = [fact for fact in facts if fact.call.tool == tool.name]
    failures = sum(fact.failed for fact in own)
    if len(own) > failures and not tool.schema.get("properties"):
        return True
    if argument_of(tool, "query") and len(own) >= MOST_SEARCHES:
        return True
    return failures >= MOST_FAILURES + bool(argument_of(tool, "code"))


def was_made(call: Call, facts: Sequence[Fact], writes: bool = False) -> bool:
    """Whether the call is a repeat. A read that failed in a way that may not last is none."""
    return any(
        (fact.call.tool, fact.call.args) == (call.tool, call.args)
        and (writes or not (fact.failed and _PASSING.search(fact.result)))
        for fact in facts
    )


def mended(fact: Fact, tool: AnyTool) -> Call | None:
    """A failed or fruitless call, put right as its outcome suggests. The model would repeat it."""
    args, error = fact.call.args, fact.result[:2000]
    if not fact.failed:
        return _with_fewer_words(fact.call, tool)
    # One name that was meant for two arguments, such as OWNER/PROJECT.
    for (before, _), (name, value) in pairwise(args.items()):
        parts = value.split("/") if type(value) is type(args[before]) is str else []
        if len(parts) == 2 and name in error and not is_path(name):
            return Call(tool.name, args | {before: parts[0], name: parts[1]})
    listed = "".join(re.split(r":|\bmean\b", error)[1:][-1:])
    items = [item.strip(" \n'\"`.?[]()") for item in re.split(r",|\bor\b|\n", listed)]
    for name, value in ((k, v) for k, v in args.items() if isinstance(v, str)):
        # A number without the letters that such identifiers start with.
        if value.isdecimal() and is_key(name) and (prefix := _PREFIX.search(error)):
            return Call(tool.name, args | {name: prefix[0] + value})
        # A word that the error spells otherwise, in a list of valid names.
        if not (is_identifier(name) or re.search(r"\d", value)):
            others = {item.lower(): item for item in items if item and item != value}
            within = [item for item in others if item in value.lower().split()]
            for like in get_close_matches(value.lower()[:100], others, 1, 0.7) or within:
                return Call(tool.name, args | {name: others[like]})
    return None


def _with_fewer_words(call: Call, tool: AnyTool) -> Call | None:
    """Many searches match only a piece of a name, so a phrase is cut down to the name in it."""
    for name, value in call.args.items():
        if isinstance(value, str) and " " in value and kind_of(tool, name) != "query":
            shorter = _NAME.search(value) or re.match(r".+(?= )", value)
            if shorter and shorter[0] != value:
                return Call(call.tool, call.args | {name: shorter[0]})
    return None
