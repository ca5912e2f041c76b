"""Find near copies among a collection's pictures: codes propose pairs, and features and pixels confirm them.

`python -m benchmarks.duplicates --validation` shows how far copies and other photos lie from each limit.
"""

import io
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crossbits.collection.items import BATCH, PICTURES, FeatureRows, HashedCorpus, batches
from crossbits.hashing.base import Hasher, pack_signs
from crossbits.hashing.common.additive import AdditiveHash
from crossbits.utils.arrays import Codes, Matrix, unit_rows
from crossbits.utils.progress import Progress

LEAST_RADIUS = 3 / 16  # of the bits
LEAST_COSINE = 0.5  # where pixels decide; low, since compression moves SigLIP's features far
LEAST_COSINE_ALONE = 0.95  # where there are none
# Some models give any two pictures a high cosine, so a copy must also be far nearer than is usual.
_MOST_OF_USUAL_GAP = 0.15

# The radius grows until it proposes this many pairs, so a small collection has every pair compared.
_AFFORDABLE_PAIRS, _AFFORDABLE_PAIRS_A_PICTURE = 500_000, 100
_LEAST_BITS, _RANDOM_BITS = 64, 128
_COLLAPSED_SHARE = 0.01  # of all pairs, within the least radius
_SAMPLED_PAIRS, _SAMPLED_PICTURES = 1 << 18, 512

_BRIGHTNESS_CELLS, _COLOUR_CELLS = 48, 16  # a side; compression keeps far less of the colour
_FINEST_GRID = (_BRIGHTNESS_CELLS, _BRIGHTNESS_CELLS)
_OUTLINE_CELLS, _MOST_OUTLINE_GAP = 8, 10
_SKETCHES_HELD = 8_192
_COMPARING = "Comparing pictures"


class PixelGap(NamedTuple):
    """How two thumbnails differ. The worst cell counts, since a shared background would dilute a mean."""

    brightness: float  # in the worst cell, in levels of 255
    colour: float  # likewise
    pattern: float  # the spread of the brightness gaps over the pictures' own, which tells faint ones apart


MOST_PIXEL_GAP = PixelGap(brightness=26, colour=16, pattern=0.2)


class _Sketch(NamedTuple):
    outline: NDArray[np.uint8]
    brightness: NDArray[np.uint8]
    colour: NDArray[np.uint8]
    contrast: float


class Thumbnails:
    """Compares pictures by their thumbnails, keeping the latest ones decoded."""

    def __init__(self, thumbnails: Sequence[bytes]) -> None:
        self._sketch = lru_cache(_SKETCHES_HELD)(lambda picture, cells: _sketch(thumbnails[picture], cells))
        self._outlines = np.zeros((len(thumbnails), _OUTLINE_CELLS**2), np.int16)
        self._is_read, self._is_missing = np.zeros((2, len(thumbnails)), np.bool_)

    def may_match(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Rule out most pairs by a coarse outline, for which each picture is decoded only once."""
        pictures = np.concatenate([first, second])
        for picture in np.unique(pictures[~self._is_read[pictures]]).tolist():
            sketch = self._sketch(picture, _FINEST_GRID)
            self._is_read[picture], self._is_missing[picture] = True, sketch is None
            self._outlines[picture] = 0 if sketch is None else sketch.outline.ravel()
        gaps = np.abs(self._outlines[first] - self._outlines[second]).max(axis=1)
        return (gaps <= _MOST_OUTLINE_GAP) | self._is_missing[first] | self._is_missing[second]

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
        )


def find_duplicates(hashed: HashedCorpus, progress: Progress) -> list[list[int]]:
    """Return groups of two or more distinct pictures, by number, each rising."""
    if len(hashed.corpus.thumbnails) < 2:
        return []
    codes = picture_codes(hashed, progress)
    return confirmed_groups(hashed, codes, search_radius(codes, len(codes)), progress)


def picture_codes(hashed: HashedCorpus, progress: Progress) -> Codes:
    """Return a code for each distinct picture. The stored ones will not do, as they may mix in a caption."""
    features = hashed.corpus.picture_features
    if hashed.model.n_bits >= _LEAST_BITS:
        codes = _encoded(features, partial(_steady_codes, hashed.model), progress)
        if _shares_within(codes)[least_radius(codes)] <= max(_COLLAPSED_SHARE, _affordable_share(len(codes))):
            return codes
    # Short or collapsed codes would propose a good part of all pairs. Random hyperplanes need no training.
    mean = _some_rows(features).mean(axis=0)
    planes = np.random.default_rng(0).standard_normal((len(mean), _RANDOM_BITS), np.float32)
    return _encoded(features, lambda rows: pack_signs((unit_rows(rows) - mean) @ planes), progress)


def _steady_codes(model: Hasher, pictures: Matrix) -> Codes:
    function = getattr(model, "hash_functions_", [None])[PICTURES]
    if isinstance(function, AdditiveHash):
        return pack_signs(function.unflipped(pictures))
    return model.encode(pictures, PICTURES)


def least_radius(codes: Codes) -> int:
    """Return the radius that is searched however many pictures there are."""
    return round(LEAST_RADIUS * 8 * codes.shape[1])


def search_radius(codes: Codes, n_pictures: int) -> int:
    """Return the largest radius at which so many codes like these propose few enough pairs to confirm."""
    n_affordable = np.count_nonzero(_shares_within(codes) <= _affordable_share(n_pictures))
    return max(least_radius(codes), int(n_affordable) - 1)


def confirmed_groups(hashed: HashedCorpus, codes: Codes, radius: int, progress: Progress) -> list[list[int]]:
    """Return the groups that the confirmed pairs within `radius` link."""
    from crossbits.index.multi_index import pairs_within  # numba is a slow import

    features, thumbnails = hashed.corpus.picture_features, Thumbnails(hashed.corpus.thumbnails)
    least_alone, groups = _least_cosine_alone(features), _Groups(len(codes))

    def is_copy(first: int, second: int, cosine: float) -> bool:
        gap = thumbnails.gap(first, second)
        if gap is None:
            return cosine >= least_alone
        return all(found <= most for found, most in zip(gap, MOST_PIXEL_GAP, strict=True))

    for pairs in pairs_within(codes, radius):
        for start in range(0, len(pairs.first) or 1, BATCH):
            progress(_COMPARING, int(pairs.done * (len(codes) - 1)), len(codes))
            first, second = pairs.first[start : start + BATCH], pairs.second[start : start + BATCH]
            # Pairs already linked are skipped, or k copies of one picture would take k * k comparisons.
            undecided = (groups.of[first] != groups.of[second]) & thumbnails.may_match(first, second)
            first, second = first[undecided], second[undecided]
            cosines = _cosines(features, first, second)
            for place in np.flatnonzero(cosines >= LEAST_COSINE):
                one, other = int(first[place]), int(second[place])
                if groups.of[one] != groups.of[other] and is_copy(one, other, cosines[place]):
                    groups.join(one, other)
    progress(_COMPARING, len(codes), len(codes))
    return sorted(sorted(members) for members in groups.members.values())


class _Groups:
    """Disjoint sets, in which `of` names each picture's set at once."""

    def __init__(self, n_pictures: int) -> None:
        self.of = np.arange(n_pictures)
        self.members: dict[int, list[int]] = {}  # of the sets with two or more

    def join(self, one: int, other: int) -> None:
        names = self.of[[one, other]].tolist()
        smaller, larger = sorted((self.members.pop(name, [name]) for name in names), key=len)
        self.of[smaller] = larger[0]
        larger += smaller
        self.members[larger[0]] = larger


def _encoded(features: FeatureRows, encode: Callable[[Matrix], Codes], progress: Progress) -> Codes:
    parts = []
    for batch in batches(features.shape[0]):
        parts.append(encode(features[batch].astype(np.float32)))
        progress("Encoding the pictures", int(batch[-1]) + 1, features.shape[0])
    return np.concatenate(parts)


def _shares_within(codes: Codes) -> Matrix:
    """Return about what share of all pairs lies within each radius."""
    from crossbits.index.multi_index import sampled_differences

    differences = sampled_differences(codes, min(_SAMPLED_PAIRS, len(codes) ** 2))
    distances = np.bitwise_count(differences).sum(axis=1, dtype=np.intp)
    return np.bincount(distances, minlength=8 * codes.shape[1] + 1).cumsum() / len(distances)


def _affordable_share(n_pictures: int) -> float:
    n_pairs = n_pictures * (n_pictures - 1) / 2
    return max(_AFFORDABLE_PAIRS, _AFFORDABLE_PAIRS_A_PICTURE * n_pictures) / n_pairs


def _some_rows(features: FeatureRows) -> Matrix:
    n_rows = min(features.shape[0], _SAMPLED_PICTURES)
    return unit_rows(features[np.arange(n_rows) * features.shape[0] // n_rows])


def _least_cosine_alone(features: FeatureRows) -> float:
    rows = _some_rows(features)
    # A high quantile, so that it is a gap between different pictures even if most are copies.
    usual_gap = float(np.quantile(1 - rows @ rows.T, 0.9))
    rounding = 1e-5  # equal vectors are copies even if there are no others
    return max(LEAST_COSINE_ALONE, 1 - _MOST_OF_USUAL_GAP * usual_gap - rounding)


def _cosines(features: FeatureRows, first: NDArray[np.int64], second: NDArray[np.int64]) -> Matrix:
    if not len(first):
        return np.zeros(0)
    pictures, places = np.unique(np.concatenate([first, second]), return_inverse=True)
    rows = unit_rows(features[pictures])
    return np.vecdot(rows[places[: len(first)]], rows[places[len(first) :]])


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
    return _Sketch(outline, brightness, colour, float(brightness.std()))
