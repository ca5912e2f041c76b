"""Cross-modal search by learned hashing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbits.collection import Collection, Hit, Term
    from crossbits.collection.model_file import load_model, save_model
    from crossbits.hashing import CMFH, KCMFH, PLMH, SCMFH, UCMFH
    from crossbits.index import HammingIndex

__all__ = [
    "CMFH",
    "KCMFH",
    "PLMH",
    "SCMFH",
    "UCMFH",
    "Collection",
    "HammingIndex",
    "Hit",
    "Term",
    "load_model",
    "save_model",
]

_HOMES = {
    "load_model": "collection.model_file",
    "save_model": "collection.model_file",
    "Collection": "collection",
    "Hit": "collection",
    "Term": "collection",
    "HammingIndex": "index",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `crossbits --help` and a bare HammingIndex do not wait for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'crossbits' has no attribute {name!r}")
    return getattr(import_module(f"crossbits.{_HOMES.get(name, 'hashing')}"), name)
