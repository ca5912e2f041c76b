"""The files that hold each of a collection's pictures, as they are on the disk now."""

import hashlib
import os
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags

from crossbits.collection.model.items import Corpus
from crossbits.features.pictures import PICTURE_FAULTS, open_picture
from crossbits.utils.progress import Progress

_MOMENT = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal)
_PICTURES_A_REPORT = 256


class Original(NamedTuple):
    """A file that has a picture's bytes, and what its header says."""

    path: Path
    width: int
    height: int
    has_more_frames: bool
    taken: tuple[object, ...]  # the camera's time and its fraction of a second; None where it gave none

    @property
    def n_pixels(self) -> int:
        """Its size, by which the best of some copies is chosen."""
        return self.width * self.height


class HeldFile(NamedTuple):
    """One file of a picture."""

    item: int  # the first that came from it
    path: Path  # absolute or, for an upload or an archive's entry, its name
    picture: int  # the same for files with the same bytes
    is_located: bool  # it has a path, and not just a name
    n_bytes: int | None = None  # known once it has been read, and found unchanged
    original: Original | None = None


class PictureFiles:
    """Finds out which pictures have a file at hand, and reads a file again only if it has been touched."""

    def __init__(self, corpus: Corpus, progress: Progress) -> None:
        self._corpus, self._items = corpus, np.argsort(corpus.picture_of, kind="stable")
        self._starts = np.searchsorted(corpus.picture_of[self._items], np.arange(corpus.n_pictures + 1))
        self._listed = cache(self._list)
        self._read: dict[HeldFile, tuple[object, HeldFile]] = {}
        self._away = self._folders_away()
        self._missing: list[str] = []
        self.at_hand = np.zeros(corpus.n_pictures, np.bool_)  # whether it had a file to compare at the start
        self._has_original = np.ones(corpus.n_pictures, np.bool_)  # false once a look has found none
        self.with_several: list[int] = []  # identical files are one picture
        for picture in range(corpus.n_pictures):
            if picture % _PICTURES_A_REPORT == 0:
                progress("Looking for the files", picture, corpus.n_pictures)
            files = self._list(picture)
            paths = [str(file.path) for file in files if file.is_located]
            if any(map(os.path.isfile, paths)):
                self.at_hand[picture] = bool(corpus.thumbnails[picture])  # or it could not be decoded
            else:
                self._missing += [path for path in paths if not self._is_away(path)]
            if len(files) > 1:
                self.with_several.append(picture)
        progress("Looking for the files", corpus.n_pictures, corpus.n_pictures)

    def is_outdated(self) -> bool:
        """Return whether a source has since come or gone, or a missing picture has come back."""
        return self._folders_away() != self._away or any(map(os.path.isfile, self._missing))

    def n_uncompared(self) -> int:
        """Return how many pictures had no file at hand, or no original when they were last looked at."""
        return int(np.count_nonzero(~(self.at_hand & self._has_original)))

    def held(self, picture: int) -> list[HeldFile]:
        """Return those of a picture's files that may be listed now."""
        listed, on_disk = self._listed(picture), self._on_disk(picture)
        if not self._corpus.thumbnails[picture]:  # its digest may be its vector's, which tells of no bytes
            return on_disk
        # Beside a copy that has gone, the last file would look safe to delete. So all are away, or none.
        if not on_disk and all(file.is_located and self._is_away(str(file.path)) for file in listed):
            return listed
        return [*on_disk, *(file for file in listed if not file.is_located)]

    def original(self, picture: int) -> Original | None:
        """Return one of the files that have the picture's bytes now."""
        return next((file.original for file in self._on_disk(picture) if file.original), None)

    def _list(self, picture: int) -> list[HeldFile]:
        paths: dict[Path, HeldFile] = {}
        names: dict[tuple[str, int], HeldFile] = {}
        for number in self._items[self._starts[picture] : self._starts[picture + 1]].tolist():
            item = self._corpus.items[number]
            for path in (own := self._corpus.paths(item)):
                paths.setdefault(path, HeldFile(number, path, picture, is_located=True))
            # A file with five captions is in five items, so a name counts again only within one item.
            files = dict.fromkeys(origin.file for origin in item.origins if origin.file) or [item.image or ""]
            for name, count in Counter(item.copies if own else (*files, *item.copies)).items():
                for repeat in range(count):
                    names.setdefault((name, repeat), HeldFile(number, Path(name), picture, is_located=False))
        return [*paths.values(), *names.values()]

    def _on_disk(self, picture: int) -> list[HeldFile]:
        """Return the files that are there and unchanged. One that links give several paths comes once."""
        files: dict[object, HeldFile] = {}
        for file in self._listed(picture):
            if not file.is_located or not (status := _status(file.path)):
                continue
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if file not in self._read or self._read[file][0] != stamp:
                self._read[file] = stamp, _read(file, self._corpus.picture_digests[picture])
            # Some shares number no file.
            identity = (status.st_dev, status.st_ino) if status.st_ino else file.path.resolve()
            if identity not in files or _n_links(file.path) < _n_links(files[identity].path):
                files[identity] = self._read[file][1]
        self._has_original[picture] = any(file.original for file in files.values())
        return [file for file in files.values() if file.n_bytes is not None]

    def _folders_away(self) -> tuple[str, ...]:
        folders = {
            source.folder for source in self._corpus.history.sources if Path(source.folder).is_absolute()
        }
        return tuple(sorted(folder.rstrip(os.sep) + os.sep for folder in folders if _is_bare(folder)))

    def _is_away(self, path: str) -> bool:
        return path.startswith(self._away)


def _is_bare(folder: str) -> bool:
    """Return whether a folder is not there or is empty, as the mount point of an unplugged drive is."""
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return True


def _n_links(path: Path) -> int:
    return sum(part.is_symlink() for part in (path, *path.parents))


def _status(path: Path) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return path.stat()
    return None


def _read(copy: HeldFile, digest: str) -> HeldFile:
    """Return a file with its size and header, unless it no longer has the bytes that were described."""
    with suppress(*PICTURE_FAULTS):
        if not copy.path.is_file():
            return copy
        with copy.path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                return copy
            copy = copy._replace(n_bytes=file.tell())
            picture, exif = open_picture(file), {}
            with suppress(*PICTURE_FAULTS, KeyError):
                if "exif" in picture.info:  # or Pillow would decode a whole PNG to look for it
                    exif = picture.getexif().get_ifd(ExifTags.IFD.Exif)
            # A phone's JPEG opens as an MPO, whose further frames are its preview and its gain map.
            has_more = picture.format != "MPO" and getattr(picture, "is_animated", False)
            taken = tuple(map(exif.get, _MOMENT))
            return copy._replace(original=Original(copy.path, *picture.size, has_more, taken))
    return copy
