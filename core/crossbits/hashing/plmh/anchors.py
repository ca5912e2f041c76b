"""PLMH's local coding (Section 2.1): anchors, each item's weights on them, and the hash function of Eq. 4."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.common.algebra import squared_distances
from crossbits.hashing.common.blocks import row_blocks
from crossbits.hashing.common.pca import column_factors, scaling_for
from crossbits.utils.arrays import Matrix
from crossbits.utils.serialise import storable

_MOST_CLUSTERED = 2_000
_CLUSTERING_ROUNDS = 10
_NEAREST_DISTANCE = 1e-6
_SAME_POINT = 2e-3  # what single precision leaves of a zero distance


@storable
@dataclass(frozen=True)
class LocalCoder:
    """Puts one view's features on a common scale and weights each item's nearest anchors."""

    mean: Matrix
    scale: Matrix
    anchors: Matrix
    n_nearest: int

    def scaled(self, features: Matrix) -> Matrix:
        """Return the features in the space where distances and projections are taken."""
        return (features - self.mean) * self.scale

    def weights(self, points: Matrix) -> Matrix:
        """Return gamma, (n, n_anchors): inverse distances to the nearest anchors, with row sums of 1."""
        distances = np.sqrt(squared_distances(points, self.anchors.astype(np.float64)))
        distances = np.maximum(distances, _NEAREST_DISTANCE)
        # Rounded, so that anchors equally far away are chosen alike however the rows are batched.
        nearest = np.argsort(distances.astype(np.float32), axis=1, kind="stable")[:, : self.n_nearest]
        inverse = 1 / np.take_along_axis(distances, nearest, axis=1)
        weights = np.zeros_like(distances)
        np.put_along_axis(weights, nearest, inverse / inverse.sum(axis=1, keepdims=True), axis=1)
        return weights


@storable
@dataclass(frozen=True)
class LocalHash:
    """One view's hash functions: an affine map per anchor, blended by the item's weights (Eq. 4)."""

    coder: LocalCoder
    slopes: Matrix  # (n_anchors, n_features, n_bits)
    intercepts: Matrix  # (n_anchors, n_bits)

    def __call__(self, features: Matrix) -> Matrix:
        """Return the real values, (n, n_bits), whose signs are the codes."""
        values = np.empty((len(features), self.intercepts.shape[1]))
        for rows in row_blocks(len(features)):
            points = self.coder.scaled(features[rows])
            weights = self.coder.weights(points)
            chunk = weights @ self.intercepts
            for anchor in np.flatnonzero(weights.any(axis=0)):
                near = np.flatnonzero(weights[:, anchor])
                chunk[near] += weights[near, anchor, None] * (points[near] @ self.slopes[anchor])
            values[rows] = chunk
        return values


def fit_coder(
    features: Matrix, n_anchors: int, n_nearest: int, rng: np.random.Generator
) -> tuple[LocalCoder, Matrix, NDArray[np.intp]]:
    """Return one view's coder, its scaled training items (mean square length 1), and the anchors' rows."""
    # Measured from the first item, so that a constant feature is centred to exactly 0.
    points = features - features[0]
    offset = points.mean(axis=0)
    points -= offset
    variances = np.einsum("ij,ij->j", points, points) / len(points)
    scale = column_factors(variances, scaling_for(variances))
    points *= scale
    rows = k_median(points, n_anchors, rng)
    anchors = points[rows].astype(np.float32)
    return LocalCoder(features[0] + offset, scale, anchors, min(n_nearest, len(rows))), points, rows


def k_median(points: Matrix, k: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return the rows of up to k distinct items that locally minimise the summed distance to the nearest."""
    pool = rng.permutation(len(points))[: max(_MOST_CLUSTERED, k)]
    sample = points[pool].astype(np.float32)
    distances = np.sqrt(squared_distances(sample, sample))
    medians = _k_means_plus_plus(distances, k, rng)
    for _ in range(_CLUSTERING_ROUNDS):
        cluster = distances[medians].argmin(axis=0)
        previous = medians.copy()
        for index in np.unique(cluster):
            members = np.flatnonzero(cluster == index)
            medians[index] = members[distances[np.ix_(members, members)].sum(axis=1).argmin()]
        if np.array_equal(medians, previous):
            break
    return np.unique(pool[medians])


def _k_means_plus_plus(distances: Matrix, k: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw starting points as k-means++ does, stopping early if every item coincides with one."""
    # scikit-learn's kmeans_plusplus cannot use distances that are already known, and takes 17 times as long.
    chosen, gaps = [0], distances[0].astype(np.float64)
    while len(chosen) < k:
        chances = np.where(gaps > _SAME_POINT, gaps**2, 0)
        if not chances.any():
            break
        chosen.append(rng.choice(len(gaps), p=chances / chances.sum()))
        gaps = np.minimum(gaps, distances[chosen[-1]])
    return np.array(chosen)
