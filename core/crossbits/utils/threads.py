"""Keep BLAS on one thread for small matrices, where waking the others costs more than it saves."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: list[ThreadpoolController] = []
_limit = ExitStack()


@cache
def _controller(has_scipy: bool) -> ThreadpoolController:
    """Find the loaded libraries, which is slow. SciPy brings a BLAS of its own, so it is done again then."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread(when: bool = True) -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last of overlapping fits lifts it."""
    if not when:
        yield
        return
    with _lock:
        controller = _controller("scipy.linalg.lapack" in sys.modules)
        if controller not in _holders:
            _limit.enter_context(controller.limit(limits=1, user_api="blas"))
        _holders.append(controller)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(controller)
            if not _holders:
                _limit.close()
