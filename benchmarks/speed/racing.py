"""Timing rivals in turn, so that a change in the machine's load meets them all."""

import time
from collections.abc import Callable, Sequence
from typing import Any

_SPIN_SECONDS = 0.02  # OpenMP's threads spin for a while after their work, on the cores that a rival needs.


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
