"""One pool of threads for every index, so that many callers at once do not multiply them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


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
