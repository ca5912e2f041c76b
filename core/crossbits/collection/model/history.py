"""What a collection remembers beside its items: their sources, and what has been changed or removed."""

import os
import posixpath
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, Self, TypeAlias

from crossbits.sources.rows import Layout, Reading, Source

FileNotes: TypeAlias = dict[str, list[Any]]
"""By "what:file": the file's signature, what was read from it, and why it is unusable."""


class Origin(NamedTuple):
    """One place where an item was found."""

    source: int  # an index into `History.sources`
    name: str  # as the source spelled it
    # From the source's folder, or absolute. None for a text in a table, or a caption whose picture has moved.
    file: str | None
    has_caption: bool = True  # False for a copy of the picture that lacks the item's caption


@dataclass(frozen=True)
class RememberedSource:
    """A folder, a table or a picture on the user's disk, and how it was read."""

    path: str  # absolute; in a zip, only a file's name, or "" for a folder
    is_folder: bool
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    with_vectors: bool = False  # its features came from the user, so a sync cannot extract new ones
    layout: Layout | None = None  # None means that it is detected

    @classmethod
    def of(cls, source: Source) -> Self | None:
        """Return how to find and read a source again, or None for a temporary one."""
        if source.path is None:
            return None
        path, reading = source.path, source.reading
        vectors = bool(reading.image_vectors or reading.text_vectors)
        return cls(str(path), path.is_dir(), dict(reading.columns), reading.encoding, vectors, reading.layout)

    @property
    def reading(self) -> Reading:
        return Reading(self.columns, self.encoding, layout=self.layout)

    @property
    def has_full_path(self) -> bool:
        """Whether its full path is known, on this system or another. In a zip it is not."""
        return bool(PureWindowsPath(self.path).anchor)

    @property
    def is_there(self) -> bool:
        return os.path.isabs(self.path) and os.path.exists(self.path)  # noqa: PTH110, PTH117  (never raises)

    @property
    def title(self) -> str:
        return self.path or ("its folder" if self.is_folder else "a removed picture")

    @property
    def folder(self) -> str:
        return self.path if self.is_folder else os.path.dirname(self.path)  # noqa: PTH120


class RemovedItem(NamedTuple):
    """What is remembered of a removed item, so that it gets its id back if it returns."""

    identity_key: int
    picture_key: int  # 0 for a lone text
    by_hand: bool
    caption_place: int = 0  # the `file_key` of the name that its caption was given under


@dataclass(frozen=True)
class RemovedItems:
    """All that is kept of the removed items: ids and digests. Keys are those of `items.keys_of`."""

    departed: Mapping[int, RemovedItem] = field(default_factory=dict)  # by id
    declined: frozenset[int] = frozenset()  # identities and pictures removed by hand, which a sync leaves out
    # By the `file_key` of each file of such a picture, its perceptual digest, or "" if that is not known.
    places: Mapping[int, str] = field(default_factory=dict)
    # By identity, the words that were forgotten with a text: each one's index in it, and in the vocabulary.
    words: Mapping[int, list[list[int]]] = field(default_factory=dict)

    def ids_by_identity(self) -> dict[int, int]:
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
    removed: Callable[[], RemovedItems] = RemovedItems
    file_notes: Callable[[], dict[int, FileNotes]] = dict  # by source

    def after_training(self) -> Self:
        """Return it for a new model, whose vocabulary has no room kept for forgotten words."""
        removed = replace(self.removed(), words={})
        return replace(self, n_changed=0, removed=lambda: removed)

    def locate(self, source: int | None, file: str | None) -> Path | None:
        """Return the absolute path of a source's file or subfolder, if this machine can have it."""
        if source is None or file is None or source >= len(self.sources):
            return None
        path = Path(os.path.normpath(Path(self.sources[source].folder, file)))
        return path if path.is_absolute() else None


def leads_outside(name: str) -> bool:
    """Return whether a file's name is absolute or climbs out of its source's folder, on any system."""
    path = PureWindowsPath(name)
    return bool(path.anchor) or ".." in path.parts


def folder_of(name: str) -> str:
    """Return the folder in a file's name, with either kind of slash, or ""."""
    return posixpath.dirname(posixpath.normpath(name.replace("\\", "/")))
