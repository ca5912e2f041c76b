"""Groups of files that hold one picture, byte for byte or nearly."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from crossbits.collection.duplicates import find_duplicates
from crossbits.collection.items import HashedCorpus
from crossbits.utils.progress import Progress


class Copy(NamedTuple):
    """One file of a group."""

    item: int  # the first that came from it
    path: Path  # absolute or, where there is no original, the picture's name


def duplicate_groups(hashed: HashedCorpus, progress: Progress) -> list[list[Copy]]:
    """Return the groups of two or more files, in the collection's order."""
    corpus = hashed.corpus
    group_of = np.arange(len(corpus.thumbnails))
    for pictures in find_duplicates(hashed, progress):
        group_of[pictures] = pictures[0]
    groups: dict[int, dict[Path, Copy]] = {}
    # Identical files are one picture here, so they are told by its having several paths or names.
    for number, item in enumerate(corpus.items):
        if item.picture is not None:
            group = groups.setdefault(int(group_of[item.picture]), {})
            for path in corpus.paths(item) or [Path(item.image or "")]:
                group.setdefault(path, Copy(number, path))
    return [list(group.values()) for group in groups.values() if len(group) > 1]
