"""Reads a prompt, reusing what was read before, and writes its reply under the grammar."""

from __future__ import annotations

import codecs
import os
import shutil
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from llguidance import LLMatcher, LLTokenizer

from thinkact.errors import ModelError
from thinkact.models.local.engine import Engine, Task
from thinkact.models.local.folders import Prefixes, cache_folder, digest, making
from thinkact.models.local.llama import LlamaEngine
from thinkact.models.local.template import Template, Tokens
from thinkact.models.local.weights import say

from .layout import LAYOUT, TOKENIZER, VERSION, Layout
from .network import Network, Sequence

_BATCH = 256
"""Tokens read in one pass. A cancel takes effect between passes."""
_KEPT_TOKENS = 20_000
_SMALL_LOSS = 80
"""A kept sequence is reused in place, and not copied, if at most this many tokens are lost."""


def exported(path: Path) -> Path:
    """The folder that holds a GGUF file's export, which is made unless it is in the cache."""
    folder = cache_folder() / f"{path.stem}.{digest(path, VERSION)[:8]}.onnx"
    if not folder.exists():
        with making(folder, "The converted model"):
            if not folder.exists():
                from .export import export

                say("Converting the model for this processor, once.")
                unfinished = folder.with_suffix(".partial")
                unfinished.mkdir(exist_ok=True)
                try:
                    export(path, LlamaEngine(path, 256, 1).read_frame(), unfinished)
                    os.replace(unfinished, folder)
                finally:
                    shutil.rmtree(unfinished, ignore_errors=True)
    return folder


class OnnxEngine(Engine):
    def prepare(self) -> None:
        exported(self.path)

    def _load(self) -> Template:
        folder = exported(self.path)
        self._layout = layout = msgspec.json.decode((folder / LAYOUT).read_bytes(), type=Layout)
        self.window = min(self.window, layout.longest)
        self._kept: list[Sequence] = []
        self._keeping, self._recalling = threading.Lock(), threading.Lock()
        self._prefixes = Prefixes()
        vocabulary = (folder / TOKENIZER).read_text("utf-8")
        self._tokenizer = LLTokenizer(vocabulary, eos_token=layout.end_token, slices=[])
        self._network = Network(folder, layout, self.threads)
        return Template(layout.frame, self._tokenize)

    def _tokenize(self, text: str, special: bool) -> Tokens:
        tokenizer, tokens = self._tokenizer, []
        for token in tokenizer.tokenize_str(text):
            if special or not tokenizer.is_special_token(token):
                tokens.append(token)
            else:  # in two pieces, its name is only text
                name = tokenizer.decode_str([token])
                tokens += tokenizer.tokenize_str(name[:1]) + tokenizer.tokenize_str(name[1:])
        return tokens

    def _unload(self) -> None:
        self.__dict__.pop("_network", None)
        self._kept = []

    def _generate(self, task: Task) -> Generator[str]:
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        with self._network.lane(), self._sequence_for(task.tokens) as sequence:
            for length in task.shared:
                self._recall(task, sequence, length)
            for token in self._tokens(task, sequence):
                task.written += 1
                yield decode(self._tokenizer.decode_bytes([token]))
                self._check_room(len(task.tokens) + task.written)
                if task.written >= task.max_tokens:
                    task.cut = True
                    return

    def _tokens(self, task: Task, sequence: Sequence) -> Iterator[int]:
        """The reply's tokens. One that is forced or guessed rightly needs no pass of its own."""
        matcher = LLMatcher(self._tokenizer, task.grammar, log_level=0) if task.grammar else None
        random = np.random.default_rng(None if task.seed < 0 else task.seed)
        tokens = [*task.tokens]
        while True:
            # A wrong guess is dropped before forced tokens are added, or it would stand for them.
            del sequence.tokens[len(tokens) - 1 :]
            if matcher:
                matcher.consume_tokens(forced := matcher.compute_ff_tokens())
                if matcher.is_error():
                    raise ModelError(
                        f"The local model's grammar failed: {matcher.get_error()[:300]}"
                    )
                tokens += forced
                yield from forced
                if matcher.is_stopped():
                    return
            own = tokens[task.shared[0] :]  # what the examples go on with is seldom what follows
            guess = _guess(own, self._network.is_shared)[: self.window - len(tokens)]
            guess = guess[: matcher.validate_tokens(guess)] if matcher and guess else guess
            rows = self._read(task, sequence, tokens + guess, len(guess) + 1)
            for logits, guessed in zip(rows, [*guess, None], strict=True):
                if task.temperature:
                    logits = logits / task.temperature + random.gumbel(size=len(logits))
                token = _likeliest(logits, matcher)
                if self._tokenizer.is_special_token(token):
                    return
                tokens.append(token)
                yield token
                if token != guessed:
                    break

    def _read(self, task: Task, sequence: Sequence, tokens: Tokens, wanted: int = 1) -> Any:
        """Bring the sequence up to `tokens`. Returns the logits after each of the last `wanted`."""
        task.read += max(0, min(len(tokens), len(task.tokens)) - len(sequence.tokens))
        while True:
            self._check_stop(task)
            done = len(sequence.tokens)
            if len(tokens) - done <= _BATCH + wanted:
                logits = self._network.read(sequence, tokens[done:], wanted)
                self._report(task, len(tokens))
                return logits
            self._report(task, done)
            self._network.read(sequence, tokens[done : done + _BATCH], 1)

    def _recall(self, task: Task, sequence: Sequence, length: int) -> None:
        """Bring the sequence up to a shared prefix from disk, or read that and save it."""
        done, prefix = len(sequence.tokens), task.tokens[:length]
        if done >= length:
            return
        # A file holds only what follows the shared prefix before it.
        start = max([0, *(shorter for shorter in task.shared if shorter < length)])
        name = digest(self.path, "onnx", VERSION, start, prefix)

        def write(file: Path) -> None:
            with file.open("wb") as stream:
                np.save(stream, sequence.cache[..., start:length, :])

        with self._recalling:  # so that runs which start together read it only once
            if file := self._prefixes.find(name):
                with suppress(OSError, ValueError, EOFError):
                    saved = np.load(file, "r")[..., done - start :, :]
                    return sequence.extend(prefix[done:], saved)
            self._read(task, sequence, prefix)
            self._prefixes.save(name, write)

    @contextmanager
    def _sequence_for(self, tokens: Tokens) -> Iterator[Sequence]:
        """A sequence that holds as much of the start of `tokens` as any kept one does."""
        with self._keeping:
            shared = {kept: _shared_length(kept.tokens, tokens) for kept in self._kept}
            best = max(shared, key=lambda kept: (shared[kept], -len(kept.tokens)), default=None)
            if best and len(best.tokens) - shared[best] <= _SMALL_LOSS:
                self._kept.remove(sequence := best)
                del sequence.tokens[shared[best] :]
            else:
                sequence = Sequence(self._layout, self.window)
                if best:
                    sequence.extend(tokens[: shared[best]], best.cache[..., : shared[best], :])
        try:
            yield sequence
        finally:
            with self._keeping:
                self._kept.append(sequence)
                while sum(len(kept.tokens) for kept in self._kept[:-1]) > _KEPT_TOKENS:
                    del self._kept[0]


def _shared_length(one: Tokens, other: Tokens) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _likeliest(logits: Any, matcher: LLMatcher | None) -> int:
    """The likeliest token that the grammar allows, which then takes it."""
    token = int(logits.argmax())
    if matcher:
        if not matcher.validate_tokens([token]):
            allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)
            token = int(np.where(allowed, logits, -np.inf).argmax())
        matcher.consume_token(token)
    return token


def _guess(tokens: Tokens, shared: bool) -> Tokens:
    """What followed the last time that the text ended as it does now. Replies copy a great deal.

    A pass that is shared with other sequences is cheap already, so only a good guess pays there.
    """
    text = "".join(map(chr, tokens))
    for matched, count in ((4, 7),) if shared else ((4, 7), (2, 4)):
        if (at := text.rfind(text[-matched:], 0, -1)) >= 0:
            return tokens[at + matched : at + matched + count]
    return []
