"""The one form that every kind of table is read into: a header, and numbered rows of text cells."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TypeVar

from crossbits.sources.columns import header_score, names_picture
from crossbits.sources.limits import TooLarge

MAX_ROWS = 1_000_000
MAX_CELLS = 30_000_000  # empty ones included, where a format need not write them
HEADER_WITHIN = 30

T = TypeVar("T")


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
