"""A table's layout, and its rows as pictures, texts and labels."""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from crossbits.sources.cells import captions_in, labels_in
from crossbits.sources.columns import ROLES, assign_columns, columns_for, plain
from crossbits.sources.delimited import read_delimited
from crossbits.sources.folder_labels import SPLIT_COLUMNS, split_named
from crossbits.sources.grids import Grid, filled
from crossbits.sources.json_tables import read_json, read_json_lines
from crossbits.sources.locate import Locator, folders_holding
from crossbits.sources.rows import Reading, Row, Skipped, Source, TableLayout
from crossbits.sources.scratch import Scratch
from crossbits.sources.text_files import read_text

TABLE_SUFFIXES = frozenset(".csv .tsv .tab .txt .token .xlsx .xlsm .json .jsonl .ndjson .parquet".split())
_LINES = (".jsonl", ".ndjson")
_NOTHING = "The row has neither a picture nor a text."
_CODE_FENCE = re.compile(r"\A```\w*|(?<=\n)```\s*\Z")  # around a table pasted from a chat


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
        ) from None
