"""Whether two files hold one picture. Thumbnails rule most pairs out, and the originals decide.

In doubt a pair is no copy: a missed one costs some disk, and a false one a photo.
`python -m benchmarks.search.duplicates --validation` shows how far copies and others lie from each limit.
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
from crossbits.features.pictures import PICTURE_FAULTS, cv2, decode_picture, open_picture
from crossbits.utils.messages import Progress

_MOMENT = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal)
_PICTURES_A_REPORT = 256
Grey: TypeAlias = NDArray[np.uint8]

_BRIGHTNESS_CELLS, _COLOUR_CELLS = 48, 16  # a side; compression keeps far less of the colour
_FINEST_GRID = (_BRIGHTNESS_CELLS, _BRIGHTNESS_CELLS)
_OUTLINE_CELLS, _MOST_OUTLINE_GAP = 16, 16
_SKETCHES_HELD, _ORIGINALS_HELD = 8_192, 32

_TILES = 16  # a side
_COMPARED_SIDE = 2_048  # at which a page's small print can be read
_EDGE_ALLOWANCE = 0.15  # of the contrast nearby, since resizing and compression err most at edges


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


class Comparison:
    """Compares pictures that have a file at hand. It keeps its verdicts, and the latest pictures decoded."""

    def __init__(self, thumbnails: Sequence[bytes], files: PictureFiles) -> None:
        self.files = files
        self._sketch = lru_cache(_SKETCHES_HELD)(lambda picture, cells: _sketch(thumbnails[picture], cells))
        self._grey = lru_cache(_ORIGINALS_HELD)(_grey)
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
        """Rule out most pairs by their outlines."""
        one, other = self.outlines(first), self.outlines(second)
        return (np.maximum(one, other) - np.minimum(one, other)).max(axis=1) <= _MOST_OUTLINE_GAP

    def gap(self, first: int, second: int) -> PixelGap:
        """Return how two pictures' thumbnails differ."""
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
        if pair not in self._verdicts and not within(self.gap(*pair), MOST_PIXEL_GAP):
            return False
        one, other = map(self.files.original, pair)
        if one is None or other is None or not _headers_agree(one, other):
            return False
        if pair not in self._verdicts:
            try:
                gap = detail_gap(self._grey(one.path), self._grey(other.path))
            except (ValueError, OSError):  # it has changed this moment
                return False
            self._verdicts[pair] = within(gap, MOST_DETAIL_GAP)
        return self._verdicts[pair]

    def split(self, pictures: list[int]) -> Iterator[list[int]]:
        """Yield parts of a group whose pictures each agree with the part's largest, as the files are now."""
        originals = {picture: own for picture in pictures if (own := self.files.original(picture))}
        yield from ([picture] for picture in pictures if picture not in originals)
        left = sorted(originals, key=lambda picture: -originals[picture].n_pixels)
        while left:
            (largest, *others), left = left, []
            part = [largest]
            shots: dict[object, Original] = {}  # or a copy without its camera's time would link two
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


def within(gap: tuple[float, ...], limits: tuple[float, ...]) -> bool:
    """Return whether no part of a gap is past its limit."""
    return all(found <= most for found, most in zip(gap, limits, strict=True))


def detail_gap(one: Grey, other: Grey) -> DetailGap:
    """Return how two pictures differ at the size of the smaller."""
    size = min(one.shape[1], other.shape[1]), min(one.shape[0], other.shape[0])
    first, second = (
        cv2.GaussianBlur(np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.LANCZOS)), (5, 5), 1)
        for grey in (one, other)
    )
    # Only an edge that both have excuses anything.
    edges = (
        cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) for grey in (first, second)
    )
    gaps = cv2.absdiff(first, second)
    rows, columns = (np.arange(_TILES) * length // _TILES for length in gaps.shape)
    tiles = np.maximum.reduceat(np.maximum.reduceat(gaps, columns, axis=1), rows)
    return DetailGap(
        float(cv2.addWeighted(gaps, 1, np.minimum(*edges), -_EDGE_ALLOWANCE, 0).max()),
        float(tiles.max() / (np.quantile(tiles, 0.95) + 1)),
    )


def _headers_agree(one: Original, other: Original) -> bool:
    if one.has_more_frames or other.has_more_frames:  # only the first would be compared
        return False
    moments = zip(one.taken, other.taken, strict=True)
    return not any(own and theirs and own != theirs for own, theirs in moments)


def _grey(file: Path) -> Grey:
    return np.asarray(decode_picture(file, _COMPARED_SIDE).convert("L"))


def _sketch(thumbnail: bytes, most_cells: tuple[int, int]) -> _Sketch:
    """Return a thumbnail on a grid of at most (rows, columns) cells, each two pixels wide or more."""
    with Image.open(io.BytesIO(thumbnail), formats=["WEBP"]) as image:
        pixels = image.convert("RGB").convert("YCbCr")
    size = [
        max(1, min(most, length // 2)) for most, length in zip(most_cells[::-1], pixels.size, strict=True)
    ]
    coarse = [max(1, length * _COLOUR_CELLS // _BRIGHTNESS_CELLS) for length in size]
    outline, brightness = (
        np.asarray(pixels.getchannel("Y").resize(grid, Image.Resampling.BILINEAR))
        for grid in ((_OUTLINE_CELLS, _OUTLINE_CELLS), size)
    )
    colour = np.asarray(pixels.resize(coarse, Image.Resampling.BILINEAR))[..., 1:]
    saturation = float(np.sqrt(np.square(colour - 128.0).mean()))
    return _Sketch(outline, brightness, colour, float(brightness.std()), saturation)
