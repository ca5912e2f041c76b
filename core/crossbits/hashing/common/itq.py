"""Iterative quantisation (Gong and Lazebnik, CVPR 2011): the rotation that loses least to the sign."""

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.common.algebra import polar, signs
from crossbits.utils.arrays import Matrix

_MOST_ROWS = 5_000


def itq_rotation(values: Matrix, n_bits: int, rng: np.random.Generator, n_iter: int = 30) -> Matrix:
    """Return R, (values' width, n_bits), that brings `values @ R` close to its own signs.

    R is orthogonal when square. With more bits than columns its rows are orthonormal, which spreads a
    small space over a longer code.
    """
    values = values[sample_rows(len(values), rng)]
    rotation = polar(rng.standard_normal((values.shape[1], n_bits)))
    for _ in range(n_iter):
        rotation = polar(values.T @ signs(values @ rotation))
    return rotation


def sample_rows(n_items: int, rng: np.random.Generator) -> slice | NDArray[np.intp]:
    """Return as many rows as a rotation needs, in ascending order."""
    if n_items <= _MOST_ROWS:
        return slice(None)
    return np.sort(rng.choice(n_items, _MOST_ROWS, replace=False))
