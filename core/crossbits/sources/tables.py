"""A table's layout, and its rows as pictures, texts and labels."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from crossbits.sources.archives import Scratch
from crossbits.sources.folder_labels import SPLIT_COLUMNS, split_named
from crossbits.sources.grids import (
    ROLES,
    Grid,
    assign_columns,
    captions_in,
    columns_for,
    filled,
    labels_in,
    plain,
)
from crossbits.sources.listing import folded, last_part, list_files, storable
from crossbits.sources.rows import MISSING, Reading, Row, Skipped, Source, TableLayout, tidy
from crossbits.sources.text_files import read_text
from crossbits.sources.text_tables import read_delimited, read_json, read_json_lines

DEEPEST = 4  # folders below the one that is searched
TABLE_SUFFIXES = frozenset(".csv .tsv .tab .txt .token .xlsx .xlsm .json .jsonl .ndjson .parquet".split())
_LINES = (".jsonl", ".ndjson")
_NOTHING = "The row has neither a picture nor a text."
_CODE_FENCE = re.compile(r"\A```\w*|(?<=\n)```\s*\Z")  # around a table pasted from a chat


class Locator:
    """Resolves a table's names from `folders`, which start at its own. No name reaches outside `fence`."""

    def __init__(
        self, table: Path, folders: Sequence[str], fence: Path | None, listed: Container[str], *, flat: bool
    ) -> None:
        self._table, self._fence, self._flat = table, fence and fence.resolve(), flat
        self._folders = [Path(os.path.normpath(table.parent / folder)) for folder in folders or ["."]]
        self._first, self._listed = str(self._folders[0]), listed
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._claims: dict[str, str] = {}
        self._holders: dict[str, list[Path]] = {}  # by a file's or a subfolder's name
        for folder in self._folders if len(folders) > 1 else ():
            for entry in self._listing(folder):
                self._holders.setdefault(entry, []).append(folder)

    def find(self, name: str) -> str:
        """Return the named file, or raise ValueError with the cause."""
        if "://" in name:
            raise ValueError("The picture is a web address; download it and give the file's name.")
        # As most names are, and quick, since a sync looks for every one.
        plain = os.path.join(self._first, name)  # noqa: PTH118
        if not (self._fence or self._holders) and (plain in self._listed or os.path.isfile(plain)):  # noqa: PTH113
            return plain
        given = PurePosixPath(name.replace("\\", "/"))
        if self._flat:
            # Loose uploads lose their folders.
            if self._claims.setdefault(given.name, str(given)) != str(given):
                raise ValueError("Two pictures in different folders share this name; upload a zip instead.")
            given = PurePosixPath(given.name)
        folders = self._holders.get(folded("".join(given.parts[:1])), self._folders[:1])
        has_drive = bool(self._fence and not self._flat and PureWindowsPath(name).is_absolute())
        if has_drive or not self._inside(folders[0] / storable(str(given))):
            raise ValueError("The path leads outside the uploaded files.")
        found = [file for folder in folders if (file := self._file(folder, given)) and self._inside(file)]
        if len(found) > 1:
            one, other = (tidy(os.path.relpath(file, self._table.parent)) for file in found[:2])
            raise ValueError(f"It could be {one} or {other}; write its folder in the table.")
        if not found:
            raise ValueError(MISSING)
        return str(found[0])

    def finds(self, name: str) -> bool:
        """Return whether the named file is there."""
        with suppress(ValueError):
            return bool(self.find(name))
        return False

    def _inside(self, path: Path) -> bool:
        return self._fence is None or path.resolve().is_relative_to(self._fence)

    def _file(self, path: Path, given: PurePosixPath) -> Path | None:
        """Return a file in a folder, however its name's case and accents are spelled."""
        if os.path.isfile(path / given):  # noqa: PTH113
            return path / given
        for part in given.parts:
            matches = self._listing(path).get(folded(part), [])
            if len(matches) != 1:
                return None
            path /= matches[0]
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            for entry in folder.iterdir() if folder.is_dir() else ():
                self._listings[folder].setdefault(folded(entry.name), []).append(entry.name)
        return self._listings[folder]


def folders_holding(table: Path, names: Sequence[str], root: Path) -> list[str]:
    """Return the folders from which a table's names lead to files below `root`, starting at the table's."""
    wanted: dict[str, set[str]] = {}
    for name in names:
        ending = "/" + folded(name).replace("\\", "/").removeprefix("./")
        wanted.setdefault(last_part(ending), set()).add(ending)
    held: dict[str, set[str]] = {}
    for file in list_files(root, DEEPEST)[0] if os.access(root, os.R_OK) else ():
        path = f"{root.as_posix()}/{file}"
        for ending in filter(folded(path).endswith, wanted.get(folded(last_part(file)), ())):
            held.setdefault(path.rsplit("/", ending.count("/"))[0] or "/", set()).add(ending)
    if not held:
        return []
    # Of two whole sets, prefer the fuller, then the one in the table's name, then the higher. Smaller
    # folders all stay, since two classes may each have a 1.jpg.
    best = max(held, key=lambda at: (len(held[at]), last_part(at) in table.stem, -at.count("/")))
    if len(held[best]) > len(set().union(*held.values())) / 2:
        held = {at: own for at, own in held.items() if at == best or len(own - held[best]) > len(own) / 2}
    return sorted(Path(os.path.relpath(at, table.parent)).as_posix() for at in held)


@dataclass
class Table:
    """A file of any kind that holds a table. None of its paths reaches outside `fence`."""

    path: Path
    reading: Reading
    scratch: Scratch
    fence: Path | None = None
    listed: Container[str] = ()  # files that are known to be there
    name: str = ""  # from the folder that is the source

    @cached_property
    def grid(self) -> Grid:
        """Its cells."""
        path, suffix = self.path, self.path.suffix.lower()
        if suffix in (".xlsx", ".xlsm"):
            from crossbits.sources.workbooks import read_workbook

            return read_workbook(path, self.reading.columns)
        if suffix == ".parquet":
            from crossbits.sources.parquet import read_parquet  # pyarrow is a slow import

            return read_parquet(path, self.scratch, self.reading.columns)
        text = _CODE_FENCE.sub("", read_text(path, self.reading.encoding, self.name))
        if suffix == ".json" or (suffix in _LINES and re.match(r"\s*\[\s*\{", text)):
            return read_json(path, text)
        if suffix in _LINES:
            return read_json_lines(path, text)
        return read_delimited(path, text, self.reading.columns)

    def guess_layout(self, wider: Path | None) -> TableLayout:
        """Work out its columns, and where its pictures lie: as it says, below it, or else below `wider`."""
        grid = self.grid
        roles = assign_columns(grid.header, grid.body.values(), grid.roles | dict(self.reading.columns))
        cells = [] if grid.embedded else grid.cells(roles["image"])
        names = [name for cell in cells for name in captions_in(cell)]
        folders = ["."] if any(map(self._locator(["."]).finds, names)) else []
        for root in (self.path.parent, wider):
            if names and root and not folders:
                folders = folders_holding(self.path, names, root)
        columns = {role: [grid.header[i] for i in found] for role, found in roles.items() if found}
        return {"columns": columns, "pictures": folders, "has_text": bool(grid.cells(roles["text"]))}

    def read(self, layout: TableLayout, prefix: str = "") -> Source:
        """Return one row for each caption. `prefix` tells this table's rows from another's."""
        grid, locator, roles = self.grid, self._locator(layout["pictures"]), self._roles(layout)
        source, emptied = Source(notes=[*grid.notes]), []
        split_columns = [i for i, name in enumerate(grid.header) if plain(name) in SPLIT_COLUMNS]
        own_split = split_named(self.name)
        for number, cells in grid.body.items():
            place, faults = f"{prefix}row {number}", _faults(grid, number, roles) if grid.faults else {}
            values = {role: filled(cells, columns) for role, columns in roles.items()}
            names = captions_in(values["image"][0]) if values["image"] else []
            texts = [text for cell in values["text"] for text in captions_in(cell)]
            cause = f"The {faults['image']}." if "image" in faults else grid.unusable.get(number)
            if cause or not (names or texts):
                source.skipped.append(Skipped(place, next(iter(names), None), cause or _NOTHING))
                continue
            emptied += [f"in {place}, the {fault}" for fault in faults.values()]
            labels = tuple(dict.fromkeys(label for cell in values["label"] for label in labels_in(cell)))
            new_row = partial(
                Row,
                place,
                labels=labels,
                group=next(iter(values["group"]), None),
                credit="; ".join(values["credit"]),
                is_packed=bool(grid.embedded),
                split=split_named(" ".join(filled(cells, split_columns))) or own_split,
            )
            for i, name in enumerate(names or [""]):
                rows = [new_row(name=name or None, path=None, text=text) for text in texts or [""]]
                try:
                    file = (grid.embedded.get((number, i)) or locator.find(name)) if name else None
                except ValueError as error:
                    source.skipped.append(skipped := Skipped(place, name, str(error)))
                    if skipped.is_missing:
                        source.left_behind += rows
                    continue
                for row in rows:
                    row.path = file
                source.rows += rows
        if emptied:
            source.notes.append(f"{len(emptied):,} cell(s) were taken as empty: {'; '.join(emptied[:3])}.")
        return source

    def read_again(self, layout: TableLayout, prefix: str = "") -> Source:
        """Do as `read` does, but refuse a table that has lost what it gave before, lest its items go too."""
        grid, roles = self.grid, self._roles(layout)
        if not grid.body:
            raise ValueError("It has no rows.")
        present, columns = set(map(plain, grid.header)), layout["columns"].items()
        lost = {role: name for role, names in columns for name in names if plain(name) not in present}
        changes = {role: f"Its {role} column {name!r} is gone." for role, name in lost.items()}
        if cause := changes.get("text") or changes.get("image"):
            raise ValueError(cause)
        if layout["has_text"] and not grid.cells(roles["text"]):
            raise ValueError("Its text column is empty.")
        source = self.read(layout, prefix)
        may_have_moved = any(row.name in self.reading.known_pictures for row in source.left_behind)
        if layout["pictures"] and not may_have_moved and not any(row.path for row in source.rows):
            raise ValueError("It names no picture that is there.")
        used = {i for found in roles.values() for i in found}
        for role in ROLES:
            new = [i for i in columns_for(role, grid.header, self.reading.columns) if i not in used]
            if new:
                changes[role] = f"Its column {grid.header[new[0]]!r} is read once the source is added again."
        source.notes += [f"{self.path.name} has changed. {change}" for change in changes.values()]
        return source

    def _roles(self, layout: TableLayout) -> dict[str, list[int]]:
        """Return each role's column numbers. A name is matched as it stands, or else in any spelling."""
        header, roles = list(enumerate(self.grid.header)), {role: list[int]() for role in ROLES}
        for role, names in layout["columns"].items():
            for name in dict.fromkeys(names):
                exact = [i for i, cell in header if cell == name]
                roles[role] += exact or [i for i, cell in header if plain(cell) == plain(name)]
        return roles

    def _locator(self, folders: list[str]) -> Locator:
        return Locator(self.path, folders, self.fence, self.listed, flat=self.reading.uploaded)


def _faults(grid: Grid, number: int, roles: dict[str, list[int]]) -> dict[str, str]:
    """Return, by role, why a cell of this row has no value."""
    cells = ((role, (number, column)) for role, columns in roles.items() for column in columns)
    return {role: f"{role} cell {grid.faults[cell]}" for role, cell in cells if cell in grid.faults}


@contextmanager
def relied_on(name: str) -> Iterator[None]:
    """Name the table, and the remedy, in any fault of one that was read before."""
    try:
        yield
    except (ValueError, OSError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        raise ValueError(
            f"The table {name} cannot be read as before. {cause} If that is meant, add the source again."
        ) from error
