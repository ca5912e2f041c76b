"""Keep BLAS on one thread for small matrices, where waking the others costs more than it saves."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: list[None] = []
_limit = ExitStack()
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread(when: bool = True) -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last of overlapping fits lifts it."""
    if not when:
        yield
        return
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()
