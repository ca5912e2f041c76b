"""Centred Gaussian kernel values to landmark items, for methods that are linear in those features.

The kernel is `KernelHash`'s, so a linear map of these features is stored as one.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from crossbits.hashing.common.hash_functions import KernelHash, gaussian_kernel, kernel_points
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_count, check_real, check_size

MOST_LANDMARKS = 10_000  # K'K is then 0.8 GB


@dataclass(frozen=True)
class KernelFeatures:
    """One view's training items as K, and what a `KernelHash` needs to give a new item its row of K."""

    values: Matrix  # K, (n, n_landmarks), each column with mean 0
    offsets: Matrix  # (n_landmarks,), the means taken away
    mean: Matrix
    factors: Matrix
    landmarks: Matrix

    def hash_function(self, weights: Matrix, thresholds: Matrix | float = 0.0) -> KernelHash:
        """Return the function that maps the training items to K @ weights - thresholds."""
        bias = -self.offsets @ weights - thresholds
        return KernelHash(self.mean, self.factors, self.landmarks, np.ascontiguousarray(weights), bias)

    def cholesky(self, penalty: float) -> Matrix:
        """Return the lower triangular C for which CC' = K'K + penalty I."""
        gram = self.values.T @ self.values
        gram.flat[:: len(gram) + 1] += penalty + 1e-12 * (np.trace(gram) or 1)  # K is near singular
        return scipy.linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)

    def whitener(self, ridge: float, cost: Matrix | float = 0.0) -> Matrix:
        """Return a T with T'(K'K + cost + penalty I)T = I; the penalty is `ridge` mean variances."""
        gram = self.values.T @ self.values
        gram.flat[:: len(gram) + 1] += (ridge + 1e-9) * (np.trace(gram) / len(gram) or 1)
        lower = scipy.linalg.cholesky(gram + cost, lower=True, check_finite=False)
        return scipy.linalg.solve_triangular(lower, np.eye(len(gram)), lower=True, check_finite=False).T

    def regress(self, cholesky: Matrix, targets: Matrix) -> Matrix:
        """Return the ridge regression of `targets` on K, given `cholesky(penalty)`."""
        return scipy.linalg.cho_solve((cholesky, True), self.values.T @ targets, check_finite=False)


def kernel_features(rows: Matrix, n_landmarks: int, width: float, rng: np.random.Generator) -> KernelFeatures:
    """Return exp(-d / (width * mean d)) to random rows, for d a squared distance between signed roots."""
    check_count("n_landmarks", n_landmarks, most=MOST_LANDMARKS)
    check_real("kernel_width", width, positive=True)
    chosen = np.sort(rng.permutation(len(rows))[:n_landmarks])
    remedy = "lower n_landmarks, or train on fewer items"
    check_size("The kernel values of {:,} items to {:,} landmarks", (len(rows), len(chosen)), 8, remedy)
    points, mean, factors = kernel_points(rows, width)
    landmarks = points[chosen].astype(np.float32)
    values = gaussian_kernel(points, landmarks.astype(np.float64))
    offsets = values.mean(axis=0)
    values -= offsets
    return KernelFeatures(values, offsets, mean, factors, landmarks)
