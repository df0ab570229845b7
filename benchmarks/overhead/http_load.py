"""Starts one library's server, asks it questions over loopback, and checks every answer."""

import asyncio
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import aiohttp

MODEL = "steps=2,delay=0,tokens=0,gap=0"
QUESTION, ANSWER = "Add the numbers.", "total=3"
CLIENTS, QUESTIONS, WARM_UP = 32, 480, 32


def measure(python, name, model_url):
    with tempfile.TemporaryDirectory() as scratch:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        arguments = [model_url, MODEL, str(Path(scratch, "runs.db")), str(port)]
        server = subprocess.Popen(
            [python, "-m", f"servers.{name}", *arguments],
            cwd=Path(__file__).parent,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            return asyncio.run(asyncio.wait_for(_load(name, f"http://127.0.0.1:{port}"), 120))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return {"ok": False, "first_error": repr(error)}
        finally:
            server.kill()
            server.wait()


async def _load(name, url):
    if name == "agno":
        path, body = "/agents/bench/runs", {"data": {"message": QUESTION, "stream": "false"}}
    else:
        path, body = "/question", {"json": {"question": QUESTION}}
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:

        async def client(questions):
            for _ in range(questions):
                async with session.post(path, **body) as response:
                    answer = await response.json()
                if (answer["content"] if name == "agno" else answer) != ANSWER:
                    raise ValueError(f"wrong answer: {answer!r:.200}")

        while True:
            try:
                await client(WARM_UP)
                break
            except aiohttp.ClientConnectorError:
                await asyncio.sleep(0.2)
        began = time.perf_counter()
        await asyncio.gather(*(client(QUESTIONS // CLIENTS) for _ in range(CLIENTS)))
        return {"ok": True, "ms_per_answer": 1e3 * (time.perf_counter() - began) / QUESTIONS}
