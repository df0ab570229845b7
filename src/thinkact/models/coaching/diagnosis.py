"""Gathers the evidence for the cause of a fault, which is all of it if there is little.

Left to itself, a small model searches for the words of the question, or stops at the symptom.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Call

from .kinds import is_calculator, is_path, kind_of, required_of
from .leads import was_made
from .sheet import Fact

SURVEY = (
    "To do: list what there is, then look at its details.",
    "Found: The cause is not given.\nTo do: look at the details.",
)
"""The thoughts of the first steps, in which only `untried_readers` are on offer."""
_SHORT_LIST = 12
_FILE = re.compile(r"(?<=[:,] )[\w./-]{1,200}\.[a-z]{1,9}(?=[,\]])")
_TROUBLE = re.compile(r"(?i)(?<![a-z])(logs?(?![a-z])|err|fail|crash|down|unhealthy)")


def untried_readers(tools: Sequence[AnyTool], facts: Sequence[Fact]) -> list[AnyTool]:
    """The untried tools that list or show things, with no pattern or command to be guessed.

    Once there are results, these are only the tools that could be given something from them.
    """
    tried = {fact.call.tool for fact in facts if not fact.failed}
    return [
        tool
        for tool in tools
        if not (tool.name in tried or is_calculator(tool))
        and (required_of(tool) or not tried)
        and all(kind_of(tool, name) != "code" for name in required_of(tool))
    ]


def for_whole_list(calls: list[Call], facts: Sequence[Fact]) -> list[Call]:
    """If the first call is for one entry of a list, the same call for the others."""
    first = calls[0]
    for name, value in first.args.items():
        for fact in facts:
            if entries := _entries_beside(value, fact.lines(), is_path(name)):
                alike = (Call(first.tool, first.args | {name: entry}) for entry in entries)
                return [call for call in alike if not was_made(call, facts)]
    return calls


def _entries_beside(value: object, lines: list[str], are_paths: bool) -> list[str]:
    """The words that stand where `value` does in lines like its own.

    Of a long list, these are only the entries that tell of trouble.
    """
    rows = [re.split(r",? +", line.strip()) for line in lines]
    own = next((row for row in rows if value in row), None)
    if not own or len(rows) < 2:
        return []
    entries = {row[own.index(value)]: " ".join(row) for row in rows if len(row) == len(own)}
    if len(own) > 1 and not str(value).isupper():
        entries = {entry: line for entry, line in entries.items() if not line.isupper()}  # headings
    if are_paths:  # a note below the list may name more
        entries |= {path: path for path in _FILE.findall("\n".join(lines)) if path not in entries}
    if len(entries) > _SHORT_LIST:
        entries = {e: line for e, line in entries.items() if e == value or _TROUBLE.search(line)}
    return [*entries][:_SHORT_LIST]
