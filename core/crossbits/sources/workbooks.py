"""Excel workbooks. calamine reads the values; what it does not tell about a cell is read from the XML.

Neither library serves alone. calamine 0.11 reads 007 as 7, and #N/A or a formula with no result as empty,
without a word. openpyxl 3.1 fails on a strict workbook, and on one with an empty fill style.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import IO, Any, TypeAlias

from defusedxml import DefusedXmlException, ElementTree
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from crossbits.sources.grids import MAX_CELLS, Grid, below_header, check_size, find_header
from crossbits.sources.limits import ZIP_DAMAGE, check_archive
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import MAX_TABLE_BYTES

_UNREADABLE = (CalamineError, DefusedXmlException, LookupError, SyntaxError, OSError, *ZIP_DAMAGE)
_Cell: TypeAlias = tuple[int, int]  # its row from 1, and its column from 0


def read_workbook(path: Path, chosen: Mapping[str, str]) -> Grid:
    """Return the table in the visible sheet that has the likeliest header."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_archive(archive, path.name, most_bytes=5 * MAX_TABLE_BYTES)
            sheets = list(_sheets(path, archive))
    except _UNREADABLE:
        raise ValueError(
            f"{path.name} is not a readable workbook, or has a password; save it again as .xlsx or CSV."
        ) from None
    rows, faults = max(sheets or [([], {})], key=lambda sheet: find_header(sheet[0], chosen)[0])
    return replace(below_header(path, rows, chosen), faults=faults)


def _sheets(path: Path, archive: zipfile.ZipFile) -> Iterator[tuple[list[list[str]], dict[_Cell, str]]]:
    parts, styles = _sheet_parts(archive), _digits_by_style(archive)
    with CalamineWorkbook.from_path(path) as book:
        for sheet in book.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
                with archive.open(parts[sheet.name]) as xml:
                    faults, digits = _special_cells(path, xml, styles)
                yield _rows(book.get_sheet_by_name(sheet.name), digits), faults


def _rows(sheet: CalamineSheet, digits: dict[_Cell, int]) -> list[list[str]]:
    rows = [
        [_shown(value).zfill(digits.get((number, column), 0)) for column, value in enumerate(values)]
        for number, values in enumerate(sheet.to_python(skip_empty_area=False), 1)
    ]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for cells in rows[top + 1 : bottom + 1]:  # a cell merged downwards belongs to each of its rows
            cells[left : left + 1] = rows[top][left : left + 1]
    return rows


def _shown(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if type(value) is date:
        value = datetime(value.year, value.month, value.day)
    return tidy(str(value))


def _special_cells(
    path: Path, xml: IO[bytes], styles: list[int]
) -> tuple[dict[_Cell, str], dict[_Cell, int]]:
    """Return why some cells have no value, and to how many digits others pad their number.

    Also refuse a sheet past the limits, since calamine fills the whole rectangle that its values span.
    """
    faults, digits = {}, {}
    number = n_rows = n_columns = 0
    for _, row in ElementTree.iterparse(xml):
        if not row.tag.endswith("}row"):
            continue
        number, column, is_used = int(row.get("r", number + 1)), -1, False
        for cell in row:
            column = _column_of(cell.get("r")) if cell.get("r") else column + 1
            if not len(cell):  # formatted, but empty
                continue
            value, kind, style = cell.findtext("{*}v"), cell.get("t", "n"), int(cell.get("s", 0))
            if kind == "e":
                faults[number, column] = f"holds the error {value}"
            elif cell.find("{*}f") is not None and (value is None or not (value or kind == "str")):
                faults[number, column] = "holds a formula with no saved result (save it again in Excel)"
            elif kind == "n" and value and any(styles[style : style + 1]):
                digits[number, column] = styles[style]
            n_columns, is_used = max(n_columns, column + 1), True
        if is_used:
            check_size(path, n_rows := n_rows + 1)
            if number * n_columns > MAX_CELLS:
                raise ValueError(
                    f"{path.name} has values as far as row {number:,} and column {n_columns:,}; the limit is "
                    f"{MAX_CELLS:,} cells. Delete any stray value."
                )
        row.clear()
    return faults, digits


def _column_of(reference: str) -> int:
    column = 0
    for letter in reference.rstrip("0123456789").upper():
        column = 26 * column + ord(letter) - ord("A") + 1
    return column - 1


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the name of each sheet's XML in the zip."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    return {
        sheet.get("name"): posixpath.normpath(targets[link]).lstrip("/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _digits_by_style(archive: zipfile.ZipFile) -> list[int]:
    """Return for each cell style how many digits it pads a number to, or 0."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {one.get("numFmtId"): one.get("formatCode", "") for one in styles.iterfind("{*}numFmts/*")}
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
    return [len(code) if re.fullmatch("0+", code) else 0 for code in used]
