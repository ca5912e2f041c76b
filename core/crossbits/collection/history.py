"""What a collection remembers beside its items: where they came from, and what has happened since."""

import os
import posixpath
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

FileNotes: TypeAlias = dict[str, list[Any]]
"""What was read from each of a source's files, with the file's size and time then."""


class Origin(NamedTuple):
    """One place where an item was found."""

    source: int  # its place in `History.sources`
    name: str  # as the source spelled it
    file: str | None  # from the source's folder, or absolute; None for a text in a table


@dataclass(frozen=True)
class RememberedSource:
    """A folder, a table or a picture on the user's disk, and how it was read."""

    path: str
    is_folder: bool
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    with_vectors: bool = False  # its features came from elsewhere, so a sync cannot describe its changes

    @property
    def folder(self) -> str:
        """Where the names of its files start."""
        return self.path if self.is_folder else os.path.dirname(self.path)  # noqa: PTH120


@dataclass(frozen=True, eq=False)
class History:
    """Kept through every change, and in copies."""

    # Drawn at a build. An id means one item only among collections of one lineage.
    lineage: str = field(default_factory=lambda: secrets.token_hex(8))
    next_id: int = 0
    n_changed: int = 0  # items added, edited or removed since the model was trained
    sources: tuple[RememberedSource, ...] = ()
    declined: frozenset[int] = frozenset()  # the keys of items removed by hand, which a sync leaves out
    file_notes: Callable[[], dict[int, FileNotes]] = dict  # by source; read only when asked for

    def locate(self, source: int | None, file: str | None) -> Path | None:
        """Return where a source's file or subfolder is, if this machine can have such a path."""
        if source is None or file is None or source >= len(self.sources):
            return None
        path = Path(os.path.normpath(Path(self.sources[source].folder, file)))
        return path if path.is_absolute() else None


def folder_of(name: str) -> str:
    """Return the folder in a file's name, however its slashes lean, or ""."""
    return posixpath.dirname(posixpath.normpath(name.replace("\\", "/")))
