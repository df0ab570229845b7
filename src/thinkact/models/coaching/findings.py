"""Judges whether what the model has found can be given as the answer straight away."""

from __future__ import annotations

import re
from collections.abc import Sequence

from thinkact.core.tool.definition import AnyTool

from .asking import Asker
from .examples import SUFFICING
from .grounding import holds
from .kinds import argument_of
from .records import SUPERLATIVE
from .sheet import Turn

_QUESTION_LENGTH = 400
_MANY_STEPS = 4
_MANY_ROWS = 3
_IF_MENTIONED = re.compile(r"(?i)(does|do|did|is|are|was|were)\b[^?]{0,200}\b(mention|specif)")


def asks_if_mentioned(turn: Turn) -> bool:
    """For such a question, "it is not mentioned" is an answer, and no sign that facts lack."""
    return bool(_IF_MENTIONED.match(turn.clearest))


async def falls_short(asker: Asker, turn: Turn, finding: str) -> bool:
    """Whether the finding lacks what was asked for. Beside the facts, the model misses that."""
    question = turn.clearest[-_QUESTION_LENGTH:]
    draft = asker.draft(SUFFICING, f"Question: {question}\nNote: {finding}")
    await draft.line("Asked for: ", most=8)
    given = await draft.line("\nThe note gives: ", most=5)
    # A word of the question answers it only if that offers a choice.
    is_echo = len(given) > len("yes") and holds(question, given) and not holds(question, "or")
    return is_echo or given.startswith("nothing")


def needs_thought(turn: Turn, tools: Sequence[AnyTool]) -> bool:
    """Whether a quick answer is likely to be wrong: after a long search, or from comparing."""
    if asks_if_mentioned(turn):
        return True
    if any(argument_of(tool, "query") or argument_of(tool, "code") for tool in tools):
        return False  # their results are long to read again, and are no lists of records
    rows = sum(len(fact.lines()) for fact in turn.latest)
    compares = rows >= _MANY_ROWS and re.search(rf"(?i)\b({SUPERLATIVE})\b", turn.wording)
    return bool(compares) or turn.steps >= _MANY_STEPS
