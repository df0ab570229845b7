"""The ways in which people write numbers and dates, as SQL that reads `{x}` or else gives NULL."""

from __future__ import annotations

from typing import NamedTuple

from thinkact.tools.sql.engines.contract import literal


class Spelling(NamedTuple):
    """`convention` is the option that chooses it, where another could fit the same text."""

    kind: str
    sql: str
    convention: str = ""
    has_unit: bool = False

    def of(self, expression: str) -> str:
        return self.sql.replace("{x}", expression)


_SPACE = r"[\s\x{a0}\x{202f}\x{2009}]"
CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|BRL|[円元원])"
_BEFORE = rf"^([-−+(]?){_SPACE}?({CURRENCY}){_SPACE}?"
_AFTER = rf"([\d)-])(?:{_SPACE}?({CURRENCY}|%|°[CF])|{_SPACE}([\pL][\pL/²³]{{0,4}}))(\)?)$"
_NARROW = "translate({x}, '０１２３４５６７８９．，－−', '0123456789.,--')"
_BARE = rf"regexp_replace(regexp_replace({_NARROW}, '{_BEFORE}', '\1'), '{_AFTER}', '\1\4')"
UNIT = (
    f"(regexp_extract({{x}}, '{_BEFORE}', 2) || regexp_extract({{x}}, '{_AFTER}', 2)"
    f" || regexp_extract({{x}}, '{_AFTER}', 3))"
)
"""The currency or unit beside a number, or an empty text."""

IS_MISSING = (
    r"regexp_full_match({x}, '(?i)\s*(|n/?a|n\.a\.|k\.a\.|nan|null|none|\p{Sc}?\s*[-–—?]+\s*\p{Sc}?"
    r"|\\N|#(N/A|NV|[A-Z/0]+[!?]))\s*')"
)
"""What stands for "no value" among numbers or dates. Among texts, NA may be a country."""

TEXT = (
    "CASE WHEN strlen({x}) != length({x}) OR prefix({x}, ' ') OR suffix({x}, ' ')"
    " THEN nullif(trim(nfc_normalize(replace({x}, chr(160), ' '))), '') ELSE {x} END"
)

# No number starts with a needless zero or has more digits than can be kept. Those are ids.
_WHOLE = r"(0|[1-9]\d{0,14})"


def _matching(pattern: str, value: str, text: str = "{x}") -> str:
    return f"CASE WHEN regexp_full_match({text}, {literal(pattern)}) THEN {value} END"


def _formatted(decimal: str, thousands: str) -> str:
    groups = rf"[1-9]\d{{0,2}}((\{thousands}\d\d)*\{thousands}\d{{3}}|(\{thousands}\d{{3}})+"
    groups += rf"|(({_SPACE}|['’])\d{{3}})+)"
    number = rf"(({_WHOLE}|{groups})(\{decimal}\d+)?|\{decimal}\d+)([eE][-+]?\d\d?)?"
    # After a plus, a long run of digits is a telephone number.
    signed = rf"-?{number}|{number}-|\({number}\)|\+\d{{1,6}}(\{decimal}\d+)?"
    signed += rf"|\+[1-9]\d{{0,2}}\{thousands}\d{{3}}|\+({groups})\{decimal}\d+"
    digits = f"regexp_replace({_BARE}, '^[-+(]|-$|[^-0-9eE{decimal}]', '', 'g')"
    sign = f"CASE WHEN regexp_matches({_BARE}, '^[-(]|-$') THEN -1 ELSE 1 END"
    return _matching(signed, f"{sign} * try_cast(replace({digits}, ',', '.') AS DOUBLE)", _BARE)


# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = {
    "Jan": "jan|jän|ene|gen",
    "Feb": "feb|f[eé]v",
    "Mar": "mar|mär|mrz|maa|mrt",
    "Apr": "apr|avr|abr",
    "May": "may|mai|mag|mei",
    "Jun": "jun|juin|giu",
    "Jul": "jul|juil|lug",
    "Aug": "aug|ao[uû]|ago",
    "Sep": "sep|set",
    "Oct": "oct|okt|ott|out",
    "Nov": "nov",
    "Dec": "d[eé]c|dez|dic",
}
_LETTER = "[A-Za-zÀ-ÿ]"  # a pattern for the letters of every script is slow to compile
_TIMES = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def _with_english_months() -> str:
    text = r"regexp_replace(lower({x}), '(\d)(?:st|nd|rd|th|er|\.)?[-, ]+(?:de )?', '\1 ', 'g')"
    for month, starts in _MONTHS.items():  # the capital keeps a month from being replaced twice
        text = (
            rf"regexp_replace({text}, '(^| )(?:{starts}){_LETTER}*[-., ]+(?:de )?', '\1{month} ')"
        )
    return text


def _dates(pattern: str, text: str, formats: list[str], convention: str = "") -> list[Spelling]:
    if any("%y" in form for form in formats):  # as in Excel, 65 is 1965. DuckDB would say 2065.
        text = rf"regexp_replace({text}, '^(\d\d?[/ ]\w+[/ ])([56]\d)\b', '\119\2')"

    def parsed(endings: tuple[str, ...]) -> str:
        listed = ", ".join(literal(form + ending) for form in formats for ending in endings)
        return f"try_strptime({text}, [{listed}])"

    return [
        Spelling("date", _matching(pattern, f"{parsed(('',))}::DATE"), convention),
        Spelling("date", _matching(rf"{pattern}(,? .*)?", parsed(("", *_TIMES))), convention),
    ]


_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
_SLASHED = "translate({x}, '.-,', '//')"
_DAY_AND_MONTH = r"\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"
_DAY, _MONTH = rf"\d\d?{_LETTER}{{0,2}}", f"{_LETTER}{{3,10}}"
_NAMED = rf"(({_DAY})[-. ]+(de )?{_MONTH}|{_MONTH}\.? ({_DAY}))[-., ]+(de )?(\d\d|\d{{4}})"

# The first that fits all of a column is used. The usual ones come first, and are quick.
SPELLINGS = [
    Spelling(
        "number",
        "CASE WHEN try_cast({x} AS BIGINT)::VARCHAR = {x} THEN try_cast({x} AS BIGINT) END",
    ),
    Spelling(
        "number",
        _matching(rf"-?{_WHOLE}(\.\d+)?", "try_cast({x} AS DOUBLE)"),
        "decimal=point",
    ),
    Spelling(
        "number",
        _matching(rf"-?{_WHOLE}(,\d+)?", "try_cast(replace({x}, ',', '.') AS DOUBLE)"),
        "decimal=comma",
    ),
    Spelling("number", _formatted(".", ","), "decimal=point", has_unit=True),
    Spelling("number", _formatted(",", "."), "decimal=comma", has_unit=True),
    Spelling(
        "date", "CASE WHEN try_cast({x} AS DATE)::VARCHAR = {x} THEN try_cast({x} AS DATE) END"
    ),
    Spelling("date", _matching(f"{_ISO_DAY}({_ISO_TIME})?", "try_cast({x} AS TIMESTAMP)")),
    Spelling(
        "date",
        _matching(
            rf"{_ISO_DAY}{_ISO_TIME}(Z| UTC| ?[-+]\d\d(:?\d\d)?)",
            "try_cast(replace(replace({x}, ' +', '+'), ' -', '-') AS TIMESTAMPTZ)",
        ),
    ),
    *_dates(r"\d{4}[-/.]\d\d?[-/.]\d\d?", _SLASHED, ["%Y/%m/%d"]),
    *_dates(r"\d{4}年\d\d?月\d\d?日", "translate({x}, '年月日', '//')", ["%Y/%m/%d"]),
    # With points and a whole year, the day comes first everywhere.
    *_dates(r"\d\d?\.\d\d?\.\d{4}", _SLASHED, ["%d/%m/%Y"]),
    *_dates(_DAY_AND_MONTH, _SLASHED, ["%d/%m/%y", "%d/%m/%Y"], "dates=dmy"),
    *_dates(_DAY_AND_MONTH, _SLASHED, ["%m/%d/%y", "%m/%d/%Y"], "dates=mdy"),
    *_dates(_NAMED, _with_english_months(), ["%d %b %y", "%d %b %Y", "%b %d %Y"]),
    Spelling("truth", _matching("(?i)true|false", "try_cast({x} AS BOOLEAN)")),
]

# Spreadsheets count days from 1899. These are the years 1982 to 2063.
DAY_NUMBER = Spelling("date", _matching(r"[345]\d{4}", "DATE '1899-12-30' + try_cast({x} AS INT)"))
