"""Lets a proposed call through only if its arguments are backed by what the run has seen."""

from __future__ import annotations

import re
from typing import NamedTuple

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call, Json
from thinkact.plumbing.figures import figures

from .asking import Asker
from .changes import changes_nothing, is_a_guess_among_several
from .examples import CHECKING
from .grounding import UNKNOWN, Seen
from .kinds import (
    is_identifier,
    is_key,
    is_open,
    is_path,
    kind_of,
    purpose_of,
    required_of,
    schema_of,
)
from .sheet import Sheet, as_json, written

_SHARE = re.compile(r"(\d+(?:\.\d+)?) ?(?:%|per ?cent)")
_ENGLISH = re.compile(r"(?i)\b(I|my|the|to|for|some|please|and|it|of|with|you|that|this)\b")
_RELATIVE_AMOUNT = (
    "more|less|fewer|by|extra|another|double|twice|half|both|couple|pair|all|full|max\\w*"
    "|hours?|weeks?|weekend|fortnight|months?|years?|until|through|\\w+day"
)
_WHEN = re.compile(
    r"(?i)day\b|tomorrow|tonight|\bnow\b|week|month|year|hour|minute|noon|morning|evening|\d"
)
_DURATION = re.compile(r"(?i)seconds|minutes|hours|duration")
_TAKES_SHARE = re.compile(r"(?i)percent|pct|%|rate|discount|level|brightness|volume")


class Obstacle(NamedTuple):
    """Why a call cannot be made.

    Attributes:
        text: The reason, for the model and the trace.
        argument: The one whose value is lacking, if that is the reason.
        is_doubt: Whether the value will do after all, if no tool finds a better one.
        needs_news: Whether only a tool that is still untried can help.
    """

    text: str
    argument: str = ""
    is_doubt: bool = False
    needs_news: bool = False


def lacking(*arguments: str) -> Obstacle:
    return Obstacle(f"That needs {' and '.join(arguments)}, which I must find first.", arguments[0])


def _is_hinted(value: object, request: str) -> bool:
    """Whether the request has words from which a number or date could follow.

    The model's own check passes a plausible guess too readily, but is all there is for a request
    that is not in English.
    """
    if not _ENGLISH.search(request) and len(request.split()) > 3:
        return True
    if isinstance(value, int | float):
        hints = _RELATIVE_AMOUNT + "|off|mute|empty|out|no" * (value == 0) + "|an?" * (value == 1)
        in_cents = value >= 100 and re.search(r"\d", request)
        return bool(in_cents or re.search(rf"(?i)\b({hints})\b", request))
    if re.match(r"\d{4}-\d\d-\d\d|\d\d?:\d\d", str(value)):
        return bool(_WHEN.search(request) or any(f.kind == "date" for f in figures(request)))
    return True


class Vetter:
    """`can_look` is whether an untried tool could still find a value."""

    def __init__(self, asker: Asker, sheet: Sheet, seen: Seen, can_look: bool) -> None:
        self._asker, self._sheet, self._seen, self.can_look = asker, sheet, seen, can_look

    def without_guesses(self, tool: AnyTool, args: Json, writes: bool) -> Json:
        """An optional argument that was made up is better left at its default."""
        needed = required_of(tool)
        return {
            k: v for k, v in args.items() if k in needed or not self._is_guess(tool, k, v, writes)
        }

    def with_identifiers(self, tool: AnyTool, args: Json) -> Json:
        """Where a read has a name for an identifier, and a result shows whose it is, use that."""
        failed = [v for f in self._sheet.turn.facts if f.failed for v in f.call.args.values()]
        keys = (k for k, v in args.items() if isinstance(v, str) and is_open(tool, k) and is_key(k))
        named = (key for key in keys if " " in args[key] or args[key] in failed)
        return args | {k: self._seen.identifier_beside(k, args[k]) or args[k] for k in named}

    async def obstacle(
        self, tool: AnyTool, call: Call, writes: bool, count: int
    ) -> Obstacle | None:
        """What stands in the way of a call, which is one of `count` to the tool."""
        seen, unknown, doubtful = self._seen, [], []
        for name, value in call.args.items():
            if kind_of(tool, name) == "arithmetic" and not seen.backs_sum(str(value)):
                return lacking("the figures")
            if value == UNKNOWN or (is_open(tool, name) and self._lacks(tool, name, value, writes)):
                unknown.append(name)
            elif is_open(tool, name) and not self._is_quoted(value):
                is_word = isinstance(value, str) and not re.search(r"\d", value)
                is_inferred = seen.standing(name, value) == "inferred" and name in required_of(tool)
                doubtful += [name] * (writes or (is_word and is_inferred))
        if unknown:
            return lacking(*unknown)
        if found := self._doubt(tool, call, writes) or (writes and self._fault_of(tool, call)):
            return found
        if not (writes or doubtful):
            return None
        proposed = f'Proposed: {written(call)}, to "{purpose_of(tool)}"'
        proposed += f"\nIt is one of {count} calls, and the others do the rest." * (count > 1)
        return await self._ask_model(proposed, call, writes, doubtful)

    def _fault_of(self, tool: AnyTool, call: Call) -> Obstacle | None:
        """Of a change whose values have all been seen."""
        said = " ".join(turn.wording for turn in (*self._sheet.earlier, self._sheet.turn))
        facts = [fact for fact in self._sheet.all_facts() if not fact.failed]
        for name, value in call.args.items():
            if is_key(name) and is_a_guess_among_several(str(value), said, facts):
                text = f"Nothing shows that {value} is the {name} that is meant."
                return Obstacle(text, name, needs_news=True)
        if name := changes_nothing(tool, call, said, facts):
            return Obstacle(f"That is the old {name}. I must find the new one first.", name)
        return None

    def _is_guess(self, tool: AnyTool, name: str, value: object, writes: bool) -> bool:
        turn, schema = self._sheet.turn, schema_of(tool, name)
        if value in (None, UNKNOWN):
            return True
        if not is_open(tool, name):
            # A filter that nobody asked for would hide rows.
            is_filter = isinstance(value, str) and kind_of(tool, name) == "seen" and not writes
            said = turn.wording.lower()
            return (
                is_filter
                and schema.get("default", "") is None
                and str(value)[:4].lower() not in said
            )
        standing = self._seen.standing(name, value)
        if writes and value == schema.get("default") and not self._seen.is_said(str(value)):
            return True
        if standing == "inferred" and isinstance(value, int | float):
            return not (writes and _is_hinted(value, turn.request))
        if is_identifier(name) and self._seen.is_said(str(value)):
            return False  # a name, for which the identifier is then looked up
        return standing == "invented" or (standing == "inferred" and is_path(name))

    def _doubt(self, tool: AnyTool, call: Call, writes: bool) -> Obstacle | None:
        """The user's word for a thing is often not what a tool calls it, so that is looked up."""
        for name, value in call.args.items() if self.can_look else ():
            if not isinstance(value, str) or not is_open(tool, name) or re.search(r"[\d@]", value):
                continue
            is_new = not self._seen.is_found(value)
            is_first_write = writes and not self._sheet.turn.facts and name in required_of(tool)
            needs_key = is_identifier(name) or (is_key(name) and writes)
            if (is_key(name) and " " in value) or (is_new and (is_first_write or needs_key)):
                return lacking(name)._replace(is_doubt=True, needs_news=True)
        return None

    def _lacks(self, tool: AnyTool, name: str, value: object, writes: bool) -> bool:
        seen = self._seen
        standing = seen.standing(name, value)
        if standing == "invented":
            return True
        if writes and standing == "inferred" and not _is_hinted(value, self._sheet.turn.request):
            return True
        if isinstance(value, int | float):
            # A length of time may have been said in another unit.
            is_unseen = seen.is_amount_unseen(value) and not _DURATION.search(name)
            return writes and (is_unseen or self._needs_sum(tool, name, value))
        # A code or number may be spaced otherwise than it was said, but does not follow from words.
        is_code = writes and is_key(name) and re.search(r"\d", str(value))
        return standing == "inferred" and (
            is_path(name) or bool(is_code and not seen.spells(value))
        )

    def _needs_sum(self, tool: AnyTool, name: str, value: float) -> bool:
        """Whether a share was asked for, and the amount is that share's number or its base."""
        shares = [float(share) for share in _SHARE.findall(self._sheet.turn.request)]
        if not shares or is_identifier(name) or _TAKES_SHARE.search(as_json(tool.schema)):
            return False
        results = [fact.result for fact in self._sheet.turn.facts]
        is_result = any(re.fullmatch(r"\d+(\.\d+)?", r) and float(r) == value for r in results)
        return value in shares or not (is_result or self._seen.is_said(f"{value:g}"))

    def _is_quoted(self, value: object) -> bool:
        """Whether it is an identifier that the user spelled out."""
        return (
            isinstance(value, str)
            and self._seen.is_said(value)
            and bool(re.search(r"[\d@/]", value))
        )

    async def _ask_model(
        self, proposed: str, call: Call, writes: bool, doubtful: list[str]
    ) -> Obstacle | None:
        """Have the model, in a prompt of its own, say where each doubtful value comes from."""
        text = f"{self._sheet.without_reminder()}\n{proposed}"
        draft = self._asker.draft(CHECKING, text, self._sheet.setting())
        if writes:
            wanted = await draft.line("The user wants: ", most=40)
            if not await draft.agrees("\nIs this the change that the user wants now? "):
                return Obstacle(f"The user wants {wanted}")
            draft.add("\n")
        for name in doubtful:
            lead = f"{name}={as_json(call.args[name])} is "
            reason = await draft.line(lead, most=40)
            if not await draft.agrees("\nRight? "):
                return Obstacle(f"{lead}{reason}", name)
            draft.add("\n")
        return None
