"""What was read from a source's files before, so that a sync need not open those that are unchanged."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
FileNotes: TypeAlias = dict[str, list[Any]]
"""What was read from each of a source's files, with the file's size and time then."""


class FileMemory:
    """A file counts as unchanged while its size and its time of modification are."""

    def __init__(self, folder: str = "", known: FileNotes | None = None) -> None:
        self._prefix, self._known = os.path.join(folder, ""), known or {}  # noqa: PTH118
        self.notes: FileNotes = {}  # on the files that were asked about this time
        self._files: dict[str, tuple[str, int, int]] = {}  # so that each is looked at once

    def name(self, path: str) -> str:
        """Return a file's name from the source's folder, or its whole path if it lies elsewhere."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def recall(self, what: str, path: str, read: Callable[[], T]) -> T:
        """Return what `read` gives for a file, which is JSON data, or raise the ValueError that it does."""
        if (file := self._files.get(path)) is None:
            status = os.stat(path)  # noqa: PTH116
            file = self._files[path] = (self.name(path), status.st_size, status.st_mtime_ns)
        name, size, time = file
        note = self.notes.get(key := f"{what}:{name}") or self._known.get(key)
        if not note or note[0] != size or note[1] != time:
            try:
                note = [size, time, read(), None]
            except ValueError as error:
                note = [size, time, None, str(error)]
        self.notes[key] = note
        if note[3] is not None:
            raise ValueError(note[3])
        return note[2]

    def knew(self, what: str) -> list[str]:
        """Return the files that this was asked about the last time, however they have changed since."""
        return [key.partition(":")[2] for key in self._known if key.startswith(f"{what}:")]

    def refuse(self, what: str, path: str, cause: str) -> None:
        """Note that a file which has been read turned out to be of no use."""
        key = f"{what}:{self.name(path)}"
        self.notes[key] = [*self.notes[key][:2], None, cause]
