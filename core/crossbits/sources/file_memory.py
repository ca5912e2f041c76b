"""What was read from a source's files before, so that a sync need not open those that are unchanged."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from crossbits.sources.text_files import WrongEncoding

T = TypeVar("T")
FileNotes: TypeAlias = dict[str, list[Any]]
"""By "what:file": the file's signature, what was read from it, and why it was refused."""
_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # of a disk's clock; FAT's is the coarsest


class FileMemory:
    """A file counts as unchanged while its size, its two times and its number on the disk are, as in git."""

    def __init__(self, folder: str = "", known: FileNotes | None = None) -> None:
        self._prefix, self._known = os.path.join(folder, ""), known or {}  # noqa: PTH118
        self.notes: FileNotes = {}  # on the files that were asked about this time
        self._signatures: dict[str, list[int]] = {}  # so that each is looked at once

    def name(self, path: str) -> str:
        """Return a file's name from the source's folder, or its whole path if it lies elsewhere."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def recall(self, what: str, path: str, read: Callable[[], T], sidecars: Sequence[str] = ()) -> T:
        """Return what `read` gives for a file, which is JSON data, or raise the ValueError that it does."""
        signature = [value for file in (path, *sidecars) for value in self._signature(file)]
        note = self.notes.get(key := f"{what}:{self.name(path)}") or self._known.get(key)
        if not note or note[0] != signature:
            _wait_for_next_tick([*signature[1::4], *signature[2::4]])
            try:
                note = [signature, read(), None]
            except WrongEncoding:
                raise  # a note would keep only its message
            except ValueError as error:
                note = [signature, None, str(error)]
        self.notes[key] = note
        if note[2] is not None:
            raise ValueError(note[2])
        return note[1]

    def size_before(self, what: str, name: str) -> int | None:
        """Return the size that a file had when this was last read from it."""
        return note[0][0] if (note := self._known.get(f"{what}:{name}")) else None

    def refuse(self, what: str, path: str, cause: str) -> None:
        """Note that a file which has been read turned out to be of no use."""
        key = f"{what}:{self.name(path)}"
        self.notes[key] = [self.notes[key][0], None, cause]

    def _signature(self, path: str) -> list[int]:
        if path not in self._signatures:
            status = os.stat(path)  # noqa: PTH116
            self._signatures[path] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        return self._signatures[path]


def _wait_for_next_tick(times: list[int]) -> None:
    """Wait until a further edit would get a later time than these, so that no note outlives one."""
    for moment in times:
        tick, age = _FINE_TICK if moment % _SECOND else _COARSE_TICK, time.time_ns() - moment
        if 0 <= age < tick:
            time.sleep((tick - age) / _SECOND)
