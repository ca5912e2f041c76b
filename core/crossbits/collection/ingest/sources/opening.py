"""Tell what kind of source a path is, and read it."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from crossbits.collection.ingest.records import Source
from crossbits.collection.ingest.sources.archives import is_clutter, unpack
from crossbits.collection.ingest.sources.columns import header_score, names_picture
from crossbits.collection.ingest.sources.folders import list_files, read_files
from crossbits.collection.ingest.sources.grids import TABLE_SUFFIXES, read_grid
from crossbits.collection.ingest.sources.locate import Locator
from crossbits.collection.ingest.sources.tables import read_table
from crossbits.collection.ingest.sources.vectors import VECTOR_SUFFIXES, attach_vectors, read_vector_source
from crossbits.features.pictures import PICTURE_SUFFIXES


@dataclass(frozen=True)
class Uploads:
    """A source that is a folder of loose uploads."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Reading:
    """The user's say in how a source is read."""

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    image_vectors: Path | None = None
    text_vectors: Path | None = None
    uploaded: bool = False  # the source is a folder of loose uploads, and nothing outside it may be read


@contextmanager
def open_source(path: Path, reading: Reading) -> Iterator[Source]:
    """Yield a source's rows. Their files, if unpacked from a zip, last until the block ends."""
    if not path.exists():
        raise FileNotFoundError(f"The source {path} does not exist.")
    with tempfile.TemporaryDirectory(prefix="crossbits-") as scratch:
        source = _read(path, reading, Path(scratch))
        for side, file in (("image", reading.image_vectors), ("text", reading.text_vectors)):
            if file:
                attach_vectors(source, file, side)
        if not source.rows and not source.skipped:
            raise ValueError("The source holds no pictures and no texts.")
        yield source


def _read(path: Path, reading: Reading, scratch: Path) -> Source:
    if path.is_dir():
        files = list_files(path)
        packed = [file for file in files if file.suffix.lower() in {".zip", *VECTOR_SUFFIXES}]
        if reading.uploaded and packed:
            if len(files) > 1:
                raise ValueError(f"Upload {packed[0].name} on its own, and add the other files afterwards.")
            return _read(packed[0], reading, scratch)
        return _folder(path, reading, path if reading.uploaded else None, flat=reading.uploaded)
    suffix = path.suffix.lower()
    if suffix == ".zip":
        skipped = unpack(path, scratch)
        inside = [entry for entry in scratch.iterdir() if not is_clutter(entry.name)]
        # Zipping a folder wraps its files in it; that wrapper is no label.
        source = _folder(inside[0] if len(inside) == 1 and inside[0].is_dir() else scratch, reading, scratch)
        source.skipped[:0] = skipped
        return source
    if suffix in VECTOR_SUFFIXES:
        return read_vector_source(path)
    if suffix in PICTURE_SUFFIXES:
        captions = [file for file in [path.with_suffix(".txt")] if file.is_file()]
        return read_files([path, *captions], path.parent, reading.encoding)
    if suffix in TABLE_SUFFIXES or suffix == ".txt":
        return read_table(path, Locator(path.parent), reading.columns, reading.encoding)
    raise ValueError(
        f"{path.name} is not a source. Give a table (CSV, TSV, xlsx, JSON Lines), a folder, a zip, "
        "or vectors (.npy, .npz)."
    )


def _folder(folder: Path, reading: Reading, root: Path | None, *, flat: bool = False) -> Source:
    files = list_files(folder)
    pictures = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    # A spreadsheet that merely lies among captioned pictures is not their table.
    if len(tables) > 1 or any(file.suffix.lower() == ".txt" for file in files):
        tables = [table for table in tables if _lists_pictures(table, reading)]
    if not tables:
        return read_files(files, folder, reading.encoding)
    if len(tables) > 1:
        names = ", ".join(table.relative_to(folder).as_posix() for table in tables[:5])
        raise ValueError(f"There are several tables ({names}); give one of them as the source.")
    (table,) = tables
    source = read_table(table, Locator(table.parent, root, flat=flat), reading.columns, reading.encoding)
    named = {row.path.resolve() for row in source.rows if row.path}
    if left := sum(picture.resolve() not in named for picture in pictures):
        source.notes.append(f"Passed over {left:,} picture(s) that {table.name} does not name.")
    return source


def _lists_pictures(table: Path, reading: Reading) -> bool:
    with suppress(ValueError):
        grid = read_grid(table, reading.columns, reading.encoding)
        named = any(names_picture(cell) for cells in grid.body.values() for cell in cells)
        return named or header_score(grid.header, reading.columns) > 1
    # An unreadable table is kept, so that its fault is reported.
    return True
