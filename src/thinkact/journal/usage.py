"""What was spent, by user, day and model. A store keeps these sums apart from the runs."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from thinkact import events as ev


class UsageRow(NamedTuple):
    """`day` counts UTC days from the Unix epoch. A row that is not `priced` has no cost yet."""

    user: str
    day: int
    model: str
    priced: bool
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    steps: int
    cost: float


KEY_FIELDS = 4
"""How many of a row's first fields are its key: user, day, model and priced."""


class UsageQuery(Struct, kw_only=True):
    """Which sums to read. Without `by_user` or `by_day`, that field is "" or 0 in every row."""

    user: str | None = None
    first_day: int = 0
    last_day: int = 1 << 30
    by_user: bool = True
    by_day: bool = True


def day_of(at: float) -> int:
    """The UTC day of a Unix time, counted from the epoch."""
    return int(at // 86_400)


def usage_since_last_end(events: Sequence[ev.AnyEvent]) -> list[UsageRow]:
    """What a run itself spent between its last event, a `RunEnded`, and the one before that.

    Each `RunEnded` is stored once, so nothing is counted twice or lost, whatever crashed before.
    """
    started = events[0]
    assert isinstance(started, ev.RunStarted)
    spent: dict[tuple[int, str, bool], ev.Usage] = {}
    for event in reversed(events[:-1]):
        if type(event) is ev.ModelReplied:
            model = event.model
        elif type(event) is ev.CallFinished and event.usage is not ev.NO_USAGE:
            if _has_child(events, event):  # which counts its own usage
                continue
            model = ""
        elif type(event) is ev.Compacted and event.usage != ev.NO_USAGE:
            model = started.model
        elif type(event) is ev.RunEnded:
            break
        else:
            continue
        key = day_of(event.at), model, event.usage.cost is not None
        spent[key] = spent[key] + event.usage if key in spent else event.usage
    return [
        UsageRow(
            started.user,
            *key,
            usage.input_tokens,
            usage.output_tokens,
            usage.cached_tokens,
            usage.cache_write_tokens,
            usage.steps,
            usage.cost or 0.0,
        )
        for key, usage in spent.items()
    ]


def added(first: UsageRow | None, second: UsageRow) -> UsageRow:
    if first is None:
        return second
    sums = map(operator.add, first[KEY_FIELDS:], second[KEY_FIELDS:])
    return UsageRow._make((*first[:KEY_FIELDS], *sums))


def _has_child(events: Sequence[ev.AnyEvent], end: ev.CallFinished) -> bool:
    starts = (events[seq] for seq in range(end.seq, 0, -1))
    own = (event for event in starts if type(event) is ev.CallStarted and event.call == end.call)
    return next((bool(event.child) for event in own), False)
