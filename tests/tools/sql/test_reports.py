"""Sheets that were laid out for people to read: merged cells, sums, averages and units."""

import re
import zipfile

import openpyxl
import pytest
from sql_support import query

from thinkact import UsageError
from thinkact.tools.sql.files.loading import SMALL_BYTES


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


async def test_merged_labels_hold_for_their_rows_and_columns_and_amounts_count_once(
    opened, tmp_path
):
    rows = [
        [],
        [None, "Sales report"],
        [None, "Region", 2023, None, 2024, None],
        [None, None, "Units", "Euros", "Units", "Euros"],
        [None, "North", 1, 10, 2, 20],
        [None, None, 3, 30, 4, None],
        [None, "South", 5, 50, 6, 60],
    ]
    merged = "B2:F2", "B3:B4", "C3:D3", "E3:F3", "B5:B6", "F5:F6"
    data = opened(workbook(tmp_path / "sales.xlsx", rows, merged))
    sums = 'SELECT sum("2023 Units") AS units, sum("2024 Euros") AS euros FROM sales'
    assert await query(data, f"{sums} WHERE Region = 'North'") == "units = 4\neuros = 20"


def open_document(path, *rows):
    """A cell is its value, or its attributes and its value."""

    def cell(value, attributes=""):
        if value is None:
            return f"<table:{'table' if attributes else 'covered-table'}-cell {attributes}/>"
        if value == "":  # LibreOffice gives it no type
            return f"<table:table-cell {attributes}><text:p/></table:table-cell>"
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        opening = f'<table:table-cell {attributes} office:value-type="{kind}">'
        return f"{opening}<text:p>{value}</text:p></table:table-cell>"

    lines = ("".join(cell(*c) if type(c) is tuple else cell(c) for c in row) for row in rows)
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{urn}:{name}:1.0"' for name in ("office", "table", "text"))
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            '<table:table table:name="Sales"><table:table-row table:number-rows-repeated="2">'
            "<table:table-cell/></table:table-row>"
            + "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return path


async def test_merged_cells_in_an_open_document(opened, tmp_path):
    margin = None, 'table:number-columns-repeated="2"'
    down, across = 'table:number-rows-spanned="2"', 'table:number-columns-spanned="2"'
    file = open_document(
        tmp_path / "sales.ods",
        [margin, ("Region", down), (2024, across), None],
        [margin, None, "Units", "Euros"],
        [margin, ("North", down), 1, (10, down)],
        [margin, None, 3, None],
        [margin, "South", 5, 50],
    )
    sums = 'SELECT sum("2024 Units") AS units, sum("2024 Euros") AS euros FROM sales'
    assert await query(opened(file), f"{sums} WHERE Region = 'North'") == "units = 4\neuros = 10"


async def test_a_formula_whose_value_is_an_empty_text_is_an_empty_cell(opened, tmp_path):
    formula = "", 'table:formula="of:=T(1)"'
    file = open_document(tmp_path / "t.ods", ["name", "euros"], ["a", 1], ["b", 2], ["c", formula])
    assert await query(opened(file), "SELECT sum(euros) AS euros FROM t") == "euros = 3"


def with_values(path, value):
    """As if the program that wrote it had saved this value for each formula."""
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, xml in parts.items():
            book.writestr(name, re.sub("<v ?/>|<v></v>", f"<v>{value}</v>", xml))
    return path


async def test_a_formula_with_no_saved_value_is_named_unless_it_is_a_total(opened, tmp_path):
    rows = [["name", "units", "euros"], ["a", 1, 10], ["b", 2, "=B3*10"]]
    for file in (
        workbook(tmp_path / "empty.xlsx", rows),
        with_values(workbook(tmp_path / "zeros.xlsx", rows), 0),
        open_document(tmp_path / "t.ods", ["name"], [(None, 'table:formula="of:=B3*10"')]),
    ):
        with pytest.raises(UsageError, match=r"=B3\*10 in row [34] of the sheet \w+ has no saved"):
            await opened(file).tools()
    data = opened(
        with_values(workbook(tmp_path / "saved.xlsx", rows), 20),
        workbook(tmp_path / "summed.xlsx", [[], *rows[:2], ["b", 2, 20], ["Total", "=SUM(B3:B4)"]]),
    )
    both = "SELECT count(*) AS n, sum(euros) AS euros FROM (FROM saved UNION ALL FROM summed)"
    assert await query(data, both) == "n = 4\neuros = 60"


async def test_sums_and_averages_are_left_out_and_look_alikes_are_kept(opened, tmp_path):
    cases = {
        "autosum": ("a,1,10\nb,2,20\n,3,30\n", 30),
        "blocks": ("a,1,10\nb,2,20\n,3,30\n\nc,1,5\nd,1,6\n,2,11\n", 41),
        "average": ("a,1,10\nb,2,20\nc,4,60\nTotal,7,90\nAverage,2.33,30\n", 90),
        "nameless": ("a,1,10\nb,2,20\n,3,31\n", 61),
        "grade": ("Good,1,10\nPoor,3,30\nAverage,2,20\nNone,1,1\n", 61),
        "rollup": ("a,m,1\na,Total,1\nb,m,1\nb,f,2\nb,Total,3\n", 4),
        "category": ("a,m,1\na,f,2\na,Total,3\nb,m,1\nb,f,2\nb,Total,4\n", 13),
        "supplier": ("a,Shell,1\nb,BP,2\nc,Total,4\nd,Eni,1\nTotal,,8\n", 8),
        "budget": ("Rent,,900\nFood,,431\nTotal costs,,1331\nSaved,,9\n", 1340),
        "teams": ("a,,1\nb,,2\nRed total,,3\nc,,1\nd,,1\nBlue total,,2\ne,,4\n", 9),
        "company": ("Shell,1,100\nBP,1,70\nTotal Energies,2,300\nEni,1,50\n", 520),
    }
    for name, (rows, _) in cases.items():
        (tmp_path / f"{name}.csv").write_text(f"name,units,euros\n{rows}")
    data = opened(*tmp_path.glob("*.csv"))
    for name, (_, total) in cases.items():
        assert await query(data, f"SELECT sum(euros) AS {name} FROM {name}") == f"{name} = {total}"


async def test_ordinary_rows_that_happen_to_add_up_stay_as_they_are(opened, tmp_path):
    # Each has the rows that must be read, and then those that must be left out.
    cases = {
        "same_year": ("name,year,euros\na,2024,5\nb,2024,7\nc,2024,9", "\nTotal,2024,21"),
        "same_units": ("name,units\nSoap,1\nGel,1\nTotal Care,1", ""),
        "optional_note": ("name,units,euros,note\nSoap,1,2,\nTotal Care,1,4,\nGel,2,3,gift", ""),
        "product": ("shop,name,units\na,Soap,1\na,Gel,1\nb,Total Care,2\nb,Gel,5", ""),
        "product_and_sum": ("name,units\nSoap,1\nGel,2\nTotal Care,3\nWax,5", "\nTotal,11"),
        "single_amount": ("name,town,fee,euros\na,x,5,10\nb,y,,20\nc,z,,1", "\n,,5,31"),
        "teams": ("name,wins\nAl,1\nBo,2", "\nTotal wins,3"),
    }
    for name, texts in cases.items():
        (tmp_path / f"{name}.csv").write_text("".join(texts))
    data = opened(*tmp_path.glob("*.csv"))
    for name, (rows, _) in cases.items():
        found = (await query(data, f"FROM {name}")).partition("\n")[2]
        assert found.replace(" | ", ",").replace("NULL", "") == rows


async def test_each_row_of_a_pivot_table_gets_its_groups(opened, tmp_path):
    forms = {
        "tabular": "land,town,fruit,euros\nDE,Bonn,Figs,1\n,,Pears,2\n,Bonn Total,,3\n"
        ",Ulm,Figs,4\n,Ulm Total,,4\nDE Total,,,7\nFR,Nice,Figs,8\n,,Pears,0\n"
        ",Nice Total,,8\nFR Total,,,8\nGrand Total,,,15\n",
        "compact": "Row Labels,euros\nDE,7\nBonn,3\nFigs,1\nPears,2\nUlm,4\nFigs,4\n"
        "FR,8\nNice,8\nFigs,8\nPears,0\nGrand Total,15\n",
    }
    expected = "DE | Bonn | Figs | 1\nDE | Bonn | Pears | 2\nDE | Ulm | Figs | 4\n"
    expected += "FR | Nice | Figs | 8\nFR | Nice | Pears | 0"
    for name, text in forms.items():
        (tmp_path / f"{name}.csv").write_text(text)
    data = opened(*tmp_path.glob("*.csv"))
    for name in forms:
        assert (await query(data, f"FROM {name}")).split("\n", 2)[2] == expected


@pytest.mark.parametrize("usual_rows", [2, 2_500])
async def test_a_unit_on_only_some_values_is_not_dropped(opened, tmp_path, usual_rows):
    (tmp_path / "t.csv").write_text(
        "name,late,early,share,price\n" + "a,1200,2 k,5%,$1\n" * usual_rows + "b,1.5 k,900,0.0,2\n"
    )
    found = await query(opened(tmp_path / "t.csv"), "SELECT late, early, share, price FROM t")
    assert found.count("Kept as text, because some values are in k") == 2
    assert "share: In %" in found and "price: In $" in found


async def test_years_in_two_digits_and_japanese_dates(opened, tmp_path):
    (tmp_path / "t.csv").write_text(
        "a,b,c,yen\n31/01/65,31-Jan-65,2024年1月5日,300円\n15/03/24,15-Mar-24,2024年2月6日,5円\n",
        "utf-8",
    )
    found = await query(
        opened(tmp_path / "t.csv"), "SELECT min(a) a, min(b) b, min(c) c, sum(yen) s FROM t"
    )
    assert found.startswith("a = 1965-01-31\nb = 1965-01-31\nc = 2024-01-05\ns = 305")


# A line that is a number stands for that many rows of 2 euros, or 100 times as many.
TOTALS = {
    "named": "2\nSubtotal,,,{4}\n3\nSubtotal,,,{6}\nGrand total,,,{10}\n2",
    "full": "2\n2024-01-02,North,Total,{4}\n3\n2024-01-02,South,All in total,{6}\n2",
    "nested": "2\n,A total,,{4}\n1\n,B total,,{2}\n,AB total,,{6}\n"
    "2\n,C total,,{4}\n2\n,D total,,{4}\n,CD total,,{8}\nTotal,,,{14}",
    "unlabelled": "3\n,,,{6}\n,,,\n4\n,,,{8}\n,,,\n,,,{14}",
    "above": "Total,,,{14}\n,A total,,{6}\n3\n,B total,,{8}\n4",
    "closing": "3\nday,name,note,euros\n4\nTotal,,,{14}\nAverage,,,2\n,,,\nSource: the till,,,",
    "company": "2\n2024-01-02,Total Energies,,0.5\n2\n,,,-0.5\n3\nTotal,,,{14}",
}


@pytest.mark.parametrize("scale", [1, 100], ids=["small", "large"])
async def test_totals_are_left_out_at_any_size(opened, tmp_path, scale):
    usual = f"2024-01-02,a,{'x' * (SMALL_BYTES // 700)},2\n"
    for name, plan in TOTALS.items():
        lines = plan.format(*range(0, 15 * scale, scale)).splitlines()
        rows = (usual * scale * int(line) if line.isdigit() else f"{line}\n" for line in lines)
        (file := tmp_path / f"{name}_t.csv").write_text("day,name,note,euros\n" + "".join(rows))
        assert (file.stat().st_size > SMALL_BYTES) == (scale > 1)
    data = opened(*tmp_path.glob("*.csv"))
    for name in TOTALS:
        sums = f"SELECT sum(euros) AS {name}_t, count(*) AS n, year(max(day)) AS y FROM {name}_t"
        count = 7 * scale + 2 * (name == "company")
        assert await query(data, sums) == f"{name}_t = {14 * scale}\nn = {count}\ny = 2024"


async def test_values_after_the_first_rows_count_as_much_as_those(opened, tmp_path):
    early, late = "1;12 €;;n/a;01/02/2024;7\n", "1,5;1.234 €;3;4;01/13/2024;007\n"
    (tmp_path / "t.csv").write_text(f"a;b;;d;e;f\n{early * 2_500}{late}", "utf-8")
    found = await query(
        opened(tmp_path / "t.csv"),
        "SELECT max(a) a, max(b) b, sum(column3) c, sum(d) d, min(e) e, min(f) f FROM t",
    )
    assert found.startswith("a = 1.5\nb = 1234\nc = 3\nd = 4\ne = 2024-01-02\nf = 007")
