"""Cross-Modality Similarity-Sensitive Hashing (Bronstein, Bronstein, Michel and Paragios, CVPR 2010).

AdaBoost over similar and dissimilar pairs. A bit is the weak classifier sign(p'x - a) sign(q'y - b): p and q
are the top singular pair of the weighted, signed cross-covariance, and a and b are then searched for.

>>> CMSSH(n_bits=16, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from crossbits.hashing.base import Record
from crossbits.hashing.baselines.linear import (
    LinearHasher,
    principal_views,
    top_singular_pair,
)
from crossbits.hashing.common.labels import informative_labels
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_choice, check_count

_PAIRS_PER_ITEM = 10
_THRESHOLDS = 31
# A bit that gets every pair right would earn an infinite AdaBoost step.
_MOST_EDGE = 0.999


@dataclass(eq=False, repr=False)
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

    n_bits: int = 32
    _: KW_ONLY
    use_labels: bool = False
    max_items: int = 5_000
    random_state: int | None = None

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        check_count("max_items", self.max_items, least=2)
        check_choice("use_labels", self.use_labels, (False, True))
        n_items = len(views[0])
        members = (
            informative_labels(labels, n_items) if self.use_labels else np.zeros((n_items, 0), dtype=bool)
        )
        chosen = np.sort(rng.permutation(n_items)[: self.max_items])
        principal = principal_views([rows[chosen] for rows in views])
        left, right = (view.points for view in principal)
        rows, columns, signs = sample_pairs(members[chosen], rng)

        # Similar and dissimilar pairs start with the same total weight.
        pair_weights = 1 / np.where(signs > 0, np.sum(signs > 0), np.sum(signs < 0))
        pair_weights /= pair_weights.sum()
        weights = [np.empty((view.points.shape[1], self.n_bits)) for view in principal]
        thresholds = np.empty((2, self.n_bits))
        loss = 1.0
        for bit in range(self.n_bits):
            signed = pair_weights * signs
            pairs = scipy.sparse.coo_array((signed, (rows, columns)), shape=(len(chosen),) * 2)
            p, q = weights[0][:, bit], weights[1][:, bit] = top_singular_pair(left.T @ (pairs @ right), rng)
            u, v = (left @ p)[rows], (right @ q)[columns]
            a, b = thresholds[:, bit] = best_thresholds(u, v, signed)
            correct = np.where((u > a) == (v > b), signs, -signs)
            step = np.arctanh(np.clip(pair_weights @ correct, 0, _MOST_EDGE))
            pair_weights *= np.exp(-step * correct)
            loss *= pair_weights.sum()
            pair_weights /= pair_weights.sum()
            record(loss)
        self._keep(principal, weights, list(thresholds))


def sample_pairs(
    members: NDArray[np.bool_], rng: np.random.Generator, per_item: int = _PAIRS_PER_ITEM
) -> tuple[NDArray[np.intp], NDArray[np.intp], Matrix]:
    """Return the two items of each training pair, and +1 for a similar pair or -1 for a dissimilar one."""
    items = np.tile(np.arange(len(members)), per_item)
    alike = items.copy()
    seen = np.zeros(len(items))
    for column in members.T:
        holders = np.flatnonzero(column[items])
        seen[holders] += 1
        # Taking over with chance 1 / (labels seen so far) leaves each of an item's labels equally likely.
        taken = holders[rng.random(len(holders)) * seen[holders] < 1]
        alike[taken] = rng.choice(np.flatnonzero(column), len(taken))
    others = rng.permutation(items)
    packed = np.packbits(members, axis=1)
    unlike = (others != items) & ~(packed[items] & packed[others]).any(axis=1)
    signs = np.repeat([1.0, -1.0], [len(items), unlike.sum()])
    return np.concatenate([items, items[unlike]]), np.concatenate([alike, others[unlike]]), signs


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
    """Return evenly ranked points midway between two values, so that no training item lies on a threshold."""
    distinct = np.unique(values.astype(np.float32)).astype(np.float64)
    midway = (distinct[:-1] + distinct[1:]) / 2 if len(distinct) > 1 else distinct
    return midway[np.unique(np.arange(1, _THRESHOLDS + 1) * len(midway) // (_THRESHOLDS + 1))]
