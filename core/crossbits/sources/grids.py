"""Parse a table into a grid of cells, find its header, and give each column its role.

CSV, TSV, Flickr's token files and JSON are parsed here. workbooks.py and parquet.py give the same `Grid`.
Throughout, `chosen` holds the columns that the user has named, by role, with "" for none.
"""

import ast
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from crossbits.sources.archives import TooLarge
from crossbits.sources.listing import is_picture, suffix_of
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import MAX_TABLE_BYTES
from crossbits.utils.grouping import group_by

MAX_ROWS = 1_000_000
MAX_CELLS = 30_000_000  # empty ones included, where a format need not write them
MAX_KEYS = 1_000
MAX_DEPTH = 100
LIST_SEPARATOR = "\x1f"  # joins a list into one cell
CAPTION_KEYS = ("caption", "description", "raw", "text")  # of an object that holds one caption
# Each role's usual names, as `column_key` spells them. An earlier pattern outranks a later one.
_PATH_NAMES = "(images?|img|picture|photo|file)(file)?(name|path|file)s?|filepath|path"
_USUAL_NAMES = {
    "image": ("image", _PATH_NAMES, "images|img|picture|photo|file"),
    "text": (r"text\d*", r"(captions?|descriptions?|texts|sentences?)\d*", "txt", "alt(text)?|comment|title"),
    "label": (r"label\d*", r"(labels|category|categories|class|classes|classname)\d*", "tags?"),
    "group": ("group", "groupid"),
    "credit": ("credit", "attribution"),
}
ROLES = tuple(_USUAL_NAMES)
_HEADER_WITHIN = 30
_SEPARATORS = ",;\t|"
_STRING = re.compile(r"""'(?:[^'\\\n]|\\['"\\nrtxuU])*'|"(?:[^"\\\n]|\\["\\/bfnrtxuU])*\"""")
_LIST = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})[,\s]*)*\]")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_CODE_FENCE = re.compile(r"\A```\w*|(?<=\n)```\s*\Z")  # around a table pasted from a chat
# dog.jpg#0 or, with a language, dog.jpg#zhb#0; then a tab or a space, and a caption
_TOKEN_LINE = re.compile(r"\s*([^\t\n]+?\.[\w.]+) ?(?:#[\w-]+)?#\d+[\t ](.*)")
_UNNUMBERED_LINE = re.compile(r"\s*([^\s,;|]+\.\w+)[\t ]+([^\W\d][^\t]*)$")  # the same with no #0


class NotATable(ValueError):
    """A file is intact, but holds something other than a table."""


class UnclearColumns(ValueError):
    """The table can be read once the user says which of `columns` is which."""

    hint = '--image-column, --text-column and --label-column; "" means none'

    def __init__(self, problem: str, columns: Sequence[str]) -> None:
        self.columns = [name for name in columns if name]
        super().__init__(f"{problem} The columns are: {', '.join(self.columns[:30])}. Choose among them.")


class ListCell(str):
    """A list's members, joined. Even if there is only one, a comma in it separates nothing."""


@dataclass
class Grid:
    """A table's header, and its non-empty rows by the numbers that the user's editor shows."""

    header: list[str]
    body: dict[int, list[str]]
    faults: dict[tuple[int, int], str] = field(default_factory=dict)  # why a (row, column) has no value
    unusable: dict[int, str] = field(default_factory=dict)  # why a whole row cannot be used
    embedded: dict[tuple[int, int], str] = field(default_factory=dict)  # each row's unpacked picture files
    roles: dict[str, str] = field(default_factory=dict)  # the columns that the file's own schema declares
    is_data_set: bool = False  # of a kind that keeps its pictures in a folder beside its own

    def cells(self, columns: list[int]) -> Iterator[str]:
        return (cell for row in self.body.values() for cell in filled(row, columns))


def filled(row: list[str], columns: list[int]) -> list[str]:
    """Return a row's non-empty cells in some columns. A row may end early."""
    return [row[i] for i in columns if i < len(row) and row[i]]


def cell_of(value: Any, depth: int = 0) -> str:
    """Return a value from JSON or Parquet as a cell. An object stands for its caption, if it has one."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
    if isinstance(value, list):
        return ListCell(LIST_SEPARATOR.join(filter(None, [cell_of(member, depth + 1) for member in value])))
    if isinstance(value, dict):
        cells = {key: cell_of(member, depth + 1) for key, member in value.items()}
        captions = (cells[key] for key in CAPTION_KEYS if key in cells)
        return next(captions, LIST_SEPARATOR.join(filter(None, cells.values())))
    return "" if value is None or value != value else tidy(str(value))  # NaN is no value


def values_in(cell: str) -> list[str]:
    """Return a cell's text or, if it is a list as JSON, Python or NumPy prints one, its members."""
    if not _LIST.fullmatch(cell):
        return cell.split(LIST_SEPARATOR)
    try:  # one string at a time, since NumPy writes no commas, and Python would then join them
        return [text for quoted in _STRING.findall(cell) if (text := tidy(_unquoted(quoted)))]
    except (ValueError, SyntaxError):
        return [cell]


def _unquoted(quoted: str) -> str:
    try:
        return json.loads(quoted, strict=False)
    except ValueError:
        return ast.literal_eval(quoted)


def labels_in(cell: str) -> list[str]:
    """Return the labels in a list, or between separators."""
    if isinstance(cell, ListCell) or LIST_SEPARATOR in cell or _LIST.fullmatch(cell):
        return values_in(cell)
    parts = re.split(r"[;|,\n]", re.sub(r"(?s)\A\[(.*)\]\Z", r"\1", cell))
    return [label for part in parts if (label := part.strip())]


def check_size(name: str, n_rows: int, n_columns: int = 1) -> None:
    if n_rows > MAX_ROWS:
        raise TooLarge(f"{name} has more than {MAX_ROWS:,} rows; split it, and add the parts in turn.")
    if n_rows * n_columns > MAX_CELLS:
        size = f"{n_rows:,} rows of {n_columns:,} columns"
        raise TooLarge(f"{name} has {size}; the limit is {MAX_CELLS:,} cells.")


def column_key(name: str) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def columns_named(name: str, header: Sequence[str]) -> list[int]:
    """Return the columns with exactly this name, or else those with the same key."""
    exact = [i for i, cell in enumerate(header) if cell == name]
    return exact or [i for i, cell in enumerate(header) if column_key(cell) == column_key(name)]


def columns_for(role: str, header: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    """Return a role's columns, by the user's choice or else by their usual names."""
    if role in chosen:
        name = chosen[role].strip()
        return columns_named(name, header) if name and (name in header or column_key(name)) else []
    for pattern in _USUAL_NAMES[role]:
        if found := [i for i, cell in enumerate(header) if re.fullmatch(pattern, column_key(cell))]:
            return found
    return []


def count_roles(header: Sequence[str], chosen: Mapping[str, str]) -> int:
    return sum(bool(columns_for(role, header, chosen)) for role in ROLES)


def assign_columns(grid: Grid, chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """Return each role's columns, or ask the user where they are unclear."""
    if unknown := set(chosen) - set(ROLES):
        raise ValueError(f"A column's role is one of {', '.join(ROLES)}, not {', '.join(sorted(unknown))}.")
    header, roles = grid.header, {}
    taken = {i for role in chosen for i in columns_for(role, header, chosen)}
    for role in ROLES:
        roles[role] = [i for i in columns_for(role, header, chosen) if role in chosen or i not in taken]
        names = [header[i] for i in roles[role]]
        if chosen.get(role) and not names:
            raise UnclearColumns(f"There is no column named {chosen[role]!r}.", header)
        # caption_1 and caption_2 are several captions; caption and description are ambiguous.
        kinds = {column_key(name).rstrip("0123456789") for name in names}
        if len(kinds) > 1 or (len(names) > 1 and role in ("image", "group")):
            raise UnclearColumns(f"Either {' or '.join(names)} could be the {role}.", header)
    used = set().union(*roles.values())
    spare = {i for i in range(len(header)) if i not in used and any(grid.cells([i]))}
    if not roles["image"] and "image" not in chosen:
        roles["image"] = [i for i in spare if any(map(is_picture, grid.cells([i])))]
        if len(roles["image"]) > 1:
            raise UnclearColumns("Several columns hold picture names.", header)
    if not roles["text"] and "text" not in chosen and (spare - {*roles["image"]} or not roles["image"]):
        raise UnclearColumns("No column has a usual name for text, such as text or caption.", header)
    if not roles["image"] and not roles["text"]:
        raise UnclearColumns("Choose a column of pictures, of texts, or both.", header)
    return roles


def find_header(rows: Iterable[list[str]], chosen: Mapping[str, str]) -> tuple[tuple[int, int], int]:
    """Return the likeliest header's count of roles and its width, and its index. Only titles are above it."""
    top = list(islice(rows, _HEADER_WITHIN))
    has_number = [any(cell[:1].isdigit() for cell in cells) for cells in top]
    best_roles = best_width = index = 0
    for i, cells in enumerate(top):
        n_roles, n_filled = count_roles(cells, chosen), sum(map(bool, cells))
        if best_width and not n_roles and any(map(is_picture, cells)):
            break  # the data has begun
        width = n_filled + 1 if n_filled and not cells[0] else n_filled  # an index column has no name
        # A row that runs on below a header is data, though a cell of it may read "comment" or "photo".
        runs_on = best_width and all(map(any, top[index:i])) and not has_number[index]
        fits = width <= best_width or (best_width > 1 and has_number[i])
        is_plainly_header = n_roles == n_filled or (n_roles > 1 and not has_number[i])
        if (n_roles, width) > (best_roles, best_width) and (is_plainly_header or not (runs_on and fits)):
            best_roles, best_width, index = n_roles, width, i
    return (best_roles, best_width), index


def below_header(name: str, rows: list[list[str]], chosen: Mapping[str, str]) -> Grid:
    (n_roles, width), index = find_header(rows, chosen)
    if not width:
        raise NotATable(f"{name} is empty.")
    header = rows[index]
    if not n_roles and any(map(is_picture, header)):
        raise ValueError(f"{name} has no header; add a first row that names the columns, such as image,text.")
    below = enumerate(rows[index + 1 :], index + 2)
    return Grid(header, {n: cells for n, cells in below if any(cells) and (cells != header or width == 1)})


def parse_table(name: str, text: str, chosen: Mapping[str, str]) -> Grid:
    """Return the table in the text of the file `name`."""
    text = _CODE_FENCE.sub("", text)
    if suffix_of(name) in (".json", ".jsonl", ".ndjson"):
        return _parse_json_table(name, text)
    if pattern := _token_pattern(text):
        lines = enumerate(map(tidy, _limited(name, io.StringIO(text, newline=None))), 1)
        matches = ((number, line, pattern.match(f"{line} ")) for number, line in lines if line)
        body = {n: list(map(tidy, match.groups())) if match else [line] for n, line, match in matches}
        return Grid(["image", "text"], body, is_data_set=True)
    return _parse_delimited(name, text, chosen)


def starts_as_table(text: str, chosen: Mapping[str, str]) -> bool:
    """Return whether a text begins with a header or as a token file does, and so is not prose."""
    n_roles, _ = max(find_header(_records(text, mark), chosen)[0] for mark in _SEPARATORS)
    return n_roles > 1 or bool(_token_pattern(text))


def _token_pattern(text: str) -> re.Pattern[str] | None:
    """Return what the lines of a token file match, if this is one."""
    lines = list(filter(None, map(tidy, text[:10_000].splitlines())))[:5]
    if lines and _TOKEN_LINE.match(f"{lines[0][:1000]} "):
        return _TOKEN_LINE
    pairs = [match.groups() for match in map(_UNNUMBERED_LINE.match, lines) if match]
    are_captions = all(is_picture(name) and not is_picture(text.split()[0]) for name, text in pairs)
    return _UNNUMBERED_LINE if len(pairs) == len(lines) > 1 and are_captions else None


def _parse_delimited(name: str, text: str, chosen: Mapping[str, str]) -> Grid:
    # Counted before parsing, since one row may be more than memory holds. Each line's last cell has no mark.
    if max(map(text.count, _SEPARATORS)) + text.count("\n") > MAX_CELLS:
        remedy = "Delete the columns that are not needed, or split it."
        raise TooLarge(f"{name} has more than {MAX_CELLS:,} cells, which is the limit. {remedy}")
    separator = max(_SEPARATORS, key=lambda mark: find_header(_records(text, mark), chosen)[0])
    rows = _limited(name, _records(text, separator))
    width = len(rows[find_header(rows, chosen)[1]]) if rows else 0
    if width == 1:  # so a comma in a row is part of its text
        separator = LIST_SEPARATOR
        rows = _limited(name, _records(text, separator))
    if '"' in text:
        rows = _with_quotes_kept(name, text, separator, rows, width)
    grid = below_header(name, rows, chosen)
    cause = "The row has more cells than the header; put quotes round text that holds the separator."
    grid.unusable = {number: cause for number, cells in grid.body.items() if any(cells[len(grid.header) :])}
    return grid


def _records(text: str, separator: str, **dialect: Any) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_TABLE_BYTES)  # csv has one limit for the whole process
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, **dialect)
    return ([tidy(cell) for cell in cells] for cells in reader)


def _limited(name: str, rows: Iterable[Any]) -> list[Any]:
    """Return the rows, refusing too many before all are read."""
    kept = list(islice(rows, MAX_ROWS + 1))
    check_size(name, len(kept))
    return kept


def _with_quotes_kept(name: str, text: str, separator: str, rows: list, width: int) -> list[list[str]]:
    """Return the rows with the quotation marks that are part of a text, as in: "Stop" sign."""
    lines = [
        [tidy(match[1].replace('""', '"')) if (match := _QUOTED.fullmatch(cell)) else cell for cell in cells]
        for cells in _records(text, separator, quoting=csv.QUOTE_NONE)
    ]
    if len(lines) == len(rows):  # no cell spans lines, so quoting is needed only round a separator
        return [line if len(line) == len(row) else row for line, row in zip(lines, rows, strict=True)]
    if separator == "\t" and all(len(line) == width for line in lines if line):
        return _limited(name, lines)  # TSV is often written with no quoting at all
    number = 1
    try:  # a quote that is left open would silently swallow the rows after it
        for _ in _records(text, separator, strict=True):
            number += 1
    except csv.Error:
        if separator == "\t" or width <= 1:
            return _limited(name, lines)
        remedy = 'Inside quoted text, write " as "".'
        raise ValueError(f"{name}, row {number}: a quotation mark is not closed. {remedy}") from None
    return rows


def parse_json(text: str, where: str, advice: str = "") -> Any:
    """Return a JSON value with its numbers as they were typed."""
    try:
        return json.loads(tidy(text), parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError(f"{where}: a value is nested more than {MAX_DEPTH} deep.") from None
    except json.JSONDecodeError as error:
        line = f", line {error.lineno}" if error.lineno > 1 else ""
        raise ValueError(f"{where}{line}: not valid JSON ({error.msg}){advice}.") from None


def _parse_json_table(name: str, text: str) -> Grid:
    """Return the table in a JSON document or in JSON Lines, either of which may have the other's suffix."""
    first, _, rest = text.strip().partition("\n")
    starts_as_lines = first.rstrip().endswith("}") and rest.lstrip().startswith("{")
    if starts_as_lines or (suffix_of(name) != ".json" and not re.match(r"\s*\[\s*\{", text)):
        lines = ((n, line) for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip())
        advice = "; give one object a line"
        return _grid_of(name, ((n, parse_json(line, f"{name}, row {n}", advice)) for n, line in lines))
    document = parse_json(text, name)
    try:
        records, is_data_set = _json_records(document)
    except (KeyError, TypeError, AttributeError, ValueError):
        remedy = "Give an array of records, or a caption file of COCO or of Karpathy's splits."
        raise NotATable(f"{name} holds no table of captions. {remedy}") from None
    return replace(_grid_of(name, enumerate(records, 1)), is_data_set=is_data_set)


def _json_records(document: Any) -> tuple[list[dict[str, Any]], bool]:
    """Return a document's records, and whether it has COCO's or Karpathy's layout."""
    if isinstance(document, list):
        return [{**record} for record in document], False
    if "images" in document and "annotations" in document:
        captions = group_by((one["image_id"], one["caption"]) for one in document["annotations"])
        images = document["images"]
        return [{"image": image["file_name"], "text": captions.get(image["id"])} for image in images], True
    if document and all(map(is_picture, document)):
        return [{"image": name, "text": text} for name, text in document.items()], False
    (listed,) = (value for value in document.values() if isinstance(value, list))  # as in {"data": [...]}
    if not all("sentences" in one and "filename" in one for one in listed):
        return _json_records(listed)
    rows = [{"image": one["filename"], "text": one["sentences"], "split": one.get("split")} for one in listed]
    return rows, True


def _grid_of(name: str, records: Iterable[tuple[int, Any]]) -> Grid:
    columns: dict[str, int] = {}
    body: dict[int, list[str]] = {}
    example = '{"image": "a.jpg", "text": "a dog"}'
    for number, record in records:
        where = f"{name}, row {number}"
        if not isinstance(record, dict):
            raise ValueError(f"{where}: each line must be an object, like {example}.")
        try:
            cells = {columns.setdefault(tidy(key), len(columns)): cell_of(record[key]) for key in record}
        except ValueError as error:
            raise ValueError(f"{where}: {error}.") from None
        if len(columns) > MAX_KEYS:
            cause = f"the records have more than {MAX_KEYS:,} different keys, which is the limit."
            raise ValueError(f"{where}: {cause} Give each the same ones, like {example}.")
        if any(cells.values()):
            body[number] = [cells.get(column, "") for column in range(len(columns))]
            check_size(name, len(body), len(columns))
    if not columns:
        raise NotATable(f"{name} is empty.")
    return Grid(list(columns), body)
