"""Turn a table's grid into rows, and find the picture files that it names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from posixpath import basename

from crossbits.sources import grids
from crossbits.sources.archives import Scratch
from crossbits.sources.folder_labels import SPLIT_COLUMNS, split_named
from crossbits.sources.grids import ROLES, Grid, column_key, columns_named, filled, values_in
from crossbits.sources.listing import folded, folded_path, list_files, portable_name
from crossbits.sources.rows import MISSING, Reading, Skipped, Source, SourceRow, TableLayout, cause_of, tidy
from crossbits.sources.text_files import read_text
from crossbits.utils.grouping import group_by, union

SEARCH_DEPTH = 4  # levels of subfolders in which pictures are looked for
TABLE_SUFFIXES = frozenset(".csv .tsv .tab .txt .token .xlsx .xlsm .json .jsonl .ndjson .parquet".split())


@dataclass
class Table:
    """A file of any format that holds a table."""

    path: Path
    reading: Reading
    scratch: Scratch
    root: Path | None = None  # the folder that is the source, unless the table itself is
    fence: Path | None = None  # the folder outside which no picture may be read

    @property
    def name(self) -> str:
        return tidy(self.path.relative_to(self.root or self.path.parent).as_posix())

    @cached_property
    def grid(self) -> Grid:
        suffix, chosen = self.path.suffix.lower(), self.reading.columns
        if suffix in (".xlsx", ".xlsm"):
            from crossbits.sources.workbooks import read_workbook

            return read_workbook(self.path, chosen)
        if suffix == ".parquet":
            from crossbits.sources.parquet import read_parquet  # pyarrow is a slow import

            return read_parquet(self.path, self.scratch, chosen)
        text = read_text(self.path, self.reading.encoding, self.name)
        return grids.parse_table(self.path.name, text, chosen)

    def guess_layout(self) -> TableLayout:
        """Find its columns, and its pictures: where it says, below it, or else anywhere in the source."""
        grid = self.grid
        roles = grids.assign_columns(grid, grid.roles | dict(self.reading.columns))
        names = [] if grid.embedded else union(*map(values_in, grid.cells(roles["image"])))
        folders = ["."] if any(map(_PictureFinder(self, ["."]).finds, names)) else []
        widest = self.root or (self.path.parent.parent if grid.is_data_set else None)
        for top in (self.path.parent, widest):
            if names and top and not folders:
                folders = _folders_holding(self.path, names, top)
        columns = {role: [grid.header[i] for i in found] for role, found in roles.items() if found}
        return {"columns": columns, "pictures": folders, "has_text": any(grid.cells(roles["text"]))}

    def recover_layout(self) -> TableLayout:
        """Guess a layout that was not stored. The table was read before, so its columns were not empty."""
        with self._as_before():
            layout = self.guess_layout()
        if "image" in layout["columns"] and not layout["pictures"]:
            layout["pictures"] = ["."]
        return {**layout, "has_text": "text" in layout["columns"]}

    def read(self, layout: TableLayout, prefix: str = "") -> Source:
        """Return one row for each caption. `prefix` tells this table's rows from another's."""
        grid, roles = self.grid, self._roles(layout)
        finder = _PictureFinder(self, layout["pictures"])
        split_columns = [i for i, name in enumerate(grid.header) if column_key(name) in SPLIT_COLUMNS]
        table_split = split_named(self.name) if self.root else ""
        used = [(role, i) for role, columns in roles.items() for i in columns]
        source = Source()
        emptied: list[str] = []
        for number, cells in grid.body.items():
            place = f"{prefix}row {number}"
            values = {role: filled(cells, columns) for role, columns in roles.items()}
            faults = {role: grid.faults[number, i] for role, i in used if (number, i) in grid.faults}
            names = values_in(values["image"][0]) if values["image"] else []
            texts = [text for cell in values["text"] for text in values_in(cell)]
            cause = f"The image cell {faults['image']}." if "image" in faults else grid.unusable.get(number)
            if cause or not (names or texts):
                cause = cause or "The row has neither a picture nor a text."
                source.skipped.append(Skipped(place, next(iter(names), None), cause))
                continue
            emptied += (f"in {place}, the {role} cell {fault}" for role, fault in faults.items())
            new_row = partial(
                SourceRow,
                labels=union(*map(grids.labels_in, values["label"])),
                group=next(iter(values["group"]), None),
                credit="; ".join(values["credit"]),
                is_packed=bool(grid.embedded),
                split=split_named(" ".join(filled(cells, split_columns))) or table_split,
            )
            for i, name in enumerate(names or [""]):
                try:
                    file = (grid.embedded.get((number, i)) or finder.find(name)) if name else None
                    source.rows += (new_row(place, name or None, file, text) for text in texts or [""])
                except ValueError as error:
                    source.skipped.append(Skipped(place, name, str(error)))
                    if str(error) == MISSING:
                        source.left_behind += (new_row(place, name, None, text) for text in texts or [""])
        if emptied:
            source.notes.append(f"{len(emptied):,} cell(s) were taken as empty: {'; '.join(emptied[:3])}.")
        return source

    def read_again(self, layout: TableLayout, prefix: str = "") -> Source:
        """Read it, but refuse a table that has lost what it gave before, so that its items are not lost."""
        with self._as_before():
            header, roles = self.grid.header, self._roles(layout)
            if not self.grid.body:
                raise ValueError("It has no rows.")
            named = ((role, name) for role, names in layout["columns"].items() for name in names)
            lost = {role: name for role, name in named if not columns_named(name, header)}
            changes = {role: f"Its {role} column {name!r} is gone." for role, name in lost.items()}
            if cause := changes.get("text") or changes.get("image"):
                raise ValueError(cause)
            if layout["has_text"] and not any(self.grid.cells(roles["text"])):
                raise ValueError("Its text column is empty.")
            source = self.read(layout, prefix)
            may_have_moved = any(row.name in self.reading.known_pictures for row in source.left_behind)
            if layout["pictures"] and not may_have_moved and not any(row.path for row in source.rows):
                raise ValueError("It names no picture that is there.")
        used = union(*roles.values())
        for role in ROLES:
            if new := [i for i in grids.columns_for(role, header, self.reading.columns) if i not in used]:
                changes[role] = f"Its column {header[new[0]]!r} is read once the source is added again."
        source.notes += (f"{self.path.name} has changed. {change}" for change in changes.values())
        return source

    def _roles(self, layout: TableLayout) -> dict[str, list[int]]:
        names = {role: union(layout["columns"].get(role, ())) for role in ROLES}
        header = self.grid.header
        return {role: [i for name in names[role] for i in columns_named(name, header)] for role in ROLES}

    @contextmanager
    def _as_before(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            cause = f"The table {self.name} cannot be read as before. {cause_of(error)}"
            raise ValueError(f"{cause} If that is meant, add the source again.") from error


class _PictureFinder:
    """Finds the files that a table names, in `folders`, which are relative to its own."""

    def __init__(self, table: Table, folders: Sequence[str]) -> None:
        self._table = table
        self._fence = table.fence and table.fence.resolve()
        self._folders = [Path(os.path.normpath(table.path.parent / folder)) for folder in folders or ["."]]
        self._entries = cache(_entries_by_folded_name)
        several = self._folders if len(folders) > 1 else []
        self._holders = group_by((entry, folder) for folder in several for entry in self._entries(folder))
        self._uploads: dict[str, PurePosixPath] = {}  # the first path that was given for each file's name

    def find(self, name: str) -> str:
        """Return the named file, or raise ValueError with the cause."""
        if "://" in name:
            raise ValueError("The picture is a web address; download it and give the file's name.")
        direct = os.path.join(self._folders[0], name)  # noqa: PTH118
        if not (self._fence or self._holders) and os.path.isfile(direct):  # noqa: PTH113
            return direct  # the usual case, for which pathlib is too slow
        given = PurePosixPath(name.replace("\\", "/"))
        uploaded = self._table.reading.uploaded
        if uploaded:  # loose uploads lose their folders
            if self._uploads.setdefault(given.name, given) != given:
                raise ValueError("Two pictures in different folders share this name; upload a zip instead.")
            given = PurePosixPath(given.name)
        folders = self._holders.get(folded("".join(given.parts[:1])), self._folders[:1])
        has_drive = self._fence and not uploaded and PureWindowsPath(name).is_absolute()
        if has_drive or not self._is_inside(folders[0] / portable_name(str(given))):
            raise ValueError("The path leads outside the uploaded files.")
        found = [file for folder in folders if (file := self._file(folder, given)) and self._is_inside(file)]
        if len(found) > 1:
            one, other = (tidy(os.path.relpath(file, self._table.path.parent)) for file in found[:2])
            raise ValueError(f"It could be {one} or {other}; write its folder in the table.")
        if not found:
            raise ValueError(MISSING)
        return str(found[0])

    def finds(self, name: str) -> bool:
        with suppress(ValueError):
            return bool(self.find(name))
        return False

    def _is_inside(self, path: Path) -> bool:
        return self._fence is None or path.resolve().is_relative_to(self._fence)

    def _file(self, path: Path, given: PurePosixPath) -> Path | None:
        """Return a file in a folder, however its name's case and accents are spelled."""
        if os.path.isfile(path / given):  # noqa: PTH113
            return path / given
        for part in given.parts:
            matches = self._entries(path).get(folded(part), [])
            if len(matches) != 1:
                return None
            path = matches[0]
        return path if path.is_file() else None


def _entries_by_folded_name(folder: Path) -> dict[str, list[Path]]:
    return group_by((folded(entry.name), entry) for entry in folder.iterdir()) if folder.is_dir() else {}


def _folders_holding(table: Path, names: Sequence[str], top: Path) -> list[str]:
    """Return the folders, relative to the table's, from which its names lead to files below `top`."""
    endings = group_by((basename(name), f"/{name}") for name in map(folded_path, names))
    held: dict[str, set[str]] = {}
    for file in list_files(top, SEARCH_DEPTH)[0] if os.access(top, os.R_OK) else ():
        path = f"{top.as_posix()}/{file}"
        for ending in filter(folded(path).endswith, endings.get(folded(basename(file)), ())):
            held.setdefault(path.rsplit("/", ending.count("/"))[0] or "/", set()).add(ending)
    # Of two whole sets, prefer the fuller, then the one in the table's name, then the higher. Smaller
    # folders all stay, since two classes may each have a 1.jpg.
    best = max(held, key=lambda at: (len(held[at]), basename(at) in table.stem, -at.count("/")), default="")
    if best and len(held[best]) > len(set().union(*held.values())) / 2:
        held = {at: own for at, own in held.items() if at == best or len(own - held[best]) > len(own) / 2}
    return sorted(Path(os.path.relpath(at, table.parent)).as_posix() for at in held)
