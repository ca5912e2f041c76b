"""Groups of files that hold one picture, byte for byte or nearly."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from crossbits.collection.duplicates.near_copies import find_duplicates
from crossbits.collection.duplicates.picture_files import HeldFile, PictureFiles
from crossbits.collection.model.items import HashedCorpus
from crossbits.utils.progress import Progress

_PICTURES_A_REPORT = 64


class Copy(NamedTuple):
    """One file of a group."""

    item: int  # the first that came from it
    path: Path  # absolute or, where there is no original, the picture's name
    kind: str  # "identical", with a number if the group has several such sets, or "near copy"
    size: str  # its pixels and bytes, or why they are not known


def duplicate_groups(hashed: HashedCorpus, progress: Progress) -> list[list[Copy]]:
    """Return the groups of two or more files, in the collection's order."""
    files, n_pictures = PictureFiles(hashed.corpus), hashed.corpus.n_pictures
    near = {picture: group for group in find_duplicates(hashed, progress, files) for picture in group}
    groups = []
    for picture in range(n_pictures):
        if picture % _PICTURES_A_REPORT == 0:
            progress("Checking the files", picture, n_pictures)
        pictures = near.get(picture, [picture])
        # Identical files are one picture here, so they are told by its having several files.
        if picture != pictures[0] or (len(pictures) == 1 and len(files.listed(picture)) < 2):
            continue
        group = [copy for own in pictures for copy in files.checked(own)]
        # Beside a copy that has gone, the last file would look safe to delete.
        if any(copy.original for copy in group):
            group = [copy for copy in group if not copy.is_lost]
        if len(group) > 1:
            groups.append(_described(sorted(group, key=lambda copy: copy.item)))
    progress("Checking the files", n_pictures, n_pictures)
    return sorted(groups, key=lambda group: group[0].item)


def _described(group: list[HeldFile]) -> list[Copy]:
    sets = [picture for picture, count in Counter(file.picture for file in group).items() if count > 1]
    kinds = {
        picture: f"identical, set {number}" if len(sets) > 1 else "identical"
        for number, picture in enumerate(sets, 1)
    }
    return [Copy(file.item, file.path, kinds.get(file.picture, "near copy"), _size(file)) for file in group]


def _size(file: HeldFile) -> str:
    if original := file.original:
        return f"{original.width} × {original.height} pixels, {original.n_bytes:,} bytes"
    return "the file has gone or changed" if file.is_lost else "size unknown without its original"
