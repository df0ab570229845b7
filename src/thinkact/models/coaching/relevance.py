"""Asks whether a tool serves the request, in a prompt that has no facts to sway the model."""

from __future__ import annotations

from thinkact.core.tool.definition import AnyTool

from .asking import Asker
from .examples import HELPING
from .kinds import purpose_of
from .prompt import Write
from .sheet import Turn


async def helps(asker: Asker, tool: AnyTool, turn: Turn, think: Write) -> bool:
    """If it does not, the reason goes to `think`."""
    names = ", ".join(tool.schema.get("properties", ()))
    described = f"Tool: {tool.name}({names}): {purpose_of(tool)}."
    draft = asker.draft(HELPING, f"{described}\nRequest: {turn.clearest}")
    await draft.line("Needed: ", most=14)
    await draft.line("\nThe tool gives: ", most=12)
    if not (agreed := await draft.agrees("\nIt helps: ")):
        think(f"{draft.text}\n")
    return agreed
