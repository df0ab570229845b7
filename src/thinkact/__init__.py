"""thinkact: a model thinks, calls tools, observes and answers.

Names load on first use, which keeps the commands quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent import Agent as Agent
    from .errors import ModelError as ModelError
    from .errors import NodeError as NodeError
    from .errors import OutcomeUnknown as OutcomeUnknown
    from .errors import ThinkactError as ThinkactError
    from .errors import ToolError as ToolError
    from .errors import UsageError as UsageError
    from .events import Discard as Discard
    from .events import TextDelta as TextDelta
    from .events import ThoughtDelta as ThoughtDelta
    from .events import Usage as Usage
    from .gate import Gate as Gate
    from .graph import END as END
    from .graph import Graph as Graph
    from .graph import NodeContext as NodeContext
    from .journal import Journal as Journal
    from .limits import Budget as Budget
    from .limits import Limits as Limits
    from .model import Model as Model
    from .model import Reply as Reply
    from .model import Request as Request
    from .policy import Policy as Policy
    from .policy import Rule as Rule
    from .result import Result as Result
    from .tooling import Context as Context
    from .tooling import Tool as Tool
    from .tooling import Toolset as Toolset
    from .tooling import tool as tool

_EXPORTS = {
    "agent": "Agent",
    "errors": "ModelError NodeError OutcomeUnknown ThinkactError ToolError UsageError",
    "events": "Discard TextDelta ThoughtDelta Usage",
    "gate": "Gate",
    "graph": "END Graph NodeContext",
    "journal": "Journal",
    "limits": "Budget Limits",
    "model": "Model Reply Request",
    "policy": "Policy Rule",
    "result": "Result",
    "tooling": "Context Tool Toolset tool",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = [*_MODULES]

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'thinkact' has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
