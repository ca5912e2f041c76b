"""Whether two files hold one picture. Thumbnails rule most pairs out, and the originals decide.

In doubt a pair is no copy: a missed one costs some disk, and a false one a photo.
`python -m benchmarks.search.duplicates --validation` shows how far copies and others lie from each limit.
"""

import io
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crossbits.collection.duplicates.picture_files import Original, PictureFiles
from crossbits.features.opencv import cv2
from crossbits.features.pictures import decode_picture

Grey: TypeAlias = NDArray[np.uint8]

_BRIGHTNESS_CELLS, _COLOUR_CELLS = 48, 16  # a side; compression keeps far less of the colour
_FINEST_GRID = (_BRIGHTNESS_CELLS, _BRIGHTNESS_CELLS)
_OUTLINE_CELLS, _MOST_OUTLINE_GAP = 16, 16
_SKETCHES_HELD, _ORIGINALS_HELD = 8_192, 32

_TILES = 16  # a side
_COMPARED_SIDE = 2_048  # at which a page's small print can be read
_EDGE_ALLOWANCE = 0.15  # of the contrast nearby, since resizing and compression err most at edges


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
