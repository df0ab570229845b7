"""A graph's edges: checking, following and drawing them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, get_args, get_origin, get_type_hints

from msgspec import Struct

from thinkact.errors import NodeError, UsageError

END = "__end__"
UNDECLARED = 1_000_000
"""The length of an edge that a chooser without targets might take. A declared edge has none."""


class Choice(Struct):
    """A conditional edge. `targets` maps what `choose` may return to nodes, if that is known."""

    choose: Callable[[Any], Any]
    targets: Mapping[Any, str] | None


class Routes:
    def __init__(self, entry: str, nodes: Collection[str]) -> None:
        self.entry, self.nodes = entry, nodes
        self.edges: dict[str, list[str]] = {}
        self.choices: dict[str, list[Choice]] = {}
        self.successors: dict[str, dict[str, int]] = {}
        """For each node, those that may come next, with the edge's length. `check` fills it."""
        self.has_undeclared = False
        self.checked = False

    def check(self) -> None:
        if self.checked:
            return
        if self.entry not in self.nodes:
            raise UsageError(f"The entry {self._missing(self.entry)}")
        self.successors = {name: self._successors_of(name) for name in (*self.edges, *self.choices)}
        self.has_undeclared = any(any(lengths.values()) for lengths in self.successors.values())
        for source, targets in self.successors.items():
            for name in (source, *(target for target in targets if target != END)):
                if name not in self.nodes:
                    raise UsageError(f"An edge from `{source}` is wrong: {self._missing(name)}")
        reached = [self.entry]
        for name in reached:
            reached += self.successors.get(name, {}).keys() - reached
        if lost := [name for name in self.nodes if name not in reached]:
            raise UsageError(f"No edge leads from the entry to the node `{lost[0]}`.")
        self.checked = True

    async def follow(self, source: str, view: Callable[[], Any]) -> list[str]:
        """Where a finished node leads. `view` gives a copy of the state."""
        found = [*self.edges.get(source, ())]
        for choice in self.choices.get(source, ()):
            try:
                chosen = choice.choose(view())
                if type(chosen) is not str and inspect.isawaitable(chosen):
                    chosen = await chosen
            except (Exception, SystemExit) as error:
                about = f"{type(error).__name__}: {error}"
                raise NodeError(f"The conditional edge from `{source}` raised {about}") from error
            for label in chosen if isinstance(chosen, (list, tuple, set)) else (chosen,):
                known = self.nodes if choice.targets is None else choice.targets
                if label.__hash__ and label in known:
                    found.append(choice.targets[label] if choice.targets else label)
                elif label != END:
                    options = ", ".join(map(str, known))
                    raise NodeError(
                        f"The conditional edge from `{source}` chose {label!r}, "
                        f"which is not END or in: {options}."
                    )
        return [name for name in found if name != END] if END in found else found

    def to_mermaid(self) -> str:
        self.check()
        ids = {name: f"n{number}" for number, name in enumerate(self.nodes)} | {END: "finish"}
        lines = ["flowchart TD", "start([start])", "finish([end])"]
        for name in self.nodes:
            label = re.sub(r"[^\w .-]", lambda found: f"#{ord(found[0])};", name)
            lines.append(f'{ids[name]}["{label}"]')
        lines.append(f"start --> {ids[self.entry]}")
        for name in self.nodes:
            for target in self.successors.get(name, (END,)):
                chosen = name in self.choices and target not in self.edges.get(name, ())
                lines.append(f"{ids[name]} {'-.->' if chosen else '-->'} {ids[target]}")
        return "\n    ".join(lines)

    def _successors_of(self, source: str) -> dict[str, int]:
        successors = dict.fromkeys(self.edges.get(source, ()), 0)
        for choice in self.choices.get(source, ()):
            choice.targets = choice.targets or self._literal_targets(choice.choose)
            if choice.targets is None:
                successors = dict.fromkeys((*self.nodes, END), UNDECLARED) | successors
            else:
                successors |= dict.fromkeys(choice.targets.values(), 0)
        return successors

    def _literal_targets(self, choose: Callable[[Any], Any]) -> dict[str, str] | None:
        """The names in a return type such as `Literal["a", "b"]`, or in a list of that."""

        def values(hint: Any) -> list[Any]:
            if get_origin(hint) is Literal:
                return [*get_args(hint)]
            return [value for inner in get_args(hint) for value in values(inner)] or [None]

        try:
            names = values(get_type_hints(choose).get("return"))
        except (TypeError, NameError):
            return None
        known = all(name == END or name in self.nodes for name in names)
        return {name: name for name in names} if known else None

    def _missing(self, name: str) -> str:
        return f"`{name}` is not a node. The nodes are: {', '.join(self.nodes) or 'none'}."
