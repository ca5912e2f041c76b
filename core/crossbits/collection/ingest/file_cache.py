"""Remember what was read from a source's files, so that a sync opens only those that have changed."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from crossbits.collection.model.history import FileNotes, Origin
from crossbits.features.pictures import picture_bytes
from crossbits.sources.folders import TABLE_USE
from crossbits.sources.opening import source_path
from crossbits.sources.rows import MISSING, cause_of
from crossbits.sources.text_files import WrongEncoding

_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # of a disk's clock; FAT's is the coarsest


class FileCache:
    """One source's notes. As in git, a file is unchanged while its size, its two times and its inode are."""

    def __init__(self, source: Path, stored: FileNotes | None = None) -> None:
        source = source_path(source)
        self._prefix = os.path.join(source if source.is_dir() else source.parent, "")  # noqa: PTH118
        self._stored = stored or {}
        self._notes: FileNotes = {}  # on the files that were asked about this time
        self._signature = cache(_signature)

    def name(self, path: str) -> str:
        """Return a file's name relative to the source's folder, or its whole path if it is elsewhere."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def read(self, what: str, paths: Sequence[str], read: Callable[[], Any]) -> Any:
        """Return what `read` gives, or raise its ValueError. It is called only if a file has changed."""
        key = f"{what}:{self.name(paths[0])}"
        signature = [value for path in paths for value in self._signature(path)]
        note = self._notes.get(key) or self._stored.get(key)
        if not note or note[0] != signature:
            _wait_for_next_tick([*signature[1::4], *signature[2::4]])
            try:
                note = [signature, read(), None]
            except WrongEncoding:
                raise  # a note would keep only its message
            except ValueError as error:
                note = [signature, None, cause_of(error)]
        self._notes[key] = note
        if note[2] is not None:
            raise ValueError(note[2])
        return note[1]

    def digest(self, path: str) -> str:
        return self.read("digest", [path], partial(file_digest, path))

    def earlier_size(self, name: str) -> int | None:
        note = self._stored.get(f"digest:{name}")
        return note[0][0] if note else None

    def note_unusable(self, path: str, cause: str) -> None:
        if cause != MISSING:  # as on a drive that was unplugged, it may come back unchanged
            self._notes[f"digest:{self.name(path)}"] = [self._signature(path), None, cause]

    def notes_to_store(self, in_use: Iterable[Origin]) -> FileNotes:
        """Return the notes, less what was read from the pictures and texts that are no item's."""
        files = {origin.file for origin in in_use}
        kept = {}
        for key, note in self._notes.items():
            what, _, file = key.partition(":")
            if file in files or what == TABLE_USE or not note[1]:
                kept[key] = note
        return kept


def notes_without(notes: FileNotes, origins: Iterable[Origin]) -> FileNotes:
    files = {origin.file for origin in origins}
    return {key: note for key, note in notes.items() if key.partition(":")[2] not in files}


def file_digest(path: str | Path) -> str:
    """Return the SHA-256 by which a picture is known."""
    return hashlib.sha256(picture_bytes(path)).hexdigest()


def _signature(path: str) -> list[int]:
    status = os.stat(path)  # noqa: PTH116
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _wait_for_next_tick(times: list[int]) -> None:
    """Wait until a further edit would get a later time than these, so that it cannot go unnoticed."""
    for moment in times:
        tick = _FINE_TICK if moment % _SECOND else _COARSE_TICK
        age = time.time_ns() - moment
        if 0 <= age < tick:
            time.sleep((tick - age) / _SECOND)
