"""One step of a small model, as a few small decisions.

1. Sort the user's message (`sorting.py`): a question, an order to change something, or small talk.
2. Say what the results give, and what is still to do.
3. Choose the next calls (`choosing.py`) and check their arguments (`vetting.py`), or else answer
   (`answering.py`).
"""

from __future__ import annotations

import re
from itertools import takewhile

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call, TextDelta
from thinkact.model import Emit, Reply, Request
from thinkact.protocols.prompts import list_tools

from .answering import Answerer
from .arithmetic import Arithmetic
from .asking import Asker, CutShort, Draft
from .choosing import PATIENT_STEPS, Chooser
from .diagnosis import SURVEY, for_whole_list, untried_readers
from .effects import may_write
from .examples import ACTING
from .findings import falls_short, needs_thought, reports_a_lack
from .grounding import Seen, holds
from .kinds import can_only_read
from .prompt import Complete, Prompt
from .replying import ReplyWriter
from .sheet import Sheet
from .sorting import Sorter

MOST_STEPS = 10
"""Steps with calls for one message. A small model that needs more has lost its way."""
_OWN_CALCULATIONS = 3
_NOTHING = "nothing."
_SOMETHING = r"[a-mo-z][^\n]*"
"""What is to do, in any words but those that begin as `_NOTHING` does."""
_WHOLE_LINE = r"[^ \n][^\n]*[^: \n]"
"""After a colon, the model would go on with a list on further lines."""
_CLAUSE_END = re.compile(r"(?<=[.!?] )|(?<=, )(?=\D)")
_LACKS_FIGURES = "The figures are not all given."


async def coach(request: Request, emit: Emit, complete: Complete, window: int | None) -> Reply:
    """The reply to a request, made with a model's `complete`. `window` is its size in tokens."""
    asker = Asker(complete, window)
    if request.tools:
        try:
            reply = await _Step(request, emit, asker).reply()
        except CutShort:
            reply = Reply(cut=True)
    else:
        prompt = Prompt(system=request.system, messages=request.messages, schema=request.output)
        reply = await asker.ask(prompt, lambda piece: emit(TextDelta(piece)))
    reply.usage = asker.usage
    return reply


class _Step:
    def __init__(self, request: Request, emit: Emit, asker: Asker) -> None:
        self._asker, self._sheet = asker, Sheet(request)
        self._writer = ReplyWriter(request, emit)
        self._think = self._writer.think
        self._sorter = Sorter(asker, self._sheet, self._think)
        self._answerer = Answerer(request, self._sheet, asker, self._writer, self._sorter)
        self._sums = Arithmetic(request.tools, self._sheet, self._writer)
        self._may_call = not request.must_answer and self._sheet.turn.steps < MOST_STEPS
        self._tools, self._writes = [*request.tools], list[AnyTool]()
        self._is_diagnosis = False

    async def reply(self) -> Reply:
        kind, sums = await self._sorter.kind(), self._sums
        if not self._sheet.turn.facts:
            if self._may_call and sums.is_only_tool and sums.is_word_problem():
                return await sums.work_out(self._asker)
            if kind == "small talk" or not self._may_call:
                return await self._answerer.chat()
        self._is_diagnosis = kind == "diagnosis"
        await self._set_offer(is_order=kind == "order")
        for _ in range(_OWN_CALCULATIONS):
            outcome = await self._decide()
            if isinstance(outcome, Reply):
                return outcome
            if sums.is_offered or outcome[0].tool != sums.calculator.name:
                return self._writer.calling(outcome)
            await sums.calculate_here(outcome[0])
        return await self._conclude()

    async def _set_offer(self, is_order: bool) -> None:
        """Tools that change something are on offer only for an order."""
        writes = [tool for tool in self._tools if await may_write(tool, self._asker)]
        if is_order:
            self._writes = writes
        else:
            self._tools = [t for t in self._tools if t not in writes or can_only_read(t)]
        self._tools += [self._sums.calculator] * (not self._sums.is_offered)

    async def _decide(self) -> Reply | list[Call]:
        if not self._may_call or (self._sums.was_worked_out() and not self._writes):
            return await self._conclude()
        tools = self._tools
        if not (self._sums.is_offered or self._sheet.has_material() or self._writes):
            tools = tools[:-1]  # the model would prefer our calculator to a tool made for the sum
        chooser = Chooser(self._asker, self._sheet, tools, self._writes, self._think)
        if calls := chooser.corrections():
            self._think("The call failed, and the error shows how to put it right.\n")
            return calls
        if calls := await chooser.elsewhere(self._draft()) or await chooser.again(self._draft()):
            return calls
        if self._is_diagnosis and (outcome := await self._survey(chooser)):
            return outcome
        draft = self._draft()
        finding, is_enough = await self._find(draft) if self._sheet.has_material() else ("", False)
        found = draft.text
        to_do = await self._to_do(draft, may_end=is_enough)
        if not to_do:
            if not self._done() and (calls := await chooser.follow(self._draft(), finding)):
                return calls
            may_lack = self._is_from_results() and chooser.can_look
            is_short = may_lack and await falls_short(self._asker, self._sheet.turn, finding)
            if not is_short and (reply := await self._answer(draft)):
                return reply
            draft.text = f"{found} That is not what was asked for."
            to_do = await self._to_do(draft, may_end=False)
        self._think(f"To do: {to_do}\n")
        return await self._act(draft, chooser, finding)

    async def _survey(self, chooser: Chooser) -> Reply | list[Call] | None:
        """For a fault, first see what there is and then its details, and only then judge."""
        turn, draft = self._sheet.turn, self._draft()
        readers = untried_readers(self._tools, turn.facts)
        if not readers:
            return await self._answerer.explain() if len(turn.latest) > 1 else None
        if turn.steps >= len(SURVEY):
            return None
        draft.add(SURVEY[turn.steps])
        self._think(f"{draft.text}\n")
        calls = await chooser.calls(draft, among=readers)
        return calls and for_whole_list(calls, turn.facts)

    async def _act(self, draft: Draft, chooser: Chooser, finding: str) -> Reply | list[Call]:
        """Do what the draft says is to do, or else give up."""
        calls, sums = await chooser.calls(draft), self._sums
        is_bare_question = not (self._sheet.has_material() or self._writes)
        is_sum = all(call.tool == sums.calculator.name for call in calls)
        if is_bare_question and is_sum and sums.is_word_problem():
            return await sums.work_out(self._asker)
        if finding and not (calls or self._writes):
            calls = await chooser.follow(self._draft(), finding)
        if not calls and self._is_undone():
            calls = await chooser.reconsider(self._draft())
        decision = chooser.decision
        is_declined = bool(decision and not (decision.tool or decision.asks))
        if not (calls or is_declined or self._done()):
            calls = chooser.last_resort()
        if calls:
            return for_whole_list(calls, self._sheet.turn.facts) if self._is_diagnosis else calls
        if is_bare_question and not chooser.obstacle:
            return await self._answerer.chat()
        if (
            self._is_diagnosis
            and self._sheet.turn.facts
            and (reply := await self._answerer.explain())
        ):
            return reply
        if decision and not decision.tool:
            return await self._answerer.instead_of_change(decision, self._is_undone())
        is_lost = not self._writes and any(fact.is_useful for fact in self._sheet.turn.facts)
        if is_lost and (reply := await self._answerer.reasoned()):
            return reply
        lacked = chooser.obstacle.argument if chooser.obstacle else ""
        return await self._answerer.give_up(draft, self._is_undone(), self._done(), lacked)

    async def _conclude(self) -> Reply:
        """End with no further call."""
        draft = self._draft()
        await self._find(draft)
        found = draft.text
        if not self._is_undone() and (reply := await self._answer(draft)):
            return reply
        draft.text = found
        return await self._answerer.give_up(draft, self._is_undone(), self._done())

    async def _answer(self, draft: Draft) -> Reply | None:
        draft.add(f"\nTo do: {_NOTHING}")
        reply = await self._answerer.explain() if self._is_diagnosis else None
        if self._is_from_results() and needs_thought(self._sheet.turn, self._tools, draft.text):
            reply = await self._answerer.reasoned()
        return reply or await self._answerer.answer(draft, bool(self._done()))

    def _is_from_results(self) -> bool:
        """Whether the answer is to a plain question, and is to be read off the last results."""
        is_plain = not (self._writes or self._is_diagnosis or self._sums.last_result())
        turn = self._sheet.turn
        # That there is no such thing as the user's identifier is an answer.
        refused = (str(v) for fact in turn.latest if fact.failed for v in fact.call.args.values())
        is_refusal = any(re.search(r"\d", v) and holds(turn.wording, v) for v in refused)
        return is_plain and bool(turn.latest) and not is_refusal

    def _draft(self) -> Draft:
        setting = f"{self._sheet.setting()}Tools:\n{list_tools(self._tools)}\n\n"
        return self._asker.draft(ACTING, str(self._sheet), setting)

    async def _find(self, draft: Draft) -> tuple[str, bool]:
        """What the facts give, up to any figure that they do not, and whether it may be enough."""
        done = self._done()
        begun = f"I have done {done}. " if done else ""
        if result := self._sums.last_result():
            finding = f"{begun}The calculation gives {result}."
        else:
            finding = begun + await draft.line(f"Found: {begun}", form=_WHOLE_LINE)
        seen, clauses = Seen(self._sheet), _CLAUSE_END.split(finding)
        backed = "".join(takewhile(lambda clause: not seen.unseen_figures(clause), clauses))
        draft.text = f"Found: {re.sub(',$', '.', backed.strip()) or _LACKS_FIGURES}"
        self._think(f"{draft.text}\n")
        turn = self._sheet.turn
        lacks = not done and turn.steps < PATIENT_STEPS and reports_a_lack(turn, backed)
        return backed, backed == finding and not (lacks or self._is_undone())

    async def _to_do(self, draft: Draft, may_end: bool) -> str:
        """What is still to do, or "" for nothing."""
        form = f"({_SOMETHING}{'|nothing[.]' * may_end})"
        to_do = await draft.line("\nTo do: " if draft.text else "To do: ", most=40, form=form)
        return "" if may_end and to_do == _NOTHING else to_do or _NOTHING

    def _done(self) -> str:
        """The changes that have been made for the order."""
        called = {fact.call.tool for fact in self._sheet.turn.facts if not fact.failed}
        return " and ".join(tool.name for tool in self._writes if tool.name in called)

    def _is_undone(self) -> bool:
        return bool(self._writes) and not self._done()
