"""Parses a data file once, into a DuckDB file in the user's cache folder."""

from __future__ import annotations

import csv
import glob
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import duckdb
from filelock import FileLock
from platformdirs import user_cache_path

from thinkact.errors import ToolError
from thinkact.plumbing.files import read_text
from thinkact.plumbing.tables import rows_of, table_in
from thinkact.tools.sql import worker
from thinkact.tools.sql.engines.contract import literal, quoted

from .columns import create_table
from .large import totals_in
from .layout import (
    HEAD_ROWS,
    Layout,
    Row,
    column_names,
    data_rows,
    footnotes_among,
    layout_of,
    note_totals,
    separator_of,
)
from .markup import markup_of
from .source import DataFile
from .workbooks import rows_of_sheet
from .wrappers import lists_in

KEPT_DAYS = 14
SMALL_BYTES = 8_000_000
"""Up to this size Python reads each row, which copes with any encoding and uneven rows."""
PYTHON_MEGABYTES = 100
"""The most that Python reads of a larger file that DuckDB cannot, such as one in UTF-16."""
_HEAD_BYTES = 256_000
_TABLE = "data"
# JSON is the type of a field that is a number in some records and a text in others.
_FROM_JSON = {"JSON": "#{} ->> '$'", "DOUBLE": "nullif(#{}, 'NaN')"}


@contextmanager
def connect(database: str, spill: str) -> Iterator[duckdb.DuckDBPyConnection]:
    settings: dict[str, Any] = {
        "memory_limit": f"{worker.megabytes()}MB",
        "temp_directory": spill,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,  # or a query could read Python's variables
        "max_vacuum_tasks": 0,  # or a new table is written a second time, to even out its blocks
    }
    try:
        db = duckdb.connect(database, config=settings)
        with closing(db), worker.stoppable(db.interrupt):
            db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield db
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except duckdb.Error as error:
        raise ToolError(" ".join(str(error).partition("\n\nLINE ")[0].split())[:600]) from None


def loaded(file: DataFile) -> Path:
    """The DuckDB file with this version of the file's tables."""
    folder, prefix = _cache_folder(), _digest(file.path, file.conventions)
    copy = folder / f"{prefix}-{_digest(file.version(), _code_version())}.duckdb"
    with suppress(FileNotFoundError):
        os.utime(copy)
        return copy
    with FileLock(folder / f"{prefix}.lock"):  # of runs that start together, one does the work
        if not copy.exists():
            _remove_outdated(folder, f"{prefix}-")
            _make_copy(file, copy)
    return copy


def _make_copy(file: DataFile, copy: Path) -> None:
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        tidy = Path(scratch, "tidy")
        try:
            with connect(f"{scratch}/new.duckdb", spill=f"{scratch}/spill") as db:
                _LOADERS[file.kind](db, file, tidy)
        except (ToolError, OSError, csv.Error, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "It is not text."
            cause = cause.replace(str(tidy), file.path.name)
            raise ToolError(f"Cannot read {file.path.name}: {cause}") from None
        os.replace(f"{scratch}/new.duckdb", copy)


def _load_csv(db: duckdb.DuckDBPyConnection, file: DataFile, tidy: Path) -> None:
    size = file.path.stat().st_size
    if size > SMALL_BYTES:
        try:
            return _load_large_csv(db, file)
        except (UnicodeError, duckdb.InvalidInputException, duckdb.ConversionException) as error:
            if size > PYTHON_MEGABYTES * 10**6:
                cause = " ".join(str(error).partition("Possible")[0].split())[:300]
                limit = f"Over {PYTHON_MEGABYTES} MB, a file must be regular CSV in UTF-8."
                raise ToolError(f"{limit} {cause}") from None
    separator, rows = _split(read_text(file.path, PYTHON_MEGABYTES))
    _load_rows(db, _TABLE, rows, file, tidy, separator)


def _load_large_csv(db: duckdb.DuckDBPyConnection, file: DataFile) -> None:
    with file.path.open("rb") as opened:
        head = b"\n".join(opened.read(_HEAD_BYTES).splitlines()[:-1]).decode("utf-8-sig")
        opened.seek(-_HEAD_BYTES // 10, os.SEEK_END)
        tail = b"\n".join(opened.read().splitlines()[1:]).decode()
    separator, rows = _split(head)
    if not rows:
        raise UnicodeError("No row ends near its start.")
    layout = layout_of(rows[:HEAD_ROWS])
    query = _csv_query(file.path, separator, layout.last_line, len(layout.header))
    last_rows = [Row(*row) for row in rows_of(tail, separator)]
    footnotes = footnotes_among(last_rows, layout)
    for cells in (layout.header, *(row.cells for row in footnotes)):
        same = (f"c{place} = {literal(cell)}" for place, cell in enumerate(cells) if cell)
        empty = (f"c{place} IS NULL" for place, cell in enumerate(cells) if not cell)
        query += f" AND ({' AND '.join([*same, *empty])}) IS NOT true"
    _create(db, _TABLE, query, layout, file, separator)
    totals = totals_in(db, _TABLE)
    ((count,),) = db.sql(f"SELECT count(*) FROM {_TABLE}").fetchall()
    last = [row.cells for row in last_rows if row not in footnotes and count not in totals][-1:]
    note_totals(layout, [*totals.values()], *last)
    if totals:
        # Their labels may have kept a column of dates or numbers as text, so it is read again.
        db.execute(f"DROP TABLE {_TABLE}")
        db.execute(f"CREATE TEMP TABLE totals AS SELECT unnest('{[*totals]}'::BIGINT[])")
        query += " QUALIFY row_number() OVER () NOT IN (FROM totals)"
        _create(db, _TABLE, query, layout, file, separator)
    _note(db, _TABLE, layout)


def _load_workbook(db: duckdb.DuckDBPyConnection, file: DataFile, tidy: Path) -> None:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.path.open("rb") as opened:
            book = CalamineWorkbook.from_filelike(opened)
        has_rows, markup = False, markup_of(file.path)
        for name in book.sheet_names:
            if rows := rows_of_sheet(book, name, markup[name]):
                _load_rows(db, name, rows, file, tidy, ",")
                has_rows = True
    except (CalamineError, ParseError, BadZipFile) as error:
        raise ToolError(f"It is not a workbook that can be opened ({error}).") from None
    if not has_rows:
        raise ToolError("It is empty.")


def _load_json(db: duckdb.DuckDBPyConnection, file: DataFile, tidy: Path) -> None:
    path = file.path
    if path.stat().st_size <= SMALL_BYTES:  # DuckDB reads only UTF-8
        if not (text := read_text(path, PYTHON_MEGABYTES).strip()):
            raise ToolError("It is empty.")
        (path := tidy).write_text(text, "utf-8")
    options = "sample_size = -1, maximum_object_size = 100000000, hive_partitioning = false"
    # Formats that fit nothing, since DuckDB would guess at 01-02-2024.
    options += ", dateformat = 'none %Y', timestampformat = 'none %Y'"
    db.execute(f"CREATE TEMP TABLE whole AS FROM read_json({_path(path)}, {options})")
    lists, notes = lists_in(db, "temp.whole")
    for table, records in (lists or {_TABLE: "FROM temp.whole"}).items():
        described = db.sql(f"DESCRIBE {records}").fetchall()
        cells = (
            f"{_FROM_JSON.get(type, '#{}').format(place + 1)} AS c{place}"
            for place, (_, type, *_) in enumerate(described)
        )
        layout = Layout([name for name, *_ in described], 0, notes)
        _create(db, table, f"SELECT {', '.join(cells)} FROM ({records})", layout, file, ",")


def _load_parquet(db: duckdb.DuckDBPyConnection, file: DataFile, tidy: Path) -> None:
    # It is copied too, since DuckDB lets a query write to any path that it may read.
    rows = f"read_parquet({_path(file.path)}, hive_partitioning = false)"
    db.execute(f"CREATE TABLE {_TABLE} AS FROM {rows}")


_LOADERS = {
    "csv": _load_csv,
    "workbook": _load_workbook,
    "json": _load_json,
    "parquet": _load_parquet,
}


def _split(whole: str) -> tuple[str, list[Row]]:
    text, separators = table_in(whole)
    separator = separator_of(text[:_HEAD_BYTES], separators)
    rows = (Row(line + (len(text) < len(whole)), cells) for line, cells in rows_of(text, separator))
    return separator, [row for row in rows if not row.cells[0].startswith("```")]


def _load_rows(
    db: duckdb.DuckDBPyConnection,
    table: str,
    rows: list[Row],
    file: DataFile,
    tidy: Path,
    separator: str,
) -> None:
    if not rows:
        raise ToolError("It is empty.")
    layout = layout_of(rows[:HEAD_ROWS])
    with tidy.open("w", encoding="utf-8", newline="") as written:
        csv.writer(written, lineterminator="\n").writerows(data_rows(rows, layout))
    _create(db, table, _csv_query(tidy, ",", 0, len(layout.header)), layout, file, separator)


def _create(
    db: duckdb.DuckDBPyConnection,
    table: str,
    rows: str,
    layout: Layout,
    file: DataFile,
    separator: str,
) -> None:
    create_table(db, table, rows, column_names(layout.header), file.conventions, separator)
    _note(db, table, layout)


def _note(db: duckdb.DuckDBPyConnection, table: str, layout: Layout) -> None:
    db.execute(f"COMMENT ON TABLE {quoted(table)} IS {literal(' '.join(layout.notes))}")


def _csv_query(path: Path, separator: str, skip: int, width: int) -> str:
    """The rows that are not empty, as texts in the columns c0, c1 and so on."""
    columns = [f"c{place}" for place in range(width)]
    return (
        f"FROM read_csv({_path(path)}, auto_detect = false, header = false, skip = {skip}, "
        f"""delim = {literal(separator)}, quote = '"', escape = '"', hive_partitioning = false, """
        f"columns = {dict.fromkeys(columns, 'VARCHAR')}) "
        f"WHERE coalesce({', '.join(columns)}) IS NOT NULL"
    )


def _path(path: Path) -> str:
    return literal(glob.escape(str(path)))


@cache
def _cache_folder() -> Path:
    folder = user_cache_path("thinkact") / "tables"
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else Path(tempfile.mkdtemp(prefix="thinkact-"))


def _remove_outdated(folder: Path, prefix: str) -> None:
    """Earlier versions of one file, what has not been used for long, and what a crash left."""
    for entry in folder.iterdir():
        with suppress(OSError):
            days = (time.time() - entry.stat().st_mtime) / 86_400
            if entry.is_dir() and days > 1:
                shutil.rmtree(entry)
            elif entry.name.startswith(prefix) or days > KEPT_DAYS:
                entry.unlink()


@cache
def _code_version() -> str:
    """A copy that other code made is not used, since that code may have read the file wrongly."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return _digest(duckdb.__version__, *(source.read_bytes() for source in sources))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
