"""Imports in two steps, so that the first hits wait for neither scikit-learn nor the other pages."""

import gc
import pkgutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

import crossbits.ui

_lock = threading.RLock()


@cache
def load_search() -> None:
    """Import what the search page needs to find hits with a stored model."""
    with importing():
        for name in ("app", "search.controls", "search.results"):
            import_module(f"crossbits.ui.{name}")


@cache
def load_everything() -> None:
    """Import the rest of the app, and the methods. Call it before anything that needs a method's class."""
    with importing():
        from crossbits.hashing.registry import METHODS, method_class

        for module in pkgutil.walk_packages(crossbits.ui.__path__, "crossbits.ui."):
            import_module(module.name)
        for method in METHODS:
            method_class(method)


@contextmanager
def importing() -> Iterator[None]:
    """Import in one thread at a time: two that enter a package by different modules can see it half made."""
    with _lock:
        gc.disable()  # modules are never freed, and scanning them stops every page for 0.1 s
        try:
            yield
        finally:
            gc.freeze()
            gc.enable()
