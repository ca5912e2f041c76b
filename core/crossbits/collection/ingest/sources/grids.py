"""Read CSV, TSV, xlsx and JSON Lines into one form: a header, and numbered rows of text cells."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from crossbits.collection.ingest.records import tidy
from crossbits.collection.ingest.sources.archives import check_archive
from crossbits.collection.ingest.sources.columns import header_score, names_picture
from crossbits.collection.ingest.sources.text_files import MAX_TABLE_BYTES, read_text

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".jsonl", ".ndjson"})
MAX_ROWS = 1_000_000
LIST_SEPARATOR = "\x1f"  # joins a JSON list into one cell
_SEPARATORS = ",;\t|"
_CODE_FENCE = re.compile(r"\A```\w*|(?<=\n)```\s*\Z")  # around a table pasted from a chat
_HEADER_WITHIN = 30
_MOST_SHEET_COLUMNS = 200

csv.field_size_limit(MAX_TABLE_BYTES)


@dataclass(frozen=True)
class Grid:
    """A table's header, and its non-empty rows with the numbers that the user's editor shows."""

    header: list[str]
    body: dict[int, list[str]]


def read_grid(path: Path, chosen: Mapping[str, str], encoding: str | None) -> Grid:
    """Return the table in a file; `chosen` names columns that help to find the header."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _below_header(path, max(_sheets(path), key=lambda rows: _header(rows, chosen)[0]), chosen)
    text = _CODE_FENCE.sub("", read_text(path, encoding))
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return _json_lines(path, text)
    return _below_header(path, _delimited(path, text, chosen), chosen)


def _header(rows: list[list[str]], chosen: Mapping[str, str]) -> tuple[tuple[int, int], int]:
    """Return how much the likeliest header looks like one, and its index."""
    best, index = (0, 0), 0
    for i, cells in enumerate(rows[:_HEADER_WITHIN]):
        if best[1] and any(map(names_picture, cells)) and not header_score(cells, chosen):
            break  # the data has begun
        likeness = (header_score(cells, chosen), sum(map(bool, cells)))
        if likeness > best:
            best, index = likeness, i
    return best, index


def _below_header(path: Path, rows: list[list[str]], chosen: Mapping[str, str]) -> Grid:
    (score, width), index = _header(rows, chosen)
    if not width:
        raise ValueError(f"{path.name} is empty.")
    header = rows[index]
    if not score and any(map(names_picture, header)):
        raise ValueError(
            f"{path.name} has no header; add a first row that names the columns, such as image,text."
        )
    below = enumerate(rows[index + 1 :], index + 2)
    return Grid(header, {n: cells for n, cells in below if any(cells) and (cells != header or width == 1)})


def _limited(path: Path, rows: Iterator[Any]) -> list[Any]:
    kept = list(islice(rows, MAX_ROWS + 1))
    if len(kept) > MAX_ROWS:
        raise ValueError(f"{path.name} has more than {MAX_ROWS:,} rows; split it, and add the parts in turn.")
    return kept


def _delimited(path: Path, text: str, chosen: Mapping[str, str]) -> list[list[str]]:
    def records(separator: str, **dialect: Any) -> Iterator[list[str]]:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, **dialect
        )
        return ([tidy(cell) for cell in cells] for cells in reader)

    def likeness(separator: str) -> tuple[int, int]:
        return _header(list(islice(records(separator), _HEADER_WITHIN)), chosen)[0]

    separator = max(_SEPARATORS, key=likeness)
    rows = _limited(path, records(separator))
    header = rows[_header(rows, chosen)[1]] if rows else []
    if len(header) == 1:
        # With one column, a comma in a row is part of its text.
        return _limited(path, records(LIST_SEPARATOR))
    if any("\n" in cell for cells in rows for cell in cells):
        # A quote left open swallows the rows after it without a word.
        done = 0
        try:
            for done, _ in enumerate(records(separator, strict=True), 1):  # noqa: B007
                pass
        except csv.Error:
            raise ValueError(
                f"{path.name}, row {done + 1}: a quotation mark is not closed. Inside quoted text, "
                'write " as "".'
            ) from None
    return rows


def _sheets(path: Path) -> list[list[list[str]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_archive(archive, path.name, most_bytes=5 * MAX_TABLE_BYTES)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = []
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs record a wrong size
                    rows = (
                        [_shown(cell) for cell in cells[:_MOST_SHEET_COLUMNS]] for cells in sheet.iter_rows()
                    )
                    sheets.append(_limited(path, rows))
            return sheets or [[]]
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError):
        raise ValueError(f"{path.name} is not a readable workbook; save it again as .xlsx or CSV.") from None


def _shown(cell: Any) -> str:
    if cell.value is None:
        return ""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return tidy(str(cell.value).replace("_x000D_", "\r"))


def _json_lines(path: Path, text: str) -> Grid:
    records = {}
    for number, line in enumerate(_limited(path, iter(io.StringIO(text, newline=None))), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(tidy(line), parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)  # without json's own line number, which is always 1
            raise ValueError(
                f"{path.name}, row {number}: not valid JSON ({cause}); give one object a line."
            ) from None
        if not isinstance(record, dict):
            raise ValueError(
                f'{path.name}, row {number}: each line must be an object, like {{"image": "a.jpg"}}.'
            )
        records[number] = {tidy(key): _json_cell(value) for key, value in record.items()}
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    if not header:
        raise ValueError(f"{path.name} is empty.")
    body = {number: [record.get(key, "") for key in header] for number, record in records.items()}
    return Grid(header, {number: cells for number, cells in body.items() if any(cells)})


def _json_cell(value: Any) -> str:
    if isinstance(value, list):
        return LIST_SEPARATOR.join(filter(None, map(_json_cell, value)))
    return (
        ""
        if value is None
        else tidy(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    )
