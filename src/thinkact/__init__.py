"""thinkact: a model thinks, calls tools, observes and answers.

Names load on first use, which keeps the commands quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import ModelError as ModelError
    from .errors import ThinkactError as ThinkactError
    from .errors import ToolError as ToolError
    from .errors import UsageError as UsageError
    from .tooling import Context as Context
    from .tooling import Tool as Tool
    from .tooling import tool as tool

_EXPORTS = {
    "agent": "Agent",
    "errors": "ModelError OutcomeUnknown ThinkactError ToolError UsageError",
    "events": "Discard TextDelta ThoughtDelta Usage",
    "model": "Model Reply Request",
    "policy": "Budget Limits Policy Rule",
    "tooling": "Context Tool Toolset tool",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = [*_MODULES]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'thinkact' has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
