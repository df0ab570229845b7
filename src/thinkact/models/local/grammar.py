"""Turns what a prompt allows into a grammar, in LLGuidance's dialect of Lark."""

from __future__ import annotations

from itertools import pairwise

import msgspec

from thinkact.models.coaching.prompt import Prompt
from thinkact.models.coaching.schemas import enforceable

# Spaced as models write JSON. With free whitespace they can pad a value without end.
_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def grammar_for(prompt: Prompt) -> str:
    """The grammar for the rest of the reply, or "" if any text will do."""
    # A model ends a word with the token that starts with the next space, so that space is not
    # left at the end of the prompt. `Engine` takes it off there and off the reply.
    space = '" " ' if prompt.begun.endswith(" ") else ""
    if prompt.schema is not None:
        rule = f"%json {_json(enforceable(prompt.schema) | {'x-guidance': _STYLE})}"
    elif prompt.choices:
        # A line break lets the model choose a text that is also the start of another. Any other
        # choice ends by itself, which saves a pass.
        starts = {one for one, other in pairwise(sorted(prompt.choices)) if other.startswith(one)}
        rule = " | ".join(_json(one) + ' "\\n"?' * (one in starts) for one in prompt.choices)
    elif prompt.line:
        rule = "/" + prompt.line.replace("/", r"\/") + r"\n*/"
    else:
        return ""
    return f"%llguidance {{}}\nstart: {space}rest\nrest: {rule}"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
