"""Hash functions: the maps from one view's features to the real values whose signs are its code.

Collections store these classes, so their names and fields are part of the stored format.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # its parts load on first use, and a search uses none

from crossbits.hashing.common.algebra import signs
from crossbits.hashing.common.blocks import row_blocks
from crossbits.hashing.common.pca import column_factors
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

# For `AdditiveHash`. `python -m benchmarks.tuning.weighted` compares these with other values.
ROUNDS = 4
LENGTH_SHARE = 1.05  # of what plain signs reach on average; less flips more bits, which costs Hamming order
_FITTED_ROWS = 3_000
_ROWS_AT_ONCE = 256  # so that they stay in cache
_FLIPPED_SHARE = 0.01  # of its size, which a flipped bit's projection keeps
_LEAST_GAIN = 1e-9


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
        for rows in row_blocks(len(features)):
            values[rows] = gaussian_kernel(self._points(features[rows]), self._centres) @ self.weights
        values += self.bias
        return values

    def _points(self, features: Matrix) -> Matrix:
        return (_roots(features) - self.mean) * self.factors

    @cached_property
    def _centres(self) -> Matrix:
        return self.landmarks.astype(np.float64)


@storable
@dataclass(frozen=True)
class SphericalKernelHash(KernelHash):
    """As `KernelHash`, with the points first drawn towards one length.

    Among many features, an item near the mean is otherwise near every other item, whatever their classes.
    """

    radius: float  # includes the kernel's width; `factors` only give the items a mean square length of 1

    def _points(self, features: Matrix) -> Matrix:
        return self.radius * _towards_sphere(super()._points(features))


def fit_kernel_hash(
    features: Matrix, targets: Matrix, landmarks: np.ndarray, ridge: float, width: float
) -> KernelHash:
    """Return the kernel ridge regression of `targets` on `features`, with centres on the rows `landmarks`.

    The kernel is exp(-d / (width * mean d)), for d a squared distance between training items.
    """
    points, mean, factors = kernel_points(features, width)
    return KernelHash(mean, factors, *_kernel_ridge(points, targets, landmarks, ridge))


def kernel_points(features: Matrix, width: float) -> tuple[Matrix, Matrix, Matrix]:
    """Return the training items as the kernel's points, and `KernelHash`'s mean and factors."""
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
    landmarks, weights, bias = _kernel_ridge(radius * points, targets, landmarks, ridge)
    return SphericalKernelHash(mean, factors, landmarks, weights, bias, radius)


def _centred_roots(features: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Return the centred roots, their mean, and the factors that give them a mean square length of 1."""
    roots = _roots(features)
    mean = roots[0] + (roots - roots[0]).mean(axis=0)
    roots -= mean
    return roots, mean, column_factors(np.mean(roots**2, axis=0), "auto")


def _towards_sphere(points: Matrix) -> Matrix:
    # The constant keeps lengths in order. With few features a length matters, as for rings about the mean.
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
        for rows in row_blocks(len(points)):
            kernel = gaussian_kernel(points[rows], centres)
            system += kernel.T @ kernel
            right_side += kernel.T @ (targets[rows] - bias)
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


@storable
@dataclass(frozen=True)
class AdditiveHash:
    """The projections vD' of a view's point v, with a few bits flipped to suit a weighted search.

    For v of unit length, a code b of +1 and -1 stands for bD, where D has one direction per bit. A weighted
    search scores it by (qD') b = q . bD for a query q. Plain signs leave two errors: directions that overlap
    are counted twice, and v . bD differs from item to item, so that some lose to their neighbours even for
    the query q = v. Flipping the least sure bits lowers |c v - bD|^2 + stress (c - v . bD)^2, with one
    length c for all items. A flipped bit's projection is next to zero, with the bit's sign.
    """

    embedding: LinearHash  # features to points
    directions: Matrix  # D, (n_bits, n_components)
    length: float  # c
    stress: float

    def __call__(self, features: Matrix) -> Matrix:
        values = self.unflipped(features)
        bits = _best_bits(values, self._overlaps, self.length, self.stress)
        return np.where(bits * values < 0, -_FLIPPED_SHARE * values, values)

    def unflipped(self, features: Matrix) -> Matrix:
        """Return vD' itself, whose signs change less from an item to a near copy of it."""
        return unit_rows(self.embedding(features)) @ self.directions.T

    @cached_property
    def _overlaps(self) -> Matrix:
        return _overlaps(self.directions)


def fit_directions(points: Matrix, rotation: Matrix, rng: np.random.Generator) -> tuple[Matrix, float]:
    """Return D and c for points of unit length, starting from a rotation, (n_components, n_bits)."""
    n_bits = rotation.shape[1]
    directions = rotation.T * np.abs(points @ rotation).mean()
    for _ in range(ROUNDS):
        # Mixtures stand for unseen items. Without them, D fits the codes of the training items alone.
        first, second, third = points[rng.integers(len(points), size=(3, _FITTED_ROWS))]
        mixed = unit_rows(first + (second + rng.choice((-1, 1), (_FITTED_ROWS, 1)) * third) / 2)
        bits = _best_bits(mixed @ directions.T, _overlaps(directions), 1.0, 0.0)
        directions = scipy.linalg.solve(bits.T @ bits + np.eye(n_bits), bits.T @ mixed, assume_a="pos")
    return directions, LENGTH_SHARE * float(np.abs(mixed @ directions.T).sum(axis=1).mean())


def _overlaps(directions: Matrix) -> Matrix:
    overlaps = directions @ directions.T
    np.fill_diagonal(overlaps, 0)
    return overlaps


def _best_bits(values: Matrix, overlaps: Matrix, length: float, stress: float) -> Matrix:
    """Return each row's bits as +1 or -1: its signs, and then the best single flip until none helps."""
    best = signs(values)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(values)))
        own, bits = values[rows], best[rows]
        shortfall = length - np.sum(bits * own, axis=1, keepdims=True)
        fields = (length + stress * shortfall) * own - bits @ overlaps
        own_terms = stress * own**2
        while len(rows):
            costs = bits * fields + own_terms  # a quarter of what flipping each bit adds to the error
            places, flipped = np.arange(len(rows)), costs.argmin(axis=1)
            helps = costs[places, flipped] < -_LEAST_GAIN
            old = (bits[places, flipped] * helps)[:, None]
            fields += 2 * old * (overlaps[flipped] + stress * own[places, flipped, None] * own)
            bits[places, flipped] -= 2 * old[:, 0]
            if 2 * np.count_nonzero(helps) <= len(rows):  # copying costs as much as a step
                best[rows] = bits
                state = rows, own, bits, fields, own_terms
                rows, own, bits, fields, own_terms = (part[helps] for part in state)
    return best
