"""The library's cases. `library.py LABEL SIZE` runs one, and prints CPU ms a unit and peak MB.

A case gets ready, then returns its number of units and the work to time, which checks its result.
"""

import asyncio
import operator
import os
import resource
import sys
import time
from functools import partial

from thinkact import Agent, Graph, Limits, Policy, Rule, TextDelta, Tool
from thinkact.testing import ScriptedModel, call

DESCRIPTORS = 1024
PADDING = "x" * 1000
STEPS_TIMED = 400


async def add(a: int, b: int) -> str:
    """Add two integers."""
    return f"sum={a + b};{PADDING}"


def add_sync(a: int, b: int) -> str:
    """Add two integers."""
    return f"sum={a + b};{PADDING}"


def agent_for(steps, provider="openai-chat", tls=False, tools=(add,), **options):
    url = os.environ["MODEL_HTTPS" if tls else "MODEL_HTTP"]
    settings = {"base_url": url, "api_key": "unused", "window": 10_000_000}
    limits = Limits(steps=steps + 2)
    return Agent(f"{provider}:script", tools=tools, limits=limits, settings=settings, **options)


async def ask(agent, steps, **options):
    stream = agent.stream(f"Add {steps} times, {agent.prompt.protocol.name}.", **options)
    answer = "".join([item.text async for item in stream if isinstance(item, TextDelta)])
    assert answer == f"I added {steps} times.", answer


async def one_by_one(steps, **options):
    agent, runs = agent_for(steps + 1, **options), max(1, STEPS_TIMED // steps)
    await ask(agent, 1)

    async def work():
        for _ in range(runs):
            await ask(agent, steps)

    return runs * (steps + 1), work


async def many_tools(count):
    async def work():
        others = [
            Tool(add, name=f"tool_{n}", description=f"Add item {n} to list {n % 50}.")
            for n in range(count - 1)
        ]
        await ask(agent_for(20, tools=[add, *others]), 20)

    await ask(agent_for(1), 1)
    return 1, work


async def among_tools(count):
    return await one_by_one(20, tools=[add, *(Tool(add, name=f"t{n}") for n in range(count - 1))])


async def conversation(turns, **options):
    agent = agent_for(1, **options)
    await ask(agent, 0)

    async def work():
        for _ in range(turns):
            await ask(agent, 0, conversation="long")

    return turns, work


async def at_once(runs, **options):
    agent = agent_for(5, **options)
    await ask(agent, 1)
    return runs, lambda: asyncio.gather(*(ask(agent, 5) for _ in range(runs)))


async def writes_at_once(runs):
    policy = Policy(rules=[Rule(tool="add", action="allow")])
    return await at_once(runs, tools=[Tool(add, effect="write")], policy=policy, journal="runs.db")


def log_reader(megabytes):
    line = "2027-01-02T12:00:00 INFO build_step-7: Copied user@example.org's files to /srv/app\n"
    text = line * (megabytes * 1_000_000 // len(line))

    async def log() -> str:
        return text

    return Agent(ScriptedModel(call("log"), "It took 42 s."), tools=[log], journal="runs.db")


async def long_result(megabytes):
    agent = log_reader(megabytes)

    async def work():
        assert (await agent.run("Read the log.")).status == "answered"

    return megabytes, work


async def evidence(megabytes):
    result = await log_reader(megabytes).run("Read the log.")

    async def work():
        assert [claim.supported for claim in result.evidence] == [False]

    return megabytes, work


async def growing_graph(waves):
    async def note(state):
        return {"notes": [f"Note {len(state['notes'])} of the run."]}

    graph = Graph("note", reducers={"notes": operator.add}, limits=Limits(steps=waves))
    graph.add_node("note", note)
    graph.add_conditional_edge("note", lambda s: "note" if len(s["notes"]) < waves else "__end__")

    async def work():
        assert len((await graph.run({"notes": []})).state["notes"]) == waves

    return waves, work


WIRES = {
    "Chat Completions": "openai-chat",
    "Responses": "openai-responses",
    "Anthropic": "anthropic",
    "Gemini": "gemini",
    "Ollama": "ollama",
}
# The label names the unit, then what the size counts. Each has its usual size.
CASES = {
    **{
        f"A step, {name}{', TLS' * tls}; steps": (20, partial(one_by_one, provider=wire, tls=tls))
        for name, wire in WIRES.items()
        for tls in (False, True)
    },
    "A step, `json` protocol; steps": (20, partial(one_by_one, protocol="json")),
    "A step, `text` protocol; steps": (20, partial(one_by_one, protocol="text")),
    "A step, sync tool; steps": (20, partial(one_by_one, tools=[Tool(add_sync, name="add")])),
    "A step of a long run; steps": (200, one_by_one),
    "A step of a long run, SQLite; steps": (200, partial(one_by_one, journal="runs.db")),
    "A step among many tools; tools": (100, among_tools),
    "A new agent and its first run; tools": (100, many_tools),
    "A turn of a conversation; turns": (200, conversation),
    "A turn of a conversation, SQLite; turns": (200, partial(conversation, journal="runs.db")),
    "A run of 5 calls; runs at once": (500, at_once),
    "A run of 5 calls, TLS; runs at once": (500, partial(at_once, tls=True)),
    "A run of 5 synced writes, SQLite; runs at once": (500, writes_at_once),
    "A MB of a tool's result, SQLite; MB": (2, long_result),
    "A MB searched in vain for evidence; MB": (2, evidence),
    "A wave that adds to a list; waves": (300, growing_graph),
}


async def measure(label, size):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(DESCRIPTORS, hard), hard))
    units, work = await CASES[label][1](int(size))
    began = time.process_time()
    await work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(1e3 * (time.process_time() - began) / units, peak)


if __name__ == "__main__":
    asyncio.run(measure(*sys.argv[1:]))
