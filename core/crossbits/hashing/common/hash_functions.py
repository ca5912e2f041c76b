"""The maps from one view's features to the real values whose signs are its code.

Collections store these classes, so their names and fields are part of the stored format.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # its parts load on first use, and a search uses none

from crossbits.hashing.common.blocks import BLOCK_ROWS
from crossbits.hashing.common.scaling import column_factors
from crossbits.utils.arrays import Matrix
from crossbits.utils.serialise import storable


@storable
@dataclass(frozen=True)
class LinearHash:
    """(x - mean) P, the paper's Eq. 4."""

    mean: Matrix  # (n_features,)
    weights: Matrix  # (n_features, n_bits)

    def __call__(self, features: Matrix) -> Matrix:
        return (features - self.mean) @ self.weights


@storable
@dataclass(frozen=True)
class KernelHash:
    """A weighted sum of Gaussian kernels on landmark items, over the features' signed square roots."""

    mean: Matrix  # (n_features,), of the roots
    factors: Matrix  # (n_features,), which include the kernel's width
    landmarks: Matrix  # (n_landmarks, n_features), float32
    weights: Matrix  # (n_landmarks, n_bits)
    bias: Matrix  # (n_bits,)

    def __call__(self, features: Matrix) -> Matrix:
        values = np.empty((len(features), len(self.bias)))
        for start in range(0, len(features), BLOCK_ROWS):
            points = (_roots(features[start : start + BLOCK_ROWS]) - self.mean) * self.factors
            values[start : start + BLOCK_ROWS] = (
                gaussian_kernel(points, self._centres) @ self.weights + self.bias
            )
        return values

    @cached_property
    def _centres(self) -> Matrix:
        return self.landmarks.astype(np.float64)


@storable
@dataclass(frozen=True)
class SphericalKernelHash:
    """As `KernelHash`, with the centred roots first drawn towards one length.

    Among many features, an item near the mean is otherwise near every other item, whatever their classes.
    """

    mean: Matrix  # (n_features,), of the roots
    factors: Matrix  # (n_features,), which give the training items a mean square length of 1
    radius: float  # which includes the kernel's width
    landmarks: Matrix  # (n_landmarks, n_features), float32
    weights: Matrix  # (n_landmarks, n_values)
    bias: Matrix  # (n_values,)

    def __call__(self, features: Matrix) -> Matrix:
        values = np.empty((len(features), len(self.bias)))
        for start in range(0, len(features), BLOCK_ROWS):
            points = _towards_sphere(
                (_roots(features[start : start + BLOCK_ROWS]) - self.mean) * self.factors
            )
            values[start : start + BLOCK_ROWS] = (
                gaussian_kernel(self.radius * points, self._centres) @ self.weights
            )
        return values + self.bias

    @cached_property
    def _centres(self) -> Matrix:
        return self.landmarks.astype(np.float64)


def fit_kernel_hash(
    features: Matrix, targets: Matrix, landmarks: np.ndarray, ridge: float, width: float
) -> KernelHash:
    """Return the kernel ridge regression of `targets` on `features`, with centres on the rows `landmarks`.

    The kernel is exp(-d / (width * mean d)), for d a squared distance between training items.
    """
    points, mean, factors = kernel_points(features, width)
    return KernelHash(mean, factors, *_kernel_ridge(points, targets, landmarks, ridge))


def kernel_points(features: Matrix, width: float) -> tuple[Matrix, Matrix, Matrix]:
    """Return the training items as `KernelHash` places them, and its mean and factors."""
    roots, mean, factors = _centred_roots(features)
    spread = np.sum((roots * factors) ** 2) / len(roots)
    factors /= np.sqrt(2 * width * spread) or 1
    return roots * factors, mean, factors


def fit_spherical_hash(
    features: Matrix, targets: Matrix, landmarks: np.ndarray, ridge: float, width: float
) -> SphericalKernelHash:
    """Return `fit_kernel_hash`'s regression, with distances taken between points drawn towards a sphere."""
    roots, mean, factors = _centred_roots(features)
    points = _towards_sphere(roots * factors)
    radius = 1 / float(np.sqrt(2 * width * points.var(axis=0).sum()) or 1)
    return SphericalKernelHash(
        mean, factors, radius, *_kernel_ridge(radius * points, targets, landmarks, ridge)
    )


def _centred_roots(features: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Return the centred roots, their mean, and the factors that give them a mean square length of 1."""
    roots = _roots(features)
    mean = roots[0] + (roots - roots[0]).mean(axis=0)
    roots -= mean
    return roots, mean, column_factors(np.mean(roots**2, axis=0), "auto")


def _towards_sphere(points: Matrix) -> Matrix:
    # The constant keeps lengths in order. With few features they say much, as with rings about the mean.
    constant = max(0.25, 64 / points.shape[1] ** 3)
    return points / np.sqrt(np.sum(points**2, axis=1, keepdims=True) + constant)


def _kernel_ridge(
    points: Matrix, targets: Matrix, landmarks: np.ndarray, ridge: float
) -> tuple[Matrix, Matrix, Matrix]:
    """Return the landmarks as stored, their weights, and the bias."""
    stored = points[landmarks].astype(np.float32)
    centres = stored.astype(np.float64)
    bias = targets.mean(axis=0)
    system = gaussian_kernel(centres, centres)
    if len(landmarks) == len(points):
        system.flat[:: len(system) + 1] += ridge + 1e-9
        right_side = targets[landmarks] - bias
    else:
        # Nystrom: every item is fitted, by kernels on the landmarks alone.
        system *= ridge
        right_side = np.zeros((len(landmarks), targets.shape[1]))
        for start in range(0, len(points), BLOCK_ROWS):
            kernel = gaussian_kernel(points[start : start + BLOCK_ROWS], centres)
            system += kernel.T @ kernel
            right_side += kernel.T @ (targets[start : start + BLOCK_ROWS] - bias)
        system.flat[:: len(system) + 1] += 1e-13 * np.trace(system)
    factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    weights = np.ascontiguousarray(scipy.linalg.cho_solve(factor, right_side, check_finite=False))
    return stored, weights, bias


def _roots(features: Matrix) -> Matrix:
    return np.copysign(np.sqrt(np.abs(features, dtype=np.float64)), features)


def gaussian_kernel(points: Matrix, centres: Matrix) -> Matrix:
    """Return exp(-d) for the squared distance d from each point to each centre."""
    from sklearn.metrics.pairwise import rbf_kernel  # a slow import, which linear methods do not need

    return rbf_kernel(points, centres, gamma=1.0)
