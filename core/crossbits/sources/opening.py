"""Tell what kind of source a path is, and read it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources.archives import is_archive, unpack
from crossbits.sources.file_memory import FileMemory, FileNotes
from crossbits.sources.folders import pair_sidecars, read_files
from crossbits.sources.layouts import FolderReader
from crossbits.sources.listing import is_clutter, list_files, suffix_of
from crossbits.sources.locate import Locator
from crossbits.sources.rows import Layout, Reading, Source
from crossbits.sources.scratch import Scratch
from crossbits.sources.tables import TABLE_SUFFIXES, read_grid, table_rows
from crossbits.sources.vectors import VECTOR_SUFFIXES, attach_vectors, read_vector_source


@dataclass(frozen=True)
class Uploads:
    """A source that is a folder of loose uploads."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)


class EmptySource(ValueError):
    """A source has no rows at all."""


@contextmanager
def open_source(path: Path, reading: Reading, known: FileNotes | None = None) -> Iterator[Source]:
    """Yield a source's rows, whose files last until the block ends. Files that are `known` are not read."""
    if not path.exists():
        raise FileNotFoundError(f"The source {path} does not exist.")
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    memory = FileMemory(str(path if path.is_dir() else path.parent), known)
    with ExitStack() as stack:
        scratch = Scratch(stack)
        source = _read(path, reading, memory, scratch, stack)
        source.memory, source.reading = memory, replace(reading, layout=reading.layout or Layout())
        if not (reading.uploaded or scratch.is_used or source.picture_vectors or source.text_vectors):
            source.path = path  # each item has a file of its own, which lasts
        for side, file in (("image", reading.image_vectors), ("text", reading.text_vectors)):
            if file:
                attach_vectors(source, file, side, stack)
        if not source.rows and not source.skipped:
            raise EmptySource(" ".join(["The source holds no pictures and no texts.", *source.notes]))
        yield source


def _read(path: Path, reading: Reading, memory: FileMemory, scratch: Scratch, stack: ExitStack) -> Source:
    if path.is_dir():
        if reading.uploaded and (packed := _packed_upload(path)):
            return _read(packed, reading, memory, scratch, stack)
        return FolderReader(path, reading, memory, scratch, path if reading.uploaded else None).read()
    suffix = path.suffix.lower()
    if is_archive(path.name):
        source = unpack(path, scratch.folder, scratch)
        inside = [entry for entry in scratch.folder.iterdir() if not is_clutter(entry.name)]
        # Zipping a folder wraps its files in it; that wrapper is no label.
        folder = inside[0] if len(inside) == 1 and inside[0].is_dir() else scratch.folder
        unflattened = replace(reading, uploaded=False)
        return source.extend(FolderReader(folder, unflattened, memory, scratch, scratch.folder).read())
    if suffix in VECTOR_SUFFIXES:
        return read_vector_source(path, reading.encoding, stack)
    if suffix in PICTURE_SUFFIXES:
        beside = pair_sidecars([file.name for file in path.parent.iterdir()])[path.name]
        return read_files({path.name: beside}, [], path.parent, reading.encoding, memory)
    if suffix in TABLE_SUFFIXES:
        grid = read_grid(path, reading, scratch)
        return table_rows(
            grid, Locator(path, path.parent.parent if grid.is_data_set else None), reading.columns
        )
    raise ValueError(
        f"{path.name} is not a source. Give a folder, a zip or a tar, a table (CSV, TSV, xlsx, JSON, "
        "JSON Lines, Parquet), or vectors (.npy, .npz)."
    )


def _packed_upload(folder: Path) -> Path | None:
    """Return the archive or the vectors that were uploaded alone. Only tables may come with an archive."""
    names, _ = list_files(folder)
    packed = [name for name in names if is_archive(name) or suffix_of(name) in VECTOR_SUFFIXES]
    if packed and len(names) == 1:
        return folder / packed[0]
    if packed and not all(is_archive(name) or suffix_of(name) in TABLE_SUFFIXES for name in names):
        raise ValueError(f"Upload {packed[0]} on its own, and add the other files afterwards.")
    return None
