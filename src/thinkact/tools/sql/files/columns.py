"""Decides what each column of texts holds, and makes a table of numbers, dates and texts.

The first rows suggest how a column is written, and every value is checked against that as it is
converted. Values that fail the check join those first rows, and the columns are studied again.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import duckdb

from thinkact.tools.sql.engines.contract import literal, quoted

from .spellings import CURRENCY, DAY_NUMBER, IS_MISSING, SPELLINGS, TEXT, UNIT, Spelling

SAMPLE_ROWS = 2_000
_MISFIT = "A value does not fit its column."
_NAMES_A_DATE = re.compile(r"(?i)(?<![a-z])(date|datum|fecha)(?![a-z]|.?(id|key|sk)\b)")
# Without a point or comma in it, a number is the same by either convention.
_MARKED = r"[.,]\d|\d[-/]\d"
_ZEROS = "[0.,]+"
_ALL = [*SPELLINGS, DAY_NUMBER]


@dataclass
class Study:
    """What a column's values have in common.

    Attributes:
        fitting: The spellings that fit them all: the first of each convention.
        unit: The currency or unit beside them, if any.
        markers: The texts among them that stand for no value.
        example: One of them that shows why the column is in doubt.
        problem: Why it stays text, though it is mostly numbers or dates.
        is_open: Whether there are none but markers, so that any other value would be news.
    """

    fitting: list[Spelling] = field(default_factory=list)
    unit: str = ""
    markers: list[str] = field(default_factory=list)
    example: str = ""
    problem: str = ""
    is_open: bool = False


def create_table(
    db: duckdb.DuckDBPyConnection,
    table: str,
    rows: str,
    names: list[str],
    stated: tuple[str, ...],
    separator: str,
) -> None:
    """Make a table of the query `rows`, whose columns are c0, c1 and so on.

    Those that are not texts stay as they are.
    `stated` are the conventions that the user gave. The file's `separator` hints at the rest.
    """
    columns = {f"c{place}": name for place, name in enumerate(names)}
    # With this optimizer, DuckDB would work out for every value what few values need.
    db.execute("SET disabled_optimizers = 'common_subexpressions'")
    texts = [c for c, type, *_ in db.sql(f"DESCRIBE {rows}").fetchall() if type == "VARCHAR"]
    db.execute("CREATE OR REPLACE TEMP TABLE seen (name VARCHAR, x VARCHAR)")
    _add_to_seen(db, f"{rows} LIMIT {SAMPLE_ROWS}", texts)
    while True:
        studies = _study(db, {column: columns[column] for column in texts}, stated)
        # What one column proves about the file holds for the others, unless they disagree.
        proven = {s.fitting[0].convention for s in studies.values() if len(s.fitting) == 1}
        selected, notes = [], {}
        for column, name in columns.items():
            if not (study := studies.get(column)):
                selected.append(f"{column} AS {quoted(name)}")
                continue
            spelling, notes[name] = _choose(study, proven, separator)
            if not study.is_open or study.markers or name != f"column{int(column[1:]) + 1}":
                selected.append(f"{_converted(column, spelling, study)} AS {quoted(name)}")
        news = {c: _is_news(c, s) for c, s in studies.items() if s.fitting or s.is_open}
        # A column with one spelling is checked as it is converted.
        doubts = " OR ".join(news[c] for c in news if len(studies[c].fitting) != 1) or "false"
        try:
            db.execute(
                f"CREATE TABLE {quoted(table)} AS SELECT {', '.join(selected)} FROM ({rows}) "
                f"WHERE CASE WHEN {doubts} THEN error('{_MISFIT}') ELSE true END"
            )
            break
        except duckdb.InvalidInputException as error:
            if _MISFIT not in str(error) or not _add_news(db, rows, news):
                raise
    for name, note in notes.items():
        if note:
            db.execute(f"COMMENT ON COLUMN {quoted(table)}.{quoted(name)} IS {literal(note)}")


def _add_to_seen(db: duckdb.DuckDBPyConnection, rows: str, columns: list[str]) -> bool:
    """Returns whether any of the values had not been seen before."""
    names, values = ", ".join(map(literal, columns)), ", ".join(columns)
    added = db.execute(
        f"INSERT INTO temp.seen SELECT name, trim(x) FROM (SELECT unnest([{names}]) AS name, "
        f"unnest([{values}]) AS x FROM ({rows})) WHERE trim(x) != '' EXCEPT FROM temp.seen"
    )
    return added.fetchall() != [(0,)]


def _add_news(db: duckdb.DuckDBPyConnection, rows: str, news: dict[str, str]) -> bool:
    """Add some of each column's values for which its condition holds."""
    found = ", ".join(f"CASE WHEN {is_news} THEN {c} END AS {c}" for c, is_news in news.items())
    some = ", ".join(f"unnest(list_concat(min({c}, 50), max({c}, 50))) AS {c}" for c in news)
    return _add_to_seen(db, f"SELECT {some} FROM (SELECT {found} FROM ({rows}))", [*news])


def _study(
    db: duckdb.DuckDBPyConnection, columns: dict[str, str], stated: tuple[str, ...]
) -> dict[str, Study]:
    missing, unit = IS_MISSING.replace("{x}", "x"), UNIT.replace("{x}", "x")
    readings = ", ".join(f"({spelling.of('x')}) IS NOT NULL" for spelling in _ALL)
    groups = db.execute(
        f"SELECT name, {missing}, regexp_matches(x, '{_MARKED}'), [{readings}], {unit},"
        f" regexp_matches(x, '{CURRENCY}'), count(*), min(x), max(x)"
        " FROM temp.seen GROUP BY ALL ORDER BY min(x)"
    ).fetchall()
    found: dict[str, list[_Group]] = {column: [] for column in columns}
    for column, *group in groups:
        found[column].append(_Group(*group))
    return {c: _judge(found[c], name, stated) for c, name in columns.items()}


@dataclass
class _Group:
    is_missing: bool
    is_marked: bool
    fits: list[bool]
    unit: str
    has_currency: bool
    count: int
    least: str
    greatest: str


def _judge(groups: list[_Group], name: str, stated: tuple[str, ...]) -> Study:
    markers = sorted({text for g in groups if g.is_missing for text in (g.least, g.greatest)})
    groups = [group for group in groups if not group.is_missing]
    if not groups:
        return Study(markers=markers, is_open=True)
    topics = {convention.partition("=")[0] for convention in stated}
    allowed = {
        place: spelling
        for place, spelling in enumerate(_ALL)
        if spelling.convention in stated or spelling.convention.partition("=")[0] not in topics
    }
    fitting = [s for place, s in allowed.items() if all(group.fits[place] for group in groups)]
    if not fitting:
        share = {place: sum(g.count for g in groups if g.fits[place]) for place in allowed}
        best = max(share, key=share.__getitem__)
        misfit = next(group.least for group in groups if not group.fits[best])
        is_id = re.fullmatch(r"[\d+ ]+", misfit)
        if is_id or 2 * share[best] < sum(group.count for group in groups):
            return Study()
        kind = {"truth": "truth value"}.get(_ALL[best].kind, _ALL[best].kind)
        return Study(problem=f"{misfit[:60]!r} is not a {kind} like the others")
    units = sorted({group.unit for group in groups} - {""}) if fitting[0].has_unit else []
    if len(units) > 1:
        return Study(problem=f"it mixes the units {' and '.join(units[:3])}")
    # A currency is often written only once. But 1.5 k is not 1.5, and 15% beside 0.12 is not 15.
    bare = [
        g.greatest for g in groups if not g.unit and not re.fullmatch(_ZEROS, g.least + g.greatest)
    ]
    if units and bare and not all(group.has_currency for group in groups if group.unit):
        return Study(problem=f"some values are in {units[0]}, and {bare[0][:60]!r} has no unit")
    if DAY_NUMBER in fitting and _NAMES_A_DATE.search(name):
        fitting = [DAY_NUMBER]
    first = fitting[0]
    rivals = [s for s in fitting if first.convention and s.convention not in ("", first.convention)]
    marked = [group.least for group in groups if group.is_marked]
    return Study([first, *rivals[:1]], "".join(units), markers, "".join(marked[:1]))


def _choose(study: Study, proven: set[str], separator: str) -> tuple[Spelling | None, str]:
    """A column's spelling, or None for text, and what a reader of the column must be told."""
    if not study.fitting:
        return None, study.problem and f"Kept as text, because {study.problem}."
    fitting = study.fitting
    if len(fitting) > 1 and study.example:
        by_others = [spelling for spelling in fitting if spelling.convention in proven]
        # Spreadsheets separate with commas where the decimal mark is a point, and else with
        # semicolons. Beside tabs, 1.234 is as any program writes it, but 1,234 could be either.
        by_form = [
            spelling
            for spelling in fitting
            if spelling.convention == "decimal=point"
            and (separator == "," or (separator != ";" and not spelling.has_unit))
        ]
        if len(fitting := by_others if len(by_others) == 1 else by_form) != 1:
            options = " or ".join(f"#{spelling.convention}" for spelling in study.fitting)
            return None, (
                f"Kept as text, because {study.example!r} is ambiguous. Do not guess: the user "
                f"must add {options} to the file's path."
            )
    notes = [f"In {study.unit}."] if study.unit else []
    if study.markers:
        notes.append(f"NULL where the file has {' or '.join(map(repr, study.markers[:4]))}.")
    if fitting[0] is DAY_NUMBER:
        notes.append("Read from a spreadsheet's day numbers.")
    return fitting[0], " ".join(notes)


def _converted(column: str, spelling: Spelling | None, study: Study) -> str:
    if spelling is None:
        return TEXT.replace("{x}", column)
    otherwise = f"CASE WHEN {_has_value(column)} THEN error('{_MISFIT}') END"
    return f"coalesce({_readings(column, spelling, study)}, {otherwise})"


def _is_news(column: str, study: Study) -> str:
    """SQL for whether a value could change what the study found."""
    signs = [f"coalesce({_readings(column, s, study)}) IS NULL" for s in study.fitting] or ["true"]
    if len(study.fitting) > 1 and not study.example:
        signs.append(f"regexp_matches({column}, '{_MARKED}')")
    return (
        f"CASE WHEN {column} IS NOT NULL AND ({' OR '.join(signs)}) THEN {_has_value(column)} END"
    )


def _has_value(column: str) -> str:
    return f"NOT {IS_MISSING.replace('{x}', f'trim({column})')}"


def _readings(column: str, spelling: Spelling, study: Study) -> str:
    """The value as it stands, which is quick, and then without the spaces around it."""

    def read(text: str) -> str:
        if not spelling.has_unit:
            return spelling.of(text)
        unit = UNIT.replace("{x}", text)
        may_lack_unit = f"regexp_matches({literal(study.unit)}, '{CURRENCY}')"
        may_lack_unit += f" OR regexp_full_match({text}, '{_ZEROS}')"
        fits = f"{unit} = {literal(study.unit)} OR ({unit} = '' AND ({may_lack_unit}))"
        return f"CASE WHEN {fits} THEN {spelling.of(text)} END"

    return f"{read(column)}, {read(f'trim({column})')}"
