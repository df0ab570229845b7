"""An agent's tools: gathering them, and choosing which the model is shown."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

from thinkact.core.policy import Policy
from thinkact.core.tool.definition import AnyTool, Tool, Toolset
from thinkact.core.tool.langchain import is_from_langchain
from thinkact.errors import UsageError
from thinkact.events import Briefing
from thinkact.plumbing import adapters
from thinkact.plumbing.threads import in_thread
from thinkact.runtime.run import Run
from thinkact.secrets import redact_all

from .binding import is_visible
from .paging import READ_RESULT, reading_tool

if TYPE_CHECKING:
    from thinkact.toolsearch import ToolIndex

SHOWN_WHOLE = 20
MATCHES = 8
_KEPT_SEARCHES = 256
FIND_TOOLS = "find_tools"
OWN_TOOLS = frozenset({FIND_TOOLS, READ_RESULT})


@runtime_checkable
class Subagent(Protocol):
    def as_tool(self) -> AnyTool: ...
    async def close(self) -> None: ...


ToolSource: TypeAlias = "Callable[..., Any] | Toolset | Subagent | str | Sequence[ToolSource]"


class Menu:
    """The tools that one user is shown. Above SHOWN_WHOLE, the model sees the best matches."""

    def __init__(self, tools: dict[str, AnyTool], permitted: Iterable[AnyTool]) -> None:
        self.tools = tools
        self._all = tuple(permitted)
        self._always_offered = [tool for tool in self._all if tool.is_always_offered]
        self.is_searched = len(self._all) > SHOWN_WHOLE
        self._whole_offer = () if self.is_searched else _as_offered(self._all)
        if self.is_searched:
            self.tools = {FIND_TOOLS: Tool(self.find_tools, effect="read")} | self.tools
            self._index: ToolIndex | None = None
            self._indexing = threading.Lock()
            self._suggested = lru_cache(_KEPT_SEARCHES)(self._suggest)
            self._found = lru_cache(_KEPT_SEARCHES)(self._search)

    async def search_ahead(self, run: Run) -> None:
        """Do on a thread the searches that `offer` will need. Their results are kept."""
        await in_thread(self._matches, run)

    async def find_tools(self, query: str) -> str:
        """Find more tools by describing what you need to do. You can then call them."""
        found = await in_thread(self._found, query)
        lines = (f"{tool.name}: {tool.description[:200]}" for tool in found)
        return "\n".join(lines) or "No tool fits that. Try other words."

    def offer(self, run: Run) -> tuple[AnyTool, ...]:
        offer = _as_offered(self._matches(run)) if self.is_searched else self._whole_offer
        return (*offer, reading_tool()) if run.state.clipped else offer

    def reachable(self, run: Run) -> dict[str, AnyTool]:
        """All the tools, shown or not. The gate refuses what the user may not call."""
        return self._with_reader if run.state.clipped else self.tools

    @cached_property
    def _with_reader(self) -> dict[str, AnyTool]:
        return self.tools | {READ_RESULT: reading_tool()}

    def _matches(self, run: Run) -> tuple[AnyTool, ...]:
        wanted = self._suggested(run.state.started.question)
        recent = [call.call for call in run.state.calls.values()][-2 * SHOWN_WHOLE :]
        for call in recent:
            if call.tool == FIND_TOOLS:
                wanted = wanted + self._found(str(call.args.get("query", "")))
            elif self.tools.get(call.tool) in self._all:
                wanted = [*wanted, self.tools[call.tool]]
        unique = [tool for tool in dict.fromkeys(wanted) if not tool.is_always_offered]
        return (
            self.tools[FIND_TOOLS],
            *self._always_offered,
            *unique[:MATCHES],
            *unique[MATCHES:][MATCHES - SHOWN_WHOLE :],
        )

    def _suggest(self, question: str) -> list[AnyTool]:
        return self._indexed().suggest(question, MATCHES)

    def _search(self, query: str) -> list[AnyTool]:
        """Blocks for seconds the first time, and for milliseconds with each new query."""
        return self._indexed().search(query, MATCHES)

    def _indexed(self) -> ToolIndex:
        from thinkact.toolsearch import ToolIndex

        with self._indexing:
            self._index = self._index or ToolIndex(self._all)
        return self._index


class Toolbox:
    """Takes functions, tools, toolsets, agents, names of built-in tools, and lists of those."""

    def __init__(self, sources: Iterable[ToolSource], policy: Policy | None) -> None:
        self._policy = policy
        self._own: dict[str, AnyTool] = {}
        self._toolsets: list[Toolset] = []
        self._tools_of: dict[int, list[AnyTool]] = {}
        self._subagents: list[Subagent] = []
        self._add([sources] if isinstance(sources, str | Toolset | Tool) else [*sources])
        self._all: dict[str, AnyTool] | None = None if self._toolsets else self._checked(self._own)
        self._menus: dict[object, Menu] = {}

    @property
    def own_names(self) -> list[str]:
        """The sorted names of the tools that are known without connecting to a toolset."""
        return sorted(self._own)

    def add(self, tool: AnyTool) -> None:
        """Add a tool, before the first run."""
        _include(self._own, tool)
        self._all = None
        self._menus.clear()

    def govern(self, policy: Policy) -> None:
        self._policy = policy
        self._checked(self._own)

    async def all(self) -> dict[str, AnyTool]:
        if self._all is None:
            tools = dict(self._own)
            for toolset in self._toolsets:
                self._tools_of[id(toolset)] = found = [*await toolset.tools()]
                for tool in found:
                    _include(tools, tool)
            self._all = self._checked(tools)
        return self._all

    async def menu(self, run: Run) -> Menu:
        roles = run.roles_of(run.state.started.user)
        key = roles, run.policies
        if key not in self._menus:
            tools = await self.all()
            visible = [tool for tool in tools.values() if is_visible(run, tool, roles)]
            self._menus[key] = Menu(tools, visible)
        menu = self._menus[key]
        if menu.is_searched:
            await menu.search_ahead(run)
        return menu

    async def briefing(self, run: Run) -> Briefing | None:
        """What the toolsets add to the system prompt, but for those that the user cannot use."""
        parts, question = [], run.state.started.question
        for toolset in self._toolsets:
            roles = run.roles_of(run.state.started.user)
            is_used = any(is_visible(run, tool, roles) for tool in self._tools_of[id(toolset)])
            if is_used and (part := await toolset.briefing(question)) and part.text:
                parts.append(part)
        if not parts:
            return None
        text = redact_all("\n\n".join(part.text for part in parts))
        return Briefing(text, any(part.untrusted for part in parts))

    async def close(self) -> None:
        holders: list[Toolset | Subagent] = [*self._toolsets, *self._subagents]
        for holder in holders:
            await holder.close()
        if self._toolsets:
            self._all = None
            self._menus.clear()

    def _add(self, source: ToolSource) -> None:
        if isinstance(source, Toolset):
            self._toolsets.append(source)
        elif isinstance(source, Tool):
            _include(self._own, source)
        elif isinstance(source, str):
            self._add(adapters.load("tools", source))
        elif isinstance(source, Sequence):
            for member in source:
                self._add(member)
        elif is_from_langchain(source, "BaseToolkit"):
            self._add(getattr(source, "get_tools")())  # noqa: B009
        elif callable(source) or is_from_langchain(source):
            self._add(Tool(source))  # type: ignore[arg-type]
        elif isinstance(source, Subagent):
            self._subagents.append(source)
            self._add(source.as_tool())
        else:
            raise UsageError(f"{source!r} is not a function, tool, toolset or agent.")

    def _checked(self, tools: dict[str, AnyTool]) -> dict[str, AnyTool]:
        if self._policy:
            self._policy.validate(map(self._policy.configure, tools.values()))
        return tools


def _as_offered(offer: tuple[AnyTool, ...]) -> tuple[AnyTool, ...]:
    return tuple(tool.offered_with(offer) for tool in offer)


def _include(tools: dict[str, AnyTool], tool: AnyTool) -> None:
    if tool.name in OWN_TOOLS:
        raise UsageError(f"The name {tool.name} belongs to one of thinkact's own tools.")
    if tools.setdefault(tool.name, tool) is not tool:
        raise UsageError(f"Two tools are named {tool.name}. Rename one with @tool(name=...).")
