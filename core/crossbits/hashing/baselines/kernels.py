"""What the kernel baselines share: Gaussian features of landmarks, and codes kept for the training items.

The kernel is `KernelHash`'s, so a linear map of these features is stored as one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from crossbits.hashing.base import BuiltInHasher, Views
from crossbits.hashing.baselines.sampling import labelled_items
from crossbits.hashing.common.hash_functions import KernelHash, gaussian_kernel, kernel_points
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.validation import check_count, check_size

MOST_LANDMARKS = 10_000  # K'K is then 0.8 GB


class KernelFeatures:
    """One view's training items as K, `values`: their kernel values to random rows, centred by column.

    The kernel is exp(-d / (width * mean d)), for d a squared distance between signed roots.
    """

    def __init__(self, rows: Matrix, n_landmarks: int, width: float, rng: np.random.Generator) -> None:
        check_count("n_landmarks", n_landmarks, most=MOST_LANDMARKS)
        chosen = np.sort(rng.permutation(len(rows))[:n_landmarks])
        remedy = "lower n_landmarks, or train on fewer items"
        check_size("The kernel values of {:,} items to {:,} landmarks", (len(rows), len(chosen)), 8, remedy)
        points, self._mean, self._factors = kernel_points(rows, width)
        self._landmarks = points[chosen].astype(np.float32)
        self.values = gaussian_kernel(points, self._landmarks.astype(np.float64))
        self._offsets = self.values.mean(axis=0)
        self.values -= self._offsets

    def hash_function(self, weights: Matrix, thresholds: Matrix | float = 0.0) -> KernelHash:
        """Return the function that maps the training items to K @ weights - thresholds."""
        bias = -self._offsets @ weights - thresholds
        return KernelHash(self._mean, self._factors, self._landmarks, np.ascontiguousarray(weights), bias)

    def regression(self, penalty: float) -> Callable[[Matrix], Matrix]:
        """Return the function from targets to their ridge regression on K. It factorises K'K only once."""
        gram = self.values.T @ self.values
        gram.flat[:: len(gram) + 1] += penalty + 1e-12 * (np.trace(gram) or 1)  # K is near singular
        factor = scipy.linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        return lambda targets: scipy.linalg.cho_solve(factor, self.values.T @ targets, check_finite=False)

    def whitener(self, ridge: float, cost: Matrix | float = 0.0) -> Matrix:
        """Return a T with T'(K'K + cost + penalty I)T = I; the penalty is `ridge` mean variances."""
        gram = self.values.T @ self.values
        gram.flat[:: len(gram) + 1] += (ridge + 1e-9) * (np.trace(gram) / len(gram) or 1)
        lower = scipy.linalg.cholesky(gram + cost, lower=True, check_finite=False)
        return scipy.linalg.solve_triangular(lower, np.eye(len(gram)), lower=True, check_finite=False).T


class DiscreteHasher(BuiltInHasher):
    """A supervised method that optimises the codes as +-1 values, for any number of views.

    Unlabelled items are not trained on. Their rows of `codes_` are their joint codes, as a new item's is.
    """

    needs_labels = True
    unified = True
    _most_bits = 8_192  # every iteration works on matrices of bits by bits

    def _labelled_items(self, views: Views, labels: Any) -> tuple[list[Matrix], Matrix]:
        """Return the views and the 0/1 label matrix of the items to train on."""
        training, members = labelled_items(views, labels)
        self._check_memory(len(views[0]), 5 * self.n_bits, f"{self.n_bits:,} bits", "use fewer bits")
        return training, members.astype(np.float64)

    def _set_codes(self, views: Views, labels: Any, learned: Matrix) -> None:
        """Set `codes_`, given the labelled items' codes. `hash_functions_` must be set first."""
        labelled = training_labels(labels, len(views[0])).any(axis=1)
        codes = np.empty((len(views[0]), self.n_bits))
        codes[labelled] = learned
        codes[~labelled] = self.project_joint([rows[~labelled] for rows in views])
        self.codes_ = pack_signs(codes)
