"""What is decided for a small model, which decides it badly: when to search, reason or stop."""

from __future__ import annotations

import re

from msgspec.structs import replace

from ...events import Message
from ...model import Request
from ...protocols.grammar import grammar_for
from ...protocols.prompts import describe
from .grounding import grounded

SEARCH = "search_documents"
MOST_SEARCHES = 3
_FACTLESS = {"calculate", "current_time"}
_SMALL_TALK = re.compile(
    r"(?i)(\W*\b(hi|hello|hey|there|thanks|thank you|a lot|that helps|great|ok|okay|bye"
    r"|good (morning|afternoon|evening|night)|(how|who) are you)\b){1,5}\W*"
)
_SUM = re.compile(r"\d\s*(?:[+*/^×÷%]|- )")
_WANTS_FIGURE = re.compile(
    r"(?i)\bhow (much|many|long)\b|\b(total|cost|price|sum|average|difference|percent|times|root"
    r"|(year|month|week|hour)ly|daily|annual)|\b\d{1,3}\b"
)
_SHORTEST_PROBLEM = 15
_QUANTITY = re.compile(
    r"\d[\d.,]*|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|dozen|half|twice|third)",
    re.IGNORECASE,
)
_WORK_IT_OUT = 'First work it out step by step, explaining each step, and end with "Answer:".'


def guided_grammar(request: Request) -> str:
    """The grammar for this step, narrowed to what is worth doing at this point of the run."""
    names = {tool.name for tool in request.tools}
    if not names:
        return grammar_for(request)
    request = grounded(request)
    if request.step:
        steps = request.history[-2 * request.step :]
        if sum(any(call.tool == SEARCH for call in step.calls) for step in steps) >= MOST_SEARCHES:
            # Denied only its search, the model would do idle sums instead.
            done = names <= {SEARCH, *_FACTLESS}
            request = replace(request, must_answer=True) if done else _without(request, SEARCH)
        seen = {observation.tool for observation in request.history[-1].observations}
        question = request.history[max(-2 * request.step - 1, -len(request.history))].text
        if seen and "calculate" in names - seen and _WANTS_FIGURE.search(question):
            # It would hand back a rate or a part that it has just read as if it were the total.
            return grammar_for(request, "reckoning")
        return grammar_for(request, "reading" if seen else "free")
    text = request.history[-1].text
    if _SMALL_TALK.fullmatch(text):
        return grammar_for(request)
    if SEARCH in names:
        # It would answer from memory, or calculate with figures that it made up.
        offered = request if _SUM.search(text) else _without(request, "calculate")
        return grammar_for(offered, "acting")
    if _is_word_problem(request):
        return grammar_for(request, "working")
    # An encyclopedia fits most questions, and yet the model rarely judges it the closest tool.
    return grammar_for(request, "free" if "wikipedia" in names else "weighing")


def scratchpad(request: Request) -> Request | None:
    """A bare request in which to work a word problem out, if no tool could add a fact to it.

    The format, the tools and the examples all make the model's reasoning shorter and worse.
    """
    if (
        request.protocol != "text"
        or request.must_answer
        or len(request.history) != 1
        or not {tool.name for tool in request.tools} <= _FACTLESS
        or not _is_word_problem(request)
    ):
        return None
    asked = Message("user", f"{request.history[0].text}\n{_WORK_IT_OUT}")
    system = request.system.replace(describe("text", request.tools), "").strip()
    return Request(system=system, messages=[asked])


def _is_word_problem(request: Request) -> bool:
    text = request.history[-1].text
    return (
        any(tool.name == "calculate" for tool in request.tools)
        and len(text.split()) >= _SHORTEST_PROBLEM
        and len(_QUANTITY.findall(text)) >= 2
    )


def _without(request: Request, name: str) -> Request:
    return replace(request, tools=tuple(tool for tool in request.tools if tool.name != name))
