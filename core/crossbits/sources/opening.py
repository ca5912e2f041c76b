"""Tell what kind of source a path is, and read it."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources.archives import Scratch, is_archive, is_tar, unpack
from crossbits.sources.captions import pair_sidecars, sidecars_of
from crossbits.sources.folders import Folder
from crossbits.sources.layouts import as_before, completed, guess_archives, guess_layout, unread_tables
from crossbits.sources.listing import is_clutter, list_files, passed_over, suffix_of
from crossbits.sources.rows import FileMemory, FileNotes, Layout, Reading, Source
from crossbits.sources.tables import TABLE_SUFFIXES, Table, relied_on
from crossbits.sources.vectors import VECTOR_SUFFIXES, attach_vectors, read_vector_source


@dataclass(frozen=True)
class Uploads:
    """A source that is a folder of loose uploads."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)


class EmptySource(ValueError):
    """A source has no rows at all."""


def source_path(path: Path) -> Path:
    """Return the path by which a source is remembered. A linked file's pictures lie beside the link."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


@contextmanager
def open_source(path: Path, reading: Reading, known: FileNotes | None = None) -> Iterator[Source]:
    """Yield a source's rows, whose files last until the block ends. Files that are `known` are not read.

    A source that comes with a layout is read again: nothing is guessed, and a folder's shards stay packed.
    """
    if not path.exists():
        raise FileNotFoundError(f"The source {path} does not exist.")
    path = source_path(path)
    memory = FileMemory(str(path if path.is_dir() else path.parent), known)
    with ExitStack() as stack:
        reader = _Reader(reading, memory, Scratch(stack), stack)
        source, layout = reader.read(path)
        source.memory, source.reading = memory, replace(reading, layout=layout)
        has_files = not reader.scratch.is_used or not all(row.is_packed for row in source.rows)
        if has_files and not (reading.uploaded or source.picture_vectors or source.text_vectors):
            source.path = path
        for side, file in (("image", reading.image_vectors), ("text", reading.text_vectors)):
            if file:
                attach_vectors(source, file, side, stack)
        if not source.rows and not source.skipped:
            raise EmptySource(" ".join(["The source holds no pictures and no texts.", *source.notes]))
        yield source


@dataclass(frozen=True)
class _Reader:
    """Has a method for each kind of source, which returns its rows and its layout."""

    reading: Reading
    memory: FileMemory
    scratch: Scratch
    stack: ExitStack

    def read(self, path: Path) -> tuple[Source, Layout]:
        suffix = path.suffix.lower()
        if path.is_dir():
            packed = _packed_upload(path) if self.reading.uploaded else None
            return self.read(packed) if packed else self._folder(path)
        if is_archive(path.name):
            return self._archive(path)
        if suffix in TABLE_SUFFIXES:
            return self._table(path)
        if suffix in VECTOR_SUFFIXES:
            return read_vector_source(path, self.reading.encoding, self.stack), Layout("file of vectors")
        if suffix in PICTURE_SUFFIXES:
            pictures = {path.name: sidecars_of(path)}
            folder = Folder(path.parent, pictures, [], self.reading, self.memory, self.scratch)
            return folder.read(Layout("picture")), Layout("picture")
        raise ValueError(
            f"{path.name} is not a source. Give a folder, a zip or a tar, a table (CSV, TSV, xlsx, JSON, "
            "JSON Lines, Parquet), or vectors (.npy, .npz)."
        )

    def _table(self, path: Path) -> tuple[Source, Layout]:
        table, stored = Table(path, self.reading, self.scratch), self.reading.layout
        with relied_on(path.name) if stored else nullcontext():
            if stored and stored.tables:
                (layout,) = stored.tables.values()  # under any name, since it may have been moved
            else:
                layout = table.guess_layout(path.parent.parent if table.grid.is_data_set else None)
                layout = as_before(layout) if stored else layout
            source = table.read_again(layout) if stored else table.read(layout)
        return source, Layout("table", {path.name: layout})

    def _folder(self, path: Path) -> tuple[Source, Layout]:
        folder, closed = self._listed(path, path if self.reading.uploaded else None)
        if layout := self.reading.layout:
            layout = layout if layout.is_complete else completed(layout, folder)
            loose = {name: table for name, table in layout.tables.items() if name not in layout.shards}
            source = folder.read(replace(layout, tables=loose), again=True)
            source.notes[:0] = unread_tables(folder, layout)
        elif archives := guess_archives(folder):
            source, layout = self._with_archives(folder, archives)
        else:
            source, layout = _guess_and_read(folder)
        return source.extend(closed), layout

    def _archive(self, path: Path) -> tuple[Source, Layout]:
        root = self.scratch.folder
        remarks = unpack(path, root, self.scratch, alone=True, encoding=self.reading.encoding)
        inside = [entry for entry in root.iterdir() if not is_clutter(entry.name)]
        # Zipping a folder wraps its files in it; that wrapper is no label.
        is_wrapped = len(inside) == 1 and inside[0].is_dir()
        source, layout = self._unpacked(inside[0] if is_wrapped else root, [path.name])
        return remarks.extend(source), layout

    def _with_archives(self, folder: Folder, archives: list[str]) -> tuple[Source, Layout]:
        """Read the loose pictures, then each archive as if unpacked in its place, with the other tables."""
        root, left = self.scratch.folder, [name for name in folder.others if name not in archives]
        if folder.pictures:
            source, layout = _guess_and_read(replace(folder, others=left))
            tables = [name for name in left if folder.kinds[name] == "table" and name not in layout.tables]
        else:
            tables = [name for name in left if suffix_of(name) in TABLE_SUFFIXES]
            source, layout = Source(notes=passed_over(sorted({*left} - {*tables}))), None
        for name in archives:
            alone = len(archives) == 1 and not folder.pictures
            path, encoding = folder.path / name, self.reading.encoding
            source.extend(unpack(path, root / name, self.scratch, alone=alone, encoding=encoding))
        for name in tables:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder.path / name, root / name)
        packed, inner = self._unpacked(root, archives)
        return source.extend(packed), replace(layout, shards=layout.shards + archives) if layout else inner

    def _unpacked(self, path: Path, archives: list[str]) -> tuple[Source, Layout]:
        # Its files' notes would be of no use later, and an uploaded zip keeps its folders.
        reader = replace(self, reading=replace(self.reading, uploaded=False), memory=FileMemory())
        folder, _ = reader._listed(path, self.scratch.folder, in_tar=any(map(is_tar, archives)))
        source, layout = _guess_and_read(folder)
        given = self.scratch.as_given
        for row in source.rows:
            row.is_packed, row.labels = True, tuple(map(given, row.labels))
            row.place, row.name = given(row.place), row.name and given(row.name)
        return source, replace(layout, shards=archives + layout.shards)

    def _listed(self, path: Path, fence: Path | None, *, in_tar: bool = False) -> tuple[Folder, Source]:
        """Return a folder's files, and a source that names the subfolders which could not be looked into."""
        names, closed = list_files(path)
        pictures = pair_sidecars(names, in_tar=in_tar)
        sidecars = {file for files in pictures.values() for file in files}
        others = [name for name in names if name not in pictures and name not in sidecars]
        folder = Folder(path, pictures, others, self.reading, self.memory, self.scratch, fence)
        return folder, Source(skipped=closed)


def _guess_and_read(folder: Folder) -> tuple[Source, Layout]:
    layout, notes = guess_layout(folder)
    return Source(notes=notes).extend(folder.read(layout)), layout


def _packed_upload(folder: Path) -> Path | None:
    """Return the archive or the vectors that were uploaded alone. Only tables may come with an archive."""
    names, _ = list_files(folder)
    packed = [name for name in names if is_archive(name) or suffix_of(name) in VECTOR_SUFFIXES]
    if packed and len(names) == 1:
        return folder / packed[0]
    if packed and not all(is_archive(name) or suffix_of(name) in TABLE_SUFFIXES for name in names):
        raise ValueError(f"Upload {packed[0]} on its own, and add the other files afterwards.")
    return None
