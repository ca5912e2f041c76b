"""Which items, and which pairs of them, a method trains on, and how boosting weighs the pairs."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from crossbits.hashing.base import Views
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_count, check_memory, check_size

MOST_ITEMS = 10_000  # An n-by-n matrix is then 0.8 GB, and a method holds several.
_LEAST_ENTRY_BYTES = 16  # per entry of that matrix, in the method that needs least
_PAIRING_BYTES = 160  # a similar and a dissimilar pair, with the values that training keeps for them
_MOST_EDGE = 0.999  # a bit that gets every pair right would earn an infinite AdaBoost step


def labelled_items(views: Views, labels: Any) -> tuple[list[Matrix], NDArray[np.bool_]]:
    """Return the views and the label matrix of the items that have a label."""
    members = training_labels(labels, len(views[0]))
    labelled = members.any(axis=1)
    return [rows[labelled] for rows in views], members[labelled]


def sample_items(
    method: str, n_items: int, max_items: int, rng: np.random.Generator, *, limit: int = MOST_ITEMS
) -> NDArray[np.intp]:
    """Return at most `max_items` random rows, ascending, and refuse too many for an n-by-n matrix."""
    check_count("max_items", max_items, least=2)
    count = min(n_items, max_items)
    if count > limit:
        raise ValueError(f"{method} trains on at most {limit:,} items, got {count:,}; lower max_items.")
    check_memory(f"Training {method} on {count:,} items", _LEAST_ENTRY_BYTES * count**2, "lower max_items")
    return np.sort(rng.permutation(n_items)[:count])


class Pairs(NamedTuple):
    """Observed cross-view pairs: an item in the first view, one in the second, and +1 if they are alike."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    signs: Matrix

    def balanced_weights(self) -> Matrix:
        """Return weights that sum to 1, and give similar and dissimilar pairs the same total."""
        weights = 1 / np.where(self.signs > 0, np.sum(self.signs > 0), np.sum(self.signs < 0))
        return weights / weights.sum()

    def cross_covariance(self, left: Matrix, right: Matrix, weights: Matrix) -> Matrix:
        """Return the sum over the pairs of weight * sign * x'y, given each view's items."""
        signed = scipy.sparse.coo_array((weights * self.signs, (self.rows, self.columns)), (len(left),) * 2)
        return left.T @ (signed @ right)

    def boost(self, weights: Matrix, agrees: NDArray[np.bool_]) -> float:
        """Take AdaBoost's step on `weights`, given where a bit agrees; return the factor on the loss."""
        correct = np.where(agrees, self.signs, -self.signs)
        weights *= np.exp(-np.arctanh(np.clip(weights @ correct, 0, _MOST_EDGE)) * correct)
        factor = float(weights.sum())
        weights /= factor
        return factor


def observe_pairs(members: NDArray[np.bool_], per_item: int, rng: np.random.Generator) -> Pairs:
    """Return `per_item` similar pairs for each item, and up to as many dissimilar ones."""
    what = "Pairing {:,} items with {:,} others each"
    check_size(what, (len(members), per_item), _PAIRING_BYTES, "lower pairs_per_item")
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
    return Pairs(np.concatenate([items, items[unlike]]), np.concatenate([alike, others[unlike]]), signs)
