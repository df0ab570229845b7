"""Keeps keys and tokens out of the journal, traces, errors and prompts.

A secret is the value of a variable named like one, a value given to `keep_out`, or text in the
shape of a well-known kind of credential.
"""

from __future__ import annotations

import os
import re
from binascii import b2a_base64
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec

MARK = "[secret]"

_SECRET_WORD = "APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|PAT"
_NAMES_SECRET = rf"(?:^|_)(?:KEY|{_SECRET_WORD})(?:$|_)|_PASS$|_PWD$|PGPASSWORD"
# Any value under such a name is a secret. Under other names, one made of plain words is not.
_NAMES_CREDENTIAL = (
    rf"(?:{_SECRET_WORD}|PASS|PWD|(?:API|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION|LICENSE|MASTER"
    r"|AUTH|APP|ADMIN|CLIENT|SERVICE|JWT|HMAC)_KEY)(?:_(?:\d+|PROD\w*|STAGING|DEV|TEST|OLD|NEW))?$"
)
# Settings about a secret.
_NAMES_SETTING = (
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|ID|NAME|ARN|TYPE|PREFIX|SUFFIX|HEADER|FIELD|COLUMN"
    r"|ALGORITHM|MODEL|REGION|BUCKET|VAULT|VERSION|TTL|EXPIRY|LIFETIME|LIMIT|POLICY|FORMAT|PATTERN"
    r"|ISSUER|AUDIENCE|SCOPE)S?$|(?:^|_)(?:[BE]OS|PAD|UNK|SEP|MASK|STOP)_TOKEN$"
)
# Keys in other senses. Some clouds do call a credential PRIMARY_KEY, so a random value counts.
_NAMES_OTHER_KEY = (
    r"(?:PRIMARY|FOREIGN|SORT|PARTITION|RANGE|HASH|UNIQUE|JOIN|GROUP|SHARD|INDEX|LOOKUP|ROW|ID"
    r"|CACHE|REDIS|OBJECT|S3|STATE|ROUTING|QUEUE|LOCK|PROJECT|ISSUE|SPACE|TAG|LABEL|CONFIG)_KEY$"
)
_PLAIN_WORDS = r"(?:(?:[A-Z]?[a-z]{1,15}+|[A-Z]{1,15}+(?![a-z]))(?![a-z])[_ .,:/-]*+)++"
# A run of letters and digits that no word or date would have.
_RANDOM = r"(?:[A-Za-z0-9]{20}|(?=[A-Za-z]{0,11}\d)(?=\d{0,11}[A-Za-z])[A-Za-z0-9]{12})"
# What stands where a password would: a variable, a template's field, or the word itself.
_PLACEHOLDER = (
    r"(?:\$\{[^@;]+\}|\$\([^@;]+\)|\$[A-Z_][A-Z\d_]*|\$[a-z_]+|[#%]?\{[^@;]*\}|<[^@;]+>|\[[^@;]+\]"
    r"|%\w+%|%(?:\(\w+\))?[sv]|\*+|\.{3}"
    r"|(?i:x+|(?:(?:your|my|db)[_-]?)?(?:pass|password|pwd|token)))"
)

# Each shape has a hint, a literal that any match holds: looking for that is far quicker.
_SHAPES = {
    "sk-": rf"(?<![\w-])sk-(?=[\w-]{{0,200}}?{_RANDOM})[\w-]{{20,}}",
    "_": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|(?:gsk|hf)_[A-Za-z0-9]{30,})",
    "thinkact_": r"\bthinkact_(?=[\w-]{0,42}[A-Z0-9])[\w-]{43}",
    "IA": r"\bA[KS]IA[0-9A-Z]{16}\b",
    "AIza": r"\bAIza[\w-]{35}",
    "xox": r"\bxox[abprs]-(?=[\w-]{0,64}\d)[\w-]{10,}",
    "glpat-": r"\bglpat-[\w-]{20,}",
    "eyJ": r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",
    "earer ": r"(?<=[Bb]earer )(?![A-Z]++(?:_[A-Z\d]++)++\b)(?=[\w.~+/-]{0,64}\d)[\w.~+/-]{20,}=*",
    "asic ": r"(?<=(?i:authorization): [Bb]asic )(?![A-Z_]++\b)[A-Za-z0-9+/]{16,}=*",
    "PRIVATE KEY": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
    # Code and prose also quote the first line, but no base64 follows it there. A line's number
    # or a diff's sign may come first.
    r"(?=(?:(?:\n|\\++n)[+-](?!-)|\s|\\++[rnt]|\d++(?=[:\t\\]):?)*+"
    r"(?:Proc-Type|[A-Za-z0-9+/]{16}|[\w+/=]++\s*+(?:\\++[rn])*+-----END))"
    r"(?:[\w\s+/=:,\\]|-(?!-))*+(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    # A chat's incoming webhook: whoever has the address can post.
    "hooks.slack": r"hooks\.slack(?:-gov)?\.com\\*+/(?:services|workflows|triggers)"
    r"(?:\\*+/[A-Z\d]{5,30}){2,3}\\*+/(?![Xx]++\b)[A-Za-z\d]{20,}",
    "discord": r"discord(?:app)?\.com/api/webhooks/\d{15,22}/[\w-]{60,}",
    "IncomingWebhook": r"(?<=/IncomingWebhook/)[a-f\d]{32}/[\w/-]{36,}",
    # Azure's connection strings, and its signed addresses.
    "Key=": r"(?:(?<=AccountKey=)|(?<=AccessKey=)|(?<=accesskey=)|(?<=;Secret=)|(?<=,password=))"
    rf"(?=[A-Za-z\d+/]{{0,64}}?{_RANDOM})[A-Za-z\d+/]{{40,}}=*",
    "sig=": r"(?<=[?&;]sig=)(?:[A-Za-z\d+/_-]|%2[BbFf]){43}(?:=|%3[Dd])?(?![\w%])",
    ";Password=": r"(?:(?<=;(?:[Pp]assword|PASSWORD)=)|(?<=;(?:[Pp]wd|PWD)=))"
    rf"(?!{_PLACEHOLDER}(?:[;\s\"'\\]|$))[^;\s\"'\\]{{4,200}}+",
    # Not a port before a query, an image's tag before its digest, or a default like guest:guest.
    "@": rf"(://([^\s/:@\"]{{0,100}}):)(?=[^\s/@\"]{{1,200}}@(?!sha256:))"
    rf"(?!\d{{1,5}}[?#,;][^@]*[=,;]|\2@|{_PLACEHOLDER}@)[^@]+",
}
_HINTS = {hint: (hint,) for hint in _SHAPES} | {
    "_": ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "gsk_", "hf_"),
    "Key=": ("Key=", "accesskey=", ";Secret=", ",password="),
    ";Password=": (";Password=", ";password=", ";PASSWORD=", ";Pwd=", ";pwd=", ";PWD="),
}
# Searching for one byte is much faster than for several, so start from each hint's rarest byte.
_AROUND: dict[str, list[str]] = {}
for _hint in (hint for hints in _HINTS.values() for hint in hints):
    _before, _rare, _after = _hint.partition(next(c for c in "_-@=IJo " if c in _hint))
    _AROUND.setdefault(_rare, []).append(f"(?<={re.escape(_before + _rare)}){re.escape(_after)}")
_SEARCHES = [
    (ord(rare), re.compile(f"{rare}(?:{'|'.join(around)})".encode()).search)
    for rare, around in _AROUND.items()
]

_values: tuple[str, ...] = ()
_encoded: tuple[bytes, ...] = ()
_scanned: dict[Any, Any] = {}


def keep_out(value: str | None) -> None:
    """Remove this value from now on. One that could be an ordinary word is left alone."""
    global _values, _encoded
    if not value or value in _values or len(value) < (12 if value.isalpha() else 8):
        return
    # Tools also return it escaped for JSON or a URL, or in base64 as Kubernetes does.
    raw = value.encode(errors="replace")
    escaped = msgspec.json.encode(raw.decode())[1:-1].decode()
    encodings = {quote(raw, safe=""), quote_plus(raw), b2a_base64(raw).decode().rstrip("=\n")}
    _values = tuple(sorted({*_values, value, escaped, *encodings}, key=len, reverse=True))
    unescaped = max(re.split(r"\\u....|\\.|\?", escaped), key=len)
    _encoded = (*{*_encoded, *(text.encode() for text in (unescaped, *encodings))},)


def scan_environment() -> None:
    """Learn the secrets in the environment, if it has changed. Earlier values stay secrets."""
    global _scanned
    # Comparing the undecoded dict is a hundred times quicker, and this runs after every call.
    current = getattr(os.environ, "_data", os.environ)
    if current == _scanned:
        return
    snapshot = dict(current)
    for name, value in os.environ.copy().items():
        if is_secret(name.upper(), value.strip()):
            keep_out(value.strip())
    _scanned = snapshot


def is_secret(name: str, value: str) -> bool:
    """Whether a setting, with its name in UPPER_CASE, holds a credential."""
    if not re.search(_NAMES_SECRET, name) or re.search(_NAMES_SETTING, name):
        return False
    if (value.isdigit() and "PASS" not in name) or os.path.exists(value) or value[:2] == "~/":
        return False
    if re.search(_NAMES_CREDENTIAL, name) or re.search(_RANDOM, value):
        return True
    return not (re.search(_NAMES_OTHER_KEY, name) or re.fullmatch(_PLAIN_WORDS, value))


def holds_marker(data: Any) -> bool:
    """Whether JSON data has the marker of a removed secret anywhere, even escaped for a URL."""
    json = msgspec.json.encode(data)
    return b"secret" in json and bool(re.search(rb"(?:\[|%5[Bb])secret(?:\]|%5[Dd])", json))


def may_hold_secret(json: bytes) -> bool:
    """A quick test on encoded JSON that never misses what `redact` would remove."""
    for byte, search in _SEARCHES:
        if byte in json and search(json):
            return True
    return any(map(json.__contains__, _encoded))


def redact(text: str) -> str:
    scan_environment()
    return _redact(text)


def _redact(text: str) -> str:
    for value in _values:
        text = text.replace(value, MARK)
    for shape, hints in _HINTS.items():
        for hint in hints:
            if hint in text:
                text = _pattern(shape).sub(rf"\1{MARK}" if shape == "@" else MARK, text)
                break
    return text


def without_private_keys(text: str) -> str:
    """Each line of a key becomes the marker. Apart from the others, none would be recognised."""
    return _pattern("PRIVATE KEY").sub(
        lambda key: "\n".join([MARK] * (key[0].count("\n") + 1)), text
    )


def redact_all(data: Any) -> Any:
    """JSON data with every string redacted, and any lone surrogate replaced."""
    if isinstance(data, str):
        return _redact(data.encode(errors="replace").decode())
    if isinstance(data, dict):
        return {redact_all(key): redact_all(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [redact_all(item) for item in data]
    return data


@cache
def _pattern(shape: str) -> re.Pattern[str]:
    return re.compile(_SHAPES[shape], re.ASCII)
