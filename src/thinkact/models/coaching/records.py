"""Tells whether a request singles out one of several records, so that a change is no guess."""

from __future__ import annotations

import re
from collections.abc import Sequence

from thinkact.plumbing.figures import figures

from .grounding import form_of, holds, identifiers_in
from .sheet import Fact

SUPERLATIVE = r"(?!request|interest|suggest|manifest)\w{3,}est|most|least|first|last"
_BY_COMPARISON = re.compile(
    rf"(?i)\b({SUPERLATIVE}|second|third|next|previous|older|newer|cheaper|other|current|all|both"
    r"|each|every|any|one of|\w*day|tomorrow|tonight|over|under|than)\b"
)
_FLAG = re.compile(r"(\w+): (?:true|false|null)\b")


def is_a_guess_among_several(value: str, request: str, facts: Sequence[Fact]) -> bool:
    """Whether results give it only in lists, with nothing of the request that sets it apart."""
    is_dated = any(figure.kind == "date" for figure in figures(request))
    if holds(request, value) or is_dated or _BY_COMPARISON.search(request):
        return False
    every_row = [row for fact in facts for row in fact.lines()]
    lists = [[row for row in fact.lines() if _has_one_like(row, value)] for fact in facts]
    own = [(row, rows) for rows in lists for row in rows if holds(row, value)]
    return bool(own) and not any(_is_meant(row, rows, every_row, request) for row, rows in own)


def _has_one_like(row: str, value: str) -> bool:
    """Whether it has an identifier that differs from `value` at most in its digits."""
    return form_of(value) in map(form_of, identifiers_in(row))


def _is_meant(row: str, rows: list[str], every_row: list[str], request: str) -> bool:
    """Whether the row, with what other results say of the things in it, has a word of its own."""
    if len(rows) == 1 or any(flag[:5].lower() in request.lower() for flag in _FLAG.findall(row)):
        return True
    others = {other: identifiers_in(other) for other in set(every_row).difference(rows)}

    def words_of(row: str) -> set[str]:
        own = identifiers_in(row)
        linked = (other for other, theirs in others.items() if own & theirs)
        return _stems(" ".join([row, *linked]))

    common = set.intersection(*map(words_of, rows))
    return bool((words_of(row) - common) & _stems(request))


def _stems(text: str) -> set[str]:
    """Of the words, without the labels of fields."""
    return {word[:4] for word in re.findall(r"\b(?:\w{3,}|\d+)\b(?!: )", text.lower())} - {"the"}
