"""The index: exact nearest codes by Hamming distance."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbits.index.checks import check_allowed, check_codes, check_queries, check_whole
from crossbits.index.distances import hamming_distances

Neighbours: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int64]]


class HammingIndex:
    """Exact search over packed codes, (n, n_bytes) uint8. An id is a row number."""

    def __init__(self, codes: Any) -> None:
        self._codes = check_codes(codes)

    def __len__(self) -> int:
        return len(self._codes)

    def search(
        self, queries: Any, k: int = 10, *, radius: int | None = None, allowed: Any = None
    ) -> Neighbours:
        """Return (distances, ids), each (n_queries, min(k, n)), nearest first and ties by id.

        `allowed` is a boolean mask of the codes to search, and n counts those. With a `radius`, places
        whose code lies further away hold -1 in both arrays. One flat query gives one row.
        """
        k = check_whole("k", k, 1)
        mask = check_allowed(allowed, len(self))
        ids = np.arange(len(self)) if mask is None else np.flatnonzero(mask)
        distances = hamming_distances(check_queries(queries, self._codes.shape[1]), self._codes[ids])
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        distances, ids = np.take_along_axis(distances, order, axis=1), ids[order]
        if radius is not None:
            far = distances > check_whole("radius", radius, 0)
            distances[far] = ids[far] = -1
        return distances, ids

    def within(self, queries: Any, radius: int, *, allowed: Any = None) -> list[Neighbours]:
        """Return for each query (distances, ids) of every code at most `radius` away, in `search`'s order."""
        distances, ids = self.search(queries, len(self) + 1, radius=radius, allowed=allowed)
        return [(d[i >= 0], i[i >= 0]) for d, i in zip(distances, ids, strict=True)]
