"""Cross-modal search by learned hashing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbits.collection import Collection, Hit
    from crossbits.hashing import CMFH, KCMFH, PLMH, SCMFH, UCMFH
    from crossbits.index import HammingIndex

__all__ = ["CMFH", "KCMFH", "PLMH", "SCMFH", "UCMFH", "Collection", "HammingIndex", "Hit"]

_HOMES = {"Collection": "collection", "Hit": "collection", "HammingIndex": "index"}


def __getattr__(name: str) -> Any:
    # Lazy, so that `crossbits --help` and a bare HammingIndex do not wait for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'crossbits' has no attribute {name!r}")
    return getattr(import_module(f"crossbits.{_HOMES.get(name, 'hashing')}"), name)
