"""A search in its plainest form, for vectors that share one space. The tests hold steps.py to it.

`projection` is `model.project` of the query's features. The items have a row each in `codes` and `features`.
Each function returns the items' numbers, best first.
"""

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Codes, Matrix


def hamming_order(projection: Matrix, codes: Codes) -> NDArray[np.intp]:
    bits = np.unpackbits(codes, axis=1, count=len(projection))
    distances = (bits != (projection > 0)).sum(axis=1)
    return np.argsort(distances, kind="stable")


def weighted_order(projection: Matrix, codes: Codes) -> NDArray[np.intp]:
    """A bit counts for as much as the query is sure of it."""
    signs = np.where(np.unpackbits(codes, axis=1, count=len(projection)), 1, -1)
    return np.argsort(-signs @ projection, kind="stable")


def reranked(shortlist: NDArray[np.intp], query: Matrix, features: Matrix) -> NDArray[np.intp]:
    """The shortlist is the start of the weighted order."""
    cosines = features[shortlist] @ query
    return shortlist[np.argsort(-cosines)]
