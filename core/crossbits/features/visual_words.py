"""A picture as a bag of visual words, with an optional colour histogram."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from crossbits.features.pictures import cv2
from crossbits.features.sift import Descriptors, at_working_size, dense_sift, keypoint_sift, root_normalise
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

SAMPLINGS = ("both", "dense", "keypoint")
_MOST_DESCRIPTORS = 40_000
_COLOUR_BINS = (12, 3, 3)  # hue, saturation, value


@storable
@dataclass(frozen=True)
class SiftSettings:
    """How pictures are described. A collection keeps the settings that it was built with."""

    sampling: str = "both"
    n_words: int = 256
    colour_weight: float = 1.0
    side: int = 160
    cells: tuple[int, ...] = (6, 10)

    def __post_init__(self) -> None:
        if self.sampling not in SAMPLINGS:
            raise ValueError(
                f"The SIFT sampling must be one of {', '.join(SAMPLINGS)}, got {self.sampling!r}."
            )
        if not 2 <= self.n_words <= 4096:
            raise ValueError(f"The number of visual words must be from 2 to 4096, got {self.n_words}.")


@dataclass(frozen=True)
class PictureDescriptors:
    """All that is measured in one picture before there is a vocabulary."""

    patches: list[Descriptors]  # one set a sampling: keypoints, then the dense grid
    colours: Matrix


def extract_descriptors(picture: Image.Image, settings: SiftSettings) -> PictureDescriptors:
    """Return a picture's SIFT descriptors and colour histogram."""
    pixels = at_working_size(picture, settings.side)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    patches = []
    if settings.sampling != "dense":
        patches.append(keypoint_sift(grey))
    if settings.sampling != "keypoint":
        scales = [dense_sift(grey, cell) for cell in settings.cells]
        patches.append(
            Descriptors(np.vstack([s.values for s in scales]), np.vstack([s.places for s in scales]))
        )
    if not any(len(found.values) for found in patches):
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
    # Where each word stands for several of a finer vocabulary: that one, and the word that each has joined.
    finer: "VisualWords | None" = None
    joined: list[np.ndarray] | None = None

    @classmethod
    def learn(
        cls, descriptions: Sequence[PictureDescriptors], settings: SiftSettings, seed: int
    ) -> "VisualWords":
        """Cluster the descriptors of some pictures by k-means."""
        stacked = [
            np.vstack([np.zeros((0, 128), np.float32), *(found.patches[i].values for found in descriptions)])
            for i in range(2 if settings.sampling == "both" else 1)
        ]
        return cls(settings, [_cluster(values, settings.n_words, seed) for values in stacked])

    @property
    def n_words(self) -> int:
        """The number of words in all its vocabularies."""
        return sum(map(len, self.vocabularies))

    def pooled(self, n_words: int, histograms: Matrix) -> tuple["VisualWords", Matrix]:
        """Return it with similar words joined until `n_words` are left, and its histograms made to match.

        The grid's words are kept first, and the keypoints' only when more are asked for. Each vocabulary
        refines every smaller one.
        """
        ends = np.cumsum([len(words) for words in self.vocabularies])
        *roots, rest = np.split(histograms.astype(np.float32), ends, axis=1)
        finer, sizes = self, [n_words]
        if len(roots) == 2 and n_words > len(self.vocabularies[1]):
            sizes = [n_words - len(self.vocabularies[1]), len(self.vocabularies[1])]
        elif len(roots) == 2:
            finer, roots = (
                VisualWords(replace(self.settings, sampling="dense"), self.vocabularies[1:]),
                roots[1:],
            )
        joined = [_join_similar(*pair) for pair in zip(finer.vocabularies, sizes, strict=True)]
        members = [np.eye(words.max() + 1, dtype=np.float32)[words] for words in joined]
        centres = [
            (own / own.sum(axis=0)).T @ words for own, words in zip(members, finer.vocabularies, strict=True)
        ]
        pooled = VisualWords(replace(finer.settings, n_words=max(sizes)), centres, finer, joined)
        counts = [part**2 @ own for part, own in zip(roots, members, strict=True)]
        return pooled, pooled._weighted(counts, unit_rows(rest[:, : math.prod(_COLOUR_BINS)]))

    def nearest_words(self, description: PictureDescriptors) -> list[np.ndarray]:
        """Return the word of each descriptor, for each sampling."""
        if self.finer and self.joined:
            nearest = self.finer.nearest_words(description)
            return [joined[words] for joined, words in zip(self.joined, nearest, strict=True)]
        return [
            (found.values @ words - half_norms).argmax(axis=1)
            for found, (words, half_norms) in zip(description.patches, self._lookup, strict=True)
        ]

    def histogram(self, description: PictureDescriptors) -> Matrix:
        """Return the picture's feature vector, of unit length: word counts, then colours."""
        counts = [
            np.bincount(words, minlength=len(vocabulary))
            for words, vocabulary in zip(self.nearest_words(description), self.vocabularies, strict=True)
        ]
        return self._weighted(counts, description.colours)

    def _weighted(self, counts: Sequence[np.ndarray], colours: Matrix) -> Matrix:
        parts = [root_normalise(part) for part in counts]
        if len(parts) == 2:
            # A few dozen keypoints make a far noisier histogram than hundreds of grid patches.
            parts[0] *= 0.5
        if self.settings.colour_weight:
            parts.append(self.settings.colour_weight * colours)
        joined = np.concatenate(parts, axis=-1)
        return joined / np.linalg.norm(joined) if joined.ndim == 1 else unit_rows(joined)

    @cached_property
    def _lookup(self) -> list[tuple[Matrix, Matrix]]:
        wide = [words.astype(np.float32) for words in self.vocabularies]
        return [(np.ascontiguousarray(words.T), (words**2).sum(axis=1) / 2) for words in wide]


def _join_similar(words: Matrix, n_left: int) -> np.ndarray:
    """Return the group of each word when Ward's clustering has `n_left` of them."""
    from scipy.cluster.hierarchy import cut_tree, linkage

    if n_left >= len(words):
        return np.arange(len(words))
    return cut_tree(linkage(words.astype(np.float64), "ward"), n_left).ravel()


def _cluster(values: Matrix, n_words: int, seed: int) -> Matrix:
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(seed)
    values = np.unique(values[rng.permutation(len(values))[:_MOST_DESCRIPTORS]], axis=0)
    if len(values) <= n_words:
        return np.vstack([values, np.zeros((1, 128))])[:n_words].astype(np.float16)
    means = KMeans(n_words, init="random", n_init=1, max_iter=15, random_state=seed).fit(values)
    return means.cluster_centers_.astype(np.float16)
