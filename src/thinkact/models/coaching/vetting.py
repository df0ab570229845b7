"""Lets a proposed call through only if its arguments are backed by what the run has seen."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call, Json
from thinkact.plumbing.figures import figures
from thinkact.protocols.prompts import list_tools

from .grounding import UNKNOWN, Seen, thing_of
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
from .records import is_a_guess_among_several
from .sheet import Sheet, as_json

_ENGLISH = re.compile(r"(?i)\b(I|my|the|to|for|some|please|and|it|of|with|you|that|this)\b")
_RELATIVE_AMOUNT = (
    "more|less|fewer|by|extra|another|double|twice|half|both|couple|pair|all|full|max\\w*"
    "|hours?|weeks?|weekend|fortnight|months?|years?|until|through|\\w+day"
)
_WHEN = re.compile(
    r"(?i)day\b|tomorrow|tonight|week|month|year|hour|minute|noon|morning|evening|\d"
    r"|\b(now|more|extra|another|later|earlier|longer|(in|by) \w+ days)\b"
)
_TIME_OF_DAY = re.compile(r"(?i)noon|midday|midnight|hour|minute|\b(now|later|earlier)\b")
_IN_WORDS: dict[float, str] = {
    0: "no|without|free",
    7: "week",
    14: "fortnight|(two|2) weeks",
    24: "day",
    30: "month|half an hour",
    60: "hour",
    365: "year",
}
_DURATION = re.compile(r"(?i)seconds|minutes|hours|duration")
_SHARE = re.compile(r"(\d+(?:\.\d+)?) ?(?:%|per ?cent)")
_TAKES_SHARE = re.compile(r"(?i)percent|pct|%|rate|share|discount|level|brightness|volume|weight")
_SETS = re.compile(r"(?i)(set|change|update|adjust)s?\b")
_TARGET = re.compile(r"(?i)\b((?<!like )(?<!want )(?<!need )to|as|back|match\w*|what\w*)\b")
_MESSAGE = ("body", "message", "text")
_FILLER_LENGTH = 50
_PERSON = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")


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

    For a request that is not in English, the model's reasoning is all that there is.
    """
    if not _ENGLISH.search(request) and len(request.split()) > 3:
        return True
    if isinstance(value, int | float):
        hints = _RELATIVE_AMOUNT + "|off|mute|empty|out|no" * (value == 0) + "|an?" * (value == 1)
        in_cents = value >= 100 and re.search(r"\d", request)
        return bool(in_cents or re.search(rf"(?i)\b({hints})\b", request))
    if re.match(r"\d\d?:\d\d", str(value)):
        return bool(_TIME_OF_DAY.search(request) or any(figures(request)))
    if re.match(r"\d{4}-\d\d-\d\d", str(value)):
        return bool(_WHEN.search(request) or any(f.kind == "date" for f in figures(request)))
    return True


def _is_reworded(value: float, request: str) -> bool:
    """Whether the request gives this very number in another form: 22 as 22:00, or 7 as a week."""
    forms = filter(None, (rf"0?{value:g}:00", _IN_WORDS.get(value)))
    return bool(re.search(rf"(?i)\b({'|'.join(forms)})\b", request))


class Vetter:
    """Serves one decision.

    Args:
        finders: The tools that look things up.
        can_look: Whether an untried one could still find a value.
    """

    def __init__(
        self, sheet: Sheet, seen: Seen, finders: Sequence[AnyTool], can_look: bool
    ) -> None:
        self._sheet, self._seen, self.can_look = sheet, seen, can_look
        self._findable = list_tools(finders).lower()

    def without_guesses(self, tool: AnyTool, args: Json, writes: bool) -> Json:
        """An optional argument that was made up is better left at its default."""
        needed = required_of(tool)
        return {
            k: v for k, v in args.items() if k in needed or not self._is_guess(tool, k, v, writes)
        }

    def with_identifiers(self, tool: AnyTool, args: Json) -> Json:
        """Where a name or a part stands for an identifier, and it is clear for which, use that."""
        opened = (k for k, v in args.items() if isinstance(v, str) and is_open(tool, k))
        return args | {name: self._identifier_for(name, args[name]) for name in opened}

    def obstacle(self, tool: AnyTool, call: Call, writes: bool) -> Obstacle | None:
        """What stands in the way of a call."""
        unknown = []
        for name, value in call.args.items():
            if kind_of(tool, name) == "arithmetic" and not self._seen.backs_sum(str(value)):
                return lacking("the figures")
            if value == UNKNOWN or (is_open(tool, name) and self._lacks(tool, name, value, writes)):
                unknown.append(name)
        if writes and not unknown:
            unknown = self._made_up_texts(tool, call)
        if unknown:
            return lacking(*unknown)
        return self._doubt(tool, call, writes) or (self._guess(call) if writes else None)

    def _made_up_texts(self, tool: AnyTool, change: Call) -> list[str]:
        """Where nobody said what a message is to say, the model writes "Your message here".

        A longer text may have been composed to order, such as a poem or a program.
        """
        names = [name for name in change.args if kind_of(tool, name) == "text"]
        texts = " ".join(str(change.args[name]) for name in names)
        if not texts.strip():
            is_file = any(map(is_path, change.args))  # which may well be empty
            return [] if is_file else [n for n in names if n in _MESSAGE and n in required_of(tool)]
        return names if len(texts) <= _FILLER_LENGTH and self._is_unrelated(texts) else []

    def _identifier_for(self, name: str, value: str) -> str:
        seen = self._seen
        failed = [v for f in self._sheet.turn.facts if f.failed for v in f.call.args.values()]
        whole = seen.whole_of(value) if value.isdecimal() or value in failed else None
        if whole and whole not in failed:
            return whole
        is_name = (is_key(name) and " " in value) or value in failed
        is_unlike = seen.labelled_for(name) and not seen.looks_right(name, value)
        if (is_name or is_unlike) and not seen.is_confirmed(name, value):
            return seen.identifier_beside(name, value) or value
        return value

    def _guess(self, change: Call) -> Obstacle | None:
        said = " ".join(turn.wording for turn in (*self._sheet.earlier, self._sheet.turn))
        facts = [fact for fact in self._sheet.all_facts() if not fact.failed]
        for name, value in change.args.items():
            is_record = is_key(name) or self._seen.is_confirmed(name, str(value))
            if is_record and is_a_guess_among_several(str(value), said, facts):
                text = f"Nothing shows that {value} is the {name} that is meant."
                return Obstacle(text, name, needs_news=True)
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
            is_meant = _is_reworded(value, turn.wording)
            return not (is_meant or (writes and _is_hinted(value, turn.request)))
        if is_identifier(name) and self._seen.is_said(str(value)):
            return False  # a name, for which the identifier is then looked up
        return standing == "invented" or (standing == "inferred" and is_path(name))

    def _doubt(self, tool: AnyTool, call: Call, writes: bool) -> Obstacle | None:
        """The user's word for a thing is often not what a tool calls it, so that is looked up."""
        seen = self._seen
        for name, value in call.args.items() if self.can_look else ():
            if not isinstance(value, str) or not is_open(tool, name):
                continue
            is_word, is_new = not re.search(r"[\d@]", value), not seen.is_found(value)
            is_doubted = is_word and (
                (is_key(name) and " " in value) or (is_identifier(name) and is_new)
            )
            if writes and not seen.is_confirmed(name, value):
                is_first = not self._sheet.turn.facts and name in required_of(tool)
                is_record = is_key(name) or thing_of(name) in self._findable
                is_doubted |= is_word and is_new and is_first
                is_doubted |= is_record and not seen.looks_right(name, value)
            elif not writes and name in required_of(tool):
                is_derived = is_key(name) and seen.standing(name, value) == "inferred"
                is_doubted |= is_word and (is_derived or self._is_unrelated(value))
            if is_doubted:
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
            is_misread = self._is_bare_share(tool, value) or self._is_unasked_setting(tool, value)
            return writes and (is_unseen or is_misread)
        if standing == "seen":
            return False
        text = str(value)
        # A code or number may be spaced otherwise than it was said, but does not follow from words.
        is_code = writes and is_key(name) and re.search(r"\d|.{4}", text)
        is_name = (
            (is_key(name) and text.islower()) or name.endswith("name") or _PERSON.fullmatch(text)
        )
        is_made_up = isinstance(value, str) and (writes or is_name) and self._is_unrelated(text)
        return is_path(name) or bool(is_code and not seen.spells(value)) or bool(is_made_up)

    def _is_bare_share(self, tool: AnyTool, value: float) -> bool:
        """Whether the amount is just the percentage that was asked for, where none is taken."""
        shares = [float(share) for share in _SHARE.findall(self._sheet.turn.request)]
        is_bare = any(value in (share, share / 100) for share in shares)
        is_result = any(fact.result == f"{value:g}" for fact in self._sheet.turn.facts)
        return is_bare and not (is_result or _TAKES_SHARE.search(as_json(tool.schema)))

    def _is_unasked_setting(self, tool: AnyTool, value: float) -> bool:
        """Whether an order to set something names no value. The model would take a record's."""
        request = self._sheet.turn.request
        is_said = any(Decimal(str(value)) in figure.keys for figure in figures(self._sheet.said()))
        is_given = is_said or _TARGET.search(request) or _is_hinted(value, request)
        return bool(_SETS.match(purpose_of(tool))) and not is_given

    def _is_unrelated(self, text: str) -> bool:
        """Whether it is words, none of which has been seen. A short one may be a code for one."""
        words = re.findall(r"[^\W\d_]{4,}", text)
        in_full = self._sheet.turn.in_full.lower()
        return bool(words) and not any(
            self._seen.spells(word[:4]) or word[:4].lower() in in_full for word in words
        )
