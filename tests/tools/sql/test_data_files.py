"""Files as people save them give the sums of a clean file, or say what is in doubt."""

import json
from datetime import date

import openpyxl
import pytest
from sql_support import query, system_prompt

from thinkact import UsageError
from thinkact.tools.sql.files.loading import SMALL_BYTES

ROWS = [
    ["007", "2024-01-13", "Köln", "1234.5"],
    ["012", "2024-02-03", "Zürich", "-20.25"],
    ["013", "2024-03-04", "Köln", "12000"],
]
HEADER = ["id", "day", "city", "amount"]
SUMMARY = (
    "SELECT count(*) AS n, min(id) AS id, max(day) AS day, max(city) AS city, sum(amount) AS total"
)
EXPECTED = "n = 3\nid = 007\nday = 2024-03-04\ncity = Zürich\ntotal = 13214.25"


def saved(separator=",", days=None, amounts=None, above="", between="", below="", end="\n"):
    rows = [
        [id, days[n] if days else day, city, amounts[n] if amounts else amount]
        for n, (id, day, city, amount) in enumerate(ROWS)
    ]
    header, first, *rest = (separator.join(row) + "\n" for row in (HEADER, *rows))
    return (above + header + first + between + "".join(rest) + below).replace("\n", end)


FORMS = {
    "clean": saved(),
    "bom": saved(end="\r\n").encode("utf-8-sig"),
    "old_mac": saved(end="\r"),
    "windows": saved(";").encode("cp1252"),
    "unicode_text": saved("\t").encode("utf-16"),
    "sep_line": saved("|", above="sep=|\n"),
    "spaces": saved(" , "),
    "decimal_commas": saved(";", amounts=["1234,5", "-20,25", "12000"]),
    "thousands_points": saved(";", amounts=["1.234,50 €", "20,25- €", "12.000 €"]),
    "thousands_spaces": saved(";", amounts=["1\u00a0234,5", "−20,25", "12 000"]),
    "accounting": saved(amounts=['"$1,234.50"', "($20.25)", '"$12,000.00"']),
    "swiss": saved(";", amounts=["CHF 1'234.50", "CHF -20.25", "CHF 12'000"]),
    "day_first": saved(days=["13/01/2024", "03/02/2024", "04/03/2024"]),
    "month_first": saved(days=["1/13/24", "2/3/24", "3/4/24"]),
    "points": saved(days=["01.01.2024", "3.2.2024", "04.03.2024"]),
    "month_names": saved(days=["13-Jan-24", '"February 3rd, 2024"', "4. März 2024"]),
    "day_numbers": saved(days=["45304", "45325", "45355"]).replace("day", "date"),
    "title": saved(above="Sales, all cities\nExported,2024-04-01\n\n"),
    "statement": saved(
        ";",
        amounts=["+1.234,50", "-20,25", "+12.000,00"],
        above="Account;12 345\nFrom;01.01.2024\nTo;31.03.2024\nTotal credits;13.234,50\n\n",
    ),
    "empty_rows": saved(between="\n,,,\n  \n", below=",,,\n\n"),
    "repeated_header": saved(between="id,day,city,amount\n"),
    "totals": saved(between="Subtotal,,,1234.5\n", below="Total,,,13214.25\n\nSource: the till\n"),
}


async def test_every_saved_form_gives_the_same_sums(opened, tmp_path):
    for name, content in FORMS.items():
        (tmp_path / f"{name}.csv").write_bytes(
            content.encode() if type(content) is str else content
        )
    records = [dict(zip(HEADER, [*row[:3], float(row[3])], strict=True)) for row in ROWS]
    (tmp_path / "array.json").write_text(json.dumps(records), "utf-16")
    (tmp_path / "wrapped.json").write_text(json.dumps({"count": 3, "sales": records}))
    (tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, records)))
    texts = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    (tmp_path / "nested.json").write_text(json.dumps({"ok": True, "data": {"sales": texts}}))
    (tmp_path / "mixed.json").write_text(json.dumps([records[0], *texts[1:]]))
    (tmp_path / "gaps.json").write_text(
        json.dumps(
            [{**records[0], "amount": float("nan")}, {**records[1], "amount": 1214.25}, records[2]]
        )
    )
    data = opened(*(files := sorted(tmp_path.glob("*.*"))))
    for file in files:
        table = (
            file.stem if file.stem != "day_numbers" else "(SELECT *, date AS day FROM day_numbers)"
        )
        found = await query(data, f"{SUMMARY} FROM {table}".replace("FROM array", 'FROM "array"'))
        assert found.partition("\nNote")[0] == EXPECTED, file.name


async def test_sheets_and_other_files_can_be_joined(opened, tmp_path):
    import duckdb

    book = openpyxl.Workbook()
    book.active.title = "Q1 sales"
    for row in [["Sales"], [], HEADER]:
        book.active.append(row)
    for id, day, city, amount in ROWS:
        book.active.append([id, date.fromisoformat(day), city, float(amount)])
    book.create_sheet("Empty")
    for row in [["city", "rate", "share"], ["Köln", 1.125, "1,5"], ["Zürich", 2.375, "2,5"]]:
        (book["Rates"] if "Rates" in book else book.create_sheet("Rates")).append(row)
    book.save(tmp_path / "Year 2024.xlsx")
    (folder := tmp_path / "copy [2]").mkdir()
    duckdb.sql("SELECT 'Köln' AS city, 'DE' AS land").write_parquet(str(folder / "lands.parquet"))
    data = opened(tmp_path / "Year 2024.xlsx", folder / "lands.parquet")
    assert await query(data, f"{SUMMARY} FROM year_2024_q1_sales") == EXPECTED
    joined = "SELECT rate, share FROM year_2024_rates JOIN lands USING (city)"
    assert await query(data, joined) == "rate = 1.125\nshare = 1.5"


async def test_what_is_ambiguous_is_named_until_the_user_says(opened, tmp_path):
    (file := tmp_path / "sales.csv").write_text("paid;amount\n01/02/2024;1.234\n03/04/2024;2.000\n")
    question = "SELECT max(paid) AS last, sum(amount) AS total FROM sales"
    found = await query(data := opened(file), question)
    assert found.startswith("error: ") and "column amount: Kept as text, because '1.234'" in found
    assert "column paid" in found and "#dates=dmy or #dates=mdy" in found
    assert "'01/02/2024' is ambiguous" in await system_prompt(data, "What was paid?")
    told = opened(f"{file}#dates=dmy&decimal=comma")
    assert await query(told, question) == "last = 2024-04-03\ntotal = 3234"
    file.write_text("paid;amount;due;tax\n01/02/2024;1.234;1/13/2024;0.5\n")  # the others show it
    assert await query(data, question) == "last = 2024-01-02\ntotal = 1.234"


async def test_dates_in_json_are_not_guessed(opened, tmp_path):
    records = [{"day": "01-02-2024", "sent": "2024-01-05 10:00:00 -0500", "tags": ["a"]}]
    (file := tmp_path / "t.json").write_text(json.dumps(records))
    found = await query(opened(file), "SELECT hour(sent) AS h, tags[1] AS tag, day FROM t")
    assert found.startswith("h = 15\ntag = a\nday = 01-02-2024\nNote") and "ambiguous" in found


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\nx,1\ny,n/a\nz,2\n", "b = 3\nNote on the column b: NULL where the file has 'n/a'."),
        ("a,b\nx,1\ny,about 5\nz,2\n", "'about 5' is not a number"),
        ("a,b\nx,$1\ny,€2\n", "mixes the units $ and €"),
        ("a,b\nx, $ 1.50 \ny, $ -   \nz, $ (4.00)\n", "b = -2.5"),
        ("a,b\nShell,5\nTotal,7\n", "b = 12"),
        ("b\n1,5\n2,25\n", "b = 3.75"),
        ("a,b,,A\nx,1,,y\nz,2\n", "b = 3"),
    ],
)
async def test_no_value_is_dropped_silently(opened, tmp_path, content, expected):
    (file := tmp_path / "t.csv").write_text(content)
    assert expected in await query(opened(file), "SELECT sum(b) AS b FROM t")


async def test_a_row_with_too_many_cells_is_refused_by_its_line(opened, tmp_path):
    (file := tmp_path / "t.csv").write_text("a,b\nx,1\ny,2\nLee, Ann,3\nz,4\n")
    with pytest.raises(UsageError, match=r"t\.csv: Line 4 has more cells"):
        await opened(file).tools()


async def test_a_large_file_is_checked_to_its_end_and_parsed_once(opened, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    line = f"1;01/02/2024;2;{'x' * 200}\n"
    count = SMALL_BYTES // len(line) + 1
    ending = f";;;\n007;13/02/2024;0,5;y\nTotal;;{2 * count},5;\n"
    (file := tmp_path / "big.csv").write_text(
        f"Export\n\nid;day;amount;text\n{line * count}{ending}"
    )
    question = "SELECT count(*) AS n, min(id) AS id, min(day) AS day, sum(amount) AS total FROM big"
    expected = f"n = {count + 1}\nid = 007\nday = 2024-02-01\ntotal = {2 * count}.5"
    assert await query(opened(file), question) == expected
    (copy,) = (tmp_path / "cache/thinkact/tables").glob("*.duckdb")
    made = copy.stat().st_ino
    assert await query(opened(file), question) == expected and copy.stat().st_ino == made
