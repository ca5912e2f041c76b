"""Whether two files hold one picture. Thumbnails rule most pairs out, and the originals decide.

In doubt a pair is no copy: a missed one costs some disk, and a false one a photo.
`python -m benchmarks.search.duplicates --validation` shows how far copies and others are from each limit.
"""

import hashlib
import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from crossbits.collection.model.items import Corpus
from crossbits.features.pictures import PICTURE_FAULTS, cv2, decode_picture, open_picture, pillow_settings
from crossbits.utils.messages import Progress

_TIME_TAGS = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal)
Grey: TypeAlias = NDArray[np.uint8]

_BRIGHTNESS_CELLS, _COLOUR_CELLS = 48, 16  # a side; compression keeps far less of the colour
_FINEST_GRID = (_BRIGHTNESS_CELLS, _BRIGHTNESS_CELLS)
_OUTLINE_CELLS, _MOST_OUTLINE_GAP = 16, 16
_SKETCHES_CACHED, _ORIGINALS_CACHED = 8_192, 32

_TILES = 16  # a side
_COMPARED_SIDE = 2_048  # at which a page's small print can be read
_EDGE_ALLOWANCE = 0.15  # of the contrast nearby, since resizing and compression err most at edges


class CopyFile(NamedTuple):
    """One file of a picture, with what is known of it."""

    item: int  # the first that came from it
    path: Path  # absolute or, for an upload or an archive's entry, its name
    picture: int  # the same for files with the same bytes
    is_located: bool  # it has a path, and not just a name
    n_bytes: int | None = None  # known once it has been read, and found unchanged
    # The rest is from its header, if that could be read too. It is then called an original.
    size: tuple[int, int] | None = None
    is_animated: bool = False
    taken: tuple[object, ...] = ()  # the camera's time and its fraction of a second; None where it gave none

    @property
    def n_pixels(self) -> int:
        return self.size[0] * self.size[1] if self.size else 0


class PictureFiles:
    """Finds each picture's files on the disk, and reads one again only if it has been touched."""

    def __init__(self, corpus: Corpus, progress: Progress) -> None:
        self._corpus, self._items = corpus, np.argsort(corpus.picture_of, kind="stable")
        self._starts = np.searchsorted(corpus.picture_of[self._items], np.arange(corpus.n_pictures + 1))
        self._listed = cache(self._list)
        self._read: dict[CopyFile, tuple[object, CopyFile]] = {}
        self._absent = self._absent_folders()
        self._missing: list[str] = []
        self.has_file = np.zeros(corpus.n_pictures, np.bool_)  # whether it had a file to compare at the start
        self._has_original = np.ones(corpus.n_pictures, np.bool_)  # false once a look has found none
        self.with_several: list[int] = []  # identical files are one picture
        for picture in range(corpus.n_pictures):
            if picture % 256 == 0:
                progress("Looking for the files", picture, corpus.n_pictures)
            files = self._list(picture)
            paths = [str(file.path) for file in files if file.is_located]
            if any(map(os.path.isfile, paths)):
                self.has_file[picture] = bool(corpus.thumbnails[picture])  # or it could not be decoded
            else:
                self._missing += [path for path in paths if not self._is_absent(path)]
            if len(files) > 1:
                self.with_several.append(picture)
        progress("Looking for the files", corpus.n_pictures, corpus.n_pictures)

    def is_outdated(self) -> bool:
        """Return whether a source has since come or gone, or a missing picture has come back."""
        return self._absent_folders() != self._absent or any(map(os.path.isfile, self._missing))

    def n_uncompared(self) -> int:
        """Return how many pictures had no file, or no original when they were last looked at."""
        return int(np.count_nonzero(~(self.has_file & self._has_original)))

    def listable(self, picture: int) -> list[CopyFile]:
        """Return those of a picture's files that may be listed now."""
        listed, on_disk = self._listed(picture), self._on_disk(picture)
        if not self._corpus.thumbnails[picture]:  # its digest may be its vector's, and not a file's
            return on_disk
        # Beside a copy that has gone, the last file would look safe to delete. So list all or none.
        if not on_disk and all(file.is_located and self._is_absent(str(file.path)) for file in listed):
            return listed
        return [*on_disk, *(file for file in listed if not file.is_located)]

    def original(self, picture: int) -> CopyFile | None:
        """Return one of the files that have the picture's bytes now."""
        return next((file for file in self._on_disk(picture) if file.size), None)

    def _list(self, picture: int) -> list[CopyFile]:
        paths: dict[Path, CopyFile] = {}
        names: dict[tuple[str, int], CopyFile] = {}
        for number in self._items[self._starts[picture] : self._starts[picture + 1]].tolist():
            item = self._corpus.items[number]
            for path in (own := self._corpus.paths(item)):
                paths.setdefault(path, CopyFile(number, path, picture, is_located=True))
            # A file with five captions is in five items, so a name counts again only within one item.
            files = dict.fromkeys(origin.file for origin in item.origins if origin.file) or [item.image or ""]
            for name, count in Counter(item.copies if own else (*files, *item.copies)).items():
                for repeat in range(count):
                    names.setdefault((name, repeat), CopyFile(number, Path(name), picture, is_located=False))
        return [*paths.values(), *names.values()]

    def _on_disk(self, picture: int) -> list[CopyFile]:
        """Return the files that are there and unchanged. A file and the links to it count once."""
        files: dict[object, CopyFile] = {}
        for file in (file for file in self._listed(picture) if file.is_located):
            try:
                status = file.path.stat()
            except (OSError, ValueError):
                continue
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if file not in self._read or self._read[file][0] != stamp:
                self._read[file] = stamp, _read(file, self._corpus.picture_digests[picture])
            # Some shares number no file.
            identity = (status.st_dev, status.st_ino) if status.st_ino else file.path.resolve()
            if identity not in files or _n_links(file.path) < _n_links(files[identity].path):
                files[identity] = self._read[file][1]
        self._has_original[picture] = any(file.size for file in files.values())
        return [file for file in files.values() if file.n_bytes is not None]

    def _absent_folders(self) -> tuple[str, ...]:
        folders = {source.folder for source in self._corpus.history.sources}
        absent = (folder for folder in folders if Path(folder).is_absolute() and _is_empty(folder))
        return tuple(sorted(folder.rstrip(os.sep) + os.sep for folder in absent))

    def _is_absent(self, path: str) -> bool:
        return path.startswith(self._absent)


def _is_empty(folder: str) -> bool:
    """Return whether a folder is not there or is empty, as the mount point of an unplugged drive is."""
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return True


def _n_links(path: Path) -> int:
    return sum(part.is_symlink() for part in (path, *path.parents))


def _read(copy: CopyFile, digest: str) -> CopyFile:
    """Return a file with its size and header, unless it has changed since its features were extracted."""
    with suppress(*PICTURE_FAULTS):
        if not copy.path.is_file():
            return copy
        with copy.path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                return copy
            copy = copy._replace(n_bytes=file.tell())
            picture, exif = open_picture(file), {}
            with suppress(*PICTURE_FAULTS, KeyError), pillow_settings():
                if "exif" in picture.info:  # or Pillow would decode a whole PNG to look for it
                    exif = picture.getexif().get_ifd(ExifTags.IFD.Exif)
            # A phone's JPEG opens as an MPO, whose further frames are its preview and its gain map.
            animated = picture.format != "MPO" and getattr(picture, "is_animated", False)
            taken = tuple(map(exif.get, _TIME_TAGS))
            return copy._replace(size=picture.size, is_animated=animated, taken=taken)
    return copy


class PixelGap(NamedTuple):
    """How two thumbnails differ. The worst cell counts, since a shared background would dilute a mean."""

    brightness: float  # in the worst cell, in levels of 255
    colour: float  # likewise
    pattern: float  # the spread of the brightness gaps over the pictures' own, which tells faint ones apart
    fading: float  # the share of its colour that one has lost, which tells a pale photo from its grey version


MOST_PIXEL_GAP = PixelGap(brightness=26, colour=16, pattern=0.2, fading=0.3)


class DetailGap(NamedTuple):
    """How two pictures differ in their worst spot of a few pixels."""

    spot: float  # in levels of 255, less what edges excuse
    # That spot's gap over that in the worst twentieth of the picture. Compression errs all over.
    prominence: float


MOST_DETAIL_GAP = DetailGap(spot=20, prominence=2.2)


class _Sketch(NamedTuple):
    outline: Grey
    brightness: Grey
    colour: NDArray[np.uint8]
    contrast: float
    saturation: float


class PictureComparison:
    """Compares pictures that have a file. It caches its verdicts, and the latest pictures decoded."""

    def __init__(self, thumbnails: Sequence[bytes], files: PictureFiles) -> None:
        self.files = files
        self._sketch = lru_cache(_SKETCHES_CACHED)(lambda picture, cells: _sketch(thumbnails[picture], cells))
        self._grey = lru_cache(_ORIGINALS_CACHED)(_grey)
        self._outlines = np.zeros((len(thumbnails), _OUTLINE_CELLS**2), np.uint8)
        self._has_outline = np.zeros(len(thumbnails), np.bool_)
        self._verdicts: dict[tuple[int, int], bool] = {}

    def outlines(self, pictures: NDArray[np.int64]) -> Grey:
        """Return each picture's coarse outline, decoded only once."""
        for picture in np.unique(pictures[~self._has_outline[pictures]]).tolist():
            self._outlines[picture] = self._sketch(picture, _FINEST_GRID).outline.ravel()
        self._has_outline[pictures] = True
        return self._outlines[pictures]

    def may_match(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each pair's outlines are close, which rules most pairs out quickly."""
        one, other = self.outlines(first), self.outlines(second)
        return (np.maximum(one, other) - np.minimum(one, other)).max(axis=1) <= _MOST_OUTLINE_GAP

    def gap(self, first: int, second: int) -> PixelGap:
        one, other = self._sketch(first, _FINEST_GRID), self._sketch(second, _FINEST_GRID)
        if one.brightness.shape != other.brightness.shape:  # a tiny copy has less detail to compare
            cells = tuple(map(min, one.brightness.shape, other.brightness.shape))
            one, other = self._sketch(first, cells), self._sketch(second, cells)
        brightness = one.brightness.astype(np.float32) - other.brightness
        return PixelGap(
            float(np.abs(brightness).max()),
            float(np.abs(one.colour.astype(np.int16) - other.colour).max()),
            float(brightness.std()) / max(one.contrast, other.contrast, 1),
            abs(one.saturation - other.saturation) / (max(one.saturation, other.saturation) + 1),
        )

    def agrees(self, first: int, second: int) -> bool:
        """Return whether both originals are there, and nothing tells them apart."""
        pair = min(first, second), max(first, second)
        if pair not in self._verdicts and not _within(self.gap(*pair), MOST_PIXEL_GAP):
            return False
        one, other = map(self.files.original, pair)
        if one is None or other is None or not _headers_agree(one, other):
            return False
        if pair not in self._verdicts:
            try:
                gap = detail_gap(self._grey(one.path), self._grey(other.path))
            except (ValueError, OSError):  # it has changed this moment
                return False
            self._verdicts[pair] = _within(gap, MOST_DETAIL_GAP)
        return self._verdicts[pair]

    def split(self, pictures: list[int]) -> Iterator[list[int]]:
        """Yield parts of a group whose pictures each agree with the part's largest, as the files are now."""
        originals = {picture: own for picture in pictures if (own := self.files.original(picture))}
        yield from ([picture] for picture in pictures if picture not in originals)
        left = sorted(originals, key=lambda picture: -originals[picture].n_pixels)
        while left:
            (largest, *others), left = left, []
            part = [largest]
            shots: dict[object, CopyFile] = {}  # or a copy without its camera's time would link two
            for other in others:
                own = originals[other]
                if all(_headers_agree(own, shot) for shot in shots.values()) and self.agrees(largest, other):
                    part.append(other)
                    shots[own.taken] = own
                else:
                    left.append(other)
            yield part

    def release_pixels(self) -> None:
        """Free the decoded pictures, which may take a hundred megabytes."""
        self._sketch.cache_clear()
        self._grey.cache_clear()


def _within(gap: tuple[float, ...], limits: tuple[float, ...]) -> bool:
    return all(found <= most for found, most in zip(gap, limits, strict=True))


def detail_gap(one: Grey, other: Grey) -> DetailGap:
    """Return how two pictures differ at the size of the smaller."""
    size = min(one.shape[1], other.shape[1]), min(one.shape[0], other.shape[0])
    resized = (Image.fromarray(grey).resize(size, Image.Resampling.LANCZOS) for grey in (one, other))
    blurred = [cv2.GaussianBlur(np.asarray(grey), (5, 5), 1) for grey in resized]
    # Only an edge that both have excuses anything.
    edges = [cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) for grey in blurred]
    gaps = cv2.absdiff(*blurred)
    rows, columns = (np.arange(_TILES) * length // _TILES for length in gaps.shape)
    tiles = np.maximum.reduceat(np.maximum.reduceat(gaps, columns, axis=1), rows)
    spot = cv2.addWeighted(gaps, 1, np.minimum(*edges), -_EDGE_ALLOWANCE, 0).max()
    return DetailGap(float(spot), float(tiles.max() / (np.quantile(tiles, 0.95) + 1)))


def _headers_agree(one: CopyFile, other: CopyFile) -> bool:
    if one.is_animated or other.is_animated:  # only the first frame would be compared
        return False
    times = zip(one.taken, other.taken, strict=True)
    return not any(own and theirs and own != theirs for own, theirs in times)


def _grey(file: Path) -> Grey:
    return np.asarray(decode_picture(file, _COMPARED_SIDE).convert("L"))


def _sketch(thumbnail: bytes, most_cells: tuple[int, int]) -> _Sketch:
    """Return a thumbnail on a grid of at most (rows, columns) cells, each two pixels wide or more."""
    with Image.open(io.BytesIO(thumbnail), formats=["WEBP"]) as image:
        pixels = image.convert("RGB").convert("YCbCr")
    size = [max(1, min(most, side // 2)) for most, side in zip(most_cells[::-1], pixels.size, strict=True)]
    coarse = [max(1, side * _COLOUR_CELLS // _BRIGHTNESS_CELLS) for side in size]
    outline = np.asarray(pixels.getchannel("Y").resize((_OUTLINE_CELLS,) * 2, Image.Resampling.BILINEAR))
    brightness = np.asarray(pixels.getchannel("Y").resize(size, Image.Resampling.BILINEAR))
    colour = np.asarray(pixels.resize(coarse, Image.Resampling.BILINEAR))[..., 1:]
    saturation = float(np.sqrt(np.square(colour - 128.0).mean()))
    return _Sketch(outline, brightness, colour, float(brightness.std()), saturation)
