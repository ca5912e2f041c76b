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

    def name(self, path: str) -> str:
        """Return a file's name from the source's folder, or its whole path if it lies elsewhere."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def recall(self, what: str, path: str, read: Callable[[], T]) -> T:
        """Return what `read` gives for a file, which is JSON data, or raise the ValueError that it does."""
        key, status = f"{what}:{self.name(path)}", os.stat(path)  # noqa: PTH116
        state, note = [status.st_size, status.st_mtime_ns], self.notes.get(key) or self._known.get(key, [])
        if note[:2] != state:
            try:
                note = [*state, read(), None]
            except ValueError as error:
                note = [*state, None, str(error)]
        self.notes[key] = note
        if note[3] is not None:
            raise ValueError(note[3])
        return note[2]

    def knew(self, what: str, path: str) -> bool:
        """Return whether this was asked about a file the last time, however the file has changed since."""
        return f"{what}:{self.name(path)}" in self._known

    def refuse(self, what: str, path: str, cause: str) -> None:
        """Note that a file which has been read turned out to be of no use."""
        key = f"{what}:{self.name(path)}"
        self.notes[key] = [*self.notes[key][:2], None, cause]
