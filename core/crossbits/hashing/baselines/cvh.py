"""Cross-View Hashing (Kumar and Udupa, IJCAI 2011), as Eqs. 1 and 2 of the CMFH paper give it.

Minimises the sum of S_ij |x_i W_s - x_j W_t|^2 over items i, j and views s <= t, with uncorrelated bits.
That is one generalised eigenproblem; when only an item's own views are similar, it is CCA.

>>> CVH(n_bits=16).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import Callback, Flag, NonNegative, Views
from crossbits.hashing.baselines import linear
from crossbits.hashing.common.blocks import consecutive_slices
from crossbits.hashing.common.labels import optional_labels
from crossbits.utils.arrays import Matrix


@dataclass(eq=False, repr=False, kw_only=True)
class CVH(linear.LinearHasher):
    """Linear spectral hashing across any number of views.

    S is the identity, plus the cosine of the items' label vectors if `use_labels` is set. `ridge` is added
    to each view's covariance, in units of its mean variance. `skip_opposed` drops the
    eigenvectors on which the views disagree.
    """

    summary = "Baseline: spectral hashing across views, one eigenvector per bit."

    ridge: NonNegative = 0.3
    use_labels: Flag = False
    skip_opposed: Flag = True

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        members = optional_labels(labels, len(views[0]), self.use_labels)
        unit_labels = members / np.sqrt(np.maximum(members.sum(axis=1, keepdims=True), 1))
        principal = linear.principal_views(views)

        whiteners = np.concatenate([view.whitener(self.ridge) for view in principal])
        # A view of rank r has only r uncorrelated projections.
        count = min(self.n_bits, *(view.points.shape[1] for view in principal))
        vectors = np.linalg.eigh(_whitened_cost(principal, unit_labels, self.ridge))[1][:, :count]
        directions = whiteners[:, None] * vectors * linear.leading_signs(vectors)
        if self.skip_opposed:
            parts = zip(principal, linear.split_by_view(directions, principal), strict=True)
            directions = directions[:, linear.agreeing([view.points @ part for view, part in parts])]
        directions = linear.fill_bits(directions, self.n_bits, rng)
        self._set_maps(principal, linear.split_by_view(directions, principal))
        return self


def _whitened_cost(views: list[linear.PrincipalView], unit_labels: Matrix, ridge: float) -> Matrix:
    """Return Eq. 2's quadratic form on whitened coordinates, for S = I + LL' and its row sums D."""
    stacked = np.hstack([view.points * view.whitener(ridge) for view in views])
    by_class = unit_labels.T @ stacked
    cost = -(stacked.T @ stacked + by_class.T @ by_class)
    degrees = 1 + unit_labels @ unit_labels.sum(axis=0)
    for view, span in zip(views, consecutive_slices([view.points.shape[1] for view in views]), strict=True):
        # A view meets itself once, giving 2 (D - S), and each other view once, giving D.
        cost[span, span] *= 2
        cost[span, span] += (len(views) + 1) * (stacked[:, span].T * degrees) @ stacked[:, span]
        # The ridge costs what features of pure noise would; otherwise faint directions would come free.
        noise = (len(views) + 1) * degrees.mean() - 2 * (1 + np.sum(unit_labels**2) / len(degrees))
        cost[span, span] += np.diag(noise * view.penalty(ridge) * view.whitener(ridge) ** 2)
    return cost
