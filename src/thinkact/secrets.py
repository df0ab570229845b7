"""Keeps keys and tokens out of the journal, traces, errors and prompts.

A secret is the value of a variable named like one, a value given to `keep_out`, or text in the
shape of a well-known kind of credential.
"""

from __future__ import annotations

import os
import re
from functools import cache
from typing import Any

import msgspec

MARK = "[secret]"

_SECRET_NAME = r"(?:^|_)(?:KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(?:$|_)|PGPASSWORD"
# Settings about secrets, and keys in other senses. Removing `created_at` would corrupt a query.
_NOT_SECRET_NAME = (
    *("_FILE", "_PATH", "_DIR", "_URL", "_URI", "_ENDPOINT", "_ID", "_NAME", "_TYPE", "_PREFIX"),
    *("_HEADER", "_FIELD", "_COLUMN", "_ALGORITHM", "_MODEL"),
    *("SORT_KEY", "PARTITION_KEY", "FOREIGN_KEY", "CACHE_KEY", "OBJECT_KEY"),
)

# Each shape has a hint, a literal that any match holds: looking for that is far quicker.
_SHAPES = {
    "sk-": r"(?<![\w-])sk-(?=[\w-]{0,64}\d)[\w-]{20,}",
    "_": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|(?:gsk|hf)_[A-Za-z0-9]{30,})",
    "thinkact_": r"\bthinkact_(?=[\w-]{0,42}[A-Z0-9])[\w-]{43}",
    "IA": r"\bA[KS]IA[0-9A-Z]{16}\b",
    "AIza": r"\bAIza[\w-]{35}",
    "xox": r"\bxox[abprs]-[\w-]{10,}",
    "glpat-": r"\bglpat-[\w-]{20,}",
    "eyJ": r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",
    "earer ": r"(?<=[Bb]earer )(?=[\w.~+/-]{0,64}\d)[\w.~+/-]{20,}=*",
    "PRIVATE KEY": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w\s+/=:,\\]|-(?!-))*+(?:-----END "
    r"[A-Z ]{0,20}PRIVATE KEY-----)?",
    "@": r"(://[^\s/:@\"]{0,100}:)[^\s/@\"]{1,200}(?=@)",
}
_HINTS = {hint: (hint,) for hint in _SHAPES} | {
    "_": ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "gsk_", "hf_")
}
# One byte is found many times faster than several, so each hint is sought from its rarest one.
_AROUND: dict[str, list[str]] = {}
for _hint in (hint for hints in _HINTS.values() for hint in hints):
    _before, _rare, _after = _hint.partition(next(c for c in "_-@IJo " if c in _hint))
    _AROUND.setdefault(_rare, []).append(f"(?<={re.escape(_before + _rare)}){re.escape(_after)}")
_SEARCHES = [
    (ord(rare), re.compile(f"{rare}(?:{'|'.join(around)})".encode()).search)
    for rare, around in _AROUND.items()
]

_values: tuple[str, ...] = ()
_encoded: tuple[bytes, ...] = ()
_variables_seen = -1


def keep_out(value: str | None) -> None:
    """Remove this value from now on. One that could be an ordinary word is left alone."""
    global _values, _encoded
    if not value or value in _values or len(value) < (12 if value.isalpha() else 8):
        return
    # Tools often return JSON, which spells quotes and the like differently.
    escaped = msgspec.json.encode(value.encode(errors="replace").decode())[1:-1].decode()
    _values = tuple(sorted({*_values, value, escaped}, key=len, reverse=True))
    _encoded = (*_encoded, max(re.split(r"\\u....|\\.|\?", escaped), key=len).encode())


def scan_environment(*, only_if_grown: bool = False) -> None:
    global _variables_seen
    if only_if_grown and _variables_seen == len(os.environ):
        return
    _variables_seen = len(os.environ)
    for name in os.environ:
        if re.search(_SECRET_NAME, name.upper()) and not name.upper().endswith(_NOT_SECRET_NAME):
            value = os.environ[name].strip()
            if not value.isdigit() and not os.path.exists(value):
                keep_out(value)


def may_hold_secret(json: bytes) -> bool:
    """A quick test on encoded JSON that never misses what `redact` would remove."""
    for byte, search in _SEARCHES:
        if byte in json and search(json):
            return True
    return any(map(json.__contains__, _encoded))


def redact(text: str) -> str:
    for value in _values:
        text = text.replace(value, MARK)
    for shape, hints in _HINTS.items():
        if any(hint in text for hint in hints):
            text = _pattern(shape).sub(rf"\1{MARK}" if shape == "@" else MARK, text)
    return text


def redact_all(data: Any) -> Any:
    """JSON data with every string redacted, and any lone surrogate replaced."""
    if isinstance(data, str):
        return redact(data.encode(errors="replace").decode())
    if isinstance(data, dict):
        return {redact_all(key): redact_all(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [redact_all(item) for item in data]
    return data


@cache
def _pattern(shape: str) -> re.Pattern[str]:
    return re.compile(_SHAPES[shape], re.ASCII)
