"""One user's memory as passages that can be searched. Everything here blocks."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinkact.journal.memories import MemoryRow
from thinkact.plumbing.bm25 import WordIndex
from thinkact.ranking import Embedder, Vectors, fuse, terms
from thinkact.ranking.fusion import closest
from thinkact.ranking.texts import query_terms

PASSAGE_CHARACTERS = 300
USUAL_TERMS = 20
CANDIDATES = 200
QUERY_CHARACTERS = 2_000

_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+|(?<=[。！？])|\n+")


class Passage(NamedTuple):
    row: MemoryRow
    text: str


def passages_of(text: str) -> list[str]:
    """Its sentences. A very short one stays with the next, and a very long one is split."""
    found: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        is_long = len(sentence) > PASSAGE_CHARACTERS
        for piece in textwrap.wrap(sentence, PASSAGE_CHARACTERS) if is_long else [sentence.strip()]:
            if found and len(found[-1]) < 40:
                found[-1] = f"{found[-1]} {piece}".strip()
            elif piece:
                found.append(piece)
    return found


class MemoryIndex:
    """Passages in the order in which they were stored. `model` is None to rank by words alone."""

    def __init__(self, model: Embedder | None) -> None:
        self.model = model
        self.passages: list[Passage] = []
        self.notes: list[int] = []
        """The positions of the passages of trusted notes."""
        self.last_id = self.checksum = 0
        self._words = WordIndex([], [1], [USUAL_TERMS])
        self._vectors: Vectors = np.zeros((0, 0), np.float32)
        self._is_question = bytearray()
        self._not_embedded: list[range] = []

    def add(self, rows: Iterable[MemoryRow]) -> None:
        for row in rows:
            texts, first = passages_of(row.text), len(self.passages)
            positions = range(first, first + len(texts))
            without_bulk = row._replace(text="", vectors=b"")
            self.passages += (Passage(without_bulk, text) for text in texts)
            self._words.extend([terms(text)] for text in texts)
            self._is_question.extend(text.endswith(("?", "？", "؟")) for text in texts)
            if row.kind == "note" and not row.untrusted:
                self.notes += positions
            if self.model and texts and row.model == self.model.name:
                self._set_vectors(positions, np.frombuffer(row.vectors, np.float16))
            elif self.model and texts:
                self._not_embedded.append(positions)
            self.last_id, self.checksum = row.id, self.checksum + row.id

    def embed_some(self, most: int) -> list[tuple[int, bytes]]:
        """Embed about `most` passages, newest first. Returns rows' ids and vectors to store."""
        done: list[tuple[int, bytes]] = []
        while self.model and self._not_embedded and most > 0:
            positions = self._not_embedded[-1]
            vectors = self.model.embed([self.passages[at].text for at in positions])
            self._set_vectors(self._not_embedded.pop(), vectors)
            done.append((self.passages[positions[0]].row.id, vectors.astype(np.float16).tobytes()))
            most -= len(positions)
        return done

    def search(
        self, query: str, wanted: Callable[[Passage], bool], by_meaning: bool
    ) -> dict[int, float]:
        """The positions and scores of the best matches that are `wanted`. Raises ModelError.

        A user's earlier questions match a new one very well, and tell little. So they are ranked
        apart from the statements, count half, and never score above the best statement.
        """
        query = query[:QUERY_CHARACTERS]
        words = self._words.all_scores(query_terms(query))
        words *= 1 + np.arange(len(words)) * 1e-9  # of equal matches, the newest are kept
        closeness = np.zeros(len(words), np.float32)
        model = self.model if by_meaning and self._vectors.size else None
        if model:
            known = model.closeness(self._vectors[: len(words)], query)
            closeness[: len(known)] = known

        def best(among: NDArray[np.bool_]) -> dict[int, float]:
            found = {*closest(words * among, CANDIDATES)}
            if model:
                found.update(closest(closeness * among, CANDIDATES))
            kept = [at for at in found if among[at] and wanted(self.passages[at])]
            embedded = (at for at in kept if at < len(self._vectors) and self._vectors[at].any())
            meaning = {at: float(closeness[at]) for at in embedded} if model else {}
            return fuse({at: float(words[at]) for at in kept if words[at]}, meaning, share=0)

        is_question = np.array(self._is_question, np.bool_)
        statements = best(~is_question)
        most = max(statements.values(), default=1.0)
        return statements | {at: min(score, most) / 2 for at, score in best(is_question).items()}

    def similarity(self, first: int, second: int) -> float:
        """How alike two passages are in meaning, from about 0 to 1. 0 if that is unknown."""
        if not self.model or max(first, second) >= len(self._vectors):
            return 0.0
        cosine = float(self._vectors[first] @ self._vectors[second])
        return (cosine - self.model.unrelated) / max(1 - self.model.unrelated, 0.01)

    def _set_vectors(self, positions: range, values: NDArray[np.floating]) -> None:
        vectors = values.reshape(len(positions), -1)
        if positions.stop > len(self._vectors):
            grown = np.zeros((positions.stop * 3 // 2, vectors.shape[1]), np.float32)
            grown[: len(self._vectors), : self._vectors.shape[1]] = self._vectors
            self._vectors = grown
        self._vectors[positions.start : positions.stop] = vectors
