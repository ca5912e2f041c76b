"""Keep a search to the items that have some labels, or that are in some folder."""

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.history import leads_outside
from crossbits.collection.model.items import Corpus, Tag
from crossbits.sources.rows import tidy

_MOST_LISTED = 20


def has_any(corpus: Corpus, tags: set[Tag]) -> NDArray[np.bool_]:
    """Return whether each item has one of some tags."""
    return np.isin(corpus.ids, np.concatenate([corpus.ids_by_tag[tag] for tag in tags]))


def label_tags(corpus: Corpus, labels: Sequence[str]) -> set[Tag]:
    """Return the tags of some labels, refusing one that no item has."""
    if unknown := [label for label in labels if label not in corpus.label_names]:
        known = ", ".join(corpus.label_names[:_MOST_LISTED]) or "none"
        raise ValueError(f"No item has the label {unknown[0]!r}. The labels are: {known}.")
    return {Tag("label", label) for label in labels}


def folder_tags(corpus: Corpus, folder: str | os.PathLike[str]) -> set[Tag]:
    """Return the tags of a folder and those below it. It is named from a source's folder, or by its path."""
    folders = [tag for tag in corpus.ids_by_tag if tag.kind == "folder"]
    name = PurePosixPath(posixpath.normpath(tidy(os.fspath(folder)).replace("\\", "/")))
    if found := {tag for tag in folders if PurePosixPath(tidy(tag.name)).is_relative_to(name)}:
        return found
    wanted = Path(folder).expanduser().resolve()
    located = ((tag, corpus.history.locate(tag.source, tag.name)) for tag in folders)
    if found := {tag for tag, path in located if path and path.is_relative_to(wanted)}:
        return found
    known = ", ".join(subfolders(corpus)[:_MOST_LISTED]) or "none"
    raise ValueError(f"No item lies in the folder {os.fspath(folder)!r}. The subfolders are: {known}.")


def subfolders(corpus: Corpus) -> list[str]:
    """Return, in order, each folder inside a source that has items in it or below it."""
    names = (tidy(tag.name) for tag in corpus.ids_by_tag if tag.kind == "folder")
    inside = [PurePosixPath(name) for name in names if not leads_outside(name)]
    return sorted({str(folder) for path in inside for folder in (path, *path.parents)} - {"."})
