"""Vectors for English words, which assets/word_vectors/make.py makes. They are read on first use."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.paths import WORD_VECTORS


def vector_rows(words: Sequence[str]) -> NDArray[np.intp]:
    """Return the row of each word's vector, or -1 for what is no English word."""
    english, rows, _ = _index()
    # One letter wider than any English word, so that what is cut short matches none.
    asked = np.array([word.encode() for word in words], f"S{english.itemsize + 1}")
    places = np.searchsorted(english, asked.astype(english.dtype)).clip(max=len(english) - 1)
    return np.where(english[places] == asked, rows[places], -1)


def vectors(rows: NDArray[np.intp]) -> Matrix:
    """Return those rows at unit length. A byte holds two values, each one of 16 even steps around 0."""
    packed = np.load(WORD_VECTORS / "vectors.npy", mmap_mode="r")[rows]
    return unit_rows((np.hstack([packed >> 4, packed & 15]) - np.float32(7.5)) * _index()[2])


@cache
def _index() -> tuple[NDArray[np.bytes_], NDArray[np.intp], Matrix]:
    with np.load(WORD_VECTORS / "words.npz") as stored:
        return stored["words"], np.cumsum(stored["row_steps"], dtype=np.intp), stored["scales"]
