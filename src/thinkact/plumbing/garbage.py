"""Spaces out the garbage collector's passes while many runs are in flight.

Each waiting run holds some 150 objects, none of them garbage. At Python's usual threshold the
collector looks at them again and again, which took a fifth of the CPU of 500 runs at once.
"""

from __future__ import annotations

import gc

MANY_RUNS = 32
THRESHOLD = 50_000
"""How many more objects there must be than at the last pass, before the next."""

_PYTHONS_THRESHOLDS = (700, 2_000)  # the second from Python 3.13 on

_in_flight: set[int] = set()
_replaced: list[int] = []
"""The threshold to go back to, while ours is in place."""


def run_began(run: int) -> None:
    """`run` is its `id`. A threshold that the program has chosen itself is left alone."""
    _in_flight.add(run)
    if len(_in_flight) >= MANY_RUNS and (usual := gc.get_threshold()[0]) in _PYTHONS_THRESHOLDS:
        _replaced[:] = [usual]
        gc.set_threshold(THRESHOLD)


def run_ended(run: int) -> None:
    _in_flight.discard(run)
    if _replaced and not _in_flight:
        for usual in _replaced[:] if gc.get_threshold()[0] == THRESHOLD else ():
            gc.set_threshold(usual)
        _replaced.clear()
