"""Exact search over packed binary codes."""

from crossbits.index.codes import hamming_distances
from crossbits.index.hamming import HammingIndex

__all__ = ["HammingIndex", "hamming_distances"]
