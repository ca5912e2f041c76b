"""What a search is to return beside its query: which hits, among which labels and folders."""

import os
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.history import leads_outside
from crossbits.collection.model.items import SIDES, Corpus, Tag
from crossbits.sources.rows import tidy
from crossbits.utils.validation import check_choice, check_count

_MOST_LISTED = 20


@dataclass(frozen=True, eq=False)
class Request:
    """Which hits, among which items, and in which order. `Collection.search` explains the names."""

    k: int = 10
    offset: int = 0
    find: str | None = None
    labels: Sequence[str] = ()
    folder: str | os.PathLike[str] | None = None
    radius: int | None = None
    reranked: bool = True
    weighted: bool = False

    def __post_init__(self) -> None:
        check_count("k", self.k)
        check_count("offset", self.offset, 0)
        if self.find is not None:
            check_choice("find", self.find, SIDES)
        if self.radius is not None:
            check_count("radius", self.radius, 0)

    @property
    def page(self) -> range:
        """The hits' ranks, counted from 0."""
        return range(int(self.offset), int(self.offset) + int(self.k))

    @property
    def is_scan_weighted(self) -> bool:
        """A shortlist is always a weighted one."""
        return self.weighted or self.reranked


def allowed_items(corpus: Corpus, side: int, request: Request, folders: set[Tag]) -> NDArray[np.bool_]:
    """Return whether each item can be found on this side, and has the request's labels and `folders`."""
    allowed = corpus.findable[side]
    for tags in filter(None, (folders, _label_tags(corpus, request.labels))):
        allowed = allowed & _having(corpus, tags)
    return allowed


def _having(corpus: Corpus, tags: Collection[Tag]) -> NDArray[np.bool_]:
    known, items, numbers = corpus.tagging
    mask = np.zeros(len(corpus.items), bool)
    mask[items[np.array([tag in tags for tag in known], dtype=bool)[numbers]]] = True
    return mask


def _label_tags(corpus: Corpus, labels: Sequence[str]) -> set[Tag]:
    """Return the tags of some labels, refusing one that no item has."""
    if unknown := [label for label in labels if label not in corpus.label_names]:
        known = ", ".join(corpus.label_names[:_MOST_LISTED]) or "none"
        raise ValueError(f"No item has the label {unknown[0]!r}. The labels are: {known}.")
    return {Tag("label", label) for label in labels}


def folder_tags(corpus: Corpus, folder: str | os.PathLike[str] | None) -> set[Tag]:
    """Return the tags of a folder and those below it. It is named from a source's folder, or by its path."""
    if folder is None:
        return set()
    folders = [tag for tag in corpus.tagging.tags if tag.kind == "folder"]
    name = PurePosixPath(posixpath.normpath(tidy(os.fspath(folder)).replace("\\", "/")))
    if found := {tag for tag in folders if PurePosixPath(tidy(tag.name)).is_relative_to(name)}:
        return found
    path = Path(folder).expanduser().resolve()
    located = ((tag, corpus.history.locate(tag.source, tag.name)) for tag in folders)
    if found := {tag for tag, place in located if place and place.is_relative_to(path)}:
        return found
    known = ", ".join(subfolders(corpus)[:_MOST_LISTED]) or "none"
    raise ValueError(f"No item lies in the folder {os.fspath(folder)!r}. The subfolders are: {known}.")


def subfolders(corpus: Corpus) -> list[str]:
    """Return, in order, each folder inside a source that has items in it or below it."""
    names = (tidy(tag.name) for tag in corpus.tagging.tags if tag.kind == "folder")
    inside = [PurePosixPath(name) for name in names if not leads_outside(name)]
    return sorted({str(folder) for path in inside for folder in (path, *path.parents)} - {"."})
