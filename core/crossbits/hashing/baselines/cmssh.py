"""Cross-Modality Similarity-Sensitive Hashing (Bronstein, Bronstein, Michel and Paragios, CVPR 2010).

AdaBoost over similar and dissimilar pairs. A bit is the weak classifier sign(p'x - a) sign(q'y - b): p and q
are the top singular pair of the weighted, signed cross-covariance, and a and b are then searched for.

>>> CMSSH(n_bits=16, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import Callback, Flag, Views
from crossbits.hashing.baselines.linear import LinearHasher, principal_views, top_singular_pair
from crossbits.hashing.baselines.sampling import observe_pairs
from crossbits.hashing.common.labels import optional_labels
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_count

_PAIRS_PER_ITEM = 10
_THRESHOLDS = 31


@dataclass(eq=False, repr=False, kw_only=True)
class CMSSH(LinearHasher):
    """Boosted linear hashing of two views.

    An item's own two views are similar, and so are items that share a label if `use_labels` is set.
    Training uses a random `max_items` of a larger set. `objective_` is AdaBoost's exponential loss.
    """

    reconstructed = True
    training_seconds = 5.0
    summary = "Baseline: boosting over similar and dissimilar pairs."
    search_caveat = "CMSSH's codes are coarse: they often miss the very item that a query names."
    bit_by_bit = True
    _only_two_views = True

    use_labels: Flag = False
    max_items: int = 5_000

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        check_count("max_items", self.max_items, least=2)
        members = optional_labels(labels, len(views[0]), self.use_labels)
        chosen = np.sort(rng.permutation(len(members))[: self.max_items])
        principal = principal_views([rows[chosen] for rows in views])
        left, right = (view.points for view in principal)
        pairs = observe_pairs(members[chosen], _PAIRS_PER_ITEM, rng)

        pair_weights = pairs.balanced_weights()
        weights = [np.empty((view.points.shape[1], self.n_bits)) for view in principal]
        thresholds = np.empty((2, self.n_bits))
        loss = 1.0
        for bit in range(self.n_bits):
            covariance = pairs.cross_covariance(left, right, pair_weights)
            p, q = weights[0][:, bit], weights[1][:, bit] = top_singular_pair(covariance, rng)
            u, v = (left @ p)[pairs.rows], (right @ q)[pairs.columns]
            a, b = thresholds[:, bit] = best_thresholds(u, v, pair_weights * pairs.signs)
            loss *= pairs.boost(pair_weights, (u > a) == (v > b))
            self._report_step(loss, callback)
        self._set_maps(principal, weights, thresholds)
        return self


def best_thresholds(left: Matrix, right: Matrix, signed: Matrix) -> tuple[float, float]:
    """Return the quantiles a and b with the largest sum of signed * sign(left - a) sign(right - b)."""
    grids = [_cuts(values) for values in (left, right)]
    cells = np.zeros([len(grid) + 1 for grid in grids])
    np.add.at(cells, (np.searchsorted(grids[0], left), np.searchsorted(grids[1], right)), signed)
    sides = [np.where(np.arange(len(grid) + 1) > np.arange(len(grid))[:, None], 1.0, -1.0) for grid in grids]
    edges = sides[0] @ cells @ sides[1].T
    row, column = np.unravel_index(edges.argmax(), edges.shape)
    return grids[0][row], grids[1][column]


def _cuts(values: Matrix) -> Matrix:
    """Return evenly ranked points midway between two values, so that no training item is on a threshold."""
    distinct = np.unique(values.astype(np.float32)).astype(np.float64)
    midway = (distinct[:-1] + distinct[1:]) / 2 if len(distinct) > 1 else distinct
    return midway[np.unique(np.arange(1, _THRESHOLDS + 1) * len(midway) // (_THRESHOLDS + 1))]
