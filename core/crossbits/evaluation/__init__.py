"""Retrieval scores under named protocols, repeated runs, and the field's feature files."""

import lazy_loader

# Lazy, so that the child process that reads a feature file starts without scikit-learn and numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
