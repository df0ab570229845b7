"""An agent or a graph behind HTTP."""

from .access import Caller, ServerLimits
from .app import create_app

__all__ = ["Caller", "ServerLimits", "create_app"]
