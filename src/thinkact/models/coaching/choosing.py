"""Chooses a step's calls: a tool, then its arguments, and another tool if they cannot be had."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call, Json

from .arguments import ANY_NUMBER, schema_for, write_arguments
from .asking import Asker, Draft
from .changes import JOINS_ORDERS, Decision, decide
from .grounding import identifiers_in
from .kinds import argument_of, is_calculator, is_identifier, is_key, only_reads, required_of
from .leads import Leads, is_spent, mended, was_made
from .prompt import Write
from .queries import with_query
from .relevance import helps
from .sheet import Sheet
from .vetting import Obstacle, Vetter, lacking

PATIENT_STEPS = 4
"""Until then, the model may not give up while a tool is untried."""
_TRIES = 4
_REMINDER_LENGTH = 300
_NONE = "none"
_REPEATED = Obstacle("")
_REFUSED = re.compile(r"^(A person denied|Not allowed:)|unknown whether it took effect")
_SEVERAL_CHANGES = re.compile(rf"{JOINS_ORDERS.pattern}|\w\. \w")
_TO_DO = re.compile(r"(?m)^To do: (?:find |look up )?(.+?)\.?$")
_SUBJECTS = ("the user's own data or systems", "general knowledge")


class Chooser:
    """Serves one decision.

    Args:
        tools: Those on offer.
        writes: Those of them that make the change which the user ordered.
        think: Takes what is to go into the step's thought.

    Attributes:
        obstacle: Why a change could not be made, or else the first call, if it could not.
        can_look: Whether an untried tool could still find something.
        decision: What the model decided about a change, if it came to that.
    """

    def __init__(
        self,
        asker: Asker,
        sheet: Sheet,
        tools: Sequence[AnyTool],
        writes: Sequence[AnyTool],
        think: Write,
    ) -> None:
        self._asker, self._sheet, self._writes, self._think = asker, sheet, writes, think
        self._facts = sheet.turn.facts
        self._tools = [tool for tool in tools if not is_spent(tool, self._facts)]
        self._reads = [tool for tool in self._tools if tool not in writes]
        self._finders = [tool for tool in self._reads if not is_calculator(tool)]
        self._is_only_tool = sum(not is_calculator(tool) for tool in tools) == 1
        self._leads = Leads(sheet, tools, self._finders)
        lost_a_step = any(fact.failed for fact in self._facts)
        self._is_early = sheet.turn.steps < PATIENT_STEPS + lost_a_step
        self._untried = [*filter(self._leads.is_untried, self._finders)] if self._is_early else []
        self.can_look = bool(self._untried)
        self._vetter = Vetter(sheet, self._leads.seen, self._finders, self.can_look)
        self.obstacle: Obstacle | None = None
        self.decision: Decision | None = None

    async def calls(self, draft: Draft, among: Sequence[AnyTool] = ()) -> list[Call]:
        """The calls for what the draft says is to do. With none, it ends by saying so.

        With `among`, only those tools are on offer, and the model must try one.
        """
        self._tools = [tool for tool in self._tools if tool in self._reads or self._may_use(tool)]
        offer = {tool.name: tool for tool in self._tools if not among or tool in among}
        before = draft.text
        calls = await self._first_possible(draft, offer, insist=bool(among))
        if not calls and self.obstacle and self.obstacle.is_doubt and not self.decision:
            # No tool can find a better value, so the doubted one has to do.
            self._vetter.can_look, self.obstacle, draft.text = False, None, before
            offer = {tool.name: tool for tool in self._tools}
            calls = await self._first_possible(draft, offer, insist=False)
        return calls

    def _may_use(self, write: AnyTool) -> bool:
        if any(fact.failed and _REFUSED.search(fact.result) for fact in self._facts):
            return False  # another way to make the change would go against a person's decision
        made = {f.call.tool for f in self._facts if not f.failed}
        is_first = made.isdisjoint(tool.name for tool in self._writes)
        is_several = _SEVERAL_CHANGES.search(self._sheet.turn.clearest)
        return bool(is_first or is_several or write.name in made)

    def corrections(self) -> list[Call]:
        """Reads that came to nothing, as far as their errors or later results put them right."""
        tools = {tool.name: tool for tool in self._finders if not argument_of(tool, "code")}
        calls, working = [], {fact.call.tool for fact in self._facts if fact.is_useful}
        for fact in (f for f in self._facts if f.call.tool in tools and not f.is_useful):
            name, is_latest = fact.call.tool, fact in self._sheet.turn.latest
            if call := mended(fact, tools[name]) if is_latest else self._leads.respelled(fact.call):
                calls.append(call)
            elif fact.failed and name not in working and not re.search(r"\d", str(fact.call.args)):
                calls.append(Call(name, self._vetter.with_identifiers(tools[name], fact.call.args)))
        made = [(fact.call.tool, fact.call.args) for fact in self._facts]
        return [call for call in calls if (call.tool, call.args) not in made]

    async def elsewhere(self, draft: Draft) -> list[Call]:
        """A call for the user's identifier, after the tool that it was given to did not know it."""
        if not (calls := self._leads.elsewhere()):
            return []
        return await self._look_up(draft, "Found: That was not the right tool.", calls)

    async def again(self, draft: Draft) -> list[Call]:
        """A failed read with another value, which the model would not think of trying."""
        failed = self._leads.explained()
        if not (tool := next((t for t in self._finders for c in failed if t.name == c.tool), None)):
            return []
        own = [call.args for call in failed if call.tool == tool.name]
        words = " and ".join(str(word) for args in own for word in args.values())
        to_do = f"To do: take the {next(iter(own[0]))} of {words} from the last result."
        draft.text = f"{to_do}\nTool: {tool.name}"
        calls, _ = await self._calls_to(tool, draft)
        self._think(f"{to_do}\n" * bool(calls))
        return calls

    async def follow(self, draft: Draft, finding: str) -> list[Call]:
        """Calls that look up the things which the results give only by their identifiers."""
        calls, seen = [], self._leads.seen
        for id in self._leads.references(finding) if self._is_early else ():
            possible = self._leads.look_ups(id)
            if seen.heads_a_record(id):  # its record is in view, so only a sure tool will do
                names = ((call, name) for call in possible for name in call.args)
                possible = [c for c, n in names if is_identifier(n) or seen.is_confirmed(n, id)]
            is_sure = any(is_key(name) for call in possible for name in call.args)
            calls += await self._look_up(draft, f"Found: {finding.strip()}", possible, is_sure)
        return calls

    async def reconsider(self, draft: Draft) -> list[Call]:
        """Decide on an order for which the model has proposed no change, though it could.

        With no facts to decide on, look up what the order names.
        """
        if self.decision or self.obstacle or not any(t in self._writes for t in self._tools):
            return []
        if not self._facts:
            named = sorted(identifiers_in(self._sheet.turn.clearest))[:1]
            return await self._look_up(draft, "", [*chain(*map(self._leads.look_ups, named))])
        calls, obstacle = await self._decide(proposed=[])
        self.obstacle = obstacle if obstacle.argument else None
        return calls

    def last_resort(self) -> list[Call]:
        """What is left to look up before giving up."""
        lack = self.obstacle
        is_findable = not lack or lack.needs_news or is_key(lack.argument)
        if not (self._is_early and is_findable):
            return []
        calls = self._leads.unfollowed()
        if lack and self._writes:
            calls += self._leads.overviews()
        self._think("To do: look up what the results refer to.\n" * bool(calls))
        return calls

    async def _look_up(
        self, draft: Draft, found: str, calls: list[Call], is_sure: bool = True
    ) -> list[Call]:
        """The one of several tools' calls for an identifier that the model picks, if any."""
        if not (offer := {call.tool: call for call in calls}):
            return []
        to_do = f"To do: look up {next(iter(calls[0].args.values()), 'what there is')}."
        draft.text = f"{found}\n{to_do}".strip()
        call = offer.get(await draft.choose("\nTool: ", [*offer, *[_NONE] * (not is_sure)]))
        self._think(f"{to_do}\n" * bool(call))
        return [call] if call else []

    async def _first_possible(
        self, draft: Draft, offer: dict[str, AnyTool], insist: bool
    ) -> list[Call]:
        """With `insist`, giving up is not among the choices while a tool is untried."""
        for _ in range(_TRIES):
            before = draft.text
            if not (tool := await self._choose_tool(draft, offer, insist)):
                return []
            del offer[tool.name]
            calls, obstacle = await self._calls_to(tool, draft)
            if tool in self._writes and calls and not only_reads(tool, calls):
                calls, obstacle = await self._change(draft, calls)
                offer = {name: other for name, other in offer.items() if other in self._reads}
            elif (self._writes and self.obstacle) or (not calls and obstacle is _REPEATED):
                # The model keeps to the first of several records, and overlooks the others.
                others = self._leads.unfollowed()
                calls += [c for c in others if c.tool == tool.name and c not in calls]
            if calls or (self.decision and not obstacle.argument and tool in self._writes):
                return calls
            if obstacle is _REPEATED:
                draft.text = before + self._reminder_of(tool)
                continue
            if not self.obstacle or tool in self._writes:
                self.obstacle = obstacle
            draft.add(f"\n{obstacle.text}")
            self._think(f"{tool.name}: {obstacle.text}\n")
            if obstacle.argument:  # what one change lacks, another must not make up for
                useful = self._untried if obstacle.needs_news else self._reads
                offer = {name: tool for name, tool in offer.items() if tool in useful}
            insist = obstacle.is_doubt or is_key(obstacle.argument) or not self._facts
        draft.add(f"\nTool: {_NONE}")
        return []

    async def _change(self, draft: Draft, proposed: list[Call]) -> tuple[list[Call], Obstacle]:
        """What is done in place of a proposed change: a look at its record, or what is decided."""
        if self._is_early and (reads := self._leads.confirmations(proposed[0])):
            return await self._look_up(draft, "", reads), _REPEATED
        if self._is_early and (reads := self._leads.enabling(self._writes)):
            self._think("To do: look up what another change would need.\n")
            return reads, _REPEATED
        return await self._decide(proposed)

    async def _decide(self, proposed: list[Call]) -> tuple[list[Call], Obstacle]:
        writes = [tool for tool in self._tools if tool in self._writes]
        self.decision = await decide(
            self._asker, self._sheet, self._leads.seen, writes, proposed, self._think
        )
        _, tool, arguments, _ = self.decision
        return self._vetted(tool, arguments) if tool else ([], _REPEATED)

    def _reminder_of(self, tool: AnyTool) -> str:
        """A model that wants to repeat a call has often overlooked what that gave."""
        own = [fact for fact in self._facts if fact.call.tool == tool.name]
        is_short = len(own) == 1 and not own[0].failed and len(own[0].result) <= _REMINDER_LENGTH
        return f"\nThat is done, and gave: {' '.join(own[0].lines())}" if is_short else ""

    async def _choose_tool(
        self, draft: Draft, offer: dict[str, AnyTool], insist: bool
    ) -> AnyTool | None:
        sheet, before = self._sheet, draft.text
        is_blank = not sheet.has_material()
        finders = [name for name, tool in offer.items() if tool in self._untried]
        searches = [name for name in finders if argument_of(offer[name], "query")]
        if is_blank and searches:  # or the model answers from memory what it could search for
            return offer[await draft.choose("\nTool: ", [*offer])]
        if insist and finders and not (is_blank and self._is_only_tool):
            usable = [n for n, t in offer.items() if self._facts or not is_calculator(t)]
            return offer[await draft.choose("\nTool: ", usable)]
        tool = offer.get(await draft.choose("\nTool: ", [*offer, _NONE]))
        if tool and is_blank and self._is_only_tool and not is_calculator(tool):
            # The model would use an only tool for anything on the same subject.
            if argument_of(tool, "code") or await helps(self._asker, tool, sheet.turn, self._think):
                return tool
            return None
        has_tried = sheet.turn.steps > 1 and not self._facts[-1].failed
        if tool or self.obstacle or has_tried or not finders or self._is_only_tool:
            return tool
        # Several tools may together give what none does alone, and a read in vain does no harm.
        if self._facts or await draft.choose("\nIt is about ", _SUBJECTS) == _SUBJECTS[0]:
            draft.text = before
            return offer[await draft.choose("\nTool: ", finders)]
        return None

    async def _calls_to(self, tool: AnyTool, draft: Draft) -> tuple[list[Call], Obstacle]:
        """The model's calls to a tool that may be made, and what stands in the way of others."""
        if unknown := self._leads.unknown_identifiers(tool):
            return [], lacking(*unknown)
        calls, obstacle = self._vetted(tool, await self._arguments(tool, draft))
        query = argument_of(tool, "query")
        is_stuck = not calls and obstacle is _REPEATED and self._untried == [tool]
        if is_stuck and query and required_of(tool) == [query]:
            # The model often repeats a search, where its own words for what to do would find more.
            return self._vetted(tool, [{query: words} for words in _TO_DO.findall(draft.text)[-1:]])
        return calls, obstacle

    def _vetted(self, tool: AnyTool, arguments: Sequence[Json]) -> tuple[list[Call], Obstacle]:
        writes, obstacle = tool in self._writes, _REPEATED
        calls: list[Call] = []
        for given in arguments:
            args = self._vetter.with_identifiers(tool, given)
            call = Call(tool.name, self._vetter.without_guesses(tool, args, writes))
            if not (was_made(call, self._facts, writes) or call in calls):
                if found := self._vetter.obstacle(tool, call, writes):
                    obstacle = found
                else:
                    calls.append(call)
        return calls, obstacle

    async def _arguments(self, tool: AnyTool, draft: Draft) -> list[Json]:
        if not tool.schema.get("properties"):
            return [{}]
        count, schema = 1, schema_for(tool, tool in self._writes)
        if not any(argument_of(tool, kind) for kind in ("code", "query", "arithmetic")):
            # Uncounted, it often stops after the first.
            count = int(await draft.choose("\nCalls: ", [*map(str, ANY_NUMBER)]))
        if tool not in self._writes:
            schema = await with_query(schema, self._asker, self._sheet)
        return await write_arguments(draft, "\nArguments: ", tool, schema, range(count, count + 1))
