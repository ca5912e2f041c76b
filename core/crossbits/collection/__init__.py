"""Collections: reading sources, the stored format, and search."""

from crossbits.collection.collection import Collection
from crossbits.collection.pairs import paired_features
from crossbits.collection.search import Hit, Term
from crossbits.collection.storage.model_file import load_model, save_model

__all__ = ["Collection", "Hit", "Term", "load_model", "paired_features", "save_model"]
