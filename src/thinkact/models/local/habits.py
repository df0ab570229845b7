"""What is decided for a small model, because it decides it badly: when to search, and to stop."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from ...model import Request
from ...protocols.grammar import Manner, grammar_for
from ...protocols.prompts import SEARCHING

SEARCH = "search_documents"
MOST_SEARCHES = 3
_LONGEST_QUERY = 500


def first_search(request: Request) -> str | None:
    """A reply that searches the documents for the question, if that is the step to take.

    Left to itself, the model often answers from memory, or searches for too little.
    """
    tool = next((tool for tool in request.tools if tool.name == SEARCH), None)
    if request.step or request.must_answer or not tool or tool.schema.get("required") != ["query"]:
        return None
    text = " ".join(request.history[-1].text.split())
    # What follows the last question mark says how to answer, and would only blur the search.
    query = (text[: text.rfind("?") + 1] or text)[-_LONGEST_QUERY:]
    args = msgspec.json.encode({"query": query}).decode()
    if request.protocol == "json":
        return f'{{"tool_name": "{SEARCH}", "tool_args": {args}}}'
    return f"Thought: {SEARCHING}\nAction: {SEARCH}: {args}\nPAUSE"


def guided_grammar(request: Request) -> str:
    """The grammar for this step, narrowed to what is worth doing at this point of the run."""
    if not request.tools:
        return grammar_for(request)
    steps = request.history[-2 * request.step :] if request.step else ()
    searches = sum(any(call.tool == SEARCH for call in step.calls) for step in steps)
    manner: Manner = "free"
    if searches >= MOST_SEARCHES:
        manner, others = "closing", tuple(tool for tool in request.tools if tool.name != SEARCH)
        request = replace(request, tools=others) if others else replace(request, must_answer=True)
    elif request.step == searches == 1:
        manner = "acting"
    elif not request.step:
        manner = "working" if any(t.name == "calculate" for t in request.tools) else "weighing"
    return grammar_for(request, manner)
