"""BATCH: scalable asymmetric discrete cross-modal hashing (Wang et al., IEEE TKDE 2020).

With K a view's centred kernel features, L the labels and G their rows at unit length, it minimises

    |n_bits GG' - BV'|^2 + 0.01 |B - V|^2 + 0.05 sum over views of |K - VU|^2 + 0.9 |L - VU|^2

over +-1 codes B, a basis U for each term, and real V with V'V = nI and V'1 = 0. GG' is never formed. Each
view's hash function is then a ridge regression of B on K.

The updates and weights are those of the authors' code, and the objective is inferred from them. Departures:
the kernel is SCMFH's, on the features' signed square roots; V's random directions are made orthogonal to
the others; and the defaults are tuned. The authors' are ridge=0.01, kernel_width=2, and 500 landmarks for
images and 1,000 for texts.

>>> BATCH(n_bits=32, random_state=0).fit([images, texts], labels).codes_
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import Callback, Count, NonNegative, Positive, Views
from crossbits.hashing.baselines.kernels import DiscreteHasher, KernelFeatures
from crossbits.hashing.common.algebra import misfit, ridge_regression, signs, squares
from crossbits.utils.arrays import Matrix

_QUANTISATION_WEIGHT, _VIEW_WEIGHT, _LABEL_WEIGHT = 0.01, 0.05, 0.9
_BASIS_RIDGE = 0.001


@dataclass(eq=False, repr=False, kw_only=True)
class BATCH(DiscreteHasher):
    """Codes whose products with a real, orthogonal copy of themselves match the label similarity.

    The kernel is exp(-d / (kernel_width * mean d)), for d a squared distance, to `n_landmarks` random items.
    `ridge` is the hash functions' penalty.
    """

    summary = "Baseline: discrete codes that copy the label similarity, then kernel regression. Needs labels."

    ridge: NonNegative = 1.0
    n_landmarks: int = 1000
    kernel_width: Positive = 0.25
    max_iter: Count = 6

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        training, members = self._labelled_items(views, labels)
        kernels = [KernelFeatures(rows, self.n_landmarks, self.kernel_width, rng) for rows in training]
        factorised = [*((_VIEW_WEIGHT, kernel.values) for kernel in kernels), (_LABEL_WEIGHT, members)]
        unit = members / np.linalg.norm(members, axis=1, keepdims=True)

        def pull(other: Matrix) -> Matrix:
            """Return the first two terms' target for B given V, or for V given B."""
            return self.n_bits * unit @ (unit.T @ other) + _QUANTISATION_WEIGHT * other

        codes = signs(rng.standard_normal((len(members), self.n_bits)))
        latent: Matrix = rng.standard_normal(codes.shape)
        for _ in range(self.max_iter):
            terms = [(w, data, ridge_regression(latent, data, _BASIS_RIDGE)) for w, data in factorised]
            latent = balanced_orthogonal(pull(codes) + sum(w * (data @ u.T) for w, data, u in terms), rng)
            codes = signs(pull(latent))

            loss = sum(weight * misfit(data, latent, basis) for weight, data, basis in terms)
            loss += self.n_bits**2 * squares(unit.T @ unit) + squares(codes - latent) * _QUANTISATION_WEIGHT
            products = np.vdot(codes.T @ codes, latent.T @ latent)
            matched = np.vdot(unit.T @ codes, unit.T @ latent)
            self._report_step(loss + float(products - 2 * self.n_bits * matched), callback)
        self.hash_functions_ = [
            kernel.hash_function(kernel.regression(self.ridge)(codes)) for kernel in kernels
        ]
        self._set_codes(views, labels, codes)
        return self


def balanced_orthogonal(target: Matrix, rng: np.random.Generator) -> Matrix:
    """Return the V with V'V = nI and V'1 = 0 that maximises tr(V' target).

    n items leave room for n - 1 such columns; with more bits, V has that rank.
    """
    n_items, n_bits = target.shape
    left, values, right = np.linalg.svd(target - target.mean(axis=0), full_matrices=False)
    rank = min(n_bits, n_items - 1)
    settled = left[:, :rank][:, values[:rank] > 1e-9 * values[0]]
    # The target leaves the other directions free.
    free = rng.standard_normal((n_items, rank - settled.shape[1]))
    basis = np.linalg.qr(np.hstack([np.ones((n_items, 1)), settled, free])).Q
    return np.sqrt(n_items) * np.hstack([settled, basis[:, 1 + settled.shape[1] :]]) @ right[:rank]
