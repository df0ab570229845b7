"""Today's date, and those of the days that a request names, which a small model gets wrong."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, timedelta

from thinkact.plumbing.figures import figures

_SAYS_TODAY = re.compile(
    r"(?i)\b(?:today(?:'s date)?|current date)(?: is|:) ((?:\w+day,? )?[^\n]{0,20})"
)
_NEAR = {"Yesterday was": -1, "Tomorrow is": 1}


def today_in(system: str) -> date | None:
    """The first date that is given as today's, so that the instructions' precedes the runtime's."""
    for text in _SAYS_TODAY.findall(system):
        for key in (figure.keys[0] for figure in figures(text) if figure.kind == "date"):
            with suppress(TypeError, ValueError):  # a time, or a date with a part left out
                return date(*key)  # type: ignore[misc]
    return None


def days_for(wording: str, today: date) -> str:
    """Sentences that give today's date, and that of each day which `wording` names."""
    sentences, words = [f"Today is {today:%A, %Y-%m-%d}."], wording.lower()
    for lead, days in _NEAR.items():
        if lead.split()[0].lower() in words:
            sentences.append(f"{lead} {today + timedelta(days):%A, %Y-%m-%d}.")
    for coming in (today + timedelta(days) for days in range(1, 7)):
        if (name := f"{coming:%A}").lower() in words:
            sentences.append(f"Last {name} was {coming - timedelta(7)}, and the next is {coming}.")
    return " ".join(sentences)
