"""Cross-View Hashing (Kumar and Udupa, IJCAI 2011), as Eqs. 1 and 2 of the CMFH paper give it.

Minimises the sum of S_ij |x_i W_s - x_j W_t|^2 over items i, j and views s <= t, with uncorrelated bits.
That is one generalised eigenproblem; when only an item's own views are similar, it is CCA.

>>> CVH(n_bits=16).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from crossbits.hashing.base import Record
from crossbits.hashing.baselines.linear import (
    LinearHasher,
    View,
    agreeing,
    fill_bits,
    leading_signs,
    principal_views,
)
from crossbits.hashing.common.labels import optional_labels
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_choice, check_real


@dataclass(eq=False, repr=False)
class CVH(LinearHasher):
    """Linear spectral hashing across any number of views.

    S is the identity, plus the cosine of the items' label vectors if `use_labels` is set. `ridge` is added
    to each view's covariance, in units of its mean variance. `skip_opposed` drops the
    eigenvectors on which the views disagree.
    """

    summary = "Baseline: spectral hashing across views, one eigenvector a bit."

    n_bits: int = 32
    _: KW_ONLY
    ridge: float = 0.3
    use_labels: bool = False
    skip_opposed: bool = True
    random_state: int | None = None

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        check_real("ridge", self.ridge)
        check_choice("skip_opposed", self.skip_opposed, (True, False))
        members = optional_labels(labels, len(views[0]), self.use_labels)
        unit_labels = members / np.sqrt(np.maximum(members.sum(axis=1, keepdims=True), 1))
        principal = principal_views(views)

        ranks = [view.points.shape[1] for view in principal]
        whiteners = np.concatenate([view.whitener(self.ridge) for view in principal])
        # A view of rank r has only r uncorrelated projections.
        count = min(self.n_bits, *ranks)
        vectors = np.linalg.eigh(_whitened_cost(principal, unit_labels, self.ridge))[1][:, :count]
        directions = whiteners[:, None] * vectors * leading_signs(vectors)
        ends = np.cumsum(ranks)[:-1]
        if self.skip_opposed:
            parts = zip(principal, np.split(directions, ends), strict=True)
            directions = directions[:, agreeing([view.points @ part for view, part in parts])]
        directions = fill_bits(directions, self.n_bits, rng)
        self._keep(principal, np.split(directions, ends))


def _whitened_cost(views: list[View], unit_labels: Matrix, ridge: float) -> Matrix:
    """Return Eq. 2's quadratic form on whitened coordinates, for S = I + LL' and its row sums D."""
    stacked = np.hstack([view.points * view.whitener(ridge) for view in views])
    by_class = unit_labels.T @ stacked
    cost = -(stacked.T @ stacked + by_class.T @ by_class)
    degrees = 1 + unit_labels @ unit_labels.sum(axis=0)
    start = 0
    for view in views:
        span = slice(start, start := start + view.points.shape[1])
        # A view meets itself once, giving 2 (D - S), and each other view once, giving D.
        cost[span, span] *= 2
        cost[span, span] += (len(views) + 1) * (stacked[:, span].T * degrees) @ stacked[:, span]
        # The ridge costs what features of pure noise would; otherwise faint directions would come free.
        noise = (len(views) + 1) * degrees.mean() - 2 * (1 + np.sum(unit_labels**2) / len(degrees))
        cost[span, span] += np.diag(noise * view.penalty(ridge) * view.whitener(ridge) ** 2)
    return cost
