"""A picture as Fisher vectors of its SIFT and colour patches, shortened by PCA.

A bag of words counts the patches nearest to each word. A Fisher vector also says how they differ from it, in
mean and in spread, with a mixture of Gaussians for the vocabulary. Each patch's place is joined to its
descriptor, which does the work of a spatial grid without multiplying the length.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy
from PIL import Image

from crossbits.features.pictures import cv2
from crossbits.features.sift import at_working_size, colour_patches, dense_sift
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

# Stored collections depend on these four.
_SIFT_CELL, _COLOUR_CELL = 4, 5
_CENTRE_SPREAD, _EDGE_WEIGHT = 0.2, 0.25  # a photo's subject tends to be near its middle

_PICTURES_A_VALUE = 4  # with fewer, the principal axes overfit
_EM_STEPS = 15
_MIN_VARIANCE = 0.01  # of all the patches'
# For SIFT and for colours: the Gaussians, the principal axes, and the picture's side in standard deviations.
_SIZES = ((32, 64, 2.0), (64, 24, 1.0))


def fisher_patches(picture: Image.Image, side: int) -> list[Matrix]:
    """Return the SIFT and the colour patches. Each row ends with x and y, from -0.5 to 0.5."""
    pixels = at_working_size(picture, side)
    edges = dense_sift(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), _SIFT_CELL)
    return [
        np.hstack([values, places[:, :2] / pixels.shape[1::-1] - 0.5], dtype=np.float32)
        for values, places in (edges, colour_patches(pixels, _COLOUR_CELL))
    ]


@storable
@dataclass(frozen=True, eq=False)
class PatchMixture:
    """Gaussians with diagonal covariances, over one kind of patch on its principal axes."""

    centre: Matrix  # (n_values,)
    axes: Matrix  # (n_values, n_axes)
    shares: Matrix  # (n_gaussians,)
    means: Matrix  # (n_gaussians, n_axes)
    variances: Matrix  # (n_gaussians, n_axes)

    @classmethod
    def learn(cls, patches: Matrix, sizes: tuple[int, int, float], rng: np.random.Generator) -> Self:
        """Fit the mixture by expectation-maximisation."""
        n_gaussians, n_axes, place_weight = sizes
        spreads, directions = np.linalg.eigh(np.cov(patches[:, :-2].T))
        places = np.eye(2) * place_weight * np.sqrt(max(spreads[-1], 0))
        axes = scipy.linalg.block_diag(directions[:, -n_axes:], places).astype(np.float32)
        points = (patches - (centre := patches.mean(axis=0))) @ axes
        moments, overall = np.hstack([points, points**2]), points.var(axis=0) + 1e-6
        starts = points[rng.permutation(len(points))[:n_gaussians]]
        shares = np.full(len(starts), 1 / len(starts), np.float32)
        mixture = cls(centre, axes, shares, starts, np.tile(overall, (len(starts), 1)))
        for _ in range(_EM_STEPS):
            memberships = mixture._memberships(moments)
            counts = memberships.sum(axis=0) + 1e-3
            means, squares = np.hsplit(memberships.T @ moments / counts[:, None], 2)
            variances = np.maximum(squares - means**2, _MIN_VARIANCE * overall)
            mixture = cls(centre, axes, counts / counts.sum(), means, variances)
        return mixture

    def fisher_vector(self, patches: Matrix) -> Matrix:
        """Return the log-likelihood's gradient in the means and spreads, as signed roots of unit length."""
        points = (patches - self.centre) @ self.axes
        moments = np.hstack([points, points**2])
        weights = _EDGE_WEIGHT + np.exp(-(patches[:, -2:] ** 2).sum(axis=1) / (2 * _CENTRE_SPREAD**2))
        memberships = self._memberships(moments) * weights[:, None]
        counts = memberships.sum(axis=0)[:, None]
        sums, squares = np.hsplit(memberships.T @ moments, 2)
        of_means = (sums - counts * self.means) / np.sqrt(self.variances)
        of_spreads = (squares - 2 * self.means * sums + counts * self.means**2) / self.variances - counts
        gradient = np.hstack([of_means, of_spreads / 2**0.5]) / np.sqrt(self.shares)[:, None]
        # Roots keep a large plain area, such as sky, from dominating the vector.
        return unit_rows((np.sign(gradient) * np.sqrt(np.abs(gradient))).ravel())

    def _memberships(self, moments: Matrix) -> Matrix:
        """Return the share of each point that each Gaussian explains, given the points and their squares."""
        slopes = np.hstack([self.means, np.full_like(self.means, -0.5)]) / np.tile(self.variances, 2)
        offsets = (self.means**2 / self.variances + np.log(self.variances)).sum(axis=1) / 2
        logs = moments @ slopes.T + (np.log(self.shares) - offsets)
        # The floor keeps out subnormal numbers, which are many times slower.
        densities = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -30))
        return densities / densities.sum(axis=1, keepdims=True)


@storable
@dataclass(frozen=True, eq=False)
class FisherVectors:
    """A mixture for each kind of patch and, once it is learned, the PCA of their joined vectors."""

    mixtures: list[PatchMixture]
    mean: Matrix | None = None  # (length,)
    axes: Matrix | None = None  # (length, n_values)

    @classmethod
    def learn(cls, patches: Sequence[list[Matrix]], seed: int) -> Self | None:
        """Learn from some of each picture's patches, or return None if they are too few."""
        kinds = list(zip(map(np.vstack, zip(*patches, strict=True)), _SIZES, strict=True))
        if any(len(rows) < 10 * n_gaussians for rows, (n_gaussians, _, _) in kinds):
            return None
        rng = np.random.default_rng(seed)
        return cls([PatchMixture.learn(rows, sizes, rng) for rows, sizes in kinds])

    @property
    def length(self) -> int:
        """The number of values in a whole vector."""
        return sum(2 * mixture.means.size for mixture in self.mixtures)

    def whole_vector(self, patches: list[Matrix]) -> Matrix:
        return unit_rows(np.concatenate(list(map(PatchMixture.fisher_vector, self.mixtures, patches))))

    def with_axes(self, vectors: Matrix, n_values: int, seed: int) -> Self:
        """Return it with the principal axes of some pictures' whole vectors."""
        from sklearn.utils.extmath import randomized_svd

        mean = vectors.mean(axis=0, dtype=np.float32)
        rank = max(min(n_values, len(vectors) // _PICTURES_A_VALUE), 1)
        axes = randomized_svd(vectors - mean, rank, n_iter=3, random_state=seed)[2]
        return replace(self, mean=mean, axes=np.ascontiguousarray(axes.T, np.float16))

    def shortened(self, vectors: Matrix) -> Matrix:
        assert self.mean is not None
        return (vectors - self.mean) @ self._wide_axes

    @cached_property
    def _wide_axes(self) -> Matrix:
        return np.asarray(self.axes, np.float32)
