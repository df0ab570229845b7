"""Searches some texts that are in memory."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import islice

from thinkact.errors import ModelError
from thinkact.plumbing.bm25 import WordIndex
from thinkact.plumbing.words import STOP_WORDS, terms

from .choosing import embedder
from .embedding import Embedder, Vectors
from .fusion import closest, fuse

log = logging.getLogger("thinkact")


class TextIndex:
    """Ranks texts by words and meaning, or by words alone where no model can be used.

    Args:
        texts: What to search.
        vectors: A row for each text from `embedder()`, if they were stored. Without them, the
            texts are embedded here, which takes some 25 ms for each 1,000 characters.
        by_meaning: False ranks by words alone, and loads no model.
    """

    def __init__(
        self, texts: Sequence[str], vectors: Vectors | None = None, by_meaning: bool = True
    ) -> None:
        self._words = WordIndex([[terms(text)] for text in texts], [1])
        self._model = embedder() if texts and by_meaning else None
        self._vectors = vectors
        if self._model and vectors is None:
            try:
                self._vectors = self._model.embed(texts)
            except ModelError as error:
                log.warning("Searching by words alone. %s", error)

    def search(self, query: str, count: int) -> list[tuple[int, float]]:
        """The position and score of up to `count` texts that match, best first."""
        words = self._words.scores(query_terms(query))
        scores = fused(words, self._model, self._vectors, query, count)
        return [*islice(scores.items(), count)]


def query_terms(query: str) -> dict[str, float]:
    return without_stop_words(terms(query))


def without_stop_words(asked: list[str]) -> dict[str, float]:
    """A query's terms, each with weight 1. Stop words stay only if it has no others."""
    return dict.fromkeys([term for term in asked if term not in STOP_WORDS] or asked, 1)


def fused(
    words: dict[int, float], model: Embedder | None, vectors: Vectors | None, query: str, count: int
) -> dict[int, float]:
    """`fuse` for texts that are known by their row in `vectors`. The first `count` are right."""
    meaning = {}
    if model and vectors is not None and query.strip():
        try:
            closeness = model.closeness(vectors, query)
            meaning = {row: float(closeness[row]) for row in (*words, *closest(closeness, count))}
        except ModelError as error:
            log.warning("Searching by words alone. %s", error)
    return fuse(words, meaning)
