"""The one form that every table is read into: its cells, its header, and the role of each column."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources.archives import TooLarge
from crossbits.sources.listing import suffix_of
from crossbits.sources.rows import tidy

LIST_SEPARATOR = "\x1f"  # joins a list into one cell
MAX_DEPTH = 100
CAPTION_KEYS = ("caption", "description", "raw", "text")  # of an object that holds one caption
_STRING = re.compile(r"""'(?:[^'\\\n]|\\['"\\nrtxuU])*'|"(?:[^"\\\n]|\\["\\/bfnrtxuU])*\"""")
_LIST = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})[,\s]*)*\]")
ROLES = ("image", "text", "label", "group", "credit")
# Each role's usual names, without case or separators. An earlier pattern outranks a later one.
_USUAL = {
    "image": (
        "image",
        "(images?|img|picture|photo|file)(file)?(name|path|file)s?|filepath|path",
        "images|img|picture|photo|file",
    ),
    "text": (
        r"text\d*",
        r"(captions?|descriptions?|texts|sentences?)\d*",
        "txt",
        "alt|alttext|comment|title",
    ),
    "label": (r"label\d*", r"(labels|category|categories|class|classes|classname)\d*", "tags?"),
    "group": ("group", "groupid"),
    "credit": ("credit", "attribution"),
}
MAX_ROWS = 1_000_000
MAX_CELLS = 30_000_000  # empty ones included, where a format need not write them
HEADER_WITHIN = 30

T = TypeVar("T")


class ListCell(str):
    """A list's members, joined. Even if there is only one, a comma in it separates nothing."""


def captions_in(cell: str) -> list[str]:
    """Return a cell's text or, if it is a list as JSON, Python or NumPy prints one, its members."""
    if not _LIST.fullmatch(cell):
        return cell.split(LIST_SEPARATOR)
    # One string at a time, since NumPy writes no commas, and Python would then join them.
    try:
        return [text for quoted in _STRING.findall(cell) if (text := tidy(_unquoted(quoted)))]
    except (ValueError, SyntaxError):
        return [cell]


def labels_in(cell: str) -> list[str]:
    """Return the labels in a list, or between separators."""
    if isinstance(cell, ListCell) or LIST_SEPARATOR in cell or _LIST.fullmatch(cell):
        return captions_in(cell)
    parts = re.split(r"[;|,\n]", re.sub(r"(?s)\A\[(.*)\]\Z", r"\1", cell))
    return [label for part in parts if (label := part.strip())]


def cell_of(value: Any, depth: int = 0) -> str:
    """Return a value from JSON or Parquet as a cell. An object stands for its caption, if it has one."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
    if isinstance(value, list):
        return ListCell(LIST_SEPARATOR.join(filter(None, [cell_of(member, depth + 1) for member in value])))
    if isinstance(value, dict):
        cells = {key: cell_of(member, depth + 1) for key, member in value.items()}
        known = (cells[key] for key in CAPTION_KEYS if key in cells)
        return next(known, LIST_SEPARATOR.join(filter(None, cells.values())))
    return "" if value is None or value != value else tidy(str(value))  # NaN is no value


def _unquoted(quoted: str) -> str:
    try:
        return json.loads(quoted, strict=False)
    except ValueError:
        return ast.literal_eval(quoted)


class UnclearColumns(ValueError):
    """The table can be read once the user says which of `columns` is which."""

    hint = '--image-column, --text-column and --label-column; "" means none'

    def __init__(self, problem: str, columns: Sequence[str]) -> None:
        self.columns = [name for name in columns if name]
        super().__init__(f"{problem} The columns are: {', '.join(self.columns[:30])}. Choose among them.")


def plain(name: str) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def header_score(cells: Sequence[str], chosen: Mapping[str, str]) -> int:
    """Return for how many roles these cells name a column."""
    return sum(bool(columns_for(role, cells, chosen)) for role in ROLES)


def tells_more(header: Sequence[str], chosen: Mapping[str, str]) -> bool:
    """Return whether a table has a column for something beside its pictures, or the user says so."""
    return any(chosen.get(role) or columns_for(role, header, chosen) for role in ROLES[1:])


def assign_columns(
    header: Sequence[str], body: Collection[Sequence[str]], chosen: Mapping[str, str]
) -> dict[str, list[int]]:
    """Return each role's column numbers; `chosen` holds the user's choices, "" for none."""
    if unknown := set(chosen) - set(ROLES):
        raise ValueError(f"A column's role is one of {', '.join(ROLES)}, not {', '.join(sorted(unknown))}.")
    taken = {i for role in chosen for i in columns_for(role, header, chosen)}
    roles = {
        role: [i for i in columns_for(role, header, chosen) if role in chosen or i not in taken]
        for role in ROLES
    }
    for role, found in roles.items():
        if chosen.get(role) and not found:
            raise UnclearColumns(f"There is no column named {chosen[role]!r}.", header)
        # caption_1 and caption_2 are several captions; caption and description are a question.
        kinds = {plain(header[i]).rstrip("0123456789") for i in found}
        if len(kinds) > 1 or (len(found) > 1 and role in ("image", "group")):
            raise UnclearColumns(
                f"Either {' or '.join(header[i] for i in found)} could be the {role}.", header
            )

    used = {i for found in roles.values() for i in found}

    def cells(column: int) -> Iterator[str]:
        return (row[column] for row in body if column < len(row))

    spare = [i for i in range(len(header)) if i not in used and any(cells(i))]
    if not roles["image"] and "image" not in chosen:
        roles["image"] = [i for i in spare if any(map(names_picture, cells(i)))]
        spare = [i for i in spare if i not in roles["image"]]
        if len(roles["image"]) > 1:
            raise UnclearColumns("Several columns hold picture names.", header)
    if not roles["text"] and "text" not in chosen and (spare or not roles["image"]):
        raise UnclearColumns("No column has a usual name for text, such as text or caption.", header)
    if not roles["image"] and not roles["text"]:
        raise UnclearColumns("Choose a column of pictures, of texts, or both.", header)
    return roles


def names_picture(cell: str) -> bool:
    """Return whether a cell ends as a picture file's name does."""
    return suffix_of(cell) in PICTURE_SUFFIXES


def columns_for(role: str, cells: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    """Return the numbers of the cells that name a role's column, by the user's choice or as usual."""
    if role in chosen:
        exact = [i for i, cell in enumerate(cells) if cell and cell == chosen[role].strip()]
        return exact or [
            i for i, name in enumerate(map(plain, cells)) if name and name == plain(chosen[role])
        ]
    for pattern in _USUAL[role]:
        if found := [i for i, cell in enumerate(cells) if re.fullmatch(pattern, plain(cell))]:
            return found
    return []


class NotATable(ValueError):
    """A file is whole, but holds something other than a table."""


@dataclass
class Grid:
    """A table's header, and its non-empty rows with the numbers that the user's editor shows."""

    header: list[str]
    body: dict[int, list[str]]
    notes: list[str] = field(default_factory=list)
    faults: dict[tuple[int, int], str] = field(default_factory=dict)  # why a (row, column) has no value
    # Where each picture was unpacked to, by its row and its place in the cell.
    embedded: dict[tuple[int, int], str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)  # the columns that the file's own schema declares
    unusable: dict[int, str] = field(default_factory=dict)  # why a whole row is
    is_data_set: bool = False  # of a kind that keeps its pictures in a folder beside its own

    def cells(self, columns: list[int]) -> list[str]:
        """Return what these columns hold, without the empty cells."""
        return [cell for row in self.body.values() for cell in filled(row, columns)]


def filled(row: list[str], columns: list[int]) -> list[str]:
    """Return what a row holds in these columns, without the empty cells. A row may end early."""
    return [row[i] for i in columns if i < len(row) and row[i]]


def find_header(rows: list[list[str]], chosen: Mapping[str, str]) -> tuple[tuple[int, int], int]:
    """Return how much the likeliest header looks like one, and its index. Only titles lie above it."""
    best, index = (0, 0), 0
    for i, cells in enumerate(rows[:HEADER_WITHIN]):
        score, n_filled = header_score(cells, chosen), sum(map(bool, cells))
        if best[1] and any(map(names_picture, cells)) and not score:
            break  # the data has begun
        width = n_filled + bool(n_filled and not cells[0])  # an index column has no name
        # A row that runs on below a header is data, though a cell of it may read "comment" or "photo".
        runs_on = best[1] and all(map(any, rows[index:i])) and not _has_number(rows[index])
        is_plainly_header = score == n_filled or (score > 1 and not _has_number(cells))
        fits = width <= best[1] or (best[1] > 1 and _has_number(cells))
        if (score, width) > best and (is_plainly_header or not (runs_on and fits)):
            best, index = (score, width), i
    return best, index


def _has_number(cells: list[str]) -> bool:
    return any(cell[:1].isdigit() for cell in cells)


def below_header(path: Path, rows: list[list[str]], chosen: Mapping[str, str]) -> Grid:
    """Return the grid that starts at the likeliest header; `chosen` names columns that help to find it."""
    (score, width), index = find_header(rows, chosen)
    if not width:
        raise NotATable(f"{path.name} is empty.")
    header = rows[index]
    if not score and any(map(names_picture, header)):
        raise ValueError(
            f"{path.name} has no header; add a first row that names the columns, such as image,text."
        )
    below = enumerate(rows[index + 1 :], index + 2)
    return Grid(header, {n: cells for n, cells in below if any(cells) and (cells != header or width == 1)})


def limited(path: Path, rows: Iterable[T]) -> list[T]:
    """Return the rows, refusing too many before all are read."""
    kept = list(islice(rows, MAX_ROWS + 1))
    check_size(path, len(kept))
    return kept


def check_size(path: Path, n_rows: int, n_columns: int = 1) -> None:
    """Refuse a table past the limits."""
    if n_rows > MAX_ROWS:
        raise TooLarge(f"{path.name} has more than {MAX_ROWS:,} rows; split it, and add the parts in turn.")
    if n_rows * n_columns > MAX_CELLS:
        raise TooLarge(
            f"{path.name} has {n_rows:,} rows of {n_columns:,} columns; the limit is {MAX_CELLS:,} cells."
        )
