"""A collection on disk: files whose written bytes never change, and one manifest that says which count.

A writer adds to the files or puts new ones beside them, and then replaces the manifest in one step. So
whenever it stops, the folder holds the old collection or the new one.
"""

import json
import os
import shutil
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from crossbits.collection.model.history import History
from crossbits.collection.model.items import HashedCorpus
from crossbits.collection.storage import format_v1, manifest as manifests, tables
from crossbits.collection.storage.atomic import sync_file
from crossbits.collection.storage.checked_file import Damaged
from crossbits.collection.storage.places import (
    MANIFEST,
    PART_FILE,
    check_is_collection,
    manifest_entry,
    stamp,
)
from crossbits.collection.storage.tables import Stored, Tables
from crossbits.collection.storage.writer import Writer
from crossbits.sources.archives import ZIP_DAMAGE, check_archive
from crossbits.utils.progress import Progress, silent

_NOT_UNDERSTOOD = (ValueError, LookupError, TypeError, AttributeError, RecursionError, *ZIP_DAMAGE)
_MOST_UNUSED_SHARE = 0.25  # of the rows; past it, the files are written again without them
# The files of each state that was opened, for as long as anything made from it holds them.
_OPENED: weakref.WeakKeyDictionary[Tables, Path] = weakref.WeakKeyDictionary()
_OPENED_LOCK = threading.Lock()


def load(path: Path) -> HashedCorpus:
    """Open a collection's folder, or a zip of it. Later changes to its files do not reach the result."""
    return open_stored(path)[0].hashed


def open_stored(path: Path) -> tuple[Stored, str]:
    """Do as `load` does, and return too the stamp that the collection had before it was read."""
    check_is_collection(path)
    while True:
        before = stamp(path)
        try:
            stored = _read_zip(path) if path.is_file() else _read(path, partial(open_part, path))
        except ValueError:
            if stamp(path) == before:
                raise
        else:
            if stamp(path) == before or not any(file.fault for file in stored.files.values()):
                break
        # A writer has finished, and cleared the old files away, while they were being opened.
    if stored.tables:
        with _OPENED_LOCK:
            _OPENED[stored.tables] = path.resolve()
    return stored, before


def close_all(path: Path) -> None:
    """Let go of all that was opened at a path, which Windows can then delete, and nobody can read."""
    with _OPENED_LOCK:
        held = [opened for opened, place in _OPENED.items() if place == path.resolve()]
    for opened in held:
        opened.close()


def save(hashed: HashedCorpus, folder: Path, progress: Progress = silent) -> Stored:
    """Make `hashed` the folder's collection, in new files, and return those. The caller holds the lock."""
    with _tidied(folder):
        writer = Writer(folder)
        writer.copy(hashed, progress)
        return commit(writer, hashed.corpus.history)


@contextmanager
def changing(folder: Path, latest: Stored, progress: Progress = silent) -> Iterator[Writer]:
    """Yield a writer that goes on from the folder's `latest` state. The caller locks, and commits."""
    with _tidied(folder), closing(Writer(folder)) as writer:
        if latest.tables and "departed" in latest.files and not _has_hard_links(folder):
            writer.resume(latest.tables, latest.hashed)
        else:  # an older version is copied first, and that copy counts only together with the change
            writer.copy(latest.hashed, progress)
            writer.resume(writer.written(), latest.hashed)
        yield writer


def commit(writer: Writer, history: History) -> Stored:
    """Make what a writer has written the collection, and return that."""
    folder, manifest = writer.folder, manifests.next_manifest(writer.folder, writer.finish(history))
    # Opened first, so that damage found now stops the change and does not follow it.
    stored = tables.read(manifest, partial(open_part, folder), folder.name)
    manifests.put(folder, manifest)
    return stored


def is_worth_compacting(stored: Stored) -> bool:
    """Return whether many of its rows are out of use."""
    n_rows = len(stored.tables.items) if stored.tables else 0
    return n_rows - len(stored.hashed.corpus.items) > _MOST_UNUSED_SHARE * n_rows


def move_into(ready: Path, folder: Path) -> None:
    """Make the collection in `ready` that of a folder which must stay. The caller holds its lock."""
    with _tidied(folder):
        for file in _parts(ready):
            with Path(shutil.move(file, folder / file.name)).open("r+b") as moved:
                sync_file(moved.fileno())  # it was copied, if the folder is on another disk
        manifests.put(folder, json.loads((ready / MANIFEST).read_bytes()))


def write_zip(folder: Path, target: IO[bytes]) -> None:
    """Write a collection's folder as one zip, which `load` reads as it is."""
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in (*_parts(folder), folder / MANIFEST):
            archive.write(file, file.name)


def tidy(folder: Path) -> None:
    """Clear away what the manifest does not count. The caller holds the lock."""
    with suppress(OSError, *_NOT_UNDERSTOOD):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] == 1:
            _keep_only(folder, dict.fromkeys(format_v1.file_names(manifest).values()))
        else:
            _keep_only(folder, {extent.name: extent.size for extent in tables.extents(manifest).values()})


@contextmanager
def _tidied(folder: Path) -> Iterator[None]:
    """Tidy after a write. One that fails takes back only its own bytes, as the manifest may be wrong."""
    sizes = {file.name: file.stat().st_size for file in _parts(folder)}
    before = manifests.whole(folder / MANIFEST)
    try:
        yield
    finally:
        if manifests.whole(folder / MANIFEST) == before:
            _keep_only(folder, sizes)
        else:
            tidy(folder)


def _keep_only(folder: Path, sizes: Mapping[str, int | None]) -> None:
    for file in _parts(folder):
        with suppress(OSError):  # on Windows a reader may hold it; the next writer tries again
            if file.name not in sizes:
                file.unlink()
            elif (size := sizes[file.name]) is not None and _has_own_excess(file, size):
                os.truncate(file, size)


def _parts(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if PART_FILE.fullmatch(file.name))


def _has_own_excess(file: Path, size: int) -> bool:
    status = file.stat()
    return status.st_size > size and status.st_nlink == 1


def _has_hard_links(folder: Path) -> bool:
    # A backup made of links shares the files, and the two would write over each other's ends.
    return any(file.stat().st_nlink > 1 for file in _parts(folder))


def open_part(folder: Path, name: str) -> IO[bytes] | None:
    """Return one of a collection's files, open, or None if it is missing."""
    with suppress(FileNotFoundError):
        return (folder / name).open("rb")
    return None


def _unpacked(archive: zipfile.ZipFile, prefix: str, name: str) -> IO[bytes] | None:
    """Return an entry as a file with no name, which even a kill does not leave behind."""
    if prefix + name not in archive.namelist():
        return None
    with archive.open(prefix + name) as entry:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(entry, file)
    file.seek(0)
    return file


def _read_zip(path: Path) -> Stored:
    with zipfile.ZipFile(path) as archive:
        check_archive(archive, path.name)
        return _read(path, partial(_unpacked, archive, str(manifest_entry(archive)).removesuffix(MANIFEST)))


def _read(path: Path, open_file: Callable[[str], IO[bytes] | None]) -> Stored:
    def present(name: str) -> IO[bytes]:
        if (file := open_file(name)) is None:
            raise ValueError(f"{name} is missing")
        return file

    try:
        with present(MANIFEST) as file:
            manifest: dict[str, Any] = json.load(file)
        if manifest["version"] <= 1:
            return Stored(format_v1.read(manifest, present), None)
        if manifest["version"] <= manifests.VERSION:
            if manifests.is_overtaken(path, manifest):
                raise ValueError(f"{MANIFEST} is older than the other files, or is another copy's")
            return tables.read(manifest, open_file, path.name)
    except Damaged:
        raise
    except _NOT_UNDERSTOOD as error:
        cause = error if type(error) is ValueError else f"{MANIFEST} or a part cannot be understood"
        raise Damaged(path.name, str(cause)) from None
    raise ValueError(
        f"The collection {path.name!r} has a newer format (version {manifest['version']}) than "
        f"this crossbits reads (version {manifests.VERSION}). Upgrade crossbits to open it."
    )
