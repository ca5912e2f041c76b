"""Spectral Multimodal Hashing (Zhen, Gao, Yeung, Zha and Li, IEEE Trans. Cybernetics 2016), with labels.

With K a view's centred kernel features and Lap the Laplacian of the graph of shared labels, a direction
maximises p'Kx'Ky q subject to

    p'(Kx'Kx + label_weight Kx' Lap Kx + ridge I) p = 1, and the same for q

and later directions are uncorrelated with earlier ones. One singular value decomposition gives them all.

A reconstruction: the objective was not checked against the paper. Bits are cut at their medians, where the
paper searches for thresholds, and those past `n_components` are random mixtures of the directions.

>>> SMH(n_bits=32, random_state=0).fit([images, texts], labels).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import BuiltInHasher, Callback, Count, NonNegative, Positive, Views
from crossbits.hashing.baselines.kernels import KernelFeatures
from crossbits.hashing.baselines.linear import fill_bits, leading_signs, medians, spreads
from crossbits.hashing.baselines.sampling import labelled_items
from crossbits.utils.arrays import Matrix


@dataclass(eq=False, repr=False, kw_only=True)
class SMH(BuiltInHasher):
    """Kernel CCA of two views, in which a direction is penalised for varying within a class.

    The kernel is exp(-d / (kernel_width * mean d)), for d a squared distance, to `n_landmarks` random items.
    `ridge` is in units of K's mean variance. `n_components` limits the directions; the default is as many
    as there are labels. Unlabelled items are left out.
    """

    reconstructed = True
    summary = "Baseline: kernel CCA that keeps each class together. Needs labels."
    needs_labels = True
    _only_two_views = True

    label_weight: NonNegative = 10.0
    ridge: NonNegative = 0.1
    n_components: Count | None = None
    n_landmarks: int = 500
    kernel_width: Positive = 0.5

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        views, members = labelled_items(views, labels)
        kernels = [KernelFeatures(rows, self.n_landmarks, self.kernel_width, rng) for rows in views]
        first, second = (
            kernel.whitener(self.ridge, self.label_weight * label_scatter(kernel.values, members))
            for kernel in kernels
        )
        lefts, _, rights = np.linalg.svd(first.T @ (kernels[0].values.T @ kernels[1].values) @ second)
        count = min(self.n_bits, self.n_components or members.shape[1])
        canonical = np.vstack([first @ lefts[:, :count], second @ rights[:count].T])
        directions = fill_bits(canonical * leading_signs(canonical), self.n_bits, rng)
        functions = []
        for kernel, part in zip(kernels, np.split(directions, 2), strict=True):
            values = kernel.values @ part
            spread = spreads(values)
            functions.append(kernel.hash_function(part / spread, medians(values) / spread))
        self.hash_functions_ = functions
        return self


def label_scatter(values: Matrix, members: Any) -> Matrix:
    """Return K'(D - S)K over the mean of D, for S = LL' and its row sums D, without forming S."""
    labels = members.astype(np.float64)
    degrees, by_class = labels @ labels.sum(axis=0), labels.T @ values
    return ((values.T * degrees) @ values - by_class.T @ by_class) / degrees.mean()
