"""Decides on a change afresh, by reasoning over the facts.

Following worked examples, a small model finds the right records but often misreads them: it takes
the wrong row or tool, or overlooks a condition. Asked to check its own proposal, it passes it. So
the proposal is not shown here, and only says that the time has come to decide.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from thinkact.core.tool.definition import AnyTool
from thinkact.errors import ToolError
from thinkact.events import Json
from thinkact.protocols.prompts import list_tools
from thinkact.tools.calculator import calculate

from .arguments import schema_for, write_arguments
from .asking import Asker, Draft
from .examples import DECIDING, WITH_CONDITION, WITHOUT_CONDITION
from .grounding import Seen
from .prompt import Write
from .sheet import Sheet

_ASK, _NO_CALL = "ask the user", "make no call"
_CONDITION = re.compile(
    r"(?i)\b(if|unless|only|provided|assuming|as long as|in case|when|whether|except|otherwise"
    r"|must|never|not|no|\w+n't|should|any\w*)\b"
)


class Decision(NamedTuple):
    """What the model has decided.

    Attributes:
        draft: Its reasoning and decision, from which an answer can go on.
        tool: The one to call, if any.
        arguments: Those of each call, still to be checked.
        asks: Whether it makes no call because something is missing or unclear.
    """

    draft: Draft
    tool: AnyTool | None = None
    arguments: Sequence[Json] = ()
    asks: bool = False


async def decide(
    asker: Asker, sheet: Sheet, seen: Seen, writes: Sequence[AnyTool], most: int, think: Write
) -> Decision:
    """`writes` are the tools that may make the change, and `most` is the most calls to make."""
    # Told to heed a condition where there is none, the model makes one up and refuses.
    has_condition = _CONDITION.search(f"{sheet.instructions} {sheet.turn.wording}")
    rules = f"{DECIDING} {WITH_CONDITION if has_condition else WITHOUT_CONDITION}"
    text = f"Tools:\n{list_tools(writes)}\n\n{sheet.with_request_last()}\n\n{rules}"
    draft = await asker.reason(sheet.instructions, text, think)
    calls = {f"call {tool.name}": tool for tool in writes}
    choice = await draft.choose("Decision: ", [*calls, _ASK, _NO_CALL])
    think(f"Decision: {choice}.\n")
    if not (tool := calls.get(choice)):
        return Decision(draft, asks=choice == _ASK)
    if not tool.schema.get("properties"):
        return Decision(draft, tool, [{}])
    schema, counts = schema_for(tool, writes=True, is_decided=True), range(1, most + 1)
    given = await write_arguments(draft, "\nArguments of each call: ", tool, schema, counts)
    for args in given:
        for name in (name for name, value in args.items() if seen.is_amount_unseen(value)):
            await _check_sum(name, args[name], draft, seen, think)
    return Decision(draft, tool, given)


async def _check_sum(name: str, amount: float, draft: Draft, seen: Seen, think: Write) -> None:
    """An amount from the model's head counts as seen if a sum of seen figures does give it."""
    lead = f"\nThe sum that gives {name}={amount}, in numbers only: `"
    expression = re.split("[`=]", await draft.line(lead, most=30))[0].strip()
    with suppress(ToolError, ValueError):
        if seen.backs_sum(expression):
            result = await calculate(expression=expression)
            think(f"{expression} = {result}\n")
            if round(float(result), 2) == round(amount, 2):
                seen.add(amount)
