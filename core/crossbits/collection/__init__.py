"""Collections: reading sources, the stored format, and search."""

from crossbits.collection.facade import Collection
from crossbits.collection.paired import paired_features
from crossbits.collection.search import Hit, Term

__all__ = ["Collection", "Hit", "Term", "paired_features"]
