"""The index: exact nearest codes, by Hamming distance or by weighted score."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.index import codes as packed
from crossbits.index.codes import ID_BITS, Keys, Mask, Neighbours, hamming_distances, join_keys, split_keys
from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.validation import MOST_ARRAY_BYTES, check_choice, check_count, check_size

_LOAD_SECONDS = 0.5  # to import numba and a kernel that it has compiled before
_LEAST_BYTES_PER_THREAD = 1 << 21  # Less work than this is done before another thread wakes.
# A sample in which 4 of the best k are expected holds 12 of them once in a thousand times.
_EXPECTED_IN_SAMPLE, _RANK_IN_SAMPLE = 4, 12
_SAMPLED_FROM_K = 200
# With fewer pairs of a query and a code, or fewer codes for each hit, the kernel is no quicker than numpy.
_LEAST_KERNEL_PAIRS, _LEAST_CODES_PER_HIT = 4_096, 8
_EXPECTED_WITHIN = 1_024  # hits; a query that has as many is scanned again for all of them
_ROWS_AT_ONCE = 1 << 20
_QUERIES_AT_ONCE = 1 << 13
_HIT_BYTES, _SCORED_HIT_BYTES = 12, 16  # An id, with a distance or a score.
_SAMPLED_PAIRS = 1_000


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="crossbits-scan")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits the pool but not its threads.


def run_parts(run: Callable[[int], None], n_parts: int) -> None:
    """Call `run` for each part. The caller takes the first, and any that the pool is too busy to start."""
    futures = {part: _pool().submit(run, part) for part in range(1, n_parts)}
    run(0)
    for part, future in reversed(futures.items()):
        if future.cancel():
            run(part)
        else:
            future.result()


@dataclass
class Scan:
    """One measure of how far a code is from a query, in numpy and as a compiled kernel."""

    measure: Callable[[Any, Codes], NDArray[np.int32]]  # between every query and every code
    kernel: str  # the module, whose import compiles or loads it
    plain_seconds: float = 0.0  # spent in numpy on searches that the kernel would have done sooner

    @property
    def is_kernel_due(self) -> bool:
        """Whether the kernel is loaded, or numpy has cost this process as much as loading it will."""
        return self.kernel in sys.modules or self.plain_seconds >= _LOAD_SECONDS


HAMMING = Scan(hamming_distances, "crossbits.index.kernel")
WEIGHTED = Scan(packed.penalties, "crossbits.index.weighted_kernel")


class HammingIndex:
    """Exact search over packed codes, (n, n_bytes) uint8, where an id is a row number.

    C-ordered codes, in memory or memory-mapped, are read in place and never copied. A large search uses
    `n_threads` threads, by default one per core. Any number of threads may search one index at once.

    With `copy=True` the index keeps two copies of the codes, one as given and one transposed.
    One weighted query is then quicker, and a later change to `codes` does not reach the index.
    """

    # A larger search loads the kernel at once. Up to here, numpy answers in about a millisecond.
    _most_plain_bytes, _most_plain_pairs = 1 << 20, 1 << 17

    def __init__(self, codes: Any, *, n_threads: int | None = None, copy: bool = False) -> None:
        check_choice("copy", copy, (False, True))
        self._codes = packed.check_codes(codes).copy() if copy else packed.check_codes(codes)
        self._transposed = packed.transposed_copy(self._codes) if copy else np.empty(0, np.uint8)
        self._width = self._codes.shape[1]
        self._n_threads = None if n_threads is None else check_count("n_threads", n_threads)

    def __len__(self) -> int:
        return len(self._codes)

    def search(
        self, queries: Any, k: int = 10, *, radius: int | None = None, allowed: Any = None
    ) -> Neighbours:
        """Return (distances, ids), each (n_queries, min(k, n)), nearest first and ties by id.

        `allowed` is a boolean mask of the codes to search, and n counts those. With a `radius`, places
        whose code is further away hold -1 in both arrays. One flat query gives one row.
        """
        queries, mask = packed.check_queries(queries, self._width), packed.check_allowed(allowed, len(self))
        k = self._n_hits(k, len(queries), mask, _HIT_BYTES)
        reach = 8 * self._width if radius is None else self._reach(radius)
        distances, ids = split_keys(self._scan(HAMMING, queries, k, reach + 1, mask))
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
        projections = packed.check_projections(projections, self._width)
        mask = packed.check_allowed(allowed, len(self))
        k = self._n_hits(k, len(projections), mask, _SCORED_HIT_BYTES)
        weights, exponents = packed.quantise(projections)
        penalty, ids = split_keys(self._scan(WEIGHTED, weights, k, packed.PAST_ANY_PENALTY, mask))
        best_possible = np.abs(weights).sum(axis=1, keepdims=True)
        return np.ldexp(best_possible - 2.0 * penalty, exponents), ids

    def within(self, queries: Any, radius: int, *, allowed: Any = None) -> list[Neighbours]:
        """Return for each query (distances, ids) of every code at most `radius` away, in `search`'s order."""
        queries, mask = packed.check_queries(queries, self._width), packed.check_allowed(allowed, len(self))
        reach = self._reach(radius)
        if len(queries) * len(self) * _HIT_BYTES > MOST_ARRAY_BYTES:
            remedy = "lower the radius, or ask for fewer queries at a time"
            check_size("About {:,} hits", [self._expected_hits(queries, reach, mask)], _HIT_BYTES, remedy)
        hits = []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[start : start + _QUERIES_AT_ONCE]
            nearest = self._scan(HAMMING, some, _EXPECTED_WITHIN, reach + 1, mask)
            for query, keys in zip(some, nearest, strict=True):
                near = keys[keys >> ID_BITS <= reach]
                crowded = len(near) == _EXPECTED_WITHIN
                hits.append(split_keys(self._all_within(query, reach, mask) if crowded else near))
        return hits

    def _n_hits(self, k: int, n_queries: int, mask: Mask, hit_bytes: int) -> int:
        """Return how many hits each query gets, and refuse a result that is too large."""
        k = min(check_count("k", k), len(self) if mask is None else int(np.count_nonzero(mask)))
        remedy = "lower k, or ask for fewer queries at a time"
        check_size("A result of {:,} queries by {:,} hits", (n_queries, k), hit_bytes, remedy)
        return k

    def _expected_hits(self, queries: Codes, reach: int, mask: Mask) -> int:
        """Estimate from random pairs, since an exact count would cost as much as the search."""
        rng = np.random.default_rng(0)
        rows, ids = (rng.integers(count, size=_SAMPLED_PAIRS) for count in (len(queries), len(self)))
        near = hamming_distances(queries[rows], self._codes[ids]) <= reach
        return round(np.mean(near if mask is None else near & mask[ids]) * len(queries) * len(self))

    def _reach(self, radius: int) -> int:
        return min(check_count("radius", radius, 0), 8 * self._width)

    def _scan(self, scan: Scan, queries: Any, k: int, bound: int, mask: Mask) -> Keys:
        """Return each query's k least keys, in order. One that measures `bound` or more is no hit."""
        k, n_pairs = min(k, len(self)), len(queries) * len(self)
        if k == 0 or n_pairs == 0:
            return np.empty((len(queries), k), dtype=np.int64)
        is_large = n_pairs > self._most_plain_pairs or n_pairs * self._width > self._most_plain_bytes
        kernel_is_quicker = n_pairs >= _LEAST_KERNEL_PAIRS and len(self) >= _LEAST_CODES_PER_HIT * k
        if is_large or (kernel_is_quicker and scan.is_kernel_due):
            return self._scan_compiled(scan, queries, k, bound, mask)
        started = time.thread_time()
        keys = self._scan_plain(scan, queries, k, bound, mask)
        if kernel_is_quicker:
            scan.plain_seconds += time.thread_time() - started
        return keys

    def _scan_plain(self, scan: Scan, queries: Any, k: int, bound: int, mask: Mask) -> Keys:
        values = scan.measure(queries, self._codes)
        if mask is not None:
            np.maximum(values, np.int32(bound) * ~mask, out=values)
        kth = np.partition(values, k - 1)[:, k - 1 : k]
        ids = np.flatnonzero((values <= kth).any(axis=0))
        return _least(join_keys(values[:, ids], ids), k)

    def _scan_compiled(self, scan: Scan, queries: Any, k: int, bound: int, mask: Mask) -> Keys:
        bounds = np.full(len(queries), bound)
        if k < _SAMPLED_FROM_K:
            return self._run_kernel(scan, queries, k, bounds, mask)
        # With a large k, most of the time would go to codes that enter the heap and are pushed out again.
        # So a sample first gives tighter bounds.
        rows = np.arange(0, len(self), k // _EXPECTED_IN_SAMPLE)
        sample = HammingIndex(self._codes.take(rows if mask is None else rows[mask[rows]], 0), n_threads=1)
        ranked = sample._run_kernel(scan, queries, _RANK_IN_SAMPLE, bounds, None)
        guesses = np.minimum((ranked[:, -1] >> ID_BITS) + 1, bounds)
        keys = self._run_kernel(scan, queries, k, guesses, mask)
        too_low = (keys[:, -1] >> ID_BITS == guesses) & (guesses < bounds)
        if too_low.any():
            keys[too_low] = self._run_kernel(scan, queries[too_low], k, bounds[too_low], mask)
        return keys

    def _run_kernel(self, scan: Scan, queries: Any, k: int, bounds: NDArray[np.int64], mask: Mask) -> Keys:
        """Scan a part of the codes on each thread, and merge the parts' heaps."""
        kernel, codes = import_module(scan.kernel).scan, self._codes
        most_parts = min(len(queries) * codes.nbytes // _LEAST_BYTES_PER_THREAD, len(codes) // k)
        n_parts = max(1, min(self._n_threads or usable_cores(), most_parts))
        spans = list(pairwise(len(codes) * part // n_parts for part in range(n_parts + 1)))
        allowed = np.empty(0, dtype=np.bool_) if mask is None else mask
        heaps = np.full((n_parts, len(queries), k), bounds[:, None] << ID_BITS, dtype=np.int64)
        more = [self._transposed] if scan is WEIGHTED else []
        run_parts(lambda part: kernel(codes, spans[part], allowed, queries, heaps[part], *more), n_parts)
        return _least(np.concatenate(heaps, axis=1), k)

    def _all_within(self, query: Codes, reach: int, mask: Mask) -> Keys:
        keys = []
        for first in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            (distances,) = hamming_distances(query, self._codes[rows])
            near = np.flatnonzero((distances <= reach) & (True if mask is None else mask[rows]))
            keys.append(join_keys(distances[near], first + near))
        return np.sort(np.concatenate(keys))


class OneQueryIndex(HammingIndex):
    """For a process that may search only once. It stays with numpy for searches of up to about 0.1 s."""

    _most_plain_bytes, _most_plain_pairs = 1 << 26, 1 << 22


def _least(keys: Keys, k: int) -> Keys:
    return np.sort(np.partition(keys, k)[:, :k] if k < keys.shape[1] else keys)
