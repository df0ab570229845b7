"""Checks on a proposed change that the model's own check, which passes too much, would miss."""

from __future__ import annotations

import re
from collections.abc import Sequence

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call
from thinkact.plumbing.figures import figures

from .grounding import holds, identifiers_in
from .kinds import is_key, purpose_of
from .sheet import Fact, as_json

_BY_COMPARISON = re.compile(
    r"(?i)\b(\w{3,}est|most|least|first|second|third|last|next|previous|older|newer|cheaper|other"
    r"|current|all|both|each|every|any|one of|\w*day|tomorrow|tonight|over|under|than)\b"
)
_FLAG = re.compile(r"(\w+): (?:true|false|null)\b")
_SETS = re.compile(r"(?i)(set|change|update|edit|adjust)s?\b")
_SEVERAL_CHANGES = re.compile(r"(?i)\b(and|then|also|plus|too|as well|instead)\b|[&;\n]")


def is_a_guess_among_several(value: str, request: str, facts: Sequence[Fact]) -> bool:
    """Whether results give it only in lists, with nothing of the request that sets it apart."""
    is_dated = any(figure.kind == "date" for figure in figures(request))
    if holds(request, value) or is_dated or _BY_COMPARISON.search(request):
        return False
    every_row = [row for fact in facts for row in fact.lines()]
    lists = [[row for row in fact.lines() if _has_one_like(row, value)] for fact in facts]
    own = [(row, rows) for rows in lists for row in rows if holds(row, value)]
    return bool(own) and not any(_is_meant(row, rows, every_row, request) for row, rows in own)


def changes_nothing(tool: AnyTool, call: Call, request: str, facts: Sequence[Fact]) -> str:
    """An argument of a call that would only set a record's values to what they already are."""
    keys = [str(value) for name, value in call.args.items() if is_key(name)][:1]
    values = {
        name: value if isinstance(value, str) else as_json(value).removesuffix(".0")
        for name, value in call.args.items()
        if str(value) not in keys
    }
    if not (_SETS.match(purpose_of(tool)) and keys and values):
        return ""
    about = (f for f in facts if not f.failed and f.call.tool != tool.name)
    rows = [row for f in about for row in f.lines() if holds(f"{f.call.args} {row}", keys[0])]
    is_old = all(
        not holds(request, value) and any(holds(row, f"{name}: {value}") for row in rows)
        for name, value in values.items()
    )
    return next(iter(values)) if is_old else ""


def orders_several(request: str) -> bool:
    """Whether the request could order a change of another kind after the first."""
    return bool(_SEVERAL_CHANGES.search(request))


def _has_one_like(row: str, value: str) -> bool:
    """Whether it has an identifier that differs from `value` at most in its digits."""
    form = re.sub(r"\d+", "0", value)
    return any(re.sub(r"\d+", "0", other) == form for other in identifiers_in(row))


def _is_meant(row: str, rows: list[str], every_row: list[str], request: str) -> bool:
    """Whether the row, with what other results say of the things in it, has a word of its own."""
    others = {other: identifiers_in(other) for other in set(every_row).difference(rows)}

    def words_of(row: str) -> set[str]:
        own = identifiers_in(row)
        linked = (other for other, theirs in others.items() if own & theirs)
        return _stems(" ".join([row, *linked]))

    if len(rows) == 1 or any(flag[:5].lower() in request.lower() for flag in _FLAG.findall(row)):
        return True
    common = set.intersection(*map(words_of, rows))
    return bool((words_of(row) - common) & _stems(request))


def _stems(text: str) -> set[str]:
    """Of the words, without the labels of fields."""
    return {word[:4] for word in re.findall(r"\b(?:\w{3,}|\d+)\b(?!: )", text.lower())} - {"the"}
