"""What both engines share: loading once, the prompt's tokens, and when a reply ends."""

from __future__ import annotations

import atexit
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from thinkact.errors import ContextOverflow, ModelError
from thinkact.events import Usage
from thinkact.model import Reply
from thinkact.models.coaching.prompt import Prompt, Write

from .grammar import grammar_for
from .template import END_OF_REASONING, Template, Tokens

_LOOP_CHARACTERS = 120


@dataclass(kw_only=True)
class Task:
    """One completion: what the caller asks for, and the counts that the engine keeps.

    `shared` are the lengths of the prefixes of `tokens` that may be kept on disk. `progress` is
    told in a few words what the engine is busy with, and setting `stop` cancels the task.
    """

    max_tokens: int
    temperature: float
    seed: int
    progress: Callable[[str], None]
    stop: threading.Event
    tokens: Tokens = field(default_factory=list)
    shared: list[int] = field(default_factory=list)
    grammar: str = ""
    read: int = 0
    written: int = 0
    cut: bool = False
    _told: str = "thinking"

    def tell(self, doing: str) -> None:
        if doing != self._told:
            self._told = doing
            self.progress(doing)


class Engine(ABC):
    """Runs one model file in this process. It loads when first asked, and every method blocks."""

    def __init__(self, path: Path, window: int, threads: int | None) -> None:
        self.path, self.window, self.threads = path, window, threads
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._template: Template | None = None
        self._state = threading.Condition()
        self._busy = 0
        self._exiting = False

    def prepare(self) -> None:  # noqa: B027 (most files need no converting)
        """Do whatever is done only once for a file."""

    @abstractmethod
    def _load(self) -> Template: ...

    @abstractmethod
    def _unload(self) -> None: ...

    @abstractmethod
    def _generate(self, task: Task) -> Generator[str]:
        """The pieces of the reply. Closing the generator stops the work."""

    def complete(self, prompt: Prompt, task: Task, write: Write) -> Reply:
        """The rest of the prompt's reply, each piece of which is also passed to `write`."""
        text, space = "", " " * prompt.begun.endswith(" ")
        is_reasoning = bool(prompt.reasoning and not prompt.begun)
        end = "\n" if prompt.line or prompt.choices else END_OF_REASONING * is_reasoning
        with self._loaded(task) as template:
            task.tokens, task.shared = template.fill(prompt)
            task.grammar = grammar_for(prompt)
            self._check_room(len(task.tokens))
            with closing(self._generate(task)) as pieces:
                for piece in pieces:
                    piece, space = piece.removeprefix(space), ""
                    piece, ended, _ = piece.partition(end) if end else (piece, "", "")
                    text += piece
                    if piece:
                        write(piece)
                    task.cut = _is_looping(text)
                    if ended or task.cut:
                        break
        cached = max(0, len(task.tokens) - task.read)
        return Reply(text, cut=task.cut, usage=Usage(len(task.tokens), task.written, cached))

    def release(self, user: object) -> None:
        """Free the memory, unless another model still uses the engine."""
        self.users.discard(user)
        with self._state:
            if self._state.wait_for(lambda: self.users or not self._busy) and not self.users:
                self._template = None
                self._unload()

    @contextmanager
    def _loaded(self, task: Task) -> Iterator[Template]:
        with self._state:
            self._check_stop(task)
            if not self._template:
                task.tell("loading the model")
                self._template = self._load()
                atexit.register(self._exit)
            template = self._template
            self._busy += 1
        try:
            yield template
        finally:
            with self._state:
                self._busy -= 1
                self._state.notify_all()

    def _exit(self) -> None:
        # An engine's threads must be gone before the C library is torn down under them.
        self._exiting = True
        self.users.clear()
        self.release(self)

    def _check_stop(self, task: Task) -> None:
        if task.stop.is_set() or self._exiting:
            raise ModelError("The reply was cancelled.")

    def _check_room(self, tokens: int) -> None:
        if tokens >= self.window:
            message = f"{tokens} tokens do not fit in the local model's window of {self.window}."
            raise ContextOverflow(message, self.window)

    def _report(self, task: Task, done: int) -> None:
        """Tell of having read `done` tokens of the prompt."""
        whole = len(task.tokens)
        task.tell(f"reading, {100 * done // whole}%" if done < whole else "thinking")


def _is_looping(text: str) -> bool:
    """Greedy decoding that has written one long stretch four times never leaves it."""
    return len(text) > 4 * _LOOP_CHARACTERS and text.count(text[-_LOOP_CHARACTERS:]) >= 4
