"""What a collection remembers beside its items: where they came from, and what has happened since."""

import os
import posixpath
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from crossbits.sources.file_memory import FileNotes
from crossbits.sources.rows import Layout, Reading, Source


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
    layout: Layout | None = None  # None in older collections, until their next sync

    @classmethod
    def of(cls, source: Source) -> Self | None:
        """Return how to find and read a source again, if its files last."""
        if source.path is None:
            return None
        reading = source.reading
        with_vectors = bool(reading.image_vectors or reading.text_vectors)
        place = (str(source.path), source.path.is_dir())
        return cls(*place, dict(reading.columns), reading.encoding, with_vectors, reading.layout)

    @property
    def reading(self) -> Reading:
        """What reads it as it was read before."""
        return Reading(self.columns, self.encoding, layout=self.layout)

    @property
    def folder(self) -> str:
        """Where the names of its files start."""
        return self.path if self.is_folder else os.path.dirname(self.path)  # noqa: PTH120


class Departed(NamedTuple):
    """What is remembered of an item that has left, so that it gets its id back."""

    identity_key: int
    picture_key: int  # 0 for a lone text
    by_hand: bool


@dataclass(frozen=True)
class Gone:
    """The items that have left. Keys are those of `items.keys_of`."""

    departed: Mapping[int, Departed] = field(default_factory=dict)  # by id
    declined: frozenset[int] = frozenset()  # identities and pictures removed by hand, which a sync leaves out

    def ids_by_identity(self) -> dict[int, int]:
        """Return the id that waits for each identity."""
        return {item.identity_key: id for id, item in self.departed.items()}


@dataclass(frozen=True, eq=False)
class History:
    """Kept through every change, and in copies."""

    # Drawn at a build. An id means one item only among collections of one lineage.
    lineage: str = field(default_factory=lambda: secrets.token_hex(8))
    next_id: int = 0
    n_changed: int = 0  # items added, edited or removed since the model was trained
    sources: tuple[RememberedSource, ...] = ()
    # A search needs neither of these, so they are read only when asked for.
    gone: Callable[[], Gone] = Gone
    file_notes: Callable[[], dict[int, FileNotes]] = dict  # by source

    def locate(self, source: int | None, file: str | None) -> Path | None:
        """Return where a source's file or subfolder is, if this machine can have such a path."""
        if source is None or file is None or source >= len(self.sources):
            return None
        path = Path(os.path.normpath(Path(self.sources[source].folder, file)))
        return path if path.is_absolute() else None


def folder_of(name: str) -> str:
    """Return the folder in a file's name, however its slashes lean, or ""."""
    return posixpath.dirname(posixpath.normpath(name.replace("\\", "/")))
