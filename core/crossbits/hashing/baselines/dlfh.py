"""DLFH: discrete latent factor hashing (Jiang and Li, IEEE TIP 2019), with linear hash functions.

With S_ij = 1 where items share a label and 0 elsewhere, and T = sharpness UV' / n_bits, it minimises

    the mean over i, j of log(1 + exp(T_ij)) - S_ij T_ij

over the two views' +-1 codes U and V. Features play no part in that. Each round draws a few items, and lowers
a quadratic bound on their pairs' loss one bit at a time. A view's hash function is a ridge regression onto
its codes.

The updates are those of the authors' code. Departures: the authors search U with texts and V with images,
whereas `codes_` is one code per item, V; features are scaled first; and the defaults are tuned. The authors'
are sharpness=8, n_sampled=n_bits, max_iter=30 and next to no ridge.

>>> DLFH(n_bits=32, random_state=0).fit([images, texts], labels).codes_
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from crossbits.hashing.base import Callback, Count, NonNegative, Positive, Views
from crossbits.hashing.baselines.kernels import DiscreteHasher
from crossbits.hashing.baselines.linear import principal_views
from crossbits.hashing.common.algebra import signs
from crossbits.utils.arrays import Matrix


@dataclass(eq=False, repr=False, kw_only=True)
class DLFH(DiscreteHasher):
    """Codes of two views under which the label similarity is most likely.

    A round pairs every item with `n_sampled` random ones, and `objective_` is the loss on those pairs, so it
    can rise. `ridge` is added to each view's covariance, in units of its mean variance.
    """

    summary = "Baseline: discrete codes that make shared labels likely, then linear regression. Needs labels."
    _only_two_views = True

    sharpness: Positive = 6.0
    n_sampled: Count = 32
    ridge: NonNegative = 0.3
    max_iter: Count = 60

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        training, members = self._labelled_items(views, labels)
        n_sampled = min(self.n_sampled, len(members))
        self._check_memory(len(members), 4 * n_sampled, f"n_sampled={self.n_sampled:,}", "lower n_sampled")
        principal = principal_views(training)
        scale = self.sharpness / self.n_bits
        first, second = signs(rng.standard_normal((2, len(members), self.n_bits)))
        for _ in range(self.max_iter):
            sampled = rng.permutation(len(members))[:n_sampled]
            similar = (members @ members[sampled].T > 0).astype(np.float64)
            first = update_codes(first, second[sampled], similar, scale)
            second = update_codes(second, first[sampled], similar, scale)
            logits = scale * second @ first[sampled].T
            self._report_step(float(np.mean(np.logaddexp(0, logits) - similar * logits)), callback)
        parts = zip(principal, (first, second), strict=True)
        self.hash_functions_ = [view.hash_function(view.regress(codes, self.ridge)) for view, codes in parts]
        self._set_codes(views, labels, second)
        return self


def update_codes(codes: Matrix, others: Matrix, similar: Matrix, scale: float) -> Matrix:
    """Return one view's codes after a pass over the bits, given the other view's for the sampled items."""
    codes = codes.copy()
    products = codes @ others.T
    residuals = similar - expit(scale * products)
    inertia = len(others) * scale / 4  # the bound on the loss's curvature
    for bit, column in enumerate(others.T):
        flipped = np.flatnonzero(codes[:, bit] * (residuals @ column) + inertia < 0)
        codes[flipped, bit] *= -1
        products[flipped] += 2 * np.outer(codes[flipped, bit], column)
        residuals[flipped] = similar[flipped] - expit(scale * products[flipped])
    return codes
