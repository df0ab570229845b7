"""Decides which nodes run next, and which wait for another branch so that they run only once.

A node is *due* once an edge has led to it, and *held* if it is due but waits. The *fork* is the
node at which the current branches parted. `passed` lists the nodes that have run since, with the
fork first. A *chooser* is a conditional edge's function. If it declares no targets, it may lead to
any node, and such an *undeclared* edge counts as very long.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Mapping, Sequence
from math import inf
from typing import TypeAlias

from thinkact.errors import UsageError

from .progress import Progress
from .routes import END, UNDECLARED, Routes

Wave: TypeAlias = tuple[tuple[str, ...], tuple[str, ...], dict[str, dict[str, str]]]
"""The `nodes`, `held` and `beside` of a `Routed` event."""


def next_wave(routes: Routes, progress: Progress, targets: Mapping[str, list[str]]) -> Wave:
    """`targets` says where each node of the finished wave leads."""
    branched = len(targets) > 1 or progress.held or progress.beside
    if not branched and len(only := targets[progress.nodes[0]]) < 2:
        return tuple(only), (), {}
    due = {*progress.held}.union(*targets.values())
    beside = _ran_beside(routes, progress, targets) if branched and routes.has_undeclared else {}
    if len(due) < 2:
        return tuple(due), (), beside
    held = _held(routes, due, progress.passed)
    ordered = [name for name in routes.nodes if name in due]
    nodes = tuple(name for name in ordered if name not in held)
    return nodes, tuple(name for name in ordered if name in held), beside


def _held(routes: Routes, due: Collection[str], passed: Sequence[str]) -> set[str]:
    """The due nodes that another due node may still lead to.

    In a cycle every node leads to every other. So A waits for B only if the path from B to A
    crosses fewer `passed` nodes than the path from A to B.
    """
    retries = {  # conditional edges that lead back to a due node from one after it
        (later, name)
        for name in due
        for later, distance in _distances(routes, name, passed).items()
        if distance < UNDECLARED
        and later in routes.choices
        and name not in routes.edges.get(later, ())
    }
    distances = {name: _distances(routes, name, passed, retries) for name in due}
    # A fork's branches run together, so one with a declared successor ignores undeclared edges.
    branches = {
        name
        for name in (due if len(passed) == 1 else ())
        if any(not length and to != END for to, length in routes.successors.get(name, {}).items())
    }
    held = {
        ahead
        for name in due
        # A fork that is due again begins a new round, for which this round's nodes do not wait.
        if name != passed[0] or len(passed) == 1
        for ahead, distance in distances[name].items()
        if ahead in due
        if distance < (back := distances[ahead].get(name, inf))
        or (distance == back and _is_likely_join(routes, ahead, name, passed))
        if distance < UNDECLARED or ahead not in branches
    }
    return held if len(held) < len(due) else set()


def _is_likely_join(routes: Routes, node: str, other: str, passed: Sequence[str]) -> bool:
    """Breaks a tie between nodes that may lead to each other: a join is usually added later."""
    if len(passed) == 1 or node in passed:  # a fork's own branch, or part of a loop
        return False
    order = [*routes.nodes]
    only_guessed = all(routes.successors.get(node, {}).values())
    return only_guessed and order.index(node) > order.index(other)


def _distances(
    routes: Routes, start: str, passed: Sequence[str], closed: Collection[tuple[str, str]] = ()
) -> dict[str, int]:
    """For each node that `start` leads to, how many passed nodes lie on the shortest path."""
    found: dict[str, int] = {}
    queue = [(0, start)]
    while queue:
        distance, name = heapq.heappop(queue)
        if name in found:
            continue
        found[name] = distance
        if name == start or name != passed[0]:  # What follows the fork is the next round.
            distance += name != start and name in passed
            for successor, length in routes.successors.get(name, {}).items():
                if (name, successor) not in closed:
                    heapq.heappush(queue, (distance + length, successor))
    return found


def _ran_beside(
    routes: Routes, progress: Progress, targets: Mapping[str, list[str]]
) -> dict[str, dict[str, str]]:
    """For each due node, the nodes that have run in branches that it does not come from.

    Where two branches each have a chooser without targets, neither is known to wait for the other.
    If one then chooses such a node, that was a join which ran too early, and must not run again.
    """
    beside: dict[str, dict[str, str]] = {}
    wave = dict.fromkeys(targets, progress.passed[0])
    due_anyway = {*progress.held, *(name for s in targets for name in routes.edges.get(s, ()))}
    for source, names in (*targets.items(), *((name, [name]) for name in progress.held)):
        earlier = {n: fork for n, fork in progress.beside.get(source, {}).items() if fork != source}
        others = {name: fork for name, fork in (earlier | wave).items() if name != source}
        for name in names:
            if name in others and name not in due_anyway and routes.successors[source][name]:
                raise UsageError(
                    f"The conditional edge from `{source}` chose `{name}`, which has already run "
                    f"in another branch. Give that edge its `targets`, so that `{name}` waits."
                )
            beside[name] = {n: others[n] for n in beside.get(name, others) if n in others}
    return {name: others for name, others in beside.items() if others}
