"""The two scans, by Hamming distance and by weighted penalty. Each runs in numpy or as a compiled kernel."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.index.distances import hamming_distances
from crossbits.index.keys import ID_BITS, Keys, Mask, join_keys
from crossbits.index.pool import run_parts
from crossbits.index.weights import penalties
from crossbits.utils.arrays import Codes

_LOAD_SECONDS = 0.5  # to import numba and a kernel that it has compiled before
_LEAST_BYTES_A_THREAD = 1 << 21  # Less work than this is done before another thread wakes.
# A sample in which 4 of the best k are expected holds 12 of them once in a thousand times.
_EXPECTED_IN_SAMPLE, _RANK_IN_SAMPLE = 4, 12
_SAMPLED_FROM_K = 200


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
