"""Co-Regularized Hashing (Zhen and Yeung, NIPS 2012).

For sampled pairs k = (i, j) with weights w_k and gaps d_k = x_i p - y_j q, a bit minimises

    mean of max(0, 1 - |x_i p|) + mean of max(0, 1 - |y_j q|) + ridge (|p|^2 + |q|^2) / 2
      + pair_weight (the sum of w_k d_k^2 over similar pairs + the sum of w_k t(d_k) over the others)

where t, the smoothly clipped inverted square, falls from its peak at 0 to nothing at 1. AdaBoost then
reweights the pairs.

A reconstruction: only the outline was checked against the paper. L-BFGS takes the place of its
concave-convex procedure, and similar and dissimilar pairs are drawn in like numbers.

>>> CRH(n_bits=24, random_state=0).fit([images, texts], labels).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize

from crossbits.hashing.base import Callback, Count, NonNegative, Positive, Views
from crossbits.hashing.baselines.linear import LinearHasher, split_by_view, top_singular_pair, unit_views
from crossbits.hashing.baselines.sampling import Pairs, labelled_items, observe_pairs
from crossbits.utils.arrays import Matrix

_KNEE = 1 / 3.7  # where t turns from concave to convex


@dataclass(eq=False, repr=False, kw_only=True)
class CRH(LinearHasher):
    """Boosted linear hashing of two views, with a margin around each bit's boundary.

    Each labelled item is in about `pairs_per_item` similar pairs and as many dissimilar ones. `ridge` is in
    units of a view's mean variance. `max_iter` limits each bit's solver. `objective_` is AdaBoost's
    exponential loss.
    """

    reconstructed = True
    training_seconds = 15.0
    summary = "Baseline: boosted bits that keep a margin in each view. Needs labels."
    bit_by_bit = True
    needs_labels = True
    _only_two_views = True

    pair_weight: Positive = 10.0
    ridge: NonNegative = 0.3
    pairs_per_item: Count = 30
    max_iter: Count = 20

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        views, members = labelled_items(views, labels)
        pairs = observe_pairs(members, self.pairs_per_item, rng)
        principal = unit_views(views)
        # The solver works on whitened coordinates, where it needs far fewer steps.
        gains = [np.sqrt(len(members)) * view.whitener(self.ridge) for view in principal]
        left, right = (view.points * gain for view, gain in zip(principal, gains, strict=True))
        ridges = [view.penalty(self.ridge) / len(members) for view in principal]
        penalties = np.concatenate([ridge * gain**2 for ridge, gain in zip(ridges, gains, strict=True)])

        weights = pairs.balanced_weights()
        directions = np.empty((len(penalties), self.n_bits))
        loss = 1.0
        for bit in range(self.n_bits):
            problem = BitProblem(left, right, pairs, self.pair_weight * weights, penalties)
            directions[:, bit] = problem.solve(self.max_iter, rng)
            u, v = problem.projections(directions[:, bit])
            loss *= pairs.boost(weights, (u > 0)[pairs.rows] == (v > 0)[pairs.columns])
            self._report_step(loss, callback)
        self._set_maps(principal, split_by_view(np.concatenate(gains)[:, None] * directions, principal))
        return self


@dataclass(frozen=True)
class BitProblem:
    """One bit's objective, as a function of p and q joined."""

    left: Matrix
    right: Matrix
    pairs: Pairs
    weights: Matrix  # one per pair
    penalties: Matrix  # one per entry of p and q

    def projections(self, joined: Matrix) -> tuple[Matrix, Matrix]:
        """Return Xp and Yq."""
        return self.left @ joined[: self.left.shape[1]], self.right @ joined[self.left.shape[1] :]

    def solve(self, max_iter: int, rng: np.random.Generator) -> Matrix:
        """Return p and q, starting from the top singular pair of the pairs' weighted cross-covariance."""
        covariance = self.pairs.cross_covariance(self.left, self.right, self.weights)
        start = np.concatenate(top_singular_pair(covariance, rng))
        options = {"maxiter": max_iter}
        return minimize(self.loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x

    def loss_and_gradient(self, joined: Matrix) -> tuple[float, Matrix]:
        """Return the objective and a subgradient."""
        u, v = self.projections(joined)
        gaps = u[self.pairs.rows] - v[self.pairs.columns]
        apart, slopes = clipped_inverted_square(gaps)
        similar = self.pairs.signs > 0
        loss = self.weights @ np.where(similar, gaps**2, apart) + self.penalties @ joined**2 / 2
        pulls = self.weights * np.where(similar, 2 * gaps, slopes)
        gradients = []
        for points, values, by_item in (
            (self.left, u, np.bincount(self.pairs.rows, pulls, len(u))),
            (self.right, v, -np.bincount(self.pairs.columns, pulls, len(v))),
        ):
            shortfalls = np.maximum(1 - np.abs(values), 0)
            loss += shortfalls.mean()
            gradients.append((by_item - np.sign(values) * (shortfalls > 0) / len(values)) @ points)
        return float(loss), np.concatenate(gradients) + self.penalties * joined


def clipped_inverted_square(gaps: Matrix) -> tuple[Matrix, Matrix]:
    """Return t and its derivative."""
    sizes = np.abs(gaps)
    near, room, bend = sizes <= _KNEE, np.maximum(1 - sizes, 0), _KNEE / (1 - _KNEE)
    values = np.where(near, _KNEE - gaps**2, bend * room**2) / 2
    return values, -np.where(near, gaps, np.copysign(bend * room, gaps))
