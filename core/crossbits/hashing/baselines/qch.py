"""Quantized Correlation Hashing (Wu, Yang, Zheng, Wang and Wang, IJCAI 2015).

With S the cross-view similarity, D its row sums and W = [Wx; Wy] orthonormal, it minimises

    |Bx - X Wx|^2 + |By - Y Wy|^2
      + correlation_weight (shrinkage (tr(Wx'X'DX Wx) + tr(Wy'Y'DY Wy)) - 2 tr(Wx'X'SY Wy))

over W and the +-1 codes Bx and By.

A reconstruction: the objective was not checked against the paper, and W is found by majorisation, which
never raises it, in place of the paper's descent along Cayley transforms.

>>> QCH(n_bits=32, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import Callback, Count, Flag, NonNegative, Positive, Views
from crossbits.hashing.baselines.linear import LinearHasher, agreeing, fill_bits, split_by_view, unit_views
from crossbits.hashing.common.algebra import polar, signs
from crossbits.hashing.common.labels import optional_labels
from crossbits.utils.arrays import Matrix

_STEPS_PER_ROUND = 10


@dataclass(eq=False, repr=False, kw_only=True)
class QCH(LinearHasher):
    """Linear hashing of two views that weighs their correlation against the loss in taking signs.

    S is the identity, plus the number of shared labels if `use_labels` is set, scaled to a mean row sum of 1.
    Bits on which the views come out opposed, and those past W's width, are random mixtures of the rest.
    `objective_` is per item.
    """

    reconstructed = True
    training_seconds = 12.0
    summary = "Baseline: correlated projections that lose little to the sign."
    _only_two_views = True

    correlation_weight: Positive = 30.0
    shrinkage: NonNegative = 0.75
    use_labels: Flag = False
    max_iter: Count = 50

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        members = optional_labels(labels, len(views[0]), self.use_labels)
        principal = unit_views(views)
        left, right = (view.points for view in principal)
        cost = quadratic_cost(left, right, members.astype(float), self.correlation_weight, self.shrinkage)
        # Under W'W = I this shift changes the cost by a constant, and it makes the cost concave.
        pull = np.linalg.eigvalsh(cost)[-1] * np.eye(len(cost)) - cost

        def quantised(stacked: Matrix) -> Matrix:
            """Return [X'Bx; Y'By] for the best codes."""
            parts = zip((left, right), split_by_view(stacked, principal), strict=True)
            return np.vstack([points.T @ signs(points @ part) for points, part in parts])

        stacked = polar(rng.standard_normal((len(cost), min(self.n_bits, len(cost)))))
        target = quantised(stacked)
        for _ in range(self.max_iter):
            for _ in range(_STEPS_PER_ROUND):
                stacked = polar(pull @ stacked + target)
            target = quantised(stacked)
            loss = np.vdot(stacked, cost @ stacked - 2 * target) / len(left) + 2 * stacked.shape[1]
            self._report_step(loss, callback)
        first, second = split_by_view(stacked, principal)
        directions = fill_bits(stacked[:, agreeing([left @ first, right @ second])], self.n_bits, rng)
        self._set_maps(principal, split_by_view(directions, principal))
        return self


def quadratic_cost(left: Matrix, right: Matrix, labels: Matrix, weight: float, shrinkage: float) -> Matrix:
    """Return the M for which the objective's quadratic part is tr(W'MW), without forming S."""
    degrees = 1 + labels @ labels.sum(axis=0)
    weight /= degrees.mean()
    across = -weight * (left.T @ right + (left.T @ labels) @ (labels.T @ right))
    first, second = ((points.T * (1 + weight * shrinkage * degrees)) @ points for points in (left, right))
    return np.block([[first, across], [across.T, second]])
