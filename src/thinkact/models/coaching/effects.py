"""Tells the tools that change something from those that only read."""

from __future__ import annotations

import re
from weakref import WeakKeyDictionary

from thinkact.core.tool.definition import AnyTool

from .asking import Asker
from .examples import EFFECTS
from .kinds import purpose_of

_READS = re.compile(
    r"(?i)(get|find|list|search|look|read|show|fetch|retrieve|verify|count|compare"
    r"|calculate|compute|solve|convert|estimate|predict|forecast|determine|identify|analy[sz]e)s?\b"
)
_CHANGES = re.compile(
    r"(?i)\b(in|out|and|or|then) (\w+ )?(add|book|cancel|create|delete|order|pay|remove|replace"
    r"|reserve|save|send|set|store|update)s?\b"
)
_guesses: WeakKeyDictionary[AnyTool, bool] = WeakKeyDictionary()


async def may_write(tool: AnyTool, asker: Asker) -> bool:
    """Where a tool does not declare its effect, that is judged by its description."""
    if tool.settings.effect or tool.settings.classify:
        return tool.settings.writes or bool(tool.settings.classify)
    if "code" in tool.settings.arguments.values():
        return False  # what it does is up to the code, which its description cannot tell
    if _READS.match(purpose_of(tool)) and not _CHANGES.search(tool.description):
        return False  # the model takes about one in ten of these for a change
    if tool not in _guesses:
        draft = asker.draft(EFFECTS, f"{tool.name}: {purpose_of(tool)}.")
        choice = await draft.choose("It ", ("only reads", "changes something"))
        _guesses[tool] = choice != "only reads"
    return _guesses[tool]
