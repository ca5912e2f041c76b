"""Hashing methods: arrays in, packed codes out."""

from typing import TYPE_CHECKING, Any

from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_class

if TYPE_CHECKING:
    from crossbits.hashing.kcmfh import KCMFH
    from crossbits.hashing.plmh import PLMH
    from crossbits.hashing.scmfh import SCMFH
    from crossbits.hashing.ucmfh import CMFH, UCMFH

__all__ = ["CMFH", "KCMFH", "PLMH", "SCMFH", "UCMFH", "Hasher"]


def __getattr__(name: str) -> Any:
    # Lazy, so that searching with one method does not load the others' solvers.
    if name not in __all__:
        raise AttributeError(f"module 'crossbits.hashing' has no attribute {name!r}")
    return method_class(name)
