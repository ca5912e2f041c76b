"""Guess a folder's layout, and read it: all its pictures and lone texts, with what its tables add to them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from posixpath import basename, dirname
from typing import Any, TypeAlias

from crossbits.sources import grids
from crossbits.sources.archives import Scratch, first_names, is_archive, is_tar
from crossbits.sources.captions import caption_lines, pair_sidecars, read_captions
from crossbits.sources.folder_labels import guess_folders, labels_of
from crossbits.sources.listing import folded, is_picture, passed_over, suffix_of
from crossbits.sources.rows import Layout, Reading, Skipped, Source, SourceRow, tidy
from crossbits.sources.tables import TABLE_SUFFIXES, Table
from crossbits.sources.text_files import WrongEncoding, start_of
from crossbits.utils.grouping import group_by, union
from crossbits.utils.messages import hint_of, hinted

ReadFile: TypeAlias = Callable[[str, Sequence[str], Callable[[], Any]], Any]
"""Called with what is wanted from some files, their paths, and a function that reads it as JSON data."""
TABLE_USE = "use"  # what is wanted from a table that may hold captions
_NO_CAPTION = ("", (), False)
_PAPERWORK = ("readme", "license", "licence", "credits")
# Beside their captions, COCO ships these large files without any, and Flickr8k a lemmatised copy.
_IRRELEVANT = re.compile(r"(instances|person_keypoints|stuff|panoptic)_\w+\d{4}\.json|.*\.lemma\.token\.txt")
# The columns by which hits and exported lists are known. They repeat captions, which may since have changed.
_EXPORTS = ({"rank", "distance"}, {"row", "item", "image", "text", "labels", "id"})
_PASSED_OVER = {
    "export": "Passed over {}: it holds hits or items that were saved from a collection.",
    "list": "Passed over {}: it names pictures, but no column looks like captions; name its text column.",
    "captions": "Passed over {}, which was not in use before. Adding the folder again will read it.",
}


def read_directly(what: str, paths: Sequence[str], read: Callable[[], Any]) -> Any:
    return read()


@dataclass
class Folder:
    """A folder's files, by their names relative to it."""

    path: Path
    files: list[str]
    pictures: dict[str, list[str]]  # each with its sidecars
    reading: Reading
    scratch: Scratch
    read_file: ReadFile = read_directly
    fence: Path | None = None  # the folder outside which its tables may name no picture
    _tables: dict[str, Table] = field(default_factory=dict)

    @cached_property
    def others(self) -> list[str]:
        """The files that are neither pictures nor their sidecars."""
        paired = set(self.pictures).union(*self.pictures.values())
        return [name for name in self.files if name not in paired]

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Whether each of those is a "text", may be a "table", or is neither."""
        return {name: self._kind(name) for name in self.others}

    def guess_archives(self) -> list[str]:
        """Return the archives to unpack. Among loose pictures, all but a data set's shards are backups."""
        archives = list(filter(is_archive, self.others))
        readmes = [name for name in self.others if archives and name.lower() == "readme.md"]
        shown = "".join(start_of(self.path / name) for name in readmes)
        if all(name in shown for name in self.pictures):
            return archives
        return [name for name in archives if is_tar(name) and self._is_shard(name)]

    def read_first_time(self) -> tuple[Source, Layout]:
        """Guess the layout, and read by it."""
        tables, notes, errors = {}, [], []
        for name in self._possible_tables():
            try:
                if (use := self._use_of(name)) == "captions":
                    tables[name] = self._table(name).guess_layout()
                elif use:
                    notes.append(_PASSED_OVER[use].format(tidy(name)))
            except (ValueError, OSError) as error:
                # It stops the build only if it was meant as the pictures' table, and no other serves.
                if not self.pictures or isinstance(error, grids.UnclearColumns) or self._mentions_any(name):
                    if isinstance(error, WrongEncoding):  # or if naming its encoding is all that it needs
                        raise
                    errors.append(error)
                notes.append(f"Passed over {tidy(name)}: {error}")
        if errors and not tables:
            raise errors[0]
        layout = self._layout(tables, [name for name in tables if self._table(name).grid.embedded])
        return Source(notes=notes).extend(self.read(layout, Table.read)), layout

    def read_again(self, layout: Layout) -> tuple[Source, Layout]:
        """Read by an earlier layout, without its shards, and name the tables that a new guess would add."""
        if not layout.is_complete:
            layout = self._layout({name: self._table(name).recover_layout() for name in layout.tables}, [])
        loose = {name: table for name, table in layout.tables.items() if name not in layout.shards}
        source = Source()
        for name in self._possible_tables():
            with suppress(ValueError, OSError):
                is_new = name not in layout.tables and name not in layout.shards
                if is_new and (use := self._use_of(name)) in ("captions", "export"):
                    source.notes.append(_PASSED_OVER[use].format(tidy(name)))
        return source.extend(self.read(replace(layout, tables=loose), Table.read_again)), layout

    def read(self, layout: Layout, read_table: Callable[..., Source] = Table.read) -> Source:
        source = Source()
        for name, columns in layout.tables.items():
            prefix = f"{tidy(name)}, " if len(layout.tables) > 1 else ""
            source.extend(read_table(self._table(name), columns, prefix))
        unused = [name for name in self.others if name not in layout.tables and name not in layout.shards]
        own = self._read_files([name for name in unused if self.kinds[name] == "text"], layout)
        source.rows = _merged(source.rows, own.rows) if source.rows else own.rows
        source.skipped += own.skipped
        source.notes += passed_over(name for name in unused if self.kinds[name] != "text")
        source.left_behind += self._left_behind(unused)
        return source

    def _read_files(self, texts: list[str], layout: Layout) -> Source:
        """Return a row for each of a picture's own captions, each picture without one, and each text."""
        source = Source()
        folder_labels = cache(partial(labels_of, layout=layout))
        for name in [*self.pictures, *texts]:
            place, sidecars = tidy(name), self.pictures.get(name, [])
            paths = [self._prefix + file for file in (name, *sidecars)]
            read = partial(read_captions, self.path, [*sidecars, name], self.reading.encoding)
            try:
                text, keywords, is_embedded = self.read_file("captions", paths, read) or _NO_CAPTION
            except (ValueError, OSError) as error:
                is_stray = self.pictures and name not in self.pictures  # such as notes among photos
                if isinstance(error, WrongEncoding) and not is_stray:
                    raise
                source.skipped.append(Skipped(place, place, hinted(str(error), hint_of(error))))
                continue
            labels = union(folder_labels(dirname(name)), keywords)
            if name in self.pictures:
                new_row = partial(SourceRow, place, place, paths[0], labels=labels, is_embedded=is_embedded)
                source.rows += map(new_row, caption_lines(text) or [""])
            elif text:
                source.rows.append(SourceRow(place, None, None, text, labels, text_file=paths[0]))
        return source

    def _left_behind(self, files: list[str]) -> Iterator[SourceRow]:
        """Yield the captions in those of some files that are the sidecars of known, but absent, pictures."""
        absent = sorted(self.reading.known_pictures - self.pictures.keys())
        for name, sidecars in pair_sidecars([*absent, *files]).items() if absent else ():
            with suppress(ValueError, OSError):  # reported if it is read as a lone text
                text, keywords, _ = read_captions(self.path, sidecars, self.reading.encoding) or _NO_CAPTION
                for line in caption_lines(text):
                    yield SourceRow(name, name, None, line, keywords, text_file=self._prefix + sidecars[0])

    @cached_property
    def _prefix(self) -> str:
        return os.path.join(self.path, "")  # noqa: PTH118

    @cached_property
    def _picture_names(self) -> set[str]:
        return {folded(basename(name)) for name in self.pictures}

    def _table(self, name: str) -> Table:
        table = Table(self.path / name, self.reading, self.scratch, self.path, self.fence)
        return self._tables.setdefault(name, table)  # so that it is parsed only once

    def _kind(self, name: str) -> str:
        if suffix_of(name) != ".txt":
            return "table" if suffix_of(name) in TABLE_SUFFIXES else "other"
        kind = "text"
        with suppress(OSError):  # reported when it is read as a text
            kind = self.read_file("kind", [self._prefix + name], partial(self._kind_of_text, name))
        return "other" if kind == "text" and folded(basename(name)).startswith(_PAPERWORK) else kind

    def _kind_of_text(self, name: str) -> str:
        start = start_of(self.path / name)
        if grids.starts_as_table(start, self.reading.columns):
            return "table"
        # Such as a data set's splits. A sentence may begin with a picture's name too.
        lines = start.strip().splitlines()[:10]
        firsts = [re.split(r"[\t, ]" if len(lines) > 1 else r"\t", line)[0] for line in lines if line]
        is_list = firsts and all(is_picture(first) and " " not in first for first in firsts)
        return "list of pictures" if is_list else "text"

    def _is_shard(self, tar: str) -> bool:
        samples = pair_sidecars(list(first_names(self.path / tar)), in_tar=True)
        return any(samples.values()) and not self._has_any(samples)

    def _has_any(self, names: Iterable[str]) -> bool:
        return any(folded(basename(name.replace("\\", "/"))) in self._picture_names for name in names)

    def _mentions_any(self, table: str) -> bool:
        with suppress(OSError):
            start = start_of(self.path / table).casefold()
            return any(name.encode("ascii", "ignore").decode() in start for name in self._picture_names)
        return False

    def _layout(self, tables: dict, shards: list[str]) -> Layout:
        names = self.pictures or [name for name, kind in self.kinds.items() if kind == "text"]
        return Layout("folder", tables, shards, *guess_folders(names, has_tables=len(tables) > len(shards)))

    def _possible_tables(self) -> list[str]:
        tables = (name for name, kind in self.kinds.items() if kind == "table")
        return [name for name in tables if not _IRRELEVANT.fullmatch(basename(name))]

    def _use_of(self, table: str) -> str:
        """Return what a table is to this folder: one of the keys of _PASSED_OVER, or ""."""
        use = self.read_file(TABLE_USE, [self._prefix + table], partial(self._find_use, table))
        if use != "captions":
            self._tables.pop(table, None)  # it may be large
        return use

    def _find_use(self, table: str) -> str:
        try:
            grid = self._table(table).grid
        except grids.NotATable:
            return ""
        if grid.embedded:
            return "captions"
        if any(columns <= set(map(grids.column_key, grid.header)) for columns in _EXPORTS):
            return "export"
        cells = (cell for row in grid.body.values() for cell in row if "://" not in cell)
        names = (name for cell in cells for name in grids.values_in(cell))
        if not self.pictures:  # so its own may be elsewhere, or it may be all that there is
            return "captions" if "text" not in self.kinds.values() or any(map(is_picture, names)) else ""
        if not self._has_any(names):
            return ""
        return "captions" if self.reading.uploaded or _adds_to_pictures(grid, self.reading) else "list"


def _adds_to_pictures(grid: grids.Grid, reading: Reading) -> bool:
    """Return whether a column has a role or holds prose, unlike an inventory's dates, flags and checksums."""
    chosen = reading.columns
    if any(chosen.get(role) or grids.columns_for(role, grid.header, chosen) for role in grids.ROLES[1:]):
        return True
    for column in range(len(grid.header)):
        cells = [cell for cell in grid.cells([column]) if not is_picture(cell)]
        prose = [cell for cell in cells if re.search(r"[^!-~]", cell) and not re.search(r"\d[:/.-]\d", cell)]
        if len(prose) > len(cells) / 2:
            return True
    return False


def _merged(listed: list[SourceRow], own: list[SourceRow]) -> list[SourceRow]:
    """Return the tables' rows, then the files' own, with each caption of a picture once."""
    paths = {os.path.normpath(row.path): row.path for row in own if row.path}
    by_folded = cache(lambda: {folded(normal): path for normal, path in paths.items()})

    def own_path(path: str) -> str:  # a table may name a picture in another case, or through a link
        found = paths.get(path) or by_folded().get(folded(path))
        return found or by_folded().get(folded(os.path.realpath(path)), path)

    listed_for = group_by((own_path(os.path.normpath(row.path)), row) for row in listed if row.path)
    added, dropped = [], set[int]()
    for row in own:
        if not (named := listed_for.get(row.path or "")):
            added.append(row)
            continue
        if row.text and all(row.text != other.text for other in named):
            first = named[0]
            row.group, row.credit, row.split = first.group, first.credit, first.split
            added.append(replace(row, labels=union(*(other.labels for other in named), row.labels)))
        only_labels = [other for other in named if not other.text]
        for other in named:
            other.labels = union(other.labels, *(one.labels for one in only_labels), row.labels)
        if row.text or len(only_labels) < len(named):
            dropped.update(map(id, only_labels))
    return [row for row in listed if id(row) not in dropped] + added
