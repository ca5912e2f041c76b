"""Whether two files hold one picture. Thumbnails rule most pairs out, and the originals decide.

In doubt a pair is no copy: a missed one costs some disk, and a false one a photo.
`python -m benchmarks.search.duplicates --validation` shows how far copies and others lie from each limit.
"""

import io
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crossbits.collection.duplicates.picture_files import HeldFile, PictureFiles
from crossbits.features.opencv import cv2
from crossbits.features.pictures import THUMBNAIL_SIDE, decode_picture

Grey: TypeAlias = NDArray[np.uint8]

_BRIGHTNESS_CELLS, _COLOUR_CELLS = 48, 16  # a side; compression keeps far less of the colour
_FINEST_GRID = (_BRIGHTNESS_CELLS, _BRIGHTNESS_CELLS)
_OUTLINE_CELLS, _MOST_OUTLINE_GAP = 16, 16
_SKETCHES_HELD, _ORIGINALS_HELD = 8_192, 32

_TILES = 16  # a side
_COMPARED_SIDE = 2_048  # at which a page's small print can be read
_EDGE_ALLOWANCE = 0.15  # of the contrast nearby, since resizing and compression err most at edges
_LEAST_PAPER, _LEAST_STROKES = 0.6, 0.002  # shares of a thumbnail
# Without its original, only a file's name tells whether it may have further frames.
_OFTEN_FRAMES, _SELDOM_FRAMES = (
    (".gif", ".apng", ".tif", ".tiff"),
    (".png", ".webp", ".avif", ".heic", ".heif"),
)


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
MOST_THUMBNAIL_DETAIL_GAP = DetailGap(spot=14, prominence=2.2)


class _Sketch(NamedTuple):
    outline: Grey
    brightness: Grey
    colour: NDArray[np.uint8]
    contrast: float
    saturation: float


class Thumbnails:
    """Compares pictures by their thumbnails, keeping the latest ones decoded."""

    def __init__(self, thumbnails: Sequence[bytes]) -> None:
        self._sketch = lru_cache(_SKETCHES_HELD)(lambda picture, cells: _sketch(thumbnails[picture], cells))
        self._outlines = np.zeros((len(thumbnails), _OUTLINE_CELLS**2), np.uint8)
        self._is_read, self._is_there = np.zeros((2, len(thumbnails)), np.bool_)

    def outlines(self, pictures: NDArray[np.int64]) -> tuple[Grey, NDArray[np.bool_]]:
        """Return each picture's coarse outline, decoded only once, and whether it has one."""
        for picture in np.unique(pictures[~self._is_read[pictures]]).tolist():
            sketch = self._sketch(picture, _FINEST_GRID)
            self._is_read[picture], self._is_there[picture] = True, sketch is not None
            self._outlines[picture] = 0 if sketch is None else sketch.outline.ravel()
        return self._outlines[pictures], self._is_there[pictures]

    def may_match(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Rule out most pairs by their outlines."""
        (one, has_one), (other, has_other) = self.outlines(first), self.outlines(second)
        gaps = (np.maximum(one, other) - np.minimum(one, other)).max(axis=1)
        return (gaps <= _MOST_OUTLINE_GAP) | ~has_one | ~has_other

    def gap(self, first: int, second: int) -> PixelGap | None:
        """Return how two pictures differ, or None if either has no thumbnail."""
        one, other = self._sketch(first, _FINEST_GRID), self._sketch(second, _FINEST_GRID)
        if one is None or other is None:
            return None
        if one.brightness.shape != other.brightness.shape:  # a tiny copy has less detail to compare
            cells = tuple(map(min, one.brightness.shape, other.brightness.shape))
            one, other = self._sketch(first, cells), self._sketch(second, cells)
            assert one and other
        brightness = one.brightness.astype(np.float32) - other.brightness
        return PixelGap(
            float(np.abs(brightness).max()),
            float(np.abs(one.colour.astype(np.int16) - other.colour).max()),
            float(brightness.std()) / max(one.contrast, other.contrast, 1),
            abs(one.saturation - other.saturation) / (max(one.saturation, other.saturation) + 1),
        )


class CloseLook:
    """Compares pictures whose thumbnails agree, pixel by pixel."""

    def __init__(self, thumbnails: Sequence[bytes], files: PictureFiles) -> None:
        self._thumbnails, self._files = thumbnails, files
        self._original = lru_cache(_ORIGINALS_HELD)(_grey)

    def n_pixels(self, picture: int) -> int:
        """Return the size of a picture's original, or 0."""
        original = self._files.best(picture).original
        return original.width * original.height if original else 0

    def agrees(self, first: int, second: int) -> bool:
        """Return whether nothing tells two pictures apart, and nothing is unseen that well might."""
        one, other = self._files.best(first), self._files.best(second)
        if self._may_have_more_frames(one) or self._may_have_more_frames(other):
            return False
        if one.original and other.original:
            moments = zip(one.original.taken, other.original.taken, strict=True)
            if any(own and theirs and own != theirs for own, theirs in moments):
                return False
            try:
                return within(
                    detail_gap(self._original(one.path), self._original(other.path)), MOST_DETAIL_GAP
                )
            except (ValueError, OSError):  # it has changed this moment
                return False
        greys = [_grey(self._thumbnails[picture]) for picture in (first, second)]
        if any(map(_is_a_page, greys)):
            # One changed digit can leave a thumbnail as it was, so only a change of format is believed.
            one_format = one.path.suffix.lower() == other.path.suffix.lower() != ""
            return not one_format and self._thumbnails[first] == self._thumbnails[second]
        return within(detail_gap(*greys), MOST_THUMBNAIL_DETAIL_GAP)

    def _may_have_more_frames(self, file: HeldFile) -> bool:
        if file.original:
            return file.original.has_more_frames
        if (suffix := file.path.suffix.lower()) in _SELDOM_FRAMES:
            # Files that differ though their first frames are the very same may well differ in later ones.
            return self._n_pictures_with[hash(self._thumbnails[file.picture])] > 1
        return suffix in _OFTEN_FRAMES

    @cached_property
    def _n_pictures_with(self) -> Counter[int]:
        return Counter(map(hash, self._thumbnails))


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


def _is_a_page(thumbnail: Grey) -> bool:
    """Return whether a thumbnail shows thin strokes on a plain ground, as words too small to read do."""
    if max(thumbnail.shape) < THUMBNAIL_SIDE:  # it was not shrunk, so it hides nothing
        return False
    paper = np.abs(thumbnail - np.median(thumbnail)) <= 8
    strokes = cv2.absdiff(thumbnail, cv2.medianBlur(thumbnail, 5)) > 16
    return bool(paper.mean() >= _LEAST_PAPER and strokes.mean() >= _LEAST_STROKES)


def _grey(file: Path | bytes) -> Grey:
    return np.asarray(decode_picture(file, _COMPARED_SIDE).convert("L"))


def _sketch(thumbnail: bytes, most_cells: tuple[int, int]) -> _Sketch | None:
    """Return a thumbnail on a grid of at most (rows, columns) cells, each two pixels wide or more."""
    if not thumbnail:
        return None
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
