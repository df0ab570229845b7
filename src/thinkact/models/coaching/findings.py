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
_NOT_FOUND = re.compile(
    r"(?i)\bnot (?:\w+ly )?"
    r"(given|mention|in the facts|specif|provide|stated|known|listed|f[io]u?nd)"
    r"|\bno (?:\w+ )?(information|article|result|match)"
)
_YES_OR_NO = re.compile(r"(?i)(do|does|did|is|are|was|were|has|have)\b")


def reports_a_lack(turn: Turn, finding: str) -> bool:
    """Whether the finding says that facts are missing."""
    return bool(_NOT_FOUND.search(finding)) and not _denies_question(turn, finding)


def _denies_question(turn: Turn, finding: str) -> bool:
    """To "Is it listed?", "It is not listed" is an answer, though it reads like a lack of facts."""
    words = [verb or noun for verb, noun in _NOT_FOUND.findall(finding.lower())]
    question = turn.clearest.lower()
    return bool(words and _YES_OR_NO.match(question) and all(word in question for word in words))


async def falls_short(asker: Asker, turn: Turn, finding: str) -> bool:
    """Whether the finding lacks what was asked for. Beside the facts, the model misses that."""
    question = turn.clearest[-_QUESTION_LENGTH:]
    draft = asker.draft(SUFFICING, f"Question: {question}\nNote: {finding}")
    await draft.line("Asked for: ", most=8)
    given = await draft.line("\nThe note gives: ", most=5)
    # A word of the question answers it only if that offers a choice.
    is_echo = len(given) > len("yes") and holds(question, given) and not holds(question, "or")
    return is_echo or given.startswith("nothing")


def needs_thought(turn: Turn, tools: Sequence[AnyTool], finding: str) -> bool:
    """Whether a quick answer is likely to be wrong: after a long search, or from comparing."""
    if _denies_question(turn, finding):
        return True  # the model may have overlooked the thing
    if any(argument_of(tool, "query") or argument_of(tool, "code") for tool in tools):
        return False  # their results are long to read again, and are no lists of records
    rows = sum(len(fact.lines()) for fact in turn.latest)
    compares = rows >= _MANY_ROWS and re.search(rf"(?i)\b({SUPERLATIVE})\b", turn.wording)
    return bool(compares) or turn.steps >= _MANY_STEPS
