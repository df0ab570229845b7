"""Sums, which a small model must not do in its head, and word problems."""

from __future__ import annotations

import re
from collections.abc import Sequence
from copy import copy

from thinkact.core.tool.definition import AnyTool
from thinkact.errors import ToolError
from thinkact.events import Call, Message
from thinkact.model import Reply
from thinkact.plumbing.figures import figures
from thinkact.tools.calculator import calculate

from .asking import Asker, Draft
from .examples import WORKING, WORKING_BEGUN
from .kinds import argument_of, is_calculator
from .prompt import Prompt
from .replying import ReplyWriter
from .sheet import Fact, Sheet

_SHORTEST_PROBLEM = 80
_WORKING_TOKENS = 700


class Arithmetic:
    """Serves one step.

    Attributes:
        calculator: The agent's, or else one whose sums are done here and shown in the thought.
        is_offered: Whether it is the agent's.
        is_only_tool: Whether the agent has no other.
    """

    def __init__(self, tools: Sequence[AnyTool], sheet: Sheet, writer: ReplyWriter) -> None:
        self._sheet, self._writer = sheet, writer
        offered, own = next(filter(is_calculator, tools), None), copy(calculate)
        own.name += "_here" * any(tool.name == own.name for tool in tools)
        self.calculator: AnyTool = offered or own
        self.is_offered = offered is not None
        self.is_only_tool = self.is_offered and len(tools) == 1

    def last_result(self) -> str:
        """What the last call gave, if it was a calculation of a number."""
        last = (f for f in self._sheet.turn.facts[-1:] if not (f.failed or f.result.isalpha()))
        return "".join(fact.result for fact in last if fact.call.tool == self.calculator.name)

    def is_word_problem(self) -> bool:
        text = self._sheet.turn.request
        fewest = 1 if self.is_only_tool else 2
        return len(text) >= _SHORTEST_PROBLEM and len([*figures(text)]) >= fewest

    def was_worked_out(self) -> bool:
        """Whether the only call so far was the last sum of a word problem."""
        tools = [fact.call.tool for fact in self._sheet.turn.facts]
        return tools == [self.calculator.name] and self.is_word_problem()

    async def work_out(self, asker: Asker) -> Reply:
        """Reason in a bare prompt, as tools and examples make that shorter and worse."""
        asked = [Message("user", f"{self._sheet.turn.text}\n{WORKING}")]
        working = Draft(asker, Prompt(system=self._sheet.instructions, messages=asked))
        await working.rest(WORKING_BEGUN, self._writer.think, max_tokens=_WORKING_TOKENS)
        self._writer.think("\n")
        if not self.is_offered:
            return await self._writer.answering(working, "\n\nIn short: ")
        lead = "\n\nTo check it, here is the last calculation, in numbers only: `"
        expression = re.split("[`=]", await working.line(lead, most=40))[0].strip()
        argument = argument_of(self.calculator, "arithmetic") or ""
        return self._writer.calling([Call(self.calculator.name, {argument: expression})])

    async def calculate_here(self, call: Call) -> None:
        try:
            fact = Fact(call, await calculate(**call.args))
        except ToolError as error:
            fact = Fact(call, str(error), failed=True)
        self._sheet.turn.facts.append(fact)
        self._writer.think(f"{call.args['expression']} = {fact.result}\n")
