"""Tell what kind of source a path is, and read it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from crossbits.sources.archives import Scratch, is_archive, is_tar, unpack
from crossbits.sources.captions import pair_sidecars, sidecars_of
from crossbits.sources.folders import Folder, ReadFile, read_directly
from crossbits.sources.listing import is_clutter, is_picture, list_files, passed_over, suffix_of
from crossbits.sources.rows import Layout, Reading, Source
from crossbits.sources.tables import TABLE_SUFFIXES, Table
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
    """Return a source's absolute path. A link to a file is not followed, since its pictures are beside it."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


@contextmanager
def open_source(path: Path, reading: Reading, read_file: ReadFile = read_directly) -> Iterator[Source]:
    """Yield a source's rows. Files that were unpacked for them last until the block ends.

    If `reading` has a layout, nothing is guessed. A folder's captions are read through `read_file`.
    """
    if not path.exists():
        raise FileNotFoundError(f"The source {path} does not exist.")
    path = source_path(path)
    with Scratch() as scratch:
        source, layout = _read(path, reading, scratch, read_file)
        source.reading = replace(reading, layout=layout)
        has_files = not scratch.is_used or not all(row.is_packed for row in source.rows)
        if has_files and not (reading.uploaded or source.picture_vectors or source.text_vectors):
            source.path = path
        for side, file in (("image", reading.image_vectors), ("text", reading.text_vectors)):
            if file:
                attach_vectors(source, file, side, scratch)
        if not source.rows and not source.skipped:
            raise EmptySource(" ".join(["The source holds no pictures and no texts.", *source.notes]))
        yield source


def _read(path: Path, reading: Reading, scratch: Scratch, read_file: ReadFile) -> tuple[Source, Layout]:
    if path.is_dir():
        files, unreadable = list_files(path)
        if reading.uploaded and _is_one_packed_file(files):
            return _read(path / files[0], reading, scratch, read_file)
        fence = path if reading.uploaded else None
        folder = Folder(path, files, pair_sidecars(files), reading, scratch, read_file, fence)
        source, layout = folder.read_again(reading.layout) if reading.layout else _read_new_folder(folder)
        return source.extend(Source(skipped=unreadable)), layout
    if is_archive(path.name):
        source = unpack(path, scratch.folder, scratch, reading.encoding, alone=True)
        inside = [entry for entry in scratch.folder.iterdir() if not is_clutter(entry.name)]
        # Zipping a folder wraps its files in it; that wrapper is no label.
        top = inside[0] if len(inside) == 1 and inside[0].is_dir() else scratch.folder
        unpacked, layout = _read_unpacked(top, [path.name], reading, scratch)
        return source.extend(unpacked), layout
    if suffix_of(path.name) in TABLE_SUFFIXES:
        return _read_table(Table(path, reading, scratch), reading.layout)
    if suffix_of(path.name) in VECTOR_SUFFIXES:
        return read_vector_source(path, reading.encoding, scratch), Layout("file of vectors")
    if is_picture(path.name):
        folder = Folder(path.parent, [], {path.name: sidecars_of(path)}, reading, scratch, read_file)
        return folder.read(Layout("picture")), Layout("picture")
    kinds = "a folder, a zip or a tar, a table (CSV, TSV, xlsx, JSON, JSON Lines, Parquet)"
    raise ValueError(f"{path.name} is not a source. Give {kinds}, or vectors (.npy, .npz).")


def _is_one_packed_file(uploads: list[str]) -> bool:
    """Return whether an archive or vectors were uploaded alone. Only tables may come with an archive."""
    packed = [name for name in uploads if is_archive(name) or suffix_of(name) in VECTOR_SUFFIXES]
    go_together = all(is_archive(name) or suffix_of(name) in TABLE_SUFFIXES for name in uploads)
    if packed and len(uploads) > 1 and not go_together:
        raise ValueError(f"Upload {packed[0]} on its own, and add the other files afterwards.")
    return len(packed) == len(uploads) == 1


def _read_table(table: Table, stored: Layout | None) -> tuple[Source, Layout]:
    if stored:  # under any name, since the table may have been renamed
        layout = next(iter(stored.tables.values()), None) or table.recover_layout()
    else:
        layout = table.guess_layout()
    source = table.read_again(layout) if stored else table.read(layout)
    return source, Layout("table", {table.path.name: layout})


def _read_new_folder(folder: Folder) -> tuple[Source, Layout]:
    """Read the loose files, then any archives as if unpacked in their places, with the unused tables."""
    if not (archives := folder.guess_archives()):
        return folder.read_first_time()
    scratch, layout = folder.scratch, None
    loose = replace(folder, files=[name for name in folder.others if name not in archives])
    if folder.pictures:
        source, layout = loose.read_first_time()
        tables = [name for name, kind in loose.kinds.items() if kind == "table" and name not in layout.tables]
    else:
        tables = [name for name in loose.files if suffix_of(name) in TABLE_SUFFIXES]
        source = Source(notes=passed_over(sorted({*loose.files} - {*tables})))
    alone = len(archives) == 1 and not folder.pictures
    for name in archives:
        target = scratch.folder / name
        source.extend(unpack(folder.path / name, target, scratch, folder.reading.encoding, alone=alone))
    for name in tables:
        (scratch.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder.path / name, scratch.folder / name)
    unpacked, inner = _read_unpacked(scratch.folder, archives, folder.reading, scratch)
    return source.extend(unpacked), replace(layout, shards=layout.shards + archives) if layout else inner


def _read_unpacked(top: Path, shards: list[str], reading: Reading, scratch: Scratch) -> tuple[Source, Layout]:
    files, _ = list_files(top)
    pictures = pair_sidecars(files, in_tar=any(map(is_tar, shards)))
    reading = replace(reading, uploaded=False)  # an uploaded zip keeps its folders
    source, layout = Folder(top, files, pictures, reading, scratch, fence=scratch.folder).read_first_time()
    for row in source.rows:
        row.is_packed = True
        row.place, row.name = scratch.original_name(row.place), row.name and scratch.original_name(row.name)
        row.labels = tuple(map(scratch.original_name, row.labels))
    return source, replace(layout, shards=shards + layout.shards)
