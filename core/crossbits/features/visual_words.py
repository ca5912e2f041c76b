"""A picture as a bag of visual words, with an optional colour histogram."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from crossbits.features.pictures import cv2
from crossbits.features.sift import Descriptors, at_working_size, dense_sift, keypoint_sift, root_normalise
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable
from crossbits.utils.validation import check_choice

_MAX_DESCRIPTORS = 40_000
_COLOUR_BINS = (12, 3, 3)  # hue, saturation, value


@storable
@dataclass(frozen=True)
class SiftSettings:
    """How picture features are extracted. A collection keeps the settings that it was built with."""

    sampling: str = "both"
    n_words: int = 256
    colour_weight: float = 1.0
    side: int = 160
    cells: tuple[int, ...] = (6, 10)

    def __post_init__(self) -> None:
        check_choice("The SIFT sampling", self.sampling, ("both", "dense", "keypoint"))
        if not 2 <= self.n_words <= 4096:
            raise ValueError(f"The number of visual words must be from 2 to 4096, got {self.n_words}.")


class PictureDescriptors(NamedTuple):
    patches: list[Descriptors]  # one set a sampling: keypoints, then the dense grid
    colours: Matrix


def extract_descriptors(picture: Image.Image, settings: SiftSettings) -> PictureDescriptors:
    pixels = at_working_size(picture, settings.side)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    patches = []
    if settings.sampling != "dense":
        patches.append(keypoint_sift(grey))
    if settings.sampling != "keypoint":
        values, places = zip(*(dense_sift(grey, cell) for cell in settings.cells), strict=True)
        patches.append(Descriptors(np.vstack(values), np.vstack(places)))
    if not any(len(kind.values) for kind in patches):
        raise ValueError("The picture has no keypoints: it is blank or too small to show any shape.")
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
    counts = cv2.calcHist([hsv], [0, 1, 2], None, list(_COLOUR_BINS), [0, 180, 0, 256, 0, 256])
    return PictureDescriptors(patches, root_normalise(counts.ravel()))


@storable
@dataclass(frozen=True, eq=False)
class VisualWords:
    """Learned vocabularies, (n_words, 128), one for each sampling."""

    settings: SiftSettings
    vocabularies: list[Matrix]
    # Only after `pooled`: the vocabularies that it started from, and the word that each of theirs has joined.
    finer: "VisualWords | None" = None
    joined: list[np.ndarray] | None = None

    @classmethod
    def learn(cls, pictures: Sequence[PictureDescriptors], settings: SiftSettings, seed: int) -> Self:
        n_samplings = 2 if settings.sampling == "both" else 1
        samplings = ([picture.patches[i].values for picture in pictures] for i in range(n_samplings))
        return cls(settings, [_k_means(values, settings.n_words, seed) for values in samplings])

    @property
    def n_words(self) -> int:
        return sum(map(len, self.vocabularies))

    def nearest_words(self, picture: PictureDescriptors) -> list[np.ndarray]:
        """Return the word of each descriptor, for each sampling."""
        if self.finer and self.joined:
            return list(map(np.take, self.joined, self.finer.nearest_words(picture)))
        vocabularies = (words.astype(np.float32) for words in self.vocabularies)
        # The nearest word w to x has the largest x.w - w.w / 2.
        return [
            (patches.values @ np.ascontiguousarray(words.T) - (words**2).sum(axis=1) / 2).argmax(axis=1)
            for patches, words in zip(picture.patches, vocabularies, strict=True)
        ]

    def histogram(self, picture: PictureDescriptors) -> Matrix:
        """Return the picture's feature vector, of unit length: word counts, then colours."""
        samplings = zip(self.nearest_words(picture), self.vocabularies, strict=True)
        counts = [np.bincount(nearest, minlength=len(words)) for nearest, words in samplings]
        return self._weighted(counts, picture.colours)

    def pooled(self, n_words: int, histograms: Matrix) -> tuple["VisualWords", Matrix]:
        """Return it with similar words joined until `n_words` are left, and its histograms made to match.

        The grid's words are kept first, and the keypoints' only when more are asked for. Each vocabulary
        refines every smaller one.
        """
        ends = np.cumsum([len(words) for words in self.vocabularies])
        *roots, rest = np.split(histograms.astype(np.float32), ends, axis=1)
        finer, sizes, n_grid = self, [n_words], len(self.vocabularies[-1])
        if len(roots) == 2 and n_words > n_grid:
            sizes = [n_words - n_grid, n_grid]
        elif len(roots) == 2:
            finer = VisualWords(replace(self.settings, sampling="dense"), self.vocabularies[1:])
            del roots[0]
        joined, centres, counts = [], [], []
        for words, size, root_counts in zip(finer.vocabularies, sizes, roots, strict=True):
            joined.append(groups := _join_similar(words, size))
            members = np.eye(groups.max() + 1, dtype=np.float32)[groups]
            centres.append((members / members.sum(axis=0)).T @ words)
            counts.append(root_counts**2 @ members)
        pooled = VisualWords(replace(finer.settings, n_words=max(sizes)), centres, finer, joined)
        return pooled, pooled._weighted(counts, unit_rows(rest[:, : math.prod(_COLOUR_BINS)]))

    def _weighted(self, counts: Sequence[np.ndarray], colours: Matrix) -> Matrix:
        parts = [root_normalise(part) for part in counts]
        if len(parts) == 2:
            parts[0] *= 0.5  # a few dozen keypoints are far noisier than hundreds of grid patches
        if self.settings.colour_weight:
            parts.append(self.settings.colour_weight * colours)
        joined = np.concatenate(parts, axis=-1)
        return joined / np.linalg.norm(joined) if joined.ndim == 1 else unit_rows(joined)


def _join_similar(words: Matrix, n_groups: int) -> np.ndarray:
    """Return the group of each word, by Ward's clustering."""
    from scipy.cluster.hierarchy import cut_tree, linkage

    if n_groups >= len(words):
        return np.arange(len(words))
    return cut_tree(linkage(words.astype(np.float64), "ward"), n_groups).ravel()


def _k_means(descriptors: list[Matrix], n_words: int, seed: int) -> Matrix:
    from sklearn.cluster import KMeans

    values = np.vstack([np.zeros((0, 128), np.float32), *descriptors])
    chosen = np.random.default_rng(seed).permutation(len(values))[:_MAX_DESCRIPTORS]
    values = np.unique(values[chosen], axis=0)
    if len(values) <= n_words:
        return np.vstack([values, np.zeros((1, 128))])[:n_words].astype(np.float16)
    means = KMeans(n_words, init="random", n_init=1, max_iter=15, random_state=seed).fit(values)
    return means.cluster_centers_.astype(np.float16)
