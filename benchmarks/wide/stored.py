"""Fills one `thinkact serve` with runs, timing its routes and the commands as the journal grows."""

import asyncio
import re
import resource
import socket
import subprocess
import sys
import time
from collections import defaultdict

import aiohttp

THINKACT = [sys.executable, "-m", "thinkact"]
AGENT = ["--model", "rules", "--tools", "calculate"]
CLIENTS, REPEATS = 50, 5
COMMANDS = (
    ["--help"],
    ["runs"],
    ["runs", "--search", "nowhere"],
    ["ask", *AGENT, "What is 6 * 7?"],
)
ROUTES = ("/runs", "/runs?status=waiting", "/runs?search=nowhere", "/runs/{id}", "/approvals")


def time_command(words):
    """The least CPU ms that it takes, from start to exit."""

    def once():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*THINKACT, *words], check=True, capture_output=True)
        return 1e3 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    return min(once() for _ in range(REPEATS))


async def measure(sizes):
    """Each label's figure at each number of stored runs."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*THINKACT, "serve", *AGENT, "--port", str(port), "--max-rate", "100000"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    figures, stored = defaultdict(list), 0
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as http:
            await _until_ready(http, server)
            for size in sizes:
                async for label, figure in _grow(http, range(stored, size)):
                    figures[label].append(figure)
                stored = size
    finally:
        server.terminate()
        server.wait()
    return figures


async def _grow(http, numbers):
    async def get(path):
        async with http.get(path) as response:
            return await response.text()

    async def metric(name):
        return float(re.search(rf"^process_{name} (.+)", await get("/metrics"), re.M)[1])

    async def client(share):
        for n in share:
            async with http.post("/question", json={"question": f"What is {n} + 1?"}) as response:
                assert str(n + 1) in (await response.json()).replace(",", "")

    began = await metric("cpu_seconds_total")
    await asyncio.gather(*(client(numbers[n::CLIENTS]) for n in range(CLIENTS)))
    yield "`POST /question`", 1e3 * (await metric("cpu_seconds_total") - began) / len(numbers)
    yield "The server's memory, MB", await metric("resident_memory_bytes") / 2**20
    id = re.search(r'"id":"(\w+)"', await get("/runs"))[1]
    for route in ROUTES:
        times = []
        for _ in range(REPEATS):
            began = time.perf_counter()
            await get(route.format(id=id))
            times.append(1e3 * (time.perf_counter() - began))
        yield f"`GET {route}`, wall", min(times)
    for words in COMMANDS:
        yield f"`thinkact {' '.join(words[:3])}`", await asyncio.to_thread(time_command, words)


async def _until_ready(http, server):
    while server.poll() is None:
        try:
            async with http.get("/ready"):
                return
        except aiohttp.ClientConnectorError:
            await asyncio.sleep(0.2)
    sys.exit("The server did not start.")
