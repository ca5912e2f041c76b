"""numba's compiler, for the inner loops of training and of the scan."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], *signature: Any) -> Callable[..., Any]:
    """Compile on first use, or now for one `signature`, keeping the machine code on disk if possible."""
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return numba.njit(*signature, cache=True, **options)(function)
    except (RuntimeError, OSError):  # neither the package's folder nor the user's cache can be written
        return numba.njit(*signature, **options)(function)
