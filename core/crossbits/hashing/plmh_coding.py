"""PLMH's local coding (Section 2.1): anchors, each item's weights on them, and the hash function of Eq. 4."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import kmeans_plusplus

from crossbits.arrays import Matrix
from crossbits.frozen import storable

_MOST_CLUSTERED = 2_000
_CLUSTERING_ROUNDS = 10
_WIDEST_FEATURE = 4.0  # times the median feature's spread
_CHUNK = 2_048
_NEAREST_DISTANCE = 1e-6


@storable
@dataclass(frozen=True)
class LocalCoder:
    """Puts one view's features on a common scale and weights each item's nearest anchors."""

    root: bool
    mean: Matrix
    scale: Matrix
    anchors: Matrix
    n_nearest: int

    def scaled(self, features: Matrix) -> Matrix:
        """Return the features in the space where distances and projections are taken."""
        return (_rooted(features, self.root) - self.mean) * self.scale

    def weights(self, points: Matrix) -> Matrix:
        """Return gamma, (n, n_anchors): inverse distances to the nearest anchors, summing to 1 a row."""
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
    """One view's hash functions: an affine map an anchor, blended by the item's weights (Eq. 4)."""

    coder: LocalCoder
    slopes: Matrix  # (n_anchors, n_features, n_bits)
    intercepts: Matrix  # (n_anchors, n_bits)

    def project(self, features: Matrix) -> Matrix:
        """Return the real values, (n, n_bits), whose signs are the codes."""
        values = np.empty((len(features), self.intercepts.shape[1]))
        for start in range(0, len(features), _CHUNK):
            points = self.coder.scaled(features[start : start + _CHUNK])
            weights = self.coder.weights(points)
            chunk = weights @ self.intercepts
            for anchor in np.flatnonzero(weights.any(axis=0)):
                near = np.flatnonzero(weights[:, anchor])
                chunk[near] += weights[near, anchor, None] * (points[near] @ self.slopes[anchor])
            values[start : start + _CHUNK] = chunk
        return values


def fit_coder(
    features: Matrix, n_anchors: int, n_nearest: int, root: bool, rng: np.random.Generator
) -> tuple[LocalCoder, Matrix, NDArray[np.intp]]:
    """Return one view's coder, its scaled training items (mean square length 1), and the anchors' rows."""
    rooted = _rooted(features, root)
    mean, spread = rooted.mean(axis=0), rooted.std(axis=0)
    varies = np.ptp(rooted, axis=0) > 0
    scale = np.zeros_like(spread)
    if varies.any():
        # A feature in far larger units than the rest would otherwise decide every distance alone.
        kept = np.minimum(spread[varies], _WIDEST_FEATURE * np.median(spread[varies]))
        scale[varies] = kept / spread[varies] / np.linalg.norm(kept)
    points = (rooted - mean) * scale
    rows = k_median(points, n_anchors, rng)
    return (
        LocalCoder(root, mean, scale, points[rows].astype(np.float32), min(n_nearest, len(rows))),
        points,
        rows,
    )


def k_median(points: Matrix, k: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return the rows of up to k distinct items that locally minimise the summed distance to the nearest."""
    pool = np.sort(rng.permutation(len(points))[: max(_MOST_CLUSTERED, k)])
    sample = points[pool].astype(np.float32)
    _, medians = kmeans_plusplus(sample, min(k, len(pool)), random_state=int(rng.integers(2**31)))
    medians = np.array(list({sample[row].tobytes(): row for row in medians}.values()))
    for _ in range(_CLUSTERING_ROUNDS):
        cluster = squared_distances(sample, sample[medians]).argmin(axis=1)
        previous = medians.copy()
        for index in np.unique(cluster):
            members = np.flatnonzero(cluster == index)
            inside = sample[members]
            medians[index] = members[np.sqrt(squared_distances(inside, inside)).sum(axis=1).argmin()]
        if np.array_equal(medians, previous):
            break
    return pool[np.unique(medians)]


def squared_distances(left: Matrix, right: Matrix) -> Matrix:
    """Return the squared Euclidean distance from each row of `left` to each row of `right`."""
    squares = left @ right.T
    squares *= -2
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.maximum(squares, 0, out=squares)


def _rooted(features: Matrix, root: bool) -> Matrix:
    return np.copysign(np.sqrt(np.abs(features)), features) if root else features
