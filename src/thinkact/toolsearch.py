"""Ranks tools against a request, so that a model with many tools is shown only the likely ones."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from thinkact.core.tool.definition import AnyTool
from thinkact.errors import ModelError
from thinkact.plumbing.bm25 import WordIndex
from thinkact.plumbing.words import STOP_WORDS, terms

if TYPE_CHECKING:
    from thinkact.ranking import Embedder, Vectors

# How much a word counts in the name, the description and the parameters.
_WEIGHTS = (3.0, 1.5, 1.0)
_LONG_PARAMETERS = 2_000
_EMBEDDED_CHARACTERS = 600
_PREFIX = 4
_PREFIX_WEIGHT = 0.5
# Of a question in another language than the tools', up to this share of words match by chance.
_CHANCE_SHARE = 0.2
# Fewer unknown words than this are mostly a greeting or thanks, for which no model is loaded.
_FEWEST_WORDS = 4
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")

log = logging.getLogger("thinkact")


class ToolIndex:
    """An index of tools by their words and meaning. Any thread may search it.

    The first search by meaning blocks while the embedding model loads and new tools are embedded.
    Their vectors are kept in the user's cache.

    Args:
        tools: What to search.
    """

    def __init__(self, tools: Sequence[AnyTool]) -> None:
        self._tools = tuple(tools)
        self._places = {tool.name.lower(): place for place, tool in enumerate(tools)}
        self._words = WordIndex([_fields(tool) for tool in tools], _WEIGHTS)
        self._meaning: tuple[Embedder | None, Vectors | None] | None = None
        self._embedding = threading.Lock()

    def search(self, query: str, count: int) -> list[AnyTool]:
        """Up to `count` tools that fit the query by words and meaning, best first.

        Ties keep their order.
        """
        from thinkact.ranking.texts import fused

        with self._embedding:
            self._meaning = self._meaning or _embedded(self._tools)
        scores = self._words.scores(_weights(query))
        return self._first(fused(scores, *self._meaning, query, count), query, count)

    def suggest(self, question: str, count: int) -> list[AnyTool]:
        """Like `search`, but by words alone, with no model, unless the tools use other words."""
        weights = _weights(question)
        words = [feature for feature in weights if not feature.endswith("*")]
        known = [word for word in words if self._words.holders(word)]
        if len(words) >= _FEWEST_WORDS and len(known) <= _CHANCE_SHARE * len(words):
            return self.search(question, count)
        scores = self._words.scores(weights)
        return self._first(sorted(scores, key=scores.__getitem__, reverse=True), question, count)

    def _first(self, ranked: Iterable[int], query: str, count: int) -> list[AnyTool]:
        """The tools at these places, after any whose name the query is."""
        places = [*ranked]
        if (named := self._places.get(query.strip().lower())) is not None:
            places.insert(0, named)
        return [self._tools[place] for place in islice(dict.fromkeys(places), count)]


def _embedded(tools: Sequence[AnyTool]) -> tuple[Embedder | None, Vectors | None]:
    """The embedding model and the tools' vectors, if there is a model and it works."""
    from thinkact.ranking import embedder

    try:
        if tools and (model := embedder()):
            return model, _vectors(model, [*map(_embedded_text, tools)])
    except ModelError as error:
        log.warning("Tools are found by their words alone. %s", error)
    return None, None


def _vectors(model: Embedder, texts: list[str]) -> Vectors:
    """A row for each text. Where the cache cannot be used, each process embeds them itself."""
    import numpy as np
    from platformdirs import user_cache_path

    from thinkact.ranking.stored import VectorFile, key_of

    file = VectorFile(user_cache_path("thinkact") / "tools", model.name)
    known: dict[int, Vectors] = {}
    with suppress(OSError):
        keys, vectors = file.read()
        known = dict(zip(keys.tolist(), vectors, strict=True))
    if new := {key: text for text in texts if (key := key_of(text)) not in known}:
        vectors = model.embed([*new.values()])
        known.update(zip(new, vectors, strict=True))
        with suppress(OSError):
            file.add([*new], vectors)
    return np.array([known[key_of(text)] for text in texts])


def _embedded_text(tool: AnyTool) -> str:
    name = _CAMEL_HUMP.sub(" ", tool.name).replace("_", " ")
    return f"{name}: {tool.description} {_parameters(tool)}"[:_EMBEDDED_CHARACTERS]


def _fields(tool: AnyTool) -> list[list[str]]:
    """The features of the name, the description and the parameters."""
    return [_features(text) for text in (tool.name, tool.description, _parameters(tool))]


def _parameters(tool: AnyTool) -> str:
    prose = " ".join(_prose(tool.schema))
    # A long one would mention nearly every word, so then only the names count.
    return prose if len(prose) <= _LONG_PARAMETERS else " ".join(tool.schema["properties"])


def _weights(query: str) -> dict[str, float]:
    return {f: _PREFIX_WEIGHT if f.endswith("*") else 1.0 for f in _features(query)}


def _features(text: str) -> list[str]:
    """Word stems, and their first letters, so that "repo" also matches "repository"."""
    camel_case = [word for word in text.split() if _CAMEL_HUMP.search(word)]
    found = terms(f"{text} {_CAMEL_HUMP.sub(' ', ' '.join(camel_case))}")
    stems = [stem for stem in found if stem not in STOP_WORDS and not stem.isdigit()]
    return stems + [f"{stem[:_PREFIX]}*" for stem in stems if len(stem) >= _PREFIX]


def _prose(schema: Any) -> Iterator[str]:
    """The names, descriptions and allowed values of the parameters, at any depth."""
    if isinstance(schema, list):
        for part in schema:
            yield from _prose(part)
    elif isinstance(schema, dict):
        yield str(schema.get("description", ""))
        choices, properties = schema.get("enum"), schema.get("properties")
        yield from map(str, choices if isinstance(choices, list) else ())
        for name, described in properties.items() if isinstance(properties, dict) else ():
            yield name
            yield from _prose(described)
        yield from _prose([schema.get(key) for key in ("items", "anyOf", "oneOf", "allOf")])
