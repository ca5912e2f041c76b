"""A query's projections as whole-number weights, and what each code loses against them, in plain numpy.

A code's penalty is the sum of |weight| over the bits where its sign is not the query's. Its score, the sum
of weight x (+1 or -1), is sum |weight| - 2 x penalty, so the least penalty is the highest score.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Codes, Matrix

Weights: TypeAlias = NDArray[np.int32]
"""(n_queries, 8 * n_bytes), with zeros for the bits that pad a code's last byte."""

# A penalty shares one int64 with an id. Rounding may carry a sum a little past 2 ** _SUM_BITS.
_SUM_BITS = 22
PAST_ANY_PENALTY = (2 << _SUM_BITS) - 1
COPY_TILE = 64  # codes; as many as the widest vector holds
_ROWS_AT_ONCE = 1 << 15  # They stay in cache while each column is read.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0).astype(np.int32)  # (8, a byte's values)


def quantise(projections: Matrix) -> tuple[Weights, NDArray[np.int32]]:
    """Return weights, and an exponent for each row, such that projections ~ weights x 2 ** exponent.

    A row's step is a power of two, so small whole numbers lose nothing. It is at most 2 ** -21 of the row's
    sum of |projection|, which leaves 14 bits or more for an average projection of 128.
    """
    # The largest is divided out first, so that the sum cannot overflow.
    _, exponents = np.frexp(np.abs(projections).max(axis=1, keepdims=True))
    _, sum_exponents = np.frexp(np.abs(np.ldexp(projections, -exponents)).sum(axis=1, keepdims=True))
    exponents += sum_exponents - _SUM_BITS
    n_queries, n_bits = projections.shape
    weights = np.zeros((n_queries, n_bits + -n_bits % 8), dtype=np.int32)
    weights[:, :n_bits] = np.rint(np.ldexp(projections, -exponents))
    return weights, exponents


def penalties(weights: Weights, codes: Codes) -> NDArray[np.int32]:
    """Return each code's penalty, (n_queries, n_codes)."""
    found = np.empty((len(weights), len(codes)), dtype=np.int32)
    found[:] = np.maximum(weights, 0).sum(axis=1, keepdims=True)  # the penalty of a code of zeros
    for first in range(0, len(codes), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        for column, values in enumerate(codes[rows].T):
            eight = weights[:, 8 * column : 8 * column + 8]
            if len(values) < 256:
                found[:, rows] -= eight @ _BITS[:, values]
            else:
                found[:, rows] -= (eight @ _BITS).take(values, axis=1)
    return found


def transposed_copy(codes: Codes) -> NDArray[np.uint8]:
    """Return the codes as the kernel reads them quickest: each COPY_TILE of them, byte by byte."""
    n_tiles, width = len(codes) // COPY_TILE, codes.shape[1]
    tiles = codes[: n_tiles * COPY_TILE].reshape(n_tiles, COPY_TILE, width)
    copy = np.zeros(tiles.size + 16 * COPY_TILE, np.uint8)  # the kernel reads 16 bytes of a code at a time
    copy[: tiles.size].reshape(n_tiles, width, COPY_TILE)[:] = tiles.transpose(0, 2, 1)
    return copy


def to_scores(penalty: NDArray[np.int32], weights: Weights, exponents: NDArray[np.int32]) -> Matrix:
    """Return the scores that these penalties stand for, in the projections' units."""
    return np.ldexp(np.abs(weights).sum(axis=1, keepdims=True) - 2.0 * penalty, exponents)
