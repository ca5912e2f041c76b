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

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import scipy.optimize

from crossbits.hashing.base import Record
from crossbits.hashing.baselines.linear import LinearHasher, top_singular_pair, unit_views
from crossbits.hashing.baselines.sampling import Pairs, labelled_items, observe_pairs
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_count, check_real

_KNEE = 1 / 3.7  # where t turns from concave to convex


@dataclass(eq=False, repr=False)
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

    n_bits: int = 32
    _: KW_ONLY
    pair_weight: float = 10.0
    ridge: float = 0.3
    pairs_per_item: int = 30
    max_iter: int = 20
    random_state: int | None = None

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        check_real("pair_weight", self.pair_weight, positive=True)
        check_real("ridge", self.ridge)
        check_count("max_iter", self.max_iter)
        views, members = labelled_items(views, labels)
        pairs = observe_pairs(members, self.pairs_per_item, rng)
        principal = unit_views(views)
        # The solver works on whitened coordinates, where it needs far fewer steps.
        gains = [np.sqrt(len(members)) * view.whitener(self.ridge) for view in principal]
        left, right = (view.points * gain for view, gain in zip(principal, gains, strict=True))
        penalties = np.concatenate(
            [view.penalty(self.ridge) / len(members) * g**2 for view, g in zip(principal, gains, strict=True)]
        )

        weights = pairs.balanced_weights()
        directions = np.empty((len(penalties), self.n_bits))
        loss = 1.0
        for bit in range(self.n_bits):
            problem = BitProblem(left, right, pairs, self.pair_weight * weights, penalties)
            directions[:, bit] = scipy.optimize.minimize(
                problem.loss_and_gradient,
                problem.start(rng),
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": self.max_iter},
            ).x
            u, v = problem.projections(directions[:, bit])
            loss *= pairs.boost(weights, (u > 0)[pairs.rows] == (v > 0)[pairs.columns])
            record(loss)
        self._keep(principal, np.split(np.concatenate(gains)[:, None] * directions, [left.shape[1]]))


@dataclass(frozen=True)
class BitProblem:
    """One bit's objective, as a function of p and q joined."""

    left: Matrix
    right: Matrix
    pairs: Pairs
    weights: Matrix  # one a pair
    penalties: Matrix  # one an entry of p and q

    def projections(self, joined: Matrix) -> tuple[Matrix, Matrix]:
        """Return Xp and Yq."""
        return self.left @ joined[: self.left.shape[1]], self.right @ joined[self.left.shape[1] :]

    def start(self, rng: np.random.Generator) -> Matrix:
        """Return the top singular pair of the pairs' signed, weighted cross-covariance."""
        covariance = self.pairs.cross_covariance(self.left, self.right, self.weights)
        return np.concatenate(top_singular_pair(covariance, rng))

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
