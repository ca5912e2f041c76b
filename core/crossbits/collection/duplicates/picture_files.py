"""The files that hold each of a collection's pictures, as they are on the disk now."""

import hashlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags

from crossbits.collection.model.items import Corpus
from crossbits.features.pictures import PICTURE_FAULTS, open_picture

_MOMENT = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal)


class Original(NamedTuple):
    """What a file's header says."""

    n_bytes: int
    width: int
    height: int
    has_more_frames: bool
    taken: tuple[object, ...]  # the camera's time and its fraction of a second; None where it gave none


class HeldFile(NamedTuple):
    """One file of a picture."""

    item: int  # the first that came from it
    path: Path  # absolute or, for an upload or an archive's entry, its name
    picture: int  # the same for files with the same bytes
    original: Original | None = None
    is_lost: bool = False  # it had a path, but has gone or changed


class PictureFiles:
    """Reads each picture's files once, when they are first asked for."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._items = corpus, np.argsort(corpus.picture_of, kind="stable")
        self._starts = np.searchsorted(corpus.picture_of[self._items], np.arange(corpus.n_pictures + 1))
        self._checked: dict[int, list[HeldFile]] = {}

    def listed(self, picture: int) -> list[HeldFile]:
        """Return the files that the collection remembers, unread: those with a path count as lost."""
        paths: dict[Path, HeldFile] = {}
        names: dict[tuple[str, int], HeldFile] = {}
        for number in self._items[self._starts[picture] : self._starts[picture + 1]].tolist():
            item = self._corpus.items[number]
            for path in (own := self._corpus.paths(item)):
                paths.setdefault(path, HeldFile(number, path, picture, is_lost=True))
            # A file with five captions is in five items, so a name counts again only within one item.
            for name, count in Counter(item.copies if own else (item.image or "", *item.copies)).items():
                for repeat in range(count):
                    names.setdefault((name, repeat), HeldFile(number, Path(name), picture))
        return [*paths.values(), *names.values()]

    def checked(self, picture: int) -> list[HeldFile]:
        """Return a picture's files with their headers. A file that links give several paths comes once."""
        if picture not in self._checked:
            files: dict[object, HeldFile] = {}
            for place, copy in enumerate(self.listed(picture)):
                key = (copy.is_lost and _identity(copy.path)) or place
                if key not in files or _n_links(copy.path) < _n_links(files[key].path):
                    files[key] = copy
            # A picture known only by its vector has no thumbnail, and no digest of a file.
            digest = self._corpus.picture_digests[picture] if self._corpus.thumbnails[picture] else None
            self._checked[picture] = [
                _read(copy, digest) if copy.is_lost else copy for copy in files.values()
            ]
        return self._checked[picture]

    def best(self, picture: int) -> HeldFile:
        """Return one of a picture's files: one that can be read, if there is any."""
        return min(self.checked(picture), key=lambda copy: copy.original is None)


def _n_links(path: Path) -> int:
    return sum(part.is_symlink() for part in (path, *path.parents))


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()  # some shares number no file


def _read(copy: HeldFile, digest: str | None) -> HeldFile:
    """Return a file with its header, unless it no longer has the bytes that were described."""
    with suppress(*PICTURE_FAULTS):
        if not copy.path.is_file():
            return copy
        with copy.path.open("rb") as file:
            if digest not in (None, hashlib.file_digest(file, "sha256").hexdigest()):
                return copy
            copy, n_bytes = copy._replace(is_lost=False), file.tell()
            picture, exif = open_picture(file), {}
            with suppress(*PICTURE_FAULTS, KeyError):
                if "exif" in picture.info:  # or Pillow would decode a whole PNG to look for it
                    exif = picture.getexif().get_ifd(ExifTags.IFD.Exif)
            # A phone's JPEG opens as an MPO, whose further frames are its preview and its gain map.
            has_more = picture.format != "MPO" and getattr(picture, "is_animated", False)
            return copy._replace(
                original=Original(n_bytes, *picture.size, has_more, (*map(exif.get, _MOMENT),))
            )
    return copy
