"""Timing rivals in turn, so that a change in the machine's load meets them all."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crossbits.index.hamming import run_parts
from crossbits.utils.arrays import Codes

_SPIN_SECONDS = 0.02  # OpenMP's threads spin for a while after their work, on the cores that a rival needs.


def read_once(codes: Codes, n_threads: int) -> None:
    """Read every byte and do next to nothing with it, on the scan's own threads."""
    shares = np.array_split(codes.ravel(), n_threads)
    run_parts(lambda part: shares[part].max(), n_threads)


def race(works: Sequence[Callable[[], Any]], n_rounds: int, n_calls: int) -> list[float]:
    """Return each one's fastest time in seconds. A round calls each `n_calls` times, to warm the cache."""
    best = [float("inf")] * len(works)
    for _ in range(n_rounds):
        for place, work in enumerate(works):
            time.sleep(_SPIN_SECONDS)
            for _ in range(n_calls):
                started = time.perf_counter()
                work()
                best[place] = min(best[place], time.perf_counter() - started)
    return best
