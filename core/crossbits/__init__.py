"""Cross-modal search by learned hashing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbits.collection import Collection, Hit, Term, load_model, save_model
    from crossbits.evaluation.contract import check_hasher
    from crossbits.hashing.base import Hasher
    from crossbits.hashing.cmfh.kcmfh import KCMFH
    from crossbits.hashing.cmfh.scmfh import SCMFH
    from crossbits.hashing.cmfh.ucmfh import CMFH, UCMFH
    from crossbits.hashing.plmh.model import PLMH
    from crossbits.index import HammingIndex

__all__ = [
    "CMFH",
    "KCMFH",
    "PLMH",
    "SCMFH",
    "UCMFH",
    "Collection",
    "HammingIndex",
    "Hasher",
    "Hit",
    "Term",
    "check_hasher",
    "load_model",
    "save_model",
]
_MODULES = {"HammingIndex": "index", "Hasher": "hashing.base", "check_hasher": "evaluation.contract"}


def __getattr__(name: str) -> Any:
    # Lazy, so that `crossbits --help` and a bare HammingIndex do not wait for scikit-learn.
    from crossbits.hashing.registry import METHODS, method_class

    if name not in __all__:
        raise AttributeError(f"module 'crossbits' has no attribute {name!r}")
    if name.lower() in METHODS:
        return method_class(name)
    return getattr(import_module(f"crossbits.{_MODULES.get(name, 'collection')}"), name)
