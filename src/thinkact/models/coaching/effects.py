"""Tells the tools that change something from those that only read."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from thinkact.core.tool.definition import AnyTool

from .asking import Asker
from .examples import EFFECTS
from .kinds import purpose_of

_guesses: WeakKeyDictionary[AnyTool, bool] = WeakKeyDictionary()


async def may_write(tool: AnyTool, asker: Asker) -> bool:
    """Where a tool does not declare its effect, the model judges by its description."""
    if tool.settings.effect or tool.settings.classify:
        return tool.settings.writes or bool(tool.settings.classify)
    if "code" in tool.settings.arguments.values():
        return False  # what it does is up to the code, which its description cannot tell
    if tool not in _guesses:
        draft = asker.draft(EFFECTS, f"{tool.name}: {purpose_of(tool)}.")
        choice = await draft.choose("It ", ("only reads", "changes something"))
        _guesses[tool] = choice != "only reads"
    return _guesses[tool]
