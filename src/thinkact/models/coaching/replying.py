"""Streams a step's thought and answer, and puts them together as the protocol's reply."""

from __future__ import annotations

import re

from thinkact.events import Call, Discard, TextDelta, ThoughtDelta
from thinkact.model import Emit, RawCall, Reply, Request

from .asking import Draft

# In a thought, these would be read as the start of a call or of the answer.
_LABEL = re.compile(r"(?i)\b(thought|action|observation|answer)(\W{0,3}):")


class ReplyWriter:
    """`answer` is the last one that was written."""

    def __init__(self, request: Request, emit: Emit) -> None:
        self._request, self._emit = request, emit
        self._thought = self.answer = ""

    def think(self, piece: str) -> None:
        self._thought += piece
        if piece:
            self._emit(ThoughtDelta(piece))

    def calling(self, calls: list[Call]) -> Reply:
        return Reply(self._safe_thought(), [RawCall(call.tool, call.args) for call in calls])

    async def answering(self, draft: Draft, lead: str, begun: str = "", form: str = "") -> Reply:
        """Have the model write the answer after `lead`. The draft already ends with `begun`.

        With `form`, it is one line that fits that regular expression.
        """
        self._begin(begun)
        reply = await draft.rest(
            lead, lambda piece: self._emit(TextDelta(piece)), schema=self._request.output, line=form
        )
        return self._ended(begun + reply.text, reply.cut)

    def saying(self, answer: str) -> Reply:
        """Answer in fixed words."""
        self._begin(answer)
        return self._ended(answer)

    def withdraw_answer(self) -> None:
        self._emit(Discard())

    def _begin(self, text: str) -> None:
        if opening := "Answer: " * (self._request.protocol == "text") + text:
            self._emit(TextDelta(opening))

    def _ended(self, answer: str, cut: bool = False) -> Reply:
        self.answer, thought = answer.strip(), self._safe_thought()
        if self._request.protocol != "text":
            return Reply(self.answer, reasoning=thought, cut=cut)
        return Reply(f"Thought: {thought}\n" * bool(thought) + f"Answer: {self.answer}", cut=cut)

    def _safe_thought(self) -> str:
        return _LABEL.sub(r"\1\2,", self._thought).strip()
