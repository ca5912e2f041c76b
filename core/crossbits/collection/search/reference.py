"""A search in its plainest form, for vectors that share one space. The tests hold steps.py to it."""

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Codes, Matrix


def search(
    query: Matrix, projection: Matrix, codes: Codes, features: Matrix, k: int, order: str, n_shortlisted: int
) -> NDArray[np.intp]:
    """Return the numbers of the k best items, in "hamming", "weighted" or "reranked" order.

    `projection` is `model.project` of the `query`'s features. The items have a row each in the other two.
    """
    bits = np.unpackbits(codes, axis=1, count=len(projection)).astype(bool)
    if order == "hamming":
        distances = (bits != (projection > 0)).sum(axis=1)
        return np.argsort(distances, kind="stable")[:k]

    # A bit counts for as much as the query is sure of it.
    by_weight = np.argsort(-np.where(bits, 1, -1) @ projection, kind="stable")
    if order == "weighted":
        return by_weight[:k]

    shortlist = by_weight[:n_shortlisted]
    cosines = features[shortlist] @ query
    return shortlist[np.argsort(-cosines)[:k]]
