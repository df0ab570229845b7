"""How passages are ranked against a query, by their words and their meaning.

Queries are built from terms and never parsed, so no character in one has a special meaning.
"""

from __future__ import annotations

from itertools import pairwise
from math import inf, log

from tantivy import Occur, Query, Searcher

from thinkact.plumbing.bm25 import rarity
from thinkact.plumbing.words import STOP_WORDS, terms
from thinkact.ranking import fuse
from thinkact.ranking.texts import without_stop_words
from thinkact.reading import Passage

from .entries import SCHEMA, name_of, passage_key, phrase, search, with_keys
from .meaning import PassageVectors

_MAX_TERMS = 64
_CANDIDATES = 30
_TITLE_WEIGHT = 0.3
_PAIR_WEIGHT = 0.1
_LONGEST_NAME = 8
_FEW_NAMES = 4
# Each of this many passages costs two more searches. Later ones just follow by score.
_CHAINED = 5
# Each is added to a BM25 score, on a scale where the best one is 1.
_NAMED_IN_QUERY = 0.6
_NAMED_BY_FIRST = 1.0
_NAMED_BY_OTHER = 0.6


class _QueryText:
    """One text that passages are matched against."""

    def __init__(self, searcher: Searcher, text: str, meaning: PassageVectors | None) -> None:
        self._searcher = searcher
        self.terms = terms(text)[:_MAX_TERMS]
        self._query = _query(self.terms)
        self._closeness = meaning and meaning.closeness(text)
        holders = (searcher.doc_freq("words", term) for term in without_stop_words(self.terms))
        # What BM25 gives a passage that has each of the words once.
        self._full = sum(rarity(min(n, searcher.num_docs), searcher.num_docs) for n in holders) or 1

    def matches(self, count: int) -> dict[Passage, float]:
        """The best by words and the best by meaning, with their scores."""
        found = search(self._searcher, self._query, count)
        if self._closeness:
            found |= self._scores_within(with_keys(self._closeness.best(count)), 2 * count)
        return self._fused(found)

    def within(self, chosen: Query) -> dict[Passage, float]:
        """The scores of the passages that another query finds, whether they match or not."""
        found = self._scores_within(chosen, _CANDIDATES)
        return dict.fromkeys(found, 0.0) | self._fused(found)

    def by_words(self, some: list[str]) -> dict[Passage, float]:
        """What some of the terms add to the scores of the passages that have them."""
        found = search(self._searcher, _query(some), 3 * _CANDIDATES)
        return fuse({passage: score / self._full for passage, score in found.items()}, {})

    def _scores_within(self, chosen: Query, count: int) -> dict[Passage, float]:
        query = Query.boolean_query([(Occur.Must, chosen), (Occur.Should, self._query)])
        return search(self._searcher, query, count)

    def _fused(self, found: dict[Passage, float]) -> dict[Passage, float]:
        words = {passage: score / self._full for passage, score in found.items() if score}
        near = {p: self._closeness.of(passage_key(p)) for p in found} if self._closeness else {}
        return fuse(words, {passage: value for passage, value in near.items() if value is not None})


def rank(
    searcher: Searcher,
    query: str,
    count: int,
    question: str = "",
    meaning: PassageVectors | None = None,
) -> dict[Passage, float]:
    """The best match for the query, then each time the passage that adds most, with their scores.

    That is one that matches the words still missing, or that an earlier one refers to by name.
    A model's query often leaves out the most specific words of the `question`, so they count too.
    """
    has_question = question.strip() not in ("", query.strip())
    query_text = _QueryText(searcher, f"{query} {question}" if has_question else query, meaning)
    matches = query_text.matches(max(count, _CANDIDATES))
    if not matches:
        return {}
    best, wording = max(matches.values()), phrase(query_text.terms)
    # The bonus for each passage name. It stops counting once a passage of that name is chosen.
    named = {name: _NAMED_IN_QUERY for p in matches if (name := name_of(p.title)) in wording}
    headings = ""
    missing = [term for term in query_text.terms if term not in STOP_WORDS]
    adding: dict[Passage, float] = {}

    def score(passage: Passage) -> float:
        total = (matches.get(passage, 0) + adding.get(passage, 0)) / best
        name = name_of(passage.title)
        if name and name in named and name not in headings:
            total += named[name] * _rarity(searcher, name)
        return total

    own = (has_question and _QueryText(searcher, query, meaning).matches(_CANDIDATES)) or matches
    top = max(own.values())
    chosen = max(own, key=lambda passage: own[passage] / top + score(passage) / 2)
    given = {chosen: inf}
    left = [passage for passage in matches if passage != chosen]
    while len(given) < min(count, _CHAINED):
        cited = _cited_by(chosen, query_text)
        names = {name_of(passage.title) for passage in cited}
        worth = _NAMED_BY_FIRST if len(given) == 1 else _NAMED_BY_OTHER
        for name in names:
            # One that names many others is a table of contents, and points at none of them.
            named[name] = named.get(name, 0) + worth * min(1, _FEW_NAMES / len(names)) ** 2
        matches |= cited
        headings += phrase(terms(chosen.title.rpartition(" > ")[2]))
        held = set(terms(f"{chosen.title} {chosen.text}"))
        missing = [term for term in missing if term not in held]
        adding = query_text.by_words(missing)
        if not (left := sorted((p for p in matches if p not in given), key=score, reverse=True)):
            break
        chosen = left.pop(0)
        given[chosen] = score(chosen)
    return given | {passage: score(passage) for passage in left[: count - len(given)]}


def _cited_by(passage: Passage, query_text: _QueryText) -> dict[Passage, float]:
    """The passages whose names are in this one's text, each with its score."""
    stems = terms(passage.text)
    starts, lengths = range(len(stems)), range(1, _LONGEST_NAME + 1)
    names = {phrase(stems[start : start + length]) for start in starts for length in lengths}
    is_named = Query.const_score_query(Query.term_set_query(SCHEMA, "name", [*names]), 0)
    # Written as in the heading, so that "meals" in passing is no reference to "Meals".
    return {
        other: score
        for other, score in query_text.within(is_named).items()
        if other.title.rpartition(" > ")[2].partition(" ")[0].rstrip(",") in passage.text
    }


def _rarity(searcher: Searcher, name: str) -> float:
    """From 0 for a name made of words that are everywhere, to 1 if a word is in one passage."""
    holders = min(searcher.doc_freq("words", stem) for stem in name.split())
    return 1 - log(max(holders, 1), searcher.num_docs + 1)


def _query(asked: list[str]) -> Query:
    searched = without_stop_words(asked)
    parts = [Query.term_query(SCHEMA, "words", term, "freq") for term in searched]
    parts += [
        Query.boost_query(Query.term_query(SCHEMA, "title", term, "freq"), _TITLE_WEIGHT)
        for term in searched
    ]
    for first, second in dict.fromkeys(pairwise(asked)):
        # A lone character, as in Chinese or in the code A-17, means little without its neighbour.
        joined = len(first) == 1 and (len(second) == 1 or second.isdigit())
        if joined or (first in searched and second in searched):
            pair = Query.phrase_query(SCHEMA, "words", [first, second])
            parts.append(Query.boost_query(pair, 1 if joined else _PAIR_WEIGHT))
    return Query.boolean_query([(Occur.Should, part) for part in parts])
