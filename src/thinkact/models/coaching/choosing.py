"""Chooses a step's calls: a tool, then its arguments, and another tool if they cannot be had."""

from __future__ import annotations

import re
from collections.abc import Sequence

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call, Json

from .asking import Asker, Draft
from .changes import orders_several
from .grounding import UNKNOWN
from .kinds import (
    argument_of,
    is_calculator,
    is_key,
    is_mode,
    kind_of,
    purpose_of,
    required_of,
    schema_of,
)
from .leads import MOST_CALLS, Leads, is_spent, mended, was_made
from .prompt import Write
from .queries import with_query
from .schemas import nested
from .sheet import Sheet
from .vetting import Obstacle, Vetter, lacking

PATIENT_STEPS = 4
"""Until then, the model may not give up while a tool is untried."""
_TRIES = 4
_REMINDER_LENGTH = 300
_NONE = "none"
_REPEATED = Obstacle("")
_REFUSED = re.compile(r"^(A person denied|Not allowed:)|unknown whether it took effect")
_SUBJECTS = ("the user's own data or systems", "general knowledge")


class Chooser:
    """Serves one decision.

    Args:
        tools: Those on offer.
        writes: Those of them that make the change which the user ordered.

    Attributes:
        obstacle: Why a change could not be made, or else the first call, if it could not.
    """

    def __init__(
        self,
        asker: Asker,
        sheet: Sheet,
        tools: Sequence[AnyTool],
        writes: Sequence[AnyTool],
    ) -> None:
        self._asker, self._sheet, self._writes = asker, sheet, writes
        self._facts = sheet.turn.facts
        self._tools = [tool for tool in tools if not is_spent(tool, self._facts)]
        self._reads = [tool for tool in self._tools if tool not in writes]
        self._finders = [tool for tool in self._reads if not is_calculator(tool)]
        self._is_only_tool = sum(not is_calculator(tool) for tool in tools) == 1
        self._leads = Leads(sheet, tools)
        self._untried = [*filter(self._leads.is_untried, self._finders)]
        if sheet.turn.steps >= PATIENT_STEPS:
            self._untried = []
        self._vetter = Vetter(asker, sheet, self._leads.seen, can_look=bool(self._untried))
        self.obstacle: Obstacle | None = None

    async def calls(self, draft: Draft, think: Write, among: Sequence[AnyTool] = ()) -> list[Call]:
        """The calls for what the draft says is to do. With none, it ends by saying so.

        With `among`, only those tools are on offer, and the model must try one.
        """
        if any(fact.failed and _REFUSED.search(fact.result) for fact in self._facts):
            # Another way to make the same change would go against a person's decision.
            self._tools = self._reads
        turn, made = self._sheet.turn, {f.call.tool for f in self._facts if not f.failed}
        if made & {t.name for t in self._writes} and not orders_several(
            turn.in_full or turn.request
        ):
            self._tools = [tool for tool in self._tools if tool in self._reads or tool.name in made]
        offer = {tool.name: tool for tool in self._tools if not among or tool in among}
        before = draft.text
        calls = await self._first_possible(draft, think, offer, insist=bool(among))
        if not calls and self.obstacle and self.obstacle.is_doubt:
            # No tool can find a better value, so the doubted one has to do.
            self._vetter.can_look, self.obstacle, draft.text = False, None, before
            offer = {tool.name: tool for tool in self._tools}
            calls = await self._first_possible(draft, think, offer, insist=False)
        return calls

    def corrections(self) -> list[Call]:
        """The last step's failed reads, as far as their errors show how to put them right."""
        names = {tool.name for tool in self._reads if not argument_of(tool, "code")}
        failed = (f for f in self._sheet.turn.latest if f.failed and f.call.tool in names)
        return [call for call in map(mended, failed) if call and not was_made(call, self._facts)]

    async def follow(self, draft: Draft, finding: str, think: Write) -> list[Call]:
        """Calls that look up the things which the results give only by their identifiers."""
        is_early, calls = self._sheet.turn.steps < PATIENT_STEPS, []
        for id in self._leads.references(finding) if is_early else ():
            possible = (self._leads.look_up(tool, id) for tool in self._finders)
            if offer := {call.tool: call for call in possible if call}:
                is_sure = any(is_key(name) for call in offer.values() for name in call.args)
                draft.text = f"Found: {finding.strip()}\nTo do: look up {id}."
                if call := offer.get(
                    await draft.choose("\nTool: ", [*offer, *[_NONE] * (not is_sure)])
                ):
                    think(f"To do: look up {id}.\n")
                    calls.append(call)
        return calls

    async def _first_possible(
        self, draft: Draft, think: Write, offer: dict[str, AnyTool], insist: bool
    ) -> list[Call]:
        """With `insist`, giving up is not among the choices while a tool is untried."""
        for _ in range(_TRIES):
            before = draft.text
            if not (tool := await self._choose_tool(draft, offer, insist)):
                return []
            del offer[tool.name]
            calls, obstacle = await self._calls_to(tool, draft)
            if calls:
                return calls
            if obstacle is _REPEATED:
                draft.text = before + self._reminder_of(tool)
                continue
            if not self.obstacle or tool in self._writes:
                self.obstacle = obstacle
            draft.add(f"\n{obstacle.text}")
            think(f"{tool.name}: {obstacle.text}\n")
            if obstacle.argument:  # what one change lacks, another must not make up for
                useful = self._untried if obstacle.needs_news else self._reads
                offer = {name: tool for name, tool in offer.items() if tool in useful}
            insist = obstacle.is_doubt or is_key(obstacle.argument) or not self._facts
        draft.add(f"\nTool: {_NONE}")
        return []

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
            return tool if await draft.agrees(f', to "{purpose_of(tool)}"\nFits: ') else None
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
        writes, obstacle = tool in self._writes, _REPEATED
        calls: list[Call] = []
        proposed = await self._arguments(tool, draft)
        for given in proposed:
            args = given if writes else self._vetter.with_identifiers(tool, given)
            call = Call(tool.name, self._vetter.without_guesses(tool, args, writes))
            if not (was_made(call, self._facts, writes) or call in calls):
                if found := await self._vetter.obstacle(tool, call, writes, len(proposed)):
                    obstacle = found
                else:
                    calls.append(call)
        return calls, obstacle

    async def _arguments(self, tool: AnyTool, draft: Draft) -> list[Json]:
        if not tool.schema.get("properties"):
            return [{}]
        count, schema = 1, self._schema(tool)
        if not any(argument_of(tool, kind) for kind in ("code", "query", "arithmetic")):
            # Uncounted, it often stops after the first.
            count = int(await draft.choose("\nCalls: ", [*map(str, range(1, MOST_CALLS + 1))]))
        if tool not in self._writes:
            schema = await with_query(schema, self._asker, self._sheet)
        listed = {"type": "array", "minItems": count, "maxItems": count}
        arguments: list[Json] = await draft.value(
            "\nArguments: ", nested(schema, lambda one: listed | {"items": one})
        )
        return arguments

    def _schema(self, tool: AnyTool) -> Json:
        """The tool's schema, in which a change's identifier or amount may be left open."""
        properties, required, writes = {}, required_of(tool), tool in self._writes
        for name, part in tool.schema["properties"].items():
            if not writes and is_mode(tool, name):
                continue  # at its default, the tool only reads
            may_lack = writes and name in required and kind_of(tool, name) == "seen"
            properties[name] = {"anyOf": [part, {"const": UNKNOWN}]} if may_lack else part
            if writes and type(schema_of(tool, name).get("default")) in (int, float):
                required.append(name)  # or the model leaves out the amount that the user gave
        listed = {"type": "object", "properties": properties, "required": required}
        return {"additionalProperties": False, **tool.schema, **listed}
