"""Work out how a folder is laid out: which tables describe its pictures, and what must be unpacked."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from crossbits.sources.archives import is_archive, unpack
from crossbits.sources.columns import names_picture
from crossbits.sources.delimited import starts_as_table
from crossbits.sources.file_memory import FileMemory
from crossbits.sources.folders import pair_sidecars, read_files
from crossbits.sources.grids import Grid, NotATable
from crossbits.sources.listing import folded, last_part, list_files, passed_over, suffix_of
from crossbits.sources.locate import Locator
from crossbits.sources.rows import Reading, Source, tidy
from crossbits.sources.scratch import Scratch
from crossbits.sources.tables import TABLE_SUFFIXES, read_grid, table_rows

# Beside their captions, COCO ships these large files without any, and Flickr8k a lemmatised copy.
_NOT_CAPTIONS = re.compile(
    r"(instances|person_keypoints|stuff|panoptic)_\w+\d{4}\.json|.*\.lemma\.token\.txt"
)
_START_BYTES = 65_536
_TABLE = "table"  # what a file memory calls a table that was used


@dataclass(frozen=True)
class FolderReader:
    """Reads one folder. With `fence` set, no table's path reaches outside that folder."""

    folder: Path
    reading: Reading
    memory: FileMemory
    scratch: Scratch
    fence: Path | None = None

    def read(self) -> Source:
        """Return the folder's rows."""
        names, closed = list_files(self.folder)
        pictures = pair_sidecars(names)
        if not pictures and any(map(is_archive, names)) and not self.scratch.is_used:
            return self._unpacked(names)
        sidecars = {file for files in pictures.values() for file in files}
        others = [name for name in names if name not in pictures and name not in sidecars]
        source, tables = self._tables(others, pictures)

        # A table speaks for all that lies below it, and for the folders of the pictures that it names.
        named = {os.path.normpath(row.path) for row in source.rows if row.path}
        unnamed = [p for p in pictures if not named or os.path.normpath(f"{self.folder}/{p}") not in named]
        below = tuple(name.removesuffix(last_part(name)) for name in tables)
        beside = {name.rpartition("/")[0] for name in pictures.keys() - unnamed}
        free = {
            p: pictures[p] for p in unnamed if not (p.startswith(below) or p.rpartition("/")[0] in beside)
        }
        if n_left := len(unnamed) - len(free):
            source.notes.append(f"Passed over {n_left:,} picture(s) that are not named in {_some(tables)}.")
        source.notes += passed_over(name for name in others if name.startswith(below) and name not in tables)
        rest = [name for name in others if not name.startswith(below)]
        source.extend(read_files(free, rest, self.folder, self.reading.encoding, self.memory))
        source.skipped += closed
        return source

    def _unpacked(self, names: list[str]) -> Source:
        """Read a folder whose pictures are all in archives, as if each had been unpacked in its place."""
        root, source, unused = self.scratch.folder, Source(), []
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if is_archive(name):
                source.extend(unpack(self.folder / name, root / name, self.scratch))
            elif suffix_of(name) in TABLE_SUFFIXES:
                shutil.copyfile(self.folder / name, root / name)
            else:
                unused.append(name)
        source.notes += passed_over(unused)
        unflattened = replace(self.reading, uploaded=False)
        return source.extend(replace(self, folder=root, fence=root, reading=unflattened).read())

    def _tables(self, names: list[str], pictures: dict[str, list[str]]) -> tuple[Source, list[str]]:
        """Return the rows of the tables that count, and those tables' names."""
        candidates = list(filter(self._may_be_table, names))
        own = {folded(last_part(name)) for name in pictures} if candidates else set()
        has_texts = any(suffix_of(name) == ".txt" for name in set(names).difference(candidates))
        source, used, faults = Source(), [], []
        for name in candidates:
            path, grid = self.folder / name, None
            try:
                grid = read_grid(path, self.reading, self.scratch)
                if not (_names_any(grid, own) if own else not has_texts or _has_pictures(grid)):
                    continue
                prefix = f"{tidy(name)}, " * (len(candidates) > 1)
                locator = Locator(path, self.folder, self.fence, flat=self.reading.uploaded)
                source.extend(table_rows(grid, locator, self.reading.columns, prefix))
                self.memory.recall(_TABLE, str(path), lambda: True)
                used.append(name)
            except (ValueError, OSError) as error:
                if self.memory.knew(_TABLE, str(path)):  # or a sync would drop its captions
                    raise
                if not isinstance(error, NotATable):
                    # It stops the build only if it was meant as the pictures' table, and no other serves.
                    faults += [error] * bool(grid or not own or _mentions_any(path, own))
                    source.notes.append(f"Passed over {tidy(name)}: {error}")
        if faults and not used:
            raise faults[0]
        if len(used) > 1:
            source.notes.append(f"Read {len(used):,} tables: {_some(used)}.")
        return source, used

    def _may_be_table(self, name: str) -> bool:
        if suffix_of(name) not in TABLE_SUFFIXES or _NOT_CAPTIONS.fullmatch(last_part(name)):
            return False
        path, columns = self.folder / name, self.reading.columns
        try:
            return suffix_of(name) != ".txt" or self.memory.recall(
                "starts as a table", str(path), lambda: starts_as_table(_start_of(path), columns)
            )
        except OSError:  # reported when it is read as a text
            return False


def _start_of(path: Path) -> str:
    """Return the ASCII in a file's first bytes, whatever its encoding."""
    with path.open("rb") as file:
        return file.read(_START_BYTES).decode("ascii", "ignore").replace("\0", "")


def _mentions_any(path: Path, pictures: set[str]) -> bool:
    try:
        start = _start_of(path).casefold()
    except OSError:
        return False
    return any(name.encode("ascii", "ignore").decode() in start for name in pictures)


def _names_any(grid: Grid, pictures: set[str]) -> bool:
    cells = (cell for row in grid.body.values() for cell in row if "://" not in cell)
    return any(folded(last_part(cell.replace("\\", "/"))) in pictures for cell in cells)


def _has_pictures(grid: Grid) -> bool:
    return bool(grid.embedded) or any(names_picture(cell) for row in grid.body.values() for cell in row)


def _some(names: list[str]) -> str:
    return ", ".join(map(tidy, names[:5])) + f" and {len(names) - 5:,} more" * (len(names) > 5)
