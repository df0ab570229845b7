"""CPU time for one node of a graph, beside LangGraph's, with and without SQLite.

python benchmarks/graph_nodes.py [PYTHON]    PYTHON has langgraph and langgraph-checkpoint-sqlite

The graph is one node that adds 1 to a counter, and a conditional edge back to it. Each library
has a process of its own, and they take turns. LangGraph runs with its defaults: without SQLite it
records nothing, while thinkact still keeps its journal in memory.
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypedDict

NODES, ROUNDS = 300, 7


class Count(TypedDict):
    n: int


def sync_node(state):
    return {"n": state["n"] + 1}


async def async_node(state):
    return {"n": state["n"] + 1}


def choose(state):
    return "step" if state["n"] < NODES else "__end__"


async def async_choose(state):
    return choose(state)


async def thinkact_run(style, path, stack):
    from thinkact import Graph, Limits

    graph = Graph("step", state=Count, limits=Limits(steps=NODES), journal=path or ":memory:")
    graph.add_node("step", sync_node if style == "sync" else async_node)
    graph.add_conditional_edge("step", choose)
    await stack.enter_async_context(graph)

    async def run(_):
        return (graph.run_sync({"n": 0}) if style == "sync" else await graph.run({"n": 0})).state

    return run


async def langgraph_run(style, path, stack):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import StateGraph

    sync, saver = style == "sync", None
    if path and sync:
        saver = stack.enter_context(SqliteSaver.from_conn_string(path))
    elif path:
        saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path))
    builder = StateGraph(Count).add_node("step", sync_node if sync else async_node)
    builder.set_entry_point("step").add_conditional_edges("step", choose if sync else async_choose)
    graph = builder.compile(checkpointer=saver)

    async def run(name):
        config = {"recursion_limit": NODES + 1, "configurable": {"thread_id": name}}
        return graph.invoke({"n": 0}, config) if sync else await graph.ainvoke({"n": 0}, config)

    return run


async def serve(library):
    """Answer each case named on stdin with its microseconds for a node."""
    build = thinkact_run if library == "thinkact" else langgraph_run
    for line in sys.stdin:
        style, store = line.split()
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            run = await build(style, str(Path(folder, "runs.db")) * (store == "SQLite"), stack)
            await run("warm-up")
            began = time.process_time()
            assert await run("measured") == {"n": NODES}
            print((time.process_time() - began) / NODES * 1e6, flush=True)


def compare(peer):
    pythons = {"thinkact": sys.executable} | ({"LangGraph": peer} if peer else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([python, __file__, "--serve", name], **pipes)
        for name, python in pythons.items()
    ]
    print("Median µs of CPU for a node:", ", ".join(pythons))
    for case in ("async memory", "async SQLite", "sync memory", "sync SQLite"):
        samples = [[] for _ in workers]
        for _ in range(ROUNDS):
            for worker, taken in zip(workers, samples, strict=True):
                print(case, file=worker.stdin, flush=True)
                taken.append(float(worker.stdout.readline()))
        medians = [statistics.median(taken) for taken in samples]
        ratio = f"{medians[1] / medians[0]:6.1f}x" if peer else ""
        print(f"{case:14}", *(f"{median:7.0f}" for median in medians), ratio)
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        asyncio.run(serve(sys.argv[2]))
    else:
        compare(sys.argv[1] if sys.argv[1:] else None)
