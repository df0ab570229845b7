"""The embedded model: a small language model in this process, guided through each step."""

from __future__ import annotations

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from thinkact.errors import UsageError
from thinkact.events import Usage
from thinkact.model import Emit, Model, ProtocolName, Reply, Request
from thinkact.plumbing.threads import in_thread

from .weights import DEFAULT, gguf_path, located

if TYPE_CHECKING:
    from thinkact.models.coaching.prompt import Prompt, Write

    from .engine import Engine

__all__ = ["DEFAULT", "LocalModel", "gguf_path"]

_ONNX_MEMORY = 10e9
_KEPT_DECISIONS = 16
_engines: dict[tuple[Path, int, int | None, str], Engine] = {}


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    window: Annotated[int, Meta(ge=256, le=1 << 20)] = 8192
    threads: Annotated[int, Meta(ge=1, le=512)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] = 2048
    temperature: Annotated[float, Meta(ge=0)] = 0.0
    seed: int = -1
    engine: Literal["auto", "llama.cpp", "onnx"] = "auto"


class LocalModel(Model):
    """A model that runs in this process. Nothing loads before it is asked.

    Args:
        source: A Hugging Face repository or a `.gguf` file. By default SmolLM3-3B.
        settings: Those that docs/guides/local-model.md lists.

    Attributes:
        on_progress: Set this to be told what the model is busy with, such as "reading, 40%".
    """

    protocol: ProtocolName = "text"

    def __init__(self, source: str | None = None, **settings: Any) -> None:
        try:
            self._settings = msgspec.convert(settings, Settings)
        except msgspec.ValidationError as error:
            known = ", ".join(Settings.__struct_fields__)
            raise UsageError(f"The local model takes {known}: {error}") from None
        self._source = source or DEFAULT
        self._engine: Engine | None = None
        self._decided: deque[tuple[Prompt, str]] = deque(maxlen=_KEPT_DECISIONS)
        self.on_progress: Callable[[str], None] = lambda doing: None
        located(self._source)
        self.name = f"local:{source}" if source else "local"
        self.window = self._settings.window

    def has_price(self) -> bool:
        return True

    def reply_settings(self) -> object:
        return self._settings

    def fetch(self) -> None:
        """Download and convert the model now, unless that has been done. This blocks."""
        self._find_engine().prepare()

    async def generate(self, request: Request, emit: Emit) -> Reply:
        from thinkact.models.coaching.step import coach

        return await coach(request, emit, self._complete, self.window)

    async def _complete(self, prompt: Prompt, write: Write) -> Reply:
        from .engine import Task

        if known := next((text for asked, text in self._decided if asked == prompt), None):
            write(known)
            return Reply(known, usage=Usage())
        loop, stop, settings = asyncio.get_running_loop(), threading.Event(), self._settings

        def on_the_loop(function: Write) -> Write:
            def deliver(text: str) -> None:
                if not stop.is_set():
                    function(text)

            def forward(text: str) -> None:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(deliver, text)

            return forward

        task = Task(
            max_tokens=min(settings.max_tokens, prompt.max_tokens),
            temperature=settings.temperature,
            seed=settings.seed,
            progress=on_the_loop(self.on_progress),
            stop=stop,
        )
        try:
            engine = self._engine or await in_thread(self._find_engine)
            reply = await in_thread(engine.complete, prompt, task, on_the_loop(write))
        finally:
            stop.set()
        if prompt.recurs and not settings.temperature:
            self._decided.append((prompt, reply.text))
        return reply

    def _find_engine(self) -> Engine:
        """The process's one engine for this file and these settings."""
        from .llama import LlamaEngine, has_gpu

        settings, name = self._settings, self._settings.engine
        if name == "auto":
            faster = self._source == DEFAULT and _suits_onnx() and not has_gpu()
            name = "onnx" if faster else "llama.cpp"
        kind: type[Engine] = LlamaEngine
        if name == "onnx":
            from .onnx.engine import OnnxEngine as kind
        # ONNX Runtime calculates with 8 bits in any case, so there the finer weights cost no time.
        path = gguf_path(self._source, fine=name == "onnx")
        given = path, settings.window, settings.threads or _allowed_cores()
        self._engine = engine = _engines.setdefault((*given, name), kind(*given))
        engine.users.add(self)
        return engine

    async def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            await asyncio.to_thread(engine.release, self)


def _allowed_cores() -> int | None:
    """How many cores the process may use, if not all. Threads that share one wait on each other."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return allowed if allowed != os.cpu_count() else None


def _suits_onnx() -> bool:
    """Whether Linux tells of VNNI, which multiplies 8-bit integers, and of enough memory."""
    processors, container = Path("/proc/cpuinfo"), Path("/sys/fs/cgroup/memory.max")
    if not (processors.exists() and "_vnni" in processors.read_text()):
        return False
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = container.read_text().strip() if container.exists() else ""
    return min(memory, int(limit) if limit.isdecimal() else memory) >= _ONNX_MEMORY
