"""The index: exact nearest codes, by Hamming distance or by weighted score."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.index.codes import (
    ID_BITS,
    PAST_ANY_PENALTY,
    Keys,
    Mask,
    Neighbours,
    check_allowed,
    check_codes,
    check_projections,
    check_queries,
    hamming_distances,
    join_keys,
    penalties,
    quantise,
    split_keys,
    to_scores,
    transposed_copy,
)
from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.validation import MOST_ARRAY_BYTES, check_choice, check_count, check_size

_LOAD_SECONDS = 0.5  # to import numba and a kernel that it has compiled before
_LEAST_BYTES_A_THREAD = 1 << 21  # Less work than this is done before another thread wakes.
# A sample in which 4 of the best k are expected holds 12 of them once in a thousand times.
_EXPECTED_IN_SAMPLE, _RANK_IN_SAMPLE = 4, 12
_SAMPLED_FROM_K = 200
# With fewer pairs of a query and a code, or fewer codes for each hit, the kernel is no quicker than numpy.
_LEAST_KERNEL_PAIRS, _LEAST_CODES_A_HIT = 4_096, 8
_EXPECTED_WITHIN = 1_024
_ROWS_AT_ONCE = 1 << 20
_QUERIES_AT_ONCE = 1 << 13
_HIT_BYTES, _SCORED_HIT_BYTES = 12, 16  # An id, with a distance or a score.
_SAMPLED = 1_000


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="crossbits-scan")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits the pool but not its threads.


def run_parts(work: Callable[[int], None], n_parts: int) -> None:
    """Call `work` for each part. The caller takes the first, and any that the pool is too busy to start."""
    futures = {part: _pool().submit(work, part) for part in range(1, n_parts)}
    work(0)
    for part, future in reversed(futures.items()):
        if future.cancel():
            work(part)
        else:
            future.result()


@dataclass
class Scan:
    """Finds each query's k least keys, in order. One that measures `filler` or more stands for no code."""

    measure: Callable[[Any, Codes], NDArray[np.int32]]  # between every query and every code
    kernel: str  # the module, whose import compiles or loads it
    plain_seconds: float = 0.0

    @property
    def is_kernel_due(self) -> bool:
        """Whether the kernel is loaded, or numpy has cost this process as much as loading it will."""
        return self.kernel in sys.modules or self.plain_seconds >= _LOAD_SECONDS

    def plain(self, queries: Any, codes: Codes, k: int, filler: int, mask: Mask, *, counted: bool) -> Keys:
        """Scan in numpy. The time is `counted` towards loading the kernel."""
        started = time.thread_time()
        values = self.measure(queries, codes)
        if mask is not None:
            np.maximum(values, np.int32(filler) * ~mask, out=values)
        kth = np.partition(values, k - 1)[:, k - 1 : k]
        ids = np.flatnonzero((values <= kth).any(axis=0))
        keys = _least(join_keys(values[:, ids], ids), k)
        if counted:
            self.plain_seconds += time.thread_time() - started
        return keys

    def compiled(
        self, queries: Any, codes: Codes, k: int, filler: int, mask: Mask, n_threads: int, **options: Any
    ) -> Keys:
        """Scan with the kernel. For a large k, a sample first tells it about how good a code must be.

        Otherwise most of its time would go to codes that enter the heap and are pushed out again.
        """
        kernel, bounds = import_module(self.kernel).scan, np.full(len(queries), filler)
        least_below = partial(_least_below, partial(kernel, **options), codes, k, mask, n_threads)
        if k < _SAMPLED_FROM_K:
            return least_below(queries, bounds)
        rows = np.arange(0, len(codes), k // _EXPECTED_IN_SAMPLE)
        sample = codes.take(rows if mask is None else rows[mask[rows]], axis=0)
        ranked = _least_below(kernel, sample, _RANK_IN_SAMPLE, None, 1, queries, bounds)
        guesses = np.minimum((ranked[:, -1] >> ID_BITS) + 1, bounds)
        keys = least_below(queries, guesses)
        too_low = (keys[:, -1] >> ID_BITS == guesses) & (guesses < bounds)
        if too_low.any():
            keys[too_low] = least_below(queries[too_low], bounds[too_low])
        return keys


def _least_below(
    kernel: Callable[..., None], codes: Codes, k: int, mask: Mask, n_threads: int, queries: Any, bounds: Any
) -> Keys:
    """Return the least keys below each query's bound, which fills the places that are left."""
    most_parts = min(len(queries) * codes.nbytes // _LEAST_BYTES_A_THREAD, len(codes) // k)
    n_parts = max(1, min(n_threads, most_parts))
    edges = [len(codes) * part // n_parts for part in range(n_parts + 1)]
    passes = np.empty(0, dtype=np.bool_) if mask is None else mask
    heaps = np.full((n_parts, len(queries), k), bounds[:, None] << ID_BITS, dtype=np.int64)
    run_parts(lambda part: kernel(codes, *edges[part : part + 2], passes, queries, heaps[part]), n_parts)
    return _least(np.concatenate(heaps, axis=1), k)


def _least(keys: Keys, k: int) -> Keys:
    return np.sort(np.partition(keys, k)[:, :k] if k < keys.shape[1] else keys)


HAMMING = Scan(hamming_distances, "crossbits.index.kernel")
WEIGHTED = Scan(penalties, "crossbits.index.weighted_kernel")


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
