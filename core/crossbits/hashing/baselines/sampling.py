"""Which items, and which pairs of them, a method trains on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.baselines.cmssh import sample_pairs
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_count, check_memory, check_size

MOST_ITEMS = 10_000  # An n-by-n matrix is then 0.8 GB, and a method holds several.
_LEAST_PAIR_BYTES = 16  # for each two items, in the most frugal of those methods


def labelled_items(views: list[Matrix], labels: Any) -> tuple[list[Matrix], NDArray[np.bool_]]:
    """Return the views and the label matrix of the items that have a label."""
    members = training_labels(labels, len(views[0]))
    labelled = members.any(axis=1)
    return [rows[labelled] for rows in views], members[labelled]


def sample_items(
    method: str, n_items: int, max_items: int, rng: np.random.Generator, *, limit: int = MOST_ITEMS
) -> NDArray[np.intp]:
    """Return at most `max_items` random rows, ascending, and refuse too many for an n-by-n matrix."""
    check_count("max_items", max_items, least=2)
    if (count := min(n_items, max_items)) > limit:
        raise ValueError(f"{method} trains on at most {limit:,} items, got {count:,}; lower max_items.")
    check_memory(f"Training {method} on {count:,} items", _LEAST_PAIR_BYTES * count**2, "lower max_items")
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


def observe_pairs(members: NDArray[np.bool_], per_item: int, rng: np.random.Generator) -> Pairs:
    """Return `per_item` similar pairs for each item, and up to as many dissimilar ones."""
    check_count("pairs_per_item", per_item)
    check_size(
        "Pairing {:,} items with {:,} others each", (len(members), per_item), 200, "lower pairs_per_item"
    )
    return Pairs(*sample_pairs(members, rng, per_item))
