"""What python-calamine does not tell of a workbook, read from the workbook's XML."""

from __future__ import annotations

import io
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring, iterparse

from thinkact.plumbing.sheets import Corners

# A cell's attributes, formula and value. Parsing a whole sheet again would treble the time.
_FORMULA_CELL = re.compile(
    r"<(?:\w+:)?c ([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*?(?:/>|>([^<]*)</[^<>]*>)"
    r"\s*(?:<(?:\w+:)?v>([^<]*))?"
)


@dataclass
class Markup:
    """Of one sheet.

    Attributes:
        merged: Its merged cells, in OpenDocument only.
        unsaved: The row, counted from 0, and the text of each formula that has no saved value.
    """

    merged: list[Corners] = field(default_factory=list)
    unsaved: list[tuple[int, str]] = field(default_factory=list)


def markup_of(path: Path) -> dict[str, Markup]:
    """By each sheet's name. There is none in the binary formats, .xls and .xlsb."""
    sheets: dict[str, Markup] = defaultdict(Markup)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book:
            if "content.xml" in book.namelist():
                _read_open_document(book.read("content.xml"), sheets)
            elif "xl/workbook.xml" in book.namelist():
                _read_excel(book, sheets)
    return sheets


def _read_excel(book: zipfile.ZipFile, sheets: dict[str, Markup]) -> None:
    workbook = fromstring(book.read("xl/workbook.xml"))
    links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    awaits_calculation = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    for sheet in map(_attributes, workbook.iterfind("{*}sheets/{*}sheet")):
        part = "xl/" + targets[sheet["id"]].removeprefix("/xl/")
        xml = book.read(part).decode(errors="replace") if part in book.namelist() else ""
        cells = _FORMULA_CELL.findall(xml) if re.search("[<:]f[ >]", xml) else []
        # Some programs write 0 for every formula, and leave it to Excel to work them out.
        are_zeros = awaits_calculation and all(value in ("", "0") for _, _, value in cells)
        for attributes, formula, value in cells:
            if (are_zeros and value) or not (value or 't="str"' in attributes):
                row = re.search(r'\br="[A-Z]+(\d+)"', attributes)
                sheets[sheet["name"]].unsaved.append((int(row[1]) - 1 if row else 0, formula))


def _read_open_document(xml: bytes, sheets: dict[str, Markup]) -> None:
    if not re.search(b"-spanned=|:formula=", xml):
        return
    markup, top = Markup(), 0
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}table"):
            sheets[_attributes(element)["name"]], markup, top = markup, Markup(), 0
        elif element.tag.endswith("}table-row"):
            left = 0
            for child in element:
                cell = _attributes(child)
                rows, columns = (
                    int(cell.get(f"number-{n}-spanned", 1)) for n in ("rows", "columns")
                )
                if rows * columns > 1:
                    markup.merged.append(((top, left), (top + rows - 1, left + columns - 1)))
                # LibreOffice saves an empty text with no type, but with an empty paragraph.
                if "formula" in cell and "value-type" not in cell and child.find("{*}p") is None:
                    markup.unsaved.append((top, cell["formula"].partition("=")[2]))
                left += int(cell.get("number-columns-repeated", 1))
            top += int(_attributes(element).get("number-rows-repeated", 1))
            element.clear()


def _attributes(element: Element) -> dict[str, str]:
    """By their names without the namespace."""
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
