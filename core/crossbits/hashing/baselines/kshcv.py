"""Kernel-based Supervised Hashing for Cross-View search (Zhou, Ding, Guo, Liu and Dong, ICME 2014).

Boosting lowers the sum over pairs of exp(e_ij Hamming(x_i, y_j)), where e_ij is +1 for a shared label and -1
otherwise. With s_i an item's median distance to the others in a view, a pair's affinity is

    W_ij = e_ij times the sum over both views of exp(-|x_i - x_j|^2 / (s_i s_j))

A bit is the top singular pair of Kx'(W * O)Ky, for kernel features K and pair weights O. The pairs that it
gets right then have their weight multiplied by exp(-alpha).

The paper's Eq. 13 applies O outside the kernel product, where the shapes disagree; its place here is a
reconstruction. Departures: K is centred and whitened, without which the scores are near chance; the
kernel, whose width the paper does not give, is SCMFH's; and the defaults are tuned. The paper's alpha is 0.2.

>>> KSHCV(n_bits=32, random_state=0).fit([images, texts], labels).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import BuiltInHasher, Callback, NonNegative, Positive, Views
from crossbits.hashing.baselines.kernels import KernelFeatures
from crossbits.hashing.baselines.linear import top_singular_pair, unit_views
from crossbits.hashing.baselines.sampling import labelled_items, sample_items
from crossbits.hashing.common.algebra import squared_distances
from crossbits.utils.arrays import Matrix


@dataclass(eq=False, repr=False, kw_only=True)
class KSHCV(BuiltInHasher):
    """Boosted kernel hashing of two views, over every pair of training items.

    The kernel is exp(-d / (kernel_width * mean d)), for d a squared distance, to `n_landmarks` random items.
    `ridge` limits the whitening, in units of K's mean variance. Training uses a random `max_items` of the
    labelled items. `objective_` is the pairs' mean weight, exp(-alpha * bits right), after each bit.
    """

    title = "KSH-CV"
    reconstructed = True
    training_seconds = 3.0
    summary = "Baseline: boosted kernel bits, over all pairs of items. Needs labels."
    bit_by_bit = True
    needs_labels = True
    _only_two_views = True

    alpha: NonNegative = 0.1
    ridge: NonNegative = 0.01
    n_landmarks: int = 300
    kernel_width: Positive = 0.5
    max_items: int = 3_000

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        views, members = labelled_items(views, labels)
        chosen = sample_items(self.title, len(members), self.max_items, rng)
        views, classes = [rows[chosen] for rows in views], members[chosen].astype(np.float32)
        similar = classes @ classes.T > 0
        # Single precision halves the time of the n-by-n products, which are most of a fit.
        affinities = sum(local_affinities(view.points.astype(np.float32)) for view in unit_views(views))
        affinities = np.where(similar, affinities, -affinities)
        kernels = [KernelFeatures(rows, self.n_landmarks, self.kernel_width, rng) for rows in views]
        whiteners = [kernel.whitener(self.ridge) for kernel in kernels]
        whitened = (kernel.values @ whitener for kernel, whitener in zip(kernels, whiteners, strict=True))
        left, right = (values.astype(np.float32) for values in whitened)

        pair_weights = np.ones_like(affinities)
        relief = np.float32(np.expm1(-self.alpha))
        directions = np.empty((2, left.shape[1], self.n_bits))
        loss = 1.0
        for bit in range(self.n_bits):
            coupling = left.T @ (affinities * pair_weights) @ right
            p, q = directions[:, :, bit] = top_singular_pair(coupling.astype(np.float64), rng)
            correct = np.equal.outer(left @ p > 0, right @ q > 0) == similar
            pair_weights *= 1 + relief * correct
            mean_weight = float(pair_weights.mean())
            pair_weights /= mean_weight or 1
            loss *= mean_weight
            self._report_step(loss, callback)
        parts = zip(kernels, whiteners, directions, strict=True)
        self.hash_functions_ = [kernel.hash_function(whitener @ part) for kernel, whitener, part in parts]
        return self


def local_affinities(points: Matrix) -> Matrix:
    """Return exp(-|x_i - x_j|^2 / (s_i s_j)), for s_i the median distance from item i."""
    distances = squared_distances(points, points)
    scales = np.sqrt(np.maximum(np.median(distances, axis=1), 1e-6))  # most items may be copies of one
    return np.exp(-distances / np.outer(scales, scales))
