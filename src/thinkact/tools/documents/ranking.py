"""What is indexed of a passage, and how passages are ranked against a query.

Queries are built from terms and never parsed, so no character in one has a special meaning.
"""

from __future__ import annotations

import re
from itertools import pairwise

import msgspec
from tantivy import Document, Occur, Query, SchemaBuilder, Searcher

from ...words import STOP_WORDS, folded, terms
from .reading import Passage

SCHEMA = (
    SchemaBuilder()
    .add_text_field("words", tokenizer_name="stems")
    .add_text_field("title", tokenizer_name="stems", index_option="freq")
    .add_bytes_field("passage", stored=True)
    .add_text_field("version", stored=True, tokenizer_name="raw", index_option="basic")
    .add_boolean_field("record", indexed=True)
    .add_text_field("problem", stored=True, tokenizer_name="raw", index_option="basic")
    .build()
)

_MAX_TERMS = 64
_CANDIDATES = 30
_TITLE_WEIGHT = 0.3
_PAIR_WEIGHT = 0.1
_NAMED_BONUS = 0.3
_CITED_BONUS = 0.5


def entry(passage: Passage, version: str) -> Document:
    # Without a title, the file's name is the best hint of what a passage is about.
    title = folded(passage.title or passage.source.rpartition(".")[0])
    document = Document(version=version, title=title, words=[title, folded(passage.text)])
    document.add_bytes("passage", msgspec.msgpack.encode(passage))
    return document


def rank(searcher: Searcher, query: str, count: int, share: float = 0) -> list[Passage]:
    """The best passages: by BM25, then favouring those whose title is mentioned.

    Each has at least `share` of the best one's score.
    """
    asked = terms(query)[:_MAX_TERMS]
    hits = searcher.search(_query(asked), max(count, _CANDIDATES), count=False).hits
    scores = {
        msgspec.msgpack.decode(searcher.doc(address)["passage"][0], type=Passage): score
        / hits[0][0]
        for score, address in hits
    }
    if not scores:
        return []
    names = {passage: _name(passage.title) for passage in scores}
    wording = _phrase(asked)
    for passage, name in names.items():
        if name and name in wording:
            scores[passage] += _NAMED_BONUS
    # What the best passage refers to by name is likely to be needed next.
    best = max(scores, key=scores.__getitem__)
    cited = _phrase(terms(best.text))
    for passage, name in names.items():
        if name and name in cited and name not in names[best] and name not in wording:
            scores[passage] = min(scores[passage] + _CITED_BONUS, scores[best] - 1e-6)
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:count]
    return [passage for passage in ranked if scores[passage] >= share * scores[best]]


def _query(asked: list[str]) -> Query:
    telling = dict.fromkeys([term for term in asked if term not in STOP_WORDS] or asked)
    parts = [Query.term_query(SCHEMA, "words", term, "freq") for term in telling]
    parts += [
        Query.boost_query(Query.term_query(SCHEMA, "title", term, "freq"), _TITLE_WEIGHT)
        for term in telling
    ]
    for first, second in dict.fromkeys(pairwise(asked)):
        # A lone character, as in Chinese or in the code A-17, means little without its neighbour.
        joined = len(first) == 1 and (len(second) == 1 or second.isdigit())
        if joined or (first in telling and second in telling):
            pair = Query.phrase_query(SCHEMA, "words", [first, second])
            parts.append(Query.boost_query(pair, 1 if joined else _PAIR_WEIGHT))
    return Query.boolean_query([(Occur.Should, part) for part in parts])


def _name(title: str) -> str:
    """What a text would call the passage: its own heading, without a qualifier in brackets."""
    stems = terms(re.sub(r"\([^()]*\)$", "", title.rpartition(" > ")[2]))
    return "" if STOP_WORDS.issuperset(stems) else _phrase(stems)


def _phrase(stems: list[str]) -> str:
    return f" {' '.join(stems)} "
