"""The index: exact nearest codes, by Hamming distance or by weighted score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.index.checks import check_allowed, check_codes, check_projections, check_queries
from crossbits.index.distances import hamming_distances
from crossbits.index.keys import ID_BITS, Keys, Mask, Neighbours, join_keys, split_keys
from crossbits.index.pool import usable_cores
from crossbits.index.scans import HAMMING, WEIGHTED, Scan
from crossbits.index.weights import PAST_ANY_PENALTY, quantise, to_scores, transposed_copy
from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.validation import MOST_ARRAY_BYTES, check_choice, check_count, check_size

# With fewer pairs of a query and a code, or fewer codes for each hit, the kernel is no quicker than numpy.
_LEAST_KERNEL_PAIRS, _LEAST_CODES_A_HIT = 4_096, 8
_EXPECTED_WITHIN = 1_024
_ROWS_AT_ONCE = 1 << 20
_QUERIES_AT_ONCE = 1 << 13
_HIT_BYTES, _SCORED_HIT_BYTES = 12, 16  # An id, with a distance or a score.
_SAMPLED = 1_000


class HammingIndex:
    """Exact search over packed codes, (n, n_bytes) uint8, where an id is a row number.

    C-ordered codes, in memory or memory-mapped, are read in place and never copied. A large search uses
    `n_threads` threads, by default one a core. Any number of threads may search one index at once.

    With `copy=True` the index keeps two copies of the codes, one as given and one transposed.
    One weighted query is then quicker, and a later change to `codes` does not reach the index.
    """

    # A larger search loads the kernel at once. Up to here, numpy answers in about a millisecond.
    _most_plain_bytes, _most_plain_pairs = 1 << 20, 1 << 17

    def __init__(self, codes: Any, *, n_threads: int | None = None, copy: bool = False) -> None:
        check_choice("copy", copy, (False, True))
        self._codes = check_codes(codes).copy() if copy else check_codes(codes)
        self._weighted_options = {"copy": transposed_copy(self._codes)} if copy else {}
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
        k = self._n_hits(k, len(queries), mask, _HIT_BYTES)
        reach = 8 * self._width if radius is None else self._reach(radius)
        distances, ids = split_keys(self._nearest(queries, k, reach, mask))
        far = distances > reach
        distances[far] = ids[far] = -1
        return distances, ids

    def search_weighted(
        self, projections: Any, k: int = 10, *, allowed: Any = None
    ) -> tuple[Matrix, NDArray[np.int64]]:
        """Return (scores, ids), each (n_queries, min(k, n)), highest score first and ties by id.

        A score is the sum of a query's `projections`, (n_queries, n_bits) or one flat row, times the code's
        bits as +1 or -1. Each projection is first rounded, by at most 2 ** -22 of its row's absolute sum.
        """
        projections, mask = check_projections(projections, self._width), check_allowed(allowed, len(self))
        k = self._n_hits(k, len(projections), mask, _SCORED_HIT_BYTES)
        weights, exponents = quantise(projections)
        keys = self._least(WEIGHTED, weights, k, PAST_ANY_PENALTY, mask, **self._weighted_options)
        penalty, ids = split_keys(keys)
        return to_scores(penalty, weights, exponents), ids

    def within(self, queries: Any, radius: int, *, allowed: Any = None) -> list[Neighbours]:
        """Return for each query (distances, ids) of every code at most `radius` away, in `search`'s order."""
        queries, mask = check_queries(queries, self._width), check_allowed(allowed, len(self))
        reach, found = self._reach(radius), []
        if len(queries) * len(self) * _HIT_BYTES > MOST_ARRAY_BYTES:
            remedy = "lower the radius, or ask for fewer queries at a time"
            check_size("About {:,} hits", [self._expected_hits(queries, reach, mask)], _HIT_BYTES, remedy)
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[start : start + _QUERIES_AT_ONCE]
            for query, keys in zip(some, self._nearest(some, _EXPECTED_WITHIN, reach, mask), strict=True):
                near = keys[keys >> ID_BITS <= reach]
                crowded = len(near) == _EXPECTED_WITHIN
                found.append(split_keys(self._all_within(query, reach, mask) if crowded else near))
        return found

    def _n_hits(self, k: int, n_queries: int, mask: Mask, hit_bytes: int) -> int:
        """Return how many hits each query gets, and refuse a result that is too large."""
        k = min(check_count("k", k, 1), len(self) if mask is None else int(np.count_nonzero(mask)))
        remedy = "lower k, or ask for fewer queries at a time"
        check_size("A result of {:,} queries by {:,} hits", (n_queries, k), hit_bytes, remedy)
        return k

    def _expected_hits(self, queries: Codes, reach: int, mask: Mask) -> int:
        """Estimate from random pairs, since an exact count would cost as much as the search."""
        rng = np.random.default_rng(0)
        rows, ids = rng.integers(len(queries), size=_SAMPLED), rng.integers(len(self), size=_SAMPLED)
        near = hamming_distances(queries[rows], self._codes[ids]) <= reach
        return round(np.mean(near if mask is None else near & mask[ids]) * len(queries) * len(self))

    def _reach(self, radius: int) -> int:
        return min(check_count("radius", radius, 0), 8 * self._width)

    def _nearest(self, queries: Codes, k: int, reach: int, mask: Mask) -> Keys:
        """Return at most k sorted keys a query; one whose distance is past `reach` is only a filler."""
        return self._least(HAMMING, queries, k, reach + 1, mask)

    def _least(self, scan: Scan, queries: Any, k: int, filler: int, mask: Mask, **options: Any) -> Keys:
        """Return each query's k least keys, in order, from numpy or from the kernel."""
        k, n_pairs = min(k, len(self)), len(queries) * len(self)
        if k == 0 or n_pairs == 0:
            return np.empty((len(queries), k), dtype=np.int64)
        is_large = n_pairs > self._most_plain_pairs or n_pairs * self._width > self._most_plain_bytes
        kernel_is_quicker = n_pairs >= _LEAST_KERNEL_PAIRS and len(self) >= _LEAST_CODES_A_HIT * k
        if is_large or (kernel_is_quicker and scan.is_kernel_due):
            n_threads = self._n_threads or usable_cores()
            return scan.compiled(queries, self._codes, k, filler, mask, n_threads, **options)
        return scan.plain(queries, self._codes, k, filler, mask, counted=kernel_is_quicker)

    def _all_within(self, query: Codes, reach: int, mask: Mask) -> Keys:
        keys = []
        for first in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            (distances,) = hamming_distances(query, self._codes[rows])
            near = np.flatnonzero((distances <= reach) & (True if mask is None else mask[rows]))
            keys.append(join_keys(distances[near], first + near))
        return np.sort(np.concatenate(keys))


class OneQueryIndex(HammingIndex):
    """For a process that may search only once: no search that numpy does in a tenth of a second is large."""

    _most_plain_bytes, _most_plain_pairs = 1 << 26, 1 << 22
