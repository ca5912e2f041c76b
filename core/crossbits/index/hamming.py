"""The index: exact nearest codes by Hamming distance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.index.checks import check_allowed, check_codes, check_queries
from crossbits.index.distances import hamming_distances
from crossbits.index.keys import ID_BITS, Keys, Neighbours, join_keys, split_keys
from crossbits.index.pool import run_parts, usable_cores
from crossbits.utils.arrays import Codes
from crossbits.utils.validation import check_count

# Up to here numpy answers in about a millisecond, and loading the compiler would take a second or more.
_MOST_PLAIN_BYTES = 1 << 20
_MOST_PLAIN_PAIRS = 1 << 17
_LEAST_BYTES_A_THREAD = 1 << 21  # Less work than this is done before another thread wakes.
_EXPECTED_WITHIN = 1_024
_ROWS_AT_ONCE = 1 << 20


class HammingIndex:
    """Exact search over packed codes, (n, n_bytes) uint8, where an id is a row number.

    C-ordered codes, in memory or memory-mapped, are read in place and never copied. A large search uses
    `n_threads` threads, by default one a core. Any number of threads may search one index at once.
    """

    def __init__(self, codes: Any, *, n_threads: int | None = None) -> None:
        self._codes = check_codes(codes)
        self._width = self._codes.shape[1]
        self._n_threads = None if n_threads is None else check_count("n_threads", n_threads, 1)

    def __len__(self) -> int:
        return len(self._codes)

    def search(
        self, queries: Any, k: int = 10, *, radius: int | None = None, allowed: Any = None
    ) -> Neighbours:
        """Return (distances, ids), each (n_queries, min(k, n)), nearest first and ties by id.

        `allowed` is a boolean mask of the codes to search, and n counts those. With a `radius`, places
        whose code lies further away hold -1 in both arrays. One flat query gives one row.
        """
        queries, mask = check_queries(queries, self._width), check_allowed(allowed, len(self))
        k = min(check_count("k", k, 1), len(self) if mask is None else int(np.count_nonzero(mask)))
        reach = 8 * self._width if radius is None else self._reach(radius)
        distances, ids = split_keys(self._nearest(queries, k, reach, mask))
        far = distances > reach
        distances[far] = ids[far] = -1
        return distances, ids

    def within(self, queries: Any, radius: int, *, allowed: Any = None) -> list[Neighbours]:
        """Return for each query (distances, ids) of every code at most `radius` away, in `search`'s order."""
        queries, mask = check_queries(queries, self._width), check_allowed(allowed, len(self))
        reach, found = self._reach(radius), []
        for query, keys in zip(queries, self._nearest(queries, _EXPECTED_WITHIN, reach, mask), strict=True):
            near = keys[keys >> ID_BITS <= reach]
            crowded = len(near) == _EXPECTED_WITHIN
            found.append(split_keys(self._all_within(query, reach, mask) if crowded else near))
        return found

    def _reach(self, radius: int) -> int:
        return min(check_count("radius", radius, 0), 8 * self._width)

    def _nearest(self, queries: Codes, k: int, reach: int, mask: NDArray[np.bool_] | None) -> Keys:
        """Return at most k sorted keys a query; one whose distance is past `reach` is only a filler."""
        n_pairs = len(queries) * len(self)
        if k == 0 or n_pairs == 0:
            return np.empty((len(queries), min(k, len(self))), dtype=np.int64)
        if n_pairs <= _MOST_PLAIN_PAIRS and n_pairs * self._width <= _MOST_PLAIN_BYTES:
            keys = join_keys(hamming_distances(queries, self._codes), np.arange(len(self)))
            keys = keys if mask is None else keys[:, mask]
        else:
            keys = self._scan(queries, min(k, len(self)), reach, mask)
        if k < keys.shape[1]:
            keys = np.partition(keys, k)[:, :k]
        return np.sort(keys)

    def _scan(self, queries: Codes, k: int, reach: int, mask: NDArray[np.bool_] | None) -> Keys:
        """Return, unsorted, the best k keys of each thread's share of the codes."""
        from crossbits.index.kernel import VECTOR_BYTES, scan

        most_parts = min(len(queries) * self._codes.nbytes // _LEAST_BYTES_A_THREAD, len(self) // k)
        n_parts = max(1, min(self._n_threads or usable_cores(), most_parts))
        edges = [len(self) * part // n_parts for part in range(n_parts + 1)]
        tiled = np.tile(queries, -(-VECTOR_BYTES // self._width))
        passes = np.empty(0, dtype=np.bool_) if mask is None else mask
        heaps = np.full((n_parts, len(queries), k), reach + 1 << ID_BITS, dtype=np.int64)
        run_parts(
            lambda part: scan(self._codes, *edges[part : part + 2], passes, tiled, heaps[part]), n_parts
        )
        return np.hstack(list(heaps))

    def _all_within(self, query: Codes, reach: int, mask: NDArray[np.bool_] | None) -> Keys:
        keys = []
        for first in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            (distances,) = hamming_distances(query, self._codes[rows])
            near = np.flatnonzero((distances <= reach) & (True if mask is None else mask[rows]))
            keys.append(join_keys(distances[near], first + near))
        return np.sort(np.concatenate(keys))
