"""The ways in which a step can end without a call."""

from __future__ import annotations

import re
from collections.abc import Sequence

from thinkact.events import Message
from thinkact.model import Reply, Request

from .asking import Asker, Draft
from .changes import Decision
from .examples import CHATTING, CONCLUDING, EXPLAINING
from .grounding import Seen
from .prompt import Prompt
from .replying import ReplyWriter
from .sheet import Sheet
from .sorting import Sorter

_UNCHANGED = "Nothing has been changed."
_ABOUT_USER = ("You", "Your")
"""The model would go on in the user's voice: "I have 13 days left"."""
_DONE = ("I",)
"""The model would hide its change: "That is already paid"."""
_NOT_DONE = ("I have not", "I could not")
"""The model would claim the change, or promise it for later."""
_AT_LENGTH = " in a few sentences"
_QUESTION = r"[^ \n\x22][^\n?？]*[?？]"
_LINE_NUMBER = re.compile(r"^\s*\d+[\t:|] ?")
_ERROR = re.compile(
    r"(?i)error|exception|fatal|panic|severe|crit|fail(ed|ure)|denied|refused|killed|cannot"
    r"|\b[45]\d\d\b"
)
_QUOTED_LENGTHS = range(12, 300)
_MOST_QUOTABLE = 300
_FIRST_PERSON = re.compile(r"\b(do|did|have|am) I\b|^\S+ (is|are|was|were) my\b")


class Answerer:
    """A method returns None if its answer had a figure that nothing backs, and was withdrawn."""

    def __init__(
        self, request: Request, sheet: Sheet, asker: Asker, writer: ReplyWriter, sorter: Sorter
    ) -> None:
        self._request, self._sheet, self._asker = request, sheet, asker
        self._writer, self._sorter = writer, sorter

    async def answer(self, draft: Draft, has_changed: bool) -> Reply | None:
        """Answer from what the draft has found."""
        about_user = bool(_FIRST_PERSON.search(self._sheet.turn.clearest))
        openings = _DONE if has_changed else _ABOUT_USER if about_user else ()
        return self._if_backed(await self._write(draft, openings))

    async def explain(self) -> Reply | None:
        """Name a fault's cause, in a bare prompt, as examples make that shorter and worse."""
        manner = await self._sorter.manner() or _AT_LENGTH
        asked = Message("user", f"{self._sheet}\n\n{EXPLAINING} Answer{manner}.")
        draft = Draft(self._asker, Prompt(system=self._sheet.instructions, messages=[asked]))
        if manner != _AT_LENGTH or self._request.output:
            return self._if_backed(await self._writer.answering(draft, ""))
        return self._if_backed(await self._writer.answering(draft, "", await self._quote(draft)))

    async def reasoned(self) -> Reply | None:
        """Answer after thinking the facts through."""
        text = f"{self._sheet.with_request_last()}\n\n{CONCLUDING}"
        draft = await self._asker.reason(self._sheet.instructions, text, self._writer.think)
        return self._if_backed(await self._write(draft))

    async def give_up(self, draft: Draft, is_undone: bool, done: str, lacked: str = "") -> Reply:
        """Ask the user for the value that is `lacked`, or else say what could be found.

        `is_undone` is whether a change was ordered and none has been made. `done` names those made.
        """
        # The model would report what it had meant to do next as done too.
        partly_done = f"That is not done. I have done only {done}."
        notes = [partly_done] if done else [_UNCHANGED] * is_undone
        facts = self._sheet.turn.facts
        if lacked and (is_undone or not facts):
            notes.append(f"I ask the user for {lacked}.")
        elif facts and not any(fact.is_useful for fact in facts):
            notes.append("I say that I could not find it.")
        self._writer.think(" ".join(notes))
        draft.add(f"\n{' '.join(notes)}" if notes else "")
        before = draft.text
        openings = _DONE if done else _NOT_DONE if is_undone and not lacked else ()
        if reply := self._if_backed(await self._write(draft, openings)):
            return reply
        draft.text = f"{before}\nI say that I could not find it out."
        return self._if_backed(await self._write(draft)) or self._writer.saying(
            "I could not find it out." + f" {_UNCHANGED}" * is_undone
        )

    async def instead_of_change(self, decision: Decision, is_undone: bool) -> Reply:
        """Ask what is unclear about a change, or say why it is not made."""
        draft, manner = decision.draft, await self._sorter.manner()
        draft.add(f".\n{_UNCHANGED}" if is_undone else ".")
        if self._request.output:
            return await self._write(draft)
        lead, form = ("question", _QUESTION) if decision.asks else ("reply", "")
        before = draft.text
        for rule in ("", ", with no numbers"):
            draft.text = f"{before}\nMy {lead} to the user{manner}{rule}: "
            if reply := self._if_backed(await self._writer.answering(draft, "", form=form)):
                return reply
        return self._writer.saying(_UNCHANGED if is_undone else "I have changed nothing more.")

    async def chat(self) -> Reply:
        """Answer without tools, in the model's own way."""
        sheet = self._sheet
        abilities = "\n".join(f"- {t.description[:120] or t.name}" for t in self._request.tools)
        system = f"{sheet.instructions}\n\nWhen asked, you can:\n{abilities}\n\n{CHATTING}".strip()
        messages = []
        for turn in sheet.earlier:
            messages += [Message("user", turn.text), Message("assistant", turn.answer)]
        messages.append(Message("user", sheet.turn.text))
        prompt = Prompt(system=system, messages=messages)
        return await self._writer.answering(Draft(self._asker, prompt), "")

    async def _quote(self, draft: Draft) -> str:
        """If results show an error, begin with it, so that evidence precedes the cause."""
        lines = (line for fact in self._sheet.turn.facts for line in fact.lines())
        quotable = dict.fromkeys(_LINE_NUMBER.sub("", line).strip() for line in lines)
        choices = [f"{line}`" for line in quotable if len(line) in _QUOTED_LENGTHS]
        if any(map(_ERROR.search, choices)):
            await draft.choose("The last error is `", choices[-_MOST_QUOTABLE:])
            draft.add(". What bears on it:")
        return draft.text

    async def _write(self, draft: Draft, openings: Sequence[str] = ()) -> Reply:
        """An answer in English begins with one of `openings`, and any other follows such a one."""
        if self._request.output:
            return await self._writer.answering(draft, "\nAnswer as JSON: ")
        manner = await self._sorter.manner()
        if openings and not manner:
            begun = await draft.choose("\nAnswer: ", openings)
            return await self._writer.answering(draft, "", begun)
        if openings and self._sorter.language != "English":
            await draft.line("\nAnswer: ", form=rf"({'|'.join(openings)}) [^\n]+")
        return await self._writer.answering(draft, f"\nAnswer{manner}: ")

    def _if_backed(self, reply: Reply) -> Reply | None:
        if self._request.output or not Seen(self._sheet).unseen_figures(self._writer.answer):
            return reply
        self._writer.withdraw_answer()
        return None
