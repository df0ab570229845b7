"""BM25 over a collection that is small enough to keep in memory."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_SATURATION = 1.2
_LENGTH_PENALTY = 0.5


def rarity(holders: int, total: int) -> float:
    """A term's weight (its IDF), if `holders` of `total` texts have it."""
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))


class WordIndex:
    """Any number of threads may search it, but not while `extend` runs.

    Args:
        texts: The terms in each field of each text.
        weights: How much a term counts in each field, as in BM25F.
        usual_lengths: The usual number of terms in each field. By default, that in `texts`.
    """

    def __init__(
        self,
        texts: Sequence[Sequence[list[str]]],
        weights: Sequence[float],
        usual_lengths: Sequence[float] = (),
    ) -> None:
        self._weights = weights
        self._usual_lengths = usual_lengths or [
            sum(map(len, field)) / len(field) or 1 for field in zip(*texts, strict=True)
        ]
        self._total = 0
        # For each term, the positions of the texts that have it, and how well each matches it.
        self._holders: dict[str, tuple[array[int], array[float]]] = {}
        self.extend(texts)

    def extend(self, texts: Iterable[Sequence[list[str]]]) -> None:
        for fields in texts:
            counts: defaultdict[str, float] = defaultdict(float)
            for terms, weight, usual in zip(
                fields, self._weights, self._usual_lengths, strict=False
            ):
                worth = weight / (1 + _LENGTH_PENALTY * (len(terms) / usual - 1))
                for term in terms:
                    counts[term] += worth
            for term, count in counts.items():
                if term not in self._holders:
                    self._holders[term] = array("i"), array("d")
                positions, matches = self._holders[term]
                positions.append(self._total)
                matches.append(count * (_SATURATION + 1) / (count + _SATURATION))
            self._total += 1

    def scores(self, query: Mapping[str, float]) -> dict[int, float]:
        """By position, the score of each text that has a term: about 1 if it has each once.

        Args:
            query: Each term and its weight.
        """
        totals: defaultdict[int, float] = defaultdict(float)
        for term, share in self._shares(query).items():
            for position, match in zip(*self._holders[term], strict=True):
                totals[position] += share * match
        return dict(sorted(totals.items()))

    def all_scores(self, query: Mapping[str, float]) -> NDArray[np.float64]:
        """`scores` as an array with a place for every text, which is quicker for very many."""
        import numpy as np

        totals = np.zeros(self._total)
        for term, share in self._shares(query).items():
            positions, matches = self._holders[term]
            totals[np.asarray(positions)] += share * np.asarray(matches)
        return totals

    def holders(self, term: str) -> int:
        """How many of the texts have this term."""
        return len(self._holders[term][0]) if term in self._holders else 0

    def _shares(self, query: Mapping[str, float]) -> dict[str, float]:
        """Each term's share of the whole query's weight, for those that some text has."""
        worths = {t: weight * rarity(self.holders(t), self._total) for t, weight in query.items()}
        full = sum(worths.values()) or 1
        return {term: worth / full for term, worth in worths.items() if term in self._holders}
