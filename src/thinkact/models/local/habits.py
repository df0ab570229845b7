"""What is decided for a small model, because it decides it badly: when to search, and to stop."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ...events import Message
from ...model import Request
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


def narrowed(request: Request) -> Request:
    """The request without the document search, once more searching is unlikely to help."""
    steps = _this_run(request)
    if sum(any(call.tool == SEARCH for call in step.calls) for step in steps) < MOST_SEARCHES:
        return request
    others = tuple(tool for tool in request.tools if tool.name != SEARCH)
    return replace(request, tools=others) if others else replace(request, must_answer=True)


def _this_run(request: Request) -> Sequence[Message]:
    return request.history[-2 * request.step :] if request.step else ()
