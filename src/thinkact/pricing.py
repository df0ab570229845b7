"""What tokens cost. The price list is slow to load, so it is read only when a cost is wanted."""

from __future__ import annotations

from .events import Usage


def price(model: str, usage: Usage, at: float | None = None) -> float | None:
    """The cost in USD of one reply by `PROVIDER:NAME` at a Unix time, or None if unknown."""
    return None
