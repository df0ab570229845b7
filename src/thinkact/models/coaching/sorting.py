"""Decides what the user's message is, and in what manner it is to be answered."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

from .asking import Asker, Draft
from .examples import LENGTHS, SORTING
from .grounding import Seen, holds, identifiers_in
from .prompt import Write
from .sheet import Sheet

Kind: TypeAlias = Literal["question", "order", "diagnosis", "small talk", "reply"]

_KINDS: dict[str, Kind] = {
    "information": "question",
    "an action": "order",
    "the cause of a fault": "diagnosis",
    "to chat": "small talk",
    "to supply a detail": "reply",
}
_SORTED_LENGTH = 600
_RESTATED_LENGTH = 200
_IN_FULL = "The request is: "
_BARE_VALUE = re.compile(r"(?=.*\d)[^?？]{1,30}")
_WHY_FAULT = re.compile(r"(?i)why (is|are|does|do)\b[^?]{0,200}\b(fail|crash|down\b|broke)")
"""A fault that lasts. The model takes this for a plain question if more words follow it."""
_ON_LENGTH = re.compile(
    r"(?i)\b(short answer|only|just|alone|bare|words?|sentences?|nothing else)\b"
)


class Sorter:
    """Call `kind` first. No tool's result is shown here, so none can pass for an order.

    Attributes:
        language: That of the user's message, by its English name.
    """

    def __init__(self, asker: Asker, sheet: Sheet, think: Write) -> None:
        self._asker, self._sheet, self._think = asker, sheet, think
        self.language = "English"

    async def kind(self) -> Kind:
        """A reply to a question is joined to the request before it, and takes that one's kind."""
        sheet = self._sheet
        was_asked = bool(sheet.earlier and re.search("[?？]", sheet.earlier[-1].answer))
        wishes = [*_KINDS][: None if was_asked else -1]
        if re.search(r"\d", sheet.turn.request):
            wishes.remove("to chat")
        kind, draft = await self._sort(wishes)
        if kind == "reply" or (was_asked and _BARE_VALUE.fullmatch(sheet.turn.request)):
            kind, _ = await self._sort([*_KINDS][:3], sheet.earlier[-1].request)
            sheet.join_last_turns()
        elif kind == "question" and not sheet.earlier and _WHY_FAULT.match(sheet.turn.request):
            kind = "diagnosis"
        elif kind != "small talk" and (sheet.earlier or self.language != "English"):
            await self._restate(draft)
            if kind == "question" and sheet.earlier and sheet.turn.in_full.endswith("."):
                language = self.language
                kind, _ = await self._sort([*_KINDS][:2], sheet.turn.in_full)
                self.language = language
        return kind

    async def manner(self) -> str:
        """What follows the word "Answer": " in German", " in a few words", or nothing."""
        # Each text is asked of alone, as the model overlooks a rule that stands beside a question.
        last_rule = self._sheet.instructions.rpartition("\n")[2]
        for text in filter(_ON_LENGTH.search, (last_rule, self._sheet.turn.request)):
            if await self._asker.draft(LENGTHS, f"Text: {_ends_of(text)}").agrees("Such a rule: "):
                return " in a few words"
        return "" if self.language == "English" else f" in {self.language}"

    async def _sort(self, wishes: list[str], message: str = "") -> tuple[Kind, Draft]:
        """Sort `message` alone, or else the last one together with the turn before it."""
        lines = [f"Message: {_ends_of(message or self._sheet.turn.request)}"]
        for turn in () if message else self._sheet.earlier[-1:]:
            lines[:0] = f"Before: {_ends_of(turn.request)}", f"Answer: {_ends_of(turn.answer)}"
        draft = self._asker.draft(SORTING, "\n".join(lines), recurs=True)
        self.language = await draft.line("Language: ", most=4)
        return _KINDS[await draft.choose("\nThe user wants ", wishes)], draft

    async def _restate(self, draft: Draft) -> None:
        """It is written once, in the turn's first thought, from which later steps take it."""
        turn = self._sheet.turn
        if turn.first_thought.startswith(_IN_FULL):
            turn.in_full = turn.first_thought.removeprefix(_IN_FULL).partition("\n")[0]
        elif not turn.facts and len(turn.request) <= _RESTATED_LENGTH:
            in_full = await draft.line("\nIn full: ", most=60)
            is_whole = all(holds(in_full, id) for id in identifiers_in(turn.request))
            # A date in another language is not recognised, so it would always seem new.
            is_translated = self.language != "English"
            if is_whole and (is_translated or not Seen(self._sheet).has_new_figure(in_full)):
                turn.in_full = in_full
                self._think(f"{_IN_FULL}{in_full}\n")


def _ends_of(text: str) -> str:
    half = _SORTED_LENGTH // 2
    return text if len(text) <= _SORTED_LENGTH else f"{text[:half]} [...] {text[-half:]}"
