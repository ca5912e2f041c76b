"""Excel workbooks. calamine is quicker, but reads 007 as 7, and a formula with no result as an empty cell."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from openpyxl import load_workbook
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import column_index_from_string
from openpyxl.utils.escape import unescape

from crossbits.sources.archives import ZIP_DAMAGE, TooLarge, UnreadableArchive, check_archive
from crossbits.sources.grids import MAX_CELLS, Grid, below_header, check_size, find_header
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import MAX_TABLE_BYTES

_UNREADABLE = (LookupError, SyntaxError, TypeError, ValueError, OSError, *ZIP_DAMAGE)
_LAST_ROW = 2**20  # of a sheet in Excel
_STRICT = re.compile(rb'"http://purl\.oclc\.org/ooxml/(\w+)/')
_STYLES = re.compile(rb"(?s)<((?:\w+:)?(?:fonts|fills|borders|cellStyles|dxfs|colors))\b.*?</\1>")
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')  # which streaming leaves out
_Sheet: TypeAlias = tuple[list[list[str]], dict[tuple[int, int], str]]  # rows, and faults as a Grid has them


def read_workbook(path: Path, chosen: Mapping[str, str]) -> Grid:
    """Return the table in the visible sheet that has the likeliest header."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of what saving would lose
            sheets = list(_sheets(path))
    except (TooLarge, UnreadableArchive):
        raise
    except _UNREADABLE:
        remedy = "save it again as .xlsx or CSV"
        raise ValueError(f"{path.name} is not a readable workbook, or has a password; {remedy}.") from None
    rows, faults = max(sheets or [([], {})], key=lambda sheet: find_header(sheet[0], chosen)[0])
    return replace(below_header(path.name, rows, chosen), faults=faults)


def _plain_copy(path: Path) -> io.BytesIO:
    """Return a workbook as openpyxl accepts it: not "Strict", and without other programs' fonts and fills."""
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
        check_archive(archive, path.name, most_bytes=5 * MAX_TABLE_BYTES)
        for name in archive.namelist():
            part = _STRICT.sub(rb'"http://schemas.openxmlformats.org/\1/2006/', archive.read(name))
            copy.writestr(name, _STYLES.sub(b"", part) if name == "xl/styles.xml" else part)
    return buffer


def _sheets(path: Path) -> Iterator[_Sheet]:
    file = _plain_copy(path)
    reader = ExcelReader(file, read_only=True, keep_links=False)
    reader.read()
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    results = load_workbook(file, read_only=True, keep_links=False, data_only=True)
    for sheet in reader.wb.worksheets:
        if sheet.sheet_state == "visible":
            rows, faults = _values(path.name, sheet, results[sheet.title])
            for letters, top, bottom in _MERGED_DOWN.findall(reader.archive.read(parts[sheet.title])):
                left = column_index_from_string(letters.decode()) - 1
                for cells in rows[int(top) : int(bottom)]:
                    cells[left : left + 1] = rows[int(top) - 1][left : left + 1]
            yield rows, faults


def _values(name: str, sheet: Any, results: Any) -> _Sheet:
    rows, faults = list[list[str]](), {}
    n_used = width = 0
    sheet.reset_dimensions()  # some programs state them wrongly
    results.reset_dimensions()
    saved_rows = enumerate(results.rows, 1)  # parsed only as far as the last formula
    for number, row in enumerate(islice(sheet.rows, _LAST_ROW), 1):
        cells = {column: cell for column, cell in enumerate(row) if cell.value is not None}
        if formulas := [column for column, cell in cells.items() if cell.data_type == "f"]:
            saved = next(saved for at, saved in saved_rows if at == number)
            cells |= {column: saved[column] for column in formulas}
        rows.append([""] * (max(cells, default=-1) + 1))
        for column, cell in cells.items():
            if cell.value is None and cell.data_type != "str":  # which is a result of ""
                faults[number, column] = "holds a formula with no saved result (save it again in Excel)"
            elif cell.data_type == "e":
                faults[number, column] = f"holds the error {cell.value}"
            elif cell.value is not None:
                rows[-1][column] = _displayed_text(cell)
        if cells:
            n_used += 1
            check_size(name, n_used)
            width = max(width, len(rows[-1]))
            if number * width > MAX_CELLS:
                extent = f"{name} has values as far as row {number:,} and column {width:,}"
                raise TooLarge(f"{extent}; the limit is {MAX_CELLS:,} cells. Delete any stray value.")
    while rows and not rows[-1]:  # formatted, but empty
        rows.pop()
    return [cells + [""] * (width - len(cells)) for cells in rows], faults


def _displayed_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is date:
        value = datetime(value.year, value.month, value.day)
    if cell.data_type == "n" and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return tidy(unescape(str(value)))
