"""`runs` and `show`, which only read the journal."""

from __future__ import annotations

import asyncio
import shutil
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from heapq import merge
from typing import Any, get_args

import click
from msgspec.structs import replace

from ..events import AnyEvent, Routed, RunEnded, Status
from ..journal import Journal
from ..store import RunInfo
from .options import find_run, journal_option, open_journal
from .outcome import as_json, summary
from .text import money, one_line, print_json

ROUTE_STEPS = 200

_json_option = click.option("--json", is_flag=True, help="Print JSON.")


@click.command()
@click.argument("words", nargs=-1)
@click.option("--search", metavar="TEXT", help="The same as WORDS.")
@click.option("--status", type=click.Choice(get_args(Status)))
@click.option("--user", metavar="NAME")
@click.option("--conversation", metavar="ID")
@click.option("--before", metavar="RUN", help="Only runs older than this one.")
@click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help="At most this many; 0 is all.  [default: 20, or all with --json]",
)
@journal_option
@_json_option
def runs(
    words: tuple[str, ...],
    search: str | None,
    before: str | None,
    limit: int | None,
    journal: str | None,
    json: bool,
    **query: Any,
) -> None:
    """List recorded runs, newest first. With WORDS, those whose question or answer has them."""
    limit = (0 if json else 20) if limit is None else limit
    query["search"] = " ".join(filter(None, [*words, search])) or None

    async def find() -> list[RunInfo]:
        async with _closing(open_journal(journal)) as opened:
            number = (await find_run(opened, before)).number if before else None
            return await opened.runs(**query, before=number, limit=limit + 1 if limit else None)

    found = asyncio.run(find())
    listed = found[: limit or None]
    if json:
        return print_json([*map(summary, listed)])
    if not listed:
        return click.echo("No runs fit." if any(query.values()) else "No runs yet.", err=True)
    click.echo(_table(listed))
    if len(found) > len(listed):
        click.echo(f"For older runs, add --before {listed[-1].id}", err=True)


@click.command()
@click.argument("run")
@click.option("--full", is_flag=True, help="Leave thoughts and observations whole.")
@journal_option
@_json_option
def show(run: str, full: bool, journal: str | None, json: bool) -> None:
    """Print a recorded run, with its child runs. RUN is its id, the start of that, or `last`."""
    from ..evidence import evidence_for
    from ..result import Result, usage_of
    from ..state import State
    from .asks import describe
    from .screen import screen_on
    from .trace import Trace

    async def read() -> tuple[RunInfo, State, list[AnyEvent]]:
        async with _closing(open_journal(journal)) as opened:
            info = await find_run(opened, run)
            state = (await opened.load(info.id))[0]
            records = [
                await opened.events(child.id) for child in (await opened.family(info.id))[1:]
            ]
            return info, state, [*merge(state.events, *records, key=lambda event: event.at)]

    info, state, events = asyncio.run(read())
    result = Result(state, None)
    info.usage = result.usage
    if json:
        route = {"route": _route(state.events)} if info.kind == "graph" else {}
        about = {"question": state.started.question, "events": events}
        return print_json(as_json(result, info) | about | route)
    screen = screen_on(sys.stdout)
    trace = Trace(screen, full=full)
    trace.begin(state.started)
    turn = f" · conversation {info.conversation}" if info.conversation else ""
    screen.write("Started", f"{_when(info.started)} · user {info.user}{turn}", "dim")
    screen.write("Question", state.started.question)
    for event in events:
        if isinstance(event, RunEnded) and event.run == info.id:  # a library run has no prices yet
            event = replace(event, usage=usage_of(state.events[: event.seq + 1]))
        if event is not state.started:
            trace(event)
    if info.kind == "graph":
        steps = [" + ".join(nodes) for nodes in _route(state.events)]
        if len(steps) > ROUTE_STEPS and not full:
            steps[ROUTE_STEPS - 1 : -1] = [f"… {len(steps) - ROUTE_STEPS:,} more"]
        screen.write("Route", " → ".join(steps), "blue")
    if result.answer:
        screen.write("Answer", result.answer, "green")
        trace.evidence(evidence_for(state) if info.kind == "agent" else ())
    for asked in result.pending:
        describe(screen, asked)
        screen.write("Ask", asked.id, "yellow")
    if result.status == "running":
        screen.write("Running", f"If its process has died: thinkact resume {info.id}", "yellow")


@asynccontextmanager
async def _closing(journal: Journal) -> AsyncIterator[Journal]:
    try:
        yield journal
    finally:
        await journal.close()


def _route(events: list[AnyEvent]) -> list[tuple[str, ...]]:
    """The nodes of each turn of a graph."""
    return [event.nodes for event in events if isinstance(event, Routed) and event.nodes]


def _table(listed: list[RunInfo]) -> str:
    rows = [("RUN", "STARTED", "STATUS", "USER", "STEPS", "COST")]
    for info in listed:
        about = one_line(info.id), _when(info.started), info.status, one_line(info.user, 16)
        rows.append((*about, str(info.usage.steps), money(info.usage.cost)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    room = max(20, columns - sum(widths) - 2 * len(widths))
    questions = ["QUESTION", *(one_line(info.question, room) for info in listed)]
    return "\n".join(
        "  ".join([*map(str.ljust, row, widths), question])
        for row, question in zip(rows, questions, strict=True)
    )


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))
