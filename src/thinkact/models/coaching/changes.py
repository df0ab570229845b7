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
from thinkact.events import Call, Json
from thinkact.protocols.prompts import list_tools
from thinkact.tools.calculator import calculate

from .arguments import schema_for, write_arguments
from .asking import Asker, Draft
from .examples import CONDITIONS, DECIDING, FORBIDDEN, UNMET, WITH_CONDITION, WITHOUT_CONDITION
from .grounding import Seen
from .prompt import Write
from .relevance import helps
from .sheet import Sheet

JOINS_ORDERS = re.compile(r"(?i)\b(and|then|also|plus|too|as well|instead)\b|[&;\n]")
_ASK, _NO_CALL = "ask the user", "no call"
_PROHIBITION = re.compile(r"(?i)\b(never|only|must|unless|do not|don.t)\b")
"""The model finds a condition in any language, but often overlooks one that is put as a ban."""
_QUOTED_OR_NONE = r"(none|\x22[^\n]+)"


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
    asker: Asker,
    sheet: Sheet,
    seen: Seen,
    writes: Sequence[AnyTool],
    proposed: Sequence[Call],
    think: Write,
) -> Decision:
    """`writes` may make the change. It takes no more calls than were `proposed`, or else one."""
    rules = f"{DECIDING} {await _what_to_heed(asker, sheet)}"
    text = f"Tools:\n{list_tools(writes)}\n\n{sheet.with_request_last()}\n\n{rules}"
    draft = await asker.reason(sheet.instructions, text, think)
    calls = {f"call {tool.name}": tool for tool in writes}
    choice = await draft.choose("Decision: ", [*calls, _ASK, _NO_CALL])
    tool = calls.get(choice)
    if tool and not any(call.tool == tool.name for call in proposed):
        is_one_order = not JOINS_ORDERS.search(sheet.turn.clearest)
        rival = calls.get(f"call {proposed[0].tool}") if proposed and is_one_order else None
        # Where a change cannot be made, the model may make another, such as a rejection.
        if not await helps(asker, tool, sheet.turn, think):
            tool, choice, draft.text = None, _NO_CALL, f"Decision: {_NO_CALL}"
        elif rival and await helps(asker, rival, sheet.turn, think):
            tool, choice, draft.text = None, _ASK, f"Decision: {_ASK} which change is meant"
    think(f"Decision: {choice}.\n")
    if not tool:
        return Decision(draft, asks=choice == _ASK)
    if not tool.schema.get("properties"):
        return Decision(draft, tool, [{}])
    schema = schema_for(tool, writes=True, is_decided=True)
    counts = range(1, max(len(proposed), 1) + 1)
    given = await write_arguments(draft, "\nArguments of each call: ", tool, schema, counts)
    for args in given:
        for name in (name for name, value in args.items() if seen.is_amount_unseen(value)):
            await _check_sum(name, args[name], draft, seen, think)
    return Decision(draft, tool, given)


async def _what_to_heed(asker: Asker, sheet: Sheet) -> str:
    """Told to heed a condition where there is none, the model makes one up and refuses."""
    texts = {UNMET: sheet.turn.request, FORBIDDEN: sheet.instructions}
    grounds = [ground for ground, text in texts.items() if await _sets_condition(asker, text)]
    return WITH_CONDITION.format(", or if ".join(grounds)) if grounds else WITHOUT_CONDITION


async def _sets_condition(asker: Asker, text: str) -> bool:
    if not text:
        return False
    if _PROHIBITION.search(text):
        return True
    draft = asker.draft(CONDITIONS, f"Text: {text}", recurs=True)
    return await draft.line("Condition: ", most=2, form=_QUOTED_OR_NONE) != "none"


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
