"""Groups of files that hold one picture, byte for byte or nearly."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from crossbits.collection.duplicates.near_copies import find_duplicates
from crossbits.collection.duplicates.picture_files import HeldFile, PictureFiles
from crossbits.collection.duplicates.same_picture import Comparison
from crossbits.collection.model.items import HashedCorpus
from crossbits.utils.progress import Progress, silent


class Copy(NamedTuple):
    """One file of a group."""

    item: int  # the first that came from it
    path: Path  # absolute or, where there is no original, the picture's name
    kind: str  # "identical", with a number if the group has several such sets, or "near copy"
    size: str  # its pixels and bytes, or why they are not known


class Duplicates(NamedTuple):
    """The groups of two or more files, in the collection's order, and what was left unchecked."""

    groups: list[list[Copy]]
    n_uncompared: int
    n_pictures: int

    @property
    def caveat(self) -> str:
        """A sentence on the pictures that could not be compared, if there are any."""
        if not self.n_uncompared:
            return ""
        return (
            f"{self.n_uncompared:,} of the {self.n_pictures:,} pictures could not be compared without their "
            "original files, so no near copy of those is listed."
        )


class DuplicateSearch:
    """A search for copies. It is made once, and then checks its files each time that it is listed."""

    def __init__(self, hashed: HashedCorpus, progress: Progress) -> None:
        self._files = PictureFiles(hashed.corpus, progress)
        self._comparison = Comparison(hashed.corpus.thumbnails, self._files)
        near = find_duplicates(hashed, self._comparison, progress)
        grouped = {picture for group in near for picture in group}
        self._candidates = near + [[own] for own in self._files.with_several if own not in grouped]

    def is_outdated(self) -> bool:
        """Return whether a new search would have other originals to compare."""
        return self._files.is_outdated()

    def listing(self, progress: Progress = silent) -> Duplicates:
        """Return the groups as they are on the disk now. Only the first call has much to read."""
        groups = []
        for done, pictures in enumerate(self._candidates):
            progress("Checking the files", done, len(self._candidates))
            for own in self._comparison.split(pictures):
                if len(files := [file for picture in own for file in self._files.held(picture)]) > 1:
                    groups.append(_described(sorted(files, key=lambda file: file.item)))
        progress("Checking the files", len(self._candidates), len(self._candidates))
        self._comparison.release_pixels()
        return Duplicates(sorted(groups), self._files.n_uncompared(), len(self._files.at_hand))


def duplicate_groups(hashed: HashedCorpus, progress: Progress) -> list[list[Copy]]:
    """Return the groups of a search that is listed only once."""
    return DuplicateSearch(hashed, progress).listing(progress).groups


def _described(group: list[HeldFile]) -> list[Copy]:
    sets = [picture for picture, count in Counter(file.picture for file in group).items() if count > 1]
    kinds = {
        picture: f"identical, set {number}" if len(sets) > 1 else "identical"
        for number, picture in enumerate(sets, 1)
    }
    return [Copy(file.item, file.path, kinds.get(file.picture, "near copy"), _size(file)) for file in group]


def _size(file: HeldFile) -> str:
    if file.n_bytes is None:
        return "its source is not there now" if file.is_located else "size unknown without its original"
    pixels = f"{file.original.width} × {file.original.height} pixels, " if file.original else ""
    return f"{pixels}{file.n_bytes:,} bytes"
