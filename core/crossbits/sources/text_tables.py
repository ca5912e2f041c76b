"""Tables that are text: CSV, TSV, Flickr's token files, JSON, and COCO's and Karpathy's caption files."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from crossbits.sources.archives import TooLarge
from crossbits.sources.grids import (
    HEADER_WITHIN,
    LIST_SEPARATOR,
    MAX_CELLS,
    MAX_DEPTH,
    Grid,
    NotATable,
    below_header,
    cell_of,
    check_size,
    find_header,
    limited,
    names_picture,
)
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import MAX_TABLE_BYTES

_SEPARATORS = ",;\t|"
# dog.jpg#0 or, with a language, dog.jpg#zhb#0; then a tab or a space, and a caption
_TOKEN_LINE = re.compile(r"\s*([^\t\n]+?\.[\w.]+) ?(?:#[\w-]+)?#\d+[\t ](.*)")
_UNNUMBERED = re.compile(r"\s*([^\s,;|]+\.\w+)[\t ]+([^\W\d][^\t]*)$")  # and with no #0
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_UNQUOTED = "The row has more cells than the header; put quotes round text that holds the separator."
MAX_KEYS = 1_000


def read_delimited(path: Path, text: str, chosen: Mapping[str, str]) -> Grid:
    """Return the table in a text."""
    if pattern := _token_pattern(text):
        return _token_file(path, text, pattern)
    # Counted before parsing, since one row may be more than memory holds. Each line's last cell has no mark.
    if max(map(text.count, _SEPARATORS)) + text.count("\n") > MAX_CELLS:
        raise TooLarge(
            f"{path.name} has more than {MAX_CELLS:,} cells, which is the limit. Delete the columns that are "
            "not needed, or split it."
        )
    separator = max(_SEPARATORS, key=lambda mark: _header_likeness(text, mark, chosen))
    rows = limited(path, _records(text, separator))
    header = rows[find_header(rows, chosen)[1]] if rows else []
    if len(header) == 1:  # so a comma in a row is part of its text
        rows = limited(path, _records(text, separator := LIST_SEPARATOR))
    if '"' in text:
        rows = _with_quotes_kept(path, text, separator, rows, len(header))
    grid = below_header(path, rows, chosen)
    grid.unusable = {n: _UNQUOTED for n, cells in grid.body.items() if any(cells[len(grid.header) :])}
    return grid


def starts_as_table(text: str, chosen: Mapping[str, str]) -> bool:
    """Return whether a text begins with a header or as a token file does, and so is not prose."""
    n_roles, _ = max(_header_likeness(text, mark, chosen) for mark in _SEPARATORS)
    return n_roles > 1 or bool(_token_pattern(text))


def _token_pattern(text: str) -> re.Pattern[str] | None:
    """Return what the lines of a token file match, if this is one."""
    lines = list(filter(None, map(tidy, text[:10_000].splitlines())))[:5]
    if lines and _TOKEN_LINE.match(f"{lines[0][:1000]} "):
        return _TOKEN_LINE
    pairs = [match.groups() for match in map(_UNNUMBERED.match, lines) if match]
    are_captions = all(names_picture(name) and not names_picture(text.split()[0]) for name, text in pairs)
    return _UNNUMBERED if len(pairs) == len(lines) > 1 and are_captions else None


def _records(text: str, separator: str, **dialect: Any) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_TABLE_BYTES)  # csv has one limit for the whole process
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, **dialect)
    return ([tidy(cell) for cell in cells] for cells in reader)


def _header_likeness(text: str, separator: str, chosen: Mapping[str, str]) -> tuple[int, int]:
    return find_header(list(islice(_records(text, separator), HEADER_WITHIN)), chosen)[0]


def _with_quotes_kept(
    path: Path, text: str, separator: str, rows: list[list[str]], width: int
) -> list[list[str]]:
    """Return the rows with the quotation marks that are part of a text, as in: "Stop" sign."""
    lines = [
        [tidy(match[1].replace('""', '"')) if (match := _QUOTED.fullmatch(cell)) else cell for cell in cells]
        for cells in _records(text, separator, quoting=csv.QUOTE_NONE)
    ]
    if len(lines) == len(rows):  # no cell spans lines, so quoting is needed only round a separator
        return [line if len(line) == len(row) else row for line, row in zip(lines, rows, strict=True)]
    # A quote left open swallows the rows after it without a word.
    faulty_row = _first_badly_quoted(text, separator)
    if separator == "\t" and (faulty_row or all(len(line) == width for line in lines if line)):
        return limited(path, lines)  # TSV is often written with no quoting at all
    if faulty_row and width > 1:
        raise ValueError(
            f"{path.name}, row {faulty_row}: a quotation mark is not closed. "
            'Inside quoted text, write " as "".'
        )
    return limited(path, lines) if faulty_row else rows


def _first_badly_quoted(text: str, separator: str) -> int | None:
    done = 0
    try:
        for _ in _records(text, separator, strict=True):
            done += 1
    except csv.Error:
        return done + 1
    return None


def _token_file(path: Path, text: str, pattern: re.Pattern[str]) -> Grid:
    lines = enumerate(map(tidy, limited(path, io.StringIO(text, newline=None))), 1)
    body = {
        number: list(map(tidy, match.groups())) if (match := pattern.match(f"{line} ")) else [line]
        for number, line in lines
        if line
    }
    return Grid(["image", "text"], body, is_data_set=True)


def read_json_lines(path: Path, text: str) -> Grid:
    """Return the table in a text with one object a line."""
    lines = ((n, line) for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip())
    advice = "; give one object a line"
    return _grid(path, ((n, parse_json(line, f"{path.name}, row {n}", advice)) for n, line in lines))


def read_json(path: Path, text: str) -> Grid:
    """Return the table in a JSON document. Its rows are numbered as its records are."""
    first, _, rest = text.strip().partition("\n")
    if first.rstrip().endswith("}") and rest.lstrip().startswith("{"):  # JSON Lines under the shorter name
        return read_json_lines(path, text)
    document = parse_json(text, path.name)
    try:
        records, is_data_set = _json_records(document)
    except (KeyError, TypeError, AttributeError, ValueError):
        raise NotATable(
            f"{path.name} holds no table of captions. Give an array of records, or a caption file of COCO "
            "or of Karpathy's splits."
        ) from None
    grid = _grid(path, enumerate(records, 1))
    grid.is_data_set = is_data_set
    return grid


def parse_json(text: str, where: str, advice: str = "") -> Any:
    """Return a JSON value with its numbers as they were typed."""
    try:
        return json.loads(tidy(text), parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError(f"{where}: a value is nested more than {MAX_DEPTH} deep.") from None
    except json.JSONDecodeError as error:
        line = f", line {error.lineno}" * (error.lineno > 1)
        raise ValueError(f"{where}{line}: not valid JSON ({error.msg}){advice}.") from None


def _json_records(document: Any) -> tuple[list[dict[str, Any]], bool]:
    """Return a document's records, and whether it has a data set's layout."""
    if isinstance(document, list):
        return [{**record} for record in document], False
    if "images" in document and "annotations" in document:
        captions: dict[str, list[str]] = {}
        for annotation in document["annotations"]:
            captions.setdefault(annotation["image_id"], []).append(annotation["caption"])
        images = document["images"]
        return [{"image": image["file_name"], "text": captions.get(image["id"])} for image in images], True
    if document and all(map(names_picture, document)):
        return [{"image": name, "text": text} for name, text in document.items()], False
    (records,) = (value for value in document.values() if isinstance(value, list))  # as in {"data": [...]}
    if all("sentences" in record and "filename" in record for record in records):
        return [
            {"image": image["filename"], "text": image["sentences"], "split": image.get("split")}
            for image in records
        ], True
    return _json_records(records)


def _grid(path: Path, records: Iterable[tuple[int, Any]]) -> Grid:
    columns: dict[str, int] = {}
    body: dict[int, list[str]] = {}
    for number, record in records:
        where = f"{path.name}, row {number}"
        if not isinstance(record, dict):
            raise ValueError(f'{where}: each line must be an object, like {{"image": "a.jpg"}}.')
        try:
            cells = {columns.setdefault(tidy(key), len(columns)): cell_of(record[key]) for key in record}
        except ValueError as error:
            raise ValueError(f"{where}: {error}.") from None
        if len(columns) > MAX_KEYS:
            raise ValueError(
                f"{where}: the records have more than {MAX_KEYS:,} different keys, which is the limit. "
                'Give each the same ones, like {"image": "a.jpg", "text": "a dog"}.'
            )
        if any(cells.values()):
            body[number] = [cells.get(column, "") for column in range(len(columns))]
            check_size(path, len(body), len(columns))
    if not columns:
        raise NotATable(f"{path.name} is empty.")
    return Grid(list(columns), body)
